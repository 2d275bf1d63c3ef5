"""An exact reduction of a large chain whose stiffness comes from a few *hubs*, the states with the largest exit rates.

The other states are uniformized at their own, low rate λ, which gives the substochastic matrix R. An *excursion* starts
with the vector v of the jumps from a hub, or of the initial distribution. After j steps, its state is distributed in
proportion to vRʲ. The hubs and the pairs (excursion, j) therefore form a small Markov chain. Nothing is subtracted.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ... import progress
from ..base import Array
from ..coo_matrix import CooMatrix, ExpmAction
from ..rate_matrix import Indices
from .uniformization import RATE_MARGIN, bound_poisson_count, uniformize

_MAX_HUBS = 8
_MAX_STEPS = 2000  # of an excursion, whose rounding errors accumulate
_STEP_ERROR = 4 * 2.0**-53
_STEP_WORK = 10**5


@dataclass(frozen=True)
class HubReduction:
    """The reduction of ``action``, whose matrix is a generator and whose ``left`` is not negative."""

    action: ExpmAction
    hubs: Indices
    rate: float  # λ
    step_count: int  # an excursion has more steps with a probability below 1e-270

    @property
    def size(self) -> int:
        """The number of states of the reduced chain: the hubs, and then the excursions for each step."""
        return len(self.hubs) + self.step_count * (len(self.hubs) + 1)

    @property
    def reachable_size(self) -> int:
        """The ``size`` without the initial excursion, if the chain starts in the hubs."""
        assert self.action.left is not None
        return self.size if np.delete(self.action.left, self.hubs).any() else self.size - self.step_count

    def estimate_work(self, time_count: int) -> float:
        """Estimate the work apart from the exponential of the reduced chain."""
        matrix = self.action.matrix
        excursion_work = 3 * len(matrix.entries) + matrix.size * (10 + 2 * len(self.hubs) + time_count)
        return self.step_count * (_STEP_WORK + (len(self.hubs) + 1) * excursion_work)

    def compute(self, exponentiate: Callable[[ExpmAction], tuple[Array, float]]) -> tuple[Array, float]:
        """Compute the action and its accumulated error, with ``exponentiate`` for the reduced chain."""
        reduced, states = self._build_reduced_action().restrict_to_reachable()
        reachable_values, error = exponentiate(reduced)
        probabilities = np.zeros((len(reachable_values), self.size))
        probabilities[:, states] = reachable_values
        values = np.zeros((len(probabilities), self.action.matrix.size))
        values[:, self.hubs] = probabilities[:, : len(self.hubs)]
        for indices, _, distributions in self._iterate_excursions():
            values += probabilities[:, indices] @ distributions
        if self.action.right is not None:
            values = (values * self.action.right).sum(axis=1, keepdims=True)
        return values, error + self.step_count * _STEP_ERROR

    @cached_property
    def _jumps(self) -> CooMatrix:
        return self.action.matrix.drop_diagonal()

    def _select_hub_rows(self, matrix: CooMatrix) -> Array:
        return matrix.transposed_csr[:, self.hubs].T.toarray()

    def _iterate_excursions(self) -> Iterator[tuple[Indices, Array, Array]]:
        """For each step, yield the reduced states, the mass that enters each, and their distributions as rows."""
        assert self.action.left is not None
        matrix = uniformize(self.action.matrix, self.rate)
        matrix = matrix.select_entries(~np.isin(matrix.rows, self.hubs))
        vectors = np.vstack([self._select_hub_rows(self._jumps), self.action.left])
        for step in range(self.step_count):
            vectors[:, self.hubs] = 0
            masses = vectors.sum(axis=1)
            vectors /= np.where(masses > 0, masses, 1)[:, None]
            yield len(self.hubs) + step * len(vectors) + np.arange(len(vectors)), masses, vectors
            vectors = np.array([matrix.transposed_csr @ vector for vector in vectors])
            progress.report_progress("uniformization", step / self.step_count)

    def _build_reduced_action(self) -> ExpmAction:
        assert self.action.left is not None
        hub_count = len(self.hubs)
        hub_indices = np.arange(hub_count)
        left = np.zeros(self.size)
        left[:hub_count] = self.action.left[self.hubs]
        return_rates = self._select_hub_rows(self._jumps.transpose())
        transitions = [(hub_indices[:, None], hub_indices, self._select_hub_rows(self._jumps)[:, self.hubs])]
        for step, (indices, masses, distributions) in enumerate(self._iterate_excursions()):
            if step == 0:
                transitions.append((hub_indices, indices[:-1], masses[:-1]))
                left[indices[-1]] = masses[-1]
            else:
                transitions.append((indices - len(indices), indices, self.rate * masses))
            transitions.append((indices[:, None], hub_indices, (distributions[:, None] * return_rates).sum(axis=2)))
        coordinates = zip(*(np.broadcast_arrays(*transition) for transition in transitions), strict=True)
        rows, columns, rates = (np.concatenate(arrays, axis=None) for arrays in coordinates)
        jumps = CooMatrix(self.size, rows, columns, rates, np.zeros(self.size, dtype=np.intp)).select_entries(rates > 0)
        return ExpmAction(left, jumps.append_diagonal(-jumps.sum_rows()), None)


def list_hub_reductions(action: ExpmAction, horizon: float) -> list[HubReduction]:
    """List the reductions that at least halve the number of states, for the times up to ``horizon`` > 0."""
    matrix = action.matrix
    if action.left is None or action.left.min() < 0 or matrix.block_indices is None or matrix.block_indices.any():
        return []
    exit_rates = -matrix.compute_diagonal()
    states = np.argsort(-exit_rates)
    reductions = []
    for hub_count in range(1, min(_MAX_HUBS + 1, matrix.size)):
        rate = max(RATE_MARGIN * float(exit_rates[states[hub_count]]), 1 / horizon)
        step_count = bound_poisson_count(rate * horizon)
        if step_count <= _MAX_STEPS:
            reductions.append(HubReduction(action, states[:hub_count], rate, math.ceil(step_count)))
    return [reduction for reduction in reductions if 2 * reduction.size <= matrix.size]
