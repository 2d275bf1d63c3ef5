"""Sample paths as rows of subject, time and state."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import Any

import numpy as np
lazy import polars as pl

from ..backends.base import Array, to_object_array
from ..backends.rate_matrix import Indices
from ..errors import DataError, format_label, format_labels, validate_integer
from ..expressions.printing import escape_control_characters, format_html_table
from ..expressions.scalars import read_float
from .channel_log import ChannelLog
from .covariates import Covariate, find_name
lazy from .dates import DATE_ORDERS, parse_timestamps, unpack_dates

_PREVIEW_ROWS = 6


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """Sample paths, with one row for each entry into a state, sorted by subject and time.

    :func:`simulate`, :func:`read_events` and :func:`read_spells` create instances. A last row that repeats the state
    before it marks the end of observation.

    Attributes
    ----------
    subjects : sequence
        The subject of each path.
    starts : ndarray
        The rows of path ``k`` are ``starts[k]:starts[k + 1]``.
    time : ndarray
        The time of each row.
    states : tuple
        The labels of the states. None stands for an empty cell.
    codes : ndarray
        The index in ``states`` of each row's state.
    origin : datetime or None
        If the times were dates, ``time`` counts days from this one.
    lines : ndarray or None
        The line of each row in its file, or ``-1 - n`` for row ``n`` of a data frame.
    from_spells : bool
        Whether the paths were built from spells.
    unseen_changes : int
        The number of changes of state in gaps between spells.
    date_orders : tuple of str
        Those of "dmy", "mdy" and "ymd" that fit the dates as they were written.
    time_offset : int
        The integer that was subtracted from times with more digits than a float holds.
    channel_log : ChannelLog or None
        For paths of a chain with channels, the channel of each row and the self-loops. `to_frame` shows both.
    covariates : mapping
        Each kept column by name: ``np.asarray`` gives its value in each row, and ``.levels`` its categories, if any.
    column_names : tuple of str
        The names of all columns of the table that was read.
    """

    subjects: Sequence[Any]
    starts: Indices
    time: Array
    states: tuple[Hashable, ...]
    codes: Array
    origin: datetime | None = None
    lines: Array | None = None
    from_spells: bool = False
    unseen_changes: int = 0
    date_orders: tuple[str, ...] = ()
    time_offset: int = 0
    channel_log: ChannelLog | None = None
    covariates: Mapping[str, Covariate] = frozendict()
    column_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for column in (self.starts, self.time, self.codes):
            column.flags.writeable = False

    def __len__(self) -> int:
        return len(self.time)

    @property
    def subject(self) -> Array:
        """The subject of each row, as text."""
        return np.repeat(to_object_array([str(subject) for subject in self.subjects]), np.diff(self.starts))

    @property
    def state(self) -> Array:
        """The state of each row."""
        has_integer_states = all(type(label) is int for label in self.states)
        return (np.array(self.states) if has_integer_states else to_object_array(self.states))[self.codes]

    @property
    def channel(self) -> Array:
        """The channel through which each row's state was entered, or None where there is no label."""
        if self.channel_log is None:
            return np.full(len(self), None)
        return to_object_array(self.channel_log.labels)[self.channel_log.codes]

    def get_covariate_name(self, name: object) -> str:
        """Get the key of a covariate.

        Parameters
        ----------
        name : str
            Its name, in which letter case, spaces and underscores may differ.

        Returns
        -------
        str
            The key in ``covariates``.
        """
        key = find_name(name, self.covariates)
        if key is not None:
            return key
        if (column := find_name(name, self.column_names)) is not None:
            raise DataError(
                f"the column {format_label(column)} was not kept; read it with covariates=[{format_label(column)}]"
            )
        raise DataError(
            f"the data have no covariate {format_label(name)}; the covariates that read_events or read_spells kept are"
            f" {format_labels(self.covariates, 20) or 'none'}"
        )

    def select_rows(self, is_selected: Array) -> Events:
        """Select rows, with their covariates and the self-loops that follow them.

        Parameters
        ----------
        is_selected : array of bool
            One value for each row.

        Returns
        -------
        Events
            Without the subjects that have no selected row.
        """
        if not isinstance(is_selected, np.ndarray) or is_selected.dtype != bool or is_selected.shape != (len(self),):
            raise DataError(f"is_selected must be an array of {len(self):,} booleans, not {format_label(is_selected)}")
        rows = np.flatnonzero(is_selected)
        starts = np.searchsorted(rows, self.starts)
        paths = np.flatnonzero(np.diff(starts))
        return replace(
            self,
            subjects=tuple(self.subjects[path] for path in paths.tolist()),
            starts=np.append(starts[paths], len(rows)),
            time=self.time[rows],
            codes=self.codes[rows],
            lines=-1 - rows if self.lines is None else self.lines[rows],
            channel_log=None if self.channel_log is None else self.channel_log.select_rows(is_selected),
            covariates=frozendict({name: column.select_rows(rows) for name, column in self.covariates.items()}),
        )

    def place(self, row: int) -> str:
        """Describe a row for an error message.

        Parameters
        ----------
        row : int
            The index of the row.

        Returns
        -------
        str
            Its subject, and its line in the file or its row in the data frame.
        """
        row = validate_integer(row, "row", minimum=0, maximum=len(self) - 1)
        subject = self.subjects[int(np.searchsorted(self.starts, row, side="right")) - 1]
        line = -1 - row if self.lines is None else int(self.lines[row])
        location = f"line {line}" if line > 0 else f"row {-1 - line} (counting from 0)"
        return f"subject {format_label(str(subject))}, {location}"

    def parse_time(self, value: object, name: str) -> float:
        """Convert a time, written as the log's own times were or as an ISO 8601 date, to the scale of ``time``.

        Parameters
        ----------
        value : number, str, date or datetime
            A date if the times were dates, and else a number.
        name : str
            What error messages call the value.

        Returns
        -------
        float
        """
        if self.origin is None:
            time = read_float(value, name)
            if not self.time_offset:
                return time
            with suppress(ValueError):
                return float(Fraction(str(value)) - self.time_offset)
            return time - self.time_offset
        text = value.isoformat() if isinstance(value, date) else str(value).strip()
        message = (
            f"the times are dates, so {name} must be a date like 2020-12-31"
            f" or like the log's, not {format_label(value)}"
        )
        column = unpack_dates(pl.Series([text]))
        timestamps = parse_timestamps(column, self.date_orders or list(DATE_ORDERS), lambda *_: DataError(message))
        if timestamps.has_time_zone and not self.origin.tzinfo:
            raise DataError(f"{name} has a time zone and the log's dates have none; leave it out")
        return float(timestamps.measure_from(self.origin, timedelta(days=1))[0])

    def to_frame(self) -> pl.DataFrame:
        """Convert to a data frame.

        Returns
        -------
        polars.DataFrame
            The columns are subject, time and state. States are integers if all labels are, and otherwise text.
            Paths of a chain with channels also have the column channel, and a row for each self-loop.
            Each covariate has a column, whose name gets the suffix "_covariate" if it is one of those four.
        """
        labels = self.states
        empty_labels = (None,) if self.column_names else ()  # a simulated chain may have the state None
        if not all(label in empty_labels or type(label) is int for label in labels):
            labels = tuple(None if label in empty_labels else str(label) for label in labels)
        subjects = pl.Series(self.subjects).cast(pl.String)
        frame = pl.DataFrame(
            {
                "subject": subjects.gather(np.repeat(np.arange(len(subjects)), np.diff(self.starts))),
                "time": self.time,
                "state": pl.Series(labels).gather(self.codes),
            }
        )
        for name, covariate in self.covariates.items():
            column_name = name
            while column_name in (*frame.columns, "channel"):
                column_name += "_covariate"
            frame = frame.with_columns(covariate.to_series().alias(column_name))
        return frame if self.channel_log is None else self.channel_log.extend_frame(frame)

    def _build_preview(self) -> tuple[str, list[list[str]]]:
        """Return a heading, and a table of the first rows."""
        rows = [["subject", "time", "state"]]
        for row in range(min(len(self), _PREVIEW_ROWS)):
            subject = self.subjects[int(np.searchsorted(self.starts, row, side="right")) - 1]
            state = self.states[self.codes[row]]
            rows.append([escape_control_characters(subject), f"{self.time[row]:.6g}", escape_control_characters(state)])
        if len(self) > _PREVIEW_ROWS:
            rows.append(["...", "", ""])
        heading = f"Events: {len(self.subjects):,} paths, {len(self):,} rows"
        if self.channel_log is not None and len(self.channel_log.loop_rows):
            heading += f", {len(self.channel_log.loop_rows):,} self-loops"
        if self.covariates:
            heading += f", covariates {format_labels(self.covariates)}"
        return heading, rows

    def __repr__(self) -> str:
        heading, rows = self._build_preview()
        return "\n".join([heading, *(f"{subject:>8}  {time:>12}  {state}".rstrip() for subject, time, state in rows)])

    def _repr_html_(self) -> str:
        heading, rows = self._build_preview()
        return format_html_table(rows, [heading])
