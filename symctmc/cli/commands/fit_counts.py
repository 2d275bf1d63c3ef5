"""``symctmc fit counts``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ..options import FitOptions, Json, Output, Plot, Transition, expand_option_groups
lazy from ...core.chain import Chain
lazy from ...inference.counts import fit_counts
lazy from ...inference.fit import Fit
lazy from ..fitting import FitOutputs, run_fit


@expand_option_groups
def run_fit_counts(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A square table of counts or probabilities, or from,to,count.")
    ],
    interval: Annotated[str, Option(metavar="TIME", help="The time between the two observations.")],
    *,
    transition: Transition = None,
    entries: Annotated[
        Literal["counts", "probabilities"] | None,
        Option(metavar="counts|probabilities", help="What the table contains, if its row sums allow both."),
    ] = None,
    fit_options: FitOptions,
    json: Json = False,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Estimate rates from transition counts or probabilities.

    \b
    Example:
      symctmc fit counts ratings.csv --interval 1 -o generator.csv
    """

    def estimate_rates(model: Chain | None) -> Fit:
        reader_options = fit_options.get_reader_options()
        return fit_counts(
            file, interval=interval, transitions=transition, model=model, entries=entries, **reader_options
        )

    run_fit(estimate_rates, file, fit_options, FitOutputs(json, output, plot))
