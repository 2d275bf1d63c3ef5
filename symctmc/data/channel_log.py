"""The channels and the self-loops that accompany sample paths."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
lazy import polars as pl

from ..backends.base import Array
from ..backends.rate_matrix import Indices


@dataclass(frozen=True, eq=False)
class ChannelLog:
    """The channel of each row of `Events`, and the self-loops, which are not rows because they enter no state.

    Attributes
    ----------
    labels : tuple
        The channel labels. The first is None, which means no label.
    codes : ndarray
        The index in ``labels`` for each row.
    loop_rows, loop_times, loop_codes : ndarray
        For each self-loop in order, the row that precedes it, its time, and its index in ``labels``.
    """

    labels: tuple[Hashable, ...]
    codes: Array
    loop_rows: Indices
    loop_times: Array
    loop_codes: Array

    def select_rows(self, is_selected: Array) -> ChannelLog:
        """Select rows by a mask, with the self-loops that follow them."""
        is_kept = is_selected[self.loop_rows]
        loop_rows = (np.cumsum(is_selected) - 1)[self.loop_rows[is_kept]]
        return ChannelLog(
            self.labels, self.codes[is_selected], loop_rows, self.loop_times[is_kept], self.loop_codes[is_kept]
        )

    def extend_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add the column of channels, and a row for each self-loop, to a frame of subject, time and state."""
        insertion_indices = self.loop_rows + 1
        rows = np.insert(np.arange(len(frame)), insertion_indices, self.loop_rows)
        times = np.insert(frame["time"].to_numpy(), insertion_indices, self.loop_times)
        codes = np.insert(self.codes, insertion_indices, self.loop_codes)
        if set(map(type, self.labels[1:])) == {int}:
            labels = pl.Series(self.labels)
        else:
            labels = pl.Series([None, *map(str, self.labels[1:])], dtype=pl.String)
        return frame[rows].with_columns(time=times, channel=labels.gather(codes))
