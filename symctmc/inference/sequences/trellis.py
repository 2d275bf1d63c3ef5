"""The trellis of panel data: the true states that each subject can have at each row and at each change of rates.

A layer holds the states at one time, and a step leads to the next layer. Only the states on some path that explains
the whole sequence become nodes, so that a row whose state is known costs one row of one transition matrix.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ...backends.base import Array
from ...backends.rate_matrix import Indices
from ...core.states import Transitions
from .trellis_kernels import restrict_supports


class StepKind(IntEnum):
    """The matrix that leads from a layer to the next."""

    END = -1  # of a sequence
    IDENTITY = 0  # between two rows at the same time
    ENTRY = 1  # the rates: a jump into an exact-entry state
    SUBGENERATOR = 2  # exp(tS), without jumps into exact-entry states
    GENERATOR = 3  # exp(tQ)


@dataclass(frozen=True, eq=False, kw_only=True)
class Layers:
    """The layers of all sequences, each with the step that leaves it."""

    row_layers: Indices  # the layer of each row, then the number of layers
    kinds: Indices
    durations: Array
    patterns: Indices


def build_layers(
    is_exact_entry: Array,
    is_first_row: Array,
    row_supports: Array,
    segment_rows: Indices,
    segment_durations: Array,
    segment_patterns: Indices,
) -> Layers:
    """Give each segment a step, and add a step for each exact entry and each pair of rows at the same time."""
    is_positive = segment_durations > 0
    segment_rows = segment_rows[is_positive]
    segment_counts = np.bincount(segment_rows, minlength=len(is_first_row))
    has_exact_state = row_supports @ is_exact_entry
    has_other_state = row_supports @ ~is_exact_entry
    is_stay = ~has_other_state[:-1] & ((row_supports[:-1] & row_supports[1:]) @ is_exact_entry)
    ends_in_entry = np.append(~has_other_state[1:] & ~is_stay, False) & (segment_counts > 0)
    ends_in_snapshot = np.append((has_exact_state & has_other_state)[1:], False)

    row_layers = np.append(0, np.cumsum(np.maximum(segment_counts + ends_in_entry, 1)))
    first_segments = segment_counts.cumsum() - segment_counts
    segment_layers = (row_layers[:-1] - first_segments)[segment_rows] + np.arange(len(segment_rows))
    entry_layers = row_layers[1:][ends_in_entry] - 1
    kinds = np.full(row_layers[-1], StepKind.IDENTITY, dtype=np.intp)
    kinds[segment_layers] = np.where(ends_in_snapshot[segment_rows], StepKind.GENERATOR, StepKind.SUBGENERATOR)
    kinds[entry_layers] = StepKind.ENTRY
    kinds[row_layers[:-1][np.roll(is_first_row, -1)]] = StepKind.END
    durations = np.zeros(len(kinds))
    durations[segment_layers] = segment_durations[is_positive]
    patterns = np.zeros(len(kinds), dtype=np.intp)
    patterns[segment_layers] = segment_patterns[is_positive]
    patterns[entry_layers] = patterns[entry_layers - 1]
    return Layers(row_layers=row_layers, kinds=kinds, durations=durations, patterns=patterns)


def find_supports(
    transitions: Transitions, is_exact_entry: Array, layers: Layers, row_supports: Array
) -> tuple[Array, int | None]:
    """Mark the possible states by layer. Also return the first row that the rows before it make impossible, if any."""
    state_count = len(is_exact_entry)
    adjacency = np.zeros((len(StepKind) - 1, state_count, state_count), dtype=bool)
    adjacency[StepKind.IDENTITY] = np.identity(state_count)
    adjacency[StepKind.ENTRY, transitions.source, transitions.target] = True
    for kind, jumps in (
        (StepKind.SUBGENERATOR, adjacency[StepKind.ENTRY] & ~is_exact_entry),
        (StepKind.GENERATOR, adjacency[StepKind.ENTRY]),
    ):
        adjacency[kind] = np.linalg.matrix_power(adjacency[StepKind.IDENTITY] | jumps, state_count)

    supports = np.ones((len(layers.kinds), state_count), dtype=bool)
    supports[layers.row_layers[:-1]] = row_supports
    restrict_supports(supports, adjacency, layers.kinds[:-1])
    is_possible = (supports @ np.ones(state_count, dtype=bool))[layers.row_layers[:-1]]
    impossible_row = None if is_possible.all() else int(is_possible.argmin())
    reversed_supports = supports[::-1].copy()
    restrict_supports(reversed_supports, adjacency.mT.copy(), layers.kinds[:-1][::-1].copy())
    return reversed_supports[::-1], impossible_row
