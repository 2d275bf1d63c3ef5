"""The spellings of the units that a sheet names, such as "hours" or "failures per week"."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ....errors import DataError, format_label

_TIME_UNIT_PATTERNS = {"hour": "hours?|hrs?|h", "week": "weeks?|wks?|w"}
_ANY_TIME_UNIT = re.compile(r"(?i)(?<![a-z])(second|sec|minute|min|hour|day|week|month|year)s?(?![a-z])")


def _build_noun_pattern(noun: str) -> str:
    singular = noun.removesuffix("s")
    return f"(?:{_TIME_UNIT_PATTERNS.get(singular, re.escape(singular) + 's?')})"


@lru_cache(maxsize=64)
def compile_unit_pattern(unit: str) -> re.Pattern[str]:
    """Match ``unit`` after optional spaces. The numerator of a rate is optional, as in 3 per week or 3/week."""
    numerator, separator, denominator = f" {unit}".partition(" per ")
    pattern = _build_noun_pattern(numerator.strip())
    if separator:
        time = _build_noun_pattern(denominator)
        pattern = rf"(?:{pattern} *)?(?:(?:per |/) *{time}|{time}\^(?:-1|[({{]-1[)}}]))"
    return re.compile(rf"(?i) *{pattern}(?![\w^])")


def check_time_units(text: str, units: Sequence[str]) -> None:
    """Reject a unit of time that differs from those in ``units``, also in a label such as W (minutes)."""
    if not any(units):
        return
    for match in _ANY_TIME_UNIT.finditer(text):
        if not any(match[1].lower() in unit for unit in units):
            raise DataError(f"{format_label(match[0])} is not the unit of time that the question asks for")
