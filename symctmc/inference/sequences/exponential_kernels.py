"""The compiled uniformization series for rows of exp(tS), and its adjoint.

With x = t·max(exit rates), the matrix A = xI + tS is non-negative, and exp(tS) = exp(-x) Σ Aᵏ/k! has no subtraction.
Rows are processed in batches. The row is the last axis of each work array, so that the inner loops vectorize.
"""

import math

import numpy as np

from ...backends.base import Array
from ...backends.rate_matrix import Indices
from ...compiled import compiled, vectorized

MAX_MEAN_JUMPS = 32.0  # the largest x of a series; above it, scaling and squaring is faster
_BATCH_SIZE = 128
_TOLERANCE = 1e-15  # of the relative truncation error of each entry


@compiled
def _count_terms(mean_jumps: float, state_count: int) -> int:
    """Choose the degree at which every entry, however small, has converged.

    A walk is a simple path of d < `state_count` jumps with loops. The terms above degree d + m add at most the tail
    Σ xᵏ/k! over k > m, relative to the contribution of that path.
    """
    count = 0
    term = mean_jumps
    while term > _TOLERANCE:
        count += 1
        term *= mean_jumps / (count + 1)
    return count + state_count


@vectorized
def _sum_series(source: Indices, target: Indices, jumps: Array, diagonal: Array, sums: Array, degree: int) -> None:
    """Apply Horner's rule to the vectors `sums[degree]`: sums[k - 1] = sums[degree] + sums[k] A / k."""
    for k in range(degree, 0, -1):
        factor = 1.0 / k
        for i in range(len(diagonal)):
            for n in range(_BATCH_SIZE):
                sums[k - 1, i, n] = sums[degree, i, n] + factor * diagonal[i, n] * sums[k, i, n]
        for transition in range(len(source)):
            i = source[transition]
            j = target[transition]
            if j < len(diagonal):
                for n in range(_BATCH_SIZE):
                    sums[k - 1, j, n] += factor * jumps[transition, n] * sums[k, i, n]


@vectorized
def _differentiate_series(
    source: Indices,
    target: Indices,
    jumps: Array,
    diagonal: Array,
    sums: Array,
    degree: int,
    adjoints: Array,
    gradient: Array,
) -> None:
    """Reverse `_sum_series` from `adjoints[0]`. Add the derivatives in `jumps`, then in `diagonal`, to `gradient`."""
    for k in range(1, degree + 1):
        factor = 1.0 / k
        previous = (k - 1) & 1
        current = k & 1
        for i in range(len(diagonal)):
            for n in range(_BATCH_SIZE):
                adjoint = factor * adjoints[previous, i, n]
                gradient[len(source) + i, n] += sums[k, i, n] * adjoint
                adjoints[current, i, n] = diagonal[i, n] * adjoint
        for transition in range(len(source)):
            i = source[transition]
            j = target[transition]
            if j < len(diagonal):
                for n in range(_BATCH_SIZE):
                    adjoint = factor * adjoints[previous, j, n]
                    gradient[transition, n] += sums[k, i, n] * adjoint
                    adjoints[current, i, n] += jumps[transition, n] * adjoint


@compiled
def uniformize_rows(
    source: Indices,
    target: Indices,
    rates: Array,
    patterns: Indices,
    durations: Array,
    states: Indices,
    rows: Array,
    mean_jumps: Array,
    weights: Array,
    jumps_per_rate: Array,
    times: Array,
) -> None:
    """Fill `rows[r]` with row `states[r]` of exp(tS), for t = `durations[r]` and the rates of `patterns[r]`.

    A transition whose `target` is past the last column of `rows` counts only in the diagonal of S. Each x is stored in
    `mean_jumps`, and a row with x > MAX_MEAN_JUMPS is left to the caller.

    If `weights` is not empty, `rows` is read as the derivative of a function in those rows. Its derivatives in the
    off-diagonal and diagonal entries of tS, times `weights[r]`, are added to `jumps_per_rate` and `times` by pattern.
    """
    state_count = rows.shape[1]
    transition_count = len(source)
    jumps = np.empty((transition_count, _BATCH_SIZE))
    diagonal = np.empty((state_count, _BATCH_SIZE))
    sums = np.empty((_count_terms(MAX_MEAN_JUMPS, state_count) + 1, state_count, _BATCH_SIZE))
    adjoints = np.empty((2, state_count, _BATCH_SIZE))
    gradient = np.empty((transition_count + state_count, _BATCH_SIZE))
    scales = np.empty(_BATCH_SIZE)
    for start in range(0, len(rows), _BATCH_SIZE):
        count = min(_BATCH_SIZE, len(rows) - start)
        jumps.fill(0.0)
        diagonal.fill(0.0)
        for n in range(count):
            for transition in range(transition_count):
                jumps[transition, n] = rates[patterns[start + n], transition] * durations[start + n]
        for transition in range(transition_count):
            i = source[transition]
            for n in range(_BATCH_SIZE):
                diagonal[i, n] += jumps[transition, n]
        max_mean = 0.0
        for n in range(count):
            mean = 0.0
            for i in range(state_count):
                mean = max(mean, diagonal[i, n])
            mean_jumps[start + n] = mean
            if mean <= MAX_MEAN_JUMPS:
                max_mean = max(max_mean, mean)
                scales[n] = math.exp(-mean)
                for i in range(state_count):
                    diagonal[i, n] = mean - diagonal[i, n]
            else:
                scales[n] = 0.0
                for i in range(state_count):
                    diagonal[i, n] = 0.0
                for transition in range(transition_count):
                    jumps[transition, n] = 0.0

        degree = _count_terms(max_mean, state_count)
        sums[degree].fill(0.0)
        for n in range(count):
            sums[degree, states[start + n], n] = scales[n]
        _sum_series(source, target, jumps, diagonal, sums, degree)
        if len(weights) == 0:
            for n in range(count):
                for i in range(state_count):
                    rows[start + n, i] = sums[0, i, n]
            continue

        adjoints.fill(0.0)
        gradient.fill(0.0)
        for n in range(count):
            for i in range(state_count):
                adjoints[0, i, n] = rows[start + n, i]
        _differentiate_series(source, target, jumps, diagonal, sums, degree, adjoints, gradient)
        for n in range(count):
            pattern = patterns[start + n]
            weight = weights[start + n]
            for transition in range(transition_count):
                jumps_per_rate[pattern, transition] += weight * gradient[transition, n]
            for i in range(times.shape[1]):
                times[pattern, i] += weight * gradient[transition_count + i, n]
