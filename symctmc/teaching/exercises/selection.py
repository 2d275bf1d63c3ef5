"""The selection of variants from the pools of ``rate_search``, by their exact answers."""

import random
from collections.abc import Collection
from itertools import islice

from ...errors import ModelError, format_labels
from .plans import ExercisePlan
from .rate_search import MAX_VALUES, Candidate, iterate_pools
from .sheets import ExerciseDraft

_MIN_DRAFT_COUNT = 4  # compared before one is chosen, to learn which mistakes the graph can distinguish
_DRAFTS_PER_VARIANT = 4  # at most, so that the search ends
_MAX_POOL_COUNT = 200


def _count_mistakes(draft: ExerciseDraft) -> int:
    """Count the distinguishable mistakes. Those on a path depend on the path, and not on the rates."""
    return sum(len(question.mistakes) for question in draft.questions if question.topic != "estimate")


def _get_answers(draft: ExerciseDraft) -> tuple[object, ...]:
    return tuple(question.answer for question in draft.questions)


def select_drafts(rng: random.Random, plan: ExercisePlan, count: int) -> list[ExerciseDraft]:
    """Select ``count`` drafts with different answers, each of which distinguishes as many mistakes as any other."""
    template = plan.build_template(rng, count)
    drafts: dict[Candidate, ExerciseDraft] = {}
    max_draft_count = _DRAFTS_PER_VARIANT * (count + _MIN_DRAFT_COUNT)
    max_mistake_count = 0
    pools = iterate_pools(rng, template, count, needs_eigenvalues=plan.needs_eigenvalues)
    for pool in islice(pools, _MAX_POOL_COUNT):
        selected: dict[tuple[object, ...], ExerciseDraft] = {}
        for position, candidate in enumerate(pool, 1):
            if candidate not in drafts:
                if len(drafts) == max_draft_count:
                    raise _make_shortage_error(plan, count, drafts.values())
                values = candidate.convert_values()
                story = template.build_story(values) if template.build_story else None
                drafts[candidate] = plan.create_draft(rng, template.chain.subs(values), story)
            draft = drafts[candidate]
            mistake_count = _count_mistakes(draft)
            if mistake_count > max_mistake_count:
                max_mistake_count = mistake_count
                selected.clear()
            if mistake_count == max_mistake_count:
                selected.setdefault(_get_answers(draft), draft)
            if len(selected) >= count and position >= min(_MIN_DRAFT_COUNT, len(pool)):
                return list(selected.values())[:count]
    raise _make_shortage_error(plan, count, drafts.values())


def _make_shortage_error(plan: ExercisePlan, count: int, drafts: Collection[ExerciseDraft]) -> ModelError:
    if count > 1 and len(drafts) > 1 and len(set(map(_get_answers, drafts))) == 1:
        return ModelError(
            f"on this chain, the answers to {format_labels(plan.topics, 20)} are the same for all values of the rates;"
            " for variants, add a topic such as 'hitting' or 'holding-times'"
        )
    if count == 1:
        problem = f"no integer values up to {MAX_VALUES[-1]} were found that suit this chain and these topics"
    else:
        problem = (
            f"fewer than {count} variants of equal difficulty and with different answers were found, with integer"
            f" values up to {MAX_VALUES[-1]}; ask for fewer, or choose other topics or a model with more free rates"
        )
    if plan.needs_eigenvalues:
        problem += ". The topics 'kolmogorov' and 'means' need tidy eigenvalues, so try fewer states"
    return ModelError(problem)
