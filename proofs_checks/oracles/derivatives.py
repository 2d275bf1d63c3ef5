"""Derivatives of a function of high-precision numbers, by finite differences."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from mpmath import mpf
from numpy.typing import NDArray

from .comparison import mp

_INCREMENT = mp.mpf("1e-9")


def compute_derivatives(
    function: Callable[[NDArray[np.object_]], mpf], point: NDArray[np.object_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the gradient and the Hessian, by forward differences. `function` needs at least 26 correct digits."""
    offsets = np.identity(len(point), dtype=object) * _INCREMENT
    center = function(point)
    differences = [function(point + offset) - center for offset in offsets]
    hessian = np.zeros(offsets.shape)
    for i, j in combinations_with_replacement(range(len(point)), 2):
        second_difference = function(point + offsets[i] + offsets[j]) - center - differences[i] - differences[j]
        hessian[i, j] = second_difference / _INCREMENT**2
        hessian[j, i] = hessian[i, j]
    return np.array([float(difference / _INCREMENT) for difference in differences]), hessian
