"""Grading of a spreadsheet of answers, and the command grade-answers."""

import csv
import datetime
import json
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest

import symctmc as sc
from symctmc.teaching.grading.answer_key import format_answer_key
from symctmc.teaching.grading.answer_sheets import format_answer_template

# Variant 1 has the answers (3/4, 1/4) and 1, and variant 2 has (1/3, 2/3) and 1/4.
RATES_BY_VARIANT = {1: {(1, 2): 1, (2, 1): 3}, 2: {(1, 2): 4, (2, 1): 2}}
HEADER = ["student", "variant", "Q1", "Q2"]
ROWS = [["Ada", "1", "3/4, 1/4", "1"], ["Bo", "2", "0,33; 0,67", "4"], ["Cy", "2", "", "0.25"]]
EXPECTED_TOTALS = [2.5, 2, 0.5]


@pytest.fixture(scope="module")
def questions_by_variant():
    return {
        number: sc.exercise(0, model=sc.Chain(rates), topics=["stationary", "hitting"], points=[2, 0.5]).questions
        for number, rates in RATES_BY_VARIANT.items()
    }


@pytest.fixture(autouse=True)
def write_key(questions_by_variant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("key.json").write_text(format_answer_key(questions_by_variant), encoding="utf-8")


def write_csv(rows, encoding="utf-8", **dialect):
    with open("answers.csv", "w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)


def grade_rows(rows, **options):
    write_csv(rows)
    return sc.grade_answers("key.json", "answers.csv", **options)


def list_totals(grades):
    return [row.total for row in grades.rows]


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_dialect_does_not_change_the_grades(delimiter, encoding):
    write_csv([["Quiz 1"], [], HEADER, ROWS[0], [], *ROWS[1:]], encoding, delimiter=delimiter)
    assert list_totals(sc.grade_answers("key.json", "answers.csv")) == EXPECTED_TOTALS


@pytest.mark.parametrize(
    "header",
    [
        ["Timestamp", "Email Address", "Which variant do you have?", "1. Find π", "2. Find k", "2. Find k [Score]"],
        ["Question 1", "Last name", "Version", "Response 1", "Response 2", "Right answer 2"],
        ["Id", "Your name", "Variant number", "Question 1: π", "Q2 (hitting)", "Points - Q2"],
    ],
)
def test_columns_of_a_form_export_are_recognized(header):
    grades = grade_rows([header, *(["x", *row, "1"] for row in ROWS)])
    assert list_totals(grades) == EXPECTED_TOTALS
    assert grades.rows[0].student == ("Ada",)


def test_columns_can_be_named():
    rows = [["Who", "Blatt", "Find π", "Find k"], *ROWS]
    grades = grade_rows(rows, student="Who", variant="Blatt", columns=["Find π", "Find k"])
    assert list_totals(grades) == EXPECTED_TOTALS


def test_workbook_with_numbers_a_date_and_an_error():
    workbook = openpyxl.Workbook()
    rows = [[101, 2, "1/3\n2/3", 0.25], [102, 2.0, "#NAME?", datetime.datetime(2027, 1, 4)]]
    for row in [HEADER, *rows]:
        workbook.active.append(row)
    workbook.create_sheet("notes").append(["Due on Friday"])
    workbook.save("answers.xlsx")
    first_row, second_row = sc.grade_answers("key.json", "answers.xlsx").rows
    assert (first_row.student, first_row.total, first_row.needs_review) == (("101",), 2.5, False)
    assert [grade.needs_review for grade in second_row.grades] == [True, True]
    assert "is a date" in second_row.grades[1].feedback


def test_unknown_variant_is_not_graded():
    grades = grade_rows([HEADER, ["Ada", "7", "1", "1"], ["Bo", "", "1", "1"], ["Cy", "Variant 01", "", "1"]])
    assert list_totals(grades) == [None, None, 0.5]
    assert "no variant '7'" in grades.rows[0].problems[0]


def test_each_row_of_a_repeated_student_is_graded_and_marked():
    grades = grade_rows([HEADER, *ROWS, [" ADA", "1", "", "1"]])
    assert list_totals(grades) == [*EXPECTED_TOTALS, 0.5]
    assert [row.needs_review for row in grades.rows] == [True, False, False, True]


def test_key_with_one_variant_needs_no_variant_column(questions_by_variant):
    Path("key.json").write_text(format_answer_key({1: questions_by_variant[1]}), encoding="utf-8")
    assert list_totals(grade_rows([["name", "1", "2"], ["Ada", "3/4 1/4", "1"]])) == [2.5]


def test_filled_template_is_graded(questions_by_variant):
    header, first_row, second_row = csv.reader(format_answer_template(questions_by_variant).splitlines())
    assert list_totals(grade_rows([header, first_row, ["Bo", second_row[1], "", "1/4"]])) == [0.5]


def test_oversized_answers_do_not_stop_the_grading():
    assert list_totals(grade_rows([HEADER, ["Eve", "1", "9" * 200_000, "9^(9^9)"], ROWS[0]])) == [0, 2.5]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "empty"),
        ("student,variant,Q1,Q2\n", "no row below the header"),
        ("student,variant,Q1\nAda,1,1\n", "no column looks like Q2"),
        ("student,Q1,Q2\nAda,1,1\n", "no column looks like the variant"),
        ("student,variant,Q1,Q2,Q2 b\nAda,1,1,1,1\n", "could each be Q2"),
        ("student,variant,Q1,Q2\nAda,1,3/4, 1/4,1\n", "line 2 has more cells"),
        ('student,variant,Q1,Q2\nAda,1,"3/4,1\nBo,2,1,1\n', "quotation mark after line 1 is not closed"),
        ('student,variant,Q1,Q2\nAda,1,1,"1\nBo,2,1,"1"\nCy,2,1,1\n', "quotation mark after line 1 is not closed"),
    ],
)
def test_invalid_table_is_rejected_and_nothing_is_written(run, text, expected_message):
    Path("answers.csv").write_text(text)
    assert expected_message in run("grade-answers key.json answers.csv -o grades.csv", expect=2)
    assert not Path("grades.csv").exists()


