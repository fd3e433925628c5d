"""Times verdicts on a large product and on attention, each as a multiple of computing it once in float64 with NumPy.

Run `python -m benchmarks.verdicts_cost`.
"""

import argparse
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.runtime.jobs import finish
from tensorpost_kernels.verification import prepare_verdict
from tensorpost_tensors.dtypes import Array, DType, convert

from . import verdicts_programs as programs
from .pages import table


class Workload(NamedTuple):
    subject: Any
    shapes: Mapping[str, tuple[int, ...]]
    dtype: DType
    compute: Callable[..., Array]
    repeats: int
    precision: Any = None
    sound: bool = True


def _attention(q: Array, k: Array, v: Array) -> Array:
    scores = q @ k.mT / np.sqrt(q.shape[-1])
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True) @ v)


_FACTORS, _HEADS = dict.fromkeys("xy", (2048, 2048)), dict.fromkeys(["query", "key", "value"], (1, 8, 1024, 64))
WORKLOADS = {
    "product-float32": Workload("matmul", _FACTORS, "float32", np.matmul, 5),
    "product-bfloat16": Workload("matmul", _FACTORS, "bfloat16", np.matmul, 5),
    "product-tf32": Workload("matmul", _FACTORS, "float32", np.matmul, 3, {"multiply": "tf32"}),
    "product-that-fails": Workload("matmul", _FACTORS, "float32", np.matmul, 3, sound=False),
    "attention": Workload("attention", _HEADS, "bfloat16", _attention, 1),
    "attention-program": Workload(programs.attention, _HEADS, "bfloat16", _attention, 1),
}


def _seconds(work: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(repeats))


def _row(name: str, workload: Workload, *, memory: bool) -> list[str]:
    rng = np.random.default_rng(0)
    inputs = {name: convert(rng.standard_normal(shape), workload.dtype) for name, shape in workload.shapes.items()}
    doubles = [array.astype(np.float64) for array in inputs.values()]
    subject = workload.subject if isinstance(workload.subject, str) else workload.subject(inputs, causal=False)
    out = convert(workload.compute(*doubles), workload.dtype)
    out[..., -64:, -64:] *= workload.sound
    request = {"inputs": inputs, "candidate": {"out": out}, "precision": workload.precision}

    def judge() -> None:
        assert finish(prepare_verdict(subject, request))["passed"] == workload.sound

    if memory:
        tracemalloc.start()
        judge()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [name, str(peak >> 20), str(prepare_verdict(subject, request).cost.scratch_bytes >> 20)]
    plain, verdict = _seconds(lambda: workload.compute(*doubles), 5), _seconds(judge, workload.repeats)
    return [name, f"{plain:.3f}", f"{verdict:.2f}", f"{verdict / plain:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(WORKLOADS)}")
    parser.add_argument("--memory", action="store_true", help="measure memory in place of time")
    arguments = parser.parse_args()
    rows = [_row(name, WORKLOADS[name], memory=arguments.memory) for name in arguments.names or WORKLOADS]
    figures = ["peak MiB", "MiB admitted"] if arguments.memory else ["float64 s", "verdict s", "ratio"]
    print(*table(["verdict on", *figures], rows), sep="\n")


if __name__ == "__main__":
    main()
