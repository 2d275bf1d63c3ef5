"""Formulas in TeX. A user's text is hex-escaped inside a formula, until a writer renders it safely for its format."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from xml.etree.ElementTree import Element

import sympy as sp
from latex2mathml.converter import convert_to_element

from ..expressions.printing import SafeLatexPrinter, escape_control_characters, format_latex_label

TALL_ROW_SEPARATOR = r"\\[1.5ex]"  # ends a row of a matrix that contains fractions
PRIMES = {"′", "″", "‴"}
_REPEATED_PRIMES = re.compile("'{2,}")
_ESCAPED_LABEL = re.compile(r"\\text\{!([0-9a-f]*)\}")


def escape_label(text: object) -> str:
    """Return TeX that represents ``text`` and contains none of its characters, unless it is a natural number."""
    if type(text) is int and text >= 0:
        return str(text)
    return rf"\text{{!{escape_control_characters(text).encode().hex()}}}"


def unescape_labels(formula: str) -> str:
    """Replace each escaped label by TeX that LaTeX and MathJax typeset as text."""
    return _ESCAPED_LABEL.sub(lambda match: format_latex_label(bytes.fromhex(match[1]).decode()), formula)


def decode_label(formula: str) -> str | None:
    """Return the text of a formula that is exactly one escaped label, and None for any other formula."""
    match = _ESCAPED_LABEL.fullmatch(formula)
    return bytes.fromhex(match[1]).decode() if match else None


def has_escaped_label(formula: str) -> bool:
    return bool(_ESCAPED_LABEL.search(formula))


def format_tex(value: sp.Basic, names: Mapping[sp.Symbol, str] | None = None) -> str:
    """Format ``value`` as TeX with escaped labels. ``names`` overrides the TeX of individual symbols."""
    return str(SafeLatexPrinter(escape_label, symbol_names=names or {}).doprint(value))


def join_formulas(formulas: Iterable[str], template: str = "${}$") -> str:
    """Join formulas into an enumeration, such as ``$a$, $b$ and $c$``."""
    *others, last = map(template.format, formulas)
    return f"{', '.join(others)} and {last}" if others else last


def split_inline_math(text: str) -> Iterator[tuple[str, bool]]:
    """Split ``text`` at dollar signs, and yield each part with whether it is a formula."""
    for index, part in enumerate(text.split("$")):
        if part:
            is_formula = index % 2 == 1
            yield part.strip() if is_formula else part, is_formula


def is_greek_capital(node: Element) -> bool:
    return bool(re.fullmatch("[Α-Ω]", node.text or ""))


@lru_cache(maxsize=4096)
def parse_tex(formula: str) -> Element:
    """Return the MathML tree of ``formula``. The tree is cached, so callers must not modify it."""
    formula = formula.replace(TALL_ROW_SEPARATOR, r"\\")
    # After a subscript, latex2mathml nests each prime in a superscript of its own.
    formula = _REPEATED_PRIMES.sub(lambda match: "^{" + match[0].replace("'", r"\prime ") + "}", formula)
    root = convert_to_element(formula or "{}", display="block")
    for node in root.iter():
        text = node.text or ""
        if node.tag == "mtext" and text.startswith("!"):
            node.text = bytes.fromhex(text[1:]).decode()
        elif text:
            node.text = html.unescape(text)
        if node.tag == "mi" and is_greek_capital(node):  # upright, as in TeX
            node.set("mathvariant", "normal")
    return root[0]
