"""Detect a low-pass filter in a signal, and estimate its correlation length, without fitting a model.

The variogram γ(k) is half the variance of y[t + k] - y[t]. White noise adds a constant (the nugget) to it at all lags
from 1 on, and a hidden chain with any number of states adds a concave term. A filter shows in two ways:

- Filtered noise has no nugget, and rises to a plateau instead. A robust variogram, which down-weights the differences
  that span a jump, measures that.
- Filtered jumps are ramps, which make the ordinary variogram convex up to their duration.
"""

import math
from functools import cache
from typing import Literal

import numpy as np

from ...backends.base import Array

type Verdict = Literal["white", "ambiguous", "filtered"]

_BATCH_COUNT = 32  # the batches give the variogram's standard errors
_MIN_BATCH_COUNT = 8
_MIN_BATCH_LENGTH = 16
MIN_SAMPLE_COUNT = _MIN_BATCH_COUNT * _MIN_BATCH_LENGTH  # of `classify_noise`
_MAX_BATCH_LENGTH = 32_768
_MIN_Z_SCORE = 4.5
_NORMAL_ABSOLUTE_QUARTILE = 0.3186  # the lower quartile of |Z|
_BANDWIDTH = 1.5  # of the Gaussian kernel, in standard deviations of a difference
_NARROW_BANDWIDTH = 0.45
_MAX_DECAY_RATIO = 0.4  # increments of γ that decay faster would need a chain with about one jump per sample
_MAX_RELATIVE_INCREMENT = 0.3  # γ(2)/γ(1) - 1, which a chain keeps below about its number of jumps per sample
_PLATEAU_RATIO = 1.3  # γ(2k)/γ(k), which is 4 for a smooth signal, 2 for a slow chain and 1 on a plateau
_MAX_FIRST_CONVEX_LAG = 4
_MIN_SLOPE_RATIO = 1.15  # of a convex variogram; an irreversible chain can exceed 1 slightly
_MAX_LOCAL_MINIMUM_RATIO = 1.7  # the chain's own growth can keep γ(2k)/γ(k) above _PLATEAU_RATIO


def classify_noise(values: Array) -> Verdict:
    """Test whether the short-range correlation of `values`, which has no NaN, is more than a hidden chain explains.

    The verdict is "ambiguous" if the variogram has the shape of a filter, but is within sampling error of a fast chain.
    """
    batches = _split_batches(values)
    verdict = _classify_robust_variogram(batches)
    return "filtered" if verdict == "filtered" or _estimate_ramp_length(batches) > 0 else verdict


def estimate_correlation_length(values: Array) -> float:
    """Estimate the number of samples over which a filter spreads the noise or a jump; inf if that is not resolved.

    For common low-pass filters it is about half the sampling rate over the cutoff.
    """
    return max(_find_plateau_lag(values), _estimate_ramp_length(_split_batches(values)))


