"""The templates of the words in a proof. Its equations come from the certificate."""

FACT_NAMES = {
    "row_sum": "the row sums",
    "adjugate_left": "the adjugate identity",
    "adjugate_right": "the adjugate identity",
    "rank_one_update": "the determinant lemma",
    "cofactor_limit": "the continuity of cofactors",
    "eigenvalue_product": "the characteristic polynomial",
    "balance": "the balance equations",
    "normalization": "the normalization",
}
AXIOM_TEMPLATES = {
    "adjugate": r"the adjugate identity $\operatorname{adj}(X) \, X = X \operatorname{adj}(X) = \det(X) \, I$",
    "determinant-lemma": r"the determinant lemma $\det(X + u v') = \det X + v' \operatorname{adj}(X) \, u$",
    "cofactor-continuity": "the continuity of cofactors",
    "characteristic-polynomial": r"the linear term $@rho \varepsilon$ of the characteristic polynomial"
    r" $\det(Q + \varepsilon I)$",
    "feynman-kac": "the Feynman-Kac formula for polynomials in $N$ and $A$",
    "resolvent-expansion": r"the expansion of the resolvent $(@s I - Q)^{-1}$ at $@s = 0$",
}
#: The sentence that defines each piece of notation, by a pattern of the LaTeX that uses it.
DEFINITIONS = {
    r"N\(": "$N(i,j)$ counts the jumps from $i$ to $j$ up to time $@T$",
    r"A\(": "$A(i)$ is the occupation time of $i$ up to time $@T$",
    r"q\(": "$q(i,j)$ is the rate from $i$ to $j$",
    r"\\int_\{0\}\^\{\S+ \\, (?!\(1)|\\tilde": "$@p_i(@t)$ is the probability of $i$ at time $@t$",
    r"P\}?_": r"$P_{\mathit{ij}}(@t)$ is the probability of $j$ at time $@t$, from $i$",
    r"\\delta": r"$\delta_{\mathit{ab}}$ is 1 if $a = b$, and otherwise 0",
    r"\\ast": r"$\ast$ is convolution",
    r"\\kappa": r"$\kappa(X)$ and $\kappa(X, Y)$ are the limits of the mean and the covariance divided by $@T$",
    r"Q\^": "$Q^{(i,j)}$ is the cofactor of the entry in row $i$ and column $j$",
    r"\[\\varepsilon": r"$[\varepsilon^{k}] \, X$ is the coefficient of $\varepsilon^{k}$ in $X$",
    r"h\(": r"$@omega$ is any real matrix; $h$ is analytic in $\varepsilon$",
}

#: The matrices that are easier to read in words than by the entry that their certificate defines.
MATRIX_DESCRIPTIONS = {
    "B": "$B$ be $Q$ with 1 added to the entry $(i,j)$, and 1 subtracted from the entry $(i,i)$",
    "S": r"$S = Q + \varepsilon I$",
}


def _explain_row_sum(matrix: str) -> str:
    return rf"Sum row $i$ of $\operatorname{{adj}}({matrix}) \, {matrix} = \det({matrix}) \, I$."


#: The words that lead to the equations of a lemma, if the list of its reasons is not enough to follow them.
LEMMA_OPENINGS = {
    "singular": f"{_explain_row_sum('Q')} This gives",
    "singular_update": "The rows of $B$ also sum to 0, so in the same way",
    "shifted_determinant": f"{_explain_row_sum('S')} This gives",
    "tilted_determinant": rf"{_explain_row_sum('R')} The terms that are linear in $\varepsilon$ cancel, and the rows of"
    " $Q$ sum to 0, so",
    "shifted_balance": r"Multiply column $i$ of $S \operatorname{adj}(S) = \det(S) \, I$ by $@stationary$. By the"
    " balance equations,",
}
#: The lemmas whose intermediate sides only repeat an earlier lemma.
LEMMAS_WITHOUT_STEPS = ("singular_update", "row_cofactors")

FEYNMAN_KAC = (
    r"Write $\mathcal{L}$ or a tilde for the Laplace transform, with the variable $@s$. Give each $N(a,b)$ a weight"
    " $@omega(a,b)$, and each $A(a)$ a weight $@omega(a,a)$. By the Feynman-Kac formula, the exponential of the"
    r" weighted sum has the mean $@p(0) \, e^{@T R} \, \mathbf{1}$, where $R(a,b) = q(a,b) \, e^{@omega(a,b)}$ for"
    r" $a \ne b$, and $R(a,a) = Q(a,a) + @omega(a,a)$. Its transform is $@p(0) \, (@s I - R)^{-1} \, \mathbf{1}$,"
    " whose derivatives at $@omega = 0$ are the transforms of the moments. Each derivative puts that of $R$ between"
    r" two factors $(@s I - Q)^{-1} = \tilde{P}$, and at the ends $@p(0) \, \tilde{P} = \tilde{@p}$ and"
    r" $\tilde{P} \, \mathbf{1} = \mathbf{1}/@s$. "
)
RECURSION = (
    "The transform of the mean of a product has a term for each order in time of its factors. A factor $A(a)$"
    " contributes the transformed probability of $a$, given the state at the previous factor. A factor $N(a,b)$"
    " contributes that times $q(a,b)$, and leaves the chain in $b$. Equal factors $N$ can also count the same jump. "
)
INVERSION = "Division by $@s$ corresponds to integration, and a product to a convolution. "
POLES = (
    "Long-run cumulants do not depend on the initial distribution, so start in the stationary distribution"
    r" $@stationary$. Then $\tilde{@p}_a = @stationary_a/@s$, and"
    r" $\tilde{P}_{\mathit{ab}} = @stationary_b/@s + D(a,b) + O(@s)$,"
    " where $D$ is the deviation matrix. The coefficient of $@s^{-2}$ in a transform is that of $@T$ in the mean. "
    "In a covariance, the terms in $@T^{2}$ cancel. "
)
