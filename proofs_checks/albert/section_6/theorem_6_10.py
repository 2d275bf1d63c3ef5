"""Theorem 6.10: the limit of q̂ and its covariances. As in the proof, ξ/λ stands for √T(q̂ - q), which has no moments."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from symctmc import Case, Sample, Statement, check_means
from symctmc.certificates import MOMENT_CLAIMS

from ...hypotheses import check_irreducible
from ...oracles import Edge, EvidenceIterator, Formula
from ...oracles.determinants import check_exact_identity, get_determinants
from ...oracles.high_precision import PreciseGenerator, check_agreement, select_within_budget
from ...oracles.labels import format_entry, label_pairs
from ...oracles.long_run import get_mixing, simulate_long_paths
from ...proofs import (
    get_diagonal_entry,
    make_moment_proof,
    make_proof_routes,
)
from .common import IRREDUCIBLE, POSITIVE_COFACTORS, AnyChain, make_routes
from .lemma_6_7 import UNIQUENESS_PROOF

_ESTIMATE = "lim q̂"
_VARIANCE = "σ²"


class _Limits(NamedTuple):
    estimate: Mapping[Edge, Any]
    variance: Mapping[Edge, Any]

    def label_values(self) -> dict[str, Any]:
        return label_pairs(_ESTIMATE, self.estimate) | label_pairs(_VARIANCE, self.variance)


def _check_limits_exactly(case: Case, formula: Formula) -> EvidenceIterator:
    if not case.chain.rates:
        return
    claimed = formula(case.chain)
    expanded = get_determinants(case.chain)
    stationary = expanded.time_rates
    ratios = {edge: rate / stationary[edge[0]] for edge, rate in expanded.jump_rates.items()}
    summary = "the limits of E N/T and E A/T have the claimed ratio"
    yield check_exact_identity(summary, label_pairs(_ESTIMATE, claimed.estimate), label_pairs(_ESTIMATE, ratios))

    claimed_covariances = {}
    covariances = {}
    for (first, second), covariance in expanded.residual_covariances.items():
        is_variance = first == second
        name = format_entry(_VARIANCE, *first) if is_variance else f"Cov {first}, {second}"
        claimed_covariances[name] = claimed.variance[first] if is_variance else 0
        covariances[name] = covariance / stationary[first[0]] / stationary[second[0]]
    summary = (
        "the limit covariance matrix, from the curvature of the leading eigenvalue, is diagonal with these variances"
    )
    yield check_exact_identity(summary, claimed_covariances, covariances)


def _check_limits_precisely(case: Case, formula: Formula) -> EvidenceIterator:
    chain = case.chain
    edges = select_within_budget(list(chain.rates), chain)
    if not edges:
        return

    def differentiate(precise: PreciseGenerator) -> dict[str, Any]:
        stationary = {source: precise.compute_time_rate(source) for source in {source for source, _ in edges}}
        estimates = {}
        variances = {}
        for edge in edges:
            estimates[edge] = precise.compute_jump_rate(edge) / stationary[edge[0]]
            eigenvalue = precise.compute_growth_rate(precise.build_residual_matrix({edge: 1}))
            variances[edge] = 2 * eigenvalue / (precise.epsilon * stationary[edge[0]]) ** 2
        return _Limits(estimates, variances).label_values()

    summary = "the limit of q̂ and its variance, by differencing the leading eigenvalue"
    yield check_agreement(
        summary, chain, lambda view: formula(view).label_values(), differentiate, 2 * len(chain.rates)
    )


def _check_limits_by_simulation(case: Case, formula: Formula) -> EvidenceIterator:
    if not case.chain.rates:
        return
    claimed = formula(case.chain)
    mixing = get_mixing(case)
    paths = simulate_long_paths(case)
    T = paths.horizon
    mean_counts, biases = mixing.compute_mean_counts(T)
    square_variances = mixing.bound_squared_residual_variance(T)
    estimates = []
    variances = []
    for index, edge in enumerate(case.chain.rates):
        counts = paths.statistics.jumps[edge]
        times = paths.statistics.time_in[edge[0]]
        rate = mixing.rates[index]
        limit = float(claimed.estimate[edge])
        mean_time = mixing.stationary[mixing.source[index]] * T
        sample = Sample(
            format_entry(_ESTIMATE, *edge),
            limit + (counts - limit * times) / mean_time,
            limit,
            bias=0,
            variance=(mean_counts[index] + biases[index]) / mean_time**2,
            size=rate,
        )
        estimates.append(sample)
        scale = T / mean_time**2
        sample = Sample(
            format_entry(_VARIANCE, *edge),
            (counts - rate * times) ** 2 * scale,
            float(claimed.variance[edge]),
            bias=biases[index] * scale,
            variance=square_variances[index] * scale**2,
            size=mean_counts[index] * scale,
        )
        variances.append(sample)
    yield from check_means("q̂, linearised, against its limit", estimates, paths.scope)
    yield from check_means("the mean of T(q̂ - q)², linearised, against the limit variance", variances, paths.scope)


def _compute_flows(chain: AnyChain) -> dict[Edge, Any]:
    stationary = chain.stationary()
    return {edge: rate * stationary[edge[0]] for edge, rate in chain.rates.items()}


_PROOFS = (
    make_moment_proof(
        "the limit covariances: for the linearised errors ξ/λ, they are q/λ on the diagonal and 0 off it",
        *MOMENT_CLAIMS["long-path-covariance"],
        lambda formula, evaluator, states: get_diagonal_entry(formula(evaluator.chain).variance, states),
        analytic_axioms=("ergodic-theorem", "martingale-central-limit-theorem"),
    ),
    replace(UNIQUENESS_PROOF, summary="λ(i) is Q^(i,i)/ρ (Lemma 6.7), so q/λ is σ²", evaluate_formula=None),
    make_moment_proof(
        "the value of the limit of q̂: the limits of E N/T and E A/T have the ratio q",
        *MOMENT_CLAIMS["long-path-limit"],
        lambda formula, evaluator, states: formula(evaluator.chain).estimate[states["i"], states["j"]],
        analytic_axioms=("ergodic-theorem",),
    ),
)

THEOREM_6_10 = Statement(
    "albert.theorem-6.10",
    title="Consistency and limit variances from one path",
    claim="q̂ = N/A tends to q, and the errors √T(q̂ - q) become independent normals with variances σ² = q(i,j)"
    " ρ/Q^(i,i).",
    latex=r"\sqrt{T}\,(\hat{q}_T(i,j) - q(i,j)) \Rightarrow N\left(0, \frac{q(i,j)\,\rho}{Q^{(i,i)}}\right)",
    unchecked="The certificates cover the value of the limit and the limit covariances of the linearised errors. That q̂"
    " converges almost surely (the ergodic theorem), and that its errors become jointly normal and so independent (a"
    " central limit theorem, as in Theorem 6.5), is assumed. The parts of this statement test q̂ itself.",
    hypothesis=IRREDUCIBLE,
    unmet=check_irreducible,
    erratum=POSITIVE_COFACTORS,
    formula=lambda chain: _Limits(chain.rates, chain.asymptotic_variance()),
    routes=(
        *make_routes(_check_limits_exactly, _check_limits_precisely, _check_limits_by_simulation),
        *make_proof_routes(*_PROOFS),
    ),
    wrong_versions={
        "variance qλ for q/λ": lambda chain: _Limits(chain.rates, _compute_flows(chain)),
        "q̂ tends to qλ": lambda chain: _Limits(_compute_flows(chain), chain.asymptotic_variance()),
        "the variance is 20% larger": lambda chain: _Limits(
            chain.rates, {edge: variance * 6 / 5 for edge, variance in chain.asymptotic_variance().items()}
        ),
    },
)

STATEMENTS = (THEOREM_6_10,)
