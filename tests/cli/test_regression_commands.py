"""The options of ``fit paths`` and ``fit panel`` for covariates, hidden states and prevalence."""

import csv
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import symctmc as sc

pytestmark = pytest.mark.filterwarnings("ignore::symctmc.FitWarning")

LONG_LEVEL = "$\\frac$ <b>a level with a long name</b>"


@pytest.fixture(autouse=True)
def write_data(run):
    rng = np.random.default_rng(1)
    lines = ["subject,time,state,site,dose"]
    for subject in range(120):
        state = "a"
        for time in range(6):
            lines.append(f"{subject},{time},{'x' if time == 5 and subject < 9 else state},{subject % 3},{subject % 5}")
            state = rng.choice([state, "a", "b"])
    Path("visits.csv").write_text("\n".join(lines))
    # Each path has one step. The second group has no jump from a, and the first has none from b.
    steps = [("a", "b", "c"), ("a", "a", "c"), ("b", "b", "c"), ("a", "a", LONG_LEVEL), ("b", "a", LONG_LEVEL)] * 4
    lines = ["subject,time,state,arm"]
    for subject, (source, target, arm) in enumerate(steps):
        lines += [f"{subject},0,{source},{arm}", f"{subject},{1 + subject / 7},{target},{arm}"]
    Path("paths.csv").write_text("\n".join(lines))


PANEL = "fit panel visits.csv --censored-state x=a,b"
COVARIATES = (
    "--covariate dose --shared-effect dose=a,b;b,a --covariate site=a,b --reference-level site=2 --change-time 2"
    " --at dose=3 --at site=1 --at-time 4"
)


def test_options_equal_the_arguments_of_the_function(run):
    fit = sc.fit_panel(
        sc.read_events("visits.csv", covariates=["dose", "site"]),
        covariates={"dose": None, "site": [("a", "b")]},
        shared_effects={"dose": [[("a", "b"), ("b", "a")]]},
        reference_levels={"site": 2},
        change_times=[2],
        censored_states={"x": ["a", "b"]},
    )
    selected = fit.select_covariates({"dose": 3, "site": 1}, time=4)
    result = run(f"{PANEL} {COVARIATES} --derived --prevalence-time 3 --json -o fit.csv")
    expected = {
        (term, *key): item.value for term, ratios in fit.hazard_ratios().items() for key, item in ratios.items()
    }
    actual = {(row["term"], row["from"], row["to"]): row["estimate"] for row in result["hazard_ratios"]}
    assert actual == pytest.approx(expected)
    assert result["selection"] == {"covariates": {"dose": 3, "site": "1"}, "period": {"start": "2", "stop": None}}
    assert result["stationary"][0]["upper"] == pytest.approx(selected.derived("stationary")["a"].upper)
    assert [row["expected"] for row in result["prevalence"]] == pytest.approx(fit.compute_prevalence([3]).expected[0])
    row = next(csv.DictReader(Path("fit.csv").read_text().splitlines()))
    assert row["holds_at"] == "dose = 3 and site = 1 and time >= 2"
    assert float(row["hazard_ratio[dose]"]) == pytest.approx(expected["dose", "a", "b"])
    run(f"{PANEL} {COVARIATES} -o fit.json")
    for name in ("fit.csv", "fit.json"):
        assert dict(sc.read_chain(name).numeric().rates) == pytest.approx(dict(selected.rates))


def test_decoded_states_and_prevalence_are_written(run):
    run(f"{PANEL} --misclassification a,b --decoded states.csv --prevalence-output table.csv --plot plot.png")
    rows = list(csv.DictReader(Path("states.csv").read_text().splitlines()))
    assert len(rows) == 720
    assert {row["decoded"] for row in rows if row["observed"] == "x"} <= {"a", "b"}
    assert {row["decoded"] for row in rows if row["observed"] == "a"} == {"a"}
    assert Path("table.csv").read_text().splitlines()[1] == "0,a,120.0,120.0,100.0,100.0"
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_csv_file_holds_the_misclassification_probabilities(run):
    result = run(f"{PANEL} --misclassification a,b --json -o fit.csv")
    rows = {row["from"]: row for row in csv.DictReader(Path("fit.csv").read_text().splitlines())}
    assert len(result["misclassification"]) == 2
    for entry in result["misclassification"]:
        row = rows[entry["true"]]
        assert float(row[f"probability[observed={entry['observed']}]"]) == pytest.approx(entry["estimate"])
        assert float(row[f"upper[observed={entry['observed']}]"]) == pytest.approx(entry["upper"])
    assert sc.read_chain("fit.csv").states == ("a", "b")


@pytest.mark.parametrize("suffix", ["html", "md", "txt", "json", "csv", "tex"])
def test_infinite_ratios_and_markup_are_written(run, suffix):
    run(
        f"fit paths paths.csv --end last --covariate arm --reference-level arm=c --derived --prevalence -o fit.{suffix}"
    )
    text = Path(f"fit.{suffix}").read_text(encoding="utf-8")
    assert "a level with a long name" in text
    assert suffix != "html" or "<b>" not in text


def test_forest_plot_marks_zero_and_infinity(run):
    run("fit paths paths.csv --end last --covariate arm --forest-plot forest.svg")
    assert "∞" in Path("forest.svg").read_text(encoding="utf-8")
    fit = sc.fit_paths(sc.read_events("paths.csv", covariates=["arm"]), end="last", covariates=["arm"])
    ax = sc.plots.plot_hazard_ratios(fit, ax=Figure().add_subplot())
    hollow = {line.get_marker(): line.get_xdata()[0] for line in ax.lines if line.get_markerfacecolor() == "white"}
    assert (hollow["<"], hollow[">"]) == ax.get_xlim()
    assert ax.get_xscale() == "log"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--forest-plot f.png", "needs --covariate"),
        ("--at-time 2", "needs --change-time"),
        ("--covariate dose --at dose", "COLUMN=VALUE"),
        ("--covariate dose --at site=1", "'site'"),
        ("--covariate dose --covariate dose=a,b", "keep one"),
        ("--categorical site", "no --covariate"),
        ("--decoded out.csv -o out.csv", "two different files"),
        ("--decoded visits.csv", "input file"),
    ],
)
def test_bad_option_is_an_error(run, options, message):
    assert message in " ".join(run(f"{PANEL} {options}", expect=2).split())
