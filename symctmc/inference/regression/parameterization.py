"""The map from the optimizer's parameters to the rates of each covariate pattern, and to the emission probabilities.

The *coefficients* are, in order: the odds of misclassification, the linear and the logarithmic parameters of the rate
model, and the effects of standardized terms. The optimizer's *point* is a linear transform of them, which whitens the
logarithms and the effects. So the search does not depend on the unit, the origin or the correlation of covariates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...backends.base import Array
from ...core.states import Transitions
from ..parameterization import Parameterization
from .emission import EmissionModel
from .rate_model import FactoredRates, FactorValues, RateModel

_MAX_EXPONENT = 300.0  # so that the product of two rates is finite
_MIN_FACTOR = 1e-100  # stands for 0, so that a derivative is the product of the rate and a relative derivative
_SAMPLE_SIZE = 64  # of the patterns at which a model is probed


class Patterns(NamedTuple):
    """Rows of covariates in the form that the parameterization evaluates."""

    terms: Array  # centred and scaled
    covariates: Array  # those inside the rate model, in the user's units


class RateValues(NamedTuple):
    """The rates `factors * exp(exponents)`, by pattern and transition."""

    factors: Array
    exponents: Array
    model_values: FactorValues

    @property
    def multipliers(self) -> Array:
        return np.exp(self.exponents.clip(-_MAX_EXPONENT, _MAX_EXPONENT))

    @property
    def rates(self) -> Array:
        return self.factors * self.multipliers

    @property
    def nonzero_factors(self) -> Array:
        return np.where(self.factors == 0, _MIN_FACTOR, self.factors)

    @property
    def log_rates(self) -> Array:
        return np.log(abs(self.nonzero_factors)) + self.exponents


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionParameterization:
    """Rates with log-linear effects. An effect is the coefficient of one term on a group of transitions."""

    rate_model: RateModel
    factored: FactoredRates
    emission: EmissionModel | None
    effect_terms: Array  # the column of the patterns that each effect multiplies
    effect_masks: Array  # 0 or 1, by effect and transition
    model_columns: Array  # the columns of the patterns that the rate model contains
    centres: Array  # by term
    spreads: Array
    symbol_shifts: Array  # a model parameter at zero covariates is its value at the centres / exp(shifts @ effects)
    origin_offsets: Array  # by effect and transition: the part of the centring that no parameter can absorb
    transform: Array  # from the point to the coefficients

    @classmethod
    def from_patterns(
        cls,
        rate_model: RateModel,
        emission: EmissionModel | None,
        patterns: Array,
        effect_terms: Array,
        effect_masks: Array,
        model_columns: Array,
    ) -> Self:
        """Standardize the terms over `patterns`. The transform is the identity."""
        factored = rate_model.factor_rates(effect_masks.any(axis=0))
        lowest = patterns.min(axis=0)
        ranges = patterns.max(axis=0) - lowest
        ranges = np.where(ranges > 0, ranges, np.where(lowest == 0, 1, abs(lowest)))
        odds_count = 0 if emission is None else len(emission.errors)
        parameterization = cls(
            rate_model=rate_model,
            factored=factored,
            emission=emission,
            effect_terms=effect_terms,
            effect_masks=effect_masks,
            model_columns=model_columns,
            centres=lowest + (patterns - lowest).mean(axis=0),
            spreads=ranges,
            symbol_shifts=np.zeros((len(factored.order), len(effect_terms))),
            origin_offsets=np.zeros(effect_masks.shape),
            transform=np.identity(odds_count + len(factored.order) + len(effect_terms)),
        )
        return parameterization._absorb_centres(parameterization.encode_patterns(sample_rows(patterns)))

    def _absorb_centres(self, sample: Patterns) -> Self:
        """Centre each effect whose transitions the model can scale together, by scaling its parameters.

        A model that cannot do so holds at zero covariates only, and depends on their origin.
        """
        factored = self.factored
        is_scalable = np.arange(len(factored.order)) < factored.nonnegative_count
        is_scalable[: factored.linear_count] &= ~factored.is_slope
        is_scalable[factored.linear_count :] = True
        rng = np.random.default_rng(0)  # a fit is a function of its data
        elasticities = []
        for _ in range(3):
            coefficients = np.ones(self.size)
            coefficients[self.linear] = rng.uniform(0.1, 0.4, factored.linear_count)
            row = rng.integers(len(sample.terms), size=1)
            jacobian = self.compute_log_jacobian(coefficients, Patterns(sample.terms[row], sample.covariates[row]))
            elasticities.append((jacobian * coefficients)[:, self.symbols] * is_scalable)
        matrix = np.nan_to_num(np.vstack(elasticities))
        masks = np.tile(self.effect_masks.T, (3, 1))
        powers = np.linalg.lstsq(matrix, masks)[0].round(10)
        is_absorbed = (abs(matrix @ powers - masks) < 1e-8).all(axis=0)
        origins = (self.centres / self.spreads)[self.effect_terms]
        return replace(
            self,
            symbol_shifts=powers * origins * is_absorbed,
            origin_offsets=self.effect_masks * (origins * ~is_absorbed)[:, None],
        )

    @property
    def transitions(self) -> Transitions:
        return self.rate_model.transitions

    @property
    def size(self) -> int:
        return len(self.transform)

    @cached_property
    def odds(self) -> slice:
        return slice(0, 0 if self.emission is None else len(self.emission.errors))

    @cached_property
    def linear(self) -> slice:
        return slice(self.odds.stop, self.odds.stop + self.factored.linear_count)

    @cached_property
    def symbols(self) -> slice:
        return slice(self.odds.stop, self.odds.stop + len(self.factored.order))

    @cached_property
    def logarithms(self) -> slice:
        return slice(self.linear.stop, self.symbols.stop)

    @cached_property
    def effects(self) -> slice:
        return slice(self.symbols.stop, self.size)

    @cached_property
    def log_linear(self) -> slice:
        """The logarithms and the effects, which the transform mixes."""
        return slice(self.linear.stop, self.size)

    @cached_property
    def slopes(self) -> Array:
        """The indices of the model's parameters that share an exponent with a covariate."""
        return self.linear.start + np.flatnonzero(self.factored.is_slope)

    @property
    def nonnegative_count(self) -> int:
        return self.odds.stop + self.factored.nonnegative_count

    def encode_patterns(self, patterns: Array) -> Patterns:
        """Convert rows in the user's units. The result has a column of terms for each distinct term."""
        return Patterns((patterns - self.centres) / self.spreads, patterns[:, self.model_columns])

    def evaluate(self, point: Array, patterns: Patterns) -> RateValues:
        """Compute the rates of each pattern."""
        coefficients = self.transform @ point
        effects = coefficients[self.effects]
        values = self.factored.evaluate(coefficients[self.linear], patterns.covariates)
        slopes = np.zeros((len(self.centres), len(self.transitions)))
        np.add.at(slopes, self.effect_terms, effects[:, None] * self.effect_masks)
        intercepts = self.factored.powers @ coefficients[self.logarithms] + effects @ self.origin_offsets
        exponents = patterns.terms @ slopes
        exponents += values.exponents + intercepts
        return RateValues(values.factors, exponents, values)

    def compute_emission(self, point: Array) -> Array | None:
        """Compute the probabilities by true state and code, or None if the states are observed exactly."""
        return None if self.emission is None else self.emission.compute_matrix(point[self.odds])

    def compute_gradient(
        self,
        point: Array,
        patterns: Patterns,
        values: RateValues,
        log_rate_gradient: Array,
        emission_gradient: Array | None,
    ) -> Array:
        """Convert derivatives in the log rates and in the emission matrix to a gradient in the point."""
        factored = self.factored
        gradient = np.zeros(self.size)
        totals = np.ones(len(log_rate_gradient)) @ log_rate_gradient
        moments = patterns.terms.T @ log_rate_gradient
        gradient[self.logarithms] = totals @ factored.powers
        gradient[self.effects] = (moments[self.effect_terms] * self.effect_masks).sum(axis=1)
        gradient[self.effects] += self.origin_offsets @ totals
        derivatives = self._compute_entry_derivatives(values)
        weights = totals[None] if len(derivatives) == 1 else log_rate_gradient
        entries = (weights[:, factored.entry_transitions] * derivatives).sum(axis=0)
        gradient[self.linear] = np.bincount(factored.entry_parameters, entries, factored.linear_count)
        if self.emission is not None and emission_gradient is not None:
            gradient[self.odds] = self.emission.compute_gradient(point[self.odds], emission_gradient)
        return gradient @ self.transform

    def _compute_entry_derivatives(self, values: RateValues) -> Array:
        """Compute the derivatives of the log rates in the linear parameters, by pattern and entry."""
        model_values = values.model_values
        factors = values.nonzero_factors[:, self.factored.entry_transitions]
        return model_values.factor_derivatives / factors + model_values.exponent_derivatives

    def iterate_log_derivatives(self, point: Array, patterns: Patterns) -> Iterator[tuple[Array, Array]]:
        """Yield, for each transition, the indices of its coefficients and the log rate's derivatives by pattern."""
        factored = self.factored
        row_count = len(patterns.terms)
        entry_derivatives = self._compute_entry_derivatives(self.evaluate(point, patterns))
        for transition, powers in enumerate(factored.powers):
            entries = np.flatnonzero(factored.entry_transitions == transition)
            logarithms = np.flatnonzero(powers)
            effects = np.flatnonzero(self.effect_masks[:, transition])
            indices = [
                self.linear.start + factored.entry_parameters[entries],
                self.logarithms.start + logarithms,
                self.effects.start + effects,
            ]
            columns = [
                np.broadcast_to(entry_derivatives[:, entries], (row_count, len(entries))),
                np.broadcast_to(powers[logarithms], (row_count, len(logarithms))),
                patterns.terms[:, self.effect_terms[effects]] + self.origin_offsets[effects, transition],
            ]
            yield np.concatenate(indices), np.hstack(columns)

    def compute_log_jacobian(self, point: Array, pattern: Patterns) -> Array:
        """Compute the derivatives of the log rates of one pattern in the point, with a row for each transition."""
        jacobian = np.zeros((len(self.transitions), self.size))
        for row, (indices, derivatives) in zip(jacobian, self.iterate_log_derivatives(point, pattern), strict=True):
            row[indices] = derivatives[0]
        return jacobian @ self.transform

    def factor_information(self, point: Array, patterns: Patterns, jumps: Array) -> Array:
        """Compute R such that RᵀR is the information of fully observed paths with these expected `jumps`."""
        blocks = []
        for weights, (indices, derivatives) in zip(jumps.T, self.iterate_log_derivatives(point, patterns), strict=True):
            triangle = np.linalg.qr(np.sqrt(weights)[:, None] * derivatives, mode="r")
            blocks.append(triangle @ self.transform[indices])
        return np.vstack([*blocks, np.zeros((self.size, self.size))])


