"""Operators that move elements and compute nothing."""

import itertools
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tensorpost_tensors.dims import MAX_LIST_LENGTH, Dim, Shape, Spec, Symbol, differ, sizes
from tensorpost_tensors.dtypes import INTEGERS, Array
from tensorpost_tensors.errors import TooLarge, quote

from ..attributes import Dims, Ints
from ..declaration import OneOf
from ..registry import operator
from ..shapes import (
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
from .types import Anything

Index = Annotated[Array, OneOf(INTEGERS)]


@operator(widen=False, format_attribute="format")
def reorder(x: Anything, *, format: str | None = None) -> Anything:
    """`x` in the memory format `format`, or plain if none is given.

    `out[i] = x[i]` at every logical index, and padding is zero. A sparse format keeps the elements that are not equal
    to zero, so it loses the sign of -0.
    """
    return x


@operator(aliases=["paddle.transpose"], spellings={"axis": "perm"}, widen=False)
def transpose(x: Anything, *, perm: Ints) -> Anything:
    """`x` with its axes in the order `perm`: `out.shape[i] = x.shape[perm[i]]`."""
    return x.transpose(perm)


@transpose.shape
def _(x: Spec, perm: Ints) -> Shape:
    require_length("perm", perm, x.ndim)
    return tuple(x.shape[axis] for axis in distinct_axes("perm", perm, x.ndim))


@operator(aliases=["paddle.concat"], widen=False)
def concat(x: list[Anything], *, axis: int = 0) -> Anything:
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


@operator(aliases=["paddle.gather"], widen=False)
def gather(x: Anything, index: Index, *, axis: int = 0) -> Anything:
    """The slices of `x` along `axis` that `index` names: `out[a, i, b] = x[a, index[i], b]`.

    As in `np.take`, `index` has any rank and its shape takes the place of the axis, and a negative index counts from
    the end. One out of range is an error.
    """
    require_indices("index", index, -x.shape[axis], x.shape[axis])
    return np.asarray(x.take(index.astype(np.int64, copy=False), axis))


@gather.shape
def _(x: Spec, index: Spec, axis: int) -> Shape:
    axis = axis_within("axis", axis, x.ndim)
    return x.shape[:axis] + index.shape + x.shape[axis + 1 :]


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
        decreased = f"decrease_axis {quote(list(self.decrease_axis))}"
        for axis in self.decrease_axis:
            if not 0 <= axis < len(shape):
                raise bad_attribute("decrease_axis", f"{decreased} must name axes from 0 to {len(shape) - 1}.")
            if extents[axis] != 1:
                raise bad_attribute("decrease_axis", f"{decreased} needs sizes of 1, but the slice is {extents}.")
        distinct_axes("decrease_axis", self.decrease_axis, len(shape))
        return tuple(extent for axis, extent in enumerate(extents) if axis not in self.decrease_axis)


def _extent(cut: slice, dim: Dim) -> Dim:
    if cut.start is None or (cut.start == 0 and cut.stop == dim):
        return dim
    if isinstance(dim, Symbol) or isinstance(cut.start, Symbol) or isinstance(cut.stop, Symbol):
        return Symbol()
    return len(range(dim)[cut])


@operator(name="slice", aliases=["paddle.slice"], widen=False)
def slice_(input: Anything, *, slicing: Slicing) -> Anything:
    """`input[starts[i]:ends[i]]` along each `axes[i]`, with bounds read as Python reads them.

    The axes in `decrease_axis` must then have size 1, and are removed. `infer_flags` is ignored.
    """
    return np.asarray(input[slicing.region(input.ndim)]).reshape(sizes(slicing.shape(input.shape)))


@slice_.shape
def _(input: Spec, slicing: Slicing) -> Shape:
    return slicing.shape(input.shape)


@operator(aliases=["paddle.slice_grad"], output="input_grad", widen=False)
def slice_grad(input: Anything, out_grad: Anything, *, slicing: Slicing) -> Anything:
    """The gradient of `slice`: zeros shaped like `input`, with `out_grad` in the sliced region.

    Only the shape and dtype of `input` are read.
    """
    gradient = np.zeros(input.shape, input.dtype)
    region = gradient[(*slicing.region(input.ndim), ...)]
    region[...] = out_grad.reshape(region.shape)
    return gradient


@slice_grad.shape
def _(input: Spec, out_grad: Spec, slicing: Slicing) -> Shape:
    require_shape("out_grad", out_grad, slicing.shape(input.shape), "that of the forward output")
    return input.shape


@operator(aliases=["paddle.split"], widen=False)
def split(x: Anything, *, axis: int = 0, num: int = 0, sections: Ints = ()) -> list[Anything]:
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
    listed = f"sections {quote(list(sections))}"
    if sections.count(-1) > 1 or min(sections) < -1:
        raise bad_attribute("sections", f"{listed} may have one -1, and no other negative entry.")
    left = extent - sum(section for section in sections if section != -1)
    if -1 in sections and left < 1:
        raise bad_attribute("sections", f"{listed} leave nothing of the size {extent} for the -1.")
    if -1 not in sections and left != 0:
        raise bad_attribute("sections", f"{listed} must add up to {extent}. They are sizes, not cut points.")
    return tuple(left if section == -1 else section for section in sections)


@split.shape
def _(x: Spec, axis: int, num: int, sections: Ints) -> list[Shape]:
    require_rank("x", x, 1, or_more=True)
    axis = axis_within("axis", axis, x.ndim)
    return [with_dim(x.shape, axis, piece) for piece in piece_sizes(x.shape[axis], num, sections)]
