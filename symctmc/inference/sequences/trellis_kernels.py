"""The compiled recursions over a trellis: reachability, the scaled forward-backward algorithm, and Viterbi's.

Sequence s has the layers ``sequence_starts[s]:sequence_starts[s + 1]``, and layer k has the nodes
``node_starts[k]:node_starts[k + 1]``. The edge from node a to node b of the next layer has the weight
``table[node_rows[a], node_states[b]]``, and node b of layer k has the weight ``emission[node_states[b], codes[k]]``.
The nodes of a first layer have the weight 1.
"""

import math

import numpy as np

from ...backends.base import Array
from ...backends.rate_matrix import Indices
from ...compiled import compiled, prefetch

MIN_PROBABILITY = 1e-280  # of a node given the layers before it; the floor keeps the logarithm and its gradient finite
_PREFETCH_DISTANCE = 16  # in nodes; the rows of the table are sorted by pattern, not by use
_MAX_PRODUCT = 1e20  # of the normalizers that share one logarithm


@compiled
def restrict_supports(supports: Array, adjacency: Array, kinds: Indices) -> None:
    """Keep in `supports[k + 1]` the states that `adjacency[kinds[k]]` reaches from `supports[k]`.

    A negative kind separates two sequences.
    """
    state_count = supports.shape[1]
    for layer in range(len(kinds)):
        if kinds[layer] < 0:
            continue
        for j in range(state_count):
            if supports[layer + 1, j]:
                is_reached = False
                for i in range(state_count):
                    is_reached |= supports[layer, i] & adjacency[kinds[layer], i, j]
                supports[layer + 1, j] = is_reached


@compiled
def run_forward_backward(
    sequence_starts: Indices,
    node_starts: Indices,
    node_states: Indices,
    node_rows: Indices,
    codes: Indices,
    table: Array,
    emission: Array,
    max_node_count: int,
    table_gradient: Array,
    emission_gradient: Array,
    posterior: Array,
) -> float:
    """Return the log-likelihood. Unless they are empty, add to its two gradients and fill in `posterior` by node."""
    predicted = np.empty(max_node_count)
    forward = np.empty(max_node_count)
    backward = np.empty(max_node_count)
    inverse_normalizers = np.empty(max_node_count)
    log_likelihood = 0.0
    compensation = 0.0  # of Kahan's summation
    product = 1.0
    for sequence in range(len(sequence_starts) - 1):
        first_layer = sequence_starts[sequence]
        end_layer = sequence_starts[sequence + 1]
        offset = node_starts[first_layer]
        if end_layer == first_layer:
            continue
        first_count = node_starts[first_layer + 1] - offset
        for a in range(first_count):
            forward[a] = 1.0 / first_count
        if end_layer > first_layer + 1:
            product *= first_count
        for layer in range(first_layer + 1, end_layer):
            normalizer = 0.0
            for b in range(node_starts[layer], node_starts[layer + 1]):
                upcoming_row = node_rows[min(b + _PREFETCH_DISTANCE, len(node_rows) - 1)]
                prefetch(table.ctypes.data + upcoming_row * table.strides[0])
                prefetch(table_gradient.ctypes.data + upcoming_row * table.strides[0])
                probability = 0.0
                for a in range(node_starts[layer - 1], node_starts[layer]):
                    probability += forward[a - offset] * table[node_rows[a], node_states[b]]
                predicted[b - offset] = probability
                forward[b - offset] = max(probability * emission[node_states[b], codes[layer]], MIN_PROBABILITY)
                normalizer += forward[b - offset]
            inverse_normalizers[layer - first_layer] = 1.0 / normalizer
            for b in range(node_starts[layer], node_starts[layer + 1]):
                forward[b - offset] /= normalizer
            if not 1 / _MAX_PRODUCT < product < _MAX_PRODUCT or normalizer > _MAX_PRODUCT:
                term = math.log(product) - compensation
                compensation = (log_likelihood + term) - log_likelihood - term
                log_likelihood += term
                product = 1.0
            product *= normalizer
        if len(table_gradient) == 0:
            continue

        for b in range(offset, node_starts[end_layer]):
            backward[b - offset] = 1.0 if b >= node_starts[end_layer - 1] else 0.0
        for layer in range(end_layer - 1, first_layer, -1):
            for b in range(node_starts[layer], node_starts[layer + 1]):
                state = node_states[b]
                adjoint = backward[b - offset] * inverse_normalizers[layer - first_layer]
                emission_gradient[state, codes[layer]] += predicted[b - offset] * adjoint
                adjoint *= emission[state, codes[layer]]
                for a in range(node_starts[layer - 1], node_starts[layer]):
                    backward[a - offset] += table[node_rows[a], state] * adjoint
                    table_gradient[node_rows[a], state] += forward[a - offset] * adjoint
        if len(posterior):
            for b in range(offset, node_starts[end_layer]):
                posterior[b] = forward[b - offset] * backward[b - offset]
    return log_likelihood + math.log(product)


@compiled
def find_viterbi_path(
    is_first_row: Array,
    row_layers: Indices,
    node_starts: Indices,
    node_states: Indices,
    node_rows: Indices,
    codes: Indices,
    table: Array,
    emission: Array,
    path: Indices,
) -> None:
    """Fill `path` with the most probable nodes of the layers `row_layers`. The layers between them are summed over."""
    scores = np.zeros(len(node_states))
    predecessors = np.zeros(len(node_states), np.int64)
    probabilities = np.empty(len(node_states))
    for row in range(len(row_layers)):
        if is_first_row[row]:
            continue
        first_layer = row_layers[row - 1]
        last_layer = row_layers[row]
        for origin in range(node_starts[first_layer], node_starts[first_layer + 1]):
            for a in range(node_starts[first_layer], node_starts[first_layer + 1]):
                probabilities[a] = 1.0 if a == origin else 0.0
            for layer in range(first_layer + 1, last_layer + 1):
                for b in range(node_starts[layer], node_starts[layer + 1]):
                    probabilities[b] = 0.0
                    for a in range(node_starts[layer - 1], node_starts[layer]):
                        probabilities[b] += probabilities[a] * table[node_rows[a], node_states[b]]
            for b in range(node_starts[last_layer], node_starts[last_layer + 1]):
                score = scores[origin] + np.log(probabilities[b] * emission[node_states[b], codes[last_layer]])
                if origin == node_starts[first_layer] or score > scores[b]:
                    scores[b] = score
                    predecessors[b] = origin
    for row in range(len(row_layers) - 1, -1, -1):
        if row + 1 < len(row_layers) and not is_first_row[row + 1]:
            path[row] = predecessors[path[row + 1]]
            continue
        path[row] = node_starts[row_layers[row]]
        for b in range(node_starts[row_layers[row]], node_starts[row_layers[row] + 1]):
            if scores[b] > scores[path[row]]:
                path[row] = b
