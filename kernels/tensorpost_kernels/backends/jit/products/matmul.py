"""`matmul`, `fc`, and `matmul_with_flatten` with its gradient."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorpost_kernels.codegen.vectors import LANES
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators import products
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dims import size, sizes
from tensorpost_tensors.dtypes import Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import Group, Values, call_kernel, group_kernel
from ..runtime.copying import contiguous
from ..runtime.tape import empty
from .epilogue import Epilogue, Sink
from .gemm import SCRATCH_BYTES_PER_THREAD, multiply
from .operands import Left, Right


def _scratch(call: Call) -> int:
    """Each operand widened and packed, with either of its last two axes filled up to whole vectors, and the tables."""
    total = threads() * SCRATCH_BYTES_PER_THREAD
    for spec in call.inputs.values():
        count, narrowest = size(spec.size), min(sizes(spec.shape[-2:]) if spec.ndim > 1 else [1])
        total += 8 * count + (4 * LANES + 16) * count // narrowest
    return total


def _declines(call: Call) -> str | None:
    [first, *_] = call.outputs.values()
    return is_empty(call) or ("it gives no 0-d result" if first.ndim == 0 else None)


_OPTIONS: dict[str, Any] = {"dtypes": SINGLES, "declines": _declines, "declines_auto": too_small, "scratch": _scratch}


def _build_product(group: Group, left: Array, port: str, as_right: Callable[[], Array], epilogue: Epilogue) -> Values:
    """`left` and the right operand, which comes from the input `port`, have leading axes that broadcast together."""
    left = contiguous(left, "float32")

    def ready_right() -> tuple[tuple[int, ...], Right]:
        right = as_right()
        matrices = right.reshape(math.prod(right.shape[:-2]), *right.shape[-2:])
        rows = left.shape[-2] if len(matrices) > 1 else math.prod(left.shape[:-1])
        return right.shape, Right.of(matrices, None if group.is_constant(port) else rows)

    (*right_batch, terms, columns), right = group.derive(
        port, (group.call.operator, *group.call.attrs.items()), ready_right
    )
    if math.prod(right_batch) == 1:  # then all left matrices are one tall one
        left, right_batch = left.reshape(-1, terms), []
    grids = np.broadcast_arrays(
        *(np.arange(math.prod(batch)).reshape(batch) for batch in (left.shape[:-2], right_batch))
    )
    left_picks, right_picks = (grid.flatten() for grid in grids)
    sink = Sink(tuple(epilogue.outputs.values()), columns, left.shape[-2] * columns, operands=epilogue.operands)
    multiply(Left.of(left, left_picks), right.picked(right_picks), sink, epilogue.finish)
    return epilogue.outputs


def _flattened(array: Array, row_axes: int) -> Array:
    return contiguous(array).reshape(math.prod(array.shape[:row_axes]), -1)


def _columns_are_last_axis(call: Call) -> bool:
    """Only then does an epilogue know which operands have a value for each column."""
    row_axes = call.attrs["y_num_col_dims"] if "y_num_col_dims" in call.attrs else call.inputs["y"].ndim - 1
    return bool(call.inputs["y"].ndim == row_axes + 1 > 1)


@group_kernel(products.matmul, takes_followers=_columns_are_last_axis, **_OPTIONS)
def _build_matmul(group: Group, values: Values) -> Values:
    x, y = (group.inputs(values)[port] for port in ("x", "y"))
    left = x[None] if x.ndim == 1 else x.mT if group.call.attrs["transpose_x"] else x

    def as_right() -> Array:
        return (
            contiguous(y)[:, None]
            if y.ndim == 1
            else contiguous(y).mT
            if group.call.attrs["transpose_y"]
            else contiguous(y)
        )

    return _build_product(group, left, "y", as_right, Epilogue(group, values))


@group_kernel(products.matmul_with_flatten, takes_followers=_columns_are_last_axis, **_OPTIONS)
def _build_flattened(group: Group, values: Values) -> Values:
    inputs, attrs = group.inputs(values), group.call.attrs
    left, right = (
        _flattened(inputs["x"], attrs["x_num_col_dims"]),
        lambda: _flattened(inputs["y"], attrs["y_num_col_dims"]),
    )
    return _build_product(group, left, "y", right, Epilogue(group, values))


@group_kernel(products.fc, **_OPTIONS)
def _build_fc(group: Group, values: Values) -> Values:
    inputs, attrs = group.inputs(values), group.call.attrs
    used = slice(-products.WEIGHT_PADDING if attrs["padding_weights"] else None)
    epilogue = Epilogue(group, values, bias=inputs.get("bias"), rectify=attrs["activation_type"] == "relu")
    left = _flattened(inputs["input"], attrs["in_num_col_dims"])
    return _build_product(group, left, "w", lambda: inputs["w"][used, used], epilogue)


@call_kernel(products.matmul_with_flatten_grad, **_OPTIONS)
def _build_gradients(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    x, incoming = (_flattened(inputs[port], call.attrs["x_num_col_dims"]) for port in ("x", "out_grad"))
    factors = {"x_grad": (incoming, _flattened(inputs["y"], call.attrs["y_num_col_dims"]).T), "y_grad": (x.T, incoming)}
    outputs = {name: empty(spec.shape, spec.dtype) for name, spec in call.outputs.items()}
    for name, output in outputs.items():
        left, right = factors[name]
        multiply(Left.of(left), Right.of(right[None], len(left)), Sink((output,), right.shape[1], 0))
    return outputs
