"""The innermost loops of every product and convolution:

    sums[row, column] += sum over k of left[rows[row] + terms[k]] * panel[k, column]

The left operand is read one number at a time through two tables of offsets, so it may be a matrix, the windows of an
image, or their transpose, and is never copied into a matrix of windows. A panel of the right operand is a few vectors
wide. A tile of sums stays in registers for the whole loop over `k`.
"""

from collections.abc import Callable
from typing import NamedTuple

from tensorpost_kernels.codegen.ir import Value, Variable, constant, loop, multiply_add, repeat_while, smaller, when
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, REGISTERS, Pointer

from ..runtime.launch import ceil_div

MOST_VECTORS = REGISTERS // 8
"""The width of the widest panel. Six rows of it fill three quarters of the registers, and operands take the rest."""
SUMS_PITCH = MOST_VECTORS * LANES
ROW_MULTIPLE = 24
"""Whole tiles of any height fill this many rows."""

_LOW_TILE = 2


class Rows(NamedTuple):
    """Rows of the left operand, and where the sums of each lie. A tile may ask for the sums of one row too many."""

    offsets: Pointer
    number: Value
    sums: Callable[[Value], Pointer]


class Panel(NamedTuple):
    """Where row `k` of the panel lies, and the `k`th cache line in each share of the next call's panel."""

    row: Callable[[Value], Pointer]
    upcoming: Callable[[Value, Value], Pointer]


class Block(NamedTuple):
    """What one call multiplies. `before_row` gets each row and the tile's width, to prefetch what it is stored to."""

    left: Pointer
    rows: Rows
    term: Callable[[Value], Value]
    term_count: Value
    panel: Panel
    is_first: Value
    before_row: Callable[[Value, int], None]


def multiply_block(block: Block, vector_count: Value) -> None:
    for vectors in range(1, MOST_VECTORS + 1):
        height = 8 if vectors == 1 else 6  # narrow tiles are taller, to keep the multipliers busy
        with when(vector_count.equals(vectors)):
            row = Variable(0)
            _tiles(block, row, height, vectors, least_rows=height - 1)
            _tiles(block, row, _LOW_TILE, vectors, least_rows=1)


def _tiles(block: Block, row: Variable, height: int, vectors: int, least_rows: int) -> None:
    with repeat_while(lambda: row.value + least_rows <= block.rows.number):
        _tile(block, row.value, height, vectors)
        row.value += height


def _tile(block: Block, top: Value, height: int, vectors: int) -> None:
    # A tile that hangs over the end repeats the last row.
    starts = [block.left + block.rows.offsets[smaller(top + row, block.rows.number - 1)] for row in range(height)]
    sums = [[Variable(constant(0, "float32", LANES)) for _ in range(vectors)] for _ in starts]
    for row in loop(top, top + height):
        block.before_row(row, vectors * LANES)
    # Each of the first few tiles fetches its share of the next panel, which may be as far away as main memory.
    share = smaller(top // height, ceil_div(vectors * LANES, CACHE_LINE) - 1)
    # This loop has no room to spare: on Zen 5, two more integer instructions make it take half as long again.
    for k in loop(block.term_count):
        block.panel.upcoming(k, share).prefetch(0)
        offset, line = block.term(k), block.panel.row(k)
        right = [line.load(vector * LANES) for vector in range(vectors)]
        for start, row_sums in zip(starts, sums, strict=True):
            left = start[offset].spread(LANES)
            for total, factor in zip(row_sums, right, strict=True):
                total.value = multiply_add(left, factor, total.value)
    # Each block of terms starts from zero, so rounding errors grow with the blocks and not with all the terms.
    targets = [block.rows.sums(top + row) for row in range(height)]
    places = [(to + at * LANES, total) for to, line in zip(targets, sums, strict=True) for at, total in enumerate(line)]
    with when(~block.is_first):
        for place, total in places:
            total.value += place.load(0)
    for place, total in places:
        place.store(0, total.value)
