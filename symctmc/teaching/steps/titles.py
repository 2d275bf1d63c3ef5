"""A title that the user wrote, as the text of a handout."""

import re

from ...documents.formulas import escape_label
from ...errors import SymCTMCError, format_label

MAX_TITLE_LENGTH = 200  # in characters

#: A run of characters that some format would interpret, or that pdfLaTeX cannot typeset as they are (-- is a dash).
_SPECIAL_CHARACTERS = re.compile(r"(?:[^ A-Za-z0-9À-ÖØ-öø-ĥ–—‘’“”«».,:;?!'()/+=-]|(?<=-)-)+")


def read_title(title: object) -> str:
    """Validate ``title``, and escape its special characters, so that it stays text in every format."""
    if not isinstance(title, str) or not title.strip():
        raise SymCTMCError(f"title must be text that is not blank, not {format_label(title)}")
    if len(title) > MAX_TITLE_LENGTH:
        raise SymCTMCError(f"title has {len(title):,} characters, and the limit is {MAX_TITLE_LENGTH}")
    return _SPECIAL_CHARACTERS.sub(lambda run: f"${escape_label(run[0])}$", " ".join(title.split()))
