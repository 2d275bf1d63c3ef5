"""The histogram of decoded dwell times on a logarithmic time axis (Sigworth and Sine 1987)."""

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ..backends.base import Array
from ..data.signals import Signal
from ..errors import DataError, ModelError, validate_integer
from ..hmm.hidden_chain import HiddenChain
from ..inference.signal.dwell_times import DecodedDwells, collect_dwells, list_level_groups, pair_with_models
from ..inference.signal.result import SignalFit
from ..simulation.signal import simulate_signal
from .figures import COLOR_COUNT, REFERENCE_COLOR, annotate_axes, ensure_axes

_BINS_PER_DECADE = 6
_CURVE_POINT_COUNT = 120
_MARGIN_FACTOR = 3  # by which the time axis extends beyond the shortest and the longest dwell


def plot_dwell_times(
    model: HiddenChain | SignalFit,
    signals: Signal | Iterable[Signal],
    *,
    level_index: int | None = None,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the exact dwell-time density of each level over the histogram of the decoded dwell times.

    Time is logarithmic and the ordinate is a square root, so each exponential component peaks at its time constant.
    Decoding misses brief dwells, which joins their neighbours. The dots show that effect: they are the histogram of
    signals that are simulated from the model and decoded in the same way. Censored dwells are left out of all three.

    Parameters
    ----------
    model : HiddenChain or SignalFit
        The model that decodes the signals.
    signals : Signal or list of Signal
        The traces, as for `decode_dwells`. Their dwells are pooled.
    level_index : int, optional
        The only level to draw, where 0 is the lowest.
    seed : int, default 0
        The seed of the simulation.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
    """
    pairs = pair_with_models(model, signals)
    seed = validate_integer(seed, "seed", minimum=0, maximum=2**62)
    groups = list(list_level_groups(pairs[0][1]).items())
    if len(groups) == 1:
        raise DataError("the model has a single level, so it has no dwell times")
    indices: Sequence[int] = range(len(groups))
    if level_index is not None:
        indices = [validate_integer(level_index, "level_index", minimum=0, maximum=len(groups) - 1)]
    dwells = collect_dwells(pairs)
    # The seeds are hashed, so that no simulation repeats a signal that the user has simulated with a small seed.
    seeds = np.random.SeedSequence(seed).generate_state(len(pairs)).tolist()
    simulated_dwells = collect_dwells(
        (_simulate_trace(hidden, signal, seeds[index]), hidden) for index, (signal, hidden) in enumerate(pairs)
    )
    is_drawn = np.isin(dwells.level, [groups[index][0] for index in indices])
    spacing = min(_get_spacing(signal) for signal, _ in pairs)
    max_duration = _MARGIN_FACTOR * dwells.duration[is_drawn].max(initial=dwells.resolution)
    edges = _choose_bin_edges(spacing, max_duration)
    times = np.geomspace(spacing / _MARGIN_FACTOR, max_duration, _CURVE_POINT_COUNT)

    ax = ensure_axes(ax)
    legend: list[Artist] = []
    for index in indices:
        level, states = groups[index]
        color = f"C{index % COLOR_COUNT}"
        heights = _count_per_decade(dwells, level, edges)
        legend.append(ax.stairs(heights, edges, fill=True, color=color, alpha=0.3, label=f"decoded at {level:.3g}"))
        with suppress(ModelError):  # a chain that stays at one level in the long run has no equilibrium dwells
            legend += ax.plot(times, _predict_per_decade(pairs, states, times), color=color, label="exact")
        heights = _count_per_decade(simulated_dwells, level, edges)
        centres = np.sqrt(edges[1:] * edges[:-1])
        legend += ax.plot(
            centres[heights > 0], heights[heights > 0], ".", color=color, label="simulated,\nthen decoded"
        )
    legend.append(ax.axvline(dwells.resolution, color=REFERENCE_COLOR, linestyle=":", label="resolution"))
    ax.set_xscale("log")
    ax.set_xlim(times[0], times[-1])
    ax.set_yscale("function", functions=(lambda counts: np.sqrt(np.maximum(counts, 0)), np.square))
    ax.set_ylim(bottom=0)
    censored_count = (is_drawn & dwells.is_censored).sum()
    title = f"{is_drawn.sum() - censored_count:,} dwell times ({censored_count:,} more censored)"
    return annotate_axes(ax, title, "dwell time", "dwells per decade (square-root scale)", legend)


def _get_spacing(signal: Signal) -> float:
    return signal.dt or float(np.median(np.diff(signal.times)))


def _get_duration(signal: Signal) -> float:
    return float(signal.times[-1] - signal.times[0]) + _get_spacing(signal)


def _simulate_trace(hidden: HiddenChain, signal: Signal, seed: int) -> Signal:
    """Simulate as many samples as `signal` has, at its typical spacing."""
    spacing = _get_spacing(signal)
    return simulate_signal(hidden, (len(signal) + 0.5) * spacing, spacing, seed=seed, sampling=signal.sampling)


def _choose_bin_edges(spacing: float, max_duration: float) -> Array:
    """Decoded dwell times are multiples of the `spacing`, so each edge lies halfway between two."""
    edge_count = math.ceil(_BINS_PER_DECADE * math.log10(max_duration / spacing)) + 1
    sample_counts = np.unique((10 ** (np.arange(edge_count + 1) / _BINS_PER_DECADE)).round())
    return (sample_counts - 0.5) * spacing


def _count_per_decade(dwells: DecodedDwells, level: float, edges: Array) -> Array:
    counts, _ = np.histogram(dwells.duration[(dwells.level == level) & ~dwells.is_censored], edges)
    return counts / np.diff(np.log10(edges))


def _predict_per_decade(pairs: list[tuple[Signal, HiddenChain]], states: list[Hashable], times: Array) -> Array:
    """Compute the mean number of complete dwells at equilibrium. One of the length t fits into T - t of a trace."""
    exposures: dict[HiddenChain, Array] = {}
    for signal, hidden in pairs:
        exposures[hidden] = exposures.get(hidden, 0) + np.maximum(_get_duration(signal) - times, 0)
    counts = np.zeros(len(times))
    for hidden, exposure in exposures.items():
        chain = hidden.chain.numeric()
        mean = chain.compute_dwell_time_distribution(states).mean
        stationary = chain.stationary()
        entry_rate = sum(stationary[state] for state in states) / mean
        counts += entry_rate * exposure * np.array(chain.compute_dwell_time_density(states, times))
    return counts * times * math.log(10)
