"""Batches of matrix products, cut into tasks and into blocks that fit the cache."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorpost_kernels.codegen.ir import (
    Value,
    Variable,
    constant,
    larger,
    loop,
    pieces,
    select,
    smaller,
    unravel,
    when,
)
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer, clear, copy_rows, copy_transposed
from tensorpost_kernels.runtime.machine import threads

from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div, round_up
from . import few_rows
from .epilogue import PLAIN, Finish, Sink, prefetch_row, store_sums
from .microkernel import ROW_MULTIPLE, SUMS_PITCH, Block, Panel, Rows, multiply_block
from .operands import MOST_ROWS_TO_PACK_IN_TASKS, Left, Right, even_part, panel_width

_BLOCK_TERMS = 640  # a block of the panel stays in the second-level cache, with room for the next
_BLOCK_ROWS = 240
_SHORT_BLOCK = 128  # rows that lie far apart share few sets of the cache, which shows when few tiles use them

SCRATCH_BYTES_PER_THREAD = 4 * (MOST_ROWS_TO_PACK_IN_TASKS + _BLOCK_TERMS + 64) * SUMS_PITCH


class _Cut(NamedTuple):
    rows: Any
    terms: Any
    block_rows: Any
    block_terms: Any
    panel_width: Any


def multiply(left: Left, right: Right, sink: Sink, finish: Finish = PLAIN) -> None:
    """Multiply each left matrix by the right one at the same place. None is empty."""
    count, rows, width = len(left.matrices), len(left.rows), panel_width(right.columns)
    terms = left.terms if isinstance(left.terms, int) else len(left.terms)
    layout, right, work = right.layout, right._replace(layout=None), count * rows * terms * right.columns // 4
    if layout == "rows" and rows <= few_rows.MOST_ROWS and right.columns > width:
        few_rows.multiply(left, right, terms, sink, finish)
        return
    strips, packs = count * ceil_div(right.columns, width), layout in ("rows", "columns")
    # How rows are shared out changes no bit, so it may depend on the threads.
    bands = max(
        ceil_div(rows, MOST_ROWS_TO_PACK_IN_TASKS if packs else _BLOCK_ROWS),
        min(ceil_div(8 * threads(), strips), rows // (2 * ROW_MULTIPLE)),
    )
    block_rows = round_up(ceil_div(rows, bands), ROW_MULTIPLE)
    block_terms = _SHORT_BLOCK if layout == "rows" and rows <= _SHORT_BLOCK else _BLOCK_TERMS
    cut = _Cut(rows, terms, block_rows, even_part(terms, block_terms), width)
    # The sums with a spare row, and then either a packed block or two lists of rows.
    scratch = (block_rows + 1) * SUMS_PITCH + (cut.block_terms * width if packs else 4 * block_rows + 4)
    _multiply(
        Tasks(strips * ceil_div(rows, block_rows), work, scratch), left, right, cut, sink, layout=layout, finish=finish
    )


@NativeKernel
def _multiply(task: Task, left: Left, right: Right, cut: _Cut, sink: Sink, *, layout: str, finish: Finish) -> None:
    """A task is a band of rows times one panel. Neighbouring tasks share their rows."""
    width, strips = cut.panel_width, ceil_div(right.columns, cut.panel_width)
    matrix, band, strip = unravel(task.number, [ceil_div(cut.rows, cut.block_rows), strips])
    top, first_column = band * cut.block_rows, strip * width
    row_count, columns = smaller(cut.rows - top, cut.block_rows), smaller(right.columns - first_column, width)
    sums, spare = task.scratch, task.scratch + (cut.block_rows + 1) * SUMS_PITCH
    source = right.data + right.matrices[matrix]

    def panel_for(k: Value, terms: Value, is_last: Value) -> Panel:
        # After its last block, a task fetches for the next task.
        next_k, next_strip = select(is_last, 0, k + terms), (strip + select(is_last, 1, 0)) % strips
        if layout == "shifted":
            shifts, here, ahead = right.pitch + k, source + first_column, source + (strip + 1) * width
            return Panel(lambda k: here + shifts[k], lambda k, share: ahead + share * CACHE_LINE + shifts[k])
        if layout == "packed":  # fetched in the order in which it lies, which memory delivers fastest
            packed = source + (strip * cut.terms + k) * width
            following = source + (next_strip * cut.terms + next_k) * width
            return Panel(
                lambda k: packed + k * width, lambda k, share: following + share * terms * CACHE_LINE + k * CACHE_LINE
            )
        panel, upcoming, pitch = spare, spare, width
        _clear_last_vector(panel, width, terms, columns)
        if layout == "rows":
            copy_rows(panel, width, source + (k * right.pitch + first_column), right.pitch, terms, columns)
            upcoming, pitch = source + (next_k * right.pitch + next_strip * width), right.pitch
        else:
            copy_transposed(panel, width, source + (first_column * right.pitch + k), right.pitch, columns, terms)
        return Panel(lambda k: panel + k * width, lambda k, share: upcoming + share * CACHE_LINE + k * pitch)

    for k, terms, rows, is_first in _blocks(left, cut, top, row_count, sums, spare):
        is_last = (k + terms).equals(cut.terms)

        def before_row(row: Value, columns: int, is_last: Value = is_last) -> None:
            with when(is_last):
                prefetch_row(sink, finish, matrix, top + row, first_column, columns)

        rest, panel = left.from_term(k), panel_for(k, terms, is_last)
        data = rest.data + left.matrices[matrix]
        multiply_block(Block(data, rows, rest.term, terms, panel, is_first, before_row), ceil_div(columns, LANES))
    store_sums(sink, finish, sums, SUMS_PITCH, matrix, (top, row_count), (first_column, columns))


def _blocks(
    left: Left, cut: _Cut, top: Value, row_count: Value, sums: Pointer, spare: Pointer
) -> Iterator[tuple[Value, Value, Rows, Value]]:
    """For each block of terms: the first, their number, the rows that have them, and whether sums start afresh."""
    if left.present is None:
        for k, terms in pieces(0, cut.terms, cut.block_terms):
            yield k, terms, Rows(left.rows + top, row_count, lambda row: sums + row * SUMS_PITCH), k.equals(0)
        return
    clear(sums, (row_count + 1) * SUMS_PITCH)
    starts = Pointer("int64", spare.name)
    places = starts + (cut.block_rows + 1)
    for bit in loop(cut.terms // left.run + 1):
        listed = Variable(0)
        for row in loop(row_count):
            starts[listed.value], places[listed.value] = left.rows[top + row], row * SUMS_PITCH
            listed.value += (left.present[top + row] >> bit) & 1
        places[listed.value] = row_count * SUMS_PITCH
        start, stop = larger(bit - 1, 0) * left.run, select(bit.equals(0), cut.terms, bit * left.run)
        for k, terms in pieces(start, stop, cut.block_terms):
            yield k, terms, Rows(starts, listed.value, lambda row: sums + places[row]), constant(0, "bool")


def _clear_last_vector(panel: Pointer, width: Value, terms: Value, columns: Value) -> None:
    """Lanes past the last column are never stored, but stale subnormals in them would be slow."""
    with when((columns % LANES).differs(0)):
        for k in loop(terms):
            panel.store(k * width + columns // LANES * LANES, constant(0, "float32", LANES))
