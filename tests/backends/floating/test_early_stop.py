"""Uniformization with its early stop, against dense exponentials in ball arithmetic."""

import math

import numpy as np
import pytest
from flint import arb, arb_mat, ctx
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc import progress
from symctmc.backends.coo_matrix import CooMatrix, ExpmAction
from symctmc.backends.floating.uniformization import PoissonWindow
from symctmc.backends.floating.uniformization_series import (
    UniformizationPlan,
    WorkLimitError,
    compute_uniformized_action,
)
from symctmc.compiled import HAS_NUMBA

needs_numba = pytest.mark.skipif(not HAS_NUMBA, reason="the compiled kernels need Numba")
SCIPY_PLAN = UniformizationPlan(1, False, 2e-12)
DOUBLE_PLAN = UniformizationPlan(1, True, 2e-12)
DOUBLE_DOUBLE_PLAN = UniformizationPlan(2, True, 2e-12, max_work=10**7)
SHAPES = ["irreducible", "absorbing", "nearly decomposable", "reward", "second moment"]


def make_block_system(rng, shape):
    """Make the off-diagonal entries of a block triangular matrix, and the block of each state."""
    size = 6
    rates = rng.uniform(0.1, 1, (size, size)) * (rng.random((size, size)) < 0.5)
    rates += np.roll(np.identity(size), 1, axis=1) / 2
    np.fill_diagonal(rates, 0)
    coupling = 10.0 ** -rng.integers(2, 22)
    if shape == "absorbing":
        rates[-2:] = 0
        rates[:, -2:] *= coupling
    elif shape == "nearly decomposable":
        rates[:3, 3:] *= coupling
        rates[3:, :3] *= coupling
    elif shape == "reward":
        rates = np.block([[rates, rng.random((size, 1))], [np.zeros((1, size + 1))]])
    elif shape == "second moment":
        rates = np.block([[rates, np.diag(rng.random(size))], [np.zeros((size, size)), rates]])
    return rates, np.arange(len(rates)) // size


def compute_exact_exponential(rates, blocks, time):
    with ctx.workprec(1200):
        matrix = arb_mat(rates.tolist())
        for i, row in enumerate(rates):
            matrix[i, i] = -sum(arb(rate) for rate in row[blocks == blocks[i]].tolist())
        return np.array([float(entry) for entry in (matrix * time).exp().entries()]).reshape(rates.shape)


def run_uniformization(rates, blocks, left, right, times, plan):
    exit_rates = (rates * (blocks[:, None] == blocks)).sum(axis=1)
    rows, columns = np.nonzero(rates)
    matrix = CooMatrix(len(rates), rows, columns, rates[rows, columns], blocks).append_diagonal(-exit_rates)
    shift = exit_rates.max()
    return compute_uniformized_action(ExpmAction(left, matrix, right), np.array(times), shift, shift, plan)


def assert_accurate(seed, shape, side, times, plan):
    rng = np.random.default_rng(seed)
    rates, blocks = make_block_system(rng, shape)
    left = None if side == "right" else np.identity(len(rates))[0]
    right = None if side == "left" else np.identity(len(rates))[rng.integers(len(rates))]
    actual, _, _ = run_uniformization(rates, blocks, left, right, times, plan)
    for time, row in zip(times, actual, strict=True):
        expected = compute_exact_exponential(rates, blocks, time)
        expected = expected if left is None else left @ expected
        expected = expected if right is None else expected @ right
        np.testing.assert_allclose(row, expected, rtol=1e-11, atol=1e-261)


SYSTEMS = st.tuples(st.integers(0, 10**6), st.sampled_from(SHAPES), st.sampled_from(["left", "right", "both"]))


@pytest.mark.parametrize("plan", [SCIPY_PLAN, pytest.param(DOUBLE_PLAN, marks=needs_numba)], ids=["scipy", "compiled"])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(system=SYSTEMS, log_time=st.floats(-3, 3.3))
def test_doubles_are_accurate_in_every_entry(plan, system, log_time):
    assert_accurate(*system, [10**log_time, 0, 10**log_time / 3], plan)


@needs_numba
@settings(max_examples=100, derandomize=True, deadline=None)
@given(system=SYSTEMS, log_time=st.floats(2, 16))
def test_double_doubles_are_accurate_or_reach_the_work_limit(system, log_time):
    times = [10**log_time, 100, 10**log_time / 3]
    try:
        assert_accurate(*system, times, DOUBLE_DOUBLE_PLAN)
    except WorkLimitError:
        _, shape, side = system
        assert log_time > 4
        assert shape != "irreducible"
        assert shape != "reward" or side == "right"


@needs_numba
@pytest.mark.parametrize("decays", [0.01, 1, 30, 500, 10**4])
def test_slow_absorption_stops_early(decays):
    rates = np.array([[0, 1, 0], [2, 0, 1e-9], [0, 0, 0]])
    blocks = np.zeros(3, dtype=int)
    time = 3e9 * decays
    (actual,), _, _ = run_uniformization(rates, blocks, np.array([1.0, 0, 0]), None, [time], DOUBLE_DOUBLE_PLAN)
    np.testing.assert_allclose(actual, compute_exact_exponential(rates, blocks, time)[0], rtol=1e-11, atol=1e-261)


