"""Eigenvalues in closed form: rational functions, square roots and SymPy's ``CRootOf``."""

from collections import Counter
from collections.abc import Sequence

import sympy as sp
from flint import acb

from ..backends.ball import eigenvalues as certified
from ..backends.base import Budget
from ..backends.class_block import ClassBlock
from ..backends.exact.characteristic_polynomial import Factor, factor_characteristic_polynomial, is_rational
from ..backends.exact.polynomial_roots import ExactRoot, identify_root, solve_factor
from ..backends.rate_matrix import RateMatrix
from .structure import is_reversible

_MAX_COMPARED_ROOTS = 12  # SymPy's Min compares each pair of its arguments, and is very slow with a CRootOf


def count_exact_eigenvalues(matrix: RateMatrix, blocks: Sequence[ClassBlock]) -> list[tuple[sp.Expr, int]]:
    """List the distinct non-zero eigenvalues with their multiplicities."""
    if matrix.values.symbols:
        return [(root.value, count) for roots, count in _solve_symbolically(matrix, blocks) for root in roots]
    enclosures, balls_by_factor = enclose_by_factor(blocks)
    return [
        (build_root(item.factor, balls_by_factor[item.factor], item.ball).value, item.multiplicity)
        for item in enclosures
    ]


def compute_exact_gap(matrix: RateMatrix, blocks: Sequence[ClassBlock]) -> sp.Expr:
    """Compute the gap of a chain that has one closed class and more than one state."""
    if matrix.values.symbols:
        decay_rates = dict.fromkeys(-roots[0].real_part for roots, _ in _solve_symbolically(matrix, blocks))
        can_compare = len(decay_rates) <= _MAX_COMPARED_ROOTS and not any(rate.has(sp.CRootOf) for rate in decay_rates)
        return sp.Min(*decay_rates, evaluate=can_compare)
    (leading, *_), balls_by_factor = enclose_by_factor(blocks)
    return -build_root(leading.factor, balls_by_factor[leading.factor], leading.ball).real_part


def enclose_by_factor(blocks: Sequence[ClassBlock]) -> tuple[list[certified.Enclosure], dict[Factor, list[acb]]]:
    budget = certified.create_budget()
    counts = certified.count_distinct_blocks(blocks, budget)
    enclosures = certified.enclose_factored_eigenvalues(counts, certified.MIN_BITS, budget)
    balls_by_factor: dict[Factor, list[acb]] = {}
    for item in enclosures:
        balls_by_factor.setdefault(item.factor, []).append(item.ball)
    return enclosures, balls_by_factor


def build_root(factor: Factor, balls: Sequence[acb], ball: acb) -> ExactRoot:
    """Write ``ball`` exactly. It is one of the sorted enclosures ``balls`` of the roots of ``factor``."""
    if len(factor) > 3 and is_rational(factor):
        return identify_root(factor, balls, ball)
    roots = solve_parametric_factor(factor, certified.create_budget(), has_real_roots=ball.imag.is_zero())
    return next(root for root, other in zip(roots, balls, strict=True) if other is ball)


def _solve_symbolically(matrix: RateMatrix, blocks: Sequence[ClassBlock]) -> list[tuple[list[ExactRoot], int]]:
    """Solve the factors in the order of their degrees, since symbols order only the roots within a factor."""
    budget = certified.create_budget()
    exponents: Counter[Factor] = Counter()
    for block, count in certified.count_distinct_blocks(blocks, budget).items():
        factors = factor_characteristic_polynomial(block, budget)
        exponents.update({factor: exponent * count for factor, exponent in factors.items()})
    has_real_roots = is_reversible(matrix)
    return [
        (solve_parametric_factor(factor, budget, has_real_roots=has_real_roots), exponents[factor])
        for factor in sorted(exponents, key=sp.default_sort_key)
    ]


def solve_parametric_factor(factor: Factor, budget: Budget, *, has_real_roots: bool) -> list[ExactRoot]:
    """Beyond degree 2, the roots must be constant multiples of one rate, as in a cycle with equal rates."""
    degree = len(factor) - 1
    if degree <= 2:
        return solve_factor(factor, has_real_roots=has_real_roots)
    scale = factor[-2].as_content_primitive()[1]  # positive, as the negated sum of the roots is
    scaled = tuple(sp.cancel(coefficient / scale ** (degree - power)) for power, coefficient in enumerate(factor))
    if not is_rational(scaled):
        return solve_factor(factor)
    balls = certified.enclose_sorted_roots(scaled, budget)
    roots = [identify_root(scaled, balls, ball) for ball in balls]
    return [ExactRoot(scale * root.value, scale * root.real_part) for root in roots]
