"""``symctmc derive``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...errors import SymCTMCError
from ..interrupts import use_default_sigint
from ..options import MODEL_HELP, HandoutOutput, ModelOptions, Plot, expand_option_groups
lazy from ...documents.formats import Content
lazy from ...hmm.hidden_chain import HiddenChain
lazy from ...teaching.derive import derive
lazy from ..loading import open_model, parse_notation
lazy from ..output import check_output_path, write_handout
lazy from ..plotting import check_plot_path, save_plots, select_plot
lazy from ..progress_bar import show_progress

_TOPIC_HELP = (
    "Only this topic. Repeatable. Textbook topics: model, classes, balance, detailed-balance, queue, jump-chain,"
    " hitting, kolmogorov. Albert's: cofactors, rho, stationary, absorption, transition, moments, likelihood,"
    " many-paths, long-path, or albert for all. With --levels: filter."
)


@expand_option_groups
def run_derive(
    model: Annotated[str | None, Argument(metavar="[MODEL]", help=MODEL_HELP)] = None,
    *,
    model_options: ModelOptions,
    topic: Annotated[list[str] | None, Option(metavar="NAME", help=_TOPIC_HELP)] = None,
    target: Annotated[
        list[str] | None, Option(metavar="STATE", help="A state to be hit, for the topic hitting. Repeatable.")
    ] = None,
    avoid: Annotated[
        list[str] | None, Option(metavar="STATE", help="Hit the target before this state. Repeatable.")
    ] = None,
    method: Annotated[
        str | None, Option(metavar="eigenvalues|transform", help="How the topic kolmogorov solves its equations.")
    ] = None,
    theorem: Annotated[
        str | None,
        Option(metavar="NUMBER", help="A theorem of Albert's, such as 6.5: for MODEL, or for any number of states."),
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The title of the handout.")] = None,
    notation: Annotated[
        list[str] | None, Option(metavar="NAME=LETTER", help="A letter to use, as in stationary=P. Repeatable.")
    ] = None,
    levels: Annotated[
        str | None, Option(metavar="C,C,...", help="Derive for a hidden chain with these signal levels.")
    ] = None,
    noise: Annotated[str | None, Option(metavar="SIGMA", help="The noise of a hidden chain.  [default: 1]")] = None,
    output: HandoutOutput = None,
    plot: Plot = None,
) -> None:
    """Derive the results for a model step by step, for teaching.

    With no topic, the handout derives the long-run behaviour by the shortest textbook method. With no model, it proves
    a theorem for any number of states.

    \b
    Examples:
      symctmc derive machine
      symctmc derive queue --set capacity=2 --title "Week 5" -o queue.html
      symctmc derive machine --topic hitting --target down
      symctmc derive queue --set capacity=3 --topic hitting --target 3 --avoid 0
      symctmc derive machine --topic kolmogorov --method transform -o notes.tex
      symctmc derive --theorem 6.4
      symctmc derive machine --levels 1,0 --noise sigma --topic filter
    """
    check_output_path(output, model, content=Content.HANDOUT)
    check_plot_path(plot, model)
    if noise is not None and levels is None:
        raise SymCTMCError("--noise needs --levels")
    topics = [name for names in topic or () for name in names.split(",")]
    letters = parse_notation(notation)
    if model is None:
        _check_options_without_model(model_options, levels, plot)
        handout = derive(
            None, topics, theorem=theorem, target=target, avoid=avoid, method=method, title=title, notation=letters
        )
    else:
        with use_default_sigint(), show_progress():
            loaded = open_model(model, model_options)
            subject = loaded.chain if levels is None else HiddenChain(loaded.chain, levels.split(","), noise or 1)
            target_states = None if target is None else loaded.parse_states(target)
            avoid_states = None if avoid is None else loaded.parse_states(avoid)
            handout = derive(
                subject,
                topics,
                theorem=theorem,
                target=target_states,
                avoid=avoid_states,
                method=method,
                title=title,
                notation=letters,
            )
        save_plots(plot, select_plot("state_diagram", loaded.chain))
    write_handout(handout, output)


def _check_options_without_model(model_options: ModelOptions, levels: str | None, plot: Path | None) -> None:
    if model_options != ModelOptions():
        raise SymCTMCError("--set, --initial and the options for reading a model need a MODEL")
    if levels is not None or plot is not None:
        raise SymCTMCError("--levels and --plot need a MODEL")
