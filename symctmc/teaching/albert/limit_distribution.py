"""The asymptotic distribution of q̂ from one long path, following section 6 of Albert (1962)."""

from collections.abc import Hashable

import sympy as sp

from ...expressions.statistics import jumps, time_in
from ..steps.algebra import expand_determinant, simplify_shortest
from ..steps.context import DerivationContext, IndexPair
from ..steps.layout import MAX_MATRIX_WIDTH, RenderedExpression, render_sum

_MAX_TILTED_GENERATOR_WIDTH = MAX_MATRIX_WIDTH + 3
_MAX_SIMPLIFIED_TRANSITIONS = 8


def _get_weights(context: DerivationContext) -> dict[tuple[Hashable, Hashable], sp.Symbol]:
    states = context.chain.states
    return {(states[i], states[j]): weight for (i, j), weight in context.omega.items()}


def _compute_tilted_generator(context: DerivationContext) -> sp.Matrix:
    """Compute the library's matrix R, with x for 1/√T."""
    return context.chain.residual_generator(_get_weights(context), context.x**-2).matrix


def _list_recurrent_transitions(context: DerivationContext) -> list[IndexPair]:
    return [pair for pair in context.rates if pair[0] not in context.transient_indices]


def add_theorem_6_2(context: DerivationContext) -> None:
    builder = context.builder
    layout = context.layout
    separator = "" if all(len(label) == 1 for label in context.labels) else ","
    context.omega = {
        pair: layout.create_symbol(context.fill_template("@omega_{@i@comma@j}", *pair, comma=separator), real=True)
        for pair in context.rates
    }
    builder.add_heading("The moment generating function of the residuals (Theorem 6.2)")
    builder.add_paragraph(
        "Observe one path until $@T$, with $N(i,j)$ jumps from $i$ to $j$ and occupation time $A(i)$ in $i$, and put"
        r" $@x = 1/\sqrt{@T}$. The scaled residuals $@xi(i,j) = @x \, [N(i,j) - q(i,j) A(i)]$ have the moment"
        r" generating function $\varphi(@omega; @T) = \operatorname{E} \exp[-\sum @omega_{\mathit{ij}} @xi(i,j)]$. (In"
        r" the text that we checked, $@xi$ has $\sqrt{@T}$ instead of $@x$; the theorem needs $@x$.) Along a path,"
        r" each jump from $i$ to $j$ multiplies the exponential by $e^{-@omega_{\mathit{ij}} @x}$, and in $i$ it grows"
        r" at rate $@alpha_i @x$, with $@alpha_i = \sum_j q(i,j) \, @omega_{\mathit{ij}}$:"
    )
    growth_rates = []
    for i, targets in enumerate(context.successors):
        weighted_sum = render_sum(*(layout.render_product(context.rates[i, j], context.omega[i, j]) for j in targets))
        growth_rates.append(layout.create_symbol(context.fill_template("@alpha_{@i}", i), weighted_sum.value))
        builder.add_equation(growth_rates[i], weighted_sum)
    _add_tilted_generator(context, growth_rates)


def _add_tilted_generator(context: DerivationContext, growth_rates: list[sp.Symbol]) -> None:
    """Add R as a matrix if it fits the page, and otherwise entry by entry."""
    builder = context.builder
    layout = context.layout
    entries = {}
    for i, growth_rate in enumerate(growth_rates):
        growth = layout.render_product(growth_rate, context.x)
        entries[i, i] = render_sum(growth, layout.render(context.displayed_generator[i, i]))
    for pair, rate in context.rates.items():
        exponent = layout.render_product(-context.omega[pair], context.x)
        entries[pair] = layout.render_product(rate, layout.render_exp(exponent))
    symbols = {pair: layout.create_symbol(entry.latex, entry.value) for pair, entry in entries.items()}
    matrix = sp.Matrix(context.size, context.size, lambda i, j: symbols.get((i, j), 0))
    builder.check_equal("R", matrix, _compute_tilted_generator(context))
    introduction = (
        r"By the forward equation for the weighted paths (the Feynman-Kac formula), $\varphi(@omega; @T)$ is then the"
        r" sum of the entries of $@p(0) \, e^{@T R}$, where $@p(0)$ is the initial distribution and "
    )
    if layout.measure_matrix_width(matrix) <= _MAX_TILTED_GENERATOR_WIDTH:
        builder.add_paragraph(introduction)
        builder.add_equation("R", layout.render_matrix(matrix, _MAX_TILTED_GENERATOR_WIDTH))
        return
    pairs, omission_note = context.select_transitions(context.rates)
    builder.add_paragraph(f"{introduction}$R$ has the entries below, and zeros where $Q$ has them.{omission_note}")
    diagonal_indices = [pairs[0][0]] if omission_note else range(context.size)
    for pair in sorted([*pairs, *((i, i) for i in diagonal_indices)]):
        builder.add_equation(context.fill_template("R_{@i,@j}", *pair), entries[pair])


