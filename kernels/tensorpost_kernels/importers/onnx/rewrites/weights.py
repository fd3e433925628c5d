"""Products with quantised weights, which then need not be kept as floats."""

import math
from typing import Any

from ....operators.scales import SCALES
from ..builder import Builder
from ..table import fuses
from ..translations.products import along_channels
from ..translations.quantised import unless_zero
from ..values import Node, Value, sizes_in

_MOST_TERMS = 2**31 // 255**2  # or a sum could wrap


def _bytes_of(value: Value, axis: int | None = None) -> tuple[Value, Value, Value | None] | None:
    """The 8-bit codes, scale and zero point that a float32 value is restored from, as a whole or along this axis."""
    restoring = value.made_by("dequantize_linear") or value.folded_from
    if not restoring or value.dims is None or restoring.attr("block_size"):
        return None
    codes, scale, *zero_point = restoring.operands
    if codes.dtype not in ("int8", "uint8") or not value.dtype == scale.dtype == "float32":
        return None
    if scale.dims != () and restoring.attr("axis") % value.rank != axis:
        return None
    return codes, scale, zero_point[0] if zero_point else None


@fuses("matmul", "conv2d")
def quantised_factors(g: Builder, node: Node) -> Any:
    """If the other factor is quantised too, the codes are multiplied, and their exact sums are scaled."""
    x, y = node.operands
    is_convolution = node.operator.name == "conv2d"
    axis = 0 if is_convolution or node.attr("transpose_y") else 1
    left, right = _bytes_of(x), _bytes_of(y, axis)
    if not left or not right or not y.fixed or sizes_in(y.shape) or y.rank < 2:
        return None
    if math.prod(y.sizes) > _MOST_TERMS * y.sizes[axis]:
        return None
    (x, x_scale, x_zero), (y, y_scale, y_zero) = left, right
    if is_convolution and node.attr("groups") == 1:  # depthwise ones are faster in floats
        sums = g.op("conv_integer", x, y, x_zero, unless_zero(y_zero), **node.attrs)
        return sums.cast("float32") * (x_scale * along_channels(y_scale, 4))
    if not is_convolution and y.rank == 2 and not node.attr("transpose_x"):
        sums = g.op("matmul_integer", x, y if axis else y.transpose(1, 0), x_zero, unless_zero(y_zero))
        return sums.cast("float32") * (x_scale * y_scale)
    return None


@fuses("matmul")
def quantised_weights(g: Builder, node: Node) -> Any:
    """Only for the forms that `jit` has a kernel for. Others are better dequantised once."""
    x, y = node.operands
    restoring = y.made_by("dequantize_linear")
    if not restoring or not y.fixed or y.rank != 2 or x.dims is None or x.rank < 2 or node.attr("transpose_x"):
        return None
    codes, *parameters = restoring.operands
    scale, is_transposed, block = parameters[0], bool(node.attr("transpose_y")), restoring.attr("block_size")
    if codes.dtype not in ("int4", "uint4", "int8", "uint8") or scale.dtype != x.dtype or x.dtype not in SCALES:
        return None
    if scale.rank:
        runs_along_terms = restoring.attr("axis") % 2 == is_transposed
        if runs_along_terms != bool(block) or block % 8:
            return None
        if is_transposed and not block:
            parameters = [each.unsqueeze(1) for each in parameters]
    return g.op(
        "scaled_matmul",
        x,
        codes,
        None,
        *parameters,
        y_block=[block, 1][:: -1 if is_transposed else 1] if block else None,
        transpose_y=is_transposed,
        out_dtype=x.dtype,
    )
