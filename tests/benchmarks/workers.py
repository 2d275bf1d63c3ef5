"""Time contenders in child processes, and print the comparison as Markdown."""

import argparse
import math
import multiprocessing
import os
import re
import statistics
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

import symctmc as sc

MIN_TOTAL_SECONDS = 0.15  # a short job is repeated for this long
MAX_REPEATED_SECONDS = 4  # a longer first run is not repeated, although it may include loading the kernels


@dataclass(frozen=True)
class Timing:
    """The least time and the result, or the reason why there is no result."""

    seconds: float = math.nan
    value: object = None
    failure: str = ""

    def __str__(self):
        return self.failure or f"{self.seconds:.2g} s"


def build_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", "--filter", type=re.compile, default="", help="a regular expression that selects rows")
    parser.add_argument("--timeout", type=float, default=15, help="seconds for each contender in each row")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time instead of wall time")
    return parser


def measure_time(build_input, compute, uses_cpu_time):
    """Time ``compute(build_input())``. Each run gets a new input, so that it finds no memoized result."""
    clock = time.process_time if uses_cpu_time else time.perf_counter
    durations = []
    deadline = math.inf
    while time.perf_counter() < deadline:
        argument = build_input()
        start = clock()
        try:
            value = compute(argument)
        except sc.SymCTMCError as error:
            return Timing(failure=f"{type(error).__name__} after {clock() - start:.1f} s")
        durations.append(clock() - start)
        if durations[0] > MAX_REPEATED_SECONDS:
            break
        if len(durations) == 2:
            deadline = time.perf_counter() + MIN_TOTAL_SECONDS - durations[1]
    return Timing(min(durations), value)


def start_pool():
    """Start one child, with its standard output redirected to standard error, because Storm prints warnings there."""
    return multiprocessing.Pool(1, initializer=os.dup2, initargs=(2, 1))


class Worker(AbstractContextManager):
    """A child process that keeps its modules and caches between calls, and is replaced after a timeout."""

    def __init__(self):
        self._pool = start_pool()

    def __exit__(self, *_):
        self._pool.terminate()

    def call(self, function, *arguments, timeout=None):
        try:
            return self._pool.apply_async(function, arguments).get(timeout)
        except multiprocessing.TimeoutError:
            self._pool.terminate()
            self._pool = start_pool()
            return Timing(failure=f"no result in {timeout:g} s")


def print_row(*cells):
    print("|", " | ".join(str(cell).replace("|", r"\|") for cell in cells), "|", flush=True)


def print_header(*titles):
    print_row(*titles)
    print("|" + "---|" * len(titles))


def format_ratio(ratio):
    return "" if math.isnan(ratio) else f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"


def format_ratio_or_bound(own, peer, arguments):
    """A timeout of the peer bounds the ratio, but only in wall time."""
    if peer.failure and not own.failure and not arguments.cpu:
        return f"over {format_ratio(arguments.timeout / own.seconds)}"
    return format_ratio(peer.seconds / own.seconds)


def print_summary(title, pairs):
    """Summarize the ratios of the peer's time to symctmc's, from pairs of symctmc's timing and the peer's."""
    ratios = [peer.seconds / own.seconds for own, peer in pairs if not own.failure and not peer.failure]
    text = f"{title}: {len(ratios)} ratios"
    if ratios:
        text += f", geometric mean {statistics.geometric_mean(ratios):.3g}, minimum {min(ratios):.3g}"
    own_failure_count = sum(bool(own.failure) for own, _ in pairs)
    peer_failure_count = sum(bool(peer.failure) for _, peer in pairs)
    print(f"{text}; no result: symctmc {own_failure_count}, the peer {peer_failure_count}")
