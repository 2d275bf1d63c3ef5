"""The fit of a symbolic model to the sufficient statistics N and A of fully observed paths."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..backends.base import Array
from ..core.chain import Chain
from ..core.channels import Channels
from ..core.states import Transitions
from ..data.events import Events
from ..errors import DataError, format_label
from .likelihood import DataSummary, RateLikelihood
from .likelihood_fit import LikelihoodFit
from .parameterization import Parameterization, SymbolicChannelRates, SymbolicRates
from .path_fit import PathFit
from .search import maximize_likelihood

_NO_CHANNELS_NOTE = "The log records no channels, so the fit uses only the total rate between each pair of states."


@dataclass(frozen=True, eq=False)
class AlignedStatistics:
    """N and A of paths, by the transitions and the states of a parameterization."""

    transitions: Transitions
    counts: Array
    times: Array
    keys: Array  # the distinct keys of `list_jumps`, in ascending order
    indices: Array  # of the transition of each key, or -1 if it is not fitted
    summary: DataSummary

    @property
    def duration(self) -> float:
        return float(self.times.sum())

    @property
    def initial_rates(self) -> Array:
        time_per_jump = self.times.sum() / (self.counts.sum() + 1)
        return np.asarray((self.counts + 0.5) / (self.times[self.transitions.source] + time_per_jump))

    @property
    def max_rate(self) -> float:
        return float(1e9 * self.initial_rates.max())

    def get_transition_indices(self, keys: Array) -> Array:
        return self.indices[np.searchsorted(self.keys, keys)]


def fit_model(path_fit: PathFit, model: Chain, events: Events) -> LikelihoodFit:
    """Estimate the symbols of `model` from the statistics of `path_fit`, and from the channels of its `events`."""
    parameterization = SymbolicChannelRates(model) if uses_channels(model, events) else SymbolicRates(model)
    statistics = align_statistics(path_fit, parameterization, model, events)
    likelihood = RateLikelihood(
        evaluate=partial(_compute_log_likelihood, statistics.counts, statistics.times, statistics.transitions.source),
        initial_rates=statistics.initial_rates,
        duration=statistics.duration,
        max_rate=statistics.max_rate,
    )
    return maximize_likelihood(likelihood, parameterization, statistics.summary)


def uses_channels(model: Chain | None, events: Events) -> bool:
    """Whether the likelihood counts each channel and each self-loop."""
    return isinstance(model, Chain) and model.data.channel_rates.has_channels and events.channel_log is not None


def align_statistics(
    path_fit: PathFit, parameterization: Parameterization, model: Chain | None, events: Events
) -> AlignedStatistics:
    """Arrange N and A for `parameterization`, which is that of `model` if there is one."""
    transitions = parameterization.transitions
    state_indices = parameterization.get_state_indices(events.states)
    times = np.bincount(state_indices, np.asarray(path_fit.time_in), len(transitions.states))
    fingerprint: Hashable = path_fit._fingerprint
    notes: tuple[str, ...] = ()
    if model is not None and uses_channels(model, events):
        keys, key_counts = np.unique(list_jumps(events, has_channels=True)[2], return_counts=True)
        observed_counts = _decode_channel_keys(events, keys, key_counts)
        fingerprint = (fingerprint, frozenset(observed_counts.items()))
        indices = _find_channels(observed_counts, events, model.data.channels, state_indices)
    else:
        observed = path_fit._transitions
        keys = observed.source * len(events.states) + observed.target
        key_counts = np.asarray(path_fit.jumps)
        indices = _find_pairs(path_fit, transitions, state_indices, is_required=model is not None)
        if model is not None and model.data.channel_rates.has_channels:
            notes = (_NO_CHANNELS_NOTE,)
    counts = np.bincount(indices[indices >= 0], key_counts[indices >= 0], len(transitions))
    summary = DataSummary(
        fingerprint=fingerprint, observation_count=int(key_counts.sum()), time_unit=path_fit.time_unit, notes=notes
    )
    return AlignedStatistics(transitions, counts, times, keys, indices, summary)


def list_jumps(events: Events, *, has_channels: bool) -> tuple[Array, Array, Array]:
    """List the row before each jump, its time, and a key for its states. With channels, list the self-loops too.

    A key is the flat index of the source code and the target code and, with channels, the channel code.
    """
    is_jump = np.append(events.codes[1:] != events.codes[:-1], False)
    is_jump[events.starts[1:] - 1] = False
    rows = np.flatnonzero(is_jump)
    times = events.time[rows + 1]
    state_count = len(events.states)
    keys = events.codes[rows].astype(np.intp) * state_count + events.codes[rows + 1]
    log = events.channel_log
    if log is None or not has_channels:
        return rows, times, keys
    loop_keys = events.codes[log.loop_rows].astype(np.intp) * (state_count + 1)
    keys = np.append(keys, loop_keys) * len(log.labels) + np.append(log.codes[rows + 1], log.loop_codes)
    return np.append(rows, log.loop_rows), np.append(times, log.loop_times), keys


def _find_pairs(path_fit: PathFit, transitions: Transitions, state_indices: Array, *, is_required: bool) -> Array:
    """Find each observed transition of `path_fit` among `transitions`. One that is absent has the index -1."""
    index_by_label = dict(zip(path_fit.time_in, state_indices, strict=True))
    indices = []
    for (source, target), count in path_fit.jumps.items():
        index = transitions.find(index_by_label[source], index_by_label[target])
        if index is None and is_required:
            raise DataError(
                f"the paths jump from {format_label(source)} to {format_label(target)} {count:,} times, and the model"
                " cannot"
            )
        indices.append(-1 if index is None else index)
    return np.array(indices, dtype=np.intp)


def _decode_channel_keys(events: Events, keys: Array, counts: Array) -> dict[tuple[int, int, Hashable], int]:
    """Map each source code, target code and channel label to its count."""
    log = events.channel_log
    assert log is not None
    shape = (len(events.states), len(events.states), len(log.labels))
    rows = np.column_stack([*np.unravel_index(keys, shape), counts]).tolist()
    return {(source, target, log.labels[code]): count for source, target, code, count in rows}


def _find_channels(
    observed_counts: dict[tuple[int, int, Hashable], int], events: Events, channels: Channels, state_indices: Array
) -> Array:
    """Find each observed channel among the model's `channels`. A label from a file matches one that prints like it."""
    indices = []
    for (source, target, label), count in observed_counts.items():
        pair = channels.states.get_labels(state_indices[[source, target]])
        model_label = label if label in channels.labels else channels.parse_label(str(label))
        index = channels.get_index((*pair, model_label))
        if index is None:
            route = "without a channel" if label is None else f"through the channel {format_label(label)}"
            raise DataError(
                f"the paths jump from {format_label(events.states[source])} to {format_label(events.states[target])}"
                f" {route} {count:,} times, and the model cannot"
            )
        indices.append(index)
    return np.array(indices, dtype=np.intp)


def _compute_log_likelihood(
    counts: Array, times: Array, sources: Array, rates: Array, *, derivatives: bool = True
) -> tuple[float, Array, Array]:
    return float(counts @ np.log(rates) - rates @ times[sources]), counts / rates, times
