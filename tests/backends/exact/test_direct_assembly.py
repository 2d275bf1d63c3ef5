"""Expressions that are assembled without SymPy's constructors are those that the constructors build."""

import pickle
from itertools import permutations, product

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.backends.exact.rational_functions import PolynomialRing, from_sympy
from symctmc.backends.exact.to_sympy import SympyConverter

SYMBOLS = sp.symbols("a b c", positive=True)
POLYNOMIALS = st.dictionaries(st.tuples(*[st.integers(0, 11)] * 3), st.integers(-3, 10**20), min_size=1, max_size=6)


def rebuild_expression(expression):
    return expression.func(*map(rebuild_expression, expression.args)) if expression.args else expression


@settings(max_examples=40)
@given(POLYNOMIALS)
def test_polynomial_equals_the_original(coefficients):
    expected = sp.Poly.from_dict(coefficients, SYMBOLS).as_expr()
    result = SympyConverter()(*from_sympy([expected]))
    assert result == expected
    assert hash(result) == hash(expected)
    assert pickle.loads(pickle.dumps(result)) == expected


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([1, 3, 4, 2**21 - 1, 2**21]), min_size=2, max_size=2),
    st.lists(st.sampled_from([0, 1, -1, 2, -7, 10**30]), min_size=27, max_size=27),
)
def test_long_polynomials_of_one_result_equal_the_originals(degrees, coefficients):
    """The degrees lie on both sides of a change in the width of a packed exponent, and of the limit of packing."""
    converter = SympyConverter()
    for degree in degrees:
        monomials = product([0, max(1, degree - 1), degree], repeat=3)
        terms = (
            coefficient * sp.Mul(*map(sp.Pow, SYMBOLS, exponents, strict=True))
            for exponents, coefficient in zip(monomials, coefficients, strict=True)
        )
        expected = sp.Add(*terms)
        result = converter(*from_sympy([expected]))
        assert result == expected
        assert hash(result) == hash(expected)


@pytest.mark.parametrize(
    "rates",
    [
        {(i, j): f"q{i}{j}" for i, j in permutations(range(4), 2)},
        {(i, j): f"{i + 1}*q{j}{i}/3" for i, j in permutations(range(4), 2) if (i, j) != (0, 2)},
        {(i, j): f"q{i}{j}" for i, j in permutations(range(4), 2) if j},
        {(i, (i + 1) % 5): f"p{i}" for i in range(5)} | {(0, 2): "a", (3, 1): "b", (2, 0): "c"},
    ],
)
def test_deviation_matrix_is_canonical_and_correct(rates):
    chain = sc.Chain(rates)
    deviation = chain.compute_deviation_matrix().matrix
    assert [entry for entry in deviation if rebuild_expression(entry) != entry] == []
    point = {symbol: sp.prime(index) for index, symbol in enumerate(chain.parameters.values(), 1)}
    assert deviation.xreplace(point) == chain.subs(point).compute_deviation_matrix().matrix


def test_constant_of_a_ring_without_variables():
    ring = PolynomialRing(frozenset())
    assert SympyConverter().convert_polynomial(ring, ring.context.constant(3)) == 3
