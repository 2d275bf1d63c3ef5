"""The product form of the stationary distribution of a birth-death chain of any length."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import sympy as sp

from ...core.chain import Chain
from ...documents.blocks import Table
from ...documents.formulas import escape_label
from ..steps.algebra import round_decimal, simplify_shortest
from ..steps.context import DerivationContext
from ..steps.layout import DEFAULT_DIGITS, RenderedExpression
from .normalization import (
    MAX_LISTED_STATES,
    add_normalization,
    add_total_weight,
    create_probability_symbols,
    divide_probabilities,
    fits_exactly,
)
from .queue_models import BirthDeathPath, are_all_equal, can_equal_one, find_birth_death_path
from .reversibility import add_detailed_balance_equation, add_tree_solution

_EXAMPLE_STEP_COUNT = 3  # displayed of a path with more than MAX_LISTED_STATES states
_MIN_CLOSED_FORM_STEPS = 3  # fewer ratios show no pattern
_MAX_TABLE_ROWS = 31
_EDGE_ROW_COUNT = 5  # at each end of a longer table, and on each side of its largest probability


def is_birth_death(chain: Chain) -> bool:
    """Whether the transition diagram is one path with transitions in both directions, for any labels and order."""
    return find_birth_death_path(chain) is not None


def add_product_form(context: DerivationContext, letter: str, path: BirthDeathPath) -> list[sp.Symbol]:
    """Derive the stationary distribution along ``path``, and return its symbols in the order of the states."""
    if context.size == 2:
        return add_tree_solution(context, letter)
    section = _ProductFormSection(context, letter, path)
    section.add_equations()
    section.add_general_formula()
    if are_all_equal(section.ratios):
        section.add_geometric_solution()
    else:
        section.add_general_solution()
    return section.symbols


class _ProductFormSection:
    """The steps of one derivation. Every list but ``symbols`` is indexed by the position along the path."""

    def __init__(self, context: DerivationContext, letter: str, path: BirthDeathPath) -> None:
        self.context = context
        self.builder = context.builder
        self.layout = context.layout
        self.letter = letter
        self.path = path
        self.symbols = create_probability_symbols(context, letter)
        self.path_symbols = [self.symbols[i] for i in path.order]
        self.probabilities = [self.layout.definitions[symbol] for symbol in self.path_symbols]
        self.labels = [context.labels[i] for i in path.order]
        self.ratios = path.compute_ratios()
        self.is_long = context.size > MAX_LISTED_STATES
        self.is_numeric = all(ratio.is_number for ratio in self.ratios)
        self.step_count = _EXAMPLE_STEP_COUNT if self.is_long else len(self.ratios)
        self.is_numbered = all(label in (str(n), escape_label(str(n))) for n, label in enumerate(self.labels))

    def format_state(self, position: str) -> str:
        """Return the LaTeX for the state at ``position``, which is a template."""
        return self.builder.fill_template(position if self.is_numbered else f"i_{{{position}}}")

    def format_probability(self, position: str) -> str:
        return f"{self.letter}_{{{self.format_state(position)}}}"

    def add_equations(self) -> None:
        labels = self.labels
        if not self.is_numbered:
            labels = [f"i_{{{n}}} = {label}" for n, label in enumerate(labels)]
        formulas = [f"${label}$" for label in labels]
        if self.is_long:
            formulas = [*formulas[:_EXAMPLE_STEP_COUNT], r"$\dots$", formulas[-1]]
        self.builder.add_paragraph(
            "This is a birth-death chain: it jumps only between neighbours in the sequence @states. The jumps from"
            " $@previous$ to $@current$ and back alternate, so they have the same long-run rate. This gives the"
            r" detailed balance equations $@left \, @q(@previous,@current) = @right \, @q(@current,@previous)$@ending",
            states=", ".join(formulas),
            previous=self.format_state("@position-1"),
            current=self.format_state("@position"),
            left=self.format_probability("@position-1"),
            right=self.format_probability("@position"),
            ending=f". The first {self.step_count} of the {len(self.ratios):,} are" if self.is_long else ":",
        )
        for i, j in pairwise(self.path.order[: self.step_count + 1]):
            add_detailed_balance_equation(self.context, self.symbols, i, j)

    def add_general_formula(self) -> None:
        self.builder.add_paragraph("Each equation gives a probability from the previous one, and so the product form")
        self.builder.add_equation(
            self.format_probability("@position"),
            self.builder.fill_template(
                r"@reference \prod_{@k=1}^{@position} \frac{@q(@previous,@current)}{@q(@current,@previous)}",
                reference=self.format_probability("0"),
                previous=self.format_state("@k-1"),
                current=self.format_state("@k"),
            ),
        )

    def add_geometric_solution(self) -> None:
        """Sum the weights as a geometric series, when every ratio is the same."""
        builder = self.builder
        layout = self.layout
        size = self.context.size
        ratio = self.ratios[0]
        general_probability = self.format_probability("@position")
        if ratio == 1:
            builder.add_paragraph(
                "Here every ratio is $1$. So the @count states are equally likely:", count=f"{size:,}"
            )
            builder.check_equal(general_probability, *self.path_symbols, sp.Rational(1, size))
            builder.add_equation(general_probability, sp.Rational(1, size), with_decimal=True)
            return
        load = layout.create_symbol(builder.fill_template("@load"), ratio)
        weights = [load**n for n in range(size)]
        self.check_weights(weights)
        builder.add_paragraph(
            r"Here every ratio is $@load = @ratio$, so $@general = @load^{@position} \, @reference$.@condition",
            ratio=ratio,
            general=general_probability,
            reference=self.path_symbols[0],
            condition=builder.fill_template(r" Suppose that $@load \neq 1$.") if can_equal_one(ratio) else "",
        )
        geometric_sum = layout.render_fraction(1 - load**size, 1 - load)
        add_total_weight(builder, self.path_symbols, weights, geometric_sum, is_abridged=True)
        builder.add_paragraph(
            r"by the sum of a geometric series. Hence, for $@position = 0, \dots, @last$,", last=size - 1
        )
        position = layout.create_symbol(builder.fill_template("@position"))
        formula = layout.render_fraction(layout.render_product(1 - load, load**position), 1 - load**size)
        for n in (0, size - 1):  # check_weights has checked the ratios of the others
            builder.check_equal(general_probability, formula.value.subs(position, n), self.path_symbols[n])
        builder.add_equation(general_probability, formula)
        sentences = []
        if can_equal_one(ratio):
            sentences.append("If $@load = 1$, so that $@birth = @death$, each state has probability $@uniform$.")
        lists_values = not self.is_long and layout.render_if_brief(self.probabilities[-1])
        if lists_values:
            sentences.append("The values are" if self.is_numeric else "In terms of the rates,")
        if sentences:
            builder.add_paragraph(
                " ".join(sentences),
                birth=self.path.births[0],
                death=self.path.deaths[0],
                uniform=1 / sp.Add(*weights).xreplace({load: sp.S.One}),
            )
        if lists_values:
            for symbol, probability in zip(self.path_symbols, self.probabilities, strict=True):
                builder.add_equation(symbol, result=probability, with_decimal=True)
        elif self.is_numeric:
            self.add_table()

    def add_general_solution(self) -> None:
        """Multiply out the ratios, with the closed form of the weights if the rates are those of a standard queue."""
        builder = self.builder
        layout = self.layout
        server_count = self.path.find_server_count()
        source_count = self.path.find_source_count()
        is_standard = server_count is not None and (source_count is not None or are_all_equal(self.path.births))
        load_value = simplify_shortest(self.ratios[0] / (source_count or 1))
        load = layout.create_symbol(builder.fill_template("@load"), load_value)
        ratios = self.ratios
        if is_standard and not self.is_numeric:
            ratios = [simplify_shortest(ratio / load_value) * load for ratio in ratios]
            builder.add_paragraph("With the rates of this chain, and $@load = @value$,", value=load_value)
        else:
            builder.add_paragraph("With the rates of this chain,")
        weights = list(accumulate(ratios, sp.Mul, initial=sp.S.One))
        self.check_weights(weights)
        for n in range(1, self.step_count + 1):
            builder.add_equation(
                self.path_symbols[n],
                layout.render_product(ratios[n - 1], self.path_symbols[n - 1]),
                layout.render_product(weights[n], self.path_symbols[0]),
            )
        if is_standard and server_count and len(ratios) >= _MIN_CLOSED_FORM_STEPS:
            builder.add_paragraph(
                "In general, with $@load = @value$," if self.is_numeric else "In general,", value=load_value
            )
            self.add_closed_form(load, weights, server_count, source_count)
        elif self.is_long:
            builder.add_paragraph("and so on.")
        if self.is_long:
            add_total_weight(builder, self.path_symbols, weights, is_abridged=True)
            self.add_table(weights, ratios)
        else:
            add_normalization(builder, self.path_symbols, weights)

    def add_closed_form(
        self, load: sp.Symbol, weights: Sequence[sp.Expr], server_count: int, source_count: int | None
    ) -> None:
        """Add the weights of a queue with Poisson arrivals or a finite source, for each range of n."""
        builder = self.builder
        layout = self.layout
        n = layout.create_symbol(builder.fill_template("@position"))
        letter = layout.format_latex(n)
        capacity = self.path.capacity
        arrivals = layout.render(1)
        if source_count is not None:
            arrivals = RenderedExpression(
                [rf"\frac{{{source_count}!}}{{({source_count} - {letter})!}}"], sp.ff(source_count, n)
            )
        partly_busy = RenderedExpression([f"{letter}!"], sp.factorial(n))
        all_busy = RenderedExpression(
            [rf"{server_count}! \cdot {server_count}^{{{letter} - {server_count}}}"],
            sp.factorial(server_count) * server_count ** (n - server_count),
        )
        cases = [(layout.render_fraction(load**n, partly_busy), 0, server_count)]
        if server_count == 1:
            cases = [(layout.render(load**n), 0, capacity)]
        elif server_count < capacity:
            cases.append((layout.render_fraction(load**n, all_busy), server_count, capacity))
        probability = self.format_probability("@position")
        for quotient, first, last in cases:
            weight = layout.render_product(arrivals, quotient)
            for position in range(first, last + 1):
                builder.check_equal(probability, weight.value.xreplace({n: sp.Integer(position)}), weights[position])
            scope = rf"\quad \text{{for }} {first} \le {letter} \le {last}"
            builder.add_equation(probability, rf"{weight.latex} \, {self.format_probability('0')} {scope}")

    def check_weights(self, weights: Sequence[sp.Expr]) -> None:
        """Check the product form against the library at every state, whether or not it is displayed."""
        latex = self.format_probability("@position")
        for probability, weight in zip(self.probabilities, weights, strict=True):
            expected_weight = divide_probabilities(probability, self.probabilities[0])
            self.builder.check_equal(latex, self.layout.expand_definitions(weight), expected_weight)

    def add_table(self, weights: Sequence[sp.Expr] = (), ratios: Sequence[sp.Expr] = ()) -> None:
        """Tabulate the probabilities. Symbolic ones are given through their ``weights``, or else their ``ratios``."""
        layout = self.layout
        positions = self.select_positions()
        probability = self.format_probability("@position")
        columns = {}
        if self.is_numeric:
            if all(fits_exactly(layout, self.probabilities[n]) for n in positions):
                columns[f"${probability}$"] = [self.format_exact_cell(self.probabilities[n]) for n in positions]
            decimals = [layout.format_latex(round_decimal(self.probabilities[n], DEFAULT_DIGITS)) for n in positions]
            columns[f"${probability}$, rounded"] = decimals
        else:
            columns[f"${probability}$"] = [self.format_multiple(n, weights, ratios) for n in positions]
        rows = [["state", *columns]]
        for row_index, n in enumerate(positions):
            if row_index and n > positions[row_index - 1] + 1:
                rows.append([r"$\vdots$"] * len(rows[0]))
            rows.append([f"${self.labels[n]}$", *(f"${cells[row_index]}$" for cells in columns.values())])
        if len(positions) == self.context.size:
            self.builder.add_paragraph("The table gives the stationary distribution.")
        elif self.is_numeric:
            self.builder.add_paragraph("The table gives the first, the largest and the last probabilities.")
        else:
            self.builder.add_paragraph("The table gives the first and the last probabilities.")
        self.builder.add_block(Table(rows))

    def format_exact_cell(self, value: sp.Expr) -> str:
        """Write a fraction with a slash, since a stacked one is set in small type in a table."""
        return f"{value.p}/{value.q}" if value.is_Rational else self.layout.render(value).latex

    def format_multiple(self, position: int, weights: Sequence[sp.Expr], ratios: Sequence[sp.Expr]) -> str:
        """Write a probability as a multiple of the first or, if that is too wide, of the previous one."""
        layout = self.layout
        if fits_exactly(layout, weights[position]):
            return layout.render_product(weights[position], self.path_symbols[0]).latex
        ratio = RenderedExpression([layout.format_latex(ratios[position - 1])], ratios[position - 1])
        return layout.render_product(ratio, self.path_symbols[position - 1]).latex

    def select_positions(self) -> list[int]:
        """Choose the rows of the table: all of a short path, and else both ends and the states around the mode."""
        size = self.context.size
        if size <= _MAX_TABLE_ROWS:
            return list(range(size))
        positions = {*range(_EDGE_ROW_COUNT), *range(size - _EDGE_ROW_COUNT, size)}
        if self.is_numeric:
            mode = max(range(size), key=lambda n: self.probabilities[n].evalf())
            positions |= set(range(max(mode - _EDGE_ROW_COUNT, 0), min(mode + _EDGE_ROW_COUNT + 1, size)))
        return sorted(positions)
