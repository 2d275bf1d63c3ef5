"""The blocks that a document consists of."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from ..expressions.printing import format_text
from .diagram import Diagram

type Style = Literal["bold", "green", "yellow", "red"]  # a format without colors shows each of them in bold
type WidthFunction = Callable[[str], float]
type AlignedLine = tuple[str, str]  # the TeX before and after the alignment point


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class PageBreak:
    """The start of a new page. With a ``title``, it starts a new sheet, whose pages LaTeX numbers from 1."""

    title: str = ""


@dataclass(frozen=True)
class Paragraph:
    """Running text. In plain text, a ``compact`` paragraph follows the previous block without a blank line."""

    text: str
    _: KW_ONLY
    style: Style | None = None
    compact: bool = False


@dataclass(frozen=True)
class Item:
    """An item of a list.

    ``prefix`` is a run-in heading, including its padding. In plain text, wrapped lines align with the start of
    ``text``, plus ``hanging_indent`` columns.
    """

    text: str
    _: KW_ONLY
    prefix: str = ""
    hanging_indent: int = 0
    style: Style | None = None
    children: Sequence[Item] = ()


@dataclass(frozen=True)
class ItemList:
    """A list of details on the previous block."""

    items: Sequence[Item]


@dataclass(frozen=True)
class Number:
    """A table cell with an exact value, an mpmath number of ``digits`` digits, or a float to round to ``digits``."""

    value: object
    digits: int | None = None

    def format(self, *, rounded: bool) -> str:
        """Format the value. Unless ``rounded`` is true, a float keeps its full precision."""
        if isinstance(self.value, float | complex) and self.digits and rounded:
            return f"{self.value:.{self.digits}g}"
        return format_text(self.value, self.digits)


@dataclass(frozen=True)
class Table:
    """A table whose first row is the header. Any cell that is not a ``Number`` is text.

    CSV files omit auxiliary tables, so that a program can read the main table.
    """

    rows: Sequence[Sequence[object]]
    _: KW_ONLY
    title: str = ""
    is_auxiliary: bool = False

    def format_cells(self, escape: Callable[[str], str], *, rounded: bool = True) -> list[list[str]]:
        """Convert each cell to a string, and apply a writer's ``escape`` to it."""
        return [
            [escape(cell.format(rounded=rounded) if isinstance(cell, Number) else str(cell)) for cell in row]
            for row in self.rows
        ]


@dataclass(frozen=True)
class Figure:
    """Diagrams side by side. A format that cannot draw them lists their arrows."""

    diagrams: Sequence[Diagram]


@dataclass(frozen=True)
class Equation:
    """A left-hand side and a chain of right-hand sides, in TeX.

    Each side starts with its relation symbol, and a line may break between its terms.
    """

    left: str
    sides: Sequence[Sequence[str]]

    @property
    def tex(self) -> str:
        """The equation on a single line."""
        return " ".join([self.left, *(term for side in self.sides for term in side)])

    def break_lines(self, get_width: WidthFunction, max_width: float) -> list[AlignedLine]:
        """Break the equation greedily into lines of at most ``max_width``. Sides that fit share a line."""
        if get_width(self.tex) <= max_width:
            return [(self.left, self.tex.removeprefix(self.left).strip())]
        left_width = get_width(self.left)
        available_width = max_width - get_width(r"\quad{}")
        if left_width > max_width / 4:
            return [("", line) for line in [self.left, *self._break_sides(get_width, available_width)]]
        first_line, *other_lines = self._break_sides(get_width, available_width - left_width)
        return [(self.left, first_line), *(("", line) for line in other_lines)]

    def _break_sides(self, get_width: WidthFunction, max_width: float) -> list[str]:
        lines: list[list[str]] = []
        used_width = max_width
        for side in self.sides:
            widths = [get_width(f"{{}} {term}") for term in side]
            if used_width + sum(widths) > max_width:
                lines.append([])
                used_width = 0
            for term, width in zip(side, widths, strict=True):
                if used_width and used_width + width > max_width:
                    lines.append([r"\quad{}"])
                    used_width = 0
                lines[-1].append(term)
                used_width += width
            if sum(widths) > max_width:  # the side was broken, so the next one starts a new line
                used_width = max_width
        return [" ".join(line) for line in lines]


@dataclass(frozen=True)
class EquationGroup:
    """Equations that are displayed together."""

    equations: Sequence[Equation]

    def break_lines(self, get_width: WidthFunction, max_width: float) -> list[list[AlignedLine]]:
        """Return groups of lines that share an alignment point. Short equations are placed side by side."""
        formulas = [equation.tex for equation in self.equations]
        max_per_line = int(max_width // (max(map(get_width, formulas)) + get_width(r"\qquad{}")))
        if max_per_line > 1 and len(formulas) > 1:
            return [_arrange_side_by_side(formulas, max_per_line)]
        groups = [equation.break_lines(get_width, max_width) for equation in self.equations]
        all_lines = [line for group in groups for line in group]
        total_width = sum(max(map(get_width, column)) for column in zip(*all_lines, strict=True))
        return [all_lines] if total_width <= max_width else groups


def _arrange_side_by_side(formulas: Sequence[str], max_per_line: int) -> list[AlignedLine]:
    """Distribute comma-separated formulas evenly over as few lines as possible."""
    line_count = math.ceil(len(formulas) / max_per_line)
    per_line = math.ceil(len(formulas) / line_count)
    lines = [r", \qquad ".join(formulas[start : start + per_line]) for start in range(0, len(formulas), per_line)]
    return [*(("", f"{line},") for line in lines[:-1]), ("", lines[-1])]


type Block = Heading | PageBreak | Paragraph | ItemList | Table | Figure | EquationGroup
