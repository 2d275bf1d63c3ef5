"""Inequalities, and identities under assumptions."""

import copy
import re

import pytest
import sympy as sp

import symctmc as sc
from symctmc import limits, models
from symctmc.verification.inequalities import rational

x, y = sp.symbols("x y", real=True)
n = sp.Symbol("n", integer=True)
k = sp.Symbol("k", integer=True, positive=True)
arrival, service = sc.symbols("lambda mu")


def assert_certified(evidence):
    assert evidence.outcome == "proved"
    for part in evidence.parts or [evidence]:
        assert sc.check_certificate(part.certificate)


def compute_loss(servers):
    return models.erlang_loss(servers).stationary()[servers]


def compute_queue_length(capacity):
    return sum(state * probability for state, probability in models.queue(capacity).stationary().items())


@pytest.mark.parametrize(
    ("left", "right", "assumptions"),
    [
        (1, 1, []),
        ("p^3", "p", ["0 <= p ≤ 1"]),
        ("p*(1 - p)", "1/4", ["0 < p < 1"]),
        ("p*q", "q", ["0 < p < q < 1"]),
        ("p*q*r", "1/27", ["p + q + r = 1"]),
        ("3/2", "a/(b + c) + b/(a + c) + c/(a + b)", []),
        ("a", "c", ["a < b and b < c"]),
        ("a", "b", ["a^2 < b^2"]),
        (1, "a", ["1/(a - 1) > 0"]),
        (0, "1/(a - b)^2", []),
        (0, "(a^3 - b^3)/(a - b)", []),
        (0, "a^4 - a^3 + a^2 - a + 1", []),
        (1, "a^2 + b^2 + c", ["a^2 + b^2 > 1"]),
        (2 * x * y, x**2 + y**2, []),
        (0, (x - 2 * y + 3) ** 2 + (3 * x + y - 7) ** 2, []),
        (x**3, y * x**2, [sp.And(x < y, y < 0)]),
        (k, k**3, []),
        (3 * x**2 * y**2, x**4 * y**2 + x**2 * y**4 + 1, []),
        ("k_-1/(k_-1 + k_+1)", 1, []),
        ("λ", "μ", ["λ/μ < 1/2", "exp(λ) < 2"]),
    ],
)
def test_rational_inequality_has_a_certificate(left, right, assumptions):
    assert_certified(sc.check_inequality(left, right, assumptions=assumptions))


@pytest.mark.parametrize(
    ("left", "right", "assumptions"),
    [
        ("sqrt(a*b)", "(a + b)/2", []),
        (abs(x + y), abs(x) + abs(y), []),
        (n, n**2, []),
        ("a", "3/2", ["a^2 = 2"]),
        (0, "a^5*(a - b)*(a - c) + b^5*(b - a)*(b - c) + c^5*(c - a)*(c - b)", []),
    ],
)
def test_solver_is_named_as_the_only_witness(left, right, assumptions):
    evidence = sc.check_inequality(left, right, assumptions=assumptions)
    assert evidence.outcome == "proved"
    assert evidence.certificate is None
    assert re.search("Z3 .* no certificate", evidence.summary)


@pytest.mark.parametrize(
    ("left", "right", "assumptions"),
    [
        (2, 1, []),
        (0, "1/(a - b)", []),
        (x, x**2, []),
        (0, "x^3", ["-1 < x < 1"]),
        ("sqrt(x^2)", "x", ["x > -1"]),
        ("a", "c", ["a < b"]),
        ("a", "1.41", ["a^2 = 2"]),
        ("1e-40", "(a - 123456.789)^2 + (b - 1/7)^2", []),
        ("a", "1e50", []),
        ("2 + 1e-20", "(a + b)/(a - b)*log(a/b)", []),
        ("t*exp(-t/7.3)", "2.68551992", []),
        ("log(t)", "t^(1/10) + 13.0258", []),
        ("exp(p)", "2.718281828", ["0.999999 < p < 1"]),
        ("p", "1/2", ["p = exp(-t)"]),
        (sp.oo, "a", []),
    ],
)
def test_false_inequality_is_refuted(left, right, assumptions):
    assert sc.check_inequality(left, right, assumptions=assumptions).outcome == "refuted"


