"""What bounds a model's speed: the machine's multipliers and memory, and how evenly its plan shares out the work."""

import timeit
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import tensorpost_kernels
from tensorpost_kernels.backends.jit import groups, lowering, taping
from tensorpost_kernels.backends.jit.backend import JIT
from tensorpost_kernels.backends.jit.runtime import launch
from tensorpost_kernels.backends.jit.runtime.replay import Replay
from tensorpost_kernels.backends.jit.runtime.tape import Tape, record, submit
from tensorpost_kernels.codegen.dots import has_vnni
from tensorpost_kernels.codegen.ir import Value, Variable, loop, multiply_add
from tensorpost_kernels.codegen.vectors import LANES, Pointer
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.runtime.machine import set_threads, threads
from tensorpost_tensors import buffers
from tensorpost_tensors.dims import size

from .model_calls import ROWS

_CHAINS, _STEPS = 12, 10**7


@launch.NativeKernel
def _multiply_and_add(task: launch.Task, numbers: Pointer, steps: Value) -> None:
    factor, totals = numbers.load(0), [Variable(numbers.load(chain)) for chain in range(_CHAINS)]
    for _ in loop(steps):
        for total in totals:
            total.value = multiply_add(factor, factor, total.value)
    for chain, total in enumerate(totals):
        task.scratch.store(chain * LANES, total.value)


def peaks(name: str) -> Iterator[tuple[float, float]]:
    """At each turn, the most float32 operations in a second, and the most bytes read from main memory."""
    numbers, large = np.zeros(_CHAINS + LANES, np.float32), buffers.empty((2**14, 2**13), np.dtype(np.float32))
    large[...] = 1
    tasks = launch.Tasks(threads(), 2 * _CHAINS * LANES * _STEPS * threads(), _CHAINS * LANES)
    sums = [lambda axis=axis: tensorpost_kernels.run("reduce_sum", {"x": large}, {"dim": [axis]}) for axis in (0, 1)]
    while True:
        multiplying = min(timeit.repeat(lambda: _multiply_and_add(tasks, numbers, _STEPS), number=1, repeat=10))
        reading = min(seconds for add in sums for seconds in timeit.repeat(add, number=1, repeat=6))
        yield tasks.work / multiplying, large.nbytes / reading


class Needs(NamedTuple):
    """Of one call of a row. `balances` are the shares of so many cores that its tasks keep busy."""

    operations: float
    weight_bytes: int
    balances: list[float]


def plan(name: str, index: int, path: Path, core_counts: Sequence[int]) -> Iterator[Needs]:
    """Operations are those of products and attention alone. An 8-bit one counts half, or with VNNI a quarter."""
    run, runs = tensorpost_kernels.compile(path), []

    def noting(inputs: dict[str, Any]) -> list[Any]:
        runs.append(inputs)
        return list(run(inputs).values())

    with mock.patch.object(JIT, "lowering", wraps=JIT.lowering) as lower:
        next(ROWS[index].calls(noting))
    operations = weight_bytes = 0.0
    for outline, calls, _ in (each.args[0] for each in lower.call_args_list):
        for node, call in zip(outline.nodes, calls, strict=True):
            operations += _operations(call)
            fixed = [port for port, name in node.inputs.items() if _operations(call) and name in outline.fixed]
            weight_bytes += sum(call.inputs[port].nbytes for port in fixed)
    yield Needs(operations, int(weight_bytes), [_balance(path, runs[-1], cores) for cores in core_counts])


def _operations(call: Call) -> float:
    if call.operator.name == "attention":
        return 2.0 * size(call.inputs["query"].size + call.outputs["out"].size) * size(call.inputs["key"].shape[2])
    shares = {"matmul": 1, "conv2d": 1, "matmul_integer": 0.25 if has_vnni() else 0.5}
    return size(call.work) * shares.get(call.operator.name, 0)


def _balance(path: Path, inputs: dict[str, Any], cores: int) -> float:
    """A kernel lasts as long as its busiest thread, going by the work that it states. Nothing is timed."""
    launches_of: dict[Tape, list[tuple[int, int, int]]] = {}
    recorded: list[tuple[int, int, int]] = []

    def noting(*arguments: Any) -> Tape:
        recorded.clear()
        tape = record(*arguments)
        launches_of[tape] = [*recorded]
        return tape

    def note(address: int, tasks: int, work: int, workers: int, arguments: Any) -> None:
        recorded.append((tasks, work, workers))
        submit(address, tasks, work, 1, arguments)

    set_threads(cores)
    with (
        mock.patch.object(launch, "submit", note),
        mock.patch.object(groups, "record", noting),
        mock.patch.object(taping, "record", noting),
        mock.patch.object(taping, "can_be_recut", return_value=False),
        mock.patch.object(lowering, "Replay", wraps=Replay) as replays,
    ):
        tensorpost_kernels.compile(path)(inputs)
    launches = [each for call in replays.call_args_list for tape in call.args[1] for each in launches_of.get(tape, ())]
    longest = sum(work * launch.ceil_div(tasks, workers) / tasks for tasks, work, workers in launches)
    return float(sum(work for _, work, _ in launches) / cores / longest)
