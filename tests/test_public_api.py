"""Every public function and method rejects junk with a ``SymCTMCError``, and every public result pickles.

The functions and methods are discovered, so a new one needs only valid values for its parameters in ``arguments``.
"""

import inspect
import math
import pickle
import signal
import tempfile
import traceback
from annotationlib import Format
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sympy as sp
from matplotlib.figure import Figure

import symctmc as sc
from symctmc.suite.families import FAMILIES
from symctmc.teaching.grading.answer_key import format_answer_key

pytestmark = pytest.mark.filterwarnings("ignore::symctmc.FitWarning")

JUNK = [
    None,
    True,
    -1,
    0.5,
    math.nan,
    math.inf,
    10**400,
    1j,
    "",
    "junk",
    b"junk",
    [],
    [None],
    [[1, 2], [3]],
    ("junk", [1]),
    {"junk": None},
    {1, 2},
    np.array(1.5),
    np.array([[1.0, 2.0]]),
    sp.Symbol("x"),
    object(),
    dict,
]
CONSTRUCTORS = [
    "ArbitraryChain",
    "Chain",
    "NumericChain",
    "HiddenChain",
    "Signal",
]  # the other classes are results or plain records
CLASSES = {
    "ArbitraryChain": lambda: sc.ArbitraryChain("i j"),
    "ArbitraryFormula": lambda: sc.ArbitraryChain("i j").expect("N(i,j)"),
    "CertificateCheck": lambda: sc.check_certificate(sc.check_identity(1, 1).certificate),
    "Chain": lambda: build_chain(),
    "NumericChain": lambda: build_chain().numeric(),
    "Vector": lambda: build_chain().rates,
    "Matrix": lambda: build_chain().generator,
    "Spectrum": lambda: build_chain().numeric(digits=20).compute_spectrum(),
    "QuasiStationary": lambda: build_chain().numeric().compute_quasi_stationary(absorbing=1),
    "DwellTimeDistribution": lambda: build_chain().compute_dwell_time_distribution(1),
    "DwellTimeComponents": lambda: build_chain().numeric().compute_dwell_time_components(1),
    "Sweep": lambda: sc.sweep_quantity(sc.models.machine(repair=1), "stationary", {"lambda": [1, 2]}),
    "PrismModel": lambda: read_prism_model(),
    "Property": lambda: sc.Property(None, PROPERTY_TEXT),
    "Events": lambda: sc.read_events(simulate_events().to_frame().with_columns(arm=1), covariates=["arm"]),
    "Statistics": lambda: sc.simulate_statistics(build_chain(), 5, paths=3, seed=1),
    "Fit": lambda: sc.fit_paths(simulate_events()),
    "LikelihoodFit": lambda: sc.fit_counts([[80, 20], [10, 90]], interval=1),
    "RegressionFit": lambda: fit_regression(),
    "Prevalence": lambda: fit_regression().compute_prevalence(),
    "HiddenChain": lambda: build_hidden_chain(),
    "Signal": lambda: sc.Signal([0.1, 0.9, 1.1], dt=0.1, sampling="instant"),
    "SimulatedSignal": lambda: simulate_signal(),
    "Filtered": lambda: build_hidden_chain().smooth(simulate_signal()),
    "Estimates": lambda: build_hidden_chain().estimate(simulate_signal()),
    "SignalFit": lambda: sc.fit_signal(simulate_signal(), 2),
    "Study": lambda: sc.study(build_chain(), 2, replications=200, seed=1),
    "EstimatorComparison": lambda: sc.compare_estimators(build_chain(), seed=1, jumps=10**4),
    "Evidence": lambda: sc.check_identity(1, 1),
    "Report": lambda: sc.verify(build_chain(), only=[STATEMENT_ID], jumps=10**4),
    "Handout": lambda: sc.derive(build_chain(), "stationary"),
    "ClassGrades": lambda: grade_class(),
    "Exercise": lambda: sc.exercise(1, states=2),
    "Question": lambda: sc.exercise(1, states=2, topics="stationary").questions[0],
    "ExerciseVariants": lambda: sc.generate_variants(1, 2, states=2, topics="stationary"),
}
# Classes with fields and no methods.
RECORDS = [
    "AnswerGrade",
    "Case",
    "Chart",
    "ComparedQuantity",
    "Comparison",
    "Curve",
    "DecodedDwells",
    "DecodedStates",
    "Erratum",
    "Estimate",
    "Route",
    "Sample",
    "Statement",
    "StudentGrades",
]
TIMEOUT_CPU_SECONDS = 15
STATEMENT_ID = "albert.theorem-2.1.a"
PRISM_TEXT = "ctmc module switch x : [0..1]; [] true -> 1 + x : (x'=1-x); endmodule"
PROPERTY_TEXT = "S=? [x=1]"


