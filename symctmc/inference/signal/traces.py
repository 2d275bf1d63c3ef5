"""The independent traces of one fit, packed so that many short ones take one pass of the recursions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...backends.base import Array
from ...data.signals import Signal
from ...errors import format_label
from ...hmm.interpolation import Grid
from ...hmm.observations import get_observation_model
from ...hmm.parameters import Parameters

_STEP_DIGITS = 10  # steps that agree to these are equal, but for the rounding of their times
_MAX_INSTANT_STEPS = 8  # with more distinct steps, interpolating in the step is faster than a batch for each
_MIN_TRACES_FOR_ESTIMATE = 10  # of an initial distribution; with fewer, its effect is far below the standard errors
_MIN_TRACES_FOR_OWN_ESTIMATE = 20  # with the same known parameters


@dataclass(frozen=True, eq=False)
class Batch:
    """Traces with the same step matrices, stored in the rows of one signal.

    At each of `restart_rows` the state is drawn from the initial distribution, so no transition links two traces. That
    row is a trace's first instant, or a missing sample before its first window.
    """

    signal: Signal
    restart_rows: Array
    condition: int

    @cached_property
    def median_step(self) -> float:
        return compute_median_step(self.signal)

    def build_grid(self, parameters: Parameters, *, is_coarse: bool = False) -> Grid:
        grid = get_observation_model(self.signal).build_grid(self.signal, parameters, is_coarse=is_coarse)
        return grid.add_restarts(self.restart_rows) if len(self.restart_rows) else grid


@dataclass(frozen=True, eq=False)
class Traces:
    """Signals of one sampling. A condition is a distinct set of known parameters.

    Attributes
    ----------
    signals, conditions, indices : tuple
        For each trace: its samples, the index of its condition, and its index in the argument of `fit_signal`.
    names : tuple
        By that index, for messages.
    pools : tuple of int
        By condition, the index of its estimated initial distribution. It is empty if none is estimated.
    """

    signals: tuple[Signal, ...]
    conditions: tuple[int, ...]
    indices: tuple[int, ...]
    names: tuple[str | None, ...]
    pools: tuple[int, ...]

    @classmethod
    def collect(cls, signals: Sequence[Signal], conditions: Sequence[int]) -> Traces:
        """Give a condition with enough traces its own initial distribution. The other conditions share one."""
        pools: list[int] = []
        if len(signals) >= _MIN_TRACES_FOR_ESTIMATE:
            counts = np.bincount(conditions)
            keys = np.where(counts >= _MIN_TRACES_FOR_OWN_ESTIMATE, np.arange(len(counts)), -1)
            pools = np.unique(keys, return_inverse=True)[1].tolist()
        names = tuple(signal.name for signal in signals)
        return cls(tuple(signals), tuple(conditions), tuple(range(len(signals))), names, tuple(pools))

    def replace_signals(self, signals: Sequence[Signal | None]) -> Traces:
        """Return these traces with other samples. None omits a trace."""
        rows = [row for row, signal in enumerate(signals) if signal is not None]
        return replace(
            self,
            signals=tuple(signal for signal in signals if signal is not None),
            conditions=tuple(self.conditions[row] for row in rows),
            indices=tuple(self.indices[row] for row in rows),
        )

    def select_subsample(self, row_count: int) -> Traces:
        """Return the first `row_count` rows, divided equally among the conditions, with no initial distribution."""
        distinct_conditions = set(self.conditions)
        remaining_counts = dict.fromkeys(distinct_conditions, max(row_count // len(distinct_conditions), 2))
        signals = []
        for signal, condition in zip(self.signals, self.conditions, strict=True):
            start = int(np.isnan(signal.values).argmin())
            stop = min(start + remaining_counts[condition], len(signal))
            remaining_counts[condition] -= stop - start
            signals.append(signal[start:stop] if stop > start else None)
        return replace(self.replace_signals(signals), pools=())

    def format_location(self, row: int) -> str:
        """Format the name of the trace ``signals[row]`` for a message; empty if the fit has one trace."""
        if len(self.names) == 1:
            return ""
        index = self.indices[row]
        return f" of the trace {format_label(self.names[index] or index)}"

    @property
    def has_windows(self) -> bool:
        return self.signals[0].has_windows

    @cached_property
    def pool_count(self) -> int:
        return max(self.pools, default=-1) + 1

    @cached_property
    def row_count(self) -> int:
        return sum(map(len, self.signals))

    @cached_property
    def longest_signal(self) -> Signal:
        return max(self.signals, key=len)

    @cached_property
    def median_step(self) -> float:
        """The median step of the batch with the most rows."""
        return max(self.batches, key=lambda batch: len(batch.signal)).median_step

    @cached_property
    def observed_values(self) -> Array:
        values = _concatenate_values(self.signals)
        is_missing = np.isnan(values)
        return values[~is_missing] if is_missing.any() else values

    @cached_property
    def range(self) -> tuple[float, float]:
        return float(self.observed_values.min()), float(self.observed_values.max())

    @cached_property
    def batches(self) -> tuple[Batch, ...]:
        groups = defaultdict(list)
        for signal, condition, step in zip(self.signals, self.conditions, self._steps, strict=True):
            groups[condition, step].append(signal)
        return tuple(_pack_signals(signals, condition, step) for (condition, step), signals in groups.items())

    def pool_by_step(self) -> list[Signal]:
        """Return the values of the traces of each step as one signal, which serves only to examine their noise."""
        if len(self.signals) == 1:
            return [self.signals[0]]
        groups = defaultdict(list)
        for signal, step in zip(self.signals, self._steps, strict=True):
            groups[step].append(signal)
        sampling = self.signals[0].sampling
        return [Signal(_concatenate_values(signals), dt=1, sampling=sampling) for signals in groups.values()]

    @cached_property
    def _steps(self) -> list[float | None]:
        """The step of each trace's batch, which is None if its samples are treated as unevenly spaced."""
        steps = [signal.dt and float(f"{signal.dt:.{_STEP_DIGITS}e}") for signal in self.signals]
        if not self.has_windows and len(set(steps)) > _MAX_INSTANT_STEPS:
            return [None] * len(steps)
        return steps


