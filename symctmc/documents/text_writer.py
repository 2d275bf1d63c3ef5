"""The plain text writer, for terminals and ``.txt`` files."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from ..expressions.alignment import align_columns, get_display_width
from ..expressions.printing import escape_control_characters
from .blocks import Block, EquationGroup, Figure, Heading, Item, ItemList, PageBreak, Paragraph, Style, Table
from .diagram import Diagram
from .document import Document
lazy from .formulas import split_inline_math
lazy from .unicode_math import join_boxes, render_box, render_line

type StyledLine = tuple[str, Style | None]

HANDOUT_WIDTH = 100
RESULT_WIDTH = 120
_MAX_COLUMN_WIDTH = 60  # so that one long cell does not push the other rows' cells off the screen
_INDENT = 2
_DISPLAY_INDENT = 4
_FORM_FEED = "\f"
_NON_BREAKING_SPACE = "\0"  # replaces the spaces of a formula while its paragraph is wrapped


def render_text(document: Document, width: int | None = None) -> str:
    """Render ``document`` without styles, with paragraphs wrapped at ``width`` columns."""
    if width is None:
        width = HANDOUT_WIDTH if document.has_math else RESULT_WIDTH
    return "".join(f"{line}\n" for line, _ in render_styled_lines(document, width))


def render_styled_lines(document: Document, width: int) -> list[StyledLine]:
    """Return each line with its style. Numbers and formulas are never wrapped, so that they can be copied."""
    writer = _TextWriter(width, document.has_math)
    lines = list(writer.render_heading(document.title, "=")) if document.title else []
    for previous, block in zip([None, *document.blocks], document.blocks, strict=False):
        continues_text = isinstance(block, ItemList) and not isinstance(previous, Table)
        is_compact = continues_text or (isinstance(block, Paragraph) and block.compact)
        if lines and not is_compact:
            lines.append(("", None))
        lines += writer.render_block(block)
    return lines


def render_inline(text: str, has_math: bool, formula_space: str = " ") -> str:
    """Render ``text`` on one line, with ``formula_space`` for each space inside a formula."""
    if not has_math:
        return escape_control_characters(text)
    return "".join(
        render_line(part).replace(" ", formula_space) if is_formula else part
        for part, is_formula in split_inline_math(text)
    )


@dataclass(frozen=True)
class _TextWriter:
    width: int
    has_math: bool

    def render_block(self, block: Block) -> Iterator[StyledLine]:
        match block:
            case Heading(text):
                yield "", None
                yield from self.render_heading(text, "-")
            case PageBreak(title):
                yield _FORM_FEED, None
                if title:
                    yield from self.render_heading(title, "=")
            case Paragraph(text, style=style):
                yield from ((line, style) for line in self._wrap(text))
            case ItemList(items):
                for item in items:
                    yield from self._render_item(item, _INDENT)
            case Table():
                yield from self._render_table(block)
            case Figure(diagrams):
                for diagram in diagrams:
                    yield from ((" " * _DISPLAY_INDENT + line, None) for line in _list_arrows(diagram))
            case EquationGroup():
                yield from ((line.rstrip(), None) for line in self._render_equations(block))

    def render_heading(self, text: str, underline: str) -> Iterator[StyledLine]:
        heading = render_inline(text, self.has_math)
        yield heading, None
        yield underline * get_display_width(heading), None

    def _wrap(self, text: str, first_prefix: str = "", later_prefix: str = "") -> list[str]:
        wrapper = textwrap.TextWrapper(
            self.width, first_prefix, later_prefix, break_long_words=False, break_on_hyphens=False
        )
        lines = wrapper.wrap(render_inline(text, self.has_math, _NON_BREAKING_SPACE)) or [first_prefix.rstrip()]
        return [line.replace(_NON_BREAKING_SPACE, " ") for line in lines]

    def _render_item(self, item: Item, indent: int) -> Iterator[StyledLine]:
        first_prefix = " " * indent + render_inline(item.prefix, self.has_math)
        later_prefix = " " * (len(first_prefix) + item.hanging_indent)
        yield from ((line, item.style) for line in self._wrap(item.text, first_prefix, later_prefix))
        for child in item.children:
            yield from self._render_item(child, len(first_prefix) + _INDENT)

    def _render_table(self, table: Table) -> Iterator[StyledLine]:
        if table.title:
            yield render_inline(table.title, self.has_math), "bold"
        margin = " " * (_INDENT if table.title else _DISPLAY_INDENT)
        cells = table.format_cells(lambda text: render_inline(text, self.has_math))
        yield from ((margin + line, None) for line in align_columns(cells, max_column_width=_MAX_COLUMN_WIDTH))

    def _render_equations(self, group: EquationGroup) -> Iterator[str]:
        for lines in group.break_lines(_get_formula_width, self.width - _DISPLAY_INDENT):
            left_width = max(_get_formula_width(left) for left, _ in lines)
            for left, right in lines:
                margin = " " * (_DISPLAY_INDENT + left_width - _get_formula_width(left))
                yield from join_boxes([[margin], render_box(left), render_box(right)])


def _get_formula_width(formula: str) -> int:
    return get_display_width(render_box(formula)[0])


def _list_arrows(diagram: Diagram) -> list[str]:
    labels = [render_line(node.label) for node in diagram.nodes]
    if diagram.caption:
        arrows = ", ".join(f"{labels[arrow.source]} → {labels[arrow.target]}" for arrow in diagram.arrows)
        return [f"{arrows}:  {render_line(diagram.caption)}"]
    return [
        f"{labels[arrow.source]} ──({render_line(arrow.label)})──> {labels[arrow.target]}" for arrow in diagram.arrows
    ]
