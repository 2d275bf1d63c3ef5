"""``derive``: reads its arguments, and selects the route, the proof or the summary that answers them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..core.chain import Chain, NumericChain
from ..core.type_aliases import StateSet
from ..documents.handout import Handout
from ..errors import ModelError, SymCTMCError, format_label, format_labels, is_collection, validate_sequence
from ..hmm.hidden_chain import HiddenChain
from .albert import route as albert
from .albert.filters import add_filter, get_noise_values
from .steps.builder import DerivationBuilder
from .steps.context import DerivationContext, create_builder, create_layout
from .steps.notation import NOTATION_KEYS, Style, choose_letters, read_notation
from .steps.sizes import explain_if_too_large
from .steps.titles import read_title
from .summary.route import add_structure, add_summary
from .textbook import route as textbook
from .textbook.birth_death import is_birth_death
from .textbook.first_step import read_hitting_sets
from .textbook.kolmogorov import METHODS
from .textbook.model import add_birth_death_model, add_model
lazy from ..verification.arbitrary.chain import ArbitraryChain
lazy from .theorems.proofs import FIXED_NAMES, add_proof, select_theorem

TOPICS = (*textbook.TOPICS, *albert.TOPICS, "filter")

#: On a birth-death chain of any length, the product form replaces these sections.
_PRODUCT_FORM_SECTIONS = {"balance", "detailed-balance", "shortest-stationary", "stationary", "queue"}
#: The steps of these sections need no solution of a linear system, so they are short in any number of symbols.
_SHORT_SECTIONS = {"model", "likelihood", "theorem-6.2", "filter"}


@dataclass(frozen=True)
class _Request:
    """The sections of a handout by route, and the arguments that some of them use."""

    textbook_sections: set[str]
    albert_sections: set[str]
    filtered_chain: HiddenChain | None
    target_indices: list[int]
    avoid_indices: list[int]
    method: str | None

    @property
    def sections(self) -> set[str]:
        filter_sections = set() if self.filtered_chain is None else {"filter"}
        return self.textbook_sections | self.albert_sections | filter_sections

    @property
    def style(self) -> Style:
        if not self.albert_sections and self.filtered_chain is None:
            return Style.TEXTBOOK
        return Style.MIXED if self.textbook_sections else Style.ALBERT


def derive(
    chain: Chain | NumericChain | HiddenChain | ArbitraryChain | None = None,
    topics: str | Iterable[str] = (),
    *,
    theorem: str | None = None,
    target: StateSet | None = None,
    avoid: StateSet | None = None,
    method: str | None = None,
    title: str | None = None,
    notation: Mapping[str, str] | None = None,
) -> Handout:
    """Derive the results of a chain from its rates, with each step justified and checked against the previous one.

    A topic or a theorem comes with the steps that it depends on. With neither, the handout derives the long-run
    behaviour of the chain by the shortest textbook method that suits it.

    Parameters
    ----------
    chain : Chain, HiddenChain or ArbitraryChain, optional
        The model. A chain that is too large for a page gets a summary with the requested values. With no model, or
        an `ArbitraryChain`, the handout proves `theorem` for any number of states.
    topics : str or iterable of str, optional
        The textbook topics are "model", "classes", "balance", "detailed-balance", "queue", "jump-chain", "hitting"
        and "kolmogorov". Those of Albert (1962) are "cofactors", "rho", "stationary", "absorption", "transition",
        "moments", "likelihood", "many-paths" and "long-path", or "albert" for all. A hidden chain also has "filter".
    theorem : str, optional
        The number of a theorem or lemma of Albert (1962), such as "6.5".
    target : state or collection of states, optional
        The states to be hit, for the topic "hitting".
    avoid : state or collection of states, optional
        States that the path must not enter before `target`, for the topic "hitting". The mean times are then those
        until the chain enters either set.
    method : {"eigenvalues", "transform"}, optional
        The method of solution, for the topic "kolmogorov". The default is the shorter one.
    title : str, optional
        The title, as plain text.
    notation : mapping, optional
        A Latin or Greek letter for any of "stationary", "distribution", "time", "horizon", "laplace-variable",
        "jump-matrix", "jump-stationary", "hitting-probability", "hitting-time" and "traffic-intensity". A handout with
        textbook topics alone also accepts "generator" and "rate".

    Returns
    -------
    Handout
        The derivation, which can be written as text, Markdown, LaTeX or HTML.

    Examples
    --------
    >>> print(derive(Chain({(1, 2): "a", (2, 1): "b"}), title="Two states"))
    Two states
    ...π₁ = ...b/(a + b)...
    """
    topic_names = _read_topics(topics)
    theorem_number = None if theorem is None else _read_theorem_number(theorem)
    heading = None if title is None else read_title(title)
    letters = read_notation(notation)
    _check_topic_arguments(topic_names, target, avoid, method)
    is_concrete = isinstance(chain, Chain | NumericChain | HiddenChain)  # spares such a chain the import of the provers
    if not is_concrete and (chain is None or isinstance(chain, ArbitraryChain)):
        default_heading, builder = _derive_theorem(theorem_number, topic_names, letters)
    else:
        hidden_chain = chain if isinstance(chain, HiddenChain) else None
        model = _read_chain(chain)
        textbook_sections, albert_sections = _select_sections(model, topic_names, theorem_number)
        filtered_chain = _select_filter(hidden_chain, topic_names, theorem_number)
        target_indices, avoid_indices = ([], []) if target is None else read_hitting_sets(model, target, avoid)
        request = _Request(textbook_sections, albert_sections, filtered_chain, target_indices, avoid_indices, method)
        default_heading = _choose_title(model, request, is_hidden=hidden_chain is not None)
        builder = _derive_sections(model, request, letters)
    for key in letters:
        if NOTATION_KEYS[key] not in builder.letters.used_fields:
            raise SymCTMCError(f"notation has the key {key!r}, which no selected topic uses for this model")
    return Handout(heading or default_heading, builder.collect_blocks())


def _read_chain(chain: object) -> Chain:
    if isinstance(chain, HiddenChain | NumericChain):
        chain = chain.chain
    if not isinstance(chain, Chain):
        raise ModelError(f"expected a Chain, HiddenChain or ArbitraryChain as `chain`, not a {type(chain).__name__}")
    if not len(chain.data.transitions):
        raise ModelError("the chain has no transitions, so there is nothing to derive")
    return chain


def _read_topics(topics: str | Iterable[str]) -> set[str]:
    if not isinstance(topics, Iterable):
        raise SymCTMCError(f"topics must be the name of a topic or a collection of names, not {format_label(topics)}")
    if isinstance(topics, str):
        names = [topics]
    else:
        names = validate_sequence(list(topics) if is_collection(topics) else topics, "topics", str)
    for name in names:
        if name.lower() not in TOPICS:
            raise SymCTMCError(f"there is no topic {format_label(name)}; the topics are {format_labels(TOPICS, 30)}")
    return {name.lower() for name in names}


def _read_theorem_number(theorem: str) -> str:
    if isinstance(theorem, float):
        raise SymCTMCError(f'give theorem={theorem} as text, such as "6.10", since 6.1 and 6.10 are the same float')
    return re.sub(r"^(albert\.)?(theorem|lemma|corollary)[- ]?", "", str(theorem).strip().lower())


def _check_topic_arguments(topics: set[str], target: object, avoid: object, method: object) -> None:
    if "hitting" in topics and target is None:
        raise SymCTMCError("the topic 'hitting' requires a target (--target)")
    for name, states in (("target", target), ("avoid", avoid)):
        if states is not None and "hitting" not in topics:
            raise SymCTMCError(f"{name} (--{name}) applies only to the topic 'hitting', which is not selected")
    if method is not None and "kolmogorov" not in topics:
        raise SymCTMCError("method (--method) applies only to the topic 'kolmogorov', which is not selected")
    if method is not None and (not isinstance(method, str) or method not in METHODS):
        raise SymCTMCError(f"method must be one of {format_labels(METHODS)}, not {format_label(method)}")


def _select_sections(chain: Chain, topics: set[str], theorem_number: str | None) -> tuple[set[str], set[str]]:
    """Return the sections of the textbook route, and those of Albert's route without their dependencies."""
    if not topics and theorem_number is None:
        return textbook.select_default_sections(chain), set()
    albert_sections = {section for topic, section in albert.TOPICS.items() if topic in topics}
    if theorem_number is not None:
        if theorem_number not in albert.THEOREMS:
            raise SymCTMCError(
                f"there is no derivation of theorem {format_label(theorem_number)} for a model; the theorems are"
                f" {format_labels(albert.THEOREMS, 20)}"
            )
        albert_sections.add(albert.THEOREMS[theorem_number])
    textbook_sections = topics.intersection(textbook.TOPICS)
    if albert_sections or "filter" in topics:  # Albert's section on the model has the classes
        textbook_sections.discard("model")
    return textbook_sections, albert_sections


