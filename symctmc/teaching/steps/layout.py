"""Expressions as LaTeX that fits the page: sums break between terms, and long subexpressions are abbreviated."""

import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from typing import Any

import sympy as sp

from ...documents.formulas import TALL_ROW_SEPARATOR, format_tex
from ...documents.widths import estimate_width
from .algebra import count_leaves, expand_determinant, round_decimal

# All widths are in ems.
MAX_TERM_WIDTH = 27.0  # of a formula that cannot be broken
MAX_MATRIX_WIDTH = 34.0
DEFAULT_DIGITS = 5
_MAX_TERMS = 30  # of a sum that is displayed in full
_LEADING_TERM_COUNT = 6  # displayed of a longer sum
_MAX_EXACT_DIGITS = 26  # of a fraction that is displayed exactly
_ABBREVIATION_WIDTH = 4.0  # a narrower expression gains nothing from an abbreviation
_MAX_MEASURED_LEAVES = 80  # a larger expression is too wide for any line, and slow to measure


@dataclass(frozen=True)
class RenderedExpression:
    """A value and its LaTeX, in ``pieces`` between which a line may break. Pure notation has the value None."""

    pieces: Sequence[str]
    value: Any = None  # a SymPy expression or matrix
    is_sum: bool = False
    is_rounded: bool = False

    @property
    def latex(self) -> str:
        return " ".join(self.pieces)


type Operand = RenderedExpression | sp.Expr | int
type Renderable = Operand | sp.MatrixBase | str


def render_sum(*terms: RenderedExpression) -> RenderedExpression:
    """Join terms with their signs. Zero terms are omitted, unless all are zero."""
    nonzero_terms = [term for term in terms if term.latex != "0"] or [RenderedExpression(["0"], sp.S.Zero)]
    pieces = list(nonzero_terms[0].pieces)
    for term in nonzero_terms[1:]:
        first_piece, *other_pieces = term.pieces
        pieces.append(first_piece if first_piece.startswith("-") else f"+ {first_piece}")
        pieces.extend(other_pieces)
    if len(pieces) > _MAX_TERMS:
        pieces = [*pieces[:_LEADING_TERM_COUNT], _format_ellipsis(len(pieces))]
    values = [term.value for term in nonzero_terms]
    return RenderedExpression(
        pieces,
        value=sum(values[1:], values[0]) if values[0].is_Matrix else sp.Add(*values),
        is_sum=len(nonzero_terms) > 1 or nonzero_terms[0].is_sum,
        is_rounded=any(term.is_rounded for term in nonzero_terms),
    )


