"""The command that stores a safetensors file on a server."""

from pathlib import Path
from typing import Annotated

import typer


def upload(
    file: Annotated[Path, typer.Argument(help="A safetensors file.", exists=True, dir_okay=False)],
    prefix: Annotated[str, typer.Option(help="Put before each tensor's name, such as `resnet.`.")] = "",
    url: Annotated[str, typer.Option(help="The server.", envvar="TENSORPOST_URL")] = "http://127.0.0.1:8000",
    api_key: Annotated[str | None, typer.Option(help="The server's key.", envvar="TENSORPOST_API_KEY")] = None,
) -> None:
    """Store each tensor of a safetensors file on a server, under its own name."""
    from tensorpost import Client, InvalidRequest, TensorpostError

    try:
        with Client(url, api_key) as client:
            refs = client.upload(file, prefix, progress=True)
    except TensorpostError as error:
        typer.echo("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]), err=True)
        raise typer.Exit(2 if isinstance(error, InvalidRequest) else 1) from None
    typer.echo(f"Stored {len(refs)} tensor{'s' * (len(refs) != 1)}.")


COMMANDS = [upload]
