"""A test of whether the fitted model explains the dwell times at each level.

The filtered probability of a level changes at each sample by its predicted drift plus an innovation. Under the model
these innovations are martingale differences, whatever the noise and however many brief dwells go undetected. So their
sum has the mean 0 over any samples that the past alone selects, such as those at which the decoded dwell has a given
age. With weak noise, that sum compares the observed with the expected number of exits at that age, as a log-rank test
does. Too few states make it depend on the age.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ...backends.base import Array
from ...backends.rate_matrix import Indices
from ...compiled import compiled
from ...hmm.parameters import Parameters
from ...hmm.step_matrices import UnobservedSteps
from .traces import Batch

SIGNIFICANCE_LEVEL = 1e-3  # of the whole test, by Bonferroni's inequality
_AGE_BIN_COUNT = 32  # bin b holds the ages from 2^b up to 2^(b + 1) median steps
_MIN_ENTRY_PROBABILITY = 0.7  # of a level at which a new dwell starts; the hysteresis keeps noise from ending a dwell
_LOG_LENGTH_RESOLUTION = 0.02  # to which uneven steps are rounded
_MIN_VARIANCE = 5  # on each side of a contrast; with weak noise, it is the number of exits
# Differences of the log exit rate that are not reported, however significant. Block means are not exactly white.
_TOLERANCE = 0.05
_BLOCK_TOLERANCE = 0.2


@dataclass(frozen=True)
class ExitContrast:
    """The exits from the level `group` between two ages of a dwell, against those at all other ages.

    `z_score` is positive if there are more than the model predicts. The ages are in units of the median step.
    """

    group: int
    min_age: float
    max_age: float
    z_score: float


@compiled
def _accumulate_residuals(
    probabilities: Array,
    group_by_state: Indices,
    group_matrices: Array,
    matrix_indices: Indices,
    lengths: Array,
    restart_rows: Indices,
    sums: Array,
) -> None:
    """Add each residual and its square to ``sums[:, group, age_bin]``. Empty `lengths` stand for steps of 1."""
    state_count = len(group_by_state)
    group = -1
    is_censored = True
    age = 0.0
    age_bin = 0
    restart_index = 0
    for k in range(len(probabilities)):
        if restart_index < len(restart_rows) and k == restart_rows[restart_index]:
            restart_index += 1
            group = -1
            is_censored = True
        probability = 0.0
        for i in range(state_count):
            if group_by_state[i] == group:
                probability += probabilities[k, i]
        if not is_censored:
            age += lengths[k] if len(lengths) else 1.0
            while age >= 2 << age_bin and age_bin + 1 < sums.shape[2]:
                age_bin += 1
            matrix_index = matrix_indices[k] if len(lengths) else 0
            residual = -probability
            for i in range(state_count):
                residual += probabilities[k - 1, i] * group_matrices[matrix_index, group, i]
            sums[0, group, age_bin] += residual
            sums[1, group, age_bin] += residual * residual
        if probability > 1 - _MIN_ENTRY_PROBABILITY:
            continue
        for candidate in range(sums.shape[1]):
            probability = 0.0
            for i in range(state_count):
                if group_by_state[i] == candidate:
                    probability += probabilities[k, i]
            if probability > _MIN_ENTRY_PROBABILITY:
                is_censored = group < 0
                group = candidate
                age = 0.0
                age_bin = 0
                break


def sum_exit_residuals(
    batch: Batch, parameters: Parameters, probabilities: Array, group_by_state: Indices, step: float
) -> Array:
    """Sum the observed minus the predicted exits, and their squares, by level and by age.

    `probabilities` are the filtered ones, and `step` is the unit of the ages. A first dwell has no known age.
    """
    signal = batch.signal
    if signal.dt and math.isclose(signal.dt, step, rel_tol=_LOG_LENGTH_RESOLUTION):
        lengths = np.empty(0)
        matrix_indices = np.empty(0, dtype=np.intp)
        distinct_lengths = np.array([signal.dt])
    else:
        lengths = np.diff(signal.times, prepend=signal.times[0] - step) / step
        exponents, matrix_indices = np.unique((np.log(lengths) / _LOG_LENGTH_RESOLUTION).round(), return_inverse=True)
        distinct_lengths = step * np.exp(exponents * _LOG_LENGTH_RESOLUTION)
    membership = np.identity(int(group_by_state.max()) + 1)[group_by_state]
    matrices = np.exp(UnobservedSteps(parameters, distinct_lengths, derivatives=False).log_matrices)
    group_matrices = np.ascontiguousarray((matrices @ membership).transpose(0, 2, 1))
    sums = np.zeros((2, membership.shape[1], _AGE_BIN_COUNT))
    _accumulate_residuals(
        probabilities, group_by_state, group_matrices, matrix_indices, lengths, batch.restart_rows, sums
    )
    return sums


def find_exit_contrasts(sums: Array, *, is_decimated: bool) -> list[ExitContrast]:
    """Return, for each level whose dwell times differ significantly from the model's, the range that differs most."""
    tolerance = _BLOCK_TOLERANCE if is_decimated else _TOLERANCE
    first_bin = 1 if is_decimated else 0  # the filter's ramp reaches into the block after a jump
    contrasts = [
        _list_contrasts(group, residuals, variances, first_bin, tolerance)
        for group, (residuals, variances) in enumerate(sums.transpose(1, 0, 2))
    ]
    contrast_count = sum(map(len, contrasts))
    if not contrast_count:
        return []
    threshold = -NormalDist().inv_cdf(SIGNIFICANCE_LEVEL / contrast_count / 2)
    largest = [max(candidates, key=lambda contrast: abs(contrast.z_score)) for candidates in contrasts if candidates]
    return [contrast for contrast in largest if abs(contrast.z_score) > threshold]


