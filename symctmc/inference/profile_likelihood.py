"""Profile-likelihood intervals: the range of a quantity over the parameters that a likelihood-ratio test accepts.

Each limit is a constrained optimum, which SLSQP finds from each local maximum of the likelihood.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..backends.base import Array
from .estimates import Estimates, project_quantile
from .fit import compute_normal_quantile
from .likelihood_fit import LikelihoodFit
from .local_maxima import MAX_GROWTH, MAX_RELATIVE_ERROR
from .regression.result import RegressionFit
from .sensitivity import ADJOINT_METHODS, AdjointMethod, mark_non_ancestors

_MIN_PARAMETER = 1e-12  # relative to its scale; a positive floor keeps the transition graph constant
_TOLERANCE = 0.01  # in the log-likelihood; it moves a limit by 0.3% of the half-width
_MAX_ITERATIONS = 60


class _LimitReachedError(Exception):
    """Stops a search whose value has reached the end of its range."""


class _Evaluation(NamedTuple):
    """What SLSQP needs at one point. The point is feasible where all constraints are non-negative."""

    objective: float
    gradient: Array
    constraints: Array
    constraint_jacobian: Array


def _bisect_to_boundary(is_accepted: Callable[[Array], bool], point: Array) -> None:
    """If `point` is rejected, call `is_accepted` at points that approach the boundary between it and the origin."""
    if is_accepted(point):
        return
    fraction = 0.5
    for step in 0.5 ** np.arange(2, 12):
        fraction += step if is_accepted(fraction * point) else -step


def _compute_radius(fit: LikelihoodFit, level: float) -> float:
    """Compute z such that the confidence region holds the points within z²/2 of the maximum log-likelihood."""
    return project_quantile(compute_normal_quantile(level), fit._parameters.weak_direction_count)


class _Region:
    """The confidence region near one maximum, in coordinates in which it is roughly a ball of radius z.

    A non-negative parameter is `scale * expm1(u)`: linear near 0, logarithmic when large. `u = basis @ coordinates`.
    """

    def __init__(self, fit: LikelihoodFit, estimates: Estimates, level: float) -> None:
        self.parameterization = fit._parameterization
        assert fit._likelihood is not None
        self.likelihood = fit._likelihood
        self.objective = fit._compute_objective if isinstance(fit, RegressionFit) else None
        self.limit_points = fit._list_limit_points(level)
        self.z = _compute_radius(fit, level)
        self.min_log_likelihood = fit.log_likelihood - self.z**2 / 2
        self.min_rate = self.likelihood.min_rate
        best = estimates.values
        self.is_nonnegative = self.parameterization.is_nonnegative
        is_zero = self.is_nonnegative & (best == 0)

        # The rate of an unobserved transition is accepted until no jump has the probability 1 - level, as in PathFit.
        self.max_allowance = max(0, -math.log1p(-level) - self.z**2 / 2)
        self.allowance_slopes = (
            estimates.boundary_profile[0].clip(0) * is_zero * self.max_allowance / -math.log1p(-level)
        )

        if self.objective:  # its signed coordinates are standardized
            typical = np.where(self.is_nonnegative & (best > 0), best, 1)
        elif self.parameterization.names:
            typical = np.where(best == 0, 1, abs(best))
        else:
            typical = np.minimum(np.where(best == 0, np.inf, best), self.likelihood.initial_rates)
        errors = estimates.standard_errors
        is_determined = np.isfinite(errors) & (errors > 0)
        self.scale = np.where(is_zero & is_determined, 5 * errors, typical)
        derivatives = np.where(self.is_nonnegative, best + self.scale, self.scale)
        is_regular = is_determined & ~is_zero
        covariance = estimates.covariance * np.outer(is_regular / derivatives, is_regular / derivatives)
        covariance += np.diag(~is_regular * np.where(is_determined, errors / derivatives, 0.5) ** 2)
        variances, axes = np.linalg.eigh(covariance)
        self.basis = axes * np.sqrt(variances.clip(1e-16, 0.25))
        largest = np.maximum(abs(best), self.scale)
        self.upper = np.log1p(MAX_GROWTH * largest / self.scale)
        self.upper[~self.is_nonnegative] = MAX_GROWTH
        self.lower = np.where(self.is_nonnegative, 0, -self.upper)
        self.centre = self.transform(best)
        self.is_imprecise = self.is_nonnegative & (best > 0) & (errors > MAX_RELATIVE_ERROR * best)

    def list_distant_points(self) -> list[Array]:
        """List points that a local search may miss: an imprecise rate grows alone, with its reverse, or with all."""
        indices = np.arange(len(self.centre))
        transitions = self.parameterization.transitions
        groups = [self.is_nonnegative]
        for index in np.flatnonzero(self.is_imprecise):
            groups.append(indices == index)
            if self.parameterization.is_identity:
                reverse = transitions.find(transitions.target[index], transitions.source[index])
                groups.append((indices == index) | (indices == reverse))
        best = self.compute_rates(self.centre)[0]
        points = [np.where(group, MAX_GROWTH * best, best) for group in np.unique(groups, axis=0)]
        return [self.transform(point) for point in [*points, *self.limit_points]]

    def transform(self, parameters: Array) -> Array:
        ratios = parameters / self.scale
        return np.where(self.is_nonnegative, np.log1p(abs(ratios)), ratios).clip(self.lower, self.upper)

    def compute_rates(self, point: Array) -> tuple[Array, Array, Array]:
        """Compute the parameters, the rates, and the Jacobian of the rates in u."""
        parameters = self.scale * np.where(self.is_nonnegative, np.expm1(point * self.is_nonnegative), point)
        derivatives = self.scale + parameters * self.is_nonnegative
        rates, jacobian = self.parameterization.compute_rates(
            parameters + _MIN_PARAMETER * self.scale * self.is_nonnegative
        )
        return parameters, rates, jacobian * derivatives

    def compute_margin(self, parameters: Array, rates: Array, jacobian: Array) -> tuple[float, Array]:
        """Compute the log-likelihood's excess over the cutoff, and its gradient in u."""
        if self.objective:
            value, gradient = self.objective(parameters + _MIN_PARAMETER * self.scale * self.is_nonnegative)
            gradient = gradient * (self.scale + parameters * self.is_nonnegative)
        else:
            max_rate = MAX_GROWTH * self.likelihood.max_rate
            value, jumps_per_rate, times = self.likelihood.evaluate(rates.clip(self.min_rate, max_rate))
            rate_gradient = jumps_per_rate - times[self.parameterization.transitions.source]
            gradient = (rate_gradient * (rates < max_rate)) @ jacobian
        allowance = self.allowance_slopes @ parameters
        if allowance < 1.2 * self.max_allowance:  # the kink lies outside the region of a concave log-likelihood
            gradient += self.allowance_slopes * (parameters + self.scale)
        return value - self.min_log_likelihood + min(allowance, 1.2 * self.max_allowance), gradient


