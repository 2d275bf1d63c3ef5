"""Convert a maximum of a signal's likelihood to a `SignalFit`."""

import math

import numpy as np

from ...backends.base import Array
from ..estimates import Estimates
from .block_fit import BlockFit
from .identifiability import collect_estimates, compute_flat_directions, estimate_rates
from .likelihood import SignalLikelihood
from .result import SignalFit


def build_result(original: SignalLikelihood, fit: BlockFit, *, sorts_states: bool) -> SignalFit:
    """With `sorts_states`, the states are renumbered in the order of their levels."""
    model = fit.model
    mechanism = model.mechanism
    transitions = model.transitions
    maximum = fit.result.maximum
    smoothing = fit.result.smoothing
    ambiguity = fit.result.ambiguity
    point = np.where(maximum.is_free, maximum.point, 0)
    parameters, levels, log_noise = model.split_point(point)
    state_order = levels.argsort() if sorts_states else np.arange(model.state_count)
    index_pairs = zip(state_order[transitions.source], state_order[transitions.target], strict=True)
    rate_order = np.array([transitions.find(source, target) for source, target in index_pairs], dtype=int)
    level_indices = mechanism.level_indices[state_order]
    noise_indices = level_indices if model.noise_count > 1 else [0]

    problems = list(fit.result.problems)
    if not problems and mechanism.is_unconstrained and (np.diff(levels[state_order]) < 0).any():
        problems.append(
            "The levels do not rise with the states; check the transitions, which count from the lowest level."
        )
    standard_errors = np.sqrt(maximum.covariance.diagonal())
    is_rate_flat = np.full(len(transitions), bool(problems))
    flat_directions = np.zeros((len(parameters), 0))
    if problems:
        standard_errors = np.full(len(point), np.inf)
        estimates = Estimates.from_values(parameters[rate_order] if sorts_states else parameters)
    elif ambiguity:
        estimates = collect_estimates(model, maximum, ambiguity)
        is_rate_flat = ambiguity.is_rate_flat
        flat_directions = compute_flat_directions(model, maximum, ambiguity)
    else:
        estimates = Estimates.from_maximum(maximum, model.parameter_indices[rate_order])
    parameterization = mechanism.parameterizations[0]
    _, level_errors, log_noise_errors = model.split_point(standard_errors)
    signal = original.traces.longest_signal
    noise = np.exp(log_noise[noise_indices] + math.log(fit.decimation.compute_noise_scale(signal)))
    values = model.traces.observed_values
    block_size = fit.decimation.block_size
    rates, _ = mechanism.compute_rates(parameters)
    free_weight_count = model.traces.pool_count * (model.state_count - 1)
    parameter_count = len(parameters) + len(levels) + len(log_noise) + free_weight_count
    trace_count = len(original.traces.signals)
    return SignalFit(
        log_likelihood=smoothing.log_likelihood,
        parameter_count=parameter_count - (ambiguity.null_count if ambiguity else 0),
        observation_count=len(values),
        converged=not problems,
        notes=_describe_conventions(fit),
        samples=len(original.traces.observed_values),
        sampling=signal.sampling,
        block_size=block_size,
        problems=tuple(problems),
        _transitions=transitions,
        _jumps=np.where(rates > 0, smoothing.jumps, 0).sum(axis=0)[rate_order],
        _times=smoothing.statistics.time_in[state_order],
        _fingerprint=("signal", signal.sampling, block_size, trace_count, *_summarize_values(values)),
        _parameterization=parameterization,
        _rates=estimate_rates(parameterization, estimates, is_rate_flat) if mechanism.names else estimates,
        _parameters=estimates,
        _levels=levels[level_indices],
        _level_errors=level_errors[level_indices],
        _level_indices=mechanism.level_indices,
        _noise=noise,
        _noise_errors=noise * log_noise_errors[noise_indices],
        _decoding_noise=fit.decimation.compute_decoding_noise(signal, levels, noise),
        _parameterizations=mechanism.parameterizations,
        _signal_parameters=tuple(dict(trace.parameters) for trace in original.traces.signals),
        _conditions=original.traces.conditions,
        _initial_distributions=_get_initial_distributions(fit, point)[:, state_order],
        _is_rate_flat=is_rate_flat,
        _flat_directions=flat_directions,
    )


def _summarize_values(values: Array) -> tuple[int, float, float]:
    return len(values), float(values.sum()), float(values @ values)


def _get_initial_distributions(fit: BlockFit, point: Array) -> Array:
    """Return the initial distribution of each condition, in which a weight on the boundary is 0."""
    if fit.model.traces.pools:
        return fit.model.compute_initial_distributions(point + 1e-300).round(15)
    distribution = fit.result.smoothing.statistics.parameters.initial_distribution
    return np.tile(distribution, (fit.model.mechanism.condition_count, 1))


def _describe_conventions(fit: BlockFit) -> tuple[str, ...]:
    notes = []
    if not fit.result.maximum.is_free[fit.model.parameter_indices].all():
        kind = "value" if fit.model.mechanism.names else "rate"
        notes.append(f"A {kind} of 0 lies on the boundary. The other standard errors hold with it fixed there.")
    if fit.result.ambiguity and fit.result.ambiguity.has_level_symmetry:
        notes.append(
            "The mechanism fits equally well with its levels exchanged, so they are taken to ascend in the order of"
            " level_groups, and then of the states."
        )
    return tuple(notes)
