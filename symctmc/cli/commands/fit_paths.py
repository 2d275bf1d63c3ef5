"""``symctmc fit paths``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ..options import (
    ColumnOptions,
    End,
    FitOptions,
    Json,
    Output,
    Plot,
    RepeatedLastRow,
    SpellOptions,
    expand_option_groups,
)
from ..regression_options import PrevalenceOptions, RegressionOptions
lazy from ...core.chain import Chain
lazy from ...inference.fit import Fit
lazy from ...inference.paths import fit_paths
lazy from ..fitting import FitOutputs, read_paths, run_fit


@expand_option_groups
def run_fit_paths(
    file: Annotated[
        Path, Argument(metavar="FILE", help="An event log with a row for each entry into a state, or spells.")
    ],
    *,
    columns: ColumnOptions,
    spell_options: SpellOptions,
    end: End = None,
    repeated_last_row: RepeatedLastRow = None,
    exact_times: Annotated[
        bool, Option("--exact-times", help="Every jump time is exact, although rows repeat a state.")
    ] = False,
    missing: Annotated[
        Literal["error", "drop"],
        Option(metavar="error|drop", help="What to do with a row whose state or covariate is missing."),
    ] = "error",
    regression: RegressionOptions,
    prevalence_options: PrevalenceOptions,
    fit_options: FitOptions,
    json: Json = False,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Estimate rates from completely observed paths.

    Each estimate is a jump count divided by an occupation time. A path ends at its last row, where a repeated state
    marks the end of follow-up. Columns with common names are detected automatically. A table of spells, with start and
    stop times, is accepted too. A CSV file written with -o can be used as a MODEL.

    \b
    Examples:
      symctmc fit paths log.csv
      symctmc fit paths transplants.xlsx --subject ptnum --time months
      symctmc fit paths changes.csv --end 2024-12-31 -o rates.csv
      symctmc fit paths log.csv --covariate treatment --change-time 5 --prevalence
    """
    arguments = regression.build_fit_arguments()

    def estimate_rates(model: Chain | None) -> Fit:
        events = read_paths(file, columns, spell_options, fit_options, regression)
        return fit_paths(
            events,
            end=end,
            repeated_last_row=repeated_last_row,
            exact_times=exact_times,
            model=model,
            missing=missing,
            **arguments,
        )

    run_fit(estimate_rates, file, fit_options, FitOutputs(json, output, plot, regression, prevalence_options))
