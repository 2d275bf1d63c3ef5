"""Time regression models of panel data against R's msm, both with standard errors.

The file is msm's data set cav, from ``write.csv(msm::cav, "cav.csv", row.names = FALSE)``. Reading it is not timed. The
last column is msm's -2 log L minus symctmc's. After a timeout, it is msm's value at symctmc's estimates.
"""

import math
import subprocess
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd
from workers import Timing, build_parser, format_ratio_or_bound, measure_time, print_header, print_row

import symctmc as sc
from proofs_checks.likelihoods.cohort_examples import CohortExample, make_parameters
from proofs_checks.oracles.cohorts import RATE, CohortModel, VisitSchedule

#: msm's starting values, of the size that its manual uses for cav. symctmc gets only the transitions.
INITIAL_RATES = {(1, 2): 0.25, (1, 4): 0.25, (2, 1): 0.166, (2, 3): 0.166, (2, 4): 0.166, (3, 2): 0.25, (3, 4): 0.25}
PROGRESSIVE_RATES = {(1, 2): 0.148, (1, 4): 0.0171, (2, 3): 0.202, (2, 4): 0.081, (3, 4): 0.126}
#: msm overflows on this model unless its objective is scaled. The other models are faster with its default.
SCALED_AGE_ARGUMENTS = "covariates = ~dage, control = list(fnscale = nrow(data), maxit = 10000)"
VISIT_COUNT = 100_000
MAX_DEVIANCE_DIFFERENCE = 0.5  # msm's optimizer stops at a relative change of 1e-8
R_STARTUP_SECONDS = 3
EVALUATION_TIMEOUT_SECONDS = 120
MSM_SCRIPT = """
suppressMessages(library(msm))
data <- read.csv(file("stdin"))
Q <- matrix(c({rates}), 4, byrow = TRUE)
seconds <- system.time(fit <- msm(state ~ years, subject = PTNUM, data = data, qmatrix = Q, deathexact = 4,
                                  {arguments}))
cat(seconds[["{clock}"]], format(fit$minus2loglik, digits = 15))
"""


def censor_states(frame):
    frame = frame.copy()
    frame.loc[(frame.index % 3 == 2) & (frame.firstobs == 0) & frame.state.isin([2, 3]), "state"] = 98
    frame.loc[~frame.PTNUM.duplicated(keep="last") & (frame.state != 4), "state"] = 99
    return frame


