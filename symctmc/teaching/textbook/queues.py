"""The long-run measures of a queue: a birth-death chain whose state is the number of customers in the system."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from ...core.chain import Chain
from ...errors import ModelError
from ..steps.algebra import expand_fraction, simplify_shortest
from ..steps.context import DerivationContext
from ..steps.layout import RenderedExpression, render_sum
from .balance import add_stationary
from .normalization import MAX_LISTED_STATES, compute_mean, render_series
from .queue_models import BirthDeathPath, are_all_equal, can_equal_one, find_birth_death_path

_EFFECTIVE_RATE = r"\lambda_{\text{eff}}"
_LOSS_PROBABILITY = r"P_{\text{loss}}"


@dataclass(frozen=True)
class QueueMeasures:
    """The exact long-run measures of a queue.

    Attributes
    ----------
    mean_number : sympy.Expr
        The mean number of customers in the system, those in service included.
    effective_arrival_rate : sympy.Expr
        The rate at which customers enter the system.
    mean_time : sympy.Expr
        The mean time in the system of a customer who enters it.
    full_probability : sympy.Expr
        The fraction of time for which the system is full.
    loss_probability : sympy.Expr or None
        The fraction of Poisson arrivals that find the system full. None if the birth rate depends on the state.
    """

    mean_number: sp.Expr
    effective_arrival_rate: sp.Expr
    mean_time: sp.Expr
    full_probability: sp.Expr
    loss_probability: sp.Expr | None


def is_queue(chain: Chain) -> bool:
    """Whether ``chain`` is an irreducible birth-death chain whose path is labelled 0, 1, ..., K."""
    return _find_queue(chain) is not None


def _find_queue(chain: Chain) -> BirthDeathPath | None:
    path = find_birth_death_path(chain)
    if path is None or any(str(chain.states[i]) != str(n) for n, i in enumerate(path.order)):
        return None
    return path


def _require_queue(chain: Chain) -> BirthDeathPath:
    if queue := _find_queue(chain):
        return queue
    raise ModelError(
        "the measures of a queue require a birth-death chain on the states 0, 1, ..., K, with a transition in each"
        " direction between consecutive states and no other"
    )


def compute_queue_measures(chain: Chain) -> QueueMeasures:
    """Compute the exact measures of a chain for which ``is_queue`` holds, and raise ``ModelError`` for any other."""
    queue = _require_queue(chain)
    distribution = list(chain.stationary().values())
    probabilities = [distribution[i] for i in queue.order]
    simplify = simplify_shortest if len(probabilities) <= MAX_LISTED_STATES else expand_fraction
    mean_number = simplify(compute_mean(range(len(probabilities)), probabilities))
    # The handout sums the birth rates. The rate of departures is equal, and so checks that sum.
    departure_rate = simplify(compute_mean(queue.deaths, probabilities[1:]))
    full_probability = simplify(probabilities[-1])
    return QueueMeasures(
        mean_number=mean_number,
        effective_arrival_rate=departure_rate,
        mean_time=simplify(mean_number / departure_rate),
        full_probability=full_probability,
        loss_probability=full_probability if are_all_equal(queue.births) else None,
    )


def add_queue_measures(context: DerivationContext) -> None:
    """Derive the measures of a queue from its stationary distribution, which is derived first if no section has."""
    queue = _require_queue(context.chain)
    if not hasattr(context, "stationary_symbols"):
        add_stationary(context)
    builder = context.builder
    measures = compute_queue_measures(context.chain)
    symbols = [context.stationary_symbols[i] for i in queue.order]
    builder.add_heading("The queue in the long run")
    mean_number = _add_mean_number(context, queue, symbols, measures.mean_number)
    if measures.loss_probability is None:
        effective_rate = _add_dependent_arrivals(context, queue, symbols, measures)
    else:
        effective_rate = _add_poisson_arrivals(context, queue, symbols[-1], measures)
    builder.add_paragraph(
        r"By Little's law, $@L = @rate \, @wait$, where $@wait$ is the mean time that a customer who enters"
        " spends in the system. So",
        rate=effective_rate,
    )
    quotient = context.layout.render_fraction(mean_number, effective_rate)
    _define_measure(context, builder.fill_template("@wait"), measures.mean_time, quotient)


def _define_measure(context: DerivationContext, latex: str, value: sp.Expr, *steps: RenderedExpression) -> sp.Symbol:
    return context.builder.define_symbol(latex, value, *steps, only_if_brief=True, with_decimal=True)


def _list_mean_steps(
    context: DerivationContext, coefficients: Sequence[sp.Expr], symbols: Sequence[sp.Symbol]
) -> list[RenderedExpression]:
    """Render Σ coefficient · π, and then the same sum with the values of π if they are a few numbers."""
    layout = context.layout
    terms = list(zip(coefficients, symbols, strict=True))
    if len(terms) >= MAX_LISTED_STATES:
        series = render_series(layout, [coefficient * symbol for coefficient, symbol in terms], is_abridged=True)
        # A check with a symbol for each state could exceed MAX_SYMBOLS.
        return [replace(series, value=compute_mean(coefficients, [layout.definitions[symbol] for symbol in symbols]))]
    steps = [render_sum(*(layout.render_product(*term) for term in terms))]
    if all(layout.definitions[symbol].is_Rational for symbol in symbols):
        products = [layout.render_product(coefficient, layout.definitions[symbol]) for coefficient, symbol in terms]
        steps.append(render_sum(*products))
    return steps


def _add_mean_number(
    context: DerivationContext, queue: BirthDeathPath, symbols: Sequence[sp.Symbol], value: sp.Expr
) -> sp.Symbol:
    builder = context.builder
    layout = context.layout
    capacity = queue.capacity
    builder.add_paragraph(
        "The state is the number of customers in the system, those in service included, and the capacity is $@count$."
        " The mean number in the system is",
        count=capacity,
    )
    steps = _list_mean_steps(context, list(map(sp.Integer, range(1, capacity + 1))), symbols[1:])
    mean_number = _define_measure(context, builder.fill_template("@L"), value, *steps)
    ratios = queue.compute_ratios()
    ratio = ratios[0]
    if capacity == 1 or ratio == 1 or not are_all_equal(ratios) or (value.is_Rational and len(steps) > 1):
        return mean_number
    load = layout.create_symbol(builder.fill_template("@load"), ratio)
    builder.add_paragraph(
        r"The probabilities are proportional to $@load^{@position}$, where $@load = @ratio$. Differentiating the"
        " geometric series gives the closed form",
        ratio=ratio,
    )
    closed_form = render_sum(
        layout.render_fraction(load, 1 - load),
        layout.render_product(
            -1, layout.render_fraction((capacity + 1) * load ** (capacity + 1), 1 - load ** (capacity + 1))
        ),
    )
    builder.add_equation(mean_number, closed_form)
    if can_equal_one(ratio):
        builder.add_paragraph(
            r"for $@load \neq 1$. If $@load = 1$, the distribution is uniform, and $@L = @half$.",
            half=sp.Rational(capacity, 2),
        )
    return mean_number


def _add_poisson_arrivals(
    context: DerivationContext, queue: BirthDeathPath, full_symbol: sp.Symbol, measures: QueueMeasures
) -> sp.Symbol:
    """Derive the loss probability and the effective arrival rate for a constant birth rate, and return the latter."""
    builder = context.builder
    layout = context.layout
    server_count = queue.find_server_count()
    builder.add_paragraph(
        "Customers enter at the rate $@rate$ unless the system is full. Suppose that they arrive as a Poisson process"
        " of that rate, and are lost if the system is full@model. Poisson arrivals see time averages (PASTA), so the"
        " loss probability is the fraction of time for which the system is full@erlang:",
        model="" if server_count is None else f", as in the M/M/{server_count}/{queue.capacity} queue",
        rate=queue.births[0],
        erlang=", which is Erlang's loss formula" if server_count == queue.capacity else "",
    )
    _define_measure(context, _LOSS_PROBABILITY, measures.full_probability, layout.render(full_symbol))
    builder.add_paragraph("The other customers enter, so the effective arrival rate is")
    product = layout.render_product(queue.births[0], 1 - full_symbol, use_dots=queue.births[0] == 1)
    return _define_measure(context, _EFFECTIVE_RATE, measures.effective_arrival_rate, product)


def _add_dependent_arrivals(
    context: DerivationContext, queue: BirthDeathPath, symbols: Sequence[sp.Symbol], measures: QueueMeasures
) -> sp.Symbol:
    """Derive the effective arrival rate for a birth rate that depends on the state, and return it."""
    builder = context.builder
    layout = context.layout
    builder.add_paragraph(
        "Customers enter at the rate $@q(@position,@position+1)$ in state $@position$, so the effective arrival rate is"
    )
    steps = _list_mean_steps(context, queue.births, symbols[:-1])
    effective_rate = _define_measure(context, _EFFECTIVE_RATE, measures.effective_arrival_rate, *steps)
    builder.add_paragraph(
        "The system is full for the fraction $@full$ of the time. This need not be a fraction of customers who are"
        " lost: the rate of entry depends on the state, and the generator does not record customers who do not enter.",
        full=symbols[-1],
    )
    source_count = queue.find_source_count()
    if source_count is None:
        return effective_rate
    source_rate = simplify_shortest(queue.births[0] / source_count)
    builder.add_paragraph(
        "The rates are those of a finite source of @count customers, each of whom arrives at the rate $@rate$ while"
        " outside the system. @conclusion",
        count=f"{source_count:,}",
        rate=source_rate,
        conclusion="In that model, no customer is left to arrive when the system is full, so none is lost."
        if source_count == queue.capacity
        else "In that model, the loss probability is the rate of lost arrivals over the rate of all arrivals:",
    )
    if source_count > queue.capacity:
        loss_rate = layout.render_product((source_count - queue.capacity) * source_rate, symbols[-1])
        quotient = layout.render_fraction(loss_rate, render_sum(layout.render(effective_rate), loss_rate))
        # The mean number of customers outside the system gives the rate of all arrivals by a second route.
        value = 1 - measures.effective_arrival_rate / (source_rate * (source_count - measures.mean_number))
        _define_measure(context, _LOSS_PROBABILITY, expand_fraction(value), quotient)
    return effective_rate
