"""The data that the plots draw, against closed forms."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Polygon

import symctmc as sc
from symctmc import plots

MACHINE = sc.Chain({("up", "down"): 1, ("down", "up"): 2}, initial="up")


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.add_subplot()
    figure.draw_without_rendering()


def get_curve(ax, name):
    return next(line for line in ax.lines if line.get_label().startswith(name)).get_xydata().T


def compute_up_probability(t):
    return (2 + np.exp(-3 * t)) / 3


@pytest.mark.parametrize(
    "chain",
    [sc.models.machine(), sc.Chain.generic(5), sc.models.tandem_queue(3), sc.Chain({(r"$\x$", ""): "alarm/k_on"})],
)
def test_a_diagram_has_each_state_and_arrow_and_no_two_states_touch(chain, ax):
    assert plots.state_diagram(chain, ax=ax) is ax
    states = [patch for patch in ax.patches if isinstance(patch, Ellipse)]
    assert len(states) == len(chain.states)
    assert sum(isinstance(patch, Polygon) for patch in ax.patches) == len(chain.rates)
    assert all(np.hypot(*np.subtract(a.center, b.center)) > a.width for a in states for b in states if a is not b)


def test_transient_distribution_matches_its_closed_form(ax):
    t, p = get_curve(plots.transition_probabilities(MACHINE, 2, ax=ax), "up")
    assert t[-1] == 2
    assert p == pytest.approx(compute_up_probability(t), rel=1e-11)


def test_a_stiff_chain_gets_logarithmic_axes(ax):
    plots.transition_probabilities(sc.models.ion_channel(), start="R", ax=ax)
    assert ax.get_xscale() == ax.get_yscale() == "log"


def test_a_path_steps_at_its_jumps(ax):
    events = sc.simulate(MACHINE, 10, seed=1)
    assert plots.sample_path(events, ax=ax).lines[0].get_xydata().tolist() == np.c_[events.time, events.codes].tolist()


def test_the_estimate_ends_at_the_fit_and_the_band_has_the_limit_variance(ax):
    plots.convergence(MACHINE, "up", "down", 300, paths=1, seed=4, ax=ax)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(
        sc.fit_paths(sc.simulate(MACHINE, 300, seed=4)).rates["up", "down"]
    )
    T, edge = ax.collections[0].get_paths()[0].vertices.T
    assert abs(edge - 1) == pytest.approx(1.959964 * np.sqrt(1.5 / T), rel=1e-6)


def test_exact_cdf_has_an_atom_and_matches_the_simulation(ax):
    plots.estimator_law(sc.study(MACHINE, 1, replications=20_000, seed=1), "up", "down", ax=ax)
    (x, exact), (grid, simulated) = get_curve(ax, "exact"), get_curve(ax, "simulated")
    assert exact[x == 0].max() == pytest.approx(np.exp(-1))
    assert abs(np.interp(x, grid, simulated) - exact)[x > 0.1].max() < 0.02  # DKW: fails with probability 2e-7


def test_the_generating_function_nears_its_limit(ax):
    plots.residual_mgf(MACHINE, {("up", "down"): 1}, ax=ax)
    assert get_curve(ax, "limit")[1] == pytest.approx(np.exp(1 / 3))
    assert get_curve(ax, "φ")[1][-1] == pytest.approx(np.exp(1 / 3), rel=1e-3)


def test_observed_occupancy_is_not_biased_by_absorption(ax):
    """A path's log ends at its death, so the raw fraction among those still observed would stay at 1."""
    events = sc.simulate(sc.Chain({("alive", "dead"): 1}, initial="alive"), 2, paths=20_000, seed=1)
    plots.occupancy(sc.fit_paths(events), events, ax=ax)
    t, observed = get_curve(ax, "alive")
    assert abs(observed - np.exp(-t)).max() < 0.02  # DKW: fails with probability 2e-7
    assert abs(ax.lines[1].get_ydata() - np.exp(-t)).max() < 0.02


