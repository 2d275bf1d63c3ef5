"""The evidence that the decisions on the entries of a claim amount to."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from ...expressions.scalars import list_subexpressions
from ..evidence import Evidence
from ..measurements import select_comparisons
from ..scopes import describe_constants, format_symbols
from ..sides import Claim, find_symbols, list_sides
from .certificate import Certificate
from .decision import Decision, Operator
lazy from . import solver

_MIN_MISSPELLING_SIMILARITY = 0.8


def build_evidence(claim: Claim, operator: Operator, decisions: Sequence[Decision]) -> Evidence:
    """Report the weakest outcome. The parts of a collection are its entries, each with its own certificate."""
    for decision in decisions:
        if decision.outcome == "refuted":
            return _report_refutation(claim, operator, decision)
    for decision in decisions:
        if decision.outcome == "inconclusive":
            summary = decision.entry.add_key(decision.summary)
            comparisons = (decision.entry.to_comparison(),)
            return Evidence("symbolic", "inconclusive", summary, strength="model", comparisons=comparisons)
    evidence = _report_success(claim, operator, decisions)
    if len(decisions) == 1:
        return replace(evidence, certificate=decisions[0].certificate)
    parts = []
    for decision in decisions:
        part = _report_success(claim.select_entry(decision.entry), operator, [decision])
        parts.append(replace(part, summary=decision.entry.add_key(part.summary), certificate=decision.certificate))
    return replace(evidence, parts=tuple(parts))


def attach_certificates(evidence: Evidence, claim: Claim, certificates: Sequence[Certificate | None]) -> Evidence:
    """Give a proof the certificate of its only entry, or else a part for each entry."""
    if len(claim.entries) == 1:
        return replace(evidence, certificate=certificates[0])
    parts = []
    for entry, certificate in zip(claim.entries, certificates, strict=True):
        scope = claim.select_entry(entry).describe_scope()
        summary = entry.add_key(evidence.summary)
        parts.append(replace(evidence, summary=summary, scope=scope, comparisons=(), certificate=certificate))
    return replace(evidence, parts=tuple(parts))


def _describe_relation(operator: Operator) -> str:
    return f"left {operator.replace('==', '=')} right"


def _report_success(claim: Claim, operator: Operator, decisions: Sequence[Decision]) -> Evidence:
    comparisons = tuple(decision.entry.to_comparison() for decision in select_comparisons(decisions))
    relation = _describe_relation(operator)
    if searches := [decision.search for decision in decisions if decision.outcome == "consistent" and decision.search]:
        summary = f"{relation}, in ball arithmetic; the search found no counterexample, which is not a proof"
        return Evidence(
            "precision",
            "consistent",
            summary if claim.find_symbols() else f"{relation}, in ball arithmetic",
            claim.describe_scope(point_count=sum(search.count_points() for search in searches)),
            strength="numeric",
            comparisons=comparisons,
        )
    condition = ""
    if solved := [decision for decision in decisions if decision.is_by_solver]:
        coverage = "" if len(solved) == len(decisions) else f" for {len(solved)} of {len(decisions)} entries"
        summary = f"{relation}, by the solver {solver.get_solver_name()}, with no certificate{coverage}"
        nodes = list_subexpressions(*list_sides([*(decision.goal for decision in solved), *claim.assumptions]))
        if any(node.is_Pow and not node.exp.is_Integer and not node.base.is_nonnegative for node in nodes):
            condition = " and no radicand is negative"
    elif all(decision.certificate for decision in decisions):
        summary = f"{relation}, exactly, with a certificate{' for each entry' if len(decisions) > 1 else ''}"
    else:
        summary = f"{relation}, exactly"
    scope = claim.describe_scope(condition)
    return Evidence("symbolic", "proved", summary, scope, strength="model", comparisons=comparisons)


def _report_refutation(claim: Claim, operator: Operator, decision: Decision) -> Evidence:
    """Name the symbols that only the assumptions have. If a name in text looks misspelled, withhold the refutation."""
    claim.names.require_unambiguous_powers()
    comparisons = (decision.entry.to_comparison(),)
    if hint := _find_misspelling(claim):
        summary = f"the claim fails as it is written, but {hint}"
        return Evidence("symbolic", "inconclusive", summary, strength="model", comparisons=comparisons)
    witness = decision.entry.add_key(decision.witness)
    if unrelated := find_symbols(claim.assumptions) - find_symbols(claim.entries):
        witness += f"; only the assumptions have {format_symbols(unrelated)}"
    witness += describe_constants(claim.names.constants)
    summary = f"{_describe_relation(operator)}, at a point that is confirmed in exact or ball arithmetic"
    return Evidence("symbolic", "refuted", summary, witness=witness, strength="model", comparisons=comparisons)


def _find_misspelling(claim: Claim) -> str:
    """Look for a name that only text has, and that resembles one of the other symbols without extending it."""
    known = sorted(str(symbol) for symbol in claim.find_symbols() - claim.names.new_symbols)
    for name in sorted(map(str, claim.names.new_symbols)):
        for match in difflib.get_close_matches(name, known, cutoff=_MIN_MISSPELLING_SIMILARITY):
            if name.isalpha() and match.isalpha() and not (name.startswith(match) or match.startswith(name)):
                return f"only its text has {name}; did you mean {match}?"
    return ""
