"""The plot of a parameter sweep."""

import math
from collections.abc import Hashable, Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from ..backends.base import Array
from ..core.sweep.result import Sweep
from ..errors import ModelError, validate_instance, validate_sequence
from .figures import COLOR_COUNT, annotate_axes, ensure_axes, format_plot_label

_LINE_STYLES = "-", "--"
_MAX_CURVES = 20
_MAX_MARKED_POINTS = 30
_MIN_LOGARITHMIC_RATIO = 1e3  # of the largest to the smallest value


def plot_sweep(
    sweep: Sweep, *, labels: Sequence[Hashable] | None = None, title: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a sweep against the parameter that has the most values.

    There is a curve for each entry, and for each combination of the other parameters of a grid. If that makes more than
    20 curves, one entry on a grid of two parameters is drawn as a heat map, and otherwise the first 20 are drawn.

    Parameters
    ----------
    sweep : Sweep
        The result of `sweep_quantity`. Of a complex value, the real part is drawn. Infinite values are omitted.
    labels : sequence, optional
        The states or pairs of states to draw. By default, all.
    title : str, optional
        By default, the name of the quantity.
    ax : Axes, optional
        The axes to draw on.

    Returns
    -------
    Axes
    """
    validate_instance(sweep, "sweep", Sweep)
    validate_instance(title, "title", str, type(None))
    selected = sweep.labels if labels is None else validate_sequence(labels, "labels")
    if labels is not None and not selected:
        raise ModelError("labels is empty; omit it to draw all entries")
    entries = [(_describe_label(sweep, label), sweep[label]) for label in selected] or [("", sweep.values)]
    if title is None:
        title = sweep.quantity.removeprefix("compute_").replace("_", " ").capitalize()
    title = title.replace("$", r"\$")
    ax = ensure_axes(ax)
    shape = sweep.points.shape
    if len(entries) == 1 and len(shape) == 2 and min(shape) > _MAX_CURVES:
        return _draw_heat_map(ax, sweep, *entries[0], title)

    x_axis = int(np.argmax(shape))
    parameters = {name: np.moveaxis(values, x_axis, -1) for name, values in sweep.parameters.items()}
    x_name = list(parameters)[x_axis]
    other_names = [] if len(shape) == 1 else [name for name in parameters if name != x_name]
    other_shape = parameters[x_name].shape[:-1]
    x = parameters[x_name][(0,) * len(other_shape)]
    order = np.argsort(x)
    curves = product(entries, np.ndindex(other_shape))
    lines = []
    for number, ((description, values), index) in zip(range(_MAX_CURVES), curves, strict=False):
        settings = [f"{format_plot_label(name)} = {parameters[name][index][0]:g}" for name in other_names]
        lines += ax.plot(
            x[order],
            _to_finite_floats(np.moveaxis(values, x_axis, -1)[index][order]),
            color=f"C{number % COLOR_COUNT}",
            linestyle=_LINE_STYLES[number // COLOR_COUNT],
            marker="." if len(x) <= _MAX_MARKED_POINTS else None,
            label=", ".join(filter(None, [description, *settings])),
        )
    curve_count = len(entries) * math.prod(other_shape)
    if curve_count > _MAX_CURVES:
        title += f" (the first {_MAX_CURVES} of {curve_count:,} curves)"
    ax.set_xscale(_choose_parameter_scale(x))
    if (x % 1 == 0).all() and ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if _needs_logarithmic_scale([line.get_ydata() for line in lines]):
        ax.set_yscale("log", nonpositive="mask")
        lines = [line for line in lines if np.any(np.asarray(line.get_ydata()) > 0)]
    return annotate_axes(
        ax, title, format_plot_label(x_name), "value", [] if not selected and not other_names else lines
    )


def _draw_heat_map(ax: Axes, sweep: Sweep, description: str, values: Array, title: str) -> Axes:
    (x_name, x), (y_name, y) = sweep.parameters.items()
    order = np.ix_(np.argsort(x[:, 0]), np.argsort(y[0]))
    floats = _to_finite_floats(values)[order]
    norm = LogNorm() if _needs_logarithmic_scale([floats]) else None
    ax.set(xscale=_choose_parameter_scale(x[:, 0]), yscale=_choose_parameter_scale(y[0]))
    mesh = ax.pcolormesh(x[order], y[order], floats, norm=norm, shading="gouraud", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=f"value for {description}" if description else "value")
    return annotate_axes(ax, title, format_plot_label(x_name), format_plot_label(y_name))


def _describe_label(sweep: Sweep, label: Hashable) -> str:
    if len(sweep.label_columns) > 1 and isinstance(label, tuple):
        return " → ".join(map(format_plot_label, label))
    return format_plot_label(label)


def _to_finite_floats(values: Array) -> Array:
    floats = values.astype(complex).real
    return np.where(np.isfinite(floats), floats, np.nan)


def _choose_parameter_scale(values: Array) -> str:
    """Choose the scale on which the values are more evenly spaced."""
    values = np.unique(values)
    if len(values) < 3 or not (values > 0).all() or values[-1] / 10 < values[0]:
        return "linear"
    linear_gap, logarithmic_gap = (np.diff(scaled).max() / np.ptp(scaled) for scaled in (values, np.log(values)))
    return "log" if logarithmic_gap < linear_gap else "linear"


def _needs_logarithmic_scale(curves: Sequence[object]) -> bool:
    """Whether no value is negative, and on a linear scale a third of the positive ones would look like zero."""
    values = np.ravel(np.asarray(curves, dtype=float))
    positive = values[values > 0]
    if not len(positive) or (values < 0).any():
        return False
    return bool(np.quantile(positive, 1 / 3) < positive.max() / _MIN_LOGARITHMIC_RATIO)
