"""Conversion of the options of ``solve`` and ``grade`` to calls on a chain."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from ..core.chain import Chain, NumericChain
from ..core.quantities import QUANTITIES
from ..core.registry import Argument, ArgumentKind, Quantity, ResultField, ResultShape
from ..errors import SymCTMCError, format_label
from .loaded_model import LoadedModel
from .loading import parse_assignments
from .quantity_options import (
    TIME_OPTION_KINDS,
    QuantityOptions,
    format_option,
    get_option_name,
    is_state_pair,
    list_operands,
)

PROPERTIES_KEY = "properties"
_MAX_TITLE_ITEMS = 5


@dataclass(frozen=True)
class QuantityRequest:
    """A quantity with its arguments.

    ``evaluate`` takes the chain in any precision mode. It returns a result for each of the ``times``, or one result if
    there are none. ``key`` names the result in JSON, and ``field_name`` the part of a result with named fields.
    """

    key: str
    title: str
    evaluate: Callable[[Chain | NumericChain], Sequence[Any]]
    times: Sequence[str] = ()
    is_numeric_only: bool = False
    needs_roots: bool = False  # whether the exact value contains roots of a characteristic polynomial
    field_name: str | None = None
    shape: ResultShape = ResultShape.SCALAR
    quantity: Quantity | None = None  # None if the request is not a registered quantity
    argument_sets: Sequence[Mapping[str, object]] = ()  # of ``quantity``, for each of the times

    @property
    def is_multiset(self) -> bool:
        """Whether the result is a tuple of unlabelled numbers, which may be complex."""
        return self.shape is ResultShape.MULTISET

    @property
    def is_complex(self) -> bool:
        """Whether a value may be complex for real arguments."""
        return self.quantity is not None and self.quantity.get_field(self.field_name).is_complex


def _compute_diagonal_cofactors(chain: Chain | NumericChain) -> list[dict[Hashable, Any]]:
    return [{state: chain.cofactor(state, state) for state in chain.states}]


_COFACTORS_REQUEST = QuantityRequest(
    "cofactors", "Cofactors Q^(i,i)", _compute_diagonal_cofactors, shape=ResultShape.BY_STATE
)


def parse_requests(model: LoadedModel, options: QuantityOptions) -> list[QuantityRequest]:
    """List the requested quantities in the order of the registry. The default is the stationary distribution."""
    values = options.get_values()
    _add_implied_options(values)
    unused_names = values.keys() - QUANTITIES.keys() - {"cofactors", "field"}
    requests = []
    for quantity in QUANTITIES.values():
        if quantity.name == "rho" and "cofactors" in values:
            requests.append(_COFACTORS_REQUEST)
        if quantity.name in values:
            texts = _collect_argument_texts(model, quantity, values)
            unused_names -= {get_option_name(argument) for argument in texts.keys() - list_operands(quantity)}
            requests += _build_requests(model, quantity, texts, values.get("field"))
    if unused_names:
        raise SymCTMCError(
            f"{_describe_option(min(unused_names))} belongs to none of the requested quantities; see --help"
        )
    if "field" in values and all(request.field_name is None for request in requests):
        raise SymCTMCError(f"--field {format_label(values['field'])} belongs to none of the requested quantities")
    return requests or _build_requests(model, QUANTITIES["stationary"], {}, None)


def parse_transition_weights(model: LoadedModel, texts: Sequence[str]) -> dict[tuple[Hashable, Hashable], str]:
    """Parse the values of ``--omega``."""
    assignments = parse_assignments(texts, "--omega", "up,down=w")
    return {model.parse_transition(pair): weight for pair, weight in assignments.items()}


def _add_implied_options(values: dict[str, Any]) -> None:
    """``--cofactors`` includes ρ, and ``--omega`` without a quantity that takes it requests the limiting MGF."""
    if "cofactors" in values:
        values["rho"] = True
    arguments = [argument for name in values.keys() & QUANTITIES.keys() for argument in QUANTITIES[name].arguments]
    if "omega" in values and all(argument.name != "omega" for argument in arguments):
        values["limiting_mgf"] = True


def _describe_option(name: str) -> str:
    return "--time (-T)" if name == "time" else format_option(name)


def _collect_argument_texts(model: LoadedModel, quantity: Quantity, values: Mapping[str, Any]) -> dict[Argument, Any]:
    """Find the unparsed value of each argument that applies, and check that none is missing."""
    operands = list_operands(quantity)
    operand_texts = values[quantity.name]
    if len(operands) <= 1:
        operand_texts = [operand_texts]
    elif is_state_pair(operands):
        operand_texts = model.split_transition(operand_texts)
    texts = dict(zip(operands, operand_texts, strict=False))

    others = quantity.arguments[len(operands) :]
    excluded_names = {name for argument in others if get_option_name(argument) in values for name in argument.excludes}
    for argument in others:
        option_name = get_option_name(argument)
        if argument.name in excluded_names:
            continue
        if option_name in values:
            texts[argument] = values[option_name]
        elif argument.kind is ArgumentKind.TIME_SEQUENCE:  # an empty sequence has no other spelling
            texts[argument] = []
        elif argument.is_required:
            raise SymCTMCError(f"{format_option(quantity.name)} needs {_describe_option(option_name)}")
    return texts


def _build_requests(
    model: LoadedModel, quantity: Quantity, texts: Mapping[Argument, Any], field_name: str | None
) -> list[QuantityRequest]:
    """Build a request for each field of the result, or for the one that is named. They share one evaluation."""
    chain = model.chain
    time_argument = next((argument for argument in texts if argument.kind in TIME_OPTION_KINDS), None)
    times = () if time_argument is None else texts[time_argument]
    arguments = {argument.name: _parse_argument(model, argument.kind, text) for argument, text in texts.items()}
    is_time_dependent = bool(times) or any(argument.kind is ArgumentKind.TIME for argument in texts)
    fields = [quantity.get_field(field_name)] if field_name is not None and quantity.field_names else quantity.fields

    @cache
    def evaluate_in_mode(is_exact: bool, digits: int | None) -> Sequence[Any]:
        return _evaluate_at_times(quantity, arguments, time_argument, chain if is_exact else chain.numeric(digits))

    def evaluate_field(field: ResultField, view: Chain | NumericChain) -> list[Any]:
        results = evaluate_in_mode(True, None) if isinstance(view, Chain) else evaluate_in_mode(False, view.digits)
        return [field.get_value(result) for result in results]

    return [
        QuantityRequest(
            key=quantity.name,
            title=_format_title(field, texts, times),
            evaluate=partial(evaluate_field, field),
            times=times,
            is_numeric_only=quantity.is_numeric_only,
            needs_roots=quantity.needs_roots or is_time_dependent,
            field_name=field.name,
            shape=field.shape,
            quantity=quantity,
            argument_sets=_split_by_time(arguments, time_argument),
        )
        for field in fields
    ]


def _parse_argument(model: LoadedModel, kind: ArgumentKind, text: Any) -> object:
    """Resolve states and rewards. The quantity itself parses any other text."""
    match kind:
        case ArgumentKind.STATE:
            return model.parse_state(text)
        case ArgumentKind.STATE_SET:
            return model.parse_states(text)
        case ArgumentKind.STATE_SEQUENCE:
            return [model.parse_state(item) for item in text]
        case ArgumentKind.STATISTIC | ArgumentKind.LINEAR_STATISTIC:
            return model.parse_statistic(text)
        case ArgumentKind.TRANSITION_WEIGHTS:
            return parse_transition_weights(model, text)
        case _:
            return text


def _evaluate_at_times(
    quantity: Quantity, arguments: dict[str, Any], time_argument: Argument | None, chain: Chain | NumericChain
) -> Sequence[Any]:
    if time_argument is not None and time_argument.kind is ArgumentKind.TIME_GRID:
        return list(quantity.evaluate(chain, arguments))
    return [quantity.evaluate(chain, at_time) for at_time in _split_by_time(arguments, time_argument)]


def _split_by_time(arguments: dict[str, Any], time_argument: Argument | None) -> list[dict[str, Any]]:
    if time_argument is None:
        return [arguments]
    name = time_argument.name
    return [arguments | {name: time} for time in arguments[name]]


def _format_title(field: ResultField, texts: Mapping[Argument, Any], times: Sequence[str]) -> str:
    descriptions = {argument.name: _describe_value(argument.kind, text) for argument, text in texts.items()}
    title = field.title.format_map(descriptions)
    for argument in texts:
        title += argument.title_suffix.format(descriptions[argument.name])
    if len(times) == 1:
        title += f", at time {times[0]}"
    return title


def _describe_value(kind: ArgumentKind, text: Any) -> str:
    if not isinstance(text, list):
        return str(text).strip()
    if kind is ArgumentKind.STATE_SET:
        return " or ".join(text) if len(text) <= _MAX_TITLE_ITEMS else f"one of {len(text):,} states"
    if len(text) > _MAX_TITLE_ITEMS:
        return ", ".join([*text[:_MAX_TITLE_ITEMS], "..."])
    return ", ".join(text)
