"""The positions of the labels of arrows. A point is a complex number, and lengths are in ems.

A rectangle is three numbers along the first axis of an array: its center, its half size (half the width plus i times
half the height), and the unit vector along its baseline.
"""

from dataclasses import dataclass

import numpy as np

from ..backends.coo_matrix import Array
from .arrow_routing import evaluate_curves, evaluate_derivatives

_PARAMETERS = 0.5 + 0.06 * np.array([0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5, -6, 6])  # in order of preference
_PREFERENCE_COST = 0.01  # of each step down the order of preference
_OWN_ARROW_GAP = 0.2
_MIN_GAP = 0.1  # anything closer to a label counts as an overlap
_MIN_OTHER_ARROW_GAP = 0.75  # a label that is closer to another arrow may be taken for its label
_MIN_LABEL_GAP = 0.7  # two labels that are closer may be read as one
_MAX_UPRIGHT_WIDTH = 1.8  # a narrower label gains no room from a slope
_OVERLAP_COST = 100.0
_OMISSION_COST = 4.0
_SWEEP_COUNT = 3


@dataclass(frozen=True)
class LabelPlacement:
    """A rectangle for each label. A label that is not ``is_placed`` would overlap something at every position."""

    rectangles: Array
    is_placed: Array
    cost: float


def place_labels(
    curves: Array,
    curve_points: Array,
    half_sizes: Array,
    has_reverse: Array,
    node_rectangles: Array,
    *,
    is_sloped: bool,
) -> LabelPlacement:
    """Position a label beside each curve, by coordinate descent. A half size of 0 stands for no label.

    The cost is 0 if no label is omitted or ambiguous. If ``is_sloped``, each wide label is parallel to its arrow.
    """
    candidates = _list_candidates(curves, half_sizes, has_reverse, node_rectangles[0].mean(), is_sloped)
    indices = np.flatnonzero(half_sizes).tolist()
    fixed_costs = {
        index: _compute_fixed_costs(candidates[:, index], index, curve_points, node_rectangles) for index in indices
    }
    preferences = _PREFERENCE_COST * np.arange(candidates.shape[2])
    rectangles = candidates[:, :, 0].copy()
    is_placed = np.zeros(len(curves), dtype=bool)
    costs = np.zeros(len(curves))
    # Labels with the fewest good positions choose first.
    order = sorted(indices, key=lambda index: np.count_nonzero(fixed_costs[index] == 0))
    for _ in range(_SWEEP_COUNT):
        previous_rectangles = rectangles.copy()
        for index in order:
            is_placed[index] = False
            gaps = _compute_gaps(candidates[:, index], rectangles[:, is_placed])
            candidate_costs = fixed_costs[index] + _compute_gap_costs(gaps, _MIN_LABEL_GAP)
            best = (candidate_costs + preferences).round(6).argmin()
            rectangles[:, index] = candidates[:, index, best]
            is_placed[index] = candidate_costs[best] < _OVERLAP_COST
            costs[index] = candidate_costs[best] if is_placed[index] else _OMISSION_COST
        if not costs.any() or (rectangles == previous_rectangles).all():
            break
    return LabelPlacement(rectangles, is_placed, float(costs.sum()))


def _list_candidates(curves: Array, half_sizes: Array, has_reverse: Array, centroid: complex, is_sloped: bool) -> Array:
    """Return the rectangles beside each curve, by curve and candidate, in order of preference.

    The candidates alternate between the sides of the curve, and start with the side away from ``centroid``. If the
    curve has a reverse, which lies to its right, then they are all on its left.
    """
    parameters = _PARAMETERS.repeat(2)
    derivatives = evaluate_derivatives(curves, parameters)
    tangents = np.sign(derivatives)
    outward_vectors = curves[:, 1] - centroid + 0.01j  # on a line of nodes, this points up
    first_sides = np.where((outward_vectors / tangents[:, 0]).imag > 0, 1, -1)
    sides = np.where(has_reverse[:, None], 1, first_sides[:, None] * np.tile([1, -1], len(_PARAMETERS)))
    normals = 1j * tangents * sides
    is_turned = is_sloped & (2 * half_sizes.real[:, None] > _MAX_UPRIGHT_WIDTH)
    baselines = np.where(is_turned, np.where(tangents.real.round(6) < 0, -tangents, tangents), 1)
    extents = compute_extents(half_sizes[:, None], baselines / tangents)
    # On the concave side, the curve bends toward the ends of the label.
    curvatures = (2 * np.diff(curves, 2) / normals).real.clip(0) / abs(derivatives) ** 2
    distances = _OWN_ARROW_GAP + extents.imag + np.where(is_turned, curvatures * extents.real**2 / 2, 0)
    centers = evaluate_curves(curves, parameters) + distances * normals
    return np.array(np.broadcast_arrays(centers, half_sizes[:, None], baselines))


