"""The parser of an answer that lists sets of states, such as {1, 2}, {4}."""

import re
from collections.abc import Sequence
from contextlib import suppress

from ....errors import DataError, format_label
from .normalization import normalize_answer

_SET_NAME = r"(?!t|no|open)[^\W\d]\w* *[=:]"  # the C1 = of C1 = {1, 2}; T = could denote the transient states
_HEADING = r"(?:the +)?(?P<heading>recurrent|transient)(?: +(?:class(?:es)?|states?))?(?: *[=:]| +(?:are|is)\b:?)"


def parse_state_sets(text: str, labels: Sequence[str]) -> list[frozenset[int]]:
    """Return the indices of each set. Without brackets, semicolons or line breaks separate the sets.

    The sets after a heading such as "transient:" are omitted.

    >>> parse_state_sets("{up, down} and {lost}", ["up", "down", "lost"])
    [frozenset({0, 1}), frozenset({2})]
    """
    patterns = {index: _build_label_pattern(label) for index, label in enumerate(labels)}
    longest_first = sorted(patterns, key=lambda index: -len(labels[index]))
    label_pattern = "|".join(patterns[index] for index in longest_first)
    token_pattern = rf"(?i){_HEADING}|(?P<label>{label_pattern})(?! *[=:])|{_SET_NAME}|and\b|[ ,.]|(?P<other>\w+|.|\n)"
    sets: list[set[int]] = [set()]
    transient_indices = set()
    is_transient = False
    for match in re.finditer(token_pattern, text):
        if match["heading"]:
            is_transient = match["heading"].lower() == "transient"
            sets.append(set())
        elif match["label"] and is_transient:
            transient_indices.add(_find_state(match["label"], patterns))
        elif match["label"]:
            sets[-1].add(_find_state(match["label"], patterns))
        elif match["other"] and match["other"] in "{}[]();\n":
            sets.append(set())
        elif match["other"]:
            raise DataError(f"{format_label(match['other'])} is not a state")
    if any(indices & transient_indices for indices in sets):
        raise DataError("it lists a state both as recurrent and as transient")
    return [frozenset(indices) for indices in sets if indices]


def _build_label_pattern(label: str) -> str:
    with suppress(DataError):
        label = normalize_answer(label) or label
    return r"(?<!\w)" + " *".join(map(re.escape, re.findall(r"\w+|\S", label))) + r"(?!\w)"


def _find_state(text: str, patterns: dict[int, str]) -> int:
    """Letter case matters only where it distinguishes two states."""
    for flags in (re.NOFLAG, re.IGNORECASE):
        indices = [index for index, pattern in patterns.items() if re.fullmatch(pattern, text, flags)]
        if len(indices) == 1:
            return indices[0]
    raise DataError(f"{format_label(text)} could be more than one state")
