"""Section 5: the moments of the counts and the times."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import sympy as sp

from symctmc import Case, Chain, Comparison, Erratum, Evidence, Route, Statement, check_means, jumps, time_in
from symctmc.certificates import MOMENT_CLAIMS

from ..oracles import Edge, EvidenceIterator, Formula
from ..oracles.claim_text import Assignment, TextEvaluator
from ..oracles.comparison import (
    check_close,
    check_precision_modes,
    check_upper_bounds,
    mp,
    report_exhaustive_check,
    select_evenly,
    to_mpf,
)
from ..oracles.finite_horizon import build_total_jumps, get_moderate_paths, get_short_horizon
from ..oracles.laplace import Factor, Transforms
from ..oracles.uniformization import choose_uniformization_rate
from ..proofs import Proof, make_moment_proof, make_proof_routes
from .section_2 import ANY_CHAIN, NUMERIC_MODES


def _check_tail_bound(case: Case, formula: Formula) -> EvidenceIterator:
    chain = case.chain
    max_exit_rate = choose_uniformization_rate(case.chain)
    numeric_chain = chain.numeric(digits=55)
    beta = to_mpf(max_exit_rate) * mp.exp(to_mpf(max_exit_rate))
    bounds = {}
    computed = {}
    for divisor, n in product((2, 10**9), (1, 2, 3)):
        h = sp.Rational(1, divisor) / max(1, max_exit_rate)
        name = f"P[N({float(h):.2g}) ≥ {n}]"
        bounds[name] = beta * mp.betainc(formula(n) + 1, 0, 0, to_mpf(h))
        computed[name] = numeric_chain.cdf(-build_total_jumps(chain), -n, h)
    yield check_upper_bounds(
        "P[N(h) ≥ n] against the bound, with α = 0 and β = q exp q for a q above each exit rate", computed, bounds
    )


LEMMA_A = Statement(
    "albert.lemma-5.1.a",
    title="Several jumps in a short time are rare",
    latex=r"\Pr[N(h) \ge n] \le \beta \int_0^h \frac{t^{n-1} e^{\alpha t}}{1 - t} \, dt",
    claim="For some α and β, P[N(h) ≥ n] ≤ β ∫ t^(n-1) exp(αt)/(1 - t) dt over [0, h], so that two jumps have the"
    " probability o(h).",
    hypothesis="Any chain, and h < 1.",
    formula=lambda n: n - 1,
    routes=(Route("precision", _check_tail_bound, 30),),
    wrong_versions={"tⁿ for t^(n-1)": lambda n: n},
)


def _check_first_order(case: Case, formula: Formula) -> EvidenceIterator:
    """Any initial distribution would do. This one gives each state a different probability."""
    states = case.chain.states
    distribution = {i: sp.Rational(2 * n, len(states) * (len(states) + 1)) for n, i in enumerate(states, 1)}
    chain = case.chain.starting_from(distribution)
    claimed = {}
    computed = {}
    numeric_chain = chain.numeric(digits=55)
    if not chain.rates:
        return
    min_rate = min(sp.Rational(float(rate)) for rate in chain.rates.values())
    h = sp.Rational(1, 10**60) * min_rate / choose_uniformization_rate(chain) ** 2
    for i, j in select_evenly(list(chain.rates), 6):
        at_least_one, at_least_two = (to_mpf(numeric_chain.cdf(-jumps(i, j), -n, h)) for n in (1, 2))
        values = {
            f"E N({i}, {j})/h": to_mpf(numeric_chain.expect(jumps(i, j), h)),
            f"P[N({i}, {j}) = 1]/h": at_least_one - at_least_two,
        }
        for name, value in values.items():
            claimed[name] = formula(distribution[i], chain.rates[i, j])
            computed[name] = value / to_mpf(h)
    yield check_close("E N and P[N = 1] over a time h below 1e-60 mean holding times", claimed, computed)


def _check_exactly_one_jump() -> Evidence:
    distribution = Chain({(1, 2): 1, (1, 3): 1, (3, "second jump"): 2}, initial=1).numeric(digits=60).distribution(1)
    probability = to_mpf(distribution[2]) / (to_mpf(distribution[2]) + to_mpf(distribution[3]))
    name = "P[1 → 2 | exactly one jump]"
    return check_close("the probability in the witness is tanh(1)", {name: mp.tanh(1)}, {name: probability})


LEMMA_B = Statement(
    "albert.lemma-5.1.b",
    title="One jump in a short time",
    latex=r"\Pr[N_h(i,j) = 1] = p(i) q(i,j) h + o(h) = E N_h(i,j)",
    claim="P[N(i,j) = 1] and E N(i,j), over a time h, are both p(i) q(i,j) h + o(h).",
    hypothesis=ANY_CHAIN,
    formula=lambda probability, rate: probability * rate,
    routes=(Route("precision", _check_first_order, 30),),
    wrong_versions={
        "no factor p(i)": lambda probability, rate: rate,
        "1.001 q(i,j) for q(i,j)": lambda probability, rate: probability * rate * 1001 / 1000,
    },
    erratum=Erratum(
        printed="The proof starts from: given exactly one jump in [0, h), it leads to j with the probability"
        " q(i,j)/q(i).",
        witness="With q(1,2) = q(1,3) = 1, q(3,1) = 2 and h = 1, that probability is tanh(1) = 0.76 for j = 2, not"
        " 1/2.",
        correction="It is q(i,j)/q(i) + O(h), which is enough for the lemma.",
        check=_check_exactly_one_jump,
        category="gap",
    ),
)


# Theorem 5.1. A formula takes the integrals, from any oracle, and a transition or a state for each factor.
# The letters N, A and M stand for a count, a time and a residual N - qA.


def _enumerate_keys(letters: str, edges: Sequence[Edge], states: Sequence[Hashable]) -> list[tuple[Any, ...]]:
    return [*product(*(states if letter == "A" else edges for letter in letters))]


def _format_moment(letters: str, key: Sequence[Any]) -> str:
    factors = (
        f"A({item})" if letter == "A" else f"{letter}({item[0]}, {item[1]})"
        for letter, item in zip(letters, key, strict=True)
    )
    return f"E {''.join(factors)}"


def _build_factors(letters: str, key: Sequence[Any], get_rate: Formula) -> list[Factor]:
    factors: list[Factor] = []
    for letter, item in zip(letters, key, strict=True):
        if letter == "A":
            factors.append(({}, {item: 1}))
        elif letter == "N":
            factors.append(({item: 1}, {}))
        else:
            factors.append(({item: 1}, {item[0]: -get_rate(item)}))
    return factors


def _build_statistic(letters: str, key: Sequence[Any], chain: Chain) -> sp.Expr:
    return math.prod(
        sum(weight * jumps(*edge) for edge, weight in u.items()) + sum(weight * time_in(i) for i, weight in v.items())
        for u, v in _build_factors(letters, key, chain.rates.__getitem__)
    )


def _check_by_transforms(letters: str, case: Case, formula: Formula) -> EvidenceIterator:
    transforms = Transforms(case.chain.states)
    keys = _enumerate_keys(letters, list(case.chain.rates), case.chain.states)
    shown_keys = select_evenly(keys, 4)
    failures = []
    rows = []
    for key in keys:
        claimed = formula(transforms, *key)
        computed = transforms.compute_moment(_build_factors(letters, key, transforms.get_rate))
        name = _format_moment(letters, key)
        if key in shown_keys or claimed != computed:
            quantity = f"the transform of {name}, at one point"
            rows.append(Comparison(quantity, transforms.format_value(claimed), transforms.format_value(computed)))
        if claimed != computed:
            failures.append(f"the transforms of {name} differ")
            break
    summary = "both sides have the same Laplace transform in T, for every initial distribution"
    yield report_exhaustive_check(summary, "", failures, rows)


def _check_by_uniformization(letters: str, case: Case, formula: Formula) -> EvidenceIterator:
    T, uniformization = get_short_horizon(case)
    all_keys = _enumerate_keys(letters, list(case.chain.rates), case.chain.states)
    statistics = {}
    integrals = {}
    for key in select_evenly(all_keys, 40 if case.thorough else 8):
        name = _format_moment(letters, key)
        statistics[name] = _build_statistic(letters, key, case.chain)
        integrals[name] = formula(uniformization, *key)
        if letters == "MM":  # a covariance of zero has no digits, so it is added to a constant of its natural size
            size = mp.sqrt(math.prod(_compute_mean_count(uniformization, edge) for edge in key))
            offset = sp.Rational(mp.nstr(size, 2))
            statistics[f"{name} + {float(offset):g}"] = statistics.pop(name) + offset
            integrals[f"{name} + {float(offset):g}"] = integrals.pop(name) + to_mpf(offset)
    if statistics:
        yield check_precision_modes(
            "expect against the integrals, which are computed by uniformization",
            case.chain,
            lambda chain: {name: chain.expect(statistic, T) for name, statistic in statistics.items()},
            integrals,
            modes=NUMERIC_MODES,
        )


def _check_by_simulation(letters: str, case: Case, formula: Formula) -> EvidenceIterator:
    paths = get_moderate_paths(case)
    keys = select_evenly(_enumerate_keys(letters, paths.frequent_transitions, paths.source_states), 5)
    samples = []
    for key in keys:
        sample = paths.make_sample(_build_statistic(letters, key, case.chain), formula(paths.uniformization, *key))
        samples.append(replace(sample, name=_format_moment(letters, key)))
    yield from check_means(
        "simulated means, for the most frequent transitions and their source states", samples, paths.scope
    )


def _make_proof(left: str, right: str, *factors: str) -> Proof:
    """Each of `factors` has the names of the states of one argument of the formula, such as "ij" or "r"."""

    def evaluate_formula(formula: Formula, evaluator: TextEvaluator, states: Assignment) -> Any:
        key = [states[names] if len(names) == 1 else (states[names[0]], states[names[1]]) for names in factors]
        return formula(evaluator.integrals, *key)

    return make_moment_proof("the whole claim, by Laplace transforms in T", left, right, evaluate_formula)


RESIDUAL_COVARIANCE_PROOF = _make_proof(*MOMENT_CLAIMS["residual-product"], "ij", "rs")


def _make_moment_statement(
    id: str,
    claim: str,
    letters: str,
    formula: Formula,
    mutants: Mapping[str, Formula],
    *,
    title: str,
    latex: str,
    proof: Proof,
) -> Statement:
    routes = (
        Route("symbolic", partial(_check_by_transforms, letters), generic=3),
        Route("precision", partial(_check_by_uniformization, letters), 30),
        Route("simulation", partial(_check_by_simulation, letters), 30),
        *make_proof_routes(proof),
    )
    return Statement(id, claim, ANY_CHAIN, formula, routes, wrong_versions=mutants, title=title, latex=latex)


def _compute_mean_count(integrals: Any, edge: Edge) -> Any:
    return integrals.get_rate(edge) * integrals.integrate_once(edge[0])


def _compute_count_product_moment(integrals: Any, a: Edge, b: Edge) -> Any:
    ordered = integrals.integrate_twice(*a, b[0]) + integrals.integrate_twice(*b, a[0])
    moment = integrals.get_rate(a) * integrals.get_rate(b) * ordered
    if a == b:
        moment += _compute_mean_count(integrals, a)
    return moment


def compute_count_time_moment(integrals: Any, edge: Edge, i: Hashable) -> Any:
    return integrals.get_rate(edge) * (integrals.integrate_twice(i, i, edge[0]) + integrals.integrate_twice(*edge, i))


STATEMENTS = (
    LEMMA_A,
    LEMMA_B,
    _make_moment_statement(
        "albert.theorem-5.1.a",
        "E N(i,j) = q(i,j) ∫ π(i) dt, where π(i) is P[Z(t) = i].",
        "N",
        _compute_mean_count,
        {"π(j) for π(i)": lambda integrals, edge: integrals.get_rate(edge) * integrals.integrate_once(edge[1])},
        proof=_make_proof(*MOMENT_CLAIMS["count-mean"], "ij"),
        title="The mean jump count",
        latex=r"E N_T(i,j) = q(i,j) \int_0^T \pi_i(t) \, dt",
    ),
    _make_moment_statement(
        "albert.theorem-5.1.b",
        "E A(i) = ∫ π(i) dt.",
        "A",
        lambda integrals, i: integrals.integrate_once(i),
        {"1.001 times the integral": lambda integrals, i: integrals.integrate_once(i) * 1001 / 1000},
        proof=_make_proof(*MOMENT_CLAIMS["time-mean"], "i"),
        title="The mean occupation time",
        latex=r"E A_T(i) = \int_0^T \pi_i(t) \, dt",
    ),
    _make_moment_statement(
        "albert.theorem-5.1.c",
        "E N(i,j)N(r,s) = q(i,j)q(r,s) ∫∫ π(r)P(s,i) + π(i)P(j,r), plus E N(i,j) if the transitions are the same.",
        "NN",
        _compute_count_product_moment,
        {
            "no term for a jump paired with itself": lambda integrals, a, b: (
                _compute_count_product_moment(integrals, a, b) - (_compute_mean_count(integrals, a) if a == b else 0)
            )
        },
        proof=_make_proof(
            *MOMENT_CLAIMS["count-product"],
            "ij",
            "rs",
        ),
        title="Products of jump counts",
        latex=r"E N_T(i,j) N_T(r,s) = q(i,j) q(r,s) \int_0^T \int_0^x "
        r"[\pi_r(t) P_{si}(x-t) + \pi_i(t) P_{jr}(x-t)] \, dt \, dx + \delta_{ir} \delta_{js} E N_T(i,j)",
    ),
    _make_moment_statement(
        "albert.theorem-5.1.d",
        "E A(i)A(r) = ∫∫ π(r)P(r,i) + π(i)P(i,r).",
        "AA",
        lambda integrals, i, r: integrals.integrate_twice(r, r, i) + integrals.integrate_twice(i, i, r),
        {"twice one order": lambda integrals, i, r: 2 * integrals.integrate_twice(r, r, i)},
        proof=_make_proof(*MOMENT_CLAIMS["time-product"], "i", "r"),
        title="Products of occupation times",
        latex=r"E A_T(i) A_T(r) = \int_0^T \int_0^x [\pi_r(t) P_{ri}(x-t) + \pi_i(t) P_{ir}(x-t)] \, dt \, dx",
    ),
    _make_moment_statement(
        "albert.theorem-5.1.e",
        "E N(r,s)A(i) = q(r,s) ∫∫ π(i)P(i,r) + π(r)P(s,i).",
        "NA",
        compute_count_time_moment,
        {
            "P(r,i) for P(s,i)": lambda integrals, e, i: (
                integrals.get_rate(e)
                * (integrals.integrate_twice(i, i, e[0]) + integrals.integrate_twice(e[0], e[0], i))
            )
        },
        proof=_make_proof(*MOMENT_CLAIMS["count-time-product"], "rs", "i"),
        title="Products of a jump count and an occupation time",
        latex=r"E N_T(r,s) A_T(i) = q(r,s) \int_0^T \int_0^x "
        r"[\pi_i(t) P_{ir}(x-t) + \pi_r(t) P_{si}(x-t)] \, dt \, dx",
    ),
    _make_moment_statement(
        "albert.theorem-5.1.f",
        "The residuals M(i,j) = N(i,j) - q(i,j)A(i) are uncorrelated, and their mean squares are E N(i,j).",
        "MM",
        lambda integrals, a, b: _compute_mean_count(integrals, a) if a == b else 0,
        {
            "exits from one state correlate": lambda integrals, a, b: (
                _compute_mean_count(integrals, a) if a[0] == b[0] else 0
            )
        },
        proof=RESIDUAL_COVARIANCE_PROOF,
        title="The residuals are uncorrelated",
        latex=r"E M_T(i,j) M_T(r,s) = \delta_{ir} \delta_{js} \, q(i,j) \int_0^T \pi_i(t) \, dt",
    ),
)
