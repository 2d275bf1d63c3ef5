"""Section 2: the fixed point of the estimates, which maximizes the likelihood of the signal."""

import warnings

import numpy as np
from mpmath import mpf

import symctmc as sc
from symctmc import Case, Route, Statement

from ..hypotheses import get_initial_distribution
from ..oracles import EvidenceIterator, Formula
from ..oracles.array_comparison import ArrayPair, check_arrays
from ..oracles.comparison import mp
from ..oracles.derivatives import compute_derivatives
from ..oracles.reference_filter import HiddenModel, Numbers
from .signal_examples import Example, Floats, Sampling, round_values

_EDGES = ((0, 1), (1, 0))
_SAMPLE_COUNT = 400
_DT = 0.25
_DIGITS = 26
#: The fit stops within 0.01 standard errors of the maximum, and these are under 30% of the estimates.
_ESTIMATE_TOLERANCE = 3e-3
#: The fit takes the information of rounded samples, near the maximum. The manual allows about 1% at this length.
_STANDARD_ERROR_TOLERANCE = 0.02


def _make_example(description: str, sampling: Sampling, noise: str | list[str]) -> Example:
    hidden = sc.HiddenChain(sc.Chain({(0, 1): "1/2", (1, 0): "4/5"}, initial=1), [-1, 2], noise)
    signal = sc.simulate_signal(hidden, _SAMPLE_COUNT * _DT, _DT, seed=0, sampling=sampling)
    values = round_values(signal.values)
    values[len(values) // 3] = np.nan
    return Example(description, hidden, sampling, np.full(len(values), _DT), values)


def _build_model(parameters: Numbers, initial_state: int) -> HiddenModel:
    """The `parameters` are two rates, two levels, and one or two noises."""
    generator = np.array([[-parameters[0], parameters[0]], [parameters[1], -parameters[1]]])
    return HiddenModel(generator, np.identity(2)[initial_state], parameters[2:4], np.resize(parameters[4:], 2))


def _concatenate_values(*parts: sc.Vector | float) -> Floats:
    return np.hstack([np.asarray(part) for part in parts])


def _check_fit(example: Example, formula: Formula) -> EvidenceIterator:
    has_noise_by_state = isinstance(example.hidden.noise, sc.Vector)
    with warnings.catch_warnings(action="ignore", category=sc.FitWarning):  # a rejected fit fails the comparison
        fit = sc.fit_signal(example.signal, 2, noise_by_state=has_noise_by_state)
    estimates, standard_errors = formula(
        _concatenate_values(fit.rates, fit.levels, fit.noise),
        _concatenate_values(fit.standard_errors, fit.level_errors, fit.noise_error),
    )
    point = np.array([mp.mpf(estimate) for estimate in estimates])
    candidates = [example.run_reference_filter(_build_model(point, state), _DIGITS) for state in range(2)]
    initial_state = int(np.argmax([float(candidate.log_likelihood) for candidate in candidates]))
    reference = candidates[initial_state]

    def compute_log_likelihood(parameters: Numbers) -> mpf:
        return example.run_reference_filter(_build_model(parameters, initial_state), _DIGITS).log_likelihood

    gradient, hessian = compute_derivatives(compute_log_likelihood, point)
    covariance = np.linalg.inv(-hessian)
    variances = covariance.diagonal()
    names = ["q(0,1)", "q(1,0)", "c(0)", "c(1)", *(["σ(0)", "σ(1)"] if has_noise_by_state else ["σ"])]
    maximizer = estimates + covariance @ gradient
    reference_errors = np.sign(variances) * np.sqrt(abs(variances))  # negative unless the point is a maximum
    pairs = [
        *map(ArrayPair, names, estimates, maximizer, strict=True),
        ArrayPair("likelihood ratio", np.exp(fit.log_likelihood - float(reference.log_likelihood)), 1.0),
        ArrayPair("Ĵ", np.asarray(fit.jumps), reference.compute_jumps(_EDGES)[-1], ["0 → 1", "1 → 0"]),
        ArrayPair("Ô", np.asarray(fit.time_in), reference.time_in[-1], range(2)),
        ArrayPair("initial probability", get_initial_distribution(fit.hidden.chain)[initial_state], 1.0),
    ]
    summary = "the estimates of fit_signal, against a Newton step on the exact log-likelihood"
    yield check_arrays(summary, example.scope, pairs, _ESTIMATE_TOLERANCE)
    error_names = [f"standard error of {name}" for name in names]
    pairs = list(map(ArrayPair, error_names, standard_errors, reference_errors, strict=True))
    summary = "its standard errors, against the Hessian of the exact log-likelihood"
    yield check_arrays(summary, example.scope, pairs, _STANDARD_ERROR_TOLERANCE)


def _check_fits(case: Case, formula: Formula) -> EvidenceIterator:
    yield from _check_fit(_make_example("2 states", "averaged", "2/5"), formula)
    yield from _check_fit(_make_example("2 states, with a noise for each", "instant", ["1/2", "4/5"]), formula)


MAXIMUM_LIKELIHOOD = Statement(
    "elliott-moore.section-2.maximum-likelihood",
    title="The maximum-likelihood fit to a signal",
    claim="The fit to a signal is a maximum of its likelihood, where Â = A and ĉ = c. Its standard errors come from the"
    " inverse of the observed information.",
    latex=r"\nabla \log L(\hat\theta) = 0, \quad \mathrm{se}(\hat\theta_k)^2 = \left[-\nabla^2 \log L(\hat\theta)"
    r"\right]^{-1}_{kk}",
    hypothesis="The maximum lies in the interior. The paper refers to its source for this view of the estimates.",
    unchecked="The maximum is checked to be local, and not to be global.",
    formula=lambda estimates, standard_errors: (estimates, standard_errors),
    routes=(Route("precision", _check_fits),),
    wrong_versions={
        "the estimates are off by a tenth of a standard error": lambda values, errors: (values + errors / 10, errors),
        "the standard errors are 5% too small": lambda values, errors: (values, 0.95 * errors),
    },
)

STATEMENTS = (MAXIMUM_LIKELIHOOD,)
