"""Plots of a chain: its state diagram and its transient distribution."""

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from ..core.chain import Chain
from ..core.type_aliases import ScalarLike, State
from ..documents import unicode_math
from ..documents.diagram import layout_diagram
from ..documents.formulas import escape_label, has_escaped_label
from ..documents.widths import estimate_width
from ..errors import TooLargeError
from ..expressions.scalars import read_positive_float
from ..teaching.steps.context import create_builder
from .figures import (
    COLOR_COUNT,
    abbreviate_labels,
    annotate_axes,
    ensure_axes,
    estimate_time_scales,
    format_plot_label,
    get_chain,
)

_MAX_DIAGRAM_STATES = 50
_MAX_LABELLED_ARROWS = 60
_MAX_RATE_WIDTH = 12.0  # ems
_MIN_VIEW_WIDTH = 18  # ems, so that a small diagram is not magnified
_EMS_PER_POINT = 0.08  # of text at 10 points; Matplotlib's default font is wider than that of a page
_MAX_LINEAR_HORIZON = 200  # in shortest mean holding times; a longer horizon gets a logarithmic time axis
_MIN_LINEAR_PROBABILITY = 0.005  # a curve that stays below this would be invisible on a linear axis
_MIXING_TOLERANCE = 0.02  # the L1 distance from the limiting distribution at the default horizon
_TIME_COUNT = 200
_LINE_STYLES = "-", "--", ":", "-."


