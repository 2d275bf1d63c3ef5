"""The sequence likelihood against sums over all hidden sequences, with transition matrices from SciPy and mpmath."""

import itertools
import math
import pickle
from dataclasses import dataclass, replace

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

from symctmc.core.states import States, Transitions
from symctmc.inference.panel_likelihood import PanelLikelihood
from symctmc.inference.sequences.likelihood import SequenceLikelihood


@dataclass(frozen=True)
class Problem:
    """A subject is a list of (segments before the row, code), and a segment is (duration, pattern)."""

    pairs: list
    rates: np.ndarray
    subjects: list
    code_states: np.ndarray
    emission: np.ndarray
    exact_states: frozenset = frozenset()

    @property
    def transitions(self):
        source, target = np.array(self.pairs).T
        return Transitions(States(range(len(self.emission))), source, target)

    @property
    def is_exact_entry(self):
        return np.isin(np.arange(len(self.emission)), list(self.exact_states))

    def build_likelihood(self):
        rows = list(itertools.chain(*self.subjects))
        segments = [(index - 1, *segment) for index, (steps, _) in enumerate(rows) for segment in steps]
        segments = np.array(segments, dtype=float).reshape(-1, 3)
        return SequenceLikelihood(
            self.transitions,
            self.is_exact_entry,
            starts=np.cumsum([0, *map(len, self.subjects)]),
            codes=np.array([code for _, code in rows]),
            code_states=self.code_states,
            emission_support=self.emission != 0,
            segment_rows=segments[:, 0].astype(int),
            segment_durations=segments[:, 1],
            segment_patterns=segments[:, 2].astype(int),
        )

    def evaluate(self):
        terms = self.build_likelihood().evaluate(self.rates, self.emission)
        return terms, terms.jumps_per_rate - terms.times[:, self.transitions.source]


def make_observed_problem(pairs, rates, subjects, exact_states=()):
    identity = np.identity(np.max(pairs) + 1)
    return Problem(pairs, np.array(rates, dtype=float), subjects, identity > 0, identity, frozenset(exact_states))


def compute_step_matrix(problem, segments, previous_states, states):
    size = len(problem.emission)
    is_exact = states <= problem.exact_states
    is_snapshot = not is_exact and states & problem.exact_states
    is_stay = previous_states <= problem.exact_states and previous_states & states
    matrix = np.identity(size)
    rate_matrix = matrix
    for duration, pattern in segments:
        rate_matrix = np.zeros((size, size), dtype=problem.rates.dtype)
        rate_matrix[tuple(np.transpose(problem.pairs))] = problem.rates[pattern]
        hidden_rates = rate_matrix if is_snapshot else rate_matrix * ~problem.is_exact_entry
        matrix = matrix @ expm(duration * (hidden_rates - np.diag(rate_matrix.sum(axis=1))))
    return matrix @ rate_matrix if is_exact and not is_stay else matrix


def enumerate_sequences(problem, subject):
    """Return the joint probability of the rows and each hidden sequence, with one axis for each row."""
    joint = problem.code_states[:, subject[0][1]].astype(float)
    previous_states = set(np.flatnonzero(joint))
    for segments, code in subject[1:]:
        states = set(np.flatnonzero(problem.emission[:, code]))
        matrix = compute_step_matrix(problem, segments, previous_states, states)
        joint = joint[..., None] * matrix * problem.emission[:, code]
        previous_states = states
    return joint


def compute_reference(problem):
    subjects = [subject for subject in problem.subjects if len(subject) > 1]
    return sum(np.log(enumerate_sequences(problem, subject).sum()) for subject in subjects)


def generate_problem(seed):
    """Draw a model with every option, and rows that it may or may not explain."""
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 5)
    pairs = [pair for pair in itertools.permutations(range(size), 2) if pair == (0, 1) or rng.random() < 0.7]
    is_exact_entry = rng.random(size) < 0.3
    code_states = np.hstack([np.identity(size, dtype=bool), rng.random((size, 2)) < 0.5])
    code_states[rng.integers(size), size:] = True
    emission = code_states.astype(float)
    is_confused = (rng.random((size, size)) < 0.4) & (is_exact_entry[:, None] == is_exact_entry)
    emission[:, :size] += is_confused * rng.uniform(0.1, 0.5, (size, size))
    subjects = []
    for _ in range(rng.integers(1, 4)):
        segment_counts = [0, *rng.choice(4, size=rng.integers(4), p=[0.1, 0.5, 0.2, 0.2])]
        subjects.append(
            [
                ([(rng.choice([0.25, 0.5, 1.0]), rng.integers(3)) for _ in range(count)], rng.integers(size + 2))
                for count in segment_counts
            ]
        )
    rates = rng.uniform(0.2, 1.5, (3, len(pairs)))
    return Problem(pairs, rates, subjects, code_states, emission, frozenset(np.flatnonzero(is_exact_entry)))


