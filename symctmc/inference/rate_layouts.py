"""The rates on which a derived quantity depends: those of pairs of states, of channels, or of several periods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends.base import Array
from ..core.chain import Chain
from ..core.channels import Channels
from ..core.states import Transitions
from .fit import Fit
from .likelihood_fit import LikelihoodFit
from .parameterization import Parameterization, SymbolicChannelRates, SymbolicRates


class RateLayout(ABC):
    """A vector of rates as a function of the parameters of a fit, and the array in which a quantity takes them."""

    @abstractmethod
    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        """Compute the vector of rates and its Jacobian."""

    @abstractmethod
    def get_estimate(self) -> Array:
        """Get the vector of estimated rates. An infinite one has the large value at the end of the search."""

    @abstractmethod
    def mark_unbounded(self, z: float) -> Array:
        """Mark the rates that have no upper limit at the normal quantile `z`."""

    def arrange(self, rates: Array) -> Array:
        """Arrange a vector of rates, or of their changes."""
        return rates

    @abstractmethod
    def build_chains(self, rates: Array) -> list[Chain]:
        """Build the chain of each period from arranged rates."""


@dataclass(frozen=True)
class PairLayout(RateLayout):
    """The rates of a fit, arranged as a dense matrix."""

    fit: Fit

    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        assert isinstance(self.fit, LikelihoodFit)
        parameterization = self.fit._parameterization
        rates, jacobian = parameterization.compute_rates(parameters)
        return parameterization.sum_by_pair(rates), parameterization.sum_by_pair(jacobian)

    def get_estimate(self) -> Array:
        rates = np.asarray(self.fit.rates, dtype=float)
        if isinstance(self.fit, LikelihoodFit) and not np.isfinite(rates).all():
            return np.where(np.isfinite(rates), rates, self.compute_rates(self.fit._parameters.values)[0])
        return rates

    def mark_unbounded(self, z: float) -> Array:
        assert isinstance(self.fit, LikelihoodFit)
        return np.isinf(self.fit._rates.compute_limits(z)[1])

    def arrange(self, rates: Array) -> Array:
        transitions = self.fit.rates.index
        assert isinstance(transitions, Transitions)
        matrix = np.zeros((len(self.fit._times),) * 2)
        matrix[transitions.source, transitions.target] = rates
        return matrix

    def build_chains(self, rates: Array) -> list[Chain]:
        states = self.fit._transitions.states.labels
        entries = {(states[i], states[j]): float(rates[i, j]) for i, j in np.argwhere(rates > 0)}
        return [Chain(entries, states=states)]


@dataclass(frozen=True)
class ChannelLayout(RateLayout):
    """The rate of each channel and self-loop of a model."""

    fit: LikelihoodFit
    parameterization: Parameterization  # whose transitions are the channels

    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        return self.parameterization.compute_rates(parameters)

    def get_estimate(self) -> Array:
        return self.compute_rates(self.fit._parameters.values)[0].clip(0)

    def mark_unbounded(self, z: float) -> Array:
        is_unbounded = PairLayout(self.fit).mark_unbounded(z)
        parameters = self.fit._parameters
        depends_on_parameter = self.compute_rates(parameters.values)[1] != 0
        is_undetermined = depends_on_parameter[:, parameters.is_unidentified].any(axis=1)
        return is_undetermined | (self.parameterization.repeat_by_transition(is_unbounded) > 0)

    def build_chains(self, rates: Array) -> list[Chain]:
        channels = self.parameterization.transitions
        assert isinstance(channels, Channels)
        rows = [(i, j, rate, label) for (i, j, label), rate in zip(channels, rates.tolist(), strict=True)]
        return [Chain.from_transitions(rows, states=channels.states.labels)]


@dataclass(frozen=True)
class PeriodLayout(RateLayout):
    """The rates of consecutive periods, one after another."""

    periods: Sequence[RateLayout]

    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        rates, jacobians = zip(*(period.compute_rates(parameters) for period in self.periods), strict=True)
        return np.concatenate(rates), np.vstack(jacobians)

    def get_estimate(self) -> Array:
        return np.concatenate([period.get_estimate() for period in self.periods])

    def mark_unbounded(self, z: float) -> Array:
        return np.concatenate([period.mark_unbounded(z) for period in self.periods])

    def build_chains(self, rates: Array) -> list[Chain]:
        parts = zip(self.periods, np.split(rates, len(self.periods)), strict=True)
        return [period.build_chains(period.arrange(part))[0] for period, part in parts]


def select_finest_layout(fit: Fit) -> RateLayout:
    """Select the channels if the model has some and the data determine their rates, and otherwise the pairs."""
    if not isinstance(fit, LikelihoodFit):
        return PairLayout(fit)
    parameterization = fit._parameterization
    if isinstance(parameterization.transitions, Channels):
        return ChannelLayout(fit, parameterization)
    if type(parameterization) is SymbolicRates and not fit._parameters.is_unidentified.any():
        model = parameterization._model
        if model.data.channel_rates.has_channels:
            return ChannelLayout(fit, SymbolicChannelRates(model))
    return PairLayout(fit)
