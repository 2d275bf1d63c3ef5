"""Quantities of a fitted chain with their confidence intervals, by the method that suits the fit."""

import math
from collections.abc import Iterator

import numpy as np

from .. import limits
from ..backends.base import Array
from ..core.registry import ValueRange
from ..errors import SymCTMCError, TooLargeError
from .estimate_table import Estimate, EstimateTable, collect_estimates
lazy from . import delta_method
lazy from .blas import limit_blas_threads
lazy from .estimand import MEAN_SOJOURN_TIME, Estimand, QuantityRequest, build_estimand
lazy from .estimates import Estimates
lazy from .finite_differences import FiniteDifferences
lazy from .fit import Fit, compute_normal_quantile
lazy from .likelihood_fit import LikelihoodFit
lazy from .local_maxima import MAX_RELATIVE_ERROR
lazy from .profile_likelihood import compute_profile_limits, list_accepted_maxima
lazy from .rate_layouts import RateLayout
lazy from .sensitivity import Linearization

type Sensitivity = Linearization | FiniteDifferences

_MAX_PROFILE_SIZE = 10_000  # values times parameters; it admits P(t) for all rates among 10 states
_MAX_PROFILE_STATES = 40
_MAX_DIFFERENCED_STATES = 50  # of a path fit, in which every pair of states needs an evaluation
_INFINITE_VALUE = 1e70  # a change this large stems from NEARLY_INFINITE


def estimate_quantity(fit: Fit, request: QuantityRequest, level: float) -> Estimate | EstimateTable:
    """Estimate the requested quantity; see `Fit.derived`."""
    compute_normal_quantile(level)
    fit._require_sample_size("intervals")
    state_count = len(fit._times)
    if state_count > limits.MAX_DENSE_STATES:
        raise TooLargeError(
            f"derived takes {limits.MAX_DENSE_STATES:,} states at most, and the fit has {state_count:,}"
        )
    estimand = build_estimand(fit, request)
    fit = estimand.fits[0]
    sensitivity = estimand.linearize(estimand.layout.arrange(estimand.layout.get_estimate()))
    if isinstance(fit, LikelihoodFit):
        errors, lower, upper = _estimate_at_maximum(fit, estimand, sensitivity, level)
    else:
        propagation = _propagate_path_fit(fit, estimand, sensitivity, level)
        errors = _compute_standard_errors(propagation, level)
        lower, upper = _compute_first_order_limits(estimand, sensitivity, propagation, level)
        if request.name == MEAN_SOJOURN_TIME:
            lower[fit._times == 0] = 0

    values = estimand.values
    lower = np.minimum(lower, values)
    upper = np.maximum(upper, values)
    errors = np.where(np.isinf(values) | ~(errors < _INFINITE_VALUE), np.inf, errors)
    errors = np.where(lower == upper, 0, errors)
    return collect_estimates(estimand.keys, np.array([values, errors, lower, upper]), level)


