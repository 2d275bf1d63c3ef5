"""``symctmc fit signal`` with a mechanism, several traces and dwell times."""

from pathlib import Path

import polars as pl
import pytest

import symctmc as sc

RATES = {("R", "AR"): "k*c", ("AR", "R"): "b", ("AR", "=O"): "beta", ("=O", "AR"): "alpha"}
TRUE_VALUES = {"k": 50, "b": 200, "beta": 500, "alpha": 250}
MODEL = "--dt 2e-4 --model model.json --level-group R,AR"


@pytest.fixture
def traces(run):
    mechanism = sc.Chain(RATES)
    sc.write_chain(mechanism, "model.json")
    frames = []
    for name, c in {"low": 1, "high": 10}.items():
        hidden = sc.HiddenChain(mechanism.subs({**TRUE_VALUES, "c": c}).starting_from("R"), [0, 0, 5], 0.01)
        frame = pl.DataFrame({"current": sc.simulate_signal(hidden, 3, 2e-4, seed=c).values})
        frame.write_csv(f"{name}.csv")
        frames.append(frame.with_columns(dish=pl.lit(name), conc=c))
    pl.concat(frames).write_csv("all.csv")


def test_files_and_a_trace_column_give_the_same_estimates(run, traces):
    by_file = run(f"fit signal low.csv high.csv {MODEL} --parameter-by-file c=1,10 --json")
    by_column = run(f"fit signal all.csv --trace dish {MODEL} --parameter-column c=conc --json")
    assert by_file["parameters"] == by_column["parameters"]
    assert by_column["traces"][1] == {"name": "high", "samples": 15_000, "parameters": {"c": 10}}
    assert {entry["name"] for entry in by_file["parameters"]} == TRUE_VALUES.keys()
    for entry in by_file["parameters"]:
        assert abs(entry["estimate"] - TRUE_VALUES[entry["name"]]) < 4 * entry["standard_error"] < entry["estimate"]


def test_decoded_states_dwells_and_plots_of_several_traces(run, traces):
    outputs = "--decoded states.csv --dwells dwells.tsv --dwell-plot dwells.svg --plot signal.svg -o fit.html"
    result = run(f"fit signal low.csv high.csv {MODEL} --parameter-by-file c=1,10 --dwell-times {outputs} --json")
    states = pl.read_csv("states.csv")
    assert states.columns == ["trace", "time", "value", "state", "level", "share"]
    assert set(states["state"]) == {"R", "AR", "'=O"}
    dwells = pl.read_csv("dwells.tsv", separator="\t")
    assert dwells.group_by("trace").agg(pl.sum("duration"))["duration"].to_list() == pytest.approx([3, 3])
    assert dwells["censored"].sum() == 4
    assert [(entry["parameters"]["c"], len(entry["components"])) for entry in result["dwell_times"]] == [
        (1, 2),
        (1, 1),
        (10, 2),
        (10, 1),
    ]
    estimates = {entry["name"]: entry["estimate"] for entry in result["parameters"]}
    shut = result["dwell_times"][2]
    binding_rate = 10 * estimates["k"]
    assert shut["mean"] == pytest.approx((binding_rate + estimates["b"]) / (binding_rate * estimates["beta"]))
    decoded = dwells.filter(trace="high.csv", level=shut["level"], censored=False)
    assert shut["decoded_mean"] == pytest.approx(decoded["duration"].mean())
    assert Path("dwells.svg").read_text().count('id="axes_') == 2
    assert "Exponential components" in Path("fit.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dt 1 --parameter-by-file c=1,2", "need --model"),
        (f"{MODEL} --states 3", "leave out --states"),
        (f"{MODEL} --parameter-by-file c=1", "for each FILE: 2, not 1"),
        (f"{MODEL} --parameter-by-file x=1,2", "'x' is not among the unset symbols"),
        (f"{MODEL} --parameter-by-file c=1,high", "must be a finite number"),
        (f"{MODEL} --level-group Q", "'Q'"),
        ("--dt 1 --states 2-3 --level-group 0,1", "single number of states"),
        (f"{MODEL} --dwells high.csv", "input file"),
        (f"{MODEL} --plot a.png --dwell-plot a.png", "both name"),
    ],
)
def test_invalid_options_are_errors(run, traces, options, message):
    assert message in run(f"fit signal low.csv high.csv {options}", expect=2)
