"""Kolmogorov's forward equations, solved by the eigenvalues of Q or by the Laplace transform."""

import sympy as sp

from ...documents.handout import Handout
from ...errors import SymCTMCError, format_label, format_labels
from ..steps.algebra import count_leaves
from ..steps.context import DerivationContext, create_builder
from ..steps.layout import RenderedExpression, render_sum
from .classes import format_alternatives
from .distribution import DistributionSolution, add_characteristic_polynomial
from .eigenvalues import add_eigenvalue_method
from .elimination import LinearEquation, add_elimination, add_linear_equation
from .first_step import compute_hitting_probabilities
from .modes import has_large_numbers
from .partial_fractions import add_partial_fractions
from .transforms import LaplaceTransforms

#: The values of ``method``.
METHODS = ("eigenvalues", "transform")
_MAX_ELIMINATED_STATES = 4  # a larger system in s is solved by Cramer's rule, without the steps
_MAX_ELIMINATED_LEAVES = 30  # of the determinant, beyond which the steps are omitted likewise


def add_kolmogorov(context: DerivationContext, method: str | None = None) -> None:
    """Write out the forward equations, and solve them by one of ``METHODS``, or by default by the shorter one.

    The constants are derived for a state that has the most of them.
    """
    if method is not None and method not in METHODS:
        raise SymCTMCError(f"there is no method {format_label(method)}; the methods are {format_labels(METHODS)}")
    builder = context.builder
    builder.add_heading("Kolmogorov's equations")
    _add_definitions(context)
    if not any(context.successors[i] for i in context.initial_indices):
        _add_constant_distribution(context)
        return
    context = _restrict_to_reachable(context)
    _add_forward_equations(context)
    solution = DistributionSolution(context, LaplaceTransforms(context))
    state_index = solution.choose_example_state()
    if not (solution.closed_forms and solution.has_roots):
        if method == "eigenvalues":
            builder.add_paragraph("The steps with the eigenvalues are too long to write out for this model.")
        method = "transform"
    elif method is None:
        method = min(METHODS, key=lambda candidate: _count_lines(context, candidate, state_index))
    _add_steps(solution, method, state_index)
    solution.add_results()
    if solution.closed_forms:
        builder.add_paragraph(
            "Every eigenvalue other than $0$ has a negative real part. So as $@t$ grows, only the constant terms"
            " remain, and they form the limiting distribution."
        )


def _add_steps(solution: DistributionSolution, method: str, state_index: int) -> None:
    """Add the steps of ``method``, up to the sentence that introduces the results."""
    if method == "eigenvalues":
        add_eigenvalue_method(solution, state_index)
    else:
        _add_transform_method(solution, state_index)


def _count_lines(context: DerivationContext, method: str, state_index: int) -> int:
    """Count the lines of text that the steps of ``method`` take, in a draft with a builder of its own."""
    draft = DerivationContext(context.chain, create_builder(context.chain), context.labels)
    _add_steps(DistributionSolution(draft, LaplaceTransforms(draft)), method, state_index)
    return len(Handout("Draft", draft.builder.collect_blocks()).text().splitlines())


def _is_acyclic(context: DerivationContext) -> bool:
    """Whether no state can be visited twice, so that the forward equations can be solved one after another."""
    return len(context.chain.classes()) == context.size


def _add_definitions(context: DerivationContext) -> None:
    builder = context.builder
    builder.add_paragraph(
        "The transition matrix $@matrix(@t)$ has in row $i$ and column $j$ the probability of being in $j$ at time $@t$"
        r" after a start in $i$. It solves Kolmogorov's forward equations $@matrix'(@t) = @matrix(@t) \, @Q$, which"
        " condition on the state just before time $@t$, and the backward equations"
        r" $@matrix'(@t) = @Q \, @matrix(@t)$, which condition on the state just after time $0$. With"
        " $@matrix(0) = I$, both have the solution $e^{@t @Q}$.",
        matrix=builder.letters["M"] if builder.letters["p"] == "P" else "P",
    )
    builder.add_paragraph(
        "@initial Write $@p_j(@t)$ for the probability of being in $j$ at time $@t$, and $@p(@t)$ for the row vector of"
        " these.",
        initial=context.describe_initial_distribution(),
    )


