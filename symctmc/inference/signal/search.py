"""The search for the maximum of a signal's likelihood: EM steps from several points, then the shared optimizer."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ... import limits, progress
from ...backends.base import Array
from ...compiled import count_available_threads
from ..optimization import Maximum, NewtonOptions, maximize_lbfgs, refine_maximum
from .diagnostics import diagnose_maximum
from .identifiability import Ambiguity
from .initial_values import choose_initial_values
from .likelihood import Grids, PooledSmoothing, SignalLikelihood

_EM_STEP_COUNT = 3
_MAX_LBFGS_ITERATIONS = 250
_MAX_GRID_COUNT = 16
_MAX_LOG_NOISE_DECREASE = math.log(2)  # below the noise for which a coarse grid was built
_MAX_THREAD_COUNT = 4
_NEWTON_OPTIONS = NewtonOptions(
    tolerance=1e-4, min_information=1e-8, round_count=3, max_distance=1, stops_at_null_direction=True
)


@dataclass(frozen=True, eq=False)
class SearchResult:
    """A local maximum, the reasons to reject it, and the level whose removal would change it least."""

    maximum: Maximum
    smoothing: PooledSmoothing
    problems: list[str]
    redundant_level: int
    ambiguity: Ambiguity | None = None  # of a mechanism


def search_globally(model: SignalLikelihood) -> SearchResult:
    """Maximize the likelihood of free rates and distinct levels, from several initial points."""
    initial = choose_initial_values(model.traces.observed_values, model.state_count)
    log_noise = math.log(initial.standard_deviation * model.noise_factor)
    rate = 1 / (initial.correlation_length * model.traces.median_step * model.state_count)
    points = [model.build_start(rate, levels, log_noise) for levels in initial.level_candidates]
    grid = model.build_coarse_grids(points[0])
    ranked = sorted((run_em_steps(model, point, grid) for point in points), key=lambda pair: -pair[0])
    queue = [point for _, point in ranked]

    best = _search_locally(model, queue.pop(0))
    failure_count = 0
    # A redundant level is the usual sign of a local maximum. Move it; if that fails, try the next initial point.
    for _ in range(2 * model.state_count):
        max_failure_count = 1 if queue else 0
        if not best.problems or failure_count > max_failure_count:
            break
        start = queue.pop(0) if failure_count else _move_redundant_level(model, best, rate, grid)
        result = _search_locally(model, start)
        if result.smoothing.log_likelihood > best.smoothing.log_likelihood + 1:
            best = result
            failure_count = 0
        else:
            failure_count += 1
    return best


def maximize_locally(model: SignalLikelihood, start: Array) -> Array:
    """Return the local maximum near `start`, for rounded samples and without its information matrix."""
    _, point = run_em_steps(model, start, model.build_coarse_grids(start))
    point, _ = maximize_on_coarse_grid(model, point, [])
    return point


def run_em_steps(model: SignalLikelihood, point: Array, grid: Grids) -> tuple[float, Array]:
    """Return the log-likelihood before the last step, and the point after it."""
    for _ in range(_EM_STEP_COUNT):
        smoothing = model.smooth(point, grid)
        point = model.compute_m_step(smoothing)
    return smoothing.log_likelihood, point


def maximize_on_coarse_grid(
    model: SignalLikelihood, point: Array, history: list[PooledSmoothing]
) -> tuple[Array, Grids]:
    """Run L-BFGS-B on rounded samples, with a finer grid whenever the noise has halved. Calls go to `history`."""
    lower, _ = model.bounds
    for grid_index in range(_MAX_GRID_COUNT):
        grid = model.build_coarse_grids(point)
        _, _, log_noise = model.split_point(point)
        grid_lower = np.maximum(lower, model.build_point(-np.inf, -np.inf, log_noise - _MAX_LOG_NOISE_DECREASE))
        bounds = replace(model.build_parameter_bounds(model.smooth(point, grid)), lower=grid_lower)
        objective = model.build_objective(grid, None, history)
        point, is_converged = maximize_lbfgs(objective, point, bounds, _MAX_LBFGS_ITERATIONS)
        progress.report_progress("maximizing the likelihood", 0.4)
        is_at_grid_bound = (point <= grid_lower + 1e-3) & (grid_lower > lower)
        if not is_at_grid_bound[-model.noise_count :].any() and (is_converged or grid_index > 0):
            break
    return point, grid


def choose_thread_count(model: SignalLikelihood) -> int:
    """Return the number of threads for the observed information. Each needs its own buffer."""
    if 10**5 < model.traces.row_count * model.state_count < limits.MAX_FLOAT_ENTRIES / 20:
        return min(count_available_threads(), _MAX_THREAD_COUNT)
    return 1


def _search_locally(model: SignalLikelihood, point: Array) -> SearchResult:
    """Maximize on rounded samples, which is several times faster, and refine on the unrounded ones."""
    history: list[PooledSmoothing] = []
    point, grid = maximize_on_coarse_grid(model, point, history)
    initial_state = model.choose_initial_state(history[-1])
    bounds = model.build_parameter_bounds(history[-1])
    options = replace(_NEWTON_OPTIONS, thread_count=choose_thread_count(model))
    progress.report_progress("computing the observed information", 0.6)
    maximum = refine_maximum(
        model.build_objective(None, initial_state, history),
        point,
        lambda _: bounds,
        options,
        approximate_objective=model.build_objective(grid, initial_state),
    )
    smoothing = history[-1]
    problems, redundant_level = diagnose_maximum(model, maximum, smoothing.statistics, grid, initial_state)
    return SearchResult(maximum, smoothing, problems, redundant_level)


def _move_redundant_level(model: SignalLikelihood, result: SearchResult, rate: float, grid: Grids) -> Array:
    """Return an initial point in which the redundant state splits the level whose residuals are largest."""
    statistics = result.smoothing.statistics
    _, levels, log_noise = model.split_point(result.maximum.point.copy())
    counts = statistics.get_residual_sums(0) / model.noise_factor**2
    excess_scores = (statistics.get_residual_sums(2) - counts) / np.sqrt(counts + 1)
    excess_scores[result.redundant_level] = -np.inf
    state = int(excess_scores.argmax())
    standard_deviation = statistics.parameters.noise[state] / model.noise_factor
    half_gap = standard_deviation * math.sqrt(max(excess_scores[state], 1) / np.sqrt(counts[state] + 1))
    levels[[result.redundant_level, state]] = levels[state] + np.array([-half_gap, half_gap])
    start = model.build_start(rate, np.sort(levels), log_noise.max())
    _, point = run_em_steps(model, start, grid)
    return point
