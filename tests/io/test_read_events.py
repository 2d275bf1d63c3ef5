from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import symctmc as sc
from symctmc.io import files

LOG = "id,time,state\n007,0,Réparé\n007,1.5,NA\n007,4,NA\n7,0,NA\n7,1200.5,Réparé\n"
HEADER, *ROWS = LOG.splitlines()
EXPECTED = [("007", 0, "Réparé"), ("007", 1.5, "NA"), ("007", 4, "NA"), ("7", 0, "NA"), ("7", 1200.5, "Réparé")]


@pytest.fixture
def read_log(tmp_path):
    def read_log(content, **options):
        (tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return sc.read_events(tmp_path / "log.csv", **options)

    return read_log


@pytest.mark.parametrize(
    "content",
    [
        LOG,
        LOG.replace(",", ";").replace(".", ","),
        LOG.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        LOG.replace("1200.5", '"1,200.5"'),
        LOG.replace(",", "\t").encode("utf-16"),
        LOG.replace(",", "   "),
        LOG.replace(",", " | "),
        LOG.replace("\n", "\r\n").encode("cp1252"),
        LOG.replace("\n", "\r").encode("utf-8-sig"),
        LOG.replace("\n", ",\n\n"),
        "State by subject and time,,\n,,\n" + LOG + ",,\n\n",
        LOG.replace(HEADER, "Patient ID,Time (h),STATE").replace(",", ", "),
        "\n".join([HEADER, *ROWS[:3], "\ufeff" + HEADER, *ROWS[3:], HEADER]),
        "\n".join([HEADER, *ROWS[:3], "# checked, twice, by machine, at noon", "#later", *ROWS[3:]]),
        "\n".join([HEADER, *(f"{n},{row}" for n, row in enumerate(ROWS, 1))]).replace(",", " "),
        "\n".join([HEADER, *(f"{9 - n},{row}" for n, row in enumerate(ROWS))]).replace(",", "\t"),
        LOG.replace(HEADER, "subjects,timestamps,statuses"),
        "\n".join([HEADER, *reversed(ROWS)]),
        "\n".join([HEADER, *ROWS[::2], *ROWS[1::2]]),
    ],
)
def test_every_layout_gives_the_same_log(read_log, content):
    assert sorted(read_log(content).to_frame().rows()) == EXPECTED


@pytest.mark.parametrize(
    "dates",
    [
        ("2020-01-03", "2020-01-13 12:00"),
        ("2020/1/3 0:00:00", "2020/1/13 12:00:00.0"),
        ("03/01/2020", "13/01/2020 12:00"),
        ("1/3/20 12:00 AM", "1/13/20 12:00 PM"),
        ("20200103000000", "20200113120000"),
        ("3.1.2020", "13.1.2020 12:00"),
        ("03-Jan-2020", "13-Jan-2020 12:00"),
        ('"Friday, January 3rd, 2020"', '"Jan 13, 2020, 12:00"'),
        ("2020-01-03T00:00:00Z", "2020-01-13T08:30:00-03:30"),
    ],
)
def test_dates_count_days(read_log, dates):
    events = read_log("id,date,state\n1,{},a\n1,{},b\n".format(*dates))
    assert events.time.tolist() == [0, 10.5]
    assert events.origin.replace(tzinfo=None) == datetime(2020, 1, 3)


def test_options_resolve_ambiguities(read_log):
    dated = "date,state\n01/02/2020,a\n02/02/2020,b\n"
    assert [read_log(dated, date_order=order).time[1] for order in ("dmy", "mdy")] == [1, 31]
    assert [read_log("time;state\n0;a\n1,250;b\n", decimal=mark).time[1] for mark in ",."] == [1.25, 1250]
    assert [read_log("time,state\n0,Up\n1,up\n", merge_labels=m).states for m in (True, False)] == [
        ("Up",),
        ("Up", "up"),
    ]
    assert len(read_log("time,state,pump\n0,a,1\n1,b,2\n", single_path=True).subjects) == 1
    assert read_log("who,age,years,s\n1,50,0,a\n", subject="WHO", time="years", state="s").time[0] == 0
    assert read_log("date,state\n20200131,a\n20200201,b\n").time[1] == 1


@pytest.mark.parametrize(("cells", "states"), [("10 2", (2, 10)), ("1 02", ("1", "02")), ("1 x", ("1", "x"))])
def test_states_are_integers_only_if_all_are(read_log, cells, states):
    assert read_log("time,state\n0,{}\n1,{}\n".format(*cells.split())).states == states


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,time,state\n", "no rows"),
        ("1,0,a\n1,2,b\n", "--time"),
        ("id,age,years,state\n1,50,0,a\n", "'age', 'years' could each be the time"),
        ("pump,time,state\n1,0,a\n", "--subject"),
        ("Log\n\nid,time,state\n1,0,a\n\n1,,b\n", "line 6 has no time"),
        ("id,time,state\n1,0,\n1,2\n", "column of states is empty"),
        ("id,time,state\n1,0,a\n1,soon,b\n", "line 3: the time 'soon'"),
        ("id,time,state\n1,0,a\n1,inf,b\n", "finite"),
        ("id,state,time\n1,a,0\n1,b,1,5\n", "line 3 has more cells"),
        ("id;time;state\n1;0;a\n1;1.250;b\n", "--decimal"),
        ("id,date,state\n1,01/02/2020,a\n1,03/04/2020,b\n", "day-first or month-first"),
        ("id,date,state\n1,2020-02-28,a\n1,2020-02-30,b\n", "line 3"),
        ("id,date,state\n1,2020-02-01 10:00Z,a\n1,2020-02-03 10:00,b\n", "time zone"),
        ("date,state\n20200131,a\n20200201,b\n20201301,a\n", "line 4"),
        ("date,state\n13/1/68,a\n13/1/69,b\n", "century"),
        ("id,time,state\n1,0,a\n#1,1,b\n", "label or a comment"),
        ('id,time,state\n1,0,a\n1,1,"\n1,2,"\n', "ditto"),
        ("id,time,state\n1,0,a\n1,1,#N/A\n", "line 3 holds the spreadsheet error '#N/A'"),
        ("id,time,state\n1,0,a\n#REF!,1,b\n", "line 3 holds the spreadsheet error"),
        ("id,time,state\n1,0,a\n#N/A\n", "line 3 has no time"),
        ("id,time,state\n1,#VALUE!,a\n1,1,b\n", "line 2: the time '#VALUE!'"),
        ("time,state\n0,初\n1,重\n3,死\n".encode("shift_jis"), "encoding"),
        ("time,state\n0,\ufffd\n1,a\n", "replacement character"),
        ("id,from,to,time,status\n1,1,2,0,1\n", "each row a transition"),
        ("id,time,state\n1,0,up\n1,1,Up\n", "--merge-labels"),
        ("id,time,state\n1,0,1\n1,1,1.0\n", "--merge-labels"),
        ("id,time,state\n1,5,a\n1,5,b\n1,0,c\n", "line 2 and line 3"),
    ],
)
def test_error_names_the_file_and_the_cause(read_log, content, cause):
    with pytest.raises(sc.DataError, match=rf"log\.csv: .*{cause}"):
        read_log(content)


