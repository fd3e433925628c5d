import math

import numpy as np
import pytest

from tensorpost_tensors import buffers

GUARD_BYTES = 256
POISON = 0xFF  # NaN in every float dtype, so reading memory that nothing wrote shows in the result


@pytest.fixture(autouse=True, scope="module")
def guarded_memory():
    """Every result and workspace lies between guard bytes, checked when the next one is made and at the end."""
    blocks = []

    def check():
        for block in blocks:
            assert (block[:GUARD_BYTES] == POISON).all() and (block[-GUARD_BYTES:] == POISON).all(), "a stray write"
        del blocks[:-8]

    def empty(shape, dtype):
        check()
        nbytes = math.prod(shape) * dtype.itemsize
        memory = np.full(nbytes + 2 * GUARD_BYTES + 64, POISON, np.uint8)
        start = -memory.ctypes.data % 64
        blocks.append(memory[start : start + nbytes + 2 * GUARD_BYTES])
        return blocks[-1][GUARD_BYTES:-GUARD_BYTES].view(dtype).reshape(shape)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffers, "empty", empty)
        yield
    check()
