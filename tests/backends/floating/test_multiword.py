"""The multiword kernel against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from symctmc.backends.ball.words import MAX_WORD_COUNT, bound_rounding_error
from symctmc.backends.floating import multiword


def draw_words(rng, count, word_count, is_signed=False):
    words = np.empty((count, word_count))
    words[:, 0] = 10 ** rng.uniform(-6, 0, count) * (rng.choice([-1, 1], count) if is_signed else 1)
    for level in range(1, word_count):
        words[:, level] = words[:, level - 1] * 2.0**-53 * rng.uniform(-1, 1, count)
    return words


def to_fractions(words):
    return np.array([sum(map(Fraction, number)) for number in words.tolist()], dtype=object)


def draw_pattern(rng, size):
    """Draw positions with repetitions, two long columns and an empty one."""
    columns = np.concatenate([rng.integers(1, size, 9 * size), np.full(70, 3), np.full(333, size - 1)])
    return rng.integers(0, size, len(columns)), columns


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("word_count", [1, 2, 3, 5, MAX_WORD_COUNT])
def test_step_is_within_the_a_priori_bound(word_count, is_signed):
    rng = np.random.default_rng(word_count)
    size = 301
    rows, columns = draw_pattern(rng, size)
    entries = draw_words(rng, len(rows), word_count, is_signed)
    vector = draw_words(rng, size, word_count)
    weight = draw_words(rng, 1, word_count)
    terms = to_fractions(vector)[rows] * to_fractions(entries)
    expected_total = to_fractions(vector) * to_fractions(weight)[0]

    matrix = multiword.SlicedMatrix(size, rows, columns, entries)
    totals = np.zeros((1, size, word_count))
    matrix.accumulate_powers(vector, weight[None], totals, 0.0)

    tolerance = Fraction(bound_rounding_error(word_count))
    for column, actual in enumerate(to_fractions(vector)):
        column_terms = terms[columns == column]
        assert abs(actual - column_terms.sum()) <= tolerance * matrix.sum_length * abs(column_terms).sum()
    assert (abs(to_fractions(totals[0]) - expected_total) <= tolerance * expected_total).all()


def test_long_column_in_one_word_keeps_its_small_terms():
    size = 8001
    vector = np.append(1.0, np.full(size - 1, 2.0**-54))[:, None]
    matrix = multiword.SlicedMatrix(size, np.arange(size), np.zeros(size, dtype=int), np.ones((size, 1)))
    matrix.accumulate_powers(vector, np.zeros((1, 0, 1)), np.zeros((0, size, 1)), 0.0)
    assert vector[0, 0] == 1 + 8000 * 2.0**-54


@pytest.mark.parametrize("thread_count", [1, 3])
def test_mass_moves_into_the_skipped_zeros(monkeypatch, thread_count):
    monkeypatch.setattr(multiword, "count_available_threads", lambda: thread_count)
    monkeypatch.setattr(multiword, "_MIN_WORDS_PER_THREAD", 1)
    size = 1000
    states = np.arange(size)
    matrix = multiword.SlicedMatrix(size, states, (states + 37) % size, np.tile([1.0, 0.0], (size, 1)))
    vector = np.zeros((size, 2))
    vector[0, 0] = 1
    weights = np.zeros((61, 1, 2))
    weights[:, 0, 0] = 1 + np.arange(61)
    totals = np.zeros((1, size, 2))
    matrix.accumulate_powers(vector, weights, totals, 0.0)
    assert np.flatnonzero(vector[:, 0]).tolist() == [61 * 37 % size]
    assert totals[0, 37 * np.arange(61) % size, 0].tolist() == list(range(1, 62))
