"""`matmul`, `fc`, and `matmul_with_flatten` with its gradient."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorpost_tensors.dims import size, sizes
from tensorpost_tensors.dtypes import Array

from ...binding import Call
from ...machine import threads
from ...operators import products
from ..base import Runner
from .backend import JIT, SINGLES, is_empty, too_small
from .copying import contiguous, empty
from .epilogue import Epilogue, Sink
from .gemm import SCRATCH_BYTES_PER_THREAD, Left, multiply, offsets, pack, pack_if_reused
from .groups import Group, group_kernel
from .native.vectors import LANES


def _scratch(call: Call) -> int:
    """Each operand widened and packed, a vector wide at the least, and the tables."""
    return (8 + 4 * LANES) * sum(
        size(spec.size) for spec in call.inputs.values()
    ) + threads() * SCRATCH_BYTES_PER_THREAD


def _declines(call: Call) -> str | None:
    [first, *_] = call.outputs.values()
    return is_empty(call) or ("it gives no 0-d result" if first.ndim == 0 else None)


_OPTIONS: dict[str, Any] = {"dtypes": SINGLES, "declines": _declines, "declines_auto": too_small, "scratch": _scratch}


def _tables(count: int, rows: int, terms: int) -> tuple[Array, Array, Array]:
    """Those of a `Left` that holds `count` matrices in C order."""
    return offsets((count, rows * terms)), offsets((rows, terms)), offsets((terms, 1))


def _prepare_product(
    group: Group,
    ports: tuple[str, str],
    as_left: Callable[[Array], Array],
    as_right: Callable[[Array], Array],
    epilogue: Epilogue,
) -> Runner:
    """`as_left` and `as_right` view the two inputs as matrices, behind leading axes that broadcast together."""
    hollow = [np.broadcast_to(np.False_, sizes(group.call.inputs[port].shape)) for port in ports]
    (*left_batch, rows, terms), (*right_batch, _, columns) = as_left(hollow[0]).shape, as_right(hollow[1]).shape
    if math.prod(right_batch) == 1:  # then all left matrices are one tall one
        left_batch, right_batch, rows = [], [], rows * math.prod(left_batch)
    left_picks, right_picks = (
        np.ascontiguousarray(picks).reshape(-1)
        for picks in np.broadcast_arrays(
            *(np.arange(math.prod(batch)).reshape(batch) for batch in (left_batch, right_batch))
        )
    )
    matrices, *tables = _tables(math.prod(left_batch), rows, terms)
    matrices = matrices[left_picks]
    view = (group.call.operator, *group.call.attrs.items())

    def run(values: Mapping[Any, Any]) -> dict[Any, Array]:
        left = contiguous(as_left(values[group.name(ports[0])]), "float32")
        right = as_right(values[group.name(ports[1])]).reshape(-1, terms, columns)
        constant = group.is_constant(ports[1])
        ready = group.derive(ports[1], view, lambda: pack(right) if constant else pack_if_reused(right, rows))
        outputs = epilogue.outputs()
        sink = Sink(tuple(outputs.values()), columns, rows * columns, operands=epilogue.operands(values))
        multiply(Left(left, matrices, *tables), ready, sink, epilogue.finish, right_picks)
        return outputs

    return run


def _flattened(row_axes: int) -> Callable[[Array], Array]:
    return lambda array: array.reshape(math.prod(array.shape[:row_axes]), -1)


def _columns_are_last_axis(call: Call) -> bool:
    """Only then does an epilogue know which operands have a value for each column."""
    row_axes = call.attrs["y_num_col_dims"] if "y_num_col_dims" in call.attrs else call.inputs["y"].ndim - 1
    return bool(call.inputs["y"].ndim == row_axes + 1 > 1)


@group_kernel(products.matmul, takes_followers=_columns_are_last_axis, **_OPTIONS)
def _prepare_matmul(group: Group) -> Runner:
    def as_left(x: Array) -> Array:
        return x[None] if x.ndim == 1 else x.mT if group.call.attrs["transpose_x"] else x

    def as_right(y: Array) -> Array:
        return y[:, None] if y.ndim == 1 else y.mT if group.call.attrs["transpose_y"] else y

    return _prepare_product(group, ("x", "y"), as_left, as_right, Epilogue(group))


@group_kernel(products.matmul_with_flatten, takes_followers=_columns_are_last_axis, **_OPTIONS)
def _prepare_flattened(group: Group) -> Runner:
    views = (_flattened(group.call.attrs[name]) for name in ("x_num_col_dims", "y_num_col_dims"))
    return _prepare_product(group, ("x", "y"), next(views), next(views), Epilogue(group))


@group_kernel(products.fc, **_OPTIONS)
def _prepare_fc(group: Group) -> Runner:
    attrs = group.call.attrs
    bias = group.name("bias") if "bias" in group.call.inputs else None
    used = slice(-products.WEIGHT_PADDING if attrs["padding_weights"] else None)
    epilogue = Epilogue(group, bias=bias, rectify=attrs["activation_type"] == "relu")
    return _prepare_product(
        group, ("input", "w"), _flattened(attrs["in_num_col_dims"]), lambda w: w[used, used], epilogue
    )


@JIT.kernel(products.matmul_with_flatten_grad, **_OPTIONS)
def _prepare_gradient(call: Call) -> Runner:
    as_x, as_y = _flattened(call.attrs["x_num_col_dims"]), _flattened(call.attrs["y_num_col_dims"])

    def run(inputs: Mapping[str, Any]) -> dict[str, Array]:
        x, y, incoming = as_x(inputs["x"]), as_y(inputs["y"]), as_x(inputs["out_grad"])
        factors = {"x_grad": (incoming, y.T), "y_grad": (x.T, incoming)}
        outputs = {name: empty(spec.shape, spec.dtype) for name, spec in call.outputs.items()}
        for name, output in outputs.items():
            left, right = factors[name]
            tables, sink = _tables(1, *left.shape), Sink((output,), right.shape[1], 0)
            multiply(Left(contiguous(left, "float32"), *tables), pack_if_reused(right[None], len(left)), sink)
        return outputs

    return run
