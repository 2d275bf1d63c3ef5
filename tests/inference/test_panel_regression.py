"""Regression on panel data, against closed forms and a likelihood that SciPy's expm gives."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import expit, xlogy
from scipy.stats import chi2

import symctmc as sc

BOTH_WAYS = [(0, 1), (1, 0)]
HALF_QUANTILE = chi2.ppf(0.95, 1) / 2


def read_frame(frame):
    covariates = [name for name in frame if name not in ("subject", "time", "state")]
    return sc.read_events(frame, subject="subject", time="time", state="state", covariates=covariates)


def build_cohort(outcomes, **columns):
    """Observe each subject in state 0 at time 0, and in its outcome at time 1."""
    size = len(outcomes)
    first = pd.DataFrame({"subject": range(size), "time": 0, "state": 0, **columns})
    return read_frame(pd.concat([first, first.assign(time=1, state=outcomes)]))


def build_groups(**event_counts):
    """Give each group 40 subjects, of whom this many jump."""
    outcomes = np.concatenate([np.arange(40) < count for count in event_counts.values()]).astype(int)
    return build_cohort(outcomes, group=np.repeat(list(event_counts), 40))


def compute_binomial_log_likelihood(rate, event_count):
    return event_count * math.log(-math.expm1(-rate)) - (40 - event_count) * rate


def simulate_frame(seed, error=0.0, subject_count=200):
    """Simulate two states with rates 0.2 exp(0.7 x) and 0.1 at the times 0 to 5, and flip labels after the first."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=subject_count).round(1)
    up = 0.2 * np.exp(0.7 * x)
    states = [rng.integers(2, size=subject_count)]
    for _ in range(5):
        limit = up / (up + 0.1)
        states.append((rng.random(subject_count) < limit + (states[-1] - limit) * np.exp(-up - 0.1)).astype(int))
    observed = np.array(states)
    observed[1:] ^= rng.random((5, subject_count)) < error
    columns = {"subject": np.tile(range(subject_count), 6), "time": np.repeat(range(6), subject_count)}
    return pd.DataFrame({**columns, "state": observed.ravel(), "x": np.tile(x, 6)})


def compute_reference_log_likelihood(frame, up, down, effect, errors=(0, 0)):
    states = frame.state.to_numpy().reshape(6, -1)
    x = frame.x.to_numpy()[: states.shape[1]]
    values, indices = np.unique(x, return_inverse=True)
    matrices = expm(np.array([[[-rate, rate], [down, -down]] for rate in up * np.exp(effect * values)]))[indices]
    emission = np.array([[1 - errors[0], errors[0], 1], [errors[1], 1 - errors[1], 1]])  # the code 2 is censored
    forward = np.identity(2)[states[0]]
    for row in states[1:]:
        forward = np.einsum("ni,nij->nj", forward, matrices) * emission[:, row].T
    return np.log(forward.sum(axis=1)).sum()


FRAME = simulate_frame(1)
NOISY_FRAME = simulate_frame(2, error=0.1)


@pytest.fixture(scope="module")
def fit():
    return sc.fit_panel(read_frame(FRAME), covariates={"x": [(0, 1)]})


@pytest.fixture(scope="module")
def noisy_fit():
    return sc.fit_panel(read_frame(NOISY_FRAME), covariates={"x": [(0, 1)]}, misclassification=BOTH_WAYS)


def test_hazard_ratio_of_two_groups_has_its_closed_form():
    estimate = sc.fit_panel(build_groups(a=10, b=25), covariates=["group"]).log_hazard_ratios["group=b"][0, 1]
    fractions = np.array([10, 25]) / 40
    rates = -np.log1p(-fractions)
    assert estimate.value == pytest.approx(math.log(rates[1] / rates[0]), abs=1e-6)
    variance = (fractions / (1 - fractions) / 40 / rates**2).sum()
    assert estimate.standard_error == pytest.approx(math.sqrt(variance), rel=1e-3)


