"""Grading of one answer: equivalent forms, rounding, feedback and limits."""

import pickle
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import pytest
import sympy as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.teaching.grading.questions import AnswerKind, Mistake, Question

CHAIN = sc.Chain({(1, 2): 1, (2, 1): 3})
t, arrival, service = sc.symbols("t lambda mu")
R = sp.Rational


def make_question(*answer, labels=None, shape=None, variables=(t,), **fields):
    labels = labels or [f"π({index + 1})" for index in range(len(answer))]
    answer = tuple(map(sp.sympify, answer))
    return Question(
        "topic", 2, CHAIN, "", answer, shape or (len(answer),), tuple(labels), variables=variables, **fields
    )


JUMP_CHAIN = Mistake("jump-chain", (R(1, 2), R(1, 2)), "This is the jump chain's distribution.")
QUESTIONS = {
    "stationary": make_question(R(3, 4), R(1, 4), kind=AnswerKind.DISTRIBUTION, mistakes=(JUMP_CHAIN,), variables=()),
    "named": make_question(R(2, 3), R(1, 3), labels=["π(up)", "π(down)"], kind=AnswerKind.DISTRIBUTION),
    "queue": make_question(*(R(weight, 15) for weight in (8, 4, 2, 1)), labels=[f"π({index})" for index in range(4)]),
    "equal": make_question(R(1, 4), R(1, 4), R(1, 2)),
    "measures": make_question(R(4, 7), R(1, 7), R(2, 3), labels=["L", "P_loss", "W"]),
    "hours": make_question(R(9, 5), labels=["m₀"], units=("hours",)),
    "repair": make_question(
        R(12, 5), 3, R(4, 5), labels=["L", "λ_eff", "W"], units=("machines", "failures per week", "weeks")
    ),
    "holding": make_question(R(1, 2), R(1, 3), R(1, 2), labels=["E[H₀]", "E[H₁]", "E[H₂]"]),
    "near-uniform": make_question(R(6, 13), R(7, 13), kind=AnswerKind.DISTRIBUTION, mistakes=(JUMP_CHAIN,)),
    "scalar": make_question(R(9, 5)),
    "third": make_question(R(4, 3)),
    "small": make_question(R(1, 810)),
    "times": make_question(R(3, 2), sp.oo, labels=["k₁", "k₃"]),
    "transient": make_question(
        R(3, 4) + sp.exp(-4 * t) / 4, R(1, 4) - sp.exp(-4 * t) / 4, kind=AnswerKind.DISTRIBUTION
    ),
    "function": make_question(R(2, 3) + sp.exp(-7 * t / 3) / 3),
    "defective": make_question(1 - sp.exp(-2 * t) - 2 * t * sp.exp(-2 * t)),
    "cycle": make_question(R(1, 3) + 2 * sp.exp(-3 * t / 2) * sp.cos(sp.sqrt(3) * t / 2) / 3),
    "root": make_question((3 - sp.sqrt(5)) / 2),
    "symbolic": make_question(
        service / (arrival + service),
        arrival / (arrival + service),
        variables=(arrival, service),
        kind=AnswerKind.DISTRIBUTION,
    ),
    "symbolic-time": make_question(
        (service + arrival * sp.exp(-(arrival + service) * t)) / (arrival + service), variables=(arrival, service, t)
    ),
    "subscript": make_question(sc.symbols("mu_1") / 2, variables=sc.symbols("mu_1 mu_2")),
    "generator": make_question(-1, 1, 3, -3, shape=(2, 2), labels=["q(1,1)", "q(1,2)", "q(2,1)", "q(2,2)"]),
    "classes": make_question(
        sp.FiniteSet(0, 1), sp.FiniteSet(3), labels=["1", "2", "10", "μ"], kind=AnswerKind.STATE_SETS
    ),
}
CORRECT_ANSWERS = {
    "stationary": [
        *(
            "3/4, 1/4",
            "6/8 2/8",
            "(0.75, 0.25)",
            "[.75; .25]",
            "3/4\n1/4",
            "¾ ¼",
            "75%, 25 %",
            "3/4,1/4.",
            "<3/4, 1/4>",
        ),
        *("0,75; 0,25", "0,75 0,25", "(0,75, 0,25)", "0.75,0.25", "3 / 4 and 1 / 4", "７５％，２５％", "7.5e-1 2.5E-1"),
        *("π = (3/4, 1/4)", "pi_2 = 1/4, pi_1 = 3/4", "π₂=¼; π₁=¾", "pi(2) = 1/4 pi(1) = 3/4", "{2: 0.25, 1: 0.75}"),
        *(
            "(π2, π1) = (1/4, 3/4)",
            "pi1 = 3/4 = 0.75\npi2 = 1/4 = 0.25",
            "P(X=2) = 1/4, P(X=1) = 3/4",
            "π1=0,75, π2=0,25",
        ),
        *(
            "(1/4)(3, 1)",
            "1/4 (3 1)",
            "[3, 1]/4",
            "0.25·(3, 1)",
            "(3/4, 1/4)^T",
            "(3/4, 1/4)ᵀ",
            "π = ¼(3,1) = (.75,.25)",
        ),
        *(r"$\pi = \left(\frac{3}{4}, \dfrac14\right)$", r"\begin{pmatrix} 3/4 & 1/4 \end{pmatrix}", "'3/4, 1/4"),
        *(r"\pi_{1} = \frac{3}{4}, \quad \pi_{2} = 25\%", "1 - 1/4, 1/(1+3)", "np.array([0.75, 0.25])", "3/4\t1/4"),
        *("state 2: 1/4, state 1: 3/4", "pi_1 = 3pi_2 = 3/4, pi_2 = 1/4"),
        *("3/4 = 0.75, 1/4 = 0.25", "3/4 (0.75), 1/4 (0.25)", "pi1 = 0.75 (75%), pi2 = 0.25 (25%)", "~0.75, ~0.25"),
        *("- 3/4\n- 1/4", "steady-state distribution: (3/4, 1/4)", "pi^T = (3/4, 1/4)", "P_2 = 1/4, P_1 = 3/4"),
    ],
    "hours": ["1.8 hours", "1.8h", "9/5 hr.", "m0 = 9/5 Hours = 1.8 hours", "about 1.8 hours", r"1.8\,\text{hours}"],
    "repair": [
        "2.4 machines, 3 per week, 0.8 weeks",
        "W = 4/5 wk, L = 12/5, λeff = 3/week",
        "2.4 3 failures per week 0.8",
        "2.4, 3 week⁻¹, 0.8 week",
    ],
    "holding": ["E[H0] = E[H2] = 1/2, E[H1] = 1/3"],
    "named": [
        "0.7, 0.3",
        f"{1 - 1 / 3}, {1 - 2 / 3}",
        "0.67, 0.33",
        "0.667 0.33333",
        "down: 1/3, Up: 2/3",
        "pi_1 = 2/3, pi_2 = 1/3",
        "66.7%, 33.3%",
        f"{2 / 3}, {1 / 3}",
    ],
    "queue": ["(8,4,2,1)/15", "0.53 0.27 0.13 0.07", "p3=1/15, p0=8/15, p1=4/15, p2=2/15", "8/15 (1, 1/2, 1/4, 1/8)"],
    "equal": ["pi_3 = 1/2, pi_1 = pi_2 = 1/4", "0.25, 0.25, 0.5"],
    "scalar": [
        "1.8",
        "1,8",
        "=9/5",
        "1 4/5",
        "1⅘",
        "E[T] = 18/10",
        "t = 1.80",
        "W = L/λ = 9/5",
        "180%",
        "≈ 1.8",
        "9÷5",
        "The mean time is 1.8.",
        r"1\frac{4}{5}",
    ],
    "measures": [
        "L = 4/7, P_loss = pi_2 = 1/7, W = 2/3",
        "W = 2/3, L = 4/7, P(loss) = 1/7",
        "L = 0.571; W = L/λ = 0.667; π_2 = 14.3%",
    ],
    "third": ["1.3", "1.333", "1,33", "4/3 ≈ 1.33"],
    "small": ["0.0012", "1.23e-3", "1.2 × 10⁻³", "1.235*10^(-3)", "0.12%", "1.2 x 10^-3", "1/810 = 0.001"],
    "times": ["3/2, ∞", "1.5 inf", r"3/2; +\infty", "k3 = Infinity, k1 = 1.5"],
    "transient": [
        *("3/4 + 1/4 e^(-4t), 1/4 - 1/4 e^(-4t)", "(3+exp(-4*t))/4; (1−e⁻⁴ᵗ)/4", "0.75+0.25e^-4t 0.25-0.25e^-4t"),
        *("(3/4, 1/4) + e^{-4t}(1/4, -1/4)", "p_12(t) = 1/4(1 - e^-4t), p_11(t) = 3/4 + 1/4e^-4t"),
        *("1 - (1 - (e^(-2t))^2)/4, (e^(4t) - 1)/(4e^(4t))", "1/4 (3 + e**(-4t), 1 - Exp[-4 t])"),
        "3/4 + (cosh 4t - sinh 4t)/4, e^(-2t) sinh(2t)/2",
    ],
    "function": ["0.67 + 0.33e^(-2.3t)", "0.333(2 + exp(-7t/3))", "1 - 0.33(1 - e^-2.33t)", "0,667 + 0,333 e^(-2,33t)"],
    "defective": ["1 - (1+2t)e^-2t", "1 - e^(-2t) - 2te^(-2t)", "1 - e^-2t(1 + 2t)", "1-exp(-2T)-2Texp(-2T)"],
    "cycle": [
        "1/3 + 2/3 e^(-1.5t) cos(√3 t/2)",
        "0.333 + 0.667 cos(0.866t) e^(-1.5t)",
        "(1 + 2cos(-sqrt(3/4)t)/e^(3t/2))/3",
    ],
    "root": ["2/(3 + sqrt5)", "0.382", r"\frac{3-\sqrt{5}}{2}"],
    "symbolic": [
        *("μ/(λ+μ), λ/(λ+μ)", "mu/(lambda + mu) lambda/(lambda + mu)", "1/(λ+µ) (µ, λ)", "(1, λ/μ)/(1 + λ/μ)"),
        *(r"\frac{\mu}{\lambda+\mu}, 1 - \frac\mu{\mu+\lambda}", "μ²/(λμ+μ²), 2λ/(2λ+2μ)", "𝜇/(𝜆+𝜇), 𝜆/(𝜆+𝜇)"),
    ],
    "symbolic-time": ["μ/(λ+μ) + λ/(λ+μ) e^(-(λ+μ)t)", "(μ + λe^-(λ+μ)t)/(λ+μ)", "(μ + λ e^-λt e^-μt)/(λ+μ)"],
    "subscript": ["μ₁/2", "0.5mu1", r"\frac{1}{2}\mu_{1}", "1/2 mu_1"],
    "generator": [
        *("[[-1, 1], [3, -3]]", "[-1 1; 3 -3]", "−1 1\n3 −3", "-1, 1, 3, -3", "Q = (-1, 1), (3, -3)", "[-1 1][3 -3]"),
        *(
            r"\begin{bmatrix} -1 & 1 \\ 3 & -3 \end{bmatrix}",
            "q21=3, q22=-3, q11=-1, q12=1",
            "[-1 3; 1 -3]'",
            "-[1 -1; -3 3]",
        ),
        "[[-1  1]\n [ 3 -3]]",
    ],
    "classes": [
        "{1, 2}, {μ}",
        "{mu} and {2,1}",
        "1 2; μ",
        r"C1 = \{1,2\}, C2 = \{\mu\}",
        "{{1,2},{μ}}",
        "Recurrent classes: {1,2}, {μ}; transient: {10}",
    ],
}
WRONG_ANSWERS = [
    ("stationary", "3, 1", "not normalized: divide"),
    ("stationary", "1, 0.33", "not normalized: divide"),
    ("stationary", "75, 25", "not normalized: divide"),
    ("stationary", "1/2, 1/3", "must sum to 1"),
    ("symbolic", "1, λ/μ", "not normalized: divide"),
    ("stationary", "0.5 0.5", "jump chain"),
    ("stationary", "1/4, 3/4", "wrong order"),
    ("stationary", "pi_2 = 3/4, pi_1 = 1/4", "wrong order"),
    ("stationary", "(π2, π1) = (3/4, 1/4)", "wrong order"),
    ("stationary", "pi_1 = 3/4, pi_1 = 1/4", "labels do not match"),
    ("stationary", "pi_0 = 3/4, pi_1 = 1/4", "labels do not match"),
    ("stationary", "3/4", "has 1 value, but the question asks for 2"),
    ("stationary", "3/4 1/4 0", "has 3 values"),
    ("stationary", "1, 0", "2 of the 2 values"),
    ("stationary", "0.8, 0.2", "too few digits"),
    ("stationary", "(1/2, 1/2) = (3/4, 1/4)", "jump chain"),
    ("stationary", "0.7500000000000000000000001, 1/4", "not correctly rounded"),
    ("stationary", "3/4 + 10^-100, 1/4 - 10^-100", "Not correct"),
    ("stationary", "1/(4/3, 4)", "divisor"),
    ("stationary", "(3/4, 1/4", "not closed"),
    ("stationary", "", "No answer"),
    ("stationary", "__import__('os')", "cannot be read"),
    ("named", "0.66, 0.33", "truncated"),
    ("named", "0.667, 0.334", "not correctly rounded"),
    ("named", "667/1000, 333/1000", "Not correct"),
    ("scalar", "9 ⅕", "Not correct"),
    ("scalar", r"9\frac{1}{5}", "Not correct"),
    ("scalar", "x is not 1.8", "cannot be read"),
    ("measures", "W = 4/7, p = 1/7, L = 2/3", "wrong order"),
    ("scalar", "2", "Not correct"),
    ("scalar", "1.8 or 2", "it has 'or'"),
    ("scalar", "1000(10.0 - 10)", "Not correct"),
    ("scalar", "9/5 + 1/0", "divides by zero"),
    ("scalar", "2027-09-05", "is a date"),
    ("scalar", "5-Sep", "is a date"),
    ("scalar", "-9/5", "signs"),
    ("third", "1,333", "decimals or thousands"),
    ("third", "1.3/1.0", "Not correct"),
    ("small", "0.00", "too few digits"),
    ("small", "0.002", "Not correct"),
    ("times", "3/2, 10^100", "1 of the 2"),
    ("times", "3/2, -inf", "infinity"),
    ("function", "0.66 + 0.33e^(-2.3t)", "Not correct"),
    ("function", "0.67 + 0.33e^(-2.4t)", "Not correct"),
    ("function", "0.7 + 0.3e^(-7t/3)", "too few digits"),
    ("function", "0.67", "Not correct"),
    ("function", "(10.0 - 10)*100 + 0.33e^(-2.3t)", "Not correct"),
    ("function", "2/3 + e^-7t/3/3", "ambiguous"),
    ("function", "2/3 + e^(-7x/3)/3", "'x' is not a symbol"),
    ("defective", "1 - (1+2t)e^(-2)t", "Not correct"),
    ("defective", "1 - (1+2t)e^(-2t) + 10^-200 e^-t", "Not correct"),
    ("root", "2/(3 + √5) + 10^-200", "could not be compared"),
    ("subscript", "1/2mu_1", "ambiguous"),
    ("subscript", "mu_2/2", "Not correct"),
    ("generator", "[-1 3; 1 -3]", "transposed"),
    ("generator", "-1, 1, 3; -3", "2 rows and 2 columns"),
    ("stationary", "1, 1", "jump chain's distribution. The values are also not normalized"),
    ("stationary", "-3, -1", "must sum to 1"),
    ("stationary", "3/4 = 0.85, 1/4 = 0.25", "must sum to 1"),
    ("named", "0.6, 0.4", "2 of the 2 values"),
    ("classes", "transient: {1, 2}, {μ}", "Not correct"),
    ("classes", "{1, 2, μ}", "Not correct"),
    ("classes", "{1, 2}, {10}, {μ}", "Not correct"),
    ("classes", "{1, 2}, {2, μ}", "overlap"),
    ("classes", "{1, 2}, {7}", "'7' is not a state"),
]


