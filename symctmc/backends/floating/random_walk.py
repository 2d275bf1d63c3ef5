"""The choice of a root for a sparse jump chain. A frequently visited root keeps the visit counts in range."""

import numpy as np

from ...compiled import compiled
from ..rate_matrix import Indices, RateMatrix
from .gth_panel import FloatArray

_MIN_STEPS = 500
_MAX_VISITS = 2000  # weighted by their step numbers; a state with more is visited frequently enough
_INITIAL_STEPS = 2000  # most walks on a concentrated distribution end sooner
_STEPS_PER_LEVEL = 200  # a drift too weak to cross a level in so many steps changes the visit counts little
_MIN_PROBABILITY = 1e-3  # of a jump that counts for the levels


def choose_root(matrix: RateMatrix, jump_probabilities: FloatArray, steps_per_state: int = 10) -> int:
    """Find the state that a random walk from state 0 visits most. Later visits have more weight."""
    graph = matrix.row_starts, matrix.target
    cumulative_probabilities = jump_probabilities.cumsum()
    max_steps = steps_per_state * matrix.size
    scores = np.zeros(matrix.size, dtype=np.intp)
    has_ended = _simulate_walk(*graph, cumulative_probabilities, scores, min(max_steps, _INITIAL_STEPS))
    if not has_ended and max_steps > _INITIAL_STEPS:
        max_steps = min(max_steps, _STEPS_PER_LEVEL * _count_levels(*graph, jump_probabilities))
        if max_steps > _INITIAL_STEPS:
            scores[:] = 0
            _simulate_walk(*graph, cumulative_probabilities, scores, max_steps)
    return int(scores.argmax())


@compiled
def _count_levels(row_starts: Indices, target: Indices, jump_probabilities: FloatArray) -> int:
    """Count the breadth-first levels from state 0 along probable jumps. If they miss a state, return the size."""
    size = len(row_starts) - 1
    levels = np.zeros(size, np.uint32)
    queue = np.zeros(size, np.uint32)
    levels[0] = 1
    head = 0
    tail = 1
    while head < tail < size:
        state = queue[head]
        head += 1
        for transition in range(row_starts[state], row_starts[state + 1]):
            if not levels[target[transition]] and jump_probabilities[transition] >= _MIN_PROBABILITY:
                levels[target[transition]] = levels[state] + 1
                queue[tail] = target[transition]
                tail += 1
    return int(levels[queue[-1]]) if tail == size else size


@compiled
def _simulate_walk(
    row_starts: Indices, target: Indices, cumulative_probabilities: FloatArray, scores: Indices, max_steps: int
) -> bool:
    """Add the number of each step to its state's score. The walk ends once its second half has found no new state.

    ``cumulative_probabilities`` runs over all transitions, so those of state i lie between i and i + 1. Return
    whether the walk has ended before ``max_steps``.
    """
    state = 0
    random_bits = 1
    last_discovery = 0
    for step in range(1, max_steps):
        random_bits = (random_bits * 1664525 + 1013904223) & 0xFFFFFFFF  # a linear congruential generator
        threshold = state + random_bits * 2.0**-32
        transition = row_starts[state]
        candidate_count = row_starts[state + 1] - transition
        while candidate_count > 1:
            half = candidate_count >> 1
            transition += half if cumulative_probabilities[transition + half - 1] < threshold else 0
            candidate_count -= half
        state = target[transition]
        if scores[state] == 0:
            last_discovery = step
        scores[state] += step
        if step > 2 * last_discovery + _MIN_STEPS or scores[state] > _MAX_VISITS * step:
            return True
    return False