def test_all_options_together_reach_the_reference_maximum():
    frame = NOISY_FRAME.assign(state=NOISY_FRAME.state.mask((NOISY_FRAME.index % 7 == 0) & (NOISY_FRAME.time > 0), 2))
    options = {"covariates": {"x": [(0, 1)]}, "misclassification": BOTH_WAYS, "censored_states": {2: [0, 1]}}
    fit = sc.fit_panel(read_frame(frame), **options)
    reference = minimize(
        lambda point: -compute_reference_log_likelihood(frame, *np.exp(point[:3]), expit(point[3:])),
        np.log([0.2, 0.1, 0.7, 0.1, 0.1]),
        jac="3-point",
    )
    assert fit.log_likelihood == pytest.approx(-reference.fun, abs=1e-5)
    estimates = [*fit.rates.values(), fit.log_hazard_ratios["x"][0, 1].value]
    estimates += [fit.misclassification[pair].value for pair in BOTH_WAYS]
    assert estimates == pytest.approx([*np.exp(reference.x[:3]), *expit(reference.x[3:])], abs=1e-4)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from([1e-8, -1, 1, 1e7]), st.sampled_from([0, 500, -1e6]))
def test_fit_is_invariant_under_the_unit_and_origin_of_a_covariate(fit, unit, origin):
    other = sc.fit_panel(read_frame(FRAME.assign(x=(FRAME.x + origin) * unit)), covariates={"x": [(0, 1)]})
    expected = fit.log_hazard_ratios["x"][0, 1]
    estimate = other.log_hazard_ratios["x"][0, 1]
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-6)
    assert estimate.value * unit == pytest.approx(expected.value, rel=1e-6)
    assert estimate.standard_error * abs(unit) == pytest.approx(expected.standard_error, rel=1e-4)
    assert other.unidentified == ()
    interval = other.select_covariates({"x": origin * unit}).intervals()[0, 1]
    assert interval == pytest.approx(fit.intervals()[0, 1], rel=1e-4)


@pytest.mark.parametrize("formula", ["a*exp(b*x)", "a*(1 + b)**x"])
def test_covariate_inside_a_model_needs_no_centring(fit, formula):
    model = sc.Chain({(0, 1): formula, (1, 0): "c"})
    other = sc.fit_panel(read_frame(FRAME.assign(x=FRAME.x + 2000)), model=model)
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-6)
    assert other.select_covariates({"x": 2000}).rates[0, 1] == pytest.approx(fit.rates[0, 1], rel=1e-5)


@pytest.mark.parametrize("formula", ["a*exp(b*x)", "exp(a + b*x)"])
def test_coefficient_inside_a_model_may_be_negative(fit, formula):
    other = sc.fit_panel(read_frame(FRAME.assign(x=-FRAME.x)), model=sc.Chain({(0, 1): formula, (1, 0): "c"}))
    expected = fit.log_hazard_ratios["x"][0, 1]
    assert other.parameter_estimates()["b"][2:] == pytest.approx((-expected.upper, -expected.lower), rel=1e-3)


def test_symbol_that_names_an_unread_column_is_an_error():
    events = sc.read_events(FRAME, subject="subject", time="time", state="state")
    with pytest.raises(sc.DataError, match=r"covariates=\['x'\]"):
        sc.fit_panel(events, model=sc.Chain({(0, 1): "a*exp(b*x)", (1, 0): "c"}))


def test_outlying_covariate_does_not_hide_the_effect(fit):
    outlier = pd.DataFrame({"subject": -1, "time": [0, 1], "state": 0, "x": -1e6})
    other = sc.fit_panel(read_frame(pd.concat([FRAME, outlier])), covariates={"x": [(0, 1)]})
    assert other.log_hazard_ratios["x"][0, 1] == pytest.approx(fit.log_hazard_ratios["x"][0, 1], rel=1e-3)


