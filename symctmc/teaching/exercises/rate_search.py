"""The search for tidy values of the parameters of a template, in groups of equal difficulty.

The search is bounded, and screens each candidate with FLINT's rational matrices in tens of microseconds.
"""

import math
import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import sympy as sp
from flint import fmpq, fmpq_mat, fmpq_mpoly, fmpq_mpoly_ctx

from ...errors import ModelError
from ...expressions.scalars import format_value
from .families import Template
from .problems import draw_index, draw_permutation

DENOMINATOR_RATIO = 4  # of the largest to the smallest denominator in one pool
MAX_VALUES = (6, 12, 20, 30, 50)  # the search proceeds to larger integers only if the smaller ones do not suffice
_FEW_PARAMETERS = 3  # with at most this many, the smallest range is skipped
_MIN_SAMPLE_COUNT = 4000  # for each of MAX_VALUES
_SAMPLES_PER_VARIANT = 100
_SINGLE_POOL_SIZE = 6
_PROBABILITIES = [fmpq(p, q) for q in (2, 3, 4, 5, 10) for p in range(1, q) if math.gcd(p, q) == 1]

#: For each irreducible factor of the characteristic polynomial: its degree, its multiplicity, and whether its roots
#: are complex. The factors are in descending order, so the simplest kind compares least.
type Factors = tuple[tuple[int, int, bool], ...]
#: The factors, and the number of eigenvalues that contribute no term to the distribution at time t.
type EigenvalueKind = tuple[Factors, int]


@dataclass(frozen=True, eq=False)
class Candidate:
    """Values of the parameters. With two or more, neither the time scale nor the labels affect ``invariants``."""

    values: dict[str, fmpq]
    eigenvalue_kind: EigenvalueKind
    denominator: int
    invariants: tuple[tuple[fmpq, ...], ...]

    def convert_values(self) -> dict[str, sp.Expr]:
        return {name: sp.Rational(int(value.p), int(value.q)) for name, value in self.values.items()}


class _Screen:
    """Evaluates a template at rational values, and measures the difficulty of the resulting chain."""

    def __init__(self, template: Template, needs_eigenvalues: bool) -> None:
        chain = template.chain
        self.template = template
        self.needs_eigenvalues = needs_eigenvalues
        self.symbols = list(chain.parameters.values())
        self.size = len(chain.states)
        self.ring = fmpq_mpoly_ctx.get(("x", len(self.symbols)))
        self.pairs = chain.data.rates.list_index_pairs()
        self.rates = list(map(self._convert_fraction, chain.rates.values()))
        self.initial = [self._convert_fraction(value) for value in (chain.initial or {}).values() if value != 0]
        initial_values = (chain.with_default_initial().initial or {}).values()
        self.initial_indices = [i for i, value in enumerate(initial_values) if value != 0]
        self.closed_classes = [list(map(chain.states.index, states)) for states in chain.closed_classes()]
        self.transient_indices = sorted(set(range(self.size)).difference(*self.closed_classes))

    def _convert_fraction(self, value: sp.Expr) -> tuple[fmpq_mpoly, fmpq_mpoly]:
        polynomials = []
        for part in value.as_numer_denom():
            polynomial = part.as_poly(*self.symbols)
            if polynomial is None or not all(coefficient.is_Rational for coefficient in polynomial.coeffs()):
                raise ModelError(
                    f"variants need rates that are rational functions of the symbols, which {format_value(value)} is"
                    " not; replace it by a symbol"
                )
            terms = {powers: fmpq(coefficient.p, coefficient.q) for powers, coefficient in polynomial.terms()}
            polynomials.append(self.ring.from_dict(terms))
        numerator, denominator = polynomials
        return numerator, denominator

    def list_ranges(self, max_value: int) -> list[list[fmpq]]:
        """List the values to try for each parameter. One in a factor such as 1 - p may also be a probability."""
        probability_indices = set()
        for numerator, _ in (*self.rates, *self.initial):
            for factor, _ in numerator.factor()[1]:
                constant = factor(*[fmpq(0)] * len(self.symbols))
                if any(coefficient * constant < 0 for coefficient in factor.coeffs()):
                    probability_indices |= {index for index, degree in enumerate(factor.degrees()) if degree}
        integers = list(map(fmpq, range(1, max_value + 1)))
        return [
            [*_PROBABILITIES, *integers[:4]] if index in probability_indices else integers
            for index in range(len(self.symbols))
        ]

    def evaluate(self, values: Sequence[fmpq]) -> Candidate | None:
        """Return None if the values change the graph, or give eigenvalues without a closed form that is needed."""
        values_by_name = dict(zip(self.template.chain.parameters, values, strict=True))
        if any(values_by_name[small] >= values_by_name[large] for small, large in self.template.ordered_pairs):
            return None
        try:
            rates = [numerator(*values) / denominator(*values) for numerator, denominator in self.rates]
            initial = [numerator(*values) / denominator(*values) for numerator, denominator in self.initial]
        except ZeroDivisionError:
            return None
        if min(rates + initial) <= 0:
            return None
        generator = fmpq_mat(self.size, self.size)
        for (i, j), rate in zip(self.pairs, rates, strict=True):
            generator[i, j] = rate
            generator[i, i] -= rate
        factors = _classify_eigenvalues(generator) if self.needs_eigenvalues else ()
        if any(degree > self.template.max_eigenvalue_degree for degree, _, _ in factors):
            return None
        kind = (factors, self._count_absent_modes(generator, initial) if self.needs_eigenvalues else 0)
        distributions = [_solve_stationary(generator, members) for members in self.closed_classes]
        mean_times: list[fmpq] = []
        if self.transient_indices:
            mean_times, *probabilities = self._solve_absorption(generator)
            distributions += probabilities
        denominator = max(math.lcm(*(int(value.q) for value in vector)) for vector in (*distributions, mean_times))
        all_probabilities = [value for distribution in distributions for value in distribution]
        relative_rates = _remove_scale(rates) if len(values) > 1 else tuple(values)  # one symbol may set only the scale
        invariants = (tuple(sorted(all_probabilities)), _remove_scale(mean_times), relative_rates)
        return Candidate(values_by_name, kind, denominator, invariants)

    def _count_absent_modes(self, generator: fmpq_mat, initial: Sequence[fmpq]) -> int:
        """Return the codimension of the Krylov subspace of the initial distribution, whose support has ``initial``."""
        row = fmpq_mat(1, self.size)
        for i, probability in zip(self.initial_indices, initial or [fmpq(1)], strict=True):
            row[0, i] = probability
        derivatives = []
        for _ in range(self.size):
            derivatives.append(row.entries())
            row *= generator
        return self.size - int(fmpq_mat(derivatives).rank())

    def _solve_absorption(self, generator: fmpq_mat) -> list[list[fmpq]]:
        """Return the mean absorption times, and then the absorption probabilities into each closed class."""
        indices = self.transient_indices
        block = fmpq_mat([[-generator[i, j] for j in indices] for i in indices])
        right_sides = [
            [1, *(sum(generator[i, j] for j in members) for members in self.closed_classes)] for i in indices
        ]
        return list(block.solve(fmpq_mat(right_sides)).transpose().tolist())


