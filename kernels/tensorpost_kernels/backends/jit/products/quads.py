"""8-bit products with VNNI, which takes four unsigned bytes times four signed ones in each lane.

That is twice the speed of pairs, but leaves no room to take off a zero point first. So the left codes are multiplied as
they are, and the epilogue takes off their zero point times each column's total. The weights must have no zero point.
"""

import numpy as np

from tensorpost_kernels.codegen import dots
from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Value, Variable, constant, loop, smaller
from tensorpost_kernels.codegen.vectors import LANES, Pointer, vectors
from tensorpost_tensors.dtypes import Array

from ..rows.running import Rows, cut_rows, rows_of
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div
from ..runtime.tape import empty
from .codes import pack_words
from .operands import Right


def suit(weights: Array, zero_point: Array | None) -> bool:
    return dots.has_vnni() and weights.dtype == np.int8 and zero_point is None


def unsigned(codes: Array) -> Array:
    """The last axis in words of four bytes, filled up with 0. Signed codes are raised by 128."""
    words = empty((*codes.shape[:-1], ceil_div(codes.shape[-1], 4)), "int32")
    _raise(*cut_rows(codes.shape, codes.ndim - 1), contiguous(codes), words)
    return words


@NativeKernel
def _raise(task: Task, rows: Rows, codes: Pointer, words: Pointer) -> None:
    count = ceil_div(rows.length, 4)
    for row, start in rows_of(task, rows):
        words[(row + 1) * count - 1] = constant(0, "int32")
        target = Pointer(codes.dtype, (words + row * count).name)
        for column, mask in vectors(0, rows.length, 4 * LANES):
            values = codes.load(start + column, mask, 4 * LANES)
            target.store(column, values + -128 if codes.dtype == "int8" else values, mask)


def zero_words(codes: Array, zero_point: Array | None, count: int = 1) -> Array:
    """A word for each zero point of the codes, which holds it `count` times, raised as they are."""
    zeros = np.zeros(1, codes.dtype) if zero_point is None else zero_point
    return unsigned(np.broadcast_to(zeros.reshape(-1, 1), (zeros.size, count))).reshape(zeros.shape)


def pack(matrices: Array) -> Array:
    """The terms that fill up a last word may be anything, since their partners are 0."""
    return pack_words(matrices, "uint32")


def right_of(panels: Array, columns: int) -> Right:
    return Right.packed(panels, columns)._replace(layout="quads")


def totals(matrix: Array) -> Array:
    """The sum of each column of `[term, column]`. It wraps."""
    sums = empty(matrix.shape[1:], "int32")
    _add_up(Tasks(ceil_div(sums.size, 4 * LANES), matrix.size), contiguous(matrix), *matrix.shape, sums)
    return sums


@NativeKernel
def _add_up(task: Task, matrix: Pointer, terms: Value, columns: Value, sums: Pointer) -> None:
    first = task.number * (4 * LANES)
    for column, mask in vectors(first, smaller(first + 4 * LANES, columns), 4 * LANES):
        total = Variable(constant(0, "int32", 4 * LANES))
        for term in loop(terms):
            total.value += cast(matrix.load(term * columns + column, mask, 4 * LANES), "int32")
        sums.store(column, total.value, mask)
