"""Exact inverses of dense matrices, and the group inverse of a symbolic generator."""

from collections import deque
from functools import cached_property, partial
from itertools import islice

import numpy as np
import sympy as sp
from flint import fmpq_mat, fmpz_mpoly

from ... import progress
from ..base import Array, Budget, to_object_array
from ..work_limit import get_max_numeric_work
from .backend import is_zero
from .cofactors import compute_adjugate
from .faddeev_leverrier import PolynomialMatrix, iterate_faddeev_leverrier
from .monomials import build_power
from .polynomials import BudgetedPolynomialArithmetic, SparseEntries
from .rational_functions import PolynomialRing, RationalFunction, clear_denominators, find_common_ring
from .to_sympy import (
    DeferredExpression,
    ExactValue,
    SympyConverter,
    add_unlike_terms,
    multiply_unlike_factors,
)

_MAX_FACTORED_TERMS = 12  # of a denominator whose square is expanded, and factored again for display


def invert_exactly(matrix: Array) -> Array:
    """Invert a matrix of rationals or rational functions. Raise ``ZeroDivisionError`` if it is singular."""
    ring = find_common_ring(matrix.flat)
    if ring is None:
        return _invert_rationals(fmpq_mat(matrix.tolist()))
    entries, denominator = _clear_matrix_denominators(matrix, ring)
    adjugate = compute_adjugate(len(matrix), entries, ring)
    arithmetic = BudgetedPolynomialArithmetic(ring)
    terms = (arithmetic.multiply(entry, adjugate[j][0]) for (i, j), entry in entries.items() if i == 0)
    determinant = sum(terms, arithmetic.zero)
    if is_zero(RationalFunction(ring, determinant)):
        raise ZeroDivisionError("singular matrix")
    numerators = [arithmetic.multiply(entry, denominator) for row in adjugate for entry in row]
    inverse = [RationalFunction(ring, numerator, determinant) for numerator in numerators]
    return to_object_array(inverse).reshape(matrix.shape)


def _invert_rationals(matrix: fmpq_mat) -> Array:
    size = matrix.nrows()
    integers, _ = matrix.numer_denom()
    word_count = 1 + size * max(entry.bit_length() for entry in integers.entries()) / 64  # of the determinant
    message = f"the exact inverse for {size:,} states is too large to finish; use numeric() (--float)"
    Budget(get_max_numeric_work(), message).check(20 * size**3 * word_count + 1000 * size**2 * word_count**1.5)
    progress.report_progress("inverting a matrix", 0)
    return to_object_array(matrix.inv().entries()).reshape(size, size)


def _clear_matrix_denominators(matrix: Array, ring: PolynomialRing) -> tuple[SparseEntries, fmpz_mpoly]:
    indices = np.flatnonzero(matrix).tolist()
    numerators, denominator = clear_denominators(list(matrix.flat[indices]), ring)
    pairs = [divmod(index, len(matrix)) for index in indices]
    return dict(zip(pairs, numerators, strict=True)), denominator


def _find_lowest_coefficients(
    size: int, entries: SparseEntries, nullity: int, arithmetic: BudgetedPolynomialArithmetic
) -> deque[tuple[fmpz_mpoly, PolynomialMatrix]]:
    """Find the last two non-zero coefficients of det(sI - Q) and of adj(sI - Q), in descending order."""
    coefficients = iterate_faddeev_leverrier(size, entries, arithmetic)
    if nullity > 1:
        return deque(islice(coefficients, size - nullity + 1), maxlen=2)
    ((b, matrix_b),) = deque(islice(coefficients, size - 1), maxlen=1)
    # Every row of A = QB + aI is the vector of tree weights, so one entry off the diagonal gives a whole column.
    weights = [arithmetic.zero] * size
    for (i, k), entry in entries.items():
        j = (i + 1) % size
        weights[j] = weights[j] + arithmetic.multiply(entry, matrix_b[k][j])
    return deque([(b, matrix_b), (sum(weights, arithmetic.zero), [weights] * size)])


def compute_group_inverse_trace(generator: Array, nullity: int, ring: PolynomialRing) -> RationalFunction:
    """Compute the trace of the group inverse of -Q as b/a, where det(sI - Q) = sᵏ(a + sb + ...) and k = ``nullity``."""
    entries, denominator = _clear_matrix_denominators(generator, ring)
    arithmetic = BudgetedPolynomialArithmetic(ring)
    (b, _), (a, _) = _find_lowest_coefficients(len(generator), entries, nullity, arithmetic)
    return RationalFunction(ring, arithmetic.multiply(b, denominator), a)


