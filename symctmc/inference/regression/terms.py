"""The terms of a log-linear model for rates, from the options `covariates`, `shared_effects` and `reference_levels`."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ... import limits
from ...backends.base import Array
from ...core.states import Transitions
from ...data.covariates import Covariate, find_name
from ...data.events import Events
from ...errors import DataError, ModelError, TooLargeError, format_label, format_labels, is_collection
from ..parameterization import TransitionList, resolve_state

type CovariateSelection = str | Iterable[str] | Mapping[str, TransitionList | None] | None
type SharedEffects = Mapping[str, Iterable[TransitionList]] | None
type ReferenceLevels = Mapping[str, object] | None

#: The name by which `covariates` and `shared_effects` refer to the periods between change times.
PERIOD_NAME = "time"


@dataclass(frozen=True, eq=False)
class Term:
    """A column of the design matrix: a numeric covariate, or the indicator of a category or of a period."""

    name: str
    covariate: str | None  # None for a period
    groups: tuple[Array, ...]  # for each coefficient, the indices of its transitions
    level: str | None = None  # of a categorical covariate
    code: float | None = None  # the indicator is 1 where the covariate's value, or the period's index, equals this

    def encode_values(self, values: Array) -> Array:
        """Convert the values of the covariate, or the indices of periods, to those of the term. NaN stays NaN."""
        return values if self.code is None else np.where(np.isnan(values), np.nan, values == self.code)


def read_covariate_selection(
    events: Events, covariates: CovariateSelection, *, has_periods: bool
) -> dict[str | None, TransitionList | None]:
    """Map each selected covariate to its transitions, or to None for all. The key None stands for the periods."""
    if isinstance(covariates, Mapping):
        items = list(covariates.items())
    elif isinstance(covariates, str):
        items = [(covariates, None)]
    elif is_collection(covariates):
        items = [(name, None) for name in covariates]
    elif covariates is None:
        items = []
    else:
        raise DataError(
            f"covariates must be a list of names or a mapping from names to transitions, not {format_label(covariates)}"
        )
    selection: dict[str | None, TransitionList | None] = {}
    for name, transitions in items:
        key = _get_key(events, name, has_periods)
        if key in selection:
            raise DataError(f"covariates names {format_label(name)} twice")
        selection[key] = transitions
    if has_periods:
        selection.setdefault(None, None)
    return selection


def _get_key(events: Events, name: object, has_periods: bool) -> str | None:
    is_period = isinstance(name, str) and name == PERIOD_NAME and name not in events.covariates
    return None if has_periods and is_period else events.get_covariate_name(name)


def read_options_by_covariate[Value](
    options: Mapping[str, Value] | None, option_name: str, keys: Collection[str | None]
) -> dict[str | None, Value]:
    """Key an option by the covariates of the fit. The key None stands for the periods."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise DataError(f"{option_name} must be a mapping whose keys are covariates, not {format_label(options)}")
    key_by_name: dict[str, str | None] = {PERIOD_NAME: None} if None in keys else {}
    key_by_name.update({key: key for key in keys if key is not None})
    values: dict[str | None, Value] = {}
    for name, value in options.items():
        match = find_name(name, key_by_name)
        if match is None:
            raise DataError(
                f"{option_name} names {format_label(name)}, which is not a covariate of the fit; those are"
                f" {format_labels(key_by_name) or 'none'}"
            )
        if key_by_name[match] in values:
            raise DataError(f"{option_name} names {format_label(match)} twice")
        values[key_by_name[match]] = value
    return values


def group_transitions(
    transitions: Transitions, name: str, selected: TransitionList | None, shared: Iterable[TransitionList] | None
) -> tuple[Array, ...]:
    """List the transitions of each coefficient of a covariate. The channels between two states share one."""
    keys = transitions.source * len(transitions.states) + transitions.target
    if selected is None:
        selected_keys = set(keys[transitions.source != transitions.target].tolist())
    else:
        selected_keys = _read_pairs(transitions, keys, selected, f"covariates[{format_label(name)}]")
    option = f"shared_effects[{format_label(name)}]"
    if shared is not None and not is_collection(shared):
        raise ModelError(f"{option} must be a list of lists of transitions, not {format_label(shared)}")
    groups = []
    for pairs in () if shared is None else shared:
        group = _read_pairs(transitions, keys, pairs, f"each group in {option}")
        if not group <= selected_keys:
            pair = transitions.states.get_labels(np.array(divmod(min(group - selected_keys), len(transitions.states))))
            raise ModelError(
                f"{option} has the transition {format_label(tuple(pair))}, which is in another group too, or is not"
                " among the transitions of this covariate"
            )
        selected_keys -= group
        groups.append(sorted(group))
    groups.extend([key] for key in selected_keys)
    return tuple(np.flatnonzero(np.isin(keys, group)) for group in sorted(groups))


def _read_pairs(transitions: Transitions, keys: Array, pairs: object, option: str) -> set[int]:
    """Convert pairs of states to the `keys` of their transitions."""
    states = transitions.states
    listed_pairs = list(pairs) if is_collection(pairs) else []
    if not listed_pairs:
        raise ModelError(f"{option} must be a list of one or more pairs (from, to), not {format_label(pairs)}")
    selected_keys = set()
    for item in listed_pairs:
        pair = states.parse_transition(item) if isinstance(item, str) and "," in item else item
        if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[0] == pair[1]:
            raise ModelError(f"{option} must be a list of pairs of different states, and has {format_label(item)}")
        source, target = (states.get_index(resolve_state(states, label)) for label in pair)
        key = source * len(states) + target
        if key not in keys:
            raise ModelError(
                f"{option} has {format_label(tuple(pair))}, which is not a fitted transition; those are"
                f" {format_labels(transitions, 20)}"
            )
        selected_keys.add(key)
    return selected_keys


def list_levels(name: str, covariate: Covariate, values: Array, reference: object) -> dict[str, float]:
    """Map each category among `values` to its code, with the `reference` level, or else the lowest code, first."""
    codes = np.unique(values).tolist()
    if len(codes) > limits.MAX_COVARIATE_LEVELS:
        raise TooLargeError(
            f"the covariate {format_label(name)} has {len(codes):,} levels, which exceeds"
            f" MAX_COVARIATE_LEVELS={limits.MAX_COVARIATE_LEVELS}; merge levels, or write its values as plain numbers"
        )
    if covariate.levels is None:
        code_by_level = {format_number(code): code for code in codes}
    else:
        code_by_level = {covariate.levels[int(code)]: code for code in codes}
    if reference is None:
        return code_by_level
    level = find_level(name, code_by_level, reference)
    return {level: code_by_level[level]} | code_by_level


def find_level(name: str, levels: Collection[str], value: object) -> str:
    """Find the level of a covariate that `value` spells."""
    if (level := find_name(str(value), levels)) is not None:
        return level
    with suppress(TypeError, ValueError, OverflowError):
        if (level := format_number(float(value))) in levels:  # type: ignore[arg-type]
            return level
    raise DataError(
        f"the covariate {format_label(name)} has no level {format_label(value)} in the rows that the fit uses; its"
        f" levels are {format_labels(levels, 20)}"
    )


def format_number(value: float) -> str:
    """Format a number for the name of a term."""
    return str(value + 0.0).removesuffix(".0")
