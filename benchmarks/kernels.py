"""Times kernels, a fused program and ResNet-18 beside PyTorch and ONNX Runtime: `python -m benchmarks.kernels`."""

import argparse
import contextlib
import re
import statistics

import numpy as np

from tensorpost_tensors.dtypes import Array

from . import KEEP_FREED_MEMORY
from .contestants import Contestant
from .kernel_calls import PEERS, turns
from .kernels_report import Row, summary, write
from .workloads import Workload, workloads


def _check_agreement(workload: Workload, name: str, got: list[Array], ours: list[Array]) -> None:
    for result, expected in zip(got, ours, strict=True):
        # Sums differ by their order, and a quantiser that multiplies by a reciprocal may be off by one.
        is_quantized = workload.op == "dynamic_quant" and expected.ndim == 2
        tolerance = 1 if is_quantized else 1e-4 * np.abs(expected).max()
        np.testing.assert_allclose(result, expected, 0, tolerance, err_msg=f"{name} disagrees on {workload.title}")


def measure(index: int, workload: Workload, contestants: list[Contestant], rounds: int) -> Row:
    results = {contestant.name: contestant.start(turns, index) for contestant in contestants}
    able = [contestant for contestant in contestants if results[contestant.name]]
    for contestant in able:
        _check_agreement(workload, contestant.name, results[contestant.name] or [], results["auto"] or [])
    seconds: dict[str, list[float]] = {contestant.name: [] for contestant in able}
    for _ in range(rounds):
        for contestant in able:
            seconds[contestant.name] += contestant.take_turn()
    return Row(workload, {name: 1000 * statistics.median(times) for name, times in seconds.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="time only the workloads whose section or title match"
    )
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--also", action="append", default=[], metavar="BACKEND", help="time this back end of ours too")
    parser.add_argument("--write", action="store_true", help="put the tables and the chart into docs/speed.md")
    options = parser.parse_args()
    if options.write and options.only:
        parser.error("--write needs the whole benchmark")
    rows = []
    with contextlib.ExitStack() as stack:
        contestants = [
            stack.enter_context(contextlib.closing(Contestant(name, KEEP_FREED_MEMORY if name in PEERS else {})))
            for name in ("auto", *PEERS, *options.also)
        ]
        for index, workload in enumerate(workloads()):
            if re.search(options.only, f"{workload.section} {workload.title}"):
                rows.append(row := measure(index, workload, contestants, options.rounds))
                times = "  ".join(f"{name} {milliseconds:7.3f}" for name, milliseconds in row.milliseconds.items())
                print(f"{workload.title:56} {row.ratio:5.2f}x   {times}", flush=True)
    print("", *summary(rows), sep="\n")
    if options.write:
        write(rows)


if __name__ == "__main__":
    main()
