"""The density and the quantiles of the time at which a path stops in an end state.

Its distribution has an atom at 0 if the path can start in an end state, and is defective if the path can miss them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp
from flint import arb

from ...backends.ball.backend import BallBackend
from ...backends.base import Array, Backend, Scalar, SignMap
from ...backends.coo_matrix import ExpmAction, scatter_add
from ...backends.enclosure import use_precision
from ...backends.floating.backend import FloatBackend
from ..hitting import compute_hitting_probabilities, lump_absorbing_states
from ..structure import build_generator, make_indicator
from .stopped_path import StoppedPath

_MAX_UNCHECKED_RATE = 1e25  # a larger factor could scale the error of an underflow up to a value that must be accurate
_FLOAT_BITS = 53
_MAX_ITERATIONS = 200  # beyond one bisection for each bit


@dataclass(frozen=True)
class _Evaluation:
    """The continuous part of the distribution at one time: its mass before and after that time, and its density."""

    lower_tail: arb
    upper_tail: arb
    density: arb


class StoppingTime:
    """A path's transient states that can reach an end state, then the end state, and then a state for all others.

    ``initial_probabilities``, in the backend's scalars, replace the exact values of ``path.initial``.
    """

    def __init__(self, backend: Backend, path: StoppedPath, initial_probabilities: Array | None = None) -> None:
        if initial_probabilities is None:
            initial_probabilities = backend.convert(path.initial.values)
        self.backend = backend
        self.path = path.restrict_to_end(path.end_mask)
        self.matrix, state_indices = lump_absorbing_states(path.rates, self.path.transient_mask, path.end_mask)
        size = self.matrix.size
        self.end_state = size - 2
        self.initial = scatter_add(state_indices[path.initial.indices], initial_probabilities, size)
        is_exit = self.matrix.target == self.end_state
        self.exit_rates = scatter_add(self.matrix.source[is_exit], backend.convert_rates(self.matrix)[is_exit], size)
        self.transient_initial = np.where(np.arange(size) < self.end_state, self.initial, 0)
        self.action = ExpmAction(self.transient_initial, build_generator(backend, self.matrix), None)

    def compute_densities(self, times: Sequence[sp.Expr]) -> Array:
        """Compute the density of the continuous part. At time 0, that is its limit from the right."""
        backend = self.backend
        if self.end_state == 0:
            return np.zeros(len(times), dtype=backend.dtype)
        exit_rates = self.exit_rates * self.path.apply_condition(backend, 1)
        densities = backend.compute_expm_action(replace(self.action, right=exit_rates), times)[:, 0]
        if backend.dtype is float and exit_rates.max() > _MAX_UNCHECKED_RATE:
            backend.check_underflow(densities / exit_rates.max())
        return densities

    def compute_survival_probabilities(self, times: Sequence[sp.Expr]) -> Array:
        """Compute the probability of being in a transient state, for a path that is certain to stop."""
        is_transient = make_indicator(self.backend, np.arange(self.matrix.size) < self.end_state)
        return self.backend.compute_expm_action(replace(self.action, right=is_transient), times)[:, 0]

    def compute_absorption_probabilities(self, state: int) -> Array:
        mask = np.arange(self.matrix.size) == state
        return compute_hitting_probabilities(self.backend, self.matrix, mask, np.zeros_like(mask))

    def compute_tail_masses(self, level: sp.Expr, sign_map: SignMap) -> Array:
        """Compute the mass that the continuous part must have before and after the quantile at ``level``.

        The quantile is 0 if the first is not positive, and otherwise infinite if the second is not.
        """
        probability, complement = self.backend.convert([level, 1 - level])
        minus_one = sign_map(-1)
        end_probability = np.sum(self.initial * self.compute_absorption_probabilities(self.end_state))
        if self.path.is_conditional:
            probability *= self.backend.check_underflow(end_probability)
            upper_mass = complement * end_probability
        elif level < sp.S.Half:
            upper_mass = end_probability + minus_one * probability
        else:
            miss_probability = np.sum(self.initial * self.compute_absorption_probabilities(self.end_state + 1))
            upper_mass = complement + minus_one * miss_probability
        lower_mass = probability + minus_one * self.initial[self.end_state]
        return np.array([lower_mass, upper_mass], dtype=self.backend.dtype)

    def compute_quantile(self, level: sp.Expr) -> Scalar:
        """Compute a quantile that is positive and finite, from the smaller of its two tails."""
        backend = self.backend
        lower_mass, upper_mass = map(arb, self.compute_tail_masses(level, lambda value: value))
        is_lower = bool(lower_mass.mid() < upper_mass.mid())
        mass = lower_mass if is_lower else upper_mass
        if isinstance(backend, BallBackend):
            if not mass > 0:
                return arb.nan()
            return _QuantileEquation(self, mass, is_lower=is_lower).enclose_root(backend.bits)

        assert isinstance(backend, FloatBackend)
        backend.check_underflow(max(float(mass), 0))
        with use_precision(_FLOAT_BITS):
            time, evaluation = _QuantileEquation(self, mass, is_lower=is_lower).approximate_root(_FLOAT_BITS)
        # On a plateau of the distribution function, a small error in the probability moves the quantile far.
        magnitude = self.compute_tail_masses(level, abs)[0 if is_lower else 1]
        condition_number = magnitude / backend.check_underflow(np.float64(time) * np.float64(evaluation.density))
        backend.cancellation.condition_number = max(backend.cancellation.condition_number, condition_number)
        return float(time)


class _QuantileEquation:
    """The equation that one tail of the continuous part has the given mass."""

    def __init__(self, distribution: StoppingTime, mass: arb, *, is_lower: bool) -> None:
        self.distribution = distribution
        self.mass = mass
        self.is_lower = is_lower
        self.end_probabilities = distribution.compute_absorption_probabilities(distribution.end_state)

    def _evaluate(self, time: arb) -> _Evaluation:
        distribution = self.distribution
        mantissa, exponent = time.man_exp()
        exact_time = sp.Integer(int(mantissa)) * sp.Integer(2) ** int(exponent)
        (row,) = distribution.backend.compute_expm_action(distribution.action, [exact_time])
        end_state = distribution.end_state
        upper_tail = np.sum(row[:end_state] * self.end_probabilities[:end_state])
        return _Evaluation(arb(row[end_state]), arb(upper_tail), arb(np.sum(row * distribution.exit_rates)))

    def _compute_residual(self, evaluation: _Evaluation) -> arb:
        """Compute a function that increases with time, and is zero at the quantile."""
        return evaluation.lower_tail - self.mass if self.is_lower else self.mass - evaluation.upper_tail

    def _find_bracket(self) -> tuple[arb, arb, arb]:
        """Return a time below the root, the mean time in the transient states, and a time above the root."""
        distribution = self.distribution
        backend = distribution.backend
        transient_count = distribution.end_state
        solver = backend.build_solver(distribution.matrix.lump_complement(np.arange(transient_count)))
        mean_times = solver.solve_right(np.ones(transient_count, dtype=backend.dtype))
        initial = distribution.initial[:transient_count]
        mean_time = arb(np.sum(initial * mean_times) / np.sum(initial))
        # The lower tail is at most the time multiplied by the largest exit rate, and the smaller tail has the mass.
        lower = self.mass / max(arb(rate).upper() for rate in distribution.exit_rates) / 2
        # By Markov's inequality, each period of e times the largest mean divides the upper tail by at least e.
        upper = math.e * max(arb(time).upper() for time in mean_times) * (2 - self.mass.log())
        return lower.mid(), mean_time.mid(), upper.mid()

    def _take_newton_step(self, time: arb, evaluation: _Evaluation) -> arb:
        """The lower tail is nearly a power of the time, and the upper tail is nearly exponential."""
        if self.is_lower:
            exponent = time * evaluation.density / evaluation.lower_tail
            return (time * ((self.mass / evaluation.lower_tail).log() / exponent).exp()).mid()
        decay_rate = evaluation.density / evaluation.upper_tail
        return (time + (evaluation.upper_tail / self.mass).log() / decay_rate).mid()

    def approximate_root(self, bits: int) -> tuple[arb, _Evaluation]:
        """Solve by Newton's method, with a geometric bisection wherever a step leaves the bracket or is slow."""
        lower, time, upper = self._find_bracket()
        tolerance = arb(2) ** (6 - bits)
        step_sizes = [arb.pos_inf(), arb.pos_inf()]
        for _ in range(_MAX_ITERATIONS + bits):
            evaluation = self._evaluate(time)
            residual = self._compute_residual(evaluation)
            if residual.contains(0) or not residual.is_finite():
                return time, evaluation
            if residual < 0:
                lower = time
            else:
                upper = time
            next_time = self._take_newton_step(time, evaluation)
            step_size = abs((next_time / time).log()).mid()
            if step_size < tolerance or upper < lower * (1 + tolerance):
                return time, evaluation
            if not (lower < next_time < upper and step_size < step_sizes[-2] / 2):
                next_time = (lower * upper).sqrt().mid()
            step_sizes.append(abs((next_time / time).log()).mid())
            time = next_time
        raise FloatingPointError("the search for the quantile did not converge")

    def enclose_root(self, bits: int) -> arb:
        """Return a ball at whose two ends the residual has opposite signs, or NaN if ``bits`` are too few."""
        time, evaluation = self.approximate_root(bits)
        residual = self._compute_residual(evaluation)
        radius = (16 * (abs(residual) / evaluation.density + time * arb(2) ** -bits)).upper()
        if not radius < time / 2:
            return arb.nan()
        lower = (time - radius).mid()
        upper = (time + radius).mid()
        if self._compute_residual(self._evaluate(lower)) < 0 < self._compute_residual(self._evaluate(upper)):
            return lower.union(upper)
        return arb.nan()
