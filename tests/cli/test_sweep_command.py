"""``solve --sweep``, and the display of progress."""

import io
import sys
from pathlib import Path
from threading import Event

import pytest

from symctmc.cli import progress_bar

MACHINE = "solve machine --set mu=1 --initial up"


def list_decimals(entry):
    return [float(value["decimal"]) for value in entry["values"]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("0.1,2", ["0.1", "2"]),
        ("1/3,sqrt(2)", ["1/3", "sqrt(2)"]),
        ("0:0.3:4", ["0", "0.1", "0.2", "0.3"]),
        ("100:0.01:3:log", ["100", "1", "0.01"]),
    ],
)
def test_lists_and_ranges(run, values, expected):
    assert run(f"{MACHINE} --sweep lambda={values} --json")["sweep"] == {"lambda": expected}


def test_csv_has_a_row_for_each_point_of_a_grid(run):
    run("solve machine --sweep lambda=1,3 --sweep mu=1,3 -o sweep.csv")
    rows = ["lambda,mu,up,down", "1,1,0.5,0.5", "1,3,0.75,0.25", "3,1,0.25,0.75", "3,3,0.5,0.5"]
    assert Path("sweep.csv").read_text().split() == rows


def test_paired_parameters_with_certified_digits(run):
    (up, _) = run("solve machine --sweep lambda=1,2 --sweep mu=2,1 --paired --digits 20 --json")["stationary"]
    assert [value["decimal"] for value in up["values"]] == ["0.66666666666666666667", "0.33333333333333333333"]
    assert up["values"][0]["certified"]


def test_each_time_has_its_own_entries(run):
    entries = run(f"{MACHINE} --sweep lambda=1,2 --expect A(up)+A(down) -T 1 -T 2 --json")["expect"]
    assert {entry["t"]: list_decimals(entry) for entry in entries} == {
        "1": pytest.approx([1, 1]),
        "2": pytest.approx([2, 2]),
    }


def test_setting_of_a_built_in_model_is_swept(run):
    result = run(
        "solve queue --set mu=1 --set lambda=1 --sweep capacity=1:3:3 --long-run-cumulant A(0) --order 1 --json"
    )
    assert list_decimals(result["long_run_cumulant"][0]) == pytest.approx([1 / 2, 1 / 3, 1 / 4])


@pytest.mark.parametrize("suffix", ["txt", "md", "html", "tex", "tsv", "json"])
def test_every_format_has_the_values(run, suffix):
    run(f"{MACHINE} --sweep lambda=3,7 --cofactors --stationary --compute-spectrum -o sweep.{suffix}")
    assert "0.875" in Path(f"sweep.{suffix}").read_text(encoding="utf-8")


def test_plot_is_written(run):
    run(f"{MACHINE} --sweep lambda=1,2 --sweep T=0:1:5 --transition-matrix -T T --plot sweep.svg")
    assert "up → down, lambda = 2" in Path("sweep.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("machine --set mu=1 --sweep lambda", "takes the form"),
        ("machine --set mu=1 --sweep lambda=1:2", "START:STOP:COUNT"),
        ("machine --set mu=1 --sweep lambda=1:2:0.1", "number of values"),
        ("machine --set mu=1 --sweep lambda=0:2:3:log", "positive start"),
        ("machine --set mu=1 --sweep lambda=1:2:99999999999", "MAX_SWEEP_POINTS"),
        ("machine --set mu=1 --sweep mu=1,2", "both --set and --sweep"),
        ("machine --set mu=1 --sweep lambda=1,2 --exact", "--exact"),
        ("machine --set mu=1 --sweep nu=1,2", "no setting 'nu'"),
        ("machine --set mu=0 --sweep lambda=1,0", "at lambda=0"),
        ("machine --paired", "needs --sweep"),
        ("queue --set mu=1 --set lambda=1 --sweep capacity=1,2", "at capacity=2"),
    ],
)
def test_error_names_its_cause(run, arguments, expected):
    assert expected in run(f"solve {arguments}", expect=2)


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.has_bar = Event()

    def isatty(self):
        return True

    def write(self, text):
        if "0:00:0" in text:
            self.has_bar.set()
        return super().write(text)


def test_progress_is_shown_without_a_report(monkeypatch):
    terminal = Terminal()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress_bar, "_UNREPORTED_DELAY_SECONDS", 0)
    with progress_bar.show_progress():
        assert terminal.getvalue().startswith("computing")
        assert terminal.has_bar.wait(timeout=60)


def test_real_multiset_has_no_imaginary_part_when_the_model_is_loaded_at_each_point(run):
    assert "j" not in run("solve cycle --set a=1 --sweep size=3,4 --dwell-time-components 0 --field areas")
