"""The commands that work on files: in this process by default, and on a server with `--url`."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tensorpost_tensors.errors import InvalidRequest, TensorpostError

_SOURCES = "NAME=FILE, NAME=FILE.npz:KEY, NAME=FILE.bin:DTYPE:SHAPE[:FORMAT], NAME=JSON, or a file of named tensors."

Op = Annotated[str, Argument(help="An operator, such as conv2d.")]
Inputs = Annotated[list[str] | None, Argument(help=f"Each is {_SOURCES}", show_default=False)]
Attrs = Annotated[list[str] | None, Option("--attr", "-a", metavar="NAME=VALUE", help="An attribute. Repeat it.")]
Outputs = Annotated[list[str] | None, Option("--output", metavar="NAME", help="An output wanted, if not all are.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Url = Annotated[str | None, Option(help="Use this server in place of this process.")]
ApiKey = Annotated[str | None, Option(help="The server's key.", envvar="TENSORPOST_API_KEY")]


@contextlib.contextmanager
def _engine(url: str | None, api_key: str | None) -> Iterator[Any]:
    """A client, or its twin in this process. Whatever stops a command from doing its job ends it with status 2."""
    from tensorpost import Client

    from .arguments import IN_PROCESS

    try:
        with Client(url, api_key) if url else contextlib.nullcontext(IN_PROCESS) as engine:
            yield engine
    except BrokenPipeError:
        raise  # the reader has seen enough, and Typer ends quietly
    except (TensorpostError, OSError, MemoryError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None


def ops(
    op: Annotated[str | None, Argument(help="An operator to describe.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """List the operators, or describe one."""
    from . import display

    with _engine(url, api_key) as engine:
        described = engine.describe(op) if op else {"ops": engine.list_operators()}
        if as_json:
            display.print_json(described)
        elif op:
            display.print_operator(described)
        else:
            display.print_table(["operator", "summary"], [(each["name"], each["summary"]) for each in described["ops"]])


def run(
    op: Op,
    inputs: Inputs = None,
    attr: Attrs = None,
    output: Outputs = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A .npy, .npz, .safetensors, .json or .bin to write.")
    ] = None,
    backend: Annotated[str | None, Option(help="The back end, if not auto.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Run an operator on tensors from files."""
    from . import arguments, display, tensor_files

    with _engine(url, api_key) as engine:
        request = arguments.read_request(engine.describe(op), inputs, attr, ["backend", "outputs"])
        backend, wanted = backend or request.get("backend", "auto"), output or request.get("outputs")
        outputs = engine.run(op, request["inputs"], request["attrs"], backend, wanted)
        if out:
            tensor_files.write_tensors(out, outputs)
        if as_json:
            display.print_json({"outputs": outputs})
        elif not out:
            display.print_tensors(outputs)


def cases(
    op: Op,
    out: Annotated[Path | None, Option("--out", "-o", help="A new folder for a manifest and raw .bin files.")] = None,
    seed: int = 0,
    count: Annotated[int | None, Option(help="How many cases, if not 24.")] = None,
    dtype: Annotated[str | None, Option(help="Only this dtype.")] = None,
    shape: Annotated[list[str] | None, Option(metavar="[NAME=]4x37", help="Fix an input's shape.")] = None,
    attr: Attrs = None,
    format: Annotated[str | None, Option(help="Lay tensors out in this memory format.")] = None,
    vary: Annotated[str | None, Option(help="Only these attributes and optional inputs leave their defaults.")] = None,
    special: Annotated[bool, Option(help="Include NaN, infinity, subnormals and extreme values.")] = True,
    errors: Annotated[
        bool | None, Option(help="Include invalid calls. They are left out of a folder by default.")
    ] = None,
    output: Outputs = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Make seeded test vectors for an operator."""
    from . import arguments, case_folders, display

    with _engine(url, api_key) as engine:
        operator = engine.describe(op)
        options = {"seed": seed, "count": count, "dtype": dtype, "format": format, "vary": vary, "special": special}
        options |= {"errors": out is None if errors is None else errors}
        fixed = {"shapes": arguments.read_shapes(operator, shape), "attrs": arguments.read_settings(attr, "--attr")}
        batch = engine.cases(op, **{key: value for key, value in (options | fixed).items() if value is not None})
        if output:
            batch = arguments.keep_outputs(operator, batch, output)
        if out:
            defaults = {each["name"]: each["default"] for each in operator["attrs"] if each["default"] is not None}
            case_folders.write_folder(out, batch, defaults, format)
        if as_json:
            display.print_json(batch)
        elif out:
            print(f"Wrote {len(batch)} cases to {out}. Write each result where manifest.txt says, then run:")
            print(f"  tensorpost verify {out}")
        else:
            rows = [(case["name"], display.describe_call(case["inputs"], case["attrs"])) for case in batch]
            display.print_table(["case", "shapes and attributes"], rows)


def verify(
    target: Annotated[str, Argument(metavar="OP_OR_DIR", help="An operator, or a folder made by `cases --out`.")],
    inputs: Inputs = None,
    candidate: Annotated[
        list[str] | None,
        Option("--candidate", "-c", metavar="NAME=FILE", help="An output to judge, given like an input."),
    ] = None,
    attr: Attrs = None,
    precision: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Describe the chip: multiply, accumulate, flush_subnormals, extra_ulp."),
    ] = None,
    rtol: Annotated[float | None, Option(help="Replace the derived bound.")] = None,
    atol: Annotated[float | None, Option(help="Replace the derived bound.")] = None,
    allow_dirty_padding: Annotated[
        bool, Option("--allow-dirty-padding", help="Pass padding that is not zero.")
    ] = False,
    report: Annotated[Path | None, Option(help="Write a self-contained HTML page.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Judge a kernel's results. Exits with 1 if any fails, and with 2 on bad input."""
    from . import arguments, case_folders, display
    from .report import render

    with _engine(url, api_key) as engine:
        options: dict[str, Any] = {"precision": arguments.read_settings(precision, "--precision") or None}
        options |= {"rtol": rtol, "atol": atol, "allow_dirty_padding": allow_dirty_padding or None}
        options = {key: value for key, value in options.items() if value is not None} | {"maps": report is not None}
        if inputs:
            verdicts = [{"name": target, **arguments.judge_files(engine, target, inputs, attr, candidate, options)}]
        elif candidate or attr or not Path(target).is_dir():
            raise InvalidRequest(f"give a folder of cases alone, or an operator and its inputs. Got {target!r}.")
        else:
            verdicts = case_folders.judge_folder(Path(target), partial(engine.verify, **options))
        passed = all(verdict["passed"] for verdict in verdicts)
        if report:
            report.write_text(render(verdicts), "utf-8", errors="replace")
        if as_json:
            display.print_json(verdicts[0] if inputs else {"passed": passed, "cases": verdicts})
        else:
            display.print_verdicts(verdicts)
    raise typer.Exit(0 if passed else 1)


COMMANDS: list[Callable[..., None]] = [ops, run, cases, verify]
