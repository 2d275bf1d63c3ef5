"""Rewards with extreme weights are computed in floats, and agree with certified digits."""

import pytest
import sympy as sp

import symctmc as sc

QUEUE = sc.models.queue(5, arrival=1, service=2).starting_from(0)


@pytest.mark.parametrize(("exponent", "degree"), [(300, 1), (-290, 1), (140, 2), (-140, 2), (90, 3)])
@pytest.mark.parametrize("horizon", [0.01, 7, 10**4])
def test_extreme_weights_need_no_balls(monkeypatch, exponent, degree, horizon):
    weight = sp.Integer(10) ** exponent
    statistic = QUEUE.build_reward(state_reward={1: weight, 4: 3 * weight}) ** degree
    unit_statistic = QUEUE.build_reward(state_reward={1: 1, 4: 3}) ** degree
    expected = float(QUEUE.numeric(digits=20).expect(unit_statistic, horizon) * weight**degree)
    monkeypatch.delattr("symctmc.backends.floating.backend._evaluate_in_balls")
    assert QUEUE.numeric().expect(statistic, horizon) == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize("small_weight", ["1e-300", "1e-5", "1"])
@pytest.mark.parametrize("rate", ["1e-100", "1e-160", "1e-200"])
def test_large_weight_of_a_state_whose_probability_underflows(rate, small_weight):
    chain = sc.Chain({(0, 1): rate, (1, 2): rate, (1, 0): 1, (2, 0): 1}, initial=0)
    statistic = chain.build_reward(state_reward={0: small_weight, 2: "1e300"})
    expected = float(chain.numeric(digits=20).expect(statistic, 3))
    assert chain.numeric().expect(statistic, 3) == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize(("rate", "constant", "weight"), [("1e200", "1", "1"), ("1", "1e-200", "1e200")])
@pytest.mark.parametrize("degree", [1, 2])
def test_constant_term_is_the_mean_at_time_zero(rate, constant, weight, degree):
    chain = sc.Chain({(0, 1): rate, (1, 0): 2}, initial=0)
    statistic = sp.Rational(constant) + sp.Rational(weight) * sc.jumps(0, 1) ** degree
    assert chain.numeric().expect(statistic, 0) == pytest.approx(float(constant), rel=1e-11, abs=0)
