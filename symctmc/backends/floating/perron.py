"""The Perron root and vectors in floats, with a first-order bound on the relative error of each entry.

A killing rate s - r may be negative, so the elimination is not free of subtraction. Its rounding errors act as a
perturbation d of the diagonal, which changes x by (x∘d)G. G is the inverse of sI - B without the root state, and has no
negative entry. One more solution therefore bounds the error, and ``FloatingPointError`` reports a bound that is too
large.

That analysis needs the negative killing rates to stay small during the elimination. In a chain with a drift they grow
exponentially, so B is then replaced by its Doob transform with the latest y, which has the same eigenvalues.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..base import Array, Solver
from ..coo_matrix import CooMatrix
from ..perron import Iterate, KilledChain, PerronIteration, apply_doob_transform
from .killed_solver import check_distance, choose_root, plan_elimination
from .path_length import MAX_PATH_LENGTH
from .solver import MAX_ERROR, MIN_ACCURATE_VALUE

_EPSILON = 2.0**-53
_MAX_ITERATIONS = 100
_MAX_CORRECTION = 1e-7  # relative change of an entry in the last Newton step, whose square is neglected
_MAX_KRYLOV_DIMENSION = 12  # that many solutions cost about as much as an elimination
_KRYLOV_TOLERANCE = 1e-8  # for the relative change of a Ritz value
_MAX_GROWTH = 100  # of the negative killing rate of a state, relative to its pivot
_MAX_TRANSFORMS = 4  # at one shift
_MAX_FIRST_ORDER_ERROR = 1e-3  # of a vector, up to which the terms of higher order are within the next factor
_PRODUCT_ERROR_FACTOR = 2.1  # the normalization by l·r doubles the errors of the vectors
_FLOOR = 1e-290  # added to a vector that may have underflowed, before it divides
_UNDERFLOW_FLOW = 1e-300  # bounds the flow into a state that underflows lose, relative to the total flow
_VECTOR_NOISE = 1e-11  # entries of a computed vector that differ by less may be equal

type _Solve = Callable[[Array], Array]


def _bound_growth(solver: Solver, killing_rates: Array) -> float:
    """Bound the negative killing rate that a state accumulates in the elimination, relative to its pivot."""
    if killing_rates.min() >= 0:
        return 0.0
    return solver.solve_right(np.maximum(-killing_rates, 0)).max()


class FloatPerronPair(PerronIteration):
    """A ``PerronPair`` of floats. Internally, the unit of time is such that the largest rate is about 1."""

    def __init__(
        self,
        jumps: CooMatrix,
        row_sums: Array,
        guess: float | None,
        record_error: Callable[[Callable[[], float]], None],
    ) -> None:
        self._unit = math.ldexp(1, math.frexp(max(jumps.entries.max(initial=0), abs(row_sums).max()))[1])
        self._record_error = record_error
        self._vector_error = 0.0
        self._max_vector_error = MAX_ERROR
        super().__init__(*self._rescale(jumps, row_sums))
        self._original = self.chain.jumps, self.row_sums
        self._scaling = np.ones(jumps.size)  # the vector of the Doob transform
        self._row_sum_magnitudes = abs(self.row_sums)
        self._eigenvalue = self.upper
        if jumps.size > 1:
            self._factorize = plan_elimination(self.chain)
            self.root = choose_root(self.chain)
            with np.errstate(all="ignore"):
                iterate = self.run(None if guess is None else guess / self._unit, _MAX_ITERATIONS)
            if iterate is None:
                raise FloatingPointError("the dominant eigenvalue is ill-conditioned, or its vectors overflow")
            self._iterate = iterate
            self._eigenvalue = iterate.shift - iterate.newton_step
        self.estimate = self._eigenvalue * self._unit

    def _rescale(self, jumps: CooMatrix, row_sums: Array) -> tuple[CooMatrix, Array]:
        with np.errstate(under="raise"):
            return replace(jumps, entries=jumps.entries / self._unit), row_sums / self._unit

    def round_down(self, values: Array) -> Array:
        return values

    def evaluate(self, shift: float) -> Iterate | None:
        for _ in range(_MAX_TRANSFORMS):
            iterate = self._eliminate(shift)
            if iterate is None:
                return None
            killing_rates = shift - self.row_sums
            killing_rates[self.root] = 0
            self._growth = _bound_growth(iterate.solver, killing_rates)
            if self._growth <= _MAX_GROWTH:
                return iterate
            self._transform(self._scaling * iterate.right)
        raise FloatingPointError("the elimination for the dominant eigenvalue is unstable")

    def _transform(self, scaling: Array) -> None:
        """Replace the original matrix by its Doob transform with ``scaling``."""
        jumps, row_sums = self._original
        with np.errstate(all="raise"):
            self._scaling = scaling / scaling.max()
            self.chain.jumps, changes = apply_doob_transform(jumps, self._scaling)
        self.row_sums = row_sums + np.bincount(jumps.rows, changes, jumps.size)
        self._row_sum_magnitudes = abs(row_sums) + np.bincount(jumps.rows, abs(changes), jumps.size)

    def get_stabilizing_vector(self) -> Array | None:
        """Return an unchecked right eigenvector if the elimination needed a Doob transform, and otherwise None."""
        return None if (self._scaling == 1).all() else self._scaling * self._iterate.right

    def _eliminate(self, shift: float) -> Iterate | None:
        try:
            solver = self._factorize(self.chain.build_rates(shift - self.row_sums, self.root))
        except FloatingPointError:
            return None
        left, right = self.solve_vectors(solver)
        weights = left * right
        if not np.isfinite(weights.sum()):
            return None
        residual, _ = self._compute_residual(shift, left, right)
        return Iterate(shift, self.root, solver, left, right, residual, weights)

    def _compute_residual(self, shift: float, left: Array, right: Array) -> tuple[float, float]:
        """Compute f and the size of its terms, from x or from y, whichever cancels less."""
        killing_rates = shift - self.row_sums
        root_rates = self.chain.get_row(self.root)
        left_magnitude = left @ abs(killing_rates)
        right_magnitude = abs(killing_rates[self.root]) + root_rates @ (1 + right)
        if left_magnitude <= right_magnitude:
            return float(left @ killing_rates), float(left_magnitude)
        return killing_rates[self.root] + root_rates @ (1 - right), right_magnitude

    def has_converged(self, iterate: Iterate) -> bool:
        """Decide whether the last Newton step can be applied to the vectors to first order."""
        step = abs(iterate.newton_step)
        self._left_derivative = self._solve_off_root(iterate, iterate.solver.solve_left, iterate.left + _FLOOR)
        correction = step * (self._left_derivative / (iterate.left + _FLOOR)).max()
        if not correction <= _MAX_CORRECTION:
            return False
        self._truncation_error = step * correction
        if self._truncation_error <= 64 * _EPSILON * abs(iterate.shift - iterate.newton_step):
            return True
        return bool(step <= _EPSILON * (iterate.weights @ self._row_sum_magnitudes) / iterate.weights.sum())

    def propose_shift(self, iterate: Iterate) -> float:
        """Improve on Newton's step by the shift-and-invert Arnoldi method, with the factors at hand.

        The inverse of sI - B is G + yx/f. The inner product with the weights y/x makes it self-adjoint if the chain is
        reversible.
        """
        newton_shift = iterate.shift - iterate.newton_step
        scales = np.sqrt((iterate.right + _FLOOR) / (iterate.left + _FLOOR))
        basis = np.empty((_MAX_KRYLOV_DIMENSION + 1, len(scales)))
        basis[0] = iterate.left * scales / math.sqrt(iterate.weights.sum())
        hessenberg = np.zeros((_MAX_KRYLOV_DIMENSION + 1, _MAX_KRYLOV_DIMENSION))
        proposal = iterate.shift
        for count in range(1, _MAX_KRYLOV_DIMENSION + 1):
            vector = basis[count - 1] / scales
            product = self._solve_off_root(iterate, iterate.solver.solve_left, vector) * iterate.residual
            product = (product + (vector @ iterate.right) * iterate.left) * scales
            projections = basis[:count] @ product
            product -= projections @ basis[:count]
            norm = np.linalg.norm(product)
            if not np.isfinite(norm):
                return newton_shift
            hessenberg[: count + 1, count - 1] = *projections, norm
            ritz_values, coordinates = np.linalg.eig(hessenberg[:count, :count])
            dominant = abs(ritz_values).argmax()
            previous_proposal = proposal
            proposal = iterate.shift - iterate.residual / ritz_values[dominant].real
            is_invariant = norm <= _EPSILON**0.5 * abs(projections).max()
            if is_invariant or abs(proposal - previous_proposal) <= _KRYLOV_TOLERANCE * abs(proposal):
                ritz_vector = coordinates[:, dominant].real @ basis[:count]
                self.move_root(ritz_vector**2)  # x∘y at the eigenvalue, if the chain is reversible
                break
            basis[count] = product / norm
        return proposal if newton_shift < proposal <= self.upper else newton_shift

    def _solve_off_root(self, iterate: Iterate, solve: _Solve, vector: Array) -> Array:
        solution = solve(vector)
        solution[iterate.root] = 0
        return solution

    @cached_property
    def _diagonal_errors(self) -> Array:
        """Bound d. A rounding error in a rate changes the diagonal of the Doob transform by y, too."""
        jumps = self.chain.jumps
        right = self._iterate.right + _FLOOR
        contrasts = np.maximum(abs(right[jumps.columns] / right[jumps.rows] - 1) - _VECTOR_NOISE, 0)
        killing_magnitudes = (1 + self._growth) * abs(self._iterate.shift - self.row_sums)
        drifts = np.bincount(jumps.rows, jumps.entries * contrasts, jumps.size)
        return _EPSILON * (self._row_sum_magnitudes + killing_magnitudes + drifts)

    @cached_property
    def _eigenvalue_error(self) -> float:
        size = len(self.row_sums)
        if size == 1:
            return _EPSILON * abs(self._eigenvalue)
        iterate = self._iterate
        _, magnitude = self._compute_residual(iterate.shift, iterate.left, iterate.right)
        error = iterate.weights @ self._diagonal_errors + _EPSILON * (2 + math.sqrt(size) / 4) * magnitude
        if self.row_sums.any():
            error += _UNDERFLOW_FLOW * iterate.left.sum() * iterate.right.sum()
        return error / iterate.weights.sum() + self._truncation_error

    @cached_property
    def eigenvalue(self) -> float:
        if not self._eigenvalue_error <= MAX_ERROR * abs(self._eigenvalue):
            raise FloatingPointError("the dominant eigenvalue cancels or underflows")
        self._check_path_length()
        if self._eigenvalue:
            self._report_error(self._eigenvalue_error / abs(self._eigenvalue))
        with np.errstate(under="raise"):
            return np.float64(self._eigenvalue) * self._unit

    @cached_property
    def left(self) -> Array:
        if len(self.row_sums) == 1:
            return np.ones(1)
        iterate = self._iterate
        solve = iterate.solver.solve_left
        return self.normalize(self._correct_vector(iterate.left, self._left_derivative, solve, 1 / self._scaling))

    @cached_property
    def right(self) -> Array:
        if len(self.row_sums) == 1:
            return np.ones(1)
        iterate = self._iterate
        derivative = self._solve_off_root(iterate, iterate.solver.solve_right, iterate.right)
        right = self._correct_vector(iterate.right, derivative, iterate.solver.solve_right, self._scaling)
        return right / (self.left @ right)

    def bound_eigenvalue_error(self) -> float:
        return self._eigenvalue_error * self._unit

    def estimate_vectors(self) -> tuple[Array, Array, float]:
        """Accept ill-conditioned ``left`` and ``right``, and also return a bound on the relative error of l(i)r(j)."""
        self._max_vector_error = _MAX_FIRST_ORDER_ERROR
        left = self.left
        right = self.right
        return left, right, _PRODUCT_ERROR_FACTOR * self._vector_error

    def _correct_vector(self, vector: Array, derivative: Array, solve: _Solve, factors: Array) -> Array:
        """Apply the last Newton step to x or y, whose derivative in s is -``derivative``, and check the error.

        The ``factors`` undo the Doob transform.
        """
        iterate = self._iterate
        correction = iterate.newton_step * derivative
        perturbation = vector * (self._diagonal_errors + self._eigenvalue_error) + _UNDERFLOW_FLOW * vector.sum()
        errors = self._solve_off_root(iterate, solve, perturbation) + correction * (correction / (vector + _FLOOR))
        self._check_errors(vector * factors, errors * factors)
        self._check_path_length()
        return np.maximum(vector + correction, 0) * factors

    def _check_errors(self, vector: Array, errors: Array) -> None:
        """Add the largest relative error of ``vector`` to those of the vectors from which it may derive."""
        self._vector_error += (errors / np.maximum(vector, MIN_ACCURATE_VALUE * vector.sum())).max()
        if not self._vector_error <= self._max_vector_error:
            raise FloatingPointError("the dominant eigenvector is ill-conditioned")
        self._report_error(self._vector_error)

    def _report_error(self, error: float) -> None:
        self._record_error(lambda: error)

    def _check_path_length(self) -> None:
        if len(self.row_sums) > MAX_PATH_LENGTH:
            check_distance(self.chain, self._iterate.left, self._iterate.root)

    def solve_shifted(self, jumps: CooMatrix, row_sums: Array, inflow: Array) -> Array:
        jumps, row_sums = self._rescale(jumps, row_sums)
        chain = KilledChain(jumps)
        solver = plan_elimination(chain)(chain.build_rates(self._eigenvalue - row_sums))
        growth = _bound_growth(solver, self._eigenvalue - row_sums)
        if not growth <= _MAX_GROWTH:
            raise FloatingPointError("the elimination of the shifted generator is unstable")
        solution = solver.solve_left(inflow / self._unit)
        diagonal_errors = self._eigenvalue_error + _EPSILON * (1 + growth) * (abs(self._eigenvalue) + abs(row_sums))
        underflow = _UNDERFLOW_FLOW * (1 + solution.sum())
        self._check_errors(solution, solver.solve_left(solution * diagonal_errors + underflow))
        if jumps.size > MAX_PATH_LENGTH:
            check_distance(chain, solution, int(inflow.argmax()))
        return solution

    def normalize(self, vector: Array) -> Array:
        return vector / vector.sum()
