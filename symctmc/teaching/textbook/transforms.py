"""Functions of time in a derivation: computed as Laplace transforms, and displayed in closed form if that is short."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import sympy as sp

from ...backends.enclosure import enclose, use_precision
from ...backends.exact.root_sum import RootSum
from ...core.chain import NumericChain, cofactors
from ...errors import ModelError, TooLargeError
from ...verification.instances import generate_instances
from ..steps.algebra import (
    collect_modes,
    count_leaves,
    expand_determinant,
    factor_fraction,
    invert_laplace_series,
)
from ..steps.builder import make_step_error
from ..steps.context import DerivationContext
from ..steps.layout import DEFAULT_DIGITS, Operand, RenderedExpression, render_sum
from .modes import simplify_value

CHECKED_DIGITS = 30
_CHECK_PRECISION_BITS = 1500
_WORKING_DIGITS = 150  # of a closed form that is converted to decimals
_MAX_DISPLAYED_DIGITS = 22  # of a decimal that fits a line
MAX_CLOSED_FORM_LEAVES = 260
_MAX_EXACT_INTEGER = 10**6  # in a numerator or denominator; beyond it, decimals are easier to read
_MAX_DECAY_RATE_WIDTH = 14  # in ems

#: Computes a quantity from an exact or numeric chain and a time.
type Quantity = Callable[[Any, sp.Expr], Any]


class _TestPoint(NamedTuple):
    """Generic parameter values, the chain at those values, and a time of the order of the shortest holding time."""

    parameters: dict[sp.Symbol, sp.Expr]
    chain: NumericChain
    time: sp.Expr


class LaplaceTransforms:
    """The resolvent (sI - Q)⁻¹, which is ``adjugate / determinant``, and the transforms derived from it."""

    determinant_symbol: sp.Symbol  # assigned by the section on the distribution

    def __init__(self, context: DerivationContext) -> None:
        self.context = context
        self.shifted_generator = context.s * sp.eye(context.size) - context.Q
        (determinant,) = expand_determinant(self.shifted_generator)
        self.determinant = factor_fraction(determinant)
        self.adjugate = cofactors(self.shifted_generator).matrix.T
        self.distribution_symbols: list[sp.Symbol] = []  # for the transforms of the state probabilities
        self.mean_time_symbols: dict[int, sp.Symbol] = {}  # for the mean occupation times
        self.transform_by_symbol: dict[sp.Symbol, sp.Expr] = {}
        # A symbolic root of a cubic can only be named, which is no more informative than the transform.
        degrees = (sp.degree(factor.as_base_exp()[0], context.s) for factor in sp.Mul.make_args(self.determinant))
        is_numeric = not context.chain.parameters
        self.has_closed_forms = is_numeric or (count_leaves(self.determinant) < 200 and max(degrees) <= 2)

    @cached_property
    def _test_point(self) -> _TestPoint:
        _, instance = next(generate_instances(self.context.chain), (None, None))
        if instance is None:
            raise ModelError(
                "no values of the parameters were found that make every rate positive; give them with --set"
            )
        parameters = {
            symbol: value * (1 - sp.Rational(1, sp.prime(170 + 7 * index)))
            for index, (symbol, value) in enumerate(instance.items())
        }
        chain = self.context.chain.subs(parameters).numeric(CHECKED_DIGITS + 5)
        max_exit_rate = max(-chain.generator[state, state] for state in chain.states)
        time = sp.Rational(7, 9) * 2 ** -sp.ceiling(sp.log(sp.Float(max_exit_rate), 2).evalf())
        return _TestPoint(parameters, chain, time)

    def check_at_point(self, latex: str, value: sp.Expr, quantity: Quantity, *closed_forms: sp.Expr) -> None:
        """Check at one point that ``value`` agrees with the certified digits of ``quantity`` and with ``closed_forms``.

        In ``value``, a key of ``transform_by_symbol`` stands for the inverse of its transform.
        """
        context = self.context
        parameters, chain, time = self._test_point

        def substitute_parameters(expression: sp.Expr) -> sp.Expr:
            return context.layout.expand_definitions(expression).xreplace(parameters)

        with use_precision(_CHECK_PRECISION_BITS):
            inverses = {
                symbol: invert_laplace_series(substitute_parameters(transform), context.s, time)
                for symbol, transform in self.transform_by_symbol.items()
                if value.has(symbol)
            }
            actual = enclose(substitute_parameters(value), inverses)
            tolerance = abs(actual) / 10**CHECKED_DIGITS + 2.0**-400
            certified_value = sp.Float(quantity(chain, time), CHECKED_DIGITS + 5)
            for reference in (certified_value, *closed_forms):
                expected = enclose(reference.xreplace(parameters | {context.t: time, context.T: time}))
                if not abs(actual - expected) <= tolerance:  # a comparison of overlapping balls is False either way
                    raise make_step_error(latex)

    def find_closed_form(self, quantity: Quantity, time: sp.Symbol, *, in_decimals: bool = False) -> sp.Expr | None:
        """Return the closed form of ``quantity``, possibly in decimals, or None if it is too long to display."""
        if not self.has_closed_forms:
            return None
        try:
            form = quantity(self.context.chain, time)
        except TooLargeError:
            return None
        if self.context.chain.parameters:
            return None if form.has(RootSum) or count_leaves(form) > MAX_CLOSED_FORM_LEAVES else form
        has_small_numbers = all(max(abs(number.p), number.q) < _MAX_EXACT_INTEGER for number in form.atoms(sp.Rational))
        if has_small_numbers and not form.has(RootSum) and not (in_decimals and form.has(time)):
            return form
        form = _convert_to_decimals(form, time)
        return form if self._count_required_digits(form, time) <= _MAX_DISPLAYED_DIGITS else None

    def _count_required_digits(self, form: sp.Expr, time: sp.Symbol) -> int:
        """Count the digits of which three survive cancellation, at a time by which a path can reach every state."""
        if not form.has(sp.Float):
            return DEFAULT_DIGITS
        replacement = {time: self.context.size * self._test_point.time}
        terms = [term.xreplace(replacement).evalf(_WORKING_DIGITS) for term in sp.Add.make_args(form)]
        cancellation = sum(map(abs, terms)) / abs(sum(terms))
        return max(DEFAULT_DIGITS, 4 + math.ceil(sp.log(cancellation, 10)))

    def add_inverse(
        self,
        latex: str,
        transform: sp.Expr,
        quantity: Quantity,
        time: sp.Symbol,
        *steps: RenderedExpression,
        with_closed_form: bool = True,
        form: sp.Expr | None = None,
    ) -> sp.Symbol:
        """Create a symbol for the inverse of ``transform``, and equate it to ``steps`` and to its closed form.

        The closed form is the library's, unless ``form`` gives another.
        """
        layout = self.context.layout
        symbol = layout.create_symbol(latex)
        self.transform_by_symbol[symbol] = transform
        if form is None and with_closed_form:
            form = self.find_closed_form(quantity, time)
        rendered_forms = []
        if form is not None:
            with layout.use_digits(self._count_required_digits(form, time)):
                rendered_forms.append(self._render_by_modes(form, time))
        self.check_at_point(
            latex, symbol, quantity, *(layout.expand_definitions(side.value) for side in rendered_forms)
        )
        for step in steps:
            self.check_at_point(latex, step.value, quantity)
        # The sides lose their values, since the builder's exact check does not apply to them.
        sides = [RenderedExpression(side.pieces, is_rounded=side.is_rounded) for side in (*steps, *rendered_forms)]
        self.context.builder.add_equation(latex, *sides)
        return symbol

    def _render_by_modes(self, form: sp.Expr, time: sp.Symbol) -> RenderedExpression:
        layout = self.context.layout
        coefficients = collect_modes(form, time)
        terms = []
        for mode in self.sort_modes(coefficients, time):
            coefficient = coefficients[mode]
            if not coefficient.is_number:
                coefficient = simplify_value(coefficient)
            if mode == 1:
                terms.append(layout.render(coefficient))
            else:
                terms.append(layout.render_product(coefficient, *self.render_mode(mode, time)))
        return render_sum(*terms)

    def sort_modes(self, modes: Iterable[sp.Expr], time: sp.Symbol) -> list[sp.Expr]:
        """Sort modes by increasing decay rate."""

        def get_sort_key(mode: sp.Expr) -> tuple[float, int, str]:
            decay_rate = -sum(power.exp for power in mode.atoms(sp.exp) if power.has(time)) / time
            decay_rate = self.context.layout.expand_definitions(decay_rate).xreplace(self._test_point.parameters)
            return float(decay_rate), -mode.as_powers_dict()[time], str(mode)

        return sorted(modes, key=get_sort_key)

    def render_mode(self, mode: sp.Expr, time: sp.Symbol) -> list[Operand]:
        """Return the factors of a mode, with each exponent rendered as minus a decay rate times ``time``."""
        layout = self.context.layout
        factors: list[Operand] = []
        for factor in sorted(sp.Mul.make_args(mode), key=lambda factor: (factor.is_Function, factor.func != sp.exp)):
            if factor.func == sp.exp:
                decay_rate = layout.render_term(-factor.exp / time, _MAX_DECAY_RATE_WIDTH)
                factors.append(layout.render_exp(layout.render_product(-1, decay_rate, time)))
            else:
                factors.append(factor)
        return factors


def _convert_to_decimals(form: sp.Expr, time: sp.Symbol) -> sp.Expr:
    """Convert the rates and coefficients of all modes to decimals, and drop coefficients that are rounding errors."""

    def convert_call(call: sp.Expr) -> sp.Expr:
        return call.func((call.args[0] / time).evalf(_WORKING_DIGITS) * time)

    form = form.xreplace({root_sum: root_sum.to_decimals(time, _WORKING_DIGITS) for root_sum in form.atoms(RootSum)})
    coefficients = {
        mode.replace(lambda part: part.is_Function, convert_call): coefficient.evalf(_WORKING_DIGITS)
        for mode, coefficient in collect_modes(form, time).items()
    }
    threshold = max(map(abs, coefficients.values())) / 10**100
    return sp.Add(*(coefficient * mode for mode, coefficient in coefficients.items() if abs(coefficient) > threshold))
