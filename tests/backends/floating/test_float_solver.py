"""Each method for linear systems in floats agrees with exact arithmetic in every entry."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from flint import fmpq, fmpq_mat
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, diags_array

import symctmc as sc
from symctmc.backends.floating import backend, iterative_solver, solver, sparse_plan
from symctmc.backends.floating.iterative_solver import ConvergenceError, IterativeSolver
from symctmc.backends.floating.rate_words import compute_low_words
from symctmc.backends.rate_matrix import RateMatrix, RateValues, sum_segments


def approximate(expected, tolerance=1e-11):
    return pytest.approx(np.array(expected, dtype=float), rel=tolerance, abs=0)


def draw_rates(seed, size, coupling, spread):
    """Draw an irreducible chain of two clusters, whose rates to each other are multiplied by ``coupling``."""
    rng = np.random.default_rng(seed)
    pairs = [(i, (i + 1) % size) for i in range(size)] + rng.integers(size, size=(3 * size, 2)).tolist()
    rates = {(i, j): 10 ** rng.uniform(-spread, spread) for i, j in pairs if i != j}
    return {(i, j): rate * (coupling if (2 * i < size) != (2 * j < size) else 1) for (i, j), rate in rates.items()}


def build_matrix(rates, size):
    source, target = np.array(sorted(rates)).T
    values = np.array([rates[pair] for pair in sorted(rates)])
    return RateMatrix(size, source.copy(), target.copy(), np.arange(len(values)), RateValues(values))


def solve_exactly(matrix, entries, vector, is_left):
    """Solve in rationals, with the last state as the root."""
    size = matrix.size - 1
    system = fmpq_mat(size, size)
    for (i, j), entry in zip(matrix.list_index_pairs(), entries.tolist(), strict=True):
        if i < size:
            system[i, i] += fmpq(*entry.as_integer_ratio())
        if i < size and j < size:
            system[i, j] -= fmpq(*entry.as_integer_ratio())
    column = fmpq_mat(size, 1, [fmpq(*value.as_integer_ratio()) for value in vector[:size].tolist()])
    return np.array([float(value) for value in (system.transpose() if is_left else system).solve(column).entries()])


def build_iteration(rates, size, is_left):
    matrix = build_matrix(rates, size)
    probabilities = matrix.floats / np.bincount(matrix.source, matrix.floats)[matrix.source]
    return matrix, probabilities, IterativeSolver(matrix, probabilities, size - 1, 3000, is_left=is_left)


def select_method(monkeypatch, method):
    monkeypatch.setattr(backend, "evaluate_certified", None)  # disables the fallback to balls
    monkeypatch.setattr(solver, "_MAX_DENSE_SIZE", 0)
    monkeypatch.setattr(solver, "_prefers_compiled_kernels", lambda matrix: True)
    if method != "scalar":
        monkeypatch.setattr(sparse_plan, "_SCALAR_WORK_PER_EDGE", 0)
        monkeypatch.setattr(sparse_plan, "_SCALAR_WORK_OFFSET", 0)
        monkeypatch.setattr(sparse_plan, "_COST_PER_WORK", 1e12 if method == "iteration" else 0)
        monkeypatch.setattr(sparse_plan, "_ELIMINATION_COST_PER_EDGE", 0)


def build_lattice(side, dimension, up_rate, down_rate):
    """Build independent birth-death chains. Also return the sum of the coordinates of each state."""
    indices = np.arange(side**dimension).reshape([side] * dimension)
    lower = np.concatenate([np.delete(indices, -1, axis).ravel() for axis in range(dimension)])
    upper = np.concatenate([np.delete(indices, 0, axis).ravel() for axis in range(dimension)])
    entries = np.repeat([up_rate, down_rate], len(lower))
    rates = csr_array((entries, (np.append(lower, upper), np.append(upper, lower))))
    return (rates - diags_array(rates.sum(axis=1))).tocsr(), np.indices(indices.shape).sum(axis=0).ravel()


chain_parameters = {
    "seed": st.integers(0, 10**6),
    "size": st.integers(2, 24),
    "coupling": st.sampled_from([1, 1e-4, 1e-9, 1e-14, 1e-30]),
    "spread": st.sampled_from([0, 1, 6]),
}


@pytest.mark.parametrize("method", ["scalar", "multifrontal", "iteration"])
@given(**chain_parameters)
def test_methods_agree_with_the_exact_backend(method, seed, size, coupling, spread):
    chain = sc.Chain(draw_rates(seed, size, coupling, spread))
    with pytest.MonkeyPatch.context() as monkeypatch:
        select_method(monkeypatch, method)
        distribution = chain.numeric().stationary()
        hitting_times = chain.numeric().mean_hitting_time(0)
    assert np.asarray(distribution) == approximate(np.asarray(chain.stationary()))
    assert np.asarray(hitting_times) == approximate(np.asarray(chain.mean_hitting_time(0)))


@given(**chain_parameters, is_left=st.booleans())
def test_an_accepted_iterate_is_within_its_tolerance(seed, size, coupling, spread, is_left):
    matrix, probabilities, iteration = build_iteration(draw_rates(seed, size, coupling, spread), size, is_left)
    vector = np.eye(size)[0]
    try:
        with np.errstate(all="ignore"):
            solution = iteration.solve(vector)
    except ConvergenceError:
        assert coupling < 1e-9 or spread == 6
    else:
        expected = solve_exactly(matrix, probabilities, vector, is_left)
        assert solution[:-1] == approximate(expected, iterative_solver.TOLERANCE)


def test_a_stalled_iterate_with_a_tiny_residual_is_rejected(monkeypatch):
    """Any multiple of the stationary distribution of the first cluster has a relative residual of about 1e-30."""
    rates = {(0, 1): 1.0, (1, 0): 1.0, (1, 2): 1e-30, (2, 0): 1.0}
    _, _, iteration = build_iteration(rates, 3, True)
    monkeypatch.setattr(iterative_solver, "apply_sweeps", lambda *_: np.array([1e25, 1e25, 0]))
    with pytest.raises(ConvergenceError), np.errstate(all="ignore"):
        iteration.solve(np.array([1.0, 0, 0]))


@pytest.mark.parametrize("is_left", [False, True])
def test_iteration_solves_for_signed_vectors(is_left):
    matrix, probabilities, iteration = build_iteration(draw_rates(0, 40, 1, 1), 40, is_left)
    vector = np.append(np.random.default_rng(0).normal(size=39), 0)
    expected = solve_exactly(matrix, probabilities, vector, is_left)
    magnitudes = solve_exactly(matrix, probabilities, abs(vector), is_left)
    assert (abs(iteration.solve(vector)[:-1] - expected) <= 1e-13 * magnitudes).all()
    assert (abs(iteration.approximate(vector)[:-1] - expected) <= 1e-10 * magnitudes).all()


def test_iteration_keeps_the_zeros_of_unreachable_states():
    _, _, iteration = build_iteration({(0, 1): 1.0, (1, 2): 1.0, (2, 1): 1.0, (2, 3): 1.0, (3, 0): 1.0}, 4, True)
    assert iteration.solve(np.array([0, 1.0, 0, 0])) == approximate([0, 2, 2, 0])


@pytest.mark.parametrize("up_rate", [1.0, 0.5, 1e-7])
def test_a_lattice_with_much_fill_in_is_solved_without_elimination(monkeypatch, up_rate):
    monkeypatch.setattr(backend, "evaluate_certified", None)
    monkeypatch.setattr(sparse_plan.SparsePlan, "factorize", None)
    generator, levels = build_lattice(7, 5, up_rate, 1.0)
    weights = up_rate**levels
    assert np.asarray(sc.Chain(generator).numeric().stationary()) == approximate(weights / weights.sum())


def test_cofactors_and_the_kemeny_constant_are_available_after_iteration(monkeypatch):
    chain = sc.Chain(draw_rates(0, 50, 1, 1))
    expected = [chain.numeric(20).rho(), chain.numeric(20).compute_kemeny_constant()]
    select_method(monkeypatch, "iteration")
    assert np.array([chain.numeric().rho(), chain.numeric().compute_kemeny_constant()]) == approximate(expected)


def test_low_words_complete_floats_to_their_shortest_decimals():
    rng = np.random.default_rng(0)
    powers_of_ten = 10.0 ** np.arange(-30, 30)
    floats = np.concatenate(
        [
            10 ** rng.uniform(-270, 270, 3000),
            rng.uniform(1, 10, 1000).round(14),
            2.0 ** np.arange(-80, 80),
            1 + 2.0 ** -np.arange(1, 53),
            2.0**53 + 2 * np.arange(50),
            [1e23, 0.1, 1 / 3],
            powers_of_ten,
            np.nextafter(powers_of_ten, 0),
            np.nextafter(powers_of_ten, np.inf),
        ]
    )
    expected = np.array([float(Fraction(repr(value)) - Fraction(value)) for value in floats.tolist()])
    assert (abs(compute_low_words(RateValues(floats)) - expected) <= 1e-30 * floats).all()


@pytest.mark.parametrize("cheap_work", [0, 10], ids=["after the path check", "at once"])
def test_a_long_path_stays_accurate_in_floats(monkeypatch, cheap_work):
    """The float nearest to the birth rate is off by 1e-16, which would accumulate to 2e-11."""
    monkeypatch.setattr(backend, "evaluate_certified", None)
    monkeypatch.setattr(sparse_plan, "_CHEAP_WORK_PER_EDGE", cheap_work)
    size = 200_000
    generator, levels = build_lattice(size, 1, 1.00002, 1.0)
    chain = sc.Chain(generator).numeric()
    weights = np.exp(levels * np.log1p(2e-5))
    descent_times = np.expm1((size - levels[1:]) * np.log1p(2e-5)) / 2e-5
    assert abs(np.asarray(chain.stationary()) * weights.sum() / weights - 1).max() < 1e-14
    assert chain.mean_hitting_time(0)[size - 1] == pytest.approx(descent_times.sum(), rel=1e-14)


@given(**chain_parameters)
def test_double_doubles_agree_with_the_exact_backend(seed, size, coupling, spread):
    chain = sc.Chain(draw_rates(seed, size, coupling, spread))
    with pytest.MonkeyPatch.context() as monkeypatch:
        select_method(monkeypatch, "scalar")
        monkeypatch.setattr(solver, "MAX_PATH_LENGTH", 0)
        monkeypatch.setattr(sparse_plan, "_CHEAP_WORK_PER_EDGE", 1000)
        distribution = chain.numeric().stationary()
        hitting_times = chain.numeric().mean_hitting_time(0)
    assert np.asarray(distribution) == approximate(np.asarray(chain.stationary()), 1e-15)
    assert np.asarray(hitting_times) == approximate(np.asarray(chain.mean_hitting_time(0)), 1e-15)


@pytest.mark.parametrize("shortcut_rate", [0, 1e-9])
def test_the_root_follows_a_drift_past_improbable_shortcuts(shortcut_rate):
    size = 20_000
    rates = {(i, i + 1): 2.0 for i in range(size - 1)} | {(i + 1, i): 1.0 for i in range(size - 1)}
    if shortcut_rate:
        rates |= {(0, i): shortcut_rate for i in range(2, size)}
    assert solver.FloatSolver(build_matrix(rates, size), has_absorbing_root=False).root > size - 10


def test_positive_rewards_are_checked_for_underflow():
    """The probability 1e-320 of the jump to state 1 has three digits, and determines the total from state 0."""
    matrix = build_matrix({(0, 1): 1e-160, (0, 2): 1e160, (1, 2): 1.0}, 3)
    with pytest.raises(FloatingPointError), np.errstate(under="ignore"):
        solver.FloatSolver(matrix, has_absorbing_root=True).solve_right(np.array([1.0, 1e300]))


@given(st.lists(st.integers(0, 3), max_size=8))
def test_segments_may_be_empty_anywhere(lengths):
    starts = np.cumsum([0, *lengths])
    values = 2.0 ** np.arange(starts[-1])
    assert sum_segments(values, starts).tolist() == [values[start:stop].sum() for start, stop in pairwise(starts)]
