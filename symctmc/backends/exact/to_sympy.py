"""Conversion of FLINT's values to SymPy expressions.

SymPy's constructors spend most of their time in sorting arguments and looking for terms to merge. A polynomial has
nothing to merge, and its order can be computed on integers, so sums are assembled directly. The result is the same
expression that the constructors would build.
"""

import gc
from bisect import insort
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, cmp_to_key
from operator import itemgetter
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq, fmpq_mpoly, fmpz_mpoly

from .monomials import KeyedTerm, MonomialConverter, build_power
from .polynomials import factor_polynomial
from .rational_functions import PolynomialRing, RationalFunction

_MAX_FACTORED_TERMS = 2000


class DeferredExpression:
    """A value that is not a rational function. Its SymPy expression is built on first use."""

    def __init__(self, build: Callable[[], sp.Expr]) -> None:
        self._build = build

    @cached_property
    def expression(self) -> sp.Expr:
        return self._build()

    def __add__(self, other: ExactValue) -> DeferredExpression:
        return DeferredExpression(lambda: self.expression + SympyConverter()(other))

    def __mul__(self, other: ExactValue) -> ExactValue:
        return self._scale(other, 1) if other else 0

    def __truediv__(self, other: ExactValue) -> DeferredExpression:
        return self._scale(other, -1)

    def _scale(self, other: ExactValue, power: int) -> DeferredExpression:
        """Multiply by ``other**power``. A rational function is distributed over the terms, where it may cancel."""

        def build() -> sp.Expr:
            if not isinstance(other, RationalFunction):
                return self.expression * SympyConverter()(other) ** power
            factor = SympyConverter().convert_factored(other) ** power
            return sp.Add(*(term * factor for term in sp.Add.make_args(self.expression)))

        return DeferredExpression(build)

    def __rtruediv__(self, other: ExactValue) -> ExactValue:
        return DeferredExpression(lambda: SympyConverter()(other) / self.expression) if other else 0

    __radd__ = __add__
    __rmul__ = __mul__


#: A ``FieldElement``, a ``DeferredExpression`` or a SymPy expression: any value of the exact backend.
type ExactValue = Any


class _Reciprocal(NamedTuple):
    ring: PolynomialRing
    denominator: fmpz_mpoly
    expression: sp.Expr


class SympyConverter:
    """Converts the entries of one result, which mostly share their denominator and their monomials."""

    def __init__(self) -> None:
        self._monomials: dict[PolynomialRing, MonomialConverter] = {}
        self._reciprocal: _Reciprocal | None = None

    def __call__(self, value: ExactValue) -> sp.Expr:
        if isinstance(value, sp.Expr):
            return value
        if isinstance(value, DeferredExpression):
            return value.expression
        if not isinstance(value, RationalFunction):
            value = fmpq(value)
            return sp.Rational.from_coprime_ints(int(value.p), int(value.q))
        ring = value.ring
        denominator = value.denominator
        if len(denominator) == 1 or not ring.has_only_symbols:
            numerator = self.convert_polynomial(ring, value.numerator)
            return numerator if denominator.is_one() else numerator / self.convert_polynomial(ring, denominator)
        cached = self._reciprocal
        if cached is None or cached.ring is not ring or cached.denominator != denominator:
            if _has_repeated_factor(denominator):
                return self.convert_factored(value)
            reciprocal = build_power(self.convert_polynomial(ring, denominator), -1)
            cached = _Reciprocal(ring, denominator, reciprocal)
            self._reciprocal = cached
        numerator = self.convert_polynomial(ring, value.numerator)
        factors = [factor for factor in sp.Mul.make_args(numerator) if factor is not sp.S.One]
        insort(factors, cached.expression, key=cmp_to_key(sp.Basic.compare))
        return sp.Mul._from_args(factors, True)

    def convert_factored(self, value: RationalFunction) -> sp.Expr:
        """Convert to a product of powers. A polynomial with very many terms is not factored."""
        factors = []
        for part, sign in ((value.numerator, 1), (value.denominator, -1)):
            content, powers = factor_polynomial(part) if len(part) <= _MAX_FACTORED_TERMS else (1, [(part, 1)])
            factors.append(sp.Integer(int(content)) ** sign)
            factors += [self.convert_polynomial(value.ring, base) ** (sign * power) for base, power in powers]
        return sp.Mul(*factors)

    def convert_polynomial(self, ring: PolynomialRing, polynomial: fmpz_mpoly) -> sp.Expr:
        if not ring.has_only_symbols:
            terms = []
            for exponents, coefficient in polynomial.terms():
                powers = (atom ** int(exponent) for atom, exponent in zip(ring.atoms, exponents, strict=True))
                terms.append(sp.Mul(int(coefficient), *powers))
            return sp.Add(*terms)
        if polynomial.is_zero():
            return sp.S.Zero
        if ring not in self._monomials:
            self._monomials[ring] = MonomialConverter(ring)
        with _disable_garbage_collection():
            sorted_terms = tuple(map(itemgetter(-1), sorted(_build_keyed_terms(polynomial, self._monomials[ring]))))
        return sp.Add._from_args(sorted_terms, True)


def multiply_unlike_factors(*factors: sp.Expr) -> sp.Expr:
    """Build a product in which no factors merge, and over which no number is distributed."""
    return sp.Mul._from_args(sorted(factors, key=cmp_to_key(sp.Basic.compare)), True)


def add_unlike_terms(*terms: sp.Expr) -> sp.Expr:
    """Build a sum in which no terms merge."""
    return sp.Add._from_args(sorted(terms, key=cmp_to_key(sp.Basic.compare)), True)


def _has_repeated_factor(polynomial: fmpz_mpoly) -> bool:
    """Detect a factor such as (a + b)³, which is hard to recognize when it is expanded."""
    if len(polynomial) > _MAX_FACTORED_TERMS or max(polynomial.degrees()) < 2:
        return False
    _, powers = fmpq_mpoly(polynomial).factor_squarefree()  # python-flint 0.9 overflows over the integers
    return any(power > 1 and len(base) > 1 for base, power in powers)


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """None of the new objects is garbage, and the collector's scans of them would double the time."""
    was_enabled = gc.isenabled()
    if was_enabled:  # otherwise another thread may be about to enable it
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _build_keyed_terms(polynomial: fmpz_mpoly, monomials: MonomialConverter) -> list[KeyedTerm]:
    """Build each term with a key that sorts as SymPy does: by length, then coefficient, then factors.

    The loop sets the slots that ``Basic.__new__`` sets, since a call of that function costs more than the rest.
    """
    allocate = object.__new__  # local names save lookups in the loop
    Integer = sp.Integer
    Mul = sp.Mul
    integer_assumptions = Integer.default_assumptions
    product_assumptions = Mul.default_assumptions
    coefficients = list(map(int, polynomial.coeffs()))
    terms = monomials.list_monomials(polynomial, coefficients)
    for index, coefficient in enumerate(coefficients):
        if coefficient == 1:
            continue
        _, _, _, ranks, factors, _ = terms[index]
        if coefficient == -1:
            number = sp.S.NegativeOne
        else:
            number = allocate(Integer)
            number._assumptions = integer_assumptions
            number._mhash = None
            number._args = ()
            number.p = coefficient
        term = number
        if factors:
            term = allocate(Mul)
            term._assumptions = product_assumptions
            term._mhash = None
            term._args = (number,) + factors  # noqa: RUF005, since unpacking builds a list first
            term.is_commutative = True
        terms[index] = 1 + len(factors), coefficient != -1, coefficient, ranks, factors, term
    return terms
