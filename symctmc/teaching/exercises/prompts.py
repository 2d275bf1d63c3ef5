"""The text and the exact answer of the question on each topic, with the wrong answers of the usual mistakes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import pairwise, product

import sympy as sp

from ...core.chain import Chain
from ...documents.blocks import Table
from ...documents.formulas import join_formulas
from ...errors import ModelError
from ...expressions.statistics import jumps, time_in
from ..grading.questions import AnswerKind
from ..steps.algebra import count_leaves
from ..steps.context import DerivationContext, IndexPair
from ..textbook.classes import format_state_set
from ..textbook.first_step import compute_hitting_probabilities
from ..textbook.jump_chain import compute_jump_stationary
from ..textbook.queues import compute_queue_measures, is_queue
from .problems import Problem

VARIANCE_HORIZON = 100
_MAX_FUNCTION_LEAVES = 250  # of a function of time that a student can be asked to derive


@dataclass(frozen=True)
class Prompt:
    """A question in TeX. ``wrong_answers`` has the names of ``mistakes.FEEDBACK`` as keys."""

    text: str
    labels: Sequence[str]
    answer: Sequence[sp.Basic]
    wrong_answers: Mapping[str, Iterable[sp.Basic]] = field(default_factory=dict)
    _: KW_ONLY
    kind: AnswerKind = AnswerKind.VALUES
    matrix_name: str = ""  # if the answer is a square matrix
    time: sp.Symbol | None = None
    table: Table | None = None
    key_remark: str = ""  # precedes the values in the answer key
    units: Sequence[str] = ()  # as in Question


def _fill_labels(context: DerivationContext, template: str, indices: Iterable[int] | None = None) -> list[str]:
    return [context.fill_template(template, i) for i in (range(context.size) if indices is None else indices)]


def _describe_order(labels: Sequence[str], unit: str = "") -> str:
    unit_phrase = f", in {unit}s" if unit else ""
    if len(labels) == 1:
        return f"Give ${labels[0]}${unit_phrase}."
    return f"Give {join_formulas(labels)} in this order{unit_phrase}."


def _get_time_unit(problem: Problem) -> str:
    return problem.story.time_unit if problem.story else ""


def _format_unit_remark(problem: Problem) -> str:
    return f" (in {problem.story.time_unit}s)" if problem.story else ""


def _list_time_units(problem: Problem, labels: Sequence[str]) -> list[str]:
    return [f"{problem.story.time_unit}s"] * len(labels) if problem.story else []


def _list_queue_units(problem: Problem, has_losses: bool) -> list[str]:
    story = problem.story
    if story is None:
        return []
    second_unit = "" if has_losses else f"{story.event_unit} per {story.time_unit}"
    return [story.count_unit, second_unit, f"{story.time_unit}s"]


def _list_exit_rates(context: DerivationContext) -> list[sp.Expr]:
    return [-context.Q[i, i] for i in range(context.size)]


def _normalize(weights: Sequence[sp.Expr]) -> list[sp.Expr]:
    total = sp.Add(*weights)
    return [weight / total for weight in weights]


def _reverse_arrows(context: DerivationContext) -> Chain:
    return Chain({(j, i): rate for (i, j), rate in context.rates.items()}, states=range(context.size))


def _build_unit_rate_chain(context: DerivationContext) -> Chain:
    """Build the chain that has the same jump chain, and mean holding times of 1."""
    rates = {context.get_states((i, j)): -rate / context.Q[i, i] for (i, j), rate in context.rates.items()}
    return Chain(rates, states=context.chain.states)


def _require_irreducible(context: DerivationContext, topic: str) -> None:
    if not context.chain.is_irreducible:
        raise ModelError(f"the topic {topic!r} needs an irreducible chain, in which one long path visits every state")


def get_first_transition(context: DerivationContext) -> IndexPair:
    """Return the first transition out of a state that the chain can start in."""
    for i in context.initial_indices:
        if context.successors[i]:
            return i, context.successors[i][0]
    raise ModelError("the chain starts in an absorbing state, so nothing changes in time; choose another initial state")


def _build_matrix_prompt(
    context: DerivationContext, text: str, name: str, matrix: sp.Matrix, wrong_matrices: Mapping[str, sp.Matrix]
) -> Prompt:
    pairs = product(range(context.size), repeat=2)
    labels = [context.fill_template("@name(@i,@j)", *pair, name=name) for pair in pairs]
    order = f"Give the matrix row by row, with the states in the order {context.format_states(range(context.size))}."
    return Prompt(f"{text} {order}", labels, list(matrix), wrong_matrices, matrix_name=name)


def ask_generator(context: DerivationContext, problem: Problem) -> Prompt:
    exit_rates = sp.diag(*_list_exit_rates(context))
    wrong_matrices = {
        "transposed-generator": context.Q.T,
        "zero-diagonal": context.Q + exit_rates,
        "positive-diagonal": context.Q + 2 * exit_rates,
    }
    name = context.fill_template("@Q")
    task = "Draw the transition diagram, and write" if problem.story else "Write"
    return _build_matrix_prompt(context, f"{task} down the generator ${name}$.", name, context.Q, wrong_matrices)


def ask_jump_chain(context: DerivationContext, problem: Problem) -> Prompt:
    name = context.fill_template("@jump")
    matrix = sp.Matrix(context.chain.jump_chain().matrix)
    uniform_matrix = matrix.applyfunc(lambda entry: int(entry != 0))
    for i, targets in enumerate(context.successors):
        uniform_matrix[i, :] /= max(1, len(targets))
    wrong_matrices = {
        "transposed-jump-matrix": matrix.T,
        "rates-for-probabilities": context.Q + sp.diag(*_list_exit_rates(context)),
        "equal-jump-probabilities": uniform_matrix,
    }
    text = f"Find the transition matrix ${name}$ of the jump chain."
    if not all(context.successors):
        text += " An absorbing state has $1$ on the diagonal."
    return _build_matrix_prompt(context, text, name, matrix, wrong_matrices)


def list_nonabsorbing_indices(context: DerivationContext) -> list[int]:
    return [i for i in range(context.size) if context.successors[i]]


def ask_holding_times(context: DerivationContext, problem: Problem) -> Prompt:
    indices = list_nonabsorbing_indices(context)
    labels = _fill_labels(context, r"\operatorname{E}[@sojourn_{@i}]", indices)
    exit_rates = [-context.Q[i, i] for i in indices]
    wrong_answers = {
        "rate-for-mean": exit_rates,
        "sum-of-means": [sp.Add(*(1 / context.rates[i, j] for j in context.successors[i])) for i in indices],
    }
    text = context.fill_template("Find the distribution of the holding time $@sojourn_i$ in state $i$, and its mean.")
    order = _describe_order(labels, _get_time_unit(problem))
    return Prompt(
        f"{text} {order}",
        labels,
        [1 / rate for rate in exit_rates],
        wrong_answers,
        units=_list_time_units(problem, labels),
        key_remark="exponential, with ",
    )


def ask_classes(context: DerivationContext, problem: Problem) -> Prompt:
    classes = [sp.FiniteSet(*map(context.chain.states.index, states)) for states in context.chain.classes()]
    closed_classes = [sp.FiniteSet(*members) for members in context.closed_classes]
    wrong_answers = {
        "all-classes": classes,
        "transient-classes": [members for members in classes if members not in closed_classes],
        "absorbing-states-only": [members for members in closed_classes if len(members) == 1],
    }
    text = (
        "Find the communicating classes, and decide which are recurrent and which are transient. Give each recurrent"
        " class as a set of states, in braces."
    )
    wrong_answers = {name: sets for name, sets in wrong_answers.items() if sets}
    return Prompt(text, context.labels, closed_classes, wrong_answers, kind=AnswerKind.STATE_SETS)


def ask_stationary(context: DerivationContext, problem: Problem, method: str = "") -> Prompt:
    """Ask for π, or for the limit from the initial distribution if there are several stationary distributions."""
    labels = _fill_labels(context, "@stationary_{@i}")
    answer = list(context.chain.limiting_distribution().values())
    exit_rates = _list_exit_rates(context)
    uniform_distribution = _normalize([sp.S.One] * context.size)
    wrong_answers = {"transposed": uniform_distribution}
    if len(context.closed_classes) > 1:
        template = "@start Find the stationary distribution $@stationary$ to which its distribution converges@method."
    else:
        template = "Find the stationary distribution $@stationary$@method."
        if len(context.closed_classes[0]) > 1:
            flows = [probability * rate for probability, rate in zip(answer, exit_rates, strict=True)]
            wrong_answers["jump-chain"] = _normalize(flows)
    if context.chain.is_irreducible:
        wrong_answers["reversed-arrows"] = list(_reverse_arrows(context).stationary().values())
    text = context.fill_template(template, start=context.describe_initial_distribution(), method=method)
    return Prompt(f"{text} {_describe_order(labels)}", labels, answer, wrong_answers, kind=AnswerKind.DISTRIBUTION)


def ask_balance(context: DerivationContext, problem: Problem) -> Prompt:
    return ask_stationary(context, problem, ", from the global balance equations")


def ask_detailed_balance(context: DerivationContext, problem: Problem) -> Prompt:
    if not (context.chain.is_irreducible and context.chain.is_reversible):
        raise ModelError("the topic 'detailed-balance' needs an irreducible, reversible chain; use 'balance'")
    return ask_stationary(context, problem, ", by detailed balance")


def _list_recurrent_indices(context: DerivationContext) -> list[int]:
    return [i for i in range(context.size) if i not in context.transient_indices]


def get_hitting_target(context: DerivationContext, problem: Problem) -> list[int]:
    """Return the lecturer's target, or else the last state of an irreducible chain, or else the recurrent states."""
    if problem.target_indices:
        return list(problem.target_indices)
    if context.chain.is_irreducible:
        return [context.size - 1]
    if not context.transient_indices:
        raise ModelError("no state of this reducible chain is transient, so the topic 'hitting' needs a `target`")
    return _list_recurrent_indices(context)


