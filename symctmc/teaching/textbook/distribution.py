"""The distribution at time t: its transforms, the roots that give its modes, and its closed forms."""

from collections.abc import Hashable
from functools import cached_property, partial
from itertools import combinations

import sympy as sp
from sympy.polys.subresultants_qq_zz import sylvester

from ...backends.exact.backend import is_zero
from ...backends.exact.rational_functions import from_sympy
from ...core.chain import Chain, NumericChain
from ...documents.widths import estimate_width
from ..steps.algebra import count_leaves, expand_determinant, expand_fraction, factor_fraction
from ..steps.context import DerivationContext
from ..steps.layout import MAX_TERM_WIDTH, RenderedExpression, render_sum
from .modes import RootFinder, RootGroup, compute_mode_coefficients, list_monic_factors, simplify_value
from .transforms import MAX_CLOSED_FORM_LEAVES, LaplaceTransforms

MAX_POLYNOMIAL_LEAVES = 200


def _compute_state_probability(state: Hashable, chain: Chain | NumericChain, time: sp.Expr) -> object:
    return chain.distribution(time)[state]


def render_by_powers(context: DerivationContext, polynomial: sp.Expr) -> RenderedExpression:
    """Render a polynomial in descending powers of s, with each coefficient simplified."""
    layout = context.layout
    *coefficients, constant = map(simplify_value, sp.Poly(polynomial, context.s, domain="EX").all_coeffs())
    degree = len(coefficients)
    terms = [layout.render_product(value, context.s ** (degree - k)) for k, value in enumerate(coefficients)]
    return render_sum(*terms, layout.render(constant))


def render_polynomial_in_s(context: DerivationContext, polynomial: sp.Expr) -> RenderedExpression | None:
    """Render a polynomial in s, in factors if they fit a line. Return None if it is too long to display."""
    layout = context.layout
    s = context.s
    factored = factor_fraction(polynomial)
    if count_leaves(factored) > MAX_POLYNOMIAL_LEAVES:
        return None
    if not sp.denom(expand_fraction(factored)).is_number:  # expansion would repeat the denominator in each term
        return render_by_powers(context, expand_fraction(factored))
    if factored.is_Add or layout.measure_width(factored) > MAX_TERM_WIDTH - 5:
        return layout.render_polynomial(expand_fraction(factored), s)
    scale = sp.S.One
    powers = []
    for factor in sp.Mul.make_args(factored):
        base, exponent = factor.as_base_exp()
        if not base.has(s):
            scale *= base**exponent
            continue
        leading_coefficient = sp.LC(base, s)
        if not (leading_coefficient.is_Number and layout.uses_decimals):  # keep integer coefficients
            leading_coefficient = 1
        scale *= leading_coefficient**exponent
        powers.append((sp.expand(base / leading_coefficient), exponent))
    powers.sort(key=lambda power: (power[0] != s, sp.degree(power[0], s), count_leaves(power[0]), str(power[0])))
    factors = [layout.render_power(layout.render_polynomial(base, s), exponent) for base, exponent in powers]
    if scale == 1 and len(factors) == 1:
        return factors[0]
    return layout.render_product(scale, *factors)


def add_characteristic_polynomial(context: DerivationContext, transforms: LaplaceTransforms) -> None:
    """Add the equation that defines ``transforms.determinant_symbol``."""
    layout = context.layout
    transforms.determinant_symbol = layout.create_symbol(context.fill_template(r"\Phi(@s)"), transforms.determinant)
    sides = [layout.render_determinant(context.s * sp.eye(context.size) - context.displayed_generator)]
    if polynomial := render_polynomial_in_s(context, transforms.determinant):
        sides.append(polynomial)
    context.builder.add_equation(transforms.determinant_symbol, *sides)


