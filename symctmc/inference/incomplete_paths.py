"""Paths with missing states or covariates, from which the time after an incomplete row is removed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..backends.base import Array
from ..core.chain import Chain
from ..data.covariates import find_name
from ..data.events import Events
from ..errors import DataError
from .missing_values import (
    DROP_OPTION,
    MissingPolicy,
    find_missing_covariates,
    format_row_count,
    list_used_covariates,
    make_missing_state_error,
    remove_states,
    restore_integer_states,
)

_REMEDY = "leave out the time from such a row until the next"


@dataclass(frozen=True, eq=False)
class CompletePaths:
    """Paths in which no value is missing that a fit uses."""

    events: Events
    time_after_last_row: Array  # by path
    is_truncated: Array  # marks the paths that stop at an incomplete row
    notes: tuple[str, ...] = ()


def find_incomplete_covariates(events: Events, covariates: object, model: Chain | None) -> dict[str, Array]:
    """For each covariate of the fit that has a missing value, mark the states whose exit rates may depend on it."""
    used_names = list_used_covariates(events, covariates, model)
    names = [name for name in used_names if np.isnan(events.covariates[name].values).any()]
    if not names:
        return {}
    if isinstance(model, Chain):
        sources = (model.states[index] for index in np.unique(model.data.channel_rates.source))
        absorbing_texts = set(map(str, model.states)) - set(map(str, sources))
        can_be_left = np.array([str(label) not in absorbing_texts for label in events.states])
    else:
        is_jump = np.roll(events.codes, -1) != events.codes
        is_jump[events.starts[1:] - 1] = False
        can_be_left = np.bincount(events.codes[is_jump], minlength=len(events.states)) > 0
    masks = dict.fromkeys(names, can_be_left)
    if isinstance(covariates, Mapping):
        symbol_names = list_used_covariates(events, None, model)
        for key, pairs in covariates.items():
            name = find_name(key, events.covariates)
            if name is not None and name in masks and name not in symbol_names:
                masks[name] = can_be_left & _mark_sources(events, pairs)
    return masks


def _mark_sources(events: Events, pairs: object) -> Array:
    """Mark the states at which `pairs` start; or all, unless `pairs` spells each source exactly as its label prints."""
    label_texts = list(map(str, events.states))
    if isinstance(pairs, list | tuple | set) and all(isinstance(pair, list | tuple | str) and pair for pair in pairs):
        source_texts = {pair.rpartition(",")[0] if isinstance(pair, str) else str(pair[0]) for pair in pairs}
        if source_texts <= set(label_texts) and not any("," in text for text in label_texts):
            return np.array([text in source_texts for text in label_texts])
    return np.ones(len(label_texts), dtype=bool)


def remove_incomplete_steps(
    events: Events,
    time_after_last_row: Array,
    is_missing_label: Array,
    dependent_states: Mapping[str, Array],
    missing: MissingPolicy,
) -> CompletePaths:
    """Stop a path at each row that lacks its state or a used covariate, and start another at the next complete row.

    `dependent_states` is the result of `find_incomplete_covariates`.
    """
    lacks_state = is_missing_label[events.codes]
    if lacks_state.any() and (missing == "error" or lacks_state.all()):
        raise make_missing_state_error(events, lacks_state, f"{DROP_OPTION} to {_REMEDY}", "model")
    last_rows = events.starts[1:] - 1
    is_used = (np.roll(events.time, -1) > events.time) | (np.roll(events.codes, -1) != events.codes)
    is_used[last_rows] = time_after_last_row > 0
    if events.channel_log is not None:
        is_used[events.channel_log.loop_rows] = True
    lacks_covariate = np.zeros(len(events), dtype=bool)
    for name, is_dependent in dependent_states.items():
        is_needed = is_used & is_dependent[events.codes]
        lacks_covariate |= is_needed & find_missing_covariates(events, [name], is_needed, missing, _REMEDY)
    is_dropped = lacks_state | lacks_covariate
    notes = _describe_dropped_steps(lacks_state, lacks_covariate & ~lacks_state)
    if is_missing_label.any():
        events = restore_integer_states(remove_states(_carry_states_forward(events, lacks_state), is_missing_label))
    if not is_dropped.any():
        return CompletePaths(events, time_after_last_row, np.zeros(len(last_rows), dtype=bool))
    return replace(_split_paths(events, time_after_last_row, is_dropped), notes=notes)


def _carry_states_forward(events: Events, lacks_state: Array) -> Events:
    """Give each row without a state that of the row before, so that no jump leads to it."""
    known_rows = np.maximum.accumulate(np.where(lacks_state, lacks_state.argmin(), np.arange(len(events))))
    return replace(events, codes=events.codes[known_rows])


def _split_paths(events: Events, time_after_last_row: Array, is_dropped: Array) -> CompletePaths:
    """Remove the steps that begin at the rows that `is_dropped` marks."""
    last_rows = events.starts[1:] - 1
    time_after_row = np.zeros(len(events))
    time_after_row[last_rows] = time_after_last_row
    time_after_row[is_dropped] = 0
    has_step = ~is_dropped
    has_step[last_rows] = False
    ends_step = np.roll(has_step, 1)
    is_kept = has_step | ends_step | (time_after_row > 0)
    if not is_kept.any():
        raise DataError("every step between two rows has a missing value, so there is nothing to estimate")
    first_rows = np.flatnonzero(is_kept & ~ends_step)
    final_rows = np.flatnonzero(is_kept & ~has_step)
    paths = np.searchsorted(events.starts, first_rows, side="right") - 1
    if (log := events.channel_log) is not None:
        is_counted = ~is_dropped[log.loop_rows]
        log = replace(
            log,
            loop_rows=log.loop_rows[is_counted],
            loop_times=log.loop_times[is_counted],
            loop_codes=log.loop_codes[is_counted],
        )
    split_events = replace(
        replace(events, channel_log=log).select_rows(is_kept),
        subjects=tuple(events.subjects[path] for path in paths.tolist()),
        starts=np.append(np.flatnonzero(~ends_step[is_kept]), np.count_nonzero(is_kept)),
    )
    return CompletePaths(split_events, time_after_row[final_rows], is_dropped[final_rows])


def _describe_dropped_steps(lacks_state: Array, lacks_covariate: Array) -> tuple[str, ...]:
    notes = []
    if lacks_state.any():
        notes.append(
            f"The state is missing in {format_row_count(lacks_state)}. A path is censored at such a row, with no jump,"
            " and a new path starts at the next complete row. If these rows record jumps, the exit rates are too low."
        )
    if lacks_covariate.any():
        notes.append(
            f"A covariate is missing in {format_row_count(lacks_covariate)}. The time from such a row until the next"
            " is left out, with the jump that ends it. The estimates are biased if whether a value is missing depends"
            " on what happens after its row."
        )
    return tuple(notes)
