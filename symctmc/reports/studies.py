"""The result of ``study``: the sampling distribution of each rate's estimator."""

import math
from collections.abc import Iterable, Sequence

from ..documents.blocks import Block, Number, Paragraph, Table
from ..documents.document import Document, to_json_number, to_json_transition
from ..verification.study import QUANTILE_LEVELS, Study
from .common import format_count

_DIGITS = 4
_QUANTILE_COLUMNS = "share", "simulated", "normal_limit", "exact_share"
_SPREAD_NOTE = "The spread is the interquartile range divided by 1.349, since q̂ usually has infinite variance."


def describe_study(study: Study) -> Document:
    """Build the document with a summary and the quantiles of each estimator."""
    summary_columns = {
        "rate": study.chain.numeric().rates,
        "median": study.quantile(0.5),
        "spread": study.spread,
        "limiting_spread": study.limiting_spread,
        "coverage": study.coverage,
    }
    quantile_columns = {
        level: (study.quantile(level), study.limiting_quantile(level), study.exact_share(level))
        for level in QUANTILE_LEVELS
    }
    summary_rows: list[Sequence[object]] = [["from", "to", *summary_columns]]
    quantile_rows: list[Sequence[object]] = [["from", "to", *_QUANTILE_COLUMNS]]
    entries = []
    for transition in study.estimates:
        summary = {name: column[transition] for name, column in summary_columns.items()}
        quantiles = [
            [level, *(column[transition] for column in columns)] for level, columns in quantile_columns.items()
        ]
        summary_rows.append([*transition, *_make_cells(summary.values())])
        quantile_rows += [[*transition, *_make_cells(row)] for row in quantiles]
        entry = to_json_transition(transition) | {name: to_json_number(value) for name, value in summary.items()}
        entry["quantiles"] = [dict(zip(_QUANTILE_COLUMNS, map(to_json_number, row), strict=True)) for row in quantiles]
        entries.append(entry)

    coverage_error = math.sqrt(study.level * (1 - study.level) / study.replications)
    summary_title = f"q̂, and the coverage of its {100 * study.level:g}% confidence interval (±{coverage_error:.2g})"
    quantile_title = "Quantiles of q̂, and its exact distribution function at each simulated quantile"
    blocks: list[Block] = [
        Paragraph(
            f"{study.replications:,} estimates, each from {format_count(study.paths, 'path')} to T = {study.T};"
            f" seed {study.seed}"
        ),
        Table(summary_rows, title=summary_title),
        Table(quantile_rows, title=quantile_title, is_auxiliary=True),
        Paragraph(_SPREAD_NOTE),
    ]
    data = {
        "replications": study.replications,
        "paths": study.paths,
        "T": str(study.T),
        "seed": study.seed,
        "level": study.level,
        "rates": entries,
    }
    return Document(blocks, data)


def _make_cells(values: Iterable[float | None]) -> list[Number | str]:
    return ["" if value is None else Number(value, _DIGITS) for value in values]
