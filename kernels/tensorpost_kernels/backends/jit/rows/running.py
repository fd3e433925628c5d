"""What kernels that work row by row share: the cut into tasks, and running sums and extremes."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Index, Value, Variable, constant, larger, loop, pieces, select, smaller
from tensorpost_kernels.codegen.vectors import LANES, Mask, any_lane, fold_lanes, masked, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import Array, DType

from ..runtime.launch import Task, Tasks, ceil_div
from ..runtime.tape import suits_other_sizes

_TASK_ELEMENTS = 32_768
TERMS_IN_A_RUN = 64
"""The most that one float32 accumulator takes in. Its error grows with each, and fastest when they are all equal."""


class Rows(NamedTuple):
    number: int
    length: int
    per_task: int


def cut_rows(shape: tuple[int, ...], axis: int, scratch: int = 0) -> tuple[Tasks, Rows]:
    """A row spans all axes from `axis` on."""
    return _cut(math.prod(shape[axis:]), scratch, math.prod(shape[:axis]))


def _cut(length: int, scratch: int, number: int) -> tuple[Tasks, Rows]:
    per_task = max(1, _TASK_ELEMENTS // max(length, LANES))
    return Tasks(ceil_div(number, per_task), 4 * number * length, scratch), Rows(number, length, per_task)


def may_be_recut(x: Array, axis: int) -> None:
    """For a launch that `cut_rows` has cut, with no scratch."""
    if axis == x.ndim - 1:
        suits_other_sizes(math.prod(x.shape[:-1]), partial(_cut, x.shape[-1], 0))


def input_bytes(call: Call) -> int:
    """The scratch of a kernel that reads its inputs in C order, and so may have to copy each."""
    return sum([size(spec.nbytes) for spec in call.inputs.values()])


def rows_of(task: Task, rows: Rows) -> Iterator[tuple[Value, Value]]:
    """The number of each of a task's rows, and the index of its first element."""
    for row in loop(task.number * rows.per_task, smaller((task.number + 1) * rows.per_task, rows.number)):
        yield row, row * rows.length


def row_sums(length: Index, terms: Callable[[Value, Mask], list[Value]], count: int = 1) -> list[Value]:
    """`count` sums along a row, in float64. `terms` gives the vectors to add, from an index and a mask."""
    totals = [Variable(constant(0, "float64")) for _ in range(count)]
    for start, terms_in_run in pieces(0, length, TERMS_IN_A_RUN * WIDE):
        runs = [Variable(constant(0, "float32", WIDE)) for _ in totals]
        for index, mask in vectors(start, start + terms_in_run, WIDE):
            for run, term in zip(runs, terms(index, mask), strict=True):
                run.value += masked(term, mask, 0)
        for total, run in zip(totals, runs, strict=True):
            total.value += cast(fold_lanes(run.value, Value.__add__), "float64")
    return [total.value for total in totals]


WIDE = 2 * LANES
"""Lanes for a running sum: with one register, each addition would wait for the one before."""


class Extreme:
    """A running maximum or minimum in each lane. NaN is tracked aside, which is cheaper than carrying it along."""

    def __init__(self, kind: Literal["max", "min"], dtype: DType = "float32", lanes: int = LANES) -> None:
        self._better, self._worst = (larger, -math.inf) if kind == "max" else (smaller, math.inf)
        self._best = Variable(constant(self._worst, dtype, lanes))
        # As integers, the magnitudes of NaNs are above all others. A mask would be repacked at every step.
        self._bits: DType = "int32" if dtype == "float32" else "int64"
        self._infinity = constant(math.inf, dtype).view(self._bits)
        self._greatest = Variable(constant(0, self._bits, lanes))

    def take(self, values: Value, mask: Mask = None) -> None:
        self._best.value = self._better(masked(values, mask, self._worst), self._best.value)
        self._greatest.value = larger(abs(values).view(self._bits), self._greatest.value)

    def in_each_lane(self) -> Value:
        return select(self._greatest.value > self._infinity, math.nan, self._best.value)

    def across_lanes(self) -> Value:
        any_nan = any_lane(self._greatest.value > self._infinity)
        return select(any_nan, math.nan, fold_lanes(self._best.value, self._better))
