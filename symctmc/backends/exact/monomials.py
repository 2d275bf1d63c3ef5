"""The monomials of FLINT's polynomials as SymPy expressions, each with a key that sorts as SymPy does.

FLINT's exponent vectors cost an object for each variable of each term. A monomial is instead identified by its text
or, in a long polynomial, by one integer that packs its exponents.
"""

import re
from collections.abc import Iterable, Sequence
from operator import floordiv

import sympy as sp
from flint import fmpz_mpoly

from .rational_functions import PolynomialRing, sum_pairwise

_COEFFICIENT_PATTERN = re.compile(r" \d+\*?")
_MAX_PACKED_BITS = 64  # of all exponents of a monomial
_MIN_PACKED_TERMS_PER_VARIABLE = 4  # packing takes a few calls of FLINT for each variable
_EXPONENT_BITS = 40  # in the rank of a power

#: A SymPy term, preceded by its sort key. It is a plain tuple for speed.
type KeyedTerm = tuple[int, int, int, tuple[int, ...], tuple[sp.Expr, ...], sp.Expr]
#: The ranks of the factors of a monomial in ascending order, and those factors.
type _SortedFactors = tuple[tuple[int, ...], tuple[sp.Expr, ...]]


def build_power(base: sp.Expr, exponent: int) -> sp.Expr:
    """Build a power of a symbol or of a sum. The constructor would hash every term of ``base`` for its cache."""
    power = sp.Basic.__new__(sp.Pow, base, sp.Integer(exponent))
    power.is_commutative = True
    return power


class MonomialConverter:
    """Converts the monomials of one ring, and shares them among the polynomials of one result."""

    def __init__(self, ring: PolynomialRing) -> None:
        self._factors = _FactorTable(ring)
        self._text_cache = _TextCache(self._factors)
        self._packed_caches: dict[int, _PackedCache] = {}  # by the number of bits for each exponent

    def list_monomials(self, polynomial: fmpz_mpoly, coefficients: Sequence[int]) -> list[KeyedTerm]:
        """List the monomial of each term of ``polynomial``, in the order of its ``coefficients``."""
        variable_count = len(self._factors.ring.atoms)
        if variable_count and len(polynomial) >= _MIN_PACKED_TERMS_PER_VARIABLE * variable_count:
            bit_count = max(polynomial.degrees()).bit_length()
            if bit_count * variable_count <= _MAX_PACKED_BITS:
                if bit_count not in self._packed_caches:
                    self._packed_caches[bit_count] = _PackedCache(self._factors, bit_count)
                packed_exponents = _pack_exponents(polynomial, coefficients, bit_count)
                return list(map(self._packed_caches[bit_count].__getitem__, packed_exponents))
        unsigned_text = f" {polynomial}".replace(" - ", " + ").replace(" -", " ")
        monomial_texts = _COEFFICIENT_PATTERN.sub(" ", unsigned_text)[1:].split(" + ")
        return list(map(self._text_cache.__getitem__, monomial_texts))


def _pack_exponents(polynomial: fmpz_mpoly, coefficients: Sequence[int], bit_count: int) -> Iterable[int]:
    """Return the exponents of each term as one integer, with ``bit_count`` bits for each variable.

    The Euler operator x·∂/∂x multiplies each term by its exponent of x, so a weighted sum of these operators
    multiplies it by its packed exponents. That removes only a constant term, which is the last.
    """
    summands = [
        polynomial.derivative(index) * (variable * (1 << index * bit_count))
        for index, variable in enumerate(polynomial.context().gens())
    ]
    products = list(map(int, sum_pairwise(summands).coeffs()))
    if len(products) < len(coefficients):
        products.append(0)
    return map(floordiv, products, coefficients, strict=True)


