"""Single exercises: their answers against independent computations, their sheets, and their worked solutions."""

import json
import pickle
import re

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.teaching.exercises.topics import EXERCISE_TOPICS
from symctmc.teaching.grading.answer_key import read_answer_key

TRIANGLE = sc.Chain({(1, 2): 1, (2, 1): 3, (2, 3): 5, (3, 1): 1})
REDUCIBLE = sc.Chain({(1, 2): 1, (2, 1): 2, (1, 3): 3, (2, 5): 1, (3, 4): 1, (4, 3): 2}, states=range(1, 6), initial=1)
QUEUE = sc.models.queue(capacity=2, arrival=1, service=2)
TWO_STATES = sc.Chain({(1, 2): 1, (2, 1): 3}, initial=1)


def create_question(model, topic, **options):
    (question,) = sc.exercise(1, model=model, topics=topic, **options).questions
    return question


def parse_values(text):
    return sp.sympify(f"({text},)", locals={name: sp.Symbol(name, positive=True) for name in "tT"})


def get_wrong_answers(question):
    return {name: mistake.answer for mistake in question.mistakes for name in mistake.name.split("+")}


@pytest.mark.parametrize(
    ("model", "topic", "expected"),
    [
        (TRIANGLE, "generator", "-1, 1, 0, 3, -8, 5, 1, 0, -1"),
        (TRIANGLE, "holding-times", "1, 1/8, 1"),
        (TRIANGLE, "jump-chain", "0, 1, 0, 3/8, 0, 5/8, 1, 0, 0"),
        (TRIANGLE, "stationary", "4/7, 1/14, 5/14"),
        (TRIANGLE, "balance", "4/7, 1/14, 5/14"),
        (TRIANGLE, "hitting", "9/5, 4/5"),
        (QUEUE, "detailed-balance", "4/7, 2/7, 1/7"),
        (QUEUE, "queue", "4/7, 1/7, 2/3"),
        (sc.models.repair_shop(2, 1, 1, 2), "queue", "4/5, 6/5, 2/3"),
        (REDUCIBLE, "absorption", "9/10, 3/5, 1, 0"),
        (REDUCIBLE, "hitting", "2/5, 3/5, 0, 0, 0"),
        (REDUCIBLE, "stationary", "0, 0, 3/5, 3/10, 1/10"),
        (REDUCIBLE, "classes", "{2, 3}, {4}"),
        (TWO_STATES, "kolmogorov", "3/4 + exp(-4*t)/4, 1/4 - exp(-4*t)/4"),
        (TWO_STATES, "means", "3*T/4 + (1 - exp(-4*T))/16, T/4 - (1 - exp(-4*T))/16, 3*T/4 + (1 - exp(-4*T))/16"),
        (TWO_STATES, "variance", "1/75"),
    ],
)
def test_answer_equals_the_value_from_the_definition(model, topic, expected):
    exercise = sc.exercise(1, model=model, topics=topic)
    expected_values = [sp.sympify(value).expand() if "{" not in expected else value for value in parse_values(expected)]
    assert list(exercise.questions[0].answer) == list(map(sp.sympify, expected_values))
    assert not re.search(r"Albert|Theorem|Lemma|cofactor", exercise.solution.text())


@pytest.mark.parametrize(
    ("model", "topic", "name", "expected"),
    [
        (TRIANGLE, "stationary", "transposed", "1/3, 1/3, 1/3"),
        (TRIANGLE, "stationary", "jump-chain", "8/21, 8/21, 5/21"),
        (TWO_STATES, "stationary", "reversed-arrows", "1/4, 3/4"),
        (TRIANGLE, "hitting", "jumps-for-time", "16/5, 11/5"),
        (TRIANGLE, "holding-times", "sum-of-means", "1, 8/15, 1"),
        (QUEUE, "queue", "offered-rate", "4/7, 1/7, 4/7"),
        (QUEUE, "queue", "jump-chain", "5/6, 1/6, 1"),
        (REDUCIBLE, "absorption", "first-jump-only", "3/4, 0, 1, 0"),
        (TWO_STATES, "kolmogorov", "column-for-row", "3/4 + exp(-4*t)/4, 3/4 - 3*exp(-4*t)/4"),
    ],
)
def test_mistake_has_the_answer_that_it_leads_to(model, topic, name, expected):
    assert get_wrong_answers(create_question(model, topic))[name] == parse_values(expected)


