"""Products with quantised weights, which then need not be kept as floats."""

from typing import Any

from ....operators.scales import SCALES
from ..builder import Builder
from ..table import fuses
from ..values import Node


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
