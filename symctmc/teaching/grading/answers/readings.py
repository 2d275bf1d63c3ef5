"""The entries of a whole answer. Only the expected shape, never the expected value, selects among its readings."""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import prod

from ....errors import DataError, SymCTMCError, format_label
from .formulas import Entry, parse_entry
from .grids import Grid, Spacing, could_group_thousands, flatten_grid, join_decimal_commas, split_grid
from .labels import check_index, match_labels, split_label
from .tokens import Kind, Token, Tokens, split_tokens, tokenize_answer, walk_tokens
from .units import check_time_units

_NEGATION_OR_HEDGE = re.compile(r"(?i)\b(?:not|never|or|either|wrong)\b|n't\b|[!/]=|\+/-| \+- ")
_MIXED_NUMBER = re.compile(r"(^|= *)([0-9]{1,9}) +([0-9]{1,9})/([0-9]{1,9})$")


class ShapeError(DataError):
    """An answer is readable, but has the wrong number of entries or rows."""


def parse_answer(
    text: str, shape: tuple[int, ...], labels: Sequence[str], variable_names: tuple[str, ...], units: Sequence[str]
) -> list[list[Entry]]:
    """Return the entries in the question's order, once for each side of a chain such as L = 1/3 = 0.333."""
    for match in _NEGATION_OR_HEDGE.finditer(text):
        if not any(match[0] in split_label(label) for label in labels):
            raise DataError(f"it has {format_label(match[0].strip())}; state one value for each entry")
    check_time_units(text, units)
    text = text.removesuffix(".")
    if prod(shape) == 1 and (mixed := _MIXED_NUMBER.search(text)) and int(mixed[3]) < int(mixed[4]):
        text = _MIXED_NUMBER.sub(r"\1\2 + \3/\4", text)
    readings = _parse_readings(tokenize_answer(text, variable_names, units), shape, labels)
    for entries in readings:
        for entry, label, unit in zip(entries, labels, units, strict=False):
            if entry.unit not in ("", unit):
                raise DataError(f"{format_label(entry.unit)} is not the unit of {format_label(label)}")
    return readings


def _parse_readings(tokens: Tokens, shape: tuple[int, ...], labels: Sequence[str]) -> list[list[Entry]]:
    while len(tokens) == 1 and tokens[0].kind is Kind.GROUP:
        tokens = tokens[0].children
    equations = _split_equations(tokens)
    if len(equations) > 1 or (prod(shape) > 1 and _lists_equal_entries(equations[0], prod(shape))):
        return _parse_labelled_entries(equations, shape, labels)
    sides = equations[0]
    readings = [_parse_list(side, shape) for side in _select_values(sides)]
    if len(sides) > 1 and prod(shape) > 1:
        names = flatten_grid(split_grid(sides[0], Spacing.NONE))
        if len(names) == prod(shape) and all(map(_is_label, names)):  # as in (π2, π1) = (1/4, 3/4)
            return [_sort_entries(entries, names, labels) for entries in readings]
    if len(sides) > 1 and _is_label(sides[0]):
        _check_answer_name(sides[0], shape, labels)
    return readings


def _check_answer_name(name: Tokens, shape: tuple[int, ...], labels: Sequence[str]) -> None:
    """Reject a left side that denotes another quantity, such as 1 - π, the transpose of Q, or m1 in place of m0."""
    if _is_name(name):
        check_index(_join_texts(name), labels[0])
    operators = "+-*/^'" if len(shape) == 2 else "+-/"
    text = "".join(token.text for token in name)
    text = re.sub(r"(?i)(?<=[a-z]{3})-(?=[a-z]{3})", "", text)  # the hyphen of steady-state
    if prod(shape) > 1 and (name[0].kind is Kind.NUMBER or any(operator in text for operator in operators)):
        raise DataError("its left side is an expression; give the quantity that the question asks for")


def _is_relation(token: Token) -> bool:
    return token.is_operator("=:")


def _is_separator(token: Token) -> bool:
    return token.is_operator(",;\n")


def _is_label(side: Tokens) -> bool:
    return any(token.kind is Kind.WORD for token in walk_tokens(side))


def _split_equations(tokens: Tokens) -> list[list[list[Token]]]:
    """Split a = 1, b = 2 into equations, and each of them into its sides."""
    equations: list[list[list[Token]]] = [[]]
    parts = split_tokens(tokens, _is_relation)
    for part in parts:
        if equations[-1] and part is not parts[-1] and (start := _find_label_start(part)):
            equations[-1].append(part[:start])
            equations.append([part[start:]])
        else:
            equations[-1].append(part)
    if not parts:
        raise DataError("it has no value")
    return equations


def _find_label_start(tokens: list[Token]) -> int | None:
    """Find where the next label starts in the tokens between two equals signs: after a separator, or at a word."""
    for index in reversed(range(1, len(tokens) - 1)):
        is_decimal_comma = (
            tokens[index].text == ","
            and tokens[index - 1].kind is tokens[index + 1].kind is Kind.NUMBER
            and not tokens[index + 1].is_spaced
        )
        if _is_separator(tokens[index]) and not is_decimal_comma:
            return index + 1
    for index, (previous, token) in enumerate(pairwise(tokens), 1):
        if token.kind is Kind.WORD:
            is_start = token.is_spaced and (previous.kind is not Kind.OPERATOR or previous.text == "%")
            is_start = is_start and previous.kind is not Kind.CONSTANT  # the E of E A(1)
            return index if is_start and not _is_label(tokens[:index]) else None
    return None


