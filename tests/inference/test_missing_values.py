"""Missing states and covariates, in panel data and in paths."""

import numpy as np
import pandas as pd
import pytest

import symctmc as sc

RANDOM = np.random.default_rng(3)
VISITS = pd.DataFrame(
    {
        "id": np.repeat(np.arange(60), 5),
        "time": RANDOM.uniform(0.5, 1.5, (60, 5)).cumsum(axis=1).ravel(),
        "state": 1 + (RANDOM.random((60, 5)) < 0.2).cumsum(axis=1).ravel() % 2,
        "x": RANDOM.normal(size=300),
    }
)
IS_MISSING = VISITS.index % 7 == 3  # first, interior and last rows


def read(frame):
    return sc.read_events(frame, covariates=["x"])


def replace_states(label, is_replaced=IS_MISSING):
    return VISITS.assign(state=VISITS.state.astype(object).mask(is_replaced, label))


@pytest.mark.parametrize("label", ["NA", "NaN", "N/A", ".", "", "null", None, np.nan])
@pytest.mark.parametrize("fit", [sc.fit_panel, sc.fit_paths])
def test_a_missing_state_names_its_row_and_the_option(fit, label):
    with pytest.raises(sc.DataError, match=r"subject '0', row 3 .* has no state.*--missing drop"):
        fit(read(replace_states(label)))


def test_a_named_label_is_a_state():
    events = read(VISITS.assign(state=VISITS.state.map({1: "1", 2: "NA"})))
    expected = sc.fit_panel(read(VISITS)).rates[1, 2]
    model = sc.Chain({("1", "NA"): "a", ("NA", "1"): "b"})
    assert sc.fit_panel(events, transitions=[(1, "NA"), "NA,1"]).rates["1", "NA"] == pytest.approx(expected)
    assert sc.fit_panel(events, model=model).parameters["a"] == pytest.approx(expected)
    assert sc.fit_paths(events, model=model, exact_times=True, end="last").parameters["a"] > 0
    assert np.isfinite(sc.log_likelihood(model.subs({"a": 1, "b": 1}), events, end="last"))


@pytest.mark.parametrize("missing", ["drop", "censor"])
@pytest.mark.parametrize("label", ["NA", None])
def test_an_unknown_state_carries_no_information(missing, label):
    fit = sc.fit_panel(read(replace_states(label)), missing=missing)
    expected = sc.fit_panel(read(VISITS[~IS_MISSING]))
    assert fit.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-7)
    assert fit.rates[1, 2] == pytest.approx(expected.rates[1, 2], rel=1e-4)
    assert "Dropped" in " ".join(fit.notes)


def test_a_censored_last_visit_counts_as_survival():
    frame = pd.DataFrame({"id": [1, 1, 2, 2], "time": [0, 2, 0, 6], "state": ["alive", "dead", "alive", None]})
    options = {"exact_entry": "dead", "transitions": [("alive", "dead")]}
    censored = sc.fit_panel(sc.read_events(frame), missing="censor", **options)
    dropped = sc.fit_panel(sc.read_events(frame), missing="drop", **options)
    named = sc.fit_panel(sc.read_events(frame), censored_states={None: ["alive"]}, **options)
    rates = [fit.rates["alive", "dead"] for fit in (censored, named, dropped)]
    assert rates == pytest.approx([1 / 8, 1 / 8, 1 / 2], rel=1e-5)
    assert "too high" in " ".join(dropped.notes)


def test_a_visit_without_a_covariate_is_dropped_unless_it_is_the_last():
    events = read(VISITS.assign(x=VISITS.x.mask(IS_MISSING)))
    for missing in ("error", "censor"):
        with pytest.raises(sc.DataError, match=r"row 3 .* covariate 'x' .*--missing drop"):
            sc.fit_panel(events, covariates=["x"], missing=missing)
    expected = sc.fit_panel(read(VISITS[~IS_MISSING | (VISITS.index % 5 == 4)]), covariates=["x"])
    assert sc.fit_panel(events, covariates=["x"], missing="drop").log_likelihood == pytest.approx(
        expected.log_likelihood
    )


def test_an_unused_covariate_may_be_missing():
    events = read(VISITS.assign(x=VISITS.x.mask(VISITS.index % 5 == 4)))
    assert (
        sc.fit_panel(events, covariates=["x"]).log_likelihood
        == sc.fit_panel(read(VISITS), covariates=["x"]).log_likelihood
    )
    assert sc.fit_panel(read(VISITS.assign(x=None))).log_likelihood == sc.fit_panel(read(VISITS)).log_likelihood


@pytest.mark.parametrize("label", ["NA", None])
def test_a_path_is_censored_at_a_row_without_a_state(label):
    frame = pd.DataFrame({"time": [0, 1, 3, 7, 15, 31, 63], "state": [label, 2, 1, label, 2, 1, 1]})
    fit = sc.fit_paths(sc.read_events(frame), missing="drop")
    assert dict(fit.time_in) == {1: 4 + 32, 2: 2 + 16}
    assert dict(fit.jumps) == {(2, 1): 2}
    assert "censored at such a row" in " ".join(fit.notes)


def test_an_empty_cell_is_missing_beside_text_labels_and_na_is_not():
    frame = pd.DataFrame({"time": [0, 1, 3, 7], "state": ["up", "NA", None, "up"]})
    with pytest.raises(sc.DataError, match=r"row 2 .* has no state"):
        sc.fit_paths(sc.read_events(frame), end=10)
    assert dict(sc.fit_paths(sc.read_events(frame), end=10, missing="drop").time_in) == {"up": 1 + 3, "NA": 2}


def test_a_spell_without_a_state_is_named_by_its_line(tmp_path):
    (tmp_path / "spells.csv").write_text("id,start,stop,state\n1,3,7,2\n1,0,1,1\n1,1,3,\n1,7,9,1\n")
    events = sc.read_spells(tmp_path / "spells.csv")
    with pytest.raises(sc.DataError, match="line 4 has no state"):
        sc.fit_paths(events)
    assert dict(sc.fit_paths(events, missing="drop").time_in) == {1: 3, 2: 4}


def test_state_that_is_left_only_across_a_censored_row_has_default_transitions():
    frame = pd.DataFrame({"id": [1, 1, 1, 2, 2], "time": [0, 1, 2, 0, 2], "state": ["a", None, "b", "a", "a"]})
    fit = sc.fit_panel(sc.read_events(frame), missing="censor")
    assert dict(fit.rates) == pytest.approx({("a", "b"): np.log(2) / 2}, rel=1e-4)  # one of two subjects has left by 2
