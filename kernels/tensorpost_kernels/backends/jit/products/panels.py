"""Getting a block of the right operand ready for the microkernel, from each layout that it may have."""

from typing import NamedTuple

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.dots import regrouped
from tensorpost_kernels.codegen.ir import Index, Value, constant, loop, select, smaller, when
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer, copy_rows, copy_transposed, first_lanes
from tensorpost_tensors.dtypes import NUMPY

from ..runtime.launch import ceil_div
from .codes import CODES, scaled_terms
from .microkernel import IS_NARROW, TILE_ROWS, Panel
from .operands import Right

_LINE_BYTES = 4 * CACHE_LINE


class Corner(NamedTuple):
    """The first term and the first column of a block."""

    k: Value
    column: Value


class Reader(NamedTuple):
    """One matrix of `terms` terms, which starts at `right.data`, as panels of `width`. `spare` has room for a block."""

    right: Right
    terms: Value
    width: Value
    spare: Pointer

    def panel(self, layout: str, here: Corner, following: Corner, terms: Value, rows: Value) -> Panel:
        """`terms` terms from `here` on. While `rows` rows are multiplied, the `following` block is fetched."""
        (data, _, pitch, all_columns, _), width, spare = self.right, self.width, self.spare
        columns = smaller(all_columns - here.column, width)

        def share(tile: Value) -> Value:
            """Each of the first few tiles fetches one cache line of each row."""
            return smaller(tile * CACHE_LINE, (width - 1) & -CACHE_LINE)

        if layout == "shifted":
            shifts, first = pitch + here.k, data + here.column
            return Panel(first, shifts, None if IS_NARROW else lambda tile: Panel(first + width + share(tile), shifts))
        if layout == "rows":
            pack_rows(spare, width, data + (here.k * pitch + here.column), pitch, terms, columns)
            ahead = data + (following.k * pitch + following.column)
            return Panel(
                spare, width, lambda tile: Panel(ahead + share(tile), select(tile * CACHE_LINE < width, pitch, 0))
            )
        if layout == "columns":
            pack_columns(spare, width, data + (here.column * pitch + here.k), pitch, terms, columns)
            ahead = data + (following.column * pitch + following.k)
            return Panel(spare, width, lambda tile: Panel(ahead + smaller(tile, width - 1) * pitch, 1, every=4))
        if layout in CODES:
            for column in loop(0, columns, LANES):
                places = [(here.column // width, column)]
                for k, [vector] in scaled_terms(self.right, layout, self.terms, width, places, (here.k, terms)):
                    spare.store((k - here.k) * width + column, vector)
            return Panel(spare, width)
        packed, ahead = (data + (column * self.terms + k * width) for k, column in (here, following))
        # The next block may be as far away as main memory. It is asked for in order and evenly, as that comes fastest.
        step = smaller(ceil_div(width * NUMPY[data.dtype].itemsize, ceil_div(rows + 1, TILE_ROWS)), _LINE_BYTES)
        if layout == "bytes":
            _centre(spare, packed, None if pitch is None else pitch + here.column, terms, width, columns)
            packed = spare
        start, every = Pointer("uint8", ahead.name), 2 if IS_NARROW else 1
        return Panel(packed, width, lambda tile: Panel(start + tile * terms * step, step, every=every))


def pack_rows(panel: Pointer, width: Index, source: Pointer, pitch: Value, terms: Value, columns: Value) -> None:
    _clear_last_vector(panel, width, terms, columns)
    copy_rows(panel, width, source, pitch, terms, columns)


def pack_columns(panel: Pointer, width: Index, source: Pointer, pitch: Value, terms: Value, columns: Value) -> None:
    _clear_last_vector(panel, width, terms, columns)
    copy_transposed(panel, width, source, pitch, columns, terms)


def _clear_last_vector(panel: Pointer, width: Index, terms: Value, columns: Value) -> None:
    """Lanes past the last column are never stored, but stale subnormals in them would be slow."""
    with when((columns % LANES).differs(0)):
        for k in loop(terms):
            panel.store(k * width + columns // LANES * LANES, constant(0, "float32", LANES))


def _centre(panel: Pointer, codes: Pointer, zeros: Pointer | None, terms: Value, width: Value, columns: Value) -> None:
    """Pairs of bytes become pairs of int16, less their column's zero point."""
    for column in loop(0, columns, LANES):
        zero = constant(0, "int16", 2 * LANES)
        if zeros is not None:
            single = cast(zeros.load(column, first_lanes(columns - column)), "int32")
            zero = regrouped((single << 16) | (single & 0xFFFF), "int16")
        for at in loop(column, terms * width, width):
            pairs = regrouped(codes.load(at), "int8" if codes.dtype == "int16" else "uint8")
            panel.store(at, regrouped(cast(pairs, "int16") - zero, "int32"))
