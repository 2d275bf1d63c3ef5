"""The labels of states and of transitions, and their indices."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from .. import limits
from ..backends.rate_matrix import Indices
from ..errors import ModelError, TooLargeError, UnknownStateError, format_label, format_labels, is_collection
from ..expressions.statistics import normalize_label


class States:
    """Distinct state labels in order."""

    _range: range | None = None

    def __init__(self, labels: Iterable[Any]) -> None:
        if isinstance(labels, range):
            check_state_count(len(labels))
            self._range = labels
            return
        if isinstance(labels, set | frozenset) or not is_collection(labels):
            raise ModelError(f"states must be a list of labels in order, not {format_label(labels)}")
        if isinstance(labels, Sequence):
            check_state_count(len(labels))
        self.labels = tuple(label if type(label) in (int, str) else normalize_label(label) for label in labels)
        try:
            distinct_count = len(self.index_by_label)
        except TypeError:
            raise ModelError("a state's label must be hashable, such as text, an integer or a tuple") from None
        if distinct_count < len(self.labels):
            repeated = next(label for label, count in Counter(self.labels).items() if count > 1)
            raise ModelError(f"the state {format_label(repeated)} is listed twice; give each state a label of its own")

    @cached_property
    def labels(self) -> tuple[Hashable, ...]:
        """The labels. Those of a range are listed on demand."""
        return tuple(self._range or ())

    @cached_property
    def index_by_label(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, range(len(self.labels)), strict=True))

    def __len__(self) -> int:
        return len(self._range or self.labels)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.labels)

    def get_index(self, label: Any) -> int:
        labels = self._range or self.labels
        if type(label) is int and 0 <= label < len(labels) and labels[label] == label:
            return label  # the labels 0, 1, ... need no hash table
        try:
            return self.index_by_label[label]
        except KeyError, TypeError:
            raise self._make_unknown_state_error(label) from None

    def get_indices(self, labels: Sequence[Hashable]) -> Indices:
        indices = np.fromiter(map(self.index_by_label.get, labels, repeat(-1)), np.intp, len(labels))
        if (indices < 0).any():
            raise self._make_unknown_state_error(labels[int(indices.argmin())])
        return indices

    def _make_unknown_state_error(self, label: object) -> UnknownStateError:
        return UnknownStateError(f"unknown state {format_label(label)}; the states are {format_labels(self.labels)}")

    def get_index_pair(self, key: object) -> tuple[int, int]:
        if not isinstance(key, tuple) or len(key) != 2:
            raise UnknownStateError(f"{format_label(key)} is not a pair of states; write (from, to)")
        return self.get_index(key[0]), self.get_index(key[1])

    def get_labels(self, indices: Indices) -> tuple[Hashable, ...]:
        return tuple(map(self.labels.__getitem__, indices.tolist()))

    @cached_property
    def _index_by_text(self) -> dict[str, int]:
        """Of two labels that print alike, the first is chosen."""
        indexed_labels = list(enumerate(self.labels))
        tuples = {",".join(map(str, label)): index for index, label in indexed_labels if isinstance(label, tuple)}
        return tuples | {str(label): index for index, label in reversed(indexed_labels)}

    def _find_text(self, text: str) -> int | None:
        """Find a label as it prints, with or without quotes. A tuple may lack its spaces or its brackets."""
        text = text.strip()
        spellings = [text, unquote_label(text), text.replace(" ", "").strip("()")]
        return next((self._index_by_text[spelling] for spelling in spellings if spelling in self._index_by_text), None)

    def matches_label(self, text: str) -> bool:
        """Whether ``parse_label`` accepts the text."""
        return self._find_text(text) is not None

    def parse_label(self, text: str) -> Hashable:
        """Return the label that the text spells."""
        index = self._find_text(text)
        if index is None:
            raise self._make_unknown_state_error(text.strip())
        return self.labels[index]

    def split_transition(self, text: str) -> tuple[str, str]:
        """Split ``from,to`` into the texts of two labels, which may contain commas of their own."""
        splits = [(text[:offset], text[offset + 1 :]) for offset, character in enumerate(text) if character == ","]
        if not splits:
            raise ModelError(f"write a transition as from,to, not as {format_label(text)}")
        return next((pair for pair in splits if all(map(self.matches_label, pair))), splits[len(splits) // 2])

    def parse_transition(self, text: str) -> tuple[Hashable, Hashable]:
        """Return the two labels that ``from,to`` spells."""
        source, target = self.split_transition(text)
        return self.parse_label(source), self.parse_label(target)


def unquote_label(text: str) -> str:
    return re.sub(r"""^(['"])(.*)\1$""", r"\2", text)


def check_state_count(state_count: int) -> None:
    if state_count > limits.MAX_STATES:
        raise TooLargeError(f"{state_count:,} states exceed the limit of {limits.MAX_STATES:,}")


def order_labels(labels: Iterable[Any]) -> list[Any]:
    """List the distinct labels: ascending if all are integers, and otherwise in the order of first appearance."""
    distinct = list(dict.fromkeys(labels))
    are_integers = all(issubclass(label_type, int | np.integer) for label_type in set(map(type, distinct)))
    return sorted(distinct) if are_integers else distinct


class Transitions:
    """Pairs of different states, sorted by source index and then by target index."""

    def __init__(self, states: States, source: Indices, target: Indices) -> None:
        self.states = states
        self.source = source
        self.target = target

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[tuple[Hashable, Hashable]]:
        return zip(self.states.get_labels(self.source), self.states.get_labels(self.target), strict=True)

    @cached_property
    def _flat_indices(self) -> Indices:
        return self.source * len(self.states) + self.target

    def find(self, source: int, target: int) -> int | None:
        """Return the index of the transition between two state indices, or None if there is none."""
        flat_index = source * len(self.states) + target
        index = int(self._flat_indices.searchsorted(flat_index))
        return index if index < len(self) and self._flat_indices[index] == flat_index else None

    def get_index(self, key: object) -> int | None:
        """Return the index of the transition between a pair of labels, or None if there is none."""
        source, target = self.states.get_index_pair(key)
        if source == target:
            raise UnknownStateError(f"{format_label(key)} is not a transition; name two different states")
        return self.find(source, target)
