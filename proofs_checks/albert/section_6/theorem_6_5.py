"""Theorem 6.5: the limit of the moment generating function, with ρ and Corollary 6.6."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from symctmc import Case, Route, Sample, Statement, check_means
from symctmc.certificates import MOMENT_CLAIMS

from ...hypotheses import check_zero_is_simple
from ...oracles import Edge, EvidenceIterator, Formula
from ...oracles.claim_text import EPSILON, Assignment, TextEvaluator
from ...oracles.comparison import check_upper_bounds, select_evenly, to_mpf
from ...oracles.determinants import check_exact_identity, get_determinants
from ...oracles.finite_horizon import build_residual
from ...oracles.high_precision import MAX_EXPM_STATES, PreciseGenerator, check_agreement
from ...oracles.labels import format_entry
from ...oracles.long_run import get_mixing, simulate_long_paths
from ...oracles.reducible_chains import ONE_CLOSED_CLASS, REDUCIBLE_CHAINS, find_classes, make_example_route
from ...oracles.uniformization import choose_uniformization_rate
from ...proofs import make_derivation_proof, make_moment_proof, make_proof_routes
from ..section_2 import ANY_CHAIN
from .common import SIMPLE_ZERO, AnyChain, make_routes, make_weights


def _check_mgf_exactly(case: Case, formula: Formula) -> EvidenceIterator:
    expanded = get_determinants(case.chain)
    constant_term, linear_term, gamma = expanded.residual_determinant
    limit = formula(case.chain, expanded.omega)
    exponent = limit.exp if isinstance(limit, sp.exp) else sp.log(limit)
    names = ("lim det R", "lim √t det R", "lim t det R/ρ")
    yield check_exact_identity(
        "t det R(ω,t) tends to ρ times the exponent, for all ω; by Lemma 6.3 that gives the limit",
        dict(zip(names, [0, 0, exponent], strict=True)),
        dict(zip(names, [constant_term, linear_term, gamma / expanded.rho], strict=True)),
    )


def _check_mgf_precisely(case: Case, formula: Formula) -> EvidenceIterator:
    chain = case.chain
    stationary = chain.stationary()
    jump_rate = sum(stationary[source] * rate for (source, _), rate in chain.rates.items())
    omega = make_weights(reversed(list(chain.rates)), 1 / sp.sqrt(jump_rate) if jump_rate else 1)  # an exponent near 1
    is_small = len(chain.states) <= MAX_EXPM_STATES

    def compute_limit(precise: PreciseGenerator) -> dict[str, Any]:
        matrix = precise.build_residual_matrix(omega)
        if is_small:
            return {"lim φ": sum(precise.propagate_to_limit(matrix).values())}
        return {"lim φ": precise.mp.exp(precise.compute_growth_rate(matrix) / precise.epsilon**2)}

    summary = f"φ(ω;t) at t ≥ 1e140, from {'the exponential' if is_small else 'the leading eigenvalue'} of R(ω,t)"
    yield check_agreement(summary, chain, lambda view: {"lim φ": formula(view, omega)}, compute_limit)


def _check_mgf_by_simulation(case: Case, formula: Formula) -> EvidenceIterator:
    if len(case.chain.closed_classes()[0]) == 1:
        return  # paths are absorbed, and leave nothing random in the limit
    mixing = get_mixing(case)
    paths = simulate_long_paths(case)
    counts, _ = mixing.compute_mean_counts(paths.horizon)
    # Weigh the transitions that recur within a path equally, so that the exponent is about 1/2.
    is_used = counts >= min(5, counts.max())
    omega = np.zeros(len(counts))
    omega[is_used] = (-1.0) ** np.arange(is_used.sum()) * np.sqrt(paths.horizon / counts[is_used] / is_used.sum())
    weights = {edge: w for edge, w in zip(case.chain.rates, omega.tolist(), strict=True) if w}
    rates = case.chain.numeric().rates
    residuals = sum(
        w * (paths.statistics.jumps[e] - rates[e] * paths.statistics.time_in[e[0]]) for e, w in weights.items()
    )
    mean = min(mixing.residual_mgf(omega, paths.horizon), 1e100)
    mean_square = min(mixing.residual_mgf(2 * omega, paths.horizon), 1e100)
    values = np.exp((-np.asarray(residuals) / math.sqrt(paths.horizon)).clip(max=200))
    claimed = min(float(formula(case.chain, weights)), 1e100)
    limit = math.exp(0.5)
    sample = Sample("lim φ", values, claimed, abs(mean - limit), max(mean_square - mean**2, 0), size=limit / 2)
    scope = paths.scope
    if not is_used.all():
        scope += f", ω on {is_used.sum()} of {len(is_used)} transitions"
    yield from check_means("the mean of exp(-<ξ,ω>) against the limit", [sample], scope)


def _scale_exponent(chain: AnyChain, omega: Mapping[Edge, Any], factor: sp.Expr) -> Any:
    return chain.limiting_mgf({edge: weight * sp.sqrt(factor) for edge, weight in omega.items()})


def _compute_limit_by_target(chain: AnyChain, omega: Mapping[Edge, Any]) -> sp.Expr:
    stationary = chain.stationary()
    return sp.exp(sum(chain.rates[edge] * stationary[edge[1]] * weight**2 / 2 for edge, weight in omega.items()))


def _evaluate_exponent(formula: Formula, evaluator: TextEvaluator, states: Assignment) -> sp.Expr:
    return EPSILON**2 * sp.log(formula(evaluator.chain, evaluator.weights))


_GAMMA_PROOF = make_derivation_proof(
    "the constant γ: for R(ω,t) of Theorem 6.2, with eps = 1/√t, w = ω and w(a,a) = 0, t det R tends to"
    " ½ Σ Q^(i,i) q(i,j) ω(i,j)²",
    "gamma",
    lambda formula, evaluator, states: evaluator.chain.rho() * _evaluate_exponent(formula, evaluator, states),
)
_EXPONENT_PROOF = make_derivation_proof(
    "the exponent: γ/ρ is ½ Σ λ(i) q(i,j) ω(i,j)², where x is λ",
    "exponent",
    _evaluate_exponent,
    analytic_axioms=("eigenvalue-perturbation",),
)

THEOREM_6_5 = Statement(
    "albert.theorem-6.5",
    title="Limiting moment generating function",
    claim="With ξ = (N - qA)/√T, E exp(-<ξ,ω>) tends to exp(½ Σ q(i,j) ω(i,j)² Q^(i,i)/ρ).",
    latex=r"\lim_{t \to \infty} \varphi(\omega; t)"
    r" = \exp\left(\frac{1}{2} \sum_{i \ne j} \frac{q(i,j)\,Q^{(i,i)}}{\rho}\,\omega(i,j)^2\right)",
    unchecked="The certificates cover the constant γ = lim t det R and the exponent γ/ρ. That φ tends to exp(γ/ρ)"
    " rests on Theorem 6.2 and on the analysis of Lemma 6.3, which are not proved for all sizes; the limit itself is"
    " checked numerically.",
    hypothesis=SIMPLE_ZERO,
    unmet=check_zero_is_simple,
    formula=lambda chain, omega: chain.limiting_mgf(omega),
    routes=(
        *make_routes(_check_mgf_exactly, _check_mgf_precisely, _check_mgf_by_simulation),
        make_example_route(_check_mgf_precisely, ONE_CLOSED_CLASS),
        *make_proof_routes(_GAMMA_PROOF, _EXPONENT_PROOF),
    ),
    wrong_versions={
        "no factor ½": lambda chain, omega: _scale_exponent(chain, omega, 2),
        "the factor 2/3 for ½": lambda chain, omega: _scale_exponent(chain, omega, sp.Rational(4, 3)),
        "Q^(j,j) for Q^(i,i)": _compute_limit_by_target,
    },
)


def _check_rho_exactly(case: Case, formula: Formula) -> EvidenceIterator:
    _, closed_classes = find_classes(case.chain)
    if len(closed_classes) > 1:
        return
    expanded = get_determinants(case.chain)
    computed = {
        "ρ, as the coefficient of x in det(Q + xI)": expanded.rho,
        "ρ, as Σ Q^(i,i)": sp.Add(*(expanded.cofactors[i, i] for i in case.chain.states)),
    }
    summary = "ρ against determinants expanded by definition, where zero is a simple eigenvalue"
    yield check_exact_identity(summary, dict.fromkeys(computed, formula(case.chain)), computed)


def _check_rho_precisely(case: Case, formula: Formula) -> EvidenceIterator:
    _, closed_classes = find_classes(case.chain)
    yield check_agreement(
        "ρ against det(Q + εI)/ε^k at ε ≤ 1e-70, for k closed classes",
        case.chain,
        lambda chain: {"ρ": formula(chain)},
        lambda precise: {"ρ": precise.compute_rho(len(closed_classes))},
    )


_RHO_PROOF = make_derivation_proof(
    "the coefficient of x in det(Q + xI) is the sum of the cofactors Q^(i,i)",
    "rho",
    lambda formula, evaluator, states: formula(evaluator.chain),
)

RHO = Statement(
    "albert.theorem-6.5.rho",
    title="The product of the non-zero eigenvalues",
    claim="The product ρ of the non-zero eigenvalues is the lowest non-zero coefficient of det(Q + xI). If zero is a"
    " simple eigenvalue, that is the sum of the cofactors Q^(i,i).",
    latex=r"\rho = \prod_{\mu_j \ne 0} \mu_j = \sum_i Q^{(i,i)}",
    unchecked="The certificate covers the sum of the cofactors, and assumes that det(Q + xI) is the product of x + μ"
    " over the eigenvalues μ. With several closed classes, the evidence is numeric only.",
    hypothesis=ANY_CHAIN,
    formula=lambda chain: chain.rho(),
    routes=(
        *make_routes(_check_rho_exactly, _check_rho_precisely),
        make_example_route(_check_rho_precisely, REDUCIBLE_CHAINS),
        *make_proof_routes(_RHO_PROOF),
    ),
    wrong_versions={"the eigenvalues of -Q": lambda chain: (-1) ** (len(chain.states) - 1) * chain.rho()},
)


def _check_mean_squares(case: Case, formula: Formula) -> EvidenceIterator:
    chain = case.chain
    numeric_chain = chain.numeric(digits=55)
    horizons = [multiple / choose_uniformization_rate(chain) for multiple in (1, 10**4, 10**8)]
    computed = {}
    bounds = {}
    for edge, T in product(select_evenly(list(chain.rates), 3), horizons):
        name = f"E ({format_entry('M', *edge)}/T)² at T = {float(T):.3g}"
        computed[name] = numeric_chain.expect((build_residual(chain, edge) / T) ** 2, T)
        bounds[name] = formula(to_mpf(chain.rates[edge]), to_mpf(T))
    if computed:
        yield check_upper_bounds("the mean square of M/T against its bound q/T, where M = N - qA", computed, bounds)


def _evaluate_mean_square(formula: Formula, evaluator: TextEvaluator, states: Assignment) -> Any:
    T = to_mpf(evaluator.T)
    bound = formula(evaluator.integrals.get_rate((states["i"], states["j"])), T)
    return bound * evaluator.integrals.integrate_once(states["i"]) / T


_MEAN_SQUARE_PROOF = make_moment_proof(
    "the mean square of (N - qA)/T is q/T times the mean fraction of time in state i",
    *MOMENT_CLAIMS["residual-mean-square"],
    _evaluate_mean_square,
    analytic_axioms=("chebyshev",),
)

COROLLARY_6_6 = Statement(
    "albert.corollary-6.6",
    title="The residuals vanish in probability",
    claim="(N - qA)/T tends to 0 in probability.",
    latex=r"\frac{N_T(i,j) - q(i,j)\,A_T(i)}{T} \to 0",
    unchecked="The certificate covers the mean square, q ∫ π(i) dt/T². That this is at most q/T, since π(i) ≤ 1, is"
    " checked numerically. The step from there to the claim is Chebyshev's inequality, which is assumed.",
    hypothesis=ANY_CHAIN,
    formula=lambda rate, T: rate / T,
    routes=(Route("precision", _check_mean_squares, 30), *make_proof_routes(_MEAN_SQUARE_PROOF)),
    wrong_versions={"the mean square is O(T^-1.1)": lambda rate, T: rate / T**1.1},
)

STATEMENTS = (THEOREM_6_5, RHO, COROLLARY_6_6)
