"""The values in the summary of a large chain, against closed forms."""

import pytest

import symctmc as sc

#: The holding time in i has the mean 1/(i + 1), and the stationary probabilities are proportional to those means.
CYCLE = sc.Chain({(i, (i + 1) % 12): i + 1 for i in range(12)})
RUIN = sc.Chain({(i, i + step): 1 for i in range(1, 12) for step in (-1, 1)}, states=range(13), initial=3)
RING = sc.Chain({(i, (i + step) % 12): 1 for i in range(12) for step in (-1, 1)})
TWO_CLASSES = sc.Chain({(0, 1): 1, (1, 0): 2} | {(2 + i, 2 + (i + 1) % 10): 1 for i in range(10)})


def derive_text(*arguments, **options):
    return " ".join(sc.derive(*arguments, **options).text(200).split())


@pytest.mark.parametrize(
    ("chain", "topic", "options", "expected"),
    [
        (CYCLE, (), {}, "0 27720/86021 ≈ 0.32225"),
        (CYCLE, "stationary", {}, "0 27720/86021 ≈ 0.32225"),
        (CYCLE, "hitting", {"target": 3}, "0 1 11/6 ≈ 1.8333"),
        (CYCLE, "jump-chain", {}, "6 7 1/7 ≈ 0.14286"),
        (CYCLE, "kolmogorov", {}, " 0 0.90484 "),
        (CYCLE, "transition", {}, " 0 0.90484 "),
        (CYCLE, "moments", {}, " 0 0.095163 "),
        (CYCLE, "many-paths", {}, "0,1 10.508 "),
        (CYCLE, "cofactors", {}, " 0 -479001600 "),
        (CYCLE, "long-path", {}, "0,1 86021/27720 ≈ 3.1032"),
        (RUIN, (), {}, "3 27/2 = 13.5 3/4 = 0.75 1/4 = 0.25"),
        (RUIN, "stationary", {}, "12 1/4 = 0.25"),
        (TWO_CLASSES, "balance", {}, "i π_i 0 2/3 ≈ 0.66667 1 1/3 ≈ 0.33333 2 1/10 = 0.1 "),
        (RUIN, "hitting", {"target": 6, "avoid": 1}, " 0 0 ∞ 1 0 0 2 1/5 = 0.2 2 3 2/5 = 0.4 3 "),
        (CYCLE, "detailed-balance", {}, "The chain is not reversible"),
        (RING, "detailed-balance", {}, "The chain is reversible"),
        (CYCLE, "balance", {"notation": {"generator": "G"}}, "π G = 0"),
        (CYCLE, "kolmogorov", {"notation": {"generator": "G"}}, "P(t) = e^(t G)"),
        (CYCLE, "jump-chain", {"notation": {"rate": "r"}}, "r(i,j)/r(i)"),
        (CYCLE, "moments", {}, " 1,2 0.0090559 "),  # the second jump is before T with probability (1 - e^(-T))²
        (sc.models.cycle(500, 1), "moments", {}, "given for the first 12 states"),
        (sc.models.cycle(500, 1), "kolmogorov", {}, " 0.039861"),  # the mode of the Poisson distribution of mean 100
        (sc.Chain({(i, i + 1): f"{i + 1}*a + 1" for i in range(25)}), "kolmogorov", {}, "would be too long"),
        (sc.Chain({(0, i): 1 for i in range(1, 21)}), "classes", {}, "The other 8 are not listed."),
        (RUIN, "hitting", {"target": 12}, "3 1/4 = 0.25 ∞"),
        (sc.models.cycle(11, "a"), "hitting", {"target": 3}, "m₄ = 10/a"),
        (sc.Chain({(i, i + 1): "a" for i in range(11)}), "kolmogorov", {}, "p₃(t) = a³ t³ e^(-a t)/6"),
        (sc.Chain.generic(7), "jump-chain", {}, "(1) = q₁₂ + q₁₃"),
        (sc.Chain.generic(7), "balance", {}, "give numbers to the symbols"),
        (sc.models.cycle(500, 1), "hitting", {"target": 499}, "i h_i m_i 0 1 499 "),
        (sc.models.cycle(500, 1).starting_from(400), "hitting", {"target": 499}, " 400 1 99"),
        (sc.models.queue(1100, 1, 1, 2), "hitting", {"target": 1100}, "0 1 2.7166 · 10³³¹"),
    ],
)
def test_summary_has_the_requested_values(chain, topic, options, expected):
    text = derive_text(chain, topic, **options)
    assert "The steps are omitted" in text
    assert expected in text


@pytest.mark.parametrize("topic", [(), "balance", "detailed-balance", "stationary", "queue"])
def test_long_birth_death_chain_is_derived(topic):
    text = derive_text(sc.models.queue(capacity=12, arrival=1, service=2), topic)
    assert "omitted" not in text
    assert "4096/8191" in text


def test_long_queue_gets_a_summary_of_its_other_topics():
    text = derive_text(sc.models.queue(capacity=12, arrival=1, service=2), ["queue", "hitting"], target=2)
    assert "Little" in text
    assert "h_i m_i 0 1 4 1 1 3 2 1 0" in text


def test_large_chain_that_is_no_queue_has_no_queue_measures():
    with pytest.raises(sc.ModelError, match="birth-death"):
        sc.derive(CYCLE, "queue")
