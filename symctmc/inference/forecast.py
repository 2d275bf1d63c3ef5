"""The distribution of each subject's state under a fit, given its first state and the history of its covariates."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.linalg import expm

from ..backends.base import Array
from ..core.states import Transitions
from ..data.events import Events
from .fit import Fit
from .regression.result import RegressionFit

_MAX_BATCH_ENTRIES = 2**22  # of the matrices that are exponentiated at once
_MAX_JUMPS_PER_STEP = 1e12  # stands for an infinite rate


@dataclass(frozen=True, eq=False)
class Forecast:
    """The distributions of some subjects, each at its own time. `advance_to` updates the arrays in place.

    A run is a sequence of rows of one subject with equal covariates. The last run of a subject never ends.
    """

    fit: Fit
    run_rows: Array  # the first row of each run of the data
    run_end_times: Array
    runs: Array  # by subject, the current run
    times: Array  # by subject
    probabilities: Array  # by subject, row vector and state; a distribution is one row vector

    @classmethod
    def from_events(cls, fit: Fit, events: Events, initial_states: Array) -> Self:
        """Start each subject at its first row."""
        first_rows = events.starts[:-1]
        is_run_start = np.zeros(len(events), dtype=bool)
        for values in events.covariates.values():
            column = np.asarray(values)
            is_run_start[1:] |= column[1:] != column[:-1]
        is_run_start[events.starts[1:] - 1] &= np.asarray(fit._time_after_last_row) > 0
        is_run_start[first_rows] = True
        run_rows = np.flatnonzero(is_run_start)
        runs = run_rows.searchsorted(first_rows)
        run_end_times = np.append(events.time[run_rows[1:]], np.inf)
        run_end_times[runs[1:] - 1] = np.inf
        probabilities = np.identity(len(fit._times))[initial_states, None]
        return cls(fit, run_rows, run_end_times, runs, events.time[first_rows], probabilities)

    def advance_to(self, times: Array) -> None:
        """Advance each subject to its entry of `times`, unless it is there or beyond already."""
        change_times = self.fit._design.change_times if isinstance(self.fit, RegressionFit) else ()  # all periods
        for period_start, period_stop in pairwise([-np.inf, *change_times, np.inf]):
            stops = np.minimum(times, period_stop)
            while len(subjects := np.flatnonzero(self.times < stops)):
                for batch in self._split_subjects(subjects):
                    self._advance_within_run(batch, stops[batch], period_start)

    def predict_latest_states(self, subjects: Array, visit_times: Array, time: float, exact_states: Array) -> Array:
        """Compute the distribution of the state that is on record at `time`, for each of `subjects`.

        That is the state at `visit_times`, unless the subject has since entered one of `exact_states`.
        """
        distributions = np.zeros((len(self.times), self.probabilities.shape[2]))
        for batch in self._split_subjects(subjects):
            branch = replace(
                self, runs=self.runs[batch], times=self.times[batch], probabilities=self.probabilities[batch]
            )
            branch.advance_to(visit_times[batch])
            distributions[batch] = branch.probabilities[:, 0]
            if len(exact_states):
                # The joint distribution of the states at the visit and at `time`.
                joint = replace(branch, probabilities=branch.probabilities * np.identity(distributions.shape[1]))
                joint.advance_to(np.full(len(batch), time))
                entries = joint.probabilities[:, :, exact_states]
                distributions[batch] -= entries.sum(axis=2)
                distributions[np.ix_(batch, exact_states)] += entries.sum(axis=1)
        return distributions.clip(0)

    def _split_subjects(self, subjects: Array) -> list[Array]:
        size = _MAX_BATCH_ENTRIES // self.probabilities.shape[2] ** 2
        return [subjects[start : start + size] for start in range(0, len(subjects), size)]

    def _advance_within_run(self, subjects: Array, stops: Array, period_start: float) -> None:
        """Advance to `stops`, or to the next change of a subject's covariates if that comes first."""
        transitions = self.fit.rates.index
        assert isinstance(transitions, Transitions)
        runs = self.runs[subjects]
        stops = np.minimum(self.run_end_times[runs], stops)
        rates = self.fit._compute_row_rates(self.run_rows[runs], period_start)
        matrices = _exponentiate(transitions, rates, stops - self.times[subjects])
        self.probabilities[subjects] @= matrices
        self.times[subjects] = stops
        self.runs[subjects] += self.run_end_times[runs] <= stops


def _exponentiate(transitions: Transitions, rates: Array, durations: Array) -> Array:
    """Compute the transition matrix for each row of `rates` and its duration. Equal ones are computed once."""
    scaled_rates = np.zeros((len(rates), len(transitions) + 1))  # the last column keeps the keys non-empty
    np.multiply(rates, durations[:, None], out=scaled_rates[:, :-1], where=durations[:, None] > 0)
    keys = scaled_rates.view(np.dtype((np.void, scaled_rates.strides[0]))).ravel()
    _, distinct_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    diagonal = np.arange(len(transitions.states))
    generators = np.zeros((len(distinct_rows), len(diagonal), len(diagonal)))
    generators[:, transitions.source, transitions.target] = scaled_rates[distinct_rows, :-1].clip(
        0, _MAX_JUMPS_PER_STEP
    )
    generators[:, diagonal, diagonal] = -generators.sum(axis=2)
    matrices = expm(generators).clip(0)
    return (matrices / matrices.sum(axis=2, keepdims=True))[codes]