@pytest.mark.parametrize(("name", "text"), [(name, text) for name, texts in CORRECT_ANSWERS.items() for text in texts])
def test_equivalent_form_is_accepted(name, text):
    grade = QUESTIONS[name].grade_answer(text)
    assert (grade.is_correct, grade.feedback, grade.points) == (True, "Correct.", 2)


@pytest.mark.parametrize(("name", "text", "expected_feedback"), WRONG_ANSWERS)
def test_wrong_answer_gets_feedback(name, text, expected_feedback):
    grade = QUESTIONS[name].grade_answer(text)
    assert (grade.is_correct, grade.points) == (False, 0)
    assert expected_feedback in grade.feedback


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("stationary", "pi != (3/4, 1/4)"),
        ("stationary", "not: 3/4, 1/4"),
        ("stationary", "1 - pi = (3/4, 1/4)"),
        ("stationary", "2pi = (3/4, 1/4)"),
        ("stationary", "pi2 = 3/4, 1/4"),
        ("stationary", "3/4, 1/4, 0"),
        ("near-uniform", "0.5, 0.5"),
        ("generator", "Q^T = [-1 1; 3 -3]"),
        ("generator", "-Q = [-1 1; 3 -3]"),
        ("holding", "E[H0] = E[H1] = 1/2, E[H1] = 1/3, E[H2] = 1/2"),
        ("transient", "p1'(t) = (3 + e^-4t)/4, p2'(t) = (1 - e^-4t)/4"),
        ("third", "1.3(3)"),
        ("scalar", "1.8 hours"),
        ("scalar", "2 +- 0.2"),
        ("hours", "m1 = 1.8"),
        ("hours", "1.8 minutes"),
        ("hours", "1.8 m"),
        ("hours", "1.8 per hour"),
        ("hours", "1.8 hours^2"),
        ("hours", "time in minutes: 1.8"),
        ("repair", "2.4 weeks, 3, 0.8 machines"),
        ("repair", "2.4, 3 weeks, 0.8"),
        ("repair", "2.4, 3 per hour, 0.8"),
        ("classes", "recurrent: {1, 2}, {μ}; transient: {2, 10}"),
    ],
)
def test_doubtful_answer_is_marked_for_review(name, text):
    grade = QUESTIONS[name].grade_answer(text)
    assert (grade.points, grade.needs_review) == (0, True)


