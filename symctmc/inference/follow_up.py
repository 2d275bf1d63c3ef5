"""How long, and at which visits, each subject would have been observed if it had not been absorbed."""

import numpy as np
from scipy.constants import golden_ratio

from ..backends.base import Array
from ..data.events import Events
from .fit import Fit


def compute_end_times(fit: Fit, events: Events) -> Array:
    return events.time[events.starts[1:] - 1] + fit._time_after_last_row


class FollowUp:
    """When each subject is counted: from the first row to the end of follow-up, and for ever once absorbed."""

    def __init__(self, fit: Fit, events: Events, row_states: Array, exact_states: Array) -> None:
        last_rows = events.starts[1:] - 1
        self.start_times = events.time[events.starts[:-1]]
        self.end_times = compute_end_times(fit, events)
        self.is_absorbed = ~np.isin(row_states[last_rows], fit._transitions.source)
        has_closing_row = (np.diff(events.starts) > 1) & (row_states[last_rows] == row_states[last_rows - 1])
        # Absorption hides the time at which follow-up would have ended, unless the data record it.
        self.is_censored = ~self.is_absorbed | has_closing_row | (self.end_times > events.time[last_rows])

        # The Kaplan-Meier estimate of the distribution of the censoring time, with delayed entry.
        self.censoring_times, counts = np.unique(self.end_times[self.is_censored], return_counts=True)
        entered = np.sort(self.start_times).searchsorted(self.censoring_times, side="right")
        exited = np.sort(self.end_times).searchsorted(self.censoring_times, side="right")
        remaining_fractions = (entered - exited) / (entered - exited + counts)
        self.log_survival = np.append(0, np.log(remaining_fractions.clip(1e-300)).cumsum())

        # A panel subject that is found absorbed at a visit could be censored only at that visit or a later one, which
        # the Kaplan-Meier estimate ignores. It takes the further visits of a donor instead (hot-deck imputation).
        self.donors = np.full(len(last_rows), -1)
        if fit.exact_entry is not None:
            recipients = np.flatnonzero(~self.is_censored & ~np.isin(row_states[last_rows], exact_states))
            is_transient = np.isin(row_states, fit._transitions.source)
            self.donors[recipients] = self._match_donors(events, is_transient, self.end_times[recipients])

    def _match_donors(self, events: Events, is_transient: Array, times: Array) -> Array:
        """For each of `times`, select a subject that has the next visit in a transient state, or -1 if none has."""
        subjects = np.repeat(np.arange(len(self.end_times)), np.diff(events.starts))
        row_end_times = self.end_times[subjects]
        # An absorbed donor must end after its visit, so that a sequence of donors is finite.
        is_eligible = is_transient & (self.is_censored[subjects] | (row_end_times > events.time))
        rows = np.flatnonzero(is_eligible & (events.time > self.start_times[subjects]))
        rows = rows[np.lexsort((row_end_times[rows], events.time[rows]))]
        visit_times = np.append(events.time[rows], np.inf)
        starts = visit_times.searchsorted(times)
        tie_counts = visit_times.searchsorted(visit_times[starts], side="right") - starts
        ranks = np.argsort(np.argsort(times, kind="stable"))
        fractions = (ranks + 1) * golden_ratio % 1  # a low-discrepancy sequence spreads the donors over tied visits
        return np.append(subjects[rows], -1)[starts + (fractions * tie_counts).astype(np.intp)]

    def _find_proxies(self, time: float) -> Array:
        """Find the subject whose follow-up stands for that of each subject at `time`: itself, or a donor."""
        is_replaced = (self.donors >= 0) & (self.end_times < time)
        proxies = np.where(is_replaced, self.donors, np.arange(len(self.donors)))
        while is_replaced[proxies].any():
            proxies = proxies[proxies]
        return proxies

    def mark_counted(self, time: float) -> Array:
        return (self.start_times <= time) & ((time <= self.end_times) | self.is_absorbed)

    def compute_weights(self, time: float) -> Array:
        """Compute the probability that each subject would still be under follow-up, had it not been absorbed."""
        at_time = self.log_survival[self.censoring_times.searchsorted(time)]
        # A subject that is absorbed at a visit might also have been censored at that visit.
        at_end = self.log_survival[self.censoring_times.searchsorted(self.end_times)]
        weights = np.exp(np.minimum(at_time - at_end, 0))
        weights[self.is_censored | (weights < 1e-100)] = 0
        weights = np.where(time <= self.end_times, 1, weights)
        return weights[self._find_proxies(time)] * (self.start_times <= time)

    def impute_visit_times(self, visit_times: Array, time: float, is_entry: Array) -> Array:
        """Give each subject whose visits ended with absorption the latest visit of one that is still followed."""
        is_ended = (self.end_times < time) | is_entry
        donor_times = visit_times[~is_ended & (self.start_times <= time)]
        imputed_times = visit_times.copy()
        imputed_times[is_ended] = np.resize(donor_times, is_ended.sum()) if len(donor_times) else time
        return np.maximum(imputed_times[self._find_proxies(time)], visit_times)
