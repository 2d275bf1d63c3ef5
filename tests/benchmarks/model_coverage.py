"""The coverage of 95% intervals for regression models and mechanisms, by simulation.

Panel data and paths come from the simulator of the oracles, which does not use symctmc. The intervals of one fit are
correlated, so the standard error of a coverage comes from the variation between fits. A fit that raises an error or is
rejected counts as covering nothing. The bias is the median error in standard errors, for the parameter where it is
largest.
"""

import argparse
import math
import re
import time
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg
from workers import print_header, print_row

import symctmc as sc
from proofs_checks.likelihoods import cohort_examples as examples
from proofs_checks.likelihoods.cohort_examples import RECOVERY_RATES, get_estimate, make_parameters
from proofs_checks.oracles.cohorts import CohortModel, VisitSchedule

SUBJECT_COUNT = 500
NUMERIC_COVARIATE = examples.CohortExample(
    "a fixed age in years",
    CohortModel(RECOVERY_RATES | make_parameters("age", {(0, 1): 0.01, (0, 2): 0.02, (1, 0): -0.02, (1, 2): 0})),
    VisitSchedule(draw_covariates=lambda rng, previous: previous or {"age": rng.gauss(40, 12)}),
    SUBJECT_COUNT,
)
CATEGORICAL_COVARIATE = examples.CohortExample(
    "a group of three levels",
    CohortModel(
        RECOVERY_RATES
        | make_parameters("group=b", {(0, 1): 0.5, (1, 2): -0.3})
        | make_parameters("group=c", {(0, 1): -0.4, (1, 2): 0.6})
    ),
    VisitSchedule(draw_covariates=lambda rng, previous: previous or {"group": rng.choice("abc")}),
    SUBJECT_COUNT,
)
MECHANISM = sc.Chain({("C1", "C2"): "a*c", ("C2", "C1"): "b", ("C2", "O"): "beta", ("O", "C2"): "alpha"})
MECHANISM_RATES = {"a": 40, "b": 120, "beta": 600, "alpha": 300}
LEVEL_GROUPS = [["C1", "C2"], ["O"]]
DT = 2e-4


def fit_cohort(example, seed):
    """Fit `SUBJECT_COUNT` subjects whose times are not rounded."""
    example = replace(example, schedule=replace(example.schedule, resolution=None), subject_count=SUBJECT_COUNT)
    return example.fit(example.simulate(seed))


def estimate_parameters(example, seed):
    fit = fit_cohort(example, seed)
    return fit, {str(key): (get_estimate(fit, key), value) for key, value in example.model.parameters.items()}


def estimate_derived_quantities(example, seed):
    covariates = {"dose": 1.0, "group": "b"}
    generator = np.zeros((3, 3))
    for pair, rate in example.model.compute_rates(example.model.encode_terms(covariates, 0)).items():
        generator[pair] = rate
    generator -= np.diag(generator.sum(axis=1))
    probabilities = scipy.linalg.expm(3 * generator)
    mean_times = np.linalg.solve(-generator[:2, :2], np.ones(2))
    fit = fit_cohort(example, seed)
    estimated_probabilities = fit.derived("transition_matrix", 3, covariates=covariates)
    estimated_times = fit.derived("mean_hitting_time", 2, covariates=covariates)
    results = {f"P(3) {i} → {j}": (estimated_probabilities[i, j], probabilities[i, j]) for i, j in np.ndindex(2, 3)}
    return fit, results | {f"mean survival from {i}": (estimated_times[i], mean_times[i]) for i in range(2)}