def _add_constant_distribution(context: DerivationContext) -> None:
    context.builder.add_paragraph("No jump leaves an absorbing state, so the chain stays where it starts:")
    for j, probability in enumerate(context.chain.distribution(context.t).values()):
        latex = context.fill_template("@p_{@i}(@t)", j)
        context.builder.add_equation(latex, context.initial_row[j], probability)


def _restrict_to_reachable(context: DerivationContext) -> DerivationContext:
    """Dispose of the states that the chain cannot reach, whose eigenvalues would only contribute zero constants."""
    builder = context.builder
    unreachable_indices = [j for j in range(context.size) if j not in context.reachable_indices]
    if not unreachable_indices:
        return context
    builder.add_paragraph(
        "From this start, no path leads to @states, so", states=format_alternatives(context, unreachable_indices)
    )
    entry_probability = context.initial_row.dot(compute_hitting_probabilities(context, unreachable_indices))
    builder.check_equal(builder.fill_template("@p(@t)"), entry_probability, sp.S.Zero)
    for j in unreachable_indices:
        builder.add_equation(context.fill_template("@p_{@i}(@t)", j), 0)
    builder.add_paragraph(
        "In the rest of this section, $@p$ and $@Q$ have only the entries for @states.",
        states=context.format_states(context.reachable_indices),
    )
    return context.restrict_to(context.reachable_indices, keeps_initial=True)


def _add_forward_equations(context: DerivationContext) -> None:
    builder = context.builder
    layout = context.layout
    builder.add_paragraph(
        r"The forward equations $@p'(@t) = @p(@t) \, @Q$ say that each probability changes at the rate of flow into its"
        " state minus the rate of flow out:"
    )
    probabilities = [layout.create_symbol(context.fill_template("@p_{@i}(@t)", j)) for j in range(context.size)]
    derivatives = sp.Matrix([probabilities]) * sp.Matrix(context.chain.generator.matrix)
    for j, probability in enumerate(probabilities):
        terms = [layout.render_product(rate, probabilities[i]) for (i, k), rate in context.rates.items() if k == j]
        terms.append(layout.render_product(-1, -context.Q[j, j], probability))
        left_side = RenderedExpression([context.fill_template("@p_{@i}'(@t)", j)], derivatives[j])
        builder.add_equation(left_side, render_sum(*terms))


def _add_transform_method(solution: DistributionSolution, state_index: int) -> None:
    context = solution.context
    builder = context.builder
    transforms = solution.transforms
    builder.add_paragraph(
        r"Let $\tilde{@p}_j(@s) = \int_0^\infty e^{-@s @t} @p_j(@t) \, d@t$ be the Laplace transform. That of"
        r" $@p_j'(@t)$ is $@s \, \tilde{@p}_j(@s) - @p_j(0)$, so the forward equations become linear equations:"
    )
    symbols = transforms.distribution_symbols
    equations = []
    for j, symbol in enumerate(symbols):
        terms = {symbols[i]: rate for (i, k), rate in context.rates.items() if k == j}
        if context.initial_row[j] != 0:
            terms[sp.S.One] = context.initial_row[j]
        equations.append(LinearEquation(transforms.shifted_generator[j, j], symbol, terms))
        add_linear_equation(builder, equations[-1])
    is_tidy = count_leaves(transforms.determinant) <= _MAX_ELIMINATED_LEAVES and not has_large_numbers(
        transforms.determinant
    )
    if solution.closed_forms and (_is_acyclic(context) or (is_tidy and context.size <= _MAX_ELIMINATED_STATES)):
        add_elimination(builder, equations)
    else:
        builder.add_paragraph("By Cramer's rule, each transform is a polynomial divided by the determinant")
        add_characteristic_polynomial(context, transforms)
        if solution.has_short_numerators:
            builder.add_paragraph("The transforms are")
            solution.add_fractions()
    if solution.closed_forms:
        add_partial_fractions(solution, state_index)
        return
    builder.add_paragraph(
        r"If the roots $@pole$ of $\Phi$, which are the eigenvalues of $@Q$, are distinct, the partial fractions of a"
        r" transform $@numerator(@s)/\Phi(@s)$ are $@numerator(@pole) / (\Phi'(@pole) (@s - @pole))$. Its inverse is"
        r" then the sum of $e^{@pole @t} @numerator(@pole) / \Phi'(@pole)$ over the roots. For this model that sum is"
        " too long to write out."
    )
