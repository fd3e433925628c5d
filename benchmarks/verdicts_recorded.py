"""Scores the verdict on recorded results of GPU kernels, each described only by what its author would declare.

Run `python -m benchmarks.verdicts_recorded FOLDER`. tests/kernels/verification/recorded/README.md has the format.
It exits with 1 if a sound result fails, or if more than 3% of the faults that are not marked subtle pass.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgpack

from tensorpost import ProgramBuilder
from tensorpost_kernels import verify
from tensorpost_tensors.values import read_tensor
from tensorpost_tensors.verdicts import Verdict

from . import verdicts_programs as programs
from .pages import table

_MOST_MISSED = 0.03
_ACCUMULATORS = {
    "float32": {},
    "float16": {"accumulate": "float16"},
    "tensor_core": {"chip": "hopper"},
    "fp8_tensor_core_promoted": {"chip": "hopper"},
    "fp8_tensor_core": {"chip": "hopper-fast"},
}

Record = Mapping[str, Any]


def records(folder: Path) -> Iterator[Record]:
    for path in sorted(folder.glob("*.msgpack")):
        for problem in msgpack.unpackb(path.read_bytes())["problems"]:
            yield from (problem | result | {"family": path.stem} for result in problem["results"])


def _precision(facts: Mapping[str, str]) -> dict[str, str]:
    cut = {"multiply": "tf32"} if facts["inputs"] == "tf32" else {}
    return {key: facts[key] for key in ("intermediates", "functions")} | cut | _ACCUMULATORS[facts["accumulator"]]


def _rotary(inputs: Mapping[str, Any], interleaved: bool) -> dict[str, Any]:
    p = ProgramBuilder()
    x, positions, frequencies = programs.placeholders(p, inputs)
    angles = p.ops.reshape(p.ops.cast(positions, out_dtype="float32"), shape=[-1, 1]) * frequencies
    heads = p.ops.reshape(x, shape=[1, 1, *inputs["x"].shape])
    turned = p.ops.rotary_embedding(heads, p.ops.cos(angles), p.ops.sin(angles), interleaved=interleaved)
    return p.build(out=p.ops.reshape(turned, shape=inputs["x"].shape))


def _subject(record: Record, inputs: Mapping[str, Any], *, spelled_out: bool) -> tuple[Any, Any]:
    """The operator or the program that states a record's maths, and the attributes."""
    attrs = record["attrs"]
    match record["op"] or record["family"]:
        case "accumulation" | "fp8_matmul":
            return "scaled_matmul", {"transpose_y": True, "out_dtype": record["outputs"]["out"]["dtype"]}
        case "fp8_cast":
            saturate = record["precision"].get("overflow", "saturate") == "saturate"
            return "cast", {"out_dtype": record["outputs"]["out"]["dtype"], "saturate": saturate}
        case "attention" if spelled_out:
            return programs.attention(inputs, causal=attrs["causal"]), None
        case "attention":
            return "attention", {"scale": attrs["scale"], "causal": "top_left" if attrs["causal"] else "none"}
        case "add_rms_norm" if spelled_out:
            return programs.add_rms_norm(inputs), None
        case "rotary":
            return _rotary(inputs, attrs["interleaved"]), None
        case "swiglu":
            return programs.swiglu(inputs), None
        case "mlp":
            return programs.mlp(inputs), None
        case op:
            return op, attrs


def judge(record: Record, *, spelled_out: bool = False) -> Verdict:
    """With `spelled_out`, a fused operator is stated as a program of plain ones."""
    inputs = {name: read_tensor(tensor, name) for name, tensor in record["inputs"].items()}
    subject, attrs = _subject(record, inputs, spelled_out=spelled_out)
    return verify(subject, inputs, record["outputs"], attrs, precision=_precision(record["precision"]), hints=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("families", nargs="*", help="the files to read, if not all")
    parser.add_argument("--spelled-out", action="store_true", help="state attention and add_rms_norm as programs")
    arguments = parser.parse_args()
    counts: dict[str, Counter[tuple[str, bool]]] = {}
    notes, most_used = [], (0.0, "")
    for record in records(arguments.folder):
        if record["family"] in arguments.families or not arguments.families:
            verdict = judge(record, spelled_out=arguments.spelled_out)
            kind = "sound" if record["sound"] else "subtle" if record["subtle"] else "fault"
            counts.setdefault(record["family"], Counter())[kind, verdict.passed] += 1
            if kind != "subtle" and verdict.passed != record["sound"]:
                warned = ", with a warning" * bool(verdict["warnings"])
                notes.append(f"{'passed' if verdict else 'failed'}: {record['name']}, at {verdict['used']:.2f}{warned}")
            most_used = max(most_used, (verdict["used"] * record["sound"], record["name"]))
    if not counts:
        sys.exit(f"{arguments.folder} has no records.")
    total = sum(counts.values(), Counter())
    columns = [("sound", False), ("fault", True), ("subtle", True)]
    rows = [
        [name, *(f"{each[kind, bad]} of {each[kind, True] + each[kind, False]}" for kind, bad in columns)]
        for name, each in (counts | {"**all**": total}).items()
    ]
    print(*table(["kernels", "sound failed", "faults passed", "subtle faults passed"], rows), "", *notes, sep="\n")
    print(f"The sound result nearest its limit is {most_used[1]}, at {most_used[0]:.2f}.")
    faults = total["fault", True] + total["fault", False]
    sys.exit(bool(total["sound", False]) or total["fault", True] > _MOST_MISSED * faults)


if __name__ == "__main__":
    main()
