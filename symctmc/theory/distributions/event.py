"""The event that a linear statistic of a path is at most a threshold, in the normal form that all methods take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from ...backends.base import Array, Backend
from ...backends.coo_matrix import CooMatrix, scatter_add
from ...backends.graphs import find_reachable
from ...backends.rate_matrix import Indices, RateMatrix
from ...errors import ModelError, TooLargeError
from ..statistics import LinearForm, SparseVector
from ..structure import find_ancestors, find_descendants

MAX_JUMP_WEIGHT = 10**9  # in units of the greatest common divisor of the weights
_MAX_RELAXATIONS = 2 * 10**6  # in Bellman-Ford; past them, a statistic is treated as unbounded


@dataclass(frozen=True, eq=False)
class Event:
    """The event Σ u(e) N(e) + Σ v(i) A(i) ≤ x for a path on [0, T], or for the sums over ``path_count`` paths.

    Attributes
    ----------
    matrix : RateMatrix
        The transitions. Every state is reachable, and every self-loop has a weight.
    jump_weights : array
        The u(e), which are coprime integers or all zero.
    levels : sequence
        The distinct values of v, in ascending order. The first is 0.
    level_indices : array
        The index in ``levels`` of each v(i).
    end_mask : array
        The states at T on which the probability is conditioned.
    """

    matrix: RateMatrix
    initial_distribution: SparseVector
    T: sp.Expr
    jump_weights: Array
    levels: Sequence[sp.Expr]
    level_indices: Indices
    x: sp.Expr
    end_mask: Array
    path_count: int

    @property
    def has_jump_weights(self) -> bool:
        return bool(self.jump_weights.any())

    @property
    def has_time_weights(self) -> bool:
        return len(self.levels) > 1

    @cached_property
    def weight_range(self) -> tuple[int, int]:
        """The least and the greatest change of Σ u(e) N(e) in one step of uniformization, which may make no jump."""
        return int(self.jump_weights.min(initial=0)), int(self.jump_weights.max(initial=0))

    def compute_event_rates(self, backend: Backend) -> Array:
        """Compute the total rate of the transitions from each state, including its self-loops."""
        return scatter_add(self.matrix.source, backend.convert_rates(self.matrix), self.matrix.size)

    def build_weighted_generator(self, backend: Backend) -> tuple[CooMatrix, Array]:
        """Build Q with an entry for each transition and self-loop, and then the diagonal. Give each entry's weight."""
        states = np.arange(self.matrix.size)
        rows = np.append(self.matrix.source, states)
        columns = np.append(self.matrix.target, states)
        entries = np.concatenate([backend.convert_rates(self.matrix), 0 - self.compute_event_rates(backend)])
        weights = np.append(self.jump_weights, np.zeros_like(states))
        return CooMatrix(self.matrix.size, rows, columns, entries), weights

    def choose_poisson_mean(self, backend: Backend) -> float:
        """Choose ΛT, for a uniformization rate Λ slightly above the largest total rate."""
        (horizon,) = backend.convert([self.T])
        min_mean = max(map(float, self.compute_event_rates(backend) * horizon))
        return min(max(1.01 * min_mean, 1e-300), 1e300)

    @property
    def is_conditional(self) -> bool:
        return not self.end_mask.all()

    @property
    def is_end_possible(self) -> bool:
        return bool(self.end_mask[self.initial_distribution.indices if self.T == 0 else slice(None)].any())

    @cached_property
    def viable_mask(self) -> Array:
        """The states from which ``end_mask`` is reachable."""
        return find_ancestors(self.matrix, self.end_mask) if self.is_conditional else self.end_mask

    def find_trivial_probability(self) -> int | None:
        """Decide exactly whether the event of one path is impossible or certain."""
        if self.T == 0 or not (self.has_jump_weights or self.has_time_weights):
            return int(bool(self.x >= 0))
        if self.x >= -self._compute_infimum(-1):
            return 1
        infimum = self._compute_infimum(1)
        if self.x < infimum or (self.x == infimum and not self._has_atom_at(infimum)):
            return 0
        return None

    def _compute_infimum(self, sign: int) -> sp.Expr:
        """Minimize ``sign`` times the statistic: walk with least weight through a state, and spend all of T there."""
        is_viable = self.viable_mask[self.matrix.target]
        to_state = self._find_distances(self.initial_distribution.indices, is_viable, sign)
        from_state = self._find_distances(np.flatnonzero(self.end_mask), is_viable, sign, is_reversed=True)
        if to_state is None or from_state is None:
            return sp.S.NegativeInfinity
        distances = np.full(len(self.levels), math.inf)
        np.minimum.at(distances, self.level_indices, to_state + from_state)
        pairs = zip(distances.tolist(), self.levels, strict=True)
        return min(int(distance) + sign * level * self.T for distance, level in pairs if distance < math.inf)

    def _has_atom_at(self, infimum: sp.Expr) -> bool:
        """Only the paths that stay at one level give the statistic an atom."""
        source_levels = self.level_indices[self.matrix.source]
        is_level = (source_levels == self.level_indices[self.matrix.target]) & self.viable_mask[self.matrix.target]
        distances = self._find_distances(self.initial_distribution.indices, is_level, 1)
        if distances is None:
            return True
        is_end = self.end_mask & (distances < math.inf)
        pairs = set(zip(distances[is_end].tolist(), self.level_indices[is_end].tolist(), strict=True))
        return any(int(distance) + self.levels[index] * self.T <= infimum for distance, index in pairs)

    def _find_distances(self, origins: Indices, mask: Array, sign: int, *, is_reversed: bool = False) -> Array | None:
        """Compute the least weights of walks along the transitions in ``mask`` by Bellman-Ford; None if unbounded."""
        ends = self.matrix.source[mask], self.matrix.target[mask]
        source, target = ends[::-1] if is_reversed else ends
        weights = sign * self.jump_weights[mask]
        distances = np.full(self.matrix.size, math.inf)
        if not weights.any():
            distances[find_reachable(self.matrix.size, source, target, origins)] = 0
            return distances
        distances[origins] = 0
        for _ in range(min(self.matrix.size + 1, _MAX_RELAXATIONS // len(weights))):
            relaxed_distances = distances.copy()
            np.minimum.at(relaxed_distances, target, distances[source] + weights)
            if np.array_equal(relaxed_distances, distances):
                return distances
            distances = relaxed_distances
        return None


def estimate_step_count(poisson_mean: float) -> float:
    """Estimate the number of steps of uniformization after which the Poisson tail is below machine epsilon."""
    capped_mean = min(poisson_mean, 1e30)
    return capped_mean + 8 * math.sqrt(capped_mean) + 10


def floor_bounded(value: sp.Expr) -> int:
    """Round down to a count. Any magnitude above 1e40 is past every limit, and has the same effect."""
    return max(-(10**40), min(int(sp.floor(value)), 10**40))


def build_event(
    matrix: RateMatrix,
    initial: SparseVector,
    T: sp.Expr,
    form: LinearForm,
    x: sp.Expr,
    *,
    end_index: int | None = None,
    path_count: int = 1,
) -> Event:
    """Build the event ``form`` ≤ x. Unreachable states and uncounted self-loops, which may be fast, are removed."""
    jump_values, jump_indices = _index_values(form.jump_weights, matrix.transition_count)
    time_values, time_indices = _index_values(form.time_weights, matrix.size)
    is_reachable = find_descendants(matrix, initial.indices)
    new_indices = np.cumsum(is_reachable) - 1
    is_selected = is_reachable[matrix.source] & ((matrix.source != matrix.target) | (jump_indices > 0))
    matrix = replace(
        matrix,
        size=int(is_reachable.sum()),
        source=new_indices[matrix.source[is_selected]],
        target=new_indices[matrix.target[is_selected]],
        value_indices=matrix.value_indices[is_selected],
    )

    used_jump_indices, weight_indices = np.unique(jump_indices[is_selected], return_inverse=True)
    unit, integer_weights = _extract_common_factor([jump_values[index] for index in used_jump_indices])
    time_indices = time_indices[is_reachable]
    used_time_indices = sorted(np.unique(time_indices).tolist(), key=time_values.__getitem__)
    min_time_weight = time_values[used_time_indices[0]]
    ranks = np.zeros(len(time_values), dtype=np.intp)
    ranks[used_time_indices] = np.arange(len(used_time_indices))
    return Event(
        matrix=matrix,
        initial_distribution=SparseVector(new_indices[initial.indices], initial.values),
        T=T,
        jump_weights=integer_weights[weight_indices],
        levels=[(time_values[index] - min_time_weight) / unit for index in used_time_indices],
        level_indices=ranks[time_indices],
        x=(x - min_time_weight * T * path_count) / unit,
        end_mask=np.full(matrix.size, True) if end_index is None else np.flatnonzero(is_reachable) == end_index,
        path_count=path_count,
    )


def _index_values(vector: SparseVector, size: int) -> tuple[list[sp.Expr], Indices]:
    """List the distinct values, with 0 first, and give the index in that list of each entry."""
    value_indices: dict[sp.Expr, int] = {sp.S.Zero: 0}
    indices = np.zeros(size, dtype=np.intp)
    indices[vector.indices] = vector.weights.map_to_array(
        lambda value: value_indices.setdefault(value, len(value_indices)), int
    )
    return list(value_indices), indices


def _extract_common_factor(weights: Sequence[sp.Expr]) -> tuple[sp.Expr, Array]:
    """Write ``weights`` as a positive unit times coprime integers."""
    reference = abs(next((weight for weight in weights if weight != 0), sp.S.One))
    ratios = [weight / reference for weight in weights]
    ratios = [ratio if ratio.is_Rational else sp.simplify(ratio) for ratio in ratios]
    for weight, ratio in zip(weights, ratios, strict=True):
        if not ratio.is_Rational:
            raise ModelError(
                f"cdf needs weights of jumps whose ratios are rational, got {reference} and {weight}; round the"
                " weights, or use mgf or simulate_statistics"
            )
    denominator = math.lcm(*(ratio.q for ratio in ratios))
    integers = [int(ratio * denominator) for ratio in ratios]
    if max(map(abs, integers), default=0) > MAX_JUMP_WEIGHT:
        raise TooLargeError(
            f"a weight of jumps is more than MAX_JUMP_WEIGHT={MAX_JUMP_WEIGHT:,} times the greatest common divisor of"
            " the weights; round them to fewer digits"
        )
    return reference / denominator, np.array(integers, dtype=np.int64)
