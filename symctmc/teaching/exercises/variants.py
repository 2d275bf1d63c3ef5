"""``generate_variants``: different sheets of equal difficulty, with one answer key."""

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ...core.chain import Chain, NumericChain
from ...core.type_aliases import StateSet
from ...documents.blocks import Block, Heading, Paragraph
from ...documents.formats import Content, select_writer
from ...documents.handout import Handout, concatenate_handouts
from ...errors import SymCTMCError, validate_choice, validate_flags, validate_instance, validate_integer
from ...io.files import FilePath, prefix_errors_with_path
from ..grading.answer_key import format_answer_key
from ..grading.answer_sheets import format_answer_template
from ..grading.questions import Question
from .plans import Points, Topics, create_plan
from .selection import select_drafts
from .sheets import Exercise, ExerciseDraft, format_points
from .short_answers import iterate_short_answers

MAX_VARIANTS = 500
SHEET_FORMATS = ("html", "tex", "md", "txt")


@dataclass(frozen=True, repr=False)
class ExerciseVariants:
    """The variants of an exercise. It is displayed as its answer key.

    Attributes
    ----------
    exercises : tuple of Exercise
        The variants in order, so that ``exercises[0]`` is variant 1.
    answer_key : Handout
        The final answers of every variant, for the person who marks the sheets.
    """

    exercises: tuple[Exercise, ...]
    answer_key: Handout

    @property
    def questions_by_variant(self) -> dict[int, tuple[Question, ...]]:
        """The questions of each variant number, from 1."""
        return {number: tuple(exercise.questions) for number, exercise in enumerate(self.exercises, 1)}

    @property
    def sheets(self) -> Handout:
        """All sheets as one handout to print, each on a new page."""
        return concatenate_handouts([exercise.questions for exercise in self.exercises])

    @property
    def solutions(self) -> Handout:
        """All worked solutions as one handout."""
        return concatenate_handouts([exercise.solution for exercise in self.exercises])

    def save(self, directory: FilePath, *, format: str = "html", with_solutions: bool = False) -> list[Path]:
        """Write each sheet, all sheets in one file, the answer key, the key for the grader and a table for answers.

        No file is overwritten. If one cannot be written, none is left.

        Parameters
        ----------
        directory : str or os.PathLike
            The output directory, which is created if its parent exists.
        format : {"html", "tex", "md", "txt"}, default "html"
            The format of the sheets, the answer key and the solutions.
        with_solutions : bool, default False
            Whether to add a file with the worked solution of every variant.

        Returns
        -------
        list of pathlib.Path
            The files that were written.
        """
        validate_instance(directory, "directory", str, os.PathLike)
        validate_choice(format, "format", SHEET_FORMATS)
        validate_flags(with_solutions=with_solutions)
        digit_count = max(2, len(str(len(self.exercises))))
        handouts: dict[str, Handout] = {
            f"variant-{number:0{digit_count}}": exercise.questions for number, exercise in enumerate(self.exercises, 1)
        }
        handouts["all-variants"] = self.sheets
        handouts["answer-key"] = self.answer_key
        if with_solutions:
            handouts["solutions"] = self.solutions
        render = select_writer(f"sheet.{format}", Content.HANDOUT)
        texts = {f"{name}.{format}": render(handout._document) for name, handout in handouts.items()}
        texts["answer-key.json"] = format_answer_key(self.questions_by_variant)
        texts["answers.csv"] = format_answer_template(self.questions_by_variant)
        return _write_new_files(Path(directory), texts)

    def __repr__(self) -> str:
        return repr(self.answer_key)

    def _repr_html_(self) -> str:
        return self.answer_key._repr_html_()


def _write_new_files(directory: Path, texts: Mapping[str, str]) -> list[Path]:
    """Create every file, or else remove those that this call created."""
    contents = {directory / name: text.encode() for name, text in texts.items()}
    with prefix_errors_with_path(directory), ExitStack() as rollback:
        for path in contents:
            if os.path.lexists(path):
                raise SymCTMCError(f"{path.name} exists and would be overwritten; choose another output directory")
        if not directory.is_dir():
            directory.mkdir()
            rollback.callback(directory.rmdir)
        for path, content in contents.items():
            with open(path, "xb") as file:
                rollback.callback(path.unlink)
                file.write(content)
        rollback.pop_all()
    return list(contents)


def _iterate_key_blocks(drafts: Sequence[ExerciseDraft]) -> Iterator[Block]:
    points = (f"({number}) {format_points(question.points)}" for number, question in enumerate(drafts[0].questions, 1))
    yield Paragraph(f"In every variant, the questions count as follows: {'; '.join(points)}.")
    for number, draft in enumerate(drafts, 1):
        yield Heading(f"Variant {number}")
        yield from iterate_short_answers(draft)


def generate_variants(
    seed: int,
    count: int,
    *,
    states: int | None = None,
    model: Chain | NumericChain | None = None,
    family: str | None = None,
    topics: Topics = None,
    points: Points = None,
    title: str | None = None,
    target: StateSet | None = None,
    avoid: StateSet | None = None,
    notation: Mapping[str, str] | None = None,
) -> ExerciseVariants:
    """Generate variants of one exercise that have different answers and equal difficulty.

    The variants have the same graph and the same questions. The denominators of their long-run quantities differ by
    at most a factor of 4 and, if a question needs them, their eigenvalues are of the same kind. No variant results
    from another by a change of the labels, or of the time scale unless ``model`` has only one free rate.

    Parameters
    ----------
    seed : int
        A non-negative integer. The same arguments give the same variants. No file shows the seed, but students can
        guess a small one.
    count : int
        The number of variants, from 1 to 500.
    states, family, topics, points, title, target, avoid, notation : optional
        As for `exercise`.
    model : Chain, optional
        The chain to vary. Its symbols get tidy values or, if its rates have none, each rate does.

    Returns
    -------
    ExerciseVariants
        The exercises and their answer key.

    Raises
    ------
    ModelError
        If the search finds fewer than ``count`` such variants.

    Examples
    --------
    >>> variants = generate_variants(1, 3, family="queue", topics="stationary")
    >>> len({exercise.questions[0].answer for exercise in variants.exercises})
    3
    """
    rng = random.Random(validate_integer(seed, "seed", minimum=0))
    count = validate_integer(count, "count", minimum=1, maximum=MAX_VARIANTS)
    plan = create_plan(
        states=states,
        model=model,
        family=family,
        topics=topics,
        points=points,
        title=title,
        target=target,
        avoid=avoid,
        notation=notation,
    )
    drafts = select_drafts(rng, plan, count)
    exercises = (draft.build_exercise(f"{plan.title}, variant {number}") for number, draft in enumerate(drafts, 1))
    return ExerciseVariants(tuple(exercises), Handout(f"{plan.title}, answer key", tuple(_iterate_key_blocks(drafts))))
