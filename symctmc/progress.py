"""Progress reports from long computations, for an optional listener such as a progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_MIN_ANNOUNCED_WORK = 10**8

Listener = Callable[[str, float], None]
_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


def report_progress(task: str, fraction: float) -> None:
    """Report that ``fraction`` of ``task`` is complete."""
    if listener := _listener.get():
        listener(task, fraction)


def report_start(task: str, work: float) -> None:
    """Announce a ``task`` that cannot report while it runs, if its ``work``, in roughly nanoseconds, is noticeable."""
    if work > _MIN_ANNOUNCED_WORK:
        report_progress(task, 0)


@contextmanager
def use_listener(listener: Listener | None) -> Iterator[None]:
    """Send the reports made inside the block to ``listener(task, fraction)``."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
