"""The commands for what a server stores: `upload`, `put`, `ls` and `rm`."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tensorpost_tensors.errors import InvalidRequest, NotFound, TensorpostError

from .offline import ApiKey, AsJson, fail, open_engine

Server = Annotated[str, Option(help="The server.", envvar="TENSORPOST_URL")]
_LOCAL = "http://127.0.0.1:8000"


def upload(
    file: Annotated[Path, Argument(help="A safetensors file.", exists=True, dir_okay=False)],
    prefix: Annotated[str, Option(help="Put before each tensor's name, such as `resnet.`.")] = "",
    url: Server = _LOCAL,
    api_key: ApiKey = None,
) -> None:
    """Store each tensor of a safetensors file on a server, under its own name."""
    with open_engine(url or _LOCAL, api_key) as client:
        try:
            refs = client.upload(file, prefix, progress=True)
        except TensorpostError as error:
            fail(error, 2 if isinstance(error, InvalidRequest) else 1)
    for key, ref in refs.items():
        if ref.name != prefix + key:
            print(f"{key!r} is no legal name, so it is stored as {ref.name}")
    print(f"Stored {_counted(len(refs), 'tensor')}.")


def put(
    name: Annotated[str, Argument(help="The name to store it under.")],
    file: Annotated[Path, Argument(help="An ONNX file, or a program's JSON.", exists=True, dir_okay=False)],
    batch: Annotated[str | None, Option(metavar="DIM", help="Join waiting runs along this dimension.")] = None,
    warm: Annotated[str, Option(metavar="SIZES", help="Compile now, at sizes such as batch=1,length=16.")] = "",
    if_match: Annotated[str | None, Option(metavar="VERSION", help="Replace only this version.")] = None,
    as_json: AsJson = False,
    url: Server = _LOCAL,
    api_key: ApiKey = None,
) -> None:
    """Store a model as a program on a server, in place of any that has this name."""
    from ..scheduler.warming import read_sizes
    from . import display, models

    with open_engine(url or _LOCAL, api_key) as client, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        program = models.read_document(file) if models.is_json(file) else file
        stored = client.put_program(name, program, batch=batch, warm=read_sizes(warm), if_match=if_match, progress=True)
    for warning in warned:
        typer.echo(f"Warning: {warning.message}", err=True)
    if as_json:
        display.print_json(stored)
    else:
        print(f"Stored {name}, version {stored['version']}.")
        rows = [
            (side[:-1], port, _typed(spec)) for side in ("inputs", "outputs") for port, spec in stored[side].items()
        ]
        display.print_table(["", "name", "type"], rows)


def ls(
    prefix: Annotated[str, Option(help="Only the names that start with this.")] = "",
    as_json: AsJson = False,
    url: Server = _LOCAL,
    api_key: ApiKey = None,
) -> None:
    """List the programs and tensors that a server stores."""
    from rich.filesize import decimal

    from . import display

    with open_engine(url or _LOCAL, api_key) as client:
        programs = client.describe_programs(prefix)
        tensors = [{"ref": ref.name, "dtype": ref.dtype, "shape": ref.shape} for ref in client.list_tensors(prefix)]
        if as_json:
            display.print_json({"programs": programs, "tensors": tensors})
            return
        if programs:
            rows = [(each["name"], decimal(each["bytes"]), each["modified"], each["version"]) for each in programs]
            display.print_table(["program", "size", "stored", "version"], rows)
        if tensors:
            display.print_table(["tensor", "type"], [(each["ref"], _typed(each)) for each in tensors])
        print(f"{_counted(len(programs), 'program')} and {_counted(len(tensors), 'tensor')}.")


def rm(
    names: Annotated[list[str] | None, Argument(help="Stored tensors or programs.", show_default=False)] = None,
    prefix: Annotated[str | None, Option(help="Every tensor whose name starts with this.")] = None,
    program: Annotated[bool | None, Option("--program/--tensor", help="Say which kind is meant.")] = None,
    url: Server = _LOCAL,
    api_key: ApiKey = None,
) -> None:
    """Delete stored tensors or programs. If a name is unknown or could mean either, nothing is deleted."""
    with open_engine(url or _LOCAL, api_key) as client:
        if prefix == "" or bool(names) == bool(prefix):
            raise InvalidRequest("give either names, or a --prefix that is not empty.")
        if prefix and not program:
            deleted = len(client.list_tensors(prefix))
            client.delete_tensors(prefix)
            print(f"Deleted {_counted(deleted, 'tensor')}.")
            return
        kinds = {name: _kind_of(client, name, program) for name in names or client.list_programs(prefix)}
        for name, kind in kinds.items():
            (client.delete_program if kind == "program" else client.delete_tensor)(name)
            print(f"Deleted the {kind} {name}.")


def _kind_of(client: Any, name: str, program: bool | None) -> str:
    wanted = ["tensor", "program"] if program is None else ["program" if program else "tensor"]
    stored = {"program": client.list_programs(name), "tensor": [ref.name for ref in client.list_tensors(name)]}
    found = [kind for kind in wanted if name in stored[kind]]
    if not found:
        raise NotFound(f"no {' or '.join(wanted)} is stored as {name!r}, so nothing was deleted.")
    if len(found) > 1:
        raise InvalidRequest(f"{name!r} is both a program and a tensor. Choose with --program or --tensor.")
    return found[0]


def _typed(spec: Mapping[str, Any]) -> str:
    """A damaged file has no dtype, and neither has an output whose rank depends on the data."""
    if spec["dtype"] is None:
        return "unknown"
    return f"{spec['dtype']} [{', '.join('?' if dim is None else str(dim) for dim in spec['shape'])}]"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


COMMANDS: list[Callable[..., None]] = [upload, put, ls, rm]
