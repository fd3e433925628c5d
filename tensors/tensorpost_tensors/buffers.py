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
_MOST_IDLE_BLOCKS = 64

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


def _size_class(nbytes: int) -> int:
    """Eight classes for each doubling, so that similar sizes share blocks and at most an eighth is wasted."""
    step = 1 << (nbytes.bit_length() - 4)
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
