"""Rational functions in lowest terms on FLINT's polynomials, and their conversion from SymPy."""

import math
import operator
from collections.abc import Iterable, Sequence
from functools import cmp_to_key, lru_cache, reduce
from typing import Any

import sympy as sp
from flint import fmpq, fmpz_mpoly, fmpz_mpoly_ctx

from ... import limits
from ...errors import ModelError, TooLargeError


class PolynomialRing:
    """Polynomials with integer coefficients in atoms: symbols, and other expressions that are not rational."""

    def __init__(self, atoms: frozenset[sp.Expr]) -> None:
        if len(atoms) > limits.MAX_SYMBOLS:
            raise TooLargeError(
                f"{len(atoms):,} symbols exceed the limit of {limits.MAX_SYMBOLS}; give some of them values with subs"
            )
        self.atoms = sorted(atoms, key=cmp_to_key(sp.Basic.compare))
        self.context = fmpz_mpoly_ctx.get(("x", len(atoms)), "lex")  # FLINT accepts only ASCII names
        self.variables = dict(zip(self.atoms, self.context.gens(), strict=True))
        self.one = self.context.constant(1)
        self.has_only_symbols = all(type(atom) is sp.Symbol for atom in atoms)


get_ring = lru_cache(maxsize=64)(PolynomialRing)


class RationalFunction:
    """A quotient of coprime polynomials, whose denominator has a positive leading coefficient."""

    __slots__ = ("denominator", "numerator", "ring")

    def __init__(self, ring: PolynomialRing, numerator: fmpz_mpoly, denominator: fmpz_mpoly | None = None) -> None:
        if denominator is None:
            denominator = ring.one
        elif denominator.is_zero():
            raise ModelError("an expression divides by zero")
        elif not denominator.is_one():
            common = _compute_gcd(numerator, denominator)
            if denominator.leading_coefficient() < 0:
                common = -common
            if not common.is_one():
                numerator = numerator / common
                denominator = denominator / common
        self.ring = ring
        self.numerator = numerator
        self.denominator = denominator

    def project_to(self, ring: PolynomialRing) -> tuple[fmpz_mpoly, fmpz_mpoly]:
        """Return the numerator and the denominator in ``ring``, which must contain the atoms of this function."""
        if ring is self.ring:
            return self.numerator, self.denominator
        index_map = {index: ring.atoms.index(atom) for index, atom in enumerate(self.ring.atoms)}
        if ring.context is self.ring.context:
            return self.numerator, self.denominator
        numerator = self.numerator.project_to_context(ring.context, index_map)
        denominator = self.denominator.project_to_context(ring.context, index_map)
        return numerator, denominator

    def _unify(self, other: FieldElement) -> tuple[PolynomialRing, fmpz_mpoly, fmpz_mpoly, fmpz_mpoly, fmpz_mpoly]:
        """Return a common ring, and a, b, c, d in it such that this function is a/b and ``other`` is c/d."""
        if isinstance(other, RationalFunction):
            ring = self.ring if self.ring is other.ring else get_ring(frozenset(self.ring.atoms + other.ring.atoms))
            return ring, *self.project_to(ring), *other.project_to(ring)
        constant = self.ring.context.constant
        return self.ring, self.numerator, self.denominator, constant(other.numerator), constant(other.denominator)

    def __add__(self, other: FieldElement) -> RationalFunction:
        if not isinstance(other, _OPERAND_TYPES):
            return NotImplemented
        ring, a, b, c, d = self._unify(other)
        if b == d:
            return RationalFunction(ring, a + c, b)
        common = b.gcd(d)
        return RationalFunction(
            ring,
            multiply_polynomials(a, d / common) + multiply_polynomials(c, b / common),
            multiply_polynomials(b, d / common),
        )

    def __mul__(self, other: FieldElement) -> RationalFunction:
        if not isinstance(other, _OPERAND_TYPES):
            return NotImplemented
        ring, a, b, c, d = self._unify(other)
        return RationalFunction(ring, multiply_polynomials(a, c), multiply_polynomials(b, d))

    def __truediv__(self, other: FieldElement) -> RationalFunction:
        if not isinstance(other, _OPERAND_TYPES):
            return NotImplemented
        ring, a, b, c, d = self._unify(other)
        return RationalFunction(ring, multiply_polynomials(a, d), multiply_polynomials(b, c))

    def __rtruediv__(self, other: FieldElement) -> RationalFunction:
        return self**-1 * other

    def __pow__(self, exponent: int) -> RationalFunction:
        parts = (self.numerator, self.denominator) if exponent >= 0 else (self.denominator, self.numerator)
        for part in parts:
            if abs(exponent) > 1 and _bound_power_terms(part, abs(exponent)) > limits.MAX_RATE_TERMS:
                raise TooLargeError(
                    f"a power is too large to expand: the limit is {limits.MAX_RATE_TERMS:,} terms; use a symbol for it"
                )
        return RationalFunction(self.ring, *(part ** abs(exponent) for part in parts))

    def __neg__(self) -> RationalFunction:
        return self * -1

    def __sub__(self, other: FieldElement) -> RationalFunction:
        return self + -other

    def __rsub__(self, other: FieldElement) -> RationalFunction:
        return -self + other

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    __radd__ = __add__
    __rmul__ = __mul__


_OPERAND_TYPES = (RationalFunction, int, fmpq)

#: An ``int``, an ``fmpq`` or a ``RationalFunction``, which mix freely in arithmetic.
type FieldElement = Any