def _split_batches(values: Array) -> Array:
    count = min(_BATCH_COUNT, len(values) // _MIN_BATCH_LENGTH)
    return values[: len(values) - len(values) % count].reshape(count, -1)[:, :_MAX_BATCH_LENGTH]


def _estimate_ramp_length(batches: Array) -> float:
    """Return about the lag up to which the ordinary variogram is convex, or 0 if it is not."""

    @cache
    def compute_variance(lag: int) -> Array:
        differences = batches[:, lag:] - batches[:, :-lag]
        return np.vecdot(differences, differences) / differences.shape[1]

    length = 0
    lag = 1
    while lag <= max(_MAX_FIRST_CONVEX_LAG, length) and 8 * lag < batches.shape[1]:
        near_increment = compute_variance(2 * lag) - compute_variance(lag)
        far_increment = compute_variance(4 * lag) - compute_variance(2 * lag)
        if near_increment.mean() > 0 and _is_positive(far_increment / 2 - _MIN_SLOPE_RATIO * near_increment):
            length = 2 * lag
        lag *= 2
    return 1.25 * length  # the slope levels off between 2 and 4 times the last lag


def _classify_robust_variogram(batches: Array) -> Verdict:
    bandwidth = _choose_bandwidth(batches[:, 2:] - batches[:, :-2])
    lag_1, lag_2, lag_3, lag_4, lag_8 = (_compute_robust_variogram(batches, lag, bandwidth) for lag in (1, 2, 3, 4, 8))
    second = lag_2 - lag_1
    third = lag_3 - lag_2
    if _is_positive(-second):  # negative correlation
        return "filtered"
    if not _is_positive(second):
        return "white"
    excesses = []  # by batch, over the bounds that hold for a chain
    if second.mean() > _MAX_RELATIVE_INCREMENT * lag_1.mean():
        excesses.append(_compute_excess_increment(batches))
    far_slope = (lag_8 - lag_4) / 4
    if _is_positive(second - far_slope):
        chain_slope = far_slope if far_slope.mean() > 0 else 0
        excesses.append(_MAX_DECAY_RATIO * (second - chain_slope) - (third - chain_slope))
    if any(_is_positive(excess) for excess in excesses):
        return "filtered"
    return "ambiguous" if any(excess.mean() > 0 for excess in excesses) else "white"


def _find_plateau_lag(values: Array) -> float:
    """Return the lag at which the robust variogram reaches its first plateau, or inf if it has none."""
    rows = values[None, : _BATCH_COUNT * _MAX_BATCH_LENGTH]

    def compute_multiples(lag: int, *multiples: int) -> list[float]:
        bandwidth = _choose_bandwidth(rows[:, 2 * lag :] - rows[:, : -2 * lag])
        return [_compute_robust_variogram(rows, multiple * lag, bandwidth).item() for multiple in multiples]

    # White noise that is added after the filter lowers the first ratios, although γ is still rising steadily.
    lag_1, lag_2, lag_3 = compute_multiples(1, 1, 2, 3)
    is_rising = lag_2 > 1.1 * lag_1 and lag_3 - lag_2 > 0.7 * (lag_2 - lag_1)
    previous_lag = 1
    previous_ratio = 0 if is_rising else math.inf
    lag = 1
    while 50 * lag < rows.size:
        near, far = compute_multiples(lag, 1, 2)
        ratio = far / near
        is_rising = is_rising and ratio > previous_ratio
        if not is_rising and ratio < _PLATEAU_RATIO:
            return lag
        if not is_rising and previous_ratio < min(ratio, _MAX_LOCAL_MINIMUM_RATIO):
            return previous_lag
        previous_lag = lag
        previous_ratio = ratio
        lag = math.ceil(1.2 * lag)
    return math.inf


def _compute_excess_increment(batches: Array) -> Array:
    """γ(2) - γ(1) minus its bound for a chain, under a narrow kernel, which excludes most jumps of a fast chain."""
    bandwidth = _choose_bandwidth(batches[:, 2:] - batches[:, :-2], _NARROW_BANDWIDTH)
    lag_1, lag_2 = (_compute_robust_variogram(batches, lag, bandwidth) for lag in (1, 2))
    return lag_2 - lag_1 - _MAX_RELATIVE_INCREMENT * lag_1


def _is_positive(batch_values: Array) -> bool:
    return bool(batch_values.mean() > _MIN_Z_SCORE * batch_values.std(ddof=1) / math.sqrt(len(batch_values)))


def _choose_bandwidth(differences: Array, multiple: float = _BANDWIDTH) -> float:
    """Return `multiple` robust standard deviations of `differences`, but more than their quantization step."""
    magnitudes = abs(differences[:, :: 1 + differences.size // 10_000]).ravel()
    nonzero = magnitudes[magnitudes > 0]
    if not nonzero.size:
        return 1.0
    standard_deviation = np.quantile(magnitudes, 0.25) / _NORMAL_ABSOLUTE_QUARTILE
    return float(max(multiple * standard_deviation, _BANDWIDTH * nonzero.min()))


def _compute_robust_variogram(batches: Array, lag: int, bandwidth: float) -> Array:
    """γ(lag) of each row, in units of bandwidth², from the differences' second moment under Gaussian weights.

    For normal differences of variance v that moment is v/(1 + v), whatever the fraction of distant outliers.
    """
    scaled = batches[:, lag:] - batches[:, :-lag]
    scaled /= bandwidth
    squares = scaled.clip(-10, 10, out=scaled).astype(np.float32)
    squares *= squares
    weights = np.exp(squares * -0.5)
    total_weights = weights.mean(axis=1, dtype=float)
    moments = (weights * squares).mean(axis=1, dtype=float)
    moment = np.clip(moments.mean() / total_weights.mean(), 1e-12, 0.99)
    # Linearized about the pooled moment, so that a batch with many jumps has bounded influence.
    deviations = (moments - moment * total_weights) / total_weights.mean()
    return (moment / (1 - moment) + (deviations - deviations.mean()) / (1 - moment) ** 2) / 2
