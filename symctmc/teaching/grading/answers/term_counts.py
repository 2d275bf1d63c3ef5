"""A bound on the size of an expression when it is multiplied out, which is computed without multiplying."""

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import sympy as sp


class _FractionSize(NamedTuple):
    """The number of terms of a numerator, and the exponent of each factor of its denominator."""

    numerator_terms: int
    denominator: Counter[sp.Expr]


def count_terms(value: sp.Expr) -> int:
    """Bound the terms of the numerator and of the denominator, over a common denominator.

    >>> x, y = sp.symbols("x y")
    >>> count_terms((x + y) ** 3), count_terms(1 / (x + y) + x / (x + y))
    (4, 2)
    """
    size = _measure_fraction(value)
    return max(size.numerator_terms, _count_product_terms(size.denominator))


def _count_power_terms(base_terms: int, exponent: int) -> int:
    return math.comb(base_terms + exponent - 1, exponent)


def _count_product_terms(factors: Counter[sp.Expr]) -> int:
    return math.prod(
        _count_power_terms(_measure_fraction(base).numerator_terms, exponent) for base, exponent in factors.items()
    )


@lru_cache(maxsize=4096)
def _measure_fraction(value: sp.Expr) -> _FractionSize:
    denominator = Counter[sp.Expr]()
    if value.is_Add:
        sizes = list(map(_measure_fraction, value.args))
        for size in sizes:
            denominator |= size.denominator
        counts = (size.numerator_terms * _count_product_terms(denominator - size.denominator) for size in sizes)
        return _FractionSize(sum(counts), denominator)
    if value.is_Mul:
        sizes = list(map(_measure_fraction, value.args))
        denominator = sum((size.denominator for size in sizes), denominator)
        return _FractionSize(math.prod(size.numerator_terms for size in sizes), denominator)
    if value.is_Pow and value.exp.is_Rational:
        base = _measure_fraction(value.base)
        exponent = math.ceil(abs(value.exp))
        denominator = Counter({factor: count * exponent for factor, count in base.denominator.items()})
        if value.exp.is_negative:
            return _FractionSize(_count_product_terms(denominator), Counter({value.base: exponent}))
        return _FractionSize(_count_power_terms(base.numerator_terms, exponent), denominator)
    # A circular or hyperbolic function is a sum of two exponentials.
    return _FractionSize(2 if value.is_Function and not isinstance(value, sp.exp) else 1, denominator)
