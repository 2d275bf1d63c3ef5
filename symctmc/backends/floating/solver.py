"""Linear systems of the jump chain in floats, by GTH elimination or by iteration with an entrywise error bound.

Each solution is checked for underflow and accumulated error. ``FloatingPointError`` means that a higher precision is
needed.
"""

from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

import mpmath
import numpy as np

from ..base import Array, TreeWeights
from ..kernel_loading import should_use_kernels
from ..rate_matrix import RateMatrix, sum_segments
from . import gth_dense
from .gth_panel import UNDERFLOW_MESSAGE, GthFactors
from .path_length import MAX_PATH_LENGTH, bound_distance, check_path_length
lazy from .iterative_solver import MIN_SCALE, ConvergenceError, IterativeSolver
lazy from .sparse_plan import SparsePlan

MIN_ACCURATE_VALUE = 1e-250  # the accuracy guarantee of floats covers values from this size on
MAX_ERROR = 6e-12  # for an estimated relative error; the guarantee is 1e-11
_WIDE_EXPONENT_CONTEXT = mpmath.MPContext()  # any exponent, for products of many rates
_WIDE_EXPONENT_CONTEXT.prec = 80
_MAX_DENSE_SIZE = 1500  # states; dense elimination then takes less time than loading the compiled sparse one
_MIN_COMPILED_SIZE = 30  # states; below it, dense elimination is about as fast as the compiled kernels
_DENSE_COST_PER_STATE = 20_000  # nanoseconds
_DENSE_COST_PER_CUBED_SIZE = 0.04
_ERROR_PER_JUMP = 2.5e-16  # the rounding error that accumulates along a path whose errors all have one sign
_MAX_UNMEASURED_SIZE = 800  # states up to which even the longest path adds less error than the other kernels have
_UNDERFLOW_ERROR_PER_JUMP = 1e-294


