"""The scaled cumulant generating function λ(θ), which is the largest Perron root of the tilted classes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, reduce

import numpy as np
import sympy as sp
from flint import arb

from .. import limits
from ..backends.ball.backend import BallBackend
from ..backends.ball.perron import is_root_below
from ..backends.base import Array, Backend, PerronPair, Scalar
from ..backends.coo_matrix import CooMatrix, scatter_add
from ..backends.enclosure import enclose, use_precision
from ..backends.exact.backend import ExactBackend, is_zero
from ..backends.exact.to_sympy import SympyConverter
from ..backends.floating.perron import FloatPerronPair
from ..backends.floating.power_iteration import MetzlerMatrix, PowerIteration
from ..errors import TooLargeError
from .weighted_classes import WeightedClass

_MAX_UNBALANCED_EXPONENT = 20  # above it, a row sum may exceed the root by so much that their difference is costly
_MAX_ROW_SUM_ERROR = 3e-12  # relative to the root; the kernel has the rest of the tolerance of floats
_MIN_SLOPE_ERROR = 1e-11  # relative, of each term of a slope in floats
_ITERATION_TOLERANCE = 1e-12  # relative, between the bounds of the power method
_MAX_DEGREE = 16  # in an exponential; a characteristic polynomial of high degree is slow to factor
_COMPARISON_BITS = 256


class TiltedClass:
    """The block of one class in the generator tilted by θ times the statistic, in floats or balls, for θ ≥ 0."""

    def __init__(self, backend: Backend, weighted: WeightedClass, theta: Scalar, guess: Scalar | None = None) -> None:
        jump_weights, time_weights = _convert_weights(backend, weighted)
        if np.any(jump_weights * theta > _MAX_UNBALANCED_EXPONENT):
            weighted = weighted.reweighted
            jump_weights, time_weights = _convert_weights(backend, weighted)
        graph = weighted.graph
        channels = weighted.weighted_channels
        exponents = jump_weights * theta
        rates = backend.convert_rates(graph).copy()
        rate_changes = rates[channels] * np.expm1(exponents)
        rates[channels] = backend.check_underflow(rates[channels] * np.exp(exponents))
        self._backend = backend
        self._weighted = weighted
        self._exponents = exponents
        self._rate_slopes = rates[channels] * jump_weights
        self._time_weights = time_weights
        self._rows = np.concatenate([np.arange(graph.size), graph.source[channels], weighted.exits.source])
        self._terms = np.concatenate([time_weights * theta, rate_changes, -backend.convert_rates(weighted.exits)])
        self._jumps = CooMatrix(graph.size, graph.source, graph.target, rates)
        self._row_sums = scatter_add(self._rows, self._terms, graph.size)
        self._guess = guess

    @cached_property
    def pair(self) -> PerronPair:
        return self._backend.compute_perron_pair(self._jumps, self._row_sums, self._guess)

    @cached_property
    def root(self) -> Scalar:
        """The Perron root, to the accuracy of the backend."""
        root = self.pair.eigenvalue
        if self._backend.dtype is float:
            self._check_row_sum_error(root)
        return root

    def _check_row_sum_error(self, root: float) -> None:
        """The kernel takes the row sums as accurate, but their terms may have cancelled or underflowed."""
        errors = self._bound_row_sum_errors()
        tolerance = _MAX_ROW_SUM_ERROR * abs(self._backend.check_underflow(root))
        if errors.max() > tolerance and (self.pair.left * self.pair.right) @ errors > tolerance:
            raise FloatingPointError("the row sums of the tilted generator cancel")

    def _bound_row_sum_errors(self) -> Array:
        relative_error = np.finfo(float).eps * (2 + self._exponents.max(initial=0))
        return scatter_add(self._rows, abs(self._terms) * relative_error, len(self._time_weights))

    def enclose_float_root(self) -> arb:
        """Widen the root in floats by the first-order bounds on the errors of the kernel and of the row sums."""
        assert isinstance(self.pair, FloatPerronPair)
        return arb(self.root, self.pair.bound_eigenvalue_error() + self._bound_row_sum_errors().max())

    def enclose_root(self, iteration: PowerIteration, tolerance: float) -> tuple[float, float]:
        """Bound the root in floats without elimination, to a relative ``tolerance``."""
        jump_error = np.finfo(float).eps * (4 + 2 * abs(self._exponents).max(initial=0))
        row_sum_errors = self._bound_row_sum_errors() * np.bincount(self._rows)
        lower, upper = iteration.enclose_root(
            MetzlerMatrix(self._jumps, self._row_sums, jump_error, row_sum_errors), tolerance
        )
        return self._backend.check_underflow(lower), upper

    def is_root_below(self, bound: arb) -> bool:
        """Try to prove in balls that the root is below ``bound``, which takes one elimination."""
        assert isinstance(self._backend, BallBackend)
        return is_root_below(self._jumps.drop_diagonal(), self._row_sums, bound, self._backend.budget)

    def enclose_slope(self) -> arb:
        """Enclose the derivative of the root in θ, which is l·B'·r for the Perron vectors."""
        if not isinstance(self.pair, FloatPerronPair):
            return arb(self._compute_slope_terms(self.pair.left, self.pair.right).sum())
        left, right, relative_error = self.pair.estimate_vectors()
        terms = self._compute_slope_terms(left, right)
        return arb(terms.sum(), max(relative_error, _MIN_SLOPE_ERROR) * abs(terms).sum())

    def _compute_slope_terms(self, left: Array, right: Array) -> Array:
        graph = self._weighted.graph
        channels = self._weighted.weighted_channels
        jump_terms = left[graph.source[channels]] * self._rate_slopes * right[graph.target[channels]]
        return np.concatenate([jump_terms, left * self._time_weights * right])


