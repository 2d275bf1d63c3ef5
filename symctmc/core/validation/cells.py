"""Extraction of a model's cells from mappings, arrays, sparse matrices and data frames."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import sympy as sp

from ... import limits
from ...backends.base import Array, to_object_array
from ...backends.rate_matrix import Indices, find_row_starts
from ...errors import ModelError, TooLargeError, format_label
from ...expressions.parser import normalize_operators
from ..results import Matrix
from ..states import States, check_state_count, order_labels
from .frames import (
    Triple,
    align_frame,
    is_frame,
    is_missing,
    is_series,
    normalize_label,
    read_frame,
    read_triples,
    split_row_labels,
)

DOUBLE_EPSILON = 2.0**-52
MAX_FLOAT_INTEGER = 2**53  # a smaller integer converts to a double that prints as that integer


@dataclass(frozen=True)
class Cells:
    """The unparsed entries of a matrix, without blanks. ``values`` holds doubles, integers or any objects."""

    states: States
    rows: Indices
    columns: Indices
    values: Array
    epsilon: float = DOUBLE_EPSILON  # the machine epsilon of the type that the values were given in

    def transposed(self) -> Cells:
        return replace(self, rows=self.columns, columns=self.rows)

    @cached_property
    def order(self) -> Indices | slice:
        """The index that sorts the cells into row-major order."""
        flat_indices = self.rows * len(self.states)
        flat_indices += self.columns
        if not np.count_nonzero(flat_indices[1:] < flat_indices[:-1]):
            return slice(None)
        return np.argsort(flat_indices, kind="stable")

    @cached_property
    def starts(self) -> Indices:
        """The offset of each row in row-major order."""
        return find_row_starts(self.rows[self.order], len(self.states))


@dataclass(frozen=True)
class ParsedValues:
    """The values of ``Cells``: cell n has the value ``values[value_indices[n]]``, and the sign of ``signs[n]``."""

    values: list[sp.Expr] | Array
    value_indices: Indices
    signs: Array


@dataclass(frozen=True)
class CoordinateMatrix:
    """A sparse matrix of any shape, with no repeated entry. Unlike SciPy's, it can hold text and exact numbers."""

    shape: tuple[int, int]
    rows: Indices
    columns: Indices
    values: Array

    def toarray(self) -> Array:
        """The dense array, with each double as the text of the decimal that it stands for."""
        _check_dense_size(self.shape)
        dense = np.zeros(self.shape, dtype=object)
        dense[self.rows, self.columns] = self.values.astype(str) if self.values.dtype == float else self.values
        return dense


def _check_dense_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > limits.MAX_DENSE_STATES**2:
        raise TooLargeError(
            f"a dense matrix of shape {shape} exceeds the limit of {limits.MAX_DENSE_STATES**2:,} entries"
        )


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and normalize_operators(cell) in ("", "-", "—"))


def read_mapping(rates: Mapping[Any, Any], labels: Any) -> Cells:
    if set(map(type, rates)) != {tuple} or set(map(len, rates)) != {2}:
        for key in rates:
            if not isinstance(key, tuple) or len(key) != 2:
                raise ModelError(f"the key {format_label(key)} is not a pair of states; write {{(from, to): rate}}")
    endpoints = list(chain.from_iterable(rates))
    values = list(rates.values())
    states = States(order_labels(endpoints) if labels is None else labels)
    rows, columns = states.get_indices(endpoints).reshape(-1, 2).T.copy()
    if blank_indices := [index for index in np.flatnonzero(rows == columns).tolist() if is_blank(values[index])]:
        rows = np.delete(rows, blank_indices)
        columns = np.delete(columns, blank_indices)
        values = np.delete(to_object_array(values), blank_indices).tolist()
    return Cells(states, rows, columns, to_cell_array(values))


def to_cell_array(cells: list[Any]) -> Array:
    return np.array(cells, dtype=float) if set(map(type, cells)) <= {float, np.float64} else to_object_array(cells)


def index_distinct_cells(cells: list[Any]) -> tuple[Indices, Indices]:
    """Return the index of the first occurrence of each distinct cell, and for each cell its index among those."""
    first_index_by_value: dict[tuple[type, object], int] = {}
    first_indices = np.empty(len(cells), dtype=np.intp)
    for index, cell in enumerate(cells):
        try:
            first_indices[index] = first_index_by_value.setdefault((type(cell), cell), index)
        except TypeError:  # an unhashable cell is rejected when it is parsed
            first_indices[index] = index
    return np.unique(first_indices, return_inverse=True)


