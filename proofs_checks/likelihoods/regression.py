"""The likelihoods of panel data and paths with covariates, change times, and censored or misclassified states."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from mpmath import mpf

import symctmc as sc

from ..oracles import EvidenceIterator, Formula
from ..oracles.cohort_likelihood import Numbers, PanelOracle, PathOracle, Terms
from ..oracles.cohorts import CohortModel, Row, Subject
from . import cohort_examples as examples
from .cohort_examples import CohortExample, get_estimate
from .maximum import LOCAL_MAXIMUM, MAXIMUM_CLAIM, FitSummary, Tolerances, check_maximum

_TOLERANCES = Tolerances(log_likelihood=1e-11, newton_step=1e-4, standard_error=1e-3)
_SOURCE = (
    "C. H. Jackson (2011), Multi-state models for panel data: the msm package for R, Journal of Statistical Software"
    " 38(8)."
)
_PANEL_HYPOTHESIS = (
    "The visit times are not informative, each first state is exact, and the time of absorption is exact. The maximum"
    " lies in the interior."
)
_PATH_HYPOTHESIS = "Every jump is observed at its exact time. The maximum lies in the interior."


class _NextRowCovariates(PanelOracle):
    def list_segments(self, previous: Row, row: Row) -> list[tuple[Terms, float]]:
        return super().list_segments(previous._replace(covariates=row.covariates), row)


class _BaselineCovariates(PanelOracle):
    def compute_likelihood(self, subject: Subject) -> mpf:
        return super().compute_likelihood([row._replace(covariates=subject[0].covariates) for row in subject])


class _UnsplitIntervals(PanelOracle):
    def list_segments(self, previous: Row, row: Row) -> list[tuple[Terms, float]]:
        return [(self.model.encode_terms(previous.covariates, previous.time), row.time - previous.time)]


class _ReversedSegments(PanelOracle):
    def list_segments(self, previous: Row, row: Row) -> list[tuple[Terms, float]]:
        return super().list_segments(previous, row)[::-1]


class _IntervalCensoredEntry(PanelOracle):
    def compute_entry_density(self, forward: dict[int, mpf], segments: Sequence[tuple[Terms, float]]) -> mpf:
        return forward[self.absorbing_state]


class _EntryAtFirstRates(PanelOracle):
    def compute_entry_density(self, forward: dict[int, mpf], segments: Sequence[tuple[Terms, float]]) -> mpf:
        return super().compute_entry_density(forward, segments[:1])


class _DroppedCensoredRows(PanelOracle):
    def compute_likelihood(self, subject: Subject) -> mpf:
        return super().compute_likelihood([row for row in subject if row.state not in self.model.censored_states])


class _AveragedCensoredStates(PanelOracle):
    def compute_weights(self, observed_state: int) -> dict[int, mpf]:
        weights = super().compute_weights(observed_state)
        return {state: weight / len(weights) for state, weight in weights.items()}


class _TransposedEmission(PanelOracle):
    def __init__(self, model: CohortModel) -> None:
        super().__init__(model)
        self.emission = self.emission.T


class _MisclassifiedFirstState(PanelOracle):
    def compute_initial_weights(self, observed_state: int) -> dict[int, mpf]:
        return self.compute_weights(observed_state)


class _PathNextRowCovariates(_NextRowCovariates, PathOracle):
    pass


class _PathBaselineCovariates(_BaselineCovariates, PathOracle):
    pass


class _PathUnsplitIntervals(_UnsplitIntervals, PathOracle):
    pass


class _PathJumpAtFirstRates(_ReversedSegments, PathOracle):
    pass


@cache
def _fit_example(example: CohortExample) -> tuple[list[Subject], FitSummary]:
    """The mutants of a statement share this fit."""
    subjects = example.simulate(seed=0)
    fit = example.fit(subjects)
    estimates = {str(key): get_estimate(fit, key) for key in example.model.parameters}
    values = {name: estimate.value for name, estimate in estimates.items()}
    standard_errors = {name: estimate.standard_error for name, estimate in estimates.items()}
    return subjects, FitSummary(fit.log_likelihood, values, standard_errors)


def _check_example(example: CohortExample, case: sc.Case, formula: Formula) -> EvidenceIterator:
    """Panel data at arbitrary times needs an exponential for each row, so only a thorough run differentiates it."""
    subjects, fit = _fit_example(example)

    def compute_log_likelihood(point: Numbers) -> mpf:
        parameters = dict(zip(example.model.parameters, point, strict=True))
        return formula(replace(example.model, parameters=parameters), subjects)

    is_expensive = example.is_panel and example.schedule.resolution is None
    checks_derivatives = case.thorough or not is_expensive
    description = f"{sum(map(len, subjects)):,} rows of {len(subjects)} simulated subjects, with {example.description}"
    for evidence in check_maximum(fit, compute_log_likelihood, _TOLERANCES, checks_derivatives=checks_derivatives):
        yield replace(evidence, scope=f"{description}; {evidence.scope}")


def _make_statement(
    name: str,
    *,
    title: str,
    claim: str,
    latex: str,
    cohorts: Sequence[CohortExample],
    mutants: Mapping[str, type[PanelOracle]],
) -> sc.Statement:
    is_panel = cohorts[0].is_panel
    oracle = PanelOracle if is_panel else PathOracle
    return sc.Statement(
        f"likelihoods.{'panel' if is_panel else 'paths'}.{name}",
        title=title,
        claim=f"{claim} {MAXIMUM_CLAIM}",
        latex=latex,
        hypothesis=_PANEL_HYPOTHESIS if is_panel else _PATH_HYPOTHESIS,
        source=_SOURCE,
        unchecked=LOCAL_MAXIMUM,
        formula=oracle.compute_log_likelihood,
        routes=tuple(sc.Route("precision", partial(_check_example, example)) for example in cohorts),
        wrong_versions={description: mutant.compute_log_likelihood for description, mutant in mutants.items()},
    )


STATEMENTS = (
    _make_statement(
        "covariates",
        title="Panel data with covariates",
        claim="A row's covariates z multiply each rate by exp(β·z) until the next row. The likelihood is a product of"
        " transition probabilities, with a density for the time of absorption.",
        latex=r"L = \prod_k \left[e^{(t_{k+1} - t_k) Q(z_k)}\right]_{x_k x_{k+1}}, \quad q_{ij}(z) = q_{ij}"
        r" e^{\beta_{ij} \cdot z}",
        cohorts=[examples.COVARIATES, examples.CONTINUOUS_COVARIATE],
        mutants={
            "an interval has the covariates of the next row": _NextRowCovariates,
            "a subject keeps the covariates of its first row": _BaselineCovariates,
            "absorption is known only to precede its row": _IntervalCensoredEntry,
        },
    ),
    _make_statement(
        "change-times",
        title="Panel data with change times",
        claim="The likelihood has a transition matrix for each part of an interval that lies within one period, in the"
        " order of time. An exact entry has the rates of the last part.",
        latex=r"P(s, t) = e^{(c - s) Q_1} \, e^{(t - c) Q_2}, \quad s < c < t",
        cohorts=[examples.CHANGE_TIMES],
        mutants={
            "an interval stays in the period in which it starts": _UnsplitIntervals,
            "the parts of an interval are in reverse order": _ReversedSegments,
            "an exact entry has the rates of the first part": _EntryAtFirstRates,
        },
    ),
    _make_statement(
        "censoring",
        title="Panel data with censored states",
        claim="The likelihood is a sum over all sequences of states that the censoring codes allow.",
        latex=r"L = \sum_{x_1 \in C_1} \cdots \sum_{x_n \in C_n} \prod_k P_{x_k x_{k+1}}(t_{k+1} - t_k)",
        cohorts=[examples.CENSORING],
        mutants={
            "censored rows are dropped": _DroppedCensoredRows,
            "the states of a code are averaged, not summed": _AveragedCensoredStates,
            "absorption is known only to precede its row": _IntervalCensoredEntry,
        },
    ),
    _make_statement(
        "misclassification",
        title="Panel data with misclassified states",
        claim="The likelihood is a sum over all sequences of true states x, in which each observed state y after the"
        " first has the probability e(x,y).",
        latex=r"L = \sum_{x_1, \ldots, x_n} \prod_k P_{x_k x_{k+1}}(t_{k+1} - t_k) \, e(x_{k+1}, y_{k+1})",
        cohorts=[examples.MISCLASSIFIED_STATES],
        mutants={
            "the true and the observed state are swapped": _TransposedEmission,
            "the first state can be misclassified too": _MisclassifiedFirstState,
            "absorption is known only to precede its row": _IntervalCensoredEntry,
        },
    ),
    _make_statement(
        "combined",
        title="Panel data with all options together",
        claim="The likelihood is that of the forward algorithm, with a generator for each part of an interval, and a"
        " diagonal matrix E of censoring indicators or misclassification probabilities for each row.",
        latex=r"L = e_{x_0}^T \prod_k \left[P(t_k, t_{k+1} \mid z_k) \, E(y_{k+1})\right] \mathbf{1}",
        cohorts=[examples.ALL_OPTIONS],
        mutants={
            "an interval has the covariates of the next row": _NextRowCovariates,
            "an exact entry has the rates of the first part": _EntryAtFirstRates,
            "censored rows are dropped": _DroppedCensoredRows,
            "the true and the observed state are swapped": _TransposedEmission,
        },
    ),
    _make_statement(
        "covariates",
        title="Paths with covariates",
        claim="A row's covariates z multiply each rate by exp(β·z) until the next row. The likelihood is Albert's, with"
        " the jump counts N and the occupation times A kept apart for each z.",
        latex=r"\log L = \sum_z \sum_{i \ne j} \left[N_z(i,j) \log q_{ij}(z) - A_z(i) \, q_{ij}(z)\right]",
        cohorts=[examples.COVARIATES.observe_paths(), examples.CONTINUOUS_COVARIATE.observe_paths()],
        mutants={
            "an interval has the covariates of the next row": _PathNextRowCovariates,
            "a subject keeps the covariates of its first row": _PathBaselineCovariates,
        },
    ),
    _make_statement(
        "change-times",
        title="Paths with change times",
        claim="The likelihood is Albert's in each period p. A holding time is divided among the periods that it spans,"
        " and its jump belongs to the last of them.",
        latex=r"\log L = \sum_p \sum_{i \ne j} \left[N_p(i,j) \log q_p(i,j) - A_p(i) \, q_p(i,j)\right]",
        cohorts=[examples.CHANGE_TIMES.observe_paths()],
        mutants={
            "an interval stays in the period in which it starts": _PathUnsplitIntervals,
            "a jump belongs to the period of the previous row": _PathJumpAtFirstRates,
        },
    ),
)
