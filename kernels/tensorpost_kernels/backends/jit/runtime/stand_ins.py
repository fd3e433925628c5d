"""Arrays with shapes and strides but no data, on which a kernel's Python runs while a tape records it."""

import math
import mmap
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from .pool import address_of

BYTE = np.dtype(np.uint8)
_LEAST_ADDRESS_BITS = 27

Role = Literal["varying", "growing", "constant", "finite constant"]
"""The rest of a "growing" array's block is free for what is appended to it."""
CONSTANT_ROLES = ("constant", "finite constant")


class Layout(NamedTuple):
    """How an array lies in a block of memory. It has no `strides` if it is in C order."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    offset: int
    block_bytes: int
    role: Role

    @classmethod
    def whole(cls, shape: tuple[int, ...], dtype: np.dtype[Any], role: Role = "varying") -> "Layout":
        """Of an array in C order that fills its block."""
        return cls(dtype, shape, None, 0, math.prod(shape) * dtype.itemsize, role)

    def viewed(self, shape: tuple[int, ...], strides: tuple[int, ...] | None = None) -> "Layout":
        return Layout(self.dtype, shape, strides, self.offset, self.block_bytes, "varying")


class StandIn(np.ndarray):
    """Read-only, and never read. Only the first of a block has these attributes, and its views do not."""

    __slots__ = ("block", "layout", "start")
    block: int
    layout: Layout
    start: int


@cache
def _nowhere(bits: int) -> tuple[mmap.mmap, int]:
    """Addresses with no memory behind them, and the first of those. All stand-ins lie here, on top of each other."""
    try:
        pages = mmap.mmap(-1, 2**bits, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    except OSError as error:
        raise MemoryError(f"cannot reserve {2**bits} bytes of addresses") from error
    return pages, address_of(np.frombuffer(pages, BYTE))


def first_of(array: Any) -> Any:
    """The array that another is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def offset_of(array: Array, first: StandIn) -> int:
    """Where in its block a stand-in starts."""
    return first.layout.offset if array is first else address_of(array) - first.start


def layout_of(array: Array) -> Layout:
    first = first_of(array)
    strides = None if array.flags.c_contiguous else array.strides
    return Layout(array.dtype, array.shape, strides, offset_of(array, first), first.layout.block_bytes, "varying")


def stand_in(layout: Layout, block: int) -> Array:
    dtype, shape, strides, offset, nbytes, _ = layout
    pages, start = _nowhere(max(_LEAST_ADDRESS_BITS, nbytes.bit_length()))
    array = StandIn(shape, dtype, pages, offset, strides)
    array.block, array.layout, array.start = block, layout, start
    return array


def grown(array: Array, shape: tuple[int, ...]) -> Array | None:
    """If a stand-in is growing: one of this larger shape that starts with it."""
    if type(array) is not StandIn or first_of(array) is not array or array.layout.role != "growing":
        return None
    return stand_in(array.layout.viewed(shape, array.layout.strides), array.block)
