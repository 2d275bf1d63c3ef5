"""Derivations for every number of states: Albert's Lemmas 6.4 and 6.7, ρ and γ, and Elliott and Moore's trace.

In a reason, a call of a fact stands for its left side minus its right side, which is zero.
"""

from dataclasses import dataclass

from ...errors import SymCTMCError
from .building import Certificate, build_derivation_certificate

type Step = dict[str, str]


def _make_lemma(name: str, statement: str, reason: str) -> Step:
    return {"name": name, "statement": statement, "reason": reason}


# Q and B = Q + e_i (e_j - e_i)' are both singular, so the determinant lemma equates two cofactors of row i.
_ROW_COFACTORS = (
    {"definition": "unit(i,a) = delta(a,i)"},
    {"definition": "shift(i,j,b) = delta(b,j) - delta(b,i)"},
    {"definition": "B(i,j,a,b) = Q(a,b) + unit(i,a)*shift(i,j,b)"},
    _make_lemma("singular(i)", "det(Q) = 0", "sum(a, cofactor(Q,a,i)*row_sum(a)) - sum(b, adjugate_left(Q,i,b))"),
    _make_lemma(
        "singular_update(i,j)",
        "det(B(i,j)) = 0",
        "sum(a, cofactor(B(i,j),a,i)*row_sum(a)) - sum(b, adjugate_left(B(i,j),i,b))",
    ),
    _make_lemma(
        "update_determinant(i,j)",
        "det(B(i,j)) = det(Q) + cofactor(Q,i,j) - cofactor(Q,i,i)",
        "rank_one_update(B(i,j), Q, unit(i), shift(i,j))",
    ),
    _make_lemma(
        "row_cofactors(i,j)",
        "cofactor(Q,i,j) = cofactor(Q,i,i)",
        "singular_update(i,j) - singular(i) - update_determinant(i,j)",
    ),
)

# S = Q + eps I has S1 = eps 1, so det(S) 1 = adj(S) S1 = eps adj(S) 1.
_RHO = (
    *_ROW_COFACTORS,
    {"definition": "S(a,b) = Q(a,b) + eps*delta(a,b)"},
    _make_lemma(
        "shifted_determinant(i)",
        "det(S) = eps*sum(a, cofactor(S,a,i))",
        "sum(a, cofactor(S,a,i)*row_sum(a)) - sum(b, adjugate_left(S,i,b))",
    ),
    _make_lemma(
        "cofactor_sum(i)",
        "sum(a, cofactor(Q,a,a)) = rho",
        "eigenvalue_product(S) - taylor(1, shifted_determinant(i))"
        " - sum(a, cofactor_limit(S,Q,a,i) + row_cofactors(a,i))",
    ),
)

# xQ = 0 gives xS = eps x, so det(S) x = xS adj(S) = eps x adj(S).
_UNIQUENESS = (
    *_ROW_COFACTORS,
    {"definition": "S(a,b) = Q(a,b) + eps*delta(a,b)"},
    _make_lemma(
        "shifted_balance(i)",
        "det(S)*x(i) = eps*sum(a, x(a)*cofactor(S,i,a))",
        "sum(b, balance(b)*cofactor(S,i,b)) - sum(a, x(a)*adjugate_right(S,a,i))",
    ),
    _make_lemma(
        "uniqueness(i)",
        "rho*x(i) = cofactor(Q,i,i)",
        "taylor(1, shifted_balance(i)) - x(i)*eigenvalue_product(S) + cofactor(Q,i,i)*normalization()"
        " + sum(a, x(a)*(cofactor_limit(S,Q,i,a) + row_cofactors(i,a)))",
    ),
)

# The matrix of Theorem 6.2, with eps = t^(-1/2) and exp(-eps w) expanded to the second order.
_TILTED_GENERATOR = (
    "R(a,b) = Q(a,b)*(1 - eps*w(a,b) + eps^2*w(a,b)^2/2) + eps*delta(a,b)*sum(c, Q(a,c)*w(a,c)) + eps^3*remainder(a,b)"
)
_DETERMINANT_SERIES = "taylor(0, det(R)) + eps*taylor(1, det(R)) + eps^2*taylor(2, det(R))"
_GAMMA = "sum(a, sum(b, cofactor(Q,a,a)*Q(a,b)*w(a,b)^2))/2"

