"""``symctmc fit panel``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ..options import ColumnOptions, FitOptions, Json, Output, Plot, SpellOptions, Transition, expand_option_groups
from ..regression_options import HiddenStateOptions, PrevalenceOptions, RegressionOptions
lazy from ...core.chain import Chain
lazy from ...inference.fit import Fit
lazy from ...inference.panel import fit_panel
lazy from ..fitting import FitOutputs, read_paths, run_fit


@expand_option_groups
def run_fit_panel(
    file: Annotated[Path, Argument(metavar="FILE", help="A table with a row for each observation of a subject.")],
    *,
    columns: ColumnOptions,
    transition: Transition = None,
    exact_entry: Annotated[
        list[str] | None, Option(metavar="STATE", help="A state with exact entry times, such as death. Repeatable.")
    ] = None,
    missing: Annotated[
        Literal["error", "drop", "censor"],
        Option(metavar="error|drop|censor", help="What to do with a row whose state or covariate is missing."),
    ] = "error",
    regression: RegressionOptions,
    hidden_states: HiddenStateOptions,
    prevalence_options: PrevalenceOptions,
    fit_options: FitOptions,
    json: Json = False,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Estimate rates from panel data.

    The state is observed only at visits, and jumps between visits are unobserved.

    \b
    Examples:
      symctmc fit panel visits.csv
      symctmc fit panel visits.csv --time years --transition 1,2 --transition 2,1 --transition 2,3 --exact-entry 3
      symctmc fit panel visits.csv --covariate age --covariate sex=1,2 --at age=50 --forest-plot ratios.png
      symctmc fit panel visits.csv --censored-state 99=1,2 --misclassification 1,2 --decoded states.csv
    """
    arguments = regression.build_fit_arguments() | hidden_states.build_fit_arguments(missing)

    def estimate_rates(model: Chain | None) -> Fit:
        events = read_paths(file, columns, SpellOptions(), fit_options, regression)
        return fit_panel(
            events, transitions=transition, exact_entry=exact_entry or (), model=model, missing=missing, **arguments
        )

    outputs = FitOutputs(json, output, plot, regression, prevalence_options, hidden_states.decoded)
    run_fit(estimate_rates, file, fit_options, outputs)
