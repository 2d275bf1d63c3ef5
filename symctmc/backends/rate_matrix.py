"""The off-diagonal part of a generator, stored by transition."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Add, Expr, Rational, Symbol
lazy from scipy.sparse import csr_array

from .enclosure import round_to_float

Indices = NDArray[np.intp]

_MIN_SEARCHED_ROW_LENGTH = 16  # for shorter rows, counting the transitions is faster than a binary search


def to_decimal_rational(number: float) -> Rational:
    """Convert a float to the shortest decimal that rounds to it: 0.1 becomes 1/10."""
    return Rational.from_coprime_ints(*Decimal(repr(number)).as_integer_ratio())


def sum_segments(values: NDArray[np.float64], starts: Indices) -> NDArray[np.float64]:
    """Sum each ``values[starts[i]:starts[i + 1]]``. The last start must be ``len(values)``."""
    is_nonempty = starts[:-1] < starts[1:]
    nonempty_count = np.count_nonzero(is_nonempty)
    totals = np.zeros(len(is_nonempty))
    if starts[nonempty_count] == len(values):  # only the last segments are empty
        np.add.reduceat(values, starts[:nonempty_count], out=totals[:nonempty_count])
    else:
        totals[is_nonempty] = np.add.reduceat(values, starts[:-1][is_nonempty])
    return totals


def find_row_starts(rows: Indices, size: int) -> Indices:
    """Find the offset of each of ``size`` rows in the ascending ``rows``, and append ``len(rows)``."""
    if len(rows) >= _MIN_SEARCHED_ROW_LENGTH * size:
        return rows.searchsorted(np.arange(size + 1))
    starts = np.zeros(size + 1, dtype=np.intp)
    np.add.accumulate(np.bincount(rows, minlength=size), out=starts[1:])
    return starts


def find_run_starts(*keys: Indices) -> Indices:
    """Find the first index of each run in which all ``keys`` are constant, and append the length of a key."""
    is_start = np.ones(len(keys[0]) + 1, dtype=bool)
    is_start[1:-1] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.flatnonzero(is_start)


class _Memo:
    """Memoizes values that are derived from an immutable object."""

    def get_or_compute[T](self, key: object, compute: Callable[[], T]) -> T:
        memo = self.__dict__.setdefault("memo", {})
        if key not in memo:
            memo[key] = compute()
        return memo[key]


class RateValues(_Memo):
    """Exact rates. Large models are given and mostly used as floats, so each representation is built on demand."""

    def __init__(self, raw_values: Sequence[Expr] | NDArray[np.float64]) -> None:
        self.raw_values = raw_values

    @cached_property
    def exact(self) -> Sequence[Expr]:
        if isinstance(self.raw_values, np.ndarray):
            return [to_decimal_rational(value) for value in self.raw_values.tolist()]
        return self.raw_values

    @cached_property
    def floats(self) -> NDArray[np.float64]:
        """Raises ``FloatingPointError`` for a value outside the range of floats."""
        if not isinstance(self.raw_values, np.ndarray):
            return np.array([round_to_float(value) for value in self.raw_values], dtype=float)
        if np.count_nonzero(self.raw_values < sys.float_info.min):
            raise FloatingPointError(f"the rate {self.raw_values.min():.3g} is below the range of normal floats")
        return self.raw_values

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        if isinstance(self.raw_values, np.ndarray):
            return frozenset()
        return frozenset().union(*(value.free_symbols for value in self.raw_values if not value.is_Rational))

    def sum_groups(self, value_indices: Indices, starts: Indices) -> tuple[RateValues, Indices]:
        """Sum exactly the values of each ``value_indices[starts[i]:starts[i + 1]]``.

        Return new values, and the index of each group's sum among them.
        """
        group_count = len(starts) - 1
        if isinstance(self.raw_values, np.ndarray):
            terms = RateValues(self.raw_values[value_indices])
            if group_count == len(value_indices):
                return terms, np.arange(group_count)
            return _FloatSums(terms, np.arange(len(value_indices)), starts), np.arange(group_count)
        is_single = np.diff(starts) == 1
        new_indices = np.empty(group_count, dtype=np.intp)
        used_indices, new_indices[is_single] = np.unique(value_indices[starts[:-1][is_single]], return_inverse=True)
        totals = [self.exact[index] for index in used_indices.tolist()]
        flat_indices = value_indices.tolist()
        bounds = zip(starts[:-1][~is_single].tolist(), starts[1:][~is_single].tolist(), strict=True)
        groups = [tuple(flat_indices[start:stop]) for start, stop in bounds]
        index_by_group = {group: index for index, group in enumerate(dict.fromkeys(groups), len(totals))}
        totals += [Add(*(self.exact[index] for index in group)) for group in index_by_group]
        new_indices[~is_single] = [index_by_group[group] for group in groups]
        return RateValues(totals), new_indices


class _FloatSums(RateValues):
    """Sums of groups of rates that were given as floats. The exact sums, which are slow, are built on demand."""

    def __init__(self, terms: RateValues, term_indices: Indices, starts: Indices) -> None:
        self._terms = terms
        self._term_indices = term_indices
        self._starts = starts
        self.symbols = frozenset()

    @cached_property
    def raw_values(self) -> Sequence[Expr]:  # type: ignore[override]
        terms = [self._terms.exact[index] for index in self._term_indices.tolist()]
        return [Add(*terms[start:stop]) for start, stop in pairwise(self._starts.tolist())]

    @cached_property
    def floats(self) -> NDArray[np.float64]:
        with np.errstate(over="raise"):
            return sum_segments(self._terms.floats[self._term_indices], self._starts)

    def sum_groups(self, value_indices: Indices, starts: Indices) -> tuple[RateValues, Indices]:
        return _FloatSums(self, value_indices, starts), np.arange(len(starts) - 1)


@dataclass(frozen=True, eq=False)
class RateMatrix(_Memo):
    """Transition ``e`` leads from ``source[e]`` to ``target[e]`` at the non-zero rate ``values[value_indices[e]]``.

    Transitions are sorted by source. The rates of a repeated pair are summed. If ``has_channels`` is true, the
    transitions are counted separately and may be self-loops; the solvers then take ``merged``.
    """

    size: int
    source: Indices
    target: Indices
    value_indices: Indices
    values: RateValues
    has_channels: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        # The memo holds FLINT's polynomials and balls, which cannot be pickled.
        values = RateValues(self.values.raw_values)
        arguments = self.size, self.source, self.target, self.value_indices, values, self.has_channels
        # A chain holds both this matrix and `merged`, which must remain one object to share a memo.
        return RateMatrix, arguments, {"_merge_channels": self._merge_channels} if self.has_channels else None

    @property
    def merged(self) -> RateMatrix:
        """The off-diagonal part of the generator: the channels of each pair are summed, and self-loops are omitted."""
        return self._merge_channels[0] if self.has_channels else self

    @property
    def merged_indices(self) -> Indices:
        """For each transition, the index of its pair in ``merged``, or -1 for a self-loop."""
        return self._merge_channels[1] if self.has_channels else np.arange(self.transition_count)

    @cached_property
    def _merge_channels(self) -> tuple[RateMatrix, Indices]:
        flat_indices = self.source * self.size + self.target
        order = np.argsort(flat_indices, kind="stable")
        order = order[self.source[order] != self.target[order]]
        starts = find_run_starts(flat_indices[order])
        values, value_indices = self.values.sum_groups(self.value_indices[order], starts)
        merged_indices = np.full(self.transition_count, -1)
        merged_indices[order] = np.arange(len(starts) - 1).repeat(np.diff(starts))
        first = order[starts[:-1]]
        return RateMatrix(self.size, self.source[first], self.target[first], value_indices, values), merged_indices

    @cached_property
    def row_starts(self) -> Indices:
        """The transitions out of state ``i`` are ``row_starts[i]:row_starts[i + 1]``."""
        return find_row_starts(self.source, self.size)

    @property
    def transition_count(self) -> int:
        return len(self.source)

    @property
    def floats(self) -> NDArray[np.float64]:
        return self.values.floats[self.value_indices]

    @property
    def exact(self) -> list[Expr]:
        exact_values = self.values.exact
        return [exact_values[index] for index in self.value_indices.tolist()]

    def list_index_pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.source.tolist(), self.target.tolist(), strict=True))

    def to_csr(self, data: NDArray[Any]) -> csr_array:
        """Build a SciPy matrix whose entry for transition ``e`` is ``data[e]``."""
        columns = self.target.astype(np.int32)
        row_starts = self.row_starts.astype(np.int32)
        return csr_array((data, columns, row_starts), shape=(self.size, self.size))

    def restrict_to(self, states: Indices) -> RateMatrix:
        """Restrict the chain to a closed set of ``states``, in ascending order."""
        if len(states) == self.size:
            return self
        starts = self.row_starts[states]
        counts = self.row_starts[states + 1] - starts
        offsets = (starts + counts - counts.cumsum()).repeat(counts)
        transitions = offsets + np.arange(len(offsets))
        source = np.searchsorted(states, self.source[transitions])
        target = np.searchsorted(states, self.target[transitions])
        return RateMatrix(len(states), source, target, self.value_indices[transitions], self.values, self.has_channels)

    def lump_complement(self, states: Indices) -> RateMatrix:
        """Keep ``states``, in ascending order, and lump all other states into one last, absorbing state."""
        if self.has_channels:
            return self.merged.lump_complement(states)
        last_state = len(states)
        new_indices = np.full(self.size, last_state)
        new_indices[states] = np.arange(last_state)
        source = new_indices[self.source]
        is_selected = source < last_state
        target = new_indices[self.target[is_selected]]
        return RateMatrix(last_state + 1, source[is_selected], target, self.value_indices[is_selected], self.values)

    def add_restart_transitions(self) -> RateMatrix:
        """Add a transition from the absorbing last state to every other state, at an arbitrary rate."""
        last_state = self.size - 1
        source = np.append(self.source, np.full(last_state, last_state))
        target = np.append(self.target, np.arange(last_state))
        value_indices = np.append(self.value_indices, np.full(last_state, self.value_indices[0]))
        return RateMatrix(self.size, source, target, value_indices, self.values)

    def make_absorbing(self, mask: NDArray[np.bool_]) -> RateMatrix:
        """Remove the transitions out of the states in ``mask``."""
        if not np.count_nonzero(mask):
            return self
        is_selected = ~mask[self.source]
        source = self.source[is_selected]
        target = self.target[is_selected]
        return RateMatrix(self.size, source, target, self.value_indices[is_selected], self.values, self.has_channels)
