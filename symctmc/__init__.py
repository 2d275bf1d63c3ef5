"""Finite continuous-time Markov chains: exact results, certified digits, simulation and estimation."""

# Names load on first use, so that importing the package loads none of the heavy libraries.
from .version import __version__ as __version__
lazy from . import certificates, models, plots, suite, testing
lazy from .core.chain import Chain, NumericChain, cofactors
lazy from .core.dwell_times import DwellTimeComponents, DwellTimeDistribution
lazy from .core.quasi_stationary import QuasiStationary
lazy from .core.results import Matrix, Vector
lazy from .core.spectrum import Spectrum
lazy from .core.sweep.evaluation import sweep_quantity
lazy from .core.sweep.result import Sweep
lazy from .data.events import Events
lazy from .data.signals import Signal
lazy from .documents.handout import Handout
lazy from .errors import DataError, FitWarning, ModelError, PrecisionError, SymCTMCError, TooLargeError
lazy from .expressions.scalars import symbols
lazy from .expressions.statistics import jumps, time_in
lazy from .hmm.filtering import Filtered
lazy from .hmm.hidden_chain import HiddenChain
lazy from .hmm.recursive_estimates import Estimates
lazy from .inference.comparison import likelihood_ratio
lazy from .inference.counts import fit_counts
lazy from .inference.estimate_table import Estimate
lazy from .inference.fit import Fit
lazy from .inference.likelihood_fit import LikelihoodFit
lazy from .inference.panel import fit_panel
lazy from .inference.paths import fit_paths, log_likelihood
lazy from .inference.prevalence import Prevalence
lazy from .inference.regression.result import DecodedStates, RegressionFit
lazy from .inference.signal.dwell_times import DecodedDwells, decode_dwells
lazy from .inference.signal.fitting import fit_signal
lazy from .inference.signal.result import SignalFit
lazy from .io.chain_writer import write_chain
lazy from .io.chains import read_chain
lazy from .io.events import read_events, write_events
lazy from .io.signals import read_signal, read_signals
lazy from .io.spells import read_spells
lazy from .prism.model import PrismModel
lazy from .prism.property_files import Property, read_properties
lazy from .prism.reader import read_prism
lazy from .reports.verification_certificates import write_certificates
lazy from .reports.verification_page import write_report
lazy from .simulation.paths import Statistics, simulate, simulate_statistics
lazy from .simulation.signal import SimulatedSignal, simulate_signal
lazy from .teaching.derive import derive
lazy from .teaching.exercises.exercise import Exercise, exercise
lazy from .teaching.exercises.variants import ExerciseVariants, generate_variants
lazy from .teaching.grading.answer_grade import AnswerGrade
lazy from .teaching.grading.class_grades import ClassGrades, StudentGrades, grade_answers
lazy from .teaching.grading.questions import Question
lazy from .verification.arbitrary import ArbitraryChain, ArbitraryFormula
lazy from .verification.certificates.checking import CertificateCheck, check_certificate
lazy from .verification.estimators.compare import compare_estimators
lazy from .verification.estimators.result import ComparedQuantity, EstimatorComparison
lazy from .verification.evidence import Evidence
lazy from .verification.expectation import check_expectation
lazy from .verification.findings import Report
lazy from .verification.identity import check_identity
lazy from .verification.inequalities.check import check_inequality
lazy from .verification.means import Sample, check_means
lazy from .verification.measurements import Chart, Comparison, Curve
lazy from .verification.sample import check_sample
lazy from .verification.significance import take_significance_level
lazy from .verification.statement import Case, Erratum, Route, Statement, statement
lazy from .verification.study import Study, study
lazy from .verification.verify import verify

__all__ = [
    "AnswerGrade",
    "ArbitraryChain",
    "ArbitraryFormula",
    "Case",
    "CertificateCheck",
    "Chain",
    "Chart",
    "ClassGrades",
    "ComparedQuantity",
    "Comparison",
    "Curve",
    "DataError",
    "DecodedDwells",
    "DecodedStates",
    "DwellTimeComponents",
    "DwellTimeDistribution",
    "Erratum",
    "Estimate",
    "Estimates",
    "EstimatorComparison",
    "Events",
    "Evidence",
    "Exercise",
    "ExerciseVariants",
    "Filtered",
    "Fit",
    "FitWarning",
    "Handout",
    "HiddenChain",
    "LikelihoodFit",
    "Matrix",
    "ModelError",
    "NumericChain",
    "PrecisionError",
    "Prevalence",
    "PrismModel",
    "Property",
    "QuasiStationary",
    "Question",
    "RegressionFit",
    "Report",
    "Route",
    "Sample",
    "Signal",
    "SignalFit",
    "SimulatedSignal",
    "Spectrum",
    "Statement",
    "Statistics",
    "StudentGrades",
    "Study",
    "Sweep",
    "SymCTMCError",
    "TooLargeError",
    "Vector",
    "certificates",
    "check_certificate",
    "check_expectation",
    "check_identity",
    "check_inequality",
    "check_means",
    "check_sample",
    "cofactors",
    "compare_estimators",
    "decode_dwells",
    "derive",
    "exercise",
    "fit_counts",
    "fit_panel",
    "fit_paths",
    "fit_signal",
    "generate_variants",
    "grade_answers",
    "jumps",
    "likelihood_ratio",
    "log_likelihood",
    "models",
    "plots",
    "read_chain",
    "read_events",
    "read_prism",
    "read_properties",
    "read_signal",
    "read_signals",
    "read_spells",
    "simulate",
    "simulate_signal",
    "simulate_statistics",
    "statement",
    "study",
    "suite",
    "sweep_quantity",
    "symbols",
    "take_significance_level",
    "testing",
    "time_in",
    "verify",
    "write_certificates",
    "write_chain",
    "write_events",
    "write_report",
]
