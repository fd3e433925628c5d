"""Sums and other reductions, and their gradients. The references add floats in float64."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tensorpost_tensors.dims import Shape, Spec, product, sizes
from tensorpost_tensors.dtypes import FLOATS, NAMES, Array, DType, convert

from ..core.accuracy import EXACT, EXACT_BUT_ZEROS, Bound, Chip
from ..core.attributes import Ints
from ..core.declaration import Derived
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_input, distinct_axes, known_dim, require_shape
from .types import Anything, Float, FloatOrLong, wide


@dataclass(frozen=True)
class Reduction:
    """The attributes that say which axes are reduced."""

    dim: Ints = (0,)
    keep_dim: bool = False
    reduce_all: bool = False

    def axes(self, rank: int) -> tuple[int, ...]:
        """The reduced axes, in order."""
        listed = distinct_axes("dim", self.dim, max(rank, 1))  # a 0-d tensor takes 0 and -1
        return tuple(axis for axis in range(rank) if self.reduce_all or not listed or axis in listed)

    def kept(self, shape: Shape) -> Shape:
        """The shape of the result with its reduced axes in place."""
        axes = self.axes(len(shape))
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))

    def shape(self, shape: Shape) -> Shape:
        axes = self.axes(len(shape))
        return self.kept(shape) if self.keep_dim else tuple(dim for axis, dim in enumerate(shape) if axis not in axes)

    def count(self, shape: tuple[int, ...]) -> int:
        """How many elements go into each result."""
        return math.prod(shape[axis] for axis in self.axes(len(shape)))

    def apply(self, combine: np.ufunc, x: Array) -> Array:
        return np.asarray(combine.reduce(x, self.axes(x.ndim), x.dtype, keepdims=self.keep_dim))

    def sum(self, x: Array) -> Array:
        if NAMES[x.dtype] not in FLOATS:
            return self.apply(np.add, x)
        # NumPy adds in pairs only along a contiguous axis, and otherwise lets the error grow with the length.
        return np.asarray(self.rows(x).sum(1).reshape(sizes(self.shape(x.shape))))

    def rows(self, x: Array) -> Array:
        """The terms of each result as one contiguous row, in float64."""
        axes = self.axes(x.ndim)
        groups = np.moveaxis(x, axes, range(-len(axes), 0)).astype(np.float64, order="C", copy=False)
        return groups.reshape(math.prod(sizes(self.shape(x.shape))), self.count(x.shape))

    def spread(self, out_grad: Array, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(out_grad.reshape(sizes(self.kept(shape))), shape)


@operator(name="sum", aliases=["paddle.sum", "add_n"], widen=False, example={"x": [[1, 2], [10, 20], [100, 200]]})
def add_n(x: list[FloatOrLong]) -> FloatOrLong:
    """`x[0] + x[1] + ...`, for a list of tensors of one shape.

    Nothing is broadcast or reduced: for that, see `add` and `reduce_sum`. Integers wrap.
    """
    total = wide(x[0]).copy()
    for term in x[1:]:
        total += wide(term)
    return total


@add_n.shape
def _(x: list[Spec]) -> Shape:
    shape = x[0].shape
    for index, term in enumerate(x):
        require_shape(f"x[{index}]", term, shape, "like the tensors before it")
        shape = tuple(map(known_dim, shape, term.shape))
    return shape


@add_n.accuracy
def _(x: list[Array], chip: Chip) -> Bound:
    return chip.sum(np.stack(x, axis=-1))


@add_n.cases
def _(draw: Draw) -> None:
    shape = draw.dims()
    for _ in range(draw.length("x")):
        draw.tensor("x", shape)


def _sum_dtype(x: DType, out_dtype: DType | None) -> DType:
    return out_dtype or ("int64" if x in ("bool", "int32") else x)


@operator(aliases=["paddle.reduce_sum"], widen=False, example={"x": [[1.0, 2, 3], [4, 5, 6]], "dim": [1]})
def reduce_sum(
    x: Anything, *, reduction: Reduction, out_dtype: DType | None = None
) -> Annotated[Array, Derived(_sum_dtype)]:
    """The sum of `x` over the axes in `dim`.

    The default reduces axis 0 only. `reduce_all`, or an empty `dim`, reduces every axis. Reduced axes vanish, or stay
    with size 1 under `keep_dim`.

    Each element is cast to `out_dtype` before it is added. Without one, bool and int32 are summed as int64, and other
    dtypes as themselves. Integers wrap, and an empty sum is 0.
    """
    return reduction.sum(convert(x, _sum_dtype(NAMES[x.dtype], out_dtype)))


@reduce_sum.shape
def _(x: Spec, reduction: Reduction) -> Shape:
    return reduction.shape(x.shape)


@reduce_sum.accuracy
def _(x: Array, reduction: Reduction, out_dtype: DType | None, chip: Chip) -> Bound:
    return chip.sum(reduction.rows(convert(x, out_dtype) if out_dtype else x))


@operator(aliases=["paddle.reduce_mean"], widen=False, example={"x": [[1.0, 2, 3], [4, 5, 6]], "dim": [1]})
def reduce_mean(x: FloatOrLong, *, reduction: Reduction) -> FloatOrLong:
    """`sum(x) / count` over the axes in `dim`, which are chosen as in `reduce_sum`.

    The mean of integers is exact, then truncated toward zero. The mean of nothing is NaN, or for integers an error.
    """
    count = reduction.count(x.shape)
    if NAMES[x.dtype] in FLOATS:
        return np.asarray(reduction.sum(x) / count)
    # Quotients and remainders are summed apart, because the sum itself may not fit in 64 bits.
    quotients, remainders = np.divmod(x.astype(np.int64), count)
    carried, left = np.divmod(reduction.sum(np.asarray(remainders)), count)
    floor = reduction.sum(np.asarray(quotients)) + carried
    return np.asarray(floor + ((floor < 0) & (left != 0)))


@reduce_mean.shape
def _(x: Spec, reduction: Reduction) -> Shape:
    return reduction.shape(x.shape) if x.dtype in FLOATS else _shape_of_nonempty(x, reduction)


@reduce_mean.accuracy
def _(x: Array, reduction: Reduction, chip: Chip) -> Bound:
    return chip.mean(reduction.rows(x))


@operator(aliases=["paddle.reduce_max"], accuracy=EXACT_BUT_ZEROS, example={"x": [[1.0, 2, 3], [4, 5, 6]], "dim": [1]})
def reduce_max(x: FloatOrLong, *, reduction: Reduction) -> FloatOrLong:
    """`max(x)` over the axes in `dim`, which are chosen as in `reduce_sum`.

    A NaN makes its result NaN. A reduced axis may not be empty. Between -0 and 0 either may win.
    """
    return reduction.apply(np.maximum, x)


@operator(aliases=["paddle.reduce_min"], accuracy=EXACT_BUT_ZEROS, example={"x": [[1.0, 2, 3], [4, 5, 6]], "dim": [1]})
def reduce_min(x: FloatOrLong, *, reduction: Reduction) -> FloatOrLong:
    """`min(x)` over the axes in `dim`, which are chosen as in `reduce_sum`.

    A NaN makes its result NaN. A reduced axis may not be empty. Between -0 and 0 either may win.
    """
    return reduction.apply(np.minimum, x)


@reduce_max.shape
@reduce_min.shape
def _shape_of_nonempty(x: Spec, reduction: Reduction) -> Shape:
    if product(x.shape[axis] for axis in reduction.axes(x.ndim)) == 0:
        raise bad_input("x", f"x is {x}, so a reduced axis is empty and has no value to give. Check dim.")
    return reduction.shape(x.shape)


@reduce_sum.cases
@reduce_mean.cases
@reduce_max.cases
@reduce_min.cases
def _draw_reduction(draw: Draw) -> None:
    rank = max(len(draw.tensor("x", draw.dims())), 1)
    draw.attr("dim", [-1], [0], [draw.between(0, rank - 1)], sorted({0, rank - 1}), list(range(1, rank)))
    draw.attr("reduce_all", False, False, False, True)


@operator(
    aliases=["paddle.reduce_sum_grad"],
    output="x_grad",
    widen=False,
    accuracy=EXACT,
    example={"x": [[1.0, 2, 3], [4, 5, 6]], "out_grad": [3, 6], "dim": [1]},
)
def reduce_sum_grad(
    x: Float,
    out_grad: Annotated[Array, Derived(_sum_dtype)],
    *,
    reduction: Reduction,
    out_dtype: DType | None = None,
) -> Float:
    """The gradient of `reduce_sum`: `out_grad` repeated along the reduced axes.

    Only the shape and dtype of `x` are read. With `out_dtype`, `out_grad` has that dtype and is cast to that of `x`.
    """
    return reduction.spread(convert(out_grad, NAMES[x.dtype]), x.shape)


@operator(
    aliases=["paddle.reduce_mean_grad"],
    output="x_grad",
    widen=False,
    example={"x": [[1.0, 2, 3], [4, 5, 6]], "out_grad": [3, 6], "dim": [1]},
)
def reduce_mean_grad(x: Float, out_grad: Float, *, reduction: Reduction) -> Float:
    """The gradient of `reduce_mean`: `out_grad / count`, repeated along the reduced axes.

    Only the shape and dtype of `x` are read.
    """
    shares = np.asarray(wide(out_grad) / reduction.count(x.shape))
    return reduction.spread(convert(shares, NAMES[x.dtype]), x.shape)


@reduce_sum_grad.shape
@reduce_mean_grad.shape
def _(x: Spec, out_grad: Spec, reduction: Reduction) -> Shape:
    require_shape("out_grad", out_grad, reduction.shape(x.shape), "that of the forward output")
    return x.shape


@reduce_mean_grad.accuracy
def _(chip: Chip) -> Bound:
    return Bound(relative=3 * chip.unit)  # a product with the reciprocal of the count is usual


@reduce_sum_grad.cases
@reduce_mean_grad.cases
def _(draw: Draw) -> None:
    _draw_reduction(draw)
    draw.tensor("out_grad", draw.result_of(reduce_sum if draw.operator is reduce_sum_grad else reduce_mean, "out"))
