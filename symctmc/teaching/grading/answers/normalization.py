"""Conversion of LaTeX and typographic Unicode in a student's answer to plain text."""

import re
import unicodedata

from ....errors import DataError
from ....expressions.identifiers import spell_greek
from ....expressions.parser import normalize_operators

_SUPERSCRIPT_RUN = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ᵗᵀ]+")
_VULGAR_FRACTION = re.compile("([0-9]+ ?)?([¼-¾⅐-⅞])")
_PUNCTUATION = str.maketrans("‐‑‒—∕⟨⟩〈〉’′≈≃≅~∼\t", "----/()()''===== ", "$\u200b\u200c\u200d\u2060\u2061\u2062\ufeff")
_BULLETED_LIST = re.compile(r"(?:[-*•] [^\n]*\n+)+[-*•] [^\n]*")
# The decimal in 3/4 (0.75) and the percentage in 0.75 (75%) restate the value, and are not factors.
_RESTATED_VALUE = re.compile(
    r"(?:(/[0-9]+) +\(=? ?([0-9]*\.[0-9]+)|([0-9]) +\(=? ?([0-9.]+ ?%))\)(?= *(?:[,;\n]|\.?$))"
)
_LATEX_MATRIX = re.compile(r"\\(?:(begin)|end) *\{(?:[pbB]?matrix|smallmatrix|array)\}(?(1)(?:\{[lcr]+\})?)")
_LATEX_FRACTION = re.compile(r"\\[dtc]?frac *")
_LATEX_MIXED_NUMBER = re.compile(r"(?<![\w.^])([0-9]+) ?\\[dt]?frac\{([0-9]+)\}\{([0-9]+)\}")
_LATEX_ARGUMENT = re.compile(r" *(\{|\\[A-Za-z]+|\w)")
_LATEX_REPLACEMENTS = (
    (r"\\\\(\[\w+\])?", ";"),
    (r"&", ","),
    (r"\\(left|right|[bB]igg?[lr]?|displaystyle)(?![A-Za-z])|\\[()\[\]!]", ""),
    (r"\\(q?quad(?![A-Za-z])|[,;: ])", " "),
    (r"\\(?:text|math[a-z]{2,3}|operatorname|boldsymbol|boxed) *\{([^{}]*)\}", r"\1"),
    (r"\\(cdot|times)", "*"),
    (r"\\div", "/"),
    (r"\\(approx|simeq)", "="),
    (r"\\top", "T"),
    (r"(?<=[0-9])\{,\}(?=[0-9])", ","),
    (r"\\(?=[A-Za-z%{}])", ""),
)


def normalize_answer(text: str) -> str:
    r"""Return the text with ASCII operators, the names of Greek letters, and no LaTeX commands.

    >>> normalize_answer(r"$\frac{λ}{2}$ − ¾·e⁻⁴ᵗ")
    '((lambda)/(2)) - (3/4)*e^(-4t)'
    """
    text = "\n".join(text.strip().splitlines()).strip('"`“”').removeprefix("'")
    text = _SUPERSCRIPT_RUN.sub(lambda run: f"^({unicodedata.normalize('NFKC', run[0])})", text)
    text = _VULGAR_FRACTION.sub(_replace_vulgar_fraction, text)
    if any(unicodedata.decomposition(character).startswith("<super>") for character in text):
        raise DataError("it has a superscript letter; write a power with ^, as in e^(-4t)")
    text = normalize_operators(unicodedata.normalize("NFKC", text).translate(_PUNCTUATION))
    if "\\" in text:
        text = _replace_latex(text)
    text = re.sub(r"_\{([^{}]*)\}", lambda subscript: "_" + re.sub(" *, *", "_", subscript[1].strip()), text)
    text = re.sub(r"(?<=[0-9]) ?x ?(?=10\^)", "*", text)
    if _BULLETED_LIST.fullmatch(text):
        text = re.sub("(?m)^[-*•] ", "", text)
    text = _RESTATED_VALUE.sub(r"\1\3 = \2\4", text)
    text = re.sub(r"(?<=[,;(\[]) *=", " ", text)  # the signs of approximation in ≈0.67, ≈0.33
    text = text.replace("√", "sqrt").replace("∞", "inf").replace("**", "^")
    return spell_greek(text).strip()


def _replace_vulgar_fraction(match: re.Match[str]) -> str:
    fraction = unicodedata.normalize("NFKC", match[2])
    if match[1] is None:
        return f"({fraction})"
    if match[1].endswith(" "):
        return match[1] + fraction
    return f"({match[1]}+{fraction})"


def _replace_latex(text: str) -> str:
    text = _LATEX_MATRIX.sub(lambda match: "[" if match[1] else "]", text.replace("\n", " "))
    text = _LATEX_MIXED_NUMBER.sub(r"(\1+\2/\3)", text)
    while command := _LATEX_FRACTION.search(text):
        numerator, remainder = _split_latex_argument(text[command.end() :])
        denominator, remainder = _split_latex_argument(remainder)
        text = f"{text[: command.start()]}(({numerator})/({denominator})){remainder}"
    for pattern, replacement in _LATEX_REPLACEMENTS:
        text = re.sub(pattern, replacement, text)
    return text


def _split_latex_argument(text: str) -> tuple[str, str]:
    """Return the argument at the start of ``text``, and the text after it."""
    match = _LATEX_ARGUMENT.match(text)
    if match is not None and match[1] != "{":
        return match[1], text[match.end() :]
    if match is not None:
        depth = 0
        for brace in re.finditer("[{}]", text):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return text[match.end() : brace.start()], text[brace.end() :]
    raise DataError(r"\frac needs two arguments in braces, as in \frac{1}{2}")
