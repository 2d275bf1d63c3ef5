"""The Typer application, and the table of its commands."""

from typing import Annotated

import typer
from typer import Option

from ..version import __version__
from .commands.check import run_check
from .commands.compare import run_compare
from .commands.derive import run_derive
from .commands.exercise import run_exercise
from .commands.fit_counts import run_fit_counts
from .commands.fit_panel import run_fit_panel
from .commands.fit_paths import run_fit_paths
from .commands.fit_signal import run_fit_signal
from .commands.grade import run_grade
from .commands.grade_answers import run_grade_answers
from .commands.models import run_models
from .commands.prove import run_prove
from .commands.simulate import run_simulate
from .commands.solve import run_solve
from .commands.study import run_study
from .commands.suite import run_suite_export, run_suite_grade
from .commands.verify import run_verify

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("compare")(run_compare)
app.command("verify")(run_verify)
app.command("prove")(run_prove)
app.command("solve")(run_solve)
app.command("grade")(run_grade)
app.command("simulate")(run_simulate)
app.command("check")(run_check)
app.command("study")(run_study)
app.command("derive")(run_derive)
app.command("exercise")(run_exercise)
app.command("grade-answers")(run_grade_answers)
app.command("models")(run_models)

fit_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Estimate rates from data.")
fit_app.command("paths")(run_fit_paths)
fit_app.command("panel")(run_fit_panel)
fit_app.command("counts")(run_fit_counts)
fit_app.command("signal")(run_fit_signal)
app.add_typer(fit_app, name="fit")

suite_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Test other code on a conformance suite.")
suite_app.command("export")(run_suite_export)
suite_app.command("grade")(run_suite_grade)
app.add_typer(suite_app, name="suite")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"symctmc {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Finite continuous-time Markov chains: exact results, certified digits, simulation and estimation.

    Exit status: 0 on success, 1 if a check fails, 2 on invalid input.

    \b
    Examples:
      symctmc compare machine --set lambda=1 --set mu=2
      symctmc verify
      symctmc solve machine
      symctmc simulate machine --set lambda=1 --set mu=2 --initial up -T 100 -o log.csv
      symctmc fit paths log.csv
    """


def run_app() -> None:
    """Parse ``sys.argv`` and run its command."""
    app(prog_name="symctmc", windows_expand_args=False)  # a state label such as AR* is not a glob pattern
