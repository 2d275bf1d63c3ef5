"""The observation model of panel data: misclassified and censored states."""

from dataclasses import dataclass

import numpy as np

from ...backends.base import Array
from ...core.states import Transitions


@dataclass(frozen=True, eq=False)
class EmissionModel:
    """The probability of each observed code in each true state.

    The parameters are the odds of each misclassification against a correct observation, so that a probability of 0 is
    a parameter of 0. A code stands for a set of observed states, which has one element unless the code is censored.
    """

    errors: Transitions  # from the true state to the observed one
    membership: Array  # 0 or 1, by observed state and code
    observation_counts: Array  # by state; they set the scale of the odds

    def compute_probabilities(self, odds: Array) -> Array:
        """Compute the probabilities by true state (row) and observed state (column)."""
        weights = np.identity(len(self.membership))
        weights[self.errors.source, self.errors.target] = odds
        return weights / weights.sum(axis=1, keepdims=True)

    def compute_matrix(self, odds: Array) -> Array:
        """Compute the probabilities by true state (row) and code (column)."""
        return self.compute_probabilities(odds) @ self.membership

    def compute_jacobian(self, odds: Array) -> Array:
        """Compute the derivatives of the probabilities, by true state, observed state and parameter."""
        source = self.errors.source
        probabilities = self.compute_probabilities(odds)
        rows = np.identity(len(probabilities))[self.errors.target] - probabilities[source]
        jacobian = np.zeros((*probabilities.shape, len(odds)))
        jacobian[source, :, np.arange(len(odds))] = rows * probabilities[source, source, None]
        return jacobian

    def compute_gradient(self, odds: Array, matrix_gradient: Array) -> Array:
        """Convert a gradient in the result of `compute_matrix` to one in the odds."""
        source = self.errors.source
        probabilities = self.compute_probabilities(odds)
        gradient = matrix_gradient @ self.membership.T
        means = (gradient * probabilities).sum(axis=1)
        return (gradient[source, self.errors.target] - means[source]) * probabilities[source, source]

    def is_mostly_correct(self, odds: Array) -> bool:
        """Whether each true state is observed as itself more often than as any other state."""
        return bool((odds < 1).all())
