"""Derived quantities and prevalence of regression fits, against closed forms for exponential lifetimes."""

import math
import pickle
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.linalg import expm

import symctmc as sc
from symctmc.core.quantities import QUANTITIES
from symctmc.core.registry import ArgumentKind

pytestmark = pytest.mark.filterwarnings("ignore::symctmc.FitWarning")


def simulate_lifetimes(rates=(0.2, 0.6), count=400):
    """Two groups with exponential lifetimes, which are censored at uniform times."""
    rng = np.random.default_rng(1)
    rows = []
    for subject in range(count):
        group = subject % 2
        death = rng.exponential(1 / rates[group]) if rates[group] else math.inf
        end = rng.uniform(0, 6)
        rows += [(subject, 0.0, "alive", group), (subject, min(death, end), "dead" if death < end else "alive", group)]
    return pl.DataFrame(rows, schema=["subject", "time", "state", "group"], orient="row")


def fit_lifetimes(frame, **options):
    return sc.fit_paths(sc.read_events(frame, covariates=["group"]), **options)


def count_deaths(frame, start=0.0, stop=math.inf):
    """The number of deaths and the time at risk between two times."""
    ends = frame.gather_every(2, offset=1)
    times = ends["time"].to_numpy()
    deaths = ((ends["state"] == "dead").to_numpy() & (start < times) & (times <= stop)).sum()
    return deaths, (times.clip(start, stop) - start).sum()


@pytest.mark.parametrize("group", [0, 1])
def test_mean_lifetime_of_a_group_has_the_closed_form(group):
    frame = simulate_lifetimes()
    deaths, exposure = count_deaths(frame.filter(group=group))
    estimate = fit_lifetimes(frame, covariates=["group"]).derived(
        "mean_hitting_time", "dead", covariates={"group": group}
    )
    mean = exposure / deaths
    factor = math.exp(1.959964 / math.sqrt(deaths))
    assert estimate["alive"] == pytest.approx((mean, mean / math.sqrt(deaths), mean / factor, mean * factor), rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"by": 1}])  # the profile likelihood, and the limit points alone
def test_group_without_deaths_has_the_likelihood_ratio_limit(options):
    frame = simulate_lifetimes((0.2, 0), count=100)
    _, exposure = count_deaths(frame.filter(group=1))
    fit = fit_lifetimes(frame, covariates=["group"]).select_covariates({"group": 1})
    if options:
        estimate = fit.derived("hitting_probability", "dead", **options)["alive"]
    else:
        estimate = fit.derived("transition_matrix", 1)["alive", "dead"]
    assert (estimate.value, estimate.lower) == (0, 0)
    assert estimate.upper == pytest.approx(-math.expm1(-1.920729 / exposure), rel=0.02)


@pytest.mark.parametrize(("start", "early_time"), [(None, 2), (0.5, 1.5), (2, 0)])
def test_quantities_cross_periods(start, early_time):
    frame = simulate_lifetimes()
    fit = fit_lifetimes(frame, change_times=[2])
    deaths, exposures = np.transpose([count_deaths(frame, 0, 2), count_deaths(frame, 2)])
    early, late = rates = deaths / exposures
    durations = np.array([early_time, 5 - early_time])
    survival = math.exp(-rates @ durations)
    error = survival * np.linalg.norm(durations * rates / np.sqrt(deaths))
    estimates = [
        fit.derived("transition_matrix", 5, start_time=start)["alive", "dead"],
        fit.derived("distribution", 5, initial="alive", start_time=start)["dead"],
        fit.derived("hitting_probability", "dead", by=5, start_time=start)["alive"],
        fit.derived("expect", sc.jumps("alive", "dead"), 5, initial="alive", start_time=start),
    ]
    assert [estimate.value for estimate in estimates] == pytest.approx([1 - survival] * 4, rel=1e-5)
    assert [estimate.standard_error for estimate in estimates] == pytest.approx([error] * 4, rel=1e-3)
    early_survival = math.exp(-early * early_time)
    mean = fit.derived("mean_hitting_time", "dead", start_time=start)["alive"].value
    assert mean == pytest.approx((1 - early_survival) / early + early_survival / late, rel=1e-5)


