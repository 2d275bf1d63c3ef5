"""The commands, run in process: their options, output and exit statuses."""

import math
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import openpyxl
import pytest

from proofs_checks import STATEMENTS
from symctmc.verification import verify

PROGRAM = [sys.executable, "-m", "symctmc"]
MACHINE = "machine --set lambda=1 --set mu=2"


def test_solve_in_each_precision_mode(run):
    assert run("solve machine --json")["stationary"][0] == {"state": "up", "exact": "mu/(lambda + mu)", "decimal": None}
    assert run(f"solve {MACHINE} --digits 999 --json")["stationary"][1]["decimal"] == "0." + "3" * 999
    assert float(run(f"solve {MACHINE} --float --json")["stationary"][1]["decimal"]) == pytest.approx(1 / 3)
    assert "up 0.666666666666667 2/3" in " ".join(run(f"solve {MACHINE}").split())


def test_solve_computes_several_quantities_at_once(run):
    results = run(f"solve {MACHINE} --cofactors --variances --omega up,down=w --json")
    assert [results["rho"]["exact"], results["limiting_mgf"]["exact"]] == ["-3", "exp(w**2/3)"]
    assert [entry["exact"] for entry in results["cofactors"] + results["asymptotic_variance"]] == [
        "-2",
        "-1",
        "3/2",
        "6",
    ]


def test_set_applies_to_model_settings_and_to_symbols(run):
    assert len(run("solve queue --set capacity=6 --set lambda=1 --json")["states"]) == 7
    assert run("solve birth-death --set births=1 --set deaths=3 --json")["stationary"][0]["exact"] == "3/4"
    for model in run("models --json")["models"]:
        assert len(run(f"solve {model['name']} --json")["closed_classes"]) == 1


def test_simulate_then_fit_then_solve(run):
    assert "seed 1" in run(f"simulate {MACHINE} --initial up -T 1000 --paths 20 --seed 1 -o log.csv.gz")
    rate = run("fit paths log.csv.gz --json -o rates.csv")["rates"][0]
    assert (rate["from"], rate["to"]) == ("up", "down")
    assert abs(rate["estimate"] - 1) < 5 * rate["standard_error"] < 0.05
    assert float(run("solve rates.csv --json")["stationary"][0]["decimal"]) == pytest.approx(2 / 3, abs=0.02)


def test_simulate_reports_a_single_jump_in_the_singular(run, tmp_path):
    (tmp_path / "decay.csv").write_text("from,to,rate\nup,down,1\n")
    assert "1 path, 1 jump, seed 1" in run("simulate decay.csv --initial up -T 100 --seed 1 -o log.csv")


def test_simulate_reports_a_seed_that_reproduces_the_run(run):
    command = "simulate tandem-queue --set lambda=1 --set mu1=1 --set mu2=1 --initial 0,0=1/2 --initial (1,0)=1/2 -T 3"
    first = run(f"{command} --json")
    assert run(f"{command} --seed {first['seed']} --json") == first
    assert run(f"{command} --seed {first['seed']}").count("\n") == 1 + len(first["events"])
    sample = run(f"{command} --seed {first['seed']} --statistics --json")
    assert sum(entry["values"][0] for entry in sample["jumps"]) == len(first["events"]) - 2


def test_labels_stay_text_in_every_format(run, tmp_path):
    (tmp_path / "m.csv").write_text("from,to,rate\n=cmd(),\\input{x}\x1b[2J,1\n")
    assert "\x1b" not in run("solve m.csv")
    run("solve m.csv -o out.csv")
    run("solve m.csv -o out.tex")
    assert "\n'=cmd()," in (tmp_path / "out.csv").read_text()
    assert "\\input" not in (tmp_path / "out.tex").read_text()


def test_verify_exits_with_1_only_if_a_check_fails(run, monkeypatch):
    (statement,) = run("verify cycle --only albert.lemma-6.4 --json")["statements"]
    assert statement["verdict"] == "holds"
    assert all(item["passed"] for item in statement["evidence"])
    lemma = next(candidate for candidate in STATEMENTS if candidate.id == statement["id"])
    mutant = replace(lemma, formula=next(iter(lemma.wrong_versions.values())))
    monkeypatch.setattr(verify, "load_statements", lambda: [mutant])
    assert "Witness" in run("verify cycle", expect=1)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("solve nowhere.csv", "nowhere.csv"),
        ("solve machin", "built-in"),
        ("solve machine --set mu", "mu=2"),
        ("solve machine --set nu=1", "no setting 'nu'"),
        ("solve machine --set mu=-1", "negative"),
        ("solve machine --initial off", "unknown state 'off'"),
        ("solve machine --digits 20", "--set"),
        (f"solve {MACHINE} --digits 0", "digits"),
        ("solve machine --set mu=0 --set lambda=0", "closed classes"),
        ("solve generic --set size=15", "too large"),
        ("solve machine -o out.pdf", ".json"),
        ("solve machine -o no/out.csv", "directory"),
        (f"simulate {MACHINE} -T 1", "--initial"),
        ("verify --initial up", "MODEL"),
        ("verify -o out.html --report out.html", "two different files"),
    ],
)
def test_invalid_input_exits_with_2_and_names_the_cause(run, tmp_path, command, cause):
    assert cause in run(command, expect=2)
    assert not list(tmp_path.iterdir())


