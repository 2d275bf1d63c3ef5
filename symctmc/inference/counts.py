"""The estimator for a table of transition counts, from a file or from any container."""

import os
import re
from contextlib import nullcontext
from typing import Literal

import numpy as np

from .. import limits
from ..backends.base import Array
from ..core.chain import Chain
from ..core.validation.cells import Cells
from ..errors import DataError, TooLargeError, format_label, validate_choice
from ..expressions.scalars import read_float, read_positive_float
from ..io.count_containers import read_count_container
from ..io.count_tables import read_count_table
from ..io.files import prefix_errors_with_path
from ..io.tables import normalize_name
from .likelihood_fit import LikelihoodFit
from .panel_pairs import PanelData, fit_panel_data
from .parameterization import TransitionList

type Entries = Literal["counts", "probabilities"]

_ROW_WEIGHT = 1e4  # of a row of probabilities; it sets the optimizer's tolerance, and nothing else
_MAX_COUNT = 1e13  # beyond it, the rounding error of the log-likelihood approaches 1
_UNIT_TOTALS = (1, 100)  # of probabilities, and of percentages
_SUM_TOLERANCE = 0.02  # by which a row of rounded probabilities may miss its total
_TIGHT_TOLERANCE = 0.003  # within which a sum of weighted counts is unlikely to fall by coincidence
_MIN_PERCENT_SUM = 70  # of a row of percentages without its column of withdrawals
_TOTALS_LABEL = re.compile(r"(row|grand)?(total|sum)s?|all|count|issuers|obligors")

_WEIGHTED_NOTE = (
    "The counts are weighted. Standard errors treat a weight of w as w independent observations (frequency weights);"
    " for survey or exposure weights, scale each row to its effective sample size."
)
_PROBABILITY_NOTE = "The table holds probabilities and no counts, so there are no standard errors."
_HUNDRED_NOTE = "Every row sums to 100, and is taken as counts. For percentages, write them with % or divide by 100."


def fit_counts(
    table: object,
    *,
    interval: float | str,
    transitions: TransitionList | None = None,
    model: Chain | None = None,
    entries: Entries | None = None,
    decimal: str | None = None,
    merge_labels: bool | None = None,
    sheet: str | None = None,
) -> LikelihoodFit:
    """Estimate rates from the number of subjects that moved from each state to each over one interval.

    Parameters
    ----------
    table : path, matrix, data frame or mapping ``{(i, j): count}``
        The counts, with those that stayed on the diagonal. A labelled table needs no row for an absorbing state.
    interval : float
        The time between the two observations.
    transitions, model
        As for :func:`fit_panel`.
    entries : {"counts", "probabilities"}, optional
        What the table holds. By default, integers are counts, other rows that sum to 1 or 100 are probabilities, and
        the rest are weighted counts. A table that could be either raises an error.
    decimal, merge_labels, sheet
        For a file, as for :func:`read_chain`.

    Returns
    -------
    LikelihoodFit
        Standard errors treat a weight of w as w independent observations. Probabilities give the generator that is
        nearest in relative entropy, and no standard errors.

    Examples
    --------
    >>> fit = fit_counts([[80, 20], [10, 90]], interval=1)
    >>> round(fit.rates[0, 1], 4)
    0.2378
    """
    interval_length = read_positive_float(interval, "the interval")
    validate_choice(entries, "entries", (None, "counts", "probabilities"))
    path = table if isinstance(table, str | os.PathLike) else None
    if path is None and any(option is not None for option in (decimal, merge_labels, sheet)):
        raise DataError("decimal, merge_labels and sheet apply to files only; leave them out")
    with nullcontext() if path is None else prefix_errors_with_path(path):
        cells = read_count_container(table) if path is None else read_count_table(path, decimal, merge_labels, sheet)
        matrix = _build_count_matrix(cells)
        _check_margins(cells, matrix)
        entries = entries or _infer_entries(cells, matrix)
        has_errors = entries == "counts"
        sources, targets = np.nonzero(matrix)
        counts = matrix[sources, targets]
        data = PanelData(
            states=cells.states,
            sources=sources,
            targets=targets,
            intervals=np.full(len(counts), interval_length),
            counts=counts if has_errors else counts / matrix.sum(axis=1)[sources],
            format_location=lambda index: _format_entry(cells, sources[index], targets[index]),
            notes=_describe_entries(matrix, entries),
            has_errors=has_errors,
            weight=1 if has_errors else _ROW_WEIGHT,
        )
        return fit_panel_data(data, transitions, model)


def _describe_entries(matrix: Array, entries: Entries) -> tuple[str, ...]:
    if entries == "probabilities":
        return (_PROBABILITY_NOTE,)
    if not _is_integral(matrix):
        return (_WEIGHTED_NOTE,)
    row_sums = matrix.sum(axis=1)
    return (_HUNDRED_NOTE,) if (row_sums[row_sums > 0] == 100).all() else ()


def _format_entry(cells: Cells, row: int, column: int) -> str:
    return f"the entry from {format_label(cells.states.labels[row])} to {format_label(cells.states.labels[column])}"


