"""Floats with a relative error below 1e-11 in every entry. Other results are recomputed in balls, and rounded."""

import hashlib
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flint import arb
from sympy import Expr

from ... import limits
from ...errors import PrecisionError, TooLargeError
from ..ball.backend import evaluate_certified
from ..base import Array, Computation, PerronPair, Scalar, SignMap, Solver, TreeWeights, to_object_array
from ..coo_matrix import CooMatrix, ExpmAction
from ..enclosure import ball_to_float, round_to_float
from ..rate_matrix import RateMatrix
from .balancing import balance_action
from .exponential import compute_expm_action
from .perron import FloatPerronPair
from .solver import MAX_ERROR, MIN_ACCURATE_VALUE, FloatSolver
from .uniformization import bound_poisson_count, compute_poisson_weights, compute_tail_probabilities
lazy from .double_double_exponential import INPUT_BITS
lazy from .hybrid_backend import HybridBallBackend

_KERNEL_ERROR = 2e-13  # relative, apart from what accumulates along many steps or a long path
_REQUIRED_BITS = 40  # of a ball that replaces a result whose terms cancel


@dataclass
class CancellationRecord:
    """What one evaluation in floats records about its error."""

    has_negative_terms: bool = False
    condition_number: float = 1.0  # the sum of the absolute terms, over the absolute result
    error_estimators: list[Callable[[], float]] = field(default_factory=list)
    #: The second pass, with absolute values, repeats each exponential that has no negative input.
    exponentials: dict[Hashable, Array] = field(default_factory=dict)

    def release(self) -> None:
        """Free the factorizations and arrays, because a chain's memo may keep the ``FloatBackend`` as a key."""
        self.error_estimators.clear()
        self.exponentials.clear()

    def exceeds_tolerance(self) -> bool:
        if self.condition_number == 1:
            return False
        max_kernel_error = MAX_ERROR / self.condition_number
        if max_kernel_error < _KERNEL_ERROR:
            return True
        return any(max_kernel_error < estimate_error() for estimate_error in self.error_estimators)


@dataclass(frozen=True)
class FloatBackend:
    """Double precision. It records cancellation, and raises ``FloatingPointError`` where it would be inaccurate."""

    cancellation: CancellationRecord = field(default_factory=CancellationRecord, compare=False)
    infinity = math.inf
    dtype = float
    operation_cost = 2.0

    def convert(self, values: Sequence[Expr]) -> Array:
        return np.array([round_to_float(value) for value in values], dtype=float)

    def convert_rates(self, matrix: RateMatrix) -> Array:
        return matrix.floats

    def compute_tree_weights(self, matrix: RateMatrix) -> TreeWeights:
        if matrix.size == 1:
            return TreeWeights(np.ones(1), lambda: 1)
        return FloatSolver(matrix, has_absorbing_root=False).compute_tree_weights()

    def build_solver(self, matrix: RateMatrix) -> Solver:
        solver = FloatSolver(matrix, has_absorbing_root=True)
        self.record_error(solver.estimate_error)
        return solver

    def compute_perron_pair(self, jumps: CooMatrix, row_sums: Array, guess: float | None = None) -> PerronPair:
        return FloatPerronPair(jumps.drop_diagonal(), row_sums, guess, self.record_error)

    def record_error(self, estimate_error: Callable[[], float]) -> None:
        self.cancellation.error_estimators.append(estimate_error)

    def compute_expm_action(self, action: ExpmAction, times: Sequence[Expr], work_fraction: float = 1) -> Array:
        may_cancel = self.cancellation.has_negative_terms

        def exponentiate(restricted: ExpmAction) -> Array:
            max_work = limits.MAX_NUMERIC_WORK * work_fraction
            values, error = compute_expm_action(restricted, self.convert(times), max_work, may_cancel=may_cancel)
            self.record_error(lambda: error)
            return values

        if not may_cancel:
            return action.evaluate(exponentiate)
        key = _hash_action(action), tuple(times)
        if key not in self.cancellation.exponentials:
            self.cancellation.exponentials[key] = action.evaluate(exponentiate)
        return self.cancellation.exponentials[key]

    def sum_expm_actions(self, actions: Sequence[ExpmAction], time: Expr) -> float:
        values = []
        exponents = []
        log_max_right_entry = -math.inf
        for action in actions:
            restricted, _ = action.restrict_to_reachable()
            # At time 0 the couplings add nothing, so balancing by them could make the whole value underflow.
            balanced, exponent = (restricted, 0) if time == 0 else balance_action(restricted)
            assert balanced.right is not None
            values.append(self.compute_expm_action(balanced, [time], 1 / len(actions))[0, 0])
            exponents.append(exponent)
            if max_right_entry := np.abs(balanced.right).max(initial=0):
                log_max_right_entry = max(log_max_right_entry, exponent + math.log2(max(1, max_right_entry)))
        if math.isfinite(log_max_right_entry) and time != 0:  # the scaling may enlarge an entry that has underflowed
            self.check_underflow(np.abs(values) @ np.exp2(np.minimum(np.array(exponents) - log_max_right_entry, 0)))
        with np.errstate(under="raise"):
            return np.ldexp(values, exponents).sum()

    def exp(self, value: float) -> float:
        return np.exp(value)

    def check_underflow(self, values: Scalar) -> Scalar:
        if np.any(abs(values) < MIN_ACCURATE_VALUE):
            raise FloatingPointError(f"an intermediate value is below {MIN_ACCURATE_VALUE}")
        return values

    def evaluate_with_cancellation_check(self, computation: Callable[[SignMap], Scalar]) -> Scalar:
        cancellation = self.cancellation

        def record_signs(values: Scalar) -> Scalar:
            cancellation.has_negative_terms |= bool(np.any(values < 0))
            return values

        value = computation(record_signs)
        if cancellation.has_negative_terms:
            with np.errstate(all="ignore"):
                magnitude = computation(np.abs)
                ratios = np.where(magnitude == 0, 1, np.nan_to_num(magnitude / np.abs(value), nan=math.inf))
            cancellation.condition_number = float(np.max(ratios, initial=cancellation.condition_number))
        return value

    def compute_poisson_weights(self, mean: Expr) -> tuple[Array, Array]:
        float_mean = np.float64(round_to_float(mean))
        weights = compute_poisson_weights(float_mean, math.ceil(bound_poisson_count(float_mean)))
        return weights, compute_tail_probabilities(weights)

    def is_negligible(self, error: float, value: float) -> bool:
        return bool(error <= 1e-15 * value)

    def add_error_radius(self, value: float, error: float) -> float:
        return value


