"""Regression models with their visit schedules, and the calls that fit their simulated data."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

import symctmc as sc

from ..oracles.cohort_likelihood import TIME_STEP
from ..oracles.cohorts import (
    MISCLASSIFICATION,
    RATE,
    CohortModel,
    Covariates,
    Pair,
    Parameter,
    Subject,
    VisitSchedule,
    simulate_subject,
)


def make_parameters(term: str, values: Mapping[Pair, float]) -> dict[Parameter, float]:
    """Give each pair of states its own parameter."""
    return {Parameter(term, (pair,)): value for pair, value in values.items()}


#: The illness-death model with recovery, and a progressive model with two stages of illness.
RECOVERY_RATES = make_parameters(RATE, {(0, 1): 0.3, (0, 2): 0.1, (1, 0): 0.4, (1, 2): 0.3})
PROGRESSION_RATES = make_parameters(RATE, {(0, 1): 0.3, (0, 3): 0.1, (1, 2): 0.3, (2, 3): 0.25})


def draw_dose_and_group(rng: random.Random, previous: Covariates | None) -> Covariates:
    """The dose changes between visits, and the group is fixed."""
    return {"dose": rng.choice([-1.0, 1.5]), "group": previous["group"] if previous else rng.choice("abc")}


def draw_dose(rng: random.Random, previous: Covariates | None) -> Covariates:
    return {"dose": rng.choice([-1.0, 1.5])}


def draw_marker(rng: random.Random, previous: Covariates | None) -> Covariates:
    return {"marker": rng.gauss(0.5, 1)}


@dataclass(frozen=True, eq=False)
class CohortExample:
    """A true model, and how it is observed."""

    description: str
    model: CohortModel
    schedule: VisitSchedule
    subject_count: int
    is_panel: bool = True

    def simulate(self, seed: int) -> list[Subject]:
        rng = random.Random(seed)
        return [
            simulate_subject(self.model, self.schedule, rng, is_panel=self.is_panel) for _ in range(self.subject_count)
        ]

    def observe_paths(self) -> CohortExample:
        return replace(self, schedule=replace(self.schedule, resolution=None), is_panel=False)

    def fit(self, subjects: Sequence[Subject]) -> Any:
        """Fit the structure of `model` to `subjects`, without its values."""
        rows = [
            {"subject": index, "time": row.time, "state": row.state, **row.covariates}
            for index, subject in enumerate(subjects)
            for row in subject
        ]
        names = list(subjects[0][0].covariates)
        events = sc.read_events(pl.DataFrame(rows), covariates=names)
        options: dict[str, Any] = {}
        for name in names:
            parameters = [key for key in self.model.parameters if key.term.partition("=")[0] == name]
            groups = list(dict.fromkeys(key.pairs for key in parameters))
            options.setdefault("covariates", {})[name] = [pair for group in groups for pair in group]
            if shared_groups := [list(group) for group in groups if len(group) > 1]:
                options.setdefault("shared_effects", {})[name] = shared_groups
        if self.model.change_times:
            options["change_times"] = self.model.change_times
        if not self.is_panel:
            return sc.fit_paths(events, exact_times=True, **options)
        if self.model.censored_states:
            options["censored_states"] = self.model.censored_states
        if pairs := list(self.model.select_values(MISCLASSIFICATION)):
            options["misclassification"] = pairs
        transitions = list(self.model.select_values(RATE))
        return sc.fit_panel(events, transitions=transitions, exact_entry=[self.model.absorbing_state], **options)


def get_estimate(fit: Any, parameter: Parameter) -> sc.Estimate:
    pair = parameter.pairs[0]
    if parameter.term == RATE:
        return sc.Estimate(fit.rates[pair], fit.standard_errors[pair], *fit.intervals()[pair])
    if parameter.term == MISCLASSIFICATION:
        return fit.misclassification[pair]
    return fit.log_hazard_ratios[parameter.term][pair]


def _make_period_effects(start: float, values: Sequence[float]) -> dict[Parameter, float]:
    pairs = [key.pairs[0] for key in RECOVERY_RATES]
    return make_parameters(f"time>={start:g}", dict(zip(pairs, values, strict=True)))


_SHARED_DOSE_EFFECT = {Parameter("dose", ((0, 2), (1, 2))): 0.4}
_GRID_VISITS = VisitSchedule(resolution=TIME_STEP)

COVARIATES = CohortExample(
    "a time-varying dose with a shared effect, and a group of three levels",
    CohortModel(
        RECOVERY_RATES
        | make_parameters("dose", {(0, 1): -0.3})
        | _SHARED_DOSE_EFFECT
        | make_parameters("group=b", {(1, 0): 0.5})
        | make_parameters("group=c", {(1, 0): -0.4})
    ),
    replace(_GRID_VISITS, draw_covariates=draw_dose_and_group),
    150,
)
CONTINUOUS_COVARIATE = CohortExample(
    "a continuous time-varying marker",
    CohortModel(RECOVERY_RATES | make_parameters("marker", {(0, 1): 0.4, (1, 2): -0.3})),
    VisitSchedule(draw_covariates=draw_marker),
    40,
)
CHANGE_TIMES = CohortExample(
    "two change times, which one interval can span",
    CohortModel(
        RECOVERY_RATES
        | _make_period_effects(1.25, [0.5, 0.4, 0, -0.3])
        | _make_period_effects(2.5, [-0.2, 0.6, 0.3, 0.2]),
        change_times=(1.25, 2.5),
    ),
    _GRID_VISITS,
    300,
)
CENSORING = CohortExample(
    "two censoring codes",
    CohortModel(PROGRESSION_RATES, censored_states={98: (1, 2), 99: (0, 1, 2)}),
    _GRID_VISITS,
    150,
)
MISCLASSIFIED_STATES = CohortExample(
    "three misclassification probabilities",
    CohortModel(PROGRESSION_RATES | make_parameters(MISCLASSIFICATION, {(0, 1): 0.1, (1, 0): 0.15, (1, 2): 0.2})),
    _GRID_VISITS,
    200,
)
ALL_OPTIONS = CohortExample(
    "a time-varying dose, a change time, censoring and misclassification",
    CohortModel(
        RECOVERY_RATES
        | _SHARED_DOSE_EFFECT
        | _make_period_effects(1.75, [0.3, 0.5, -0.3, 0.2])
        | make_parameters(MISCLASSIFICATION, {(1, 0): 0.2}),
        change_times=(1.75,),
        censored_states={99: (0, 1)},
    ),
    replace(_GRID_VISITS, draw_covariates=draw_dose),
    250,
)