class _Profile:
    """Keeps the extremes of all values over the accepted points that any search has evaluated."""

    def __init__(self, region: _Region, method: AdjointMethod, argument: object, values: Array) -> None:
        self.region = region
        self.method = method
        self.argument = argument
        self.values = values
        self.extremes = {sign: values.copy() for sign in (-1, 1)}
        self.extreme_points = {sign: np.full((len(values), len(region.scale)), np.nan) for sign in (-1, 1)}

    def differentiate(self, rates: Array, index: int) -> tuple[Array, Array]:
        """Compute all values, and the gradient of one in the rates."""
        parameterization = self.region.parameterization
        pairs = parameterization.pairs
        matrix = np.zeros((len(pairs.states),) * 2)
        matrix[pairs.source, pairs.target] = parameterization.sum_by_pair(rates).clip(self.region.min_rate, 1e100)
        if self.method.differentiate:
            values, gradient = self.method.differentiate(matrix, self.argument, index)
        else:
            linearization = self.method.linearize(matrix, self.argument)
            values = np.where(linearization.is_infinite, np.inf, linearization.values.ravel())
            gradient = linearization.compute_gradient(index)
        return values, parameterization.repeat_by_transition(gradient[pairs.source, pairs.target])

    def evaluate(self, point: Array, index: int) -> tuple[float, Array, Array, Array]:
        """Compute one value and the constraints, each with its gradient in u, and record the point if accepted."""
        region = self.region
        parameters, rates, jacobian = region.compute_rates(point)
        values, gradient = self.differentiate(rates, index)
        margin, margin_gradient = region.compute_margin(parameters, rates, jacobian)
        margins = np.array([margin])
        margin_gradients = margin_gradient[None]
        if region.parameterization.names:  # a formula such as q*(1 - p) must not become negative
            margins = np.append(margins, rates / region.likelihood.initial_rates)
            margin_gradients = np.vstack([margin_gradients, jacobian / region.likelihood.initial_rates[:, None]])
        if margin > -_TOLERANCE and (margins[1:] > -1e-4).all():
            self._record(point, values)
        return values[index], gradient @ jacobian, margins, margin_gradients

    def _record(self, point: Array, values: Array) -> None:
        if (point > self.region.upper - 1).any():  # what vanishes with a rate this large has the limit 0
            values = np.where((values < 30 / MAX_GROWTH * self.values) & np.isfinite(self.values), 0, values)
        for sign, extremes in self.extremes.items():
            is_better = sign * values > sign * extremes
            extremes[is_better] = values[is_better]
            self.extreme_points[sign][is_better] = point

    def compute_limits(self) -> tuple[Array, Array]:
        ends = [(index, sign) for index in range(len(self.values)) for sign in (-1, 1)]
        self.evaluate(self.region.centre, 0)
        searched_extremes = {}
        for index, sign in ends:
            searched_extremes[index, sign] = self.search(self.region.centre, index, sign, is_maximum=True)
        for point in self.region.list_distant_points():
            self.evaluate(point, 0)
        # The region need not be convex. Where a point from another search is more extreme, continue from there.
        for index, sign in ends:
            point = self.extreme_points[sign][index].copy()
            extreme = self.extremes[sign][index]
            if np.isfinite(extreme) and not np.isnan(point[0]):
                gain = sign * (extreme - searched_extremes[index, sign])
                if gain > 0.02 * min(abs(extreme - self.values[index]), extreme):
                    self.search(point, index, sign, is_maximum=False)
        for index, sign in ends:
            if self.is_at_limit(index, sign):
                self.extremes[sign][index] = 0 if sign < 0 else 1 if self.method.is_probability else np.inf
        return self.extremes[-1], self.extremes[1]

    def is_at_limit(self, index: int, sign: int) -> bool:
        extreme = self.extremes[sign][index]
        if sign < 0:
            return bool(extreme == 0 or extreme < 1e-6 * self.values[index] < np.inf)
        if self.method.is_probability:
            return bool(1 - extreme <= 1e-6 * (1 - self.values[index]))
        return bool(extreme == np.inf or extreme > 1e6 * self.values[index] > 0)

    def search(self, start: Array, index: int, sign: int, *, is_maximum: bool) -> float:
        """Find an extreme of one value, from a maximum of the likelihood or from another accepted point."""
        if self.is_at_limit(index, sign):
            return self.extremes[sign][index]
        region = self.region
        basis = region.basis
        # Just inside the boundary, a value that needs several rates of 0 has a gradient too.
        interior = np.maximum(start, region.lower + 0.01 * np.linalg.norm(basis, axis=1))
        _, rates, jacobian = region.compute_rates(interior)
        values, gradient = self.differentiate(rates, index)
        reference = values[index]
        gradient = gradient @ jacobian @ basis
        norm = np.linalg.norm(gradient)
        if not 0 < reference < np.inf or not norm > 1e-13 * reference:
            return self.values[index]
        # The objective is log(offset + x) for a probability or a reciprocal time: linear near 0, and never steep.
        power = 1 if self.method.is_probability else -1
        offset = 1 + norm / reference
        weight = -sign * power * region.z * (1 + offset) * reference / norm
        cache: dict[bytes, _Evaluation] = {}
        accepted_values = [reference]

        def evaluate(coordinates: Array) -> _Evaluation:
            key = coordinates.tobytes()
            if key not in cache:
                point = start + basis @ coordinates
                value, gradient, margins, margin_gradients = self.evaluate(
                    point.clip(region.lower, region.upper), index
                )
                if self.is_at_limit(index, sign):
                    raise _LimitReachedError
                if margins.min() > -_TOLERANCE:
                    accepted_values.append(value)
                ratio = (value / reference) ** power
                derivative = (1 if power > 0 else -(ratio**2)) / reference / (offset + ratio)
                cache[key] = _Evaluation(
                    weight * math.log(offset + ratio),
                    weight * derivative * gradient @ basis,
                    np.concatenate([margins, point - region.lower, region.upper - point]),
                    np.vstack([margin_gradients @ basis, basis, -basis]),
                )
            return cache[key]

        first = (start + is_maximum * sign * region.z / norm * basis @ gradient).clip(region.lower, region.upper)
        with suppress(_LimitReachedError):
            result = minimize(
                lambda x: evaluate(x).objective,
                np.linalg.solve(basis, first - start),
                jac=lambda x: evaluate(x).gradient,
                method="SLSQP",
                constraints={
                    "type": "ineq",
                    "fun": lambda x: evaluate(x).constraints,
                    "jac": lambda x: evaluate(x).constraint_jacobian,
                },
                options={"ftol": _TOLERANCE / 2, "maxiter": _MAX_ITERATIONS},
            )
            _bisect_to_boundary(lambda x: evaluate(x).constraints.min() > -_TOLERANCE, result.x)
        return max(accepted_values) if sign > 0 else min(accepted_values)


