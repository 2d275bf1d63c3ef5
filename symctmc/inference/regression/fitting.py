"""A maximum-likelihood fit of rates that depend on covariates, to states that may be censored or misclassified."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from itertools import compress
from operator import attrgetter

import numpy as np

from ... import limits
from ...backends.base import Array
from ...errors import WARNING_SKIP_PREFIXES, DataError, FitWarning, TooLargeError, format_labels
from ..blas import limit_blas_threads
from ..likelihood import DataSummary, RegressionLikelihood
from ..search import describe_aliases, describe_intervals
from .design import Design
from .emission import EmissionModel
from .estimates import LocalRegression
from .infinite_maxima import LimitAnalysis
from .objective import RegressionObjective
from .parameterization import RegressionParameterization, SelectedRates
from .rate_model import RateModel
from .result import RegressionFit, RegressionMaxima
from .search import SearchResult, find_maxima

_MAX_EXTRAPOLATION = 3  # from the mean of a term to 0, in its ranges
_MIN_REQUIRED_JUMPS = 1e-3  # expected, given the data; a jump that they do not need has under 1e-30


@limit_blas_threads()
def fit_regression(
    likelihood: RegressionLikelihood,
    rate_model: RateModel,
    design: Design,
    summary: DataSummary,
    emission: EmissionModel | None = None,
) -> RegressionFit:
    """Fit all parameters. Warn with `FitWarning` if some are not identifiable or the optimizer did not converge."""
    parameterization = _build_parameterization(rate_model, design, emission)
    patterns = parameterization.encode_patterns(design.patterns)
    objective = RegressionObjective.from_likelihood(likelihood, parameterization, patterns)
    result = find_maxima(objective)
    _reject_jumps_at_zero_rates(objective, result.maxima[0].point)
    local_fits = [LocalRegression(LimitAnalysis(objective, maximum)) for maximum in result.maxima]
    maxima = RegressionMaxima(local_fits, result.weak_direction_count)
    best = local_fits[0]
    selection = SelectedRates(objective.parameterization, design.encode_covariates(None))
    fit = RegressionFit(
        log_likelihood=float(best.maximum.log_likelihood),
        parameter_count=objective.rank,
        observation_count=summary.observation_count,
        converged=best.maximum.converged,
        time_unit=summary.time_unit,
        exact_entry=summary.exact_entry,
        change_times=tuple(map(float, design.change_times)),
        _transitions=selection.pairs,
        _jumps=selection.sum_by_pair(best.jumps),
        _times=best.times,
        _fingerprint=summary.fingerprint,
        _parameterization=selection,
        _rates=maxima.estimate_rates(selection),
        _parameters=maxima.combine_estimates(attrgetter("coordinates")),
        _likelihood=likelihood,
        _design=design,
        _maxima=maxima,
    )
    problems = _describe_problems(fit, result)
    if problems:
        warnings.warn(" ".join(problems), FitWarning, skip_file_prefixes=WARNING_SKIP_PREFIXES)
    zero_names = list(compress(fit._symbol_names, ~best.maximum.is_free[parameterization.symbols]))
    interval_notes = describe_intervals(zero_names, best.maximum, result.weak_direction_count)
    notes = (*problems, *summary.notes, *_describe_infinite_ratios(fit), *_describe_origin(fit), *interval_notes)
    return replace(fit, notes=notes)


def _build_parameterization(
    rate_model: RateModel, design: Design, emission: EmissionModel | None
) -> RegressionParameterization:
    effects = [(index, group) for index, term in enumerate(design.terms) for group in term.groups]
    count = len(effects) + len(rate_model.base.names or rate_model.transitions) - len(rate_model.covariate_names)
    count += 0 if emission is None else len(emission.errors)
    if count > limits.MAX_PARAMETERS:
        raise TooLargeError(
            f"{count:,} parameters exceed the limit MAX_PARAMETERS={limits.MAX_PARAMETERS}; give each covariate fewer"
            " transitions or levels, or use shared_effects"
        )
    masks = np.zeros((len(effects), len(rate_model.transitions)))
    for mask, (_, group) in zip(masks, effects, strict=True):
        mask[group] = 1
    names = [term.name for term in design.terms]
    return RegressionParameterization.from_patterns(
        rate_model,
        emission,
        design.patterns,
        effect_terms=np.array([index for index, _ in effects], dtype=np.intp),
        effect_masks=masks,
        model_columns=np.array([names.index(name) for name in rate_model.covariate_names], dtype=np.intp),
    )


def _reject_jumps_at_zero_rates(objective: RegressionObjective, point: Array) -> None:
    """Reject data that need a jump at covariates where the model's rate is 0. Only the floor of the rates allows it."""
    parameterization = objective.parameterization
    if not parameterization.rate_model.covariate_names:
        return
    is_zero = parameterization.evaluate(point, objective.patterns).rates == 0
    jumps = objective.compute_statistics(point).jumps.sum(axis=0, where=is_zero)
    if transitions := list(compress(parameterization.transitions, jumps > _MIN_REQUIRED_JUMPS)):
        raise DataError(
            f"the data need the transitions {format_labels(transitions)} at values of"
            f" {format_labels(parameterization.rate_model.covariate_names)} where their rates in model are 0; correct"
            " the model or the data"
        )


