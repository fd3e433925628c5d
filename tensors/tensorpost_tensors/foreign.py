"""Other libraries' arrays, and NumPy's less usual ones, as plain arrays of one of our dtypes."""

import sys
from typing import Any

import numpy as np

from .dtypes import EVERY, NAMES, NARROW, NUMPY, TABLE, Array, find_dtype
from .errors import InvalidRequest, quote
from .packing import unpacked


def native(array: Array, field: str) -> Array:
    """The array in this machine's byte order and aligned. It is copied only if it must be."""
    if type(array) is not np.ndarray:
        if np.ma.is_masked(array):
            raise InvalidRequest("a masked array would lose its mask. Fill it first, with .filled().", field)
        array = np.asarray(array)
    if array.dtype not in NAMES:
        if array.dtype == "V2":  # how bfloat16 comes back from an .npy file
            array = array.view(NUMPY["bfloat16"])
        elif array.itemsize == 1 and array.dtype.names and array.dtype.names[0] in NARROW:
            array = array.view(array.dtype.names[0])  # as the command line saves it
        elif array.dtype == "V1":
            detail = "this array of single bytes (V1) has lost its dtype, as 8-bit and 4-bit ones do in an .npy file."
            raise InvalidRequest(
                f"{detail} Say which it is, as in .view(ml_dtypes.float8_e4m3fn).", field, code="invalid_dtype"
            )
        elif array.dtype.isnative or array.dtype.newbyteorder("=") not in NAMES:
            raise _unsupported(array.dtype, field)
        else:
            array = array.astype(array.dtype.newbyteorder("="))
    return array if array.flags.aligned else array.copy()


def from_foreign(value: Any, field: str) -> Array:
    """Any array-like, sharing its memory where that can be done."""
    try:
        is_torch = type(getattr(value, "dtype", None)).__module__ == "torch"
        array = _from_torch(value, field) if is_torch else _exported(value)
    except InvalidRequest:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        detail = f"cannot read this {type(value).__name__} as an array ({error}). Is it dense, and on the CPU?"
        raise InvalidRequest(detail, field) from error
    if array.dtype.kind in "OSU" or isinstance(value, bytes | memoryview):
        detail = f'expected a tensor such as {{"dtype": "float32", "shape": [2], "data": ...}}, but got {quote(value)}.'
        raise InvalidRequest(detail, field)
    return native(array, field)


def _from_torch(tensor: Any, field: str) -> Array:
    torch = sys.modules["torch"]
    tensor = tensor.detach().resolve_neg()  # PyTorch exports no tensor that records gradients or defers a negation
    if str(tensor.dtype) == "torch.float4_e2m1fn_x2":
        return unpacked(np.from_dlpack(tensor.view(torch.uint8)), "float4_e2m1fn")
    if (dtype := find_dtype(tensor.dtype)) is None:
        raise _unsupported(tensor.dtype, field)
    if dtype == "bfloat16" or dtype in NARROW:  # NumPy imports none of these, so their bits travel as integers
        return np.from_dlpack(tensor.view(torch.int16 if TABLE[dtype].bits == 16 else torch.uint8)).view(NUMPY[dtype])
    return np.from_dlpack(tensor)


def _exported(value: Any) -> Array:
    if hasattr(value, "detach"):
        value = value.detach()
    if hasattr(value, "__dlpack__"):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError):
            if not hasattr(value, "__array__"):
                raise
    return np.asarray(value)


def _unsupported(dtype: object, field: str) -> InvalidRequest:
    detail = f"arrays of {dtype} are not supported. Convert it to one of: {', '.join(EVERY)}."
    return InvalidRequest(detail, field, code="invalid_dtype")
