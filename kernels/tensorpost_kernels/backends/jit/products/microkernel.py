"""The innermost loops of every product, convolution and attention:

    sums[row, column] += sum over k of left[rows[row] + terms[k]] * panel[k, column]

The left operand is read one number at a time through two tables of offsets, so it may be a matrix, the windows of an
image, or their transpose, and is never copied into a matrix of windows. A panel of the right operand is a few vectors
wide. A tile of sums stays in registers for the whole loop over `k`, and each sum takes in its terms one by one, in
order. So its bits do not depend on the tile that it falls in.

If the left operand is int32, each of its terms and of the panel's is a pair of int16, and so are two terms in one.
But with a panel of uint32, each is four bytes.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tensorpost_kernels.codegen.dots import add_pair_products, add_quad_products
from tensorpost_kernels.codegen.ir import (
    Index,
    Value,
    Variable,
    constant,
    loop,
    multiply_add,
    repeat_while,
    select,
    smaller,
    when,
)
from tensorpost_kernels.codegen.vectors import LANES, REGISTERS, Pointer

MOST_VECTORS = REGISTERS // 8
"""The width of the widest panel. Six rows of it fill three quarters of the registers, and operands take the rest."""
IS_NARROW = LANES < 16
"""Whether a panel is at most one cache line wide. Such processors have smaller caches, too."""
TILE_ROWS = 6
ROW_MULTIPLE = 24
"""Whole tiles of any height fill this many rows."""

_UNROLLED = 4  # terms in one turn of a large tile's loop
_BUSY_SUMS = 8  # with fewer in a tile, the multipliers wait for their own results


class Rows(NamedTuple):
    """Where each row of the left operand starts, and where its sums lie."""

    start: Callable[[Value], Pointer]
    number: Value
    sums: Callable[[Value], Pointer]


class Panel(NamedTuple):
    """Row `k` lies `k * pitch` past the `start`, or as far as a table says. The widest panels have no gaps.

    `ahead` gives each tile one to prefetch, of which it is enough to touch one row in `every` so many.
    """

    start: Pointer
    pitch: Index | Pointer
    ahead: Callable[[Value], "Panel"] | None = None
    every: int = 1


def _walk(panel: Panel, first: Index, step: int = 1) -> Callable[[Value], Pointer]:
    """Gives row after row from the `first` on, for one addition each."""
    start, pitch = panel.start, panel.pitch
    address = Variable((start if isinstance(pitch, Pointer) else start + first * pitch).address)

    def row(k: Value) -> Pointer:
        if isinstance(pitch, Pointer):
            return start + pitch[k]
        here = Pointer.at(address.value, start.dtype)
        address.value = (here + pitch * step).opaque().address
        return here

    return row


class Block(NamedTuple):
    """What one call multiplies.

    Unless `is_first` is None or true, the sums in memory count too. They are added last, so that rounding errors grow
    with the blocks and not with all the terms. But a block that `resumes` goes on from them, as if it were one with the
    block before. `before_tile` gets each tile's first row and its height, to prefetch what it is stored to.
    """

    rows: Rows
    term_count: Index
    panel: Panel
    term: Callable[[Value], Value] = lambda k: k
    is_first: Value | None = None
    resumes: bool = False
    before_tile: Callable[[Value, Value], None] = lambda top, height: None


def multiply_block(block: Block, vector_count: Value) -> None:
    done = Variable(0)
    with repeat_while(lambda: done.value < block.rows.number):
        top, shapes = done.value, list(_tile_shapes())
        left, height = block.rows.number - top, constant(0)
        for vectors, rows in shapes:
            height = select(vector_count.equals(vectors) & (left >= rows - 1), rows, height)
        block.before_tile(top, smaller(height, left))
        for vectors, rows in shapes:
            with when(vector_count.equals(vectors) & height.equals(rows)):
                _tile(block, top, rows, vectors)
        done.value = top + height


def _tile_shapes() -> Iterator[tuple[int, int]]:
    """Vectors and rows, with the lowest first."""
    for vectors in range(1, MOST_VECTORS + 1):
        for rows in (2, *[4] * (2 * vectors < _BUSY_SUMS), tallest_tile(vectors)):
            yield vectors, rows


def tallest_tile(vectors: int) -> int:
    """Narrow processors would run out of registers for the addresses of more rows."""
    return TILE_ROWS if IS_NARROW else max(TILE_ROWS, _BUSY_SUMS // vectors)


def _tile(block: Block, top: Value, height: int, vectors: int) -> None:
    # A tile that hangs over the end repeats the last row.
    rows = [top + row for row in range(height - 1)] + [smaller(top + height, block.rows.number) - 1]
    starts = [block.rows.start(row).opaque() for row in rows]
    is_float = starts[0].dtype != "int32"
    has_quads = block.panel.start.dtype == "uint32"
    add_product = multiply_add if is_float else add_quad_products if has_quads else add_pair_products
    sums = [[Variable(constant(0, "float32" if is_float else "int32", LANES)) for _ in range(vectors)] for _ in starts]

    def places() -> list[tuple[Pointer, Variable]]:
        targets = zip(map(block.rows.sums, rows), sums, strict=True)
        return [(to + at * LANES, total) for to, line in targets for at, total in enumerate(line)]

    if block.is_first is not None and block.resumes:
        with when(~block.is_first):
            for place, total in places():
                total.value = place.load(0)

    def take_term(k: Value, line: Pointer) -> None:
        offset, right = block.term(k), [line.read(vector * LANES) for vector in range(vectors)]
        for start, row_sums in zip(starts, sums, strict=True):
            left = start[offset].spread(LANES)
            for total, factor in zip(row_sums, right, strict=True):
                total.value = add_product(left, factor, total.value)

    # These loops have no room to spare: on Zen 5, two more integer instructions a term cost half as much time again.
    panel, ahead = block.panel, block.panel.ahead and block.panel.ahead(top // TILE_ROWS)
    unrolled: Index = 0
    if vectors == MOST_VECTORS and height > 2 and (is_float or has_quads):  # pairs leave no register to unroll with
        unrolled = block.term_count // _UNROLLED * _UNROLLED
        ahead_at = ahead and _walk(ahead, 0, ahead.every)
        for first in loop(0, unrolled, _UNROLLED):
            for k in range(_UNROLLED):
                if ahead and ahead_at and k % ahead.every == 0:
                    ahead_at(first + k).prefetch(0)
                shift = panel.pitch[first + k] if isinstance(panel.pitch, Pointer) else (first + k) * vectors * LANES
                take_term(first + k, panel.start + shift)
    line_at, ahead_at = _walk(panel, unrolled), ahead and _walk(ahead, unrolled)
    for term in loop(unrolled, block.term_count):
        if ahead_at:
            ahead_at(term).prefetch(0)
        take_term(term, line_at(term))
    if block.is_first is not None and not block.resumes:
        with when(~block.is_first):
            for place, total in places():
                total.value += place.load(0)
    for place, total in places():
        place.store(0, total.value)
