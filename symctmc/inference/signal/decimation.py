"""Decimate a low-pass filtered signal to samples whose noise is nearly white, and bound the error that remains.

The choice of the block size here depends on the signal alone, not on the model or on the optimizer.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...backends.base import Array
from ...data.signals import Signal
from ...errors import DataError
from ...hmm.observations import get_observation_model
from .traces import Traces
from .variogram import MIN_SAMPLE_COUNT, classify_noise, estimate_correlation_length

_LENGTHS_PER_BLOCK = 5  # correlation lengths; the noise of neighbouring block means then correlates by under 0.1
_MIN_BLOCK_SIZE = 6
MIN_BLOCK_COUNT = 50
_MIN_BLOCKS_PER_TRACE = 4
_MIN_AUTOCORRELATION = 0.17  # of neighbouring block means; below it the chain cannot be separated from the noise
_TARGET_AUTOCORRELATION = 0.6  # above it the chain dominates a block mean, and longer blocks gain nothing
_MAX_RATE_CHANGE = 0.25  # between two block sizes, as a fraction of the source state's exit rate
_MAX_CHANGE_Z_SCORE = 3


@dataclass(frozen=True)
class Decimation:
    """How a signal is reduced before it is fitted.

    Attributes
    ----------
    block_size : int
        The number of consecutive samples that give one value; 1 leaves the signal as it is.
    is_thinning : bool
        Whether a block gives its middle sample as an instant, rather than its mean. This preserves a noise by state.
    is_unresolved : bool
        Whether the signal looks filtered or cannot be tested, and no block size separates the chain from the noise.
        A fit to the original samples is then valid only if its residuals are uncorrelated.
    is_tentative : bool
        Whether a fast chain under white noise may explain the signal too, so that a fit must confirm the `block_size`.
    """

    block_size: int = 1
    is_thinning: bool = False
    is_unresolved: bool = False
    is_tentative: bool = False

    def decimate_traces(self, traces: Traces) -> Traces:
        """Decimate each trace by itself, and omit those that are shorter than a block."""
        if self.block_size == 1:
            return traces
        signals = [self.decimate_signal(signal) if self._has_block(signal) else None for signal in traces.signals]
        if not any(signals):
            raise DataError(f"every trace is shorter than block_size={self.block_size}; give a smaller block_size")
        return traces.replace_signals(signals)

    def _has_block(self, signal: Signal) -> bool:
        return int(np.count_nonzero(~np.isnan(signal.values))) >= self.block_size

    def decimate_signal(self, signal: Signal) -> Signal:
        """Return one value for each block. A block with under half the usual amount of data is missing."""
        if self.block_size == 1:
            return signal
        duration = self.block_size * compute_sample_spacing(signal)
        rows, blocks = _assign_blocks(signal, self.block_size, duration)
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        if self.is_thinning:
            middles = rows[(starts + np.append(starts[1:], len(rows))) // 2]
            return Signal(signal.values[middles], times=signal.times[middles], sampling="instant")
        weights = _get_weights(signal, rows)
        total_weights = np.bincount(np.cumsum(np.diff(blocks, prepend=-1) > 0) - 1, weights)
        means = np.add.reduceat(weights * signal.values[rows], starts) / total_weights
        is_complete = _is_complete(total_weights)
        indices = blocks[starts][is_complete]
        if indices[-1] >= len(signal):  # long gaps take one missing sample each
            return Signal(means[is_complete], times=(indices + 1) * duration, dt=duration, sampling="averaged")
        values = np.full(indices[-1] + 1, np.nan)
        values[indices] = means[is_complete]
        return Signal(values, dt=duration, sampling="averaged")

    def locate_samples(self, signal: Signal) -> tuple[Array, Array]:
        """Return the rows that enter a decimated value, and the index of that value among those that are observed."""
        rows, blocks = _assign_blocks(signal, self.block_size, self.block_size * compute_sample_spacing(signal))
        indices = np.cumsum(np.diff(blocks, prepend=-1) > 0) - 1
        if self.is_thinning:
            return rows, indices
        is_complete = _is_complete(np.bincount(indices, _get_weights(signal, rows)))
        is_used = is_complete[indices]
        return rows[is_used], (np.cumsum(is_complete) - 1)[indices[is_used]]

    def halve_blocks(self) -> Decimation:
        """Return the decimation whose fit shows how much the estimates depend on the block size."""
        return replace(self, block_size=self.block_size // 2)

    def compute_noise_scale(self, signal: Signal) -> float:
        """Return the factor that converts the decimated signal's noise parameter to that of ``signal.sampling``."""
        if self.block_size == 1 or self.is_thinning:
            return 1.0
        spacing = compute_sample_spacing(signal)
        return get_observation_model(signal).compute_noise_factor(spacing) / math.sqrt(spacing)

    def compute_decoding_noise(self, signal: Signal, levels: Array, noise: Array) -> Array:
        """Return the white noise with which the original samples can be decoded, in the units of `noise`.

        A filter spreads a jump over about one correlation length. With less noise than this, the smoother would explain
        that ramp by extra jumps, or by visits to the levels in between.
        """
        if self.block_size == 1 or len(levels) == 1:
            return noise
        correlation_length = max(self.block_size / _LENGTHS_PER_BLOCK, 1)
        minimum = np.diff(np.sort(levels)).min() * math.sqrt(correlation_length / 12)
        minimum *= get_observation_model(signal).compute_noise_factor(compute_sample_spacing(signal))
        if self.is_thinning:
            noise = noise * math.sqrt(correlation_length)
        return np.maximum(noise, minimum)

    def format_note(self) -> str:
        """Describe the values that were fitted."""
        size = self.block_size
        values = f"one sample in {size}" if self.is_thinning else f"the means of blocks of {size} samples"
        return (
            f"To remove the correlation that a low-pass filter causes, the fit uses {values} (block_size={size})."
            " The standard errors include the estimates' dependence on the block size."
        )


