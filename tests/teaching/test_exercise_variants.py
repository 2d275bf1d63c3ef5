"""Variants: equal difficulty, different answers, and the files of a set."""

import builtins
import math
import re
from functools import cache
from itertools import permutations

import pytest
import sympy as sp

import symctmc as sc
from symctmc.teaching.grading.answer_key import read_answer_key

CASES = {
    "random": {"states": 4, "topics": ["stationary", "kolmogorov"]},
    "two-states": {"states": 2, "topics": ["stationary", "hitting"]},
    "queue": {"family": "queue"},
    "repair": {"family": "repair", "topics": ["stationary", "kolmogorov"]},
    "numeric": {"model": sc.models.queue(2, 1, 1, 2), "topics": ["stationary", "queue"]},
    "symbolic": {"model": sc.Chain({(0, 1): "p*a", (0, 2): "(1-p)*a", (1, 0): "b", (2, 0): 1}), "topics": "stationary"},
}


@cache
def generate_case(name):
    return sc.generate_variants(918273645, 30, **CASES[name])


def list_generators(name):
    return [sp.Matrix(exercise.chain.generator.matrix) for exercise in generate_case(name).exercises]


def compute_null_vector(matrix):
    (vector,) = matrix.nullspace()
    return tuple(vector / sum(vector))


def compute_canonical_form(generator):
    """The same for two generators exactly if one is a relabelled multiple of the other."""
    scaled = (generator / generator.trace()).tolist()
    return min(tuple(scaled[i][j] for i in order for j in order) for order in permutations(range(generator.rows)))


@pytest.mark.parametrize("name", CASES)
def test_variants_share_their_graph(name):
    assert len({tuple(map(sp.sign, generator)) for generator in list_generators(name)}) == 1


@pytest.mark.parametrize("name", CASES)
def test_denominators_are_within_a_factor_of_four(name):
    distributions = [compute_null_vector(generator.T) for generator in list_generators(name)]
    denominators = [math.lcm(*(value.q for value in distribution)) for distribution in distributions]
    assert max(denominators) <= 4 * min(denominators)


@pytest.mark.parametrize("name", CASES)
def test_no_variant_is_a_rescaled_relabelling_of_another(name):
    assert len(set(map(compute_canonical_form, list_generators(name)))) == 30


@pytest.mark.parametrize("name", ["random", "repair"])
def test_eigenvalues_are_distinct_integers(name):
    for generator in list_generators(name):
        assert len(generator.charpoly().ground_roots()) == generator.rows


@pytest.mark.parametrize("name", ["random", "queue", "repair", "numeric", "symbolic"])
def test_usual_mistakes_get_their_own_feedback(name):
    for exercise, generator in zip(generate_case(name).exercises, list_generators(name), strict=True):
        (question,) = (question for question in exercise.questions if question.topic == "stationary")
        jump_generator = sp.diag(*generator.diagonal()).inv() * generator
        jump_grade = question.grade_answer(str(compute_null_vector(jump_generator.T)))
        transposed_grade = question.grade_answer(str(compute_null_vector(generator)))
        assert question.grade_answer(str(compute_null_vector(generator.T))).is_correct
        assert "jump chain" in jump_grade.feedback
        assert "transposed" not in jump_grade.feedback
        assert "transposed" in transposed_grade.feedback


@pytest.mark.parametrize("state_count", [3, 4])
def test_distributions_have_equally_many_exponentials(state_count):
    variants = sc.generate_variants(1, 20, states=state_count, topics="kolmogorov")
    assert len({len(sp.Tuple(*exercise.questions[0].answer).atoms(sp.exp)) for exercise in variants.exercises}) == 1


def test_answer_key_answers_every_part_of_a_question():
    key = sc.generate_variants(1, 2, states=4, topics=["classes", "holding-times"]).answer_key.text()
    assert key.count("is transient") == key.count("exponential") == 2


def test_numeric_queue_keeps_a_constant_arrival_rate():
    assert all(generator[0, 1] == generator[1, 2] for generator in list_generators("numeric"))


def test_story_states_the_rates_of_its_variant():
    for exercise in generate_case("queue").exercises:
        rates = exercise.chain.rates
        sheet = exercise.questions.text(1000)
        assert f"process of rate {rates[0, 1]} per hour" in sheet
        assert f"with rate {rates[1, 0]} per hour" in sheet
        assert f"faster, at rate {rates[2, 1]} per hour" in sheet
        assert rates[3, 2] == rates[2, 1] > rates[1, 0]


def test_reducible_variants_differ_in_their_absorption_probabilities():
    variants = sc.generate_variants(1, 12, states=4, topics=["classes", "absorption"])
    assert len({exercise.questions[1].answer for exercise in variants.exercises}) == 12


def test_seed_determines_the_variants():
    first, same, other = (sc.generate_variants(seed, 4, topics="stationary").answer_key.text() for seed in (1, 1, 2))
    assert first == same != other


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (60, {"model": sc.models.cycle()}, "fewer than 60 variants"),
        (3, {"model": sc.models.jukes_cantor(), "topics": "stationary"}, "same for all values"),
        (3, {"topics": "classes", "states": 3}, "same for all values"),
    ],
)
def test_too_few_variants_is_an_error(count, options, message):
    with pytest.raises(sc.ModelError, match=message):
        sc.generate_variants(1, count, **options)


