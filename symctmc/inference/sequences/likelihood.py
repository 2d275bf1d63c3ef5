"""The likelihood of panel data whose rates differ by segment and whose states may be censored or misclassified.

It is that of a hidden Markov model (Jackson, Sharples, Thompson, Duffy and Couto 2003), which the scaled
forward-backward algorithm evaluates. The backward pass gives the derivatives in the rows of the transition matrices,
and the adjoint of uniformization carries them to the rates. No probability is computed as a difference.
"""

from typing import NamedTuple

import numpy as np

from ...backends.base import Array
from ...backends.rate_matrix import Indices
from ...core.states import Transitions
from .transition_rows import ExponentialRows, mark_changes
from .trellis import Layers, StepKind, build_layers, find_supports
from .trellis_kernels import find_viterbi_path, run_forward_backward

_NO_POSTERIOR = np.empty(0)


class SequenceTerms(NamedTuple):
    """A log-likelihood and its derivatives. That in the rates is ``jumps_per_rate - times[:, transitions.source]``."""

    log_likelihood: float
    jumps_per_rate: Array  # E[N(i,j) | data]/q(i,j) by pattern and transition
    times: Array  # E[A(i) | data] by pattern and state
    emission_gradient: Array  # by true state and code; 0 outside the support


class Decoding(NamedTuple):
    """The true states, given all rows of each subject."""

    probabilities: Array  # by row and state
    path: Indices  # the most probable sequence of states at the rows


