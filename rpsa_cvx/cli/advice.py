"""The library's advice, which is worded for Python, as words to add to a command."""

import re
import shlex

import click

_TEXT = r"'[^']*'|\"[^\"]*\""
_VALUE = rf"{_TEXT}|\[[^\]]*\]|[-\w.]*\w"
_PHRASES = {
    r"pass arrays(, as table\.to_numpy\(\) makes)?": "give --by-position",
    r"set_index\(('[^']*')\), drop it": r"--index-name \1, --drop it",
    r"AllTriplets\.graded orders items by a measurement, and LCFS": "--method lcfs",
    r"give them as text": "give --as-text",
    r"transform_view embeds": "transform --as-view embeds",
    r"name their delimiter": "give --delimiter",
}


def reworded(message: str, command: click.Command | None, source: str = "") -> str:
    """Spell each ``setting=value`` as this command's option for it, if it has one.

    If the message is about one file, the options of its layout are given for that ``source`` alone.
    """
    options = {option.name: option for option in getattr(command, "params", ())}

    def as_flag(found: re.Match[str]) -> str:
        if (option := options.get(found[1])) is None:
            return found[0]
        words = [option.opts[-1], _word(found[2])]
        if option.is_flag:
            words = option.secondary_opts if found[2] == "False" else words[:1]
        is_own = source and option in getattr(command, "layout_options", ())
        return shlex.join(["--for", source, *words] if is_own else words)

    if "unlabeled" in options:  # it is not enough to read a missing label
        message = message.replace("allow_missing=True", "unlabeled=np.nan")
    for phrase, words in _PHRASES.items():
        message = re.sub(phrase, words, message)
    return re.sub(rf"(?<![\w'(])(\w+)=({_VALUE})", as_flag, message)


def _word(value: str) -> str:
    """A Python value as the command line takes it, with no quotes or brackets."""
    texts = [text[1:-1] for text in re.findall(_TEXT, value)]
    return ",".join(texts) or value.removeprefix("np.").replace("None", "none")
