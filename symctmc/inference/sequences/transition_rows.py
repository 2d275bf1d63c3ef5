"""Rows of transition matrices as functions of the rates by pattern, with their vector-Jacobian product.

`compute_rows` fills in the rows. `add_gradient` takes the derivative of the log-likelihood in them, and adds its
derivatives in the off-diagonal and diagonal entries of the generator to `jumps_per_rate` and `times`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...backends.base import Array
from ...backends.rate_matrix import Indices
from .exponential_kernels import MAX_MEAN_JUMPS, uniformize_rows

_MAX_BATCH_ENTRIES = 10**5  # of the matrices that are squared at once
_NO_WEIGHTS = np.empty(0)
_NO_GRADIENT = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class ExponentialRows:
    """Row r is row `states[r]` of exp(tS), for t = `durations[r]` and the rates of `patterns[r]`.

    A `target` equal to the number of states is a cemetery state, which makes S a subgenerator. Rows with the same
    duration and pattern are adjacent.
    """

    source: Indices
    target: Indices
    patterns: Indices
    durations: Array
    states: Indices

    def compute_rows(self, rates: Array, rows: Array) -> Indices:
        """Fill in `rows`. Return the indices of those that needed scaling and squaring."""
        mean_jumps = self.uniformize(rates, rows)
        stiff_indices = np.flatnonzero(mean_jumps > MAX_MEAN_JUMPS)
        for indices, matrix_indices, squaring in self._split_stiff_rows(rates, stiff_indices, rows.shape[1]):
            matrices = squaring.compute_matrices()
            rows[indices] = matrices[matrix_indices, self.states[indices], :-1]
        return stiff_indices

    def add_gradient(
        self, rates: Array, row_gradient: Array, stiff_indices: Indices, jumps_per_rate: Array, times: Array
    ) -> None:
        state_count = row_gradient.shape[1]
        self.uniformize(rates, row_gradient, self.durations, jumps_per_rate, times)
        for indices, matrix_indices, squaring in self._split_stiff_rows(rates, stiff_indices, state_count):
            adjoints = np.zeros((len(squaring.durations), state_count + 1, state_count + 1))
            adjoints[matrix_indices, self.states[indices], :-1] = row_gradient[indices]
            squaring.add_gradient(adjoints, jumps_per_rate, times)

    def uniformize(
        self,
        rates: Array,
        rows: Array,
        weights: Array = _NO_WEIGHTS,
        jumps_per_rate: Array = _NO_GRADIENT,
        times: Array = _NO_GRADIENT,
    ) -> Array:
        """Call `uniformize_rows`, and return its `mean_jumps`."""
        mean_jumps = np.empty(len(rows))
        uniformize_rows(
            self.source,
            self.target,
            rates,
            self.patterns,
            self.durations,
            self.states,
            rows,
            mean_jumps,
            weights,
            jumps_per_rate,
            times,
        )
        return mean_jumps

    def _split_stiff_rows(
        self, rates: Array, stiff_indices: Indices, state_count: int
    ) -> Iterator[tuple[Indices, Indices, _ScalingAndSquaring]]:
        """Yield batches of rows, with the index of each row's matrix and the algorithm for those matrices."""
        size = state_count + 1
        batch_size = max(size, _MAX_BATCH_ENTRIES // size**2)
        for start in range(0, len(stiff_indices), batch_size):
            indices = stiff_indices[start : start + batch_size]
            is_first = mark_changes(self.patterns[indices], self.durations[indices])
            first_indices = indices[is_first]
            squaring = _ScalingAndSquaring(self, rates, first_indices, size)
            yield indices, is_first.cumsum() - 1, squaring


class _ScalingAndSquaring:
    """The whole matrices of the rows `indices`, as powers of exp(tS/2ˢ), with the cemetery as their last state.

    Each square is normalized to a stochastic matrix, so that rounding errors do not grow with 2ˢ.
    """

    def __init__(self, rows: ExponentialRows, rates: Array, indices: Indices, size: int) -> None:
        patterns = rows.patterns[indices]
        self.rates = rates
        self.durations = rows.durations[indices]
        # Exponents are added because the product of a rate and a duration may overflow.
        exponents = np.frexp(rates[patterns].max(axis=1))[1] + np.frexp(self.durations)[1]
        self.squaring_counts = np.maximum(exponents + size.bit_length() - 3, 0)  # the scaled x is below 8
        self.scaled_rows = ExponentialRows(
            rows.source,
            rows.target,
            patterns=patterns.repeat(size),
            durations=np.ldexp(self.durations, -self.squaring_counts).repeat(size),
            states=np.tile(np.arange(size), len(indices)),
        )
        self.size = size

    def compute_matrices(self, adjoints: Array | None = None) -> Array:
        """Compute exp(tS). Turn `adjoints` into the derivatives in exp(tS/2ˢ), divided by 2ˢ.

        The powers commute, so the chain rule may take the squarings in their own order, and none is stored.
        """
        matrices = np.empty((len(self.durations), self.size, self.size))
        self.scaled_rows.uniformize(self.rates, matrices.reshape(-1, self.size))
        ones = np.ones((self.size, 1))
        for count in range(self.squaring_counts.max()):
            selection = slice(None) if count < self.squaring_counts.min() else self.squaring_counts > count
            powers = matrices[selection]
            if adjoints is not None:
                transposes = np.ascontiguousarray(powers.mT)
                adjoints[selection] = (adjoints[selection] @ transposes + transposes @ adjoints[selection]) / 2
            squares = powers @ powers
            matrices[selection] = squares / (squares @ ones)
        return matrices

    def add_gradient(self, adjoints: Array, jumps_per_rate: Array, times: Array) -> None:
        self.compute_matrices(adjoints)
        weights = self.durations.repeat(self.size)
        self.scaled_rows.uniformize(self.rates, adjoints.reshape(-1, self.size), weights, jumps_per_rate, times)


def mark_changes(*columns: Array) -> Array:
    """Mark the first index, and each index at which one of the `columns` differs from the index before."""
    is_change = np.ones(len(columns[0]), dtype=bool)
    is_change[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return is_change
