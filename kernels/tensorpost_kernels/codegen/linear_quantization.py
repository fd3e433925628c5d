"""The formulas of `quantize_linear` and `dequantize_linear`, for integers of 8 bits or more."""

from ..core.binding import Call
from .casts import cast
from .ir import Value, intrinsic


def quantize(x: Value, scale: Value, zero_point: Value | None) -> Value:
    """A whole number, which the cast to the output's dtype then saturates."""
    x, scale = (cast(each, "float64" if "float64" in (x.dtype, scale.dtype) else "float32") for each in (x, scale))
    whole = intrinsic("roundeven", x / scale)
    return whole if zero_point is None else whole + cast(zero_point, whole.dtype)


def dequantize(x: Value, scale: Value, zero_point: Value | None) -> Value:
    x = cast(x, scale.dtype)
    return (x if zero_point is None else x - cast(zero_point, scale.dtype)) * scale


def declined(call: Call) -> str | None:
    """Why these formulas do not serve a call of one of the two operators."""
    if call.attrs["block_size"]:
        return "it takes no block_size"
    if call.attrs["out_dtype"] == "float64" and call.inputs["scale"].dtype != "float64":
        return "it gives float64 only from a float64 scale"
    return None
