"""The design matrix of a regression on rates: segments of time, in each of which one covariate pattern holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from ... import limits
from ...backends.base import Array
from ...core.states import Transitions
from ...data.events import Events
from ...errors import DataError, TooLargeError, format_label, is_collection
from ...expressions.scalars import read_float
from .terms import (
    PERIOD_NAME,
    CovariateSelection,
    ReferenceLevels,
    SharedEffects,
    Term,
    find_level,
    format_number,
    group_transitions,
    list_levels,
    read_covariate_selection,
    read_options_by_covariate,
)

type Time = float | date | str
type ChangeTimes = Time | Iterable[Time] | None


@dataclass(frozen=True, eq=False)
class Segments:
    """The steps between consecutive rows, split at the change times, in the order of the rows and of time."""

    rows: Array  # at whose time the step starts
    durations: Array
    patterns: Array  # indices of rows of `Design.patterns`
    periods: Array  # the number of change times before the segment


@dataclass(frozen=True, eq=False)
class Design:
    """The terms of a regression, and the distinct rows of its design matrix in the units of the data."""

    terms: tuple[Term, ...]
    patterns: Array  # by pattern and term
    change_times: tuple[float, ...]  # ascending, on the scale of `events.time`
    level_codes: dict[str, dict[str, float]]  # by categorical covariate and level; the reference level is first
    events: Events

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The covariates that have a term."""
        return tuple(dict.fromkeys(term.covariate for term in self.terms if term.covariate is not None))

    @property
    def reference_levels(self) -> dict[str, str]:
        """The level of each categorical covariate that has no term."""
        return {name: next(iter(codes)) for name, codes in self.level_codes.items()}

    def find_period(self, time: float) -> int:
        """Count the change times up to and including `time`, which is on the scale of `events.time`."""
        return int(np.searchsorted(self.change_times, time, side="right"))

    def encode_covariates(self, covariates: Mapping[str, object] | None = None, time: Time | None = None) -> Array:
        """Compute the pattern of the user's values. The defaults are 0, the reference level and the first period."""
        period = 0 if time is None else self.find_period(self.events.parse_time(time, "time"))
        return self.encode_in_period(covariates, period)

    def encode_in_period(self, covariates: Mapping[str, object] | None, period: int) -> Array:
        """Compute the pattern of the user's values in the period that has the index `period`."""
        values: dict[str | None, float] = dict.fromkeys(self.covariate_names, 0.0)
        values.update({name: next(iter(codes.values())) for name, codes in self.level_codes.items()})
        for name, value in read_options_by_covariate(covariates, "covariates", self.covariate_names).items():
            assert name is not None
            values[name] = self._read_value(name, value)
        values[None] = period
        return _encode_columns(self.terms, {name: np.array([value], float) for name, value in values.items()}, 1)[0]

    def encode_rows(self, events: Events, rows: Array, time: float) -> Array:
        """Compute the patterns of `rows` in the period of `time`, which is on the scale of `events.time`.

        A value that is missing, or is a level that the fit never used, is taken from the subject's latest row that has
        one, and is NaN if there is none.
        """
        first_rows = events.starts[np.searchsorted(events.starts, rows, side="right") - 1]
        columns: dict[str | None, Array] = {None: np.full(len(rows), float(self.find_period(time)))}
        for name in self.covariate_names:
            values = events.covariates[name].values
            is_known = ~np.isnan(values)
            if name in self.level_codes:
                is_known = np.isin(values, list(self.level_codes[name].values()))
            known_rows = np.maximum.accumulate(np.where(is_known, np.arange(len(values)), -1))[rows]
            columns[name] = np.where(known_rows >= first_rows, values[known_rows], np.nan)
        return _encode_columns(self.terms, columns, len(rows))

    def _read_value(self, name: str, value: object) -> float:
        if name in self.level_codes:
            return self.level_codes[name][find_level(name, self.level_codes[name], value)]
        if isinstance(value, bool | np.bool_ | str) and str(value).lower() in ("false", "true"):
            return float(str(value).lower() == "true")
        return read_float(value, f"the covariate {format_label(name)}")


