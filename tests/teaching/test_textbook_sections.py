"""Classes, the jump chain, first-step analysis and Kolmogorov's equations, against routes that share no code with them.

The tests read the values back from the rendered text, so they check what a student sees.
"""

import re
from contextlib import nullcontext
from functools import partial
from itertools import pairwise

import mpmath
import numpy as np
import pytest
import strategies
import sympy as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from scipy.sparse.csgraph import connected_components, shortest_path
from sympy.parsing.sympy_parser import implicit_multiplication, parse_expr, rationalize, standard_transformations

import symctmc as sc
from symctmc.documents.blocks import EquationGroup
from symctmc.documents.handout import Handout
from symctmc.documents.unicode_math import render_line
from symctmc.teaching.steps.context import DerivationContext, create_builder
from symctmc.teaching.textbook import eigenvalues, partial_fractions
from symctmc.teaching.textbook.absorption import add_absorption, add_limiting_distribution
from symctmc.teaching.textbook.classes import add_classes
from symctmc.teaching.textbook.first_step import add_hitting
from symctmc.teaching.textbook.jump_chain import add_jump_chain, compute_mean_holding_times
from symctmc.teaching.textbook.kolmogorov import METHODS, add_kolmogorov

SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
REDUCIBLE_RATES = {(0, 1): 1, (1, 0): 2, (0, 4): 2, (1, 2): 1, (2, 3): 3, (3, 2): 1, (5, 4): 2}
CYCLE_RATES = {(0, 1): 1, (1, 2): 1, (2, 0): 1}
SPECTRA = {
    "complex": CYCLE_RATES,
    "irrational": {(0, 1): 1, (1, 2): 2, (1, 0): 1, (2, 1): 3},
    "repeated": {(0, 1): 1, (1, 2): 1, (2, 0): 4},
    "triple": {(0, 1): 2, (1, 2): 2, (2, 3): 2},
    "cubic": {(0, 1): 1, (1, 2): 2, (2, 3): 3, (3, 0): 1, (2, 1): 1},
    "repeated zero": REDUCIBLE_RATES,
    "repeated complex": {(i, (i + 1) % 3 + i // 3 * 3): 1 for i in range(6)}
    | {(i, min(i + 3, 6)): 1 for i in range(6)},
    "repeated irrational": {(0, 1): 1, (1, 0): 1, (1, 2): 1, (2, 3): 1, (3, 2): 1, (3, 4): 1},
    "symbolic real pair": {(0, 1): "a", (1, 2): "a", (1, 0): "b", (2, 1): "b"},
    "symbolic complex pair": {(0, 1): "a", (1, 2): "a", (2, 0): "a"},
    "symbolic undecided pair": {(0, 1): "a", (1, 2): "b", (2, 0): 1},
    "symbolic denominator": {(0, 1): "a", (1, 0): "1/a", (1, 2): "b/(a + 1)", (2, 0): "a"},
    "decimal rates": {(0, 1): "0.13", (1, 2): "0.2", (1, 0): "1.7", (2, 1): 3},
    "radical in a rate": {(0, 1): "sqrt(2)", (1, 0): 1},
}
PARAMETER_VALUES = {"a": sp.Rational(3, 2), "b": sp.Rational(5, 7)}


def build_handout(rates, *sections, size=None, initial=0):
    chain = sc.Chain(rates, states=range(size or 1 + max(map(max, rates))), initial=initial)
    context = DerivationContext(chain, create_builder(chain))
    for add_section in sections:
        add_section(context)
    return Handout("Test", context.builder.collect_blocks())


def build_text(*arguments, **options):
    return " ".join(build_handout(*arguments, **options).text(200).split())


def read_results(handout):
    """Map each left side onto the last exact side of its last equation, or onto its last side if none is exact."""
    results = {}
    groups = [block for block in handout._blocks if isinstance(block, EquationGroup)]
    for equation in (equation for group in groups for equation in group.equations):
        exact_sides = [side for side in equation.sides if side[0].startswith("=")]
        side = (exact_sides or equation.sides)[-1]
        results[render_line(equation.left)] = render_line(" ".join(side).split(" ", 1)[1])
    return results


def parse_value(text, results=None):
    """Parse rendered text at ``PARAMETER_VALUES``. ``results`` defines its abbreviations."""
    for name, definition in (results or {}).items():
        if re.fullmatch("[βδ]|[cd][₀-₉]+", name):
            text = text.replace(name, f"({definition})")
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"**({power[0].translate(SUPERSCRIPTS)})", text)
    text = re.sub(r"√(\d+)", r"√(\1)", text).replace("√", "sqrt").replace("e^", "exp").replace("·", "*")
    return parse_expr(text, dict(PARAMETER_VALUES), (*standard_transformations, implicit_multiplication, rationalize))


def read_value(results, name, index):
    return parse_value(results[name + str(index).translate(SUBSCRIPTS)])


def assert_solves_forward_equations(handout, size, rates):
    results = read_results(handout)
    values = {pair: sp.sympify(rate).subs(PARAMETER_VALUES) for pair, rate in rates.items()}
    time = sp.Rational(3, 4)
    expected = mpmath.expm(mpmath.matrix((strategies.build_generator(size, values) * time).evalf(30).tolist()))
    for j in range(size):
        function = parse_value(results[f"p{str(j).translate(SUBSCRIPTS)}(t)"], results)
        tolerance = 2e-4 if "≈" in handout.text(200) else 1e-12  # decimals have at least 5 digits
        assert complex(function.subs("t", time).evalf(30)) == pytest.approx(complex(expected[0, j]), abs=tolerance)


@given(strategies.rate_tables())
@settings(max_examples=30)
def test_classes_are_the_strongly_connected_components(table):
    size, rates = table
    adjacency = np.array(strategies.build_generator(size, rates)) > 0
    count, components = connected_components(adjacency.astype(int), connection="strong")
    assume(rates and count > 1)
    expected = {}
    for component in range(count):
        mask = components == component
        expected[tuple(np.flatnonzero(mask))] = "transient" if adjacency[mask][:, ~mask].any() else "recurrent"
    text = build_text(rates, add_classes, size=size)
    matches = re.findall(r"\{([\d, ]+)\} is (\w+)", text)
    assert {tuple(map(int, members.split(","))): kind for members, kind in matches} == expected


@given(strategies.rate_tables(irreducible=True))
@settings(max_examples=20)
def test_irreducibility_is_shown_by_a_closed_walk_through_every_state(table):
    size, rates = table
    (path,) = re.findall(r"The path ([\d →]+) visits", build_text(rates, add_classes))
    walk = list(map(int, path.split("→")))
    assert walk[0] == walk[-1]
    assert set(walk) == set(range(size))
    assert set(pairwise(walk)) <= rates.keys()


@given(strategies.rate_tables(max_states=5, irreducible=True))
@settings(max_examples=15)
def test_stationary_distributions_are_null_vectors(table):
    size, rates = table
    results = read_results(build_handout(rates, add_jump_chain))
    generator = strategies.build_generator(size, rates)
    mean_times = sp.diag(*(-1 / generator[i, i] for i in range(size)))
    for name, matrix in (("π", generator), ("ν", mean_times * generator)):
        (vector,) = matrix.T.nullspace()
        assert [read_value(results, name, i) for i in range(size)] == list(vector / sum(vector))


def test_absorbing_state_has_an_infinite_holding_time():
    assert compute_mean_holding_times(sc.Chain({(0, 1): 1, (0, 2): 3})) == (sp.Rational(1, 4), sp.oo, sp.oo)
    assert "No arrow leaves 4. Such a state is absorbing" in build_text(REDUCIBLE_RATES, add_jump_chain)


@given(strategies.rate_tables(max_states=5), st.sets(st.integers(0, 4), min_size=1, max_size=2))
@settings(max_examples=40)
def test_first_step_analysis_agrees_with_the_resolvent(table, target):
    """The Laplace transform of the hitting time gives its probability and its mean, as s tends to 0."""
    size, rates = table
    others = [i for i in range(size) if i not in target]
    assume(rates and others and max(target) < size)
    handout = build_handout(rates, partial(add_hitting, target_indices=sorted(target)), size=size)
    results = read_results(handout)
    generator = strategies.build_generator(size, rates)
    s = sp.Rational(1, 10**40)
    entry_rates = generator[others, sorted(target)] * sp.ones(len(target), 1)
    transforms = (s * sp.eye(len(others)) - generator[others, others]).LUsolve(entry_rates)
    distances = shortest_path((np.array(generator) > 0).astype(int))
    can_hit = np.isfinite(distances[:, sorted(target)]).any(axis=1)
    for i, transform in zip(others, transforms, strict=True):
        if can_hit[i] and not can_hit.all():
            assert abs(read_value(results, "h", i) - transform) < 1e-20
        if 1 - transform < 1e-20:
            assert abs(read_value(results, "m", i) - (1 - transform) / s) < 1e-20
        else:
            (states,) = re.findall("From ([\\d, or]+), the chain has a positive", " ".join(handout.text(200).split()))
            assert str(i) in states


@given(strategies.rate_tables(max_states=5))
@settings(max_examples=25)
def test_probability_with_avoid_is_that_of_the_chain_that_stops_there(table):
    size, rates = table
    assume(rates and size > 2)
    results = read_results(build_handout(rates, partial(add_hitting, target_indices=[0], avoid_indices=[1]), size=size))
    generator = strategies.build_generator(size, rates)
    transforms = (sp.eye(size - 2) / 10**40 - generator[2:, 2:]).LUsolve(generator[2:, 0])
    for i, transform in enumerate(transforms, start=2):
        assert abs(parse_value(results.get(f"h{str(i).translate(SUBSCRIPTS)}", "0")) - transform) < 1e-20


def test_minimality_selects_zero_where_the_target_cannot_be_reached():
    text = build_text(REDUCIBLE_RATES, partial(add_hitting, target_indices=[4]))
    assert "No path leads to A from 2 or 3, so h_i = 0 there. This is the value that minimality selects" in text


def test_target_of_every_state_needs_no_equations():
    assert "hitting time is 0" in build_text(CYCLE_RATES, partial(add_hitting, target_indices=[0, 1, 2]))


@given(strategies.rate_tables(max_states=5))
@settings(max_examples=20)
def test_limiting_distribution_is_the_abel_limit(table):
    size, rates = table
    assume(rates)
    results = read_results(build_handout(rates, add_limiting_distribution, size=size))
    s = sp.Rational(1, 10**40)
    expected = s * (s * sp.eye(size) - strategies.build_generator(size, rates)).inv()
    for j in range(size):
        limit = parse_value(results.get(f"lim_(t → ∞) p{str(j).translate(SUBSCRIPTS)}(t)", "0"))
        assert abs(limit - expected[0, j]) < 1e-20


def test_last_closed_class_gets_the_complementary_probability():
    assert "h₀^(2) = 1 - 1/7 = 6/7" in build_text(REDUCIBLE_RATES, add_absorption)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", SPECTRA)
def test_forward_equations_are_solved_for_each_kind_of_eigenvalue(name, method):
    rates = SPECTRA[name]
    handout = build_handout(rates, partial(add_kolmogorov, method=method))
    assert "C₂" in read_results(handout)
    assert_solves_forward_equations(handout, 1 + max(map(max, rates)), rates)


@given(strategies.rate_tables(max_states=4), st.sampled_from(METHODS))
@settings(max_examples=20)
def test_solution_of_a_random_chain_is_the_matrix_exponential(table, method):
    size, rates = table
    assume(rates)
    handout = build_handout(rates, partial(add_kolmogorov, method=method), size=size)
    assert_solves_forward_equations(handout, size, rates)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "rates",
    [
        {(0, 1): 15000, (1, 0): 100000, (1, 2): "1/30000"},
        {(0, 1): "40/3", (1, 2): "45/2", (1, 3): "1/800000", (3, 0): "1/300", (3, 2): 300},
        {(0, 1): "a", (0, 2): "a", (0, 3): "a", (1, 0): "a", (1, 2): "b/(a + 1)"},
        {(0, 1): "a*b/3", (1, 2): "1/a", (2, 0): "a + b"},
    ],
)
def test_solution_with_long_numbers_fits_the_terminal_width(rates, method):
    handout = build_handout(rates, partial(add_kolmogorov, method=method))
    assert max(map(cell_len, handout.text(120).splitlines())) <= 120


