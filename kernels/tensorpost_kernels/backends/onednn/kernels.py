"""The operators that oneDNN runs, each with its condition. All compute in float32."""

import ctypes
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.windows import Axis, Convolution, Pooling, channels_first
from tensorpost_tensors import buffers
from tensorpost_tensors.dims import size, sizes
from tensorpost_tensors.dtypes import FLOATS, NUMPY, Array, convert

from ..interface import Backend, Condition, Runner, always
from .library import MAX_RANK, Argument, Handle, engine, refusal, status
from .primitives import DATA_TYPES, any_layout, cached, copy, describe, layout_of

_SLOWER = "on plain tensors it measured no faster than jit, so it runs only when it is named"
ONEDNN = Backend("onednn", priority=20, status=status, copy=copy, not_auto=_SLOWER)

_TRAINING, _INFERENCE, _DIRECT = 64, 96, 1
_MAX, _AVERAGE_WITH_PADDING, _AVERAGE_WITHOUT_PADDING = 0x1FF, 0x2FF, 0x3FF
_USE = {Argument.SCALE: 2, Argument.SHIFT: 4}
_MOST_REACH = 4096  # of a stride, a padding or a window: oneDNN unrolls by them, and counts in 32 bits

Compute = Callable[..., Mapping[str, Array]]