@pytest.mark.parametrize(("reference", "sign"), [("a", -1), ("b", 1)])
def test_group_without_events_has_a_profile_limit(reference, sign):
    events = build_groups(a=10, b=0)
    fit = sc.fit_panel(events, covariates=["group"], reference_levels={"group": reference})
    best = compute_binomial_log_likelihood(-math.log(0.75), 10)

    def compute_excess(ratio):
        loss = minimize_scalar(lambda q: 40 * ratio * q - compute_binomial_log_likelihood(q, 10), bounds=(1e-3, 2))
        return best + loss.fun - HALF_QUANTILE

    limit = -sign * math.log(brentq(compute_excess, 1e-3, 2))
    estimate = fit.log_hazard_ratios[fit.terms[0]][0, 1]
    assert estimate.value == sign * math.inf
    assert estimate[2:] == pytest.approx(sorted([limit, sign * math.inf]), abs=2e-3)
    assert fit.select_covariates({"group": "a"}).rates[0, 1] == pytest.approx(-math.log(0.75), rel=1e-5)
    assert fit.select_covariates({"group": "b"}).intervals()[0, 1] == pytest.approx((0, HALF_QUANTILE / 40), rel=2e-3)
    assert "separation" in " ".join(fit.notes)


def test_profile_limit_with_two_infinite_ratios_has_the_reference_drop():
    """Only the group z = 1 reaches state 2, from either state. The search for a limit must keep both of its routes."""
    rng = np.random.default_rng(1)
    step = expm(np.array([[-0.5, 0.3, 0.2], [0.3, -0.6, 0.3], [0, 0, 0]]))
    rows = []
    counts = np.zeros((2, 3, 3))
    for subject in range(150):
        path = [0]
        while len(path) < 6 and path[-1] != 2:
            path.append(rng.choice(3, p=step[path[-1]]))
        group = int(path[-1] == 2)
        rows += [(subject, time, state, group) for time, state in enumerate(path)]
        np.add.at(counts[group], (path[:-1], path[1:]), 1)
    events = read_frame(pd.DataFrame(rows, columns=["subject", "time", "state", "z"]))
    deaths = [(0, 2), (1, 2)]
    fit = sc.fit_panel(events, transitions=BOTH_WAYS + deaths, exact_entry=[2], covariates={"z": deaths})
    limit = fit.hazard_ratios()["z"][0, 2].lower

    def compute_loss(log_rates):
        up, down, first, second = np.exp(log_rates)
        loss = 0
        for group_counts, exits in zip(counts, [(first / limit, 0), (first, second)], strict=True):
            matrix = expm(np.array([[-up - exits[0], up], [down, -down - exits[1]]]))
            densities = np.column_stack([matrix, matrix @ exits])
            loss -= xlogy(group_counts[:2], densities).sum()
        return loss

    assert fit.log_likelihood + minimize(compute_loss, np.full(4, -1.0)).fun == pytest.approx(HALF_QUANTILE, abs=0.01)


def test_group_in_which_all_jump_leaves_the_other_ratio_intact():
    ratios = sc.fit_panel(build_groups(a=10, b=40, c=25), covariates=["group"]).hazard_ratios()
    expected = sc.fit_panel(build_groups(a=10, c=25), covariates=["group"]).hazard_ratios()
    assert ratios["group=b"][0, 1].value == math.inf
    assert 1 < ratios["group=b"][0, 1].lower < math.inf
    assert ratios["group=c"][0, 1] == pytest.approx(expected["group=c"][0, 1], rel=1e-3)


@pytest.mark.filterwarnings("ignore::symctmc.FitWarning")
def test_separation_by_a_continuous_covariate_is_infinite():
    x = np.random.default_rng(3).normal(size=200)
    fit = sc.fit_panel(build_cohort((x > 0.5).astype(int), x=x), covariates=["x"])
    estimate = fit.log_hazard_ratios["x"][0, 1]
    assert fit.log_likelihood == pytest.approx(0, abs=1e-4)
    assert estimate.value == math.inf
    assert 1 < estimate.lower < math.inf


