"""Theorem 6.9: the long-run averages. No finite check shows an almost-sure limit, so these find that of the mean."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy as sp

from symctmc import Case, Route, Sample, Statement, check_means, jumps, time_in
from symctmc.certificates import MOMENT_CLAIMS

from ...hypotheses import check_irreducible, check_zero_is_simple
from ...oracles import Edge, EvidenceIterator, Formula
from ...oracles.claim_text import Assignment, TextEvaluator
from ...oracles.comparison import DIGITS, check_close, select_evenly, to_mpf
from ...oracles.determinants import check_exact_identity, get_determinants
from ...oracles.high_precision import PreciseGenerator, check_agreement, select_within_budget
from ...oracles.labels import format_entry, label_pairs, label_states
from ...oracles.long_run import get_mixing, simulate_long_paths
from ...oracles.reducible_chains import ONE_CLOSED_CLASS, make_example_route
from ...oracles.uniformization import Uniformization, choose_uniformization_rate
from ...proofs import make_moment_proof, make_proof_routes
from .common import (
    IRREDUCIBLE,
    POSITIVE_COFACTORS,
    SIMPLE_ZERO,
    AnyChain,
    compute_jump_chain_stationary,
    make_routes,
    make_weights,
)

_TIME = "lim A/T "
_JUMPS = "lim N/T "


class _Averages(NamedTuple):
    time: Mapping[Hashable, Any]
    jumps: Mapping[Edge, Any]

    def label_values(self) -> dict[str, Any]:
        return label_states(_TIME, self.time) | label_pairs(_JUMPS, self.jumps)


def _compute_averages(chain: AnyChain, stationary: Mapping[Hashable, Any] | None = None, end: int = 0) -> _Averages:
    distribution = stationary or chain.stationary()
    with mpmath.workdps(2 * DIGITS):  # a product of certified digits is rounded to the global precision
        flows = {edge: rate * distribution[edge[end]] for edge, rate in chain.rates.items()}
    return _Averages(distribution, flows)


def _check_averages_exactly(case: Case, formula: Formula) -> EvidenceIterator:
    expanded = get_determinants(case.chain)
    computed = _Averages(expanded.time_rates, expanded.jump_rates)
    summary = "the limits of E A/T and E N/T, from the derivative of the tilted generator's leading eigenvalue"
    yield check_exact_identity(summary, formula(case.chain).label_values(), computed.label_values())


def _check_averages_precisely(case: Case, formula: Formula) -> EvidenceIterator:
    chain = case.chain

    def differentiate(precise: PreciseGenerator) -> dict[str, Any]:
        time_rates = {state: precise.compute_time_rate(state) for state in select_within_budget(chain.states, chain)}
        jump_rates = {edge: precise.compute_jump_rate(edge) for edge in select_within_budget(list(chain.rates), chain)}
        return _Averages(time_rates, jump_rates).label_values()

    summary = "the limits of E A/T and E N/T, by differencing the leading eigenvalue"
    total_count = len(chain.states) + len(chain.rates)
    yield check_agreement(summary, chain, lambda view: formula(view).label_values(), differentiate, total_count)


def _check_averages_by_simulation(case: Case, formula: Formula) -> EvidenceIterator:
    if not case.chain.rates:
        return
    claimed = formula(case.chain)
    mixing = get_mixing(case)
    paths = simulate_long_paths(case)
    T = paths.horizon
    time_variances = mixing.bound_time_variance(T)
    counts, biases = mixing.compute_mean_counts(T)
    # N - qλT is the martingale N - qA, whose variance is E N, plus q(A - λT).
    count_variances = (np.sqrt(counts + biases) + mixing.rates * np.sqrt(time_variances[mixing.source])) ** 2
    samples = []
    for index, state in enumerate(case.chain.states):
        sample = Sample(
            format_entry(_TIME, state),
            paths.statistics.time_in[state] / T,
            float(claimed.time[state]),
            bias=mixing.bias_bound[index] / T,
            variance=time_variances[index] / T**2,
            size=mixing.stationary[index],
        )
        samples.append(sample)
    for index, edge in enumerate(case.chain.rates):
        sample = Sample(
            format_entry(_JUMPS, *edge),
            paths.statistics.jumps[edge] / T,
            float(claimed.jumps[edge]),
            bias=biases[index] / T,
            variance=count_variances[index] / T**2,
            size=counts[index] / T,
        )
        samples.append(sample)
    yield from check_means("the means of A/T and N/T against their limits", samples, paths.scope)


THEOREM_6_9 = Statement(
    "albert.theorem-6.9",
    title="Long-run averages of A and N",
    claim="A(i)/T tends to λ(i), and N(i,j)/T to q(i,j) λ(i), almost surely.",
    latex=r"\frac{A_T(i)}{T} \to \lambda_i, \quad \frac{N_T(i,j)}{T} \to q(i,j)\,\lambda_i",
    unchecked="The limits' values are checked, but not that they are reached almost surely.",
    hypothesis=IRREDUCIBLE,
    unmet=check_irreducible,
    erratum=POSITIVE_COFACTORS,
    formula=_compute_averages,
    routes=make_routes(_check_averages_exactly, _check_averages_precisely, _check_averages_by_simulation),
    wrong_versions={
        "λ(j) for λ(i)": lambda chain: _compute_averages(chain, end=1),
        "the stationary distribution of the jump chain": lambda chain: _compute_averages(
            chain, compute_jump_chain_stationary(chain)
        ),
    },
)


def _check_variance_of_counts(case: Case, formula: Formula) -> EvidenceIterator:
    edges = select_evenly(list(case.chain.rates), 6)
    if not edges:
        return
    stationary = case.chain.stationary()
    chain = case.chain.starting_from(stationary)
    T = 1 / choose_uniformization_rate(chain)
    uniformization = Uniformization(chain, T)
    claimed = {}
    computed = {}
    for edge in edges:
        rate = uniformization.get_rate(edge)
        mean = rate * to_mpf(stationary[edge[0]] * T)
        claimed[edge] = formula(mean, rate**2 * uniformization.integrate_twice(edge[0], edge[1], edge[0]))
        computed[edge] = chain.numeric(digits=55).covariance(jumps(*edge), jumps(*edge), T)
    summary = "the printed integral against covariance, which uses the tilted generator"
    yield check_close(summary, label_pairs("Var N", claimed), label_pairs("Var N", computed))


def _evaluate_variance(formula: Formula, evaluator: TextEvaluator, states: Assignment) -> Any:
    i = states["i"]
    j = states["j"]
    integrals = evaluator.integrals
    rate = integrals.get_rate((i, j))
    return formula(rate * integrals.integrate_once(i), rate**2 * integrals.integrate_twice(i, j, i))


_VARIANCE_PROOF = make_moment_proof(
    "the whole claim, by Laplace transforms in T",
    *MOMENT_CLAIMS["stationary-count-variance"],
    _evaluate_variance,
    assumptions=("stationary",),
)

VARIANCE = Statement(
    "albert.theorem-6.9.variance",
    title="Stationary variance of a jump count",
    claim="In equilibrium, Var N(i,j) = 2q²λ(i) ∫∫ P(j,i) + qλ(i)T - (qλ(i)T)².",
    latex=r"\operatorname{Var} N_T(i,j) = 2 q^2 \lambda_i \int_0^T \int_0^x P_{ji}(x - t)\,dt\,dx"
    r" + q \lambda_i T - (q \lambda_i T)^2",
    hypothesis=SIMPLE_ZERO,
    unmet=check_zero_is_simple,
    formula=lambda mean, mean_pair_count: 2 * mean_pair_count + mean - mean**2,
    routes=(Route("precision", _check_variance_of_counts, 30), *make_proof_routes(_VARIANCE_PROOF)),
    wrong_versions={
        "a Poisson variance": lambda mean, mean_pair_count: mean,
        "no factor 2": lambda mean, mean_pair_count: mean_pair_count + mean - mean**2,
    },
)


def _check_cumulant_rates(case: Case, formula: Formula) -> EvidenceIterator:
    chain = case.chain
    u = make_weights(select_evenly(list(chain.rates), 8))
    v = make_weights(select_evenly(chain.states, 3), choose_uniformization_rate(chain) / 3)
    statistic = sum(weight * jumps(*edge) for edge, weight in u.items())
    statistic += sum(weight * time_in(state) for state, weight in v.items())
    yield check_agreement(
        "long_run_cumulant of a signed sum of N and A, against differences of the leading eigenvalue",
        chain,
        lambda view: label_states("lim κ/T ", {order: formula(view, statistic, order) for order in range(1, 5)}),
        lambda precise: label_states("lim κ/T ", precise.compute_cumulant_rates(u, v)),
    )


CUMULANTS = Statement(
    "albert.theorem-6.9.cumulants",
    title="Cumulants grow linearly in time",
    claim="For S = Σ u N + Σ v A, cumulant n of S, divided by T, tends to derivative n of the leading eigenvalue of the"
    " generator tilted by θS. So Var N/T² tends to 0, as the proof of Theorem 6.9 requires.",
    latex=r"\lim_{T \to \infty} \frac{\kappa_n(S_T)}{T} = \left.\frac{d^n}{d\theta^n}\,\mu(\theta)\right|_{\theta = 0}",
    unchecked="The orders 1 to 4 are checked, for one statistic of each chain. The paper needs only the first two.",
    hypothesis=SIMPLE_ZERO,
    unmet=check_zero_is_simple,
    formula=lambda chain, statistic, order: chain.long_run_cumulant(statistic, order),
    routes=(Route("precision", _check_cumulant_rates, 30), make_example_route(_check_cumulant_rates, ONE_CLOSED_CLASS)),
    wrong_versions={
        "the Taylor coefficient for the derivative": lambda chain, statistic, order: (
            chain.long_run_cumulant(statistic, order) / sp.factorial(order)
        )
    },
)

STATEMENTS = (THEOREM_6_9, VARIANCE, CUMULANTS)
