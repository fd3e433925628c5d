"""The formulas of `quantize_linear` and `dequantize_linear`, and the conversions that have no formula."""

from ..core.binding import Call
from ..operators.scales import FLOAT_CODES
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
    """Why no formula serves a call, if it is a cast or one of these two."""
    name, attrs, to_codes = call.operator.name, call.attrs, call.results[0].dtype in FLOAT_CODES
    if attrs.get("block_size"):
        return "it takes no block_size"
    if to_codes and name == "quantize_linear":
        return "it quantises only to integers"
    if to_codes and not attrs.get("saturate", True):
        return "it always saturates"
    if name == "dequantize_linear" and attrs["out_dtype"] == "float64" and call.inputs["scale"].dtype != "float64":
        return "it gives float64 only from a float64 scale"
    return None
