"""Time reversal and lumping, against their definitions as matrix equations."""

import numpy as np
import pytest
import strategies
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc


@settings(max_examples=30)
@given(strategies.rate_tables(strategies.stiff_rates, irreducible=True))
def test_reversal_transposes_the_stationary_flows(case):
    size, rates = case
    generator = strategies.build_generator(size, rates)
    weights = sp.diag(*generator.T.nullspace()[0])
    chain = sc.Chain(rates, states=range(size), initial=0)
    assert weights * chain.reverse_time().generator.matrix == generator.T * weights
    assert chain.reverse_time().reverse_time() == chain


def test_reversal_treats_each_closed_class_alone():
    chain = sc.Chain({(0, 1): "a", (1, 2): "b", (2, 0): "c", (3, 4): 1, (4, 3): 2}, states=range(6))
    expected = sc.Chain({(0, 2): "a", (1, 0): "b", (2, 1): "c", (3, 4): 1, (4, 3): 2}, states=range(6))
    assert chain.reverse_time() == expected


def test_reversal_names_the_transient_states():
    with pytest.raises(sc.ModelError, match="transient states 'up'"):
        sc.Chain({("up", "down"): 1}).reverse_time()


def test_reversal_keeps_channels_and_self_loops():
    chain = sc.Chain.from_transitions([(0, 1, 2), (1, 0, 3, "unbind"), (1, 0, 1, "product"), (1, 1, 5, "idle")])
    expected = {(0, 1, "unbind"): sp.Rational(3, 2), (0, 1, "product"): sp.Rational(1, 2), (1, 0, None): 4}
    assert dict(chain.reverse_time().channels) == expected | {(1, 1, "idle"): 5}


def test_float_reversal_of_a_large_ring_keeps_the_exit_rates():
    rates = np.random.default_rng(0).uniform(1, 9, 300).tolist()
    reversal = sc.Chain({(i, (i + 1) % 300): rate for i, rate in enumerate(rates)}).numeric().reverse_time()
    assert [reversal.rates[i, (i - 1) % 300] for i in range(300)] == pytest.approx(rates, rel=1e-11)


@settings(max_examples=100)
@given(strategies.rate_tables(st.sampled_from([1, 1, 2, strategies.a]), 4), st.data())
def test_lumping_succeeds_exactly_if_the_matrix_equation_holds(case, data):
    size, rates = case
    labels = data.draw(st.lists(st.sampled_from("xyz"), min_size=size, max_size=size))
    partition = {label: [state for state in range(size) if labels[state] == label] for label in labels}
    collector = sp.Matrix([[int(label == block) for block in partition] for label in labels])
    block_rates = strategies.build_generator(size, rates) * collector
    expected = block_rates[[states[0] for states in partition.values()], :]
    chain = sc.Chain(rates, states=range(size))
    if block_rates == collector * expected:
        assert (chain.lump_states(partition).generator.matrix - expected).expand().is_zero_matrix
    else:
        with pytest.raises(sc.ModelError, match="not lumpable"):
            chain.lump_states(partition)


@pytest.mark.parametrize(
    ("first", "second", "total"),
    [(0.1, 0.2, 0.3), ("a/(a + b)", "b/(a + b)", 1), ("sqrt(2)", "sqrt(3)", "sqrt(5 + 2*sqrt(6))")],
)
def test_lumping_compares_rates_exactly(first, second, total):
    chain = sc.Chain({(0, 2): total, (1, 2): first, (1, 3): second})
    assert chain.lump_states({"x": [0, 1], "y": [2, 3]}).rates["x", "y"] == chain.rates[0, 2]


def test_lumping_error_has_a_witness():
    chain = sc.Chain({(0, 2): "a", (1, 2): "a + 1e-30"})
    with pytest.raises(
        sc.ModelError, match=r"states 0 and 1 of the block 'x' enter the block 'y' at the rates a and a"
    ):
        chain.lump_states({"x": [0, 1], "y": 2})


@pytest.mark.parametrize(
    ("partition", "message"),
    [
        ({"x": [0, 1]}, "omits the states 2"),
        ({"x": [0, 1], "y": [1, 2]}, "state 1 twice"),
        ({"x": [0, 1, 2], "y": []}, "'y' of partition is empty"),
        ({"x": [0, 1, 2, 3]}, "3"),
        ([[0, 1, 2]], "must be a mapping"),
    ],
)
def test_lumping_rejects_what_is_not_a_partition(partition, message):
    with pytest.raises(sc.ModelError, match=message):
        sc.models.cycle(3, 1, 1).lump_states(partition)


def test_lumping_sums_the_initial_distribution():
    chain = sc.Chain({(0, 2): 1, (1, 2): 1}, initial={0: "p/2", 1: "p/2", 2: "1 - p"})
    assert chain.lump_states({"x": [0, 1], "y": 2}).initial["x"] == sc.symbols("p")


def test_lumping_reads_a_tuple_as_a_state():
    assert sc.Chain({((0, 1), (1, 0)): 2}).numeric().lump_states({"x": (0, 1), "y": [(1, 0)]}).rates["x", "y"] == 2


def test_lumping_keeps_only_the_channels_that_are_lumpable():
    rows = [(0, 1, 2, "swap"), (1, 0, 2, "swap"), (0, 2, 1, "left"), (1, 2, 1, "right"), (2, 0, 3, "reset"), (2, 2, 7)]
    lumped = sc.Chain.from_transitions(rows).lump_states({"x": [0, 1], "y": 2})
    expected = {("x", "x", "swap"): 2, ("x", "y", None): 1, ("y", "x", "reset"): 3, ("y", "y", None): 7}
    assert dict(lumped.channels) == expected


@pytest.mark.parametrize("rate", [0.3, 0.30000000000000004])
def test_detailed_balance_of_float_rates_is_decided_for_their_decimals(rate):
    """0.1·3 equals 0.3 only as decimals. The cycle that decides is the last one that the search closes."""
    rates = {(i, j): 1.0 for i in range(40) for j in (i - 1, i + 1) if 0 <= j < 40}
    rates |= {(37, 38): 0.1, (38, 39): 3.0, (39, 37): 1.0, (37, 39): rate}
    assert sc.Chain(rates).is_reversible == (rate == 0.3)