def _select_filter(
    hidden_chain: HiddenChain | None, topics: set[str], theorem_number: str | None
) -> HiddenChain | None:
    """Return ``hidden_chain`` if the handout derives its filter."""
    if "filter" in topics and hidden_chain is None:
        raise ModelError("the topic 'filter' requires a HiddenChain, with a level for each state (--levels)")
    is_default = not topics and theorem_number is None
    return hidden_chain if is_default or "filter" in topics or "albert" in topics else None


def _choose_title(chain: Chain, request: _Request, *, is_hidden: bool) -> str:
    if "queue" in request.sections and (name := textbook.find_queue_name(chain)):
        return f"The {name} queue"
    return f"A {'hidden chain' if is_hidden else 'chain'} of {len(chain.states):,} states"


def _derive_theorem(number: str | None, topics: set[str], notation: dict[str, str]) -> tuple[str, DerivationBuilder]:
    """Return the title and the proof of a theorem for any number of states."""
    if topics:
        raise ModelError(f"the topic {min(topics)!r} requires a model with given states and rates")
    if number is None:
        raise ModelError("derive requires a model, or else a theorem (--theorem) to prove for any number of states")
    theorem = select_theorem(number)
    letters = choose_letters((), Style.ALBERT, notation, FIXED_NAMES)
    builder = DerivationBuilder(create_layout(letters), letters, Style.ALBERT)
    add_proof(builder, theorem)
    return f"{theorem.name} of Albert (1962): {theorem.title}", builder


