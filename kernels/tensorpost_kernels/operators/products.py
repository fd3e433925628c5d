"""Matrix products. The references add in float64."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dims import MAX_RANK, Dim, Shape, Spec, differ, product, sizes
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound, Chip
from ..core.declaration import Lazy
from ..core.draws import Draw, Sizes
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, broadcast, require_rank, require_shape
from .multiplying import multiply
from .types import Float, FloatOrLong, wide

WEIGHT_PADDING = 4


def _matrix(array: Array, row_axes: int) -> Array:
    return wide(array).reshape(math.prod(array.shape[:row_axes]), math.prod(array.shape[row_axes:]))


def _require_row_axes(attribute: str, count: int, name: str, tensor: Spec) -> None:
    require_rank(name, tensor, 2, or_more=True)
    if not 1 <= count < tensor.ndim:
        detail = f"{attribute} must be from 1 to {tensor.ndim - 1} for {name} {list(tensor.shape)}, but is {count}."
        raise bad_attribute(attribute, detail)


@operator(
    aliases=["paddle.matmul", "matmul_v2"],
    spellings={"trans_x": "transpose_x", "trans_y": "transpose_y"},
    widen=False,
    example={"x": [[1.0, 2], [3, 4]], "y": [[1.0, 2, 3], [4, 5, 6]]},
)
def matmul(x: FloatOrLong, y: FloatOrLong, *, transpose_x: bool = False, transpose_y: bool = False) -> FloatOrLong:
    """The matrix product of the last two axes, with the leading axes broadcast.

        out[..., i, j] = sum over k of x[..., i, k] * y[..., k, j]

    `transpose_x` and `transpose_y` first swap an operand's last two axes. As in NumPy, a vector is a row on the left
    and a column on the right, and its axis is left out of the result. An inner size of 0 gives zeros. Integers wrap.
    """
    return multiply(wide(_swapped(x, transpose_x)), wide(_swapped(y, transpose_y)))


def _swapped(operand: Array, transpose: bool) -> Array:
    return operand.swapaxes(-1, -2) if transpose and operand.ndim > 1 else operand


def transposed(shape: Shape, transpose: bool) -> Shape:
    """An operand's shape as `matmul` multiplies it."""
    return (*shape[:-2], *shape[-2:][::-1]) if transpose else shape


@matmul.shape
def product_shape(x: Spec, y: Spec, transpose_x: bool, transpose_y: bool) -> Shape:
    require_rank("x", x, 1, or_more=True)
    require_rank("y", y, 1, or_more=True)
    left, right = transposed(x.shape, transpose_x), transposed(y.shape, transpose_y)
    inner, columns = (right[-2], right[-1:]) if y.ndim > 1 else (right[0], ())
    if left[-1] != inner:
        raise bad_input(
            "y",
            f"x {list(x.shape)} has an inner size of {left[-1]}, but y {list(y.shape)} has {inner}. "
            "Check transpose_x and transpose_y.",
        )
    return (*broadcast({"x": left[:-2], "y": right[:-2]}), *left[-2:-1], *columns)


@matmul.work
def _(x: Spec, out: Spec, transpose_x: bool) -> Dim:
    return 2 * out.size * transposed(x.shape, transpose_x)[-1]


@matmul.accuracy
def _(x: Array, y: Array, transpose_x: bool, transpose_y: bool, chip: Chip) -> Bound:
    right = _swapped(y, transpose_y) if y.ndim > 1 else y[:, None]
    return chip.bound(chip.matmul(np.atleast_2d(_swapped(x, transpose_x)), right))


@matmul.cases
def _(draw: Draw) -> None:
    flip_x, flip_y = draw.attr("transpose_x"), draw.attr("transpose_y")
    rows, inner = draw.size(33), draw.pick(0, 1) if draw.edge == "empty" else draw.size(257)
    inner = draw.given("y", -1 if flip_y else -2, inner)
    batch = () if draw.fixed_shapes else draw.pick((), (), (draw.batch(),), (2, draw.batch()))
    shape = (inner,) if draw.edge == "0-d" else sizes(transposed((*batch, rows, inner), flip_x))
    *batch_dims, inner = sizes(transposed(draw.tensor("x", shape), flip_x))
    shape = sizes(transposed((*draw.broadcast_with(tuple(batch_dims[:-1])), inner, draw.size(65)), flip_y))
    draw.tensor("y", (inner,) if draw.edge == "0-d" and not draw.fixed_shapes else shape)


