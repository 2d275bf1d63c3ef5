"""The claims on moments in Albert's Theorems 5.1, 6.1, 6.9 and 6.10 and Corollary 6.6, for every number of states."""

from types import MappingProxyType

_RESIDUAL_IJ = "(N(i,j) - q(i,j)*A(i))"
_RESIDUAL_RS = "(N(r,s) - q(r,s)*A(r))"
_SAME_TRANSITION = "delta(i,r)*delta(j,s)"

#: The left and the right side of each claim. The claim "stationary-count-variance" needs the assumption "stationary".
MOMENT_CLAIMS = MappingProxyType(
    {
        "count-mean": ("N(i,j)", "q(i,j)*integral(p(i))"),
        "time-mean": ("A(i)", "integral(p(i))"),
        "count-product": (
            "N(i,j)*N(r,s)",
            "q(i,j)*q(r,s)*(integral(p(r), P(s,i)) + integral(p(i), P(j,r)))"
            f" + {_SAME_TRANSITION}*q(i,j)*integral(p(i))",
        ),
        "time-product": ("A(i)*A(r)", "integral(p(r), P(r,i)) + integral(p(i), P(i,r))"),
        "count-time-product": ("N(r,s)*A(i)", "q(r,s)*(integral(p(i), P(i,r)) + integral(p(r), P(s,i)))"),
        "residual-product": (f"{_RESIDUAL_IJ}*{_RESIDUAL_RS}", f"{_SAME_TRANSITION}*q(i,j)*integral(p(i))"),
        "many-paths-limit": ("E(N(i,j))/E(A(i))", "q(i,j)"),
        "many-paths-covariance": (
            f"{_RESIDUAL_IJ}*{_RESIDUAL_RS}/(E(A(i))*E(A(r)))",
            f"{_SAME_TRANSITION}*q(i,j)/integral(p(i))",
        ),
        "residual-mean-square": (f"({_RESIDUAL_IJ}/T)^2", "q(i,j)*integral(p(i))/T^2"),
        "stationary-count-variance": (
            "E(N(i,j)^2) - E(N(i,j))^2",
            "2*q(i,j)^2*pi(i)*integral(P(j,i)) + q(i,j)*pi(i)*T - (q(i,j)*pi(i)*T)^2",
        ),
        "long-path-limit": ("cumulant(N(i,j))/cumulant(A(i))", "q(i,j)"),
        "long-path-covariance": (
            f"cumulant({_RESIDUAL_IJ}/pi(i), {_RESIDUAL_RS}/pi(r))",
            f"{_SAME_TRANSITION}*q(i,j)/pi(i)",
        ),
    }
)
