"""Checks statements on chains, and derives a verdict for each from its evidence."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

from .. import limits, models, progress
from ..core.chain import Chain
from ..errors import (
    ModelError,
    SymCTMCError,
    format_label,
    format_labels,
    is_collection,
    validate_flags,
    validate_integer,
    validate_sequence,
)
from . import significance
from .evidence import Evidence, fill_strength
from .findings import Finding, Report
from .instances import Point, format_point, generate_instances
from .runner import (
    HypothesisError,
    Policy,
    check_erratum,
    check_hypothesis,
    check_in_general,
    check_on_model,
    find_rejection,
)
from .scopes import describe_rates
from .statement import Case, Route, Statement, get_catalogue, load_statements
lazy from .estimators.compare import compare_estimators
lazy from .estimators.result import EstimatorComparison

_MODEL_NAME = "the model"
_DEFAULT_JUMPS = 10**9
_MUTANT_JUMPS = 10**8
_MAX_COMPARISON_JUMPS = 2 * 10**8  # a comparison simulates any given number in full, and by default at most this
_COMPARISON_FRACTION = 0.1  # of the family-wise error rate of a run
#: Mutants are checked on this chain. No symmetry hides an error, and the even number of states exposes a wrong sign.
_ASYMMETRIC_CHAIN = Chain({(0, 1): 1, (1, 0): 4, (1, 2): 2, (2, 3): 6, (3, 0): 9, (3, 1): 3}, initial=0)


@dataclass(frozen=True)
class _Model:
    """A model with an initial distribution, and its cases with the original rates and with numeric ones."""

    chain: Chain
    exact_case: Case
    numeric_case: Case | None
    point: Point
    description: str


def verify(
    chain: Chain | None = None,
    *,
    only: str | Iterable[str] = (),
    seed: int = 0,
    jumps: int | None = None,
    statements: Sequence[Statement] | None = None,
    mutants: bool = False,
    thorough: bool = False,
    false_alarm: float = 1e-3,
) -> Report:
    """Check the papers' statements, or with ``only="classical"`` classical results, on generic chains and on models.

    Unless `only` or `statements` is given, the report also has the result of `compare_estimators` on the model.

    Parameters
    ----------
    chain : Chain, optional
        The model. By default, several built-in models are used.
    only : str or iterable of str, optional
        The ids of the statements to check. An id also selects its parts. By default, those of the two papers.
        The catalogues ``"classical"`` and ``"likelihoods"`` run only if they are selected.
    seed : int, default 0
        The seed of the simulations.
    jumps : int, optional
        The approximate maximum number of jumps in one simulation; by default 1e9, or 1e10 if `thorough`.
    statements : sequence of Statement, optional
        Statements to check in place of the papers'.
    mutants : bool, default False
        Also require that each of a statement's `wrong_versions` is refuted.
    thorough : bool, default False
        Use more models and larger generic chains.
    false_alarm : float, default 1e-3
        A bound on the probability that any simulation refutes a true claim.

    Returns
    -------
    Report
        The verdict and the evidence for each statement.

    Examples
    --------
    >>> verify(models.cycle(), only="albert.lemma-6.4")
    albert.lemma-6.4: holds
    """
    if chain is not None and not isinstance(chain, Chain):
        raise ModelError(f"expected a Chain for `chain`, not a {type(chain).__name__}")
    seed = validate_integer(seed, "seed", minimum=0)
    significance.validate_false_alarm(false_alarm)
    validate_flags(mutants=mutants, thorough=thorough)
    if jumps is None:
        max_jumps = 10 * _DEFAULT_JUMPS if thorough else _DEFAULT_JUMPS
    else:
        max_jumps = validate_integer(jumps, "jumps", minimum=1, maximum=limits.MAX_JUMPS // 10)
    ids = [only] if isinstance(only, str) else validate_sequence([*only] if is_collection(only) else only, "only", str)
    available = load_statements() if statements is None else validate_sequence(statements, "statements", Statement)
    selected = _select_statements(available, ids)
    omitted_ids: tuple[str, ...] = ()
    if statements is None and not ids:
        omitted_ids = tuple(statement.id for statement in selected if statement.is_optional)
        selected = [statement for statement in selected if not statement.is_optional]

    base_case = Case(Chain.generic(1), seed, max_jumps, thorough)
    chains = _make_default_chains(selected, thorough) if chain is None else {_MODEL_NAME: chain}
    models_by_name = {name: _prepare_model(model, base_case) for name, model in chains.items()}
    comparison = None
    comparison_reason = None
    policy = Policy(false_alarm, is_strict=chain is None and jumps is None and not thorough)
    if statements is None and not ids:
        level = _COMPARISON_FRACTION * false_alarm
        comparison, comparison_reason = _run_comparison(models_by_name.get(_MODEL_NAME), seed, jumps, level)
        policy = replace(policy, significance_level=false_alarm - level)
    findings = _check_statements(selected, models_by_name, base_case, policy)
    if mutants:
        mutant_case = replace(base_case, chain=_ASYMMETRIC_CHAIN, jumps=_MUTANT_JUMPS)
        for index, finding in enumerate(findings):
            progress.report_progress(f"{finding.statement.id}, mutants", index / len(findings))
            findings[index] = _check_mutants(finding, mutant_case)

    arguments = {"only": ids, "jumps": jumps, "mutants": mutants, "thorough": thorough, "false_alarm": false_alarm}
    options = {"seed": seed} | {key: value for key, value in arguments.items() if value}
    descriptions = tuple(f"{name} ({model.description})" for name, model in models_by_name.items())
    return Report(tuple(findings), descriptions, seed, chain, options, comparison, comparison_reason, omitted_ids)


def _run_comparison(
    model: _Model | None, seed: int, jumps: int | None, false_alarm: float
) -> tuple[EstimatorComparison | None, str | None]:
    """Return the comparison on `model`, or on the machine if it is None; or else the reason why there is none."""
    if jumps is not None and jumps >= _MAX_COMPARISON_JUMPS:
        jumps = None
    compare = partial(compare_estimators, seed=seed, jumps=jumps, false_alarm=false_alarm)
    if model is None:
        return compare(models.machine(), values={"lambda": 1, "mu": 2}), None
    try:
        return compare(model.chain, values={str(symbol): value for symbol, value in model.point.items()}), None
    except SymCTMCError as error:
        return None, str(error)


def _check_statements(
    statements: Sequence[Statement], models_by_name: Mapping[str, _Model], base_case: Case, run_policy: Policy
) -> list[Finding]:
    """Check each statement in general, and on each model that meets its hypothesis."""
    findings = [_check_hypotheses(statement, models_by_name) for statement in statements]
    applicable = [finding for finding in findings if not finding.reason and not finding.evidence]
    evidence = {finding.statement.id: list(finding.evidence) for finding in findings}
    run_count = sum(
        _count_random_runs(route, len(models_by_name) - len(finding.excluded_models))
        for finding in applicable
        for route in finding.statement.routes
    )
    policy = replace(run_policy, significance_level=run_policy.significance_level / max(run_count, 1))  # Bonferroni
    check_erratum_once = cache(check_erratum)
    # The models are the outer loop, so that statements can share a cached simulation.
    steps = list(product([None, *models_by_name], applicable))
    for index, (name, finding) in enumerate(steps):
        statement = finding.statement
        progress.report_progress(f"{statement.id}, {name or 'in general'}", index / len(steps))
        if name is None:
            evidence[statement.id] += check_in_general(statement, base_case, policy)
            if statement.erratum:
                evidence[statement.id].append(check_erratum_once(statement.erratum))
        elif name not in finding.excluded_models:
            model = models_by_name[name]
            items = check_on_model(statement, model.exact_case, model.numeric_case, policy)
            evidence[statement.id] += [replace(item, model=name) for item in items]
    return [replace(item, evidence=tuple(map(fill_strength, evidence[item.statement.id]))) for item in findings]


def _check_hypotheses(statement: Statement, models_by_name: Mapping[str, _Model]) -> Finding:
    """Return a finding with the models that are excluded. It has evidence only if `unmet` raises an exception."""
    excluded_models = {}
    for name, model in models_by_name.items():
        try:
            if reason := check_hypothesis(statement, model.chain):
                excluded_models[name] = reason
        except HypothesisError as error:
            return Finding(statement, (error.evidence,))
    reason = next(iter(excluded_models.values())) if len(excluded_models) == len(models_by_name) else None
    return Finding(statement, (), reason, excluded_models=excluded_models)


def _count_random_runs(route: Route, model_count: int) -> int:
    """Bound the number of runs of `route` that may simulate. A user's symbolic route may simulate too."""
    if route.kind != "simulation" and not route.is_user_defined:
        return 0 if route.most_states else 1
    return route.generic + (model_count if route.most_states else 1)


