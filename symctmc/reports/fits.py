"""The result of fitting rates to paths, panel data or transition counts."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..documents.blocks import Block, Number, Paragraph, Table
from ..documents.document import Document, JsonObject, to_json_label, to_json_number, to_json_transition
from ..inference.estimate_table import Estimate
from ..inference.fit import Alias, Fit
from ..inference.path_fit import PathFit
from .common import ESTIMATE_DIGITS, format_count, make_number_cells
lazy from ..inference.regression.result import RegressionFit
lazy from ..io.model_json import encode_model
lazy from .regression import describe_regression, describe_selection, widen_rate_table

type Transition = tuple[Hashable, Hashable]
type Intervals = Mapping[Transition, tuple[float, float]]

_RATE_DIGITS = {"jumps": 9, **ESTIMATE_DIGITS}
_TITLES = {
    "parameters": "Parameters",
    "mean_sojourn_time": "Mean holding time",
    "stationary": "Stationary distribution",
}


def describe_fit(fit: Fit, level: float, include_derived: bool, *, is_single_table: bool = False) -> Document:
    """Build the document of ``fit``, with confidence intervals at ``level``.

    With ``is_single_table``, as for a CSV file, the table of rates holds the hazard ratios too.
    """
    intervals = fit.intervals(level) if fit.has_errors else {}
    rate_entries, rate_table = _tabulate_rates(fit, intervals, level)
    data: JsonObject = {
        "rates": rate_entries,
        "log_likelihood": fit.log_likelihood,
        "level": level,
        "time_unit": fit.time_unit,
        "converged": fit.converged,
        "aic": fit.aic,
        "aliases": [_describe_alias(alias) for alias in fit.aliases],
        "notes": list(fit.notes),
    }
    summary = f"log-likelihood {fit.log_likelihood:.6f}"
    tables = [rate_table]
    title_suffix = ""
    if not isinstance(fit, PathFit) and isinstance(fit, RegressionFit):  # a closed-form fit imports no optimizer
        data["selection"], selection = describe_selection(fit)
        title_suffix = f", at {selection}" if selection else ""
        rate_table = replace(rate_table, title=rate_table.title + title_suffix)
        regression = describe_regression(fit, level)
        tables = [widen_rate_table(rate_table, fit, level) if is_single_table else rate_table, *regression.tables]
        data |= regression.data
        if all(map(math.isfinite, fit.rates.values())):
            data["model"] = encode_model(fit.chain)
    estimates: dict[str, Mapping[Any, Estimate]] = {}
    if isinstance(fit, PathFit):
        summary = f"{format_count(fit.paths, 'path')}; {summary}"
        data["paths"] = fit.paths
        data["states"], state_table = _tabulate_occupation_times(fit, intervals)
        tables.append(state_table)
    else:
        data["states"] = [{"state": to_json_label(state), "time": time} for state, time in fit.time_in.items()]
    if fit.parameters and fit.has_errors:
        estimates["parameters"] = fit.parameter_estimates(level)
    if include_derived:
        estimates["mean_sojourn_time"] = fit.derived("mean_sojourn_time", level=level)
        if all(map(math.isfinite, fit.rates.values())) and len(fit.chain.closed_classes()) == 1:
            estimates["stationary"] = fit.derived("stationary", level=level)
    for key, values in estimates.items():
        data[key], table = _tabulate_estimates(key, values)
        tables.append(table if key == "parameters" else replace(table, title=table.title + title_suffix))
    blocks: list[Block] = [Paragraph(summary), *tables, *map(Paragraph, fit.notes)]
    return Document(blocks, data)


def _tabulate_rates(fit: Fit, intervals: Intervals, level: float) -> tuple[list[JsonObject], Table]:
    title = f"Rates per {fit.time_unit or 'unit of time'}"
    digits = {"estimate": _RATE_DIGITS["estimate"]}
    if fit.has_errors:
        title += f", with {100 * level:g}% confidence intervals"
        digits = _RATE_DIGITS
    jumps = fit.jumps
    standard_errors = fit.standard_errors if fit.has_errors else {}
    unidentified = fit.unidentified
    rows: list[Sequence[object]] = [["from", "to", *digits]]
    entries = []
    for transition, rate in fit.rates.items():
        jump_count = jumps[transition] if isinstance(fit, PathFit) else round(jumps[transition], 1)
        values = {"jumps": jump_count, "estimate": rate}
        if fit.has_errors:
            values["standard_error"] = standard_errors[transition]
            values["lower"], values["upper"] = intervals[transition]
        rows.append([*transition, *make_number_cells(values, digits)])
        numbers = {column: to_json_number(values.get(column)) for column in _RATE_DIGITS}
        entries.append({**to_json_transition(transition), **numbers, "identified": transition not in unidentified})
    return entries, Table(rows, title=title)


def _describe_alias(alias: Alias) -> JsonObject:
    rates = [{**to_json_transition(transition), "estimate": rate} for transition, rate in alias.rates.items()]
    return {"log_likelihood": alias.log_likelihood, "rates": rates}


def _tabulate_occupation_times(fit: PathFit, intervals: Intervals) -> tuple[list[JsonObject], Table]:
    occupation_times = dict(fit.time_in)
    rates = fit.rates
    rows: list[Sequence[object]] = [["state", "time", "upper"]]
    entries = []
    for state, time in occupation_times.items():
        # All unobserved transitions out of a state have the same upper limit, so the first one represents them.
        unobserved = (
            (state, target) for target in occupation_times if target != state and (state, target) not in rates
        )
        transition = next(unobserved, None) if time else None
        upper_limit = None if transition is None else intervals[transition][1]
        rows.append([state, Number(time, 8), "" if upper_limit is None else Number(upper_limit, 4)])
        entries.append({"state": to_json_label(state), "time": time, "unseen_upper": upper_limit})
    if all(entry["unseen_upper"] is None for entry in entries):
        return entries, Table([row[:-1] for row in rows], title="Occupation times", is_auxiliary=True)
    title = "Occupation times, and the upper confidence limit for the rate of any unobserved transition"
    return entries, Table(rows, title=title, is_auxiliary=True)


def _tabulate_estimates(key: str, estimates: Mapping[Hashable, Estimate]) -> tuple[list[JsonObject], Table]:
    label_column = "name" if key == "parameters" else "state"
    rows: list[Sequence[object]] = [[label_column, *ESTIMATE_DIGITS]]
    entries = []
    for label, estimate in estimates.items():
        values = dict(zip(ESTIMATE_DIGITS, estimate, strict=True))
        rows.append([label, *make_number_cells(values, ESTIMATE_DIGITS)])
        numbers = {column: to_json_number(value) for column, value in values.items()}
        entries.append({label_column: to_json_label(label), **numbers})
    return entries, Table(rows, title=_TITLES[key], is_auxiliary=True)
