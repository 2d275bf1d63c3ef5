"""Paths with covariates and change times, against a Poisson regression on independently split rows."""

import pickle
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import symctmc as sc
from symctmc import limits

END = 6.0


def simulate_cohort(subject_count=120, seed=1):
    """Simulate two states, with a fixed category and a dose that changes in rows of its own."""
    random = np.random.default_rng(seed)
    rows = []
    for subject in range(subject_count):
        time = 0.0
        state = subject % 2
        dose = random.normal()
        while time < END:
            rows.append((subject, time, state, dose, "abc"[subject % 3]))
            rate = 0.5 * np.exp(0.4 * dose * (1 - state) + 0.2 * (subject % 3))
            time += random.exponential(1 / (rate + 0.4))
            if time < END and random.random() < rate / (rate + 0.4):
                state = 1 - state
            else:
                dose = random.normal()
        rows.append((subject, END, state, np.nan, None))
    return pd.DataFrame(rows, columns=["id", "time", "state", "dose", "arm"])


COHORT = simulate_cohort()


def read(frame=COHORT):
    return sc.read_events(frame, covariates=["dose", "arm"])


def fit_poisson(frame, get_features, cuts=()):
    """Return the coefficients, their standard errors and the log-likelihood, by Newton's method."""
    records = []
    for row, following in pairwise(frame.itertuples()):
        if row.id == following.id and not np.isnan(row.dose):
            bounds = [row.time, *(cut for cut in cuts if row.time < cut < following.time), following.time]
            for start, stop in pairwise(bounds):
                has_jump = stop == following.time and row.state != following.state
                records.append([has_jump, stop - start, row.state == 0, row.state == 1, *get_features(row, start)])
    counts, exposures, *features = np.array(records, dtype=float).T
    matrix = np.transpose(features)
    coefficients = np.zeros(len(features))
    for _ in range(30):
        means = exposures * np.exp(matrix @ coefficients)
        covariance = np.linalg.inv(matrix.T * means @ matrix)
        coefficients += covariance @ matrix.T @ (counts - means)
    return coefficients, np.sqrt(covariance.diagonal()), counts @ matrix @ coefficients - means.sum()


def test_all_options_match_a_poisson_regression():
    cuts = [2.0, float(COHORT.time[(COHORT.state.diff() != 0) & COHORT.time.between(4, 5)].iloc[0])]  # one is a jump
    fit = sc.fit_paths(
        read(),
        covariates={"dose": [(0, 1)], "arm": None, "time": ["1,0"]},
        shared_effects={"arm": [[(0, 1), (1, 0)]]},
        reference_levels={"arm": "b"},
        change_times=cuts[::-1],
    )

    def get_features(row, time):
        periods = [row.state * (cuts[0] <= time < cuts[1]), row.state * (time >= cuts[1])]
        return [row.dose * (1 - row.state), row.arm == "a", row.arm == "c", *periods]

    values, errors, log_likelihood = fit_poisson(COHORT, get_features, cuts)
    ratios = fit.log_hazard_ratios
    assert list(ratios) == ["dose", "arm=a", "arm=c", "time>=2", f"time>={cuts[1]}"]
    estimates = [ratios[term][pair] for term, pair in zip(ratios, [(0, 1)] + [(1, 0)] * 4, strict=True)]
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-8)
    assert np.log(np.asarray(fit.rates)) == pytest.approx(values[:2], abs=1e-6)
    assert [estimate.value for estimate in estimates] == pytest.approx(values[2:], abs=1e-6)
    assert [estimate.standard_error for estimate in estimates] == pytest.approx(errors[2:], rel=1e-3)
    assert pickle.loads(pickle.dumps(fit)).log_likelihood == fit.log_likelihood


def test_a_symbol_takes_the_values_of_its_covariate():
    a, b, dose = sp.symbols("a b dose", positive=True)
    model = sc.Chain({(0, 1): a * sp.exp(sp.Symbol("beta", real=True) * dose), (1, 0): b})
    values, _, _ = fit_poisson(COHORT, lambda row, _: [row.dose * (1 - row.state)])
    assert sc.fit_paths(read(), model=model).parameters["beta"] == pytest.approx(values[2], abs=1e-5)
    with pytest.raises(sc.DataError, match=r"names the column .dose."):
        sc.fit_paths(sc.read_events(COHORT), model=model, exact_times=True)


def test_a_dropped_covariate_removes_only_its_step():
    frame = COHORT.assign(dose=COHORT.dose.mask(COHORT.index % 4 == 1))
    with pytest.raises(sc.DataError, match=r"row 1 .* 'dose' .* missing='drop'"):
        sc.fit_paths(read(frame), covariates=["dose"])
    fit = sc.fit_paths(read(frame), covariates=["dose"], missing="drop", exact_times=True)
    expected = fit_poisson(frame, lambda row, _: [row.dose * (1 - row.state), row.dose * row.state])
    assert fit.log_likelihood == pytest.approx(expected[2], abs=1e-8)
    assert "is left out" in " ".join(fit.notes)


def test_a_covariate_may_be_missing_in_a_state_that_it_does_not_affect():
    events = read(COHORT.assign(dose=COHORT.dose.mask(COHORT.state == 1)))
    options = {"covariates": {"dose": [(0, 1)]}, "exact_times": True}
    assert sc.fit_paths(events, **options).log_likelihood == pytest.approx(
        sc.fit_paths(read(), **options).log_likelihood
    )
    with pytest.raises(sc.DataError, match="no value of the covariate"):
        sc.fit_paths(events, covariates={"dose": [(1, 0)]}, exact_times=True)


