"""What ``fit paths``, ``fit panel`` and ``fit counts`` share: reading FILE, and running and reporting a fit."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import typer

from ..core.chain import Chain
from ..data.events import Events
from ..documents.document import Document
from ..errors import FitWarning, SpellsError, SymCTMCError
from ..inference.fit import Fit, compute_normal_quantile
from ..io.files import get_format_suffix
from ..reports.fits import describe_fit
from .loading import load_model
from .options import ColumnOptions, FitOptions, SpellOptions, assign_sheets
from .output import check_distinct_paths, check_output_path, open_output, write_output
from .plotting import check_plot_path, save_plots, select_plot
from .progress_bar import show_progress
from .regression_options import PrevalenceOptions, RegressionOptions
lazy from ..inference.regression.result import RegressionFit
lazy from ..io.events import read_events
lazy from ..io.spells import read_spells
lazy from ..plots.figures import render_figure
lazy from ..plots.regression import compute_forest_size, plot_hazard_ratios
lazy from ..reports.regression import describe_decoded_states, describe_prevalence

type Estimator = Callable[[Chain | None], Fit]  # from --model to the fit


@dataclass(frozen=True)
class FitOutputs:
    """What a command is to report, and in which files."""

    json: bool
    output: Path | None
    plot: Path | None
    regression: RegressionOptions = field(default_factory=RegressionOptions)
    prevalence: PrevalenceOptions = field(default_factory=PrevalenceOptions)
    decoded: Path | None = None

    def validate(self, *inputs: Path | str | None) -> None:
        """Raise before the fit if an option cannot apply, or a file cannot be written."""
        documents = {
            "-o": self.output,
            "--prevalence-output": self.prevalence.prevalence_output,
            "--decoded": self.decoded,
        }
        plots = {"--plot": self.plot, "--forest-plot": self.regression.forest_plot}
        for path in documents.values():
            check_output_path(path, *inputs)
        for path in plots.values():
            check_plot_path(path, *inputs)
        check_distinct_paths(documents | plots)
        self.regression.validate()


def read_paths(
    file: Path,
    columns: ColumnOptions,
    spell_options: SpellOptions,
    fit_options: FitOptions,
    regression: RegressionOptions,
) -> Events:
    """Read ``file`` as an event log, or as a table of spells if its columns or ``spell_options`` indicate one."""
    reader_options = {**fit_options.get_reader_options(), **regression.build_reader_arguments()}
    if spell_options == SpellOptions():
        with suppress(SpellsError):
            return read_events(file, **asdict(columns), **reader_options)
    if columns.time or columns.single_path:
        raise SymCTMCError("--time and --single-path apply to an event log, not to a table of spells")
    return read_spells(
        file,
        subject=columns.subject,
        state=columns.state,
        date_order=columns.date_order,
        **asdict(spell_options),
        **reader_options,
    )


def run_fit(estimate: Estimator, file: Path, options: FitOptions, outputs: FitOutputs) -> None:
    """Run ``estimate`` and report the fit. If it has not converged, write no file and exit with 1."""
    outputs.validate(file, options.model)
    compute_normal_quantile(options.level)  # validates --level before the fit
    if options.settings and not options.model:
        raise SymCTMCError("--set needs --model")
    model_options, _ = assign_sheets(options.model, options.get_model_options(), options.file_sheet)
    model = load_model(options.model, model_options) if options.model else None
    with show_progress():
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # the output repeats each one as a note
            fit = estimate(model)
        document, documents_by_path = _build_documents(fit, options, outputs)
    if not fit.converged:
        write_output(document, outputs.json)
        raise typer.Exit(1)
    _save_fit_plots(fit, options.level, outputs)
    for path, other_document in documents_by_path.items():
        write_output(other_document, False, path)
    write_output(document, outputs.json, outputs.output)


def _build_documents(fit: Fit, options: FitOptions, outputs: FitOutputs) -> tuple[Document, dict[Path, Document]]:
    """Build the report, and the documents of the other output files."""
    selected = fit.select_covariates(outputs.regression.read_selection(), outputs.regression.at_time)
    if selected.change_times:  # --derived holds the rates of the first period constant, as its titles say
        selected = selected._select_period(None, -math.inf)
    is_csv = fit.converged and outputs.output is not None and get_format_suffix(outputs.output) in (".csv", ".tsv")
    document = describe_fit(selected, options.level, options.derived, is_single_table=is_csv)
    documents_by_path = {}
    request = outputs.prevalence
    if request.is_requested:
        prevalence = fit.compute_prevalence(request.prevalence_time or None, adjust=not request.unadjusted_prevalence)
        section = describe_prevalence(prevalence, is_auxiliary=True)
        document = Document([*document.blocks, *section.blocks], document.data | section.data)
        if request.prevalence_output:
            documents_by_path[request.prevalence_output] = describe_prevalence(prevalence, is_auxiliary=False)
    if outputs.decoded:
        if not isinstance(fit, RegressionFit):
            raise SymCTMCError("--decoded does not apply, because every state in the file is observed exactly")
        documents_by_path[outputs.decoded] = describe_decoded_states(fit)
    return document, documents_by_path


def _save_fit_plots(fit: Fit, level: float, outputs: FitOutputs) -> None:
    forest_path = outputs.regression.forest_plot
    if forest_path:  # it is rendered first and written last, so that an error in either plot leaves no file
        plot = partial(plot_hazard_ratios, fit, level=level)
        forest = render_figure([plot], get_format_suffix(forest_path), size=compute_forest_size(fit))
    if outputs.plot and fit._events is None:
        rounded_rates = {transition: float(f"{rate:.2g}") for transition, rate in fit.rates.items()}
        save_plots(outputs.plot, select_plot("state_diagram", Chain(rounded_rates, states=fit.chain.states)))
    elif outputs.plot and (isinstance(fit, RegressionFit) or outputs.prevalence.is_requested):
        save_plots(outputs.plot, select_plot("plot_prevalence", fit))
    else:
        save_plots(outputs.plot, select_plot("occupancy", fit, fit._events))
    if forest_path:
        with open_output(forest_path) as file:
            file.write(forest)
