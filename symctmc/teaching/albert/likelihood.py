"""The likelihood of a path, and its maximum (Albert 1962, Theorem 3.2 and section 4)."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import sympy as sp

from ...core.chain import Chain
from ..steps.algebra import expand_fraction, simplify_shortest
from ..steps.context import MAX_LISTED_TRANSITIONS, DerivationContext, IndexPair
from ..steps.layout import RenderedExpression, render_sum

_EXAMPLE_JUMP_COUNT = 3
_LISTED_SCORE_COUNT = 4  # if there are more unknowns than MAX_LISTED_TRANSITIONS

type _Rates = Mapping[IndexPair, sp.Expr]


def create_unknown_rates(context: DerivationContext) -> dict[IndexPair, sp.Expr]:
    """Return the rates of the model if they contain symbols, and otherwise a new symbol q(i,j) for each."""
    if any(rate.free_symbols for rate in context.rates.values()):
        return context.rates
    return {
        pair: context.layout.create_symbol(context.fill_template("q(@i,@j)", *pair), positive=True)
        for pair in context.rates
    }


def compute_path_density(
    context: DerivationContext, rates: _Rates, path: Sequence[int], holding_times: Sequence[sp.Expr]
) -> sp.Expr:
    """Compute the library's density of a path through the state indices ``path``."""
    chain = Chain(rates, states=range(context.size), initial=path[0])
    return chain.path_density(path, holding_times[:-1], sp.Add(*holding_times))


def _sum_exit_rates(context: DerivationContext, rates: _Rates, i: int) -> sp.Expr:
    return sp.Add(*(rates[i, j] for j in context.successors[i]))


def _add_example_path(context: DerivationContext, rates: _Rates) -> None:
    builder = context.builder
    layout = context.layout
    path = [next(i for i in (*context.reachable_indices, *range(context.size)) if context.successors[i])]
    while len(path) <= _EXAMPLE_JUMP_COUNT and context.successors[path[-1]]:
        path.append(min(context.successors[path[-1]], key=path.count))
    holding_times = [
        layout.create_symbol(builder.fill_template("@holding_{@n}", n=step + 1), positive=True)
        for step in range(len(path))
    ]
    builder.add_paragraph(
        "A holding time $@holding$ in $i$ contributes the factor $e^{-q(i) @holding}$ to the density of a path, and a"
        " jump from $i$ to $j$ the factor $q(i,j)$ (Theorem 3.2). Given its initial state, the path $@path$, with the"
        " holding times $@times$ up to the end of the observation, has the density",
        path=r" \to ".join(context.labels[i] for i in path),
        times=", ".join(map(layout.format_latex, holding_times)),
    )
    occupation_times = dict.fromkeys(path, sp.S.Zero)
    for i, holding_time in zip(path, holding_times, strict=True):
        occupation_times[i] += holding_time
    rate_counts = Counter(rates[pair] for pair in pairwise(path))
    jump_factor = layout.render_product(*(rate**count for rate, count in rate_counts.items()))
    factors = [] if jump_factor.value == 1 else [jump_factor]
    for i, occupation_time in occupation_times.items():
        exit_rate = _sum_exit_rates(context, rates, i)
        if exit_rate != 0:
            factors.append(layout.render_exp(layout.render_product(-exit_rate, occupation_time)))
    pieces = [factors[0].latex, *(rf"\, {factor.latex}" for factor in factors[1:])]
    density = RenderedExpression(pieces, sp.Mul(*(factor.value for factor in factors)))
    latex = builder.fill_template("@L")
    builder.check_equal(latex, density.value, compute_path_density(context, rates, path, holding_times))
    builder.add_equation(latex, density)


def _solve_score_equation(
    context: DerivationContext, score: sp.Expr, symbol: sp.Symbol, unknowns: Sequence[sp.Symbol]
) -> RenderedExpression | None:
    """Return the root of ``score`` if its numerator is linear in ``symbol`` and contains no other unknown."""
    numerator = sp.numer(sp.together(expand_fraction(score)))
    if numerator.has(*(other for other in unknowns if other != symbol)):
        return None
    derivative = numerator.diff(symbol)
    if derivative.has(symbol) or derivative == 0:
        return None
    constant_term = simplify_shortest(numerator.subs(symbol, 0))
    denominator = simplify_shortest(-derivative)
    if denominator.could_extract_minus_sign():
        root = context.layout.render_fraction(-constant_term, -denominator)
    else:
        root = context.layout.render_fraction(constant_term, denominator)
    context.builder.check_equal(context.layout.format_latex(symbol), score.subs(symbol, root.value), sp.S.Zero)
    return root


