"""Hitting probabilities and mean hitting times of a set of states, by first-step analysis."""

from collections.abc import Iterable, Sequence

import numpy as np
import sympy as sp

from ...core.chain import Chain
from ...core.type_aliases import StateSet
from ...errors import ModelError, format_labels
from ..steps.algebra import simplify_shortest
from ..steps.builder import make_step_error
from ..steps.context import DerivationContext
from .classes import find_shortest_paths, format_alternatives, format_state_set
from .elimination import LinearEquation, add_elimination, add_linear_equation


def read_hitting_sets(chain: Chain, target: StateSet, avoid: StateSet | None) -> tuple[list[int], list[int]]:
    """Validate the arguments ``target`` and ``avoid``, and return the indices of the states of each."""
    target_mask = chain.validator.read_state_mask(target)
    avoid_mask = chain.validator.read_state_mask(() if avoid is None else avoid)
    if not target_mask.any():
        raise ModelError("target must contain at least one state")
    if overlap := chain.data.states.get_labels(np.flatnonzero(target_mask & avoid_mask)):
        raise ModelError(f"{format_labels(overlap)} cannot be both in the target and avoided")
    return np.flatnonzero(target_mask).tolist(), np.flatnonzero(avoid_mask).tolist()


def add_hitting(
    context: DerivationContext,
    target_indices: Sequence[int],
    *,
    avoid_indices: Sequence[int] = (),
    with_probabilities: bool = True,
    with_means: bool = True,
) -> None:
    """Derive the probability of hitting the states at ``target_indices``, and the mean time that this takes.

    With ``avoid_indices``, derive the probability of hitting the target first, and the mean time to hit either set.
    """
    builder = context.builder
    target_indices = sorted(set(target_indices))
    avoid_indices = sorted(set(avoid_indices))
    stop_indices = sorted({*target_indices, *avoid_indices})
    subjects = []
    if with_probabilities:
        subjects.append("hitting probabilities")
    if with_means:
        subjects.append("mean hitting times")
    builder.add_heading(" and ".join(subjects).capitalize())
    definition = "The hitting time of the set $@target = @targets$ is the first time at which the chain is in $@target$"
    if avoid_indices:
        definition += ", and likewise for $@avoid = @avoided$"
    builder.add_paragraph(
        definition + ". First-step analysis conditions on the first jump: from $i$, the chain waits for a holding time"
        " of mean $1/@q(i)$, jumps to $j$ with probability $@q(i,j)/@q(i)$, and by the Markov property starts afresh"
        " there.",
        targets=format_state_set(context, target_indices),
        avoided=format_state_set(context, avoid_indices),
    )
    stop_set = builder.fill_template(r"@target \cup @avoid" if avoid_indices else "@target")
    if len(stop_indices) == context.size:
        sentence = "Every state is in $@stop$, so its hitting time is $0$ with probability $1$."
        if avoid_indices:
            sentence += " The chain hits $@target$ before $@avoid$ if and only if it starts in $@target$."
        builder.add_paragraph(sentence, stop=stop_set)
        return
    if with_probabilities:
        _add_probabilities(context, target_indices, avoid_indices)
    if with_means:
        _add_means(context, stop_indices, stop_set)


def _add_probabilities(context: DerivationContext, target_indices: Sequence[int], avoid_indices: Sequence[int]) -> None:
    builder = context.builder
    event = "hitting $@target$ before $@avoid$" if avoid_indices else "ever hitting $@target$"
    avoid_condition = " $@hit_i = 0$ for $i$ in $@avoid$," if avoid_indices else ""
    builder.add_paragraph(
        f"Let $@hit_i$ be the probability, from $i$, of {event}. These probabilities are the minimal non-negative"
        f" solution of $@hit_i = 1$ for $i$ in $@target$,{avoid_condition} and"
        r" $@q(i) \, @hit_i = \sum_{j \ne i} @q(i,j) \, @hit_j$ for every other $i$."
    )
    blocked_indices = _find_blocked_states(context, target_indices, avoid_indices)
    if not blocked_indices:
        builder.check_equal(
            builder.fill_template("@hit"), sp.S.One, *compute_hitting_probabilities(context, target_indices)
        )
        builder.add_paragraph(
            "Here a path leads to $@target$ from every state. In a finite chain the equations then have only one"
            " solution, which is the constant $@hit_i = 1$: the chain is certain to hit $@target$."
        )
        return
    sentences = []
    other_blocked_indices = [i for i in blocked_indices if i not in avoid_indices]
    if other_blocked_indices:
        route = " without passing through $@avoid$" if avoid_indices else ""
        sentences.append(
            f"No path leads to $@target$ from @states{route}, so $@hit_i = 0$ there. This is the value that"
            " minimality selects."
        )
    if len(target_indices) + len(blocked_indices) < context.size:
        sentences.append("With the known values inserted, the remaining equations are")
    states = format_alternatives(context, other_blocked_indices) if other_blocked_indices else ""
    builder.add_paragraph(" ".join(sentences), states=states)
    add_probability_equations(context, target_indices, blocked_indices, avoid_indices=avoid_indices)


