"""The positions of the nodes of a diagram. A point is a complex number, and the closest two nodes are 1 apart.

A path graph lies on a line. For any other graph, the candidates come from stress majorization and from local search on
a circle and on two lattices, and the one with the lowest `compute_layout_costs` is chosen.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import combinations

import numpy as np

from ..backends.coo_matrix import Array

type Edge = tuple[int, int]

_START_COUNT = 6
_MAJORIZATION_STEPS = 80
_MAX_SEARCHED_NODES = 12  # a step of the local search takes time proportional to (nodes × edges)²
_MAX_COMPARED_EDGES = 150  # the cost takes time and memory proportional to edges²
_CROSSING_COST = 4.0
_EDGE_THROUGH_NODE_COST = 40.0
_COLLISION_COST = 200.0
_MAX_INTRUSION = 0.55  # into the clearance of a node; a larger one may remain a collision at any spacing
_LENGTH_COST = 1.0
_IRREGULARITY_COST = 0.8  # of a layout that is neither a circle nor part of a lattice
_MIN_CLEARANCE = 0.5  # an edge that is closer to another node has a cost
_MIN_ANGLE = math.radians(55)  # a smaller angle between two edges has a cost
_ANGLE_SCALE = math.radians(22)  # the shortfall whose cost is 1


def compute_node_positions(count: int, pairs: Iterable[Edge], max_columns: int | None = None) -> Array:
    """Position ``count`` nodes. A path graph is wrapped into rows of at most ``max_columns`` nodes."""
    return _compute_cached_positions(count, tuple(sorted(pairs)), max_columns or count).copy()


@lru_cache(maxsize=256)
def _compute_cached_positions(count: int, pairs: tuple[Edge, ...], max_columns: int) -> Array:
    edges = np.array(sorted({(min(pair), max(pair)) for pair in pairs}), dtype=int).reshape(-1, 2)
    if len(edges) == 0:
        return _wrap_line(np.arange(count), max_columns)
    distances = _compute_graph_distances(count, edges)
    degrees = np.bincount(edges.ravel(), minlength=count)
    if len(edges) == count - 1 and degrees.max() <= 2 and np.isfinite(distances).all():
        return _wrap_line(distances[degrees.argmin()].astype(int), max_columns)
    circle = _normalize(np.exp(1j * np.pi * (0.5 + (1 - 2 * np.arange(count)) / count)))
    if len(edges) == math.comb(count, 2) or len(edges) > _MAX_COMPARED_EDGES:
        return circle
    free_layouts = _normalize(_majorize_stress(distances, circle))
    regular_layouts = [circle]
    if count <= _MAX_SEARCHED_NODES:
        best_free_layout = free_layouts[compute_layout_costs(free_layouts, edges).round(6).argmin()]
        regular_layouts += _search_regular_layouts(circle, _orient(best_free_layout, pairs), edges)
    layouts = np.vstack([*regular_layouts, free_layouts])
    costs = compute_layout_costs(layouts, edges)
    costs[len(regular_layouts) :] += _IRREGULARITY_COST
    return _orient(layouts[costs.round(6).argmin()], pairs)


def _wrap_line(ranks: Array, max_columns: int) -> Array:
    """Position nodes in the order of ``ranks``, in rows of equal length that run in alternate directions."""
    row_count = math.ceil(len(ranks) / max_columns)
    column_count = math.ceil(len(ranks) / row_count)
    rows, columns = np.divmod(ranks, column_count)
    return np.where(rows % 2, column_count - 1 - columns, columns) - 1j * rows


def _compute_graph_distances(count: int, edges: Array) -> Array:
    """Run Floyd-Warshall on the undirected graph."""
    distances = np.where(np.eye(count), 0, np.inf)
    for i, j in edges:
        distances[i, j] = distances[j, i] = 1
    for k in range(count):
        distances = np.minimum(distances, distances[:, k, None] + distances[k])
    return distances


def _normalize(layouts: Array) -> Array:
    """Scale each layout so that its closest two nodes are 1 apart."""
    first, second = np.triu_indices(layouts.shape[-1], 1)
    min_distances = abs(layouts[..., first] - layouts[..., second]).min(axis=-1, keepdims=True)
    return layouts / np.maximum(min_distances, 1e-9)


def _majorize_stress(distances: Array, initial_positions: Array) -> Array:
    """Return the results of stress majorization from ``initial_positions`` and from seeded random starts."""
    is_connected = np.isfinite(distances)
    distances = np.where(is_connected, distances, max(distances[is_connected].max(), 1.5))
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    inverse_laplacian = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    random_starts = np.random.default_rng(0).normal(size=(_START_COUNT, len(distances), 2)) @ [1, 1j]
    layouts = np.vstack([initial_positions, random_starts])
    for _ in range(max(_MAJORIZATION_STEPS, 8 * len(distances))):
        layouts = (weights * distances * np.sign(layouts[:, :, None] - layouts[:, None])).sum(axis=2)
        layouts = layouts @ inverse_laplacian
    return layouts


def compute_layout_costs(layouts: Array, edges: Array) -> Array:
    """Return the cost of each row of ``layouts``: crossings, edges near nodes, small angles and long edges."""
    starts = layouts[:, edges[:, 0], None]
    vectors = layouts[:, edges[:, 1], None] - starts
    lengths = abs(vectors)
    # By layout, edge and node: the position of the node in coordinates in which the edge runs from 0 to 1.
    relative = (layouts[:, None] - starts) / vectors
    is_incident = (edges[:, :, None] == np.arange(layouts.shape[1])).any(axis=1)
    clearances = abs(relative - relative.real.clip(0, 1)) * lengths
    intrusions = np.where(is_incident, 0, (1 - clearances / _MIN_CLEARANCE).clip(0))

    sides = np.sign(relative.imag.round(9)).astype(np.int8)
    separates = sides[:, :, edges[:, 0]] * sides[:, :, edges[:, 1]] < 0
    crossing_counts = (separates & separates.mT).sum(axis=(1, 2)) / 2

    first, second = np.nonzero(np.triu(is_incident @ is_incident.T, 1))
    is_opposed = (edges[first] != edges[second]).all(axis=1)  # the common node starts one edge and ends the other
    angles = abs(np.angle(vectors[:, first, 0] / vectors[:, second, 0] * np.where(is_opposed, -1, 1)))
    return (
        _CROSSING_COST * crossing_counts
        + _EDGE_THROUGH_NODE_COST * (intrusions**2).sum(axis=(1, 2))
        + _COLLISION_COST * (intrusions > _MAX_INTRUSION).sum(axis=(1, 2))
        + (((_MIN_ANGLE - angles).clip(0) / _ANGLE_SCALE) ** 2).sum(axis=1)
        + _LENGTH_COST * lengths.sum(axis=(1, 2))
    )


def _search_regular_layouts(circle: Array, guide: Array, edges: Array) -> Iterator[Array]:
    """Yield a layout on a square lattice, a triangular lattice and ``circle``, each started close to ``guide``."""
    guide = guide - guide.mean()
    columns, rows = np.mgrid[-4:5, -3:4].reshape(2, -1)
    central_position = guide[abs(guide).argmin()]
    for row_step in (1j, np.exp(1j * np.pi / 3)):
        lattice = central_position + columns + rows * row_step
        nearest = np.argsort(abs(lattice[:, None] - guide).min(axis=1).round(6), kind="stable")
        yield _descend(lattice[nearest[: 2 * len(guide) + 2]], guide, edges)
    yield _descend(circle, guide, edges)


def _descend(slots: Array, guide: Array, edges: Array) -> Array:
    """Assign the nodes to ``slots`` by steepest descent. A move swaps the contents of two slots."""
    count = len(guide)
    for index, position in enumerate(guide):
        nearest = index + abs(slots[index:] - position).round(6).argmin()
        slots = slots[_swap_indices(len(slots), index, nearest)]
    swaps = [(0, 0), *(pair for pair in combinations(range(len(slots)), 2) if pair[0] < count)]
    moves = np.array([_swap_indices(len(slots), *pair) for pair in swaps])
    while best_index := compute_layout_costs(slots[moves[:, :count]], edges).round(6).argmin():
        slots = slots[moves[best_index]]
    return _normalize(slots[:count])


def _swap_indices(count: int, first: int, second: int) -> list[int]:
    indices = list(range(count))
    indices[first] = second
    indices[second] = first
    return indices


def _orient(positions: Array, pairs: Iterable[Edge]) -> Array:
    """Rotate and reflect a layout so that it is wide, has edges along the axes, and reads from the upper left."""
    sources, targets = np.array(list(pairs)).T
    positions = positions - positions.mean()
    directions = np.sign(positions[targets] - positions[sources])
    layouts = positions / np.concatenate([directions, 1j * directions])[:, None]
    layouts = np.vstack([layouts, -layouts, layouts.conj(), -layouts.conj()])
    vectors = layouts[:, targets] - layouts[:, sources]
    aligned_fractions = (np.minimum(abs(vectors.real), abs(vectors.imag)) < 0.02).mean(axis=1)
    shape_costs = np.ptp(layouts.imag, axis=1) - 2 * aligned_fractions
    # Arrows tend to point to the right, and so from transient states to closed classes.
    flows = vectors.sum(axis=1) + layouts @ np.arange(len(positions)) / len(positions) - layouts[:, 0]
    return layouts[np.lexsort([flows.imag.round(3), -flows.real.round(3), shape_costs.round(2)])[0]]
