"""The reader and the writer of event logs."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import IO, cast

import numpy as np
import polars as pl

from .. import progress
from ..backends.base import Array
from ..core.states import order_labels
from ..data.channel_log import ChannelLog
from ..data.covariates import mark_changes
from ..data.dates import DATE_ORDERS
from ..data.events import Events
from ..errors import (
    DataError,
    SpellsError,
    format_label,
    format_labels,
    validate_choice,
    validate_flags,
    validate_instance,
)
from . import columns
from .covariates import ColumnNames, CovariateColumns, find_covariate_columns
from .files import FilePath, escape_csv_formula, format_cell, get_format_suffix, open_atomic
from .labels import parse_state_labels, parse_text_labels
from .tables import ColumnSpec, normalize_name
from .times import LocationFormatter, read_times

_SUBJECT_NOUNS = (
    "subject patient participant person individual unit machine device asset item case entity path run trial"
)
SUBJECT = ColumnSpec(
    "subject",
    fallback_aliases=" ".join(noun + suffix for noun in _SUBJECT_NOUNS.split() for suffix in ("", "id", "no", "number"))
    + " id pid ptid ptnum subj subjid usubjid",
)
_UNITS = "second minute hour day week month year"
_TIME = ColumnSpec(
    "time",
    "t times date datetime timestamp eventtime eventdate "
    + " ".join(f"{unit} {unit}s time{unit}s" for unit in _UNITS.split()),
    fallback_aliases="age",
)
STATE = ColumnSpec("state", fallback_aliases="states newstate status stage condition rating")
_CHANNEL = ColumnSpec("channel")
START = ColumnSpec("start", "tstart starttime startdate begin entry entrytime timestart", fallback_aliases="in tin")
STOP = ColumnSpec(
    "stop",
    "tstop stoptime stopdate end tend endtime enddate exit exittime timestop timeend",
    fallback_aliases="out tout",
)
_ROWS_PER_WRITE = 10**6
_SAMPLE_ROWS = 1000
_MAX_SAMPLE_RUNS = 250  # with fewer runs of equal cells among the sample rows, run-length encoding is faster


def read_events(
    source: columns.TableSource,
    *,
    subject: str | None = None,
    time: str | None = None,
    state: str | None = None,
    single_path: bool = False,
    covariates: ColumnNames = None,
    categorical: ColumnNames = None,
    decimal: str | None = None,
    date_order: str | None = None,
    merge_labels: bool | None = None,
    sheet: str | None = None,
) -> Events:
    """Read a log with a row for each entry into a state, from a file or a data frame.

    Rows may come in any order. Dates count in days. States are integers only if all are plain integers, and subjects
    stay text. An empty state or covariate is a missing value, which the option ``missing`` of a fit deals with.

    Parameters
    ----------
    source : path or data frame
        A text file, a workbook, or a frame of any kind that narwhals supports.
    subject, time, state : str, optional
        The names of the columns, if they are not recognized automatically.
    single_path : bool
        Whether all rows belong to one path, although the table has other columns.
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

    Examples
    --------
    >>> import polars as pl
    >>> events = read_events(pl.DataFrame({"time": [0.0, 1.5], "state": ["up", "down"]}))
    >>> events.state.tolist()
    ['up', 'down']
    """
    validate_choice(decimal, "decimal", (None, ".", ","))
    validate_choice(date_order, "date_order", (None, *DATE_ORDERS))
    validate_flags(single_path=single_path, merge_labels=merge_labels)
    if single_path and subject is not None:
        raise DataError("single_path says that there is no column of subjects; give it or subject, not both")
    specs = _TIME.with_requested_name(time), STATE.with_requested_name(state), SUBJECT.with_requested_name(subject)
    with columns.prefix_errors_with_source(source):
        table = columns.read_table(source, specs, sheet)
        covariate_columns = find_covariate_columns(table, covariates, categorical)
        time_column, state_column, *subject_columns = _select_columns(table, specs, single_path, covariate_columns)
        times = read_times(time_column, table.format_location, table.separator, decimal, date_order)
        states, state_codes = encode_states(
            state_column, lambda cells: parse_state_labels(table.check_labels(cells, state_column), merge_labels)
        )
        if subject_columns:
            subjects, subject_codes = encode_subjects(table, subject_columns[0], merge_labels)
        else:
            subjects = ["1"]
            subject_codes = np.zeros(len(state_codes), dtype=np.int32)
        order = _sort_rows(subject_codes, times.values, state_codes, table.format_location)
        covariate_by_name = covariate_columns.read(table, decimal, merge_labels)
    starts = np.searchsorted(subject_codes[order], np.arange(len(subjects) + 1, dtype=subject_codes.dtype))
    lines = -1 - np.arange(len(state_codes)) if table.lines is None else table.lines.to_numpy()
    events = Events(
        tuple(subjects),
        starts,
        times.values[order],
        tuple(states),
        state_codes[order],
        times.origin,
        lines[order],
        date_orders=times.date_orders,
        time_offset=times.offset,
        covariates=frozendict({name: column.select_rows(order) for name, column in covariate_by_name.items()}),
        column_names=tuple(filter(None, table.names)),
    )
    channel_indices = [
        index for index in _CHANNEL.find_candidates(table.names) if index not in covariate_columns.indices.values()
    ]
    if len(channel_indices) != 1:
        return events
    with columns.prefix_errors_with_source(source):
        return _extract_channel_log(events, table.get_column(channel_indices[0])[order])


def _extract_channel_log(events: Events, column: pl.Series) -> Events:
    """Separate the channels and the self-loops from the rows, if the log has the form that `write_rows` gives it.

    In that form, each path has a closing row, and neither that row nor the first has a channel. A row that
    changes a covariate stays a row, and is a self-loop too if it has a channel.
    """
    first_rows = events.starts[:-1]
    last_rows = events.starts[1:] - 1
    is_labelled = column.is_not_null().to_numpy()
    is_repeat = np.append(False, events.codes[1:] == events.codes[:-1])
    is_repeat[first_rows] = False
    if is_labelled[first_rows].any() or is_labelled[last_rows].any() or not is_repeat[last_rows].all():
        return events
    labels, label_indices = encode_labels(
        column.drop_nulls(), lambda cells: parse_state_labels(cells, merge=False, kind="channel")
    )
    codes = np.zeros(len(events), dtype=np.int32)
    codes[is_labelled] = label_indices + 1
    is_repeat[last_rows] = False
    is_changed = mark_changes(events.covariates.values(), len(events))
    is_row = ~is_repeat | is_changed
    rows = np.flatnonzero(is_row)
    loops = np.flatnonzero(is_repeat & (is_labelled | ~is_changed))
    row_codes = np.where(is_repeat, 0, codes)[rows]
    log = ChannelLog((None, *labels), row_codes, np.searchsorted(rows, loops) - 1, events.time[loops], codes[loops])
    return replace(events.select_rows(is_row), channel_log=log)


def _select_columns(
    table: columns.Table, specs: tuple[ColumnSpec, ...], single_path: bool, covariates: CovariateColumns
) -> list[pl.Series]:
    """Return the columns of times, states and, if there is one, subjects."""
    time_spec, state_spec, subject_spec = specs
    if time_spec.requested_name is None and START.find_candidates(table.names) and STOP.find_candidates(table.names):
        raise SpellsError(
            "each row has a start and a stop, so these are spells; use read_spells, or name time= (--time)"
        )
    if state_spec.requested_name is None and {"from", "to"} <= set(map(normalize_name, table.names)):
        raise DataError(
            "the columns 'from' and 'to' make each row a transition, and a log needs a row for each entry into a state;"
            " if it has that, name its column with state= (--state)"
        )
    indices = [spec.find_index(covariates.hide_from(spec, table.names)) for spec in (time_spec, state_spec)]
    has_other_columns = any(name for index, name in enumerate(table.names) if index not in indices)
    if not single_path and (has_other_columns or subject_spec.requested_name is not None):
        hint = (
            "name it with subject= (--subject), or pass single_path=True (--single-path) if all rows belong to one path"
        )
        indices.append(subject_spec.find_index(covariates.hide_from(subject_spec, table.names), hint))
    if len(set(indices)) < len(indices):
        raise DataError(f"subject, time and state must be different columns among {format_labels(table.names, 20)}")
    return [
        table.get_column(index) if spec is state_spec else table.get_complete_column(index, spec.name)
        for index, spec in zip(indices, specs, strict=False)
    ]


def encode_states(
    column: pl.Series, parse_labels: Callable[[list[str]], Mapping[str, Hashable]]
) -> tuple[list[Hashable], Array]:
    """Return the distinct states, and the index of each row's state among them. An empty cell has the label None."""
    if not column.has_nulls():
        return encode_labels(column, parse_labels)
    if not column.count():
        raise DataError("the column of states is empty; name another with state= (--state)")
    labels, known_codes = encode_labels(column.drop_nulls(), parse_labels)
    codes = np.full(len(column), len(labels), dtype=np.int32)
    codes[column.is_not_null().to_numpy()] = known_codes
    return [*labels, None], codes


