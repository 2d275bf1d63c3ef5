import json
import re
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sympy as sp

import symctmc as sc
from proofs_checks import PAPER_STATEMENTS, STATEMENTS
from symctmc.documents.json_writer import render_json
from symctmc.documents.mathml import render_mathml
from symctmc.reports.verification import describe_report
from symctmc.reports.verification_errata import render_errata_page

ASYMMETRIC_CHAIN = sc.Chain({(0, 1): 1, (1, 0): 4, (1, 2): 2, (2, 3): 6, (3, 0): 9, (3, 1): 3}, initial=0)
CASE = sc.Case(ASYMMETRIC_CHAIN, seed=0, jumps=3 * 10**7)
#: Without the routes that do not depend on the model, which the built-in run covers.
ON_MODELS = [
    replace(s, erratum=None, routes=tuple(replace(route, generic=0) for route in s.routes if route.most_states))
    for s in PAPER_STATEMENTS
]
STATEMENTS_BY_ID = {statement.id: statement for statement in STATEMENTS}
LIMIT_NAMES = ["lemma-6.4", "theorem-6.5", "lemma-6.7", "theorem-6.9", "theorem-6.10"]
LIMIT_STATEMENTS = [STATEMENTS_BY_ID[f"albert.{name}"] for name in LIMIT_NAMES]
ROUTES = [
    pytest.param(statement, route, id=f"{statement.id}-{route.kind}")
    for statement in LIMIT_STATEMENTS
    for route in statement.routes
    if route.most_states
]


def get_verdicts(report):
    return {finding.statement.id.removeprefix("albert."): finding.verdict for finding in report.findings}


@pytest.mark.parametrize(("statement", "route"), ROUTES)
def test_each_route_accepts_the_claim_and_rejects_each_mutant(statement, route):
    evidence = list(route.check(CASE, statement.formula))
    assert evidence and all(evidence)
    assert statement.wrong_versions
    for name, mutant in statement.wrong_versions.items():
        refutations = [item for item in route.check(CASE, mutant) if item.outcome == "refuted"]
        assert refutations and refutations[0].witness, name


def test_fifty_digits_are_compared():
    lemma = STATEMENTS_BY_ID["albert.lemma-6.7"]

    def compute_perturbed(chain):
        return {state: probability * (1 + sp.Rational(1, 10**49)) for state, probability in chain.stationary().items()}

    assert {item.outcome for item in lemma.routes[1].check(CASE, compute_perturbed)} == {"refuted"}


def test_cofactors_are_checked_on_every_pattern_of_three_states():
    lemma = STATEMENTS_BY_ID["albert.lemma-6.4"]
    pairs = list(permutations(range(3), 2))
    for present in product([0, 1], repeat=6):
        chain = sc.Chain({pair: (n + 1) * present[n] for n, pair in enumerate(pairs)}, initial=0)
        assert all(lemma.routes[1].check(sc.Case(chain, 0, 1), lemma.formula))


def test_a_tiny_value_is_not_zero():
    lemma = STATEMENTS_BY_ID["albert.lemma-6.7"]
    case = sc.Case(sc.Chain({(0, 1): "1e-200", (1, 0): 1}, initial=0), 0, 1)
    assert not any(lemma.routes[1].check(case, lambda chain: {0: 1, 1: 0}))


def test_skipped_route_makes_the_verdict_inconclusive():
    assert get_verdicts(sc.verify(sc.models.cycle(40), only="albert.lemma-6.4")) == {"lemma-6.4": "inconclusive"}


def test_false_statement_fails_the_report():
    lemma = STATEMENTS_BY_ID["albert.lemma-6.4"]
    false_statement = replace(lemma, formula=next(iter(lemma.wrong_versions.values())))
    assert sc.verify(ASYMMETRIC_CHAIN, statements=[false_statement]).failed


@pytest.mark.parametrize("statement", STATEMENTS, ids=lambda statement: statement.id)
def test_statement_has_a_title_a_formula_and_a_mutant(statement):
    assert statement.title
    assert statement.wrong_versions
    text = "".join(ElementTree.fromstring(render_mathml(statement.latex)).itertext())
    assert text
    assert not re.search(r"[\\$&]", text)  # an unknown command is passed through as text


@pytest.fixture(scope="module")
def default_report():
    return sc.verify(mutants=True)


def test_default_run_passes(default_report):
    verdicts = get_verdicts(default_report)
    assert {name: verdict for name, verdict in verdicts.items() if verdict not in ("holds", "corrected")} == {}
    assert verdicts.items() >= {"theorem-6.5": "holds", "theorem-6.9": "corrected", "theorem-6.10": "corrected"}.items()
    assert all(row.agrees for row in default_report.comparison.rows)
    assert 0 < default_report.false_alarm <= 1e-3


