"""Detailed balance along a spanning tree, and Kolmogorov's criterion for reversibility."""

from collections.abc import Sequence
from itertools import pairwise

import sympy as sp

from ...backends.exact.backend import is_zero
from ...backends.exact.rational_functions import from_sympy
from ..steps.algebra import simplify_shortest
from ..steps.builder import make_step_error
from ..steps.context import DerivationContext
from .normalization import add_normalization, create_probability_symbols

_MAX_LISTED_CYCLES = 6
_CRITERION = (
    "By Kolmogorov's criterion, the detailed balance equations $@letter_i \\, @q(i,j) = @letter_j \\, @q(j,i)$ have a"
    " positive solution, and the chain is reversible, if and only if the product of the rates around every cycle is"
    " the same in both directions."
)

type _Cycle = list[int]  # its first state is repeated at its end


def add_detailed_balance_equation(context: DerivationContext, symbols: Sequence[sp.Symbol], i: int, j: int) -> None:
    """Add π(i) q(i,j) = π(j) q(j,i)."""
    layout = context.layout
    context.builder.add_equation(
        layout.render_product(context.rates[i, j], symbols[i]), layout.render_product(context.rates[j, i], symbols[j])
    )


def add_tree_solution(context: DerivationContext, letter: str) -> list[sp.Symbol]:
    """Derive the stationary distribution of an irreducible, reversible chain, and return its symbols."""
    builder = context.builder
    layout = context.layout
    symbols = create_probability_symbols(context, letter)
    parents = _build_search_tree(context, 0)
    if cycles := _list_fundamental_cycles(context, parents):
        _add_balanced_cycles(context, letter, cycles, parents)
    else:
        builder.add_paragraph(
            "@reason the jumps from $i$ to $j$ and from $j$ to $i$ alternate, and have the same long-run rate. This"
            r" is detailed balance, $@letter_i \, @q(i,j) = @letter_j \, @q(j,i)$, which says that the chain is"
            " reversible:",
            reason="With only two states $i$ and $j$,"
            if context.size == 2
            else "The transition diagram is a tree, so no other route joins two neighbours $i$ and $j$. Therefore",
            letter=letter,
        )
    for child, parent in parents.items():
        add_detailed_balance_equation(context, symbols, parent, child)
    builder.add_paragraph("So each probability is a multiple of $@reference$:", reference=symbols[0])
    weights = {0: sp.S.One}
    for child, parent in parents.items():
        ratio = simplify_shortest(context.rates[parent, child] / context.rates[child, parent])
        weights[child] = simplify_shortest(ratio * weights[parent])
        builder.add_equation(
            symbols[child],
            layout.render_product(ratio, symbols[parent]),
            layout.render_product(weights[child], symbols[0]),
        )
    add_normalization(builder, symbols, [weights[i] for i in range(context.size)])
    return symbols


def add_violated_cycle(context: DerivationContext, letter: str) -> None:
    """Show a cycle of an irreducible chain that violates Kolmogorov's criterion."""
    builder = context.builder
    one_way_pairs = [(i, j) for i, j in context.rates if (j, i) not in context.rates]
    if one_way_pairs:
        cycles = [[i, *_trace_path(_build_search_tree(context, j), i)] for i, j in one_way_pairs]
    else:
        cycles = _list_fundamental_cycles(context, _build_search_tree(context, 0))
    violated_cycles = [cycle for cycle in cycles if not is_zero(from_sympy([_compute_imbalance(context, cycle)])[0])]
    if not violated_cycles:
        raise make_step_error("q(i,j)")
    states = min(violated_cycles, key=len)[:-1]
    start = states.index(min(states))
    cycle = [*states[start:], *states[: start + 1]]
    builder.add_paragraph(_CRITERION + " For the cycle $@cycle$,", letter=letter, cycle=_format_cycle(context, cycle))
    _add_cycle_product(context, cycle)
    _add_cycle_product(context, cycle[::-1])
    imbalance = simplify_shortest(_compute_imbalance(context, cycle))
    if one_way_pairs or imbalance.is_number or imbalance.is_zero is False:
        builder.add_paragraph("The two products differ, so the chain is not reversible, and detailed balance fails.")
    else:
        builder.add_paragraph(
            "The two products differ, except for special values of the parameters. So in general the chain is not"
            " reversible, and detailed balance fails."
        )


