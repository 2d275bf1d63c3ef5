"""The closed-form estimates from fully observed paths, and their intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import truediv
from typing import Self

import numpy as np

from ..backends.base import Array, to_object_array
from ..backends.floating.backend import FloatEvaluator
from ..core.results import Vector
from ..core.states import States, Transitions
from ..data.events import Events
from ..errors import DataError, UnknownStateError, format_label
from .fit import Fit, compute_normal_quantile

_NEWTON_STEP_COUNT = 12  # the start is within a factor of 2, and convergence is quadratic


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PathFit(Fit):
    """Rates estimated from fully observed paths, by q̂(i,j) = N(i,j)/A(i) (Albert 1962, section 4).

    A vector by transition lists the observed transitions. Any other pair of states can be looked up too, unless its
    source has no occupation time. Such a state is absorbing in `chain`.
    """

    paths: int

    @classmethod
    def from_statistics(
        cls,
        transitions: Transitions,
        jumps: Array,
        times: Array,
        *,
        events: Events,
        time_after_last_row: Array,
        notes: tuple[str, ...],
    ) -> Self:
        """Build the fit from N for the observed `transitions`, and A for all states."""
        source_times = times[transitions.source]
        is_estimable = source_times > 0
        counts = jumps[is_estimable]
        arrays = (transitions.source, transitions.target, jumps, times)
        return cls(
            log_likelihood=float(counts @ (np.log(counts / source_times[is_estimable]) - 1)),
            parameter_count=len(counts),
            observation_count=int(jumps.sum()),
            notes=notes,
            time_unit="day" if events.origin else None,
            paths=len(events.subjects),
            _events=events,
            _time_after_last_row=time_after_last_row,
            _transitions=transitions,
            _jumps=jumps,
            _times=times,
            _fingerprint=("paths", transitions.states.labels, *(array.tobytes() for array in arrays)),
        )

    @property
    def jumps(self) -> Vector:
        return Vector(self._transitions, self._jumps, FloatEvaluator(), partial(_get_constant, 0))

    @property
    def rates(self) -> Vector:
        _, counts, times = self._estimable
        return self._build_vector(counts / times, partial(_get_constant, 0.0))

    @property
    def standard_errors(self) -> Vector:
        """√N/A, from the observed information, or 1/(2A) for an unobserved transition."""
        _, counts, times = self._estimable
        return self._build_vector(np.sqrt(counts) / times, partial(truediv, 0.5))

    def intervals(self, level: float = 0.95) -> Vector:
        """Compute the likelihood-ratio interval of each rate.

        For an unobserved transition, the upper limit is the rate at which no jump has the probability 1 - level.
        """
        _, counts, times = self._estimable
        lower, upper = compute_count_limits(counts, level)
        pairs = to_object_array(list(zip((lower / times).tolist(), (upper / times).tolist(), strict=True)))
        return self._build_vector(pairs, partial(_compute_unobserved_interval, level))

    def _list_estimable_transitions(self) -> Transitions:
        """List the transitions that have a positive estimate, of which there must be one."""
        transitions = self._estimable[0]
        if not len(transitions):
            raise DataError("no path makes a jump, so there is no hazard ratio to estimate")
        return transitions

    @cached_property
    def _estimable(self) -> tuple[Transitions, Array, Array]:
        """The observed transitions whose source has a positive occupation time, with their N and A."""
        observed = self._transitions
        is_estimable = self._times[observed.source] > 0
        transitions = Transitions(observed.states, observed.source[is_estimable], observed.target[is_estimable])
        return transitions, self._jumps[is_estimable], self._times[transitions.source]

    def _build_vector(self, values: Array, compute_unobserved: Callable[[float], object]) -> Vector:
        """Build a vector whose value for an unobserved transition is a function of A(source)."""
        default = partial(_look_up_unobserved, self._transitions.states, self._times, compute_unobserved)
        return Vector(self._estimable[0], values, FloatEvaluator(), default)

    def _format_summary(self) -> list[str]:
        summary, *notes = super()._format_summary()
        return [f"{self.paths:,} paths; {summary}", *notes]


def compute_count_limits(counts: Array, level: float) -> tuple[Array, Array]:
    """Compute the confidence limits of the means of Poisson counts."""
    drop_per_count = compute_normal_quantile(level) ** 2 / 2 / np.maximum(counts, 1)
    lower = counts * _solve_deviance_equation(drop_per_count, is_upper=False)
    upper = counts * _solve_deviance_equation(drop_per_count, is_upper=True)
    return lower, np.where(counts > 0, upper, -math.log1p(-level))


def _solve_deviance_equation(drop: Array, *, is_upper: bool) -> Array:
    """Solve r - 1 - log r = drop above or below 1, by Newton's method in log r, where the left side is convex."""
    root = np.sqrt(2 * drop)
    log_ratio = np.log1p(root + drop) if is_upper else -root - drop
    for _ in range(_NEWTON_STEP_COUNT):
        derivative = np.expm1(log_ratio)
        residual = derivative - log_ratio - drop
        log_ratio -= np.divide(residual, derivative, out=np.zeros_like(derivative), where=derivative != 0)
    return np.exp(log_ratio)


def _get_constant(value: float, _: object) -> float:
    return value


def _compute_unobserved_interval(level: float, time: float) -> tuple[float, float]:
    return 0.0, -math.log1p(-level) / time


def _look_up_unobserved(states: States, times: Array, compute: Callable[[float], object], source: int) -> object:
    if times[source] == 0:
        raise UnknownStateError(
            f"no time was observed in {format_label(states.labels[source])}, so its rates have no estimate"
        )
    return compute(float(times[source]))