@dataclass(frozen=True)
class Flattening:
    """How many leading axes of each operand form its rows, whatever Paddle's names suggest."""

    x_num_col_dims: int = 1
    y_num_col_dims: int = 1


@operator(aliases=["paddle.mul"], widen=False, example={"x": [[1.0, 2], [3, 4]], "y": [[1.0, 2, 3], [4, 5, 6]]})
def matmul_with_flatten(x: Float, y: Float, *, flattening: Flattening) -> Float:
    """The matrix product of two flattened tensors, which Paddle calls `mul`.

    With `a = x_num_col_dims` and `b = y_num_col_dims`:

        X = x as [prod(x.shape[:a]), prod(x.shape[a:])]      Y = y as [prod(y.shape[:b]), prod(y.shape[b:])]
        out = X @ Y, with shape x.shape[:a] + y.shape[b:]

    An inner size of 0 gives zeros.
    """
    a, b = flattening.x_num_col_dims, flattening.y_num_col_dims
    return np.reshape(multiply(_matrix(x, a), _matrix(y, b)), x.shape[:a] + y.shape[b:])


@matmul_with_flatten.shape
def _flattened_shape(x: Spec, y: Spec, flattening: Flattening) -> Shape:
    a, b = flattening.x_num_col_dims, flattening.y_num_col_dims
    _require_row_axes("x_num_col_dims", a, "x", x)
    _require_row_axes("y_num_col_dims", b, "y", y)
    if (columns := product(x.shape[a:])) != (rows := product(y.shape[:b])):
        raise bad_input(
            "y",
            f"x {list(x.shape)} flattens to {columns} columns, but y {list(y.shape)} to {rows} rows. "
            "Check x_num_col_dims and y_num_col_dims.",
        )
    return x.shape[:a] + y.shape[b:]


@matmul_with_flatten.work
def _flattened_work(x: Spec, y: Spec, flattening: Flattening) -> Dim:
    return 2 * x.size * product(y.shape[flattening.y_num_col_dims :])


@matmul_with_flatten.accuracy
def _(x: Array, y: Array, flattening: Flattening, chip: Chip) -> Bound:
    return chip.bound(chip.matmul(_matrix(x, flattening.x_num_col_dims), _matrix(y, flattening.y_num_col_dims)))


def _draw_rows(draw: Draw, name: str, attribute: str, inner: int) -> Sizes:
    """Draw a left operand, and return the axes that form its columns."""
    rows = [draw.batch() for _ in range(min(draw.attrs.get(attribute, draw.between(1, 2)), MAX_RANK) - 1)]
    shape = draw.tensor(name, (*rows, draw.size(17), *draw.pick((inner,), (inner,), (1, inner))))
    return shape[draw.attr(attribute, *range(1, len(shape)) or [1]) :]


@matmul_with_flatten.cases
def _draw_flattened(draw: Draw) -> None:
    inner = _draw_rows(draw, "x", "x_num_col_dims", draw.given("y", 0, draw.size(129)))
    split = draw.attr("y_num_col_dims", 1, len(inner))
    rows = inner if split == len(inner) else (*[1] * min(split - 1, MAX_RANK), math.prod(inner))
    draw.tensor("y", (*rows, *draw.pick((draw.size(33),), (2, draw.size(9)))))


class ProductGradients(NamedTuple):
    x_grad: Lazy[Float]
    y_grad: Lazy[Float]


@operator(
    aliases=["paddle.mul_grad"],
    widen=False,
    example={"x": [[1, 2]], "y": [[1.0, 2, 3], [4, 5, 6]], "out_grad": [[1, 0, 1]]},
)
def matmul_with_flatten_grad(x: Float, y: Float, out_grad: Float, *, flattening: Flattening) -> ProductGradients:
    """The gradients of `matmul_with_flatten`, which Paddle calls `mul_grad`.

    With `X`, `Y` and `G` the flattened `x`, `y` and `out_grad`: `x_grad = G @ Y.T` and `y_grad = X.T @ G`, each in the
    shape of its operand.
    """
    a, b = flattening.x_num_col_dims, flattening.y_num_col_dims
    incoming = _matrix(out_grad, a)
    return ProductGradients(
        lambda: np.reshape(multiply(incoming, _matrix(y, b).T), x.shape),
        lambda: np.reshape(multiply(_matrix(x, a).T, incoming), y.shape),
    )


@matmul_with_flatten_grad.shape
def _(x: Spec, y: Spec, out_grad: Spec, flattening: Flattening) -> dict[str, Shape]:
    require_shape("out_grad", out_grad, _flattened_shape(x, y, flattening), "that of the forward output")
    return {"x_grad": x.shape, "y_grad": y.shape}


