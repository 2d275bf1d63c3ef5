"""The symbolic phase of sparse elimination: an order of the states, its elimination tree, and the resulting fill-in."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import limits
from ...compiled import compiled
from ...errors import TooLargeError
from ..rate_matrix import Indices, RateMatrix
lazy from .amd import compute_amd_order

UnsignedIndices = NDArray[np.uint32]  # Numba omits the test for a negative index

_HUB_DEGREE_FACTOR = 10  # a hub has more neighbors than this times the square root of the number of states
_MIN_SUBGRAPH_SIZE = 80_000  # states; a smaller sparse graph seldom exceeds MAX_FLOAT_WORK


class Adjacency(NamedTuple):
    """The undirected graph. The edges of state ``i`` are ``starts[i]:starts[i + 1]``, outgoing transitions first."""

    starts: Indices
    neighbors: UnsignedIndices
    transitions: UnsignedIndices


class EliminationTree(NamedTuple):
    """An order that ends in the root, and in that order each state's parent and its degree when it is eliminated.

    ``ranks`` is the inverse permutation of ``order``. ``work`` is the sum of the squared degrees.
    """

    order: Indices
    ranks: Indices
    parents: Indices
    degrees: Indices
    work: float


def build_adjacency(matrix: RateMatrix) -> Adjacency:
    return Adjacency(*_list_edges(matrix.size, matrix.source, matrix.target))


def order_by_levels(adjacency: Adjacency, root: int, max_work: float) -> EliminationTree | None:
    """Order the states by decreasing breadth-first level. A tree then has no fill-in, and a band keeps its width.

    Return None if the work would exceed ``max_work``, or the factors a tenth of ``MAX_FLOAT_ENTRIES``.
    """
    order = _list_by_decreasing_level(adjacency.starts, adjacency.neighbors, root)
    return _build_tree(adjacency, order, limits.MAX_FLOAT_ENTRIES / 10, max_work)


def measure_levels(adjacency: Adjacency, root: int) -> tuple[int, int]:
    """Return the number of breadth-first levels from a peripheral state, and the most states in one level.

    A level separates the graph, so its size estimates the largest dense block that elimination creates.
    """
    is_excluded = _find_postponed_states(adjacency.starts, root)
    visited_states, _ = _search_breadth_first(adjacency, np.arange(len(is_excluded)), is_excluded)
    visited_states, depths = _search_breadth_first(adjacency, visited_states[::-1].copy(), is_excluded)
    # A component starts at depth 0. Its levels are consecutive runs of the order.
    visited_depths = depths[visited_states]
    level_starts = np.flatnonzero((np.diff(visited_depths, prepend=-1) != 0) | (visited_depths == 0))
    level_sizes = np.diff(level_starts, append=len(visited_states))
    return int(visited_depths.max(initial=0)) + 1, int(level_sizes.max(initial=0) + is_excluded.sum())


def order_by_degree(adjacency: Adjacency, root: int) -> EliminationTree:
    """Compute a minimum-degree order that is a postorder of its elimination tree. Refuse one that exceeds a limit."""
    is_postponed = _find_postponed_states(adjacency.starts, root)
    order = compute_amd_order(adjacency.starts, adjacency.neighbors, is_postponed, limits.MAX_FLOAT_WORK)
    tree = None
    if order is not None:
        is_postponed[root] = False
        order = np.concatenate([order, np.flatnonzero(is_postponed), [root]])
        tree = _build_tree(adjacency, order, limits.MAX_FLOAT_ENTRIES / 2, limits.MAX_FLOAT_WORK)
    if tree is None:
        raise _make_fill_error(len(is_postponed))
    postorder = _compute_postorder(tree.parents)
    new_ranks = _invert_permutation(postorder)
    parents = new_ranks[tree.parents[postorder]]
    return EliminationTree(tree.order[postorder], new_ranks[tree.ranks], parents, tree.degrees[postorder], tree.work)


def check_subgraph_fill(adjacency: Adjacency, root: int) -> None:
    """Refuse a large graph if a subgraph already exceeds ``MAX_FLOAT_WORK``, which takes far less time to find."""
    is_postponed = _find_postponed_states(adjacency.starts, root)
    size = len(is_postponed)
    visited_states, _ = _search_breadth_first(adjacency, np.roll(np.arange(size), size // 2), is_postponed)
    state_count = _MIN_SUBGRAPH_SIZE
    while 2 * state_count <= len(visited_states):
        is_excluded = np.ones(size, dtype=bool)
        is_excluded[visited_states[:state_count]] = False
        if compute_amd_order(adjacency.starts, adjacency.neighbors, is_excluded, limits.MAX_FLOAT_WORK) is None:
            raise _make_fill_error(size)
        state_count *= 2


def list_later_neighbors(adjacency: Adjacency, tree: EliminationTree) -> tuple[Indices, UnsignedIndices]:
    """List the ascending ranks of each state's neighbors at its elimination. First return where each list starts."""
    return _list_ancestors(adjacency.starts, adjacency.neighbors, tree.order, tree.ranks, tree.parents, tree.degrees)


