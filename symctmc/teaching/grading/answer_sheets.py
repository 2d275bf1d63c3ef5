"""The spreadsheet of a class's answers: its template, and its reader."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from ...errors import DataError, format_labels
from ...io.files import FilePath, prefix_errors_with_path, unescape_csv_formula
from ...io.tables import (
    MAX_TITLE_ROWS,
    ColumnSpec,
    Row,
    is_comment,
    make_extra_cells_error,
    normalize_name,
    parse_rows,
    strip_trailing_cells,
)
from ...io.workbooks import read_table_text

_SEPARATORS = ("\t", ";", ",", "|")
_STUDENT_HEADER = re.compile(
    r"(whatis)?(your)?((student|candidate|matriculation)s?(id|number|no|name|email)?|e?mail(address)?|idnumber"
    r"|(full|first|last|sur|given|family|user)?name)"
)
_VARIANT_HEADER = re.compile(r"(which|what(is)?)?(your|the)?(variant\w*|(sheet|version)(number|no)?)")
# In order of preference: Moodle has the text of a question under "Question 1", and its answer under "Response 1".
_ANSWER_HEADERS = (
    re.compile(r"(?i)(?:response|answer)[\W_]*(?:to )?(?:q|question)?[\W_]*([0-9]{1,4})(?!\w).*", re.DOTALL),
    re.compile(r"(?i)(?:q|question|problem|exercise)[\W_]*([0-9]{1,4})(?![^\W_]).*", re.DOTALL),
    re.compile(r"\(?([0-9]{1,4})(?:[.):](?![0-9]).*)?", re.DOTALL),
)
_SCORE_HEADER = re.compile(r"(?i)[0-9][\W_]+(score|points|marks?|feedback)\W*$|\[(score|feedback)\]$")


@dataclass(frozen=True)
class Submission:
    """A row of the spreadsheet. ``student`` has a cell for each column that identifies the student."""

    line: int
    student: tuple[str, ...]
    variant: str | None
    answers: tuple[str, ...]


@dataclass(frozen=True)
class AnswerSheet:
    student_columns: tuple[str, ...]
    submissions: list[Submission]


@dataclass(frozen=True)
class ColumnNames:
    """The names of the columns that the user chose, which are otherwise recognized by their headers."""

    student: str | None = None
    variant: str | None = None
    answers: Sequence[str] | None = None


def format_answer_template(questions_by_variant: Mapping[int, Sequence[object]]) -> str:
    """Return a CSV file with a row for each variant, and an empty column for the student and for each question."""
    question_count = max(map(len, questions_by_variant.values()))
    header = ["student", "variant", *(f"Q{number}" for number in range(1, question_count + 1))]
    rows = [f",{variant}{',' * question_count}" for variant in questions_by_variant]
    return "\n".join([",".join(header), *rows, ""])


def read_answer_sheet(
    path: FilePath, question_count: int, *, needs_variant: bool, sheet: str | None, names: ColumnNames
) -> AnswerSheet:
    """Read a CSV file or a workbook. Columns that are neither a student, a variant nor an answer are ignored."""
    specs = [
        ColumnSpec("student", "name email emailaddress", requested_name=names.student),
        ColumnSpec("variant", requested_name=names.variant),
        ColumnSpec("q1", "question1 response1 answer1", requested_name=names.answers[0] if names.answers else None),
    ]
    with prefix_errors_with_path(path), _allow_long_cells():
        text = read_table_text(path, sheet, specs, needs_header=True)
        header, separator = _find_header(text, names)
        answer_indices = _find_answer_columns(header.cells, question_count, names)
        student_indices = _find_student_columns(header.cells, names)
        variant_index = _find_variant_column(header.cells, names, needs_variant)
        submissions = []
        for line, cells in _parse_body(text, separator, header):
            student = tuple(unescape_csv_formula(cells[index]) for index in student_indices)
            answers = tuple("" if cells[index] == "-" else cells[index] for index in answer_indices)  # as in Moodle
            if any(student) or any(answers):
                variant = None if variant_index is None else cells[variant_index]
                submissions.append(Submission(line, student, variant, answers))
        if not submissions:
            raise DataError("no row below the header has a student or an answer")
    return AnswerSheet(tuple(header.cells[index] for index in student_indices), submissions)


@contextmanager
def _allow_long_cells() -> Iterator[None]:
    """One student's overlong cell must not make the file unreadable."""
    previous_limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def _find_header(text: str, names: ColumnNames) -> tuple[Row, str]:
    """Find the first row, and the separator, that give the most recognized columns."""
    requested_names = {normalize_name(name) for name in (names.student, names.variant, *(names.answers or ())) if name}

    def count_known_columns(row: Row) -> tuple[int, int]:
        keys = list(map(normalize_name, row.cells))
        named_count = sum(
            bool(key in requested_names or _STUDENT_HEADER.fullmatch(key) or _VARIANT_HEADER.fullmatch(key))
            for key in keys
        )
        answer_count = sum(any(pattern.fullmatch(cell) for pattern in _ANSWER_HEADERS[:2]) for cell in row.cells)
        return named_count + answer_count, len(keys) if named_count else 0

    candidates = [
        (row, separator)
        for separator in _SEPARATORS
        for row in islice(parse_rows(text, separator), MAX_TITLE_ROWS)
        if max(map(len, row.cells)) < 1000
    ]
    if not candidates:
        raise DataError("the file is empty")
    header, separator = max(candidates, key=lambda candidate: count_known_columns(candidate[0]))
    if not count_known_columns(header)[0]:
        raise DataError("no row looks like a header; name the columns student, variant, Q1, Q2 and so on")
    return header, separator