def compute_symbolic_group_inverse(generator: Array, nullity: int, ring: PolynomialRing) -> Array:
    """Compute the group inverse of -Q, which is the constant term of the resolvent's Laurent series at s = 0.

    With k = ``nullity``, adj(sI - Q) = sᵏ⁻¹(A + sB + ...) and det(sI - Q) = sᵏ(a + sb + ...), so the term is
    (aB - bA)/a². The coefficients are weights of spanning forests, and no other denominator than a occurs.
    """
    size = len(generator)
    entries, denominator = _clear_matrix_denominators(generator, ring)
    arithmetic = BudgetedPolynomialArithmetic(ring)
    (b, matrix_b), (a, matrix_a) = _find_lowest_coefficients(size, entries, nullity, arithmetic)
    if denominator.is_one():
        denominator = arithmetic.one  # which `multiply` skips
    quotient = _SeriesQuotient(ring, arithmetic, a, arithmetic.multiply(b, denominator))
    inverse = np.empty((size, size), dtype=object)
    for j, i in np.ndindex(size, size):  # by column, since equal entries of A are mostly in one column
        inverse[i, j] = quotient.compute_entry(matrix_a[i][j], arithmetic.multiply(matrix_b[i][j], denominator))
    return inverse


class _SeriesQuotient:
    """Builds the entries (aB - bA)/a² in lowest terms. Large products stay unexpanded if no factor cancels."""

    def __init__(
        self, ring: PolynomialRing, arithmetic: BudgetedPolynomialArithmetic, a: fmpz_mpoly, b: fmpz_mpoly
    ) -> None:
        self.ring = ring
        self.arithmetic = arithmetic
        self.a = a
        self.b = b
        self.is_large = len(a) > _MAX_FACTORED_TERMS and ring.has_only_symbols
        self.has_coprime_coefficients = self.is_large and self._is_coprime_to_a(b)
        self.convert_polynomial = partial(SympyConverter().convert_polynomial, ring)
        self.term_count = 0
        self.last_entry_a: fmpz_mpoly | None = None
        self.last_subtrahend: DeferredExpression | None = None

    def _is_coprime_to_a(self, polynomial: fmpz_mpoly) -> bool:
        return bool(RationalFunction(self.ring, polynomial, self.a).denominator == self.a)

    @cached_property
    def _expressions(self) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        """The expressions of a, b and 1/a²."""
        a = self.convert_polynomial(self.a)
        return a, self.convert_polynomial(self.b), build_power(a, -2)

    def _get_subtrahend(self, entry_a: fmpz_mpoly) -> DeferredExpression | None:
        """Return -bA if it is coprime to a, and so is the numerator. Consecutive entries with one A share it."""
        if self.last_entry_a is None or self.last_entry_a != entry_a:
            self.last_entry_a = entry_a
            self.last_subtrahend = None
            if self.has_coprime_coefficients and self._is_coprime_to_a(entry_a):
                self.last_subtrahend = DeferredExpression(partial(self._build_subtrahend, entry_a))
        return self.last_subtrahend

    def compute_entry(self, entry_a: fmpz_mpoly, entry_b: fmpz_mpoly) -> ExactValue:
        if subtrahend := self._get_subtrahend(entry_a):
            return DeferredExpression(partial(self._build_unexpanded, subtrahend, entry_b))
        numerator = self.arithmetic.multiply(self.a, entry_b) - self.arithmetic.multiply(self.b, entry_a)
        self.term_count += len(numerator)
        self.arithmetic.check_term_count(self.term_count)
        quotient = RationalFunction(self.ring, numerator, self.a)
        if not self.is_large or not quotient:
            return quotient / RationalFunction(self.ring, self.a)
        reduced = RationalFunction(self.ring, quotient.numerator, self.a)
        return DeferredExpression(
            partial(self._build_fraction, reduced.numerator, reduced.denominator, quotient.denominator)
        )

    def _build_subtrahend(self, entry_a: fmpz_mpoly) -> sp.Expr:
        _, b, _ = self._expressions
        factor = self.convert_polynomial(entry_a)
        if min(len(entry_a), len(self.b)) < 2 or entry_a == self.b:
            return -(b * factor)
        return multiply_unlike_factors(sp.S.NegativeOne, b, factor)

    def _build_unexpanded(self, subtrahend: DeferredExpression, entry_b: fmpz_mpoly) -> sp.Expr:
        a, _, reciprocal = self._expressions
        factor = self.convert_polynomial(entry_b)
        if len(entry_b) < 2 or entry_b == self.a or not subtrahend.expression.is_Mul:
            return (a * factor + subtrahend.expression) * reciprocal
        minuend = multiply_unlike_factors(a, factor)
        return multiply_unlike_factors(reciprocal, add_unlike_terms(minuend, subtrahend.expression))

    def _build_fraction(self, numerator: fmpz_mpoly, *divisors: fmpz_mpoly) -> sp.Expr:
        return sp.Mul(self.convert_polynomial(numerator), *(1 / self.convert_polynomial(part) for part in divisors))