def _check_mutants(finding: Finding, case: Case) -> Finding:
    """Return `finding` with the evidence against each mutant. One that raises an exception counts as surviving."""
    evidence = list(finding.evidence)
    rejections: dict[str, Evidence | None] = {}
    for name, mutant in finding.statement.wrong_versions.items():
        rejection = find_rejection(finding.statement, mutant, case)
        if rejection is not None and rejection.error:
            evidence.append(replace(rejection, summary=f"the mutant {format_label(name)} raised an exception"))
            rejection = None
        rejections[name] = None if rejection is None else fill_strength(rejection)
    return replace(finding, evidence=tuple(map(fill_strength, evidence)), rejections=rejections)


def _select_statements(statements: Sequence[Statement], prefixes: list[str]) -> list[Statement]:
    ids = [statement.id for statement in statements]
    if duplicates := [name for name, count in Counter(ids).items() if count > 1]:
        raise SymCTMCError(f"two statements have the id {format_label(duplicates[0])}; ids must be unique")
    if not prefixes:
        return list(statements)
    selected_ids = set()
    for prefix in prefixes:
        matches = {name for name in ids if f"{name.lower()}.".startswith(f"{prefix.lower()}.")}
        if not matches:
            raise SymCTMCError(f"no statement has the id {format_label(prefix)}; {_describe_ids(ids, prefix)}")
        selected_ids |= matches
    return [statement for statement in statements if statement.id in selected_ids]


