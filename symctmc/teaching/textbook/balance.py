"""The stationary distribution by the global or the detailed balance equations, one closed class at a time."""

from collections.abc import Callable, Mapping, Sequence

import sympy as sp

from ...documents.blocks import Table
from ...documents.formulas import join_formulas
from ..steps.algebra import simplify_shortest
from ..steps.context import DerivationContext
from ..steps.layout import render_sum
from .birth_death import add_product_form
from .elimination import LinearEquation, add_elimination, add_linear_equation, count_substitutions, render_combination
from .normalization import add_normalization, create_probability_symbols
from .queue_models import find_birth_death_path
from .reversibility import add_tree_solution, add_violated_cycle

_MAX_ROW_WIDTH = 26.0  # in ems, of the two sides of an equation in a table

#: Derives the distribution of an irreducible chain, with the given LaTeX for π, and returns its symbols.
type _Method = Callable[[DerivationContext, str], list[sp.Symbol]]


def add_balance(context: DerivationContext) -> None:
    """Solve the global balance equations by elimination, and set ``context.stationary_symbols``."""
    context.builder.add_heading("The stationary distribution by global balance")
    _solve_by_class(context, _add_global_solution)


def add_detailed_balance(context: DerivationContext) -> None:
    """Solve the detailed balance equations, and set ``context.stationary_symbols``.

    A closed class that is not reversible gets a cycle that violates Kolmogorov's criterion, and then global balance.
    """
    context.builder.add_heading("Detailed balance")
    if context.chain.is_irreducible and not context.chain.is_reversible and hasattr(context, "stationary_symbols"):
        add_violated_cycle(context, context.builder.letters["stationary"])
    else:
        _solve_by_class(context, _add_detailed_solution)


def add_stationary(context: DerivationContext) -> None:
    """Derive the stationary distribution by the shortest method, and set ``context.stationary_symbols``."""
    context.builder.add_heading("The stationary distribution")
    _solve_by_class(context, _add_shortest_solution)


def _add_shortest_solution(context: DerivationContext, letter: str) -> list[sp.Symbol]:
    is_tree = len(context.rates) == 2 * (context.size - 1) and context.chain.is_reversible
    if not is_tree and _has_zero_column_sums(context):
        return _add_uniform_solution(context, letter)
    if context.chain.is_reversible:
        return _add_detailed_solution(context, letter)
    return _add_global_solution(context, letter)


def _add_detailed_solution(context: DerivationContext, letter: str) -> list[sp.Symbol]:
    if path := find_birth_death_path(context.chain):
        return add_product_form(context, letter, path)
    if context.chain.is_reversible:
        return add_tree_solution(context, letter)
    add_violated_cycle(context, letter)
    context.builder.add_paragraph("The stationary distribution follows from global balance instead.")
    return _add_global_solution(context, letter)


def _add_global_solution(context: DerivationContext, letter: str) -> list[sp.Symbol]:
    builder = context.builder
    symbols = create_probability_symbols(context, letter)
    equations = _add_balance_equations(context, letter, symbols)
    reference = _choose_reference(context)
    builder.add_paragraph(
        "Summed over all states, the two sides are identical, so any one of these equations follows from the others."
        " Omit the equation for $@reference$, and express every probability in terms of $@reference$.",
        reference=symbols[reference],
    )
    solution = add_elimination(builder, [*equations[:reference], *equations[reference + 1 :]])
    weights = [solution.get(symbol, symbol).xreplace({symbols[reference]: sp.S.One}) for symbol in symbols]
    add_normalization(builder, symbols, weights, reference)
    return symbols


def _add_uniform_solution(context: DerivationContext, letter: str) -> list[sp.Symbol]:
    builder = context.builder
    symbols = create_probability_symbols(context, letter)
    _add_balance_equations(context, letter, symbols)
    builder.add_paragraph(
        "In each equation, the rates on the right add up to the rate on the left. So equal probabilities solve the"
        " equations, and since they sum to one, the stationary distribution is uniform:"
    )
    for symbol in symbols:
        builder.add_equation(symbol, sp.Rational(1, context.size))
    return symbols


def _has_zero_column_sums(context: DerivationContext) -> bool:
    column_sums = [sp.S.Zero] * context.size
    for (i, j), rate in context.rates.items():
        column_sums[i] -= rate
        column_sums[j] += rate
    return all(simplify_shortest(column_sum) == 0 for column_sum in column_sums)


def _choose_reference(context: DerivationContext) -> int:
    """Choose the first of the states whose equation, when omitted, leaves the shortest elimination."""
    if path := find_birth_death_path(context.chain):  # textbooks start from the empty system
        return path.order[0]
    predecessors = {j: [i for i, target in context.rates if target == j] for j in range(context.size)}
    return min(
        predecessors,
        key=lambda reference: count_substitutions({j: states for j, states in predecessors.items() if j != reference}),
    )


