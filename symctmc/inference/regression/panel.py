"""The fit of panel data with covariates, change times, censored states or misclassification."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import TypedDict

import numpy as np

from ...backends.base import Array
from ...core.chain import Chain
from ...core.states import States, Transitions, order_labels
from ...data.events import Events
from ...errors import DataError, ModelError, UnknownStateError, format_label, format_labels, is_collection
from ..likelihood import LikelihoodScales, RegressionLikelihood
from ..missing_values import CensoredStates
from ..panel_pairs import (
    PanelData,
    check_panel_size,
    compute_scales,
    describe_absorbing_states,
    read_exact_entry,
    summarize_panel,
)
from ..parameterization import TransitionList, resolve_state
from ..paths import describe_missing_value_labels
from ..sequences.likelihood import SequenceLikelihood
from .design import ChangeTimes, build_design
from .emission import EmissionModel
from .fitting import fit_regression
from .rate_model import select_rate_model
from .result import RegressionFit
from .terms import CovariateSelection, ReferenceLevels, SharedEffects


class DesignOptions(TypedDict):
    """The options of `fit_panel` that `build_design` reads."""

    covariates: CovariateSelection
    shared_effects: SharedEffects
    reference_levels: ReferenceLevels
    change_times: ChangeTimes


def fit_panel_regression(
    events: Events,
    data: PanelData,
    design_options: DesignOptions,
    *,
    transitions: TransitionList | None,
    exact_entry: Hashable | Iterable[Hashable],
    model: Chain | None,
    censored_states: CensoredStates | None,
    misclassification: TransitionList | None,
) -> RegressionFit:
    """Fit `events`, whose pairs of consecutive rows are `data`. The other arguments are those of `fit_panel`."""
    check_panel_size(data, model)
    members_by_code, notes = _read_censored_states(data.states, censored_states)
    labels = [label for code, label in enumerate(events.states) if code not in members_by_code]
    notes += describe_missing_value_labels(labels)
    if isinstance(model, Chain):
        states = model.data.transitions.states
    else:
        states = States(order_labels([*labels, *_list_unobserved_states(labels, members_by_code, transitions)]))
    membership = _build_membership(states, events, members_by_code)
    is_exact_entry = read_exact_entry(states, exact_entry)
    exited_states = _find_exited_states(membership, is_exact_entry, events, data)
    rate_model = select_rate_model(states, exited_states, transitions, model, events)
    if transitions is None and model is None:
        notes += describe_absorbing_states(states, exited_states)

    observed_states = np.where(membership.sum(axis=0) == 1, membership.argmax(axis=0), -1)[events.codes]
    emission = EmissionModel(
        errors=_read_misclassification(states, misclassification, is_exact_entry),
        membership=membership.astype(float),
        observation_counts=membership / membership.sum(axis=0) @ np.bincount(data.targets, minlength=len(data.states)),
    )
    design, segments = build_design(
        events, rate_model.transitions, model_covariates=rate_model.covariate_names, **design_options
    )
    sequences = SequenceLikelihood(
        rate_model.transitions,
        is_exact_entry,
        starts=events.starts,
        codes=events.codes,
        code_states=membership,
        emission_support=emission.compute_matrix(np.ones(len(emission.errors))) > 0,
        segment_rows=segments.rows,
        segment_durations=segments.durations,
        segment_patterns=segments.patterns,
    )
    if (row := sequences.impossible_row) is not None:
        raise DataError(_describe_impossible_row(events, row))
    scales = _compute_scales(rate_model.transitions, membership, data)
    if not _may_have_aliases(scales, rate_model.transitions, is_exact_entry):
        scales = replace(scales, pooled_counts=None)
    likelihood = RegressionLikelihood(evaluate=sequences.evaluate, **vars(scales))

    summary = summarize_panel(data, frozenset(states.get_labels(np.flatnonzero(is_exact_entry))), notes)
    if members_by_code:
        meanings = {code: frozenset(map(str, members)) for code, members in members_by_code.items()}
        summary = replace(summary, fingerprint=(summary.fingerprint, frozenset(meanings.items())))
    fit = fit_regression(likelihood, rate_model, design, summary, emission)
    return replace(fit, _sequence_likelihood=sequences, _observed_states=observed_states)


def _read_censored_states(
    codes: States, censored_states: CensoredStates | None
) -> tuple[dict[int, list[Hashable]], list[str]]:
    """List the states of each censored code by its index among the data's labels. Also return notes."""
    if censored_states is None:
        return {}, []
    members_by_code = {}
    unused_codes = []
    for code, members in censored_states.items():
        if not is_collection(members) or not (members := list(members)):
            raise ModelError(
                f"censored_states must give a list of states for {format_label(code)}, not {format_label(members)}"
            )
        try:
            members_by_code[codes.get_index(resolve_state(codes, code))] = members
        except UnknownStateError:
            unused_codes.append(code)
    notes = [f"No row has the code {format_labels(unused_codes)} of censored_states."] if unused_codes else []
    return members_by_code, notes


