import pickle
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from proofs_checks.likelihoods import STATEMENTS
from proofs_checks.likelihoods.cohort_examples import ALL_OPTIONS
from proofs_checks.likelihoods.maximum import FitSummary, Tolerances, check_maximum
from proofs_checks.oracles.cohort_likelihood import PanelOracle
from proofs_checks.oracles.comparison import mp

#: The exact fit of a rate to 100 jumps in the time 50.
POISSON_FIT = FitSummary(100 * np.log(2) - 100, {"rate": 2.0}, {"rate": 0.2})
TOLERANCES = Tolerances(log_likelihood=1e-11, newton_step=1e-4, standard_error=1e-3)


def compute_poisson_log_likelihood(point):
    return 100 * mp.log(point[0]) - 50 * point[0]


def list_outcomes(fit, compute_log_likelihood=compute_poisson_log_likelihood):
    return [evidence.passed for evidence in check_maximum(fit, compute_log_likelihood, TOLERANCES)]


@pytest.fixture(scope="module")
def report():
    return sc.verify(only="likelihoods", mutants=True)


@pytest.fixture(params=[statement.id for statement in STATEMENTS])
def finding(request, report):
    return next(finding for finding in report.findings if finding.statement.id == request.param)


def test_statement_holds_with_its_standard_errors(finding):
    assert finding.verdict == "holds", [item.witness or item.error for item in finding.evidence]
    assert any("Hessian" in item.summary for item in finding.evidence)


def test_every_mutant_is_rejected_with_a_witness(finding):
    assert len(finding.rejections) >= 2
    assert [name for name, item in finding.rejections.items() if item is None or not item.witness] == []


def test_report_pickles(report):
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)


def test_exact_maximum_passes():
    assert list_outcomes(POISSON_FIT) == [True, True, True]


def test_wrong_log_likelihood_is_refuted():
    assert list_outcomes(replace(POISSON_FIT, log_likelihood=POISSON_FIT.log_likelihood + 1e-8)) == [False]


def test_point_near_the_maximum_is_refuted():
    rate = 2.0001
    fit = FitSummary(float(compute_poisson_log_likelihood([rate])), {"rate": rate}, {"rate": 0.2})
    assert list_outcomes(fit) == [True, False, True]


@pytest.mark.parametrize("standard_error", [0.199, 0.201, np.inf, np.nan])
def test_wrong_standard_error_is_refuted(standard_error):
    assert list_outcomes(replace(POISSON_FIT, standard_errors={"rate": standard_error})) == [True, True, False]


def test_saddle_point_with_positive_variances_is_refuted():
    information = np.linalg.inv([[1, 2], [2, 1]])
    fit = FitSummary(0.0, {"x": 0.0, "y": 0.0}, {"x": 1.0, "y": 1.0})
    assert list_outcomes(fit, lambda point: -point @ information @ point / 2) == [True, True, False]


def build_generator(dose, is_late):
    """Write out the rates of `ALL_OPTIONS`."""
    rates = np.array([[0, 0.3, 0.1], [0.4, 0, 0.3], [0, 0, 0]])
    rates[:, 2] *= np.exp(0.4 * dose)
    if is_late:
        rates *= np.exp([[0, 0.3, 0.5], [-0.3, 0, 0.2], [0, 0, 0]])
    return rates - np.diag(rates.sum(axis=1))


def sum_over_true_states(subject):
    emission = {0: [1, 0.2], 1: [0, 0.8], 99: [1, 1]}
    factors = []
    for previous, row in pairwise(subject):
        early, late = (build_generator(previous.covariates["dose"], is_late) for is_late in (False, True))
        change_time = np.clip(1.75, previous.time, row.time)
        matrix = scipy.linalg.expm(early * (change_time - previous.time))
        matrix @= scipy.linalg.expm(late * (row.time - change_time))
        weights = (late if row.time > 1.75 else early)[:2, 2] if row.state == 2 else emission[row.state]
        factors.append(matrix[:2, :2] * weights)
    return sum(
        np.prod([factor[pair] for factor, pair in zip(factors, pairwise([subject[0].state, *states]), strict=True)])
        for states in product(range(2), repeat=len(factors))
    )


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_panel_oracle_equals_the_sum_over_true_states(seed):
    (subject,) = replace(ALL_OPTIONS, subject_count=1).simulate(seed)
    likelihood = PanelOracle(ALL_OPTIONS.model).compute_likelihood(subject)
    assert float(likelihood) == pytest.approx(sum_over_true_states(subject), rel=1e-11)
