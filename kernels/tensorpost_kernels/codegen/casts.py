"""The `cast` operator on vectors. Every widening and narrowing in a kernel is one of these."""

import numpy as np

from tensorpost_tensors.dtypes import FLOATS, HALVES, NUMPY, DType

from ..operators.scales import FLOAT_CODES
from . import narrow_floats
from .ir import Value, compute, larger, llvm_type, select, smaller
from .target import target


def widen(value: Value) -> Value:
    """Shorter floats as float32. Anything else stays as it is."""
    if value.dtype in FLOAT_CODES:
        return narrow_floats.to_float32(value)
    if value.dtype == "bfloat16":
        return (value.changed("zext", "uint32") << 16).view("float32")
    return _from_float16(value) if value.dtype == "float16" else value


def cast(value: Value, dtype: DType) -> Value:
    if value.dtype == dtype:
        return value
    value = widen(value)
    if dtype == "bool":
        return value.differs(0)
    if dtype in FLOAT_CODES:
        return narrow_floats.from_float32(_to_float32_rounded_to_odd(value), dtype)
    if dtype in HALVES:
        single = _to_float32_rounded_to_odd(value)
        return _to_bfloat16(single) if dtype == "bfloat16" else _to_float16(single)
    if value.is_float and dtype not in FLOATS:
        return _saturate(value, dtype)
    if value.type == llvm_type(dtype, value.lanes):
        return Value(dtype, value.lanes, value.name)
    grows = value.dtype == "bool" or NUMPY[dtype].itemsize > NUMPY[value.dtype].itemsize
    if value.is_float:
        return value.changed("fpext" if grows else "fptrunc", dtype)
    if dtype in FLOATS:
        return value.changed("sitofp" if value.is_signed else "uitofp", dtype)
    return value.changed("trunc" if not grows else "sext" if value.is_signed else "zext", dtype)


def _saturate(value: Value, dtype: DType) -> Value:
    """LLVM's own saturating conversion goes lane by lane on x86."""
    limits = np.iinfo(NUMPY[dtype])
    past_the_top = NUMPY[value.dtype].type(limits.max + 1)
    in_range = smaller(larger(select(value.is_nan(), 0, value), limits.min), float(np.nextafter(past_the_top, 0)))
    whole = in_range.changed("fptosi" if limits.min else "fptoui", dtype)
    return select(value >= float(past_the_top), limits.max, whole)


def _to_float32_rounded_to_odd(value: Value) -> Value:
    """An odd last bit records that the value was inexact, so a second rounding is as good as a single one."""
    if value.dtype == "float32" or NUMPY[value.dtype].itemsize < 4:
        return cast(value, "float32")
    if value.dtype in ("int64", "uint64"):
        sticky = select((value & 0xFFF).differs(0), (value & ~0xFFF) | 0x800, value)
        value = select(abs(cast(value, "float64")) >= 2.0**53, sticky, value)
    exact = cast(value, "float64")
    nearest = cast(exact, "float32")
    again = cast(nearest, "float64")
    toward_zero = nearest.view("uint32") - cast(abs(again) > abs(exact), "uint32")
    return (toward_zero | cast(again.differs(exact), "uint32")).view("float32")


def _to_bfloat16(value: Value) -> Value:
    """In integers, because the instruction for it flushes subnormals to zero."""
    bits = value.view("uint32")
    rounded = select(value.is_nan(), bits | 0x400000, bits + 0x7FFF + ((bits >> 16) & 1))
    return (rounded >> 16).changed("trunc", "bfloat16")


def _half_type(value: Value) -> str:
    return value.type.replace("float", "half").replace("i16", "half")


def _from_float16(value: Value) -> Value:
    if target().converts_float16:
        half = compute(f"bitcast {value} to {_half_type(value)}")
        single = llvm_type("float32", value.lanes)
        return Value("float32", value.lanes, compute(f"fpext {_half_type(value)} {half} to {single}"))
    bits = value.changed("zext", "uint32")
    shifted = (bits & 0x7FFF) << 13
    finite = (shifted.view("float32") * 2.0**112).view("uint32")  # the product mends the exponent's bias
    return (select(shifted >= 0x7C00 << 13, shifted | 0x7F800000, finite) | ((bits & 0x8000) << 16)).view("float32")


def _to_float16(value: Value) -> Value:
    if target().converts_float16:
        half = compute(f"fptrunc {value} to {_half_type(value)}")
        bits_type = llvm_type("float16", value.lanes)
        return Value("float16", value.lanes, compute(f"bitcast {_half_type(value)} {half} to {bits_type}"))
    magnitude = smaller(abs(value), 65536.0)
    bits = magnitude.view("uint32")
    normal = (bits - (112 << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13
    subnormal = (magnitude + 0.5).view("uint32") & 0x7FF  # next to 0.5, a float32's last bit is worth 2^-24
    rounded = select(value.is_nan(), 0x7E00, select(magnitude < 2.0**-14, subnormal, normal))
    return (rounded | ((value.view("uint32") >> 16) & 0x8000)).changed("trunc", "float16")
