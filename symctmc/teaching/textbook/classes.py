"""Communicating classes, and the reason why each is recurrent or transient."""

from collections.abc import Iterable, Sequence

from ...documents.blocks import Item, ItemList
from ..steps.builder import make_step_error
from ..steps.context import DerivationContext


def find_shortest_paths(
    context: DerivationContext, source: int, stop_indices: Sequence[int] = ()
) -> dict[int, list[int]]:
    """Map each state that ``source`` leads to onto a shortest path there. A path ends at ``stop_indices``."""
    paths = {source: [source]}
    queue = [source]
    for i in queue:
        if i in stop_indices:
            continue
        for j in context.successors[i]:
            if j not in paths:
                paths[j] = [*paths[i], j]
                queue.append(j)
    return paths


def format_state_set(context: DerivationContext, indices: Iterable[int]) -> str:
    """Format states as a set in TeX, without dollar signs."""
    return rf"\{{{', '.join(context.labels[i] for i in indices)}\}}"


def format_alternatives(context: DerivationContext, indices: Sequence[int]) -> str:
    """Format states as an enumeration that ends with "or"."""
    *others, last = (f"${context.labels[i]}$" for i in indices)
    return f"{', '.join(others)} or {last}" if others else last


def _format_path(context: DerivationContext, path: Sequence[int]) -> str:
    """Format a path with a formula for each state, so that a line can break between them."""
    first, *others = (context.labels[i] for i in path)
    return " ".join([f"${first}$", *(rf"$\to {label}$" for label in others)])


def _find_classes(context: DerivationContext) -> list[list[int]]:
    """Find the communicating classes by their definition, and check them against those of the library."""
    paths = [find_shortest_paths(context, i) for i in range(context.size)]
    classes = {tuple(j for j in sorted(paths[i]) if i in paths[j]) for i in range(context.size)}
    if {frozenset(context.get_states(members)) for members in classes} != set(map(frozenset, context.chain.classes())):
        raise make_step_error(r"\text{the classes}")
    return list(map(list, sorted(classes)))


def _find_closed_walk(context: DerivationContext, members: Sequence[int]) -> list[int]:
    """Find a path that visits every state of a class and returns, by always going to the nearest unvisited state."""
    walk = [members[0]]
    while unvisited := [i for i in members if i not in walk]:
        paths = find_shortest_paths(context, walk[-1])
        nearest_path = min((paths[i] for i in unvisited), key=len)
        walk += nearest_path[1:]
    return walk + find_shortest_paths(context, walk[-1])[walk[0]][1:]


def _describe_class(context: DerivationContext, members: list[int]) -> str:
    exits = [(i, j) for i in members for j in context.successors[i] if j not in members]
    is_closed_in_library = any(set(members) == set(other) for other in context.closed_classes)
    name = format_state_set(context, members)
    if bool(exits) == is_closed_in_library:
        raise make_step_error(name)
    if exits:
        template = r"The jump $@i \to @j$ leaves the class, and no path leads back, so it is not closed."
        reason = context.fill_template(template, *exits[0])
    elif len(members) == 1:
        reason = "No jump leaves this state: it is absorbing, and forms a closed class."
    else:
        reason = "No jump leaves the class, so it is closed."
    sentences = [f"${name}$ is {'transient' if exits else 'recurrent'}."]
    if len(members) > 1:
        sentences.append(
            f"Its states communicate, by the path {_format_path(context, _find_closed_walk(context, members))}."
        )
    return " ".join([*sentences, reason])


def add_classes(context: DerivationContext) -> None:
    """Add the communicating classes, each with the reason why it is recurrent or transient."""
    builder = context.builder
    builder.add_heading("Communicating classes, recurrence and transience")
    builder.add_paragraph(
        "Two states communicate if a path of jumps leads from each to the other. This divides the states into"
        " communicating classes, and a class is closed if no jump leaves it. A state is recurrent if the chain, started"
        " there, is certain to be there again at arbitrarily late times, and is transient otherwise. In a finite chain,"
        " the states of a closed class are recurrent, and all others are transient."
    )
    classes = _find_classes(context)
    if len(classes) == 1:
        builder.add_paragraph(
            "The path @path visits every state and returns to its start. So all states communicate, and form one"
            " closed class: the chain is irreducible, and every state is recurrent.",
            path=_format_path(context, _find_closed_walk(context, classes[0])),
        )
        return
    builder.add_paragraph("This chain has @n communicating classes, so it is reducible.", n=len(classes))
    builder.add_block(ItemList([Item(_describe_class(context, members)) for members in classes]))
