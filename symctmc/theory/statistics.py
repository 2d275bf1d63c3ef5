"""Path statistics and initial distributions by index, with exact weights that each backend converts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sympy import Expr, S

from ..backends.base import Array, Backend, SignMap
from ..backends.rate_matrix import Indices, RateMatrix
from .weights import WeightArray


@dataclass(frozen=True, eq=False)
class SparseVector:
    """A vector with exact ``values`` at ``indices``, and zeros elsewhere."""

    indices: Indices
    values: Sequence[Expr]

    @staticmethod
    def from_mapping(values: Mapping[int, Expr]) -> SparseVector:
        return SparseVector(np.fromiter(values, np.intp, len(values)), list(values.values()))

    @cached_property
    def weights(self) -> WeightArray:
        """The ``values``, with each distinct one stored once."""
        return WeightArray.from_sequence(self.values)

    def apply(self, function: Callable[[Expr], Expr]) -> SparseVector:
        """Apply ``function`` to the stored values, once for each distinct one."""
        return SparseVector(self.indices, self.weights.apply(function))

    def scale(self, factor: Expr) -> SparseVector:
        return SparseVector(self.indices, self.weights.scale(factor))

    def select(self, selection: Array) -> SparseVector:
        """Keep the stored values that ``selection``, a mask or an array of offsets, selects."""
        return SparseVector(self.indices[selection], self.weights[selection])

    def drop_zeros(self) -> SparseVector:
        return self.select(self.weights.find_nonzero())

    def add(self, other: SparseVector) -> SparseVector:
        """Add exactly, and drop the sums that are zero."""
        if not len(self.indices) or not len(other.indices):
            return self if len(self.indices) else other
        common, left, right = np.intersect1d(self.indices, other.indices, assume_unique=True, return_indices=True)
        parts = [
            SparseVector(common, self.weights[left].add(other.weights[right])).drop_zeros(),
            self.select(np.delete(np.arange(len(self.indices)), left)),
            other.select(np.delete(np.arange(len(other.indices)), right)),
        ]
        indices = np.concatenate([part.indices for part in parts])
        return SparseVector(indices, WeightArray.concatenate([part.weights for part in parts]))

    def to_weight_array(self, size: int) -> WeightArray:
        """List all ``size`` entries, including the zeros."""
        padded = WeightArray.concatenate([WeightArray.repeat(S.Zero, 1), self.weights])
        offsets = np.zeros(size, dtype=np.intp)
        offsets[self.indices] = np.arange(1, len(padded))
        return padded[offsets]

    def convert_values(self, backend: Backend) -> Array:
        return self.values.convert(backend) if isinstance(self.values, WeightArray) else backend.convert(self.values)

    def to_dense(self, backend: Backend, size: int) -> Array:
        vector = np.zeros(size, dtype=backend.dtype)
        vector[self.indices] = self.convert_values(backend)
        return vector


@dataclass(frozen=True, eq=False)
class LinearForm:
    """Σ u(i,j) N(i,j) + Σ v(i) A(i), with the ``jump_weights`` u by channel and the ``time_weights`` v by state."""

    jump_weights: SparseVector
    time_weights: SparseVector

    def add_multiple(self, other: LinearForm, factor: Expr) -> LinearForm:
        """Add ``other`` times a nonzero ``factor``."""
        jump_weights = self.jump_weights.add(other.jump_weights.scale(factor))
        time_weights = self.time_weights.add(other.time_weights.scale(factor))
        return LinearForm(jump_weights, time_weights)

    def list_expressions(self) -> list[Expr]:
        """List the distinct weights that may contain symbols."""
        return [*self.jump_weights.weights.list_expressions(), *self.time_weights.weights.list_expressions()]

    def convert_weights(self, backend: Backend, matrix: RateMatrix, sign_map: SignMap) -> tuple[Array, Array]:
        """Convert u and v to dense vectors, and apply ``sign_map`` to them."""
        jump_weights = self.jump_weights.to_dense(backend, matrix.transition_count)
        time_weights = self.time_weights.to_dense(backend, matrix.size)
        return sign_map(jump_weights), sign_map(time_weights)


Monomial = tuple[int, ...]  # the indices of its linear forms in ascending order, each repeated by its exponent


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A polynomial in linear forms. The square of a sum of a thousand occupation times is one monomial."""

    forms: Sequence[LinearForm]
    terms: Mapping[Monomial, Expr]

    def multiply(self, other: Polynomial) -> Polynomial:
        """Multiply by a polynomial in the same forms."""
        terms: dict[Monomial, Expr] = {}
        for left_monomial, left_coefficient in self.terms.items():
            for right_monomial, right_coefficient in other.terms.items():
                monomial = tuple(sorted(left_monomial + right_monomial))
                terms[monomial] = terms.get(monomial, 0) + left_coefficient * right_coefficient
        return Polynomial(self.forms, {monomial: value for monomial, value in terms.items() if value != 0})

    def drop_constant(self) -> Polynomial:
        return Polynomial(self.forms, {monomial: value for monomial, value in self.terms.items() if monomial})
