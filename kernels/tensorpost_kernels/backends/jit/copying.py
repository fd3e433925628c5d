"""Copies between arrays of any strides. Reordering, transposing, padding and widening are all this one kernel."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tensorpost_tensors import buffers
from tensorpost_tensors.dtypes import NAMES, NUMPY, Array, DType, convert

from .native.ir import Value, loop, smaller, unravel
from .native.launch import NativeKernel, Task, Tasks, ceil_div
from .native.vectors import LANES, Pointer, copy_rows, copy_transposed

_TASK_ELEMENTS = 16_384
_LEAST_ELEMENTS = 4096  # NumPy is done with fewer before a kernel starts
_MOST_OUTER_AXES = 6

Strides = tuple[int, ...]


class Axis(NamedTuple):
    """An extent, and how many elements apart its steps are in the target and in the source."""

    extent: int
    target: int
    source: int


def empty(shape: Sequence[int], dtype: DType = "float32") -> Array:
    return buffers.empty(tuple(shape), NUMPY[dtype])


def contiguous(array: Array, dtype: DType | None = None) -> Array:
    """The array in C order and in `dtype`: itself, if it is so already."""
    if array.flags.c_contiguous and (dtype is None or array.dtype == NUMPY[dtype]):
        return array
    result = empty(array.shape, dtype or NAMES[array.dtype])
    copy(result, array)
    return result


def element_strides(array: Array) -> Strides:
    return tuple([stride // array.itemsize for stride in array.strides])


def copy(target: Array, source: Array) -> None:
    """Copy `source` into `target`, which has its shape, casting if the dtypes differ."""
    is_large = target.size >= _LEAST_ELEMENTS
    if plan := is_large and _plan(target.shape, element_strides(target), element_strides(source)):
        tasks, geometry, side = plan
        _copy_blocks(tasks, target, source, *geometry, side=side)
    else:
        target[...] = convert(source, NAMES[target.dtype])


@lru_cache(maxsize=1024)
def _plan(shape: Strides, target: Strides, source: Strides) -> tuple[Tasks, tuple[Any, ...], int] | None:
    axes = _simplest_axes(map(Axis, shape, target, source))
    if axes[-1].target != 1 or all(axis.source != 1 for axis in axes) or len(axes) > _MOST_OUTER_AXES + 2:
        return None
    # The innermost matrix is copied as it is, or else transposed, so that both sides move in whole vectors.
    last = axes.pop()
    if last.source == 1:
        rows, columns, side = axes.pop() if axes else Axis(1, 0, 0), last, 0
        width = min(columns.extent, _TASK_ELEMENTS)
    else:
        rows, columns = last, axes.pop([axis.source for axis in axes].index(1))
        side = min(LANES, 1 << (min(rows.extent, columns.extent) - 1).bit_length())
        width = min(columns.extent, max(128, _TASK_ELEMENTS // rows.extent // LANES * LANES))
    height = min(rows.extent, ceil_div(_TASK_ELEMENTS // width, LANES) * LANES if side else _TASK_ELEMENTS // width)
    axes = axes or [Axis(1, 0, 0)]
    blocks = math.prod(axis.extent for axis in axes) * ceil_div(rows.extent, height) * ceil_div(columns.extent, width)
    batch = max(1, _TASK_ELEMENTS // (height * width))
    tasks = Tasks(ceil_div(blocks, batch), 2 * math.prod(shape))
    return tasks, (tuple(axes), rows, columns, height, width, batch, blocks), side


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
    side: int,
) -> None:
    """Each task copies a `batch` of blocks, transposing them in squares of `side` if that is not 0."""
    grid = [axis.extent for axis in outer[1:]] + [ceil_div(rows.extent, height), ceil_div(columns.extent, width)]
    for block in loop(task.index * batch, smaller((task.index + 1) * batch, blocks)):
        *position, row, column = unravel(block, grid)
        row, column = row * height, column * width
        steps = list(zip([*position, row, column], [*outer, rows, columns], strict=True))
        to = target + sum(index * axis.target for index, axis in steps)
        origin = source + sum(index * axis.source for index, axis in steps)
        size = smaller(rows.extent - row, height), smaller(columns.extent - column, width)
        if side:
            copy_transposed(to, columns.target, origin, rows.source, *size, side)
        else:
            copy_rows(to, rows.target, origin, rows.source, *size)
