"""Exact cofactors, tree weights and Cramer's rule: selects an algorithm by the size and the number of symbols."""

import math
import operator
from collections.abc import Iterable, Sequence
from functools import cache

from flint import fmpq_mat, fmpz_mpoly

from ... import limits
from ..base import Array, TreeWeights, to_object_array
from ..rate_matrix import RateMatrix
from .bareiss import compute_weights_by_elimination
from .faddeev_leverrier import run_faddeev_leverrier
from .minor_expansion import expand_column_cofactors, is_expansion_efficient
from .modular_interpolation import InterpolationPlan
from .polynomials import BudgetedPolynomialArithmetic, SparseEntries, accumulate_entry
from .rational_functions import (
    PolynomialRing,
    RationalFunction,
    clear_denominators,
    find_common_ring,
    multiply_polynomials,
)


def compute_symbolic_tree_weights(matrix: RateMatrix, rates: Array, ring: PolynomialRing) -> TreeWeights:
    """Clear the denominator of each row, which multiplies the weight of every other state by that denominator."""
    entries: SparseEntries = {}
    denominators = []
    index_pairs = matrix.list_index_pairs()
    for i in range(matrix.size):
        row = slice(matrix.row_starts[i], matrix.row_starts[i + 1])
        numerators, denominator = clear_denominators(list(rates[row]), ring)
        denominators.append(denominator)
        for pair, numerator in zip(index_pairs[row], numerators, strict=True):
            accumulate_entry(entries, pair, numerator)
    weights = _compute_polynomial_tree_weights(matrix.size, entries, ring)
    relative_weights = [
        RationalFunction(ring, multiply_polynomials(weight, denominator))
        for weight, denominator in zip(weights, denominators, strict=True)
    ]

    @cache
    def compute_scale() -> RationalFunction | float:
        return 1 / math.prod(RationalFunction(ring, denominator) for denominator in denominators)

    return TreeWeights(to_object_array(relative_weights), compute_scale)


def _compute_polynomial_tree_weights(size: int, rates: SparseEntries, ring: PolynomialRing) -> list[fmpz_mpoly]:
    arithmetic = BudgetedPolynomialArithmetic(ring)
    if is_expansion_efficient(size, ring):
        laplacian = {pair: -rate for pair, rate in rates.items()}  # the weights are the cofactors of -Q
        for i in range(size):
            laplacian[i, i] = sum(rate for (source, _), rate in rates.items() if source == i)
        return expand_column_cofactors(size, laplacian, size - 1, arithmetic)
    edge_count = len(set(map(frozenset, rates)))
    if edge_count > size:  # with at most one cycle, as in a birth-death chain, every front is too narrow to interpolate
        plan = InterpolationPlan(size, rates, ring)
        if plan.is_efficient and (weights := plan.compute_tree_weights()):
            return weights
    return compute_weights_by_elimination(size, rates, arithmetic)


def compute_adjugate(size: int, entries: SparseEntries, ring: PolynomialRing) -> list[list[fmpz_mpoly]]:
    """Compute the rows of the adjugate of any polynomial matrix."""
    arithmetic = BudgetedPolynomialArithmetic(ring)
    if not is_expansion_efficient(size, ring):
        _, adjugate = run_faddeev_leverrier(size, entries, arithmetic)
        return [[(-1) ** (size - 1) * entry for entry in row] for row in adjugate]
    first_row = expand_column_cofactors(size, entries, 0, arithmetic)
    row_cost = limits.MAX_SYMBOLIC_WORK - arithmetic.budget.remaining_work
    arithmetic.check_term_count(size * sum(map(len, first_row)))
    arithmetic.budget.check(row_cost * (size - 1))
    return [first_row, *(expand_column_cofactors(size, entries, column, arithmetic) for column in range(1, size))]


def compute_rational_cofactors(matrix: fmpq_mat) -> fmpq_mat:
    """Compute the matrix of cofactors of a rational matrix, which may be singular."""
    if determinant := matrix.det():
        return matrix.inv().transpose() * determinant
    size = matrix.nrows()
    integer_matrix, _ = matrix.numer_denom()
    right_null_space, nullity = integer_matrix.nullspace()
    if nullity > 1:
        return fmpq_mat(size, size)
    # The cofactors are a multiple of the outer product of the null vectors. One cofactor determines the multiple:
    # adding 1 to an entry adds its cofactor to the determinant.
    left_null_space, _ = integer_matrix.transpose().nullspace()
    outer_product = fmpq_mat(left_null_space * right_null_space.transpose())
    pair = next(divmod(index, size) for index, entry in enumerate(outer_product.entries()) if entry)
    perturbed_matrix = fmpq_mat(matrix)
    perturbed_matrix[pair] += 1
    return outer_product * (perturbed_matrix.det() / outer_product[pair])


class CramerSolver:
    """A solver by Cramer's rule, for few states and many symbols, where greatest common divisors are expensive."""

    def __init__(self, matrix: RateMatrix, rates: Array, ring: PolynomialRing) -> None:
        size = matrix.size - 1
        numerators, denominator = clear_denominators(list(rates), ring)
        entries: SparseEntries = {}
        for (i, j), rate in zip(matrix.list_index_pairs(), numerators, strict=True):
            accumulate_entry(entries, (i, i), rate)
            if j < size:
                accumulate_entry(entries, (i, j), -rate)
        adjugate = compute_adjugate(size, entries, ring)
        determinant = sum(multiply_polynomials(entry, adjugate[j][0]) for (i, j), entry in entries.items() if i == 0)
        self._ring = ring
        self._adjugate = [[RationalFunction(ring, entry) for entry in row] for row in adjugate]
        self._scale = RationalFunction(ring, denominator, determinant)

    def _multiply_vector(self, rows: Iterable[Sequence[RationalFunction]], vector: Array) -> Array:
        ring = find_common_ring([self._scale, *vector]) or self._ring
        numerators, denominator = clear_denominators(list(vector), ring)
        factors = [RationalFunction(ring, numerator) for numerator in numerators]
        scale = self._scale / RationalFunction(ring, denominator)
        return to_object_array([sum(map(operator.mul, row, factors, strict=True)) * scale for row in rows])

    def solve_left(self, vector: Array) -> Array:
        return self._multiply_vector(zip(*self._adjugate, strict=True), vector)

    def solve_right(self, vector: Array) -> Array:
        return self._multiply_vector(self._adjugate, vector)
