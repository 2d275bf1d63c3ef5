"""``symctmc verify``."""

import contextlib
import os
import runpy
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ...errors import SymCTMCError
from .. import interrupts
from ..options import MODEL_HELP, Json, ModelOptions, Output, Seed, expand_option_groups
lazy from ...documents.formats import Content
lazy from ...reports.verification import describe_report
lazy from ...reports.verification_certificates import render_certificate_files, replace_files
lazy from ...reports.verification_errata import render_errata_page
lazy from ...reports.verification_page import render_report_page, require_html_suffix
lazy from ...verification.findings import Report
lazy from ...verification.statement import Statement, load_statements
lazy from ...verification.verify import verify
lazy from ..loading import load_model
lazy from ..output import (
    check_destination,
    check_distinct_paths,
    check_output_path,
    save_text,
    write_output,
)
lazy from ..progress_bar import show_progress


@expand_option_groups
def run_verify(
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help=f"{MODEL_HELP} By default, several built-in models.")
    ] = None,
    *,
    model_options: ModelOptions,
    only: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Check only this statement and its parts, and show the evidence. Repeatable."),
    ] = None,
    verbose: Annotated[
        bool, Option("--verbose", help="Show the evidence for each statement, with its values.")
    ] = False,
    seed: Seed = 0,
    jumps: Annotated[
        float | None, Option(metavar="N", help="The approximate maximum of jumps per simulation.  [default: 1e9]")
    ] = None,
    claims: Annotated[
        Path | None, Option(metavar="FILE.py", help="Run this Python file, and check its statements instead.")
    ] = None,
    mutants: Annotated[
        bool, Option("--mutants", help="Show that each mutant (a deliberately wrong version) is rejected.")
    ] = False,
    thorough: Annotated[bool, Option("--thorough", help="Use more chains, and ten times as many jumps.")] = False,
    errata: Annotated[bool, Option("--errata", help="Only list the errata, as Markdown.")] = False,
    report_path: Annotated[
        Path | None, Option("--report", metavar="FILE.html", help="Also write a page with evidence, charts and errata.")
    ] = None,
    certificate_directory: Annotated[
        Path | None,
        Option("--certificates", metavar="DIR", help="Also write each proof as ID.json, and a stand-alone checker."),
    ] = None,
    json: Json = False,
    output: Output = None,
) -> None:
    """Check theorems exactly, to 50 digits, and by simulation.

    By default these are the statements of the two papers. For classical results, use --only classical, and for the
    likelihoods of regression models and mechanisms, --only likelihoods.

    \b
    Examples:
      symctmc verify
      symctmc verify channel.csv --initial R
      symctmc verify queue --set capacity=3 --only albert.theorem-6.10 --json
      symctmc verify machine --verbose
      symctmc verify --only elliott-moore --mutants
      symctmc verify --only classical
      symctmc verify --report report.html
      symctmc verify --certificates proofs
      symctmc verify --claims my_claims.py
    """
    if errata:
        if any((model, only, verbose, claims, mutants, thorough, json, output, report_path, certificate_directory)):
            raise SymCTMCError("--errata cannot be combined with a MODEL or another option")
        typer.echo(render_errata_page(load_statements()), nl=False)
        return
    if model and model.endswith(".py"):
        raise SymCTMCError(f"{model} is a Python file, not a model; to run it and check its statements, use --claims")
    check_output_path(output, model, claims, content=Content.VERIFICATION)
    if report_path:
        check_destination(report_path, model, claims)
        require_html_suffix(report_path)
    if certificate_directory:
        _check_directory(certificate_directory)
    check_distinct_paths({"--output": output, "--report": report_path, "--certificates": certificate_directory})
    if model is None and model_options != ModelOptions():
        raise SymCTMCError("--set, --initial and the options for reading a file need a MODEL")
    if jumps is not None and not jumps.is_integer():
        raise SymCTMCError(f"--jumps must be an integer, not {jumps}")

    chain = None if model is None else load_model(model, model_options)
    statements = _load_claims(claims) if claims else None
    max_jumps = None if jumps is None else int(jumps)
    with show_progress():
        report = verify(
            chain,
            only=only or (),
            seed=seed,
            jumps=max_jumps,
            statements=statements,
            mutants=mutants,
            thorough=thorough,
        )
    if certificate_directory:
        _save_certificates(report, certificate_directory, inputs=(model, claims), output=output)
    if report_path:
        save_text(report_path, render_report_page(report, shlex.join(["symctmc", *sys.argv[1:]])))
    write_output(describe_report(report, verbose=verbose or bool(only)), json, output)
    raise typer.Exit(int(report.failed))


def _check_directory(directory: Path) -> None:
    """Raise before the computation if ``directory`` cannot be created, because a part of its path is a file."""
    for path in (directory, *directory.parents):
        if os.path.lexists(path) and not os.path.isdir(path):
            raise SymCTMCError(f"cannot write certificates to {directory}: {path} is not a directory")


def _save_certificates(
    report: Report, directory: Path, inputs: tuple[Path | str | None, ...], output: Path | None
) -> None:
    """Write the files of ``--certificates``, unless one would replace one of ``inputs``, or is ``output``."""
    contents = render_certificate_files(report, directory)
    for path in contents:
        if path.exists():
            check_destination(path, *inputs)
        check_distinct_paths({"--output": output, "--certificates": path})
    with interrupts.raise_on_sigint():
        replace_files(directory, contents)
    if len(contents) == 1:
        typer.echo(f"No statement has a certificate, so only the checker was written to {directory}.", err=True)


def _load_claims(path: Path) -> list[Statement]:
    """Execute the Python file that ``--claims`` names, and return the statements that it defines."""
    if not path.is_file() or path.suffix != ".py":
        raise SymCTMCError(f"{path} is not a Python file; --claims takes one with functions under @symctmc.statement")
    with contextlib.redirect_stdout(sys.stderr):  # so that its output does not corrupt the JSON
        namespace = runpy.run_path(str(path))
    statements = [value for value in namespace.values() if isinstance(value, Statement)]
    if not statements:
        raise SymCTMCError(f"{path} has no statement; decorate each function with @symctmc.statement(id, claim=...)")
    return statements