def _compute_fixed_costs(candidates: Array, index: int, curve_points: Array, node_rectangles: Array) -> Array:
    """Return the cost of each candidate for the label of the curve ``index``, against the curves and the nodes."""
    centers, half_sizes, baselines = candidates[:, :, None]
    # The candidates lie in a narrow strip along the chord of their curve, and only the points near it have a cost.
    to_chord_frame = np.sign(curve_points[index, -1] - curve_points[index, 0]).conj()
    center_offsets = (centers - centers.mean()) * to_chord_frame
    offsets = (curve_points - centers.mean()) * to_chord_frame
    reach = abs(half_sizes[0, 0]) + _MIN_OTHER_ARROW_GAP
    is_near = abs(offsets.real) < abs(center_offsets.real).max() + reach
    is_near &= abs(offsets.imag) < abs(center_offsets.imag).max() + reach
    is_own = np.nonzero(is_near)[0] == index
    local_points = (curve_points[is_near] - centers) * baselines.conj()
    gaps_x = (abs(local_points.real) - half_sizes.real).clip(0)
    gaps_y = (abs(local_points.imag) - half_sizes.imag).clip(0)
    gaps = np.sqrt(gaps_x**2 + gaps_y**2)
    return (
        _compute_gap_costs(gaps[:, is_own], _MIN_GAP)
        + _compute_gap_costs(gaps[:, ~is_own] - _OWN_ARROW_GAP, _MIN_OTHER_ARROW_GAP - _OWN_ARROW_GAP)
        + _compute_gap_costs(_compute_gaps(candidates, node_rectangles), _MIN_GAP)
    )


def _compute_gap_costs(gaps: Array, preferred_gap: float) -> Array:
    """Return a cost for each row of ``gaps``, which is 0 if none of them is less than ``preferred_gap``."""
    min_gaps = gaps.min(axis=1, initial=preferred_gap)
    return np.where(min_gaps < _MIN_GAP, _OVERLAP_COST, 3 * (1 - min_gaps / preferred_gap))


def _compute_gaps(rectangles: Array, others: Array) -> Array:
    """Return the gap between each pair of rectangles along their best separating axis. An overlap is negative."""
    first = rectangles[:, :, None]
    second = others[:, None]
    return np.maximum(_compute_axis_gaps(first, second), _compute_axis_gaps(second, first))


def _compute_axis_gaps(rectangles: Array, others: Array) -> Array:
    """Return the larger of the gaps along the two axes of ``rectangles``."""
    centers, half_sizes, baselines = rectangles
    other_centers, other_half_sizes, other_baselines = others
    offsets = (other_centers - centers) / baselines
    extents = half_sizes + compute_extents(other_half_sizes, other_baselines / baselines)
    return np.maximum(abs(offsets.real) - extents.real, abs(offsets.imag) - extents.imag)


def compute_extents(half_sizes: Array, baselines: Array) -> Array:
    """Return the half sizes of the bounding boxes of rotated rectangles."""
    return _project(half_sizes, baselines) + 1j * _project(half_sizes, 1j * baselines)


def _project(half_sizes: Array, directions: Array) -> Array:
    """Return half the length of the projection of an upright rectangle on a unit vector."""
    return abs(directions.real) * half_sizes.real + abs(directions.imag) * half_sizes.imag
