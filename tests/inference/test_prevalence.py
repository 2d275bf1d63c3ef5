"""Observed and expected prevalence agree by default if the model is correct."""

import numpy as np
import polars as pl
import pytest

import symctmc as sc

SUBJECT_COUNT = 10_000


def simulate_visits(*, is_death_exact, is_regular):
    """Simulate well -> ill -> dead. Follow-up ends at the first, second, third or fourth visit after time 0."""
    rng = np.random.default_rng(1)
    rows = []
    for subject in range(SUBJECT_COUNT):
        onset, death = rng.exponential([1.5, 1.5]).cumsum()
        intervals = np.ones(4) if is_regular else rng.integers(2, 7, 4) / 4
        rows.append((subject, 0.0, "well"))
        for time in intervals.cumsum()[: rng.integers(1, 5)]:
            if time > death:
                rows.append((subject, death if is_death_exact else time, "dead"))
                break
            rows.append((subject, time, "ill" if time > onset else "well"))
    return sc.read_events(pl.DataFrame(rows, schema=["subject", "time", "state"], orient="row"))


@pytest.mark.parametrize("is_regular", [True, False])
@pytest.mark.parametrize("is_death_exact", [True, False])
def test_correct_model_agrees_under_censoring_and_between_visits(is_death_exact, is_regular):
    events = simulate_visits(is_death_exact=is_death_exact, is_regular=is_regular)
    transitions = [("well", "ill"), ("ill", "dead")]
    fit = sc.fit_panel(events, transitions=transitions, exact_entry=["dead"] if is_death_exact else [])
    prevalence = fit.compute_prevalence([0.6, 1, 1.8, 2, 2.7, 3])
    standard_errors = np.sqrt(prevalence.expected + 1)
    assert (abs(prevalence.observed - prevalence.expected) < 3 * standard_errors).all()


def test_incorrect_model_disagrees():
    events = simulate_visits(is_death_exact=False, is_regular=True)
    model = sc.Chain({("well", "ill"): "3*a", ("ill", "dead"): "a"})
    prevalence = sc.fit_panel(events, model=model).compute_prevalence([1.8])
    assert (abs(prevalence.observed - prevalence.expected) > 10 * np.sqrt(prevalence.expected)).all()


def test_death_precedes_censoring_at_the_same_time():
    """Of 8 subjects, 2 die and 3 are censored at time 1. The Kaplan-Meier estimate of survival is then 3/4."""
    outcomes = [(1, "dead")] * 2 + [(1, "alive")] * 3 + [(2, "alive")] * 3
    rows = [(subject, *row) for subject, outcome in enumerate(outcomes) for row in [(0, "alive"), outcome]]
    events = sc.read_events(pl.DataFrame(rows, schema=["subject", "time", "state"], orient="row"))
    prevalence = sc.fit_paths(events).compute_prevalence([2])
    assert prevalence.observed_percentages[0, prevalence.states.index("alive")] == pytest.approx(75)
