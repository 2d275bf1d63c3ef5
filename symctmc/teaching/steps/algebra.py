"""Elementary algebra for the steps of a derivation, against which the library's results are checked."""

from collections.abc import Iterator, Sequence

import sympy as sp
from flint import arb

from ...backends.enclosure import enclose
from ...backends.exact.rational_functions import FieldElement, RationalFunction, from_sympy
from ...backends.exact.to_sympy import SympyConverter

_SERIES_TERM_COUNT = 120  # if no |eigenvalue|·t exceeds 2, the remainder is less than 1e-150
_GUARD_DIGITS = 30


def count_leaves(value: sp.Expr) -> int:
    """Count the symbols and numbers in an expression."""
    return sum(map(count_leaves, value.args)) or 1


def expand_fraction(value: sp.Expr) -> sp.Expr:
    """Write an expression as one quotient of expanded polynomials, in lowest terms."""
    (element,) = from_sympy([value])
    return SympyConverter()(element)


def factor_fraction(value: sp.Expr) -> sp.Expr:
    """Write an expression as a product of powers of irreducible polynomials."""
    (element,) = from_sympy([value])
    if isinstance(element, RationalFunction) and element:
        return SympyConverter().convert_factored(element)
    return SympyConverter()(element)


def simplify_shortest(value: sp.Expr) -> sp.Expr:
    """Return the shorter of the factored form and the expanded form."""
    return min(factor_fraction(value), expand_fraction(value), key=count_leaves)


def round_decimal(value: sp.Expr, digits: int) -> sp.Float:
    """Round a real number to ``digits`` significant digits. ``evalf(digits)`` rounds twice, first in binary."""
    return sp.Float(format(sp.Float(value.evalf(digits + _GUARD_DIGITS)), f".{digits - 1}e"), digits)


def expand_determinant(*matrices: sp.Matrix) -> list[sp.Expr]:
    """Compute the first ``len(matrices)`` coefficients of det(A + xB + x²C + ...) in x, by Laplace expansion."""
    size = matrices[0].rows
    order = len(matrices)
    entries = from_sympy(entry for matrix in matrices for entry in matrix)
    minors: dict[frozenset[int], list[FieldElement]] = {frozenset(): [1] + [0] * (order - 1)}  # keyed by their columns
    for row in range(size):
        next_minors: dict[frozenset[int], list[FieldElement]] = {}
        for used_columns, minor in minors.items():
            for column in set(range(size)) - used_columns:
                series = entries[row * size + column :: size**2]
                if not any(series):
                    continue
                sign = (-1) ** sum(other > column for other in used_columns)
                next_minor = next_minors.setdefault(used_columns | {column}, [0] * order)
                for n in range(order):
                    next_minor[n] += sign * sum(series[k] * minor[n - k] for k in range(n + 1))
        minors = next_minors
    coefficients = minors.get(frozenset(range(size)), [0] * order)
    return list(map(SympyConverter(), coefficients))


def iterate_spanning_trees(successors: Sequence[Sequence[int]], root: int) -> Iterator[dict[int, int]]:
    """Yield each spanning tree that is directed toward ``root``, as a mapping from a state to its parent."""
    other_states = [state for state in range(len(successors)) if state != root]

    def extend_tree(tree: dict[int, int]) -> Iterator[dict[int, int]]:
        if len(tree) == len(other_states):
            yield tree
            return
        state = other_states[len(tree)]
        for parent in successors[state]:
            ancestor = parent
            while ancestor in tree:
                ancestor = tree[ancestor]
            if ancestor != state:
                yield from extend_tree(tree | {state: parent})

    return extend_tree({})


def invert_laplace_series(transform: sp.Expr, s: sp.Symbol, t: sp.Expr) -> arb:
    """Evaluate the inverse Laplace transform at ``t`` term by term: a/s^(k+1) is the transform of a·t^k/k!."""
    parts = sp.together(transform).as_numer_denom()
    numerator, denominator = (list(map(enclose, sp.Poly(part, s).all_coeffs())) for part in parts)
    leading_zeros = [arb(0)] * (len(denominator) - 1 - len(numerator))
    numerator = leading_zeros + numerator + [arb(0)] * _SERIES_TERM_COUNT
    series: list[arb] = []
    total = arb(0)
    scaled_power = arb(1)
    for k in range(_SERIES_TERM_COUNT):
        convolution = sum(a * b for a, b in zip(denominator[1:], reversed(series), strict=False))
        series.append((numerator[k] - convolution) / denominator[0])
        total += series[-1] * scaled_power
        scaled_power = scaled_power * enclose(t) / (k + 1)
    return total


def collect_modes(function: sp.Expr, t: sp.Symbol) -> dict[sp.Expr, sp.Expr]:
    """Map each mode, a product of powers of ``t``, exponentials and trigonometric functions, to its coefficient."""
    if not function.has(t):
        return {sp.S.One: function}
    if not (function.is_Add or function.is_Mul):
        return {function: sp.S.One}
    first, rest = (collect_modes(part, t).items() for part in function.as_two_terms())
    terms = [*first, *rest] if function.is_Add else [(m * n, a * b) for m, a in first for n, b in rest]
    coefficients: dict[sp.Expr, sp.Expr] = {}
    for mode, coefficient in terms:
        coefficients[mode] = coefficients.get(mode, 0) + coefficient
    return coefficients
