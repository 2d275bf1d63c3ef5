"""Return times, and the densities and quantiles of hitting times and return times."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, overload

lazy import numpy as np

from ...errors import ModelError
from ..registry import Argument, ArgumentKind, ResultShape, ValueRange, register_quantity
from .base import GIVEN_END, ChainBase
from .stopping import build_stopped_path
lazy from ...backends.ball.backend import BallBackend
lazy from ...backends.base import Backend, Evaluator
lazy from ...backends.floating.backend import FloatEvaluator
lazy from ...backends.selection import evaluate_signs
lazy from ...expressions.scalars import compute_sign, format_value
lazy from ...theory.hitting import compute_mean_hitting_times
lazy from ...theory.passage.stopped_path import StoppedPath, redirect_returns
lazy from ...theory.passage.stopping_time import StoppingTime
lazy from ..arguments import ArgumentValidator
lazy from ..results import Vector
lazy from ..type_aliases import ScalarLike, State, StateSet, TimeGrid

_TARGET = Argument("target", ArgumentKind.STATE_SET)
_TIME = Argument("t", ArgumentKind.TIME_GRID)
_LEVEL = Argument("level", ArgumentKind.PROBABILITY, help="the probability that defines a quantile")
_GIVEN_ENTRY = replace(GIVEN_END, help="the target state that is entered, to condition on")


def evaluate_densities(
    validator: ArgumentValidator,
    evaluator: Evaluator,
    build_stopping_time: Callable[[Backend], StoppingTime],
    t: TimeGrid | ScalarLike,
) -> Any:
    """Evaluate the density of a stopping time at one time, or as a tuple at a sequence of times."""
    times, is_grid = validator.read_time_grid(t, len(validator.data.states))
    if not times:
        return ()

    def compute_densities(backend: Backend) -> Any:
        values = build_stopping_time(backend).compute_densities(times)
        # Like a probability, a density may underflow to 0, also where balls replace the floats.
        if isinstance(evaluator, FloatEvaluator) and isinstance(backend, BallBackend):
            return np.where(values < sys.float_info.min, 0, values)
        return values

    values = evaluator.evaluate(compute_densities)
    densities = tuple(values.tolist() if isinstance(values, np.ndarray) else values)
    return densities if is_grid else densities[0]


class PassageTimeQuantities[Scalar](ChainBase[Scalar]):
    @register_quantity(
        _TARGET,
        title="Mean time to return to {target}",
        help="The mean time to leave a state and enter it again. Repeat it for a set.",
        shape=ResultShape.BY_STATE,
        value_range=ValueRange.NONNEGATIVE,
        time_power=1,
        option_aliases=["--mean-return-time"],
    )
    def compute_mean_return_time(self, target: StateSet) -> Vector:
        """Compute the expected time of the first entry into ``target`` from outside it, from each state.

        Parameters
        ----------
        target : state or collection of states
            The target set. From one of its states, the return time includes the time to leave it. From any other
            state, the return time is the hitting time.

        Returns
        -------
        Vector
            Indexed by initial state; infinite where a return is not certain.

        Examples
        --------
        >>> Chain({(0, 1): 2, (1, 0): 3}).compute_mean_return_time(0)
        {0: 5/6, 1: 1/3}
        """
        target_mask = self.validator.read_state_mask(target)
        rates = redirect_returns(self.data.rates, target_mask)
        entry_mask = np.append(np.zeros_like(target_mask), target_mask)
        return self._evaluate_by_state(
            lambda backend: compute_mean_hitting_times(backend, rates, entry_mask)[: len(target_mask)]
        )

    @overload
    def compute_hitting_time_density(
        self, target: StateSet, t: TimeGrid, *, given_end: State | None = None
    ) -> tuple[Scalar, ...]: ...
    @overload
    def compute_hitting_time_density(
        self, target: StateSet, t: ScalarLike, *, given_end: State | None = None
    ) -> Scalar: ...
    @register_quantity(
        _TARGET,
        _TIME,
        _GIVEN_ENTRY,
        title="Density of the time to enter {target}",
        help="The density of the time to enter a state, from --initial. Repeat it for a set.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.NONNEGATIVE,
        time_power=-1,
        option_aliases=["--hitting-time-density"],
    )
    def compute_hitting_time_density(
        self, target: StateSet, t: TimeGrid | ScalarLike, *, given_end: State | None = None
    ) -> tuple[Scalar, ...] | Scalar:
        """Compute the density of the first hitting time of ``target``, from the initial distribution.

        Parameters
        ----------
        target : state or collection of states
            The target set.
        t : number, expression, str, or a sequence of them
            The time or times. At 0, the result is the limit from the right.
        given_end : state, optional
            Condition on entering the target in this state.

        Returns
        -------
        scalar or tuple of scalars
            The derivative of the distribution function. It omits the atom at 0 of a path that starts in the target,
            and the paths that never hit the target.

        Examples
        --------
        >>> Chain({(0, 1): 2, (1, 2): 2}, initial=0).compute_hitting_time_density(2, "t")
        4*t*exp(-2*t)
        """
        return self._compute_densities(build_stopped_path(self.validator, target, given_end, is_return=False), t)

    @register_quantity(
        _TARGET,
        _LEVEL,
        _GIVEN_ENTRY,
        title="Quantile {level} of the time to enter {target}",
        help="The quantile at --level of the time to enter a state, from --initial. Repeat it for a set.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.NONNEGATIVE,
        time_power=1,
        is_numeric_only=True,
        option_aliases=["--hitting-time-quantile"],
    )
    def compute_hitting_time_quantile(
        self, target: StateSet, level: ScalarLike, *, given_end: State | None = None
    ) -> Scalar:
        """Compute a quantile of the first hitting time of ``target``, from the initial distribution.

        Parameters
        ----------
        target : state or collection of states
            The target set.
        level : number or str
            A probability. It is read exactly, so text such as ``"1 - 1e-30"`` keeps its distance from 1.
        given_end : state, optional
            Condition on entering the target in this state.

        Returns
        -------
        float or mpf
            The least t ≥ 0 by which the target is hit with probability ``level``, or infinity if there is none.

        Examples
        --------
        >>> Chain({(0, 1): 1}, initial=0).numeric().compute_hitting_time_quantile(1, 0.5)
        0.6931471805...
        """
        return self._compute_quantile(build_stopped_path(self.validator, target, given_end, is_return=False), level)

    @overload
    def compute_return_time_density(
        self, target: StateSet, t: TimeGrid, *, given_end: State | None = None
    ) -> tuple[Scalar, ...]: ...
    @overload
    def compute_return_time_density(
        self, target: StateSet, t: ScalarLike, *, given_end: State | None = None
    ) -> Scalar: ...
    @register_quantity(
        _TARGET,
        _TIME,
        _GIVEN_ENTRY,
        title="Density of the time to return to {target}",
        help="The density of the time to return to a state, from --initial. Repeat it for a set.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.NONNEGATIVE,
        time_power=-1,
        option_aliases=["--return-time-density"],
    )
    def compute_return_time_density(
        self, target: StateSet, t: TimeGrid | ScalarLike, *, given_end: State | None = None
    ) -> tuple[Scalar, ...] | Scalar:
        """Compute the density of the time of the first entry into ``target`` from outside it.

        Parameters
        ----------
        target : state or collection of states
            The target set. The path starts from the initial distribution.
        t : number, expression, str, or a sequence of them
            The time or times.
        given_end : state, optional
            Condition on returning to this state of the target.

        Returns
        -------
        scalar or tuple of scalars
            The density, whose integral is the probability of a return.

        Examples
        --------
        >>> Chain({(0, 1): 2, (1, 0): 2}, initial=0).compute_return_time_density(0, "t")
        4*t*exp(-2*t)
        """
        return self._compute_densities(build_stopped_path(self.validator, target, given_end, is_return=True), t)

    @register_quantity(
        _TARGET,
        _LEVEL,
        _GIVEN_ENTRY,
        title="Quantile {level} of the time to return to {target}",
        help="The quantile at --level of the time to return to a state, from --initial. Repeat it for a set.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.NONNEGATIVE,
        time_power=1,
        is_numeric_only=True,
        option_aliases=["--return-time-quantile"],
    )
    def compute_return_time_quantile(
        self, target: StateSet, level: ScalarLike, *, given_end: State | None = None
    ) -> Scalar:
        """Compute a quantile of the time of the first entry into ``target`` from outside it.

        Parameters
        ----------
        target : state or collection of states
            The target set. The path starts from the initial distribution.
        level : number or str
            A probability.
        given_end : state, optional
            Condition on returning to this state of the target.

        Returns
        -------
        float or mpf
            The least t ≥ 0 by which the path returns with probability ``level``, or infinity if there is none.

        Examples
        --------
        >>> Chain({(0, 1): 1, (1, 0): 1}, initial=0).numeric().compute_return_time_quantile(0, 0.5)
        1.6783469900...
        """
        return self._compute_quantile(build_stopped_path(self.validator, target, given_end, is_return=True), level)

    def _compute_densities(self, path: StoppedPath, t: TimeGrid | ScalarLike) -> tuple[Scalar, ...] | Scalar:
        return evaluate_densities(self.validator, self._evaluator, lambda backend: StoppingTime(backend, path), t)

    def _compute_quantile(self, path: StoppedPath, raw_level: ScalarLike) -> Scalar:
        if self._is_exact:
            raise ModelError("a quantile has no closed form; use chain.numeric() or chain.numeric(digits=...)")
        level = self.validator.build_namespace(raw_level, positive=False).read(raw_level, "level")
        self.validator.require_numbers([level])
        if compute_sign(level) < 0 or compute_sign(1 - level) < 0:
            raise ModelError(f"level must be a probability between 0 and 1, and is {format_value(level)}")

        def compute_tail_masses(backend: Backend) -> Any:
            stopping_time = StoppingTime(backend, path)
            return backend.evaluate_with_cancellation_check(
                lambda sign_map: stopping_time.compute_tail_masses(level, sign_map)
            )

        lower_sign, upper_sign = evaluate_signs(self._evaluator, compute_tail_masses)
        if lower_sign <= 0:
            return self._evaluate_scalar(lambda backend: 0)
        if upper_sign <= 0:
            return self._evaluate_scalar(lambda backend: backend.infinity)
        # The quantile is positive, so the exact backend has no zero to decide.
        return self._evaluate_scalar(
            lambda backend: StoppingTime(backend, path).compute_quantile(level), exact_computation=lambda backend: 1
        )
