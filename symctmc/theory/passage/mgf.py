"""The moment generating function of a linear statistic of a stopped path, and whether it is finite.

The tilted generator is the generator of a chain with the rates q(i,j) exp u(i,j), which is also killed at the rate
Σ q(i,j)(1 - exp u(i,j)) - v(i). The function is the probability that this chain reaches an end state. If a weight is
positive, a killing rate is negative. The algebra is the same, but the sum over the paths may diverge.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import sympy as sp
from flint import arb

from ...backends.ball.backend import BallBackend
from ...backends.base import Array, Backend, Budget, Scalar
from ...backends.enclosure import enclose, refine_precision, use_precision
from ...backends.exact.backend import ExactBackend, is_zero
from ...backends.exact.to_sympy import SympyConverter
from ...backends.graphs import find_strong_components
from ...backends.rate_matrix import RateMatrix
from ...backends.work_limit import get_max_numeric_work
from ...errors import ModelError
from ..hitting import compute_hitting_probabilities
from ..structure import make_mask
from ..tilting import Tilt
from ..weights import ScaledRateValues, WeightArray
from .stopped_path import StoppedPath, find_sign

_SIGN_PRECISIONS = (128, 2048)  # bits with which balls try to decide convergence, before exact arithmetic does


@dataclass(frozen=True, eq=False)
class KilledChain:
    """The tilted chain of ``path``. Its last state is the cemetery.

    ``growth_mask`` holds the states with a killing rate that is not known to be positive.
    """

    path: StoppedPath
    matrix: RateMatrix
    growth_mask: Array


def build_killed_chain(path: StoppedPath, tilt: Tilt) -> KilledChain:
    """Build the tilted chain, for a path whose transient states can all reach an end state."""
    channels = path.channel_rates
    cemetery = channels.size
    is_followed = path.transient_mask[channels.source] & (path.transient_mask | path.end_mask)[channels.target]
    rate_factors = tilt.rate_factors.select(is_followed[tilt.rate_factors.indices])
    time_weights = tilt.time_weights.select(path.transient_mask[tilt.time_weights.indices])
    is_move = path.transient_mask[channels.source] & (channels.source != channels.target)
    is_tilted = make_mask(channels.transition_count, rate_factors.indices)
    plain_moves = np.flatnonzero(is_move & ~is_tilted)
    tilted_moves = rate_factors.select(is_move[rate_factors.indices])

    # Each rate is a rate of the chain, or 1, times a factor. The moves come first, and then the killings.
    moves = np.append(plain_moves, tilted_moves.indices)
    killed_states = np.append(channels.source[rate_factors.indices], time_weights.indices)
    source = np.append(channels.source[moves], killed_states)
    target = np.append(channels.target[moves], np.full(len(killed_states), cemetery))
    rate_indices = channels.value_indices[np.append(moves, rate_factors.indices)]
    rate_indices = np.append(rate_indices, np.full(len(time_weights.indices), -1))
    factors = WeightArray.concatenate(
        [
            WeightArray.repeat(sp.S.One, len(plain_moves)),
            tilted_moves.weights,
            rate_factors.weights.apply(lambda factor: 1 - factor),
            time_weights.weights.scale(sp.S.NegativeOne),
        ]
    )
    keys = rate_indices * len(factors.table) + factors.value_indices
    _, first_indices, value_indices = np.unique(keys, return_index=True, return_inverse=True)
    values = ScaledRateValues(channels.values, rate_indices[first_indices], factors[first_indices])
    order = np.lexsort((target, source))
    matrix = RateMatrix(cemetery + 1, source[order], target[order], value_indices[order], values)

    may_grow = np.append(
        rate_factors.weights.map_to_array(lambda factor: find_sign(sp.log(factor)) != -1, bool),
        time_weights.weights.map_to_array(lambda weight: find_sign(weight) != -1, bool),
    )
    return KilledChain(path, matrix, make_mask(matrix.size, killed_states[may_grow]))


def compute_mgf(backend: Backend, chain: KilledChain) -> Scalar:
    """Compute E exp(statistic), which must be finite. Paths that stop outside the end states contribute 0."""
    path = chain.path
    if backend.dtype is float and chain.growth_mask.any():
        raise FloatingPointError("positive weights make the elimination subtract")
    end_mask = np.append(path.end_mask, False)
    values = compute_hitting_probabilities(backend, chain.matrix, end_mask, np.zeros_like(end_mask))
    return path.apply_condition(backend, backend.check_underflow(path.average_over_initial_states(backend, values)))


def is_divergent(chain: KilledChain) -> bool:
    """Decide whether the function is infinite. With symbols, False means only that this is not shown for all values.

    It is finite exactly if the tilted generator B of each communicating class has all its eigenvalues in the open left
    half-plane. Then -B is a nonsingular M-matrix, which holds exactly if -Bx = 1 has a positive solution.
    """
    if not chain.growth_mask.any():
        return False
    matrix = chain.matrix
    class_indices, _ = find_strong_components(matrix.size, matrix.source, matrix.target)
    states = np.flatnonzero(np.isin(class_indices, class_indices[chain.growth_mask]))
    is_internal = class_indices[matrix.source] == class_indices[matrix.target]
    target = np.where(is_internal, matrix.target, matrix.size - 1)
    blocks = RateMatrix(matrix.size, matrix.source, target, matrix.value_indices, matrix.values).lump_complement(states)

    def solve_for_ones(backend: Backend) -> Array:
        return backend.build_solver(blocks).solve_right(np.ones(len(states), dtype=backend.dtype))

    if not matrix.values.symbols:
        is_positive = _decide_positivity_in_balls(solve_for_ones)
        if is_positive is not None:
            return not is_positive
    backend = ExactBackend()
    backend.convert_rates(blocks)  # so that an invalid rate is not taken for a zero pivot
    try:
        solution = solve_for_ones(backend)
    except ZeroDivisionError, ModelError:  # a principal minor is zero; those of a nonsingular M-matrix are positive
        return True
    return any(map(_is_nonpositive_or_infinite, solution))


def _decide_positivity_in_balls(solve: Callable[[Backend], Array]) -> bool | None:
    """Decide whether all entries of a solution are positive. Balls cannot decide that for a singular matrix."""
    budget = Budget(
        get_max_numeric_work(),
        "the chain is too large to decide whether the mgf is finite; that is needed only for positive weights",
    )
    for bits in _SIGN_PRECISIONS:
        with use_precision(bits), suppress(ZeroDivisionError):
            solution = [arb(value) for value in solve(BallBackend(bits, budget))]
            if all(value > 0 for value in solution):
                return True
            if any(value < 0 for value in solution):
                return False
    return None


def _is_nonpositive_or_infinite(value: Scalar) -> bool:
    if is_zero(value) or is_zero(1 / value):
        return True
    expression = SympyConverter()(value)
    if expression.free_symbols:
        return find_sign(expression) == -1
    (ball,) = refine_precision(lambda: [enclose(expression)], 8)
    return bool(ball < 0)
