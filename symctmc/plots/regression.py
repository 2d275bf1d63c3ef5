"""The forest plot of hazard ratios, and observed against expected prevalence."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from ..errors import DataError, TooLargeError
from ..inference.estimate_table import Estimate
from ..inference.fit import Fit
from ..inference.prevalence import Prevalence, space_times, tabulate_prevalence
from ..inference.regression.result import RegressionFit
from .figures import COLOR_COUNT, REFERENCE_COLOR, annotate_axes, ensure_axes, format_plot_label

_MAX_RATIO_COUNT = 200
_MAX_DECADES = 4  # on either side of 1, for the limits of an interval; a longer one ends in an arrow
_FOREST_WIDTH = 8.0  # inches
_ROW_HEIGHT = 0.22  # inches
_MARGIN_HEIGHT = 1.0  # inches, for the title and the axis
_CURVE_TIME_COUNT = 51
_MIN_SUBJECT_FRACTION = 0.05  # of the largest number of subjects; with fewer, the observed percentages are noise


def plot_hazard_ratios(fit: Fit, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw a forest plot: each hazard ratio with its confidence interval, on a logarithmic axis.

    A ratio of 0 or infinity is a hollow triangle at the edge. An interval that leaves the axis ends in an arrowhead.

    Parameters
    ----------
    fit : Fit
        A fit with covariates or change times.
    level : float
        The confidence level of each interval.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
    """
    ratios_by_term = fit.hazard_ratios(level) if isinstance(fit, RegressionFit) else {}
    estimates = [estimate for ratios in ratios_by_term.values() for estimate in ratios.values()]
    if not estimates:
        raise DataError("plot_hazard_ratios takes a fit with covariates= or change_times=")
    if len(estimates) > _MAX_RATIO_COUNT:
        raise TooLargeError(f"a forest plot has {_MAX_RATIO_COUNT} hazard ratios at most, not {len(estimates):,}")
    ax = ensure_axes(ax, compute_forest_size(fit))
    edges = _choose_edges(estimates)
    labels: list[str] = []
    texts: list[str] = []
    for color_index, (term, ratios) in enumerate(ratios_by_term.items()):
        labels.append(format_plot_label(term))
        texts.append("")
        for (source, target, *channels), estimate in ratios.items():
            _draw_interval(ax, len(labels), estimate, edges, f"C{color_index % COLOR_COUNT}")
            suffix = "".join(f" ({format_plot_label(channel)})" for channel in channels if channel is not None)
            labels.append(f"{format_plot_label(source)} → {format_plot_label(target)}{suffix}")
            texts.append(_format_estimate(estimate))
    ax.axvline(1, color=REFERENCE_COLOR, linewidth=0.8, zorder=0)
    ax.set(xscale="log", xlim=edges, ylim=(len(labels) - 0.4, -0.6))
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    for tick_label, text in zip(ax.get_yticklabels(), texts, strict=True):
        tick_label.set_fontweight("normal" if text else "bold")
    values_axis = ax.secondary_yaxis("right")
    values_axis.set_yticks(range(len(texts)), texts, fontsize="small")
    values_axis.spines["right"].set_visible(False)
    for axes in (ax, values_axis):
        axes.tick_params(axis="y", length=0, pad=8)
    ax.spines["left"].set_visible(False)
    _set_ratio_ticks(ax, edges)
    return annotate_axes(ax, f"Hazard ratios with {100 * level:g}% intervals", "hazard ratio", "")


def compute_forest_size(fit: Fit) -> tuple[float, float]:
    """Compute the width and the height in inches that give each row of the forest plot one line of text."""
    ratios_by_term = fit.log_hazard_ratios if isinstance(fit, RegressionFit) else {}
    row_count = sum(1 + len(ratios) for ratios in ratios_by_term.values())
    return _FOREST_WIDTH, _MARGIN_HEIGHT + _ROW_HEIGHT * max(row_count, 5)


