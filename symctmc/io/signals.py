"""The readers of signals: a column of values, or columns of times and values, for one trace or several."""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from ..backends.base import Array
from ..backends.rate_matrix import Indices
from ..core.type_aliases import ScalarLike
from ..data.dates import DATE_ORDERS
from ..data.sampling import get_sampling
from ..data.signals import Signal
from ..errors import DataError, format_label, format_labels, is_collection, validate_choice
from ..expressions.scalars import read_positive_float
from . import columns
from .signal_tables import SECOND, read_sample_table
from .tables import MISSING_VALUES, SPREADSHEET_ERROR, ColumnSpec
from .times import Times, read_numbers, read_times
from .traces import (
    SEVERAL_TRACES_HINT,
    TRACE,
    find_trace_columns,
    read_parameters,
    reject_repeated_header,
    reject_restarted_counter,
    split_traces,
)

_TIME = ColumnSpec("time", "t times timestamp date datetime seconds sec s ms times timems timesec timeseconds")
_VALUE = ColumnSpec(
    "value", "values", fallback_aliases="signal current voltage intensity amplitude reading measurement fret counts y i"
)
_COUNTER = ColumnSpec("index", "sample frame n row no")
_PARAMETER = ColumnSpec("parameter")
_MIN_GRID_ROWS = 100  # fewer times could lie near a uniform grid by coincidence


def read_signal(
    source: columns.TableSource,
    *,
    sampling: str,
    dt: ScalarLike | None = None,
    time: str | None = None,
    value: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
) -> Signal:
    """Read a signal from a table, a ``.npy`` file or a data frame: values with ``dt``, or times and values.

    An empty cell, NaN, NA or a spreadsheet error such as #N/A is a missing sample. Dates, times of day and durations
    count in seconds. Times that are evenly spaced but for their printed digits count as even. A table that holds
    several traces is an error; see `read_signals`.

    Parameters
    ----------
    source : path or data frame
        A text file, a workbook, a ``.npy`` file, or a frame of any kind that narwhals supports.
    sampling : {"averaged", "instant"}
        Whether a value is a mean over its window, or the value at one time.
    dt : number or str, optional
        The spacing of the samples. It is required if there is no column of times.
    time, value : str, optional
        The names of the columns, if they are not recognized automatically. Without a header, times come first.
    decimal : {".", ","}, optional
        The decimal mark, where the file is ambiguous.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, where the dates are ambiguous.
    sheet : str, optional
        The name of the sheet, where several sheets of a workbook could hold the table.

    Returns
    -------
    Signal
    """
    options = _ReaderOptions(sampling, dt, time, decimal, date_order, sheet)
    with columns.prefix_errors_with_source(source):
        (signal,) = _read_traces(source, options, [value], [], {}, is_single=True)
    return signal