@pytest.mark.parametrize(
    ("method", "step"),
    [
        ("eigenvalues", "p₀(t) = C₁ + C₂ e^(-3 t) + C₃ t e^(-3 t)"),
        ("eigenvalues", "= 9 C₂ - 6 C₃ = 1"),
        ("transform", "(s² + 5 s + 4)/(s (s + 3)²) = C₁/s + C₂/(s + 3) + C₃/(s + 3)²"),
        ("transform", "C₃ = (-2)/(-3) = 2/3"),
    ],
)
def test_repeated_eigenvalue_has_the_textbook_steps(method, step):
    assert step in build_text(SPECTRA["repeated"], partial(add_kolmogorov, method=method))


def test_transition_topic_shows_the_partial_fractions():
    text = sc.derive(sc.Chain({(1, 2): "a", (2, 1): "b"}), "transition").text()
    assert "C₁/s + C₂/(s + a + b)" in text


@pytest.mark.parametrize("name", ["complex", "irrational", "triple", "symbolic real pair"])
def test_default_method_is_the_shorter_one(name):
    default, *alternatives = (
        build_handout(SPECTRA[name], partial(add_kolmogorov, method=method)).text(100).splitlines()
        for method in (None, *METHODS)
    )
    assert default == min(alternatives, key=len)


