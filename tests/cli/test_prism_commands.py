"""PRISM models on the command line: constants, states, rewards and properties."""

import hashlib
import math
from fractions import Fraction
from pathlib import Path

import pytest

pytest.importorskip("stormpy")

QUEUE_MODEL = """ctmc
const int K;
const double arrival;
module queue
  n : [0..K];
  [arrive] n < K -> arrival : (n' = n + 1);
  [serve] n > 0 -> 2 : (n' = n - 1);
endmodule
label "full" = n = K;
rewards "length" true : n; endrewards
rewards "arrivals" [arrive] true : 1; endrewards
"""
PROPERTIES = """const double T;
"blocking": S=? [ "full" ];
"first_arrival": P=? [ F<=T n > 0 ];
R{"length"}=? [ S ];
"""
QUEUE = "queue.prism --set K=2 --set arrival=1"


@pytest.fixture(autouse=True)
def write_files(run):
    Path("queue.prism").write_text(QUEUE_MODEL)
    Path("queue.sm").write_text(QUEUE_MODEL)
    Path("queue.props").write_text(PROPERTIES)


def test_properties_of_a_file_take_its_constants(run):
    entries = run(f"solve {QUEUE} --set T=1/2 --properties queue.props --json")["properties"]
    assert [entry["name"] for entry in entries] == ["blocking", "first_arrival", None]
    assert [entries[0]["exact"], entries[2]["exact"]] == ["1/7", "4/7"]
    assert float(entries[1]["decimal"]) == pytest.approx(-math.expm1(-0.5), rel=1e-14)


def test_property_is_selected_by_name(run):
    (entry,) = run(f"solve {QUEUE} --properties queue.props --property blocking --json")["properties"]
    assert entry["exact"] == "1/7"


def test_property_text_takes_a_constant(run):
    (entry,) = run(f"solve {QUEUE} --set T=2 --property P=?[F<=T(n>0)] --float --json")["properties"]
    assert float(entry["decimal"]) == pytest.approx(-math.expm1(-2), rel=1e-11)


def test_property_has_the_requested_digits(run):
    (entry,) = run(f"solve {QUEUE} --property S=?[n=2] --digits 60 --json")["properties"]
    assert abs(Fraction(entry["decimal"]) - Fraction(1, 7)) < Fraction(1, 10**60)


def test_property_of_an_undefined_rate_is_exact(run):
    (entry,) = run("solve queue.sm --set K=1 --property S=?[n=0] --json")["properties"]
    assert (entry["exact"], entry["decimal"]) == ("2/(arrival + 2)", None)


def test_property_starts_from_the_initial_option(run):
    command = f"solve {QUEUE} --property P=?[(n=1)U(n=2)] --json"
    assert run(command)["properties"][0]["exact"] == "0"
    assert run(f"{command} --initial n=1")["properties"][0]["exact"] == "1/3"


def test_properties_and_quantities_combine(run):
    assert "stationary" not in run(f"solve {QUEUE} --property S=?[n=0] --json")
    assert {"stationary", "properties"} <= run(f"solve {QUEUE} --property S=?[n=0] --stationary --json").keys()


def test_property_of_a_large_model_lists_no_state(run):
    result = run("solve queue.prism --set K=2000 --set arrival=2 --property S=?[n=0] --json")
    assert len(str(result)) < 1500
    (entry,) = result["properties"]
    assert abs(Fraction(entry["decimal"]) - Fraction(1, 2001)) <= Fraction(entry["error_bound"])


def test_default_mode_gives_floats_where_the_digits_of_a_property_are_slow(run, monkeypatch):
    monkeypatch.setattr("symctmc.cli.solving._MAX_OPTIONAL_WORK", 10)
    command = f"solve {QUEUE} --property S=?[n=0] --json"
    result = run(command)
    assert not result["properties"][0]["certified"]
    assert "floats" in result["notes"][0]
    assert run(f"{command} --digits 15")["properties"][0]["certified"]


