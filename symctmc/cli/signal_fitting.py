"""The steps of ``symctmc fit signal``: reading the traces, fitting them, and writing what is decoded."""

import re
import warnings
from collections.abc import Hashable, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from .. import limits
from ..core.chain import Chain
from ..core.states import States
from ..data.signals import Signal
from ..errors import FitWarning, SymCTMCError, format_label, format_labels
from ..inference.signal.fitting import fit_signal, fit_state_counts
from ..inference.signal.result import SignalFit
from ..io.events import get_separator, write_frame
from ..io.signals import read_signals
from .loading import load_model, parse_assignments
from .options import ModelOptions, assign_sheets
from .output import open_output
from .signal_options import HiddenModelOptions, TraceOptions
lazy from ..plots.dwell_times import plot_dwell_times
lazy from ..plots.figures import PlotFunction


def load_inputs(
    files: Sequence[Path], options: TraceOptions, hidden_options: HiddenModelOptions
) -> tuple[list[Signal], Chain | None]:
    """Read the traces with their known parameters, and ``--model``."""
    model_options = ModelOptions(hidden_options.settings, sheet=options.sheet)
    model_options, sheet = assign_sheets(hidden_options.model, model_options, options.file_sheet)
    columns = parse_assignments(
        [text if "=" in text else f"{text}={text}" for text in options.parameter_column or []],
        "--parameter-column",
        "c=concentration",
    )
    values_by_name = _parse_values_by_file(options.parameter_by_file or [], len(files))
    model = _load_mechanism(hidden_options, model_options, [*columns, *values_by_name])
    file_parameters = [{name: values[index] for name, values in values_by_name.items()} for index in range(len(files))]
    signals = read_signals(
        files,
        sampling=options.sampling,
        dt=options.dt,
        trace=options.trace,
        parameters=columns,
        known_parameters=file_parameters,
        time=options.time,
        value=options.value,
        decimal=options.decimal,
        date_order=options.date_order,
        sheet=sheet,
    )
    return signals, model


def _parse_values_by_file(texts: Sequence[str], file_count: int) -> dict[str, list[str]]:
    assignments = parse_assignments(texts, "--parameter-by-file", "c=1e-7,1e-6")
    values_by_name = {name: text.split(",") for name, text in assignments.items()}
    for name, values in values_by_name.items():
        if len(values) != file_count:
            raise SymCTMCError(
                f"--parameter-by-file needs a value of {format_label(name)} for each FILE: {file_count}, not"
                f" {len(values)}"
            )
    return values_by_name


def _load_mechanism(options: HiddenModelOptions, model_options: ModelOptions, known_names: list[str]) -> Chain | None:
    if options.model is None:
        if options.settings or known_names:
            raise SymCTMCError("--set, --parameter-column and --parameter-by-file need --model")
        return None
    if options.states is not None or options.transition:
        raise SymCTMCError("--model has its own states and transitions; leave out --states and --transition")
    model = load_model(options.model, model_options)
    for name in known_names:
        if name not in model.parameters:
            raise SymCTMCError(
                f"the known parameter {format_label(name)} is not among the unset symbols of --model, which are"
                f" {format_labels(model.parameters, 24) or 'none'}"
            )
    return model


def fit_models(signals: list[Signal], model: Chain | None, options: HiddenModelOptions) -> list[SignalFit]:
    """Fit `model`, or each number of states in ``--states``."""
    state_counts = _parse_state_counts("2" if options.states is None else options.states)
    if len(state_counts) > 1 and (options.transition or options.level_group):
        option = "--transition" if options.transition else "--level-group"
        raise SymCTMCError(f"{option} needs a single number of states, not the range --states {options.states}")
    states = States(range(state_counts[0])) if model is None else model.data.states
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the output repeats each warning
        if len(state_counts) > 1:
            return fit_state_counts(
                signals, state_counts, noise_by_state=options.noise_by_state, block_size=options.block_size
            )
        fit = fit_signal(
            signals,
            state_counts[0] if model is None else None,
            model=model,
            level_groups=[_parse_level_group(states, text) for text in options.level_group or []] or None,
            transitions=[states.parse_transition(text) for text in options.transition or []] or None,
            noise_by_state=options.noise_by_state,
            block_size=options.block_size,
        )
    return [fit]


def _parse_state_counts(text: str) -> range:
    if match := re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|\.\.)\s*(\d{1,9})\s*)?", text):
        min_count = int(match[1])
        max_count = int(match[2] or match[1])
        if 1 <= min_count <= max_count <= limits.MAX_FITTED_STATES:
            return range(min_count, max_count + 1)
    raise SymCTMCError(
        f"--states takes a number from 1 to {limits.MAX_FITTED_STATES} or a range such as 2-4, not {format_label(text)}"
    )


def _parse_level_group(states: States, text: str) -> list[Hashable]:
    """Split at the commas between labels, which may contain commas of their own. The longest label matches."""
    parts = text.split(",")
    labels = []
    while parts:
        counts = (count for count in range(len(parts), 1, -1) if states.matches_label(",".join(parts[:count])))
        part_count = next(counts, 1)
        labels.append(states.parse_label(",".join(parts[:part_count])))
        del parts[:part_count]
    return labels


def save_table(path: Path, table: pl.DataFrame) -> None:
    with open_output(path) as file:
        write_frame(table, file, get_separator(path))


def list_dwell_plots(fit: SignalFit, signals: list[Signal]) -> list[PlotFunction]:
    """List one plot for each level."""
    return [partial(plot_dwell_times, fit, signals, level_index=index) for index in range(len(fit.level_groups))]
