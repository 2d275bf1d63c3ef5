"""Repeated GTH elimination, in floats, of one transition graph whose killing rates change and may be negative."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..base import Array
from ..perron import KilledChain
from ..rate_matrix import RateMatrix, RateValues, sum_segments
from . import gth_dense
from .gth_panel import GthFactors
from .path_length import check_path_length
from .solver import MIN_ACCURATE_VALUE, is_dense
lazy from . import gth_banded, gth_sparse, random_walk
lazy from .elimination_tree import build_adjacency, order_by_degree

_MAX_BANDWIDTH = 24  # up to it, elimination in the given order is faster than in a fill-reducing one
_WALK_STEPS_PER_STATE = 4  # the iteration moves the root later, so the first one need only avoid overflow


class KilledSolver:
    """A ``Solver`` without error checks. It raises ``FloatingPointError`` unless the matrix is an M-matrix."""

    def __init__(self, chain: KilledChain, factorize: Callable[[Array], GthFactors], rates: Array) -> None:
        self._scales = sum_segments(abs(rates), chain.pattern.row_starts)[:-1]
        self._factors = factorize(rates / self._scales[chain.pattern.source])
        if not (self._factors.pivots > 0).all():
            raise FloatingPointError("a pivot of the shifted generator is not positive")

    def solve_left(self, vector: Array) -> Array:
        return self._factors.count_visits(np.append(vector, 0.0), 0.0)[:-1] / self._scales

    def solve_right(self, vector: Array) -> Array:
        return self._factors.accumulate_rewards(np.append(vector / self._scales, 0.0))[:-1]


def plan_elimination(chain: KilledChain) -> Callable[[Array], KilledSolver]:
    """Choose a kernel and an order of the states. Return the map from ``chain.build_rates(...)`` to a solver."""
    pattern = chain.pattern
    absorbing_state = pattern.size - 1
    bandwidth = int(abs(chain.jumps.rows - chain.jumps.columns).max(initial=0))
    if is_dense(pattern):
        factorize = partial(gth_dense.factorize, pattern, root=absorbing_state)
    elif bandwidth <= _MAX_BANDWIDTH:
        factorize = partial(gth_banded.factorize, pattern, bandwidth=bandwidth)
    else:
        adjacency = build_adjacency(pattern)
        tree = order_by_degree(adjacency, absorbing_state)
        factorize = partial(gth_sparse.factorize, pattern, adjacency=adjacency, tree=tree)
    return partial(KilledSolver, chain, factorize)


def choose_root(chain: KilledChain) -> int:
    """Choose a state that an irreducible chain visits frequently if it is not killed."""
    graph, jump_probabilities, _ = _build_jump_chain(chain)
    if is_dense(chain.pattern):
        return gth_dense.choose_root(graph, jump_probabilities)
    return random_walk.choose_root(graph, jump_probabilities, _WALK_STEPS_PER_STATE)


def check_distance(chain: KilledChain, occupation_times: Array, root: int) -> None:
    """Raise ``FloatingPointError`` if rounding errors accumulate along a path from ``root``."""
    graph, jump_probabilities, exit_rates = _build_jump_chain(chain)
    mask = occupation_times >= MIN_ACCURATE_VALUE * occupation_times.sum()
    check_path_length(graph, jump_probabilities, occupation_times * exit_rates, root, mask)


def _build_jump_chain(chain: KilledChain) -> tuple[RateMatrix, Array, Array]:
    """Build the transition graph without the killing, with its jump probabilities and its exit rates."""
    jumps = chain.jumps.select_entries(np.argsort(chain.jumps.rows, kind="stable"))
    graph = RateMatrix(jumps.size, jumps.rows, jumps.columns, np.arange(len(jumps.rows)), RateValues(jumps.entries))
    exit_rates = sum_segments(jumps.entries, graph.row_starts)
    return graph, jumps.entries / exit_rates[jumps.rows], exit_rates
