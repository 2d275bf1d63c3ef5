"""The result that every estimator returns."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from functools import cached_property
from itertools import islice
from statistics import NormalDist
from typing import Any

import numpy as np

from ..backends.base import Array
from ..backends.floating.backend import FloatEvaluator
from ..core.chain import Chain
from ..core.results import Vector
from ..core.states import Transitions
from ..errors import DataError, SymCTMCError, format_label
from ..expressions.alignment import align_columns
from ..expressions.printing import escape_control_characters, format_html_table
from ..expressions.scalars import read_float
from .derived import estimate_quantity
from .estimate_table import MAX_DISPLAYED_ROWS, Estimate, format_estimate_cells
lazy from ..data.events import Events
lazy from .estimand import QuantityRequest
lazy from .parameterization import resolve_state
lazy from .prevalence import Prevalence, compute_prevalence


def compute_normal_quantile(level: float) -> float:
    """Compute the half-width of a normal interval of this confidence level, in standard errors."""
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise SymCTMCError(f"level must lie between 0 and 1, such as 0.95, not {format_label(level)}")
    return -NormalDist().inv_cdf((1 - level) / 2)


@dataclass(frozen=True)
class Alias:
    """Another local maximum of the likelihood, which the data cannot separate from the estimate."""

    rates: Vector
    log_likelihood: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(ABC):
    """Maximum-likelihood estimates of the rates of a chain, from paths, panel data, counts or a signal.

    Attributes
    ----------
    log_likelihood : float
        The maximum, conditional on the first state of each path.
    parameter_count : int
        The number of parameters. Symbols that occur only together, as in a product, count once.
    observation_count : float
        The sample size in `bic`: the number of jumps of paths, of pairs of consecutive observations of panel data, of
        subjects in a count table, or of fitted values of a signal.
    converged : bool
        Whether the maximum was reached.
    has_errors : bool
        False for a table of probabilities, which has no sample size and so no standard errors.
    notes : tuple of str
        Remarks on the data and on the validity of the estimates.
    time_unit : str or None
        ``"day"`` if the times were dates.
    exact_entry : frozenset or None
        For panel data and counts, the states whose entry times are observed exactly.
    change_times : tuple of float
        The times at which the rates change, on the scale of ``events.time``. `rates` are those of the first period.
    """

    log_likelihood: float
    parameter_count: int
    observation_count: float
    converged: bool = True
    has_errors: bool = True
    notes: tuple[str, ...] = ()
    time_unit: str | None = None
    exact_entry: frozenset[Hashable] | None = None
    change_times: tuple[float, ...] = ()
    _transitions: Transitions
    _jumps: Array
    _times: Array
    _fingerprint: Hashable  # equal for fits to the same data
    _events: Events | None = None  # the data of a fit to paths or to panel data
    _time_after_last_row: Array | float = 0.0  # by path, how long follow-up continued in the last state

    @property
    @abstractmethod
    def rates(self) -> Vector:
        """The estimate of each rate q(i,j)."""

    @property
    @abstractmethod
    def standard_errors(self) -> Vector:
        """The standard error of each rate. For a rate of 0, it is the rate at which the log-likelihood falls by 1/2."""

    @abstractmethod
    def intervals(self, level: float = 0.95) -> Vector:
        """Compute a confidence interval for each rate.

        Parameters
        ----------
        level : float
            The confidence level of each interval.

        Returns
        -------
        Vector
            A pair ``(lower, upper)`` for each transition.
        """

    @property
    def jumps(self) -> Vector:
        """The number of jumps N(i,j), or its expectation given the data if the paths are not fully observed."""
        return Vector(self._transitions, self._jumps, FloatEvaluator())

    @property
    def time_in(self) -> Vector:
        """The occupation time A(i), or its expectation given the data if the paths are not fully observed."""
        return Vector(self._transitions.states, self._times, FloatEvaluator())

    @cached_property
    def chain(self) -> Chain:
        """The estimated chain, with no initial distribution."""
        return Chain(dict(self.rates), states=self._transitions.states.labels)

    @property
    def aic(self) -> float:
        """Akaike's information criterion; smaller is better."""
        return 2 * self.parameter_count - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the sample size `observation_count`; smaller is better."""
        self._require_sample_size("bic")
        return self.parameter_count * math.log(max(self.observation_count, 1)) - 2 * self.log_likelihood

    @property
    def unidentified(self) -> tuple[tuple[Hashable, Hashable], ...]:
        """The transitions whose rates the data do not determine. Their standard errors are infinite."""
        return ()

    @property
    def aliases(self) -> tuple[Alias, ...]:
        """The other maxima, with clearly different rates, that lie inside the 95% confidence region."""
        return ()

    @property
    def parameters(self) -> dict[str, float]:
        """The estimates of the symbols of ``model=``; empty for a fit without one."""
        return {}

    def parameter_estimates(self, level: float = 0.95) -> dict[str, Estimate]:
        """Estimate the symbols of ``model=``, with standard errors and confidence intervals.

        Parameters
        ----------
        level : float
            The confidence level of each interval.

        Returns
        -------
        dict
            An `Estimate` for the name of each symbol; empty for a fit without a model.
        """
        compute_normal_quantile(level)
        return {}

    def select_covariates(self, covariates: Mapping[str, object] | None = None, time: object = None) -> Fit:
        """Select the rates at given values of the covariates, and in the period that contains `time`.

        Parameters
        ----------
        covariates : mapping, optional
            A number or a level for the name of each covariate. One that is omitted is 0, or at its reference level.
        time : float, date or str, optional
            A time of the data. It matters only for a fit with `change_times`.

        Returns
        -------
        Fit
            Its rates, intervals, chain and derived quantities are those at these values.
        """
        if covariates is not None and (not isinstance(covariates, Mapping) or covariates):
            raise SymCTMCError(f"this fit has no covariates, and got covariates={format_label(covariates)}")
        if time is not None:
            self._parse_time(time, "time")
        return self

    def compute_prevalence(self, times: Iterable[object] | None = None, *, adjust: bool = True) -> Prevalence:
        """Compare the observed and the expected number of subjects in each state, as a check of the fit.

        Parameters
        ----------
        times : iterable of floats, dates or strings, optional
            Times of the data. By default, there are 11, evenly spaced from the first row to the last.
        adjust : bool
            Whether to make the two numbers comparable under censoring and between visits. With False, as in R's msm,
            an absorbed subject counts fully at all later times, and the expected numbers ignore the times of visits.

        Returns
        -------
        Prevalence
        """
        return compute_prevalence(self, times, adjust=adjust)

    def derived(
        self,
        question: str,
        *arguments: object,
        level: float = 0.95,
        initial: object = None,
        covariates: Mapping[str, object] | None = None,
        start_time: object = None,
        **options: object,
    ) -> Any:
        """Estimate a quantity of the chain, with standard errors and confidence intervals.

        The intervals allow for rates that are estimated as 0, transitions that were not observed, and rates that are
        unbounded or not identifiable.

        Parameters
        ----------
        question : str
            The name of the `Chain` method that computes the quantity, such as ``"stationary"``, or
            ``"mean_sojourn_time"``.
        *arguments, **options
            The arguments of that method. If its result has named fields, ``field=`` selects one, such as ``"gap"``.
        level : float
            The confidence level of each interval.
        initial : state or mapping, optional
            The initial state or distribution, for a quantity that depends on it. It is taken as known.
        covariates : mapping, optional
            The values of the covariates, as in `select_covariates`. By default, they are those of `rates`.
        start_time : float, date or str, optional
            For a fit with `change_times`, the time of the data at which the chain starts; by default the time of the
            earliest row. A quantity that spans several periods uses the rates of each, or else is an error. For the
            rates of one period held constant, call `select_covariates` with ``time=`` first.

        Returns
        -------
        Estimate or dict
            One `Estimate` for a scalar quantity. Otherwise, one for each state, transition or pair of states.
        """
        request = QuantityRequest(question, arguments, options, initial, covariates, start_time)
        return estimate_quantity(self, request, level)

    def _select_period(self, covariates: Mapping[str, object] | None, time: float) -> Fit:
        """Select the rates in the period of `time`, which is on the scale of ``events.time``."""
        assert self._events is not None
        # A time inside the period survives rounding in the conversion to the data's own notation.
        bounds = [
            self._events.time.min(),
            *self.change_times,
            self._events.time.max() + np.max(self._time_after_last_row),
        ]
        period = bisect_right(self.change_times, time)
        midpoint = float(bounds[period] + bounds[period + 1]) / 2
        if self._events.origin is not None:
            return self.select_covariates(covariates, self._events.origin + timedelta(days=midpoint))
        return self.select_covariates(covariates, Fraction(midpoint) + self._events.time_offset)

    def _parse_time(self, value: object, name: str) -> float:
        return read_float(value, name) if self._events is None else self._events.parse_time(value, name)

    def _list_limit_points(self, level: float) -> list[Array]:
        """List the parameters at the profile limits of the rates that a hazard ratio makes 0 or infinite."""
        return []

    def _compute_row_rates(self, rows: Array, time: float) -> Array:
        """Compute the rates, in the order of `rates`, at the covariates of each of `rows` in the period of `time`."""
        return np.broadcast_to(np.asarray(self.rates, dtype=float), (len(rows), len(self.rates)))

    def _get_misclassification_matrix(self) -> Array | None:
        """Get the probabilities of each observed state (column) given each true state (row), if they can differ."""
        return None

    def _impute_states(self) -> Array:
        """Get the index of the observed state in each row of the data, or of the decoded one where it is censored."""
        assert self._events is not None
        states = self._transitions.states
        indices = [states.get_index(resolve_state(states, label)) for label in self._events.states]
        return np.array(indices)[self._events.codes]

    def _require_sample_size(self, result_name: str) -> None:
        if not self.has_errors:
            raise DataError(f"a table of probabilities has no sample size, so its fit has no {result_name}")

    def _format_warnings(self) -> list[str]:
        """Format the lines that precede the table."""
        return [] if self.converged else ["THIS FIT HAS NOT CONVERGED."]

    def _format_summary(self) -> list[str]:
        """Format the lines that follow the table."""
        summary = f"log-likelihood {self.log_likelihood:.6f}"
        if self.time_unit:
            summary += f"; rates per {self.time_unit}"
        return [summary, *self.notes]

    def _format_rows(self) -> list[list[str]]:
        rates = self.rates
        if not self.has_errors:
            body = [[*map(escape_control_characters, pair), f"{rate:.5g}"] for pair, rate in rates.items()]
            return [["from", "to", "rate"], *body]
        jumps = self.jumps
        errors = self.standard_errors
        intervals = self.intervals()
        rows = [["from", "to", "jumps", "rate", "standard error", "95% interval"]]
        for pair, rate in islice(rates.items(), MAX_DISPLAYED_ROWS):
            estimate = Estimate(rate, errors[pair], *intervals[pair])
            cells = [f"{jumps[pair]:.0f}", *format_estimate_cells(estimate)]
            rows.append([*map(escape_control_characters, pair), *cells])
        if len(rates) > MAX_DISPLAYED_ROWS:
            rows.append(["..."] * len(rows[0]))
        return rows

    def __repr__(self) -> str:
        table = align_columns(self._format_rows(), justify="right")
        return "\n".join([*self._format_warnings(), *table, *self._format_summary()])

    def _repr_html_(self) -> str:
        return format_html_table(self._format_rows(), self._format_warnings(), self._format_summary())