@pytest.mark.parametrize(
    "arguments", [("mean_sojourn_time",), ("jump_chain",), ("expect", "A(alive)**2", 5), ("mgf", "-A(alive)", 5)]
)
def test_quantity_that_needs_constant_rates_is_an_error(arguments):
    fit = fit_lifetimes(simulate_lifetimes(), change_times=[2])
    with pytest.raises(sc.SymCTMCError, match="needs constant rates"):
        fit.derived(*arguments, initial="alive")
    assert fit.select_covariates(time=3).derived(*arguments, initial="alive") == fit.derived(
        *arguments, initial="alive", start_time=3
    )


def test_periods_of_dates_equal_those_of_days():
    frame = simulate_lifetimes().with_columns((pl.col("time") * 100).ceil())
    dates = frame.with_columns(time=pl.Series([date(2020, 1, 1) + timedelta(days) for days in frame["time"]]))
    expected = fit_lifetimes(frame, change_times=[200]).derived("transition_matrix", 300, start_time=10)
    fit = fit_lifetimes(dates, change_times=["2020-07-19"])
    estimate = fit.derived("transition_matrix", 300, start_time="2020-01-11")
    assert estimate["alive", "dead"] == pytest.approx(expected["alive", "dead"], rel=1e-5)
    assert fit.compute_prevalence(["2020-03-01"]).time_labels == ("2020-03-01",)


ARGUMENTS_BY_KIND = {
    ArgumentKind.STATE_SET: 1,
    ArgumentKind.STATE_SEQUENCE: [0, 1],
    ArgumentKind.TIME_SEQUENCE: [0.5],
    ArgumentKind.INTEGER: 2,
    ArgumentKind.NUMBER: 0.5,
    ArgumentKind.PROBABILITY: 0.5,
    ArgumentKind.STATISTIC: "N(0,1)",
    ArgumentKind.LINEAR_STATISTIC: "N(0,1)",
    ArgumentKind.TRANSITION_WEIGHTS: {(0, 1): 0.5},
}


@pytest.fixture(scope="module")
def fits_of_one_group():
    """A regression on two groups at its second group, and the equivalent fit to that group alone."""
    frames = [
        sc.simulate(sc.Chain({(0, 1): 1 + group, (1, 0): 2}, initial=0), 200, seed=group)
        .to_frame()
        .with_columns(subject=group, group=group)
        for group in (0, 1)
    ]
    regression = fit_lifetimes(pl.concat(frames), covariates=["group"])
    return regression, fit_lifetimes(frames[1], model=sc.Chain({(0, 1): "a", (1, 0): "b"}))


@pytest.mark.parametrize("name", QUANTITIES)
def test_each_quantity_at_a_group_equals_that_of_the_group_alone(name, fits_of_one_group):
    regression, plain = fits_of_one_group
    quantity = QUANTITIES[name]
    arguments = [
        0 if argument.name == "i" else ARGUMENTS_BY_KIND.get(argument.kind, 1)
        for argument in quantity.arguments
        if argument.is_required
    ]
    for field in quantity.fields:
        options = {"initial": 0, "field": field.name}
        if name == "compute_quasi_stationary":
            options["absorbing"] = 1
        results = [
            regression.derived(name, *arguments, covariates={"group": 1}, **options),
            plain.derived(name, *arguments, **options),
        ]
        actual, expected = (np.array(list(item.values()) if isinstance(item, dict) else [item]) for item in results)
        assert actual == pytest.approx(expected, rel=1e-3, abs=1e-7)
        assert np.isfinite(actual).all()


def test_derived_counts_a_channel():
    rows = [("E", "ES", "a"), ("ES", "E", "b", "unbind"), ("ES", "E", "c", "product")]
    model = sc.Chain.from_transitions(rows, initial="E")
    fit = sc.fit_paths(sc.simulate(model.subs({"a": 2, "b": 3, "c": 1}), 300, seed=1), model=model)
    values, errors, _, _ = np.transpose(list(fit.parameter_estimates().values()))
    flux = values[0] * values[2] / values.sum()
    gradient = flux * (np.array([1, 0, 1]) / values - 1 / values.sum())
    estimate = fit.derived("long_run_cumulant", sc.jumps(channel="product"), 1)
    assert estimate[:2] == pytest.approx((flux, np.linalg.norm(gradient * errors)), rel=1e-4)


