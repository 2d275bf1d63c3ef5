"""The sections that `derive` selects, and its arguments target, method, title and notation."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc
from symctmc.teaching.steps.notation import NOTATION_KEYS
from symctmc.teaching.textbook.route import TOPICS

CYCLIC_CHAIN = sc.Chain({(1, 2): 1, (2, 1): 3, (2, 3): 5, (3, 1): 1})
REDUCIBLE_CHAIN = sc.Chain({(0, 1): 1, (0, 3): 2, (1, 2): 1, (2, 1): 3})
QUEUE = sc.models.queue(capacity=2, arrival=1, service=2)


def derive_text(*arguments, **options):
    return " ".join(sc.derive(*arguments, **options).text(200).split())


def list_headings(handout):
    return re.findall(r"^## (.*)", handout.markdown(), re.MULTILINE)


@pytest.mark.parametrize(
    ("chain", "keywords"),
    [
        (QUEUE, ["model", "Detailed balance", "queue"]),
        (CYCLIC_CHAIN, ["model", "stationary"]),
        (sc.Chain({(0, 1): 1, (1, 0): 2}), ["model", "stationary"]),
        (REDUCIBLE_CHAIN, ["model", "classes", "Absorption", "stationary", "limiting"]),
        (sc.Chain({(0, 1): 1, (0, 2): 2}), ["model", "classes", "Absorption", "limiting"]),
    ],
)
def test_default_handout_has_the_sections_that_suit_the_chain(chain, keywords):
    handout = sc.derive(chain)
    assert all(keyword in heading for keyword, heading in zip(keywords, list_headings(handout), strict=True))
    assert not re.search("Albert|Lemma|Theorem|symctmc", handout.text())


@pytest.mark.parametrize("topic", TOPICS)
def test_textbook_topic_cites_no_paper(topic):
    text = derive_text(QUEUE, topic, target=2 if topic == "hitting" else None)
    assert not re.search("Albert|Lemma|Theorem|symctmc|cofactor", text)


def test_queue_with_text_labels_is_named_in_the_title():
    chain = sc.Chain({("0", "1"): 1, ("1", "0"): 2, ("1", "2"): 1, ("2", "1"): 4})
    assert derive_text(chain).startswith("The M/M/2/2 queue")


def test_default_handout_of_a_small_chain_ends_with_its_cofactors():
    assert derive_text(CYCLIC_CHAIN).endswith("These cofactors are 8, 1 and 5.")


def test_hidden_chain_gets_its_filter_by_default():
    text = derive_text(sc.HiddenChain(sc.Chain({(1, 2): "a", (2, 1): "b"}), [1, 0], "sigma"))
    assert "π₁" in text
    assert "Zakai" in text


def test_mixed_topics_have_one_letter_for_each_quantity():
    text = derive_text(QUEUE, ["queue", "stationary"])
    assert "π₀ = Q^(0,0)/ρ = 4/7" in text
    assert "ρ = 1/2" not in text
    assert "λ₀" not in text


def test_mixed_topics_derive_absorption_once():
    headings = list_headings(sc.derive(REDUCIBLE_CHAIN, ["classes", "absorption"]))
    assert sum("Absorption" in heading for heading in headings) == 1


def test_target_may_have_several_states():
    assert "m₁ = 1" in derive_text(CYCLIC_CHAIN, "hitting", target=[2, 3])


def test_avoid_gives_the_ruin_probability_and_the_duration_of_the_game():
    text = derive_text(sc.models.queue(capacity=3, arrival=1, service=2), "hitting", target=3, avoid=0)
    assert re.search(r"h₁ = [^,]*= 1/7 ≈", text)  # (2 - 1)/(2³ - 1)
    assert re.search(r"m₁ = [^,]*= 4/7 ≈", text)  # 12/7 jumps at the rate 3
    assert "mean hitting time of A ∪ B" in text


def test_avoid_that_blocks_every_path_gives_zero():
    assert "from 0 without passing through B, so h_i = 0" in derive_text(QUEUE, "hitting", target=2, avoid=1)


def test_letters_of_the_sets_avoid_the_state_labels():
    chain = sc.Chain({("A", "B"): 1, ("B", "C"): 1, ("C", "A"): 1})
    assert re.search("set D = {A} .* for F = {B}", derive_text(chain, "hitting", target="A", avoid="B"))


@pytest.mark.parametrize("chain", [CYCLIC_CHAIN, REDUCIBLE_CHAIN, sc.models.queue(capacity=3)])
@pytest.mark.parametrize("method", ["eigenvalues", "transform"])
def test_generator_and_rate_are_renamed_in_every_textbook_topic(chain, method):
    topics = set(TOPICS) if 0 in chain.states and chain.is_irreducible else set(TOPICS) - {"queue"}
    notation = {"generator": "G", "rate": "gamma"}
    text = derive_text(chain, topics, target=1, method=method, notation=notation)
    text += derive_text(chain, notation=notation)
    assert "G has the rate γ(i,j)" in text
    assert not re.search(r"\b[Qq]\b", text)


def test_rate_letter_gives_way_to_a_parameter():
    assert "the rate r(i,j)" in derive_text(sc.Chain({(0, 1): "p", (1, 0): "q"}))


def test_generic_chain_keeps_the_rate_letter():
    assert "q(1) = q₁₂" in derive_text(sc.Chain.generic(2), "jump-chain")


def test_hyphens_in_a_title_form_no_dash():
    assert "--" not in sc.derive(QUEUE, "model", title="a -- b --- c").latex().partition("tikzpicture")[0]


def test_transition_matrix_gives_way_to_the_distribution():
    assert "transition matrix M(t)" in derive_text(QUEUE, "kolmogorov", notation={"distribution": "P"})


def test_method_selects_the_solution():
    assert "Laplace" in derive_text(QUEUE, "kolmogorov", method="transform")
    assert "Laplace" not in derive_text(QUEUE, "kolmogorov", method="eigenvalues")


@settings(max_examples=10)
@given(st.text(st.sampled_from("aZ1 $\\{}<>&#%_^~*[]`@é–λ"), min_size=1, max_size=12).filter(str.strip))
def test_title_stays_text(title):
    title = " ".join(title.split())
    handout = sc.derive(CYCLIC_CHAIN, "model", title=title)
    assert handout.text().splitlines()[0] == title
    (heading,) = re.findall("<h1>(.*?)</h1>", handout.html(), re.DOTALL)
    assert html.unescape(re.sub("<[^>]*>", "", heading)) == title


def test_title_is_no_command_or_markup():
    handout = sc.derive(CYCLIC_CHAIN, "model", title=r"\input{x} <b>50%</b> [a](b)")
    assert r"\input" not in handout.latex()
    assert not re.search(r"<b>|\[a\]", handout.markdown())


@pytest.mark.parametrize("key", sorted(NOTATION_KEYS.keys() - {"generator", "rate"}))
def test_each_notation_key_changes_its_letter(key):
    topics = ["queue", "jump-chain", "hitting", "moments"]
    assert "χ" in derive_text(QUEUE, topics, target=2, notation={key: "chi"})


def test_notation_replaces_the_letter_everywhere():
    text = derive_text(QUEUE, ["queue", "jump-chain", "long-path"], notation={"stationary": "P"})
    assert "P₀ = 4/7" in text
    assert "π" not in text


def test_another_quantity_gives_up_its_letter():
    text = derive_text(CYCLIC_CHAIN, ["balance", "hitting"], target=3, notation={"hitting-time": "π"})
    assert "ν₁ = 4/7" in text
    assert re.search(r"π₁ = [^,]*9/5", text)


@pytest.mark.parametrize(
    ("topics", "options", "message"),
    [
        ("hitting", {}, "requires a target"),
        ("hitting", {"target": []}, "at least one state"),
        ("hitting", {"target": "broken"}, "unknown state"),
        ((), {"target": "up"}, "only to the topic 'hitting'"),
        ((), {"avoid": "up"}, "only to the topic 'hitting'"),
        ("hitting", {"target": "up", "avoid": "up"}, "both in the target and avoided"),
        ("albert", {"notation": {"generator": "G"}}, "only for the textbook topics"),
        (["balance", "moments"], {"notation": {"rate": "g"}}, "only for the textbook topics"),
        ("balance", {"method": "transform"}, "only to the topic 'kolmogorov'"),
        ("kolmogorov", {"method": "series"}, "method must be one of"),
        ("queue", {}, "birth-death chain on the states"),
        ((), {"title": " "}, "not blank"),
        ((), {"title": "a" * 201}, "limit is 200"),
        ((), {"notation": "P"}, "must be a mapping"),
        ((), {"notation": {"speed": "r"}}, "the keys are"),
        ((), {"notation": {"stationary": r"\input{x}"}}, "one Latin or Greek letter"),
        ((), {"notation": {"stationary": "μ"}}, "collides with the parameter 'mu'"),
        ((), {"notation": {"stationary": "i"}}, "fixed meaning"),
        ((), {"notation": {"stationary": "x", "time": "x"}}, "to both"),
        ((), {"notation": {"hitting-time": "k"}}, "no selected topic uses"),
    ],
)
def test_invalid_or_unused_argument_is_an_error(topics, options, message):
    with pytest.raises(sc.SymCTMCError, match=message):
        sc.derive(sc.models.machine(), topics, **options)


def test_command_passes_each_option(run):
    output = run("derive machine --topic hitting --target down --title Repairs --notation hitting-time=k")
    assert output.startswith("Repairs\n")
    assert "k_up = 1/λ" in output
    assert "before B" in run("derive queue --set capacity=3 --topic hitting --target 3 --avoid 0")
    assert "Laplace" in run("derive machine --topic kolmogorov --method transform")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "requires a model"),
        ("--topic balance", "requires a model"),
        ("--theorem 6.4 --set a=1", "need a MODEL"),
        ("--theorem 6.4 --levels 0,1", "need a MODEL"),
        ("machine --notation P", "NAME=LETTER"),
        ("machine --notation time=u --notation time=v", "more than once"),
    ],
)
def test_command_rejects_options_that_it_cannot_use(run, arguments, message):
    assert message in run(f"derive {arguments}", 2)


def test_hitting_probability_keeps_its_letter_beside_the_rates_a_to_d():
    chain = sc.Chain({(1, 2): "a", (2, 3): "b", (3, 1): "c", (2, 1): "d"})
    assert "Let h_i be" in sc.derive(chain, "hitting", target=3).text()


def test_balance_names_its_equations_where_every_closed_class_is_one_state():
    text = sc.derive(sc.Chain({(1, 2): 1, (2, 1): 3, (2, 3): 2}), "balance").text()
    assert "global balance equations π Q = 0" in " ".join(text.split())
