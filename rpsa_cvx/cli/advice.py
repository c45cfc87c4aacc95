"""The library's advice, which is worded for Python, as words to add to a command."""

import re
import shlex

import click

_VALUE = r"""(?:'[^']*'|"[^"]*"|\[[^\]]*\]|[-\w.]*\w)"""
_PHRASES = {
    r"pass arrays(, as table\.to_numpy\(\) makes)?": "give --by-position",
    r"set_index\(('[^']*')\), drop it": r"--index-name \1, --drop it",
    r"AllTriplets\.graded orders items by a measurement, and LCFS": "--method lcfs",
    r"give them as text": "give --as-text",
}


def for_file(message: str, source: str) -> str:
    """Reword a reader's message, in which options stand as ``header=True (--header)``."""
    pattern = rf"\w+={_VALUE} \((--[-\w]+(?: '[^']*'| [^ )]+)?)\)"
    return re.sub(pattern, lambda found: f"--for {shlex.quote(source)} {found[1]}", message)


def for_command(message: str, command: click.Command | None) -> str:
    """Reword each ``setting=value`` for which this command has an option."""
    options = {option.name: option.opts[-1] for option in getattr(command, "params", ())}

    def as_flag(found: re.Match[str]) -> str:
        if found[1] not in options:
            return found[0]
        value = found[2].strip("'").removeprefix("np.")
        return options[found[1]] + ("" if value == "True" else f" {value.replace('None', 'none')}")

    if "unlabeled" in options:  # it is not enough to read a missing label
        message = re.sub("(unlabelled, give) .* --allow-missing", r"\1 --unlabeled nan", message)
    for phrase, words in _PHRASES.items():
        message = re.sub(phrase, words, message)
    return re.sub(rf"(?<![\w'(])(\w+)=({_VALUE})", as_flag, message)