def test_default_run_rejects_every_mutant_with_a_witness(default_report):
    for finding in default_report.findings:
        assert all(item is not None and item.witness for item in finding.rejections.values()), finding.statement.id


def test_default_run_has_values_and_truthful_strengths(default_report):
    for finding in default_report.findings:
        assert finding.strength, finding.statement.id
        assert any(item.comparisons for item in finding.evidence), finding.statement.id
        for item in finding.evidence:
            assert (item.outcome == "proved") == (item.strength in ("all-sizes", "generic", "model")), item.summary
            assert item.outcome != "proved" or item.kind == "symbolic", item.summary
            if item.kind == "simulation":
                assert any(row.standard_error is not None for row in item.comparisons), item.summary


def test_default_run_uses_every_model(default_report):
    names = {name for finding in default_report.findings for name in finding.models}
    assert names == {"machine", "non-reversible", "ion-channel", "transient", "two-classes"}


def test_default_run_is_valid_json(default_report):
    data = json.loads(render_json(describe_report(default_report)))
    assert len(data["statements"]) == len(PAPER_STATEMENTS)
    assert data["omitted_ids"] == [statement.id for statement in STATEMENTS if statement not in PAPER_STATEMENTS]


def test_a_small_sample_is_inconclusive():
    chain = sc.models.ion_channel().starting_from("R")
    report = sc.verify(chain, statements=[STATEMENTS_BY_ID["albert.theorem-6.10"]], jumps=1000)
    assert get_verdicts(report) == {"theorem-6.10": "inconclusive"}
    assert {item.outcome for item in report.findings[0].evidence if item.kind == "simulation"} == {"inconclusive"}


@pytest.mark.parametrize(
    ("rates", "not_applicable"),
    [
        ({(0, 1): 1, (0, 2): 1}, {"theorem-6.5", "lemma-6.7", "theorem-6.9", "theorem-6.10"}),
        ({(0, 1): 1, (1, 2): 1, (2, 1): 2}, {"theorem-6.9", "theorem-6.10"}),
        ({(0, 1): 1, (1, 2): 1}, {"theorem-6.9", "theorem-6.10"}),
        ({(0, 1): "a", (1, 2): "1 - p", (2, 0): "sqrt(2)*p"}, set()),
        ({(0, 1): 1e-6, (1, 2): 1e6, (2, 0): 1, (2, 1): 1e3}, set()),
        ([[0]], set()),
        ({(0, 1): 1, (1, 2): 2, (2, 1): 3}, {"theorem-6.9", "theorem-6.10"}),
        ({(0, 1): "log(2)", (1, 0): 1}, set()),
        ({(0, 1): sp.Function("f")(sp.Symbol("x")), (1, 0): 1}, set()),
        ({(0, 1): 1e-45, (1, 2): 1e45, (2, 0): 1, (2, 1): 1e45}, set()),
    ],
)
def test_edge_case_chains_never_fail_a_true_theorem(rates, not_applicable):
    verdicts = get_verdicts(sc.verify(sc.Chain(rates), jumps=10**5, statements=ON_MODELS))
    assert [name for name, verdict in verdicts.items() if verdict == "failed"] == []
    assert {name for name in LIMIT_NAMES if verdicts[name] == "not-applicable"} == not_applicable


def test_an_unknown_id_lists_the_known_ones():
    with pytest.raises(sc.SymCTMCError, match=r"albert\.theorem-2\.1"):
        sc.verify(only="albert.theorem-6.11")


@pytest.mark.parametrize(
    ("left", "right", "outcome"),
    [
        ("(a + b)^2", "a^2 + 2*a*b + b^2", "proved"),
        ("exp(a)*exp(b)", "exp(a + b)", "proved"),
        ("sqrt(2)*sqrt(3)*a", "sqrt(6)*a", "proved"),
        ([sp.oo, "a"], [sp.oo, "a"], "proved"),
        (sp.oo, 1, "refuted"),
        ("a", "a + 1e-80", "refuted"),
        ("log(a + b)", "log(a) + log(b)", "refuted"),
        (sp.Function("f")(sp.Symbol("a")), 0, "inconclusive"),
    ],
)
def test_identity_has_the_expected_outcome(left, right, outcome):
    assert sc.check_identity(left, right).outcome == outcome


def test_surviving_mutant_fails_the_report():
    lemma = STATEMENTS_BY_ID["albert.lemma-6.4"]
    undetected_mutant = replace(lemma, wrong_versions={"the same": lemma.formula})
    assert sc.verify(ASYMMETRIC_CHAIN, statements=[undetected_mutant], mutants=True).failed


def test_errata_page_matches_the_statements():
    assert (Path(__file__).parents[2] / "docs/errata.md").read_text(encoding="utf-8") == render_errata_page(STATEMENTS)
