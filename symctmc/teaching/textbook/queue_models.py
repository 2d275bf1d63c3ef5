"""Recognizes birth-death chains, and the standard queues among them, from their rates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import sympy as sp

from ...core.chain import Chain
from ..steps.algebra import simplify_shortest


@dataclass(frozen=True)
class BirthDeathPath:
    """The state index at each position n of a path, and the rates from n to n + 1 and from n + 1 to n."""

    order: list[int]
    births: list[sp.Expr]
    deaths: list[sp.Expr]

    @property
    def capacity(self) -> int:
        return len(self.births)

    def compute_ratios(self) -> list[sp.Expr]:
        """Compute each birth rate over the opposite death rate."""
        return [simplify_shortest(birth / death) for birth, death in zip(self.births, self.deaths, strict=True)]

    def find_server_count(self) -> int | None:
        """Return c if the death rate at position n is min(n, c) times that at position 1."""
        server_count = simplify_shortest(self.deaths[-1] / self.deaths[0])
        if not (server_count.is_Integer and server_count <= self.capacity):
            return None
        service_rates = [death / min(n, server_count) for n, death in enumerate(self.deaths, 1)]
        return int(server_count) if are_all_equal(service_rates) else None

    def find_source_count(self) -> int | None:
        """Return N if the birth rate at position n is proportional to N - n, and is not constant."""
        if are_all_equal(self.births[:2]):
            return None
        source_count = simplify_shortest(self.births[0] / (self.births[0] - self.births[1]))
        if not (source_count.is_Integer and source_count >= self.capacity):
            return None
        source_rates = [birth / (source_count - n) for n, birth in enumerate(self.births)]
        return int(source_count) if are_all_equal(source_rates) else None


def find_birth_death_path(chain: Chain) -> BirthDeathPath | None:
    """Return the path of an irreducible birth-death chain, or None for any other chain.

    The path starts at the end that is labelled 0, or else at the end that comes first in ``chain.states``.
    """
    size = len(chain.states)
    if size < 2 or len(chain.data.transitions) != 2 * (size - 1):
        return None
    pairs = set(chain.data.rates.list_index_pairs())
    degrees = Counter(i for i, _ in pairs)
    if any((j, i) not in pairs for i, j in pairs) or max(degrees.values()) > 2 or not chain.is_irreducible:
        return None
    neighbours: dict[int, set[int]] = {i: set() for i in range(size)}
    for i, j in pairs:
        neighbours[i].add(j)
    ends = [i for i in range(size) if degrees[i] == 1]
    order = [min(ends, key=lambda i: str(chain.states[i]) != "0")]
    while len(order) < size:
        (successor,) = neighbours[order[-1]] - set(order[-2:])
        order.append(successor)
    edges = list(pairwise(chain.states[i] for i in order))
    rates = chain.rates
    return BirthDeathPath(order, [rates[low, high] for low, high in edges], [rates[high, low] for low, high in edges])


def are_all_equal(values: Sequence[sp.Expr]) -> bool:
    """Whether ``values`` are equal as rational functions."""
    return all(value == values[0] or simplify_shortest(value - values[0]) == 0 for value in values)


def can_equal_one(ratio: sp.Expr) -> bool:
    """Whether ``ratio`` may be 1 for some values of its symbols, but not for all."""
    return not ratio.is_number and simplify_shortest(ratio - 1).is_zero is None
