"""The commands that judge a kernel: `cases` makes its test vectors, and `verify` judges its results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tensorpost_tensors.errors import InvalidRequest

from .offline import ApiKey, AsJson, Attrs, Inputs, Outputs, Url, open_engine

_TARGET = "An operator, or a program in a .json or .onnx file"


def cases(
    op: Annotated[str | None, Argument(metavar="OP_OR_PROGRAM", help=f"{_TARGET}.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="A new folder for a manifest and raw .bin files.")] = None,
    seed: int = 0,
    count: Annotated[int | None, Option(help="How many cases, if not 24.")] = None,
    dtype: Annotated[str | None, Option(help="Only this dtype.")] = None,
    shape: Annotated[list[str] | None, Option(metavar="[NAME=]4x37", help="Fix an input's shape.")] = None,
    size: Annotated[list[str] | None, Option(metavar="NAME=SIZE", help="Fix a program's named dimension.")] = None,
    attr: Attrs = None,
    format: Annotated[str | None, Option(help="Lay tensors out in this memory format.")] = None,
    vary: Annotated[str | None, Option(help="Only these attributes and optional inputs leave their defaults.")] = None,
    always: Annotated[str | None, Option(help="Every case has these optional inputs.")] = None,
    special: Annotated[bool, Option(help="Include NaN, infinity, subnormals and extreme values.")] = True,
    errors: Annotated[
        bool | None, Option(help="Include invalid calls. They are left out of a folder by default.")
    ] = None,
    output: Outputs = None,
    clear: Annotated[
        Path | None,
        Option(metavar="DIR", help="Only delete the results that a kernel wrote into this folder of cases."),
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Make seeded test vectors for an operator or a program."""
    from tensorpost_tensors.reports import describe_call

    from . import arguments, case_folders, claims, display

    with open_engine(url, api_key) as engine:
        if clear and not (op or out):
            print(f"Deleted {case_folders.clear_results(clear)} results from {clear}.")
            return
        if clear or not op:
            raise InvalidRequest("give an operator or a program, or else --clear DIR alone.")
        subject, described, program = claims.Target.read(engine, op)
        options = {"seed": seed, "count": count, "dtype": dtype, "format": format, "vary": vary, "always": always}
        options |= {"special": special, "errors": not (out or program) if errors is None else errors}
        fixed = {"shapes": claims.read_shapes(described, shape), "attrs": arguments.read_settings(attr, "--attr")}
        fixed = {
            key: value for key, value in (fixed | {"sizes": arguments.read_settings(size, "--size")}).items() if value
        }
        batch = engine.cases(subject, **{key: value for key, value in options.items() if value is not None}, **fixed)
        if output:
            batch = claims.keep_outputs(described, batch, output)
        if out:
            defaults = {each["name"]: each["default"] for each in described["attrs"] if each["default"] is not None}
            case_folders.write_folder(out, batch, defaults, format, program and subject)
        if as_json:
            display.print_json(batch)
        elif out:
            print(f"Wrote {len(batch)} cases to {out}. Write each result where manifest.txt says, then run:")
            print(f"  tensorpost verify {out}")
        else:
            rows = [(case["name"], describe_call(case["inputs"], case["attrs"])) for case in batch]
            display.print_table(["case", "shapes and attributes"], rows)


def verify(
    target: Annotated[str, Argument(metavar="TARGET", help=f"{_TARGET}, or a folder made by `cases --out`.")],
    inputs: Inputs = None,
    candidate: Annotated[
        list[str] | None,
        Option("--candidate", "-c", metavar="NAME=FILE", help="An output to judge, given like an input."),
    ] = None,
    attr: Attrs = None,
    precision: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Say how the kernel computes, as in intermediates=bf16 or chip=hopper."),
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
    from tensorpost_tensors.reports import render

    from . import arguments, case_folders, claims, display

    with open_engine(url, api_key) as engine:
        options: dict[str, Any] = {"precision": arguments.read_settings(precision, "--precision") or None}
        options |= {"rtol": rtol, "atol": atol, "allow_dirty_padding": allow_dirty_padding or None}
        options = {key: value for key, value in options.items() if value is not None} | {"maps": report is not None}
        if inputs:
            verdicts = [claims.judge_files(engine, target, inputs, attr, candidate, options)]
        elif candidate or attr or not Path(target).is_dir():
            raise InvalidRequest(
                f"give a folder of cases alone, or an operator or a program and its inputs. Got {target!r}."
            )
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


COMMANDS: list[Callable[..., None]] = [cases, verify]
