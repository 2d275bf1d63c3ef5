"""The minimum-degree order and its elimination tree, against elimination on sets of neighbors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from symctmc import limits
from symctmc.backends.floating import elimination_tree
from symctmc.backends.floating.amd import compute_amd_order
from symctmc.backends.floating.elimination_tree import build_adjacency, order_by_degree, order_by_levels
from symctmc.backends.rate_matrix import RateMatrix, RateValues
from symctmc.errors import TooLargeError


def build_graph(size, pairs):
    source, target = np.array(sorted(pairs)).T.copy()
    return build_adjacency(RateMatrix(size, source, target, np.zeros_like(source), RateValues(np.ones(1))))


def draw_pairs(seed, size, degree):
    pairs = np.random.default_rng(seed).integers(size, size=(degree * size, 2)).tolist()
    return [(0, 1), *((i, j) for i, j in pairs if i != j)]


def list_lattice_pairs(side, dimension):
    points = np.ndindex(*[side] * dimension)
    return [(i, i + side**k) for i, point in enumerate(points) for k in range(dimension) if point[-1 - k] < side - 1]


def eliminate_on_sets(size, pairs, order=None):
    """Return the degree of each state at its elimination. The default order is that of exact minimum degree."""
    neighbors = {state: set() for state in range(size)}
    for i, j in pairs:
        neighbors[i].add(j)
        neighbors[j].add(i)
    degrees = []
    for rank in range(size):
        state = min(neighbors, key=lambda i: len(neighbors[i])) if order is None else order[rank]
        clique = neighbors.pop(state)
        degrees.append(len(clique))
        for neighbor in clique:
            neighbors[neighbor] = (neighbors[neighbor] | clique) - {neighbor, state}
    return degrees


@given(st.integers(0, 10**6), st.integers(2, 80), st.integers(1, 8))
def test_trees_have_the_degrees_of_their_order(seed, size, degree):
    pairs = draw_pairs(seed, size, degree)
    adjacency = build_graph(size, pairs)
    root = seed % size
    for tree in order_by_degree(adjacency, root), order_by_levels(adjacency, root, np.inf):
        assert sorted(tree.order) == list(range(size))
        assert tree.order[-1] == root
        assert tree.degrees.tolist() == eliminate_on_sets(size, pairs, tree.order.tolist())
        assert tree.work == (tree.degrees**2).sum()


@pytest.mark.parametrize(
    ("size", "pairs"), [(900, list_lattice_pairs(30, 2)), (512, list_lattice_pairs(8, 3)), (400, draw_pairs(0, 400, 3))]
)
def test_fill_is_close_to_that_of_exact_minimum_degree(size, pairs):
    assert order_by_degree(build_graph(size, pairs), 0).degrees.sum() < 1.1 * sum(eliminate_on_sets(size, pairs))


def test_order_of_a_tree_has_no_fill():
    pairs = [(child, (child - 1) // 3) for child in range(1, 500)]
    starts, neighbors, _ = build_graph(500, pairs)
    order = compute_amd_order(starts, neighbors, np.zeros(500, dtype=bool), np.inf)
    assert max(eliminate_on_sets(500, pairs, order.tolist())) == 1


def test_excessive_fill_is_refused_before_it_is_counted(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FLOAT_WORK", 10**5)
    monkeypatch.setattr(elimination_tree, "_build_tree", None)
    with pytest.raises(TooLargeError, match="too much fill-in"):
        order_by_degree(build_graph(1000, list_lattice_pairs(10, 3)), 0)


def test_work_at_the_limit_is_accepted(monkeypatch):
    adjacency = build_graph(1000, list_lattice_pairs(10, 3))
    work = order_by_degree(adjacency, 0).work
    monkeypatch.setattr(limits, "MAX_FLOAT_WORK", work)
    assert order_by_degree(adjacency, 0).work == work


def test_a_subgraph_is_refused_only_if_it_exceeds_the_limit(monkeypatch):
    monkeypatch.setattr(elimination_tree, "_MIN_SUBGRAPH_SIZE", 50)
    adjacency = build_graph(1000, list_lattice_pairs(10, 3))
    monkeypatch.setattr(limits, "MAX_FLOAT_WORK", order_by_degree(adjacency, 0).work)
    elimination_tree.check_subgraph_fill(adjacency, 0)
    monkeypatch.setattr(limits, "MAX_FLOAT_WORK", 10**4)
    with pytest.raises(TooLargeError, match="1,000 states"):
        elimination_tree.check_subgraph_fill(adjacency, 0)
