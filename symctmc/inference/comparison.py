"""The likelihood-ratio test between nested fits."""

from dataclasses import dataclass

from scipy.special import chdtrc

from ..errors import SymCTMCError, format_label
from .blas import limit_blas_threads
from .chi_bar_squared import compute_tail_probability
from .fit import Fit
from .likelihood_fit import LikelihoodFit
from .path_fit import PathFit
from .regression.result import RegressionFit
from .tangent_cones import build_cones, list_transitions
lazy from .regression.cones import build_regression_cones, check_nested_options

_ZERO_STATISTIC = 1e-6  # the optimizer determines a log-likelihood no better
_MIN_STATISTIC = -1e-4  # below it, the larger model does not contain the smaller one


@dataclass(frozen=True)
class RatioTest:
    """The result of a likelihood-ratio test.

    Attributes
    ----------
    statistic : float
        Twice the difference of the log-likelihoods.
    degrees_of_freedom : int
        The difference of the numbers of parameters.
    p_value : float
        From the chi-squared distribution or, with parameters on the boundary, from the chi-bar-squared distribution.
    on_boundary : bool
        Whether the smaller model sets rates, positive symbols or misclassification probabilities of the larger to 0.
    """

    statistic: float
    degrees_of_freedom: int
    p_value: float
    on_boundary: bool


def likelihood_ratio(smaller: Fit, larger: Fit) -> RatioTest:
    """Test a fit against a larger one to the same data, of which it is a special case.

    The p-value allows for tested rates that are 0 in the smaller model, and for other rates that may be 0 in both.

    Parameters
    ----------
    smaller, larger : Fit
        Fits to the same paths, panel data, counts or signal. That they are nested cannot be fully checked. Fits to a
        signal must have the same number of states and the same block size. The larger fit may add covariates, change
        times and misclassification.

    Returns
    -------
    RatioTest

    Examples
    --------
    >>> import symctmc as sc
    >>> counts = [[90, 10], [20, 80]]
    >>> symmetric = sc.fit_counts(counts, interval=1, model=sc.Chain({(0, 1): "a", (1, 0): "a"}))
    >>> round(sc.likelihood_ratio(symmetric, sc.fit_counts(counts, interval=1)).p_value, 3)
    0.046
    """
    _check_comparable(smaller, larger)
    if isinstance(smaller, RegressionFit):
        check_nested_options(smaller, larger)
    smaller_transitions = set(list_transitions(smaller))
    larger_transitions = set(list_transitions(larger))
    larger_count = larger.parameter_count
    if isinstance(larger, PathFit):  # it allows every transition, and lists only the observed ones
        larger_count = len(smaller_transitions | larger_transitions)
    elif surplus := smaller_transitions - larger_transitions:
        raise SymCTMCError(
            f"only the first fit has the transition {format_label(min(surplus))}; give the smaller one first"
        )
    degrees = larger_count - smaller.parameter_count
    statistic = 2 * (larger.log_likelihood - smaller.log_likelihood)
    if degrees <= 0 or statistic < _MIN_STATISTIC:
        raise SymCTMCError(
            "the first fit is not a special case of the second; give the smaller one first, or compare their aic"
        )
    statistic = max(statistic, 0.0)
    p_value = float(chdtrc(degrees, statistic))
    on_boundary = bool(larger_transitions - smaller_transitions)
    with limit_blas_threads():
        cones = []
        if isinstance(larger, RegressionFit):
            cones = build_regression_cones(smaller, larger, degrees)
        elif isinstance(smaller, LikelihoodFit) and not isinstance(smaller, RegressionFit):
            cones = build_cones(smaller, larger, degrees)
        if cones:
            p_value = max(compute_tail_probability(statistic, null, alternative) for null, alternative in cones)
            on_boundary |= bool(cones[0][1].is_constrained.any())
    return RatioTest(statistic, degrees, p_value if statistic > _ZERO_STATISTIC else 1.0, on_boundary)


def _check_comparable(smaller: Fit, larger: Fit) -> None:
    for name, fit in (("smaller", smaller), ("larger", larger)):
        if not isinstance(fit, Fit):
            raise SymCTMCError(f"{name} must be a Fit, not a {type(fit).__name__}")
        if not fit.has_errors:
            raise SymCTMCError(f"{name} is a fit to probabilities, which have no sample size; the test needs counts")
        if not fit.converged:
            raise SymCTMCError(f"{name} has not converged; the test needs two fits that have converged")
    if smaller._fingerprint != larger._fingerprint:
        raise SymCTMCError(
            "the two fits are to different data, or differ in end, exact_entry, censored_states, dropped rows or"
            " block_size, or only one uses channels"
        )
    has_hidden_states = isinstance(smaller, LikelihoodFit) and smaller._likelihood is None
    if has_hidden_states and len(smaller.time_in) != len(larger.time_in):
        raise SymCTMCError(
            f"the fits have {len(smaller.time_in)} and {len(larger.time_in)} hidden states, and the statistic then has"
            " no chi-squared limit; compare their bic"
        )
