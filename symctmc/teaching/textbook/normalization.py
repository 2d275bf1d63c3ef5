"""The last step of each textbook method: from multiples of one stationary probability to the distribution."""

from collections.abc import Sequence

import sympy as sp

from ..steps.algebra import simplify_shortest
from ..steps.builder import DerivationBuilder
from ..steps.context import DerivationContext
from ..steps.layout import MAX_TERM_WIDTH, Layout, RenderedExpression, render_sum

MAX_LISTED_STATES = 7  # of a path whose equations and terms are all displayed
_MAX_SIMPLIFIED_STATES = 10  # the probabilities of a longer path are tabulated, and are not factored
_LEADING_TERM_COUNT = 3  # displayed of a longer sum


def create_probability_symbols(context: DerivationContext, letter: str) -> list[sp.Symbol]:
    """Create a symbol for each stationary probability, which is defined as the library's value."""
    probabilities = list(context.chain.stationary().values())
    if context.size <= _MAX_SIMPLIFIED_STATES:
        probabilities = list(map(simplify_shortest, probabilities))
    symbols = [context.layout.create_symbol(f"{letter}_{{{label}}}") for label in context.labels]
    # create_symbol would search each value for defined symbols, in time quadratic in the length of a symbolic path.
    context.layout.definitions.update(zip(symbols, probabilities, strict=True))
    return symbols


def _split_denominator(probability: sp.Expr) -> tuple[sp.Expr, tuple[sp.Expr, ...]]:
    """Return the numerator, and the factors that divide it by a sum.

    The probabilities of a long symbolic path share one long denominator, which SymPy would traverse in each operation.
    """
    divisors, factors = sp.sift(sp.Mul.make_args(probability), _is_reciprocal_of_sum, binary=True)
    return sp.Mul(*factors), tuple(divisors)


def compute_mean(values: Sequence[sp.Expr], probabilities: Sequence[sp.Expr]) -> sp.Expr:
    """Sum each value times its probability, with one fraction for each distinct denominator."""
    terms: dict[tuple[sp.Expr, ...], list[sp.Expr]] = {}
    for value, probability in zip(values, probabilities, strict=True):
        numerator, divisors = _split_denominator(probability)
        terms.setdefault(divisors, []).append(value * numerator)
    return sp.Add(*(sp.Mul(sp.Add(*group), *divisors) for divisors, group in terms.items()))


def divide_probabilities(probability: sp.Expr, reference: sp.Expr) -> sp.Expr:
    """Divide ``probability`` by ``reference``, without touching a denominator that they share."""
    numerator, divisors = _split_denominator(probability)
    reference_numerator, reference_divisors = _split_denominator(reference)
    return numerator / reference_numerator if divisors == reference_divisors else probability / reference


def _is_reciprocal_of_sum(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.base.is_Add and factor.exp == -1)


def fits_exactly(layout: Layout, value: sp.Expr) -> bool:
    """Whether ``value`` can be displayed in half a line, without rounding and without an abbreviation."""
    return layout.measure_width(value) <= MAX_TERM_WIDTH / 2 and not layout.render_term(value).is_rounded


def render_series(layout: Layout, terms: Sequence[sp.Expr], *, is_abridged: bool) -> RenderedExpression:
    """Render a sum in the given order. An abridged sum shows its first and last terms, and has the whole value."""
    if not is_abridged or len(terms) <= _LEADING_TERM_COUNT + 2:
        return render_sum(*map(layout.render, terms))
    leading_terms = render_sum(*map(layout.render, terms[:_LEADING_TERM_COUNT]))
    pieces = [*leading_terms.pieces, r"+ \cdots"]
    if fits_exactly(layout, terms[-1]):
        pieces.append(f"+ {layout.render_term(terms[-1]).latex}")
    else:
        pieces.append(rf"\quad \text{{({len(terms):,} terms)}}")
    return RenderedExpression(pieces, sp.Add(*terms), is_sum=True, is_rounded=leading_terms.is_rounded)


def add_total_weight(
    builder: DerivationBuilder,
    symbols: Sequence[sp.Symbol],
    weights: Sequence[sp.Expr],
    *steps: RenderedExpression,
    reference_index: int = 0,
    is_abridged: bool = False,
) -> None:
    """Add the normalizing equation, where each of ``symbols`` is its weight times the one at ``reference_index``."""
    layout = builder.layout
    reference = symbols[reference_index]
    builder.add_paragraph(
        "The probabilities sum to one. Dividing $@total = 1$ by $@reference$ gives",
        total=render_series(layout, symbols, is_abridged=True).latex,
        reference=reference,
    )
    probability = layout.definitions[reference]
    builder.add_equation(
        layout.render_fraction(1, reference),
        render_series(layout, weights, is_abridged=is_abridged),
        *steps,
        result=1 / probability if probability.is_number else None,
    )


def add_normalization(
    builder: DerivationBuilder, symbols: Sequence[sp.Symbol], weights: Sequence[sp.Expr], reference_index: int = 0
) -> None:
    """Derive the value of each of ``symbols``, which is its weight times the one at ``reference_index``."""
    layout = builder.layout
    add_total_weight(builder, symbols, weights, reference_index=reference_index)
    builder.add_paragraph("Hence the stationary distribution is")
    for symbol, weight in zip(symbols, weights, strict=True):
        value = layout.definitions[symbol]
        if symbol == symbols[reference_index]:  # an abbreviation of its denominator serves the others too
            builder.add_equation(symbol, value, with_decimal=True)
        else:
            product = layout.render_product(weight, symbols[reference_index])
            builder.add_equation(symbol, product, result=value, with_decimal=True)
