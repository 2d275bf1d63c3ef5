"""The estimates at one maximum of a regression likelihood, in the user's units."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, logit

from ...backends.base import Array
from ..estimates import Estimates
from ..likelihood import RateLikelihood
from ..local_maxima import MultistartSearch
from ..optimization import Maximum
from ..search import transform_maximum
from .infinite_maxima import LimitAnalysis
from .objective import RegressionObjective
from .parameterization import RegressionParameterization, SelectedRates

_MIN_FAST_JUMPS = 0.5  # per interval, at three standard errors above a rate; a slower rate is bounded


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictorEstimates(Estimates):
    """Estimates on the log scale. An interval is normal, or else one-sided from an infinite estimate."""

    predictors: Array  # the finite values at which the search stopped
    gradients: Array
    analysis: LimitAnalysis

    @property
    def _local_errors(self) -> Array:
        return np.where(np.isinf(self.values), np.inf, super()._local_errors)

    def _compute_local_limits(self, z: float) -> Array:
        limits = self.predictors + np.multiply.outer([-z, z], self._local_errors)
        for index in np.flatnonzero(np.isinf(self.values)):
            sign = np.sign(self.values[index])
            change, _ = self.analysis.find_limit(self.gradients[index], sign, z)
            limits[int(sign < 0), index] = self.predictors[index] + change
        return limits

    def list_limit_points(self, z: float) -> list[Array]:
        """List the points at which the profile likelihoods of the infinite estimates have fallen by z²/2."""
        indices = np.flatnonzero(np.isinf(self.values))
        limits = [self.analysis.find_limit(self.gradients[i], np.sign(self.values[i]), z) for i in indices]
        return [point for _, point in limits if point is not None]


@dataclass(frozen=True, eq=False, kw_only=True)
class LogScaleEstimates(Estimates):
    """Estimates of which those marked `is_logarithmic` take their errors and limits from their `logarithms`."""

    is_logarithmic: Array
    logarithms: PredictorEstimates

    @property
    def _local_errors(self) -> Array:
        log_errors = self.logarithms._local_errors
        errors = np.full(len(log_errors), np.inf)
        np.multiply(self.values[self.is_logarithmic], log_errors, out=errors, where=np.isfinite(log_errors))
        is_zero = self.logarithms.values == -np.inf
        if is_zero.any():
            errors[is_zero] = _exponentiate(self.logarithms._compute_local_limits(1)[1, is_zero])
        result = super()._local_errors
        result[self.is_logarithmic] = errors
        return result

    def _compute_local_limits(self, z: float) -> Array:
        plain = {field.name: getattr(self, field.name) for field in fields(Estimates)}
        plain["values"] = np.where(self.is_logarithmic, 0, self.values)
        limits = Estimates(**plain)._compute_local_limits(z)
        limits[:, self.is_logarithmic] = _exponentiate(self.logarithms._compute_local_limits(z))
        return limits


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbabilityEstimates(Estimates):
    """Estimates whose intervals are normal in the logit. A probability of 1 has the limit of its complement."""

    def _compute_local_limits(self, z: float) -> Array:
        values = self.values
        is_interior = (values > 0) & (values < 1)
        half_widths = z * self._local_errors / np.where(is_interior, values * (1 - values), 1)
        limits = expit(logit(np.where(is_interior, values, 0.5)) + np.multiply.outer([-1, 1], half_widths))
        distances = np.where(self.is_flat, 1, self._compute_boundary_limits(z))
        return np.where(is_interior, limits, [values - distances, values + distances]).clip(0, 1)


def _exponentiate(logarithms: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.exp(logarithms)


@dataclass(frozen=True, eq=False)
class LocalRegression:
    """One local maximum, from which every reported quantity follows."""

    analysis: LimitAnalysis

    @property
    def maximum(self) -> Maximum:
        return self.analysis.maximum

    @property
    def objective(self) -> RegressionObjective:
        return self.analysis.objective

    @property
    def parameterization(self) -> RegressionParameterization:
        return self.objective.parameterization

    @cached_property
    def point(self) -> Array:
        """The maximum, with exact zeros on the boundary."""
        return np.where(self.maximum.is_free, self.maximum.point, 0)

    @cached_property
    def jumps(self) -> Array:
        """The expected number of jumps by transition."""
        rates = self.parameterization.evaluate(self.point, self.objective.patterns).rates
        return (self.analysis.statistics.jumps * (rates > 0)).sum(axis=0)

    @cached_property
    def times(self) -> Array:
        """The expected occupation time by state."""
        return self.analysis.statistics.times.sum(axis=0)

    @cached_property
    def coordinates(self) -> Estimates:
        """The optimizer's parameters."""
        maximum = self.maximum
        scale = maximum.bounds.scale
        estimates = transform_maximum(maximum, np.identity(len(scale)), self.point, scale)
        information = maximum.information / np.outer(scale, scale)
        return replace(estimates, is_signed=~maximum.bounds.is_nonnegative, information=information)

    @cached_property
    def effects(self) -> PredictorEstimates:
        """The log hazard ratios, for one unit of each term."""
        parameterization = self.parameterization
        gradients = parameterization.transform[parameterization.effects]
        gradients = gradients / parameterization.spreads[parameterization.effect_terms, None]
        return self._estimate_predictors(gradients @ self.point, gradients)

    @cached_property
    def symbols(self) -> Estimates:
        """The parameters of the rate model at zero covariates, in the order of `factored.order`."""
        parameterization = self.parameterization
        factored = parameterization.factored
        jacobian = parameterization.transform[parameterization.symbols]
        coefficients = jacobian @ self.point
        shift_jacobian = parameterization.symbol_shifts @ parameterization.transform[parameterization.effects]
        shifts = shift_jacobian @ self.point
        indices = np.arange(len(coefficients))
        is_linear = indices < factored.linear_count
        is_logarithmic = ~is_linear | (shift_jacobian.any(axis=1) & (coefficients > 0))
        divisors = np.where(is_linear & is_logarithmic, coefficients, 1)
        logarithms = np.where(is_linear, np.log(divisors), coefficients) - shifts
        log_jacobian = jacobian / divisors[:, None] - shift_jacobian
        multipliers = np.exp(-shifts.clip(-300, 300)) * ~is_logarithmic
        scales = self.maximum.bounds.scale[parameterization.symbols] * multipliers
        estimates = transform_maximum(self.maximum, jacobian * multipliers[:, None], coefficients * multipliers, scales)
        estimates = replace(estimates, is_signed=is_linear & (indices >= factored.nonnegative_count))
        return self._replace_logarithmic(estimates, is_logarithmic, logarithms, log_jacobian)

    @cached_property
    def misclassification(self) -> Estimates:
        """The probabilities by true and observed state, flattened."""
        emission = self.parameterization.emission
        assert emission is not None
        odds = self.point[self.parameterization.odds]
        probabilities = emission.compute_probabilities(odds).ravel()
        jacobian = np.zeros((len(probabilities), len(self.point)))
        jacobian[:, self.parameterization.odds] = emission.compute_jacobian(odds).reshape(len(probabilities), -1)
        scales = np.repeat(1 / np.sqrt(emission.observation_counts + 1), len(emission.membership))
        distances = np.where(probabilities == 1, 0, probabilities)
        estimates = transform_maximum(self.maximum, jacobian, distances, scales)
        return ProbabilityEstimates(
            values=probabilities,
            covariance=estimates.covariance,
            boundary_profile=estimates.boundary_profile,
            is_flat=estimates.is_flat,
        )

    @cached_property
    def is_absent(self) -> Array:
        """Marks the transitions whose rates vanish at all covariates of the data, through infinite coefficients."""
        is_irrelevant = self.analysis.is_vanished | (self.analysis.statistics.source_times == 0)
        is_absent = is_irrelevant.all(axis=0) & (self.analysis.statistics.source_times > 0).any(axis=0)
        return is_absent & self.parameterization.factored.is_varying & bool(self.maximum.null_directions.size)

    def estimate_rates(self, selection: SelectedRates) -> LogScaleEstimates:
        """Estimate the rate of each pair at one covariate pattern."""
        rates, jacobian = selection.compute_rates(self.point)
        logarithms, log_jacobian = selection.compute_log_rates(self.point)
        is_positive = selection.compute_factors(self.point) > 0
        is_logarithmic = selection.sum_by_pair(self.parameterization.factored.is_varying & is_positive) > 0
        values = np.where(is_logarithmic, 0, selection.sum_by_pair(rates.clip(0)))
        jacobian = np.where(is_logarithmic[:, None], 0, selection.sum_by_pair(jacobian))
        jumps = selection.sum_by_pair(self.jumps)
        scales = self.objective.likelihood.compute_rate_scales(jumps, self.times[selection.pairs.source])
        estimates = transform_maximum(self.maximum, jacobian, values, scales)
        if self.parameterization.rate_model.base.is_identity:
            estimates = replace(estimates, drop_at_infinity=self._compute_drops_at_infinity(estimates, is_logarithmic))
        result = self._replace_logarithmic(estimates, is_logarithmic, logarithms, log_jacobian)
        is_absent = selection.sum_by_pair(~self.is_absent) == 0
        return replace(result, values=np.where(is_absent, 0, result.values))

    def _compute_drops_at_infinity(self, estimates: Estimates, is_varying: Array) -> Array | float:
        """Compute the drop in log-likelihood as each fast, imprecise rate without covariates grows."""
        likelihood = self.objective.likelihood
        if likelihood.pooled_counts is None:
            return np.inf
        jump_counts = (estimates.values + 3 * estimates.standard_errors) * likelihood.pooled_counts.interval
        is_skipped = is_varying | estimates.is_flat | (jump_counts < _MIN_FAST_JUMPS)
        rates = np.where(is_varying, likelihood.initial_rates, estimates.values)
        scaled_likelihood = RateLikelihood(
            evaluate=partial(self._evaluate_scaled, rates.clip(likelihood.min_rate)),
            initial_rates=likelihood.initial_rates,
            duration=likelihood.duration,
            max_rate=likelihood.max_rate,
        )
        search = MultistartSearch(scaled_likelihood, self.parameterization.rate_model.base)
        candidates = replace(estimates, values=rates, is_flat=is_skipped)
        return search.compute_drops_at_infinity(candidates, self.maximum.log_likelihood)

    def _evaluate_scaled(self, reference: Array, rates: Array, *, derivatives: bool) -> tuple[float, Array, Array]:
        value = self.objective.compute_log_likelihood(self.maximum.point, rates / reference)
        return value, self.jumps / reference, self.times

    def _estimate_predictors(self, predictors: Array, gradients: Array) -> PredictorEstimates:
        signs = self.analysis.classify_predictors(gradients)
        return PredictorEstimates(
            values=np.where(abs(signs) == 1, np.copysign(np.inf, signs), predictors),
            covariance=gradients @ self.maximum.covariance @ gradients.T,
            boundary_profile=np.zeros((2, len(predictors))),
            is_flat=np.isnan(signs),
            is_signed=True,
            predictors=predictors,
            gradients=gradients,
            analysis=self.analysis,
        )

    def _replace_logarithmic(
        self, estimates: Estimates, is_logarithmic: Array, logarithms: Array, log_jacobian: Array
    ) -> LogScaleEstimates:
        """Replace the marked values. One that diverges keeps the large value at which the search stopped."""
        predictors = self._estimate_predictors(logarithms[is_logarithmic], log_jacobian[is_logarithmic])
        values = estimates.values.copy()
        values[is_logarithmic] = np.where(predictors.values == -np.inf, 0, _exponentiate(predictors.predictors))
        is_flat = estimates.is_flat.copy()
        is_flat[is_logarithmic] = predictors.is_flat | (predictors.values == np.inf)
        plain = {field.name: getattr(estimates, field.name) for field in fields(Estimates)}
        plain |= {"values": values, "is_flat": is_flat}
        return LogScaleEstimates(**plain, is_logarithmic=is_logarithmic, logarithms=predictors)
