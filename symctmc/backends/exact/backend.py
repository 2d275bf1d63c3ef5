"""The exact backend: it computes with FLINT's rationals and polynomials, and returns SymPy expressions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import accumulate
from typing import overload

import numpy as np
import sympy as sp
from flint import fmpq, fmpq_mat, fmpz

from ... import limits, progress
from ..base import Array, Backend, Budget, Computation, PerronPair, Solver, TreeWeights, to_object_array
from ..coo_matrix import CooMatrix, ExpmAction
from ..enclosure import enclose, use_precision
from ..gth_field import Field, GthElimination
from ..rate_matrix import RateMatrix
from ..work_limit import get_max_numeric_work
from .accurate_expressions import make_accurate
from .cofactors import CramerSolver, compute_adjugate, compute_rational_cofactors, compute_symbolic_tree_weights
from .laplace_inversion import compute_closed_forms
from .minor_expansion import is_expansion_efficient
from .perron import ExactPerronPair
from .polynomials import TOO_LARGE_MESSAGE
from .rational_functions import (
    FieldElement,
    PolynomialRing,
    RationalFunction,
    clear_denominators,
    find_common_ring,
    from_sympy,
)
from .to_sympy import DeferredExpression, ExactValue, SympyConverter

_TOO_LARGE_MESSAGE = "the exact result is too large to finish; use numeric() (--float) or numeric(digits=...)"
_CONVERSION_COST = 10**5  # of one float to a fraction
_NORMALIZATION_OPERATIONS = 4  # for each weight: a sum and a quotient, with two greatest common divisors each


def _estimate_dixon_cost(size: int, entry_count: int, pivots: list[fmpq]) -> float:
    """Dixon's p-adic lifting takes a step for each word of the solution, and each step reads the matrix."""
    word_count = 1 + sum(pivot.height_bits() for pivot in pivots) / len(pivots) / 64
    return size**3 + 20 * size * entry_count * word_count**2


def _estimate_function_cost(value: FieldElement) -> float:
    """Estimate the cost of one operation on a rational function, which greatest common divisors dominate."""
    if not isinstance(value, RationalFunction):
        return 2000
    return 10_000 + 1500 * (len(value.numerator) + len(value.denominator)) ** 1.2 * len(value.ring.atoms) ** 0.5


_RATIONALS = Field(
    one=fmpq(1),
    matrix=fmpq_mat,
    row_scale=lambda rates: reduce(fmpz.lcm, (rate.q for rate in rates)),
    operation_cost=lambda value: 1000 + value.height_bits() ** 1.5 / 20,
    dense_cost=_estimate_dixon_cost,
    dense_threshold=1e-3,
)
_RATIONAL_FUNCTIONS = Field(
    one=fmpq(1),
    matrix=None,
    row_scale=lambda _: 1,
    operation_cost=_estimate_function_cost,
    dense_cost=lambda *_: math.inf,
    dense_threshold=math.inf,
)


def _eliminate_symbolically(matrix: RateMatrix, rates: Array) -> GthElimination:
    budget = Budget(limits.MAX_SYMBOLIC_WORK, TOO_LARGE_MESSAGE)
    return GthElimination(matrix, rates, _RATIONAL_FUNCTIONS, budget, has_absorbing_root=True)


class _RationalSolver:
    """A solver for rational rates. A vector may still hold symbols, which FLINT's rational matrices cannot take."""

    def __init__(self, matrix: RateMatrix, rates: Array, budget: Budget) -> None:
        self._get_rational_solver = cache(
            partial(GthElimination, matrix, rates, _RATIONALS, budget, has_absorbing_root=True)
        )
        self._get_symbolic_solver = cache(partial(_eliminate_symbolically, matrix, rates))

    def _select_solver(self, vector: Array) -> GthElimination:
        return self._get_rational_solver() if find_common_ring(vector) is None else self._get_symbolic_solver()

    def solve_left(self, vector: Array) -> Array:
        return self._select_solver(vector).solve_left(vector)

    def solve_right(self, vector: Array) -> Array:
        return self._select_solver(vector).solve_right(vector)


