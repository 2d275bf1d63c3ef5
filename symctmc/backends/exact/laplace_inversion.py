"""Matrix exponentials in closed form, by inverting the resolvent with residues. No root is approximated.

After denominators are cleared from B, an entry of (zI - B)⁻¹ is N(z)/D(z), where D is a product of monic irreducible
factors. The roots of one factor f share one formula for their residues, which is computed modulo f.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import fmpz_mat, fmpz_mpoly, fmpz_mpoly_ctx

from ... import limits, progress
from ..base import Array, Budget, to_object_array
from ..coo_matrix import CooMatrix, ExpmAction
from ..graphs import find_strong_components
from .faddeev_leverrier import run_faddeev_leverrier
from .polynomials import (
    CALL_COST,
    BudgetedPolynomialArithmetic,
    Factorization,
    SparseEntries,
    accumulate_entry,
    factor_polynomial,
    get_coefficients,
)
from .rational_functions import FieldElement, clear_denominators, find_common_ring, from_sympy, get_ring
from .real_forms import ConjugateModes, RealFormBuilder

_TOO_LARGE_MESSAGE = (
    "there is no closed form of a size that can be found in reasonable time; use numeric() or numeric(digits=...)"
)
_CONVERSION_COST = 50_000  # of one term of a residue to SymPy


def compute_closed_forms(action: ExpmAction, times: Sequence[sp.Expr]) -> Array:
    """Evaluate ``action`` exactly, with a row of values for each of ``times``."""
    matrix = action.matrix
    time_elements = from_sympy(times)
    Budget(limits.MAX_SYMBOLIC_WORK, _TOO_LARGE_MESSAGE).check(len(matrix.entries) * matrix.size * 100)
    vector_entries = [entry for vector in (action.left, action.right) if vector is not None for entry in vector]
    ring = find_common_ring([*matrix.entries, *time_elements, *vector_entries]) or get_ring(frozenset())
    context = fmpz_mpoly_ctx.get(("z", *ring.context.names()), "lex")  # z is first, so that % divides in z
    arithmetic = BudgetedPolynomialArithmetic(ring, _TOO_LARGE_MESSAGE)
    arithmetic.one = context.constant(1)
    budget = arithmetic.budget

    def convert_to_polynomials(values: Iterable[FieldElement]) -> tuple[Array, fmpz_mpoly]:
        numerators, denominator = clear_denominators(list(values), ring)
        lifted_numerators = [numerator.project_to_context(context) for numerator in numerators]
        return to_object_array(lifted_numerators), denominator.project_to_context(context)

    entries, time_scale = convert_to_polynomials(matrix.entries)
    left, left_denominator = (None, 1) if action.left is None else convert_to_polynomials(action.left)
    right, right_denominator = (None, 1) if action.right is None else convert_to_polynomials(action.right)
    divisor = arithmetic.one * left_denominator * right_denominator
    polynomial_action = ExpmAction(left, CooMatrix(matrix.size, matrix.rows, matrix.columns, entries), right)

    factors, exponents = _find_annihilating_polynomial(polynomial_action.matrix, arithmetic)
    residues = _ResidueCalculator(factors, arithmetic)
    form_builder = RealFormBuilder(ring, time_scale)
    numerators = _compute_resolvent_numerators(polynomial_action, factors, exponents, arithmetic)
    fractions = [residues.cancel_factors(numerator, exponents) for numerator in numerators]
    values = np.zeros((len(times), len(fractions)), dtype=object)
    for row, time, time_element in zip(values, times, time_elements, strict=True):
        if time == 0:  # the sum of the modes has this value, but would not simplify to it
            row[:] = _evaluate_at_time_zero(action)
            continue
        (time_numerator,), time_denominator = convert_to_polynomials([time_element])
        get_kernel = cache(partial(residues.compute_kernel, time_numerator, time_denominator * time_scale))
        for index, (numerator, pole_orders) in enumerate(fractions):
            initial_budget = budget.remaining_work
            modes = [
                residues.compute_modes(numerator, k, get_kernel(k, pole_orders))
                for k, pole_order in enumerate(pole_orders)
                if pole_order
            ]
            budget.consume(_CONVERSION_COST * sum(len(mode.numerator) for mode in modes))
            budget.check((initial_budget - budget.remaining_work) * (len(fractions) - index) / 4)
            nonzero_modes = [mode for mode in modes if not mode.numerator.is_zero()]
            row[index] = form_builder.sum_modes(nonzero_modes, divisor, time)
    return values


def _evaluate_at_time_zero(action: ExpmAction) -> Array:
    rows = np.identity(action.matrix.size, dtype=int).astype(object) if action.left is None else action.left[None]
    return (rows if action.right is None else rows @ action.right).ravel()


def _split_into_blocks(matrix: CooMatrix) -> tuple[list[int], list[SparseEntries], dict[int, set[int]]]:
    """Return the size, the entries and the predecessors of each diagonal block of the block triangular form."""
    block_indices, block_members = find_strong_components(matrix.size, matrix.rows, matrix.columns)
    local_indices = np.empty(matrix.size, dtype=np.intp)
    for members in block_members:
        local_indices[members] = np.arange(len(members))
    blocks: list[SparseEntries] = [{} for _ in block_members]
    predecessors: dict[int, set[int]] = {block: set() for block in range(len(blocks))}
    for i, j, entry in zip(matrix.rows.tolist(), matrix.columns.tolist(), matrix.entries, strict=True):
        if block_indices[i] == block_indices[j]:
            accumulate_entry(blocks[block_indices[i]], (int(local_indices[i]), int(local_indices[j])), entry)
        else:
            predecessors[block_indices[j]].add(block_indices[i])
    return list(map(len, block_members)), blocks, predecessors


def _find_annihilating_polynomial(
    matrix: CooMatrix, arithmetic: BudgetedPolynomialArithmetic
) -> tuple[list[fmpz_mpoly], tuple[int, ...]]:
    """Return the irreducible factors and their exponents in a polynomial D with D(B) = 0.

    The exponent of a factor is its maximum total multiplicity along a path through the diagonal blocks.
    """
    sizes, blocks, predecessors = _split_into_blocks(matrix)
    factor_by_text: dict[str, fmpz_mpoly] = {}  # FLINT's polynomials are not hashable
    multiplicities_by_block_text: dict[str, Counter[str]] = {}  # the matrix of a moment repeats its blocks
    path_multiplicities: dict[int, Counter[str]] = {}
    exponents: Counter[str] = Counter()
    for block in TopologicalSorter(predecessors).static_order():
        block_text = str(sorted(blocks[block].items()))
        if block_text not in multiplicities_by_block_text:
            _, factors = factor_polynomial(_compute_characteristic_polynomial(sizes[block], blocks[block], arithmetic))
            factor_by_text |= {str(factor): factor for factor, _ in factors}
            multiplicities_by_block_text[block_text] = Counter({str(factor): exponent for factor, exponent in factors})
        inherited_multiplicities: Counter[str] = Counter()
        for predecessor in predecessors[block]:
            inherited_multiplicities |= path_multiplicities[predecessor]
        path_multiplicities[block] = inherited_multiplicities + multiplicities_by_block_text[block_text]
        exponents |= path_multiplicities[block]
        arithmetic.budget.consume(300 * len(exponents) * (2 + len(predecessors[block])))
    return [factor_by_text[text] for text in exponents], tuple(exponents.values())


def _compute_characteristic_polynomial(
    size: int, entries: SparseEntries, arithmetic: BudgetedPolynomialArithmetic
) -> fmpz_mpoly:
    if all(entry.is_constant() for entry in entries.values()):
        integers = {pair: entry.leading_coefficient() for pair, entry in entries.items()}
        max_bits = max((integer.bit_length() for integer in integers.values()), default=0)
        work = size**4 * (8 + max_bits) / 30
        arithmetic.budget.consume(work)
        progress.report_start("computing the characteristic polynomial", work)
        integer_matrix = fmpz_mat(size, size)
        for pair, integer in integers.items():
            integer_matrix[pair] = integer
        coefficients = integer_matrix.charpoly().coeffs()[::-1]
    else:
        coefficients, _ = run_faddeev_leverrier(size, entries, arithmetic)
        arithmetic.budget.consume(sum(map(len, coefficients)) * size * 5000)  # for the factorization that follows
    z = arithmetic.one.context().gen(0)
    return sum(coefficient * z ** (size - k) for k, coefficient in enumerate(coefficients))


def _compute_resolvent_numerators(
    action: ExpmAction, factors: list[fmpz_mpoly], exponents: Sequence[int], arithmetic: BudgetedPolynomialArithmetic
) -> Array:
    """Compute D(z)·left·(zI - B)⁻¹·right by Horner's rule, since (D(z) - D(B))/(z - B) is a polynomial."""
    if action.left is None and action.right is not None:
        action = action.transpose()
    matrix = action.matrix
    z = arithmetic.one.context().gen(0)
    degree = sum(int(factor.degrees()[0]) * exponent for factor, exponent in zip(factors, exponents, strict=True))
    vector_count = matrix.size if action.left is None else 1
    arithmetic.budget.consume(CALL_COST * (len(matrix.entries) + 3 * matrix.size) * vector_count * degree)
    annihilator = arithmetic.one
    for factor, exponent in zip(factors, exponents, strict=True):
        for _ in range(exponent):
            annihilator = arithmetic.multiply(annihilator, factor)
    coefficients = get_coefficients(annihilator, z)

    left_vectors = np.identity(matrix.size, dtype=int).astype(object) if action.left is None else action.left[:, None]
    longest_entry = max(matrix.entries, key=len, default=arithmetic.one)
    numerators = to_object_array([arithmetic.zero])  # NumPy would treat a bare polynomial as a sequence of terms
    vectors = left_vectors + numerators
    for k in reversed(range(degree)):
        values = vectors.T.ravel() if action.right is None else action.right @ vectors
        numerators = values * to_object_array([z**k]) + numerators
        if k == 0:
            break
        vectors = matrix.multiply_left(vectors) + left_vectors * to_object_array([coefficients[k]])
        arithmetic.check_term_count(sum(map(len, vectors.flat)))
        product_cost = sum(arithmetic.estimate_cost(value, longest_entry) - CALL_COST for value in vectors.flat)
        step_cost = product_cost * len(matrix.entries) / matrix.size
        arithmetic.budget.consume(step_cost)
        arithmetic.budget.check(step_cost * k)
        progress.report_progress("expanding the resolvent", 1 - k / degree)
    return numerators