class Layout:
    """Renders the expressions of one handout, and records the symbols that stand for them.

    Abbreviations are ``abbreviation_letter`` with a subscript, and are written as functions of those ``variables``
    that they contain. ``pending_definitions`` lists the abbreviations whose definitions have not been displayed.
    A factor is written with the sign that makes it positive at the parameter values ``sign_point``.
    """

    def __init__(
        self,
        abbreviation_letter: str,
        variables: Sequence[sp.Symbol],
        uses_decimals: bool,
        sign_point: Mapping[sp.Symbol, sp.Expr],
    ) -> None:
        self.abbreviation_letter = abbreviation_letter
        self.variables = variables
        self.uses_decimals = uses_decimals
        self._sign_point = sign_point
        self.definitions: dict[sp.Symbol, sp.Expr] = {}
        self.pending_definitions: list[tuple[sp.Symbol, sp.Expr]] = []
        self._latex_by_symbol: dict[sp.Symbol, str] = {}
        self._abbreviations: dict[sp.Expr, sp.Expr] = {}
        self._abbreviation_count = 0
        self._digits = DEFAULT_DIGITS

    def create_symbol(self, latex: str, value: sp.Expr | None = None, **assumptions: bool) -> sp.Symbol:
        """Create a symbol that is typeset as ``latex``. It sorts after the parameters and all earlier symbols."""
        symbol = sp.Symbol(f"~{len(self._latex_by_symbol):04}", **assumptions)
        self._latex_by_symbol[symbol] = latex
        if value is not None:
            self.definitions[symbol] = self.expand_definitions(value)
        return symbol

    def expand_definitions(self, value: sp.Expr) -> sp.Expr:
        """Replace each defined symbol by its value."""
        return value.xreplace(self.definitions)

    def register_abbreviation(self, symbol: sp.Symbol, value: sp.Expr) -> None:
        """If ``value`` is a multiple of a sum, let ``symbol`` replace that sum wherever it is too wide."""
        coefficient, factor = value.as_coeff_Mul()
        if factor.is_Add:
            self._abbreviations.setdefault(factor, symbol / coefficient)
            self._abbreviations.setdefault(-factor, -symbol / coefficient)

    @contextmanager
    def use_digits(self, digits: int) -> Iterator[None]:
        """Round decimals to ``digits`` significant digits inside the block."""
        self._digits = digits
        yield
        self._digits = DEFAULT_DIGITS

    def format_latex(self, value: sp.Expr) -> str:
        return format_tex(self._round_numbers(value), self._latex_by_symbol)

    def measure_width(self, value: sp.Expr) -> float:
        leaf_count = count_leaves(value)
        if leaf_count >= _MAX_MEASURED_LEAVES:
            return float(_MAX_MEASURED_LEAVES + leaf_count)
        return estimate_width(self.format_latex(value))

    def measure_matrix_width(self, matrix: sp.Matrix) -> float:
        column_widths = (max(map(self.measure_width, matrix.col(column))) for column in range(matrix.cols))
        return sum(width + 1 for width in column_widths) + 1

    def _normalize_signs(self, value: sp.Expr) -> sp.Expr:
        """Negate each factor that is a negative sum at ``sign_point``, so that -1/(p - 2) becomes 1/(2 - p)."""
        if not self._sign_point:
            return value
        if value.is_Add:
            return sp.Add(*map(self._normalize_signs, value.args))
        factors = []
        for factor in sp.Mul.make_args(value):
            base, exponent = factor.as_base_exp()
            is_known = base.is_Add and exponent.is_Integer and base.free_symbols <= self._sign_point.keys()
            if is_known and base.xreplace(self._sign_point).is_negative:
                factors += [(-1) ** abs(exponent), (-base) ** exponent]
            else:
                factors.append(factor)
        return value if len(factors) == len(sp.Mul.make_args(value)) else sp.Mul(*factors)

    def _round_numbers(self, value: sp.Expr) -> sp.Expr:
        if value.is_Float:
            rounded = round_decimal(value, self._digits)
            is_integer = abs(value) < 10**self._digits and sp.Rational(str(rounded)).is_Integer
            return sp.Rational(str(rounded)) if is_integer else rounded
        if value.is_Rational:
            if _has_too_many_digits(value):
                return round_decimal(value, DEFAULT_DIGITS + 3)
            if self.uses_decimals and value.q > 1 and _is_short_decimal(value):
                return sp.Float(value, 15)
            return value
        if value.is_Pow:
            arguments = [self._round_numbers(value.base), value.exp]
        else:
            arguments = list(map(self._round_numbers, value.args))
        if all(map(operator.is_, arguments, value.args, strict=True)):
            return value
        return value.func(*arguments, evaluate=value.is_Mul)

    def render(self, value: Renderable) -> RenderedExpression:
        """Render any side of an equation. A string is pure notation."""
        if isinstance(value, RenderedExpression):
            return value
        if isinstance(value, str):
            return RenderedExpression([value])
        if isinstance(value, sp.MatrixBase):
            return self.render_matrix(value)
        expression = self._normalize_signs(_convert_integer(value))
        if expression.is_Mul and expression.is_polynomial() and self.measure_width(expression) > MAX_TERM_WIDTH:
            return self._render_wide_product(expression)
        terms = _order_terms(expression)
        if len(terms) > _MAX_TERMS:
            leading_terms = render_sum(*map(self.render_term, terms[:_LEADING_TERM_COUNT]))
            return RenderedExpression([*leading_terms.pieces, _format_ellipsis(len(terms))], expression, is_sum=True)
        return render_sum(*map(self.render_term, terms))

    def _render_wide_product(self, product: sp.Expr) -> RenderedExpression:
        """Break the line between factors if there are many narrow ones, and otherwise expand the product."""
        factors = product.as_ordered_factors()
        if len(factors) >= 5 and all(self.measure_width(factor) <= MAX_TERM_WIDTH - 2 for factor in factors):
            return RenderedExpression([self.render_product(1, factor).latex for factor in factors], product)
        expanded = sp.expand(product)
        return self.render(expanded) if expanded.is_Add else self.render_term(product)

    def render_if_brief(self, value: sp.Expr) -> RenderedExpression | None:
        """Render ``value`` if it needs no new abbreviation and at most three lines."""
        terms = sp.Add.make_args(value)
        if len(terms) > _MAX_TERMS:
            return None
        widths = [self.measure_width(self._shorten(term, MAX_TERM_WIDTH, may_define=False)) for term in terms]
        if max(widths) > MAX_TERM_WIDTH or sum(widths) >= 3 * MAX_TERM_WIDTH:
            return None
        return self.render(value)

    def render_term(self, value: sp.Expr, max_width: float = MAX_TERM_WIDTH) -> RenderedExpression:
        """Render ``value`` as one unbreakable piece."""
        value = self._shorten(self._normalize_signs(value), max_width)
        latex = self._format_terms(_order_terms(value))
        return RenderedExpression([latex], value, is_sum=value.is_Add, is_rounded=_is_rounded(value))

    def _format_terms(self, terms: Sequence[sp.Expr]) -> str:
        return render_sum(*(RenderedExpression([self.format_latex(term)], term) for term in terms)).latex

    def _shorten(self, value: sp.Expr, max_width: float, may_define: bool = True) -> sp.Expr:
        """Abbreviate the sums in ``value`` until it fits: those that have an abbreviation first, then the widest."""
        while self.measure_width(value) > max_width:
            outer_sums = dict.fromkeys(_iterate_outer_sums(value))
            sums = [part for part in outer_sums if may_define or part in self._abbreviations]
            widest = max(sums, key=lambda part: (part in self._abbreviations, self.measure_width(part)), default=value)
            if not sums or self.measure_width(widest) <= _ABBREVIATION_WIDTH:
                if may_define and self.measure_width(value) > max(max_width, MAX_TERM_WIDTH):
                    return self._abbreviate(value)
                return value
            value = value.xreplace({widest: self._abbreviate(widest)})
        return value

    def _abbreviate(self, value: sp.Expr) -> sp.Expr:
        if value not in self._abbreviations:
            self._abbreviation_count += 1
            latex = f"{self.abbreviation_letter}_{{{self._abbreviation_count}}}"
            arguments = [self.format_latex(variable) for variable in self.variables if value.has(variable)]
            if arguments:
                latex += f"({', '.join(arguments)})"
            symbol = self.create_symbol(latex, value)
            self.pending_definitions.append((symbol, value))
            self.register_abbreviation(symbol, value)
            self._abbreviations[value] = symbol
        return self._abbreviations[value]

    def render_product(self, *operands: Operand, use_dots: bool = False) -> RenderedExpression:
        """Render an unevaluated product. Unless ``use_dots``, a factor 1 is omitted, and a factor 0 gives 0."""
        factors = [_unwrap_unit(_convert_integer(operand)) for operand in operands]
        if not use_dots and any(factor == 0 for factor in factors):
            return self.render(0)
        if isinstance(factors[0], sp.Expr):
            factors[0] = self._normalize_signs(factors[0])
        is_negative = isinstance(factors[0], sp.Expr) and _has_minus_sign(factors[0])
        if is_negative:
            factors[0] = -factors[0]
        omitted_value = 1
        if not use_dots:
            omitted_value = math.prod(filter(self._rounds_to_one, factors))
            factors = [factor for factor in factors if not self._rounds_to_one(factor)] or [sp.S.One]
        rendered_factors = self._render_factors(factors)
        latex = _join_factors(rendered_factors, use_dots)
        sign = -1 if is_negative else 1
        return RenderedExpression(
            [f"- {latex}" if is_negative else latex],
            value=sign * math.prod(factor.value for factor in rendered_factors) * omitted_value,
            is_rounded=omitted_value != 1 or any(factor.is_rounded for factor in rendered_factors),
        )

    def _render_factors(self, factors: Sequence[RenderedExpression | sp.Expr]) -> list[RenderedExpression]:
        """Divide the width of one term among the factors, starting with the narrowest."""
        widths = [
            estimate_width(factor.latex) if isinstance(factor, RenderedExpression) else self.measure_width(factor)
            for factor in factors
        ]
        remaining_width = MAX_TERM_WIDTH - len(factors)
        rendered: dict[int, RenderedExpression] = {}
        for index in sorted(range(len(factors)), key=widths.__getitem__):
            rendered[index] = self._render_operand(factors[index], remaining_width / (len(factors) - len(rendered)))
            remaining_width -= estimate_width(rendered[index].latex)
        return [rendered[index] for index in range(len(factors))]

    def _render_operand(self, operand: Operand, max_width: float) -> RenderedExpression:
        if isinstance(operand, RenderedExpression):
            return operand
        return self.render_term(_convert_integer(operand), max_width)

    def _rounds_to_one(self, factor: RenderedExpression | sp.Expr) -> bool:
        return bool(factor == 1 or (isinstance(factor, sp.Float) and self._round_numbers(factor) == 1))

    def render_fraction(self, numerator: Operand, denominator: Operand) -> RenderedExpression:
        upper = self._render_operand(numerator, MAX_TERM_WIDTH - 1)
        lower = self._render_operand(denominator, MAX_TERM_WIDTH - 1)
        latex = rf"\frac{{{upper.latex}}}{{{lower.latex}}}"
        return RenderedExpression([latex], upper.value / lower.value, is_rounded=upper.is_rounded or lower.is_rounded)

    def render_power(self, base: RenderedExpression, exponent: int) -> RenderedExpression:
        if exponent == 1:
            return base
        latex = rf"\left({base.latex}\right)" if base.is_sum else base.latex
        return RenderedExpression([f"{latex}^{{{exponent}}}"], base.value**exponent, is_rounded=base.is_rounded)

    def render_exp(self, exponent: RenderedExpression) -> RenderedExpression:
        latex = rf"\exp\left({exponent.latex}\right)" if r"\frac" in exponent.latex else f"e^{{{exponent.latex}}}"
        return RenderedExpression([latex], sp.exp(exponent.value), is_rounded=exponent.is_rounded)

    def render_polynomial(self, value: sp.Expr, variable: sp.Symbol) -> RenderedExpression:
        """Render a polynomial in descending powers of ``variable``."""
        coefficients = sp.collect(sp.expand_mul(value, deep=False), variable, evaluate=False)
        terms = []
        for power in sorted(coefficients, key=lambda power: -sp.degree(power, variable)):
            coefficient = coefficients[power]
            terms.append(self.render(coefficient) if power == 1 else self.render_product(coefficient, power))
        return render_sum(*terms)

    def render_matrix(self, matrix: sp.Matrix, max_width: float = MAX_MATRIX_WIDTH) -> RenderedExpression:
        """Render a matrix. If it is too wide, use small type for over 5 columns, and abbreviate the widest entries."""
        while True:
            candidates = self._format_matrix_candidates(matrix)
            fitting_candidates = [latex for latex in candidates if estimate_width(latex) <= max_width]
            widest = max(matrix, key=self.measure_width)
            is_minimal = self.measure_width(widest) <= _ABBREVIATION_WIDTH or widest.as_coeff_Mul()[1].is_Symbol
            if fitting_candidates or is_minimal:
                latex = fitting_candidates[0] if fitting_candidates else candidates[-1]
                return RenderedExpression([latex], matrix, is_rounded=any(map(_is_rounded, matrix)))
            abbreviation = -self._abbreviate(-widest) if _has_minus_sign(widest) else self._abbreviate(widest)
            matrix = matrix.applyfunc(lambda entry, old=widest, new=abbreviation: new if entry == old else entry)

    def _format_matrix_candidates(self, matrix: sp.Matrix) -> list[str]:
        """Return the LaTeX of a matrix in each permitted type size, largest first."""
        rows = [" & ".join(row) for row in batched(map(self._format_entry, matrix), matrix.cols, strict=True)]
        separator = f" {TALL_ROW_SEPARATOR} " if any(r"\frac" in row for row in rows) else r" \\ "
        body = separator.join(rows)
        candidates = [rf"{{\begin{{pmatrix}} {body} \end{{pmatrix}}}}"]
        if matrix.cols > 5:
            candidates.append(rf"\left(\begin{{smallmatrix}} {body} \end{{smallmatrix}}\right)")
        return candidates

    def _format_entry(self, entry: sp.Expr) -> str:
        """Put the variable first, as in the entries of sI - Q."""
        terms = _order_terms(self._normalize_signs(entry))
        return self._format_terms(sorted(terms, key=lambda term: term not in self.variables))

    def render_determinant(self, matrix: sp.Matrix, sign: int = 1) -> RenderedExpression:
        rendered = self.render_matrix(matrix, MAX_MATRIX_WIDTH - 4)
        (value,) = expand_determinant(self.expand_definitions(rendered.value))
        operator_latex = r"- \det" if sign < 0 else r"\det"
        return RenderedExpression([f"{operator_latex} {rendered.latex}"], sign * value, is_rounded=rendered.is_rounded)


