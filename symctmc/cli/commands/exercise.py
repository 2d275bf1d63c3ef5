"""``symctmc exercise``."""

import secrets
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ...errors import SymCTMCError, format_label
from ..interrupts import raise_on_sigint, use_default_sigint
from ..options import MODEL_HELP, ModelOptions, expand_option_groups
lazy from ...documents.formats import Content
lazy from ...teaching.exercises.exercise import exercise
lazy from ...teaching.exercises.plans import ExerciseOptions
lazy from ...teaching.exercises.sheets import Exercise, check_key_path
lazy from ...teaching.exercises.variants import ExerciseVariants, generate_variants
lazy from ..loading import open_model, parse_notation
lazy from ..output import check_destination, check_distinct_paths, check_output_path, write_handout

_SEED_BITS = 48  # of a default seed: too many for a student to try
_TOPICS = (
    "generator, holding-times, jump-chain, classes, absorption, stationary, balance, detailed-balance, queue, hitting,"
    " kolmogorov, means, estimate, variance"
)


@expand_option_groups
def run_exercise(
    model: Annotated[str | None, Argument(metavar="[MODEL]", help=MODEL_HELP, show_default=False)] = None,
    *,
    model_options: ModelOptions,
    family: Annotated[
        Literal["random", "queue", "repair"] | None,
        Option(metavar="random|queue|repair", help="The kind of chain to generate, without MODEL.  [default: random]"),
    ] = None,
    states: Annotated[int | None, Option(help="The number of states of a family, from 2 to 6.")] = None,
    seed: Annotated[
        int | None, Option(help="The seed that determines the numbers. No file shows it.  [default: random]")
    ] = None,
    topic: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"Ask a question on this topic. Repeatable. One of {_TOPICS}.")
    ] = None,
    points: Annotated[
        str | None, Option(metavar="N,N,...", help="The points of each question, or one number for all.")
    ] = None,
    target: Annotated[
        list[str] | None, Option(metavar="STATE", help="The target of the topic hitting. Repeat it for a set.")
    ] = None,
    avoid: Annotated[
        list[str] | None, Option(metavar="STATE", help="Ask for hitting the target before this state. Repeatable.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The title of the sheet.")] = None,
    notation: Annotated[
        list[str] | None, Option(metavar="NAME=LETTER", help="A letter to use, as in generator=G. Repeatable.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="PATH", help="Write .html, .tex, .md or .txt; for --variants, a directory."),
    ] = None,
    solution: Annotated[Path | None, Option(metavar="FILE", help="Write the worked solution to this file.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="Write the key for grade-answers, as .json.")] = None,
    variants: Annotated[
        int | None, Option(metavar="COUNT", help="Write this many variants of equal difficulty, with one answer key.")
    ] = None,
    sheet_format: Annotated[
        Literal["html", "tex", "md", "txt"] | None,
        Option("--format", metavar="html|tex|md|txt", help="For --variants: the format.  [default: html]"),
    ] = None,
    with_solutions: Annotated[
        bool, Option("--with-solutions", help="For --variants: add the worked solutions.")
    ] = False,
) -> None:
    """Generate an exercise with its worked solution, or variants with one answer key.

    \b
    Examples:
      symctmc exercise --seed 7 -o sheet.tex --solution solution.tex
      symctmc exercise machine --topic stationary,kolmogorov --points 2,5
      symctmc exercise --family queue --variants 30 -o quiz
    """
    if variants is None:
        if sheet_format is not None or with_solutions:
            raise SymCTMCError("--format and --with-solutions need --variants; for one sheet, use -o and --solution")
        _check_files(model, output, solution, key)
    elif output is None or solution is not None or key is not None:
        raise SymCTMCError(
            "--variants needs -o DIRECTORY, to which it also writes the key; use --with-solutions in place of"
            " --solution, and omit --key"
        )
    if model is None and model_options != ModelOptions():
        raise SymCTMCError("--set, --initial and the options for reading a file need MODEL")
    topic_names = [name.strip().lower() for names in topic or () for name in names.split(",")]
    chosen_seed = secrets.randbits(_SEED_BITS) if seed is None else seed
    with use_default_sigint():
        options = _read_options(model, model_options, target, avoid)
        options["family"] = family
        options["states"] = states
        options["topics"] = topic_names
        options["points"] = _parse_points(points)
        options["title"] = title
        options["notation"] = parse_notation(notation)
        if variants is not None and output is not None:
            _write_variants(
                generate_variants(chosen_seed, variants, **options), output, sheet_format or "html", with_solutions
            )
        else:
            _write_exercise(exercise(chosen_seed, **options), output, solution, key)
    uses_seed = model is None or variants is not None or "estimate" in topic_names
    seed_option = f" --seed {chosen_seed}" if seed is None and uses_seed else ""
    if variants is None and solution is None:
        typer.echo(f"For the worked solution of this sheet, add{seed_option} --solution FILE.", err=True)
    elif seed_option:
        typer.echo(f"To get the same numbers again, add{seed_option}.", err=True)


def _check_files(model: str | None, output: Path | None, solution: Path | None, key: Path | None) -> None:
    check_output_path(output, model, content=Content.HANDOUT)
    check_output_path(solution, model, content=Content.HANDOUT)
    check_destination(key, model)
    if key is not None:
        check_key_path(key)
    check_distinct_paths({"--output": output, "--solution": solution, "--key": key})


def _read_options(
    model: str | None, model_options: ModelOptions, target: list[str] | None, avoid: list[str] | None
) -> ExerciseOptions:
    """Load MODEL, and read ``target`` and ``avoid`` as its states, or else as the integer states of a family."""
    loaded = None if model is None else open_model(model, model_options)
    parse_states = _parse_family_states if loaded is None else loaded.parse_states
    return {
        "model": None if loaded is None else loaded.chain,
        "target": parse_states(target) if target else None,
        "avoid": parse_states(avoid) if avoid else None,
    }


def _parse_family_states(texts: list[str]) -> list[int]:
    try:
        return [int(part) for text in texts for part in text.split(",")]
    except ValueError:
        raise SymCTMCError(f"the states of a family are integers, not {format_label(texts)}") from None


def _parse_points(text: str | None) -> float | list[float] | None:
    if text is None:
        return None
    try:
        values = list(map(float, text.split(",")))
    except ValueError:
        raise SymCTMCError(f"--points takes numbers such as 2,3,5, not {format_label(text)}") from None
    return values[0] if len(values) == 1 else values


def _write_variants(variants: ExerciseVariants, directory: Path, sheet_format: str, with_solutions: bool) -> None:
    with raise_on_sigint():
        paths = variants.save(directory, format=sheet_format, with_solutions=with_solutions)
    sheet_count = len(variants.exercises)
    other_names = ", ".join(path.name for path in paths[sheet_count:])
    typer.echo(f"Wrote to {directory}: a sheet for each variant ({sheet_count}), and {other_names}.", err=True)


def _write_exercise(result: Exercise, output: Path | None, solution: Path | None, key: Path | None) -> None:
    """The solution and the key come first, so that no file is written if either cannot be produced."""
    solution_handout = result.solution if solution else None
    if key is not None:
        with raise_on_sigint():
            result.save_key(key)
    write_handout(result.questions, output)
    if solution_handout is not None:
        write_handout(solution_handout, solution)
