"""How commands speak: results on standard output, plain lines on standard error, a status."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NoReturn

import click

from rpsa_cvx._utils.records import plain
from rpsa_cvx.cli.advice import reworded


class Status(IntEnum):
    """The exit statuses other than success."""

    CHECK_FAILED = 1
    BAD_INPUT = 2  # also click's own, for bad arguments
    NOT_CONVERGED = 3
    TOO_LARGE = 4
    INTERRUPTED = 130


class Program(click.Group):
    """Turns the library's warnings and errors into one line each."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """List them in the order of use."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command."""

        def worded(message: Any) -> str:
            return reworded(str(message), self.commands.get(ctx.invoked_subcommand or ""))

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {worded(message)}")
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # as after "| head", which click ends quietly
            except KeyboardInterrupt:
                _fail("interrupted", Status.INTERRUPTED)
            except MemoryError as error:
                _fail(f"out of memory. {error}", Status.TOO_LARGE)
            except (ValueError, TypeError, OSError, ImportError) as error:
                from rpsa_cvx._utils.checks import TooLargeError

                too_large = isinstance(error, TooLargeError)
                _fail(worded(error), Status.TOO_LARGE if too_large else Status.BAD_INPUT)


def _remember_quiet(ctx: click.Context, _: click.Parameter, quiet: bool) -> None:
    ctx.meta["quiet"] = quiet


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
quiet_option = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_remember_quiet,
    help="Print no progress. Warnings stay.",
)


def is_quiet() -> bool:
    """Whether the command was asked to print no progress."""
    return bool(click.get_current_context().meta.get("quiet"))


def progress(line: str) -> None:
    """Say what is happening, unless asked to be quiet."""
    if not is_quiet():
        _say(line)


def print_json(record: Any) -> None:
    """Print strict JSON, with ``null`` for a number that is not finite."""
    click.echo(json.dumps(plain(record), indent=2, allow_nan=False))


def report(as_json: bool, record: Any, text: Any) -> None:
    """Print a command's result in the form that was asked for."""
    if as_json:
        print_json(record)
    else:
        click.echo(text)


def stop(status: Status) -> NoReturn:
    """End the program."""
    raise click.exceptions.Exit(int(status))


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Explain the pause if numba finds nothing in its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        quiet = is_quiet()  # other threads have no context

        def on_start(self, _: Any) -> None:
            if not self.quiet:
                self.quiet = True
                _say("Compiling the triplet loops; later runs reuse them if a cache is writable.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


def _say(line: str) -> None:
    click.echo(line, err=True)


def _fail(message: str, status: Status) -> NoReturn:
    _say(f"Error: {message}")
    stop(status)
