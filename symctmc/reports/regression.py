"""The parts of a fit's report on covariates, misclassification, prevalence and decoded states."""

from collections.abc import Sequence
from typing import cast

from ..documents.blocks import Number, Paragraph, Table
from ..documents.document import Document, JsonObject, to_json_label, to_json_number, to_json_transition
from ..inference.estimate_table import Estimate
from ..inference.prevalence import Prevalence, format_time
from ..inference.regression.design import Time
from ..inference.regression.result import RegressionFit
from .common import ESTIMATE_DIGITS, make_number_cells

_PREVALENCE_DIGITS = {"observed": 6, "expected": 6, "observed_percentage": 3, "expected_percentage": 3}


def describe_selection(fit: RegressionFit) -> tuple[JsonObject, str]:
    """Describe the covariates and the period at which the rates of ``fit`` hold, as JSON and as text."""
    design = fit._design
    pattern = design.encode_covariates(fit.covariate_values, cast(Time | None, fit._selected_time))
    values: JsonObject = dict.fromkeys(design.covariate_names) | design.reference_levels
    period = 0
    for term, value in zip(design.terms, pattern.tolist(), strict=True):
        if term.code is None:
            values[str(term.covariate)] = value
        elif value and term.covariate is not None:
            values[term.covariate] = term.level
        elif value:
            period = int(term.code)
    parts = [f"{name} = {value if isinstance(value, str) else f'{value:.12g}'}" for name, value in values.items()]
    bounds = [None, *(format_time(design.events, time) for time in design.change_times), None]
    start, stop = bounds[period : period + 2]
    if start is not None:
        parts.append(f"time >= {start}")
    if stop is not None:
        parts.append(f"time < {stop}")
    return {"covariates": values, "period": {"start": start, "stop": stop}}, " and ".join(parts)


def describe_regression(fit: RegressionFit, level: float) -> Document:
    """Tabulate the hazard ratios and the probabilities of misclassification."""
    intervals = f"with {100 * level:g}% confidence intervals"
    ratio_rows: list[Sequence[object]] = [["term", "from", "to", *ESTIMATE_DIGITS]]
    error_rows: list[Sequence[object]] = [["true", "observed", *ESTIMATE_DIGITS]]
    data: JsonObject = {"hazard_ratios": [], "misclassification": []}
    for term, ratios in fit.hazard_ratios(level).items():
        for (source, target, *channel), estimate in ratios.items():
            label = f"{term} (channel {channel[0]})" if channel and channel[0] is not None else term
            cells, numbers = _format_estimate(estimate)
            ratio_rows.append([label, source, target, *cells])
            data["hazard_ratios"].append({"term": label, **to_json_transition((source, target)), **numbers})
    for (true, observed), estimate in fit.estimate_misclassification(level).items():
        cells, numbers = _format_estimate(estimate)
        error_rows.append([true, observed, *cells])
        data["misclassification"].append({"true": to_json_label(true), "observed": to_json_label(observed), **numbers})
    tables = [
        Table(ratio_rows, title=f"Hazard ratios, {intervals}", is_auxiliary=True),
        Table(error_rows, title=f"Misclassification probabilities, {intervals}", is_auxiliary=True),
    ]
    return Document([table for table in tables if len(table.rows) > 1], data)


def _format_estimate(estimate: Estimate) -> tuple[list[Number], JsonObject]:
    values = dict(zip(ESTIMATE_DIGITS, estimate, strict=True))
    return make_number_cells(values, ESTIMATE_DIGITS), {key: to_json_number(value) for key, value in values.items()}


def widen_rate_table(table: Table, fit: RegressionFit, level: float) -> Table:
    """Add the selection, hazard ratios and misclassification as columns, so that one CSV table is a model too.

    A row holds the misclassification probabilities of its source state.
    """
    _, selection = describe_selection(fit)
    header, *body = (list(row) for row in table.rows)
    if selection:
        header.append("holds_at")
        body = [[*row, selection] for row in body]
    for term, ratios in fit.hazard_ratios(level).items():
        header += [f"{column}[{term}]" for column in ("hazard_ratio", "lower", "upper")]
        for row in body:
            row += _format_interval_cells(ratios.get((row[0], row[1])))
    if errors := fit.estimate_misclassification(level):
        observed_states = dict.fromkeys(observed for _, observed in errors)
        for observed in observed_states:
            header += [f"{column}[observed={observed}]" for column in ("probability", "lower", "upper")]
            for row in body:
                row += _format_interval_cells(errors.get((row[0], observed)))
    return Table([header, *body], title=table.title)


def _format_interval_cells(estimate: Estimate | None) -> list[object]:
    return [""] * 3 if estimate is None else [Number(estimate.value), Number(estimate.lower), Number(estimate.upper)]


def describe_prevalence(prevalence: Prevalence, *, is_auxiliary: bool) -> Document:
    """Tabulate the prevalence: compactly as part of a report, or else with a row for each time and state."""
    title = "Observed and expected prevalence"
    tables = [
        prevalence.observed,
        prevalence.expected,
        prevalence.observed_percentages,
        prevalence.expected_percentages,
    ]
    rows: list[Sequence[object]] = [["time", "state", *_PREVALENCE_DIGITS]]
    entries = []
    for i, (time, label) in enumerate(zip(prevalence.times.tolist(), prevalence.time_labels, strict=True)):
        for j, state in enumerate(prevalence.states):
            values = {key: float(table[i, j]) for key, table in zip(_PREVALENCE_DIGITS, tables, strict=True)}
            rows.append([label, state, *make_number_cells(values, _PREVALENCE_DIGITS)])
            numbers = {key: to_json_number(value) for key, value in values.items()}
            entries.append({"time": time, "time_label": label, "state": to_json_label(state), **numbers})
    table = Table(prevalence.format_rows() if is_auxiliary else rows, title=title, is_auxiliary=is_auxiliary)
    return Document([table, *map(Paragraph, prevalence.notes)], {"prevalence": entries})


def describe_decoded_states(fit: RegressionFit) -> Document:
    """Tabulate each row of the data with its state on the Viterbi path, and the probability of each true state."""
    decoded = fit.decode_states()
    events = fit._design.events
    has_plain_times = events.origin is None and not events.time_offset
    header = ["subject", "time", "observed", "decoded"]
    rows: list[Sequence[object]] = [[*header, *(f"probability[{state}]" for state in decoded.states)]]
    entries = []
    columns = (decoded.subject, decoded.time, events.state, decoded.path, decoded.probabilities)
    for subject, time, observed, state, probabilities in zip(*(column.tolist() for column in columns), strict=True):
        label = time if has_plain_times else format_time(events, time)
        time_cell = Number(time, 8) if has_plain_times else label
        rows.append([subject, time_cell, observed, state, *(Number(value, 4) for value in probabilities)])
        cells = (subject, label, to_json_label(observed), to_json_label(state))
        entries.append({**dict(zip(header, cells, strict=True)), "probabilities": probabilities})
    data = {"states": list(map(to_json_label, decoded.states)), "rows": entries}
    return Document([Table(rows, title="Decoded states")], data)