def list_accepted_maxima(fit: LikelihoodFit, level: float) -> list[Estimates]:
    """List the local estimates of the parameters at each maximum that lies in the confidence region, best first."""
    cutoff = _compute_radius(fit, level) ** 2 / 2
    best = replace(fit._parameters, other_maxima=())
    return [best, *(estimates for drop, estimates in fit._parameters.other_maxima if drop < cutoff)]


def compute_profile_limits(
    fit: LikelihoodFit, method: AdjointMethod, argument: object, values: Array, level: float
) -> tuple[Array, Array]:
    """Compute the lower and upper limits of each value, as the hull over the accepted maxima of the likelihood."""
    if method.finite_if_certain:
        graph = np.zeros((len(values), len(values)))
        graph[fit._transitions.source, fit._transitions.target] = 1
        if mark_non_ancestors(graph, np.asarray(argument)).any():
            return _compute_hitting_time_limits(fit, method, np.asarray(argument), values, level, graph)
    limits = [
        _Profile(_Region(fit, estimates, level), method, argument, values).compute_limits()
        for estimates in list_accepted_maxima(fit, level)
    ]
    return np.min(limits, axis=0)[0], np.max(limits, axis=0)[1]


def _compute_hitting_time_limits(
    fit: LikelihoodFit, method: AdjointMethod, is_target: Array, values: Array, level: float, graph: Array
) -> tuple[Array, Array]:
    """Compute the limits of a mean hitting time, in a model with states that cannot reach the target.

    It is finite only where none of those can be entered, and there it equals the time to hit them or the target.
    """
    assert method.finite_if_certain
    probability = ADJOINT_METHODS[method.finite_if_certain]
    rates = np.zeros(graph.shape)
    rates[fit._transitions.source, fit._transitions.target] = fit._rates.values
    probabilities = probability.linearize(rates, is_target).values.ravel()
    can_be_finite = compute_profile_limits(fit, probability, is_target, probabilities, level)[1] == 1
    is_stopped = is_target | mark_non_ancestors(graph, is_target)
    stopped = method.linearize(rates, is_stopped)
    stopped_values = np.where(stopped.is_infinite, np.inf, stopped.values.ravel())
    lower, upper = compute_profile_limits(fit, method, is_stopped, stopped_values, level)
    can_be_infinite = method.linearize(graph, is_target).is_infinite
    return np.where(can_be_finite, lower, values), np.where(can_be_infinite, np.inf, upper)
