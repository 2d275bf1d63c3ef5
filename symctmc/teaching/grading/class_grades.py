"""Grading of a spreadsheet of answers against an answer key."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from pathlib import Path

from ...documents.blocks import Block, Heading, Item, ItemList, Number, Paragraph, Table
from ...documents.document import Document, JsonObject
from ...documents.formats import FORMATS, select_writer
from ...documents.text_writer import render_text
from ...errors import SymCTMCError, format_label, truncate_text, validate_instance, validate_sequence
from ...expressions.printing import escape_control_characters
from ...io.files import FilePath, get_format_suffix, open_atomic
from ...io.workbook_writer import build_xlsx, check_sheet_size
from .answer_grade import AnswerGrade
from .answer_key import read_answer_key
from .answer_sheets import ColumnNames, Submission, read_answer_sheet

_VARIANT_NUMBER = re.compile(r"(?i)(?:variant|version|sheet|no|v)?[ .:#'-]{0,4}([0-9]{1,9})(?:[.,]0*)?")
_MAX_CELL_WIDTH = 1_000
_OUTPUT_SUFFIXES = (".xlsx", *FORMATS)
_LATEX_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern,amsmath}
\usepackage[margin=2cm]{geometry}
\begin{document}
"""


@dataclass(frozen=True)
class StudentGrades:
    """The grades of one row of the spreadsheet.

    Attributes
    ----------
    student : tuple of str
        The cells that identify the student, such as a name and an email address.
    line : int
        The line of the spreadsheet.
    variant : int or None
        The variant, or None if the key does not have it. Such a row is not graded.
    answers : tuple of str
        The text of each answer.
    grades : tuple of AnswerGrade
        The grade of each answer. It is empty if the row is not graded.
    problems : tuple of str
        What the lecturer should check about the row itself, such as a repeated student.
    """

    student: tuple[str, ...]
    line: int
    variant: int | None
    answers: tuple[str, ...]
    grades: tuple[AnswerGrade, ...]
    problems: tuple[str, ...]

    @property
    def total(self) -> int | float | None:
        """The sum of the points, or None if the row is not graded."""
        return _sum_points([grade.points for grade in self.grades]) if self.grades else None

    @property
    def needs_review(self) -> bool:
        """Whether the lecturer should look at the row or at one of its answers."""
        return bool(self.problems) or any(grade.needs_review for grade in self.grades)


