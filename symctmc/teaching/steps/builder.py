"""Collects the blocks of a derivation. An equation is added only if each side equals the previous one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import sympy as sp

from ...backends.exact.backend import is_zero
from ...backends.exact.rational_functions import from_sympy
from ...documents.blocks import Block, Equation, EquationGroup, Heading, Paragraph
from ...documents.unicode_math import render_line
from ...errors import PrecisionError
from .algebra import round_decimal
from .layout import DEFAULT_DIGITS, Layout, Renderable, RenderedExpression
from .notation import Letters, Style


def make_step_error(latex: str) -> PrecisionError:
    """Create the error for a failed check of the equation whose left side is ``latex``."""
    return PrecisionError(
        f"the step for {render_line(latex)} could not be confirmed, so no derivation is given;"
        " if a rate contains a function, replace it by a symbol"
    )


class DerivationBuilder:
    """Builds a handout from templates, in which ``@name`` is a keyword argument or else a key of ``letters``."""

    def __init__(self, layout: Layout, letters: dict[str, str], style: Style = Style.TEXTBOOK) -> None:
        self.layout = layout
        self.style = style
        self.letters = Letters(letters)
        self._includes_headings = True
        self._blocks: list[Block] = []
        self._equations: list[Equation] = []

    def fill_template(self, template: str, **fields: object) -> str:
        def format_field(match: re.Match[str]) -> str:
            value = fields[match[1]] if match[1] in fields else self.letters[match[1]]
            text = self.layout.render_term(value).latex if isinstance(value, sp.Expr) else str(value)
            ends_with_command = re.search(r"\\[A-Za-z]+$", text)
            return f"{text} " if ends_with_command else text

        return re.sub("@([A-Za-z]+)", format_field, template)

    def add_heading(self, template: str, **fields: object) -> None:
        if self._includes_headings:
            self.add_block(Heading(self.fill_template(template, **fields)))

    @contextmanager
    def suppress_headings(self) -> Iterator[None]:
        """Omit the headings of the sections that are added inside the block."""
        self._includes_headings = False
        yield
        self._includes_headings = True

    def add_paragraph(self, template: str, **fields: object) -> None:
        self.add_block(Paragraph(self.fill_template(template, **fields)))

    def add_block(self, block: Block) -> None:
        self.end_equation_group()
        self._blocks.append(block)

    def collect_blocks(self) -> tuple[Block, ...]:
        self.end_equation_group()
        return tuple(self._blocks)

    def end_equation_group(self) -> None:
        """Group the consecutive equations, and display the definitions of their new abbreviations."""
        if not self._equations:
            return
        self._flush_equations()
        while self.layout.pending_definitions:
            symbol, value = self.layout.pending_definitions.pop(0)
            self._append_equation(self.layout.render(symbol), self.layout.render(value))
        if self._equations:
            self._blocks.append(Paragraph("where"))
            self._flush_equations()

    def _flush_equations(self) -> None:
        self._blocks.append(EquationGroup(tuple(self._equations)))
        self._equations = []

    def add_equation(self, *sides: Renderable, result: sp.Expr | None = None, with_decimal: bool = False) -> None:
        """Check and add an equation. ``result`` is checked as a last side, but is displayed only if it is brief."""
        rendered_sides = list(map(self.layout.render, sides))
        values = [side.value for side in rendered_sides if side.value is not None]
        if result is not None:
            values.append(result)
        self.check_equal(rendered_sides[0].latex, *values)
        if result is not None and (rendered_result := self.layout.render_if_brief(result)):
            rendered_sides.append(rendered_result)
        if with_decimal and values[-1].is_number and not values[-1].is_Integer and not rendered_sides[-1].is_rounded:
            decimal = self.layout.render(round_decimal(values[-1], DEFAULT_DIGITS))
            is_rounded = sp.Rational(str(decimal.value)) != values[-1]
            rendered_sides.append(RenderedExpression(decimal.pieces, is_rounded=is_rounded))
        self._append_equation(*rendered_sides)

    def define_symbol(
        self, latex: str, value: sp.Expr, *steps: Renderable, only_if_brief: bool = False, with_decimal: bool = False
    ) -> sp.Symbol:
        """Create a symbol for ``value``, and add the equation that leads to it through ``steps``."""
        symbol = self.layout.create_symbol(latex, value)
        if only_if_brief:
            self.add_equation(symbol, *steps, result=value, with_decimal=with_decimal)
        else:
            self.add_equation(symbol, *steps, value, with_decimal=with_decimal)
        self.layout.register_abbreviation(symbol, value)
        return symbol

    def _append_equation(self, left: RenderedExpression, *sides: RenderedExpression) -> None:
        """Append an equation without checking it. A side that looks like an earlier one is omitted."""
        rows = []
        seen_latex = {_strip_spacing(left.latex)}
        for side in sides:
            stripped_latex = _strip_spacing(side.latex)
            if stripped_latex in seen_latex:
                continue
            seen_latex.add(stripped_latex)
            relation = r"\approx" if side.is_rounded else "="
            rows.append((f"{relation} {side.pieces[0]}", *side.pieces[1:]))
        if rows:
            self._equations.append(Equation(left.latex, tuple(rows)))

    def check_equal(self, latex: str, *values: sp.Expr | sp.Matrix) -> None:
        """Raise ``PrecisionError``, naming ``latex``, unless the ``values`` are equal for all values of the symbols."""
        for previous, current in pairwise(values):
            entry_pairs = zip(previous, current, strict=True) if previous.is_Matrix else [(previous, current)]
            for left, right in entry_pairs:
                if _are_equal(left, right):  # with defined symbols as unknowns: often sufficient, and much faster
                    continue
                expanded_left = self.layout.expand_definitions(left)
                expanded_right = self.layout.expand_definitions(right)
                if not _are_equal(expanded_left, expanded_right, use_relations=True):
                    raise make_step_error(latex)


def _strip_spacing(latex: str) -> str:
    return re.sub(r"\\,|\\left|\\right|\s", "", latex)


def _are_equal(left: sp.Expr, right: sp.Expr, *, use_relations: bool = False) -> bool:
    """Compare as rational functions. With ``use_relations``, also use algebraic relations such as √2·√3 = √6."""
    if left == right:
        return True
    exponentials = left.atoms(sp.exp) | right.atoms(sp.exp)
    products = {power: sp.expand_power_exp(sp.exp(sp.expand(power.exp))) for power in exponentials}
    left_element, right_element = from_sympy([left.xreplace(products), right.xreplace(products)])
    difference = left_element - right_element
    return is_zero(difference) if use_relations else not difference
