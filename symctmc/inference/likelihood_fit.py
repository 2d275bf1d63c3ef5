"""The result of a numerical maximization: for panel data, counts, signals, and paths with a model."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import compress

from ..backends.base import to_object_array
from ..backends.floating.backend import FloatEvaluator
from ..core.results import Vector
from .estimate_table import Estimate
from .estimates import Estimates
from .fit import Alias, Fit, compute_normal_quantile
from .likelihood import RateLikelihood
from .parameterization import Parameterization


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodFit(Fit):
    """A `Fit` whose maximum was found numerically.

    Standard errors come from the observed information. Intervals are normal in the square root of a positive rate, and
    follow the decrease of the log-likelihood from a rate of 0.
    """

    _parameterization: Parameterization
    _rates: Estimates
    _parameters: Estimates
    _likelihood: RateLikelihood | None = None  # None if it has parameters other than those of the rates

    @property
    def rates(self) -> Vector:
        return Vector(self._transitions, self._rates.values, FloatEvaluator())

    @property
    def standard_errors(self) -> Vector:
        self._require_sample_size("standard errors")
        return Vector(self._transitions, self._rates.standard_errors, FloatEvaluator())

    def intervals(self, level: float = 0.95) -> Vector:
        self._require_sample_size("intervals")
        lower, upper = self._rates.compute_limits(compute_normal_quantile(level))
        pairs = to_object_array(list(zip(lower.tolist(), upper.tolist(), strict=True)))
        return Vector(self._transitions, pairs, FloatEvaluator(), _get_zero_interval)

    @property
    def unidentified(self) -> tuple[tuple[Hashable, Hashable], ...]:
        return tuple(compress(self._transitions, self._rates.is_unidentified))

    @property
    def aliases(self) -> tuple[Alias, ...]:
        return tuple(
            Alias(Vector(self._transitions, alias.values, FloatEvaluator()), self.log_likelihood - drop)
            for drop, alias in self._rates.aliases
        )

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self._parameterization.names, self._parameters.values.tolist(), strict=False))

    def parameter_estimates(self, level: float = 0.95) -> dict[str, Estimate]:
        self._require_sample_size("standard errors")
        estimates = self._parameters
        limits = estimates.compute_limits(compute_normal_quantile(level))
        columns = [column.tolist() for column in (estimates.values, estimates.standard_errors, *limits)]
        return dict(zip(self._parameterization.names, map(Estimate, *columns, strict=True), strict=False))

    def _format_summary(self) -> list[str]:
        lines = super()._format_summary()
        if self.parameters:
            lines.insert(0, ", ".join(f"{name} = {value:.6g}" for name, value in self.parameters.items()))
        return lines


def _get_zero_interval(_source: int) -> tuple[float, float]:
    return 0.0, 0.0
