"""`matmul_integer`. Both operands become pairs of int16, less their zero points, and no sum of those can saturate.

Where they suit, `quads` take their place.
"""

import math

import numpy as np

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.expressions import Operand
from tensorpost_kernels.codegen.ir import Value, constant, when
from tensorpost_kernels.codegen.vectors import LANES, Pointer, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.integer_products import matmul_integer
from tensorpost_tensors.dims import Spec, size
from tensorpost_tensors.dtypes import Array

from ..backend import too_small
from ..groups import Group, Packing, Values, group_kernel
from ..rows.running import Rows, cut_rows, rows_of
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, round_up
from ..runtime.tape import derived, empty
from . import quads
from .codes import pack_words
from .epilogue import Epilogue
from .matmul import declines, multiply_stacks, packing, product_scratch
from .operands import Right, Steps, panel_width

DTYPES = ("int8", "uint8", "int32")


def centred_pairs(codes: Array, zero_point: Array | None) -> Array:
    """The last axis as int32 pairs, filled up with 0. `zero_point` is the same all along that axis."""
    pairs = empty((*codes.shape[:-1], (codes.shape[-1] + 1) // 2), "int32")
    step = int(zero_point is not None and zero_point.size > 1)
    zeros = contiguous(np.broadcast_to(zero_point, (*codes.shape[:-1], 1))) if step else zero_point  # type: ignore[arg-type]
    _centre(*cut_rows(codes.shape, codes.ndim - 1), contiguous(codes), zeros, step, pairs)
    return pairs


@NativeKernel
def _centre(task: Task, rows: Rows, codes: Pointer, zeros: Pointer | None, step: Value, pairs: Pointer) -> None:
    for row, start in rows_of(task, rows):
        target = Pointer("int16", (pairs + row * ((rows.length + 1) // 2)).name)
        zero = constant(0, "int16") if zeros is None else cast(zeros[row * step], "int16")
        for column, mask in vectors(0, rows.length, 2 * LANES):
            target.store(column, cast(codes.load(start + column, mask, 2 * LANES), "int16") - zero, mask)
        with when((rows.length % 2).equals(1)):  # type: ignore[attr-defined]
            target[rows.length] = constant(0, "int16")


def pack_bytes(matrices: Array) -> Array:
    """As `pack`, with each two terms of a column in one 16-bit element, which is signed if they are."""
    # An odd last term is taken twice. Its partner in the left operand is 0.
    return pack_words(matrices, "int16" if matrices.dtype.kind == "i" else "uint16")


def right_of(panels: Array, columns: int, zero_points: Array | None) -> Right:
    """From what `pack_bytes` gave, and a zero point for each column of each matrix."""
    zeros = None if zero_points is None else contiguous(zero_points)
    return Right(panels, Steps(len(panels), panels.size // len(panels)), zeros, columns, "bytes")


def _packing(spec: Spec, call: Call) -> Packing:
    """Quads fill up to three more terms, and keep a total for each column."""
    (kept, spared), columns = packing(spec, call), size(spec.shape[-1])
    return Packing(kept + 7 * round_up(columns, panel_width(columns)) * (spec.ndim == 2), spared)


@group_kernel(
    matmul_integer,
    takes_followers=lambda call: call.inputs["y"].ndim > 1,
    packs={"y": _packing},
    dtypes=DTYPES,
    declines=declines,
    declines_auto=too_small,
    scratch=product_scratch,
)
def _build(group: Group, values: Values) -> Values:
    inputs = group.inputs(values)
    x, y, zeros = inputs["x"], contiguous(inputs["y"]), inputs.get("y_zero_point")
    if y.ndim == 2 and quads.suit(y, zeros):
        return _with_quads(group, values, x, y, inputs.get("x_zero_point"))
    *batch, terms, columns = y.shape if y.ndim > 1 else (len(y), 1)
    zeros = None if zeros is None else np.broadcast_to(zeros, (*batch, 1, columns))
    right = right_of(derived(pack_bytes, y.reshape(math.prod(batch), terms, columns)), columns, zeros)
    left = centred_pairs(x if x.ndim > 1 else x[None], inputs.get("x_zero_point"))
    return multiply_stacks(left, right, tuple(batch), Epilogue(group, values))


def _with_quads(group: Group, values: Values, x: Array, y: Array, zero_point: Array | None) -> Values:
    if zero_point is not None and zero_point.size > 1:  # or the epilogue would want one for each element
        zero_point = contiguous(np.broadcast_to(zero_point, (*x.shape[:-1], 1)))
    zeros = quads.zero_words(x, zero_point)
    surplus = Operand(zeros, zeros.shape), Operand(derived(quads.totals, y), y.shape[1:])
    right = quads.right_of(derived(quads.pack, y[None]), y.shape[1])
    return multiply_stacks(quads.unsigned(x), right, (), Epilogue(group, values, surplus=surplus))
