"""The choice of a method for a distribution function, by the form of the statistic and by estimated work."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import sympy as sp
from flint import arb, ctx

from ... import limits
from ...backends.ball.backend import BallBackend
from ...backends.base import Array, Budget, RoundedBackend, Scalar
from ...backends.enclosure import use_precision
from ...backends.work_limit import get_max_numeric_work
from ...errors import PrecisionError, TooLargeError
from ..structure import find_ancestors, find_descendants
from ..transient import compute_distributions
from . import counting, pooling, quadrature, renewal, series
from .event import Event
from .excursions import find_excursion_state
from .inversion import invert_transform
from .occupation_transform import OccupationTransform
from .tilted_transform import TiltedTransform

_MAX_SERIES_FIRST_WORK = 2e7  # below it, the search for a saddle point takes longer than the series
_MAX_SERIES_FIRST_PATHS = 200  # above it, a convolution takes longer than that search
_MAX_SHORT_SERIES_WORK = 1e8  # below it, the series is faster than the excursions
_MAX_FIRST_INVERSION_WORK = 2e9  # above it, the transform decays slowly, and the excursions are usually faster
_MAX_FIRST_EXCURSION_WORK = 4e9  # above it, the jumps are many, and even a slow inversion is usually faster
_FLOAT_BITS = (56, 110, 300, 1150)  # the successive precisions of an inversion whose result is rounded to a float
_REQUIRED_BITS = 40
_MIN_LOG_FLOAT = -750.0  # its exponential underflows
_STIFFNESS_RATIO = 100  # of the Poisson means, above which an occupation time is computed from its complement

type Method = Callable[[Budget], Scalar]


def compute_cdf(backend: RoundedBackend, event: Event) -> Scalar:
    """Compute the probability of an event for one path."""
    if (trivial_probability := event.find_trivial_probability()) is not None:
        return trivial_probability
    return _run_first_feasible(backend, event, _list_attempts(backend, event))


def compute_estimator_cdf(backend: RoundedBackend, event: Event) -> Scalar:
    """Compute P[q̂ ≤ x] from the event N - xA ≤ 0, for x ≥ 0. If A = 0, then q̂ = 0 (Albert 1962, section 4)."""
    if not event.has_jump_weights or event.T == 0:
        return 1
    if event.path_count > 1 and event.x < 1:  # no path may make a counted jump
        no_jump = replace(event, levels=[sp.S.Zero], level_indices=0 * event.level_indices, x=sp.S.Zero, path_count=1)
        return compute_cdf(backend, no_jump) ** event.path_count
    attempts = _list_attempts(backend, event)
    if (mask := _find_visiting_end_states(backend, event)) is not None:
        attempts.insert(0, (partial(_invert_without_atom, backend, event, mask), _MAX_FIRST_INVERSION_WORK))
    return _run_first_feasible(backend, event, attempts)


def _find_visiting_end_states(backend: RoundedBackend, event: Event) -> Array | None:
    """Mark the ancestors of the estimator's state i, if i is recurrent and a long path may end outside them."""
    state = find_excursion_state(event)
    if state is None or event.path_count > 1:
        return None
    mask = find_ancestors(event.matrix, np.arange(event.matrix.size) == state)
    if mask.all() or not mask[find_descendants(event.matrix, np.array([state]))].all():
        return None
    return mask if series.estimate_joint_work(backend, event) > _MAX_SHORT_SERIES_WORK else None


def _invert_without_atom(backend: RoundedBackend, event: Event, mask: Array, budget: Budget) -> Scalar:
    """A path that ends outside ``mask`` never visits i, so q̂ = 0. That atom would keep the transform from decaying."""
    conditional_probability = _invert(backend, replace(event, end_mask=mask), budget)
    (distribution,) = compute_distributions(backend, event.matrix.merged, event.initial_distribution, [event.T])
    return distribution[~mask].sum() + distribution[mask].sum() * conditional_probability


def _list_excursion_attempts(backend: RoundedBackend, event: Event) -> list[tuple[Method, float]]:
    """List the methods in floats for an event that has an excursion state."""
    by_inversion = partial(_invert, backend, event)
    if event.path_count > 1:
        by_excursions = partial(pooling.pool_excursions, backend, event)
        by_series = partial(pooling.pool_series, backend, event)
    else:
        by_excursions = partial(quadrature.integrate_excursion_density, backend, event)
        by_series = partial(_sum_series, backend, event)
    series_work = series.estimate_joint_work(backend, event)
    attempts: list[tuple[Method, float]] = []
    if series_work > _MAX_SERIES_FIRST_WORK or event.path_count > _MAX_SERIES_FIRST_PATHS:
        attempts.append((by_inversion, _MAX_FIRST_INVERSION_WORK))
    if series_work <= _MAX_SHORT_SERIES_WORK:
        return [*attempts, (by_series, math.inf), (by_excursions, math.inf), (by_inversion, math.inf)]
    attempts.append((by_excursions, min(series_work, _MAX_FIRST_EXCURSION_WORK)))
    attempts.append((by_inversion, series_work))
    if series_work > _MAX_FIRST_EXCURSION_WORK:
        attempts.append((by_excursions, series_work))
    if series_work <= get_max_numeric_work():
        attempts.append((by_series, math.inf))
    return attempts


