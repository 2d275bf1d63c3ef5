"""The log-likelihood of independent traces as a function of one vector.

Its blocks are the weights of the initial states, the parameters of the rates, the levels, and the logarithms of the
noise. Only a fit to many traces has weights. The n traces of a pool start in the distribution w / Σw, and the term
n (log Σw - Σw + 1) makes Σw = 1 at the maximum, so that the optimizer needs no constraint but w ≥ 0.
"""

import math
import threading
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...backends.base import Array
from ...core.states import Transitions
from ...hmm.forward_backward import ForwardBackward, allocate_rows
from ...hmm.interpolation import Grid
from ...hmm.observations import ObservationModel, get_observation_model
from ...hmm.parameters import ExpectedStatistics, Parameters
from ..optimization import Objective, ParameterBounds
from .mechanism import Mechanism
from .traces import Batch, Traces

type Grids = list[Grid]  # one for each batch

_MAX_JUMPS_PER_STEP = 20  # the samples then hold almost no information on the rate
_MIN_JUMPS_PER_SIGNAL = 1e-9
_MIN_RELATIVE_NOISE = 1e-6  # a sample's standard deviation over the range of the values
_MAX_RELATIVE_NOISE = 10
_MIN_SYMBOL_VALUE = 1e-60  # of a non-negative symbol, which may be a divisor
_MIN_WEIGHT = 1e-12
_MAX_WEIGHT = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledSmoothing:
    """The E-step of all traces at `point`. The arrays of `rates`, `jumps_per_rate` and `times` have a row by condition.

    `statistics` is the sum over the conditions, with the parameters of the first batch.
    """

    point: Array
    log_likelihood: float
    statistics: ExpectedStatistics
    rates: Array
    jumps_per_rate: Array
    times: Array
    initial_counts: Array  # the expected number of traces that start in each state, by pool

    @property
    def jumps(self) -> Array:
        return self.jumps_per_rate * self.rates