def test_command_writes_points_total_and_feedback(run):
    write_csv([HEADER, *ROWS, ["Di", "1", "3, 1", "one"]])
    output = run("grade-answers key.json answers.csv -o grades.csv")
    rows = read_csv("grades.csv")
    assert [(row["Q1"], row["Q2"], row["total"]) for row in rows[:2]] == [("2", "0.5", "2.5"), ("2", "0", "2")]
    assert "not normalized" in rows[3]["Q1 feedback"]
    assert rows[3]["review"] == "Q2"
    assert "Di (line 5)" in output


def test_command_prints_json(run):
    write_csv([HEADER, *ROWS])
    assert [row["total"] for row in run("grade-answers key.json answers.csv --json")["rows"]] == EXPECTED_TOTALS


def test_command_does_not_overwrite_the_answers(run):
    write_csv([HEADER, *ROWS])
    assert "would be overwritten" in run("grade-answers key.json answers.csv -o answers.csv", expect=2)


def test_save_does_not_overwrite_the_answers():
    grades = grade_rows([HEADER, *ROWS])
    with pytest.raises(sc.SymCTMCError, match="would be overwritten"):
        grades.save("answers.csv")


def test_key_with_unequal_points_is_rejected():
    key = json.loads(Path("key.json").read_text(encoding="utf-8"))
    key["variants"][1]["questions"][0]["points"] = 5
    Path("key.json").write_text(json.dumps(key))
    with pytest.raises(sc.SymCTMCError, match="differ between the variants"):
        grade_rows([HEADER, *ROWS])


def test_key_keeps_the_units():
    exercise = sc.exercise(3, family="queue", topics=["queue"])
    exercise.save_key("queue.json")
    mean_number, loss_probability, mean_time = exercise.questions[0].answer
    prefix = f"{mean_number} customers, {loss_probability}, {mean_time}"
    write_csv([["student", "Q1"], ["Ada", f"{prefix} hours"], ["Bo", f"{prefix} minutes"]])
    assert list_totals(sc.grade_answers("queue.json", "answers.csv")) == [1, 0]


def test_workbook_has_points_as_numbers_and_formulas_as_text(run):
    write_csv([HEADER, ["=1+1", "1", "=(3/4, 1/4)", "1"]])
    run("grade-answers key.json answers.csv -o grades.xlsx")
    header, row = openpyxl.load_workbook("grades.xlsx")["grades"].rows
    cells = {name.value: (cell.value, cell.data_type) for name, cell in zip(header, row, strict=True)}
    assert (cells["student"], cells["total"], cells["Q1 answer"]) == (("=1+1", "s"), (2.5, "n"), ("=(3/4, 1/4)", "s"))


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
def test_latex_file_compiles():
    grade_rows([HEADER, *ROWS, [r"Zoë 王 $\input{x} & % # _ {", "1", "", ""]]).save("grades.tex")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "grades.tex"], check=True, timeout=60)
    assert Path("grades.pdf").read_bytes().startswith(b"%PDF")


def test_formulas_stay_text_in_csv():
    grade_rows([HEADER, ["=1+1", "1", "@SUM(A1)", "1;=2+2"]]).save("grades.csv")
    (row,) = read_csv("grades.csv")
    assert (row["student"], row["Q1 answer"], row["Q2 answer"]) == ("'=1+1", "'@SUM(A1)", "1; =2+2")


@pytest.mark.parametrize(
    ("suffix", "markup"),
    [("html", "<b>x"), ("md", "[x](y)"), ("tex", r"\input{x}"), ("txt", "\x1b[2J"), ("csv", "\x1b[2J")],
)
def test_markup_stays_text(suffix, markup):
    grade_rows([HEADER, [f"Ada{markup}", "1", markup, markup], ["Bo", markup, "", ""]]).save(f"grades.{suffix}")
    text = Path(f"grades.{suffix}").read_text(encoding="utf-8")
    assert "Ada" in text
    assert markup not in text


def test_json_keeps_the_answers_verbatim():
    grade_rows([HEADER, ["Ada", "1", "=<b>", "1"]]).save("grades.json")
    assert json.loads(Path("grades.json").read_text())["rows"][0]["answers"][0]["text"] == "=<b>"


@pytest.mark.parametrize("family", ["random", "queue", "repair"])
def test_generated_answers_and_mistakes_are_recognized(family):
    for question in sc.exercise(5, family=family).questions:
        labelled_values = [f"{label} = {value}" for label, value in zip(question.labels, question.answer, strict=True)]
        assert question.grade_answer("; ".join(reversed(labelled_values))).is_correct
        for mistake in question.mistakes:
            assert question.grade_answer(", ".join(map(str, mistake.answer))).feedback == mistake.feedback