def read_signals(
    sources: columns.TableSource | Iterable[columns.TableSource],
    *,
    sampling: str,
    dt: ScalarLike | None = None,
    trace: str | Iterable[str] | None = None,
    parameters: str | Iterable[str] | Mapping[str, str] | None = None,
    known_parameters: Sequence[Mapping[str, ScalarLike]] | None = None,
    time: str | None = None,
    value: str | Iterable[str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
) -> list[Signal]:
    """Read separate traces from several files, from the rows that a column labels, or from several columns of values.

    Parameters
    ----------
    sources : path or data frame, or a list of them
        The tables, each as for `read_signal`.
    sampling, dt, time, decimal, date_order, sheet
        As for `read_signal`.
    trace : str or list of str, optional
        The column, or the columns, whose cells name the trace of each row. By default, any with a name such as "trace"
        or "sweep".
    parameters : list of str, or mapping, optional
        The columns of known parameters, such as a concentration, which are constant within a trace. A mapping gives
        the column for the name of each parameter.
    known_parameters : list of mappings, optional
        For each source, the values of known parameters that hold in all its traces.
    value : str or list of str, optional
        The column of values. Several columns are separate traces.

    Returns
    -------
    list of Signal
        In the order of the sources and of their rows, each with its ``name`` and its ``parameters``.
    """
    options = _ReaderOptions(sampling, dt, time, decimal, date_order, sheet)
    value_names: list[str | None] = [*_list_names(value, "value")] or [None]
    trace_names = _list_names(trace, "trace")
    parameter_names = _list_names(parameters, "parameters")
    column_names = (
        _list_names(parameters.values(), "parameters") if isinstance(parameters, Mapping) else parameter_names
    )
    column_by_parameter = dict(zip(parameter_names, column_names, strict=True))
    tables = _list_sources(sources)
    values_by_source = _list_known_parameters(known_parameters, len(tables), parameter_names)
    signals = []
    for number, (source, known_values) in enumerate(zip(tables, values_by_source, strict=True), 1):
        source_name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"table {number}"
        with columns.prefix_errors_with_source(source):
            traces = _read_traces(source, options, value_names, trace_names, column_by_parameter, is_single=False)
        for signal in traces:
            name = signal.name or source_name
            if signal.name and len(tables) > 1:
                name = f"{source_name}: {signal.name}"
            signals.append(signal.relabel(name=name, parameters=known_values))
    return signals


@dataclass(frozen=True)
class _ReaderOptions:
    sampling: str
    dt: ScalarLike | None
    time: str | None
    decimal: str | None
    date_order: str | None
    sheet: str | None

    def __post_init__(self) -> None:
        validate_choice(self.decimal, "decimal", (None, ".", ","))
        validate_choice(self.date_order, "date_order", (None, *DATE_ORDERS))
        get_sampling(self.sampling)


def _list_names(names: object, argument_name: str) -> list[str]:
    if names is None:
        return []
    items = list(names) if isinstance(names, Iterable) and is_collection(names) else [names]
    if not all(isinstance(item, str | int) for item in items) or len(set(items)) < len(items):
        raise DataError(f"{argument_name} must be the name of a column or distinct names, not {format_label(names)}")
    return list(map(str, items))


def _list_known_parameters(
    known_parameters: Sequence[Mapping[str, ScalarLike]] | None, source_count: int, column_parameters: Collection[str]
) -> Sequence[Mapping[str, ScalarLike]]:
    if known_parameters is None:
        return [{}] * source_count
    is_list = isinstance(known_parameters, Sequence) and all(isinstance(item, Mapping) for item in known_parameters)
    if not is_list or len(known_parameters) != source_count:
        raise DataError(
            f"known_parameters must be a list with a mapping for each of the {source_count} sources, not"
            f" {format_label(known_parameters)}"
        )
    for name in (name for values in known_parameters for name in values if str(name) in column_parameters):
        raise DataError(f"the parameter {format_label(name)} has both a column and a value by file; give only one")
    return known_parameters


def _list_sources(sources: columns.TableSource | Iterable[columns.TableSource]) -> list[columns.TableSource]:
    is_list = isinstance(sources, Sequence | Iterator) and not isinstance(sources, str | bytes)
    tables = cast(list[columns.TableSource], list(sources) if isinstance(sources, Iterable) and is_list else [sources])
    if not tables:
        raise DataError("sources is empty; give a file or a data frame, or a list of them")
    paths = Counter(os.path.abspath(source) for source in tables if isinstance(source, str | os.PathLike))
    for path, count in paths.items():
        if count > 1:
            raise DataError(f"{path} is listed {count} times, so its samples would count repeatedly; list it once")
    return tables


def _read_traces(
    source: columns.TableSource,
    options: _ReaderOptions,
    value_names: Sequence[str | None],
    trace_names: Sequence[str],
    column_by_parameter: Mapping[str, str],
    *,
    is_single: bool,
) -> list[Signal]:
    """Read the traces of one table. With `is_single`, a second trace is an error."""
    time_spec = _TIME.with_requested_name(options.time)
    value_specs = [_VALUE.with_requested_name(name) for name in value_names]
    trace_specs = [TRACE.with_requested_name(name) for name in trace_names]
    parameter_specs = {name: _PARAMETER.with_requested_name(column) for name, column in column_by_parameter.items()}
    specs = [time_spec, *value_specs, *trace_specs, *parameter_specs.values()]
    samples = read_sample_table(source, specs, options.decimal, options.sheet)
    table = samples.table

    trace_indices = [spec.find_index(table.names) for spec in trace_specs]
    parameter_hint = "correct parameters= (--parameter-column)"
    parameter_indices = {name: spec.find_index(table.names, parameter_hint) for name, spec in parameter_specs.items()}
    names = _hide_names(table.names, [*trace_indices, *parameter_indices.values()])
    if not trace_indices:
        requested_specs = [spec for spec in (time_spec, *value_specs) if spec.requested_name is not None]
        free_names = _hide_names(names, [index for spec in requested_specs for index in spec.find_candidates(names)])
        trace_indices = find_trace_columns(table, free_names)
        if not _list_value_candidates(_hide_names(names, trace_indices), time_spec):
            trace_indices = []  # a column named "trace" may hold the values
        names = _hide_names(names, trace_indices)
    index_pairs = [_find_columns(names, time_spec, spec) for spec in value_specs]
    time_index = index_pairs[0][0]
    values = {index: _parse_values(table, table.get_column(index), options.decimal) for _, index in index_pairs}

    row_count = len(values[index_pairs[0][1]])
    traces = split_traces(table, trace_indices, row_count, has_times=time_index is not None)
    if is_single and len(traces) > 1:
        raise DataError(
            f"the column {format_labels(table.names[index] for index in trace_indices)} names {len(traces):,} traces,"
            " which must not be joined; read them with read_signals"
        )
    if time_index is None:
        reject_restarted_counter(
            table, [index for index in _COUNTER.find_candidates(names) if index not in values], traces
        )
        reject_repeated_header(table, samples.header_lines, traces)
        times = None
    else:
        times = _TimeColumn.parse(table, time_index, options)

    dt = options.dt if times is None or get_sampling(options.sampling).has_windows else None
    signals = []
    for trace, parameters in zip(
        traces, read_parameters(table, parameter_indices, traces, options.decimal), strict=True
    ):
        trace_times = None if times is None else times.select_rows(trace.rows)
        for index, column_values in values.items():
            labels = [None if is_single else trace.label, table.names[index] if len(values) > 1 else None]
            name = ", ".join(filter(None, labels)) or None
            trace_values = column_values if len(traces) == 1 else column_values[trace.rows]
            try:
                signals.append(
                    Signal(
                        trace_values,
                        dt=dt,
                        times=trace_times,
                        sampling=options.sampling,
                        name=name,
                        parameters=parameters,
                    )
                )
            except DataError as error:
                if len(traces) == 1:
                    raise
                raise DataError(f"in the trace {format_label(name)}, {error}") from None
    return signals


def _hide_names(names: Sequence[str], indices: Collection[int]) -> list[str]:
    """Replace the names of the columns that already have a role by empty ones, which match no `ColumnSpec`."""
    return ["" if index in indices else name for index, name in enumerate(names)]


def _list_value_candidates(names: Sequence[str], time_spec: ColumnSpec) -> list[int]:
    excluded = {*time_spec.find_candidates(names), *_COUNTER.find_candidates(names)}
    return [index for index, name in enumerate(names) if name and index not in excluded]


def _find_columns(names: Sequence[str], time_spec: ColumnSpec, value_spec: ColumnSpec) -> tuple[int | None, int]:
    """Return the index of the column of times, if there is one, and that of the column of values."""
    if len(names) == 1 and time_spec.requested_name is None and value_spec.requested_name is None:
        return None, 0
    time_index = time_spec.find_index(names) if time_spec.is_present(names) else None
    candidates = _list_value_candidates(names, time_spec)
    if len(candidates) == 1 and value_spec.requested_name is None:
        return time_index, candidates[0]
    value_index = value_spec.find_index(names)
    if value_index == time_index:
        raise DataError("the times and the values must be different columns")
    return time_index, value_index


def _parse_values(table: columns.Table, column: pl.Series, decimal: str | None) -> Array:
    if not len(column):
        raise DataError("there are no rows below the header")
    numbers = column.cast(pl.Float64, strict=False)
    if column.dtype == pl.String and (decimal or table.separator == ";" or numbers.null_count() > column.null_count()):
        is_missing = column.str.to_lowercase().is_in(MISSING_VALUES) | column.str.contains(SPREADSHEET_ERROR)
        column = column.set(is_missing.fill_null(False), None)
        numbers = read_numbers(column, table.separator, decimal)
    if (is_invalid := (numbers.is_null() & column.is_not_null()) | numbers.is_infinite().fill_null(False)).any():
        row = is_invalid.arg_true()[0]
        raise DataError(
            f"{table.format_location(row)}: the value {format_label(column[row])} is not a finite number;"
            " correct it, or use NaN"
        )
    return numbers.to_numpy()


@dataclass(frozen=True)
class _TimeColumn:
    """The times of all rows of a table, and the spacing ``dt`` that the user has given, if any."""

    table: columns.Table
    cells: pl.Series
    times: Times
    dt: float | None

    @classmethod
    def parse(cls, table: columns.Table, index: int, options: _ReaderOptions) -> _TimeColumn:
        cells = table.get_complete_column(index, "time")
        dt = None if options.dt is None else read_positive_float(options.dt, "dt")
        is_time_of_day = cells.dtype == pl.String and re.fullmatch(r"\d\d?:\d\d:[\d.,]+", cells[0])
        timestamps = "2000-01-01 " + cells if is_time_of_day else cells
        times = read_times(
            timestamps, table.format_location, table.separator, options.decimal, options.date_order, SECOND
        )
        return cls(table, cells, times, dt)

    def select_rows(self, rows: Indices) -> Array:
        """Return the times of one trace. They must increase, and their smallest spacing must be ``dt``."""
        dt = self.dt
        times = self.times.values if len(rows) == len(self.cells) else self.times.values[rows]
        times = _snap_to_grid(times if self.times.origin is None else times - times.min(), dt)
        if (is_unsorted := times[1:] <= times[:-1]).any():
            previous_row, row = rows[is_unsorted.argmax() :][:2].tolist()
            raise DataError(
                f"the times must increase, and {self.table.format_location(row)} has {self.cells[row]} after"
                f" {self.cells[previous_row]}. {SEVERAL_TRACES_HINT}; otherwise put the samples in order"
            )
        if dt and len(times) > 1 and not math.isclose(spacing := np.diff(times).min(), dt, rel_tol=1e-3):
            raise DataError(f"the times are {spacing:g} apart, and dt is {dt:g}; leave dt out, or use their unit")
        return times


def _snap_to_grid(times: Array, dt: float | None) -> Array:
    """Restore a uniform grid, if the times lie on one to within their last printed digit."""
    if len(times) < _MIN_GRID_ROWS or times[-1] <= times[0]:
        return times
    tolerance = 1.01 * _estimate_resolution(times)
    candidate_indices = [np.arange(len(times))]
    if dt:
        candidate_indices.append(((times - times[0]) / dt).round())  # a grid with gaps
    for indices in candidate_indices:
        step = (times[-1] - times[0]) / max(indices[-1], 1)
        grid: Array = times[0] + indices * step
        if indices[-1] and abs(times - grid).max() <= tolerance <= 0.9 * step:
            if dt and abs(indices[-1] * dt + times[0] - times[-1]) <= tolerance:
                grid = times[0] + indices * dt
            return grid
    return times


def _estimate_resolution(times: Array) -> float:
    """Estimate the unit to which the times were rounded: a power of ten, or the spacing of single precision."""
    sample = times[-_MIN_GRID_ROWS:]
    scale = 10.0 ** math.ceil(math.log10(times[-1] - times[0]))
    units = (scale / 10**exponent for exponent in range(14))
    resolution: float = next((unit for unit in units if abs(sample / unit - (sample / unit).round()).max() < 1e-3), 0)
    if (sample == sample.astype(np.float32)).all():
        return max(resolution, float(np.spacing(np.float32(abs(sample[-1])))))
    return resolution
