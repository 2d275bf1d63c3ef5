"""The tangent cones of a regression fit and a smaller fit, from the information at the larger fit's maximum."""

import numpy as np
import sympy as sp
from scipy.linalg import block_diag

from ...backends.base import Array
from ...errors import SymCTMCError, format_label
from ..chi_bar_squared import Cone
from ..fit import Fit
from ..likelihood_fit import LikelihoodFit
from ..parameterization import Parameterization, SymbolicRates
from ..tangent_cones import NEAR_BOUNDARY, factor_information, list_transitions
from .result import RegressionFit


def list_errors(fit: Fit) -> list[tuple[str, ...]]:
    """List the pairs (true, observed) of the misclassification probabilities, as text."""
    emission = fit._best.parameterization.emission if isinstance(fit, RegressionFit) else None
    return [] if emission is None else [tuple(map(str, pair)) for pair in emission.errors]


def check_nested_options(smaller: RegressionFit, larger: Fit) -> None:
    """Reject a first fit that has a misclassification, a covariate or a change time that the second lacks."""
    change_times = larger._design.change_times if isinstance(larger, RegressionFit) else ()
    if surplus := set(list_errors(smaller)) - set(list_errors(larger)):
        raise SymCTMCError(
            f"only the first fit has the misclassification {format_label(min(surplus))}; give the smaller one first"
        )
    if times := set(smaller._design.change_times) - set(change_times):
        raise SymCTMCError(
            f"only the first fit has the change time {min(times):g}, so the fits are not nested; compare their aic"
        )
    if not isinstance(larger, RegressionFit):
        if smaller.covariate_names:
            raise SymCTMCError("only the first fit has covariates; give the smaller one first, or compare their aic")
    elif not _spans_terms(larger, smaller):
        raise SymCTMCError(
            "the first fit has an effect of a covariate that the second cannot express, so the fits are not nested;"
            " give the smaller one first, or compare their aic"
        )


def _spans_terms(larger: RegressionFit, smaller: RegressionFit) -> bool:
    """Whether, on each transition, the terms of `smaller` are linear combinations of those of `larger`.

    Names do not decide it: a linear trend is a special case of a categorical covariate with the same codes.
    """
    events = larger._design.events
    if larger._best.parameterization.rate_model.covariate_names or len(events) != len(smaller._design.events):
        return True  # a formula cannot be checked
    rows = np.flatnonzero(np.diff(events.time) > 0)
    rows = rows[~np.isin(rows + 1, events.starts)]
    large_terms, small_terms = (_list_covariate_terms(fit, rows) for fit in (larger, smaller))
    for transition, columns in small_terms.items():
        basis = np.column_stack([np.ones(len(rows)), *large_terms.get(transition, [])])
        targets = np.column_stack(columns)
        if not np.allclose(basis @ np.linalg.lstsq(basis, targets)[0], targets, atol=1e-6):
            return False
    return True


def _list_covariate_terms(fit: RegressionFit, rows: Array) -> dict[tuple[str, ...], list[Array]]:
    """List, by transition, the standardized values at `rows` of the covariate terms that affect it."""
    design = fit._design
    parameterization = fit._best.parameterization
    values = parameterization.encode_patterns(design.encode_rows(design.events, rows, 0.0)).terms
    transitions = list_transitions(fit)
    columns: dict[tuple[str, ...], list[Array]] = {}
    for effect, transition in np.argwhere(parameterization.effect_masks):
        term = parameterization.effect_terms[effect]
        if design.terms[term].covariate is not None:
            columns.setdefault(transitions[transition], []).append(np.nan_to_num(values[:, term]))
    return columns


