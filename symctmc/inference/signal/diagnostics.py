"""Outliers in a signal, the reasons to reject a maximum of its likelihood, and signs of a misspecified model."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...backends.base import Array
from ...errors import format_labels
from ...hmm.parameters import ExpectedStatistics
from ..optimization import Maximum
from .decimation import Decimation
from .initial_values import estimate_range_and_noise
from .likelihood import Grids, SignalLikelihood
from .residuals import MAX_BLOCK_CORRELATION, Residuals, find_correlation
from .traces import Traces, compute_median_step

_MAX_WINDOW_RATIO = 20  # to the median length; the limit on the jumps in a window would otherwise cap the rates
_MIN_WALD_STATISTIC = 9
_MAX_ROW_NOTES = 5  # of one kind, among all traces


def diagnose_maximum(
    model: SignalLikelihood, maximum: Maximum, statistics: ExpectedStatistics, grid: Grids, initial_state: int | None
) -> tuple[list[str], int]:
    """Return the reasons to reject `maximum`, and the rarer level of the two that are least separated."""
    problems = list(_find_boundary_problems(model, maximum))
    separations = _measure_separations(model, maximum, statistics, grid, initial_state)
    separation, *pair = min(separations, default=(math.inf, 0, 0))
    if separation < 1:
        lower, upper = model.split_point(maximum.point)[1][pair]
        problems.append(
            f"The levels {lower:.4g} and {upper:.4g} cannot be told apart; fit fewer states, or list the states that"
            " share a level in level_groups (--level-group)."
        )
    elif maximum.null_directions.size and model.mechanism.is_unconstrained:
        problems.append("The data do not determine all the parameters; fit fewer states or transitions.")
    elif not maximum.converged:
        problems.append("The search has not converged; fit fewer states or transitions.")
    return problems, int(pair[model.mechanism.sum_by_level(statistics.time_in)[pair].argmin()])


def _measure_separations(
    model: SignalLikelihood, maximum: Maximum, statistics: ExpectedStatistics, grid: Grids, initial_state: int | None
) -> Iterator[tuple[float, int, int]]:
    """Yield the evidence that two neighbouring levels differ, as a fraction of its threshold, and their indices.

    It is the smaller of the Wald statistic and the likelihood ratio against a common level. The threshold of that ratio
    grows with the sample size, as the spurious maxima of pure noise do.
    """
    parameters, levels, log_noise = model.split_point(maximum.point)
    log_likelihood = model.compute_log_likelihood(maximum.point, grid, initial_state)
    threshold = 10 + math.log(len(model.traces.observed_values))
    for i, j in pairwise(levels.argsort().tolist()):
        pair = [i, j]
        weights = model.mechanism.sum_by_level(statistics.get_residual_sums(0))[pair] + 1e-300
        merged_levels = levels.copy()
        merged_levels[pair] = np.average(levels[pair], weights=weights)
        merged_log_noise = log_noise.copy()
        if model.noise_count > 1:
            merged_log_noise[pair] = np.average(log_noise[pair], weights=weights)
        merged_point = model.build_point(parameters, merged_levels, merged_log_noise, model.get_weights(maximum.point))
        merged = model.smooth(merged_point, grid, initial_state)
        squares, counts = (sums + 1e-6 for sums in model.sum_squared_residuals(merged.statistics))
        noise_refit_gain = (squares - counts - counts * np.log(squares / counts)).sum()
        separation = (2 * (log_likelihood - merged.log_likelihood) - noise_refit_gain) / threshold
        if not maximum.null_directions.size and model.noise_count == 1:
            identity = np.identity(len(levels))
            contrast = model.build_point(0, identity[j] - identity[i], 0)
            wald_statistic = (levels[j] - levels[i]) ** 2 / (contrast @ maximum.covariance @ contrast)
            separation = min(separation, wald_statistic / _MIN_WALD_STATISTIC)
        yield separation, i, j


def _find_boundary_problems(model: SignalLikelihood, maximum: Maximum) -> Iterator[str]:
    parameters, levels, log_noise = model.split_point(maximum.point)
    _, _, min_log_noise = model.split_point(model.bounds[0])
    resolution = min(np.diff(np.unique(model.traces.observed_values[:10_000])), default=0)
    if (log_noise < min_log_noise + 0.01).any():
        yield "The noise falls to zero. If the values are the states themselves, use fit_paths."
    elif model.traces.has_windows and resolution > 2 * math.exp(log_noise[0]) / model.noise_factor:
        yield (
            f"The values are rounded to {resolution:.3g}, which is coarser than the noise; use instantaneous sampling."
        )
    mechanism = model.mechanism
    is_too_fast = mechanism.compute_rates(parameters)[0].max(axis=0) > 0.99 * model.max_rate
    is_too_fast &= mechanism.changes_level
    if is_too_fast.any():
        first, second = sorted(levels[mechanism.transition_levels[:, is_too_fast.argmax()]])
        yield (
            f"The jumps between the levels {first:.4g} and {second:.4g} are too fast for these samples to show their"
            " rate."
        )


def mask_outliers(traces: Traces) -> tuple[Traces, list[str]]:
    """Mark extreme values and very long windows as missing. Return the new traces, and notes that name those rows."""
    lower, upper, standard_deviation = estimate_range_and_noise(traces.observed_values)
    margin = 10 * standard_deviation + (upper - lower) / 4
    notes = []
    signals = []
    for index, signal in enumerate(traces.signals):
        if signal.range[0] < lower - margin or signal.range[1] > upper + margin:
            rows = np.flatnonzero((signal.values < lower - margin) | (signal.values > upper + margin))
            notes.append(
                f"Rows {format_labels(rows.tolist())} (counting from 0){traces.format_location(index)} lie far from"
                " all others, and count as missing."
            )
            signal = signal.without(rows)
        max_length = _MAX_WINDOW_RATIO * compute_median_step(signal)
        if signal.has_windows and signal.longest > max_length:
            rows = np.flatnonzero((signal.lengths > max_length) & ~np.isnan(signal.values))
            notes.append(
                f"Rows {format_labels(rows.tolist())}{traces.format_location(index)} are means over windows too long"
                " to use, and count as missing."
            )
            signal = signal.without(rows)
        signals.append(signal)
    if not notes:
        return traces, notes
    return traces.replace_signals(signals), _truncate_notes(notes)


def _truncate_notes(notes: list[str]) -> list[str]:
    if len(notes) <= _MAX_ROW_NOTES:
        return notes
    return [*notes[:_MAX_ROW_NOTES], f"{len(notes) - _MAX_ROW_NOTES:,} more notes of this kind are omitted."]


def describe_misspecification(
    model: SignalLikelihood, point: Array, residuals: Residuals, decimation: Decimation
) -> Iterator[str]:
    """Yield a note for each sign that the model does not describe the signal, although its fit has converged."""
    is_decimated = decimation.block_size > 1
    correlation = find_correlation(residuals.select_innovations(step_tolerance=1e-3))
    if abs(correlation) > (MAX_BLOCK_CORRELATION if is_decimated else 0):
        yield (
            f"The model does not explain the signal: its residuals at neighbouring samples correlate by"
            f" {correlation:.2g}. More states, the other sampling, or drift may be the cause, and any of them biases"
            " the rates."
        )
    if model.observation.has_gaussian_noise:
        yield from _truncate_notes(list(_describe_distant_values(model, point, "Blocks" if is_decimated else "Rows")))


def _describe_distant_values(model: SignalLikelihood, point: Array, unit: str) -> Iterator[str]:
    _, levels, log_noise = model.split_point(point)
    for index, signal in enumerate(model.traces.signals):
        if not signal.dt:
            continue
        margin = 8 * math.exp(log_noise.max()) / model.observation.compute_noise_factor(signal.dt)
        lower = levels.min() - margin
        upper = levels.max() + margin
        if signal.range[0] < lower or signal.range[1] > upper:
            rows = format_labels(np.flatnonzero((signal.values < lower) | (signal.values > upper))[:9].tolist())
            yield (
                f"{unit} {rows} (counting from 0){model.traces.format_location(index)} lie far from every level. If"
                " they are artefacts, make them NaN."
            )
