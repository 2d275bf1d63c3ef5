"""``symctmc fit signal``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from ..options import ConfidenceLevel, Json, Output, Plot, expand_option_groups
from ..signal_options import DecodingOptions, HiddenModelOptions, TraceOptions
lazy from ...inference.fit import compute_normal_quantile
lazy from ...inference.signal.dwell_times import decode_dwells
lazy from ...io.events import get_separator
lazy from ...reports.dwell_times import build_decoded_table, build_dwell_table
lazy from ...reports.signal_fits import describe_signal_fits, select_best_fit
lazy from ..output import check_destination, check_distinct_paths, check_output_path, write_output
lazy from ..plotting import check_plot_path, save_plots, select_plot
lazy from ..progress_bar import show_progress
lazy from ..signal_fitting import fit_models, list_dwell_plots, load_inputs, save_table


@expand_option_groups
def run_fit_signal(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="One column of values, times and values, or .npy. Each is a separate trace."),
    ],
    *,
    hidden_options: HiddenModelOptions,
    trace_options: TraceOptions,
    decoding: DecodingOptions,
    level: ConfidenceLevel = 0.95,
    json: Json = False,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Estimate rates, levels and noise from noisy signals.

    If the optimizer does not converge, or two levels are indistinguishable, no file is written and the exit status is
    1.

    \b
    Examples:
      symctmc fit signal trace.csv --dt 1/75000 --states 2-4
      symctmc fit signal trace.csv --sampling instant --states 3 --decoded states.csv
      symctmc fit signal sweeps.csv --trace sweep --model channel.csv --level-group C1,C2 --dwell-plot dwells.png
      symctmc fit signal low.csv high.csv --model channel.csv --level-group C1,C2 --parameter-by-file c=1e-7,1e-6
    """
    _check_destinations([*files, hidden_options.model], decoding, output, plot)
    compute_normal_quantile(level)  # validates --level before the fit
    with show_progress():
        signals, model = load_inputs(files, trace_options, hidden_options)
        fits = fit_models(signals, model, hidden_options)
        best_fit = select_best_fit(fits)
        needs_dwells = best_fit.converged and (decoding.dwell_times or decoding.dwells)
        dwells = decode_dwells(best_fit, signals) if needs_dwells else None
        document = describe_signal_fits(fits, signals, level, dwells if decoding.dwell_times else None)
    if not best_fit.converged:
        write_output(document, json)
        raise typer.Exit(1)
    with show_progress():
        save_plots(decoding.dwell_plot, partial(list_dwell_plots, best_fit, signals))
        if decoding.decoded:
            save_table(decoding.decoded, build_decoded_table(best_fit, signals))
        if decoding.dwells and dwells is not None:
            save_table(decoding.dwells, build_dwell_table(dwells, signals))
    save_plots(plot, select_plot("decoded_signal", best_fit, signals[0]))
    write_output(document, json, output)


def _check_destinations(
    inputs: list[Path | str | None], decoding: DecodingOptions, output: Path | None, plot: Path | None
) -> None:
    check_output_path(output, *inputs)
    tables = {"--decoded": decoding.decoded, "--dwells": decoding.dwells}
    for path in filter(None, tables.values()):
        check_destination(path, *inputs)
        get_separator(path)  # validates the suffix
    plots = {"--plot": plot, "--dwell-plot": decoding.dwell_plot}
    check_distinct_paths({"--output": output, **tables, **plots})
    for path in filter(None, plots.values()):
        check_plot_path(path, *inputs)