def _kernel(*operators: str, declines: Condition = always) -> Callable[[Compute], Compute]:
    """Register a function that takes the call and, by name, its inputs as float32 in C order."""

    def run(compute: Compute, call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
        results = compute(
            call, **{name: np.ascontiguousarray(convert(array, "float32")) for name, array in inputs.items()}
        )
        return {name: convert(results[name], spec.dtype).reshape(spec.shape) for name, spec in call.outputs.items()}

    def condition(call: Call) -> str | None:
        if any(spec.size == 0 or spec.size >= 2**29 for spec in call.tensors):
            return "it takes tensors that are not empty and are under 2 GiB"
        return declines(call)

    def scratch(call: Call) -> int:
        """Each tensor widened, and again with its channels filled up to a block of 16."""
        return 72 * sum(size(spec.size) for spec in call.tensors)

    def register(compute: Compute) -> Compute:
        options = {"dtypes": FLOATS[1:], "declines": condition, "scratch": scratch}
        ONEDNN.kernel(*operators, **options)(lambda call: partial(run, compute, call))
        return compute

    return register


def _empty(shape: Any) -> Array:
    return buffers.empty(sizes(shape), NUMPY["float32"])


def _require_finite(name: str, array: Array, reason: str) -> None:
    if not np.isfinite(array).all():
        raise refusal(f"{name} has NaN or infinity, and oneDNN {reason}")


def _paddings(axes: list[Axis]) -> tuple[list[int], list[int]]:
    """Before each axis, and as much after it as the last window needs."""
    known = list(map(sizes, axes))
    after = [(out - 1) * stride + gap * (taps - 1) + 1 - n - before for n, taps, stride, gap, before, _, out in known]
    return [size(axis.before) for axis in axes], [max(0, padding) for padding in after]


def _too_far(axes: list[Axis]) -> str | None:
    if any(
        length > _MOST_REACH
        for axis in axes
        for length in (axis.size * axis.dilation, axis.stride, axis.before, axis.after)
    ):
        return f"it takes strides, paddings and windows of at most {_MOST_REACH}"
    return None


def _conv_axes(call: Call) -> list[Axis]:
    conv: Convolution = call.attrs["conv"]
    return conv.axes(call.inputs["input"].shape, call.inputs["filter"].shape)


@_kernel(
    *(name + grad for name in ("conv2d", "depthwise_conv2d", "conv3d") for grad in ("", "_grad")),
    declines=lambda call: _too_far(_conv_axes(call)),
)
def _convolve(call: Call, input: Array, filter: Array, output_grad: Array | None = None) -> dict[str, Array]:
    conv: Convolution = call.attrs["conv"]
    axes, outputs = _conv_axes(call), {name: _empty(spec.shape) for name, spec in call.outputs.items()}
    geometry = [axis.stride for axis in axes], [axis.dilation - 1 for axis in axes], *_paddings(axes)
    if any(geometry[2] + geometry[3]):
        for name, array in {"filter": filter, "output_grad": filter if output_grad is None else output_grad}.items():
            _require_finite(name, array, "does not multiply that by the padding")

    def grouped(weights: Array) -> Array:
        return weights if conv.groups == 1 else weights.reshape(conv.groups, -1, *weights.shape[1:])

    tensors = (
        channels_first(input, conv),
        grouped(filter),
        channels_first(outputs["output"] if output_grad is None else output_grad, conv),
    )
    source, weights, target = tensors

    def descriptor(kind: str, *mode: int) -> Handle:
        layouts: list[Handle | None] = list(map(any_layout, tensors))
        if kind != "backward_data":
            layouts.insert(2, None)  # no bias
        hint = [] if kind == "forward" else [descriptor("forward", _TRAINING)]
        return describe(f"convolution_{kind}", engine(), *mode, _DIRECT, *layouts, *geometry, *hint)

    def run(kind: str, inputs: dict[Argument, Array], argument: Argument, output: Array, *mode: int) -> None:
        cached((kind, conv), tensors, lambda: descriptor(kind, *mode)).run(inputs, {argument: output})

    if "output" in outputs:
        run("forward", {Argument.SOURCE: source, Argument.WEIGHTS: weights}, Argument.TARGET, target, _INFERENCE)
    if "input_grad" in outputs:
        inputs = {Argument.TARGET_GRAD: target, Argument.WEIGHTS: weights}
        run("backward_data", inputs, Argument.SOURCE_GRAD, channels_first(outputs["input_grad"], conv))
    if "filter_grad" in outputs:
        inputs = {Argument.SOURCE: source, Argument.TARGET_GRAD: target}
        run("backward_weights", inputs, Argument.WEIGHTS_GRAD, grouped(outputs["filter_grad"]))
    return outputs


def _pooling_declined(call: Call) -> str | None:
    pooling: Pooling = call.attrs["pooling"]
    axes = pooling.axes(call.inputs["x"].shape)
    if not pooling.slides:
        return "it has no adaptive pooling"
    overhangs = any((axis.out - 1) * axis.stride + axis.size > axis.extent + 2 * axis.before for axis in axes)
    if pooling.pooling_type == "avg" and not pooling.exclusive and overhangs:
        return "it counts padding otherwise than Paddle does when there is more after an axis than before it"
    return _too_far(axes)


@_kernel("pool2d", "pool2d_grad", declines=_pooling_declined)
def _pool(call: Call, x: Array, out: Array | None = None, out_grad: Array | None = None) -> dict[str, Array]:
    pooling: Pooling = call.attrs["pooling"]
    axes, algorithm = pooling.axes(x.shape), _AVERAGE_WITHOUT_PADDING if pooling.exclusive else _AVERAGE_WITH_PADDING
    if pooling.pooling_type == "max":
        _require_finite("x", x, "passes over NaN and starts from the lowest finite float")
        algorithm = _MAX
    geometry = [axis.stride for axis in axes], [size(axis.size) for axis in axes], [0, 0], *_paddings(axes)
    pooled = _empty(call.outputs["out"].shape if out is None else out.shape)
    tensors, mode = (
        (channels_first(x, pooling), channels_first(pooled, pooling)),
        _INFERENCE if out is None else _TRAINING,
    )

    def describe_forward() -> Handle:
        return describe("pooling_forward", engine(), mode, algorithm, *map(layout_of, tensors), *geometry)

    def describe_backward() -> Handle:
        return describe(
            "pooling_backward", engine(), algorithm, *map(layout_of, tensors), *geometry, describe_forward()
        )

    forward = cached((mode, pooling), tensors, describe_forward)
    winners = forward.buffer(Argument.WORKSPACE)
    forward.run({Argument.SOURCE: tensors[0]}, {Argument.TARGET: tensors[1]}, winners)
    if out_grad is None:
        return {"out": pooled}
    gradient, backward = _empty(x.shape), cached(("backward", pooling), tensors, describe_backward)
    backward.run(
        {Argument.TARGET_GRAD: channels_first(out_grad, pooling)},
        {Argument.SOURCE_GRAD: channels_first(gradient, pooling)},
        winners,
    )
    return {"x_grad": gradient}


def _multiply(left: Array, right: Array) -> Array:
    rank = max(left.ndim, right.ndim)
    left, right = (array.reshape((1,) * (rank - array.ndim) + array.shape) for array in (left, right))
    out = _empty((*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1]))
    product = cached(
        "matmul",
        [left, right],
        lambda: describe("matmul", engine(), layout_of(left), layout_of(right), None, layout_of(out)),
    )
    product.run({Argument.SOURCE: left, Argument.WEIGHTS: right}, {Argument.TARGET: out})
    return out