def test_rate_of_zero_has_an_undetermined_ratio():
    frame = FRAME.assign(state=FRAME.groupby("subject").state.cummax())
    with pytest.warns(sc.FitWarning, match=r"'x' on \(1, 0\): those rates are estimated as 0"):
        fit = sc.fit_panel(read_frame(frame), transitions=BOTH_WAYS, covariates=["x"])
    expected = sc.fit_panel(read_frame(frame), covariates=["x"]).log_hazard_ratios["x"][0, 1]
    assert fit.rates[1, 0] == 0
    assert fit.hazard_ratios()["x"][1, 0][1:] == (math.inf, 0, math.inf)
    assert fit.log_hazard_ratios["x"][0, 1] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("size", [1, 3, 10, 40])
def test_ratio_out_of_a_state_that_a_group_never_visits_is_nan(size):
    """No subject of group b leaves state 0, so nothing is known about its rates out of state 1."""
    chain = sc.Chain({(0, 1): 0.4, (1, 0): 0.3, (1, 2): 0.3})
    step = np.asarray(chain.numeric().transition_matrix(1))
    rng = np.random.default_rng(size)
    rows = []
    for subject in range(100 + size):
        state = 0
        for time in range(5):
            rows.append((subject, time, state, "a" if subject < 100 else "b"))
            state = rng.choice(3, p=step[state]) if subject < 100 else 0
    events = read_frame(pd.DataFrame(rows, columns=["subject", "time", "state", "group"]))
    with pytest.warns(sc.FitWarning, match="do not determine the hazard ratios"):
        fit = sc.fit_panel(events, transitions=[(0, 1), (1, 0), (1, 2)], covariates=["group"])
    assert fit.hazard_ratios()["group=b"][1, 2] == pytest.approx((math.nan, math.inf, 0, math.inf), nan_ok=True)


def test_collinear_covariates_are_named_and_count_once(fit):
    with pytest.warns(sc.FitWarning, match="'x' on .*'y' on .*collinear"):
        other = sc.fit_panel(read_frame(FRAME.assign(y=3 * FRAME.x)), covariates={"x": [(0, 1)], "y": [(0, 1)]})
    assert other.parameter_count == 3
    assert other.standard_errors[0, 1] == pytest.approx(fit.standard_errors[0, 1], rel=1e-3)


def test_misclassification_that_never_occurs_is_zero():
    frame = FRAME.assign(state=FRAME.groupby("subject").state.cummax())
    fit = sc.fit_panel(read_frame(frame), misclassification=[(1, 0)])
    estimate = fit.misclassification[1, 0]
    assert (estimate.value, estimate.lower) == (0, 0)
    assert 0 < estimate.upper < 0.02
    assert fit.misclassification[1, 1][2:] == pytest.approx((1 - estimate.upper, 1))


def test_labels_are_mostly_correct_although_switched_ones_fit_equally():
    frame = NOISY_FRAME.assign(state=NOISY_FRAME.state.mask(NOISY_FRAME.time == 0, 2))  # no row anchors the labels
    fit = sc.fit_panel(read_frame(frame), misclassification=BOTH_WAYS, censored_states={2: [0, 1]})
    assert all(fit.misclassification[pair].value < 0.3 for pair in BOTH_WAYS)


def test_decoding_corrects_an_impossible_recovery():
    is_flipped = (FRAME.index % 41 == 0) & (FRAME.time > 0)
    frame = FRAME.assign(state=(FRAME.groupby("subject").state.cummax() + is_flipped) % 2)
    assert (frame.groupby("subject").state.diff() < 0).any()
    decoded = sc.fit_panel(read_frame(frame), transitions=[(0, 1)], misclassification=BOTH_WAYS).decode_states()
    assert (np.diff(decoded.path.reshape(-1, 6)) >= 0).all()
    assert (np.diff(decoded.probabilities[:, 1].reshape(-1, 6)) > -1e-12).all()


