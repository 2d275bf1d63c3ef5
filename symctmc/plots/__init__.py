"""Matplotlib plots. Each function draws on the axes ``ax``, or on new axes, and returns them."""

from .chains import state_diagram, transition_probabilities
from .comparisons import compared_estimates
from .data import decoded_signal, sample_path
from .dwell_times import plot_dwell_times
from .estimator import convergence, estimator_law, residual_mgf
from .large_deviations import plot_rate_function, plot_scgf
from .occupancies import occupancy
from .regression import plot_hazard_ratios, plot_prevalence
from .sweeps import plot_sweep

__all__ = [
    "compared_estimates",
    "convergence",
    "decoded_signal",
    "estimator_law",
    "occupancy",
    "plot_dwell_times",
    "plot_hazard_ratios",
    "plot_prevalence",
    "plot_rate_function",
    "plot_scgf",
    "plot_sweep",
    "residual_mgf",
    "sample_path",
    "state_diagram",
    "transition_probabilities",
]
