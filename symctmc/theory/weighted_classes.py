"""The communicating classes of a chain, each with the weights of a linear statistic on it.

The tilted generator is block triangular, and each class gives one irreducible diagonal block.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy as sp

from ..backends.base import Array
from ..backends.graphs import find_strong_components
from ..backends.rate_matrix import Indices, RateMatrix
from . import cycles
from .statistics import LinearForm
from .weights import WeightArray


@dataclass(frozen=True, eq=False)
class WeightedClass:
    """A communicating class, with its states numbered from 0.

    Attributes
    ----------
    graph : RateMatrix
        The channels within the class.
    exits : RateMatrix
        The channels that leave the class. Their targets have no meaning.
    jump_weights, time_weights : WeightArray
        The weights u by channel of ``graph``, and v by state.
    """

    graph: RateMatrix
    exits: RateMatrix
    jump_weights: WeightArray
    time_weights: WeightArray

    @property
    def is_closed(self) -> bool:
        return not self.exits.transition_count

    @cached_property
    def weighted_channels(self) -> Indices:
        return self.jump_weights.find_nonzero()

    @cached_property
    def is_deterministic(self) -> bool:
        """Whether the statistic is a multiple of the time spent in the class, up to a bounded term."""
        return not len(self.weighted_channels) and self.time_weights.is_constant()

    @cached_property
    def reweighted(self) -> WeightedClass:
        """The same class with a gradient added to its jump weights, so that the largest is as small as possible."""
        weights = cycles.minimize_largest_weight(self.graph, list(self.jump_weights))
        return replace(self, jump_weights=WeightArray.from_sequence(weights))

    def negate_weights(self) -> WeightedClass:
        return replace(
            self,
            jump_weights=self.jump_weights.scale(sp.S.NegativeOne),
            time_weights=self.time_weights.scale(sp.S.NegativeOne),
        )

    def subtract_drift(self, drift: sp.Expr) -> WeightedClass:
        """Change the statistic from S to S - drift·T."""
        return replace(self, time_weights=self.time_weights.apply(lambda weight: weight - drift))


def split_reachable_classes(channels: RateMatrix, form: LinearForm, states: Indices) -> list[WeightedClass]:
    """Split a closed set of ``states`` into classes. A class whose cycles all have weight 0 gets no jump weights."""
    no_indices = np.zeros(0, dtype=np.intp)
    no_exits = RateMatrix(channels.size, no_indices, no_indices, no_indices, channels.values)
    jump_weights = form.jump_weights.to_weight_array(channels.transition_count)
    chain = WeightedClass(channels, no_exits, jump_weights, form.time_weights.to_weight_array(channels.size))
    return _split_classes(
        chain, np.ones(channels.transition_count, dtype=bool), np.isin(np.arange(channels.size), states)
    )


def split_extremal_classes(parent: WeightedClass) -> list[WeightedClass]:
    """Find the classes that remain as θ → ∞, if no cycle and no time weight is positive.

    They consist of the states and the cycles of weight 0. Every other channel becomes an exit.
    """
    parent = parent.reweighted
    is_state_kept = parent.time_weights.map_to_array(cycles.is_zero_weight, bool)
    is_channel_kept = parent.jump_weights.map_to_array(cycles.is_zero_weight, bool)
    is_channel_kept &= is_state_kept[parent.graph.source] & is_state_kept[parent.graph.target]
    return _split_classes(parent, is_channel_kept, is_state_kept)


def _split_classes(parent: WeightedClass, is_channel_kept: Array, is_state_kept: Array) -> list[WeightedClass]:
    """Build the strongly connected components of the kept channels, on the kept states."""
    graph = parent.graph
    class_indices, members = find_strong_components(
        graph.size, graph.source[is_channel_kept], graph.target[is_channel_kept]
    )
    is_internal = is_channel_kept & (class_indices[graph.source] == class_indices[graph.target])
    internal_channels = np.flatnonzero(is_internal)
    exit_sources = np.append(graph.source[~is_internal], parent.exits.source)
    exit_value_indices = np.append(graph.value_indices[~is_internal], parent.exits.value_indices)
    internal_groups = _group_indices(class_indices[graph.source[internal_channels]], len(members))
    exit_groups = _group_indices(class_indices[exit_sources], len(members))
    classes = []
    for states, internal_group, exit_group in zip(members, internal_groups, exit_groups, strict=True):
        if not is_state_kept[states[0]]:
            continue
        channels = internal_channels[internal_group]
        sources = np.searchsorted(states, graph.source[channels])
        targets = np.searchsorted(states, graph.target[channels])
        block = RateMatrix(
            len(states), sources, targets, graph.value_indices[channels], graph.values, graph.has_channels
        )
        sources = np.searchsorted(states, exit_sources[exit_group])
        exits = RateMatrix(len(states), sources, sources, exit_value_indices[exit_group], graph.values)
        jump_weights = parent.jump_weights[channels]
        if len(jump_weights.find_nonzero()) and cycles.is_gradient(block, jump_weights):
            jump_weights = WeightArray.repeat(sp.S.Zero, len(channels))
        classes.append(WeightedClass(block, exits, jump_weights, parent.time_weights[states]))
    return classes


def _group_indices(keys: Indices, key_count: int) -> list[Indices]:
    """List, for each key, the ascending indices at which it occurs."""
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], np.arange(key_count + 1))
    return [order[start:stop] for start, stop in pairwise(starts.tolist())]