def test_few_paths_get_bars_of_time_fractions(ax):
    events = sc.simulate(MACHINE, 50, seed=1)
    fit = sc.fit_paths(events)
    observed, fitted = plots.occupancy(fit, events, ax=ax).containers
    assert list(observed.datavalues) == pytest.approx([fit.time_in[state] / 50 for state in fit.chain.states])
    assert sum(fitted.datavalues) == pytest.approx(1)


def test_change_between_visits_is_drawn_at_their_midpoint(ax):
    states = [state for subject in range(40) for state in ("a", "ab"[subject % 2])]
    events = sc.read_events(pl.DataFrame({"id": np.arange(40).repeat(2), "time": [0, 2] * 40, "state": states}))
    times, observed = get_curve(plots.occupancy(sc.fit_panel(events), events, ax=ax), "a")
    assert observed[times < 0.95] == pytest.approx(1)
    assert observed[times > 1.05].max() < 0.7


def test_low_noise_signal_is_decoded(ax):
    hidden = sc.HiddenChain(MACHINE, [5, -5], 0.01)
    signal = sc.simulate_signal(hidden, 3, 0.01, seed=1)
    plots.decoded_signal(hidden, signal, ax=ax)
    is_unambiguous = abs(signal.values) > 1
    assert (get_curve(ax, "decoded")[1] == 5 * np.sign(signal.values))[is_unambiguous].all()


def test_labels_are_not_read_as_mathematics(ax):
    chain = sc.Chain({(r"$\oops$", "_hidden"): 1}, initial=r"$\oops$")
    assert len(plots.transition_probabilities(chain, ax=ax).get_legend().get_texts()) == 2


def test_each_command_draws(run, tmp_path):
    model = "machine --set lambda=1 --set mu=2 --initial up"
    for line in (
        "solve machine",
        f"solve {model} --distribution -T 1 --omega up,down=1",
        "derive machine --topic model",
        f"study {model} -T 3 --replications 200 --workers 1",
        f"simulate {model} -T 5 --paths 30 --seed 1 -o log.csv",
        "fit paths log.csv",
        f"simulate {model} -T 50 --seed 1 --levels 0,1 --dt 0.01 --noise 0.02 -o signal.csv",
        "fit signal signal.csv",
    ):
        run(f"{line} --plot out.png")
        assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
        (tmp_path / "out.png").unlink()
    assert ".svg" in run("solve machine --plot out.bmp", 2)
    assert "--set" in run("solve machine --transition-matrix -T 1 --plot out.png", 2)
    assert not list(tmp_path.glob("out.*"))


def test_default_horizon_reaches_the_limiting_distribution(ax):
    plots.transition_probabilities(sc.Chain({(n, n + 1): 1 for n in range(9)}, initial=0), ax=ax)
    assert get_curve(ax, "9")[1][-1] > 0.98


def test_a_peak_at_a_short_time_does_not_hide_the_limit(ax):
    plots.residual_mgf(sc.models.ion_channel().starting_from("R"), {("AR", "R"): 0.32}, ax=ax)
    assert np.nanmax(get_curve(ax, "φ")[1]) > 100
    assert ax.get_ylim()[1] < 10


def test_distribution_of_a_larger_chain_has_a_default_initial_state(ax):
    plots.transition_probabilities(sc.Chain({(n, n + 1): 1 for n in range(9)}), 2, ax=ax)
    t, p = get_curve(ax, "0")
    assert p == pytest.approx(np.exp(-np.asarray(t)))
    assert "from state 0" in ax.get_title()


def test_title_of_a_sweep_names_the_quantity_without_its_verb(ax):
    sweep = sc.sweep_quantity(sc.Chain({(0, 1): "a", (1, 0): 1}), "compute_spectrum", {"a": [1, 2]}, field="gap")
    assert plots.plot_sweep(sweep, ax=ax).get_title() == "Spectrum"
