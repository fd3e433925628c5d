"""`matmul`, `fc`, and `matmul_with_flatten` with its gradient."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_kernels.codegen.vectors import LANES
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators import products
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dims import Spec, size, sizes
from tensorpost_tensors.dtypes import NUMPY, Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import Group, Packing, Values, call_kernel, group_kernel
from ..recutting import by_rows
from ..runtime.copying import contiguous
from ..runtime.launch import round_up
from ..runtime.tape import empty
from .epilogue import Epilogue, Sink
from .gemm import SCRATCH_BYTES_PER_THREAD, multiply
from .microkernel import MOST_VECTORS
from .operands import Left, Right

_WIDEST_PANEL = MOST_VECTORS * LANES


def packed_bytes(spec: Spec) -> int:
    """An operand with either of its last two axes filled up to whole panels."""
    shape = sizes(spec.shape) if len(spec.shape) > 1 else (size(spec.size), 1)
    rows, columns = shape[-2:]
    area = max(rows * round_up(columns, _WIDEST_PANEL), columns * round_up(rows, _WIDEST_PANEL))
    return int(math.prod(shape[:-2]) * area * NUMPY[spec.dtype].itemsize)


def product_scratch(call: Call) -> int:
    """Each operand copied, and then widened or packed, and the tables of a batch that broadcasts."""
    operands = sum([8 * math.prod(sizes(spec.shape)) for spec in call.inputs.values()])
    packed = sum([packed_bytes(spec) for port, spec in call.inputs.items() if port in ("y", "w", "out_grad")])
    tables = 16 * math.prod(sizes(call.results[0].shape[:-2]))
    return threads() * SCRATCH_BYTES_PER_THREAD + operands + packed + tables


def packing(spec: Spec, call: Call) -> Packing:
    kept = packed_bytes(spec)
    return Packing(kept, kept + 8 * math.prod(sizes(spec.shape)))


def declines(call: Call) -> str | None:
    [first, *_] = call.outputs.values()
    return is_empty(call) or ("it gives no 0-d result" if first.ndim == 0 else None)


_OPTIONS: dict[str, Any] = {
    "dtypes": SINGLES,
    "declines": declines,
    "declines_auto": too_small,
    "scratch": product_scratch,
}


def multiply_stacks(left: Array, right: Right, right_batch: tuple[int, ...], epilogue: Epilogue) -> Values:
    """`left` is in C order. Its leading axes broadcast with those that the right matrices had."""
    picks = None
    if right.matrices.number == 1:  # then all left matrices are one tall one
        left = left.reshape(-1, left.shape[-1])
    elif left.shape[:-2] != right_batch:
        grids = (np.arange(math.prod(batch)).reshape(batch) for batch in (left.shape[:-2], right_batch))
        picks, right_picks = (grid.flatten() for grid in np.broadcast_arrays(*grids))
        right = right.picked(right_picks)
    sink = Sink(epilogue.targets, right.columns, left.shape[-2] * right.columns, 0, epilogue.operands)
    multiply(Left.of(left, picks), right, sink, epilogue.finish)
    return epilogue.outputs


def _build_product(left: Array, right: Array, epilogue: Epilogue) -> Values:
    matrices = right.reshape(-1, *right.shape[-2:])
    rows = left.size // left.shape[-1] if len(matrices) == 1 else left.shape[-2]
    return multiply_stacks(contiguous(left, "float32"), Right.of(matrices, rows), right.shape[:-2], epilogue)


def _flattened(array: Array, row_axes: int) -> Array:
    return contiguous(array).reshape(math.prod(array.shape[:row_axes]), -1)


def _columns_are_last_axis(call: Call) -> bool:
    """Only then does an epilogue know which operands have a value for each column."""
    row_axes = call.attrs["y_num_col_dims"] if "y_num_col_dims" in call.attrs else call.inputs["y"].ndim - 1
    return bool(call.inputs["y"].ndim == row_axes + 1 > 1)


@group_kernel(
    products.matmul, takes_followers=_columns_are_last_axis, packs={"y": packing}, likeness=by_rows(1), **_OPTIONS
)
def _build_matmul(group: Group, values: Values) -> Values:
    inputs, attrs = group.inputs(values), group.call.attrs
    x, y = inputs["x"], contiguous(inputs["y"])
    left = x[None] if x.ndim == 1 else x.mT if attrs["transpose_x"] else x
    right = y[:, None] if y.ndim == 1 else y.mT if attrs["transpose_y"] else y
    return _build_product(left, right, Epilogue(group, values))


@group_kernel(products.matmul_with_flatten, takes_followers=_columns_are_last_axis, packs={"y": packing}, **_OPTIONS)
def _build_flattened(group: Group, values: Values) -> Values:
    inputs, attrs = group.inputs(values), group.call.attrs
    left, right = (_flattened(inputs[port], attrs[f"{port}_num_col_dims"]) for port in ("x", "y"))
    return _build_product(left, right, Epilogue(group, values))


@group_kernel(products.fc, packs={"w": packing}, likeness=by_rows(1), **_OPTIONS)
def _build_fc(group: Group, values: Values) -> Values:
    inputs, attrs = group.inputs(values), group.call.attrs
    used = slice(-products.WEIGHT_PADDING if attrs["padding_weights"] else None)
    epilogue = Epilogue(group, values, bias=inputs.get("bias"), rectify=attrs["activation_type"] == "relu")
    return _build_product(_flattened(inputs["input"], attrs["in_num_col_dims"]), inputs["w"][used, used], epilogue)


@call_kernel(products.matmul_with_flatten_grad, **_OPTIONS)
def _build_gradients(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    x, incoming = (_flattened(inputs[port], call.attrs["x_num_col_dims"]) for port in ("x", "out_grad"))
    factors = {"x_grad": (incoming, _flattened(inputs["y"], call.attrs["y_num_col_dims"]).T), "y_grad": (x.T, incoming)}
    outputs = {name: empty(spec.shape, spec.dtype) for name, spec in call.outputs.items()}
    for name, output in outputs.items():
        left, right = factors[name]
        multiply(Left.of(left), Right.of(right[None], len(left)), Sink((output,), right.shape[1], 0))
    return outputs