def _convert_weights(backend: Backend, weighted: WeightedClass) -> tuple[Array, Array]:
    """Convert the jump weights that are not 0, and all time weights."""

    def convert() -> tuple[Array, Array]:
        jump_weights = weighted.jump_weights[weighted.weighted_channels]
        return jump_weights.convert(backend), weighted.time_weights.convert(backend)

    return weighted.graph.get_or_compute((backend, weighted), convert)


def compute_scgf(backend: Backend, classes: Sequence[WeightedClass], theta: sp.Expr) -> Scalar:
    """Compute the largest Perron root of ``classes``, tilted by ``theta``, which is not a negative number."""
    roots = [_compute_class_root(backend, weighted, theta) for weighted in classes]
    if isinstance(backend, ExactBackend):
        return _compute_exact_maximum(list(map(SympyConverter(), roots)))
    if backend.dtype is float:
        return max(roots)
    return reduce(arb.max, map(arb, roots))


def _compute_class_root(backend: Backend, weighted: WeightedClass, theta: sp.Expr) -> Scalar:
    if weighted.is_closed and weighted.is_deterministic:
        return backend.convert([theta * weighted.time_weights[0]])[0]
    if _has_zero_column_sums(weighted, theta):
        return 0
    if isinstance(backend, ExactBackend):
        return _compute_exact_root(weighted, theta)
    block = TiltedClass(backend, weighted, backend.convert([theta])[0])
    if backend.dtype is float and (iteration := PowerIteration(weighted.graph)).max_steps:
        with suppress(FloatingPointError):
            return sum(block.enclose_root(iteration, _ITERATION_TOLERANCE)) / 2
    return block.root


def _compute_exact_root(weighted: WeightedClass, theta: sp.Expr) -> sp.Expr:
    placeholders: dict[sp.Expr, sp.Dummy] = {}
    jumps, diagonal = _build_exact_block(weighted, theta, placeholders)
    root = SympyConverter()(ExactBackend().compute_perron_pair(jumps, jumps.sum_rows() + diagonal).eigenvalue)
    exponentials = {symbol: sp.exp(term) for term, symbol in placeholders.items()}
    return _distribute_exponentials(root.xreplace(exponentials))