def test_input_file_is_never_overwritten(run, tmp_path):
    (tmp_path / "m.csv").write_text("from,to,rate\na,b,1\n")
    assert "would be overwritten" in run("solve m.csv -o ./m.csv", expect=2)


@pytest.mark.parametrize("command", ["simulate", "fit signal"])
def test_help_lists_a_registered_sampling(command):
    script = (
        "from symctmc.data.sampling import SAMPLINGS; SAMPLINGS['new'] = SAMPLINGS['instant'];"
        " from symctmc.cli import main; main()"
    )
    process = subprocess.run([sys.executable, "-c", script, *command.split(), "--help"], capture_output=True, text=True)
    assert "averaged|instant|new" in process.stdout


def test_help_loads_no_heavy_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True
    )
    imported_modules = {row.split("|")[-1].strip() for row in process.stderr.splitlines()}
    assert "Examples" in process.stdout
    assert "typer" in imported_modules
    assert not imported_modules & {"sympy", "numpy", "scipy", "numba", "flint", "mpmath", "polars"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_leaves_no_partial_file(tmp_path):
    command = f"simulate {MACHINE} --initial up -T 1e7 --seed 1 -o log.csv.gz"

    def restore_sigint():  # a background job inherits an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [*PROGRAM, *command.split()], cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=restore_sigint
    ) as process:
        while not any(path.stat().st_size for path in tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)
    assert not list(tmp_path.iterdir())


def test_fit_reads_the_model_and_the_log_from_sheets_of_one_workbook(run, tmp_path):
    workbook = openpyxl.Workbook()
    sheets = {
        "model": [("from", "to", "rate"), ("up", "down", "a"), ("down", "up", "a")],
        "log": [("time", "state"), (0, "up"), (1, "down"), (3, "up"), (8, "up")],
    }
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "book.xlsx")
    (tmp_path / "model.csv").write_text("from,to,rate\nup,down,a\ndown,up,a\n")
    (tmp_path / "log.csv").write_text("time,state\n0,up\n1,down\n3,up\n8,up\n")
    expected = run("fit paths log.csv --model model.csv --json")
    for options in ("--model book.xlsx --sheet model --file-sheet log", "--model model.csv --sheet log"):
        assert run(f"fit paths book.xlsx {options} --json") == expected
    assert run("fit paths book.xlsx --sheet log --json") == run("fit paths book.xlsx --file-sheet log --json")
    assert "only one" in run("fit paths book.xlsx --sheet model --file-sheet log", expect=2)


def test_repeated_last_row_decides_when_follow_up_ends(run, tmp_path):
    (tmp_path / "log.csv").write_text("time,state\n0,up\n0.75,down\n1.75,up\n3,up\n")
    for command in ("fit paths log.csv --end 5", f"check {MACHINE} log.csv --end 5"):
        assert "--repeated-last-row" in run(command, expect=2)
        run(f"{command} --repeated-last-row censored")
    for meaning, time_up in (("censored", 2), ("reaffirmed", 4)):
        fit = run(f"fit paths log.csv --end 5 --repeated-last-row {meaning} --json")
        assert {entry["state"]: entry["time"] for entry in fit["states"]} == {"up": time_up, "down": 1}


def test_entries_says_whether_a_table_holds_counts(run, tmp_path):
    (tmp_path / "table.csv").write_text(",a,b\na,45,55\nb,10,90\n")
    counts = run("fit counts table.csv --interval 1 --entries counts --json")
    percentages = run("fit counts table.csv --interval 1 --entries probabilities --json")
    for fit in (counts, percentages):
        assert fit["rates"][0]["estimate"] == pytest.approx(-math.log(0.35) * 0.55 / 0.65)
        assert fit["aliases"] == []
    assert counts["rates"][0]["standard_error"] > 0
    assert percentages["rates"][0]["standard_error"] is None


def test_block_size_is_passed_to_the_signal_fit(run):
    run(f"simulate {MACHINE} --initial up -T 200 --levels 0,1 --dt 0.05 --noise 0.05 --seed 1 -o signal.csv")
    assert run("fit signal signal.csv --block-size 2 --json")["block_size"] == 2
    assert "block_size" in run("fit signal signal.csv --block-size 0", expect=2)


def test_claim_that_raises_fails_and_shows_the_exception(run, tmp_path):
    source = "import symctmc\n@symctmc.statement('mine', claim='c')\ndef check(chain):\n    raise KeyError('<b>')\n"
    (tmp_path / "claims.py").write_text(source)
    assert "KeyError: '<b>' (claims.py, line 4)" in " ".join(run("verify machine --claims claims.py", expect=1).split())
    [statement] = run("verify machine --claims claims.py --report page.html --json", expect=1)["statements"]
    assert statement["verdict"] == "failed"
    assert all("KeyError" in evidence["error"] for evidence in statement["evidence"])
    page = (tmp_path / "page.html").read_text()
    assert "KeyError" in page
    assert "<b>" not in page