@pytest.mark.parametrize("method", METHODS)
def test_repeated_root_that_radicals_hide_from_factorization_is_solved(method):
    rates = {(0, 1): "sqrt(2)", (1, 2): "sqrt(2)", (2, 0): "4*sqrt(2)"}
    assert_solves_forward_equations(build_handout(rates, partial(add_kolmogorov, method=method)), 3, rates)


def test_symbolic_cubic_is_left_as_a_transform():
    rates = {(0, 1): "a", (1, 2): "b", (2, 3): 1, (3, 0): 2}
    assert "that sum is too long to write out" in build_text(rates, partial(add_kolmogorov, method="eigenvalues"))


def test_unknown_method_is_rejected():
    with pytest.raises(sc.SymCTMCError, match="the methods are"):
        build_text(CYCLE_RATES, partial(add_kolmogorov, method="series"))


def perturb_last_constant(monkeypatch, module, error):
    compute_coefficients = module.compute_mode_coefficients

    def compute_wrong_coefficients(*arguments):
        coefficients = compute_coefficients(*arguments)
        last_mode = list(coefficients)[-1]
        return coefficients | {last_mode: coefficients[last_mode] + error}

    monkeypatch.setattr(module, "compute_mode_coefficients", compute_wrong_coefficients)


@pytest.mark.parametrize("name", ["complex", "cubic", "symbolic real pair"])
@pytest.mark.parametrize(("module", "method"), [(eigenvalues, "eigenvalues"), (partial_fractions, "transform")])
def test_wrong_constant_raises_precision_error(monkeypatch, module, method, name):
    perturb_last_constant(monkeypatch, module, sp.Rational(1, 10**20))
    with pytest.raises(sc.PrecisionError, match="could not be confirmed"):
        build_text(SPECTRA[name], partial(add_kolmogorov, method=method))


