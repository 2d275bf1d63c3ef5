"""The options of ``fit paths`` and ``fit panel`` for covariates, change times, hidden states and checks of the fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..errors import SymCTMCError, format_label

_PERIODS = "time"  # the name under which change times are a covariate


def _split_assignments(texts: Iterable[str] | None, option: str, form: str) -> list[tuple[str, str]]:
    """Split each text at its first equals sign."""
    assignments = []
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value:
            raise SymCTMCError(f"{option} takes {form}, not {format_label(text)}")
        assignments.append((name, value))
    return assignments


def _read_mapping(texts: Iterable[str] | None, option: str, form: str) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for name, value in _split_assignments(texts, option, form):
        if mapping.setdefault(name, value) != value:
            raise SymCTMCError(f"{option} gives {format_label(name)} two values; keep one")
    return mapping


def _split_list(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator)]


@dataclass(frozen=True)
class RegressionOptions:
    """The options for rates that depend on covariates or on time."""

    covariate: Annotated[
        list[str] | None,
        Option(metavar="COLUMN[=FROM,TO]", help="A covariate on all transitions, or on this one. Repeatable."),
    ] = None
    shared_effect: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=FROM,TO;FROM,TO", help="These transitions have one hazard ratio. Repeatable."),
    ] = None
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The numbers in this covariate are categories. Repeatable.")
    ] = None
    reference_level: Annotated[
        list[str] | None, Option(metavar="COLUMN=LEVEL", help="The category that others are compared with. Repeatable.")
    ] = None
    keep_column: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="For --model: the symbol of this name is data. Repeatable.")
    ] = None
    change_time: Annotated[
        list[str] | None, Option(metavar="TIME", help="A time or date at which the rates change. Repeatable.")
    ] = None
    at: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Give the rates and --derived at this covariate value. Repeatable."),
    ] = None
    at_time: Annotated[
        str | None, Option(metavar="TIME", help="Give the rates and --derived in the period of this time.")
    ] = None
    forest_plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also plot the hazard ratios, as .png, .svg or .pdf.")
    ] = None

    def validate(self) -> None:
        """Raise if an option lacks another that it needs."""
        has_terms = self.covariate or self.change_time
        if self.forest_plot and not has_terms:
            raise SymCTMCError("--forest-plot needs --covariate or --change-time")
        if self.at_time is not None and not self.change_time:
            raise SymCTMCError("--at-time needs --change-time")
        if self.at and not (self.covariate or self.keep_column):
            raise SymCTMCError("--at needs --covariate or --keep-column")
        names = {name.casefold() for name in self._read_covariates()}
        for name in [*(self.categorical or ()), *self._read_reference_levels()]:
            if name.casefold() not in names:
                raise SymCTMCError(f"{format_label(name)} is made categorical, but no --covariate names it")
        self.read_selection()

    def build_reader_arguments(self) -> dict[str, Any]:
        """Build the keyword arguments of ``read_events`` and ``read_spells``."""
        names = [name for name in self._read_covariates() if not (self.change_time and name == _PERIODS)]
        return {
            "covariates": list(dict.fromkeys([*names, *(self.keep_column or ())])),
            "categorical": list(dict.fromkeys([*(self.categorical or ()), *self._read_reference_levels()])),
        }

    def build_fit_arguments(self) -> dict[str, Any]:
        """Build the keyword arguments of ``fit_paths`` and ``fit_panel``."""
        shared_effects: dict[str, list[list[str]]] = {}
        for name, group in _split_assignments(self.shared_effect, "--shared-effect", "COLUMN=FROM,TO;FROM,TO"):
            shared_effects.setdefault(name, []).append(_split_list(group, ";"))
        return {
            "covariates": self._read_covariates() or None,
            "shared_effects": shared_effects or None,
            "reference_levels": self._read_reference_levels() or None,
            "change_times": self.change_time or None,
        }

    def read_selection(self) -> dict[str, str]:
        """Read the values of the covariates at which the rates are reported."""
        return _read_mapping(self.at, "--at", "COLUMN=VALUE")

    def _read_reference_levels(self) -> dict[str, str]:
        return _read_mapping(self.reference_level, "--reference-level", "COLUMN=LEVEL")

    def _read_covariates(self) -> dict[str, list[str] | None]:
        """Read the transitions of each covariate. None stands for all."""
        unrestricted = [text.strip() for text in self.covariate or () if "=" not in text]
        restricted: dict[str, list[str]] = {}
        texts = [text for text in self.covariate or () if "=" in text]
        for name, transitions in _split_assignments(texts, "--covariate", "COLUMN or COLUMN=FROM,TO"):
            if name in unrestricted:
                raise SymCTMCError(f"--covariate puts {format_label(name)} on all transitions and on some; keep one")
            restricted.setdefault(name, []).extend(_split_list(transitions, ";"))
        names = (text.partition("=")[0].strip() for text in self.covariate or ())
        return {name: restricted.get(name) for name in names}


@dataclass(frozen=True)
class HiddenStateOptions:
    """The options for panel data whose states are not observed exactly."""

    censored_state: Annotated[
        list[str] | None,
        Option(metavar="CODE=STATE,STATE", help="A code in the data that means one of these states. Repeatable."),
    ] = None
    misclassification: Annotated[
        list[str] | None,
        Option(metavar="TRUE,OBSERVED", help="The first state may be recorded as the second. Repeatable."),
    ] = None
    decoded: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each row's most probable state, and the probabilities.")
    ] = None

    def build_fit_arguments(self, missing: str) -> dict[str, Any]:
        """Build the keyword arguments of ``fit_panel``, given the value of ``--missing``."""
        if self.decoded and not (self.censored_state or self.misclassification or missing == "censor"):
            raise SymCTMCError("--decoded needs --censored-state, --misclassification or --missing censor")
        censored_states: dict[str, list[str]] = {}
        for code, states in _split_assignments(self.censored_state, "--censored-state", "CODE=STATE,STATE"):
            censored_states.setdefault(code, []).extend(_split_list(states, ","))
        return {"censored_states": censored_states or None, "misclassification": self.misclassification or None}


@dataclass(frozen=True)
class PrevalenceOptions:
    """The options for the table of observed and expected prevalence."""

    prevalence: Annotated[
        bool, Option("--prevalence", help="Add the observed and the expected number in each state over time.")
    ] = False
    prevalence_time: Annotated[
        list[str] | None, Option(metavar="TIME", help="A time or date for --prevalence. Repeatable.")
    ] = None
    unadjusted_prevalence: Annotated[
        bool,
        Option("--unadjusted-prevalence", help="As --prevalence, but ignore censoring and visit times, as msm does."),
    ] = False
    prevalence_output: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the table of --prevalence alone, as with -o.")
    ] = None

    @property
    def is_requested(self) -> bool:
        """Whether any of these options is given, each of which implies ``--prevalence``."""
        return self != PrevalenceOptions()
