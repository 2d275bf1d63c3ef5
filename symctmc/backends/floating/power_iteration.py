"""The Perron root of a sparse Metzler matrix B by the power method, for chains whose elimination has much fill-in.

For every positive x, the root lies between the least and the greatest of the ratios (Bx)(i)/x(i), by the theorem of
Collatz and Wielandt. The bounds therefore hold whatever rounding errors the iteration has made.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

from ... import limits, progress
from ..base import Array
from ..coo_matrix import CooMatrix
from ..rate_matrix import RateMatrix, sum_segments
from .solver import is_dense
lazy from .sparse_plan import SparsePlan

_EPSILON = 2.0**-53
_STEPS_PER_CHECK = 64  # a check costs about ten steps
_STEPS_PER_ARNOLDI_STEP = 16  # so that the orthogonalization costs little
_KRYLOV_DIMENSION = 12
_STEPS_PER_SOLVER_STEP = 8  # a step is cheaper than one of BiCGSTAB, and Newton's method needs three eliminations
_WORK_PER_TRANSITION = 8  # in one step, so that the longest iteration takes a fraction of MAX_NUMERIC_WORK
_TRIAL_FRACTION = 1 / 4  # of the steps, after which the rate of convergence decides whether to continue
_SHIFT_MARGIN = 1.05  # keeps the diagonal positive, so that the iteration is aperiodic
_MIN_ENTRY = 1e-200  # far above underflow; the matrix of a step has no row sum above 1
_ROUNDINGS_PER_TERM = 5
_NOISE_FACTOR = 2.1  # bounds within this many rounding errors of each other cannot be narrowed
_LINEARIZATION_WIDTH = 1e-12  # of the bounds, relative to the largest rate; it keeps δ far below 1


@dataclass(frozen=True, eq=False)
class MetzlerMatrix:
    """The positive ``jumps``, of which those on the diagonal are ignored, and the ``row_sums``, with error bounds."""

    jumps: CooMatrix
    row_sums: Array
    relative_jump_error: float
    row_sum_errors: Array


class PowerIteration:
    """Encloses the roots of matrices on one irreducible ``graph``. Each search starts from the previous vector."""

    def __init__(self, graph: RateMatrix) -> None:
        #: The number of steps that cost as much as Newton's method with elimination, or 0 if that is preferable.
        self.max_steps = _plan_max_steps(graph.merged)
        self._vector = np.ones(graph.size)

    def enclose_root(self, matrix: MetzlerMatrix, tolerance: float) -> tuple[float, float]:
        """Compute bounds of a relative distance within ``tolerance``, or else raise ``FloatingPointError``."""
        matrix = replace(matrix, jumps=matrix.jumps.drop_diagonal())
        previous_width = math.inf
        step_counts = range(0, self.max_steps, _STEPS_PER_CHECK)
        for step_count, transformed in zip(step_counts, self._iterate_transforms(matrix), strict=False):
            lower = float((transformed.row_sums - transformed.row_sum_errors).min())
            upper = float((transformed.row_sums + transformed.row_sum_errors).max())
            width = upper - lower
            if width <= tolerance * min(abs(lower), abs(upper)):
                return lower, upper
            required_width = tolerance * max(abs(lower), abs(upper))
            if width < _NOISE_FACTOR * transformed.row_sum_errors.max():
                break
            if step_count > _TRIAL_FRACTION * self.max_steps:
                remaining_checks = (self.max_steps - step_count) / _STEPS_PER_CHECK
                if width * min(1, width / previous_width) ** remaining_checks > required_width:
                    break
            previous_width = width
            progress.report_progress("power iteration", step_count / self.max_steps)
        raise FloatingPointError("the power iteration for the dominant eigenvalue converges too slowly")

    def _iterate_transforms(self, matrix: MetzlerMatrix) -> Iterator[MetzlerMatrix]:
        """Yield the Doob transforms by the iterates, whose row sums are the ratios."""
        diagonal = matrix.row_sums - matrix.jumps.sum_rows()
        shift = _SHIFT_MARGIN * abs(diagonal).max()
        scale = shift + matrix.row_sums.max()
        step_matrix = _build_csr(matrix.jumps.append_diagonal(diagonal + shift)) / scale
        self._vector = _run_arnoldi(step_matrix, self._vector, int(_TRIAL_FRACTION * self.max_steps))
        while True:
            transformed = _apply_doob_transform(matrix, self._vector, offset=0)
            yield transformed
            if np.ptp(transformed.row_sums) < _LINEARIZATION_WIDTH * shift:
                break
            vector = self._vector
            for _ in range(_STEPS_PER_CHECK):
                vector = step_matrix @ vector
            if not vector.min() >= _MIN_ENTRY:
                return
            self._vector = vector / vector.max()
        yield from _iterate_corrections(transformed)


def _build_csr(matrix: CooMatrix) -> csr_array:
    return matrix.transpose().transposed_csr


def _run_arnoldi(step_matrix: csr_array, vector: Array, max_steps: int) -> Array:
    """Improve a positive ``vector`` with ARPACK, which is much faster than the power method if the gap is small.

    Its tiny entries are inaccurate, and the power method then corrects them.
    """

    def apply_steps(values: Array) -> Array:
        for _ in range(_STEPS_PER_ARNOLDI_STEP):
            values = step_matrix @ values
        return values

    operator = LinearOperator(step_matrix.shape, apply_steps, dtype=float)
    restart_count = 1 + max_steps // (_STEPS_PER_ARNOLDI_STEP * _KRYLOV_DIMENSION // 2)
    try:
        _, vectors = eigs(operator, k=1, v0=vector, ncv=_KRYLOV_DIMENSION, maxiter=restart_count, tol=1e-13, rng=0)
    except ArpackError:
        return vector
    magnitudes = abs(vectors[:, 0])
    return np.maximum(magnitudes / magnitudes.max(), _MIN_ENTRY)


def _iterate_corrections(matrix: MetzlerMatrix) -> Iterator[MetzlerMatrix]:
    """Continue with the vector 1 + δ, to first order in δ, for a ``matrix`` whose row sums are nearly equal.

    The rounding of a vector changes the ratios by an ulp of the largest rate, but that of δ is negligible.
    """
    exit_rates = matrix.jumps.sum_rows()
    shift = _SHIFT_MARGIN * exit_rates.max()
    step_matrix = _build_csr(matrix.jumps.append_diagonal(shift - exit_rates)) / shift
    increments = (matrix.row_sums - np.median(matrix.row_sums)) / shift
    correction = np.zeros(len(exit_rates))
    while True:
        for _ in range(_STEPS_PER_CHECK):
            correction = step_matrix @ correction + increments
        if not correction.min() > -1:
            return
        yield _apply_doob_transform(matrix, correction, offset=1)


def _plan_max_steps(graph: RateMatrix) -> int:
    if is_dense(graph):
        return 0
    rates = graph.floats
    plan = SparsePlan(graph, rates / sum_segments(rates, graph.row_starts)[graph.source], root=0)
    max_affordable_steps = limits.MAX_NUMERIC_WORK / (_WORK_PER_TRANSITION * graph.transition_count)
    return int(min(_STEPS_PER_SOLVER_STEP * plan.elimination_steps, max_affordable_steps))


def _apply_doob_transform(matrix: MetzlerMatrix, vector: Array, offset: int) -> MetzlerMatrix:
    """Transform by the positive ``offset + vector``. The row sums change by differences, which are often small."""
    jumps = matrix.jumps
    source_values = offset + vector[jumps.rows]
    changes = jumps.entries * ((vector[jumps.columns] - vector[jumps.rows]) / source_values)
    entries = jumps.entries * ((offset + vector[jumps.columns]) / source_values)
    row_sums = matrix.row_sums + np.bincount(jumps.rows, changes, jumps.size)
    jump_error = matrix.relative_jump_error + _ROUNDINGS_PER_TERM * _EPSILON
    relative_errors = jump_error + _EPSILON * np.bincount(jumps.rows, minlength=jumps.size)
    errors = relative_errors * np.bincount(jumps.rows, abs(changes), jumps.size) + 2 * _EPSILON * abs(row_sums)
    return MetzlerMatrix(replace(jumps, entries=entries), row_sums, jump_error, matrix.row_sum_errors + errors)
