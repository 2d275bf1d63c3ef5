"""The holding times and the jump chain, and the stationary distribution that follows from them."""

import sympy as sp

from ...core.chain import Chain
from ..steps.algebra import simplify_shortest
from ..steps.context import DerivationContext
from ..steps.layout import render_sum
from .classes import format_alternatives
from .elimination import LinearEquation, add_elimination, add_linear_equation


def compute_mean_holding_times(chain: Chain) -> tuple[sp.Expr, ...]:
    """Compute the mean holding time of each state. It is infinite for an absorbing state."""
    exit_rates = (-chain.generator[state, state] for state in chain.states)
    return tuple(sp.oo if rate == 0 else simplify_shortest(1 / rate) for rate in exit_rates)


def compute_jump_stationary(chain: Chain) -> tuple[sp.Expr, ...]:
    """Compute the stationary distribution of the jump chain of an irreducible ``chain``."""
    fluxes = [-chain.generator[state, state] * probability for state, probability in chain.stationary().items()]
    total_flux = simplify_shortest(sp.Add(*fluxes))
    return tuple(simplify_shortest(flux / total_flux) for flux in fluxes)


def add_jump_chain(context: DerivationContext) -> None:
    """Derive the holding times and the jump matrix and, for an irreducible chain, both stationary distributions."""
    context.builder.add_heading("The holding times and the jump chain")
    add_holding_times(context)
    jump_matrix = add_jump_matrix(context)
    if context.chain.is_irreducible:
        visit_fractions = _add_jump_stationary(context, jump_matrix)
        _add_time_fractions(context, visit_fractions)


def add_holding_times(context: DerivationContext) -> None:
    """Add the rate and the mean of each holding time that is finite."""
    builder = context.builder
    layout = context.layout
    builder.add_paragraph(
        "On each visit to $i$, the chain remains there for a holding time $@sojourn_i$. It is the shortest of"
        " independent exponential times, one for each arrow out of $i$, so it has the exponential distribution whose"
        " rate $@q(i)$ is the sum of their rates:"
    )
    active_indices = [i for i in range(context.size) if context.successors[i]]
    for i in active_indices:
        rates = render_sum(*(layout.render(context.rates[i, j]) for j in context.successors[i]))
        exit_rate = -context.Q[i, i]
        latex = context.fill_template("@q(@i)", i)
        builder.check_equal(latex, rates.value, exit_rate)
        has_like_terms = len(sp.Add.make_args(exit_rate)) < len(rates.pieces)
        builder.add_equation(latex, *([rates] if has_like_terms else []), exit_rate)
    builder.add_paragraph("So $@sojourn_i$ exceeds $@t$ with probability $e^{-@q(i) @t}$, and its mean is $1/@q(i)$:")
    means = compute_mean_holding_times(context.chain)
    for i in active_indices:
        latex = context.fill_template(r"\operatorname{E}[@sojourn_{@i}]", i)
        builder.check_equal(latex, -1 / context.Q[i, i], means[i])
        builder.add_equation(latex, means[i], with_decimal=True)


def add_jump_matrix(context: DerivationContext) -> sp.Matrix:
    """Add the transition matrix of the jump chain, and return it."""
    builder = context.builder
    absorbing_indices = [i for i in range(context.size) if not context.successors[i]]
    if absorbing_indices:
        builder.add_paragraph(
            "No arrow leaves @states. Such a state is absorbing: its rate $@q(i)$ is $0$, and its holding time is"
            " infinite. By convention, the jump chain stays there with probability $1$.",
            states=format_alternatives(context, absorbing_indices),
        )
    builder.add_paragraph(
        "The states that the chain visits, in order, form a discrete-time Markov chain, the jump chain. Whatever the"
        " holding time in $i$, the next state is $j$ with probability $@jump(i,j) = @q(i,j)/@q(i)$, for"
        r" $j \ne i$. In the order @states, the jump matrix is",
        states=context.format_states(range(context.size)),
    )
    jump_matrix = sp.zeros(context.size)
    for (i, j), rate in context.rates.items():
        jump_matrix[i, j] = simplify_shortest(-rate / context.Q[i, i])
    for i in absorbing_indices:
        jump_matrix[i, i] = 1
    latex = builder.fill_template("@jump")
    builder.check_equal(latex, jump_matrix, sp.Matrix(context.chain.jump_chain().matrix))
    builder.add_equation(latex, jump_matrix)
    return jump_matrix


