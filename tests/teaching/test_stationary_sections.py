"""The textbook sections on the stationary distribution and on queues, against null spaces and published formulas."""

import re
from fractions import Fraction
from itertools import pairwise

import pytest
import strategies
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.documents.blocks import EquationGroup
from symctmc.documents.handout import Handout
from symctmc.errors import ModelError, PrecisionError
from symctmc.teaching.steps.algebra import round_decimal
from symctmc.teaching.steps.context import DerivationContext, create_builder
from symctmc.teaching.textbook.balance import add_balance, add_detailed_balance, add_stationary
from symctmc.teaching.textbook.birth_death import is_birth_death
from symctmc.teaching.textbook.elimination import LinearEquation, add_elimination, count_substitutions
from symctmc.teaching.textbook.queues import add_queue_measures, compute_queue_measures, is_queue

SECTIONS = [add_balance, add_detailed_balance, add_stationary]
ONE_WAY_CHAIN = sc.Chain({(1, 2): 1, (2, 1): 3, (2, 3): 5, (3, 1): 1})
STAR_CHAIN = sc.Chain({("c", "x"): 1, ("x", "c"): 2, ("c", "y"): 3, ("y", "c"): 1, ("c", "z"): 1, ("z", "c"): 2})
small_rates = st.integers(1, 6)
rate_pairs = st.lists(st.tuples(small_rates, small_rates), min_size=1, max_size=8)


def build_context(chain, *sections):
    context = DerivationContext(chain, create_builder(chain))
    for add_section in sections:
        add_section(context)
    return context


def render_text(context):
    return " ".join(Handout("Title", context.builder.collect_blocks()).text(400).split())


def derive_text(chain, *sections):
    return render_text(build_context(chain, *sections))


def build_triangle(last_rate):
    return sc.Chain({(1, 2): 1, (2, 1): 2, (2, 3): 3, (3, 2): 1, (3, 1): 4, (1, 3): last_rate})


def solve_null_space(size, rates):
    (vector,) = strategies.build_generator(size, rates).T.nullspace()
    return list(vector / sum(vector))


def read_probability(context, state):
    """Read the exact value at the end of the last equation for the probability of `state`."""
    groups = [block for block in context.builder.collect_blocks() if isinstance(block, EquationGroup)]
    names = (rf"\pi_{{{state}}}", r"\pi_{n}")  # the second is that of a uniform birth-death chain
    equations = [equation for group in groups for equation in group.equations if equation.left in names]
    return sp.Rational(*re.findall(r"= \\frac\{(\d+)\}\{(\d+)\}", equations[-1].tex)[-1])


def test_global_balance_has_one_row_per_state():
    text = derive_text(sc.models.queue(2), add_balance)
    assert "rate out = rate in 0 λ π₀ = μ π₁ 1 (λ + μ) π₁ = λ π₀ + μ π₂ 2 μ π₂ = λ π₁" in text


def test_global_balance_of_a_queue_never_divides_by_a_sum_of_rates():
    elimination = derive_text(sc.models.queue(4), add_balance).split("The probabilities sum")[0]
    assert "/(λ + μ)" not in elimination


def test_global_balance_omits_the_equation_that_leaves_no_substitution():
    chain = sc.Chain({(1, 3): 1, (3, 1): 2, (3, 2): 1, (2, 3): 4, (3, 4): 1, (4, 1): 2}, states=[1, 2, 3, 4])
    text = derive_text(chain, add_balance)
    assert "Omit the equation for π₃" in text
    assert "Substitute" not in text


def test_substitutions_are_counted():
    assert count_substitutions({1: [0], 2: [1], 3: [2]}) == 0
    assert count_substitutions({1: [2, 3], 2: [1, 3], 3: [1, 2]}) == 3


def test_elimination_solves_a_system_with_constant_terms():
    builder = create_builder(ONE_WAY_CHAIN)
    x = builder.layout.create_symbol("x", sp.Rational(9, 5))
    y = builder.layout.create_symbol("y", sp.Rational(4, 5))
    one = sp.S.One
    equations = [LinearEquation(one, x, {one: one, y: one}), LinearEquation(8 * one, y, {one: one, x: 3 * one})]
    assert add_elimination(builder, equations) == {x: sp.Rational(9, 5), y: sp.Rational(4, 5)}


