"""What happens to a product's sums on their way to memory: a bias, and the elementwise calls fused behind it."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorpost_kernels.codegen.expressions import Chain, Expression, Operand, Source, Step
from tensorpost_kernels.codegen.formulas import FORMULAS
from tensorpost_kernels.codegen.ir import Value, larger, loop, smaller, unravel
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer, copy_rows, copy_transposed, vectors
from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.operators.activations import relu
from tensorpost_kernels.operators.arithmetic import add, mul, sub
from tensorpost_kernels.operators.casts import cast
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import Array, DType

from ..groups import Group, Values
from ..runtime.copying import contiguous
from ..runtime.launch import ceil_div
from ..runtime.tape import empty

Span = tuple[Value, Value]
"""A start and a count."""
Reach = Literal["number", "column", "row", "element"]
"""An operand has one value in all, or one for each column, each row or each element."""


class Finish(NamedTuple):
    """The part of an epilogue that is compiled. The sums are the expression's first operand."""

    expression: Expression
    reaches: tuple[Reach, ...]


class Lines(NamedTuple):
    """Columns that run through lines of `pitch`, of which only the first `width` are kept. `matrices` are offsets."""

    matrices: Any
    pitch: Any
    width: Any


class Sink(NamedTuple):
    """Where sums go: rows of `pitch` columns, in which each matrix of a batch starts `matrix_step` further on.

    `first_row` counts the rows that earlier calls have filled. With a `plane`, each run of that many rows is stored
    transposed, as the planes of an image are. With that or with `lines`, nothing is fused.
    """

    outputs: tuple[Any, ...]
    pitch: Any
    matrix_step: Any
    first_row: Any = 0
    operands: tuple[Any, ...] = ()
    plane: Any = None
    lines: Any = None


class Epilogue:
    """A group's outputs, and how sums become them. The product's columns run along the result's `column_axis`."""

    def __init__(
        self,
        group: Group,
        values: Values,
        column_axis: int = -1,
        *,
        surplus: tuple[Operand, Operand] | None = None,
        factor: Array | None = None,
        bias: Array | None = None,
        rectify: bool = False,
    ) -> None:
        [(name, spec)] = group.links[0].named(group.call.outputs).items()
        shape, rank = sizes(spec.shape), len(spec.shape)
        self._shape, self._axis = shape, (axis := column_axis % rank)
        chain = Chain(values)
        value = chain.add_operand(Operand(NotImplemented, shape))
        if surplus is not None:  # two factors, whose product integer sums have too much
            too_much = chain.add_step(_step(mul, "int32", *map(chain.add_operand, surplus)))
            value = chain.add_step(_step(sub, "int32", value, too_much))
        if factor is not None:
            value = chain.add_step(_step(mul, "float32", value, chain.add_operand(Operand(factor, ()))))
        if bias is not None:
            value = chain.add_step(_step(add, "float32", value, chain.add_operand(Operand(bias, shape[-1:]))))
        if rectify:
            value = chain.add_step(_step(relu, "float32", value))
        chain.add_step(_step(cast, spec.dtype, value), name)
        for link in group.links[1:]:
            chain.add_link(link)
        reaches = tuple([self._reach(operand.shape) for operand in chain.operands[1:]])
        self.finish = Finish(chain.expression(list(group.gives)), reaches)
        self.operands = tuple(map(self._laid_out, chain.operands[1:], reaches))
        by_rows = *shape[:axis], *shape[axis + 1 :], shape[axis]
        self.targets = tuple([empty(by_rows, spec.dtype) for spec in group.gives.values()])
        back = *range(axis), rank - 1, *range(axis, rank - 1)
        outputs = self.targets if axis == rank - 1 else [target.transpose(back) for target in self.targets]
        self.outputs = dict(zip(group.gives, outputs, strict=True))

    def _reach(self, shape: tuple[int, ...]) -> Reach:
        if (count := math.prod(shape)) == 1:
            return "number"
        columns = shape[self._axis - len(self._shape)] if len(shape) >= len(self._shape) - self._axis else 1
        if columns == count:
            return "column"
        return "row" if columns == 1 and count * self._shape[self._axis] == math.prod(self._shape) else "element"

    def _laid_out(self, operand: Operand, reach: Reach) -> Array:
        array, axis, rank = operand.array, self._axis, len(self._shape)
        if reach == "element" and array.shape != self._shape:
            array = np.broadcast_to(array.reshape(operand.shape), self._shape)
        if reach == "element" and axis != rank - 1:
            array = array.transpose(*range(axis), *range(axis + 1, rank), axis)
        return contiguous(array)


def _step(operator: Operator, dtype: DType, *sources: Source) -> Step:
    return Step(FORMULAS[operator], sources, dtype)


PLAIN = Finish(Expression((), (Source(False, 0),)), ())
"""Stores the sums as they are."""
ADDING = Finish(
    Expression((_step(add, "float32", Source(False, 0), Source(False, 1)),), (Source(True, 0),)), ("element",)
)
"""Stores the sums plus the one operand."""


def place_for_sums(sink: Sink, finish: Finish, dtype: DType, matrix: Value, row: Value) -> Pointer | None:
    """Where a row starts in the result, if sums of this dtype can go there as they are."""
    [output, *others], steps = sink.outputs, finish.expression.steps
    is_plain = all(step.formula is FORMULAS[cast] and step.dtype == dtype for step in steps) and output.dtype == dtype
    if others or not is_plain or sink.plane is not None or sink.lines is not None:
        return None
    start: Pointer = output + (matrix * sink.matrix_step + (sink.first_row + row) * sink.pitch)
    return start


def prefetch_row(sink: Sink, finish: Finish, matrix: Value, row: Value, first_column: Value, columns: int) -> None:
    """Ask for one row's share of what `store_sums` will touch, so that it arrives while the multipliers are busy."""
    row, left = sink.first_row + row, matrix * sink.matrix_step + first_column
    if sink.lines is not None:
        line, within = unravel(first_column, [sink.lines.pitch])
        left = sink.lines.matrices[matrix] + line * sink.lines.width + within
    if sink.plane is None:
        read = [operand for operand, reach in zip(sink.operands, finish.reaches, strict=True) if reach == "element"]
        for pointer in (*sink.outputs, *read):
            for column in range(0, columns, CACHE_LINE):
                pointer.prefetch(row * sink.pitch + left + column + CACHE_LINE - 1)  # rows need not be aligned
        return
    # A line of the cache holds one column of many rows, so those rows take turns with the columns.
    image, pixel = unravel(row, [sink.plane])
    for column in range(0, columns, CACHE_LINE):
        sink.outputs[0].prefetch(
            (image * sink.pitch + left + column + row % CACHE_LINE) * sink.plane + pixel + CACHE_LINE
        )


def store_sums(sink: Sink, finish: Finish, sums: Pointer, pitch: int, matrix: Value, rows: Span, columns: Span) -> None:
    """Finish and store a block of sums."""
    top, left = sink.first_row + rows[0], matrix * sink.matrix_step + columns[0]
    if sink.plane is not None:
        _store_planes(sink, sums, pitch, (top, rows[1]), (left, columns[1]))
        return
    if sink.lines is not None:
        _store_lines(sink, sums, pitch, matrix, rows, columns)
        return
    above, within = unravel(matrix * sink.matrix_step, [sink.pitch])
    first, within = top + above, within + columns[0]
    # Columns are the outer loop, so that LLVM lifts all that depends only on the column out of the inner one.
    lanes = min(2 * LANES, CACHE_LINE)  # a whole line of the cache at a time, if two registers hold one
    for column, mask in vectors(0, columns[1], lanes):
        held = {
            index: pointer[0].spread(lanes) if reach == "number" else pointer.load(within + column, mask, lanes)
            for index, (pointer, reach) in enumerate(zip(sink.operands, finish.reaches, strict=True))
            if reach in ("number", "column")
        }
        for row in loop(rows[1]):
            at = (top + row) * sink.pitch + left + column
            operands = [
                held[k]
                if k in held
                else pointer[first + row].spread(lanes)
                if reach == "row"
                else pointer.load(at, mask, lanes)
                for k, (pointer, reach) in enumerate(zip(sink.operands, finish.reaches, strict=True))
            ]
            results = finish.expression.evaluate([sums.load(row * pitch + column, lanes=lanes), *operands])
            for output, result in zip(sink.outputs, results, strict=True):
                output.store(at, result, mask)


def _store_lines(sink: Sink, sums: Pointer, pitch: int, matrix: Value, rows: Span, columns: Span) -> None:
    lines, (first, count) = sink.lines, columns
    target = sink.outputs[0] + (lines.matrices[matrix] + rows[0] * sink.pitch)
    for line in loop(first // lines.pitch, ceil_div(first + count, lines.pitch)):
        start = larger(first, line * lines.pitch)
        kept = larger(smaller(first + count, line * lines.pitch + lines.width) - start, 0)
        dropped = line * (lines.pitch - lines.width)
        copy_rows(target + (start - dropped), sink.pitch, sums + (start - first), pitch, rows[1], kept)


def _store_planes(sink: Sink, sums: Pointer, pitch: int, rows: Span, columns: Span) -> None:
    [output], (top, count), plane = sink.outputs, rows, sink.plane
    for image in loop(top // plane, ceil_div(top + count, plane)):
        start, stop = larger(top, image * plane), smaller(top + count, (image + 1) * plane)
        target = output + ((image * sink.pitch + columns[0]) * plane + start - image * plane)
        copy_transposed(target, plane, sums + (start - top) * pitch, pitch, stop - start, columns[1])
