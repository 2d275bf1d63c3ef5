"""The fit of pairs of consecutive observations, as panel data without covariates and count tables have them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from .. import limits
from ..backends.base import Array
from ..backends.graphs import find_reachable
from ..core.chain import Chain
from ..core.states import States, Transitions
from ..errors import DataError, TooLargeError, format_label, format_labels, is_collection
from .branches import PooledCounts
from .likelihood import DataSummary, LikelihoodScales, RateLikelihood
from .likelihood_fit import LikelihoodFit
from .panel_likelihood import PanelLikelihood
from .parameterization import TransitionList, resolve_state, select_parameterization
from .paths import describe_missing_value_labels
from .search import maximize_likelihood

_MAX_JUMPS_PER_INTERVAL = 1000  # in a short interval; the data stop being informative about a rate long before that


@dataclass(frozen=True, eq=False, kw_only=True)
class PanelData:
    """Pairs of consecutive observations: pair n leads from `sources[n]` to `targets[n]` in the time `intervals[n]`."""

    states: States
    sources: Array
    targets: Array
    intervals: Array
    counts: Array  # how often each pair occurs
    format_location: Callable[[int], str]  # names the origin of pair n in an error message
    time_unit: str | None = None
    notes: tuple[str, ...] = ()
    has_errors: bool = True
    weight: float = 1.0  # multiplies the counts while the optimizer runs


def fit_panel_data(
    data: PanelData,
    transitions: TransitionList | None,
    model: Chain | None,
    exact_entry: Hashable | Iterable[Hashable] = (),
) -> LikelihoodFit:
    """Fit pairs of consecutive observations. The other arguments are those of `fit_panel`."""
    check_panel_size(data, model)
    is_change = data.sources != data.targets
    exited_states = np.unique(data.sources[is_change]).tolist()
    parameterization = select_parameterization(data.states, exited_states, transitions, model)
    states = parameterization.transitions.states
    state_indices = parameterization.get_state_indices(data.states.labels)
    is_exact_entry = read_exact_entry(states, exact_entry)
    sources = state_indices[data.sources]
    targets = state_indices[data.targets]
    is_impossible = ~_mark_possible_pairs(parameterization.transitions, is_exact_entry)[sources, targets]
    if is_impossible.any():
        index = int(is_impossible.argmax())
        raise DataError(
            f"{data.format_location(index)}: the allowed transitions cannot lead from"
            f" {format_label(states.labels[sources[index]])} to {format_label(states.labels[targets[index]])}; allow"
            " more, or correct the data"
        )

    weights = data.counts * data.weight
    likelihood = _build_likelihood(
        parameterization.transitions, is_exact_entry, sources, targets, data.intervals, weights
    )
    notes = describe_missing_value_labels(data.states.labels)
    if transitions is None and model is None:
        notes += describe_absorbing_states(states, exited_states)
    summary = summarize_panel(data, frozenset(states.get_labels(np.flatnonzero(is_exact_entry))), notes)
    return maximize_likelihood(likelihood, parameterization, summary)


def check_panel_size(data: PanelData, model: Chain | None) -> None:
    """Reject data with too many states, or with no pair."""
    state_count = max(len(data.states), len(model.states) if isinstance(model, Chain) else 0)
    if state_count > limits.MAX_PANEL_STATES:
        raise TooLargeError(
            f"a fit may have {limits.MAX_PANEL_STATES} states at most, not {state_count:,}; check the column of states"
        )
    if not len(data.intervals):
        raise DataError("no time passes between any two rows, so there is nothing to estimate; check the time column")


def describe_absorbing_states(states: States, exited_states: list[int]) -> list[str]:
    """Name the states to which the default transitions give no exit."""
    absorbing = [label for index, label in enumerate(states) if index not in exited_states]
    return [f"No exit from {format_labels(absorbing)} is observed, so none is fitted."] if absorbing else []


def summarize_panel(data: PanelData, exact_states: frozenset[Hashable], notes: list[str]) -> DataSummary:
    """Summarize the data for a fit. The fingerprint does not depend on the model."""
    weights = data.counts * data.weight
    is_change = data.sources != data.targets
    return DataSummary(
        fingerprint=("panel", len(weights), float(weights @ data.intervals), float(weights @ is_change), exact_states),
        observation_count=float(data.counts.sum()),
        time_unit=data.time_unit,
        notes=(*data.notes, *notes),
        has_errors=data.has_errors,
        exact_entry=exact_states,
        weight=data.weight,
    )


def read_exact_entry(states: States, exact_entry: Hashable | Iterable[Hashable]) -> Array:
    """Mark the states of `exact_entry`."""
    if isinstance(exact_entry, bool):
        raise DataError(
            f"exact_entry takes the states whose entry times are exact, such as ['dead'], not {exact_entry}"
        )
    labels = exact_entry if isinstance(exact_entry, Iterable) and is_collection(exact_entry) else [exact_entry]
    is_exact_entry = np.zeros(len(states), dtype=bool)
    is_exact_entry[[states.get_index(resolve_state(states, label)) for label in labels]] = True
    return is_exact_entry


def _mark_possible_pairs(transitions: Transitions, is_exact_entry: Array) -> Array:
    """Mark the pairs of states that can be observed in a row. Only the last jump may enter an exact-entry state."""
    source = transitions.source
    target = transitions.target
    state_count = len(is_exact_entry)
    is_hidden = ~is_exact_entry[target]
    is_possible = np.zeros((state_count, state_count), dtype=bool)
    for state, row in enumerate(is_possible):
        row[find_reachable(state_count, source[is_hidden], target[is_hidden], np.array([state]))] = True
        row[target[~is_hidden & row[source]]] = True
    return is_possible


def _build_likelihood(
    transitions: Transitions, is_exact_entry: Array, sources: Array, targets: Array, intervals: Array, weights: Array
) -> RateLikelihood:
    state_count = len(is_exact_entry)
    cells = sources * state_count + targets
    # Equal pairs are merged into one.
    distinct_intervals, interval_codes = np.unique(intervals, return_inverse=True)
    keys, key_codes = np.unique(interval_codes * state_count**2 + cells, return_inverse=True)
    panel_likelihood = PanelLikelihood(
        transitions,
        is_exact_entry,
        sources=keys // state_count % state_count,
        targets=keys % state_count,
        intervals=distinct_intervals[keys // state_count**2],
        weights=np.bincount(key_codes, weights),
    )
    scales = compute_scales(transitions, sources, targets, intervals, weights)
    return RateLikelihood(evaluate=panel_likelihood.evaluate, **vars(scales))


def compute_scales(
    transitions: Transitions, sources: Array, targets: Array, intervals: Array, weights: Array
) -> LikelihoodScales:
    """Compute crude rates, as if each change of state were one jump, and the largest rate that the data resolve."""
    state_count = len(transitions.states)
    cells = sources * state_count + targets
    counts = np.bincount(cells, weights, state_count**2).reshape(state_count, state_count)
    times = np.bincount(sources, weights * intervals, state_count)
    duration = float(times.sum())
    time_per_change = duration / (counts.sum() - counts.trace() + 1)
    crude_jumps = counts[transitions.source, transitions.target] + 0.3
    return LikelihoodScales(
        initial_rates=crude_jumps / (times[transitions.source] + time_per_change),
        duration=duration,
        max_rate=_MAX_JUMPS_PER_INTERVAL / float(np.quantile(np.unique(intervals), 0.1)),
        pooled_counts=_pool_counts(cells, intervals, weights, state_count),
    )


def _pool_counts(cells: Array, intervals: Array, weights: Array, state_count: int) -> PooledCounts:
    """Count the pairs whose interval is at most the median, by their `cells` in the flattened count matrix."""
    is_short = intervals <= np.quantile(intervals, 0.5, weights=weights, method="inverted_cdf") * (1 + 1e-9)
    counts = np.bincount(cells[is_short], weights[is_short], state_count**2)
    mean_interval = np.average(intervals[is_short], weights=weights[is_short])
    return PooledCounts(counts.reshape(state_count, state_count), float(mean_interval))
