"""Families of exercises, as chains with symbolic rates for which ``rate_search`` finds tidy values."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import permutations

import numpy as np
import sympy as sp

from ...core.chain import Chain
from ...models import birth_death
from ..textbook.queues import compute_queue_measures, is_queue
from .problems import Story, draw_index, draw_permutation

FAMILIES = ("random", "queue", "repair")
MAX_FAMILY_STATES = 6
_MAX_DENOMINATORS = {2: 12, 3: 15, 4: 20}  # of the stationary distribution of a freely drawn chain, by its size
MAX_FREE_STATES = max(_MAX_DENOMINATORS)


class GraphKind(Enum):
    """The transition graph of a random chain. Every chain on a tree is reversible."""

    IRREDUCIBLE = auto()
    REDUCIBLE = auto()
    TREE = auto()


# Each pair of digits is a transition. The irreducible graphs are not reversible, and often have integer eigenvalues.
_IRREDUCIBLE_GRAPHS = {
    2: "01 10",
    3: "01 10 12 20 02",
    4: "01 10 12 20 23 30 03",
    5: "01 10 12 23 20 34 40",
    6: "01 10 12 23 20 34 45 43 50",
}
_REDUCIBLE_GRAPHS = {
    2: "01",
    3: "01 10 12",
    4: "01 10 02 13",
    5: "01 10 02 14 23 32",
    6: "01 10 02 14 23 32 45 54",
}
_TREES = {
    2: "01 10",
    3: "01 10 12 21",
    4: "01 10 12 21 13 31",
    5: "01 10 12 21 13 31 34 43",
    6: "01 10 12 21 13 31 34 43 35 53",
}
_GRAPHS = {GraphKind.IRREDUCIBLE: _IRREDUCIBLE_GRAPHS, GraphKind.REDUCIBLE: _REDUCIBLE_GRAPHS, GraphKind.TREE: _TREES}


@dataclass(frozen=True)
class Template:
    """A chain whose parameters get values. In each of ``ordered_pairs``, the first parameter gets the smaller one."""

    chain: Chain
    ordered_pairs: tuple[tuple[str, str], ...] = ()
    build_story: Callable[[Mapping[str, sp.Expr]], Story] | None = None
    max_eigenvalue_degree: int = 1  # over the rationals, if a question needs the eigenvalues


def build_model_template(chain: Chain, *, keeps_reversibility: bool) -> Template:
    """Vary the symbols of a model, or else each of its rates. A queue with Poisson arrivals keeps them."""
    if any(rate.free_symbols for rate in chain.rates.values()):
        return Template(chain, max_eigenvalue_degree=2)
    rates = {pair: f"rate{index}" for index, pair in enumerate(chain.rates)}
    if is_queue(chain) and compute_queue_measures(chain).loss_probability is not None:
        rates |= {(source, target): "arrival" for source, target in rates if int(str(source)) < int(str(target))}
    has_cycle = len(rates) > 2 * (len(chain.states) - 1)
    if keeps_reversibility and has_cycle and chain.is_irreducible and chain.is_reversible:
        index_pairs = chain.data.rates.list_index_pairs()
        products = (f"edge{min(i, j)}_{max(i, j)}*weight{j}" for i, j in index_pairs)  # π is proportional to weight
        rates = dict(zip(rates, products, strict=True))
    return Template(Chain(rates, states=chain.states, initial=chain.initial), max_eigenvalue_degree=2)


def build_random_template(rng: random.Random, state_count: int, graph_kind: GraphKind) -> Template:
    """Number the states of a fixed graph at random. A reducible chain starts in a transient state."""
    graph = _GRAPHS[graph_kind][state_count]
    states = range(1, state_count + 1)
    labels = draw_permutation(rng, states)
    rates = {(labels[int(digits[0])], labels[int(digits[1])]): f"rate{digits}" for digits in graph.split()}
    return Template(Chain(rates, states=states, initial=labels[0] if graph_kind is GraphKind.REDUCIBLE else 1))


def build_story_template(family: str, state_count: int, *, has_second_rate: bool) -> Template:
    """Build a queue or a repair shop. With ``has_second_rate``, service is faster from state 2 on."""
    capacity = state_count - 1
    deaths = ["service"] * capacity
    ordered_pairs = [("arrival", "service")]
    if has_second_rate and capacity > 1:
        deaths[1:] = ["fast"] * (capacity - 1)
        ordered_pairs = [("arrival", "fast" if family == "queue" else "service"), ("service", "fast")]
    if family == "queue":
        births = ["arrival"] * capacity
        build_story = partial(_build_queue_story, capacity)
    else:
        births = [f"{capacity - down_count}*arrival" for down_count in range(capacity)]
        build_story = partial(_build_repair_story, capacity)
    return Template(birth_death(births, deaths).starting_from(0), tuple(ordered_pairs), build_story)


def _build_queue_story(capacity: int, values: Mapping[str, sp.Expr]) -> Story:
    sentences = [
        f"Customers arrive at a service desk as a Poisson process of rate ${values['arrival']}$ per hour.",
        "They are served one at a time, and the service times are independent and exponentially distributed, with"
        f" rate ${values['service']}$ per hour.",
    ]
    if "fast" in values:
        sentences.append(f"While anyone is waiting, the server works faster, at rate ${values['fast']}$ per hour.")
    if capacity == 1:
        sentences.append("There is no room to wait, so a customer who finds the server busy is lost.")
    else:
        sentences.append(
            f"There is room for ${capacity}$ customers, including the one in service, and a customer who finds the"
            " system full is lost."
        )
    sentences.append("The state is the number of customers in the system.")
    return Story(
        statement=" ".join(sentences),
        time_unit="hour",
        count_unit="customers",
        event_unit="customers",
        queue_question=(
            "In the long run, find the mean number $@L$ of customers in the system, @second, and the mean time"
            " $@wait$, in hours, that a customer who enters spends in the system."
        ),
        queue_remark="",
        hitting_event="the system is full",
    )


def _build_repair_story(machine_count: int, values: Mapping[str, sp.Expr]) -> Story:
    if machine_count == 1:
        sentences = ["A workshop has one machine and one repairer. The machine works"]
        second_phrase = r"the fraction $P_{\text{loss}}$ of the time for which the machine is down"
    else:
        sentences = [f"A workshop has ${machine_count}$ machines and one repairer. Each machine works"]
        second_phrase = r"the mean number $\lambda_{\text{eff}}$ of failures per week"
    sentences += [
        f"for an exponentially distributed time, with rate ${values['arrival']}$ per week, and then fails.",
        "Machines are repaired one at a time, and a repair takes an exponentially distributed time, with rate"
        f" ${values['service']}$ per week.",
    ]
    if "fast" in values:
        sentences.append(
            "While two or more machines are down, an assistant helps, and the rate of the repair is"
            f" ${values['fast']}$ per week."
        )
    sentences.append("All these times are independent. The state is the number of machines that are down.")
    return Story(
        statement=" ".join(sentences),
        time_unit="week",
        count_unit="machines",
        event_unit="failures",
        queue_question=(
            f"In the long run, find the mean number $@L$ of machines that are down, {second_phrase}, and the mean time"
            " $@wait$, in weeks, from the failure of a machine to the end of its repair."
        ),
        queue_remark="The machines that are down are the customers of a queue, in which a failure is an arrival.",
        hitting_event="no machine is working",
    )


def draw_free_chain(rng: random.Random, size: int) -> Chain:
    """Draw, by rejection, an irreducible chain on any graph, with distinct integer eigenvalues and a tidy π."""
    max_rate = 6 if size == 2 else 4
    while True:
        generator = np.zeros((size, size), dtype=int)
        for pair in permutations(range(size), 2):
            if size == 2 or rng.random() < 2.1 / size:
                generator[pair] = 1 + draw_index(rng, max_rate)
        generator -= np.diag(generator.sum(axis=1))
        eigenvalues = np.linalg.eigvals(generator)
        nearest_integers = eigenvalues.real.round()
        if abs(eigenvalues - nearest_integers).max() > 1e-6 or len(set(nearest_integers)) < size:
            continue
        chain = Chain(generator, states=range(1, size + 1), initial=1)
        if not chain.is_irreducible:
            continue
        probabilities = list(chain.stationary().values())
        denominator = sp.ilcm(*(probability.q for probability in probabilities))
        if denominator <= _MAX_DENOMINATORS[size] and len(set(probabilities)) > 1:
            return chain