def find_impossible_row(problem):
    prefixes = [subject[: index + 1] for subject in problem.subjects for index in range(len(subject))]
    probabilities = [enumerate_sequences(problem, prefix).sum() for prefix in prefixes]
    return next((row for row, probability in enumerate(probabilities) if probability < 1e-14), None)


problems = st.integers(0, 2**32).map(generate_problem)
possible_problems = problems.filter(lambda problem: find_impossible_row(problem) is None)
seeded = settings(max_examples=150, derandomize=True, deadline=None)


@seeded
@given(problems)
def test_impossible_row_is_the_first_with_probability_zero(problem):
    assert problem.build_likelihood().impossible_row == find_impossible_row(problem)


@seeded
@given(possible_problems)
def test_log_likelihood_is_the_sum_over_hidden_sequences(problem):
    likelihood = problem.build_likelihood()
    expected = pytest.approx(compute_reference(problem), abs=1e-10)
    assert likelihood.evaluate(problem.rates, problem.emission).log_likelihood == expected
    assert likelihood.evaluate(problem.rates, problem.emission, derivatives=False).log_likelihood == expected


@seeded
@given(possible_problems)
def test_gradients_match_complex_step_derivatives(problem):
    terms, rate_gradient = problem.evaluate()
    rng = np.random.default_rng(0)
    direction = rng.normal(size=problem.rates.shape)
    expected = compute_reference(replace(problem, rates=problem.rates + 1e-20j * direction)).imag * 1e20
    assert (rate_gradient * direction).sum() == pytest.approx(expected, abs=1e-8)
    direction = rng.normal(size=problem.emission.shape) * (problem.emission > 0)
    expected = compute_reference(replace(problem, emission=problem.emission + 1e-20j * direction)).imag * 1e20
    assert (terms.emission_gradient * direction).sum() == pytest.approx(expected, abs=1e-8)


@seeded
@given(possible_problems, st.sampled_from([1, 20]))
def test_expected_times_sum_to_the_duration_of_each_pattern(problem, factor):
    problem = replace(problem, rates=problem.rates * factor)
    expected = np.zeros(3)
    for segments, _ in itertools.chain(*problem.subjects):
        for duration, pattern in segments:
            expected[pattern] += duration
    terms, _ = problem.evaluate()
    assert terms.times.sum(axis=1) == pytest.approx(expected, abs=1e-10)


@seeded
@given(possible_problems)
def test_decoding_matches_the_joint_distribution(problem):
    decoding = problem.build_likelihood().decode_states(problem.rates, problem.emission)
    start = 0
    for subject in problem.subjects:
        joint = enumerate_sequences(problem, subject)
        rows = slice(start, start + len(subject))
        marginals = [np.moveaxis(joint, axis, 0).reshape(len(joint), -1).sum(axis=1) for axis in range(joint.ndim)]
        assert decoding.probabilities[rows] == pytest.approx(np.array(marginals) / joint.sum(), abs=1e-10)
        assert joint[tuple(decoding.path[rows])] == pytest.approx(joint.max(), rel=1e-10)
        start = rows.stop


@pytest.mark.parametrize("exact_states", [(), (2,), (1, 2)])
@pytest.mark.parametrize("factor", [1, 20])
def test_observed_states_match_the_pair_likelihood(exact_states, factor):
    rng = np.random.default_rng(1)
    pairs = list(itertools.permutations(range(3), 2))
    sources, targets = rng.integers(3, size=(2, 700))
    intervals = rng.uniform(0.01, 3, 700)
    subjects = [[([], i), ([(t, 0)], j)] for i, j, t in zip(sources, targets, intervals, strict=True)]
    problem = make_observed_problem(pairs, [rng.uniform(0.1, 1, 6) * factor], subjects, exact_states)
    reference = PanelLikelihood(problem.transitions, problem.is_exact_entry, sources, targets, intervals, np.ones(700))
    value, jumps_per_rate, times = reference.evaluate(problem.rates[0])
    terms, _ = problem.evaluate()
    assert terms.log_likelihood == pytest.approx(value, rel=1e-10)
    assert terms.jumps_per_rate[0] == pytest.approx(jumps_per_rate, rel=1e-8)
    assert terms.times[0] == pytest.approx(times, rel=1e-8)


@pytest.mark.parametrize("duration", [1e-20, 1e-3, 1, 31.9, 32.1, 600])
def test_defective_generator_has_poisson_probabilities(duration):
    pairs = [(i, i + 1) for i in range(12)]
    terms, gradient = make_observed_problem(pairs, [[1] * 12], [[([], 0), ([(duration, 0)], 11)]]).evaluate()
    assert terms.log_likelihood == pytest.approx(11 * math.log(duration) - duration - math.lgamma(12), rel=1e-13)
    assert gradient[0] == pytest.approx(np.append(np.ones(11), 0) - duration / 12, rel=1e-11)


