"""Decoded dwells, their plot, and the detection of too few states."""

import numpy as np
import pytest
import scipy.signal
from matplotlib.figure import Figure

import symctmc as sc
from symctmc.inference.signal.exit_residuals import find_exit_contrasts, sum_exit_residuals
from symctmc.inference.signal.traces import Batch

pytestmark = pytest.mark.filterwarnings("ignore::symctmc.FitWarning")

TELEGRAPH = sc.Chain({(0, 1): 100, (1, 0): 300}, initial=0)
BURSTS = sc.Chain({(0, 1): 40, (1, 0): 120, (1, 2): 600, (2, 1): 300}, initial=0)
DT = 1e-4


def simulate(chain, levels, *, standard_deviation=1, duration=5, seed=1, sampling="averaged"):
    noise = standard_deviation * (DT**0.5 if sampling == "averaged" else 1)
    hidden = sc.HiddenChain(chain, levels, noise)
    return hidden, sc.simulate_signal(hidden, duration, DT, seed=seed, sampling=sampling)


def filter_noise(signal):
    return sc.Signal(
        scipy.signal.lfilter(*scipy.signal.bessel(4, 0.4, norm="mag"), signal.values), dt=DT, sampling="averaged"
    )


def thin_unevenly(signal):
    rows = np.flatnonzero(np.random.default_rng(1).random(len(signal)) < 0.5)
    return sc.Signal(signal.values[rows], times=signal.times[rows], sampling="instant")


def split_traces(signal):
    return [signal[start : start + 500] for start in range(0, len(signal), 500)]


def list_dwell_notes(signals):
    return [note for note in sc.fit_signal(signals, 2).notes if "dwell" in note]


RECORDINGS = {
    "weak noise": ({"standard_deviation": 0.3}, lambda signal: signal),
    "strong noise": ({"standard_deviation": 6, "duration": 10}, lambda signal: signal),
    "filtered": ({"duration": 10}, filter_noise),
    "uneven": ({"sampling": "instant"}, thin_unevenly),
    "short traces": ({}, split_traces),
}


@pytest.mark.parametrize("recording", RECORDINGS)
def test_correct_model_gets_no_note(recording):
    options, transform = RECORDINGS[recording]
    assert not list_dwell_notes(transform(simulate(TELEGRAPH, [0, 5], **options)[1]))


@pytest.mark.parametrize("recording", RECORDINGS)
def test_note_names_the_level_that_has_two_states(recording):
    options, transform = RECORDINGS[recording]
    (note,) = list_dwell_notes(transform(simulate(BURSTS, [7.5, 7.5, 2.5], **options)[1]))
    assert "at the level 7." in note
    assert "level_groups" in note


def test_dwells_that_are_too_regular_are_detected():
    cycle = sc.Chain({(0, 1): 200, (1, 2): 200, (2, 0): 300}, initial=0)
    assert list_dwell_notes(simulate(cycle, [0, 0, 5], duration=10)[1])


@pytest.mark.parametrize("standard_deviation", [0.3, 6])
def test_residuals_have_no_bias_under_the_true_mechanism(standard_deviation):
    hidden, signal = simulate(BURSTS, [0, 0, 5], standard_deviation=standard_deviation, duration=40)
    probabilities = hidden.filter(signal).probabilities
    batch = Batch(signal, np.empty(0, dtype=np.intp), 0)
    sums = sum_exit_residuals(batch, hidden.float_parameters, probabilities, np.array([0, 0, 1]), DT)
    residuals, variances = sums[:, sums[1] > 20]
    assert len(residuals) > 10
    assert abs(residuals / np.sqrt(variances)).max() < 4
    assert not find_exit_contrasts(sums, is_decimated=False)


def test_first_last_and_interrupted_dwells_are_censored():
    hidden = sc.HiddenChain(TELEGRAPH.starting_from({0: 0.5, 1: 0.5}), [0, 5], 1e-3)
    traces = [[0, 5, 5, 0, None, 0, 5], [5, 5, 0, 5]]
    dwells = sc.decode_dwells(hidden, [sc.Signal(values, dt=DT, sampling="averaged") for values in traces])
    assert dwells.trace.tolist() == [0, 0, 0, 0, 1, 1, 1]
    assert dwells.level.tolist() == [0, 5, 0, 5, 5, 0, 5]
    assert dwells.start / DT == pytest.approx([0, 1, 3, 6, 0, 2, 3])
    assert dwells.duration / DT == pytest.approx([1, 2, 3, 1, 2, 1, 1])
    assert dwells.is_censored.tolist() == [True, False, True, True, True, False, True]


def test_decoding_selects_the_most_probable_level_and_not_state():
    chain = sc.Chain({(0, 1): 1, (1, 2): 1, (2, 0): 1}, initial={0: 0.3, 1: 0.3, 2: 0.4})
    signal = sc.Signal([0.5, 0.5], dt=1e-6, sampling="instant")
    assert sc.decode_dwells(sc.HiddenChain(chain, [0, 0, 1]), signal).level.tolist() == [0]


def test_exact_curve_and_histogram_count_the_same_dwells():
    hidden, signal = simulate(BURSTS, [0, 0, 5], standard_deviation=0.3, duration=20)
    ax = sc.plots.plot_dwell_times(hidden, split_traces(signal), level_index=0, ax=Figure().add_subplot())
    heights, edges, _ = ax.patches[0].get_data()
    times, expected_heights = ax.lines[0].get_data()
    min_time = 9.5 * DT
    decoded_count = (heights * np.diff(np.log10(edges)))[edges[:-1] > 0.99 * min_time].sum()
    is_resolved = times > min_time
    expected_count = np.trapezoid(expected_heights[is_resolved], np.log10(times[is_resolved]))
    assert ax.get_xscale() == "log"
    assert decoded_count == pytest.approx(expected_count, rel=0.1)
