"""What the plots share: axes, labels, time scales, and rendering to a file."""

import io
import warnings
from collections.abc import Callable, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from ..core.chain import Chain, NumericChain
from ..data.events import Events
from ..errors import DataError, ModelError, validate_instance
from ..expressions.printing import escape_control_characters

type PlotFunction = Callable[..., object]  # takes ax=

FIGURE_SIZE = 6.4, 4.0  # inches
COLOR_COUNT = 10  # in Matplotlib's cycle
MAX_STATE_TICKS = 25
REFERENCE_COLOR = "0.3"  # for limits and true values
_LEGEND_WIDTH = 0.8  # inches
_MAX_SPECTRUM_STATES = 500
_MAX_LABEL_LENGTH = 24
_METADATA: dict[str, dict[str, None]] = {".svg": {"Date": None, "Creator": None}, ".pdf": {"CreationDate": None}}


def ensure_axes(ax: Axes | None, size: tuple[float, float] = FIGURE_SIZE) -> Axes:
    """Return ``ax``, or the axes of a new figure of ``size`` inches."""
    if ax is not None:
        validate_instance(ax, "ax", Axes)
        return ax
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def _abbreviate_label(label: object) -> str:
    """Keep both ends, since long labels often differ only at one."""
    name = escape_control_characters(label)
    return name if len(name) <= _MAX_LABEL_LENGTH else f"{name[:11]}…{name[-11:]}"


def abbreviate_labels(labels: Sequence[object]) -> list[str]:
    """Abbreviate the labels, and number them if two abbreviations are equal."""
    names = [_abbreviate_label(label) for label in labels]
    if len(set(names)) == len(names):
        return names
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]


def format_plot_label(label: object) -> str:
    """Abbreviate a label, and escape the dollar signs between which Matplotlib would parse mathematics."""
    return _abbreviate_label(label).replace("$", r"\$")


def annotate_axes(ax: Axes, title: str, x_label: str, y_label: str, legend: Sequence[Artist | Container] = ()) -> Axes:
    """Set the title and the axis labels, and put the legend beside the axes, where it covers no data."""
    ax.set(title=title, xlabel=x_label, ylabel=y_label)
    ax.spines[["top", "right"]].set_visible(False)
    if legend:
        labels = [str(artist.get_label()) for artist in legend]
        ax.legend(legend, labels, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def get_chain(chain: object) -> Chain:
    """Return a chain itself, or the chain of a numeric view."""
    if isinstance(chain, NumericChain):
        return chain.chain
    if not isinstance(chain, Chain):
        raise ModelError(f"chain must be a Chain, not a {type(chain).__name__}")
    return chain


def require_events(events: object) -> None:
    if not isinstance(events, Events):
        raise DataError(f"expected Events, not a {type(events).__name__}; get them from read_events or simulate")


def estimate_time_scales(chain: Chain) -> tuple[float, float]:
    """Return the shortest mean holding time and the relaxation time, which is a heuristic for a large chain."""
    generator = chain.numeric().generator.sparse()
    exit_rates = -generator.diagonal()
    if not exit_rates.any():
        return 1.0, 1.0
    if len(exit_rates) > _MAX_SPECTRUM_STATES:
        return 1 / exit_rates.max(), 10 / exit_rates[exit_rates > 0].min()
    decay_rates = np.sort(-np.linalg.eigvals(generator.toarray()).real)
    spectral_gap = max(decay_rates[len(chain.closed_classes())], 1e-15 * exit_rates.max())
    return 1 / exit_rates.max(), 1 / spectral_gap


def render_figure(
    plot_functions: Sequence[PlotFunction], suffix: str, scale: float = 1, *, size: tuple[float, float] | None = None
) -> bytes:
    """Render the plots in one column, of ``size`` inches if given. The file has no timestamp, so it is reproducible."""
    width = scale * (FIGURE_SIZE[0] + _LEGEND_WIDTH)
    height = scale * FIGURE_SIZE[1] * len(plot_functions)
    figure = Figure(figsize=size or (width, height), layout="constrained")
    file = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "symctmc", "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        for number, plot in enumerate(plot_functions, 1):
            plot(ax=figure.add_subplot(len(plot_functions), 1, number))
        figure.savefig(file, format=suffix[1:], dpi=150, metadata=dict(_METADATA.get(suffix, {})))
    return file.getvalue()
