"""The feedback on each of the usual mistakes, and the selection of those that a question can recognize."""

from collections.abc import Iterable, Mapping, Sequence

import sympy as sp

from ...documents.text_writer import render_inline
from ..grading.questions import AnswerKind, Mistake
from ..steps.algebra import expand_fraction, simplify_shortest
from ..steps.builder import DerivationBuilder

#: Templates of the builder. None reveals the correct answer: each names the mistake, and then says what to do.
FEEDBACK = {
    "transposed-generator": "This is $@Q$ transposed. The rate from i to j belongs in row i and column j.",
    "zero-diagonal": "The diagonal is missing. Each diagonal entry of $@Q$ makes its row sum to zero.",
    "positive-diagonal": "The diagonal has the wrong sign. Each row of $@Q$ sums to zero.",
    "transposed-jump-matrix": "This matrix is transposed. Row i holds the probabilities of the jumps out of state i.",
    "rates-for-probabilities": "These are rates, not probabilities. Divide each row by the exit rate of its state.",
    "equal-jump-probabilities": (
        "The jumps out of a state are taken as equally likely. Their probabilities are proportional to their rates."
    ),
    "rate-for-mean": "These are the exit rates. The mean of an exponential holding time is the reciprocal of its rate.",
    "sum-of-means": (
        "The means of the competing transitions were added. The holding time ends at the first of them, so add their"
        " rates."
    ),
    "all-classes": "These are all the communicating classes. Only those that no jump leaves are recurrent.",
    "transient-classes": "These are the transient classes. A class is recurrent if no jump leaves it.",
    "absorbing-states-only": "These are only the absorbing states. Every closed class is recurrent, whatever its size.",
    "transposed": (
        "This solves $@Q @stationary = 0$, which has $@Q$ transposed. The row vector $@stationary$ must satisfy"
        " $@stationary @Q = 0$."
    ),
    "jump-chain": (
        "This uses the stationary distribution of the jump chain in place of $@stationary$. That counts visits,"
        " whereas $@stationary$ also weights each visit by its mean holding time."
    ),
    "reversed-arrows": (
        "This is the answer with the rates of $@Q$ transposed, so that every arrow is reversed. The rate from i to j"
        " belongs in row i and column j."
    ),
    "jumps-for-time": (
        "These are the mean numbers of jumps, from the jump chain. Each step takes the mean holding time of its"
        " state, not one unit of time."
    ),
    "first-holding-time": (
        "These are only the mean holding times. Add the mean time that remains after a jump that misses the target."
    ),
    "first-jump-only": "This counts only the first jump. The chain can also reach the target through other states.",
    "avoided-set-ignored": "This also counts the paths that first visit an avoided state. There the probability is 0.",
    "column-for-row": (
        "This is a column of the transition matrix, which results from $@Q$ transposed. The distribution is a row"
        " vector with $@p' = @p @Q$."
    ),
    "limit-only": "This is the limit for large times. Add the terms that decay, and fit them to the initial state.",
    "sign-of-exponent": "The exponents have the wrong sign. No eigenvalue of $@Q$ has a positive real part.",
    "not-integrated": "These use the probabilities at the end time. Integrate them over time.",
    "long-run-means": (
        "These hold for a chain that starts in its limiting distribution. Integrate the probabilities from the given"
        " initial state."
    ),
    "offered-rate": (
        "Little's law was applied with the arrival rate of the empty system. Use the mean rate of the arrivals that"
        " actually enter."
    ),
    "little-inverted": "Little's law is inverted. The mean time is the mean number divided by the rate of entry.",
    "last-holding-time-omitted": (
        "The time after the last jump is missing. It counts as time in that state, although no jump ends it."
    ),
    "total-time": "The counts were divided by the duration of the path. Use the time in the source state.",
    "jump-frequencies": (
        "These estimate the probabilities of the jump chain. Divide each count by a time, not by a number of jumps."
    ),
    "standard-deviation": "This is the standard deviation. The question asks for the variance.",
    "horizon-for-occupation-time": (
        "This divides by the duration of the path. Only the time spent in the source state informs about the rate."
    ),
    "horizon-omitted": "This is the variance for one unit of time. Take the duration of the path into account.",
}


def normalize_answer(answer: Iterable[sp.Basic], kind: AnswerKind) -> tuple[sp.Basic, ...]:
    """Put sets in a canonical order, and cancel the rational functions of the parameters."""
    if kind is AnswerKind.STATE_SETS:
        return tuple(sorted(answer, key=lambda members: min(members.args)))
    return tuple(
        simplify_shortest(value) if value.free_symbols and value.is_rational_function() else value for value in answer
    )


def _are_equal(left: Sequence[sp.Basic], right: Sequence[sp.Basic], kind: AnswerKind) -> bool:
    if kind is AnswerKind.STATE_SETS:
        return left == right
    differences = (a - b for a, b in zip(left, right, strict=True) if a != b)
    return all(not difference.is_Rational and expand_fraction(difference) == 0 for difference in differences)


def collect_mistakes(
    answer: Sequence[sp.Basic],
    wrong_answers: Mapping[str, Iterable[sp.Basic]],
    kind: AnswerKind,
    builder: DerivationBuilder,
) -> tuple[Mistake, ...]:
    """Drop the mistakes that lead to ``answer``, and merge those that lead to the same wrong answer."""
    mistakes: list[Mistake] = []
    for name, values in wrong_answers.items():
        wrong_answer = normalize_answer(values, kind)
        if _are_equal(wrong_answer, answer, kind):
            continue
        feedback = render_inline(builder.fill_template(FEEDBACK[name]), has_math=True)
        for index, other in enumerate(mistakes):
            if _are_equal(wrong_answer, other.answer, kind):
                merged_feedback = f"{other.feedback} Another mistake gives the same answer: {feedback}"
                mistakes[index] = Mistake(f"{other.name}+{name}", other.answer, merged_feedback)
                break
        else:
            mistakes.append(Mistake(name, wrong_answer, feedback))
    return tuple(mistakes)
