"""Predicts the rest of a sparse elimination from the graph alone, which is far cheaper than the arithmetic.

Each round eliminates an independent set of states of low degree, as the multiple minimum degree ordering does (Liu
1985), so its fill-in is one product of sparse Boolean matrices. In a banded graph these rounds cause more
fill-in than elimination from the ends does, so the work in the reverse Cuthill-McKee order caps each estimate.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee

from .base import Array

_MAX_BAND_DEGREE = 1000  # SciPy's reverse Cuthill-McKee ordering takes time quadratic in the degree of a state
_CANDIDATE_QUANTILE = 0.3  # of the operation counts; a state above it waits for a later round


def estimate_remaining_work(
    successors: Sequence[Collection[int]],
    remaining_states: Sequence[int],
    operation_cost: float,
    dense_cost: Callable[[int, int], float],
    dense_threshold: float,
) -> Iterator[float]:
    """Yield an estimate of the work after each round. They tend to rise, so a caller may stop at its limit.

    ``successors`` is indexed by state. ``dense_cost`` takes the size and the number of entries of the core, which
    begins once a state needs more than ``dense_threshold``·n² operations, with n states remaining.
    """
    row_starts = np.cumsum([0, *map(len, successors)])
    targets = np.fromiter(chain.from_iterable(successors), dtype=np.intp)
    shape = (len(successors), len(successors))
    graph = sparse.csr_array((np.ones(len(targets), dtype=bool), targets, row_starts), shape=shape)
    graph = graph[remaining_states][:, remaining_states]

    def find_core_size(size: int, typical_count: float) -> int:
        return min(size, int(math.sqrt(typical_count / dense_threshold)))

    def estimate_work(size: int, entry_count: int, typical_count: float) -> float:
        core_size = find_core_size(size, typical_count)
        sparse_work = (size - core_size) * typical_count * operation_cost
        return sparse_work + dense_cost(core_size, entry_count * core_size // size)

    envelope_work = math.inf
    if max(np.diff(graph.indptr).max(), np.bincount(graph.indices).max(initial=0)) <= _MAX_BAND_DEGREE:
        front_widths = _compute_front_widths(graph)
        envelope_work = estimate_work(len(front_widths), 2 * int(front_widths.sum()), float(np.mean(front_widths**2)))
    rng = np.random.default_rng(0)
    operation_count = 0
    while (size := graph.shape[0]) > 1:
        operation_counts = np.diff(graph.indptr).astype(np.int64) * np.bincount(graph.indices, minlength=size)
        typical_count = float(np.median(operation_counts))
        work = operation_count * operation_cost + estimate_work(size, graph.nnz, typical_count)
        yield min(work, envelope_work)
        if work >= envelope_work or find_core_size(size, typical_count) == size:
            return
        is_chosen = _choose_independent_set(graph, operation_counts + rng.random(size))
        operation_count += int(operation_counts[is_chosen].sum())
        kept_rows = graph[~is_chosen]
        graph = kept_rows[:, ~is_chosen] + kept_rows[:, is_chosen] @ graph[is_chosen][:, ~is_chosen]
        graph = graph > sparse.eye_array(graph.shape[0], dtype=bool, format="csr")  # removes the diagonal


def _compute_front_widths(graph: sparse.csr_array) -> Array:
    """Bound the number of neighbors of each state when it is eliminated in the reverse Cuthill-McKee order."""
    size = graph.shape[0]
    positions = np.argsort(reverse_cuthill_mckee(graph))
    sources, targets = (positions[states] for states in graph.nonzero())
    first_neighbors = np.arange(size)
    np.minimum.at(first_neighbors, np.maximum(sources, targets), np.minimum(sources, targets))
    return np.cumsum(np.bincount(first_neighbors, minlength=size) - 1)


def _choose_independent_set(graph: sparse.csr_array, costs: Array) -> Array:
    """Mark the states of low cost that have no neighbor of lower cost. The ``costs`` must be distinct."""
    sources, targets = graph.nonzero()
    is_chosen = costs <= np.quantile(costs, _CANDIDATE_QUANTILE)
    is_chosen[np.where(costs[sources] > costs[targets], sources, targets)] = False
    return is_chosen