def _make_fill_error(size: int) -> TooLargeError:
    return TooLargeError(
        f"eliminating the chain's {size:,} states causes too much fill-in for MAX_FLOAT_WORK="
        f"{limits.MAX_FLOAT_WORK:.0e} and MAX_FLOAT_ENTRIES={limits.MAX_FLOAT_ENTRIES:.0e}; lump or remove states"
    )


def _search_breadth_first(
    adjacency: Adjacency, seeds: Indices, is_excluded: NDArray[np.bool_]
) -> tuple[Indices, Indices]:
    """Search from each of ``seeds`` that is not yet visited. Return the visited states in order, and the depths."""
    depths = -1 - is_excluded.astype(np.intp)
    order = np.empty_like(depths)
    visited_count = _visit_components(adjacency.starts, adjacency.neighbors, seeds, depths, order)
    return order[:visited_count], depths


def _build_tree(adjacency: Adjacency, order: Indices, max_entries: float, max_work: float) -> EliminationTree | None:
    ranks = _invert_permutation(order)
    parents, degrees, work = _count_fill(
        adjacency.starts, adjacency.neighbors, order, ranks, max_entries, float(max_work)
    )
    return EliminationTree(order, ranks, parents, degrees, work) if work <= max_work else None


@compiled
def _find_postponed_states(starts: Indices, root: int) -> NDArray[np.bool_]:
    """Find the root and the hubs, which are eliminated last. A hub would make the ordering take quadratic time."""
    is_postponed = np.empty(len(starts) - 1, np.bool_)
    max_degree = _HUB_DEGREE_FACTOR * math.sqrt(len(is_postponed))
    for state in range(len(is_postponed)):
        is_postponed[state] = state == root or starts[state + 1] - starts[state] > max_degree
    return is_postponed


@compiled
def _invert_permutation(permutation: Indices) -> Indices:
    inverse = np.empty(len(permutation), np.intp)
    for index in range(len(permutation)):
        inverse[permutation[index]] = index
    return inverse


@compiled
def _list_edges(size: int, source: Indices, target: Indices) -> tuple[Indices, UnsignedIndices, UnsignedIndices]:
    starts = np.zeros(size + 2, np.intp)
    for transition in range(len(source)):
        starts[np.uint64(source[transition] + 2)] += 1
        starts[np.uint64(target[transition] + 2)] += 1
    for state in range(size):
        starts[state + 2] += starts[state + 1]
    neighbors = np.empty(2 * len(source), np.uint32)
    transitions = np.empty(2 * len(source), np.uint32)
    append_edges(source, target, starts[1:], neighbors, transitions)
    append_edges(target, source, starts[1:], neighbors, transitions)
    return starts[:-1], neighbors, transitions


@compiled
def _list_by_decreasing_level(starts: Indices, neighbors: UnsignedIndices, root: int) -> Indices:
    is_postponed = _find_postponed_states(starts, root)
    size = len(is_postponed)
    seeds = np.empty(size, np.intp)
    depths = np.empty(size, np.intp)
    for state in range(size):
        seeds[state] = state
        depths[state] = -2 if is_postponed[state] else -1
    queue = np.empty(size, np.intp)
    count = _visit_components(starts, neighbors, seeds, depths, queue)
    order = seeds
    for index in range(count):
        order[index] = queue[count - 1 - index]
    for state in range(size):
        if is_postponed[state] and state != root:
            order[count] = state
            count += 1
    order[count] = root
    return order


