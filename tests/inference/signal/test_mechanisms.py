import math
import pickle

import numpy as np
import pytest

import symctmc as sc
from symctmc import Chain, HiddenChain, Signal
from symctmc.inference.parameterization import SymbolicRates
from symctmc.inference.signal.equivalence import analyze_structure, find_equivalents
from symctmc.inference.signal.likelihood import SignalLikelihood
from symctmc.inference.signal.mechanism import ConditionalRates, Mechanism
from symctmc.inference.signal.traces import Traces

BINDING = Chain({("R", "AR"): "k*c", ("AR", "R"): "b", ("AR", "O"): "beta", ("O", "AR"): "alpha"})
BINDING_RATES = {"k": 4e6, "b": 12, "beta": 30, "alpha": 20}
BINDING_GROUPS = [["R", "AR"], ["O"]]
CONCENTRATIONS = [{"c": 5e-7}, {"c": 2e-6}]
STAR = Chain({("C1", "O"): "a", ("O", "C1"): "b", ("C2", "O"): "c", ("O", "C2"): "d"})
TRIANGLE = Chain({("C1", "C2"): "a", ("C2", "C1"): "b", ("C2", "O"): "c", ("O", "C2"): "d", ("O", "C1"): "e"})
TWO_STATES = Chain({(0, 1): 1, (1, 0): 2})


def simulate_channel(model, values, duration, seed, dt=0.005):
    """The open level lies below the closed one."""
    chain = model.subs(values).starting_from("O")
    hidden = HiddenChain(chain, {state: -2 * (state == "O") for state in chain.states}, 0.4)
    return sc.simulate_signal(hidden, duration, dt, seed=seed, sampling="instant")


def build_mechanism(model, level_by_state, conditions=({},)):
    base = SymbolicRates(model)
    level_indices = np.array([level_by_state[state] for state in model.states])
    return Mechanism(tuple(ConditionalRates(base, values) for values in conditions), level_indices)


@pytest.fixture(scope="module")
def binding_signals():
    return [simulate_channel(BINDING, BINDING_RATES | known, 60, seed) for seed, known in enumerate(CONCENTRATIONS)]


@pytest.fixture(scope="module")
def binding_fit(binding_signals):
    return sc.fit_signal(binding_signals, model=BINDING, level_groups=BINDING_GROUPS, known_parameters=CONCENTRATIONS)


def test_symbols_are_recovered_from_two_concentrations(binding_fit):
    for name, estimate in binding_fit.parameter_estimates().items():
        assert abs(estimate.value - BINDING_RATES[name]) < 4.5 * estimate.standard_error < BINDING_RATES[name]


def test_saturating_concentration_leaves_the_binding_rate_identifiable(binding_fit, binding_signals):
    """Binding at 40,000 per unit of time is too fast for the samples, and the other traces determine its constant."""
    saturating = {"c": 1e-2}
    signals = [*binding_signals, simulate_channel(BINDING, BINDING_RATES | saturating, 30, seed=2)]
    known = [*CONCENTRATIONS, saturating]
    fit = sc.fit_signal(signals, model=BINDING, level_groups=BINDING_GROUPS, known_parameters=known)
    assert not fit.unidentified
    estimate = fit.parameter_estimates()["k"]
    assert abs(estimate.value - BINDING_RATES["k"]) < 4.5 * estimate.standard_error
    assert estimate.standard_error == pytest.approx(binding_fit.parameter_estimates()["k"].standard_error, rel=0.2)


def test_levels_are_assigned_by_likelihood(binding_fit):
    assert binding_fit.level_groups == (("O",), ("R", "AR"))


def test_log_likelihood_is_the_sum_over_the_traces(binding_fit, binding_signals):
    parts = [binding_fit.select_trace(k).hidden.filter(signal) for k, signal in enumerate(binding_signals)]
    assert binding_fit.log_likelihood == pytest.approx(sum(part.log_likelihood for part in parts), abs=1e-4)


def test_derived_quantity_at_another_concentration(binding_fit):
    known = {"c": 1e-5}
    estimate = pickle.loads(pickle.dumps(binding_fit)).select_parameters(known).derived("stationary")["O"]
    expected = float(BINDING.subs(BINDING_RATES | known).stationary()["O"])
    assert abs(estimate.value - expected) < 4.5 * estimate.standard_error < 0.15


