"""The letters of a handout, which avoid the parameters of its model and each other."""

import re
from collections.abc import Hashable, Iterable, Mapping
from enum import Enum, auto

import sympy as sp

from ...errors import SymCTMCError, format_label, format_labels
from ...expressions.printing import format_latex_letter


class Style(Enum):
    """The sections that a handout contains, which decide its default letters and whether it cites a paper."""

    TEXTBOOK = auto()
    ALBERT = auto()
    MIXED = auto()


#: The letters for each field of a template, in order of preference. The first that no parameter uses is chosen.
_PREFERRED_LETTERS = {
    "Q": "Q G R",
    "q": "q r g",
    "stationary": "lambda pi nu",
    "rho": "rho varrho kappa",
    "gamma": "gamma eta zeta",
    "omega": "omega w theta",
    "alpha": "alpha beta psi",
    "t": "t tau u",
    "T": "T H L",
    "s": "s z u",
    "x": "x varepsilon y",
    "p": "p u v",
    "abbreviation": "c d b g",
    "hit": "h g a",
    "mean": "m f n",
    "holding": "u w v",
    "filter": "r v z",
    "level": "c f g",
    "pole": "z zeta y",
    "noise": "sigma epsilon eta",
    "sd": "sigma tau upsilon",
    "xi": "xi zeta eta",
    "k": "k n K",
    "M": "M n K",
    "L": "L F H",
    "b": "b B W",
    "y": "y z U",
    "load": "rho a varrho",
    "jump": "Pi J R",
    "visit": "nu eta psi",
    "target": "A D S",
    "avoid": "B F U",
    "constant": "C K D",
    "radical": "delta Delta phi",
    "sojourn": "H S U",
    "normalizer": "Z S V",
    "position": "n l r",
    "wait": "W S V",
    "decay": "beta theta phi",
    "numerator": "N U V",
}
_FALLBACK_LETTERS = "chi xi upsilon iota B C D J K S U V W X Y Z Gamma Delta Theta Xi Psi Omega Pi Sigma"
_SECTION_LOCAL_FIELDS = ("level", "pole", "noise")  # other sections may reuse the letters of these
#: Only Albert's sections and the filter use these fields, so a textbook handout assigns their letters last.
_ALBERT_FIELDS = ("rho", "gamma", "omega", "alpha", "filter", "level", "noise", "sd", "xi", "b", "y")
_STATE_SET_FIELDS = ("target", "avoid")  # their letters also avoid the labels of the states
#: Albert's sections and the filter have no other letters for these fields.
_ALBERT_LETTERS = {"Q": "Q", "q": "q"}

#: The field for each key of ``notation``.
NOTATION_KEYS = {
    "generator": "Q",
    "rate": "q",
    "stationary": "stationary",
    "distribution": "p",
    "time": "t",
    "horizon": "T",
    "laplace-variable": "s",
    "jump-matrix": "jump",
    "jump-stationary": "visit",
    "hitting-probability": "hit",
    "hitting-time": "mean",
    "traffic-intensity": "load",
}
#: The sections use these letters whatever the parameters are named.
TEXTBOOK_NAMES = frozenset({*"EIPeij", "Phi"})
ALBERT_NAMES = TEXTBOOK_NAMES | {*"AGNOQRYZq", "Lambda"}


class Letters(dict[str, str]):
    """The LaTeX of the letter of each field. ``used_fields`` records the fields that have been looked up."""

    def __init__(self, letters: Mapping[str, str]) -> None:
        super().__init__(letters)
        self.used_fields: set[str] = set()

    def __getitem__(self, field: str) -> str:
        self.used_fields.add(field)
        return super().__getitem__(field)


