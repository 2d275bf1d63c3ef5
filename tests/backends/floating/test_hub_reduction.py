"""The reduction of a chain with a few fast states, against dense exponentials in ball arithmetic."""

import math

import numpy as np
import pytest
from flint import arb, arb_mat, ctx
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.backends.coo_matrix import CooMatrix, ExpmAction
from symctmc.backends.floating.exponential import compute_expm_action
from symctmc.backends.floating.hub_reduction import HubReduction


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), hub_count=st.integers(1, 2), has_right=st.booleans())
def test_reduction_is_accurate_in_every_entry(seed, hub_count, has_right):
    rng = np.random.default_rng(seed)
    size = 9
    rates = 10.0 ** -rng.choice([0, 0.5, 1, 8, 20], (size, size)) * (rng.random((size, size)) < 0.4)
    np.fill_diagonal(rates, 0)
    hubs = rng.choice(size, hub_count, replace=False)
    rates[hubs] *= 10.0 ** rng.integers(0, 9)
    left = np.identity(size)[rng.integers(size, size=2)].mean(axis=0)
    right = rng.random(size) if has_right else None
    rows, columns = np.nonzero(rates)
    jumps = CooMatrix(size, rows, columns, rates[rows, columns], np.zeros(size, dtype=int))
    action = ExpmAction(left, jumps.append_diagonal(-rates.sum(axis=1)), right)
    times = np.array([1e-4, 2.0])

    reduction = HubReduction(action, hubs, rate=9.0, step_count=90)
    actual, _ = reduction.compute(lambda reduced: compute_expm_action(reduced, times, math.inf))

    with ctx.workprec(1200):
        generator = arb_mat(rates.tolist())
        for state, row in enumerate(rates.tolist()):
            generator[state, state] = -sum(map(arb, row))
        products = [arb_mat([left.tolist()]) * (generator * time).exp() for time in times.tolist()]
        expected = np.array([list(map(float, product.entries())) for product in products])
    np.testing.assert_allclose(actual, expected @ right[:, None] if has_right else expected, rtol=1e-12, atol=1e-261)


@pytest.mark.parametrize("hub_rate", [1, 10**9])
def test_large_star_agrees_with_its_lumped_chain(hub_rate):
    leaves = range(1, 12_001)
    rates = {(0, leaf): hub_rate for leaf in leaves} | {(leaf, 0): 1 + leaf % 3 for leaf in leaves}
    lumped_rates = {(0, i): 4000 * hub_rate for i in (1, 2, 3)} | {(i, 0): i for i in (1, 2, 3)}
    lumped = sc.Chain(lumped_rates, initial=0).numeric(digits=20).distribution(2)
    actual = sc.Chain(rates, initial=0).numeric().distribution(2)
    expected = [float(lumped[0])] + [float(lumped[1 + leaf % 3]) / 4000 for leaf in leaves]
    np.testing.assert_allclose([actual[state] for state in range(12_001)], expected, rtol=1e-11)