def _choose_edges(estimates: list[Estimate]) -> tuple[float, float]:
    """Choose limits of the axis that hold 1, each finite estimate, and each confidence limit that is not far out."""
    with np.errstate(divide="ignore"):
        values, _, lower, upper = np.log10(estimates).T
    limits = np.append(lower, upper)
    exponents = np.concatenate([[0], values[np.isfinite(values)], limits[abs(limits) <= _MAX_DECADES]]).clip(-100, 100)
    width = np.ptp(exponents) or 1
    left_margin = 0.25 if lower.min() < exponents.min() else 0.05
    right_margin = 0.25 if upper.max() > exponents.max() else 0.05
    return 10 ** (exponents.min() - left_margin * width), 10 ** (exponents.max() + right_margin * width)


def _draw_interval(ax: Axes, row: int, estimate: Estimate, edges: tuple[float, float], color: str) -> None:
    ax.plot(np.clip([estimate.lower, estimate.upper], *edges), [row, row], color=color, linewidth=1.3)
    for edge, marker, sign, limit in zip(edges, "<>", (-1, 1), (estimate.lower, estimate.upper), strict=True):
        if sign * estimate.value > sign * edge:
            ax.plot(edge, row, marker, color=color, markerfacecolor="white", markersize=8, clip_on=False, zorder=3)
        elif sign * limit > sign * edge:
            ax.plot(edge, row, marker, color=color, markersize=4, clip_on=False)
    if edges[0] <= estimate.value <= edges[1]:
        ax.plot(estimate.value, row, "s", color=color, markersize=5)


def _format_estimate(estimate: Estimate) -> str:
    value, lower, upper = (_format_ratio(ratio) for ratio in (estimate.value, estimate.lower, estimate.upper))
    return f"{value} ({lower} to {upper})"


def _format_ratio(ratio: float) -> str:
    """Format three significant digits, or near 1 three digits of the difference from 1."""
    if np.isinf(ratio):
        return "∞"
    distance = abs(ratio - 1)
    return f"{ratio:.{2 + min(9, int(-np.log10(distance)) + 1) if 0 < distance < 0.1 else 3}g}"


def _set_ratio_ticks(ax: Axes, edges: tuple[float, float]) -> None:
    decades = np.log10(edges[1] / edges[0])
    if decades < 0.8:
        ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,), numticks=7))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:.10g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def plot_prevalence(source: Fit | Prevalence, *, ax: Axes | None = None) -> Axes:
    """Plot the observed and the expected percentage of subjects in each state against time.

    Parameters
    ----------
    source : Fit or Prevalence
        A result of `Fit.compute_prevalence`, or a fit to paths or to panel data. For a fit, the percentages are
        adjusted, and are drawn while at least 5% of the subjects are counted.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
    """
    if isinstance(source, Fit):
        prevalence = tabulate_prevalence(source, space_times(source, _CURVE_TIME_COUNT), adjust=True)
        is_shown = prevalence.totals >= _MIN_SUBJECT_FRACTION * prevalence.totals.max()
    elif isinstance(source, Prevalence):
        prevalence = source
        is_shown = prevalence.totals > 0
    else:
        raise DataError(f"plot_prevalence takes a Fit or a Prevalence, not a {type(source).__name__}")
    ax = ensure_axes(ax)
    times = prevalence.times[is_shown]
    observed = prevalence.observed_percentages[is_shown]
    expected = prevalence.expected_percentages[is_shown]
    lines = []
    for color_index, j in enumerate(np.sort(np.argsort(-observed.max(axis=0, initial=0))[:COLOR_COUNT])):
        label = format_plot_label(prevalence.states[j])
        lines += ax.plot(times, observed[:, j], ".-", color=f"C{color_index}", markersize=4, label=label)
        ax.plot(times, expected[:, j], "--", color=f"C{color_index}", linewidth=1)
    lines.append(Line2D([], [], color=REFERENCE_COLOR, marker=".", markersize=4, label="observed"))
    lines.append(Line2D([], [], color=REFERENCE_COLOR, linestyle="--", linewidth=1, label="expected"))
    ax.set_ylim(-2, 102)
    x_label = "time" if prevalence.origin is None else f"days since {prevalence.origin:%Y-%m-%d}"
    return annotate_axes(ax, "Observed and expected prevalence", x_label, "percentage of subjects", lines)
