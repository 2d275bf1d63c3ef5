"""The action of a matrix exponential on a vector by uniformization, with results in floats.

The steps are in doubles, or in double-doubles where the rounding errors of doubles would accumulate.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..base import Array
from ..coo_matrix import CooMatrix, ExpmAction
from .uniformization import PoissonWindow, bound_poisson_count
from .uniformization_driver import run_series
from .uniformization_scipy import ScipyMatrix
from .uniformization_stop import GeometricTail
lazy from . import multiword

_RATE_MARGIN = 1 / 128  # keeps the diagonal of P from cancelling, and a periodic chain from oscillating
_VECTOR_SCALE = 2.0**300  # keeps negligible entries out of the slow subnormal range
_ABSOLUTE_TOLERANCE = 1e-263 * _VECTOR_SCALE
_TRUNCATION_TOLERANCE = 1e-15  # relative, for the dropped tail of the Poisson distribution
_DEFECT_TOLERANCE = 1e-14  # relative to a scalar result, for the entries that have not converged
_DOUBLE_DOUBLE_ERROR = 2.0**-100  # of one term of a step
_MAX_HORIZON = 1e19  # steps, beyond which double-doubles cannot resolve a change that matters
_MIN_TEST_INTERVAL = 256  # steps; a test for convergence costs about 20
_MIN_DRIFT_SPEED_RATIO = 0.8  # after a doubling of the steps; it is 1 for a drift, and 0.71 for a diffusion
_MIN_DRIFT_DISPLACEMENT_RATIO = 1.05  # after a doubling of the steps; it is 1 for a diffusion from one state
_MAX_DIFFUSION_DISPLACEMENT = 2  # it is 0.48 for a diffusion in one dimension, and 0.93 in three
_MAX_CHUNK_WORK = 2 * 10**8
_MAX_KERNEL_MIXTURES = 32  # for more times, the kernel stores the powers
_MAX_STORED_ENTRIES = 2 * 10**6  # of those powers
_TERM_WORK = {1: 0.5, 2: 0.9}  # of the compiled kernel for one entry of P, by the number of words
_COMPILED_STEP_WORK = 50
_SCIPY_STEP_WORK = 8000


class WorkLimitError(Exception):
    """The series did not converge within its limit on the work."""


@dataclass(frozen=True)
class UniformizationPlan:
    """The kernel and the limits of one run."""

    word_count: int  # 1 for doubles, and 2 for double-doubles
    is_compiled: bool
    tolerance: float  # the relative error that an early stop may add
    max_work: float = math.inf
    trial_work: float = math.inf  # see ``run_series``
    allows_drift: bool = False  # whether the trial lasts while the vector drifts

    def estimate_step_work(self, term_count: float) -> float:
        if self.is_compiled:
            return term_count * _TERM_WORK[self.word_count] + _COMPILED_STEP_WORK
        return term_count + _SCIPY_STEP_WORK


def compute_uniformized_action(
    action: ExpmAction, times: Array, shift: float, max_row_sum: float, plan: UniformizationPlan
) -> tuple[Array, float, float]:
    """Compute ``action``, which must have a vector.

    B + shift·I has no negative diagonal entry, and ``max_row_sum`` bounds its row sums within a block.

    Returns
    -------
    values : array
        One row for each time.
    scale : float
        The largest factor by which a row was scaled up at the end.
    stop_error : float
        The relative error of an early stop, or 0.

    Raises
    ------
    WorkLimitError
        If the work exceeds the limits of ``plan``.
    """
    margin = max(max_row_sum, 1 / max(float(times.max()), 1e-300)) * _RATE_MARGIN
    rate = max_row_sum + margin
    matrix = _build_step_matrix(action.matrix, rate, shift + margin)
    stop_errors = []

    def sum_series(oriented: ExpmAction, diagonal: Array) -> Array:
        series = _FloatSeries(oriented, diagonal, rate * times, matrix.growth, plan)
        if not run_series(series, series.step_count, plan.max_work, plan.trial_work):
            raise WorkLimitError
        stop_errors.append(series.stop_error)
        return series.totals / _VECTOR_SCALE

    off_diagonal_action = replace(action, matrix=matrix.off_diagonal)
    if action.left is None:
        restricted, states = off_diagonal_action.transpose().restrict_to_reachable()
        values = np.zeros((len(times), action.matrix.size))
        values[:, states] = sum_series(restricted, matrix.diagonal[states])
    else:
        values = sum_series(off_diagonal_action, matrix.diagonal)
    growth_factors = np.exp((max_row_sum - shift) * times)[:, None]
    return values * growth_factors, float(growth_factors.max()), stop_errors[0]


@dataclass(frozen=True)
class _Growth:
    """The entries of P between blocks, which alone let its powers grow."""

    norm: float = 0.0  # their largest absolute row sum
    depth: int = 0  # at least their number along any path

    def bound_norm(self, step_count: float) -> float:
        """Bound the absolute row sums of Pⁿ for n ≤ ``step_count``. The result may be infinite."""
        exponent = self.depth * math.log1p(self.norm * step_count)
        return math.exp(exponent) if exponent < 700 else math.inf


@dataclass(frozen=True)
class _StepMatrix:
    """The uniformized matrix P."""

    off_diagonal: CooMatrix
    diagonal: Array  # one row of two words for each state
    growth: _Growth


def _build_step_matrix(matrix: CooMatrix, rate: float, shift: float) -> _StepMatrix:
    """Compute (B + shift·I)/rate. Within each block of a generator, the rows sum to 1 in double-doubles."""
    off_diagonal = matrix.drop_diagonal()
    off_diagonal = replace(off_diagonal, entries=off_diagonal.entries / rate)
    diagonal = np.zeros((matrix.size, 2))
    blocks = matrix.block_indices
    if blocks is None:
        diagonal[:, 0] = (matrix.compute_diagonal() + shift) / rate
        return _StepMatrix(off_diagonal, diagonal, _Growth())

    within = off_diagonal
    growth = _Growth()
    if blocks.any():
        is_crossing = blocks[off_diagonal.rows] != blocks[off_diagonal.columns]
        within = off_diagonal.select_entries(~is_crossing)
        crossing = off_diagonal.select_entries(is_crossing)
        norm = np.bincount(crossing.rows, abs(crossing.entries)).max(initial=0)
        growth = _Growth(float(norm), int(np.count_nonzero(np.bincount(blocks[crossing.rows]))))
    leading_parts = (within.entries + 1) - 1  # multiples of 2⁻⁵², whose sums below 2 are exact
    high = 1 - np.bincount(within.rows, leading_parts, matrix.size)
    low = np.bincount(within.rows, leading_parts - within.entries, matrix.size)
    diagonal[:, 0] = high + low
    diagonal[:, 1] = low - (diagonal[:, 0] - high)
    return _StepMatrix(off_diagonal, diagonal, growth)


@dataclass(frozen=True)
class _ConvergenceTest:
    """The measurements at a failed test for convergence, over the states that are not accumulators."""

    step: int
    log_defect: float  # relative to the defect that would pass the test
    speed: float  # of the mean breadth-first index of the vector, for each step
    displacement: float  # the steps so far times the total defect, relative to the mass
    drift_step_count: float  # in which a drift moves the whole mass once; it is infinite without a drift
    extinction_step_count: float  # in which the mass becomes negligible, at its current rate of decay


class _FloatSeries:
    """The mixtures of left·Pᵏ·right over a Poisson number k of steps, for several means. It is a ``PowerSeries``.

    ``action`` holds the off-diagonal entries of P. The states are in breadth-first order, so that the kernels can skip
    the trailing zeros of the vector.
    """

    def __init__(
        self, action: ExpmAction, diagonal: Array, means: Array, growth: _Growth, plan: UniformizationPlan
    ) -> None:
        assert action.left is not None
        matrix = action.matrix
        self.plan = plan
        self.right = action.right
        self.max_right_entry = 1.0 if action.right is None else float(abs(action.right).max())
        self.growth = growth
        self.kernel = _build_kernel(matrix, diagonal, plan)
        self.step = 0
        self.work = 0.0
        self.stop_error = 0.0
        self.max_mean = float(means.max())
        self.step_count = bound_poisson_count(self.max_mean)
        self.windows = {index: PoissonWindow(mean) for index, mean in enumerate(means.tolist())}  # the unfinished ones
        self.vector = np.zeros((matrix.size, plan.word_count))
        self.vector[:, 0] = action.left * _VECTOR_SCALE
        self.totals = np.zeros((len(means), matrix.size if self.right is None else 1))

        is_source = np.zeros(matrix.size, dtype=bool)
        is_source[matrix.rows] = True
        self.is_accumulator = ~is_source & (diagonal[:, 0] == 1) & (diagonal[:, 1] == 0)
        self.can_extrapolate = action.left.min() >= 0 and self.is_accumulator[matrix.columns[matrix.entries < 0]].all()
        in_degrees = np.bincount(matrix.columns, minlength=matrix.size)
        self.term_counts = np.cumsum(in_degrees + 2)  # of the states up to each one
        self.step_work = plan.estimate_step_work(self.term_counts[-1])
        # In doubles, the caller accounts for the rounding of all steps, including the extrapolated ones.
        max_degree = int(in_degrees.max(initial=0, where=~self.is_accumulator))
        self.step_error = (max_degree + 3) * _DOUBLE_DOUBLE_ERROR if plan.word_count == 2 else 0.0
        # A flushed entry is a defect in the test for convergence, so the threshold is far below what that test allows.
        horizon = min(self.step_count, _MAX_HORIZON)
        flush_threshold = _ABSOLUTE_TOLERANCE / (64 * matrix.size * horizon * growth.bound_norm(horizon))
        self.flush_threshold = max(flush_threshold, 1e-280)
        self.next_test_step = _MIN_TEST_INTERVAL
        self.tests: list[_ConvergenceTest] = []

    @property
    def max_chunk_length(self) -> int:
        deviation = math.sqrt(self.max_mean)
        steps_to_tail = self.max_mean + 8 * deviation - self.step  # from there on, the tail may be negligible
        length = max(steps_to_tail, 2 * deviation, steps_to_tail / -2) + 12
        length = min(length, self.step_count - self.step, _MAX_CHUNK_WORK / self.step_work)
        if sum(window.start <= self.step + length for window in self.windows.values()) > _MAX_KERNEL_MIXTURES:
            length = min(length, 256, max(16, _MAX_STORED_ENTRIES / len(self.vector)))
        return 1 + int(length)

    def advance(self, count: int) -> None:
        stop = self.step + count
        indices = [index for index, window in self.windows.items() if window.start < stop]
        weights = np.zeros((count, len(indices)))
        for column, index in enumerate(indices):
            weights[:, column] = self.windows[index].select_weights(self.step, stop)
        if len(indices) <= _MAX_KERNEL_MIXTURES:
            self.totals[indices] += self._project(self._mix_powers(weights))
        else:  # a matrix product of the weights with the powers is faster
            powers = self._project(self._mix_powers(np.identity(count)))
            self.totals[indices] += weights.T @ powers
        self.step = stop
        support_size = len(self.vector) - int(np.argmax(self.vector[::-1, 0] != 0))
        term_count = self.term_counts[support_size - 1] + support_size * len(indices) / 8
        self.step_work = self.plan.estimate_step_work(term_count)
        self.work += count * self.step_work

    def try_finish(self) -> bool:
        self._drop_negligible_tails()
        if self.windows and self.can_extrapolate and self.step >= self.next_test_step:
            self.next_test_step = self.step + max(_MIN_TEST_INTERVAL, self.step // 16)
            self._try_extrapolation()
        return not self.windows

    def predict_work(self) -> float:
        """Extrapolate the decay of the defect over the latter half of the steps.

        In a diffusion, the decay only slows down, so this underestimates the work. A vector that drifts may converge
        abruptly at the end of its path, so the prediction is then the time in which its whole mass moves once.
        A series also ends once the mass outside the absorbing states is negligible.
        """
        remaining_steps = self.step_count - self.step
        if earlier := self._find_halfway_test():
            last = self.tests[-1]
            if last.log_defect < earlier.log_defect:
                steps_per_unit = (last.step - earlier.step) / (earlier.log_defect - last.log_defect)
                remaining_steps = min(remaining_steps, last.log_defect * steps_per_unit)
        if self.plan.allows_drift:
            for test in self.tests:
                if test.step > self.step / 2:  # once the total defect passes, only the improbable states still drift
                    drift_step_count = test.drift_step_count if test.log_defect > 0 else 0
                    remaining_steps = min(remaining_steps, drift_step_count, test.extinction_step_count)
        return self.work + remaining_steps * self.step_work

    def _find_halfway_test(self) -> _ConvergenceTest | None:
        return next((test for test in reversed(self.tests) if test.step <= self.step / 2), None)

    def _record_test(self, tail: GeometricTail, spread: float) -> None:
        mass = max(float(tail.vector.sum(where=~self.is_accumulator)), 1e-200)
        total_defect = tail.sum_defects(0)
        if not total_defect:
            return
        flows = np.where(self.is_accumulator, 0, tail.change - tail.rate * tail.vector) / mass
        speed = abs(float(flows @ np.arange(len(flows))))
        displacement = self.step * total_defect / mass
        earlier = self._find_halfway_test()
        is_drifting = (
            earlier is None
            or speed > _MIN_DRIFT_SPEED_RATIO * earlier.speed
            or displacement > _MIN_DRIFT_DISPLACEMENT_RATIO * earlier.displacement  # a drift may decelerate
            or displacement > _MAX_DIFFUSION_DISPLACEMENT
        )
        log_defect = math.log(total_defect) - math.log(spread * mass)
        drift_step_count = mass / total_defect if is_drifting else math.inf
        decay_rate = -float(tail.change.sum(where=~self.is_accumulator)) / mass
        log_excess_mass = max(0, math.log(mass) - math.log(_ABSOLUTE_TOLERANCE))
        extinction_step_count = log_excess_mass / decay_rate if decay_rate > 0 else math.inf
        self.tests.append(
            _ConvergenceTest(self.step, log_defect, speed, displacement, drift_step_count, extinction_step_count)
        )

    def _mix_powers(self, weights: Array) -> Array:
        """Advance the vector by a step for each row of ``weights``, and return a mixture for each column."""
        words = np.zeros((*weights.shape, self.plan.word_count))
        words[..., 0] = weights
        mixtures = np.zeros((weights.shape[1], *self.vector.shape))
        self.kernel.accumulate_powers(self.vector, words, mixtures, self.flush_threshold)
        return mixtures[..., 0]

    def _project(self, vectors: Array) -> Array:
        return vectors if self.right is None else (vectors * self.right).sum(axis=-1, keepdims=True)

    def _bound_gain(self, window: PoissonWindow) -> float:
        """Bound the effect on the result of a unit that is added to the vector."""
        return self.max_right_entry * self.growth.bound_norm(window.stop)

    def _drop_negligible_tails(self) -> None:
        tail_bounds = {index: window.bound_tail(self.step) for index, window in self.windows.items()}
        mass = float(abs(self.vector[:, 0]).sum())
        for index, tail_bound in tail_bounds.items():
            if tail_bound == 0:
                del self.windows[index]
            elif tail_bound < _TRUNCATION_TOLERANCE:
                error = tail_bound * mass * self._bound_gain(self.windows[index])
                if error <= max(_ABSOLUTE_TOLERANCE, _TRUNCATION_TOLERANCE * abs(self.totals[index]).min()):
                    del self.windows[index]

    def _try_extrapolation(self) -> None:
        """Finish all means at once, if the bound of ``GeometricTail`` holds for the largest."""
        following = self.vector.copy()
        no_weights = np.zeros((1, 0, self.plan.word_count))
        self.kernel.accumulate_powers(following, no_weights, np.zeros((0, *following.shape)), self.flush_threshold)
        change = (following - self.vector).sum(axis=1)  # the difference of two close leading words is exact
        tail = GeometricTail.from_change(self.step, self.vector[:, 0], change, self.is_accumulator)
        last_window = max(self.windows.values(), key=lambda window: window.mean)
        spread = self.plan.tolerance / tail.bound_horizon(last_window.mean) - self.step_error
        if spread <= 0:
            return
        self._record_test(tail, spread)
        error = 2 * tail.sum_defects(spread) * last_window.stop * self._bound_gain(last_window)
        if self.right is None and not error <= _ABSOLUTE_TOLERANCE:
            return
        mixtures = {}
        for index, window in reversed(self.windows.items()):
            mixtures[index] = self._project(tail.compute_mixture(window))
            smallest_total = abs(self.totals[index] + mixtures[index]).min()
            if not error <= max(_ABSOLUTE_TOLERANCE, _DEFECT_TOLERANCE * smallest_total):
                return
        for index, mixture in mixtures.items():
            self.totals[index] += mixture
        self.windows.clear()
        self.stop_error = self.plan.tolerance


def _build_kernel(
    off_diagonal: CooMatrix, diagonal: Array, plan: UniformizationPlan
) -> ScipyMatrix | multiword.SlicedMatrix:
    matrix = off_diagonal.append_diagonal(diagonal[:, 0])
    if not plan.is_compiled:
        return ScipyMatrix(matrix)
    entries = matrix.entries[:, None]
    if plan.word_count == 2:
        entries = np.column_stack([matrix.entries, np.append(np.zeros_like(off_diagonal.entries), diagonal[:, 1])])
    return multiword.SlicedMatrix(matrix.size, matrix.rows, matrix.columns, entries)
