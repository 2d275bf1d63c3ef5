"""Matrix exponentials at all points of a sweep: uniformization for short horizons, and squaring for long ones."""

import numpy as np

from ..base import Array, Scalar
from ..coo_matrix import CooMatrix, ExpmAction, find_support
from ..floating.uniformization import bound_step_counts
from ..graphs import find_reachable
from .kernels import PANEL_HEIGHT, TRUNCATION_ERROR, BilinearMap, scale_and_square, uniformize
from .scalar import UNIT_ROUNDOFF, BatchScalar, find_max_error, to_batch_scalar

_MAX_POISSON_MEAN = 400  # of uniformization, whose unscaled sum is the exponential of this
_TYPICAL_TERM_COUNT = 20  # of the Taylor series before the squarings
_TYPICAL_SQUARING_COUNT = 5
_PANEL_SPEEDUP = 2  # of a term in a product by panels
_MAX_SQUARED_MEAN = 2.0**100  # each squaring doubles the error from underflow
_MAX_SQUARED_SIZE = 64  # states; for more, a dense product at each point is no faster than the float backend
_MIN_RELATIVE_VALUE = 1e-200  # smaller entries may be affected by underflow
_MAX_DECAY_EXPONENT = 500  # exp(-x) has x times the relative error of x, and is above the minimum only for x < 461


def compute_expm_action(action: ExpmAction, time: Scalar, point_count: int) -> Array:
    """Compute ``action`` for a block triangular matrix with generators on its diagonal, and no negative coupling."""
    if action.left is None and action.right is not None:
        return _multiply_by_exponential(action.right[None], action.matrix, time, point_count, is_transposed=True)[0]
    vectors = np.identity(action.matrix.size, dtype=object) if action.left is None else action.left[None]
    products = _multiply_by_exponential(vectors, action.matrix, time, point_count, is_transposed=False)
    return products.ravel() if action.right is None else products @ action.right


@np.errstate(all="ignore")  # the values are checked against a threshold
def _multiply_by_exponential(
    vectors: Array, matrix: CooMatrix, time: Scalar, point_count: int, *, is_transposed: bool
) -> Array:
    """Multiply each row of ``vectors`` by exp(tB), or by its transpose."""
    jumps = matrix.drop_diagonal()
    jumps = jumps.select_entries(find_support(jumps.entries))
    diagonal = matrix.compute_diagonal()
    factors = [time, *jumps.entries, *vectors[vectors != 0]]
    if matrix.block_indices is None or any(to_batch_scalar(factor).sign != 1 for factor in factors):
        raise NotImplementedError("the batch backend exponentiates only generators with non-negative couplings")

    entries = _stack_values([*jumps.entries, *diagonal], point_count)
    entries *= to_batch_scalar(time).values
    poisson_means = -entries[-matrix.size :].min(axis=0)
    entries[-matrix.size :] += poisson_means
    shifted = jumps.append_diagonal(diagonal)
    oriented = shifted.transpose() if is_transposed else shifted
    starts = _stack_values(vectors.ravel(), point_count)

    values = np.full(starts.shape, np.nan)
    is_short = poisson_means <= _choose_max_poisson_mean(shifted, len(vectors))
    step_map = _build_step_map(oriented, len(vectors))
    uniformize(values, starts, entries, poisson_means, np.flatnonzero(is_short), step_map)
    long_points = np.flatnonzero(~is_short & (poisson_means <= _MAX_SQUARED_MEAN))
    if len(long_points) and matrix.size <= _MAX_SQUARED_SIZE:
        jump_counts = bound_step_counts(poisson_means, matrix.size)
        diagonal_indices = _locate_dense_entries(matrix.size).diagonal().copy()
        maps = _build_squaring_maps(shifted, matrix.block_indices, len(vectors), is_transposed=is_transposed)
        scale_and_square(values, starts, entries, jump_counts, long_points, diagonal_indices, maps)
    values = values.reshape(*vectors.shape, point_count)

    input_error = find_max_error([*jumps.entries, *diagonal]) + to_batch_scalar(time).error
    sensitivity = np.minimum(poisson_means, _MAX_DECAY_EXPONENT) + 2 * matrix.size
    error = sensitivity * (2 * input_error + 4 * UNIT_ROUNDOFF) + find_max_error(vectors.ravel()) + TRUNCATION_ERROR
    results = np.zeros(vectors.shape, dtype=object)
    for index, vector in enumerate(vectors):
        support = find_support(vector)
        threshold = _MIN_RELATIVE_VALUE * np.maximum(1, values[index].max(axis=0))
        values[index][~(values[index] > threshold)] = np.nan
        for state in find_reachable(matrix.size, oriented.rows, oriented.columns, support) if len(support) else ():
            results[index, state] = BatchScalar(values[index, state], error, 1)
    return results


