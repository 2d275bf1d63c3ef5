"""The parameters of a mechanism that give the same distribution of the signal.

Two generators Q and Q' give the same process of levels if Q T = T Q' for an invertible T whose rows sum to 1 and that
links only states of one level. For minimal representations the converse holds too (Kienker 1989). The solutions near
T = I are the structurally unidentifiable directions, whose number is at least the excess of the parameters over the
bound of Fredkin and Rice (1986). Isolated solutions, such as two swapped states, are discrete equivalents.
"""

from collections.abc import Iterator
from itertools import islice, permutations, product

import numpy as np
from scipy.linalg import orth
from scipy.optimize import least_squares

from ...backends.base import Array
from .mechanism import Mechanism

_RANK_TOLERANCE = 1e-8
_MIN_COMPONENT = 1e-5  # along the null directions, of a value that changes along them
_MAX_RESIDUAL = 1e-7  # of Q T = T Q', relative to the exit rates
_MAX_CONDITION_NUMBER = 1e5  # of T
_MAX_PERMUTATION_COUNT = 5040
_MAX_PERMUTED_STARTS = 12
_RANDOM_START_COUNT = 6
_MAX_EVALUATIONS = 40


def project_rates(mechanism: Mechanism, rates: Array) -> Array:
    """Find the parameters whose rates are closest to `rates`, by condition and transition, in their logarithms."""
    log_rates = np.log(rates)
    floor = rates * 1e-40

    def compute_residuals(coordinates: Array) -> Array:
        values, _ = mechanism.compute_rates_at_coordinates(coordinates)
        return (np.log(np.maximum(values, floor)) - log_rates).ravel()

    def compute_jacobian(coordinates: Array) -> Array:
        values, jacobian = mechanism.compute_rates_at_coordinates(coordinates)
        return (jacobian / np.where(values > floor, values, np.inf)[:, :, None]).reshape(-1, len(coordinates))

    # Unequal values keep differences of symbols from vanishing.
    ramp = np.linspace(0.5, 1, mechanism.parameter_count)
    starts = [
        mechanism.to_coordinates(np.where(mechanism.is_nonnegative, magnitude * factors, 0))
        for magnitude, factors in product((0.5, 1e-3, 1e3), (ramp, ramp[::-1]))
    ]
    start = min(starts, key=lambda coordinates: abs(compute_residuals(coordinates)).sum())
    result = least_squares(compute_residuals, start, compute_jacobian, max_nfev=_MAX_EVALUATIONS, ftol=1e-4)
    return mechanism.to_parameters(result.x)


def analyze_structure(mechanism: Mechanism) -> tuple[int, Array, Array]:
    """Return the number of unidentifiable directions, and masks of the parameters and of the rates that they change.

    The rank is that at a generic point with rates of one magnitude, so it does not depend on the data.
    """
    mechanism = mechanism.sample_conditions()
    shape = mechanism.condition_count, len(mechanism.transitions)
    rng = np.random.default_rng(0)
    parameters = project_rates(mechanism, np.exp(rng.normal(0, 0.5, shape)))
    parameters *= rng.uniform(0.9, 1, len(parameters))
    rates, jacobian = mechanism.compute_rates(parameters)
    rate_scales = np.where(rates > 0, rates, 1)
    effects = np.linalg.norm(jacobian / rate_scales[:, :, None], axis=(0, 1))
    scales = np.divide(1, effects, out=np.ones(len(effects)), where=effects > 0)
    singular_values, directions = compute_visibility(mechanism, parameters, scales)
    null_directions = directions[:, singular_values < _RANK_TOLERANCE]
    rate_changes = (jacobian * scales) @ null_directions / rate_scales[:, :, None]
    return (
        null_directions.shape[1],
        np.linalg.norm(null_directions, axis=1) > _MIN_COMPONENT,
        np.linalg.norm(rate_changes, axis=(0, 2)) > _MIN_COMPONENT,
    )


