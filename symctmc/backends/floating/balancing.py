"""A diagonal similarity by powers of two, which keeps extreme weights from pushing an exponential out of range."""

from dataclasses import replace

import numpy as np

from ..base import Array
from ..coo_matrix import CooMatrix, ExpmAction

_MAX_UNBALANCED_EXPONENT = 100  # of a weight that the kernels take as it is


def balance_action(action: ExpmAction) -> tuple[ExpmAction, int]:
    """Scale the entries between blocks, and both vectors, to at most 1. Each state must be reachable from ``left``.

    The value of ``action`` is that of the returned action times 2 to the returned exponent. The scaling is exact
    except for underflow, so the caller must check that the scaled value is far above that range.
    """
    matrix = action.matrix
    blocks = matrix.block_indices
    assert action.left is not None
    assert action.right is not None
    if blocks is None or not (action.left.any() and action.right.any()):
        return action, 0
    exponents = _compute_block_exponents(action.left, matrix, blocks)[blocks].astype(int)
    result_exponent = int((exponents + np.frexp(action.right)[1])[action.right != 0].max())
    if max(abs(result_exponent), int(abs(exponents).max())) <= _MAX_UNBALANCED_EXPONENT:
        return action, 0
    left = np.ldexp(action.left, -exponents)
    entries = np.ldexp(matrix.entries, exponents[matrix.rows] - exponents[matrix.columns])
    right = np.ldexp(action.right, exponents - result_exponent)
    return ExpmAction(left, replace(matrix, entries=entries), right), result_exponent


def _compute_block_exponents(left: Array, matrix: CooMatrix, blocks: Array) -> Array:
    """For each block, find the largest sum of the binary exponents of ``left`` and of the weights on a path to it."""
    exponents = np.full(blocks.max() + 1, -np.inf)
    np.maximum.at(exponents, blocks[left != 0], np.frexp(left[left != 0])[1])
    if len(exponents) == 1:
        return exponents
    crossing = matrix.select_entries(blocks[matrix.rows] != blocks[matrix.columns])
    sources = blocks[crossing.rows]
    targets = blocks[crossing.columns]
    _, weight_exponents = np.frexp(crossing.entries)
    while ((candidates := exponents[sources] + weight_exponents) > exponents[targets]).any():
        np.maximum.at(exponents, targets, candidates)
    return exponents
