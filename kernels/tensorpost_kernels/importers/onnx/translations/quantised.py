"""Linear quantisation, and the products of quantised tensors."""

from typing import Any

from ..builder import Builder
from ..files import dtype_of
from ..table import translates
from ..values import Refusal, Value
from .products import along_channels, convolution


def _alike(scale: Value, zero_point: Value | None) -> tuple[Value, Value | None]:
    """Files give one number as a scalar or as a vector, and not always the same way for both."""
    if scale.dims in ((), (1,)):
        return scale.reshape([]), zero_point and zero_point.reshape([])
    return scale, zero_point


@translates("QuantizeLinear")
def quantize_linear(
    g: Builder,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Any:
    dtype = dtype_of(output_dtype) if output_dtype else None
    parameters = (scale, zero_point) if block_size else _alike(scale, zero_point)
    x = x.cast("float32") if "int" in x.dtype else x
    return g.op("quantize_linear", x, *parameters, axis=axis, block_size=block_size, out_dtype=dtype, saturate=saturate)


@translates("DequantizeLinear")
def dequantize_linear(
    g: Builder,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    dtype = dtype_of(output_dtype) if output_dtype else None
    parameters = (scale, zero_point) if block_size else _alike(scale, zero_point)
    return g.op("dequantize_linear", x, *parameters, axis=axis, block_size=block_size, out_dtype=dtype)


@translates("DynamicQuantizeLinear")
def dynamic_quantize_linear(g: Builder, x: Value) -> list[Value]:
    least = g.op("minimum", g.op("reduce_min", x, reduce_all=True), 0).shaped([])
    most = g.op("maximum", g.op("reduce_max", x, reduce_all=True), 0).shaped([])
    scale = g.op("select_v2", g.op("equal", most, least), 1, (most - least) / 255)
    zero_point = g.op("round", -least / scale).cast("uint8")
    return [g.op("quantize_linear", x, scale, zero_point), scale, zero_point]


def _per_row(parameter: Value | None) -> Value | None:
    """The left factor has one for each row, which must broadcast against it."""
    return parameter.unsqueeze(1) if parameter and parameter.rank == 1 and parameter.shape != (1,) else parameter


def unless_zero(zero_point: Value | None) -> Value | None:
    """Symmetric weights come with zero points of 0, and multiply faster without."""
    return None if zero_point and zero_point.constant is not None and not zero_point.constant.any() else zero_point


@translates("MatMulInteger")
def matmul_integer(g: Builder, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Any:
    return g.op("matmul_integer", a, b, _per_row(a_zero), unless_zero(b_zero))


@translates("ConvInteger")
def conv_integer(
    g: Builder, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **attrs: Any
) -> Value:
    if w.rank not in (3, 4):
        raise Refusal(f"an integer convolution over {w.rank - 2} axes is not supported")
    result = convolution(g, "conv_integer", x, w, x_zero, unless_zero(w_zero), **attrs)
    return result.squeeze(2) if w.rank == 3 else result


def _requantised(g: Builder, sums: Value, scales: list[Any], zero_point: Value) -> Any:
    first, second, result = (scale.cast("float32") for scale in scales)
    return g.op("quantize_linear", sums.cast("float32") * (first * second / result), 1.0, zero_point.reshape([]))


@translates("QLinearMatMul")
def qlinear_matmul(g: Builder, *inputs: Value) -> Any:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    return _requantised(g, matmul_integer(g, a, b, a_zero, b_zero), [_per_row(a_scale), b_scale, y_scale], y_zero)


@translates("QLinearConv")
def qlinear_conv(g: Builder, *inputs: Value, **attrs: Any) -> Any:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    sums = conv_integer(g, x, w, x_zero, w_zero, **attrs)
    sums = sums + along_channels(bias[0], w.rank) if bias else sums
    return _requantised(g, sums, [x_scale, along_channels(w_scale, w.rank), y_scale], y_zero)