class _FactorTable:
    """The factors, such as x³, by their rank in SymPy's order: symbols first, then powers by base and exponent."""

    def __init__(self, ring: PolynomialRing) -> None:
        self.ring = ring
        self._factors: dict[int, sp.Expr] = {}

    def register_factor(self, index: int, exponent: int) -> int:
        """Return the rank of the atom at ``index`` to the power ``exponent``."""
        rank = index if exponent == 1 else ((index + 1) << _EXPONENT_BITS) + exponent
        if rank not in self._factors:
            atom = self.ring.atoms[index]
            self._factors[rank] = atom if exponent == 1 else build_power(atom, exponent)
        return rank

    def sort_factors(self, unsorted_ranks: Iterable[int]) -> _SortedFactors:
        ranks = tuple(sorted(unsorted_ranks))
        return ranks, tuple(map(self._factors.__getitem__, ranks))


def _build_monomial(ranks: tuple[int, ...], factors: tuple[sp.Expr, ...]) -> KeyedTerm:
    if len(factors) < 2:
        return (1, 2, 1, ranks, factors, factors[0]) if factors else (1, 1, 1, (), (), sp.S.One)
    monomial = object.__new__(sp.Mul)  # with the slots that Basic.__new__ sets, at a fraction of its cost
    monomial._assumptions = sp.Mul.default_assumptions
    monomial._mhash = None
    monomial._args = factors
    monomial.is_commutative = True
    return len(factors), 2, 1, ranks, factors, monomial


class _TextRanks(dict[str, int]):
    """Maps the text of a factor, such as ``x3^2``, to its rank."""

    def __init__(self, factors: _FactorTable) -> None:
        self._factors = factors

    def __missing__(self, text: str) -> int:
        variable, _, power = text.partition("^")
        rank = self._factors.register_factor(int(variable[1:]), int(power or 1))
        self[text] = rank
        return rank


class _TextCache(dict[str, KeyedTerm]):
    """Maps the text of a monomial, such as ``x0*x4^2``, to its keyed term."""

    def __init__(self, factors: _FactorTable) -> None:
        self._factors = factors
        self._ranks = _TextRanks(factors)
        self[""] = _build_monomial((), ())

    def __missing__(self, text: str) -> KeyedTerm:
        term = _build_monomial(*self._factors.sort_factors(map(self._ranks.__getitem__, text.split("*"))))
        self[text] = term
        return term


class _PackedFactors(dict[int, _SortedFactors]):
    """Maps packed exponents to their sorted factors."""

    def __init__(self, factors: _FactorTable, bit_count: int) -> None:
        self._factors = factors
        self._bit_count = bit_count
        self[0] = ((), ())

    def __missing__(self, packed_exponents: int) -> _SortedFactors:
        index = (packed_exponents.bit_length() - 1) // self._bit_count
        exponent, lower_exponents = divmod(packed_exponents, 1 << index * self._bit_count)
        lower_ranks, _ = self[lower_exponents]
        factors = self._factors.sort_factors((*lower_ranks, self._factors.register_factor(index, exponent)))
        self[packed_exponents] = factors
        return factors


class _PackedCache(dict[int, KeyedTerm]):
    """Maps packed exponents to their keyed term. Each half is decoded separately, since halves repeat more often."""

    def __init__(self, factors: _FactorTable, bit_count: int) -> None:
        self._factors = factors
        self._halves = _PackedFactors(factors, bit_count)
        self._lower_mask = (1 << len(factors.ring.atoms) // 2 * bit_count) - 1

    def __missing__(self, packed_exponents: int) -> KeyedTerm:
        lower_half = packed_exponents & self._lower_mask
        lower_ranks, lower_factors = self._halves[lower_half]
        upper_ranks, upper_factors = self._halves[packed_exponents - lower_half]
        if lower_ranks and upper_ranks and lower_ranks[-1] > upper_ranks[0]:  # a power sorts after every symbol
            term = _build_monomial(*self._factors.sort_factors(lower_ranks + upper_ranks))
        else:
            term = _build_monomial(lower_ranks + upper_ranks, lower_factors + upper_factors)
        self[packed_exponents] = term
        return term
