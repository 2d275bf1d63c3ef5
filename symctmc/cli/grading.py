"""``symctmc grade``: the correct digits of a user's values, against certified references."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mpmath

from ..core.chain import Chain
from ..errors import PrecisionError, SymCTMCError, TooLargeError
from ..io.complex_values import ComplexValue, read_complex_values
from ..io.values import read_values
from ..reports.grades import Grade, Grades
from ..reports.quantities import flatten_result
from ..verification.digits import correct_digits
from ..verification.multisets import count_complex_digits, match_values
from .quantity_requests import QuantityRequest

_MIN_GRADED_DIGITS = 20
_MAX_GRADED_DIGITS = 10**6  # keeps a huge --require an ordinary error of the digit limit
_GUARD_DIGITS = 10
_FLOAT_DIGITS = 11


def grade_file(
    chain: Chain,
    requests: Sequence[QuantityRequest],
    path: Path,
    *,
    decimal: str | None,
    sheet: str | None,
    floor: str,
    required_digits: float | None,
) -> Grades:
    """Compare the values in a file with the one requested quantity."""
    request = _select_request(requests)
    if request.is_multiset:
        value_count = len(_compute_reference(chain, request, 0, required_digits)[0])
        numbers = read_complex_values(path, value_count, decimal, sheet)
        file_digits = max(number.digit_count for number in numbers)
        result, digits, precision_description = _compute_reference(chain, request, file_digits, required_digits)
        label_columns = ["index"]
        grades = [
            Grade((index,), number, reference, count_complex_digits(number, reference, floor, digits))
            for index, (number, reference) in enumerate(zip(match_values(numbers, result), result, strict=True))
        ]
    else:
        values = read_values(path, decimal, sheet)
        result, digits, precision_description = _compute_reference(chain, request, values.digits, required_digits)
        label_columns, references = flatten_result(result, include_zeros=True)
        value_by_key = values.match_keys(chain.data.states, list(references))
        entries = [*references.values(), *value_by_key.values()]
        is_complex = any(isinstance(entry, complex | mpmath.mpc | ComplexValue) for entry in entries)
        count_digits = _count_complex_entry_digits if is_complex else _count_real_entry_digits
        grades = [
            Grade(key, value, references[key], count_digits(value, references[key], floor, digits))
            for key, value in value_by_key.items()
        ]
    return Grades(request.title, label_columns, grades, digits, precision_description, required_digits)


def _count_real_entry_digits(value: object, reference: object, floor: str, max_digits: int) -> float:
    return min(max_digits, correct_digits(value, reference, floor=floor))


def _count_complex_entry_digits(
    value: str | complex | ComplexValue, reference: complex, floor: str, max_digits: int
) -> float:
    parts = ComplexValue(value, "0") if isinstance(value, str) else ComplexValue(value.real, value.imag)
    return count_complex_digits(parts, reference, floor, max_digits)


def _compute_reference(
    chain: Chain, request: QuantityRequest, file_digits: int, required_digits: float | None
) -> tuple[Any, int, str]:
    """Return the reference result, its number of correct digits, and a description of its precision mode."""
    digits = max(_MIN_GRADED_DIGITS, file_digits, int(min(required_digits or 0, _MAX_GRADED_DIGITS))) + _GUARD_DIGITS
    try:
        return request.evaluate(chain.numeric(digits))[0], digits, "certified digits"
    except TooLargeError, PrecisionError:
        if required_digits is not None and required_digits > _FLOAT_DIGITS:
            raise
        return request.evaluate(chain.numeric())[0], _FLOAT_DIGITS, "digits, in floats"


def _select_request(requests: Sequence[QuantityRequest]) -> QuantityRequest:
    if any(request.key == "cofactors" for request in requests):  # --cofactors also requests ρ, which is not graded
        requests = [request for request in requests if request.key != "rho"]
    names = dict.fromkeys(request.key for request in requests)
    if len(requests) > 1 and len(names) == 1:
        options = " or ".join(f"--field {request.field_name}" for request in requests)
        raise SymCTMCError(f"grade takes one field of {requests[0].key}; add {options}")
    if len(requests) > 1:
        raise SymCTMCError(f"grade takes one quantity, not {' and '.join(names)}")
    if len(requests[0].times) > 1:
        raise SymCTMCError(f"grade takes one time, and --time has {len(requests[0].times)}")
    return requests[0]
