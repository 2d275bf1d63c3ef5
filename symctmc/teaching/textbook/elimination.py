"""Gaussian elimination, displayed as substitution, for balance equations and first-step equations."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from ...documents.formulas import join_formulas
from ..steps.algebra import simplify_shortest
from ..steps.builder import DerivationBuilder
from ..steps.layout import MAX_TERM_WIDTH, Layout, RenderedExpression, render_sum

#: A coefficient for each unknown. The key 1 holds the constant term.
type LinearCombination = Mapping[sp.Expr, sp.Expr]


@dataclass(frozen=True)
class LinearEquation:
    """The equation ``coefficient * unknown = sum(value * key for key, value in terms.items())``."""

    coefficient: sp.Expr
    unknown: sp.Symbol
    terms: LinearCombination


def render_combination(layout: Layout, terms: LinearCombination) -> RenderedExpression:
    """Render the constant term, and then each unknown after its coefficient."""
    return _render_substitution(layout, terms, {})


def add_linear_equation(builder: DerivationBuilder, equation: LinearEquation) -> None:
    """Check and display ``equation`` as it stands."""
    layout = builder.layout
    left_side = layout.render_product(equation.coefficient, equation.unknown)
    builder.add_equation(left_side, render_combination(layout, equation.terms))


def add_elimination(builder: DerivationBuilder, equations: Sequence[LinearEquation]) -> dict[sp.Symbol, sp.Expr]:
    """Solve ``equations``, which the caller has displayed, and display each step. Pivots follow Markowitz's rule.

    Each unknown is a symbol from ``Layout.create_symbol`` whose definition is the library's value, so every step is
    checked against that value. An unknown without an equation is free: the solution, which is returned for every other
    unknown, is linear in it. No pivot is zero if the matrix is a nonsingular M-matrix, as for transient states.
    """
    pending = {equation.unknown: equation for equation in equations}
    solved: dict[sp.Expr, LinearCombination] = {}
    eliminated = []
    while pending:
        if _add_solvable_equations(builder, pending, solved):
            continue
        pivot = pending.pop(_choose_pivot({unknown: equation.terms for unknown, equation in pending.items()}))
        if any(pivot.unknown in equation.terms for equation in pending.values()):
            pivot = _add_pivot_step(builder, pivot, pending, solved)
        eliminated.append(pivot)
    if eliminated:
        builder.add_paragraph("Back substitution gives")
    for equation in reversed(eliminated):
        solved[equation.unknown] = _add_solution(builder, equation, solved)
    return {
        equation.unknown: sp.Add(*(value * key for key, value in solved[equation.unknown].items()))
        for equation in equations
    }


def count_substitutions(dependencies: Mapping[int, Iterable[int]]) -> int:
    """Count the equations that elimination rewrites, given the unknowns on the right side of each equation."""
    pending = {unknown: set(others) for unknown, others in dependencies.items()}
    substitution_count = 0
    while pending:
        pivot = _choose_pivot(pending)
        pivot_terms = (pending.pop(pivot) & pending.keys()) - {pivot}
        for terms in pending.values():
            if pivot_terms and pivot in terms:
                terms |= pivot_terms
                substitution_count += 1
    return substitution_count


def _choose_pivot[Unknown](pending: Mapping[Unknown, Collection[object]]) -> Unknown:
    """Choose the unknown whose substitution creates the fewest terms, and then the one with the shortest equation."""

    def estimate_fill(unknown: Unknown) -> tuple[int, int]:
        others = [other for other in pending if other != unknown]
        row_count = sum(other in pending[unknown] for other in others)
        column_count = sum(unknown in pending[other] for other in others)
        return row_count * column_count, len(pending[unknown]) - (unknown in pending[unknown])

    return min(pending, key=estimate_fill)


def _add_solvable_equations(
    builder: DerivationBuilder, pending: dict[sp.Symbol, LinearEquation], solved: dict[sp.Expr, LinearCombination]
) -> bool:
    """Solve each equation that has no other pending unknown, and return whether there was one."""
    order: list[sp.Symbol] = []
    while unknowns := [
        unknown
        for unknown, equation in pending.items()
        if unknown not in order and (equation.terms.keys() & pending.keys()) <= {unknown, *order}
    ]:
        order += unknowns
    if not order:
        return False
    if not solved and all(_is_solved(pending[unknown]) for unknown in order):
        solved |= {unknown: pending.pop(unknown).terms for unknown in order}
        return True
    names = join_formulas(map(builder.layout.format_latex, order))
    if len(order) == 1:
        builder.add_paragraph("Solving the equation for @names gives", names=names)
    else:
        builder.add_paragraph("Solving the equations for @names in turn gives", names=names)
    for unknown in order:
        solved[unknown] = _add_solution(builder, pending.pop(unknown), solved)
    return True


def _is_solved(equation: LinearEquation) -> bool:
    """Whether ``equation`` already equates its unknown to an integer, so that solving it would repeat it."""
    return equation.coefficient == 1 and all(key == 1 and value.is_Integer for key, value in equation.terms.items())


def _add_pivot_step(
    builder: DerivationBuilder,
    pivot: LinearEquation,
    pending: dict[sp.Symbol, LinearEquation],
    solved: Mapping[sp.Expr, LinearCombination],
) -> LinearEquation:
    """Isolate the unknown of ``pivot``, substitute it in the ``pending`` equations, and return the isolated form."""
    layout = builder.layout
    builder.add_paragraph("Solving the equation for $@unknown$ gives", unknown=pivot.unknown)
    isolated_terms = _add_solution(builder, pivot, solved)
    substitutions = {**solved, pivot.unknown: isolated_terms}
    affected_equations = [equation for equation in pending.values() if pivot.unknown in equation.terms]
    builder.add_paragraph(
        "Substitute this in the @noun for @names:",
        noun="equation" if len(affected_equations) == 1 else "equations",
        names=join_formulas(layout.format_latex(equation.unknown) for equation in affected_equations),
    )
    for equation in affected_equations:
        terms = _substitute(equation.terms, substitutions)
        builder.add_equation(
            layout.render_product(equation.coefficient, equation.unknown),
            *_list_substitution_steps(layout, equation.terms, substitutions),
            render_combination(layout, terms),
        )
        pending[equation.unknown] = replace(equation, terms=terms)
    return LinearEquation(sp.S.One, pivot.unknown, isolated_terms)


def _add_solution(
    builder: DerivationBuilder, equation: LinearEquation, solved: Mapping[sp.Expr, LinearCombination]
) -> LinearCombination:
    """Isolate the unknown of ``equation``, substitute the ``solved`` unknowns, and return the right side."""
    layout = builder.layout
    unknown = equation.unknown
    other_terms = {key: value for key, value in equation.terms.items() if key != unknown}
    coefficient = simplify_shortest(equation.coefficient - equation.terms.get(unknown, 0))
    if unknown in equation.terms and coefficient != 1:
        add_linear_equation(builder, LinearEquation(coefficient, unknown, other_terms))
    isolated_terms = {key: simplify_shortest(value / coefficient) for key, value in other_terms.items()}
    terms = _substitute(isolated_terms, solved)
    builder.add_equation(
        unknown,
        render_combination(layout, isolated_terms),
        *_list_substitution_steps(layout, isolated_terms, solved),
        render_combination(layout, terms),
        with_decimal=True,
    )
    return terms


def _substitute(terms: LinearCombination, substitutions: Mapping[sp.Expr, LinearCombination]) -> LinearCombination:
    sums: dict[sp.Expr, sp.Expr] = {}
    for key, value in terms.items():
        for new_key, factor in substitutions.get(key, {key: sp.S.One}).items():
            sums[new_key] = sums.get(new_key, sp.S.Zero) + value * factor
    return {key: simplify_shortest(value) for key, value in sums.items()}


def _list_substitution_steps(
    layout: Layout, terms: LinearCombination, substitutions: Mapping[sp.Expr, LinearCombination]
) -> list[RenderedExpression]:
    """Render ``terms`` with the substitutions not yet multiplied out, unless a term would be wider than a line."""
    for key in terms.keys() & substitutions.keys():
        factors = [terms[key], *substitutions[key].keys(), *substitutions[key].values()]
        if sum(layout.measure_width(factor) + 1 for factor in factors) > MAX_TERM_WIDTH:
            return []
    return [_render_substitution(layout, terms, substitutions)]


def _render_substitution(
    layout: Layout, terms: LinearCombination, substitutions: Mapping[sp.Expr, LinearCombination]
) -> RenderedExpression:
    rendered_terms = []
    for key in sorted(terms, key=str):  # the constant first, then the unknowns in the order of their creation
        if key == 1:
            rendered_terms.append(layout.render(terms[key]))
        elif key not in substitutions:
            rendered_terms.append(layout.render_product(terms[key], key))
        elif terms[key] == 1:
            rendered_terms.append(render_combination(layout, substitutions[key]))
        else:
            replacement = render_combination(layout, substitutions[key])
            use_dots = not (replacement.is_sum or replacement.value.is_Symbol)
            rendered_terms.append(layout.render_product(terms[key], replacement, use_dots=use_dots))
    return render_sum(*rendered_terms)
