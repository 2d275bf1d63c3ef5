"""The HTML writer. A page needs no network and no script: it has MathML, inline SVG and an embedded font."""

import base64
import re
from functools import cache, partial

lazy from jinja2 import Environment, PackageLoader, StrictUndefined
lazy from markupsafe import Markup, escape

from ..expressions.printing import escape_control_characters
from .diagram import OMITTED_LABELS_INTRODUCTION
from .document import Document
from .text_writer import render_inline
lazy from .fonts import subset_math_font
lazy from .formulas import decode_label, split_inline_math
lazy from .mathml import render_mathml

# A browser would otherwise break the line between a formula and the punctuation that follows it.
_FORMULA_WITH_PUNCTUATION = re.compile(r"<math>(?:(?!</math>).)*</math>[,.:;)]+")


def render_html(document: Document) -> str:
    """Render ``document`` as a complete page."""
    title = document.title or next((table.title for table in document.tables), "symctmc")
    return render_page(render_inline(title, document.has_math), render_fragment(document))


def render_fragment(document: Document) -> Markup:
    """Render ``document`` as one element with its styles, for a page or a notebook."""
    return render_template(
        "document.html",
        document=document,
        render_inline=partial(_render_inline, has_math=document.has_math),
        render_title=partial(_render_title, has_math=document.has_math),
    )


def render_page(title: str, body: Markup) -> str:
    """Wrap ``body`` in a page, and embed the math font if ``body`` has formulas."""
    font = subset_math_font(body) if "<math" in body else None
    return str(render_template("page.html", title=title, body=body, font=font))


def render_template(name: str, **variables: object) -> Markup:
    """Render a template of this package, with automatic escaping of ``variables``."""
    return Markup(_get_environment().get_template(name).render(variables))


def _render_inline(text: str, has_math: bool) -> Markup:
    if not has_math:
        return escape(escape_control_characters(text))
    parts = (render_mathml(part) if is_formula else escape(part) for part, is_formula in split_inline_math(text))
    return Markup(_FORMULA_WITH_PUNCTUATION.sub(r'<span class="nowrap">\g<0></span>', "".join(parts)))


def _render_title(title: str, has_math: bool) -> Markup:
    """Render a title, whose escaped labels are a user's text and not formulas."""
    if not has_math:
        return _render_inline(title, has_math)
    parts = []
    for part, is_formula in split_inline_math(title):
        text = decode_label(part) if is_formula else part
        parts.append(render_mathml(part) if text is None else escape(text))
    return Markup("".join(parts))


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.globals["omitted_labels_introduction"] = OMITTED_LABELS_INTRODUCTION
    environment.filters |= {
        "inline_math": lambda formula: Markup(render_mathml(formula)),
        "display_math": lambda formula: Markup(render_mathml(formula, display=True)),
        "type_name": lambda block: type(block).__name__,
        "point": lambda point: f"{point.real:.2f},{point.imag:.2f}",
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    return environment
