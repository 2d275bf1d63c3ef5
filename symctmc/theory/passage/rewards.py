"""A linear statistic of a stopped path, as a count in integer steps plus a reward for time."""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp

from ...backends.base import Array
from ...backends.rate_matrix import Indices, RateMatrix
from ...errors import ModelError, TooLargeError, truncate_text
from ..hitting import lump_absorbing_states
from ..statistics import LinearForm, SparseVector
from .stopped_path import StoppedPath

MAX_COUNT_LEVELS = 10_000  # values of a count that are tracked one by one


@dataclass(frozen=True, eq=False)
class RewardChain:
    """The transient states of a path, then one end state, and then one state for the paths that miss the end.

    Attributes
    ----------
    channels : RateMatrix
        The countable transitions, which may be self-loops.
    initial : SparseVector
        The initial distribution.
    steps : array of int
        The jump weight of each transition, in multiples of ``unit``.
    unit : Expr
        The greatest common divisor of the jump weights.
    rewards : SparseVector
        The absolute values of the time weights.
    reward_signs : array of int
        The sign of the time weight of each state.
    """

    channels: RateMatrix
    initial: SparseVector
    steps: Indices
    unit: sp.Expr
    rewards: SparseVector
    reward_signs: Array

    @property
    def end_state(self) -> int:
        return self.channels.size - 2

    @property
    def transient_mask(self) -> Array:
        return np.arange(self.channels.size) < self.end_state

    def redirect_transitions(self, size: int, target: Indices) -> RateMatrix:
        """Build a chain of ``size`` states in which the transitions lead to ``target``, without its self-loops."""
        channels = self.channels
        is_move = channels.source != target
        return RateMatrix(
            size, channels.source[is_move], target[is_move], channels.value_indices[is_move], channels.values
        )


def build_reward_chain(path: StoppedPath, form: LinearForm) -> RewardChain:
    """Keep what matters on the paths that stop in an end state, which every transient state must be able to reach."""
    channels, state_indices = lump_absorbing_states(path.channel_rates, path.transient_mask, path.end_mask)
    initial: dict[int, sp.Expr] = {}
    for state, probability in zip(state_indices[path.initial.indices].tolist(), path.initial.values, strict=True):
        initial[state] = initial.get(state, 0) + probability

    is_transient = path.transient_mask[path.channel_rates.source]
    can_end = is_transient & (path.transient_mask | path.end_mask)[path.channel_rates.target]
    jump_weights = _select_weights(form.jump_weights, can_end, np.cumsum(is_transient) - 1)
    steps = np.zeros(channels.transition_count, dtype=np.intp)
    unit, multiples = _factor_common_divisor(jump_weights.weights.exact_table)
    steps[jump_weights.indices] = np.array(multiples, dtype=np.intp)[jump_weights.weights.value_indices]

    time_weights = _select_weights(form.time_weights, path.transient_mask, state_indices)
    reward_signs = np.zeros(channels.size, dtype=int)
    reward_signs[time_weights.indices] = time_weights.weights.map_to_array(
        lambda weight: 1 if weight.is_positive else -1, int
    )
    rewards = time_weights.apply(abs)
    return RewardChain(channels, SparseVector.from_mapping(initial), steps, unit, rewards, reward_signs)


def _select_weights(weights: SparseVector, mask: Array, new_indices: Indices) -> SparseVector:
    selected = weights.select(mask[weights.indices])
    return SparseVector(new_indices[selected.indices], selected.values)


def _factor_common_divisor(weights: list[sp.Expr]) -> tuple[sp.Expr, list[int]]:
    """Write the weights as one positive number times coprime integers."""
    if not weights:
        return sp.S.One, []
    first = abs(weights[0])
    ratios = {weight: sp.cancel(weight / first) for weight in set(weights)}
    for weight, ratio in ratios.items():
        if not ratio.is_Rational:
            raise ModelError(
                "cdf needs jump weights that are integer multiples of one number, and the ratio of"
                f" {truncate_text(str(weight))} to {truncate_text(str(weights[0]))} is not rational; use mgf or expect"
            )
    denominator = math.lcm(*(ratio.q for ratio in ratios.values()))
    multiples = [int(ratios[weight] * denominator) for weight in weights]
    if max(map(abs, multiples)) > MAX_COUNT_LEVELS:
        raise TooLargeError(
            f"a jump weight is over MAX_COUNT_LEVELS={MAX_COUNT_LEVELS:,} times the greatest common divisor of"
            " the jump weights; round the weights"
        )
    return first / denominator, multiples