def choose_decimation(signal: Signal, *, block_size: int | None = None, is_thinning: bool = False) -> Decimation:
    """Choose the decimation of `signal`, unless `block_size` is given. White noise gets the block size 1."""
    observation = get_observation_model(signal)
    if block_size is not None:
        if block_size > 1:
            observation.require_gaussian_noise(f"block_size={block_size}")
        return Decimation(block_size, is_thinning)
    is_missing = np.isnan(signal.values)
    values = signal.values[~is_missing] if is_missing.any() else signal.values
    if len(values) < MIN_SAMPLE_COUNT or not observation.has_gaussian_noise:
        return Decimation(is_unresolved=True)
    verdict = classify_noise(values)
    if verdict == "white":
        return Decimation()
    size = max(_LENGTHS_PER_BLOCK * estimate_correlation_length(values), _MIN_BLOCK_SIZE)
    if size * MIN_BLOCK_COUNT > len(values):
        return Decimation(is_unresolved=True)
    size = math.ceil(size)
    # At a low signal-to-noise ratio, the remaining correlation of the noise would rival that of the chain.
    autocorrelation = _compute_block_autocorrelation(values, size)
    while autocorrelation < _TARGET_AUTOCORRELATION and 2 * size * MIN_BLOCK_COUNT <= len(values):
        larger_size = math.ceil(1.4 * size)
        larger_autocorrelation = _compute_block_autocorrelation(values, larger_size)
        if larger_autocorrelation < autocorrelation:
            break
        size = larger_size
        autocorrelation = larger_autocorrelation
    if autocorrelation < _MIN_AUTOCORRELATION:
        return Decimation(is_unresolved=True)
    return Decimation(size, is_thinning, is_tentative=verdict == "ambiguous")


def choose_common_decimation(traces: Traces, *, block_size: int | None, is_thinning: bool) -> Decimation:
    """Choose the largest block size that the traces of any one step need, unless they are too short for it."""
    decimations = [
        choose_decimation(signal, block_size=block_size, is_thinning=is_thinning) for signal in traces.pool_by_step()
    ]
    decimation = max(decimations, key=lambda decimation: (decimation.block_size, decimation.is_unresolved))
    if block_size is None and decimation.block_size > max(len(traces.longest_signal) / _MIN_BLOCKS_PER_TRACE, 1):
        return Decimation(is_unresolved=True)
    if any(other.block_size > 1 and not other.is_tentative for other in decimations):
        return replace(decimation, is_tentative=False)
    return decimation


def compute_sample_spacing(signal: Signal) -> float:
    """Return ``signal.dt`` or, for uneven times, the typical mean spacing of the observed samples."""
    if signal.dt:
        return signal.dt
    times = signal.times[~np.isnan(signal.values)]
    lag = min(8, len(times) - 1)
    return float(np.median(times[lag:] - times[:-lag])) / lag


def compute_systematic_covariance(change: Array) -> Array:
    """Return the covariance for the bias of estimates that move by `change` when the block size is halved.

    The bias falls at least as fast as 1/block_size, so `change` bounds it. It counts as two standard deviations.
    """
    return np.outer(change, change) / 4


def find_unstable_rates(change: Array, standard_errors: Array, exit_rates: Array) -> Array:
    """Return the indices of the rates whose `change` at half the block size is both large and significant."""
    tolerance = np.maximum(_MAX_RATE_CHANGE * exit_rates, _MAX_CHANGE_Z_SCORE * standard_errors)
    return np.flatnonzero(abs(change) > tolerance)


def _get_weights(signal: Signal, rows: Array) -> Array:
    return signal.lengths[rows] if signal.has_windows else np.ones(len(rows))


def _is_complete(total_weights: Array) -> Array:
    return total_weights > np.median(total_weights) / 2


def _assign_blocks(signal: Signal, block_size: int, duration: float) -> tuple[Array, Array]:
    """Return the rows that are observed and fit into a block, and the index of each one's block."""
    is_usable = ~np.isnan(signal.values)
    if signal.dt:
        rows = np.flatnonzero(is_usable)
        return rows, rows // block_size
    centres = signal.times
    if signal.has_windows:
        is_usable &= signal.lengths <= duration
        centres = centres - signal.lengths / 2
    rows = np.flatnonzero(is_usable)
    offsets = (centres[rows] - centres[rows[0]]) / duration + 0.5 / block_size
    return rows, offsets.astype(np.int64)


def _compute_block_autocorrelation(values: Array, block_size: int) -> float:
    means = values[: len(values) - len(values) % block_size].reshape(-1, block_size).mean(axis=1)
    means -= means.mean()
    return float(means[1:] @ means[:-1] / (means @ means or 1))
