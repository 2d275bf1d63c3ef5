"""The transition matrix P(t), and the moments of N and A (Albert 1962, Theorems 2.1, 5.1 and 6.1)."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from itertools import product

import sympy as sp

from ...core.chain import Chain, NumericChain
from ...documents.formulas import join_formulas
from ...expressions.statistics import jumps, time_in
from ..steps.algebra import collect_modes, count_leaves, simplify_shortest
from ..steps.context import DerivationContext, IndexPair
from ..steps.layout import MAX_TERM_WIDTH, render_sum
from ..textbook.distribution import MAX_POLYNOMIAL_LEAVES, DistributionSolution, add_characteristic_polynomial
from ..textbook.partial_fractions import add_partial_fractions
from ..textbook.transforms import LaplaceTransforms

_MAX_FULL_MATRIX_STATES = 4
_MAX_SECOND_MOMENT_STATES = 3  # for closed forms
_MAX_EIGENVALUE_WIDTH = 10  # in ems


def _compute_transition_probability(pair: tuple[Hashable, ...], chain: Chain | NumericChain, time: sp.Expr) -> object:
    source, target = pair
    return chain.transition_matrix(time)[source, target]


def _compute_mean(statistic: sp.Expr, chain: Chain | NumericChain, horizon: sp.Expr) -> object:
    return chain.expect(statistic, horizon)


def _compute_mean_squared_residual(pair: tuple[Hashable, ...], chain: NumericChain, horizon: sp.Expr) -> object:
    source, target = pair
    residual = jumps(source, target) - chain.chain.rates[source, target] * time_in(source)
    return chain.expect(residual**2, horizon)


def _compute_asymptotic_variance(pair: tuple[Hashable, ...], chain: Chain | NumericChain, horizon: sp.Expr) -> object:
    return chain.asymptotic_variance_over_paths(horizon)[pair]


def add_transition_matrix(context: DerivationContext, transforms: LaplaceTransforms) -> None:
    context.builder.add_heading("The transition matrix $P(@t)$")
    add_distribution(context, transforms)
    if transforms.has_closed_forms and context.size <= _MAX_FULL_MATRIX_STATES:
        _add_spectral_decomposition(context, transforms)


def add_distribution(context: DerivationContext, transforms: LaplaceTransforms) -> None:
    """Derive the distribution at time t from the initial distribution."""
    builder = context.builder
    builder.add_paragraph(
        r"$P(@t)$ solves Kolmogorov's forward equation $P'(@t) = P(@t) \, Q$ with $P(0) = I$, so it is $e^{@t Q}$"
        " (Theorem 2.1). Its Laplace transform is $G(@s) = (@s I - Q)^{-1}$, the adjugate of $@s I - Q$ divided by the"
        " characteristic polynomial"
    )
    add_characteristic_polynomial(context, transforms)
    solution = DistributionSolution(context, transforms)
    max_term_count = max(len(numerator.args) for numerator in solution.numerators)
    builder.add_paragraph(
        "Its roots@roots are the eigenvalues of $Q$. @initial The distribution $@p(@t) = @p(0) P(@t)$ of its state"
        r" then has the transform $\tilde{@p}(@s) = @p(0) G(@s)$@end",
        roots=_format_eigenvalues(context, transforms.determinant),
        initial=context.describe_initial_distribution(),
        end=":" if solution.has_short_numerators else f", whose numerators have up to {max_term_count:,} terms.",
    )
    if solution.has_short_numerators:
        solution.add_fractions()
    if solution.closed_forms:
        add_partial_fractions(solution, solution.choose_example_state())
    else:
        builder.add_paragraph(
            r"A transform is inverted by partial fractions. If the roots $@pole$ of $\Phi$ are distinct, this is"
            r" Sylvester's formula $P(@t) = \sum_{@pole} e^{@pole @t} \operatorname{adj}(@pole I - Q) / \Phi'(@pole)$."
            " For this model it is too long to write out, so we continue with the transforms."
        )
    solution.add_results()


def _format_eigenvalues(context: DerivationContext, polynomial: sp.Expr) -> str:
    """List the roots of ``polynomial`` between commas, or return "" unless all are short and free of radicals."""
    s = context.s
    bases = [factor.as_base_exp()[0] for factor in sp.Mul.make_args(polynomial) if factor.has(s)]
    if count_leaves(polynomial) > MAX_POLYNOMIAL_LEAVES or any(sp.degree(base, s) > 1 for base in bases):
        return ""
    roots = [sp.expand(-base.subs(s, 0) / sp.LC(base, s)) for base in bases]
    if max(map(context.layout.measure_width, roots)) >= _MAX_EIGENVALUE_WIDTH:
        return ""
    roots.sort(key=lambda root: (root != 0, count_leaves(root), -root if root.is_Number else 0, str(root)))
    return f", {join_formulas(map(context.layout.format_latex, roots))},"


def _add_spectral_decomposition(context: DerivationContext, transforms: LaplaceTransforms) -> None:
    """Add P(t) as a sum of constant matrices times modes, if every term fits a line and is exact."""
    layout = context.layout
    t = context.t
    transition_matrix = context.chain.transition_matrix(t).matrix
    if transition_matrix.has(sp.RootSum):
        return
    index_pairs = list(product(range(context.size), repeat=2))
    matrices: dict[sp.Expr, sp.Matrix] = defaultdict(lambda: sp.zeros(context.size))
    for pair in index_pairs:
        for mode, coefficient in collect_modes(transition_matrix[pair], t).items():
            matrices[mode][pair] = simplify_shortest(coefficient)
    terms = []
    for mode in transforms.sort_modes(matrices, t):
        denominator = simplify_shortest(sp.lcm_list([sp.denom(entry) for entry in matrices[mode]]))
        matrix = (matrices[mode] * denominator).applyfunc(simplify_shortest)
        if layout.measure_matrix_width(matrix) + layout.measure_width(mode / denominator) > MAX_TERM_WIDTH:
            return
        terms.append((1 / denominator, mode, matrix))
    rendered_terms = [
        layout.render_product(scale, *transforms.render_mode(mode, t), layout.render_matrix(matrix))
        for scale, mode, matrix in terms
    ]
    decomposition = render_sum(*rendered_terms)
    if decomposition.is_rounded:  # rounded terms may cancel to a wrong value
        return
    latex = context.fill_template("P(@t)")
    for pair in index_pairs:
        entry = sp.Dummy()
        transforms.transform_by_symbol[entry] = transforms.adjugate[pair] / transforms.determinant
        quantity = partial(_compute_transition_probability, context.get_states(pair))
        transforms.check_at_point(latex, entry, quantity, layout.expand_definitions(decomposition.value[pair]))
    context.builder.add_paragraph("The same steps from every initial state give the full matrix:")
    context.builder.add_equation(latex, decomposition)


def _select_reachable_transitions(context: DerivationContext) -> tuple[list[IndexPair], str]:
    return context.select_transitions(pair for pair in context.rates if pair[0] in context.reachable_indices)


def add_moments(context: DerivationContext, transforms: LaplaceTransforms) -> None:
    context.builder.add_heading("Moments of the jump counts and occupation times (Theorem 5.1)")
    pairs, omission_note = _select_reachable_transitions(context)
    add_means(context, transforms, pairs, omission_note)
    if pairs:
        _add_second_moments(context, transforms, *pairs[0])


def add_means(
    context: DerivationContext, transforms: LaplaceTransforms, pairs: list[IndexPair], omission_note: str = ""
) -> None:
    """Derive the mean occupation time of every state, and the mean jump count of each transition in ``pairs``."""
    builder = context.builder
    builder.add_paragraph(
        "Up to time $@T$, let $A(i)$ be the time spent in $i$, and $N(i,j)$ the number of jumps from $i$ to $j$. The"
        r" mean of $A(i)$ is $\int_0^{@T} @p_i(@t) \, d@t$ (Theorem 5.1(b)), whose transform in $@T$ is"
        r" $\tilde{@p}_i(@s)/@s$@end",
        end=":" if transforms.has_closed_forms else ".",
    )
    for i, state in enumerate(context.chain.states):
        transforms.mean_time_symbols[i] = transforms.add_inverse(
            context.fill_template(r"\operatorname{E} A(@i)", i),
            transforms.distribution_symbols[i] / context.s,
            partial(_compute_mean, time_in(state)),
            context.T,
        )
    builder.add_paragraph(
        "While in $i$, the chain jumps to $j$ at rate $q(i,j)$, which gives the mean counts (Theorem 5.1(a))."
        + omission_note
    )
    for i, j in pairs:
        transforms.add_inverse(
            context.fill_template(r"\operatorname{E} N(@i,@j)", i, j),
            context.rates[i, j] * transforms.distribution_symbols[i] / context.s,
            partial(_compute_mean, jumps(*context.get_states((i, j)))),
            context.T,
            context.layout.render_product(context.rates[i, j], transforms.mean_time_symbols[i]),
            with_closed_form=(i, j) == pairs[0],
        )


def _add_second_moments(context: DerivationContext, transforms: LaplaceTransforms, i: int, j: int) -> None:
    builder = context.builder
    layout = context.layout
    rate = context.rates[i, j]
    states = context.get_states((i, j))
    introduction = (
        "For second moments, take $N = N(@i,@j)$ and $A = A(@i)$. A product of two of these is an integral over pairs"
        " of times, in either order (parts (c) to (e)). Between the two times the chain returns to $@i$: from $@i$ if"
        " the earlier time contributes to $A$, and from $@j$ if it contributes to $N$. This is a convolution, which"
        r" the Laplace transform $\mathcal{L}$ turns into a product:"
    )
    builder.add_paragraph(context.fill_template(introduction, i, j))
    resolvent_ii, resolvent_ji = (
        layout.create_symbol(
            context.fill_template("G_{@i,@j}(@s)", row, i), transforms.adjugate[row, i] / transforms.determinant
        )
        for row in (i, j)
    )
    mean_time = layout.render_fraction(transforms.distribution_symbols[i], context.s)
    statistics = {
        "A^2": time_in(states[0]) ** 2,
        "N A": jumps(*states) * time_in(states[0]),
        "N^2": jumps(*states) ** 2,
    }
    moments = {
        "A^2": layout.render_product(2, mean_time, resolvent_ii),
        "N A": layout.render_product(rate, mean_time, resolvent_ii + resolvent_ji),
        "N^2": render_sum(
            layout.render_product(rate, mean_time), layout.render_product(2 * rate**2, mean_time, resolvent_ji)
        ),
    }
    for name, transform in moments.items():
        builder.add_equation(rf"\mathcal{{L}} \operatorname{{E}}[{name}]", transform)
    is_small = context.size <= _MAX_SECOND_MOMENT_STATES
    if transforms.has_closed_forms and is_small:
        builder.add_paragraph("The inverse transforms are")
    for name, transform in moments.items():
        latex = rf"\operatorname{{E}}[{name}]"
        quantity = partial(_compute_mean, statistics[name])
        transforms.add_inverse(latex, transform.value, quantity, context.T, with_closed_form=is_small)

    builder.add_paragraph(
        "In the square of the residual $N - q A$, where $q = @q$, every term with $G$ cancels (part (f)):", q=rate
    )
    squared_residual = moments["N^2"].value - 2 * rate * moments["N A"].value + rate**2 * moments["A^2"].value
    builder.check_equal("N - q A", squared_residual, rate * mean_time.value)
    transforms.add_inverse(
        r"\operatorname{E}[(N - q A)^2]",
        squared_residual,
        partial(_compute_mean_squared_residual, states),
        context.T,
        layout.render_product(rate, transforms.mean_time_symbols[i]),
        with_closed_form=False,
    )


def add_theorem_6_1(context: DerivationContext, transforms: LaplaceTransforms) -> None:
    builder = context.builder
    builder.add_heading("Many paths (Theorem 6.1)")
    pairs, omission_note = _select_reachable_transitions(context)
    builder.add_paragraph(
        r"Pool $@k$ independent paths of length $@T$. The error $\hat{q} - q$ is the average of their residuals"
        " $N - q A$ divided by the average of their occupation times $A$. A residual has mean $0$ and variance"
        r" $q \operatorname{E} A$ (Theorem 5.1). By the central limit theorem and the law of large numbers,"
        r" $\sqrt{@k} \, (\hat{q} - q)$ therefore tends to a normal distribution with variance"
        r" $q / \operatorname{E} A$, if the state can be reached." + omission_note
    )
    for i, j in pairs:
        latex = context.fill_template("@sd^2(@i,@j)", i, j)
        variance = context.layout.render_fraction(context.rates[i, j], transforms.mean_time_symbols[i])
        quantity = partial(_compute_asymptotic_variance, context.get_states((i, j)))
        transforms.check_at_point(latex, variance.value, quantity)
        builder.add_equation(latex, variance)
