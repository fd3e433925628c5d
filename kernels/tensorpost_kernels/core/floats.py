"""The float types in which a kernel may compute: their precision, and the spacing of their values."""

from typing import Literal, get_args

import ml_dtypes
import numpy as np

from tensorpost_tensors.dtypes import FLOATS, NARROW_FLOATS, NUMPY, Array

FloatType = Literal["float64", "float32", "tf32", "float16", "bfloat16"]
Kind = str | int
"""A float dtype, tf32, or a number of significant bits with the range of float32."""

ARITHMETIC_TYPES: tuple[FloatType, ...] = get_args(FloatType)
# The bits of the significand, and the exponent of the smallest normal number.
FLOAT_TYPES: dict[str, tuple[int, int]] = {"tf32": (11, -126)} | {
    name: (int(info.nmant) + 1, int(info.minexp))
    for name in (*FLOATS, *NARROW_FLOATS)
    for info in [ml_dtypes.finfo(NUMPY[name])]  # type: ignore[no-untyped-call]
}
_EXPONENT_BITS = np.uint64(0x7FF << 52)


def roundoff(kind: Kind) -> float:
    """The largest relative error of one rounding to nearest."""
    return 2.0 ** -(kind if isinstance(kind, int) else FLOAT_TYPES[kind][0])


def smallest_normal(kind: Kind) -> float:
    return 2.0 ** FLOAT_TYPES["float32" if isinstance(kind, int) else kind][1]


def narrowest(*kinds: Kind | None) -> Kind:
    return max(filter(None, kinds), key=lambda kind: (roundoff(kind), smallest_normal(kind)))


def ulp(values: Array, kind: Kind) -> Array:
    """The spacing of a float type at each value. It is finite even where the value is not."""
    powers = np.asarray(np.asarray(values, np.float64).view(np.uint64) & _EXPONENT_BITS).view(np.float64)
    return np.asarray(np.minimum(np.maximum(powers, smallest_normal(kind)), 2.0**1023) * (2 * roundoff(kind)))


def finite(array: Array) -> Array:
    """As float64, with 0 for NaN and infinity. A result with such a term is not finite itself, and needs no bound."""
    array = np.asarray(array, np.float64)
    good = np.isfinite(array)
    return array if good.all() else np.where(good, array, 0)