# det(R) 1 = adj(R) R1, and R1 is of the order eps^2.
_GAMMA_STEPS = (
    _make_lemma(
        "tilted_determinant(i)",
        "det(R) = sum(a, cofactor(R,a,i)*sum(b, eps^2*Q(a,b)*w(a,b)^2/2 + eps^3*remainder(a,b)))",
        "sum(a, cofactor(R,a,i)*row_sum(a)) - sum(b, adjugate_left(R,i,b))",
    ),
    _make_lemma(
        "gamma(i)",
        f"{_DETERMINANT_SERIES} = eps^2*{_GAMMA}",
        "taylor(0, tilted_determinant(i)) + eps*taylor(1, tilted_determinant(i))"
        " + eps^2*taylor(2, tilted_determinant(i))"
        " + eps^2*sum(a, sum(b, (cofactor_limit(R,Q,a,i) + row_cofactors(a,i))*Q(a,b)*w(a,b)^2))/2",
    ),
)

_STATIONARY = ("rho != 0", "sum(a, x(a)*Q(a,b)) = 0", "sum(a, x(a)) = 1")


@dataclass(frozen=True)
class _Derivation:
    left: str
    right: str
    steps: tuple[Step, ...]
    reason: str
    states: tuple[str, ...] = ("i",)
    assumptions: tuple[str, ...] = ()
    definitions: tuple[str, ...] = ()


_DERIVATIONS = {
    "row-cofactors": _Derivation(
        "cofactor(Q,i,j)", "cofactor(Q,i,i)", _ROW_COFACTORS, "row_cofactors(i,j)", states=("i", "j")
    ),
    "rho": _Derivation("sum(a, cofactor(Q,a,a))", "rho", _RHO, "cofactor_sum(i)"),
    "balance": _Derivation(
        "sum(a, cofactor(Q,a,a)/rho*Q(a,i))",
        "0",
        _ROW_COFACTORS,
        "(adjugate_left(Q,i,i) + singular(i) - sum(a, row_cofactors(a,i)*Q(a,i)))/rho",
        assumptions=("rho != 0",),
    ),
    "normalization": _Derivation(
        "sum(a, cofactor(Q,a,a)/rho)", "1", _RHO, "cofactor_sum(i)/rho", assumptions=("rho != 0",)
    ),
    "uniqueness": _Derivation("x(i)", "cofactor(Q,i,i)/rho", _UNIQUENESS, "uniqueness(i)/rho", assumptions=_STATIONARY),
    "gamma": _Derivation(
        _DETERMINANT_SERIES,
        f"eps^2*{_GAMMA}",
        (*_ROW_COFACTORS, *_GAMMA_STEPS),
        "gamma(i)",
        definitions=(_TILTED_GENERATOR,),
    ),
    "exponent": _Derivation(
        f"({_DETERMINANT_SERIES})/rho",
        "eps^2*sum(a, sum(b, x(a)*Q(a,b)*w(a,b)^2))/2",
        (*_UNIQUENESS, *_GAMMA_STEPS),
        "(gamma(i) - eps^2*sum(a, sum(b, uniqueness(a)*Q(a,b)*w(a,b)^2))/2)/rho",
        assumptions=_STATIONARY,
        definitions=(_TILTED_GENERATOR,),
    ),
    # C(a,b,c) is the mean of M(a,b) M(a,c), with M(a,a) = 0, and m(a) that of A(a). The assumption is Theorem 5.1(f).
    "trace": _Derivation(
        "sum(a, sum(b, C(a,b,b)) + sum(b, sum(c, C(a,b,c))))",
        "-2*sum(a, Q(a,a)*m(a))",
        (),
        "sum(a, sum(b, covariance(a,b,b)) + sum(b, sum(c, covariance(a,b,c))) + 2*m(a)*row_sum(a))",
        states=(),
        assumptions=("C(a,b,c) = delta(b,c)*(1 - delta(a,b))*Q(a,b)*m(a)",),
    ),
}

DERIVATION_NAMES = tuple(_DERIVATIONS)


def build_cofactor_certificate(name: str, right: str | None = None) -> Certificate:
    """Build the certificate of one of the derivations that the package includes.

    Parameters
    ----------
    name : str
        One of `DERIVATION_NAMES`.
    right : str, optional
        A replacement for the right side of the claim. The certificate is valid only if it is equivalent.

    Returns
    -------
    dict
        The certificate, which is not checked.

    Examples
    --------
    >>> build_cofactor_certificate("row-cofactors")["axioms"]
    ['adjugate', 'determinant-lemma']
    """
    if not isinstance(name, str) or name not in _DERIVATIONS:
        raise SymCTMCError(f"name must be one of {', '.join(DERIVATION_NAMES)}, not {name!r:.60}")
    derivation = _DERIVATIONS[name]
    return build_derivation_certificate(
        derivation.left,
        derivation.right if right is None else right,
        states=derivation.states,
        assumptions=derivation.assumptions,
        definitions=derivation.definitions,
        steps=derivation.steps,
        reason=derivation.reason,
    )
