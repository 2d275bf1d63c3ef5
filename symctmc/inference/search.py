"""A maximum-likelihood fit of any parameterization, with the uncertainty that its local maxima leave."""

import warnings
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..backends.base import Array
from ..errors import WARNING_SKIP_PREFIXES, FitWarning, format_label, format_labels
from .blas import limit_blas_threads
from .estimates import Estimates
from .likelihood import DataSummary, RateLikelihood
from .likelihood_fit import LikelihoodFit
from .local_maxima import MIN_INFORMATION, MultistartSearch, mark_unbounded
from .optimization import Maximum
from .parameterization import Parameterization

_MAX_ERROR_RATIO = 100  # to the standard error from fully observed paths; a value with more is not identifiable
_MAX_NULL_COMPONENT = 1e-2  # of the gradient of an identifiable value, along the null directions
_VANISHING_RATE = 1e-3  # in standard errors


@dataclass(frozen=True, eq=False)
class _LocalFit:
    """The estimates at one local maximum."""

    rates: Estimates
    parameters: Estimates
    parameter_rank: int
    jumps: Array
    times: Array
    is_vanishing: Array  # marks the rates that are 0 although no parameter is


@limit_blas_threads()
def maximize_likelihood(
    likelihood: RateLikelihood, parameterization: Parameterization, summary: DataSummary
) -> LikelihoodFit:
    """Fit the parameters. Warn with `FitWarning` if they are not identifiable or the optimizer did not converge."""
    search = MultistartSearch(likelihood, parameterization)
    maxima = search.find_local_maxima()
    best = maxima[0]
    weak_count = search.count_weak_directions(best)
    if (limit := search.find_equilibrium_limit(best)) is not None:
        maxima.append(limit)
        weak_count = max(weak_count, search.count_weak_directions(limit))
    best_fit, *other_fits = (_fit_locally(search, maximum) for maximum in maxima)
    drops = [max(0.0, best.log_likelihood - maximum.log_likelihood) for maximum in maxima[1:]]
    other_rates = tuple(zip(drops, [other.rates for other in other_fits], strict=True))
    other_parameters = tuple(zip(drops, [other.parameters for other in other_fits], strict=True))
    fit = LikelihoodFit(
        log_likelihood=float(best.log_likelihood) / summary.weight,
        parameter_count=best_fit.parameter_rank,
        observation_count=summary.observation_count,
        converged=best.converged,
        has_errors=summary.has_errors,
        time_unit=summary.time_unit,
        exact_entry=summary.exact_entry,
        _transitions=parameterization.pairs,
        _jumps=parameterization.sum_by_pair(best_fit.jumps) / summary.weight,
        _times=best_fit.times / summary.weight,
        _fingerprint=summary.fingerprint,
        _parameterization=parameterization,
        _rates=replace(best_fit.rates, other_maxima=other_rates, weak_direction_count=weak_count),
        _parameters=replace(best_fit.parameters, other_maxima=other_parameters, weak_direction_count=weak_count),
        _likelihood=likelihood,
    )
    problems = _describe_problems(parameterization, best_fit, fit)
    if problems:
        warnings.warn(" ".join(problems), FitWarning, skip_file_prefixes=WARNING_SKIP_PREFIXES)
    zero_names = list(compress(parameterization.names, ~best.is_free))
    interval_notes = describe_intervals(zero_names, best, weak_count) if summary.has_errors else []
    return replace(fit, notes=(*problems, *summary.notes, *interval_notes))


def _fit_locally(search: MultistartSearch, maximum: Maximum) -> _LocalFit:
    likelihood = search.likelihood
    parameterization = search.parameterization
    scale = maximum.bounds.scale
    point = np.where(maximum.is_free, maximum.point, 0)
    interior_rates, jacobian = parameterization.compute_rates(maximum.point)
    _, jumps_per_rate, times = likelihood.evaluate(interior_rates.clip(likelihood.min_rate))
    rate_values = parameterization.compute_rates(point)[0].clip(0)
    jumps = jumps_per_rate * rate_values
    rate_scales = likelihood.compute_rate_scales(jumps, times[parameterization.transitions.source])
    parameters = transform_maximum(maximum, np.identity(len(point)), point, scale)
    parameters = replace(parameters, is_signed=~parameterization.is_nonnegative)
    pair_jacobian = parameterization.sum_by_pair(jacobian)
    pair_scales = likelihood.compute_rate_scales(
        parameterization.sum_by_pair(jumps), times[parameterization.pairs.source]
    )
    rates = transform_maximum(maximum, pair_jacobian, parameterization.sum_by_pair(rate_values), pair_scales)
    if parameterization.is_identity:
        rates = replace(rates, drop_at_infinity=search.compute_drops_at_infinity(rates, maximum.log_likelihood))
        return _LocalFit(rates, parameters, len(point), jumps, times, np.zeros(len(point), dtype=bool))

    # A rate such as q*(1 - p) can vanish where no parameter is 0, and the information is invalid there. The rates out
    # of an unvisited state have a huge scale of their own, but are as precise as their parameters.
    rate_errors = np.minimum(rate_scales, np.linalg.norm(jacobian * scale, axis=1))
    is_vanishing = (rate_values < _VANISHING_RATE * rate_errors) & ~jacobian[:, ~maximum.is_free].any(axis=1)
    is_on_boundary = jacobian[is_vanishing].any(axis=0)
    parameters = replace(parameters, is_flat=parameters.is_flat | is_on_boundary)
    rates = replace(rates, is_flat=rates.is_flat | pair_jacobian[:, is_on_boundary].any(axis=1))
    rank = np.linalg.matrix_rank(jacobian * scale / rate_scales[:, None], rtol=1e-9)
    return _LocalFit(rates, parameters, int(rank), jumps, times, is_vanishing)


