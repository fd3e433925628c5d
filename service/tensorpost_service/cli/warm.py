"""`tensorpost warm`."""

from typing import Annotated

import typer


def warm(
    dtype: Annotated[
        list[str] | None, typer.Option(help="A dtype to compile for. Repeat it for several.", show_default="float32")
    ] = None,
) -> None:
    """Compile the usual kernels for this processor now, so that first calls do not wait."""
    from rich.console import Console
    from rich.progress import track

    from tensorpost_kernels.backends.jit.runtime.compiler import cache_folder
    from tensorpost_kernels.dispatch.warming import samples
    from tensorpost_tensors.dtypes import read_dtype
    from tensorpost_tensors.errors import InvalidRequest

    try:
        calls = [sample for name in dtype or ["float32"] for sample in samples(read_dtype(name, "--dtype"))]
    except InvalidRequest as error:
        raise typer.BadParameter(error.detail, param_hint="--dtype") from None
    for sample in track(calls, "Compiling", console=Console(stderr=True)):
        sample.compile()
    if not (count := sum(1 for _ in cache_folder().glob("k*"))):
        typer.echo(
            f"Nothing could be written to {cache_folder()}. Set TENSORPOST_CACHE to a writable folder.", err=True
        )
        raise typer.Exit(1)
    typer.echo(f"{count} compiled kernels are in {cache_folder()}.")


COMMANDS = [warm]