@sc.statement("mine.trivial", claim="1 = 1")
def check_trivial_claim():
    return sc.check_identity(1, 1)


def build_chain():
    return sc.Chain({(0, 1): 1, (1, 0): 2}, initial=0)


def read_prism_model():
    pytest.importorskip("stormpy")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.prism")
        path.write_text(PRISM_TEXT)
        return sc.read_prism(path)


def write_class_files(directory):
    """Write key.json and answers.csv, and return the path of the key."""
    questions = sc.exercise(1, model=build_chain(), topics=["stationary"]).questions
    Path(directory, "key.json").write_text(format_answer_key({1: questions}), encoding="utf-8")
    Path(directory, "answers.csv").write_text("student,Q1\nAda,2/3 1/3\n")
    return Path(directory, "key.json")


def grade_class():
    with tempfile.TemporaryDirectory() as directory:
        return sc.grade_answers(write_class_files(directory), Path(directory, "answers.csv"))


def build_hidden_chain():
    return sc.HiddenChain(build_chain(), [0, 1], 0.02)


def simulate_events():
    return sc.simulate(build_chain(), 10, paths=3, seed=1)


def fit_regression():
    return sc.fit_panel(sc.read_events(build_visits()), change_times=[2])


def build_visits():
    sequences = ["00110", "01100", "11001", "00011", "10000", "11110", "00000", "11111"]
    rows = [
        (subject, time, int(state)) for subject, states in enumerate(sequences) for time, state in enumerate(states)
    ]
    return pl.DataFrame(rows, schema=["subject", "time", "state"], orient="row")


def simulate_signal():
    return sc.simulate_signal(build_hidden_chain(), 20, 0.05, seed=1, sampling="instant")


def list_callables():
    names = [*CONSTRUCTORS]
    modules = {"": sc, "models.": sc.models, "plots.": sc.plots, "suite.": sc.suite, "testing.": sc.testing}
    for prefix, module in modules.items():
        public = getattr(module, "__all__", None) or [model.__name__ for model in module.MODELS_BY_NAME.values()]
        names += [prefix + name for name in public if inspect.isfunction(getattr(module, name))]
    for class_name in CLASSES:
        for name, method in inspect.getmembers(getattr(sc, class_name), inspect.isroutine):
            is_public = not name.startswith("_") or name in ("__getitem__", "__contains__")
            if is_public and hasattr(method, "__code__"):
                names.append(f"{class_name}.{name}")
    return names


class Instances(dict):
    def __missing__(self, class_name):
        return self.setdefault(class_name, CLASSES[class_name]())


@pytest.fixture(scope="module")
def instances():
    return Instances()


@pytest.fixture
def call(name, instances, tmp_path, monkeypatch):
    """The function or bound method called ``name``, and valid arguments for it."""
    monkeypatch.chdir(tmp_path)
    Path("model.csv").write_text("from,to,rate\na,b,1\nb,a,2\n")
    Path("model.prism").write_text(PRISM_TEXT)
    Path("model.props").write_text(PROPERTY_TEXT)
    Path("events.csv").write_text("subject,time,state\n1,0,a\n1,1,b\n1,3,a\n")
    Path("spells.csv").write_text("subject,start,stop,state\n1,0,1,a\n1,1,3,b\n")
    Path("signal.csv").write_text("time,value\n0,0.1\n1,0.9\n2,1.1\n")
    owner, _, attribute = name.rpartition(".")
    if name == "read_prism":
        pytest.importorskip("stormpy")
    if owner == "suite":
        monkeypatch.setattr("symctmc.suite.export.FAMILIES", FAMILIES[2:3])  # one small family
        sc.suite.export_suite("suite")
    function = getattr(instances[owner] if owner in CLASSES else getattr(sc, owner, sc), attribute)
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = {key: item for key, item in signature.parameters.items() if item.kind is not item.VAR_KEYWORD}
    arguments = dict(SPECIFIC_ARGUMENTS.get(name, SPECIFIC_ARGUMENTS.get(attribute, {})))
    for key, parameter in parameters.items():
        if key not in arguments and (parameter.default is parameter.empty or key == "ax"):
            arguments[key] = COMMON_ARGUMENTS[key]
    arguments = {key: value(instances) if callable(value) else value for key, value in arguments.items()}

    def invoke(**overrides):
        keywords = arguments | overrides
        positional = []
        if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters.values()):
            positional = [keywords.pop(key) for key, p in parameters.items() if p.kind is not p.KEYWORD_ONLY]
        result = function(*positional, **keywords)
        return list(result) if isinstance(result, Iterator) else result

    return invoke, list(parameters)


