"""The guard that keeps panel data from being fitted as fully observed paths."""

import numpy as np

from ..backends.base import Array
from ..data.covariates import Covariate
from ..data.events import Events
from ..errors import DataError

_MAX_REPEAT_FRACTION = 0.05  # of the rows inside paths; panel data have far more
_MAX_CHANGE_RATIO = 0.5  # of the frequencies with which a covariate changes at jumps and at repeats; 1 in panel data


def reject_panel_data(events: Events, is_jump: Array, durations: Array, final_steps: Array) -> None:
    """Raise an error if too many rows repeat the state, other than to change a covariate. Step n begins at row n."""
    is_repeat = ~is_jump & (durations > 0)
    is_repeat[final_steps] = False
    if events.covariates:
        is_interior_jump = is_jump.copy()
        is_interior_jump[final_steps] = False
        masks = [_mark_updates(column, is_repeat, is_interior_jump, is_jump) for column in events.covariates.values()]
        is_repeat &= ~np.any(masks, axis=0)
    repeat_count = np.count_nonzero(is_repeat)
    jump_count = int(np.count_nonzero(is_jump))
    interior_count = repeat_count + jump_count - np.count_nonzero(is_jump[final_steps])
    if repeat_count > _MAX_REPEAT_FRACTION * interior_count:
        evidence = f"{repeat_count / interior_count:.0%} of the rows inside paths repeat the state"
    elif (interval := _find_common_interval(is_jump[final_steps], durations[final_steps], jump_count)) is not None:
        evidence = f"most changes, and most closing rows, come exactly {interval:g} after the row before"
    else:
        return
    raise DataError(
        f"{evidence}, so these look like panel data, where jumps between rows are unobserved and N/A gives wrong"
        " rates. They need fit_panel (symctmc fit panel). If the time of every jump is in fact exact, pass"
        " exact_times=True (--exact-times)"
    )


def _mark_updates(covariate: Covariate, is_repeat: Array, is_interior_jump: Array, is_jump: Array) -> Array:
    """Mark the steps whose next row exists in order to change `covariate`.

    A covariate that is measured at each visit, such as age, changes as often with the state as without it, and explains
    no row. One that has rows of its own seldom changes at a jump. A last row is weaker evidence, since it is not used.
    """
    values = covariate.values
    next_values = np.roll(values, -1)
    is_known = ~np.isnan(values) & ~np.isnan(next_values)
    is_change = is_known & (next_values != values)
    is_update = is_repeat & is_change
    if not is_update.any():
        return is_update
    is_evidence = is_known & is_interior_jump
    if not is_evidence.any():
        is_evidence = is_known & is_jump
    if is_evidence.any():
        has_own_rows = is_change[is_evidence].mean() < _MAX_CHANGE_RATIO * is_change[is_repeat & is_known].mean()
    else:  # only a number that increases through many values, as age does, suggests visits
        is_increasing = covariate.levels is None and (next_values > values)[is_update].all()
        has_own_rows = not is_increasing or len(np.unique(next_values[is_update])) == 1
    return is_repeat & (is_change | (np.isnan(values) != np.isnan(next_values))) & has_own_rows


def _find_common_interval(is_jump: Array, durations: Array, total_jump_count: int) -> float | None:
    """Find the duration that most final steps share, with or without a jump, as when each subject is observed twice."""
    intervals, counts = np.unique(durations[is_jump], return_counts=True)
    if counts.max(initial=0) <= max(2, total_jump_count / 2):
        return None
    interval = float(intervals[counts.argmax()])
    censored_durations = durations[~is_jump]
    return interval if 2 * np.count_nonzero(censored_durations == interval) > len(censored_durations) else None
