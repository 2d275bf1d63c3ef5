"""The value of one entry of an answer. Implicit products are made explicit, and the project's parser does the rest."""

import math
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

import sympy as sp

from .... import limits
from ....errors import DataError, TooLargeError, format_label
from ....expressions.parser import FormulaParser
from .tokens import EXPONENTIAL_NAMES, TIME_NAMES, Kind, Token, Tokens, walk_tokens

_MAX_BITS = math.ceil(limits.MAX_ANSWER_DIGITS * math.log2(10))
_MAX_ARGUMENT_OPERATIONS = 100  # of a function; SymPy's own evaluation of a function grows quickly with its argument
_MAX_ARGUMENT_DEGREE = 8


@dataclass(frozen=True)
class Entry:
    """One entry of a student's answer.

    Attributes
    ----------
    value : sympy.Expr
        The value, with each decimal taken as exact.
    decimal : decimal.Decimal or None
        The digits as written, if the entry is a single numeral.
    template : sympy.Expr
        The value, with a placeholder for each decimal that is part of a longer expression.
    placeholders : mapping of sympy.Symbol to decimal.Decimal
        The decimal of each placeholder.
    unit : str
        The unit that follows the value, or "" if there is none.
    """

    value: sp.Expr
    decimal: Decimal | None
    template: sp.Expr
    placeholders: Mapping[sp.Symbol, Decimal]
    unit: str = ""


@lru_cache(maxsize=4096)
def parse_entry(tokens: tuple[Token, ...]) -> Entry:
    """Parse one entry. Its symbols have no assumptions, whose deduction could take SymPy arbitrarily long."""
    while len(tokens) == 1 and tokens[0].kind is Kind.GROUP:
        tokens = tokens[0].children
    if tokens and tokens[-1].kind is Kind.UNIT:
        entry = parse_entry(tokens[:-1])
        if entry.unit:
            raise DataError("a value has two units")
        return replace(entry, unit=tokens[-1].text)
    if tokens and tokens[-1].kind is Kind.INFINITY and all(token.is_operator("+") for token in tokens[:-1]):
        return Entry(sp.oo, None, sp.oo, {})
    writer = _FormulaWriter()
    text = writer.write_sum(tokens)
    names = {"e": sp.E, **{alias: sp.Symbol(name) for name, alias in writer.variable_aliases.items()}}
    exact_values = {
        alias: sp.Rational(*Decimal(digits).as_integer_ratio()) for digits, alias in writer.decimals.items()
    }
    value = _parse_formula(text, names | exact_values)
    if value.is_number or not writer.decimals:
        return Entry(value, _read_numeral(tokens), value, {})
    symbols = {alias: sp.Symbol(f"#{alias}") for alias in exact_values}
    placeholders = {symbols[alias]: Decimal(digits) for digits, alias in writer.decimals.items()}
    try:
        return Entry(value, None, _parse_formula(text, names | symbols), placeholders)
    except DataError:  # a decimal exponent, as in t^2.0, can only be exact
        return Entry(value, None, value, {})


def _read_numeral(tokens: Tokens) -> Decimal | None:
    """Return the digits of a numeral such as -0.25, 25%, 2.5e-1 or 2.5*10^-1."""
    is_negative = tokens[0].is_operator("-")
    numeral, *suffix = tokens[1:] if tokens[0].is_operator("+-") else tokens
    if numeral.kind is not Kind.NUMBER:
        return None
    suffix_text = " ".join(token.text for token in walk_tokens(suffix) if token.kind is not Kind.GROUP)
    if suffix_text in ("", "%"):
        shift = -2 if suffix_text else 0
    elif power := re.fullmatch(r"\* 10 \^ (?:([+-]) )?([0-9]+)", suffix_text):
        shift = int((power[1] or "") + power[2])
    else:
        return None
    _, digits, exponent = Decimal(numeral.text).as_tuple()
    return Decimal((int(is_negative), digits, int(exponent) + shift))


def _depends_on_time(tokens: Tokens) -> bool:
    return any(token.kind is Kind.VARIABLE and token.text in TIME_NAMES for token in walk_tokens(tokens))