class FloatSolver:
    """Solves with -Q on all states but a root: the absorbing last state, or else a frequently visited one.

    If elimination is predicted to cost more than iteration, it is postponed until the iteration fails, or until the
    solves have cost as much. Where rounding errors would accumulate along a long path, it runs in double-doubles.
    """

    def __init__(self, matrix: RateMatrix, *, has_absorbing_root: bool, may_iterate: bool = True) -> None:
        self.matrix = matrix
        rates = matrix.floats
        self.exit_rates = sum_segments(rates, matrix.row_starts)
        self.jump_probabilities = np.divide(rates, self.exit_rates[matrix.source], out=rates)
        root = matrix.size - 1 if has_absorbing_root else None
        self._iterations: dict[bool, IterativeSolver] = {}
        self._plan: SparsePlan | None = None
        if is_dense(matrix) and not _prefers_compiled_kernels(matrix):
            self.root = gth_dense.choose_root(matrix, self.jump_probabilities) if root is None else root
        else:
            self._plan = SparsePlan(matrix, self.jump_probabilities, root)
            self.root = self._plan.root
        self._max_total_steps = self._plan.elimination_steps if self._plan and may_iterate else 0.0
        self._may_have_long_paths = matrix.size > MAX_PATH_LENGTH  # until a check has shown otherwise
        self._uses_double_doubles = False

    def solve_left(self, vector: Array) -> Array:
        self._guard_against_long_paths()
        visit_counts, error_bound = self._solve(np.append(vector, 0.0), is_left=True)
        exit_rates = self.exit_rates[:-1]
        return _check_error_bounds(visit_counts[:-1] / exit_rates, error_bound / exit_rates)

    def solve_right(self, vector: Array) -> Array:
        self._guard_against_long_paths()
        rewards = np.zeros(self.matrix.size)
        min_reward = float(np.divide(vector, self.exit_rates[:-1], out=rewards[:-1]).min())
        if min_reward > 0 and not self._max_total_steps:
            totals = self._factors.accumulate_rewards(rewards)
            max_total = float(totals.max())
            # The mean number of jumps is at most max_total / min_reward, and no total is below min_reward.
            if max_total / min_reward * max(max_total, 1) * _UNDERFLOW_ERROR_PER_JUMP <= 1e-12 * min_reward:
                return totals[:-1]
        totals, error_bound = self._solve(rewards, is_left=False)
        return _check_error_bounds(totals[:-1], error_bound)

    def approximate_left(self, vector: Array) -> Array:
        """Solve x·A = ``vector`` without an error bound, where A is -Q without the row and the column of the root."""
        visit_counts = self._approximate(np.insert(vector, self.root, 0.0), is_left=True)
        return np.delete(visit_counts, self.root) / np.delete(self.exit_rates, self.root)

    def approximate_right(self, vector: Array) -> Array:
        """Solve A·x = ``vector`` without an error bound."""
        rewards_per_visit = np.insert(vector / np.delete(self.exit_rates, self.root), self.root, 0.0)
        return np.delete(self._approximate(rewards_per_visit, is_left=False), self.root)

    def compute_tree_weights(self) -> TreeWeights:
        matrix = self.matrix
        root = self.root
        self._use_cheap_double_doubles()
        first_jumps = slice(matrix.row_starts[root], matrix.row_starts[root + 1])
        initial_vector = np.bincount(matrix.target[first_jumps], self.jump_probabilities[first_jumps], matrix.size)
        visit_counts, error_bound = self._solve(initial_vector, is_left=True)
        visit_counts[root] = 1
        with np.errstate(under="raise"):
            holding_times = self.exit_rates[root] / self.exit_rates  # relative to the root's, so that total ≥ 1
        occupation_times = visit_counts * holding_times
        total = occupation_times.sum()
        weights = _check_error_bounds(occupation_times / total, error_bound * holding_times / total)
        if self._may_have_long_paths:
            self._check_path_length(visit_counts, weights >= MIN_ACCURATE_VALUE)
            if self._uses_double_doubles:
                return self.compute_tree_weights()
        if self._max_total_steps:
            compute_scale = partial(_compute_scale_by_elimination, matrix)
        else:
            compute_scale = partial(_multiply_pivots, total.item(), self._factors.pivots, self.exit_rates, root)
        # Measuring the error on demand would keep the factorization in memory.
        error = 0.0 if self._uses_double_doubles else _ERROR_PER_JUMP * min(matrix.size, MAX_PATH_LENGTH)
        return TreeWeights(weights, cache(compute_scale), root, lambda: error)

    def compute_inverse_diagonal(self) -> Array:
        """Compute the diagonal of the fundamental matrix by selected inversion. The chain must not be dense."""
        assert self._plan is not None
        if self.matrix.size > MAX_PATH_LENGTH:
            mask = np.ones(self.matrix.size, dtype=bool)
            check_path_length(self.matrix, self.jump_probabilities, self._uniform_visit_counts, self.root, mask)
        count_visits_to_self = None if self._max_total_steps else self._factors.count_visits_to_self
        if count_visits_to_self is None:
            with np.errstate(all="ignore"):
                self._factors = self._plan.factorize_in_fronts()
            self._max_total_steps = 0.0
            self._uses_double_doubles = False
            count_visits_to_self = self._factors.count_visits_to_self
            assert count_visits_to_self is not None
        visit_counts = count_visits_to_self()[:-1]
        if not (np.isfinite(visit_counts).all() and self._underflow_error < 1e-12):
            raise FloatingPointError(UNDERFLOW_MESSAGE)
        return visit_counts / self.exit_rates[:-1]

    def estimate_error(self) -> float:
        """Estimate the relative error that a solution accumulates along the paths from the root."""
        size = self.matrix.size
        if self._uses_double_doubles:
            return 0.0
        if size <= _MAX_UNMEASURED_SIZE:
            return _ERROR_PER_JUMP * size
        mask = np.ones(size, dtype=bool)
        with np.errstate(all="ignore"):
            distance = bound_distance(
                self.matrix, self.jump_probabilities, self._uniform_visit_counts, self.root, mask, _MAX_UNMEASURED_SIZE
            )
        return _ERROR_PER_JUMP * min(distance, size, MAX_PATH_LENGTH)

    @cached_property
    def _factors(self) -> GthFactors:
        with np.errstate(all="ignore"):  # each solution is checked against the bound of the underflow error
            if self._plan is None:
                return gth_dense.factorize(self.matrix, self.jump_probabilities, self.root)
            return self._plan.factorize()

    @cached_property
    def _underflow_error(self) -> float:
        """An underflow changes a probability by less than 1e-307.

        So it changes a visit count by at most that times the mean number of jumps to the root. Fewer than 1e13
        underflows can occur.
        """
        with np.errstate(all="ignore"):
            return _UNDERFLOW_ERROR_PER_JUMP * self._factors.accumulate_rewards(np.ones(self.matrix.size)).max()

    @cached_property
    def _uniform_visit_counts(self) -> Array:
        initial_vector = np.ones(self.matrix.size)
        initial_vector[self.root] = 0
        visit_counts = self._approximate(initial_vector, is_left=True)
        visit_counts[self.root] = 1
        return visit_counts

    def _guard_against_long_paths(self) -> None:
        self._use_cheap_double_doubles()
        if self._may_have_long_paths:
            self._check_path_length(self._uniform_visit_counts, np.ones(self.matrix.size, dtype=bool))

    def _use_cheap_double_doubles(self) -> None:
        if self._may_have_long_paths and self._plan and self._plan.has_cheap_double_doubles:
            self._use_double_doubles()

    def _check_path_length(self, visit_counts: Array, mask: Array) -> None:
        """Switch to double-doubles if a state in ``mask`` is too far from the root for floats."""
        try:
            check_path_length(self.matrix, self.jump_probabilities, visit_counts, self.root, mask)
        except FloatingPointError:
            self._use_double_doubles()
            if not self._uses_double_doubles:
                raise
        self._may_have_long_paths = False

    def _use_double_doubles(self) -> None:
        with np.errstate(all="ignore"):
            factors = self._plan and self._plan.factorize_in_double_doubles(self.exit_rates)
        if factors:
            self._factors = factors
            self._max_total_steps = 0.0
            self._uses_double_doubles = True
            self._may_have_long_paths = False

    def _solve(self, vector: Array, *, is_left: bool) -> tuple[Array, float]:
        """Return the visit counts or the total rewards, and a bound of the absolute error that underflow adds."""
        if iteration := self._get_iteration(is_left):
            with suppress(ConvergenceError), np.errstate(all="ignore"):
                return iteration.solve(vector), MIN_SCALE
            self._max_total_steps = 0.0
        solution = self._substitute(vector, is_left)
        magnitude = abs(solution).sum() + 1 if is_left else abs(solution).max(initial=1)
        return solution, self._underflow_error * magnitude

    def _approximate(self, vector: Array, *, is_left: bool) -> Array:
        if iteration := self._get_iteration(is_left):
            with suppress(ConvergenceError), np.errstate(all="ignore"):
                return iteration.approximate(vector)
            self._max_total_steps = 0.0
        return self._substitute(vector, is_left)

    def _substitute(self, vector: Array, is_left: bool) -> Array:
        return self._factors.count_visits(vector, 0.0) if is_left else self._factors.accumulate_rewards(vector)

    def _get_iteration(self, is_left: bool) -> IterativeSolver | None:
        """Return the iterative solver for one side, or None if elimination is the cheaper method."""
        if sum(iteration.total_step_count for iteration in self._iterations.values()) >= self._max_total_steps:
            self._max_total_steps = 0.0
            self._iterations.clear()
            return None
        assert self._plan is not None
        if is_left not in self._iterations:
            self._iterations[is_left] = IterativeSolver(
                self.matrix, self.jump_probabilities, self.root, self._plan.max_steps, is_left=is_left
            )
        return self._iterations[is_left]


