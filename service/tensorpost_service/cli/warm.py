"""`tensorpost warm`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tensorpost_tensors.errors import InvalidRequest

from .offline import open_engine


def warm(
    model: Annotated[
        Path | None, Argument(help="An ONNX file or a program's JSON, to compile only its kernels.", show_default=False)
    ] = None,
    sizes: Annotated[str, Option(help="The model's sizes, as in batch=1,length=16;batch=8,length=128.")] = "",
    dtype: Annotated[
        list[str] | None, Option(help="A dtype to compile for. Repeat it for several.", show_default="float32")
    ] = None,
) -> None:
    """Compile the usual kernels, or a model's, for this processor now, so that first calls do not wait."""
    from rich.console import Console
    from rich.progress import track

    from tensorpost_kernels.codegen.compiler import cache_folder
    from tensorpost_kernels.dispatch.warming import samples
    from tensorpost_tensors.dtypes import read_dtype

    from .models import open_model

    with open_engine(None, None) as engine:
        if dtype if model else sizes:
            raise InvalidRequest("--sizes goes with a model, and --dtype without one.")
        calls: list[Callable[[], object]]
        if model:
            opened = open_model(engine, str(model.absolute()))
            calls = [partial(opened.run, inputs, "auto", None, False) for inputs in opened.ones(sizes)]
        else:
            calls = [sample.compile for name in dtype or ["float32"] for sample in samples(read_dtype(name, "--dtype"))]
        for call in track(calls, "Compiling", console=Console(stderr=True)):
            call()
    if not (count := sum(1 for _ in cache_folder().glob("k*"))):
        typer.echo(
            f"Nothing could be written to {cache_folder()}. Set TENSORPOST_CACHE to a writable folder.", err=True
        )
        raise typer.Exit(1)
    typer.echo(f"{count} compiled kernels are in {cache_folder()}.")


COMMANDS = [warm]
