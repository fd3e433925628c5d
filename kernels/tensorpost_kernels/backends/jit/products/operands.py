"""The forms that a product's operands take."""

from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.codegen.ir import Value
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer
from tensorpost_tensors.dtypes import NAMES, Array, DType

from ..runtime.copying import contiguous, copy, element_strides, fill_with_zeros
from ..runtime.tape import derived, empty, is_constant
from .microkernel import MOST_VECTORS

MOST_ROWS_TO_PACK_IN_TASKS = 1024  # with more, one packing pass for all tasks is cheaper
BLOCK_TERMS = 640  # a block of a panel stays in the second-level cache, with room for the next
"""Every sum is made of blocks of `even_part(terms, BLOCK_TERMS)` terms, so its bits do not depend on the other rows."""
READ_AHEAD = 16 * CACHE_LINE  # in a packed panel that is read only once


class Steps(NamedTuple):
    """Stands for a table of offsets that starts at 0 and rises evenly."""

    number: Any
    step: Any


def length(table: Array | Steps) -> int:
    return table.number if isinstance(table, Steps) else len(table)


def entry(table: Pointer | Steps, index: Value) -> Value:
    return index * table.step if isinstance(table, Steps) else table[index]


def left_dtype(operand: Array) -> DType:
    return "int32" if operand.dtype.kind == "i" else "float32"


class Left(NamedTuple):
    """Element `[matrix, row, k]` is `data[matrices[matrix] + rows[row] + terms[k]]`. `data` is float32, or int32 words.

    `matrices` and `rows` may be `Steps`. If the terms lie next to each other, `terms` is just their number.

    With `present`, the terms come in equal runs of `run`, and a row may lack some, which then count as zeros and are
    neither read nor multiplied. Bit `r + 1` of `present[row]` says that it has run `r`; bit 0 alone, that it has all.
    """

    data: Any
    matrices: Any
    rows: Any
    terms: Any
    present: Any = None
    run: Any = None

    def term(self, k: Value) -> Value:
        return self.terms[k] if isinstance(self.terms, Pointer) else k

    def from_term(self, k: Value) -> "Left":
        """The same matrices without their first `k` terms."""
        return (
            self._replace(terms=self.terms + k)
            if isinstance(self.terms, Pointer)
            else self._replace(data=self.data + k)
        )

    @classmethod
    def of(cls, matrices: Array, picks: Array | None = None) -> "Left":
        """The matrices `[..., row, k]`, or those of them that `picks` lists."""
        matrices = contiguous(matrices, left_dtype(matrices))
        rows, terms = matrices.shape[-2:]
        starts = Steps(matrices.size // (rows * terms), rows * terms) if picks is None else picks * (rows * terms)
        return cls(matrices, starts, Steps(rows, terms), terms)


class Right(NamedTuple):
    """Matrices `[k, column]` that start at the offsets `matrices` in `data`. By `layout`:

    - "packed": as `[panel, k, column in the panel]`;
    - "bytes": likewise, where each element is two 8-bit terms, and `pitch` holds each matrix's row of zero points;
    - "quads": likewise, where each element is four signed 8-bit terms;
    - one of `codes.CODES`: likewise, where each element is 32 bits of such terms, and `pitch` is their `Scaling`;
    - "rows" and "columns": in the one order or the other, `pitch` apart, to be packed by the tasks;
    - "shifted": row `k` starts at `pitch[k]`, and is float32 with a vector to spare, so it is read where it lies.
    """

    data: Any
    matrices: Any
    pitch: Any
    columns: Any
    layout: Any

    @classmethod
    def of(cls, matrices: Array, rows: int | None = None) -> "Right":
        """The matrices `[matrix, k, column]`, ready for a left operand of so many rows, or for any number of uses."""
        if rows is None or rows > MOST_ROWS_TO_PACK_IN_TASKS or is_constant(matrices):
            return cls.packed(derived(pack, matrices), matrices.shape[2])
        data = matrices if matrices.itemsize in matrices.strides[1:] else contiguous(matrices)
        matrix_stride, term_stride, column_stride = element_strides(data)
        layout, pitch = ("rows", term_stride) if column_stride == 1 else ("columns", column_stride)
        return cls(data, Steps(len(data), matrix_stride), pitch, matrices.shape[2], layout)

    @classmethod
    def packed(cls, panels: Array, columns: int) -> "Right":
        """From what `pack` gave."""
        return cls(panels, Steps(len(panels), panels.size // len(panels)), 0, columns, "packed")

    def picked(self, picks: Array) -> "Right":
        return Right(self.data, picks * self.matrices.step, *self[2:])


def offsets(*axes: tuple[int, int]) -> Array:
    """A table of the offsets of a grid's points, in C order, from the extent and the stride of each axis."""
    return outer_sums(*[np.arange(extent) * stride for extent, stride in axes])


def outer_sums(first: Array, *others: Array) -> Array:
    """Every sum of one entry from each table, in C order."""
    for table in others:
        first = (first[:, None] + table).ravel()
    return first


def even_part(total: int, most: int) -> int:
    """The size of the fewest, nearly equal parts that are at most `most`."""
    return -(-total // -(-total // most))


def panel_width(columns: int) -> int:
    """Five vectors become three and two, since a panel of one is slow."""
    return even_part(-(-columns // LANES), MOST_VECTORS) * LANES


def pack(matrices: Array) -> Array:
    """`[matrix, k, column]` as `[matrix, panel, k, column in the panel]`. 16-bit floats stay that narrow."""
    count, terms, columns = matrices.shape
    width = panel_width(columns)
    whole, rest = divmod(columns, width)
    panels = empty((count, whole + (rest > 0), terms, width), NAMES[matrices.dtype])
    if whole:
        copy(panels[:, :whole], matrices[..., : whole * width].reshape(count, terms, whole, width).swapaxes(1, 2))
    if rest:
        fill_with_zeros(panels[:, whole, :, rest:])
        copy(panels[:, whole, :, :rest], matrices[..., whole * width :])
    return panels
