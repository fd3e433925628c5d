"""The commands that judge a kernel: `cases` makes its test vectors, and `verify` judges its results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tensorpost_tensors.errors import InvalidRequest

from .offline import ApiKey, AsJson, Attrs, Inputs, Op, Outputs, Url, open_engine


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
    from . import arguments, case_folders, claims, display

    with open_engine(url, api_key) as engine:
        operator = engine.describe(op)
        options = {"seed": seed, "count": count, "dtype": dtype, "format": format, "vary": vary, "special": special}
        options |= {"errors": out is None if errors is None else errors}
        fixed = {"shapes": claims.read_shapes(operator, shape), "attrs": arguments.read_settings(attr, "--attr")}
        batch = engine.cases(op, **{key: value for key, value in (options | fixed).items() if value is not None})
        if output:
            batch = claims.keep_outputs(operator, batch, output)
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
    from . import arguments, case_folders, claims, display
    from .report import render

    with open_engine(url, api_key) as engine:
        options: dict[str, Any] = {"precision": arguments.read_settings(precision, "--precision") or None}
        options |= {"rtol": rtol, "atol": atol, "allow_dirty_padding": allow_dirty_padding or None}
        options = {key: value for key, value in options.items() if value is not None} | {"maps": report is not None}
        if inputs:
            verdicts = [{"name": target, **claims.judge_files(engine, target, inputs, attr, candidate, options)}]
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


COMMANDS: list[Callable[..., None]] = [cases, verify]