def _compute_gcd(left: fmpz_mpoly, right: fmpz_mpoly) -> fmpz_mpoly:
    """A common factor that is free of x divides the derivative in x, which cheaply proves most large pairs coprime."""
    if min(len(left), len(right)) > 1000:
        a = left
        b = right
        while unshared_variables := [
            (variable, a_degree > 0)
            for variable, (a_degree, b_degree) in enumerate(zip(a.degrees(), b.degrees(), strict=True))
            if a_degree * b_degree == 0 < a_degree + b_degree
        ]:
            variable, occurs_in_a = unshared_variables[0]
            if occurs_in_a:
                a = a.derivative(variable)
            else:
                b = b.derivative(variable)
        if (a is not left or b is not right) and (common := a.gcd(b)).is_one():
            return common
    return left.gcd(right)


def _bound_power_terms(base: fmpz_mpoly, exponent: int) -> int:
    """Bound the terms of a power by the multisets of the terms of ``base``, and by the monomials of its degrees."""
    if len(base) <= 1:
        return 1
    multiset_count = math.comb(len(base) + exponent - 1, exponent)
    monomial_count = math.prod(int(degree) * exponent + 1 for degree in base.degrees())
    return min(multiset_count, monomial_count)


def multiply_polynomials(left: fmpz_mpoly, right: fmpz_mpoly) -> fmpz_mpoly:
    """Multiply, but raise ``TooLargeError`` if the product may have more than ``limits.MAX_TERMS`` terms."""
    if left.is_one() or right.is_one():
        return left if right.is_one() else right
    if len(left) * len(right) > limits.MAX_TERMS:
        monomial_count = math.prod(int(a + b) + 1 for a, b in zip(left.degrees(), right.degrees(), strict=True))
        if monomial_count > limits.MAX_TERMS:
            raise TooLargeError(
                f"the symbolic result is too large: the limit is {limits.MAX_TERMS:,} terms;"
                " give some symbols values with subs (--set)"
            )
    return left * right


def _split_power(value: sp.Expr) -> tuple[sp.Expr, int]:
    """Write exp(-2*x) as exp(x)^-2 and x^(3/2) as sqrt(x)^3, so that related atoms cancel."""
    base, exponent = value.as_base_exp()
    coefficient, rest = exponent.as_coeff_Mul(rational=True)
    if coefficient == 1 or (abs(coefficient.p) > limits.MAX_EXPONENT and exponent != coefficient.p):
        return value, 1
    return base ** (rest / coefficient.q), coefficient.p


def _collect_atoms(value: sp.Expr, atoms: set[sp.Expr], seen: set[sp.Expr]) -> None:
    if value.is_Rational or value in seen:
        return
    seen.add(value)
    if value.is_Add or value.is_Mul:
        for term in value.args:
            _collect_atoms(term, atoms, seen)
        return
    base, exponent = _split_power(value)
    if exponent == 1:
        atoms.add(value)
    else:
        _collect_atoms(base, atoms, seen)


class _RingConverter(dict[sp.Expr, FieldElement]):
    """Converts each distinct subexpression once."""

    def __missing__(self, value: sp.Expr) -> FieldElement:
        if value.is_Rational:
            return fmpq(value.p, value.q)
        if value.is_Add:
            result = sum_pairwise([self[term] for term in value.args])
        elif value.is_Mul:
            result = reduce(operator.mul, map(self.__getitem__, value.args))
        else:
            base, exponent = _split_power(value)
            result = self[base] ** exponent
        self[value] = result
        return result


def sum_pairwise(terms: Sequence[FieldElement]) -> FieldElement:
    """Use pairwise summation, since a sequential sum of polynomials takes quadratic time."""
    half = len(terms) // 2
    return reduce(operator.add, terms) if half < 2 else sum_pairwise(terms[:half]) + sum_pairwise(terms[half:])


def from_sympy(values: Iterable[sp.Expr]) -> list[FieldElement]:
    """Convert each value to a FLINT rational or, if it contains atoms, to a rational function in one common ring."""
    values = list(values)
    atoms: set[sp.Expr] = set()
    seen: set[sp.Expr] = set()
    for value in values:
        _collect_atoms(value, atoms, seen)
    if not atoms:
        return [fmpq(value.p, value.q) for value in values]
    ring = get_ring(frozenset(atoms))
    converted = _RingConverter({atom: RationalFunction(ring, variable) for atom, variable in ring.variables.items()})
    return [converted[value] for value in values]


def clear_denominators(values: Sequence[FieldElement], ring: PolynomialRing) -> tuple[list[fmpz_mpoly], fmpz_mpoly]:
    """Return the numerators of ``values`` over their least common denominator, and that denominator."""
    constant = ring.context.constant
    parts = [
        value.project_to(ring)
        if isinstance(value, RationalFunction)
        else (constant(value.numerator), constant(value.denominator))
        for value in values
    ]
    common = ring.one
    for _, denominator in parts:
        if not denominator.is_one():
            common = multiply_polynomials(common, denominator / common.gcd(denominator))
    if common is ring.one:
        return [numerator for numerator, _ in parts], common
    return [multiply_polynomials(numerator, common / denominator) for numerator, denominator in parts], common


def find_common_ring(values: Iterable[object]) -> PolynomialRing | None:
    """Return a ring that contains all ``values``, or None if all are rational numbers."""
    rings = {value.ring for value in values if isinstance(value, RationalFunction)}
    if len(rings) > 1:
        return get_ring(frozenset(atom for ring in rings for atom in ring.atoms))
    return rings.pop() if rings else None
