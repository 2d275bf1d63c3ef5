"""The Poisson mixture of v·Pᵏ in multiword arithmetic, with bounds on its rounding errors and on its remainder."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from flint import arb, ctx

from ..base import Array, to_object_array
from ..coo_matrix import CooMatrix, find_support
from ..enclosure import use_precision
from ..floating.uniformization import bound_poisson_count
from .poisson import iterate_poisson_weights
from .words import FLUSH_THRESHOLD, bound_rounding_error, join_words, split_midpoints
lazy from ..floating import multiword

if TYPE_CHECKING:  # dataclass would resolve a lazy import in an annotation, and load Numba
    from ..floating.multiword import SlicedMatrix

_HEAD_DEVIATIONS = 34  # a Poisson count is this many standard deviations below its mean with a probability below 1e-250
_MIN_TAIL = 1e-240  # a remainder cannot be made much smaller than the dropped head
_MAX_CHUNK_WORK = 3 * 10**8  # a compiled kernel cannot be interrupted
_MIN_CHUNK_LENGTH = 16


@dataclass(frozen=True)
class PoissonRange:
    """The counts ``first:stop`` that have a weight, for a matrix whose paths change block at most ``depth`` times."""

    mean: float
    depth: int

    @cached_property
    def first(self) -> int:
        return max(0, math.floor(self.mean - _HEAD_DEVIATIONS * math.sqrt(self.mean)))

    @cached_property
    def stop(self) -> int:
        return math.ceil(bound_poisson_count(self.mean)) + 2 * self.depth

    def compute_weight(self, count: int) -> arb:
        return next(iterate_poisson_weights(arb(self.mean), count))


@dataclass(frozen=True)
class RoundedInputs:
    """P and the initial vector in words.

    Attributes
    ----------
    matrix, vector
        P and v.
    matrix_magnitudes, vector_magnitudes
        Their magnitudes, as floats.
    is_positive : bool
        Whether each input is its own magnitude: it is not negative, and its relative error is small.
    is_accumulator : array
        The mask of the states whose row of P is that of the identity.
    step_error : float
        The relative error of one step within a block. The errors of v and of the changes of block along a path sum to
        at most half the error of ``PoissonRange.stop`` steps.
    growth : arb
        A bound on the row sums of |P|ᵏ for k up to ``PoissonRange.stop``. Beyond that, it grows like k to the depth.
    """

    matrix: SlicedMatrix
    vector: Array
    matrix_magnitudes: CooMatrix
    vector_magnitudes: Array
    is_positive: bool
    is_accumulator: Array
    step_error: float
    growth: arb


@dataclass(frozen=True)
class Enclosure:
    """The balls of an action. If ``is_tight`` is false, a value is so near the underflow that it has lost digits."""

    balls: Array
    is_tight: bool


class BallSeries:
    """A ``PowerSeries`` whose result is ``enclosure``: the mixture itself, or its product with ``right``."""

    def __init__(self, inputs: RoundedInputs, right: Array | None, counts: PoissonRange, step_work: float) -> None:
        self.step = 0
        self.enclosure: Enclosure | None = None
        self._inputs = inputs
        self._counts = counts
        self._step_work = step_work
        self._size, self._word_count = inputs.vector.shape
        self._right = right
        self._outputs = np.arange(self._size) if right is None else find_support(right)
        self._vector = inputs.vector.copy()
        self._totals = np.zeros((1, *inputs.vector.shape))
        self._weights: Iterator[arb] = iterate_poisson_weights(arb(counts.mean), counts.first)
        self._weight_error = 0.0
        self._path_error = inputs.step_error * counts.stop
        self._max_mass = inputs.growth * (1 + 1.001 * float(inputs.vector_magnitudes.sum()))
        self._defect_history: list[tuple[int, float]] = []
        if not inputs.is_positive:
            magnitudes = inputs.matrix_magnitudes
            entries = magnitudes.entries[:, None]
            self._magnitude_matrix = multiword.SlicedMatrix(self._size, magnitudes.rows, magnitudes.columns, entries)
            self._magnitude_vector = inputs.vector_magnitudes[:, None].copy()
            self._magnitude_totals = np.zeros((1, self._size, 1))

    @property
    def work(self) -> float:
        return self.step * self._step_work

    @property
    def max_chunk_length(self) -> int:
        counts = self._counts
        max_length = max(1, int(_MAX_CHUNK_WORK / self._step_work))
        if self.step < counts.first:
            return min(max_length, counts.first - self.step)
        length = _MIN_CHUNK_LENGTH + int(max(math.sqrt(counts.mean), counts.mean - self.step))
        return min(max_length, length, counts.stop - self.step)

    def advance(self, count: int) -> None:
        weights = np.zeros((count, 1, self._word_count))
        if self.step >= self._counts.first:
            balls = to_object_array(list(islice(self._weights, count)))
            weights[:, 0], _ = split_midpoints(balls, self._word_count)
            weights[abs(weights) < FLUSH_THRESHOLD] = 0
            self._weight_error = float(balls[-1].rad() / balls[-1].mid())  # each product widens the relative radius
        self._inputs.matrix.accumulate_powers(self._vector, weights, self._totals, FLUSH_THRESHOLD)
        if not self._inputs.is_positive:
            self._magnitude_matrix.accumulate_powers(
                self._magnitude_vector, weights[..., :1], self._magnitude_totals, FLUSH_THRESHOLD
            )
        self.step += count

    def try_finish(self) -> bool:
        if self.step <= self._counts.first:
            if self._inputs.is_positive:
                self._extrapolate()
        elif self.step > self._counts.mean + 2 * self._counts.depth + 1:
            self._truncate()
        return self.enclosure is not None

    def predict_work(self) -> float:
        """Extrapolate the geometric decay of the defect over the second half of the steps so far."""
        step_count = float(self._counts.stop)
        if self._defect_history:
            last_step, last_defect = self._defect_history[-1]
            earlier_defects = [(step, defect) for step, defect in self._defect_history if 2 * step <= last_step]
            step, defect = earlier_defects[-1] if earlier_defects else (0, 1.0)
            if 0 < last_defect < defect / 2 and last_defect > self._inputs.step_error / 2**20:
                decay_rate = math.log(defect / last_defect) / (last_step - step)
                step_count = min(step_count, last_step + math.log(last_defect / self._inputs.step_error) / decay_rate)
        return step_count * self._step_work

    def _is_negligible(self, absolute_error: arb, magnitudes: Array) -> bool:
        """Decide whether ``absolute_error`` in each entry is below the rounding errors of the result."""
        if not len(self._outputs):
            return True
        if self._right is None:
            return bool(absolute_error <= arb(float(magnitudes.min())) * self._path_error)
        return bool(absolute_error <= arb(float(magnitudes[self._outputs] @ self._right_shares)) * self._path_error)

    @cached_property
    def _right_shares(self) -> Array:
        assert self._right is not None
        sizes = abs(self._right[self._outputs].astype(float))
        return sizes / sizes.sum()

    def _bound_underflow(self) -> arb:
        """Bound the effect of the words that were flushed to zero, in the weights, the vectors and the total."""
        return self._max_mass * FLUSH_THRESHOLD * (4 * self._word_count * self._size * (self.step + 1))

    def _finish(self, balls: Array, absolute_error: arb, is_tight: bool) -> None:
        balls = balls + arb(0, absolute_error.upper())
        if self._right is not None:
            balls = to_object_array([sum(balls * self._right[self._outputs], arb(0))])
        self.enclosure = Enclosure(balls, is_tight)

    def _truncate(self) -> None:
        """Drop the remaining terms if they are negligible. A geometric series dominates them."""
        counts = self._counts
        last_count = arb(self.step - 1)
        ratio = counts.mean / last_count * (1 + 1 / last_count) ** counts.depth
        tail = counts.compute_weight(self.step - 1) / (1 - ratio) if ratio < 1 else arb.pos_inf()
        head = counts.first * counts.compute_weight(counts.first)
        absolute_error = (head + tail) * self._max_mass + self._bound_underflow()
        magnitudes = (self._totals if self._inputs.is_positive else self._magnitude_totals)[0, :, 0]
        is_tight = self._is_negligible(absolute_error, magnitudes)
        if is_tight or tail < _MIN_TAIL or self.step == counts.stop:
            # Each term is rounded once more in the total. The last factor covers the rounding of the magnitudes.
            sum_error = (self.step - counts.first + 2) * bound_rounding_error(self._word_count) + self._weight_error
            relative_error = 1.1 * (1.5 * self._path_error + sum_error)
            balls = join_words(self._totals[0, self._outputs], relative_error * magnitudes[self._outputs])
            self._finish(balls, absolute_error, is_tight)

    def _extrapolate(self) -> None:
        """Sum all terms in closed form, if the vector changes by a common factor in each step.

        This is the rule of ``floating.uniformization_stop``, in balls. Let u be the vector without its accumulators.
        If a·u - e ≤ uP ≤ b·u + e, then uPⁿ is between aⁿu and bⁿu, up to n copies of the descendants of the defect e.
        """
        inputs = self._inputs
        counts = self._counts
        step_error = inputs.step_error
        is_accumulator = inputs.is_accumulator
        current = np.where(is_accumulator[:, None], 0, self._vector)
        product = current.copy()
        inputs.matrix.accumulate_powers(product, np.zeros((1, 0, self._word_count)), self._totals[:0], FLUSH_THRESHOLD)
        following = np.where(is_accumulator[:, None], 0, product)

        pivot = [current[:, 0].argmax()]
        (old_entry,) = join_words(current[pivot], np.zeros(1))
        (new_entry,) = join_words(following[pivot], np.zeros(1))
        ratio = new_entry / old_entry if old_entry > 0 else arb(1)
        ratio_words, _ = split_midpoints(to_object_array([ratio]), self._word_count)
        residuals = abs(multiword.add_multiple(following, -ratio_words[0], current)).sum(axis=1)
        # The rounding of the product and of the residual takes the spread of an entry from 1 to 4 times step_error.
        is_converged = residuals <= step_error * current[:, 0]
        defect = 2 * float((residuals + 2 * step_error * following[:, 0])[~is_converged].sum())
        mass = float(self._vector[:, 0].sum())
        self._defect_history.append((self.step, defect / mass if mass else 0.0))
        (ratio,) = join_words(ratio_words, np.zeros(1))
        if not (defect <= step_error * mass and ratio < 1.5):
            return
        ratio += arb(0, 4 * step_error)
        if not counts.mean * ratio.lower() > self.step:
            return

        with use_precision(3 * ctx.prec):  # the sum of a geometric series cancels for a ratio near 1
            lower_sums = self._mix_geometric_terms(ratio.lower())
            upper_sums = self._mix_geometric_terms(ratio.upper())
            factor, inflow_factor = map(arb.union, lower_sums, upper_sums, strict=True)
        # n·growth(n) ≤ stop·growth·exp((depth + 1)n/stop), whose mean follows from the generating function of n.
        base = max(arb(1), ratio.upper()) * (arb(counts.depth + 1) / counts.stop).exp()
        defect_gain = counts.stop * inputs.growth * (counts.mean * (base - 1)).exp()
        flushed = 2 * self._word_count * self._size * FLUSH_THRESHOLD
        # The sum of a column vector may decrease, so `mass` does not bound the terms before this step.
        head = 4 * (self.step + 1) ** 2 * counts.compute_weight(self.step) * self._max_mass
        absolute_error = (defect + arb(flushed)) * defect_gain + head + self._bound_underflow() * inputs.growth

        inflows = np.where(is_accumulator[:, None], product, 0)
        magnitudes = (
            current[:, 0] * float(factor) + (self._vector - current)[:, 0] + inflows[:, 0] * float(inflow_factor)
        )
        is_tight = self._is_negligible(absolute_error, magnitudes)
        if not (inflow_factor.is_finite() and (is_tight or absolute_error < _MIN_TAIL)):
            return
        relative_error = 1.1 * (1.5 * self._path_error)
        outputs = self._outputs
        balls = join_words(self._vector[outputs], relative_error * self._vector[outputs, 0])
        is_selected = is_accumulator[outputs]
        inflows = inflows[outputs[is_selected]]
        balls[is_selected] += join_words(inflows, relative_error * inflows[:, 0]) * inflow_factor
        balls[~is_selected] *= factor
        self._finish(balls, absolute_error, is_tight)

    def _mix_geometric_terms(self, ratio: arb) -> tuple[arb, arb]:
        """Compute the means of rⁿ and of (1 - rⁿ)/(1 - r), for r = ``ratio`` and n = the Poisson count - ``step``.

        They include the negative n, which add at most ``step``² times the weight of n = 0, as ``step`` < mean·r.
        """
        power = (self._counts.mean * (ratio - 1) - self.step * ratio.log()).exp()
        return power, (1 - power) / (1 - ratio)
