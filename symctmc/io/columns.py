"""Column-oriented access to a long table, from a file or a data frame."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
lazy import narwhals as nw
lazy from narwhals.typing import IntoFrame

from ..errors import DataError
from .dialect import Dialect, detect_dialect
from .files import FilePath, format_cell, prefix_errors_with_path
from .tables import (
    SPREADSHEET_ERROR,
    ColumnSpec,
    get_first_lines,
    make_ambiguous_comment_error,
    make_extra_cells_error,
    parse_body_rows,
    reject_spreadsheet_errors,
)
from .workbooks import read_table_text, reject_sheet

type TableSource = FilePath | IntoFrame

_CHUNK_LENGTH = 2**23  # characters
_COMMENT = "^#([ #]|$)"


@dataclass(frozen=True)
class Table:
    """Named columns of numbers or text, with nulls for empty cells. ``format_location`` names a row in a message."""

    names: list[str]
    get_column: Callable[[int], pl.Series]
    format_location: Callable[[int], str]
    separator: str | None = None
    lines: pl.Series | None = None
    #: For a categorical column of a frame, its categories in order, or none if it declares no order. Otherwise None.
    get_categories: Callable[[int], list[str] | None] = lambda _: None

    def check_labels(self, cells: list[str], *columns: pl.Series) -> list[str]:
        """Return the distinct ``cells`` of the ``columns``, unless one is a spreadsheet error; then name its row."""
        has_text = any(column.dtype == pl.String for column in columns)
        if has_text and pl.Series(cells).str.contains(SPREADSHEET_ERROR).any():
            for column in columns:
                for row in column.str.contains(SPREADSHEET_ERROR).arg_true().head(1):
                    reject_spreadsheet_errors(self.format_location(row), [column[row]])
        return cells

    def get_complete_column(self, index: int, description: str) -> pl.Series:
        """Return a column that must have at least one row and no empty cell."""
        column = self.get_column(index)
        if column.is_empty():
            raise DataError("there are no rows below the header")
        if column.has_nulls():
            location = self.format_location(column.is_null().arg_true()[0])
            raise DataError(f"{location} has no {description}; fill it in, or delete the row")
        return column


def read_table(source: TableSource, specs: Sequence[ColumnSpec], sheet: str | None) -> Table:
    """Read a file whose header matches the ``specs``, or a data frame."""
    if not isinstance(source, str | os.PathLike):
        reject_sheet(sheet)
        return convert_frame(source)
    text = read_table_text(source, sheet, specs, needs_header=True)
    return parse_table_body(detect_dialect(text, specs), text)


def prefix_errors_with_source(source: TableSource) -> AbstractContextManager[None]:
    """Prefix error messages with the path, if ``source`` is a file."""
    return prefix_errors_with_path(source) if isinstance(source, str | os.PathLike) else nullcontext()


def format_row_index(row: int) -> str:
    return f"row {row} (counting from 0)"


def parse_table_body(dialect: Dialect, text: str) -> Table:
    """Parse the data rows, without empty rows, comments and repeated headers."""
    cells, lines = _split_body(dialect, text)
    if cells[:, 0].has_nulls():
        has_content = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        cells = cells.filter(has_content)
        lines = lines.filter(has_content)
    cells, lines = _drop_comments_and_headers(cells, lines, dialect.header.cells)
    if (has_extra_cell := cells[:, -1].is_not_null()).any():
        raise make_extra_cells_error(lines[has_extra_cell.arg_true()[0]])
    return Table(dialect.header.cells, cells.to_series, lambda row: f"line {lines[row]}", dialect.separator, lines)


def _split_body(dialect: Dialect, text: str) -> tuple[pl.DataFrame, pl.Series]:
    """Return the cells below the header, and the line number of each row."""
    header = dialect.header
    if dialect.separator in " |":  # aligned tables, which are short and which polars cannot split
        rows = parse_body_rows(header, text, dialect.separator, dialect.has_row_names)
        body = io.StringIO()
        csv.writer(body, delimiter="\t", lineterminator="\n").writerows(row.cells for row in rows)
        lines = pl.Series([row.line for row in rows], dtype=pl.Int64)
        return _parse_cells(body.getvalue(), "\t", len(header.cells)), lines
    start = len(get_first_lines(text, header.line))
    cells = _parse_cells(text, dialect.separator, len(header.cells) + dialect.has_row_names, start)
    if dialect.has_row_names:
        cells = _drop_row_names(cells, header.cells)
    return cells, pl.int_range(header.line + 1, header.line + 1 + len(cells), eager=True)


def _drop_comments_and_headers(
    cells: pl.DataFrame, lines: pl.Series, names: Sequence[str]
) -> tuple[pl.DataFrame, pl.Series]:
    is_candidate = cells[:, 0].str.contains("^(#|\ufeff|```$)") | (cells[:, 0] == names[0])
    if not is_candidate.any():
        return cells, lines
    is_header = pl.all_horizontal(
        pl.nth(index).str.strip_chars('\ufeff"') == name for index, name in enumerate(names) if name
    )
    is_comment = pl.nth(0).str.contains(_COMMENT) | (pl.nth(0).str.contains("^[#`]") & pl.nth(1).is_null())
    is_comment &= ~pl.nth(0).str.contains(SPREADSHEET_ERROR)
    is_data = ~(is_candidate & cells.select(is_header | is_comment).to_series()).fill_null(False)
    cells = cells.filter(is_data)
    lines = lines.filter(is_data)
    has_hash = cells[:, 0].str.starts_with("#") & ~cells[:, 0].str.contains(SPREADSHEET_ERROR)
    if has_hash.any() and not has_hash.all():
        row = has_hash.arg_true()[0]
        raise make_ambiguous_comment_error(lines[row], cells[row, 0])
    return cells, lines


def _drop_row_names(cells: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Drop the first column, and empty the rows that repeat the header or are comments."""
    is_header = pl.all_horizontal(pl.nth(index).eq_missing(name) for index, name in enumerate(names))
    is_comment = pl.nth(0).str.contains(_COMMENT).fill_null(False)
    return cells.select(pl.when(~is_header & ~is_comment).then(pl.col(name)) for name in cells.columns[1:])


