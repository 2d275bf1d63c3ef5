"""The answer key for the grader: a JSON file with the questions of every variant and their exact answers."""

import json
import math
from collections.abc import Mapping, Sequence

import sympy as sp

from ...backends.rate_matrix import RateValues
from ...core.chain import Chain
from ...errors import DataError, format_label, validate_choice, validate_instance
from ...expressions.scalars import Namespace
from ...io.files import FilePath, get_format_suffix, prefix_errors_with_path, read_text
from ...io.model_header import FORMAT_VERSION, check_format_version, parse_json
from ...io.model_json import decode_model, encode_model
from ...io.rate_texts import create_namespace, format_values
from .questions import AnswerKind, Mistake, Question

_FORMAT_NAME = "symctmc-answer-key"
_INFINITY = "inf"


def format_answer_key(questions_by_variant: Mapping[int, Sequence[Question]]) -> str:
    """Format the key as JSON. The questions of one variant are about the same chain."""
    variants = [
        {"variant": number, "model": encode_model(questions[0].chain), "questions": list(map(_encode, questions))}
        for number, questions in questions_by_variant.items()
    ]
    key = {"format": _FORMAT_NAME, "format_version": FORMAT_VERSION, "variants": variants}
    return json.dumps(key, indent=1, ensure_ascii=False) + "\n"


def _encode(question: Question) -> dict[str, object]:
    mistakes = [
        {"name": mistake.name, "answer": _encode_answer(mistake.answer, question), "feedback": mistake.feedback}
        for mistake in question.mistakes
    ]
    return {
        "topic": question.topic,
        "points": question.points,
        "text": question.text,
        "kind": question.kind.value,
        "shape": question.shape,
        "labels": question.labels,
        "units": question.units,
        "variables": [symbol.name for symbol in question.variables],
        "answer": _encode_answer(question.answer, question),
        "mistakes": mistakes,
    }


def _encode_answer(answer: Sequence[sp.Basic], question: Question) -> list[str] | list[list[int]]:
    if question.kind is AnswerKind.STATE_SETS:
        return [sorted(map(int, entry.args)) for entry in answer]
    values = [sp.S.Zero if entry is sp.oo else entry for entry in answer]
    if not question.chain.parameters and all(rate.is_Rational for rate in question.chain.rates.values()):
        texts = [sp.sstr(value, order="none") for value in values]  # without a user's names, this always reads back
    else:
        texts = format_values(RateValues(values)).to_list()
    return [_INFINITY if entry is sp.oo else text for entry, text in zip(answer, texts, strict=True)]


def read_answer_key(path: FilePath) -> dict[int, tuple[Question, ...]]:
    """Read the answer key that was saved with an exercise or with its variants.

    Parameters
    ----------
    path : str or os.PathLike
        The JSON file. Its formulas are parsed, and never evaluated as code.

    Returns
    -------
    dict
        For each variant number, its questions in the order of the sheet.
    """
    suffix = get_format_suffix(path)
    with prefix_errors_with_path(path):
        text = read_text(path)
        key = parse_json(text) if suffix == ".json" or text.startswith("{") else None
        if not isinstance(key, dict) or key.get("format") != _FORMAT_NAME:
            raise DataError("this is not an answer key for the grader; use the JSON file that `exercise` wrote")
        check_format_version(key)
        questions_by_variant = {}
        for variant in _get_list(key, "variants", dict):
            number = _get_field(variant, "variant", int)
            if number in questions_by_variant:
                raise DataError(f"the answer key has variant {number} twice")
            chain = decode_model(variant.get("model"))
            entries = _get_list(variant, "questions", dict)
            questions_by_variant[number] = tuple(_decode(entry, chain) for entry in entries)
        question_counts = set(map(len, questions_by_variant.values()))
        if len(question_counts) != 1 or question_counts == {0}:
            raise DataError("the answer key needs at least one variant, and equally many questions in each")
        if len({tuple(question.points for question in questions) for questions in questions_by_variant.values()}) > 1:
            raise DataError("the 'points' of a question differ between the variants; give it the same points in each")
        return questions_by_variant


def _get_field[T](entry: Mapping[str, object], name: str, field_type: type[T]) -> T:
    value = entry.get(name)
    if not isinstance(value, field_type):
        raise DataError(f"{name!r} must be of type {field_type.__name__}, not {format_label(value)}")
    return value


def _get_list[T](entry: Mapping[str, object], name: str, item_type: type[T]) -> list[T]:
    items = _get_field(entry, name, list)
    for item in items:
        validate_instance(item, f"each item of {name!r}", item_type)
    return items


def _decode(entry: Mapping[str, object], chain: Chain) -> Question:
    points = entry.get("points")
    if isinstance(points, bool) or not isinstance(points, int | float) or not 0 <= points < math.inf:
        raise DataError(f"'points' must be a non-negative number, not {format_label(points)}")
    kind_name = _get_field(entry, "kind", str)
    validate_choice(kind_name, "'kind'", [kind.value for kind in AnswerKind])
    kind = AnswerKind(kind_name)
    labels = tuple(_get_list(entry, "labels", str))
    shape = tuple(_get_list(entry, "shape", int))
    variable_names = _get_list(entry, "variables", str)
    variables = tuple(chain.parameters.get(name, sp.Symbol(name, positive=True)) for name in variable_names)
    namespace = create_namespace(variables, has_pi="pi" not in variable_names)

    def decode_answer(parent: Mapping[str, object]) -> tuple[sp.Basic, ...]:
        if kind is AnswerKind.STATE_SETS:
            return tuple(_decode_set(indices, len(labels)) for indices in _get_list(parent, "answer", list))
        texts = _get_list(parent, "answer", str)
        if not texts or not len(texts) == len(labels) == math.prod(shape) or min(shape, default=0) < 1:
            raise DataError(f"an answer of {len(texts)} entries does not match 'labels' and the 'shape' {list(shape)}")
        return tuple(_decode_value(text, namespace, variables) for text in texts)

    mistakes = tuple(
        Mistake(_get_field(mistake, "name", str), decode_answer(mistake), _get_field(mistake, "feedback", str))
        for mistake in _get_list(entry, "mistakes", dict)
    )
    units = tuple(_get_list(entry, "units", str))
    if units and len(units) != len(labels):
        raise DataError(f"'units' has {len(units)} entries, but 'labels' has {len(labels)}")
    topic = _get_field(entry, "topic", str)
    text = _get_field(entry, "text", str)
    return Question(topic, points, chain, text, decode_answer(entry), shape, labels, kind, variables, mistakes, units)


def _decode_set(indices: Sequence[object], state_count: int) -> sp.FiniteSet:
    if not all(type(index) is int and 0 <= index < state_count for index in indices):
        raise DataError(f"a set of states must hold indices below {state_count}, not {format_label(indices)}")
    return sp.FiniteSet(*indices)


def _decode_value(text: str, namespace: Namespace, variables: Sequence[sp.Symbol]) -> sp.Expr:
    if text == _INFINITY:
        return sp.oo
    value = namespace.read(text, "an answer")
    if not value.free_symbols <= set(variables):
        raise DataError(f"the answer {format_label(text)} has a symbol that 'variables' does not list")
    return value