@dataclass(frozen=True, repr=False)
class ClassGrades:
    """The grades of a class.

    Attributes
    ----------
    rows : tuple of StudentGrades
        The grades of each row, in the order of the spreadsheet.
    student_columns : tuple of str
        The headers of the columns that identify a student.
    max_points : tuple of int or float
        The points of each question.
    input_paths : tuple of pathlib.Path
        The key and the spreadsheet, which ``save`` does not overwrite.
    """

    rows: tuple[StudentGrades, ...]
    student_columns: tuple[str, ...]
    max_points: tuple[int | float, ...]
    input_paths: tuple[Path, ...] = field(default=(), compare=False)

    def save(self, path: FilePath) -> None:
        """Write the points and the feedback.

        Parameters
        ----------
        path : str or path
            The suffix selects the format: .csv, .tsv, .xlsx, .json, .html, .md, .tex or .txt.
        """
        check_grades_format(path)
        if os.path.isfile(path) and any(source.is_file() and source.samefile(path) for source in self.input_paths):
            raise SymCTMCError(f"{path} is an input file and would be overwritten; choose another output file")
        content = _render_grades(self, path)
        with open_atomic(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        return render_text(describe_class_grades(self))


def check_grades_format(path: FilePath) -> None:
    """Raise if grades cannot be written in the format that the suffix of ``path`` selects."""
    suffix = get_format_suffix(path)
    if suffix and suffix not in _OUTPUT_SUFFIXES:
        raise SymCTMCError(
            f"unsupported output format {format_label(suffix)}; use one of the suffixes {', '.join(_OUTPUT_SUFFIXES)}"
        )


def _render_grades(grades: ClassGrades, path: FilePath) -> bytes:
    suffix = get_format_suffix(path)
    if suffix == ".xlsx":
        rows = _build_full_table(grades).format_cells(str, rounded=False)
        check_sheet_size(rows)
        return build_xlsx(rows, "grades")
    document = Document([_build_full_table(grades)]) if suffix in (".csv", ".tsv") else describe_class_grades(grades)
    text = select_writer(path)(document)
    if suffix == ".tex":
        text = f"{_LATEX_PREAMBLE}{text}\\end{{document}}\n"
    return text.encode(errors="backslashreplace")


def grade_answers(
    key: FilePath,
    answers: FilePath,
    *,
    sheet: str | None = None,
    student: str | None = None,
    variant: str | None = None,
    columns: Sequence[str] | None = None,
) -> ClassGrades:
    """Grade a spreadsheet that has a row for each student. No answer is evaluated as code, or stops the grading.

    Parameters
    ----------
    key : str or path
        The JSON answer key that was written with the variants.
    answers : str or path
        A CSV file or a workbook, with columns such as student, variant, Q1 and Q2. Other columns are ignored.
    sheet : str, optional
        The sheet of a workbook.
    student, variant : str, optional
        The header of that column, if it is not recognized.
    columns : sequence of str, optional
        The header of each question's column, in order, if they are not recognized.

    Returns
    -------
    ClassGrades
        The points and the feedback of each row.
    """
    validate_instance(answers, "answers", str, os.PathLike)
    for name, value in (("student", student), ("variant", variant)):
        if value is not None:
            validate_instance(value, name, str)
    if columns is not None:
        columns = validate_sequence(columns, "columns", str)
    questions_by_variant = read_answer_key(key)
    max_points = tuple(question.points for question in next(iter(questions_by_variant.values())))
    answer_sheet = read_answer_sheet(
        answers,
        len(max_points),
        needs_variant=len(questions_by_variant) > 1,
        sheet=sheet,
        names=ColumnNames(student, variant, columns),
    )

    @cache
    def grade_text(variant_number: int, question_index: int, text: str) -> AnswerGrade:
        return questions_by_variant[variant_number][question_index].grade_answer(text)

    lines_by_student = defaultdict[tuple[str, ...], list[int]](list)
    for submission in answer_sheet.submissions:
        lines_by_student[_get_student_key(submission)].append(submission.line)
    rows = []
    for submission in answer_sheet.submissions:
        number = _find_variant(submission.variant, questions_by_variant)
        grades = []
        if number is not None:
            grades = [grade_text(number, index, text) for index, text in enumerate(submission.answers)]
        problems = _list_problems(submission, number, lines_by_student[_get_student_key(submission)])
        rows.append(
            StudentGrades(submission.student, submission.line, number, submission.answers, tuple(grades), problems)
        )
    input_paths = (Path(key).absolute(), Path(answers).absolute())
    return ClassGrades(tuple(rows), answer_sheet.student_columns, max_points, input_paths)


def _get_student_key(submission: Submission) -> tuple[str, ...]:
    return tuple(" ".join(cell.casefold().split()) for cell in submission.student)


def _find_variant(cell: str | None, variants: Mapping[int, object]) -> int | None:
    if not cell:
        return next(iter(variants)) if len(variants) == 1 else None
    match = _VARIANT_NUMBER.fullmatch(cell)
    return int(match[1]) if match and int(match[1]) in variants else None


def _list_problems(submission: Submission, variant: int | None, student_lines: Sequence[int]) -> tuple[str, ...]:
    problems = []
    if variant is None and submission.variant:
        problems.append(f"Not graded: the key has no variant {format_label(submission.variant)}.")
    elif variant is None:
        problems.append("Not graded: the variant is missing.")
    if not any(submission.student):
        problems.append("The student is missing.")
    elif len(student_lines) > 1:
        other_line = student_lines[student_lines[0] == submission.line]
        problems.append(f"The student has {len(student_lines)} rows; see line {other_line}.")
    return tuple(problems)


def _sum_points(points: Sequence[int | float]) -> int | float:
    """Add in decimal, so that 0.1 and 0.2 points make 0.3."""
    total = sum((Decimal(str(value)) for value in points), Decimal(0))
    return int(total) if total == int(total) else float(total)


def _format_student_text(text: str) -> str:
    """A spreadsheet that splits at semicolons must not find a formula after one."""
    text = escape_control_characters(truncate_text(text, _MAX_CELL_WIDTH))
    return re.sub(r';(?=[-=+@"])', "; ", text)


def _build_points_rows(grades: ClassGrades) -> list[list[object]]:
    question_names = [f"Q{number}" for number in range(1, len(grades.max_points) + 1)]
    table: list[list[object]] = [[*grades.student_columns, "variant", *question_names, "total"]]
    for row in grades.rows:
        cells: list[object] = list(map(_format_student_text, row.student))
        if row.grades:
            points = [*(grade.points for grade in row.grades), row.total]
            cells += [Number(row.variant), *(Number(value) for value in points)]
        table.append(cells + [""] * (len(table[0]) - len(cells)))
    return table


def _build_full_table(grades: ClassGrades) -> Table:
    header, *body = _build_points_rows(grades)
    header.append("review")
    for number in range(1, len(grades.max_points) + 1):
        header += [f"Q{number} answer", f"Q{number} feedback"]
    for cells, row in zip(body, grades.rows, strict=True):
        questions = [f"Q{number}" for number, grade in enumerate(row.grades, 1) if grade.needs_review]
        cells.append(_format_student_text(" ".join([*row.problems, *questions])))
        for index, answer in enumerate(row.answers):
            cells += [_format_student_text(answer), row.grades[index].feedback if row.grades else ""]
    return Table([header, *body])


def _describe_row(row: StudentGrades, *, only_review: bool) -> Item:
    children = [Item(problem) for problem in row.problems]
    for index, grade in enumerate(row.grades):
        if grade.needs_review or not (only_review or grade.is_correct):
            answer = f" {format_label(row.answers[index])}" if row.answers[index] else ""
            children.append(Item(f"Q{index + 1}{answer}: {grade.feedback}"))
    name = truncate_text(", ".join(filter(None, row.student))) or "No name"
    return Item(f"{name} (line {row.line})", children=children)


def summarize_class_grades(grades: ClassGrades) -> list[Block]:
    """Describe the mean, and the rows that need a review."""
    totals = [row.total for row in grades.rows if row.total is not None]
    summary = f"Graded {len(totals):,} of {len(grades.rows):,} rows."
    if totals:
        summary += f" The mean is {sum(totals) / len(totals):.1f} of {_sum_points(grades.max_points)} points."
    blocks: list[Block] = [Paragraph(summary, style="bold")]
    if items := [_describe_row(row, only_review=True) for row in grades.rows if row.needs_review]:
        blocks += [Heading("To review"), ItemList(items)]
    return blocks


def describe_class_grades(grades: ClassGrades) -> Document:
    """Build the document with the points, the summary and the feedback."""
    blocks: list[Block] = [Table(_build_points_rows(grades), title="Points"), *summarize_class_grades(grades)]
    items = [_describe_row(row, only_review=False) for row in grades.rows]
    if items := [item for item in items if item.children]:
        blocks += [Heading("Feedback"), ItemList(items)]
    data = {"max_points": list(grades.max_points), "rows": [_convert_row(row, grades) for row in grades.rows]}
    return Document(blocks, data)


def _convert_row(row: StudentGrades, grades: ClassGrades) -> JsonObject:
    answers = [{"text": text, **vars(grade)} for text, grade in zip(row.answers, row.grades, strict=bool(row.grades))]
    return {
        "student": dict(zip(grades.student_columns, row.student, strict=True)),
        "line": row.line,
        "variant": row.variant,
        "total": row.total,
        "problems": list(row.problems),
        "answers": answers,
    }
