"""The textbook route: its topics, their order, and the shortest choice of them for a chain."""

from collections.abc import Collection, Sequence

import sympy as sp

from ...core.chain import Chain
from ...documents.formulas import join_formulas
from ..steps.algebra import expand_determinant, factor_fraction
from ..steps.context import DerivationContext
from .absorption import add_absorption, add_limiting_distribution
from .balance import add_balance, add_detailed_balance, add_stationary
from .classes import add_classes
from .first_step import add_hitting
from .jump_chain import add_jump_chain
from .kolmogorov import add_kolmogorov
from .queue_models import are_all_equal, find_birth_death_path
from .queues import add_queue_measures, is_queue

#: Each topic is a section. The default handout also uses the sections "shortest-stationary" and "cofactor-check".
TOPICS = ("model", "classes", "balance", "detailed-balance", "queue", "jump-chain", "hitting", "kolmogorov")

_MAX_CHECKED_STATES = 4  # a reader can compute the cofactors of such a chain by hand
_MAX_COFACTOR_WIDTH = 12.0  # in ems


def select_default_sections(chain: Chain) -> set[str]:
    """Select the sections that lead to the long-run behaviour of ``chain`` in the fewest steps."""
    if not chain.is_irreducible:
        return {"classes"}
    if _has_poisson_arrivals(chain):
        return {"detailed-balance", "queue"}
    if len(chain.states) <= _MAX_CHECKED_STATES:
        return {"shortest-stationary", "cofactor-check"}
    return {"shortest-stationary"}


def _has_poisson_arrivals(chain: Chain) -> bool:
    """Whether ``chain`` is a queue with one arrival rate. Two states, 0 and 1, are no evidence of a queue."""
    path = find_birth_death_path(chain)
    return path is not None and path.capacity >= 2 and is_queue(chain) and are_all_equal(path.births)


def find_queue_name(chain: Chain) -> str | None:
    """Return the name of ``chain`` in Kendall's notation, if it is such a queue."""
    path = find_birth_death_path(chain)
    if path is None or not _has_poisson_arrivals(chain):
        return None
    server_count = path.find_server_count()
    return None if server_count is None else f"M/M/{server_count}/{path.capacity}"


def add_sections(
    context: DerivationContext,
    sections: Collection[str],
    *,
    target_indices: Sequence[int] = (),
    avoid_indices: Sequence[int] = (),
    method: str | None = None,
) -> None:
    """Add ``sections`` after the section on the model."""
    is_reducible = not context.chain.is_irreducible
    has_balance = "balance" in sections or "detailed-balance" in sections
    if "classes" in sections or "model" in sections or (is_reducible and has_balance):
        add_classes(context)
    if "classes" in sections and context.transient_indices:
        add_absorption(context)
    if "balance" in sections:
        add_balance(context)
    if "detailed-balance" in sections:
        add_detailed_balance(context)
    if "shortest-stationary" in sections:
        add_stationary(context)
    if "classes" in sections and is_reducible:
        if not has_balance and any(len(members) > 1 for members in context.closed_classes):
            add_stationary(context)
        add_limiting_distribution(context)
    if "cofactor-check" in sections:
        _add_cofactor_check(context)
    if "queue" in sections:
        add_queue_measures(context)
    if "jump-chain" in sections:
        add_jump_chain(context)
    if "hitting" in sections:
        add_hitting(context, target_indices, avoid_indices=avoid_indices)
    if "kolmogorov" in sections:
        add_kolmogorov(context, method)


def _add_cofactor_check(context: DerivationContext) -> None:
    """Remark that the stationary distribution of an irreducible chain is proportional to the cofactors of Q."""
    builder = context.builder
    minors = (context.Q.minor_submatrix(i, i) for i in range(context.size))
    cofactors = [factor_fraction(expand_determinant(minor)[0]) for minor in minors]
    total = sp.Add(*cofactors)
    for symbol, cofactor in zip(context.stationary_symbols, cofactors, strict=True):
        builder.check_equal(context.layout.format_latex(symbol), symbol * total, cofactor)
    values = ""
    if max(map(context.layout.measure_width, cofactors)) <= _MAX_COFACTOR_WIDTH:
        values = f" These cofactors are {join_formulas(context.layout.render(value).latex for value in cofactors)}."
    builder.add_paragraph(
        "As a check, $@stationary_i$ is proportional to the determinant of $@Q$ without row $i$ and column $i$, which"
        " is called a diagonal cofactor.@values",
        values=values,
    )
