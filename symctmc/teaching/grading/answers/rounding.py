"""Comparison of the decimals in an answer with exact values."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache

import sympy as sp
from flint import arb, fmpq

from ....backends.enclosure import enclose, use_precision
from .equivalence import MAX_EXPANDED_TERMS, PRECISION_BITS, decide_equality, enclose_at_test_point, get_test_point
from .formulas import Entry
from .term_counts import count_terms

MIN_SIGNIFICANT_DIGITS = 2
_MIN_INTEGER_DIGITS = 3  # a shorter whole number is meant as exact
_DOUBLE_DIGITS = (16, 17)  # a spreadsheet or a program prints a double with so many digits
_DOUBLE_TOLERANCE = 1e-14  # relative; the rounding errors of a short formula, such as =1-2/3
_MAX_RELATIVE_RADIUS = fmpq(1, 19)  # just above that of 1.0, the least precise decimal of two digits


class Rounding(Enum):
    """How a decimal relates to an exact value."""

    CORRECT = auto()
    TRUNCATED = auto()
    LAST_DIGIT_WRONG = auto()
    UNRELATED = auto()


def _get_exponent(decimal: Decimal) -> int:
    return int(decimal.as_tuple().exponent)


def _count_digits(decimal: Decimal) -> int:
    return len(decimal.as_tuple().digits) if decimal else 0


def _meets_digit_floor(decimal: Decimal) -> bool:
    return _count_digits(decimal) >= (_MIN_INTEGER_DIGITS if _get_exponent(decimal) == 0 else MIN_SIGNIFICANT_DIGITS)


def enclose_decimal(decimal: Decimal) -> arb:
    """Return the ball of the values that round to ``decimal``."""
    return arb(fmpq(*decimal.as_integer_ratio()), fmpq(10) ** _get_exponent(decimal) / 2)


def has_enough_digits(decimal: Decimal, entries: Sequence[Entry]) -> bool:
    """A small entry may have as few decimal places as a larger one that has enough digits, as in 0.93, 0.07."""
    if _meets_digit_floor(decimal):
        return True
    others = (entry.decimal for entry in entries if entry.decimal is not None and _meets_digit_floor(entry.decimal))
    return _get_exponent(decimal) <= -2 and any(_get_exponent(decimal) <= _get_exponent(other) for other in others)


def classify_rounding(decimal: Decimal, expected: sp.Expr) -> Rounding:
    """Compare with a number. A tie, such as 0.125 to two places, may be rounded either way."""
    if expected is sp.oo or expected.free_symbols:
        return Rounding.UNRELATED
    value = fmpq(*decimal.as_integer_ratio())
    unit = fmpq(10) ** _get_exponent(decimal)
    with use_precision(PRECISION_BITS + 4 * _count_digits(decimal)):
        exact = fmpq(expected.p, expected.q) if expected.is_Rational else enclose(expected)
        error = abs(exact - value)
        is_double = _count_digits(decimal) in _DOUBLE_DIGITS
        if 2 * error <= unit or (is_double and math.isclose(decimal, float(arb(exact)), rel_tol=_DOUBLE_TOLERANCE)):
            return Rounding.CORRECT
        if error < unit and abs(exact) > abs(value):
            return Rounding.TRUNCATED
        return Rounding.LAST_DIGIT_WRONG if 2 * error <= 3 * unit else Rounding.UNRELATED


def is_tie(decimal: Decimal, expected: sp.Expr) -> bool:
    """Whether ``expected`` is halfway between ``decimal`` and its neighbour, as 3/4 is for 0.8."""
    error = abs(expected - sp.Rational(*decimal.as_integer_ratio()))
    return bool(2 * error == sp.Integer(10) ** _get_exponent(decimal))


def is_nearly_whole(whole_number: Decimal, expected: sp.Expr) -> bool:
    """Whether a whole number is within 5% of the expected one, as is the 2 that a spreadsheet makes of 2.0."""
    return abs(float(enclose_at_test_point(expected)) - float(whole_number)) < abs(float(whole_number)) / 20


@dataclass(frozen=True)
class _Term:
    """A term such as 0.33 t exp(-0.67 t), whose ``numbers`` are 0.33 and -0.67, and whose ``form`` is all else."""

    form: tuple[object, ...]
    numbers: tuple[sp.Expr, ...]


@lru_cache(maxsize=1024)
def _split_terms(value: sp.Expr, variables: frozenset[sp.Symbol]) -> list[_Term]:
    coefficients = defaultdict[tuple[sp.Expr, ...], sp.Expr](lambda: sp.S.Zero)
    if value.has(sp.sinh, sp.cosh):
        value = value.rewrite([sp.sinh, sp.cosh], sp.exp)
    calls = {call: sp.Dummy() for call in value.atoms(sp.Function) if call.free_symbols & variables}
    for term in sp.Add.make_args(sp.expand(value.xreplace(calls))):
        coefficient, function = term.as_independent(*variables, *calls.values(), as_Add=False)
        function = sp.powsimp(function.xreplace({symbol: call for call, symbol in calls.items()}), combine="exp")
        function = function.replace(sp.exp, lambda exponent: sp.exp(sp.expand(exponent)))
        factors = sorted(sp.Mul.make_args(function), key=lambda factor: (type(factor).__name__, str(factor)))
        coefficients[tuple(factor for factor in factors if factor != 1)] += coefficient
    terms = []
    for factors_key, coefficient in coefficients.items():
        form: list[object] = []
        numbers = [coefficient]
        for factor in factors_key:
            if factor.is_Function:
                rate, argument = sp.factor_terms(factor.args[0]).as_independent(*variables, as_Add=False)
                form.append((factor.func, argument))
                numbers.append(rate)
            else:
                form.append(factor)
        terms.append(_Term(tuple(form), tuple(numbers)))
    return terms


def matches_rounded_terms(entry: Entry, expected: sp.Expr, *, allows_one_digit: bool = False) -> bool:
    """Whether a function has the expected terms, and each coefficient and rate is within the rounding of its decimals.

    A decimal of one significant digit counts as exact, unless ``allows_one_digit`` is true.
    """
    placeholders = {
        symbol: decimal
        for symbol, decimal in entry.placeholders.items()
        if allows_one_digit or _meets_digit_floor(decimal)
    }
    max_radius = fmpq(1) if allows_one_digit else _MAX_RELATIVE_RADIUS
    if not placeholders or expected is sp.oo or not entry.value.free_symbols <= expected.free_symbols:
        return False
    exact_values = {
        symbol: sp.Rational(*decimal.as_integer_ratio())
        for symbol, decimal in entry.placeholders.items()
        if symbol not in placeholders
    }
    template = entry.template.xreplace(exact_values)
    with use_precision(PRECISION_BITS):
        balls = {symbol: enclose_decimal(decimal) for symbol, decimal in placeholders.items()}
        ball = enclose(template, get_test_point(expected.free_symbols) | balls)
    if not ball.is_finite() or not ball.overlaps(enclose_at_test_point(expected)):
        return False
    if max(count_terms(template), count_terms(expected)) > MAX_EXPANDED_TERMS:
        return False
    variables = frozenset(expected.free_symbols)
    terms = _split_terms(template, variables)
    unmatched_terms = list(_split_terms(expected, variables))
    with use_precision(PRECISION_BITS):
        for term in terms:
            match = next((other for other in unmatched_terms if _matches_term(term, other, balls, max_radius)), None)
            if match is None:
                return False
            unmatched_terms.remove(match)
    return not unmatched_terms


def _matches_term(term: _Term, expected: _Term, balls: Mapping[sp.Expr, arb], max_relative_radius: fmpq) -> bool:
    if term.form != expected.form:
        return False
    for number, expected_number in zip(term.numbers, expected.numbers, strict=True):
        if not number.free_symbols:
            if decide_equality(number, expected_number):
                continue
            return False
        ball = enclose(number, balls)
        if not (ball.rad() <= abs(ball.mid()) * max_relative_radius and ball.overlaps(enclose(expected_number))):
            return False
    return True
