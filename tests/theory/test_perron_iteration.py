"""Large deviations in floats without a dominant eigenvector from elimination: by the power method, and at corners."""

import math

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.backends.floating import power_iteration
from symctmc.backends.floating.backend import FloatBackend
from symctmc.theory import rate_function
from symctmc.theory.convex_minimum import minimize_from_values
from symctmc.theory.scgf import TiltedClass


def build_blocks(seed, size, coupling):
    """Two random irreducible blocks. The first is left at the rate ``coupling``, and the second at the rate 1."""
    rng = np.random.default_rng(seed)
    rates = {(0, size): coupling, (size, 0): 1}
    for offset in (0, size):
        for i in range(size):
            for step in (1, int(rng.integers(1, size))):
                rates[offset + i, offset + (i + step) % size] = int(rng.integers(1, 10))
    return sc.Chain(rates, states=range(2 * size), initial=0)


def require_floats(monkeypatch):
    """Make the search for the minimum fail if it is repeated in balls."""
    minimize_convex = rate_function._minimize_convex

    def minimize_in_floats(backend, classes):
        assert backend.dtype is float
        return minimize_convex(backend, classes)

    monkeypatch.setattr(rate_function, "_minimize_convex", minimize_in_floats)


@settings(max_examples=15)
@given(st.integers(0, 100), st.sampled_from([1, 1e-4, 1e-14]), st.sampled_from([2.0, 2.0**-4, 2.0**-20]))
def test_power_iteration_encloses_the_certified_root(seed, coupling, theta):
    chain = build_blocks(seed, 8, coupling)
    statistic = sc.time_in(1) + 3 * sc.time_in(9) + sc.jumps(2, 3) - sc.jumps(10, 11) / 2
    (weighted,) = chain._split_classes(chain.validator.read_linear_statistic(statistic, "test")[0], "test")
    iteration = power_iteration.PowerIteration(weighted.graph)
    iteration.max_steps = 10**5
    lower, upper = TiltedClass(FloatBackend(), weighted, theta).enclose_root(iteration, 1e-12)
    assert lower <= chain.numeric(25).compute_scgf(statistic, sp.Rational(theta)) <= upper
    assert upper - lower <= 1e-12 * abs(upper)


@pytest.mark.parametrize("max_steps", [1, 10**5])
@pytest.mark.parametrize(("seed", "coupling"), [(0, 1), (1, 1e-3), (2, 1e-14)])
def test_results_are_accurate_whether_or_not_the_power_iteration_converges(monkeypatch, seed, coupling, max_steps):
    monkeypatch.setattr(power_iteration, "_plan_max_steps", lambda graph: max_steps)
    chain = build_blocks(seed, 8, coupling)
    reward = chain.build_reward(state_reward=np.arange(16) // 5)
    for method, point in ((sc.NumericChain.compute_scgf, "-1/3"), (sc.NumericChain.compute_rate_function, 2)):
        expected = float(method(chain.numeric(20), reward, point))
        assert method(chain.numeric(), reward, point) == pytest.approx(expected, rel=1e-11, abs=0)


def test_hypercube_has_the_large_deviations_of_its_independent_coordinates(monkeypatch):
    """Each of 12 bits flips at the rate 1. The fill-in of the 4,096 states selects the power method."""
    monkeypatch.delattr(FloatBackend, "compute_perron_pair")
    chain = sc.Chain({(i, i ^ (1 << bit)): 1.0 for i in range(2**12) for bit in range(12)}).numeric()
    reward = chain.build_reward(state_reward=int.bit_count)
    assert chain.compute_scgf(reward, 1) == pytest.approx(6 * (math.sqrt(5) - 1), rel=1e-11)
    assert chain.compute_rate_function(reward, 9) == pytest.approx(12 - 6 * math.sqrt(3), rel=1e-11)


def test_minimum_from_values_is_refused_if_the_values_do_not_enclose_it():
    """The corner of this function is not where the parabola through three values has its vertex."""

    def enclose_value(theta, tolerance):
        value = max(-theta, 7 * theta - 8.7)
        return value, value

    with pytest.raises(FloatingPointError):
        minimize_from_values(enclose_value, 1.0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("coupling", [1e-12, 1e-40])
def test_rate_function_at_a_corner_needs_no_search_in_balls(monkeypatch, seed, coupling):
    chain = build_blocks(seed, 8, coupling)
    reward = chain.build_reward(state_reward=lambda state: state % 2 + 2 * (state >= 8))
    expected = chain.numeric(20).compute_rate_function(reward, "3/2")
    require_floats(monkeypatch)
    assert mp.almosteq(chain.numeric().compute_rate_function(reward, "3/2"), expected, 1e-11, 0)


@settings(max_examples=6)
@example(seed=7, exponent=20)  # the minimum is 1.5e-10 above the intersection of the tangents
@given(st.integers(0, 100), st.integers(14, 28))
def test_rate_function_includes_the_rounding_of_a_corner(seed, exponent):
    chain = build_blocks(seed, 4, 10.0**-exponent)
    reward = chain.build_reward(state_reward=lambda state: state % 2 + 2 * (state >= 4))
    expected = chain.numeric(20).compute_rate_function(reward, "3/2")
    assert mp.almosteq(chain.numeric().compute_rate_function(reward, "3/2"), expected, 1e-11, 0)
