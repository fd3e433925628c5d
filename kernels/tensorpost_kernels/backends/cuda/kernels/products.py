"""Matrix products and convolutions, with their operands laid out as the libraries take them."""

import math
from collections.abc import Mapping

import numpy as np

from tensorpost_kernels.codegen.expressions import Expression, Source
from tensorpost_kernels.codegen.expressions import Step as Formula
from tensorpost_kernels.codegen.formulas import FORMULAS
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.registry import BUILT_IN
from tensorpost_kernels.operators.products import WEIGHT_PADDING
from tensorpost_kernels.operators.windows import Convolution, channels_first
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import FLOATS

from ..card import Correlation, Product
from ..families import builds
from ..recording import Recording, Step, Tensor
from .elementwise import evaluate, whole


def transposed(matrices: Tensor) -> Tensor:
    return matrices.view(lambda array: array.mT)


def multiply(recording: Recording, x: Tensor, y: Tensor, bias: Tensor | None = None) -> Tensor:
    """The products of two stacks of matrices whose leading axes broadcast, in C order, for the caller to shape."""
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    if math.prod(y.shape[:-2]) == 1 and x.is_whole:  # then all left matrices are one tall one
        x, y, batch = x.reshape(-1, x.shape[-1]), y.reshape(*y.shape[-2:]), ()

    def stored(operand: Tensor) -> tuple[Tensor, bool, bool]:
        is_shared = math.prod(operand.shape[:-2]) == 1
        operand = operand if is_shared else operand.broadcast((*batch, *operand.shape[-2:]))
        is_transposed = not operand.is_whole and transposed(operand).is_whole
        return operand if is_transposed else whole(recording, operand), is_transposed, is_shared

    (left, flips_left, shares_left), (right, flips_right, shares_right) = stored(x), stored(y)
    (rows, inner), flips, shared = x.shape[-2:], (flips_left, flips_right), (shares_left, shares_right)
    out = Tensor.empty((math.prod(batch), rows, y.shape[-1]), x.dtype)
    product = Product(x.dtype, out.shape[0], rows, inner, y.shape[-1], flips, shared, bias is not None)
    recording.steps.append(Step(recording.card.product(product), [left, right, out, *filter(None, [bias])]))
    return out


def _flattened(tensor: Tensor, row_axes: int) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:row_axes]), -1)


@builds("products", "matmul", dtypes=FLOATS)
def _build_matmul(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    x, y = inputs["x"], inputs["y"]
    left = x.reshape(1, -1) if len(x.shape) == 1 else transposed(x) if call.attrs["transpose_x"] else x
    right = y.reshape(-1, 1) if len(y.shape) == 1 else transposed(y) if call.attrs["transpose_y"] else y
    return {"out": multiply(recording, left, right).reshape(*call.outputs["out"].shape)}


@builds("products", "matmul_with_flatten", dtypes=FLOATS)
def _build_flattened(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    left, right = (_flattened(inputs[port], call.attrs[f"{port}_num_col_dims"]) for port in ("x", "y"))
    return {"out": multiply(recording, left, right).reshape(*call.outputs["out"].shape)}


@builds("products", "fc", dtypes=FLOATS)
def _build_fc(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    used = slice(-WEIGHT_PADDING if call.attrs["padding_weights"] else None)
    rows, weights = (
        _flattened(inputs["input"], call.attrs["in_num_col_dims"]),
        inputs["w"].view(lambda w: w[used, used]),
    )
    out = multiply(recording, rows, weights, inputs.get("bias"))
    if call.attrs["activation_type"] == "relu":
        relu = Formula(FORMULAS[BUILT_IN["relu"]], (Source(False, 0),), out.dtype)
        evaluate(recording, Expression((relu,), (Source(True, 0),)), [out], [out])
    return {"out": out.reshape(*call.outputs["out"].shape)}


@builds("convolutions", "conv2d", "depthwise_conv2d", "conv3d", dtypes=FLOATS)
def _build_convolution(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    conv: Convolution = call.attrs["conv"]
    input, filter, output = inputs["input"], inputs["filter"], Tensor.like(call.outputs["output"])
    _, _, strides, dilations, before, after, _ = zip(*map(sizes, conv.axes(input.shape, filter.shape)), strict=True)
    first, last = (images.view(lambda array: channels_first(array, conv)).shape for images in (input, output))
    correlation = Correlation(
        input.dtype, (first, filter.shape, last), strides, dilations, before, after, conv.channels_last
    )
    if conv.channels_last:
        filter = whole(recording, filter.view(lambda array: np.moveaxis(array, 1, -1)))
    recording.steps.append(Step(recording.card.convolution(correlation), [input, filter, output]))
    return {"output": output}
