"""The search for the maxima of a regression likelihood, which may lie at infinite coefficients."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends.base import Array
from ..fit import compute_normal_quantile
from ..likelihood import RateLikelihood
from ..local_maxima import MultistartSearch
from ..optimization import Maximum, NewtonOptions, maximize_lbfgs, refine_maximum
from ..parameterization import FreeRates
from .objective import MIN_SINGULAR_VALUE, ExpectedStatistics, RegressionObjective

# Information is relative to that of fully observed paths at the starting point.
_MIN_REGULAR_INFORMATION = 2e-3  # with more in each direction, forward differences and loose tolerances are enough
_MIN_INFORMATION = 1e-5
_MAX_RESCALING_COUNT = 6
_VANISHED_RATIO = 1e-4  # to the crude rate
_VANISHED_JUMPS = 1e-8
_LIKELIHOOD_TOLERANCE = 1e-4  # closer maxima are tied
_MAX_DROP = compute_normal_quantile(0.999) ** 2 / 2  # a lower maximum affects no interval
_OTHER_STARTS = ((0.01, 1.0), (0.3, 0.3))  # the odds of misclassification, and the factor of the crude rates
_REGULAR_OPTIONS = NewtonOptions(
    tolerance=1e-10,
    min_information=_MIN_REGULAR_INFORMATION,
    round_count=2,
    max_step=2e-2,
    stops_at_null_direction=True,
)
_CAREFUL_OPTIONS = NewtonOptions(
    tolerance=1e-10, min_information=_MIN_INFORMATION, round_count=3, max_step=2e-2, is_central=True
)


class SearchResult(NamedTuple):
    maxima: list[Maximum]  # the estimate first
    weak_direction_count: int
    switched_gain: float  # of the log-likelihood, at a higher maximum whose labels are mostly incorrect; or 0


def mark_vanished(statistics: ExpectedStatistics, initial_rates: Array) -> Array:
    """Mark the rates, by pattern and transition, that may be on their way to 0."""
    ratios = statistics.rates / initial_rates
    is_negligible = (statistics.rates * statistics.source_times < _VANISHED_JUMPS) & (ratios < 0.1)
    return (ratios < _VANISHED_RATIO) | is_negligible


def build_pooled_likelihood(objective: RegressionObjective) -> RateLikelihood:
    """Build the likelihood of one set of rates for all patterns, with the initial emission probabilities."""
    likelihood = objective.likelihood
    return RateLikelihood(
        evaluate=partial(_evaluate_pooled, objective),
        initial_rates=likelihood.initial_rates,
        duration=likelihood.duration,
        max_rate=likelihood.max_rate,
        pooled_counts=likelihood.pooled_counts,
    )


def _evaluate_pooled(
    objective: RegressionObjective, rates: Array, *, derivatives: bool = True
) -> tuple[float, Array, Array]:
    emission = objective.parameterization.compute_emission(objective.start)
    pattern_rates = np.tile(rates, (len(objective.patterns.terms), 1))
    value, jumps_per_rate, times, _ = objective.likelihood.evaluate(pattern_rates, emission, derivatives=derivatives)
    return value, jumps_per_rate.sum(axis=0), times.sum(axis=0)


def find_maxima(objective: RegressionObjective) -> SearchResult:
    """Find the highest maxima. The estimate is the highest at which the labels are mostly correct, if there is one."""
    maxima = [_converge(objective, objective.start)]
    starts, weak_direction_count = _propose_branch_starts(objective)
    for start in [*starts, *_propose_emission_starts(objective)]:
        point, _ = maximize_lbfgs(objective, start, objective.compute_bounds(start), 100, gradient_tolerance=0.03)
        value = objective.compute_log_likelihood(point)
        if any(_is_in_basin(maximum, point, value) for maximum in maxima):
            continue
        if value > _select_estimate(objective, maxima).log_likelihood - _MAX_DROP or not any(
            _is_mostly_correct(objective, maximum) for maximum in maxima
        ):
            maximum = _converge(objective, point)
            if not any(_is_in_basin(other, maximum.point, maximum.log_likelihood) for other in maxima):
                maxima.append(maximum)
    best = _select_estimate(objective, maxima)
    others = [
        maximum
        for maximum in maxima
        if maximum is not best
        and maximum.log_likelihood > best.log_likelihood - _MAX_DROP
        and _is_mostly_correct(objective, maximum) == _is_mostly_correct(objective, best)
    ]
    gain = max(maximum.log_likelihood for maximum in maxima) - best.log_likelihood
    return SearchResult([best, *others], weak_direction_count, gain if gain > _LIKELIHOOD_TOLERANCE else 0.0)


def _is_mostly_correct(objective: RegressionObjective, maximum: Maximum) -> bool:
    parameterization = objective.parameterization
    emission = parameterization.emission
    return emission is None or emission.is_mostly_correct(maximum.point[parameterization.odds])


def _select_estimate(objective: RegressionObjective, maxima: list[Maximum]) -> Maximum:
    candidates = [maximum for maximum in maxima if _is_mostly_correct(objective, maximum)] or maxima
    highest = max(maximum.log_likelihood for maximum in candidates)
    return next(maximum for maximum in candidates if maximum.log_likelihood >= highest - _LIKELIHOOD_TOLERANCE)


def _is_in_basin(maximum: Maximum, point: Array, log_likelihood: float) -> bool:
    """Whether `point` is no higher than `maximum`, and within about one standard error of it."""
    step = (point - maximum.point) / maximum.bounds.scale
    step -= maximum.null_directions @ (maximum.null_directions.T @ step)
    is_lower = log_likelihood < maximum.log_likelihood + _LIKELIHOOD_TOLERANCE
    return bool(is_lower and abs(step @ maximum.information @ step) < 1)


def _propose_branch_starts(objective: RegressionObjective) -> tuple[list[Array], int]:
    """Start from each maximum of the pooled likelihood, if rates are fast enough to have aliases.

    Also count the weakly identified directions among the fast rates.
    """
    rate_model = objective.parameterization.rate_model
    pooled_counts = objective.likelihood.pooled_counts
    if pooled_counts is None or not pooled_counts.mark_fast_transitions(rate_model.transitions).any():
        return [], 0
    base = FreeRates(rate_model.transitions) if rate_model.covariate_names else rate_model.base
    search = MultistartSearch(build_pooled_likelihood(objective), base)
    maxima = search.find_local_maxima()
    rates = [base.compute_rates(maximum.point)[0] for maximum in maxima]
    floor = 0.05 * objective.likelihood.initial_rates
    starts = [objective.choose_point(np.maximum(row, floor)) for row in rates]
    return starts, search.count_weak_directions(maxima[0])


def _propose_emission_starts(objective: RegressionObjective) -> list[Array]:
    """Explain the observed changes by jumps alone, and mostly by misclassification."""
    odds = objective.parameterization.odds
    starts = []
    for value, factor in _OTHER_STARTS if odds.stop else ():
        start = objective.choose_point(factor * objective.likelihood.initial_rates)
        start[odds] = value
        starts.append(start)
    return starts


def _converge(objective: RegressionObjective, start: Array) -> Maximum:
    """Find the local maximum that `start` leads to, with few evaluations if it is well determined."""
    point, _ = maximize_lbfgs(objective, start, objective.compute_bounds(start), 400, gradient_tolerance=3e-4)
    maximum = refine_maximum(objective, point, objective.compute_bounds, _REGULAR_OPTIONS)
    if not maximum.is_information_current or maximum.null_directions.size:
        maximum = _converge_with_rescaling(objective, maximum.point)
    if maximum.is_information_current:
        return replace(maximum, point=(maximum.point + maximum.last_step).clip(maximum.bounds.lower))
    decrement = maximum.gradient @ maximum.covariance @ maximum.gradient
    return replace(maximum, converged=bool(decrement < 1e-4))  # as on a ridge that extends to infinity


def _converge_with_rescaling(objective: RegressionObjective, point: Array) -> Maximum:
    """Follow weak directions to their end.

    Once some rates vanish, as at an outlying covariate, the other patterns may still determine a direction, on a far
    larger scale. Each round stretches such directions, so that only those with no information at all remain null.
    """
    basis = np.identity(len(point))
    rescaled = objective
    for _ in range(_MAX_RESCALING_COUNT):
        point, _ = maximize_lbfgs(rescaled, point, rescaled.compute_bounds(point), 500, gradient_tolerance=1e-9)
        stretch = _compute_stretch(rescaled, point)
        if stretch is None:
            break
        block = objective.parameterization.log_linear
        point[block] = np.linalg.solve(stretch, point)[block]
        basis = basis @ stretch
        transform = objective.parameterization.transform @ basis
        rescaled = replace(objective, parameterization=replace(objective.parameterization, transform=transform))
    maximum = refine_maximum(rescaled, point, rescaled.compute_bounds, _CAREFUL_OPTIONS)
    scaled_basis = basis * maximum.bounds.scale / maximum.bounds.scale[:, None]
    inverse = np.linalg.inv(scaled_basis)
    return replace(
        maximum,
        point=basis @ maximum.point,
        gradient=np.linalg.solve(basis.T, maximum.gradient),
        information=inverse.T @ maximum.information @ inverse,
        covariance=basis @ maximum.covariance @ basis.T,
        null_directions=np.linalg.qr(scaled_basis @ maximum.null_directions)[0],
        last_step=basis @ maximum.last_step,
    )


def _compute_stretch(objective: RegressionObjective, point: Array) -> Array | None:
    """Compute a change of coordinates that restores the information of the rates that remain, or None if it is fine."""
    parameterization = objective.parameterization
    block = parameterization.log_linear
    if block.start == block.stop:
        return None
    statistics = objective.compute_statistics(point)
    jumps = statistics.rates * statistics.source_times
    jumps[mark_vanished(statistics, objective.likelihood.initial_rates)] = 0
    root = parameterization.factor_information(point, objective.patterns, jumps)
    _, singular_values, axes = np.linalg.svd(root[:, block], full_matrices=False)
    is_weak = (singular_values < 0.1) & (singular_values > MIN_SINGULAR_VALUE * max(1, singular_values[0]))
    # A slope that is not linear in its exponent, as in h**year, needs another shift of the logarithms at each point.
    slopes = parameterization.slopes
    shifts = np.linalg.lstsq(root[:, block], root[:, slopes], rcond=1e-6)[0]
    residuals = root[:, slopes] - root[:, block] @ shifts
    is_shifted = np.linalg.norm(residuals, axis=0) < 0.5 * np.linalg.norm(root[:, slopes], axis=0)
    if not is_weak.any() and not is_shifted.any():
        return None
    stretch = np.identity(len(point))
    stretch[block, block] = axes.T / np.where(is_weak, singular_values, 1) @ axes
    stretch[block, slopes] = -shifts * is_shifted
    return stretch
