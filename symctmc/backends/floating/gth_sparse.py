"""GTH elimination of a large sparse jump chain in floats, by the multifrontal method.

A supernode is a run of states with the same later neighbors. It is eliminated from one dense frontal matrix (a front).
The resulting update matrix of the neighbors stays on a stack until the parent front is assembled.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ... import progress
from ...compiled import compiled, inlined
from ..rate_matrix import Indices, RateMatrix
from .elimination_tree import Adjacency, EliminationTree, UnsignedIndices
from .gth_panel import PANEL_SIZE, FloatArray, GthFactors, eliminate_panel
from .gth_scalar import assemble_factors
from .selected_inversion import invert_selected_entries

_eliminate_panel = compiled(eliminate_panel)
_MAX_SCALAR_PIVOTS = 6  # in a supernode; up to it, loops are faster than calls of BLAS
_WORK_PER_CALL = 2 * 10**8  # a compiled kernel cannot be interrupted


def factorize(
    matrix: RateMatrix, jump_probabilities: FloatArray, adjacency: Adjacency, tree: EliminationTree
) -> GthFactors:
    """Eliminate all states but the last of ``tree.order``, which must be a postorder."""
    size = matrix.size
    parents = tree.parents
    degrees = tree.degrees
    chain = *adjacency, matrix.row_starts, jump_probabilities, tree.order, tree.ranks

    # A state extends the supernode of the previous state if it is that state's parent, with the same other neighbors.
    extends_supernode = (parents[:-2] == np.arange(1, size - 1)) & (degrees[:-2] == degrees[1:-1] + 1)
    supernode_starts = np.concatenate([[0], 1 + np.flatnonzero(~extends_supernode), [size - 1]])
    supernode_sizes = np.diff(supernode_starts)
    front_sizes = degrees[supernode_starts[:-1]] + 1
    front_starts = np.concatenate([[0], np.cumsum(front_sizes)])
    front_states = np.empty(front_starts[-1], dtype=np.intp)
    factor_starts = np.concatenate([[0], np.cumsum(degrees)])
    pivots = np.empty(size - 1)
    incoming = np.empty(factor_starts[-1])
    outgoing = np.empty(factor_starts[-1])
    layout = supernode_starts, front_starts, front_states, factor_starts, pivots

    parent_fronts = np.searchsorted(supernode_starts, parents[supernode_starts[1:] - 1], side="right") - 1
    child_counts = np.bincount(parent_fronts, minlength=len(supernode_starts))
    front_stack = np.empty(len(supernode_starts), dtype=np.intp)
    update_stack = np.empty(_compute_stack_size((front_sizes - supernode_sizes) ** 2, child_counts))
    stack_sizes = np.zeros(2, dtype=np.intp)
    local_indices = np.full(size, -1)
    workspace = child_counts, front_stack, update_stack, stack_sizes, local_indices

    cumulative_work = np.cumsum(front_sizes**2 * supernode_sizes)
    chunk_starts = np.searchsorted(cumulative_work, np.arange(0, cumulative_work[-1], _WORK_PER_CALL))
    for start, stop in pairwise(np.unique([0, *chunk_starts, len(front_sizes)])):
        _eliminate_fronts(start, stop, *chain, *layout, incoming, outgoing, *workspace)
        progress.report_progress("eliminating states", cumulative_work[stop - 1] / cumulative_work[-1])

    # The later neighbors of a state follow it in its front.
    state_starts = (front_starts[:-1] - supernode_starts[:-1]).repeat(supernode_sizes) + np.arange(1, size)
    later_states = front_states.astype(np.uint32)
    factors = assemble_factors(tree, state_starts, later_states, factor_starts, pivots, incoming, outgoing)

    def count_visits_to_self() -> FloatArray:
        return invert_selected_entries(*layout, incoming, outgoing, parent_fronts)[tree.ranks]

    return replace(factors, count_visits_to_self=count_visits_to_self)


@compiled
def _compute_stack_size(update_sizes: Indices, child_counts: Indices) -> int:
    """Compute the largest total size of the update matrices on the stack."""
    cumulative_sizes = np.zeros(len(update_sizes) + 1, dtype=np.intp)
    depth = 0
    max_size = 0
    for f in range(len(update_sizes)):
        depth += 1 - child_counts[f]
        cumulative_sizes[depth] = cumulative_sizes[depth - 1] + update_sizes[f]
        max_size = max(max_size, cumulative_sizes[depth])
    return max_size


@compiled
def _eliminate_fronts(
    start: int,
    stop: int,
    edge_starts: Indices,
    neighbors: UnsignedIndices,
    transitions: UnsignedIndices,
    row_starts: Indices,
    jump_probabilities: FloatArray,
    order: Indices,
    ranks: Indices,
    supernode_starts: Indices,
    front_starts: Indices,
    front_states: Indices,
    factor_starts: Indices,
    pivots: FloatArray,
    incoming: FloatArray,
    outgoing: FloatArray,
    child_counts: Indices,
    front_stack: Indices,
    update_stack: FloatArray,
    stack_sizes: Indices,
    local_indices: Indices,
) -> None:
    """Assemble and eliminate the fronts ``start:stop``.

    ``stack_sizes`` holds the used lengths of ``front_stack`` and ``update_stack``. ``local_indices`` maps each state to
    its index in the current front, or to -1.
    """
    max_front_size = (front_starts[start + 1 : stop + 1] - front_starts[start:stop]).max()
    front_buffer = np.empty(max_front_size**2)
    index_buffer = np.empty(max_front_size, dtype=np.uintp)  # unsigned, so that Numba omits the wraparound
    for f in range(start, stop):
        first_state = supernode_starts[f]
        stop_state = supernode_starts[f + 1]
        pivot_count = stop_state - first_state
        states = front_states[front_starts[f] : front_starts[f + 1]]
        front_size = len(states)
        children = front_stack[stack_sizes[0] - child_counts[f] : stack_sizes[0]]

        # Collect the states of the front.
        state_count = 0
        for k in range(first_state, stop_state):
            state_count = _add_to_front(k, first_state, states, local_indices, state_count)
        for k in range(first_state, stop_state):
            for e in range(edge_starts[order[k]], edge_starts[order[k] + 1]):
                state_count = _add_to_front(ranks[neighbors[e]], first_state, states, local_indices, state_count)
        for child in children:
            for e in range(front_starts[child], front_starts[child + 1]):
                state_count = _add_to_front(front_states[e], first_state, states, local_indices, state_count)

        # Assemble the original entries, and the children's update matrices (the extend-add operation).
        front_buffer[: front_size**2] = 0.0
        front = front_buffer[: front_size**2].reshape((front_size, front_size))
        for k in range(first_state, stop_state):
            first_incoming_edge = edge_starts[order[k]] + row_starts[order[k] + 1] - row_starts[order[k]]
            for e in range(edge_starts[order[k]], edge_starts[order[k] + 1]):
                neighbor = ranks[neighbors[e]]
                if neighbor > k and e < first_incoming_edge:
                    front[k - first_state, local_indices[neighbor]] += jump_probabilities[transitions[e]]
                elif neighbor > k:
                    front[local_indices[neighbor], k - first_state] += jump_probabilities[transitions[e]]
        for child in children[::-1]:
            update_start = front_starts[child] + supernode_starts[child + 1] - supernode_starts[child]
            indices = index_buffer[: front_starts[child + 1] - update_start]
            for i in range(len(indices)):
                indices[i] = local_indices[front_states[update_start + i]]
            stack_sizes[1] -= len(indices) ** 2
            for i in range(len(indices)):
                row = front[indices[i]]
                update_row = update_stack[stack_sizes[1] + i * len(indices) :]
                for j in range(len(indices)):
                    row[indices[j]] += update_row[j]

        # Eliminate the supernode, and store its factors.
        scalar_count = pivot_count if pivot_count <= _MAX_SCALAR_PIVOTS else 0
        for k in range(scalar_count):
            factor_start = factor_starts[first_state + k]
            pivots[first_state + k] = _eliminate_state(front, k, incoming[factor_start:], outgoing[factor_start:])
        for panel_start in range(scalar_count, pivot_count, PANEL_SIZE):
            panel_stop = min(panel_start + PANEL_SIZE, pivot_count)
            panel_pivots, panel_incoming, panel_outgoing = _eliminate_panel(front, panel_start, panel_stop)
            for k in range(len(panel_pivots)):
                state = first_state + panel_start + k
                pivots[state] = panel_pivots[k]
                for j in range(front_size - panel_start - k - 1):
                    incoming[factor_starts[state] + j] = panel_incoming[k, k + 1 + j]
                    outgoing[factor_starts[state] + j] = panel_outgoing[k, k + 1 + j]

        # Push the update matrix.
        for i in range(pivot_count, front_size):
            row = front[i, pivot_count:]
            update_row = update_stack[stack_sizes[1] :]
            for j in range(front_size - pivot_count):
                update_row[j] = row[j]
            stack_sizes[1] += front_size - pivot_count
        stack_sizes[0] += 1 - child_counts[f]
        front_stack[stack_sizes[0] - 1] = f
        for state in states:
            local_indices[state] = -1


@inlined
def _eliminate_state(front: FloatArray, k: int, incoming: FloatArray, outgoing: FloatArray) -> float:
    """Eliminate state ``k`` by a rank-one update. Store its factors, and return its pivot."""
    later_count = len(front) - k - 1
    pivot = 0.0
    for j in range(later_count):
        pivot += front[k, k + 1 + j]
    for j in range(later_count):
        incoming[j] = front[k + 1 + j, k]
        outgoing[j] = front[k, k + 1 + j] / pivot
    for i in range(later_count):
        row = front[k + 1 + i, k + 1 :]
        rate = incoming[i]
        for j in range(later_count):
            row[j] += rate * outgoing[j]
    return pivot


@compiled
def _add_to_front(state: int, first_state: int, states: Indices, local_indices: Indices, state_count: int) -> int:
    """Append ``state`` unless it is eliminated or present, and return the new number of states."""
    if state < first_state or local_indices[state] >= 0:
        return state_count
    states[state_count] = state
    local_indices[state] = state_count
    return state_count + 1
