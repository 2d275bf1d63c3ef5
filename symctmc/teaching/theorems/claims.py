"""Albert's theorems that have a proof for any number of states: their parts, and the certificate of each part."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...verification.certificates.building import Certificate, build_moment_certificate
from ...verification.certificates.cofactors import build_cofactor_certificate
from ...verification.certificates.moments import MOMENT_CLAIMS


@dataclass(frozen=True)
class Part:
    """A claim with a certificate. ``letter`` is Albert's letter for it, if it can be requested alone."""

    title: str
    build_certificate: Callable[[], Certificate]
    letter: str = ""


@dataclass(frozen=True)
class Theorem:
    """``remainder`` is a template that says which steps of the theorem the certificates do not cover."""

    name: str
    title: str
    parts: tuple[Part, ...]
    remainder: str = ""


def _make_moment_part(title: str, name: str, letter: str = "", assumptions: tuple[str, ...] = ()) -> Part:
    left, right = MOMENT_CLAIMS[name]
    states = sorted(set(re.findall(r"\b[ijrs]\b", f"{left} {right}")))
    return Part(title, partial(build_moment_certificate, left, right, states, assumptions), letter)


def _make_cofactor_part(title: str, name: str) -> Part:
    return Part(title, partial(build_cofactor_certificate, name))


_MOMENT_PARTS = (
    _make_moment_part("the mean jump count", "count-mean", "a"),
    _make_moment_part("the mean occupation time", "time-mean", "b"),
    _make_moment_part("products of jump counts", "count-product", "c"),
    _make_moment_part("products of occupation times", "time-product", "d"),
    _make_moment_part("products of a jump count and an occupation time", "count-time-product", "e"),
    _make_moment_part("the residuals are uncorrelated", "residual-product", "f"),
)

THEOREMS = {
    "5.1": Theorem("Theorem 5.1", "moments of jump counts and occupation times", _MOMENT_PARTS),
    "6.1": Theorem(
        "Theorem 6.1",
        "the estimator from many paths",
        (
            _make_moment_part("the value of the limit", "many-paths-limit"),
            _make_moment_part("the covariances of the linearized errors", "many-paths-covariance"),
        ),
        r"Over $n$ independent paths, the estimator $\hat{q}(i,j)$ is the total of $N(i,j)$ divided by the total of"
        " $A(i)$. Assume that $E[A(i)] > 0$, which means that a path can reach $i$. By the strong law of large"
        " numbers, the estimator tends to the first ratio with probability 1. Its error is the total of"
        " $N(i,j) - q(i,j) A(i)$ divided by that of $A(i)$. So by the central limit theorem, the errors times"
        r" $\sqrt{n}$ tend to a normal distribution with mean 0 and the covariances above.",
    ),
    "6.4": Theorem(
        "Lemma 6.4", "cofactors are constant along each row", (_make_cofactor_part("the claim", "row-cofactors"),)
    ),
    "6.5": Theorem(
        "Theorem 6.5",
        "the limiting moment generating function",
        (
            _make_cofactor_part("the product of the non-zero eigenvalues", "rho"),
            _make_cofactor_part("the determinant of the tilted generator", "gamma"),
            _make_cofactor_part("the exponent", "exponent"),
        ),
        r"Let $Q$ be a generator with one closed class, so that 0 is a simple eigenvalue and $@rho \ne 0$. Put"
        r" $\varepsilon = 1/\sqrt{@t}$ and $@omega(a,a) = 0$, and choose $h$ so that"
        r" $R(a,b) = Q(a,b) \, e^{-\varepsilon @omega(a,b)}$ for $a \ne b$, with $h(a,a) = 0$. By Theorem 6.2, the row"
        r" sums of $\exp(@t R)$ are then the means of $e^{-X}$ from each state, where $X$ is the sum of"
        r" $\varepsilon \, @omega(a,b) \, (N(a,b) - q(a,b) A(a))$ up to time $@t$. One eigenvalue of $R$ is asymptotic"
        r" to $\det R/@rho$, and the others tend to the non-zero eigenvalues of $Q$. So the logarithm of each mean"
        r" tends to the limit of $@t \det R/@rho$, which is the coefficient of $\varepsilon^{2}$ in the last claim.",
    ),
    "6.6": Theorem(
        "Corollary 6.6",
        "the residuals grow more slowly than time",
        (_make_moment_part("the mean square", "residual-mean-square"),),
        "The integral is at most $@T$, so the mean square is at most $q(i,j)/@T$. By Chebyshev's inequality,"
        r" $(N(i,j) - q(i,j) A(i))/@T$ tends to 0 in probability as $@T \to \infty$.",
    ),
    "6.7": Theorem(
        "Lemma 6.7",
        "the stationary distribution from cofactors",
        (
            _make_cofactor_part("the cofactors solve the balance equations", "balance"),
            _make_cofactor_part("the solution is normalized", "normalization"),
            _make_cofactor_part("there is no other solution", "uniqueness"),
        ),
        r"If $Q$ is a generator, $@rho \ne 0$ means that the chain has one closed class. By the ergodic theorem, the"
        " solution is then non-negative, and the distribution at time $@t$ tends to it from every initial"
        " distribution.",
    ),
    "6.9": Theorem(
        "Theorem 6.9",
        "the variance of a jump count in equilibrium",
        (_make_moment_part("the variance", "stationary-count-variance", assumptions=("stationary",)),),
        "This variance is one step of Albert's proof. The theorem itself says that, with probability 1, $N(i,j)/@T$"
        " tends to $q(i,j) @stationary_i$ and $A(i)/@T$ tends to $@stationary_i$. That follows from the ergodic"
        " theorem.",
    ),
    "6.10": Theorem(
        "Theorem 6.10",
        "the estimator from one long path",
        (
            _make_moment_part("the value of the limit", "long-path-limit"),
            _make_moment_part("the covariances of the linearized errors", "long-path-covariance"),
        ),
        "Assume that the chain is irreducible, so that every $@stationary_i > 0$. By the ergodic theorem, the"
        r" estimator $\hat{q}(i,j) = N(i,j)/A(i)$ tends to the first ratio with probability 1. Its error is"
        " $(N(i,j) - q(i,j) A(i))/A(i)$, and $A(i)/@T$ tends to $@stationary_i$. So by the central limit theorem for"
        r" martingales, the errors times $\sqrt{@T}$ tend to a normal distribution with mean 0 and the covariances"
        " above. Lemma 6.7 gives $@stationary_i$ in cofactors.",
    ),
}
