"""A stored answer key of format version 1 must open in every later release."""

from pathlib import Path

import symctmc as sc

KEY_PATH = Path(__file__).with_name("answer_key_v1.json")  # for the rates q(1,2) = 1 and q(2,1) = 3


def test_stored_key_gives_its_points_and_feedback(tmp_path):
    answers_path = tmp_path / "answers.csv"
    answers_path.write_text(
        "student;Q1;Q2;Q3;Q4\n"
        "Ann;3/4, 1/4;(3 + e^(-4t))/4, (1 - e^(-4t))/4;{1, 2};-1, 1, 3, -3\n"
        "Bo;1/2, 1/2;3/4, 1/4;{1}, {2};-1, 3, 1, -3\n"
    )
    correct, wrong = sc.grade_answers(KEY_PATH, answers_path).rows
    assert [grade.points for grade in correct.grades] == [2, 3, 1, 1]
    assert wrong.total == 0
    assert "jump chain" in wrong.grades[0].feedback
    assert "transposed" in wrong.grades[3].feedback
