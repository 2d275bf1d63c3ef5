"""The LaTeX writer. A handout needs amsmath, geometry, parskip, Latin Modern and TikZ; a result needs only amsmath."""

from collections.abc import Sequence

import sympy as sp

from ..expressions.printing import format_latex, format_latex_label
from .blocks import Block, EquationGroup, Figure, Heading, Item, ItemList, Number, PageBreak, Paragraph, Table
from .diagram import MAX_DIAGRAM_HEIGHT, OMITTED_LABELS_INTRODUCTION, Diagram
from .document import Document
lazy from .formulas import split_inline_math, unescape_labels
lazy from .widths import PAGE_WIDTH, estimate_width

_PREAMBLE = r"""\documentclass[11pt,a4paper,fleqn]{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern,amsmath,parskip,tikz}
\usepackage[margin=2.2cm]{geometry}
\setlength{\mathindent}{1em}
\setlength{\emergencystretch}{4em}
\setlength{\jot}{6pt}
\allowdisplaybreaks
\begin{document}"""
_MAX_ARRAY_ROWS = 30  # an array cannot break across pages


def render_latex(document: Document) -> str:
    r"""Render a handout as a standalone document, and a result as displayed arrays to ``\input``."""
    if document.has_math:
        return _render_standalone(document)
    return "\n".join(map(_render_arrays, document.tables))


def render_alignments(group: EquationGroup) -> list[str]:
    """Return the bodies of the alignment environments that fit ``group`` on a page."""
    return [
        unescape_labels(" \\\\\n".join(f"{left} &{right}".strip() for left, right in lines))
        for lines in group.break_lines(estimate_width, PAGE_WIDTH - 1)
    ]


def _render_arrays(table: Table) -> str:
    header, *rows = (" & ".join(map(_render_array_cell, row)) + r" \\" for row in table.rows)
    opening = rf"\[ \begin{{array}}{{{'l' * len(table.rows[0])}}}"
    lines = ["% " + " ".join(table.title.split())]
    for start in range(0, max(len(rows), 1), _MAX_ARRAY_ROWS):
        lines += [opening, header, r"\hline", *rows[start : start + _MAX_ARRAY_ROWS], r"\end{array} \]"]
    return "\n".join(lines) + "\n"


def _render_array_cell(cell: object) -> str:
    if not isinstance(cell, Number):
        return format_latex_label(cell)
    return format_latex(cell.value if isinstance(cell.value, sp.Basic) else cell.format(rounded=True))


def _render_standalone(document: Document) -> str:
    parts = [_PREAMBLE, _render_title(document.title)]
    for block in document.blocks:
        if isinstance(block, EquationGroup):  # a blank line before a display would add vertical space
            parts[-1] += "\n" + _render_block(block)
            continue
        if isinstance(block, Figure | Table):
            parts[-1] += r"\par\nopagebreak"
        parts.append(_render_block(block))
    return "\n\n".join([*parts, r"\end{document}"]) + "\n"


def _render_title(title: str) -> str:
    return rf"{{\LARGE\bfseries\boldmath\raggedright {_render_inline(title)}\par}}\medskip"


def _render_inline(text: str) -> str:
    return "".join(
        f"${unescape_labels(part)}$" if is_formula else part.replace("%", r"\%")
        for part, is_formula in split_inline_math(text)
    )


def _render_block(block: Block) -> str:
    match block:
        case Heading(text):
            return rf"\section*{{\large\boldmath {_render_inline(text)}}}"
        case PageBreak(title):
            return rf"\clearpage\setcounter{{page}}{{1}}{_render_title(title)}" if title else r"\clearpage"
        case Paragraph(text, style=style):
            return rf"\textbf{{{_render_inline(text)}}}" if style else _render_inline(text)
        case ItemList(items):
            return _render_items(items)
        case Table():
            return _render_tabular(block)
        case Figure(diagrams):
            pictures = "\n\\hspace{1.5em}\n".join(map(_render_tikz, diagrams))
            return f"\\begin{{center}}\\setlength{{\\lineskip}}{{1em}}\n{pictures}\n\\end{{center}}"
        case EquationGroup():
            return "\n".join(f"\\begin{{align*}}\n{body}\n\\end{{align*}}" for body in render_alignments(block))


def _render_items(items: Sequence[Item]) -> str:
    lines = []
    for item in items:
        label = f"[{{{_render_inline(item.prefix.strip())}}}]" if item.prefix else "{}"
        lines.append(rf"\item{label} {_render_inline(item.text)}")
        if item.children:
            lines.append(_render_items(item.children))
    environment = "description" if any(item.prefix for item in items) else "itemize"
    return "\n".join([rf"\begin{{{environment}}}", *lines, rf"\end{{{environment}}}"])


def _render_tabular(table: Table) -> str:
    header, *rows = (" & ".join(row) + r" \\" for row in table.format_cells(_render_inline))
    lines = [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\renewcommand{\arraystretch}{1.3}%",
        rf"\quad\begin{{tabular}}{{{'l' * len(table.rows[0])}}}",
        header,
        r"\hline",
        *rows,
        r"\end{tabular}",
        r"}\par\smallskip",
    ]
    if table.title:
        lines.insert(0, rf"\textbf{{{_render_inline(table.title)}}}\par\nopagebreak")
    return "\n".join(lines)


def _render_tikz(diagram: Diagram) -> str:
    max_scale = 0.8 if diagram.caption else 1
    scale = min(max_scale, (PAGE_WIDTH - 1) / diagram.size.real, MAX_DIAGRAM_HEIGHT / diagram.size.imag)
    lines = [rf"\begin{{tikzpicture}}[x=1em, y=1em, scale={scale:.2f}, transform shape, inner sep=0]"]
    for node in diagram.nodes:
        fill = "[fill=black!15]" if node.is_highlighted else ""
        shape = f"ellipse ({node.half_width:.2f} and {node.half_height:.2f})"
        command = r"\draw" if node.has_outline else r"\path"
        lines.append(rf"{command}{fill} {_format_point(node.center)} {shape} node {{${node.label}$}};")
    for arrow in diagram.arrows:
        # TikZ draws cubic Bézier curves, so the degree of the quadratic one is elevated.
        controls = " and ".join(_format_point((end + 2 * arrow.control) / 3) for end in (arrow.start, arrow.end))
        lines.append(rf"\draw {_format_point(arrow.start)} .. controls {controls} .. {_format_point(arrow.end)};")
        lines.append(rf"\fill {' -- '.join(map(_format_point, arrow.head))};")
        if arrow.label_position is not None:
            rotation = f"[rotate={arrow.label_angle}]" if arrow.label_angle else ""
            lines.append(rf"\node{rotation} at {_format_point(arrow.label_position)} {{${arrow.label}$}};")
    if diagram.caption:
        caption_position = _format_point(diagram.size.real / 2 - 0.3j)
        lines.append(rf"\node[below] at {caption_position} {{\strut ${diagram.caption}$}};")
    lines.append(r"\end{tikzpicture}")
    if omitted_labels := diagram.list_omitted_labels():
        formulas = ",\\quad\n".join(rf"\mbox{{${formula}$}}" for formula in omitted_labels)
        lines.append(rf"\par {OMITTED_LABELS_INTRODUCTION} {formulas}.")
    return unescape_labels("\n".join(lines))


def _format_point(point: complex) -> str:
    return f"({point.real:.2f},{point.imag:.2f})"
