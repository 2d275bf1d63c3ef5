"""First-order intervals for a derived quantity: the delta method, extended to rates that are estimated as 0.

The log-likelihood falls quadratically in a positive rate and linearly in a rate of 0. A limit is the best
division of the allowed fall between the two kinds, and the linear part goes to the single rate with the most effect.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import expit, logit
lazy from scipy.sparse import csr_array

from ..backends.base import Array
from ..core.registry import ValueRange
from .finite_differences import FiniteDifferences
from .sensitivity import Linearization

_BOUNDARY_FRACTIONS = (0, 0.3, 0.55, 0.75, 0.9, 0.97, 1)  # of the allowed fall that goes to a rate of 0
_MAX_MASKED_ENTRIES = 10**7  # past it, the most influential target is sought among all states, which is conservative


@dataclass(frozen=True, eq=False)
class Propagation:
    """By value: the standard error due to the positive rates, and the largest changes due to one rate of 0.

    For `decrease` and `increase`, that rate is at its upper confidence limit.
    """

    standard_errors: Array
    decrease: Array
    increase: Array


def propagate_directions(
    linearization: Linearization | FiniteDifferences,
    error_directions: Iterable[Array],
    boundary_directions: Iterable[Array],
) -> Propagation:
    """Propagate the columns of a factor of the rates' covariance, and the upper limits of the rates of 0."""
    variances, decrease, increase = np.zeros((3, linearization.values.size))
    for direction in error_directions:
        variances += linearization.differentiate_along(direction) ** 2
    for direction in boundary_directions:
        change = linearization.differentiate_along(direction)
        decrease = np.maximum(decrease, -change)
        increase = np.maximum(increase, change)
    return Propagation(np.sqrt(variances), decrease, increase)


def propagate_independent_rates(
    linearization: Linearization, variances: Array, unobserved_limits: Array
) -> Propagation:
    """Propagate independent `variances`. Other rates out of state i are at most `unobserved_limits[i]`."""
    is_unobserved = (variances == 0) & ~np.identity(len(variances), dtype=bool)
    decrease, increase = (
        _find_largest_change(linearization, is_unobserved, unobserved_limits, sign) for sign in (-1, 1)
    )
    return Propagation(np.sqrt(_sum_variances(linearization, variances).clip(0)), decrease, increase)


def _sum_variances(linearization: Linearization, variances: Array) -> Array:
    """Compute Σ variances[i, j] (d values / d q(i,j))² without forming the Jacobian."""
    left = linearization.left
    at_target = linearization.at_target
    at_source = linearization.at_source
    weights = csr_array(variances) if np.count_nonzero(variances) < variances.size / 20 else variances
    totals = variances.sum(axis=1, keepdims=True)
    means = [weights @ term - totals * offset / 2 for term, offset in zip(at_target, at_source, strict=True)]
    result = np.zeros(linearization.values.shape)
    for m, n in combinations_with_replacement(range(len(left)), 2):
        if at_target.shape[2] == 1:  # the differences themselves are affordable, and cancel less
            squares = (at_target[m].T - at_source[m]) * (at_target[n].T - at_source[n])
            products = (variances * squares).sum(axis=1, keepdims=True)
        else:
            products = weights @ (at_target[m] * at_target[n]) - at_source[m] * means[n] - at_source[n] * means[m]
        result += (1 if m == n else 2) * (left[m] * left[n]) @ products
    return result.ravel()


def _find_largest_change(linearization: Linearization, is_unobserved: Array, limits: Array, sign: int) -> Array:
    at_target = sign * linearization.at_target
    best_targets = at_target.max(axis=1)
    largest = np.zeros(linearization.values.shape)
    for source in np.flatnonzero((limits > 0) & is_unobserved.any(axis=1)):
        if at_target.size * len(limits) <= _MAX_MASKED_ENTRIES:
            best_targets = at_target[:, is_unobserved[source]].max(axis=1)
        differences = limits[source] * (best_targets - sign * linearization.at_source[:, source])
        np.maximum(largest, linearization.left[:, :, source].T @ differences, out=largest)
    return largest.ravel()


def compute_limits(values: Array, propagation: Propagation, z: float, value_range: ValueRange) -> tuple[Array, Array]:
    """Compute the lower and upper limits, normal in the logit of a probability or the log of a positive value."""
    if value_range is ValueRange.NONPOSITIVE:
        mirrored = Propagation(propagation.standard_errors, propagation.increase, propagation.decrease)
        lower, upper = compute_limits(-values, mirrored, z, ValueRange.NONNEGATIVE)
        return 0 - upper, 0 - lower  # unlike negation, this gives no -0.0
    if value_range is ValueRange.REAL:
        fractions = np.array(_BOUNDARY_FRACTIONS)[:, None]
        interior = z * propagation.standard_errors * np.sqrt(1 - fractions)
        lower = values - (interior + fractions * propagation.decrease).max(axis=0)
        upper = values + (interior + fractions * propagation.increase).max(axis=0)
        return lower, upper
    is_probability = value_range is ValueRange.PROBABILITY
    values = values.clip(0, 1) if is_probability else values
    scales = values * (1 - values) if is_probability else values
    half_widths = z * _divide(propagation.standard_errors, scales)
    centres = logit(values) if is_probability else values
    lower = values
    upper = values
    has_boundary = propagation.decrease.any() or propagation.increase.any()
    for fraction in _BOUNDARY_FRACTIONS if has_boundary else (0,):
        steps = (half_widths * math.sqrt(1 - fraction)).clip(max=300)
        decrease = fraction * propagation.decrease
        increase = fraction * propagation.increase
        # One rate acts on these quantities as a linear fractional or exponential function, which keeps their range.
        if is_probability:
            low = expit(centres - steps) * np.exp(-_divide(decrease, values))
            high = expit(centres + steps)
            high = high - (1 - high) * np.expm1(-_divide(increase, 1 - values))
        else:
            low = centres * np.exp(-steps) / (1 + _divide(decrease, values))
            high = centres * np.exp(steps) + increase
        lower = np.minimum(lower, low)
        upper = np.maximum(upper, high)
    return lower, upper


def compute_standard_errors(propagation: Propagation, boundary_scale: float) -> Array:
    """Compute the largest first-order change within a fall of 1/2 in the log-likelihood.

    `boundary_scale` is the ratio of the standard error of a rate of 0 to its upper limit.
    """
    errors = propagation.standard_errors
    linear = boundary_scale * np.maximum(propagation.decrease, propagation.increase)
    return np.where(errors >= 2 * linear, errors, linear + errors * _divide(errors, 4 * linear))


def _divide(numerators: Array, denominators: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 0)
