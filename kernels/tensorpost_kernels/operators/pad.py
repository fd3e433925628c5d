"""Padding of tensors, images and volumes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, sizes
from tensorpost_tensors.dtypes import NAMES, Array, convert

from ..core.accuracy import EXACT
from ..core.attributes import Dims, Ints
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, distinct_axes, require_at_least, require_length, require_rank
from ..formats.blocked import region
from .types import Anything, FloatOrLong


def margins(paddings: Ints, data_format: str) -> list[tuple[int, int]]:
    """The padding before and after every axis. `pad3d` lists the axes from the last, and `pad2d` from the first."""
    pairs = list(zip(paddings[::2], paddings[1::2], strict=True))
    by_letter = dict(zip("HW" if len(data_format) == 4 else "WHD", pairs, strict=True))
    return [by_letter.get(letter, (0, 0)) for letter in data_format]


def sources(extent: int, before: int, after: int, mode: str) -> Array:
    """The index that each element of a padded axis copies."""
    read, last = np.arange(-before, extent + after), extent - 1
    if mode == "reflect":
        return np.asarray(last - np.abs(last - read % max(2 * last, 1)))
    return read % extent if mode in ("circular", "wrap") else read.clip(0, last)


def _padded(x: Array, widths: list[tuple[int, int]], mode: str, fill: Array) -> Array:
    if mode == "constant":
        shape = [before + extent + after for extent, (before, after) in zip(x.shape, widths, strict=True)]
        out = np.full(shape, convert(fill.reshape(()), NAMES[x.dtype]))
        out[tuple(slice(before, before + extent) for extent, (before, _) in zip(x.shape, widths, strict=True))] = x
        return out
    for axis, (before, after) in enumerate(widths):
        if before or after:
            x = x.take(sources(x.shape[axis], before, after, mode), axis)
    return x


@dataclass(frozen=True)
class Padding:
    """The attributes of `pad`."""

    pads: Dims
    axes: Ints = ()
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant"

    def widths(self, rank: int) -> list[tuple[Dim, Dim]]:
        """The padding before and after every axis."""
        axes = distinct_axes("axes", self.axes, rank) or range(rank)
        require_length("pads", self.pads, 2 * len(axes))
        listed = {axis: (self.pads[place], self.pads[place + len(axes)]) for place, axis in enumerate(axes)}
        return [listed.get(axis, (0, 0)) for axis in range(rank)]

    def cropped(self, x: Array) -> tuple[Array, list[tuple[int, int]]]:
        """A view of what negative padding leaves, and the padding that it is still to get."""
        cuts, widths = [], []
        for extent, (before, after) in zip(x.shape, map(sizes, self.widths(x.ndim)), strict=True):
            kept = range(extent)[max(-before, 0) : max(extent + after, 0)]
            added = extent + before + after - len(kept)
            cuts.append(slice(kept.start, kept.stop))
            widths.append((first := min(max(before, 0), added), added - first))
        return region(x, tuple(cuts)), widths


@operator(widen=False, accuracy=EXACT, example={"x": [[1.0, 2, 3], [4, 5, 6]], "pads": [0, 2, 1, -1], "value": 9})
def pad(x: Anything, value: Anything | None = None, *, padding: Padding) -> Anything:
    """A tensor of any rank, padded along `axes`, or along all axes if none are listed.

    `pads` has the amount before each of those axes, and then the amount after each, as in ONNX. A negative amount
    removes elements, which the padding then does not copy. Padded by 2 and 2, `a b c` becomes:

        constant:  v v a b c v v    where v is the one element of value, or 0
        reflect:   c b a b c b a    it may turn several times
        edge:      a a a b c c c
        wrap:      b c a b c a b    it may wrap several times
    """
    return _padded(*padding.cropped(x), padding.mode, np.zeros((), x.dtype) if value is None else value)


@pad.shape
def _(x: Spec, value: Spec | None, padding: Padding) -> Shape:
    if value is not None and value.size != 1:
        raise bad_input("value", f"value must have one element, but has shape {list(value.shape)}.")
    widths = padding.widths(x.ndim)
    for axis, (extent, width) in enumerate(zip(x.shape, widths, strict=True)):
        kept = extent + sum(amount for amount in width if amount < 0)
        if extent + sum(width) < 0:
            raise bad_attribute("pads", f"pads {list(width)} remove more than the {extent} elements of axis {axis}.")
        if kept <= 0 and padding.mode != "constant" and any(amount > 0 for amount in width):
            raise bad_input("x", f"nothing is left of axis {axis} of x {list(x.shape)} for {padding.mode} to copy.")
    return tuple(extent + sum(width) for extent, width in zip(x.shape, widths, strict=True))


@pad.cases
def _(draw: Draw) -> None:
    listed = 0 if "axes" in draw.attrs else len(draw.attrs.get("pads", ())) // 2
    rank = len(draw.tensor("x", draw.dims(listed or 1, listed or 3)))
    count = len(() if listed else draw.attr("axes", [], [], [-1], [0])) or rank
    draw.attr("pads", [draw.pick(0, 1, 1, 2, 5, -1) for _ in range(2 * count)])
    if draw.has("value"):
        draw.tensor("value", ())


@operator(
    aliases=["paddle.pad2d"],
    widen=False,
    accuracy=EXACT,
    example={"x": [[[[1.0, 2, 3], [4, 5, 6]]]], "paddings": [0, 0, 2, 1], "mode": "reflect"},
)
def pad2d(
    x: FloatOrLong,
    *,
    paddings: Ints,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    pad_value: float = 0.0,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> FloatOrLong:
    """A batch of images padded by `[top, bottom, left, right]`.

    Padded by 2 and 2, `a b c` becomes:

        constant:  v v a b c v v    where v is pad_value, converted as by cast
        reflect:   c b a b c b a    the padding must be less than the extent
        edge:      a a a b c c c
    """
    return _padded(x, margins(paddings, data_format), mode, np.array(pad_value))


@operator(
    aliases=["paddle.pad3d"],
    spellings={"pad_value": "value"},
    widen=False,
    accuracy=EXACT,
    example={"x": [[[[[1.0, 2, 3], [4, 5, 6]]]]], "paddings": [2, 1, 0, 0, 0, 0], "mode": "circular"},
)
def pad3d(
    x: FloatOrLong,
    *,
    paddings: Ints,
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float = 0.0,
    data_format: Literal["NCDHW", "NDHWC"] = "NCDHW",
) -> FloatOrLong:
    """A batch of volumes padded by `[left, right, top, bottom, front, back]`: width first, unlike in `pad2d`.

    Padded by 2 and 2, `a b c` becomes:

        constant:   v v a b c v v    where v is value, converted as by cast
        reflect:    c b a b c b a    the padding must be less than the extent
        replicate:  a a a b c c c
        circular:   b c a b c a b    it may wrap several times
    """
    return _padded(x, margins(paddings, data_format), mode, np.array(value))


@pad2d.shape
@pad3d.shape
def _(x: Spec, paddings: Ints, mode: str, data_format: str) -> Shape:
    require_rank("x", x, len(data_format))
    require_length("paddings", paddings, 2 * (x.ndim - 2))
    require_at_least("paddings", paddings, 0)
    widths = margins(paddings, data_format)
    for letter, extent, width in zip(data_format, x.shape, widths, strict=True):
        if letter not in "NC" and mode != "constant" and extent == 0:
            raise bad_input("x", f"x {list(x.shape)} is empty along {letter}, so {mode} padding has nothing to read.")
        if letter not in "NC" and mode == "reflect" and extent <= max(width):
            detail = f"reflect needs paddings below the extent, but {letter} is {extent} and has {list(width)}."
            raise bad_attribute("paddings", detail)
    return tuple(extent + sum(width) for extent, width in zip(x.shape, widths, strict=True))


@pad2d.cases
@pad3d.cases
def _(draw: Draw) -> None:
    rank = len(draw.attr("data_format"))
    least = max([*draw.attrs.get("paddings", ()), 0]) * draw.pick(0, 1)  # so that reflect can work
    draw.tensor("x", (draw.batch(), *(least + draw.between(2, 5) for _ in range(rank - 2)), least + draw.size(33)))
    draw.attr("paddings", [draw.between(0, draw.pick(1, 3, 7)) for _ in range(2 * rank - 4)])
    draw.attr("pad_value" if rank == 4 else "value", 0.0, 1.5, -2.75)
