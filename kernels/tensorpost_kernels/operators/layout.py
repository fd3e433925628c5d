"""Operators that move elements and compute nothing."""

import itertools
import string
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorpost_tensors.dims import MAX_LIST_LENGTH, Dim, Shape, Spec, Symbol, differ, sizes
from tensorpost_tensors.errors import InvalidRequest, TooLarge, quote

from ..core.accuracy import EXACT
from ..core.attributes import Dims, Ints
from ..core.draws import Draw, whole_numbers
from ..core.registry import operator
from ..core.shapes import (
    axis_within,
    bad_attribute,
    bad_input,
    distinct_axes,
    known_dim,
    require_indices,
    require_length,
    require_rank,
    require_shape,
    with_dim,
)
from ..formats.blocked import region
from .indexing import Index
from .types import Anything, Movable


@operator(
    widen=False, format_attribute="format", accuracy=EXACT, example={"x": [[1.0, 2, 3], [4, 5, 6]], "format": "aB4b"}
)
def reorder(x: Movable, *, format: str | None = None) -> Movable:
    """`x` in the memory format `format`, or plain if none is given.

    `out[i] = x[i]` at every logical index, and padding is zero. A sparse format keeps the elements that are not equal
    to zero, so it loses the sign of -0.
    """
    return x


@reorder.cases
def _(draw: Draw) -> None:
    rank = len(draw.tensor("x", draw.dims()))
    plain = string.ascii_lowercase[:rank]
    draw.attr("format", "ND", plain[::-1], f"{plain.title()}8a", "NC1HWC0", "FRACTAL_NZ", "nChw16c", "csr", "coo")


@operator(
    aliases=["paddle.transpose"],
    spellings={"axis": "perm"},
    widen=False,
    accuracy=EXACT,
    example={"x": [[1.0, 2, 3], [4, 5, 6]], "perm": [1, 0]},
)
def transpose(x: Movable, *, perm: Ints | None = None) -> Movable:
    """`x` with its axes in the order `perm`: `out.shape[i] = x.shape[perm[i]]`.

    Without `perm`, their order is reversed.
    """
    return x.transpose(perm)


@transpose.shape
def _(x: Spec, perm: Ints | None) -> Shape:
    if perm is None:
        return x.shape[::-1]
    require_length("perm", perm, x.ndim)
    return tuple(x.shape[axis] for axis in distinct_axes("perm", perm, x.ndim))


@transpose.cases
def _(draw: Draw) -> None:
    least = len(draw.attrs.get("perm", ()))
    rank = len(draw.tensor("x", draw.dims(least, least or 4)))
    orders = draw.decks.rng.permutation(rank).tolist(), list(range(rank))[::-1]
    if "perm" not in draw.attrs:  # a case always names it, for the kernels that need one
        draw.attrs["perm"] = draw.decks.deal("perm", orders)


@operator(
    aliases=["paddle.concat"],
    widen=False,
    accuracy=EXACT,
    example={"x": [[[1.0, 2], [3, 4]], [[1.0, 2, 3], [4, 5, 6]]], "axis": 1},
)
def concat(x: list[Movable], *, axis: int = 0) -> Movable:
    """The tensors of `x` joined along `axis`.

    Their other sizes must be equal.
    """
    return np.concatenate(x, axis)


@concat.shape
def _(x: list[Spec], axis: int) -> Shape:
    shape = x[0].shape
    axis = axis_within("axis", axis, len(shape))
    for index, part in enumerate(x):
        if part.ndim != len(shape) or differ(with_dim(part.shape, axis, 0), with_dim(shape, axis, 0)):
            detail = f"x[{index}] is {list(part.shape)}, but may differ from {list(shape)} only along axis {axis}."
            raise bad_input(f"x[{index}]", detail)
        shape = tuple(map(known_dim, shape, part.shape))
    return with_dim(shape, axis, sum(part.shape[axis] for part in x))


@concat.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims(1))
    axis = draw.attr("axis", -1, draw.between(0, len(shape) - 1)) % len(shape)
    for _ in range(draw.length("x") - 1):
        draw.tensor("x", sizes(with_dim(shape, axis, draw.between(0, 5))))


