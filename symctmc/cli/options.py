"""Options that several commands share. A command takes a group of options as one dataclass parameter."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from typer import Argument, Option

from ..errors import SymCTMCError
lazy from ..io.workbooks import is_workbook

MODEL_HELP = "A file (a from,to,rate table, a matrix, .prism, .jani, .json, ...), or a name from `symctmc models`."
Model = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Horizon = Annotated[str, Option("--horizon", "--T", "-T", metavar="TIME", help="The duration of each path.")]
End = Annotated[str | None, Option(metavar="TIME|last", help="When follow-up ended, for paths with no closing row.")]
RepeatedLastRow = Annotated[
    Literal["censored", "reaffirmed"] | None,
    Option(metavar="censored|reaffirmed", help="Whether follow-up stopped at a last row that repeats its state."),
]
Transition = Annotated[list[str] | None, Option(metavar="FROM,TO", help="Allow only these transitions. Repeatable.")]
ConfidenceLevel = Annotated[float, Option(help="The confidence level of the intervals.")]
Seed = Annotated[int, Option(help="The seed of the simulations.")]
Json = Annotated[bool, Option("--json", help="Write only JSON to standard output.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write to a file, in the format of its suffix.")
]
HandoutOutput = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write .html, .tex, .md or .txt.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Also write a plot, as .png, .svg or .pdf.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The file's decimal mark, if it is ambiguous.")]
DateOrder = Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="The field order of dates such as 01/02/2020.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet to read, if the workbook has several tables.")]
FileSheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of FILE, if --sheet names that of MODEL.")]
MergeLabels = Annotated[
    bool | None,
    Option("--merge-labels/--keep-labels", help="Whether labels such as Up and up are one state.", show_default=False),
]


@dataclass(frozen=True)
class ModelOptions:
    """The options for loading MODEL."""

    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="The value of a symbol, setting or constant. Repeatable."),
    ] = None
    initial: Annotated[
        list[str] | None,
        Option(metavar="STATE", help="The initial state. For a distribution, repeat it as STATE=PROBABILITY."),
    ] = None
    convention: Annotated[
        str, Option(metavar="rows|columns", help="Whether a row or a column of a matrix has the rates out of a state.")
    ] = "rows"
    decimal: Decimal = None
    merge_labels: MergeLabels = None
    sheet: Sheet = None


@dataclass(frozen=True)
class ColumnOptions:
    """The options for reading an event log."""

    subject: Annotated[str | None, Option(metavar="COLUMN", help="The column that identifies each path.")] = None
    time: Annotated[str | None, Option(metavar="COLUMN", help="The column of times or dates.")] = None
    state: Annotated[str | None, Option(metavar="COLUMN", help="The column of states.")] = None
    single_path: Annotated[bool, Option("--single-path", help="All rows belong to one path.")] = False
    date_order: DateOrder = None


@dataclass(frozen=True)
class SpellOptions:
    """The options for reading a table of spells."""

    start: Annotated[str | None, Option(metavar="COLUMN", help="For spells: the column of start times.")] = None
    stop: Annotated[str | None, Option(metavar="COLUMN", help="For spells: the column of stop times.")] = None
    to: Annotated[str | None, Option(metavar="COLUMN", help="For spells: the column of target states.")] = None
    status: Annotated[
        str | None, Option(metavar="COLUMN", help="For spells: the column that is 1 if the transition occurred.")
    ] = None
    inclusive_stop: Annotated[
        bool | None,
        Option("--inclusive-stop/--exclusive-stop", help="Whether a spell includes its stop.", show_default=False),
    ] = None


class ReaderOptions(TypedDict):
    """The keyword arguments that the readers of event logs, spells and counts share."""

    decimal: str | None
    merge_labels: bool | None
    sheet: str | None


@dataclass(frozen=True)
class FitOptions:
    """The options that fits to paths, panel data and counts share."""

    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Fit the parameters of this symbolic chain.")
    ] = None
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="For --model: a known value. Repeatable.")
    ] = None
    level: ConfidenceLevel = 0.95
    derived: Annotated[
        bool, Option("--derived", help="Add the mean holding times and the stationary distribution.")
    ] = False
    decimal: Decimal = None
    merge_labels: MergeLabels = None
    sheet: Sheet = None
    file_sheet: FileSheet = None

    def get_reader_options(self) -> ReaderOptions:
        _, file_sheet = assign_sheets(self.model, self.get_model_options(), self.file_sheet)
        return {"decimal": self.decimal, "merge_labels": self.merge_labels, "sheet": file_sheet}

    def get_model_options(self) -> ModelOptions:
        return ModelOptions(self.settings, sheet=self.sheet)


def assign_sheets(model: str | None, options: ModelOptions, file_sheet: str | None) -> tuple[ModelOptions, str | None]:
    """Return the options for MODEL and the sheet of FILE. ``--sheet`` applies to FILE unless MODEL is a workbook."""
    if model is None and options.sheet is not None and file_sheet is not None:
        raise SymCTMCError("without --model, --sheet and --file-sheet both name the sheet of FILE; give only one")
    if file_sheet is not None or (model is not None and is_workbook(model)):
        return options, file_sheet
    return replace(options, sheet=None), options.sheet


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each dataclass parameter of ``command`` by its fields, in the signature that Typer inspects."""
    groups: dict[str, type] = {}
    options: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            options += inspect.signature(parameter.annotation).parameters.values()
        else:
            options.append(parameter)

    @wraps(command)
    def call_with_groups(**arguments: object) -> None:
        instances = {
            name: group(**{field.name: arguments.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**arguments, **instances)

    keyword_options = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    call_with_groups.__annotations__ = {option.name: option.annotation for option in options}
    vars(call_with_groups)["__signature__"] = inspect.Signature(keyword_options)
    return call_with_groups
