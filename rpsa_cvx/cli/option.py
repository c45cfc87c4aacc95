"""The kinds of option that the commands have. Each takes the arguments of ``click.option``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

file = partial(click.option, metavar="FILE")
count = partial(click.option, type=click.IntRange(1), metavar="N")
weight = partial(click.option, type=click.FloatRange(0), metavar="X")
positive = partial(click.option, type=click.FloatRange(0, min_open=True), metavar="X")


def choice(flag: str, choices: list[str], **settings: Any) -> Callable[[Any], Any]:
    """An option that takes one of some words."""
    return click.option(flag, type=click.Choice(choices), **settings)


def bundle(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Bundle several of click's decorators as one."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate
