"""The choice between elimination and iteration for a sparse jump chain, from the predicted fill-in."""

import math

from ... import limits
from ...errors import TooLargeError
from ..rate_matrix import RateMatrix
from . import gth_scalar, random_walk
from .elimination_tree import (
    EliminationTree,
    build_adjacency,
    check_subgraph_fill,
    measure_levels,
    order_by_degree,
    order_by_levels,
)
from .gth_panel import FloatArray, GthFactors
lazy from . import gth_sparse, rate_words

# Costs are in nanoseconds. Work is the sum of the squared degrees of the states at their elimination.
_SCALAR_WORK_PER_EDGE = 300  # up to it, the order of the levels is faster than finding one of minimum degree
_SCALAR_WORK_OFFSET = 10**6  # for the fixed cost of finding that order
_CHEAP_WORK_PER_EDGE = 10  # up to it, double-doubles cost about as much as measuring the length of the paths
_MAX_DOUBLE_DOUBLE_WORK = 5 * 10**8  # a compiled kernel cannot be interrupted
_WORK_PER_CUBED_WIDTH = 4  # of a minimum-degree order, in terms of the widest breadth-first level
_COST_PER_WORK = 0.2  # in dense blocks
_ELIMINATION_COST_PER_EDGE = 300  # for the order and the assembly of the fronts
_STEP_COST_PER_EDGE = 4
_STEP_COST_OFFSET = 25_000
_MIN_STEPS = 40  # the steps of a typical solve are this, plus the following for each breadth-first level
_STEPS_PER_LEVEL = 4
_MAX_STEP_FACTOR = 20  # a solve with more than this times the typical steps is abandoned


class SparsePlan:
    """A root, and the predicted costs of elimination and iteration.

    Attributes
    ----------
    elimination_steps : float
        The number of steps of the iteration that cost as much as elimination. It is 0 if elimination is preferable.
    max_steps : int
        The limit for one solve.
    has_cheap_double_doubles : bool
        Whether elimination in double-doubles takes a few passes over the transitions.
    """

    def __init__(self, matrix: RateMatrix, jump_probabilities: FloatArray, root: int | None) -> None:
        self._matrix = matrix
        self._jump_probabilities = jump_probabilities
        self.root = random_walk.choose_root(matrix, jump_probabilities) if root is None else root
        self._adjacency = build_adjacency(matrix)
        self.elimination_steps = 0.0
        self.max_steps = 0
        edge_count = matrix.transition_count + matrix.size
        max_work = _SCALAR_WORK_PER_EDGE * edge_count + _SCALAR_WORK_OFFSET
        self._level_tree = order_by_levels(self._adjacency, self.root, max_work)
        self.has_cheap_double_doubles = False
        if self._level_tree:
            self.has_cheap_double_doubles = self._level_tree.work <= _CHEAP_WORK_PER_EDGE * edge_count
            return
        level_count, width = measure_levels(self._adjacency, self.root)
        work = _WORK_PER_CUBED_WIDTH * width**2 * max(width, matrix.size / 10)
        elimination_cost = _COST_PER_WORK * work + _ELIMINATION_COST_PER_EDGE * edge_count
        elimination_steps = elimination_cost / (_STEP_COST_PER_EDGE * edge_count + _STEP_COST_OFFSET)
        typical_steps = _MIN_STEPS + _STEPS_PER_LEVEL * level_count
        if elimination_steps > typical_steps:
            self.elimination_steps = elimination_steps if work <= limits.MAX_FLOAT_WORK else math.inf
            self.max_steps = int(min(elimination_steps, _MAX_STEP_FACTOR * typical_steps))

    def factorize(self) -> GthFactors:
        if self._level_tree:
            return gth_scalar.factorize(self._matrix, self._jump_probabilities, self._adjacency, self._level_tree)
        return self.factorize_in_fronts()

    def factorize_in_fronts(self) -> GthFactors:
        tree = self._order_by_degree()
        return gth_sparse.factorize(self._matrix, self._jump_probabilities, self._adjacency, tree)

    def factorize_in_double_doubles(self, exit_rates: FloatArray) -> GthFactors | None:
        """Eliminate with the exact rates, or return None if there is too much fill-in for the scalar kernel."""
        try:
            tree = self._level_tree or self._order_by_degree()
        except TooLargeError:
            return None
        if tree.work > _MAX_DOUBLE_DOUBLE_WORK:
            return None
        jump_probabilities = rate_words.compute_jump_probabilities(self._matrix, exit_rates)
        return gth_scalar.factorize(self._matrix, jump_probabilities, self._adjacency, tree)

    def _order_by_degree(self) -> EliminationTree:
        if self.elimination_steps == math.inf:
            check_subgraph_fill(self._adjacency, self.root)
        return order_by_degree(self._adjacency, self.root)
