"""What an ONNX file holds, how it would run, and where it loses accuracy."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rich.filesize import decimal

from tensorpost_kernels.importers.drift import drifts
from tensorpost_kernels.importers.onnx import import_model
from tensorpost_kernels.programs import Program
from tensorpost_tensors.dims import Spec, Symbol
from tensorpost_tensors.dtypes import Array, convert, is_float
from tensorpost_tensors.errors import InvalidRequest

from ..scheduler.warming import read_sizes
from .arguments import read_tensors
from .display import print_table

_LISTED = 20
_USUAL_SIZE = 32


def outline(file: Path) -> dict[str, Any]:
    program = Program(document := import_model(file))
    weights = document["constants"].values()
    size = {"nodes": len(document["nodes"]), "weights": sum(array.size for array in weights)}
    size |= {"weight_bytes": sum(array.nbytes for array in weights), "ready_bytes": program.ready_bytes}
    return program.describe() | {"size": size}


def _shown(spec: Mapping[str, Any]) -> str:
    if spec["shape"] is None:
        return "known in a run"
    return f"[{', '.join('?' if dim is None else str(dim) for dim in spec['shape'])}]"


def print_outline(report: Mapping[str, Any]) -> None:
    ports = [(side[:-1], name, spec) for side in ("inputs", "outputs") for name, spec in report[side].items()]
    print_table(["", "name", "dtype", "shape"], [(*port, spec["dtype"] or "", _shown(spec)) for *port, spec in ports])
    size = report["size"]
    print(f"\nSize: {size['weights']:,} weights in {decimal(size['weight_bytes'])}.", end=" ")
    print(f"Ready to run, it holds about {decimal(size['ready_bytes'])}.")
    steps = Counter((step["backend"], ", ".join(step["ops"])) for step in report["plan"] if not step["constant"])
    print(f"\nPlan: {size['nodes']:,} nodes, of which a run makes {steps.total():,} kernels.\n")
    print_table(["kernels", "back end", "operators"], [(count, *step) for step, count in steps.most_common()])


def _made_up(name: str, spec: Spec, sizes: Mapping[str, int], rng: np.random.Generator) -> Array:
    """Data that most models take: a batch of one, an empty cache, full masks, and tokens that any vocabulary has."""

    def usual(axis: int, dim: Symbol) -> int:
        is_cache = "past" in (dim.name or "") and "+" not in (dim.name or "")
        return sizes.get(dim.name or "", 0 if is_cache else _USUAL_SIZE if axis else 1)

    shape = [usual(axis, dim) if isinstance(dim, Symbol) else dim for axis, dim in enumerate(spec.shape)]
    if "mask" in name or "len" in name:
        return convert(np.ones(shape), spec.dtype)
    return convert(
        np.asarray(rng.standard_normal(shape) if is_float(spec.dtype) else rng.integers(0, 2, shape)), spec.dtype
    )


def accuracy(file: Path, words: list[str], sizes_text: str) -> dict[str, Any]:
    program = Program(import_model(file, fuse=False))  # A fused norm would hide an overflow that the file has.
    placeholders = program.graph.placeholders
    ports = [{"name": name, "kind": "required"} for name in placeholders]
    given, sizes = program.read_inputs(read_tensors(words, ports, "inputs")["inputs"])
    try:
        [asked] = read_sizes(sizes_text) or [{}]
    except ValueError:
        raise InvalidRequest(f"expected sizes such as batch=2,length=16, but got {sizes_text!r}.", "--sizes") from None
    if unknown := asked.keys() - program.graph.dimensions:
        names = ", ".join(sorted(filter(None, program.graph.dimensions))) or "none"
        raise InvalidRequest(f"no input has a dimension named {min(unknown)!r}. Their names are: {names}.", "--sizes")
    made, rng = {}, np.random.default_rng(0)
    for name, spec in placeholders.items():
        if name not in given:
            made[name] = _made_up(name, spec, asked | sizes, rng)
            sizes = program.read_inputs(given | made)[1]
    try:
        found = list(drifts(program, given | made))
    except InvalidRequest as error:
        cure = " Some inputs were made up: give real ones as NAME=FILE, or choose --sizes." * bool(made)
        raise InvalidRequest(f"{error}{cure}") from None
    return {
        "made_up": {name: list(array.shape) for name, array in made.items()},
        "overflows": [each._asdict() for each in found if each.overflows],
        "growth": [each._asdict() for each in found if each.grows and not each.lost],
        "outputs": [each._asdict() for each in found if each.value in program.graph.outputs],
    }


def print_accuracy(report: Mapping[str, Any]) -> None:
    def section(title: str, found: list[Any], columns: dict[str, str]) -> None:
        print(f"\n{title}" + f", the first {_LISTED} of {len(found)}" * (len(found) > _LISTED), end=":\n\n")
        rows = [[f"{x:.3g}" if isinstance(x := each[key], float) else x for key in columns.values()] for each in found]
        print_table(list(columns), rows[:_LISTED])

    print("\nAn error is the largest difference from float64, as a share of the tensor's largest magnitude.")
    if made := report["made_up"]:
        print("These inputs are made up, and real ones may show more:", ", ".join(f"{k} {v}" for k, v in made.items()))
    place = {"node": "node", "operator": "op", "dtype": "dtype"}
    if report["overflows"]:
        columns = place | {"not finite": "lost", "largest in float64": "largest"}
        section("Nodes at which values overflow", report["overflows"], columns)
    else:
        print("\nEvery value that is finite in float64 stays finite.")
    if growth := report["growth"]:
        worst = sorted(growth, key=lambda each: each["inherited"] - each["error"])
        section("Nodes at which the error grows most", worst, place | {"before": "inherited", "after": "error"})
    section("Outputs", report["outputs"], {"output": "value", "dtype": "dtype", "error": "error", "not finite": "lost"})
