"""Plots of data: sample paths, and a signal with its decoded states."""

import numpy as np
from matplotlib.axes import Axes

from ..data.events import Events
from ..data.signals import Signal
from ..errors import DataError, format_label, validate_integer
from ..hmm.hidden_chain import HiddenChain
from ..inference.signal.dwell_times import decode_states
from ..inference.signal.result import SignalFit
from .figures import COLOR_COUNT, MAX_STATE_TICKS, annotate_axes, ensure_axes, format_plot_label, require_events

_MAX_DRAWN_ROWS = 300  # of all paths together; more jumps could not be told apart
_PATH_OFFSET = 0.06  # the vertical distance between paths in the same state
_DEFAULT_JUMP_COUNT = 40
_MIN_DEFAULT_SAMPLES = 300
_MAX_DEFAULT_SAMPLES = 20_000


def sample_path(events: Events, *, paths: int = 3, ax: Axes | None = None) -> Axes:
    """Plot the first sample paths as step functions. A long path is truncated, so that its jumps remain distinct.

    Parameters
    ----------
    events : Events
        The paths.
    paths : int
        The number of paths to draw, from 1 to 10.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
    """
    require_events(events)
    path_count = min(validate_integer(paths, "paths", minimum=1, maximum=COLOR_COUNT), len(events.subjects))
    starts = events.starts[:path_count]
    path_stops = events.starts[1 : path_count + 1]
    stops = np.minimum(path_stops, starts + _MAX_DRAWN_ROWS // path_count)
    row_slices = [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]

    ax = ensure_axes(ax)
    lines = []
    for index, rows in enumerate(row_slices):
        heights = events.codes[rows] + _PATH_OFFSET * (index - (path_count - 1) / 2)
        label = f"path {format_plot_label(events.subjects[index])}"
        lines += ax.step(events.time[rows], heights, where="post", linewidth=1.2, label=label)
    title = "A sample path" if path_count == 1 else "Sample paths"
    if (is_truncated := stops < path_stops).any():
        ax.set_xlim(events.time[starts].min(), events.time[stops[is_truncated] - 1].min())
        title = "The start of a path" if path_count == 1 else "The starts of some paths"
    ticks = np.arange(len(events.states))
    if len(ticks) > MAX_STATE_TICKS:
        ticks = np.unique(np.concatenate([events.codes[rows] for rows in row_slices]))
        ticks = ticks[:: 1 + (len(ticks) - 1) // MAX_STATE_TICKS]
    ax.set_yticks(ticks, [format_plot_label(events.states[code]) for code in ticks])
    ax.update_datalim([(events.time[0], tick) for tick in ticks])  # so that an unvisited state has a margin too
    ax.autoscale(axis="y")
    ax.grid(axis="y", alpha=0.3)
    return annotate_axes(ax, title, "days" if events.origin else "time", "state", lines if path_count > 1 else ())


def decoded_signal(
    model: HiddenChain | SignalFit, signal: Signal, *, samples: slice | None = None, ax: Axes | None = None
) -> Axes:
    """Plot part of a signal, with the most probable level in each sample.

    Parameters
    ----------
    model : HiddenChain or SignalFit
        The model that decodes the signal.
    signal : Signal
        The observations.
    samples : slice, optional
        The samples to draw. By default, they run from the start through a few dozen jumps.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
    """
    hidden = model.hidden if isinstance(model, SignalFit) else model
    if not isinstance(hidden, HiddenChain):
        raise DataError(f"model must be a HiddenChain or a fit to a signal, not a {type(model).__name__}")
    if samples is not None and not isinstance(samples, slice):
        raise DataError(f"samples must be a slice, such as slice(1000), not {format_label(samples)}")
    states = decode_states(hidden, signal)[0]
    if samples is None:
        jump_indices = np.flatnonzero(np.diff(states))
        stop = jump_indices[_DEFAULT_JUMP_COUNT] if len(jump_indices) > _DEFAULT_JUMP_COUNT else len(states)
        samples = slice(int(np.clip(stop, _MIN_DEFAULT_SAMPLES, _MAX_DEFAULT_SAMPLES)))
    times = signal.times[samples]
    levels = np.asarray(hidden.levels.numeric())[states[samples]]

    ax = ensure_axes(ax)
    lines = ax.plot(times, signal.values[samples], color="0.65", linewidth=0.5, label="signal")
    lines += ax.step(
        times, levels, where="pre" if signal.has_windows else "mid", color="C3", linewidth=1.2, label="decoded"
    )
    ax.margins(x=0)
    title = "The signal and its decoded states"
    if len(times) < len(signal):
        title += f" ({len(times):,} of {len(signal):,} samples)"
    return annotate_axes(ax, title, "time", "value", lines)
