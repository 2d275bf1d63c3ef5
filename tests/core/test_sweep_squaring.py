"""The batched scaling and squaring of a sweep, against certified digits at each point."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.compiled import HAS_NUMBA

pytestmark = pytest.mark.skipif(not HAS_NUMBA, reason="the batched kernels need Numba")


def make_nearly_decomposable_chain(rng, size):
    """Make a cycle with random chords, whose transitions between the two halves are slow."""
    coupling = sp.Integer(10) ** -int(rng.integers(0, 15))
    pairs = {(i, (i + 1) % size) for i in range(size)}
    pairs |= {(i, j) for i, j in rng.integers(size, size=(rng.integers(2 * size), 2)).tolist() if i != j}
    rates = {
        (i, j): int(rng.integers(1, 9)) * (1 if (2 * i < size) == (2 * j < size) else coupling)
        for i, j in sorted(pairs)
    }
    rates[0, 1] = "a"
    return sc.Chain(rates, initial=0)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    size=st.integers(2, 13),
    log_time=st.integers(0, 16),
    quantity=st.sampled_from(["distribution", "transition_matrix", "expect"]),
)
def test_squaring_is_accurate_in_every_entry(seed, size, log_time, quantity):
    chain = make_nearly_decomposable_chain(np.random.default_rng(seed), size)
    arguments = {"t": 10**log_time}
    if quantity == "expect":
        arguments = {"statistic": chain.build_reward(state_reward={size - 1: 1}), "T": 10**log_time}
    parameters = {"a": [0.001, 1.0, 70.0]}
    expected = sc.sweep_quantity(chain, quantity, parameters, digits=20, **arguments).values.astype(float)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("symctmc.backends.batch.backend.should_use_kernels", lambda _: True)
        monkeypatch.setattr("symctmc.backends.batch.exponential._choose_max_poisson_mean", lambda *_: 0)
        monkeypatch.delattr(sc.Chain, "subs")  # no point may be solved on its own
        actual = sc.sweep_quantity(chain, quantity, parameters, **arguments).values
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
