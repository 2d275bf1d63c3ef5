"""The result of a fit with covariates, change times, censored states or misclassification."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from ...backends.base import Array, to_object_array
from ...errors import SymCTMCError, format_label
from ...expressions.alignment import align_columns
from ...expressions.printing import escape_control_characters
from ..estimate_table import MAX_DISPLAYED_ROWS, Estimate
from ..estimates import Estimates
from ..fit import compute_normal_quantile
from ..likelihood import RegressionLikelihood
from ..likelihood_fit import LikelihoodFit
from .design import Design, Time
from .estimates import LocalRegression
from .parameterization import SelectedRates

if TYPE_CHECKING:  # a dataclass resolves a lazy import, and this one loads Numba
    from ..sequences.likelihood import SequenceLikelihood

type EstimatesByTerm = dict[str, dict[tuple[Hashable, ...], Estimate]]


@dataclass(frozen=True, eq=False)
class DecodedStates:
    """The true state at each row of the fitted events, given all rows of its subject.

    Attributes
    ----------
    states : tuple
        The labels of the true states.
    probabilities : ndarray
        The posterior probability of each state (column) at each row.
    path : ndarray
        The label at each row in the most probable sequence of true states (the Viterbi path).
    subject, time : ndarray
        Those of each row. Rows are sorted by subject and time, and exclude any that the fit dropped.
    """

    states: tuple[Hashable, ...]
    probabilities: Array
    path: Array
    subject: Array
    time: Array


@dataclass(frozen=True, eq=False)
class RegressionMaxima:
    """The local maxima, the estimate first."""

    maxima: Sequence[LocalRegression]
    weak_direction_count: int

    def combine_estimates(self, estimate: Callable[[LocalRegression], Estimates]) -> Estimates:
        """Estimate at each maximum, so that the intervals span those that the data do not reject."""
        best, *others = self.maxima
        drops = [max(0.0, best.maximum.log_likelihood - other.maximum.log_likelihood) for other in others]
        other_maxima = tuple(zip(drops, map(estimate, others), strict=True))
        return replace(estimate(best), other_maxima=other_maxima, weak_direction_count=self.weak_direction_count)

    def estimate_rates(self, selection: SelectedRates) -> Estimates:
        """Estimate the rates at one covariate pattern."""
        return self.combine_estimates(lambda local: local.estimate_rates(selection))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionFit(LikelihoodFit):
    """A `Fit` with covariates, change times, censored states or misclassification.

    `rates`, `chain` and `parameters` are at zero covariates, at the reference levels and in the first period;
    `select_covariates` moves the first two. The interval of a rate that depends on covariates is normal in its
    logarithm.

    Attributes
    ----------
    covariate_values : dict
        The values that `select_covariates` set.
    """

    covariate_values: dict[str, object] = field(default_factory=dict)
    _likelihood: RegressionLikelihood  # type: ignore[assignment]
    _design: Design
    _maxima: RegressionMaxima
    _selected_time: object = None
    _sequence_likelihood: SequenceLikelihood | None = None  # of panel data
    _observed_states: Array | None = None  # the index by row, or -1 where the state is censored

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the terms that have hazard ratios, such as ``"age"``, ``"group=b"`` and ``"time>=5"``."""
        return tuple(term.name for term in self._design.terms if len(term.groups))

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The covariates on which the rates depend."""
        return tuple(self._design.covariate_names)

    @property
    def log_hazard_ratios(self) -> EstimatesByTerm:
        """An `Estimate` with a 95% interval, by term and transition: the change of the log rate per unit of the term.

        An estimate of ``-inf`` or ``inf`` has a profile-likelihood limit on its other side. One that the data do not
        determine is NaN.
        """
        return self._arrange_effects(self._list_effect_estimates(0.95))

    def hazard_ratios(self, level: float = 0.95) -> EstimatesByTerm:
        """Estimate the factor by which one unit of each term multiplies each rate.

        Parameters
        ----------
        level : float
            The confidence level of each interval.

        Returns
        -------
        dict
            For each term, a dict with an `Estimate` for each transition that the term affects. A ratio of 0 or
            infinity has a profile-likelihood limit on its other side. One that the data do not determine is NaN.
        """
        values, errors, lower, upper = np.reshape(self._list_effect_estimates(level), (-1, 4)).T
        with np.errstate(over="ignore"):
            ratios, lower, upper = np.exp([values, lower, upper])
            np.multiply(ratios, errors, out=errors, where=np.isfinite(errors))
        return self._arrange_effects(list(map(Estimate._make, np.transpose([ratios, errors, lower, upper]).tolist())))

    @property
    def misclassification(self) -> dict[tuple[Hashable, Hashable], Estimate]:
        """An `Estimate` with a 95% interval for each pair (true, observed), and for the correct label of each."""
        return self.estimate_misclassification()

    def estimate_misclassification(self, level: float = 0.95) -> dict[tuple[Hashable, Hashable], Estimate]:
        """Estimate the probability of each observed state, given each true state that can be misclassified.

        Parameters
        ----------
        level : float
            The confidence level of each interval.

        Returns
        -------
        dict
            An `Estimate` for each pair (true, observed); empty for a fit without misclassification.
        """
        compute_normal_quantile(level)
        emission = self._best.parameterization.emission
        if emission is None or not len(emission.errors):
            return {}
        estimates = _list_estimates(self._maxima.combine_estimates(attrgetter("misclassification")), level)
        labels = emission.errors.states.labels
        sources = emission.errors.source.tolist()
        pairs = {*zip(sources, emission.errors.target.tolist(), strict=True), *zip(sources, sources, strict=True)}
        return {(labels[i], labels[j]): estimates[i * len(labels) + j] for i, j in sorted(pairs)}

    @property
    def parameters(self) -> dict[str, float]:
        return dict(sorted(zip(self._symbol_names, self._symbols.values.tolist(), strict=False)))

    def parameter_estimates(self, level: float = 0.95) -> dict[str, Estimate]:
        compute_normal_quantile(level)
        if not self._symbol_names:
            return {}
        return dict(sorted(zip(self._symbol_names, _list_estimates(self._symbols, level), strict=True)))

    def select_covariates(self, covariates: Mapping[str, object] | None = None, time: object = None) -> Self:
        if covariates is None and time is None:
            return self
        if covariates is not None and not isinstance(covariates, Mapping):
            raise SymCTMCError(
                f"covariates must map names to values, such as {{'age': 50}}, not {format_label(covariates)}"
            )
        values = self.covariate_values if covariates is None else dict(covariates)
        time = self._selected_time if time is None else time
        pattern = self._design.encode_covariates(values, cast("Time | None", time))
        selection = SelectedRates(self._best.parameterization, pattern)
        if (selection.compute_factors(self._best.point) < 0).any():
            raise SymCTMCError(f"the model has a negative rate at covariates={format_label(values)}")
        return replace(
            self,
            covariate_values=values,
            change_times=self.change_times if time is None else (),
            _selected_time=time,
            _parameterization=selection,
            _rates=self._maxima.estimate_rates(selection),
        )

    def decode_states(self) -> DecodedStates:
        """Infer the true state at each row of panel data, at the estimates.

        Returns
        -------
        DecodedStates
        """
        probabilities, path = self._decode_indices()
        assert self._events is not None
        labels = tuple(self._transitions.states.labels)
        path_labels = np.array(labels) if all(type(label) is int for label in labels) else to_object_array(labels)
        return DecodedStates(labels, probabilities, path_labels[path], self._events.subject, self._events.time)

    def _decode_indices(self) -> tuple[Array, Array]:
        if self._sequence_likelihood is None:
            raise SymCTMCError("decode_states needs a fit to panel data; the states of paths are all observed")
        point = self._best.maximum.point
        rates = self._best.objective.compute_rates(point)
        return self._sequence_likelihood.decode_states(rates, self._best.parameterization.compute_emission(point))

    @property
    def _best(self) -> LocalRegression:
        return self._maxima.maxima[0]

    @cached_property
    def _effects(self) -> Estimates:
        return self._maxima.combine_estimates(attrgetter("effects"))

    @cached_property
    def _symbols(self) -> Estimates:
        return self._maxima.combine_estimates(attrgetter("symbols"))

    @property
    def _symbol_names(self) -> list[str]:
        parameterization = self._best.parameterization
        names = parameterization.rate_model.base.names
        return [names[index] for index in parameterization.factored.order] if names else []

    def _list_effect_estimates(self, level: float) -> list[Estimate]:
        """List the log hazard ratios, with NaN in place of the arbitrary value at which a flat search stopped."""
        estimates = zip(_list_estimates(self._effects, level), self._effects.is_flat, strict=True)
        return [estimate._replace(value=np.nan) if is_flat else estimate for estimate, is_flat in estimates]

    def _arrange_effects[T](self, values: Sequence[T]) -> dict[str, dict[tuple[Hashable, ...], T]]:
        """Arrange a value for each effect by term and transition."""
        parameterization = self._best.parameterization
        transitions = list(parameterization.transitions)
        result: dict[str, dict[tuple[Hashable, ...], T]] = {name: {} for name in self.terms}
        for transition, effect in np.argwhere(parameterization.effect_masks.T):
            term = self._design.terms[parameterization.effect_terms[effect]]
            result[term.name][transitions[transition]] = values[effect]
        return result

    def _compute_objective(self, parameters: Array) -> tuple[float, Array]:
        """Compute the log-likelihood and its gradient, in the coordinates of `_parameters`."""
        return self._best.objective(parameters)

    def _list_limit_points(self, level: float) -> list[Array]:
        """List the parameters at the profile limits of the selected rates that are 0 or infinite."""
        assert isinstance(self._parameterization, SelectedRates)
        logarithms = self._best.estimate_rates(self._parameterization).logarithms
        return logarithms.list_limit_points(compute_normal_quantile(level))

    def _compute_row_rates(self, rows: Array, time: float) -> Array:
        assert self._events is not None
        parameterization = self._best.parameterization
        patterns = parameterization.encode_patterns(self._design.encode_rows(self._events, rows, time))
        rates = parameterization.evaluate(self._best.point, patterns).rates.clip(0)
        return self._parameterization.sum_by_pair(rates.T).T

    def _get_misclassification_matrix(self) -> Array | None:
        parameterization = self._best.parameterization
        if parameterization.emission is None or not len(parameterization.emission.errors):
            return None
        return parameterization.emission.compute_probabilities(self._best.point[parameterization.odds])

    def _impute_states(self) -> Array:
        if self._observed_states is None:
            return super()._impute_states()
        if (self._observed_states >= 0).all():
            return self._observed_states
        return np.where(self._observed_states >= 0, self._observed_states, self._decode_indices()[1])

    def _format_summary(self) -> list[str]:
        ratios = [
            [term, " -> ".join(map(str, transition)), *_format_estimate(estimate)]
            for term, estimates in self.hazard_ratios().items()
            for transition, estimate in estimates.items()
        ]
        errors = [[*map(str, pair), *_format_estimate(estimate)] for pair, estimate in self.misclassification.items()]
        return [
            *_format_table(["term", "transition", "hazard ratio", "95% interval"], ratios),
            *_format_table(["true", "observed", "probability", "95% interval"], errors),
            *super()._format_summary(),
        ]


def _list_estimates(estimates: Estimates, level: float) -> list[Estimate]:
    limits = estimates.compute_limits(compute_normal_quantile(level))
    return list(map(Estimate._make, np.transpose([estimates.values, estimates.standard_errors, *limits]).tolist()))


def _format_estimate(estimate: Estimate) -> list[str]:
    """Format the value and the interval, with more digits for a narrow one, as of a ratio for a small unit."""
    digits = 4
    if 0 < estimate.upper - estimate.lower < 0.01 * estimate.value < np.inf:
        digits = min(15, 2 - int(np.log10((estimate.upper - estimate.lower) / estimate.value) - 1))
    return [f"{estimate.value:.{digits + 1}g}", f"{estimate.lower:.{digits}g} to {estimate.upper:.{digits}g}"]


def _format_table(header: list[str], rows: list[list[str]]) -> list[str]:
    if not rows:
        return []
    body = [list(map(escape_control_characters, row)) for row in rows[:MAX_DISPLAYED_ROWS]]
    if len(rows) > MAX_DISPLAYED_ROWS:
        body.append(["..."] * len(header))
    return align_columns([header, *body], justify="right")
