"""The rates before log-linear effects: free, or the formulas of a model, which may contain covariates."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp

from ...backends.base import Array
from ...core.chain import Chain
from ...core.states import States, Transitions
from ...data.covariates import find_name
from ...data.events import Events
from ...errors import DataError, ModelError, format_label, format_labels
from ..parameterization import (
    FreeRates,
    Parameterization,
    SymbolicChannelRates,
    SymbolicRates,
    TransitionList,
    select_parameterization,
)

_MAX_CASE_SENSITIVE_LENGTH = 2  # of a symbol: a and A are different in a formula, and age and Age are one column


class FactorValues(NamedTuple):
    """Each array has a row for each covariate pattern, or one row for all. Derivatives have a column for each entry."""

    factors: Array
    exponents: Array
    factor_derivatives: Array
    exponent_derivatives: Array


class FactoredRates(ABC):
    """Rates of the form factor * exp(exponent + powers @ logarithms), which covariates cannot make overflow.

    The *linear* parameters determine the factors and the exponents; the non-negative ones come first. The *logarithmic*
    parameters follow them. They only multiply rates, and some of those rates depend on covariates.
    """

    order: Array  # the index of each parameter among those of the plain parameterization
    nonnegative_count: int
    linear_count: int
    powers: Array  # by transition and logarithmic parameter
    entry_transitions: Array  # entry n is the derivative of this transition...
    entry_parameters: Array  # ...in this linear parameter
    is_varying: Array  # marks the transitions whose rates depend on covariates
    is_slope: Array  # marks the linear parameters that share an exponent with a covariate

    @abstractmethod
    def evaluate(self, linear_parameters: Array, covariates: Array) -> FactorValues:
        """Evaluate at each row of `covariates`, whose columns are the covariates of the model."""


class _FactoredFreeRates(FactoredRates):
    def __init__(self, has_effect: Array) -> None:
        self.order = np.argsort(has_effect, kind="stable")
        self.linear_count = int(np.count_nonzero(~has_effect))
        self.nonnegative_count = self.linear_count
        self.powers = np.identity(len(has_effect))[:, has_effect]
        self.entry_transitions = np.flatnonzero(~has_effect)
        self.entry_parameters = np.arange(self.linear_count)
        self.is_varying = has_effect
        self.is_slope = np.zeros(self.linear_count, dtype=bool)

    def evaluate(self, linear_parameters: Array, covariates: Array) -> FactorValues:
        factors = np.ones((1, len(self.order)))
        factors[0, self.entry_transitions] = linear_parameters
        shape = (1, self.linear_count)
        return FactorValues(factors, np.zeros(factors.shape), np.ones(shape), np.zeros(shape))


class _FactoredSymbolicRates(FactoredRates):
    def __init__(self, base: SymbolicRates, covariate_names: tuple[str, ...], has_effect: Array) -> None:
        self._arguments = (base, covariate_names, has_effect)
        covariates = [base.symbols[base.names.index(name)] for name in covariate_names]
        splits = [_split_formula(formula, set(covariates)) for formula in base.formulas]
        self.is_varying = has_effect | [formula.has(*covariates) for formula in base.formulas]
        parameters = [symbol for symbol in base.symbols if symbol not in covariates]
        powers = {
            symbol: [factor.as_coeff_exponent(symbol)[1] for factor, _ in splits]
            for symbol in base.symbols[: base.nonnegative_count]
            if symbol in parameters
        }
        logarithmic = [symbol for symbol in powers if self._is_logarithmic(symbol, powers[symbol], splits)]
        linear = [symbol for symbol in parameters if symbol not in logarithmic]
        factors = [factor.subs(dict.fromkeys(logarithmic, 1)) for factor, _ in splits]
        exponents = [exponent for _, exponent in splits]
        entries = [
            (row, column)
            for row, formula in enumerate(base.formulas)
            for column, symbol in enumerate(linear)
            if formula.has(symbol)
        ]
        self.order = np.array([base.symbols.index(symbol) for symbol in linear + logarithmic], dtype=np.intp)
        self.linear_count = len(linear)
        self.nonnegative_count = len(powers) - len(logarithmic)
        self.powers = np.array([powers[symbol] for symbol in logarithmic], dtype=float).reshape(-1, len(splits)).T
        self.entry_transitions, self.entry_parameters = np.array(entries, dtype=np.intp).reshape(-1, 2).T
        self.is_slope = np.array([sp.Tuple(*exponents).has(symbol) for symbol in linear], dtype=bool)
        derivatives = [[part[row].diff(linear[column]) for row, column in entries] for part in (factors, exponents)]
        self._evaluate = sp.lambdify(
            [linear, covariates], [factors, exponents, *derivatives], ["scipy", "numpy"], dummify=True
        )

    def _is_logarithmic(self, symbol: sp.Symbol, powers: list[sp.Expr], splits: list[tuple[sp.Expr, sp.Expr]]) -> bool:
        is_monomial = all(
            power.is_number and not (factor / symbol**power).has(symbol) and not exponent.has(symbol)
            for power, (factor, exponent) in zip(powers, splits, strict=True)
        )
        return is_monomial and bool(self.is_varying[[power != 0 for power in powers]].any())

    def evaluate(self, linear_parameters: Array, covariates: Array) -> FactorValues:
        with np.errstate(all="ignore"):
            parts = self._evaluate(linear_parameters, covariates.T)
        return FactorValues(*map(_stack_columns, parts))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._arguments  # a lambdified function does not pickle


def _split_formula(formula: sp.Expr, covariates: set[sp.Symbol]) -> tuple[sp.Expr, sp.Expr]:
    """Write `formula` as factor * exp(exponent), where the exponent takes the powers that depend on `covariates`."""
    factor = sp.S.One
    exponent = sp.S.Zero
    for term in sp.Mul.make_args(sp.factor_terms(formula)):
        base, power = term.as_base_exp()
        if power.free_symbols & covariates:
            exponent += power * sp.log(base)
        else:
            factor *= term
    return factor, exponent


def _stack_columns(columns: Sequence[Array | float]) -> Array:
    if not columns:
        return np.zeros((1, 0))
    return np.nan_to_num(np.column_stack(np.broadcast_arrays(*columns)).astype(float), posinf=1e150, neginf=-1e150)


@dataclass(frozen=True, eq=False)
class RateModel:
    """A plain parameterization, and those of its symbols that are covariates instead of parameters."""

    base: Parameterization
    covariate_names: tuple[str, ...] = ()

    @property
    def transitions(self) -> Transitions:
        return self.base.transitions

    def get_state_indices(self, labels: Sequence[Hashable]) -> Array:
        """Get the indices of the data's states."""
        return self.base.get_state_indices(labels)

    def factor_rates(self, has_effect: Array) -> FactoredRates:
        """Factor the rates, given the transitions that have a log-linear effect."""
        if isinstance(self.base, SymbolicRates):
            return _FactoredSymbolicRates(self.base, self.covariate_names, has_effect)
        assert isinstance(self.base, FreeRates)
        return _FactoredFreeRates(has_effect)


