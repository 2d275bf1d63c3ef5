"""Conversion of the columns of a table to numeric or categorical covariates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..data.covariates import MISSING_VALUE_TEXTS, Covariate, find_name
from ..errors import DataError, format_label, is_collection
from .columns import Table
from .files import format_cell
from .labels import parse_text_labels
from .tables import ColumnSpec
from .times import read_numbers

type ColumnNames = str | Iterable[str] | None

_BOOLEANS = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class CovariateColumns:
    """The index of the column of each requested covariate, and the names of those that were declared categorical."""

    indices: dict[str, int]
    categorical_names: frozenset[str]

    def hide(self, names: Sequence[str]) -> list[str]:
        """Blank the covariates among the `names` of all columns."""
        return ["" if index in self.indices.values() else name for index, name in enumerate(names)]

    def hide_from(self, spec: ColumnSpec, names: Sequence[str]) -> list[str]:
        """Blank the covariates among `names`, so that "year" is not taken for the time, unless `spec` needs one."""
        other_names = self.hide(names)
        return other_names if spec.requested_name is None and spec.find_candidates(other_names) else list(names)

    def read(self, table: Table, decimal: str | None, merge_labels: bool | None) -> frozendict[str, Covariate]:
        """Read the covariates, in the order of the rows of `table`."""
        covariates = {}
        for name, index in self.indices.items():
            column = table.get_column(index)
            declared_levels = table.get_categories(index)
            if declared_levels is None and column.dtype == pl.String:
                column = column.replace([*MISSING_VALUE_TEXTS, "#N/A"], None)
            numbers = None
            if declared_levels is None and name not in self.categorical_names:
                numbers = _read_numeric_column(table, column, name, decimal)
            if numbers is None:
                covariates[name] = _read_categories(table, column, name, declared_levels, merge_labels)
            else:
                covariates[name] = Covariate(numbers.to_numpy())
        return frozendict(covariates)


def find_covariate_columns(table: Table, covariates: ColumnNames, categorical: ColumnNames) -> CovariateColumns:
    """Find the columns that the options `covariates` and `categorical` name. The second implies the first."""
    names = _list_names(covariates, "covariates")
    categorical_names = [find_name(name, names) or name for name in _list_names(categorical, "categorical")]
    indices = {
        name: ColumnSpec("covariate", requested_name=name).find_index(table.names, "correct covariates=")
        for name in names + categorical_names
    }
    name_by_index: dict[int, str] = {}
    for name, index in indices.items():
        if (first_name := name_by_index.setdefault(index, name)) != name:
            raise DataError(f"the covariates {format_label(first_name)} and {format_label(name)} name the same column")
    return CovariateColumns(indices, frozenset(categorical_names))


def _list_names(names: ColumnNames, option: str) -> list[str]:
    if names is None:
        return []
    listed_names = list(names) if is_collection(names) else [names]
    if not all(isinstance(name, str) for name in listed_names):
        raise DataError(f"{option} must be a list of column names, not {format_label(names)}")
    return list(map(str, listed_names))


def _read_numeric_column(table: Table, column: pl.Series, name: str, decimal: str | None) -> pl.Series | None:
    """Read numbers, or booleans as 0 and 1. Return None if most cells hold other text."""
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64)
    else:
        numbers = column.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Float64)
    if 2 * numbers.count() < column.count():
        numbers = _read_text_as_numbers(column, table.separator, decimal)
    if 2 * numbers.count() < column.count():
        return None
    is_invalid = column.is_not_null() & ~numbers.is_finite().fill_null(False)
    if is_invalid.any():
        row = is_invalid.arg_true()[0]
        raise DataError(
            f"{table.format_location(row)}: the covariate {format_label(name)} is {format_label(column[row])}, and"
            " not a finite number or a boolean like its other values. Correct the cell, leave it empty if the value is"
            f" missing, or pass categorical=[{format_label(name)}] if the column holds categories"
        )
    return numbers


def _read_text_as_numbers(column: pl.Series, separator: str | None, decimal: str | None) -> pl.Series:
    """Parse the cells that are not null. One that is not a number becomes null."""
    numbers = read_numbers(column.drop_nulls(), separator, decimal)
    return pl.repeat(None, len(column), dtype=pl.Float64, eager=True).scatter(column.is_not_null().arg_true(), numbers)


def _read_categories(
    table: Table, column: pl.Series, name: str, declared_levels: Sequence[str] | None, merge_labels: bool | None
) -> Covariate:
    """Order the levels that occur as a data frame declares them, and otherwise by value or alphabetically."""
    distinct = column.drop_nulls().unique().sort()
    cells = table.check_labels(list(map(format_cell, distinct)), column)
    level_by_cell = parse_text_labels(cells, f"level of {format_label(name)}", merge_labels)
    if declared_levels:
        cells_in_order = [cell for cell in declared_levels if cell in level_by_cell] + cells
    else:
        cells_in_order = _sort_levels(cells)
    levels = tuple(dict.fromkeys(level_by_cell[cell] for cell in cells_in_order))
    index_by_level = {level: float(index) for index, level in enumerate(levels)}
    codes = pl.Series([index_by_level[level_by_cell[cell]] for cell in cells], dtype=pl.Float64)
    if not levels:
        return Covariate(np.full(len(column), np.nan), levels)
    return Covariate(column.replace_strict(distinct, codes, default=None, return_dtype=pl.Float64).to_numpy(), levels)


def _sort_levels(cells: list[str]) -> list[str]:
    try:
        return sorted(cells, key=float)
    except ValueError:
        return sorted(cells, key=str.casefold)
