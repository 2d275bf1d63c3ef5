"""A table of samples from a text file, a workbook, a ``.npy`` file or a data frame. It need not have a header."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np
import polars as pl

from ..backends.base import Array
from ..backends.rate_matrix import Indices
from ..errors import DataError
from . import columns
from .dialect import Dialect, detect_dialect
from .files import get_format_suffix, read_array
from .tables import MAX_TITLE_ROWS, ColumnSpec, Row, get_first_lines, is_comment, parse_rows, strip_trailing_cells
from .workbooks import read_table_text, reject_sheet

SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class SampleTable:
    """A table, and the numbers of the lines between its rows that repeat its header."""

    table: columns.Table
    header_lines: Indices = field(default_factory=lambda: np.empty(0, dtype=np.intp))


def read_sample_table(
    source: columns.TableSource, specs: Sequence[ColumnSpec], decimal: str | None, sheet: str | None
) -> SampleTable:
    if not isinstance(source, str | os.PathLike):
        reject_sheet(sheet)
        return SampleTable(columns.convert_frame(source, SECOND))
    if get_format_suffix(source) == ".npy":
        reject_sheet(sheet)
        return SampleTable(_convert_array(read_array(source)))
    return _parse_text(read_table_text(source, sheet, specs), specs, decimal)


def _get_default_names(column_count: int) -> list[str]:
    return {1: ["value"], 2: ["time", "value"]}.get(column_count) or [
        str(index) for index in range(1, column_count + 1)
    ]


def _convert_array(array: Array) -> columns.Table:
    if array.dtype.kind == "c" or array.ndim not in (1, 2) or not array.size:
        raise DataError(f"the array must hold real values, alone or after their times; its shape is {array.shape}")
    rows = np.atleast_2d(array.T if len(array) >= array.shape[-1] else array)
    return columns.Table(
        _get_default_names(len(rows)),
        lambda index: pl.Series(rows[index].astype(float)).fill_nan(None),
        columns.format_row_index,
    )


def _parse_text(text: str, specs: Sequence[ColumnSpec], decimal: str | None) -> SampleTable:
    dialect = detect_dialect(text, specs, decimal, is_numeric=True)
    if dialect.is_comma_ambiguous:
        raise DataError("the commas could be decimal marks or separators; specify the mark with decimal= (--decimal)")
    header = dialect.header
    sample = parse_rows(get_first_lines(text, header.line + MAX_TITLE_ROWS), dialect.separator)
    rows = [row for row in sample if row.line > header.line and not is_comment(row.cells)]
    if not rows:
        raise DataError("there are no values")
    if names := _name_numbered_columns(rows):
        header = Row(rows[0].line, names)
    elif len(header.cells) != dialect.column_count and not _has_empty_columns(dialect):  # a title, or nothing
        header = Row(header.line, _get_default_names(dialect.column_count))
    if '\n""\n' in text:  # a missing value of a single column, as pandas writes it
        preamble = get_first_lines(text, header.line)
        text = preamble + re.sub('(?m)^""$', "NaN", text[len(preamble) :])
    table = columns.parse_table_body(replace(dialect, header=header), text)
    if len(table.names) == 1 and table.lines is not None:
        _reject_empty_lines(text, table.lines)
    return SampleTable(table, _find_repeated_headers(text, table))


def _find_repeated_headers(text: str, table: columns.Table) -> Indices:
    """Find the lines between two rows that hold the names of the columns."""
    if table.lines is None or len(table.lines) < 2 or table.lines[-1] - table.lines[0] < len(table.lines):
        return np.empty(0, dtype=np.intp)
    lines = text.split("\n")
    skipped_lines = np.setdiff1d(np.arange(table.lines[0], table.lines[-1]), table.lines.to_numpy()).tolist()
    is_header = [
        not lines[line - 1].startswith("#") and all(name in lines[line - 1] for name in table.names)
        for line in skipped_lines
    ]
    return np.array(skipped_lines, dtype=np.intp)[is_header]


def _reject_empty_lines(text: str, line_numbers: pl.Series) -> None:
    """In a single column, an empty line may be a spreadsheet's empty cell, and to skip it would shorten the time."""
    if len(line_numbers) < 2 or line_numbers[-1] - line_numbers[0] < len(line_numbers):
        return
    numbers = line_numbers.to_numpy()
    gaps = np.diff(numbers)
    line_spacing = min(gaps.min(), 2)  # 2 in a double-spaced file
    lines = text.split("\n")
    for row in np.flatnonzero(gaps > line_spacing):
        skipped_lines = lines[numbers[row] : numbers[row + 1] - 1]
        if not any(map(str.strip, skipped_lines)):
            raise DataError(
                f"line {numbers[row] + line_spacing} is empty, and could be a missing sample;"
                " write NaN in each such line, or delete it"
            )


def _has_empty_columns(dialect: Dialect) -> bool:
    """Whether the header names columns, such as one of remarks, in which the first rows have no cell."""
    return len(dialect.header.cells) > dialect.column_count and dialect.match_count > 0 and dialect.separator != " "


def _name_numbered_columns(rows: list[Row]) -> list[str] | None:
    """Return column names if the first row numbers the columns from 0, as pandas does, and is not a sample."""
    first = strip_trailing_cells(rows[0].cells)
    if first in (["", "0"], ["", "0", "1"]):
        return ["", *_get_default_names(len(first) - 1)]
    if first in (["0"], ["0", "1"]) and not any(row.cells[-1].isdigit() for row in rows[len(rows) // 2 :]):
        return _get_default_names(len(first))
    return None
