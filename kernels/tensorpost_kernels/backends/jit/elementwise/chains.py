"""The one kernel that runs any elementwise expression, with broadcasting."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tensorpost_kernels.codegen.expressions import Chain, Expression
from tensorpost_kernels.codegen.formulas import FORMULAS, declined
from tensorpost_kernels.codegen.ir import Value, larger, loop, smaller, unravel
from tensorpost_kernels.codegen.vectors import LANES, STREAMING_BYTES, Pointer, finish_streaming, vectors
from tensorpost_kernels.core.shapes import with_rank
from tensorpost_kernels.operators.scales import FLOAT_CODES
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import ALL, HALVES, NUMPY, Array

from ..backend import too_small
from ..groups import Group, Values, group_kernel
from ..recutting import by_rows
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div
from ..runtime.tape import suits_other_sizes
from .ordering import empty_in_order, memory_order

_TASK_ELEMENTS = 32_768


class Axis(NamedTuple):
    """An extent of the result, and each operand's stride along it, which is 0 where it broadcasts."""

    extent: int
    strides: tuple[int, ...]


def _simplest_axes(shape: Sequence[int], operands: Sequence[Array]) -> list[Axis]:
    """At least three axes. Neighbours are merged where every operand allows it."""
    strides = [
        [
            stride // operand.itemsize * (extent > 1)
            for extent, stride in zip(operand.shape, operand.strides, strict=True)
        ]
        for operand in operands
    ]
    axes: list[Axis] = []
    for axis in map(Axis, shape, zip(*strides, strict=True)):
        if axis.extent > 1:
            merges = axes and axes[-1].strides == tuple(axis.extent * stride for stride in axis.strides)
            axes.append(axis._replace(extent=axis.extent * axes.pop().extent) if merges else axis)
    return [Axis(1, (0,) * len(operands))] * (3 - len(axes)) + axes


def _readable(operand: Array, shape: Sequence[int]) -> Array:
    """The operand without its repeats. It is copied only if its elements do not lie together along a row."""
    if operand.flags.c_contiguous:
        return operand
    once = operand[*(slice(None if stride else 1) for stride in operand.strides), ...]
    last = [axis for axis, extent in enumerate(shape) if extent > 1][-1:]
    is_spread = any(once.shape[axis] > 1 and once.strides[axis] != once.itemsize for axis in last)
    return contiguous(once) if is_spread else once


@group_kernel(*FORMULAS, dtypes=ALL + FLOAT_CODES, declines=declined, declines_auto=too_small, likeness=by_rows(0))
def _build(group: Group, values: Values) -> Values:
    chain, results = Chain(values), group.gives
    for link in group.links:
        chain.add_link(link)
    expression, operands = chain.expression(list(results)), chain.operands
    shape = sizes(next(iter(results.values())).shape)
    count = math.prod(shape)
    views = [operand.array.reshape(sizes(with_rank(operand.shape, len(shape)))) for operand in operands]
    order = memory_order([view for view in views if view.shape == shape and group.in_program], len(shape))
    walked = [shape[axis] for axis in order]
    inputs = tuple(_readable(view.transpose(order), walked) for view in views)
    *outer, rows, columns = _simplest_axes(walked, inputs)
    row_count = math.prod(axis.extent for axis in (*outer, rows))
    cut = partial(_cut, row_count, len(operands) + len(expression.steps))
    moving = tuple(stride > 0 for stride in columns.strides)
    smallest_result = count * min(NUMPY[spec.dtype].itemsize for spec in results.values())
    streaming = smallest_result >= STREAMING_BYTES and (row_count == 1 or columns.extent % 128 == 0)
    outputs = {name: empty_in_order(shape, spec.dtype, order) for name, spec in results.items()}
    if count:
        arguments = inputs, tuple(outputs.values()), tuple(outer), rows
        _map(*cut(columns.extent), *arguments, expression=expression, moving=moving, streaming=streaming)
    if count and row_count == 1:
        suits_other_sizes(count, cut)
    return outputs


def _cut(row_count: int, steps: int, length: int) -> tuple[Tasks, tuple[int, int, int]]:
    height = max(1, _TASK_ELEMENTS // length)
    tasks = Tasks(ceil_div(row_count, height) * ceil_div(length, _TASK_ELEMENTS), row_count * length * steps)
    return tasks, (length, row_count, height)


@NativeKernel
def _map(
    task: Task,
    cut: tuple[Value, Value, Value],
    inputs: tuple[Pointer, ...],
    outputs: tuple[Pointer, ...],
    outer: tuple[Axis, ...],
    rows: Axis,
    *,
    expression: Expression,
    moving: tuple[bool, ...],
    streaming: bool,
) -> None:
    """A task is `height` short rows or a part of a long one. `moving` tells which operands change along a row."""
    length, row_count, height = cut
    dtypes = [pointer.dtype for pointer in inputs] + [step.dtype for step in expression.steps]
    widest = max(4 if dtype in HALVES + FLOAT_CODES else NUMPY[dtype].itemsize for dtype in dtypes)
    lanes = 2 * LANES * 4 // widest  # two registers at a time hide the latency of long formulas
    band, part = unravel(task.number, [ceil_div(length, _TASK_ELEMENTS)])
    first_row, end_row = band * height, smaller((band + 1) * height, row_count)
    start, stop = part * _TASK_ELEMENTS, smaller((part + 1) * _TASK_ELEMENTS, length)
    # Only a step along an outer axis needs divisions.
    for matrix in loop(first_row // rows.extent, ceil_div(end_row, rows.extent)):
        steps = list(zip(unravel(matrix, [axis.extent for axis in outer[1:]]), outer, strict=True))
        bases = [pointer + sum(at * axis.strides[k] for at, axis in steps) for k, pointer in enumerate(inputs)]
        top = matrix * rows.extent
        for row in loop(larger(first_row - top, 0), smaller(end_row - top, rows.extent)):
            starts = [base + row * stride for base, stride in zip(bases, rows.strides, strict=True)]
            held = [None if moves else pointer[0].spread(lanes) for pointer, moves in zip(starts, moving, strict=True)]
            for column, mask in vectors(start, stop, lanes):
                operands = [p.load(column, mask, lanes) if v is None else v for p, v in zip(starts, held, strict=True)]
                for output, value in zip(outputs, expression.evaluate(operands), strict=True):
                    output.store((top + row) * length + column, value, mask, streaming=streaming)
    if streaming:
        finish_streaming()
