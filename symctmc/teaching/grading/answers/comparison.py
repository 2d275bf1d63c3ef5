"""Comparison of a student's entries with the expected values."""

from collections.abc import Sequence
from enum import Enum, auto

import sympy as sp
from flint import arb

from ....backends.enclosure import use_precision
from .equivalence import PRECISION_BITS, decide_equality, enclose_at_test_point
from .formulas import Entry
from .rounding import (
    Rounding,
    classify_rounding,
    enclose_decimal,
    has_enough_digits,
    is_nearly_whole,
    is_tie,
    matches_rounded_terms,
)

_DECIMAL_TOLERANCE = 0.05  # relative; it selects feedback, and never decides whether an answer is correct


class Verdict(Enum):
    """The result for one entry, from the best to the worst."""

    CORRECT = auto()
    ONE_DIGIT = auto()  # correctly rounded to one significant digit
    TOO_FEW_DIGITS = auto()
    TRUNCATED = auto()
    LAST_DIGIT_WRONG = auto()
    UNDECIDED = auto()
    WRONG = auto()

    @property
    def is_match(self) -> bool:
        return self in (Verdict.CORRECT, Verdict.ONE_DIGIT)


def _compare_entry(entry: Entry, expected: sp.Expr, entries: Sequence[Entry]) -> Verdict:
    is_equal = decide_equality(entry.value, expected)
    if is_equal or matches_rounded_terms(entry, expected):
        return Verdict.CORRECT
    if matches_rounded_terms(entry, expected, allows_one_digit=True):
        return Verdict.TOO_FEW_DIGITS
    if entry.decimal is None:
        return Verdict.UNDECIDED if is_equal is None else Verdict.WRONG
    rounding = classify_rounding(entry.decimal, expected)
    if rounding is Rounding.UNRELATED:
        return Verdict.WRONG
    if has_enough_digits(entry.decimal, entries):
        return Verdict[rounding.name]
    is_whole = entry.decimal.as_tuple().exponent == 0  # 0.0 is meant as rounded, and 0 as exact
    if rounding is not Rounding.CORRECT or (is_whole and not is_nearly_whole(entry.decimal, expected)):
        return Verdict.WRONG
    if entry.value.is_Integer or is_tie(entry.decimal, expected):
        return Verdict.TOO_FEW_DIGITS
    return Verdict.ONE_DIGIT


def compare_entries(entries: Sequence[Entry], expected: Sequence[sp.Expr]) -> list[Verdict]:
    return [_compare_entry(entry, value, entries) for entry, value in zip(entries, expected, strict=True)]


def matches_answer(entries: Sequence[Entry], answer: Sequence[sp.Expr]) -> bool:
    if len(entries) != len(answer):
        return False
    pairs = zip(entries, answer, strict=True)
    return all(_compare_entry(entry, value, entries).is_match for entry, value in pairs)


def is_permutation(entries: Sequence[Entry], expected: Sequence[sp.Expr]) -> bool:
    unmatched_values = list(expected)
    for entry in entries:
        matches = (value for value in unmatched_values if _compare_entry(entry, value, entries).is_match)
        match = next(matches, None)
        if match is None:
            return False
        unmatched_values.remove(match)
    return True


def _enclose_entry(entry: Entry) -> arb:
    """Evaluate at the test point, with a margin if the entry has decimals."""
    if entry.decimal is not None and not entry.value.is_Integer:
        return enclose_decimal(entry.decimal)
    return enclose_at_test_point(entry.value) * arb(1, _DECIMAL_TOLERANCE if entry.placeholders else 0)


def sums_to_one(entries: Sequence[Entry]) -> bool:
    """Whether the sum is 1, numerically."""
    with use_precision(PRECISION_BITS):
        total = sum(map(_enclose_entry, entries), arb(0))
        return total.is_finite() and total.overlaps(arb(1))


def is_proportional(entries: Sequence[Entry], distribution: Sequence[sp.Expr]) -> bool:
    """Whether the entries are a positive multiple of the distribution, numerically."""
    with use_precision(PRECISION_BITS):
        balls = list(map(_enclose_entry, entries))
        total = sum(balls, arb(0))
        if not (total.is_finite() and total > 0):
            return False
        pairs = zip(balls, distribution, strict=True)
        return all(ball.overlaps(total * enclose_at_test_point(probability)) for ball, probability in pairs)