def use(class_name):
    return lambda instances: instances[class_name]


COMMON_ARGUMENTS = {
    **dict.fromkeys(
        ["T", "t", "j", "target", "group", "interval", "seed", "theta", "lag", "x", "left", "right", "row"], 1
    ),
    **dict.fromkeys(["i", "state", "initial"], 0),
    **dict.fromkeys(["statistic", "f", "g"], "N(0,1)"),
    **dict.fromkeys(["matrix", "table"], ((80, 20), (10, 90))),
    **dict.fromkeys(["value", "reference", "share", "dt", "level", "s"], 0.5),
    **dict.fromkeys(["order", "size", "digits"], 2),
    "ax": lambda _: Figure().add_subplot(),
    "chain": use("Chain"),
    "other": use("Chain"),
    "comparison": use("EstimatorComparison"),
    "events": use("Events"),
    "fit": use("Fit"),
    "hidden": use("HiddenChain"),
    "report": use("Report"),
    "signal": use("SimulatedSignal"),
    "signals": use("SimulatedSignal"),
    "study": use("Study"),
    "sweep": use("Sweep"),
    "key": (0, 1),
    "rows": slice(2),
    "values": {},
    "omega": {(0, 1): 1},
    "sampling": "instant",
    "purpose": "a test",
}
SPECIFIC_ARGUMENTS = {
    **{name: {"T": 1} for name in ("cdf", "covariance", "expect", "mgf")},
    "Events.get_covariate_name": {"name": "arm"},
    "Events.select_rows": {"is_selected": lambda instances: instances["Events"].time < 5},
    "ArbitraryChain": {"states": "i j"},
    "ArbitraryChain.expect": {"statistic": "N(i,j)"},
    "ArbitraryChain.long_run_covariance": {"f": "A(i)", "g": "A(j)"},
    "ArbitraryChain.long_run_cumulant": {"statistic": "A(i)"},
    "ArbitraryChain.parse_formula": {"text": "q(i,j)"},
    "ArbitraryFormula.evaluate": {"states": {"i": 0, "j": 1}, "T": 1},
    "Chain": {"rates": [[-1, 1], [2, -2]]},
    "HiddenChain": {"levels": [0, 1], "noise": 0.1},
    "PrismModel.starting_from": {"initial": (1,)},
    "Signal": {"values": [0.1, 0.9], "dt": 0.1},
    "Sweep.__getitem__": {"key": "up"},
    "build_reward": {"state_reward": [1, 2]},
    "check_certificate": {"certificate": lambda _: sc.check_identity(1, 1).certificate},
    "check_expectation": {"statistic": "A(0) + A(1)", "claim": 1, "T": 1},
    "check_means": {"summary": "mean", "samples": lambda _: [sc.Sample("x", np.tile([0.0, 1.0], 500), 0.5, 0, 1, 1)]},
    "compare_estimators": {"jumps": 10**4},
    "compute_quasi_stationary": {"absorbing": 1},
    "compute_rate_function": {"x": "2/3"},
    "convergence": {"T": 20},
    "decode_dwells": {"model": use("HiddenChain")},
    "plot_hazard_ratios": {"fit": use("RegressionFit")},
    "plot_prevalence": {"source": use("RegressionFit")},
    "plot_dwell_times": {"model": use("HiddenChain")},
    "decoded_signal": {"model": use("HiddenChain")},
    "derive": {"chain": use("Chain"), "topics": "stationary"},
    "derived": {"question": "mean_hitting_time", "arguments": 1},
    "evaluate_property": {"text": PROPERTY_TEXT},
    "exercise": {"states": 2},
    "generate_variants": {"count": 2, "states": 2, "topics": "hitting"},
    "save_key": {"path": "key.json"},
    "grade_answer": {"text": "1/2, 1/2"},
    "ExerciseVariants.save": {"directory": "variants", "format": "md"},
    "export_suite": {"directory": "exported"},
    "fit_signal": {"states": 2},
    "from_path": {"y": [0, 0.1, 0.3], "dt": 0.1},
    "from_successors": {"get_successors": lambda _: lambda state: [(0, 1)]},
    "from_transitions": {"transitions": [(0, 1, 1), (1, 0, 2, "slow"), (1, 0, 3, "fast"), (1, 1, 4)]},
    "grade_answers": {"key": lambda _: write_class_files("."), "answers": "answers.csv"},
    "grade_suite": {"directory": "suite", "results": "suite/references"},
    "jumps": {"i": 0, "j": 1},
    "likelihood_ratio": {
        "smaller": lambda instances: sc.fit_paths(instances["Events"], model=sc.models.cycle(2)),
        "larger": use("Fit"),
    },
    "lump_states": {"partition": {"all": [0, 1]}},
    "parse_time": {"value": 1, "name": "end"},
    "path_density": {"states": [0, 1], "stays": [0.5]},
    "select_trace": {"index": 0},
    "read_chain": {"path": "model.csv"},
    "read_events": {"source": "events.csv"},
    "read_prism": {"path": "model.prism"},
    "read_properties": {"path": "model.props"},
    "read_signal": {"source": "signal.csv"},
    "read_signals": {"sources": "signal.csv"},
    "read_spells": {"source": "spells.csv"},
    "read_suite": {"directory": "suite"},
    "save": {"path": "handout.md"},
    "select_states": {"expression": "x=1"},
    "statement": {"id": "mine.claim", "claim": "a claim"},
    "study": {"replications": 100},
    "sweep_quantity": {"chain": sc.models.machine(repair=1), "quantity": "rho", "parameters": {"lambda": [1, 2]}},
    "symbols": {"names": "a b"},
    "verify": {"chain": use("Chain"), "only": ["mine"], "statements": [check_trivial_claim]},
    "without": {"rows": [0]},
    "write_certificates": {"directory": "certificates"},
    "write_chain": {"path": "written.json"},
    "write_events": {"path": "written.csv"},
    "write_report": {"path": "report.html"},
}
NO_VALID_CALL = [
    # These instances are fits to a count table and to a signal, which have no subjects.
    "LikelihoodFit.compute_prevalence",
    "SignalFit.compute_prevalence",
    # This needs a mechanism with known parameters.
    "SignalFit.select_parameters",
    # These need a numeric precision mode.
    "Chain.cdf",
    "Chain.compute_hitting_time_quantile",
    "Chain.compute_return_time_quantile",
    "Chain.estimator_cdf",
    # These take only the package's internal types.
    "Chain.from_channels",
    "Estimates.at_start",
    # These serve the evaluation of properties, and the manual omits them.
    "PrismModel.evaluate_condition",
    "PrismModel.evaluate_constant",
    "PrismModel.with_definitions",
]
CALLABLES = [name for name in list_callables() if name not in NO_VALID_CALL]