def sample_rows(rows: Array) -> Array:
    """Select evenly spaced rows."""
    return rows[:: -(-len(rows) // _SAMPLE_SIZE)]


class SelectedRates(Parameterization):
    """The rates at one covariate pattern, as a function of the optimizer's point."""

    def __init__(self, parameterization: RegressionParameterization, pattern: Array) -> None:
        self._regression = parameterization
        self._base = parameterization.rate_model.base
        self._pattern = parameterization.encode_patterns(pattern[None])
        self.transitions = parameterization.transitions
        self.nonnegative_count = parameterization.nonnegative_count
        self.names = tuple(f"coordinate {index}" for index in range(parameterization.size))

    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        values = self._regression.evaluate(parameters, self._pattern)
        multipliers = np.exp(values.exponents[0].clip(max=2 * _MAX_EXPONENT))
        jacobian = self._regression.compute_log_jacobian(parameters, self._pattern)
        is_variable = values.factors[0] != 0  # a rate such as k*dose is 0 at dose 0, whatever the parameters
        has_derivative = values.model_values.factor_derivatives[0] != 0
        is_variable[self._regression.factored.entry_transitions[has_derivative]] = True
        scales = values.nonzero_factors[0] * multipliers * is_variable
        return values.factors[0] * multipliers, scales[:, None] * jacobian

    def compute_factors(self, parameters: Array) -> Array:
        """Compute the factors, which have the signs of the rates and cannot underflow."""
        return self._regression.evaluate(parameters, self._pattern).factors[0]

    def compute_log_rates(self, parameters: Array) -> tuple[Array, Array]:
        """Compute the logarithm of the rate of each pair, and its Jacobian."""
        log_rates = self._regression.evaluate(parameters, self._pattern).log_rates[0]
        pair_indices = self.repeat_by_transition(np.arange(1, len(self.pairs) + 1)) - 1  # -1 for a self-loop
        log_sums = np.full(len(self.pairs) + 1, -np.inf)
        np.logaddexp.at(log_sums, pair_indices, log_rates)
        fractions = np.exp(log_rates - log_sums[pair_indices])
        jacobian = self._regression.compute_log_jacobian(parameters, self._pattern)
        return log_sums[:-1], self.sum_by_pair(fractions[:, None] * jacobian)

    @property
    def pairs(self) -> Transitions:
        return self._base.pairs

    def sum_by_pair(self, values: Array) -> Array:
        return self._base.sum_by_pair(values)

    def repeat_by_transition(self, gradient: Array) -> Array:
        return self._base.repeat_by_transition(gradient)
