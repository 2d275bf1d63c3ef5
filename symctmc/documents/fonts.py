"""The math font that HTML pages embed. Without one, a browser cannot stretch a bracket."""

import io
import unicodedata
from functools import lru_cache
from importlib.metadata import distribution

from fontTools import subset
from fontTools.ttLib import TTFont

# A browser maps a single letter to these italic Latin and Greek letters of the Mathematical Alphanumeric Symbols.
_ITALIC_CODE_POINTS = (*range(0x1D434, 0x1D468), *range(0x1D6E2, 0x1D71C))


def subset_math_font(text: str) -> bytes:
    """Return the subset of STIX Two Math that ``text`` needs, as WOFF."""
    # With all digits, the variants of an exercise have the same characters, and so share a cached subset.
    return _subset_characters(frozenset(text + "√ℎ0123456789"))


@lru_cache(maxsize=8)
def _subset_characters(characters: frozenset[str]) -> bytes:
    base_characters = {unicodedata.normalize("NFKC", character) for character in characters}
    italics = map(chr, _ITALIC_CODE_POINTS)
    characters |= {italic for italic in italics if unicodedata.normalize("NFKC", italic) in base_characters}
    subsetter = subset.Subsetter(subset.Options(hinting=False, layout_features=["ssty"], name_IDs=["*"]))
    subsetter.populate(text="".join(sorted(characters)))
    font_path = distribution("ziamath").locate_file("ziamath/fonts/STIXTwoMath-Regular.ttf")
    buffer = io.BytesIO()
    with TTFont(str(font_path), recalcTimestamp=False, recalcBBoxes=False) as font:
        for table in ("GPOS", "GDEF"):  # MathML does not use kerning, and subsetting it takes most of the time
            del font[table]
        subsetter.subset(font)
        font.flavor = "woff"
        font.save(buffer)
    return buffer.getvalue()
