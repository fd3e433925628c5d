"""`tensorpost selftest`."""

import contextlib
import textwrap
from typing import Annotated

import typer
from typer import Option

from tensorpost_tensors.errors import InvalidRequest

from .offline import AsJson, open_engine


def selftest(
    backend: Annotated[str | None, Option(help="The back end to test.", show_default="jit")] = None,
    simulate: Annotated[bool, Option("--simulate", help="Test cuda on a simulated card, with no GPU.")] = False,
    count: Annotated[int, Option(min=1, max=1000, help="Cases for each operator.")] = 4,
    seed: Annotated[int, Option(min=0, help="Another seed gives other cases.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Run test vectors and a few small models on a back end, and judge the results. Exit with 1 if any is wrong."""
    from rich.console import Console

    from tensorpost_kernels import verification
    from tensorpost_kernels.backends.cuda import on_card
    from tensorpost_kernels.backends.cuda.simulator import Simulator

    from . import display

    name, outcomes = (backend or ("cuda" if simulate else "jit")).lower(), []
    with open_engine(None, None), Console(stderr=True).status("Testing") as progress:
        if simulate and name != "cuda":
            raise InvalidRequest(f"only cuda has a simulator. Leave out --simulate to test {name}.")
        with on_card(Simulator()) if simulate else contextlib.nullcontext():
            for outcome in verification.selftest(name, count, seed):
                progress.update(outcome.name)
                outcomes.append(outcome)
    counts = {status: sum(each.status == status for each in outcomes) for status in ("passed", "failed", "declined")}
    if as_json:
        others = [each._asdict() for each in outcomes if each.status != "passed"]
        display.print_json({"backend": name, "simulated": simulate, **counts, "cases": others})
    else:
        for each in outcomes:
            if each.status == "failed":
                typer.echo(f"{each.name} failed:\n{textwrap.indent(each.reason, '  ')}")
        title = f"{name}, simulated" if simulate else name
        typer.echo(f"{title}: {', '.join(f'{number} {status}' for status, number in counts.items())}")
    if counts["failed"] or not counts["passed"]:
        raise typer.Exit(1)


COMMANDS = [selftest]