def _stack_values(scalars: Array | list[Scalar], point_count: int) -> Array:
    values = np.empty((len(scalars), point_count))
    for row, scalar in zip(values, scalars, strict=True):
        row[:] = to_batch_scalar(scalar).values
    return values


def _choose_max_poisson_mean(matrix: CooMatrix, vector_count: int) -> float:
    """Find the mean up to which uniformization, with about 1.5 steps for each unit of it, is the faster kernel."""
    if matrix.size > _MAX_SQUARED_SIZE:
        return _MAX_POISSON_MEAN
    step_work = len(matrix.rows) + 3 * matrix.size
    squaring_work = _TYPICAL_TERM_COUNT * matrix.size * len(matrix.rows) + _TYPICAL_SQUARING_COUNT * matrix.size**3
    return min(_MAX_POISSON_MEAN, squaring_work / (1.5 * _PANEL_SPEEDUP * vector_count * step_work))


def _build_map(size: int, result_indices: Array, left_indices: Array, right_indices: Array) -> BilinearMap:
    """Build the map with a term for each element of the three arrays, which are broadcast."""
    results, lefts, rights = (
        array.ravel() for array in np.broadcast_arrays(result_indices, left_indices, right_indices)
    )
    order = np.argsort(results, kind="stable")
    return (
        np.searchsorted(results[order], np.arange(size + 1)),
        lefts[order].astype(np.intp),
        rights[order].astype(np.intp),
    )


def _build_step_map(matrix: CooMatrix, vector_count: int) -> BilinearMap:
    """Build the product of row vectors with the entries of ``matrix``."""
    offsets = matrix.size * np.arange(vector_count)[:, None]
    entry_indices = np.arange(len(matrix.rows))
    return _build_map(vector_count * matrix.size, offsets + matrix.columns, offsets + matrix.rows, entry_indices)


def _locate_dense_entries(size: int) -> Array:
    """Compute the index of each entry of a dense matrix in a block. Rows of zeros complete the last panels."""
    rows, columns = np.indices((size, size))
    return (rows // PANEL_HEIGHT * size + columns) * PANEL_HEIGHT + rows % PANEL_HEIGHT


def _build_squaring_maps(
    matrix: CooMatrix, block_indices: Array, vector_count: int, *, is_transposed: bool
) -> tuple[BilinearMap, BilinearMap, BilinearMap, BilinearMap, BilinearMap]:
    """Build the ``maps`` of ``scale_and_square``. If ``is_transposed``, the vectors are columns."""
    size = matrix.size
    indices = _locate_dense_entries(size).ravel()
    rows, columns = np.divmod(np.arange(size**2), size)
    dense = CooMatrix(size, rows, columns, np.ones(size**2))

    def build_dense_map(pattern: CooMatrix, count: int) -> BilinearMap:
        starts, left_indices, entry_indices = _build_step_map(pattern, count)
        return starts, left_indices, indices[entry_indices]

    panels_per_column = -(-size // PANEL_HEIGHT)
    is_within_block = block_indices[rows] == block_indices[columns]
    return (
        _build_step_map(matrix, panels_per_column),
        build_dense_map(dense, panels_per_column),
        _build_map(size, rows[is_within_block], indices[is_within_block], np.zeros(1, dtype=np.intp)),
        _build_map(indices.max() + 1, indices, indices, rows),
        build_dense_map(dense.transpose() if is_transposed else dense, vector_count),
    )
