"""Proofs for any number of states: their steps are true, and they are those of the verified statements."""

import ast
import operator
from functools import cache
from itertools import pairwise

import pytest
import sympy as sp

import symctmc as sc
from proofs_checks.albert import STATEMENTS
from proofs_checks.oracles.claim_text import TextEvaluator
from proofs_checks.proofs import Proof
from symctmc.teaching.theorems.claims import THEOREMS
from symctmc.verification.certificates import cofactors
from symctmc.verification.certificates.steps import list_lemmas, list_matrices, list_moment_cases

CHAIN = sc.Chain(
    [[-17, 2, 4, 11], [3, -15, 5, 7], [13, 6, -20, 1], [8, 9, 10, -27]], states=range(4), initial={0: "1/3", 2: "2/3"}
)
CERTIFICATES = {
    f"{number} {part.title}": part.build_certificate() for number, theorem in THEOREMS.items() for part in theorem.parts
}
EPS = sp.Symbol("eps")
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
OPERATORS |= {ast.Div: operator.truediv, ast.Pow: operator.pow}


def select_certificates(method):
    return [pytest.param(value, id=name) for name, value in CERTIFICATES.items() if value["method"] == method]


def derive_text(*arguments, **options):
    return " ".join(sc.derive(*arguments, **options).text(200).split())


def parse_text(text):
    return ast.parse(text.replace("^", "**"), mode="eval").body


def make_matrix_evaluator(matrices):
    """Evaluate the text of a derivation on one chain of 3 states, with SymPy's determinants."""
    chain = sc.Chain([[-6, 2, 4], [3, -8, 5], [13, 7, -20]], states=range(3))
    Q = chain.generator.matrix
    definitions = {parse_text(head).func.id: (parse_text(head), parse_text(entry)) for head, entry in matrices.items()}
    arrays = {
        "Q": lambda a, b: Q[a, b],
        "delta": lambda a, b: sp.Integer(a == b),
        "x": lambda a: chain.stationary()[a],
        "w": lambda a, b: sp.Integer(a - 2 * b),
        "remainder": lambda a, b: sp.Integer(a + b * b),
    }

    @cache
    def build_matrix(name, *parameters):
        if name == "Q":
            return sp.Matrix(Q)
        head, entry = definitions[name]
        names = [argument.id for argument in head.args]
        return sp.Matrix(
            3, 3, lambda a, b: evaluate(entry, dict(zip(names, (*parameters, int(a), int(b)), strict=True)))
        )

    def read_matrix(node, states):
        if isinstance(node, ast.Name):
            return build_matrix(node.id)
        return build_matrix(node.func.id, *(states[argument.id] for argument in node.args))

    def evaluate(node, states):
        match node:
            case ast.Constant(value):
                return sp.Integer(value)
            case ast.Name(name):
                return {"eps": EPS, "rho": chain.rho()}[name]
            case ast.UnaryOp(_, operand):
                return -evaluate(operand, states)
            case ast.BinOp(left, operation, right):
                return OPERATORS[type(operation)](evaluate(left, states), evaluate(right, states))
            case ast.Call(ast.Name("sum"), [index, term]):
                return sum(evaluate(term, states | {index.id: state}) for state in range(3))
            case ast.Call(ast.Name("taylor"), [order, function]):
                return evaluate(function, states).expand().coeff(EPS, order.value)
            case ast.Call(ast.Name("det"), [matrix]):
                return read_matrix(matrix, states).det(method="laplace")
            case ast.Call(ast.Name("cofactor"), [matrix, row, column]):
                return read_matrix(matrix, states).cofactor(states[row.id], states[column.id], method="laplace")
        return arrays[node.func.id](*(states[argument.id] for argument in node.args))

    return lambda text: evaluate(parse_text(text), {"i": 0, "j": 2, "k": 1}).expand()


@pytest.mark.parametrize("certificate", select_certificates("derivation"))
def test_each_side_of_a_lemma_has_the_same_value_on_a_chain(certificate):
    evaluate = make_matrix_evaluator(list_matrices(certificate))
    for lemma in list_lemmas(certificate):
        assert len(set(map(evaluate, lemma.sides))) == 1, lemma


@pytest.mark.parametrize("certificate", select_certificates("moment"))
def test_each_equation_of_a_moment_proof_holds_on_a_chain(certificate):
    is_stationary = "stationary" in certificate["claim"]["assumptions"]
    evaluator = TextEvaluator(CHAIN.starting_from(CHAIN.stationary()) if is_stationary else CHAIN)
    deviation = CHAIN.compute_deviation_matrix()
    for case in list_moment_cases(certificate):
        states = {"i": 0, "j": 1, "r": 2, "s": 3}
        states |= {name: states[other_name] for name, other_name in case.equal_states.items()}
        equations = [*pairwise([*case.sides, certificate["claim"]["right"]])]
        equations += [(moment.quantity, moment.value) for moment in case.moments]
        for left, right in equations:
            for row, column in ((a, b) for a in states for b in states):
                right = right.replace(f"D({row},{column})", f"({deviation[states[row], states[column]]})")
            difference = evaluator.evaluate_mean(left, states) - evaluator.evaluate_mean(right, states)
            assert abs(difference) < 1e-20, (left, right)


