"""What a signal leaves undetermined in a mechanism, and the estimates that follow."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ...backends.base import Array
from ...errors import format_label, format_labels
from ..estimates import Estimates
from ..optimization import Maximum
from ..parameterization import Parameterization
from ..search import transform_maximum
from .equivalence import compute_visibility
from .likelihood import PooledSmoothing, SignalLikelihood

_MAX_ERROR_RATIO = 10  # to the standard error for an observed path, of a value that is smaller than its own error
_MAX_COMPETING_RATIO = 0.02  # to the largest fitted rate, of the rates against which a faster one is instantaneous


@dataclass(frozen=True, eq=False, kw_only=True)
class Ambiguity:
    """The reasons why the parameters of a mechanism may not be unique."""

    null_count: int  # of the structurally unidentifiable directions
    is_structural: Array  # marks the parameters that change along them
    is_rate_structural: Array
    is_rate_flat: Array  # structurally or not, under any condition
    equivalents: tuple[Maximum, ...] = ()  # isolated points with the same distribution of the signal
    other_maxima: tuple[Maximum, ...] = ()
    has_other_level_order: bool = False  # whether one of `other_maxima` assigns the levels differently
    has_level_symmetry: bool = False  # whether another assignment of the levels gives the same distribution


def estimate_parameters(model: SignalLikelihood, maximum: Maximum, is_structural: Array) -> Estimates:
    """Return the estimates of the rates' parameters around one maximum, with the unidentifiable ones marked."""
    indices = model.parameter_indices
    values = np.where(maximum.is_free, maximum.point, 0)[indices]
    scales = maximum.bounds.scale[indices]
    estimates = transform_maximum(maximum, np.identity(len(maximum.point))[indices], values, scales)
    is_nonnegative = model.mechanism.is_nonnegative
    errors = np.sqrt(estimates.covariance.diagonal().clip(0))
    is_imprecise = is_nonnegative & (errors > values) & (errors > _MAX_ERROR_RATIO * scales)
    rates, jacobian = model.mechanism.compute_rates(maximum.point[indices])
    is_clipped = jacobian[_mark_distorted_rates(model, rates, jacobian) | (rates < 0)].any(axis=0)
    is_flat = estimates.is_flat | is_structural | is_imprecise | is_clipped
    return replace(estimates, is_flat=is_flat, is_signed=~is_nonnegative)


def _mark_distorted_rates(model: SignalLikelihood, rates: Array, jacobian: Array) -> Array:
    """Mark, by condition and transition, the rates whose clipping to `max_rate` invalidates their parameters.

    Clipping is harmless for an instantaneous transition, such as binding at a saturating concentration, if slower rates
    determine its parameters. A transition is instantaneous if its reverse and its source's other exits are far slower.
    """
    source = model.transitions.source
    target = model.transitions.target
    is_clipped = rates > 0.99 * model.max_rate
    if not is_clipped.any():
        return is_clipped
    has_same_source = (source == source[:, None]) & (target != target[:, None])
    is_reverse = (source == target[:, None]) & (target == source[:, None])
    is_instantaneous = rates @ (has_same_source | is_reverse) < _MAX_COMPETING_RATIO * model.max_rate
    is_undetermined = ~jacobian[~is_clipped].any(axis=0)
    return is_clipped & (~is_instantaneous | jacobian[:, :, is_undetermined].any(axis=2))


def mark_flat_rates(model: SignalLikelihood, maximum: Maximum, smoothing: PooledSmoothing, is_flat: Array) -> Array:
    """Mark the rates that are imprecise under any condition, among those that depend on a parameter in `is_flat`."""
    indices = model.parameter_indices
    rates, jacobians = model.mechanism.compute_rates(maximum.point[indices])
    is_rate_flat = _mark_distorted_rates(model, rates, jacobians).any(axis=0)
    for values, jacobian, scales in zip(rates, jacobians, model.compute_rate_scales(smoothing), strict=True):
        full_jacobian = jacobian @ np.identity(len(maximum.point))[indices]
        estimates = transform_maximum(maximum, full_jacobian, values, scales)
        is_imprecise = estimates.is_flat | (estimates.standard_errors > values)
        is_rate_flat |= is_imprecise & jacobian[:, is_flat].any(axis=1)
    return is_rate_flat


def compute_null_directions(model: SignalLikelihood, point: Array, scale: Array, null_count: int) -> Array:
    """Return a column for each structurally unidentifiable direction of the rates' parameters, in units of `scale`."""
    indices = model.parameter_indices
    if not null_count:
        return np.zeros((len(indices), 0))
    return compute_visibility(model.mechanism.sample_conditions(), point[indices], scale[indices])[1][:, :null_count]