@pytest.mark.parametrize(
    ("text", "expected_cause"),
    [
        ("9^(9^9)", "too large"),
        ("((t+1)^200+1)^200", "too large"),
        ("1e999999999", "too large"),
        ("exp((t + 4.5)^200)", "too large"),
        ("(t+1)^300", "limit of the degree"),
        ("e^(10^50)", "too large"),
        ("exp(exp(exp(9)))", "another function"),
        ("(" * 500 + "1" + ")" * 500, "nested too deeply"),
        ("-" * 500 + "1", "nested too deeply"),
        ("sqrt " * 500 + "2", "cannot be read"),
        (r"\frac{1}{" * 300 + "2" + "}" * 300, "nested too deeply"),
        ("1+" * 3000 + "1", "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_oversized_answer_is_refused(text, expected_cause):
    grade = QUESTIONS["function"].grade_answer(text)
    assert grade.needs_review
    assert expected_cause in grade.feedback


@pytest.mark.parametrize("sign", [1, -1])
def test_root_that_is_imaginary_for_some_parameters(sign):
    root = sp.sqrt(sign * (arrival - service))
    question = make_question(sp.sinh(root * t) / root, variables=(arrival, service, t))
    assert question.grade_answer(f"(exp({root}*t) - exp(-{root}*t))/(2*{root})").is_correct
    assert not question.grade_answer(f"cosh({root}*t)").is_correct


def test_answer_is_not_executed(tmp_path):
    path = tmp_path / "created"
    QUESTIONS["scalar"].grade_answer(f"__import__('pathlib').Path({str(path)!r}).touch()")
    assert not path.exists()


def test_feedback_escapes_control_characters():
    assert r"'\x1b' is not expected" in QUESTIONS["scalar"].grade_answer("\x1b1").feedback


def test_answer_must_be_text():
    with pytest.raises(sc.SymCTMCError, match="text must be of type str"):
        QUESTIONS["scalar"].grade_answer(None)


def test_grade_pickles():
    grade = QUESTIONS["scalar"].grade_answer("1.8")
    assert pickle.loads(pickle.dumps(grade)) == grade


FRACTIONS = st.builds(Fraction, st.integers(1, 400), st.integers(1, 400))


@st.composite
def write_fraction(draw, value):
    factor = draw(st.integers(1, 5))
    template = draw(st.sampled_from(["{}/{}", "({})/({})", r"\frac{{{}}}{{{}}}", "{}÷{}", "{}*{}^(-1)", "{}·{}⁻¹"]))
    return template.format(value.numerator * factor, value.denominator * factor)


@st.composite
def write_list(draw, texts):
    if draw(st.booleans()):
        label = draw(st.sampled_from(["pi_{} = ", "π({})=", r"\pi_{{{}}} = ", "p{}: "]))
        texts = draw(st.permutations([label.format(number) + text for number, text in enumerate(texts, 1)]))
    separator = draw(st.sampled_from([", ", ";", " ", "\n"]))
    return draw(st.sampled_from(["{}", "({})", "[ {} ]"])).format(separator.join(texts))


@settings(max_examples=200)
@given(st.lists(FRACTIONS, min_size=1, max_size=5), st.data())
def test_rewritten_list_is_accepted_only_if_unperturbed(values, data):
    question = make_question(*values)
    error = data.draw(st.sampled_from([0, 0, 1, Fraction(1, 1000), Fraction(1, 10**40)]))
    values[data.draw(st.integers(0, len(values) - 1))] += error
    text = data.draw(write_list([data.draw(write_fraction(value)) for value in values]))
    assert question.grade_answer(text).is_correct == (error == 0), text


@settings(max_examples=200)
@given(FRACTIONS, st.integers(2, 10), st.sampled_from([-1, 0, 1]))
def test_decimal_is_accepted_only_if_correctly_rounded(value, digit_count, offset):
    quotient = Decimal(value.numerator) / value.denominator
    unit = Decimal(10) ** min(-1, quotient.adjusted() - digit_count + 1)
    assume((value / Fraction(unit)).denominator != 2)
    decimal = quotient.quantize(unit, ROUND_HALF_UP) + offset * unit
    assert make_question(value).grade_answer(f"{decimal:f}").is_correct == (offset == 0)


@settings(max_examples=100)
@given(st.dictionaries(st.integers(1, 9), FRACTIONS, min_size=1, max_size=3), st.booleans(), st.data())
def test_rewritten_function_is_accepted_only_if_unperturbed(coefficients, is_perturbed, data):
    question = make_question(sum(R(value) * sp.exp(-rate * t) for rate, value in coefficients.items()))
    if is_perturbed:
        rate = data.draw(st.sampled_from(sorted(coefficients)))
        coefficients[rate + data.draw(st.sampled_from([0, 10]))] = coefficients.pop(rate) + Fraction(1, 10**6)
    forms = st.sampled_from([" e^(-{}t)", "e^-{}t", "*exp(-{}*t)", " e^{{−{} t}}", "/e^({}t)", "(e^(-t/2))^(2*{})"])
    terms = [data.draw(write_fraction(value)) + data.draw(forms).format(rate) for rate, value in coefficients.items()]
    text = " + ".join(data.draw(st.permutations(terms)))
    assert question.grade_answer(text).is_correct != is_perturbed, text


FRAGMENTS = [*"0123..,,;/*^+-=:%()()[]{} \n'_te∞√²½λ\\", "exp", "cos", "log", "pi_1", r"\frac", "1e9", "(1,2)", "0.33"]


@settings(max_examples=500)
@given(st.sampled_from(sorted(QUESTIONS)), st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join) | st.text())
def test_any_text_gets_printable_feedback(name, text):
    feedback = QUESTIONS[name].grade_answer(text).feedback
    assert feedback.endswith(".")
    assert feedback.isprintable()
