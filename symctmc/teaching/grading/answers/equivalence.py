"""Exact equality of two expressions. Balls can refute it, and only algebra confirms it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import sympy as sp
from flint import acb, arb, fmpq

from .... import limits
from ....backends.enclosure import enclose, use_precision
from ....backends.exact.rational_functions import RationalFunction, from_sympy
from ....backends.exact.to_sympy import SympyConverter
from ....errors import SymCTMCError
from .term_counts import count_terms

PRECISION_BITS = 256
MAX_EXPANDED_TERMS = 400  # SymPy expands about 2,000 terms per second
_MAX_ARGUMENT_TERMS = 40


@lru_cache(maxsize=4096)
def remove_assumptions(value: sp.Expr) -> sp.Expr:
    """Replace each symbol by the one without assumptions that the parser of answers creates."""
    return value.xreplace({symbol: sp.Symbol(symbol.name) for symbol in value.free_symbols})


def get_test_point(symbols: Iterable[sp.Symbol]) -> dict[sp.Expr, arb]:
    """Return for each symbol a fixed number between 1/4 and 1/2 that depends on its name."""
    residues = {symbol: pow(int.from_bytes(symbol.name.encode()), 65_537, 1_000_003) for symbol in symbols}
    return {symbol: arb(fmpq(2**20 + residue, 2**22)) for symbol, residue in residues.items()}


@lru_cache(maxsize=4096)
def enclose_at_test_point(value: sp.Expr) -> arb:
    with use_precision(PRECISION_BITS):
        return enclose(value, get_test_point(value.free_symbols))


def _enclose_in_complex_plane(value: sp.Expr) -> acb:
    with use_precision(PRECISION_BITS):
        point = {symbol: acb(ball) for symbol, ball in get_test_point(value.free_symbols).items()}
        return acb(enclose(value, point))


@lru_cache(maxsize=4096)
def decide_equality(value: sp.Expr, expected: sp.Expr) -> bool | None:
    """Decide whether two expressions are equal for all positive values of their symbols. None means undecided."""
    if value == expected:
        return True
    if sp.oo in (value, expected) or (value.is_Rational and expected.is_Rational):
        return False
    try:
        ball = enclose_at_test_point(value)
        expected_ball = enclose_at_test_point(expected)
        if not expected_ball.is_finite():  # a root of a discriminant may be imaginary at the test point
            ball = _enclose_in_complex_plane(value)
            expected_ball = _enclose_in_complex_plane(expected)
        if not ball.is_finite() or not ball.overlaps(expected_ball):
            return False
        return _prove_equality(value, expected)
    except SymCTMCError:
        return None


def _prove_equality(value: sp.Expr, expected: sp.Expr) -> bool | None:
    """Reduce the difference to one fraction, with a variable for each symbol, root and independent exponential."""
    arguments = (call.args[0] for call in value.atoms(sp.Function))
    if any(count_terms(argument) > _MAX_ARGUMENT_TERMS for argument in arguments):
        return None
    difference = value - expected
    if count_terms(difference) > limits.MAX_ANSWER_TERMS:
        return None
    if not from_sympy([difference])[0]:
        return True
    difference = difference.xreplace({symbol: sp.Dummy(positive=True) for symbol in difference.free_symbols})
    difference = difference.rewrite([sp.sin, sp.cos, sp.sinh, sp.cosh], sp.exp)
    (element,) = from_sympy([_replace_exponentials(difference)])
    if not element:
        return True
    if not isinstance(element, RationalFunction) or all(atom.is_Symbol for atom in element.ring.atoms):
        return False
    if len(element.numerator) > MAX_EXPANDED_TERMS:
        return None
    # Roots satisfy relations, such as √2 √3 = √6, that polynomial arithmetic ignores.
    numerator = SympyConverter().convert_polynomial(element.ring, element.numerator)
    if count_terms(numerator) > 10 * MAX_EXPANDED_TERMS:
        return None
    return True if sp.expand(numerator) == 0 else None


def _replace_exponentials(value: sp.Expr) -> sp.Expr:
    """Write exp(t/2), exp(-t) and exp(t + a*t) as x, 1/x² and x² y, which makes their relations polynomial."""
    exponents = {}
    denominators = defaultdict[sp.Expr, int](lambda: 1)
    for call in value.atoms(sp.exp) | ({sp.E} if value.has(sp.E) else set()):
        exponents[call] = sp.expand(call.as_base_exp()[1]).as_coefficients_dict()
        for monomial, coefficient in exponents[call].items():
            denominators[monomial] = math.lcm(denominators[monomial], coefficient.q)
    variables = {monomial: sp.Dummy() for monomial in denominators}
    replacements = {}
    for call, coefficients in exponents.items():
        degrees = {monomial: coefficient * denominators[monomial] for monomial, coefficient in coefficients.items()}
        if any(abs(degree) > limits.MAX_EXPONENT for degree in degrees.values()):
            return value
        replacements[call] = sp.Mul(*(variables[monomial] ** degree for monomial, degree in degrees.items()))
    return value.xreplace(replacements)