def _estimate_at_maximum(
    fit: LikelihoodFit, estimand: Estimand, sensitivity: Sensitivity, level: float
) -> tuple[Array, Array, Array]:
    """Compute the standard errors and the limits, by the profile likelihood where the delta method is inadequate."""
    if fit._likelihood is None and fit.unidentified:
        raise SymCTMCError("the rates of this fit have no standard errors, so nothing derived from them has one")
    propagation = _propagate_maximum(fit, estimand.layout, list_accepted_maxima(fit, level)[0], sensitivity, level)
    limit_values = _evaluate_at_limit_points(estimand, level)
    if len(limit_values):
        changes = np.subtract(
            limit_values, estimand.values, out=np.zeros(limit_values.shape), where=limit_values != estimand.values
        )
        decrease = np.maximum(propagation.decrease, -changes.min(axis=0))
        increase = np.maximum(propagation.increase, changes.max(axis=0))
        propagation = delta_method.Propagation(propagation.standard_errors, decrease, increase)
    errors = _compute_standard_errors(propagation, level)
    lower, upper = _compute_first_order_limits(estimand, sensitivity, propagation, level)
    if fit._likelihood is None or _is_regular(estimand, level):
        return errors, lower, upper
    profile_size = len(estimand.values) * len(fit._parameters.values)
    if estimand.adjoint_method and profile_size <= _MAX_PROFILE_SIZE and len(fit._times) <= _MAX_PROFILE_STATES:
        with limit_blas_threads():
            lower, upper = compute_profile_limits(
                fit, estimand.adjoint_method, estimand.adjoint_argument, estimand.values, level
            )
    else:
        lower, upper = _widen_limits(fit, estimand, sensitivity, (lower, upper), level)
    lower = np.min([lower, *limit_values], axis=0)
    upper = np.max([upper, *limit_values], axis=0)
    if fit.unidentified:  # the information matrix is singular
        widths = np.subtract(upper, lower, out=np.zeros(len(lower)), where=lower < upper)
        errors = widths / (2 * compute_normal_quantile(level))
    return errors, lower, upper


def _evaluate_at_limit_points(estimand: Estimand, level: float) -> Array:
    """Evaluate at the confidence limits of the rates that a hazard ratio makes 0 or infinite."""
    layout = estimand.layout
    rows = []
    for fit in estimand.fits:
        for point in fit._list_limit_points(level):
            result = estimand.linearize(layout.arrange(layout.compute_rates(point)[0].clip(0)))
            values = result.values.ravel()
            rows.append(np.where(result.is_infinite, np.inf, values) if np.any(result.is_infinite) else values)
    return np.array(rows)


def _is_regular(estimand: Estimand, level: float) -> bool:
    """Whether the likelihood has one maximum, in the interior, that determines every rate of `estimand` well."""
    for fit in estimand.fits:
        assert isinstance(fit, LikelihoodFit)
        has_zero = (fit._parameters.values[fit._parameterization.is_nonnegative] == 0).any()
        is_precise = (fit._rates.standard_errors < MAX_RELATIVE_ERROR * fit._rates.values).all()
        if len(list_accepted_maxima(fit, level)) > 1 or has_zero or not is_precise:
            return False
    return not estimand.layout.mark_unbounded(compute_normal_quantile(level)).any()


def _propagate_path_fit(
    fit: Fit, estimand: Estimand, sensitivity: Sensitivity, level: float
) -> delta_method.Propagation:
    errors = estimand.layout.arrange(np.asarray(fit.standard_errors))
    times = fit._times
    can_exit = errors.any(axis=1) if estimand.fixes_absorbing_states else times > 0
    unobserved_limits = np.divide(-math.log1p(-level), times, out=np.zeros(len(times)), where=can_exit)
    if isinstance(sensitivity, Linearization):
        return delta_method.propagate_independent_rates(sensitivity, errors**2, unobserved_limits)
    if len(times) > _MAX_DIFFERENCED_STATES:
        raise TooLargeError(
            f"this quantity is differentiated numerically in all pairs of states, which takes {_MAX_DIFFERENCED_STATES}"
            f" states at most, and the fit has {len(times):,}; give fit_paths a model="
        )
    is_unobserved = (errors == 0) & ~np.identity(len(times), dtype=bool)
    boundary_directions = _split_entries(is_unobserved * unobserved_limits[:, None])
    return delta_method.propagate_directions(sensitivity, _split_entries(errors), boundary_directions)


def _split_entries(array: Array) -> Iterator[Array]:
    """Yield an array for each non-zero entry, which holds that entry alone."""
    for index in np.flatnonzero(array):
        term = np.zeros(array.shape)
        term.flat[index] = array.flat[index]
        yield term


