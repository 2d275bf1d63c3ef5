"""The layout of state diagrams. A point is a complex number, lengths are in ems, and the y-axis points up.

The nodes are placed first, from the graph alone. Their spacing then grows, and the labels turn along their arrows,
until no label overlaps anything. A label that has no room at any legible size is listed below the diagram.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends.coo_matrix import Array
from .node_positions import Edge, compute_node_positions
lazy from .arrow_routing import (
    compute_node_radius,
    evaluate_curves,
    find_reversed_edges,
    map_to_unit_circle,
    route_arrows,
)
lazy from .label_placement import LabelPlacement, compute_extents, place_labels
lazy from .widths import PAGE_WIDTH, estimate_height, estimate_width

ELLIPSIS = r"\cdots"  # the label of a node that stands for the middle of a long birth-death chain
OMITTED_LABELS_INTRODUCTION = "The arrows without a label have these rates."
MAX_DIAGRAM_HEIGHT = 30.0  # a taller diagram is scaled down on a page
_MAX_REDUCTION = 1.2  # a diagram that must be scaled down by a larger factor has a cost
_REDUCTION_COST = 400.0  # times the square of the excess
_SLOPE_COST = 1.0
_ARROW_THROUGH_NODE_COST = 2000.0
_GROWTH_FACTORS = 1.2 ** np.arange(9)  # of the spacing of the nodes
_ARROWHEAD_LENGTH = 0.55
_MARGIN = 0.2
_NODE_PADDING = 0.55
_NODE_CLEARANCE = 0.25
_SAMPLE_SPACING = 0.3  # between the points of a curve that are tested for overlaps
_MAX_SAMPLE_COUNT = 150


@dataclass(frozen=True)
class Node:
    """A state, drawn as an ellipse."""

    label: str
    center: complex
    half_width: float
    is_highlighted: bool
    half_height: float

    @property
    def has_outline(self) -> bool:
        """Whether the node is one state, and not the ellipsis that stands for several."""
        return self.label != ELLIPSIS


@dataclass(frozen=True)
class Arrow:
    """A transition, drawn as a quadratic Bézier curve and a triangular ``head``.

    ``label_position`` is None if no label is drawn, and ``label_angle`` is in degrees, counterclockwise.
    """

    source: int
    target: int
    label: str
    label_position: complex | None
    label_angle: float
    start: complex
    control: complex
    end: complex
    head: tuple[complex, complex, complex]


@dataclass(frozen=True)
class Diagram:
    """Nodes and arrows inside the rectangle with the corners 0 and ``size``."""

    nodes: Sequence[Node]
    arrows: Sequence[Arrow]
    size: complex
    caption: str = ""

    def list_omitted_labels(self) -> list[str]:
        """Return a formula for each arrow whose label has no room in the drawing."""
        return [
            rf"{self.nodes[arrow.source].label} \to {self.nodes[arrow.target].label}\text{{:}}\ {arrow.label}"
            for arrow in self.arrows
            if arrow.label and arrow.label_position is None
        ]


@dataclass(frozen=True)
class _Geometry:
    centers: Array
    curves: Array
    curve_points: Array
    labels: LabelPlacement
    cost: float


def layout_diagram(
    labels: Sequence[str],
    arrows: Mapping[Edge, str],
    positions: Array | None = None,
    highlighted_index: int | None = None,
    caption: str = "",
) -> Diagram:
    """Lay out a diagram whose labels are formulas. Diagrams with the same ``positions`` have the same shape."""
    edges = list(arrows)
    half_widths = np.array([max(1, estimate_width(label) / 2 + _NODE_PADDING) for label in labels])
    label_sizes = np.array([_measure_label(label) for label in arrows.values()], dtype=complex)
    max_label_width = label_sizes.real.max(initial=0)
    gap = max(3.2, max_label_width + 1.5) if max_label_width else 1.5
    spacing = 2 * half_widths.max() + gap
    growth_factors = _GROWTH_FACTORS if positions is None else _GROWTH_FACTORS[:1]
    if positions is None:
        max_columns = int((_MAX_REDUCTION * PAGE_WIDTH + gap) / spacing)
        positions = compute_node_positions(len(labels), edges, max(max_columns, 3))
    radius = compute_node_radius(positions, edges)
    half_sizes = np.maximum(half_widths, radius) + 1j * radius
    spacing = 2 * half_sizes.real.max() + gap
    min_spacing = _estimate_min_spacing(positions, edges) if max_label_width else 0
    row_spacing = max(min_spacing, min(spacing, max(7, 0.65 * spacing)))
    spacing = max(min_spacing, spacing)
    centers = spacing * positions.real + 1j * row_spacing * positions.imag
    geometry = _select_geometry(centers, half_sizes, edges, label_sizes / 2, growth_factors)

    origin, size = _compute_bounds(geometry, half_sizes)
    nodes = [
        Node(label, complex(center - origin), float(half_size.real), index == highlighted_index, radius)
        for index, (label, center, half_size) in enumerate(zip(labels, geometry.centers, half_sizes, strict=True))
    ]
    placed_arrows = [_build_arrow(edge, arrows[edge], geometry, index, origin) for index, edge in enumerate(edges)]
    return Diagram(nodes, placed_arrows, size, caption)


def _estimate_min_spacing(positions: Array, edges: Sequence[Edge]) -> float:
    """Return a spacing of the nodes that grows with the density of the arrows, as long as the diagram fits."""
    is_sparse = len({frozenset(edge) for edge in edges}) < len(positions)
    if is_sparse:
        return 0
    max_spacing = min(PAGE_WIDTH / (np.ptp(positions.real) + 1), MAX_DIAGRAM_HEIGHT / (np.ptp(positions.imag) + 1))
    return float(min(4 + 1.9 * len(edges) / len(positions), max_spacing))


def _measure_label(label: str) -> complex:
    return complex(estimate_width(label), estimate_height(label)) if label else 0j


def _select_geometry(
    centers: Array, half_sizes: Array, edges: Sequence[Edge], label_half_sizes: Array, growth_factors: Array
) -> _Geometry:
    """Return the geometry of the lowest cost, by branch and bound over the spacing and the slope of the labels."""
    extent = complex(np.ptp(centers.real), np.ptp(centers.imag))
    options = []
    for factor in growth_factors:
        size = factor * extent + 2 * half_sizes.max()
        reduction = max(size.real / PAGE_WIDTH, size.imag / MAX_DIAGRAM_HEIGHT)
        size_cost = math.log(factor) + _REDUCTION_COST * max(0, reduction - _MAX_REDUCTION) ** 2
        options.append((size_cost, factor, False))
        if label_half_sizes.any():
            options.append((size_cost + _SLOPE_COST, factor, True))
    results: list[tuple[float, _Geometry]] = []
    for base_cost, factor, is_sloped in sorted(options):
        if any(cost <= base_cost for cost, _ in results):
            break
        geometry = _build_geometry(factor * centers, half_sizes, edges, label_half_sizes, is_sloped)
        results.append((round(base_cost + geometry.cost, 6), geometry))
    return min(results, key=lambda result: result[0])[1]


def _build_geometry(
    centers: Array, half_sizes: Array, edges: Sequence[Edge], label_half_sizes: Array, is_sloped: bool
) -> _Geometry:
    curves = route_arrows(centers, half_sizes, edges)
    max_length = abs(curves[:, 2] - curves[:, 0]).max(initial=0)
    sample_count = min(int(max_length / _SAMPLE_SPACING) + 5, _MAX_SAMPLE_COUNT)
    curve_points = evaluate_curves(curves, np.linspace(0, 1, sample_count))
    node_rectangles = np.array([centers, half_sizes, np.ones_like(centers)])
    has_reverse = find_reversed_edges(edges)
    labels = place_labels(curves, curve_points, label_half_sizes, has_reverse, node_rectangles, is_sloped=is_sloped)
    ends = np.array(edges, dtype=int).reshape(-1, 2)
    has_arrow_through_node = any(
        (abs(map_to_unit_circle(curve_points[(ends != index).all(axis=1)] - centers[index], half_size)) < 1).any()
        for index, half_size in enumerate(half_sizes + _NODE_CLEARANCE * (1 + 1j))
    )
    cost = labels.cost + (_ARROW_THROUGH_NODE_COST if has_arrow_through_node else 0)
    return _Geometry(centers, curves, curve_points, labels, cost)


def _compute_bounds(geometry: _Geometry, half_sizes: Array) -> tuple[complex, complex]:
    """Return the lower left corner and the size of the rectangle that contains everything, with a margin."""
    label_centers, label_half_sizes, baselines = geometry.labels.rectangles[:, geometry.labels.is_placed]
    centers = np.concatenate([geometry.centers, label_centers])
    extents = np.concatenate([half_sizes, compute_extents(label_half_sizes, baselines)])
    points = np.concatenate([geometry.curve_points.ravel(), centers - extents, centers + extents])
    origin = complex(points.real.min() - _MARGIN, points.imag.min() - _MARGIN)
    return origin, complex(np.ptp(points.real) + 2 * _MARGIN, np.ptp(points.imag) + 2 * _MARGIN)


def _build_arrow(edge: Edge, label: str, geometry: _Geometry, index: int, origin: complex) -> Arrow:
    start, control, tip = (geometry.curves[index] - origin).tolist()
    to_base = _ARROWHEAD_LENGTH * (control - tip) / abs(control - tip)
    head = tip, tip + to_base * (1 + 0.36j), tip + to_base * (1 - 0.36j)
    center, _, baseline = geometry.labels.rectangles[:, index]
    position = complex(center - origin) if geometry.labels.is_placed[index] else None
    angle = round(float(np.angle(baseline, deg=True)), 1)
    return Arrow(*edge, label, position, angle, start, control, tip + to_base, head)
