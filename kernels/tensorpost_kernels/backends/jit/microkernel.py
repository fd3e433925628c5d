"""The innermost loops of every product and convolution:

    sums[row, column] += sum over k of left[rows[row] + terms[k]] * panel[k, column]

The left operand is read one number at a time through two tables of offsets, so it may be a matrix, the windows of an
image, or their transpose, and is never copied into a matrix of windows. The right operand is a packed panel, a few
vectors wide. A tile of sums stays in registers for the whole loop over `k`.
"""

from typing import NamedTuple

from .native.ir import Value, Variable, constant, loop, multiply_add, repeat_while, smaller, when
from .native.vectors import LANES, REGISTERS, Pointer

MOST_VECTORS = REGISTERS // 8
"""The width of the widest panel. Six rows of it fill three quarters of the registers, and operands take the rest."""
SUMS_PITCH = MOST_VECTORS * LANES
ROW_MULTIPLE = 24
"""Whole tiles of any height fill this many rows."""

_LOW_TILE = 2
_CACHE_LINE = 16


class Block(NamedTuple):
    """What one call multiplies. A row of `panel` has `pitch` values. `sums` has a spare row."""

    sums: Pointer
    left: Pointer
    rows: Pointer
    row_count: Value
    terms: Pointer
    term_count: Value
    panel: Pointer
    pitch: Value
    is_first: Value
    upcoming: Pointer | None
    """The panel that the next call will need."""


def multiply_block(block: Block, vector_count: Value) -> None:
    for vectors in range(1, MOST_VECTORS + 1):
        height = 6 if vectors == MOST_VECTORS else 8  # narrow tiles are taller, to keep the multipliers busy
        with when(vector_count.equals(vectors)):
            row = Variable(0)
            _tiles(block, row, height, vectors, least_rows=height - 1)
            _tiles(block, row, _LOW_TILE, vectors, least_rows=1)


def _tiles(block: Block, row: Variable, height: int, vectors: int, least_rows: int) -> None:
    with repeat_while(lambda: row.value + least_rows <= block.row_count):
        _tile(block, row.value, height, vectors)
        row.value += height


def _tile(block: Block, top: Value, height: int, vectors: int) -> None:
    # A tile that hangs over the end repeats the last row.
    starts = [block.left + block.rows[smaller(top + row, block.row_count - 1)] for row in range(height)]
    sums = [[Variable(constant(0, "float32", LANES)) for _ in range(vectors)] for _ in starts]
    # Each of the first few tiles fetches its share of the next panel, which may be as far away as main memory.
    share = smaller(top // height * _CACHE_LINE, block.pitch - _CACHE_LINE) * block.term_count
    for k in loop(block.term_count):
        if block.upcoming is not None:
            block.upcoming.prefetch(share + k * _CACHE_LINE)
        offset = block.terms[k]
        right = [block.panel.load(k * block.pitch + vector * LANES) for vector in range(vectors)]
        for start, row_sums in zip(starts, sums, strict=True):
            left = start[offset].spread(LANES)
            for total, factor in zip(row_sums, right, strict=True):
                total.value = multiply_add(left, factor, total.value)
    # Each block of terms starts from zero, so rounding errors grow with the blocks and not with all the terms.
    corner = block.sums + top * SUMS_PITCH
    places = [(row * SUMS_PITCH + at * LANES, total) for row, line in enumerate(sums) for at, total in enumerate(line)]
    with when(~block.is_first):
        for place, total in places:
            total.value += corner.load(place)
    for place, total in places:
        corner.store(place, total.value)
