"""Columns of explanatory variables that accompany the rows of an event log."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike
lazy import polars as pl

from ..backends.base import Array, to_object_array

#: What R, pandas, SAS, Stata and databases write for a missing value. "Na" and "None" are ordinary labels.
MISSING_VALUE_TEXTS = ("NA", "na", "NaN", "nan", "NAN", "N/A", "n/a", "<NA>", ".", "null", "Null", "NULL")


@dataclass(frozen=True, eq=False)
class Covariate:
    """The values of a covariate by row. ``np.asarray`` gives its numbers, or its categories with None where missing.

    Attributes
    ----------
    values : ndarray
        The number in each row, or the index in ``levels`` of its category. A missing value is NaN.
    levels : tuple of str or None
        The categories, of which the first is the default reference level; or None for a numeric covariate.
    """

    values: Array
    levels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self.levels is None:
            return np.array(self.values, dtype=dtype, copy=copy)
        codes = np.nan_to_num(self.values, nan=-1).astype(np.intp)
        return np.asarray(to_object_array([*self.levels, None])[codes], dtype=dtype)

    def select_rows(self, rows: Array | slice) -> Covariate:
        """Select rows by their indices, or by a mask."""
        return replace(self, values=self.values[rows])

    def to_series(self) -> pl.Series:
        """Convert to floats, or to an Enum whose order is that of ``levels``. A missing value is null."""
        numbers = pl.Series(self.values).fill_nan(None)
        if self.levels is None:
            return numbers
        return pl.Series(self.levels, dtype=pl.Enum(self.levels)).gather(numbers.cast(pl.UInt32))


def mark_changes(covariates: Iterable[Covariate], row_count: int) -> Array:
    """Mark the rows in which some covariate differs from the row before. Two missing values are equal."""
    is_changed = np.zeros(row_count, dtype=bool)
    for covariate in covariates:
        values = np.nan_to_num(covariate.values, nan=np.inf)
        is_changed[1:] |= values[1:] != values[:-1]
    return is_changed


def find_name(name: object, names: Collection[str]) -> str | None:
    """Find `name` among `names`, or else the only one that differs from it in letter case, spaces or underscores."""
    if isinstance(name, str) and name in names:
        return name
    matches = [candidate for candidate in names if _fold_name(candidate) == _fold_name(str(name))]
    return matches[0] if len(matches) == 1 else None


def _fold_name(name: str) -> str:
    return re.sub(r"[\s_]", "", name.casefold())
