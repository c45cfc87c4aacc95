"""Describe the documented interface as plain data, so that a release's can be kept and compared.

python -m tests.release.interface tests/data/interface_<commit>.json
"""

import dataclasses
import inspect
import json
import re
import sys
from pathlib import Path
from pkgutil import resolve_name

import click

ENTRY = re.compile(r"^\.\. auto\w+:: (\S+)\n(?:   :members:(.*))?", re.MULTILINE)


def documented_names(api_page):
    """Each name in the API page, and each member that the page shows of a class."""
    for entry in ENTRY.finditer(api_page):
        name, members = entry.groups()
        yield name
        if members is not None:
            listed = re.findall(r"\w+", members) or vars(resolve_name(name))
            yield from (f"{name}.{member}" for member in listed if not member.startswith("_"))


def arguments(name):
    """``[name, kind, default]`` for each argument, or ``None`` if the name cannot be called."""
    member = resolve_name(name)
    if not callable(member) or (inspect.isclass(member) and issubclass(member, Exception)):
        return None
    return [
        [
            p.name,
            p.kind.name,
            None if p.default is p.empty else getattr(p.default, "__name__", repr(p.default)),
        ]
        for p in inspect.signature(member).parameters.values()
    ]


def fields(name):
    member = resolve_name(name)
    is_record = inspect.isclass(member) and dataclasses.is_dataclass(member)
    names = [field.name for field in dataclasses.fields(member)] if is_record else []
    return [name for name in names if not name.startswith("_")]


def flags(command):
    """Each flag's and argument's spellings, with what a script relies on."""
    described = {}
    for parameter in command.params:
        facts = parameter.to_info_dict()
        kept = {key: facts.get(key) for key in ("required", "multiple", "nargs", "is_flag")}
        kept["default"] = repr(facts["default"])
        kept["choices"] = list(facts["type"].get("choices", []))
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if isinstance(parameter, click.Argument):
            spellings = [f"argument {sum(name.startswith('argument') for name in described)}"]
        described |= dict.fromkeys(spellings, kept)
    return described


def describe(api_page):
    from rpsa_cvx.cli import main

    names = list(documented_names(api_page))
    return {
        "arguments": {name: arguments(name) for name in names},
        "fields": {name: fields(name) for name in names if fields(name)},
        "commands": {name: flags(c) for name, c in {"": main, **main.commands}.items()},
    }


if __name__ == "__main__":
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
    lines = (
        f"{json.dumps(part)}: {{\n"
        + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n}"
        for part, entries in describe(page).items()
    )
    Path(sys.argv[1]).write_text("{" + ",\n".join(lines) + "}\n", encoding="utf-8")
