"""Formulas as MathML for a browser, with the spacing of TeX."""

from copy import deepcopy
from functools import lru_cache
from xml.etree.ElementTree import Element, SubElement, tostring

from .formulas import PRIMES, parse_tex

_THIN_SPACE = "0.167em"
_NO_SPACE = {"lspace": "0", "rspace": "0"}
_PRECEDES_OPERAND = set("([=≈→,;+−")
_FUNCTION_NAMES = {"log", "exp", "sin", "cos", "sinh", "cosh"}
_SCRIPT_TAGS = {"msub", "msup", "msubsup", "munder", "munderover"}
_TALL_TAGS = {"mfrac", "mtable", "msqrt", "mroot", "msup", "msubsup"}


@lru_cache(maxsize=4096)
def render_mathml(formula: str, *, display: bool = False) -> str:
    """Render ``formula`` as a ``<math>`` element, in display style if ``display`` is true."""
    root = deepcopy(parse_tex(formula))
    for node in root.iter():
        _correct_tag(node)
    for row in list(root.iter("mrow")):
        _adjust_spacing(row)
        _wrap_text_operands(row)
    scripts = (script for node in root.iter() if node.tag in _SCRIPT_TAGS for script in node[1:])
    for script in scripts:
        for operator in script.iter("mo"):
            operator.attrib |= _NO_SPACE
    attributes = ' displaystyle="true"' if display else ""
    return f"<math{attributes}>{tostring(root, encoding='unicode')}</math>"


def _correct_tag(node: Element) -> None:
    """Correct latex2mathml, which takes some operators for identifiers, and some symbols for binary operators."""
    if node.tag == "mi" and node.text in ("⟺", "⟹", "±", "dim", "ker"):
        node.tag = "mo"
    elif node.tag == "mo" and node.text in ("∞", "⋯", "…"):
        node.tag = "mi"
    elif node.tag == "mo" and node.text == "|":
        node.attrib |= _NO_SPACE
    elif node.tag == "msub" and node[0].text == "lim":  # its subscript is below it in display style
        node.tag = "munder"
        node[0].attrib |= {"movablelimits": "true", "lspace": "0", "rspace": _THIN_SPACE}
    elif node.text in PRIMES:
        node.set("class", "prime")


def _wrap_text_operands(row: Element) -> None:
    """Make each text an operand. MathML takes text for space, and then puts an operator's spacing around the row."""
    if row.find("mo") is None:
        return
    for index, node in enumerate(row):
        if node.tag == "mtext":
            row[index] = Element("mrow")
            row[index].append(node)
            SubElement(row[index], "mi")


def _adjust_spacing(row: Element) -> None:
    """Correct MathML, which treats a minus as unary only at the start of a row, and spaces ``det`` like a relation."""
    is_tall = any(node.tag in _TALL_TAGS for node in row.iter())
    for previous, node in zip([None, *row], row, strict=False):
        starts_operand = previous is None or (previous.tag == "mo" and previous.text in _PRECEDES_OPERAND)
        if node.text in _FUNCTION_NAMES or (node.tag == "mo" and (node.text or "").isalpha()):
            follows_space = previous is not None and previous.tag == "mspace"
            node.tag = "mo"
            node.attrib |= {"lspace": "0" if starts_operand or follows_space else _THIN_SPACE, "rspace": _THIN_SPACE}
        elif node.tag == "mo" and (node.text == "/" or (node.text == "−" and starts_operand)):
            node.attrib |= _NO_SPACE
        elif node.get("fence") and not is_tall:
            node.set("stretchy", "false")
