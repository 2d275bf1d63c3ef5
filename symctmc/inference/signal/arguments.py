"""Validation of the arguments of `fit_signal`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import permutations

import numpy as np

from ... import limits
from ...core.chain import Chain
from ...core.states import States, Transitions
from ...data.signals import Signal
from ...errors import DataError, ModelError, TooLargeError, format_label, format_labels, is_collection, validate_integer
from ...expressions.scalars import read_float
from ..parameterization import FreeRates, Parameterization, SymbolicRates, resolve_state
from .likelihood import SignalLikelihood
from .mechanism import ConditionalRates, Mechanism

type KnownParameters = Mapping[str, float] | Iterable[Mapping[str, float]]
type LevelGroups = Iterable[Iterable[Hashable]]


def read_signal_list(signal: Signal | Iterable[Signal]) -> list[Signal]:
    """Return the traces, which must have one sampling and an observed value each."""
    items: list[object] = list(signal) if is_collection(signal) and not isinstance(signal, Mapping) else [signal]
    if not items:
        raise DataError("fit_signal takes a Signal or a list of them, and the list is empty")
    signals: list[Signal] = []
    for item in items:
        if not isinstance(item, Signal):
            kind = type(item if signals else signal).__name__
            raise DataError(
                f"fit_signal takes a Signal or a list of them, not a {kind}; use Signal(values, dt=..., sampling=...)"
            )
        signals.append(item)
    if len(samplings := sorted({item.sampling for item in signals})) > 1:
        raise DataError(f"the traces of a fit must have one sampling, not {format_labels(samplings)}")
    if (row_count := sum(map(len, signals))) > limits.MAX_SAMPLES:
        raise TooLargeError(f"the traces have {row_count:,} samples, over MAX_SAMPLES={limits.MAX_SAMPLES:,}")
    for index, item in enumerate(signals if len(signals) > 1 else []):
        if np.isnan(item.values).all():
            raise DataError(f"every sample of the trace {format_label(item.name or index)} is missing; omit it")
    return signals


def read_mechanism(
    signals: list[Signal],
    states: int | Iterable[Hashable] | None,
    transitions: Iterable[Sequence[Hashable]] | None,
    model: Chain | None,
    level_groups: LevelGroups | None,
    known_parameters: KnownParameters | None,
) -> tuple[Mechanism, list[int]]:
    """Return the mechanism, and the index of each trace's condition."""
    groups = None if level_groups is None else _read_level_groups(level_groups)
    if model is not None:
        if states is not None or transitions is not None:
            raise ModelError("model has its own states and transitions; give either model, or states and transitions")
        if isinstance(model, Chain):
            _check_state_count(len(model.states))
        base = SymbolicRates(model)
        _check_connected(base.transitions)
        parameterizations, conditions = _read_conditions(base, signals, known_parameters)
        return Mechanism(parameterizations, _index_levels(base.transitions.states, groups or [])), conditions
    if known_parameters is not None:
        raise ModelError("known_parameters gives values to the symbols of a model; give model too")
    if states is None and groups is None:
        raise ModelError("give states, as a number or as labels, or a model with symbolic rates")
    if states is None:
        states = dict.fromkeys(state for group in groups or [] for state in group)
    if not isinstance(states, Iterable):
        states = range(validate_integer(states, "states", minimum=1, maximum=10**6))
    labels = States(states)
    _check_state_count(len(labels))
    allowed = _read_transitions(labels, transitions)
    _check_connected(allowed)
    conditions = [0] * len(signals)
    if groups is None or len(labels) == 1:
        return Mechanism.from_transitions(allowed), conditions
    return Mechanism((FreeRates(allowed),), _index_levels(labels, groups)), conditions


def read_known_values(base: Parameterization, values: Mapping[str, float], argument_name: str) -> dict[str, float]:
    """Convert `values` to floats by the name of a symbol of `base`."""
    if not isinstance(values, Mapping):
        raise ModelError(f"{argument_name} must map the names of symbols to numbers, not {format_label(values)}")
    known_values = {}
    for key, value in values.items():
        name = str(key)
        if name not in base.names:
            raise ModelError(
                f"{argument_name} has {format_label(name)}, and the symbols of model are {format_labels(base.names)}"
            )
        known_values[name] = read_float(value, f"the known parameter {name}")
        if known_values[name] < 0 and base.names.index(name) < base.nonnegative_count:
            raise ModelError(
                f"the known parameter {name} is {known_values[name]:g}; to let it be negative, give the model a"
                " sympy.Symbol with real=True"
            )
    return known_values


