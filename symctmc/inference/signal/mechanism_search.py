"""The search for the maximum of a mechanism's likelihood, without starting values.

A fit with one state for each level gives the levels, the noise and the mean dwell times. Random rates on those time
scales, under each plausible assignment of the levels, then compete on a subsample by successive halving.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from operator import attrgetter

import numpy as np
from scipy.linalg import qr
from scipy.optimize import quadratic_assignment

from ... import progress
from ...backends.base import Array
from ..estimates import ALIAS_QUANTILE
from ..optimization import Maximum, NewtonOptions, Objective, maximize_lbfgs, refine_maximum
from .diagnostics import diagnose_maximum
from .equivalence import (
    analyze_structure,
    find_equivalents,
    find_level_symmetries,
    project_rates,
)
from .identifiability import Ambiguity, compute_null_directions, estimate_parameters, mark_flat_rates
from .likelihood import Grids, PooledSmoothing, SignalLikelihood
from .mechanism import Mechanism
from .search import SearchResult, choose_thread_count, maximize_on_coarse_grid, run_em_steps, search_globally

_LEVEL_ROW_COUNT = 200_000  # of the subsample that gives the levels
_SUBSAMPLE_JUMP_COUNT = 3000  # between levels, in the subsample on which the starts compete
_MIN_SUBSAMPLE_ROW_COUNT = 20_000
_MAX_SUBSAMPLE_ROW_COUNT = 150_000
_MAX_ENUMERATED_LEVELS = 7
_MAX_ASSIGNMENT_COUNT = 24
_MAX_FORBIDDEN_FRACTION = 0.15  # of the jumps between levels, beyond that under the best assignment
_STARTS_PER_PARAMETER = 2
_STARTS_PER_ASSIGNMENT = 4
_ROUNDS = ((8, 20), (4, 60))  # the number of points that survive, and the L-BFGS-B iterations that they get
_PRIOR_JUMP_COUNT = 0.5  # of each transition, in the pseudo-observation of the search
_PRIOR_STEP_COUNT = 2  # its duration
_MAX_SEARCH_DROP = 6  # of the log-likelihood of a point that goes on to the next stage
_MIN_DROP = 0.1  # between points that count as different maxima
_FINALIST_ITERATION_COUNT = 25
_MAX_FINALIST_COUNT = 3
_MAX_DROP = 4  # of another maximum that can enter a confidence interval
_MAX_EQUIVALENT_COUNT = 5
_NEWTON_OPTIONS = NewtonOptions(tolerance=1e-5, min_information=1e-6, round_count=2, max_distance=1e-3)
_RELAXED_TOLERANCE = 0.02  # on a curved ridge, which Newton's method follows slowly


def find_global_maximum(model: SignalLikelihood) -> SearchResult:
    """Maximize the likelihood of any model, with no starting values."""
    return search_globally(model) if model.mechanism.is_unconstrained else _search_mechanism(model)


def _search_mechanism(model: SignalLikelihood) -> SearchResult:
    best_point, *other_points = _maximize_finalists(model, _select_finalists(model))
    return _refine_finalists(model, best_point, other_points)


def _refine_finalists(model: SignalLikelihood, best_point: Array, other_points: list[Array]) -> SearchResult:
    """Refine the points, and start again from another one if it then has a higher likelihood than `best_point`."""
    mechanism = model.mechanism
    null_count, is_structural, is_rate_structural = analyze_structure(mechanism)
    best_point, has_level_symmetry = _order_levels(model, best_point)
    progress.report_progress("computing the observed information", 0.6)
    maximum, smoothing, grids, initial_state = _refine_point(model, best_point, null_count)
    problems, redundant_level = diagnose_maximum(model, maximum, smoothing.statistics, grids, initial_state)
    if problems:
        return SearchResult(maximum, smoothing, problems, redundant_level)

    is_flat = estimate_parameters(model, maximum, is_structural).is_flat
    is_rate_flat = is_rate_structural | mark_flat_rates(model, maximum, smoothing, is_flat & ~is_structural)
    known_points = [maximum.point]

    def refine_new_points(points: Iterator[Array]) -> Iterator[Maximum]:
        for point in points:
            if len(known_points) > _MAX_EQUIVALENT_COUNT:
                return
            if all(_is_distinct(model, maximum, point - known_point, is_flat) for known_point in known_points):
                other = _refine_point(model, point, null_count)[0]
                if all(_is_distinct(model, maximum, other.point - known, is_flat) for known in known_points):
                    known_points.append(other.point)
                    yield other

    parameters, levels, log_noise = model.split_point(maximum.point)
    equivalents = (model.build_start(other, levels, log_noise) for other in find_equivalents(mechanism, parameters))
    equivalent_maxima = tuple(refine_new_points(equivalents))
    other_maxima = tuple(refine_new_points(_order_levels(model, point)[0] for point in other_points))
    highest = max([maximum, *other_maxima], key=attrgetter("log_likelihood"))
    if highest.log_likelihood > maximum.log_likelihood + _MIN_DROP:
        lower_points = [other.point for other in (maximum, *other_maxima) if other is not highest]
        return _refine_finalists(model, highest.point, lower_points)
    ambiguity = Ambiguity(
        null_count=null_count,
        is_structural=is_structural,
        is_rate_structural=is_rate_structural,
        is_rate_flat=is_rate_flat,
        equivalents=equivalent_maxima,
        other_maxima=other_maxima,
        has_other_level_order=any(
            maximum.log_likelihood - other.log_likelihood < ALIAS_QUANTILE**2 / 2
            and _get_level_order(model, other.point) != _get_level_order(model, maximum.point)
            for other in other_maxima
        ),
        has_level_symmetry=has_level_symmetry,
    )
    return SearchResult(maximum, smoothing, problems, redundant_level, ambiguity)


def _is_distinct(model: SignalLikelihood, maximum: Maximum, change: Array, is_flat: Array) -> bool:
    """Whether `change` moves a parameter that is not flat by more than its standard error."""
    variances = np.maximum(maximum.covariance.diagonal(), maximum.bounds.scale**2)
    return bool((change**2 > variances)[model.parameter_indices][~is_flat].any())


def _get_level_order(model: SignalLikelihood, point: Array) -> tuple[int, ...]:
    return tuple(model.split_point(point)[1].argsort().tolist())


def _select_finalists(model: SignalLikelihood) -> list[Array]:
    """Return the best distinct points on a subsample, as points of `model`."""
    level_model, level_result = _fit_levels(model)
    jump_count = level_result.smoothing.jumps.sum() + 1
    row_count = _SUBSAMPLE_JUMP_COUNT * level_model.traces.row_count / jump_count
    row_count = np.clip(row_count, _MIN_SUBSAMPLE_ROW_COUNT, _MAX_SUBSAMPLE_ROW_COUNT)
    subsample = model.replace_traces(model.traces.select_subsample(int(row_count)))
    if subsample.traces.range[0] == subsample.traces.range[1]:
        subsample = model
    starts = list(_draw_starts(subsample, level_model, level_result))
    grids = subsample.build_coarse_grids(starts[0])
    ranked = [run_em_steps(subsample, run_em_steps(subsample, start, grids)[1], grids) for start in starts]
    for survivor_count, iteration_count in _ROUNDS:
        progress.report_progress("comparing starting values", 0.2)
        survivors = _select_survivors(subsample, ranked, survivor_count)
        ranked = [_run_lbfgs(subsample, point, grids, iteration_count) for point in survivors]
    finalists = _select_distinct(subsample, ranked, _MAX_SEARCH_DROP)[:_MAX_FINALIST_COUNT]
    return [model.build_start(*subsample.split_point(point)) for point in finalists]


def _select_survivors(model: SignalLikelihood, ranked: list[tuple[float, Array]], count: int) -> list[Array]:
    """Return the best `count` points, at most half with one order of the levels, as a wrong one can lead early."""
    order_counts: Counter[tuple[int, ...]] = Counter()
    preferred = []
    surplus = []
    for _, point in sorted(ranked, key=lambda pair: -pair[0]):
        order = _get_level_order(model, point)
        order_counts[order] += 1
        if order_counts[order] <= count / 2:
            preferred.append(point)
        else:
            surplus.append(point)
    return [*preferred, *surplus][:count]


def _fit_levels(model: SignalLikelihood) -> tuple[SignalLikelihood, SearchResult]:
    """Fit one state for each level: to a subsample or, if that does not show them all, to all the data."""
    mechanism = Mechanism.connect_all(model.mechanism.level_count, model.mechanism.condition_count)
    if model.traces.row_count > _LEVEL_ROW_COUNT:
        traces = model.traces.select_subsample(_LEVEL_ROW_COUNT)
        level_model = SignalLikelihood(traces, mechanism, model.has_noise_by_level)
        if traces.range[0] < traces.range[1] and not (result := search_globally(level_model)).problems:
            return level_model, result
    level_model = SignalLikelihood(model.traces, mechanism, model.has_noise_by_level)
    return level_model, search_globally(level_model)


def _draw_starts(model: SignalLikelihood, level_model: SignalLikelihood, level_result: SearchResult) -> Iterator[Array]:
    """Yield points whose rates scatter about the reciprocal dwell times, or over all the time scales of the samples."""
    mechanism = model.mechanism.sample_conditions()
    _, levels, log_noise = level_model.split_point(level_result.maximum.point)
    jumps = np.zeros((len(levels),) * 2)
    jumps[*level_model.mechanism.transition_levels] = level_result.smoothing.jumps.sum(axis=0)
    step = model.traces.median_step
    exit_rates = (jumps.sum(axis=1) + 1) / (level_result.smoothing.statistics.time_in + step)
    assignments = _list_assignments(mechanism, jumps)
    source_levels = mechanism.transition_levels[0]
    is_hidden = np.bincount(mechanism.level_indices)[source_levels] > 1
    exit_counts = np.bincount(mechanism.transitions.source)[mechanism.transitions.source]
    shape = mechanism.condition_count, len(mechanism.transitions)
    rng = np.random.default_rng(0)
    count = max(_STARTS_PER_PARAMETER * mechanism.parameter_count, _STARTS_PER_ASSIGNMENT * len(assignments))
    for index in range(count):
        draw_index, assignment_index = divmod(index, len(assignments))
        order = assignments[assignment_index]
        log_rates = np.log(exit_rates[order][source_levels] / exit_counts)
        if draw_index % 2:
            log_maxima = np.maximum(np.log(0.3 / step), log_rates)
            log_rates = np.where(is_hidden, rng.uniform(log_rates - 2, log_maxima), log_rates)
        else:
            log_rates += rng.normal(0, np.where(is_hidden, 1.2, 0.3))
        rates = np.exp(log_rates + rng.normal(0, 0.3, shape))
        noise = log_noise[order] if model.noise_count > 1 else log_noise
        yield model.build_start(project_rates(mechanism, rates), levels[order], noise)


def _list_assignments(mechanism: Mechanism, jumps: Array) -> list[Array]:
    """List the orders of the fitted levels under which the mechanism allows most of the `jumps` between them."""
    adjacency = mechanism.level_adjacency
    if mechanism.level_count <= _MAX_ENUMERATED_LEVELS:
        orders = list(permutations(range(mechanism.level_count)))
    else:
        options = {"maximize": True, "rng": np.random.default_rng(0)}
        results = [quadratic_assignment(adjacency * 1.0, jumps, "2opt", options) for _ in range(_MAX_ASSIGNMENT_COUNT)]
        orders = sorted({tuple(result.col_ind) for result in results})
    allowed = np.array([jumps[np.ix_(order, order)][adjacency].sum() for order in orders]) / (jumps.sum() + 1)
    ranking = np.argsort(-allowed.round(9), kind="stable")[:_MAX_ASSIGNMENT_COUNT]
    return [np.array(orders[index]) for index in ranking if allowed[index] >= allowed.max() - _MAX_FORBIDDEN_FRACTION]


def _run_lbfgs(model: SignalLikelihood, point: Array, grids: Grids, iteration_count: int) -> tuple[float, Array]:
    """Return the log-likelihood and the point after `iteration_count` iterations at most, under a weak gamma prior.

    Without the prior, the rates of a state that a subsample does not show would go to 0 or to infinity. The likelihood
    of all the data is flat there too, so the state would be lost.
    """
    likelihood = model.build_objective(grids, None)
    prior_jumps = _PRIOR_JUMP_COUNT / model.mechanism.condition_count
    prior_time = _PRIOR_STEP_COUNT * model.traces.median_step / model.mechanism.condition_count

    def evaluate(trial: Array) -> tuple[float, Array]:
        value, gradient = likelihood(trial)
        rates, jacobian = model.mechanism.compute_rates(model.split_point(trial)[0])
        rates = rates.clip(0, 1e100) + model.min_rate
        gradient[model.parameter_indices] += np.tensordot(
            prior_jumps / rates - prior_time, jacobian.clip(-1e100, 1e100)
        )
        return value + np.sum(prior_jumps * np.log(rates) - prior_time * rates), gradient

    bounds = model.build_parameter_bounds(model.smooth(point, grids))
    point, _ = maximize_lbfgs(evaluate, point, bounds, iteration_count, 0.05)
    return model.smooth(point, grids).log_likelihood, point


def _select_distinct(model: SignalLikelihood, ranked: list[tuple[float, Array]], max_drop: float) -> list[Array]:
    """Return the points within `max_drop` of the best, the best first, and one of those with equal log-likelihoods.

    Two orders of the levels are distinct at equal log-likelihoods too, unless the mechanism is symmetric in its levels.
    """
    ranked = sorted(ranked, key=lambda pair: -pair[0])
    best_value, best_point = ranked[0]
    candidates = [(value, point) for value, point in ranked if best_value - value < max_drop]
    orders = [_get_level_order(model, point) for _, point in candidates]
    if len(set(orders)) > 1 and any(find_level_symmetries(model.mechanism, model.split_point(best_point)[0])):
        orders = [orders[0]] * len(orders)
    points = []
    previous_values = dict.fromkeys(orders, np.inf)
    for (value, point), order in zip(candidates, orders, strict=True):
        if previous_values[order] - value > _MIN_DROP:
            points.append(point)
            previous_values[order] = value
    return points


def _maximize_finalists(model: SignalLikelihood, starts: list[Array]) -> list[Array]:
    """Return the local maxima on all the data, the best first, without those far below it."""
    grids = model.build_coarse_grids(starts[0])
    ranked = [_run_lbfgs(model, start, grids, _FINALIST_ITERATION_COUNT) for start in starts]
    distinct_points = _select_distinct(model, ranked, _MAX_SEARCH_DROP)
    points = [maximize_on_coarse_grid(model, point, [])[0] for point in distinct_points]
    if len(points) == 1:
        return points
    ranked = [(model.smooth(point, grids).log_likelihood, point) for point in points]
    return _select_distinct(model, ranked, _MAX_DROP)


def _order_levels(model: SignalLikelihood, point: Array) -> tuple[Array, bool]:
    """Among the points that differ only in the labels of the levels, return the one whose levels ascend first."""
    parameters, levels, log_noise = model.split_point(point)
    symmetries = list(find_level_symmetries(model.mechanism, parameters))
    if not symmetries:
        return point, False
    order, parameters = min(symmetries, key=lambda pair: levels[pair[0]].tolist())
    if levels.tolist() < levels[order].tolist():
        return point, True
    start = model.build_start(parameters, levels[order], log_noise[order] if model.noise_count > 1 else log_noise)
    return maximize_on_coarse_grid(model, start, [])[0], True


def _refine_point(
    model: SignalLikelihood, point: Array, null_count: int
) -> tuple[Maximum, PooledSmoothing, Grids, int | None]:
    """Apply Newton's method on the unrounded samples. If that fails, repeat it after L-BFGS-B.

    A quadratic penalty holds one parameter for each structural null direction. That selects one point of the ridge,
    and changes neither the estimate nor the variance of anything identifiable.
    """
    grids = model.build_coarse_grids(point)
    smoothing = model.smooth(point, grids)
    initial_state = model.choose_initial_state(smoothing)
    bounds = model.build_parameter_bounds(smoothing)
    indices = model.parameter_indices
    precisions = np.zeros(len(point))
    if null_count:
        directions = compute_null_directions(model, point, bounds.scale, null_count)
        held = indices[qr(directions.T, pivoting=True)[2][:null_count]]
        precisions[held] = bounds.scale[held] ** -2

    def penalize(objective: Objective) -> Objective:
        def evaluate(trial: Array) -> tuple[float, Array]:
            value, gradient = objective(trial)
            return value - precisions @ (trial - point) ** 2 / 2, gradient - precisions * (trial - point)

        return evaluate

    history: list[PooledSmoothing] = []
    objective = penalize(model.build_objective(None, initial_state, history))
    coarse_objective = penalize(model.build_objective(grids, initial_state))
    options = replace(_NEWTON_OPTIONS, thread_count=choose_thread_count(model))
    maximum = refine_maximum(objective, point, lambda _: bounds, replace(options, round_count=1), coarse_objective)
    if maximum.converged and not maximum.is_information_current:
        maximum = refine_maximum(objective, maximum.point, lambda _: bounds, options, coarse_objective)
    if not maximum.converged:
        start, _ = maximize_lbfgs(coarse_objective, point, bounds, 60, 1e-3)
        options = replace(options, tolerance=_RELAXED_TOLERANCE)
        maximum = refine_maximum(objective, start, lambda _: bounds, options, coarse_objective)
    return maximum, history[-1], grids, initial_state
