"""One question of an exercise: its text, its exact answer, and the wrong answers of the usual mistakes."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

import sympy as sp

from ... import limits
from ...core.chain import Chain
from ...errors import SymCTMCError, TooLargeError, format_label, validate_instance
from .answer_grade import AnswerGrade, grade_readings, grade_state_sets
from .answers.normalization import normalize_answer
from .answers.readings import ShapeError, parse_answer

_MONTH = r"(jan|feb|m[aä]r|mrz|a[pv]r|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"(?i)(\d{{4}}([-/])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{{4}})|\d\d/\d\d/\d\d|\d\d?[-/. ]+{_MONTH}([-/ ]\d+)?"
    rf"|{_MONTH}[-/ ]\d+)([ T][\d:]+( [AP]M)?)?"
)


class AnswerKind(StrEnum):
    """How the entries of an answer are compared."""

    VALUES = "values"  # numbers or expressions, in order; a matrix is listed row by row
    DISTRIBUTION = "distribution"  # the same, and the entries sum to 1
    STATE_SETS = "state-sets"  # sets of states in any order; each entry is a FiniteSet of indices into `labels`


@dataclass(frozen=True)
class Mistake:
    """The wrong answer that a known mistake leads to.

    Attributes
    ----------
    name : str
        An identifier, such as "transposed" or "jump-chain".
    answer : tuple of sympy.Basic
        The wrong answer, in the form of the correct one.
    feedback : str
        Plain text for the student, which does not reveal the correct answer.
    """

    name: str
    answer: tuple[sp.Basic, ...]
    feedback: str


@dataclass(frozen=True)
class Question:
    """A question with an exact answer, against which a student's answer can be graded.

    Attributes
    ----------
    topic : str
        The topic, such as "stationary".
    points : int or float
        The points for a correct answer.
    chain : Chain
        The chain that the question is about.
    text : str
        The question as plain text. It states the form and the order of the answer.
    answer : tuple of sympy.Basic
        The exact entries of the answer. An infinite mean is ``sympy.oo``.
    shape : tuple of int
        ``(n,)`` for a list of n entries, or ``(rows, columns)`` for a matrix.
    labels : tuple of str
        The name of each entry as plain text, such as "π(1)". For sets of states, the name of each state.
    kind : AnswerKind
        How the entries are compared.
    variables : tuple of sympy.Symbol
        The symbols that an answer may contain: the parameters of the chain, and the time if the question has one.
    mistakes : tuple of Mistake
        The wrong answers of the usual mistakes. Each differs from ``answer``.
    units : tuple of str
        The unit that may follow each entry, such as "hours", or "" for none. It is empty if no entry has a unit.
    """

    topic: str
    points: int | float
    chain: Chain
    text: str
    answer: tuple[sp.Basic, ...]
    shape: tuple[int, ...]
    labels: tuple[str, ...]
    kind: AnswerKind = AnswerKind.VALUES
    variables: tuple[sp.Symbol, ...] = ()
    mistakes: tuple[Mistake, ...] = ()
    units: tuple[str, ...] = ()

    def grade_answer(self, text: str) -> AnswerGrade:
        """Grade a student's answer. The text is parsed, and never evaluated as code.

        Parameters
        ----------
        text : str
            The answer, in any equivalent form.

        Returns
        -------
        AnswerGrade
            Whether the answer is correct, and feedback for the student.
        """
        validate_instance(text, "text", str)
        try:
            grade = self._compare_answer(text)
        except ShapeError as error:
            return AnswerGrade(False, str(error), needs_review=True)
        except SymCTMCError as error:
            return AnswerGrade(False, f"The answer cannot be read: {error}.", needs_review=True)
        return replace(grade, points=self.points) if grade.is_correct else grade

    def _compare_answer(self, text: str) -> AnswerGrade:
        if not text.strip():
            return AnswerGrade(False, "No answer was given.")
        if len(text) > limits.MAX_ANSWER_LENGTH:
            raise TooLargeError(f"it is too long: the limit is {limits.MAX_ANSWER_LENGTH:,} characters")
        if _DATE.fullmatch(text.strip()):
            feedback = f"The answer {format_label(text.strip())} is a date, which a spreadsheet makes of a fraction."
            return AnswerGrade(False, feedback, needs_review=True)
        text = normalize_answer(text)
        mistakes = [(mistake.answer, mistake.feedback) for mistake in self.mistakes]
        if self.kind is AnswerKind.STATE_SETS:
            return grade_state_sets(text, self.labels, self.answer, mistakes)
        variable_names = tuple(variable.name for variable in self.variables)
        readings = parse_answer(text, self.shape, self.labels, variable_names, self.units)
        is_distribution = self.kind is AnswerKind.DISTRIBUTION
        return grade_readings(readings, self.answer, mistakes, shape=self.shape, is_distribution=is_distribution)
