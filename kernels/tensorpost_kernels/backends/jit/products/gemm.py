"""Batches of matrix products, cut into tasks and into blocks that fit the cache."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from tensorpost_kernels.codegen.ir import (
    Index,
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
from tensorpost_kernels.codegen.vectors import LANES, Pointer, clear
from tensorpost_kernels.runtime.machine import threads

from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div, round_up
from ..runtime.tape import suits_other_sizes
from . import few_rows, streams
from .codes import CODES, TERMS_IN_STEP
from .epilogue import PLAIN, Finish, Sink, place_for_sums, prefetch_row, store_sums
from .microkernel import IS_NARROW, MOST_VECTORS, ROW_MULTIPLE, TILE_ROWS, Block, Rows, multiply_block, tallest_tile
from .operands import BLOCK_TERMS, MOST_ROWS_TO_PACK_IN_TASKS, Left, Right, entry, even_part, length, panel_width
from .panels import Corner, Reader

_PITCH = 64  # of the sums, and so the most columns of a task
_BAND_ROWS = 120 if IS_NARROW else 240
_PACKING_BAND_ROWS = 288 if IS_NARROW else MOST_ROWS_TO_PACK_IN_TASKS
_SHORT_STEP = 128  # rows that lie far apart share few sets of the cache, which shows when few tiles use them
_TASKS_FOR_A_THREAD = 8

SCRATCH_BYTES_PER_THREAD = 4 * (_PACKING_BAND_ROWS + BLOCK_TERMS + 64) * _PITCH + 4 * few_rows.MOST_SCRATCH


class _Cut(NamedTuple):
    """A task is a band of rows times a strip of columns, which is a few panels wide."""

    rows: Any
    terms: Any
    band_rows: Any
    block_terms: Any
    panel_width: Any
    strip_width: Any


def multiply(left: Left, right: Right, sink: Sink, finish: Finish = PLAIN) -> None:
    """Multiply each left matrix by the right one at the same place. None is empty."""
    data, matrices, pitch, columns, layout = right
    count, rows, width = length(left.matrices), length(left.rows), panel_width(columns)
    terms = left.terms if type(left.terms) is int else len(left.terms)
    right = Right(data, matrices, pitch, columns, None)
    if layout == "rows" and rows <= few_rows.MOST_ROWS and columns > width:
        few_rows.multiply(left, right, terms, sink, finish)
        return
    is_packed = layout == "packed" or layout in CODES
    has_whole_words = layout == "packed" or terms % TERMS_IN_STEP == 0
    if is_packed and has_whole_words and rows <= streams.MOST_ROWS and type(left.terms) is int:
        streams.multiply(left, right, layout, _block_terms(terms, layout), sink, finish)
        return
    in_steps = layout == "rows" and rows <= _SHORT_STEP < even_part(terms, BLOCK_TERMS)
    cut = partial(_cut, count, terms, columns, layout, in_steps)
    _multiply(*cut(rows), left, right, sink, layout=layout, in_steps=in_steps, finish=finish)
    if count == 1 and is_packed:
        suits_other_sizes(rows, cut)


def _block_terms(terms: int, layout: str) -> int:
    block: int = round_up(even_part(terms, BLOCK_TERMS), TERMS_IN_STEP if layout in CODES else 1)
    return block


def _cut(count: int, terms: int, columns: int, layout: str, in_steps: bool, rows: int) -> tuple[Tasks, _Cut]:
    """How rows and columns are shared out changes no bit, so it may depend on the threads."""
    width = panel_width(columns)
    packs, panels, workers = layout in ("rows", "columns"), -(-columns // width), threads()
    bands = -(-rows // (_PACKING_BAND_ROWS if packs else _BAND_ROWS))
    together = even_part(panels, min(_PITCH // width, count * bands * panels // (_TASKS_FOR_A_THREAD * workers)) or 1)
    strips = count * -(-panels // together)
    bands = max(
        bands,
        min(-(-_TASKS_FOR_A_THREAD * workers // strips), rows // (2 * ROW_MULTIPLE)),
        min(-(-2 * workers // strips), rows // TILE_ROWS),
    )
    band_rows, block_terms = round_up(-(-rows // bands), tallest_tile(width // LANES)), _block_terms(terms, layout)
    # The sums, once or twice, and then either a block of a panel or two lists of rows.
    scratch = band_rows * (_PITCH * (1 + in_steps) + 4) + block_terms * width * (layout not in ("packed", "shifted"))
    tasks = Tasks(strips * -(-rows // band_rows), count * rows * terms * columns // 4 + terms * columns, scratch)
    return tasks, _Cut(rows, terms, band_rows, block_terms, width, together * width)


@NativeKernel
def _multiply(
    task: Task, cut: _Cut, left: Left, right: Right, sink: Sink, *, layout: str, in_steps: bool, finish: Finish
) -> None:
    """Neighbouring tasks share their rows. If `in_steps`, a block is packed and multiplied a few terms at a time."""
    matrix, band, strip = unravel(
        task.number, [ceil_div(cut.rows, cut.band_rows), ceil_div(right.columns, cut.strip_width)]
    )
    top, start, width = band * cut.band_rows, strip * cut.strip_width, cut.panel_width
    row_count, stop = smaller(cut.rows - top, cut.band_rows), smaller(start + cut.strip_width, right.columns)
    area, sums = cut.band_rows * _PITCH, Pointer(left.data.dtype, task.scratch.name)
    running = sums + area if in_steps else sums
    left = left._replace(data=left.data + entry(left.matrices, matrix))
    offset = entry(right.matrices, matrix)
    if layout == "bytes" and right.pitch is not None:
        number = offset // (cut.terms * round_up(right.columns, width))  # which has a row of zero points
        right = right._replace(pitch=right.pitch + number * right.columns)
    reader = Reader(right._replace(data=right.data + offset), cut.terms, width, running + area)

    # Panels of whole vectors whose sums need no finish go straight to the result, and the others by way of the scratch.
    result = None if in_steps or left.present is not None else place_for_sums(sink, finish, sums.dtype, matrix, top)
    indirect = start if result is None else select((stop % LANES).equals(0), stop, stop // width * width)

    def sums_at(column: Value) -> tuple[Pointer, Index]:
        if result is None:
            return running + (column - start), _PITCH
        address = select(column < indirect, (result + column).address, (running + (column - start)).address)
        return Pointer.at(address, sums.dtype), select(column < indirect, sink.pitch, _PITCH)

    def prefetch(is_last: Value, column: Value, first: Value, height: Value) -> None:
        with when(is_last):
            for row in loop(top + first, top + first + height):
                prefetch_row(sink, finish, matrix, row, column, MOST_VECTORS * LANES)

    def multiply_panels(k: Value, terms: Value, rows: _Band, is_first: Value) -> None:
        rest, is_last = left.from_term(k), (k + terms).equals(cut.terms)
        # After its last block, a task fetches for the next task.
        after = Corner(select(is_last, 0, k + terms), select(is_last, select(stop < right.columns, stop, 0), start))
        for column in loop(start, stop, width):
            has_more = column + width < stop
            following = Corner(select(has_more, k, after.k), select(has_more, column + width, after.column))
            panel = reader.panel(layout, Corner(k, column), following, terms, rows.number)
            placed = rows.at(rest.data, *sums_at(column))
            block = Block(placed, terms, panel, rest.term, is_first, in_steps, partial(prefetch, is_last, column))
            multiply_block(block, ceil_div(smaller(stop - column, width), LANES))

    for k, terms, rows, is_first in _blocks(left, cut, top, row_count, sums, reader.spare):
        if in_steps:
            for step, count in pieces(k, k + terms, _SHORT_STEP):
                multiply_panels(step, count, rows, step.equals(k))
            few_rows.add_block(sums, running, row_count, _PITCH, stop - start, is_first)
        else:
            multiply_panels(k, terms, rows, is_first)
    store_sums(sink, finish, sums + (indirect - start), _PITCH, matrix, (top, row_count), (indirect, stop - indirect))


class _Band(NamedTuple):
    """`number` entries of the table `offsets`, from `first` on. `places` says where their sums lie, if not in order."""

    offsets: Any
    first: Value
    number: Value
    places: Pointer | None = None

    def at(self, data: Pointer, sums: Pointer, pitch: Index) -> Rows:
        return Rows(
            lambda row: data + entry(self.offsets, self.first + row),
            self.number,
            lambda row: sums + (row * pitch if self.places is None else self.places[row]),
        )


def _blocks(
    left: Left, cut: _Cut, top: Value, row_count: Value, sums: Pointer, spare: Pointer
) -> Iterator[tuple[Value, Value, _Band, Value]]:
    """For each block of terms: the first, their number, the rows that have them, and whether sums start afresh."""
    if left.present is None:
        for k, terms in pieces(0, cut.terms, cut.block_terms):
            yield k, terms, _Band(left.rows, top, row_count), k.equals(0)
        return
    clear(sums, row_count * _PITCH)
    starts = Pointer("int64", spare.name)
    places = starts + cut.band_rows
    for bit in loop(cut.terms // left.run + 1):
        listed = Variable(0)
        for row in loop(row_count):
            starts[listed.value], places[listed.value] = left.rows[top + row], row * _PITCH
            listed.value += (left.present[top + row] >> bit) & 1
        start, stop = larger(bit - 1, 0) * left.run, select(bit.equals(0), cut.terms, bit * left.run)
        for k, terms in pieces(start, select(listed.value > 0, stop, start), cut.block_terms):
            yield k, terms, _Band(starts, constant(0), listed.value, places), constant(0, "bool")
