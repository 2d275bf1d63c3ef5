"""The results of Albert's topics, without their steps."""

from collections.abc import Callable, Hashable
from typing import Any

import sympy as sp

from ...core.chain import NumericChain
from .context import MAX_EXACT_STATES, MAX_LISTED_ITEMS, Columns, Solver, SummaryContext, format_time


def add_cofactors(context: SummaryContext) -> None:
    context.builder.add_heading("Cofactors")
    if len(context.chain.closed_classes()) > 1:
        context.builder.add_paragraph("There are several closed classes, so every cofactor of $Q$ is zero.")
        return
    context.builder.add_paragraph(
        "The cofactors of $Q$ are constant along each row (Albert 1962, Lemma 6.4). The diagonal ones sum to the"
        " product $@rho$ of the non-zero eigenvalues."
    )

    def compute_columns(solver: Solver) -> Columns:
        rho = sp.sympify(solver.rho())
        context.builder.add_equation(context.builder.fill_template("@rho"), rho)
        return {"Q^{(@i,@i)}": {state: rho * value for state, value in solver.stationary().items()}}

    context.add_values(context.solver, compute_columns)


def add_moments(context: SummaryContext) -> None:
    context.builder.add_heading("The means of $A$ and $N$")
    context.builder.add_paragraph(
        f"The mean occupation time $E A_{{@T}}(i)$ up to time $@T$, {context.initial_description}, is the integral of"
        " the probability of $i$, and $E N_{@T}(i,j) = q(i,j) E A_{@T}(i)$ (Albert 1962, Theorem 5.1)."
        + _describe_selection(context)
    )
    context.add_values(
        context.time_solver,
        lambda solver: {
            f"E A_{{{format_time(time)}}}(@i)": context.compute_means(solver, time) for time in context.times
        },
    )
    if context.time_solver is not None:
        _add_by_transition(context, "E N_{%s}(@i)", lambda rate, mean: rate * mean)


def _describe_selection(context: SummaryContext) -> str:
    if len(context.chain.states) <= MAX_EXACT_STATES or context.time_solver is None:
        return ""
    return f" The values are given for the first {MAX_LISTED_ITEMS} states $i$, and for one initial state."


def _add_by_transition(context: SummaryContext, template: str, compute_value: Callable[[sp.Expr, Any], Any]) -> None:
    """Add a function of the rate q(i,j) and the mean occupation time of i. ``template`` has %s for the horizon."""

    def compute_column(solver: NumericChain, horizon: sp.Rational) -> dict[tuple[Hashable, Hashable], Any]:
        means = context.compute_means(solver, horizon)
        return {
            pair: compute_value(rate, means[pair[0]]) for pair, rate in context.chain.rates.items() if pair[0] in means
        }

    context.add_values(
        context.time_solver,
        lambda solver: {template % format_time(time): compute_column(solver, time) for time in context.times},
        by_transition=True,
    )


def add_likelihood(context: SummaryContext) -> None:
    context.builder.add_heading("The likelihood")
    context.builder.add_paragraph(
        r"The log-likelihood of a path is the sum of $N(i,j) \log q(i,j) - q(i,j) A(i)$ over the transitions"
        r" (Albert 1962, Theorem 3.2). If each rate is a free parameter, its maximum is at"
        r" $\hat{q}(i,j) = N(i,j)/A(i)$."
    )


def add_variance_over_paths(context: SummaryContext) -> None:
    context.builder.add_heading("The estimator from many paths")
    context.builder.add_paragraph(
        r"Over $@k$ paths of length $@T$, the error of $\hat{q}(i,j)$ times $\sqrt{@k}$ tends to a normal"
        " distribution with the variance $@sd_{@T}^{2}(i,j) = q(i,j)/E A_{@T}(i)$ (Albert 1962, Theorem 6.1). Each"
        f" path starts {context.initial_description}.{_describe_selection(context)}"
    )
    _add_by_transition(context, "@sd_{%s}^{2}(@i)", lambda rate, mean: rate / mean if mean else sp.oo)


def add_long_path_variance(context: SummaryContext) -> None:
    context.builder.add_heading("The estimator from one long path")
    if len(context.chain.closed_classes()) > 1:
        context.builder.add_paragraph("There are several closed classes, so Theorem 6.10 holds only within a class.")
        return
    context.builder.add_paragraph(
        r"If $@stationary_i > 0$, the error of $N(i,j)/A(i)$ on a path of length $@T$, times $\sqrt{@T}$, tends to a"
        " normal distribution with the variance $@sd^{2}(i,j) = q(i,j) / @stationary_i$ (Albert 1962, Theorem 6.10)."
    )
    context.add_values(context.solver, lambda solver: {"@sd^{2}(@i)": solver.asymptotic_variance()}, by_transition=True)


def add_filter(context: SummaryContext) -> None:
    context.builder.add_heading("The filter")
    context.builder.add_paragraph("The filter has one equation for each state, so its equations are omitted too.")