def _starts_factor(token: Token) -> bool:
    return token.kind is not Kind.OPERATOR


class _FormulaWriter:
    """Writes tokens in the grammar of ``FormulaParser``, with an alias for each variable and each decimal."""

    def __init__(self) -> None:
        self.variable_aliases: dict[str, str] = {}
        self.decimals: dict[str, str] = {}

    def write_sum(self, tokens: Tokens) -> str:
        queue = deque(tokens)
        parts: list[str] = []
        previous_factor: Tokens = ()
        is_divisor = False
        while queue:
            if queue[0].is_operator("+-*/"):
                is_divisor = queue[0].text == "/" or (is_divisor and not previous_factor)
                previous_factor = ()
                parts.append(queue.popleft().text)
                continue
            remaining_tokens = list(queue)
            text = self.write_power(queue)
            factor = remaining_tokens[: len(remaining_tokens) - len(queue)]
            if previous_factor:
                _check_implicit_product(previous_factor, factor, is_divisor)
                is_divisor = False
                parts.append("*")
            parts.append(text)
            previous_factor = factor
        if not previous_factor:
            raise DataError("an entry is empty, or ends with an operator")
        return " ".join(parts)

    def write_power(self, queue: deque[Token]) -> str:
        is_exponential = queue[0].kind is Kind.CONSTANT
        text = self.write_atom(queue)
        if queue and queue[0].is_operator("%"):
            queue.popleft()
            text = f"({text} / 100)"
        if not queue or not queue[0].is_operator("^"):
            return text
        queue.popleft()
        is_bracketed = bool(queue) and queue[0].kind is Kind.GROUP
        sign = queue.popleft().text if queue and queue[0].is_operator("+-") else ""
        if is_exponential and not is_bracketed:
            return f"{text}^({sign}{self.write_bare_argument(queue, 'e^(-4t)')})"
        return f"{text}^({sign}{self.write_atom(queue)})"

    def write_bare_argument(self, queue: deque[Token], example: str) -> str:
        """Write the 4t of e^-4t or cos 4t: the factors up to the time, or up to the first space or operator."""
        has_time = _depends_on_time(list(queue)[:1])
        factors = [self.write_atom(queue)]
        while queue and queue[0].kind in (Kind.VARIABLE, Kind.GROUP) and not queue[0].is_spaced:
            if has_time and queue[0].kind is Kind.GROUP:
                break
            has_time = has_time or _depends_on_time([queue[0]])
            factors.append(self.write_atom(queue))
        is_continued = bool(queue) and (queue[0].is_operator("*") or _starts_factor(queue[0]))
        if (is_continued and not has_time) or (queue and queue[0].is_operator("/^") and not queue[0].is_spaced):
            raise DataError(f"the end of an exponent or argument is ambiguous; use brackets, as in {example}")
        return " * ".join(factors)

    def write_atom(self, queue: deque[Token]) -> str:
        if not queue:
            raise DataError("an exponent or an argument is missing")
        token = queue.popleft()
        match token.kind:
            case Kind.NUMBER:
                return self.write_number(token.text)
            case Kind.VARIABLE:
                return self.variable_aliases.setdefault(token.text, f"v{len(self.variable_aliases)}")
            case Kind.CONSTANT:
                return "e"
            case Kind.GROUP:
                return f"({self.write_sum(token.children)})"
            case Kind.FUNCTION:
                return self.write_call(token.text, queue)
            case Kind.INFINITY:
                raise DataError("infinity must be an entry of its own")
            case Kind.WORD:
                raise DataError(f"{format_label(token.text)} is not a symbol of this question")
        raise DataError(f"{format_label(token.text)} is not expected")

    def write_call(self, name: str, queue: deque[Token]) -> str:
        if queue and queue[0].kind is Kind.FUNCTION:
            raise DataError(f"the argument of {name} needs brackets")
        if name == "sqrt" or (queue and queue[0].kind is Kind.GROUP):
            return f"{name}({self.write_atom(queue)})"
        sign = queue.popleft().text if queue and queue[0].is_operator("+-") else ""
        return f"{name}({sign}{self.write_bare_argument(queue, f'{name}(4t)')})"

    def write_number(self, digits: str) -> str:
        mantissa, _, exponent = digits.lower().partition("e")
        if len(mantissa) + abs(int(exponent or 0)) > limits.MAX_ANSWER_DIGITS:
            raise _make_digit_error()
        if digits.isdecimal():
            return digits
        return self.decimals.setdefault(digits, f"d{len(self.decimals)}")


