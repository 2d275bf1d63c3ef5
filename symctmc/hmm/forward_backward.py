"""The forward-backward algorithm in floats, for any observation model."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from .. import limits
from ..backends.base import Array
from ..compiled import count_available_threads
from ..data.signals import Signal
from ..errors import PrecisionError, TooLargeError
from . import kernels
from .interpolation import Grid
from .observations import get_observation_model
from .parameters import ExpectedStatistics, Parameters
from .step_matrices import check_table_size

_MAX_SCALED_LOG_RATIO = math.log(1e60)  # of two entries of a matrix; the scaled recursions multiply three such ratios
# The chunks are fixed, so that the result does not depend on the number of threads.
_MIN_CHUNK_LENGTH = 100_000
_MAX_CHUNK_COUNT = 8
_BURN_IN_LENGTH = 2000


@dataclass(frozen=True, eq=False)
class Smoothing:
    log_likelihood: float
    statistics: ExpectedStatistics
    initial_posterior: Array  # summed over the traces, if the grid has restarts


def allocate_rows(signal: Signal, width: int) -> Array:
    """Return zeros with a row for each sample."""
    if len(signal) * width > limits.MAX_FLOAT_ENTRIES:
        raise TooLargeError(
            f"{len(signal):,} x {width} values exceed MAX_FLOAT_ENTRIES={limits.MAX_FLOAT_ENTRIES:.0e}; pass the signal"
            " in chunks to estimate"
        )
    return np.zeros((len(signal), width))


class ForwardBackward:
    """The recursions over one signal under one set of parameters: scaled if that is safe, and otherwise in log space.

    `grid` defaults to that of the observation model. The statistics and the smoother require `derivatives`. A grid
    with restarts requires an initial distribution whose entries exceed 1e-60.
    """

    def __init__(self, signal: Signal, parameters: Parameters, grid: Grid | None = None, *, derivatives: bool) -> None:
        observation = get_observation_model(signal)
        grid = grid or observation.build_grid(signal, parameters)
        self._parameters = parameters
        self._grid = grid
        self._states = (0,) * parameters.state_count
        self._emission_values = observation.get_emission_values(signal)
        log_peaks = -np.log(parameters.noise * math.sqrt(math.tau))
        self._gaussian_parameters = np.array([parameters.levels, 1 / parameters.noise, log_peaks])
        self._step_groups = observation.build_steps(parameters, grid, derivatives)
        self._log_matrices = np.empty((len(grid.values), parameters.state_count**2))
        for points, steps in self._step_groups:
            self._log_matrices[points] = steps.log_matrices.reshape(len(points), -1)
        if grid.restart_rows is not None:
            restart_matrix = np.tile(parameters.log_initial_distribution, parameters.state_count)
            self._log_matrices = np.vstack([self._log_matrices, restart_matrix])

        # Each cell is scaled by its largest entry.
        node_maxima, constant_maxima = grid.split_by_cell(self._log_matrices.max(axis=1))
        cell_maxima = node_maxima.max(axis=1)
        self._log_scales = np.append(cell_maxima, constant_maxima)
        point_log_scales = np.append(cell_maxima.repeat(node_maxima.shape[1]), constant_maxima)
        log_ratios = self._log_matrices - point_log_scales[:, None]
        self._scaled_matrices = np.exp(log_ratios)
        self._is_scaled = self._is_safe_to_scale(log_ratios[: len(grid.values)])

    def filter(self, probabilities: Array, *, threaded: bool = False) -> float:
        """Fill in the filtered `probabilities`, and return the log-likelihood."""
        if not self._is_scaled:
            log_likelihood = self._filter_in_log_space(probabilities)
            np.exp(probabilities, out=probabilities)
            return log_likelihood
        if threaded and len(probabilities) >= 2 * _MIN_CHUNK_LENGTH:
            return self._filter_in_chunks(probabilities)
        return self._filter_rows(slice(None), self._parameters.initial_distribution, probabilities)

    def smooth(self, probabilities: Array, *, store: bool = True) -> Smoothing:
        """Compute the statistics, and fill in the smoothed `probabilities`; without `store`, they are only a buffer."""
        if not self._is_scaled:
            return self._smooth_in_log_space(probabilities)
        parameters = self._parameters
        size = parameters.state_count
        log_likelihood = self.filter(probabilities)
        initial_posterior = parameters.initial_distribution.copy()
        table_gradient = np.zeros_like(self._table)
        residual_sums = np.zeros((3, size))
        kernels.run_scaled_backward(
            self._states,
            self._table,
            self._grid.positions,
            self._emission_values,
            self._gaussian_parameters,
            initial_posterior,
            probabilities,
            probabilities if store else probabilities[:0],
            table_gradient,
            residual_sums,
        )
        weights = (self._grid.compute_point_gradient(table_gradient) * self._scaled_matrices).reshape(-1, size, size)
        totals = np.zeros(parameters.statistic_count)
        for points, steps in self._step_groups:
            totals += steps.sum_conditional_means(weights[points])
        totals[-3 * size :] += residual_sums.ravel()
        if self._grid.restart_rows is not None:
            initial_posterior += weights[-1].sum(axis=0)
        return Smoothing(log_likelihood, ExpectedStatistics(parameters, totals), initial_posterior)

    def compute_window_occupancy(self, occupancy: Array) -> None:
        """Fill in the posterior mean fraction of each window that the chain spends in each state."""
        parameters = self._parameters
        self._filter_in_log_space(occupancy)
        rate_count = len(parameters.rates)
        time_table = self._build_mean_table(range(rate_count, rate_count + parameters.state_count))
        log_initial = parameters.log_initial_distribution
        kernels.run_log_backward(self._log_table, time_table, self._grid.positions, log_initial, occupancy)
        occupancy /= occupancy.sum(axis=1, keepdims=True)

    def run_log_forward(
        self,
        log_filtered: Array,
        conditional_means: Array,
        log_filtered_history: Array | None = None,
        mean_history: Array | None = None,
    ) -> float:
        """Run `kernels.run_log_forward` on this signal, and return the log-likelihood."""
        no_history = np.empty((0, 0))
        log_likelihood = kernels.run_log_forward(
            self._log_table,
            self._build_mean_table(range(conditional_means.shape[1])),
            self._grid.positions,
            self._emission_values,
            self._gaussian_parameters,
            log_filtered,
            conditional_means,
            no_history if log_filtered_history is None else log_filtered_history,
            no_history if mean_history is None else mean_history,
        )
        if not math.isfinite(log_likelihood):
            raise PrecisionError("the signal's likelihood underflows under this model; check its rates and levels")
        return log_likelihood

    def _is_safe_to_scale(self, log_ratios: Array) -> bool:
        parameters = self._parameters
        has_length = self._grid.lengths > 0
        # No time passes before a first instant, so only the states of the initial distribution can explain it.
        log_densities = log_ratios[~has_length, :: parameters.state_count + 1].sum(axis=0)
        if len(self._emission_values):
            residuals = np.nan_to_num((self._emission_values[0] - parameters.levels) / parameters.noise)
            log_densities = self._gaussian_parameters[2] - residuals**2 / 2
        first_log_ratio = (parameters.log_initial_distribution + log_densities - log_densities.max()).max()
        return bool(min(first_log_ratio, log_ratios[has_length].min(initial=0)) > -_MAX_SCALED_LOG_RATIO)

    @cached_property
    def _table(self) -> Array:
        return self._grid.build_table(self._scaled_matrices)

    @cached_property
    def _log_table(self) -> Array:
        """The table of log K. An entry that is zero at any node of a cell is zero in the whole cell."""
        is_positive = np.isfinite(self._log_matrices)
        table = self._grid.build_table(np.where(is_positive, self._log_matrices, 0))
        is_node_positive, is_constant_positive = self._grid.split_by_cell(is_positive)
        table[:, -1][~np.concatenate([is_node_positive.all(axis=1), is_constant_positive])] = -np.inf
        return table

    def _build_mean_table(self, statistics: range) -> Array:
        """Return the table of each step's contribution to the `statistics` with these indices."""
        size = self._parameters.state_count
        point_count = len(self._log_matrices)
        if not statistics:
            return np.empty((*self._log_table.shape, 0))
        check_table_size(point_count * size**2 * self._parameters.statistic_count)
        means = np.zeros((point_count, size, size, len(statistics)))
        for points, steps in self._step_groups:
            means[points] = steps.compute_conditional_means()[..., statistics.start : statistics.stop]
        return self._grid.build_table(means.reshape(point_count, -1)).reshape(*self._log_table.shape, len(statistics))

    def _filter_rows(self, rows: slice, initial_distribution: Array, probabilities: Array) -> float:
        return kernels.run_scaled_forward(
            self._states,
            self._table,
            self._log_scales,
            self._grid.positions[rows],
            self._emission_values[rows],
            self._gaussian_parameters,
            initial_distribution,
            probabilities,
        )

    def _filter_in_chunks(self, probabilities: Array) -> float:
        """Filter chunks in parallel, each after a burn-in. Repeat a chunk whose initial distribution proves wrong."""
        size = self._parameters.state_count
        chunk_count = min(len(probabilities) // _MIN_CHUNK_LENGTH, _MAX_CHUNK_COUNT)
        bounds = np.linspace(0, len(probabilities), 1 + chunk_count, dtype=int).tolist()
        chunks = [slice(start, stop) for start, stop in pairwise(bounds)]
        initial_distributions = [self._parameters.initial_distribution]
        burn_in = np.empty((_BURN_IN_LENGTH, size))
        for start in bounds[1:-1]:
            self._filter_rows(slice(start - _BURN_IN_LENGTH, start), np.full(size, 1 / size), burn_in)
            initial_distributions.append(burn_in[-1].copy())
        outputs = [probabilities[rows] for rows in chunks]
        with ThreadPoolExecutor(count_available_threads()) as pool:
            log_likelihoods = list(pool.map(self._filter_rows, chunks, initial_distributions, outputs))
        for index, rows in enumerate(chunks[1:], 1):
            previous = probabilities[rows.start - 1].copy()
            if not np.allclose(initial_distributions[index], previous, rtol=1e-12, atol=0):
                log_likelihoods[index] = self._filter_rows(rows, previous, outputs[index])
        return sum(log_likelihoods)

    def _filter_in_log_space(self, log_probabilities: Array) -> float:
        no_statistics = np.empty((self._parameters.state_count, 0))
        return self.run_log_forward(self._parameters.log_initial_distribution, no_statistics, log_probabilities)

    def _smooth_in_log_space(self, probabilities: Array) -> Smoothing:
        parameters = self._parameters
        log_filtered = parameters.log_initial_distribution
        conditional_means = np.zeros((parameters.state_count, parameters.statistic_count))
        log_likelihood = self.run_log_forward(log_filtered, conditional_means, probabilities)
        initial_posterior = parameters.log_initial_distribution
        no_times = self._build_mean_table(range(0))
        kernels.run_log_backward(self._log_table, no_times, self._grid.positions, initial_posterior, probabilities)
        if self._grid.restart_rows is not None:
            initial_posterior += probabilities[self._grid.restart_rows].sum(axis=0)
        statistics = ExpectedStatistics(parameters, np.exp(log_filtered) @ conditional_means)
        return Smoothing(log_likelihood, statistics, initial_posterior)
