"""Dense inverses and products, and the diagonal of a sparse inverse: selects the algorithm for each backend."""

from contextlib import suppress
from functools import partial

import numpy as np
from flint import acb, acb_mat, arb, arb_mat, fmpq_mat

from .. import progress
from .ball.backend import BallBackend
from .ball.exponential import estimate_multiplication_cost
from .base import Array, Backend, Solver, to_object_array
from .coo_matrix import CooMatrix, scatter_add
from .exact.backend import ExactBackend
from .exact.inversion import invert_exactly
from .exact.rational_functions import find_common_ring
from .floating.gth_inverse import invert_in_double_doubles, invert_in_floats
from .floating.solver import FloatSolver, is_dense
from .gth_field import Field, GthElimination
from .rate_matrix import RateMatrix
lazy from .. import compiled
lazy from .floating.double_double_exponential import INPUT_BITS
lazy from .floating.hybrid_backend import HybridBallBackend

_MIN_DOUBLE_DOUBLE_SIZE = 120  # states; a smaller inverse in Arb takes less time than loading the compiled kernel
_ERROR_PER_STATE = 2.5e-16  # relative, in floats, along a path whose rounding errors all have one sign
_BALL_ENTRY_WORK = 12_000  # for the conversions and the arithmetic on one entry of a dense result
_COMPLEX_COST = 3  # of an operation, relative to real balls
_BALL_TERM_WORK = 40  # for one of the size³ terms of an inverse, at the unit cost of a multiplication


def invert_matrix(backend: Backend, matrix: Array) -> Array:
    """Invert any matrix. Raise ``ZeroDivisionError`` if it is singular, or if balls cannot show that it is not."""
    if backend.dtype is float:
        raise FloatingPointError("the matrix is not an M-matrix, so its elimination subtracts")
    if not isinstance(backend, BallBackend):
        return invert_exactly(matrix)
    return _invert_balls(backend, arb_mat, matrix)


def _invert_balls(backend: BallBackend, matrix_type: type[arb_mat | acb_mat], matrix: Array) -> Array:
    size = len(matrix)
    term_work = _BALL_TERM_WORK * estimate_multiplication_cost(backend.bits)
    if matrix_type is acb_mat:
        term_work *= _COMPLEX_COST
    work = size**2 * (_BALL_ENTRY_WORK + size * term_work)
    backend.budget.consume(work)
    progress.report_start("inverting a matrix", work)
    inverse = to_object_array(matrix_type(matrix.tolist()).inv().entries()).reshape(size, size)
    return _restore_zeros(inverse, matrix)


def compute_complex_fundamental_matrix(backend: BallBackend, matrix: RateMatrix, rates: Array) -> Array | None:
    """Apply GTH elimination to complex ``rates``. It does not pivot, and returns None if a pivot may be zero."""
    operation_cost = _COMPLEX_COST * backend.operation_cost
    complex_balls = Field(
        one=acb(1),
        matrix=acb_mat,
        row_scale=lambda _: 1,
        operation_cost=lambda _: operation_cost,
        dense_cost=lambda size, *_: size**3,  # _invert_balls counts the work on the core
        dense_threshold=0.05,
    )
    backend.budget.consume(matrix.size**2 * _BALL_ENTRY_WORK)
    elimination = GthElimination(matrix, rates, complex_balls, backend.budget, has_absorbing_root=True)
    if any(step.exit_rate.contains(0) for step in elimination.steps):
        return None
    return elimination.compute_inverse(partial(_invert_balls, backend, acb_mat))


def compute_fundamental_matrix(backend: Backend, matrix: RateMatrix) -> Array:
    """Compute the mean occupation times from each state, before the last state, which must surely absorb the chain."""
    size = matrix.size - 1
    jumps, killing_rates = _split_killing_rates(backend, matrix)
    if backend.dtype is float:
        backend.record_error(lambda: _ERROR_PER_STATE * size)
        return invert_in_floats(jumps.to_dense(), killing_rates)
    if isinstance(backend, BallBackend):
        backend.budget.consume(size**2 * _BALL_ENTRY_WORK)
        is_hybrid = size >= _MIN_DOUBLE_DOUBLE_SIZE and isinstance(backend, HybridBallBackend)
        if is_hybrid and backend.bits == INPUT_BITS and compiled.HAS_NUMBA:
            backend.budget.consume(size**3)
            rates = jumps.to_dense()
            with suppress(FloatingPointError):
                return _restore_zeros(invert_in_double_doubles(rates, killing_rates), rates)
    elif find_common_ring(backend.convert_rates(matrix)):  # one adjugate avoids most greatest common divisors
        return invert_exactly(np.diag(jumps.sum_rows() + killing_rates) - jumps.to_dense())
    return _eliminate_states(backend, matrix).compute_inverse(partial(invert_matrix, backend))


def _split_killing_rates(backend: Backend, matrix: RateMatrix) -> tuple[CooMatrix, Array]:
    """Remove the absorbing last state, and return the rates among the others and their rates into it."""
    size = matrix.size - 1
    rates = backend.convert_rates(matrix)
    is_killing = matrix.target == size
    jumps = CooMatrix(size, matrix.source, matrix.target, rates).select_entries(~is_killing)
    return jumps, scatter_add(matrix.source[is_killing], rates[is_killing], size)


def _eliminate_states(backend: Backend, matrix: RateMatrix) -> GthElimination:
    if isinstance(backend, ExactBackend):
        return backend.eliminate_states(matrix)
    assert isinstance(backend, BallBackend)
    return backend.eliminate_states(matrix, has_absorbing_root=True)


def _restore_zeros(inverse: Array, matrix: Array) -> Array:
    """Entry (i, j) of an inverse is zero if the graph of ``matrix`` has no path from i to j."""
    has_path = np.identity(len(matrix), dtype=np.float32)
    has_path.flat[np.flatnonzero(~(matrix == 0))] = 1  # a ball equals 0 only if it is exact
    for _ in range(len(matrix).bit_length()):
        has_path = np.minimum(has_path @ has_path, 1)
    inverse[has_path == 0] = arb(0)
    return inverse


def multiply_matrices(backend: Backend, left: Array, right: Array) -> Array:
    """Multiply two dense matrices, in FLINT where it has their type."""
    if backend.dtype is float or find_common_ring([*left.flat, *right.flat]):
        return left @ right
    matrix_type = arb_mat if isinstance(backend, BallBackend) else fmpq_mat
    product = matrix_type(left.tolist()) * matrix_type(right.tolist())
    return to_object_array(product.entries()).reshape(len(left), -1)


def compute_inverse_diagonal(backend: Backend, matrix: RateMatrix, solver: Solver) -> Array:
    """Compute the diagonal of the fundamental matrix. The factors of ``solver``, built for ``matrix``, are reused."""
    if not isinstance(solver, FloatSolver):
        elimination = solver if isinstance(solver, GthElimination) else _eliminate_states(backend, matrix)
        return elimination.compute_inverse_diagonal(partial(invert_matrix, backend))
    if is_dense(matrix):
        return compute_fundamental_matrix(backend, matrix).diagonal()
    return solver.compute_inverse_diagonal()