@pytest.mark.parametrize(
    ("left", "right", "location"),
    [
        (2 * x * y, x**2 + y**2, "x = 1, y = 1"),
        (0, "(a^2 - 2)^2", "a = sqrt(2)"),
        (0, "(a^3 - 2*a - 7)^2", "a = CRootOf(x**3 - 2*x - 7, 0)"),
        (0, "(1000*a - 1234567)^2", "a = 1234567/1000"),
        ("log(t)", "t - 1", "t = 1"),
    ],
)
def test_strict_inequality_fails_at_a_tie(left, right, location):
    assert sc.check_inequality(left, right).passed
    assert sc.check_inequality(left, right, strict=True).witness == f"the sides are equal at {location}"


def test_strictness_of_an_assumption_matters():
    assert_certified(sc.check_inequality("a", "b", assumptions="a < b", strict=True))
    assert sc.check_inequality("a", "b", assumptions="a <= b", strict=True).outcome == "refuted"


def test_pole_is_no_counterexample():
    assert sc.check_inequality(0, "(a^2 - b^2)^2/(a - b)^2", strict=True).outcome == "proved"
    assert sc.check_inequality(0, "(a^2 - b^2)^2/(a - b)", assumptions="a >= b", strict=True).outcome == "proved"


@pytest.mark.parametrize(
    "right", ["(a - b)^3/(a - b)", "(a - b)^3*(a - b)^-1", "1/(1/(a - b)^2)", "(λ - 1)^4/(lambda - 1)^2"]
)
def test_pole_that_cancels_in_text_is_no_counterexample(right):
    assert sc.check_inequality(0, right, strict=True).outcome == "proved"


def test_cancelled_pole_of_one_entry_does_not_excuse_another():
    evidence = sc.check_inequality(0, ["(a - b)^3/(a - b)", "(a - b)^2"], strict=True)
    assert evidence.witness.startswith("1: the sides are equal")


@pytest.mark.parametrize("check", [sc.check_inequality, sc.check_identity])
@pytest.mark.parametrize("side", ["1/(a - b)^2", "(a - b)/(a - b)"])
def test_claim_that_is_nowhere_defined_is_not_proved(check, side):
    assert check(side, side, assumptions="a = b").outcome == "inconclusive"


@pytest.mark.parametrize(
    "assumptions",
    ["-1 < x < y < 1", "0 <= x <= y", "y > z and z >= x and x > -1", "-1 = y", "y = x AND x >= 0", ["y > x", x < 1]],
)
def test_lower_bound_that_is_a_symbol_can_admit_zero(assumptions):
    assert sc.check_inequality(0, "y", assumptions=assumptions, strict=True).outcome == "refuted"


@pytest.mark.parametrize("assumptions", ["x < y", "0 <= x < y", "0 < x <= y"])
def test_name_stays_positive_if_its_lower_bound_implies_it(assumptions):
    assert re.match("all positive (x, )?y", sc.check_inequality(0, "y", assumptions=assumptions).scope)


@pytest.mark.parametrize("assumption", ["a < b or b < 1", "not a < b", "a < b if a < 1", "a < b for all a"])
def test_connective_is_not_read_as_a_factor(assumption):
    with pytest.raises(sc.ModelError, match="has the word"):
        sc.check_inequality("a", 1, assumptions=assumption)


@pytest.mark.parametrize(
    ("left", "right"), [("1 + t", "exp(t)"), (0, "exp(t)"), ("t*exp(-t)", "0.36787945"), (3, "pi")]
)
def test_transcendental_inequality_is_only_consistent(left, right):
    evidence = sc.check_inequality(left, right)
    assert (evidence.outcome, evidence.strength, evidence.certificate) == ("consistent", "numeric", None)


def test_function_that_cannot_be_evaluated_is_inconclusive():
    assert sc.check_inequality(sp.Function("f")(x), 1).outcome == "inconclusive"


@pytest.mark.parametrize("check", [sc.check_inequality, sc.check_identity])
@pytest.mark.parametrize(
    "assumptions",
    [
        ["a < b", "b < a"],
        ["a < 0"],
        ["a < a"],
        ["2 < 1"],
        [n > 0, n < 1],
        ["exp(t) < 1"],
        [arrival < 0],
        [x**2 + x < -1],
    ],
)
def test_contradictory_assumptions_are_an_error(check, assumptions):
    with pytest.raises(sc.ModelError, match="contradictory"):
        check("a", "a", assumptions=assumptions)


