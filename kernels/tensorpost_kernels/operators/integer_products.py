"""Products and convolutions of 8-bit integers, with exact sums in int32."""

from typing import Annotated

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import EXACT
from ..core.declaration import OneOf
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_input, require_broadcasts_to, with_dim
from .conv import convolution_shape, convolution_work, convolve, draw_convolution
from .multiplying import multiply
from .products import product_shape
from .windows import Convolution

Activations = Annotated[Array, OneOf(("uint8", "int8"))]
Weights = Annotated[Array, OneOf(("int8", "uint8"))]
Sums = Annotated[Array, OneOf(("int32",))]


def _centred(codes: Array, zero_point: Array | None) -> Array:
    """In float64, which holds any sum of such products exactly."""
    return codes.astype(np.float64) if zero_point is None else np.subtract(codes, zero_point, dtype=np.float64)


def _wrapped(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)


@operator(
    spellings={"a_zero_point": "x_zero_point", "b_zero_point": "y_zero_point"},
    widen=False,
    example={"x": [[11, 12], [13, 14]], "y": [[1, 2, 3], [4, 5, -6]], "x_zero_point": 10},
)
def matmul_integer(
    x: Activations, y: Weights, x_zero_point: Activations | None = None, y_zero_point: Weights | None = None
) -> Sums:
    """The matrix product of two quantised tensors, as ONNX's MatMulInteger.

        out[..., i, j] = sum over k of (x[..., i, k] - x_zero_point) * (y[..., k, j] - y_zero_point)

    A zero point broadcasts to its operand, and is the same for every `k`. So it is one number, or `[M, 1]` for the rows
    of `x`, or `[N]` for the columns of `y`. Leading axes and vectors are as in `matmul`. Sums are exact, and wrap.
    """
    return _wrapped(multiply(_centred(x, x_zero_point), _centred(y, y_zero_point)))


@matmul_integer.shape
def _(x: Spec, y: Spec, x_zero_point: Spec | None, y_zero_point: Spec | None) -> Shape:
    shape = product_shape(x, y, False, False)
    if x_zero_point is not None:
        require_broadcasts_to("x_zero_point", x_zero_point, with_dim(x.shape, x.ndim - 1, 1))
    if y_zero_point is not None:
        require_broadcasts_to("y_zero_point", y_zero_point, with_dim(y.shape, max(y.ndim - 2, 0), 1))
    return shape


@matmul_integer.work
def _(x: Spec, out: Spec) -> Dim:
    return 2 * out.size * x.shape[-1]


@matmul_integer.cases
def _(draw: Draw) -> None:
    batch = () if draw.fixed_shapes else draw.pick((), (), (draw.batch(),), (2, draw.batch()))
    x = draw.tensor("x", (*batch, draw.size(33), draw.given("y", -2, draw.size(257))))
    y = draw.tensor("y", (*draw.broadcast_with(x[:-2]), *x[-1:], draw.size(65)))
    if draw.has("x_zero_point"):
        draw.tensor("x_zero_point", draw.pick((), (), (*x[-2:-1], 1)))
    if draw.has("y_zero_point"):
        draw.tensor("y_zero_point", draw.pick((), y[-1:]))


@operator(
    spellings={"x": "input", "w": "filter", "x_zero_point": "input_zero_point", "w_zero_point": "filter_zero_point"},
    output="output",
    widen=False,
    example={"input": [[[[2, 3, 4], [5, 6, 7], [8, 9, 10]]]], "filter": [[[[1, 0], [0, 2]]]], "input_zero_point": 1},
)
def conv_integer(
    input: Activations,
    filter: Weights,
    input_zero_point: Activations | None = None,
    filter_zero_point: Weights | None = None,
    *,
    conv: Convolution,
) -> Sums:
    """`conv2d` of two quantised tensors, as ONNX's ConvInteger.

        output = conv2d(input - input_zero_point, filter - filter_zero_point)

    `input_zero_point` is one number, and the padding has that value. `filter_zero_point` is one number, or one for each
    filter. Sums are exact, and wrap.
    """
    per_filter = None if filter_zero_point is None else filter_zero_point.reshape(-1, 1, 1, 1)
    return _wrapped(convolve(_centred(input, input_zero_point), _centred(filter, per_filter), conv))


@conv_integer.shape
def _(
    input: Spec, filter: Spec, input_zero_point: Spec | None, filter_zero_point: Spec | None, conv: Convolution
) -> Shape:
    shape = convolution_shape(input, filter, conv)
    if input_zero_point is not None and input_zero_point.shape not in ((), (1,)):
        detail = f"input_zero_point must be one number, but has shape {list(input_zero_point.shape)}."
        raise bad_input("input_zero_point", detail)
    if filter_zero_point is not None:
        require_broadcasts_to("filter_zero_point", filter_zero_point, filter.shape[:1])
    return shape


conv_integer.work(convolution_work)
conv_integer.accuracy(lambda: EXACT)
matmul_integer.accuracy(lambda: EXACT)


@conv_integer.cases
def _(draw: Draw) -> None:
    draw_convolution(draw)
    if draw.has("input_zero_point"):
        draw.tensor("input_zero_point", ())
    if draw.has("filter_zero_point"):
        draw.tensor("filter_zero_point", draw.pick((), draw.inputs["filter"].spec.shape[:1]))
