"""Quantities of a chain whose rates are piecewise constant in time."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg import expm

from ..backends.base import Array
from ..core.chain import Chain
from ..core.registry import ArgumentKind, Quantity
from ..errors import SymCTMCError, format_labels
from .fit import Fit

type PiecewiseMethod = Callable[[Sequence[Chain], Sequence[float], Mapping[str, Any]], Array]

_HORIZON_NAMES = ("t", "T", "by")


def select_periods(
    fit: Fit, covariates: Mapping[str, object] | None, start_time: object, horizon: float
) -> tuple[list[Fit], list[float]]:
    """Select the fit in each period that begins within `horizon` of `start_time`, with the time until it begins."""
    if not fit.change_times:
        if start_time is not None:
            fit._parse_time(start_time, "start_time")
        return [fit if covariates is None else fit.select_covariates(covariates)], [0.0]
    assert fit._events is not None
    start = float(fit._events.time.min()) if start_time is None else fit._parse_time(start_time, "start_time")
    times = [start, *(change for change in fit.change_times if start < change < start + horizon)]
    return [fit._select_period(covariates, time) for time in times], [time - start for time in times]


def read_horizon(quantity: Quantity, arguments: Mapping[str, Any], chain: Chain) -> float:
    """Read the length of time over which `quantity` depends on the rates. It is infinite if no argument bounds it."""
    if quantity.name not in _LOCAL_QUANTITIES and quantity.name not in _PIECEWISE_METHODS:
        return math.inf
    if any(arguments.get(name) is not None for name in ("until", "until_return")):
        return math.inf
    for argument in quantity.arguments:
        is_time = argument.kind in (ArgumentKind.HORIZON, ArgumentKind.TIME_GRID, ArgumentKind.TIME)
        if is_time and arguments.get(argument.name) is not None:
            return float(chain.numeric().validator.read_time(arguments[argument.name]))
    return math.inf


def get_piecewise_method(name: str, arguments: Mapping[str, Any], chain: Chain) -> PiecewiseMethod:
    """Get the function that computes a quantity from the chains of the periods and the durations of all but the last.

    Its last argument holds the arguments of the quantity, with the time that remains for the last period.
    """
    is_supported = name in _PIECEWISE_METHODS
    if name == "expect":
        is_supported = _is_additive(arguments, chain)
    if not is_supported:
        raise make_unsupported_error(name)
    return _PIECEWISE_METHODS[name]


def make_unsupported_error(name: str) -> SymCTMCError:
    return SymCTMCError(
        f"{name} needs constant rates, and those of this fit change at change_times. To hold the rates of one period"
        " constant, call fit.select_covariates(covariates, time=...).derived(...). The quantities that cross periods"
        f" are {format_labels(_PIECEWISE_METHODS)}, the last for a linear statistic up to a time T"
    )


def shorten_horizon(arguments: Mapping[str, Any], remaining_time: float) -> dict[str, Any]:
    """Replace the time among `arguments`, if there is one."""
    return {
        name: remaining_time if name in _HORIZON_NAMES and value is not None else value
        for name, value in arguments.items()
    }


def _is_additive(arguments: Mapping[str, Any], chain: Chain) -> bool:
    """Whether the arguments of `expect` ask for the unconditional mean of a linear statistic at a fixed time."""
    if any(arguments.get(name) is not None for name in ("given_end", "until", "until_return")):
        return False
    try:
        chain.numeric().tilted_generator(arguments["statistic"])
    except SymCTMCError:
        return False
    return True


def _compute_transition_matrix(
    chains: Sequence[Chain], durations: Sequence[float], arguments: Mapping[str, Any]
) -> Array:
    matrices = [
        np.asarray(chain.numeric().transition_matrix(duration))
        for chain, duration in zip(chains, [*durations, arguments["t"]], strict=True)
    ]
    return np.linalg.multi_dot(matrices)


def _start_periods(chains: Sequence[Chain], durations: Sequence[float]) -> list[Chain]:
    """Give each chain the distribution at the start of its period."""
    started = [chains[0]]
    for chain, duration in zip(chains[1:], durations, strict=True):
        distribution = np.asarray(started[-1].numeric().distribution(duration))
        started.append(chain.starting_from(dict(zip(chain.states, distribution.tolist(), strict=True))))
    return started


def _compute_distribution(chains: Sequence[Chain], durations: Sequence[float], arguments: Mapping[str, Any]) -> Array:
    return np.asarray(_start_periods(chains, durations)[-1].numeric().distribution(**arguments))


def _compute_expectation(chains: Sequence[Chain], durations: Sequence[float], arguments: Mapping[str, Any]) -> Array:
    statistic = arguments["statistic"]
    increments = [
        chain.numeric().expect(statistic, duration) - chain.numeric().expect(statistic, 0)
        for chain, duration in zip(_start_periods(chains, durations), [*durations, arguments["T"]], strict=True)
    ]
    return np.array(chains[0].numeric().expect(statistic, 0) + sum(increments))


def _propagate_backward(
    chains: Sequence[Chain], durations: Sequence[float], is_stopped: Array, values: Array, reward_rate: float
) -> Array:
    """Compute the mean of `values` at the start of the last period, plus a reward until a stopped state is entered."""
    size = len(values)
    for chain, duration in zip(chains[-2::-1], durations[::-1], strict=True):
        generator = np.asarray(chain.numeric().generator) * ~is_stopped[:, None]
        matrix = np.asarray(Chain(generator).numeric().transition_matrix(duration))
        terms = np.multiply(matrix, values, out=np.zeros(matrix.shape), where=matrix > 0)
        augmented = np.zeros((size + 1, size + 1))  # Van Loan's block matrix for the integral of P(t)
        augmented[:size] = np.column_stack([generator * duration, ~is_stopped])
        values = terms.sum(axis=1) + reward_rate * duration * expm(augmented)[:size, size] * ~is_stopped
    return values


def _compute_hitting_probability(
    chains: Sequence[Chain], durations: Sequence[float], arguments: Mapping[str, Any]
) -> Array:
    last = chains[-1].numeric()
    probabilities = np.asarray(last.hitting_probability(**arguments))
    is_stopped = last.validator.read_state_mask(arguments["target"])
    if arguments.get("avoid") is not None:
        is_stopped = is_stopped | last.validator.read_state_mask(arguments["avoid"])
    return _propagate_backward(chains, durations, is_stopped, probabilities, 0).clip(0, 1)


def _compute_mean_hitting_time(
    chains: Sequence[Chain], durations: Sequence[float], arguments: Mapping[str, Any]
) -> Array:
    last = chains[-1].numeric()
    times = np.asarray(last.mean_hitting_time(**arguments))
    return _propagate_backward(chains, durations, last.validator.read_state_mask(arguments["target"]), times, 1)


_PIECEWISE_METHODS: dict[str, PiecewiseMethod] = {
    "transition_matrix": _compute_transition_matrix,
    "distribution": _compute_distribution,
    "hitting_probability": _compute_hitting_probability,
    "mean_hitting_time": _compute_mean_hitting_time,
    "expect": _compute_expectation,
}
# These depend on the rates only up to their time argument. A density given the final state, for example, does not.
_LOCAL_QUANTITIES = frozenset(
    {
        "fisher_information",
        "asymptotic_variance_over_paths",
        "covariance",
        "mgf",
        "cdf",
        "estimator_cdf",
        "path_density",
        "residual_generator",
        "residual_mgf",
    }
)