@pytest.mark.parametrize("certificate", select_certificates("moment"))
def test_each_laplace_transform_is_a_derivative_of_the_feynman_kac_resolvent(certificate):
    """With a weight e^(u) on each counted jump and v on each diagonal entry, the transform is p(0) (z I - R)⁻¹ 1."""
    z = sp.Rational(3, 7)
    Q = sp.Matrix(CHAIN.generator.matrix)
    is_stationary = "stationary" in certificate["claim"]["assumptions"]
    distribution = CHAIN.stationary() if is_stationary else CHAIN.initial
    initial = sp.Matrix([[distribution[state] for state in range(4)]])
    resolvent = (z * sp.eye(4) - Q).inv()
    functions = {
        "q": lambda a, b: Q[a, b],
        "p": lambda a: (initial * resolvent)[a],
        "pi": lambda a: initial[a],
        "P": lambda a, b: resolvent[a, b],
    }

    def differentiate_generator(statistic):
        derivative = sp.zeros(4)
        derivative[statistic.args[0], statistic.args[-1]] = Q[statistic.args] if statistic.name == "N" else 1
        return derivative

    for case in list_moment_cases(certificate):
        states = {"i": 0, "j": 1, "r": 2, "s": 3}
        for moment in case.moments:
            product = sp.sympify(moment.statistic, states | {"N": sp.Function("N"), "A": sp.Function("A")})
            factors = [factor for factor, power in product.as_powers_dict().items() for _ in range(power)]
            first, *others = map(differentiate_generator, factors)
            middle = first * resolvent * others[0] + others[0] * resolvent * first if others else first
            if others and factors[0] == factors[1] and factors[0].name == "N":
                middle += first  # the second derivative of q e^u
            expected = z * sum(initial * resolvent * middle * resolvent)
            assert sp.sympify(moment.transform, states | functions) == expected, moment


def test_matrices_are_those_that_the_words_describe():
    evaluate = make_matrix_evaluator(list_matrices(CERTIFICATES["6.7 the solution is normalized"]))
    Q = sp.Matrix([[-6, 2, 4], [3, -8, 5], [13, 7, -20]])
    B = Q + sp.Matrix([[-1, 0, 1], [0, 0, 0], [0, 0, 0]])
    assert evaluate("cofactor(B(i,j),j,k)") == B.cofactor(2, 1)
    assert evaluate("det(S)") == (Q + EPS * sp.eye(3)).det().expand()


def test_proof_of_lemma_6_4_fits_the_first_screen_of_the_readme():
    assert len(sc.derive(theorem="6.4").text().splitlines()) <= 14


@pytest.mark.parametrize("name", CERTIFICATES)
def test_each_certificate_is_one_that_verify_checks_for_that_theorem(name):
    number = name.split()[0]
    statements = [statement for statement in STATEMENTS if f"-{number}." in f"{statement.id}."]
    checks = [route.check for statement in statements for route in statement.routes]
    assert CERTIFICATES[name] in [check.build_certificate() for check in checks if isinstance(check, Proof)]


@pytest.mark.parametrize(
    ("theorem", "expected"),
    [
        ("6.4", "This gives det Q = ∑_a Q^(a,i) ∑_b Q(a,b) = 0."),
        ("6.4", "(3) By the determinant lemma, det B = det Q + Q^(i,j) - Q^(i,i)."),
        ("5.1(a)", "all T > 0 and all states i ≠ j, E[N(i,j)] = q(i,j) ∫₀^T p_i(t) dt"),
        ("Theorem 5.1c", "Now let r = i and s = j."),
        ("6.5", "= ε²/(2 ρ) · ∑_a Q^(a,a) ∑_b Q(a,b) ω(a,b)²"),
        ("6.7", "λ_i det S = ∑_b S^(i,b) ∑_a λ_a Q(a,b) + "),
        ("6.7", "Assume that ρ ≠ 0"),
        ("6.9", "that starts in its stationary distribution"),
        ("6.10", "κ(A(i),A(i)) = 2 λ_i D(i,i)"),
    ],
)
def test_proof_has_its_scope_and_steps(theorem, expected):
    assert expected in derive_text(theorem=theorem)


@pytest.mark.parametrize("number", THEOREMS)
def test_proof_says_which_steps_are_not_checked(number):
    handout = sc.derive(sc.ArbitraryChain("i j"), theorem=number)
    assert ("not machine-checked" in handout.markdown()) == (number not in ("5.1", "6.4"))
    assert "@" not in handout.markdown()
    assert max(map(len, handout.text().splitlines())) <= 100


def test_rejected_certificate_gives_no_handout(monkeypatch):
    wrong_derivation = cofactors._Derivation("cofactor(Q,j,i)", "cofactor(Q,i,i)", (), "row_sum(i)", ("i", "j"))
    monkeypatch.setitem(cofactors._DERIVATIONS, "row-cofactors", wrong_derivation)
    with pytest.raises(sc.PrecisionError, match="was rejected"):
        sc.derive(theorem="6.4")


def test_proof_uses_the_notation_of_the_user():
    assert "π_i = Q^(i,i)/ρ" in derive_text(theorem="6.7", notation={"stationary": "pi"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theorem": "3.2"}, "those that have one are '5.1', '6.1', '6.4'"),
        ({"theorem": "6.4b"}, "no separate proof"),
        ({"theorem": "5.1", "notation": {"time": "r"}}, "fixed meaning"),
        ({"theorem": "6.4", "notation": {"time": "u"}}, "no selected topic uses"),
    ],
)
def test_invalid_request_for_a_proof_is_an_error(options, message):
    with pytest.raises(sc.SymCTMCError, match=message):
        sc.derive(**options)


def test_command_needs_no_model(run):
    assert "any size" in run("derive --theorem 6.4")