def _are_identifiable(rates: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol]) -> bool:
    """Whether the Jacobian of ``rates`` in ``unknowns`` has full rank at a generic point."""
    point = {symbol: sp.Rational(100, sp.prime(30 + index)) for index, symbol in enumerate(unknowns)}
    jacobian = sp.Matrix(rates).jacobian(unknowns).xreplace(point)
    jacobian = jacobian.applyfunc(lambda entry: entry if entry.is_Rational else entry.evalf(60))
    return jacobian.rank(iszerofunc=lambda entry: abs(entry) < 1e-45) == len(unknowns)


def _add_hat(latex: str) -> str:
    """Put a hat on the stem of a symbol, but not on its subscript."""
    return re.sub(r"^(\\mathit\{\w+\}|\\[a-zA-Z]+|\w|\{.*?\}\}(?=_|$))", r"\\hat{\1}", latex)


class _LogLikelihood:
    """The log-likelihood, in terms of symbols for the jump counts N(i,j) and the occupation times A(i)."""

    def __init__(self, context: DerivationContext, rates: _Rates) -> None:
        layout = context.layout
        self.context = context
        self.rates = rates
        self.counts = {pair: layout.create_symbol(context.fill_template("N(@i,@j)", *pair)) for pair in rates}
        self.times = [layout.create_symbol(context.fill_template("A(@i)", i)) for i in range(context.size)]

    def add_definition(self) -> sp.Expr:
        """Add the equation of the log-likelihood, and return its value."""
        context = self.context
        layout = context.layout
        context.builder.add_paragraph(
            "So the likelihood depends on a path only through its jump counts $N(i,j)$ and its occupation times $A(i)$,"
            " which are sufficient statistics (section 4):"
        )
        terms = [
            layout.render_product(self.counts[pair], sp.log(rate, evaluate=False))
            for pair, rate in self.rates.items()
            if rate != 1
        ]
        for i, time in enumerate(self.times):
            terms.append(layout.render_product(-_sum_exit_rates(context, self.rates, i), time))
        log_likelihood = render_sum(*terms)
        context.builder.add_equation(context.fill_template(r"\log @L"), log_likelihood)
        return layout.expand_definitions(log_likelihood.value)

    def render_score(self, symbol: sp.Symbol) -> RenderedExpression:
        """Render the derivative of the log-likelihood in ``symbol``."""
        derivatives = {pair: derivative for pair, rate in self.rates.items() if (derivative := rate.diff(symbol)) != 0}
        terms = [
            simplify_shortest(derivative / self.rates[pair]) * self.counts[pair]
            for pair, derivative in derivatives.items()
        ]
        for i, time in enumerate(self.times):
            exit_rate_derivative = sp.Add(*(derivative for pair, derivative in derivatives.items() if pair[0] == i))
            terms.append(-exit_rate_derivative * time)
        return render_sum(*map(self.context.layout.render_term, terms))


def add_likelihood(context: DerivationContext) -> None:
    builder = context.builder
    rates = create_unknown_rates(context)
    builder.add_heading(r"The likelihood, and the estimator $\hat{q}$")
    if rates is not context.rates:
        builder.add_paragraph("Now suppose that the rates are unknown, and that a path has been observed.")
    _add_example_path(context, rates)
    log_likelihood = _LogLikelihood(context, rates)
    log_likelihood_value = log_likelihood.add_definition()

    unknowns = sorted({symbol for rate in rates.values() for symbol in rate.free_symbols}, key=str)
    listed_unknowns = unknowns
    paragraph = "At its maximum the derivatives vanish."
    if len(unknowns) > MAX_LISTED_TRANSITIONS:
        listed_unknowns = unknowns[:_LISTED_SCORE_COUNT]
        paragraph += f" The first {_LISTED_SCORE_COUNT} of the {len(unknowns)} are"
    builder.add_paragraph(paragraph)
    estimates = {}
    for symbol in listed_unknowns:
        score = log_likelihood.render_score(symbol)
        builder.check_equal(builder.fill_template(r"\log @L"), log_likelihood_value.diff(symbol), score.value)
        builder.add_equation(builder.fill_template(r"\frac{\partial \log @L}{\partial @v}", v=symbol), score)
        if root := _solve_score_equation(context, score.value, symbol, unknowns):
            estimates[symbol] = root
    if estimates:
        builder.add_paragraph("Where the denominators are positive, this gives")
    for symbol, estimate in estimates.items():
        builder.add_equation(_add_hat(context.layout.format_latex(symbol)), estimate)

    if not _are_identifiable(list(rates.values()), unknowns):
        builder.add_paragraph("Different values of the parameters give the same rates, so they are not identifiable.")
    elif len(estimates) < len(listed_unknowns):
        subject = "The other equations" if estimates else "The equations"
        builder.add_paragraph(f"{subject} are not linear in one unknown each. In general they are solved numerically.")
    if len(set(rates.values()) & set(unknowns)) < len(rates):
        builder.add_paragraph(
            r"If each rate is a free parameter instead, the same steps give Albert's $\hat{q}(i,j) = N(i,j)/A(i)$,"
            " which is the subject of the theorems in his section 6."
        )
