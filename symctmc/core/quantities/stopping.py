"""The arguments that stop a path at a hitting time or a return time, which several quantities share."""

from dataclasses import replace

lazy import numpy as np
lazy import sympy as sp

from ...errors import ModelError, format_label, format_labels
from ..registry import Argument, ArgumentKind
lazy from ...backends.base import Computation
lazy from ...backends.rate_matrix import Indices
lazy from ...expressions.scalars import compute_sign
lazy from ...theory.passage import distribution
lazy from ...theory.passage.stopped_path import (
    StoppedPath,
    find_growth_signs,
    find_sign,
    redirect_returns,
    stop_at_target,
)
lazy from ...theory.statistics import LinearForm, Polynomial, SparseVector
lazy from ..arguments import ArgumentValidator
lazy from ..type_aliases import State, StateSet

UNTIL = Argument(
    "until",
    ArgumentKind.STATE_SET,
    help="a state at which the path stops",
    is_required=False,
    title_suffix=", until entering {}",
    excludes=("T",),
)
UNTIL_RETURN = Argument(
    "until_return",
    ArgumentKind.STATE_SET,
    help="a state at which the path stops once it has been outside all such states",
    is_required=False,
    title_suffix=", until returning to {}",
    excludes=("T", "until"),
)


def read_stopped_path(
    validator: ArgumentValidator,
    T: object,
    until: StateSet | None,
    until_return: StateSet | None,
    given_end: State | None,
) -> StoppedPath | None:
    """Read the arguments that stop a path. Return None if it stops at the horizon ``T``."""
    if sum(argument is not None for argument in (T, until, until_return)) != 1:
        raise ModelError(
            "give either a horizon T, or until= or until_return= with the states at which the path stops, and only one"
            " of them"
        )
    if T is not None:
        return None
    if until is not None:
        return build_stopped_path(validator, until, given_end, is_return=False)
    return build_stopped_path(validator, until_return, given_end, is_return=True)


def build_stopped_path(
    validator: ArgumentValidator, target: StateSet, given_end: State | None, *, is_return: bool
) -> StoppedPath:
    """Stop a path at its hitting time of ``target`` or its return time, and condition it on the state it enters."""
    data = validator.data
    initial = validator.require_initial_distribution("a stopped path")
    target_mask = validator.read_state_mask(target)
    if is_return:
        channel_rates = redirect_returns(data.channel_rates, target_mask)
        path = stop_at_target(channel_rates, initial, np.append(np.zeros_like(target_mask), target_mask))
    else:
        path = stop_at_target(data.channel_rates, initial, target_mask)
    if given_end is None:
        return path

    end_index = data.states.get_index(given_end)
    if not target_mask[end_index]:
        raise ModelError(
            f"given_end is the state in which the path stops, and {format_label(given_end)} is not among the states"
            " that stop it; add it to them"
        )
    end_mask = path.end_mask & (np.arange(path.rates.size) % len(data.states) == end_index)
    if not end_mask.any():
        raise ModelError(f"no path from the initial distribution stops in {format_label(given_end)}; change given_end")
    return replace(path.restrict_to_end(end_mask), is_conditional=True)


def make_no_limit_error(
    validator: ArgumentValidator,
    closed_classes: list[Indices],
    cause: str = "the statistic has no limit of a known sign",
) -> ModelError:
    states = validator.data.states.get_labels(np.sort(np.concatenate(closed_classes)))
    return ModelError(
        f"the path may remain for ever among {format_labels(states)}, where {cause}; add those states to until=, or"
        " condition on the final state with given_end="
    )


def find_infinite_mean_sign(validator: ArgumentValidator, path: StoppedPath, statistic: Polynomial) -> int:
    """Return 1 or -1 if the paths that never stop make the mean +∞ or -∞, and 0 if it is finite.

    Of the powers of one linear form, the highest decides. Any product of an unbounded form with another is refused.
    """
    form_indices = {index for monomial in statistic.terms for index in monomial}
    signs_by_form = {index: require_growth_signs(validator, path, statistic.forms[index]) for index in form_indices}
    unbounded_forms = {index for index, signs in signs_by_form.items() if any(signs)}
    limit_signs: set[int | None] = set()
    for index in unbounded_forms:
        monomials = [monomial for monomial in statistic.terms if index in monomial]
        leading_monomial = max(monomials, key=len)
        coefficient_sign = find_sign(statistic.terms[leading_monomial])
        if coefficient_sign is None or any(len(set(monomial)) > 1 for monomial in monomials):
            limit_signs.add(None)
        else:
            limit_signs |= {coefficient_sign * sign ** len(leading_monomial) for sign in signs_by_form[index] if sign}
    if len(limit_signs) > 1 or None in limit_signs:
        rows = zip(path.closed_classes, *signs_by_form.values(), strict=True)
        raise make_no_limit_error(validator, [states for states, *signs in rows if any(signs)])
    return next(iter(limit_signs), 0) or 0


def require_growth_signs(validator: ArgumentValidator, path: StoppedPath, form: LinearForm) -> list[int]:
    """Return the sign of the limit of ``form`` in each closed class of ``path``, and raise if one has no limit."""
    signs = find_growth_signs(path, form)
    if None in signs:
        classes = [states for states, sign in zip(path.closed_classes, signs, strict=True) if sign is None]
        raise make_no_limit_error(validator, classes)
    return [sign for sign in signs if sign is not None]


def build_stopped_cdf(validator: ArgumentValidator, path: StoppedPath, form: LinearForm, x: sp.Expr) -> Computation:
    """Build the computation of P[form ≤ x]."""
    form = LinearForm(_drop_zeros(form.jump_weights), _drop_zeros(form.time_weights))
    class_signs = require_growth_signs(validator, path, form)
    point = x if compute_sign(x) else sp.S.Zero
    return lambda backend: distribution.compute_cdf(backend, path, form, class_signs, point)


def _drop_zeros(weights: SparseVector) -> SparseVector:
    """Drop the weights that are zero in an unsimplified form, such as log(6) - log(2) - log(3)."""
    return weights.select(weights.weights.map_to_array(compute_sign, bool))
