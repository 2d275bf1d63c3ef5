"""The results of the textbook topics, without their steps."""

import sympy as sp

from ...core.chain import Chain
from ..steps.notation import Style
from .context import MAX_LISTED_ITEMS, Columns, Solver, SummaryContext, format_state, format_states, format_time

_MAX_CLASS_COLUMNS = 4
_MAX_CLOSED_FORM_STATES = 30


def add_classes(context: SummaryContext) -> None:
    context.builder.add_heading("Recurrence and transience")
    if context.chain.is_irreducible:
        context.builder.add_paragraph("All states communicate, so they form one closed class, and are recurrent.")
        return
    closed_classes = context.chain.closed_classes()
    for number, members in enumerate(closed_classes[:MAX_LISTED_ITEMS], 1):
        context.builder.add_paragraph(f"Closed class {number} consists of {format_states(members)}.")
    if len(closed_classes) > MAX_LISTED_ITEMS:
        context.builder.add_paragraph(f"The other {len(closed_classes) - MAX_LISTED_ITEMS:,} are not listed.")
    transient_count = len(context.chain.states) - sum(map(len, closed_classes))
    context.builder.add_paragraph(
        f"The states of the closed classes are recurrent. The number of transient states is {transient_count:,}."
    )


def add_absorption(context: SummaryContext) -> None:
    closed_classes = context.chain.closed_classes()
    recurrent_states = {state for members in closed_classes for state in members}
    transient_states = [state for state in context.chain.states if state not in recurrent_states]
    if not transient_states:
        return
    listed_classes = closed_classes[:_MAX_CLASS_COLUMNS] if len(closed_classes) > 1 else ()
    context.builder.add_heading("Absorption from the transient states")
    sentence = "From $i$, the mean time until a closed class is entered is $@mean_i$."
    if listed_classes:
        sentence += " The probability of absorption in closed class $n$ is $@hit_i^{(n)}$."
    if len(closed_classes) > _MAX_CLASS_COLUMNS:
        sentence += f" It is given for the first {_MAX_CLASS_COLUMNS} of the {len(closed_classes):,} classes."
    context.builder.add_paragraph(sentence)

    def compute_columns(solver: Solver) -> Columns:
        columns = {"@mean_{@i}": solver.mean_hitting_time(list(recurrent_states))}
        for number, members in enumerate(listed_classes, 1):
            columns[f"@hit_{{@i}}^{{({number})}}"] = solver.hitting_probability(list(members))
        return {name: {state: column[state] for state in transient_states} for name, column in columns.items()}

    context.add_values(context.solver, compute_columns)


def add_limiting_distribution(context: SummaryContext) -> None:
    if context.chain.is_irreducible:
        return
    context.builder.add_heading("The limiting distribution")
    context.builder.add_paragraph(
        f"The distribution at time $@t$, {context.initial_description}, tends to the following limit. It is a"
        " stationary distribution, in which each closed class has the probability of absorption in it."
    )
    context.add_values(
        context.solver, lambda solver: {r"@p_{@i}(\infty)": solver.limiting_distribution()}, largest_first=True
    )


def add_stationary(context: SummaryContext) -> None:
    if len(context.chain.closed_classes()) > 1:
        _add_stationary_by_class(context)
        return
    context.builder.add_heading("The stationary distribution")
    sentence = "The balance equations $@stationary @Q = 0$ have one solution that sums to 1."
    if context.builder.style is Style.ALBERT:
        sentence += " It is $@stationary_i = Q^{(i,i)} / @rho$ (Albert 1962, Lemma 6.7)."
    context.builder.add_paragraph(sentence)
    context.add_values(context.solver, lambda solver: {"@stationary_{@i}": solver.stationary()}, largest_first=True)


def _add_stationary_by_class(context: SummaryContext) -> None:
    closed_classes = context.chain.closed_classes()
    class_count = len(closed_classes)
    context.builder.add_heading("The stationary distributions")
    context.builder.add_paragraph(
        f"Each of the {class_count:,} closed classes has one stationary distribution, and every stationary"
        " distribution of the chain is a mixture of these. For a recurrent state $i$, let $@stationary_i$ be its"
        " probability in the distribution of its own class."
    )

    def compute_columns(solver: Solver) -> Columns:
        # From equal probabilities of the classes, the limit is the mixture with equal weights.
        initial = {members[0]: sp.Rational(1, class_count) for members in closed_classes}
        mixture = context.chain.starting_from(initial)
        limit = (mixture if isinstance(solver, Chain) else mixture.numeric(solver.digits)).limiting_distribution()
        return {"@stationary_{@i}": {i: class_count * limit[i] for members in closed_classes for i in members}}

    context.add_values(context.solver, compute_columns)


def add_reversibility(context: SummaryContext) -> None:
    context.builder.add_heading("Detailed balance")
    equations = r"detailed balance equations $@stationary_i \, @q(i,j) = @stationary_j \, @q(j,i)$"
    if context.chain.is_reversible:
        context.builder.add_paragraph(f"The chain is reversible: the {equations} have a positive solution.")
        return
    exception = ", except possibly for special values of the parameters" if context.chain.parameters else ""
    context.builder.add_paragraph(f"The chain is not reversible: the {equations} have no positive solution{exception}.")


def add_jump_chain(context: SummaryContext) -> None:
    exit_rates = context.exit_rates
    context.builder.add_heading("The holding times and the jump chain")
    context.builder.add_paragraph(
        "The holding time $@sojourn_i$ in $i$ is exponential, and its rate $@q(i)$ is the sum of the rates out of $i$."
    )
    means = {state: sp.oo if rate == 0 else 1 / rate for state, rate in exit_rates.items()}
    context.add_values(context.chain, lambda _: {"@q(@i)": exit_rates, r"\operatorname{E}[@sojourn_{@i}]": means})
    context.builder.add_paragraph("The next state is $j$ with probability $@jump(i,j) = @q(i,j)/@q(i)$.")
    probabilities = {pair: rate / exit_rates[pair[0]] for pair, rate in context.chain.rates.items()}
    context.add_values(context.chain, lambda _: {"@jump(@i)": probabilities}, by_transition=True)


def add_hitting(context: SummaryContext) -> None:
    context.builder.add_heading("Hitting probabilities and mean hitting times")
    if context.avoid:
        definitions = (
            f"The avoided set is {format_states(context.avoid)}. From $i$, the chain hits the target before that set"
            " with probability $@hit_i$, and the mean time until it hits either is $@mean_i$."
        )
    else:
        definitions = "From $i$, the chain hits it with probability $@hit_i$, and the mean time to do so is $@mean_i$."
    context.builder.add_paragraph(f"The target is {format_states(context.target)}. {definitions}")
    context.add_values(
        context.solver,
        lambda solver: {
            "@hit_{@i}": solver.hitting_probability(context.target, avoid=context.avoid),
            "@mean_{@i}": solver.mean_hitting_time([*context.target, *context.avoid]),
        },
    )


def add_distribution(context: SummaryContext) -> None:
    context.builder.add_heading("The distribution at time $@t$")
    context.builder.add_paragraph(
        "The forward equation $P'(@t) = P(@t) @Q$ has the solution $P(@t) = e^{@t @Q}$. Let $@p_i(@t)$ be the"
        f" probability of $i$ at time $@t$, {context.initial_description}."
    )
    if _has_closed_form(context.chain):
        time = context.builder.layout.variables[1]
        for state, probability in context.chain.distribution(time).items():
            context.builder.add_equation(
                context.builder.fill_template("@p_{@i}(@t)", i=format_state(state)), probability
            )
        return
    context.add_values(
        context.time_solver,
        lambda solver: {f"@p_{{@i}}({format_time(time)})": solver.distribution(time) for time in context.times},
        largest_first=True,
    )


def _has_closed_form(chain: Chain) -> bool:
    """Whether the chain never returns to a state, and has rates in rational ratios.

    Its eigenvalues are then minus its exit rates, and the coefficients of their exponentials are rational.
    """
    if len(chain.states) > _MAX_CLOSED_FORM_STATES or len(chain.classes()) < len(chain.states):
        return False
    first_rate, *other_rates = chain.rates.values()
    return all(sp.cancel(rate / first_rate).is_Rational for rate in other_rates)
