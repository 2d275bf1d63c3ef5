"""The roots of a polynomial in s, and the real functions of time (modes) that they contribute to a solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import sympy as sp
from flint import fmpq, fmpq_poly

from ...backends.enclosure import use_precision
from ..steps.algebra import expand_fraction, factor_fraction, simplify_shortest
from ..steps.builder import make_step_error
from ..steps.context import DerivationContext
from ..steps.layout import Renderable, RenderedExpression

_WORKING_DIGITS = 120  # of a root that is given as a decimal
_CHECKED_DIGITS = 60  # of a step that contains such roots
_MAX_CENTER_WIDTH = 5.0  # in ems, of the center of a pair of roots that gets no name
_OFFSET = sp.Symbol("~offset")  # a square root of the radicand of a pair of roots
_MAX_EXACT_INTEGER = 10**4  # in a quadratic factor; beyond it, decimals are easier to read than square roots


class RootKind(Enum):
    """How the roots of one irreducible factor are written."""

    SINGLE = auto()  # center
    REAL_PAIR = auto()  # center ± offset
    COMPLEX_PAIR = auto()  # center ± i·offset
    UNDECIDED_PAIR = auto()  # center ± offset, where the symbols decide whether offset is real or imaginary


@dataclass(frozen=True)
class RootGroup:
    """One root, or a pair of roots center ± √radicand, of the monic irreducible ``polynomial``."""

    kind: RootKind
    polynomial: sp.Poly
    multiplicity: int
    center: sp.Expr
    radicand: sp.Expr = sp.S.Zero
    offset: sp.Expr = sp.S.Zero
    center_name: sp.Expr | None = None  # displayed instead of a long center

    @property
    def displayed_center(self) -> sp.Expr:
        return self.center if self.center_name is None else self.center_name

    @property
    def is_approximate(self) -> bool:
        return bool(self.center.is_Float)

    @property
    def real_roots(self) -> list[sp.Expr]:
        """The roots that contribute plain exponentials."""
        if self.kind is RootKind.REAL_PAIR:
            return [self.displayed_center + self.offset, self.displayed_center - self.offset]
        return [self.center] if self.kind is RootKind.SINGLE else []

    def build_factor(self, s: sp.Symbol) -> sp.Expr:
        """Build the monic polynomial that has these roots once each."""
        return s - self.center if self.kind is RootKind.SINGLE else (s - self.center) ** 2 - self.radicand


@dataclass(frozen=True)
class Mode:
    """The function t^power · exp(exponent·t) · wave(offset·t), where ``wave`` is None for a real root."""

    group: RootGroup
    exponent: sp.Expr
    power: int
    wave: sp.FunctionClass | None = None

    def build_function(self, t: sp.Symbol) -> sp.Expr:
        oscillation = 1 if self.wave is None else self.wave(self.group.offset * t)
        return t**self.power * sp.exp(self.exponent * t) * oscillation


def list_modes(groups: Sequence[RootGroup]) -> list[Mode]:
    """List one mode for each root, counted with its multiplicity."""
    modes = []
    for group in groups:
        powers = range(group.multiplicity)
        if group.real_roots:
            modes += [Mode(group, root, power) for root in group.real_roots for power in powers]
        else:
            waves = (sp.cos, sp.sin) if group.kind is RootKind.COMPLEX_PAIR else (sp.cosh, sp.sinh)
            modes += [Mode(group, group.displayed_center, power, wave) for power in powers for wave in waves]
    return modes


def list_monic_factors(polynomial: sp.Expr, s: sp.Symbol) -> dict[sp.Poly, int]:
    """Map each irreducible factor of ``polynomial`` that contains ``s`` to its multiplicity."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(factor_fraction(polynomial)) if factor.has(s))
    return {sp.Poly(base, s, field=True).monic(): int(exponent) for base, exponent in powers}


