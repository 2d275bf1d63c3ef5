"""The display names a task before it starts, since FLINT blocks the thread that redraws the bar."""

import io
import math
import sys

import pytest

from symctmc import progress
from symctmc.cli import progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("delay_seconds", [0, math.inf], ids=["bar", "status line"])
def test_task_is_written_before_the_report_returns(monkeypatch, delay_seconds):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(progress_bar, "_REPORTED_DELAY_SECONDS", delay_seconds)
    with progress_bar.show_progress():
        progress.report_progress("eliminating states", 0.5)
        progress.report_start("solving for the last 900 states", 10**10)
        assert "solving for the last 900 states" in terminal.getvalue()
