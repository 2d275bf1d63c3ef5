"""``symctmc grade-answers``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..interrupts import raise_on_sigint, use_default_sigint
from ..options import Json, Output
lazy from ...documents.document import Document
lazy from ...teaching.grading.class_grades import (
    check_grades_format,
    describe_class_grades,
    grade_answers,
    summarize_class_grades,
)
lazy from ..output import check_destination, write_output


def run_grade_answers(
    key: Annotated[Path, Argument(metavar="KEY", help="The JSON answer key that exercise wrote.")],
    answers: Annotated[Path, Argument(metavar="ANSWERS", help="A CSV file or a workbook, with a row per student.")],
    *,
    student: Annotated[str | None, Option(metavar="COLUMN", help="The column that identifies a student.")] = None,
    variant: Annotated[str | None, Option(metavar="COLUMN", help="The column with the number of the variant.")] = None,
    column: Annotated[
        list[str] | None, Option("--column", metavar="COLUMN", help="A question's column; repeat it for each question.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    json: Json = False,
    output: Output = None,
) -> None:
    """Grade a spreadsheet of students' answers to an exercise.

    Any equivalent form of an answer gets the points, and a wrong answer gets feedback. The columns student, variant,
    Q1, Q2 and so on are recognized by their headers.

    \b
    Examples:
      symctmc grade-answers key.json answers.xlsx -o grades.csv
    """
    check_destination(output, key, answers)
    if output is not None:
        check_grades_format(output)
    with use_default_sigint():
        grades = grade_answers(key, answers, sheet=sheet, student=student, variant=variant, columns=column or None)
    if output is not None:
        with raise_on_sigint():
            grades.save(output)
    if output is None or json:
        write_output(describe_class_grades(grades), json)
    else:
        write_output(Document(summarize_class_grades(grades)), json)
