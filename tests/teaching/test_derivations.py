"""Albert's derivations: their content, and the checks that reject a wrong value."""

import re

import pytest
import strategies
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

import symctmc as sc
from symctmc.teaching.albert.route import THEOREMS, TOPICS

TWO_STATE_CHAIN = sc.Chain({(1, 2): "a", (2, 1): "b"})
SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
REDUCIBLE_CHAIN = sc.Chain({(0, 1): 1, (0, 3): 2, (1, 2): 1, (2, 1): 3})


def derive_text(*arguments, **options):
    return " ".join(sc.derive(*arguments, **options).text(200).split())


@pytest.mark.parametrize(
    "equation",
    [
        "ρ = Q^(1,1) + Q^(2,2) = -a - b",
        "λ₁ = Q^(1,1)/ρ = b/(a + b)",
        "= s (s + a + b)",
        "p₂(t) = a/(a + b) - a/(a + b) · e^(-(a + b) t)",
        "E A(1) = b/(a + b) · T + a/(a + b)² - a/(a + b)² · e^(-(a + b) T)",
        "a\u0302 = N(1,2)/A(1)",
        "σ²(1,2) = a/λ₁ = a (a + b)/b",
    ],
)
def test_two_state_derivation_has_the_textbook_results(equation):
    assert equation in derive_text(TWO_STATE_CHAIN, "albert")


def test_repeated_eigenvalue_gives_a_power_of_time():
    assert "p₁(t) = t e^(-t)" in derive_text(sc.Chain({(0, 1): 1, (1, 2): 1}), "transition")


def test_each_tree_is_listed_with_its_weight():
    text = derive_text(sc.Chain.generic(3), "cofactors")
    assert text.count("There are 3 trees") == 3
    assert "2 → 3, 3 → 1: q₂₃ · q₃₁" in text


def test_a_reducible_chain_gets_absorption_and_its_classes():
    text = derive_text(REDUCIBLE_CHAIN, "albert")
    assert "The closed class of 1 and 2" in text and "h₀^(1) = 1/3" in text
    assert "p₁(t) = 1/3 · 3/4 = 1/4" in text


def test_a_hidden_chain_gets_its_filter():
    assert "dr₁ = [b r₂ - a r₁] dt + 1/σ² · r₁ dy" in derive_text(
        sc.HiddenChain(TWO_STATE_CHAIN, [1, 0], "sigma"), "filter"
    )


def test_notation_avoids_the_parameters_of_the_model():
    assert "π_up = Q^(up,up)/ρ = μ/(λ + μ)" in derive_text(sc.models.machine(), "stationary")


@pytest.mark.parametrize("number", THEOREMS)
def test_theorem_selects_a_subset_of_the_sections(number):
    text = derive_text(TWO_STATE_CHAIN, theorem=number)
    assert number in text and len(text) < len(derive_text(TWO_STATE_CHAIN, "albert"))


@pytest.mark.parametrize("topic", [*TOPICS, "filter"])
@pytest.mark.parametrize("chain", [TWO_STATE_CHAIN, REDUCIBLE_CHAIN])
def test_each_topic_can_be_derived_alone(chain, topic):
    assert "Sources and checks" in derive_text(sc.HiddenChain(chain, range(len(chain.states)), 1), topic)


@pytest.mark.parametrize(
    ("owner", "method", "topic"),
    [
        (sc.Chain, "cofactor", "cofactors"),
        (sc.Chain, "rho", "rho"),
        (sc.Chain, "stationary", "stationary"),
        (sc.Chain, "mean_hitting_time", "absorption"),
        (sc.Chain, "distribution", "transition"),
        (sc.NumericChain, "distribution", "transition"),
        (sc.Chain, "expect", "moments"),
        (sc.NumericChain, "expect", "moments"),
        (sc.Chain, "path_density", "likelihood"),
        (sc.NumericChain, "asymptotic_variance_over_paths", "many-paths"),
        (sc.Chain, "limiting_mgf", "long-path"),
        (sc.Chain, "long_run_cumulant", "long-path"),
        (sc.Chain, "asymptotic_variance", "long-path"),
    ],
)
def test_wrong_library_result_raises_precision_error(monkeypatch, owner, method, topic):
    original_method = getattr(owner, method)

    def perturb_value(value):
        return sp.S(value) * (1 + sp.Rational(1, 10**20))

    def compute_wrong_result(*arguments, **options):
        result = original_method(*arguments, **options)
        if hasattr(result, "items"):
            return {key: perturb_value(value) for key, value in result.items()}
        return perturb_value(result)

    chain = REDUCIBLE_CHAIN if topic == "absorption" else TWO_STATE_CHAIN
    monkeypatch.setattr(owner, method, compute_wrong_result)
    with pytest.raises(sc.PrecisionError, match="could not be confirmed"):
        sc.derive(chain, topic)


@settings(max_examples=25)
@given(
    st.sampled_from([strategies.moderate_rates, strategies.stiff_rates, strategies.symbolic_rates]).flatmap(
        lambda r: strategies.rate_tables(r, 4)
    )
)
def test_derivation_of_a_small_chain_fits_the_terminal_width(table):
    size, rates = table
    if rates:
        handout = sc.derive(sc.Chain(rates, states=range(size)), "albert")
        assert max(map(cell_len, handout.text(120).splitlines())) <= 120  # a combining accent takes no column
        assert "@" not in handout.markdown() and "~0" not in handout.latex()


