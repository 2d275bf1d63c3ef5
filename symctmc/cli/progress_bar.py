"""The transient display of progress on a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock, Timer

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from .. import progress

_REPORTED_DELAY_SECONDS = 0.3  # until a report shows the bar
_UNREPORTED_DELAY_SECONDS = 1.5  # until the bar appears without a report
_DEFAULT_TASK = "computing"


class _ProgressDisplay:
    """A line of text, which a bar replaces after a delay. The bar pulses while no fraction is known.

    The start of a task is written at once, because a call into FLINT holds the GIL, which blocks the drawing thread.
    """

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._task = _DEFAULT_TASK
        self._status_width = 0
        self._bar: Progress | None = None
        self._lock = Lock()
        self._timer = Timer(_UNREPORTED_DELAY_SECONDS, self._start_bar)
        self._timer.daemon = True

    def start(self) -> None:
        self._write_status(self._task)
        self._timer.start()

    def stop(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._bar is None:
            self._write_status("")
        else:
            self._bar.stop()

    def update(self, task: str, fraction: float) -> None:
        is_new_task = task != self._task
        self._task = task
        if time.monotonic() < self._start_time + _REPORTED_DELAY_SECONDS:
            if is_new_task:
                self._write_status(task)
            return
        bar = self._start_bar()
        bar.update(bar.task_ids[0], description=task, completed=fraction, total=1, refresh=is_new_task and not fraction)
        bar.tasks[0].finished_time = None  # a later task may follow, so the elapsed time keeps running

    def _write_status(self, text: str) -> None:
        print(text.ljust(self._status_width), end="\r", file=sys.stderr, flush=True)
        self._status_width = len(text)

    def _start_bar(self) -> Progress:
        with self._lock:
            if self._bar is None:
                self._write_status("")
                description = TextColumn("{task.description}", markup=False)
                columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), description
                self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._bar.add_task(self._task, total=None)
                self._bar.start()
                self._bar.console.show_cursor(True)  # Ctrl-C exits without restoring a hidden cursor
            return self._bar


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the progress of the block on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    display = _ProgressDisplay()
    display.start()
    try:
        with progress.use_listener(display.update):
            yield
    finally:
        display.stop()
