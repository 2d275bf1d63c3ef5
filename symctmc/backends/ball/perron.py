"""Rigorous enclosures of the Perron root and vectors."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from flint import arb, ctx

from ..base import Array, Budget, Scalar, Solver
from ..coo_matrix import CooMatrix, scatter_add
from ..floating.perron import FloatPerronPair
from ..perron import Iterate, KilledChain, PerronIteration, apply_doob_transform
from .elimination import eliminate_states

_FLOAT_AGREEMENT = 1e-13  # a guess that is this close to the estimate in floats may have more correct digits
_MAX_ELIMINATIONS = 12  # that a well-conditioned job needs, with one increase of the precision
_NOISE_BITS = 4  # a residual or a step within so many bits of its rounding error ends the iteration
_get_lower_bounds = np.frompyfunc(lambda value: arb(value).lower(), 1, 1)


def _to_floats(balls: Array) -> Array:
    floats = balls.astype(float)
    if not np.isfinite(floats).all():
        raise FloatingPointError("an entry of the matrix is outside the range of floats")
    return floats


class BallPerronPair(PerronIteration):
    """A ``PerronPair`` of balls, which are wide if the working precision is too low."""

    def __init__(self, jumps: CooMatrix, row_sums: Array, budget: Budget, guess: Scalar | None = None) -> None:
        super().__init__(jumps, row_sums * arb(1))
        self._budget = budget
        self._has_factorized = False
        self._scaling = np.full(jumps.size, arb(1))  # the vector of the Doob transform
        # These hold where floats overflow. The radii of a dense solve would then hide the tiny entries of a vector.
        self._eliminate = partial(eliminate_states, allows_dense_solve=False)
        self.root = int(self.round_down(self.row_sums - self.chain.jumps.sum_rows()).argmax())
        if jumps.size > 1 and self.lower < self.upper:
            self.run(self._improve_guess(guess), max_iterations=4 * ctx.prec)
        self.eigenvalue = self.lower if self.lower == self.upper else self.lower.union(self.upper)
        self.estimate = self.eigenvalue

    def _improve_guess(self, guess: Scalar | None) -> arb | None:
        """Choose the root state, the first shift and a Doob transform in floats, where an iteration is much cheaper."""
        jumps = self.chain.jumps
        with suppress(FloatingPointError, OverflowError), np.errstate(all="raise", under="ignore"):
            float_jumps = replace(jumps, entries=_to_floats(jumps.entries))
            pair = FloatPerronPair(float_jumps, _to_floats(self.row_sums), None, lambda _: None)
            self.root = pair.root
            self._eliminate = partial(eliminate_states)
            scaling = pair.get_stabilizing_vector()
            if scaling is not None and scaling.min() > 0:  # without it, radii grow exponentially along a drift
                self._scaling *= scaling.astype(object)
                self.chain.jumps, changes = apply_doob_transform(jumps, self._scaling)
                self.row_sums = self.row_sums + scatter_add(jumps.rows, changes, jumps.size)
            if guess is None or not abs(float(guess) - pair.estimate) < _FLOAT_AGREEMENT * abs(pair.estimate):
                guess = arb(pair.estimate)
        return None if guess is None else self.round_down(guess)

    def round_down(self, values: Scalar) -> Scalar:
        return _get_lower_bounds(values)

    def _factorize_at(self, shift: arb) -> Solver:
        rates = self.chain.build_rates(shift - self.row_sums, self.root)
        if self._has_factorized:
            return self._eliminate(self.chain.pattern, rates, self._budget)
        # The first elimination gets only its share of the budget, so that a job that is too large is refused early.
        self._has_factorized = True
        allowance = self._budget.remaining_work / _MAX_ELIMINATIONS
        trial_budget = Budget(allowance, self._budget.error_message)
        solver = self._eliminate(self.chain.pattern, rates, trial_budget)
        if solver.core:
            trial_budget.check(2 * solver.core_work)
        self._budget.consume(allowance - trial_budget.remaining_work)
        solver.budget = self._budget
        return solver

    def evaluate(self, shift: arb) -> Iterate | None:
        solver = self._factorize_at(shift)
        left, right = self.solve_vectors(solver)
        if (right < 0).any() or (left < 0).any():
            return None
        if not ((right > 0).all() and (left > 0).all()):
            raise ZeroDivisionError("the shifted matrix may be singular")
        # The first form keeps the digits of a tiny root, and the second those of a chain with a strong drift.
        killing_rates = shift - self.row_sums
        residuals = left @ killing_rates, killing_rates[self.root] + self.chain.get_row(self.root) @ (1 - right)
        return Iterate(shift, self.root, solver, left, right, min(residuals, key=arb.rad), left * right)

    def has_converged(self, iterate: Iterate) -> bool:
        if iterate.residual.rel_accuracy_bits() < _NOISE_BITS or iterate.residual.is_zero():
            return True
        return bool(abs(iterate.newton_step) < abs(iterate.shift) * arb((1, _NOISE_BITS - ctx.prec)))

    @cached_property
    def _vectors(self) -> tuple[Array, Array]:
        """Solve with the whole enclosure of the root as the shift, so that the solutions enclose the eigenvectors."""
        if len(self.row_sums) == 1:
            return np.array([arb(1)]), np.array([arb(1)])
        left, right = self.solve_vectors(self._factorize_at(self.eigenvalue))
        return left / self._scaling, right * self._scaling

    @cached_property
    def left(self) -> Array:
        return self.normalize(self._vectors[0])

    @cached_property
    def right(self) -> Array:
        right = self._vectors[1]
        return right / (self.left @ right)

    def solve_shifted(self, jumps: CooMatrix, row_sums: Array, inflow: Array) -> Array:
        chain = KilledChain(jumps)
        rates = chain.build_rates(self.eigenvalue - row_sums)
        return eliminate_states(chain.pattern, rates, self._budget).solve_left(inflow)

    def normalize(self, vector: Array) -> Array:
        return vector / vector.sum()


def is_root_below(jumps: CooMatrix, row_sums: Array, bound: arb, budget: Budget) -> bool:
    """Try to prove that the Perron root of B is below s = ``bound``. It is if (sI - B)x = 1 has a positive solution."""
    chain = KilledChain(jumps)
    with suppress(ZeroDivisionError):
        solver = eliminate_states(chain.pattern, chain.build_rates(bound - row_sums), budget)
        return bool((solver.solve_right(np.full(jumps.size, arb(1))) > 0).all())
    return False
