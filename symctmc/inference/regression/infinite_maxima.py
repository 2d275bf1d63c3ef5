"""Maxima at infinite coefficients: their directions of recession (Geyer 2009), and one-sided profile limits."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy.optimize import linprog

from ...backends.base import Array
from ..optimization import Maximum, maximize_lbfgs
from .objective import ExpectedStatistics, RegressionObjective
from .search import mark_vanished

_MAX_NULL_COMPONENT = 1e-4  # of the gradient of a determined value, along the null directions
_MIN_SATURATED_RATIO = 3  # to the crude rate, of a rate that may be on its way to infinity
_MIN_EXPECTED_JUMPS = 1e-6  # of a rate that affects the likelihood
_MAX_STEP_COUNT = 20  # of the search for a limit
_MAX_ITERATIONS = 100  # of each maximization in that search
_DROP_TOLERANCE = 5e-4
_MAX_LOG_RATE_CHANGE = 25  # from the crude rates; a predictor that is still accepted there is unbounded
_MAX_PLATEAU_DROP = 1e-3  # of the log-likelihood along a direction of recession


@dataclass(frozen=True, eq=False)
class LimitAnalysis:
    """The behaviour of linear predictors, each given by its gradient in the point, at one maximum."""

    objective: RegressionObjective
    maximum: Maximum
    _limits: dict[tuple[bytes, float], tuple[float, Array | None]] = field(default_factory=dict)

    @cached_property
    def statistics(self) -> ExpectedStatistics:
        return self.objective.compute_statistics(self.maximum.point)

    @cached_property
    def is_vanished(self) -> Array:
        """Marks the rates, by pattern and transition, that may be 0 in the limit."""
        return mark_vanished(self.statistics, self.objective.likelihood.initial_rates)

    def classify_predictors(self, gradients: Array) -> Array:
        """Return 0 for a predictor with a finite estimate, ±1 if its estimate is infinite, and NaN if it has none."""
        scaled = gradients * self.maximum.bounds.scale
        components = scaled @ self.maximum.null_directions
        is_null = np.linalg.norm(components, axis=1) > _MAX_NULL_COMPONENT * np.linalg.norm(scaled, axis=1)
        signs = np.zeros(len(gradients))
        for index in np.flatnonzero(is_null):
            signs[index] = self._find_divergence(components[index] / np.linalg.norm(components[index]))
        return signs

    @cached_property
    def _cone(self) -> Array:
        """The rows A such that the null direction d is a direction of recession only if A d <= 0."""
        objective = self.objective
        parameterization = objective.parameterization
        statistics = self.statistics
        is_saturated = statistics.rates > _MIN_SATURATED_RATIO * objective.likelihood.initial_rates
        is_saturated &= statistics.jumps > _MIN_EXPECTED_JUMPS
        # The data say nothing about a rate whose source state is not visited in the limit.
        is_exposed = statistics.source_times * objective.likelihood.initial_rates > _MIN_EXPECTED_JUMPS
        signs = (self.is_vanished & is_exposed).astype(float) - is_saturated
        rows = []
        derivatives = parameterization.iterate_log_derivatives(self.maximum.point, objective.patterns)
        for transition_signs, (indices, matrix) in zip(signs.T, derivatives, strict=True):
            transform = parameterization.transform[indices] * self.maximum.bounds.scale
            transform[:, : parameterization.nonnegative_count] *= self.maximum.is_free[
                : parameterization.nonnegative_count
            ]
            gradients = (transition_signs[:, None] * matrix)[transition_signs != 0] @ transform
            components = gradients @ self.maximum.null_directions
            lengths = np.linalg.norm(components, axis=1)
            is_moving = lengths > _MAX_NULL_COMPONENT * np.linalg.norm(gradients, axis=1)
            rows.append(components[is_moving] / lengths[is_moving, None])
        return np.unique(np.vstack(rows).round(7), axis=0)

    def _find_divergence(self, component: Array) -> float:
        """Find the sign that the predictor has on all directions of recession, by linear programming."""
        cone = self._cone
        if not len(cone):
            return np.nan
        slack = np.full(len(cone), 1e-6)
        lowest = linprog(component, cone, slack, bounds=(-1, 1))
        highest = linprog(-component, cone, slack, bounds=(-1, 1))
        can_fall = lowest.fun < -1e-3
        can_rise = highest.fun < -1e-3
        if can_fall == can_rise or not self._is_plateau((highest if can_rise else lowest).x):
            return np.nan
        return 1.0 if can_rise else -1.0

    def _is_plateau(self, null_coordinates: Array) -> bool:
        """Whether the log-likelihood stays level along this direction, as it does not on a curved ridge."""
        maximum = self.maximum
        parameterization = self.objective.parameterization
        direction = maximum.null_directions @ null_coordinates * maximum.bounds.scale
        direction[: parameterization.nonnegative_count] = 0
        log_rates = parameterization.evaluate(maximum.point, self.objective.patterns).log_rates
        changes = parameterization.evaluate(maximum.point + direction, self.objective.patterns).log_rates - log_rates
        if not changes.any():
            return False
        value = self.objective.compute_log_likelihood(maximum.point + 2 * direction / abs(changes).max())
        return value > maximum.log_likelihood - _MAX_PLATEAU_DROP

    def find_limit(self, gradient: Array, sign: float, z: float) -> tuple[float, Array | None]:
        """Find where the profile log-likelihood of a predictor that diverges with `sign` has fallen by z²/2.

        Return the predictor's change from the maximum, and the point there; or infinity and None.
        """
        key = ((sign * gradient).tobytes(), z)
        if key not in self._limits:
            self._limits[key] = _Profile(self.objective, self.maximum, sign * gradient).find_lower_limit(z**2 / 2)
        change, point = self._limits[key]
        return sign * change, point


class _Profile:
    """The profile log-likelihood of a linear predictor whose estimate is +infinity."""

    def __init__(self, objective: RegressionObjective, maximum: Maximum, gradient: Array) -> None:
        self._objective = objective
        self._maximum = maximum
        count = objective.parameterization.nonnegative_count
        self._gradient = gradient * (np.arange(len(gradient)) >= count)
        block = objective.parameterization.log_linear
        null_projection = maximum.null_directions @ maximum.null_directions.T
        eigenvalues, eigenvectors = np.linalg.eigh((maximum.information + null_projection)[block, block])
        self._preconditioner = np.identity(len(gradient))
        self._preconditioner[block, block] = eigenvectors / np.sqrt(eigenvalues.clip(0.01, 1)) @ eigenvectors.T
        scale = maximum.bounds.scale
        self._direction = scale * (null_projection @ (self._gradient * scale))
        self._direction[:count] = 0
        self._direction /= self._gradient @ self._direction
        # The plateau has no gradient, so the search starts where the null coordinates have their initial values.
        self._start = maximum.point - scale * (null_projection @ ((maximum.point - objective.start) / scale))
        self._start[:count] = np.maximum(maximum.point, 0.1 * scale)[:count]

    def _maximize(self, value: float, start: Array) -> tuple[float, float, Array]:
        """Return the drop of the profile at `value`, its derivative, and the point that attains it."""
        objective = self._objective
        preconditioner = self._preconditioner

        def to_point(coordinates: Array) -> Array:
            point = preconditioner @ coordinates
            return point + (value - self._gradient @ point) * self._direction

        def evaluate(coordinates: Array) -> tuple[float, Array]:
            log_likelihood, gradient = objective(to_point(coordinates))
            return log_likelihood, (gradient - (gradient @ self._direction) * self._gradient) @ preconditioner

        initial = np.linalg.solve(preconditioner, start)
        bounds = objective.compute_bounds(start)
        point = to_point(maximize_lbfgs(evaluate, initial, bounds, _MAX_ITERATIONS, gradient_tolerance=3e-4)[0])
        log_likelihood, gradient = objective(point)
        return self._maximum.log_likelihood - log_likelihood, -float(gradient @ self._direction), point

    def find_lower_limit(self, max_drop: float) -> tuple[float, Array | None]:
        """Find the lowest accepted value, by Newton's method on the log of the drop, safeguarded by bisection.

        The drop decays exponentially in the predictor, so that its logarithm is nearly linear.
        """
        point = self._start
        value = float(self._gradient @ point)
        unit = 1 / self._measure_direction()
        max_step = 2 * unit
        min_value = value - _MAX_LOG_RATE_CHANGE * unit
        rejected = -np.inf
        accepted = float(self._gradient @ self._maximum.point)
        accepted_point = self._maximum.point
        for _ in range(_MAX_STEP_COUNT):
            drop, slope, point = self._maximize(value, point)
            if drop > max_drop - _DROP_TOLERANCE:
                # A rate that vanished at an earlier value has no gradient and cannot return, so start afresh too.
                restart = self._maximize(value, accepted_point)
                if restart[0] < drop:
                    drop, slope, point = restart
            if drop < max_drop + _DROP_TOLERANCE:
                accepted = value
                accepted_point = point
            else:
                rejected = value
            if abs(drop - max_drop) < _DROP_TOLERANCE or 0 < accepted - rejected < 1e-3 * unit:
                break
            if accepted < min_value:
                return -np.inf, None
            step = np.copysign(np.inf, drop - max_drop)
            if drop > 0 > slope:
                step = np.log(max_drop / drop) * drop / slope
            if abs(step) > max_step:
                step = np.copysign(max_step, step)
                max_step *= 2 if np.isinf(rejected) or step > 0 else 1
            value += step
            if np.isfinite(rejected) and not rejected < value < accepted:
                value = (rejected + accepted) / 2
        else:
            if np.isinf(rejected):
                return -np.inf, None
            accepted = rejected  # conservative
        return accepted - float(self._gradient @ self._maximum.point), accepted_point

    def _measure_direction(self) -> float:
        """Compute the largest change of a log rate for a unit change of the predictor."""
        evaluate = partial(self._objective.parameterization.evaluate, patterns=self._objective.patterns)
        changes = evaluate(self._start + self._direction).log_rates - evaluate(self._start).log_rates
        return max(float(abs(changes).max()), 1e-300)