def build_regression_cones(smaller: Fit, larger: RegressionFit, degrees_of_freedom: int) -> list[tuple[Cone, Cone]]:
    """Build the null and the alternative cone, as `build_cones` does. All other parameters are profiled out."""
    is_tested = _mark_tested_zeros(smaller, larger)
    free_count = degrees_of_freedom - int(is_tested.sum())
    if not is_tested.any() or free_count < 0:
        return []
    maximum = larger._best.maximum
    estimates = larger._best.coordinates
    is_near_zero = estimates.values < NEAR_BOUNDARY * estimates.standard_errors
    is_nuisance = maximum.bounds.is_nonnegative & is_near_zero & ~is_tested & ~estimates.is_flat
    is_kept = is_tested | is_nuisance
    is_profiled = maximum.is_free & ~is_kept
    information = maximum.information
    coupling = information[np.ix_(is_kept, is_profiled)]
    inverse = np.linalg.pinv(information[np.ix_(is_profiled, is_profiled)], rtol=1e-7, hermitian=True)
    marginal = information[np.ix_(is_kept, is_kept)] - coupling @ inverse @ coupling.T
    score = (maximum.gradient * maximum.bounds.scale)[is_kept]
    generators = block_diag(factor_information(score, marginal, ~maximum.is_free[is_kept]), np.identity(free_count))
    is_null = np.pad(is_nuisance[is_kept], (0, free_count))
    is_ray = np.pad(is_tested[is_kept], (0, free_count))
    null_generators = generators[:, is_null]
    is_null_free = np.zeros(null_generators.shape[1], dtype=bool)
    cones = [(Cone(null_generators, is_null_free), Cone(generators, is_ray))]
    if is_nuisance.any():
        cones.append((Cone(null_generators, ~is_null_free), Cone(generators, is_ray | is_null)))
    return cones


def _mark_tested_zeros(smaller: Fit, larger: RegressionFit) -> Array:
    """Mark the non-negative parameters of `larger` that `smaller` sets to 0."""
    parameterization = larger._best.parameterization
    factored = parameterization.factored
    base = parameterization.rate_model.base
    is_tested = np.zeros(parameterization.size, dtype=bool)
    errors = set(list_errors(smaller))
    is_tested[parameterization.odds] = [pair not in errors for pair in list_errors(larger)]
    shared_transitions = set(list_transitions(smaller))
    is_added = np.array([transition not in shared_transitions for transition in list_transitions(larger)])
    if (is_undefined := is_added & parameterization.effect_masks.any(axis=0)).any():
        transition = list(parameterization.transitions)[is_undefined.argmax()]
        raise SymCTMCError(
            f"only the second fit has the transition {format_label(transition)}, whose hazard ratios are undefined at a"
            " rate of 0, so the statistic has no chi-squared limit; test the transition without covariates on it"
        )
    is_zero = is_added if base.is_identity else _mark_zero_symbols(smaller, base)
    is_tested[parameterization.symbols] = is_zero[factored.order]
    is_tested[parameterization.nonnegative_count :] = False
    return is_tested


def _mark_zero_symbols(smaller: Fit, base: Parameterization) -> Array:
    """Mark the symbols that only `base` has, if they give the model of `smaller` when they are 0."""
    assert isinstance(base, SymbolicRates)
    small_base: Parameterization | None
    if isinstance(smaller, RegressionFit):
        small_base = smaller._best.parameterization.rate_model.base
    else:
        small_base = smaller._parameterization if isinstance(smaller, LikelihoodFit) else None
    if not isinstance(small_base, SymbolicRates):
        return np.zeros(len(base.names), dtype=bool)
    symbol_by_name = dict(zip(small_base.names, small_base.symbols, strict=True))
    substitutions = {symbol: symbol_by_name.get(str(symbol), 0) for symbol in base.symbols}
    formulas = dict(zip(list_transitions(smaller), small_base.formulas, strict=True))
    is_special_case = all(
        sp.expand(formula.subs(substitutions) - formulas.get(tuple(map(str, transition)), 0)) == 0
        for transition, formula in zip(base.transitions, base.formulas, strict=True)
    )
    return np.array([is_special_case and name not in symbol_by_name for name in base.names])
