"""The innovations (one-step prediction errors) of a fitted signal, and tests of their correlation."""

from dataclasses import dataclass

import numpy as np

from ...backends.base import Array
from ...hmm.forward_backward import ForwardBackward
from ...hmm.parameters import ExpectedStatistics, Parameters
from ...hmm.step_matrices import UnobservedSteps
from .exit_residuals import sum_exit_residuals
from .likelihood import SignalLikelihood
from .traces import Batch

MAX_BLOCK_CORRELATION = 0.15  # of the residuals of block means, which a filter still correlates slightly
MIN_CORRELATION_Z_SCORE = 5
_MIN_VALUE_COUNT = 64


@dataclass(frozen=True, eq=False)
class Residuals:
    """The inputs of all tests of a fit, from one pass of the filter.

    Attributes
    ----------
    innovations : ndarray
        Each sample minus its prediction over a median step, or 0 where it is missing or starts a trace.
    step_deviations : ndarray or None
        By innovation, the relative difference of its step from the median step; None if all traces are evenly spaced.
    exit_sums : ndarray
        The result of `sum_exit_residuals`, summed over the batches.
    """

    innovations: Array
    step_deviations: Array | None
    exit_sums: Array

    def select_innovations(self, step_tolerance: float) -> Array:
        """Return the innovations, with 0 where the step deviation reaches `step_tolerance`."""
        if self.step_deviations is None:
            return self.innovations
        return self.innovations * (self.step_deviations < step_tolerance)


def compute_residuals(model: SignalLikelihood, point: Array) -> Residuals:
    """Run the filter at `point` over all traces."""
    traces = model.traces
    innovations = []
    exit_sums = []
    for batch, parameters in zip(traces.batches, model.build_parameters(point), strict=True):
        probabilities = model.get_buffer(batch)
        ForwardBackward(batch.signal, parameters, batch.build_grid(parameters), derivatives=False).filter(probabilities)
        innovations.append(_compute_innovations(batch, parameters, probabilities))
        exit_sums.append(
            sum_exit_residuals(batch, parameters, probabilities, model.mechanism.level_indices, traces.median_step)
        )
    step_deviations = None
    if any(batch.signal.dt is None for batch in traces.batches):
        steps = [np.diff(batch.signal.times) / batch.median_step for batch in traces.batches]
        step_deviations = abs(np.concatenate(steps) - 1)
    return Residuals(np.concatenate(innovations), step_deviations, np.sum(exit_sums, axis=0))


def _compute_innovations(batch: Batch, parameters: Parameters, probabilities: Array) -> Array:
    signal = batch.signal
    step = UnobservedSteps(parameters, np.array([batch.median_step]), derivatives=True)
    occupancy = np.exp(step.log_matrices[0])
    if signal.has_windows:
        occupation_times = ExpectedStatistics(parameters, step.compute_conditional_means()[0]).time_in
        occupancy = np.einsum("ab,abi->ai", occupancy, occupation_times) / batch.median_step
    centre = parameters.levels.mean()
    innovations = signal.values[1:] - centre
    innovations -= probabilities[:-1] @ (occupancy @ (parameters.levels - centre))
    innovations[np.isnan(innovations)] = 0
    innovations[batch.restart_rows - 1] = 0
    return innovations


def find_correlation(innovations: Array, min_z_score: float = MIN_CORRELATION_Z_SCORE) -> float:
    """Return the lag-1 autocorrelation, or 0 unless it is `min_z_score` standard errors from 0.

    Under the model the innovations are martingale differences, so the sum of their products can be studentized.
    """
    products = innovations[1:] * innovations[:-1]
    if products.sum() ** 2 <= min_z_score**2 * (products @ products):
        return 0.0
    return float(products.sum() / (innovations @ innovations))


def find_multiscale_correlation(innovations: Array, min_z_score: float) -> float:
    """Return the largest significant absolute lag-1 autocorrelation of sums of 1, 2, 4, ... innovations, or 0."""
    largest = 0.0
    while len(innovations) >= _MIN_VALUE_COUNT:
        largest = max(largest, abs(find_correlation(innovations, min_z_score)))
        innovations = innovations[:-1:2] + innovations[1::2]
    return largest