def get_absorption_target(context: DerivationContext) -> list[int]:
    """Return the only closed class, or else one state of the first, so that the question reveals no class."""
    if not context.transient_indices:
        raise ModelError("the topic 'absorption' needs a chain with a transient state; use 'hitting'")
    first_class, *other_classes = context.closed_classes
    return first_class[:1] if other_classes else sorted(first_class)


def is_hit_surely(context: DerivationContext, target_indices: Sequence[int]) -> bool:
    means = context.chain.mean_hitting_time(list(context.get_states(target_indices)))
    return sp.oo not in means.values()


def ask_hitting(context: DerivationContext, problem: Problem) -> Prompt:
    if not problem.avoid_indices:
        return _ask_first_passage(context, problem, get_hitting_target(context, problem))
    indices = _list_other_indices(context, [*problem.target_indices, *problem.avoid_indices])
    target = _describe_states(context, problem.target_indices)
    avoided = _describe_states(context, problem.avoid_indices)
    event = f"the chain enters {target} without having visited {avoided}"
    return _ask_hitting_probabilities(context, problem.target_indices, indices, event, problem.avoid_indices)


def ask_absorption(context: DerivationContext, problem: Problem) -> Prompt:
    return _ask_first_passage(context, problem, get_absorption_target(context))


def _list_other_indices(context: DerivationContext, boundary_indices: Sequence[int]) -> list[int]:
    if indices := [i for i in range(context.size) if i not in boundary_indices]:
        return indices
    raise ModelError("every state is in `target` or `avoid`, so there is nothing to ask; omit a state")