@pytest.mark.parametrize(
    "equation",
    [
        "λ π₀ = μ π₁, λ π₁ = μ π₂, λ π₂ = μ π₃",
        "1 + ρ + ρ² + ρ³ = (1 - ρ⁴)/(1 - ρ)",
        "π_n = (1 - ρ) ρ^n/(1 - ρ⁴)",
        "If ρ = 1, so that λ = μ, each state has probability 1/4.",
    ],
)
def test_single_server_queue_has_the_textbook_steps(equation):
    assert equation in derive_text(sc.models.queue(3), add_stationary)


def test_single_server_queue_takes_half_a_page():
    assert len(derive_text(sc.models.queue(3), add_stationary)) < 1150


def test_equal_rates_give_the_uniform_distribution_without_a_geometric_sum():
    text = derive_text(sc.models.queue(4, arrival="a", service="a"), add_detailed_balance)
    assert "π_n = 1/5" in text
    assert "geometric" not in text


def test_ratio_that_cannot_be_one_has_no_special_case():
    assert "If ρ = 1" not in derive_text(sc.models.queue(3, arrival="a", service="a + b"), add_stationary)


@pytest.mark.parametrize(
    ("chain", "formula"),
    [
        (sc.models.erlang_loss(9), "π_n = ρ^n/n! · π₀ for 0 ≤ n ≤ 9"),
        (sc.models.queue(40, 3), "π_n = ρ^n/(3! · 3^(n - 3)) · π₀ for 3 ≤ n ≤ 40"),
        (sc.models.repair_shop(5), "π_n = 5!/(5 - n)! · ρ^n π₀ for 0 ≤ n ≤ 5"),
        (sc.models.queue(100), "π_n = (1 - ρ) ρ^n/(1 - ρ¹⁰¹)"),
    ],
)
def test_standard_queue_gets_its_closed_form(chain, formula):
    assert formula in derive_text(chain, add_detailed_balance)


def test_table_of_a_short_path_has_every_exact_value():
    text = derive_text(sc.models.queue(12, arrival=1, service=2), add_detailed_balance)
    assert re.findall(r" (\d+) (\d+)/8191 ", text) == [(str(n), str(2 ** (12 - n))) for n in range(13)]


def test_table_of_a_long_path_has_its_ends_and_its_mode():
    text = derive_text(sc.models.erlang_loss(100, 50, 1), add_detailed_balance)
    assert text.count("⋮ ⋮") == 2
    assert " 50 0.056325 " in text  # the Poisson probability, since the truncated tail is below 1e-9


def test_queue_with_more_states_than_the_limit_on_symbols_is_short():
    text = derive_text(sc.models.queue(1000, arrival=1, service=1), add_queue_measures)
    assert "1000 π₁₀₀₀ = 500" in text
    assert len(text) < 2000


def test_birth_death_chain_is_recognized_under_any_labels_and_order():
    rates = {("b", "a"): 1, ("a", "b"): 2, ("a", "c"): 3, ("c", "a"): 1}
    text = derive_text(sc.Chain(rates, states=["a", "b", "c"]), add_stationary)
    assert "i₀ = b, i₁ = a, i₂ = c" in text
    assert "= 1/2 ·" in text


@pytest.mark.parametrize(
    "chain",
    [
        ONE_WAY_CHAIN,
        STAR_CHAIN,
        sc.Chain({(0, 1): 1}),
        sc.Chain({**dict.fromkeys(build_triangle(1).rates, 1), (4, 5): 1, (5, 4): 1}),
        sc.Chain(build_triangle(1).rates, states=[1, 2, 3, 4]),
    ],
)
def test_other_chains_are_not_birth_death(chain):
    assert not is_birth_death(chain)


def test_tree_needs_no_cycle():
    text = derive_text(STAR_CHAIN, add_stationary)
    assert "is a tree" in text
    assert "= 3/5" in text


def test_reversible_cycle_passes_the_criterion():
    text = derive_text(build_triangle(6), add_detailed_balance)
    assert "q(1,2) q(2,3) q(3,1) = 12 = q(1,3) q(3,2) q(2,1)" in text
    assert "global balance" not in text


