"""The structure of a hidden chain that is fitted: its rates under each condition, and the states that share a level."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...backends.base import Array
from ...core.states import States, Transitions
from ..parameterization import FreeRates, Parameterization

_MAX_SAMPLED_CONDITIONS = 6


class ConditionalRates(Parameterization):
    """The rates of `base` as a function of the parameters that `known_values` omits."""

    def __init__(self, base: Parameterization, known_values: Mapping[str, float]) -> None:
        self.base = base
        self.known_values = dict(known_values)
        self.transitions = base.transitions
        self.names = tuple(name for name in base.names if name not in known_values)
        self._is_fitted = np.array([name not in known_values for name in base.names])
        self._base_values = np.array([known_values.get(name, 0.0) for name in base.names])
        self.nonnegative_count = int(self._is_fitted[: base.nonnegative_count].sum())

    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        values = self._base_values.copy()
        values[self._is_fitted] = parameters
        rates, jacobian = self.base.compute_rates(values)
        return rates, jacobian[:, self._is_fitted]


@dataclass(frozen=True, eq=False)
class Mechanism:
    """A parameterization for each condition, all with the same parameters, and the index of each state's level.

    If `is_unconstrained`, the rates are free, and each state has its own level, in ascending order.
    """

    parameterizations: tuple[Parameterization, ...]
    level_indices: Array
    is_unconstrained: bool = False

    @classmethod
    def from_transitions(cls, transitions: Transitions, condition_count: int = 1) -> Mechanism:
        """Return the unconstrained mechanism with these transitions."""
        return cls((FreeRates(transitions),) * condition_count, np.arange(len(transitions.states)), True)

    @classmethod
    def connect_all(cls, state_count: int, condition_count: int) -> Mechanism:
        """Return the unconstrained mechanism with every transition."""
        source, target = np.nonzero(~np.identity(state_count, dtype=bool))
        return cls.from_transitions(Transitions(States(range(state_count)), source, target), condition_count)

    def add_state(self, level_index: int) -> Mechanism:
        """Return a mechanism with free rates and one more state, which is linked to the first state of that level."""
        size = len(self.level_indices)
        neighbour = int((self.level_indices == level_index).argmax())
        source = np.append(self.transitions.source, [neighbour, size])
        target = np.append(self.transitions.target, [size, neighbour])
        order = np.lexsort((target, source))
        free_rates = FreeRates(Transitions(States(range(size + 1)), source[order], target[order]))
        return Mechanism((free_rates,) * self.condition_count, np.append(self.level_indices, level_index))

    @property
    def transitions(self) -> Transitions:
        return self.parameterizations[0].transitions

    @property
    def names(self) -> tuple[str, ...]:
        """The symbols that are fitted; none, if the parameters are the rates."""
        return self.parameterizations[0].names

    @cached_property
    def is_nonnegative(self) -> Array:
        return self.parameterizations[0].is_nonnegative

    @property
    def parameter_count(self) -> int:
        return len(self.is_nonnegative)

    @property
    def condition_count(self) -> int:
        return len(self.parameterizations)

    @cached_property
    def level_count(self) -> int:
        return int(self.level_indices.max()) + 1

    @cached_property
    def level_indicators(self) -> Array:
        """1 by state and level, where the state has that level."""
        return np.identity(self.level_count)[self.level_indices]

    @cached_property
    def transition_levels(self) -> Array:
        """Two rows: the index of the level before and after each transition."""
        return self.level_indices[np.array([self.transitions.source, self.transitions.target])]

    @cached_property
    def changes_level(self) -> Array:
        """Marks the transitions between two levels."""
        return self.transition_levels[0] != self.transition_levels[1]

    @cached_property
    def level_adjacency(self) -> Array:
        """Marks the ordered pairs of different levels that a transition joins."""
        adjacency = np.zeros((self.level_count,) * 2, dtype=bool)
        adjacency[*self.transition_levels] = self.changes_level
        return adjacency

    def sum_by_level(self, values: Array) -> Array:
        """Convert values by state to values by level."""
        return np.bincount(self.level_indices, values)

    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        """Compute the rates by condition and transition, and their derivatives along a third axis."""
        results = [parameterization.compute_rates(parameters) for parameterization in self.parameterizations]
        return np.array([rates for rates, _ in results]), np.array([jacobian for _, jacobian in results])

    def sample_conditions(self) -> Mechanism:
        """Return the mechanism under a few evenly spaced conditions, or one for each parameter if those are more."""
        count = min(self.condition_count, max(_MAX_SAMPLED_CONDITIONS, self.parameter_count))
        indices = np.linspace(0, self.condition_count - 1, count).round().astype(int)
        return Mechanism(tuple(self.parameterizations[index] for index in indices), self.level_indices)

    def to_coordinates(self, parameters: Array) -> Array:
        """Take the logarithm of the non-negative parameters."""
        return np.where(self.is_nonnegative, np.log(abs(parameters).clip(1e-100)), parameters)

    def to_parameters(self, coordinates: Array) -> Array:
        """Invert `to_coordinates`."""
        return np.where(self.is_nonnegative, np.exp(coordinates.clip(-230, 230)), coordinates)

    def compute_rates_at_coordinates(self, coordinates: Array) -> tuple[Array, Array]:
        """Do as `compute_rates`, with derivatives in the coordinates of `to_coordinates`. The results are finite."""
        parameters = self.to_parameters(coordinates)
        rates, jacobian = self.compute_rates(parameters)
        return rates.clip(-1e100, 1e100), jacobian.clip(-1e200, 1e200) * np.where(self.is_nonnegative, parameters, 1)