def test_mistake_that_gives_the_correct_answer_is_dropped():
    equal_exit_rates = sc.Chain({(1, 2): 2, (2, 1): 1, (2, 3): 1, (3, 1): 2})
    assert "jump-chain" not in get_wrong_answers(create_question(equal_exit_rates, "stationary"))


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(2, 9))
def test_estimates_follow_from_the_path_on_the_sheet(seed, capacity):
    exercise = sc.exercise(seed, model=sc.models.queue(capacity), topics="estimate")
    sheet = exercise.questions.text(1000)
    times, states = ([*map(int, re.search(f"{name}(.*)", sheet)[1].split())] for name in ("from time", "in state "))
    times.append(int(re.search(r"until time (\d+)", sheet)[1]))
    expected = []
    for source, target in exercise.chain.rates:
        occupation_time = sum(times[k + 1] - times[k] for k, state in enumerate(states) if state == source)
        jump_count = sum(states[k : k + 2] == [source, target] for k in range(len(states)))
        expected.append(sp.Rational(jump_count, occupation_time))
    assert list(exercise.questions[0].answer) == expected


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.integers(2, 4))
def test_default_chain_has_integer_eigenvalues_and_is_reproducible(seed, states):
    exercise = sc.exercise(seed, states=states)
    assert all(root.is_Integer for root in exercise.chain.generator.matrix.eigenvals())
    assert exercise.questions.latex() == sc.exercise(seed, states=states).questions.latex()


def test_default_exercise_keeps_its_chain_and_its_subjects():
    exercise = sc.exercise(7)
    assert dict(exercise.chain.rates) == {(1, 2): 1, (1, 3): 1, (2, 1): 2, (2, 3): 3, (3, 1): 2, (3, 2): 1}
    topics = [question.topic for question in exercise.questions]
    assert topics == ["generator", "stationary", "kolmogorov", "means", "estimate", "variance"]
    assert "1/6" in exercise.solution.text()
    assert "1/6" not in exercise.questions.text()


@pytest.mark.parametrize("family", ["queue", "repair"])
def test_story_states_the_rates_and_has_no_diagram(family):
    exercise = sc.exercise(3, family=family)
    sheet = " ".join(exercise.questions.text().split())
    last = exercise.chain.states[-1]
    expected_rates = [exercise.chain.rates[last - 1, last], exercise.chain.rates[1, 0]]
    assert list(map(int, re.findall(r"rate (\d+) per", sheet))) == expected_rates
    assert "<svg" not in exercise.questions.html()
    assert "<svg" in exercise.solution.html()


@pytest.mark.parametrize("topic", EXERCISE_TOPICS)
def test_topic_of_a_symbolic_model_is_solved_and_survives_the_key(topic, tmp_path):
    model = sc.Chain({(0, 1): "lambda", (0, 2): "mu"}) if topic == "absorption" else sc.models.queue(1)
    exercise = sc.exercise(1, model=model, topics=topic)
    assert "Question 1" in exercise.solution.text()
    exercise.save_key(tmp_path / "key.json")
    assert read_answer_key(tmp_path / "key.json") == {1: tuple(exercise.questions)}


@pytest.mark.parametrize("points", [[2, 0.5], {"hitting": 0.5, "stationary": 2}])
def test_points_appear_on_the_sheet(points):
    sheet = sc.exercise(1, topics=["stationary", "hitting"], points=points).questions
    assert [question.points for question in sheet] == [2, 0.5]
    assert re.findall(r"[\d.]+(?= points)", sheet.text(1000)) == ["2", "0.5", "2.5"]


def test_other_questions_do_not_list_the_recurrent_states():
    sheet = sc.exercise(1, model=REDUCIBLE).questions
    assert [question.topic for question in sheet] == ["generator", "classes", "absorption", "hitting", "stationary"]
    assert "{" not in sheet.text()


def test_title_and_labels_stay_text():
    model = sc.Chain({("<b>@i", "$x"): 1, ("$x", "<b>@i"): 2})
    exercise = sc.exercise(1, model=model, title=r"<i>50% $\input{a}$ @t")
    for handout in (exercise.questions, exercise.solution):
        assert handout.text().startswith(r"<i>50% $\input{a}$ @t")
        assert not re.search("<[ib]>", handout.html())
        assert r"\input{a}" not in handout.latex()


def test_avoid_asks_for_hitting_the_target_first():
    exercise = sc.exercise(1, model=sc.models.queue(3, 1, 1, 2), topics="hitting", target=3, avoid=0)
    (question,) = exercise.questions
    assert question.answer == parse_values("1/7, 3/7")  # the gambler's ruin: (2^i - 1)/(2^3 - 1)
    assert get_wrong_answers(question)["avoided-set-ignored"] == (1, 1)
    assert "3/7" in exercise.solution.text()


