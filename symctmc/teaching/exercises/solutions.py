"""The worked solution of the question on each topic, from the sections of the textbook derivations."""

from collections.abc import Callable, Mapping, Sequence

import sympy as sp

from ..albert.likelihood import compute_path_density
from ..steps.context import DerivationContext
from ..steps.layout import render_sum
from ..textbook import absorption, balance, model
from ..textbook.classes import add_classes
from ..textbook.first_step import add_hitting
from ..textbook.jump_chain import add_holding_times, add_jump_matrix
from ..textbook.kolmogorov import add_kolmogorov
from ..textbook.queues import add_queue_measures
from .problems import Problem
from .prompts import (
    VARIANCE_HORIZON,
    compute_distribution,
    get_absorption_target,
    get_first_transition,
    get_hitting_target,
    is_hit_surely,
    list_mean_labels,
)

type _Section = Callable[[DerivationContext], object]


def _add_distribution(context: DerivationContext) -> None:
    """Fix the method, so that all variants are solved alike, and no draft of the other method costs time."""
    add_kolmogorov(context, "eigenvalues")


class SolutionWriter:
    """Adds the solutions of one exercise. A result that a solution needs is derived, unless an earlier one has it."""

    def __init__(self, problem: Problem, answers: Mapping[str, Sequence[sp.Expr]]) -> None:
        self.problem = problem
        self.answers = answers  # by topic, as in the answer key
        self.context = problem.create_context()
        self._added_sections: set[_Section] = set()

    def _add(self, section: _Section) -> None:
        section(self.context)
        self._added_sections.add(section)

    def _require(self, section: _Section) -> None:
        if section not in self._added_sections:
            self._add(section)

    def _require_stationary(self) -> None:
        if not hasattr(self.context, "stationary_symbols"):
            self._add(balance.add_stationary)

    def solve_generator(self) -> None:
        self._add(model.add_generator)

    def solve_holding_times(self) -> None:
        self._add(add_holding_times)

    def solve_jump_chain(self) -> None:
        self._require(add_holding_times)
        self._add(add_jump_matrix)

    def solve_classes(self) -> None:
        self._add(add_classes)

    def solve_stationary(self, section: _Section = balance.add_stationary) -> None:
        if not self.context.chain.is_irreducible:
            self._require(add_classes)
        self._add(section)
        if len(self.context.closed_classes) > 1:
            if self.context.transient_indices:
                self._require(absorption.add_absorption)
            self._add(absorption.add_limiting_distribution)

    def solve_balance(self) -> None:
        self.solve_stationary(balance.add_balance)

    def solve_detailed_balance(self) -> None:
        self.solve_stationary(balance.add_detailed_balance)

    def solve_hitting(self) -> None:
        target_indices = get_hitting_target(self.context, self.problem)
        if self.problem.avoid_indices:
            add_hitting(self.context, target_indices, avoid_indices=self.problem.avoid_indices, with_means=False)
        else:
            self._solve_first_passage(target_indices)

    def solve_absorption(self) -> None:
        self._solve_first_passage(get_absorption_target(self.context))

    def _solve_first_passage(self, target_indices: Sequence[int]) -> None:
        asks_for_means = is_hit_surely(self.context, target_indices)
        add_hitting(self.context, target_indices, with_probabilities=not asks_for_means, with_means=asks_for_means)

    def solve_kolmogorov(self) -> None:
        self._require(model.add_generator)
        self._add(_add_distribution)

    def solve_queue(self) -> None:
        self._require_stationary()
        if self.problem.story and self.problem.story.queue_remark:
            self.context.builder.add_paragraph(self.problem.story.queue_remark)
        self._add(add_queue_measures)

    def solve_means(self) -> None:
        self._require(model.add_generator)
        self._require(_add_distribution)
        context = self.context
        builder = context.builder
        *time_labels, count_label = list_mean_labels(context)
        *mean_times, mean_count = self.answers["means"]
        builder.add_paragraph(
            "The time $@occupation(i)$ is the integral of the indicator of state $i$, so its mean is"
            r" $\int_0^{@T} @p_i(@t) \, d@t$. Integrating the probabilities term by term gives"
        )
        probabilities = compute_distribution(context, context.T)
        for label, mean_time, probability in zip(time_labels, mean_times, probabilities, strict=True):
            builder.check_equal(label, mean_time.diff(context.T), probability)
            builder.check_equal(label, mean_time.subs(context.T, 0), sp.S.Zero)
            builder.add_equation(label, mean_time)
        i, j = get_first_transition(context)
        builder.add_paragraph(
            context.fill_template("While in $@i$, the chain jumps to $@j$ at rate $@q(@i,@j)$, so", i, j)
        )
        time_symbol = context.layout.create_symbol(time_labels[i], mean_times[i])
        builder.add_equation(count_label, context.layout.render_product(context.rates[i, j], time_symbol), mean_count)

    def solve_estimate(self) -> None:
        context = self.context
        builder = context.builder
        layout = context.layout
        path = self.problem.path
        builder.add_paragraph("The total time $@occupation(i)$ in each state, with the time after the last jump, is")
        occupation_times = []
        for i in range(context.size):
            time_sum = render_sum(*map(layout.render, path.list_holding_times(i)))
            builder.add_equation(context.fill_template("@occupation(@i)", i), time_sum, time_sum.value)
            occupation_times.append(time_sum.value)
        builder.add_paragraph(
            "With $@jumps(i,j)$ jumps from $i$ to $j$, the log-likelihood is the sum of"
            r" $@jumps(i,j) \log @q(i,j) - @occupation(i) \, @q(i,j)$ over the transitions. Each term is maximized by"
            r" $\hat{@q}(i,j) = @jumps(i,j)/@occupation(i)$:"
        )
        rates = {pair: sp.Symbol(f"q{index}", positive=True) for index, pair in enumerate(context.rates)}
        likelihood = compute_path_density(context, rates, path.indices, list(map(sp.Integer, path.holding_times)))
        for (i, j), rate in rates.items():
            jump_count = path.jump_counts[i, j]
            estimate = layout.render_fraction(jump_count, occupation_times[i])
            if jump_count:
                builder.check_equal(r"\log L", likelihood.diff(rate).subs(rate, estimate.value), sp.S.Zero)
            builder.add_equation(context.fill_template(r"\hat{@q}(@i,@j)", i, j), estimate, estimate.value)

    def solve_variance(self) -> None:
        self._require_stationary()
        context = self.context
        layout = context.layout
        i, j = get_first_transition(context)
        explanation = (
            r"A long path spends about $@stationary_{@i} @T$ time units in state $@i$. The number of jumps to $@j$ in"
            r" that time has the variance $@q(@i,@j) \, @stationary_{@i} @T$, as for a Poisson process. The estimate"
            r" divides this number by the time, so its variance is approximately $@q(@i,@j) / (@stationary_{@i} @T)$:"
        )
        context.builder.add_paragraph(context.fill_template(explanation, i, j))
        denominator = layout.render_product(VARIANCE_HORIZON, context.stationary_symbols[i])
        fraction = layout.render_fraction(context.rates[i, j], denominator)
        context.builder.add_equation(fraction, *self.answers["variance"], with_decimal=True)
