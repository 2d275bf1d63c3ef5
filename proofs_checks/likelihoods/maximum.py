"""The checks of a fit against an oracle's log-likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from mpmath import mpf
from numpy.typing import NDArray

from ..oracles import EvidenceIterator
from ..oracles.comparison import check_floats, mp
from ..oracles.derivatives import compute_derivatives

MAXIMUM_CLAIM = "The fit is a maximum of it, and the standard errors come from the inverse of the observed information."
LOCAL_MAXIMUM = "The maximum is checked to be local, and not to be global."


@dataclass(frozen=True)
class FitSummary:
    """What a fit reports. The `estimates` are in the oracle's order; a nuisance parameter has no standard error."""

    log_likelihood: float
    estimates: Mapping[str, float]
    standard_errors: Mapping[str, float]


@dataclass(frozen=True)
class Tolerances:
    """The permitted errors: relative ones, except that `newton_step` is in standard errors."""

    log_likelihood: float
    newton_step: float
    standard_error: float


def check_maximum(
    fit: FitSummary,
    compute_log_likelihood: Callable[[NDArray[np.object_]], mpf],
    tolerances: Tolerances,
    *,
    checks_derivatives: bool = True,
) -> EvidenceIterator:
    """Check the value at the estimates and, if it agrees, the gradient and the Hessian there."""
    point = np.array([mp.mpf(value) for value in fit.estimates.values()])
    evidence = check_floats(
        "the log-likelihood of the fit, against the oracle's at the estimates",
        {"log-likelihood": fit.log_likelihood},
        {"log-likelihood": compute_log_likelihood(point)},
        tolerance=tolerances.log_likelihood,
    )
    yield evidence
    if not evidence or not checks_derivatives:
        return
    gradient, hessian = compute_derivatives(compute_log_likelihood, point)
    covariance = np.linalg.inv(-hessian)
    variances = covariance.diagonal()
    standard_errors = np.sign(variances) * np.sqrt(abs(variances))
    names = list(fit.estimates)
    yield check_floats(
        "the oracle's gradient at the estimates, as a Newton step in standard errors, against 0",
        {f"step of {name}": 0.0 for name in names},
        {f"step of {name}": step for name, step in zip(names, covariance @ gradient / standard_errors, strict=True)},
        tolerance=tolerances.newton_step,
        scale=1,
    )
    errors_by_name = dict(zip(names, standard_errors, strict=True))
    claimed = {f"standard error of {name}": error for name, error in fit.standard_errors.items()}
    computed = {f"standard error of {name}": errors_by_name[name] for name in fit.standard_errors}
    claimed["negative eigenvalues"] = len(names)
    computed["negative eigenvalues"] = float((np.linalg.eigvalsh(hessian) < 0).sum())
    summary = "the standard errors, against the oracle's Hessian, which must be negative definite"
    yield check_floats(summary, claimed, computed, tolerance=tolerances.standard_error)