def _render_quadratic_form(context: DerivationContext, factors: list[sp.Symbol]) -> RenderedExpression:
    """Render ½ Σ q(i,j) factors[i] ω(i,j)²."""
    terms = [
        context.layout.render_product(sp.S.Half * context.rates[i, j], factors[i], context.omega[i, j] ** 2)
        for i, j in _list_recurrent_transitions(context)
    ]
    return render_sum(*terms)


def _simplify_quadratic_form(context: DerivationContext, form: sp.Expr) -> sp.Expr:
    """Simplify the coefficient of each ω(i,j)² in ``form``, if there are few."""
    if len(context.rates) > _MAX_SIMPLIFIED_TRANSITIONS:
        return form
    simplified = sp.Add(*(simplify_shortest(form.diff(weight, 2) / 2) * weight**2 for weight in context.omega.values()))
    context.builder.check_equal(context.fill_template("@gamma"), form, simplified)
    return simplified


def add_lemma_6_3(context: DerivationContext) -> None:
    builder = context.builder
    builder.add_heading("The determinant of $R$, and Lemma 6.3")
    builder.add_paragraph(
        r"As $@T$ grows, $@x \to 0$ and $R \to Q$. Expand $\det R$ in $@x$. The constant term is $\det Q = 0$. The"
        r" linear terms of $R$ are $@alpha_i$ on the diagonal and $-q(i,j) \, @omega_{\mathit{ij}}$ off it, so $Q$"
        " plus these terms still has rows that sum to zero, and a determinant of zero. What remains at order $@x^2$"
        r" is each quadratic term $q(i,j) \, @omega_{\mathit{ij}}^2 / 2$ times its cofactor, which by Lemma 6.4 is"
        r" $Q^{(i,i)}$. So $\det R = @gamma @x^2 + O(@x^3)$, and $@T \det R$ tends to"
    )
    x = context.x
    matrix = _compute_tilted_generator(context)
    taylor_coefficients = [matrix.subs(x, 0), matrix.diff(x).subs(x, 0), matrix.diff(x, 2).subs(x, 0) / 2]
    constant, linear, quadratic = expand_determinant(*taylor_coefficients)
    builder.check_equal(r"\det R", sp.Matrix([constant, linear]), sp.zeros(2, 1))
    context.gamma = context.layout.create_symbol(builder.fill_template("@gamma"), quadratic)
    builder.add_equation(
        context.gamma,
        _render_quadratic_form(context, context.cofactor_symbols),
        result=_simplify_quadratic_form(context, quadratic),
    )
    builder.add_paragraph(
        "The determinant is the product of the eigenvalues. All but one of the eigenvalues of $R$ tend to the non-zero"
        " eigenvalues of $Q$, which have negative real parts and the product $@rho$. So $@T$ times the remaining"
        " eigenvalue tends to $@gamma / @rho$, and only that eigenvalue contributes to the limit of the exponential."
        r" This is Lemma 6.3: $e^{@T R} \to e^{@gamma / @rho} (\operatorname{adj} Q) / @rho$."
    )


