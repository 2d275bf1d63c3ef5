"""Matching of the labels that a student wrote, such as pi_2, with those of the question, such as π(2)."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import product, takewhile

from ....errors import DataError, format_label, format_labels
from ....expressions.identifiers import spell_greek

_LABEL_PART = re.compile(r"[^\W\d_]+|\d+|[^\s\w()\[\]{}<>,'\"]")


def split_label(label: str) -> list[str]:
    """Split into words, numbers and symbols, without brackets, commas and underscores."""
    return _LABEL_PART.findall(spell_greek(unicodedata.normalize("NFKC", label)))


def _strip_common_parts(labels: Sequence[str]) -> list[str]:
    """Reduce π(1), π(2) to 1, 2."""
    parts = list(map(split_label, labels))
    for end in (0, -1):
        while all(len(label) > 1 for label in parts) and len({label[end] for label in parts}) == 1:
            for label in parts:
                del label[end]
    return list(map("".join, parts))


def _measure_common_prefix(texts: Sequence[str]) -> int:
    return len(list(takewhile(lambda characters: len(set(characters)) == 1, zip(*texts, strict=False))))


def _match_all_but_one(written: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Give the one unknown label, such as the second of L, p_K, W, the one name that is left."""
    unused_indices = [index for index, name in enumerate(names) if name not in written]
    if len(names) < 3 or len(unused_indices) != 1 or len(set(names)) < len(names) or len(set(written)) < len(written):
        return None
    return [names.index(label) if label in names else unused_indices[0] for label in written]


def check_index(written_label: str, expected_label: str) -> None:
    """Reject a label such as m1 for the entry m₀. Further digits are allowed, as in m01."""
    written_digits, expected_digits = (
        "".join(filter(str.isdecimal, split_label(label))) for label in (written_label, expected_label)
    )
    if written_digits and not written_digits.startswith(expected_digits):
        raise DataError(f"its label does not match the entry {format_label(expected_label)}")


def match_labels(written_labels: Sequence[str], expected_labels: Sequence[str]) -> list[int]:
    """Return the index of each written label. Whatever all of them start or end with is ignored.

    >>> match_labels(["P(X=down)", "P(X=up)"], ["π(up)", "π(down)"])
    [1, 0]
    """
    written = ["".join(split_label(label)) for label in written_labels]
    names = _strip_common_parts(expected_labels)
    numberings = [["".join(split_label(label)) for label in expected_labels], names]
    if not any(name.isdecimal() for name in names):
        numberings += [[str(start + index) for index in range(len(names))] for start in (0, 1)]
    prefix_length = _measure_common_prefix(written)
    suffix_length = _measure_common_prefix([label[::-1] for label in written])
    longest_name = max(len(name) for numbering in numberings for name in numbering)
    starts = range(max(0, prefix_length - longest_name), prefix_length + 1)
    ends = range(max(0, suffix_length - longest_name), suffix_length + 1)
    for keys, ignores_case, start, end in product(numberings, (False, True), starts, ends):
        cores = [label[start : len(label) - end] for label in written]
        if ignores_case:
            keys = list(map(str.casefold, keys))
            cores = list(map(str.casefold, cores))
        if len(set(keys)) == len(keys) and sorted(cores) == sorted(keys):
            return list(map(keys.index, cores))
    if not any(name.isdecimal() for name in names) and (indices := _match_all_but_one(written, numberings[0])):
        return indices
    raise DataError(f"its labels do not match the entries {format_labels(expected_labels)}")
