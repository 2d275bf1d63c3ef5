"""Estimates of the size of a typeset formula, in ems. The metrics are those of Computer Modern, rounded up."""

from functools import lru_cache
from xml.etree.ElementTree import Element

from ..expressions.alignment import get_display_width
from .formulas import parse_tex

PAGE_WIDTH = 42.0  # A4 with margins of 2.2 cm, at 11 points


@lru_cache(maxsize=4096)
def estimate_width(formula: str) -> float:
    return _estimate_node_width(parse_tex(formula), 1)


def estimate_height(formula: str) -> float:
    """Estimate the height of an inline formula, from whether it has a fraction and scripts."""
    tags = {node.tag for node in parse_tex(formula).iter()}
    height = 1.8 if "mfrac" in tags else 0.9
    if tags & {"msub", "msup", "msubsup", "msqrt"}:
        height += 0.2
    return height


def _estimate_node_width(node: Element, font_scale: float) -> float:
    if node.tag == "mspace":
        return float(node.get("width", "0").removesuffix("em").replace("negativethinmathspace", "0"))
    if node.tag in ("mi", "mn", "mo", "mtext"):
        return font_scale * _estimate_token_width(node, is_script=font_scale != 1)
    if node.tag == "mtable":
        rows = ([_estimate_node_width(cell, font_scale) for cell in row] for row in node)
        column_gap = 1 if font_scale == 1 else 0.35
        return sum(max(column) + column_gap for column in zip(*rows, strict=True))
    if node.tag in ("msub", "msup", "msubsup"):
        script_scale = max(0.78 * font_scale, 0.62)
        script_width = max(_estimate_node_width(script, script_scale) for script in node[1:])
        return _estimate_node_width(node[0], font_scale) + script_width + 0.05
    if node.get("scriptlevel") == "1":
        font_scale = 0.75
    child_widths = [_estimate_node_width(child, font_scale) for child in node]
    if node.tag == "mfrac":
        return max(child_widths) + 0.25
    if node.tag in ("mover", "munder", "munderover"):
        return max(child_widths)
    if node.tag in ("msqrt", "mroot"):
        return sum(child_widths) + 1
    return sum(child_widths)


def _estimate_token_width(node: Element, is_script: bool) -> float:
    text = node.text or ""
    if text in ("+", "−", "=", "≈", "→"):
        return 0.8 if is_script else 1.3  # TeX puts no space around an operator in a script
    if text in ("(", ")", ","):
        return 0.6 if node.get("stretchy") == "true" else 0.44
    if text == "∑":
        return 1.55
    if node.tag == "mn":
        return 0.5 * len(text)
    return sum(0.85 if char.isupper() or char in "mw%&#<>∑" else 0.56 * get_display_width(char) for char in text)
