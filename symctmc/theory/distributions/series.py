"""The joint distribution of occupation times and a weighted count N of jumps, by uniformization.

Every probability is a sum of positive terms. The work grows as the square of the horizon, or as its cube with jumps.
"""

import math
from collections.abc import Iterator

import numpy as np
import sympy as sp

from ... import progress
from ...backends.base import Array, Budget, RoundedBackend, Scalar
from ...backends.coo_matrix import CooMatrix
from ..structure import make_indicator
from .event import Event, estimate_step_count, floor_bounded

_MAX_WEIGHTED_ENTRIES = 10**9 // 8  # times the operation cost, which grows with the size of a number; about 2 GB in all


def _estimate_entry_work(backend: RoundedBackend, event: Event) -> float:
    """Estimate the work of one step of uniformization, for one coefficient and one value of N."""
    return (event.matrix.transition_count + 6 * event.matrix.size + 6) * backend.operation_cost


def find_decisive_count(event: Event) -> int | None:
    """Find the magnitude of N from which on the event is decided. It exists if all weights have the same sign."""
    min_weight, max_weight = event.weight_range
    if min_weight == 0:
        return max(0, floor_bounded(event.x) + 1) if max_weight else 0
    if max_weight == 0:
        return max(0, floor_bounded(event.levels[-1] * event.T * event.path_count - event.x) + 1)
    return None


def estimate_joint_work(backend: RoundedBackend, event: Event) -> float:
    """Estimate the work of the series for an event with time weights."""
    step_count = estimate_step_count(event.choose_poisson_mean(backend))
    min_weight, max_weight = event.weight_range
    column_count = (max_weight - min_weight) * step_count * 2 / 3 + 1
    decisive_count = find_decisive_count(event)
    if decisive_count is not None:
        column_count = min(column_count, decisive_count + 1)
    entry_count = event.matrix.size * step_count * column_count * (len(event.levels) - 1)
    if entry_count * backend.operation_cost > _MAX_WEIGHTED_ENTRIES:
        return math.inf
    entry_work = _estimate_entry_work(backend, event) * _count_passes(event, step_count)
    return entry_work * step_count**2 * column_count / 2 + 50_000 * step_count * (len(event.levels) - 1)


def _count_passes(event: Event, step_count: float) -> float:
    """Count the passes over the coefficients of one interval, in units of those for two levels."""
    interval_count = len(event.levels) - 1
    return 1 if interval_count == 1 else interval_count * (1 + math.log2(step_count) / 3)


def build_step_matrix(backend: RoundedBackend, event: Event, poisson_mean: sp.Expr) -> tuple[CooMatrix, Array]:
    """Build the transition matrix of the uniformized chain, and give the weight of each entry."""
    size = event.matrix.size
    horizon, mean = backend.convert([event.T, poisson_mean])
    generator, weights = event.build_weighted_generator(backend)
    probabilities = generator.entries * horizon / mean
    probabilities[-size:] += 1
    return CooMatrix(size, generator.rows, generator.columns, probabilities), weights


class _CountingStep:
    """One step of the uniformized chain, on arrays whose first axis is the state and whose last axis is N."""

    def __init__(self, backend: RoundedBackend, event: Event, poisson_mean: sp.Expr, *, is_backward: bool) -> None:
        matrix, weights = build_step_matrix(backend, event, poisson_mean)
        if is_backward:
            matrix = matrix.transpose()
        self.matrices = {weight: matrix.select_entries(weights == weight) for weight in np.unique(weights).tolist()}
        self.weight_range = event.weight_range
        self.decisive_count = find_decisive_count(event)

    def advance_counts(self, counts: range) -> range:
        """List the values of N after the step. The decisive count includes all counts beyond it."""
        start = counts.start + self.weight_range[0]
        stop = counts.stop + self.weight_range[1]
        if self.decisive_count is None:
            return range(start, stop)
        return range(max(start, -self.decisive_count), min(stop, self.decisive_count + 1))

    def apply(self, values: Array, counts: range) -> Array:
        next_counts = self.advance_counts(counts)
        totals = np.zeros((*values.shape[:-1], len(next_counts)), dtype=values.dtype)
        for weight, matrix in self.matrices.items():
            products = matrix.multiply_left(values)
            offset = counts.start + weight - next_counts.start
            start = min(max(0, -offset), len(counts))
            stop = max(min(len(counts), len(next_counts) - offset), start)
            if start < stop:
                totals[..., start + offset : stop + offset] += products[..., start:stop]
            if start > 0:
                totals[..., 0] += products[..., :start].sum(axis=-1)
            if stop < len(counts):
                totals[..., -1] += products[..., stop:].sum(axis=-1)
        return totals