def _parse_cells(text: str, separator: str, column_count: int, start: int = 0) -> pl.DataFrame:
    """Parse the cells from offset ``start`` as text, so that 007 is not 7 and NA is not missing.

    The result has one extra column, which reveals rows that are too long.
    """
    header = separator.join(map(str, range(column_count + 1))) + "\n"
    try:
        cells = pl.concat(
            pl.read_csv((header + chunk).encode(), separator=separator, infer_schema=False, truncate_ragged_lines=True)
            for chunk in _iterate_chunks(text, start)
        )
    except pl.exceptions.PolarsError:
        line = next((line for line in text[start:].split("\n") if line.count('"') % 2), None)
        example = f", as in {line[:60]!r}" if line else ""
        raise DataError(
            f'a quotation mark is misplaced{example}; put such a cell in quotes, and double the " in it'
        ) from None
    if text.isascii() and all(text.find(character, start) < 0 for character in ' \t\v\f"' if character != separator):
        return cells
    stripped = pl.all().str.strip_chars_end().str.strip_chars_start(" \t\u00a0")
    if f'{separator} "' in text:  # after a space, polars takes quotes for part of the cell
        stripped = stripped.str.replace(r'^"(.*)"$', "$1")
    return cells.lazy().select(pl.when(stripped != "").then(stripped)).collect(engine="streaming")


def _iterate_chunks(text: str, start: int) -> Iterator[str]:
    """Yield complete lines, a few megabytes at a time: allocating full copies costs more than the parsing does."""
    step = _CHUNK_LENGTH if text.find('"', start) < 0 else len(text)  # a quoted cell may hold a line break
    while 0 < (stop := text.find("\n", start + step) + 1) < len(text):
        yield text[start:stop]
        start = stop
    yield text[start:]


def convert_frame(native: Any, duration_unit: timedelta = timedelta(days=1)) -> Table:
    """Wrap a data frame of any library that narwhals supports. A named pandas index counts as a column."""
    is_pandas = hasattr(native, "iloc")
    if is_pandas and any(name and name not in getattr(native, "columns", ()) for name in native.index.names):
        native = native.reset_index(allow_duplicates=True)
    try:
        frame = nw.from_native(native) if is_pandas else nw.from_native(native).lazy().collect()
    except TypeError, ValueError:
        raise DataError(
            f"source must be a path, or a data frame with distinct column names, not this {type(native).__name__}"
        ) from None

    def get_column(index: int) -> pl.Series:
        series = frame.get_column(frame.columns[index])
        if series.dtype == nw.Duration:
            return pl.Series(series.to_numpy() / np.timedelta64(duration_unit)).fill_nan(None)
        return _normalize_column(_convert_series(series))

    def get_categories(index: int) -> list[str] | None:
        series = frame.get_column(frame.columns[index])
        if isinstance(series.dtype, nw.Enum):
            categories = series.dtype.categories
        elif series.dtype == nw.Categorical:  # outside pandas, its order is only that of first use
            categories = series.to_native().cat.categories if is_pandas else ()
        else:
            return None
        return [format_cell(category).strip() for category in categories]

    return Table([str(name) for name in frame.columns], get_column, format_row_index, get_categories=get_categories)


def _convert_series(series: nw.Series[Any]) -> pl.Series:
    native = series.to_native()
    if isinstance(native, pl.Series):
        return native
    if series.dtype == nw.Time:  # only Arrow has this type, and Python's times lack its nanoseconds
        return pl.Series(series.to_arrow())
    if series.dtype.is_numeric() and series.dtype != nw.Decimal and not series.null_count():
        return pl.Series(series.to_numpy())
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pl.Series([None if is_null else format_cell(cell) for cell, is_null in cells], dtype=pl.String)


def _normalize_column(column: pl.Series) -> pl.Series:
    """Return numbers or stripped text, with nulls for NaN and for empty text."""
    if column.dtype.is_numeric():
        return column.fill_nan(None) if column.dtype.is_float() else column
    if column.dtype == pl.Time:  # a cast would drop the fraction of a second
        return column.dt.to_string("%H:%M:%S%.f")
    if column.dtype.is_nested() or column.dtype == pl.Object:
        column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    return column.cast(pl.String).str.strip_chars().replace("", None)
