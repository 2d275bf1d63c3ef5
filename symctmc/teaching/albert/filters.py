"""The Zakai and Wonham filters for a chain observed in noise, and Elliott and Moore's recursive estimators."""

from typing import NamedTuple

import sympy as sp

from ...errors import ModelError, format_label
from ...expressions.statistics import jumps, time_in
from ...hmm.hidden_chain import HiddenChain
from ..steps.context import DerivationContext
from ..steps.layout import RenderedExpression, render_sum

_MAX_FULL_SYSTEM_STATES = 3  # for a larger chain, only the component with the source term is displayed


class _Differential(NamedTuple):
    """The coefficients of dt and of dy in the differential of a vector."""

    drift: sp.Matrix
    gain: sp.Matrix


class _FilterEquations:
    """Renders and checks stochastic differential equations for vectors that are indexed by state."""

    def __init__(self, context: DerivationContext, levels: list[sp.Expr], noise: sp.Expr) -> None:
        self.context = context
        self.levels = sp.Matrix(levels)
        self.variance = noise**2
        self.dt = context.layout.create_symbol(context.fill_template("d@t"))
        self.dy = context.layout.create_symbol(context.fill_template("d@y"))
        self.unnormalized = self.create_vector("@filter_{@i}")

    def create_vector(self, template: str) -> sp.Matrix:
        context = self.context
        return sp.Matrix(
            [context.layout.create_symbol(context.fill_template(template, i)) for i in range(context.size)]
        )

    def compute_zakai_differential(self, generator: sp.Matrix, vector: sp.Matrix) -> _Differential:
        return _Differential(generator.T * vector, sp.diag(*self.levels) * vector / self.variance)

    def render_flows(self, vector: sp.Matrix, j: int) -> list[RenderedExpression]:
        """Render the terms of the forward equation for state ``j``: the inflows, and then the outflow."""
        context = self.context
        layout = context.layout
        inflows = [layout.render_product(rate, vector[i]) for (i, target), rate in context.rates.items() if target == j]
        return [*inflows, layout.render_product(context.displayed_generator[j, j], vector[j])]

    def render_gain(self, vector: sp.Matrix, j: int) -> RenderedExpression:
        return self.context.layout.render_product(self.levels[j] / self.variance, vector[j])

    def add_equation(
        self,
        component: sp.Symbol,
        drift: RenderedExpression,
        gain: RenderedExpression,
        expected: list[sp.Expr],
        innovation: RenderedExpression | None = None,
    ) -> None:
        """Add the differential of ``component``, after checking ``[drift, gain]`` against ``expected``.

        The gain multiplies ``innovation``, or dy by default.
        """
        builder = self.context.builder
        layout = self.context.layout
        latex = "d" + layout.format_latex(component)
        builder.check_equal(latex, sp.Matrix([drift.value, gain.value]), sp.Matrix(expected))
        time_term = _multiply_by_differential(drift, layout.render(self.dt))
        signal_term = _multiply_by_differential(gain, innovation or layout.render(self.dy))
        builder.add_equation(latex, render_sum(time_term, signal_term))


def _multiply_by_differential(coefficient: RenderedExpression, differential: RenderedExpression) -> RenderedExpression:
    """A sum is enclosed in square brackets, inside which the line may break."""
    if coefficient.latex == "0":
        return coefficient
    pieces = list(coefficient.pieces)
    if coefficient.is_sum:
        pieces[0] = "[" + pieces[0]
        pieces[-1] += "]"
    pieces[-1] += rf" \, {differential.latex}"
    return RenderedExpression(pieces, coefficient.value * differential.value, is_rounded=coefficient.is_rounded)


def get_noise_values(hidden_chain: HiddenChain) -> list[sp.Expr]:
    """Return the common noise level, or the noise level of each state if they differ."""
    noise = hidden_chain.noise
    return [noise] if isinstance(noise, sp.Expr) else list(noise.values())


def add_filter(context: DerivationContext, hidden_chain: HiddenChain) -> None:
    builder = context.builder
    noise, *other_values = get_noise_values(hidden_chain)
    if other_values:
        raise ModelError(f"the filter requires Brownian noise with one σ, not noise={format_label(hidden_chain.noise)}")
    equations = _FilterEquations(context, list(hidden_chain.levels.values()), noise)
    if noise.is_Symbol:
        builder.letters["noise"] = context.layout.format_latex(noise)
    builder.add_heading("The filter for a chain observed in noise")
    builder.add_paragraph(
        r"The chain $Z$ is now observed only through $d@y = @level(Z) \, d@t + @noise \, d@b$, where $@b$ is a"
        " Brownian motion (Elliott and Moore, equation (2.2), who take $@noise = 1$). Here"
    )
    for i, level in enumerate(equations.levels):
        builder.add_equation(context.fill_template("@level(@i)", i), level)
    builder.add_equation(builder.fill_template("@noise"), noise)
    builder.add_paragraph(
        r"Under a reference measure that makes $@y$ pure noise, a path has the likelihood ratio $\Lambda$ with"
        r" $d\Lambda = \Lambda \, @level(Z) \, d@y / @noise^2$ (their section 2). Let $@filter_j$ be the conditional"
        r" expectation, given $@y$, of $\Lambda$ times the indicator that the chain is in $j$. It starts at the initial"
        " distribution, and satisfies the forward equation with an added observation term (the Zakai equation):"
    )
    vector = equations.unnormalized
    zakai = equations.compute_zakai_differential(context.Q, vector)
    for j in range(context.size):
        drift = render_sum(*equations.render_flows(vector, j))
        equations.add_equation(vector[j], drift, equations.render_gain(vector, j), [zakai.drift[j], zakai.gain[j]])
    _add_wonham_filter(context, equations, zakai)
    if context.rates:
        _add_recursive_estimators(context, equations, *next(iter(context.rates)))