def find_covariate_symbols(model: Chain | None, events: Events) -> tuple[str, ...]:
    """Find the symbols of `model` that name covariates of `events`. Reject those that name other columns."""
    if not isinstance(model, Chain):
        return ()
    names = sorted(map(str, model.data.channel_rates.values.symbols))
    covariate_names = tuple(name for name in names if name in events.covariates)
    for name in names:
        column = name if name in events.column_names else None
        if len(name) > _MAX_CASE_SENSITIVE_LENGTH:
            column = find_name(name, events.covariates) or find_name(name, events.column_names)
        if column is not None and name not in covariate_names:
            raise DataError(
                f"the symbol {format_label(name)} of model names the column {format_label(column)} of the data. To use"
                f" its values, read the data with covariates={[name]}; to estimate the symbol, rename it"
            )
    if covariate_names and len(covariate_names) == len(names):
        raise ModelError(
            f"every symbol of model is a covariate ({format_labels(names)}), so it has no parameter to fit"
        )
    return covariate_names


def _make_coefficients_signed(model: Chain, covariate_names: tuple[str, ...]) -> Chain:
    """Make real each positive symbol that occurs only linearly, in the arguments of exp that contain a covariate.

    A symbol from text is positive, whereas a regression coefficient has either sign.
    """
    rates = SymbolicChannelRates(model)
    formulas = sp.Tuple(*rates.formulas)
    covariates = [symbol for symbol in rates.symbols if str(symbol) in covariate_names]
    exponentials = [term for term in formulas.atoms(sp.exp) if term.has(*covariates)]
    remainder = formulas.xreplace({term: sp.Dummy() for term in exponentials})
    placeholders = {
        symbol: sp.Dummy(real=True)
        for symbol in rates.symbols
        if symbol.is_positive
        and symbol not in covariates
        and not remainder.has(symbol)
        and not any(term.exp.diff(symbol).has(symbol) for term in exponentials)
    }
    if not placeholders:
        return model
    # A chain rejects two symbols of one name, so the substitution takes two steps.
    real_symbols = {placeholder: sp.Symbol(str(symbol), real=True) for symbol, placeholder in placeholders.items()}
    return model.subs(placeholders).subs(real_symbols)


def select_rate_model(
    states: States,
    sources: Iterable[int],
    transitions: TransitionList | None,
    model: Chain | None,
    events: Events,
    *,
    uses_channels: bool = False,
) -> RateModel:
    """Select the formulas of `model`, or the rates of `transitions`, or else all rates out of the `sources`."""
    covariate_names = find_covariate_symbols(model, events)
    if covariate_names and model is not None:
        model = _make_coefficients_signed(model, covariate_names)
    if uses_channels and model is not None:
        return RateModel(SymbolicChannelRates(model), covariate_names)
    return RateModel(select_parameterization(states, sources, transitions, model), covariate_names)
