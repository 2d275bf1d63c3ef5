"""The text of a certificate as LaTeX, in the letters of a handout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...verification.certificates.check_certificate import Node, parse_expression

_OPEN_OPERATORS = ("sum", "det", "taylor")  # nothing marks the end of their argument, so they are the last factor


@dataclass(frozen=True)
class ClaimPrinter:
    """Prints expressions in the grammar of certificates. ``letters`` maps each template field to its LaTeX."""

    letters: Mapping[str, str]

    def format_terms(self, text: str) -> list[str]:
        """Return the terms of ``text``, between which a line may break."""
        return self._format_terms(parse_expression(text))

    def format_expression(self, text: str) -> str:
        return self._format(parse_expression(text))

    def _format_terms(self, node: Node) -> list[str]:
        first_term, *other_terms = map(self._format_product, node.children if node.kind == "+" else [node])
        return [first_term, *(term if term.startswith("-") else f"+ {term}" for term in other_terms)]

    def _format(self, node: Node) -> str:
        return " ".join(self._format_terms(node))

    def _format_product(self, node: Node) -> str:
        factors = _list_factors(node)
        sign = "- " if factors.count(Node("number", "-1")) % 2 else ""
        factors = [factor for factor in factors if factor not in (Node("number", "-1"), Node("number", "1"))]
        divisors = [divisor for factor in factors if (divisor := _get_divisor(factor))]
        factors = [factor for factor in factors if not _get_divisor(factor)]
        if not divisors:
            return sign + self._join_factors(factors)
        trailing_factors = [factor for factor in factors if _has_large_operator(factor)]
        numerator = [factor for factor in factors if factor not in trailing_factors]
        upper, lower = (
            self._format(part[0]) if len(part) == 1 else self._join_factors(part) for part in (numerator, divisors)
        )
        fraction = rf"{sign}\frac{{{upper}}}{{{lower}}}"
        return rf"{fraction} \, {self._join_factors(trailing_factors)}" if trailing_factors else fraction

    def _join_factors(self, factors: Sequence[Node]) -> str:
        ordered_factors = sorted(factors, key=lambda factor: factor.text in _OPEN_OPERATORS)
        return r" \, ".join(map(self._format_factor, ordered_factors)) or "1"

    def _format_factor(self, node: Node) -> str:
        if node.kind == "number":
            return node.text
        if node.kind == "name":
            return r"\varepsilon " if node.text == "eps" else f"{self.letters[node.text]} "
        if node.kind == "^":
            base = node.children[0]
            latex = _parenthesize(self._format(base)) if _has_large_operator(base) else self._format_factor(base)
            return f"{latex}^{{{node.text}}}"
        return self._format_call(node) if node.kind == "call" else _parenthesize(self._format(node))

    def _format_operand(self, node: Node) -> str:
        return self._format_factor(node) if node.kind == "+" else self._format(node)

    def _format_call(self, node: Node) -> str:
        letters = self.letters
        names = [child.text for child in node.children]
        match node.text, node.children:
            case "sum", [index, body]:
                index, body = _factor_double_sum(index, body)
                return rf"\sum_{{{index.text}}} {self._format_operand(body)}"
            case "taylor", [order, body]:
                return rf"[\varepsilon^{{{order.text}}}] \, {self._format_operand(body)}"
            case "det", [matrix]:
                return rf"\det {matrix.text}"
            case "cofactor", [matrix, row, column]:
                return f"{matrix.text}^{{({row.text},{column.text})}}"
            case "E", [statistic]:
                latex = self._format(statistic)
                return rf"E\left[{latex}\right]" if r"\frac" in latex else f"E[{latex}]"
            case "cumulant", statistics:
                arguments = ", ".join(map(self._format, statistics))
                return rf"\kappa{_parenthesize(arguments)}" if r"\frac" in arguments else rf"\kappa({arguments})"
            case "integral", factors:
                return self._format_integral(factors)
            case "p", _:  # outside an integral, p and P stand for their Laplace transforms
                return rf"\tilde{{{letters['p']}}}_{{{names[0]}}}"
            case "P", _:
                return _add_subscript(r"\tilde{P}", names)
            case "pi" | "x", _:
                return f"{letters['stationary']}_{{{names[0]}}}"
            case "delta", _:
                return _add_subscript(r"\delta", names)
        name = {"w": letters["omega"], "remainder": "h"}.get(node.text, node.text)
        return f"{name}({','.join(names[-2:])})"  # the other states are the parameters of a matrix

    def _format_integral(self, factors: Sequence[Node]) -> str:
        """An iterated integral is the integral of a convolution. Without ``p``, its first factor is 1."""
        t = self.letters["t"]
        functions = [] if factors[0].text == "p" else ["1"]
        for factor in factors:
            letter = self.letters["p"] if factor.text == "p" else "P"
            functions.append(_add_subscript(letter, [state.text for state in factor.children]))
        integrand = functions[0] if len(functions) == 1 else f"({r' \ast '.join(functions)})"
        return rf"\int_{{0}}^{{{self.letters['T']}}} \, {integrand}({t}) \, d{t}"


def _add_subscript(latex: str, states: Sequence[str]) -> str:
    if len(states) > 1:  # as one word, which plain text does not space out as a product
        return rf"{latex}_{{\mathit{{{''.join(states)}}}}}"
    return f"{latex}_{{{states[0]}}}" if states else latex


def _parenthesize(latex: str) -> str:
    return rf"\left({latex}\right)"


def _list_factors(node: Node) -> list[Node]:
    if node.kind != "*":
        return [node]
    return [factor for child in node.children for factor in _list_factors(child)]


def _factor_double_sum(index: Node, body: Node) -> tuple[Node, Node]:
    """Move a cofactor out of the sum over the index that it lacks, so that the inner sum is a row or column sum."""
    if body.text != "sum":
        return index, body
    inner_index, term = body.children
    factors = _list_factors(term)
    cofactor = next((factor for factor in factors if factor.text == "cofactor"), None)
    if cofactor is None or (index in cofactor.children) == (inner_index in cofactor.children):
        return index, body
    outer_index = index if index in cofactor.children else inner_index
    summed_index = inner_index if index in cofactor.children else index
    factors.remove(cofactor)
    inner_sum = body._replace(children=(summed_index, term._replace(children=tuple(factors))))
    return outer_index, term._replace(children=(cofactor, inner_sum))


def _get_divisor(factor: Node) -> Node | None:
    """Return d if ``factor`` is 1/d. The parser writes 1/d^n as (1/d)^n."""
    if factor.kind == "1/":
        return factor.children[0]
    if factor.kind == "^" and (base := _get_divisor(factor.children[0])):
        return factor._replace(children=(base,))
    return None


def _has_large_operator(node: Node) -> bool:
    return node.text in ("sum", "integral") or (node.kind == "^" and _has_large_operator(node.children[0]))
