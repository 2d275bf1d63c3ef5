"""The data of one exercise, from which its sheet, its answers and its worked solution are built."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ...core.chain import Chain
from ...documents.blocks import Table
from ..steps.context import DerivationContext, IndexPair, create_builder
from ..textbook.classes import find_shortest_paths

_PATH_LENGTH = 8  # in holding times
_MAX_PATH_ATTEMPTS = 200
_MAX_HOLDING_TIME = 3
#: The letters for the occupation time and the jump count, in order of preference.
_STATISTIC_LETTERS = {"occupation": "AOV", "jumps": "NKJ"}


def draw_index(rng: random.Random, count: int) -> int:
    """Use only ``Random.random``, the one method whose sequence Python guarantees across versions."""
    return int(rng.random() * count)


def draw_permutation[T](rng: random.Random, items: Sequence[T]) -> list[T]:
    return sorted(items, key=lambda _: rng.random())


@dataclass(frozen=True)
class Story:
    """The statement of a problem in words, which replaces its diagram. Each text is a template of the builder."""

    statement: str
    time_unit: str
    count_unit: str  # what the state counts, in the plural
    event_unit: str  # what the arrival rate counts, in the plural
    queue_question: str  # asks for the three measures of the topic "queue"
    queue_remark: str  # starts the solution of that question
    hitting_event: str  # describes the entry into the last state


@dataclass(frozen=True)
class SamplePath:
    """The indices of the visited states, and the holding time of each visit. The last visit is censored."""

    indices: tuple[int, ...]
    holding_times: tuple[int, ...]

    @property
    def jump_counts(self) -> Counter[IndexPair]:
        return Counter(pairwise(self.indices))

    def list_holding_times(self, state_index: int) -> list[int]:
        return [time for index, time in zip(self.indices, self.holding_times, strict=True) if index == state_index]

    def build_table(self, labels: Sequence[str]) -> Table:
        entry_times = [f"${sum(self.holding_times[:step])}$" for step in range(len(self.indices))]
        states = [f"${labels[index]}$" for index in self.indices]
        return Table([["from time", *entry_times], ["in state", *states]])


@dataclass(frozen=True)
class Problem:
    """A chain, and what its questions refer to. Without ``target_indices``, the hitting question has its default."""

    chain: Chain
    story: Story | None = None
    target_indices: tuple[int, ...] = ()
    avoid_indices: tuple[int, ...] = ()
    notation: Mapping[str, str] = field(default_factory=dict)  # a result of `read_notation`
    path: SamplePath = SamplePath((), ())

    def create_context(self) -> DerivationContext:
        """Create a context whose templates also have the fields of ``_STATISTIC_LETTERS``."""
        builder = create_builder(self.chain, notation=self.notation)
        used_letters = {*self.notation.values(), *self.chain.parameters}
        for name, letters in _STATISTIC_LETTERS.items():
            builder.letters[name] = next((letter for letter in letters if letter not in used_letters), letters[0])
        return DerivationContext(self.chain, builder)


def draw_path(rng: random.Random, context: DerivationContext) -> SamplePath:
    """Draw a path of an irreducible chain that visits every state. If none is short, extend one by shortest paths."""
    for _ in range(_MAX_PATH_ATTEMPTS):
        indices = [context.initial_indices[0]]
        while len(indices) < _PATH_LENGTH:
            targets = context.successors[indices[-1]]
            indices.append(targets[draw_index(rng, len(targets))])
        if len(set(indices)) == context.size:
            break
    while unvisited_indices := [i for i in range(context.size) if i not in indices]:
        paths = find_shortest_paths(context, indices[-1])
        indices += min((paths[i] for i in unvisited_indices), key=len)[1:]
    return SamplePath(tuple(indices), tuple(1 + draw_index(rng, _MAX_HOLDING_TIME) for _ in indices))
