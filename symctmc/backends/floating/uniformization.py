"""Uniformization (Jensen's method): exp(tQ) is the mixture of the powers of P = I + Q/Λ with Poisson(Λt) weights.

No term is negative, so every entry has a small relative error.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..base import Array, Scalar
from ..coo_matrix import CooMatrix
from ..rate_matrix import Indices

RATE_MARGIN = 1.0625  # the ratio of Λ to the largest exit rate, so that the diagonal of P does not cancel
_MIN_UNIFORMIZATION_RATE = 1e-100  # for a chain without transitions


def bound_poisson_count(mean: float) -> float:
    """Bound a Poisson count. It exceeds the bound with a probability below 1e-270."""
    return mean + 36 * math.sqrt(mean) + 180


def bound_step_count(mean: float, size: int) -> int:
    """Bound the steps that a path through any two of ``size`` states needs, except for 1e-13 of its probability."""
    return int(bound_step_counts(np.array(mean), size))


def bound_step_counts(means: Array, size: int) -> Array:
    """Compute ``bound_step_count`` for each of the ``means``, in floats."""
    return 2 * size + np.ceil(means + 8 * np.sqrt(means)) + 3


def compute_poisson_weights(mean: float, stop: int, start: int = 0) -> Array:
    """Compute the Poisson probabilities of the counts ``start:stop``, which must hold all but a negligible part.

    They are products of ratios from the mode, as in Fox and Glynn's method, because logarithms would lose digits.
    """
    counts = np.arange(start, stop, dtype=float)
    mode = int(mean) - start
    below_mode = np.cumprod(counts[mode:0:-1] / mean)[::-1]
    above_mode = np.cumprod(mean / counts[mode + 1 :])
    weights = np.concatenate([below_mode, [1], above_mode])
    return weights / weights.sum()


@dataclass
class PoissonWindow:
    """The counts ``start:stop``, outside which a Poisson count has a probability below 1e-270."""

    mean: float

    @cached_property
    def start(self) -> int:
        return max(0, math.floor(self.mean - 36 * math.sqrt(self.mean)))

    @cached_property
    def stop(self) -> int:
        return math.ceil(bound_poisson_count(self.mean))

    @cached_property
    def weights(self) -> Array:
        return compute_poisson_weights(self.mean, self.stop, self.start)

    def select_weights(self, start: int, stop: int) -> Array:
        """Get the probabilities of the counts ``start:stop``, with zeros outside the window."""
        selected = np.zeros(stop - start)
        overlap = self.weights[max(0, start - self.start) : max(0, stop - self.start)]
        offset = max(0, self.start - start)
        selected[offset : offset + len(overlap)] = overlap
        return selected

    def bound_tail(self, count: int) -> float:
        """Bound the probability of the window's counts from ``count`` on, by a geometric series."""
        if count >= self.stop:
            return 0.0
        if count <= self.mean:
            return 1.0
        return float(self.weights[count - self.start]) / (1 - self.mean / (count + 1))


def compute_tail_probabilities(weights: Array) -> Array:
    """Compute P[N > n] for each n, from the probabilities P[N = n]."""
    return np.append(np.cumsum(weights[:0:-1])[::-1], 0)


def uniformize(matrix: CooMatrix, rate: Scalar, shift: Scalar | None = None) -> CooMatrix:
    """Compute (B + shift·I)/rate, in floats or in balls. The default shift is ``rate``, which gives I + B/rate.

    The off-diagonal entries keep their order, and the diagonal follows them.
    """
    shifted_matrix = matrix.shift_diagonal(rate if shift is None else shift)
    return replace(shifted_matrix, entries=shifted_matrix.entries / rate)


def uniformize_rates(size: int, source: Indices, target: Indices, rates: Array) -> tuple[float, Array]:
    """Uniformize a small chain.

    Parameters
    ----------
    size : int
        The number of states.
    source, target, rates : array
        The transitions. The rates of a repeated pair are summed.

    Returns
    -------
    uniformization_rate : float
        Λ, slightly above the largest exit rate.
    uniformized_matrix : array
        P = I + Q/Λ, dense.
    """
    exit_rates = np.bincount(source, rates, size)
    uniformization_rate = max(RATE_MARGIN * exit_rates.max(), _MIN_UNIFORMIZATION_RATE)
    generator = CooMatrix(size, source, target, rates).append_diagonal(-exit_rates.astype(float))
    return uniformization_rate, uniformize(generator, uniformization_rate).to_dense()