def add_theorem_6_5(context: DerivationContext) -> None:
    builder = context.builder
    builder.add_heading("The limit of the moment generating function (Theorem 6.5)")
    builder.add_paragraph(
        r"Each row of $(\operatorname{adj} Q) / @rho$ is the distribution $@stationary$, whose entries sum to $1$. So"
        r" for every initial distribution, $\varphi(@omega; @T)$ tends to $\varphi(@omega) = e^{@gamma / @rho}$:"
    )
    limit = context.chain.limiting_mgf(_get_weights(context))
    exponent = limit.exp if isinstance(limit, sp.exp) else sp.log(limit)
    builder.add_equation(
        builder.fill_template(r"\log \varphi(@omega)"),
        context.layout.render_fraction(context.gamma, context.rho),
        _render_quadratic_form(context, context.stationary_symbols),
        result=_simplify_quadratic_form(context, exponent),
    )
    builder.add_paragraph(
        "This is the moment generating function of independent normal variables with means $0$ and variances"
        r" $q(i,j) \, @stationary_i$. The residuals $@xi(i,j)$ therefore converge in distribution to such variables."
    )


def add_theorem_6_9(context: DerivationContext) -> None:
    builder = context.builder
    chain = context.chain
    pairs, omission_note = context.select_transitions(_list_recurrent_transitions(context))
    builder.add_heading("Long-run fractions of time and jump frequencies (Theorem 6.9)")
    builder.add_paragraph(
        r"With a unique stationary distribution the chain is ergodic, so $A(i)/@T \to @stationary_i$ with probability"
        " one. The residual $N(i,j) - q(i,j) A(i)$ is of smaller order than $@T$, so"
        r" $N(i,j)/@T \to q(i,j) \, @stationary_i$." + omission_note
    )
    for i in sorted({i for i, _ in pairs}):
        time_fraction = chain.long_run_cumulant(time_in(chain.states[i]), 1)
        builder.check_equal(context.fill_template("A(@i)", i), context.stationary_symbols[i], time_fraction)
    for i, j in pairs:
        builder.add_equation(
            context.fill_template(r"\lim \frac{N(@i,@j)}{@T}", i, j),
            context.layout.render_product(context.rates[i, j], context.stationary_symbols[i]),
            result=simplify_shortest(chain.long_run_cumulant(jumps(*context.get_states((i, j))), 1)),
        )
    if context.size % 2 == 0:
        builder.add_paragraph(
            "As printed, Theorems 6.9 and 6.10 assume $Q^{(i,i)} > 0$. With an even number of states, as here, no"
            " cofactor is positive. The condition that the proofs use is $Q^{(i,i)} / @rho > 0$."
        )


def add_theorem_6_10(context: DerivationContext) -> None:
    builder = context.builder
    pairs, omission_note = context.select_transitions(_list_recurrent_transitions(context))
    builder.add_heading(r"The asymptotic distribution of $\hat{q}$ (Theorem 6.10)")
    builder.add_paragraph(
        r"For $\hat{q}(i,j) = N(i,j)/A(i)$, the scaled error $\sqrt{@T} \, (\hat{q} - q)$ is $@xi(i,j)$ divided by"
        r" $A(i)/@T$. The numerator tends to a normal variable with variance $q(i,j) \, @stationary_i$ (Theorem 6.5),"
        " and the denominator to $@stationary_i$ (Theorem 6.9). By Slutsky's theorem, the errors tend to independent"
        " normal variables with means $0$ and variances"
        r" $@sd^2(i,j) = q(i,j) / @stationary_i = q(i,j) \, @rho / Q^{(i,i)}$." + omission_note
    )
    variances = context.chain.asymptotic_variance()
    for i, j in pairs:
        builder.add_equation(
            context.fill_template("@sd^2(@i,@j)", i, j),
            context.layout.render_fraction(context.rates[i, j], context.stationary_symbols[i]),
            result=simplify_shortest(variances[context.get_states((i, j))]),
            with_decimal=True,
        )
    if context.transient_indices:
        builder.add_paragraph(
            "A path of any length spends only a finite time in @states, so estimating the rates out of a transient"
            " state requires many paths (Theorem 6.1).",
            states=context.format_states(context.transient_indices),
        )
