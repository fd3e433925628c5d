"""The innermost loops of every product, convolution and attention:

    sums[row, column] += sum over k of left[rows[row] + terms[k]] * panel[k, column]

The left operand is read one number at a time through two tables of offsets, so it may be a matrix, the windows of an
image, or their transpose, and is never copied into a matrix of windows. A panel of the right operand is a few vectors
wide. A tile of sums stays in registers for the whole loop over `k`, and each sum takes in its terms one by one, in
order. So its bits do not depend on the tile that it falls in.

If the left operand is int32, each of its terms and of the panel's is a pair of int16, and so are two terms in one.
"""

from collections.abc import Callable
from typing import NamedTuple

from tensorpost_kernels.codegen.ir import Index, Value, Variable, constant, loop, multiply_add, repeat_while, smaller, when
from tensorpost_kernels.codegen.pairs import add_pair_products
from tensorpost_kernels.codegen.vectors import LANES, REGISTERS, Pointer

MOST_VECTORS = REGISTERS // 8
"""The width of the widest panel. Six rows of it fill three quarters of the registers, and operands take the rest."""
TILE_ROWS = 6
ROW_MULTIPLE = 24
"""Whole tiles of any height fill this many rows."""

_BUSY_SUMS = 8  # with fewer in a tile, the multipliers wait for their own results


class Rows(NamedTuple):
    """Where each row of the left operand starts, and where its sums lie. A tile may store one row too many."""

    start: Callable[[Value], Pointer]
    number: Value
    sums: Callable[[Value], Pointer]


class Panel(NamedTuple):
    """Where row `k` of the panel lies, and what a tile is to prefetch at that term, from `k` and the tile's number."""

    row: Callable[[Value], Pointer]
    upcoming: Callable[[Value, Value], Pointer] | None = None


class Block(NamedTuple):
    """What one call multiplies.

    Unless `is_first` is None or true, the sums in memory count too. They are added last, so that rounding errors grow
    with the blocks and not with all the terms. But a block that `resumes` goes on from them, as if it were one with the
    block before. `before_row` gets each row and the tile's width, to prefetch what it is stored to.
    """

    rows: Rows
    term_count: Index
    panel: Panel
    term: Callable[[Value], Value] = lambda k: k
    is_first: Value | None = None
    resumes: bool = False
    before_row: Callable[[Value, int], None] | None = None


def multiply_block(block: Block, vector_count: Value) -> None:
    for vectors in range(1, MOST_VECTORS + 1):
        heights = [max(TILE_ROWS, _BUSY_SUMS // vectors), *([4, 2] if 2 * vectors < _BUSY_SUMS else [2])]
        with when(vector_count.equals(vectors)):
            row = Variable(0)
            for height in heights:
                _tiles(block, row, height, vectors)


def _tiles(block: Block, row: Variable, height: int, vectors: int) -> None:
    with repeat_while(lambda: row.value + (height - 1) <= block.rows.number):
        _tile(block, row.value, height, vectors)
        row.value += height


def _tile(block: Block, top: Value, height: int, vectors: int) -> None:
    # A tile that hangs over the end repeats the last row.
    rows = [top + row for row in range(height - 1)] + [smaller(top + height, block.rows.number) - 1]
    starts = list(map(block.rows.start, rows))
    is_float = starts[0].dtype != "int32"
    sums = [[Variable(constant(0, "float32" if is_float else "int32", LANES)) for _ in range(vectors)] for _ in starts]

    def places() -> list[tuple[Pointer, Variable]]:
        targets = zip((block.rows.sums(top + row) for row in range(height)), sums, strict=True)
        return [(to + at * LANES, total) for to, line in targets for at, total in enumerate(line)]

    if block.is_first is not None and block.resumes:
        with when(~block.is_first):
            for place, total in places():
                total.value = place.load(0)
    if block.before_row:
        for row in loop(top, top + height):
            block.before_row(row, vectors * LANES)
    tile = top // height
    # This loop has no room to spare: on Zen 5, two more integer instructions make it take half as long again.
    for k in loop(block.term_count):
        if block.panel.upcoming:
            block.panel.upcoming(k, tile).prefetch(0)
        offset, line = block.term(k), block.panel.row(k)
        right = [line.read(vector * LANES) for vector in range(vectors)]
        for start, row_sums in zip(starts, sums, strict=True):
            left = start[offset].spread(LANES)
            for total, factor in zip(row_sums, right, strict=True):
                total.value = (multiply_add if is_float else add_pair_products)(left, factor, total.value)
    if block.is_first is not None and not block.resumes:
        with when(~block.is_first):
            for place, total in places():
                total.value += place.load(0)
    for place, total in places():
        place.store(0, total.value)