@dataclass(frozen=True, eq=False)
class SignalLikelihood:
    """The model of some traces, which share the levels and the noise."""

    traces: Traces
    mechanism: Mechanism
    has_noise_by_level: bool
    _workspace: threading.local = field(default_factory=threading.local)

    def replace_traces(self, traces: Traces) -> SignalLikelihood:
        """Return the same model for other traces, with its own workspace."""
        return SignalLikelihood(traces, self.mechanism, self.has_noise_by_level)

    @property
    def observation(self) -> ObservationModel:
        return get_observation_model(self.traces.signals[0])

    @property
    def transitions(self) -> Transitions:
        return self.mechanism.transitions

    @cached_property
    def state_count(self) -> int:
        return len(self.transitions.states)

    @cached_property
    def noise_count(self) -> int:
        return self.mechanism.level_count if self.has_noise_by_level else 1

    @cached_property
    def noise_indices(self) -> Array:
        """The index of each state's noise parameter."""
        return self.mechanism.level_indices if self.has_noise_by_level else np.zeros(self.state_count, dtype=int)

    @property
    def min_value_count(self) -> int:
        """The smallest number of values that is fitted: three for each parameter."""
        return 3 * (self.mechanism.parameter_count + self.mechanism.level_count + self.noise_count)

    @property
    def noise_factor(self) -> float:
        """The noise parameter divided by the standard deviation of a typical sample."""
        return self.observation.compute_noise_factor(self.traces.median_step)

    @cached_property
    def _blocks(self) -> list[slice]:
        mechanism = self.mechanism
        sizes = [self.traces.pool_count * self.state_count, mechanism.parameter_count, mechanism.level_count]
        stops = np.cumsum([*sizes, self.noise_count]).tolist()
        return [slice(start, stop) for start, stop in pairwise([0, *stops])]

    @property
    def parameter_indices(self) -> Array:
        """The coordinates that hold the parameters of the rates."""
        return np.arange(self._blocks[1].start, self._blocks[1].stop)

    def split_point(self, point: Array) -> list[Array]:
        """Return views of the parameters of the rates, the levels and the logarithms of the noise."""
        return [point[block] for block in self._blocks[1:]]

    def get_weights(self, point: Array) -> Array:
        return point[self._blocks[0]]

    def build_point(
        self, parameters: Array | float, levels: Array | float, log_noise: Array | float, weights: Array | float = 0
    ) -> Array:
        point = np.empty(self._blocks[-1].stop)
        for block, values in zip(self._blocks, (weights, parameters, levels, log_noise), strict=True):
            point[block] = values
        return point

    def build_start(self, parameters: Array | float, levels: Array, log_noise: Array | float) -> Array:
        """Return a point within the bounds whose initial distributions are uniform."""
        return self.build_point(parameters, levels, log_noise, 1 / self.state_count).clip(*self.bounds)

    @cached_property
    def min_rate(self) -> float:
        return _MIN_JUMPS_PER_SIGNAL / self.traces.median_step / self.traces.row_count

    @cached_property
    def max_rate(self) -> float:
        batches = self.traces.batches
        max_supported_rate = min(self.observation.compute_max_rate(batch.signal, self.state_count) for batch in batches)
        return min(_MAX_JUMPS_PER_STEP / min(batch.median_step for batch in batches), max_supported_rate)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The lower and the upper bound of each coordinate."""
        minimum, maximum = self.traces.range
        width = maximum - minimum
        min_parameters: Array | float = self.min_rate
        max_parameters = self.max_rate
        if self.mechanism.names:
            min_parameters = np.where(self.mechanism.is_nonnegative, _MIN_SYMBOL_VALUE, -np.inf)
            max_parameters = np.inf
        min_log_noise = math.log(_MIN_RELATIVE_NOISE * width * self.noise_factor)
        max_log_noise = math.log(_MAX_RELATIVE_NOISE * width * self.noise_factor)
        lower = self.build_point(min_parameters, minimum - width, min_log_noise, _MIN_WEIGHT)
        upper = self.build_point(max_parameters, maximum + width, max_log_noise, _MAX_WEIGHT)
        return lower, upper

    def compute_initial_distributions(self, point: Array, initial_state: int | None = None) -> Array:
        """Return a row for each condition. It is uniform if there are neither weights nor an `initial_state`."""
        size = self.state_count
        if self.traces.pools:
            weights = self.get_weights(point).reshape(-1, size)
            return (weights / weights.sum(axis=1, keepdims=True))[list(self.traces.pools)]
        distribution = np.full(size, 1 / size) if initial_state is None else np.identity(size)[initial_state]
        return np.tile(distribution, (self.mechanism.condition_count, 1))

    def choose_initial_state(self, smoothing: PooledSmoothing) -> int | None:
        """Return the most likely initial state of a single trace, and None for several traces."""
        return int(smoothing.initial_counts[0].argmax()) if len(self.traces.names) == 1 else None

    def build_condition_parameters(self, point: Array, initial_state: int | None = None) -> list[Parameters]:
        """Return the hidden chain of each condition. A formula's rate is clipped to the range of a free one."""
        parameters, levels, log_noise = self.split_point(point)
        rates, _ = self.mechanism.compute_rates(parameters)
        if self.mechanism.names:
            rates = rates.clip(self.min_rate, self.max_rate)
        state_levels = levels[self.mechanism.level_indices]
        noise = np.exp(log_noise)[self.noise_indices]
        return [
            Parameters(self.transitions.source, self.transitions.target, row, state_levels, noise, distribution)
            for row, distribution in zip(rates, self.compute_initial_distributions(point, initial_state), strict=True)
        ]

    def build_parameters(self, point: Array, initial_state: int | None = None) -> list[Parameters]:
        """Return the hidden chain of each batch."""
        parameters = self.build_condition_parameters(point, initial_state)
        return [parameters[batch.condition] for batch in self.traces.batches]

    def build_coarse_grids(self, point: Array) -> Grids:
        pairs = zip(self.traces.batches, self.build_parameters(point), strict=True)
        return [batch.build_grid(parameters, is_coarse=True) for batch, parameters in pairs]

    def get_buffer(self, batch: Batch) -> Array:
        """Return this thread's array with a row for each sample of `batch` and a column for each state."""
        if not hasattr(self._workspace, "buffer"):
            longest = max((batch.signal for batch in self.traces.batches), key=len)
            self._workspace.buffer = allocate_rows(longest, self.state_count)
        return self._workspace.buffer[: len(batch.signal)]

    def compute_log_likelihood(self, point: Array, grids: Grids, initial_state: int | None) -> float:
        """Run only the filter, on coarse `grids`."""
        batches = zip(self.traces.batches, self.build_parameters(point, initial_state), grids, strict=True)
        return sum(
            ForwardBackward(batch.signal, parameters, grid, derivatives=False).filter(self.get_buffer(batch))
            for batch, parameters, grid in batches
        )

    def smooth(self, point: Array, grids: Grids | None, initial_state: int | None = None) -> PooledSmoothing:
        """Run the E-step on coarse `grids`, or on the unrounded samples if they are None."""
        traces = self.traces
        all_parameters = self.build_condition_parameters(point, initial_state)
        totals = np.zeros((len(all_parameters), all_parameters[0].statistic_count))
        initial_counts = np.zeros((max(traces.pool_count, 1), self.state_count))
        log_likelihood = 0.0
        for index, batch in enumerate(traces.batches):
            parameters = all_parameters[batch.condition]
            grid = grids[index] if grids else batch.build_grid(parameters)
            recursions = ForwardBackward(batch.signal, parameters, grid, derivatives=True)
            smoothing = recursions.smooth(self.get_buffer(batch), store=False)
            log_likelihood += smoothing.log_likelihood
            totals[batch.condition] += smoothing.statistics.values
            initial_counts[traces.pools[batch.condition] if traces.pools else 0] += smoothing.initial_posterior
        by_condition = ExpectedStatistics(all_parameters[0], totals)
        return PooledSmoothing(
            point=point,
            log_likelihood=log_likelihood,
            statistics=ExpectedStatistics(all_parameters[0], totals.sum(axis=0)),
            rates=np.array([parameters.rates for parameters in all_parameters]),
            jumps_per_rate=by_condition.jumps_per_rate,
            times=by_condition.time_in,
            initial_counts=initial_counts,
        )

    def sum_squared_residuals(self, statistics: ExpectedStatistics) -> tuple[Array, Array]:
        """Return, for each noise parameter, the sum of the squared standardized residuals and the number of samples."""
        if self.noise_count > 1:
            sum_by_level = self.mechanism.sum_by_level
            return sum_by_level(statistics.get_residual_sums(2)), sum_by_level(statistics.get_residual_sums(0))
        return statistics.get_residual_sums(2).sum(keepdims=True), np.array([len(self.traces.observed_values)])

    def build_objective(
        self, grids: Grids | None, initial_state: int | None, history: list[PooledSmoothing] | None = None
    ) -> Objective:
        """Return the log-likelihood with its gradient, by Fisher's identity. Each call is appended to `history`."""

        def evaluate(point: Array) -> tuple[float, Array]:
            smoothing = self.smooth(point, grids, initial_state)
            if history is not None:
                history.append(smoothing)
            statistics = smoothing.statistics
            level_gradient = self.mechanism.sum_by_level(statistics.get_residual_sums(1) / statistics.parameters.noise)
            squares, counts = self.sum_squared_residuals(statistics)
            weight_term, weight_gradient = self._evaluate_weights(smoothing)
            rate_term, parameter_gradient = self._evaluate_parameters(smoothing)
            gradient = self.build_point(parameter_gradient, level_gradient, squares - counts, weight_gradient)
            return smoothing.log_likelihood + weight_term + rate_term, gradient

        return evaluate

    def _evaluate_weights(self, smoothing: PooledSmoothing) -> tuple[float, Array | float]:
        """Return the term that normalizes the weights, and the gradient of the whole objective in them."""
        if not self.traces.pools:
            return 0.0, 0.0
        weights = self.get_weights(smoothing.point).reshape(-1, self.state_count)
        sums = weights.sum(axis=1)
        trace_counts = smoothing.initial_counts.sum(axis=1)
        gradient = smoothing.initial_counts / weights - trace_counts[:, None]
        return float(trace_counts @ (np.log(sums) - sums + 1)), gradient.ravel()

    def _evaluate_parameters(self, smoothing: PooledSmoothing) -> tuple[float, Array]:
        """Return the penalty of negative rates, and the gradient of the whole objective in the rates' parameters."""
        gradient = smoothing.jumps_per_rate - smoothing.times[:, self.transitions.source]
        if not self.mechanism.names:
            return 0.0, gradient.sum(axis=0)
        rates, jacobian = self.mechanism.compute_rates(self.split_point(smoothing.point)[0])
        duration = self.traces.row_count * self.traces.median_step
        negative_jumps = rates.clip(-self.max_rate, 0) * duration
        gradient = np.where(rates < 0, -negative_jumps * duration, gradient)
        is_inside = abs(rates) <= self.max_rate
        return -float(np.sum(negative_jumps**2)) / 2, gradient[is_inside] @ jacobian[is_inside]

    def compute_m_step(self, smoothing: PooledSmoothing) -> Array:
        """Return the next point of the EM algorithm. The noise is estimated about the new levels."""
        statistics = smoothing.statistics
        _, levels, log_noise = self.split_point(smoothing.point)
        noise = np.exp(log_noise)
        weights = self.mechanism.sum_by_level(statistics.get_residual_sums(0))
        residuals = self.mechanism.sum_by_level(statistics.get_residual_sums(1))
        new_levels = levels + noise * np.divide(residuals, weights, out=np.zeros(len(weights)), where=weights > 0)
        squares, counts = self.sum_squared_residuals(statistics)
        explained = residuals * (new_levels - levels) / noise
        squares = np.maximum(squares - (explained if self.noise_count > 1 else explained.sum()), 0)
        new_log_noise = np.log(noise) + np.log((squares + 1e-6) / (counts + 1e-6)) / 2
        initial_weights: Array | float = 0
        if self.traces.pools:
            initial_counts = smoothing.initial_counts + 1e-6
            initial_weights = (initial_counts / initial_counts.sum(axis=1, keepdims=True)).ravel()
        parameters = self._update_parameters(smoothing)
        return self.build_point(parameters, new_levels, new_log_noise, initial_weights).clip(*self.bounds)

    def _update_parameters(self, smoothing: PooledSmoothing) -> Array:
        """Maximize the expected log-likelihood of the paths; for symbols, by one bounded step of Fisher scoring."""
        mechanism = self.mechanism
        if not mechanism.names:
            return smoothing.statistics.compute_m_step()[0]
        coordinates = mechanism.to_coordinates(self.split_point(smoothing.point)[0])
        _, jacobian = mechanism.compute_rates_at_coordinates(coordinates)
        log_jacobian = jacobian / smoothing.rates[:, :, None]
        expected_jumps = smoothing.rates * smoothing.times[:, self.transitions.source]
        weights = np.sqrt((smoothing.jumps + expected_jumps) / 2 + 1e-6)
        design = (log_jacobian * weights[:, :, None]).reshape(-1, len(coordinates))
        step = np.linalg.lstsq(design, ((smoothing.jumps - expected_jumps) / weights).ravel(), rcond=1e-9)[0]
        return mechanism.to_parameters(coordinates + step / max(1, abs(log_jacobian @ step).max()))

    def compute_rate_scales(self, smoothing: PooledSmoothing) -> Array:
        """Return, by condition, the standard errors for an observed path in which each state has one more sample."""
        return np.sqrt(smoothing.jumps + 1) / (smoothing.times + self.traces.median_step)[:, self.transitions.source]

    def build_parameter_bounds(self, smoothing: PooledSmoothing) -> ParameterBounds:
        """The scales are the standard errors for an observed path."""
        statistics = smoothing.statistics
        parameters, _, log_noise = self.split_point(smoothing.point)
        rate_scales = self.compute_rate_scales(smoothing)
        parameter_scales = rate_scales[0]
        if self.mechanism.names or len(rate_scales) > 1:
            jacobian = self.mechanism.compute_rates(parameters)[1].clip(-1e100, 1e100)
            effects = np.linalg.norm(jacobian / rate_scales[:, :, None], axis=(0, 1))
            parameter_scales = np.divide(1, effects, out=abs(parameters) + 1, where=effects > 0)
        level_weights = self.mechanism.sum_by_level(statistics.get_residual_sums(0))
        level_scales = np.exp(log_noise) / np.sqrt(level_weights + self.noise_factor**2)
        _, counts = self.sum_squared_residuals(statistics)
        weight_scales: Array | float = 0
        if self.traces.pools:
            trace_counts = smoothing.initial_counts.sum(axis=1, keepdims=True)
            weight_scales = (np.sqrt(smoothing.initial_counts + 1) / (trace_counts + 1)).ravel()
        scale = self.build_point(parameter_scales, level_scales, 1 / np.sqrt(2 * counts + 2), weight_scales)
        return ParameterBounds(self._blocks[0].stop + int(self.mechanism.is_nonnegative.sum()), *self.bounds, scale)
