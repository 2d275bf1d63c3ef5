"""The lecturer's choices for an exercise, validated and completed with their defaults."""

import numbers
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from ...core.chain import Chain, NumericChain
from ...core.type_aliases import StateSet
from ...errors import (
    ModelError,
    SymCTMCError,
    TooLargeError,
    format_label,
    format_labels,
    is_collection,
    validate_choice,
    validate_instance,
    validate_integer,
    validate_sequence,
)
from ..steps.notation import read_notation
from ..steps.sizes import MAX_STATES
from ..steps.titles import read_title
from ..textbook.first_step import read_hitting_sets
from ..textbook.queues import is_queue
from .families import (
    FAMILIES,
    MAX_FAMILY_STATES,
    MAX_FREE_STATES,
    GraphKind,
    Template,
    build_model_template,
    build_random_template,
    build_story_template,
)
from .problems import Problem, Story, draw_path
from .sheets import ExerciseDraft
from .topics import EXERCISE_TOPICS

type Topics = str | Iterable[str] | None
type Points = float | Sequence[float] | Mapping[str, float] | None

_MAX_POINTS = 10**6
_FAMILY_TOPICS = {
    "random": ("generator", "stationary", "kolmogorov", "means", "estimate", "variance"),
    "queue": ("generator", "stationary", "queue", "hitting"),
    "repair": ("generator", "holding-times", "stationary", "queue", "hitting"),
}
_IRREDUCIBLE_TOPICS = ("generator", "holding-times", "jump-chain", "stationary", "hitting")
_FAMILY_SUBJECTS = {"queue": "a queue with limited room", "repair": "a repair shop"}


class ExerciseOptions(TypedDict, total=False):
    """The keyword arguments that `exercise` and `generate_variants` share."""

    states: int | None
    model: Chain | NumericChain | None
    family: str | None
    topics: Topics
    points: Points
    title: str | None
    target: StateSet | None
    avoid: StateSet | None
    notation: Mapping[str, str] | None


@dataclass(frozen=True)
class ExercisePlan:
    """What all variants of an exercise share. ``family`` is None if there is a ``model``."""

    model: Chain | None
    family: str | None
    state_count: int
    topics: tuple[str, ...]
    points: tuple[float, ...] | None
    title: str
    target: StateSet | None
    avoid: StateSet | None
    notation: Mapping[str, str]

    @property
    def needs_eigenvalues(self) -> bool:
        return any(EXERCISE_TOPICS[topic].needs_eigenvalues for topic in self.topics)

    @property
    def graph_kind(self) -> GraphKind:
        return _choose_graph_kind(self.topics)

    def build_template(self, rng: random.Random, variant_count: int) -> Template:
        """One ratio of two rates has too few tidy values for variants, so their stories get a second service rate."""
        if self.model is not None:
            return build_model_template(self.model, keeps_reversibility="detailed-balance" in self.topics)
        if self.family in _FAMILY_SUBJECTS:
            return build_story_template(self.family, self.state_count, has_second_rate=variant_count > 1)
        return build_random_template(rng, self.state_count, self.graph_kind)

    def create_draft(self, rng: random.Random, chain: Chain, story: Story | None = None) -> ExerciseDraft:
        problem = Problem(chain, story, notation=self.notation)
        if self.target is not None:
            target_indices, avoid_indices = read_hitting_sets(chain, self.target, self.avoid)
            problem = replace(problem, target_indices=tuple(target_indices), avoid_indices=tuple(avoid_indices))
        if "estimate" in self.topics and chain.is_irreducible:
            problem = replace(problem, path=draw_path(rng, problem.create_context()))
        return ExerciseDraft(problem, self.topics, self.points)


def _choose_graph_kind(topics: Sequence[str]) -> GraphKind:
    """Choose the graph that ``topics`` require of a random chain."""
    if "classes" in topics or "absorption" in topics:
        return GraphKind.REDUCIBLE
    return GraphKind.TREE if "detailed-balance" in topics else GraphKind.IRREDUCIBLE


