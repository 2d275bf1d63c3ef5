"""The dwell time in a group of states at equilibrium, against a published channel and dense linear algebra."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc

OPEN_STATES = ["AR*", "A2R*"]
SHUT_STATES = ["A2R", "AR", "R"]
MECHANISM = sc.Chain({("C1", "C2"): "a", ("C2", "C1"): "b", ("C2", "O"): "beta", ("O", "C2"): "alpha"})


def select_mode(chain, mode):
    return chain if mode == "exact" else chain.numeric(mode)


@pytest.mark.parametrize("mode", ["exact", 30, None])
def test_channel_of_colquhoun_and_hawkes(mode):
    """The expected values are those that DCPROGS publishes for this mechanism with its program SCALCS."""
    chain = select_mode(sc.models.ion_channel(), mode)
    openings = chain.compute_dwell_time_components(OPEN_STATES)
    assert [1 / float(tau) for tau in openings.time_constants] == pytest.approx([500.6536, 3050.013], rel=1e-6)
    assert list(map(float, openings.areas)) == pytest.approx([0.9276165, 0.07238351], rel=1e-6)
    shut_times = chain.compute_dwell_time_components(SHUT_STATES).time_constants
    assert [1000 * float(tau) for tau in shut_times] == pytest.approx([3789.381, 0.4847466, 0.05259891], rel=1e-6)


@settings(max_examples=25)
@given(st.lists(st.integers(1, 30), min_size=16, max_size=16), st.integers(1, 3))
def test_distribution_matches_dense_linear_algebra(entries, size):
    generator = np.reshape(entries, (4, 4)) * (1 - np.identity(4))
    generator -= np.diag(generator.sum(axis=1))
    flux = scipy.linalg.null_space(generator.T)[size:, 0] @ generator[size:, :size]
    entry = flux / flux.sum()
    block = generator[:size, :size]
    occupancy = entry @ scipy.linalg.expm(block / 8)

    chain = sc.Chain(generator, states=range(4)).numeric()
    group = list(range(size))
    distribution = chain.compute_dwell_time_distribution(group)
    assert np.asarray(distribution.entry_distribution) == pytest.approx(np.pad(entry, (0, 4 - size)), rel=1e-10)
    assert distribution.mean == pytest.approx(np.linalg.solve(-block.T, entry).sum(), rel=1e-10)
    assert chain.compute_dwell_time_survival(group, 1 / 8) == pytest.approx(occupancy.sum(), rel=1e-10)
    assert chain.compute_dwell_time_density(group, 1 / 8) == pytest.approx(-(occupancy @ block).sum(), rel=1e-10)


def test_certified_components_sum_to_the_survival_function():
    chain = sc.models.ion_channel().numeric(60)
    components = chain.compute_dwell_time_components(SHUT_STATES)
    survival = chain.compute_dwell_time_survival(SHUT_STATES, "1/8192")
    with mpmath.workdps(70):
        terms = zip(components.areas, components.time_constants, strict=True)
        assert abs(sum(area * mpmath.exp(-1 / (8192 * tau)) for area, tau in terms) - survival) < 1e-58


def test_symbolic_components_have_the_mean_of_the_flux_formula():
    components = MECHANISM.compute_dwell_time_components(["C1", "C2"])
    mean = sum(area * tau for area, tau in zip(components.areas, components.time_constants, strict=True))
    a, b, beta = (MECHANISM.parameters[name] for name in ("a", "b", "beta"))
    assert MECHANISM.compute_dwell_time_distribution(["C1", "C2"]).mean == (a + b) / (a * beta)
    assert sp.simplify(mean - (a + b) / (a * beta)) == 0


@pytest.mark.parametrize("mode", ["exact", 30, None])
@pytest.mark.parametrize(
    "rates",
    [
        {(0, 1): 1, (0, 2): 3, (1, 0): 2, (2, 0): 2},  # a repeated eigenvalue
        {(0, 1): 1, (1, 2): 5, (2, 1): 7, (1, 0): 2, (2, 0): 2},  # an eigenvalue that no exit shows
        {(0, 1): 1, (1, 0): 2, (2, 1): 9},  # a transient state
        {(0, 1): 1, (1, 2): "sqrt(2)", (2, 1): 7, (1, 0): 2, (2, 0): 2},
    ],
)
def test_invisible_eigenvalues_are_no_components(mode, rates):
    components = select_mode(sc.Chain(rates), mode).compute_dwell_time_components([1, 2])
    assert list(map(float, components.time_constants + components.areas)) == pytest.approx([0.5, 1], rel=1e-12)


def test_irreversible_cycle_has_a_negative_area():
    components = sc.Chain({(0, 1): 1, (1, 2): 2, (2, 0): 1}).compute_dwell_time_components([0, 1])
    assert components.areas == (2, -1)


@pytest.mark.parametrize("mode", ["exact", None])
@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ({(0, 1): 2, (1, 3): 2, (3, 0): 1, (2, 3): 1}, "repeated eigenvalue"),
        ({(0, 1): 5, (1, 2): 5, (2, 0): 5, (2, 3): 1, (3, 0): 1}, "oscillate"),
    ],
)
def test_components_that_do_not_exist_are_an_error(mode, rates, message):
    with pytest.raises(sc.ModelError, match=message):
        select_mode(sc.Chain(rates), mode).compute_dwell_time_components([0, 1, 2])


@pytest.mark.parametrize(("group", "message"), [([], "empty"), ([0], "never enters"), ([1, 2], "never leaves")])
def test_group_must_be_entered_and_left_at_equilibrium(group, message):
    with pytest.raises(sc.ModelError, match=message):
        sc.Chain({(0, 1): 1, (1, 2): 1, (2, 1): 1}).compute_dwell_time_distribution(group)


def test_floats_keep_their_accuracy_if_the_flux_underflows():
    rates = {(i, i + 1): 1e-100 for i in range(5)} | {(i + 1, i): 2 for i in range(5)}
    chain = sc.Chain(rates).numeric()
    assert chain.compute_dwell_time_distribution(5).mean == pytest.approx(0.5, rel=1e-12)
    assert chain.compute_dwell_time_survival(5, [0, 1]) == pytest.approx([1, np.exp(-2)], rel=1e-12)
