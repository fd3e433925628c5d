"""Pooling over any number of axes, with dilations, as ONNX and PyTorch define it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, product, sizes
from tensorpost_tensors.dtypes import FLOATS, NAMES, Array

from ..core.accuracy import EXACT_BUT_ZEROS, Bound, Chip
from ..core.attributes import Ints
from ..core.declaration import Lazy
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import require_length, require_rank
from .indexing import Position
from .taps import Stepping, draw_steps, walk
from .types import Float, Number
from .windows import Axis, require_steps


@dataclass(frozen=True, kw_only=True)
class Window(Stepping):
    """The attributes that both kinds of pooling have."""

    ksize: Ints
    ceil_mode: bool = False

    def axes(self, x: Shape) -> list[Axis]:
        require_length("ksize", self.ksize, len(x) - 2)
        require_steps("ksize", self.ksize, 1)
        return self.slide(x[2:], self.ksize, "ksize", ceil=self.ceil_mode)

    def shape(self, x: Shape) -> Shape:
        return *x[:2], *(axis.out for axis in self.axes(x))


_WINDOWS = """

`x` is `[batch, channels, ...]`, with one or more axes after those two. Along each, tap `j < ksize` of window `o` reads
`o * stride - before + j * dilation`. `paddings` has one entry for each axis, or two: before and after. "SAME" pads
instead so that an extent `n` becomes `ceil(n / stride)`, with the odd element after, and "SAME_LOWER" puts it before.
`ceil_mode` rounds the number of windows up, but none may start past the last element."""


class MaxPool(NamedTuple):
    out: Number
    indices: Lazy[Position]


@operator(
    doc="The largest value of each window, at any rank, and its flat index in `x`."
    + _WINDOWS
    + """

Padding is ignored. Of equal values the first wins, and a NaN beats every number. A window that holds only padding gives
minus infinity or the lowest integer, and the index -1.""",
    accuracy=EXACT_BUT_ZEROS,
    example={"x": [[[1.0, 5, 3, 2, 4]]], "ksize": [2], "dilations": [2]},
)
def max_pool(x: Number, *, window: Window) -> MaxPool:
    axes, lowest = window.axes(x.shape), -np.inf if NAMES[x.dtype] in FLOATS else np.iinfo(x.dtype).min
    out = np.full(sizes(window.shape(x.shape)), lowest, x.dtype)
    for _, windows, elements in walk(axes):
        np.maximum(out[windows], x[elements], out=out[windows])

    def indices() -> Array:
        found, places = np.full(out.shape, -1), np.arange(x.size).reshape(x.shape)
        for _, windows, elements in walk(axes):
            wins = (x[elements] == out[windows]) | np.isnan(x[elements])
            np.copyto(found[windows], places[elements], where=wins & (found[windows] < 0))
        return found

    return MaxPool(out, indices)


@operator(
    doc="The average of each window, at any rank."
    + _WINDOWS
    + """

Under `exclusive` a sum is divided by the number of its real elements, and a window with none gives NaN. Otherwise the
padding counts too, though not what `ceil_mode` adds beyond it.""",
    example={"x": [[[1.0, 5, 3, 2, 4]]], "ksize": [3], "paddings": [1]},
)
def avg_pool(x: Float, *, window: Window, exclusive: bool = True) -> Float:
    axes = window.axes(x.shape)
    counted = axes if exclusive else [a._replace(extent=a.before + a.extent + a.after, before=0) for a in axes]
    return np.asarray(_sums(x, axes) / _counts(counted))


def _sums(x: Array, axes: list[Axis]) -> Array:
    sums = np.zeros((*x.shape[: -len(axes)], *sizes(axis.out for axis in axes)))
    for _, windows, elements in walk(axes):
        sums[windows] += x[elements]
    return sums


def _counts(axes: list[Axis]) -> Array:
    return _sums(np.broadcast_to(1.0, sizes(axis.extent for axis in axes)), axes)


@max_pool.shape
@avg_pool.shape
def _(x: Spec, window: Window) -> Shape:
    require_rank("x", x, 3, or_more=True)
    return window.shape(x.shape)


@max_pool.work
@avg_pool.work
def _(x: Spec, window: Window) -> Dim:
    return product(window.shape(x.shape)) * product(window.ksize)


@avg_pool.accuracy
def _(x: Array, window: Window, exclusive: bool, chip: Chip) -> Bound:
    magnitude = avg_pool.reference.function(np.abs(x), window=window, exclusive=exclusive)
    count = _counts(window.axes(x.shape))
    return Bound(chip.steps(count + 2, magnitude), term=magnitude / np.maximum(count, 1))


@max_pool.cases
@avg_pool.cases
def _(draw: Draw) -> None:
    rank = len(draw.attrs.get("ksize", ())) or draw.between(1, 3)
    least = 2 * max([*draw.attrs.get("ksize", ()), 3]) - 1
    extents = (
        *(least + draw.between(0, 3) for _ in range(rank - 1)),
        least + draw.size({1: 129, 2: 33}.get(rank, 9)) - 1,
    )
    rank = len(draw.tensor("x", (draw.batch(), draw.size(5), *extents))) - 2
    draw.attr("ksize", [2] * rank, [3] * rank, [draw.between(2, 3) for _ in range(rank)])
    draw_steps(draw, rank)