def _is_integral(matrix: Array) -> bool:
    return bool((matrix == matrix.round()).all())


def _build_count_matrix(cells: Cells) -> Array:
    state_count = len(cells.states)
    if state_count > limits.MAX_PANEL_STATES:
        raise TooLargeError(
            f"the table has {state_count:,} states, and a fit may have {limits.MAX_PANEL_STATES} at most"
        )
    matrix = np.zeros((state_count, state_count))
    for row, column, cell in zip(cells.rows, cells.columns, cells.values.tolist(), strict=True):
        description = _format_entry(cells, row, column)
        matrix[row, column] = read_float(cell.strip().removesuffix("%") if isinstance(cell, str) else cell, description)
        if matrix[row, column] < 0:
            raise DataError(f"{description} is negative; a generator opens with read_chain, and needs no fit")
        if matrix[row, column] > _MAX_COUNT:
            raise DataError(f"{description} is {matrix[row, column]:g}, and a count may be {_MAX_COUNT:g} at most")
    if not matrix.any():
        raise DataError("the table has no positive entry, so there is nothing to estimate")
    return matrix


def _check_margins(cells: Cells, matrix: Array) -> None:
    """Reject a table that has totals or sample sizes among its states, or lacks a count on its diagonal."""
    labels = cells.states.labels
    row_sums = matrix.sum(axis=1)
    column_sums = matrix.sum(axis=0)
    tolerance = 1e-9 if _is_integral(matrix) else _TIGHT_TOLERANCE
    for index, label in enumerate(labels if len(labels) > 2 else ()):
        is_total_column = np.allclose(2 * matrix[:, index], row_sums, rtol=tolerance, atol=0)
        is_total_row = np.allclose(2 * matrix[index], column_sums, rtol=tolerance, atol=0)
        if is_total_column and is_total_row:
            raise DataError(f"the row and the column {format_label(label)} hold the totals of the others; delete them")
        if is_total_row and not column_sums[index]:
            raise DataError(f"the row {format_label(label)} holds the totals of the others; delete it")
        if index in cells.rows:
            continue
        others = np.delete(matrix, index, axis=1)
        is_sample_size = (
            not _is_integral(others)
            and _has_unit_sums(others.sum(axis=1), _TIGHT_TOLERANCE)
            and not _has_unit_sums(row_sums, _SUM_TOLERANCE)
        )
        has_several_rows = np.count_nonzero(row_sums) > 1
        if (has_several_rows and (is_total_column or is_sample_size)) or _TOTALS_LABEL.fullmatch(
            normalize_name(str(label))
        ):
            raise DataError(
                f"the column {format_label(label)} has no row, and seems to hold totals; delete it or, if it"
                " is an absorbing state, give it a row of zeros"
            )
    if incomplete := {*np.flatnonzero(row_sums).tolist()} - {*cells.rows[cells.rows == cells.columns].tolist()}:
        state = format_label(labels[min(incomplete)])
        raise DataError(f"the table does not say how many stayed in {state}; fill in its diagonal, with 0 for none")


def _has_unit_sums(sums: Array, tolerance: float) -> bool:
    return any((abs(sums[sums > 0] / total - 1) < tolerance).all() for total in _UNIT_TOTALS)


def _infer_entries(cells: Cells, matrix: Array) -> Entries:
    """Probabilities that were taken for counts would get standard errors of an invented sample size."""
    has_percent_sign = any(isinstance(cell, str) and "%" in cell for cell in cells.values)
    if _is_integral(matrix) and not has_percent_sign:
        return "counts"
    row_sums = matrix.sum(axis=1)
    if _has_unit_sums(row_sums, _SUM_TOLERANCE):
        return "probabilities"
    sums = row_sums[row_sums > 0]
    if _has_unit_sums(matrix.sum(axis=0), _TIGHT_TOLERANCE):
        cause = (
            "its columns sum to 1 or 100, so it may be transposed; each row must hold the transitions out of one state"
        )
    elif _has_unit_sums(sums.sum(keepdims=True), _TIGHT_TOLERANCE):
        cause = "all its entries together sum to 1 or 100"
    elif (
        has_percent_sign
        or sums.max() < 1 + _SUM_TOLERANCE
        or ((sums >= _MIN_PERCENT_SUM) & (sums < 100 * (1 + _TIGHT_TOLERANCE))).all()
        or 2 * sum(_has_unit_sums(np.array([total]), _TIGHT_TOLERANCE) for total in sums) >= len(sums)
    ):
        unit_total = 1 if np.median(sums) < 10 else 100
        worst = int(np.where(row_sums > 0, abs(row_sums - unit_total), 0).argmax())
        cause = f"row {format_label(cells.states.labels[worst])} sums to {row_sums[worst]:.6g}, not to {unit_total}"
    else:
        return "counts"
    raise DataError(
        f"the table looks like probabilities or percentages, but {cause}. Correct it, or pass entries='probabilities'"
        " to normalize each row, or entries='counts' for weighted counts (--entries)"
    )