@operator(
    aliases=["paddle.gather"],
    widen=False,
    accuracy=EXACT,
    example={"x": [[1.0, 2, 3], [4, 5, 6]], "index": [2, 0, -1], "axis": 1},
)
def gather(x: Movable, index: Index, *, axis: int = 0) -> Movable:
    """The slices of `x` along `axis` that `index` names: `out[a, i, b] = x[a, index[i], b]`.

    As in `np.take`, `index` has any rank and its shape takes the place of the axis, and a negative index counts from
    the end. One out of range is an error.
    """
    require_indices("index", index, -x.shape[axis], x.shape[axis])
    if not x.size:  # NumPy would still walk the other axes
        return np.empty(sizes(_gathered_shape(x.shape, index.shape, axis)))
    # Not `take`, which would first copy the whole of a strided table.
    key: Any = (*[slice(None)] * (axis % x.ndim), index.astype(np.int64, copy=False))
    return np.asarray(x[key])


@gather.shape
def _(x: Spec, index: Spec, axis: int) -> Shape:
    return _gathered_shape(x.shape, index.shape, axis)


def _gathered_shape(shape: Shape, index: Shape, axis: int) -> Shape:
    axis = axis_within("axis", axis, len(shape))
    return shape[:axis] + index + shape[axis + 1 :]


@gather.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("x", draw.dims(1, 3))
    extent = shape[draw.attr("axis", 0, -1, draw.between(0, len(shape) - 1))]
    index = () if draw.edge == "0-d" else draw.pick((draw.size(17),), (2, draw.size(5)))
    # Every integer dtype holds the indices up to 127.
    draw.tensor("index", index if extent else (0,), whole_numbers(0, min(extent, 128)))


@dataclass(frozen=True)
class Slicing:
    """The attributes that say which region is cut out."""

    axes: Ints
    starts: Dims = ()
    ends: Dims = ()
    decrease_axis: Ints = ()
    infer_flags: Ints = ()

    def region(self, rank: int) -> tuple[slice, ...]:
        require_length("starts", self.starts, len(self.axes))
        require_length("ends", self.ends, len(self.axes))
        cuts = dict(zip(distinct_axes("axes", self.axes, rank), map(slice, self.starts, self.ends), strict=True))
        return tuple(cuts.get(axis, slice(None)) for axis in range(rank))

    def shape(self, shape: Shape) -> Shape:
        extents = list(map(_extent, self.region(len(shape)), shape))
        for axis in self.decrease_axis:
            if not 0 <= axis < len(shape):
                raise bad_attribute(
                    "decrease_axis", f"decrease_axis has {axis}, but must name axes from 0 to {len(shape) - 1}."
                )
            if extents[axis] != 1:
                raise bad_attribute(
                    "decrease_axis", f"decrease_axis needs size 1 along {axis}, but the slice is {extents}."
                )
        distinct_axes("decrease_axis", self.decrease_axis, len(shape))
        return tuple(extent for axis, extent in enumerate(extents) if axis not in self.decrease_axis)


def _extent(cut: slice, dim: Dim) -> Dim:
    if cut.start is None or (cut.start == 0 and cut.stop == dim):
        return dim
    if isinstance(dim, Symbol) or isinstance(cut.start, Symbol) or isinstance(cut.stop, Symbol):
        return Symbol()
    return len(range(dim)[cut])


@operator(
    name="slice",
    aliases=["paddle.slice"],
    widen=False,
    accuracy=EXACT,
    example={"input": [[1.0, 2, 3], [4, 5, 6]], "axes": [1], "starts": [1], "ends": [3]},
)
def slice_(input: Movable, *, slicing: Slicing) -> Movable:
    """`input[starts[i]:ends[i]]` along each `axes[i]`, with bounds read as Python reads them.

    The axes in `decrease_axis` must then have size 1, and are removed. `infer_flags` is ignored.
    """
    return region(input, slicing.region(input.ndim)).reshape(sizes(slicing.shape(input.shape)))


@slice_.shape
def _(input: Spec, slicing: Slicing) -> Shape:
    return slicing.shape(input.shape)


