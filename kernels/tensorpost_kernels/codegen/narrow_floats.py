"""Between float32 and the 8-bit and 4-bit floats that have a sign, on vectors. Their codes are carried as bytes."""

import math

import ml_dtypes

from tensorpost_tensors.dtypes import LIMITS, NUMPY, TABLE, DType

from .ir import Value, select, smaller


class _Layout:
    def __init__(self, dtype: DType) -> None:
        info = ml_dtypes.finfo(NUMPY[dtype])  # type: ignore[no-untyped-call]
        self.mantissa_bits, self.least = int(info.nmant), float(info.smallest_subnormal)
        self.least_normal = float(info.smallest_normal)
        self.dropped = 23 - self.mantissa_bits
        self.rebias = (126 + int(info.minexp)) << 23
        self.sign_place = TABLE[dtype].bits - 1
        self.sign = 1 << self.sign_place
        # With no -0, its code is the only NaN. And 4 bits have no NaN, so one becomes -0.
        self.has_one_zero = dtype.endswith("uz")
        self.nan = self.sign if self.has_one_zero or dtype == "float4_e2m1fn" else 0x7F


def to_float32(codes: Value) -> Value:
    layout, bits = _Layout(codes.dtype), codes.changed("zext", "int32")
    size = bits & (layout.sign - 1)
    normal = ((size << layout.dropped) + layout.rebias).view("float32")
    value = select(size < 1 << layout.mantissa_bits, size.changed("sitofp", "float32") * layout.least, normal)
    if layout.has_one_zero:
        value = select(bits.equals(layout.nan), math.nan, value)
    elif codes.dtype == "float8_e5m2":
        value = select(size > 0x7C, math.nan, select(size.equals(0x7C), math.inf, value))
    elif codes.dtype == "float8_e4m3fn":
        value = select(size.equals(layout.nan), math.nan, value)
    return (value.view("int32") | ((bits & layout.sign) << (31 - layout.sign_place))).view("float32")


def from_float32(value: Value, dtype: DType) -> Value:
    """To nearest with ties to even, saturating."""
    layout, magnitude = _Layout(dtype), smaller(abs(value), LIMITS[dtype][1])
    bits, half = magnitude.view("uint32"), 1 << (layout.dropped - 1)
    normal = (bits - layout.rebias + (half - 1) + ((bits >> layout.dropped) & 1)) >> layout.dropped
    # Next to this number, a float32's last bit is worth the least value.
    subnormal = (magnitude + layout.least * 2**23).view("uint32") & 0xFF
    size = select(magnitude < layout.least_normal, subnormal, normal)
    codes = size | ((value.view("uint32") >> 31) << layout.sign_place)
    if layout.has_one_zero:
        codes = select(size.equals(0), 0, codes)
    return select(value.is_nan(), layout.nan, codes).changed("trunc", dtype)