def _has_zero_column_sums(weighted: WeightedClass, theta: sp.Expr) -> bool:
    """Detect the transpose of a generator, which is the tilt by minus the entropy flow, at any size of the chain."""
    if not theta.is_Integer or abs(theta) != 1:
        return False
    if not any(weight.has(sp.log) for weight in weighted.jump_weights.list_expressions()):
        return False
    jumps, diagonal = _build_exact_block(weighted, theta, {})
    return all(map(is_zero, jumps.transpose().sum_rows() + diagonal))


def _build_exact_block(
    weighted: WeightedClass, theta: sp.Expr, placeholders: dict[sp.Expr, sp.Dummy]
) -> tuple[CooMatrix, Array]:
    """Return the tilted rates, including those of self-loops, and the diagonal that is added to them."""
    backend = ExactBackend()
    graph = weighted.graph
    factors = weighted.jump_weights.apply(lambda weight: _exponentiate(theta * weight, placeholders))
    rates = backend.convert_rates(graph)
    tilted_rates = rates * factors.convert(backend)
    exit_rates = scatter_add(graph.source, rates, graph.size)
    exit_rates += scatter_add(weighted.exits.source, backend.convert_rates(weighted.exits), graph.size)
    diagonal = weighted.time_weights.scale(theta).convert(backend) - exit_rates
    return CooMatrix(graph.size, graph.source, graph.target, tilted_rates), diagonal


def _exponentiate(exponent: sp.Expr, placeholders: dict[sp.Expr, sp.Dummy]) -> sp.Expr:
    """Write the exponential as a product, so that the factors of different channels can cancel.

    exp(n·t) is a polynomial of degree n in exp(t), so for a large n it is replaced by an entry of ``placeholders``.
    """
    factors = []
    for term in sp.Add.make_args(sp.expand_mul(sp.expand_log(exponent))):
        coefficient, _ = term.as_coeff_Mul()
        degree = max(abs(coefficient.p), coefficient.q)
        if degree > limits.MAX_EXPONENT and term.is_number and term.has(sp.log):  # SymPy evaluates exp(n*log(2))
            raise TooLargeError(
                f"the exact result has a power above MAX_EXPONENT={limits.MAX_EXPONENT:,};"
                " use a symbol for theta, or numeric(digits=...)"
            )
        if degree <= _MAX_DEGREE:
            factors.append(sp.exp(term))
        else:
            sign = sp.sign(coefficient)
            factors.append(placeholders.setdefault(sign * term, sp.Dummy(positive=True)) ** sign)
    return sp.Mul(*factors)


def _distribute_exponentials(root: sp.Expr) -> sp.Expr:
    """Write (a·exp(2θ) + b)·exp(-θ) as a·exp(θ) + b·exp(-θ)."""
    others, exponentials = sp.sift(sp.Mul.make_args(root), lambda factor: not isinstance(factor, sp.exp), binary=True)
    if not exponentials or len(others) != 1:
        return root
    return sp.Add(*(sp.Mul(term, *exponentials) for term in sp.Add.make_args(others[0])))


def _compute_exact_maximum(values: list[sp.Expr]) -> sp.Expr:
    """Discard each number that balls show to be below another, since SymPy's ``Max`` compares in low precision."""
    with use_precision(_COMPARISON_BITS):
        balls = {value: enclose(value) for value in values if len(values) > 1 and value.is_number}
        lower_bound = max((ball.lower() for ball in balls.values() if ball.is_finite()), default=arb.neg_inf())
        candidates = [value for value in values if not (value in balls and balls[value] < lower_bound)]
    return candidates[0] if len(candidates) == 1 else sp.Max(*candidates)
