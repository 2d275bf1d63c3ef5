"""An exercise: its sheet, the exact answers to its questions, and its worked solution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import overload

from ...core.chain import Chain
from ...documents.blocks import Paragraph, Table
from ...documents.handout import Handout
from ...documents.text_writer import render_inline
from ...documents.unicode_math import render_line
from ...errors import ModelError, SymCTMCError, format_label
from ...io.files import FilePath, get_format_suffix, open_atomic
from ..grading.answer_key import format_answer_key
from ..grading.questions import Question
from ..steps.context import DerivationContext
from ..textbook import model
from .mistakes import collect_mistakes, normalize_answer
from .problems import Problem
from .prompts import Prompt
from .solutions import SolutionWriter
from .topics import EXERCISE_TOPICS

type Wording = tuple[str, Table | None]  # the TeX of a question, and its table of data

_INSTRUCTIONS = "Show your working. Give exact values, or decimals with at least three significant digits."


@dataclass(frozen=True, repr=False)
class QuestionSheet(Handout, Sequence[Question]):
    """The sheet for the students. It is a `Handout`, and also the sequence of its questions."""

    _questions: tuple[Question, ...]

    @overload
    def __getitem__(self, index: int) -> Question: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Question]: ...
    def __getitem__(self, index: int | slice) -> Question | Sequence[Question]:
        return self._questions[index]

    def __len__(self) -> int:
        return len(self._questions)

    def __iter__(self) -> Iterator[Question]:
        return iter(self._questions)


@dataclass(frozen=True, repr=False)
class Exercise:
    """An exercise sheet with its solution. It is displayed as its questions.

    Attributes
    ----------
    chain : Chain
        The chain that the questions are about.
    questions : Handout and sequence of Question
        The sheet for the students. Each of its items can grade an answer.
    """

    chain: Chain
    questions: QuestionSheet
    _problem: Problem = field(compare=False)
    _title: str
    _wordings: tuple[Wording, ...] = field(compare=False)

    @cached_property
    def solution(self) -> Handout:
        """The worked solution, which is derived and checked on first use."""
        writer = SolutionWriter(self._problem, {question.topic: question.answer for question in self.questions})
        context = writer.context
        _add_statement(context, self._problem)
        if self._problem.story:
            model.add_diagram(context)
        for number, (question, wording) in enumerate(zip(self.questions, self._wordings, strict=True), 1):
            context.builder.add_heading(f"Question {number}")
            _add_wording(context, wording)
            with context.builder.suppress_headings():
                EXERCISE_TOPICS[question.topic].solve(writer)
        return Handout(f"{self._title}, solved", context.builder.collect_blocks())

    def save_key(self, path: FilePath) -> None:
        """Write the key for the grader, in which this exercise is variant 1.

        Parameters
        ----------
        path : str or os.PathLike
            The JSON file to write.
        """
        check_key_path(path)
        content = format_answer_key({1: self.questions}).encode()
        with open_atomic(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        return repr(self.questions)

    def _repr_html_(self) -> str:
        return self.questions._repr_html_()


def check_key_path(path: FilePath) -> None:
    if get_format_suffix(path) != ".json":
        raise SymCTMCError(f"the key for the grader needs the suffix .json, which {format_label(str(path))} lacks")


def _add_statement(context: DerivationContext, problem: Problem) -> None:
    if problem.story:
        context.builder.add_paragraph(problem.story.statement)
        return
    context.builder.add_paragraph("A continuous-time Markov chain has the transitions and rates of this diagram.")
    model.add_diagram(context)


def _add_wording(context: DerivationContext, wording: Wording, prefix: str = "", suffix: str = "") -> None:
    text, table = wording
    context.builder.add_block(Paragraph(f"{prefix}{text}{suffix}"))
    if table:
        context.builder.add_block(table)


def format_points(points: float) -> str:
    return f"{points:.10g} point" if points == 1 else f"{points:.10g} points"


class ExerciseDraft:
    """The questions on a problem, before any page is laid out. Without ``points``, each question has 1 point."""

    def __init__(self, problem: Problem, topics: Sequence[str], points: Sequence[float] | None) -> None:
        self.problem = problem
        self.shows_points = points is not None
        self.context = problem.create_context()
        self.prompts = [EXERCISE_TOPICS[topic].ask(self.context, problem) for topic in topics]
        topics_by_answer: dict[tuple[object, ...], str] = {}
        for topic, prompt in zip(topics, self.prompts, strict=True):
            other_topic = topics_by_answer.setdefault((*prompt.labels, *prompt.answer), topic)
            if other_topic != topic:
                raise ModelError(f"on this chain, the topics {other_topic!r} and {topic!r} ask the same; omit one")
        self.questions = tuple(
            map(self._build_question, topics, points or [1] * len(topics), self.prompts, strict=True)
        )

    def _build_question(self, topic: str, points: float, prompt: Prompt) -> Question:
        chain = self.problem.chain
        answer = normalize_answer(prompt.answer, prompt.kind)
        return Question(
            topic=topic,
            points=points,
            chain=chain,
            text=render_inline(prompt.text, has_math=True),
            answer=answer,
            shape=(len(chain.states),) * 2 if prompt.matrix_name else (len(answer),),
            labels=tuple(map(render_line, prompt.labels)),
            kind=prompt.kind,
            units=tuple(prompt.units),
            variables=(*chain.parameters.values(), *([prompt.time] if prompt.time else [])),
            mistakes=collect_mistakes(answer, prompt.wrong_answers, prompt.kind, self.context.builder),
        )

    def build_exercise(self, title: str) -> Exercise:
        context = self.problem.create_context()
        _add_statement(context, self.problem)
        wordings = tuple((prompt.text, prompt.table) for prompt in self.prompts)
        for number, (question, wording) in enumerate(zip(self.questions, wordings, strict=True), 1):
            suffix = f" [{format_points(question.points)}]" if self.shows_points else ""
            _add_wording(context, wording, f"({number}) ", suffix)
        total = format_points(sum(question.points for question in self.questions))
        context.builder.add_paragraph(f"{_INSTRUCTIONS} The total is {total}." if self.shows_points else _INSTRUCTIONS)
        sheet = QuestionSheet(title, context.builder.collect_blocks(), self.questions)
        return Exercise(self.problem.chain, sheet, self.problem, title, wordings)