def is_dense(matrix: RateMatrix) -> bool:
    """Decide whether dense elimination is the faster kernel, in a process that has not loaded Numba."""
    return matrix.size <= _MAX_DENSE_SIZE or matrix.transition_count > matrix.size**2 / 20


def _prefers_compiled_kernels(matrix: RateMatrix) -> bool:
    is_sparse = matrix.transition_count <= max(matrix.size**2 / 20, 30 * matrix.size)
    dense_cost = _DENSE_COST_PER_STATE * matrix.size + _DENSE_COST_PER_CUBED_SIZE * matrix.size**3
    return is_sparse and matrix.size >= _MIN_COMPILED_SIZE and should_use_kernels(dense_cost)


def _multiply_pivots(total: float, pivots: Array, exit_rates: Array, root: int) -> Any:
    low_word_factor = 1 + (pivots.imag / pivots.real).sum()
    factors = [total, low_word_factor.item(), *pivots.real.tolist(), *np.delete(exit_rates, root).tolist()]
    return _WIDE_EXPONENT_CONTEXT.fprod(factors)


def _compute_scale_by_elimination(matrix: RateMatrix) -> Any:
    return FloatSolver(matrix, has_absorbing_root=False, may_iterate=False).compute_tree_weights().compute_scale()


def _check_error_bounds(values: Array, error_bounds: Array | float) -> Array:
    if not (np.isfinite(values).all() and (error_bounds <= 1e-12 * np.maximum(abs(values), MIN_ACCURATE_VALUE)).all()):
        raise FloatingPointError(UNDERFLOW_MESSAGE)
    return values
