"""The distribution of the time in one state and a count of the jumps out of it, in balls, by a renewal argument.

Uniformization splits [0, T] into m intervals in that state and k intervals outside it. The visits to the state are
renewals, so the generating function in k of the paths with m visits is a product of m + 1 power series. Given m and k,
the fraction of time in the state has the Beta(m, k) distribution. Every term is positive. Only the work to build the
series depends on the size of the chain.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import sympy as sp
from flint import arb, arb_poly, ctx

from ... import progress
from ...backends.ball.poisson import iterate_poisson_weights
from ...backends.base import Array, Budget, RoundedBackend, to_object_array
from ...backends.enclosure import enclose
from ..structure import make_indicator
from .event import Event, estimate_step_count
from .series import build_step_matrix, find_decisive_count

_OPERATIONS_PER_COEFFICIENT = 15  # of the products of series and the weighted sum, for one m and one count


@dataclass(frozen=True)
class _SeriesPair:
    """The power series of the paths whose first step, from the renewal state, is not counted and is counted."""

    uncounted: arb_poly
    counted: arb_poly


@dataclass(frozen=True)
class _PathSeries:
    """The generating functions in k of the parts of a path."""

    avoidance: arb_poly  # a whole path that never visits the state
    arrival: arb_poly  # up to the first visit
    excursion: _SeriesPair  # from one visit to the next
    ending: _SeriesPair  # after the last visit


def find_renewal_state(event: Event) -> int | None:
    """Find the state i, if the statistic of one path is a multiple of A(i), plus or minus a count of jumps out of i."""
    if len(event.levels) != 2 or event.weight_range not in ((0, 0), (0, 1), (-1, 0)):
        return None
    sources = event.matrix.source[event.jump_weights != 0]
    for level_index in (0, 1):
        states = np.flatnonzero(event.level_indices == level_index)
        if len(states) == 1 and (sources == states[0]).all():
            return int(states[0])
    return None


def estimate_work(backend: RoundedBackend, event: Event) -> float:
    """Estimate the work of ``compute_probability``, on the scale of ``series.estimate_joint_work``."""
    return _estimate_truncated_work(backend, event, estimate_step_count(event.choose_poisson_mean(backend)))


def _find_last_count(event: Event, step_count: float) -> int:
    """Find the count that stands for all higher ones, too."""
    decisive_count = find_decisive_count(event)
    assert decisive_count is not None
    return int(min(decisive_count, step_count))


def _estimate_truncated_work(backend: RoundedBackend, event: Event, step_count: float) -> float:
    chain_operations = 2 * step_count * (event.matrix.transition_count + 2 * event.matrix.size)
    coefficient_count = (_find_last_count(event, step_count) + 1) * step_count**2 / 2
    return (chain_operations + _OPERATIONS_PER_COEFFICIENT * coefficient_count) * backend.operation_cost


def compute_probability(backend: RoundedBackend, event: Event, state: int, budget: Budget) -> arb:
    """Compute the probability of an event with a renewal ``state``, jointly with a final state in its ``end_mask``."""
    poisson_mean = sp.Rational(event.choose_poisson_mean(backend))
    _, tail_probabilities = backend.compute_poisson_weights(poisson_mean)
    max_step_count = len(tail_probabilities) - 1
    tolerance = arb(2) ** -ctx.prec
    step_count = 0
    while True:
        sufficient_counts = (n for n in range(step_count + 1, max_step_count) if tail_probabilities[n] <= tolerance)
        step_count = next(sufficient_counts, max_step_count)
        budget.consume(_estimate_truncated_work(backend, event, step_count))
        total = _sum_truncated_series(backend, event, state, poisson_mean, step_count)
        if step_count == max_step_count or backend.is_negligible(tail_probabilities[step_count], total):
            return backend.add_error_radius(total, tail_probabilities[step_count])
        tolerance = total * arb(2) ** -ctx.prec  # a small probability needs more steps


def _build_path_series(
    backend: RoundedBackend, event: Event, state: int, poisson_mean: sp.Expr, step_count: int
) -> _PathSeries:
    matrix, weights = build_step_matrix(backend, event, poisson_mean)
    is_first_step = matrix.rows == state
    starts = [event.initial_distribution.to_dense(backend, matrix.size)]
    for is_counted in (weights == 0, weights != 0):
        first_steps = matrix.select_entries(is_first_step & is_counted)
        starts.append(first_steps.multiply_left(np.ones(matrix.size, dtype=object)))
    support = np.flatnonzero(np.any([start != 0 for start in starts], axis=0))
    start_rows = np.array(starts, dtype=object)[:, support]

    # By starting state: the probabilities of k intervals outside and then a visit, and of ending after k + 1 of them.
    is_outside = np.arange(matrix.size) != state
    probabilities = make_indicator(backend, np.column_stack([~is_outside, is_outside & event.end_mask]))
    backward_step = matrix.select_entries(~is_first_step).transpose()
    coefficients = np.empty((len(starts), 2, step_count + 1), dtype=object)
    for k in range(step_count + 1):
        coefficients[..., k] = start_rows @ probabilities[support]
        probabilities = backward_step.multiply_left(probabilities)
    arrival, *excursions = (arb_poly(row.tolist()) for row in coefficients[:, 0])
    avoidance, uncounted_ending, counted_ending = (arb_poly([0, *row]) for row in coefficients[:, 1])
    ending = _SeriesPair(uncounted_ending + int(event.end_mask[state]), counted_ending)
    return _PathSeries(avoidance, arrival, _SeriesPair(*excursions), ending)


def _iterate_columns(parts: _PathSeries, last_count: int, step_count: int) -> Iterator[list[arb_poly]]:
    """Yield, for each count, the series in k for m = 0, 1, ... visits, up to m + k = ``step_count`` + 1."""
    zero = arb_poly([])
    previous_column = [zero] * (step_count + 2)
    for count in range(last_count + 1):
        excursion = parts.excursion.uncounted
        ending = {0: parts.ending.uncounted, 1: parts.ending.counted}.get(count, zero)
        if count == last_count:
            excursion = excursion + parts.excursion.counted
        if count == last_count == 0:
            ending = ending + parts.ending.counted
        column = [parts.avoidance if count == 0 else zero, (parts.arrival * ending).truncate(step_count + 1)]
        for visit_count in range(1, step_count + 1):
            length = step_count + 1 - visit_count
            with_same_count = column[visit_count] * excursion.truncate(length)
            with_next_count = previous_column[visit_count] * parts.excursion.counted.truncate(length)
            column.append((with_same_count + with_next_count).truncate(length))
        yield column
        previous_column = column


def _sum_truncated_series(
    backend: RoundedBackend, event: Event, state: int, poisson_mean: sp.Expr, step_count: int
) -> arb:
    """Sum over the paths with at most ``step_count`` steps."""
    parts = _build_path_series(backend, event, state, poisson_mean, step_count)
    last_count = _find_last_count(event, step_count)
    count_sign = sum(event.weight_range)
    is_upper_level = event.level_indices[state] == 1
    total = arb(0)
    for count, column in enumerate(_iterate_columns(parts, last_count, step_count)):
        progress.report_progress("summing over the visits", count / (last_count + 1))
        max_fraction = (event.x - count_sign * count) / (event.levels[1] * event.T)  # of the time at the upper level
        if max_fraction >= 0:
            total += _sum_column(column, poisson_mean, max_fraction, is_upper_level=is_upper_level)
        if count_sign > 0 and count + 1 > event.x:  # every higher count is impossible
            break
    return total


def _sum_column(column: list[arb_poly], poisson_mean: sp.Expr, max_fraction: sp.Expr, *, is_upper_level: bool) -> arb:
    """Sum the probabilities that the fraction of time at the upper level is at most ``max_fraction``.

    That holds if at least as many steps fall into the first ``max_fraction`` of [0, T] as there are intervals at that
    level. So at the lower level, the state has more visits than there are steps in the rest of [0, T].
    """
    length = len(column) - 1
    if max_fraction >= 1:
        weights = _compute_poisson_weights(poisson_mean, length)
        return sum((_weigh_series(series, visit_count, weights) for visit_count, series in enumerate(column)), arb(0))
    fraction = max_fraction if is_upper_level else 1 - max_fraction
    inner_weights = _compute_poisson_weights(poisson_mean * fraction, length)
    outer_weights = _compute_poisson_weights(poisson_mean * (1 - fraction), length)
    weights = np.zeros(length, dtype=object)  # by the total number of steps
    total = arb(0)
    for inner_count in reversed(range(length)) if is_upper_level else range(length):
        weights[inner_count:] += inner_weights[inner_count] * outer_weights[: length - inner_count]
        visit_count = inner_count if is_upper_level else inner_count + 1
        total += _weigh_series(column[visit_count], visit_count, weights)
    return total


def _weigh_series(series: arb_poly, visit_count: int, weights: Array) -> arb:
    """Sum the coefficient of each k times the weight of m + k - 1 steps, where m is ``visit_count``."""
    coefficients = to_object_array(series.coeffs()[1 if visit_count == 0 else 0 :])
    first_step_count = max(visit_count - 1, 0)
    return coefficients @ weights[first_step_count : first_step_count + len(coefficients)]


def _compute_poisson_weights(mean: sp.Expr, length: int) -> Array:
    if mean.is_zero:
        return np.eye(1, length, dtype=object)[0]
    return to_object_array(list(islice(iterate_poisson_weights(enclose(mean)), length)))