def simulate_visits(_):
    """Simulate rates like those of cav, with a continuous age for each subject."""
    rates = {(0, 1): 0.13, (0, 3): 0.05, (1, 0): 0.24, (1, 2): 0.3, (1, 3): 0.08, (2, 1): 0.15, (2, 3): 0.33}
    effects = {(0, 1): 0.02, (0, 3): 0.03, (1, 2): -0.015, (2, 3): 0.01}
    model = CohortModel(make_parameters(RATE, rates) | make_parameters("dage", effects))
    schedule = VisitSchedule(8, lambda rng, previous: previous or {"dage": rng.gauss(0, 12)})
    subjects = CohortExample("", model, schedule, VISIT_COUNT // 4).simulate(seed=0)
    rows = [
        (index, row.time, row.state + 1, 30 + row.covariates["dage"])
        for index, subject in enumerate(subjects)
        for row in subject
    ]
    return pd.DataFrame(rows[:VISIT_COUNT], columns=["PTNUM", "years", "state", "dage"])


@dataclass(frozen=True)
class Job:
    """One model, as options of `fit_panel` and as arguments of msm."""

    options: dict
    msm_arguments: str
    initial_rates: dict = field(default_factory=INITIAL_RATES.copy)
    prepare_frame: object = pd.DataFrame.copy


JOBS = {
    "cav, sex on two rates": Job(
        {"covariates": {"sex": [(1, 2), (1, 4)]}}, 'covariates = list("1-2" = ~sex, "1-4" = ~sex)'
    ),
    "cav, donor's age on all rates": Job({"covariates": ["dage"]}, SCALED_AGE_ARGUMENTS),
    "cav, a change time": Job({"change_times": [5]}, "pci = 5"),
    "cav, censored states": Job(
        {"censored_states": {98: [2, 3], 99: [1, 2, 3]}},
        "censor = c(98, 99), censor.states = list(2:3, 1:3)",
        prepare_frame=censor_states,
    ),
    "cav, misclassification": Job(
        {"misclassification": [(1, 2), (2, 1), (2, 3), (3, 2)]},
        "obstrue = firstobs, ematrix = rbind(c(0, 0.1, 0, 0), c(0.1, 0, 0.1, 0), c(0, 0.1, 0, 0), 0)",
        PROGRESSIVE_RATES,
    ),
    f"{VISIT_COUNT:,} visits, a continuous covariate on all rates": Job(
        {"covariates": ["dage"]}, SCALED_AGE_ARGUMENTS, prepare_frame=simulate_visits
    ),
}


def fit_job(job, frame):
    covariates = list(job.options.get("covariates", ()))
    events = sc.read_events(frame, subject="PTNUM", time="years", state="state", covariates=covariates)
    fit = sc.fit_panel(events, transitions=list(job.initial_rates), exact_entry=[4], **job.options)
    assert fit.converged and all(map(math.isfinite, fit.standard_errors.values()))
    return fit


def run_msm(frame, rates, msm_arguments, timeout, uses_cpu_time=False):
    """Return the time of the call of msm, with -2 log L as the value."""
    script = MSM_SCRIPT.format(
        rates=", ".join(str(rates.get((i, j), 0)) for i in range(1, 5) for j in range(1, 5)),
        arguments=msm_arguments,
        clock="user.self" if uses_cpu_time else "elapsed",
    )
    with tempfile.NamedTemporaryFile("w", suffix=".R") as file:
        print(script, file=file, flush=True)
        try:
            output = subprocess.check_output(
                ["Rscript", file.name],
                input=frame.to_csv(index=False),
                text=True,
                timeout=timeout + R_STARTUP_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Timing(failure=f"no result in {timeout:g} s")
    return Timing(*map(float, output.split()))


def evaluate_with_msm(frame, fit):
    """Return msm's -2 log L at the estimates of a fit with the covariate dage on all rates."""
    effects = ", ".join(str(fit.log_hazard_ratios["dage"][pair].value) for pair in INITIAL_RATES)
    msm_arguments = f"covariates = ~dage, covinits = list(dage = c({effects})), center = FALSE, fixedpars = TRUE"
    return run_msm(frame, dict(fit.rates), msm_arguments, EVALUATION_TIMEOUT_SECONDS).value


def compare_job(name, job, cav, arguments):
    frame = job.prepare_frame(cav)
    fit = fit_job(job, frame)  # which loads the kernels
    own = measure_time(frame.copy, partial(fit_job, job), arguments.cpu)
    peer = run_msm(frame, job.initial_rates, job.msm_arguments, arguments.timeout, arguments.cpu)
    ratio = format_ratio_or_bound(own, peer, arguments)
    deviance = peer.value
    if peer.failure and job.options == {"covariates": ["dage"]}:
        deviance = evaluate_with_msm(frame, fit)
    if deviance is None:
        print_row(name, own, peer, ratio, "not compared")
        return
    difference = deviance + 2 * fit.log_likelihood
    print_row(name, own, peer, ratio, f"{difference:.1g}")
    assert -1e-5 < difference < MAX_DEVIANCE_DIFFERENCE


def main():
    parser = build_parser(__doc__)
    parser.add_argument("cav_path", type=Path)
    parser.set_defaults(timeout=90)
    arguments = parser.parse_args()
    cav = pd.read_csv(arguments.cav_path)
    print_header("Model", "symctmc", "msm", "Ratio", "Difference in -2 log L")
    for name, job in JOBS.items():
        if arguments.filter.search(name):
            compare_job(name, job, cav, arguments)


if __name__ == "__main__":
    main()
