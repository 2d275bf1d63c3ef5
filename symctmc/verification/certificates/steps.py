"""The steps by which the checker accepts a certificate, as chains of equal expressions in the certificate's grammar."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise, permutations

from .building import Certificate
from .check_certificate import (
    ASSUMPTIONS,
    SCHEMAS,
    Algebra,
    Budget,
    DerivationAlgebra,
    MomentAlgebra,
    Monomial,
    Node,
    Polynomial,
    Scope,
    generate_partitions,
    make_term,
    negate,
    parse_equation,
    parse_expression,
    parse_relation,
    subtract,
    walk,
)

_INDEX_NAMES = "abcde"  # one for each of the checker's MAX_SUMS


@dataclass(frozen=True)
class Lemma:
    """A chain of equal ``sides``. The fact ``facts[k]`` leads from side k to side k + 1."""

    name: str
    sides: tuple[str, ...]
    facts: tuple[str, ...]


@dataclass(frozen=True)
class Moment:
    """A mean or a long-run cumulant of the product ``statistic``, and s times the Laplace transform of its mean."""

    quantity: str
    statistic: str
    transform: str
    value: str


@dataclass(frozen=True)
class MomentCase:
    """The proof of a moment claim where each key of ``equal_states`` is the same state as its value.

    ``sides`` has the left side of the claim, its expansion in ``moments``, and the normal form of both sides.
    """

    equal_states: Mapping[str, str]
    moments: tuple[Moment, ...]
    sides: tuple[str, str, str]


def list_lemmas(certificate: Certificate) -> list[Lemma]:
    """List the lemmas of a valid certificate of the method "derivation". The last, "claim", is its claim."""
    claim = certificate["claim"]
    algebra = _create_derivation_algebra(certificate)
    *steps, last_step = certificate["steps"]
    head = f"claim({','.join(claim['states'])})"
    steps.append({"name": head, "statement": f"{claim['left']} = {claim['right']}", "reason": last_step["reason"]})
    return [_trace_lemma(algebra, step) for step in steps if "statement" in step]


def list_matrices(certificate: Certificate) -> dict[str, str]:
    """Map each matrix that a derivation defines to its entry, in which no other defined function occurs."""
    algebra = _create_derivation_algebra(certificate)
    sides = " ".join(side for lemma in list_lemmas(certificate) for side in lemma.sides)
    matrices = {}
    for definition in _list_definitions(certificate):
        head, entry = definition.split(" = ")
        node = parse_expression(head)
        if f"det({node.text}" not in sides:
            continue
        if any(part.text in algebra.definitions for part in walk(parse_expression(entry))):
            entry = _format_polynomial(algebra, algebra.evaluate(node, _create_scope(node)))
        matrices[head] = entry
    return matrices


def _list_definitions(certificate: Certificate) -> list[str]:
    step_definitions = [step["definition"] for step in certificate["steps"] if "definition" in step]
    return [*certificate["claim"]["definitions"], *step_definitions]


def _create_derivation_algebra(certificate: Certificate) -> DerivationAlgebra:
    """Return the checker's algebra with every definition and fact of a valid certificate."""
    algebra = DerivationAlgebra(can_divide_by_rho=True)
    for definition in _list_definitions(certificate):
        algebra.define(*parse_relation(definition, "=")[::2])
    algebra.facts.update(SCHEMAS)
    facts = {"row_sum(a)": "sum(b, Q(a,b)) = 0"}
    facts |= {ASSUMPTIONS[text]: text for text in certificate["claim"]["assumptions"] if ASSUMPTIONS[text]}
    facts |= {step["name"]: step["statement"] for step in certificate["steps"] if "statement" in step}
    for head, statement in facts.items():
        algebra.add_fact(parse_expression(head), parse_equation(statement))
    return algebra


def _create_scope(head: Node) -> Scope:
    return {child.text: child.text for child in head.children}