def _derive_sections(chain: Chain, request: _Request, notation: dict[str, str]) -> DerivationBuilder:
    hidden_chain = request.filtered_chain
    signal_values = [] if hidden_chain is None else [*hidden_chain.levels.values(), *get_noise_values(hidden_chain)]
    signal_symbols = {symbol for value in signal_values for symbol in value.free_symbols}
    builder = create_builder(chain, signal_symbols, style=request.style, notation=notation)
    if reason := explain_if_too_large(chain, solves_equations=not request.sections <= _SHORT_SECTIONS):
        _add_large_chain(chain, builder, request, reason)
        return builder
    context = DerivationContext(chain, builder)
    add_model(context)
    textbook.add_sections(
        context,
        request.textbook_sections,
        target_indices=request.target_indices,
        avoid_indices=request.avoid_indices,
        method=request.method,
    )
    albert.add_sections(context, request.albert_sections, has_absorption="classes" in request.textbook_sections)
    if hidden_chain is not None:
        add_filter(context, hidden_chain)
    if request.style is not Style.TEXTBOOK:
        sections = request.textbook_sections | albert.resolve_dependencies(request.albert_sections)
        has_time_functions = "transition" in sections or "kolmogorov" in sections
        albert.add_sources(builder, has_filter=hidden_chain is not None, has_time_functions=has_time_functions)
    return builder


def _add_large_chain(chain: Chain, builder: DerivationBuilder, request: _Request, reason: str) -> None:
    """Derive what the product form of a birth-death chain gives, and summarize the other sections."""
    sections = request.sections
    if "queue" in sections or (sections & _PRODUCT_FORM_SECTIONS and is_birth_death(chain)):
        context = DerivationContext(chain, builder)
        add_birth_death_model(context)
        textbook.add_sections(context, {"queue" if "queue" in sections else "detailed-balance"})
        sections -= {*_PRODUCT_FORM_SECTIONS, "model", "cofactor-check"}
        if not sections:
            return
        builder.add_heading("Further results")
        builder.add_paragraph(reason)
    else:
        add_structure(chain, builder, reason)
    add_summary(chain, builder, sections, request.target_indices, request.avoid_indices)
