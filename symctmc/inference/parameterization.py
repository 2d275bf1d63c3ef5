"""Parameterizations: maps from a parameter vector to the rates of a fixed set of transitions."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp

from .. import limits
from ..backends.base import Array
from ..backends.rate_matrix import RateMatrix
from ..core.chain import Chain
from ..core.states import States, Transitions
from ..errors import DataError, ModelError, TooLargeError, UnknownStateError, format_label, format_labels, is_collection

type TransitionList = Iterable[Sequence[Hashable] | str]


class Parameterization(ABC):
    """The rates of `transitions` as a differentiable function of the parameters. Instances must pickle."""

    transitions: Transitions
    nonnegative_count: int  # the parameters that cannot be negative come first
    names: tuple[str, ...] = ()  # of the parameters; empty if they are the rates themselves

    @abstractmethod
    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        """Compute the rates, and their Jacobian with a row for each transition."""

    @property
    def pairs(self) -> Transitions:
        """The transitions of the generator. They are `transitions`, unless those are channels."""
        return self.transitions

    def sum_by_pair(self, values: Array) -> Array:
        """Convert values by transition, along the first axis, to values by pair."""
        return values

    def repeat_by_transition(self, gradient: Array) -> Array:
        """Convert a gradient in the rates of `pairs` to one in the rates of `transitions`."""
        return gradient

    @property
    def is_identity(self) -> bool:
        """Whether the parameters are the rates themselves."""
        return not self.names

    @property
    def is_nonnegative(self) -> Array:
        """Marks the parameters that cannot be negative."""
        return np.arange(len(self.names or self.transitions)) < self.nonnegative_count

    def get_state_indices(self, labels: Sequence[Hashable]) -> Array:
        """Get the indices of the data's states. A label that was read from a file matches one that prints like it."""
        states = self.transitions.states
        for label in labels:
            if label not in states.index_by_label and not states.matches_label(str(label)):
                raise DataError(
                    f"the data have the state {format_label(label)}, and the model only {format_labels(states)}"
                )
        return np.array([states.get_index(resolve_state(states, label)) for label in labels], dtype=np.intp)


class FreeRates(Parameterization):
    """Each rate is a parameter."""

    def __init__(self, transitions: Transitions) -> None:
        self.transitions = transitions
        self.nonnegative_count = len(transitions)
        self._jacobian = np.identity(len(transitions))
        self._jacobian.flags.writeable = False

    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        return parameters, self._jacobian


class SymbolicRates(Parameterization):
    """The symbols of a chain are the parameters. They are non-negative unless they were declared real."""

    def __init__(self, model: Chain) -> None:
        if not isinstance(model, Chain):
            raise ModelError(f"model must be a Chain with symbolic rates, not a {type(model).__name__}")
        matrix, self.transitions = self._select_transitions(model)
        if loop_symbols := model.data.channel_rates.values.symbols - matrix.values.symbols:
            raise ModelError(
                f"the generator of model does not depend on {format_labels(sorted(map(str, loop_symbols)))}, so states"
                " alone give no estimate; substitute values with subs, or give fit_paths a log with a channel column"
            )
        symbols = sorted(matrix.values.symbols, key=lambda symbol: (_is_signed(symbol), str(symbol)))
        if not symbols:
            raise ModelError("the model has no symbol to fit; for its likelihood, use log_likelihood")
        rates = sp.Matrix(matrix.exact)
        jacobian = rates.jacobian(symbols)
        if rates.atoms(sp.core.function.AppliedUndef) or jacobian.has(sp.Derivative):
            raise ModelError("the model's rates contain a function with no derivative; write them as smooth formulas")
        self.nonnegative_count = sum(not _is_signed(symbol) for symbol in symbols)
        self.names = tuple(map(str, symbols))
        self.symbols: list[sp.Symbol] = symbols
        self.formulas: list[sp.Expr] = list(rates)
        self._model = model
        self._evaluate = sp.lambdify([symbols], [rates, jacobian], ["scipy", "numpy"], dummify=True)

    @staticmethod
    def _select_transitions(model: Chain) -> tuple[RateMatrix, Transitions]:
        return model.data.rates, model.data.transitions

    def compute_rates(self, parameters: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            rates, jacobian = (np.nan_to_num(np.asarray(part, dtype=float)) for part in self._evaluate(parameters))
        return rates.ravel(), jacobian

    def __reduce__(self) -> tuple[type, tuple[Chain]]:
        return type(self), (self._model,)  # a lambdified function does not pickle


class SymbolicChannelRates(SymbolicRates):
    """The same, where each channel and each self-loop is a transition, because the data count them separately."""

    @staticmethod
    def _select_transitions(model: Chain) -> tuple[RateMatrix, Transitions]:
        return model.data.channel_rates, model.data.channels

    @property
    def pairs(self) -> Transitions:
        return self._model.data.transitions

    def sum_by_pair(self, values: Array) -> Array:
        sums = np.zeros((len(self.pairs) + 1, *values.shape[1:]))  # self-loops have the index -1
        np.add.at(sums, self._model.data.channel_rates.merged_indices, values)
        return sums[:-1]

    def repeat_by_transition(self, gradient: Array) -> Array:
        return np.append(gradient, 0)[self._model.data.channel_rates.merged_indices]


def _is_signed(symbol: sp.Symbol) -> bool:
    return bool(symbol.is_real and not symbol.is_nonnegative)


def resolve_state(states: States, label: object) -> Hashable:
    """Return the state that equals `label`, or else the one that prints like it."""
    with suppress(TypeError):  # an unhashable label
        if label in states.index_by_label:
            return label
    return states.parse_label(str(label))


def select_parameterization(
    states: States, sources: Iterable[int], transitions: TransitionList | None, model: Chain | None
) -> Parameterization:
    """Select the symbols of `model`, or the rates of `transitions`, or else all rates out of the `sources`."""
    if model is not None:
        if transitions is not None:
            raise ModelError("model has its own transitions; give either model or transitions")
        return SymbolicRates(model)
    if transitions is None:
        pairs = {(source, target) for source in sources for target in range(len(states)) if source != target}
    else:
        pairs = _read_transitions(states, transitions)
    if not pairs:
        raise DataError("no state is ever left, or no transition is allowed, so there is no rate to estimate")
    if len(pairs) > limits.MAX_PARAMETERS:
        raise TooLargeError(
            f"{len(pairs):,} rates exceed the limit MAX_PARAMETERS={limits.MAX_PARAMETERS}; give the transitions"
        )
    return FreeRates(Transitions(states, *np.array(sorted(pairs)).T.copy()))


def _read_transitions(states: States, transitions: TransitionList) -> set[tuple[int, int]]:
    if not is_collection(transitions):
        raise ModelError(f"transitions must be a list of pairs (from, to), not {format_label(transitions)}")
    pairs = [states.parse_transition(pair) if isinstance(pair, str) else pair for pair in transitions]
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2 or pair[0] == pair[1]:
            raise ModelError(f"{format_label(pair)} in transitions is not a pair of two different states (from, to)")
    try:
        return {states.get_index_pair((resolve_state(states, i), resolve_state(states, j))) for i, j in pairs}
    except UnknownStateError as error:
        raise ModelError(f"{error}. For a state that the data never show, give a model= with symbolic rates") from None
