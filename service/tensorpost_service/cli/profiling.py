"""`tensorpost profile`: where the time of a model's run goes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tensorpost_tensors.errors import InvalidRequest

from .offline import ApiKey, AsJson, BackendName, Inputs, Url, open_engine

Step = Mapping[str, Any]


def profile(
    model: Annotated[str, Argument(help="An ONNX file, a program's JSON, or with --url a stored program.")],
    inputs: Inputs = None,
    sizes: Annotated[str, Option(help="With no inputs, run on ones of these sizes, as in batch=1,length=16.")] = "",
    repeat: Annotated[int, Option(min=1, help="How many runs follow the first. The median one is shown.")] = 5,
    top: Annotated[int, Option(min=1, help="How many steps to print.")] = 15,
    trace: Annotated[Path | None, Option("--trace", "--out", "-o", help="Write a trace that Perfetto opens.")] = None,
    backend: BackendName = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Run a model, and print its costliest steps."""
    from . import display, models

    with open_engine(url, api_key) as engine:
        if (inputs and sizes) or ";" in sizes:
            raise InvalidRequest("give either inputs, or one group of sizes.", "--sizes")
        opened = models.open_model(engine, model)
        request: Mapping[str, Any] = opened.read_request(inputs) if inputs else {"inputs": opened.ones(sizes)[0]}
        arguments = request["inputs"], backend or request.get("backend", "auto"), request.get("outputs")
        first, *later = (opened.run(*arguments, True)[1] or {} for _ in range(1 + repeat))
        steps = sorted((each["steps"] for each in later), key=_total)[repeat // 2]
        if trace:
            trace.write_text(json.dumps(_trace(model, steps)))
        if as_json:
            display.print_json(first | {"steps": steps})
            return
        total, costliest = _total(steps), sorted(steps, key=lambda step: -step["ms"])[:top]
        rows = [(f"{step['ms']:.3f}", f"{step['ms'] / (total or 1):.0%}", *_described(step)) for step in costliest]
        display.print_table(["ms", "share", "operators", "back end", "node", "input shapes"], rows)
        once = ", ".join(f"{ms:.1f} ms {key.removesuffix('_ms')}" for key, ms in first.items() if key.endswith("_ms"))
        print(f"\nAll {len(steps)} steps took {total:.3f} ms. The first run also spent {once}.")
        print(f"Open {trace} in Perfetto." if trace else "For a timeline, add --trace trace.json.")


def _total(steps: list[Step]) -> float:
    return float(sum(step["ms"] for step in steps))


def _described(step: Step) -> tuple[str, ...]:
    shapes = " ".join("x".join(map(str, shape)) or "scalar" for shape in step["shapes"]["inputs"])
    return " ".join(step["ops"]), step["backend"], str(step.get("name", step["nodes"][0])), shapes


def _trace(model: str, steps: list[Step]) -> dict[str, Any]:
    """In the Trace Event Format. Its microseconds are whole here, or rounding would make neighbours overlap."""
    track = {"pid": 1, "tid": 1}
    events: list[dict[str, Any]] = [{"ph": "M", "name": "thread_name", "args": {"name": model}, **track}]
    elapsed = 0.0
    for step in steps:
        start, end = round(elapsed), round(elapsed := elapsed + 1000 * step["ms"])
        span = {"ph": "X", "ts": start, "dur": end - start, **track}
        events.append({"name": " ".join(step["ops"]), "cat": step["backend"], "args": step, **span})
    return {"traceEvents": events}


COMMANDS = [profile]