def _describe_ids(ids: Sequence[str], prefix: str) -> str:
    """List the ids in the catalogue that `prefix` names, or else the catalogues."""
    catalogue = get_catalogue(prefix).lower()
    if matches := [name for name in ids if get_catalogue(name).lower() == catalogue]:
        return f"the ids are {format_labels(matches, 20)}"
    catalogues = list(dict.fromkeys(map(get_catalogue, ids)))
    return f"the ids are {format_labels(ids, 20)}, in the catalogues {format_labels(catalogues, 20)}"


def _make_default_chains(statements: Sequence[Statement], thorough: bool) -> dict[str, Chain]:
    """A user's statement needs no `unmet`, so its default models have one closed class."""
    has_user_statements = any(route.is_user_defined for statement in statements for route in statement.routes)
    chains = {
        "machine": models.machine(1, 2).starting_from("up"),
        "non-reversible": _ASYMMETRIC_CHAIN,
        "ion-channel": models.ion_channel().starting_from("R"),
    }
    if thorough or not has_user_statements:
        rates = {(0, 1): 2, (1, 0): 1, (1, 2): 3, (2, 3): 2, (3, 2): 5}
        chains["transient"] = Chain(rates, initial={0: "1/2", 1: "1/3", 2: "1/6"})
    if not has_user_statements:
        rates = {(0, 1): 3, (0, 4): 1, (1, 0): 1, (1, 2): 2, (2, 3): 1, (3, 2): 4}
        chains["two-classes"] = Chain(rates, initial={0: "3/4", 1: "1/4"})
    if thorough:
        chains["cycle"] = models.cycle(3, 2, "1/2").starting_from(0)
        chains["repair-shop"] = models.repair_shop(3, 2, "1/3", 1).starting_from(0)
        chains["defective"] = Chain({(0, 1): 1, (1, 2): 1, (2, 0): 4}, initial=0)
        chains["queue"] = models.queue(7, arrival=2, service=3).starting_from(0)
    return chains


def _prepare_model(chain: Chain, base_case: Case) -> _Model:
    """Choose an initial state and values of the parameters where `chain` has none, and describe the choices."""
    initialized = chain.with_default_initial()
    instance, point = next(generate_instances(initialized), (None, {}))
    details = [f"{len(chain.states):,} states", describe_rates(chain)]
    if chain.initial is None:
        initial_state = chain.states[min(initialized.data.initial_distribution or {})]
        details.append(f"initial state {format_label(initial_state)}")
    if point:
        details.append(f"numeric checks at {format_point(point)}")
    numeric_case = None if instance is None else replace(base_case, chain=instance)
    return _Model(initialized, replace(base_case, chain=chain), numeric_case, point, "; ".join(details))