def _select_values(sides: list[list[Token]]) -> list[list[Token]]:
    """Omit the sides that name a quantity, such as the first two of W = L/λ = 3/4."""
    *other_sides, last_side = sides
    if other_sides and other_sides[0][0].kind in (Kind.VARIABLE, Kind.CONSTANT):
        is_name = all(token.kind is Kind.GROUP and not token.is_spaced for token in other_sides[0][1:])
        other_sides = other_sides[1:] if is_name else other_sides
    return [side for side in other_sides if not _is_label(side)] + [last_side]


def _lists_equal_entries(sides: list[list[Token]], entry_count: int) -> bool:
    """Whether the sides are like those of π1 = π2 = 1/2."""
    return len(sides) > entry_count and all(map(_is_label, sides[:entry_count]))


def _parse_labelled_entries(
    equations: list[list[list[Token]]], shape: tuple[int, ...], labels: Sequence[str]
) -> list[list[Entry]]:
    names: list[Tokens] = []
    values: list[list[Entry]] = []
    is_positional = all(_is_fraction_or_decimal(sides[0]) for sides in equations)  # as in 3/4 = 0.75, 1/4 = 0.25
    for first_side, *other_sides in equations:
        value_sides = [first_side, *other_sides] if is_positional else other_sides
        sides = [_parse_list(side, (1,))[0] for side in _select_values(value_sides)]
        other_names = [side for side in other_sides[:-1] if _names_other_entry(side, first_side, labels)]
        for name in [first_side, *other_names]:
            names.append(name)
            values.append(sides)
    _check_count(len(names), shape)
    side_indices = range(max(map(len, values)))
    readings = [[sides[min(index, len(sides) - 1)] for sides in values] for index in side_indices]
    if is_positional:
        return readings
    return [_sort_entries(entries, names, labels) for entries in readings]


def _is_fraction_or_decimal(side: Tokens) -> bool:
    """A whole number is excluded, because it may be the name of a state."""
    return not _is_label(side) and any(token.is_operator("/") or "." in token.text for token in walk_tokens(side))


def _is_name(side: Tokens) -> bool:
    """Whether the side is one word with its arguments, such as π(1), E[H1] or E A(1), and has no operator."""
    start = 2 if side[0].kind is Kind.CONSTANT else 1
    has_one_word = all(token.kind is Kind.GROUP for token in side[start:])
    return side[0].kind in (Kind.WORD, Kind.CONSTANT) and has_one_word and _is_label(side)


def _names_other_entry(side: Tokens, first_side: Tokens, labels: Sequence[str]) -> bool:
    """The middle side of π1 = π2 = 1/4 names an entry. Those of π1 = 3 π2 = 3/4 and P_loss = π3 = 1/4 are steps."""
    if not _is_name(side):
        return False
    parts = split_label(_join_texts(side))
    return parts[:1] == split_label(_join_texts(first_side))[:1] or parts in map(split_label, labels)


def _join_texts(tokens: Tokens) -> str:
    return " ".join(token.text for token in walk_tokens(tokens))


def _sort_entries(entries: list[Entry], names: Sequence[Tokens], labels: Sequence[str]) -> list[Entry]:
    texts = list(map(_join_texts, names))
    if "'" in "".join(texts) and "'" not in "".join(labels):
        raise DataError("a label with a prime denotes a derivative")
    entries_by_index = dict(zip(match_labels(texts, labels), entries, strict=True))
    return [entries_by_index[index] for index in range(len(entries))]


def _check_count(entry_count: int, shape: tuple[int, ...]) -> None:
    if entry_count != prod(shape):
        noun = "value" if entry_count == 1 else "values"
        raise ShapeError(f"The answer has {entry_count} {noun}, but the question asks for {prod(shape)}.")


def _parse_list(tokens: Tokens, shape: tuple[int, ...]) -> list[Entry]:
    """Try commas as separators and as decimal marks. The answer is ambiguous if both have the expected shape."""
    joined_tokens = join_decimal_commas(tokens)
    if joined_tokens is None:
        return _parse_with_best_spacing(tokens, shape)
    readings = []
    errors: list[SymCTMCError] = []
    for candidate in (joined_tokens, tokens):
        try:
            readings.append(_parse_with_best_spacing(candidate, shape))
        except SymCTMCError as error:
            errors.append(error)
            continue
        if candidate is joined_tokens and could_group_thousands(candidate):
            raise DataError("a comma could mark decimals or thousands; write a decimal point, and no other mark")
    if len(readings) > 1:
        raise DataError("a comma could mark decimals or separate values; write decimals with a point")
    if not readings:
        raise errors[0]
    return readings[0]


def _parse_with_best_spacing(tokens: Tokens, shape: tuple[int, ...]) -> list[Entry]:
    """Split at as few spaces as give the expected number of entries."""
    errors = []
    for spacing in Spacing:
        try:
            grid = split_grid(tokens, spacing)
        except DataError:
            continue
        if len(flatten_grid(grid)) == prod(shape):
            try:
                return _parse_grid(grid, shape)
            except DataError as error:
                errors.append(error)
    if errors:
        raise errors[0]
    return _parse_grid(split_grid(tokens, Spacing.BEFORE_NUMBERS), shape)  # raises, with the likeliest cause


def _parse_grid(grid: Grid, shape: tuple[int, ...]) -> list[Entry]:
    entries = [parse_entry(tuple(tokens)) for tokens in flatten_grid(grid)]
    _check_count(len(entries), shape)
    if len(shape) == 2 and 1 < len(grid) < len(entries) and any(len(row) != shape[1] for row in grid):
        raise ShapeError(f"The question asks for a matrix of {shape[0]} rows and {shape[1]} columns.")
    return entries
