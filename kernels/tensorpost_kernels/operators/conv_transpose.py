"""Operators that spread each element over a window, and add where windows overlap."""

import math
from dataclasses import dataclass

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, product, sizes
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound, Chip
from ..core.attributes import Dims, Ints
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, require_at_least, require_length, require_rank
from .taps import Stepping, draw_steps, walk
from .types import Float, wide
from .windows import Axis, require_steps


@dataclass(frozen=True, kw_only=True)
class Spreading(Stepping):
    """The attributes of `conv_transpose`."""

    groups: int = 1
    output_padding: Ints = ()
    output_size: Dims = ()

    def axes(self, x: Shape, filter: Shape) -> list[Axis]:
        """The axes of the convolution that is undone: its `extent` is our result's, and its `out` is that of `x`."""
        rank, axes = len(x) - 2, []
        for name, values in (("output_padding", self.output_padding), ("output_size", self.output_size)):
            require_length(name, values, 0, rank)
            require_at_least(name, values, 0)
        require_steps("output_padding", self.output_padding or (0,), 0)
        for place, (stride, dilation, *sides) in enumerate(self.steps(rank)):
            out, size = x[2 + place], filter[2 + place]
            whole = (out - 1) * stride + dilation * (size - 1) + 1 + (self.output_padding or (0,) * rank)[place]
            before, after = sides[0], sides[1]
            extent = whole - before - after if self.padding_algorithm == "EXPLICIT" else out * stride
            extent = self.output_size[place] if self.output_size else extent
            if extent < 1:
                raise bad_attribute("paddings", f"nothing is left of the {whole} elements along axis {2 + place}.")
            cut = (before, after) if self.padding_algorithm == "EXPLICIT" else self.shared(whole - extent)
            axes.append(Axis(extent, size, stride, dilation, *cut, out))
        return axes


@operator(widen=False, example={"x": [[[1.0, 2]]], "filter": [[[1, 10, 100]]], "strides": [2]})
def conv_transpose(x: Float, filter: Float, *, spreading: Spreading) -> Float:
    """The transposed convolution of `x`, at any rank: each element adds a scaled filter to the result.

    `x` is `[batch, C, ...]` and `filter` is `[C, M / groups, ...]`. With `g = c // (C / groups)`, for each tap `j`:

        out[b, g * (M / groups) + m, i * stride - before + j * dilation] += x[b, c, i] * filter[c, m, j]

    An extent `n` becomes `(n - 1) * stride + (taps - 1) * dilation + 1 + output_padding - before - after`, or
    `output_size` if that is given. `paddings` has one entry for each axis, or two: before and after. "SAME" chooses
    them instead, with the odd element after, so that the extent becomes `output_size` or else `n * stride`.
    "SAME_LOWER" puts the odd element before. Only the batch may be empty. There is no bias.
    """
    axes, groups = spreading.axes(x.shape, filter.shape), spreading.groups
    images = wide(x).reshape(len(x), groups, -1, *x.shape[2:])
    weights = wide(filter).reshape(groups, -1, *filter.shape[1:]).swapaxes(1, 2)
    out = np.zeros((len(x), groups, filter.shape[1], *sizes(axis.extent for axis in axes)))
    for tap, windows, elements in walk(axes):
        part = images[windows]
        out[elements] += (weights[tap] @ part.reshape(*part.shape[:3], -1)).reshape(out[elements].shape)
    return out.reshape(len(x), -1, *out.shape[3:])


@conv_transpose.shape
def _(x: Spec, filter: Spec, spreading: Spreading) -> Shape:
    require_rank("x", x, 3, or_more=True)
    require_rank("filter", filter, x.ndim)
    for name, tensor, dims in (("x", x, x.shape[1:]), ("filter", filter, filter.shape)):
        if 0 in dims:
            raise bad_input(name, f"{name} has shape {list(tensor.shape)}, but only the batch may be empty.")
    if filter.shape[0] != x.shape[1]:
        raise bad_input("filter", f"x has {x.shape[1]} channels, which filter {list(filter.shape)} must have first.")
    if spreading.groups < 1 or x.shape[1] % spreading.groups != 0:
        raise bad_attribute("groups", f"the {x.shape[1]} channels do not divide into {spreading.groups} groups.")
    extents = (axis.extent for axis in spreading.axes(x.shape, filter.shape))
    return x.shape[0], filter.shape[1] * spreading.groups, *extents


