"""Quantities of one path in the limit of a long horizon."""

from collections.abc import Mapping

from ... import limits
from ...errors import validate_integer
from ..registry import Argument, ArgumentKind, ResultShape, ValueRange, register_quantity
from .base import LINEAR_STATISTIC, OMEGA, ChainBase
lazy from ...theory import long_run, structure
lazy from ..chain_data import ChainData
lazy from ..results import Vector
lazy from ..type_aliases import State, StatisticLike, TransitionWeights


def _get_cofactor_time_power(data: ChainData, _: Mapping[str, object]) -> int:
    """A cofactor is a sum of products of M - 1 rates."""
    return 1 - len(data.states)


def _get_rho_time_power(data: ChainData, _: Mapping[str, object]) -> int:
    """The generator has one zero eigenvalue for each closed class, and each other eigenvalue is a rate."""
    return len(structure.find_communicating_classes(data.rates).closed) - len(data.states)


class LongRunQuantities[Scalar](ChainBase[Scalar]):
    @register_quantity(
        title="Stationary distribution",
        help="The stationary distribution. This is the default.",
        shape=ResultShape.BY_STATE,
        value_range=ValueRange.PROBABILITY,
        time_power=0,
    )
    def stationary(self) -> Vector:
        r"""Compute the stationary distribution of a chain with one closed class.

        Returns
        -------
        Vector
            :math:`\lambda_i = Q^{(i,i)}/\rho` (Albert 1962, Lemma 6.7), indexed by state.

        Examples
        --------
        >>> Chain({("up", "down"): "lambda", ("down", "up"): "mu"}).stationary()
        {'up': mu/(lambda + mu), 'down': lambda/(lambda + mu)}
        """
        self.validator.require_one_closed_class("stationary distribution")
        return self._evaluate_by_state(
            lambda backend: long_run.compute_stationary_distribution(backend, self.data.rates), is_probability=True
        )

    @register_quantity(
        title="Limiting distribution",
        help="The limit of the distribution, from --initial.",
        shape=ResultShape.BY_STATE,
        value_range=ValueRange.PROBABILITY,
        time_power=0,
    )
    def limiting_distribution(self) -> Vector:
        """Compute the limit of the distribution at time t, from the initial distribution. Every chain has one.

        Returns
        -------
        Vector
            Indexed by state.

        Examples
        --------
        >>> Chain({(0, 1): 1, (0, 2): 3}, initial=0).limiting_distribution()
        {0: 0, 1: 1/4, 2: 3/4}
        """
        initial = self.validator.require_initial_distribution("the limiting distribution")
        return self._evaluate_by_state(
            lambda backend: long_run.compute_limiting_distribution(backend, self.data.rates, initial),
            is_probability=True,
        )

    @register_quantity(
        Argument("i", ArgumentKind.STATE),
        Argument("j", ArgumentKind.STATE),
        title="Cofactor Q^({i},{j})",
        help="One cofactor of the generator.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.REAL,
        time_power=_get_cofactor_time_power,
    )
    def cofactor(self, i: State, j: State) -> Scalar:
        r"""Compute a cofactor of the generator.

        Parameters
        ----------
        i, j : state
            The row and the column. The value does not depend on the column (Albert 1962, Lemma 6.4).

        Returns
        -------
        scalar
            :math:`Q^{(i,j)}`, whose sign is :math:`(-1)^{M-1}` for M states.

        Examples
        --------
        >>> Chain.generic(3).cofactor(1, 2)
        q21*q31 + q21*q32 + q23*q31
        """
        row, _ = self.data.states.get_index_pair((i, j))
        return self._evaluate_scalar(lambda backend: long_run.compute_cofactor(backend, self.data.rates, row))

    @register_quantity(
        title="ρ, the product of the non-zero eigenvalues",
        help="Albert's rho, the product of the non-zero eigenvalues.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.REAL,
        time_power=_get_rho_time_power,
    )
    def rho(self) -> Scalar:
        r"""Compute Albert's :math:`\rho`.

        Returns
        -------
        scalar
            The product of the non-zero eigenvalues of the generator.

        Examples
        --------
        >>> Chain.generic(2).rho()
        -q12 - q21
        """
        return self._evaluate_scalar(lambda backend: long_run.compute_rho(backend, self.data.rates))

    @register_quantity(
        title="Asymptotic variances of √T(q̂ - q)",
        help="The asymptotic variances of the estimated rates, for one long path.",
        shape=ResultShape.BY_TRANSITION,
        value_range=ValueRange.NONNEGATIVE,
        time_power=-1,
        option_aliases=["--variances"],
    )
    def asymptotic_variance(self) -> Vector:
        r"""Compute the asymptotic variance of :math:`\sqrt T(\hat q - q)` in one path (Albert 1962, Theorem 6.10).

        Returns
        -------
        Vector
            :math:`q(i,j)/\lambda_i`, indexed by transition; infinite for a transition out of a transient state.

        Examples
        --------
        >>> Chain({(1, 2): 1, (2, 1): 2}).asymptotic_variance()
        {(1, 2): 3/2, (2, 1): 6}
        """
        self.validator.require_one_closed_class("set of asymptotic variances")
        return self._evaluate_by_transition(
            lambda backend: long_run.compute_asymptotic_variances(backend, self.data.rates)
        )

    @register_quantity(
        title="Information per unit of time",
        help="The Fisher information per unit of time.",
        shape=ResultShape.BY_TRANSITION,
        value_range=ValueRange.NONNEGATIVE,
        time_power=1,
    )
    def information_rate(self) -> Vector:
        r"""Compute the Fisher information on each rate per unit of time, in one long path.

        Returns
        -------
        Vector
            :math:`\lambda_i/q(i,j)`, indexed by transition.

        Examples
        --------
        >>> Chain({(1, 2): 1, (2, 1): 2}).information_rate()
        {(1, 2): 2/3, (2, 1): 1/6}
        """
        self.validator.require_one_closed_class("information rate")
        return self._evaluate_information(lambda backend: long_run.compute_information_rates(backend, self.data.rates))

    @register_quantity(
        OMEGA,
        title="Limiting moment generating function",
        help="The limit of Albert's phi at --omega. --omega alone implies this.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.NONNEGATIVE,
        time_power=0,
    )
    def limiting_mgf(self, omega: TransitionWeights) -> Scalar:
        r"""Compute the limiting moment generating function of the residuals (Albert 1962, Theorem 6.5).

        Parameters
        ----------
        omega : mapping
            The weight of each transition, which is zero if absent. A new name in a weight is a real symbol.

        Returns
        -------
        scalar
            The limit of :math:`E \exp(-\sum \omega(i,j)\,[N(i,j) - q(i,j)A(i)]/\sqrt T)`.

        Examples
        --------
        >>> Chain({(1, 2): 1, (2, 1): 2}).limiting_mgf({(1, 2): "w"})
        exp(w**2/3)
        """
        weights = self.validator.read_transition_weights(omega)
        self.validator.require_one_closed_class("limiting moment generating function")
        return self._evaluate_scalar(
            lambda backend: long_run.compute_limiting_mgf(
                backend, self.data.rates, weights.indices, backend.convert(weights.values)
            )
        )

    @register_quantity(
        LINEAR_STATISTIC,
        Argument("order", ArgumentKind.INTEGER, help="the order of the cumulant"),
        title="Limit of cumulant {order} of {statistic}, divided by T",
        help="The limit of the statistic's cumulant of --order, divided by T.",
        shape=ResultShape.SCALAR,
        value_range=ValueRange.REAL,
        time_power=-1,
    )
    def long_run_cumulant(self, statistic: StatisticLike, order: int) -> Scalar:
        r"""Compute the growth rate of a cumulant of a linear statistic.

        Parameters
        ----------
        statistic : expression or str
            Linear in ``jumps`` and ``time_in``.
        order : int
            The order n of the cumulant: 1 for the mean, and 2 for the variance.

        Returns
        -------
        scalar
            The limit of :math:`\kappa_n/T`.

        Examples
        --------
        >>> Chain({(1, 2): "a", (2, 1): "b"}).long_run_cumulant("time_in(1)", 2)
        2*a*b/(a + b)**3
        """
        order = validate_integer(order, "order", minimum=1, maximum=limits.MAX_MOMENT_ORDER)
        form, _ = self.validator.read_linear_statistic(statistic, "long_run_cumulant")
        self.validator.require_one_closed_class("long-run cumulant")
        return self._evaluate_scalar(
            lambda backend: long_run.compute_cumulant_rate(backend, self.data.channel_rates, form, order)
        )
