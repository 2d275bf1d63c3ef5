"""Signal files: the header, invalid and missing samples, other programs' exports, and the resolution of times."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import symctmc as sc

NAN = np.nan


@pytest.fixture(scope="module")
def read_signal(tmp_path_factory):
    path = tmp_path_factory.mktemp("signals") / "signal.csv"

    def read_signal(text, **options):
        path.write_text(text, encoding="utf-8")
        return sc.read_signal(path, sampling="instant", **options)

    return read_signal


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "Err:502"])
@pytest.mark.parametrize("index", [0, 1, 3])
@pytest.mark.parametrize(
    ("header", "row"), [("", "{1}"), ("trace\n", "{1}"), ("value,time\n", "{1},{0}"), ("", "{0} {1}")]
)
def test_spreadsheet_error_is_a_missing_sample(read_signal, error, index, header, row):
    cells = ["0.5", "1.5", "2.5", "3.5"]
    expected = np.array(cells, dtype=float)
    cells[index] = error
    expected[index] = NAN
    text = header + "\n".join(row.format(time, cell) for time, cell in enumerate(cells, 1))
    np.testing.assert_array_equal(read_signal(text, dt=1).values, expected)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("time,current\n0,OVERLOAD\n1,0.1\n2,-2.4\n", 2),
        ("time,current\n0,0.1\n1,broken\n2,-2.4\n3,1\n", 3),
        ("t,ch1\nstart,0.2\n1,0.1\n2,-2.4\n", 2),
        ("t,ch1\n0,broken\n1,0.1\n2,-2.4\n", 2),
        ("0,broken\n1,0.1\n2,-2.4\n", 1),
        ("time,current\nstart,0.2\n1,0.1\n2,-2.4\n", 2),
        ("time,current\n#REF!,0.2\n1,0.1\n2,-2.4\n", 2),
        ("current\nbroken\n0.1\n-2.4\n", 2),
        ("current\nbroken\nbroken\n0.1\n-2.4\n3\n", 2),
        ("time,current,remark\n0,broken,start\n1,0.1,\n2,-2.4,\n3,1,\n", 2),
        ("trace\nOVERLOAD\n0.1\n-2.4\n", 2),
        ("trace\n0.1x\n0.1\n-2.4\n", 2),
        ("1.2.3\n0.1\n-2.4\n", 1),
        ("Cell 3\n\ntime (s)  value\n0 broken\n1 0.1\n2 0.2\n3 0.3\n", 4),
    ],
)
def test_invalid_cell_in_the_first_rows_is_named_by_its_line(read_signal, text, line):
    with pytest.raises(sc.DataError, match=f"line {line}: "):
        read_signal(text, dt=1)


@pytest.mark.parametrize(
    "text",
    [
        'ATF\t1.0\n2\t2\n"AcquisitionMode=Gap Free"\n"Signals="\t"Im"\n"Time (s)"\t"Trace #1 (pA)"\n1\t0.5\n2\t-2\n',
        'ATF\t1.0\n0\t2\n"Time (s)"\t"Im (pA)"\n1\t0.5\n2\t-2\n',
        '"time" "current"\n"1" 1 0.5\n"2" 2 -2\n',
        '"time"\t"current"\n"17"\t1\t0.5\n"b"\t2\t-2\n',
        '"time","current"\n"1",1,0.5\n"2",2,-2\n',
        "  time current\n1    1     0.5\n2    2    -2.0\n",
        '"x"\n"1" 0.5\n"2" -2\n',
        "time,current,remark\n1,0.5,\n2,-2,\n",
        "time,current,remark\n1,0.5,seal lost; retried\n2,-2,ok; 3 s\n",
        "340 nm\n0.5\n-2\n",
        "t,ch1\ns,pA\n1,0.5\n2,-2\n",
        "I, in pA\n0,5\n-2,0\n",
        '"time" "current"\n"1" 1 0.5\n"time" "current"\n"2" 2 -2\n',
        "time,ch1\nseconds,volts\n1,0.5\n2,-2\n",
        "current\npA\n0.5\n-2\n",
        "Current over time\nSample rate: 1 Hz\nGain: 10\nFilter: 5 kHz\nt,ch1\n1,0.5\n2,-2\n",
        "1 0,5\n2 -2,0\n",
        ",0,1\n0,1,0.5\n1,2,-2\n",
        "times,currents,voltages2\n1,0.5,0\n2,-2,0\n",
    ],
)
def test_exports_of_other_programs(read_signal, text):
    assert read_signal(text, dt=1).values.tolist() == [0.5, -2]


def test_remark_in_the_first_row_does_not_make_it_the_header(read_signal):
    signal = read_signal("time,current,remark\n1,0.5,start\n2,1.5,\n3,2.5,\n4,3.5,\n")
    assert signal.values.tolist() == [0.5, 1.5, 2.5, 3.5]


def test_first_sample_may_be_missing(read_signal):
    np.testing.assert_array_equal(read_signal('current\n""\n0.5\n1.5\n', dt=1).values, [NAN, 0.5, 1.5])


@pytest.mark.parametrize(("text", "line"), [("current\n0.5\n1.5\n\n2.5\n", 4), ("0.5\n\n1.5\n\n\n\n2.5\n", 5)])
def test_empty_line_within_a_single_column_is_rejected(read_signal, text, line):
    with pytest.raises(sc.DataError, match=f"line {line} is empty"):
        read_signal(text, dt=1)


@pytest.mark.parametrize(
    "text",
    [
        "\ncurrent\n\n0.5\n1.5\n2.5\n\n\n",
        "current\r\r\n0.5\r\r\n1.5\r\r\n2.5\r\r\n",
        "current\n0.5\n1.5\n\n# second sweep\n2.5\n",
        "time,current\n1,0.5\n2,1.5\n\n3,2.5\n",
    ],
)
def test_empty_lines_that_are_not_samples_are_skipped(read_signal, text):
    assert read_signal(text, dt=1).values.tolist() == [0.5, 1.5, 2.5]


def test_named_columns_of_integers_are_not_taken_for_decimals(read_signal):
    assert read_signal("time, current\n1,5\n2,25\n").values.tolist() == [5, 25]


def test_decimal_comma_is_not_taken_for_row_names(read_signal):
    with pytest.raises(sc.DataError):
        read_signal("time,value\n1,0,5\n2,1,7\n3,2,1\n")


@given(
    values=st.lists(st.floats(-1e4, 1e4).map(lambda value: f"{value:.2f}"), min_size=2, max_size=6),
    dialect=st.sampled_from([",.", ";,", ";.", "\t,", "\t.", " .", " ,", "|."]),
    title=st.sampled_from(["", "Cell 3 of 12 May\n\n", "Current over time\n", "# gain; 10\n"]),
    header=st.sampled_from([(), ("time", "current"), ("t", "ch1"), ("x1", "x2")]),
)
def test_every_dialect_gives_the_same_samples(read_signal, values, dialect, title, header):
    separator, mark = dialect
    options = {"time": "x1"} if "x1" in header else {}
    rows = [header, *((f"{time}{mark}5", value.replace(".", mark)) for time, value in enumerate(values))]
    signal = read_signal(title + "\n".join(map(separator.join, rows)), **options)
    assert signal.values.tolist() == [float(value) for value in values]


NANOSECONDS = np.arange(1, 6) * 400
TIMESTAMPS = pd.Timestamp("2024-01-01 12:00") + pd.to_timedelta(NANOSECONDS, unit="ns")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "times",
    [
        NANOSECONDS.astype("timedelta64[ns]"),
        TIMESTAMPS.to_numpy(),
        [str(timestamp) for timestamp in TIMESTAMPS],
        [f"12:00:00.{count:09}" for count in NANOSECONDS],
        [f"1700000000.{count:09}" for count in NANOSECONDS],
    ],
)
def test_nanoseconds_are_preserved(convert, times):
    signal = sc.read_signal(convert({"time": times, "value": np.arange(5.0)}), sampling="instant")
    assert np.diff(signal.times) == pytest.approx([4e-7] * 4, rel=1e-9, abs=0)


def test_clock_times_of_a_frame_keep_their_fractions():
    times = [datetime.time(12, 0, 0, count) for count in (0, 250, 500)]
    signal = sc.read_signal(pl.DataFrame({"time": times, "value": [1.0, 2.0, 1.0]}), sampling="instant")
    assert signal.dt == pytest.approx(250e-6)
