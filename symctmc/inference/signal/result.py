"""The result of `fit_signal`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, override

import numpy as np

from ...backends.base import Array
from ...backends.floating.backend import FloatEvaluator
from ...core.chain import Chain
from ...core.results import Vector
from ...data.signals import Signal
from ...errors import DataError, ModelError, format_label, format_labels, validate_integer
from ...hmm.hidden_chain import HiddenChain
from ..derived import estimate_quantity
from ..estimand import QuantityRequest
from ..likelihood_fit import LikelihoodFit
from ..parameterization import Parameterization
from .arguments import read_known_values
from .derived import estimate_ambiguous_quantity
from .identifiability import estimate_rates
from .mechanism import ConditionalRates


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SignalFit(LikelihoodFit):
    """The maximum of a signal's likelihood over the rates, the levels, the noise and the initial state.

    The standard errors come from the observed information. `jumps` and `time_in` are means given the signal, summed
    over the traces. If those differ in their known parameters, then `rates`, `chain`, `hidden` and `derived` refer to
    the first; `select_trace` and `select_parameters` give the fit at other values.

    Attributes
    ----------
    samples : int
        The number of observed samples in the original signal.
    sampling : str
        The sampling of the original signal.
    block_size : int
        The number of samples that gave one fitted value: 1, unless the signal was low-pass filtered.
        ``log_likelihood``, ``aic`` and ``bic`` refer to the fitted values.
    problems : tuple of str
        The reasons why the fit is rejected. If there are any, ``converged`` is false and all errors are infinite.
    """

    samples: int
    sampling: str
    block_size: int
    problems: tuple[str, ...]
    _levels: Array
    _level_errors: Array
    _noise: Array
    _noise_errors: Array
    _decoding_noise: Array
    _level_indices: Array  # by state; equal for the states that share a level
    _parameterizations: tuple[Parameterization, ...]  # by condition
    _initial_distributions: Array  # by condition
    _conditions: tuple[int, ...]  # by trace
    _is_rate_flat: Array
    _flat_directions: Array  # a column for each change of the parameters that leaves the likelihood nearly constant
    _signal_parameters: tuple[dict[str, float], ...]  # by trace, before `known_parameters` overrides them
    _condition: int = 0  # whose initial distribution applies
    _is_selected: bool = False  # whether select_trace or select_parameters has chosen the known parameters

    @property
    def trace_count(self) -> int:
        """The number of traces that were fitted."""
        return len(self._conditions)

    @property
    def known_parameters(self) -> tuple[dict[str, float], ...]:
        """For each trace, the values of the symbols that were not fitted."""
        return tuple(_get_known_values(self._parameterizations[condition]) for condition in self._conditions)

    @property
    def unidentified_parameters(self) -> tuple[str, ...]:
        """The symbols that the signal does not determine. Their standard errors are infinite."""
        return tuple(compress(self._parameterization.names, self._parameters.is_unidentified))

    @property
    def initial_distribution(self) -> Vector:
        """The distribution in which a trace starts.

        It is an estimated state for one trace, uniform for fewer than 10 traces, and estimated for more. Known
        parameters that 20 traces share have their own estimate.
        """
        return self._label_states(self._initial_distributions[self._condition])

    @property
    def level_groups(self) -> tuple[tuple[Hashable, ...], ...]:
        """The states of each level, from the lowest level up."""
        states = self._transitions.states.labels
        indices = dict.fromkeys(self._level_indices[self._levels.argsort(kind="stable")].tolist())
        return tuple(tuple(compress(states, self._level_indices == index)) for index in indices)

    def select_trace(self, index: int) -> SignalFit:
        """Select the known parameters and the initial distribution of one trace.

        Parameters
        ----------
        index : int
            The index of the trace in the list that was fitted.

        Returns
        -------
        SignalFit
            The same fit, whose rates and chain are those of that trace.
        """
        condition = self._conditions[validate_integer(index, "index", minimum=0, maximum=self.trace_count - 1)]
        return self._select(self._parameterizations[condition], condition)

    def select_parameters(self, known_parameters: Mapping[str, float]) -> SignalFit:
        """Select other values of the known parameters, such as a concentration at which nothing was recorded.

        Parameters
        ----------
        known_parameters : mapping
            The values by name. A parameter that is omitted keeps its value.

        Returns
        -------
        SignalFit
            The same fit, whose rates and chain are those at these values.
        """
        current = self._parameterization
        if not isinstance(current, ConditionalRates) or not current.known_values:
            raise ModelError("this fit has no known parameters; give fit_signal a model and known_parameters")
        values = read_known_values(current.base, known_parameters, "known_parameters")
        if fitted_names := [name for name in values if name in current.names]:
            raise ModelError(
                f"known_parameters has the fitted {format_labels(fitted_names)}; the known ones are"
                f" {format_labels(current.known_values)}"
            )
        values = current.known_values | values
        for condition, parameterization in enumerate(self._parameterizations):
            if _get_known_values(parameterization) == values:
                return self._select(parameterization, condition)
        parameterization = ConditionalRates(current.base, values)
        rates, jacobian = parameterization.compute_rates(self._parameters.values)
        if (rates < 0).any():
            transitions = format_labels(compress(self._transitions, rates < 0))
            raise ModelError(f"at these known_parameters, the rate of {transitions} is negative")
        # The data may determine a combination of flat parameters only at the values that were recorded.
        is_flat = self._is_rate_flat | jacobian[:, self._parameters.is_flat].any(axis=1)
        rate_estimates = estimate_rates(parameterization, self._parameters, is_flat)
        return replace(self, _parameterization=parameterization, _rates=rate_estimates, _is_selected=True)

    def _select(self, parameterization: Parameterization, condition: int) -> SignalFit:
        if parameterization is self._parameterization:
            return replace(self, _is_selected=True)
        rates = estimate_rates(parameterization, self._parameters, self._is_rate_flat)
        return replace(self, _parameterization=parameterization, _rates=rates, _condition=condition, _is_selected=True)

    def _resolve_known_parameters(self, signal: Signal, index: int, trace_count: int) -> dict[str, float]:
        """Return the known parameters of `signal`, which has this `index` among `trace_count` traces to decode."""
        current = _get_known_values(self._parameterization)
        own_values = {name: value for name, value in signal.parameters.items() if name in current}
        if trace_count == self.trace_count and not (self._is_selected and trace_count == 1):
            fitted_values = _get_known_values(self._parameterizations[self._conditions[index]])
            is_fitted_trace = dict(signal.parameters) == self._signal_parameters[index]
            return fitted_values if is_fitted_trace else fitted_values | own_values
        for name in () if self._is_selected else sorted(current.keys() - own_values.keys()):
            if any(_get_known_values(other)[name] != current[name] for other in self._parameterizations):
                raise DataError(
                    f"the fit has {self.trace_count} traces that differ in {format_label(name)}; give all of them, or"
                    " select the fit of one with select_trace"
                )
        return current | own_values

    @override
    def derived(
        self,
        question: str,
        *arguments: object,
        level: float = 0.95,
        initial: object = None,
        covariates: Mapping[str, object] | None = None,
        start_time: object = None,
        **options: object,
    ) -> Any:
        request = QuantityRequest(question, arguments, options, initial, covariates, start_time)
        if self._flat_directions.size or self._parameters.other_maxima:
            return estimate_ambiguous_quantity(self, self._flat_directions, request, level)
        return estimate_quantity(self, request, level)

    @property
    def levels(self) -> Vector:
        """The level of each state; in ascending order, unless the fit has a `model` or `level_groups`."""
        return self._label_states(self._levels)

    @property
    def level_errors(self) -> Vector:
        """The standard errors of `levels`."""
        return self._label_states(self._level_errors)

    @property
    def noise(self) -> float | Vector:
        """σ for averaged samples, and the standard deviation for instantaneous ones; by state with `noise_by_state`.

        After block averaging, it is that of the white noise which gives the block means the same variance.
        """
        return self._label_noise(self._noise)

    @property
    def noise_error(self) -> float | Vector:
        """The standard error of `noise`."""
        return self._label_noise(self._noise_errors)

    @cached_property
    def chain(self) -> Chain:
        """The estimated chain, which starts in `initial_distribution`."""
        states = self._transitions.states.labels
        distribution = self._initial_distributions[self._condition]
        is_certain = np.count_nonzero(distribution) == 1
        initial = states[distribution.argmax()] if is_certain else dict(self.initial_distribution)
        return Chain(dict(self.rates), states=states, initial=initial)

    @cached_property
    def hidden(self) -> HiddenChain:
        """The whole estimated model, whose ``smooth(signal).decoded`` gives a state for each original sample.

        If `block_size` exceeds 1, its noise can exceed `noise`, since it also covers the filter's ramps at jumps.
        """
        return HiddenChain(self.chain, self.levels, self._label_noise(self._decoding_noise))

    def _label_states(self, values: Array) -> Vector:
        return Vector(self._transitions.states, values, FloatEvaluator())

    def _label_noise(self, values: Array) -> float | Vector:
        return values.item() if len(values) == 1 else self._label_states(values)

    def _format_warnings(self) -> list[str]:
        return ["THIS FIT IS REJECTED. " + " ".join(self.problems)] if self.problems else []

    def _format_summary(self) -> list[str]:
        levels = ", ".join(f"{level:.6g}" for level in self._levels)
        noise = ", ".join(f"{value:.6g}" for value in self._noise)
        criteria = f"log-likelihood {self.log_likelihood:.3f}; AIC {self.aic:.1f}; BIC {self.bic:.1f}"
        samples = f"{self.samples:,} {self.sampling} samples"
        if self.trace_count > 1:
            samples += f" in {self.trace_count:,} traces"
        lines = []
        if self.parameters:
            lines.append(_format_values(self.parameters))
        if known_values := _get_known_values(self._parameterization):
            lines.append(f"the rates are those at {_format_values(known_values)}")
        return [*lines, f"levels {levels}; noise {noise}", f"{samples}; {criteria}", *self.notes]


def _get_known_values(parameterization: Parameterization) -> dict[str, float]:
    return dict(parameterization.known_values) if isinstance(parameterization, ConditionalRates) else {}


def _format_values(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