def _describe_states(context: DerivationContext, indices: Sequence[int]) -> str:
    if len(indices) == 1:
        return context.fill_template("state $@i$", indices[0])
    return f"the set ${format_state_set(context, indices)}$"


def _ask_first_passage(context: DerivationContext, problem: Problem, target_indices: Sequence[int]) -> Prompt:
    """Ask for the mean hitting times if all are finite, and otherwise for the hitting probabilities."""
    indices = _list_other_indices(context, target_indices)
    if not problem.target_indices and list(target_indices) == _list_recurrent_indices(context):
        event = "the chain is in a recurrent state"  # a list of states would answer the question on the classes
        indices = list(range(context.size))
    else:
        event = f"the chain enters {_describe_states(context, target_indices)}"
    if problem.story and list(target_indices) == [context.size - 1]:
        event = problem.story.hitting_event
    if not is_hit_surely(context, target_indices):
        return _ask_hitting_probabilities(context, target_indices, indices, f"{event} at some time")
    exit_rates = _list_exit_rates(context)

    def compute_means(chain: Chain) -> list[sp.Expr]:
        means = list(chain.mean_hitting_time([chain.states[i] for i in target_indices]).values())
        return [means[i] for i in indices]

    wrong_answers = {
        "jumps-for-time": compute_means(_build_unit_rate_chain(context)),
        "first-holding-time": [sp.S.Zero if i in target_indices else 1 / exit_rates[i] for i in indices],
    }
    if context.chain.is_irreducible:
        wrong_answers["reversed-arrows"] = compute_means(_reverse_arrows(context))
    labels = _fill_labels(context, "@mean_{@i}", indices)
    text = context.fill_template("Find the mean time $@mean_i$ until @event, starting from state $i$.", event=event)
    order = _describe_order(labels, _get_time_unit(problem))
    return Prompt(
        f"{text} {order}", labels, compute_means(context.chain), wrong_answers, units=_list_time_units(problem, labels)
    )