class _ResidueKernel(NamedTuple):
    """The multiplier of each Taylor coefficient of N in a residue, over a common denominator."""

    multipliers: list[fmpz_mpoly]
    denominator: Factorization


class _ResidueCalculator:
    """Residues of N(s)·exp(sτ)/D(s) at the roots z of ``factors[k]``, as polynomials modulo that factor."""

    def __init__(self, factors: list[fmpz_mpoly], arithmetic: BudgetedPolynomialArithmetic) -> None:
        self.factors = factors
        self.arithmetic = arithmetic
        self._get_factor_series = cache(self._expand_factor)

    def cancel_factors(self, numerator: fmpz_mpoly, exponents: Sequence[int]) -> tuple[fmpz_mpoly, tuple[int, ...]]:
        """Reduce N/D to lowest terms, and return its numerator and the order of the poles of each factor."""
        pole_orders = [0] * len(exponents) if numerator.is_zero() else list(exponents)
        for k, factor in enumerate(self.factors):
            while pole_orders[k]:
                self.arithmetic.budget.consume(self.arithmetic.estimate_cost(numerator, factor))
                quotient, remainder = divmod(numerator, factor)
                if not remainder.is_zero():
                    break
                numerator = quotient
                pole_orders[k] -= 1
        return numerator, tuple(pole_orders)

    def _multiply_mod(self, k: int, *values: fmpz_mpoly) -> fmpz_mpoly:
        product = values[0]
        for value in values[1:]:
            product = self._reduce_mod(k, self.arithmetic.multiply(product, value))
        return product

    def _reduce_mod(self, k: int, value: fmpz_mpoly) -> fmpz_mpoly:
        factor = self.factors[k]
        excess_degree = int(value.degrees()[0] - factor.degrees()[0])
        if excess_degree < 0:
            return value
        has_symbols = any(factor.degrees()[1:])
        step_count = 1 + excess_degree if has_symbols else 1
        self.arithmetic.budget.consume(self.arithmetic.estimate_cost(value, factor) * step_count)
        return value % factor

    def _expand_taylor_series(self, k: int, polynomial: fmpz_mpoly, term_count: int) -> list[fmpz_mpoly]:
        series = []
        for order in range(1, term_count + 1):
            series.append(self._reduce_mod(k, polynomial))
            polynomial = polynomial.derivative(0) / order
        return series

    def _expand_factor(self, k: int, factor_index: int, term_count: int) -> list[fmpz_mpoly]:
        """Expand a factor at s = z + ε in powers of ε. Factor ``k`` vanishes at z, and is divided by ε."""
        if factor_index == k:
            return self._expand_taylor_series(k, self.factors[k], term_count + 1)[1:]
        return self._expand_taylor_series(k, self.factors[factor_index], term_count)

    def compute_kernel(
        self, time_numerator: fmpz_mpoly, time_denominator: fmpz_mpoly, k: int, pole_orders: tuple[int, ...]
    ) -> _ResidueKernel:
        """Compute the kernel at the roots of factor ``k``, for τ = time_numerator/time_denominator."""
        order = pole_orders[k]
        one = self.arithmetic.one
        multiply = partial(self._multiply_mod, k)
        factor_series = [
            (self._get_factor_series(k, factor_index, order), exponent)
            for factor_index, exponent in enumerate(pole_orders)
            if exponent
        ]
        denominator = [(series[0], exponent + order - 1) for series, exponent in factor_series]
        if order == 1:
            return _ResidueKernel([one], denominator)
        reciprocal_series = self._expand_reciprocal(k, factor_series, order)
        numerator_powers = _list_powers(time_numerator, order, multiply)
        denominator_powers = _list_powers(time_denominator, order, multiply)
        factorial = math.factorial(order - 1)
        exponential_series = [
            multiply(numerator_powers[j], denominator_powers[order - 1 - j]) * (factorial // math.factorial(j))
            for j in range(order)
        ]
        multipliers = _multiply_series(reciprocal_series, exponential_series, multiply)[::-1]
        return _ResidueKernel(multipliers, [*denominator, (time_denominator, order - 1), (one * factorial, 1)])

    def _expand_reciprocal(
        self, k: int, factor_series: list[tuple[list[fmpz_mpoly], int]], order: int
    ) -> list[fmpz_mpoly]:
        """Expand the reciprocal of the product of the series, each divided by its constant term, times π^(order - 1).

        Here π is the product of the constant terms. In powers of ε/π, each series over its constant term has polynomial
        coefficients, and so has its reciprocal.
        """
        one = self.arithmetic.one
        zero = self.arithmetic.zero
        multiply = partial(self._multiply_mod, k)
        constant_terms = [series[0] for series, _ in factor_series]
        pi_powers = _list_powers(multiply(*constant_terms), order, multiply)
        reciprocal = [one] + [zero] * (order - 1)
        for index, (series, exponent) in enumerate(factor_series):
            cofactor = multiply(one, *constant_terms[:index], *constant_terms[index + 1 :])
            base = {j: multiply(series[j], cofactor, pi_powers[j - 1]) for j in range(1, order) if series[j]}
            power = [one]  # base to the power -exponent, by J. C. P. Miller's recurrence
            for i in range(1, order):
                terms = (multiply(base[j], power[i - j]) * (j - i - exponent * j) for j in base if j <= i)
                power.append(sum(terms, zero) / i)
            reciprocal = _multiply_series(reciprocal, power, multiply)
        return [multiply(coefficient, pi_powers[order - 1 - i]) for i, coefficient in enumerate(reciprocal)]

    def compute_modes(self, numerator: fmpz_mpoly, k: int, kernel: _ResidueKernel) -> ConjugateModes:
        series = self._expand_taylor_series(k, numerator, len(kernel.multipliers))
        residue = sum(self._multiply_mod(k, *pair) for pair in zip(series, kernel.multipliers, strict=True))
        return ConjugateModes(self.factors[k], residue, kernel.denominator)


def _list_powers(base: fmpz_mpoly, count: int, multiply: Callable[..., fmpz_mpoly]) -> list[fmpz_mpoly]:
    powers = [base**0]
    while len(powers) < count:
        powers.append(multiply(powers[-1], base))
    return powers


def _multiply_series(
    left: list[fmpz_mpoly], right: list[fmpz_mpoly], multiply: Callable[..., fmpz_mpoly]
) -> list[fmpz_mpoly]:
    """Return the Cauchy product, truncated to the length of ``left``."""
    return [sum(multiply(left[j], right[i - j]) for j in range(i + 1)) for i in range(len(left))]
