"""The reader of spells: a row for each sojourn, or for each possible exit from a sojourn."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from ..backends.base import Array
from ..data.covariates import Covariate, mark_changes
from ..data.dates import DATE_ORDERS
from ..data.events import Events
from ..errors import DataError, format_label, validate_choice, validate_flags
from . import columns
from .covariates import ColumnNames, CovariateColumns, find_covariate_columns
from .events import START, STOP, SUBJECT, encode_states, encode_subjects
from .files import format_cell
from .labels import parse_state_labels
from .tables import ColumnSpec
from .times import LocationFormatter, Times, read_times

_STATE = ColumnSpec("state", "from fromstate statefrom istate oldstate", fallback_aliases="stage condition rating")
_TO = ColumnSpec("to", "tostate stateto next nextstate newstate endstate exitstate destination target")
_STATUS = ColumnSpec("status", "event", accepts_plural=False)  # a column "events" holds counts
_FLAGS = dict.fromkeys(["1", "true", "yes"], True) | dict.fromkeys(["0", "false", "no"], False)
_CENSORED = ("", "na", "cens", "censor", "censored")


@dataclass(frozen=True)
class _Spells:
    """Parallel arrays with an entry for each spell. Subjects and states are integer codes."""

    row: Array  # in the table
    subject: Array
    start: Array
    stop: Array
    state: Array
    next_state: Array  # equal to ``state`` if the spell is censored

    def select(self, indices: Array) -> _Spells:
        return _Spells(*(getattr(self, field.name)[indices] for field in fields(self)))

    @property
    def has_same_subject(self) -> Array:
        """For each spell but the last, whether the next spell belongs to the same subject."""
        return np.equal(self.subject[1:], self.subject[:-1])


@dataclass(frozen=True)
class _SpellColumns:
    subject: pl.Series
    start: pl.Series
    stop: pl.Series
    state: pl.Series
    to: pl.Series | None
    status: pl.Series | None


def read_spells(
    source: columns.TableSource,
    *,
    subject: str | None = None,
    start: str | None = None,
    stop: str | None = None,
    state: str | None = None,
    to: str | None = None,
    status: str | None = None,
    inclusive_stop: bool | None = None,
    covariates: ColumnNames = None,
    categorical: ColumnNames = None,
    decimal: str | None = None,
    date_order: str | None = None,
    merge_labels: bool | None = None,
    sheet: str | None = None,
) -> Events:
    """Read spells with a start, a stop and a state, from a file or a data frame.

    A spell ends in a jump to the state in the column ``to``, unless that is empty or its ``status`` is 0. With no such
    column, it ends in a jump if the subject's next spell starts at its stop. After a gap, a new path starts.

    Parameters
    ----------
    source : path or data frame
        A text file, a workbook, or a frame of any kind that narwhals supports.
    subject, start, stop, state, to, status : str, optional
        The names of the columns, if they are not recognized automatically.
    inclusive_stop : bool, optional
        Whether a spell includes the day or the unit of its stop, where the table is ambiguous.
    covariates : list of str, optional
        The columns to keep for a fit. Numbers stay numbers, booleans become 0 and 1, and text is categorical.
    categorical : list of str, optional
        The columns to keep as categorical covariates, even if they hold numbers.
    decimal : {".", ","}, optional
        The decimal mark, where the file is ambiguous.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, where the dates are ambiguous.
    merge_labels : bool, optional
        Whether labels such as "Up" and "up" are the same, where both occur.
    sheet : str, optional
        The name of the sheet, where several sheets of a workbook could hold the table.

    Returns
    -------
    Events
    """
    validate_choice(decimal, "decimal", (None, ".", ","))
    validate_choice(date_order, "date_order", (None, *DATE_ORDERS))
    validate_flags(inclusive_stop=inclusive_stop, merge_labels=merge_labels)
    specs = (
        SUBJECT.with_requested_name(subject),
        START.with_requested_name(start),
        STOP.with_requested_name(stop),
        _STATE.with_requested_name(state),
    )
    with columns.prefix_errors_with_source(source):
        table = columns.read_table(source, specs, sheet)
        covariate_columns = find_covariate_columns(table, covariates, categorical)
        selected = _select_columns(
            table, specs, _TO.with_requested_name(to), _STATUS.with_requested_name(status), covariate_columns
        )
        times = _read_start_and_stop_times(table, selected, decimal, date_order)
        is_exit = None if selected.status is None else _parse_status(selected.status, table.format_location)
        is_censored = _find_censored_rows(selected)
        next_states = selected.state if selected.to is None else selected.state.zip_with(is_censored, selected.to)
        states, state_codes = encode_states(
            pl.concat([selected.state, next_states]),
            lambda cells: parse_state_labels(table.check_labels(cells, selected.state, next_states), merge_labels),
        )
        subjects, subject_codes = encode_subjects(table, selected.subject, merge_labels)
        starts, stops = times.values.reshape(2, -1)
        if inclusive_stop:
            stops = stops + 1
        spells = _Spells(np.arange(len(starts)), subject_codes, starts, stops, *state_codes.reshape(2, -1))
        covariate_by_name = covariate_columns.read(table, decimal, merge_labels)
        if covariate_by_name and selected.to is not None and is_exit is not None:
            _check_covariates_of_exits(spells, covariate_by_name, table.format_location)
        spells = _normalize_spells(spells, is_exit, table.format_location, has_targets=selected.to is not None)
        if inclusive_stop is None:
            _reject_unit_gaps(spells)
    may_be_visit = ~is_censored.to_numpy()[spells.row] & (selected.to is not None and is_exit is None)
    is_changed = mark_changes(
        (column.select_rows(spells.row) for column in covariate_by_name.values()), len(spells.row)
    )
    paths, rows = _join_spells(spells, may_be_visit, is_changed, subjects, tuple(states))
    return replace(
        paths,
        origin=times.origin,
        lines=-1 - rows if table.lines is None else table.lines.to_numpy()[rows],
        date_orders=times.date_orders,
        time_offset=times.offset,
        covariates=frozendict({name: column.select_rows(rows) for name, column in covariate_by_name.items()}),
        column_names=tuple(filter(None, table.names)),
    )


def _select_columns(
    table: columns.Table,
    specs: tuple[ColumnSpec, ...],
    to_spec: ColumnSpec,
    status_spec: ColumnSpec,
    covariates: CovariateColumns,
) -> _SpellColumns:
    """Assign each column of the table to one spec at most."""
    unused_names = list(table.names)

    def take_column(spec: ColumnSpec, *, allows_empty_cells: bool = False) -> pl.Series:
        index = spec.find_index(covariates.hide_from(spec, unused_names))
        unused_names[index] = ""
        return table.get_column(index) if allows_empty_cells else table.get_complete_column(index, spec.name)

    *other_specs, state_spec = specs
    # Without a column of states, the column "status" holds them.
    status_as_state = _STATE.with_requested_name("status")
    other_names = covariates.hide(unused_names)
    has_state_column = state_spec.is_present(
        other_names if status_as_state.find_candidates(other_names) else unused_names
    )
    subject, start, stop = map(take_column, other_specs)
    if not has_state_column:
        state_spec = status_as_state
    state = _convert_to_text(take_column(state_spec, allows_empty_cells=True))
    for index in covariates.indices.values():
        if unused_names[index] not in (to_spec.requested_name, status_spec.requested_name):
            unused_names[index] = ""
    to = None
    if to_spec.is_present(unused_names):
        to = _convert_to_text(take_column(to_spec, allows_empty_cells=True))
    else:
        for index, name in enumerate(unused_names):
            if name and _holds_states(table.get_column(index), state):
                raise DataError(
                    f"the column {format_label(name)} holds states too; if it holds the next state of each spell, name"
                    " it with to= (--to), and otherwise delete it"
                )
    status = take_column(status_spec) if has_state_column and status_spec.is_present(unused_names) else None
    return _SpellColumns(subject, start, stop, state, to, status)


def _holds_states(cells: pl.Series, states: pl.Series) -> bool:
    """Whether a cell is the label of a state. Numbers could mean anything, so only words count."""
    return cells.dtype == pl.String and (cells.is_in(states.implode()) & ~cells.str.contains(r"^[\d.]+$")).any()


def _convert_to_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    distinct = cells.drop_nulls().unique()
    texts = list(map(format_cell, distinct.to_list()))
    return cells.replace_strict(distinct, texts, default=None, return_dtype=pl.String)


def _read_start_and_stop_times(
    table: columns.Table, selected: _SpellColumns, decimal: str | None, date_order: str | None
) -> Times:
    """Read all starts and then all stops as one column, so that they share a format and an origin."""
    parts = [selected.start, selected.stop]
    if selected.start.dtype != selected.stop.dtype:
        parts = [part.cast(pl.String) for part in parts]
    row_count = len(selected.start)
    return read_times(
        pl.concat(parts), lambda row: table.format_location(row % row_count), table.separator, decimal, date_order
    )


def _parse_status(cells: pl.Series, format_location: LocationFormatter) -> Array:
    flags = _convert_to_text(cells).str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    if flags.has_nulls():
        row = flags.is_null().arg_true()[0]
        raise DataError(
            f"{format_location(row)}: the status {format_label(cells[row])} is not 1 (the exit was taken) or 0 (it was"
            " not)"
        )
    return flags.to_numpy()


def _find_censored_rows(selected: _SpellColumns) -> pl.Series:
    """Mark the rows whose ``to`` is absent, empty, or a word for censoring that is not also a state."""
    if selected.to is None:
        return pl.repeat(True, len(selected.state), eager=True)
    is_marker = selected.to.str.to_lowercase().is_in(_CENSORED) & ~selected.to.is_in(selected.state.implode())
    return selected.to.is_null() | is_marker.fill_null(True)


def _normalize_spells(
    spells: _Spells, is_exit: Array | None, format_location: LocationFormatter, *, has_targets: bool
) -> _Spells:
    """Sort the rows, reduce them to one for each spell, and determine the state that follows each."""
    if (is_reversed := spells.stop < spells.start).any():
        raise DataError(f"{format_location(int(is_reversed.argmax()))} stops before it starts; correct its times")
    sort_keys = [spells.stop, spells.start, spells.subject]
    if has_targets:
        sort_keys.insert(0, spells.state)
    spells = spells.select(np.lexsort(sort_keys))
    if has_targets and is_exit is not None:
        spells = _merge_possible_exits(spells, is_exit[spells.row], format_location)
    spells = _close_rounding_gaps(spells)
    if (overlaps := spells.has_same_subject & (spells.start[1:] < spells.stop[:-1])).any():
        first, second = map(format_location, spells.row[overlaps.argmax() :][:2].tolist())
        raise DataError(f"{first} and {second} overlap in time for one subject; correct one")
    if has_targets:
        return spells
    has_successor = np.append(spells.has_same_subject & (spells.start[1:] == spells.stop[:-1]), False)
    if is_exit is not None and (lacks_target := is_exit[spells.row] & ~has_successor).any():
        location = format_location(int(spells.row[lacks_target.argmax()]))
        raise DataError(f"{location} ends in a jump, and nothing says where to; add a column 'to'")
    return replace(spells, next_state=np.where(has_successor, np.roll(spells.state, -1), spells.state))


def _merge_possible_exits(spells: _Spells, is_exit: Array, format_location: LocationFormatter) -> _Spells:
    """Keep one row of each spell: the exit that was taken, or else its first row, as censored."""
    keys = spells.subject, spells.start, spells.stop, spells.state
    is_first_row = np.append(True, np.any([key[1:] != key[:-1] for key in keys], axis=0))
    spell_indices = np.cumsum(is_first_row) - 1
    exit_counts = np.bincount(spell_indices, is_exit)
    if (has_several_exits := exit_counts > 1).any():
        rows = spells.row[is_exit & (spell_indices == has_several_exits.argmax())]
        first, second = map(format_location, rows[:2].tolist())
        raise DataError(f"{first} and {second} both end one spell; a spell has one exit with the status 1")
    spells = replace(spells, next_state=np.where(is_exit, spells.next_state, spells.state))
    return spells.select(is_exit | (is_first_row & (exit_counts == 0)[spell_indices]))


def _check_covariates_of_exits(
    spells: _Spells, covariates: Mapping[str, Covariate], format_location: LocationFormatter
) -> None:
    """Reject a covariate that differs between the rows for the possible exits of one spell."""
    keys = np.array([spells.state, spells.stop, spells.start, spells.subject])
    order = np.lexsort(keys)
    is_same_spell = np.append(False, (keys[:, order[1:]] == keys[:, order[:-1]]).all(axis=0))
    for name, covariate in covariates.items():
        if (is_conflict := is_same_spell & mark_changes([covariate.select_rows(order)], len(order))).any():
            first, second = map(format_location, order[is_conflict.argmax() - 1 :][:2].tolist())
            raise DataError(
                f"{first} and {second} are exits of one spell, and differ in the covariate {format_label(name)}; give"
                " it one value in each spell, and select its transitions with covariates= in fit_paths"
            )


def _close_rounding_gaps(spells: _Spells) -> _Spells:
    """Move a stop to the next start if they differ only by rounding, as 0.1 + 0.7 and 0.8 do."""
    stop = spells.stop.copy()
    is_adjacent = spells.has_same_subject & (abs(spells.start[1:] - stop[:-1]) <= 4 * np.spacing(abs(stop[:-1])))
    stop[:-1][is_adjacent] = spells.start[1:][is_adjacent]
    return replace(spells, stop=stop)


def _reject_unit_gaps(spells: _Spells) -> None:
    gaps = (spells.start[1:] - spells.stop[:-1])[spells.has_same_subject]
    if 2 * np.count_nonzero(abs(gaps - 1) < 1e-9) > len(gaps):
        raise DataError(
            "most spells start exactly one day or unit after the stop before; say whether a spell runs through its"
            " stop, with inclusive_stop=True or False (--inclusive-stop or --exclusive-stop)"
        )


def _join_spells(
    spells: _Spells, may_be_visit: Array, is_changed: Array, subjects: list[str], states: tuple[Hashable, ...]
) -> tuple[Events, Array]:
    """Join consecutive spells into paths, each of which ends with a row that repeats its last state.

    A row whose ``to`` repeats its state, and which further rows follow, is a visit of panel data. A spell that
    ``is_changed`` marks has new covariates, and starts with a row. The second result is the table row of each row.
    """
    has_gap = spells.start[1:] > spells.stop[:-1]
    is_consistent = spells.state[1:] == spells.next_state[:-1]
    continues = np.append(spells.has_same_subject & ~has_gap & is_consistent, False)
    starts_path = ~np.roll(continues, 1)
    has_jump = spells.next_state != spells.state
    is_visit = may_be_visit & continues & ~has_jump
    # A spell contributes up to three rows: the start of a path, a jump or a visit, and the end of a path.
    has_row = np.column_stack([starts_path, has_jump | is_visit | (continues & np.roll(is_changed, -1)), ~continues])
    path_stops = np.cumsum(has_row.sum(axis=1))[~continues]
    rows_at_stop = np.where(continues, np.roll(spells.row, -1), spells.row)
    events = Events(
        [subjects[code] for code in spells.subject[starts_path]],
        np.append(0, path_stops),
        np.column_stack([spells.start, spells.stop, spells.stop])[has_row],
        states,
        np.column_stack([spells.state, spells.next_state, spells.next_state])[has_row],
        from_spells=not is_visit.any(),
        unseen_changes=int(np.count_nonzero(spells.has_same_subject & has_gap & ~is_consistent)),
    )
    return events, np.column_stack([spells.row, rows_at_stop, spells.row])[has_row]
