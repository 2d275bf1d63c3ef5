"""Time every registered quantity in each precision mode: ``python tests/benchmarks/survey.py --help``.

A cell is the CPU time in seconds, from a fresh chain, after a call on a small one has loaded the kernels. "refused" is
a TooLargeError or a PrecisionError, and "-" a quantity that is not defined for the chain or in the mode. In floats,
the ratio to SciPy follows, where SciPy computes the quantity. The cells run in a worker process, which is replaced
after a timeout, since a signal cannot interrupt a call of FLINT.

A shape may be a PRISM model, such as ``kanban.prism:t=2``, which has its own size. Its rates are merged by pair of
states, and its linear statistic has a weight for every state.
"""

import argparse
import math
import multiprocessing
import time
import warnings
from collections.abc import Mapping
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import linalg as sparse_linalg

import symctmc as sc
from symctmc import jumps, time_in
from symctmc.core.quantities import QUANTITIES
from symctmc.core.registry import ArgumentKind, ResultShape

SIZES = {"floats": (9, 10_000), "digits": (9, 100), "rationals": (9, 100), "symbols": (4, 16)}
WARM_UP_SIZE = 1600  # states; larger chains use compiled kernels
WARM_UP_TIMEOUT_SECONDS = 120  # the first call may compile kernels


def build_cycle(size):
    return [(i, (i + 1) % size) for i in range(size)]


def build_star(size):
    return [pair for i in range(1, size) for pair in ((0, i), (i, 0))]


def build_grid(size):
    side = math.isqrt(size)
    pairs = [(m * side + n, m * side + n + 1) for m, n in product(range(side), range(side - 1))]
    pairs += [(i, i + side) for i in range(size - side)]
    return pairs + [(j, i) for i, j in pairs]


def build_random(size):
    others = np.random.default_rng(1).integers(1, size, size).tolist()
    return sorted({*build_cycle(size), *((i, (i + step) % size) for i, step in enumerate(others))})


def build_reducible(size):
    return [(i, j) for i, j in build_grid(size) if i != size - 1]


SHAPES = {
    "cycle": build_cycle,
    "star": build_star,
    "grid": build_grid,
    "random": build_random,
    "stiff": build_grid,
    "reducible": build_reducible,
}


def read_prism_rates(shape):
    """Read FILE:CONSTANTS, and label the states by index."""
    path, _, constants = shape.partition(":")
    chain = sc.read_prism(path, constants=dict(item.split("=") for item in constants.split(",") if item)).chain
    index_by_state = {state: index for index, state in enumerate(chain.states)}
    return {(index_by_state[i], index_by_state[j]): rate for (i, j), rate in chain.numeric().rates.items()}


@cache
def draw_rates(shape, size, mode):
    if shape in SHAPES:
        pairs, rng = SHAPES[shape](size), np.random.default_rng(0)
        values = rng.integers(1, 10, len(pairs)) * 10.0 ** (rng.integers(-3, 4, len(pairs)) * (shape == "stiff"))
        rates = dict(zip(pairs, [float(f"{value:.1g}") for value in values], strict=True))
    else:
        rates = read_prism_rates(shape)
    return (
        {pair: f"{rate}*{'ab'[n % 2]}" for n, (pair, rate) in enumerate(rates.items())} if mode == "symbols" else rates
    )


def solve_stationary_with_scipy(Q):
    return sparse_linalg.spsolve(Q.T.tocsc()[:-1, :-1], -Q[[-1], :-1].toarray().ravel())


def solve_transient_with_scipy(Q):
    return sparse_linalg.expm_multiply(Q.T, np.eye(1, Q.shape[0])[0]) if Q.shape[0] > 200 else linalg.expm(Q.toarray())


SCIPY_PEERS = {
    "stationary": solve_stationary_with_scipy,
    "mean_hitting_time": lambda Q: sparse_linalg.spsolve(-Q.tocsc()[:-1, :-1], np.ones(Q.shape[0] - 1)),
    "distribution": solve_transient_with_scipy,
    "transition_matrix": lambda Q: linalg.expm(Q.toarray()),
}


def list_calls():
    """Map a label to a quantity and an optional argument. A quantity that can stop at a target is also timed so."""
    calls = {}
    for name, quantity in QUANTITIES.items():
        calls[name] = (quantity, None)
        for argument in quantity.arguments:
            if not argument.is_required and argument.name in ("until", "by", "absorbing"):
                calls[f"{name}({argument.name})"] = (quantity, argument.name)
    return calls


