"""The likelihoods of a mechanism whose states share a level, and of several traces with known parameters."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from mpmath import mpf

import symctmc as sc

from ..elliott_moore.signal_examples import Sampling, round_values
from ..oracles import EvidenceIterator, Formula
from ..oracles.comparison import mp
from ..oracles.reference_filter import HiddenModel, Numbers
from ..oracles.trace_likelihood import Trace, compute_log_likelihood
from .maximum import LOCAL_MAXIMUM, MAXIMUM_CLAIM, FitSummary, Tolerances, check_maximum

#: The fit interpolates its step matrices to about 1e-8, stops within 0.01 standard errors of the maximum, and takes the
#: information of rounded samples, for which the manual allows about 1% at this length.
_TOLERANCES = Tolerances(log_likelihood=1e-7, newton_step=0.01, standard_error=0.02)
_DT = 0.25
_STATES = ("C1", "C2", "O")
_LEVEL_GROUPS = [["C1", "C2"], ["O"]]
_MECHANISM = sc.Chain({("C1", "C2"): "a*c", ("C2", "C1"): "b", ("C2", "O"): "beta", ("O", "C2"): "alpha"})
_TRUE_RATES = {"a": "1/4", "b": "1/2", "beta": "3/2", "alpha": 1}


def _build_model(point: Numbers, concentration: float, initial: Numbers) -> HiddenModel:
    """Write out the mechanism by hand, so that the oracle does not depend on the library's symbolic rates."""
    a, b, beta, alpha, closed_level, open_level, noise = point[:7]
    generator = np.array([[0, a * concentration, 0], [b, 0, beta], [0, alpha, 0]]) * mp.one
    generator -= np.diag(generator.sum(axis=1))
    return HiddenModel(generator, initial, np.array([closed_level, closed_level, open_level]), np.full(3, noise))


@dataclass(frozen=True, eq=False)
class _Experiment:
    """A trace of the mechanism at each of the `concentrations`. The mutants of a statement share its fit."""

    sampling: Sampling
    concentrations: Sequence[float]
    sample_count: int
    estimates_initial_distribution: bool = False

    @cached_property
    def signals(self) -> list[sc.Signal]:
        signals = []
        for seed, concentration in enumerate(self.concentrations):
            chain = _MECHANISM.subs(_TRUE_RATES | {"c": concentration}).starting_from(_STATES[seed % 3])
            hidden = sc.HiddenChain(chain, [-1, -1, 2], "3/10" if self.sampling == "averaged" else "3/5")
            signal = sc.simulate_signal(hidden, self.sample_count * _DT, _DT, seed=seed, sampling=self.sampling)
            signals.append(sc.Signal(round_values(signal.values), dt=_DT, sampling=self.sampling))
        return signals

    @cached_property
    def fit(self) -> sc.SignalFit:
        known_parameters = [{"c": concentration} for concentration in self.concentrations]
        with warnings.catch_warnings(action="ignore", category=sc.FitWarning):  # a rejected fit fails the comparison
            return sc.fit_signal(
                self.signals, model=_MECHANISM, level_groups=_LEVEL_GROUPS, known_parameters=known_parameters
            )

    def summarize_fit(self) -> FitSummary:
        fit = self.fit
        parameters = fit.parameter_estimates()
        estimates = {name: parameters[name].value for name in _TRUE_RATES}
        standard_errors = {name: parameters[name].standard_error for name in _TRUE_RATES}
        for state in ("C2", "O"):
            estimates[f"level of {state}"] = fit.levels[state]
            standard_errors[f"level of {state}"] = fit.level_errors[state]
        estimates["noise"] = np.asarray(fit.noise).item()
        standard_errors["noise"] = np.asarray(fit.noise_error).item()
        if self.estimates_initial_distribution:
            estimates |= {f"initial probability of {state}": fit.initial_distribution[state] for state in _STATES[:2]}
        return FitSummary(fit.log_likelihood, estimates, standard_errors)

    def list_traces(self, point: Numbers) -> list[Trace]:
        if self.estimates_initial_distribution:
            initial = np.array([*point[-2:], 1 - point[-2:].sum()])
        else:
            initial = np.array([mp.mpf(self.fit.initial_distribution[state]) for state in _STATES])
        models = {value: _build_model(point, value, initial) for value in set(self.concentrations)}
        return [
            Trace(models[concentration], signal.values.tolist(), _DT, self.sampling == "averaged")
            for signal, concentration in zip(self.signals, self.concentrations, strict=True)
        ]

    def describe(self) -> str:
        count = "1 trace" if len(self.signals) == 1 else f"{len(self.signals)} traces"
        concentrations = " and ".join(f"{value:g}" for value in dict.fromkeys(self.concentrations))
        return f"{count} of {self.sample_count:,} {self.sampling} samples of C1 ⇄ C2 ⇄ O, at c = {concentrations}"