def _list_contrasts(
    group: int, residuals: Array, variances: Array, first_bin: int, tolerance: float
) -> list[ExitContrast]:
    """Compare each range of ages that ends before the last one with its complement."""
    bins = first_bin + np.flatnonzero(variances[first_bin:])
    totals = np.array([residuals[bins], variances[bins]]).cumsum(axis=1)
    totals = np.pad(totals, [(0, 0), (1, 0)])
    starts, stops = np.triu_indices(len(bins), 1)
    inside = totals[:, stops] - totals[:, starts]
    sides = np.array([inside, totals[:, -1:] - inside])
    # As in the Poisson deviance, missing exits add to the variance: the squares alone would underestimate it.
    side_variances = sides[:, 1] + np.maximum(-sides[:, 0], 0) * 2 / 3
    is_tested = (side_variances >= _MIN_VARIANCE).all(axis=0)
    side_variances = side_variances[:, is_tested]
    effects = sides[:, 0, is_tested] / side_variances
    differences = effects[0] - effects[1]
    excesses = np.sign(differences) * np.maximum(abs(differences) - tolerance, 0)
    z_scores = excesses / np.sqrt((1 / side_variances).sum(axis=0))
    ranges = zip(bins[starts[is_tested]], bins[stops[is_tested]], z_scores.tolist(), strict=True)
    return [ExitContrast(group, 2.0**start, 2.0**stop, z_score) for start, stop, z_score in ranges]


def describe_contrast(contrast: ExitContrast, level: float, step: float) -> str:
    """Write the note on one `level` whose dwell times the model does not explain."""
    frequency = "more" if contrast.z_score > 0 else "less"
    return (
        f"The model does not explain the dwell times at the level {level:.4g}: dwells that have lasted from"
        f" {contrast.min_age * step:.2g} to {contrast.max_age * step:.2g} end {frequency} often than it predicts"
        f" (z = {abs(contrast.z_score):.1f}). It probably has too few states at that level, which biases the rates."
        " Fit a mechanism in which several states share the level, with model= and level_groups= (--model,"
        " --level-group). Rates that drift, or differ between traces, have the same effect."
    )
