"""The option groups of ``symctmc fit signal``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from ..data.sampling import SAMPLINGS
from .options import DateOrder, Decimal, FileSheet, Sheet


@dataclass(frozen=True)
class TraceOptions:
    """The options for reading the traces."""

    dt: Annotated[str | None, Option(metavar="TIME", help="The sampling interval, such as 1/75000.")] = None
    sampling: Annotated[
        str,
        Option(metavar="|".join(SAMPLINGS), help="Whether a sample is an average over its window or instantaneous."),
    ] = "averaged"
    time: Annotated[str | None, Option(metavar="COLUMN", help="The column of times.")] = None
    value: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The column of values. Repeat it for a trace in each column.")
    ] = None
    trace: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The column that names the trace of each row. Repeatable.")
    ] = None
    parameter_column: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]COLUMN", help="For --model: the column with each trace's known value. Repeatable."),
    ] = None
    parameter_by_file: Annotated[
        list[str] | None,
        Option(metavar="NAME=V1,V2,...", help="For --model: a known value for each FILE, in order. Repeatable."),
    ] = None
    date_order: DateOrder = None
    decimal: Decimal = None
    sheet: Sheet = None
    file_sheet: FileSheet = None


@dataclass(frozen=True)
class HiddenModelOptions:
    """The options that describe the hidden chain."""

    states: Annotated[
        str | None,
        Option(metavar="N|N-M", help="The number of states, or a range to compare by BIC. By default, 2."),
    ] = None
    transition: Annotated[
        list[str] | None,
        Option(metavar="FROM,TO", help="Allow only these transitions. State 0 has the lowest level. Repeatable."),
    ] = None
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Fit the parameters of this symbolic chain.")
    ] = None
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="For --model: a known value in all traces. Repeatable."),
    ] = None
    level_group: Annotated[
        list[str] | None, Option(metavar="STATE,STATE,...", help="States that share one level. Repeatable.")
    ] = None
    noise_by_state: Annotated[
        bool, Option("--noise-by-state", help="For instantaneous samples: fit the noise of each state.")
    ] = False
    block_size: Annotated[
        int | None,
        Option(metavar="N", help="The number of samples that are reduced to one value. By default, 1 for white noise."),
    ] = None


@dataclass(frozen=True)
class DecodingOptions:
    """The options for the decoded states and their dwell times."""

    decoded: Annotated[Path | None, Option(metavar="FILE", help="Write the decoded state of each sample.")] = None
    dwell_times: Annotated[
        bool, Option("--dwell-times", help="Add the fitted and the decoded dwell times of each level.")
    ] = False
    dwells: Annotated[Path | None, Option(metavar="FILE", help="Write the level and the length of each dwell.")] = None
    dwell_plot: Annotated[
        Path | None, Option(metavar="FILE", help="Plot the dwell times of each level, as .png, .svg or .pdf.")
    ] = None