@contextmanager
def interrupt_endless_call():
    """Turn an infinite loop into a failure, where the platform has CPU timers."""
    if not hasattr(signal, "setitimer"):
        yield
        return

    def raise_timeout(*_):
        raise TimeoutError

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, TIMEOUT_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def test_every_public_class_is_covered():
    classes = {name for name in sc.__all__ if inspect.isclass(getattr(sc, name))}
    assert {name for name in classes if not issubclass(getattr(sc, name), Exception)} == {*CLASSES, *RECORDS}


@pytest.mark.parametrize("name", CALLABLES)
def test_junk_argument_gives_a_result_or_a_package_error(name, call):
    expected_errors = [sc.SymCTMCError, AssertionError] if name == "testing.assert_digits" else [sc.SymCTMCError]
    invoke, parameter_names = call
    invoke()
    failures = {}
    for parameter_name in parameter_names:
        for junk in JUNK:
            try:
                with suppress(*expected_errors), interrupt_endless_call():
                    invoke(**{parameter_name: junk})
            except Exception as error:
                frame = [frame for frame in traceback.extract_tb(error.__traceback__) if "symctmc" in frame.filename][
                    -1
                ]
                location = f"{parameter_name} in {Path(frame.filename).name}:{frame.name}"
                failures.setdefault(location, []).append(f"{junk!r:.12} ({type(error).__name__})")
    assert not failures, "\n".join(f"{location}: {', '.join(cases)}" for location, cases in failures.items())


def assert_pickles(result):
    restored = pickle.loads(pickle.dumps(result))
    assert type(restored) is type(result)
    if isinstance(result, Mapping):
        assert repr(dict(restored)) == repr(dict(result))
    elif " at 0x" not in repr(result):
        assert repr(restored) == repr(result)


@pytest.mark.parametrize("name", [name for name in CALLABLES if not name.startswith("plots.") and name != "statement"])
def test_result_pickles(call):
    """Plots return the axes of Matplotlib, and ``statement`` returns a decorator."""
    invoke, _ = call
    assert_pickles(invoke())


@pytest.mark.parametrize("class_name", CLASSES)
def test_instance_and_its_attributes_pickle(class_name, instances):
    instance = instances[class_name]
    for name in dir(instance):
        if not name.startswith("_") and not callable(value := getattr(instance, name)):
            assert_pickles(value)
    assert_pickles(instance)  # with the caches that the attributes have filled
