"""The observed and the expected number of subjects in each state over time."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from .. import limits
from ..backends.base import Array
from ..data.events import Events
from ..errors import DataError, TooLargeError, format_label, is_collection, validate_flags
from ..expressions.alignment import align_columns
from ..expressions.printing import escape_control_characters, format_html_table
from .fit import Fit
from .follow_up import FollowUp, compute_end_times
from .forecast import Forecast

DEFAULT_TIME_COUNT = 11
MAX_TIME_COUNT = 10_000
_UNADJUSTED_NOTE = (
    "The table is unadjusted. Absorbed subjects stay in it and censored ones leave it, and between visits the observed"
    " states lag behind the expected ones, so the numbers may differ although the model is correct."
)


@dataclass(frozen=True, eq=False, repr=False)
class Prevalence:
    """The result of `Fit.compute_prevalence`. Each table has a row for each time and a column for each state.

    Attributes
    ----------
    times : ndarray
        The times, in increasing order, on the scale of ``events.time``.
    time_labels : tuple of str
        The same times as the data write them: numbers or dates.
    states : tuple
        The labels of the states.
    observed : ndarray
        The number of subjects whose latest row has the state.
    expected : ndarray
        The number that the fit predicts for the same subjects and rows, from their first states and their covariates.
    origin : datetime or None
        If the times of the data were dates, `times` counts days from this one.
    notes : tuple of str
        Remarks on how to read the tables.
    """

    times: Array
    time_labels: tuple[str, ...]
    states: tuple[Hashable, ...]
    observed: Array
    expected: Array
    origin: datetime | None = None
    notes: tuple[str, ...] = ()

    @property
    def totals(self) -> Array:
        """The number of subjects that are counted at each time."""
        return self.observed.sum(axis=1)

    @property
    def observed_percentages(self) -> Array:
        """`observed` in percent of `totals`, or NaN where no subject is counted."""
        return self._compute_percentages(self.observed)

    @property
    def expected_percentages(self) -> Array:
        """`expected` in percent of `totals`, or NaN where no subject is counted."""
        return self._compute_percentages(self.expected)

    def _compute_percentages(self, counts: Array) -> Array:
        totals = self.totals[:, None]
        return np.divide(100 * counts, totals, out=np.full(counts.shape, np.nan), where=totals > 0)

    def format_rows(self) -> list[list[str]]:
        """Format a header, and a row of observed and a row of expected numbers for each time.

        Returns
        -------
        list of list of str
        """
        rows = [["time", "subjects", "", *map(escape_control_characters, self.states)]]
        observed_percentages = self.observed_percentages
        expected_percentages = self.expected_percentages
        decimals = 0 if (self.observed % 1 == 0).all() else 1
        for index, (label, total) in enumerate(zip(self.time_labels, self.totals, strict=True)):
            observed = _format_cells(self.observed[index], observed_percentages[index], decimals)
            expected = _format_cells(self.expected[index], expected_percentages[index], 1)
            rows.append([label, f"{total:.{decimals}f}", "observed", *observed])
            rows.append(["", "", "expected", *expected])
        return rows

    def __repr__(self) -> str:
        return "\n".join([*align_columns(self.format_rows(), justify="right"), *self.notes])

    def _repr_html_(self) -> str:
        return format_html_table(self.format_rows(), below=self.notes)


def _format_cells(counts: Array, percentages: Array, decimals: int) -> list[str]:
    return [
        "0" if np.isnan(percentage) else f"{count:.{decimals}f} ({percentage:.1f}%)"
        for count, percentage in zip(counts, percentages, strict=True)
    ]


def compute_prevalence(fit: Fit, times: Iterable[object] | None, *, adjust: bool) -> Prevalence:
    """Compute the prevalence at `times` as a user writes them; see `Fit.compute_prevalence`."""
    validate_flags(adjust=adjust)
    if times is None:
        return tabulate_prevalence(fit, space_times(fit, DEFAULT_TIME_COUNT), adjust=adjust)
    _get_events(fit)
    values = list(times) if is_collection(times) else [times]
    if not 0 < len(values) <= MAX_TIME_COUNT:
        raise DataError(f"times must hold from 1 to {MAX_TIME_COUNT:,} times, not {format_label(times)}")
    grid = np.unique([fit._parse_time(value, "each of times") for value in values])
    return tabulate_prevalence(fit, grid, adjust=adjust)


def space_times(fit: Fit, count: int) -> Array:
    """Space `count` times evenly from the first row of the data to the end of follow-up."""
    events = _get_events(fit)
    return np.linspace(events.time.min(), compute_end_times(fit, events).max(), count)


def tabulate_prevalence(fit: Fit, times: Array, *, adjust: bool) -> Prevalence:
    """Compute the prevalence at increasing `times` on the scale of ``events.time``."""
    events = _get_events(fit)
    states = fit._transitions.states
    if len(states) > limits.MAX_PANEL_STATES:
        raise TooLargeError(f"prevalence takes {limits.MAX_PANEL_STATES} states at most, not {len(states):,}")
    row_states = fit._impute_states()
    first_rows = events.starts[:-1]
    exact_states = np.array([states.get_index(label) for label in fit.exact_entry or ()], dtype=np.intp)
    follow_up = FollowUp(fit, events, row_states, exact_states)
    forecast = Forecast.from_events(fit, events, row_states[first_rows])
    misclassification = fit._get_misclassification_matrix()
    allows_for_lag = adjust and fit.exact_entry is not None  # a fit to paths has None
    observed = np.zeros((len(times), len(states)))
    expected = np.zeros((len(times), len(states)))
    for index, time in enumerate(times):
        weights = follow_up.compute_weights(time) if adjust else follow_up.mark_counted(time)
        latest_rows = first_rows + (np.add.reduceat(events.time <= time, first_rows, dtype=np.intp) - 1).clip(0)
        observed[index] = np.bincount(row_states[latest_rows], weights, len(states))
        visit_times = np.full(len(weights), time)
        if allows_for_lag:
            is_entry = np.isin(row_states[latest_rows], exact_states) & (latest_rows > first_rows)
            visit_times = events.time[latest_rows - is_entry]
        forecast.advance_to(np.where(weights > 0, visit_times, -np.inf))
        if allows_for_lag:
            visit_times = follow_up.impute_visit_times(visit_times, time, is_entry)
        probabilities = forecast.predict_latest_states(np.flatnonzero(weights), visit_times, time, exact_states)
        if misclassification is not None:
            is_first_row = follow_up.start_times == visit_times  # whose state is exact
            probabilities = np.where(is_first_row[:, None], probabilities, probabilities @ misclassification)
        expected[index] = weights @ probabilities
    notes = () if adjust else (_UNADJUSTED_NOTE,)
    labels = tuple(format_time(events, time) for time in times)
    return Prevalence(times, labels, tuple(states.labels), observed, expected, events.origin, notes)


def format_time(events: Events, time: float) -> str:
    """Format a value of ``events.time`` as a date, or as a number on the scale of the data."""
    if events.origin is not None:
        date = np.datetime64(events.origin.replace(tzinfo=None), "s") + np.timedelta64(round(time * 86_400), "s")
        return str(date).removesuffix("T00:00:00")
    if events.time_offset:
        return str(events.time_offset + round(time))
    return f"{time:.6g}" if abs(time) < 1000 else f"{time:.12g}"


def _get_events(fit: Fit) -> Events:
    if fit._events is None:
        raise DataError("prevalence needs a fit to paths or to panel data, not to a count table or a signal")
    return fit._events
