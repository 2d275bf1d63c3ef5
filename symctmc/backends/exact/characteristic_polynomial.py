"""The factors of the characteristic polynomial of a communicating class."""

import math
from collections.abc import Mapping

import numpy as np
import sympy as sp
from flint import fmpq_mat

from ... import progress
from ..base import Array, Budget, to_object_array
from ..class_block import ClassBlock
from .faddeev_leverrier import run_faddeev_leverrier
from .polynomials import BudgetedPolynomialArithmetic, factor_polynomial, get_coefficients
from .rational_functions import (
    PolynomialRing,
    RationalFunction,
    clear_denominators,
    find_common_ring,
    from_sympy,
    get_ring,
)
from .to_sympy import SympyConverter

#: The coefficients of a monic polynomial, in ascending order.
type Factor = tuple[sp.Expr, ...]

VARIABLE = sp.Dummy("z")
MAX_NUMBER_FIELD_DEGREE = 16  # with MAX_NUMBER_FIELD_STATES, what SymPy's greatest common divisors do in seconds
MAX_NUMBER_FIELD_STATES = 24
_FACTORIZATION_COST = 5000  # per term and state


def estimate_characteristic_cost(size: int, entry_bits: int = 0) -> float:
    """FLINT's multimodular algorithm takes cubic time for each word of the coefficients."""
    return size**4 * (8 + entry_bits) / 30


def factor_characteristic_polynomial(block: ClassBlock, budget: Budget) -> dict[Factor, int]:
    """Return the irreducible factors other than z, with their exponents.

    An irrational number counts as a symbol, so factors that contain one may share roots or have repeated roots.
    """
    budget.check(estimate_characteristic_cost(block.size))
    rates = to_object_array(from_sympy(block.matrix.exact))
    generator = block.build_dense_generator(rates)
    ring = find_common_ring(rates)
    factors = _factor_rational(generator, budget) if ring is None else _factor_symbolic(generator, ring)
    return {factor: exponent for factor, exponent in factors.items() if factor != (0, 1)}


def _factor_rational(generator: Array, budget: Budget) -> dict[Factor, int]:
    matrix = fmpq_mat(generator.tolist())
    entry_bits = max(entry.bit_length() for entry in matrix.numer_denom()[0].entries())
    work = estimate_characteristic_cost(len(generator), entry_bits)
    budget.consume(work)
    progress.report_start("factoring the characteristic polynomial", work)
    convert = SympyConverter()
    _, factors = matrix.charpoly().factor()
    return {tuple(map(convert, (base / base.leading_coefficient()).coeffs())): power for base, power in factors}


def _factor_symbolic(generator: Array, rate_ring: PolynomialRing) -> dict[Factor, int]:
    size = len(generator)
    ring = get_ring(frozenset([*rate_ring.atoms, VARIABLE]))
    variable = ring.variables[VARIABLE]
    pairs = [(i, j) for i, j in np.argwhere(generator).tolist()]
    numerators, denominator = clear_denominators([generator[pair] for pair in pairs], ring)
    arithmetic = BudgetedPolynomialArithmetic(ring)
    coefficients, _ = run_faddeev_leverrier(size, dict(zip(pairs, numerators, strict=True)), arithmetic)
    arithmetic.budget.consume(sum(map(len, coefficients)) * size * _FACTORIZATION_COST)
    polynomial = sum(coefficient * variable ** (size - k) for k, coefficient in enumerate(coefficients))
    convert = SympyConverter()
    factors = {}
    for base, exponent in factor_polynomial(polynomial)[1]:
        *lower_coefficients, leading = get_coefficients(base, variable)
        degree = len(lower_coefficients)
        monic_coefficients = [
            convert(RationalFunction(ring, coefficient, leading * denominator ** (degree - power)))
            for power, coefficient in enumerate(lower_coefficients)
        ]
        factors[*monic_coefficients, sp.S.One] = exponent
    return factors


def is_rational(factor: Factor) -> bool:
    return all(coefficient.is_Rational for coefficient in factor)


def build_polynomial(factor: Factor) -> sp.Expr:
    return sp.Add(*(coefficient * VARIABLE**power for power, coefficient in enumerate(factor)))


def decompose_over_radicals(factors: Mapping[Factor, int]) -> dict[Factor, int] | None:
    """Compute the squarefree decomposition of a product whose coefficients are radicals, or return None."""
    product = sp.Mul(*(build_polynomial(factor) ** exponent for factor, exponent in factors.items()))
    radicals = [power for power in product.atoms(sp.Pow) if not power.exp.is_Integer]
    if product.has(sp.Function, sp.NumberSymbol) or not all(radical.exp.is_Rational for radical in radicals):
        return None
    field_degree = math.prod(radical.exp.q for radical in radicals)
    degree = sum((len(factor) - 1) * exponent for factor, exponent in factors.items())
    if field_degree > MAX_NUMBER_FIELD_DEGREE or degree > MAX_NUMBER_FIELD_STATES:
        return None
    _, parts = sp.Poly(product, VARIABLE, extension=True).sqf_list()
    return {tuple(reversed(part.monic().all_coeffs())): exponent for part, exponent in parts}
