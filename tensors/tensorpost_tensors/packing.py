"""A tensor's bytes, as they lie on the wire and in files: little-endian, in C order, and 4-bit values two to a byte."""

import math

import numpy as np

from . import buffers
from .dims import check_shape, sizes
from .dtypes import ALL, NAMES, NUMPY, PACKED, TABLE, Array, DType, packed_bytes
from .errors import InvalidRequest


def bytes_of(array: Array) -> memoryview:
    """The elements in C order: a view if they already lie that way. A pair of 4-bit values has its first one low."""
    codes = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if NAMES[array.dtype] not in PACKED:
        return codes.data
    packed = codes[::2] & 0x0F
    packed[: codes.size // 2] |= codes[1::2] << 4
    return packed.data


def byte_count(array: Array) -> int:
    """The length of `bytes_of(array)`."""
    return packed_bytes(NAMES[array.dtype], array.size)


def unpacked(packed: Array, dtype: DType) -> Array:
    """The two 4-bit values in each byte, so the last axis doubles."""
    codes = np.empty((*packed.shape, 2), np.uint8)
    np.bitwise_and(packed, 0x0F, out=codes[..., 0])
    np.right_shift(packed, 4, out=codes[..., 1])
    return codes.reshape(*packed.shape[:-1], 2 * math.prod(packed.shape[-1:])).view(NUMPY[dtype])


def array_from_bytes(data: memoryview, dtype: DType, shape: tuple[int, ...] | None, field: str) -> Array:
    """A view of the bytes, or a copy if they are packed or misaligned. With no shape, a vector of all they hold."""
    shape = sizes(check_shape(shape, field)) if shape is not None else (8 * len(data) // TABLE[dtype].bits,)
    count = math.prod(shape)
    if len(data) != (needed := packed_bytes(dtype, count)):
        detail = f"{dtype} {list(shape)} needs {needed} bytes, but data has {len(data)}. {_cure(dtype, count, data)}"
        raise InvalidRequest(detail, field or "data", code="invalid_data")
    if dtype in PACKED:
        return unpacked(np.frombuffer(data, np.uint8), dtype)[:count].reshape(shape)
    array = np.frombuffer(data, NUMPY[dtype]).reshape(shape)
    if not array.flags.aligned:
        array = buffers.empty(shape, NUMPY[dtype])
        bytes_of(array)[:] = data
    if dtype == "bool" and array.view(np.uint8).max(initial=0) > 1:  # masks from devices are often 0xFF
        return np.asarray(array.view(np.uint8) != 0)
    return array


def _cure(dtype: DType, count: int, data: memoryview) -> str:
    if dtype in PACKED:
        return "Pack two values into each byte, the first in its low half. The shape counts values, not bytes."
    fitting = [name for name in ALL if packed_bytes(name, count) == len(data)]
    alike = [name for name in fitting if name[0] == dtype[0]] or fitting
    return f"Was it sent as {alike[0]}?" if alike else "Mend the shape or the data."
