"""The values of a summary: their precision mode, and their tables."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import batched, islice
from typing import Any

import sympy as sp

from ...core.chain import Chain, NumericChain
from ...documents.blocks import Table
from ...documents.formulas import escape_label, format_tex, join_formulas
from ...errors import PrecisionError, TooLargeError, truncate_text
from ...expressions.statistics import time_in
from ..steps.algebra import round_decimal, simplify_shortest
from ..steps.builder import DerivationBuilder
from ..steps.layout import DEFAULT_DIGITS
from ..steps.sizes import has_short_solutions

MAX_LISTED_ITEMS = 12  # of the transitions, the classes, or the states of a set
_MAX_VALUE_ROWS = 200  # a longer table is cut to one page
PAGE_ROWS = 40  # LaTeX does not break a table across pages
MAX_EXACT_STATES = 60
_CERTIFIED_DIGITS = 15
_MAX_EXACT_INTEGER = 10**7  # as the numerator or the denominator of a fraction in a table
_MAX_LABEL_LENGTH = 30  # in characters

type Solver = Chain | NumericChain
#: The values of each quantity by state or by transition. Its key is a template in which ``@i`` is that row.
type Columns = dict[str, Mapping[Any, Any]]


def format_state(state: Hashable) -> str:
    return escape_label(state if type(state) is int else truncate_text(str(state), _MAX_LABEL_LENGTH))


def format_states(states: Sequence[Hashable]) -> str:
    names = [f"${format_state(state)}$" for state in states[:MAX_LISTED_ITEMS]]
    if len(states) > MAX_LISTED_ITEMS:
        names.append(f"{len(states) - MAX_LISTED_ITEMS:,} more")
    return join_formulas(names, "{}")


def format_time(time: sp.Rational) -> str:
    return format_tex(time if time.is_Integer else sp.Float(time, 1))


def _format_number(value: Any) -> str:
    """Format a short fraction exactly, with its decimal, and any other number as a decimal."""
    number = sp.sympify(value)
    if not number.is_finite:
        return r"$\infty$" if number == sp.oo else "undefined"
    if number.is_Integer and abs(number) < _MAX_EXACT_INTEGER**2:
        return f"${number}$"
    rounded = sp.Rational(str(round_decimal(number, DEFAULT_DIGITS)))
    is_short_integer = rounded.is_Integer and abs(rounded) < 10**DEFAULT_DIGITS
    decimal = format_tex(rounded if is_short_integer else round_decimal(number, DEFAULT_DIGITS))
    if number.is_Rational and max(abs(number.p), number.q) < _MAX_EXACT_INTEGER:
        relation = "=" if rounded == number else r"\approx"
        return f"${number} {relation} {decimal}$"
    return f"${decimal}$"


def _compute_in_any_range(solver: Solver, compute_columns: Callable[[Any], Columns]) -> Columns:
    """Repeat with certified digits a computation whose values are out of the range of floats."""
    try:
        return compute_columns(solver)
    except PrecisionError:
        if isinstance(solver, Chain):
            raise
        return compute_columns(solver.chain.numeric(digits=_CERTIFIED_DIGITS))


class SummaryContext:
    """Selects the precision mode for the values of a summary, and adds them as tables or equations."""

    def __init__(
        self, chain: Chain, builder: DerivationBuilder, target: Sequence[Hashable], avoid: Sequence[Hashable]
    ) -> None:
        self.chain = chain
        self.builder = builder
        self.target = target
        self.avoid = avoid
        self._means: dict[tuple[int | None, sp.Rational], dict[Hashable, Any]] = {}

    @cached_property
    def solver(self) -> Solver | None:
        """The chain in the precision mode of its linear systems, or None if their symbolic solutions are too long."""
        chain = self.chain
        is_small = len(chain.states) <= MAX_EXACT_STATES
        if chain.parameters:
            return chain if is_small and has_short_solutions(chain) else None
        return chain if is_small and all(rate.is_Rational for rate in chain.rates.values()) else chain.numeric()

    @cached_property
    def time_solver(self) -> NumericChain | None:
        return None if self.chain.parameters else self.chain.numeric()

    @cached_property
    def times(self) -> list[sp.Rational]:
        """Three powers of 10, from about the holding time of a typical state."""
        exit_rates = sorted(float(rate) for rate in self.exit_rates.values() if rate != 0)
        exponent = round(-math.log10(exit_rates[len(exit_rates) // 2]))
        return [sp.Integer(10) ** (exponent + offset) for offset in range(3)]

    @cached_property
    def exit_rates(self) -> dict[Hashable, sp.Expr]:
        exit_rates = dict.fromkeys(self.chain.states, sp.S.Zero)
        for (source, _), rate in self.chain.rates.items():
            exit_rates[source] += rate
        return exit_rates

    @cached_property
    def initial_states(self) -> list[Hashable]:
        return [state for state, probability in (self.chain.initial or {}).items() if probability != 0]

    @cached_property
    def initial_description(self) -> str:
        support = self.initial_states
        return f"from {format_states(support)}" if len(support) == 1 else "from the initial distribution"

    def compute_means(self, solver: NumericChain, horizon: sp.Rational) -> dict[Hashable, Any]:
        """Compute the mean occupation times. Each takes one solution, so a larger chain gets those of a few states."""
        states = self.chain.states
        if len(states) > MAX_EXACT_STATES:
            states = (*states[:MAX_LISTED_ITEMS], *self.initial_states[:1])
        key = solver.digits, horizon
        if key not in self._means:
            self._means[key] = {state: solver.expect(time_in(state), horizon) for state in states}
        return self._means[key]

    def add_values[S: Solver](
        self,
        solver: S | None,
        compute_columns: Callable[[S], Columns],
        *,
        by_transition: bool = False,
        largest_first: bool = False,
    ) -> None:
        """Add numbers as a table and formulas as equations, or else say why there are none."""
        if solver is None:
            self.builder.add_paragraph(
                "The formulas in symbols would be too long. To obtain the values, give numbers to the symbols of the"
                " model."
            )
            return
        try:
            columns = _compute_in_any_range(solver, compute_columns)
        except PrecisionError, TooLargeError:
            self.builder.add_paragraph("The values exceed the limits on the size or the precision of a computation.")
            return
        keys = list(next(iter(columns.values())).keys())
        if len(keys) > _MAX_VALUE_ROWS:
            keys = self._select_rows(columns, by_transition=by_transition, largest_first=largest_first)
        labels = {key: ",".join(map(format_state, key if by_transition else [key])) for key in keys}
        if self.chain.parameters:
            for template, column in columns.items():
                for key, label in labels.items():
                    value = column[key] if column[key] == sp.oo else simplify_shortest(sp.sympify(column[key]))
                    self.builder.add_equation(self.builder.fill_template(template, i=label), value)
                self.builder.end_equation_group()
            return
        index = "i,j" if by_transition else "i"
        header = [f"${index}$", *(f"${self.builder.fill_template(template, i=index)}$" for template in columns)]
        rows = [[f"${labels[key]}$", *(_format_number(column[key]) for column in columns.values())] for key in keys]
        for page in batched(rows, PAGE_ROWS, strict=False):
            self.builder.add_block(Table([header, *page]))

    def _select_rows(self, columns: Columns, *, by_transition: bool, largest_first: bool) -> list[Any]:
        """Select one page of a long table, and add a sentence that says which rows it has."""
        keys = list(next(iter(columns.values())).keys())
        row_count = len(keys)
        selection = "the first"
        if largest_first:  # each column selects an equal share of the rows
            rankings = [sorted(keys, key=dict(column.items()).__getitem__, reverse=True) for column in columns.values()]
            selected_keys = set(
                islice(dict.fromkeys(key for rank in zip(*rankings, strict=True) for key in rank), PAGE_ROWS)
            )
            keys = [key for key in keys if key in selected_keys]
            selection = "the most probable states"
        elif not by_transition and self.initial_states[0] in keys[PAGE_ROWS:]:
            keys.insert(PAGE_ROWS - 1, self.initial_states[0])
            selection = "the first, and that of the initial state"
        self.builder.add_paragraph(f"Of the {row_count:,} rows, these are {selection}.")
        return keys[:PAGE_ROWS]