def compute_visibility(mechanism: Mechanism, parameters: Array, scales: Array) -> tuple[Array, Array]:
    """Compute the SVD of the changes of Q that no similarity explains, per change of the parameters by `scales`.

    Returns the singular values in ascending order, and a column for each one's direction.
    """
    basis = _build_similarity_basis(mechanism)
    rates, jacobians = mechanism.compute_rates(parameters)
    blocks = []
    for generator, jacobian in zip(_build_generators(mechanism, rates), jacobians, strict=True):
        weights = _compute_entry_weights(generator)
        changes = (_build_generators(mechanism, (jacobian * scales).T) * weights).reshape(len(scales), -1).T
        if len(basis):
            commutators = ((generator @ basis - basis @ generator) * weights).reshape(len(basis), -1).T
            span = orth(commutators, _RANK_TOLERANCE)
            changes = changes - span @ (span.T @ changes)
        blocks.append(changes)
    _, singular_values, directions = np.linalg.svd(np.vstack([*blocks, np.zeros((len(scales),) * 2)]), False)
    return singular_values[::-1], directions[::-1].T


def find_equivalents(mechanism: Mechanism, parameters: Array) -> Iterator[Array]:
    """Yield parameters with the same process of levels, found from permuted states and from random similarities."""
    mechanism = mechanism.sample_conditions()
    generators = _build_generators(mechanism, mechanism.compute_rates(parameters)[0])
    for order in _list_state_orders(mechanism, np.arange(mechanism.level_count)):
        if (solution := _solve_similarity(mechanism, generators[:, order][:, :, order])) is not None:
            yield solution
    basis = _build_similarity_basis(mechanism)
    rng = np.random.default_rng(0)
    for _ in range(_RANDOM_START_COUNT):
        similarity = np.identity(generators.shape[1]) + np.tensordot(rng.uniform(0, 1, len(basis)), basis, 1)
        start = np.linalg.solve(similarity, generators @ similarity)
        if len(basis):
            solution = _solve_similarity(mechanism, start)
        else:  # the rates are determined, but a formula may take one value twice
            solution = _solve_similarity(mechanism, start, rng.normal(0, 1, len(parameters)))
        if solution is not None:
            yield solution