@pytest.mark.parametrize("chain", [sc.models.cycle(30, 1), sc.Chain.generic(7)])
def test_a_large_model_gets_a_summary(chain):
    text = derive_text(chain)
    assert "The steps are omitted" in text and len(text) < 3000


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((TWO_STATE_CHAIN, "moment"), {}, "the topics are"),
        ((TWO_STATE_CHAIN,), {"theorem": "9.9"}, "the theorems are"),
        ((TWO_STATE_CHAIN,), {"theorem": 6.10}, "as text"),
        ((TWO_STATE_CHAIN, "filter"), {}, "HiddenChain"),
        (("machine",), {}, "expected a Chain"),
    ],
)
def test_invalid_arguments_raise_informative_errors(arguments, options, message):
    with pytest.raises(sc.SymCTMCError, match=message):
        sc.derive(*arguments, **options)


def test_the_commands_write_each_format(run, tmp_path):
    assert "Q^(up,up)" in run("derive machine --topic cofactors")
    for suffix, marker in (("md", "$$"), ("tex", r"\documentclass"), ("html", "<math"), ("txt", "──")):
        run(f"derive machine --theorem 6.7 -o out.{suffix}")
        assert marker in (tmp_path / f"out.{suffix}").read_text(encoding="utf-8")
    run("exercise --seed 3 -o sheet.md --solution solution.md")
    assert "solved" in (tmp_path / "solution.md").read_text(encoding="utf-8")
    assert ".html" in run("derive machine -o out.docx", 2)
    assert "two different files" in run("exercise -o same.md --solution same.md", 2)


@pytest.mark.parametrize(
    ("rates", "left", "statistic"),
    [
        ({(1, 2): "2e-4", (2, 1): "0.5", (2, 3): "1e-4"}, r"E\[A²\] ≈", "A(1)^2"),
        ({(1, 2): 1, (2, 3): "1.001", (3, 4): "1.002"}, r"E A\(4\) ≈", "A(4)"),
        ({(1, 2): 1, (2, 3): "1.000001", (3, 4): "0.999999"}, r"E A\(3\) ≈", "A(3)"),
    ],
)
def test_decimals_keep_enough_digits_where_their_terms_cancel(rates, left, statistic):
    chain = sc.Chain(rates, initial=1)
    (line,) = re.findall(f"{left}(.*)", sc.derive(chain, "moments").text(1000).replace(",   ", "\n"))
    line = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"**({power[0].translate(SUPERSCRIPTS)})", line.strip(" ,"))
    line = re.sub(r"(?<=[\d)T]) (?=[eT\d])", "*", line.replace(" · ", "*")).replace("e^", "exp")
    printed_value = sp.sympify(line, rational=True).subs("T", 5).evalf(30)
    assert printed_value == pytest.approx(chain.numeric().expect(statistic, 5), rel=1e-3)


def test_zero_coefficient_is_omitted():
    assert not re.search(r"[-+] 0 e", derive_text(sc.models.cycle(5, 1), "transition"))


def test_default_initial_state_is_not_absorbing():
    assert "start in 1." in derive_text(sc.Chain({(1, 0): 1, (1, 2): 2, (2, 1): 1, (2, 3): 2}), "transition")


@pytest.mark.parametrize(
    ("rates", "result"),
    [
        ({(1, 2): "a*p", (1, 3): "a*(1 - p)"}, "p\u0302 = N(1,2)/(N(1,2) + N(1,3))"),
        ({(1, 2): "1/tau", (2, 1): 1}, "τ\u0302 = A(1)/N(1,2)"),
        ({(1, 2): "k_on*L", (2, 1): "k_off"}, "not identifiable"),
        ({(1, 2): "k_on*L", (2, 1): "k_off"}, "log F ="),
        ({(1, 2): "q", (2, 1): 1}, "In a rate, q is a parameter"),
    ],
)
def test_likelihood_of_a_parameterized_model(rates, result):
    assert result in derive_text(sc.Chain(rates), "likelihood")


def test_brownian_motion_has_a_letter_that_no_rate_uses():
    assert "where B is a Brownian" in derive_text(sc.HiddenChain(TWO_STATE_CHAIN, [-1, 1], "1/2"), "filter")


def test_theorem_6_2_needs_no_recurrence():
    assert "R = " in derive_text(sc.Chain({(1, 2): 1, (2, 1): 1, (2, 3): 1}), theorem="6.2")


@pytest.mark.parametrize("topics", [None, 2.5])
def test_derive_rejects_topics_that_are_not_names(topics):
    with pytest.raises(sc.SymCTMCError, match="topics"):
        sc.derive(sc.Chain({(0, 1): 1}), topics)


@pytest.mark.parametrize("columns", [None, float("nan"), "80", 0])
def test_handout_rejects_invalid_columns(columns):
    with pytest.raises(sc.SymCTMCError, match="columns"):
        sc.derive(sc.Chain({(0, 1): 1}), "model").text(columns)


def test_filter_rejects_noise_that_differs_by_state():
    with pytest.raises(sc.ModelError, match="one σ"):
        sc.derive(sc.HiddenChain(TWO_STATE_CHAIN, [0, 1], [1, 2]), "filter")
