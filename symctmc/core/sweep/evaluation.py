"""The evaluation of a quantity at each point of a sweep."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from numbers import Complex, Real
from typing import Any

import numpy as np
import sympy as sp

from ... import progress
from ...backends.selection import create_numeric_evaluator
from ...errors import (
    ModelError,
    NeedsNumbersError,
    format_label,
    format_labels,
    is_collection,
    validate_choice,
    validate_flags,
    validate_instance,
)
from ...expressions.scalars import Namespace
from ...expressions.size_limits import substitute
from ...expressions.statistics import PathStatistic
from ..chain import Chain
from ..quantities import QUANTITIES
from ..registry import ArgumentKind, Quantity, ResultShape
from ..type_aliases import ScalarLike
from .batches import evaluate_in_batches
from .points import SweepPoints, read_points
from .result import Sweep, build_layout

_NUMBER_KINDS = frozenset(
    {
        ArgumentKind.HORIZON,
        ArgumentKind.TIME_GRID,
        ArgumentKind.TIME,
        ArgumentKind.RATE,
        ArgumentKind.SIGNED_RATE,
        ArgumentKind.NUMBER,
        ArgumentKind.PROBABILITY,
    }
)


def sweep_quantity(
    chain: Chain,
    quantity: str,
    parameters: Mapping[Any, Iterable[ScalarLike]],
    *,
    paired: bool = False,
    digits: int | None = None,
    field: str | None = None,
    **arguments: object,
) -> Sweep:
    """Compute a quantity at many values of the parameters.

    Parameters
    ----------
    chain : Chain
        A chain with symbols in its rates or its initial distribution.
    quantity : str
        The name of a method of the chain, such as ``"stationary"``.
    parameters : mapping
        From the name or the symbol of each parameter to its values. A parameter is a symbol of the chain or of an
        argument, such as the time in ``t="T"``. The float 0.1 means 1/10.
    paired : bool
        Whether point k has value k of each parameter. By default the points are the grid of all combinations.
    digits : int, optional
        The number of certified digits. By default the results are floats, with relative errors below 1e-11.
    field : str, optional
        The part of a result that has named fields.
    **arguments
        The arguments of the quantity, by name.

    Returns
    -------
    Sweep

    Raises
    ------
    SymCTMCError
        If the quantity has no value at some point. The message names the first such point.

    Examples
    --------
    >>> machine = Chain({("up", "down"): 1, ("down", "up"): "mu"})
    >>> sweep_quantity(machine, "mean_hitting_time", {"mu": [1, 2, 4]}, target="up")["down"].tolist()
    [1.0, 0.5, 0.25]
    """
    validate_instance(chain, "chain", Chain)
    validate_choice(quantity, "quantity", QUANTITIES)
    validate_flags(paired=paired)
    description = QUANTITIES[quantity]
    points = read_points(parameters, is_paired=paired)
    arguments = description.bind_arguments(**arguments)
    _check_unknown_names(chain, list_argument_symbols(chain, description, arguments), points)
    return evaluate_sweep(chain, description, arguments, field, points, digits)


def evaluate_sweep(
    chain: Chain,
    quantity: Quantity,
    arguments: Mapping[str, object],
    field_name: str | None,
    points: SweepPoints,
    digits: int | None,
) -> Sweep:
    """Evaluate floats in batches where those are accurate, and any other point as a chain of its own."""
    digits = create_numeric_evaluator(digits).digits
    field = quantity.get_field(field_name)
    _check_missing_names(chain, list_argument_symbols(chain, quantity, arguments), points)
    chain_names = chain.parameters.keys()

    @lru_cache(maxsize=1)  # the first point may also determine the layout
    def evaluate_point(index: int) -> Any:
        point = points.get_point(index)
        view = chain.subs({name: point[name] for name in point if name in chain_names}).numeric(digits)
        return field.get_value(quantity.evaluate(view, _substitute_point(chain, quantity, arguments, point)))

    first_result = None
    if field.shape is ResultShape.MULTISET:
        with points.prefix_errors(0), progress.use_listener(None):
            first_result = evaluate_point(0)
    layout = build_layout(field.shape, chain.data, len(points), first_result)
    entries = layout.allocate_values(len(points), digits, is_complex=field.is_complex)
    is_done = np.zeros(len(points), dtype=bool)
    if digits is None:
        is_done = evaluate_in_batches(chain, quantity, arguments, points, layout, entries)
    for index in iterate_with_progress(np.flatnonzero(~is_done).tolist()):
        with points.prefix_errors(index), progress.use_listener(None):
            entries[:, index] = layout.list_entries(evaluate_point(index))
    return Sweep(quantity.name, points, layout, entries, digits)


def iterate_with_progress(indices: list[int]) -> Iterator[int]:
    """Yield the ``indices`` of points, and report the fraction that is complete."""
    for count, index in enumerate(indices):
        progress.report_progress("sweeping", count / len(indices))
        yield index


def list_argument_symbols(chain: Chain, quantity: Quantity, arguments: Mapping[str, object]) -> set[str]:
    """List the names of the symbols in ``arguments``."""
    names: set[str] = set()

    def record_symbols(expression: sp.Expr) -> sp.Expr:
        names.update(map(str, _list_parameters(expression)))
        return expression

    _map_expressions(chain, quantity, arguments, record_symbols)
    return names


def _list_parameters(expression: sp.Expr) -> list[sp.Symbol]:
    return [symbol for symbol in expression.free_symbols if not isinstance(symbol, PathStatistic)]


def _check_unknown_names(chain: Chain, argument_names: set[str], points: SweepPoints) -> None:
    known_names = sorted(argument_names.union(chain.parameters))
    for name in points.axes:
        if name not in known_names:
            alternatives = f"they have {format_labels(known_names)}" if known_names else "they have none"
            raise ModelError(f"the chain and the arguments have no parameter {format_label(name)}; {alternatives}")


def _check_missing_names(chain: Chain, argument_names: set[str], points: SweepPoints) -> None:
    required_names = argument_names.union(map(str, chain.data.channel_rates.values.symbols))
    if missing_names := sorted(required_names - points.axes.keys()):
        raise NeedsNumbersError(
            f"the sweep needs values for {format_labels(missing_names)}; sweep them too, or give them with subs"
            " (--set name=value)"
        )


def _substitute_point(
    chain: Chain, quantity: Quantity, arguments: Mapping[str, object], point: Mapping[str, ScalarLike]
) -> dict[str, object]:
    def substitute_values(expression: sp.Expr) -> sp.Expr:
        values = {symbol: Namespace().convert(point[str(symbol)]) for symbol in _list_parameters(expression)}
        return substitute(expression, values)

    return _map_expressions(chain, quantity, arguments, substitute_values)


def _map_expressions(
    chain: Chain, quantity: Quantity, arguments: Mapping[str, Any], transform: Callable[[sp.Expr], sp.Expr]
) -> dict[str, object]:
    """Apply ``transform`` to each number and statistic in ``arguments`` that contains a symbol."""

    def map_number(value: object, name: str) -> object:
        if isinstance(value, Complex) and not isinstance(value, Real):
            raise ModelError(f"a sweep takes a real number for {name}, not {value}; use a loop over chain.subs")
        if not isinstance(value, str | sp.Expr):
            return value
        expression = chain.validator.build_namespace(value, positive=False).read(value, name)
        return transform(expression) if expression.free_symbols else value

    mapped = dict(arguments)
    for argument in quantity.arguments:
        name = argument.name
        value = arguments.get(name)
        if value is None:
            continue
        if argument.kind is ArgumentKind.TIME_GRID and is_collection(value):
            raise ModelError(f"a sweep takes one time for {name}; for several, pass {name}='T' and sweep T")
        if argument.kind in _NUMBER_KINDS:
            mapped[name] = map_number(value, name)
        elif argument.kind is ArgumentKind.TIME_SEQUENCE and is_collection(value):
            mapped[name] = [map_number(item, name) for item in value]
        elif argument.kind is ArgumentKind.TRANSITION_WEIGHTS and isinstance(value, Mapping):
            mapped[name] = {pair: map_number(weight, name) for pair, weight in value.items()}
        elif argument.kind in (ArgumentKind.STATISTIC, ArgumentKind.LINEAR_STATISTIC):
            statistic = chain.validator.build_statistic_reader(value).read_expression(value)
            if _list_parameters(statistic):
                mapped[name] = transform(statistic)
    return mapped
