"""The Markdown writer, with mathematics between dollar signs and state diagrams in Mermaid."""

import re
import string
from collections.abc import Iterator

from ..expressions.printing import escape_control_characters
from .blocks import Block, EquationGroup, Figure, Heading, Item, ItemList, PageBreak, Paragraph, Table
from .diagram import Diagram
from .document import Document
from .latex_writer import render_alignments
lazy from .formulas import decode_label, split_inline_math, unescape_labels
lazy from .unicode_math import render_line

_SPECIAL_CHARACTER = re.compile(
    r"""
    [\\`*\[\]<>|$&~\#]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore inside a word is not emphasis
    | :(?=//) | (?<=www)\.          # automatic links
    | ^[-+](?=[-+\s]|$)             # a bullet or a rule
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")


def render_markdown(document: Document) -> str:
    """Render ``document`` as GitHub Flavored Markdown."""
    parts = [_render_block(block, document.has_math) for block in document.blocks]
    if document.title:
        parts.insert(0, f"# {_render_title(document.title, document.has_math)}")
    return "\n\n".join(filter(None, parts)) + "\n"


def _render_inline(text: str, has_math: bool) -> str:
    if has_math:
        return "".join(
            f"${unescape_labels(part)}$" if is_formula else part for part, is_formula in split_inline_math(text)
        )
    escaped = _SPECIAL_CHARACTER.sub(r"\\\g<0>", escape_control_characters(text).strip())
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def _render_title(title: str, has_math: bool) -> str:
    """Render a title, whose escaped labels are a user's text and not formulas."""
    if not has_math:
        return _render_inline(title, has_math)
    parts = []
    for part, is_formula in split_inline_math(title):
        if is_formula and (label := decode_label(part)) is not None:
            parts.append("".join(f"\\{char}" if char in string.punctuation else char for char in label))
        else:
            parts.append(f"${unescape_labels(part)}$" if is_formula else part)
    return "".join(parts)


def _render_block(block: Block, has_math: bool) -> str:
    match block:
        case Heading(text):
            return f"## {_render_inline(text, has_math)}"
        case PageBreak(title):
            return f"---\n\n# {_render_title(title, has_math)}" if title else "---"
        case Paragraph(text, style=style):
            paragraph = _render_inline(text, has_math)
            return f"**{paragraph}**" if style else paragraph
        case ItemList(items):
            return "\n".join(line for item in items for line in _render_item(item, has_math))
        case Table():
            return _render_table(block, has_math)
        case Figure(diagrams):
            return "\n".join(
                _list_arrows(diagram) if diagram.caption else _render_mermaid(diagram) for diagram in diagrams
            )
        case EquationGroup():
            bodies = render_alignments(block)
            return "\n\n".join(f"$$\n\\begin{{aligned}}\n{body}\n\\end{{aligned}}\n$$" for body in bodies)


def _render_item(item: Item, has_math: bool) -> Iterator[str]:
    text = _render_inline(item.text, has_math)
    if item.prefix:
        prefix = _render_inline(" ".join(item.prefix.split()), has_math)
        text = f"**{prefix}** {text}"
    yield f"- {text}"
    for child in item.children:
        yield from (f"  {line}" for line in _render_item(child, has_math))


def _render_table(table: Table, has_math: bool) -> str:
    cells = table.format_cells(lambda text: _render_inline(text, has_math))
    header, *body = (f"| {' | '.join(row)} |" for row in cells)
    lines = [header, "|---" * len(cells[0]) + "|", *body]
    if table.title:
        lines.insert(0, f"## {_render_inline(table.title, has_math)}\n")
    return "\n".join(lines)


def _list_arrows(diagram: Diagram) -> str:
    labels = [node.label for node in diagram.nodes]
    arrows = ", ".join(rf"${labels[arrow.source]} \to {labels[arrow.target]}$" for arrow in diagram.arrows)
    return _render_inline(f"- {arrows}: ${diagram.caption}$", has_math=True)


def _render_mermaid(diagram: Diagram) -> str:
    nodes = [f"    s{index}([{_quote_mermaid(node.label)}])" for index, node in enumerate(diagram.nodes)]
    arrows = [f"    s{arrow.source} -->|{_quote_mermaid(arrow.label)}| s{arrow.target}" for arrow in diagram.arrows]
    return "\n".join(["```mermaid", "flowchart LR", *nodes, *arrows, "```"])


def _quote_mermaid(formula: str) -> str:
    """Quote a label, with Mermaid's entity code ``#N;`` for each character that is not alphanumeric or a space."""
    escaped = (char if char.isalnum() or char == " " else f"#{ord(char)};" for char in render_line(formula))
    return f'"{"".join(escaped)}"'
