"""The conversions that NumPy and ml_dtypes lack, or do by other rules than ours."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

RoundMode = Literal["up", "down", "nearest"]

_E8M0_BIAS, _E8M0_NAN = 127, 255


def truncated(array: NDArray[Any], dtype: np.dtype[Any], lowest: int, largest: int) -> NDArray[Any]:
    """Floats as integers: cut toward zero and saturated, with 0 for NaN."""
    # The largest integer may be no float, but the one after it is a power of two.
    too_high = array >= float(largest + 1)
    result = np.where(too_high | np.isnan(array), 0, np.maximum(array, float(lowest))).astype(dtype)
    result[too_high] = largest
    return result


def float32_rounded_to_odd(array: NDArray[Any]) -> NDArray[Any]:
    """An odd last bit records that the value was inexact, so a second rounding is as good as a single one."""
    if array.dtype == np.float32:
        return array
    if array.dtype.kind in "iu" and array.itemsize == 8:
        # The same device fits 64-bit integers into float64: the lowest bits become one sticky bit.
        sticky = np.where(array & 0xFFF, (array >> 12 << 12) | 0x800, array)
        array = np.where(np.abs(array.astype(np.float64)) >= 2.0**53, sticky, array)
    exact = array.astype(np.float64, copy=False)
    nearest = exact.astype(np.float32)
    toward_zero = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(exact))
    return np.asarray(toward_zero | (nearest != exact)).view(np.float32)


def e8m0_codes(array: NDArray[Any], saturate: bool, round_mode: RoundMode) -> NDArray[np.uint8]:
    """The codes of float8_e8m0fnu, which holds only powers of two. `nearest` sends ties up."""
    exact = array if array.dtype == np.float64 else float32_rounded_to_odd(array)
    fraction, exponent = np.frexp(exact)  # the fraction lies in [0.5, 1)
    goes_up = fraction > 0.5 if round_mode == "up" else fraction >= (0.75 if round_mode == "nearest" else 1)
    codes = np.where(exact == 0, -1, np.where(np.isinf(exact), _E8M0_NAN, exponent - 1 + goes_up + _E8M0_BIAS))
    codes = np.clip(codes, 0, _E8M0_NAN - 1) if saturate else np.where(codes < 0, _E8M0_NAN, codes)
    return np.where(exact >= 0, np.minimum(codes, _E8M0_NAN), _E8M0_NAN).astype(np.uint8)
