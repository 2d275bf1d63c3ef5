"""The generator of a chain, and the properties of its transition graph, which are decided exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from flint import fmpq

from ..backends.base import Array, Backend, Scalar
from ..backends.coo_matrix import CooMatrix, scatter_add
from ..backends.exact.backend import ExactBackend, is_zero
from ..backends.graphs import find_reachable, find_strong_components
from ..backends.rate_matrix import Indices, RateMatrix, to_decimal_rational

_MAX_INITIAL_CANDIDATES = 20  # each costs a search of the graph


@dataclass(frozen=True)
class CommunicatingClasses:
    """The states of each class (``members``) and of each ``closed`` class, in the order of their first states."""

    members: list[Indices]
    closed: list[Indices]


def find_communicating_classes(matrix: RateMatrix) -> CommunicatingClasses:
    merged = matrix.merged
    return merged.get_or_compute(CommunicatingClasses, lambda: _compute_communicating_classes(merged))


def _compute_communicating_classes(matrix: RateMatrix) -> CommunicatingClasses:
    if matrix.transition_count == matrix.size * (matrix.size - 1):
        single_class = [np.arange(matrix.size)]
        return CommunicatingClasses(single_class, single_class)
    class_indices, members = find_strong_components(matrix.size, matrix.source, matrix.target)
    if len(members) == 1:
        return CommunicatingClasses(members, members)
    leaves_class = class_indices[matrix.source] != class_indices[matrix.target]
    is_open = make_mask(len(members), class_indices[matrix.source[leaves_class]])
    members.sort(key=lambda states: states[0])
    return CommunicatingClasses(members, [states for states in members if not is_open[class_indices[states[0]]]])


def make_mask(size: int, states: Indices) -> Array:
    mask = np.zeros(size, dtype=bool)
    mask[states] = True
    return mask


def make_indicator(backend: Backend, mask: Array) -> Array:
    return mask.astype(int).astype(backend.dtype)


def find_descendants(matrix: RateMatrix, states: Indices) -> Array:
    """Compute the mask of the states that are reachable from ``states``, including those."""
    return make_mask(matrix.size, find_reachable(matrix.size, matrix.source, matrix.target, states))


def find_ancestors(matrix: RateMatrix, mask: Array) -> Array:
    """Compute the mask of the states from which a state in ``mask`` is reachable, including those."""
    return make_mask(matrix.size, find_reachable(matrix.size, matrix.target, matrix.source, mask.nonzero()[0]))


def choose_initial_state(matrix: RateMatrix) -> int:
    """Choose the first state with the most descendants, among the first classes that no transition enters."""
    members = find_communicating_classes(matrix).members
    representatives = np.empty(matrix.size, dtype=np.intp)  # the first state of each state's class
    representatives[np.concatenate(members)] = np.repeat([states[0] for states in members], list(map(len, members)))
    leaves_class = representatives[matrix.source] != representatives[matrix.target]
    entered = representatives[matrix.target[leaves_class]]
    candidates = np.setdiff1d(representatives, entered)[:_MAX_INITIAL_CANDIDATES]
    return int(max(candidates, key=lambda state: find_descendants(matrix, np.array([state])).sum()))


def is_reversible(matrix: RateMatrix) -> bool:
    """Decide whether a positive measure m satisfies m(i)q(i,j) = m(j)q(j,i), for all values of the symbols.

    A spanning forest determines m, and each other transition then tests Kolmogorov's criterion on one cycle.
    """
    keys = matrix.source * matrix.size + matrix.target
    reverse_keys = matrix.target * matrix.size + matrix.source
    order = np.argsort(keys, kind="stable")
    reverse_order = np.argsort(reverse_keys, kind="stable")
    if not np.array_equal(keys[order], reverse_keys[reverse_order]):
        return False
    roots = [int(states[0]) for states in find_communicating_classes(matrix).members]
    if matrix.transition_count == 2 * (matrix.size - len(roots)):
        return True  # the graph is a forest
    reverse_indices = np.empty_like(order)
    reverse_indices[order] = reverse_order
    compute_ratio = _build_rate_ratio(matrix, reverse_indices)
    targets = matrix.target.tolist()
    row_starts = matrix.row_starts.tolist()
    is_scanned = [False] * matrix.size
    measure = dict.fromkeys(roots, 1)
    queue = list(roots)
    for i in queue:
        is_scanned[i] = True
        for transition, j in enumerate(targets[row_starts[i] : row_starts[i + 1]], row_starts[i]):
            if is_scanned[j]:  # the reverse transition has been tested
                continue
            balancing_mass = measure[i] * compute_ratio(transition)
            if j not in measure:
                measure[j] = balancing_mass
                queue.append(j)
            elif not is_zero(balancing_mass - measure[j]):
                return False
    return True


def _build_rate_ratio(matrix: RateMatrix, reverse_indices: Indices) -> Callable[[int], Scalar]:
    """Build the function from a transition to the exact q(i,j)/q(j,i).

    Floats are converted on demand, since the first cycle usually shows that a chain is irreversible.
    """
    raw_values = matrix.values.raw_values
    if not isinstance(raw_values, np.ndarray):
        rates = ExactBackend().convert_rates(matrix)
        return lambda transition: rates[transition] / rates[reverse_indices[transition]]

    @cache
    def convert(rate: float) -> fmpq:
        rational = to_decimal_rational(rate)
        return fmpq(rational.p, rational.q)

    floats = raw_values[matrix.value_indices]
    reverse_floats = floats[reverse_indices]
    return lambda transition: convert(floats.item(transition)) / convert(reverse_floats.item(transition))


def compute_exit_rates(backend: Backend, matrix: RateMatrix) -> Array:
    """Compute Albert's q(i), the sum of the rates out of i. A self-loop is no exit."""
    merged = matrix.merged
    return scatter_add(merged.source, backend.convert_rates(merged), merged.size)


def build_on_generator_pattern(matrix: RateMatrix, entries: Array, block_indices: Indices | None = None) -> CooMatrix:
    """Build a matrix whose ``entries`` belong to the transitions of ``matrix.merged``, and then to the diagonal."""
    states = np.arange(matrix.size)
    rows = np.concatenate([matrix.merged.source, states])
    columns = np.concatenate([matrix.merged.target, states])
    return CooMatrix(matrix.size, rows, columns, entries, block_indices)


def build_generator(backend: Backend, matrix: RateMatrix) -> CooMatrix:
    """Build Q. Its entries are q(i,j) by transition, and then the diagonal -q(i)."""
    entries = np.concatenate([backend.convert_rates(matrix.merged), 0 - compute_exit_rates(backend, matrix)])
    return build_on_generator_pattern(matrix, entries, np.zeros(matrix.size, dtype=np.intp))


def compute_jump_probabilities(backend: Backend, matrix: RateMatrix) -> Array:
    """Compute q(i,j)/q(i) by transition (Albert 1962, Theorem 2.1(c)), and then the diagonal: 1 if absorbing."""
    probabilities = backend.convert_rates(matrix) / compute_exit_rates(backend, matrix)[matrix.source]
    is_absorbing = np.diff(matrix.row_starts) == 0
    return np.concatenate([probabilities, is_absorbing.astype(int).astype(probabilities.dtype)])
