"""The command line. Each module gives its `COMMANDS`, and imports what is heavy only when one runs."""

from collections.abc import Callable
from typing import Annotated

import typer

from tensorpost_tensors import __version__

from . import inspect, judging, offline, profiling, selftest, serve, stored, warm

app = typer.Typer(
    help="POST tensors, get results.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tensorpost {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


_COMMANDS: list[Callable[..., None]] = [
    *serve.COMMANDS,
    *offline.COMMANDS,
    *judging.COMMANDS,
    *stored.COMMANDS,
    *inspect.COMMANDS,
    *profiling.COMMANDS,
    *warm.COMMANDS,
    *selftest.COMMANDS,
]
for command in _COMMANDS:
    app.command()(command)


def main() -> None:
    app()
