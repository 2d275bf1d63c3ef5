"""The traces of a table of samples: the rows of each, and its known parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..backends.rate_matrix import Indices
from ..errors import DataError, format_label
from .columns import Table
from .tables import ColumnSpec
from .times import read_numbers

_TRACE_NOUNS = "trace sweep episode trial recording record segment run molecule trajectory track replicate patch cell"
TRACE = ColumnSpec(
    "trace",
    " ".join(noun + suffix for noun in _TRACE_NOUNS.split() for suffix in ("", "id", "no", "number", "index", "name"))
    + " id subject path file filename experiment",
)
SEVERAL_TRACES_HINT = (
    "If the file holds several traces, add a column that names the trace, and use read_signals with trace= (--trace)"
)


@dataclass(frozen=True)
class Trace:
    """The ``rows`` of one trace. ``label`` is None if the table has no column that names it."""

    label: str | None
    rows: Indices


def find_trace_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Find the columns among ``names`` that look like labels of traces: by their name, and since their cells repeat."""
    columns = {index: table.get_column(index) for index in TRACE.find_candidates(names)}
    return [index for index, column in columns.items() if 0 < 2 * column.drop_nulls().n_unique() <= len(column)]


def split_traces(table: Table, indices: Sequence[int], row_count: int, *, has_times: bool) -> list[Trace]:
    """Group the rows by their cells in the columns ``indices``, in the order of their first rows."""
    if not indices:
        return [Trace(None, np.arange(row_count))]
    columns = [table.get_complete_column(index, "trace").cast(pl.String) for index in indices]
    for column in columns:
        table.check_labels(column.unique().to_list(), column)
    keys = {str(number): column for number, column in enumerate(columns)}
    groups = pl.DataFrame(keys).with_row_index("row").group_by(*keys, maintain_order=True).agg("row")
    traces = [
        Trace(", ".join(labels), rows.to_numpy().astype(np.intp))
        for labels, rows in zip(groups.drop("row").iter_rows(), groups["row"], strict=True)
    ]
    if not has_times:
        for trace in traces:
            _require_adjacent_rows(table, trace)
    for trace in traces:
        if len(trace.rows) == 1 < len(traces):  # a misspelled label, or a row of totals
            raise DataError(
                f"{table.format_location(int(trace.rows[0]))} is the only row of the trace {format_label(trace.label)};"
                " correct its name, or delete the row"
            )
    return traces


def _require_adjacent_rows(table: Table, trace: Trace) -> None:
    if (is_gap := np.diff(trace.rows) > 1).any():
        location = table.format_location(int(trace.rows[is_gap.argmax() + 1]))
        raise DataError(
            f"the trace {format_label(trace.label)} resumes at {location}, after rows of another trace; give each"
            " trace its own name, or add a column of times"
        )


def reject_restarted_counter(table: Table, counter_indices: Sequence[int], traces: Sequence[Trace]) -> None:
    """Raise if a column that numbers the samples starts again within a trace."""
    for index in counter_indices:
        counters = table.get_column(index).cast(pl.Float64, strict=False).to_numpy()
        for trace in traces:
            steps = np.diff(counters[trace.rows])
            if (steps < 0).any() and np.mean(steps == 1) > 0.5:
                location = table.format_location(int(trace.rows[(steps < 0).argmax() + 1]))
                raise DataError(
                    f"the column {format_label(table.names[index])}, which numbers the samples, starts again at"
                    f" {location}. {SEVERAL_TRACES_HINT}; otherwise renumber the samples"
                )


def reject_repeated_header(table: Table, header_lines: Indices, traces: Sequence[Trace]) -> None:
    """Raise if one of the ``header_lines`` lies within a trace, as it does where files were concatenated."""
    if table.lines is None or not len(header_lines):
        return
    for trace in traces:
        first_line, last_line = table.lines.gather(trace.rows[[0, -1]])
        for line in header_lines[(first_line < header_lines) & (header_lines < last_line)]:
            raise DataError(
                f"line {line} repeats the header, as if two recordings were concatenated. {SEVERAL_TRACES_HINT};"
                " otherwise delete that line"
            )


def read_parameters(
    table: Table, index_by_name: Mapping[str, int], traces: Sequence[Trace], decimal: str | None
) -> list[dict[str, float]]:
    """Read each trace's value in each column of known parameters. It must be the same in all rows that have one."""
    parameters: list[dict[str, float]] = [{} for _ in traces]
    for name, index in index_by_name.items():
        column = table.get_column(index)
        description = format_label(table.names[index])
        numbers = (
            column.cast(pl.Float64) if column.dtype.is_numeric() else read_numbers(column, table.separator, decimal)
        )
        if (is_invalid := column.is_not_null() & ~numbers.is_finite().fill_null(False)).any():
            row = is_invalid.arg_true()[0]
            raise DataError(
                f"{table.format_location(row)}: {format_label(column[row])} in the column {description} is not a finite"
                " number; correct it"
            )
        values = numbers.to_numpy()
        for trace, known_values in zip(traces, parameters, strict=True):
            rows = trace.rows[~np.isnan(values[trace.rows])]
            if not len(rows):
                location = table.format_location(int(trace.rows[0]))
                raise DataError(f"the trace that starts at {location} has no value of {description}; fill it in")
            if (has_changed := values[rows] != values[rows[0]]).any():
                row = int(rows[has_changed.argmax()])
                raise DataError(
                    f"{table.format_location(row)}: {description} changes from {values[rows[0]]:g} to {values[row]:g}"
                    " within a trace, and must be constant; if a new trace starts there, name that column in trace="
                    " (--trace) too"
                )
            known_values[name] = float(values[rows[0]])
    return parameters
