"""The structure of a large chain, and the results that replace each section of its derivation."""

from collections.abc import Callable, Collection, Sequence
from itertools import islice

from ...core.chain import Chain
from ...documents.blocks import Table
from ...documents.formulas import format_tex
from ..steps.builder import DerivationBuilder
from . import albert_results, textbook_results
from .context import MAX_LISTED_ITEMS, PAGE_ROWS, SummaryContext, format_state

_MAX_CELL_WIDTH = 15  # in ems
_LONG_PATH_SECTIONS = ("theorem-6.2", "lemma-6.3", "theorem-6.5", "theorem-6.9", "theorem-6.10", "albert")
_STATIONARY_SECTIONS = ("balance", "detailed-balance", "shortest-stationary", "stationary", *_LONG_PATH_SECTIONS)
#: For each result, in the order of a summary, the sections that it replaces.
_SECTIONS_BY_RESULT: dict[Callable[[SummaryContext], None], tuple[str, ...]] = {
    textbook_results.add_classes: ("classes", "absorption", "albert"),
    textbook_results.add_absorption: ("classes", "absorption", "albert"),
    albert_results.add_cofactors: ("cofactors", "lemma-6.4", "rho", "albert"),
    textbook_results.add_reversibility: ("detailed-balance",),
    textbook_results.add_stationary: _STATIONARY_SECTIONS,
    textbook_results.add_limiting_distribution: ("classes", "stationary", "albert"),
    textbook_results.add_jump_chain: ("jump-chain",),
    textbook_results.add_hitting: ("hitting",),
    textbook_results.add_distribution: ("kolmogorov", "transition", "albert"),
    albert_results.add_moments: ("moments", "albert"),
    albert_results.add_likelihood: ("likelihood", "albert"),
    albert_results.add_variance_over_paths: ("theorem-6.1", "albert"),
    albert_results.add_long_path_variance: _LONG_PATH_SECTIONS,
    albert_results.add_filter: ("filter",),
}


def add_structure(chain: Chain, builder: DerivationBuilder, reason: str) -> None:
    """Add the size of ``chain`` and its first transitions. ``reason`` explains why the steps are omitted."""
    class_count = len(chain.closed_classes())
    transition_count = len(chain.data.transitions)
    if chain.is_irreducible:
        structure = "irreducible"
    elif class_count == 1:
        structure = "reducible, with 1 closed class"
    else:
        structure = f"reducible, with {class_count:,} closed classes"
    builder.add_heading("Summary")
    builder.add_paragraph(
        f"The chain has {len(chain.states):,} states and {transition_count:,} transitions, and is {structure}. {reason}"
    )
    row_count = transition_count if transition_count <= PAGE_ROWS else MAX_LISTED_ITEMS
    if row_count == transition_count:
        builder.add_paragraph("These are its transitions.")
    else:
        builder.add_paragraph(f"These are its first {MAX_LISTED_ITEMS} transitions.")
    rows = [["from", "to", "rate"]]
    for (source, target), rate in islice(chain.rates.items(), row_count):
        rate_text = f"${format_tex(rate)}$" if builder.layout.measure_width(rate) < _MAX_CELL_WIDTH else "(long)"
        rows.append([f"${format_state(source)}$", f"${format_state(target)}$", rate_text])
    builder.add_block(Table(rows))


def add_summary(
    chain: Chain,
    builder: DerivationBuilder,
    sections: Collection[str],
    target_indices: Sequence[int],
    avoid_indices: Sequence[int],
) -> None:
    """Add the results of ``sections`` without their steps. The values are those of the library."""
    target = [chain.states[index] for index in target_indices]
    avoid = [chain.states[index] for index in avoid_indices]
    context = SummaryContext(chain.with_default_initial(), builder, target, avoid)
    for add_result, result_sections in _SECTIONS_BY_RESULT.items():
        if any(section in sections for section in result_sections):
            add_result(context)
