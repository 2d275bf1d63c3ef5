"""The log-likelihoods of panel data and of paths, from their definitions in mpmath. Nothing here uses symctmc."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import pairwise

import mpmath
import numpy as np
from mpmath import mpf
from numpy.typing import NDArray

from .cohorts import MISCLASSIFICATION, CohortModel, Pair, Row, Subject

type Numbers = NDArray[np.object_]
type Terms = tuple[tuple[str, float], ...]

context = mpmath.MPContext()
context.dps = 32  # enough for second differences

#: Durations that are multiples of this share one matrix exponential.
TIME_STEP = 0.25


def _convert_parameters(model: CohortModel) -> CohortModel:
    return replace(model, parameters={key: context.mpf(value) for key, value in model.parameters.items()})


def _build_matrix(size: int, entries: dict[Pair, mpf], row_sum: int) -> Numbers:
    matrix = np.full((size, size), context.zero)
    for pair, value in entries.items():
        matrix[pair] = value
    return matrix + np.diag(row_sum - matrix.sum(axis=1))


@lru_cache(maxsize=4096)
def _exponentiate(entries: tuple[tuple[Pair, mpf], ...], size: int, duration: float) -> Numbers:
    """Return exp(duration·Q) for the generator Q whose off-diagonal `entries` are given."""
    if duration > TIME_STEP:
        return _exponentiate(entries, size, duration - TIME_STEP) @ _exponentiate(entries, size, TIME_STEP)
    generator = context.matrix(_build_matrix(size, dict(entries), 0).tolist())
    return np.array(context.expm(generator * duration).tolist())


class PanelOracle:
    """The forward algorithm over the true states of each subject. A mutant overrides one of its steps."""

    def __init__(self, model: CohortModel) -> None:
        self.model = _convert_parameters(model)
        self.absorbing_state = model.absorbing_state
        self.size = self.absorbing_state + 1
        self.emission = _build_matrix(self.size, self.model.select_values(MISCLASSIFICATION), 1)
        self.get_rates = cache(lambda terms: self.model.compute_rates(terms, context.exp))
        self._get_transition_matrix = cache(self._compute_transition_matrix)

    @classmethod
    def compute_log_likelihood(cls, model: CohortModel, subjects: Sequence[Subject]) -> mpf:
        return context.log(context.fprod(map(cls(model).compute_likelihood, subjects)))

    def compute_likelihood(self, subject: Subject) -> mpf:
        forward = self.compute_initial_weights(subject[0].state)
        for previous, row in pairwise(subject):
            segments = self.list_segments(previous, row)
            for terms, duration in segments:
                matrix = self._get_transition_matrix(terms, duration)
                forward = {j: context.fdot((p, matrix[i, j]) for i, p in forward.items()) for j in range(self.size)}
            if row.state == self.absorbing_state:
                return self.compute_entry_density(forward, segments)
            forward = {j: forward[j] * weight for j, weight in self.compute_weights(row.state).items()}
        return context.fsum(forward.values())

    def list_segments(self, previous: Row, row: Row) -> list[tuple[Terms, float]]:
        """List the terms and the duration of each part of the interval between two rows."""
        parts = self.model.split_interval(previous.time, row.time)
        return [(self.model.encode_terms(previous.covariates, start), end - start) for start, end in parts]

    def compute_initial_weights(self, observed_state: int) -> dict[int, mpf]:
        return {observed_state: context.one}

    def compute_weights(self, observed_state: int) -> dict[int, mpf]:
        """Return the non-zero factors that an observation gives to the true states."""
        if observed_state in self.model.censored_states:
            return dict.fromkeys(self.model.censored_states[observed_state], context.one)
        return {state: weight for state, weight in enumerate(self.emission[:, observed_state]) if weight}

    def compute_entry_density(self, forward: dict[int, mpf], segments: Sequence[tuple[Terms, float]]) -> mpf:
        """Sum over the state just before the absorption, with the rates of the last segment."""
        rates = self.get_rates(segments[-1][0])
        return context.fdot((forward[i], rate) for (i, j), rate in rates.items() if j == self.absorbing_state)

    def _compute_transition_matrix(self, terms: Terms, duration: float) -> Numbers:
        return _exponentiate(tuple(self.get_rates(terms).items()), self.size, duration)


class PathOracle(PanelOracle):
    """The density of a path whose jumps are all observed: a survival probability per segment, and a rate per jump."""

    def compute_likelihood(self, subject: Subject) -> mpf:
        exposures = []
        jump_rates = []
        for previous, row in pairwise(subject):
            segments = self.list_segments(previous, row)
            for terms, duration in segments:
                exposures += [(rate, duration) for (i, _), rate in self.get_rates(terms).items() if i == previous.state]
            if row.state != previous.state:
                jump_rates.append(self.get_rates(segments[-1][0])[previous.state, row.state])
        return context.exp(-context.fdot(exposures)) * context.fprod(jump_rates)
