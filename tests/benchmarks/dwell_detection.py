"""The false alarms and the power of the test for too few states. Usage: python dwell_detection.py [REPLICATIONS]"""

import sys
import warnings

import scipy.signal

import symctmc as sc

DT = 1e-4
MECHANISM = sc.Chain({(0, 1): "a", (1, 0): "b", (1, 2): "beta", (2, 1): "alpha"})
BURSTS = MECHANISM.subs({"a": 40, "b": 120, "beta": 600, "alpha": 300}).starting_from(0)
TELEGRAPH = sc.Chain({(0, 1): 150, (1, 0): 300}, initial=0)  # with the same mean dwell times
# The standard deviation of a sample for levels 5 apart, the duration, the cutoff, and the samples of a trace.
RECORDINGS = {
    "weak noise, 50 dwells": (0.5, 0.25, None, None),
    "weak noise, 200 dwells": (0.5, 1, None, None),
    "strong noise, 600 dwells": (5, 3, None, None),
    "filtered, 1,000 dwells": (1, 5, 0.4, None),
    "50 traces, 500 dwells": (1, 2.5, None, 500),
}


def record_signals(chain, levels, recording, seed):
    standard_deviation, duration, cutoff, trace_length = RECORDINGS[recording]
    signal = sc.simulate_signal(sc.HiddenChain(chain, levels, standard_deviation * DT**0.5), duration, DT, seed=seed)
    if cutoff:
        values = scipy.signal.lfilter(*scipy.signal.bessel(4, cutoff, norm="mag"), signal.values)
        signal = sc.Signal(values, dt=DT, sampling="averaged")
    length = trace_length or len(signal)
    return [signal[start : start + length] for start in range(0, len(signal), length)]


def count_notes(chain, levels, recording, replication_count, **options):
    fits = (
        sc.fit_signal(record_signals(chain, levels, recording, seed), **options) for seed in range(replication_count)
    )
    return sum(any("dwell" in note for note in fit.notes) for fit in fits)


def main():
    replication_count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    smaller_count = max(1, replication_count // 5)
    warnings.simplefilter("ignore", sc.FitWarning)
    print("| Recording | False alarms, two states | False alarms, mechanism | Detections |\n|---|---|---|---|")
    for recording in RECORDINGS:
        plain = count_notes(TELEGRAPH, [0, 5], recording, replication_count, states=2)
        mechanism = count_notes(BURSTS, [0, 0, 5], recording, smaller_count, model=MECHANISM, level_groups=[[0, 1]])
        detections = count_notes(BURSTS, [0, 0, 5], recording, smaller_count, states=2)
        cells = f"{plain}/{replication_count}", f"{mechanism}/{smaller_count}", f"{detections}/{smaller_count}"
        print(f"| {recording} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
