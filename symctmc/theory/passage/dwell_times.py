"""The dwell time in a group of states at equilibrium (Colquhoun and Hawkes 1982).

A dwell starts with the entry distribution φ, which is proportional to the stationary flux into each state of the group
G. Its duration has the phase-type survival function φ exp(t Q_GG) 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from ...backends.base import Array, Backend, Scalar
from ...backends.coo_matrix import scatter_add
from ...backends.rate_matrix import RateMatrix
from ..long_run import compute_stationary_distribution
from ..statistics import SparseVector
from ..structure import find_communicating_classes, make_mask
from .stopped_path import stop_at_target
from .stopping_time import StoppingTime


@dataclass(frozen=True, eq=False)
class DwellTime:
    """The dwell time in the states of ``group_mask``, for a chain with one closed class."""

    rates: RateMatrix
    group_mask: Array

    @cached_property
    def recurrent_mask(self) -> Array:
        (closed_class,) = find_communicating_classes(self.rates).closed
        return make_mask(self.rates.size, closed_class)

    @cached_property
    def is_entry(self) -> Array:
        """The mask of the transitions by which the stationary chain enters the group."""
        is_outside = self.recurrent_mask & ~self.group_mask
        return is_outside[self.rates.source] & self.group_mask[self.rates.target]

    def _compute_fluxes(self, backend: Backend, stationary: Array) -> Array:
        """Compute the stationary flux into each state of the group from outside it."""
        probabilities = backend.check_underflow(stationary[self.rates.source[self.is_entry]])
        fluxes = backend.check_underflow(probabilities * backend.convert_rates(self.rates)[self.is_entry])
        return scatter_add(self.rates.target[self.is_entry], fluxes, self.rates.size)

    def compute_entry_distribution(self, backend: Backend) -> Array:
        fluxes = self._compute_fluxes(backend, compute_stationary_distribution(backend, self.rates))
        return fluxes / np.sum(fluxes)

    def compute_mean(self, backend: Backend) -> Scalar:
        """Divide the stationary probability of the group by the flux into it."""
        stationary = compute_stationary_distribution(backend, self.rates)
        probability = backend.check_underflow(np.sum(stationary[self.group_mask]))
        return probability / np.sum(self._compute_fluxes(backend, stationary))

    def build_stopping_time(self, backend: Backend) -> StoppingTime:
        """Represent the dwell time as the hitting time of the other states, from the entry distribution."""
        entry_states = np.unique(self.rates.target[self.is_entry])
        support = SparseVector(entry_states, [sp.S.One] * len(entry_states))
        path = stop_at_target(self.rates, support, ~self.group_mask)
        return StoppingTime(backend, path, self.compute_entry_distribution(backend)[entry_states])
