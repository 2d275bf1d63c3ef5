"""The rate function I(x), the Legendre transform of the scaled cumulant generating function.

The classes here hold the statistic S - xT, whose generating function is f(θ) = λ(θ) - θx. Thus I(x) is minus the
minimum of the convex function f.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import sympy as sp
from flint import arb, ctx

from ..backends.ball.backend import BallBackend
from ..backends.base import Backend, Budget, Scalar, SignMap
from ..backends.enclosure import use_precision
from ..backends.exact.backend import ExactBackend
from ..backends.floating.power_iteration import PowerIteration
from ..backends.work_limit import get_max_numeric_work
from ..errors import ModelError, TooLargeError
from . import cycles
from .convex_minimum import minimize_from_values
from .long_run import compute_stationary_distribution
from .scgf import TiltedClass, compute_scgf
from .weighted_classes import WeightedClass, split_extremal_classes
from .weights import WeightArray

_MIN_RELATIVE_DRIFT = 1e-8  # of its terms, whose relative errors in floats are below 1e-11
_FLOAT_SEARCH_BITS = 64
_FLOAT_GAP = 1e-13  # the relative distance from the minimum at which a search in floats stops
_CORNER_GAP = 1e-11  # relative, between the bounds at a corner, whose midpoint is the result
_CORNER_BITS = 192
_SLACK_BITS = 24  # of the working precision, which the gap need not reach
_NOISE_FACTOR = 8  # a gap of this many rounding errors cannot be narrowed
_PROBE_FRACTION = 2**-12  # of the bracket, beside a point where the sign of the slope is undecided
_BASE_STEP_COUNT = 200  # each bit of precision allows one more
_MAX_FLOAT_FAILURES = 4  # values of θ at which floats may fail, before balls repeat the search
_BACKTRACKING_FACTOR = 4  # divides the step from the best θ after such a failure
_MIN_GAP_REDUCTION = 3  # by an intersection of tangents, for the next step to be one too
_STEPS_PER_GROWTH_BIT = 4  # while θ is sought over many orders of magnitude, its factor doubles every so many steps


def compute_drift(backend: Backend, weighted: WeightedClass) -> Scalar:
    """Compute the limit of the statistic divided by T, in a closed class. In floats, only its sign is accurate."""
    graph = weighted.graph
    channels = weighted.weighted_channels
    distribution = compute_stationary_distribution(backend, graph.merged)
    fluxes = distribution[graph.source[channels]] * backend.convert_rates(graph)[channels]
    weights = WeightArray.concatenate([weighted.jump_weights[channels], weighted.time_weights]).convert(backend)
    masses = backend.check_underflow(np.concatenate([fluxes, backend.check_underflow(distribution)]))

    def sum_terms(sign_map: SignMap) -> Scalar:
        return (sign_map(weights) * masses).sum()

    if backend.dtype is float and abs(drift := sum_terms(np.positive)) > _MIN_RELATIVE_DRIFT * sum_terms(abs):
        return drift
    return backend.evaluate_with_cancellation_check(sum_terms)


def find_supremum(classes: Sequence[WeightedClass]) -> sp.Expr:
    """Find the upper end of the range of S/T: infinite if a cycle is positive, and else the largest time weight."""
    if any(cycles.has_positive_cycle(weighted.graph, weighted.jump_weights) for weighted in classes):
        return sp.oo
    weights = dict.fromkeys(weight for weighted in classes for weight in weighted.time_weights.exact_table)
    return reduce(lambda left, right: left if cycles.compute_weight_sign(left - right) >= 0 else right, weights)


def compute_rate_function(backend: Backend, classes: Sequence[WeightedClass]) -> Scalar:
    """Compute minus the infimum of f, if the drift of every closed class is negative."""
    supremum = find_supremum(classes)
    sign = 1 if supremum is sp.oo else cycles.compute_weight_sign(supremum)
    if sign < 0:
        return backend.infinity
    if sign == 0:
        extremal_classes = [extremal for weighted in classes for extremal in split_extremal_classes(weighted)]
        return -compute_scgf(backend, extremal_classes, sp.S.Zero)
    if isinstance(backend, ExactBackend):
        raise ModelError(
            "the rate function has no closed form at this x; use chain.numeric() or chain.numeric(digits=...)"
        )
    with use_precision(_FLOAT_SEARCH_BITS if backend.dtype is float else ctx.prec):
        if backend.dtype is float and len(classes) == 1 and (iteration := PowerIteration(classes[0].graph)).max_steps:
            with suppress(FloatingPointError):
                return -_minimize_by_power_iteration(backend, classes[0], iteration)
        return -_minimize_convex(backend, classes)


def _minimize_by_power_iteration(backend: Backend, weighted: WeightedClass, iteration: PowerIteration) -> float:
    def enclose_value(theta: float, tolerance: float) -> tuple[float, float]:
        return TiltedClass(backend, weighted, np.float64(theta)).enclose_root(iteration, tolerance)

    return minimize_from_values(enclose_value, float(_choose_initial_theta(backend, [weighted])))


@dataclass(frozen=True)
class _Tangent:
    """The tangent at ``theta`` to the root of the dominant class. It lies below f, whichever class dominates."""

    theta: arb
    value: arb
    slope: arb
    class_index: int
    upper_bound: arb  # of f(theta)


def _to_scalar(backend: Backend, value: arb) -> Scalar:
    return np.float64(float(value)) if backend.dtype is float else value


def _compute_tangent(backend: Backend, classes: Sequence[WeightedClass], theta: arb, guess: arb) -> _Tangent:
    """Evaluate f and its slope. ``guess`` approximates the value."""
    scalar = _to_scalar(backend, theta)
    blocks = [TiltedClass(backend, weighted, scalar, _to_scalar(backend, guess)) for weighted in classes]
    values = [arb(block.pair.estimate if backend.dtype is float else block.root) for block in blocks]
    index = max(range(len(classes)), key=lambda k: values[k].mid())
    slope = blocks[index].enclose_slope()
    return _Tangent(arb(scalar), values[index], slope, index, reduce(arb.max, values))


def _compute_initial_tangent(backend: Backend, classes: Sequence[WeightedClass]) -> _Tangent:
    """At θ = 0 every closed class has the root 0. The one with the largest drift dominates to the right."""
    indices = [index for index, weighted in enumerate(classes) if weighted.is_closed]
    slopes = {index: _compute_tangent(backend, [classes[index]], arb(0), arb(0)).slope for index in indices}
    index = max(slopes, key=lambda k: slopes[k].mid())
    return _Tangent(arb(0), arb(0), slopes[index], index, arb(0))


def _choose_initial_theta(backend: Backend, classes: Sequence[WeightedClass]) -> arb:
    """Choose a tilt that changes no rate by more than a factor of e, and no diagonal entry by more than a rate."""
    scale = arb(0)
    for weighted in classes:
        rates = np.append(backend.convert_rates(weighted.graph), backend.convert_rates(weighted.exits))
        jump_weights = backend.convert(weighted.jump_weights.exact_table)
        time_weights = backend.convert(weighted.time_weights.exact_table)
        if len(rates):
            scale = reduce(arb.max, map(arb, [*abs(jump_weights), *abs(time_weights) / rates.max()]), scale)
    return (1 / scale.upper()).mid() if scale.upper() > 0 else arb(1)


def _minimize_convex(backend: Backend, classes: Sequence[WeightedClass]) -> Scalar:
    """Enclose the minimum of f between its smallest value and a lower bound from its tangents."""
    is_float = backend.dtype is float
    tolerance = _FLOAT_GAP if is_float else arb(2) ** (_SLACK_BITS - ctx.prec)
    search = _BracketingSearch(_compute_initial_tangent(backend, classes))
    theta = _choose_initial_theta(backend, classes)
    failure_count = 0
    for _ in range(_BASE_STEP_COUNT + ctx.prec):
        best = search.best
        try:
            tangent = _compute_tangent(backend, classes, theta, (best.value + best.slope * (theta - best.theta)).mid())
        except FloatingPointError:  # the Perron vectors may be ill-conditioned far from the minimum, and not near it
            failure_count += 1
            if not is_float:
                raise
            if failure_count > _MAX_FLOAT_FAILURES:
                return _certify_corner(backend, classes, search)
            theta = (best.theta + (theta - best.theta) / _BACKTRACKING_FACTOR).mid()
            continue
        if not tangent.value.is_finite():
            break
        search.add_tangent(tangent)
        if not tangent.slope.is_finite():
            break
        if search.gap <= max(tolerance * abs(search.best.value.mid()), _NOISE_FACTOR * tangent.value.rad()):
            break
        theta = arb(_to_scalar(backend, search.propose_theta()))
        if not search.contains(theta):
            break
    if not is_float:
        return search.best.upper_bound.union(search.lower_bound)
    best_theta = _to_scalar(backend, search.best.theta)
    minimum = max(TiltedClass(backend, weighted, best_theta).root for weighted in classes)
    if not float(minimum) - search.lower_bound <= _NOISE_FACTOR * tolerance * float(abs(minimum)):
        return _certify_corner(backend, classes, search)
    return minimum


def _certify_corner(backend: Backend, classes: Sequence[WeightedClass], search: _BracketingSearch) -> float:
    """Return the height at which the tangents in floats intersect, if balls prove that f is barely above it there.

    At a corner, two eigenvalues nearly coincide, so floats cannot evaluate f. The tangents beside it are accurate.
    """
    if search.right is not None:
        left, right = (_include_value_error(backend, classes, tangent) for tangent in (search.left, search.right))
        theta = _intersect_tangents(left, right)
        lower_bound = _bound_minimum(left, right)
        upper_bound = (lower_bound + _CORNER_GAP * abs(lower_bound)).mid()
        budget = Budget(get_max_numeric_work(), "the chain is too large to locate a corner of the generating function")
        with use_precision(_CORNER_BITS), suppress(TooLargeError):
            ball_backend = BallBackend(_CORNER_BITS, budget)
            if all(TiltedClass(ball_backend, weighted, theta).is_root_below(upper_bound) for weighted in classes):
                return float((lower_bound + upper_bound) / 2)
    raise FloatingPointError("the maximum of the Legendre transform cannot be located")


def _include_value_error(backend: Backend, classes: Sequence[WeightedClass], tangent: _Tangent) -> _Tangent:
    """Widen the value of a tangent in floats, which the search takes as exact, by a bound on its error."""
    if tangent.theta.is_zero():
        return tangent
    theta = _to_scalar(backend, tangent.theta)
    block = TiltedClass(backend, classes[tangent.class_index], theta, _to_scalar(backend, tangent.value))
    return replace(tangent, value=block.enclose_float_root())


class _BracketingSearch:
    """The secant method for the slope of f, safeguarded by bisection as in Brent's method.

    The tangent ``left`` falls and the tangent ``right`` rises, so the minimum lies between them. If they belong to
    different classes, f may have a corner there, and their intersection replaces the secant step. It also does if the
    last step failed to halve the slope, since one nearly decomposable class gives f a corner to within rounding.
    """

    def __init__(self, initial: _Tangent) -> None:
        self.left = initial
        self.right: _Tangent | None = None
        self.best = initial
        self.lower_bound = arb.neg_inf()
        self._tangents = [initial]
        self._is_slope_stalled = False
        self._gap_before_intersection = arb.pos_inf()  # finite if the last step was an intersection

    @property
    def gap(self) -> arb:
        return self.best.upper_bound.upper() - self.lower_bound

    def contains(self, theta: arb) -> bool:
        return bool(theta > self.left.theta and (self.right is None or theta < self.right.theta))

    def add_tangent(self, tangent: _Tangent) -> None:
        self._tangents.append(tangent)
        if tangent.upper_bound.upper() < self.best.upper_bound.upper():
            self.best = tangent
        if not tangent.slope.is_finite():  # at a corner, the value alone may close the gap
            return
        replaced = self.left if tangent.slope < 0 else self.right
        self._is_slope_stalled = replaced is not None and bool(2 * abs(tangent.slope) > abs(replaced.slope))
        if tangent.slope < 0:
            self.left = tangent
        elif tangent.slope > 0:
            self.right = tangent
        if self.right is not None:
            width = self.right.theta - self.left.theta
            values = tangent.value - abs(tangent.slope) * width, self.left.value, self.right.value
            flat_bound = min(value.lower() for value in values)  # within the bracket, before it, and after it
            self.lower_bound = max(self.lower_bound, flat_bound, _bound_minimum(self.left, self.right))

    def propose_theta(self) -> arb:
        """Choose the next θ. It is not finite if the precision allows no progress."""
        previous, current = self._tangents[-2:]
        growth_factor = arb(2) ** (1 + len(self._tangents) // _STEPS_PER_GROWTH_BIT)
        left = self.left
        right = self.right
        if right is None:
            return (current.theta * growth_factor).mid()
        if current.slope.contains(0):  # the minimum is near, so move in the farther end of the bracket
            if previous.slope.contains(0):
                return arb.nan()
            distance = max((left.theta - current.theta).mid(), (right.theta - current.theta).mid(), key=abs)
            return (current.theta + distance * _PROBE_FRACTION).mid()
        if left.class_index != right.class_index or self._is_slope_stalled:
            theta = _intersect_tangents(left, right)
            is_contracting = _MIN_GAP_REDUCTION * self.gap < self._gap_before_intersection
            self._gap_before_intersection = self.gap if is_contracting else arb.pos_inf()
        else:
            theta = _apply_secant_step(previous, current)
            earlier_step = abs(previous.theta - self._tangents[-3].theta) if len(self._tangents) > 3 else arb.pos_inf()
            is_contracting = 2 * abs(theta - current.theta) < earlier_step
            self._gap_before_intersection = arb.pos_inf()
        if is_contracting and self.contains(theta):
            return theta
        # Bisect on a logarithmic scale, since θ may have any order of magnitude.
        return (right.theta / growth_factor if left.theta.is_zero() else (left.theta * right.theta).sqrt()).mid()


def _intersect_tangents(left: _Tangent, right: _Tangent) -> arb:
    height = left.value - right.value + right.slope * (right.theta - left.theta)
    return (left.theta + height / (right.slope - left.slope)).mid()


def _bound_minimum(left: _Tangent, right: _Tangent) -> arb:
    """Bound f from below: by the falling tangent before their intersection, and by the rising tangent after it."""
    theta = _intersect_tangents(left, right)
    bounds = [(tangent.value + tangent.slope * (theta - tangent.theta)).lower() for tangent in (left, right)]
    return min(bounds) if theta.is_finite() else arb.neg_inf()


def _apply_secant_step(previous: _Tangent, current: _Tangent) -> arb:
    """Interpolate the zero of the slope, in a form that keeps a small θ accurate."""
    previous_slope = previous.slope.mid()
    slope = current.slope.mid()
    return ((previous.theta * slope - current.theta * previous_slope) / (slope - previous_slope)).mid()
