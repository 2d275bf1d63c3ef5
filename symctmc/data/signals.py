"""Samples of a noisy signal, and how they were taken."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from .. import limits
from ..backends.base import Array
from ..backends.rate_matrix import to_decimal_rational
from ..core.type_aliases import ScalarLike
from ..errors import DataError, TooLargeError, format_label
from ..expressions.scalars import Namespace, read_positive_float
from .sampling import SAMPLINGS, get_sampling


class Signal:
    """Samples of a noisy signal, in order of time.

    Parameters
    ----------
    values : array_like
        The samples. NaN or None marks a missing one.
    dt : number or str, optional
        The spacing of the samples. The attribute is None if the spacing is uneven.
    times : array_like, optional
        The time of each sample. A window ends at its time, and starts at the previous time, or at 0. If `dt` is given
        too, each window has that length, and a missing sample is inserted into each gap.
    sampling : {"averaged", "instant"}
        Whether a value is the mean Δy/dt over a window, or the level at one time plus noise.
    name : str, optional
        The name of this trace, which messages, tables and plots show.
    parameters : mapping of str to number, optional
        The known parameters of this trace, such as a concentration, for `fit_signal` with a `model`.

    Examples
    --------
    >>> Signal([0.1, None, 2.3], dt=0.5, sampling="averaged").times
    array([0.5, 1. , 1.5])
    """

    values: Array
    dt: float | None
    sampling: str
    name: str | None = None
    _parameters: tuple[tuple[str, float], ...] = ()
    _exact_dt: sp.Expr | None = None

    def __init__(
        self,
        values: ArrayLike,
        *,
        dt: ScalarLike | None = None,
        times: ArrayLike | None = None,
        sampling: str,
        name: str | None = None,
        parameters: Mapping[str, ScalarLike] | None = None,
    ) -> None:
        has_windows = get_sampling(sampling).has_windows
        if dt is None and times is None:
            raise DataError("a signal needs its spacing dt (--dt), or the times of its samples")
        self._set_fields(name=_read_name(name), _parameters=_read_parameters(parameters))
        values = _read_column(values, "value")
        spacing = None if dt is None else read_positive_float(dt, "dt")
        self._set_fields(values=values, dt=spacing, sampling=sampling)
        if times is None:
            self._set_fields(_exact_dt=Namespace().read(dt, "dt"))
            return
        times = _read_times(times, len(values))
        self._set_fields(times=times)
        if spacing is not None:
            if not has_windows:
                raise DataError("instantaneous samples take dt or times, not both")
            self._fill_gaps(spacing)
            return
        spacing = _find_even_spacing(times)
        self._set_fields(dt=spacing)
        if spacing is None and has_windows:
            self._set_fields(lengths=_compute_window_lengths(times))

    def _set_fields(self, **fields: object) -> None:
        for value in fields.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(fields)

    def _fill_gaps(self, dt: float) -> None:
        """Insert a missing sample wherever two windows of the length `dt` do not touch."""
        gaps = np.diff(self.times) - dt
        tolerance = _compute_time_tolerance(self.times, dt)
        is_overlap = gaps < -tolerance
        if is_overlap.any():
            row = int(is_overlap.argmax()) + 1
            raise DataError(f"row {row} (counting from 0) comes less than dt = {dt:g} after the row before; lower dt")
        next_rows = np.flatnonzero(gaps > tolerance) + 1
        if len(next_rows):
            self._set_fields(
                values=np.insert(self.values, next_rows, np.nan),
                times=np.insert(self.times, next_rows, self.times[next_rows] - dt),
                lengths=np.insert(np.full(len(self), dt), next_rows, gaps[next_rows - 1]),
                dt=None,
            )

    @staticmethod
    def from_path(y: ArrayLike, dt: ScalarLike | None = None, *, times: ArrayLike | None = None) -> Signal:
        """Build the averaged signal Δy/Δt from readings of y itself.

        Parameters
        ----------
        y : array_like
            The readings, from the start of the first window on. A missing one joins its two windows into one.
        dt : number or str, optional
            The spacing of the readings.
        times : array_like, optional
            The times of the readings, in place of `dt`.

        Returns
        -------
        Signal
        """
        if (dt is None) == (times is None):
            raise DataError("give either the spacing dt or the times at which y was read")
        path = _read_column(y, "value")
        observed_rows = np.flatnonzero(~np.isnan(path))
        if len(observed_rows) < 2:
            raise DataError("a path needs two values of y at least")
        if times is None and len(observed_rows) == len(path):
            return Signal(np.diff(path) / read_positive_float(dt, "dt"), dt=dt, sampling="averaged")
        rows = np.union1d(observed_rows, [0, len(path) - 1])  # missing readings at either end give a missing sample
        if times is None:
            spacing = read_positive_float(dt, "dt")
            boundaries = rows * spacing
            lengths = np.diff(rows) * spacing
        else:
            boundaries = _read_times(times, len(path))[rows]
            lengths = np.diff(boundaries)
        # As instants, the samples skip the checks of window lengths, which are known here.
        signal = Signal(np.diff(path[rows]) / lengths, times=boundaries[1:], sampling="instant")
        signal._set_fields(sampling="averaged", dt=_find_even_spacing(boundaries))
        if signal.dt is None:
            signal._set_fields(lengths=lengths)
        if times is None:
            signal._set_fields(_has_generated_times=True)
        return signal

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a signal cannot be changed; make a new one")

    __iter__ = None  # the rows are in .values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Signal:
        """Return a contiguous part of the signal, with its times."""
        if not isinstance(rows, slice) or rows.step not in (None, 1) or not range(len(self))[rows]:
            raise DataError("index a signal by a range of rows that is not empty, such as [:100]; or use its .values")
        part = object.__new__(Signal)
        part._set_fields(
            values=self.values[rows],
            dt=self.dt,
            sampling=self.sampling,
            times=self.times[rows] if "times" in vars(self) else self._generate_times(range(len(self))[rows]),
            lengths=self.lengths[rows],
            name=self.name,
            _parameters=self._parameters,
            _exact_dt=self._exact_dt,
        )
        return part

    @property
    def parameters(self) -> dict[str, float]:
        """The known parameters of this trace, by name."""
        return dict(self._parameters)

    def relabel(self, *, name: str | None = None, parameters: Mapping[str, ScalarLike] | None = None) -> Signal:
        """Return the same samples with another name, or with further known parameters.

        Parameters
        ----------
        name : str, optional
            The new name. By default, the name stays.
        parameters : mapping of str to number, optional
            Values that are added to the known parameters, or replace those of the same name.

        Returns
        -------
        Signal
        """
        values = dict(self._parameters + _read_parameters(parameters))
        signal = copy.copy(self)
        signal._set_fields(name=self.name if name is None else _read_name(name), _parameters=tuple(values.items()))
        return signal

    @property
    def has_windows(self) -> bool:
        """Whether a sample covers the window that ends at its time, rather than one instant."""
        return SAMPLINGS[self.sampling].has_windows

    @cached_property
    def times(self) -> Array:
        """The time of each instant, or the end of each window."""
        self._set_fields(times=self._generate_times(range(len(self))), _has_generated_times=True)
        return self.times

    def _generate_times(self, rows: range) -> Array:
        first_index = 1 if self.has_windows else 0
        return (np.arange(rows.start, rows.stop, dtype=float) + first_index) * self.lengths[0]

    @property
    def has_own_times(self) -> bool:
        """Whether the times were given, rather than generated from `dt`."""
        return "times" in vars(self) and "_has_generated_times" not in vars(self)

    @cached_property
    def lengths(self) -> Array:
        """The length of each window."""
        return np.broadcast_to(self.dt or math.nan, len(self))

    def exact_lengths(self) -> list[sp.Expr]:
        """Return the exact length of the step before each sample, reading each time as the decimal it prints as."""
        if self._exact_dt is not None:
            first_length = self._exact_dt
            lengths = [self._exact_dt] * (len(self) - 1)
        else:
            times = [to_decimal_rational(time) for time in self.times.tolist()]
            lengths = [later - earlier for earlier, later in pairwise(times)]
            first_length = lengths[0] if self.dt and lengths else None
        if not self.has_windows:
            first_length = to_decimal_rational(0)
        elif first_length is None:
            first_length = to_decimal_rational(float(self.lengths[0]))
        return [first_length, *lengths]

    def without(self, rows: int | Sequence[int] | slice | Array) -> Signal:
        """Return a copy in which some samples are missing.

        Parameters
        ----------
        rows : array_like or slice
            The indices of those samples, or a mask.

        Returns
        -------
        Signal
        """
        values = self.values.copy()
        try:
            values[rows] = np.nan
        except IndexError, TypeError, ValueError:
            raise DataError(
                f"rows must be indices, a slice or a mask of the samples, not {format_label(rows)}"
            ) from None
        signal = self[:]
        signal._set_fields(values=values)
        return signal

    @property
    def longest(self) -> float:
        """The length of the longest observed window."""
        return self.dt or float(self.lengths[~np.isnan(self.values)].max(initial=self.lengths.min()))

    @cached_property
    def range(self) -> tuple[float, float]:
        """The minimum and the maximum of the values."""
        return float(np.fmin.reduce(self.values)), float(np.fmax.reduce(self.values))

    def __repr__(self) -> str:
        spacing = "unevenly spaced" if self.dt is None else f"dt = {self.dt:g}"
        title = "Signal" if self.name is None else f"Signal {self.name!r}"
        parameters = "".join(f", {name} = {value:g}" for name, value in self._parameters)
        return f"<{title} of {len(self):,} {self.sampling} samples, {spacing}{parameters}>"


def _read_name(name: str | None) -> str | None:
    if not isinstance(name, str | None):
        raise DataError(f"name must be a string, not {format_label(name)}")
    return name


def _read_parameters(parameters: Mapping[str, ScalarLike] | None) -> tuple[tuple[str, float], ...]:
    if parameters is None:
        return ()
    if not isinstance(parameters, Mapping) or not all(isinstance(name, str | sp.Symbol) for name in parameters):
        raise DataError(f"parameters must map names to numbers, not be {format_label(parameters)}")
    pairs = []
    for name, raw_value in parameters.items():
        value = Namespace().read(raw_value, f"the parameter {format_label(str(name))}")
        if not value.is_number or not value.is_real or not math.isfinite(value):
            raise DataError(
                f"the parameter {format_label(str(name))} must be a finite number, not {format_label(raw_value)}"
            )
        pairs.append((str(name), float(value)))
    return tuple(pairs)


def _read_column(column: ArrayLike, name: str) -> Array:
    """Convert `column` to a vector of floats, in which NaN marks a missing entry."""
    try:
        dtype = np.asarray(column).dtype
        if dtype.kind not in "iufbO":
            raise TypeError(f"they are of the type {dtype}")
        if isinstance(column, np.ma.MaskedArray):
            numbers = np.ma.filled(column.astype(float), np.nan)
        else:
            numbers = np.array(column, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"the {name}s must be real numbers in a list or an array; {error}") from None
    if numbers.ndim == 2 and 1 in numbers.shape:
        numbers = numbers.ravel()
    if numbers.ndim != 1 or not len(numbers):
        raise DataError(f"the {name}s must be one column with a row at least, and have the shape {numbers.shape}")
    if len(numbers) > limits.MAX_SAMPLES:
        raise TooLargeError(
            f"a signal may have {limits.MAX_SAMPLES:,} samples at most, not {len(numbers):,}; pass it in chunks to"
            " estimate"
        )
    is_infinite = np.isinf(numbers)
    if is_infinite.any():
        raise DataError(
            f"the {name} in row {is_infinite.argmax()} (counting from 0) is infinite; correct it, or use NaN"
        )
    return numbers


def _read_times(column: ArrayLike, value_count: int) -> Array:
    times = _read_column(column, "time")
    if len(times) != value_count:
        raise DataError(f"there are {value_count:,} values and {len(times):,} times; give a time for each value")
    is_missing = np.isnan(times)
    if is_missing.any():
        raise DataError(f"row {is_missing.argmax()} (counting from 0) has no time; give one, or delete the row")
    is_out_of_order = times[1:] <= times[:-1]
    if is_out_of_order.any():
        row = int(is_out_of_order.argmax()) + 1
        raise DataError(
            f"the times must increase, and row {row} (counting from 0) has {times[row]} after {times[row - 1]};"
            " put the samples in order"
        )
    return times


def _compute_time_tolerance(times: Array, dt: float) -> float:
    """Bound the rounding error of a difference of two `times`, which may have been stored in single precision."""
    ulp = math.ulp(max(abs(times[0]), abs(times[-1])))
    if len(times) > 20 and abs(times[-1]) < 1e38 and (times[-20:] == times[-20:].astype(np.float32)).all():
        ulp *= 2**28
    return min(4 * ulp + 1e-10 * dt, dt / 4)


def _find_even_spacing(times: Array) -> float | None:
    dt = float(times[-1] - times[0]) / max(1, len(times) - 1)
    return dt if dt and abs(np.diff(times) - dt).max() <= _compute_time_tolerance(times, dt) else None


def _compute_window_lengths(times: Array) -> Array:
    """Return the lengths of adjacent windows that start at 0 and end at `times`, unless that reading is ambiguous."""
    lengths = np.diff(times, prepend=0)
    ratios = lengths[1:] / lengths[1:].min(initial=np.inf)
    if len(ratios) > 10 and np.median(ratios) < 1.001 and abs(ratios - ratios.round()).max() < 1e-3 * ratios.max():
        raise DataError(
            f"the times are {np.median(lengths):g} apart, but for gaps such as before row {ratios.argmax() + 1}"
            " (counting from 0). If samples are missing there, give dt too (--dt); if those windows are longer, use"
            " Signal.from_path"
        )
    max_first_length = 10 * lengths[1:].max() if len(times) > 1 else np.inf
    if not 0 < lengths[0] <= max_first_length:
        raise DataError(
            "the times are unevenly spaced, and do not count from the start of the first window. Count them from there,"
            " give each window's length dt (--dt), or use sampling='instant' (--sampling instant) for instants"
        )
    return lengths
