"""Each exact computation finishes under the default work limit, and raises ``TooLargeError`` under a lower one."""

import numpy as np
import pytest
import sympy as sp
from flint import fmpq

import symctmc as sc
from symctmc import limits
from symctmc.backends.exact.backend import compute_cofactors
from symctmc.backends.exact.inversion import invert_exactly

SIZE = 12


def compute_stationary_distribution():
    return sc.Chain({(k, (k + 1) % SIZE): k + 1 for k in range(SIZE)}).stationary()


def compute_hilbert_cofactors():
    return compute_cofactors([[sp.Rational(1, i + j + 1) for j in range(SIZE)] for i in range(SIZE)])


def invert_hilbert_matrix():
    return invert_exactly(np.array([[fmpq(1, i + j + 1) for j in range(SIZE)] for i in range(SIZE)], dtype=object))


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (compute_stationary_distribution, "the exact result is too large"),
        (compute_hilbert_cofactors, "size 12 is too large for exact cofactors"),
        (invert_hilbert_matrix, "the exact inverse for 12 states is too large"),
    ],
)
def test_rational_computation_respects_max_numeric_work(monkeypatch, compute, message):
    compute()
    monkeypatch.setattr(limits, "MAX_NUMERIC_WORK", 100)
    with pytest.raises(sc.TooLargeError, match=message):
        compute()


@pytest.mark.parametrize(
    ("compute", "message"),
    [(sc.Chain.stationary, "too large"), (lambda chain: chain.distribution(1), "there is no closed form")],
)
def test_symbolic_computation_respects_max_symbolic_work(monkeypatch, compute, message):
    rates = {(0, 1): "a", (1, 0): "b", (1, 2): "c", (2, 0): "d"}
    compute(sc.Chain(rates, initial=0))
    monkeypatch.setattr(limits, "MAX_SYMBOLIC_WORK", 10)
    with pytest.raises(sc.TooLargeError, match=message):
        compute(sc.Chain(rates, initial=0))
