"""The code that is mutated: whatever implements Albert (1962) or Elliott and Moore.

The scope was fixed before any score was measured. Each exclusion has its reason, and a low score is never one.

These are outside it:

- ``backends``: general linear algebra, which neither paper describes;
- the fits to panel data, counts and signals, fits of a symbolic model, and ``Fit.derived``: neither paper has them;
- parsing, validation, containers, input and output, documents and the command line: they compute no formula;
- ``verification`` and ``proofs_checks``: they are the test.

Inside a function, the operators skip ``raise`` statements with their conditions, the calls that only validate or report
progress, text, annotations and decorators. ``verify`` passes only valid input, and the unit tests cover the rest.
"""

import re
from fnmatch import fnmatchcase
from pathlib import Path

ROOT_DIRECTORY = Path(__file__).resolve().parents[2]

#: The patterns of the definitions in scope, by the pattern of their path in the package.
INCLUDED = {
    "theory/*.py": ["*"],
    "core/quantities/*.py": ["*"],
    "core/chain.py": ["cofactors"],
    "simulation/*.py": ["*"],
    "inference/paths.py": ["*"],
    "inference/path_fit.py": ["*"],
    "inference/fit.py": ["compute_normal_quantile", "Fit.time_in", "Fit.chain"],
    "hmm/*.py": ["*"],
}

#: The patterns of ``path:definition`` that are left out, by reason.
EXCLUDED = {
    "neither paper has hitting probabilities, mean hitting times or reversibility": [
        "core/quantities/hitting.py:*",
        "core/quantities/passage_times.py:*",
        "simulation/stopped_paths.py:*",
        "theory/passage/censoring.py:*",
        "theory/passage/count_levels.py:*",
        "theory/passage/distribution.py:*",
        "theory/passage/mgf.py:*",
        "theory/passage/rewards.py:*",
        "theory/passage/stopping_time.py:*",
        "theory/passage/wiener_hopf.py:*",
        "theory/hitting.py:_classify_hits",
        "theory/hitting.py:compute_hitting_probabilities*",
        "theory/hitting.py:compute_mean_hitting_times",
        "theory/structure.py:is_reversible",
    ],
    "it serves the provers, the signal fit or a user's observation model, and no formula": [
        "theory/series.py:count_required_derivatives",
        "theory/structure.py:choose_initial_state",
        "theory/structure.py:_MAX_INITIAL_CANDIDATES",
        "core/quantities/long_run.py:_get_*_time_power",
        "hmm/observations.py:*.compute_max_rate",
        "hmm/observations.py:*.compute_noise_factor",
        "hmm/observations.py:ObservationModel.*",
        "hmm/interpolation.py:build_exact_grid",
    ],
    "it is the pseudorandom bit generator, whose constants select a stream and not a distribution": [
        "simulation/gillespie.py:next_word",
        "simulation/gillespie.py:_compute_splitmix64",
    ],
    "it only validates input or limits the work": [
        "theory/distributions/*:*estimate_*",
        "theory/distributions/series.py:_count_passes",
        "theory/distributions/selection.py:_list_*attempts",
        "inference/paths.py:_check_follow_up",
        "inference/paths.py:_MAX_*",
        "hmm/observations.py:*._check_distances",
        "hmm/observations.py:validate_signal",
        "hmm/hidden_chain.py:HiddenChain._require_numbers",
    ],
    "it only formats text, or declares an option of the command line": [
        "*.__repr__",
        "*._repr_*",
        "*._format_*",
        "inference/paths.py:*describe_*",
        "core/quantities/base.py:GIVEN_END",
    ],
}

#: A statement that consists of a call with such a name computes nothing.
GUARD_CALL = re.compile(r"\b_?(require_\w+|validate_\w+|check_table_size|check_progress|report_progress|budget\.\w+)$")


def list_paths() -> list[str]:
    """List the modules that have definitions in scope, as paths in the package."""
    package = ROOT_DIRECTORY / "symctmc"
    return sorted(path.relative_to(package).as_posix() for pattern in INCLUDED for path in package.glob(pattern))


def read_source(path: str) -> str:
    return (ROOT_DIRECTORY / "symctmc" / path).read_text(encoding="utf-8")


def is_in_scope(path: str, definition: str) -> bool:
    """Decide whether the function, method or constant `definition` of the module `path` is mutated."""
    included = [f"{module}:{pattern}" for module, patterns in INCLUDED.items() for pattern in patterns]
    excluded = [pattern for patterns in EXCLUDED.values() for pattern in patterns]
    name = f"{path}:{definition}"
    if any(fnmatchcase(name, pattern) for pattern in excluded):
        return False
    return any(fnmatchcase(name, pattern) for pattern in included)
