"""The requests that the arguments of `cases` and `verify` spell."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorpost_kernels.verification.options import read_sizes
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.names import Names

from .arguments import merged, read_request, read_tensors


def judge_files(
    engine: Any,
    op: str,
    inputs: Sequence[str],
    attrs: Sequence[str] | None,
    candidate: Sequence[str] | None,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    operator = engine.describe(op)
    request = read_request(operator, inputs, attrs, ["candidate", "precision", "rtol", "atol", "allow_dirty_padding"])
    specs = engine.infer(op, request["inputs"], request["attrs"])["outputs"]
    given = read_tensors(candidate or (), operator["outputs"], "candidate", specs, operator["inputs"])["candidate"]
    request["candidate"] = merged(request.get("candidate"), given, "candidate")
    return dict(engine.verify(op, **request | dict(options)))


def read_shapes(operator: Mapping[str, Any], words: Sequence[str] | None) -> dict[str, Any]:
    """Shapes given as NAME=4x37, or without names in the order of the inputs. A list input may have several."""
    kinds = {port["name"]: port["kind"] for port in operator["inputs"]}
    shapes: dict[str, Any] = {}
    for word in words or ():
        key, _, text = word.rpartition("=")
        unfixed = [name for name in kinds if name not in shapes or kinds[name] == "list"] or [*kinds]
        name, shape = Names("input", kinds).match(key or unfixed[0], "--shape"), list(read_sizes(text, "--shape"))
        if kinds[name] == "list":
            shapes.setdefault(name, []).append(shape)
        else:
            shapes = merged(shapes, {name: shape}, "--shape")
    return shapes


def keep_outputs(operator: Mapping[str, Any], cases: Sequence[Any], wanted: Sequence[str]) -> list[Any]:
    """The cases with only the outputs wanted, and without those that have none of them."""
    names = Names("output", [port["name"] for port in operator["outputs"]])
    kept = {names.match(name, "--output") for name in wanted}
    for case in cases:
        for name in case.get("outputs", {}).keys() - kept:
            del case["outputs"][name]
    if not any(case.get("outputs") for case in cases):
        raise InvalidRequest(f"with these attributes no case has the output {', '.join(kept)}.", "--output")
    return [case for case in cases if case.get("error") or case["outputs"]]