def test_likelihood_ratio_of_a_covariate_is_chi_squared(fit):
    test = sc.likelihood_ratio(sc.fit_panel(read_frame(FRAME)), fit)
    assert (test.degrees_of_freedom, test.on_boundary) == (1, False)
    assert test.p_value == pytest.approx(chi2.sf(test.statistic, 1), abs=0, rel=1e-9)


def test_likelihood_ratio_of_a_misclassification_is_halved(noisy_fit):
    smaller = sc.fit_panel(read_frame(NOISY_FRAME), covariates={"x": [(0, 1)]}, misclassification=[(0, 1)])
    test = sc.likelihood_ratio(smaller, noisy_fit)
    assert test.on_boundary
    assert test.p_value == pytest.approx(chi2.sf(test.statistic, 1) / 2, abs=0, rel=1e-6)


@pytest.mark.parametrize(("is_signed", "fraction"), [(True, 1), (False, 0.5)])
def test_likelihood_ratio_of_a_positive_slope_is_halved(is_signed, fraction):
    a, c, x = sp.symbols("a c x", positive=True)
    slope = sp.Symbol("b", real=True) if is_signed else sp.Symbol("b", nonnegative=True)
    rates = (a, a * sp.exp(slope * x))
    fits = [sc.fit_panel(read_frame(FRAME), model=sc.Chain({(0, 1): rate, (1, 0): c})) for rate in rates]
    test = sc.likelihood_ratio(*fits)
    assert test.p_value == pytest.approx(fraction * chi2.sf(test.statistic, 1), abs=0, rel=1e-6)


def test_likelihood_ratio_rejects_fits_that_are_not_nested():
    events = read_frame(FRAME.assign(y=FRAME.subject % 5))
    with pytest.raises(sc.SymCTMCError, match="not nested"):
        sc.likelihood_ratio(sc.fit_panel(events, covariates={"y": [(0, 1)]}), sc.fit_panel(events, covariates=["x"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"misclassification": [(0, 0)]}, "correct label"),
        ({"misclassification": [(0, 7)]}, "misclassification"),
        ({"misclassification": 3}, "list of pairs"),
        ({"misclassification": [(0, 1)], "exact_entry": [1]}, "exact_entry"),
        ({"censored_states": {1: [0, 7]}}, "censored_states"),
        ({"censored_states": {1: 0}}, "list of states"),
        ({"transitions": [(0, 1)], "covariates": ["x"]}, "cannot lead from 1 to 0"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(sc.SymCTMCError, match=message):
        sc.fit_panel(read_frame(FRAME), **options)


def test_fit_pickles(noisy_fit):
    copy = pickle.loads(pickle.dumps(noisy_fit))
    assert repr(copy.select_covariates({"x": 1})) == repr(noisy_fit.select_covariates({"x": 1}))


@pytest.mark.parametrize("low_dose", [0, 1e-9, 1e-15, 1e-30])
def test_model_covariate_that_spans_many_decades(low_dose):
    events = build_cohort([1] * 10 + [0] * 70, dose=[1] * 40 + [low_dose] * 40)
    fit = sc.fit_panel(events, model=sc.Chain({(0, 1): "k*dose"}))
    assert fit.parameters["k"] == pytest.approx(-math.log(30 / 40), rel=1e-5)
    assert fit.intervals()[0, 1] == (0, 0)


def test_jump_where_the_model_has_a_rate_of_zero_is_an_error():
    events = build_cohort([1] * 10 + [0] * 69 + [1], dose=[1] * 40 + [0] * 40)
    with pytest.raises(sc.DataError, match=r"transitions \(0, 1\) at values of 'dose'"):
        sc.fit_panel(events, model=sc.Chain({(0, 1): "k*dose"}))
