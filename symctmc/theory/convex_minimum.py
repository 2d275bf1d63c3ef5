"""The minimum of a smooth convex function, from bounds on its values alone."""

import math
from collections.abc import Callable
from functools import cache

lazy from scipy.optimize import minimize_scalar

#: Maps θ and a relative tolerance to a lower and an upper bound on f(θ).
type ValueEnclosure = Callable[[float, float], tuple[float, float]]

_SEARCH_TOLERANCE = 1e-9  # relative, of a value during Brent's search
_FINAL_TOLERANCE = 1e-12  # the same for the values that prove the result
_STENCIL_WIDTH = 3e-4  # relative to θ; Brent's search is this accurate, and then a parabola interpolates
_RISE = 3e-12  # relative, of f at the two points beside the minimum; it must exceed the width of their bounds
_MAX_ERROR = 9e-12  # relative
_BRACKET_FACTOR = 3
_MAX_BRACKET_STEPS = 20


def minimize_from_values(enclose_value: ValueEnclosure, initial_theta: float) -> float:
    """Compute the minimum of a convex f with f(0) = 0 and f'(0) < 0, or raise ``FloatingPointError``.

    If f(θ ± h) both exceed f(θ), the minimum lies between them. By convexity, it is then below f(θ) by at most the
    larger of the two differences.
    """

    @cache
    def estimate_value(theta: float, tolerance: float = _SEARCH_TOLERANCE) -> float:
        return sum(enclose_value(theta, tolerance)) / 2 if theta else 0.0

    bracket = _find_bracket(estimate_value, initial_theta)
    theta = float(minimize_scalar(estimate_value, bracket=bracket, options={"xtol": _STENCIL_WIDTH}).x)
    step = _STENCIL_WIDTH * theta
    before, center, after = (estimate_value(theta + offset, _FINAL_TOLERANCE) for offset in (-step, 0, step))
    second_difference = (before - center) + (after - center)
    if not second_difference > 0:
        raise FloatingPointError("the curvature at the minimum is below the rounding errors")
    theta += step * (before - after) / (2 * second_difference)
    step *= math.sqrt(2 * _RISE * abs(center) / second_difference)

    lower, upper = enclose_value(theta, _FINAL_TOLERANCE)
    for neighbor in (theta - step, theta + step):
        neighbor_lower, neighbor_upper = enclose_value(neighbor, _FINAL_TOLERANCE)
        if not (upper < neighbor_lower and neighbor_upper - lower <= _MAX_ERROR * abs(upper)):
            raise FloatingPointError("the values beside the minimum do not enclose it")
    return lower


def _find_bracket(estimate_value: Callable[[float], float], theta: float) -> tuple[float, float, float]:
    """Find three ascending points, of which the middle one has the least value."""
    for _ in range(_MAX_BRACKET_STEPS):
        if estimate_value(theta) < 0:
            break
        theta /= _BRACKET_FACTOR
    else:
        raise FloatingPointError("the minimum is too near to θ = 0")
    previous_theta = 0.0
    for _ in range(_MAX_BRACKET_STEPS):
        next_theta = theta * _BRACKET_FACTOR
        if estimate_value(next_theta) > estimate_value(theta) < estimate_value(previous_theta):
            return previous_theta, theta, next_theta
        previous_theta = theta
        theta = next_theta
    raise FloatingPointError("the minimum is too far from θ = 0")
