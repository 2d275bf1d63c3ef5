"""Several traces from files, from labelled rows and from columns. Traces are never joined."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symctmc as sc


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="signal.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return name

    return write


def summarize(signals):
    return {signal.name: signal.values.tolist() for signal in signals}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("trace,value\na,1\na,2\nb,3\nb,4\n", {"dt": 1}),
        ("Sweep,time,pA\na,0,1\na,1,2\nb,0,3\nb,1,4\n", {}),
        ("time,value,dish\n0,1,a\n0,3,b\n1,2,a\n1,4,b\n", {"trace": "dish"}),
        ("trace,value\na,1\na,2\ntrace,value\nb,3\nb,4\n", {"dt": 1}),
        ("molecule;frame;fret\na;1;1,0\na;2;2,0\nb;1;3,0\nb;2;4,0\n", {"dt": 1}),
        ("time,a,b\n0,1,3\n1,2,4\n", {"value": ["a", "b"]}),
    ],
)
def test_layouts_of_two_traces(write, text, options):
    assert summarize(sc.read_signals(write(text), sampling="instant", **options)) == {"a": [1, 2], "b": [3, 4]}


def test_files_are_named_by_their_paths(write):
    paths = [write("1\n2\n", "one.csv"), write("trace,value\n1,3\n1,4\n2,5\n2,6\n", "two.csv")]
    signals = sc.read_signals(paths, sampling="averaged", dt=1, known_parameters=[{"c": 1}, {"c": 2}])
    assert [signal.parameters["c"] for signal in signals] == [1, 2, 2]
    assert summarize(signals) == {"one.csv": [1, 2], "two.csv: 1": [3, 4], "two.csv: 2": [5, 6]}


def test_known_parameters_come_from_columns(write):
    path = write("conc (M),sweep,voltage,current\n1e-7,1,-80,1\n1e-7,1,,2\n1e-6,1,-60,3\n1e-6,1,-60,4\n")
    signals = sc.read_signals(
        path, sampling="instant", dt=1, trace=["conc", "sweep"], parameters={"c": "conc", "V": "voltage"}
    )
    assert [signal.parameters for signal in signals] == [{"c": 1e-7, "V": -80}, {"c": 1e-6, "V": -60}]
    assert summarize(signals) == {"1e-7, 1": [1, 2], "1e-6, 1": [3, 4]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trace,value\n1,1\n1,2\n2,3\n2,4\n", "'trace' names 2 traces"),
        ("time,sweep,value\n0,1,1\n1,1,2\n2,2,3\n3,2,4\n", "'sweep' names 2 traces"),
        ("time,value\n0,1\n1,2\n0,3\n1,4\n", "line 4 has 0 after 1"),
        ("frame,value\n1,1\n2,2\n1,3\n2,4\n", "starts again at line 4"),
        ("value\n1.5\n2.5\nvalue\n3.5\n4.5\n", "line 4 repeats the header"),
    ],
)
def test_read_signal_joins_no_traces(write, text, message):
    with pytest.raises(sc.DataError, match=f"{message}.*read_signals"):
        sc.read_signal(write(text), sampling="instant", dt=1)


@pytest.mark.parametrize("text", ["time,trace\n0,1\n1,1\n2,0\n3,0\n", "id,value\n1,1\n2,1\n3,0\n4,0\n"])
def test_values_and_row_numbers_are_no_trace_labels(write, text):
    assert sc.read_signal(write(text), sampling="instant", dt=1).values.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trace,c,value\na,1,1\na,2,2\n", "line 3: 'c' changes from 1 to 2"),
        ("trace,c,value\na,1,1\na,1,1\nb,,2\nb,,2\n", "starts at line 4 has no value of 'c'"),
        ("trace,c,value\na,1,1\na,high,2\n", "line 3: 'high' in the column 'c'"),
        ("trace,c,value\na,1,1\n,1,2\n", "line 3 has no trace"),
        ("trace,c,value\na,1,1\nb,1,2\na,1,3\n", "'a' resumes at line 4"),
        ("trace,c,value\na,1,1\na,1,2\nTotal,2,3\n", "line 4 is the only row of the trace 'Total'"),
        ("trace,d,value\na,1,1\n", "no column is named 'c'"),
    ],
)
def test_invalid_traces_are_errors_that_name_the_line(write, text, message):
    with pytest.raises(sc.DataError, match=message):
        sc.read_signals(write(text), sampling="instant", dt=1, trace="trace", parameters=["c"])


def test_a_file_cannot_be_listed_twice(write):
    with pytest.raises(sc.DataError, match="listed 2 times"):
        sc.read_signals([write("1\n2\n"), "./signal.csv"], sampling="instant", dt=1)


@settings(max_examples=20)
@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=30))
def test_interleaved_rows_of_a_frame_keep_their_trace_and_time(labels):
    frame = pd.DataFrame({"trace": 2 * labels, "time": np.arange(2 * len(labels))}).eval("value = time / 2")
    signals = sc.read_signals(frame, sampling="instant", trace="trace")
    expected = {label: rows.value.tolist() for label, rows in frame.groupby("trace")}
    assert summarize(signals) == expected
    assert all((signal.times == 2 * signal.values).all() for signal in signals)


def test_relabel_keeps_the_samples_and_adds_parameters():
    signal = sc.Signal([1, 2], dt=1, sampling="instant", name="a", parameters={"c": 1})
    relabelled = signal.relabel(parameters={"V": "-1/2"})[1:]
    assert (relabelled.name, relabelled.parameters) == ("a", {"c": 1, "V": -0.5})
    assert signal.parameters == {"c": 1}
