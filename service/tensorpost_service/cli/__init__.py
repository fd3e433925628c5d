"""The command line. Each module gives its `COMMANDS`, and imports what is heavy only when one runs."""

import typer

from . import offline, serve, upload

app = typer.Typer(
    help="POST tensors, get results.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for command in [
    *serve.COMMANDS,
    *offline.COMMANDS,
    *upload.COMMANDS,
]:
    app.command()(command)


def main() -> None:
    app()
