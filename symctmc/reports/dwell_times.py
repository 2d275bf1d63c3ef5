"""Tables of what a fit decodes from its signals: states, dwells, and the dwell times of each level."""

from collections.abc import Hashable, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from ..backends.base import Array
from ..data.signals import Signal
from ..documents.blocks import Block, Number, Paragraph, Table
from ..documents.document import JsonObject, to_json_label
from ..errors import ModelError
from ..hmm.hidden_chain import HiddenChain
from ..inference.signal.dwell_times import DecodedDwells, decode_states, list_level_groups, pair_with_models
from ..inference.signal.result import SignalFit
from ..io.files import escape_csv_formula

_DIGITS = 4


def build_decoded_table(fit: SignalFit, signals: Sequence[Signal]) -> pl.DataFrame:
    """Return, for each sample, the decoded state, its level and its occupancy; and its trace, if there are several."""
    labels = pl.Series([escape_csv_formula(str(state)) for state in fit.levels])
    tables = []
    for signal, hidden in pair_with_models(fit, signals):
        states, occupancies = decode_states(hidden, signal)
        columns = {
            "time": signal.times,
            "value": signal.values,
            "state": labels.gather(states),
            "level": np.asarray(fit.levels)[states],
            "share": occupancies.round(9),
        }
        tables.append(pl.DataFrame(columns))
    return _prepend_traces(pl.concat(tables), signals, np.arange(len(signals)).repeat(list(map(len, signals))))


def build_dwell_table(dwells: DecodedDwells, signals: Sequence[Signal]) -> pl.DataFrame:
    """Return a row for each dwell."""
    columns = {
        "start": dwells.start,
        "duration": dwells.duration,
        "level": dwells.level,
        "censored": dwells.is_censored,
    }
    return _prepend_traces(pl.DataFrame(columns), signals, dwells.trace)


def _prepend_traces(table: pl.DataFrame, signals: Sequence[Signal], trace_indices: Array) -> pl.DataFrame:
    if len(signals) == 1:
        return table
    names = pl.Series("trace", [escape_csv_formula(signal.name or "") for signal in signals])
    return table.insert_column(0, names.gather(trace_indices))


def describe_dwell_times(
    fit: SignalFit, signals: Sequence[Signal], dwells: DecodedDwells
) -> tuple[list[JsonObject], list[Block]]:
    """Compare the fitted with the decoded dwell times, for each level and each distinct set of known parameters."""
    traces_by_model: dict[HiddenChain, list[int]] = {}
    for index, (_, hidden) in enumerate(pair_with_models(fit, signals)):
        traces_by_model.setdefault(hidden, []).append(index)
    entries = []
    for hidden, traces in traces_by_model.items():
        is_in_traces = np.isin(dwells.trace, traces)
        for level, states in list_level_groups(hidden).items():
            is_selected = is_in_traces & (dwells.level == level)
            durations = dwells.duration[is_selected & ~dwells.is_censored]
            entries.append(
                {
                    "parameters": dict(fit.known_parameters[traces[0]]),
                    "states": list(map(to_json_label, states)),
                    "level": level,
                    "decoded": len(durations),
                    "censored": int(is_selected.sum()) - len(durations),
                    "decoded_mean": float(durations.mean()) if len(durations) else None,
                    **_compute_exact_dwell_time(hidden, states),
                }
            )
    explanation = (
        f"Decoding misses most dwells shorter than {dwells.resolution:.2g}, which lengthens the others, and omits the"
        " censored ones. The fitted dwell times have neither bias."
    )
    return entries, [_tabulate_means(entries), _tabulate_components(entries), Paragraph(explanation)]


def _compute_exact_dwell_time(hidden: HiddenChain, states: list[Hashable]) -> JsonObject:
    """A value stays None if the fitted chain has no dwells at equilibrium, or no exponential components."""
    chain = hidden.chain.numeric()
    values: JsonObject = {"mean": None, "components": None}
    with suppress(ModelError):
        values["mean"] = chain.compute_dwell_time_distribution(states).mean
        components = chain.compute_dwell_time_components(states)
        pairs = zip(components.time_constants, components.areas, strict=True)
        values["components"] = [{"time_constant": tau, "area": area} for tau, area in pairs]
    return values


def _make_cell(value: float | None) -> Number | str:
    return "" if value is None else Number(value, _DIGITS)


def _make_key_cells(entry: JsonObject) -> list[object]:
    return [*map(_make_cell, entry["parameters"].values()), ", ".join(map(str, entry["states"]))]


def _tabulate_means(entries: list[JsonObject]) -> Table:
    names = "level", "mean", "decoded_mean"
    rows: list[Sequence[object]] = [[*entries[0]["parameters"], "states", *names, "decoded", "censored"]]
    for entry in entries:
        counts = Number(entry["decoded"], 12), Number(entry["censored"], 12)
        rows.append([*_make_key_cells(entry), *(_make_cell(entry[name]) for name in names), *counts])
    return Table(rows, title="Mean dwell times, fitted and decoded, and the numbers of dwells")


def _tabulate_components(entries: list[JsonObject]) -> Table:
    rows: list[Sequence[object]] = [[*entries[0]["parameters"], "states", "time_constant", "area"]]
    for entry in entries:
        for component in entry["components"] or [{"time_constant": None, "area": None}]:
            rows.append([*_make_key_cells(entry), *map(_make_cell, component.values())])
    return Table(rows, title="Exponential components of the fitted dwell times")