def _check_experiment(experiment: _Experiment, case: sc.Case, formula: Formula) -> EvidenceIterator:
    fit = experiment.summarize_fit()
    for evidence in check_maximum(fit, lambda point: formula(experiment.list_traces(point)), _TOLERANCES):
        yield replace(evidence, scope=f"{experiment.describe()}; {evidence.scope}")


def _make_routes(*experiments: _Experiment) -> tuple[sc.Route, ...]:
    return tuple(sc.Route("precision", partial(_check_experiment, experiment)) for experiment in experiments)


def _mutate_traces(change: Callable[[Trace], Trace]) -> Formula:
    return lambda traces: compute_log_likelihood([change(trace) for trace in traces])


def _open_second_state(trace: Trace) -> Trace:
    return replace(trace, model=replace(trace.model, levels=trace.model.levels[[0, 2, 2]]))


def _treat_windows_as_instants(trace: Trace) -> Trace:
    if not trace.is_averaged:
        return trace
    return replace(trace, model=replace(trace.model, noise=trace.model.noise / trace.dt**0.5), is_averaged=False)


def _start_uniformly(trace: Trace) -> Trace:
    return replace(trace, model=replace(trace.model, initial=np.full(3, mp.one / 3)))


def _join_traces(traces: Sequence[Trace]) -> mpf:
    """Join the traces that have one generator end to end."""
    joined: dict[tuple[mpf, ...], Trace] = {}
    for trace in traces:
        key = tuple(trace.model.generator.flat)
        joined[key] = replace(trace, values=[*joined[key].values, *trace.values]) if key in joined else trace
    return compute_log_likelihood(list(joined.values()))


def _use_first_model(traces: Sequence[Trace]) -> mpf:
    return compute_log_likelihood([replace(trace, model=traces[0].model) for trace in traces])


_HYPOTHESIS = "The noise is white, the mechanism is identifiable, and the maximum lies in the interior."
_UNCHECKED = f"{LOCAL_MAXIMUM} With fewer than 10 traces, the initial distribution is taken from the fit."

STATEMENTS = (
    sc.Statement(
        "likelihoods.signals.mechanism",
        title="A mechanism whose states share a level",
        claim="The likelihood is a product of step matrices K, whose rates are functions of the parameters θ, and in"
        f" which the states of a group have one level. {MAXIMUM_CLAIM}",
        latex=r"L(\theta) = p \prod_k K_\theta(y_k) \, \mathbf{1}",
        hypothesis=_HYPOTHESIS,
        unchecked=_UNCHECKED,
        formula=compute_log_likelihood,
        routes=_make_routes(_Experiment("instant", [1], 1600), _Experiment("averaged", [1], 1600)),
        wrong_versions={
            "C2 shares the level of O, not that of C1": _mutate_traces(_open_second_state),
            "an averaged sample is an instant": _mutate_traces(_treat_windows_as_instants),
            "the initial distribution is uniform": _mutate_traces(_start_uniformly),
        },
    ),
    sc.Statement(
        "likelihoods.signals.traces",
        title="Several traces with known parameters",
        claim="The likelihood is a product over the traces. Each starts afresh from the initial distribution p, and has"
        f" the rates at its own known parameters c. {MAXIMUM_CLAIM}",
        latex=r"L(\theta) = \prod_n p \prod_k K_{\theta, c_n}(y_{n,k}) \, \mathbf{1}",
        hypothesis=_HYPOTHESIS,
        unchecked=_UNCHECKED,
        formula=compute_log_likelihood,
        routes=_make_routes(
            _Experiment("averaged", [0.5, 0.5, 2, 2], 400),
            _Experiment("instant", [1] * 60, 30, estimates_initial_distribution=True),
        ),
        wrong_versions={
            "traces at one concentration are joined end to end": _join_traces,
            "every trace has the first trace's concentration": _use_first_model,
        },
    ),
)
