"""Observed and fitted state occupancy, as a check of a fit."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.linalg import expm

from ..backends.base import Array
from ..core.chain import Chain
from ..data.events import Events
from ..errors import DataError, TooLargeError
from ..expressions.statistics import time_in
from ..inference.fit import Fit
from ..inference.regression.result import RegressionFit
from ..inference.signal.result import SignalFit
from .figures import (
    COLOR_COUNT,
    MAX_STATE_TICKS,
    REFERENCE_COLOR,
    annotate_axes,
    ensure_axes,
    format_plot_label,
    require_events,
)

_MIN_COHORT_SIZE = 20  # with fewer paths, the fraction in a state at one time is too noisy
_MAX_STATES = 200
_BIN_COUNT = 100
_TITLE = "Observed and fitted occupancy"


@dataclass(frozen=True)
class _Intervals:
    """The intervals between consecutive rows of a path, with times measured from its first row."""

    source: Array
    target: Array
    start: Array
    jump_time: Array
    stop: Array

    def split_at_jumps(self) -> tuple[Array, Array, Array]:
        """Return the state, the start and the stop of the parts before and after each jump."""
        return (
            np.concatenate([self.source, self.target]),
            np.concatenate([self.start, self.jump_time]),
            np.concatenate([self.jump_time, self.stop]),
        )


def occupancy(fit: Fit, events: Events, *, ax: Axes | None = None) -> Axes:
    """Plot the observed and the fitted fraction of subjects in each state, against the time since their first row.

    The observed fractions are a binned Aalen-Johansen estimate, so censoring does not bias them. A change of state
    between two visits is assigned to their midpoint. For fewer than 20 paths, bars show fractions of time.

    Parameters
    ----------
    fit : Fit
        A fit to paths or to panel data.
    events : Events
        The data of the fit.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
    """
    require_events(events)
    if isinstance(fit, RegressionFit):
        raise DataError("occupancy assumes one chain and exact states; for a RegressionFit, use plot_prevalence")
    if (
        not isinstance(fit, Fit)
        or isinstance(fit, SignalFit)
        or not all(fit.chain.data.states.matches_label(str(state)) for state in events.states)
    ):
        raise DataError("occupancy takes a fit to paths or to panel data, and the events that it was fitted to")
    chain = fit.chain
    if len(chain.states) > _MAX_STATES:
        raise TooLargeError(f"occupancy is drawn for {_MAX_STATES} states at most, not {len(chain.states):,}")
    states = chain.data.states
    codes = np.array([states.get_index(states.parse_label(str(state))) for state in events.states])[events.codes]
    times = events.time - np.repeat(events.time[events.starts[:-1]], np.diff(events.starts))
    intervals = _build_intervals(fit, codes, times, events.starts[:-1])
    initial_indices = codes[events.starts[:-1]]
    durations = times[events.starts[1:] - 1]
    ax = ensure_axes(ax)
    if len(durations) < _MIN_COHORT_SIZE:
        return _plot_time_fractions(ax, chain, intervals, initial_indices, durations)
    lines = _plot_subject_fractions(ax, chain, intervals, initial_indices, durations)
    x_label = f"{'days' if events.origin else 'time'} since the first row"
    return annotate_axes(ax, _TITLE, x_label, "fraction of subjects", lines)


def _build_intervals(fit: Fit, codes: Array, times: Array, first_rows: Array) -> _Intervals:
    rows = np.delete(np.arange(len(times)), first_rows)
    jump_times = times[rows]
    if fit.exact_entry is not None:  # panel data
        is_entry_exact = np.array([state in fit.exact_entry for state in fit.chain.states])
        jump_times = np.where(is_entry_exact[codes[rows]], times[rows], (times[rows - 1] + times[rows]) / 2)
    return _Intervals(codes[rows - 1], codes[rows], times[rows - 1], jump_times, times[rows])


def _plot_subject_fractions(
    ax: Axes, chain: Chain, intervals: _Intervals, initial_indices: Array, durations: Array
) -> list[Line2D]:
    """Draw the observed and the fitted curves, and return the entries of the legend."""
    horizon = np.quantile(durations[durations > 0], min(0.95, 1 - 5 / len(durations)))
    times = np.linspace(0, horizon, _BIN_COUNT + 1)
    initial_distribution = np.bincount(initial_indices, minlength=len(chain.states)) / len(initial_indices)
    observed = _estimate_aalen_johansen(initial_distribution, times, intervals)
    step_matrix = np.asarray(chain.numeric().transition_matrix(float(times[1])))
    fitted = np.array([initial_distribution @ np.linalg.matrix_power(step_matrix, step) for step in range(len(times))])
    lines = []
    for color_index, j in enumerate(np.sort(np.argsort(-observed.max(axis=0))[:COLOR_COUNT])):
        lines += ax.plot(times, observed[:, j], color=f"C{color_index}", label=format_plot_label(chain.states[j]))
        ax.plot(times, fitted[:, j], "--", color=f"C{color_index}", linewidth=1)
    lines.append(Line2D([], [], color=REFERENCE_COLOR, label="observed"))
    lines.append(Line2D([], [], color=REFERENCE_COLOR, linestyle="--", linewidth=1, label="fitted"))
    ax.set(xlim=(0, horizon), ylim=(-0.02, 1.02))
    return lines


def _estimate_aalen_johansen(initial_distribution: Array, times: Array, intervals: _Intervals) -> Array:
    """Propagate the distribution with the estimated rates N/A of each bin of ``times``."""
    state_count = len(initial_distribution)
    bin_count = len(times) - 1
    states, starts, stops = intervals.split_at_jumps()

    def sum_truncated(endpoints: Array) -> Array:
        """Compute the sum of min(endpoint, t) for each time t and each state."""
        keys = np.searchsorted(times, endpoints) * state_count + states
        key_count = (bin_count + 2) * state_count
        counts = np.bincount(keys, None, key_count).reshape(-1, state_count).cumsum(axis=0)
        sums = np.bincount(keys, endpoints, key_count).reshape(-1, state_count).cumsum(axis=0)
        return sums[:-1] + times[:, None] * (counts[-1] - counts[:-1])

    occupation_times = np.diff(sum_truncated(stops) - sum_truncated(starts), axis=0)
    bin_indices = np.searchsorted(times, intervals.jump_time).clip(1) - 1
    jump_keys = (bin_indices * state_count + intervals.source) * state_count + intervals.target
    jump_counts = np.bincount(jump_keys, intervals.source != intervals.target, (bin_count + 1) * state_count**2)
    jump_counts = jump_counts.reshape(-1, state_count, state_count)[:bin_count]
    distributions = [initial_distribution]
    for rates in jump_counts * times[1] / np.maximum(occupation_times, 1e-3 * times[1])[:, :, None]:
        distributions.append(distributions[-1] @ expm(rates - np.diag(rates.sum(axis=1))))
    return np.array(distributions)


def _plot_time_fractions(
    ax: Axes, chain: Chain, intervals: _Intervals, initial_indices: Array, durations: Array
) -> Axes:
    states, starts, stops = intervals.split_at_jumps()
    occupation_times = np.bincount(states, stops - starts, len(chain.states))
    shown_indices = np.sort(np.argsort(-occupation_times)[:MAX_STATE_TICKS])
    observed = occupation_times[shown_indices]
    fitted = np.zeros(len(shown_indices))
    for initial_index, duration in zip(initial_indices, durations, strict=True):
        view = chain.starting_from(chain.states[initial_index]).numeric()
        fitted += [view.expect(time_in(chain.states[j]), float(duration)) for j in shown_indices]
    positions = np.arange(len(shown_indices))
    bars = [
        ax.bar(positions - 0.2, observed / occupation_times.sum(), 0.38, label="observed"),
        ax.bar(positions + 0.2, fitted / occupation_times.sum(), 0.38, label="fitted"),
    ]
    labels = [format_plot_label(chain.states[j]) for j in shown_indices]
    ax.set_xticks(positions, labels, rotation=90 if len(labels) > 8 else 0)
    ax.set_yscale("log" if 0 < 100 * observed.min() < observed.max() else "linear")
    return annotate_axes(ax, _TITLE, "state", "fraction of time", bars)
