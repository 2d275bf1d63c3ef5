"""From the cofactors to the stationary distribution (Albert 1962, Lemmas 6.4 and 6.7)."""

from dataclasses import replace
from itertools import islice

import sympy as sp

from ...backends.base import Array
from ...core.chain import cofactors
from ...documents.blocks import Figure
from ...documents.diagram import layout_diagram
from ...documents.node_positions import compute_node_positions
from ..steps.algebra import expand_determinant, iterate_spanning_trees, simplify_shortest
from ..steps.context import DerivationContext
from ..steps.layout import RenderedExpression, render_sum

_MAX_DRAWN_TREES = 8  # for one root
_EXAMPLE_TREE_COUNT = 3  # drawn for a root that has more trees
_MAX_SUMMED_TREES = 2000
_MAX_ADJUGATE_WIDTH = 30  # in ems


def add_cofactors(context: DerivationContext) -> None:
    builder = context.builder
    builder.add_heading("Cofactors and spanning trees")
    builder.add_paragraph(
        "The cofactor $Q^{(i,j)}$ is $(-1)^{i+j}$ times the determinant of $Q$ without row $i$ and column $j$, where"
        " $i+j$ is the sum of the row and column numbers. By the matrix-tree theorem, $Q^{(i,i)}$ is also"
        " $(-1)^{@M-1}$ times the total weight of the spanning trees that lead to $i$. Such a tree has one transition"
        " out of every other state and no cycle, and its weight is the product of its rates. Here there are"
        " $@M = @count$ states, so the sign is @sign.",
        count=context.size,
        sign="plus" if context.size % 2 else "minus",
    )
    positions = compute_node_positions(context.size, list(context.rates))
    context.cofactor_symbols = [_add_diagonal_cofactor(context, root, positions) for root in range(context.size)]


def _add_diagonal_cofactor(context: DerivationContext, root: int, positions: Array) -> sp.Symbol:
    """Derive one cofactor as a minor and as a sum over spanning trees, and return its symbol."""
    builder = context.builder
    layout = context.layout
    state = context.chain.states[root]
    value = simplify_shortest(context.chain.cofactor(state, state))
    trees = []
    if value != 0:
        trees = list(islice(iterate_spanning_trees(context.successors, root), _MAX_SUMMED_TREES + 1))
    tree_rates = [[context.rates[pair] for pair in tree.items()] for tree in trees]
    drawn_count = len(trees) if len(trees) <= _MAX_DRAWN_TREES else _EXAMPLE_TREE_COUNT
    weights = [
        layout.render_product(*rates, use_dots=len(trees) > 1 or set(rates) != {1})
        for rates in tree_rates[:drawn_count]
    ]
    builder.add_paragraph(context.fill_template(_describe_tree_count(len(trees)), root))
    diagrams = [
        layout_diagram(context.labels, dict.fromkeys(tree.items(), ""), positions, root, weight.latex)
        for tree, weight in zip(trees, weights, strict=False)
    ]
    if diagrams:
        builder.add_block(Figure(diagrams))

    latex = context.fill_template("Q^{(@i,@i)}", root)
    steps = [layout.render_determinant(context.displayed_generator.minor_submatrix(root, root))]
    if len(trees) <= _MAX_SUMMED_TREES:
        sign = (-1) ** (context.size - 1)
        builder.check_equal(latex, steps[0].value, sign * sp.Add(*(sp.Mul(*rates) for rates in tree_rates)))
        has_merged_factors = any(len(sp.Mul.make_args(weight.value)) != context.size - 1 for weight in weights)
        if drawn_count == len(trees) and has_merged_factors:  # otherwise this step would repeat the result
            steps.append(render_sum(*(weights if sign > 0 else map(_negate_product, weights))))
    return builder.define_symbol(latex, value, *steps)


def _negate_product(product: RenderedExpression) -> RenderedExpression:
    return replace(product, pieces=[f"- {product.latex}"], value=-product.value)


def _describe_tree_count(tree_count: int) -> str:
    if tree_count == 0:
        return "No tree leads to $@i$, since it cannot be reached from the closed class."
    if tree_count == 1:
        return "One tree leads to $@i$."
    if tree_count <= _MAX_DRAWN_TREES:
        return f"There are {tree_count} trees that lead to $@i$."
    if tree_count <= _MAX_SUMMED_TREES:
        return f"There are {tree_count:,} trees that lead to $@i$. Here are three."
    return f"More than {_MAX_SUMMED_TREES:,} trees lead to $@i$. Here are three."


