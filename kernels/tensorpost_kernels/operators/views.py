"""Operators that repeat, skip or blank the elements of one tensor."""

from dataclasses import dataclass

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, Symbol, sizes
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest, quote

from ..core.accuracy import EXACT
from ..core.attributes import Dims, Ints
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_attribute, broadcast, distinct_axes, require_at_least, require_length, require_rank
from ..formats.blocked import region
from .types import Anything, Movable

_END = 2**63 - 1  # no axis is this long


@operator(widen=False, accuracy=EXACT, example={"x": [[1.0], [2]], "shape": [1, 3]})
def expand(x: Movable, *, shape: Dims) -> Movable:
    """`x` broadcast with a tensor of the shape `shape`.

    As in ONNX, both may grow: where `shape` has a 1, `x` keeps its size. Expanding a number fills a tensor with it.
    """
    return np.broadcast_to(x, sizes(broadcast({"x": x.shape, "shape": shape})))


@expand.shape
def _(x: Spec, shape: Dims) -> Shape:
    require_at_least("shape", shape, 0)
    try:
        return broadcast({"x": x.shape, "shape": shape})
    except InvalidRequest as refusal:
        raise bad_attribute("shape", refusal.detail) from None


@expand.cases
def _(draw: Draw) -> None:
    whole = tuple(draw.attrs.get("shape", draw.fixed_shapes.get("x", draw.dims())))
    draw.tensor("x", [draw.pick(dim, 1) for dim in whole[draw.between(0, len(whole)) :]])
    draw.attr("shape", list(whole), [2, *(draw.pick(dim, 1) for dim in whole)])


@operator(widen=False, accuracy=EXACT, example={"x": [[1.0, 2], [3, 4]], "repeats": [1, 2]})
def tile(x: Movable, *, repeats: Dims) -> Movable:
    """Whole copies of `x` side by side, `repeats[i]` of them along axis `i`."""
    shape = [extent * count for extent, count in zip(x.shape, sizes(repeats), strict=True)]
    return repeated(x, repeats).reshape(shape)


def repeated(x: Array, repeats: Dims) -> Array:
    """A view of the tiled elements, in which an axis of copies stands before each axis. Axes of size 1 are left out."""
    pairs = [pair for n, count in zip(x.shape, sizes(repeats), strict=True) for pair in ((1, count), (n, n))]
    kept = [pair for pair in pairs if pair[1] != 1]
    return np.broadcast_to(x.reshape([own for own, _ in kept]), [extent for _, extent in kept])


@tile.shape
def _(x: Spec, repeats: Dims) -> Shape:
    require_length("repeats", repeats, x.ndim)
    require_at_least("repeats", repeats, 0)
    return tuple(extent * count for extent, count in zip(x.shape, repeats, strict=True))


@tile.cases
def _(draw: Draw) -> None:
    fixed = len(draw.attrs.get("repeats", ()))
    draw.attr("repeats", [draw.pick(1, 1, 2, 3) for _ in draw.tensor("x", draw.dims(fixed, fixed or 3))])


@dataclass(frozen=True, kw_only=True)
class Striding:
    """The attributes of `strided_slice`."""

    axes: Ints = ()
    starts: Dims
    ends: Dims
    strides: Ints = ()

    def cuts(self, rank: int) -> list[tuple[Dim, Dim, int]]:
        """The start, end and stride along every axis."""
        axes = distinct_axes("axes", self.axes or range(len(self.starts)), rank)
        require_length("starts", self.starts, len(axes))
        require_length("ends", self.ends, len(axes))
        strides = self.strides or (1,) * len(axes)
        require_length("strides", strides, len(axes))
        if 0 in strides:
            raise bad_attribute("strides", f"no stride may be 0, but got {quote(list(strides))}.")
        listed = dict(zip(axes, zip(self.starts, self.ends, strides, strict=True), strict=True))
        return [listed.get(axis, (0, _END, 1)) for axis in range(rank)]


def _cut(extent: Dim, start: Dim, end: Dim, stride: Dim) -> slice:
    return slice(0 if start < -extent else start, end, stride)


@operator(
    widen=False,
    accuracy=EXACT,
    example={"x": [[1.0, 2, 3], [4, 5, 6]], "axes": [1], "starts": [-1], "ends": [-100], "strides": [-2]},
)
def strided_slice(x: Movable, *, striding: Striding) -> Movable:
    """`x[starts[i]:ends[i]:strides[i]]` along each `axes[i]`.

    Without `axes` the first axes are cut, and without `strides` each is 1. A negative bound counts from the end, and a
    negative stride walks backward. As in ONNX, a bound outside the axis is moved to its edge, so a backward slice that
    starts before the axis still holds the first element.
    """
    return region(x, tuple(_cut(extent, *cut) for extent, cut in zip(x.shape, striding.cuts(x.ndim), strict=True)))


@strided_slice.shape
def _(x: Spec, striding: Striding) -> Shape:
    return tuple(_extent(extent, *cut) for extent, cut in zip(x.shape, striding.cuts(x.ndim), strict=True))


def _extent(extent: Dim, start: Dim, end: Dim, stride: Dim) -> Dim:
    if start == 0 and stride == 1 and (end == extent or end >= _END):
        return extent
    if any(isinstance(dim, Symbol) for dim in (extent, start, end, stride)):
        return Symbol()
    return len(range(*sizes([extent]))[_cut(extent, start, end, stride)])


@strided_slice.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims(1))
    axes = draw.attr("axes", [-1], [0], list(range(len(shape)))) or range(len(draw.attrs.get("starts", [0])))
    strides = draw.attr("strides", [draw.pick(1, 2, 3, -1, -2) for _ in axes]) or [1] * len(axes)
    bounds = [(draw.between(0, shape[axis] // 3), draw.pick(-1, _END, shape[axis] // 2 + 1)) for axis in axes]
    bounds = [pair if step > 0 else (pair[1], pair[0] or -_END) for pair, step in zip(bounds, strides, strict=False)]
    draw.attrs = {"starts": [start for start, _ in bounds], "ends": [end for _, end in bounds]} | draw.attrs


@operator(widen=False, accuracy=EXACT, example={"x": [[1.0, 2, 3], [4, 5, 6]], "k": 1})
def trilu(x: Anything, *, k: int = 0, upper: bool = True) -> Anything:
    """A triangle of each matrix in `x`, with zeros elsewhere.

    Under `upper` it keeps the elements with `column - row >= k`, and otherwise those with `column - row <= k`.
    """
    rows, columns = x.shape[-2:]
    diagonal = np.arange(rows)[:, None] + max(-rows, min(k, columns))
    kept = np.arange(columns) >= diagonal if upper else np.arange(columns) <= diagonal
    return np.where(kept, x, np.zeros((), x.dtype))


@trilu.shape
def _(x: Spec) -> Shape:
    require_rank("x", x, 2, or_more=True)
    return x.shape


@trilu.cases
def _(draw: Draw) -> None:
    draw.tensor("x", draw.dims(2))
    draw.attr("k")
