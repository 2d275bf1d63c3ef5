"""The diagram of a birth-death chain that is too long to draw in full."""

import symctmc as sc


def test_a_long_chain_shows_the_rates_at_both_ends():
    births = {(n, n + 1): n + 1 for n in range(20)}
    deaths = {(n + 1, n): 101 + n for n in range(20)}
    text = sc.derive(sc.Chain(births | deaths)).text()
    assert [line.strip() for line in text.splitlines() if "──>" in line] == [
        "0 ──(1)──> 1",
        "1 ──(101)──> 0",
        "1 ──(2)──> 2",
        "2 ──(102)──> 1",
        "2 ──(3)──> ⋯",
        "⋯ ──(103)──> 2",
        "⋯ ──(19)──> 19",
        "19 ──(119)──> ⋯",
        "19 ──(20)──> 20",
        "20 ──(120)──> 19",
    ]