def test_violated_cycle_is_followed_by_global_balance():
    text = derive_text(build_triangle(5), add_detailed_balance)
    assert "q(1,2) q(2,3) q(3,1) = 1 · 3 · 4 = 12" in text
    assert "q(1,3) q(3,2) q(2,1) = 5 · 1 · 2 = 10" in text
    assert "rate out = rate in" in text


def test_symbolic_cycle_is_violated_only_in_general():
    assert "except for special values" in derive_text(build_triangle("a"), add_detailed_balance)
    assert "special values" not in derive_text(sc.models.cycle(3), add_detailed_balance)


def test_global_balance_is_not_repeated():
    assert derive_text(ONE_WAY_CHAIN, add_balance, add_detailed_balance).count("rate out = rate in") == 1


@pytest.mark.parametrize(
    ("chain", "term", "absent_term"),
    [
        (sc.models.queue(3), "product form", "global balance"),
        (sc.models.hky(), "Kolmogorov's criterion", "global balance"),
        (sc.models.cycle(4, 1, 2), "is uniform", "Omit"),
        (ONE_WAY_CHAIN, "global balance", "Kolmogorov"),
    ],
)
def test_shortest_method_is_chosen(chain, term, absent_term):
    text = derive_text(chain, add_stationary)
    assert term in text
    assert absent_term not in text


@pytest.mark.parametrize("add_section", SECTIONS)
def test_several_closed_classes_give_a_mixture(add_section):
    text = derive_text(sc.Chain({(0, 1): 1, (0, 3): 2, (1, 2): 1, (2, 1): 3}, states=range(4)), add_section)
    assert "π₀ = 0, π₁ = 3/4 · α₁, π₂ = 1/4 · α₁, π₃ = α₂" in text


@pytest.mark.parametrize("add_section", SECTIONS)
@pytest.mark.parametrize("chain", [sc.models.queue(3, 2), STAR_CHAIN, ONE_WAY_CHAIN, sc.Chain({(0, 1): "a"})])
def test_sections_use_only_textbook_terms(chain, add_section):
    assert not re.search(r"\b(cofactor|lemma|chance|law|albert)s?\b", derive_text(chain, add_section).lower())


@pytest.mark.parametrize("add_section", SECTIONS)
@pytest.mark.parametrize(
    "chain",
    [
        sc.models.queue(3, arrival=1, service=2),
        sc.models.queue(3, arrival=1, service=1),
        sc.models.queue(8, 2, 1, 1),
        sc.models.cycle(4, 1, 2),
        STAR_CHAIN,
        ONE_WAY_CHAIN,
    ],
)
def test_wrong_distribution_from_the_library_is_rejected(chain, add_section, monkeypatch):
    distribution = dict(chain.stationary())
    distribution[chain.states[-2]] += sp.Rational(1, 1000)
    monkeypatch.setattr(sc.Chain, "stationary", lambda _: distribution)
    with pytest.raises(PrecisionError):
        build_context(chain, add_section)


@settings(max_examples=25)
@given(strategies.rate_tables(small_rates, max_states=5, irreducible=True), st.sampled_from(SECTIONS))
def test_displayed_distribution_is_the_null_space(table, add_section):
    size, rates = table
    context = build_context(sc.Chain(rates, states=range(size)), add_section)
    assert [read_probability(context, state) for state in range(size)] == solve_null_space(size, rates)


@settings(max_examples=25)
@given(strategies.rate_tables(small_rates).filter(lambda table: table[1]), st.sampled_from(SECTIONS))
def test_distributions_of_any_chain_span_the_null_space(table, add_section):
    size, rates = table
    context = build_context(sc.Chain(rates, states=range(size)), add_section)
    generator = strategies.build_generator(size, rates)
    row = context.layout.expand_definitions(sp.Matrix([context.stationary_symbols]))
    assert (row * generator).expand().is_zero_matrix
    assert (len(row.free_symbols) or 1) == size - generator.rank()
    assert sum(row) == (sum(row.free_symbols) or 1)


