"""``exercise``: one sheet on a lecturer's model, or on a chain of a family."""

import random
from collections.abc import Mapping

from ...core.chain import Chain, NumericChain
from ...core.type_aliases import StateSet
from ...errors import TooLargeError, validate_integer
from ..steps.sizes import has_short_solutions
from .families import MAX_FREE_STATES, GraphKind, draw_free_chain
from .plans import Points, Topics, create_plan
from .selection import select_drafts
from .sheets import Exercise

__all__ = ["Exercise", "exercise"]


def exercise(
    seed: int,
    *,
    states: int | None = None,
    model: Chain | NumericChain | None = None,
    family: str | None = None,
    topics: Topics = None,
    points: Points = None,
    title: str | None = None,
    target: StateSet | None = None,
    avoid: StateSet | None = None,
    notation: Mapping[str, str] | None = None,
) -> Exercise:
    """Generate an exercise sheet, with one question for each topic, and its worked solution.

    Parameters
    ----------
    seed : int
        A non-negative integer. The same arguments give the same exercise. The sheet does not show the seed, but
        students can guess a small one.
    states : int, optional
        The number of states of a family, from 2 to 6. The default is 3 to 5, depending on the family and the topics.
    model : Chain, optional
        The chain to ask about, as it is, with at most 10 states. Its rates may contain symbols.
    family : {"random", "queue", "repair"}, optional
        The kind of chain to generate if there is no ``model``. The default is "random", or "queue" if that is a topic.
    topics : str or sequence of str, optional
        The questions, in order. Any of "generator", "holding-times", "jump-chain", "classes", "absorption",
        "stationary", "balance", "detailed-balance", "queue", "hitting", "kolmogorov", "means", "estimate" and
        "variance". The default suits the chain.
    points : number, sequence or mapping, optional
        The points of every question, of each question in order, or of each topic. By default each question has 1
        point, and the sheet shows none.
    title : str, optional
        The title of the sheet, as plain text.
    target : state or collection of states, optional
        The target of the topic "hitting". The default is the last state, or the recurrent states of a reducible chain.
    avoid : state or collection of states, optional
        With these, the topic "hitting" asks for the probability of hitting ``target`` before any of them.
    notation : mapping, optional
        The letters of the course, as for `derive`. They apply to the sheet, the solution and the feedback.

    Returns
    -------
    Exercise
        The chain, the questions and their worked solution.

    See Also
    --------
    generate_variants : Many variants of one exercise, with one answer key.

    Examples
    --------
    >>> exercise(1).chain == exercise(1).chain != exercise(2).chain
    True
    >>> (question,) = exercise(1, model=Chain({(1, 2): 1, (2, 1): 3}), topics="stationary").questions
    >>> question.answer
    (3/4, 1/4)
    """
    rng = random.Random(validate_integer(seed, "seed", minimum=0))
    plan = create_plan(
        states=states,
        model=model,
        family=family,
        topics=topics,
        points=points,
        title=title,
        target=target,
        avoid=avoid,
        notation=notation,
    )
    if plan.model is not None:
        if not has_short_solutions(plan.model):
            raise TooLargeError(
                f"in the {len(plan.model.parameters)} symbols of `model`, the answers would fill many pages; give"
                " values to some of them"
            )
        draft = plan.create_draft(rng, plan.model)
    elif plan.family == "random" and plan.state_count <= MAX_FREE_STATES and plan.graph_kind is GraphKind.IRREDUCIBLE:
        draft = plan.create_draft(rng, draw_free_chain(rng, plan.state_count))
    else:
        (draft,) = select_drafts(rng, plan, 1)
    return draft.build_exercise(plan.title)
