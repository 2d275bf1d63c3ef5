"""The curves of the arrows of a diagram. A point is a complex number, and lengths are in ems.

A curve is the start, the control point and the end of a quadratic Bézier curve. The half size of a node is the offset
from its center to the upper right corner of the rectangle around its ellipse.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..backends.coo_matrix import Array
from .node_positions import Edge

_LENS_BEND = 1.3  # the offset of the control point of each of two opposite arrows that have room on both sides
_MIN_LENS_ANGLE = math.radians(70)
_PARALLEL_OFFSET = 0.3  # of each of two opposite arrows that have no such room
_MAX_CROWDED_ANGLE = math.radians(62)
_OUTWARD_BEND = 0.2  # the offset of the control point of a crowded arrow on the convex hull, per unit of its length
_PORT_WIDTH = 0.88  # the length of a node's outline that two opposite arrows need
_MAX_NODE_RADIUS = 1.5


def compute_node_radius(positions: Array, edges: Sequence[Edge]) -> float:
    """Return the half height of the nodes, which is larger where pairs of arrows meet at a small angle."""
    has_reverse = find_reversed_edges(edges)
    if not has_reverse.any():
        return 1.0
    min_angle = _compute_free_angles(positions, edges)[:, has_reverse].min()
    return float(np.clip(_PORT_WIDTH / max(min_angle, 1e-9), 1, _MAX_NODE_RADIUS))


def route_arrows(centers: Array, half_sizes: Array, edges: Sequence[Edge]) -> Array:
    """Return a curve for each edge. Of two opposite arrows, each lies to the left of the other."""
    ends = np.array(edges, dtype=int).reshape(-1, 2)
    starts, targets = centers[ends].T
    vectors = targets - starts
    normals = 1j * np.sign(vectors)
    left_angles, right_angles = _compute_free_angles(centers, edges)
    has_reverse = find_reversed_edges(edges)
    is_lens = has_reverse & (np.minimum(left_angles, right_angles) > _MIN_LENS_ANGLE)
    shifts = np.where(has_reverse & ~is_lens, _PARALLEL_OFFSET * normals, 0)

    bends = np.where(is_lens, _LENS_BEND, 0.0)
    sides = ((centers - starts[:, None]) / vectors[:, None]).imag.round(9)
    for sign, inner_angles in ((1, right_angles), (-1, left_angles)):
        is_on_hull = (sign * sides <= 0).all(axis=1)
        threshold = np.where(has_reverse, _MAX_CROWDED_ANGLE, _MAX_CROWDED_ANGLE * 0.7)
        bends += sign * (is_on_hull & (inner_angles < threshold)) * _OUTWARD_BEND * abs(vectors)

    controls = (starts + targets) / 2 + bends * normals + shifts
    first, last = (
        _intersect_ellipses(centers[nodes], half_sizes[nodes], centers[nodes] + shifts, controls) for nodes in ends.T
    )
    return np.column_stack([first, controls, last])


def evaluate_curves(curves: Array, parameters: Array) -> Array:
    """Return the points of ``curves``, by curve and parameter."""
    return curves @ np.array([(1 - parameters) ** 2, 2 * parameters * (1 - parameters), parameters**2])


def evaluate_derivatives(curves: Array, parameters: Array) -> Array:
    """Return the derivatives of ``curves``, by curve and parameter."""
    return 2 * np.diff(curves) @ np.array([1 - parameters, parameters])


def find_reversed_edges(edges: Sequence[Edge]) -> Array:
    """Return whether each edge has an opposite edge."""
    edge_set = set(edges)
    return np.array([(j, i) in edge_set for i, j in edges], dtype=bool)


def _compute_free_angles(centers: Array, edges: Sequence[Edge]) -> Array:
    """Return the smallest angle between each edge and an adjacent one: a row for its left, and one for its right."""
    sources, targets = np.array(edges, dtype=int).reshape(-1, 2).T
    is_adjacent = np.zeros((len(centers), len(centers)), dtype=bool)
    is_adjacent[sources, targets] = is_adjacent[targets, sources] = True
    directions = np.angle(centers - centers[:, None])
    free_angles = np.full((2, len(edges)), np.pi)
    for near, far, sign in ((sources, targets, 1), (targets, sources, -1)):
        turns = sign * (directions[near] - directions[near, far, None])
        is_other = is_adjacent[near] & (np.arange(len(centers)) != far[:, None])
        angles = np.array([turns, -turns]) % (2 * np.pi)
        free_angles = np.minimum(free_angles, angles.min(axis=2, where=is_other, initial=np.pi))
    return free_angles


def _intersect_ellipses(centers: Array, half_sizes: Array, inner_points: Array, outer_points: Array) -> Array:
    """Return the point at which each ray from an inner point to an outer point leaves its ellipse."""
    vectors = outer_points - inner_points
    origins = map_to_unit_circle(inner_points - centers, half_sizes)
    steps = map_to_unit_circle(vectors, half_sizes)
    projections = (origins * steps.conj()).real
    discriminants = projections**2 + abs(steps) ** 2 * (1 - abs(origins) ** 2)
    return inner_points + vectors * (np.sqrt(discriminants) - projections) / abs(steps) ** 2


def map_to_unit_circle(offsets: Array, half_sizes: Array) -> Array:
    """Scale offsets from the center of an ellipse, so that the ellipse becomes the unit circle."""
    return offsets.real / half_sizes.real + 1j * offsets.imag / half_sizes.imag