def add_lemma_6_4(context: DerivationContext) -> None:
    builder = context.builder
    layout = context.layout
    builder.add_heading("Cofactors are constant along a row (Lemma 6.4)")
    builder.add_paragraph(
        "Replace row $i$ of $Q$ by a row with $1$ in column $i$, $-1$ in column $j$ and zeros elsewhere. Expanded along"
        " that row, the determinant is $Q^{(i,i)} - Q^{(i,j)}$. But every row still sums to zero, so the determinant"
        " vanishes, and $Q^{(i,j)} = Q^{(i,i)}$. For example,"
    )
    i = context.closed_classes[0][0]
    j = (i + 1) % context.size
    minor = layout.render_determinant(context.displayed_generator.minor_submatrix(i, j), (-1) ** (i + j))
    builder.add_equation(context.fill_template("Q^{(@i,@j)}", i, j), minor, context.cofactor_symbols[i])
    adjugate = sp.Matrix([context.cofactor_symbols] * context.size)
    builder.check_equal(r"\operatorname{adj} Q", adjugate, cofactors(context.chain.generator).matrix.T)
    conclusion = "So the adjugate, which is the transposed matrix of cofactors, has equal rows:"
    for matrix in (layout.expand_definitions(adjugate), adjugate):
        if layout.measure_matrix_width(matrix) < _MAX_ADJUGATE_WIDTH:
            builder.add_paragraph(conclusion)
            builder.add_equation(r"\operatorname{adj} Q", matrix)
            return
    builder.add_paragraph(conclusion + r" each row of $\operatorname{adj} Q$ lists the $Q^{(i,i)}$.")


def add_rho(context: DerivationContext) -> None:
    builder = context.builder
    builder.add_heading("The product $@rho$ of the non-zero eigenvalues")
    builder.add_paragraph(
        r"Zero is a simple root of $\det(@s I - Q)$, so the derivative there is $(-1)^{@M-1} @rho$. By Jacobi's"
        r" formula, that derivative is also $(-1)^{@M-1} \sum_i Q^{(i,i)}$ (proof of Theorem 6.5). Hence"
    )
    latex = builder.fill_template("@rho")
    value = simplify_shortest(context.chain.rho())
    _, derivative = expand_determinant(-context.Q, sp.eye(context.size))
    builder.check_equal(latex, (-1) ** (context.size - 1) * derivative, value)
    cofactor_sum = render_sum(*map(context.layout.render, context.cofactor_symbols))
    context.rho = builder.define_symbol(latex, value, cofactor_sum)


def add_stationary_distribution(context: DerivationContext) -> None:
    builder = context.builder
    builder.add_heading("The stationary distribution (Lemma 6.7)")
    notation_note = ""
    if builder.letters["stationary"] != r"\lambda":
        notation_note = r" (Albert calls it $\lambda$, which is a parameter of this model.)"
    builder.add_paragraph(
        "A distribution $@stationary$ is stationary if and only if $@stationary Q = 0$.@note Since"
        r" $(\operatorname{adj} Q) \, Q = (\det Q) I = 0$, the row of the cofactors $Q^{(i,i)}$ solves this equation."
        " Because zero is a simple eigenvalue, every solution is a multiple of that row. Division by its sum $@rho$"
        " normalizes it:",
        note=notation_note,
    )
    context.stationary_symbols = []
    for i, probability in enumerate(context.chain.stationary().values()):
        latex = context.fill_template("@stationary_{@i}", i)
        ratio = context.layout.render_fraction(context.cofactor_symbols[i], context.rho)
        value = simplify_shortest(probability)
        symbol = builder.define_symbol(latex, value, ratio, only_if_brief=True, with_decimal=True)
        context.stationary_symbols.append(symbol)
    residual = sp.Matrix([context.stationary_symbols]) * context.Q
    builder.check_equal(builder.fill_template("@stationary Q"), residual, sp.zeros(1, context.size))
    builder.add_paragraph(
        "It is also the limit of the distribution at time $@t$, for every initial distribution (Lemma 6.7(c))."
    )
