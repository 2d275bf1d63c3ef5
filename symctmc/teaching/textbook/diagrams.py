"""The transition diagram of a derivation, in full or with the middle of a long birth-death chain elided."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from ...documents.blocks import Figure
from ...documents.diagram import ELLIPSIS, layout_diagram
from ...documents.node_positions import Edge
from ..steps.context import DerivationContext

_MAX_ARROW_LABEL_WIDTH = 6.0  # in ems
_HEAD_STATE_COUNT = 3  # drawn before the ellipsis
_TAIL_STATE_COUNT = 2  # drawn after it


def add_full_diagram(context: DerivationContext) -> None:
    _add_figure(context, context.labels, {pair: pair for pair in context.rates})


def add_elided_diagram(context: DerivationContext, order: Sequence[int]) -> None:
    """Draw both ends of a birth-death chain of at least 7 states, whose indices along the path are ``order``."""
    head = order[: _HEAD_STATE_COUNT + 1]
    tail = order[-_TAIL_STATE_COUNT - 1 :]
    head_labels = [context.labels[index] for index in head[:-1]]
    tail_labels = [context.labels[index] for index in tail[1:]]
    transitions = {}
    for position, (lower, upper) in enumerate([*pairwise(head), *pairwise(tail)]):
        transitions[position, position + 1] = lower, upper
        transitions[position + 1, position] = upper, lower
    _add_figure(context, [*head_labels, ELLIPSIS, *tail_labels], transitions)


def _add_figure(context: DerivationContext, node_labels: Sequence[str], transitions: Mapping[Edge, Edge]) -> None:
    """Draw each edge with the rate of its transition. A long rate is labelled q(i,j), and is defined below."""
    arrow_labels = {}
    definitions = {}
    for edge, pair in transitions.items():
        rate = context.rates[pair]
        if context.layout.measure_width(rate) > _MAX_ARROW_LABEL_WIDTH:
            arrow_labels[edge] = context.fill_template("@q(@i,@j)", *pair)
            definitions[arrow_labels[edge]] = rate
        else:
            arrow_labels[edge] = context.layout.format_latex(rate)
    context.builder.add_block(Figure([layout_diagram(node_labels, arrow_labels)]))
    for name, rate in definitions.items():
        context.builder.add_equation(name, rate)
