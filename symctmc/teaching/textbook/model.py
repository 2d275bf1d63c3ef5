"""The section on the model: its transition diagram, its generator and its communicating classes."""

from collections.abc import Hashable
from itertools import islice

import sympy as sp

from ...documents.blocks import Table
from ...documents.formulas import escape_label, join_formulas
from ...errors import truncate_text
from ..steps.context import DerivationContext
from ..steps.layout import render_sum
from ..steps.notation import ALBERT_NAMES, TEXTBOOK_NAMES, Style
from ..steps.sizes import MAX_STATES
from .diagrams import add_elided_diagram, add_full_diagram
from .queue_models import find_birth_death_path

_MAX_STATE_NAME_LENGTH = 44  # in characters
_MAX_STATE_ROWS = 40  # LaTeX does not break a table across pages


def _format_state_name(state: Hashable) -> str:
    text = str(state) if str(state).strip() else repr(state)
    return f"${escape_label(truncate_text(text, _MAX_STATE_NAME_LENGTH))}$"


def _add_state_numbers(context: DerivationContext) -> None:
    """If the formulas use numbers for the states, add the table of their names."""
    if context.labels == list(map(escape_label, context.chain.states)):
        return
    context.builder.add_paragraph("The states are numbered as follows.")
    numbered_states = islice(zip(context.labels, context.chain.states, strict=True), _MAX_STATE_ROWS)
    rows = [[number, _format_state_name(state)] for number, state in numbered_states]
    if context.size > _MAX_STATE_ROWS:
        rows.append(["...", "..."])
    context.builder.add_block(Table([["number", "state"], *rows]))


def add_diagram(context: DerivationContext) -> None:
    _add_state_numbers(context)
    add_full_diagram(context)


def add_generator(context: DerivationContext) -> None:
    builder = context.builder
    generator = context.displayed_generator
    indices = range(context.size)
    builder.add_paragraph(
        "The generator $@Q$ has the rate $@q(i,j)$ from $i$ to $j$ in row $i$ and column $j$. Its diagonal entries are"
        " minus the exit rates $@q(i)$, so each row sums to zero@citation. In the order @states,",
        citation="" if builder.style is Style.TEXTBOOK else " (Albert 1962, section 2)",
        states=context.format_states(indices),
    )
    exit_rates = [
        render_sum(*(context.layout.render(context.rates[i, j]) for j in context.successors[i])) for i in indices
    ]
    off_diagonal = sp.Matrix(context.size, context.size, lambda i, j: context.rates.get((i, j), 0))
    latex = builder.fill_template("@Q")
    builder.check_equal(latex, generator, context.Q, off_diagonal - sp.diag(*(rate.value for rate in exit_rates)))
    builder.add_equation(latex, generator)
    builder.end_equation_group()
    abbreviated_indices = [i for i in indices if generator[i, i] != context.Q[i, i]]
    if abbreviated_indices:
        builder.add_paragraph("with the exit rates")
    for i in abbreviated_indices:
        builder.add_equation(-generator[i, i], exit_rates[i])


def _add_classification(context: DerivationContext) -> None:
    builder = context.builder
    if context.chain.is_irreducible:
        builder.add_paragraph(
            "Every state can be reached from every other: the chain is irreducible, and zero is a simple eigenvalue"
            " of $@Q$."
        )
        return
    closed_classes = context.closed_classes
    absorbing_indices = [members[0] for members in closed_classes if len(members) == 1]
    facts = [f"{context.format_states(members)} form a closed class" for members in closed_classes if len(members) > 1]
    for indices, adjective in ((absorbing_indices, "absorbing"), (context.transient_indices, "transient")):
        if indices:
            verb = "is" if len(indices) == 1 else "are"
            facts.append(f"{context.format_states(indices)} {verb} {adjective}")
    builder.add_paragraph(f"The chain is reducible: {'; '.join(facts)}.")
    if len(closed_classes) == 1:
        builder.add_paragraph("There is one closed class, so zero is a simple eigenvalue of $@Q$.")
    else:
        builder.add_paragraph(
            "Zero is an eigenvalue of $@Q$ once for each of the @n closed classes. So every cofactor of $@Q$ vanishes,"
            " and the results that need a simple zero eigenvalue (Lemma 6.7 and Theorem 6.5) hold only within a class.",
            n=len(closed_classes),
        )


def _add_channel_remark(context: DerivationContext) -> None:
    """Explain why the diagram has fewer arrows than the model has channels, if it does."""
    pairs = [(source, target) for source, target, _ in context.chain.channels]
    state_changes = [(source, target) for source, target in pairs if source != target]
    sentences = []
    if len(set(state_changes)) < len(state_changes):
        sentences.append("Where several kinds of event cause the same transition, their rates are added.")
    if len(state_changes) < len(pairs):
        sentences.append("An event that leaves the state unchanged is not a transition, and has no arrow.")
    if sentences:
        context.builder.add_paragraph(" ".join(sentences))


def add_model(context: DerivationContext) -> None:
    builder = context.builder
    builder.add_heading("The model")
    builder.add_paragraph("Each arrow is a possible transition, and is labelled with its rate.")
    _add_channel_remark(context)
    add_diagram(context)
    add_generator(context)
    reserved_names = TEXTBOOK_NAMES if builder.style is Style.TEXTBOOK else ALBERT_NAMES
    conflicting_symbols = [symbol for name, symbol in context.chain.parameters.items() if name in reserved_names]
    if conflicting_symbols:
        builder.add_paragraph(
            "In a rate, @letters @verb a parameter of the model, and not the quantity that the theory denotes by that"
            " letter.",
            letters=join_formulas(map(context.layout.format_latex, conflicting_symbols)),
            verb="is" if len(conflicting_symbols) == 1 else "are each",
        )
    if builder.style is not Style.TEXTBOOK:
        _add_classification(context)


def add_birth_death_model(context: DerivationContext) -> None:
    """Describe a birth-death chain whose generator is too large to display."""
    builder = context.builder
    builder.add_heading("The model")
    builder.add_paragraph(
        "The chain has @n states. Its generator $@Q$ has the rate $@q(i,j)$ from $i$ to $j$ in row $i$ and column $j$.",
        n=f"{context.size:,}",
    )
    _add_state_numbers(context)
    if context.size <= MAX_STATES:
        add_full_diagram(context)
    elif path := find_birth_death_path(context.chain):
        add_elided_diagram(context, path.order)
