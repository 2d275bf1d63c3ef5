"""The regression of rates on covariates and periods, from N and A by covariate pattern of fully observed paths."""

from dataclasses import dataclass

import numpy as np

from ...backends.base import Array
from ...core.chain import Chain
from ...data.events import Events
from ..likelihood import RegressionLikelihood
from ..parameterization import FreeRates
from ..path_fit import PathFit
from ..path_likelihood import align_statistics, list_jumps, uses_channels
from .design import ChangeTimes, Design, Segments, build_design
from .fitting import fit_regression
from .rate_model import RateModel, select_rate_model
from .result import RegressionFit
from .terms import CovariateSelection, ReferenceLevels, SharedEffects


@dataclass(frozen=True, eq=False)
class _PatternStatistics:
    """The sufficient statistics. Few cells of N are non-zero if a covariate is continuous, so only those are listed."""

    cells: tuple[Array, Array]  # patterns and transitions
    counts: Array  # N by cell
    times: Array  # A by pattern and state
    source_times: Array  # A by pattern and transition

    def evaluate(
        self, rates: Array, emission: None = None, *, derivatives: bool = True
    ) -> tuple[float, Array, Array, None]:
        """Compute Σ N log q - Σ A q over patterns and transitions, as `RegressionLikelihood` requires."""
        rates = np.broadcast_to(rates, self.source_times.shape)
        jump_rates = rates[self.cells]
        jumps_per_rate = np.zeros(rates.shape)
        jumps_per_rate[self.cells] = self.counts / jump_rates
        value = self.counts @ np.log(jump_rates) - np.vdot(rates, self.source_times)
        return float(value), jumps_per_rate, self.times, None


def fit_path_regression(
    path_fit: PathFit,
    model: Chain | None,
    *,
    covariates: CovariateSelection,
    shared_effects: SharedEffects,
    reference_levels: ReferenceLevels,
    change_times: ChangeTimes,
) -> RegressionFit:
    """Fit the paths of `path_fit` with the options of `fit_paths`. Without `model`, its transitions have free rates."""
    events = path_fit._events
    assert events is not None
    has_channels = uses_channels(model, events)
    if model is None:
        rate_model = RateModel(FreeRates(path_fit._list_estimable_transitions()))
    else:
        rate_model = select_rate_model(
            path_fit._transitions.states, (), None, model, events, uses_channels=has_channels
        )
    transitions = rate_model.transitions
    totals = align_statistics(path_fit, rate_model.base, model, events)
    rows, times, keys = list_jumps(events, has_channels=has_channels)
    indices = totals.get_transition_indices(keys)
    is_counted = indices >= 0
    is_jump = np.zeros(len(events), dtype=bool)
    is_jump[rows[is_counted]] = True
    design, segments = build_design(
        events,
        transitions,
        covariates=covariates,
        shared_effects=shared_effects,
        reference_levels=reference_levels,
        change_times=change_times,
        model_covariates=rate_model.covariate_names,
        time_after_last_row=np.asarray(path_fit._time_after_last_row),
        is_jump=is_jump,
    )
    patterns = _find_patterns(design, segments, rows[is_counted], times[is_counted])
    cells, counts = np.unique(patterns * len(transitions) + indices[is_counted], return_counts=True)
    pattern_times = _sum_times(design, segments, events, rate_model)
    statistics = _PatternStatistics(
        cells=np.divmod(cells, len(transitions)),
        counts=counts.astype(float),
        times=pattern_times,
        source_times=np.ascontiguousarray(pattern_times[:, transitions.source]),
    )
    likelihood = RegressionLikelihood(
        evaluate=statistics.evaluate,
        initial_rates=totals.initial_rates,
        duration=totals.duration,
        max_rate=totals.max_rate,
    )
    return fit_regression(likelihood, rate_model, design, totals.summary)


def _find_patterns(design: Design, segments: Segments, rows: Array, times: Array) -> Array:
    """Find the pattern just before each of `times`, within the step that begins at its row."""
    first_segments = np.searchsorted(segments.rows, rows)
    period_offsets = np.searchsorted(design.change_times, times) - segments.periods[first_segments]
    return np.asarray(segments.patterns[first_segments + period_offsets.clip(0)])


def _sum_times(design: Design, segments: Segments, events: Events, rate_model: RateModel) -> Array:
    """Compute A by pattern and state."""
    state_count = len(rate_model.transitions.states)
    states = rate_model.get_state_indices(events.states)[events.codes[segments.rows]]
    cells = segments.patterns * state_count + states
    return np.bincount(cells, segments.durations, len(design.patterns) * state_count).reshape(-1, state_count)