def check_values(model: SignalLikelihood, description: str) -> None:
    """Check that the observed values, which `description` names, are enough for `model` and not all equal."""
    count = len(model.traces.observed_values)
    if count < model.min_value_count:
        raise DataError(f"{count} {description} are too few for this model; it needs {model.min_value_count} at least")
    minimum, maximum = model.traces.range
    if minimum == maximum:
        raise DataError(f"the signal is constant at {minimum:g}, so it shows neither noise nor jumps; check its column")


def _read_conditions(
    base: Parameterization, signals: list[Signal], known_parameters: KnownParameters | None
) -> tuple[tuple[Parameterization, ...], list[int]]:
    """Return a parameterization for each distinct set of known values, and the index of each trace's set."""
    if known_parameters is None or isinstance(known_parameters, Mapping):
        known_parameters = [known_parameters or {}] * len(signals)
    if not is_collection(known_parameters):
        raise ModelError(
            f"known_parameters must be a mapping, or a list of them by trace, not {format_label(known_parameters)}"
        )
    mappings = list(known_parameters)
    if len(mappings) != len(signals):
        raise ModelError(
            f"known_parameters has {len(mappings):,} entries for {len(signals):,} traces; give one for each"
        )
    rows = []
    for signal, mapping in zip(signals, mappings, strict=True):
        own_values = {name: value for name, value in signal.parameters.items() if name in base.names}
        row = read_known_values(base, own_values, "Signal.parameters")
        rows.append(row | read_known_values(base, mapping, "known_parameters"))
    names = sorted(set().union(*rows))
    for index, row in enumerate(rows):
        if missing_names := [name for name in names if name not in row]:
            raise ModelError(
                f"the trace {format_label(signals[index].name or index)} has no value for"
                f" {format_labels(missing_names)}, which other traces have; give it in known_parameters"
            )
    if len(names) == len(base.names):
        raise ModelError("every symbol of model is a known parameter, so there is none to fit")
    index_by_values: dict[tuple[float, ...], int] = {}
    conditions = [index_by_values.setdefault(tuple(row[name] for name in names), len(index_by_values)) for row in rows]
    return tuple(ConditionalRates(base, dict(zip(names, key, strict=True))) for key in index_by_values), conditions


def _read_level_groups(level_groups: LevelGroups) -> list[list[Hashable]]:
    entries = list(level_groups) if is_collection(level_groups) and not isinstance(level_groups, Mapping) else []
    groups = [list(entry) if is_collection(entry) else [] for entry in entries]
    if not groups or not all(group and all(isinstance(state, Hashable) for state in group) for group in groups):
        raise ModelError(
            "level_groups must be a list of non-empty lists of states, such as [['C1', 'C2'], ['O']], not"
            f" {format_label(level_groups)}"
        )
    return groups


def _index_levels(states: States, groups: list[list[Hashable]]) -> np.ndarray:
    """Return the index of each state's level. A state in no group has its own, after those of the groups."""
    indices = np.full(len(states), -1)
    for level, group in enumerate(groups):
        for label in group:
            index = states.get_index(resolve_state(states, label))
            if indices[index] >= 0:
                raise ModelError(f"level_groups lists the state {format_label(label)} twice")
            indices[index] = level
    is_unlisted = indices < 0
    indices[is_unlisted] = len(groups) + np.arange(is_unlisted.sum())
    if not indices.any():
        raise ModelError(
            "level_groups gives all states one level, so the signal shows no jump; give two levels at least"
        )
    return indices


def _check_state_count(count: int) -> None:
    if not 0 < count <= limits.MAX_FITTED_STATES:
        raise TooLargeError(f"a fit may have from 1 to {limits.MAX_FITTED_STATES} states, not {count}")


def _read_transitions(states: States, transitions: Iterable[Sequence[Hashable]] | None) -> Transitions:
    if transitions is None:
        index_pairs = set(permutations(range(len(states)), 2))
    elif is_collection(transitions):
        index_pairs = {states.get_index_pair(tuple(pair) if isinstance(pair, list) else pair) for pair in transitions}
    else:
        raise ModelError(f"transitions must be a list of pairs (from, to), not {format_label(transitions)}")
    source, target = np.array(sorted(index_pairs), dtype=np.intp).reshape(-1, 2).T.copy()
    self_loops = source[source == target]
    if self_loops.size:
        label = format_label(states.labels[self_loops[0]])
        raise ModelError(f"a transition joins two different states, and one leads from {label} to itself")
    return Transitions(states, source, target)


def _check_connected(transitions: Transitions) -> None:
    states = transitions.states
    isolated_states = np.setdiff1d(np.arange(len(states)), [transitions.source, transitions.target])
    if len(states) > 1 and isolated_states.size:
        label = format_label(states.labels[isolated_states[0]])
        raise ModelError(f"no transition enters or leaves {label}; add one, or drop that state")