@dataclass(frozen=True)
class ExactBackend(Backend):
    """Rationals, rational functions and closed forms. It is its own evaluator, since it has no precision to raise."""

    digits = None
    dtype = object
    infinity = sp.oo

    def convert(self, values: Sequence[sp.Expr]) -> Array:
        return to_object_array(from_sympy(values))

    def convert_rates(self, matrix: RateMatrix) -> Array:
        return matrix.values.get_or_compute(self, lambda: self.convert(matrix.values.exact))[matrix.value_indices]

    def _prepare_elimination(self, matrix: RateMatrix) -> tuple[Array, PolynomialRing | None, Budget]:
        budget = Budget(get_max_numeric_work(), _TOO_LARGE_MESSAGE)
        budget.check(len(matrix.value_indices) * _CONVERSION_COST)
        rates = self.convert_rates(matrix)
        return rates, find_common_ring(rates), budget

    def compute_tree_weights(self, matrix: RateMatrix) -> TreeWeights:
        rates, ring, budget = self._prepare_elimination(matrix)
        if ring is None:
            elimination = GthElimination(matrix, rates, _RATIONALS, budget, has_absorbing_root=False)
            weights = elimination.compute_tree_weights()
            budget.check(_NORMALIZATION_OPERATIONS * sum(map(_RATIONALS.operation_cost, weights.relative)))
            return weights
        return compute_symbolic_tree_weights(matrix, rates, ring)

    def build_solver(self, matrix: RateMatrix) -> Solver:
        rates, ring, budget = self._prepare_elimination(matrix)
        if ring is None:
            return _RationalSolver(matrix, rates, budget)
        if is_expansion_efficient(matrix.size, ring):
            return CramerSolver(matrix, rates, ring)
        return _eliminate_symbolically(matrix, rates)

    def compute_perron_pair(self, jumps: CooMatrix, row_sums: Array, guess: ExactValue | None = None) -> PerronPair:
        return ExactPerronPair(jumps.drop_diagonal(), row_sums, _eliminate_symbolically)

    def eliminate_states(self, matrix: RateMatrix) -> GthElimination:
        """Factorize -Q for a chain whose last state is absorbing, by GTH elimination in any case."""
        rates, ring, budget = self._prepare_elimination(matrix)
        if ring is None:
            return GthElimination(matrix, rates, _RATIONALS, budget, has_absorbing_root=True)
        return _eliminate_symbolically(matrix, rates)

    def compute_expm_action(self, action: ExpmAction, times: Sequence[sp.Expr]) -> Array:
        return action.evaluate(lambda reachable_action: compute_closed_forms(reachable_action, times))

    def sum_expm_actions(self, actions: Sequence[ExpmAction], time: sp.Expr) -> ExactValue:
        """Use one block diagonal matrix, so that terms with equal exponents merge and a zero sum is detected."""
        *offsets, size = accumulate((action.matrix.size for action in actions), initial=0)
        blocks = [(offset, offset, action.matrix) for offset, action in zip(offsets, actions, strict=True)]
        left, right = (np.concatenate([getattr(action, side) for action in actions]) for side in ("left", "right"))
        return self.compute_expm_action(ExpmAction(left, CooMatrix.from_blocks(size, blocks), right), [time])[0, 0]

    def exp(self, value: ExactValue) -> sp.Expr:
        exponent = SympyConverter()(value)
        # SymPy would spend a long time searching a long exponent for logarithms and multiples of pi.
        return sp.exp(exponent, evaluate=exponent.is_Rational)

    def evaluate(
        self, computation: Computation, *, probabilities: bool = False, exact_computation: Computation | None = None
    ) -> Sequence[sp.Expr]:
        return _LazyExpressions(computation(self))

    def zeros(self, *shape: int) -> sp.Matrix:
        return sp.zeros(*shape)


def is_zero(value: ExactValue) -> bool:
    """Whether an exact value vanishes for all values of its symbols."""
    if isinstance(value, DeferredExpression):
        return value.expression == 0
    if not value or not isinstance(value, RationalFunction) or all(atom.is_Symbol for atom in value.ring.atoms):
        return not value
    # Atoms such as sqrt(2) and sqrt(6) satisfy algebraic relations that the ring does not represent.
    numerator = SympyConverter().convert_polynomial(value.ring, value.numerator)
    if numerator.is_number and numerator != 0:
        with use_precision(256):
            if not enclose(numerator).contains(0):
                return False
    return bool(numerator.equals(0))


def compute_cofactors(rows: Sequence[Sequence[sp.Expr]]) -> list[FieldElement]:
    """Compute the cofactors of any square matrix, in row-major order."""
    size = len(rows)
    elements = from_sympy(entry for row in rows for entry in row)
    ring = find_common_ring(elements)
    if ring is None:
        budget = Budget(get_max_numeric_work(), f"a matrix of size {size:,} is too large for exact cofactors")
        work = size * _estimate_dixon_cost(size, size**2, elements) / 10
        budget.check(work)
        progress.report_start("computing cofactors", work)
        return compute_rational_cofactors(fmpq_mat(size, size, elements)).entries()
    numerators, denominator = clear_denominators(elements, ring)
    entries = {divmod(index, size): entry for index, entry in enumerate(numerators) if not entry.is_zero()}
    adjugate = compute_adjugate(size, entries, ring)
    scale = RationalFunction(ring, denominator) ** (size - 1)
    return [RationalFunction(ring, adjugate[j][i]) / scale for i in range(size) for j in range(size)]


class _LazyExpressions(Sequence[sp.Expr]):
    """Values that are converted to SymPy on first access, since that can cost more than computing them."""

    def __init__(self, values: Sequence[ExactValue]) -> None:
        self._values = [make_accurate(value) for value in values]
        self._converter = SympyConverter()

    def __len__(self) -> int:
        return len(self._values)

    @overload
    def __getitem__(self, index: int) -> sp.Expr: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[sp.Expr]: ...
    def __getitem__(self, index: int | slice) -> sp.Expr | Sequence[sp.Expr]:
        if isinstance(index, slice):
            return [self[item_index] for item_index in range(len(self))[index]]
        value = self._values[index]
        if isinstance(value, DeferredExpression):
            self._values[index] = make_accurate(value.expression)
        else:
            self._values[index] = self._converter(value)
        return self._values[index]

    def __iter__(self) -> Iterator[sp.Expr]:
        for index, value in enumerate(self._values):
            if not isinstance(value, sp.Expr | int | fmpq):
                progress.report_progress("building expressions", index / len(self))
            yield self[index]

    def __reduce__(self) -> tuple[Callable[..., object], tuple[list[sp.Expr]]]:
        return tuple, (list(self),)
