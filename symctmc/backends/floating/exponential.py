"""The choice among scaling and squaring, uniformization and hub reduction, for a matrix exponential in floats.

All give every entry a small relative error. ``FloatingPointError`` means that a higher precision is needed.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

import numpy as np

from ... import limits
from ...errors import TooLargeError
from ..base import Array
from ..coo_matrix import ExpmAction
from ..kernel_loading import should_use_kernels
from .hub_reduction import HubReduction, list_hub_reductions
from .scaling_squaring import compute_action_by_binary_powering, compute_squared_action
from .solver import MIN_ACCURATE_VALUE
from .uniformization import bound_poisson_count
from .uniformization_series import UniformizationPlan, WorkLimitError, compute_uniformized_action

_MAX_SQUARINGS = 150  # each doubles the error from underflow
_MAX_UNNORMALIZED_SQUARINGS = 12  # without known row sums to restore, each doubles the rounding error too
_MAX_ACCUMULATED_ERROR = 5e-12  # steps times machine epsilon; on random stiff chains the error reached 0.6 of that
_MAX_BALL_FALLBACK_SIZE = 1000  # states; balls cannot exponentiate a larger matrix that floats cannot
_STOP_TOLERANCE = 2e-12  # the relative error that an early stop of uniformization may add
_CANCELLING_STOP_TOLERANCE = 2e-13  # the same, for a term of a difference
_SETUP_WORK = 5 * 10**5  # of a compiled run
_MIN_TRIAL_WORK = 5 * 10**7  # squarings that take less are not worth an attempt at an early stop
_MAX_TRIAL_WORK = 2 * 10**9  # before an attempt that converges too slowly is given up
_MIN_TRIAL_STEPS = 1000  # on a large chain, because a rate of convergence takes several tests to measure
_MAX_EXCESS_RATIO = 10  # of the work without an early stop to the limit; below it, an attempt outlasts a drift


def compute_expm_action(
    action: ExpmAction, times: Array, max_work: float, *, may_cancel: bool = False
) -> tuple[Array, float]:
    """Compute ``action`` by the method with the least work.

    Parameters
    ----------
    action : ExpmAction
        The matrix and the vectors, in floats.
    times : array
        The values of t.
    max_work : float
        The limit on the estimated work.
    may_cancel : bool
        Whether the result is a term of a difference. If so, ``FloatingPointError`` is raised where uniformization
        would need double-doubles for all its steps, so that the caller can keep their precision.

    Returns
    -------
    values : array
        One row for each time.
    accumulated_error : float
        The relative error that accumulates over the steps of uniformization and its early stop, or 0.
    """
    matrix = action.matrix
    is_generator = matrix.block_indices is not None
    shift = -float(matrix.entries[matrix.rows == matrix.columns].min(initial=0))
    max_row_sum = shift if is_generator else shift + max(0, float(matrix.sum_rows().max()))
    poisson_mean = max_row_sum * float(times.max())
    step_count = bound_poisson_count(poisson_mean)

    # A step must be short enough even for the paths to the least probable entry, which make the most jumps.
    log_step_count = math.log2(step_count - bound_poisson_count(0) + min(matrix.size, 300))
    bit_count = _choose_bit_count(action, times, log_step_count)
    dense_work = _estimate_squaring_work(action, len(times), log_step_count, bit_count)
    reduction = None
    if not may_cancel and min(dense_work, step_count * len(matrix.entries)) >= _MIN_TRIAL_WORK:
        reduction, dense_work = _choose_hub_reduction(action, times, step_count, dense_work)

    rounding_error = step_count * float(np.finfo(float).eps)
    word_count = 1 if rounding_error <= _MAX_ACCUMULATED_ERROR else 2
    if not action.is_full_matrix and (is_generator or word_count == 1) and step_count < 2.0**_MAX_SQUARINGS:
        tolerance = _CANCELLING_STOP_TOLERANCE if may_cancel else _STOP_TOLERANCE
        term_count = len(matrix.entries) + matrix.size * (1 + len(times) / 8)
        plan, sparse_work = _choose_kernel(word_count, tolerance, step_count, term_count, dense_work)
        if sparse_work > min(dense_work, max_work):
            plan = _limit_attempt(plan, step_count, sparse_work, dense_work, max_work)
        elif may_cancel and word_count == 2:
            raise FloatingPointError(f"{step_count:.3g} steps of uniformization accumulate too much rounding error")
        if plan.max_work > 0:
            with suppress(WorkLimitError):
                values, scale, stop_error = compute_uniformized_action(action, times, shift, max_row_sum, plan)
                _check_range(values, scale, is_generator)
                return values, stop_error + (rounding_error if word_count == 1 else 0)

    if dense_work > max_work:
        _raise_work_limit_error(action, poisson_mean)
    if reduction is not None:
        return reduction.compute(lambda reduced: compute_expm_action(reduced, times, max_work))
    if bit_count is not None:
        values = compute_action_by_binary_powering(action, times, shift, bit_count)
        scale = 1.0
    else:
        values, scale = compute_squared_action(action, times, shift, math.ceil(log_step_count))
    _check_range(values, scale, is_generator)
    return values, 0.0


def _check_range(values: Array, scale: float, is_generator: bool) -> None:
    if not np.isfinite(values).all() or (not is_generator and abs(values).min() < MIN_ACCURATE_VALUE * scale):
        raise FloatingPointError("the matrix exponential is outside the range of floats")


def _choose_hub_reduction(
    action: ExpmAction, times: Array, step_count: float, dense_work: float
) -> tuple[HubReduction | None, float]:
    """Choose the reduction that takes the least work, with that work, or None if squaring ``action`` takes less."""
    best_reduction = None
    squaring_count = math.log2(step_count)
    if times.max() == 0 or squaring_count > _MAX_SQUARINGS:
        return None, dense_work
    for reduction in list_hub_reductions(action, float(times.max())):
        work = reduction.estimate_work(len(times))
        work += len(times) * (squaring_count + 8) * _estimate_product_work(reduction.reachable_size)
        if work < dense_work:
            best_reduction = reduction
            dense_work = work
    return best_reduction, dense_work


def _choose_kernel(
    word_count: int, tolerance: float, step_count: float, term_count: float, dense_work: float
) -> tuple[UniformizationPlan, float]:
    """Choose the kernel of uniformization, and estimate its work without an early stop, which may be infinite."""
    scipy_plan = UniformizationPlan(1, False, tolerance)
    scipy_work = step_count * scipy_plan.estimate_step_work(term_count) if word_count == 1 else math.inf
    plan = UniformizationPlan(word_count, True, tolerance)
    compiled_work = step_count * plan.estimate_step_work(term_count) + _SETUP_WORK
    optimistic_work = min(compiled_work, dense_work / 2) if dense_work >= _MIN_TRIAL_WORK else compiled_work
    if should_use_kernels(min(scipy_work, dense_work) - optimistic_work):
        return plan, compiled_work
    return scipy_plan, scipy_work


def _limit_attempt(
    plan: UniformizationPlan, step_count: float, sparse_work: float, dense_work: float, max_work: float
) -> UniformizationPlan:
    """Limit a run that is worthwhile only if it stops early. A limit of 0 means that it is not worth an attempt."""
    if math.isinf(sparse_work) or dense_work < _MIN_TRIAL_WORK:
        return replace(plan, max_work=0)
    if dense_work <= max_work:
        return replace(plan, max_work=dense_work / 2, trial_work=dense_work / 8)
    trial_work = max(_MAX_TRIAL_WORK, _MIN_TRIAL_STEPS * sparse_work / step_count)
    allows_drift = sparse_work < _MAX_EXCESS_RATIO * max_work
    return replace(plan, max_work=max_work, trial_work=trial_work, allows_drift=allows_drift)


def _choose_bit_count(action: ExpmAction, times: Array, log_step_count: float) -> int | None:
    """Choose the number of binary digits of the times, or None if they cannot share one sequence of squarings."""
    if len(times) <= 2 or action.left is None or action.matrix.block_indices is None or times.max() == 0:
        return None
    log_time_range = math.log2(times.max() / times[times > 0].min())
    bit_count = math.ceil(max(log_step_count, log_time_range + 9)) + 1
    return bit_count if bit_count <= _MAX_SQUARINGS else None


def _estimate_product_work(size: int) -> float:
    return size**3 / 25 + 5 * size**2


def _estimate_squaring_work(action: ExpmAction, time_count: int, squaring_count: float, bit_count: int | None) -> float:
    size = action.matrix.size
    max_squarings = _MAX_UNNORMALIZED_SQUARINGS if action.matrix.block_indices is None else _MAX_SQUARINGS
    if size > limits.MAX_DENSE_STATES or squaring_count > max_squarings:
        return math.inf
    product_work = _estimate_product_work(size)
    if bit_count is None:
        return time_count * (squaring_count + 8) * product_work
    return (bit_count + 8) * product_work + time_count * (bit_count + 20) * size**2 / 20


def _raise_work_limit_error(action: ExpmAction, poisson_mean: float) -> NoReturn:
    size = action.matrix.size
    if size <= _MAX_BALL_FALLBACK_SIZE:
        raise FloatingPointError(f"the largest exit rate times the horizon is {poisson_mean:.3g}")
    if action.is_full_matrix:
        raise TooLargeError(
            f"the full {size:,} × {size:,} matrix exponential is too large; use distribution to compute one row"
        )
    raise TooLargeError(
        f"the chain is too stiff for this horizon: the largest exit rate times the horizon is {poisson_mean:.3g}, and"
        f" {size:,} equations are too many for scaling and squaring; shorten the horizon, lump the fast states, or"
        " compute the limiting distribution"
    )