def iterate_step_distributions(
    backend: RoundedBackend, event: Event, poisson_mean: sp.Expr, budget: Budget
) -> Iterator[Array]:
    """Yield the joint probabilities of m and N ≥ 0 given n = 0, 1, ... steps, for m intervals at the lowest level."""
    step = _CountingStep(backend, event, poisson_mean, is_backward=False)
    entry_work = _estimate_entry_work(backend, event)
    is_occupied = event.level_indices == 0
    probabilities = event.initial_distribution.to_dense(backend, event.matrix.size)[:, None, None]  # by state, m and N
    while True:
        size, row_count, column_count = probabilities.shape
        budget.consume(entry_work * row_count * column_count)
        after_interval = np.zeros((size, row_count + 1, column_count), dtype=backend.dtype)
        after_interval[is_occupied, 1:] = probabilities[is_occupied]
        after_interval[~is_occupied, :-1] = probabilities[~is_occupied]
        yield after_interval.sum(axis=0)
        probabilities = step.apply(after_interval, range(column_count))


class _LevelInterval:
    """The range between two adjacent levels, on which the distribution function given n steps is a polynomial.

    Its Bernstein ``coefficients`` are indexed by the initial state, their degree and N. They follow Sericola's (2000)
    recursion, which takes only convex combinations.
    """

    def __init__(self, backend: RoundedBackend, event: Event, index: int, count_range: range) -> None:
        lower, upper = event.levels[index : index + 2]
        self.is_above = event.level_indices > index
        distances = [level - lower if k > index else upper - level for k, level in enumerate(event.levels)]
        step_weights = [(upper - lower) / distance for distance in distances]
        self.step_weights = backend.convert(step_weights)[event.level_indices, None, None]
        self.carry_weights = backend.convert([1 - weight for weight in step_weights])[event.level_indices, None, None]
        self.has_carry = len(event.levels) > 2
        self.coefficients = np.zeros((event.matrix.size, 0, 1), dtype=backend.dtype)

        # For these values of N, the threshold of the time integral lies in the interval.
        first = max(floor_bounded(event.x - upper * event.T) + 1, count_range.start)
        self.counts = range(first, min(floor_bounded(event.x - lower * event.T) + 1, count_range.stop))
        positions = [((event.x - count) / event.T - lower) / (upper - lower) for count in self.counts]
        self.positions = backend.convert(positions)
        self.complements = backend.convert([1 - position for position in positions])
        self.basis = np.ones((1, len(positions)), dtype=backend.dtype)

    def run_recursion(self, mask: Array, boundary_values: Array, stepped_coefficients: Array) -> Array:
        """Solve b(k) = carry·b(k - 1) + (1 - carry)·stepped(k - 1) for the states in ``mask``, by a prefix scan."""
        if not self.has_carry:
            return np.concatenate([boundary_values[mask, None], stepped_coefficients[mask]], axis=1)
        terms = self.step_weights[mask] * stepped_coefficients[mask]
        values = np.concatenate([boundary_values[mask, None], terms], axis=1)
        carry_weights = self.carry_weights[mask]
        for exponent in range(terms.shape[1].bit_length()):
            values[:, 2**exponent :] += carry_weights * values[:, : -(2**exponent)]
            carry_weights = carry_weights * carry_weights
        return values

    def evaluate(self, initial_indices: Array, initial_values: Array, counts: range) -> Scalar:
        """Sum the polynomials of this interval's counts, and raise the degree of the basis."""
        start = max(self.counts.start, counts.start)
        stop = max(min(self.counts.stop, counts.stop), start)
        coefficients = self.coefficients[initial_indices, :, start - counts.start : stop - counts.start]
        basis = self.basis[:, start - self.counts.start : stop - self.counts.start]
        total = initial_values @ (coefficients * basis).sum(axis=(1, 2))
        next_basis = np.zeros((len(self.basis) + 1, len(self.counts)), dtype=self.basis.dtype)
        next_basis[1:] = self.basis * self.positions
        next_basis[:-1] += self.basis * self.complements
        self.basis = next_basis
        return total