def _trace_lemma(algebra: DerivationAlgebra, step: Mapping[str, str]) -> Lemma:
    """The reason equals left - right, so subtracting its terms one fact at a time leads from left to right."""
    head = parse_expression(step["name"])
    scope = _create_scope(head)
    left, right = step["statement"].split(" = ")
    changes: dict[str, Polynomial] = {}
    for fact, term in _split_reason(algebra, parse_expression(step["reason"])):
        changes[fact] = algebra.add([changes.get(fact, {}), algebra.evaluate(negate(term), scope)])

    left_side = algebra.evaluate(parse_expression(left), scope)

    def list_intermediate_sides(facts: Sequence[str]) -> list[Polynomial]:
        sides = [left_side]
        for fact in facts[:-1]:
            side = algebra.add([sides[-1], changes[fact]])
            sides.append(algebra.add({algebra.normalize_sums(term): value} for term, value in side.items()))
        return sides[1:]

    def measure_chain(facts: Sequence[str]) -> tuple[int, int]:
        """Prefer a chain that rewrites the left side to one that adds a zero to it, and then prefer few factors."""
        terms = [term for side in list_intermediate_sides(facts) for term in side]
        return sum(term in left_side for term in terms), sum(map(len, terms))

    facts = min(permutations(changes), key=measure_chain)
    sides = [_format_polynomial(algebra, side) for side in list_intermediate_sides(facts)]
    return Lemma(head.text, (left, *sides, right), facts)


def _split_reason(algebra: DerivationAlgebra, reason: Node) -> Iterator[tuple[str, Node]]:
    """Split a linear combination of facts into terms with one fact each, and yield each with the name of its fact."""
    if reason.kind == "+":
        for child in reason.children:
            yield from _split_reason(algebra, child)
    elif reason.text in algebra.facts:
        yield reason.text, reason
    else:  # a product, a sum over the states or a Taylor coefficient, which is linear in one of its arguments
        index = max(index for index, child in enumerate(reason.children) if algebra.is_evidently_zero(child))
        for fact, term in _split_reason(algebra, reason.children[index]):
            yield fact, reason._replace(children=(*reason.children[:index], term, *reason.children[index + 1 :]))


class _LinearAlgebra(MomentAlgebra):
    """Expands by linearity alone. The mean or cumulant of each product remains an atom, and is recorded."""

    def __init__(self, is_stationary: bool) -> None:
        super().__init__(Budget(), is_stationary)
        self.statistics: dict[str, Monomial] = {}

    def compute_moment(self, statistic: Monomial) -> Polynomial:
        if not statistic:
            return make_term()
        return self._record(f"E({_format_polynomial(self, {statistic: 1})})", statistic)

    def compute_cumulant(self, statistics: Monomial) -> Polynomial:
        return self._record(f"cumulant({','.join(map(_format_atom, statistics))})", statistics)

    def _record(self, quantity: str, statistic: Monomial) -> Polynomial:
        self.statistics[quantity] = statistic
        return make_term(quantity)


def list_moment_cases(certificate: Certificate) -> list[MomentCase]:
    """List the cases of a valid certificate of the method "moment", omitting those that an earlier case includes.

    The first case is the one in which all named states differ.
    """
    claim = certificate["claim"]
    is_stationary = "stationary" in claim["assumptions"]
    transitions = re.findall(r"\b[Nq]\((\w+),(\w+)\)", f"{claim['left']} {claim['right']}")
    is_random = _is_random(parse_expression(claim["left"]))
    left = f"E({claim['left']})" if is_random else claim["left"]
    cases: list[MomentCase] = []
    for scope in sorted(generate_partitions(claim["states"]), key=lambda scope: -len(set(scope.values()))):
        if any(scope[source] == scope[target] for source, target in transitions):
            continue
        algebra = MomentAlgebra(Budget(), is_stationary)
        if not any(_includes_partition(case, claim["right"], algebra, scope) for case in cases):
            cases.append(_trace_case(left, algebra, scope))
    return cases


def _is_random(node: Node) -> bool:
    if node.text in ("E", "cumulant"):
        return False
    return node.text in ("N", "A") or any(map(_is_random, node.children))


def _trace_case(left: str, algebra: MomentAlgebra, scope: Scope) -> MomentCase:
    equal_states = {name: str(state) for name, state in scope.items() if name != state}
    left = re.sub(r"\w+", lambda name: equal_states.get(name[0], name[0]), left)
    linear_algebra = _LinearAlgebra(algebra.is_stationary)
    expansion = _format_polynomial(linear_algebra, linear_algebra.evaluate(parse_expression(left), scope))

    def format_normal_form(text: str) -> str:
        return _format_polynomial(algebra, algebra.evaluate(parse_expression(text), scope))

    moments = [
        Moment(
            quantity,
            statistic=_format_polynomial(algebra, {statistic: 1}),
            transform=_format_polynomial(algebra, algebra.compute_transform(statistic, "")),
            value=format_normal_form(quantity),
        )
        for quantity, statistic in linear_algebra.statistics.items()
    ]
    return MomentCase(equal_states, tuple(moments), (left, expansion, format_normal_form(left)))


