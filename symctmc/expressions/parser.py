"""The grammar of a formula: numbers, names, ``+ - * / ^ √``, brackets, and elementary functions."""

import re
from collections.abc import Callable
from functools import partial

import sympy as sp
from flint import fmpz

from .. import limits
from ..errors import ModelError, TooLargeError, format_label
from . import size_limits
from .identifiers import NAME, normalize_name

DECIMAL_PATTERN = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMBER = re.compile(DECIMAL_PATTERN)
_TOKEN = re.compile(rf"(?P<number>{DECIMAL_PATTERN})|(?P<name>{NAME})|(?P<operator>\*\*|\S)")
_ASCII_OPERATORS = str.maketrans("−–×·⋅∙∗÷⁄", "--*****//")
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_ASCII_EXPONENTS = str.maketrans(_SUPERSCRIPTS, "0123456789-")
_FUNCTIONS = {"exp": size_limits.exp, "log": size_limits.log, "ln": size_limits.log, "sqrt": size_limits.sqrt}
_FUNCTIONS |= {
    name: partial(size_limits.apply_trigonometric, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
_FUNCTION_NAMES = "exp, log, sqrt, sin, cos, tan, sinh, cosh or tanh"
_NOT_FINITE = {"nan", "inf", "infinity", "oo", "zoo", "null", "none"}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# Text that parses as a formula but almost certainly means something else, keyed by its error message.
_MISLEADING_PATTERNS = {
    "it looks like a date (a spreadsheet makes one of 1/2); if it is a formula, put brackets around it": re.compile(
        rf"(?i)^(\d{{4}}([-/])\d\d?\2\d\d?|\d\d?([-/])\d\d?\3(\d\d){{1,2}}|\d\d?[-/]{_MONTH}([-/]\d+)?|{_MONTH}[-/]\d+)$"
    ),
    "it stands for a missing value; put 0 where there is no transition": re.compile(r"^(n/a|N/A)$"),
    "its exponent lacks the operator ^; write a power of ten as in 1.5e-3": re.compile(r"^[+-]?[\d.]+ ?\* ?10-\d+$"),
}
#: Maps a canonical name, and its spelling in the text, to its value.
type NameResolver = Callable[[str, str], sp.Expr]


def normalize_operators(text: str) -> str:
    """Replace typographic operators and superscript exponents by their ASCII forms."""
    if text.isascii():
        return text.strip()
    text = re.sub(f"[{_SUPERSCRIPTS}]+", lambda run: f"^({run[0].translate(_ASCII_EXPONENTS)})", text)
    return text.translate(_ASCII_OPERATORS).strip()


def parse_formula(text: str, resolve_name: NameResolver, *, implicit_products: bool = False) -> sp.Expr:
    """Return the exact value of a formula. With `implicit_products`, a space between factors multiplies them.

    >>> resolve_name = lambda name, spelling: sp.Symbol(name)
    >>> parse_formula("0.5*λ² + k_{-1}/3", resolve_name)
    k_-1/3 + λ**2/2
    >>> parse_formula("2 mu", resolve_name)
    Traceback (most recent call last):
    symctmc.errors.ModelError: an operator is missing before 'mu'; write a product with *, as in 2*mu
    """
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise TooLargeError(f"the text is too long: the limit is {limits.MAX_TEXT_LENGTH:,} characters")
    if _NUMBER.fullmatch(text):  # a fast path for the cells of a large file
        return _parse_decimal(text)
    if re.search(rf"[{_SUPERSCRIPTS}]\s*(\^|\*\*)", text):
        raise ModelError("a superscript followed by ^ is ambiguous; put brackets around the base, as in (a²)^b")
    text = normalize_operators(text)
    for reason, pattern in _MISLEADING_PATTERNS.items():
        if pattern.match(text):
            raise ModelError(reason)
    return FormulaParser(text, resolve_name, implicit_products).parse_text()


def list_written_divisors(text: str, resolve_name: NameResolver) -> list[sp.Expr]:
    """List what a valid claim divides by as it is written, including the divisors that SymPy cancels."""
    parser = FormulaParser(normalize_operators(text), resolve_name, implicit_products=True)
    parser.parse_text()
    return parser.divisors


def _parse_decimal(text: str) -> sp.Rational:
    mantissa, _, exponent = text.lower().partition("e")
    integer_digits, _, fraction_digits = mantissa.partition(".")
    digits = integer_digits + fraction_digits
    if len(exponent) > 9 or len(digits) > limits.MAX_NUMBER_DIGITS:
        raise size_limits.make_digit_limit_error()
    shift = int(exponent or 0) - len(fraction_digits)
    if max(-shift, shift + len(digits)) > limits.MAX_NUMBER_DIGITS:
        raise size_limits.make_digit_limit_error()
    significand = int(fmpz(digits))  # Python's int() rejects more than 4,300 digits
    return sp.Integer(significand * 10**shift) if shift >= 0 else sp.Rational(significand, 10**-shift)


def _tokenize(text: str, implicit_products: bool) -> list[tuple[str | None, str]]:
    """Return the kind and text of each token. An implicit product is the operator " "."""
    tokens: list[tuple[str | None, str]] = []
    previous = None
    for match in _TOKEN.finditer(text):
        if previous and previous[0].endswith("_") and re.match(r"[+-]\d", text[match.start() : match.start() + 2]):
            name = previous[0]
            raise ModelError(
                f"a sign after {format_label(name)} is ambiguous;"
                f" write {name}-1 for one symbol, or {name} - 1 to subtract"
            )
        if implicit_products and previous and previous.end() < match.start():
            ends_factor = previous[0] == ")" or (previous.lastgroup != "operator" and previous[0] not in _FUNCTIONS)
            if ends_factor and (match.lastgroup == "name" or match[0] in ("(", "√")):
                tokens.append(("operator", " "))
        tokens.append((match.lastgroup, match[0]))
        previous = match
    return tokens


class FormulaParser:
    """A recursive descent parser. ``tokens`` is a stack, with an empty end marker at the bottom."""

    def __init__(self, text: str, resolve_name: NameResolver, implicit_products: bool) -> None:
        self.tokens = [(None, ""), *reversed(_tokenize(text, implicit_products))]
        self.resolve_name = resolve_name
        self.depth = 0
        self.divisors: list[sp.Expr] = []

    def parse_text(self) -> sp.Expr:
        value = self.parse_sum()
        self.expect("")
        return value

    def accept(self, *operators: str) -> str | None:
        """Consume and return the next token if it is one of ``operators``."""
        return self.tokens.pop()[1] if self.tokens[-1][1] in operators else None

    def expect(self, operator: str) -> None:
        kind, token = self.tokens[-1]
        if kind in ("number", "name") or token in ("(", "√"):
            raise ModelError(f"an operator is missing before {format_label(token)}; write a product with *, as in 2*mu")
        if self.accept(operator) is None:
            raise self.make_unexpected_error(token)

    def make_unexpected_error(self, token: str) -> ModelError:
        if token == ",":
            return ModelError("a comma is not expected; write decimals with a point, as in 0.5")
        if token == "∞":
            return ModelError("∞ is not finite")
        problem = f"{format_label(token)} is not expected" if token else "it ends unexpectedly"
        return ModelError(f"{problem}; use numbers, names, + - * / ^, brackets, and {_FUNCTION_NAMES}")

    def build_power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        if exponent.is_negative:
            self.divisors.append(base)
        return size_limits.power(base, exponent)

    def apply_function(self, name: str, argument: sp.Expr) -> sp.Expr:
        return _FUNCTIONS[name](argument)

    def parse_sum(self) -> sp.Expr:
        terms = [self.parse_product()]
        while operator := self.accept("+", "-"):
            terms.append(self.parse_product() if operator == "+" else -self.parse_product())
        return terms[0] if len(terms) == 1 else size_limits.add(*terms)

    def parse_product(self) -> sp.Expr:
        factors = [self.parse_factor()]
        previous_operator = None
        while operator := self.accept("*", "/", " "):
            if operator == " " and previous_operator == "/":
                raise ModelError("a product without * after a division is ambiguous; write a/(b*c) or a/b*c")
            factor = self.parse_factor()
            factors.append(self.build_power(factor, sp.S.NegativeOne) if operator == "/" else factor)
            previous_operator = operator
        return factors[0] if len(factors) == 1 else size_limits.multiply(*factors)

    def parse_factor(self) -> sp.Expr:
        self.depth += 1
        if self.depth > limits.MAX_NESTING_DEPTH:
            raise TooLargeError(f"it is nested too deeply: the limit is {limits.MAX_NESTING_DEPTH} levels")
        if operator := self.accept("+", "-"):
            value = self.parse_factor() if operator == "+" else -self.parse_factor()
        elif self.accept("√"):
            value = size_limits.sqrt(self.parse_factor())
        else:
            value = self.parse_atom()
            if self.accept("^", "**"):
                is_signed = self.tokens[-1][1] in ("+", "-")
                value = self.build_power(value, self.parse_factor())
                if is_signed and self.accept(" "):
                    raise ModelError("the end of a signed exponent is ambiguous; put brackets around it: e^(-a*t)")
        self.depth -= 1
        return value

    def parse_atom(self) -> sp.Expr:
        kind, text = self.tokens.pop()
        if kind == "number":
            return _parse_decimal(text)
        if text == "(":
            return self.parse_parenthesized()
        if kind != "name":
            raise self.make_unexpected_error(text)
        name = normalize_name(text)
        if self.accept("("):
            if name not in _FUNCTIONS:
                raise ModelError(
                    f"{format_label(name)} is not a function; use {_FUNCTION_NAMES}, or write a product with *"
                )
            return self.apply_function(name, self.parse_parenthesized())
        if name.lower() in _NOT_FINITE or name == "NA":
            raise ModelError(f"{name} is not a finite number")
        return self.resolve_name(name, text)

    def parse_parenthesized(self) -> sp.Expr:
        value = self.parse_sum()
        self.expect(")")
        return value
