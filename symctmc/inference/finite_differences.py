"""Directional derivatives of any quantity in the rates, by finite differences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..backends.base import Array
from ..errors import SymCTMCError
from .sensitivity import NEARLY_INFINITE

_STEP = 1e-4  # the largest relative change of a positive rate, and the largest fraction of a direction


@dataclass(frozen=True, eq=False)
class FiniteDifferences:
    """The `values` that `evaluate` gives at the matrix `rates`, with the interface of a `Linearization`."""

    evaluate: Callable[[Array], Array]
    rates: Array
    values: Array

    @property
    def is_infinite(self) -> Array:
        return np.isinf(self.values)

    def differentiate_along(self, direction: Array) -> Array:
        """Compute the derivative of all values along a change of the rates; one-sided if it changes a rate of 0."""
        is_positive = self.rates > 0
        step = _STEP / np.max(abs(direction[is_positive]) / self.rates[is_positive], initial=1)
        is_one_sided = (direction[~is_positive] > 0).any()
        try:
            forward = self.evaluate((self.rates + step * direction).clip(0))
            backward = self.values if is_one_sided else self.evaluate(self.rates - step * direction * is_positive)
        except SymCTMCError:  # the quantity is undefined after the change, so the data do not bound it
            return np.full(len(self.values), np.nan)
        if not len(forward) == len(backward) == len(self.values):  # the change splits or merges components
            return np.full(len(self.values), np.nan)
        differences = np.subtract(forward, backward, out=np.zeros(len(forward)), where=forward != backward)
        return (differences / (step if is_one_sided else 2 * step)).clip(-NEARLY_INFINITE, NEARLY_INFINITE)