def _add_balanced_cycles(
    context: DerivationContext, letter: str, cycles: Sequence[_Cycle], parents: dict[int, int]
) -> None:
    builder = context.builder
    if len(cycles) == 1:
        scope = builder.fill_template("Here the only cycle is $@cycle$:", cycle=_format_cycle(context, cycles[0]))
    else:
        edges = ", ".join(
            context.fill_template(r"$@i \leftrightarrow @j$", parent, child) for child, parent in parents.items()
        )
        scope = (
            f"The transitions {edges} form a spanning tree. Each other pair of transitions closes one cycle with the"
            f" tree, and it is enough to check these {len(cycles)} cycles"
        )
        scope += ":" if len(cycles) <= _MAX_LISTED_CYCLES else f". Here are the first {_MAX_LISTED_CYCLES}:"
    builder.add_paragraph(_CRITERION + " @scope", letter=letter, scope=scope)
    for cycle in cycles:
        builder.check_equal(_format_cycle(context, cycle), _compute_imbalance(context, cycle), sp.S.Zero)
    for cycle in cycles[:_MAX_LISTED_CYCLES]:
        builder.add_equation(
            _format_rate_names(context, cycle),
            simplify_shortest(sp.Mul(*_list_rates(context, cycle))),
            _format_rate_names(context, cycle[::-1]),
        )
    builder.add_paragraph(
        "The products agree, so the chain is reversible. The detailed balance equations along @tree determine the"
        " stationary distribution:",
        tree="a spanning tree" if len(cycles) == 1 else "the tree",
    )


def _add_cycle_product(context: DerivationContext, cycle: _Cycle) -> None:
    rates = _list_rates(context, cycle)
    product = sp.Mul(*rates)
    has_merged_factors = len(sp.Mul.make_args(product)) != len(rates)
    context.builder.add_equation(
        _format_rate_names(context, cycle),
        context.layout.render_product(*rates, use_dots=True),
        result=product if has_merged_factors else None,
    )


def _build_search_tree(context: DerivationContext, root: int) -> dict[int, int]:
    """Map each state but ``root`` to its parent in a breadth-first search, in the order of discovery."""
    parents = {}
    queue = [root]
    for i in queue:
        for j in context.successors[i]:
            if j != root and j not in parents:
                parents[j] = i
                queue.append(j)
    return parents


def _trace_path(parents: dict[int, int], state: int) -> list[int]:
    """List the states from the root of a tree to ``state``."""
    path = [state]
    while path[-1] in parents:
        path.append(parents[path[-1]])
    return path[::-1]


def _list_fundamental_cycles(context: DerivationContext, parents: dict[int, int]) -> list[_Cycle]:
    """List the cycle that each edge outside the tree closes. Every transition must have a reverse transition."""
    cycles = []
    for i, j in context.rates:
        if i < j and parents.get(i) != j and parents.get(j) != i:
            outward_path = _trace_path(parents, i)
            return_path = _trace_path(parents, j)
            branch_depth = len(set(outward_path) & set(return_path)) - 1
            cycles.append([*outward_path[branch_depth:], *reversed(return_path[branch_depth:])])
    return cycles


def _list_rates(context: DerivationContext, cycle: _Cycle) -> list[sp.Expr]:
    return [context.rates.get(pair, sp.S.Zero) for pair in pairwise(cycle)]


def _compute_imbalance(context: DerivationContext, cycle: _Cycle) -> sp.Expr:
    """Compute the product of the rates around ``cycle``, minus the product in the opposite direction."""
    return sp.Mul(*_list_rates(context, cycle)) - sp.Mul(*_list_rates(context, cycle[::-1]))


def _format_cycle(context: DerivationContext, cycle: _Cycle) -> str:
    return r" \to ".join(context.labels[i] for i in cycle)


def _format_rate_names(context: DerivationContext, cycle: _Cycle) -> str:
    return r" \, ".join(context.fill_template("@q(@i,@j)", *pair) for pair in pairwise(cycle))