def simplify_value(value: sp.Expr) -> sp.Expr:
    """Simplify a number with square roots or decimals, or a rational function, whose sums get few minus signs."""
    if value.is_number or value.has(sp.Float):
        return sp.expand(value)
    factors = []
    for factor in sp.Mul.make_args(simplify_shortest(value)):
        base, exponent = factor.as_base_exp()
        negative_count = sum(term.could_extract_minus_sign() for term in sp.Add.make_args(base))
        if base.is_Add and exponent.is_Integer and len(base.args) > negative_count > len(base.args) / 2:
            factors += [(-1) ** exponent, (-base) ** exponent]
        else:
            factors.append(factor)
    return sp.Mul(*factors)


class RootFinder:
    """Finds the roots of the factors of one characteristic polynomial, and names their long symbolic parts."""

    def __init__(self, context: DerivationContext) -> None:
        self.context = context
        self._pending_centers: list[tuple[sp.Symbol, sp.Expr]] = []  # each name with its value
        self._pending_radicals: list[tuple[sp.Symbol, sp.Expr]] = []  # each name with its square
        self._center_names: dict[sp.Expr, sp.Symbol] = {}
        self._radicals: dict[sp.Expr, sp.Symbol] = {}

    def find_roots(self, polynomial: sp.Expr) -> list[RootGroup]:
        """Group the roots, by increasing decay rate if they are numbers. A symbolic factor has at most degree 2."""
        groups = []
        for factor, multiplicity in list_monic_factors(polynomial, self.context.s).items():
            coefficients = factor.all_coeffs()
            if factor.degree() == 1:
                groups.append(RootGroup(RootKind.SINGLE, factor, multiplicity, _simplify_root(-coefficients[1])))
            elif factor.degree() > 2 or (
                factor.domain.is_QQ and not self.context.chain.parameters and has_large_numbers(factor.as_expr())
            ):
                groups += _approximate_roots(factor, multiplicity)
            else:
                groups += self._solve_quadratic(factor, multiplicity)
        return sorted(groups, key=_get_sort_key)

    def _solve_quadratic(self, factor: sp.Poly, multiplicity: int) -> list[RootGroup]:
        _, linear, constant = factor.all_coeffs()
        center = _simplify_root(-linear / 2)
        radicand = factor_fraction(center**2 - constant)
        if radicand.is_negative:
            kind = RootKind.COMPLEX_PAIR
            offset = self._take_square_root(-radicand)
        else:
            kind = RootKind.REAL_PAIR if radicand.is_positive else RootKind.UNDECIDED_PAIR
            offset = self._take_square_root(radicand)
        is_numeric = factor.domain.is_QQ and not self.context.chain.parameters
        if is_numeric and self.context.layout.uses_decimals and not offset.is_Rational:
            return _approximate_roots(factor, multiplicity)
        return [RootGroup(kind, factor, multiplicity, center, radicand, offset, self._name_center(center))]

    def _format_name(self, template: str, earlier_count: int) -> str:
        """Format a letter, with a subscript if ``earlier_count`` names have used it."""
        letter = self.context.fill_template(template)
        return f"{letter}_{{{earlier_count + 1}}}" if earlier_count else letter

    def _name_center(self, center: sp.Expr) -> sp.Expr | None:
        """Return minus the symbol of the decay rate, or None if ``center`` is short."""
        layout = self.context.layout
        if center.is_number or (layout.measure_width(center) <= _MAX_CENTER_WIDTH):
            return None
        if center not in self._center_names:
            decay_rate = factor_fraction(-center)
            symbol = layout.create_symbol(self._format_name("@decay", len(self._center_names)), decay_rate)
            self._center_names[center] = symbol
            self._pending_centers.append((symbol, decay_rate))
        return -self._center_names[center]

    def _take_square_root(self, value: sp.Expr) -> sp.Expr:
        """Extract the square factors of a factored ``value``, and name the root of the rest if it has symbols."""
        content, primitive = value.as_content_primitive()
        sign, product = primitive.as_coeff_Mul()
        outside, surd = sp.sqrt(content).as_coeff_Mul()
        inside = sign * surd**2
        for base, exponent in product.as_powers_dict().items():
            if not exponent.is_Integer:
                inside *= base**exponent
                continue
            outside *= base ** (exponent // 2)
            inside *= base ** (exponent % 2)
        if inside.is_number:
            return outside * sp.sqrt(inside)
        if inside not in self._radicals:
            latex = self._format_name("@radical", len(self._radicals))
            self._radicals[inside] = self.context.layout.create_symbol(latex, sp.sqrt(inside))
            self._pending_radicals.append((self._radicals[inside], inside))
        return outside * self._radicals[inside]

    def add_definitions(self) -> None:
        """Define the names of the centers and square roots that have not been displayed."""
        if self._pending_centers or self._pending_radicals:
            self.context.builder.add_paragraph("Write")
        while self._pending_centers:
            self.context.builder.add_equation(*self._pending_centers.pop(0))
        while self._pending_radicals:
            symbol, square = self._pending_radicals.pop(0)
            rendered = self.context.layout.render_term(square, 24)
            root = RenderedExpression([rf"\sqrt{{{rendered.latex}}}"], sp.sqrt(rendered.value))
            self.context.builder.add_equation(symbol, root)


def has_large_numbers(value: sp.Expr) -> bool:
    """Whether a numerator or denominator in ``value`` is too large for arithmetic that a reader can follow."""
    return any(max(abs(number.p), number.q) >= _MAX_EXACT_INTEGER for number in value.atoms(sp.Rational))


def _simplify_root(value: sp.Expr) -> sp.Expr:
    """Expand a polynomial. Expansion would repeat the denominator of any other value in each term."""
    has_symbolic_denominator = not sp.denom(expand_fraction(value)).is_number
    return simplify_value(value) if has_symbolic_denominator else sp.expand(value)


def _get_sort_key(group: RootGroup) -> tuple[bool, float, int, str]:
    decay_rate = float(-group.center) if group.center.is_number else float("inf")
    return group.center != 0, decay_rate, group.kind.value, str(group.center)


def _approximate_roots(factor: sp.Poly, multiplicity: int) -> list[RootGroup]:
    polynomial = fmpq_poly([fmpq(value.p, value.q) for value in reversed(factor.all_coeffs())])
    convert = partial(sp.Float, dps=_WORKING_DIGITS)
    groups = []
    with use_precision(5 * _WORKING_DIGITS):
        for root, _ in polynomial.complex_roots():
            center = convert(root.real.mid().str(_WORKING_DIGITS, radius=False))
            offset = convert(root.imag.mid().str(_WORKING_DIGITS, radius=False))
            if root.imag == 0:
                groups.append(RootGroup(RootKind.SINGLE, factor, multiplicity, center))
            elif root.imag > 0:
                groups.append(RootGroup(RootKind.COMPLEX_PAIR, factor, multiplicity, center, -(offset**2), offset))
    return groups


def compute_mode_coefficients(transform: sp.Expr, groups: Sequence[RootGroup], s: sp.Symbol) -> dict[Mode, sp.Expr]:
    """Compute the coefficient of each mode in the inverse Laplace transform, from the residues of ``transform``."""
    pole_orders = list_monic_factors(sp.denom(expand_fraction(transform)), s)
    coefficients = {}
    for mode in list_modes(groups):
        group = mode.group
        order = pole_orders.get(group.polynomial, 0)
        derivative_order = order - 1 - mode.power
        if derivative_order < 0:
            coefficients[mode] = sp.S.Zero
            continue
        regular_part = expand_fraction(transform * group.polynomial.as_expr() ** order)
        for other in groups:
            if other is not group and other.polynomial == group.polynomial:
                regular_part /= other.build_factor(s) ** order
        if group.kind is not RootKind.SINGLE:
            regular_part /= (s - group.center + _OFFSET) ** order
        scale = sp.factorial(derivative_order) * sp.factorial(mode.power)
        coefficients[mode] = _evaluate_at_root(regular_part.diff(s, derivative_order) / scale, mode, s)
    return coefficients


def _evaluate_at_root(function: sp.Expr, mode: Mode, s: sp.Symbol) -> sp.Expr:
    """Convert the complex coefficient ``function``(root) to the real coefficient of ``mode``."""
    group = mode.group
    if group.kind is RootKind.SINGLE:
        return simplify_value(function.xreplace({s: group.center}))
    even_part, odd_part = _split_by_parity(function.xreplace({s: group.center + _OFFSET}), group)
    if mode.wave is None:
        return simplify_value(even_part + odd_part * sp.expand(mode.exponent - group.displayed_center))
    if mode.wave in (sp.cos, sp.cosh):
        return simplify_value(2 * even_part)
    return simplify_value(2 * odd_part * group.radicand / group.offset)


def _split_by_parity(value: sp.Expr, group: RootGroup) -> tuple[sp.Expr, sp.Expr]:
    """Return u and v such that ``value`` is u + v·w, where w is ``_OFFSET``, whose square is the radicand."""
    if group.is_approximate:
        number = value.xreplace({_OFFSET: sp.I * group.offset}).evalf(_WORKING_DIGITS)
        threshold = abs(number) / 10**_CHECKED_DIGITS
        real, imaginary = (part if abs(part) > threshold else sp.S.Zero for part in number.as_real_imag())
        return real, imaginary / group.offset

    def reduce_polynomial(polynomial: sp.Expr) -> list[sp.Expr]:
        parts = [sp.S.Zero, sp.S.Zero]
        for power, coefficient in sp.collect(sp.expand(polynomial), _OFFSET, evaluate=False).items():
            half_degree, parity = divmod(sp.degree(power, _OFFSET), 2)
            parts[parity] += coefficient * group.radicand**half_degree
        return parts

    (a, b), (c, d) = map(reduce_polynomial, sp.fraction(expand_fraction(value)))
    norm = c**2 - d**2 * group.radicand
    return factor_fraction((a * c - b * d * group.radicand) / norm), factor_fraction((b * c - a * d) / norm)


def check_step(context: DerivationContext, latex: str, *values: sp.Expr) -> None:
    """Check that ``values`` are equal: exactly, or at one value of s if they contain decimal roots."""
    if not any(context.layout.expand_definitions(value).has(sp.Float) for value in values):
        context.builder.check_equal(latex, *values)
        return
    point = {context.s: sp.Rational(7, 9)}

    def evaluate_term(term: sp.Expr) -> sp.Expr:
        return context.layout.expand_definitions(term).xreplace(point).evalf(_WORKING_DIGITS)

    terms = [list(map(evaluate_term, sp.Add.make_args(value))) for value in values]
    tolerance = max(abs(term) for side in terms for term in side) / 10**_CHECKED_DIGITS
    if any(abs(sum(side) - sum(terms[0])) > tolerance for side in terms[1:]):
        raise make_step_error(latex)


def add_step(context: DerivationContext, *sides: Renderable) -> None:
    """Add an equation after ``check_step``, which unlike the builder's check admits decimal roots."""
    left, *right_sides = map(context.layout.render, sides)
    check_step(context, left.latex, *(side.value for side in (left, *right_sides) if side.value is not None))
    displayed_sides = []
    is_rounded = left.is_rounded
    for side in right_sides:
        is_rounded = is_rounded or side.is_rounded  # a side that follows a rounded one equals it only approximately
        displayed_sides.append(RenderedExpression(side.pieces, is_rounded=is_rounded))
    context.builder.add_equation(left.latex, *displayed_sides)
