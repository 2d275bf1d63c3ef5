"""The distance of the states from a root. Rounding errors of the rates and of elimination accumulate along it."""

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from ..base import Array
from ..rate_matrix import RateMatrix

MAX_PATH_LENGTH = 10_000  # jumps; each may add 1e-15 of rounding error to the ratio of the values at its two ends
_MIN_FLOW_FRACTION = 1e-3  # of the visits at each end of a transition that counts as frequently used


def check_path_length(
    matrix: RateMatrix, jump_probabilities: Array, visit_counts: Array, root: int, mask: Array
) -> None:
    """Raise ``FloatingPointError`` if a state in ``mask`` is more than ``MAX_PATH_LENGTH`` jumps from ``root``."""
    distance = bound_distance(matrix, jump_probabilities, visit_counts, root, mask, MAX_PATH_LENGTH)
    if distance > MAX_PATH_LENGTH:
        raise FloatingPointError(
            f"rounding errors accumulate along a path of {distance:,.0f} transitions; the limit is {MAX_PATH_LENGTH:,}"
        )


def bound_distance(
    matrix: RateMatrix, jump_probabilities: Array, visit_counts: Array, root: int, mask: Array, sufficient_bound: int
) -> float:
    """Bound the graph distance from the root to the states in ``mask``. Rarely used transitions do not count."""

    def measure_distance(graph: csr_array) -> float:
        order, predecessors = breadth_first_order(graph, root, directed=False)
        masked_states = order[mask[order]]
        if len(masked_states) < np.count_nonzero(mask):
            return np.inf
        distance = 0
        state = masked_states.item(-1)
        while state != root:
            state = predecessors.item(state)
            distance += 1
        return distance

    flows = visit_counts[matrix.source] * jump_probabilities
    min_flows = _MIN_FLOW_FRACTION * visit_counts
    is_frequent = (flows >= min_flows[matrix.source]) & (flows >= min_flows[matrix.target])
    frequent_graph = matrix.to_csr(is_frequent.astype(float))
    frequent_graph.eliminate_zeros()
    distance = measure_distance(frequent_graph)
    if distance <= sufficient_bound:
        return distance
    max_flow_tree = minimum_spanning_tree(matrix.to_csr(2000 - np.log2(flows + 1e-300)))
    return measure_distance(frequent_graph + max_flow_tree)