def _rows(array: Array, row_axes: int) -> Array:
    return array.reshape(math.prod(array.shape[:row_axes]), -1)


@_kernel(
    "matmul",
    declines=lambda call: (
        None
        if all(2 <= spec.ndim <= MAX_RANK for spec in call.inputs.values())
        else f"it takes ranks from 2 to {MAX_RANK}"
    ),
)
def _matmul(call: Call, x: Array, y: Array) -> dict[str, Array]:
    return {"out": _multiply(x.mT if call.attrs["transpose_x"] else x, y.mT if call.attrs["transpose_y"] else y)}


@_kernel("matmul_with_flatten", "matmul_with_flatten_grad")
def _flattened(call: Call, x: Array, y: Array, out_grad: Array | None = None) -> dict[str, Array]:
    x, y = _rows(x, call.attrs["x_num_col_dims"]), _rows(y, call.attrs["y_num_col_dims"])
    if out_grad is None:
        return {"out": _multiply(x, y)}
    incoming = out_grad.reshape(len(x), -1)
    return {name: _multiply(incoming, y.T) if name == "x_grad" else _multiply(x.T, incoming) for name in call.outputs}


@_kernel("fc", declines=lambda call: "it takes no padding_weights" if call.attrs["padding_weights"] else None)
def _fully_connected(call: Call, input: Array, w: Array, bias: Array | None = None) -> dict[str, Array]:
    out = _multiply(_rows(input, call.attrs["in_num_col_dims"]), w)
    with np.errstate(all="ignore"):
        out += 0 if bias is None else bias
    return {"out": np.maximum(out, 0, out=out) if call.attrs["activation_type"] else out}  # oneDNN's relu drops NaN


@_kernel("layer_norm")
def _layer_norm(call: Call, x: Array, scale: Array | None = None, bias: Array | None = None) -> dict[str, Array]:
    rows, epsilon = _rows(x, call.attrs["begin_norm_axis"]), call.attrs["epsilon"]
    affine = {argument: array for argument, array in zip(_USE, (scale, bias), strict=True) if array is not None}
    flags, y, mean, variance = (
        sum(map(_USE.__getitem__, affine)),
        _empty(rows.shape),
        _empty([len(rows)]),
        _empty([len(rows)]),
    )

    def descriptor() -> Handle:
        layouts = map(layout_of, (rows, y, mean))
        return describe("layer_normalization_forward", engine(), _TRAINING, *layouts, ctypes.c_float(epsilon), flags)

    outputs = {Argument.TARGET: y, Argument.MEAN: mean, Argument.VARIANCE: variance}
    cached(("layer_norm", epsilon, flags), [rows], descriptor).run({Argument.SOURCE: rows} | affine, outputs)
    return {"y": y, "mean": mean, "variance": variance}


@ONEDNN.kernel("reorder", dtypes=tuple(DATA_TYPES))
def _prepare_reorder(call: Call) -> Runner:
    """Formats are read and written around every kernel, by the back end's `copy`."""
    return lambda inputs: {"out": np.asarray(inputs["x"], order="C")}
