"""Multi-state models with covariates, and a simulator of their data. Nothing here uses symctmc."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

type Pair = tuple[int, int]
type Covariates = Mapping[str, float | str]
type Subject = Sequence[Row]
type CovariateSampler = Callable[[random.Random, Covariates | None], Covariates]  # given those of the previous visit

RATE = "rate"
MISCLASSIFICATION = "misclassification"


class Parameter(NamedTuple):
    """A rate, a misclassification probability, or the log hazard ratio of a term, which all of `pairs` share."""

    term: str
    pairs: tuple[Pair, ...]

    def __str__(self) -> str:
        return f"{self.term} " + ", ".join(f"{i} → {j}" for i, j in self.pairs)


class Row(NamedTuple):
    """One observation. Its covariates hold until the next one."""

    time: float
    state: int
    covariates: Covariates


@dataclass(frozen=True, eq=False)
class CohortModel:
    """A proportional hazards model on the states 0, 1, ..., of which the last is absorbing and entered at exact times.

    Attributes
    ----------
    parameters : mapping
        The value of each parameter. A term is a numeric covariate, ``name=level``, or ``time>=start`` for a period.
    change_times : sequence of float
        The starts of the periods after the first, in ascending order.
    censored_states : mapping
        The states that each censoring code stands for.
    """

    parameters: Mapping[Parameter, float]
    change_times: Sequence[float] = ()
    censored_states: Mapping[int, Sequence[int]] = field(default_factory=dict)

    @property
    def absorbing_state(self) -> int:
        return max(target for _, target in self.select_values(RATE))

    def select_values(self, term: str) -> dict[Pair, float]:
        """Return the values of the parameters of `term`, by pair of states."""
        return {pair: value for key, value in self.parameters.items() if key.term == term for pair in key.pairs}

    def split_interval(self, start: float, end: float) -> Iterator[tuple[float, float]]:
        """Yield the parts of an interval that lie within one period each."""
        return pairwise([start, *(time for time in self.change_times if start < time < end), end])

    def encode_terms(self, covariates: Covariates, time: float) -> tuple[tuple[str, float], ...]:
        """Return the terms with their values, just after `time`. A term that is omitted has the value 0."""
        terms = [
            (f"{name}={value}", 1.0) if isinstance(value, str) else (name, value) for name, value in covariates.items()
        ]
        if starts := [start for start in self.change_times if start <= time]:
            terms.append((f"time>={starts[-1]:g}", 1.0))
        return tuple(terms)

    def compute_rates(
        self, terms: Sequence[tuple[str, float]], exp: Callable[[float], float] = math.exp
    ) -> dict[Pair, float]:
        rates = self.select_values(RATE)
        for term, value in terms:
            for pair, log_hazard_ratio in self.select_values(term).items():
                rates[pair] *= exp(log_hazard_ratio * value)
        return rates


@dataclass(frozen=True)
class VisitSchedule:
    """The visits of a subject, from time 0, after intervals that are uniform between 0.5 and 1.5.

    Attributes
    ----------
    visit_count : int
        The number of visits, unless the subject is absorbed earlier.
    draw_covariates : callable
        Draws the covariates of a visit.
    resolution : float or None
        If given, the times of visits and of absorption are rounded up to its multiples.
    """

    visit_count: int = 6
    draw_covariates: CovariateSampler = lambda rng, previous: {}
    resolution: float | None = None

    def round_time(self, time: float) -> float:
        return time if self.resolution is None else math.ceil(time / self.resolution) * self.resolution


def simulate_subject(model: CohortModel, schedule: VisitSchedule, rng: random.Random, *, is_panel: bool) -> Subject:
    """Draw the rows of a subject: one for each visit, and one for each jump, or for absorption only if `is_panel`."""
    absorbing_state = model.absorbing_state
    state = rng.randrange(absorbing_state)
    rows = [Row(0.0, state, schedule.draw_covariates(rng, None))]
    for _ in range(schedule.visit_count - 1):
        start, _, covariates = rows[-1]
        end = start + schedule.round_time(rng.uniform(0.5, 1.5))
        for jump in _generate_jumps(model, Row(start, state, covariates), end, rng):
            state = jump.state
            if state == absorbing_state:
                return [*rows, jump._replace(time=schedule.round_time(jump.time))]
            if not is_panel:
                rows.append(jump)
        rows.append(Row(end, _draw_observation(model, state, rng), schedule.draw_covariates(rng, covariates)))
    return rows


def _generate_jumps(model: CohortModel, first_row: Row, end: float, rng: random.Random) -> Iterator[Row]:
    """Run Gillespie's first-reaction method in each period. The caller must stop at absorption."""
    state = first_row.state
    for time, period_end in model.split_interval(first_row.time, end):
        rates = model.compute_rates(model.encode_terms(first_row.covariates, time))
        while True:
            holding_time, target = min((rng.expovariate(rate), j) for (i, j), rate in rates.items() if i == state)
            time += holding_time
            if time >= period_end:
                break
            state = target
            yield Row(time, state, first_row.covariates)


def _draw_observation(model: CohortModel, state: int, rng: random.Random) -> int:
    """Each censoring code is tried with the probability 1/5, whatever the state, so censoring is not informative.

    A code that is tried replaces only the states that it stands for.
    """
    if model.censored_states and rng.random() < len(model.censored_states) / 5:
        code = rng.choice(list(model.censored_states))
        if state in model.censored_states[code]:
            return code
    errors = {j: probability for (i, j), probability in model.select_values(MISCLASSIFICATION).items() if i == state}
    return rng.choices([state, *errors], [1 - sum(errors.values()), *errors.values()])[0]
