"""The result of fitting hidden chains to signals."""

from collections.abc import Sequence

import numpy as np

from ..data.sampling import SAMPLINGS
from ..data.signals import Signal
from ..documents.blocks import Block, Number, Paragraph, Table
from ..documents.document import Document, JsonObject, to_json_label, to_json_number, to_json_transition
from ..inference.signal.dwell_times import DecodedDwells
from ..inference.signal.result import SignalFit
from .common import ESTIMATE_DIGITS, make_number_cells
from .dwell_times import describe_dwell_times

_RATE_DIGITS = {"jumps": 6, **ESTIMATE_DIGITS}
_LEVEL_DIGITS = {"level": 6, "standard_error": 3, "noise": 6, "noise_error": 3, "time": 6}


def select_best_fit(fits: Sequence[SignalFit]) -> SignalFit:
    """Return the converged fit with the lowest BIC, or the one with the lowest BIC if none has converged."""
    return min(fits, key=lambda fit: (not fit.converged, fit.bic))


def describe_signal_fits(
    fits: Sequence[SignalFit], signals: Sequence[Signal], level: float, dwells: DecodedDwells | None
) -> Document:
    """Build the document that compares ``fits``, with the estimates of the best one if it has converged.

    With ``dwells``, it also has the dwell times of each level.
    """
    best_fit = select_best_fit(fits)
    data: JsonObject = {
        **_get_criteria(best_fit),
        "samples": best_fit.samples,
        "sampling": best_fit.sampling,
        "traces": [
            {"name": signal.name, "samples": len(signal), "parameters": dict(parameters)}
            for signal, parameters in zip(signals, best_fit.known_parameters, strict=True)
        ],
        "level": level,
        "compared": [_get_criteria(fit) for fit in fits],
        "rates": [],
        "levels": [],
        "notes": list(best_fit.notes),
    }
    sample_kind = SAMPLINGS[best_fit.sampling].description
    trace_count = f" in {len(signals):,} traces" if len(signals) > 1 else ""
    summary = f"{best_fit.samples:,} samples{trace_count}, treated as {sample_kind} (--sampling {best_fit.sampling})"
    blocks: list[Block] = [Paragraph(summary)]
    if best_fit.converged:
        data["rates"], rate_table = _tabulate_rates(best_fit, level)
        data["levels"], level_table = _tabulate_levels(best_fit)
        data["noise"] = best_fit.noise if isinstance(best_fit.noise, float) else None
        if best_fit.parameters:
            data["parameters"], parameter_table = _tabulate_parameters(best_fit, level)
            blocks.append(parameter_table)
        blocks += [rate_table, level_table]
    if dwells is not None:
        data["dwell_times"], dwell_blocks = describe_dwell_times(best_fit, signals, dwells)
        data["resolution"] = dwells.resolution
        blocks += dwell_blocks
    blocks.append(_tabulate_criteria(fits, best_fit))
    for fit in fits:
        if fit.problems:
            text = f"The fit with {len(fit.levels)} states is rejected. {' '.join(fit.problems)}"
            blocks.append(Paragraph(text, style="red"))
    blocks += map(Paragraph, best_fit.notes)
    return Document(blocks, data)


def _get_criteria(fit: SignalFit) -> JsonObject:
    names = "log_likelihood", "aic", "bic", "block_size", "converged", "problems"
    return {"states": len(fit.levels), **{name: getattr(fit, name) for name in names}}


def _tabulate_criteria(fits: Sequence[SignalFit], best_fit: SignalFit) -> Table:
    rows: list[Sequence[object]] = [["states", "log-likelihood", "AIC", "BIC", ""]]
    for fit in fits:
        status = ""
        if not fit.converged:
            status = "rejected"
        elif fit is best_fit and len(fits) > 1:
            status = "selected"
        criteria = (Number(round(value, 2), 12) for value in (fit.log_likelihood, fit.aic, fit.bic))
        rows.append([len(fit.levels), *criteria, status])
    return Table(rows, title="Information criteria (lower is better)", is_auxiliary=True)


def _tabulate_rates(fit: SignalFit, level: float) -> tuple[list[JsonObject], Table]:
    columns = fit.jumps.values(), fit.rates.values(), fit.standard_errors.values(), fit.intervals(level).values()
    rows: list[Sequence[object]] = [["from", "to", *_RATE_DIGITS]]
    entries = []
    for transition, jump_count, rate, standard_error, interval in zip(fit.rates, *columns, strict=True):
        values = dict(zip(_RATE_DIGITS, (jump_count, rate, standard_error, *interval), strict=True))
        rows.append([*transition, *make_number_cells(values, _RATE_DIGITS)])
        entries.append(to_json_transition(transition) | _to_json_numbers(values))
    title = f"Rates per unit of time (a second, for dates), with {100 * level:g}% confidence intervals"
    if known_values := fit.known_parameters[0]:
        title += ", at " + ", ".join(f"{name} = {value:g}" for name, value in known_values.items())
    return entries, Table(rows, title=title)


def _tabulate_parameters(fit: SignalFit, level: float) -> tuple[list[JsonObject], Table]:
    rows: list[Sequence[object]] = [["name", *ESTIMATE_DIGITS]]
    entries = []
    for name, estimate in fit.parameter_estimates(level).items():
        values = dict(zip(ESTIMATE_DIGITS, estimate, strict=True))
        rows.append([name, *make_number_cells(values, ESTIMATE_DIGITS)])
        entries.append(
            {"name": name, **_to_json_numbers(values), "identified": name not in fit.unidentified_parameters}
        )
    return entries, Table(rows, title=f"Parameters, with {100 * level:g}% confidence intervals")


def _to_json_numbers(values: dict[str, float]) -> JsonObject:
    return {column: to_json_number(value) for column, value in values.items()}


def _tabulate_levels(fit: SignalFit) -> tuple[list[JsonObject], Table]:
    vectors = fit.levels, fit.level_errors, fit.noise, fit.noise_error, fit.time_in
    columns = (np.broadcast_to(np.asarray(vector), len(fit.levels)).tolist() for vector in vectors)
    rows: list[Sequence[object]] = [["state", *_LEVEL_DIGITS]]
    entries = []
    for state, *row in zip(fit.levels, *columns, strict=True):
        values = dict(zip(_LEVEL_DIGITS, row, strict=True))
        rows.append([state, *make_number_cells(values, _LEVEL_DIGITS)])
        entries.append({"state": to_json_label(state), **_to_json_numbers(values)})
    noise_name = "equivalent white noise" if fit.block_size > 1 and isinstance(fit.noise, float) else "noise"
    title = f"Levels and {noise_name} ({SAMPLINGS[fit.sampling].noise_description})"
    return entries, Table(rows, title=title, is_auxiliary=True)
