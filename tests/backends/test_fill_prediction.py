"""The predicted work of an elimination, and the normalization of exact weights."""

import math
from fractions import Fraction
from itertools import product

import pytest

import symctmc as sc
from symctmc import limits, progress
from symctmc.backends import gth_field
from symctmc.backends.base import to_object_array
from symctmc.backends.fill_prediction import estimate_remaining_work
from symctmc.backends.normalization import normalize_weights


def build_grid(side):
    steps = [(0, 1), (0, -1), (1, 0), (-1, 0)]
    return {
        ((m, n), (m + dm, n + dn)): 1 + (7 * m + 3 * n + dm) % 5
        for m, n in product(range(side), repeat=2)
        for dm, dn in steps
        if 0 <= m + dm < side and 0 <= n + dn < side
    }


def test_prediction_refuses_a_large_grid(monkeypatch):
    monkeypatch.setattr(gth_field, "_PREDICTION_WORK", 0)
    with pytest.raises(sc.TooLargeError) as error:
        sc.Chain(build_grid(200)).stationary()
    assert "_check_predicted_work" in [entry.name for entry in error.traceback]


def test_prediction_accepts_a_grid_within_the_limit(monkeypatch):
    monkeypatch.setattr(gth_field, "_PREDICTION_WORK", 0)
    monkeypatch.setattr(limits, "MAX_NUMERIC_WORK", 2 * 10**9)
    assert sum(sc.Chain(build_grid(30)).stationary().values()) == 1


def build_band(size, width):
    return {(i, j): 1 for i in range(size) for j in range(max(0, i - width), min(size, i + width + 1)) if i != j}


def test_prediction_accepts_a_band_whose_long_rates_are_at_its_ends(monkeypatch):
    monkeypatch.setattr(gth_field, "_PREDICTION_WORK", 2 * 10**7)
    monkeypatch.setattr(limits, "MAX_NUMERIC_WORK", 16 * 10**8)  # the conversion of the rates needs 15·10⁸
    assert sc.Chain(build_band(1500, 5)).stationary()[0] == Fraction(1, 1500)


def test_prediction_for_a_band_counts_the_operations_of_elimination_from_an_end():
    successors = [[] for _ in range(2000)]
    for i, j in build_band(2000, 5):
        successors[i].append(j)
    estimates = estimate_remaining_work(successors, range(2000), 1, lambda *_: 0, math.inf)
    assert max(estimates) == pytest.approx(1995 * 5**2 + 4**2 + 3**2 + 2**2 + 1)


def test_dense_solve_and_determinant_are_announced(monkeypatch):
    monkeypatch.setattr(progress, "_MIN_ANNOUNCED_WORK", 0)
    reports = []
    with progress.use_listener(lambda *report: reports.append(report)):
        sc.Chain(build_band(8, 8)).cofactor(0, 0)
    assert reports == [("solving for the last 7 states", 0), ("computing a determinant of 7 states", 0)]


def test_normalization_of_many_fractions_reports_progress():
    fractions = []
    with progress.use_listener(lambda _, fraction: fractions.append(fraction)):
        probabilities = normalize_weights(to_object_array([Fraction(n, 7) for n in range(1001)]))
    assert list(probabilities) == [Fraction(n, 500_500) for n in range(1001)]
    assert len(fractions) > 2
