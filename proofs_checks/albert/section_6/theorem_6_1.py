"""Theorem 6.1: many paths. By the strong law and the central limit theorem it reduces to the moments of one path."""

import math
from dataclasses import replace

import symctmc as sc
from symctmc import Case, Comparison, Evidence, Route, Sample, Statement, check_means, jumps, time_in
from symctmc.certificates import MOMENT_CLAIMS

from ...hypotheses import check_all_reachable, find_reachable
from ...oracles import EvidenceIterator, Formula
from ...oracles.comparison import check_close, check_precision_modes, mp, select_evenly, to_mpf
from ...oracles.finite_horizon import build_residual, get_moderate_paths, get_short_horizon
from ...oracles.labels import format_entry, label_pairs
from ...proofs import (
    get_diagonal_entry,
    make_moment_proof,
    make_proof_routes,
)

_POOL_SIZE = 100
_BERRY_ESSEEN_CONSTANT = 0.4748  # for independent, identically distributed terms
_MAX_FITTED_PATHS = 50_000
_MAX_RESOLUTION = 0.25


def _check_ratio_of_means(case: Case, formula: Formula) -> EvidenceIterator:
    T, uniformization = get_short_horizon(case)
    chain = case.chain
    reachable = find_reachable(chain)
    edges = select_evenly([edge for edge in chain.rates if edge[0] in reachable], 12)
    if not edges:
        return
    numeric_chain = chain.numeric(digits=55)
    claimed = {edge: formula(chain, edge) for edge in edges}
    computed = {e: to_mpf(numeric_chain.expect(jumps(*e), T)) / uniformization.integrate_once(e[0]) for e in edges}
    yield check_close("E N/E A against the limit", label_pairs("lim q̂", claimed), label_pairs("lim q̂", computed))


def _check_pooled_estimate(case: Case, formula: Formula) -> EvidenceIterator:
    """For any fixed θ, exp(θ(N - qA) - (e^θ - 1 - θ)qA) has the mean 1, so Markov's inequality bounds N - qA."""
    paths = get_moderate_paths(case)
    edges = paths.frequent_transitions
    if not edges:
        return
    path_count = min(paths.count, _MAX_FITTED_PATHS)
    fit = sc.fit_paths(sc.simulate(case.chain, paths.T, paths=path_count, seed=case.seed << 64 | 1 << 62))
    level = sc.take_significance_level()
    log_threshold = math.log(2 * len(edges) / level)
    summary = "q̂ from fit_paths on the pooled paths, for the most frequent transitions"
    scope = f"{path_count:,} paths to T = {float(paths.T):.3g}"
    rows = []
    resolution = 0.0
    witness = None
    for edge in edges:
        rate = paths.uniformization.get_rate(edge)
        mean_count = rate * paths.uniformization.integrate_once(edge[0]) * path_count
        theta = min(1.0, math.sqrt(2 * log_threshold / mean_count))
        estimate = fit.rates[edge]
        radius = (log_threshold / fit.time_in[edge[0]] + (math.expm1(theta) - theta) * rate) / theta
        limit = float(formula(case.chain, edge))
        rows.append(Comparison(format_entry("q̂", *edge), limit, estimate, fit.standard_errors[edge]))
        resolution = max(resolution, radius / rate)
        if abs(estimate - limit) > radius:
            witness = f"{rows[-1].quantity}: claimed {limit:.6g} ± {radius:.2g}, estimated {estimate:.6g}"
    if witness:
        yield Evidence("simulation", "refuted", summary, scope, witness, level, comparisons=tuple(rows))
    elif resolution > _MAX_RESOLUTION:
        reason = f"{summary}: the sample is too small; increase jumps (--jumps)"
        yield Evidence("simulation", "inconclusive", reason, scope, None, level, comparisons=tuple(rows))
    else:
        yield Evidence("simulation", "consistent", summary, scope, None, level, resolution, comparisons=tuple(rows))


_RATIO_PROOF = make_moment_proof(
    "the value of the limit: E N/E A is q",
    *MOMENT_CLAIMS["many-paths-limit"],
    lambda formula, evaluator, states: formula(evaluator.chain, (states["i"], states["j"])),
    analytic_axioms=("strong-law",),
)

THEOREM_6_1_A = Statement(
    "albert.theorem-6.1.a",
    title="Consistency over many paths",
    claim="From more and more paths of one length, q̂(i,j) tends to q(i,j) almost surely.",
    latex=r"\lim_{k \to \infty} \hat{q}^{(k)}(i,j) = q(i,j)",
    unchecked="The certificate covers the limit's value. That it is reached is the strong law of large numbers, which"
    " is assumed.",
    hypothesis="Any chain, and a state i that can be reached.",
    formula=lambda chain, edge: chain.rates[edge],
    routes=(
        Route("precision", _check_ratio_of_means, 30),
        Route("simulation", _check_pooled_estimate, 30),
        *make_proof_routes(_RATIO_PROOF),
    ),
    wrong_versions={
        "q̂ tends to the jump probability": lambda chain, edge: chain.jump_chain()[edge],
        "q̂ tends to the exit rate q(i)": lambda chain, edge: -chain.generator[edge[0], edge[0]],
    },
)


