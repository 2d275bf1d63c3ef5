"""Estimates with their intervals: one for a scalar quantity, or a table of them for a notebook."""

from collections.abc import Hashable, Iterable
from itertools import islice
from typing import NamedTuple

from ..backends.base import Array
from ..expressions.printing import escape_control_characters, format_html_table

MAX_DISPLAYED_ROWS = 60


class Estimate(NamedTuple):
    """A point estimate with its standard error and the limits of its confidence interval."""

    value: float
    standard_error: float
    lower: float
    upper: float


class EstimateTable(dict[Hashable, Estimate]):
    """A dictionary of estimates at one confidence level, which a notebook displays as a table."""

    def __init__(self, items: Iterable[tuple[Hashable, Estimate]], level: float) -> None:
        super().__init__(items)
        self._level = level

    def _repr_html_(self) -> str:
        rows = [["", "estimate", "standard error", f"{100 * self._level:g}% interval"]]
        for key, estimate in islice(self.items(), MAX_DISPLAYED_ROWS):
            labels = key if isinstance(key, tuple) else (key,)
            name = ", ".join(map(escape_control_characters, labels))
            rows.append([name, *format_estimate_cells(estimate)])
        if len(self) > MAX_DISPLAYED_ROWS:
            rows.append(["..."] * len(rows[0]))
        return format_html_table(rows)


def collect_estimates(keys: Iterable[Hashable] | None, table: Array, level: float) -> Estimate | EstimateTable:
    """Convert `table`, which has a row for each field of `Estimate`. A scalar quantity has no `keys`."""
    estimates = map(Estimate, *table.tolist(), strict=True)
    if keys is None:
        return next(estimates)
    return EstimateTable(zip(keys, estimates, strict=True), level)


def format_estimate_cells(estimate: Estimate) -> list[str]:
    """Format the value, the standard error and the interval."""
    return [f"{estimate.value:.5g}", f"{estimate.standard_error:.3g}", f"{estimate.lower:.4g} to {estimate.upper:.4g}"]
