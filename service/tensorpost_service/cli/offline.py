"""The commands that work on files: in this process by default, and on a server with `--url`."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from tensorpost_tensors.errors import InvalidRequest, NotFound, TensorpostError

_SOURCES = "NAME=FILE, NAME=FILE.npz:KEY, NAME=FILE.bin:DTYPE:SHAPE[:FORMAT], NAME=JSON, or a file of named tensors."

Op = Annotated[str, Argument(help="An operator, such as conv2d.")]
Inputs = Annotated[list[str] | None, Argument(help=f"Each is {_SOURCES}", show_default=False)]
Attrs = Annotated[list[str] | None, Option("--attr", "-a", metavar="NAME=VALUE", help="An attribute. Repeat it.")]
Outputs = Annotated[list[str] | None, Option("--output", metavar="NAME", help="An output wanted, if not all are.")]
BackendName = Annotated[str | None, Option("--backend", help="The back end, if not auto.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Url = Annotated[str | None, Option(help="Use this server in place of this process.")]
ApiKey = Annotated[str | None, Option(help="The server's key.", envvar="TENSORPOST_API_KEY")]


@contextlib.contextmanager
def open_engine(url: str | None, api_key: str | None) -> Iterator[Any]:
    """A client, or its twin in this process. Whatever stops a command from doing its job ends it with status 2."""
    from tensorpost import Client

    from .arguments import IN_PROCESS

    try:
        with Client(url, api_key) if url else contextlib.nullcontext(IN_PROCESS) as engine:
            yield engine
    except BrokenPipeError:
        raise  # the reader has seen enough, and Typer ends quietly
    except (TensorpostError, OSError, MemoryError) as error:
        fail(error)


def fail(error: Exception, status: int = 2) -> NoReturn:
    typer.echo("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]), err=True)
    raise typer.Exit(status)


def ops(
    op: Annotated[str | None, Argument(help="An operator to describe.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """List the operators, or describe one."""
    from . import display

    with open_engine(url, api_key) as engine:
        described = engine.describe(op) if op else {"ops": engine.list_operators()}
        if as_json:
            display.print_json(described)
        elif op:
            display.print_operator(described)
        else:
            display.print_table(["operator", "summary"], [(each["name"], each["summary"]) for each in described["ops"]])


def run(
    target: Annotated[
        str, Argument(help="An operator, an ONNX file, a program's JSON, or with --url a stored program.")
    ],
    inputs: Inputs = None,
    attr: Attrs = None,
    output: Outputs = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A .npy, .npz, .safetensors, .json or .bin to write.")
    ] = None,
    backend: BackendName = None,
    program: Annotated[
        bool, Option("--program", help="Take the stored program, not the operator of its name.")
    ] = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Run an operator or a model on tensors from files."""
    from . import arguments, display, models, output_files

    with open_engine(url, api_key) as engine:
        if operator := None if program or models.is_file(target) else _find_operator(engine, target, url):
            request = arguments.read_request(operator, inputs, attr, ["backend", "outputs"])
            backend, wanted = backend or request.get("backend", "auto"), output or request.get("outputs")
            outputs = engine.run(target, request["inputs"], request["attrs"], backend, wanted)
        elif attr:
            raise InvalidRequest("only an operator has attributes. Give a model's inputs as NAME=FILE.", "--attr")
        else:
            model = models.open_model(engine, target)
            given = model.read_request(inputs)
            backend, wanted = backend or given.get("backend", "auto"), output or given.get("outputs")
            outputs, _ = model.run(given["inputs"], backend, wanted, False)
        if out:
            output_files.write_tensors(out, outputs)
        if as_json:
            display.print_json({"outputs": outputs})
        elif not out:
            display.print_tensors(outputs)


def _find_operator(engine: Any, name: str, url: str | None) -> Any:
    """The operator of this name, or None if there is none and the server stores such a program."""
    try:
        return engine.describe(name)
    except NotFound as error:
        if url and name in engine.list_programs(name):
            return None
        error.add_note("No stored program has that name either." if url else "For a stored program, give --url.")
        raise


COMMANDS: list[Callable[..., None]] = [ops, run]
