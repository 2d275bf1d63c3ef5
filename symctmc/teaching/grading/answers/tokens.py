"""The tokens of a normalized answer, as a tree in which each pair of brackets is one token."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from .... import limits
from ....errors import DataError, TooLargeError, format_label
from ....expressions.identifiers import get_typeset_key
from ....expressions.parser import DECIMAL_PATTERN
from .units import compile_unit_pattern

EXPONENTIAL_NAMES = ("e", "exp", "sin", "cos", "sinh", "cosh")
TIME_NAMES = ("t", "T")
FUNCTION_NAMES = ("exp", "sqrt", "sinh", "cosh", "sin", "cos", "log", "ln")
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_TOKEN = re.compile(rf"( *)(?:({DECIMAL_PATTERN})|([^\W\d_]\w*(?:(?<=_)[+-]\w*)?)|([^ ]))")
_INFINITY_NAMES = ("inf", "infty", "infinity", "infinite", "oo")
_OPERATOR_WORDS = {"and": ",", "is": "=", "are": "=", "about": "=", "approx": "=", "approximately": "="}
_CONSTRUCTOR = re.compile(r"\b(?:(?:np|numpy|sp|sympy)\.)?(?:array|Matrix)(?=\()")


class Kind(Enum):
    NUMBER = auto()
    VARIABLE = auto()
    CONSTANT = auto()  # e
    FUNCTION = auto()
    INFINITY = auto()
    UNIT = auto()  # a unit of the question, after a value
    WORD = auto()  # any other name, which is valid only in a label
    OPERATOR = auto()  # any other character
    GROUP = auto()


@dataclass(frozen=True)
class Token:
    """A token. A group has ``children``, and a variable has the name of its symbol as ``text``."""

    kind: Kind
    text: str
    is_spaced: bool = False  # whether a space precedes it
    children: tuple[Token, ...] = ()

    def is_operator(self, characters: str) -> bool:
        return self.kind is Kind.OPERATOR and self.text in characters


type Tokens = Sequence[Token]


def make_group(tokens: Tokens) -> Token:
    return Token(Kind.GROUP, "(", children=tuple(tokens))


def walk_tokens(tokens: Tokens) -> Iterator[Token]:
    """Yield the tokens at every depth, in the order of the text."""
    for token in tokens:
        yield token
        yield from walk_tokens(token.children)


def split_tokens(tokens: Tokens, is_separator: Callable[[Token], bool]) -> list[list[Token]]:
    """Split at the separators outside brackets, and omit the empty parts."""
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if is_separator(token):
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def tokenize_answer(text: str, variable_names: tuple[str, ...], units: Sequence[str]) -> list[Token]:
    """Split the text into tokens. A run of letters such as "lambdat" is split into the known names that it joins."""
    open_groups: list[tuple[Token, list[Token]]] = []
    tokens: list[Token] = []
    text = _CONSTRUCTOR.sub("", text)
    position = 0
    while match := _TOKEN.match(text, position):
        spaces, number, name, character = match.groups()
        position = match.end()
        follows_value = bool(tokens) and tokens[-1].kind in (Kind.NUMBER, Kind.GROUP)
        if follows_value and (unit_match := _match_unit(text, match.start(), units)):
            position, unit = unit_match
            tokens.append(Token(Kind.UNIT, unit))
        elif number:
            tokens.append(Token(Kind.NUMBER, number, bool(spaces)))
        elif name:
            tokens += _split_name(name, bool(spaces), variable_names)
        elif character in _CLOSING_BRACKETS:
            open_groups.append((Token(Kind.GROUP, character, bool(spaces)), tokens))
            tokens = []
            if len(open_groups) > limits.MAX_ANSWER_DEPTH:
                raise TooLargeError(f"it is nested too deeply: the limit is {limits.MAX_ANSWER_DEPTH} levels")
        elif character in _CLOSING_BRACKETS.values():
            if not open_groups or _CLOSING_BRACKETS[open_groups[-1][0].text] != character:
                raise DataError(f"the bracket {format_label(character)} has no matching opening bracket")
            children = tuple(tokens)
            bracket, tokens = open_groups.pop()
            tokens.append(Token(Kind.GROUP, bracket.text, bracket.is_spaced, children))
        else:
            tokens.append(Token(Kind.OPERATOR, character, bool(spaces)))
    if open_groups:
        raise DataError(f"the bracket {format_label(open_groups[-1][0].text)} is not closed")
    return tokens


def _match_unit(text: str, start: int, units: Sequence[str]) -> tuple[int, str] | None:
    """Return the end of the longest unit at index ``start``, and that unit."""
    matches = ((compile_unit_pattern(unit).match(text, start), unit) for unit in set(units) if unit)
    return max(((match.end(), unit) for match, unit in matches if match), default=None)


@lru_cache(maxsize=64)
def _list_spellings(variable_names: tuple[str, ...]) -> list[tuple[re.Pattern[str], Token]]:
    """List the pattern of each known name, variables first. Both mu1 and mu_1 match, and both t and T."""
    spellings = []
    for name in variable_names:
        stem, *subscripts = get_typeset_key(name) or (name,)
        pattern = re.escape(stem) + "".join(f"_?{re.escape(subscript)}" for subscript in subscripts)
        spellings.append((re.compile(pattern.replace("lambda", "lamb?da")), Token(Kind.VARIABLE, name)))
    spellings += [(re.compile("[tT]"), Token(Kind.VARIABLE, name)) for name in TIME_NAMES if name in variable_names]
    spellings += [(re.compile(name, re.IGNORECASE), Token(Kind.FUNCTION, name)) for name in FUNCTION_NAMES]
    spellings.append((re.compile("e|^E$"), Token(Kind.CONSTANT, "e")))
    return spellings


def _split_name(name: str, is_spaced: bool, variable_names: tuple[str, ...]) -> list[Token]:
    if name.lower() in _INFINITY_NAMES:
        return [Token(Kind.INFINITY, name, is_spaced)]
    if name in _OPERATOR_WORDS:
        return [Token(Kind.OPERATOR, _OPERATOR_WORDS[name], is_spaced)]
    tokens: list[Token] = []
    start = 0
    while start < len(name):
        if tokens and tokens[-1].text == "sqrt" and (digits := re.match("[0-9]+", name[start:])):
            tokens.append(Token(Kind.NUMBER, digits[0]))
            start += digits.end()
            continue
        spellings = _list_spellings(variable_names)
        matches = [(match.end(), token) for pattern, token in spellings if (match := pattern.match(name, start))]
        if not matches:
            return [Token(Kind.WORD, name, is_spaced)]
        start, token = max(matches, key=lambda match: match[0])
        tokens.append(Token(token.kind, token.text, is_spaced and not tokens))
    return tokens
