"""The exponential components of a dwell time: the poles and residues of its survival function's Laplace transform.

The transform is reduced to lowest terms exactly, so an eigenvalue of the group that the dwell time does not show is
no component, and a repeated eigenvalue is one component unless the pole is repeated too.
"""

from dataclasses import dataclass
from itertools import batched

import numpy as np
import sympy as sp
from flint import arb, arb_poly

from ...backends.ball import eigenvalues as certified
from ...backends.ball.backend import BallBackend
from ...backends.base import Backend, Evaluator, Scalar
from ...backends.class_block import ClassBlock
from ...backends.enclosure import enclose
from ...backends.exact.backend import ExactBackend
from ...backends.exact.characteristic_polynomial import (
    VARIABLE,
    Factor,
    build_polynomial,
    factor_characteristic_polynomial,
)
from ...errors import ModelError, TooLargeError
from ..exact_spectrum import build_root, enclose_by_factor, solve_parametric_factor
from ..structure import is_reversible
from .dwell_times import DwellTime

MAX_COMPONENT_STATES = 60  # of the group; the coefficients of the transform grow with the square of its size
_ALTERNATIVE = "use compute_dwell_time_density (--dwell-time-density)"


@dataclass(frozen=True)
class _Transform:
    """The Laplace transform in lowest terms. The denominator is the product of the distinct ``factors``."""

    numerator: sp.Poly
    denominator: sp.Poly
    factors: list[Factor]

    def compute_exact_area(self, factor: Factor, root: sp.Expr) -> sp.Expr:
        """Compute the residue at a ``root`` of ``factor``."""
        modulus = _to_polynomial(factor)
        numerator = self.numerator.rem(modulus)
        derivative = self.denominator.diff().rem(modulus)
        if numerator.domain.is_QQ and derivative.domain.is_QQ:
            return sp.expand((numerator * derivative.invert(modulus)).rem(modulus).as_expr(root))
        area = sp.factor(numerator.as_expr() / derivative.as_expr())
        return area.xreplace({VARIABLE: root})


def compute_components(evaluator: Evaluator, dwell_time: DwellTime) -> list[tuple[Scalar, ...]]:
    """List the time constant and the area of each component. Without symbols, the slowest comes first."""
    states = np.flatnonzero(dwell_time.group_mask & dwell_time.recurrent_mask)
    if len(states) > MAX_COMPONENT_STATES:
        raise TooLargeError(
            f"the components of a group of {len(states):,} states exceed MAX_COMPONENT_STATES={MAX_COMPONENT_STATES};"
            f" {_ALTERNATIVE}"
        )
    block = ClassBlock.extract(dwell_time.rates, states)
    transform = _build_transform(dwell_time, block)
    if isinstance(evaluator, ExactBackend):
        roots = _solve_exactly(dwell_time, block, transform.factors)
        return [(1 / -root, transform.compute_exact_area(factor, root)) for factor, root in roots]

    def enclose_components(backend: Backend) -> list[arb]:
        if not isinstance(backend, BallBackend):
            raise FloatingPointError("the residues of the Laplace transform subtract")
        numerator = _enclose_polynomial(transform.numerator)
        derivative = _enclose_polynomial(transform.denominator.diff())
        bits = max(backend.bits, certified.MIN_BITS)
        enclosures = certified.enclose_factored_eigenvalues({block: 1}, bits, certified.create_budget())
        roots = [pole.ball.real for pole in _select_real_poles(enclosures, transform.factors)]
        return [value for root in roots for value in (-1 / root, numerator(root) / derivative(root))]

    # No time constant is zero, and in lowest terms no area is.
    values = evaluator.evaluate(
        enclose_components, exact_computation=lambda _: [1] * 2 * transform.denominator.degree()
    )
    return list(batched(values.tolist() if isinstance(values, np.ndarray) else values, 2, strict=True))


def _to_polynomial(factor: Factor) -> sp.Poly:
    return sp.Poly(build_polynomial(factor), VARIABLE, field=True)


def _enclose_polynomial(polynomial: sp.Poly) -> arb_poly:
    return arb_poly([enclose(coefficient) for coefficient in reversed(polynomial.all_coeffs())])


def _compute_derivatives_at_zero(backend: Backend, dwell_time: DwellTime, block: ClassBlock) -> list[Scalar]:
    """Compute φ Q^k 1 for each k below the size of the ``block`` Q."""
    generator = block.build_dense_generator(backend.convert_rates(block.matrix))
    row = dwell_time.compute_entry_distribution(backend)[dwell_time.group_mask & dwell_time.recurrent_mask]
    derivatives = [np.sum(row)]
    for _ in range(block.size - 1):
        row = row @ generator
        derivatives.append(np.sum(row))
    return derivatives


def _build_transform(dwell_time: DwellTime, block: ClassBlock) -> _Transform:
    """The numerator is the polynomial part of the characteristic polynomial times Σ φ Q^k 1 / z^(k + 1)."""
    exponents = factor_characteristic_polynomial(block, certified.create_budget())
    derivatives = ExactBackend().evaluate(lambda backend: _compute_derivatives_at_zero(backend, dwell_time, block))
    series = sp.Poly(list(derivatives), VARIABLE, field=True)
    denominator = sp.prod(_to_polynomial(factor) ** exponent for factor, exponent in exponents.items())
    numerator = (denominator * series).quo(sp.Poly(VARIABLE**block.size, VARIABLE))
    factors = []
    for factor, exponent in exponents.items():
        divisor = _to_polynomial(factor)
        pole_order = exponent
        while pole_order and numerator.rem(divisor).is_zero:
            numerator = numerator.quo(divisor)
            denominator = denominator.quo(divisor)
            pole_order -= 1
        if pole_order > 1:
            raise ModelError(
                "the dwell time is no sum of exponential components: a repeated eigenvalue gives its density a term"
                f" t·exp(-rate·t); {_ALTERNATIVE}"
            )
        if pole_order:
            factors.append(factor)
    return _Transform(numerator, denominator, factors)


def _make_oscillation_error() -> ModelError:
    return ModelError(
        f"the dwell time is no sum of exponential components: complex eigenvalues make it oscillate; {_ALTERNATIVE}"
    )


def _select_real_poles(enclosures: list[certified.Enclosure], factors: list[Factor]) -> list[certified.Enclosure]:
    poles = [enclosure for enclosure in enclosures if enclosure.factor in factors]
    if len(poles) != sum(len(factor) - 1 for factor in factors):
        raise ModelError("irrational rates make two eigenvalues of the group coincide; round them to rational numbers")
    if not all(pole.ball.imag.is_zero() for pole in poles):
        raise _make_oscillation_error()
    return poles


def _solve_exactly(dwell_time: DwellTime, block: ClassBlock, factors: list[Factor]) -> list[tuple[Factor, sp.Expr]]:
    """List each root with its factor."""
    if not any(rate.free_symbols for rate in block.matrix.exact):
        enclosures, balls_by_factor = enclose_by_factor([block])
        return [
            (pole.factor, build_root(pole.factor, balls_by_factor[pole.factor], pole.ball).value)
            for pole in _select_real_poles(enclosures, factors)
        ]
    budget = certified.create_budget()
    has_real_roots = block.size <= 2 or is_reversible(dwell_time.rates)
    roots = [
        (factor, root.value)
        for factor in sorted(factors, key=sp.default_sort_key)
        for root in solve_parametric_factor(factor, budget, has_real_roots=has_real_roots)
    ]
    if any(root.has(sp.I) or root.is_real is False for _, root in roots):
        raise _make_oscillation_error()
    return roots