@slice_.cases
def _draw_slice(draw: Draw) -> None:
    shape = draw.tensor("input", draw.dims(1))
    axes = draw.attr("axes", [-1], [0], list(range(len(shape))))
    starts = [draw.between(-shape[axis], shape[axis] // 2) for axis in axes]
    ends = [draw.pick(-1, 2**31, shape[axis], shape[axis] // 2 + 1) for axis in axes]
    if draw.attr("decrease_axis", [], [], [], [axis % len(shape) for axis in axes[:1]]):
        ends[0] = starts[0] + 1
    draw.attrs = {"starts": starts, "ends": ends} | draw.attrs


@operator(
    aliases=["paddle.slice_grad"],
    output="input_grad",
    widen=False,
    accuracy=EXACT,
    example={
        "input": [[1.0, 2, 3], [4, 5, 6]],
        "out_grad": [[1.0, 2], [3, 4]],
        "axes": [1],
        "starts": [1],
        "ends": [3],
    },
)
def slice_grad(input: Anything, out_grad: Anything, *, slicing: Slicing) -> Anything:
    """The gradient of `slice`: zeros shaped like `input`, with `out_grad` in the sliced region.

    Only the shape and dtype of `input` are read.
    """
    gradient = np.zeros(input.shape, input.dtype)
    sliced = region(gradient, slicing.region(input.ndim))
    sliced[...] = out_grad.reshape(sliced.shape)
    return gradient


@slice_grad.shape
def _(input: Spec, out_grad: Spec, slicing: Slicing) -> Shape:
    require_shape("out_grad", out_grad, slicing.shape(input.shape), "that of the forward output")
    return input.shape


@slice_grad.cases
def _(draw: Draw) -> None:
    _draw_slice(draw)
    draw.tensor("out_grad", draw.result_of(slice_, "out"))


@operator(
    aliases=["paddle.split"],
    widen=False,
    accuracy=EXACT,
    example={"x": [[1.0, 2, 3], [4, 5, 6]], "axis": 1, "sections": [1, -1]},
)
def split(x: Movable, *, axis: int = 0, num: int = 0, sections: Ints = ()) -> list[Movable]:
    """`x` cut along `axis` into a list of consecutive pieces.

    `sections` gives their sizes, of which one may be -1 for a remainder of at least 1. Without `sections` there are
    `num` equal pieces.
    """
    return np.split(x, list(itertools.accumulate(sizes(piece_sizes(x.shape[axis], num, sections))))[:-1], axis)


def piece_sizes(extent: Dim, num: int, sections: Ints) -> Shape:
    """The sizes into which `split` cuts an axis."""
    if not sections:
        if num < 1 or extent % num != 0:
            raise bad_attribute("num", f"num must be 1 or more and divide {extent}, but is {num}. Or give sections.")
        if num > MAX_LIST_LENGTH:
            raise TooLarge(f"num is {num}, but a list may have at most {MAX_LIST_LENGTH} tensors.", "attrs.num")
        return (extent // num,) * num

    def refusal(detail: str) -> InvalidRequest:
        return bad_attribute("sections", f"sections {quote(list(sections))} {detail}")

    if sections.count(-1) > 1 or min(sections) < -1:
        raise refusal("may have one -1, and no other negative entry.")
    left = extent - sum(section for section in sections if section != -1)
    if -1 in sections and left < 1:
        raise refusal(f"leave nothing of the size {extent} for the -1.")
    if -1 not in sections and left != 0:
        raise refusal(f"must add up to {extent}. They are sizes, not cut points.")
    return tuple(left if section == -1 else section for section in sections)


@split.shape
def _(x: Spec, axis: int, num: int, sections: Ints) -> list[Shape]:
    require_rank("x", x, 1, or_more=True)
    axis = axis_within("axis", axis, x.ndim)
    return [with_dim(x.shape, axis, piece) for piece in piece_sizes(x.shape[axis], num, sections)]


@split.cases
def _(draw: Draw) -> None:
    dims = list(draw.fixed_shapes.get("x", draw.dims(1, 3)))
    axis = draw.attr("axis", 0, -1, draw.between(0, len(dims) - 1))
    dims[axis] = sum(map(abs, draw.attrs.get("sections", ()))) or dims[axis] * (draw.attrs.get("num") or 2)
    extent = draw.tensor("x", dims)[axis]
    first = draw.between(0, extent)
    if "num" in draw.attrs or not draw.attr("sections", [], [], [first, extent - first], [0, first // 2, -1]):
        draw.attrs.setdefault("num", draw.pick(*(count for count in (1, 2, 3, 4, 8) if extent % count == 0)))
