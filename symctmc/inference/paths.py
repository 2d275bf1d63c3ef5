"""Albert's estimator, for fully observed paths."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal

import numpy as np

from ..backends.base import Array
from ..core.chain import Chain
from ..core.states import States, Transitions
from ..data.covariates import MISSING_VALUE_TEXTS
from ..data.events import Events
from ..errors import DataError, ModelError, format_label, format_labels, validate_choice, validate_flags
from .fit import Fit
from .incomplete_paths import find_incomplete_covariates, remove_incomplete_steps
from .missing_values import mark_missing_path_labels
from .panel_detection import reject_panel_data
from .path_fit import PathFit
lazy from .path_likelihood import fit_model
lazy from .regression.design import ChangeTimes
lazy from .regression.paths import fit_path_regression
lazy from .regression.rate_model import find_covariate_symbols
lazy from .regression.terms import CovariateSelection, ReferenceLevels, SharedEffects

_MAX_OPEN_FRACTION = 0.05  # with rounded times, a few paths are censored at the very time of a jump

type RepeatedLastRow = Literal["censored", "reaffirmed"]
type EndTime = float | date | str | None


def fit_paths(
    events: Events,
    *,
    end: EndTime = None,
    repeated_last_row: RepeatedLastRow | None = None,
    exact_times: bool = False,
    model: Chain | None = None,
    covariates: CovariateSelection = None,
    shared_effects: SharedEffects = None,
    reference_levels: ReferenceLevels = None,
    change_times: ChangeTimes = None,
    missing: Literal["error", "drop"] = "error",
) -> Fit:
    """Estimate each rate by q̂(i,j) = N(i,j)/A(i), or else the parameters of a ``model`` in symbols.

    With `covariates` or `change_times`, the logarithm of each observed rate is linear in their terms.

    Parameters
    ----------
    events : Events
        Paths in which the time of every jump is recorded. Without `end`, each path stops at its last row.
    end : float, date, str or "last", optional
        The time until which the paths were observed, or ``"last"`` if each was observed only until its last row.
    repeated_last_row : {"censored", "reaffirmed"}, optional
        The meaning of a last row that repeats its state before `end`: follow-up stopped there, or it went on.
    exact_times : bool
        Accept a log whose states repeat so often that it looks like panel data.
    model : Chain, optional
        A chain whose symbols are the parameters to estimate. If it has channels and `events` record them, the
        likelihood counts each channel and each self-loop. A symbol that names a covariate of `events` has its values.
    covariates : list of str or mapping, optional
        Covariates of `events` that affect all transitions, or a mapping from each to its transitions. A row's values
        hold until the next row, which may repeat the state in order to change them.
    shared_effects : mapping, optional
        For a covariate, or "time" for the periods, lists of transitions that have one hazard ratio.
    reference_levels : mapping, optional
        For a covariate, the level with which its other levels are compared. It makes a numeric covariate categorical.
    change_times : list of float, date or str, optional
        The times at which the rates change. A jump at such a time belongs to the period before.
    missing : {"error", "drop"}
        "drop" leaves out the time from a row with a missing state or covariate until the next row.

    Returns
    -------
    Fit
        Its rates are at zero covariates, at the reference levels and in the first period.

    Examples
    --------
    >>> import symctmc as sc
    >>> events = sc.simulate(sc.Chain({(0, 1): 1, (1, 0): 2}, initial=0), 1000, seed=1)
    >>> round(fit_paths(events).rates[1, 0])
    2
    """
    validate_flags(exact_times=exact_times)
    if isinstance(missing, str) and missing == "censor":
        raise DataError("missing='censor' is for fit_panel; a path with an unknown state needs missing='drop'")
    validate_choice(missing, "missing", ("error", "drop"))
    _validate_events(events)
    if isinstance(covariates, Iterator):
        covariates = list(covariates)
    model_covariates = () if model is None else find_covariate_symbols(model, events)
    path_fit, data_notes = _summarize_paths(
        events, end, repeated_last_row, exact_times, model, covariates=covariates, missing=missing
    )
    assert path_fit._events is not None
    fit: Fit
    if model_covariates or not all(map(_is_empty, (covariates, shared_effects, reference_levels, change_times))):
        fit = fit_path_regression(
            path_fit,
            model,
            covariates=covariates,
            shared_effects=shared_effects,
            reference_levels=reference_levels,
            change_times=change_times,
        )
    elif model is not None:
        fit = fit_model(path_fit, model, path_fit._events)
    else:
        return path_fit
    return replace(
        fit,
        notes=(*fit.notes, *(path_fit.notes if model is None else data_notes)),
        _events=path_fit._events,
        _time_after_last_row=path_fit._time_after_last_row,
    )


def _is_empty(option: object) -> bool:
    return option is None or (isinstance(option, list | tuple | dict) and not option)


def _validate_events(events: object) -> None:
    if not isinstance(events, Events):
        raise DataError(f"fit_paths takes Events, not a {type(events).__name__}; get them from read_events or simulate")


def _summarize_paths(
    events: Events,
    end: EndTime,
    repeated_last_row: RepeatedLastRow | None,
    exact_times: bool,
    model: Chain | None,
    *,
    covariates: CovariateSelection = None,
    missing: Literal["error", "drop"] = "error",
) -> tuple[PathFit, list[str]]:
    """Compute N and A. Also return those notes of the fit that hold for any model."""
    notes: list[str] = []
    time_after_last_row = None
    is_truncated = np.zeros(len(events.subjects), dtype=bool)
    is_missing_label = mark_missing_path_labels(events, model)
    dependent_states = find_incomplete_covariates(events, covariates, model)
    if is_missing_label.any() or dependent_states:
        time_after_last_row = compute_time_after_last_row(events, end, repeated_last_row)
        paths = remove_incomplete_steps(events, time_after_last_row, is_missing_label, dependent_states, missing)
        events = paths.events
        time_after_last_row = paths.time_after_last_row
        is_truncated = paths.is_truncated
        notes.extend(paths.notes)
    states = States(events.states)
    codes = events.codes
    last_rows = events.starts[1:] - 1
    has_several_rows = np.diff(events.starts) > 1
    if not has_several_rows.any() and end is None:
        raise DataError("every path has a single row, so there is nothing to estimate; check the subject column")

    # Step n leads from row n to row n + 1, unless row n is the last of its path.
    durations = np.empty(len(codes))
    np.subtract(events.time[1:], events.time[:-1], out=durations[:-1])
    durations[last_rows] = 0
    is_jump = np.append(codes[1:] != codes[:-1], False)
    is_jump[last_rows] = False
    if not (exact_times or events.from_spells):
        reject_panel_data(events, is_jump, durations, last_rows[has_several_rows] - 1)
    transitions, jumps = _count_jumps(states, codes, is_jump)
    times = np.bincount(codes, durations, len(states))
    if time_after_last_row is None:
        time_after_last_row = compute_time_after_last_row(events, end, repeated_last_row)
    times += np.bincount(codes[last_rows], time_after_last_row, len(states))

    can_be_left = np.bincount(transitions.source, minlength=len(states)) > 0
    if end is None:
        notes.extend(_check_follow_up(events, can_be_left, is_truncated))
    if not times.any():
        raise DataError(
            "no time passes within any path, so there is nothing to estimate; check the subject and time columns"
        )
    fit = PathFit.from_statistics(
        transitions,
        jumps,
        times,
        events=events,
        time_after_last_row=time_after_last_row,
        notes=(*notes, *_describe_data(events, states, times)),
    )
    return fit, notes


def _count_jumps(states: States, codes: Array, is_jump: Array) -> tuple[Transitions, Array]:
    """List the observed transitions with their counts; without sorting, where a table of all pairs is small."""
    pair_count = len(states) ** 2
    keys = np.multiply(codes[:-1], len(states), dtype=np.min_scalar_type(-pair_count), casting="unsafe")
    keys += codes[1:]
    keys = keys[is_jump[:-1]]
    if pair_count > 4 * len(keys):
        distinct_keys, counts = np.unique(keys, return_counts=True)
    else:
        counts = np.bincount(keys)
        distinct_keys = np.flatnonzero(counts)
        counts = counts[distinct_keys]
    return Transitions(states, *np.divmod(distinct_keys.astype(np.intp), len(states))), counts


def _describe_data(events: Events, states: States, times: Array) -> list[str]:
    notes = describe_missing_value_labels(states.labels)
    if events.unseen_changes:
        notes.append(f"{events.unseen_changes:,} changes of state fall in gaps between spells, and are not counted.")
    unoccupied_states = np.flatnonzero(times == 0)
    if len(unoccupied_states):
        notes.append(
            f"No time was observed in {format_labels(states.get_labels(unoccupied_states))}: exits from there have no"
            " estimate, and the fitted chain has none."
        )
    return notes


def _find_repeated_last_rows(events: Events) -> Array:
    """Mark the paths whose last row repeats the state of the row before it."""
    last_rows = events.starts[1:] - 1
    has_several_rows = np.diff(events.starts) > 1
    return has_several_rows & (events.codes[last_rows] == events.codes[last_rows - 1])


def _check_follow_up(events: Events, can_be_left: Array, is_truncated: Array) -> list[str]:
    """Reject a log that lacks the last holding time of many paths. Return a note if it lacks that of a few."""
    final_states = events.codes[events.starts[1:] - 1]
    is_censored = _find_repeated_last_rows(events) | is_truncated
    open_paths = np.flatnonzero(~is_censored & can_be_left[final_states])
    if not len(open_paths):
        return []
    subject = format_label(str(events.subjects[open_paths[0]]))
    state = format_label(events.states[final_states[open_paths[0]]])
    description = (
        f"{len(open_paths):,} of the {len(final_states):,} paths stop on entering a state that can be left"
        f" (subject {subject} ends in {state})"
    )
    open_fraction = len(open_paths) / (len(open_paths) + np.count_nonzero(is_censored))
    if open_fraction > _MAX_OPEN_FRACTION and not events.from_spells:
        raise DataError(
            f"the log does not say when follow-up ended: {description}. Give end (--end): the time until which all"
            " were observed, or 'last' to stop each path at its last row"
        )
    return [f"{description}; if they were observed for longer, give end (--end)."]


def compute_time_after_last_row(events: Events, end: EndTime, repeated_last_row: RepeatedLastRow | None) -> Array:
    """Compute, for each path, how long it was observed in its final state after its last row."""
    if repeated_last_row is not None and str(repeated_last_row) not in ("censored", "reaffirmed"):
        raise DataError(f"repeated_last_row must be 'censored' or 'reaffirmed', not {format_label(repeated_last_row)}")
    if end is None or (isinstance(end, str) and end.strip().lower() == "last"):
        if repeated_last_row == "reaffirmed":
            raise DataError("repeated_last_row='reaffirmed' needs end (--end): the time at which follow-up ended")
        return np.zeros(len(events.subjects))
    remaining_times = compute_remaining_times(events, end)
    if repeated_last_row == "reaffirmed":
        return remaining_times
    is_repeated = _find_repeated_last_rows(events)
    ambiguous_paths = np.flatnonzero(is_repeated & (remaining_times > 0))
    if len(ambiguous_paths) and repeated_last_row is None:
        last_row = int(events.starts[ambiguous_paths[0] + 1]) - 1
        raise DataError(
            f"in {len(ambiguous_paths):,} of the paths the last row repeats the state before end = {end}"
            f" ({events.place(last_row)}). Give repeated_last_row (--repeated-last-row): 'censored' if follow-up"
            " stopped at such a row, or 'reaffirmed' if it went on until end"
        )
    return np.where(is_repeated, 0.0, remaining_times)


def describe_missing_value_labels(labels: Sequence[Hashable]) -> list[str]:
    """Describe the states whose labels R and other programs write for a missing value."""
    return [
        f"The state {format_label(label)} often stands for a missing value. If it does here, delete its rows."
        for label in labels
        if label in MISSING_VALUE_TEXTS
    ]


def log_likelihood(
    chain: Chain, events: Events, *, end: EndTime = None, repeated_last_row: RepeatedLastRow | None = None
) -> float:
    """Compute Σ N(i,j) log q(i,j) - Σ A(i) q(i), conditional on the first state of each path (Albert 1962, section 4).

    Parameters
    ----------
    chain : Chain
        A chain with numeric rates.
    events, end, repeated_last_row
        As for :func:`fit_paths`.

    Returns
    -------
    float
        The log-likelihood, which is -inf if a path makes a jump that `chain` cannot.
    """
    if not isinstance(chain, Chain):
        raise ModelError(f"chain must be a Chain, not a {type(chain).__name__}")
    _validate_events(events)
    fit, _ = _summarize_paths(events, end, repeated_last_row, True, chain)
    numeric_chain = chain.numeric()
    rates = np.array([numeric_chain.rates[transition] for transition in fit.jumps])
    generator = numeric_chain.generator
    holding_term = sum(time * generator[state, state] for state, time in fit.time_in.items())
    return float(np.asarray(fit.jumps) @ np.log(rates) + holding_term) if rates.all() else -np.inf


def compute_remaining_times(events: Events, end: EndTime) -> Array:
    """Compute the time from the last row of each path until `end`."""
    remaining_times = events.parse_time(end, "end (unless it is 'last')") - events.time[events.starts[1:] - 1]
    path = int(remaining_times.argmin())
    if remaining_times[path] < 0:
        subject = format_label(str(events.subjects[path]))
        raise DataError(f"subject {subject} has a row after end = {end}; give a later end")
    return remaining_times
