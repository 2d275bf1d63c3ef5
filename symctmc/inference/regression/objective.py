"""The log-likelihood of a regression in the optimizer's coordinates, and the choice of those coordinates."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import least_squares
from scipy.special import logsumexp

from ...backends.base import Array
from ...errors import ModelError
from ..likelihood import RegressionLikelihood
from ..local_maxima import MAX_GROWTH
from ..optimization import ParameterBounds
from .parameterization import Patterns, RegressionParameterization, sample_rows

MIN_SINGULAR_VALUE = 1e-9  # of a design with unit columns; below it, terms are collinear up to rounding
_INITIAL_ODDS = 0.1
_RATE_FLOOR = 1e-30  # relative to min_rate: an outlying covariate may need a jump at a tiny rate


class ExpectedStatistics(NamedTuple):
    """By pattern and transition: the rate, and the expected number of jumps and time in the source, given the data."""

    rates: Array
    jumps: Array
    source_times: Array
    times: Array  # by pattern and state


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionObjective:
    """A likelihood with its parameterization, and a starting point at which that is whitened."""

    likelihood: RegressionLikelihood
    parameterization: RegressionParameterization
    patterns: Patterns
    start: Array
    scale: Array  # the standard errors that fully observed paths would give at the start
    rank: int  # the number of parameters, without those that are collinear with others
    is_collinear: Array  # marks the coefficients that no data at these patterns could determine

    @classmethod
    def from_likelihood(
        cls, likelihood: RegressionLikelihood, parameterization: RegressionParameterization, patterns: Patterns
    ) -> Self:
        """Choose the start, and whiten the coordinates there."""
        start = choose_coefficients(parameterization, patterns, likelihood.initial_rates)
        objective = cls(
            likelihood=likelihood,
            parameterization=parameterization,
            patterns=patterns,
            start=start,
            scale=np.ones(len(start)),
            rank=len(start),
            is_collinear=np.zeros(len(start), dtype=bool),
        )
        return objective._whiten()

    def _whiten(self) -> Self:
        parameterization = self.parameterization
        statistics = self.compute_statistics(self.start)
        times = statistics.source_times + 1e-6 * self.likelihood.duration / len(statistics.times)
        root = parameterization.factor_information(self.start, self.patterns, statistics.rates * times)
        norms = np.linalg.norm(root, axis=0)
        norms[norms == 0] = 1
        odds = parameterization.odds
        root[len(root) - odds.stop :, odds] = np.identity(odds.stop)
        _, singular_values, axes = np.linalg.svd(root / norms, full_matrices=False)
        null_axes = axes[singular_values <= MIN_SINGULAR_VALUE]

        block = parameterization.log_linear
        transform = np.identity(parameterization.size)
        if block.start < block.stop:
            _, singular_values, axes = np.linalg.svd(root[:, block] / norms[block], full_matrices=False)
            is_regular = singular_values > MIN_SINGULAR_VALUE
            # The symmetric root keeps each coordinate close to one coefficient.
            transform[block, block] = axes.T / np.where(is_regular, singular_values, 1) @ axes / norms[block, None]
            # A slope inside the model, as in exp(b*year), moves the logarithms so that the mean log rates stay.
            slopes = parameterization.slopes
            whitened = root @ transform[:, block]
            transform[block, slopes] = -transform[block, block] @ (whitened.T @ root[:, slopes])
        norms = np.linalg.norm(root @ transform, axis=0)
        start = np.linalg.solve(transform, self.start)
        is_nonnegative = np.arange(len(start)) < parameterization.nonnegative_count
        scale = np.divide(1, norms, out=np.where(start == 0, 1, abs(start)), where=norms > 0)
        scale[block] = 1
        # A start sets the magnitude of its parameter, so it must change the rates by some percent.
        jump_count = (statistics.rates * times).sum()
        is_slope = np.isin(np.arange(len(start)), parameterization.slopes)
        start = np.where(is_nonnegative & is_slope, np.maximum(start, 0.05 * np.sqrt(jump_count) * scale), start)
        start = np.where(is_nonnegative, np.maximum(start, 0.3 * scale), start)
        if (emission := parameterization.emission) is not None:
            start[parameterization.odds] = _INITIAL_ODDS
            counts = emission.observation_counts[emission.errors.source]
            scale[parameterization.odds] = np.sqrt(_INITIAL_ODDS / (counts + 1))
        parameterization = replace(parameterization, transform=transform)
        return replace(
            self,
            parameterization=parameterization,
            start=start,
            scale=scale,
            rank=len(start) - len(null_axes),
            is_collinear=np.linalg.norm(null_axes, axis=0) > 1e-6,
        )

    def __call__(self, point: Array) -> tuple[float, Array]:
        """Compute the log-likelihood and its gradient. A negative rate counts as 0, with a linear penalty."""
        parameterization = self.parameterization
        likelihood = self.likelihood
        values = parameterization.evaluate(point, self.patterns)
        rates = values.rates
        feasible_rates = self._clip_rates(rates)
        value, jumps_per_rate, times, emission_gradient = likelihood.evaluate(
            feasible_rates, parameterization.compute_emission(point)
        )
        gradient = jumps_per_rate - times[:, parameterization.transitions.source]
        gradient *= feasible_rates
        if rates.max() > self._max_rate:
            gradient[(rates > self._max_rate) & (gradient > 0)] = 0
        if values.factors.min() <= 0:
            penalties = rates.clip(-self._max_rate, 0) * likelihood.duration
            value += penalties.sum()
            gradient *= values.nonzero_factors * values.multipliers / feasible_rates
            gradient = np.where(rates < 0, penalties, gradient)
        return value, parameterization.compute_gradient(point, self.patterns, values, gradient, emission_gradient)

    def compute_rates(self, point: Array) -> Array:
        """Compute the rates by pattern and transition, within the range that the likelihood takes."""
        return self._clip_rates(self.parameterization.evaluate(point, self.patterns).rates)

    def compute_log_likelihood(self, point: Array, multipliers: Array | float = 1.0) -> float:
        """Compute the log-likelihood alone, with the rates of each transition multiplied by `multipliers`."""
        rates = self._clip_rates(self.compute_rates(point) * multipliers)
        return self.likelihood.evaluate(rates, self.parameterization.compute_emission(point), derivatives=False)[0]

    def compute_statistics(self, point: Array) -> ExpectedStatistics:
        """Compute the expected sufficient statistics of each pattern, given the data."""
        rates = self.compute_rates(point)
        _, jumps_per_rate, times, _ = self.likelihood.evaluate(rates, self.parameterization.compute_emission(point))
        times = np.broadcast_to(times, (len(rates), times.shape[1]))
        source_times = times[:, self.parameterization.transitions.source]
        return ExpectedStatistics(rates, jumps_per_rate * rates, source_times, times)

    def compute_bounds(self, point: Array) -> ParameterBounds:
        """Compute the bounds, with the scales at `point`: that of a non-negative value follows its square root."""
        count = self.parameterization.nonnegative_count
        lower = np.full(len(point), -np.inf)
        upper = np.full(len(point), np.inf)
        scale = self.scale.copy()
        start = self.start[:count]
        lower[:count] = 1e-12 * start
        upper[:count] = 1e6 * start
        initial_counts = (start / scale[:count]) ** 2
        scale[:count] *= np.sqrt((initial_counts * point[:count].clip(0) / start + 1) / (initial_counts + 1))
        return ParameterBounds(count, lower, upper, scale)

    def choose_point(self, rates: Array) -> Array:
        """Choose the point without effects whose rates are nearest to `rates`."""
        coefficients = choose_coefficients(self.parameterization, self.patterns, rates)
        point = np.linalg.solve(self.parameterization.transform, coefficients)
        count = self.parameterization.nonnegative_count
        point[:count] = point[:count].clip(1e-2 * self.start[:count], 1e5 * self.start[:count])
        return point

    @property
    def _max_rate(self) -> float:
        return MAX_GROWTH * self.likelihood.max_rate

    def _clip_rates(self, rates: Array) -> Array:
        return rates.clip(_RATE_FLOOR * self.likelihood.min_rate, self._max_rate)


def choose_coefficients(parameterization: RegressionParameterization, patterns: Patterns, rates: Array) -> Array:
    """Choose the coefficients without effects whose rates are nearest to `rates`, by least squares in the logarithm.

    Where the model makes a rate vary by pattern, its arithmetic mean is matched. The geometric mean of a rate that
    spans many decades would put the largest values on the plateau of the likelihood.
    """
    factored = parameterization.factored
    coefficients = np.zeros(parameterization.size)
    coefficients[parameterization.odds] = _INITIAL_ODDS
    if parameterization.rate_model.base.is_identity:
        coefficients[parameterization.symbols] = rates[factored.order]
        coefficients[parameterization.logarithms] = np.log(coefficients[parameterization.logarithms])
        return coefficients
    unwhitened = replace(parameterization, transform=np.identity(parameterization.size))
    sample = Patterns(sample_rows(patterns.terms), sample_rows(patterns.covariates))
    is_nonnegative = np.arange(len(factored.order)) < factored.nonnegative_count

    def to_coefficients(coordinates: Array) -> Array:
        result = coefficients.copy()
        result[parameterization.symbols] = np.where(is_nonnegative, np.exp(coordinates.clip(-300, 300)), coordinates)
        return result

    def compute_residuals(coordinates: Array) -> Array:
        values = unwhitened.evaluate(to_coefficients(coordinates), sample)
        residuals = values.log_rates - np.log(rates)
        is_positive = values.factors > 0
        residuals = residuals + _compute_jensen_gaps(residuals, is_positive)
        # A negative rate ranks below every small positive one, and has a gradient.
        return np.where(is_positive, residuals, -300 - np.logaddexp(0, residuals)).clip(-1e100, 1e100).ravel()

    mean_log_rate = np.log(rates).mean()
    starts = [is_nonnegative * value for value in (mean_log_rate, -1.0, -mean_log_rate)]
    results = [least_squares(compute_residuals, start, x_scale="jac", max_nfev=100) for start in starts]
    coefficients = to_coefficients(min(results, key=lambda result: round(result.cost, 6)).x)
    if (unwhitened.evaluate(coefficients, patterns).factors < 0).any():
        raise ModelError("no values of the parameters were found that make every rate positive; check the model")
    return coefficients


def _compute_jensen_gaps(logarithms: Array, is_included: Array) -> Array:
    """Compute the logarithm of the arithmetic over the geometric mean, for the included entries of each column."""
    is_included = is_included | ~is_included.any(axis=0)
    finite_logarithms = np.nan_to_num(logarithms).clip(-1e100, 1e100)
    log_sums = logsumexp(np.where(is_included, finite_logarithms, -np.inf), axis=0)
    return log_sums - np.log(is_included.sum(axis=0)) - finite_logarithms.mean(axis=0, where=is_included)