@pytest.mark.parametrize("method", ["hitting_probability", "mean_hitting_time"])
@pytest.mark.parametrize("state", [0, 2, 4, 5])
def test_wrong_hitting_result_raises_precision_error(monkeypatch, method, state):
    compute_result = getattr(sc.Chain, method)
    monkeypatch.setattr(
        sc.Chain,
        method,
        lambda *arguments, **options: dict(compute_result(*arguments, **options).items()) | {state: sp.S(7)},
    )
    with pytest.raises(sc.PrecisionError, match="could not be confirmed"):
        build_text(REDUCIBLE_RATES, partial(add_hitting, target_indices=[4]))


def test_sections_cite_no_paper_and_use_standard_terms():
    sections = [add_classes, add_jump_chain, add_absorption, add_limiting_distribution, add_kolmogorov]
    text = build_text(REDUCIBLE_RATES, *sections, partial(add_hitting, target_indices=[4]))
    assert not re.search(r"\b(cofactor|lemma|theorem|albert|chance|law)s?\b|@", text.lower())


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("repeated", "p′′(0) = p′(0) Q = [1 -2 1]"),
        ("repeated", "The second gives C₂ = 1/3 + 1/3 · C₃"),
        ("repeated", "in the last equation gives -3 C₃ = -2 and so C₃ = 2/3"),
        ("repeated", "C₁ = 1 - C₂ = 4/9"),
        ("triple", "in the later equations gives -2 C₃ + 2 C₄ = 0, 8 C₃ - 12 C₄ = 8"),
        ("decimal rates", "Solving these linear equations numerically"),
    ],
)
def test_eigenvalue_method_shows_the_origin_of_its_constants(name, step):
    assert step in build_text(SPECTRA[name], partial(add_kolmogorov, method="eigenvalues"))


