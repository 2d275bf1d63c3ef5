"""Fits to low-pass filtered signals, against the simulated chain."""

import pickle
from itertools import permutations

import numpy as np
import polars as pl
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.inference.signal.decimation import Decimation, choose_decimation
from symctmc.inference.signal.fitting import fit_state_counts

TWO_STATES = {(0, 1): 0.004, (1, 0): 0.008}
THREE_STATES = dict.fromkeys(permutations(range(3), 2), 0.002)
IMPULSE = np.arange(100) == 0
RESPONSES = {
    "Bessel": scipy.signal.lfilter(*scipy.signal.bessel(4, 0.2, norm="mag"), IMPULSE),
    "Butterworth": scipy.signal.lfilter(*scipy.signal.butter(4, 0.6), IMPULSE),
    "Gaussian": scipy.signal.windows.gaussian(21, 2),
    "RC": 0.6 ** np.arange(40),
    "moving average": np.ones(4),
    "none": np.ones(1),
}


def simulate_values(filter_name="Bessel", *, rates=TWO_STATES, noise=1.0, count=60_000, is_noise_only=False, seed=1):
    """`noise` is the standard deviation before the filter; dt is 1."""
    chain = sc.Chain(rates, initial=0)
    hidden = sc.HiddenChain(chain, list(chain.states), 1e-9)
    clean = sc.simulate_signal(hidden, count, 1, seed=seed, sampling="instant").values
    errors = noise * np.random.default_rng(seed).standard_normal(count)
    response = RESPONSES[filter_name] / RESPONSES[filter_name].sum()
    if is_noise_only:
        return clean + scipy.signal.lfilter(response, 1, errors)
    return scipy.signal.lfilter(response, 1, clean + errors)


def make_signal(values, sampling="averaged"):
    return sc.Signal(values, dt=1, sampling=sampling)


def assert_rates_recovered(fit, rates=TWO_STATES):
    assert fit.converged
    assert fit.block_size > 1
    for transition, rate in rates.items():
        assert abs(fit.rates[transition] - rate) < 4 * fit.standard_errors[transition] < rate


@pytest.mark.parametrize("filter_name", [name for name in RESPONSES if name != "none"])
@pytest.mark.parametrize("noise", [0.1, 1])
@pytest.mark.parametrize("is_noise_only", [False, True])
def test_rates_are_recovered(filter_name, noise, is_noise_only):
    values = simulate_values(filter_name, noise=noise, is_noise_only=is_noise_only)
    assert_rates_recovered(sc.fit_signal(make_signal(values), 2))


@pytest.mark.parametrize("filter_name", ["Bessel", "RC"])
def test_rates_are_recovered_with_white_noise_after_the_filter(filter_name):
    values = simulate_values(filter_name) + 0.15 * np.random.default_rng(2).standard_normal(60_000)
    assert_rates_recovered(sc.fit_signal(make_signal(values), 2))


def simulate_mixed_noise(pole, deviation):
    """Add RC-filtered noise and white noise, each with the standard deviation `deviation`, to a two-state chain."""
    white, unfiltered = deviation * np.random.default_rng(4).standard_normal((2, 60_000))
    filtered = scipy.signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], unfiltered)
    return make_signal(simulate_values("none", noise=0) + filtered + white, "instant")


@pytest.mark.parametrize(("pole", "deviation"), [(0.6, 0.6), (0.8, 0.5), (0.9, 0.3)])
def test_rates_are_recovered_from_equal_parts_of_filtered_and_white_noise(pole, deviation):
    assert_rates_recovered(sc.fit_signal(simulate_mixed_noise(pole, deviation), 2))


@pytest.mark.filterwarnings("ignore::symctmc.FitWarning")
def test_state_counts_share_the_block_size_that_a_refit_finds():
    fits = fit_state_counts(simulate_mixed_noise(0.8, 0.5), [2, 3, 4])
    assert len({fit.block_size for fit in fits}) == 1
    assert_rates_recovered(min((fit for fit in fits if fit.converged), key=lambda fit: fit.bic))


@pytest.mark.parametrize("count", [50_000, 120_000])
def test_missing_fast_state_under_strong_white_noise_keeps_the_original_samples(count):
    rates = {(0, 1): 0.01, (0, 2): 0.03, (1, 0): 0.005, (1, 2): 0.08, (2, 0): 0.002, (2, 1): 0.08}
    hidden = sc.HiddenChain(sc.Chain(rates, initial=0), [0, 1, 2], 1)
    signal = sc.simulate_signal(hidden, count, 1, seed=1, sampling="instant")
    fit = sc.fit_signal(signal, 2)
    assert fit.converged
    assert fit.block_size == 1


def test_drift_under_white_noise_keeps_the_original_samples():
    values = simulate_values("none", rates={(0, 1): 0.05, (1, 0): 0.05}, noise=0.3) + np.linspace(0, 0.5, 60_000)
    fit = sc.fit_signal(make_signal(values, "instant"), 2)
    assert fit.converged
    assert fit.block_size == 1


def test_short_filtered_signal_is_rejected():
    with pytest.warns(sc.FitWarning, match="correlate"):
        assert not sc.fit_signal(make_signal(simulate_values(count=120), "instant"), 2).converged


