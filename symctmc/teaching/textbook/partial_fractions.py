"""The inversion of a Laplace transform by partial fractions, with the steps that find the constants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from ...documents.formulas import join_formulas
from ...documents.unicode_math import render_line
from ...documents.widths import estimate_width
from ..steps.algebra import expand_fraction
from ..steps.context import DerivationContext
from ..steps.layout import MAX_TERM_WIDTH, Operand, RenderedExpression, render_sum
from .distribution import DistributionSolution, render_by_powers
from .modes import Mode, RootGroup, RootKind, add_step, compute_mode_coefficients, list_monic_factors, simplify_value

_MAX_TEXT_LENGTH = 70  # in characters, of a step that is optional
_MAX_SHIFT_WIDTH = 11  # in ems, of a constant in a factor that is not abbreviated
_MAX_CLEARED_TERMS = 4  # of the identity after multiplication by the denominator; a longer one is not displayed


@dataclass(frozen=True)
class _Factor:
    """A factor of the denominator, ``base`` to the power ``exponent``. It is linear unless ``root`` is None."""

    base: sp.Expr
    rendered_base: RenderedExpression
    exponent: int
    root: sp.Expr | None


@dataclass(frozen=True)
class _Term:
    """The partial fraction ``constant * numerator / factor.base**order``."""

    constant: sp.Symbol
    value: sp.Expr  # of the constant
    numerator: sp.Expr
    factor: _Factor
    order: int

    @property
    def is_covered(self) -> bool:
        """Whether Heaviside's cover-up rule gives the constant."""
        return self.factor.root is not None and self.order == self.factor.exponent


def add_partial_fractions(solution: DistributionSolution, state_index: int) -> None:
    """Show the partial fractions of the transform for one state, and introduce the inverses for all states."""
    context = solution.context
    builder = context.builder
    if not solution.has_roots:
        builder.add_paragraph("Inverting the transforms by partial fractions gives")
        return
    fraction = solution.fractions[state_index]
    numerator, denominator = sp.fraction(expand_fraction(fraction))
    pole_orders = list_monic_factors(denominator, context.s)
    groups = [
        replace(group, multiplicity=pole_orders[group.polynomial])
        for group in solution.root_groups
        if group.polynomial in pole_orders
    ]
    solution.root_finder.add_definitions()
    coefficients = compute_mode_coefficients(fraction, groups, context.s)
    if len(coefficients) > 1:
        terms = _create_terms(context, coefficients)
        monic_numerator = sp.expand(numerator / sp.LC(denominator, context.s))
        _add_form(solution, state_index, monic_numerator, terms)
        _add_constants(context, monic_numerator, terms)
    builder.add_paragraph(
        "@rules Inverting term by term, and treating every state in the same way, gives",
        rules=builder.fill_template(_describe_inverses(solution.root_groups)),
    )


def _create_factor(context: DerivationContext, mode: Mode) -> _Factor:
    layout = context.layout
    group = mode.group
    shift = layout.render_term(-mode.exponent, _MAX_SHIFT_WIDTH)
    shifted = render_sum(layout.render(context.s), shift)
    if mode.wave is None:
        return _Factor(context.s - mode.exponent, shifted, group.multiplicity, mode.exponent)
    constant = group.offset**2 if group.kind is RootKind.COMPLEX_PAIR else -(group.offset**2)
    completed_square = render_sum(layout.render_power(shifted, 2), layout.render_term(constant, _MAX_SHIFT_WIDTH))
    return _Factor(completed_square.value, completed_square, group.multiplicity, None)


def _create_terms(context: DerivationContext, coefficients: dict[Mode, sp.Expr]) -> list[_Term]:
    """Create the partial fraction of each mode, such that its inverse is the constant times the mode over power!."""
    factors = {mode: _create_factor(context, mode) for mode in coefficients}
    terms = []
    for number, (mode, coefficient) in enumerate(coefficients.items(), start=1):
        latex = context.fill_template("@constant_{@n}", n=number)
        value = coefficient * sp.factorial(mode.power)
        constant = context.layout.create_symbol(latex, value)
        terms.append(_Term(constant, value, _build_numerator(mode, context.s), factors[mode], mode.power + 1))
    return terms


