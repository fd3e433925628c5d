"""The 13 dtypes, and the one way to convert between them."""

import contextlib
from typing import Any, Literal, get_args

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .errors import InvalidRequest, quote
from .names import fold, suggest

Array = NDArray[Any]
DType = Literal[
    "float64", "float32", "float16", "bfloat16",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool",
]  # fmt: skip

ALL: tuple[DType, ...] = get_args(DType)
FLOATS, HALVES, INTEGERS = ALL[:4], ALL[2:4], ALL[4:12]

NUMPY: dict[DType, np.dtype[Any]] = {name: np.dtype(getattr(ml_dtypes, name, name)) for name in ALL}
NAMES: dict[np.dtype[Any], DType] = {dtype: name for name, dtype in NUMPY.items()}

_SPELLINGS: dict[str, DType] = {
    **{name: name for name in ALL},
    **{name.replace("float", "fp"): name for name in FLOATS},
    **{name.replace("float", "f"): name for name in FLOATS},
    **{name.replace("uint", "u").replace("int", "i"): name for name in INTEGERS},
    **{name.replace("int", "s"): name for name in INTEGERS[:4]},
    "double": "float64", "float": "float32", "single": "float32", "half": "float16",
    "short": "int16", "long": "int64", "boolean": "bool",
}  # fmt: skip


def find_dtype(value: object) -> DType | None:
    """The dtype that a usual spelling, a NumPy dtype or a NumPy scalar type stands for, if any."""
    if isinstance(value, str):
        return _SPELLINGS.get(value) or _SPELLINGS.get(fold(value.strip()).removeprefix("torch"))
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        with contextlib.suppress(TypeError):  # an abstract type, such as np.floating
            return NAMES.get(np.dtype(value).newbyteorder("="))
    return None


def read_dtype(value: object, field: str) -> DType:
    """As `find_dtype`, but anything else is an error."""
    if (dtype := find_dtype(value)) is None:
        raise InvalidRequest(f"unknown dtype {quote(value)}. {suggest(value, ALL)}", field, code="invalid_dtype")
    return dtype


def working(dtype: DType) -> DType:
    """The float type in which arithmetic on `dtype` is done."""
    return "float64" if dtype == "float64" else "float32"


def convert(array: Array, dtype: DType) -> Array:
    """`array` as `dtype`, by the rules of the `cast` operator. It is not copied if it has that dtype already."""
    source = NAMES[array.dtype]
    if source == dtype:
        return array
    with np.errstate(all="ignore"):
        if source in HALVES:
            array, source = array.astype(np.float32), "float32"
        if source in FLOATS and dtype in INTEGERS:
            return _saturate(array, dtype)
        if dtype == "bfloat16" and source != "float32":
            array = _to_float32_rounded_to_odd(array)
        return array.astype(NUMPY[dtype], copy=False)


def _saturate(array: Array, dtype: DType) -> Array:
    limits = np.iinfo(NUMPY[dtype])
    # The largest integer may be no float, but the one after it is a power of two.
    too_high = array >= float(limits.max + 1)
    in_range = np.where(too_high | np.isnan(array), 0, np.maximum(array, float(limits.min)))
    result = in_range.astype(NUMPY[dtype])
    result[too_high] = limits.max
    return result


def _to_float32_rounded_to_odd(array: Array) -> Array:
    """An odd last bit records that the value was inexact, so rounding again to bfloat16 is as good as rounding once."""
    if array.dtype.kind in "iu" and array.itemsize == 8:
        # The same device fits 64-bit integers into float64: the lowest bits become one sticky bit.
        sticky = np.where(array & 0xFFF, (array >> 12 << 12) | 0x800, array)
        array = np.where(np.abs(array.astype(np.float64)) >= 2.0**53, sticky, array)
    exact = array.astype(np.float64, copy=False)
    nearest = exact.astype(np.float32)
    toward_zero = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(exact))
    return np.asarray(toward_zero | (nearest != exact)).view(np.float32)
