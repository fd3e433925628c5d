"""What happens to a product's sums on their way to memory: a bias, and the elementwise calls fused behind it."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import Array, DType

from ...declaration import Operator
from ...operators.activations import relu
from ...operators.arithmetic import add
from ...operators.casts import cast
from .copying import contiguous, empty
from .expressions import Chain, Expression, Operand, Source, Step
from .formulas import FORMULAS
from .groups import Group
from .native.ir import Value, larger, loop, smaller
from .native.launch import ceil_div
from .native.vectors import LANES, Pointer, copy_transposed, vectors

Reach = Literal["number", "column", "element"]
"""An operand has one value in all, one for each column, or one for each element."""


class Finish(NamedTuple):
    """The part of an epilogue that is compiled. The sums are the expression's first operand."""

    expression: Expression
    reaches: tuple[Reach, ...]


class Sink(NamedTuple):
    """Where sums go: rows of `pitch` columns, in which each matrix of a batch starts `matrix_step` further on.

    With a `plane`, each run of that many rows is stored transposed, as the planes of an image are, and nothing is
    fused. `first_row` counts the rows that earlier calls have filled.
    """

    outputs: tuple[Any, ...]
    pitch: Any
    matrix_step: Any
    first_row: Any = 0
    operands: tuple[Any, ...] = ()
    plane: Any = None


class Epilogue:
    """The calls behind the first of a group. Its result's `column_axis` is the one that the product's columns run along."""

    def __init__(self, group: Group, column_axis: int = -1, *, bias: Any = None, rectify: bool = False) -> None:
        [(name, spec)] = group.links[0].writes.items()
        self._shape, self._axis, self._gives = sizes(spec.shape), column_axis, group.gives
        chain = Chain()
        value = chain.add_operand(Operand(lambda values: NotImplemented, self._shape))
        if bias is not None:
            value = chain.add_step(_step(add, "float32", value, chain.read(bias, self._shape[-1:])))
        if rectify:
            value = chain.add_step(_step(relu, "float32", value))
        chain.add_step(_step(cast, spec.dtype, value), name)
        for link in group.links[1:]:
            chain.add_link(link)
        self._operands = [(operand, self._reach(operand.shape)) for operand in chain.operands[1:]]
        self.finish = Finish(chain.expression(list(group.gives)), tuple(reach for _, reach in self._operands))
        self._to_rows = sorted(range(spec.ndim), key=lambda axis: axis == column_axis % spec.ndim)
        self._from_rows = [self._to_rows.index(axis) for axis in range(spec.ndim)]

    def _reach(self, shape: tuple[int, ...]) -> Reach:
        aligned = (1,) * (len(self._shape) - len(shape)) + shape
        return "number" if math.prod(shape) == 1 else "column" if aligned[self._axis] == math.prod(shape) else "element"

    def operands(self, values: Mapping[Any, Any]) -> tuple[Array, ...]:
        laid_out = []
        for operand, reach in self._operands:
            array = operand.fetch(values)
            if reach == "element":
                array = (
                    array if array.shape == self._shape else np.broadcast_to(array.reshape(operand.shape), self._shape)
                )
                array = array.transpose(self._to_rows)
            laid_out.append(contiguous(array))
        return tuple(laid_out)

    def outputs(self) -> dict[Any, Array]:
        """New arrays of the result's shape, in whose memory the column axis comes last."""
        shape, back = [self._shape[axis] for axis in self._to_rows], self._from_rows
        return {name: empty(shape, spec.dtype).transpose(back) for name, spec in self._gives.items()}


def _step(operator: Operator, dtype: DType, *sources: Source) -> Step:
    return Step(FORMULAS[operator], sources, dtype)


PLAIN = Finish(Expression((), (Source(False, 0),)), ())
"""Stores the sums as they are."""


def store_sums(
    sink: Sink,
    finish: Finish,
    sums: Pointer,
    pitch: int,
    matrix: Value,
    rows: tuple[Value, Value],
    columns: tuple[Value, Value],
) -> None:
    """Finish and store a block of sums. `rows` and `columns` are each a start and a count."""
    top, left = sink.first_row + rows[0], matrix * sink.matrix_step + columns[0]
    if sink.plane is not None:
        _store_planes(sink, sums, pitch, (top, rows[1]), (left, columns[1]))
        return
    # Columns are the outer loop, so that LLVM lifts all that depends only on the column out of the inner one.
    for column, mask in vectors(0, columns[1]):
        held = {
            index: pointer[0].spread(LANES) if reach == "number" else pointer.load(left % sink.pitch + column, mask)
            for index, (pointer, reach) in enumerate(zip(sink.operands, finish.reaches, strict=True))
            if reach != "element"
        }
        for row in loop(rows[1]):
            at = (top + row) * sink.pitch + left + column
            operands = [held[k] if k in held else pointer.load(at, mask) for k, pointer in enumerate(sink.operands)]
            results = finish.expression.evaluate([sums.load(row * pitch + column), *operands])
            for output, result in zip(sink.outputs, results, strict=True):
                output.store(at, result, mask)


def _store_planes(
    sink: Sink, sums: Pointer, pitch: int, rows: tuple[Value, Value], columns: tuple[Value, Value]
) -> None:
    [output], (top, count), plane = sink.outputs, rows, sink.plane
    for image in loop(top // plane, ceil_div(top + count, plane)):
        start, stop = larger(top, image * plane), smaller(top + count, (image + 1) * plane)
        target = output + ((image * sink.pitch + columns[0]) * plane + start - image * plane)
        copy_transposed(target, plane, sums + (start - top) * pitch, pitch, stop - start, columns[1])
