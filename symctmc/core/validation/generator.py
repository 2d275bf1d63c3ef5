"""Conversion of a user's rates to a validated rate matrix."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from ...backends.base import Array
from ...backends.rate_matrix import Indices, RateMatrix, RateValues
from ...errors import ModelError, SymCTMCError, format_label
from ...expressions.scalars import Namespace, compute_sign, format_value
from ..states import States
from .cells import Cells, ParsedValues, index_distinct_cells, is_sparse, read_mapping, read_matrix
from .diagonal import check_diagonal
from .frames import is_frame, read_frame, read_triples

type CellDescriber = Callable[[Cells, int], str]  # names a cell, by its index, in an error message

_MIN_MASKED_ROW_LENGTH = 16  # in shorter rows, indices select the transitions faster than a mask


def read_generator(
    rates: object, labels: Iterable[Any] | None, convention: str, other_values: list[Any]
) -> tuple[States, RateMatrix]:
    """Validate the arguments of ``Chain``. Text in ``rates`` may name the symbols in ``other_values``."""
    cells = _read_cells(rates, labels, convention)
    parsed = parse_cells(cells, other_values, _describe_cell)
    is_off_diagonal = cells.rows != cells.columns
    off_diagonal_count = np.count_nonzero(is_off_diagonal)
    is_transition = is_off_diagonal & (parsed.signs > 0)
    is_negative_rate = is_off_diagonal & (parsed.signs < 0)
    if np.count_nonzero(is_negative_rate):
        index = int(is_negative_rate.argmax())
        raise ModelError(
            f"{_describe_cell(cells, index)} is negative ({format_value(cells.values[index])}); only a generator's"
            " diagonal may be negative"
        )
    if off_diagonal_count < len(is_off_diagonal):
        check_diagonal(cells, parsed, convention)
    return cells.states, _build_rate_matrix(cells, parsed, is_transition)


def validate_convention(convention: object) -> None:
    if not isinstance(convention, str) or convention not in ("rows", "columns"):
        raise ModelError(f"convention must be 'rows' or 'columns', not {format_label(convention)}")


def _read_cells(rates: object, labels: Iterable[Any] | None, convention: str) -> Cells:
    """Read any container, with the source of each transition as its row."""
    validate_convention(convention)
    if isinstance(rates, Mapping) and not is_sparse(rates):
        if convention == "columns":
            raise ModelError("a mapping's keys always mean (from, to); convention='columns' is for matrices")
        return read_mapping(rates, labels)
    if convention == "columns" and is_frame(rates) and read_triples(read_frame(rates)) is not None:
        raise ModelError("a list of transitions names each source and target; convention='columns' is for matrices")
    cells = rates if isinstance(rates, Cells) else read_matrix(rates, labels)
    return cells.transposed() if convention == "columns" else cells


def _build_rate_matrix(cells: Cells, parsed: ParsedValues, is_transition: Array) -> RateMatrix:
    selection = is_transition
    if not isinstance(cells.order, slice):
        selection = cells.order[is_transition[cells.order]]
    elif len(selection) < _MIN_MASKED_ROW_LENGTH * len(cells.states):
        selection = selection.nonzero()[0]
    value_indices: Indices
    if isinstance(parsed.values, np.ndarray):
        floats = parsed.values[selection]
        values = RateValues(floats)
        value_indices = parsed.value_indices[: len(floats)]
    else:
        used_indices, value_indices = np.unique(parsed.value_indices[selection], return_inverse=True)
        values = RateValues([parsed.values[index] for index in used_indices.tolist()])
    return RateMatrix(len(cells.states), cells.rows[selection], cells.columns[selection], value_indices, values)


def _describe_cell(cells: Cells, index: int) -> str:
    if cells.rows[index] == cells.columns[index]:
        return f"the diagonal entry of {format_label(cells.states.labels[cells.rows[index]])}"
    return describe_rate(cells, index)


def describe_rate(cells: Cells, index: int) -> str:
    source = cells.states.labels[cells.rows[index]]
    target = cells.states.labels[cells.columns[index]]
    return f"the rate from {format_label(source)} to {format_label(target)}"


def parse_cells(cells: Cells, other_values: list[Any], describe_cell: CellDescriber) -> ParsedValues:
    """Parse the value of each cell, and decide its sign."""
    if not len(cells.states):
        raise ModelError("a chain needs at least one state")
    if cells.values.dtype == float:
        return _parse_floats(cells, describe_cell)
    return _parse_exact_values(cells, other_values, describe_cell)


def _parse_floats(cells: Cells, describe_cell: CellDescriber) -> ParsedValues:
    is_finite = np.isfinite(cells.values)
    if np.count_nonzero(is_finite) < len(is_finite):
        index = int(is_finite.argmin())
        raise ModelError(f"{describe_cell(cells, index)} is {cells.values[index]}; it must be a finite number")
    return ParsedValues(cells.values, np.arange(len(cells.values)), cells.values)


def _parse_exact_values(cells: Cells, other_values: list[Any], describe_cell: CellDescriber) -> ParsedValues:
    """Parse each distinct cell once, since large models repeat a few rates."""
    raw_values = cells.values.tolist()
    distinct_indices, value_indices = index_distinct_cells(raw_values)
    namespace = Namespace([*(raw_values[index] for index in distinct_indices.tolist()), *other_values])
    values: list[sp.Expr] = []
    signs = []
    for index in distinct_indices.tolist():
        try:
            values.append(namespace.convert(raw_values[index]))
            signs.append(compute_sign(values[-1]))
        except SymCTMCError as error:
            description = describe_cell(cells, index)
            raise type(error)(f"cannot use {format_value(raw_values[index])} as {description}: {error}") from None
    return ParsedValues(values, value_indices, np.array(signs, dtype=int)[value_indices])