def read_matrix(matrix: Any, labels: Any) -> Cells:
    """Read any container other than a mapping."""
    if isinstance(matrix, Matrix):
        return _read_result_matrix(matrix, labels)
    if isinstance(matrix, CoordinateMatrix):
        return _read_coordinates(matrix, labels)
    if is_sparse(matrix):
        return _read_sparse_matrix(matrix, labels)
    if is_series(matrix):
        return _read_transition_list(read_series(matrix), labels)
    if is_frame(matrix):
        frame = read_frame(matrix)
        if (triples := read_triples(frame)) is not None:
            return _read_transition_list(triples, labels)
        return _reorder_states(read_labelled_array(*align_frame(*split_row_labels(frame))), labels)
    if isinstance(matrix, np.ndarray) and hasattr(matrix, "mask"):
        return _read_nested_lists(matrix.tolist(), labels)  # a masked entry becomes None, which is blank
    if isinstance(matrix, np.ndarray) and matrix.dtype.kind in "iuf":
        return _read_numeric_array(np.asarray(matrix), labels)
    return _read_nested_lists(matrix, labels)


def _read_result_matrix(matrix: Matrix, labels: Any) -> Cells:
    """``labels`` reorder the matrix if they are its own states, and otherwise rename them."""
    if labels is not None:
        labels = States(labels).labels
        if set(labels) != set(matrix.states):
            return read_matrix(matrix.matrix, labels)
    return _reorder_states(read_matrix(matrix.matrix, matrix.states), labels)


def _read_sparse_matrix(matrix: Any, labels: Any) -> Cells:
    _check_square_shape(matrix.shape)
    size = matrix.shape[0]
    csr = matrix.tocsr()
    if not (csr.has_canonical_format and csr.indptr[-1] == len(csr.data) == np.count_nonzero(csr.data)):
        csr = csr.copy()
        csr.sum_duplicates()
        csr.eliminate_zeros()
    starts = csr.indptr.astype(np.intp)
    rows = np.arange(size).repeat(starts[1:] - starts[:-1])
    columns = csr.indices.astype(np.intp)
    if len(columns) and columns.view(np.uintp).max() >= size:  # SciPy does not check this, and neither does a kernel
        raise ModelError(f"the sparse matrix has a column index outside the range 0 to {size - 1:,}")
    cells = _read_coordinates(CoordinateMatrix(matrix.shape, rows, columns, csr.data.copy()), labels)
    if cells.rows is rows:  # no cell was added or removed, so the canonical format gives both cached properties
        vars(cells).update(order=slice(None), starts=starts)
    return cells


def _read_numeric_array(matrix: Array, labels: Any) -> Cells:
    states = _build_states(matrix.shape, labels)
    is_stored = matrix != 0
    np.fill_diagonal(is_stored, not np.isnan(matrix.diagonal()).all())
    indices = np.arange(len(is_stored))  # np.nonzero takes twice as long
    rows = indices.repeat(is_stored.sum(axis=1))
    columns = np.broadcast_to(indices, is_stored.shape)[is_stored]
    return _build_cells(states, rows, columns, matrix[is_stored])


def _read_nested_lists(matrix: Any, labels: Any) -> Cells:
    table = read_rows(matrix)
    states = _build_states((len(table), len(table)), labels)
    entries = [(i, j, cell) for i, row in enumerate(table) for j, cell in enumerate(row) if not is_blank(cell)]
    rows = np.array([i for i, _, _ in entries], dtype=np.intp)
    columns = np.array([j for _, j, _ in entries], dtype=np.intp)
    return Cells(states, rows, columns, to_cell_array([cell for _, _, cell in entries]))


def is_sparse(value: object) -> bool:
    """Whether this is a SciPy sparse matrix. One in DOK format is a mapping too."""
    return hasattr(type(value), "tocoo")


def _read_coordinates(matrix: CoordinateMatrix, labels: Any) -> Cells:
    """A diagonal that stores no entry is blank. Otherwise its absent entries are zeros."""
    states = _build_states(matrix.shape, labels)
    rows = np.asarray(matrix.rows, dtype=np.intp)
    columns = np.asarray(matrix.columns, dtype=np.intp)
    is_diagonal = rows == columns
    if np.count_nonzero(is_diagonal) in (0, len(states)):
        return _build_cells(states, rows, columns, matrix.values)
    zeros = np.delete(np.arange(len(states)), rows[is_diagonal])
    values = np.append(matrix.values, np.zeros(len(zeros), matrix.values.dtype))
    return _build_cells(states, np.append(rows, zeros), np.append(columns, zeros), values)


