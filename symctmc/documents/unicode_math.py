"""Formulas as Unicode text: one line, or several if the formula contains a matrix."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from ..expressions.alignment import align_columns, get_display_width
from .formulas import PRIMES, is_greek_capital, parse_tex

type Box = list[str]  # lines of equal width

_SCRIPT_DIGITS = {"_": str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"), "^": str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")}
_SCRIPT_MARKS = {"msub": "_", "munder": "_", "msup": "^", "msubsup": "_^", "munderover": "_^"}
_BINARY_OPERATORS = set("+-±=≈→·×<>≤≥≠∈∉∣∝⇒↔⟹⟺")
_COMBINING_ACCENTS = {"^": "\u0302", "~": "\u0303", "¯": "\u0304"}


def render_line(formula: str) -> str:
    """Render ``formula`` on one line."""
    return _render_flat(parse_tex(formula))


def render_box(formula: str) -> Box:
    """Render ``formula`` with one line for each row of its matrices."""
    return _render_node(parse_tex(formula))


def join_boxes(boxes: Sequence[Box]) -> Box:
    """Join boxes horizontally, with their middle lines aligned."""
    height = max(map(len, boxes), default=1)
    lines = [""] * height
    for box in boxes:
        top_margin = (height - 1) // 2 - (len(box) - 1) // 2
        blank = [" " * get_display_width(box[0])]
        padded = blank * top_margin + box + blank * (height - top_margin - len(box))
        lines = [line + addition for line, addition in zip(lines, padded, strict=True)]
    return lines


def _render_node(node: Element) -> Box:
    match node.tag:
        case "mtext":
            return [node.text or ""]
        case "mi" | "mn" | "mo":
            return [(node.text or "").replace("−", "-").replace("⋅", "·")]
        case "mspace":
            is_wide = float(node.get("width", "0").removesuffix("em")) >= 1
            return ["   " if is_wide else " "]
        case "mtable":
            return _render_matrix(node)
        case "mfrac":
            return [f"{_parenthesize(node[0], '+-/')}/{_parenthesize(node[1], '+-/ ')}"]
        case "msqrt":
            return ["√" + _parenthesize(node[0], "+-/ ")]
        case "mroot":
            return [f"{_parenthesize(node[0], '+-/ ')}^(1/{_render_flat(node[1])})"]
        case "mover" if _render_flat(node[1]) in _COMBINING_ACCENTS:
            return [_render_flat(node[0]) + _COMBINING_ACCENTS[_render_flat(node[1])]]
        case tag if tag in _SCRIPT_MARKS:
            scripts = ([_render_script(*pair)] for pair in zip(_SCRIPT_MARKS[tag], node[1:], strict=True))
            return join_boxes([_render_node(node[0]), *scripts])
    return _render_row(node)


def _render_flat(node: Element) -> str:
    return " ".join(_render_node(node)).strip()


def _parenthesize(node: Element, operators: str) -> str:
    """Render ``node``, in parentheses if one of ``operators`` occurs at its top level."""
    text = _render_flat(node)
    top_level = text
    removed_count = 1
    while removed_count:
        top_level, removed_count = re.subn(r"\([^()]*\)", "", top_level)
    return f"({text})" if set(operators) & set(top_level) else text


def _render_script(mark: str, node: Element) -> str:
    text = _render_flat(node)
    if mark == "^" and set(text) <= {*PRIMES, " "}:
        return text.replace(" ", "")
    if re.fullmatch(r"[0-9]+" if mark == "_" else r"-?[0-9]+", text):
        return text.translate(_SCRIPT_DIGITS[mark])
    return mark + _parenthesize(node, "+-/ ,")


def _render_row(row: Element) -> Box:
    """Render a sequence of nodes, with spaces around binary operators and between adjacent factors."""
    for path in ("mtable", "mstyle/mtable"):
        if (matrix := row.find(path)) is not None:
            return _render_matrix(matrix)
    boxes: list[Box] = []
    follows_operand = False
    follows_fraction = False
    previous = row
    for node in row:
        box = _render_node(node)
        text = box[0] if len(box) == 1 else "matrix"
        is_operator = node.tag in ("mo", "mi") and text in _BINARY_OPERATORS
        if is_operator:
            is_unary = text in "-±" and not follows_operand
            box = [text if is_unary else f" {text} "]
        elif follows_operand and _starts_new_factor(previous, node, text):
            boxes.append([" "])
        if follows_fraction and not is_operator and text.strip() and text[0] not in "),;]}":
            boxes.append(["· "])  # a/2 t would be read as a/(2t)
        boxes.append(box)
        follows_operand = not text or not (is_operator or text[-1] in "([{/, ")
        follows_fraction = node.tag == "mfrac" or (follows_fraction and text == " ")
        previous = node
    return join_boxes(boxes)


def _starts_new_factor(previous: Element, node: Element, text: str) -> bool:
    """Return whether ``node``, which renders as ``text``, needs a space after the operand ``previous``."""
    if text.startswith("("):  # a single parenthesis opens the arguments of a function
        return len(text) > 1 or previous.tag == "mfrac"
    is_punctuation = text[:1] in "),;/]} ′!"
    is_differential = previous.tag == "mi" and previous.text == "d"
    is_expectation = previous.text == "E" and text == "["
    continues_word = _is_letter_of_word(previous) and _is_letter_of_word(node)
    return not (is_punctuation or is_differential or is_expectation or continues_word)


def _is_letter_of_word(node: Element) -> bool:
    """Return whether ``node`` is a letter of an upright word. A Greek capital is upright too, but is a symbol."""
    return bool(node.get("mathvariant")) and not is_greek_capital(node)


def _render_matrix(matrix: Element) -> Box:
    lines = align_columns([[_render_flat(cell) for cell in row] for row in matrix], justify="right")
    width = max(map(get_display_width, lines))
    brackets = ["[]"] if len(lines) == 1 else ["⎡⎤", *["⎢⎥"] * (len(lines) - 2), "⎣⎦"]
    return [
        pair[0] + line + " " * (width - get_display_width(line)) + pair[1]
        for line, pair in zip(lines, brackets, strict=True)
    ]
