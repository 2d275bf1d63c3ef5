"""The approximate minimum degree (AMD) order of Amestoy, Davis and Duff (1996).

In the quotient graph, an eliminated state becomes an element, which stands for the clique of its neighbors. The other
states are variables. Variables with the same neighbors are merged into a supervariable. The neighbors of a node are a
slice of one pool: first the elements, and then the variables.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compiled import compiled, inlined
from ..rate_matrix import Indices

type _Nodes = NDArray[Any]
type _Pool = NDArray[np.uint32]

_NODE_FIELDS = [
    ("start", np.int64),  # of the neighbors in the pool
    ("length", np.int32),
    ("element_count", np.int32),
    ("weight", np.int32),  # the number of states in a supervariable; 0 for any other node
    ("degree", np.int32),  # for an element, the total weight of its variables, or 0 once it is absorbed
    ("external_degree", np.int32),  # of an element: the weight of its variables outside the pivot's element
    ("last_pivot", np.int32),  # the last one whose elimination has visited this node
    ("next", np.int32),  # in the list of one degree, or of one hash value
    ("previous", np.int32),
    ("next_member", np.int32),  # in the circular list of the states of a supervariable
    ("hash", np.int32),
    ("compared_with", np.int64),  # identifies the last comparison of lists that has marked this node
]
_NODE_TYPE = np.dtype((np.record, _NODE_FIELDS), align=True)


def compute_amd_order(
    starts: Indices, neighbors: NDArray[np.uint32], is_excluded: NDArray[np.bool_], max_work: float
) -> Indices | None:
    """Order the states outside ``is_excluded``. Return None once the sum of squared degrees must exceed ``max_work``.

    The graph must be symmetric, and may repeat an edge.
    """
    size = len(is_excluded)
    nodes = np.zeros(size, _NODE_TYPE)
    pool = np.empty(2 * len(neighbors) + size, np.uint32)
    degree_heads, hash_heads = np.full((2, size + 1), -1, np.int32)
    order = np.empty(size - np.count_nonzero(is_excluded), np.intp)
    pool_length = _build_quotient_graph(starts, neighbors, is_excluded, nodes, pool, degree_heads)
    count = 0
    work = 0.0
    while count < len(order):
        if pool_length + size > len(pool):
            pool = np.concatenate([pool, np.empty_like(pool)])
        count, pool_length, work = _eliminate_variables(
            nodes, pool, degree_heads, hash_heads, order, count, pool_length, work, float(max_work)
        )
        if work > max_work:
            return None
    return order


@compiled
def _build_quotient_graph(
    starts: Indices, neighbors: _Pool, is_excluded: NDArray[np.bool_], nodes: _Nodes, pool: _Pool, heads: _Nodes
) -> int:
    """Fill ``nodes``, ``pool`` and the degree lists ``heads``. Return the used length of the pool."""
    pool_length = 0
    for state in range(len(nodes)):
        if is_excluded[state]:
            continue
        node = nodes[state]
        node.start = pool_length
        node.compared_with = -1 - state
        for edge in range(starts[state], starts[state + 1]):
            neighbor = neighbors[edge]
            if not is_excluded[neighbor] and nodes[neighbor].compared_with != -1 - state:
                nodes[neighbor].compared_with = -1 - state
                pool[pool_length] = neighbor
                pool_length += 1
        node.length = pool_length - node.start
        node.degree = node.length
        node.weight = 1
        node.last_pivot = -1
        node.next_member = state
        _insert_by_degree(nodes, heads, state)
    return pool_length


@compiled
def _eliminate_variables(
    nodes: _Nodes,
    pool: _Pool,
    degree_heads: _Nodes,
    hash_heads: _Nodes,
    order: Indices,
    count: int,
    pool_length: int,
    work: float,
    max_work: float,
) -> tuple[int, int, float]:
    """Extend ``order[:count]`` until it is complete or the pool is full. Return the new count, length and work."""
    min_degree = 0
    while count < len(order) and pool_length + len(nodes) <= len(pool):
        while degree_heads[min_degree] < 0:
            min_degree += 1
        pivot = degree_heads[min_degree]
        element = nodes[pivot]
        first_count = count
        _remove_by_degree(nodes, degree_heads, pivot)
        count = _append_members(nodes, pivot, order, count)
        start = pool_length
        stop = _build_element(nodes, pool, degree_heads, pivot, start)
        _compute_external_degrees(nodes, pool, pivot, start, stop)
        element.degree = 0
        for entry in range(start, stop):
            variable = nodes[pool[entry]]
            _prune_neighbors(nodes, pool, pivot, variable)
            if variable.length == 1:  # mass elimination: the pivot's element is its only neighbor
                count = _append_members(nodes, pool[entry], order, count)
            else:
                element.degree += variable.weight
                variable.next = hash_heads[variable.hash]
                hash_heads[variable.hash] = pool[entry]
        for entry in range(start, stop):
            if nodes[pool[entry]].weight:
                _merge_indistinguishable(nodes, pool, hash_heads, pivot, nodes[pool[entry]].hash)
        for entry in range(start, stop):
            variable = nodes[pool[entry]]
            if variable.weight:
                variable.degree = min(variable.degree + element.degree, len(order) - count) - variable.weight
                min_degree = min(min_degree, variable.degree)
                _insert_by_degree(nodes, degree_heads, pool[entry])
                pool[pool_length] = pool[entry]
                pool_length += 1
        element.start = start
        element.length = pool_length - start
        clique_size = float(element.degree)
        work += (count - first_count) * clique_size**2
        if work + (clique_size - 1) ** 3 / 3 > max_work:
            return count, pool_length, np.inf
    return count, pool_length, work


@inlined
def _insert_by_degree(nodes: _Nodes, heads: _Nodes, index: int) -> None:
    node = nodes[index]
    node.previous = -1
    node.next = heads[node.degree]
    if node.next >= 0:
        nodes[node.next].previous = index
    heads[node.degree] = index


@inlined
def _remove_by_degree(nodes: _Nodes, heads: _Nodes, index: int) -> None:
    node = nodes[index]
    if node.next >= 0:
        nodes[node.next].previous = node.previous
    if node.previous >= 0:
        nodes[node.previous].next = node.next
    else:
        heads[node.degree] = node.next


@compiled
def _append_members(nodes: _Nodes, index: int, order: Indices, count: int) -> int:
    """Move the states of a supervariable to ``order``, and return the new count."""
    member = np.int64(index)
    for _ in range(nodes[index].weight):
        order[count] = member
        count += 1
        member = nodes[member].next_member
    nodes[index].weight = 0
    return count


@compiled
def _build_element(nodes: _Nodes, pool: _Pool, degree_heads: _Nodes, pivot: int, stop: int) -> int:
    """Absorb the elements of ``pivot``, and store its variables from ``pool[stop]`` on. Return where they end."""
    node = nodes[pivot]
    for position in range(node.element_count + 1):
        first_entry = node.start + node.element_count
        stop_entry = node.start + node.length
        if position < node.element_count:
            absorbed = nodes[pool[node.start + position]]
            absorbed.degree = 0
            first_entry = absorbed.start
            stop_entry = absorbed.start + absorbed.length
        for entry in range(np.uint64(first_entry), np.uint64(stop_entry)):
            variable = nodes[pool[entry]]
            if variable.weight and variable.last_pivot != pivot:
                variable.last_pivot = pivot
                _remove_by_degree(nodes, degree_heads, pool[entry])
                pool[stop] = pool[entry]
                stop += 1
    return stop


@compiled
def _compute_external_degrees(nodes: _Nodes, pool: _Pool, pivot: int, start: int, stop: int) -> None:
    """Set ``external_degree`` of each element that is adjacent to a variable in ``pool[start:stop]``."""
    for variable_entry in range(np.uint64(start), np.uint64(stop)):
        variable = nodes[pool[variable_entry]]
        for entry in range(np.uint64(variable.start), np.uint64(variable.start + variable.element_count)):
            element = nodes[pool[entry]]
            degree = element.external_degree if element.last_pivot == pivot else element.degree
            element.external_degree = degree - variable.weight
            element.last_pivot = pivot


@inlined
def _prune_neighbors(nodes: _Nodes, pool: _Pool, pivot: int, variable: Any) -> None:
    """Replace the neighbors that the pivot's element covers by it. Bound the degree outside it, and set the hash."""
    start = variable.start
    stop = start
    degree = 0
    checksum = 0
    for entry in range(np.uint64(start), np.uint64(start + variable.element_count)):
        index = pool[entry]
        if nodes[index].external_degree > 0:
            degree += nodes[index].external_degree
            checksum += int(index)
            pool[np.uint64(stop)] = index
            stop += 1
    first_variable = stop
    for entry in range(np.uint64(start + variable.element_count), np.uint64(start + variable.length)):
        index = pool[entry]
        if nodes[index].weight and nodes[index].last_pivot != pivot:
            degree += nodes[index].weight
            checksum += int(index)
            pool[np.uint64(stop)] = index
            stop += 1
    # The pivot or an absorbed element has been removed, so one entry is free.
    pool[stop] = pool[first_variable]
    pool[first_variable] = pivot
    variable.element_count = first_variable - start + 1
    variable.length = stop - start + 1
    variable.degree = min(variable.degree, degree)
    variable.hash = np.uint32(checksum & 0xFFFFFFFF) % np.uint32(len(nodes))


@inlined
def _merge_indistinguishable(nodes: _Nodes, pool: _Pool, hash_heads: _Nodes, pivot: int, hash_value: int) -> None:
    """Merge the variables of one hash value that have the same neighbors, and empty its list."""
    index = hash_heads[hash_value]
    hash_heads[hash_value] = -1
    while index >= 0 and nodes[index].next >= 0:
        variable = nodes[index]
        marker = 1 + np.int64(pivot) * len(nodes) + index
        for entry in range(variable.start, variable.start + variable.length):
            nodes[pool[entry]].compared_with = marker
        predecessor = index
        while nodes[predecessor].next >= 0:
            other = nodes[nodes[predecessor].next]
            match_count = 0
            while match_count < other.length and nodes[pool[other.start + match_count]].compared_with == marker:
                match_count += 1
            if match_count == other.length == variable.length:
                variable.weight += other.weight
                other.weight = 0
                member = variable.next_member
                variable.next_member = other.next_member
                other.next_member = member
                nodes[predecessor].next = other.next
            else:
                predecessor = nodes[predecessor].next
        index = variable.next
