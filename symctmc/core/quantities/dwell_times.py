"""The dwell time in a group of states at equilibrium."""

from typing import overload

lazy import numpy as np

from ...errors import ModelError, format_labels
from ..registry import Argument, ArgumentKind, ResultField, ResultShape, ValueRange, register_quantity, register_record
from .base import ChainBase
from .passage_times import evaluate_densities
lazy from ...theory.passage.dwell_components import compute_components
lazy from ...theory.passage.dwell_times import DwellTime
lazy from ..dwell_times import DwellTimeComponents, DwellTimeDistribution
lazy from ..type_aliases import ScalarLike, StateSet, TimeGrid

_GROUP = Argument("group", ArgumentKind.STATE_SET)
_TIME = Argument("t", ArgumentKind.TIME_GRID)


class DwellTimeQuantities[Scalar](ChainBase[Scalar]):
    @register_record(
        _GROUP,
        fields=[
            ResultField(
                name="entry_distribution",
                title="Entry distribution of a dwell in {group}",
                shape=ResultShape.BY_STATE,
                value_range=ValueRange.PROBABILITY,
                time_power=0,
            ),
            ResultField(
                name="mean",
                title="Mean dwell time in {group}",
                shape=ResultShape.SCALAR,
                value_range=ValueRange.NONNEGATIVE,
                time_power=1,
            ),
        ],
        help="The entry distribution and the mean dwell time of a group at equilibrium. Repeat it for each state.",
        option_aliases=["--dwell-time-distribution"],
    )
    def compute_dwell_time_distribution(self, group: StateSet) -> DwellTimeDistribution[Scalar]:
        """Compute where a dwell in ``group`` starts and how long it lasts on average, at equilibrium.

        Parameters
        ----------
        group : state or collection of states
            The states that a dwell stays in, such as the open states of a channel.

        Returns
        -------
        DwellTimeDistribution
            The ``entry_distribution`` by state, and the ``mean`` (Colquhoun and Hawkes 1982).

        Examples
        --------
        >>> Chain({(0, 1): 1, (1, 0): 2, (1, 2): 4, (2, 1): 5}).compute_dwell_time_distribution([0, 1])
        DwellTimeDistribution(entry_distribution={0: 0, 1: 1, 2: 0}, mean=3/4)
        """
        dwell_time = self._read_dwell_time(group)
        entry_distribution = self._evaluate_by_state(dwell_time.compute_entry_distribution, is_probability=True)
        return DwellTimeDistribution(entry_distribution, self._evaluate_scalar(dwell_time.compute_mean))

    @overload
    def compute_dwell_time_density(self, group: StateSet, t: TimeGrid) -> tuple[Scalar, ...]: ...
    @overload
    def compute_dwell_time_density(self, group: StateSet, t: ScalarLike) -> Scalar: ...
    @register_quantity(
        _GROUP,
        _TIME,
        title="Density of the dwell time in {group}",
        help="The density of the dwell time in a group at equilibrium. Repeat it for each state.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.NONNEGATIVE,
        time_power=-1,
        option_aliases=["--dwell-time-density"],
    )
    def compute_dwell_time_density(self, group: StateSet, t: TimeGrid | ScalarLike) -> tuple[Scalar, ...] | Scalar:
        """Compute the density of the dwell time in ``group``, at equilibrium.

        Parameters
        ----------
        group : state or collection of states
            The states that a dwell stays in.
        t : number, expression, str, or a sequence of them
            The time or times. At 0, the result is the limit from the right.

        Returns
        -------
        scalar or tuple of scalars

        Examples
        --------
        >>> Chain({(0, 1): 2, (1, 2): 2, (2, 0): 1}).compute_dwell_time_density([0, 1], "t")
        4*t*exp(-2*t)
        """
        return evaluate_densities(self.validator, self._evaluator, self._read_dwell_time(group).build_stopping_time, t)

    @overload
    def compute_dwell_time_survival(self, group: StateSet, t: TimeGrid) -> tuple[Scalar, ...]: ...
    @overload
    def compute_dwell_time_survival(self, group: StateSet, t: ScalarLike) -> Scalar: ...
    @register_quantity(
        _GROUP,
        _TIME,
        title="Survival function of the dwell time in {group}",
        help="The probability that a dwell in a group lasts beyond --time, at equilibrium. Repeat it for each state.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.PROBABILITY,
        time_power=0,
        option_aliases=["--dwell-time-survival"],
    )
    def compute_dwell_time_survival(self, group: StateSet, t: TimeGrid | ScalarLike) -> tuple[Scalar, ...] | Scalar:
        """Compute the probability that a dwell in ``group`` lasts longer than ``t``, at equilibrium.

        Parameters
        ----------
        group : state or collection of states
            The states that a dwell stays in.
        t : number, expression, str, or a sequence of them
            The time or times.

        Returns
        -------
        scalar or tuple of scalars

        Examples
        --------
        >>> Chain({(0, 1): "a", (1, 0): "b"}).compute_dwell_time_survival(1, "t")
        exp(-b*t)
        """
        dwell_time = self._read_dwell_time(group)
        times, is_grid = self.validator.read_time_grid(t, len(self.data.states))
        if not times:
            return ()
        values = self._evaluator.evaluate(
            lambda backend: dwell_time.build_stopping_time(backend).compute_survival_probabilities(times),
            probabilities=True,
        )
        probabilities = tuple(values.tolist() if isinstance(values, np.ndarray) else values)
        return probabilities if is_grid else probabilities[0]

    @register_record(
        _GROUP,
        fields=[
            ResultField(
                name="time_constants",
                title="Time constants of the dwell time in {group}",
                shape=ResultShape.MULTISET,
                value_range=ValueRange.NONNEGATIVE,
                time_power=1,
            ),
            ResultField(
                name="areas",
                title="Areas of the components of the dwell time in {group}",
                shape=ResultShape.MULTISET,
                value_range=ValueRange.REAL,
                time_power=0,
            ),
        ],
        help="The exponential components of the dwell time in a group at equilibrium. Repeat it for each state.",
        needs_roots=True,
        option_aliases=["--dwell-time-components"],
    )
    def compute_dwell_time_components(self, group: StateSet) -> DwellTimeComponents[Scalar]:
        """Write the distribution of the dwell time in ``group`` as a sum of exponential components.

        Parameters
        ----------
        group : state or collection of states
            The states that a dwell stays in.

        Returns
        -------
        DwellTimeComponents
            The ``time_constants`` and their ``areas``. A component whose area is exactly 0 is omitted.

        Raises
        ------
        ModelError
            If the density oscillates or has a term t·exp(-t/τ). Neither occurs under detailed balance.

        Examples
        --------
        >>> Chain({(0, 1): 1, (0, 2): 3, (1, 0): 2, (2, 0): 5}).compute_dwell_time_components([1, 2])
        DwellTimeComponents(time_constants=(1/2, 1/5), areas=(1/4, 3/4))
        """
        time_constants, areas = zip(*compute_components(self._evaluator, self._read_dwell_time(group)), strict=True)
        return DwellTimeComponents(time_constants, areas)

    def _read_dwell_time(self, group: StateSet) -> DwellTime:
        group_mask = self.validator.read_state_mask(group)
        if not group_mask.any():
            raise ModelError("group is empty; name the states that a dwell stays in")
        self.validator.require_one_closed_class("dwell-time distribution")
        dwell_time = DwellTime(self.data.rates, group_mask)
        if not dwell_time.is_entry.any():
            labels = format_labels(self.data.states.get_labels(np.flatnonzero(group_mask)))
            action = "leaves" if (group_mask & dwell_time.recurrent_mask).any() else "enters"
            raise ModelError(
                f"there is no dwell-time distribution: at equilibrium the chain never {action} the group {labels}; for"
                " the time until a first exit, use the hitting time of the other states"
            )
        return dwell_time
