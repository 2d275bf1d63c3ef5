"""The geometry of state diagrams, measured with Matplotlib's paths and not with the layout's own cost functions."""

import random
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

import symctmc as sc
from symctmc.documents.diagram import layout_diagram
from symctmc.documents.formulas import escape_label, format_tex
from symctmc.documents.widths import PAGE_WIDTH, estimate_height, estimate_width

SHORT_RATES = "1", "12", r"\lambda", r"\frac{1}{2}"
LONG_RATES = r"2 \alpha + \beta", r"k_{cat} + k_{off}", r"\frac{\mu}{3}", "15000", "1"
MODELS = {
    "ion-channel": sc.models.ion_channel,
    "machine": sc.models.machine,
    "cycle": sc.models.cycle,
    "hky": sc.models.hky,
    "gtr": sc.models.gtr,
    "michaelis-menten": sc.models.michaelis_menten,
    "repair-shop": lambda: sc.models.repair_shop(4),
    "queue": lambda: sc.models.queue(30),
    "tandem-queue": lambda: sc.models.tandem_queue(3),
    "generic-3": lambda: sc.Chain.generic(3),
    "generic-5": lambda: sc.Chain.generic(5),
    "generic-6": lambda: sc.Chain.generic(6),
}


def layout_model(name):
    chain = MODELS[name]()
    arrows = {tuple(map(chain.states.index, pair)): format_tex(rate) for pair, rate in chain.rates.items()}
    return layout_diagram([escape_label(state) for state in chain.states], arrows)


def layout_graph(count, edges):
    return layout_diagram([str(index) for index in range(count)], dict.fromkeys(edges, "1"))


def layout_random_chain(count, density, rates, name=""):
    generator = random.Random(f"{count} {density}")
    pairs = [pair for pair in permutations(range(count), 2) if generator.random() < density]
    labels = [escape_label(f"{name}{index}") for index in range(count)]
    return layout_diagram(labels, {pair: generator.choice(rates) for pair in pairs})


def trace_arrow(arrow):
    t = np.linspace(0, 1, 40)
    points = (1 - t) ** 2 * arrow.start + 2 * t * (1 - t) * arrow.control + t**2 * arrow.end
    points = np.append(points, arrow.head[0])
    return Path(np.c_[points.real, points.imag])


def trace_node(node):
    transform = Affine2D().scale(node.half_width, node.half_height).translate(node.center.real, node.center.imag)
    return Path.unit_regular_polygon(32).transformed(transform)


def trace_labels(diagram):
    return [
        Path.unit_rectangle().transformed(
            Affine2D()
            .translate(-0.5, -0.5)
            .scale(estimate_width(arrow.label), estimate_height(arrow.label))
            .rotate_deg(arrow.label_angle)
            .translate(arrow.label_position.real, arrow.label_position.imag)
        )
        for arrow in diagram.arrows
        if arrow.label_position is not None
    ]


def count_crossings(diagram):
    curves = map(trace_arrow, diagram.arrows)
    return sum(first.intersects_path(second, filled=False) for first, second in combinations(curves, 2))


def is_hit(shape, curve):
    return shape.intersects_path(curve, filled=False) or shape.contains_points(curve.vertices).any()


def list_faults(diagram):
    nodes = list(map(trace_node, diagram.nodes))
    labels = trace_labels(diagram)
    faults = ["shapes overlap" for first, second in combinations(nodes + labels, 2) if first.intersects_path(second)]
    curves = list(map(trace_arrow, diagram.arrows))
    for arrow, curve in zip(diagram.arrows, curves, strict=True):
        other_nodes = [node for index, node in enumerate(nodes) if index not in (arrow.source, arrow.target)]
        faults += ["arrow through a node" for node in other_nodes if is_hit(node, curve)]
        faults += ["arrow through a label" for label in labels if is_hit(label, curve)]
    points = np.vstack([path.vertices for path in nodes + labels + curves])
    if (points < 0).any() or (points > [diagram.size.real, diagram.size.imag]).any():
        faults.append("clipped")
    return faults


@pytest.mark.parametrize("name", MODELS)
def test_a_built_in_model_shows_every_rate_without_overlap_at_a_legible_size(name):
    diagram = layout_model(name)
    assert list_faults(diagram) == []
    assert diagram.list_omitted_labels() == []
    assert diagram.size.real < 1.3 * PAGE_WIDTH


@pytest.mark.parametrize("name", ["ion-channel", "queue", "tandem-queue", "generic-3"])
def test_a_planar_model_has_no_crossing(name):
    assert count_crossings(layout_model(name)) == 0


@pytest.mark.parametrize("count", range(2, 11))
@pytest.mark.parametrize("density", [0.2, 0.45])
@pytest.mark.parametrize(("rates", "name"), [(SHORT_RATES, ""), (LONG_RATES, ""), (LONG_RATES, "under repair ")])
def test_nothing_overlaps_in_a_random_chain(count, density, rates, name):
    assert list_faults(layout_random_chain(count, density, rates, name)) == []


@pytest.mark.parametrize("density", [0.5, 0.6, 0.7, 0.8, 0.9, 1])
@pytest.mark.parametrize("rates", [SHORT_RATES, LONG_RATES])
def test_a_chain_of_five_states_shows_every_rate(density, rates):
    diagram = layout_random_chain(5, density, rates)
    assert list_faults(diagram) == []
    assert diagram.list_omitted_labels() == []


def test_a_label_without_room_is_listed():
    diagram = layout_random_chain(9, 1, LONG_RATES)
    assert list_faults(diagram) == []
    assert diagram.size.real < 1.5 * PAGE_WIDTH
    assert 0 < len(diagram.list_omitted_labels()) == 72 - len(trace_labels(diagram))


def test_a_birth_death_chain_lies_on_a_line_in_any_order_of_the_states():
    order = [1, 4, 0, 5, 3, 2]
    diagram = layout_graph(6, [*pairwise(order), *pairwise(order[::-1])])
    assert len({node.center.imag for node in diagram.nodes}) == 1
    assert np.argsort([node.center.real for node in diagram.nodes]).tolist() == order


def test_the_rates_of_a_birth_death_chain_lie_outside_its_arrows():
    diagram = layout_model("repair-shop")
    for arrow in diagram.arrows:
        height = arrow.label_position.imag - diagram.nodes[0].center.imag
        assert height * (arrow.target - arrow.source) > 1


@pytest.mark.parametrize("seed", range(5))
def test_a_shuffled_ladder_has_no_crossing(seed):
    order = random.Random(seed).sample(range(8), 8)
    edges = [*pairwise(order[:4]), *pairwise(order[4:]), *zip(order[:4], order[4:], strict=True)]
    assert count_crossings(layout_graph(8, edges)) == 0


def test_transient_states_lie_to_the_left_of_the_absorbing_state():
    diagram = layout_graph(4, [(3, 1), (3, 2), (1, 2), (2, 1), (1, 0), (2, 0)])
    assert diagram.nodes[3].center.real < diagram.nodes[0].center.real


def test_the_layout_does_not_depend_on_the_order_of_the_transitions():
    edges = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 1), (1, 0)]
    assert layout_graph(5, edges).nodes == layout_graph(5, edges[::-1]).nodes


@pytest.mark.parametrize("count", [1, 2, 5])
def test_states_without_transitions_are_drawn(count):
    diagram = layout_graph(count, [])
    assert len(diagram.nodes) == count
    assert list_faults(diagram) == []
