"""Compiled exponentials of non-negative matrices, with one point of a sweep in each SIMD lane. This needs Numba.

The last axis of an argument is the point. A *block* is a flat array with ``_LANE_COUNT`` points for each entry.
A *panel* is ``PANEL_HEIGHT`` consecutive entries of a block, which hold a part of a column of a dense matrix.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import void
from numba.core import cgutils
from numba.extending import intrinsic

from ...compiled import compiled
from ..base import Array
from ..rate_matrix import Indices

#: (starts, i, j): entry n of the product of a and b is the sum of a[i[k]]·b[j[k]] for starts[n] ≤ k < starts[n + 1].
type BilinearMap = tuple[Indices, Indices, Indices]

PANEL_HEIGHT = 5  # its sums fit in the registers, and hide the latency of an addition
_LANE_COUNT = 16
_TERMS_PER_CHECK = 4
_MAX_TERMS = 2000
_TOLERANCE = 1e-16
_POLYNOMIAL_TOLERANCE = 1e-14  # relative, for the paths that the Taylor polynomial of ``scale_and_square`` omits
_SQUARINGS_PER_NORMALIZATION = 4
#: If term m is at most ε times the partial sum in every entry, then so is each later term, by induction.
TRUNCATION_ERROR = _MAX_TERMS * _TOLERANCE


def _define_product(height: int) -> Callable[[Array, Array, Array, BilinearMap], None]:
    """Define the function that stores the product of the blocks ``left`` and ``right`` in ``result``.

    An index of ``left`` or ``result`` selects ``height`` consecutive entries, which share a factor from ``right``.
    LLVM would not keep the sums of a plain loop in registers.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector_type = ir.VectorType(ir.DoubleType(), _LANE_COUNT)
        values = [*arguments[:3], *cgutils.unpack_tuple(builder, arguments[3])]
        types = [*signature.args[:3], *signature.args[3]]
        products, lefts, rights, starts, left_indices, right_indices = (
            context.make_array(array_type)(context, builder, value)
            for array_type, value in zip(types, values, strict=True)
        )

        def load_index(array: Any, index: Any) -> Any:
            return builder.load(builder.gep(array.data, [index]))

        def locate_entries(block: Any, index: Any, count: int) -> list[Any]:
            entries = builder.bitcast(block.data, ir.ArrayType(vector_type, count).as_pointer())
            return [builder.gep(entries, [index, index.type(offset)]) for offset in range(count)]

        one = starts.nitems.type(1)
        totals = [cgutils.alloca_once(builder, vector_type) for _ in range(height)]
        with cgutils.for_range(builder, builder.sub(starts.nitems, one)) as entry:
            for total in totals:
                builder.store(vector_type(None), total)
            start = load_index(starts, entry.index)
            stop = load_index(starts, builder.add(entry.index, one))
            with cgutils.for_range(builder, stop, start=start) as term:
                (factor_pointer,) = locate_entries(rights, load_index(right_indices, term.index), 1)
                factor = builder.load(factor_pointer, align=8)
                pointers = locate_entries(lefts, load_index(left_indices, term.index), height)
                for total, pointer in zip(totals, pointers, strict=True):
                    product = builder.fmul(builder.load(pointer, align=8), factor, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
            for total, pointer in zip(totals, locate_entries(products, entry.index, height), strict=True):
                builder.store(builder.load(total), pointer, align=8)

    def multiply(_typing_context: Any, result: Any, left: Any, right: Any, bilinear_map: Any) -> tuple[Any, Any]:
        return void(result, left, right, bilinear_map), generate_code

    return intrinsic(multiply)


_multiply_blocks = _define_product(1)
_multiply_panels = _define_product(PANEL_HEIGHT)


@compiled
def _allocate_block(entry_count: int) -> Array:
    """Allocate zeros at the start of a cache line."""
    buffer = np.zeros(entry_count * _LANE_COUNT + 8)
    offset = (8 - np.intp(buffer.ctypes.data % 64) // 8) % 8
    return buffer[offset : offset + entry_count * _LANE_COUNT]


@compiled
def _load_block(block: Array, source: Array, points: Indices, factor: float) -> None:
    """Copy ``points`` times ``factor``. If they are too few, the first one fills the other lanes."""
    for lane in range(_LANE_COUNT):
        point = np.uintp(points[lane if lane < len(points) else 0])
        for row in range(len(source)):
            block[np.uintp(row * _LANE_COUNT + lane)] = source[row, point] * factor


@compiled
def _sum_taylor_series(total: Array, term: Array, product: Array, matrix: Array, step_map: BilinearMap) -> None:
    """Multiply ``total`` by the exponential of ``matrix``. The result is NaN without convergence."""
    for index in range(len(total)):
        term[index] = total[index]
    for order in range(1, _MAX_TERMS):
        _multiply_blocks(product, term, matrix, step_map)
        reciprocal = 1 / order
        for index in range(len(total)):
            term[index] = product[index] * reciprocal
            total[index] += term[index]
        if order % _TERMS_PER_CHECK == 0:
            unconverged_count = 0
            for index in range(len(total)):
                unconverged_count += term[index] > _TOLERANCE * total[index]
            if unconverged_count == 0:
                return
    total[:] = np.nan


@compiled
def uniformize(
    results: Array, vectors: Array, entries: Array, means: Array, points: Indices, step_map: BilinearMap
) -> None:
    """At ``points``, store ``vectors``·exp(C - mI), for the ``entries`` of C and the Poisson ``means`` m.

    ``step_map`` multiplies the vectors by C.
    """
    matrix = _allocate_block(len(entries))
    total = _allocate_block(len(vectors))
    term = _allocate_block(len(vectors))
    product = _allocate_block(len(vectors))
    for start in range(0, len(points), _LANE_COUNT):
        block_points = points[start : start + _LANE_COUNT]
        _load_block(matrix, entries, block_points, 1.0)
        _load_block(total, vectors, block_points, 1.0)
        _sum_taylor_series(total, term, product, matrix, step_map)
        for lane, point in enumerate(block_points):
            factor = math.exp(-means[point])
            for row in range(len(vectors)):
                results[row, point] = total[row * _LANE_COUNT + lane] * factor


@compiled
def _choose_scaling(jump_count: float, step_work: int, squaring_work: int) -> tuple[int, int]:
    """Choose the number s of squarings and the degree m of the Taylor polynomial, for the least work.

    The polynomial omits the paths with more than m jumps in one of the 2ˢ intervals. Among the paths with n jumps,
    their fraction is at most 2ˢ(n/2ˢ)ᵐ⁺¹/(m + 1)!, which bounds every relative error for n ≤ ``jump_count``.
    """
    best_scaling = (0, 0)
    min_work = math.inf
    squaring_count = math.frexp(jump_count)[1] - 1
    while True:
        jumps_per_interval = math.ldexp(jump_count, -squaring_count)
        degree = 0
        error = jump_count
        factorial = 1.0
        while error > _POLYNOMIAL_TOLERANCE * factorial:
            degree += 1
            error *= jumps_per_interval
            factorial *= degree + 1
        work = degree * step_work + squaring_count * squaring_work
        if work >= min_work:
            return best_scaling
        min_work = work
        best_scaling = (squaring_count, degree)
        squaring_count += 1


@compiled
def _add_to_entries(block: Array, indices: Indices, value: float) -> None:
    for index in indices:
        for lane in range(_LANE_COUNT):
            block[np.uintp(index * _LANE_COUNT + lane)] += value


@compiled
def scale_and_square(
    results: Array,
    vectors: Array,
    entries: Array,
    jump_counts: Array,
    points: Indices,
    diagonal_indices: Indices,
    maps: tuple[BilinearMap, BilinearMap, BilinearMap, BilinearMap, BilinearMap],
) -> None:
    """Store what `uniformize` does, if the paths with more than ``jump_counts`` jumps are negligible.

    The ``maps`` act on a dense matrix E, which has its diagonal at ``diagonal_indices``. They compute in this order:
    E·C and E·E, by panels; the sums of E·1 that are 1 for an exact exponential; E times a factor for each sum; and
    the product of ``vectors`` with E.
    """
    step_map, square_map, sum_map, scale_map, vector_map = maps
    size = len(diagonal_indices)
    matrix = _allocate_block(len(entries))
    exponential = _allocate_block((len(square_map[0]) - 1) * PANEL_HEIGHT)
    product = _allocate_block((len(square_map[0]) - 1) * PANEL_HEIGHT)
    sums = _allocate_block(size)
    ones = np.ones(_LANE_COUNT)
    vector_block = _allocate_block(len(vectors))
    vector_product = _allocate_block(len(vectors))
    # Products with the vectors replace the last squarings, while they take less work than one squaring.
    max_replaced_count = math.frexp(size**2 / len(vectors))[1] - 1
    for start in range(0, len(points), _LANE_COUNT):
        block_points = points[start : start + _LANE_COUNT]
        jump_count = 2.0
        for point in block_points:
            jump_count = max(jump_count, jump_counts[point])
        squaring_count, degree = _choose_scaling(jump_count, len(step_map[1]), len(square_map[1]))
        replaced_count = min(max_replaced_count, squaring_count)
        _load_block(matrix, entries, block_points, math.ldexp(1.0, -squaring_count))

        # Horner's scheme gives degree! times the polynomial. The normalization corrects that factor.
        coefficient = 1.0
        exponential[:] = 0
        _add_to_entries(exponential, diagonal_indices, coefficient)
        for order in range(degree, 0, -1):
            _multiply_panels(product, exponential, matrix, step_map)
            exponential, product = product, exponential
            coefficient *= order
            _add_to_entries(exponential, diagonal_indices, coefficient)

        remaining_count = squaring_count - replaced_count
        while True:
            # An error in the row sums doubles at each squaring until they are restored.
            _multiply_blocks(sums, exponential, ones, sum_map)
            for index in range(len(sums)):
                sums[index] = 1 / sums[index]
            _multiply_blocks(exponential, exponential, sums, scale_map)
            if remaining_count == 0:
                break
            for _ in range(min(remaining_count, _SQUARINGS_PER_NORMALIZATION)):
                _multiply_panels(product, exponential, exponential, square_map)
                exponential, product = product, exponential
                remaining_count -= 1

        _load_block(vector_block, vectors, block_points, 1.0)
        for _ in range(1 << replaced_count):
            _multiply_blocks(vector_product, vector_block, exponential, vector_map)
            vector_block, vector_product = vector_product, vector_block
        for row in range(len(vectors)):
            for lane, point in enumerate(block_points):
                results[row, point] = vector_block[row * _LANE_COUNT + lane]
