"""Exact questions about the total weight of the cycles of a strongly connected graph, whose edges are transitions."""

from collections.abc import Sequence
from functools import cache

import sympy as sp

from .. import limits
from ..backends.base import Budget
from ..backends.enclosure import enclose, refine_precision, use_precision
from ..backends.exact.backend import is_zero
from ..backends.exact.rational_functions import from_sympy
from ..backends.rate_matrix import RateMatrix
from ..backends.work_limit import get_max_numeric_work
from .weights import WeightArray

_RELAXATION_WORK = 30_000  # so that a search is refused within a few seconds
_FILTER_BITS = 128


def is_zero_weight(weight: sp.Expr) -> bool:
    """Decide whether a sum of weights vanishes for all values of its symbols."""
    if weight.is_Atom:
        return bool(weight == 0)
    if weight.is_number:
        with use_precision(_FILTER_BITS):
            if not enclose(weight).contains(0):
                return False
    terms = [term.as_coeff_Mul() for term in sp.Add.make_args(weight)]
    if all(
        isinstance(factor, sp.log) and power.is_Integer and abs(power) <= limits.MAX_EXPONENT for power, factor in terms
    ):
        weight = sp.Mul(*(factor.args[0] ** power for power, factor in terms)) - 1  # as in the entropy flow
    return is_zero(from_sympy([weight])[0])


def compute_weight_sign(weight: sp.Expr) -> int:
    """Return the sign of a sum of numeric weights: -1, 0 or 1."""
    if weight.is_Rational:
        return (weight.p > 0) - (weight.p < 0)
    if is_zero_weight(weight):
        return 0
    (ball,) = refine_precision(lambda: [enclose(weight)], 8)
    return 1 if ball > 0 else -1


def is_gradient(graph: RateMatrix, weights: WeightArray) -> bool:
    """Decide whether every cycle has weight 0, so that the weights are the differences of a potential."""
    targets = graph.target.tolist()
    row_starts = graph.row_starts.tolist()
    value_indices = weights.value_indices.tolist()

    @cache  # a large gradient has few distinct potentials, and most other weights fail on the first cycle
    def add_weight(potential: sp.Expr, value_index: int) -> sp.Expr:
        return potential + weights.get_exact_value(value_index)

    potentials = {0: sp.S.Zero}
    queue = [0]
    for source in queue:
        for edge in range(row_starts[source], row_starts[source + 1]):
            potential = add_weight(potentials[source], value_indices[edge])
            if targets[edge] not in potentials:
                potentials[targets[edge]] = potential
                queue.append(targets[edge])
            elif potential != potentials[targets[edge]] and not is_zero_weight(potential - potentials[targets[edge]]):
                return False
    return True


def minimize_largest_weight(graph: RateMatrix, weights: Sequence[sp.Expr]) -> list[sp.Expr]:
    """Add a gradient to ``weights``, so that none exceeds both 0 and the largest mean weight of a cycle.

    That mean is found by Dinkelbach's iteration, and the edges are reweighted as in Johnson's algorithm.
    """
    budget = _create_budget()
    bound = sp.S.Zero
    while True:
        potentials, cycle = _run_bellman_ford(graph, [weight - bound for weight in weights], budget)
        if not cycle:
            edges = zip(graph.list_index_pairs(), weights, strict=True)
            return [weight + potentials[i] - potentials[j] for (i, j), weight in edges]
        bound = sp.Add(*(weights[edge] for edge in cycle)) / len(cycle)


def has_positive_cycle(graph: RateMatrix, weights: WeightArray) -> bool:
    signs = set(map(compute_weight_sign, weights.exact_table))
    if not {-1, 1} <= signs:
        return 1 in signs  # every edge lies on a cycle
    _, cycle = _run_bellman_ford(graph, list(weights), _create_budget())
    return bool(cycle)


def _create_budget() -> Budget:
    return Budget(
        get_max_numeric_work(),
        "the chain is too large to search its cycles for the range of the statistic"
        f" (MAX_NUMERIC_WORK={limits.MAX_NUMERIC_WORK:.0e})",
    )


def _run_bellman_ford(graph: RateMatrix, weights: Sequence[sp.Expr], budget: Budget) -> tuple[list[sp.Expr], list[int]]:
    """Return the largest weight of a walk into each node, and the edges of a positive cycle if there is one.

    The weights of the walks are final only if there is no such cycle.
    """
    sources = graph.source.tolist()
    targets = graph.target.tolist()
    row_starts = graph.row_starts.tolist()
    potentials = [sp.S.Zero] * graph.size
    parent_edges: dict[int, int] = {}
    active_nodes = dict.fromkeys(range(graph.size))
    update_count = 0
    while active_nodes:
        scanned_nodes = active_nodes
        active_nodes = {}
        for source in scanned_nodes:
            budget.consume(_RELAXATION_WORK * (row_starts[source + 1] - row_starts[source]))
            for edge in range(row_starts[source], row_starts[source + 1]):
                potential = potentials[source] + weights[edge]
                if compute_weight_sign(potential - potentials[targets[edge]]) > 0:
                    potentials[targets[edge]] = potential
                    parent_edges[targets[edge]] = edge
                    active_nodes[targets[edge]] = None
                    update_count += 1
        if update_count >= len(parent_edges):  # so that the updates pay for the search
            update_count = 0
            if cycle := _find_parent_cycle(parent_edges, sources):
                return potentials, cycle
    return potentials, []


def _find_parent_cycle(parent_edges: dict[int, int], sources: list[int]) -> list[int]:
    """Find the edges of a cycle among the edges that last improved each node. Such a cycle is positive."""
    visited: set[int] = set()
    for node in parent_edges:
        walk = []
        while node in parent_edges and node not in visited:
            visited.add(node)
            walk.append(node)
            node = sources[parent_edges[node]]
        if node in walk:
            return [parent_edges[member] for member in walk[walk.index(node) :]]
    return []