def test_end_replaces_closing_rows():
    options = {"covariates": ["dose"], "change_times": [3]}
    events = read(COHORT[COHORT.time < END])
    fit = sc.fit_paths(events, end=END, repeated_last_row="reaffirmed", **options)
    assert fit.log_likelihood == pytest.approx(sc.fit_paths(read(), **options).log_likelihood)


def test_a_change_at_the_end_leaves_an_empty_period_despite_rounding():
    assert 0.3 + (0.9 - 0.3) > 0.9
    events = sc.read_events(pd.DataFrame({"time": [0, 0.3], "state": [0, 1]}))
    with pytest.raises(sc.DataError, match=r"no subject is observed after 0\.9"):
        sc.fit_paths(events, end=0.9, change_times=[0.9])


def test_change_times_may_be_dates():
    days = [0, 1, 4, 12, 13, 18, 20]
    frame = pd.DataFrame({"date": [date(2020, 1, 1) + timedelta(day) for day in days], "state": [0, 1, 0, 1, 0, 1, 1]})
    fit = sc.fit_paths(sc.read_events(frame), change_times=[date(2020, 1, 11)])
    assert fit.log_hazard_ratios["time>=2020-01-11"][0, 1].value == pytest.approx(np.log((2 / 7) / (1 / 7)), abs=1e-6)


def test_channels_are_counted_by_period():
    model = sc.Chain.from_transitions(
        [(0, 1, "a", "x"), (0, 1, "2*a", "y"), (1, 0, "b", "z"), (1, 1, "c", "loop")], initial=0
    )
    events = sc.simulate(model.subs({"a": 1, "b": 2, "c": 3}), 60, seed=1)
    fit = sc.fit_paths(events, model=model, change_times=[30])
    free_fit = sc.fit_paths(events, change_times=[30])
    assert fit.log_hazard_ratios["time>=30"][0, 1, "x"].value == pytest.approx(
        free_fit.log_hazard_ratios["time>=30"][0, 1].value, abs=1e-5
    )
    assert fit.parameters["c"] == pytest.approx(len(events.channel_log.loop_rows) / free_fit.time_in[1], rel=1e-5)


def test_rows_that_change_a_covariate_are_not_panel_data():
    with pytest.raises(sc.DataError, match="panel data"):
        sc.fit_paths(sc.read_events(COHORT))
    assert sc.fit_paths(read()).log_likelihood == sc.fit_paths(read(), exact_times=True).log_likelihood


@pytest.mark.parametrize("is_absorbing", [False, True])
@pytest.mark.parametrize("last_age", ["measured", "missing"])
@pytest.mark.parametrize("measure", [lambda time: 50 + time, np.floor])
def test_visits_with_a_changing_age_are_panel_data(is_absorbing, last_age, measure):
    random = np.random.default_rng(2)
    rows = []
    for subject in range(50):
        times = random.uniform(0.5, 1.5, 5).cumsum()
        states = [0, 0, 0, 0, subject % 2] if is_absorbing else random.integers(2, size=5)
        ages = measure(times)
        if last_age == "missing":
            ages[-1] = np.nan
        rows.extend(zip([subject] * 5, times, states, ages, strict=True))
    events = sc.read_events(pd.DataFrame(rows, columns=["id", "time", "state", "age"]), covariates=["age"])
    with pytest.raises(sc.DataError, match="panel data"):
        sc.fit_paths(events, covariates=["age"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"covariates": ["id"]}, r"covariates=\['id'\]"),
        ({"covariates": ["weight"]}, "no covariate 'weight'"),
        ({"covariates": ["dose", "Dose"]}, "twice"),
        ({"covariates": 1}, "list of names"),
        ({"covariates": {"dose": []}}, "one or more pairs"),
        ({"covariates": {"dose": (0, 1)}}, "list of pairs"),
        ({"covariates": {"dose": [(0, 7)]}}, "7"),
        ({"shared_effects": {"dose": [[(0, 1)]]}}, "not a covariate of the fit"),
        ({"covariates": "dose", "shared_effects": {"dose": [[(0, 1)], [(0, 1)]]}}, "another group"),
        ({"covariates": "arm", "reference_levels": {"arm": "d"}}, "no level 'd'"),
        ({"covariates": "dose", "reference_levels": {"dose": 0}}, "MAX_COVARIATE_LEVELS"),
        ({"change_times": [0]}, "observed before 0"),
        ({"change_times": [END]}, "observed after 6"),
        ({"change_times": [1, 1.0]}, "twice"),
        ({"change_times": [np.nan]}, "change_times"),
        ({"change_times": np.linspace(1, 5, 400)}, "MAX_PARAMETERS"),
        ({"missing": "censor"}, "fit_panel"),
    ],
)
def test_invalid_options(options, cause):
    with pytest.raises(sc.SymCTMCError, match=cause):
        sc.fit_paths(read(), **options)


def test_a_constant_covariate_is_an_error():
    with pytest.raises(sc.DataError, match="same value"):
        sc.fit_paths(read(COHORT.assign(arm="a")), covariates=["arm"])


def test_the_size_of_the_design_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DESIGN_CELLS", 1000)
    with pytest.raises(sc.TooLargeError, match="round the continuous covariates"):
        sc.fit_paths(read(), covariates=["dose"])
