"""Covariates in event logs and in spells."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import symctmc as sc

LOG = "id,time,state,dose,arm\n1,2,b,2.5,placebo\n2,0,a,NA,Drug\n1,0,a,-1,placebo\n2,1,a,4,\n"
EXPECTED = [
    ("1", 0, "a", -1, "placebo"),
    ("1", 2, "b", 2.5, "placebo"),
    ("2", 0, "a", None, "Drug"),
    ("2", 1, "a", 4, None),
]


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "log.csv").write_text(content)
        return tmp_path / "log.csv"

    return save


def read_column(values, frame=pd.DataFrame, **options):
    table = frame({"id": list(range(len(values))), "time": 0, "state": 1, "x": values})
    return sc.read_events(table, covariates=["x"], **options).covariates["x"]


@pytest.mark.parametrize(
    "content",
    [LOG, LOG.replace(",", ";").replace("2.5", "2,5"), LOG.replace("dose,arm", " DOSE , Arm"), LOG.replace("NA", ".")],
)
def test_covariates_follow_their_rows_through_sorting(save, content):
    assert sc.read_events(save(content), covariates=["dose", "arm"]).to_frame().rows() == EXPECTED


@pytest.mark.parametrize("read", [pd.read_csv, lambda path: pl.read_csv(path, null_values="NA")])
def test_frames_give_the_same_covariates(save, read):
    assert sc.read_events(read(save(LOG)), covariates=["dose", "arm"]).to_frame().rows() == EXPECTED


def test_workbooks_give_the_same_covariates(save, tmp_path):
    pd.read_csv(save(LOG)).assign(flag=[True, False, True, False]).to_excel(tmp_path / "log.xlsx", index=False)
    frame = sc.read_events(tmp_path / "log.xlsx", covariates=["dose", "arm", "flag"]).to_frame()
    assert frame.drop("flag").rows() == EXPECTED
    assert frame["flag"].to_list() == [1, 1, 0, 0]


def test_written_covariates_are_read_back_and_stay_text(save, tmp_path):
    events = sc.read_events(save(LOG.replace("Drug", "=1+1").replace("2,1,a", "2,1,")), covariates=["dose", "arm"])
    sc.write_events(events, tmp_path / "copy.csv")
    assert "'=1+1" in (tmp_path / "copy.csv").read_text()
    assert sc.read_events(tmp_path / "copy.csv", covariates=["dose", "arm"]).to_frame().equals(events.to_frame())


@pytest.mark.parametrize(
    ("values", "frame", "levels"),
    [
        (["b", "C", "a"], pd.DataFrame, ("a", "b", "C")),
        (pd.Categorical(["low", "high"], ["none", "low", "high"]), pd.DataFrame, ("low", "high")),
        (pd.Categorical([1, 2], [2, 1]), pd.DataFrame, ("2", "1")),
        (pl.Series(["high", "low"], dtype=pl.Enum(["low", "high"])), pl.DataFrame, ("low", "high")),
        (pl.Series(["z", "y"], dtype=pl.Categorical), pl.DataFrame, ("y", "z")),
    ],
)
def test_order_of_levels(values, frame, levels):
    covariate = read_column(values, frame)
    assert covariate.levels == levels
    assert np.asarray(covariate).tolist() == [str(value) for value in values]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("values", [[True, False, None], ["TRUE", "false", "NA"]])
def test_booleans_are_zero_and_one(values, frame):
    np.testing.assert_array_equal(read_column(values, frame), [1, 0, np.nan])


@pytest.mark.parametrize("cell", ["unknown", "<5", "inf", "#DIV/0!"])
@pytest.mark.parametrize("row", [0, 2])
def test_stray_text_among_numbers_is_an_error(cell, row):
    values = ["1", "2.5", "3"]
    values[row] = cell
    with pytest.raises(sc.DataError, match=f"row {row} .* 'x' is '{cell}'.*categorical="):
        read_column(values)


def test_numbers_can_be_declared_categorical():
    assert read_column([10, 9, 10], categorical="x").levels == ("9", "10")
    assert read_column(["1", "2", "3+"], categorical=["x"]).levels == ("1", "2", "3+")


def test_levels_that_differ_in_case_need_a_decision():
    with pytest.raises(sc.DataError, match="merge_labels"):
        read_column(["Male", "male", "female"])
    assert len(read_column(["Male", "male", "female"], merge_labels=True).levels) == 2


def test_a_covariate_is_not_taken_for_another_column(save):
    events = sc.read_events(save("id,days,year,status,state\n1,3,2020,a,TX\n"), covariates=["year", "state"])
    assert events.to_frame().rows(named=True) == [
        {"subject": "1", "time": 3, "state": "a", "year": 2020, "state_covariate": "TX"}
    ]


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["age"], "no column is named 'age'"), (3, "list of column names"), (["arm", "Arm"], "same column")],
)
def test_invalid_names(save, names, cause):
    with pytest.raises(sc.DataError, match=cause):
        sc.read_events(save(LOG), covariates=names)


def test_events_pickled_without_covariates_open(save):
    events = sc.read_events(save(LOG))
    del vars(events)["covariates"]
    del vars(events)["column_names"]
    assert pickle.loads(pickle.dumps(events)).to_frame().rows() == [row[:3] for row in EXPECTED]


def test_a_spell_with_new_covariates_starts_with_a_row(save):
    path = save("id,start,stop,state,x\n1,3,4,b,7\n1,0,1,a,5\n1,1,2,a,5\n1,2,3,a,6\n")
    rows = sc.read_spells(path, covariates=["x"]).to_frame().drop("subject").rows()
    assert rows == [(0, "a", 5), (2, "a", 6), (3, "b", 7), (4, "b", 7)]


def test_a_covariate_is_not_taken_for_the_state_of_a_spell(save):
    events = sc.read_spells(save("id,start,stop,status,stage\n1,0,1,a,3\n1,1,2,b,3\n"), covariates=["stage"])
    assert events.states == ("a", "b")


def test_a_row_that_changes_a_covariate_is_a_self_loop_only_with_a_channel(save, tmp_path):
    path = save("time,id,state,x,channel\n0,1,a,1,\n1,1,a,1,tick\n2,1,a,2,\n3,1,a,3,tick\n4,1,a,3,\n")
    sc.write_events(sc.read_events(path, covariates=["x"]), tmp_path / "copy.csv")
    for source in (path, tmp_path / "copy.csv"):
        events = sc.read_events(source, covariates=["x"])
        assert events.time.tolist() == [0, 2, 3, 4]
        assert events.channel_log.loop_times.tolist() == [1, 3]


def test_the_exits_of_a_spell_must_agree_in_their_covariates(save):
    with pytest.raises(sc.DataError, match=r"line 2 and line 3 .* 'x'"):
        sc.read_spells(save("id,start,stop,from,to,status,x\n1,0,1,a,b,0,1\n1,0,1,a,c,1,0\n"), covariates=["x"])
