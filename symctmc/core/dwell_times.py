"""The results of ``compute_dwell_time_distribution`` and ``compute_dwell_time_components``."""

from dataclasses import dataclass

from .results import Vector


@dataclass(frozen=True)
class DwellTimeDistribution[Scalar]:
    """The time from an entry into a group of states to the next exit from it, at equilibrium.

    Attributes
    ----------
    entry_distribution : Vector
        The probability that a dwell starts in each state. It is 0 outside the group.
    mean : scalar
        The mean dwell time.
    """

    entry_distribution: Vector
    mean: Scalar


@dataclass(frozen=True)
class DwellTimeComponents[Scalar]:
    """The terms of the survival function Σ area·exp(-t/τ) of a dwell time. Without symbols, the slowest is first.

    Attributes
    ----------
    time_constants : tuple of scalars
        The distinct time constants τ.
    areas : tuple of scalars
        The area under each component of the density. They sum to 1. Without detailed balance, some may be negative.
    """

    time_constants: tuple[Scalar, ...]
    areas: tuple[Scalar, ...]
