"""Absorption probabilities, mean absorption times and the limiting distribution of a reducible chain."""

import sympy as sp

from ..steps.algebra import simplify_shortest
from ..steps.context import DerivationContext
from ..steps.layout import render_sum
from ..steps.notation import Style
from .first_step import add_mean_equations, add_probability_equations, compute_hitting_probabilities


def _format_citation(context: DerivationContext, theorem: str) -> str:
    return f" ({theorem})" if context.builder.style is Style.ALBERT else ""


def _format_class(context: DerivationContext, members: list[int]) -> str:
    states = context.format_states(members)
    return f"the class of {states}" if len(members) > 1 else states


def add_absorption(context: DerivationContext) -> None:
    """Derive the mean time until a closed class is entered, and the probability of each closed class."""
    builder = context.builder
    builder.add_heading("Absorption from the transient states")
    builder.add_paragraph(
        "The holding time in $i$ has mean $1/@q(i)$, and ends with a jump to $j$ with probability"
        " $@q(i,j)/@q(i)$@citation. By first-step analysis, the mean time $@mean_i$ from $i$ until a closed class is"
        r" entered is zero in those classes, and elsewhere satisfies"
        r" $@q(i) \, @mean_i = 1 + \sum_{j \ne i} @q(i,j) \, @mean_j$:",
        citation=_format_citation(context, "Theorem 2.1"),
    )
    recurrent_indices = [i for members in context.closed_classes for i in members]
    add_mean_equations(context, recurrent_indices)
    if len(context.closed_classes) == 1:
        builder.add_paragraph("There is only one closed class, so the chain is absorbed in it with probability $1$.")
        return
    *other_classes, last_class = context.closed_classes
    for number, members in enumerate(other_classes, start=1):
        builder.add_paragraph(
            "Let $@hit_i^{(@n)}$ be the probability of absorption in @name. It is $1$ there and $0$ in any other closed"
            r" class, and elsewhere satisfies $@q(i) \, @hit_i^{(@n)} = \sum_{j \ne i} @q(i,j) \, @hit_j^{(@n)}$:",
            n=number,
            name=_format_class(context, members),
        )
        blocked_indices = [i for i in recurrent_indices if i not in members]
        add_probability_equations(context, members, blocked_indices, f"@hit_{{@i}}^{{({number})}}")
    builder.add_paragraph(
        "Absorption is certain, so the probabilities of absorption in @name are what remains:",
        name=_format_class(context, last_class),
    )
    *other_probabilities, last_probabilities = (
        compute_hitting_probabilities(context, members) for members in context.closed_classes
    )
    for i in context.transient_indices:
        terms = [context.layout.render_product(-1, simplify_shortest(values[i])) for values in other_probabilities]
        builder.add_equation(
            context.fill_template("@hit_{@i}^{(@n)}", i, n=len(context.closed_classes)),
            render_sum(context.layout.render(1), *terms),
            simplify_shortest(last_probabilities[i]),
            with_decimal=True,
        )


def add_limiting_distribution(context: DerivationContext) -> None:
    """Derive the limit of the distribution from the absorption probabilities and the stationary distributions."""
    builder = context.builder
    builder.add_heading("The limiting distribution")
    builder.add_paragraph(
        "The chain ends up in a closed class, and its distribution there converges to the stationary distribution of"
        " that class@citation. So the probability $@p_j(@t)$ of a state tends to the probability of absorption in"
        " its class times its stationary probability within the class. @initial",
        citation=_format_citation(context, "Lemma 6.7"),
        initial=context.describe_initial_distribution(),
    )
    if len(context.initial_indices) > 1 and len(context.closed_classes) > 1:
        builder.add_paragraph("Each probability of absorption is then averaged over this initial distribution.")
    limits = list(context.chain.limiting_distribution().values())
    for members in context.closed_classes:
        probabilities = compute_hitting_probabilities(context, members)
        class_probability = simplify_shortest(context.initial_row.dot(probabilities))
        stationary = context.restrict_to(members).chain.stationary().values() if len(members) > 1 else [sp.S.One]
        for j, probability in zip(members, stationary, strict=True):
            builder.add_equation(
                context.fill_template(r"\lim_{@t\to\infty} @p_{@i}(@t)", j),
                context.layout.render_product(
                    class_probability,
                    simplify_shortest(probability),
                    use_dots=1 not in (class_probability, probability),
                ),
                result=simplify_shortest(limits[j]),
                with_decimal=True,
            )
    if context.transient_indices:
        builder.check_equal(builder.fill_template("@p(@t)"), sp.S.Zero, *(limits[i] for i in context.transient_indices))
        builder.add_paragraph("The probability of a transient state tends to $0$.")
