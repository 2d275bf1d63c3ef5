"""Every registered quantity matches its method, and is an option of ``solve`` and ``grade``."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import symctmc as sc
from symctmc.cli.quantity_options import format_option, get_option_name, is_state_pair, list_operands
from symctmc.core.quantities import QUANTITIES
from symctmc.core.registry import ArgumentKind

MODEL = "machine --set lambda=1 --set mu=2 --initial up"
#: For each kind of argument, its text on the command line and its value in Python.
EXAMPLES = {
    ArgumentKind.STATE: (["down"], "down"),
    ArgumentKind.STATE_SET: (["down"], ["down"]),
    ArgumentKind.STATE_SEQUENCE: (["up", "down"], ["up", "down"]),
    ArgumentKind.HORIZON: (["2"], 2),
    ArgumentKind.TIME_GRID: (["2"], 2),
    ArgumentKind.TIME: (["2"], 2),
    ArgumentKind.TIME_SEQUENCE: (["1/2"], [0.5]),
    ArgumentKind.RATE: (["3/2"], 1.5),
    ArgumentKind.SIGNED_RATE: (["1/2"], 0.5),
    ArgumentKind.PROBABILITY: (["1/4"], 0.25),
    ArgumentKind.NUMBER: (["3/2"], 1.5),
    ArgumentKind.INTEGER: (["2"], 2),
    ArgumentKind.STATISTIC: (["A(up)^2"], sc.time_in("up") ** 2),
    ArgumentKind.LINEAR_STATISTIC: (["A(up)"], sc.time_in("up")),
    ArgumentKind.TRANSITION_WEIGHTS: (["up,down=1"], {("up", "down"): 1}),
}


def build_example(quantity):
    """Return the options and the equivalent Python arguments for the required arguments."""
    operands = list_operands(quantity)
    arguments = {item.name: EXAMPLES[item.kind][1] for item in quantity.arguments if item.is_required}
    option = format_option(quantity.name)
    if is_state_pair(operands):
        words = [option, "up,down"]
        arguments[operands[0].name] = "up"
    elif len(operands) == 1:
        words = [f"{option} {text}" for text in EXAMPLES[operands[0].kind][0]]
    else:
        words = [option, *(EXAMPLES[operand.kind][0][0] for operand in operands)]
    for argument in quantity.arguments[len(operands) :]:
        if argument.is_required:
            words += [f"{format_option(get_option_name(argument))} {text}" for text in EXAMPLES[argument.kind][0]]
    if quantity.name == "compute_quasi_stationary":  # the model has no absorbing state
        words.append("--absorbing down")
        arguments["absorbing"] = "down"
    return " ".join(words), arguments


@pytest.mark.parametrize("name", QUANTITIES)
def test_registered_arguments_match_the_signature(name):
    _, *parameters = inspect.signature(getattr(sc.Chain, name)).parameters.values()
    arguments = QUANTITIES[name].arguments
    assert [argument.name for argument in arguments] == [parameter.name for parameter in parameters]
    excludable_names = {name for argument in arguments for name in argument.excludes}
    for argument, parameter in zip(arguments, parameters, strict=True):
        if argument.name not in excludable_names:
            assert argument.is_required == (parameter.default is parameter.empty)


@pytest.mark.parametrize(
    ("name", "field_name"), [(name, field.name) for name, quantity in QUANTITIES.items() for field in quantity.fields]
)
def test_solve_and_grade_agree_with_the_method(run, name, field_name):
    options, arguments = build_example(QUANTITIES[name])
    chain = sc.models.machine(1, 2).starting_from("up").numeric()
    result = getattr(chain, name)(**arguments)
    entries = run(f"solve {MODEL} {options} --json")[name]
    if field_name is not None:
        result = getattr(result, field_name)
        entries = entries[field_name]
        options += f" --field {field_name}"
    expected = np.ravel(result)
    entries = entries if isinstance(entries, list) else [entries]
    assert [float(entry["decimal"]) for entry in entries] == pytest.approx(expected, rel=1e-11)
    np.save("values.npy", expected)
    run(f"grade {MODEL} values.npy {options} --require 11")
    np.save("values.npy", expected * 1.001 + 0.001 if np.isfinite(expected).all() else np.ones(expected.shape))
    run(f"grade {MODEL} values.npy {options} --require 11", expect=1)


def test_every_quantity_in_the_manual_is_registered():
    page = (Path(__file__).parents[2] / "docs" / "questions.md").read_text(encoding="utf-8")
    documented_names = set(re.findall(r"^\| `(\w+)\(", page, re.MULTILINE))
    assert documented_names - QUANTITIES.keys() == {"is_absolutely_continuous"}  # a relation between two chains


def test_every_registered_quantity_is_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "questions.md").read_text(encoding="utf-8")
    assert QUANTITIES.keys() - set(re.findall(r"`(\w+)[(`]", page)) == set()


def test_cofactors_option_includes_rho_once_and_grade_skips_it(run):
    result = run(f"solve {MODEL} --cofactors --rho --json")
    assert [entry["exact"] for entry in result["cofactors"]] == ["-2", "-1"]
    assert result["rho"]["exact"] == "-3"
    Path("values.txt").write_text("-2\n-1\n")
    run(f"grade {MODEL} values.txt --cofactors --require 15")


def test_until_leaves_the_time_to_other_quantities(run):
    result = run(f"solve {MODEL} --expect A(up) --until down --distribution -T 1 --json")
    assert result["expect"]["exact"] == "1"
    assert "--time (-T) belongs to none" in run(f"solve {MODEL} --expect A(up) --until down -T 1", expect=2)


def test_omega_alone_requests_the_limiting_mgf(run):
    assert "limiting_mgf" in run(f"solve {MODEL} --omega up,down=w --json")
    assert "limiting_mgf" not in run(f"solve {MODEL} --omega up,down=1 --residual-generator -T 1 --json")


def test_path_density_without_jumps_needs_no_holding_times(run):
    assert run(f"solve {MODEL} --path-density up -T 2 --json")["path_density"]["exact"] == "exp(-2)"


def test_bind_arguments_names_values_and_rejects_a_wrong_count():
    expect = QUANTITIES["expect"]
    assert expect.bind_arguments("A(0)", 1) == {"statistic": "A(0)", "T": 1}
    assert expect.bind_arguments("A(0)", until=1) == {"statistic": "A(0)", "until": 1}
    with pytest.raises(sc.SymCTMCError, match="expect takes"):
        expect.bind_arguments("A(0)")
    with pytest.raises(sc.SymCTMCError, match="takes no argument"):
        QUANTITIES["stationary"].bind_arguments(0.95)


def test_solve_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "symctmc", "solve", "--help"]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.splitlines()}
    assert "--jump-chain" in process.stdout
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "sympy", "scipy", "mpmath", "flint", "numba", "polars"})