def build_design(
    events: Events,
    transitions: Transitions,
    *,
    covariates: CovariateSelection = None,
    shared_effects: SharedEffects = None,
    reference_levels: ReferenceLevels = None,
    change_times: ChangeTimes = None,
    model_covariates: Sequence[str] = (),
    time_after_last_row: Array | None = None,
    is_jump: Array | None = None,
) -> tuple[Design, Segments]:
    """Build the design for the options of `fit_panel` and `fit_paths`.

    Each of `model_covariates` gets a term, which has no coefficient unless `covariates` names it too. For paths,
    `time_after_last_row` gives each path a further step, and a step that `is_jump` marks has a segment even if its
    duration is zero. The caller has checked that no rate depends on a missing value.
    """
    label_by_time = _read_change_times(events, change_times)
    times = np.array(list(label_by_time), dtype=float)
    selection = read_covariate_selection(events, covariates, has_periods=bool(label_by_time))
    shared_by_name = read_options_by_covariate(shared_effects, "shared_effects", selection)
    groups = {
        name: group_transitions(transitions, name or PERIOD_NAME, selected, shared_by_name.get(name))
        for name, selected in selection.items()
    }
    names = [name for name in selection if name is not None]
    references = read_options_by_covariate(reference_levels, "reference_levels", names)
    rows, periods, durations = _split_steps(events, times, time_after_last_row, is_jump)
    _check_periods(list(label_by_time.values()), periods, durations)

    terms: list[Term] = []
    level_codes = {}
    columns: dict[str | None, Array] = {None: periods}
    for name in dict.fromkeys([*names, *model_covariates]):
        covariate = events.covariates[name]
        values = _fill_unused_values(name, covariate.values[rows])
        columns[name] = values
        is_categorical = covariate.levels is not None or name in references
        if is_categorical and name in model_covariates:
            raise DataError(
                f"the symbol {format_label(name)} of model needs a numeric covariate, not a categorical one"
            )
        if name in groups and values.min() == values.max():
            raise DataError(
                f"the covariate {format_label(name)} has the same value in all rows that the fit uses, so its effect"
                " has no estimate; remove it from covariates"
            )
        if is_categorical:
            level_codes[name] = list_levels(name, covariate, values, references.get(name))
            _, *contrasts = level_codes[name].items()
            terms.extend(Term(f"{name}={level}", name, groups[name], level, code) for level, code in contrasts)
        else:
            terms.append(Term(name, name, groups.get(name, ())))
    for period, label in enumerate(label_by_time.values(), 1):
        terms.append(Term(f"{PERIOD_NAME}>={label}", None, groups[None], code=period))

    first_segments, pattern_indices = _find_distinct_rows(columns.values())
    _check_size(terms, len(first_segments), len(transitions))
    distinct_columns = {name: column[first_segments] for name, column in columns.items()}
    patterns = _encode_columns(terms, distinct_columns, len(first_segments))
    design = Design(tuple(terms), patterns, tuple(label_by_time), level_codes, events)
    return design, Segments(rows, durations, pattern_indices, periods)


def _fill_unused_values(name: str, values: Array) -> Array:
    """Replace the missing values, on which no rate depends, by one that occurs."""
    is_missing = np.isnan(values)
    if is_missing.all():
        raise DataError(f"the covariate {format_label(name)} is missing in all rows that the fit uses")
    return np.where(is_missing, values[~is_missing].min(), values)


def _read_change_times(events: Events, change_times: ChangeTimes) -> dict[float, str]:
    """Map each change time, in ascending order, to its text in the name of a term."""
    if change_times is None:
        return {}
    label_by_time: dict[float, str] = {}
    for value in change_times if is_collection(change_times) else [change_times]:
        time = events.parse_time(value, "each of change_times")
        if time in label_by_time:
            raise DataError(f"change_times has {format_label(value)} twice")
        if len(label_by_time) == limits.MAX_PARAMETERS:
            raise TooLargeError(f"change_times has more than MAX_PARAMETERS={limits.MAX_PARAMETERS} times")
        is_shifted = events.origin is not None or events.time_offset
        label_by_time[time] = str(value).strip().removesuffix(" 00:00:00") if is_shifted else format_number(time)
    return dict(sorted(label_by_time.items()))