def _solve_stationary(generator: fmpq_mat, members: Sequence[int]) -> list[fmpq]:
    rows = [[1] * len(members), *([generator[i, j] for i in members] for j in members[1:])]
    right_side = fmpq_mat(len(members), 1)
    right_side[0, 0] = 1
    return list(fmpq_mat(rows).solve(right_side).entries())


def _remove_scale(values: Sequence[fmpq]) -> tuple[fmpq, ...]:
    sorted_values = sorted(values)
    return tuple(value / sorted_values[0] for value in sorted_values)


def _classify_eigenvalues(generator: fmpq_mat) -> Factors:
    factors = []
    for factor, multiplicity in generator.charpoly().factor()[1]:
        is_complex = factor.degree() == 2 and factor[1] ** 2 < 4 * factor[0] * factor[2]
        factors.append((factor.degree(), multiplicity, is_complex))
    return tuple(sorted(factors, reverse=True))


def _is_rational(kind: EigenvalueKind) -> bool:
    factors, _ = kind
    return all(degree == 1 for degree, _, _ in factors)


def _draw_values(rng: random.Random, ranges: Sequence[Sequence[fmpq]], sample_count: int) -> Iterable[Sequence[fmpq]]:
    if math.prod(map(len, ranges)) <= sample_count:
        return draw_permutation(rng, list(product(*ranges)))
    return ([values[draw_index(rng, len(values))] for values in ranges] for _ in range(sample_count))


def _remove_equivalent(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Keep one candidate for each value of the first invariant that the parameters affect."""
    distinct_candidates: dict[tuple[fmpq, ...], Candidate] = {}
    for index in range(len(candidates[0].invariants)):
        distinct_candidates = {candidate.invariants[index]: candidate for candidate in reversed(candidates)}
        if len(distinct_candidates) > 1:
            break
    return sorted(distinct_candidates.values(), key=lambda candidate: candidate.denominator)


def _iterate_bands(candidates: Sequence[Candidate], count: int) -> Iterator[Sequence[Candidate]]:
    """Yield bands of denominators, the smallest first. Those with a surplus let the seed choose among them."""
    if count == 1:
        yield candidates[: max(_SINGLE_POOL_SIZE, len(candidates) // 20)]
        return
    denominators = [candidate.denominator for candidate in candidates]
    for min_size in (count + count // 3 + 2, count):
        for start, denominator in enumerate(denominators):
            stop = bisect_right(denominators, DENOMINATOR_RATIO * denominator)
            is_new_band = start == 0 or denominators[start - 1] < denominator
            if is_new_band and stop - start >= min_size:
                yield candidates[start:stop]


def iterate_pools(
    rng: random.Random, template: Template, count: int, *, needs_eigenvalues: bool
) -> Iterator[list[Candidate]]:
    """Yield shuffled pools of at least ``count`` inequivalent candidates of equal difficulty, the tidiest first."""
    screen = _Screen(template, needs_eigenvalues)
    sample_count = max(_MIN_SAMPLE_COUNT, _SAMPLES_PER_VARIANT * count)
    candidates_by_kind: dict[EigenvalueKind, list[Candidate]] = defaultdict(list)

    def iterate_kind(kind: EigenvalueKind) -> Iterator[list[Candidate]]:
        for band in _iterate_bands(_remove_equivalent(candidates_by_kind[kind]), count):
            yield draw_permutation(rng, band)

    for max_value in MAX_VALUES[1:] if len(screen.symbols) <= _FEW_PARAMETERS else MAX_VALUES:
        for values in _draw_values(rng, screen.list_ranges(max_value), sample_count):
            if candidate := screen.evaluate(values):
                candidates_by_kind[candidate.eigenvalue_kind].append(candidate)
        for kind in sorted(candidates_by_kind):
            if _is_rational(kind):
                yield from iterate_kind(kind)
    for kind in sorted(candidates_by_kind):
        if not _is_rational(kind):
            yield from iterate_kind(kind)
