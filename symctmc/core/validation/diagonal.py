"""Validation of a generator's diagonal against its rates, with a diagnosis of the likely mistake."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from ...backends.rate_matrix import Indices, sum_segments, to_decimal_rational
from ...errors import ModelError, format_label
from ...expressions.scalars import format_value, is_zero
from .cells import Cells, ParsedValues
from .rounding import MAX_ROUNDING, is_rounding_error

_MAX_SAMPLED_ROWS = 20  # rows that are summed to recognize a stochastic matrix


@dataclass(frozen=True)
class _UnbalancedRow:
    index: int
    row_sum: sp.Expr
    diagonal: sp.Expr


def check_diagonal(cells: Cells, parsed: ParsedValues, convention: str) -> None:
    """Raise a ``ModelError`` unless each row that has a diagonal entry sums to zero, up to rounding."""
    row = _find_unbalanced_row(cells, parsed)
    if row is None:
        return
    axis = "row" if convention == "rows" else "column"
    other_axis = "column" if convention == "rows" else "row"
    label = format_label(cells.states.labels[row.index])
    if _find_unbalanced_row(cells.transposed(), parsed) is None:
        raise ModelError(
            f"{axis} {label} does not sum to zero, but every {other_axis} does: this matrix follows the {other_axis}"
            f" convention; pass convention='{other_axis}s' (--convention {other_axis}s)"
        )
    for name, oriented_cells in ((axis, cells), (other_axis, cells.transposed())):
        if _is_stochastic(oriented_cells, parsed):
            raise ModelError(
                f"the {name}s sum to 1, like probabilities over a time step; a chain needs rates per unit of time, with"
                " minus each state's exit rate or a blank on the diagonal. To find such rates, use fit_counts"
                " (symctmc fit counts)"
            )
    is_fractional = row.row_sum.is_number and row.row_sum.is_integer is False
    row_sum = format_value(row.row_sum.evalf(6) if is_fractional else row.row_sum)
    if row.diagonal.is_positive:
        raise ModelError(
            f"{label} has a positive rate to itself, so its {axis} sums to {row_sum} and not to zero. A generator has"
            " no self-loops, and a table of counts or percentages is not one; give rates between different states"
        )
    raise ModelError(
        f"{axis} {label} sums to {row_sum}, not to zero; correct its rates, or leave the diagonal blank (None or '-')"
        " to have it computed"
    )


def _iterate_rows(cells: Cells, row_indices: Indices) -> Iterator[tuple[int, Indices]]:
    """Yield each of the rows with the indices of its cells."""
    if not len(row_indices):
        return
    order = np.arange(len(cells.rows))[cells.order]
    for row_index in row_indices.tolist():
        yield row_index, order[cells.starts[row_index] : cells.starts[row_index + 1]]


def _get_exact_values(parsed: ParsedValues, cell_indices: Indices) -> list[sp.Expr]:
    value_indices = parsed.value_indices[cell_indices]
    if isinstance(parsed.values, np.ndarray):
        return [to_decimal_rational(value) for value in parsed.values[value_indices].tolist()]
    return [parsed.values[index] for index in value_indices.tolist()]


def _find_unbalanced_row(cells: Cells, parsed: ParsedValues) -> _UnbalancedRow | None:
    diagonal_cells = (cells.rows == cells.columns).nonzero()[0]
    candidates = cells.rows[diagonal_cells]
    if isinstance(parsed.values, np.ndarray):  # most rows of floats need no exact sum
        row_sums = sum_segments(parsed.values[cells.order], cells.starts)[candidates]
        row_lengths = cells.starts[1:] - cells.starts[:-1]
        is_balanced = abs(row_sums) <= row_lengths[candidates] * cells.epsilon * abs(parsed.values[diagonal_cells])
        if np.count_nonzero(is_balanced) == len(candidates):
            return None
        candidates = candidates[~is_balanced]
    for row_index, cell_indices in _iterate_rows(cells, np.sort(candidates)):
        entries = _get_exact_values(parsed, cell_indices)
        row_sum = sp.Add(*entries)
        if is_zero(row_sum):
            continue
        diagonal = entries[int((cells.columns[cell_indices] == row_index).argmax())]
        is_numeric = row_sum.is_number and diagonal.is_number
        if not (is_numeric and is_rounding_error(cells, cells.values[cell_indices], row_sum, row_sum - diagonal)):
            return _UnbalancedRow(row_index, row_sum, diagonal)
    return None


def _is_stochastic(cells: Cells, parsed: ParsedValues) -> bool:
    """Whether the first rows sum to 1, up to rounding."""
    for _, cell_indices in _iterate_rows(cells, np.arange(min(len(cells.states), _MAX_SAMPLED_ROWS))):
        excess = sp.Add(*_get_exact_values(parsed, cell_indices)) - 1
        sums_to_one = abs(excess) <= 2 * MAX_ROUNDING if excess.is_number else is_zero(excess)
        if not sums_to_one:
            return False
    return True