def _list_attempts(backend: RoundedBackend, event: Event) -> list[tuple[Method, float]]:
    """List the methods to try, each with the work after which the next one is better."""
    if backend.dtype is not object and find_excursion_state(event) is not None:
        return _list_excursion_attempts(backend, event)
    by_inversion = partial(_invert, backend, event)
    if event.path_count > 1:
        return [(by_inversion, math.inf)]
    if event.has_time_weights:
        series_work = series.estimate_joint_work(backend, event)
    else:
        series_work = counting.estimate_count_work(backend, event)
    by_series = partial(_sum_series, backend, event)
    renewal_state = renewal.find_renewal_state(event) if backend.dtype is object else None
    if renewal_state is not None and (renewal_work := renewal.estimate_work(backend, event)) < series_work:
        series_work = renewal_work
        by_series = partial(_sum_renewal_series, backend, event, renewal_state)
    if series_work > get_max_numeric_work():
        return [(by_inversion, math.inf)]
    if series_work <= _MAX_SERIES_FIRST_WORK:
        return [(by_series, math.inf), (by_inversion, math.inf)]
    return [(by_inversion, series_work), (by_series, math.inf)]


def _run_first_feasible(backend: RoundedBackend, event: Event, attempts: list[tuple[Method, float]]) -> Scalar:
    message = (
        f"this distribution takes too long (MAX_NUMERIC_WORK={limits.MAX_NUMERIC_WORK:.0e}): uniformization needs"
        f" about {event.choose_poisson_mean(backend):.3g} steps, and the transform of the statistic decays too slowly"
        f" or has too many states ({event.matrix.size:,}); change the horizon, or simulate"
    )
    for method, max_work in attempts:
        with suppress(TooLargeError):
            return method(Budget(min(max_work, get_max_numeric_work()), message))
    if backend.dtype is object and event.path_count > 1:
        raise PrecisionError(
            f"for paths={event.path_count}, certified digits need many more jumps than these paths make; otherwise the"
            " distribution of q̂ is computed in floats only, so use numeric() (--float)"
        )
    raise TooLargeError(message)


def _sum_series(backend: RoundedBackend, event: Event, budget: Budget) -> Scalar:
    if event.has_time_weights:
        probability = series.compute_joint_probability(backend, event, budget)
    else:
        probability = counting.compute_count_probability(backend, event)
    return _apply_condition(backend, event, probability)


def _sum_renewal_series(backend: RoundedBackend, event: Event, state: int, budget: Budget) -> Scalar:
    return _apply_condition(backend, event, renewal.compute_probability(backend, event, state, budget))


def _apply_condition(backend: RoundedBackend, event: Event, probability: Scalar) -> Scalar:
    """Divide a joint ``probability`` by that of a final state in the event's ``end_mask``."""
    if not event.is_conditional:
        return probability
    (distribution,) = compute_distributions(backend, event.matrix.merged, event.initial_distribution, [event.T])
    return backend.check_underflow(probability) / backend.check_underflow(distribution[event.end_mask].sum())


def _invert(backend: RoundedBackend, event: Event, budget: Budget) -> Scalar:
    """Invert the transform in balls. A float is the midpoint of a ball that is narrow enough."""
    poisson_mean = event.choose_poisson_mean(backend)
    budget.check(1e4 * event.matrix.size**3)
    # Each squaring of a complex matrix of balls loses up to two bits.
    guard_bits = 40 + math.ceil(3 * math.log2(2 + poisson_mean * event.path_count))

    def enclose_probability(bits: int, min_log_value: float) -> arb:
        with use_precision(bits + guard_bits):
            return _enclose_probability(BallBackend(ctx.prec, budget), event, bits, min_log_value)

    if backend.dtype is object:
        return enclose_probability(ctx.prec - 16, -math.inf)
    for bits in _FLOAT_BITS:
        ball = enclose_probability(bits, _MIN_LOG_FLOAT)
        if ball.rel_accuracy_bits() >= _REQUIRED_BITS:
            return float(ball)
        if ball.is_finite() and float(ball.abs_upper()) == 0:
            return 0.0
    raise TooLargeError(budget.error_message)


def _enclose_probability(backend: BallBackend, event: Event, bits: int, min_log_value: float) -> arb:
    if event.has_jump_weights or len(event.levels) != 2 or event.is_conditional:
        return invert_transform(TiltedTransform(backend, event), bits, backend.budget, min_log_value)
    mask = event.level_indices == 1
    max_time = event.x / event.levels[1]
    rates = event.compute_event_rates(backend).astype(float)
    inside_mean = np.max(rates[mask]) * float(max_time)
    outside_mean = np.max(rates[~mask]) * float(event.T - max_time)
    if inside_mean <= _STIFFNESS_RATIO * (outside_mean + 100):
        transform = OccupationTransform(backend, event, mask, max_time)
        return invert_transform(transform, bits, backend.budget, min_log_value)
    complement_transform = OccupationTransform(backend, event, ~mask, event.T - max_time)
    return 1 - invert_transform(complement_transform, bits, backend.budget)
