"""Memory for large arrays. Touching fresh pages costs more than most kernels do, so freed blocks are kept for reuse."""

import contextlib
import math
import mmap
import sys
import weakref
from collections import deque
from typing import Any

import numpy as np

from .dtypes import Array

_SMALLEST_POOLED_BYTES = 64 * 1024
_LARGEST_SMALL_BYTES = 1024 * 1024
_MOST_IDLE_BLOCKS = 64
_ITEM_ALIGNMENT = 8
_SMALLEST_MOVED_BYTES = 16 * 1024

max_idle_bytes = 256 * 1024 * 1024
"""How much freed memory is kept. A server lowers it to fit its budget."""

# Newest last. A block can come back on any thread, even amid `_take`, so only the deque's atomic methods touch it.
_idle: deque[mmap.mmap] = deque(maxlen=_MOST_IDLE_BLOCKS)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """As `np.empty`. A large array starts on a page, and its memory is reused only once nothing refers to it."""
    count = math.prod(shape)
    nbytes = count * dtype.itemsize
    if nbytes < _SMALLEST_POOLED_BYTES:
        return np.empty(shape, dtype)
    block = _take(_size_class(nbytes))
    owner = np.frombuffer(block, dtype, count)  # every view of it keeps it alive
    weakref.finalize(owner, _give_back, block).atexit = False
    return owner.reshape(shape)


def empty_bytes(count: int) -> memoryview:
    """A writable buffer to receive a body into."""
    return empty((count,), np.dtype(np.uint8)).data


def owner_of(array: object) -> object:
    """What holds the memory that an array is a view of: itself, another array, a mapping or some bytes."""
    while (base := array.obj if isinstance(array, memoryview) else getattr(array, "base", None)) is not None:
        array = base
    return array


def release_idle() -> None:
    """Give the blocks that wait for reuse back to the system."""
    _idle.clear()


class Aligner:
    """Gives aligned views of a received body's parts, by moving them toward its start over what has been read.

    The views hold their bytes only after `move`, and until then the body is unchanged.
    """

    def __init__(self, body: memoryview, *, enabled: bool = True) -> None:
        self._body = body
        self._enabled = enabled and not body.readonly
        self._free_from = 0
        self._moves: list[tuple[int, int, int]] = []

    def view(self, start: int, count: int) -> memoryview:
        """The next part. Parts must be asked for in the order in which they lie."""
        place = -(-self._free_from // _ITEM_ALIGNMENT) * _ITEM_ALIGNMENT
        if (
            self._enabled
            and place < start
            and (self._moves or (start % _ITEM_ALIGNMENT and count >= _SMALLEST_MOVED_BYTES))
        ):
            self._moves.append((start, place, count))
            start = place
        self._free_from = start + count
        return self._body[start : start + count]

    def move(self) -> None:
        for start, place, count in self._moves:
            body = np.frombuffer(self._body, np.uint8)
            body[place : place + count] = body[start : start + count]  # NumPy copes with overlap, without a copy


def _size_class(nbytes: int) -> int:
    """Eight classes for each doubling, so that similar sizes share blocks and at most an eighth is wasted.

    Small blocks have two. A decoder's cache is dozens of those, and would else need fresh pages every few tokens.
    """
    step = 1 << (nbytes.bit_length() - (4 if nbytes > _LARGEST_SMALL_BYTES else 2))
    return -(-nbytes // step) * step


def _take(nbytes: int) -> mmap.mmap:
    for block in reversed(_idle.copy()):
        if len(block) == nbytes:
            with contextlib.suppress(ValueError, IndexError, RuntimeError):  # another thread came first
                _idle.remove(block)
                return block
    try:
        block = mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY)  # private, so a forked child gets its own
    except OSError as error:
        raise MemoryError(f"cannot allocate {nbytes} bytes") from error
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _give_back(block: mmap.mmap) -> None:
    if len(block) <= max_idle_bytes:
        _idle.append(block)
    with contextlib.suppress(IndexError):
        while sum(map(len, _idle.copy())) > max_idle_bytes:
            _idle.popleft()
