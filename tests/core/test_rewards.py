"""A reward from `build_reward` is compared with the same statistic written as a sum of counts and times."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc import Chain, jumps, time_in
from symctmc.core.reward_reader import build_indexed_reward
from symctmc.errors import NeedsNumbersError

TRANSITIONS = [(0, 1, 2, "a"), (0, 1, 1, "b"), (1, 1, 3, "a"), (1, 2, 1), (2, 0, 5, "b"), (1, 0, 1, "b")]
CHAIN = Chain.from_transitions(TRANSITIONS, initial=0)
REWARD = CHAIN.build_reward(state_reward=[0.5, 0, 2], transition_reward={"a": 1, (2, 0): 2})
SUM = time_in(0) / 2 + 2 * time_in(2) + jumps(channel="a") + 2 * jumps(2, 0)
FLOATS = CHAIN.numeric()


def assert_same_statistic(chain, actual, expected):
    assert chain.expect((actual - expected) ** 2, until=2) == 0
    assert chain.long_run_cumulant(actual, 2) == chain.long_run_cumulant(expected, 2)


@pytest.mark.parametrize(
    "compute",
    [
        lambda f: CHAIN.expect(f**2, until=2),
        lambda f: CHAIN.expect(f * (f - 2 * time_in(0)) + 1, until_return=0),
        lambda f: CHAIN.covariance(f, time_in(1), until=2),
        lambda f: CHAIN.long_run_cumulant(sp.Symbol("c") * f - jumps(2, 0), 3),
        lambda f: CHAIN.mgf(-f, until=2),
        lambda f: CHAIN.numeric(digits=30).expect(f**2, 2),
        lambda f: FLOATS.expect(f, 2, given_end=1),
        lambda f: FLOATS.covariance(f, f, 2),
        lambda f: FLOATS.mgf(f / 10, 2),
        lambda f: FLOATS.cdf(f, 5, 1),
        lambda f: FLOATS.cdf(f - jumps(channel="a"), 1, until=2),
        lambda f: FLOATS.compute_scgf(f, 0.3),
        lambda f: FLOATS.compute_rate_function(f, 3),
        lambda f: sc.simulate_statistics(CHAIN, 3, paths=5, seed=1).evaluate(f**2 - time_in(1)),
    ],
)
def test_quantity_of_a_reward_equals_that_of_the_sum(compute):
    actual = compute(REWARD)
    expected = compute(SUM)
    if isinstance(expected, float | np.ndarray):
        assert actual == pytest.approx(expected, rel=1e-12)
    else:
        assert actual == expected


@pytest.mark.parametrize(
    "state_reward",
    [
        lambda state: state / 10,
        lambda state: Fraction(state, 10),
        {2: "1/5", 1: 0.1},
        np.array([0, 0.1, 0.2]),
        np.array([0, 0.1, 0.2], dtype=np.float32),
        pd.Series([0.2, 0.1], index=[2, 1]),
    ],
)
def test_containers_of_state_rewards(state_reward):
    assert_same_statistic(CHAIN, CHAIN.build_reward(state_reward=state_reward), time_in(1) / 10 + time_in(2) / 5)


@pytest.mark.parametrize(
    ("transition_reward", "expected"),
    [
        (lambda source, target: target == 1, jumps(0, 1) + jumps(1, 1)),
        (lambda source, target, scale=3: scale * (source == 2), 3 * jumps(2, 0)),
        (lambda source, target, label: label is None, jumps(1, 2)),
        (lambda source, target, channel=None: channel == "b", jumps(channel="b")),
        ({(0, 1): 2, (0, 2): 7}, 2 * jumps(0, 1)),
        ({(0, 1, "b"): 2, (1, 2, "a"): 7}, 2 * jumps(0, 1, channel="b")),
        ({(0, 1): 1, "a": -1, (1, 1, "a"): 1}, jumps(0, 1, channel="b")),
        (np.array([label == "a" for _, _, label in CHAIN.channels]), jumps(channel="a")),
        ({}, sp.S.Zero),
    ],
)
def test_containers_of_transition_rewards(transition_reward, expected):
    assert_same_statistic(CHAIN, CHAIN.build_reward(transition_reward=transition_reward), expected)


@pytest.mark.parametrize("values", [[2**53 + 1, 0, 0], np.array([2**53 + 1, 0, 0]), [10**400, 0, 0], [1e-310, 0, 0]])
def test_values_that_floats_round_stay_exact(values):
    expected = sp.Rational(str(values[0])) * time_in(0)
    assert_same_statistic(CHAIN, CHAIN.build_reward(state_reward=values), expected)


WEIGHTS = st.sampled_from([0, 1, -1, 0.1, -0.3, Fraction(1, 3)])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(WEIGHTS, min_size=9, max_size=9), st.permutations([0, 1, 2]), WEIGHTS)
def test_linear_combination_on_reordered_states(weights, states, factor):
    reward = CHAIN.build_reward(state_reward=weights[:3], transition_reward=weights[3:])
    atoms = [*map(time_in, CHAIN.states), *(jumps(i, j, channel=label) for i, j, label in CHAIN.channels)]
    expected = sum(sp.Rational(str(weight)) * atom for weight, atom in zip(weights, atoms, strict=True))
    reordered = Chain.from_transitions(TRANSITIONS, states=states, initial=0)
    actual = reward + factor * REWARD - time_in(0)
    assert_same_statistic(reordered, actual, expected + sp.Rational(str(factor)) * SUM - time_in(0))


def test_indexed_reward():
    reward = build_indexed_reward(CHAIN.data.channels, state_reward=([0, "1/3", None], np.array([1, 0, 1])))
    assert_same_statistic(CHAIN, reward, (time_in(0) + time_in(2)) / 3)


def test_reward_survives_subs_that_removes_a_transition():
    chain = Chain({(0, 1): "a", (0, 2): 1, (1, 0): 1, (2, 0): 2})
    reward = chain.build_reward(transition_reward=lambda source, target: 10 * source + target)
    assert chain.subs({"a": 0}).starting_from(0).expect(reward, until_return=0) == 22


def test_symbols_of_a_reward_are_those_of_the_chain():
    chain = Chain({(0, 1): "a"}, initial=0)
    reward = chain.build_reward(state_reward={0: "a**2"})
    a = chain.parameters["a"]
    assert chain.expect(reward, until=1) == a
    assert chain.subs({"a": 3}).numeric().expect(reward.subs(a, 3), until=1) == pytest.approx(3)
    with pytest.raises(NeedsNumbersError, match="'a'"):
        chain.subs({"a": 3}).numeric().expect(reward, until=1)


def test_parameter_at_a_pole_is_rejected():
    c = sp.Symbol("c")
    with pytest.raises(sc.ModelError, match="1/c"):
        CHAIN.expect(CHAIN.build_reward(state_reward={0: 1 / c}).subs(c, 0), until=2)


@pytest.mark.parametrize(("claim", "outcome"), [("(1 - exp(-a*T))*(c/a - 1)", "proved"), ("c/a", "refuted")])
def test_check_expectation_of_a_symbolic_reward(claim, outcome):
    chain = Chain({(0, 1): "a"}, initial=0)
    reward = chain.build_reward(state_reward={0: "c"}, transition_reward={(0, 1): -1})
    evidence = sc.check_expectation(chain, reward, claim, "T")
    assert evidence.outcome == outcome
    assert "inconclusive" not in [part.outcome for part in evidence.parts]


def test_reward_pickles():
    restored = pickle.loads(pickle.dumps(REWARD**2))
    assert restored == REWARD**2
    assert CHAIN.expect(pickle.loads(pickle.dumps(REWARD)) ** 2, until=2) == CHAIN.expect(SUM**2, until=2)


def test_reward_prints_briefly():
    named = FLOATS.build_reward(state_reward={0: "c"}, name="cost")
    assert str(REWARD**2) == "reward(states=2, transitions=3)**2"
    assert str(named) == sp.pretty(named) == "reward('cost', c=c)"
    assert sp.latex(REWARD**2) == "R^{2}"


def test_large_reward_builds_no_exact_values_in_floats():
    size = 2000
    chain = Chain({(state, state + 1): 1.0 for state in range(size)}, initial=0)
    reward = chain.build_reward(state_reward=np.arange(size + 1) / 8)
    assert chain.numeric().expect(reward, until=size) == pytest.approx(size * (size - 1) / 16, rel=1e-12)
    assert "exact_table" not in vars(reward.table.form.time_weights.values)


@pytest.mark.parametrize(
    ("transitions", "message"),
    [
        ([*TRANSITIONS, (2, 3, 1)], "without the state 3"),
        (TRANSITIONS[:3], "the state 2, which this chain lacks"),
        ([*TRANSITIONS, (2, 1, 1)], "without the transition from 2 to 1"),
        ([*TRANSITIONS, (1, 2, 1, "c")], "from 1 to 2 through the channel 'c'"),
    ],
)
def test_chain_that_does_not_fit_is_rejected(transitions, message):
    with pytest.raises(sc.ModelError, match=message):
        Chain.from_transitions(transitions, initial=0).expect(REWARD, 1)


def test_variance_of_a_nearly_constant_reward_on_a_large_chain():
    chain = Chain.from_successors(0, lambda count: [(count + 1, 1e-6 * (count < 300)), (count - 1, min(count, 1))])
    reward = chain.build_reward(state_reward=lambda count: 3 if count else 7.5)
    expected = 4.5**2 * float(chain.numeric(digits=20).covariance(time_in(0), time_in(0), 2))
    assert chain.numeric().covariance(reward, reward, 2) == pytest.approx(expected, rel=1e-11)


def test_arbitrary_chain_is_rejected():
    with pytest.raises(sc.ModelError, match="needs the Chain on which it was built"):
        sc.ArbitraryChain("i j").expect(REWARD)


def test_state_reward_fits_other_transitions():
    reward = CHAIN.build_reward(state_reward={2: 6})
    assert Chain({(2, 1): 2, (1, 0): 1}, initial=2).expect(reward, until=0) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs state_reward="),
        ({"state_reward": 3}, "must be a callable"),
        ({"state_reward": sp.Symbol("c")}, "must be a callable"),
        ({"state_reward": np.ones((3, 1))}, "one-dimensional"),
        ({"state_reward": [1, 2]}, "has 2 values"),
        ({"state_reward": {7: 1}}, "unknown state 7"),
        ({"state_reward": [0, np.nan, 1]}, "reward of the state 1"),
        ({"state_reward": np.array([0, 1, np.inf])}, "reward of the state 2"),
        ({"state_reward": lambda state: None}, "None as the reward of the state 0"),
        ({"state_reward": time_in}, "depends on the path"),
        ({"state_reward": lambda state: 1 // (state - 1)}, r"state_reward\(1\) raised ZeroDivisionError"),
        ({"state_reward": [1, 2, 3], "name": 3}, "name"),
        ({"transition_reward": {"z": 1}}, "unknown channel 'z'"),
        ({"transition_reward": {(0,): 1}}, "a key of transition_reward"),
        ({"transition_reward": {(2, 0): [1]}}, "from 2 to 0 through the channel 'b'"),
    ],
)
def test_bad_reward_is_rejected(arguments, message):
    with pytest.raises(sc.SymCTMCError, match=message):
        CHAIN.build_reward(**arguments)


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from([1e-12, 0.1, 3.0]), min_size=6, max_size=6),
    st.lists(st.sampled_from([0, -0.5, -2]), min_size=9, max_size=9),
)
def test_stopped_mgf_of_a_reward_solves_the_first_step_equations(rates, weights):
    pairs = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)]
    chain = Chain.from_transitions([(*pair, rate) for pair, rate in zip(pairs, rates, strict=True)], initial=0)
    reward = chain.build_reward(state_reward=weights[6:], transition_reward=dict(zip(pairs, weights[:6], strict=True)))
    tilted = sp.diag(*map(sp.Rational, weights[6:]))
    for (i, j), rate, weight in zip(pairs, map(sp.Rational, map(str, rates)), weights[:6], strict=True):
        tilted[i, j] += rate * sp.exp(sp.Rational(weight)).evalf(80)
        tilted[i, i] -= rate
    expected = float(-tilted[:2, :2].LUsolve(tilted[:2, 2])[0])
    assert chain.numeric().mgf(reward, until=2) == pytest.approx(expected, rel=1e-11, abs=0)
    assert float(chain.numeric(20).mgf(reward, until=2)) == pytest.approx(expected, rel=1e-15, abs=0)
