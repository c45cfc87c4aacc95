"""How the parts of a formulation are written on paper. Every string here is LaTeX's maths."""

import unicodedata
from typing import Any, NamedTuple

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_GREEK = _GREEK_NAMES.split()
_SPECIAL = {character: "\\" + character for character in "_%&#${} "} | {
    "\\": r"\backslash{}",
    "^": r"\hat{\ }",
    "~": r"{\sim}",
    "-": r"\text{-}",
    "'": r"{\prime}",
}


class Formula(NamedTuple):
    """A term with its weight, and what that adds to the dual.

    The strings are templates. ``$x`` is the term's argument, ``$Y`` its multiplier, and ``$c`` its
    weight. ``$times`` and ``$per`` multiply and divide what follows by the weight, and vanish if
    that is 1.

    Attributes
    ----------
    value : str
        The weighted term, or the constraint.
    dual : str
        Minus its conjugate, where that is finite and not zero.
    domain : str
        Where that is finite.
    defines : str
        What any symbol of its own means.
    slope : str
        The multiplier of a linear term, which is no variable.
    of_margins : bool
        Whether it holds only for RPSA's margins. Then ``$Y`` is the paper's u, which is minus the
        multiplier, ``$c`` is a margin's cost, and ``$each`` its weight.
    """

    value: str
    dual: str = ""
    domain: str = ""
    defines: str = ""
    slope: str = ""
    of_margins: bool = False


class Applied(NamedTuple):
    """The symbols of one summand ``w f(L x - b)``.

    Attributes
    ----------
    summand : Summand
    weight, argument, multiplier : str
        The w, which is empty if it is 1, ``L x - b``, and the multiplier Y.
    adjoint, target : str
        ``L* Y``, and ``-<Y, b>`` unless that is zero.
    cost : str
        On RPSA's margins, what multiplies each one's loss.
    """

    summand: Any
    weight: str
    argument: str
    multiplier: str
    adjoint: str
    target: str = ""
    cost: str = ""


class Notation(NamedTuple):
    """A whole formulation: its variable, its summands, and what each symbol means.

    ``given`` defines the symbols of both problems, and ``in_dual`` those of the dual alone.
    """

    variable: str
    applied: list[Applied]
    given: list[str]
    in_dual: list[str]


def number(value: float) -> str:
    """A number to six digits."""
    digits, _, power = f"{value:g}".partition("e")
    tens = f"10^{{{int(power)}}}" if power else ""
    return tens if power and digits == "1" else digits + (rf" \cdot {tens}" if power else "")


def weight(value: float, symbol: str = "") -> str:
    """A number times a symbol."""
    return symbol if value == 1 else number(value) + (rf"\,{symbol}" if symbol else "")


def name(text: str) -> str:
    """A user's name as upright text, whatever characters it has."""
    return r"\mathrm{" + "".join(map(_character, unicodedata.normalize("NFKD", str(text)))) + "}"


def symbol(text: str) -> str:
    """A variable's name: a letter, a Greek letter if it spells one, or else text."""
    if text in _GREEK:
        return "\\" + text
    return text if len(text) == 1 and text.isascii() and text.isalpha() else name(text)


def on_variable(summands: Any, variable: str, weights: str = "") -> list[Applied]:
    """The penalties and constraints, with multipliers Z. ``weights`` multiplies each penalty."""
    made = []
    for k, s in enumerate(summands, start=1):
        Z = f"Z_{{{k}}}" if len(summands) > 1 else "Z"
        w = weight(s.weight, weights) if s.role == "regularizer" else ""
        if hasattr(s.map.target, "shape"):
            product = rf"-\langle {Z}, {variable}_0\rangle"
            made.append(Applied(s, w, f"{variable} - {variable}_0", Z, Z, product))
        else:
            made.append(Applied(s, w, variable, Z, Z))
    return made


def _character(character: str) -> str:
    if character.isascii() and character.isprintable():
        return _SPECIAL.get(character, character)
    spelt = unicodedata.name(character, "").replace("LAMDA", "LAMBDA")
    if (letter := spelt.removeprefix("GREEK SMALL LETTER ").lower()) in _GREEK:
        return "{\\" + letter + "}"
    return "" if unicodedata.combining(character) else rf"[\text{{U+{ord(character):04X}}}]"
