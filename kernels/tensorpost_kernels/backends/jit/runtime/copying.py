"""Copies between arrays of any strides. Reordering, transposing, padding and widening are all this one kernel."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tensorpost_kernels.codegen.ir import Value, loop, smaller, unravel
from tensorpost_kernels.codegen.vectors import LANES, Pointer, copy_rows, copy_transposed, vectors
from tensorpost_tensors.dtypes import NAMES, NUMPY, Array, DType, convert

from .launch import NativeKernel, Task, Tasks, ceil_div, round_up
from .stand_ins import first_of
from .tape import empty, is_constant, is_recording

_TASK_ELEMENTS = 16_384
_LEAST_ELEMENTS = 4096  # NumPy is done with fewer before a kernel starts

Strides = tuple[int, ...]


class Axis(NamedTuple):
    """An extent, and how many elements apart its steps are in the target and in the source."""

    extent: int
    target: int
    source: int


def contiguous(array: Array, dtype: DType | None = None) -> Array:
    """The array in C order and in `dtype`: itself, if it is so already."""
    if array.flags.c_contiguous and (dtype is None or array.dtype == NUMPY[dtype]):
        return array
    result = empty(array.shape, dtype or NAMES[array.dtype])
    copy(result, array)
    return result


def is_small_part(array: Array) -> bool:
    """Whether a stand-in would keep a much larger block in use."""
    return 0 < 4 * array.nbytes < first_of(array).layout.block_bytes and not is_constant(array)


def detached(array: Array) -> Array:
    """The array, or a copy if it is a small part."""
    if not is_small_part(array):
        return array
    copy(result := empty(array.shape, NAMES[array.dtype]), array)
    return result


def element_strides(array: Array) -> Strides:
    return tuple([stride // array.itemsize for stride in array.strides])


def copy(target: Array, source: Array) -> None:
    """Copy `source` into `target`, which has its shape, casting if the dtypes differ."""
    if target.size < _LEAST_ELEMENTS and not is_recording():
        target[...] = convert(source, NAMES[target.dtype])
    elif target.size:
        axes = _simplest_axes(map(Axis, target.shape, element_strides(target), element_strides(source)))
        _copy_axes(target, source, axes or [Axis(1, 1, 1)])


def fill_with_zeros(target: Array) -> None:
    copy(target, np.broadcast_to(np.zeros((), target.dtype), target.shape))


def _copy_axes(target: Array, source: Array, axes: list[Axis]) -> None:
    """The innermost matrix is copied as it is, or else transposed, so that both sides move in whole vectors."""
    last, side = axes.pop(), 0
    if last.target == 1 and last.source != 1 and (across := [axis for axis in axes if axis.source == 1]):
        way, rows, columns = "transpose", last, across[0]
        axes.remove(columns)
        side = min(LANES, 1 << (min(rows.extent, columns.extent) - 1).bit_length())
        width = min(columns.extent, max(128, _TASK_ELEMENTS // rows.extent // LANES * LANES))
        height = min(rows.extent, round_up(_TASK_ELEMENTS // width, LANES))
    else:
        way = {(1, 1): "rows", (1, 0): "repeat"}.get((last.target, last.source), "elements")
        rows, columns = axes.pop() if axes else Axis(1, 0, 0), last
        width = min(columns.extent, _TASK_ELEMENTS)
        height = min(rows.extent, _TASK_ELEMENTS // width)
    axes = axes or [Axis(1, 0, 0)]
    blocks = math.prod(axis.extent for axis in axes) * ceil_div(rows.extent, height) * ceil_div(columns.extent, width)
    batch = max(1, _TASK_ELEMENTS // (height * width))
    tasks = Tasks(ceil_div(blocks, batch), 2 * target.size)
    _copy_blocks(tasks, target, source, tuple(axes), rows, columns, height, width, batch, blocks, way=way, side=side)


def _simplest_axes(given: Iterable[Axis]) -> list[Axis]:
    """The axes in the target's order, with neighbours merged where both arrays allow it."""
    axes: list[Axis] = []
    for axis in sorted((axis for axis in given if axis.extent > 1), key=lambda axis: -axis.target):
        if axes and axes[-1][1:] == (axis.extent * axis.target, axis.extent * axis.source):
            axis = axis._replace(extent=axis.extent * axes.pop().extent)
        axes.append(axis)
    return axes


@NativeKernel
def _copy_blocks(
    task: Task,
    target: Pointer,
    source: Pointer,
    outer: tuple[Axis, ...],
    rows: Axis,
    columns: Axis,
    height: Value,
    width: Value,
    batch: Value,
    blocks: Value,
    *,
    way: str,
    side: int,
) -> None:
    """Each task copies a `batch` of blocks, each `height` by `width`. A transposition goes in squares of `side`."""
    grid = [axis.extent for axis in outer[1:]] + [ceil_div(rows.extent, height), ceil_div(columns.extent, width)]
    for block in loop(task.number * batch, smaller((task.number + 1) * batch, blocks)):
        *position, row, column = unravel(block, grid)
        row, column = row * height, column * width
        steps = list(zip([*position, row, column], [*outer, rows, columns], strict=True))
        to = target + sum(index * axis.target for index, axis in steps)
        origin = source + sum(index * axis.source for index, axis in steps)
        size = smaller(rows.extent - row, height), smaller(columns.extent - column, width)
        if way == "transpose":
            copy_transposed(to, columns.target, origin, rows.source, *size, side)
        elif way == "rows":
            copy_rows(to, rows.target, origin, rows.source, *size)
        else:
            for line in loop(size[0]):
                _copy_line(to + line * rows.target, origin + line * rows.source, columns, size[1], way)


def _copy_line(target: Pointer, source: Pointer, axis: Axis, count: Value, way: str) -> None:
    if way == "repeat":
        value = source[0].spread(LANES)
        for index, mask in vectors(0, count):
            target.store(index, value, mask)
    else:
        for index in loop(count):
            target[index * axis.target] = source[index * axis.source]