@settings(max_examples=20)
@given(strategies.rate_tables(small_rates, max_states=5, irreducible=True), st.data())
def test_chain_with_symmetric_flows_is_solved_by_detailed_balance(table, data):
    size, flows = table
    masses = data.draw(st.lists(small_rates, min_size=size, max_size=size))
    rates = {}
    for (i, j), flow in flows.items():
        rates[i, j] = Fraction(flow, masses[i])
        rates[j, i] = Fraction(flow, masses[j])
    context = build_context(sc.Chain(rates, states=range(size)), add_detailed_balance)
    assert "global balance" not in render_text(context)
    values = [context.layout.definitions[symbol] for symbol in context.stationary_symbols]
    assert values == [sp.Rational(mass, sum(masses)) for mass in masses]


@settings(max_examples=25)
@given(rate_pairs, st.data())
def test_queue_measures_of_a_shuffled_chain_follow_from_the_null_space(pairs, data):
    size = len(pairs) + 1
    rates = {}
    for (low, high), (birth, death) in zip(pairwise(range(size)), pairs, strict=True):
        rates[low, high] = birth
        rates[high, low] = death
    chain = sc.Chain(rates, states=data.draw(st.permutations(range(size))))
    distribution = solve_null_space(size, rates)
    mean_number = sum(n * probability for n, probability in enumerate(distribution))
    arrival_rate = sum(birth * distribution[n] for n, (birth, _) in enumerate(pairs))
    measures = compute_queue_measures(chain)
    assert measures.mean_number == mean_number
    assert measures.effective_arrival_rate == arrival_rate
    assert measures.full_probability == distribution[-1]
    assert f"W = L/λ_eff = {mean_number / arrival_rate}" in derive_text(chain, add_queue_measures)


def test_mean_time_is_that_of_a_customer_served_in_order_of_arrival():
    # With 2 servers of rate 3, a customer who finds n others waits for max(n - 1, 0) departures at the rate 6.
    chain = sc.models.queue(5, 2, arrival=4, service=3)
    probabilities = list(chain.stationary().values())[:-1]
    total_time = sum(p * (sp.Rational(max(n - 1, 0), 6) + sp.Rational(1, 3)) for n, p in enumerate(probabilities))
    assert compute_queue_measures(chain).mean_time == total_time / sum(probabilities)


def test_loss_probability_follows_the_erlang_recursion():
    expected = sp.S.One
    for server_count in range(1, 11):
        expected = 7 * expected / (server_count + 7 * expected)
    assert compute_queue_measures(sc.models.erlang_loss(10, 7, 1)).loss_probability == expected


@pytest.mark.parametrize(
    "text", ["M/M/1/3", "PASTA", "L = ρ/(1 - ρ) - 4 ρ⁴/(1 - ρ⁴)", "λ_eff = λ (1 - π₃)", "Little's law", "L = 3/2"]
)
def test_single_server_queue_has_the_textbook_measures(text):
    assert text in derive_text(sc.models.queue(3), add_queue_measures)


@pytest.mark.parametrize("chain", [sc.models.repair_shop(3), sc.models.birth_death([1, 5, 2], [1, 1, 1])])
def test_dependent_arrivals_have_no_loss_probability(chain):
    assert compute_queue_measures(chain).loss_probability is None
    assert not re.search("PASTA|P_loss", derive_text(chain, add_queue_measures))


def test_finite_source_with_losses_gives_the_engset_formula():
    # An arrival among 5 sources sees the system of the other 4, whose weights are C(4, n)/2^n = 1, 2, 3/2.
    text = derive_text(sc.models.birth_death([5, 4], [2, 4]), add_queue_measures)
    assert re.search(r"P_loss = [^=]+ = 1/3 ", text)


@pytest.mark.parametrize("chain", [sc.models.machine(), ONE_WAY_CHAIN, sc.Chain({(1, 2): 1, (2, 1): 1})])
def test_chain_that_is_not_a_queue_is_rejected(chain):
    assert not is_queue(chain)
    with pytest.raises(ModelError, match=r"states 0, 1, \.\.\., K"):
        build_context(chain, add_queue_measures)


def test_decimal_is_rounded_once():
    assert str(round_decimal(sp.Rational(3, 71), 5)) == "0.042254"
