"""Sums, means and extremes over any axes.

One pass shortens an axis by a bounded factor, into float32 partial results, and passes repeat until one result is left.
So no accumulator takes in many terms, long axes are shared among threads, and the order depends only on the shape.
"""

import itertools
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from tensorpost_kernels.codegen.ir import Value, Variable, constant, intrinsic, loop, smaller, unravel
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer, fold_lanes, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators import reduce
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import Array, DType

from ..backend import SINGLES, is_empty, too_small
from ..groups import call_kernel
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div
from ..runtime.tape import empty
from .running import TERMS_IN_A_RUN, Extreme

_TASK_ELEMENTS = 65_536
_ROW_LANES = 4 * LANES
_STRIP_COLUMNS = 2048  # their running results stay in the first-level cache
_AHEAD = 2048  # how far a row is read ahead
_ROWS_AT_ONCE = 8
_ROWS_IN_A_RUN = 256  # as eight at a time are added first, a running sum takes in an eighth of that many terms

_KINDS = {reduce.reduce_sum: "sum", reduce.reduce_mean: "mean", reduce.reduce_max: "max", reduce.reduce_min: "min"}


class _Pass(NamedTuple):
    """Reduces `[outer, length, inner]` to `[outer, ceil(length / run), inner]`. A task does `batch` of the `jobs`."""

    length: Any
    inner: Any
    run: Any
    jobs: Any
    batch: Any


def _scratch(call: Call) -> int:
    return 8 * size(call.inputs["x"].size)


def _declines(call: Call) -> str | None:
    if call.inputs["x"].dtype != call.outputs["out"].dtype and call.outputs["out"].dtype != "float32":
        return "it does not round each element to out_dtype"
    return is_empty(call)


@call_kernel(*_KINDS, dtypes=SINGLES, declines=_declines, declines_auto=too_small, scratch=_scratch)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    x, spec = inputs["x"], call.outputs["out"]
    reduced = reduce_axes(x, call.attrs["reduction"].axes(x.ndim), _KINDS[call.operator], spec.dtype)
    return {"out": contiguous(reduced).reshape(spec.shape)}


def reduce_axes(x: Array, axes: tuple[int, ...], kind: str, dtype: DType) -> Array:
    """The "sum", "mean", "max" or "min" of a tensor that is not empty, with `axes` kept. Any strides do."""
    order = list(range(x.ndim)) if x.flags.c_contiguous else sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    values, count = contiguous(x.transpose(order)), math.prod(x.shape[axis] for axis in axes)
    alike = itertools.groupby((axis for axis in order if x.shape[axis] > 1), key=lambda axis: axis in axes)
    spans = [(is_reduced, math.prod(x.shape[axis] for axis in span)) for is_reduced, span in alike]
    extents = [extent for _, extent in spans]
    for index in reversed([index for index, (is_reduced, _) in enumerate(spans) if is_reduced]):
        while extents[index] > 1:
            outer, inner = math.prod(extents[:index]), math.prod(extents[index + 1 :])
            lanes, run = _along_rows(extents[index], kind) if inner == 1 else (LANES, _ROWS_IN_A_RUN)
            length, extents[index] = extents[index], ceil_div(extents[index], run)
            is_last = math.prod(extents) * count == x.size
            source, values = values, empty(extents, dtype if is_last else "float32")
            jobs = outer * extents[index] * ceil_div(inner, _STRIP_COLUMNS)
            batch = max(1, _TASK_ELEMENTS // (min(length, run) * min(inner, _STRIP_COLUMNS) + LANES))
            tasks = Tasks(ceil_div(jobs, batch), source.size, 0 if inner == 1 else _STRIP_COLUMNS)
            kernel = partial(_reduce_rows, lanes=lanes) if inner == 1 else _reduce_columns
            step, divisor = _Pass(length, inner, run, jobs, batch), count if is_last and kind == "mean" else 1
            kernel(tasks, source, values, step, float(divisor), kind=kind.replace("mean", "sum"))
    kept = [1 if axis in axes else x.shape[axis] for axis in order]
    return contiguous(values, dtype).reshape(kept).transpose([order.index(axis) for axis in range(x.ndim)])


def _along_rows(length: int, kind: str) -> tuple[int, int]:
    """The lanes of the running result, and how many elements one job takes in."""
    lanes = _ROW_LANES if length >= 2 * _ROW_LANES else LANES  # folding many would take longer than a short row
    if kind in ("max", "min"):
        return lanes, _TASK_ELEMENTS
    if length > 2 * TERMS_IN_A_RUN * lanes:  # which may spare a second pass
        lanes *= 2
    return lanes, 2 * TERMS_IN_A_RUN * lanes


@NativeKernel
def _reduce_rows(task: Task, x: Pointer, out: Pointer, step: _Pass, divisor: Value, *, kind: Any, lanes: int) -> None:
    for job in loop(task.number * step.batch, smaller((task.number + 1) * step.batch, step.jobs)):
        row, part = unravel(job, [ceil_div(step.length, step.run)])
        start = row * step.length + part * step.run
        total, extreme = Variable(constant(0, "float32", lanes)), Extreme(kind, lanes=lanes)
        for index, mask in vectors(start, start + smaller(step.length - part * step.run, step.run), lanes):
            values = x.read(index, mask, lanes)
            for line in range(0, lanes, CACHE_LINE):
                x.prefetch(index + line + _AHEAD, level=1)
            total.value += values
            extreme.take(values, mask)
        # LLVM drops whichever of the two is not used.
        out[job] = fold_lanes(total.value, Value.__add__) / divisor if kind == "sum" else extreme.across_lanes()


@NativeKernel
def _reduce_columns(task: Task, x: Pointer, out: Pointer, step: _Pass, divisor: Value, *, kind: str) -> None:
    def combine(values: list[Value]) -> Value:
        if len(values) == 1:
            return values[0]
        first, second = combine(values[::2]), combine(values[1::2])
        return first + second if kind == "sum" else intrinsic(f"{kind}imum", first, second)

    parts, running = ceil_div(step.length, step.run), task.scratch
    for job in loop(task.number * step.batch, smaller((task.number + 1) * step.batch, step.jobs)):
        matrix, part, strip = unravel(job, [parts, ceil_div(step.inner, _STRIP_COLUMNS)])
        left = strip * _STRIP_COLUMNS
        width, rows = smaller(step.inner - left, _STRIP_COLUMNS), smaller(step.length - part * step.run, step.run)
        corner = x + ((matrix * step.length + part * step.run) * step.inner + left)
        for column in loop(0, width, LANES):
            running.store(column, constant({"sum": 0, "max": -math.inf, "min": math.inf}[kind], "float32", LANES))
        whole = rows - rows % _ROWS_AT_ONCE
        for start, stop, together in ((0, whole, _ROWS_AT_ONCE), (whole, rows, 1)):
            for row in loop(start, stop, together):
                for column, mask in vectors(0, width):
                    values = [corner.read((row + ahead) * step.inner + column, mask) for ahead in range(together)]
                    running.store(column, combine([running.load(column), combine(values)]))
        for column, mask in vectors(0, width):
            out.store((matrix * parts + part) * step.inner + left + column, running.load(column) / divisor, mask)
