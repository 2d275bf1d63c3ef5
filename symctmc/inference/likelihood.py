"""The likelihood of a data set as a function of the rates, which is all that the optimizer knows of the data."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from ..backends.base import Array
from .branches import PooledCounts


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodScales:
    """The magnitudes of the rates that a data set suggests and can resolve."""

    initial_rates: Array  # a crude estimate
    duration: float  # the total time under observation
    max_rate: float  # above which the data cannot distinguish rates
    pooled_counts: PooledCounts | None = None  # of panel data, whose likelihood may have several maxima

    @property
    def min_rate(self) -> float:
        """A rate too small to matter. As a floor, it keeps the transition graph constant."""
        return 1e-12 / self.duration

    def compute_rate_scales(self, jumps: Array, source_times: Array) -> Array:
        """Compute the standard errors that the rates would have if the paths were fully observed."""
        return np.sqrt(jumps + 1) / (source_times + 1e-6 * self.duration)


@dataclass(frozen=True, eq=False, kw_only=True)
class RateLikelihood(LikelihoodScales):
    """A log-likelihood in the rates of a fixed set of transitions.

    ``evaluate(rates)`` returns the log-likelihood, E[N(i,j) | data]/q(i,j) by transition, and E[A(i) | data] by state.
    By Fisher's identity, the gradient is the difference of the last two. With ``derivatives=False``, only the
    log-likelihood need be correct.
    """

    evaluate: Callable[..., tuple[float, Array, Array]]


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionLikelihood(LikelihoodScales):
    """A log-likelihood in the rates of each covariate pattern, and in the probabilities of the observed codes.

    ``evaluate(rates[pattern, transition], emission[state, code])`` returns what that of `RateLikelihood` does, with a
    leading axis for the patterns, and then the gradient in `emission`. Both are None for exactly observed states.
    """

    evaluate: Callable[..., tuple[float, Array, Array, Array | None]]


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    """What a fit reports of its data. The fields are those of `Fit`."""

    fingerprint: Hashable
    observation_count: float
    time_unit: str | None = None
    notes: tuple[str, ...] = ()
    has_errors: bool = True
    exact_entry: frozenset[Hashable] | None = None
    weight: float = 1.0  # by which the likelihood multiplies each observation
