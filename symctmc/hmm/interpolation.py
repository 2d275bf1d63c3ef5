"""Piecewise Chebyshev interpolation of step matrices, with which a million steps share a few hundred matrices."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..backends.base import Array
from ..data.signals import Signal
from .kernels import COEFFICIENT_COUNT, assign_cells
from .step_matrices import check_table_size

_NODES = np.cos(np.pi * (np.arange(COEFFICIENT_COUNT) + 0.5) / COEFFICIENT_COUNT) / 2
_INVERSE_VANDERMONDE = np.linalg.inv(np.vander(_NODES))
# With six nodes in a cell, these widths give a relative error of about 1e-9.
_VALUE_CELL_WIDTH = 1 / 8  # standard deviations
_LOG_LENGTH_CELL_WIDTH = 1 / 16
_MAX_INTERPOLATED_DISTANCE = 6  # standard deviations beyond the levels
_MAX_ROUNDED_DISTANCE = 1000
_MAX_UNINTERPOLATED_COUNT = 200  # up to this many steps get a matrix each


@dataclass(frozen=True, eq=False)
class Grid:
    """The points at which step matrices are computed, and the position of each sample among them.

    Attributes
    ----------
    positions : ndarray
        By sample: the index of its cell, plus its coordinate in that cell from 0 to 1.
    lengths, values : ndarray
        By point: the length of the step and its sample, which is NaN for an unobserved step.
    interpolated_count : int
        The number of leading cells that have a point at each Chebyshev node. Every other cell has one point.
    restart_rows : ndarray, optional
        The rows whose step draws the state from the initial distribution. They share a last cell, which has no point.
    """

    positions: Array
    lengths: Array
    values: Array
    interpolated_count: int = 0
    restart_rows: Array | None = None

    def add_restarts(self, rows: Array) -> Grid:
        """Return the grid on which an independent trace starts at each of `rows`."""
        positions = self.positions.copy()
        positions[rows] = len(self.values) - (len(_NODES) - 1) * self.interpolated_count + 0.5
        return replace(self, positions=positions, restart_rows=rows)

    @property
    def _coefficient_count(self) -> int:
        return len(_NODES) if self.interpolated_count else 1

    def split_by_cell(self, point_values: Array) -> tuple[Array, Array]:
        """Return `point_values` by interpolated cell and node, and by constant cell."""
        node_count = len(_NODES) * self.interpolated_count
        shape = self.interpolated_count, len(_NODES), *point_values.shape[1:]
        return point_values[:node_count].reshape(shape), point_values[node_count:]

    def build_table(self, point_values: Array) -> Array:
        """Return the coefficients of each cell's polynomials, from the highest degree down, given a row by point."""
        node_values, constants = self.split_by_cell(point_values)
        shape = self.interpolated_count + len(constants), self._coefficient_count, point_values.shape[1]
        check_table_size(math.prod(shape))
        table = np.zeros(shape)
        table[self.interpolated_count :, -1] = constants
        if self.interpolated_count:
            table[: self.interpolated_count] = _INVERSE_VANDERMONDE @ node_values
        return table

    def compute_point_gradient(self, table_gradient: Array) -> Array:
        """Apply the adjoint of `build_table`."""
        count = self.interpolated_count
        node_gradient = _INVERSE_VANDERMONDE.T[:, : self._coefficient_count] @ table_gradient[:count]
        return np.concatenate([node_gradient.reshape(-1, table_gradient.shape[2]), table_gradient[count:, -1]])


def build_exact_grid(signal: Signal, first_step: float) -> Grid:
    """Give each distinct pair of step length and value its own point."""
    lengths, values, indices = _find_distinct_steps(_compute_step_lengths(signal, first_step), signal.values)
    return Grid(indices + 0.5, lengths, values)


