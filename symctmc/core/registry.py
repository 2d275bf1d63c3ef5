"""Descriptions of the quantities of a chain, which ``solve``, ``grade``, ``Fit.derived`` and the tests read.

A quantity is a method in :mod:`symctmc.core.quantities` with the decorator :func:`register_quantity`, or
:func:`register_record` if its result has named fields. This module and those import the numerical libraries lazily,
because the help of the command line is built from them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ..errors import SymCTMCError, format_label, format_labels
lazy from .chain_data import ChainData

type TimePower = int | Callable[[ChainData, Mapping[str, Any]], int]


class ArgumentKind(Enum):
    """The type of an argument, which determines how it is parsed and how it depends on the unit of time."""

    STATE = auto()
    STATE_SET = auto()  # one state or a collection of states
    STATE_SEQUENCE = auto()
    HORIZON = auto()  # the time up to which a path is observed; the option --time
    TIME_GRID = auto()  # like HORIZON, but a sequence of times gives a tuple of results
    TIME = auto()  # any other time
    TIME_SEQUENCE = auto()
    RATE = auto()
    SIGNED_RATE = auto()  # a value of a statistic per unit of time, which may be negative
    NUMBER = auto()  # dimensionless
    PROBABILITY = auto()  # such as a quantile level
    FLAG = auto()  # a bool whose default is False
    INTEGER = auto()
    STATISTIC = auto()  # a polynomial in jumps and time_in
    LINEAR_STATISTIC = auto()
    TRANSITION_WEIGHTS = auto()  # Albert's ω, whose unit is the square root of time


class ResultShape(Enum):
    """How the values of a result are indexed."""

    SCALAR = auto()
    BY_STATE = auto()
    BY_TRANSITION = auto()
    MATRIX = auto()
    MULTISET = auto()  # a tuple of numbers without labels


class ValueRange(Enum):
    """The closed interval that contains every value of a result, or its real part."""

    PROBABILITY = (0.0, 1.0)
    NONNEGATIVE = (0.0, math.inf)  # such as a time or a variance
    NONPOSITIVE = (-math.inf, 0.0)
    REAL = (-math.inf, math.inf)


@dataclass(frozen=True)
class Argument:
    """One parameter of the method of a quantity.

    Attributes
    ----------
    name : str
        The name of the parameter.
    kind : ArgumentKind
        The type of its values.
    help : str
        A noun phrase that describes it in the help of the command line.
    is_required : bool
        Whether a value must be given, unless another argument excludes this one.
    title_suffix : str
        For an optional argument, the text that is appended to the title, with ``{}`` for the value.
    excludes : tuple of str
        The names of the arguments that do not apply if this one is given.
    """

    name: str
    kind: ArgumentKind
    help: str = ""
    is_required: bool = True
    title_suffix: str = ""
    excludes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ResultField:
    """One attribute of the result of a quantity, or the whole result if ``name`` is None.

    ``is_complex`` is true if a value may be complex for real arguments. The other attributes are described under
    :func:`register_quantity`.
    """

    name: str | None
    title: str
    shape: ResultShape
    value_range: ValueRange
    time_power: TimePower
    is_complex: bool = False

    def get_value(self, result: object) -> Any:
        """Return this field of the value that the method returned."""
        return result if self.name is None else getattr(result, self.name)

    def get_time_power(self, data: ChainData, arguments: Mapping[str, object]) -> int:
        """Return the power of the unit of time in the value, if every statistic is dimensionless."""
        return self.time_power(data, arguments) if callable(self.time_power) else self.time_power


@dataclass(frozen=True)
class Quantity:
    """The description of one method of ``Chain`` and ``NumericChain``; see :func:`register_quantity`."""

    name: str
    help: str
    arguments: tuple[Argument, ...]
    fields: tuple[ResultField, ...]
    is_numeric_only: bool
    needs_roots: bool
    option_aliases: tuple[str, ...]

    def bind_arguments(self, *values: object, **keywords: object) -> dict[str, Any]:
        """Name the arguments of a call. The method itself validates their values."""
        names = [argument.name for argument in self.arguments]
        bound = dict(zip(names, values, strict=False))
        is_valid = len(values) <= len(names) and keywords.keys() <= set(names) - bound.keys()
        bound |= keywords
        excluded = {name for argument in self.arguments if argument.name in bound for name in argument.excludes}
        required = {argument.name for argument in self.arguments if argument.is_required} - excluded
        if not is_valid or not required <= bound.keys():
            expected = f"the arguments {format_labels(names)}" if names else "no argument"
            raise SymCTMCError(f"{self.name} takes {expected}, and got {format_labels([*values, *keywords]) or 'none'}")
        return bound

    def evaluate(self, chain: object, arguments: Mapping[str, object]) -> Any:
        """Call the method on an exact or a numeric chain."""
        return getattr(chain, self.name)(**arguments)

    @property
    def field_names(self) -> list[str]:
        """The names of the attributes of the result. A number, a vector and a matrix have none."""
        return [field.name for field in self.fields if field.name is not None]

    def get_field(self, name: object) -> ResultField:
        """Look up a field. The name is None for a result without named fields."""
        for field in self.fields:
            if isinstance(name, str | None) and field.name == name:
                return field
        if not self.field_names:
            raise SymCTMCError(f"{self.name} has no fields, and got field={format_label(name)}")
        choices = format_labels(self.field_names)
        raise SymCTMCError(f"{self.name} needs a field, which is one of {choices}, not {format_label(name)}")


def register_quantity[Method: Callable[..., Any]](
    *arguments: Argument,
    title: str,
    help: str,
    shape: ResultShape,
    value_range: ValueRange,
    time_power: TimePower,
    is_numeric_only: bool = False,
    needs_roots: bool = False,
    option_aliases: Sequence[str] = (),
) -> Callable[[Method], Method]:
    """Declare a method of a chain to be a quantity. The method itself is not wrapped.

    Parameters
    ----------
    *arguments : Argument
        The parameters of the method, in order.
    title : str
        The heading of the result, in which ``{name}`` stands for the value of a required argument.
    help : str
        A sentence for the help of the command line.
    shape : ResultShape
        How the result is indexed.
    value_range : ValueRange
        The interval that contains its values.
    time_power : int or callable
        The power of the unit of time in the result if every statistic is dimensionless: 1 for a time, and -1 for a
        rate. A callable receives the chain's ``data`` and the arguments by name.
    is_numeric_only : bool
        Whether the quantity has no closed form, so that only a ``NumericChain`` computes it.
    needs_roots : bool
        Whether the exact value contains roots of a characteristic polynomial. By default, ``solve`` gives such a
        value only for a small chain, as it does any value that depends on a time.
    option_aliases : sequence of str
        Names of its command-line option, beside the name of the method.

    Returns
    -------
    callable
        The decorator.
    """
    field = ResultField(name=None, title=title, shape=shape, value_range=value_range, time_power=time_power)
    return register_record(
        *arguments,
        fields=[field],
        help=help,
        is_numeric_only=is_numeric_only,
        needs_roots=needs_roots,
        option_aliases=option_aliases,
    )


def register_record[Method: Callable[..., Any]](
    *arguments: Argument,
    fields: Sequence[ResultField],
    help: str,
    is_numeric_only: bool = False,
    needs_roots: bool = False,
    option_aliases: Sequence[str] = (),
) -> Callable[[Method], Method]:
    """Declare a quantity whose result has the attributes ``fields``; see :func:`register_quantity` for the rest."""

    def attach_description(method: Method) -> Method:
        vars(method)["quantity"] = Quantity(
            name=method.__name__,
            help=help,
            arguments=arguments,
            fields=tuple(fields),
            is_numeric_only=is_numeric_only,
            needs_roots=needs_roots,
            option_aliases=tuple(option_aliases),
        )
        return method

    return attach_description


def collect_quantities(chain_class: type) -> Mapping[str, Quantity]:
    """Collect the registered methods of a class by name, in the order of its bases and of their definitions."""
    members = [member for base in chain_class.__mro__ for member in vars(base).values()]
    quantities = [member.quantity for member in members if hasattr(member, "quantity")]
    return frozendict({quantity.name: quantity for quantity in quantities})