def encode_subjects(table: columns.Table, column: pl.Series, merge_labels: bool | None) -> tuple[list[str], Array]:
    """Return the distinct subjects, and the index of each row's subject among them."""
    return encode_labels(
        column, lambda cells: parse_text_labels(table.check_labels(cells, column), "subject", merge_labels)
    )


def encode_labels[Label: Hashable](
    column: pl.Series, parse_labels: Callable[[list[str]], Mapping[str, Label]]
) -> tuple[list[Label], Array]:
    """Return the distinct labels, and the index of each row's label among them."""
    if len(column) > _SAMPLE_ROWS and column.head(_SAMPLE_ROWS).rle_id()[-1] < _MAX_SAMPLE_RUNS:
        run_lengths, run_values = column.rle().struct.unnest()
        labels, codes = encode_labels(run_values, parse_labels)
        return labels, codes.repeat(run_lengths.to_numpy())
    distinct = column.unique(maintain_order=True)
    cells = list(map(format_cell, distinct)) if column.dtype.is_float() else distinct.cast(pl.String).to_list()
    label_by_cell = parse_labels(cells)
    labels = cast("list[Label]", list(order_labels(label_by_cell.values())))
    index_by_label = {label: index for index, label in enumerate(labels)}
    codes = np.array([index_by_label[label_by_cell[cell]] for cell in cells], np.int32)
    if column.dtype == pl.String:
        cell_indices = column.to_frame().lazy().select(pl.all().cast(pl.Enum(distinct)).to_physical())
        return labels, codes[cell_indices.collect(engine="streaming").to_series().to_numpy()]
    return labels, column.replace_strict(distinct, pl.Series(codes), return_dtype=pl.Int32).to_numpy()