def transform_maximum(maximum: Maximum, jacobian: Array, values: Array, scales: Array) -> Estimates:
    """Apply the delta method to `values`, which would have the standard errors `scales` with fully observed paths."""
    covariance = jacobian @ maximum.covariance @ jacobian.T
    scaled_jacobian = jacobian * maximum.bounds.scale
    null_components = np.linalg.norm(scaled_jacobian @ maximum.null_directions, axis=1)
    is_flat = null_components > _MAX_NULL_COMPONENT * np.linalg.norm(scaled_jacobian, axis=1)
    is_flat |= covariance.diagonal() > (_MAX_ERROR_RATIO * scales) ** 2
    is_flat |= jacobian[:, mark_unbounded(maximum)].any(axis=1)

    # A value of 0 grows with the parameter at 0 that has the largest effect on it.
    columns = abs(scaled_jacobian * ~maximum.is_free).argmax(axis=1)
    derivatives = np.where(values == 0, abs(jacobian[np.arange(len(jacobian)), columns]), 0)
    reciprocals = np.divide(1, derivatives, out=np.zeros(len(derivatives)), where=derivatives > 0)
    profile = maximum.boundary_profile[:, columns] * [reciprocals, reciprocals**2]
    is_flat |= (derivatives > 0) & (profile[0] * scales + profile[1] * scales**2 < MIN_INFORMATION)
    return Estimates(values=values, covariance=covariance, boundary_profile=profile, is_flat=is_flat)


def _describe_problems(parameterization: Parameterization, local_fit: _LocalFit, fit: LikelihoodFit) -> list[str]:
    messages = []
    names = list(compress(parameterization.names, local_fit.parameters.is_flat))
    transitions = list(compress(parameterization.pairs, local_fit.rates.is_flat))
    if local_fit.is_vanishing.any():
        vanishing = format_labels(compress(parameterization.transitions, local_fit.is_vanishing))
        messages.append(
            f"At the maximum, the rate of {vanishing} vanishes although no parameter does, so {format_labels(names)}"
            " have no standard errors. Write the model so that a parameter is 0 there, as with r for 1 - p."
        )
    else:
        if names:
            messages.append(f"The data do not determine {format_labels(names)}.")
        if transitions:
            messages.append(
                f"The data do not determine the rates of {format_labels(transitions)}; their estimates are arbitrary."
            )
    messages += describe_aliases(fit)
    if not fit.converged:
        messages.append("The optimizer has not converged; allow fewer transitions.")
    return messages


def describe_aliases(fit: LikelihoodFit) -> list[str]:
    """Describe the other maxima that the data cannot separate from the estimate, if there are any."""
    if not fit.aliases:
        return []
    alias = fit.aliases[0]
    transition = max(fit.rates, key=lambda pair: abs(alias.rates[pair] - fit.rates[pair]))
    return [
        f"The likelihood has {len(fit.aliases) + 1} maxima that the data cannot separate (aliases): the rate of"
        f" {format_label(transition)} is {fit.rates[transition]:.4g} at this one and {alias.rates[transition]:.4g}"
        " at another. The intervals span them all. Observations at shorter intervals would separate them."
    ]


def describe_intervals(zero_names: list[str], maximum: Maximum, weak_direction_count: int) -> list[str]:
    """Describe the intervals that are not the usual ones. `zero_names` are the symbols that are estimated as 0."""
    notes = []
    if weak_direction_count > 1:
        notes.append(
            f"The observations are too far apart to resolve {weak_direction_count} combinations of the fast rates, so"
            " the intervals are those of their joint confidence region, and wider than the standard errors suggest."
        )
    if not maximum.is_free.all():
        notes.append("A value of 0 lies on the boundary. The other standard errors hold with it fixed there.")
    if zero_names:
        notes.append(f"To let {format_labels(zero_names)} be negative, give the model a sympy.Symbol with real=True.")
    return notes
