"""Fits to blocks of samples: their dependence on the block size, and the search for a block size after a fit.

Correlated noise plus white noise has the variogram of a chain with more states, so it is only recognized after a fit:
the residuals correlate, the number of jumps falls on longer blocks, and what those blocks average out is Gaussian.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ... import limits
from ...backends.base import Array
from ...errors import format_label
from ...hmm.filtering import compute_occupancy
from .decimation import MIN_BLOCK_COUNT, Decimation, compute_systematic_covariance, find_unstable_rates
from .exit_residuals import ExitContrast, find_exit_contrasts
from .likelihood import SignalLikelihood
from .mechanism import Mechanism
from .mechanism_search import find_global_maximum
from .residuals import (
    MAX_BLOCK_CORRELATION,
    MIN_CORRELATION_Z_SCORE,
    Residuals,
    compute_residuals,
    find_correlation,
    find_multiscale_correlation,
)
from .search import SearchResult, maximize_locally, search_globally

_MIN_REFIT_BLOCK_SIZE = 6
_MAX_CONSECUTIVE_FAILURES = 2
_MIN_Z_SCORE = 3
_STEP_TOLERANCE = 0.5  # of the uneven steps whose innovations are tested, relative to the median step
_UNRESOLVED_MIN_Z_SCORE = 3.5  # of the residual correlation, when the variogram has not ruled out a filter
_MIN_SUBSAMPLE_ROW_COUNT = 50_000
_SUBSAMPLE_JUMP_COUNT = 1000
_MAX_JUMP_RATIO = 1.5  # between two block sizes, beyond which a fit is rejected
_MIN_POSTERIOR = 0.9  # of a block that counts as spent in one state
_MIN_GROUP_SIZE = 30
_MOMENT_TOLERANCE = 0.25  # of skewness and excess kurtosis, beyond sampling error
_MAX_VARIANCE_RATIO = 1.25  # between two states, beyond sampling error


@dataclass(frozen=True, eq=False)
class BlockFit:
    """A maximum of `model`, which is the likelihood of the signal after `decimation`."""

    decimation: Decimation
    model: SignalLikelihood
    result: SearchResult
    is_misspecified: bool = False  # whether the maximum itself is valid, and a later check has rejected the model

    def reject(self, problem: str) -> BlockFit:
        result = replace(self.result, problems=[*self.result.problems, problem])
        return replace(self, result=result, is_misspecified=self.is_misspecified or not self.result.problems)

    @cached_property
    def residuals(self) -> Residuals:
        return compute_residuals(self.model, self.result.maximum.point)

    def find_unexplained_levels(self) -> list[ExitContrast]:
        """Return a contrast for each level whose dwell times the model does not explain."""
        return find_exit_contrasts(self.residuals.exit_sums, is_decimated=self.decimation.block_size > 1)

    def has_correlated_residuals(self, min_z_score: float = MIN_CORRELATION_Z_SCORE) -> bool:
        tolerance = MAX_BLOCK_CORRELATION if self.decimation.block_size > 1 else 0
        return find_multiscale_correlation(self.residuals.select_innovations(_STEP_TOLERANCE), min_z_score) > tolerance

    def estimate_jump_rate(self) -> tuple[float, float]:
        """Return the mean number of jumps between levels per unit of time, and its standard error."""
        model = self.model
        maximum = self.result.maximum
        times = self.result.smoothing.times
        weights = times[:, model.transitions.source] / times.sum() * model.mechanism.changes_level
        rates, jacobian = model.mechanism.compute_rates(model.split_point(maximum.point)[0])
        gradient = model.build_point(np.tensordot(weights, jacobian), 0, 0)
        return float(np.vdot(weights, rates)), math.sqrt(gradient @ maximum.covariance @ gradient)


def add_decimation_error(original: SignalLikelihood, fit: BlockFit) -> BlockFit:
    """Refit at half the block size. Widen the covariance by the change, or reject the fit if the change is large."""
    if fit.result.problems:
        return fit
    model = fit.model
    maximum = fit.result.maximum
    finer_decimation = fit.decimation.halve_blocks()
    finer_model = original.replace_traces(finer_decimation.decimate_traces(original.traces))
    signal = original.traces.longest_signal
    noise_scale = fit.decimation.compute_noise_scale(signal)
    shift = model.build_point(0, 0, math.log(noise_scale / finer_decimation.compute_noise_scale(signal)))
    start = (maximum.point + shift).clip(*finer_model.bounds)
    change = maximize_locally(finer_model, start) - shift - maximum.point

    if problem := _describe_unstable_rate(fit, change):
        return fit.reject(problem)
    covariance = maximum.covariance + compute_systematic_covariance(change * maximum.is_free)
    return replace(fit, result=replace(fit.result, maximum=replace(maximum, covariance=covariance)))


def _describe_unstable_rate(fit: BlockFit, change: Array) -> str | None:
    """Describe the first identifiable rate that differs substantially at half the block size, after `change`."""
    model = fit.model
    maximum = fit.result.maximum
    parameters, levels, _ = model.split_point(maximum.point)
    all_rates, jacobians = model.mechanism.compute_rates(parameters)
    all_finer_rates, _ = model.mechanism.compute_rates(parameters + model.split_point(change)[0])
    covariance = maximum.covariance[np.ix_(model.parameter_indices, model.parameter_indices)]
    source = model.transitions.source
    is_identified = ~fit.result.ambiguity.is_rate_flat if fit.result.ambiguity else True
    conditions = zip(all_rates, all_finer_rates, jacobians, fit.result.smoothing.times, strict=True)
    for rates, finer_rates, jacobian, times in conditions:
        exit_rates = np.bincount(source, rates)[source]
        standard_errors = np.sqrt(np.vecdot(jacobian @ covariance, jacobian).clip(0))
        one_jump_rates = 1 / (times[source] + model.traces.median_step)
        rate_change = np.where(is_identified, finer_rates - rates, 0)
        unstable = find_unstable_rates(rate_change, np.maximum(standard_errors, one_jump_rates), exit_rates)
        if not unstable.size:
            continue
        index = unstable[0]
        if model.mechanism.is_unconstrained:
            source_level, target_level = levels[model.mechanism.transition_levels[:, index]]
            description = f"from the level {source_level:.4g} to {target_level:.4g}"
        else:
            description = f"of {format_label(list(model.transitions)[index])}"
        block_size = fit.decimation.block_size
        return (
            f"The rate {description} depends on the block size: it is {rates[index]:.3g} at block_size={block_size} and"
            f" {finer_rates[index]:.3g} at {block_size // 2}. The signal has more states than the model, or holding"
            " times too short for its low-pass filter."
        )
    return None


def reject_correlated_residuals(fit: BlockFit) -> BlockFit:
    """Reject the fit to a signal that may be filtered and cannot be decimated, if its residuals correlate."""
    correlation = find_correlation(fit.residuals.select_innovations(_STEP_TOLERANCE), _UNRESOLVED_MIN_Z_SCORE)
    if not correlation:
        return fit
    return fit.reject(
        f"The residuals of neighbouring samples correlate by {correlation:.2g}, as after a low-pass filter, and no"
        " block size separates the chain from the noise. Record for longer or with a higher cutoff, or fit more states."
    )


def refit_if_noise_is_white(original: SignalLikelihood, fit: BlockFit) -> BlockFit:
    """Return the fit to the original samples if its residuals are white and it has no extra jumps, or else `fit`."""
    white_fit = BlockFit(Decimation(), original, find_global_maximum(original))
    if white_fit.result.problems or white_fit.has_correlated_residuals(_UNRESOLVED_MIN_Z_SCORE):
        return fit
    if not fit.result.problems and _has_extra_jumps(white_fit, fit):
        return fit
    return white_fit


def _has_extra_jumps(fit: BlockFit, coarse_fit: BlockFit) -> bool:
    """Test whether the jump rate of `fit` is significantly above that of the fit to longer blocks."""
    coarse_jump_rate, standard_error = coarse_fit.estimate_jump_rate()
    return fit.estimate_jump_rate()[0] > coarse_jump_rate + _MIN_Z_SCORE * standard_error


def refit_if_noise_is_correlated(original: SignalLikelihood, fit: BlockFit) -> BlockFit:
    """Return `fit`, unless its jumps are correlated noise: then a stable fit to longer blocks, or `fit` rejected."""
    if fit.result.problems or original.mechanism.level_count == 1 or not original.observation.has_gaussian_noise:
        return fit
    if not fit.has_correlated_residuals():
        return fit
    coarse_fit, is_stable = _fit_longer_blocks(original, fit)
    if not _has_extra_jumps(fit, coarse_fit):
        return fit
    jump_rate, _ = fit.estimate_jump_rate()
    coarse_jump_rate, _ = coarse_fit.estimate_jump_rate()

    # Two real levels show best in single samples if the noise is weak, and over half a holding time if it is strong.
    window_size = int(np.clip(0.5 / (jump_rate * original.traces.median_step), 1, coarse_fit.decimation.block_size / 2))
    verdicts = [_classify_fluctuations(_group_by_level(original, coarse_fit, size)) for size in {1, window_size}]
    is_gaussian = all(verdict == "gaussian" for verdict in verdicts)
    is_replaceable = is_gaussian and is_stable
    if not is_replaceable and ("discrete" in verdicts or jump_rate < _MAX_JUMP_RATIO * coarse_jump_rate):
        return fit
    if is_replaceable and _is_explained_by_a_shared_level(fit):  # the faster of the two searches
        return fit
    if _is_explained_by_another_state(fit, jump_rate - coarse_jump_rate):
        return fit
    if is_replaceable:
        return coarse_fit
    return fit.reject(
        f"The residuals correlate, and the jump rate depends on the block size: it is {jump_rate:.3g} at block_size="
        f"{fit.decimation.block_size} and {coarse_jump_rate:.3g} at {coarse_fit.decimation.block_size}. The noise is"
        " correlated, or the signal has more states than the model."
    )


def _is_explained_by_another_state(fit: BlockFit, extra_jump_rate: float) -> bool:
    """Test whether one more state removes the correlation. Under strong noise, its jumps would look Gaussian.

    The search for a level that does not exist is slow. It therefore starts on a subsample that holds enough of the
    jumps in question, which occur at `extra_jump_rate`.
    """
    traces = fit.model.traces
    state_count = fit.model.mechanism.level_count + 1
    mechanism = Mechanism.connect_all(state_count, fit.model.mechanism.condition_count)
    model = SignalLikelihood(traces, mechanism, fit.model.noise_count > 1)
    if state_count > limits.MAX_FITTED_STATES or len(traces.observed_values) < model.min_value_count:
        return False
    row_count = max(_SUBSAMPLE_JUMP_COUNT / (extra_jump_rate * traces.median_step), _MIN_SUBSAMPLE_ROW_COUNT)
    if 2 * row_count < traces.row_count:
        subsample = traces.select_subsample(int(row_count))
        is_usable = len(subsample.observed_values) > row_count / 2 and np.ptp(subsample.observed_values) > 0
        if is_usable and search_globally(model.replace_traces(subsample)).problems:
            return False
    larger_fit = BlockFit(fit.decimation, model, search_globally(model))
    return not larger_fit.result.problems and not larger_fit.has_correlated_residuals()


def _is_explained_by_a_shared_level(fit: BlockFit) -> bool:
    """Test whether one more state, at the level whose dwell times fit worst, removes the correlation."""
    model = fit.model
    contrasts = fit.find_unexplained_levels()
    if not contrasts or model.state_count == limits.MAX_FITTED_STATES:
        return False
    level_index = max(contrasts, key=lambda contrast: abs(contrast.z_score)).group
    larger_model = SignalLikelihood(model.traces, model.mechanism.add_state(level_index), model.has_noise_by_level)
    if len(model.traces.observed_values) < larger_model.min_value_count:
        return False
    larger_fit = BlockFit(fit.decimation, larger_model, find_global_maximum(larger_model))
    return not larger_fit.result.problems and not larger_fit.has_correlated_residuals()


def _fit_longer_blocks(original: SignalLikelihood, fit: BlockFit) -> tuple[BlockFit, bool]:
    """Double the block size until the fit is stable. Return the last converged fit, and whether it is stable."""
    block_size = max(2 * fit.decimation.block_size, _MIN_REFIT_BLOCK_SIZE)
    min_value_count = max(MIN_BLOCK_COUNT, original.min_value_count)
    failure_count = 0
    max_block_size = min(len(original.traces.observed_values) // min_value_count, len(original.traces.longest_signal))
    while block_size <= max_block_size and failure_count < _MAX_CONSECUTIVE_FAILURES:
        decimation = Decimation(block_size, is_thinning=original.noise_count > 1)
        block_size *= 2
        model = original.replace_traces(decimation.decimate_traces(original.traces))
        if len(model.traces.observed_values) < min_value_count or not np.ptp(model.traces.observed_values):
            break
        result = find_global_maximum(model)
        if result.problems:
            failure_count += 1
            continue
        failure_count = 0
        fit = BlockFit(decimation, model, result)
        if not fit.has_correlated_residuals():
            checked_fit = add_decimation_error(original, fit)
            if not checked_fit.result.problems:
                return checked_fit, True
    return fit, False


def _group_by_level(original: SignalLikelihood, fit: BlockFit, window_size: int) -> list[Array]:
    """Return, for each level, the means over `window_size` samples within the blocks that `fit` assigns to it."""
    model = fit.model
    parameters = model.build_condition_parameters(fit.result.maximum.point)
    original_signals = dict(zip(original.traces.indices, original.traces.signals, strict=True))
    means = []
    window_levels = []
    for index, blocks, condition in zip(
        model.traces.indices, model.traces.signals, model.traces.conditions, strict=True
    ):
        occupancy = compute_occupancy(blocks, parameters[condition]) @ model.mechanism.level_indicators
        levels = np.where(occupancy.max(axis=1) > _MIN_POSTERIOR, occupancy.argmax(axis=1), -1)
        levels = levels[~np.isnan(blocks.values)]
        is_interior = (levels == np.roll(levels, 1)) & (levels == np.roll(levels, -1))
        levels = np.where(is_interior, levels, -1)

        signal = original_signals[index]
        rows, block_indices = fit.decimation.locate_samples(signal)
        row_count = len(rows) - len(rows) % window_size
        means.append(signal.values[rows[:row_count]].reshape(-1, window_size).mean(axis=1))
        window_levels.append(levels[block_indices[:row_count:window_size]])
    all_means = np.concatenate(means)
    all_levels = np.concatenate(window_levels)
    return [all_means[all_levels == level] for level in range(model.mechanism.level_count)]


def _classify_fluctuations(groups: list[Array]) -> Literal["gaussian", "discrete", "undecided"]:
    """Decide whether all `groups` are Gaussian with one variance, or any is skewed or flat like a mixture of levels."""
    usable_groups = [group for group in groups if len(group) >= _MIN_GROUP_SIZE and np.ptp(group)]
    if not usable_groups:
        return "undecided"
    sizes = np.array([len(group) for group in usable_groups])
    variances = np.array([group.var() for group in usable_groups])
    z_scores = [(group - group.mean()) / group.std() for group in usable_groups]
    skewnesses = np.array([np.mean(scores**3) for scores in z_scores])
    kurtoses = np.array([np.mean(scores**4) for scores in z_scores]) - 3
    skewness_tolerances = _MOMENT_TOLERANCE + _MIN_Z_SCORE * np.sqrt(6 / sizes)
    kurtosis_tolerances = _MOMENT_TOLERANCE + _MIN_Z_SCORE * np.sqrt(24 / sizes)
    if (abs(skewnesses) > skewness_tolerances).any() or (kurtoses < -kurtosis_tolerances).any():
        return "discrete"
    max_variance_ratio = _MAX_VARIANCE_RATIO * math.exp(_MIN_Z_SCORE * math.sqrt(4 / sizes.min()))
    has_one_variance = len(usable_groups) > 1 and variances.max() < max_variance_ratio * variances.min()
    return "gaussian" if has_one_variance and (kurtoses < kurtosis_tolerances).all() else "undecided"
