"""Albert's route through cofactors and Laplace transforms: its sections, their dependencies and their order."""

from collections.abc import Callable, Collection, Iterable

from ..steps.builder import DerivationBuilder
from ..steps.context import DerivationContext
from ..textbook import absorption, model
from ..textbook.transforms import CHECKED_DIGITS, LaplaceTransforms
from . import limit_distribution, stationary, transient
from .likelihood import add_likelihood

#: For each section, the sections whose results it uses.
_DEPENDENCIES: dict[str, tuple[str, ...]] = {
    "cofactors": (),
    "lemma-6.4": ("cofactors",),
    "rho": ("cofactors",),
    "stationary": ("lemma-6.4", "rho"),
    "absorption": (),
    "transition": (),
    "moments": ("transition",),
    "likelihood": (),
    "theorem-6.1": ("moments", "likelihood"),
    "theorem-6.2": (),
    "lemma-6.3": ("theorem-6.2", "lemma-6.4", "rho"),
    "theorem-6.5": ("lemma-6.3", "stationary"),
    "theorem-6.9": ("stationary",),
    "theorem-6.10": ("theorem-6.5", "theorem-6.9"),
    "albert": ("absorption", "theorem-6.1", "theorem-6.10"),
}
#: The section for each value of ``topics``.
TOPICS = {name: name for name in _DEPENDENCIES if name.isalpha()}
TOPICS |= {"many-paths": "theorem-6.1", "long-path": "theorem-6.10"}
#: The section for each value of ``theorem``.
THEOREMS = {
    "2.1": "transition",
    "3.2": "likelihood",
    "5.1": "moments",
    "6.1": "theorem-6.1",
    "6.2": "theorem-6.2",
    "6.3": "lemma-6.3",
    "6.4": "lemma-6.4",
    "6.5": "theorem-6.5",
    "6.7": "stationary",
    "6.9": "theorem-6.9",
    "6.10": "theorem-6.10",
}

type _SectionWriters = dict[str, Callable[[DerivationContext], None]]

_STATIONARY_SECTIONS: _SectionWriters = {
    "cofactors": stationary.add_cofactors,
    "lemma-6.4": stationary.add_lemma_6_4,
    "rho": stationary.add_rho,
    "stationary": stationary.add_stationary_distribution,
}
_LONG_PATH_SECTIONS: _SectionWriters = {
    "theorem-6.2": limit_distribution.add_theorem_6_2,
    "lemma-6.3": limit_distribution.add_lemma_6_3,
    "theorem-6.5": limit_distribution.add_theorem_6_5,
    "theorem-6.9": limit_distribution.add_theorem_6_9,
    "theorem-6.10": limit_distribution.add_theorem_6_10,
}
_LONG_RUN_SECTIONS = _STATIONARY_SECTIONS | _LONG_PATH_SECTIONS


def resolve_dependencies(names: Iterable[str]) -> set[str]:
    """Return the sections ``names`` and all that they depend on."""
    sections = set()
    for name in names:
        sections.add(name)
        sections |= resolve_dependencies(_DEPENDENCIES[name])
    return sections


def add_sections(context: DerivationContext, requested_sections: Collection[str], *, has_absorption: bool) -> None:
    """Add ``requested_sections`` and their dependencies. With ``has_absorption``, that section is already written."""
    sections = resolve_dependencies(requested_sections)
    has_one_nontrivial_class = len(context.closed_classes) == 1 and len(context.closed_classes[0]) > 1
    if has_one_nontrivial_class:
        _add_selected(_STATIONARY_SECTIONS, context, sections)
    if context.transient_indices and "absorption" in sections and not has_absorption:
        absorption.add_absorption(context)
    if not context.transient_indices and "absorption" in requested_sections:
        context.builder.add_paragraph("No state is transient, so there is no absorption to derive.")
    if "transition" in sections:
        transforms = LaplaceTransforms(context)
        transient.add_transition_matrix(context, transforms)
    if "moments" in sections:
        transient.add_moments(context, transforms)
    if "likelihood" in sections:
        add_likelihood(context)
    if "theorem-6.1" in sections:
        transient.add_theorem_6_1(context, transforms)
    if has_one_nontrivial_class:
        _add_selected(_LONG_PATH_SECTIONS, context, sections)
        return
    if "theorem-6.2" in requested_sections:  # the only long-run section that needs no simple zero eigenvalue
        limit_distribution.add_theorem_6_2(context)
    if sections & (_LONG_RUN_SECTIONS.keys() - {"theorem-6.2"}):
        _add_long_run_by_class(context, sections)


def _add_selected(writers: _SectionWriters, context: DerivationContext, sections: set[str]) -> None:
    for name, add_section in writers.items():
        if name in sections:
            add_section(context)


def _add_long_run_by_class(context: DerivationContext, sections: set[str]) -> None:
    builder = context.builder
    class_contexts = [context.restrict_to(members) for members in context.closed_classes if len(members) > 1]
    for class_context in class_contexts:
        states = class_context.format_states(range(class_context.size))
        builder.add_heading("The closed class of @states", states=states)
        builder.add_paragraph(
            "The chain never leaves this class once it has entered it, so the class is itself an irreducible chain."
            " The notation below refers to that chain."
        )
        model.add_generator(class_context)
        _add_selected(_LONG_RUN_SECTIONS, class_context, sections)
    if "stationary" in sections:
        absorption.add_limiting_distribution(context)
    if not class_contexts:
        builder.add_paragraph(
            "Every path ends in an absorbing state after finitely many jumps. So the cofactor formula and the theorems"
            " on one long path give no further information, and estimating the rates requires many paths (Theorem 6.1)."
        )


def add_sources(builder: DerivationBuilder, *, has_filter: bool, has_time_functions: bool) -> None:
    sentences = [
        "Theorems are numbered as in A. Albert (1962), Estimating the infinitesimal generator of a continuous time,"
        " finite state Markov process, Annals of Mathematical Statistics 33, 727-753."
    ]
    if has_filter:
        sentences.append(
            "The filter is that of R. J. Elliott and J. B. Moore, Almost sure parameter estimation and convergence"
            " rates for hidden Markov models."
        )
    sentences.append("Each displayed equation was computed by symctmc, and checked exactly against the previous step.")
    if has_time_functions:
        sentences.append(
            f"Functions of time were checked against their Laplace transforms to {CHECKED_DIGITS} digits, at one point"
            " and before any rounding."
        )
    builder.add_heading("Sources and checks")
    builder.add_paragraph(" ".join(sentences))
