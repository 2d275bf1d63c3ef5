"""GTH elimination (Grassmann, Taksar and Heyman 1985) over a field: FLINT's rationals, balls or rational functions.

Eliminating state k, with exit rate s, adds q(i,k)q(k,j)/s to each rate q(i,j), and preserves the ratios of the other
states' weights. States are eliminated one at a time while the fill-in is small. The remaining core is densely
connected, and FLINT solves it as one linear system.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .. import progress
from .base import Array, Budget, Scalar, TreeWeights, to_object_array
from .coo_matrix import is_exact_zero
from .fill_prediction import estimate_remaining_work
from .minimum_degree import order_by_minimum_degree
from .rate_matrix import RateMatrix

_STEPS_PER_REPORT = 256
_PREDICTION_WORK = 5 * 10**8  # after this much work, the rest is predicted from the graph
_SAMPLE_SIZE = 256  # of the states whose exit rates give the predicted cost of an operation
_MIN_PREDICTED_OPERATIONS = 16  # of a step; for fewer, the prediction costs as much as the elimination

#: Inverts a dense matrix, and counts the work of doing so.
type DenseInverter = Callable[[Array], Array]


@dataclass(frozen=True)
class Field:
    """A number type, and the cost of its operations in units of work.

    Attributes
    ----------
    one : scalar
        The multiplicative identity.
    matrix : type
        FLINT's matrix type, for the core.
    row_scale : callable
        From the rates out of one state to a factor that makes them cheaper, such as a common denominator.
    operation_cost : callable
        From a typical value to the work of one operation.
    dense_cost : callable
        From the size, the number of non-zero entries and the pivots of a dense system to the work of solving it.
    dense_threshold : float
        With n states remaining, a state is eliminated singly if that takes at most ``dense_threshold``·n² operations.
    """

    one: Scalar
    matrix: Any
    row_scale: Callable[[Iterable[Scalar]], Scalar]
    operation_cost: Callable[[Scalar], float]
    dense_cost: Callable[[int, int, list[Scalar]], float]
    dense_threshold: float


class _EliminationStep(NamedTuple):
    state: int
    exit_rate: Scalar
    multipliers: list[tuple[int, Scalar]]  # each predecessor i, with q(i, state) / exit_rate


class GthElimination:
    """A chain with all states eliminated but a root. With ``has_absorbing_root``, that is the last state."""

    def __init__(
        self, matrix: RateMatrix, rates: Array, field: Field, budget: Budget, *, has_absorbing_root: bool
    ) -> None:
        self.size = matrix.size
        self.field = field
        self.budget = budget
        self.outgoing_rates: list[dict[int, Scalar]] = [{} for _ in range(matrix.size)]
        self.steps: list[_EliminationStep] = []
        predecessors: list[set[int]] = [set() for _ in range(matrix.size)]
        for (i, j), rate in zip(matrix.list_index_pairs(), rates, strict=True):
            row = self.outgoing_rates[i]
            row[j] = row[j] + rate if j in row else rate
            predecessors[j].add(i)
        self._eliminate_sparse_states(predecessors, fixed_root=matrix.size - 1 if has_absorbing_root else None)

        remaining_states = set(range(matrix.size)).difference(step.state for step in self.steps)
        *self.core, self.root = sorted(remaining_states)
        if self.core:
            self._assemble_core()

    def _eliminate_sparse_states(self, predecessors: list[set[int]], fixed_root: int | None) -> None:
        outgoing_rates = self.outgoing_rates

        def count_operations(state: int) -> int:
            if state == fixed_root:
                return self.size**2
            return len(predecessors[state]) * len(outgoing_rates[state])

        def get_neighbors(state: int) -> set[int]:
            return predecessors[state].union(outgoing_rates[state])

        prediction_threshold = self.budget.remaining_work - _PREDICTION_WORK
        for state in order_by_minimum_degree(self.size, count_operations, get_neighbors):
            remaining_count = self.size - len(self.steps)
            operation_count = count_operations(state)
            if operation_count > 4 + self.field.dense_threshold * remaining_count**2:
                break
            is_prediction_due = self.field.matrix is not None and self.budget.remaining_work < prediction_threshold
            if is_prediction_due and operation_count >= _MIN_PREDICTED_OPERATIONS:
                self._check_predicted_work()
                prediction_threshold = -math.inf
            exit_rate = sum(outgoing_rates[state].values())
            work = (operation_count + 4) * self.field.operation_cost(exit_rate)
            self.budget.consume(work)
            entry_count = remaining_count * len(outgoing_rates[state])
            dense_work = self.field.dense_cost(remaining_count, entry_count, [exit_rate])
            self.budget.check(min(work * remaining_count, work + dense_work))
            self._eliminate_state(state, exit_rate, predecessors)
            if len(self.steps) % _STEPS_PER_REPORT == 0:
                progress.report_progress("eliminating states", len(self.steps) / self.size)

    def _check_predicted_work(self) -> None:
        """Raise ``TooLargeError`` if the rest exceeds the budget even if the remaining rates grow no longer.

        The last pivots would not represent those rates: in a band, only the rates at the two ends are long.
        """
        remaining_states = sorted(set(range(self.size)).difference(step.state for step in self.steps))
        sampled_states = remaining_states[:: 1 + len(remaining_states) // _SAMPLE_SIZE]
        pivots = [sum(self.outgoing_rates[state].values(), 0 * self.field.one) for state in sampled_states]
        operation_cost = sum(map(self.field.operation_cost, pivots)) / len(pivots)

        def estimate_dense_cost(size: int, entry_count: int) -> float:
            return self.field.dense_cost(size, entry_count, pivots)

        for work in estimate_remaining_work(
            self.outgoing_rates, remaining_states, operation_cost, estimate_dense_cost, self.field.dense_threshold
        ):
            self.budget.check(work)
            progress.report_progress("eliminating states", len(self.steps) / self.size)

    def _eliminate_state(self, state: int, exit_rate: Scalar, predecessors: list[set[int]]) -> None:
        outgoing_rates = self.outgoing_rates
        multipliers = [(i, outgoing_rates[i].pop(state) / exit_rate) for i in predecessors[state]]
        for j, rate in outgoing_rates[state].items():
            predecessors[j].discard(state)
            for i, multiplier in multipliers:
                if i != j:
                    row = outgoing_rates[i]
                    row[j] = row[j] + multiplier * rate if j in row else multiplier * rate
                    predecessors[j].add(i)
        self.steps.append(_EliminationStep(state, exit_rate, multipliers))

    def _assemble_core(self) -> None:
        """Build the transpose of -Q on the core, with each state's rates multiplied by its scale."""
        rows = [self.outgoing_rates[state] for state in self.core]
        self.scales = [self.field.row_scale(row.values()) for row in rows]
        exit_rates = [sum(row.values()) * scale for row, scale in zip(rows, self.scales, strict=True)]
        self.core_work = self.field.dense_cost(len(rows), sum(map(len, rows)), exit_rates)
        self.budget.check(self.core_work)
        core_indices = {state: index for index, state in enumerate(self.core)}
        self.core_matrix = self.field.matrix(len(rows), len(rows))
        for index, row in enumerate(rows):
            self.core_matrix[index, index] = exit_rates[index]
            for j, rate in row.items():
                if j != self.root:
                    self.core_matrix[core_indices[j], index] = -rate * self.scales[index]

    def _solve_core(self, matrix: Any, vector: list[Scalar]) -> list[Scalar]:
        self.budget.consume(self.core_work)
        progress.report_start(f"solving for the last {len(vector):,} states", self.core_work)
        return matrix.solve(self.field.matrix(len(vector), 1, vector)).entries()

    def _consume_substitution_work(self, value: Scalar, operation_count: int, remaining_count: int) -> None:
        work = (operation_count + 2) * self.field.operation_cost(value)
        self.budget.consume(work)
        self.budget.check(work * remaining_count / 4)

    def _solve_balance_equations(self, inflow: list[Scalar]) -> list[Scalar]:
        """Compute the weights that balance ``inflow`` and the flow from a weight of 1 on the root."""
        values = [self.field.one * value for value in inflow]
        for state, exit_rate, _ in self.steps:
            if not is_exact_zero(values[state]):
                values[state] /= exit_rate
                for j, rate in self.outgoing_rates[state].items():
                    values[j] += values[state] * rate
        if self.core:
            root_rates = self.outgoing_rates[self.root]
            core_inflow = [values[state] + root_rates.get(state, 0) for state in self.core]
            solution = self._solve_core(self.core_matrix, core_inflow)
            for state, value, scale in zip(self.core, solution, self.scales, strict=True):
                values[state] = value * scale
        values[self.root] = self.field.one
        for remaining_count, (state, _, multipliers) in reversed(list(enumerate(self.steps))):
            values[state] = sum((values[i] * multiplier for i, multiplier in multipliers), values[state])
            self._consume_substitution_work(values[state], len(multipliers), remaining_count)
        return values

    def solve_left(self, vector: Array) -> Array:
        return to_object_array(self._solve_balance_equations([*vector, 0])[:-1])

    def solve_right(self, vector: Array) -> Array:
        values = [self.field.one * value for value in (*vector, 0)]
        for state, _, multipliers in self.steps:
            if not is_exact_zero(values[state]):
                for i, multiplier in multipliers:
                    values[i] += multiplier * values[state]
        if self.core:
            scaled_values = [values[state] * scale for state, scale in zip(self.core, self.scales, strict=True)]
            solution = self._solve_core(self.core_matrix.transpose(), scaled_values)
            for state, value in zip(self.core, solution, strict=True):
                values[state] = value
        for remaining_count, (state, exit_rate, _) in reversed(list(enumerate(self.steps))):
            row = self.outgoing_rates[state]
            values[state] = sum((rate * values[j] for j, rate in row.items()), values[state]) / exit_rate
            self._consume_substitution_work(values[state], len(row), remaining_count)
        return to_object_array(values[:-1])

    def _invert_core(self, invert: DenseInverter) -> Array:
        size = len(self.core)
        if not size:
            return np.empty((0, 0), dtype=object)
        transposed_inverse = invert(to_object_array(self.core_matrix.entries()).reshape(size, size))
        return transposed_inverse.T * to_object_array(self.scales)

    def compute_inverse(self, invert: DenseInverter) -> Array:
        """Compute the inverse of -Q, by bordering that of the core with each eliminated state in reverse order."""
        inverse = np.zeros((self.size, self.size), dtype=object)  # the row and the column of the root stay zero
        inverse[np.ix_(self.core, self.core)] = self._invert_core(invert)
        later = [*self.core, self.root]
        for remaining_count, (k, exit_rate, multipliers) in reversed(list(enumerate(self.steps))):
            probabilities = [(j, rate / exit_rate) for j, rate in self.outgoing_rates[k].items()]
            inverse[k, later] = sum(inverse[j, later] * probability for j, probability in probabilities)
            inverse[later, k] = sum(inverse[later, i] * multiplier for i, multiplier in multipliers)
            inverse[k, k] = sum((inverse[j, k] * probability for j, probability in probabilities), 1 / exit_rate)
            operation_count = len(later) * (len(probabilities) + len(multipliers))
            self._consume_substitution_work(inverse[k, k], operation_count, remaining_count)
            later.append(k)
        return inverse[:-1, :-1]

    def compute_inverse_diagonal(self, invert: DenseInverter) -> Array:
        """Compute the diagonal of the inverse G of -Q, by selected inversion (Takahashi's equations).

        Only the entries G(j,i) are needed for which the elimination has a rate from i to j.
        """
        inverse = dict(zip(product(self.core, repeat=2), self._invert_core(invert).flat, strict=True))
        for remaining_count, (k, exit_rate, multipliers) in reversed(list(enumerate(self.steps))):
            rates = [(j, rate) for j, rate in self.outgoing_rates[k].items() if j != self.root]
            for j, _ in rates:
                inverse[j, k] = sum(inverse[j, i] * multiplier for i, multiplier in multipliers)
            for i, _ in multipliers:
                inverse[k, i] = sum(rate * inverse[j, i] for j, rate in rates) / exit_rate
            inverse[k, k] = (1 + sum(rate * inverse[j, k] for j, rate in rates)) / exit_rate
            self._consume_substitution_work(inverse[k, k], 2 * len(rates) * len(multipliers), remaining_count)
        return to_object_array([inverse[k, k] for k in range(self.size - 1)])

    def compute_tree_weights(self) -> TreeWeights:
        """Compute the weights relative to the root, whose own weight is the determinant of -Q on the other states."""

        @cache
        def compute_scale() -> Scalar:
            if self.core:
                progress.report_start(f"computing a determinant of {len(self.core):,} states", self.core_work)
            core_determinant = self.core_matrix.det() / math.prod(self.scales) if self.core else self.field.one
            return math.prod((step.exit_rate for step in self.steps), start=core_determinant)

        weights = self._solve_balance_equations([0] * self.size)
        return TreeWeights(to_object_array(weights), compute_scale, self.root)