def test_ties_keep_their_order_in_a_sorted_log(read_log):
    assert read_log("time,state\n0,a\n5,c\n5,b\n").state.tolist() == ["a", "c", "b"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
@pytest.mark.parametrize("time", [float, str, timedelta, lambda days: datetime(2020, 1, 1) + timedelta(days)])
def test_frames_of_any_kind(frame, time):
    events = sc.read_events(frame({"ID": [7, 7], "Time": [time(1.5), time(0)], "State": [2.0, 1.0]}))
    assert events.to_frame().rows() == [("7", 0, 1), ("7", 1.5, 2)]


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"id": ["x", "y"], "time": [0, 1], "state": [1, 2]}).set_index("id")
    assert sc.read_events(frame).subjects == ("x", "y")


def test_a_missing_value_in_a_frame_is_named():
    with pytest.raises(sc.DataError, match=r"row 1 .* has no time"):
        sc.read_events(pd.DataFrame({"time": [0, np.nan], "state": [1, 2]}))


labels = st.text("#=+-@'\",;| aé1", min_size=1, max_size=5).filter(lambda label: label == label.strip())


@given(st.lists(labels, min_size=2, max_size=2, unique=True), st.sampled_from(["log.csv", "log.tsv.gz"]))
def test_written_logs_read_back(tmp_path_factory, states, name):
    path = tmp_path_factory.mktemp("logs") / name
    events = sc.simulate(sc.Chain([[-1, 1], [1, -1]], states=states, initial=states[0]), 9, paths=3, seed=1)
    sc.write_events(events, path)
    assert sc.read_events(path).to_frame().cast({"state": str}).equals(events.to_frame())