@pytest.mark.parametrize("exact_states", [(), (2,)])
@pytest.mark.parametrize(
    "rates",
    [[1e6, 1e-6, 1, 1e-6], [1e12, 1e-3, 2e12, 0.5], [1e30, 1, 1e30, 2], [0, 1, 2, 3], [1, 0, 0, 1e-9], [40, 0, 50, 1]],
)
def test_extreme_rates_match_mpmath(rates, exact_states):
    pairs = [(0, 1), (0, 2), (1, 0), (1, 2)]

    def compute_log_likelihood(*values):
        rate_matrix = mpmath.zeros(3)
        for pair, value in zip(pairs, values, strict=True):
            rate_matrix[pair] = value
        generator = rate_matrix - mpmath.diag(rate_matrix * mpmath.ones(3, 1))
        matrix = mpmath.expm(generator * 1.5)
        return mpmath.log((matrix * rate_matrix if exact_states else matrix)[0, 2])

    subjects = [[([], 0), ([(1.5, 0)], 2)]]
    terms, gradient = make_observed_problem(pairs, [rates], subjects, exact_states).evaluate()
    with mpmath.workdps(120):
        value = compute_log_likelihood(*rates)
        points = np.array(rates, dtype=object) + np.identity(4, dtype=int) * mpmath.mpf(10) ** -40
        expected = [float((compute_log_likelihood(*point) - value) * 10**40) for point in points]
    assert terms.log_likelihood == pytest.approx(float(value), abs=1e-12)
    assert gradient[0] == pytest.approx(expected, rel=1e-11, abs=1e-12)


def test_rate_times_duration_may_overflow():
    subjects = [[([], 0), ([(1e10, 0)], 1), ([(1e-310, 0)], 1)]]
    terms, gradient = make_observed_problem([(0, 1), (1, 0)], [[1e300, 3e300]], subjects).evaluate()
    assert terms.log_likelihood == pytest.approx(math.log(0.25) - 3e-10, abs=1e-12)
    assert np.isfinite(gradient).all()


def test_probability_zero_has_a_finite_value_and_an_ascent_direction():
    terms, gradient = make_observed_problem([(0, 1)], [[0]], [[([], 0), ([(1, 0)], 1)]] * 3).evaluate()
    assert -2000 < terms.log_likelihood < -1900
    assert 0 < gradient[0, 0] < math.inf


def test_long_sequence_does_not_underflow():
    """Both states emit code 0 with probability 0.01, so that the likelihood does not depend on the rates."""
    emission = np.array([[0.01, 0.99], [0.01, 0.99]])
    subjects = [[([], 0)] + [([(0.5, 0)], 0)] * 50_000]
    problem = Problem([(0, 1), (1, 0)], np.array([[1.0, 2.0]]), subjects, np.identity(2) > 0, emission)
    terms, gradient = problem.evaluate()
    assert terms.log_likelihood == pytest.approx(50_000 * math.log(0.01), rel=1e-14)
    assert gradient == pytest.approx(0, abs=1e-6)


def test_a_late_row_selects_a_state_whose_filtered_probability_underflows():
    code_states = np.array([[True, False, True], [False, True, True]])
    subjects = [[([], 0)] + [([(1, 0)], 2)] * 1999 + [([(1, 0)], 0)]]
    terms, _ = Problem([(0, 1)], np.array([[1.0]]), subjects, code_states, code_states * 1.0).evaluate()
    assert terms.log_likelihood == pytest.approx(-2000, rel=1e-13)


def test_exact_entry_uses_the_rates_of_the_last_segment():
    terms, _ = make_observed_problem([(0, 1)], [[2], [5]], [[([], 0), ([(1, 0), (3, 1)], 1)]], [1]).evaluate()
    assert terms.log_likelihood == pytest.approx(math.log(5) - 2 - 15)


def test_censored_first_rows_and_censored_deaths_match_msm():
    """The expected value is from msm 1.7 with deathexact = 4, censor = c(98, 99) and fixedpars = TRUE."""
    pairs = [(0, 1), (0, 3), (1, 0), (1, 2), (1, 3), (2, 1), (2, 3)]
    rates = np.array([[0.25, 0.25, 0.166, 0.166, 0.166, 0.25, 0.25]])
    emission = np.hstack([np.identity(4), np.transpose([[1, 1, 0, 0], [1, 1, 0, 1]])])
    step = [(1, 0)]
    subjects = [[([], 4), (step, 2), (step, 3)], [([], 0), (step, 5), (step, 5), (step, 3)], [([], 4)]]
    terms, _ = Problem(pairs, rates, subjects, emission > 0, emission, frozenset([3])).evaluate()
    assert terms.log_likelihood == pytest.approx(-6.12902151594, abs=1e-10)


def test_impossible_row_prevents_evaluation():
    problem = make_observed_problem([(0, 1)], [[1]], [[([], 0)], [([], 1), ([(1, 0)], 0)]])
    with pytest.raises(ValueError, match="impossible_row=2"):
        problem.evaluate()


def test_likelihood_pickles():
    problem = make_observed_problem([(0, 1)], [[2]], [[([], 0), ([(3, 0)], 0)]])
    likelihood = pickle.loads(pickle.dumps(problem.build_likelihood()))
    assert likelihood.evaluate(problem.rates).log_likelihood == pytest.approx(-6)
