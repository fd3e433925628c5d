"""The gradients of `matmul`. Each is one more product, in which the axes that were broadcast join the inner one."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound, Chip
from ..core.declaration import Lazy
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import require_shape
from .multiplying import multiply
from .products import matmul, transposed
from .types import Float, wide


def _factors(
    name: str, x: Array, y: Array, out_grad: Array, transpose_x: bool, transpose_y: bool
) -> tuple[Array, Array]:
    """Two stacks of matrices whose product is the gradient of the input `name`, but for axes of size 1."""
    flip_x, flip_y = transpose_x and x.ndim > 1, transpose_y and y.ndim > 1
    left, right = x.mT if flip_x else np.atleast_2d(x), y.mT if flip_y else y if y.ndim > 1 else y[:, None]
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (each.reshape((1,) * (len(batch) + 2 - each.ndim) + each.shape) for each in (left, right))
    incoming = out_grad.reshape(*batch, left.shape[-2], right.shape[-1])
    own, first, second, flip = (left, incoming, right, flip_x) if name == "x" else (right, left.mT, incoming.mT, flip_y)
    summed = [axis for axis in range(len(batch)) if own.shape[axis] == 1]

    def folded(stack: Array) -> Array:
        moved = np.moveaxis(stack, summed, range(-len(summed), 0))
        kept = stack.ndim - len(summed) - 1
        return wide(moved).reshape(*moved.shape[:kept], math.prod(moved.shape[kept:]))

    return (folded(second), folded(first).mT) if flip else (folded(first), folded(second).mT)


class MatmulGrads(NamedTuple):
    x_grad: Lazy[Float]
    y_grad: Lazy[Float]


@operator(
    aliases=["paddle.matmul_grad", "matmul_v2_grad"],
    spellings={"trans_x": "transpose_x", "trans_y": "transpose_y"},
    widen=False,
    example={"x": [[1.0, 2]], "y": [[1.0, 2, 3], [4, 5, 6]], "out_grad": [[1, 0, -1]]},
)
def matmul_grad(
    x: Float, y: Float, out_grad: Float, *, transpose_x: bool = False, transpose_y: bool = False
) -> MatmulGrads:
    """The gradients of `matmul`: `x_grad = out_grad @ y^T` and `y_grad = x^T @ out_grad`.

    Each has the shape of its input, so it is summed over the axes along which that was broadcast, and transposed if
    that was.
    """

    def gradient(name: str, like: Array) -> Array:
        return np.reshape(multiply(*_factors(name, x, y, out_grad, transpose_x, transpose_y)), like.shape)

    return MatmulGrads(partial(gradient, "x", x), partial(gradient, "y", y))


@matmul_grad.shape
def _(x: Spec, y: Spec, out_grad: Spec, transpose_x: bool, transpose_y: bool) -> dict[str, Shape]:
    assert matmul.shape_rule is not None
    shape = matmul.shape_rule({"x": x, "y": y, "transpose_x": transpose_x, "transpose_y": transpose_y})
    require_shape("out_grad", out_grad, shape, "that of the product")
    return {"x_grad": x.shape, "y_grad": y.shape}


@matmul_grad.work
def _(x: Spec, out_grad: Spec, x_grad: Spec | None, y_grad: Spec | None, transpose_x: bool) -> Dim:
    return 2 * (bool(x_grad) + bool(y_grad)) * out_grad.size * transposed(x.shape, transpose_x)[-1]


@matmul_grad.accuracy
def _(
    x: Array, y: Array, out_grad: Array, transpose_x: bool, transpose_y: bool, chip: Chip
) -> dict[str, Callable[[], Bound]]:
    def bound(name: str) -> Bound:
        return chip.bound(chip.matmul(*_factors(name, x, y, out_grad, transpose_x, transpose_y)))

    return {f"{name}_grad": partial(bound, name) for name in ("x", "y")}


@matmul_grad.cases
def _(draw: Draw) -> None:
    assert matmul.case_hint is not None
    matmul.case_hint(draw)
    draw.tensor("out_grad", draw.result_of(matmul, "out"), "finite")