@conv_transpose.work
def _(x: Spec, filter: Spec) -> Dim:
    return 2 * x.size * product(filter.shape[1:])


@conv_transpose.accuracy
def _(x: Array, filter: Array, spreading: Spreading, chip: Chip) -> Bound:
    by_output = filter.reshape(spreading.groups, len(filter) // spreading.groups, filter.shape[1], -1).swapaxes(1, 2)

    def multiply(rows: Array, images: Array) -> Array:
        weights = rows.reshape(by_output.shape).swapaxes(1, 2).reshape(filter.shape)
        return np.asarray(conv_transpose.reference.function(images, weights, spreading=spreading))

    return chip.bound(chip.products(multiply, by_output.reshape(spreading.groups * filter.shape[1], -1), x, 1))


@conv_transpose.cases
def _(draw: Draw) -> None:
    rank = len(draw.fixed_shapes.get("filter", ())[2:]) or len(draw.attrs.get("strides", ())) or draw.pick(1, 2, 2, 3)
    channels = draw.given("filter", 0, draw.attr("groups", 1, 1, 2) * draw.size(9))
    extents = *(draw.between(2, 4) for _ in range(rank - 1)), draw.size({1: 129, 2: 33}.get(rank, 9))
    _, channels, *extents = draw.tensor("x", (draw.batch(), channels, *extents))  # type: ignore[assignment]
    draw.tensor("filter", (channels, draw.size(9), *(draw.between(1, 4) for _ in extents)), "finite")
    draw_steps(draw, len(extents))
    draw.attr("output_padding", [], [], [1] * len(extents))
    draw.attr("output_size", [], [], [], [2 * extent for extent in extents])


@dataclass(frozen=True, kw_only=True)
class Blocks(Stepping):
    """The attributes of `col2im`."""

    output_size: Dims
    ksize: Dims

    def axes(self) -> list[Axis]:
        if not self.output_size:
            raise bad_attribute("output_size", "output_size must have at least one entry.")
        require_length("ksize", self.ksize, len(self.output_size))
        require_at_least("output_size", self.output_size, 1)
        require_at_least("ksize", self.ksize, 1)
        return self.slide(self.output_size, self.ksize, "ksize")


@operator(widen=False, example={"x": [[[1.0, 2], [10, 20]]], "output_size": [3], "ksize": [2]})
def col2im(x: Float, *, blocks: Blocks) -> Float:
    """Images put together from their windows, which are added where they overlap. PyTorch calls it `fold`.

    `x` is `[batch, channels * taps, windows]`, with taps and windows in C order, and the result is
    `[batch, channels, *output_size]`. The windows lie as in `max_pool`, and what falls on padding is dropped.
    """
    axes = blocks.axes()
    columns = x.reshape(len(x), -1, *sizes(blocks.ksize), *sizes(axis.out for axis in axes))
    out = np.zeros((*columns.shape[:2], *sizes(blocks.output_size)))
    for tap, windows, elements in walk(axes):
        out[elements] += wide(columns[:, :, *tap[1:]][windows])
    return out


@col2im.shape
def _(x: Spec, blocks: Blocks) -> Shape:
    require_rank("x", x, 3)
    windows, taps = product(axis.out for axis in blocks.axes()), product(blocks.ksize)
    if x.shape[1] % taps != 0 or x.shape[2] != windows:
        raise bad_input("x", f"x must be [batch, a multiple of {taps}, {windows}], but is {list(x.shape)}.")
    return x.shape[0], x.shape[1] // taps, *blocks.output_size


@col2im.accuracy
def _(x: Array, blocks: Blocks, chip: Chip) -> Bound:
    magnitude, count = (col2im.reference.function(terms, blocks=blocks) for terms in (np.abs(x), np.ones(x.shape)))
    return Bound(chip.steps(count, magnitude), term=magnitude / np.maximum(count, 1))


@col2im.cases
def _(draw: Draw) -> None:
    extents = draw.attr("output_size", [draw.size(129) + 4], [draw.between(5, 8), draw.size(17) + 4])
    ksize = draw.attr("ksize", [draw.between(1, 3) for _ in extents])
    draw_steps(draw, len(extents))
    blocks = Blocks(**{name: draw.attr(name) for name in col2im.attributes})
    draw.tensor("x", (draw.batch(), draw.size(3) * math.prod(ksize), *sizes([product(a.out for a in blocks.axes())])))