@pytest.mark.parametrize("index", [0, 1])
def test_selected_fit_decodes_one_trace_at_its_known_parameters(binding_fit, binding_signals, index):
    signal = binding_signals[index]
    for selected in (binding_fit.select_trace(index), binding_fit.select_parameters({"c": 1e-3})):
        expected = sc.decode_dwells(selected.hidden, signal).duration
        assert np.array_equal(sc.decode_dwells(selected, signal).duration, expected)


def test_one_trace_of_several_conditions_needs_a_selection(binding_fit, binding_signals):
    with pytest.raises(sc.DataError, match="select_trace"):
        sc.decode_dwells(binding_fit, binding_signals[1])


def test_known_parameters_override_those_of_the_signal_in_decoding_too(binding_signals):
    signal = binding_signals[1].relabel(parameters={"c": 2})
    fit = sc.fit_signal(signal, model=BINDING, level_groups=BINDING_GROUPS, known_parameters=CONCENTRATIONS[1])
    assert np.array_equal(sc.decode_dwells(fit, signal).duration, sc.decode_dwells(fit.hidden, signal).duration)
    other = signal.relabel(parameters={"c": 1e-3})
    expected = sc.decode_dwells(fit.select_parameters({"c": 1e-3}).hidden, other).duration
    assert np.array_equal(sc.decode_dwells(fit, other).duration, expected)


def test_likelihood_ratio_rejects_a_false_constraint(binding_fit, binding_signals):
    known = [values | {"alpha": 30} for values in CONCENTRATIONS]
    smaller = sc.fit_signal(binding_signals, model=BINDING, level_groups=BINDING_GROUPS, known_parameters=known)
    result = sc.likelihood_ratio(smaller, binding_fit)
    assert result.degrees_of_freedom == 1
    assert result.p_value < 1e-6


def test_unidentifiable_parameters_are_named_and_the_others_keep_their_errors():
    model = Chain({("R", "AR"): "k*c", ("AR", "R"): "b", ("AR", "O"): "beta", ("O", "AR"): "alpha"})
    signal = simulate_channel(model, BINDING_RATES | CONCENTRATIONS[1], 60, seed=1)
    identified = sc.fit_signal(signal, model=model, level_groups=BINDING_GROUPS, known_parameters=CONCENTRATIONS[1])
    with pytest.warns(sc.FitWarning, match="only 4 combinations of the 5"):
        fit = sc.fit_signal(signal, model=model, level_groups=BINDING_GROUPS)
    assert fit.unidentified_parameters == ("c", "k")
    assert dict(fit.standard_errors) == pytest.approx(dict(identified.standard_errors), rel=0.02)


def test_swapped_states_are_reported_as_an_alias():
    signal = simulate_channel(STAR, {"a": 3, "b": 5, "c": 40, "d": 20}, 80, seed=1)
    with pytest.warns(sc.FitWarning, match="same distribution"):
        fit = sc.fit_signal(signal, model=STAR, level_groups=[["C1", "C2"]])
    assert fit.aliases[0].rates["C1", "O"] == pytest.approx(fit.rates["C2", "O"], rel=0.01)


@pytest.mark.parametrize(
    ("model", "expected_count", "expected_mask"),
    [(STAR, 0, [False] * 4), (TRIANGLE, 1, [True] * 5)],
)
def test_structural_rank_meets_the_bound_of_fredkin_and_rice(model, expected_count, expected_mask):
    """Two closed states and one open state leave 2·2·1 parameters."""
    count, mask, _ = analyze_structure(build_mechanism(model, {"C1": 0, "C2": 0, "O": 1}))
    assert count == expected_count
    assert mask.tolist() == expected_mask


def test_stages_of_a_hypoexponential_dwell_time_can_be_exchanged():
    cycle = Chain({("C1", "C2"): "a", ("C2", "O"): "b", ("O", "C1"): "c"})
    equivalents = find_equivalents(build_mechanism(cycle, {"C1": 0, "C2": 0, "O": 1}), np.array([1.0, 5, 2]))
    assert any(np.allclose(parameters, [5, 1, 2]) for parameters in equivalents)


