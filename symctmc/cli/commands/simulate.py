"""``symctmc simulate``."""

import sys
from dataclasses import dataclass
from typing import Annotated
lazy import secrets

from typer import Option

from ...data.sampling import SAMPLINGS
from ...errors import SymCTMCError
from ..options import Horizon, Json, Model, ModelOptions, Output, Plot, expand_option_groups
lazy from ...documents.blocks import Paragraph
lazy from ...documents.document import Document, JsonObject, to_json_label
lazy from ...io.events import get_separator
lazy from ...io.files import get_format_suffix
lazy from ...reports.common import format_count
lazy from ..loading import load_model
lazy from ..output import check_destination, open_output, write_output
lazy from ..plotting import check_plot_path, save_plots
lazy from ..progress_bar import show_progress
lazy from ..simulation import sample_paths, sample_signal, sample_statistics


@dataclass(frozen=True)
class SignalOptions:
    """The options that make ``simulate`` generate a noisy signal."""

    levels: Annotated[
        str | None, Option(metavar="C,C,...", help="Simulate a noisy signal with these levels, in the order of states.")
    ] = None
    dt: Annotated[str | None, Option(metavar="TIME", help="The signal's sampling interval.")] = None
    noise: Annotated[
        str | None,
        Option(metavar="SIGMA", help="The noise σ, or an instantaneous sample's standard deviation.  [default: 1]"),
    ] = None
    sampling: Annotated[
        str | None,
        Option(
            metavar="|".join(SAMPLINGS), help="Averages over windows, or instantaneous values.  [default: averaged]"
        ),
    ] = None


@expand_option_groups
def run_simulate(
    model: Model,
    horizon: Horizon,
    *,
    model_options: ModelOptions,
    paths: Annotated[int, Option(help="The number of paths.")] = 1,
    seed: Annotated[int | None, Option(help="By default a random seed, which is reported.")] = None,
    statistics: Annotated[
        bool, Option("--statistics", help="Write one row per path, with its jump counts and occupation times.")
    ] = False,
    threads: Annotated[int | None, Option(help="By default, one per core. The paths do not depend on it.")] = None,
    signal_options: SignalOptions,
    json: Json = False,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Simulate paths or a noisy signal.

    Paths are written as rows of subject, time and state, and a signal as rows of time, value and true state.

    \b
    Examples:
      symctmc simulate ion-channel --initial R -T 1 --seed 1
      symctmc simulate model.csv --initial up -T 100 --paths 500 -o log.csv.gz
      symctmc simulate model.csv --initial up -T 1e6 --paths 20 --statistics
      symctmc simulate model.csv --initial up -T 100 --levels 1,0 --dt 0.01 --noise 0.05 -o signal.csv
    """
    check_destination(output, model)
    check_plot_path(plot, model)
    if plot and statistics:
        raise SymCTMCError("--plot cannot be combined with --statistics, which stores no paths")
    is_json_sample = json if output is None else get_format_suffix(output) == ".json"
    separator = "," if output is None or is_json_sample else get_separator(output)
    is_random_seed = seed is None
    if seed is None:
        seed = secrets.randbits(32)

    chain = load_model(model, model_options)
    with show_progress():
        if signal_options != SignalOptions():
            if statistics or paths != 1:
                raise SymCTMCError("a signal has one path, and cannot be combined with --paths or --statistics")
            sample = sample_signal(chain, horizon, seed, **vars(signal_options))
        elif statistics:
            sample = sample_statistics(chain, horizon, seed, paths, threads)
        else:
            sample = sample_paths(chain, horizon, seed, paths, threads)
        if sample.select_plots:
            save_plots(plot, sample.select_plots)
        if output is not None and not is_json_sample:
            with open_output(output) as file:
                sample.write_table(file, separator)

    states = [to_json_label(state) for state in chain.states]
    data: JsonObject = {"states": states, "T": horizon, "paths": paths, "seed": seed, "jumps_in_all": sample.jump_count}
    if is_json_sample:
        write_output(Document([], data | sample.to_json()), json, output)
    elif output is not None:
        counts = f"{format_count(paths, 'path')}, {format_count(sample.jump_count, 'jump')}"
        summary = f"Wrote {output}: {counts}, seed {seed}."
        write_output(Document([Paragraph(summary)], data), json)
    else:
        sample.write_table(sys.stdout.buffer, separator)
        sys.stdout.flush()
        if is_random_seed:
            print(f"Repeat this run with --seed {seed}", file=sys.stderr)
