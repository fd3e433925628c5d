"""What `run`, `profile` and `warm` take besides an operator: an ONNX file, a program's JSON, or a stored program."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tensorpost_kernels.importers.onnx import import_model
from tensorpost_kernels.programs import Profile, Program
from tensorpost_kernels.runtime.jobs import finish
from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest, NotFound
from tensorpost_tensors.names import Names

from ..scheduler import warming
from .arguments import IN_PROCESS, read_tensors
from .tensor_files import bad_file, read_json

_SIDES = ("inputs", "outputs")

Ran = tuple[dict[str, Any], dict[str, Any] | None]
"""A run's outputs, and its profile if it asked for one."""


class Model(NamedTuple):
    """`run` takes the inputs, the back end, the outputs wanted, and whether to profile."""

    description: Mapping[str, Any]
    run: Callable[[Mapping[str, Any], str, Sequence[str] | None, bool], Ran]

    def read_request(self, words: Sequence[str] | None) -> Mapping[str, Any]:
        inputs, outputs = ([{"name": name, "kind": "required"} for name in self.description[side]] for side in _SIDES)
        keys = Names("key of a request", ["inputs", "backend", "outputs"])
        return keys.rekey(read_tensors(words or (), inputs, "inputs", others=outputs))

    def ones(self, sizes: str) -> list[dict[str, Array]]:
        """Inputs full of ones, for each group of a text such as `length=16;length=128`."""
        specs = {name: Spec(spec["dtype"], tuple(spec["shape"])) for name, spec in self.description["inputs"].items()}
        try:
            return [warming.ones(warming.shapes_at(specs, group)) for group in warming.read_sizes(sizes or "true")]
        except InvalidRequest as error:
            raise InvalidRequest(error.detail, "--sizes", code=error.code) from None


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def is_file(target: str) -> bool:
    """Whether it is meant as a file. A stored name has no slash, and a file called `add` hides no operator."""
    return "/" in target or target.lower().endswith((".onnx", ".json")) or ("." in target and os.path.isfile(target))


def read_document(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise bad_file(path, "No such file.")
    if not is_json(path):
        return import_model(path)
    if not isinstance(document := read_json(path), dict):
        raise bad_file(path, 'a program is an object with "placeholders", "nodes" and "outputs".')
    return document


def open_model(engine: Any, target: str) -> Model:
    """The model in the file `target`, or else the program that the engine's server stores under that name."""
    if not is_file(target):
        if engine is IN_PROCESS:
            raise NotFound(f"{target!r} is no .onnx or .json file. For a stored program, give its server's --url.")
        return Model(engine.get_program(target), partial(_on_server, engine, target))
    program = Program(read_document(Path(target)))
    run = partial(_in_process, program) if engine is IN_PROCESS else partial(_on_server, engine, program.document)
    return Model(program.describe(), run)


def _in_process(program: Program, inputs: object, backend: str, outputs: object, profiled: bool) -> Ran:
    profile = Profile() if profiled else None
    results = finish(program.prepare(inputs, backend, outputs, profile))
    return results, profile.document() if profile else None


def _on_server(client: Any, program: object, inputs: object, backend: str, outputs: object, profiled: bool) -> Ran:
    results = client.run_program(program, inputs, backend, outputs, profile=profiled)
    return dict(results), results.profile