def compute_joint_probability(backend: RoundedBackend, event: Event, budget: Budget) -> Scalar:
    """Compute the probability of an event with time weights, jointly with a final state in its ``end_mask``."""
    poisson_mean = sp.Rational(event.choose_poisson_mean(backend))
    weights, tail_probabilities = backend.compute_poisson_weights(poisson_mean)
    step = _CountingStep(backend, event, poisson_mean, is_backward=True)
    min_weight, max_weight = event.weight_range
    count_range = range(min_weight * len(weights), max_weight * len(weights) + 1)
    undecided_count = min(len(count_range), floor_bounded(event.levels[-1] * event.T) + 1)
    budget.consume(40_000 * undecided_count + 30_000 * len(event.levels) ** 2)
    intervals = [_LevelInterval(backend, event, index, count_range) for index in range(len(event.levels) - 1)]
    last_certain_count = floor_bounded(event.x - event.levels[-1] * event.T)
    initial_indices = event.initial_distribution.indices
    initial_values = backend.convert(event.initial_distribution.values)
    entry_work = _estimate_entry_work(backend, event)

    total = 0
    counts = range(1)
    count_probabilities = make_indicator(backend, event.end_mask)[:, None]  # by initial state and N
    for n, weight in enumerate(weights):
        _advance_coefficients(intervals, count_probabilities)
        certain_probabilities = count_probabilities[initial_indices, : max(0, last_certain_count + 1 - counts.start)]
        probability = initial_values @ certain_probabilities.sum(axis=1)
        for interval in intervals:
            probability = probability + interval.evaluate(initial_indices, initial_values, counts)
        total = total + weight * probability
        if backend.is_negligible(tail_probabilities[n], total):
            break
        next_counts = step.advance_counts(counts)
        column_work = entry_work * len(next_counts) * _count_passes(event, n + 1)
        budget.consume((n + 1) * (column_work + undecided_count * backend.operation_cost))
        count_probabilities = step.apply(count_probabilities, counts)
        for interval in intervals:
            interval.coefficients = step.apply(interval.coefficients, counts)
        counts = next_counts
        progress.report_progress("uniformization", min(1, n / (float(poisson_mean) + 20)) ** 2)
    return backend.add_error_radius(total, tail_probabilities[n])


def _advance_coefficients(intervals: list[_LevelInterval], count_probabilities: Array) -> None:
    """Raise the degree of each polynomial, whose coefficients have been multiplied by the uniformized matrix.

    The distribution function from a state is 0 below the lowest level and 1 at the highest, and continuous except at
    the state's own level. So the recursion runs upwards for the states above an interval, and downwards for the rest.
    """
    size, degree, column_count = intervals[0].coefficients.shape
    results = [np.empty((size, degree + 1, column_count), dtype=count_probabilities.dtype) for _ in intervals]
    boundary_values = np.zeros_like(count_probabilities)
    for interval, result in zip(intervals, results, strict=True):
        result[interval.is_above] = interval.run_recursion(interval.is_above, boundary_values, interval.coefficients)
        boundary_values = result[:, -1]
    boundary_values = count_probabilities
    for interval, result in zip(intervals[::-1], results[::-1], strict=True):
        mask = ~interval.is_above
        result[mask, ::-1] = interval.run_recursion(mask, boundary_values, interval.coefficients[:, ::-1])
        boundary_values = result[:, 0]
        interval.coefficients = result