@pytest.mark.parametrize("model", [sc.models.jukes_cantor(), sc.Chain({(0, 1): 1})])
def test_model_with_one_free_rate_varies_its_time_scale(model):
    variants = sc.generate_variants(1, 5, model=model, topics="hitting")
    assert len({exercise.questions[0].answer for exercise in variants.exercises}) == 5


@pytest.mark.parametrize("options", [{"states": 3}, {"states": 6}, {"model": sc.models.kimura(1, 2)}])
def test_variants_for_detailed_balance_are_reversible(options):
    for exercise in sc.generate_variants(1, 5, topics="detailed-balance", **options).exercises:
        flows = sp.diag(*exercise.questions[0].answer) * sp.Matrix(exercise.chain.generator.matrix)
        assert flows == flows.T


def test_default_seed_is_random_and_reproduces_the_set(run, tmp_path, monkeypatch):
    messages = []
    monkeypatch.setattr("typer.echo", lambda message, err: messages.append(message))
    command = "exercise --topic stationary --states 4 --variants 5 --format txt -o"
    run(f"{command} first")
    seed = re.search(r"--seed (\d+)", messages[-1])[1]
    run(f"{command} second")
    run(f"{command} repeated --seed {seed}")
    first, second, repeated = (
        (tmp_path / name / "answer-key.txt").read_bytes() for name in ("first", "second", "repeated")
    )
    assert first == repeated != second


@pytest.mark.parametrize("sheet_format", ["html", "tex", "md", "txt"])
def test_no_file_reveals_the_seed(sheet_format, tmp_path):
    paths = sc.generate_variants(918273645, 2, family="queue").save(tmp_path, format=sheet_format)
    assert len(paths) == 6
    for path in paths:
        assert "918273645" not in path.name + path.read_text(encoding="utf-8")


def test_keys_and_the_combined_file_match_the_sheets(tmp_path):
    variants = generate_case("repair")
    variants.save(tmp_path, format="txt")
    assert read_answer_key(tmp_path / "answer-key.json") == variants.questions_by_variant
    combined_text = (tmp_path / "all-variants.txt").read_text(encoding="utf-8")
    key_sections = (tmp_path / "answer-key.txt").read_text(encoding="utf-8").split("Variant ")
    for number, exercise in enumerate(variants.exercises, 1):
        sheet = (tmp_path / f"variant-{number:02}.txt").read_text(encoding="utf-8")
        assert f"variant {number}\n" in sheet
        assert sheet.strip() in combined_text
        assert f"π₀ = {exercise.chain.stationary()[0]}" in key_sections[number]


def test_answer_key_shows_the_functions_of_time():
    variants = sc.generate_variants(1, 2, states=2, topics="kolmogorov")
    for exercise in variants.exercises:
        exit_rate, return_rate = exercise.chain.rates.values()
        total_rate = exit_rate + return_rate
        limit = exit_rate / total_rate
        assert f"p₂(t) = {limit} - {limit} · e^(-{total_rate} t)" in variants.answer_key.text()


def test_existing_file_is_kept_and_nothing_is_written(tmp_path):
    (tmp_path / "answers.csv").write_text("marks")
    with pytest.raises(sc.SymCTMCError, match=r"answers\.csv exists"):
        generate_case("two-states").save(tmp_path, format="md")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("answers.csv", "marks")]


def test_failed_write_leaves_no_file(tmp_path, monkeypatch):
    def open_until_full(path, mode):
        if path.name == "answer-key.json":
            raise OSError(28, "No space left on device")
        return builtins.open(path, mode)

    monkeypatch.setattr("symctmc.teaching.exercises.variants.open", open_until_full, raising=False)
    with pytest.raises(sc.DataError, match="No space"):
        generate_case("two-states").save(tmp_path / "quiz", format="md")
    assert not list(tmp_path.iterdir())


def test_command_writes_a_set(run, tmp_path):
    run("exercise --family repair --variants 2 --format md --with-solutions --title Quiz -o quiz")
    expected_names = {"variant-01", "variant-02", "all-variants", "answer-key", "solutions", "answers"}
    assert {path.stem for path in (tmp_path / "quiz").iterdir()} == expected_names
    assert "# Quiz, variant 2, solved" in (tmp_path / "quiz/solutions.md").read_text(encoding="utf-8")


def test_answer_key_gives_a_terminating_decimal_as_equal_and_any_other_as_approximate():
    variants = sc.generate_variants(1, 20, model=sc.models.machine(), topics="stationary")
    key = variants.answer_key.text()
    probabilities = [exercise.questions[0].answer[0] for exercise in variants.exercises]
    terminating = [value for value in probabilities if 1000 % value.q == 0]
    assert terminating
    for value in terminating:
        assert f"{value} = {float(value)}" in key
    for value in probabilities:
        assert (f"= {value} ≈ " in key) == (10**4 % value.q != 0)
