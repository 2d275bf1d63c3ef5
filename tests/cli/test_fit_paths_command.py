"""The table of occupation times that ``symctmc fit paths`` prints."""

from pathlib import Path


def test_upper_limits_are_listed_only_if_a_transition_is_unobserved(run):
    Path("all.csv").write_text("time,state\n0,a\n1,b\n3,a\n4,a\n")
    Path("some.csv").write_text("time,state\n0,a\n1,b\n3,c\n4,a\n5,a\n")
    assert run("fit paths all.csv").split("Occupation times")[1].split()[:3] == ["state", "time", "a"]
    assert "unobserved transition" in run("fit paths some.csv")