def compute_flat_directions(model: SignalLikelihood, maximum: Maximum, ambiguity: Ambiguity) -> Array:
    """Return a column for each structural null direction, and for each parameter that only these data leave flat."""
    scales = maximum.bounds.scale[model.parameter_indices]
    null_directions = compute_null_directions(model, maximum.point, maximum.bounds.scale, ambiguity.null_count)
    estimates = estimate_parameters(model, maximum, np.zeros(len(scales), dtype=bool))
    lengths = np.max([scales, abs(estimates.values), np.sqrt(estimates.covariance.diagonal().clip(0))], axis=0)
    return np.hstack([scales[:, None] * null_directions, np.diag(lengths)[:, estimates.is_flat]])


def collect_estimates(model: SignalLikelihood, maximum: Maximum, ambiguity: Ambiguity) -> Estimates:
    """Return the estimates of the parameters at `maximum`, with those at its equivalents and at the other maxima."""
    drops = [0.0] * len(ambiguity.equivalents)
    drops += [max(maximum.log_likelihood - other.log_likelihood, 0.0) for other in ambiguity.other_maxima]
    others = [
        estimate_parameters(model, other, ambiguity.is_structural)
        for other in (*ambiguity.equivalents, *ambiguity.other_maxima)
    ]
    return replace(
        estimate_parameters(model, maximum, ambiguity.is_structural),
        other_maxima=tuple(zip(drops, others, strict=True)),
        information=Estimates.from_maximum(maximum, model.parameter_indices).information,
    )


def estimate_rates(parameterization: Parameterization, parameters: Estimates, is_flat: Array) -> Estimates:
    """Apply the delta method to the estimates of the parameters. `is_flat` marks the unidentifiable rates."""
    rates, jacobian = parameterization.compute_rates(parameters.values)
    rates = rates.clip(0)
    jacobian = jacobian.clip(-1e100, 1e100)
    # A rate of 0 grows with the parameter at 0 that can raise it most.
    slopes = parameters.boundary_profile[0]
    increases = np.divide(abs(jacobian), slopes, out=np.zeros(jacobian.shape), where=slopes > 0)
    columns = increases.argmax(axis=1)
    derivatives = abs(jacobian[np.arange(len(rates)), columns])
    reciprocals = np.divide(1, derivatives, out=np.zeros(len(rates)), where=(rates == 0) & increases.any(axis=1))
    information = None
    if parameters.information is not None:
        effects = np.linalg.norm(jacobian, axis=0).clip(1e-100)
        inverse = np.linalg.pinv(jacobian / effects) / effects[:, None]
        information = inverse.T @ parameters.information @ inverse
    return Estimates(
        values=rates,
        covariance=jacobian @ parameters.covariance @ jacobian.T,
        boundary_profile=parameters.boundary_profile[:, columns] * [reciprocals, reciprocals**2],
        is_flat=is_flat & jacobian.any(axis=1),
        other_maxima=tuple(
            (drop, estimate_rates(parameterization, other, is_flat)) for drop, other in parameters.other_maxima
        ),
        information=information,
    )


def describe_ambiguity(model: SignalLikelihood, estimates: Estimates, ambiguity: Ambiguity) -> list[str]:
    """Describe each way in which the signal fails to determine the parameters."""
    labels = list(model.mechanism.names or model.transitions)
    messages = []
    if ambiguity.null_count:
        messages.append(
            f"The mechanism is not identifiable from the signal: however long, it determines only"
            f" {len(labels) - ambiguity.null_count} combinations of the {len(labels)} parameters of the rates, and not"
            f" {format_labels(compress(labels, ambiguity.is_structural), len(labels))}. Their estimates are arbitrary."
            " Constrain the rates, or add traces at other known parameters."
        )
    if names := list(compress(labels, estimates.is_flat & ~ambiguity.is_structural)):
        messages.append(
            f"The likelihood is nearly flat in {format_labels(names, len(labels))}, which these data therefore do not"
            " identify. Record for longer or at shorter steps, or fit a smaller mechanism."
        )
    for drop, alias in estimates.aliases[:1]:
        differences = ", ".join(
            f"{format_label(label)} = {value:.4g}"
            for label, value, is_different in zip(
                labels, alias.values, estimates._mark_excluded(alias.values), strict=True
            )
            if is_different
        )
        if any(alias is other for _, other in estimates.other_maxima[: len(ambiguity.equivalents)]):
            reason = "Other values, as from swapping two states of one level, give the same distribution of the signal"
        elif drop:
            reason = f"Another maximum of the likelihood is only {drop:.2g} lower"
        else:
            reason = "Another maximum of the likelihood is as high"
        messages.append(
            f"{reason}: {differences}. These are not identifiable, and their intervals span all"
            f" {len(estimates.aliases) + 1} solutions (see aliases)."
        )
    if ambiguity.has_other_level_order:
        messages.append(
            "These data do not decide which group has which level: another assignment fits nearly as well. The"
            " mechanism may have more states than the signal shows."
        )
    return messages