def _add_wonham_filter(context: DerivationContext, equations: _FilterEquations, zakai: _Differential) -> None:
    builder = context.builder
    layout = context.layout
    builder.add_paragraph(
        r"By Bayes' rule, the conditional probability of $j$ given the signal so far is $@p_j = @filter_j / \sum_k"
        " @filter_k$. Itô's formula gives its equation (the Wonham filter), which depends on the signal only through"
        r" the innovation $d@y - \bar{@level} \, d@t$:"
    )
    unnormalized = equations.unnormalized
    symbols = equations.create_vector("@p_{@i}")
    probabilities = unnormalized / sum(unnormalized)
    layout.definitions |= dict(zip(symbols, probabilities, strict=True))
    level_sum = render_sum(*map(layout.render_product, equations.levels, symbols, strict=True))
    mean_level = layout.create_symbol(context.fill_template(r"\bar{@level}"), level_sum.value)
    builder.add_equation(mean_level, level_sum)
    innovation_latex = context.fill_template(r"(d@y - \bar{@level} \, d@t)")
    innovation = RenderedExpression([innovation_latex], equations.dy - mean_level * equations.dt)
    for j in range(context.size):
        gradient = sp.Matrix([probabilities[j]]).jacobian(unnormalized)
        hessian = sp.hessian(probabilities[j], list(unnormalized))
        ito_correction = equations.variance * (zakai.gain.T * hessian * zakai.gain)[0] / 2
        expected_gain = gradient.dot(zakai.gain)
        expected_drift = gradient.dot(zakai.drift) + ito_correction + expected_gain * mean_level
        gain = layout.render_product(1 / equations.variance, symbols[j], equations.levels[j] - mean_level)
        drift = render_sum(*equations.render_flows(symbols, j))
        equations.add_equation(symbols[j], drift, gain, [expected_drift, expected_gain], innovation)


def _differentiate_tilted_filter(equations: _FilterEquations, vector: sp.Matrix, statistic: sp.Expr) -> _Differential:
    """The filter ``vector`` of a statistic is the derivative of the Zakai filter in an exponential tilt of Q."""
    tilt = sp.Symbol("~u", real=True)
    generator = equations.context.chain.tilted_generator(tilt * statistic).matrix
    differential = equations.compute_zakai_differential(generator, equations.unnormalized + tilt * vector)
    return _Differential(*(coefficient.diff(tilt).subs(tilt, 0) for coefficient in differential))


def _add_recursive_estimators(
    context: DerivationContext, equations: _FilterEquations, source: int, target: int
) -> None:
    builder = context.builder
    layout = context.layout
    introduction = (
        "The estimators need the jump count $N = N(@i,@j)$, the occupation time $O$ of $@i$, and the integral $Y$ of"
        " $d@y$ over that time (Elliott and Moore's $J$, $O$ and $T$). Let $N_j$, $O_j$ and $Y_j$ be their conditional"
        r" expectations, weighted by $\Lambda$ and by the indicator that the chain is in $j$. Each starts at zero and"
        " satisfies the Zakai equation, with a source term for the growth of the statistic itself:"
    )
    builder.add_paragraph(context.fill_template(introduction, source, target))
    counts = equations.create_vector("N_{@i}")
    times = equations.create_vector("O_{@i}")
    integrals = equations.create_vector("Y_{@i}")
    source_state, target_state = context.get_states((source, target))
    count_differential = _differentiate_tilted_filter(equations, counts, jumps(source_state, target_state))
    time_differential = _differentiate_tilted_filter(equations, times, time_in(source_state))
    # By Fisher's identity, (Y - cO)/σ² is the derivative of the Zakai filter in the level c.
    level = equations.levels[source]
    weight = equations.unnormalized[source]
    residual = equations.compute_zakai_differential(context.Q, integrals - level * times)
    integral_differential = _Differential(
        residual.drift + level * time_differential.drift,
        residual.gain + sp.eye(context.size).col(source) * weight + level * time_differential.gain,
    )

    zero = layout.render(0)
    systems = [  # the vector, its differential, the index of its source term, and that term's drift and gain
        (counts, count_differential, target, layout.render_product(context.rates[source, target], weight), zero),
        (times, time_differential, source, layout.render(weight), zero),
        (integrals, integral_differential, source, layout.render_product(level, weight), layout.render(weight)),
    ]
    is_full_system = context.size <= _MAX_FULL_SYSTEM_STATES
    for vector, differential, source_term_index, source_drift, source_gain in systems:
        for j in range(context.size) if is_full_system else [source_term_index]:
            drift_terms = equations.render_flows(vector, j)
            gain_terms = [equations.render_gain(vector, j)]
            if j == source_term_index:
                drift_terms.append(source_drift)
                gain_terms.append(source_gain)
            expected = [differential.drift[j], differential.gain[j]]
            equations.add_equation(vector[j], render_sum(*drift_terms), render_sum(*gain_terms), expected)

    conclusion = (
        r"Given the signal, the mean of $N$ is $\sum_j N_j / \sum_j @filter_j$, and likewise for $O$ and $Y$. So the"
        r" estimate of $q(@i,@j)$ is $\sum_j N_j / \sum_j O_j$, and that of $@level(@i)$ is $\sum_j Y_j / \sum_j O_j$"
        " (their sections 2 and 4). The equations contain the rates and levels themselves, so these estimates are one"
        " EM step from the assumed values."
    )
    if not is_full_system:
        conclusion = f"The other components have no source term. {conclusion}"
    builder.add_paragraph(context.fill_template(conclusion, source, target))
