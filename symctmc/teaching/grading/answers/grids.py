"""The ways to split the tokens of a list or a matrix into rows of entries."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise

from ....errors import DataError
from .tokens import Kind, Token, Tokens, make_group, split_tokens, walk_tokens

type Grid = list[list[Tokens]]

_PLUS = Token(Kind.OPERATOR, "+")
_TIMES = Token(Kind.OPERATOR, "*")


class Spacing(IntEnum):
    """Which spaces separate entries. Each value includes the previous ones."""

    NONE = 0
    BEFORE_NUMBERS = 1
    BEFORE_SIGNS = 2  # as in "1 -1", but not "1 - 1"
    ALL = 3


@dataclass(frozen=True)
class _GridToken(Token):
    """A pair of brackets around several entries."""

    grid: Grid | None = field(default=None, compare=False)


def flatten_grid(grid: Grid) -> list[Tokens]:
    return [entry for row in grid for entry in row]


def split_grid(tokens: Tokens, spacing: Spacing) -> Grid:
    """Split at separators, and multiply out common factors and sums of vectors, as in (3, 1)/4 + e^-t (1, -1)."""
    tokens = [_convert_group(token, spacing) for token in tokens]
    rows: Grid = []
    for line in split_tokens(tokens, lambda token: token.is_operator(";|\n")):
        pieces = split_tokens(line, lambda token: token.is_operator(","))
        if len(pieces) == 1:
            pieces = _split_at_spaces(pieces[0], spacing)
        grids = [_expand_combination(piece) for piece in pieces]
        if all(grid is None for grid in grids):
            rows.append(list(pieces))
        elif len(grids) == 1 and grids[0] is not None:
            rows += grids[0]
        else:
            rows += [flatten_grid(grid) if grid else [piece] for grid, piece in zip(grids, pieces, strict=True)]
    return rows


def _convert_group(token: Token, spacing: Spacing) -> Token:
    if token.kind is not Kind.GROUP:
        return token
    grid = split_grid(token.children, spacing)
    if len(flatten_grid(grid)) < 2:
        return token
    return _GridToken(token.kind, token.text, token.is_spaced, token.children, grid)


def _split_at_spaces(tokens: list[Token], spacing: Spacing) -> list[list[Token]]:
    """Adjacent lists, as in [1 2][3 4], are split too."""
    pieces = [tokens[:1]]
    for index, (previous, token) in enumerate(pairwise(tokens), 1):
        ends_operand = previous.kind not in (Kind.OPERATOR, Kind.FUNCTION) or previous.is_operator("%")
        if token.kind is Kind.NUMBER:
            min_spacing = Spacing.BEFORE_NUMBERS
        elif token.is_operator("-") and index + 1 < len(tokens) and not tokens[index + 1].is_spaced:
            min_spacing = Spacing.BEFORE_SIGNS
        elif token.kind is not Kind.OPERATOR and not isinstance(token, _GridToken):
            min_spacing = Spacing.ALL
        else:
            min_spacing = None
        is_split = token.is_spaced and ends_operand and min_spacing is not None and spacing >= min_spacing
        if is_split or (isinstance(previous, _GridToken) and isinstance(token, _GridToken)):
            pieces.append([])
        pieces[-1].append(token)
    return pieces


def _split_terms(tokens: Tokens) -> list[list[Token]]:
    terms = [[tokens[0]]]
    for previous, token in pairwise(tokens):
        if token.is_operator("+-") and not previous.is_operator("+-*/^"):
            terms.append([])
        terms[-1].append(token)
    return terms


def _expand_combination(tokens: Tokens) -> Grid | None:
    """Return the entries of a linear combination of lists, or None for a single entry."""
    if not any(isinstance(token, _GridToken) for token in tokens):
        return None
    first_grid, *other_grids = map(_expand_term, _split_terms(tokens))
    for grid in other_grids:
        if list(map(len, grid)) != list(map(len, first_grid)):
            raise DataError("it adds lists of different sizes")
        first_grid = [
            [[*left, _PLUS, *right] for left, right in zip(left_row, right_row, strict=True)]
            for left_row, right_row in zip(first_grid, grid, strict=True)
        ]
    return first_grid


def _expand_term(tokens: list[Token]) -> Grid:
    grids = [(index, token.grid) for index, token in enumerate(tokens) if isinstance(token, _GridToken) and token.grid]
    if len(grids) != 1:
        raise DataError("it multiplies two lists, or adds a single value to a list")
    ((index, grid),) = grids
    prefix = tokens[:index]
    suffix = tokens[index + 1 :]
    suffix_texts = [token.text for token in walk_tokens(suffix) if token.kind is not Kind.GROUP]
    if suffix_texts in (["'"], ["^", "T"], ["^", "t"]):
        suffix = []
        if len(set(map(len, grid))) == 1:
            grid = [list(column) for column in zip(*grid, strict=True)]
    if not prefix and not suffix:
        return grid
    if (prefix and (prefix[-1].is_operator("/^") or prefix[-1].kind is Kind.FUNCTION)) or (
        suffix and suffix[0].is_operator("^")
    ):
        raise DataError("a list is used as a divisor, in a power or as an argument")
    if prefix and not prefix[-1].is_operator("+-*"):
        prefix.append(_TIMES)
    return [[[*prefix, make_group(entry), *suffix] for entry in row] for row in grid]


def join_decimal_commas(tokens: Tokens) -> list[Token] | None:
    """Read 0,75 as 0.75. Return None if the tokens have no such comma, or also have a decimal point."""
    if any(token.kind is Kind.NUMBER and "." in token.text for token in walk_tokens(tokens)):
        return None
    joined_tokens = list(_join_numerals(tokens))
    numerals = [token.text for token in walk_tokens(joined_tokens) if token.kind is Kind.NUMBER and "." in token.text]
    return joined_tokens if numerals else None


def could_group_thousands(joined_tokens: Tokens) -> bool:
    """Whether each comma that ``join_decimal_commas`` joined could also separate thousands, as in 1,250."""
    numerals = [token.text for token in walk_tokens(joined_tokens) if token.kind is Kind.NUMBER and "." in token.text]
    return all(re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", numeral) for numeral in numerals)


def _join_numerals(tokens: Tokens) -> Iterator[Token]:
    """A comma is not joined in a run such as 1,2,3 or 3/4,1/4."""

    def has_tight_operator(index: int, characters: str) -> bool:
        if not 0 < index < len(tokens) - 1 or not tokens[index].is_operator(characters):
            return False
        return not tokens[index].is_spaced and not tokens[index + 1].is_spaced

    index = 0
    while index < len(tokens):
        token = tokens[index]
        is_decimal = (
            token.text.isdecimal()
            and has_tight_operator(index + 1, ",")
            and tokens[index + 2].kind is Kind.NUMBER
            and not has_tight_operator(index - 1, ",/")
            and not has_tight_operator(index + 3, ",")
        )
        if is_decimal:
            yield replace(token, text=f"{token.text}.{tokens[index + 2].text}")
            index += 3
        else:
            yield replace(token, children=tuple(_join_numerals(token.children)))
            index += 1
