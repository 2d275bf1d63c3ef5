"""The dwells at each level of a decoded signal."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from ...backends.base import Array
from ...backends.rate_matrix import Indices
from ...data.signals import Signal
from ...errors import DataError, format_label, is_collection
from ...hmm.hidden_chain import HiddenChain
from ...hmm.observations import get_observation_model
from .result import SignalFit

_RESOLVED_Z_SCORE = 4  # of a dwell's mean against the next level; below it the decoder prefers to see no jumps


@dataclass(frozen=True, eq=False, repr=False)
class DecodedDwells:
    """The runs of samples that are decoded at one level. Each array has an entry for each dwell, in order of time.

    Attributes
    ----------
    trace : ndarray of int
        The index of the signal.
    level : ndarray
        The level.
    start, duration : ndarray
        The time at which the dwell starts, and its length.
    is_censored : ndarray of bool
        Whether it is the first or the last dwell of its trace or has a missing sample, so that its length is unknown.
    resolution : float
        The approximate length below which most dwells go undetected.
    """

    trace: Indices
    level: Array
    start: Array
    duration: Array
    is_censored: Array
    resolution: float

    def __repr__(self) -> str:
        counts = f"{len(self.level):,} decoded dwells, {self.is_censored.sum():,} censored"
        return f"<{counts}; resolution {self.resolution:.2g}>"


def decode_dwells(model: HiddenChain | SignalFit, signals: Signal | Iterable[Signal]) -> DecodedDwells:
    """Assign each sample to its most probable level given its whole trace, and list the runs at one level.

    Parameters
    ----------
    model : HiddenChain or SignalFit
        The model that decodes the signals.
    signals : Signal or list of Signal
        The traces. For a fit with known parameters, they are the fitted ones in their order, or carry their own, or
        have those that ``select_trace`` or ``select_parameters`` has chosen.

    Returns
    -------
    DecodedDwells

    Examples
    --------
    >>> from symctmc import Chain
    >>> hidden = HiddenChain(Chain({(0, 1): 1, (1, 0): 1}, initial=0), [0, 1], 0.01)
    >>> decode_dwells(hidden, Signal([0, 1, 1, 1, 0, 0], dt=0.5, sampling="averaged")).duration
    array([0.5, 1.5, 1. ])
    """
    return collect_dwells(pair_with_models(model, signals))


def pair_with_models(
    model: HiddenChain | SignalFit, signals: Signal | Iterable[Signal]
) -> list[tuple[Signal, HiddenChain]]:
    """Validate the arguments, and give each trace the hidden chain at its known parameters."""
    if not isinstance(model, HiddenChain | SignalFit):
        raise DataError(f"model must be a HiddenChain or a fit to a signal, not a {type(model).__name__}")
    items: list[object] = list(signals) if is_collection(signals) else [signals]
    traces = [item for item in items if isinstance(item, Signal) and len(item) > 1]
    if not traces or len(traces) < len(items):
        raise DataError(f"signals must be a Signal of several samples or a list of them, not {format_label(signals)}")
    if isinstance(model, HiddenChain):
        return [(trace, model) for trace in traces]
    hidden_by_values: dict[tuple[tuple[str, float], ...], HiddenChain] = {}
    pairs = []
    for index, trace in enumerate(traces):
        values = model._resolve_known_parameters(trace, index, len(traces))
        key = tuple(values.items())
        if key not in hidden_by_values:
            hidden_by_values[key] = (model.select_parameters(values) if values else model).hidden
        pairs.append((trace, hidden_by_values[key]))
    return pairs


def list_level_groups(hidden: HiddenChain) -> dict[float, list[Hashable]]:
    """List the states of each distinct level, from the lowest up."""
    groups: dict[float, list[Hashable]] = {}
    levels = hidden.float_parameters.levels
    for index in levels.argsort(kind="stable"):
        groups.setdefault(float(levels[index]), []).append(hidden.chain.states[index])
    return groups


def decode_states(hidden: HiddenChain, signal: Signal) -> tuple[Indices, Array]:
    """Return each sample's most probable state among those of its most probable level, and that state's occupancy."""
    occupancies = hidden.filter(signal).shares
    levels = hidden.float_parameters.levels
    has_same_level = levels == levels[:, None]
    if has_same_level.sum() == len(levels):
        states = occupancies.argmax(axis=1)
    else:
        representatives = (occupancies @ has_same_level).argmax(axis=1)
        states = (occupancies * has_same_level[representatives]).argmax(axis=1)
    return states, occupancies[np.arange(len(states)), states]


def collect_dwells(pairs: Iterable[tuple[Signal, HiddenChain]]) -> DecodedDwells:
    """Decode each trace with its own hidden chain."""
    columns = []
    resolution = 0.0
    for index, (signal, hidden) in enumerate(pairs):
        levels = hidden.float_parameters.levels[decode_states(hidden, signal)[0]]
        first_rows = np.flatnonzero(np.diff(levels, prepend=np.inf))
        boundaries = _compute_sample_boundaries(signal)[np.append(first_rows, len(signal))]
        is_censored = np.logical_or.reduceat(np.isnan(signal.values), first_rows)
        is_censored[[0, -1]] = True
        trace = np.full(len(first_rows), index)
        columns.append((trace, levels[first_rows], boundaries[:-1], np.diff(boundaries), is_censored))
        resolution = max(resolution, _estimate_resolution(hidden, signal))
    trace, level, start, duration, is_censored = map(np.concatenate, zip(*columns, strict=True))
    return DecodedDwells(trace, level, start, duration, is_censored, resolution)


def _compute_sample_boundaries(signal: Signal) -> Array:
    """Return the ends of the windows, or the midpoints between instants, with the start and the end of the trace."""
    times = signal.times
    if signal.has_windows:
        return np.append(times[0] - signal.lengths[0], times)
    return np.concatenate([times[:1], (times[1:] + times[:-1]) / 2, times[-1:]])


def _estimate_resolution(hidden: HiddenChain, signal: Signal) -> float:
    parameters = hidden.float_parameters
    spacing = signal.dt or float(np.median(np.diff(signal.times)))
    standard_deviation = parameters.noise.max() / get_observation_model(signal).compute_noise_factor(spacing)
    min_separation = np.diff(np.unique(parameters.levels)).min(initial=np.inf)
    return spacing * max(1.0, float(_RESOLVED_Z_SCORE * standard_deviation / min_separation) ** 2)