class DistributionSolution:
    """The probability of each state at time t. Its transform is ``numerators[j] / transforms.determinant``."""

    def __init__(self, context: DerivationContext, transforms: LaplaceTransforms) -> None:
        self.context = context
        self.transforms = transforms
        self.root_finder = RootFinder(context)
        self.numerators = list(map(expand_fraction, context.initial_row * transforms.adjugate))
        context.builder.check_equal(
            context.fill_template(r"\tilde{@p}(@s)"),
            sp.Matrix([self.numerators]) * transforms.shifted_generator,
            context.initial_row * transforms.determinant,
        )
        self.fractions = [numerator / transforms.determinant for numerator in self.numerators]
        transforms.distribution_symbols = [
            context.layout.create_symbol(context.fill_template(r"\tilde{@p}_{@i}(@s)", j), fraction)
            for j, fraction in enumerate(self.fractions)
        ]
        self.has_short_numerators = max(map(count_leaves, self.numerators)) <= MAX_POLYNOMIAL_LEAVES
        self._quantities = [partial(_compute_state_probability, state) for state in context.chain.states]
        self.has_roots = transforms.has_closed_forms and self._can_find_roots()
        self.closed_forms = self._find_closed_forms()
        transforms.has_closed_forms = bool(self.closed_forms)

    @cached_property
    def root_groups(self) -> list[RootGroup]:
        """The eigenvalues of Q. They are available if ``has_roots``."""
        return self.root_finder.find_roots(self.transforms.determinant)

    def _can_find_roots(self) -> bool:
        """Whether the factors of the determinant give its distinct roots, each exactly or numerically."""
        s = self.context.s
        factors = list_monic_factors(self.transforms.determinant, s)
        if any(factor.degree() > 2 and not factor.domain.is_QQ for factor in factors):
            return False
        if all(power.exp.is_Integer for power in self.context.Q.atoms(sp.Pow)):
            return True
        # Factorization treats a radical in a rate as a symbol, so it can miss a common root of two factors.
        denominators = (sp.denom(expand_fraction(fraction)) for fraction in self.fractions)
        if any(list_monic_factors(denominator, s).keys() - factors.keys() for denominator in denominators):
            return False
        polynomials = [factor.as_expr() for factor in factors]
        pairs = list(combinations(polynomials, 2))
        pairs += [(factor.as_expr(), factor.diff(s).as_expr()) for factor in factors if factor.degree() == 2]
        resultants = (expand_determinant(sylvester(*pair, s))[0] for pair in pairs)
        return not any(map(is_zero, from_sympy(resultants)))

    def _find_closed_forms(self) -> list[sp.Expr]:
        """Find the function of time for each state, or return an empty list if one is too long to display."""
        context = self.context
        if not self.transforms.has_closed_forms:
            return []
        if context.chain.parameters and self.has_roots and any(group.radicand != 0 for group in self.root_groups):
            forms = list(map(self._sum_modes, self.fractions))  # shorter than the library's, since radicals are named
            return forms if max(map(count_leaves, forms)) <= MAX_CLOSED_FORM_LEAVES else []
        in_decimals = self.has_roots and any(group.is_approximate for group in self.root_groups)
        forms = [
            self.transforms.find_closed_form(quantity, context.t, in_decimals=in_decimals)
            for quantity in self._quantities
        ]
        return [] if None in forms else forms

    def _sum_modes(self, fraction: sp.Expr) -> sp.Expr:
        coefficients = compute_mode_coefficients(fraction, self.root_groups, self.context.s)
        return sp.Add(*(value * mode.build_function(self.context.t) for mode, value in coefficients.items()))

    def choose_example_state(self) -> int:
        """Choose a state whose probability has the most modes, and among those an initial state."""

        def get_priority(j: int) -> tuple[int, bool]:
            denominator = sp.denom(expand_fraction(self.fractions[j]))
            return int(sp.degree(denominator, self.context.s)), j in self.context.initial_indices

        return max(range(self.context.size), key=get_priority)

    def add_fractions(self) -> None:
        """Add each transform as a quotient. A wide numerator gets a side of its own, where the line can break."""
        layout = self.context.layout
        builder = self.context.builder
        denominator = self.transforms.determinant_symbol
        for symbol, numerator in zip(self.transforms.distribution_symbols, self.numerators, strict=True):
            rendered_numerator = render_polynomial_in_s(self.context, numerator)
            if rendered_numerator is None:
                continue
            if estimate_width(rendered_numerator.latex) > MAX_TERM_WIDTH:
                builder.add_equation(layout.render_product(denominator, symbol), rendered_numerator)
            elif numerator == 0:
                builder.add_equation(symbol, numerator)
            else:
                builder.add_equation(symbol, layout.render_fraction(rendered_numerator, denominator))

    def add_results(self) -> None:
        """Add the closed forms, if there are any, and check the inverse of each transform against the library."""
        context = self.context
        for j, quantity in enumerate(self._quantities):
            self.transforms.add_inverse(
                context.fill_template("@p_{@i}(@t)", j),
                self.transforms.distribution_symbols[j],
                quantity,
                context.t,
                form=self.closed_forms[j] if self.closed_forms else None,
            )
        all_forms = sp.Tuple(*self.closed_forms)
        sentences = []
        denominators = (power.base for power in all_forms.atoms(sp.Pow) if power.exp.is_negative)
        if not all(context.layout.expand_definitions(denominator).is_nonzero for denominator in denominators):
            sentences.append("If a denominator is zero, two eigenvalues coincide, and the limit of the formula holds.")
        if all_forms.has(sp.cosh, sp.sinh):
            sentences.append(r"Where a square root is imaginary, $\cosh$ and $\sinh$ become trigonometric functions.")
        if sentences:
            context.builder.add_paragraph(" ".join(sentences))
