"""Results with named fields and complex values, in ``solve``, ``grade`` and ``Fit.derived``."""

from pathlib import Path

import numpy as np
import pytest

import symctmc as sc

MODEL = "model.csv"
GRADE = f"grade {MODEL} values.txt --spectrum --field eigenvalues --json"


@pytest.fixture(autouse=True)
def write_model(run):
    """A cycle with the eigenvalues 0, -1 ± i and -2."""
    Path(MODEL).write_text("from,to,rate\na,b,1\nb,c,1\nc,d,1\nd,a,1\n")


def test_solve_gives_each_field(run):
    result = run(f"solve {MODEL} --spectrum --exact --digits 3 --json")["compute_spectrum"]
    eigenvalue = {"index": 2, "exact": "-1 - I", "decimal": "-1.00-1.00j", "error_bound": "2e-2", "certified": True}
    assert result["eigenvalues"][2] == eigenvalue
    assert result["gap"] == {"exact": "1", "decimal": "1.00", "error_bound": "1e-2", "certified": True}
    assert list(run(f"solve {MODEL} --spectrum --field gap --json")["compute_spectrum"]) == ["gap"]


@pytest.mark.parametrize("suffix", ["txt", "csv", "html", "md", "tex"])
def test_every_format_shows_complex_values(run, suffix):
    run(f"solve {MODEL} --spectrum --digits 3 -o result.{suffix}")
    assert "-1.00+1.00j" in Path(f"result.{suffix}").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"solve {MODEL} --field gap", "belongs to none"),
        (f"solve {MODEL} --spectrum --field size", "'eigenvalues', 'gap'"),
        (f"grade {MODEL} values.txt --spectrum", "add --field eigenvalues or --field gap"),
    ],
)
def test_wrong_field_is_an_error(run, command, message):
    assert message in run(command, expect=2)


@pytest.mark.parametrize(
    "text",
    [
        "-2\n-1-1j\n0\n-1+1j\n",
        " (-2.0e+00+0.0e+00j)\n (-1.0e+00-1.0e+00j)\n (0.0e+00+0.0e+00j)\n (-1.0e+00+1.0e+00j)\n",
        "array([-2.+0.j, -1.+1.j, -1.-1.j,  0.+0.j])",
        "[1] -2+0i -1+1i\n[3] -1-1i 0+0i\n",
        "-2.0 + 0.0i\n-1.0 - 1.0i\n-1.0 + 1.0i\n0\n",
        "real,imaginary\n-2,0\n-1,1\n-1,-1\n0,0\n",
        "index,decimal\n0,0\n1,-1.0+1.0j\n2,-1.0-1.0j\n3,-2.0\n",
    ],
)
def test_grade_reads_eigenvalues_in_any_order(run, text):
    Path("values.txt").write_text(text)
    assert run(f"{GRADE} --require 25")["passed"]


def test_grade_attributes_an_error_to_its_own_eigenvalue(run):
    Path("values.txt").write_text("-2.002\n-1+1j\nnan\n1e-17\n")
    digits = [entry["digits"] for entry in run(f"{GRADE} --floor 1")["values"]]
    assert digits == pytest.approx([17, 30, 0, 3], abs=0.11)


@pytest.mark.parametrize(("text", "message"), [("0\n-2\n", "expected 4"), ("0\n-1+j1\n-1\n-2\n", "line 2")])
def test_grade_rejects_a_malformed_list(run, text, message):
    Path("values.txt").write_text(text)
    assert message in run(GRADE, expect=2)


def test_grade_takes_a_complex_matrix(run):
    generator = np.roll(np.identity(4), 1, axis=1) - np.identity(4)
    resolvent = np.linalg.inv((1 + 2j) * np.identity(4) - generator)
    np.save("values.npy", resolvent)
    run(f"grade {MODEL} values.npy --resolvent --s 1+2j --require 13")
    np.save("values.npy", resolvent.conj())
    run(f"grade {MODEL} values.npy --resolvent --s 1+2j --require 1", expect=1)


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_grade_reads_a_complex_matrix_as_numpy_writes_it(run, delimiter):
    generator = np.roll(np.identity(4), 1, axis=1) - np.identity(4)
    resolvent = np.linalg.inv((1 + 2j) * np.identity(4) - generator)
    np.savetxt("values.txt", resolvent, delimiter=delimiter)
    run(f"grade {MODEL} values.txt --resolvent --s 1+2j --require 13")
    run(f"grade {MODEL} values.txt --resolvent --s 1-2j --require 1", expect=1)
    run(f"grade {MODEL} values.txt --resolvent --s 1 --require 1", expect=1)


def test_grade_reads_the_complex_matrix_that_solve_writes(run):
    run(f"solve {MODEL} --resolvent --s 1+2j --digits 30 -o values.csv")
    run(f"grade {MODEL} values.csv --resolvent --s 1+2j --require 29")


def test_derived_gap_of_two_states_is_the_sum_of_the_rates():
    fit = sc.fit_paths(sc.simulate(sc.Chain({(0, 1): 1, (1, 0): 2}, initial=0), 200, seed=1))
    estimate = fit.derived("compute_spectrum", field="gap")
    assert estimate.value == pytest.approx(sum(fit.rates.values()))
    assert estimate.standard_error == pytest.approx(np.linalg.norm(fit.standard_errors), rel=1e-6)
    with pytest.raises(sc.SymCTMCError, match="needs a field"):
        fit.derived("compute_spectrum")
    eigenvalue = fit.derived("compute_spectrum", field="eigenvalues")[1]
    assert eigenvalue[:2] == pytest.approx((-estimate.value, estimate.standard_error), rel=1e-6)
    with pytest.raises(sc.SymCTMCError, match="has no fields"):
        fit.derived("stationary", field="gap")