def _add_balance_equations(
    context: DerivationContext, letter: str, symbols: Sequence[sp.Symbol]
) -> list[LinearEquation]:
    """Display rate out = rate in for each state, and return these equations."""
    builder = context.builder
    layout = context.layout
    builder.add_paragraph(
        "In the long run, the rate at which the chain leaves a state $j$ equals the rate at which it enters $j$. These"
        r" are the global balance equations $@q(j) \, @letter_j = \sum_{i \neq j} @q(i,j) \, @letter_i$, or"
        " $@letter @Q = 0$ in matrix form.",
        letter=letter,
    )
    equations = []
    for j, symbol in enumerate(symbols):
        exit_rate = sp.Add(*(context.rates[j, target] for target in context.successors[j]))
        inflows = {symbols[i]: rate for (i, target), rate in context.rates.items() if target == j}
        equations.append(LinearEquation(exit_rate, symbol, inflows))
    if max(_measure_equation(context, equation) for equation in equations) > _MAX_ROW_WIDTH:
        for equation in equations:
            add_linear_equation(builder, equation)
        return equations
    rows = [["state", "rate out = rate in"]]
    for label, equation in zip(context.labels, equations, strict=True):
        rate_out = layout.render_product(equation.coefficient, equation.unknown)
        rate_in = render_combination(layout, equation.terms)
        builder.check_equal(rate_out.latex, rate_out.value, rate_in.value)
        relation = r"\approx" if rate_out.is_rounded or rate_in.is_rounded else "="
        rows.append([f"${label}$", f"${rate_out.latex} {relation} {rate_in.latex}$"])
    builder.add_block(Table(rows))
    return equations


def _measure_equation(context: DerivationContext, equation: LinearEquation) -> float:
    factors = [equation.coefficient, equation.unknown, *equation.terms.keys(), *equation.terms.values()]
    return sum(context.layout.measure_width(factor) + 1 for factor in factors)


def _add_definition(context: DerivationContext) -> None:
    if context.chain.is_irreducible:
        context.builder.add_paragraph(
            "Every state can be reached from every other, so there is exactly one stationary distribution"
            " $@stationary$, and $@stationary_j$ is the long-run fraction of time in $j$."
        )
    else:
        context.builder.add_paragraph(
            "A distribution $@stationary$ is stationary if a chain that starts with it keeps it at all times. That is"
            " so if and only if it solves the global balance equations $@stationary @Q = 0$."
        )


def _solve_by_class(context: DerivationContext, add_solution: _Method) -> None:
    """Apply ``add_solution`` to each closed class, and combine the results."""
    builder = context.builder
    letter = builder.letters["stationary"]
    if not hasattr(context, "stationary_symbols"):
        _add_definition(context)
    if context.chain.is_irreducible:
        context.stationary_symbols = add_solution(context, letter)
        return
    values = dict.fromkeys(context.transient_indices, sp.S.Zero)
    if context.transient_indices:
        builder.add_paragraph(
            "The chain eventually leaves the transient @noun @states for ever, so a stationary distribution is $0$"
            " there.",
            noun="state" if len(context.transient_indices) == 1 else "states",
            states=context.format_states(context.transient_indices),
        )
    if len(context.closed_classes) == 1:
        values |= _add_class_solution(context, context.closed_classes[0], letter, add_solution)
        builder.add_paragraph("There is no other closed class, so the stationary distribution is unique:")
        _define_distribution(context, values, {})
        return
    builder.add_paragraph(
        "There are @count closed classes, so the stationary distribution is not unique: each class has its own.",
        count=len(context.closed_classes),
    )
    weights = []
    weight_by_state: dict[int, sp.Symbol] = {}
    for number, members in enumerate(context.closed_classes, 1):
        weight = context.layout.create_symbol(builder.fill_template("@alpha_{@number}", number=number))
        values |= _add_class_solution(context, members, f"{letter}^{{({number})}}", add_solution)
        weight_by_state |= dict.fromkeys(members, weight)
        weights.append(weight)
    builder.add_paragraph(
        "The stationary distributions of the whole chain are the mixtures of these, with non-negative weights @weights"
        " such that $@total = 1$:",
        weights=join_formulas(map(context.layout.format_latex, weights)),
        total=render_sum(*map(context.layout.render, weights)).latex,
    )
    _define_distribution(context, values, weight_by_state)
    builder.add_paragraph(
        "The limiting distribution is the mixture in which the weight of each class is the probability that the chain"
        " ends up in it, which depends on the initial distribution."
    )


def _add_class_solution(
    context: DerivationContext, members: Sequence[int], letter: str, add_solution: _Method
) -> dict[int, sp.Expr]:
    """Derive the stationary distribution of one closed class, by state index."""
    builder = context.builder
    if len(members) == 1:
        builder.add_paragraph(
            context.fill_template(
                "The absorbing state $@i$ is a closed class by itself, with $@letter_{@i} = 1$.",
                members[0],
                letter=letter,
            )
        )
        return {members[0]: sp.S.One}
    builder.add_paragraph(
        "The closed class of @states is itself an irreducible chain. Its stationary distribution $@letter$ is found"
        " from the rates within the class.",
        states=context.format_states(members),
        letter=letter,
    )
    return dict(zip(members, add_solution(context.restrict_to(members), letter), strict=True))


def _define_distribution(
    context: DerivationContext, values: Mapping[int, sp.Expr], weights: Mapping[int, sp.Symbol]
) -> None:
    """Display each value within a class, times the weight of that class if it has one, and check that πQ = 0."""
    builder = context.builder
    layout = context.layout
    context.stationary_symbols = []
    for i in range(context.size):
        value = layout.expand_definitions(values[i])
        latex = context.fill_template("@stationary_{@i}", i)
        symbol = layout.create_symbol(latex, value * weights.get(i, 1))
        builder.add_equation(symbol, layout.render_product(value, weights.get(i, 1)) if weights else value)
        context.stationary_symbols.append(symbol)
    residual = sp.Matrix([context.stationary_symbols]) * context.Q
    builder.check_equal(builder.fill_template("@stationary @Q"), residual, sp.zeros(1, context.size))