@pytest.mark.parametrize("sampling", ["averaged", "instant"])
@pytest.mark.parametrize("is_uneven", [False, True])
@pytest.mark.parametrize("rates", [{(0, 1): 1.0, (1, 0): 2.0}, {(0, 1): 1.0}], ids=["scaled", "log-space"])
def test_packed_traces_have_the_likelihood_and_gradient_of_separate_ones(sampling, is_uneven, rates):
    rng = np.random.default_rng(0)
    signals = []
    for length in rng.integers(1, 9, 12):
        spacing = {"times": np.cumsum(rng.uniform(0.1, 0.3, length))} if is_uneven else {"dt": 0.1 + length % 2}
        signals.append(Signal(rng.normal(0.5, 1, length), sampling=sampling, **spacing))
    mechanism = Mechanism.from_transitions(Chain(rates).data.transitions)
    model = SignalLikelihood(Traces.collect(signals, [0] * 12), mechanism, False)
    point = model.build_point(list(rates.values()), [0, 1], math.log(0.5), [0.3, 0.7])
    objective = model.build_objective(None, None)
    value, gradient = objective(point)
    hidden = HiddenChain(Chain(rates, initial={0: 0.3, 1: 0.7}), [0, 1], 0.5)
    assert value == pytest.approx(sum(hidden.filter(signal).log_likelihood for signal in signals))
    differences = [objective(point + step)[0] - objective(point - step)[0] for step in 1e-5 * np.identity(len(point))]
    assert gradient == pytest.approx(np.array(differences) / 2e-5, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("probability", [1, 2 / 3], ids=["one state", "equilibrium"])
def test_initial_distribution_of_short_traces_is_estimated(probability):
    hidden = HiddenChain(TWO_STATES.starting_from({0: probability, 1: 1 - probability}), [0, 1], 0.15)
    fit = sc.fit_signal([sc.simulate_signal(hidden, 1, 0.1, seed=seed) for seed in range(600)], 2)
    assert fit.initial_distribution[0] == pytest.approx(probability, abs=0.09)
    for pair, rate in fit.rates.items():
        assert abs(rate - TWO_STATES.rates[pair]) < 4.5 * fit.standard_errors[pair] < 1.5


def test_filtered_traces_of_a_mechanism_are_fitted_in_blocks():
    signals = []
    for seed, known in enumerate(CONCENTRATIONS):
        values = simulate_channel(BINDING, BINDING_RATES | known, 40, seed, dt=2e-4).values
        filtered = np.convolve(values, np.ones(4) / 4, "valid")
        signals.append(Signal(filtered, dt=2e-4, sampling="instant", parameters=known))
    fit = sc.fit_signal(signals, model=BINDING, level_groups=BINDING_GROUPS)
    assert fit.converged
    assert fit.block_size > 4
    for name, estimate in fit.parameter_estimates().items():
        assert abs(estimate.value - BINDING_RATES[name]) < 4.5 * estimate.standard_error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give states"),
        ({"model": BINDING, "states": 3}, "own states"),
        ({"states": 2, "known_parameters": {"c": 1}}, "give model too"),
        ({"model": BINDING, "level_groups": ["R", "O"]}, "non-empty lists"),
        ({"model": BINDING, "level_groups": [["R", "O"], ["O"]]}, "twice"),
        ({"model": BINDING, "level_groups": [["R", "AR", "O"]]}, "one level"),
        ({"model": BINDING, "known_parameters": [{"c": 1}]}, "1 entries for 2 traces"),
        ({"model": BINDING, "known_parameters": [{"c": 1}, {}]}, "no value for"),
        ({"model": BINDING, "known_parameters": {"x": 1}}, "symbols of model"),
        ({"model": BINDING, "known_parameters": {"c": -1}}, "negative"),
    ],
)
def test_invalid_mechanism_arguments_are_refused(binding_signals, options, message):
    with pytest.raises(sc.ModelError, match=message):
        sc.fit_signal(binding_signals, **options)


@pytest.mark.filterwarnings("ignore::symctmc.FitWarning")
def test_estimate_is_the_highest_finalist_after_refinement(monkeypatch):
    """Both x = 1 and x = 5 give the first rate, and only the second rate separates them, weakly."""
    model = Chain({(0, 1): "(x - 3)**2 + 1", (1, 0): "8 + x/5"})
    signal = sc.simulate_signal(sc.HiddenChain(model.subs({"x": 5}).starting_from(0), [0, 1], 0.01), 50, 0.005, seed=1)

    def fit_from_finalists(*values):
        def list_finalists(likelihood, starts):
            _, levels, log_noise = likelihood.split_point(starts[0])
            return [likelihood.build_start(np.array([value]), np.sort(levels), log_noise) for value in values]

        monkeypatch.setattr("symctmc.inference.signal.mechanism_search._maximize_finalists", list_finalists)
        return sc.fit_signal(signal, model=model).log_likelihood

    lower, higher = sorted([fit_from_finalists(1.0), fit_from_finalists(5.0)])
    assert higher - lower > 0.1
    assert [fit_from_finalists(1.0, 5.0), fit_from_finalists(5.0, 1.0)] == pytest.approx([higher] * 2, abs=1e-3)
