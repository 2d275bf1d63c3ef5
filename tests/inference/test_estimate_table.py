"""The table that a notebook shows for a derived quantity."""

import pickle

from bs4 import BeautifulSoup

import symctmc as sc


def read_rows(estimates):
    table = BeautifulSoup(estimates._repr_html_(), "html.parser")
    return [[cell.text for cell in row.find_all(["th", "td"])] for row in table.find_all("tr")]


def test_derived_quantity_is_displayed_with_its_level_and_labels_as_text():
    chain = sc.Chain({("<b>up</b>", "down"): 1, ("down", "<b>up</b>"): 2}, initial="down")
    fit = sc.fit_paths(sc.simulate(chain, 200, seed=1))
    estimates = pickle.loads(pickle.dumps(fit.derived("stationary", level=0.9)))
    header, *rows = read_rows(estimates)
    assert header[-1] == "90% interval"
    cells = {row[0]: row[1:] for row in rows}
    value, standard_error, lower, upper = estimates["<b>up</b>"]
    assert cells["<b>up</b>"] == [f"{value:.5g}", f"{standard_error:.3g}", f"{lower:.4g} to {upper:.4g}"]


def test_long_table_is_truncated():
    chain = sc.Chain({(state, (state + 1) % 9): 1 for state in range(9)}, initial=0)
    estimates = sc.fit_paths(sc.simulate(chain, 200, seed=1)).derived("transition_matrix", 1)
    rows = read_rows(estimates)
    assert len(estimates) == 81
    assert len(rows) == 62
    assert rows[2][0] == "0, 1"
    assert rows[-1] == ["..."] * 4
