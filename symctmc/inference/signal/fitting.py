"""Maximum-likelihood estimation of a hidden chain from its signal."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.chain import Chain
from ...data.signals import Signal
from ...errors import WARNING_SKIP_PREFIXES, FitWarning, ModelError, format_label, validate_integer
from ...hmm.observations import get_observation_model
from ..blas import limit_blas_threads
from .arguments import KnownParameters, LevelGroups, check_values, read_mechanism, read_signal_list
from .block_fit import (
    BlockFit,
    add_decimation_error,
    refit_if_noise_is_correlated,
    refit_if_noise_is_white,
    reject_correlated_residuals,
)
from .decimation import choose_common_decimation
from .diagnostics import describe_misspecification, mask_outliers
from .exit_residuals import describe_contrast
from .identifiability import describe_ambiguity
from .likelihood import SignalLikelihood
from .mechanism_search import find_global_maximum
from .result import SignalFit
from .result_builder import build_result
from .traces import Traces


@limit_blas_threads()
def fit_signal(
    signal: Signal | Iterable[Signal],
    states: int | Iterable[Hashable] | None = None,
    *,
    transitions: Iterable[Sequence[Hashable]] | None = None,
    model: Chain | None = None,
    level_groups: LevelGroups | None = None,
    known_parameters: KnownParameters | None = None,
    noise_by_state: bool = False,
    block_size: int | None = None,
) -> SignalFit:
    """Estimate the rates, the levels and the noise, in the signal's own units. No starting values are needed.

    Parameters
    ----------
    signal : Signal or list of Signal
        The samples, whose noise may be white or low-pass filtered. Several traces are independent, and share the levels
        and the noise. They may differ in length and step.
    states : int or iterable of labels, optional
        The number of states, or their labels; from the lowest level up, unless `level_groups` is given.
    transitions : iterable of pairs, optional
        The transitions that may occur; by default, all.
    model : Chain, optional
        A mechanism whose symbols are fitted, in place of `states` and `transitions`. Its initial distribution is not
        used.
    level_groups : list of lists of states, optional
        The states that share a level. Any other state has its own. The likelihood decides which group has which level;
        where a symmetry of the mechanism leaves that open, the levels ascend in the order of the groups.
    known_parameters : mapping or list of mappings, optional
        The values of symbols of `model` that are not fitted, for all traces or for each. They take precedence over
        ``Signal.parameters``.
    noise_by_state : bool, default False
        Whether instantaneous samples get a noise for each level.
    block_size : int, optional
        The number of consecutive samples that are reduced to one value; 1 fits the samples as they are. By default it
        is 1 for white noise, and at least five correlation lengths for a filtered signal.

    Returns
    -------
    SignalFit
        A rejected fit has ``converged`` false and lists the causes in ``problems``.

    Warns
    -----
    FitWarning
        If the fit is rejected, or the signal does not identify some parameters of a mechanism.
    """
    signals = read_signal_list(signal)
    _check_noise_by_state(signals[0], noise_by_state)
    mechanism, conditions = read_mechanism(signals, states, transitions, model, level_groups, known_parameters)
    original = SignalLikelihood(Traces.collect(signals, conditions), mechanism, bool(noise_by_state))
    check_values(original, "values")
    traces, notes = mask_outliers(original.traces)
    original = original.replace_traces(traces)
    block_fit = _fit_blocks(original, block_size)
    if block_fit.decimation.block_size > 1:
        notes.insert(0, block_fit.decimation.format_note())
    fit = build_result(original, block_fit, sorts_states=mechanism.is_unconstrained and transitions is None)
    point = block_fit.result.maximum.point
    if not fit.problems or block_fit.is_misspecified:
        _, levels, _ = block_fit.model.split_point(point)
        step = block_fit.model.traces.median_step
        for contrast in block_fit.find_unexplained_levels():
            notes.append(describe_contrast(contrast, levels[contrast.group], step))
    if fit.problems:
        _warn(f"this fit is rejected. {' '.join(fit.problems)}")
        return replace(fit, notes=tuple(notes))
    if ambiguity := block_fit.result.ambiguity:
        if messages := describe_ambiguity(block_fit.model, fit._parameters, ambiguity):
            _warn(" ".join(messages))
        notes = [*messages, *notes]
    notes += describe_misspecification(block_fit.model, point, block_fit.residuals, block_fit.decimation)
    return replace(fit, notes=(*notes, *fit.notes))


def fit_state_counts(
    signal: Signal | Sequence[Signal],
    state_counts: Iterable[int],
    *,
    transitions: Sequence[Sequence[Hashable]] | None = None,
    noise_by_state: bool = False,
    block_size: int | None = None,
) -> list[SignalFit]:
    """Fit each number of states at one block size, the largest that any needs, so that the likelihoods compare."""
    fit_states = partial(fit_signal, signal, transitions=transitions, noise_by_state=noise_by_state)
    fits = [fit_states(count, block_size=block_size) for count in state_counts]
    max_block_size = max(fit.block_size for fit in fits)
    return [
        fit if fit.block_size == max_block_size else fit_states(len(fit.levels), block_size=max_block_size)
        for fit in fits
    ]


def _check_noise_by_state(signal: Signal, noise_by_state: bool) -> None:
    if not isinstance(noise_by_state, bool | np.bool_):
        raise ModelError(f"noise_by_state must be True or False, not {format_label(noise_by_state)}")
    if noise_by_state and not get_observation_model(signal).allows_noise_by_state:
        raise ModelError(f"sampling={signal.sampling!r} has one σ; a noise for each state needs instantaneous samples")


def _fit_blocks(original: SignalLikelihood, block_size: int | None) -> BlockFit:
    """Maximize the likelihood at `block_size`, or else at a block size at which the noise is white."""
    traces = original.traces
    if block_size is not None:
        block_size = validate_integer(block_size, "block_size", minimum=1, maximum=len(traces.observed_values) // 3)
    decimation = choose_common_decimation(traces, block_size=block_size, is_thinning=original.has_noise_by_level)
    model = original
    if decimation.block_size > 1:
        model = original.replace_traces(decimation.decimate_traces(traces))
        check_values(model, f"values at block_size={decimation.block_size}")
    block_fit = BlockFit(decimation, model, find_global_maximum(model))
    if decimation.block_size > 1:
        block_fit = add_decimation_error(original, block_fit)
    elif decimation.is_unresolved:
        block_fit = reject_correlated_residuals(block_fit)
    if decimation.is_tentative:
        block_fit = refit_if_noise_is_white(original, block_fit)
    if block_size is None:
        block_fit = refit_if_noise_is_correlated(original, block_fit)
    return block_fit


def _warn(message: str) -> None:
    warnings.warn(message, FitWarning, skip_file_prefixes=WARNING_SKIP_PREFIXES)