def _propagate_maximum(
    fit: LikelihoodFit, layout: RateLayout, estimates: Estimates, sensitivity: Sensitivity, level: float
) -> delta_method.Propagation:
    """Propagate the covariance of the parameters, and the upper limits of those at 0."""
    z = compute_normal_quantile(level)
    jacobian = layout.compute_rates(estimates.values)[1]
    scales = np.sqrt(estimates.covariance.diagonal().clip(1e-300))
    variances, axes = np.linalg.eigh(estimates.covariance / scales / scales[:, None])
    factor = scales[:, None] * axes[:, variances > 0] * np.sqrt(variances[variances > 0])

    # For an unobserved transition, the limit moves from z²/2 expected jumps to -log(1 - level), as in PathFit.
    upper_limits = estimates.compute_limits(z)[1] * -2 * math.log1p(-level) / z**2
    is_zero = (estimates.values == 0) & fit._parameterization.is_nonnegative
    is_bounded_zero = is_zero & (upper_limits > 0) & np.isfinite(upper_limits)
    boundary = jacobian[:, is_bounded_zero] * upper_limits[is_bounded_zero]
    return delta_method.propagate_directions(
        sensitivity,
        map(layout.arrange, (jacobian @ factor).T),
        map(layout.arrange, boundary.T),
    )


def _compute_standard_errors(propagation: delta_method.Propagation, level: float) -> Array:
    return delta_method.compute_standard_errors(propagation, boundary_scale=0.5 / -math.log1p(-level))


def _compute_first_order_limits(
    estimand: Estimand, sensitivity: Sensitivity, propagation: delta_method.Propagation, level: float
) -> tuple[Array, Array]:
    values = sensitivity.values.ravel()
    with np.errstate(invalid="ignore"):
        lower, upper = delta_method.compute_limits(
            values, propagation, compute_normal_quantile(level), estimand.value_range
        )
    if estimand.value_range is not ValueRange.PROBABILITY:  # a value of the order of the artificial exit is infinite
        lower[sensitivity.is_infinite & (propagation.decrease < values)] = np.inf
        lower[np.isinf(values) & (propagation.decrease != 0)] = np.nan
        lower[lower < -_INFINITE_VALUE] = -np.inf
        upper[sensitivity.is_infinite | (upper > _INFINITE_VALUE)] = np.inf
    minimum, maximum = estimand.value_range.value
    return np.where(np.isnan(lower), minimum, lower), np.where(np.isnan(upper), maximum, upper)


def _widen_limits(
    fit: LikelihoodFit,
    estimand: Estimand,
    sensitivity: Sensitivity,
    first_order_limits: tuple[Array, Array],
    level: float,
) -> tuple[Array, Array]:
    """Cover the other maxima and the unbounded rates, where the profile likelihood is too costly."""
    lower, upper = first_order_limits
    layout = estimand.layout
    best_rates = layout.get_estimate()
    for estimates in list_accepted_maxima(fit, level)[1:]:
        rates = np.maximum(layout.compute_rates(estimates.values)[0], 1e-12 * best_rates)
        alias = estimand.linearize(layout.arrange(rates))
        propagation = _propagate_maximum(fit, layout, estimates, alias, level)
        alias_lower, alias_upper = _compute_first_order_limits(estimand, alias, propagation, level)
        lower = np.minimum(lower, alias_lower)
        upper = np.maximum(upper, alias_upper)
    if estimand.adjoint_method and np.any(sensitivity.is_infinite):  # the rates into a closed class may be 0
        lower[sensitivity.is_infinite & layout.arrange(np.ones(len(best_rates))).any(axis=1)] = 0
    is_unbounded = layout.mark_unbounded(compute_normal_quantile(level))
    magnitudes = np.where(best_rates > 0, best_rates, 1 / fit._times.sum())
    directions = _split_entries(layout.arrange(is_unbounded * magnitudes))
    is_affected = delta_method.propagate_directions(sensitivity, directions, ()).standard_errors != 0
    minimum, maximum = estimand.value_range.value
    return np.where(is_affected, minimum, lower), np.where(is_affected, maximum, upper)