def _sort_rows(subjects: Array, times: Array, states: Array, format_location: LocationFormatter) -> Array | slice:
    """Return the order by subject and time. Ties keep their order, provided that their subject's rows are sorted."""
    is_grouped = (subjects[1:] >= subjects[:-1]).all()
    group_order = slice(None) if is_grouped else np.argsort(subjects, kind="stable")
    grouped_subjects = subjects[group_order]
    grouped_times = times[group_order]
    is_same_subject = grouped_subjects[1:] == grouped_subjects[:-1]
    is_decreasing = is_same_subject & (grouped_times[1:] < grouped_times[:-1])
    if not is_decreasing.any():
        return group_order
    order: Array = np.lexsort((times, subjects))
    is_tie = is_same_subject & (np.diff(times[order]) == 0) & (np.diff(states[order]) != 0)
    is_ambiguous = is_tie & np.isin(grouped_subjects[1:], grouped_subjects[1:][is_decreasing])
    if is_ambiguous.any():
        first, second = map(format_location, order[is_ambiguous.argmax() :][:2].tolist())
        raise DataError(
            f"{first} and {second} put one subject in two states at one time, and its rows are not in"
            " order of time, so which came first is unknown; sort its rows from first to last"
        )
    return order


def write_events(events: Events, path: FilePath) -> None:
    """Write an event log that :func:`read_events` reads back.

    Parameters
    ----------
    events : Events
        The paths to write.
    path : path
        A ``.csv`` or ``.tsv`` file, with ``.gz`` appended to compress it. An existing file is replaced atomically.
    """
    validate_instance(events, "events", Events)
    separator = get_separator(path)
    with open_atomic(path) as file:
        write_rows(events, file, separator)


def get_separator(path: FilePath) -> str:
    """Return the separator that the suffix of an output file implies."""
    suffix = get_format_suffix(path)
    if suffix not in (".csv", ".tsv", ".txt", ""):
        raise DataError(f"cannot write a table as {format_label(suffix)}; use .csv or .tsv, with .gz to compress it")
    return "\t" if suffix == ".tsv" else ","


def write_rows(events: Events, file: IO[bytes], separator: str = ",") -> None:
    """Write the header and the rows of ``events``, with labels escaped for spreadsheets."""
    states = _escape_labels(events.states, "states")
    log = events.channel_log
    if log is not None:
        log = replace(log, labels=_escape_labels(log.labels, "channels"))
    subjects = events.subjects
    if not isinstance(subjects, range):
        subjects = [escape_csv_formula(str(subject)) for subject in subjects]
    covariates = {
        escape_csv_formula(name): replace(
            column, levels=column.levels and tuple(map(escape_csv_formula, column.levels))
        )
        for name, column in events.covariates.items()
    }
    escaped_events = replace(events, states=states, subjects=subjects, channel_log=log, covariates=covariates)
    write_frame(escaped_events.to_frame(), file, separator)


def _escape_labels(labels: tuple[Hashable, ...], kind: str) -> tuple[Hashable, ...]:
    escaped_labels = tuple(
        label if label is None or type(label) is int else escape_csv_formula(str(label)) for label in labels
    )
    if len(set(map(str, escaped_labels))) < len(labels):
        raise DataError(f"two of the {kind} {format_labels(labels)} look the same as text; rename one")
    return escaped_labels


def write_frame(frame: pl.DataFrame, file: IO[bytes], separator: str = ",") -> None:
    """Write in slices, so that progress is reported and an interrupt takes effect."""
    for start in range(0, len(frame), _ROWS_PER_WRITE):
        text = frame.slice(start, _ROWS_PER_WRITE).write_csv(separator=separator, include_header=not start)
        file.write(text.encode())
        progress.report_progress("writing", min(1, (start + _ROWS_PER_WRITE) / len(frame)))