@compiled
def append_edges(
    states: Indices,
    other_states: Indices,
    next_edges: Indices,
    neighbors: UnsignedIndices,
    transitions: UnsignedIndices,
) -> None:
    for transition in range(len(states)):
        state = np.uint64(states[transition])
        edge = np.uint64(next_edges[state])
        next_edges[state] += 1
        neighbors[edge] = other_states[transition]
        transitions[edge] = transition


@compiled
def _visit_components(
    starts: Indices,
    neighbors: UnsignedIndices,
    seeds: Indices,
    depths: Indices,
    queue: Indices,
) -> int:
    """Visit the states of depth -1, and return their number."""
    head = 0
    tail = 0
    for seed in seeds:
        if depths[seed] == -1:
            depths[seed] = 0
            queue[tail] = seed
            tail += 1
        while head < tail:
            state = queue[head]
            head += 1
            for edge in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
                neighbor = neighbors[edge]
                if depths[neighbor] == -1:
                    depths[neighbor] = depths[state] + 1
                    queue[tail] = neighbor
                    tail += 1
    return tail


@compiled
def _count_fill(
    starts: Indices, neighbors: UnsignedIndices, order: Indices, ranks: Indices, max_entries: float, max_work: float
) -> tuple[Indices, Indices, float]:
    """Compute the parents, the degrees and the work. The work is infinite if a limit is exceeded."""
    size = len(order)
    parents = np.empty(size, np.intp)
    parents[:] = size - 1
    degrees = np.zeros(size, np.intp)
    no_output = np.empty(0, np.uint32)
    work = _traverse_row_subtrees(starts, neighbors, order, ranks, parents, degrees, no_output, max_entries, max_work)
    return parents, degrees, work


@compiled
def _list_ancestors(
    starts: Indices, neighbors: UnsignedIndices, order: Indices, ranks: Indices, parents: Indices, degrees: Indices
) -> tuple[Indices, UnsignedIndices]:
    list_starts = np.zeros(len(order) + 2, np.intp)
    for k in range(len(order)):
        list_starts[k + 2] = list_starts[k + 1] + degrees[k]
    later_neighbors = np.empty(list_starts[-1], np.uint32)
    _traverse_row_subtrees(starts, neighbors, order, ranks, parents, list_starts[1:], later_neighbors, np.inf, np.inf)
    return list_starts[:-1], later_neighbors


@compiled
def _traverse_row_subtrees(
    starts: Indices,
    neighbors: UnsignedIndices,
    order: Indices,
    ranks: Indices,
    parents: Indices,
    counters: Indices,
    later_neighbors: UnsignedIndices,
    max_entries: float,
    max_work: float,
) -> float:
    """Find each state's first later neighbor, and add its number of later neighbors, with fill-in, to ``counters``.

    Unless ``later_neighbors`` is empty, each neighbor is stored there at the counter's value. Return the growth of the
    sum of the squared counters, or infinity once it exceeds ``max_work`` or their sum exceeds ``max_entries``.
    """
    last_visitors = np.empty(len(order), np.intp)
    entry_count = 0
    work = 0
    for k in range(len(order)):
        last_visitors[k] = k
        for edge in range(np.uint64(starts[order[k]]), np.uint64(starts[order[k] + 1])):
            i = np.uint32(ranks[neighbors[edge]])
            while i < k and last_visitors[i] != k:
                if parents[i] > k:
                    parents[i] = k
                last_visitors[i] = k
                if len(later_neighbors):
                    later_neighbors[counters[i]] = k
                work += 2 * counters[i] + 1
                counters[i] += 1
                entry_count += 1
                i = np.uint32(parents[i])
        if entry_count > max_entries or work > max_work:
            return np.inf
    return float(work)


@compiled
def _compute_postorder(parents: Indices) -> Indices:
    size = len(parents)
    subtree_sizes = np.ones(size, dtype=np.intp)
    for k in range(size - 1):
        subtree_sizes[parents[k]] += subtree_sizes[k]
    order = np.full(size, size - 1)
    last_free_indices = np.full(size, size - 2)  # in each state's subtree
    for k in range(size - 2, -1, -1):
        order[last_free_indices[parents[k]]] = k
        last_free_indices[k] = last_free_indices[parents[k]] - 1
        last_free_indices[parents[k]] -= subtree_sizes[k]
    return order