def create_plan(
    *,
    states: int | None,
    model: Chain | NumericChain | None,
    family: str | None,
    topics: Topics,
    points: Points,
    title: str | None,
    target: StateSet | None,
    avoid: StateSet | None,
    notation: Mapping[str, str] | None,
) -> ExercisePlan:
    """Validate the arguments of `exercise` and `generate_variants`."""
    validate_choice(family, "family", (*FAMILIES, None))
    topic_names = _read_topics(topics)
    if model is not None:
        if family is not None or states is not None:
            raise SymCTMCError("`model` determines the chain, so omit `family` and `states`")
        model = _read_model(model)
        state_count = len(model.states)
        topic_names = topic_names or _choose_model_topics(model, has_target=target is not None)
    else:
        family = family or ("queue" if "queue" in topic_names else "random")
        if states is None:
            states = _choose_state_count(family, topic_names)
        state_count = validate_integer(states, "states", minimum=2, maximum=MAX_FAMILY_STATES)
        is_large_random = family == "random" and state_count > MAX_FREE_STATES
        uses_general_topics = is_large_random or (family == "random" and target is not None)
        topic_names = topic_names or (_IRREDUCIBLE_TOPICS if uses_general_topics else _FAMILY_TOPICS[family])
    if avoid is not None and target is None:
        raise SymCTMCError("`avoid` needs a `target`, which the chain is to hit first")
    if target is not None and "hitting" not in topic_names:
        raise SymCTMCError("`target` applies to the topic 'hitting'; add that topic")
    if title is None:
        title = f"Exercise: {_FAMILY_SUBJECTS.get(family or '', f'a chain of {state_count} states')}"
    else:
        title = read_title(title)
    target = list(target) if isinstance(target, Iterator) else target
    avoid = list(avoid) if isinstance(avoid, Iterator) else avoid
    point_values = _read_points(points, topic_names)
    letters = read_notation(notation)
    return ExercisePlan(model, family, state_count, topic_names, point_values, title, target, avoid, letters)


def _choose_state_count(family: str, topics: Sequence[str]) -> int:
    if family == "random":
        return 5 if _choose_graph_kind(topics) is GraphKind.REDUCIBLE else 3
    return 3 if any(EXERCISE_TOPICS[name].needs_eigenvalues for name in topics) else 4


def _read_model(model: Chain | NumericChain) -> Chain:
    validate_instance(model, "model", Chain, NumericChain)
    chain = model.chain if isinstance(model, NumericChain) else model
    if len(chain.states) > MAX_STATES:
        raise TooLargeError(f"`model` has {len(chain.states):,} states, and an exercise at most {MAX_STATES}")
    if not len(chain.data.transitions):
        raise ModelError("`model` has no transitions, so there is nothing to ask")
    return chain


def _choose_model_topics(chain: Chain, *, has_target: bool) -> tuple[str, ...]:
    if is_queue(chain) and len(chain.states) > 2:
        return _FAMILY_TOPICS["queue"]
    if chain.is_irreducible and len(chain.rates) == len(chain.states):  # every jump of a cycle is certain
        return tuple(topic for topic in _IRREDUCIBLE_TOPICS if topic != "jump-chain")
    if chain.is_irreducible:
        return _IRREDUCIBLE_TOPICS
    closed_classes = chain.closed_classes()
    has_transient_states = sum(map(len, closed_classes)) < len(chain.states)
    topics = ["generator", "classes"]
    if has_transient_states and len(closed_classes) > 1:
        topics.append("absorption")
    if has_transient_states or has_target:
        topics.append("hitting")
    if max(map(len, closed_classes)) > 1:
        topics.append("stationary")
    return tuple(topics)


def _read_topics(topics: Topics) -> tuple[str, ...]:
    if topics is None:
        return ()
    raw_names = [topics] if isinstance(topics, str) else validate_sequence(topics, "topics", str)
    names = [name.strip().lower() for name in raw_names]
    for name in names:
        if name not in EXERCISE_TOPICS:
            raise SymCTMCError(
                f"there is no topic {format_label(name)}; the topics are {format_labels(EXERCISE_TOPICS, 20)}"
            )
        if names.count(name) > 1:
            raise SymCTMCError(f"topics lists {format_label(name)} twice")
    return tuple(names)


def _read_points(points: Points, topics: Sequence[str]) -> tuple[float, ...] | None:
    if points is None:
        return None
    if isinstance(points, Mapping):
        if set(points) != set(topics):
            raise SymCTMCError(f"points must have the keys {format_labels(topics, 20)}, not {format_labels(points)}")
        values: list[object] = [points[topic] for topic in topics]
    elif is_collection(points):
        values = validate_sequence(points, "points")
        if len(values) != len(topics):
            raise SymCTMCError(
                f"points has {len(values)} values for {len(topics)} questions, on {format_labels(topics, 20)}"
            )
    else:
        values = [points] * len(topics)
    return tuple(map(_read_point_value, values))


def _read_point_value(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value < 0 or not value <= _MAX_POINTS:
        raise SymCTMCError(f"points must be numbers from 0 to {_MAX_POINTS:,}, not {format_label(value)}")
    points = float(value)
    return int(points) if points.is_integer() else points
