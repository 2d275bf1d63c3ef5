"""The renewal series for the time in one state, against closed forms and against Sericola's recursion."""

import math

import mpmath as mp
import pytest
import sympy as sp
from flint import arb
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.backends.ball.backend import BallBackend
from symctmc.backends.base import Budget
from symctmc.backends.enclosure import use_precision
from symctmc.theory.distributions import renewal, series
from symctmc.theory.distributions.event import build_event

BITS = 90
RATES = st.sampled_from(["1/1000000000", "1/3", 1, 2])
TRANSITIONS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), RATES), min_size=2, max_size=9)


@settings(max_examples=60)
@given(
    transitions=TRANSITIONS,
    count_weight=st.sampled_from([-1, 0, 1]),
    time_weight=st.sampled_from([-3, -1, 2]),
    x=st.sampled_from([-2, "-1/2", 0, "1/3", 1, "5/2"]),
    initial=st.sampled_from([0, 1, {0: "1/3", 2: "2/3"}]),
    end_index=st.sampled_from([None, 0, 1]),
)
def test_renewal_series_agrees_with_sericolas_recursion(transitions, count_weight, time_weight, x, initial, end_index):
    rows = [(1, 0, 1), (0, 1, 1, "counted"), *transitions, (0, transitions[0][1], 1, "counted")]
    chain = sc.Chain.from_transitions(rows, states=range(4), initial=initial)
    statistic = count_weight * sc.jumps(channel="counted") + time_weight * sc.time_in(0)
    form, _ = chain.validator.read_linear_statistic(statistic, "cdf")
    distribution = chain.validator.require_initial_distribution("cdf")
    event = build_event(chain.data.channel_rates, distribution, sp.S.Half, form, sp.Rational(x), end_index=end_index)
    assume(event.find_trivial_probability() is None)
    budget = Budget(math.inf, "")
    with use_precision(BITS):
        backend = BallBackend(BITS, budget)
        actual = renewal.compute_probability(backend, event, renewal.find_renewal_state(event), budget)
        expected = series.compute_joint_probability(backend, event, budget)
    assert arb(expected).is_finite()
    assert actual.overlaps(arb(expected))
    assert actual.rel_accuracy_bits() >= BITS - 20


def build_cycle(size):
    """Every state has the exit rate 3, so the jumps are a Poisson process."""
    return sc.Chain({(i, (i + 1) % size): 3 for i in range(size)}, initial=0)


def test_time_in_the_first_state_of_a_long_cycle_is_exponential():
    """A return within the horizon needs 200 jumps, whose probability is below 1e-280."""
    with mp.workdps(60):
        assert mp.almosteq(build_cycle(200).numeric(50).cdf("A(0)", "1/3", 1), 1 - mp.exp(-1), 1e-50, 0)


@pytest.mark.parametrize("state", [1, 60])
def test_probability_of_a_visit_keeps_its_digits_in_the_poisson_tail(state):
    """The state is occupied for at least half of the time if it is reached by then, and is then not left."""
    with mp.workdps(50):
        expected = mp.gammainc(state, 0, mp.mpf(3) / 2, regularized=True) * mp.exp(-mp.mpf(3) / 2)
        assert mp.almosteq(build_cycle(200).numeric(30).cdf(f"-A({state})", "-1/2", 1), expected, 1e-30, 0)