@pytest.mark.parametrize("sampling", ["averaged", "instant"])
def test_rates_are_recovered_at_uneven_times_with_a_long_gap(sampling):
    rows = np.flatnonzero(np.random.default_rng(3).random(60_000) < 0.7)
    times = rows + 1 + 10**7 * (rows > 30_000)
    dt = 1 if sampling == "averaged" else None
    signal = sc.Signal(simulate_values()[rows], times=times, dt=dt, sampling=sampling)
    assert_rates_recovered(sc.fit_signal(signal, 2))


def test_noise_by_state_is_that_of_a_filtered_sample():
    fit = sc.fit_signal(make_signal(simulate_values(noise=0.5), "instant"), 2, noise_by_state=True)
    assert_rates_recovered(fit)
    assert np.asarray(fit.noise) == pytest.approx(0.5 * np.linalg.norm(RESPONSES["Bessel"]), rel=0.1)


@pytest.mark.parametrize(("sampling", "expected"), [("instant", 1), ("averaged", 0.1)])
def test_noise_is_that_before_the_filter(sampling, expected):
    fit = sc.fit_signal(sc.Signal(simulate_values(), dt=0.01, sampling=sampling), 2)
    assert fit.noise == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("sampling", ["averaged", "instant"])
def test_ramps_are_not_decoded_as_visits_to_the_middle_level(sampling):
    signal = make_signal(simulate_values(rates=THREE_STATES, noise=0.1, count=150_000), sampling)
    fit = sc.fit_signal(signal, 3)
    decoded = fit.hidden.smooth(signal).decoded
    assert len(decoded) == len(signal)
    for source, target in THREE_STATES:
        count = np.sum((decoded[:-1] == source) & (decoded[1:] == target))
        assert count == pytest.approx(fit.jumps[source, target], rel=0.2)


def test_block_size_overrides_the_choice():
    signal = make_signal(simulate_values())
    assert sc.fit_signal(signal, 2, block_size=1).rates[0, 1] > 5 * TWO_STATES[0, 1]
    fit = pickle.loads(pickle.dumps(sc.fit_signal(signal, 2, block_size=40)))
    assert fit.block_size == 40
    assert_rates_recovered(fit)


def test_rates_that_depend_on_the_block_size_are_rejected():
    with pytest.warns(sc.FitWarning, match="depends on the block size"):
        assert not sc.fit_signal(make_signal(simulate_values()), 2, block_size=6).converged


def test_chain_faster_than_the_filter_is_rejected():
    values = simulate_values(rates={(0, 1): 0.2, (1, 0): 0.3}, count=20_000)
    with pytest.warns(sc.FitWarning, match="no block size"):
        assert not sc.fit_signal(make_signal(values), 2).converged


@pytest.mark.parametrize("block_size", [0, -1, 2.5, float("nan"), "4", [4], 10**9, 200])
def test_invalid_block_size(block_size):
    with pytest.raises(sc.SymCTMCError, match="block_size"):
        sc.fit_signal(make_signal(simulate_values(count=1000)), 2, block_size=block_size)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(2, 4), st.floats(0.001, 0.15), st.floats(0.02, 2), st.integers(0, 1000))
def test_white_noise_is_not_decimated(state_count, exit_rate, noise, seed):
    rates = dict.fromkeys(permutations(range(state_count), 2), exit_rate / (state_count - 1))
    values = simulate_values("none", rates=rates, noise=noise, count=20_000, seed=seed)
    assert choose_decimation(make_signal(values)) == Decimation()


@pytest.mark.parametrize(
    ("rate", "deviation", "sampling"),
    [(0.1, 0.47, "averaged"), (0.2, 0.3, "averaged"), (0.1, 0.47, "instant"), (0.2, 0.3, "instant")],
)
def test_fast_chain_under_white_noise_keeps_the_original_samples(rate, deviation, sampling):
    hidden = sc.HiddenChain(sc.Chain({(0, 1): rate, (1, 0): 2 * rate}, initial=0), [0, 1], deviation)
    signals = [sc.simulate_signal(hidden, 6000, 1, seed=seed, sampling=sampling) for seed in range(40)]
    suspected_signals = [signal for signal in signals if choose_decimation(signal).block_size > 1]
    assert suspected_signals
    for signal in suspected_signals:
        fit = sc.fit_signal(signal, 2)
        assert fit.block_size == 1
        assert fit.converged


def test_filter_that_the_variogram_leaves_ambiguous_is_confirmed_by_the_fit():
    signals = [make_signal(simulate_values("RC", count=2000, noise=0.5, seed=seed)) for seed in range(20)]
    ambiguous_signals = [signal for signal in signals if choose_decimation(signal).is_tentative]
    assert ambiguous_signals
    for signal in ambiguous_signals:
        assert sc.fit_signal(signal, 2).block_size > 1


def test_block_means_skip_missing_samples():
    values = [1, 2, 3, 4, None, 6, None, None, 9, 10, 11, 12, 13]
    decimated = Decimation(3).decimate_signal(sc.Signal(values, dt=0.5, sampling="instant"))
    np.testing.assert_array_equal(decimated.values, [2, 5, np.nan, 11])
    assert decimated.dt == 1.5


def test_command_line_compares_state_counts_at_one_block_size(run):
    np.savetxt("signal.csv", simulate_values(rates=THREE_STATES, noise=0.5))
    result = run("fit signal signal.csv --dt 1 --states 2-4 --decoded decoded.csv --json")
    assert result["states"] == 3
    assert {entry["block_size"] for entry in result["compared"]} == {result["block_size"]}
    assert f"blocks of {result['block_size']} samples" in result["notes"][0]
    assert len(pl.read_csv("decoded.csv")) == result["samples"] == 60_000
