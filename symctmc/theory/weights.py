"""Long sequences of exact weights, stored as their distinct values and an index for each entry."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from sympy import Expr, S

from ..backends.base import Array, Backend, to_object_array
from ..backends.enclosure import round_to_float
from ..backends.rate_matrix import Indices, RateValues, to_decimal_rational

_MIN_TABLE_RATIO = 16  # of the table's length to a selection's, above which sorting beats a pass over the table


class WeightArray(Sequence[Expr]):
    """The sequence whose entry n is ``table[value_indices[n]]``. Each value of ``table`` occurs in it.

    ``table`` has floats, expressions or both. A float stands for the decimal that it prints as, which is built only
    where it is needed.
    """

    def __init__(self, table: Array, value_indices: Indices) -> None:
        self.value_indices: Indices
        if len(table) > _MIN_TABLE_RATIO * (len(value_indices) + 100):
            used_indices, self.value_indices = np.unique(value_indices, return_inverse=True)
            self.table = table[used_indices]
            return
        is_used = np.zeros(len(table), dtype=bool)
        is_used[value_indices] = True
        self.table = table[is_used]
        self.value_indices = (is_used.cumsum() - 1)[value_indices]

    @staticmethod
    def from_sequence(values: Sequence[Expr]) -> WeightArray:
        if isinstance(values, WeightArray):
            return values
        index_by_value: dict[Expr, int] = {}
        value_indices = [index_by_value.setdefault(value, len(index_by_value)) for value in values]
        return WeightArray(to_object_array(list(index_by_value)), np.array(value_indices, dtype=np.intp))

    @staticmethod
    def concatenate(parts: Sequence[WeightArray]) -> WeightArray:
        offsets = np.cumsum([0, *(len(part.table) for part in parts[:-1])])
        value_indices = [part.value_indices + offset for part, offset in zip(parts, offsets, strict=True)]
        return WeightArray(np.concatenate([part.table for part in parts]), np.concatenate(value_indices))

    @staticmethod
    def repeat(value: Expr, count: int) -> WeightArray:
        return WeightArray(to_object_array([value]), np.zeros(count, dtype=np.intp))

    def __reduce__(self) -> tuple[Any, ...]:
        return WeightArray, (self.table, self.value_indices)

    def __len__(self) -> int:
        return len(self.value_indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice | np.ndarray):
            return WeightArray(self.table, self.value_indices[index])
        return self.exact_table[self.value_indices[index]]

    def __iter__(self) -> Iterator[Expr]:
        return map(self.exact_table.__getitem__, self.value_indices.tolist())

    @cached_property
    def exact_table(self) -> list[Expr]:
        return list(map(self.get_exact_value, range(len(self.table))))

    def get_exact_value(self, value_index: int) -> Expr:
        value = self.table.item(value_index)
        return to_decimal_rational(value) if isinstance(value, float) else value

    @cached_property
    def _float_table(self) -> Array:
        """Raises ``FloatingPointError`` for a value outside the range of normal floats."""
        table = self.table
        if table.dtype == object:
            table = np.array([value if isinstance(value, float) else round_to_float(value) for value in table])
        is_subnormal = (table != 0) & (abs(table) < np.finfo(float).tiny)
        if is_subnormal.any():
            raise FloatingPointError(f"the weight {table[is_subnormal][0]:.3g} is below the range of normal floats")
        return table

    @property
    def floats(self) -> Array:
        return self._float_table[self.value_indices]

    def list_expressions(self) -> list[Expr]:
        """List the values that are not stored as floats, which alone may contain symbols."""
        return [] if self.table.dtype == float else [value for value in self.table if not isinstance(value, float)]

    def is_constant(self) -> bool:
        if self.table.dtype == float:
            return bool((self.table == self.table[0]).all())
        return len(set(self.exact_table)) == 1

    def has_negative_value(self) -> bool:
        return any(value < 0 if isinstance(value, float) else value.is_negative for value in self.table.tolist())

    def find_nonzero(self) -> Indices:
        return np.flatnonzero((self.table != 0)[self.value_indices])

    def convert(self, backend: Backend) -> Array:
        return self.floats if backend.dtype is float else backend.convert(self.exact_table)[self.value_indices]

    def map_to_array(self, function: Callable[[Expr], object], dtype: type) -> Array:
        """Evaluate ``function`` once for each distinct value, and return its result for each entry."""
        return np.array(list(map(function, self.exact_table)), dtype=dtype)[self.value_indices]

    def apply(self, function: Callable[[Expr], Expr]) -> WeightArray:
        """Apply ``function`` once to each distinct value."""
        return WeightArray(to_object_array(list(map(function, self.exact_table))), self.value_indices)

    def scale(self, factor: Expr) -> WeightArray:
        if factor == 1:
            return self
        if factor == -1:
            return WeightArray(-self.table, self.value_indices)
        return self.apply(lambda value: factor * value)

    def add(self, other: WeightArray) -> WeightArray:
        """Add entrywise and exactly, once for each distinct pair of values."""
        flat_indices = self.value_indices * len(other.table) + other.value_indices
        _, first_indices, value_indices = np.unique(flat_indices, return_index=True, return_inverse=True)
        sums = [left + right for left, right in zip(self[first_indices], other[first_indices], strict=True)]
        return WeightArray(to_object_array(sums), value_indices)


class ScaledRateValues(RateValues):
    """The products ``rates[rate_indices[n]] * factors[n]``, where the index -1 means a rate of 1.

    The exact products, which are slow, are built on demand.
    """

    def __init__(self, rates: RateValues, rate_indices: Indices, factors: WeightArray) -> None:
        self._rates = rates
        self._rate_indices = rate_indices
        self._factors = factors
        self.symbols = rates.symbols.union(*(factor.free_symbols for factor in factors.list_expressions()))

    @cached_property
    def raw_values(self) -> Sequence[Expr]:  # type: ignore[override]
        rates = [*self._rates.exact, S.One]
        multiply = cache(operator.mul)
        pairs = zip(self._rate_indices.tolist(), self._factors, strict=True)
        return [multiply(rates[index], factor) for index, factor in pairs]

    @cached_property
    def floats(self) -> Array:
        with np.errstate(over="raise", under="raise"):
            return np.append(self._rates.floats, 1)[self._rate_indices] * self._factors.floats
