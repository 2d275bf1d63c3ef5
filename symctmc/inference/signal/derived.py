"""Derived quantities of a mechanism whose parameters the signal determines only in part.

A quantity such as the mean dwell time at a level is identifiable even if no rate is: it is constant along the flat
directions of the likelihood, and equal at the equivalent maxima.
"""

import math
from dataclasses import replace

import numpy as np

from ...backends.base import Array
from ..delta_method import propagate_directions
from ..derived import estimate_quantity
from ..estimand import Estimand, QuantityRequest, build_estimand
from ..estimate_table import Estimate, EstimateTable, collect_estimates
from ..estimates import Estimates
from ..fit import compute_normal_quantile
from ..likelihood_fit import LikelihoodFit
from .identifiability import estimate_rates

_MAX_FLAT_CHANGE = 1e-3  # of an identifiable value along the flat directions, in its standard errors
_MAX_ROUNDING_ERROR = 1e-9  # of that change, relative to the value


def estimate_ambiguous_quantity(
    fit: LikelihoodFit, flat_directions: Array, request: QuantityRequest, level: float
) -> Estimate | EstimateTable:
    """Estimate the quantity as `Fit.derived` does. `flat_directions` has a column for each change of the parameters."""
    z = compute_normal_quantile(level)
    local_fit = _restrict_to_maximum(fit, fit._parameters)
    values, errors, lower, upper = _tabulate_estimates(local_fit, request, level)
    estimand = build_estimand(local_fit, request)
    changes = _compute_changes(estimand, fit._parameters.values, flat_directions)
    is_flat = ~(changes <= _MAX_FLAT_CHANGE * errors + _MAX_ROUNDING_ERROR * abs(values))
    is_aliased = np.zeros(len(values), dtype=bool)
    limits = [(lower, upper)]
    for drop, other in fit._parameters.other_maxima:
        if drop >= z**2 / 2:
            continue
        other_level = math.erf(math.sqrt(z**2 / 2 - drop))
        other_table = _tabulate_estimates(_restrict_to_maximum(fit, other), request, other_level)
        if other_table.shape[1] != len(values):  # the number of components differs
            is_flat[:] = True
            break
        other_values, _, other_lower, other_upper = other_table
        is_aliased |= (other_values < lower) | (other_values > upper)
        limits.append((other_lower, other_upper))

    minimum, maximum = estimand.value_range.value
    errors = np.where(is_flat | is_aliased, np.inf, errors)
    lower = np.where(is_flat, minimum, np.min(limits, axis=0)[0])
    upper = np.where(is_flat, maximum, np.max(limits, axis=0)[1])
    return collect_estimates(estimand.keys, np.array([values, errors, lower, upper]), level)


def _restrict_to_maximum(fit: LikelihoodFit, parameters: Estimates) -> LikelihoodFit:
    """Return the fit at one maximum, without its flat directions and the other maxima."""
    parameters = replace(parameters, is_flat=np.zeros(len(parameters.values), dtype=bool), other_maxima=())
    rates = estimate_rates(fit._parameterization, parameters, np.zeros(len(fit._transitions), dtype=bool))
    return replace(fit, _parameters=parameters, _rates=rates)


def _tabulate_estimates(fit: LikelihoodFit, request: QuantityRequest, level: float) -> Array:
    """Return four rows: the values, the standard errors, and the lower and upper limits."""
    result = estimate_quantity(fit, request, level)
    return np.array(list(result.values()) if isinstance(result, dict) else [result]).reshape(-1, 4).T


def _compute_changes(estimand: Estimand, parameters: Array, directions: Array) -> Array:
    """Compute, for each value, the norm of its derivatives along the columns of `directions`."""
    layout = estimand.layout
    sensitivity = estimand.linearize(layout.arrange(layout.get_estimate()))
    rate_changes = layout.compute_rates(parameters)[1] @ directions
    return propagate_directions(sensitivity, map(layout.arrange, rate_changes.T), ()).standard_errors