@dataclass(frozen=True)
class FloatEvaluator:
    """The precision mode of ``numeric()``: ``FloatBackend`` first, and balls where that is not accurate enough."""

    digits = None

    def evaluate(
        self, computation: Computation, *, probabilities: bool = False, exact_computation: Computation | None = None
    ) -> Any:
        backend = FloatBackend()
        try:
            values = _evaluate_in_floats(computation, backend)
        except (FloatingPointError, OverflowError) as error:
            failure_reason = str(error)
        else:
            return _round_values(values, probabilities)
        # This is outside the handler, whose traceback would keep the arrays of the first attempt in memory.
        zero_test = None if probabilities else exact_computation or computation
        balls = _evaluate_in_balls(computation, zero_test, failure_reason, backend.cancellation.has_negative_terms)
        return _round_values(balls, probabilities)

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape)


def _hash_action(action: ExpmAction) -> Hashable:
    matrix = action.matrix
    arrays = action.left, action.right, matrix.rows, matrix.columns, matrix.entries, matrix.block_indices
    return tuple(None if array is None else hashlib.blake2b(array.tobytes()).digest() for array in arrays)


def _evaluate_in_floats(computation: Computation, backend: FloatBackend) -> Array:
    try:
        with np.errstate(all="raise", under="ignore"):
            values = np.asarray(computation(backend))
        if backend.cancellation.exceeds_tolerance():
            lost_digits = min(16, math.log10(backend.cancellation.condition_number))
            raise FloatingPointError(f"its terms cancel in {lost_digits:.0f} digits")
        return values
    finally:
        backend.cancellation.release()


def _evaluate_in_balls(
    computation: Computation, zero_test: Computation | None, failure_reason: str, may_cancel: bool
) -> Array:
    try:
        if may_cancel:
            guard_bits = INPUT_BITS - _REQUIRED_BITS
            balls = evaluate_certified(
                computation, _REQUIRED_BITS, zero_test, backend_type=HybridBallBackend, guard_bits=guard_bits
            )
        else:
            balls = evaluate_certified(computation, 64, zero_test)
    except TooLargeError:
        raise TooLargeError(
            f"floats cannot give this result accurately ({failure_reason}), and the computation is too large for"
            " certified digits; remove rarely visited states, or shorten the horizon"
        ) from None
    return to_object_array(balls)


def _round_values(values: Array, are_probabilities: bool) -> Array:
    if values.dtype == object:
        values = np.array([float(value) if are_probabilities else _round_ball(arb(value)) for value in values])
    values = values.astype(float, copy=False)
    return np.minimum(values, 1) if are_probabilities else values


def _round_ball(ball: arb) -> float:
    try:
        return ball_to_float(ball)
    except FloatingPointError as error:
        raise PrecisionError(f"the result {error}; use numeric(digits=15) (--digits 15)") from None
