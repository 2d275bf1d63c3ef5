"""The result of a parameter sweep."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
lazy import polars as pl

from ... import limits
from ...backends.base import Array
from ...errors import ModelError, TooLargeError, format_label, format_labels
from ...expressions.printing import format_text
from ..chain_data import ChainData
from ..registry import ResultShape
from .points import SweepPoints

_LABEL_COLUMNS = {
    ResultShape.SCALAR: (),
    ResultShape.BY_STATE: ("state",),
    ResultShape.BY_TRANSITION: ("from", "to"),
    ResultShape.MATRIX: ("from", "to"),
    ResultShape.MULTISET: ("index",),
}


@dataclass(frozen=True)
class ResultLayout:
    """The ``labels`` of the entries of the result at one point, and the shape of its array."""

    kind: ResultShape
    labels: tuple[Any, ...]
    shape: tuple[int, ...]

    def list_entries(self, result: Any) -> Sequence[Any]:
        """List the entries of the value of a quantity, in the order of ``labels``."""
        if self.kind is ResultShape.SCALAR:
            return [result]
        if self.kind is ResultShape.MULTISET and len(result) != len(self.labels):
            raise ModelError(f"the result has {len(result):,} values, and {len(self.labels):,} at the first point")
        return [result[label] for label in self.labels]

    def allocate_values(self, point_count: int, digits: int | None, *, is_complex: bool) -> Array:
        """Allocate a row for each entry, with a column for each point."""
        float_type = complex if is_complex else float
        return np.empty((len(self.labels), point_count), dtype=float_type if digits is None else object)


def build_layout(kind: ResultShape, data: ChainData, point_count: int, first_result: Any) -> ResultLayout:
    """Lay out the results of a chain. A transition keeps its entry at a point where its rate is zero.

    ``first_result`` is the value at the first point. Only a multiset needs it, for its length.
    """
    size = len(first_result if kind is ResultShape.MULTISET else data.states)
    alternatives: dict[ResultShape, tuple[Iterable[Any], tuple[int, ...]]] = {
        ResultShape.SCALAR: ([None], ()),
        ResultShape.BY_STATE: (data.states.labels, (size,)),
        ResultShape.BY_TRANSITION: (data.transitions, (len(data.transitions),)),
        ResultShape.MATRIX: (product(data.states.labels, repeat=2), (size, size)),
        ResultShape.MULTISET: (range(size), (size,)),
    }
    labels, shape = alternatives[kind]
    value_count = point_count * int(np.prod(shape))
    if value_count > limits.MAX_SWEEP_VALUES:
        raise TooLargeError(
            f"the sweep has {value_count:,} values, and the limit is MAX_SWEEP_VALUES={limits.MAX_SWEEP_VALUES:,}"
        )
    return ResultLayout(kind, tuple(labels), shape)


class Sweep:
    """The result of `sweep_quantity`. Indexing it by a state, or by a pair ``(i, j)``, gives that entry at each point.

    Attributes
    ----------
    quantity : str
        The name of the quantity.
    digits : int or None
        The number of certified digits, or None for floats.
    """

    __iter__ = None  # otherwise Python would iterate by calling sweep[0], sweep[1], ...

    def __init__(
        self, quantity: str, points: SweepPoints, layout: ResultLayout, entries: Array, digits: int | None
    ) -> None:
        self.quantity = quantity
        self.digits = digits
        self.points = points
        self.layout = layout
        self.entries = entries  # a row for each label, and a column for each point
        entries.flags.writeable = False

    @property
    def parameters(self) -> Mapping[str, Array]:
        """The value of each parameter at each point, in floats. A grid has an axis for each parameter."""
        return {name: values.reshape(self.points.shape).copy() for name, values in self.points.floats.items()}

    @property
    def values(self) -> Array:
        """The results, as floats or mpmath numbers. The axes of the points come first, and then those of a result."""
        return self.entries.T.reshape(self.points.shape + self.layout.shape)

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """The states, pairs of states or indices of the entries of one result. A scalar has none."""
        return () if self.layout.kind is ResultShape.SCALAR else self.layout.labels

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The names of the parts of a label.

        :meta private:
        """
        return _LABEL_COLUMNS[self.layout.kind]

    def __getitem__(self, key: Hashable) -> Array:
        if not isinstance(key, Hashable) or key not in self.labels:
            alternatives = f"its entries are {format_labels(self.labels)}" if self.labels else "use its values"
            raise ModelError(f"the sweep of {self.quantity} has no entry {format_label(key)}; {alternatives}")
        return self.entries[self.labels.index(key)].reshape(self.points.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def to_frame(self) -> pl.DataFrame:
        """Convert the sweep to a data frame, with a row for each point and entry.

        Returns
        -------
        polars.DataFrame
            A column for each parameter; then ``state``, ``from`` and ``to``, or ``index``; and ``value``. Certified
            digits are text, and complex floats add the column ``imaginary``. A parameter that has the name of another
            column gets the prefix ``parameter_``.
        """
        label_count = len(self.layout.labels)
        label_indices = np.tile(np.arange(label_count), len(self.points))
        columns: dict[str, Any] = {}
        for index, name in enumerate(self.label_columns):
            parts = [label[index] for label in self.layout.labels] if len(self.label_columns) > 1 else list(self.labels)
            are_integers = all(type(part) is int for part in parts)
            columns[name] = pl.Series(parts if are_integers else list(map(str, parts))).gather(label_indices)
        values = self.entries.T.ravel()
        columns["value"] = values.real if self.digits is None else [format_text(item, self.digits) for item in values]
        if np.iscomplexobj(values):
            columns["imaginary"] = values.imag
        parameter_columns = {
            f"parameter_{name}" if name in columns else name: floats.repeat(label_count)
            for name, floats in self.points.floats.items()
        }
        return pl.DataFrame(parameter_columns | columns)

    def __repr__(self) -> str:
        return f"<Sweep of {self.quantity} at {len(self.points):,} points of {format_labels(self.points.axes)}>"