def read_notation(notation: object) -> dict[str, str]:
    """Validate the argument ``notation`` of `derive`, and return the LaTeX of the letter of each key."""
    if notation is None:
        return {}
    if not isinstance(notation, Mapping):
        raise SymCTMCError(f"notation must be a mapping such as {{'stationary': 'P'}}, not {format_label(notation)}")
    letters: dict[str, str] = {}
    for key, name in notation.items():
        if key not in NOTATION_KEYS:
            raise SymCTMCError(
                f"notation has no key {format_label(key)}; the keys are {format_labels(NOTATION_KEYS, 20)}"
            )
        letter = format_latex_letter(name.strip().removeprefix("\\")) if isinstance(name, str) else None
        if letter is None:
            raise SymCTMCError(
                f"the notation for {key!r} must be one Latin or Greek letter, or a name such as 'nu', not"
                f" {format_label(name)}"
            )
        for other_key, other_letter in letters.items():
            if other_letter == letter:
                raise SymCTMCError(f"notation gives the letter {format_label(name)} to both {other_key!r} and {key!r}")
        letters[key] = letter
    return letters


def choose_letters(
    symbols: Iterable[sp.Symbol],
    style: Style,
    notation: Mapping[str, str],
    fixed_names: Iterable[str] = (),
    states: Iterable[Hashable] = (),
) -> dict[str, str]:
    """Map each template field to the LaTeX of a letter that none of ``symbols`` and ``fixed_names`` has.

    ``notation`` is a result of `read_notation`. Its letters take priority over the preferred ones.
    """
    names = [symbol.name for symbol in symbols]
    parameter_names = {format_latex_letter(re.split(r"[\d_]", name)[0]): name for name in names}
    if "q" not in names and all(key == "rate" for key, letter in notation.items() if letter == "q"):
        parameter_names.pop("q", None)  # the rate q(1,2) may stand beside a parameter q12, as in a generic chain
    fixed_letters = set(map(format_latex_letter, fixed_names))
    reserved_letters = set(map(format_latex_letter, TEXTBOOK_NAMES if style is Style.TEXTBOOK else ALBERT_NAMES))
    state_letters = {state for state in states if isinstance(state, str)}
    letters = {} if style is Style.TEXTBOOK else dict(_ALBERT_LETTERS)
    for key in notation:
        if NOTATION_KEYS[key] in letters:
            raise SymCTMCError(
                f"notation can rename {key!r} only for the textbook topics; Albert's topics, the theorems and the"
                " filter always write Q and q(i,j)"
            )
    _check_collisions(notation, parameter_names, fixed_letters | reserved_letters)
    letters |= {NOTATION_KEYS[key]: letter for key, letter in notation.items()}
    used_letters = {*parameter_names, *fixed_letters, *letters.values()}
    if style is Style.MIXED:
        used_letters |= reserved_letters
    preferences = dict(_PREFERRED_LETTERS)
    if style is not Style.ALBERT:
        preferences["stationary"] = "pi nu varphi"
    if style is Style.TEXTBOOK:
        preferences = dict(sorted(preferences.items(), key=lambda item: item[0] in _ALBERT_FIELDS))
    for field, preferred_names in preferences.items():
        candidates = [format_latex_letter(name) or "" for name in f"{preferred_names} {_FALLBACK_LETTERS}".split()]
        excluded = used_letters | state_letters if field in _STATE_SET_FIELDS else used_letters
        letters.setdefault(field, next((letter for letter in candidates if letter not in excluded), candidates[0]))
        if field not in _SECTION_LOCAL_FIELDS:
            used_letters.add(letters[field])
    return letters


def _check_collisions(
    notation: Mapping[str, str], parameter_names: Mapping[str | None, str], reserved_letters: set[str | None]
) -> None:
    for key, letter in notation.items():
        description = f"the notation {letter.removeprefix('\\')!r} for {key!r}"
        if letter in parameter_names:
            raise SymCTMCError(
                f"{description} collides with the parameter {format_label(parameter_names[letter])} of the model;"
                " choose another letter"
            )
        is_ross_notation = letter == "P" and key in ("stationary", "distribution", "jump-matrix")  # beside P(t)
        if letter in reserved_letters and not is_ross_notation:
            raise SymCTMCError(f"{description} has a fixed meaning in the handout; choose another letter")
