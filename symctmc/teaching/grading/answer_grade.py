"""The grade of one answer, with feedback that names the mistake and does not reveal the correct answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from .answers.comparison import Verdict, compare_entries, is_permutation, is_proportional, matches_answer, sums_to_one
from .answers.equivalence import remove_assumptions
from .answers.formulas import Entry
from .answers.state_sets import parse_state_sets

type FeedbackByAnswer = Sequence[tuple[Sequence[sp.Basic], str]]


@dataclass(frozen=True)
class AnswerGrade:
    """The grade of one answer.

    Attributes
    ----------
    is_correct : bool
        Whether the answer equals the correct one, or is a correct rounding of it.
    feedback : str
        Plain text for the student. It does not reveal the correct answer.
    points : int or float
        The question's points if the answer is correct, and otherwise 0.
    needs_review : bool
        Whether the answer got no points although a person might give some: it is unreadable or ambiguous, has the
        wrong number of values or too few digits, or could be neither proved nor refuted.
    """

    is_correct: bool
    feedback: str
    points: int | float = 0
    needs_review: bool = False


_NEAR_MISS_FEEDBACK = {
    Verdict.UNDECIDED: "The answer could not be compared exactly; simplify it.",
    Verdict.LAST_DIGIT_WRONG: "A decimal is not correctly rounded; keep more digits in the intermediate steps.",
    Verdict.TRUNCATED: "A decimal is truncated; round it to the nearest value.",
    Verdict.TOO_FEW_DIGITS: "A decimal has too few digits; give the exact value, or at least 3 significant digits.",
}
_CORRECT_GRADE = AnswerGrade(True, "Correct.")


def grade_state_sets(
    text: str, labels: Sequence[str], answer: Sequence[sp.Basic], mistakes: FeedbackByAnswer
) -> AnswerGrade:
    """Compare the sets of states in ``text`` with ``answer``. The grade has no points."""

    def convert_sets(index_sets: Sequence[sp.Basic]) -> set[frozenset[int]]:
        return {frozenset(map(int, indices.args)) for indices in index_sets}

    sets = set(parse_state_sets(text, labels))
    if sets == convert_sets(answer):
        return _CORRECT_GRADE
    for wrong_answer, feedback in mistakes:
        if sets == convert_sets(wrong_answer):
            return AnswerGrade(False, feedback)
    if sum(map(len, sets)) > len(frozenset().union(*sets)):
        return AnswerGrade(False, "A state is in two of the sets, but classes do not overlap.")
    if len(sets) == 1 and not re.search(r"[{\[(]", text):
        return AnswerGrade(False, "Not correct, if it is one set. Put each set in braces.", needs_review=True)
    return AnswerGrade(False, "Not correct.")


def grade_readings(
    readings: Sequence[Sequence[Entry]],
    answer: Sequence[sp.Basic],
    mistakes: FeedbackByAnswer,
    *,
    shape: tuple[int, ...],
    is_distribution: bool,
) -> AnswerGrade:
    """Compare each side of a chain such as 1/3 = 0.33 with ``answer``. The grade has no points."""
    expected = list(map(remove_assumptions, answer))
    mistakes = [(list(map(remove_assumptions, values)), feedback) for values, feedback in mistakes]
    verdicts_by_reading = [compare_entries(entries, expected) for entries in readings]
    verdicts = list(map(_combine_verdicts, zip(*verdicts_by_reading, strict=True)))
    if set(verdicts) == {Verdict.CORRECT}:
        return _CORRECT_GRADE
    if all(verdict.is_match for verdict in verdicts):
        if any(all(matches_answer(entries, values) for entries in readings) for values, _ in mistakes):
            return AnswerGrade(False, _NEAR_MISS_FEEDBACK[Verdict.TOO_FEW_DIGITS], needs_review=True)
        return _CORRECT_GRADE
    entries = next(entries for entries in reversed(readings) if not matches_answer(entries, expected))
    failures = {verdict for verdict in verdicts if not verdict.is_match}
    needs_review = failures <= {Verdict.UNDECIDED, Verdict.TOO_FEW_DIGITS}
    for values, feedback in mistakes:
        if matches_answer(entries, values):
            return AnswerGrade(False, feedback, needs_review=needs_review)
    if Verdict.WRONG not in failures:
        verdict = next(verdict for verdict in _NEAR_MISS_FEEDBACK if verdict in failures)
        return AnswerGrade(False, _NEAR_MISS_FEEDBACK[verdict], needs_review=needs_review)
    if is_distribution and not sums_to_one(entries):
        return AnswerGrade(False, _diagnose_normalization(entries, expected, mistakes))
    return AnswerGrade(False, _diagnose_entries(entries, expected, verdicts, shape))


def _combine_verdicts(verdicts: Sequence[Verdict]) -> Verdict:
    """Return the worst verdict of one entry. In 1/3 = 0.3, the exact side makes up for the other's few digits."""
    worst_verdict = max(verdicts, key=lambda verdict: verdict.value)
    if Verdict.CORRECT in verdicts and worst_verdict in (Verdict.ONE_DIGIT, Verdict.TOO_FEW_DIGITS):
        return Verdict.CORRECT
    return worst_verdict


def _diagnose_normalization(entries: Sequence[Entry], expected: Sequence[sp.Expr], mistakes: FeedbackByAnswer) -> str:
    """Name the mistake behind probabilities that do not sum to 1."""
    if is_proportional(entries, expected):
        return "The distribution is not normalized: divide each value by their sum, so that they sum to 1."
    for values, feedback in mistakes:
        if is_proportional(entries, values):
            return f"{feedback} The values are also not normalized."
    return "Not correct. The probabilities must sum to 1, and normalizing these values is not enough."


def _diagnose_entries(
    entries: Sequence[Entry], expected: Sequence[sp.Expr], verdicts: Sequence[Verdict], shape: tuple[int, ...]
) -> str:
    """Name a mistake that any question allows."""
    if len(shape) == 2 and shape[0] == shape[1]:
        size = shape[0]
        if matches_answer(entries, [expected[column * size + row] for row in range(size) for column in range(size)]):
            return "The matrix is transposed: row i holds the transitions out of state i."
    if is_permutation(entries, expected):
        return "The values are in the wrong order, or belong to other labels."
    if sp.oo not in expected and matches_answer(entries, [-value for value in expected]):
        return "The signs are reversed."
    if len(entries) == 1:
        return "Not correct."
    wrong_count = sum(not verdict.is_match for verdict in verdicts)
    return f"Not correct: {wrong_count} of the {len(entries)} values {'is' if wrong_count == 1 else 'are'} wrong."