@matmul_with_flatten_grad.work
def _(x: Spec, y: Spec, flattening: Flattening, x_grad: Spec | None, y_grad: Spec | None) -> Dim:
    return _flattened_work(x, y, flattening) * ((x_grad is not None) + (y_grad is not None))


@matmul_with_flatten_grad.accuracy
def _(x: Array, y: Array, out_grad: Array, flattening: Flattening, chip: Chip) -> dict[str, Lazy[Bound]]:
    a, b = flattening.x_num_col_dims, flattening.y_num_col_dims
    return {
        "x_grad": lambda: chip.bound(chip.matmul(_matrix(out_grad, a), _matrix(y, b).T)),
        "y_grad": lambda: chip.bound(chip.matmul(_matrix(x, a).T, _matrix(out_grad, a))),
    }


@matmul_with_flatten_grad.cases
def _(draw: Draw) -> None:
    _draw_flattened(draw)
    draw.tensor("out_grad", draw.result_of(matmul_with_flatten, "out"))


def _weights(w: Array, padding_weights: bool) -> Array:
    return w[:-WEIGHT_PADDING, :-WEIGHT_PADDING] if padding_weights else w


@operator(
    aliases=["paddle.fc"],
    widen=False,
    example={
        "input": [[1.0, 2], [3, 4]],
        "w": [[1.0, 2, 3], [4, 5, 6]],
        "bias": [-10, 0, 1],
        "activation_type": "relu",
    },
)
def fc(
    input: Float,
    w: Float,
    bias: Float | None = None,
    *,
    in_num_col_dims: int = 1,
    activation_type: Literal["", "relu"] = "",
    padding_weights: bool = False,
) -> Float:
    """A fully connected layer: `activation(input @ w + bias)`.

    The first `in_num_col_dims` axes of `input` form the rows, and keep their shape. `w` is `[K, N]`, or with
    `padding_weights` `[K + 4, N + 4]`, of which the rest is never read. `bias` is `[N]` or `[1, N]`. "relu" keeps NaN.
    """
    w = _weights(w, padding_weights)
    out = multiply(_matrix(input, in_num_col_dims), wide(w))
    if bias is not None:
        out += wide(bias)
    if activation_type == "relu":
        np.maximum(out, 0, out=out)
    return np.reshape(out, (*input.shape[:in_num_col_dims], w.shape[1]))


@fc.shape
def _(input: Spec, w: Spec, bias: Spec | None, in_num_col_dims: int, padding_weights: bool) -> Shape:
    require_rank("w", w, 2)
    _require_row_axes("in_num_col_dims", in_num_col_dims, "input", input)
    rows, columns = (dim - WEIGHT_PADDING * padding_weights for dim in w.shape)
    if rows < 0 or columns < 0:
        raise bad_input("w", f"with padding_weights, w must be [K + 4, N + 4], but has shape {list(w.shape)}.")
    if (inner := product(input.shape[in_num_col_dims:])) != rows:
        raise bad_input(
            "w",
            f"input {list(input.shape)} flattens to {inner} columns, but w {list(w.shape)} has {rows} rows in use. "
            "Check in_num_col_dims, and that w is [K, N] and not transposed.",
        )
    if bias is not None and differ(bias.shape, (1, columns)):
        require_shape("bias", bias, (columns,), f"or [1, {columns}]")
    return (*input.shape[:in_num_col_dims], columns)


@fc.work
def _(input: Spec, out: Spec) -> Dim:
    return 2 * input.size * out.shape[-1]


@fc.accuracy
def _(input: Array, w: Array, bias: Array | None, in_num_col_dims: int, padding_weights: bool, chip: Chip) -> Bound:
    terms = chip.matmul(_matrix(input, in_num_col_dims), _weights(w, padding_weights))
    return chip.bound(terms if bias is None else terms.plus(bias, chip.unit))


@fc.cases
def _(draw: Draw) -> None:
    padding = WEIGHT_PADDING * draw.attr("padding_weights", False, False, True)
    inner = _draw_rows(draw, "input", "in_num_col_dims", max(draw.given("w", 0, draw.size(129) + padding) - padding, 0))
    columns = draw.given("bias", -1, draw.size(65))
    columns = max(draw.tensor("w", (math.prod(inner) + padding, columns + padding))[-1] - padding, 0)
    if draw.has("bias"):
        draw.tensor("bias", draw.pick((columns,), (columns,), (1, columns)))