class SequenceLikelihood:
    """The likelihood of each subject's rows, given the first.

    A first row is not misclassified. If it is censored, the likelihood is the sum over the states that it names, as in
    msm. Up to a constant, that is the likelihood under a uniform initial distribution on those states. A subject
    with one row contributes nothing.

    A row whose possible states are all exact-entry states is an entry at its time, with the rates of the last segment,
    unless the row before is such a row too and shares a state with it. No other entry occurs, except before a censored
    row that names both kinds of state: that row leaves open whether an entry has occurred.

    The probability of a state at a row, given the rows before, has a floor of 1e-280. The log-likelihood is thus
    finite at all rates, and accurate wherever that floor is not reached.

    Parameters
    ----------
    transitions : Transitions
        The transitions between the true states.
    is_exact_entry : ndarray of bool
        By state.
    starts : ndarray
        The rows of subject ``k`` are ``starts[k]:starts[k + 1]``.
    codes : ndarray
        The column of the emission matrix that each row observes.
    code_states : ndarray of bool
        By state and code: the states that the code names.
    emission_support : ndarray of bool, optional
        By state and code: the emission probabilities that may be positive. The default is `code_states`.
    segment_rows, segment_durations, segment_patterns : ndarray
        The intervals of constant rates, in order: the row that each follows, its duration and its row of the rates.

    Attributes
    ----------
    impossible_row : int or None
        The first row that has probability 0 at all rates. The methods require that there is none.
    """

    def __init__(
        self,
        transitions: Transitions,
        is_exact_entry: Array,
        *,
        starts: Indices,
        codes: Indices,
        code_states: Array,
        emission_support: Array | None = None,
        segment_rows: Indices,
        segment_durations: Array,
        segment_patterns: Indices,
    ) -> None:
        self._code_states = np.asarray(code_states, dtype=bool)
        support = self._code_states if emission_support is None else np.asarray(emission_support, dtype=bool)
        self._is_first_row = np.zeros(len(codes), dtype=bool)
        self._is_first_row[starts[starts < len(codes)]] = True
        row_supports = support.T.take(codes, axis=0)
        row_supports[self._is_first_row] = self._code_states.T[codes[self._is_first_row]]
        layers = build_layers(
            is_exact_entry, self._is_first_row, row_supports, segment_rows, segment_durations, segment_patterns
        )
        supports, self.impossible_row = find_supports(transitions, is_exact_entry, layers, row_supports)

        node_layers, node_states = np.divmod(np.flatnonzero(supports), len(is_exact_entry))
        self._node_states = node_states
        self._node_starts = np.append(0, np.bincount(node_layers, minlength=len(supports)).cumsum())
        self._row_layers = layers.row_layers[:-1]
        self._sequence_starts = layers.row_layers[starts]
        self._max_node_count = int(np.diff(self._node_starts[self._sequence_starts]).max())
        self._layer_codes = np.full(len(supports), support.shape[1])  # a column of ones for a layer between rows
        self._layer_codes[self._row_layers] = codes
        self._index_table(transitions, is_exact_entry, layers, node_layers)

    def _index_table(
        self, transitions: Transitions, is_exact_entry: Array, layers: Layers, node_layers: Indices
    ) -> None:
        """Give each node its row of the table: first come the identity, then the entries, then the exponentials."""
        state_count = len(is_exact_entry)
        source = transitions.source.astype(np.intp)
        target = transitions.target.astype(np.intp)
        node_kinds = layers.kinds[node_layers]
        self._node_rows = self._node_states.copy()

        nodes = np.flatnonzero(node_kinds == StepKind.ENTRY)
        self._node_rows[nodes] = state_count + np.arange(len(nodes))
        entries, entry_transitions = np.nonzero((self._node_states[nodes, None] == source) & is_exact_entry[target])
        self._entry_cells = (state_count + entries, target[entry_transitions])
        self._entry_rates = (layers.patterns[node_layers[nodes[entries]]], entry_transitions)
        self._table_size = state_count + len(nodes)

        self._exponentials: list[tuple[slice, ExponentialRows]] = []
        redirected_target = np.where(is_exact_entry[target], state_count, target)
        for kind, kind_target in ((StepKind.SUBGENERATOR, redirected_target), (StepKind.GENERATOR, target)):
            nodes = np.flatnonzero(node_kinds == kind)
            if not len(nodes):
                continue
            patterns = layers.patterns[node_layers[nodes]]
            durations = layers.durations[node_layers[nodes]]
            states = self._node_states[nodes]
            distinct, row_indices = _find_distinct_rows(patterns, durations, states)
            self._node_rows[nodes] = self._table_size + row_indices
            rows = ExponentialRows(source, kind_target, patterns[distinct], durations[distinct], states[distinct])
            self._exponentials.append((slice(self._table_size, self._table_size + len(distinct)), rows))
            self._table_size += len(distinct)

    def evaluate(self, rates: Array, emission: Array | None = None, *, derivatives: bool = True) -> SequenceTerms:
        """Evaluate at finite `rates[pattern, transition]` and `emission[state, code]`, which defaults to `code_states`.

        Without `derivatives`, only the log-likelihood is correct.
        """
        rates = np.require(rates, float, ("C", "W"))
        emission = self._extend_emission(emission)
        table, stiff_indices = self._compute_table(rates)
        table_gradient = np.zeros((len(table) if derivatives else 0, len(emission)))
        emission_gradient = np.zeros(emission.shape)
        log_likelihood = self._run_forward_backward(table, emission, table_gradient, emission_gradient, _NO_POSTERIOR)
        jumps_per_rate = np.zeros(rates.shape)
        times = np.zeros((len(rates), len(emission)))
        if derivatives:
            np.add.at(jumps_per_rate, self._entry_rates, table_gradient[self._entry_cells])
            for (selection, rows), indices in zip(self._exponentials, stiff_indices, strict=True):
                rows.add_gradient(rates, table_gradient[selection], indices, jumps_per_rate, times)
        return SequenceTerms(log_likelihood, jumps_per_rate, times, emission_gradient[:, :-1])

    def decode_states(self, rates: Array, emission: Array | None = None) -> Decoding:
        """Compute the posterior distribution of the true state at each row, and the Viterbi path."""
        emission = self._extend_emission(emission)
        table, _ = self._compute_table(np.require(rates, float, ("C", "W")))
        posterior = np.empty(len(self._node_states))
        self._run_forward_backward(table, emission, np.zeros(table.shape), np.zeros(emission.shape), posterior)
        probabilities = np.zeros((len(self._layer_codes), len(emission)))
        node_layers = np.arange(len(probabilities)).repeat(np.diff(self._node_starts))
        probabilities[node_layers, self._node_states] = np.maximum(posterior, np.finfo(float).tiny)
        probabilities = probabilities[self._row_layers]
        path = np.empty(len(probabilities), dtype=np.intp)
        find_viterbi_path(self._is_first_row, self._row_layers, *self._get_trellis(), table, emission, path)
        return Decoding(probabilities / probabilities.sum(axis=1, keepdims=True), self._node_states[path])

    def _get_trellis(self) -> tuple[Indices, Indices, Indices, Indices]:
        if self.impossible_row is not None:
            raise ValueError(f"impossible_row={self.impossible_row}: the likelihood is 0 at all rates")
        return self._node_starts, self._node_states, self._node_rows, self._layer_codes

    def _extend_emission(self, emission: Array | None) -> Array:
        """Append the column of the layers between rows."""
        extended = np.ones((len(self._code_states), self._code_states.shape[1] + 1))
        extended[:, :-1] = self._code_states if emission is None else emission
        return extended

    def _compute_table(self, rates: Array) -> tuple[Array, list[Indices]]:
        """Compute the rows of all steps. Also return what `compute_rows` returns for each kind of exponential."""
        state_count = len(self._code_states)
        table = np.zeros((self._table_size, state_count))
        table[:state_count] = np.identity(state_count)
        table[self._entry_cells] = rates[self._entry_rates]
        return table, [rows.compute_rows(rates, table[selection]) for selection, rows in self._exponentials]

    def _run_forward_backward(self, table: Array, emission: Array, *outputs: Array) -> float:
        trellis = self._get_trellis()
        return float(
            run_forward_backward(self._sequence_starts, *trellis, table, emission, self._max_node_count, *outputs)
        )


def _find_distinct_rows(patterns: Indices, durations: Array, states: Indices) -> tuple[Indices, Indices]:
    """Return an index of each distinct triple, and the number of each triple among those.

    They are sorted by the binary exponent of the duration, so that neighbors need series of similar degrees, and then
    by pattern, so that the rates are read in order.
    """
    order = np.lexsort((states, durations, patterns, np.frexp(durations)[1].astype(np.int16)))
    is_first = mark_changes(patterns[order], durations[order], states[order])
    inverse = np.empty(len(order), dtype=np.intp)
    inverse[order] = is_first.cumsum() - 1
    return order[is_first], inverse