def _ask_hitting_probabilities(
    context: DerivationContext,
    target_indices: Sequence[int],
    indices: Sequence[int],
    event: str,
    avoid_indices: Sequence[int] = (),
) -> Prompt:
    probabilities = compute_hitting_probabilities(context, target_indices, avoid_indices)
    jump_matrix = context.chain.jump_chain().matrix
    wrong_answers = {"first-jump-only": [sp.Add(*(jump_matrix[i, j] for j in target_indices)) for i in indices]}
    if avoid_indices:
        unrestricted_probabilities = compute_hitting_probabilities(context, target_indices)
        wrong_answers["avoided-set-ignored"] = [unrestricted_probabilities[i] for i in indices]
    labels = _fill_labels(context, "@hit_{@i}", indices)
    template = "Find the probability $@hit_i$ that @event, starting from state $i$."
    text = f"{context.fill_template(template, event=event)} {_describe_order(labels)}"
    return Prompt(text, labels, [probabilities[i] for i in indices], wrong_answers)


def compute_distribution(context: DerivationContext, time: sp.Symbol) -> list[sp.Expr]:
    """Compute the distribution at ``time``, and raise unless it has a closed form that a student can derive."""
    get_first_transition(context)
    distribution = list(context.chain.distribution(time).values())
    if any(value.has(sp.RootSum) or count_leaves(value) > _MAX_FUNCTION_LEAVES for value in distribution):
        raise ModelError(
            "the topics 'kolmogorov' and 'means' need a short closed form of the distribution at time t, which the"
            " eigenvalues of this chain do not allow; choose other rates or other topics"
        )
    return distribution


def ask_kolmogorov(context: DerivationContext, problem: Problem) -> Prompt:
    t = context.t
    labels = _fill_labels(context, "@p_{@i}(@t)")
    answer = compute_distribution(context, t)
    transition_matrix = sp.Matrix(context.chain.transition_matrix(t).matrix)
    wrong_answers = {
        "column-for-row": transition_matrix * context.initial_row.T,
        "limit-only": context.chain.limiting_distribution().values(),
        "sign-of-exponent": [value.xreplace({t: -t}) for value in answer],
    }
    text = context.fill_template(
        "@start Write down Kolmogorov's forward equations, and solve them for the probability $@p_i(@t)$ of being in"
        " state $i$ at time $@t$@unit. Give @labels in this order, as functions of $@t$.",
        start=context.describe_initial_distribution(),
        unit=_format_unit_remark(problem),
        labels=join_formulas(labels),
    )
    return Prompt(text, labels, answer, wrong_answers, kind=AnswerKind.DISTRIBUTION, time=t)


def list_mean_labels(context: DerivationContext) -> list[str]:
    count_label = context.fill_template(r"\operatorname{E} @jumps(@i,@j)", *get_first_transition(context))
    return [*_fill_labels(context, r"\operatorname{E} @occupation(@i)"), count_label]


def _compute_mean_statistics(context: DerivationContext) -> list[sp.Expr]:
    """Compute the mean occupation time of each state up to T, and the mean count of the first transition."""
    statistics = [*map(time_in, context.chain.states), jumps(*context.get_states(get_first_transition(context)))]
    return [context.chain.expect(statistic, context.T) for statistic in statistics]


