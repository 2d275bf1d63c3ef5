import math
import warnings

import numpy as np
import pytest

import symctmc as sc
from symctmc import Chain, HiddenChain
from symctmc.inference.signal.arguments import read_mechanism
from symctmc.inference.signal.likelihood import SignalLikelihood
from symctmc.inference.signal.mechanism_search import _select_distinct
from symctmc.inference.signal.traces import Traces

LINEAR = Chain({("C1", "C2"): "a", ("C2", "C1"): "b", ("C2", "O"): "c", ("O", "C2"): "d"})
STAR = Chain({("C1", "O"): "a", ("O", "C1"): "b", ("C2", "O"): "c", ("O", "C2"): "d"})
TRIANGLE = Chain({**LINEAR.rates, ("C1", "O"): "e", ("O", "C1"): "f"})
SHUT_STATES = ["C1", "C2"]


def simulate_channel(chain):
    hidden = HiddenChain(chain.starting_from("O"), {state: int(state == "O") for state in chain.states}, 0.2)
    return sc.simulate_signal(hidden, 150, 0.005, seed=1, sampling="instant")


def fit_mechanism(signal, model):
    with warnings.catch_warnings(action="ignore", category=sc.FitWarning):
        return sc.fit_signal(signal, model=model, level_groups=[SHUT_STATES])


def estimate_mean_dwell_time(fit, states):
    return fit.derived("compute_dwell_time_distribution", states, field="mean")


@pytest.fixture(scope="module")
def signal():
    return simulate_channel(LINEAR.subs({"a": 3, "b": 10, "c": 30, "d": 20}))


@pytest.fixture(scope="module")
def linear_fit(signal):
    return fit_mechanism(signal, LINEAR)


@pytest.fixture(scope="module", params=[STAR, TRIANGLE], ids=["isolated equivalents", "continuum of equivalents"])
def equivalent_fit(request, signal):
    """Both mechanisms give the same distributions of the signal as LINEAR."""
    fit = fit_mechanism(signal, request.param)
    assert fit.unidentified
    return fit


@pytest.mark.parametrize("states", [SHUT_STATES, ["O"]])
def test_mean_dwell_time_is_that_of_the_identifiable_mechanism(linear_fit, equivalent_fit, states):
    expected = estimate_mean_dwell_time(linear_fit, states)
    assert estimate_mean_dwell_time(equivalent_fit, states) == pytest.approx(expected, rel=0.01)


def test_only_the_open_state_has_an_identifiable_probability(linear_fit, equivalent_fit):
    estimates = equivalent_fit.derived("stationary")
    assert estimates["O"] == pytest.approx(linear_fit.derived("stationary")["O"], rel=0.01)
    for state in SHUT_STATES:
        assert estimates[state].standard_error == math.inf
        assert all(estimates[state].lower < estimates[other].value < estimates[state].upper for other in SHUT_STATES)


@pytest.fixture(scope="module")
def oversized_fit():
    """The signal has one state at each level, so either level can take the two states of LINEAR."""
    return fit_mechanism(simulate_channel(Chain({("C", "O"): 10, ("O", "C"): 20})), LINEAR)


def test_interval_covers_both_assignments_of_the_levels(oversized_fit):
    estimate = oversized_fit.derived("mean_sojourn_time")["O"]
    assert estimate.standard_error == math.inf
    assert 0.04 < estimate.lower < 1 / 20 < 1 / 10 < estimate.upper < 0.125


def test_note_names_the_other_assignment_of_the_levels(oversized_fit):
    assert any("which group has which level" in note for note in oversized_fit.notes)


@pytest.mark.parametrize(("model", "expected_count"), [(LINEAR, 2), (Chain({("C1", "O"): "a", ("O", "C1"): "b"}), 1)])
def test_tie_between_assignments_of_the_levels_is_kept_unless_it_is_a_symmetry(signal, model, expected_count):
    groups = [[state for state in model.states if state != "O"]]
    mechanism, conditions = read_mechanism([signal], None, None, model, groups, None)
    likelihood = SignalLikelihood(Traces.collect([signal], conditions), mechanism, False)
    parameters = 1.0 + np.arange(mechanism.parameter_count)
    ranked = [(0.0, likelihood.build_point(parameters, levels, 0)) for levels in ([0, 1], [1, 0], [0, 1])]
    assert len(_select_distinct(likelihood, ranked, 1)) == expected_count