@needs_numba
def test_stalled_vector_is_not_extrapolated():
    """Each step changes the two equally likely halves by less than the rounding error of a double."""
    rates = np.array([[0, 1, 0, 0], [1, 0, 1e-18, 0], [0, 3e-18, 0, 1], [0, 0, 1, 0]])
    with pytest.raises(WorkLimitError):
        run_uniformization(rates, np.zeros(4, dtype=int), np.full(4, 0.25), None, [1e12], DOUBLE_DOUBLE_PLAN)


@needs_numba
@pytest.mark.parametrize("time", [1000, 10**11])
def test_large_queue_reaches_its_geometric_distribution(time):
    rates = {(i, i + 1): 10_000 for i in range(19_999)} | {(i + 1, i): 20_000 for i in range(19_999)}
    fractions = []
    with progress.use_listener(lambda _task, fraction: fractions.append(fraction)):
        distribution = sc.Chain(rates, initial=0).numeric().distribution(time)
    np.testing.assert_allclose(list(distribution.values()), 0.5 ** np.arange(1, 20_001), rtol=1e-11, atol=1e-261)
    assert fractions


@needs_numba
def test_cumulative_reward_of_a_large_queue_has_its_linear_asymptote():
    """From 0, the mean time in state 0 approaches T/2 + D(0,0), and D(0,0) = ρ/(μ(1 - ρ)) for the M/M/1 queue."""
    rates = {(i, i + 1): 1 for i in range(11_999)} | {(i + 1, i): 2 for i in range(11_999)}
    chain = sc.Chain(rates, initial=0)
    reward = chain.build_reward(state_reward={0: 1})
    assert chain.numeric().expect(reward, 10**9) == pytest.approx(10**9 / 2 + 1 / 2, rel=1e-11)


@pytest.mark.parametrize("mean", [0.0, 3.5, 1e4, 1e9])
def test_poisson_window_has_the_mean_and_a_short_length(mean):
    window = PoissonWindow(mean)
    assert window.weights @ np.arange(window.start, window.stop) == pytest.approx(mean, rel=1e-13)
    assert len(window.weights) < 73 * math.sqrt(mean) + 183


def test_poisson_window_bounds_its_tail():
    window = PoissonWindow(50.0)
    assert all(window.bound_tail(count) >= window.weights[count:].sum() for count in range(40, window.stop + 2))


@needs_numba
def test_fully_absorbed_vector_stops_at_any_horizon():
    rates = np.array([[0, 1.0], [0, 0]])
    (actual,), _, _ = run_uniformization(
        rates, np.zeros(2, dtype=int), np.array([1.0, 0]), None, [1e30], DOUBLE_DOUBLE_PLAN
    )
    np.testing.assert_allclose(actual, [0, 1], rtol=1e-11, atol=1e-261)


def make_queue_generator(size, arrival_rate, service_rate):
    rates = arrival_rate * np.eye(size, k=1) + service_rate * np.eye(size, k=-1)
    return rates, np.zeros(size, dtype=int), np.identity(size)[0]


@needs_numba
def test_diffusion_is_abandoned_long_before_the_work_limit():
    plan = UniformizationPlan(2, True, 2e-12, max_work=10**8, trial_work=3 * 10**6, allows_drift=True)
    fractions = []
    with progress.use_listener(lambda _task, fraction: fractions.append(fraction)), pytest.raises(WorkLimitError):
        run_uniformization(*make_queue_generator(1000, 1, 1), None, [1e6], plan)
    assert max(fractions) < 0.1


@needs_numba
def test_drift_outlasts_the_trial():
    plan = UniformizationPlan(2, True, 2e-12, max_work=3 * 10**8, trial_work=3 * 10**6, allows_drift=True)
    (actual,), _, _ = run_uniformization(*make_queue_generator(2000, 2, 1), None, [1e6], plan)
    np.testing.assert_allclose(actual[::-1], 0.5 ** np.arange(1, 2001), rtol=1e-11, atol=1e-261)


@needs_numba
def test_drift_from_a_uniform_distribution_outlasts_the_trial():
    """The mean slows down as the mass reaches state 0, but the defect stays constant until the last mass arrives."""
    rates, blocks, _ = make_queue_generator(1000, 1, 2)
    plan = UniformizationPlan(2, True, 2e-12, max_work=3 * 10**8, trial_work=3 * 10**6, allows_drift=True)
    (actual,), _, _ = run_uniformization(rates, blocks, np.full(1000, 1e-3), None, [1e6], plan)
    np.testing.assert_allclose(actual, 0.5 ** np.arange(1, 1001), rtol=1e-11, atol=1e-261)


@needs_numba
def test_decelerating_drift_into_an_absorbing_state_outlasts_the_trial():
    rates, blocks, left = make_queue_generator(600, 1, 0)
    rates *= 10 / (10 + np.arange(600))[:, None]
    plan = UniformizationPlan(2, True, 2e-12, max_work=3 * 10**8, trial_work=3 * 10**6, allows_drift=True)
    (actual,), _, _ = run_uniformization(rates, blocks, left, None, [1e7], plan)
    np.testing.assert_allclose(actual, np.identity(600)[-1], rtol=1e-11, atol=1e-261)