def test_property_is_swept_over_a_constant_of_the_state_space(run):
    result = run("solve queue.prism --set arrival=2 --sweep K=1:3:3 --property S=?[n=0] --json")
    assert [float(value["decimal"]) for value in result["properties"][0]["values"]] == pytest.approx(
        [1 / 2, 1 / 3, 1 / 4]
    )


def test_quantity_is_swept_over_a_constant_of_the_rates(run):
    result = run("solve queue.prism --set K=2 --sweep arrival=1,2 --json")
    assert [float(value["decimal"]) for value in result["stationary"][0]["values"]] == pytest.approx([4 / 7, 1 / 3])


def test_reference_records_the_prism_file(run):
    original = run(f"solve {QUEUE} --json -o reference.json")
    assert original["model"]["source"] == {
        "name": "queue.prism",
        "hash": "sha256:" + hashlib.sha256(Path("queue.prism").read_bytes()).hexdigest(),
        "constants": {"K": "2", "arrival": "1"},
        "variables": ["n"],
    }
    assert run("solve reference.json --json")["stationary"] == original["stationary"]


@pytest.mark.parametrize("target", ["full", '"full"', "n=K", "n>1", "2", "(2,)"])
def test_states_are_labels_or_expressions(run, target):
    assert run(f"solve {QUEUE} --mean-hitting-time {target} --json")["mean_hitting_time"][0]["exact"] == "4"


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        ("reward(arrivals)", "4"),
        ('reward("arrivals")', "4"),
        ("reward(2)", "4"),
        ("arrivals", "4"),
        ("reward()", "1"),
        ("K*length", "2"),
        ("time_in(!(n=2))", "4"),
        ("jumps(n=0,n=1)+jumps(channel=serve)", "5"),
    ],
)
def test_statistics_name_rewards_and_states(run, statistic, expected):
    """Before the queue is full, it visits n=1 a geometric number of times with mean 3, each for a mean time of 1/3."""
    assert run(f"solve {QUEUE} --expect {statistic} --until full --json")["expect"]["exact"] == expected


def test_reward_has_a_variance_and_a_distribution(run):
    result = run(f"solve {QUEUE} --covariance arrivals arrivals --cdf arrivals -x 2 --until full --json")
    assert result["covariance"]["exact"] == "6"
    assert float(result["cdf"]["decimal"]) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "command", ["simulate {} -T 1 --seed 1", "derive {} --topic stationary", "grade {} values.txt"]
)
def test_other_commands_open_a_prism_file(run, command):
    Path("values.txt").write_text("0.57 0.29 0.14")
    assert "(0,)" in run(command.format(QUEUE))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("queue.prism", "K"),
        (f"{QUEUE} --set L=1", "'L'"),
        (f"{QUEUE} --set L=1 --property S=?[n=0]", "'L'"),
        ("queue.prism --set K=5 --set arrival=1 --properties queue.props", "'T'"),
        (f"{QUEUE} --properties queue.props --property blocked", "'blocking'"),
        (f"{QUEUE} --properties missing.props", "missing.props"),
        (f"{QUEUE} --set n=1 --property S=?[n=0]", "variable"),
        (f"{QUEUE} --expect arrivls -T 1", "'arrivals'"),
        (f"{QUEUE} --initial n>0", "selects 2"),
        (f"{QUEUE} --initial n=1=1/2 --initial 1=1/2", "twice"),
        (f"{QUEUE} --expect reward(cost) -T 1", "'length'"),
        (f"{QUEUE} --expect reward(length -T 1", "bracket"),
        (f"{QUEUE} --convention columns", "not a table"),
        ("machine --property S=?[true]", "PRISM or JANI"),
    ],
)
def test_invalid_input_is_named(run, arguments, expected):
    assert expected in run(f"solve {arguments}", expect=2)


def test_initial_option_moves_the_label_init(run):
    (entry,) = run(f'solve {QUEUE} --initial n=1 --property S=?["init"] --json')["properties"]
    assert entry["exact"] == "2/7"