def find_level_symmetries(mechanism: Mechanism, parameters: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each other order of the levels that gives the same signal, with its parameters."""
    mechanism = mechanism.sample_conditions()
    generators = _build_generators(mechanism, mechanism.compute_rates(parameters)[0])
    sizes = np.bincount(mechanism.level_indices)
    adjacency = mechanism.level_adjacency
    orders = map(np.array, islice(permutations(range(mechanism.level_count)), 1, _MAX_PERMUTATION_COUNT))
    reversal = [np.arange(mechanism.level_count)[::-1]] if mechanism.level_count > 7 else []
    automorphisms = (
        order
        for order in [*reversal, *orders]
        if (sizes[order] == sizes).all() and (adjacency[np.ix_(order, order)] == adjacency).all()
    )
    for level_order in islice(automorphisms, 120):
        for order in _list_state_orders(mechanism, level_order):
            if (solution := _solve_similarity(mechanism, generators[:, order][:, :, order])) is not None:
                yield level_order, solution
                break


def _list_state_orders(mechanism: Mechanism, level_order: Array) -> list[Array]:
    """List permutations that give the level g the states of ``level_order[g]``, first those that preserve the graph."""
    groups = [np.flatnonzero(column) for column in mechanism.level_indicators.T]
    positions = np.concatenate(groups).argsort()
    choices = [islice(permutations(groups[level]), _MAX_PERMUTATION_COUNT) for level in level_order]
    orders = [np.concatenate(choice)[positions] for choice in islice(product(*choices), _MAX_PERMUTATION_COUNT)]
    is_edge = _build_generators(mechanism, np.ones(len(mechanism.transitions))) > 0
    orders.sort(key=lambda order: np.count_nonzero(is_edge[np.ix_(order, order)] != is_edge))
    return [order for order in orders if (order != np.arange(len(order))).any()][:_MAX_PERMUTED_STARTS]


def _solve_similarity(mechanism: Mechanism, generators: Array, offset: Array | float = 0) -> Array | None:
    """Find parameters whose generators are similar to `generators`, with a T for each condition; or return None."""
    basis = _build_similarity_basis(mechanism)
    condition_count, size, _ = generators.shape
    parameter_count = mechanism.parameter_count
    weights = np.array([_compute_entry_weights(generator) for generator in generators])

    def unpack(unknowns: Array) -> tuple[Array, Array, Array]:
        rates, jacobian = mechanism.compute_rates_at_coordinates(unknowns[:parameter_count])
        coefficients = unknowns[parameter_count:].reshape(condition_count, len(basis))
        return _build_generators(mechanism, rates), jacobian, np.identity(size) + np.tensordot(coefficients, basis, 1)

    def compute_residuals(unknowns: Array) -> Array:
        candidates, _, similarities = unpack(unknowns)
        return ((similarities @ candidates - generators @ similarities) * weights).ravel()

    def compute_jacobian(unknowns: Array) -> Array:
        candidates, jacobian, similarities = unpack(unknowns)
        by_parameter = similarities[:, None] @ _build_generators(mechanism, jacobian.transpose(0, 2, 1))
        by_coefficient = basis @ candidates[:, None] - generators[:, None] @ basis
        by_coefficient = np.einsum("cd,ckij->cdkij", np.identity(condition_count), by_coefficient)
        columns = np.concatenate([by_parameter, by_coefficient.reshape(condition_count, -1, size, size)], axis=1)
        return (columns * weights[:, None]).transpose(0, 2, 3, 1).reshape(-1, len(unknowns))

    source = mechanism.transitions.source
    rates = abs(generators[:, source, mechanism.transitions.target])
    rates = np.where(rates > 0, rates, 1 / weights[:, source, source] / np.bincount(source)[source])
    coordinates = mechanism.to_coordinates(project_rates(mechanism, rates)) + offset
    start = np.pad(coordinates, (0, condition_count * len(basis)))
    with np.errstate(all="ignore"):
        # The equations are linear in T.
        start[parameter_count:] -= np.linalg.lstsq(
            compute_jacobian(start)[:, parameter_count:], compute_residuals(start)
        )[0]
        result = least_squares(compute_residuals, start, compute_jacobian, max_nfev=_MAX_EVALUATIONS, gtol=1e-14)
    candidates, _, similarities = unpack(result.x)
    is_valid = (candidates[:, source, mechanism.transitions.target] >= 0).all()
    if (
        not is_valid
        or abs(result.fun).max() > _MAX_RESIDUAL
        or np.linalg.cond(similarities).max() > _MAX_CONDITION_NUMBER
    ):
        return None
    return mechanism.to_parameters(result.x[:parameter_count])


def _build_similarity_basis(mechanism: Mechanism) -> Array:
    """Return a basis of the matrices T - I: E(i,j) - E(i,i) for each two states of one level."""
    size = len(mechanism.level_indices)
    is_shared = np.equal.outer(mechanism.level_indices, mechanism.level_indices)
    rows, columns = np.nonzero(is_shared & ~np.identity(size, dtype=bool))
    basis = np.zeros((len(rows), size, size))
    basis[np.arange(len(rows)), rows, columns] = 1
    basis[np.arange(len(rows)), rows, rows] = -1
    return basis


def _build_generators(mechanism: Mechanism, rates: Array) -> Array:
    """Replace the last axis of `rates`, by transition, with the two axes of a generator."""
    size = len(mechanism.level_indices)
    generators = np.zeros((*rates.shape[:-1], size, size))
    generators[..., mechanism.transitions.source, mechanism.transitions.target] = rates
    generators[..., range(size), range(size)] = -generators.sum(axis=-1)
    return generators


def _compute_entry_weights(generator: Array) -> Array:
    """Return the reciprocal of the geometric mean of the exit rates of each two states."""
    exit_rates = abs(generator.diagonal())
    exit_rates = np.maximum(exit_rates, 1e-6 * exit_rates.max() or 1)
    return 1 / np.sqrt(np.outer(exit_rates, exit_rates))
