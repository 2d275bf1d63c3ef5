"""Fits of five-state mechanisms: their speed beside hmmlearn, and their estimates beside the true values.

The rows are "speed" and "ion-channel". In the first, each contender has its own process, which first fits a short part
of the signal, so that imports and compilation are not timed. Memory is the peak of that process.
"""

import logging
import resource
import sys
import time
from functools import partial

from signals import build_peer
from workers import Timing, Worker, build_parser, format_ratio_or_bound, print_header, print_row

import symctmc as sc

SAMPLE_COUNT = 1_000_000
WARM_UP_SAMPLE_COUNT = 20_000

#: Three closed states and two open ones.
LINEAR_MECHANISM = sc.Chain(
    {
        ("C1", "C2"): "k12",
        ("C2", "C1"): "k21",
        ("C2", "C3"): "k23",
        ("C3", "C2"): "k32",
        ("C3", "O4"): "k34",
        ("O4", "C3"): "k43",
        ("O4", "O5"): "k45",
        ("O5", "O4"): "k54",
    }
)
LINEAR_RATES = {"k12": 20, "k21": 50, "k23": 150, "k32": 400, "k34": 1000, "k43": 800, "k45": 200, "k54": 100}
LINEAR_GROUPS = [["C1", "C2", "C3"], ["O4", "O5"]]
LINEAR_DT = 1e-4

#: `models.ion_channel` in symbols. The concentration c is molar, and detailed balance gives the rate from A2R* to AR*.
ION_CHANNEL = sc.Chain(
    {
        ("R", "AR"): "k1*c",
        ("AR", "R"): "m1",
        ("AR", "A2R"): "k2*c",
        ("A2R", "AR"): "m2",
        ("AR", "AR*"): "b1",
        ("AR*", "AR"): "a1",
        ("A2R", "A2R*"): "b2",
        ("A2R*", "A2R"): "a2",
        ("AR*", "A2R*"): "k3*c",
        ("A2R*", "AR*"): "k3*a2*m2*b1/(k2*b2*a1)",
    }
)
ION_CHANNEL_RATES = {
    "k1": 10**8,
    "m1": 2000,
    "k2": 5 * 10**8,
    "m2": 4000,
    "b1": 15,
    "a1": 3000,
    "b2": 15000,
    "a2": 500,
    "k3": 5 * 10**8,
}
ION_CHANNEL_GROUPS = [["R", "AR", "A2R"], ["AR*", "A2R*"]]
ION_CHANNEL_DT = 2e-5
CONCENTRATIONS = (3e-7, 1e-6, 1e-5)


def simulate_trace(chain, level_groups, dt, sample_count, seed):
    """Simulate averaged samples with the levels 0 and 1, and a standard deviation of 0.2."""
    levels = {state: level for level, group in enumerate(level_groups) for state in group}
    hidden = sc.HiddenChain(chain.starting_from(level_groups[0][0]), levels, 0.2 * dt**0.5)
    signal = sc.simulate_signal(hidden, sample_count * dt, dt, seed=seed)
    return sc.Signal(signal.values, dt=dt, sampling="averaged")


def fit_mechanism(signal):
    fit = sc.fit_signal(signal, model=LINEAR_MECHANISM, level_groups=LINEAR_GROUPS)
    return fit.parameter_estimates()


def fit_unconstrained(signal):
    return build_peer(5).fit(signal.values[:, None]).monitor_.iter


def time_fit(fit, signal, uses_cpu_time):
    logging.disable()
    clock = time.process_time if uses_cpu_time else time.perf_counter
    start = clock()
    value = fit(signal)
    return Timing(clock() - start, value)


def format_peak_memory():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{peak:.0f} MB"


def run_contender(fit, signal, arguments):
    """Return the timing, and the peak memory unless the fit times out."""
    with Worker() as worker:
        worker.call(time_fit, fit, signal[:WARM_UP_SAMPLE_COUNT], arguments.cpu)
        timing = worker.call(time_fit, fit, signal, arguments.cpu, timeout=arguments.timeout)
        return timing, "" if timing.failure else worker.call(format_peak_memory)


def print_estimates(estimates, true_values):
    print_header("Parameter", "True value", "Estimate", "95% interval", "Error in standard errors")
    for name, true_value in true_values.items():
        value, standard_error, lower, upper = estimates[name]
        z = (value - true_value) / standard_error
        print_row(name, f"{true_value:.5g}", f"{value:.5g}", f"{lower:.4g} to {upper:.4g}", f"{z:.1f}")
    print()


def report_speed(arguments):
    signal = simulate_trace(LINEAR_MECHANISM.subs(LINEAR_RATES), LINEAR_GROUPS, LINEAR_DT, arguments.samples, seed=0)
    own, own_memory = run_contender(fit_mechanism, signal, arguments)
    peer, peer_memory = run_contender(fit_unconstrained, signal, arguments)
    ratio = format_ratio_or_bound(own, peer, arguments)
    print_header("Samples", "symctmc", "Memory", "hmmlearn", "Memory", "Its iterations", "Ratio")
    print_row(f"{len(signal):,}", own, own_memory, peer, peer_memory, peer.value or "", ratio)
    print()
    if not own.failure:
        print_estimates(own.value, LINEAR_RATES)


def report_ion_channel(arguments):
    """Simulate the built-in model, so that the estimates also check its transcription into symbols."""
    signals = [
        simulate_trace(
            sc.models.ion_channel(concentration), ION_CHANNEL_GROUPS, ION_CHANNEL_DT, arguments.samples, seed
        )
        for seed, concentration in enumerate(CONCENTRATIONS)
    ]
    known_parameters = [{"c": concentration} for concentration in CONCENTRATIONS]
    fit_traces = partial(
        sc.fit_signal, model=ION_CHANNEL, level_groups=ION_CHANNEL_GROUPS, known_parameters=known_parameters
    )
    timing = time_fit(fit_traces, signals, arguments.cpu)
    fit = timing.value
    print(f"{len(signals)} traces of {len(signals[0]):,} samples: {timing}.", *fit.problems, *fit.notes, end="\n\n")
    print_estimates(fit.parameter_estimates(), ION_CHANNEL_RATES)


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--samples", type=int, default=SAMPLE_COUNT, help="the number of samples in each trace")
    parser.set_defaults(timeout=60)
    arguments = parser.parse_args()
    for name, report in {"speed": report_speed, "ion-channel": report_ion_channel}.items():
        if arguments.filter.search(name):
            report(arguments)


if __name__ == "__main__":
    main()
