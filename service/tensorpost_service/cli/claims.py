"""The requests that the arguments of `cases` and `verify` spell."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tensorpost_kernels.programs import Program
from tensorpost_kernels.verification.options import read_sizes
from tensorpost_kernels.verification.unrolling import unrolled
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.names import Names
from tensorpost_tensors.reports import describe_call

from . import models
from .arguments import merged, read_request, read_tensors

_OTHER_KEYS = ["candidate", "precision", "rtol", "atol", "allow_dirty_padding", "runs", "seed"]


class Target(NamedTuple):
    """An operator or a program. `subject` is what the engine takes, and `described` is like an operator's metadata."""

    subject: Any
    described: Mapping[str, Any]
    program: Program | None = None

    @classmethod
    def read(cls, engine: Any, word: str) -> "Target":
        if not models.is_file(word):
            return cls(word, engine.describe(word))
        program = Program(models.read_document(Path(word)))
        graph = program.graph
        values = dict.fromkeys([*graph.outputs, *(name for node in graph.nodes for name in node.writes)])
        inputs, outputs = (
            [{"name": name, "kind": "required"} for name in names] for names in (graph.placeholders, values)
        )
        return cls(program.document, {"inputs": inputs, "outputs": outputs, "attrs": []}, program)

    def output_specs(self, engine: Any, request: Mapping[str, Any]) -> Mapping[str, Any]:
        if self.program is None:
            return dict(engine.infer(self.subject, request["inputs"], request["attrs"])["outputs"])
        given = self.program.graph.placeholders.keys() <= request["inputs"].keys()
        specs = unrolled(self.program, request["inputs"], self.program.graph.outputs).specs if given else {}
        return {name: spec.document() for name, spec in specs.items()}


def judge_files(
    engine: Any,
    word: str,
    inputs: Sequence[str],
    attrs: Sequence[str] | None,
    candidate: Sequence[str] | None,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """The verdict, with a `name` and a line that describes the `call`."""
    target = Target.read(engine, word)
    ports = target.described
    request = read_request(ports, inputs, attrs, _OTHER_KEYS)
    specs = target.output_specs(engine, request)
    given = read_tensors(candidate or (), ports["outputs"], "candidate", specs, ports["inputs"])["candidate"]
    request["candidate"] = merged(request.get("candidate"), given, "candidate")
    verdict = engine.verify(target.subject, **request | {"attrs": request["attrs"] or None} | dict(options))
    return {"name": word, **verdict, "call": describe_call(request["inputs"], request["attrs"])}


def read_shapes(operator: Mapping[str, Any], words: Sequence[str] | None) -> dict[str, Any]:
    """Shapes given as NAME=4x37, or without names in the order of the inputs. A list input may have several."""
    kinds = {port["name"]: port["kind"] for port in operator["inputs"]}
    shapes: dict[str, Any] = {}
    for word in words or ():
        key, _, text = word.rpartition("=")
        unfixed = [name for name in kinds if name not in shapes or kinds[name] == "list"] or [*kinds, word]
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