def _add_means(context: DerivationContext, stop_indices: Sequence[int], stop_set: str) -> None:
    """Derive the mean hitting times of the states at ``stop_indices``, whose set has the LaTeX ``stop_set``."""
    builder = context.builder
    blocked_indices = set(_find_blocked_states(context, stop_indices))
    infinite_indices = [
        i for i in range(context.size) if blocked_indices & find_shortest_paths(context, i, stop_indices).keys()
    ]
    sentences = [
        "Let $@mean_i$ be the mean hitting time of $@stop$ from $i$. It is $0$ for $i$ in $@stop$. For every other $i$"
        " it is the mean holding time plus the mean time that remains after the first jump. Multiplied by $@q(i)$, this"
        r" says $@q(i) \, @mean_i = 1 + \sum_{j \ne i} @q(i,j) \, @mean_j$."
    ]
    has_unknowns = len(stop_indices) + len(infinite_indices) < context.size
    if infinite_indices:
        sentences.append(
            r"From @states, the chain has a positive probability of never hitting $@stop$, so $@mean_i = \infty$ there."
        )
    if has_unknowns and infinite_indices:
        sentences.append("The other states outside $@stop$ never jump to these, and their equations are")
    elif has_unknowns:
        sentences.append("A path leads to $@stop$ from every state, so the means are the only finite solution of")
    states = format_alternatives(context, infinite_indices) if infinite_indices else ""
    builder.add_paragraph(" ".join(sentences), states=states, stop=stop_set)
    add_mean_equations(context, stop_indices, infinite_indices)


def _find_blocked_states(
    context: DerivationContext, target_indices: Sequence[int], avoid_indices: Sequence[int] = ()
) -> list[int]:
    """Find the states from which no path leads to the target without passing through ``avoid_indices``."""
    return [
        i
        for i in range(context.size)
        if find_shortest_paths(context, i, avoid_indices).keys().isdisjoint(target_indices)
    ]


def compute_hitting_probabilities(
    context: DerivationContext, target_indices: Iterable[int], avoid_indices: Iterable[int] = ()
) -> list[sp.Expr]:
    """Compute the library's probability, from each state, of hitting the target before the avoided states."""
    target = list(context.get_states(target_indices))
    avoid = list(context.get_states(avoid_indices))
    return list(context.chain.hitting_probability(target, avoid=avoid).values())


def add_probability_equations(
    context: DerivationContext,
    target_indices: Sequence[int],
    blocked_indices: Sequence[int],
    template: str = "@hit_{@i}",
    *,
    avoid_indices: Sequence[int] = (),
) -> None:
    """Add and solve the equations for the hitting probabilities, which are 0 at ``blocked_indices``.

    These include ``avoid_indices``. ``template`` is the notation of the probability from a state.
    """
    boundary_values = dict.fromkeys(target_indices, sp.S.One) | dict.fromkeys(blocked_indices, sp.S.Zero)
    probabilities = compute_hitting_probabilities(context, target_indices, avoid_indices)
    _add_system(context, template, probabilities, boundary_values, source_term=sp.S.Zero)


def add_mean_equations(
    context: DerivationContext, target_indices: Sequence[int], infinite_indices: Sequence[int] = ()
) -> None:
    """Add and solve the equations for the mean hitting times, which are infinite at ``infinite_indices``."""
    boundary_values = dict.fromkeys(target_indices, sp.S.Zero) | dict.fromkeys(infinite_indices, sp.oo)
    means = list(context.chain.mean_hitting_time(list(context.get_states(target_indices))).values())
    _add_system(context, "@mean_{@i}", means, boundary_values, source_term=sp.S.One)


def _add_system(
    context: DerivationContext,
    template: str,
    solution: Sequence[sp.Expr],
    boundary_values: dict[int, sp.Expr],
    source_term: sp.Expr,
) -> None:
    """Add and solve q(i) f(i) = source_term + Σ q(i,j) f(j) off the boundary, checking the library's ``solution`` f."""
    unknowns = {}
    for i, value in enumerate(solution):
        latex = context.fill_template(template, i)
        if i not in boundary_values and value != sp.oo:
            unknowns[i] = context.layout.create_symbol(latex, simplify_shortest(value))
        elif value != boundary_values.get(i):
            raise make_step_error(latex)
    equations = []
    for i, unknown in unknowns.items():
        terms = {unknowns[j]: context.rates[i, j] for j in context.successors[i] if j in unknowns}
        boundary_terms = [context.rates[i, j] * boundary_values[j] for j in context.successors[i] if j not in unknowns]
        if (constant := sp.Add(source_term, *boundary_terms)) != 0:
            terms[sp.S.One] = constant
        equations.append(LinearEquation(-context.Q[i, i], unknown, terms))
        add_linear_equation(context.builder, equations[-1])
    add_elimination(context.builder, equations)