def ask_means(context: DerivationContext, problem: Problem) -> Prompt:
    pair = get_first_transition(context)

    def append_count(times: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [*times, context.rates[pair] * times[pair[0]]]

    limit = context.chain.limiting_distribution().values()
    wrong_answers = {
        "not-integrated": append_count(compute_distribution(context, context.T)),
        "long-run-means": append_count([probability * context.T for probability in limit]),
    }
    labels = list_mean_labels(context)
    text = context.fill_template(
        "@start Up to time $@T$@unit, let $@occupation(i)$ be the time spent in state $i$, and $@jumps(i,j)$ the number"
        " of jumps from $i$ to $j$. Find the means @labels, and give them in this order, as functions of $@T$.",
        unit=_format_unit_remark(problem),
        start=context.describe_initial_distribution(),
        labels=join_formulas(labels),
    )
    return Prompt(text, labels, _compute_mean_statistics(context), wrong_answers, time=context.T)


def ask_queue(context: DerivationContext, problem: Problem) -> Prompt:
    """Ask for L, the loss probability and W. If the arrival rate varies, the second is the effective arrival rate."""
    if not is_queue(context.chain):
        raise ModelError("the topic 'queue' needs a birth-death chain on the states 0, 1, ..., such as family='queue'")
    measures = compute_queue_measures(context.chain)
    jump_measures = compute_queue_measures(_build_unit_rate_chain(context))
    has_losses = measures.loss_probability is not None
    indices = sorted(range(context.size), key=lambda i: int(str(context.chain.states[i])))
    birth_rates = [context.rates[pair] for pair in pairwise(indices)]
    jump_distribution = compute_jump_stationary(context.chain)
    jump_arrival_rate = sp.Add(*(rate * jump_distribution[i] for rate, i in zip(birth_rates, indices, strict=False)))
    if has_losses:
        second_label = r"P_{\text{loss}}"
        second_phrase = f"the probability ${second_label}$ that an arriving customer is lost"
    else:
        second_label = r"\lambda_{\text{eff}}"
        second_phrase = f"the mean rate ${second_label}$ at which customers enter"
    mean_number = measures.mean_number
    second_value = measures.loss_probability if has_losses else measures.effective_arrival_rate
    wrong_answers = {
        "offered-rate": [mean_number, second_value, mean_number / birth_rates[0]],
        "little-inverted": [mean_number, second_value, 1 / measures.mean_time],
        "jump-chain": [
            jump_measures.mean_number,
            jump_measures.full_probability if has_losses else jump_arrival_rate,
            jump_measures.mean_number / jump_arrival_rate,
        ],
    }
    template = (
        "The state is the number of customers in a queueing system. In the long run, find the mean number $@L$ of"
        " customers in the system, @second, and the mean time $@wait$ that a customer who enters spends there."
    )
    text = context.fill_template(problem.story.queue_question if problem.story else template, second=second_phrase)
    labels = [context.fill_template("@L"), second_label, context.fill_template("@wait")]
    answer = [mean_number, second_value, measures.mean_time]
    return Prompt(
        f"{text} {_describe_order(labels)}", labels, answer, wrong_answers, units=_list_queue_units(problem, has_losses)
    )


def ask_estimate(context: DerivationContext, problem: Problem) -> Prompt:
    _require_irreducible(context, "estimate")
    path = problem.path
    jump_counts = path.jump_counts
    end_time = sum(path.holding_times)
    times = [sum(path.list_holding_times(i)) for i in range(context.size)]
    completed_times = times.copy()
    completed_times[path.indices[-1]] -= path.holding_times[-1]
    departure_counts = [path.indices[:-1].count(i) for i in range(context.size)]

    def divide_counts(denominators: Sequence[int]) -> list[sp.Expr]:
        return [sp.Rational(jump_counts[i, j], denominators[i] or 1) for i, j in context.rates]

    wrong_answers = {
        "last-holding-time-omitted": divide_counts(completed_times),
        "total-time": divide_counts([end_time] * context.size),
        "jump-frequencies": divide_counts(departure_counts),
    }
    labels = [context.fill_template(r"\hat{@q}(@i,@j)", *pair) for pair in context.rates]
    text = context.fill_template(
        "For this question, suppose that each transition has its own unknown rate $@q(i,j)$, unrelated to the others."
        " Estimate these rates by maximum likelihood from the path below, which was observed until time $@end$@unit.",
        end=end_time,
        unit=_format_unit_remark(problem),
    )
    table = path.build_table(context.labels)
    return Prompt(f"{text} {_describe_order(labels)}", labels, divide_counts(times), wrong_answers, table=table)


def ask_variance(context: DerivationContext, problem: Problem) -> Prompt:
    _require_irreducible(context, "variance")
    pair = get_first_transition(context)
    variance = context.chain.asymptotic_variance()[context.get_states(pair)] / VARIANCE_HORIZON
    wrong_answers = {
        "standard-deviation": [sp.sqrt(variance)],
        "horizon-for-occupation-time": [context.rates[pair] / VARIANCE_HORIZON],
        "horizon-omitted": [variance * VARIANCE_HORIZON],
    }
    text = context.fill_template(
        "Each rate is estimated separately, by maximum likelihood, from one long path. The estimate"
        r" $\hat{@q}(@i,@j)$ of the rate from $@i$ to $@j$ is then approximately normal. If the true rates are those of"
        " the model, find its approximate variance for a path of duration $@T = @horizon$@unit. Give one value.",
        *pair,
        horizon=VARIANCE_HORIZON,
        unit=_format_unit_remark(problem),
    )
    label = context.fill_template(r"\operatorname{Var} \hat{@q}(@i,@j)", *pair)
    return Prompt(text, [label], [variance], wrong_answers)
