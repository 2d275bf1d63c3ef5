"""The tangent cones of two nested models at the smaller fit, in coordinates whose information is the identity."""

import numpy as np
lazy from scipy.linalg import block_diag
lazy from scipy.optimize import least_squares

from ..backends.base import Array
from .chi_bar_squared import Cone
from .fit import Fit
from .likelihood_fit import LikelihoodFit
from .parameterization import FreeRates, Parameterization

NEAR_BOUNDARY = 2.5  # standard errors, within which the true value of a nuisance parameter may be 0
_RANK_TOLERANCE = 1e-6
_ZERO_EFFECT = 1e-3  # on the rates, in the standard errors from fully observed paths
_DIFFERENCE_STEP = 1e-4


def list_transitions(fit: Fit) -> list[tuple[str, ...]]:
    """List the transitions as text, since a model and a file may give one state different types."""
    transitions = fit._parameterization.transitions if isinstance(fit, LikelihoodFit) else fit.rates
    return [tuple(map(str, transition)) for transition in transitions]


def build_cones(smaller: LikelihoodFit, larger: Fit, degrees_of_freedom: int) -> list[tuple[Cone, Cone]]:
    """Build the null and the alternative cone: with the nuisance parameters free, then with the small ones at 0.

    The list is empty if no parameter is on the boundary, or if a model is singular at the smaller fit.
    """
    if isinstance(larger, LikelihoodFit):
        template = larger
        parameterization = larger._parameterization
    elif set(list_transitions(larger)) <= set(list_transitions(smaller)):
        template = smaller
        parameterization = FreeRates(smaller._transitions)
    else:
        return []
    estimates = smaller._parameters
    null_rates, null_jacobian = _extend_rates(smaller, template)
    is_nuisance = estimates.values < NEAR_BOUNDARY * estimates.standard_errors
    is_nuisance &= smaller._parameterization.is_nonnegative

    # Rates are measured in the standard errors from fully observed paths, and parameters by their effect on them.
    times = template._times[parameterization.transitions.source] + 1e-6 * template._times.sum()
    rate_scales = np.sqrt(null_rates * times + 1) / times
    point = _invert_parameterization(parameterization, null_rates, rate_scales, template._parameters.values)
    if point is None:
        return []
    jacobian = parameterization.compute_rates(point)[1] / rate_scales[:, None]
    effects = np.linalg.norm(jacobian, axis=0)
    is_zero = (point * effects < _ZERO_EFFECT) & parameterization.is_nonnegative
    if not (is_zero.any() or is_nuisance.any()) or not effects.all():
        return []
    jacobian /= effects
    null_jacobian /= rate_scales[:, None]
    null_effects = np.linalg.norm(null_jacobian, axis=0)
    null_directions = _express_in_basis(jacobian, null_jacobian / null_effects.clip(1e-300))
    # Tested parameters that are not those of the rates, such as a noise for each state, are unconstrained.
    extra_count = degrees_of_freedom - (len(point) - len(estimates.values))
    if null_directions is None or extra_count < 0:
        return []

    root = factor_information(*_compute_information(template, null_rates, jacobian * rate_scales[:, None]), is_zero)
    null_generators = np.pad(root @ null_directions, [(0, extra_count), (0, 0)])
    generators = block_diag(root, np.identity(extra_count))

    def pair_cones(is_null_constrained: Array, is_constrained: Array) -> tuple[Cone, Cone]:
        return Cone(null_generators, is_null_constrained), Cone(generators, np.pad(is_constrained, (0, extra_count)))

    is_moved = abs(null_directions) > _ZERO_EFFECT
    is_tested = is_zero & ~is_moved.any(axis=1)
    cones = [pair_cones(np.zeros_like(is_nuisance), is_tested)]
    if is_nuisance.any():
        # These parameters of the larger model reach 0 when the nuisance parameters do.
        remainders = point * effects - null_directions @ (is_nuisance * estimates.values * null_effects)
        is_shared = (abs(remainders) < _ZERO_EFFECT) & ~is_moved[:, ~is_nuisance].any(axis=1)
        cones.append(pair_cones(is_nuisance, is_tested | (is_shared & parameterization.is_nonnegative)))
    return cones


def _extend_rates(fit: LikelihoodFit, template: LikelihoodFit) -> tuple[Array, Array]:
    """Compute the rates of `fit` and their Jacobian on the transitions of `template`."""
    index_by_transition = {transition: index for index, transition in enumerate(list_transitions(template))}
    rows = [index_by_transition[transition] for transition in list_transitions(fit)]
    rates = np.zeros(len(index_by_transition))
    jacobian = np.zeros((len(rates), len(fit._parameters.values)))
    rates[rows], jacobian[rows] = fit._parameterization.compute_rates(fit._parameters.values)
    return rates.clip(0), jacobian


def _invert_parameterization(
    parameterization: Parameterization, rates: Array, rate_scales: Array, start: Array
) -> Array | None:
    """Find the parameters that give these rates, or None."""
    if parameterization.is_identity:
        return rates
    result = least_squares(
        lambda point: (parameterization.compute_rates(point)[0] - rates) / rate_scales,
        start,
        lambda point: parameterization.compute_rates(point)[1] / rate_scales[:, None],
        (np.where(parameterization.is_nonnegative, 0, -np.inf), np.inf),
        method="dogbox",
        x_scale="jac",
        xtol=1e-14,
        gtol=1e-14,
    )
    return result.x if result.cost < 1e-6 else None


def _express_in_basis(basis: Array, vectors: Array) -> Array | None:
    """Solve basis @ X = vectors. Return None if there is no solution, or either matrix has dependent columns."""
    if any(np.linalg.matrix_rank(matrix, _RANK_TOLERANCE) < matrix.shape[1] for matrix in (basis, vectors)):
        return None
    coefficients = np.linalg.lstsq(basis, vectors)[0]
    return coefficients if np.allclose(basis @ coefficients, vectors, atol=_ZERO_EFFECT) else None


def _compute_information(fit: LikelihoodFit, rates: Array, directions: Array) -> tuple[Array, Array]:
    """Compute the score and the observed information at `rates`, along the columns of `directions`.

    A fit that keeps no likelihood gives those at its own maximum, which is close under the null hypothesis.
    """
    likelihood = fit._likelihood
    if likelihood is None:
        return -fit._rates.boundary_profile[0] @ directions, directions.T @ fit._rates.information @ directions

    def compute_score(step: Array) -> Array:
        _, jumps_per_rate, times = likelihood.evaluate((rates + step).clip(likelihood.min_rate))
        return (jumps_per_rate - times[fit._parameterization.transitions.source]) @ directions

    score = compute_score(np.zeros(len(rates)))
    differences = [score - compute_score(_DIFFERENCE_STEP * direction) for direction in directions.T]
    information = np.array(differences) / _DIFFERENCE_STEP
    return score, (information + information.T) / 2


def factor_information(score: Array, information: Array, is_zero: Array) -> Array:
    """Compute R such that RᵀR is the nearest positive definite version of `information`."""
    # Where no observation needs a rate of 0, the log-likelihood is linear in it. Independence is then conservative.
    is_curved = information.diagonal() > np.maximum(0.1 * is_zero * score.clip(max=0) ** 2, 1e-8)
    scales = np.sqrt(np.where(is_curved, information.diagonal(), 1))
    correlations = information * np.outer(is_curved / scales, is_curved / scales) + np.diag(~is_curved)
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    return np.sqrt(eigenvalues.clip(1e-4))[:, None] * eigenvectors.T * scales