def estimate_mechanism(concentrations, sample_count, seed, *, starts_closed=False):
    """Fit a trace at each concentration. It starts in C1 if `starts_closed`, and otherwise at equilibrium."""
    hidden_chains = {}
    for concentration in set(concentrations):
        chain = MECHANISM.subs(MECHANISM_RATES | {"c": concentration})
        chain = chain.starting_from("C1" if starts_closed else dict(chain.stationary()))
        hidden_chains[concentration] = sc.HiddenChain(chain, {"C1": 0, "C2": 0, "O": 1}, 0.25 * math.sqrt(DT))
    signals = [
        sc.simulate_signal(hidden_chains[concentration], sample_count * DT, DT, seed=seed * len(concentrations) + index)
        for index, concentration in enumerate(concentrations)
    ]
    known_parameters = [{"c": concentration} for concentration in concentrations]
    fit = sc.fit_signal(signals, model=MECHANISM, level_groups=LEVEL_GROUPS, known_parameters=known_parameters)
    estimates = fit.parameter_estimates()
    return fit, {name: (estimates[name], value) for name, value in MECHANISM_RATES.items()}


def list_experiments():
    """Return a function of the seed for each row. It gives the fit, and each estimate with its true value."""
    shared_examples = {
        "a numeric covariate": NUMERIC_COVARIATE,
        "a categorical covariate": CATEGORICAL_COVARIATE,
        "a time-varying covariate": examples.CONTINUOUS_COVARIATE,
        "change times": examples.CHANGE_TIMES,
    }
    cohorts = {f"panel data, {name}": example for name, example in shared_examples.items()}
    cohorts["panel data, censoring"] = examples.CENSORING
    cohorts["panel data, misclassification"] = examples.MISCLASSIFIED_STATES
    cohorts["panel data, all options"] = examples.ALL_OPTIONS
    cohorts |= {f"paths, {name}": example.observe_paths() for name, example in shared_examples.items()}
    return {name: partial(estimate_parameters, example) for name, example in cohorts.items()} | {
        "panel data, `derived` at covariates": partial(estimate_derived_quantities, examples.COVARIATES),
        "paths, `derived` at covariates": partial(estimate_derived_quantities, examples.COVARIATES.observe_paths()),
        "signals, a three-state mechanism": partial(estimate_mechanism, [1], 30_000),
        "signals, 100 short traces": partial(estimate_mechanism, [1] * 100, 200),
        "signals, 100 short traces that start closed": partial(estimate_mechanism, [1] * 100, 200, starts_closed=True),
        "signals, three concentrations": partial(estimate_mechanism, [0.5, 2, 8], 10_000),
    }


def measure_coverage(name, experiment, arguments):
    is_covered = defaultdict(list)
    errors = defaultdict(list)
    failure_count = 0
    fit_count = 0
    deadline = time.process_time() + arguments.seconds
    while fit_count < arguments.count and time.process_time() < deadline:
        try:
            fit, results = experiment(arguments.first_seed + fit_count)
        except sc.SymCTMCError:
            fit = None
        fit_count += 1
        if fit is None or not fit.converged:
            failure_count += 1
            continue
        for key, (estimate, true_value) in results.items():
            is_covered[key].append(estimate.lower <= true_value <= estimate.upper)
            if math.isfinite(estimate.standard_error):
                errors[key].append((estimate.value - true_value) / estimate.standard_error)
    if failure_count == fit_count:
        print_row(name, fit_count, failure_count, "", "", "")
        return
    table = np.pad(list(is_covered.values()), ((0, 0), (0, failure_count)))
    coverage = f"{table.mean():.1%} ± {table.mean(axis=0).std(ddof=1) / math.sqrt(fit_count):.1%}"
    lowest_coverage, lowest_key = min(zip(table.mean(axis=1), is_covered, strict=True))
    bias = max((np.median(values) for values in errors.values()), key=abs)
    print_row(name, fit_count, failure_count, coverage, f"{lowest_coverage:.1%} ({lowest_key})", f"{bias:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", "--filter", type=re.compile, default="", help="a regular expression that selects rows")
    parser.add_argument("--count", type=int, default=400, help="the number of fits in each row")
    parser.add_argument("--seconds", type=float, default=math.inf, help="the CPU time after which a row stops early")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sc.FitWarning)
    print_header("Data and model", "Fits", "Failed", "Coverage", "Lowest for one parameter", "Bias")
    for name, experiment in list_experiments().items():
        if arguments.filter.search(name):
            measure_coverage(name, experiment, arguments)


if __name__ == "__main__":
    main()
