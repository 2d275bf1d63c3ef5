"""The final answers of one exercise, as blocks of the answer key for people."""

from collections.abc import Iterator
from functools import lru_cache, partial

import sympy as sp

from ...documents.blocks import Block, Equation, EquationGroup, Paragraph
from ...documents.formulas import escape_label
from ...expressions.printing import SafeLatexPrinter
from ..grading.questions import AnswerKind
from ..steps.algebra import round_decimal
from ..steps.context import DerivationContext
from ..steps.layout import RenderedExpression, render_sum
from ..textbook.classes import format_state_set
from .sheets import ExerciseDraft

_DECIMAL_DIGITS = 4


def iterate_short_answers(draft: ExerciseDraft) -> Iterator[Block]:
    """Yield a line for each question. A matrix or a function of time is displayed below its line."""
    context = draft.context
    for number, (question, prompt) in enumerate(zip(draft.questions, draft.prompts, strict=True), 1):
        prefix = f"({number}) {question.topic.replace('-', ' ').capitalize()}:"
        entries = zip(prompt.labels, question.answer, strict=False)
        if question.kind is AnswerKind.STATE_SETS:
            yield Paragraph(f"{prefix} {_format_classes(context)}")
        elif prompt.matrix_name:
            matrix = context.layout.render_matrix(sp.Matrix(*question.shape, question.answer))
            yield Paragraph(prefix)
            yield EquationGroup([Equation(prompt.matrix_name, [[f"= {matrix.latex}"]])])
        elif prompt.time:
            yield Paragraph(prefix)
            yield EquationGroup([_build_function_equation(label, value, prompt.time) for label, value in entries])
        else:
            formulas = (f"${label} = {_format_number(context, value)}$" for label, value in entries)
            yield Paragraph(f"{prefix} {prompt.key_remark}{'; '.join(formulas)}")


def _format_classes(context: DerivationContext) -> str:
    phrases = []
    for states in context.chain.classes():
        indices = sorted(map(context.chain.states.index, states))
        class_type = "transient" if indices[0] in context.transient_indices else "recurrent"
        phrases.append(f"${format_state_set(context, indices)}$ is {class_type}")
    return "; ".join(phrases)


def _format_number(context: DerivationContext, value: sp.Expr) -> str:
    latex = context.layout.format_latex(value)
    decimal = round_decimal(value, _DECIMAL_DIGITS)
    decimal_latex = context.layout.format_latex(decimal)
    if value.is_Integer or decimal_latex == latex:
        return latex
    relation = "=" if sp.Rational(str(decimal)) == value else r"\approx"
    return f"{latex} {relation} {decimal_latex}"


@lru_cache(maxsize=1024)
def _format_factor(factor: sp.Expr) -> str:
    """Most factors recur in many variants. SymPy's own order of terms is slow to compute, so it is not used."""
    latex = str(SafeLatexPrinter(escape_label, order="none").doprint(factor))
    return rf"\left({latex}\right)" if factor.is_Add else latex


def _get_decay_rate(term: sp.Expr, time: sp.Symbol) -> float:
    """Return a for a term with the factor exp(-a t), and 0 for a term without an exponential."""
    return -sum(float(power.exp.xreplace({time: 1})) for power in term.atoms(sp.exp) if power.has(time))


def _build_function_equation(label: str, function: sp.Expr, time: sp.Symbol) -> Equation:
    """Write ``function`` as a sum of coefficients times functions of ``time``, with the slowest decay first."""
    terms = []
    for term in sorted(sp.Add.make_args(function), key=partial(_get_decay_rate, time=time)):
        number, rest = term.as_coeff_Mul()
        factors = [abs(number), *sorted(sp.Mul.make_args(rest), key=lambda factor: factor.has(time))]
        latex = r" \, ".join(_format_factor(factor) for factor in factors if factor != 1) or "1"
        terms.append(RenderedExpression([f"- {latex}" if number < 0 else latex], sp.S.Zero))
    first_piece, *other_pieces = render_sum(*terms).pieces
    return Equation(label, [[f"= {first_piece}", *other_pieces]])