@pytest.mark.parametrize("assumption", ["a", "a <", "a => b", x != y, sp.Or(x < 1, y < 1), x, None])
def test_assumption_must_be_a_relation(assumption):
    with pytest.raises(sc.ModelError, match=r"relation|sympy\.Ne"):
        sc.check_inequality(0, 1, assumptions=[assumption])


@pytest.mark.parametrize("relation", ["a >= b", "a ≤ b", x >= y])
def test_relation_as_a_side_points_to_check_inequality(relation):
    with pytest.raises(sc.ModelError, match="check_inequality"):
        sc.check_identity(relation, 1)


@pytest.mark.parametrize("chain", [models.generic(2).starting_from(1), sc.ArbitraryChain("i")])
@pytest.mark.parametrize(
    ("statistic", "claim", "description"),
    [("N(1,2) >= 0", 0, "a statistic"), (sc.jumps(1, 2) >= 1, 0, "a statistic"), ("T", "T <= 1", "a claim")],
)
def test_relation_in_a_claim_about_a_mean_points_to_check_inequality(chain, statistic, claim, description):
    with pytest.raises(sc.ModelError, match=f"as {description}: it is a relation.*check_inequality"):
        sc.check_expectation(chain, statistic, claim, "T")


def test_label_of_a_state_is_no_relation():
    chain = sc.Chain({("n<1", "n>=1"): "a"}, initial="n<1")
    assert sc.check_expectation(chain, "a*A('n<1')", "1 - exp(-a*T)", "T").outcome == "proved"


def test_witness_names_a_symbol_that_only_the_assumptions_have():
    assert sc.check_inequality(arrival, service, assumptions="rho < 1").witness.endswith("assumptions have rho")


def test_misspelled_assumption_is_inconclusive():
    evidence = sc.check_inequality(arrival, service, assumptions="lamda < mu")
    assert evidence.outcome == "inconclusive"
    assert "did you mean lambda?" in evidence.summary


def test_collections_are_compared_by_label():
    stationary = models.machine().stationary()
    assert_certified(sc.check_inequality(stationary, {"down": "lambda/mu", "up": "mu/lambda"}))
    assert sc.check_inequality(stationary, {"down": 1, "up": "lambda/mu"}).witness.startswith("'up': ")


def test_scalar_is_compared_with_each_entry():
    assert len(sc.check_inequality(models.generic(3).stationary(), 1).parts) == 3
    assert sc.check_inequality(0, models.machine().generator).outcome == "refuted"


def test_finite_sum_and_derivative_are_evaluated():
    assert_certified(sc.check_inequality(0, sp.Derivative(sp.Sum(arrival**k, (k, 1, 4)), arrival)))


def test_point_without_a_derivative_is_no_counterexample():
    assert sc.check_inequality(1, sp.Derivative(abs(x), x) ** 2).outcome != "refuted"


def test_scope_states_the_sizes():
    evidence = sc.check_inequality(lambda servers: compute_loss(servers + 1), compute_loss, sizes=range(1, 9))
    assert_certified(evidence)
    assert evidence.scope.startswith("servers = 1 to 8 only: ")
    assert sc.check_identity(lambda size: size * x, lambda size: x * size, sizes=[4, 1]).scope.startswith(
        "size = 1, 4 "
    )


def test_witness_states_the_size():
    assert sc.check_inequality(lambda size: size**2, 10, sizes=range(9)).witness.startswith("size = 4: ")


@pytest.mark.parametrize(
    ("left", "sizes"), [(compute_loss, None), (1, [1]), (compute_loss, []), (lambda: 1, [1]), (abs, range(10**12))]
)
def test_invalid_sizes_are_an_error(left, sizes):
    with pytest.raises(sc.SymCTMCError, match="size"):
        sc.check_inequality(left, 1, sizes=sizes)


@pytest.mark.parametrize(
    ("left", "right", "assumptions"),
    [
        (lambda c: 2 * compute_loss(c + 1), lambda c: compute_loss(c) + compute_loss(c + 2), []),
        (lambda c: 1 - c * service / arrival, compute_loss, []),
        (0, lambda c: compute_loss(c).diff(service, 2), []),
        (compute_queue_length, "lambda/(mu - lambda)", ["lambda < mu"]),
        (compute_queue_length, lambda capacity: sp.Rational(capacity, 2), ["lambda <= mu"]),
        (0, lambda capacity: compute_queue_length(capacity).diff(arrival), []),
    ],
)
def test_results_of_queueing_theory(left, right, assumptions):
    assert_certified(sc.check_inequality(left, right, assumptions=assumptions, sizes=range(1, 7)))
    assert sc.check_inequality(right, left, assumptions=assumptions, sizes=range(1, 7)).outcome == "refuted"