def _parse_body(text: str, separator: str, header: Row) -> Iterator[Row]:
    """Yield the rows below the header, each as long as the header."""
    _check_quotation_marks(text, separator)
    for line, cells in parse_rows(text, separator):
        cells = strip_trailing_cells(cells)
        is_remark = is_comment(cells) and len(cells) == 1
        if line <= header.line or is_remark or cells == strip_trailing_cells(header.cells):
            continue
        if len(cells) > len(header.cells):
            raise make_extra_cells_error(line)
        yield Row(line, cells + [""] * (len(header.cells) - len(cells)))


def _check_quotation_marks(text: str, separator: str) -> None:
    """Reject a stray quotation mark that would merge the rows of the next students into one cell."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        previous_line = reader.line_num
        try:
            if next(reader, None) is None:
                return
        except csv.Error:
            if reader.line_num > previous_line + 1:
                raise DataError(f"a quotation mark after line {previous_line} is not closed") from None


def _find_named_column(headers: Sequence[str], name: str) -> int:
    return ColumnSpec("column", requested_name=name).find_index(headers, "give the header of one column")


def _find_student_columns(headers: Sequence[str], names: ColumnNames) -> list[int]:
    if names.student is not None:
        return [_find_named_column(headers, names.student)]
    indices = [index for index, header in enumerate(headers) if _STUDENT_HEADER.fullmatch(normalize_name(header))]
    return indices or [ColumnSpec("student", "id").find_index(headers)]


def _find_variant_column(headers: Sequence[str], names: ColumnNames, is_required: bool) -> int | None:
    if names.variant is not None:
        return _find_named_column(headers, names.variant)
    keys = [key for key in map(normalize_name, headers) if _VARIANT_HEADER.fullmatch(key)]
    if not keys and not is_required:
        return None
    return ColumnSpec("variant", fallback_aliases=" ".join(keys)).find_index(headers)


def _find_answer_columns(headers: Sequence[str], question_count: int, names: ColumnNames) -> list[int]:
    if names.answers is not None:
        if len(names.answers) != question_count:
            raise DataError(
                f"{len(names.answers)} answer columns are named, but the key has {question_count} questions"
            )
        return [_find_named_column(headers, name) for name in names.answers]
    hint = "name the answer columns in order with columns= (--column, repeated)"
    indices = []
    for number in range(1, question_count + 1):
        matches = _match_answer_headers(headers, number)
        if not matches:
            all_names = format_labels(filter(None, headers), 20)
            raise DataError(f"no column looks like Q{number} among {all_names}; {hint}")
        if len(matches) > 1:
            matching_names = format_labels(headers[index] for index in matches)
            raise DataError(f"the columns {matching_names} could each be Q{number}; {hint}")
        indices += matches
    return indices


def _match_answer_headers(headers: Sequence[str], number: int) -> list[int]:
    for pattern in _ANSWER_HEADERS:
        indices = [
            index
            for index, header in enumerate(headers)
            if (match := pattern.fullmatch(header)) and int(match[1]) == number and not _SCORE_HEADER.search(header)
        ]
        if indices:
            return indices
    return []
