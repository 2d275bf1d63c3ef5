"""The quantity that a call of `Fit.derived` names: its values, their keys, and their derivatives in the rates."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from ..backends.base import Array
from ..core.chain import Chain
from ..core.quantities import QUANTITIES
from ..core.registry import ArgumentKind, Quantity, ResultField, ResultShape, ValueRange
from ..errors import SymCTMCError, format_label, format_labels, is_collection
from . import periods
from .finite_differences import FiniteDifferences
from .fit import Fit
from .rate_layouts import PairLayout, PeriodLayout, RateLayout, select_finest_layout
from .sensitivity import ADJOINT_METHODS, AdjointMethod, Linearization

MEAN_SOJOURN_TIME = "mean_sojourn_time"  # the one quantity that is not a method of Chain

type Keys = Sequence[Hashable] | None  # None for a scalar


@dataclass(frozen=True, eq=False)
class Estimand:
    """The `values` of a quantity at the rates of `fit`, and the function that linearizes it at any arranged rates."""

    fits: Sequence[Fit]  # at the selected covariates, one for each period on which the quantity depends
    layout: RateLayout
    keys: Keys
    values: Array
    value_range: ValueRange
    linearize: Callable[[Array], Linearization | FiniteDifferences]
    adjoint_method: AdjointMethod | None = None
    adjoint_argument: object = None
    fixes_absorbing_states: bool = False  # see AdjointMethod


@dataclass(frozen=True)
class QuantityRequest:
    """The arguments of `Fit.derived` that define the quantity."""

    name: str
    arguments: Sequence[object]
    options: Mapping[str, object]
    initial: Any
    covariates: Mapping[str, object] | None
    start_time: object


def build_estimand(fit: Fit, request: QuantityRequest) -> Estimand:
    """Look up the requested quantity in the registry, and evaluate it at the rates of `fit`."""
    name = request.name
    names = [*QUANTITIES, MEAN_SOJOURN_TIME]
    if not isinstance(name, str) or name not in names:
        raise SymCTMCError(f"the quantity {format_label(name)} is none of {format_labels(names, len(names))}")
    if name == MEAN_SOJOURN_TIME:
        return _build_sojourn_estimand(fit, request)

    quantity = QUANTITIES[name]
    options = dict(request.options)
    field = quantity.get_field(options.pop("field", None))
    arguments = _bind_arguments(quantity, request.arguments, options)
    horizon = periods.read_horizon(quantity, arguments, _build_chain(PairLayout(fit), None)) if fit.change_times else 0
    fits, offsets = periods.select_periods(fit, request.covariates, request.start_time, horizon)
    method = ADJOINT_METHODS.get(name)
    layout = PairLayout(fits[0]) if method else select_finest_layout(fits[0])
    chain = _build_chain(layout, request.initial)
    keys = _list_keys(field, chain)
    if len(fits) > 1:
        piecewise_method = periods.get_piecewise_method(name, arguments, chain)
        durations = [stop - start for start, stop in pairwise(offsets)]
        last_arguments = periods.shorten_horizon(arguments, horizon - offsets[-1])
        layout = PeriodLayout([select_finest_layout(period) for period in fits])

    def evaluate(rates: Array) -> Array:
        first, *others = layout.build_chains(rates)
        first = first.starting_from(request.initial)
        if others:
            return piecewise_method([first, *others], durations, last_arguments).ravel()
        return _evaluate(quantity, field, arguments, keys, first)

    values = evaluate(layout.arrange(layout.get_estimate()))
    if field.shape is ResultShape.MULTISET:  # real values are sorted, so each varies continuously with the rates
        keys = range(len(values))
    supplied = [*request.arguments, *options.values()]
    if method is not None and len(supplied) == method.argument_count and len(fits) == 1:
        return _build_adjoint_estimand(fits[0], keys, values, method, method.parse(chain.numeric(), values, *supplied))
    return Estimand(
        fits,
        layout,
        keys,
        values,
        field.value_range,
        lambda rates: FiniteDifferences(evaluate, rates, evaluate(rates)),
        fixes_absorbing_states=method is not None and method.fixes_absorbing_states,
    )


def _build_chain(layout: RateLayout, initial: Any) -> Chain:
    return layout.build_chains(layout.arrange(layout.get_estimate()))[0].starting_from(initial)


def _build_sojourn_estimand(fit: Fit, request: QuantityRequest) -> Estimand:
    if request.arguments or request.options:
        raise SymCTMCError(f"{MEAN_SOJOURN_TIME} takes no argument; the confidence level goes in level=")
    selected, *later_periods = periods.select_periods(fit, request.covariates, request.start_time, np.inf)[0]
    if later_periods:
        raise periods.make_unsupported_error(MEAN_SOJOURN_TIME)
    layout = PairLayout(selected)
    states = _build_chain(layout, request.initial).states
    with np.errstate(divide="ignore"):
        times = 1 / layout.arrange(layout.get_estimate()).sum(axis=1)
    return _build_adjoint_estimand(selected, states, times, ADJOINT_METHODS[MEAN_SOJOURN_TIME], None)


def _build_adjoint_estimand(fit: Fit, keys: Keys, values: Array, method: AdjointMethod, argument: object) -> Estimand:
    value_range = ValueRange.PROBABILITY if method.is_probability else ValueRange.NONNEGATIVE
    return Estimand(
        [fit],
        PairLayout(fit),
        keys,
        values,
        value_range,
        lambda rates: method.linearize(rates, argument),
        adjoint_method=method,
        adjoint_argument=argument,
        fixes_absorbing_states=method.fixes_absorbing_states,
    )


def _bind_arguments(quantity: Quantity, arguments: Sequence[object], options: Mapping[str, object]) -> dict[str, Any]:
    names = [argument.name for argument in quantity.arguments]
    if "level" in names[len(arguments) :]:
        raise SymCTMCError(
            f"in derived, level= is the confidence level; give the level of {quantity.name} as positional argument"
            f" {names.index('level') + 1} after its name"
        )
    bound_arguments = quantity.bind_arguments(*arguments, **options)
    for argument in quantity.arguments:
        value = bound_arguments.get(argument.name)
        if argument.kind is ArgumentKind.TIME_GRID and is_collection(value):
            raise SymCTMCError(f"in derived, {quantity.name} takes one time, not {format_label(value)}")
    return bound_arguments


def _list_keys(field: ResultField, chain: Chain) -> Keys:
    match field.shape:
        case ResultShape.SCALAR:
            return None
        case ResultShape.BY_STATE:
            return chain.states
        case ResultShape.BY_TRANSITION:
            return list(chain.data.transitions)
        case ResultShape.MATRIX:
            return list(product(chain.states, repeat=2))
        case ResultShape.MULTISET:  # indexed once the number of values is known
            return None


def _evaluate(quantity: Quantity, field: ResultField, arguments: dict[str, Any], keys: Keys, chain: Chain) -> Array:
    result = field.get_value(quantity.evaluate(chain.numeric(), arguments))
    if field.shape is ResultShape.BY_TRANSITION and keys is not None:  # other rates give other transitions
        result = [result[key] for key in keys]
    values = np.asarray(result)
    if np.iscomplex(values).any():
        raise SymCTMCError(f"derived gives intervals only for real values, and {quantity.name} is complex here")
    return values.real.astype(float).ravel()