def read_series(series: Any) -> list[Triple]:
    """The entries of a pandas series that is indexed by source and target."""
    if series.index.nlevels != 2:
        raise ModelError("a series needs an index with the two levels from and to; otherwise give a square matrix")
    return [(*pair, value) for pair, value in zip(series.index, series.to_numpy(), strict=True)]


def _read_transition_list(triples: Iterable[Triple], labels: Any) -> Cells:
    rates = {}
    for source, target, rate in triples:
        if (source, target) in rates:
            raise ModelError(
                f"two rows give the rate from {format_label(source)} to {format_label(target)}; keep one, or add them"
            )
        rates[source, target] = rate
    return read_mapping(rates, labels)


def read_labelled_array(labels: Sequence[Any], square: Array, *, allow_missing_rows: bool = False) -> Cells:
    """The cells of an aligned frame. A missing value is blank on the diagonal, and an error elsewhere."""
    missing = np.vectorize(is_missing, otypes=[bool])(square) if square.dtype == object else np.isnan(square)
    if not missing.any():
        return read_matrix(square, labels)
    is_faulty = (missing & ~np.eye(len(square), dtype=bool)).any(axis=1)
    if allow_missing_rows:
        is_faulty &= ~missing.all(axis=1)
    if is_faulty.any():
        label = format_label(labels[int(is_faulty.argmax())])
        raise ModelError(f"row {label} has a missing value (NaN); put 0 where there is no transition")
    rows, columns = np.nonzero(~missing)
    return _build_cells(States(labels), rows, columns, square[rows, columns])


def _reorder_states(cells: Cells, labels: Any) -> Cells:
    """The same cells, with their states in the order of ``labels``."""
    if labels is None:
        return cells
    states = _build_states((len(cells.states), len(cells.states)), labels)
    order = states.get_indices(cells.states.labels)
    return replace(cells, states=states, rows=order[cells.rows], columns=order[cells.columns])


def read_square_matrix(matrix: Any) -> tuple[States, list[list[Any]]]:
    """The labels and rows of any square matrix. Labels are 0, 1, ... unless rows and columns share their own."""
    labels: Sequence[Any] | None = None
    if isinstance(matrix, Matrix):
        labels = matrix.states
        matrix = np.asarray(matrix)
    elif is_sparse(matrix):
        _check_dense_size(matrix.shape)
        matrix = matrix.toarray()
    elif is_frame(matrix):
        row_labels, frame = split_row_labels(read_frame(matrix))
        if {*map(normalize_label, row_labels or ())} & {*map(normalize_label, frame.names)}:
            labels, matrix = align_frame(row_labels, frame)
        else:
            matrix = frame.to_array()
    rows = read_rows(matrix)
    return _build_states((len(rows), len(rows)), labels), rows


def read_rows(matrix: Any) -> list[list[Any]]:
    """A square matrix as a list of rows."""
    if isinstance(matrix, str):
        raise ModelError(
            f"{format_label(matrix)} is text, not a matrix or a mapping of rates; open a file with read_chain"
        )
    if isinstance(matrix, sp.MatrixBase) or (hasattr(type(matrix), "tolist") and not isinstance(matrix, np.ndarray)):
        matrix = matrix.tolist()
    if not _is_list(matrix) or not all(map(_is_list, matrix)):
        raise ModelError("expected a square matrix, or a mapping {(from, to): rate}")
    for row_number, row in enumerate(matrix, 1):
        if len(row) != len(matrix):
            raise ModelError(
                f"the matrix must be square: it has {len(matrix)} rows, and row {row_number} has {len(row)} entries"
            )
    return [list(row) for row in matrix]


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _build_cells(states: States, rows: Indices, columns: Indices, values: Array) -> Cells:
    """A float of any width stands for the decimal that it prints as."""
    if values.dtype.kind not in "iufO":
        raise ModelError(f"rates must be real numbers, not {values.dtype}")
    if values.dtype.kind != "f" or values.dtype == float:
        return Cells(states, rows, columns, values)
    if values.dtype.itemsize > 8:
        return Cells(states, rows, columns, to_object_array(list(values)))
    return Cells(states, rows, columns, values.astype(str).astype(float), float(np.finfo(values.dtype).eps))


def _check_square_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ModelError(f"the matrix must be square, and its shape is {' x '.join(map(str, shape))}")
    check_state_count(shape[0])


def _build_states(shape: tuple[int, ...], labels: Any) -> States:
    _check_square_shape(shape)
    states = States(range(shape[0]) if labels is None else labels)
    if len(states) != shape[0]:
        raise ModelError(f"the matrix has {shape[0]} rows, but {len(states)} states are named")
    return states