def _add_jump_stationary(context: DerivationContext, jump_matrix: sp.Matrix) -> list[sp.Symbol]:
    """Solve for the stationary distribution of the jump chain, and return its symbols."""
    builder = context.builder
    layout = context.layout
    builder.add_paragraph(
        "The jump chain is irreducible, so it has one stationary distribution $@visit$, and $@visit_i$ is the long-run"
        r" fraction of the jumps that lead to $i$. The equations $@visit = @visit \, @jump$ are"
    )
    values = compute_jump_stationary(context.chain)
    unknowns = [layout.create_symbol(context.fill_template("@visit_{@i}", i), value) for i, value in enumerate(values)]
    equations = []
    for j, unknown in enumerate(unknowns):
        terms = {unknowns[i]: jump_matrix[i, j] for i in range(context.size) if (i, j) in context.rates}
        equations.append(LinearEquation(sp.S.One, unknown, terms))
        add_linear_equation(builder, equations[-1])
    first = unknowns[0]
    builder.add_paragraph(
        "Any one of them follows from the others. Omit the first, and express every unknown in terms of $@first$.",
        first=first,
    )
    solution = {first: first} | add_elimination(builder, equations[1:])
    ratios = [simplify_shortest(solution[unknown] / first) for unknown in unknowns]
    total = simplify_shortest(sp.Add(*ratios))
    builder.add_paragraph("The probabilities sum to $1$:")
    terms_of_sum = [layout.render_product(ratio, first) for ratio in ratios]
    builder.add_equation(1, render_sum(*terms_of_sum), layout.render_product(total, first))
    builder.add_paragraph("Therefore")
    for unknown, value in zip(unknowns, values, strict=True):
        builder.add_equation(unknown, value)
    return unknowns


def _add_time_fractions(context: DerivationContext, visit_fractions: list[sp.Symbol]) -> None:
    builder = context.builder
    layout = context.layout
    builder.add_paragraph(
        "The stationary distribution $@stationary$ of the continuous-time chain gives fractions of time, not of jumps."
        " A visit to $i$ lasts $1/@q(i)$ on average, so $@stationary_i$ is proportional to $@visit_i / @q(i)$. The sum"
        " of these weights is the mean time between jumps:"
    )
    means = compute_mean_holding_times(context.chain)
    factor_pairs = [(layout.definitions[symbol], mean) for symbol, mean in zip(visit_fractions, means, strict=True)]
    weights = [simplify_shortest(fraction * mean) for fraction, mean in factor_pairs]
    steps = [render_sum(*map(layout.render, weights))]
    if not context.chain.parameters:
        steps.insert(0, render_sum(*(layout.render_product(*pair, use_dots=True) for pair in factor_pairs)))
    total = builder.define_symbol(builder.fill_template("@normalizer"), simplify_shortest(sp.Add(*weights)), *steps)
    builder.add_paragraph("Dividing each weight by the sum gives")
    for i, probability in enumerate(context.chain.stationary().values()):
        exit_rate = layout.create_symbol(context.fill_template("@q(@i)", i), -context.Q[i, i])
        builder.add_equation(
            context.fill_template("@stationary_{@i}", i),
            layout.render_fraction(visit_fractions[i], layout.render_product(exit_rate, total)),
            simplify_shortest(probability),
            with_decimal=True,
        )