def _build_numerator(mode: Mode, s: sp.Symbol) -> sp.Expr:
    """Build the part of (s - center + √radicand)^order that is even (for a cosine) or odd (for a sine) in the root."""
    if mode.wave is None:
        return sp.S.One
    group = mode.group
    order = mode.power + 1
    parity = int(mode.wave in (sp.sin, sp.sinh))
    terms = (
        sp.binomial(order, k) * (s - group.displayed_center) ** (order - k) * group.radicand ** (k // 2)
        for k in range(parity, order + 1, 2)
    )
    return sp.Add(*terms) * group.offset**parity


def _list_factors(terms: Sequence[_Term]) -> list[_Factor]:
    return list({term.factor.base: term.factor for term in terms}.values())


def _list_cofactors(term: _Term, factors: Sequence[_Factor]) -> list[_Factor]:
    """List the factors of the common denominator that the denominator of ``term`` lacks."""
    cofactors = [
        replace(factor, exponent=factor.exponent - term.order) if factor.base == term.factor.base else factor
        for factor in factors
    ]
    return [factor for factor in cofactors if factor.exponent]


def _render_factors(context: DerivationContext, factors: Sequence[_Factor]) -> list[Operand]:
    return [context.layout.render_power(factor.rendered_base, factor.exponent) for factor in factors]


def _render_numerator(context: DerivationContext, term: _Term) -> list[Operand]:
    if not term.numerator.has(context.s):
        return [term.numerator, term.constant]
    return [term.constant, render_by_powers(context, term.numerator)]


def _add_form(solution: DistributionSolution, state_index: int, numerator: sp.Expr, terms: Sequence[_Term]) -> None:
    context = solution.context
    layout = context.layout
    symbol = solution.transforms.distribution_symbols[state_index]
    factors = _list_factors(terms)
    sentences = ["Take $@symbol$ in lowest terms, and factorize its denominator."]
    if any(factor.base.has(sp.Float) for factor in factors):
        sentences.append("Its irrational roots are found numerically.")
    if any(factor.root is None for factor in factors):
        sentences.append("A quadratic factor whose roots are or may be complex is written by completing the square.")
    if any(factor.exponent > 1 for factor in factors):
        sentences.append("A repeated factor contributes each of its powers.")
    context.builder.add_paragraph(" ".join([*sentences, "The partial fractions have the form"]), symbol=symbol)
    fractions = [
        layout.render_fraction(
            layout.render_product(*_render_numerator(context, term)),
            layout.render_power(term.factor.rendered_base, term.order),
        )
        for term in terms
    ]
    quotient = layout.render_fraction(
        render_by_powers(context, numerator), layout.render_product(*_render_factors(context, factors))
    )
    add_step(context, symbol, *([quotient] if _fits_line(quotient) else []), render_sum(*fractions))


def _add_constants(context: DerivationContext, numerator: sp.Expr, terms: Sequence[_Term]) -> None:
    builder = context.builder
    layout = context.layout
    factors = _list_factors(terms)
    cleared_terms = [
        layout.render_product(
            *_render_numerator(context, term), *_render_factors(context, _list_cofactors(term, factors))
        )
        for term in terms
    ]
    introduction = "Multiply by the denominator. "
    rendered_numerator = render_by_powers(context, numerator)
    if len(terms) <= _MAX_CLEARED_TERMS and all(map(_fits_line, [rendered_numerator, *cleared_terms])):
        builder.add_paragraph("Multiplying by the denominator gives, for every $@s$,")
        add_step(context, rendered_numerator, render_sum(*cleared_terms))
        introduction = ""
    covered_terms = [term for term in terms if term.is_covered]
    if covered_terms:
        builder.add_paragraph(
            introduction + "At a real root of the denominator, all terms but one vanish. Setting @values gives",
            values=join_formulas(context.fill_template("@s = @root", root=term.factor.root) for term in covered_terms),
        )
        introduction = ""
    for term in covered_terms:
        _add_covered_constant(context, numerator, term, factors)
    if len(covered_terms) < len(terms):
        _add_compared_coefficients(context, numerator, terms, introduction)


def _add_covered_constant(
    context: DerivationContext, numerator: sp.Expr, term: _Term, factors: Sequence[_Factor]
) -> None:
    layout = context.layout
    at_root = {context.s: term.factor.root}
    values = [
        simplify_value(factor.base.xreplace(at_root) ** factor.exponent) for factor in _list_cofactors(term, factors)
    ]
    denominator = layout.render_product(*values, use_dots=True) if values else layout.render(1)
    numerator_value = simplify_value(numerator.xreplace(at_root))
    quotient = layout.render_fraction(numerator_value, denominator)
    is_final = sp.fraction(term.value) == (numerator_value, *values)
    is_less_accurate = quotient.is_rounded and not term.value.has(sp.Float)
    steps = [quotient] if _fits_line(quotient) and not is_final and not is_less_accurate else []
    add_step(context, term.constant, *steps, term.value)


def _add_compared_coefficients(
    context: DerivationContext, numerator: sp.Expr, terms: Sequence[_Term], introduction: str
) -> None:
    """Add one equation for each constant that the cover-up rule leaves, from the highest powers of s."""
    layout = context.layout
    s = context.s
    factors = _list_factors(terms)
    polynomials = [
        sp.expand(term.numerator * sp.Mul(*(factor.base**factor.exponent for factor in _list_cofactors(term, factors))))
        for term in terms
    ]
    remaining_terms = [term for term in terms if not term.is_covered]
    powers = [len(terms) - 1 - k for k in range(len(remaining_terms))]
    context.builder.add_paragraph(
        introduction + "Comparing the coefficients of @powers on both sides gives",
        powers=join_formulas(layout.format_latex(s**power) for power in powers),
    )
    for power in powers:
        products = [
            layout.render_product(simplify_value(polynomial.coeff(s, power)), term.constant)
            for polynomial, term in zip(polynomials, terms, strict=True)
        ]
        add_step(context, layout.render_term(simplify_value(numerator.coeff(s, power))), render_sum(*products))
    context.builder.add_paragraph("and therefore")
    for term in remaining_terms:
        add_step(context, term.constant, term.value)


def _fits_line(expression: RenderedExpression) -> bool:
    """Whether ``expression`` fits a line when it is typeset, and in plain text, where fractions are not stacked."""
    return estimate_width(expression.latex) <= MAX_TERM_WIDTH and len(render_line(expression.latex)) <= _MAX_TEXT_LENGTH


def _describe_inverses(groups: Sequence[RootGroup]) -> str:
    """Return the template of the entries of a table of transforms that ``groups`` need."""
    sentences = ["The fraction $1/(@s - @pole)$ is the transform of $e^{@pole @t}$."]
    if any(group.multiplicity > 1 and group.center != 0 for group in groups):
        sentences.append(
            "Its power $1/(@s - @pole)^{@position+1}$ is the transform of $@t^{@position} e^{@pole @t} / @position!$,"
            " also for complex $@pole$."
        )
    for kind, sign, suffix in ((RootKind.COMPLEX_PAIR, "+", ""), (RootKind.UNDECIDED_PAIR, "-", "h")):
        if any(group.kind is kind for group in groups):
            sentences.append(
                f"Over $(@s - @pole)^2 {sign} @omega^2$, the numerator $@s - @pole$ gives"
                rf" $e^{{@pole @t}} \cos{suffix}(@omega @t)$, and the numerator $@omega$ gives"
                rf" $e^{{@pole @t}} \sin{suffix}(@omega @t)$."
            )
    return " ".join(sentences)
