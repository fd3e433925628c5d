"""Batches of matrix products: cutting them into tasks and cache-sized blocks, and packing the right operand."""

from typing import Any, Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from ...machine import threads
from .copying import contiguous, copy, element_strides, empty
from .epilogue import PLAIN, Finish, Sink, store_sums
from .microkernel import MOST_VECTORS, ROW_MULTIPLE, SUMS_PITCH, Block, multiply_block
from .native.ir import Value, constant, loop, pieces, smaller, unravel, when
from .native.launch import NativeKernel, Task, Tasks, ceil_div, round_up
from .native.vectors import LANES, Pointer, copy_rows, copy_transposed

_BLOCK_TERMS = 384  # a block of the panel stays in the second-level cache, with room for the next
_BLOCK_ROWS = 144
_MOST_ROWS_TO_PACK_IN_TASKS = 1024  # with more, one packing pass for all tasks is cheaper
SCRATCH_BYTES_PER_THREAD = 4 * (_MOST_ROWS_TO_PACK_IN_TASKS + _BLOCK_TERMS + 64) * MOST_VECTORS * LANES


class Left(NamedTuple):
    """Element `[matrix, row, k]` is `data[matrices[matrix] + rows[row] + terms[k]]`. `data` is float32."""

    data: Any
    matrices: Any
    rows: Any
    terms: Any


class Packed(NamedTuple):
    """Right operands as `[matrix, panel, k, column in the panel]`."""

    panels: Array
    columns: int


class _Right(NamedTuple):
    data: Any
    matrices: Any
    pitch: Any


class _Cut(NamedTuple):
    rows: Any
    terms: Any
    columns: Any
    block_rows: Any
    block_terms: Any
    panel_width: Any


def offsets(*axes: tuple[int, int]) -> Array:
    """A table of the offsets of a grid's points, in C order, from the extent and the stride of each axis."""
    table = np.zeros(1, np.int64)
    for extent, stride in axes:
        table = np.add.outer(table, np.arange(extent) * stride).reshape(-1)
    return table


def _panel_width(columns: int) -> int:
    """As even as can be: five vectors become three and two, since a panel of one is slow."""
    return _even_part(ceil_div(columns, LANES), MOST_VECTORS) * LANES


def _even_part(total: int, most: int) -> int:
    return int(ceil_div(total, ceil_div(total, most)))


def pack(right: Array) -> Packed:
    """Pack matrices `[matrix, k, column]`."""
    count, terms, columns = right.shape
    width = _panel_width(columns)
    whole, rest = divmod(columns, width)
    panels = empty((count, ceil_div(columns, width), terms, width))
    copy(panels[:, :whole], right[..., : whole * width].reshape(count, terms, whole, width).swapaxes(1, 2))
    if rest:
        panels[:, whole, :, rest:] = 0
        copy(panels[:, whole, :, :rest], right[..., whole * width :])
    return Packed(panels, columns)


def pack_if_reused(right: Array, rows: int) -> Array | Packed:
    """`right`, in the best form for a product with this many rows."""
    return pack(right) if rows > _MOST_ROWS_TO_PACK_IN_TASKS else right


def multiply(left: Left, right: Array | Packed, sink: Sink, finish: Finish = PLAIN, picks: Array | None = None) -> None:
    """Multiply each left matrix by the right one at its own place, or at the place that `picks` gives. None is empty."""
    count, rows, terms = len(left.matrices), len(left.rows), len(left.terms)
    if isinstance(right, Packed):
        data, columns, layout, pitch, most_rows = right.panels, right.columns, "packed", 0, _BLOCK_ROWS
    else:
        data = right if 1 in element_strides(right)[1:] else contiguous(right)
        _, term_stride, column_stride = element_strides(data)
        layout, pitch = ("rows", term_stride) if column_stride == 1 else ("columns", column_stride)
        columns, most_rows = data.shape[2], _MOST_ROWS_TO_PACK_IN_TASKS
    width = _panel_width(columns)
    strips = count * ceil_div(columns, width)
    # How rows are shared out changes no bit, so it may depend on the threads.
    bands = max(ceil_div(rows, most_rows), min(ceil_div(4 * threads(), strips), rows // (2 * ROW_MULTIPLE)))
    cut = _Cut(
        rows, terms, columns, round_up(ceil_div(rows, bands), ROW_MULTIPLE), _even_part(terms, _BLOCK_TERMS), width
    )
    scratch = (cut.block_rows + 1) * SUMS_PITCH + cut.block_terms * width * (layout != "packed")
    tasks = Tasks(strips * ceil_div(rows, cut.block_rows), count * rows * terms * columns // 4, scratch)
    matrices = (np.arange(count) if picks is None else picks) * (data.strides[0] // data.itemsize)
    _multiply(tasks, left, _Right(data, matrices, pitch), cut, sink, layout=layout, finish=finish)


@NativeKernel
def _multiply(
    task: Task,
    left: Left,
    right: _Right,
    cut: _Cut,
    sink: Sink,
    *,
    layout: Literal["packed", "rows", "columns"],
    finish: Finish,
) -> None:
    """A task is a band of rows times one panel. Neighbouring tasks share their rows."""
    width = cut.panel_width
    matrix, band, strip = unravel(task.index, [ceil_div(cut.rows, cut.block_rows), ceil_div(cut.columns, width)])
    top, first_column = band * cut.block_rows, strip * width
    rows, columns = smaller(cut.rows - top, cut.block_rows), smaller(cut.columns - first_column, width)
    sums, source = task.scratch, right.data + right.matrices[matrix]
    for k, terms in pieces(0, cut.terms, cut.block_terms):
        upcoming: Pointer | None = None
        if layout == "packed":
            panel = source + (strip * cut.terms + k) * width
            upcoming = panel + terms * width
        else:
            panel = sums + (cut.block_rows + 1) * SUMS_PITCH
            _clear_last_vector(panel, width, terms, columns)
            if layout == "rows":
                copy_rows(panel, width, source + (k * right.pitch + first_column), right.pitch, terms, columns)
            else:
                copy_transposed(panel, width, source + (first_column * right.pitch + k), right.pitch, columns, terms)
        data = left.data + left.matrices[matrix]
        block = Block(sums, data, left.rows + top, rows, left.terms + k, terms, panel, width, k.equals(0), upcoming)
        multiply_block(block, ceil_div(columns, LANES))
    store_sums(sink, finish, sums, SUMS_PITCH, matrix, (top, rows), (first_column, columns))


def _clear_last_vector(panel: Pointer, width: Value, terms: Value, columns: Value) -> None:
    """Lanes past the last column are never stored, but stale subnormals in them would be slow."""
    with when((columns % LANES).differs(0)):
        for k in loop(terms):
            panel.store(k * width + columns // LANES * LANES, constant(0, "float32", LANES))
