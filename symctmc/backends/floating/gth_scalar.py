"""GTH elimination of a jump chain with little fill-in, state by state in Crout's order, and sparse substitution.

The kernels run in floats or in double-doubles, by the type of the jump probabilities.
"""

import numpy as np
from numpy.typing import NDArray

from ...compiled import compiled
from ..rate_matrix import Indices, RateMatrix
from .elimination_tree import Adjacency, EliminationTree, UnsignedIndices, list_later_neighbors
from .generic_arithmetic import add_product, divide
from .gth_panel import FloatArray, GthFactors

Numbers = NDArray[np.inexact]


def factorize(
    matrix: RateMatrix, jump_probabilities: Numbers, adjacency: Adjacency, tree: EliminationTree
) -> GthFactors:
    """Eliminate all states but the last of ``tree.order``."""
    factor_starts, later_states = list_later_neighbors(adjacency, tree)
    pivots, incoming, outgoing = _eliminate_states(
        *adjacency, matrix.row_starts, jump_probabilities, tree.order, tree.ranks, factor_starts, later_states
    )
    return assemble_factors(tree, factor_starts, later_states, factor_starts, pivots, incoming, outgoing)


def assemble_factors(
    tree: EliminationTree,
    state_starts: Indices,
    later_states: UnsignedIndices,
    factor_starts: Indices,
    pivots: Numbers,
    incoming: Numbers,
    outgoing: Numbers,
) -> GthFactors:
    """Wrap sparse factors.

    The entries of the state of rank k are ``factor_starts[k]:factor_starts[k + 1]`` in ``incoming`` and ``outgoing``.
    The ranks of its neighbors are in ``later_states``, from ``state_starts[k]`` on.
    """
    layout = tree.order, state_starts, later_states, factor_starts, pivots

    def count_visits(initial_vector: FloatArray, root_count: float) -> FloatArray:
        return _substitute(initial_vector, root_count, *layout, outgoing, incoming, False)

    def accumulate_rewards(rewards: FloatArray) -> FloatArray:
        return _substitute(rewards, 0.0, *layout, incoming, outgoing, True)

    return GthFactors(pivots, int(tree.order[-1]), count_visits, accumulate_rewards)


@compiled
def _eliminate_states(
    edge_starts: Indices,
    neighbors: UnsignedIndices,
    transitions: UnsignedIndices,
    row_starts: Indices,
    jump_probabilities: Numbers,
    order: Indices,
    ranks: Indices,
    factor_starts: Indices,
    later_states: UnsignedIndices,
) -> tuple[Numbers, Numbers, Numbers]:
    """Compute the pivot, the column and the row of each state from those of its earlier neighbors.

    Each eliminated state is in the linked list of its next neighbor, whose entry is at its cursor.
    """
    size = len(order)
    dtype = jump_probabilities.dtype
    pivots = np.zeros(size - 1, dtype)
    incoming = np.empty(len(later_states), dtype)
    outgoing = np.empty(len(later_states), dtype)
    row = np.zeros(size, dtype)
    column = np.zeros(size, dtype)
    list_heads = np.empty(size, np.intp)
    list_heads[:] = -1
    next_in_list = np.empty(size, np.intp)
    cursors = np.empty(size, np.intp)
    for k in range(len(pivots)):
        state = order[k]
        first_incoming_edge = edge_starts[state] + row_starts[state + 1] - row_starts[state]
        for edge in range(edge_starts[state], edge_starts[state + 1]):
            j = ranks[neighbors[edge]]
            if j > k and edge < first_incoming_edge:
                row[j] = add_product(row[j], jump_probabilities[transitions[edge]], 1.0)
            elif j > k:
                column[j] = add_product(column[j], jump_probabilities[transitions[edge]], 1.0)

        i = list_heads[k]
        while i >= 0:
            following = next_in_list[i]
            cursor = cursors[i]
            to_earlier = incoming[cursor]
            from_earlier = outgoing[cursor]
            for entry in range(np.uint64(cursor + 1), np.uint64(factor_starts[i + 1])):
                later = later_states[entry]
                row[later] = add_product(row[later], to_earlier, outgoing[entry])
                column[later] = add_product(column[later], from_earlier, incoming[entry])
            if cursor + 1 < factor_starts[i + 1]:
                cursors[i] = cursor + 1
                next_in_list[i] = list_heads[later_states[cursor + 1]]
                list_heads[later_states[cursor + 1]] = i
            i = following

        pivot = pivots[k]
        for entry in range(np.uint64(factor_starts[k]), np.uint64(factor_starts[k + 1])):
            pivot = add_product(pivot, row[later_states[entry]], 1.0)
        pivots[k] = pivot
        for entry in range(np.uint64(factor_starts[k]), np.uint64(factor_starts[k + 1])):
            outgoing[entry] = divide(row[later_states[entry]], pivot)
            incoming[entry] = column[later_states[entry]]
            row[later_states[entry]] = 0.0
            column[later_states[entry]] = 0.0
        cursors[k] = factor_starts[k]
        next_in_list[k] = list_heads[later_states[factor_starts[k]]]
        list_heads[later_states[factor_starts[k]]] = k
    return pivots, incoming, outgoing


@compiled
def _substitute(
    vector: FloatArray,
    root_value: float,
    order: Indices,
    state_starts: Indices,
    later_states: UnsignedIndices,
    factor_starts: Indices,
    pivots: Numbers,
    forward_factor: Numbers,
    backward_factor: Numbers,
    divide_first: bool,
) -> FloatArray:
    """Apply forward and back substitution. Division by the pivots is in the former if ``divide_first``."""
    values = np.empty(len(order), pivots.dtype)
    for k in range(len(order)):
        values[k] = vector[order[k]]
    for k in range(len(pivots)):
        if divide_first:
            values[k] = divide(values[k], pivots[k])
        value = values[k]
        if value.real:
            first_state = np.uint64(state_starts[k])
            first_entry = np.uint64(factor_starts[k])
            for j in range(np.uint64(factor_starts[k + 1] - factor_starts[k])):
                later = later_states[first_state + j]
                values[later] = add_product(values[later], forward_factor[first_entry + j], value)
    values[-1] = root_value
    for k in range(len(pivots) - 1, -1, -1):
        total = values[k]
        first_state = np.uint64(state_starts[k])
        first_entry = np.uint64(factor_starts[k])
        for j in range(np.uint64(factor_starts[k + 1] - factor_starts[k])):
            total = add_product(total, backward_factor[first_entry + j], values[later_states[first_state + j]])
        values[k] = total if divide_first else divide(total, pivots[k])
    solution = np.empty(len(order), np.float64)
    for k in range(len(order)):
        solution[order[k]] = values[k].real
    return solution
