"""The exact rates of a chain as double-doubles. A rate that was given as a float stands for its shortest decimal."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import numpy as np
from sympy import Expr

from ...compiled import compiled
from ..enclosure import enclose, use_precision
from ..rate_matrix import RateMatrix, RateValues
from .generic_arithmetic import DoubleDoubles, add_product, divide
from .gth_panel import FloatArray

_MAX_DECIMAL_EXPONENT = 250  # beyond it, the low word of a power of ten may underflow
_TIE_MARGIN = 1e-9  # a decimal this close to a tie is determined exactly
_BITS = 256
_FRACTION_MASK = 2**52 - 1  # these bits of a power of two are zero


def compute_jump_probabilities(matrix: RateMatrix, exit_rates: FloatArray) -> DoubleDoubles:
    """Divide the exact rates by the floats ``exit_rates``."""
    probabilities = (matrix.values.floats + 1j * compute_low_words(matrix.values))[matrix.value_indices]
    _divide_in_place(probabilities, exit_rates[matrix.source])
    return probabilities


def compute_low_words(values: RateValues) -> FloatArray:
    """Compute the differences between the exact values and ``values.floats``."""
    floats = values.floats
    if not isinstance(values.raw_values, np.ndarray):
        return _subtract_floats(values.exact, floats)
    low_words = np.full(len(floats), np.nan)
    _find_shortest_decimals(np.ascontiguousarray(floats), np.floor(np.log10(floats)), _list_powers_of_ten(), low_words)
    is_undecided = np.isnan(low_words)
    undecided_floats, indices = np.unique(floats[is_undecided], return_inverse=True)
    low_words[is_undecided] = _subtract_floats(RateValues(undecided_floats).exact, undecided_floats)[indices]
    return low_words


def _subtract_floats(values: Sequence[Expr], floats: FloatArray) -> FloatArray:
    low_words = np.empty_like(floats)
    with use_precision(_BITS):
        for index, (value, high_word) in enumerate(zip(values, floats.tolist(), strict=True)):
            ball = enclose(value)
            if ball.rel_accuracy_bits() < _BITS // 2:
                raise FloatingPointError(f"the terms of a rate cancel in more than {_BITS // 2} bits")
            low_words[index] = float((ball - high_word).mid())
    return low_words


@cache
def _list_powers_of_ten() -> DoubleDoubles:
    powers = [Fraction(10) ** exponent for exponent in range(-_MAX_DECIMAL_EXPONENT, _MAX_DECIMAL_EXPONENT + 1)]
    return np.array([complex(power, power - Fraction(float(power))) for power in powers])


@compiled
def _find_shortest_decimals(
    floats: FloatArray, exponents: FloatArray, powers_of_ten: DoubleDoubles, low_words: FloatArray
) -> None:
    """Round each float to 15, 16 and 17 digits, until the decimal rounds back to it. Near a tie, skip the float."""
    bits = floats.view(np.int64)
    for index in range(len(floats)):
        value = floats[index]
        for digit_count in range(15, 18):
            shift = digit_count - 1 - int(exponents[index])
            if math.fabs(shift) > _MAX_DECIMAL_EXPONENT:
                break
            power = powers_of_ten[_MAX_DECIMAL_EXPONENT + shift]
            scaled = add_product(0j, value, power)
            difference = (np.rint(scaled.real) - scaled.real) - scaled.imag
            difference -= np.rint(difference)
            low_word = difference / power.real
            if value + low_word * (1 + _TIE_MARGIN) == value:
                if math.fabs(difference) < 0.5 - _TIE_MARGIN:
                    low_words[index] = low_word
                break
            if value + low_word * (1 - _TIE_MARGIN) == value or bits[index] & _FRACTION_MASK == 0:
                break  # below a power of two, the floats are closer together than above it


@compiled
def _divide_in_place(dividends: DoubleDoubles, divisors: FloatArray) -> None:
    for index in range(len(dividends)):
        dividends[index] = divide(dividends[index], divisors[index])
