"""``symctmc solve --sweep``: the requested quantities and properties at each point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from .. import progress
from ..core.registry import ResultShape
from ..core.sweep.evaluation import evaluate_sweep, iterate_with_progress, list_argument_symbols
from ..core.sweep.points import SweepPoints, format_parameter
from ..core.sweep.result import Sweep, build_layout
from ..documents.document import JsonObject
from ..errors import SymCTMCError, format_label
from ..reports.sweeps import SweepResult
from .loaded_model import LoadedModel
from .loading import parse_settings
from .options import ModelOptions
from .quantity_requests import PROPERTIES_KEY, QuantityRequest

#: Loads the model with the given options, and builds the requests for it.
type RequestLoader = Callable[[ModelOptions], tuple[LoadedModel, list[QuantityRequest]]]


def sweep_requests(
    load_requests: RequestLoader, options: ModelOptions, points: SweepPoints, digits: int | None
) -> tuple[LoadedModel, list[SweepResult]]:
    """Evaluate the requests at each point. Also return the symbolic model, or else the model of the first point.

    If a name is not a symbol, such as a capacity, the model is loaded at each point as with ``--set``.
    """
    for name in parse_settings(options).keys() & points.axes.keys():
        raise SymCTMCError(f"{format_label(name)} has both --set and --sweep; remove one of them")
    try:
        model, requests = load_requests(options)
    except SymCTMCError:  # the model may need a swept value; if it does not, the first point has the same error
        return _sweep_by_loading(load_requests, options, points, digits)
    if not _has_symbolic_route(model, requests, points):
        return _sweep_by_loading(load_requests, options, points, digits)
    results = []
    for request in requests:
        assert request.quantity is not None
        for time_index, arguments in enumerate(request.argument_sets):
            sweep = evaluate_sweep(model.chain, request.quantity, arguments, request.field_name, points, digits)
            results.append(_label_sweep(request, time_index, sweep))
    return model, results


def _has_symbolic_route(model: LoadedModel, requests: Sequence[QuantityRequest], points: SweepPoints) -> bool:
    """Whether each request is a registered quantity, and each swept name is a symbol and not a setting of the model."""
    names = set(model.chain.parameters)
    for request in requests:
        if request.quantity is None:
            return False
        for arguments in request.argument_sets:
            names |= list_argument_symbols(model.chain, request.quantity, arguments)
    return points.axes.keys() <= names - model.setting_names


def _sweep_by_loading(
    load_requests: RequestLoader, options: ModelOptions, points: SweepPoints, digits: int | None
) -> tuple[LoadedModel, list[SweepResult]]:
    def load_point(index: int) -> tuple[LoadedModel, list[QuantityRequest]]:
        settings = [f"{name}={format_parameter(value)}" for name, value in points.get_point(index).items()]
        return load_requests(replace(options, settings=[*(options.settings or []), *settings]))

    def evaluate_requests(model: LoadedModel, requests: list[QuantityRequest]) -> list[object]:
        view = model.chain.numeric(digits)
        return [value for request in requests for value in request.evaluate(view)]

    with points.prefix_errors(0):
        first_model, first_requests = load_point(0)
        first_values = evaluate_requests(first_model, first_requests)
    slots = list(_iterate_times(first_requests))
    layouts = [
        build_layout(request.shape, first_model.chain.data, len(points), value)
        for (request, _), value in zip(slots, first_values, strict=True)
    ]
    arrays = [
        layout.allocate_values(len(points), digits, is_complex=request.is_complex)
        for (request, _), layout in zip(slots, layouts, strict=True)
    ]
    for index in iterate_with_progress(list(range(len(points)))):
        with points.prefix_errors(index), progress.use_listener(None):
            model, requests = load_point(index) if index else (first_model, first_requests)
            values = evaluate_requests(model, requests) if index else first_values
            for (request, _), layout, entries, value in zip(slots, layouts, arrays, values, strict=True):
                if (
                    request.shape is not ResultShape.SCALAR
                    and build_layout(request.shape, model.chain.data, 1, value) != layout
                ):
                    raise SymCTMCError(
                        f"the entries of {format_label(request.title)} differ from those at the first point; where the"
                        " states change, sweep a property or a quantity that is one number, such as --long-run-cumulant"
                    )
                entries[:, index] = layout.list_entries(value)
    return first_model, [
        _label_sweep(request, time_index, Sweep(request.key, points, layout, entries, digits))
        for (request, time_index), layout, entries in zip(slots, layouts, arrays, strict=True)
    ]


def _iterate_times(requests: Sequence[QuantityRequest]) -> Iterator[tuple[QuantityRequest, int]]:
    for request in requests:
        for time_index in range(max(1, len(request.times))):
            yield request, time_index


def _label_sweep(request: QuantityRequest, time_index: int, sweep: Sweep) -> SweepResult:
    if request.key == PROPERTIES_KEY:
        return SweepResult(request.key, request.title, {"name": request.field_name, "property": request.title}, sweep)
    labels: JsonObject = {}
    title = request.title
    if request.field_name is not None:
        labels["field"] = request.field_name
    if len(request.times) > 1:
        labels["t"] = request.times[time_index]
        title += f", at time {labels['t']}"
    return SweepResult(request.key, title, labels, sweep)