def _includes_partition(case: MomentCase, right: str, algebra: MomentAlgebra, scope: Scope) -> bool:
    """Whether every equation of ``case`` also holds where the named states coincide as in ``scope``."""
    if any(scope[name] != scope[other_name] for name, other_name in case.equal_states.items()):
        return False
    equations = [*pairwise([*case.sides, right]), *((moment.quantity, moment.value) for moment in case.moments)]
    differences = (subtract(*map(parse_expression, equation)) for equation in equations)
    return all(algebra.is_zero(algebra.evaluate(difference, scope)) for difference in differences)


def _format_polynomial(algebra: Algebra, polynomial: Polynomial) -> str:
    """Format a polynomial of the checker in which every divisor is a monomial, with its positive terms first."""
    terms: dict[frozenset[tuple[str, int]], Fraction] = {}
    for monomial, coefficient in polynomial.items():
        exponents = Counter(atom for atom in monomial if not atom.startswith("1/"))
        value = Fraction(coefficient)
        for reciprocal in (atom for atom in monomial if atom.startswith("1/")):
            ((divisor, divisor_coefficient),) = algebra.divisors[int(reciprocal[2:])].items()
            exponents.subtract(divisor)
            value /= divisor_coefficient
        key = frozenset(item for item in exponents.items() if item[1])
        terms[key] = terms.get(key, Fraction()) + value
    ordered_terms = sorted(terms.items(), key=lambda term: term[1] < 0)
    text = " ".join(_format_term(dict(exponents), value) for exponents, value in ordered_terms if value)
    return text.removeprefix("+ ") or "0"


def _format_term(exponents: Mapping[str, int], coefficient: Fraction) -> str:
    indices = sorted(atom.split()[1] for atom in exponents if atom.startswith("sum "))
    constants = [str(abs(coefficient.numerator))] if abs(coefficient.numerator) != 1 else []
    factors = []
    divisors = [str(coefficient.denominator)] if coefficient.denominator != 1 else []
    for atom in sorted(exponents, key=_rank_atom):
        power = _format_atom(atom) if abs(exponents[atom]) == 1 else f"{_format_atom(atom)}^{abs(exponents[atom])}"
        if exponents[atom] < 0:
            divisors.append(power)
        elif "@" not in atom:
            constants.append(power)
        elif not atom.startswith("sum "):
            factors.append(power)
    if indices:
        constants.append("".join(f"sum({index}, " for index in indices) + "*".join(factors) + ")" * len(indices))
    text = "/".join(["*".join(constants) or "1", *divisors])
    text = re.sub(r"@(\d)", lambda index: _INDEX_NAMES[int(index[1])], text)
    return f"{'-' if coefficient < 0 else '+'} {text}"


def _rank_atom(atom: str) -> tuple[int, str]:
    """Order the factors as a textbook does: constants and rates, then row vectors, then matrices."""
    prefixes = ("eps", "q ", "pi ", "x ", "p ", "cofactor", "N ", "A ", "")
    return next(rank for rank, prefix in enumerate(prefixes) if atom.startswith(prefix)), atom


def _format_atom(atom: str) -> str:
    """Convert an atom of the checker, such as "cofactor:S'1 a i", to the grammar of a certificate."""
    if atom.startswith("integral("):
        factors = sorted(atom.removeprefix("integral(").removesuffix(")").split(","), key=_rank_atom)
        return f"integral({','.join(map(_format_atom, factors))})"
    head, *states = atom.split()
    name, _, order = head.partition("'")
    if order:
        return f"taylor({order}, {_format_atom(' '.join([name, *states]))})"
    function, _, matrix = name.partition(":")
    if matrix:
        parameter_count = len(states) - (2 if function == "cofactor" else 0)
        states = [_format_atom(" ".join([matrix, *states[:parameter_count]])), *states[parameter_count:]]
    return f"{function}({','.join(states)})" if states else function