def test_unreachable_states_contribute_no_eigenvalue():
    text = build_text(REDUCIBLE_RATES, partial(add_kolmogorov, method="eigenvalues"), initial=5)
    assert "no path leads to 0, 1, 2 or 3" in text
    assert "z₁ = 0, z₂ = -2 Each" in text


@pytest.mark.parametrize("method", METHODS)
def test_absorbing_start_needs_no_equations(method):
    text = build_text({(0, 1): 1, (0, 2): 2}, partial(add_kolmogorov, method=method), initial={1: "1/3", 2: "2/3"})
    assert text.endswith("stays where it starts: p₀(t) = 0, p₁(t) = 1/3, p₂(t) = 2/3")


@pytest.mark.parametrize(
    ("name", "exponent", "is_detected"), [("cubic", 55, True), ("cubic", 70, False), ("complex", 70, True)]
)
def test_only_decimal_roots_limit_the_check_to_60_digits(monkeypatch, name, exponent, is_detected):
    perturb_last_constant(monkeypatch, partial_fractions, sp.Rational(1, 10**exponent))
    with pytest.raises(sc.PrecisionError) if is_detected else nullcontext():
        assert "C₁" in build_text(SPECTRA[name], partial(add_kolmogorov, method="transform"))


def test_factors_are_positive_for_a_rate_with_a_difference():
    text = build_text({(0, 1): 1, (1, 0): "1 - p", (1, 2): 1, (2, 0): "p"}, add_jump_chain, add_kolmogorov)
    assert "E[H₁] = 1/(2 - p)" in text
    assert "(1 - p)/(2 - p)" in text
    assert "p - 2)" not in text.partition("Laplace")[0].partition("eigenvalues")[0]


def test_equation_that_is_its_own_solution_is_not_repeated():
    text = build_text({(0, 1): 1}, partial(add_hitting, target_indices=[1]))
    assert text.count("m₀ = 1") == 1


def test_substitution_of_a_bare_unknown_is_one_step():
    text = sc.derive(sc.Chain(SPECTRA["repeated"]), "balance").text(1000)
    assert text.count("1/4 · π₀") == 2  # once in the elimination, and once in the result
    assert "π₂ = 1/4 · π₁ = 1/4 · π₀\n" in text


def test_stationary_distribution_is_defined_once():
    text = sc.derive(sc.Chain(CYCLE_RATES), ["balance", "detailed-balance"]).text(1000)
    assert text.count("exactly one stationary distribution") == 1


@pytest.mark.parametrize(
    ("extra_channels", "remarks"), [([], []), ([(0, 1, 2, "b")], ["are added"]), ([(1, 1, 2)], ["has no arrow"])]
)
def test_model_explains_channels_and_self_loops(extra_channels, remarks):
    chain = sc.Chain.from_transitions([(0, 1, 1, "a"), (1, 0, 1), *extra_channels])
    assert re.findall("are added|has no arrow", sc.derive(chain, "model").text(1000)) == remarks