def _check_variances_precisely(case: Case, formula: Formula) -> EvidenceIterator:
    T, uniformization = get_short_horizon(case)
    numeric_chain = case.chain.numeric(digits=55)
    computed = {}
    for edge in select_evenly(list(uniformization.rates), 12):
        mean_square = to_mpf(numeric_chain.expect(build_residual(case.chain, edge) ** 2, T))
        computed[edge] = mean_square / uniformization.integrate_once(edge[0]) ** 2
    if computed:
        yield check_precision_modes(
            "the variance against E (N - qA)²/(E A)²",
            case.chain,
            lambda chain: label_pairs("σ²", formula(chain, T)),
            label_pairs("σ²", computed),
            modes=("digits", "float"),
        )


def _check_variances_by_simulation(case: Case, formula: Formula) -> EvidenceIterator:
    paths = get_moderate_paths(case)
    claimed = formula(case.chain.numeric(), paths.T)
    samples = []
    for edge in paths.frequent_transitions:
        linearised_error = build_residual(case.chain, edge) / paths.uniformization.integrate_once(edge[0])
        samples.append(replace(paths.make_sample(linearised_error**2, claimed[edge]), name=format_entry("σ²", *edge)))
    yield from check_means("the mean of (N - qA)²/(E A)², for the most frequent transitions", samples, paths.scope)


def _check_normal_limit(case: Case, formula: Formula) -> EvidenceIterator:
    """q̂ ≤ x exactly if the sum of N - xA is at most 0. Berry and Esseen bound that sum's distance from a normal one."""
    paths = get_moderate_paths(case)
    if not paths.frequent_transitions:
        return
    pool_count = paths.count // _POOL_SIZE
    if not pool_count:
        raise sc.TooLargeError(f"pooling needs at least {_POOL_SIZE} paths; increase jumps (--jumps)")
    edge = paths.frequent_transitions[0]
    numeric_chain = case.chain.numeric()
    variance = formula(numeric_chain, paths.T)[edge]
    rate = paths.uniformization.get_rate(edge)
    mean_time = paths.uniformization.integrate_once(edge[0])
    counts = paths.statistics.jumps[edge][: pool_count * _POOL_SIZE].reshape(pool_count, -1).sum(axis=1)
    times = paths.statistics.time_in[edge[0]][: pool_count * _POOL_SIZE].reshape(pool_count, -1).sum(axis=1)
    samples = []
    for z in (-1, 1):
        x = rate + z * math.sqrt(variance / _POOL_SIZE)
        centered = jumps(*edge) - x * time_in(edge[0]) - (rate - x) * mean_time
        second_moment = numeric_chain.expect(centered**2, paths.T)
        fourth_moment = numeric_chain.expect(centered**4, paths.T)
        true_score = z * math.sqrt(rate * mean_time / second_moment)  # of the threshold, if the claim is right
        bias = float(abs(mp.ncdf(true_score) - mp.ncdf(z)))
        bias += _BERRY_ESSEEN_CONSTANT * math.sqrt(fourth_moment / _POOL_SIZE) / second_moment
        name = f"P[{format_entry('q̂', *edge)} ≤ q {'+' if z > 0 else '-'} σ/√k]"
        samples.append(Sample(name, 1.0 * (counts <= x * times), float(mp.ncdf(z)), bias, variance=0.25, size=1))
    summary = f"the distribution of q̂ from k = {_POOL_SIZE} paths against the normal one, within the Berry-Esseen bound"
    yield from check_means(summary, samples, paths.scope)


_COVARIANCE_PROOF = make_moment_proof(
    "the covariances: for the linearised errors (N - qA)/E A of one path, they are σ² on the diagonal and 0 off it",
    *MOMENT_CLAIMS["many-paths-covariance"],
    lambda formula, evaluator, states: get_diagonal_entry(formula(evaluator.numeric_chain, evaluator.T), states),
    analytic_axioms=("strong-law", "central-limit-theorem"),
)

THEOREM_6_1_B = Statement(
    "albert.theorem-6.1.b",
    title="Limit variances over many paths",
    claim="From k paths, the errors √k(q̂ - q) become independent normals with the variances σ² = q(i,j)/∫ π(i) dt.",
    latex=r"\sqrt{k}\,(\hat{q}^{(k)}(i,j) - q(i,j)) \Rightarrow N\left(0, \frac{q(i,j)}{\int_0^T \pi_i(t)\,dt}\right)",
    unchecked="The certificate covers the covariances of the linearised errors. That √k(q̂ - q) tends to a normal"
    " distribution with these covariances, and so to independence, rests on the central limit theorem and Slutsky's"
    " theorem, which are assumed. q̂ itself usually has no finite mean.",
    hypothesis="Every state can be reached.",
    unmet=check_all_reachable,
    formula=lambda chain, T: chain.asymptotic_variance_over_paths(T),
    routes=(
        Route("precision", _check_variances_precisely, 30),
        Route("simulation", _check_variances_by_simulation, 30),
        Route("simulation", _check_normal_limit, 30),
        *make_proof_routes(_COVARIANCE_PROOF),
    ),
    wrong_versions={
        "λ(i)T for ∫ π(i) dt": lambda chain, T: {
            e: to_mpf(v) / to_mpf(T) for e, v in chain.asymptotic_variance().items()
        },
        "the integral ends at 1.01T": lambda chain, T: chain.asymptotic_variance_over_paths(T * 101 / 100),
    },
)

STATEMENTS = (THEOREM_6_1_A, THEOREM_6_1_B)
