"""The log-likelihood of independent traces of a hidden chain, each with its own model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from mpmath import mpf

from .comparison import mp
from .reference_filter import HiddenModel, ReferenceFilter

_DIGITS = 26  # enough for second differences
_compute_density = lru_cache(maxsize=1024)(mp.npdf)


@dataclass(frozen=True, eq=False)
class Trace:
    """Evenly spaced samples, with the model that holds for them."""

    model: HiddenModel
    values: Sequence[float]
    dt: float
    is_averaged: bool


def compute_log_likelihood(traces: Sequence[Trace]) -> mpf:
    """Each trace starts afresh, from the initial distribution of its model."""
    return mp.fsum(_filter_windows(trace) if trace.is_averaged else _filter_instants(trace) for trace in traces)


def _filter_windows(trace: Trace) -> mpf:
    steps = [(trace.dt, value) for value in trace.values]
    return ReferenceFilter(trace.model, steps, is_averaged=True, digits=_DIGITS).log_likelihood


@lru_cache(maxsize=16)
def _compute_transition_columns(exponent: tuple[tuple[mpf, ...], ...]) -> list[list[mpf]]:
    return mp.expm(mp.matrix(exponent)).T.tolist()


def _filter_instants(trace: Trace) -> mpf:
    """Run the forward algorithm in mpmath, whose exponents need no scaling."""
    model = trace.model
    columns = _compute_transition_columns(tuple(map(tuple, model.generator * trace.dt)))

    @cache
    def compute_densities(value: float) -> list[mpf]:
        return [_compute_density(value, level, noise) for level, noise in zip(model.levels, model.noise, strict=True)]

    forward = np.multiply(model.initial, compute_densities(trace.values[0]))
    for value in trace.values[1:]:
        forward = np.multiply([mp.fdot(forward, column) for column in columns], compute_densities(value))
    return mp.log(mp.fsum(forward))
