"""The command line. Each module gives its `COMMANDS`, and imports what is heavy only when one runs."""

from collections.abc import Callable

import typer

from . import judging, offline, serve, upload, warm

app = typer.Typer(
    help="POST tensors, get results.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
_COMMANDS: list[Callable[..., None]] = [
    *serve.COMMANDS,
    *offline.COMMANDS,
    *judging.COMMANDS,
    *upload.COMMANDS,
    *warm.COMMANDS,
]
for command in _COMMANDS:
    app.command()(command)


def main() -> None:
    app()