def _split_steps(
    events: Events, change_times: Array, time_after_last_row: Array | None, is_jump: Array | None
) -> tuple[Array, Array, Array]:
    """Return the row, the period and the duration of each segment. A step that ends at a change time is not split."""
    last_rows = events.starts[1:] - 1
    stops = np.roll(events.time, -1)
    stops[last_rows] = events.time[last_rows]
    if time_after_last_row is not None:
        stops[last_rows] = _add_follow_up(events.time[last_rows], time_after_last_row, change_times)
    has_segment = stops > events.time
    if is_jump is not None:
        has_segment |= is_jump
    steps = np.flatnonzero(has_segment)
    if not len(steps):
        raise DataError("no time passes between any two rows, so there is nothing to estimate; check the time column")
    last_periods = np.searchsorted(change_times, stops[steps], side="left")
    first_periods = np.minimum(np.searchsorted(change_times, events.time[steps], side="right"), last_periods)
    counts = last_periods - first_periods + 1
    if counts.sum() > max(limits.MAX_DESIGN_CELLS, len(steps)):
        raise TooLargeError(
            f"change_times splits the data into {counts.sum():,} segments, which exceeds"
            f" MAX_DESIGN_CELLS={limits.MAX_DESIGN_CELLS:,}; give fewer times"
        )
    rows = np.repeat(steps, counts)
    periods = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - 1 - last_periods, counts)
    bounds = np.concatenate([[-np.inf], change_times, [np.inf]])
    durations = np.minimum(stops[rows], bounds[periods + 1]) - np.maximum(events.time[rows], bounds[periods])
    return rows, periods, durations


def _add_follow_up(times: Array, durations: Array, change_times: Array) -> Array:
    """Add `durations`. A sum that exceeds a change time only by rounding, as t + (end - t) may, becomes that time."""
    stops = times + durations
    preceding_changes = np.append(-np.inf, change_times)[np.searchsorted(change_times, stops)]
    is_rounded = stops - preceding_changes <= 2 * np.spacing(np.maximum(abs(stops), durations))
    return np.where(is_rounded & (preceding_changes >= times), preceding_changes, stops)


def _check_periods(labels: Sequence[str], periods: Array, durations: Array) -> None:
    """Reject change times that bound a period without data. `labels` are their texts."""
    is_empty = np.bincount(periods, durations, len(labels) + 1) == 0
    if not labels or not is_empty.any():
        return
    period = int(is_empty.argmax())
    bounds = []
    if period > 0:
        bounds.append(f"after {labels[period - 1]}")
    if period < len(labels):
        bounds.append(f"before {labels[period]}")
    raise DataError(
        f"no subject is observed {' and '.join(bounds)}, so the rates of that period have no estimate; change_times"
        " must lie within the times of the data"
    )


def _find_distinct_rows(columns: Iterable[Array]) -> tuple[Array, Array]:
    """Return the index of an instance of each distinct row, in lexicographic order, and each row's index among them."""
    keys, *other_columns = columns
    for column in other_columns:
        distinct_values, codes = np.unique(column, return_inverse=True)
        if (int(keys.max()) + 1) * len(distinct_values) > 2**62:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * len(distinct_values) + codes
    distinct_keys, indices = np.unique(keys, return_inverse=True)
    instances = np.empty(len(distinct_keys), dtype=np.intp)
    instances[indices] = np.arange(len(indices))
    return instances, indices


def _check_size(terms: Sequence[Term], pattern_count: int, transition_count: int) -> None:
    coefficient_count = sum(len(term.groups) for term in terms)
    if coefficient_count > limits.MAX_PARAMETERS:
        raise TooLargeError(
            f"{coefficient_count:,} hazard ratios exceed the limit MAX_PARAMETERS={limits.MAX_PARAMETERS}; give each"
            " covariate fewer transitions, or use shared_effects"
        )
    if pattern_count * (len(terms) + transition_count) > limits.MAX_DESIGN_CELLS:
        raise TooLargeError(
            f"{pattern_count:,} covariate patterns with {len(terms):,} terms and {transition_count:,} transitions"
            f" exceed MAX_DESIGN_CELLS={limits.MAX_DESIGN_CELLS:,}; round the continuous covariates"
        )


def _encode_columns(terms: Sequence[Term], columns: Mapping[str | None, Array], row_count: int) -> Array:
    """Build a design matrix from the values by covariate. The key None holds the indices of the periods."""
    matrix = np.empty((row_count, len(terms)))
    for index, term in enumerate(terms):
        matrix[:, index] = term.encode_values(columns[term.covariate])
    return matrix