def build_arguments(quantity, optional_name, size, successor, reward):
    """Choose each argument by its kind. The chain has a transition from 0 to ``successor``."""
    values_by_kind = {
        ArgumentKind.STATE: 0,
        ArgumentKind.STATE_SET: size - 1,
        ArgumentKind.STATE_SEQUENCE: [0, successor],
        ArgumentKind.HORIZON: 1,
        ArgumentKind.TIME_GRID: 1,
        ArgumentKind.TIME: 1,
        ArgumentKind.TIME_SEQUENCE: ["1/2"],
        ArgumentKind.RATE: 2,
        ArgumentKind.SIGNED_RATE: "-1/10",
        ArgumentKind.NUMBER: "1/3" if quantity.name != "cdf" else "-1/3",
        ArgumentKind.PROBABILITY: "1/2",
        ArgumentKind.INTEGER: 2,
        ArgumentKind.STATISTIC: jumps(0, successor) * time_in(0),
        ArgumentKind.LINEAR_STATISTIC: -time_in(0) if reward is None else reward,
        ArgumentKind.TRANSITION_WEIGHTS: {(0, successor): "1/2"},
    }
    chosen = [argument for argument in quantity.arguments if argument.is_required or argument.name == optional_name]
    excluded = {name for argument in chosen for name in argument.excludes}
    return {
        argument.name: successor if argument.name == "j" else values_by_kind[argument.kind]
        for argument in chosen
        if argument.name not in excluded
    }


def read_values(quantity, result, mode):
    """Exact results build their expressions on first access, which belongs to the time."""
    for field in quantity.fields:
        value = field.get_value(result)
        if field.shape is ResultShape.MATRIX and hasattr(type(value), "matrix"):
            _ = value.sparse() if mode == "floats" else value.matrix  # a dense copy of a generator would dominate
        elif isinstance(value, Mapping):
            list(value.values())


def time_job(job):
    """The least of the runs that fit in a twentieth of a second."""
    times = []
    while sum(times) < 0.05:
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return max(min(times), 1e-6)


def measure_cell(label, shape, mode, rates):
    """Return the seconds and the text of one cell."""
    quantity, optional_name = list_calls()[label]
    size = 1 + max(map(max, rates))
    reward = None
    if shape not in SHAPES:
        reward = sc.Chain(rates).build_reward(state_reward=-(np.arange(size) % 2))
    arguments = build_arguments(quantity, optional_name, size, min(rates)[1], reward)

    def run_symctmc():
        chain = sc.Chain(rates, initial=0)
        if mode in ("floats", "digits"):
            chain = chain.numeric(50 if mode == "digits" else None)
        read_values(quantity, quantity.evaluate(chain, arguments), mode)

    def run_scipy():
        Q = sparse.csr_array((list(rates.values()), tuple(np.array(list(rates)).T)), shape=(size, size))
        with warnings.catch_warnings(action="ignore"):
            SCIPY_PEERS[label](Q - sparse.diags_array(Q.sum(axis=1)))

    start = time.process_time()
    try:
        seconds = time_job(run_symctmc)
    except sc.TooLargeError, sc.PrecisionError:
        seconds = time.process_time() - start
        return seconds, f"refused {seconds:.1f}"
    except sc.ModelError:
        return 0, "-"
    if mode == "floats" and label in SCIPY_PEERS:
        return seconds, f"{seconds:.2g} {time_job(run_scipy) / seconds:.2g}x"
    return seconds, f"{seconds:.2g}"


class CellRunner:
    """Measures cells in one worker process."""

    def __init__(self, timeout):
        self.timeout = timeout
        self.pool = multiprocessing.Pool(1)

    def measure(self, label, shape, size, mode):
        warm_up_cells = [(label, "cycle", mode, draw_rates("cycle", 4, mode))]
        rates = draw_rates(shape, size, mode)
        if max(map(max, rates)) >= WARM_UP_SIZE:
            grid_rates = draw_rates("grid", WARM_UP_SIZE, mode)
            warm_up_cells += [(name, "grid", mode, grid_rates) for name in ("stationary", "distribution")]
        try:
            self.pool.starmap_async(measure_cell, warm_up_cells).get(WARM_UP_TIMEOUT_SECONDS)
            return self.pool.apply_async(measure_cell, (label, shape, mode, rates)).get(self.timeout)
        except multiprocessing.TimeoutError:
            self.pool.terminate()
            self.pool = multiprocessing.Pool(1)
            return self.timeout, "timeout"


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", metavar="MODE[:SIZE,...]", help=f"of {', '.join(SIZES)}; all by default")
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), help=f"of {', '.join(SHAPES)}, or FILE:CONSTANTS")
    parser.add_argument("--quantities", nargs="+", choices=list_calls(), default=list(list_calls()), metavar="NAME")
    parser.add_argument("--timeout", type=float, default=10, help="of one cell, in seconds of wall time")
    return parser.parse_args()


def run_survey(options):
    runner = CellRunner(options.timeout)
    cells = []
    for mode, _, sizes in (word.partition(":") for word in options.modes or SIZES):
        for size in map(int, sizes.split(",")) if sizes else SIZES[mode]:
            print(f"\n{f'{mode}, {size} states':<36}", *(f"{Path(shape).name:>14}" for shape in options.shapes))
            for label in options.quantities:
                row = {shape: runner.measure(label, shape, size, mode) for shape in options.shapes}
                print(f"{label:<36}", *(f"{text:>14}" for _, text in row.values()), flush=True)
                cells += [
                    (seconds, f"{label}, {mode}, {shape} {size}: {text}") for shape, (seconds, text) in row.items()
                ]
    runner.pool.terminate()
    print("\nThe slowest cells:", *(text for _, text in sorted(cells, reverse=True)[:15]), sep="\n")


if __name__ == "__main__":
    run_survey(parse_options())
