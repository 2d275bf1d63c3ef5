"""One chain in a derivation: its notation, and the symbols that earlier sections have defined."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property

import sympy as sp

from ...core.chain import Chain
from ...documents.formulas import escape_label, join_formulas, unescape_labels
from ...documents.widths import estimate_width
from ...errors import ModelError
from .builder import DerivationBuilder
from .layout import MAX_MATRIX_WIDTH, Layout
from .notation import Style, choose_letters
lazy from ...verification.instances import generate_instances

type IndexPair = tuple[int, int]

MAX_LISTED_TRANSITIONS = 10  # of a larger chain, only the transitions out of one state are listed
_MAX_LABEL_WIDTH = 6.5  # in ems, for a label that is used as a subscript


def create_builder(
    chain: Chain,
    other_symbols: Iterable[sp.Symbol] = (),
    *,
    style: Style = Style.TEXTBOOK,
    notation: Mapping[str, str] | None = None,
) -> DerivationBuilder:
    """Create an empty builder whose letters avoid the parameters of ``chain`` and ``other_symbols``."""
    letters = choose_letters([*chain.parameters.values(), *other_symbols], style, notation or {}, states=chain.states)
    layout = create_layout(letters, _has_decimal_rates(chain), _find_sign_point(chain))
    return DerivationBuilder(layout, letters, style)


def create_layout(
    letters: Mapping[str, str], uses_decimals: bool = False, sign_point: Mapping[sp.Symbol, sp.Expr] | None = None
) -> Layout:
    variables = [sp.Symbol(letters[field].lstrip("\\"), positive=True) for field in ("s", "t", "T", "x")]
    return Layout(letters["abbreviation"], variables, uses_decimals, sign_point or {})


def _find_sign_point(chain: Chain) -> Mapping[sp.Symbol, sp.Expr]:
    """Find values of the parameters at which every rate is positive, if a rate such as 1 - p restricts them."""
    if not chain.parameters or not any(rate.has(sp.Add) and not rate.is_positive for rate in set(chain.rates.values())):
        return {}
    _, point = next(generate_instances(chain), (None, {}))
    return point


def _has_decimal_rates(chain: Chain) -> bool:
    """Whether all numbers in the rates are terminating decimals, and not only halves, quarters and eighths."""
    denominators = {number.q for rate in chain.rates.values() for number in rate.atoms(sp.Rational)}
    if any(10**30 % denominator for denominator in denominators):
        return False
    return any(denominator >= 10 or denominator == 5 for denominator in denominators)


def _format_state_labels(states: Sequence[Hashable]) -> list[str]:
    """Return the labels as LaTeX, or numbers if a label is too wide, is blank, or looks like another."""
    labels = list(map(escape_label, states))
    is_too_wide = max(estimate_width(unescape_labels(label)) for label in labels) > _MAX_LABEL_WIDTH
    distinct_texts = {str(state).strip() for state in states} - {""}
    if is_too_wide or len(distinct_texts) < len(states):
        return [str(index + 1) for index in range(len(states))]
    return labels


class DerivationContext:
    """A chain whose states are addressed by index, and the builder of its derivation."""

    # Sections assign these as they define them.
    cofactor_symbols: list[sp.Symbol]
    rho: sp.Symbol
    stationary_symbols: list[sp.Symbol]
    gamma: sp.Symbol
    omega: dict[IndexPair, sp.Symbol]

    def __init__(self, chain: Chain, builder: DerivationBuilder, labels: Sequence[str] | None = None) -> None:
        self.chain = chain.with_default_initial()
        self.builder = builder
        self.layout = builder.layout
        self.size = len(chain.states)
        self.labels = labels or _format_state_labels(chain.states)
        index_pairs = chain.data.rates.list_index_pairs()
        self.rates: dict[IndexPair, sp.Expr] = dict(zip(index_pairs, chain.rates.values(), strict=True))
        self.s, self.t, self.T, self.x = builder.layout.variables

    def fill_template(self, template: str, *indices: int, **fields: object) -> str:
        """Fill a template in which ``@i`` and ``@j`` are the labels of the states at ``indices``."""
        labels = {field: self.labels[index] for field, index in zip("ij", indices, strict=False)}
        return self.builder.fill_template(template, **labels, **fields)

    def format_states(self, indices: Iterable[int]) -> str:
        return join_formulas(self.labels[index] for index in indices)

    def get_states(self, indices: Iterable[int]) -> tuple[Hashable, ...]:
        return tuple(self.chain.states[index] for index in indices)

    @cached_property
    def Q(self) -> sp.Matrix:
        """The generator, with its diagonal written as sums of rates, and not as single fractions."""
        generator = sp.Matrix(self.chain.generator.matrix)
        for i, targets in enumerate(self.successors):
            exit_rate = sp.Add(*(self.rates[i, j] for j in targets))
            self.builder.check_equal(self.fill_template("@q(@i)", i), -generator[i, i], exit_rate)
            generator[i, i] = -exit_rate
        return generator

    @cached_property
    def initial_row(self) -> sp.Matrix:
        return sp.Matrix([list((self.chain.initial or {}).values())])

    @cached_property
    def closed_classes(self) -> list[list[int]]:
        indices = {state: index for index, state in enumerate(self.chain.states)}
        return [[indices[state] for state in states] for states in self.chain.closed_classes()]

    @cached_property
    def transient_indices(self) -> list[int]:
        return sorted(set(range(self.size)).difference(*self.closed_classes))

    @cached_property
    def successors(self) -> list[list[int]]:
        successors: list[list[int]] = [[] for _ in range(self.size)]
        for i, j in self.rates:
            successors[i].append(j)
        return successors

    @cached_property
    def initial_indices(self) -> list[int]:
        """The support of the initial distribution."""
        return [i for i in range(self.size) if self.initial_row[i] != 0]

    @cached_property
    def reachable_indices(self) -> list[int]:
        queue = list(self.initial_indices)
        for i in queue:
            queue += [j for j in self.successors[i] if j not in queue]
        return sorted(queue)

    @cached_property
    def displayed_generator(self) -> sp.Matrix:
        """Q, with the symbols q(i) for long exit rates if it is too wide. The section on the model defines them."""
        matrix = self.Q.copy()
        if self.layout.measure_matrix_width(matrix) <= MAX_MATRIX_WIDTH - 6:
            return matrix
        for i in range(self.size):
            if self.layout.measure_width(self.Q[i, i]) > 4:
                matrix[i, i] = -self.layout.create_symbol(self.fill_template("@q(@i)", i), -self.Q[i, i])
        return matrix

    def select_transitions(self, pairs: Iterable[IndexPair]) -> tuple[list[IndexPair], str]:
        """Return the transitions to display, and a sentence about the omitted ones, which may be empty."""
        pairs = list(pairs)
        if len(pairs) <= MAX_LISTED_TRANSITIONS:
            return pairs, ""
        source = pairs[0][0]
        note = self.fill_template(" Of the @n transitions, those out of $@i$ are shown.", source, n=len(pairs))
        return [pair for pair in pairs if pair[0] == source], note

    def restrict_to(self, members: Sequence[int], *, keeps_initial: bool = False) -> DerivationContext:
        """Return the context of the chain restricted to a closed set, which with ``keeps_initial`` holds the start."""
        rates = {self.get_states(pair): rate for pair, rate in self.rates.items() if pair[0] in members}
        if not rates:
            raise ModelError("an absorbing state has no transitions, so there is nothing to derive")
        initial = {self.chain.states[i]: self.initial_row[i] for i in members} if keeps_initial else None
        chain = Chain(rates, states=self.get_states(members), initial=initial)
        return DerivationContext(chain, self.builder, [self.labels[index] for index in members])

    def describe_initial_distribution(self) -> str:
        if len(self.initial_indices) == 1:
            return self.fill_template("Let the chain start in $@i$.", self.initial_indices[0])
        phrases = (
            self.fill_template("in $@i$ with probability $@value$", i, value=self.initial_row[i])
            for i in self.initial_indices
        )
        return f"Let the chain start {join_formulas(phrases, '{}')}."