def _convert_integer(operand: Operand) -> Any:
    return sp.Integer(operand) if isinstance(operand, int) else operand


def _unwrap_unit(factor: RenderedExpression | sp.Expr) -> Any:
    """Replace a factor that is rendered as 1 by its value, so that it can be omitted."""
    return factor.value if isinstance(factor, RenderedExpression) and factor.latex == "1" else factor


def _join_factors(factors: Sequence[RenderedExpression], use_dots: bool) -> str:
    latex = ""
    for factor in factors:
        needs_parentheses = factor.is_sum or factor.latex.startswith("-")
        factor_latex = rf"\left({factor.latex}\right)" if needs_parentheses else factor.latex
        if latex:
            latex += r" \cdot " if use_dots or re.match(r"\d|\\frac\{\d", factor_latex) else r" \, "
        latex += factor_latex
    return latex


def _format_ellipsis(term_count: int) -> str:
    return rf"+ \cdots \quad \text{{({term_count:,} terms)}}"


def _is_rounded(value: sp.Expr) -> bool:
    return value.has(sp.Float) or any(map(_has_too_many_digits, value.atoms(sp.Rational)))


def _order_terms(value: sp.Expr) -> list[sp.Expr]:
    """List the terms of ``value``, with a positive one first."""
    if value.is_number and value.is_Add:
        terms = sorted(value.args, key=lambda term: not term.is_Rational)
    else:
        terms = value.as_ordered_terms()
    positive_index = next((index for index, term in enumerate(terms) if not _has_minus_sign(term)), 0)
    terms.insert(0, terms.pop(positive_index))
    return terms


def _has_minus_sign(value: sp.Expr) -> bool:
    """Whether every term is written with a minus sign."""
    return all(term.as_coeff_Mul()[0].is_negative for term in sp.Add.make_args(value))


def _has_too_many_digits(number: sp.Rational) -> bool:
    return (number.p.bit_length() + number.q.bit_length()) * math.log10(2) > _MAX_EXACT_DIGITS


def _is_short_decimal(number: sp.Rational) -> bool:
    """Whether ``number`` is a terminating decimal with at most 12 significant digits."""
    return sp.Rational(f"{float(number):.11e}") == number


def _iterate_outer_sums(value: sp.Expr) -> Iterator[sp.Expr]:
    if value.is_Add:
        yield value
        return
    for argument in value.args:
        yield from _iterate_outer_sums(argument)