def state_diagram(chain: Chain, *, ax: Axes | None = None) -> Axes:
    """Draw the states, and an arrow for each transition. An arrow shows its rate if there is room for it.

    Parameters
    ----------
    chain : Chain
        A chain of up to 50 states. Its rates may be symbolic.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
    """
    chain = get_chain(chain)
    if len(chain.states) > _MAX_DIAGRAM_STATES:
        raise TooLargeError(
            f"a diagram may have {_MAX_DIAGRAM_STATES} states at most, and this chain has {len(chain.states):,}"
        )
    node_labels = [escape_label(label) for label in abbreviate_labels(chain.states)]
    diagram = layout_diagram(node_labels, _format_arrow_labels(chain))
    ax = ensure_axes(ax)
    color = rcParams["text.color"]
    for node in diagram.nodes:
        center = _to_point(node.center)
        ax.add_artist(Ellipse(center, 2 * node.half_width, 2 * node.half_height, fc=("C0", 0.15), ec="C0"))
        if unicode_math.render_line(node.label):
            _draw_formula(ax, node.label, node.center)
    for arrow in diagram.arrows:
        vertices = [_to_point(point) for point in (arrow.start, arrow.control, arrow.end)]
        curve = Path(vertices, [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        ax.add_artist(PathPatch(curve, fill=False, color=color, linewidth=0.9))
        ax.add_artist(Polygon([_to_point(point) for point in arrow.head], color=color, linewidth=0))
        if arrow.label_position is not None:
            _draw_formula(ax, arrow.label, arrow.label_position, arrow.label_angle)
    margin = max(0.3, (_MIN_VIEW_WIDTH - diagram.size.real) / 2)
    ax.set(xlim=(-margin, diagram.size.real + margin), ylim=(-0.3, diagram.size.imag + 0.3), aspect="equal")
    ax.set_axis_off()
    return ax


def _format_arrow_labels(chain: Chain) -> dict[tuple[int, int], str]:
    layout = create_builder(chain).layout
    labels = {}
    for pair, rate in zip(chain.data.rates.list_index_pairs(), chain.rates.values(), strict=True):
        is_shown = len(chain.rates) <= _MAX_LABELLED_ARROWS and layout.measure_width(rate) <= _MAX_RATE_WIDTH
        labels[pair] = layout.format_latex(rate) if is_shown else ""
    return labels


def _draw_formula(ax: Axes, formula: str, center: complex, angle: float = 0) -> None:
    """Draw a formula as a path, which scales with the diagram."""
    is_plain_text = has_escaped_label(formula) or r"\operatorname" in formula
    text = unicode_math.render_line(formula).replace("$", r"\$") + " " if is_plain_text else f"${formula}$"
    path = TextPath((0, 0), text, size=10)
    box = path.get_extents()
    center_y = 3.5 if is_plain_text else (box.y0 + box.y1) / 2
    scale = min(
        _EMS_PER_POINT, estimate_width(formula) / max(box.width, 1)
    )  # the layout reserves only the estimated width
    transform = Affine2D().translate(-(box.x0 + box.x1) / 2, -center_y).scale(scale)
    transform = transform.rotate_deg(angle).translate(*_to_point(center))
    ax.add_artist(PathPatch(transform.transform_path(path), color=rcParams["text.color"], linewidth=0))


def _to_point(position: complex) -> tuple[float, float]:
    return position.real, position.imag


def transition_probabilities(
    chain: Chain, T: ScalarLike | None = None, *, start: State = None, ax: Axes | None = None
) -> Axes:
    """Plot the probability of each state against time. Of more than ten states, the ten most probable are drawn.

    Parameters
    ----------
    chain : Chain
        A chain with numeric rates.
    T : number, optional
        The horizon. By default, it is a time at which the distribution is close to its limit.
    start : state, optional
        The initial state, in place of the chain's initial distribution. With neither, a chain of up to four states
        shows all of P(t), and a larger one starts as in `Chain.with_default_initial`.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
    """
    chain = get_chain(chain)
    if start is not None:
        chain = chain.starting_from(start)
    holding_time, relaxation_time = estimate_time_scales(chain)
    shows_matrix = chain.initial is None and len(chain.states) <= len(_LINE_STYLES)
    started_chains = (
        [chain.starting_from(state) for state in chain.states] if shows_matrix else [chain.with_default_initial()]
    )
    if T is None:
        horizon = max(_find_mixing_time(started, 5 * relaxation_time) for started in started_chains)
    else:
        horizon = read_positive_float(T, "the horizon T")
    is_stiff = horizon > _MAX_LINEAR_HORIZON * holding_time
    times = np.geomspace(holding_time / 20, horizon, _TIME_COUNT) if is_stiff else np.linspace(0, horizon, _TIME_COUNT)
    distributions = np.array([started.numeric().distribution(times.tolist()) for started in started_chains])
    shown_indices = np.sort(np.argsort(-distributions.max(axis=(0, 1)))[:COLOR_COUNT])

    ax = ensure_axes(ax)
    lines = []
    for i, probabilities in enumerate(distributions):
        for color_index, j in enumerate(shown_indices):
            label = format_plot_label(chain.states[j])
            if shows_matrix:
                label = f"{format_plot_label(chain.states[i])} → {label}"
            lines += ax.plot(times, probabilities[:, j], _LINE_STYLES[i], color=f"C{color_index}", label=label)
    ax.set(xscale="log" if is_stiff else "linear", xlim=times[[0, -1]], ylim=(-0.02, 1.02))
    peaks = distributions[:, :, shown_indices].max(axis=1)
    if (min_peak := peaks[peaks > 0].min()) < _MIN_LINEAR_PROBABILITY:
        ax.set(ylim=(max(min_peak / 100, 1e-30), 2), yscale="log")
    title = "P(t)" if shows_matrix else f"The distribution at time t, from {_describe_start(started_chains[0])}"
    if len(shown_indices) < len(chain.states):
        title += f" ({len(shown_indices)} of {len(chain.states):,} states)"
    return annotate_axes(ax, title, "t", "probability", lines)


def _describe_start(chain: Chain) -> str:
    support = [state for state, probability in (chain.initial or {}).items() if probability]
    return f"state {format_plot_label(support[0])}" if len(support) == 1 else "a random state"


def _find_mixing_time(chain: Chain, time: float) -> float:
    """Increase ``time`` until the distribution is near its limit. Eigenvalues alone miss a long passage time."""
    view = chain.numeric()
    limit = np.asarray(view.limiting_distribution())
    while abs(np.asarray(view.distribution(time)) - limit).sum() > _MIXING_TOLERANCE:
        time *= 1.5
    return time
