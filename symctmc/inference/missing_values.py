"""Missing states and covariates: the error that names their row, and the options that drop or censor them."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..backends.base import Array
from ..core.chain import Chain
from ..data.covariates import MISSING_VALUE_TEXTS, find_name
from ..data.events import Events
from ..errors import DataError, format_label, is_collection, validate_choice

type MissingPolicy = Literal["error", "drop", "censor"]
type CensoredStates = Mapping[Hashable, Iterable[Hashable]]

#: The censoring code of the rows whose state is missing.
MISSING_STATE_CODE = "<missing>"
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:\.0+)?")  # pandas writes 1.0 in a column that has a missing value
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
DROP_OPTION = "missing='drop' (--missing drop)"
_CENSOR_OPTION = "missing='censor' (--missing censor)"


@dataclass(frozen=True, eq=False)
class PreparedEvents:
    """Panel data whose missing values are dropped or censored, with notes that say what was done."""

    events: Events
    censored_states: CensoredStates | None = None
    notes: tuple[str, ...] = ()


def list_used_covariates(events: Events, covariates: object, model: Chain | None) -> list[str]:
    """List the covariates of `events` that the option `covariates` or a symbol of `model` names."""
    if not events.covariates:
        return []
    names = list(covariates) if is_collection(covariates) else [] if covariates is None else [covariates]
    used_names = [find_name(name, events.covariates) for name in names]
    if isinstance(model, Chain):
        used_names.extend(sorted(map(str, model.data.channel_rates.values.symbols)))
    return [name for name in dict.fromkeys(used_names) if name is not None and name in events.covariates]


def prepare_events(
    events: Events,
    *,
    missing: MissingPolicy = "error",
    covariates: object = None,
    transitions: object = None,
    model: Chain | None = None,
    censored_states: CensoredStates | None = None,
    exact_entry: object = (),
) -> PreparedEvents:
    """Apply `missing` to panel data. The arguments are those of `fit_panel`, and none may be an iterator."""
    validate_choice(missing, "missing", ("error", "drop", "censor"))
    if censored_states is not None and not isinstance(censored_states, Mapping):
        raise DataError(f"censored_states must be a mapping from codes to states, not {format_label(censored_states)}")
    codes = {_rename_empty_code(code): states for code, states in (censored_states or {}).items()}
    if MISSING_STATE_CODE in codes:
        events = replace(events, states=tuple(map(_rename_empty_code, events.states)))
    code_texts = set(map(str, codes))
    is_missing_label = mark_missing_labels(events, _list_named_states(transitions, model) | code_texts)
    notes: list[str] = []
    if is_missing_label.any():
        is_missing = is_missing_label[events.codes]
        if missing == "error" and is_missing.any():
            remedy = f"{_CENSOR_OPTION} to keep such rows with an unknown state, or {DROP_OPTION} to delete them"
            raise make_missing_state_error(events, is_missing, remedy, "transitions, model or censored_states")
        events, notes = _resolve_missing_states(events, is_missing_label, is_missing, missing)
    if is_missing_label.any() or codes:
        events = restore_integer_states(events, code_texts | {MISSING_STATE_CODE})
    if MISSING_STATE_CODE in events.states and MISSING_STATE_CODE not in codes:
        exact_states = exact_entry if is_collection(exact_entry) else [exact_entry]
        excluded_texts = {MISSING_STATE_CODE, *code_texts, *map(str, exact_states)}
        states = model.states if isinstance(model, Chain) else events.states
        codes[MISSING_STATE_CODE] = [state for state in states if str(state) not in excluded_texts]
    if names := list_used_covariates(events, covariates, model):
        events, covariate_notes = _resolve_missing_covariates(events, names, missing)
        notes.extend(covariate_notes)
    return PreparedEvents(events, codes or None, tuple(notes))


def _rename_empty_code(code: Hashable) -> Hashable:
    is_empty = code is None or code == "" or (isinstance(code, float) and np.isnan(code))
    return MISSING_STATE_CODE if is_empty else code


def _list_named_states(transitions: object, model: Chain | None) -> set[str]:
    texts = set(map(str, model.states)) if isinstance(model, Chain) else set()
    for pair in transitions if is_collection(transitions) else ():
        if isinstance(pair, str):
            texts.update(text.strip(" '\"") for text in pair.split(","))
        elif isinstance(pair, tuple | list):
            texts.update(map(str, pair))
    return texts


def mark_missing_labels(events: Events, named_states: Collection[str]) -> Array:
    """Mark None, which an empty cell gives, and the texts for a missing value that are not among `named_states`."""
    missing_labels: set[Hashable] = {text for text in MISSING_VALUE_TEXTS if text not in named_states}
    if events.column_names:  # a simulated chain may have the state None
        missing_labels.add(None)
    return np.array([label in missing_labels for label in events.states], dtype=bool)


def mark_missing_path_labels(events: Events, model: Chain | None) -> Array:
    """Mark the missing states of paths. Beside labels that are not numbers, a text such as NA is a state."""
    is_missing = mark_missing_labels(events, ())
    if not is_missing.any():
        return is_missing
    if isinstance(model, Chain):
        return mark_missing_labels(events, _list_named_states(None, model))
    has_numbers = all(_NUMBER.fullmatch(str(events.states[index])) for index in np.flatnonzero(~is_missing))
    return is_missing if has_numbers else mark_missing_labels(events, MISSING_VALUE_TEXTS)


def make_missing_state_error(events: Events, is_missing: Array, remedy: str, naming_options: str) -> DataError:
    """Name the first row that `is_missing` marks."""
    row = int(is_missing.argmax())
    label = events.states[events.codes[row]]
    message = f"{events.place(row)} has no state"
    if label is not None:
        message += f", but {format_label(label)}"
    message += f" ({format_row_count(is_missing)} in all). Pass {remedy}"
    if label is not None:
        message += f". If {format_label(label)} is a state, name it in {naming_options}"
    return DataError(message)


def find_missing_covariates(
    events: Events, names: Iterable[str], is_used: Array, missing: MissingPolicy, remedy: str
) -> Array:
    """Mark the rows that lack a covariate. Unless `missing` is "drop", a row that `is_used` marks must lack none."""
    is_incomplete = np.zeros(len(events), dtype=bool)
    for name in names:
        is_missing = np.isnan(events.covariates[name].values)
        if missing != "drop" and (is_error := is_missing & is_used).any():
            raise DataError(
                f"{events.place(int(is_error.argmax()))} has no value of the covariate {format_label(name)}"
                f" ({format_row_count(is_error)} in all). Fill it in, or pass {DROP_OPTION} to {remedy}"
            )
        is_incomplete |= is_missing
    return is_incomplete


def format_row_count(is_marked: Array) -> str:
    count = np.count_nonzero(is_marked)
    return "1 row" if count == 1 else f"{count:,} rows"


def remove_states(events: Events, is_removed: Array) -> Events:
    """Remove labels that no row has."""
    new_codes = np.cumsum(~is_removed, dtype=np.int32) - 1
    states = tuple(events.states[index] for index in np.flatnonzero(~is_removed))
    return replace(events, states=states, codes=new_codes[events.codes])


def restore_integer_states(events: Events, code_texts: Collection[str] = ()) -> Events:
    """Convert the labels to integers, as the reader would have if the column had held none of `code_texts`."""
    labels = list(events.states)
    for index, label in enumerate(labels):
        if isinstance(label, str) and (match := _INTEGER.fullmatch(label)):
            labels[index] = int(match[1])
        elif not isinstance(label, int) and str(label) not in code_texts:
            return events
    if tuple(labels) == events.states or len(set(labels)) < len(labels):
        return events
    order = np.argsort([label if isinstance(label, int) else np.inf for label in labels], kind="stable")
    new_codes = np.argsort(order).astype(np.int32)
    return replace(events, states=tuple(labels[index] for index in order), codes=new_codes[events.codes])


def _resolve_missing_states(
    events: Events, is_missing_label: Array, is_missing: Array, missing: MissingPolicy
) -> tuple[Events, list[str]]:
    is_dropped = is_missing
    if missing == "censor":  # the likelihood is conditional on the first state, so that must be known
        known_rows = np.maximum.accumulate(np.where(is_missing, -1, np.arange(len(events))))
        is_dropped = known_rows < np.repeat(events.starts[:-1], np.diff(events.starts))
    is_censored = is_missing & ~is_dropped
    notes = []
    if is_censored.any():
        notes.append(
            f"The state is missing and censored in {format_row_count(is_censored)}: it may be any state that is not in"
            " exact_entry."
        )
        codes = np.where(is_censored, len(events.states), events.codes)
        events = replace(events, states=(*events.states, MISSING_STATE_CODE), codes=codes)
        is_missing_label = np.append(is_missing_label, False)
    if is_dropped.any() and missing == "censor":
        notes.append(f"Dropped {format_row_count(is_dropped)} without a state before a subject's first known state.")
    elif is_dropped.any():
        notes.append(_describe_dropped_rows(is_dropped, "a state"))
        if (is_last := is_dropped[events.starts[1:] - 1]).any():
            notes.append(
                f"Follow-up ended with a dropped row for {np.count_nonzero(is_last):,} of the subjects. If they were"
                f" known not to have entered an exact_entry state, its rates are too high; use {_CENSOR_OPTION}."
            )
    return remove_states(_drop_rows(events, is_dropped), is_missing_label), notes


def _resolve_missing_covariates(events: Events, names: list[str], missing: MissingPolicy) -> tuple[Events, list[str]]:
    has_later_row = events.time < np.repeat(events.time[events.starts[1:] - 1], np.diff(events.starts))
    is_used = has_later_row & (np.roll(events.time, -1) > events.time)
    is_incomplete = find_missing_covariates(events, names, is_used, missing, "delete such rows")
    if not (is_incomplete & is_used).any():
        return events, []
    is_dropped = is_incomplete & has_later_row
    return _drop_rows(events, is_dropped), [_describe_dropped_rows(is_dropped, "a covariate")]


def _drop_rows(events: Events, is_dropped: Array) -> Events:
    if is_dropped.all():
        raise DataError("every row has a missing value, so there is nothing to estimate")
    return events.select_rows(~is_dropped)


def _describe_dropped_rows(is_dropped: Array, value_kind: str) -> str:
    return (
        f"Dropped {format_row_count(is_dropped)} without {value_kind}. The rows before and after are fitted as"
        " consecutive, with the covariates of the earlier one. The estimates are biased if whether a value is missing"
        " depends on the state at that row."
    )
