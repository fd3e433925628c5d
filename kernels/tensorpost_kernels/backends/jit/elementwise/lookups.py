"""Kernels that read along one axis by a list of indices: the gathers, and `resize`, which may weigh several."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import (
    Value,
    Variable,
    constant,
    larger,
    loop,
    multiply_add,
    select,
    smaller,
    unravel,
)
from tensorpost_kernels.codegen.vectors import LANES, Mask, Pointer, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.shapes import require_indices, with_dim
from tensorpost_kernels.operators.indexing import gather_elements
from tensorpost_kernels.operators.layout import gather
from tensorpost_kernels.operators.resize import resize
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import Array, DType

from ..backend import is_empty, too_small
from ..groups import Packing, call_kernel
from ..recutting import by_rows
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div
from ..runtime.tape import empty, is_constant, suits_other_sizes
from .ordering import memory_order, restored

_TASK_ELEMENTS = 16_384


def _look_up(
    x: Array, axis: int, index: Array, dtype: DType, weights: Array | None = None, *, trusted: bool = True
) -> Array:
    """The slices of `x` at the vector `index`. With `weights`, both are `[slice, tap]`, and each slice is a sum."""
    out = empty(with_dim(x.shape, axis, len(index)), dtype)
    outer, inner, taps = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :]), index.size // len(index)
    cut, geometry = partial(_cut, outer, inner, taps), (outer, x.shape[axis], inner if inner > 1 else None)
    _slices(*cut(len(index)), contiguous(x), contiguous(index), weights, out, taps, *geometry, trusted=trusted)
    if outer == 1 and is_constant(x):
        suits_other_sizes(len(index), cut)
    return out


def _cut(outer: int, inner: int, taps: int, count: int) -> tuple[Tasks, tuple[int, int, int]]:
    height = min(ceil_div(_TASK_ELEMENTS, inner), count)
    batch = max(_TASK_ELEMENTS // (height * inner), 1)
    tasks = Tasks(ceil_div(outer, batch) * ceil_div(count, height), 2 * outer * count * inner * taps)
    return tasks, (count, batch, height)


def _within(index: Value, extent: Value) -> Value:
    """An index counted from the front. A bad one is kept inside the axis here, and refused after the run."""
    place = cast(index, "int64")
    return larger(smaller(select(place < 0, place + extent, place), extent - 1), 0)


@NativeKernel
def _slices(
    task: Task,
    cut: tuple[Value, Value, Value],
    x: Pointer,
    index: Pointer,
    weights: Pointer | None,
    out: Pointer,
    taps: Value,
    outer: Value,
    extent: Value,
    inner: Value | None,
    *,
    trusted: bool,
) -> None:
    """A task is `height` slices in each of a `batch` of blocks. Without `inner`, a slice is one element."""
    count, batch, height = cut
    band, part = unravel(task.number, [ceil_div(count, height)])
    width, lanes = (1, 1) if inner is None else (inner, LANES)

    def fetch(block: Value, entry: Value, column: Value | int, mask: Mask) -> Value:
        place = index[entry] if trusted else _within(index[entry], extent)
        return x.load((block * extent + place) * width + column, mask, lanes)

    def combine(block: Value, row: Value, column: Value | int, mask: Mask) -> Value:
        if weights is None:
            return fetch(block, row, column, mask)
        total = Variable(constant(0, "float32", lanes))
        for entry in loop(row * taps, (row + 1) * taps):
            total.value = multiply_add(cast(fetch(block, entry, column, mask), "float32"), weights[entry], total.value)
        return total.value

    for block in loop(band * batch, smaller((band + 1) * batch, outer)):
        for row in loop(part * height, smaller((part + 1) * height, count)):
            for column, mask in [(0, None)] if inner is None else vectors(0, inner):
                out.store((block * count + row) * width + column, combine(block, row, column, mask), mask)


def _check_index(call: Call, index: Array) -> None:
    extent = call.inputs["x"].shape[call.attrs["axis"]]
    require_indices("index", index, -extent, extent)


def _copies(call: Call) -> int:
    return sum(size(spec.nbytes) for spec in call.inputs.values())


@call_kernel(
    gather,
    checks={"index": _check_index},
    packs={"x": lambda table, call: Packing(0, size(table.nbytes))},
    declines=is_empty,
    declines_auto=too_small,
    scratch=_copies,
    likeness=by_rows(1),
)
def _build_gather(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    x, index, spec = inputs["x"], contiguous(inputs["index"]), call.outputs["out"]
    order = memory_order([x], x.ndim)
    out = _look_up(
        x.transpose(order), order.index(call.attrs["axis"] % x.ndim), index.reshape(-1), spec.dtype, trusted=False
    )
    return {"out": restored(out, order).reshape(spec.shape)}


@call_kernel(
    gather_elements, checks={"index": _check_index}, declines=is_empty, declines_auto=too_small, scratch=_copies
)
def _build_gather_elements(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    index, axis = contiguous(inputs["index"]), call.attrs["axis"] % inputs["x"].ndim
    x = contiguous(inputs["x"][*(slice(None if place == axis else n) for place, n in enumerate(index.shape))])
    out, inner = empty(index.shape, call.outputs["out"].dtype), math.prod(index.shape[axis + 1 :])
    tasks, block = Tasks(ceil_div(out.size, _TASK_ELEMENTS), 4 * out.size), index.shape[axis] * inner
    _elements(tasks, x, index, out, out.size, block, x.shape[axis], inner if inner > 1 else None)
    return {"out": out}


@NativeKernel
def _elements(
    task: Task, x: Pointer, index: Pointer, out: Pointer, count: Value, block: Value, extent: Value, inner: Value | None
) -> None:
    """The result is blocks of `block` elements, each of which reads `extent` rows of `inner` elements of `x`."""
    start, stop = task.number * _TASK_ELEMENTS, smaller((task.number + 1) * _TASK_ELEMENTS, count)
    for number in loop(start // block, ceil_div(stop, block)):
        for at in loop(larger(start, number * block), smaller(stop, (number + 1) * block)):
            row = number * extent + _within(index[at], extent)
            out[at] = x[row if inner is None else row * inner + at % inner]


def _declines_resizing(call: Call) -> str | None:
    if call.attrs["coordinates"] == "tf_crop_and_resize":
        return "it does not crop"
    if call.attrs["mode"] != "nearest" and call.inputs["x"].dtype == "float64":
        return "it takes float64 only for the mode nearest"
    return is_empty(call)


def _resizing_scratch(call: Call) -> int:
    """Two steps in float32, and the tables."""
    return sum(8 * size(spec.size) + 128 * size(sum(spec.shape)) for spec in call.tensors)


@call_kernel(resize, declines=_declines_resizing, declines_auto=too_small, scratch=_resizing_scratch)
def _build_resize(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    resizing, dtype, x = call.attrs["resizing"], call.outputs["out"].dtype, inputs["x"]
    order = memory_order([x], x.ndim)
    # The fastest axis moves single elements, so it is done while the tensor is small.
    stretches = sorted(resizing.stretches(x.shape), key=lambda each: (each.scale, -order.index(each.axis)))
    x = x.transpose(order)
    for stretch in stretches:
        (reads, weights), axis = resizing.taps(stretch), order.index(stretch.axis)
        if resizing.mode == "nearest":
            x = _look_up(x, axis, reads[0], dtype)
        else:
            step: DType = dtype if stretch is stretches[-1] else "float32"
            x = _look_up(x, axis, reads.T.copy(), step, weights.T.astype(np.float32, order="C"))
    return {"out": restored(x, order)}
