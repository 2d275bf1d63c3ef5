"""The solution of the forward equations by the eigenvalues of Q, with constants from the derivatives at time 0."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from ...backends.exact.backend import is_zero
from ...backends.exact.rational_functions import from_sympy
from ..steps.algebra import count_leaves, simplify_shortest
from ..steps.context import DerivationContext
from ..steps.layout import RenderedExpression, render_sum
from .distribution import DistributionSolution, add_characteristic_polynomial
from .elimination import LinearCombination, render_combination
from .modes import Mode, RootGroup, RootKind, add_step, check_step, compute_mode_coefficients, simplify_value

_MAX_ELIMINATED_CONSTANTS = 4  # the solution for more constants is stated without its steps
_MAX_ELIMINATED_LEAVES = 50  # of all coefficients of the equations for the constants, beyond which likewise


class _Condition(NamedTuple):
    """The equation that the combination ``terms`` of the constants has ``value``."""

    terms: LinearCombination
    value: sp.Expr


def add_eigenvalue_method(solution: DistributionSolution, state_index: int) -> None:
    """Derive the probability of the state at ``state_index``, up to the sentence that introduces all results."""
    context = solution.context
    builder = context.builder
    layout = context.layout
    builder.add_paragraph("The eigenvalues of $@Q$ are the roots of its characteristic polynomial")
    add_characteristic_polynomial(context, solution.transforms)
    solution.root_finder.add_definitions()
    _add_eigenvalues(solution)
    bounded_groups = [replace(group, multiplicity=1) if group.center == 0 else group for group in solution.root_groups]
    coefficients = compute_mode_coefficients(solution.fractions[state_index], bounded_groups, context.s)
    constants = {
        mode: layout.create_symbol(context.fill_template("@constant_{@n}", n=number), value)
        for number, (mode, value) in enumerate(coefficients.items(), start=1)
    }
    builder.add_paragraph(_describe_modes(solution.root_groups))
    terms = [
        layout.render_product(constant, *solution.transforms.render_mode(mode.build_function(context.t), context.t))
        for mode, constant in constants.items()
    ]
    builder.add_equation(context.fill_template("@p_{@i}(@t)", state_index), render_sum(*terms))
    conditions = _add_initial_conditions(context, constants, state_index)
    _add_constants(context, conditions, {constant: coefficients[mode] for mode, constant in constants.items()})
    builder.add_paragraph("The other states have the same form, with their own derivatives at $0$. Altogether,")


def _add_eigenvalues(solution: DistributionSolution) -> None:
    context = solution.context
    layout = context.layout
    groups = solution.root_groups
    product = sp.Mul(*(group.build_factor(context.s) ** group.multiplicity for group in groups))
    check_step(context, r"\Phi", product, solution.transforms.determinant)
    is_approximate = any(group.is_approximate for group in groups)
    context.builder.add_paragraph("The eigenvalues@manner are", manner=", found numerically," if is_approximate else "")
    root_count = 0
    for group in groups:
        name_count = group.multiplicity * (1 if group.kind is RootKind.SINGLE else 2)
        numbers = [str(root_count + k + 1) for k in range(name_count)]
        subscripts = numbers if group.kind is RootKind.SINGLE else [",".join(numbers)]
        root_count += name_count
        center = layout.render(group.displayed_center)
        pieces = list(center.pieces)
        if group.kind is not RootKind.SINGLE:
            unit = [RenderedExpression([r"\mathrm{i}"], sp.I)] if group.kind is RootKind.COMPLEX_PAIR else []
            pieces.append(rf"\pm {layout.render_product(group.offset, *unit).latex}")
        roots = RenderedExpression(pieces, is_rounded=center.is_rounded)
        names = (context.fill_template("@pole_{@n}", n=subscript) for subscript in subscripts)
        context.builder.add_equation(" = ".join(names), roots)


def _describe_modes(groups: list[RootGroup]) -> str:
    sentences = [
        "Each eigenvalue $@pole$ contributes a multiple of $e^{@pole @t}$, possibly zero, to each probability."
    ]
    if any(group.multiplicity > 1 and group.center != 0 for group in groups):
        sentences.append(
            "A repeated eigenvalue also contributes $@t^{@position} e^{@pole @t}$ for each $@position$"
            " below its multiplicity."
        )
    if any(group.multiplicity > 1 and group.center == 0 for group in groups):
        sentences.append("The repeated eigenvalue $0$ contributes only a constant, because probabilities are bounded.")
    if any(group.kind is RootKind.COMPLEX_PAIR for group in groups):
        sentences.append(
            "The exponentials of a complex pair combine into a real exponential times a cosine and a sine."
        )
    if any(group.kind is RootKind.UNDECIDED_PAIR for group in groups):
        sentences.append(r"The exponentials of a pair that may be complex are combined into $\cosh$ and $\sinh$.")
    return " ".join([*sentences, "So the solution has the form"])


def _add_initial_derivatives(context: DerivationContext, count: int) -> list[sp.Matrix]:
    """Add the distribution at time 0 and its derivatives there, and return these ``count`` row vectors."""
    builder = context.builder
    builder.add_paragraph(
        "Each constant needs one equation. The forward equations give the derivatives of $@p$ at $@t = 0$,"
        " since each derivative is the previous one times $@Q$:"
    )
    names = [context.fill_template("@p@primes(0)", primes=_format_derivative(order)) for order in range(count)]
    rows = [context.initial_row]
    builder.add_equation(names[0], rows[0])
    for previous_name, name in pairwise(names):
        product = RenderedExpression([builder.fill_template(r"@row \, @Q", row=previous_name)], rows[-1] * context.Q)
        rows.append(product.value.applyfunc(simplify_shortest))
        builder.add_equation(name, product, rows[-1])
    return rows


def _describe_derivatives(modes: Collection[Mode]) -> str:
    sentences = ["At $@t = 0$, the derivative of order $@k$ of $e^{@pole @t}$ is $@pole^{@k}$."]
    if any(mode.power for mode in modes):
        sentences.append(
            r"That of $@t^{@position} e^{@pole @t}$ is $@pole^{@k - @position} \, @k! / (@k - @position)!$ if"
            r" $@k \ge @position$, and is $0$ otherwise."
        )
    if any(mode.wave is sp.cos for mode in modes):
        sentences.append(
            "For a term with a cosine or a sine, take the real or the imaginary part of this, where $@pole$ is the"
            " eigenvalue with the plus sign."
        )
    if any(mode.wave is sp.cosh for mode in modes):
        sentences.append(r"For $\cosh$ or $\sinh$, take half the sum or half the difference over the two eigenvalues.")
    return " ".join([*sentences, "Equating the derivatives of $@p_{@i}(@t)$ to the entries for state $@i$ above gives"])


def _add_initial_conditions(
    context: DerivationContext, constants: Mapping[Mode, sp.Symbol], state_index: int
) -> list[_Condition]:
    """Equate the derivatives at 0 of the general form for one state to those from the forward equations."""
    rows = _add_initial_derivatives(context, len(constants))
    context.builder.add_paragraph(context.fill_template(_describe_derivatives(constants), state_index))
    conditions = []
    for order, row in enumerate(rows):
        terms = {
            constant: simplify_value(mode.build_function(context.t).diff(context.t, order).subs(context.t, 0))
            for mode, constant in constants.items()
        }
        latex = context.fill_template("@p_{@i}@primes(0)", state_index, primes=_format_derivative(order))
        add_step(context, latex, render_combination(context.layout, terms), row[state_index])
        conditions.append(_Condition(terms, row[state_index]))
    return conditions


def _format_derivative(order: int) -> str:
    return "'" * order if order <= 2 else f"^{{({order})}}"


def _add_constants(
    context: DerivationContext, conditions: Sequence[_Condition], values: Mapping[sp.Expr, sp.Expr]
) -> None:
    """Solve ``conditions`` for the constants, which must have ``values``. The steps are shown if they are short."""
    builder = context.builder
    coefficients = sp.Tuple(*(value for condition in conditions for value in condition.terms.values()))
    is_approximate = coefficients.has(sp.Float)
    if is_approximate or len(values) > _MAX_ELIMINATED_CONSTANTS or count_leaves(coefficients) > _MAX_ELIMINATED_LEAVES:
        builder.add_paragraph(
            "Solving these linear equations @manner gives", manner="numerically" if is_approximate else "by elimination"
        )
        for constant, value in values.items():
            add_step(context, constant, value)
        return
    first_condition, *pending = conditions
    isolated = [_isolate_constant(context, first_condition)]
    introduction = builder.fill_template("Only the first equation contains $@constant_1$. The second gives")
    while pending:
        builder.add_paragraph(introduction)
        constant, terms = _isolate_constant(context, pending.pop(0))
        if not pending:
            builder.add_equation(constant, render_combination(context.layout, terms), values[constant])
            break
        isolated.append((constant, terms))
        builder.add_equation(constant, render_combination(context.layout, terms))
        pending = [_substitute_constant(condition, constant, terms) for condition in pending]
        builder.add_paragraph(
            "Substituting this in the @rest gives", rest="last equation" if len(pending) == 1 else "later equations"
        )
        for condition in pending:
            builder.add_equation(render_combination(context.layout, condition.terms), condition.value)
        introduction = "and so" if len(pending) == 1 else "The first of these gives"
    builder.add_paragraph("Back substitution gives")
    for constant, terms in reversed(isolated):
        builder.add_equation(constant, render_combination(context.layout, terms), values[constant])


def _isolate_constant(context: DerivationContext, condition: _Condition) -> tuple[sp.Expr, LinearCombination]:
    """Solve ``condition`` for its first constant whose coefficient is not zero. Return it and its right side."""
    coefficients = from_sympy(map(context.layout.expand_definitions, condition.terms.values()))
    constant = next(key for key, value in zip(condition.terms, coefficients, strict=True) if not is_zero(value))
    terms = {sp.S.One: condition.value} | {key: -value for key, value in condition.terms.items() if key != constant}
    reciprocal = 1 / condition.terms[constant]
    if reciprocal.is_number:
        reciprocal = sp.radsimp(reciprocal)
    return constant, {key: simplify_value(value * reciprocal) for key, value in terms.items()}


def _substitute_constant(condition: _Condition, constant: sp.Expr, replacement: LinearCombination) -> _Condition:
    factor = condition.terms[constant]
    terms = {
        key: simplify_value(value + factor * replacement[key])
        for key, value in condition.terms.items()
        if key != constant
    }
    return _Condition(terms, simplify_value(condition.value - factor * replacement[sp.S.One]))