def build_length_grid(signal: Signal, first_step: float, is_coarse: bool) -> Grid:
    """Treat the steps between instants as unobserved, and interpolate in the logarithm of their length."""
    if signal.dt is not None:
        positions = np.full(len(signal), 1.5)
        positions[0] = 0.5
        return Grid(positions, np.array([first_step, signal.dt]), np.full(2, np.nan))
    lengths = _compute_step_lengths(signal, first_step)
    log_lengths = np.log(lengths, out=np.full(len(lengths), np.nan), where=lengths > 0)
    lower = 0
    upper = -np.inf
    if len(signal) > _MAX_UNINTERPOLATED_COUNT:
        lower = log_lengths[1:].min()
        upper = log_lengths[1:].max()
    cells = _build_cells(log_lengths, lower, upper, _LOG_LENGTH_CELL_WIDTH, is_coarse)
    cells.positions[cells.outside_rows] = cells.count + np.arange(len(cells.outside_rows)) + 0.5
    points = np.append(np.exp(cells.points), lengths[cells.outside_rows])
    return Grid(cells.positions, points, np.full(len(points), np.nan), 0 if is_coarse else cells.count)


def build_value_grid(signal: Signal, levels: Array, noise: float, is_coarse: bool) -> Grid:
    """Interpolate in the value for windows of the most common length. Every other distinct step gets its own point."""
    values = signal.values
    common_length = signal.dt
    if common_length is None:
        distinct_lengths, counts = np.unique(signal.lengths, return_counts=True)
        common_length = distinct_lengths[counts.argmax()]
        values = np.where(signal.lengths == common_length, values, np.nan)
    standard_deviation = noise / math.sqrt(common_length)
    lower = levels.min() - _MAX_INTERPOLATED_DISTANCE * standard_deviation
    upper = levels.max() + _MAX_INTERPOLATED_DISTANCE * standard_deviation
    if is_coarse:
        lower = max(signal.range[0], lower - _MAX_ROUNDED_DISTANCE * standard_deviation)
        upper = min(signal.range[1], upper + _MAX_ROUNDED_DISTANCE * standard_deviation)
    if len(signal) <= _MAX_UNINTERPOLATED_COUNT:
        upper = -np.inf
    cells = _build_cells(values, lower, upper, _VALUE_CELL_WIDTH * standard_deviation, is_coarse)
    rows = cells.outside_rows
    other_lengths, other_values, indices = _find_distinct_steps(signal.lengths[rows], signal.values[rows])
    cells.positions[rows] = cells.count + indices + 0.5
    lengths = np.append(np.full(len(cells.points), common_length), other_lengths)
    return Grid(cells.positions, lengths, np.append(cells.points, other_values), 0 if is_coarse else cells.count)


@dataclass(frozen=True, eq=False)
class _Cells:
    count: int
    points: Array
    positions: Array
    outside_rows: Array


def _build_cells(values: Array, lower: float, upper: float, width: float, is_coarse: bool) -> _Cells:
    """Cover the `values` between `lower` and `upper`. A coarse cell has half the `width`, and only its centre."""
    if is_coarse:
        width /= 2
    cell_by_bin = np.full(int(max(0, (upper - lower) / width + 1)), -1, np.int32)
    positions = np.empty(len(values))
    cell_count, outside_count = assign_cells(values, float(lower), width, cell_by_bin, positions)
    occupied_bins = np.flatnonzero(cell_by_bin >= 0)
    centres = np.empty(cell_count)
    centres[cell_by_bin[occupied_bins]] = occupied_bins + 0.5
    coordinates = centres if is_coarse else (centres[:, None] + _NODES).ravel()
    outside_rows = np.flatnonzero(positions < 0) if outside_count else occupied_bins[:0]
    return _Cells(cell_count, lower + width * coordinates, positions, outside_rows)


def _compute_step_lengths(signal: Signal, first_step: float) -> Array:
    if signal.has_windows:
        return signal.lengths
    lengths = np.full(len(signal), signal.dt) if signal.dt else np.diff(signal.times, prepend=signal.times[0])
    lengths[0] = first_step
    return lengths


def _find_distinct_steps(lengths: Array, values: Array) -> tuple[Array, Array, Array]:
    """Return the lengths and the values of the distinct steps, and the index of each step among them."""
    steps = np.empty(len(lengths), dtype=complex)  # complex numbers sort as pairs
    steps.real = lengths
    steps.imag = np.nan_to_num(values, nan=np.inf)
    steps, indices = np.unique(steps, return_inverse=True)
    return steps.real, np.where(steps.imag == np.inf, np.nan, steps.imag), indices
