"""`tensorpost inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tensorpost_tensors.errors import InvalidRequest

from .offline import AsJson, Inputs, open_engine


def inspect(
    file: Annotated[Path, Argument(help="An ONNX file.")],
    inputs: Inputs = None,
    accuracy: Annotated[
        bool, Option("--accuracy", help="Also run it beside float64. Inputs that are not given are made up.")
    ] = False,
    sizes: Annotated[str, Option(metavar="DIM=N,...", help="The dimensions of the inputs that are made up.")] = "",
    as_json: AsJson = False,
) -> None:
    """Show a model's inputs, outputs, size and plan without running it, or list all that keeps it from running."""
    from . import display, inspection

    with open_engine(None, None):
        if (inputs or sizes) and not accuracy:
            raise InvalidRequest("inputs and --sizes are only used in a run. Add --accuracy.")
        try:
            report = inspection.outline(file)
        except InvalidRequest as refusal:
            if refusal.code != "unsupported_model":
                raise
            display.print_json(refusal.problem()) if as_json else print(f"{file}: {refusal}")
            raise Exit(1) from None
        if not as_json:
            inspection.print_outline(report)
        if accuracy:
            report["accuracy"] = inspection.accuracy(file, inputs or [], sizes)
        if as_json:
            display.print_json(report)
        elif accuracy:
            inspection.print_accuracy(report["accuracy"])


COMMANDS = [inspect]