def _list_unobserved_states(
    labels: list[Hashable], members_by_code: dict[int, list[Hashable]], transitions: TransitionList | None
) -> list[Hashable]:
    """List the states that only censored codes name. To tell them from typing errors, `transitions` must name them."""
    if not is_collection(transitions):
        return []
    pairs = [pair.split(",") if isinstance(pair, str) else pair for pair in transitions]
    named = {str(label).strip() for pair in pairs if is_collection(pair) for label in pair}
    unobserved = named - set(map(str, labels))
    return list({str(label): label for label in chain(*members_by_code.values()) if str(label) in unobserved}.values())


def _build_membership(states: States, events: Events, members_by_code: dict[int, list[Hashable]]) -> Array:
    """Mark, by state and code, the states that each code of the data stands for."""
    membership = np.zeros((len(states), len(events.states)), dtype=bool)
    for code, label in enumerate(events.states):
        for member in members_by_code.get(code, [label]):
            try:
                membership[states.get_index(resolve_state(states, member)), code] = True
            except UnknownStateError:
                if code in members_by_code:
                    raise ModelError(
                        f"censored_states gives {format_label(label)} the state {format_label(member)}, and the states"
                        f" are {format_labels(states)}. For a state that no row shows, name it in transitions"
                    ) from None
                raise DataError(
                    f"the data have the state {format_label(label)}, and the model only {format_labels(states)}"
                ) from None
    return membership


def _find_exited_states(membership: Array, is_exact_entry: Array, events: Events, data: PanelData) -> list[int]:
    """Find the states that some subject leaves. Where that may be any of several states, all of them count."""
    is_left = np.zeros(len(data.states), dtype=bool)
    is_disjoint = ~(membership.T @ membership)
    is_left[data.sources[is_disjoint[data.sources, data.targets]]] = True
    is_censored = membership.sum(axis=0) > 1
    if is_censored.any():
        sources, targets = _pair_uncensored_rows(events, is_censored)
        is_left[sources[is_disjoint[sources, targets]]] = True
    is_exited = membership[:, is_left & ~is_censored].any(axis=1)
    is_unexplained = is_left & ~membership[is_exited].any(axis=0)
    return np.flatnonzero(is_exited | (membership[:, is_unexplained].any(axis=1) & ~is_exact_entry)).tolist()


def _pair_uncensored_rows(events: Events, is_censored: Array) -> tuple[Array, Array]:
    """Return the codes of each uncensored row and of its subject's next one. `is_censored` is indexed by code."""
    rows = np.flatnonzero(~is_censored[events.codes])
    subjects = np.repeat(np.arange(len(events.starts) - 1), np.diff(events.starts))[rows]
    is_same_subject = subjects[1:] == subjects[:-1]
    codes = events.codes[rows]
    return codes[:-1][is_same_subject], codes[1:][is_same_subject]


def _read_misclassification(states: States, pairs: TransitionList | None, is_exact_entry: Array) -> Transitions:
    if pairs is not None and (not is_collection(pairs) or isinstance(pairs, Mapping)):
        raise ModelError(f"misclassification must be a list of pairs (true, observed), not {format_label(pairs)}")
    indices = set()
    for item in () if pairs is None else pairs:
        try:
            pair = states.parse_transition(item) if isinstance(item, str) else item
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ModelError(f"{format_label(pair)} in misclassification is not a pair (true, observed)")
            true, observed = (states.get_index(resolve_state(states, label)) for label in pair)
        except UnknownStateError as error:
            raise ModelError(f"{format_label(item)} in misclassification: {error}") from None
        if true == observed:
            raise ModelError(f"{format_label(pair)} in misclassification is a correct label; list only the errors")
        if is_exact_entry[true] != is_exact_entry[observed]:
            raise ModelError(
                f"{format_label(pair)} in misclassification confuses a state of exact_entry with an ordinary one, so"
                " the row would not tell whether its time is that of an entry; remove the pair, or the exact entry"
            )
        indices.add((true, observed))
    return Transitions(states, *np.array(sorted(indices), dtype=np.intp).reshape(-1, 2).T.copy())


def _describe_impossible_row(events: Events, row: int) -> str:
    if events.time[row] == events.time[row - 1]:
        return f"{events.place(row)} has another state than a row at the same time; keep one"
    source, target = (format_label(events.states[code]) for code in events.codes[row - 1 : row + 1])
    return (
        f"{events.place(row)}: given the subject's earlier rows, the allowed transitions cannot lead from {source} to"
        f" {target}; allow more transitions or misclassification, or correct the data"
    )


def _compute_scales(transitions: Transitions, membership: Array, data: PanelData) -> LikelihoodScales:
    """Compute crude rates, as if the state did not change wherever censored codes allow that."""
    first_states = membership.argmax(axis=0)
    sources = first_states[data.sources]
    targets = np.where(membership[sources, data.targets], sources, first_states[data.targets])
    is_censored = membership.sum(axis=0)[data.sources] > 1
    sources = np.where(is_censored & membership[targets, data.sources], targets, sources)
    return compute_scales(transitions, sources, targets, data.intervals, data.counts)


def _may_have_aliases(scales: LikelihoodScales, transitions: Transitions, is_exact_entry: Array) -> bool:
    """Whether states are fast in the pairs without an exact entry. An entry cuts its interval short at any rate."""
    if (pooled := scales.pooled_counts) is None:
        return False
    is_entry = is_exact_entry & ~np.identity(len(is_exact_entry), dtype=bool)
    return bool(replace(pooled, counts=np.where(is_entry, 0, pooled.counts)).mark_fast_transitions(transitions).any())