def test_notation_applies_to_the_sheet_the_solution_and_the_feedback():
    notation = {"generator": "A", "rate": "r", "stationary": "nu", "time": "u"}
    exercise = sc.exercise(7, notation=notation)
    feedback = [mistake.feedback for question in exercise.questions for mistake in question.mistakes]
    text = " ".join([exercise.questions.text(), exercise.solution.text(), *feedback])
    assert not re.findall(r"\bQ\b|q̂?\(|π|\(t\)|E A\(", text)
    assert exercise.questions[1].grade_answer("ν1 = 1/2, ν2 = 1/6, ν3 = 1/3").is_correct
    assert [variable.name for variable in exercise.questions[2].variables] == ["u"]


@pytest.mark.parametrize(("options", "expected_topic"), [({"topics": "queue"}, "queue"), ({"target": 2}, "hitting")])
def test_defaults_follow_the_other_options(options, expected_topic):
    assert sc.exercise(1, **options).questions[-1].topic == expected_topic


def test_exercise_pickles():
    exercise = sc.exercise(2, family="queue")
    restored = pickle.loads(pickle.dumps(exercise))
    assert tuple(restored.questions) == tuple(exercise.questions)
    assert restored.solution.text() == exercise.solution.text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topics": "cofactors"}, "no topic 'cofactors'"),
        ({"topics": ["hitting", "hitting"]}, "twice"),
        ({"topics": ["stationary", "balance"]}, "ask the same"),
        ({"model": TRIANGLE, "family": "queue"}, "omit `family`"),
        ({"model": TRIANGLE, "topics": "queue"}, "birth-death"),
        ({"model": TRIANGLE, "topics": "absorption"}, "transient state"),
        ({"model": TRIANGLE, "topics": "detailed-balance"}, "reversible"),
        ({"model": REDUCIBLE, "topics": "estimate"}, "irreducible"),
        ({"model": REDUCIBLE.starting_from(5), "topics": "kolmogorov"}, "absorbing state"),
        ({"model": sc.models.queue(6, 1, 1, 2), "topics": "kolmogorov"}, "closed form"),
        ({"model": sc.models.queue(10)}, "11 states"),
        ({"model": TRIANGLE, "target": [1, 2, 3]}, "every state"),
        ({"target": 1, "topics": "stationary"}, "topic 'hitting'"),
        ({"avoid": 1}, "needs a `target`"),
        ({"target": 1, "avoid": 1}, "both"),
        ({"model": sc.models.machine(), "notation": {"stationary": "mu"}}, "collides"),
        ({"points": [1, 2]}, "2 values for 6 questions"),
        ({"points": -1}, "points must be numbers"),
    ],
)
def test_unsuitable_options_are_rejected(options, message):
    with pytest.raises(sc.SymCTMCError, match=message):
        sc.exercise(1, **options)


@pytest.mark.parametrize(
    ("field", "value"),
    [("answer", ["1/2"]), ("answer", ["__import__('os')", "1"]), ("answer", ["x", "1"]), ("points", "1"), ("kind", "")],
)
def test_damaged_key_is_rejected(field, value, tmp_path):
    path = tmp_path / "key.json"
    sc.exercise(1, model=TWO_STATES, topics="stationary").save_key(path)
    key = json.loads(path.read_text(encoding="utf-8"))
    key["variants"][0]["questions"][0][field] = value
    path.write_text(json.dumps(key))
    with pytest.raises(sc.SymCTMCError, match=r"key\.json"):
        read_answer_key(path)


def test_command_writes_the_sheet_the_solution_and_the_key(run, tmp_path):
    run("exercise machine --topic stationary,hitting --target up --points 2,3 -o a.md --solution b.md --key c.json")
    assert "[3 points]" in (tmp_path / "a.md").read_text(encoding="utf-8").replace("\\", "")
    assert "solved" in (tmp_path / "b.md").read_text(encoding="utf-8")
    assert read_answer_key(tmp_path / "c.json")[1][1].answer == (1 / sc.symbols("mu"),)


def test_command_takes_notation_and_avoided_states(run):
    sheet = " ".join(run("exercise --family queue --target 3 --avoid 0 --notation generator=G").split())
    assert "generator G" in sheet
    assert "state 3 without having visited state 0" in sheet


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o same.md --solution same.md", "two different files"),
        ("-o a.md --key key.txt", ".json"),
        ("--variants 3", "-o DIRECTORY"),
        ("--format tex", "--variants"),
        ("--set mu=2", "MODEL"),
        ("--points many", "--points"),
    ],
)
def test_command_rejects_options_and_writes_nothing(arguments, message, run, tmp_path):
    assert message in run(f"exercise {arguments}", 2)
    assert not list(tmp_path.iterdir())