def _list_effects(fit: RegressionFit, is_selected: Array) -> dict[str, list[tuple[Hashable, ...]]]:
    """List the transitions of the selected effects, by term."""
    marks_by_term = fit._arrange_effects(is_selected.tolist())
    return {term: list(compress(marks, marks.values())) for term, marks in marks_by_term.items() if any(marks.values())}


def _format_effects(effects: dict[str, list[tuple[Hashable, ...]]]) -> str:
    return "; ".join(f"{format_labels([term])} on {format_labels(pairs)}" for term, pairs in effects.items())


def _describe_problems(fit: RegressionFit, result: SearchResult) -> list[str]:
    messages = _describe_undetermined_ratios(fit)
    if names := list(compress(fit._symbol_names, fit._symbols.is_flat)):
        messages.append(f"The data do not determine {format_labels(names)}.")
    is_absent = fit._parameterization.sum_by_pair(~fit._best.is_absent) == 0
    if transitions := list(compress(fit._transitions, fit._rates.is_flat & ~is_absent)):
        location = " at zero covariates" if fit._design.terms else ""
        messages.append(
            f"The data do not determine the rates of {format_labels(transitions)}{location}; their estimates are"
            " arbitrary."
        )
    if pairs := [pair for pair, estimate in fit.misclassification.items() if np.isinf(estimate.standard_error)]:
        messages.append(f"The data do not determine the misclassification probabilities of {format_labels(pairs)}.")
    parameterization = fit._best.parameterization
    emission = parameterization.emission
    if emission is not None and not emission.is_mostly_correct(fit._best.point[parameterization.odds]):
        messages.append("At each maximum that was found, some true state is more often misclassified than not.")
    if result.switched_gain:
        messages.append(
            f"The log-likelihood is higher by {result.switched_gain:.3g} at a maximum where some true state is more"
            " often misclassified than not. The estimate is the highest maximum with mostly correct labels."
        )
    messages += describe_aliases(fit)
    if not fit.converged:
        messages.append("The optimizer has not converged; allow fewer transitions or covariates.")
    return messages


def _describe_undetermined_ratios(fit: RegressionFit) -> list[str]:
    """Name the hazard ratios that have no estimate, by their cause."""
    parameterization = fit._best.parameterization
    is_remaining = fit._effects.is_unidentified
    if not is_remaining.any():
        return []
    terms = fit._best.objective.patterns.terms
    causes = {
        "those rates are estimated as 0 at all covariates": ~parameterization.effect_masks[:, ~fit._best.is_absent].any(
            axis=1
        ),
        "each such term is constant in the data": (np.ptp(terms, axis=0) == 0)[parameterization.effect_terms],
        "these terms are collinear": fit._best.objective.is_collinear[parameterization.effects],
        "the likelihood is flat in them": is_remaining,
    }
    messages = []
    for cause, is_affected in causes.items():
        if effects := _list_effects(fit, is_remaining & is_affected):
            messages.append(f"The data do not determine the hazard ratios of {_format_effects(effects)}: {cause}.")
        is_remaining = is_remaining & ~is_affected
    return messages


def _describe_infinite_ratios(fit: RegressionFit) -> list[str]:
    notes = []
    for value, description in ((-np.inf, "0"), (np.inf, "infinity")):
        if effects := _list_effects(fit, fit._effects.values == value):
            notes.append(
                f"The likelihood is highest at a hazard ratio of {description} for {_format_effects(effects)}"
                " (separation). The other end of the interval is a profile-likelihood limit."
            )
    return notes


def _describe_origin(fit: RegressionFit) -> list[str]:
    parameterization = fit._best.parameterization
    is_distant = abs(parameterization.centres) > _MAX_EXTRAPOLATION * parameterization.spreads
    if names := [term.name for term in compress(fit._design.terms, is_distant)]:
        return [
            f"Unless covariates are selected, the rates are at a value of 0 for {format_labels(names)}, which is far"
            " outside the data, and may overflow or underflow there. The hazard ratios are not affected."
        ]
    return []