def test_written_labels_cannot_be_formulas(tmp_path):
    sc.write_events(sc.simulate(sc.Chain({("=1+1", -1): 99}, initial="=1+1"), 1, seed=1), tmp_path / "log.csv")
    assert pd.read_csv(tmp_path / "log.csv")["state"].tolist() == ["'=1+1", "-1", "-1"]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "log.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.open_atomic(tmp_path / "log.csv") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_log_read_in_chunks_keeps_its_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("symctmc.io.columns._CHUNK_LENGTH", 100)
    rows = [(f"{n // 30:03}", n % 30, "ab"[n % 2]) for n in range(3000)]
    text = "Title\nid,time,state\n" + "".join("{},{},{}\n".format(*row) + "\n" * (row[1] % 7 == 0) for row in rows)
    (path := tmp_path / "log.csv").write_text(text)
    assert sc.read_events(path).to_frame().rows() == rows
    path.write_text(text + "099,soon,a")
    with pytest.raises(sc.DataError, match=f"line {len(text.splitlines()) + 1}: "):
        sc.read_events(path)


def test_spreadsheet_error_is_not_the_exit_of_a_spell(tmp_path):
    (tmp_path / "spells.csv").write_text("id,start,stop,states,to\n1,0,2,a,b\n1,2,5,b,#N/A\n")
    with pytest.raises(sc.DataError, match="line 3 holds the spreadsheet error"):
        sc.read_spells(tmp_path / "spells.csv")


@pytest.mark.parametrize(
    ("dates", "end", "options"),
    [
        (("15-01-2020", "20-01-2020"), "01-02-2020", {}),
        (("1/15/2020", "1/20/2020"), "2/1/2020", {}),
        (("1/15/20", "1/20/20"), "2020-02-01", {}),
        (("15 Jan 2020", "20 Jan 2020"), "1 Feb 2020", {}),
        (("20200115", "20200120"), 20200201, {}),
        (("2020-01-15", "2020-01-20"), "01/02/2020", {"date_order": "dmy"}),
        (("2020-01-15T00:00Z", "2020-01-20T00:00Z"), "2020-02-01T01:00+01:00", {}),
        (("15.1.2020", "20.1.2020"), datetime(2020, 2, 1), {}),
    ],
)
def test_end_is_written_like_the_dates_of_the_log(read_log, dates, end, options):
    events = read_log("date,state\n{},a\n{},b\n".format(*dates), **options)
    assert sc.fit_paths(events, end=end).time_in["b"] == 12


@pytest.mark.parametrize(
    ("end", "cause"), [("01/02/2021", "--date-order"), (400, "must be a date"), ([], "must be a date")]
)
def test_ambiguous_or_invalid_end_is_rejected(read_log, end, cause):
    with pytest.raises(sc.DataError, match=cause):
        sc.fit_paths(read_log("date,state\n2020-01-15,a\n2020-01-20,b\n"), end=end)


@pytest.mark.parametrize(
    ("template", "nanosecond"),
    [("2024-01-01 12:00:00.000000{}", 1 / 86_400e9), ("1700000000.000000{}", 1e-9), ("1700000000000000{}", 1)],
)
def test_nanoseconds_are_preserved(read_log, template, nanosecond):
    first, second, end = map(template.format, (100, 501, 703))
    fit = sc.fit_paths(read_log(f"time,state\n{first},a\n{second},b\n"), end=end)
    assert [fit.time_in[state] / nanosecond for state in "ab"] == pytest.approx([401, 202], rel=1e-12)


@pytest.mark.parametrize("options", [{"decimal": []}, {"merge_labels": "no"}, {"date_order": 3}, {"sheet": "Data"}])
def test_invalid_option_is_named(read_log, options):
    with pytest.raises(sc.SymCTMCError, match=next(iter(options))):
        read_log(LOG, **options)
