"""The estimator for panel data: states that are observed at discrete times."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from ..core.chain import Chain
from ..core.states import States
from ..data.events import Events
from ..errors import DataError
from .likelihood_fit import LikelihoodFit
from .missing_values import CensoredStates, MissingPolicy, prepare_events
from .panel_pairs import PanelData, fit_panel_data
from .parameterization import TransitionList
from .regression.rate_model import find_covariate_symbols
lazy from .regression.design import ChangeTimes
lazy from .regression.panel import DesignOptions, fit_panel_regression
lazy from .regression.terms import CovariateSelection, ReferenceLevels, SharedEffects


def fit_panel(
    events: Events,
    *,
    transitions: TransitionList | None = None,
    exact_entry: Hashable | Iterable[Hashable] = (),
    model: Chain | None = None,
    covariates: CovariateSelection = None,
    shared_effects: SharedEffects = None,
    reference_levels: ReferenceLevels = None,
    change_times: ChangeTimes = None,
    censored_states: CensoredStates | None = None,
    misclassification: TransitionList | None = None,
    missing: MissingPolicy = "error",
) -> LikelihoodFit:
    """Estimate rates from states that are observed at arbitrary times. No starting values are needed.

    Parameters
    ----------
    events : Events
        A row for each observation. The path between two rows is unobserved.
    transitions : iterable of pairs, optional
        The transitions that may occur. By default, all transitions out of each state that some subject leaves.
    exact_entry : state or collection of states, optional
        The states that are entered at the exact time of their row, as death is.
    model : Chain, optional
        A chain whose symbols are the parameters to estimate. A symbol that names a covariate of `events` takes its
        values.
    covariates : names, or mapping from a name to transitions, optional
        The covariates of `events` that act log-linearly on all rates, or on those of the given transitions. A row's
        values hold until the next row.
    shared_effects : mapping, optional
        For the name of a covariate, a list of groups of transitions. Each group has one hazard ratio.
    reference_levels : mapping, optional
        For the name of a categorical covariate, the level with which the others are compared.
    change_times : iterable of floats, dates or strings, optional
        The times at which the rates change. Each later period has hazard ratios against the first.
    censored_states : mapping, optional
        For each code in the column of states that is not a state, the states that it may stand for.
    misclassification : iterable of pairs, optional
        The errors ``(true, observed)`` whose probabilities are estimated. Each subject's first state is exact.
    missing : {"error", "drop", "censor"}
        Whether a row without a state or a covariate is an error or is dropped, or its state is taken as unknown.

    Returns
    -------
    LikelihoodFit
        It is a `RegressionFit` if the rates depend on covariates or on time, or states are censored or misclassified.

    Warns
    -----
    FitWarning
        If some parameters are not identifiable, or the optimizer did not converge.
    """
    if not isinstance(events, Events):
        raise DataError(f"fit_panel takes Events, not a {type(events).__name__}; get them from read_events")
    if events.from_spells:
        raise DataError("spells are fully observed paths, not panel data; use fit_paths")
    transitions = _consume_iterator(transitions)
    exact_entry = _consume_iterator(exact_entry)
    covariates = _consume_iterator(covariates)
    prepared = prepare_events(
        events,
        missing=missing,
        covariates=covariates,
        transitions=transitions,
        model=model,
        censored_states=censored_states,
        exact_entry=exact_entry,
    )
    events = prepared.events
    has_hidden_states = prepared.censored_states is not None or misclassification is not None
    data = _pair_rows(events, prepared.notes, allows_conflicts=has_hidden_states)
    options = (covariates, shared_effects, reference_levels, change_times)
    fit: LikelihoodFit
    if find_covariate_symbols(model, events) or has_hidden_states or any(option is not None for option in options):
        fit = fit_panel_regression(
            events,
            data,
            DesignOptions(
                covariates=covariates,
                shared_effects=shared_effects,
                reference_levels=reference_levels,
                change_times=change_times,
            ),
            transitions=transitions,
            exact_entry=exact_entry,
            model=model,
            censored_states=prepared.censored_states,
            misclassification=misclassification,
        )
    else:
        fit = fit_panel_data(data, transitions, model, exact_entry)
    return replace(fit, _events=events)


def _consume_iterator[T](option: T) -> T:
    """Convert an iterator to a list, since the option is read more than once."""
    return cast("T", list(option)) if isinstance(option, Iterator) else option


def _pair_rows(events: Events, notes: tuple[str, ...], *, allows_conflicts: bool) -> PanelData:
    """List the pairs of consecutive rows between which time passes."""
    rows = np.delete(np.arange(len(events)), events.starts[:-1])
    if not len(rows):
        raise DataError("every subject has a single row, so there is nothing to estimate; check the subject column")
    sources = events.codes[rows - 1]
    targets = events.codes[rows]
    intervals = events.time[rows] - events.time[rows - 1]
    is_conflict = (intervals == 0) & (sources != targets)
    if is_conflict.any() and not allows_conflicts:
        location = events.place(rows[is_conflict.argmax()])
        raise DataError(f"{location} has another state than a row at the same time; keep one")
    is_selected = intervals > 0
    return PanelData(
        states=States(events.states),
        sources=sources[is_selected],
        targets=targets[is_selected],
        intervals=intervals[is_selected],
        counts=np.ones(is_selected.sum()),
        format_location=lambda index: events.place(rows[is_selected][index]),
        time_unit="day" if events.origin else None,
        notes=notes,
    )