@pytest.mark.parametrize("phase_count", range(2, 7))
def test_aldous_shepp_bound_is_tight(phase_count):
    chain = sc.Chain({(phase, phase + 1): f"a{phase}" for phase in range(phase_count)}, initial=0)
    total = " + ".join(f"A({phase})" for phase in range(phase_count))
    variation = chain.expect(f"({total})^2", until=phase_count) / chain.expect(total, until=phase_count) ** 2 - 1
    assert_certified(sc.check_inequality(f"1/{phase_count}", variation))
    assert sc.check_inequality(f"1/{phase_count} + 1e-30", variation).outcome == "refuted"


def test_mean_hitting_times_satisfy_the_triangle_inequality():
    chain = models.generic(4)
    direct = chain.mean_hitting_time(3)
    assert_certified(sc.check_inequality(direct[1], chain.mean_hitting_time(2)[1] + direct[2]))


def test_certificate_needs_its_assumption():
    certificate = copy.deepcopy(sc.check_inequality("a", "b", assumptions="a < b").certificate)
    certificate["claim"]["assumptions"] = ["a < 2*b"]
    assert not sc.check_certificate(certificate)


def test_proof_that_the_checker_rejects_is_inconclusive(monkeypatch):
    monkeypatch.setattr(rational.RationalProver, "prove", lambda self, *_, **__: self._build_proof("1"))
    evidence = sc.check_inequality("1e-40", "(a - 123456.789)^2")
    assert evidence.outcome == "inconclusive"
    assert "rejects" in evidence.summary


def test_work_past_the_limit_is_inconclusive(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SOLVER_SECONDS", 0)
    evidence = sc.check_inequality("sqrt(a*b)", "(a + b)/2")
    assert evidence.outcome == "inconclusive"
    assert "limit" in evidence.summary


@pytest.mark.parametrize(
    ("left", "right", "assumptions"),
    [
        ("1/(1 + a)", "1 - a/(1 + a)", []),
        ("p^2 - q^2", "p - q", ["p + q = 1"]),
        ("(1 - rho)/rho", "(mu - lambda)/lambda", ["rho = lambda/mu"]),
        (["a/(a + b)", "a"], ["1 - b/(a + b)", "a"], []),
    ],
)
def test_rational_identity_has_a_certificate(left, right, assumptions):
    assert_certified(sc.check_identity(left, right, assumptions=assumptions))


def test_certificate_of_an_identity_is_optional():
    evidence = sc.check_identity("1/(1 + a)", "1 - a/(1 + a)", certify=False)
    assert (evidence.outcome, evidence.certificate) == ("proved", None)


@pytest.mark.parametrize(
    ("left", "right", "assumption"),
    [
        ("sqrt((a - b)^2)", "b - a", "a < b"),
        ("exp(p)*exp(q)", "e", "p + q = 1"),
        ("a^4 - b^4", "a^2 - b^2", "a^2 + b^2 = 1"),
        (sp.Max(x, y) * sp.exp(x), y * sp.exp(x), x < y),
    ],
)
def test_identity_holds_only_under_its_assumption(left, right, assumption):
    assert sc.check_identity(left, right, assumptions=[assumption]).outcome == "proved"
    assert sc.check_identity(left, right).outcome == "refuted"


def test_equation_is_not_divided_by_a_factor_that_can_vanish():
    assert "n = 0" in sc.check_identity(x, y, assumptions=[sp.Eq(n * x, n * y)]).witness


@pytest.mark.parametrize("name", ["pi", "assumption", "a·b", "1", "q_{1,2}"])
def test_any_name_of_a_symbol_can_be_certified(name):
    symbol = sp.Symbol(name, positive=True)
    assert_certified(sc.check_inequality(symbol / (1 + symbol), 1))


def test_formula_of_an_arbitrary_chain_takes_no_assumptions():
    formula = sc.ArbitraryChain("i").parse_formula("pi(i)")
    with pytest.raises(sc.ModelError, match="assumptions"):
        sc.check_identity(formula, formula, assumptions="a < 1")
