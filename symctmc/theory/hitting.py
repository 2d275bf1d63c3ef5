"""Hitting probabilities and mean hitting times. Sets of states are Boolean masks.

The transition graph decides which probabilities are 0 or 1 and which means are infinite. Only the rest is computed.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from sympy import Expr

from ..backends.base import Array, Backend
from ..backends.coo_matrix import ExpmAction, scatter_add
from ..backends.rate_matrix import Indices, RateMatrix
from .structure import build_generator, find_ancestors, make_indicator


def build_occupation_solver(backend: Backend, matrix: RateMatrix, states: Indices) -> Callable[[Array], Array]:
    """Build the map from an initial vector to the mean occupation times before the exit from ``states``.

    That exit must be certain.
    """
    get_solver = cache(lambda: backend.build_solver(matrix.lump_complement(states)))

    def compute_occupation_times(initial_vector: Array) -> Array:
        times = np.zeros(matrix.size, dtype=backend.dtype)
        if len(states):
            times[states] = get_solver().solve_left(initial_vector[states])
        return times

    return compute_occupation_times


def lump_absorbing_states(matrix: RateMatrix, transient_mask: Array, target_mask: Array) -> tuple[RateMatrix, Indices]:
    """Keep the transient states, then lump the target into one absorbing state, and the rest into another.

    Also return the new index of each state. The transitions out of the transient states keep their order.
    """
    transient_count = int(transient_mask.sum())
    new_indices = np.where(target_mask, transient_count, transient_count + 1)
    new_indices[transient_mask] = np.arange(transient_count)
    stopped = matrix.make_absorbing(~transient_mask)
    source = new_indices[stopped.source]
    target = new_indices[stopped.target]
    return replace(stopped, size=transient_count + 2, source=source, target=target), new_indices


def _classify_hits(matrix: RateMatrix, target_mask: Array, avoid_mask: Array) -> tuple[Array, Array]:
    """Compute the masks of the states whose hitting probability is positive, and is 1."""
    can_hit = find_ancestors(matrix.make_absorbing(avoid_mask), target_mask)
    if np.count_nonzero(can_hit) == matrix.size:
        return can_hit, can_hit
    return can_hit, ~find_ancestors(matrix.make_absorbing(target_mask | avoid_mask), ~can_hit)


def compute_hitting_probabilities(backend: Backend, matrix: RateMatrix, target_mask: Array, avoid_mask: Array) -> Array:
    """Compute, from each state, the probability of entering ``target_mask`` before ``avoid_mask``."""
    can_hit, hits_almost_surely = _classify_hits(matrix, target_mask, avoid_mask)
    probabilities = make_indicator(backend, hits_almost_surely)
    undecided_states = np.flatnonzero(can_hit & ~hits_almost_surely)
    if len(undecided_states):
        is_success = hits_almost_surely[matrix.target]
        success_rates = scatter_add(matrix.source[is_success], backend.convert_rates(matrix)[is_success], matrix.size)
        solver = backend.build_solver(matrix.lump_complement(undecided_states))
        probabilities[undecided_states] = solver.solve_right(success_rates[undecided_states])
    return probabilities


def compute_hitting_probabilities_by(
    backend: Backend, matrix: RateMatrix, target_mask: Array, avoid_mask: Array, time: Expr
) -> Array:
    """Compute, from each state, the probability of entering ``target_mask`` by ``time`` and before ``avoid_mask``.

    The target is lumped into one absorbing state, and the states that cannot reach it into another.
    """
    probabilities = make_indicator(backend, target_mask)
    can_hit = find_ancestors(matrix.make_absorbing(target_mask | avoid_mask), target_mask)
    undecided_states = np.flatnonzero(can_hit & ~target_mask)
    undecided_count = len(undecided_states)
    if undecided_count:
        lumped, _ = lump_absorbing_states(matrix, can_hit & ~target_mask, target_mask)
        target_indicator = make_indicator(backend, np.arange(lumped.size) == undecided_count)
        action = ExpmAction(None, build_generator(backend, lumped), target_indicator)
        probabilities[undecided_states] = backend.compute_expm_action(action, [time])[0, :undecided_count]
    return probabilities


def compute_mean_hitting_times(backend: Backend, matrix: RateMatrix, target_mask: Array) -> Array:
    """Compute the mean hitting time from each state. It is infinite where the hitting probability is below 1."""
    _, hits_almost_surely = _classify_hits(matrix, target_mask, np.zeros(matrix.size, dtype=bool))
    times = np.zeros(matrix.size, dtype=backend.dtype)
    times[~hits_almost_surely] = backend.infinity
    transient_states = (hits_almost_surely & ~target_mask).nonzero()[0]
    if len(transient_states):
        solver = backend.build_solver(matrix.lump_complement(transient_states))
        times[transient_states] = solver.solve_right(np.ones(len(transient_states), dtype=backend.dtype))
    return times
