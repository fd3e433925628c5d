"""`dynamic_quant`: one pass over a row finds its scale, and a second, from the cache, quantises it."""

from collections.abc import Mapping
from typing import Any

from tensorpost_kernels.codegen.formulas import to_int8
from tensorpost_kernels.codegen.ir import Value, select
from tensorpost_kernels.codegen.vectors import Pointer, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.quantization import FLAT_SPAN, dynamic_quant
from tensorpost_tensors.dtypes import Array, working

from ..backend import too_small
from ..groups import call_kernel
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task
from ..runtime.tape import empty
from .running import Extreme, Rows, cut_rows, input_bytes, rows_of


@call_kernel(dynamic_quant, declines_auto=too_small, scratch=input_bytes)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Any]:
    x, dtype = contiguous(inputs["x"]), working(call.inputs["x"].dtype)
    offset = empty(x.shape[:-1], dtype) if call.attrs["asymmetric"] else None
    outputs = {"out": empty(x.shape, "int8"), "scale": empty(x.shape[:-1], dtype), "offset": offset}
    _quantize_rows(*cut_rows(x.shape, x.ndim - 1), x, *outputs.values())
    return outputs


@NativeKernel
def _quantize_rows(task: Task, rows: Rows, x: Pointer, out: Pointer, scales: Pointer, offsets: Pointer | None) -> None:
    for row, start in rows_of(task, rows):
        highest, lowest = Extreme("max", scales.dtype), Extreme("min", scales.dtype)
        for column, mask in vectors(0, rows.length):
            values = x.read(start + column, mask)
            highest.take(abs(values) if offsets is None else values, mask)
            lowest.take(values, mask)
        high = highest.across_lanes()
        offset: Value | None = None
        if offsets is None:
            span, scale = high, high / 127
        else:
            low = lowest.across_lanes()
            span = high - low + 0  # adding 0 settles the sign when both are zeros
            scale = span / 255
            offsets[row] = offset = select(span <= FLAT_SPAN, 0, -(high + low) / (2 * scale))
        scales[row] = scale
        divisor = select(span <= FLAT_SPAN, float("inf"), scale)  # which takes a flat row to 0
        for column, mask in vectors(0, rows.length):
            scaled = x.read(start + column, mask) / divisor
            out.store(start + column, to_int8(scaled if offset is None else scaled + offset), mask)
