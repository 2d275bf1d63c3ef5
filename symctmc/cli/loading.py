"""Loading a chain from MODEL, ``--set`` and ``--initial``."""

import inspect
import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from ..core.chain import Chain
from ..errors import ModelError, SymCTMCError, format_label, format_labels
from ..expressions.scalars import Namespace
from ..io.chains import read_chain
from ..io.files import get_format_suffix
from ..io.model_formats import PRISM_SUFFIXES
from ..models import MODELS_BY_NAME
from .built_in_models import build_model, find_built_in_model, list_hard_chains
from .loaded_model import LoadedModel
from .options import ModelOptions
lazy from ..prism.reader import read_prism


def load_model(model: str, options: ModelOptions) -> Chain:
    """Load the chain of the file or built-in model that ``model`` names, and apply ``options``."""
    return open_model(model, options).chain


def open_model(model: str, options: ModelOptions, property_names: Collection[str] = ()) -> LoadedModel:
    """Load a model with its labels and rewards. ``--set`` may also give values to ``property_names``."""
    loaded, substitutions, settings = _load_symbolic_model(model, options, property_names)
    chain = loaded.chain.subs(substitutions)
    return replace(loaded, chain=chain.subs(_select_numbers(chain, settings)))


def load_model_with_values(model: str, options: ModelOptions) -> tuple[Chain, dict[str, str]]:
    """Load a model as `load_model` does, but keep the symbols that are set to numbers, and return those numbers."""
    loaded, substitutions, settings = _load_symbolic_model(model, options)
    numbers = _select_numbers(loaded.chain, substitutions)
    chain = loaded.chain.subs({key: value for key, value in substitutions.items() if key not in numbers})
    return chain, _select_numbers(chain, settings)


def is_prism_model(model: str) -> bool:
    """Whether ``model`` is the path of a PRISM or JANI file."""
    return get_format_suffix(model) in PRISM_SUFFIXES


def _select_numbers(chain: Chain, settings: dict[str, str]) -> dict[str, str]:
    """Select the numeric values of parameters. Another value may refer to one, as in --set lambda=mu --set mu=2."""
    values = {key: value for key, value in settings.items() if key in chain.parameters}
    return {key: value for key, value in values.items() if Namespace().read(value, key).is_number}


def _load_symbolic_model(
    model: str, options: ModelOptions, property_names: Collection[str] = ()
) -> tuple[LoadedModel, dict[str, str], dict[str, str]]:
    """Return the model before any substitution, the settings that are for its symbols, and all settings."""
    settings = parse_settings(options)
    name = model.lower().replace("_", "-")
    build_chain = None if os.path.isfile(model) else find_built_in_model(name)
    if build_chain is not None:
        _reject_reader_options(options, f"{name} is a built-in model, so the options for reading a file do not apply")
        chain, substitutions = build_model(name, build_chain, settings)
        setting_names = frozenset(inspect.signature(build_chain).parameters).difference(chain.parameters)
        loaded = LoadedModel(chain, is_built_in=True, setting_names=setting_names)
    elif not os.path.exists(model) and not os.path.splitext(model)[1]:
        names = ", ".join([*MODELS_BY_NAME, *list_hard_chains()])
        raise ModelError(f"{model} is neither a file nor a built-in model; the built-in models are {names}")
    elif is_prism_model(model):
        _reject_reader_options(options, f"{model} is not a table, so the options for reading one do not apply")
        loaded = _read_prism_model(model, settings, property_names)
        substitutions = {}
    else:
        chain = read_chain(
            model,
            convention=options.convention,
            decimal=options.decimal,
            merge_labels=options.merge_labels,
            sheet=options.sheet,
        )
        loaded = LoadedModel(chain)
        substitutions = settings
    if options.initial:
        loaded = loaded.starting_from(_parse_initial_distribution(loaded, options.initial))
    return loaded, substitutions, settings


def _reject_reader_options(options: ModelOptions, message: str) -> None:
    if options != ModelOptions(options.settings, options.initial):
        raise SymCTMCError(message)


def _read_prism_model(path: str, settings: dict[str, str], property_names: Collection[str]) -> LoadedModel:
    prism = read_prism(path, constants=settings)
    for name in settings:
        if name not in prism.declared_constants and name not in property_names:
            alternatives = format_labels(prism.declared_constants, 24) or "none"
            raise ModelError(f"no constant is named {format_label(name)}; the model has {alternatives}")
    return LoadedModel(prism.chain, prism, setting_names=frozenset(prism.constants))


def parse_settings(options: ModelOptions) -> dict[str, str]:
    """Parse the values of ``--set``."""
    return parse_assignments(options.settings or [], "--set", "mu=2")


def parse_notation(texts: Sequence[str] | None) -> dict[str, str]:
    """Parse the values of ``--notation``."""
    return parse_assignments(texts or [], "--notation", "NAME=LETTER, such as stationary=P")


def parse_assignments(texts: Sequence[str], option: str, example: str) -> dict[str, str]:
    """Parse the ``NAME=VALUE`` arguments of a repeatable ``option``."""
    values = {}
    for text in texts:
        name, separator, value = (part.strip() for part in text.rpartition("="))
        if not (name and separator and value):
            raise SymCTMCError(f"{option} takes the form {example}, not {format_label(text)}")
        if name in values:
            raise SymCTMCError(f"{option} sets {format_label(name)} more than once; remove all values but one")
        values[name] = value
    return values


def _parse_initial_distribution(model: LoadedModel, texts: Sequence[str]) -> Hashable | dict[Hashable, str]:
    """A single PRISM expression, such as x=1, is a state and not a probability."""
    is_state = "=" not in texts[0] or model.prism is not None or model.chain.data.states.matches_label(texts[0])
    if len(texts) == 1 and is_state:
        return model.parse_state(texts[0])
    probabilities: dict[Hashable, str] = {}
    for text, probability in parse_assignments(texts, "a repeated --initial", "up=1/2").items():
        state = model.parse_state(text)
        if state in probabilities:
            raise SymCTMCError(f"--initial sets the state {format_label(state)} twice; remove one of the values")
        probabilities[state] = probability
    return probabilities