def _check_implicit_product(left: Tokens, right: Tokens, is_divisor: bool) -> None:
    """Reject two adjacent factors unless they have only one reasonable meaning, as in 1/4 e^(-4t) but not 1/2μ."""
    if right[0].kind is Kind.NUMBER and (left[-1].kind is not Kind.GROUP or right[0].is_spaced):
        raise DataError(f"a separator or an operator is missing before {format_label(right[0].text)}")
    is_decimal = left[-1].kind is Kind.NUMBER and "." in left[-1].text
    if is_decimal and len(right[0].children) == 1 and right[0].children[0].kind is Kind.NUMBER:
        raise DataError("a number in brackets after a decimal is ambiguous; write a fraction, or a product with *")
    if not is_divisor or _depends_on_time(right) or right[0].text in EXPONENTIAL_NAMES:
        return
    if not (right[0].is_spaced and len(left) == 1 and left[0].kind is Kind.NUMBER):
        raise DataError("a product without * after a division is ambiguous; write a/(b*c) or (a/b)*c")


def _make_digit_error() -> TooLargeError:
    return TooLargeError(f"a number is too large or too small: the limit is {limits.MAX_ANSWER_DIGITS} digits")


def _measure_degree(value: sp.Expr) -> int:
    """Bound the degree, counting each symbol, function and root as one variable."""
    if value.is_Rational:
        return 0
    if value.is_Add:
        return max(map(_measure_degree, value.args))
    if value.is_Mul:
        return sum(map(_measure_degree, value.args))
    if value.is_Pow and value.exp.is_Rational:
        return max(1, _measure_degree(value.base)) * abs(value.exp.p)
    return 1


def _count_bits(value: sp.Expr) -> int:
    return max((max(abs(number.p), number.q).bit_length() for number in value.atoms(sp.Rational)), default=1)


class _AnswerParser(FormulaParser):
    """Has tighter limits than a model's formulas, so that no answer delays the grading of a class."""

    def build_power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        if base is sp.E:
            return self.apply_function("exp", exponent)
        if not exponent.is_Rational or exponent.q > 3:
            raise DataError("an exponent must be an integer, a half or a third, unless its base is e")
        if _measure_degree(base) * abs(exponent.p) > limits.MAX_ANSWER_DEGREE:
            raise TooLargeError(f"a power is too large: the limit of the degree is {limits.MAX_ANSWER_DEGREE}")
        if (_count_bits(base) - 1) * abs(exponent.p) > _MAX_BITS:
            raise _make_digit_error()
        if not exponent.is_Integer:
            _check_argument("a root", base)
        return super().build_power(base, exponent)

    def apply_function(self, name: str, argument: sp.Expr) -> sp.Expr:
        if name == "sqrt":
            return self.build_power(argument, sp.S.Half)
        _check_argument(name, argument)
        return super().apply_function(name, argument)


def _check_argument(name: str, argument: sp.Expr) -> None:
    if argument.atoms(sp.Function) or argument.has(sp.E):
        raise DataError(f"the argument of {name} contains another function; simplify it")
    operation_count = sum(len(node.args) for node in sp.preorder_traversal(argument))
    is_long = operation_count > _MAX_ARGUMENT_OPERATIONS or _count_bits(argument) > _MAX_BITS // 4
    if is_long or _measure_degree(argument) > _MAX_ARGUMENT_DEGREE:
        raise TooLargeError(f"the argument of {name} is too large; simplify it")


def _parse_formula(text: str, values: Mapping[str, sp.Expr]) -> sp.Expr:
    value = _AnswerParser(text, lambda name, _: values[name], implicit_products=False).parse_text()
    if _count_bits(value) > _MAX_BITS:
        raise _make_digit_error()
    return value