def test_plain_fit_rejects_covariates():
    with pytest.raises(sc.SymCTMCError, match="has no covariates"):
        fit_lifetimes(simulate_lifetimes()).derived("stationary", covariates={"group": 1})


def test_prevalence_follows_each_subject():
    """Late entry, changing covariates, a change time, misclassification and a censored state, one subject at a time."""
    rng = np.random.default_rng(2)
    rows = []
    for subject in range(150):
        state = rng.integers(2)
        for visit in range(rng.integers(3, 8)):
            observed = 1 if visit and rng.random() < 0.2 else state
            rows.append((subject, subject % 3 + visit, 9 if visit == 2 and subject < 9 else observed, rng.normal()))
            state = state if rng.random() < 0.8 else 1 - state
    frame = pl.DataFrame(rows, schema=["subject", "time", "state", "x"], orient="row")
    options = {"change_times": [2.5], "misclassification": [(0, 1)], "censored_states": {9: [0, 1]}}
    fit = sc.fit_panel(sc.read_events(frame, covariates=["x"]), covariates={"x": [(0, 1)]}, **options)
    error = fit.misclassification[0, 1].value
    ratios = fit.hazard_ratios()
    observed = np.zeros(2)
    expected = np.zeros(2)
    for path in frame.with_columns(decoded=fit.decode_states().path).partition_by("subject"):
        if path["time"].max() < 3.5:
            continue
        latest = path.filter(pl.col("time") <= 3.5).row(-1, named=True)
        observed[latest["decoded"] if latest["state"] == 9 else latest["state"]] += 1
        distribution = np.identity(2)[path["state"][0]]
        for time in np.arange(path["time"][0], latest["time"], 0.5):
            up, down = (fit.rates[key] * ratios["time>=2.5"][key].value ** (time >= 2.5) for key in [(0, 1), (1, 0)])
            up *= ratios["x"][0, 1].value ** path["x"][int(time) - path["time"][0]]
            distribution = distribution @ expm(0.5 * np.array([[-up, up], [down, -down]]))
        expected += distribution @ [[1 - error, error], [0, 1]]
    prevalence = pickle.loads(pickle.dumps(fit.compute_prevalence([3.5, 1])))
    order = [prevalence.states.index(state) for state in (0, 1)]
    assert error > 0.05
    assert fit.select_covariates({"x": 1}, time=3).compute_prevalence([3.5]).expected[0, order] == pytest.approx(
        expected
    )
    assert prevalence.observed[1, order].tolist() == observed.tolist()
    assert prevalence.expected[1, order] == pytest.approx(expected, rel=1e-8)


def test_adjusted_prevalence_is_the_kaplan_meier_estimate():
    frame = simulate_lifetimes()
    ends = frame.gather_every(2, offset=1).sort("time")
    hazards = ((ends["state"] == "dead") & (ends["time"] <= 4)).to_numpy() / np.arange(len(ends), 0, -1)
    fit = fit_lifetimes(frame)
    adjusted = fit.compute_prevalence([4])
    assert adjusted.observed_percentages[0, 0] == pytest.approx(100 * np.prod(1 - hazards))
    assert adjusted.expected_percentages[0, 0] == pytest.approx(100 * math.exp(-4 * fit.rates["alive", "dead"]))
    raw = fit.compute_prevalence([4], adjust=False)
    assert raw.observed.tolist() == [[(ends["time"] >= 4).sum(), np.count_nonzero(hazards)]]
    assert "unadjusted" in repr(raw)


def test_prevalence_counts_paths_until_end():
    frame = pl.DataFrame({"subject": [1, 1, 2, 2], "time": [0, 1, 0, 2], "state": ["<a>", "b", "b", "<a>"]})
    prevalence = sc.fit_paths(sc.read_events(frame), end=5).compute_prevalence([-1, 4, 6])
    assert prevalence.totals.tolist() == [0, 2, 0]
    assert "&lt;a&gt;" in prevalence._repr_html_()


def test_count_table_has_no_prevalence():
    with pytest.raises(sc.DataError, match="paths or to panel data"):
        sc.fit_counts([[80, 20], [10, 90]], interval=1).compute_prevalence()