def compute_median_step(signal: Signal) -> float:
    """Return the typical time between two samples; for a single one, the length of its window, or else 1."""
    if signal.dt:
        return signal.dt
    if len(signal) == 1:
        return float(signal.lengths[0]) if signal.has_windows else 1.0
    return float(np.median(np.diff(signal.times)))


def _concatenate_values(signals: Sequence[Signal]) -> Array:
    return signals[0].values if len(signals) == 1 else np.concatenate([signal.values for signal in signals])


def _pack_signals(signals: list[Signal], condition: int, step: float | None) -> Batch:
    first = signals[0]
    if len(signals) == 1:
        return Batch(first, np.empty(0, dtype=np.intp), condition)
    starts = np.cumsum([len(signal) for signal in signals[:-1]])
    values = _concatenate_values(signals)
    restart_rows = starts
    if first.has_windows:
        values = np.insert(values, starts, np.nan)
        restart_rows = starts + np.arange(len(starts))
    if step:
        return Batch(Signal(values, dt=first.dt, sampling=first.sampling), restart_rows, condition)

    unused_length = compute_median_step(max(signals, key=len))  # of a restart
    if first.has_windows:
        lengths = np.insert(np.concatenate([signal.lengths for signal in signals]), starts, unused_length)
    else:
        lengths = np.concatenate([np.append(unused_length, np.diff(signal.times)) for signal in signals])
    # As instants, the samples skip the checks of window lengths, which are known here.
    packed = Signal(values, times=np.cumsum(lengths), sampling="instant")
    packed._set_fields(sampling=first.sampling, dt=None, lengths=lengths)
    return Batch(packed, restart_rows, condition)
