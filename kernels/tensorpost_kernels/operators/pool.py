"""Pooling and its gradient. A window is a rectangle, so it is reduced one axis at a time."""

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, product
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import EXACT_BUT_ZEROS, Accuracy, Bound, Chip
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import require_rank, require_shape
from ..runtime.jobs import checkpoint
from .types import Float
from .windows import Pooling, channels_first

Bounds = list[tuple[Array, Array]]


def _images(planes: Array, pooling: Pooling) -> Array:
    return np.moveaxis(planes, 1, -1) if pooling.channels_last else planes


def _reduce_windows(combine: np.ufunc, planes: Array, bounds: Bounds) -> Array:
    """Reduce each `lo:hi` of the last two axes. An empty range gives 0."""
    # The axis that shrinks most goes first, so that no step is larger than both the input and the result.
    for axis in sorted((2, 3), key=lambda axis: len(bounds[axis - 2][0]) / planes.shape[axis]):
        checkpoint()
        lo, hi = bounds[axis - 2]
        lines = np.moveaxis(planes, axis, -1)
        lines = np.concatenate([lines, lines[..., :1]], axis=-1)  # reduceat takes no index past the end
        reduced = combine.reduceat(lines, np.stack([lo, hi], axis=1).reshape(-1), axis=-1)[..., ::2]
        planes = np.moveaxis(np.where(lo < hi, reduced, 0), -1, axis)
    return planes


def _divisors(x: Array, pooling: Pooling) -> Array:
    rows, columns = pooling.spans(x.shape)
    return np.outer(rows.divisor.astype(np.float64), columns.divisor)


def _bounds(x: Array, pooling: Pooling) -> Bounds:
    return [(spans.lo, spans.hi) for spans in pooling.spans(x.shape)]


@operator(
    aliases=["paddle.pool2d"],
    example={"x": [[[[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]]], "pooling_type": "max", "ksize": [2, 2]},
)
def pool2d(x: Float, *, pooling: Pooling) -> Float:
    """The largest value, or the average, of each window of a batch of images.

    Along an axis of extent `n`, window `o` covers `lo:hi` and counts as `c` elements, by the first rule that applies:

        global_pooling:  lo = 0                       hi = n                          c = n
        adaptive:        lo = floor(o * n / ksize)    hi = ceil((o + 1) * n / ksize)  c = hi - lo
        otherwise:       lo = max(start, 0)           hi = min(start + ksize, n)      start = o * stride - before
                         c = hi - lo if exclusive, and otherwise min(start + ksize, n + before) - start

    "avg" divides a window's sum by the product of its two `c`. As in Paddle, the last `c` is limited by the padding
    before the axis, so it equals PyTorch's `count_include_pad` only for even padding. "max" ignores padding and keeps
    NaN. Padding is as in `conv2d`, and `ceil_mode` rounds the number of windows up. Each window must hold an element.
    """
    planes, bounds = channels_first(x, pooling), _bounds(x, pooling)
    if pooling.pooling_type == "max":
        return _images(_reduce_windows(np.maximum, planes, bounds), pooling)
    return _images(_reduce_windows(np.add, planes.astype(np.float64), bounds) / _divisors(x, pooling), pooling)


@pool2d.shape
def _out_shape(x: Spec, pooling: Pooling) -> Shape:
    require_rank("x", x, 4)
    batch, channels, _ = pooling.image(x.shape)
    return pooling.shape(batch, channels, tuple(axis.out for axis in pooling.axes(x.shape)))


@pool2d.accuracy
def _(x: Array, pooling: Pooling, chip: Chip) -> Accuracy:
    if pooling.pooling_type == "max":
        return EXACT_BUT_ZEROS
    planes, bounds, divisors = channels_first(x, pooling), _bounds(x, pooling), _divisors(x, pooling)
    count = np.outer(*(hi - lo for lo, hi in bounds))
    if count.size == 1 and count.item() == divisors.item() == planes[0, 0].size:
        return chip.mean(planes.reshape(*planes.shape[:2], -1))
    bound = _short_sums(_reduce_windows(np.add, np.abs(planes), bounds) / divisors, count, chip)
    return bound.mapped(lambda planes: _images(planes, pooling))


def _short_sums(magnitude: Array, count: Array, chip: Chip) -> Bound:
    """Windows are small, so the worst case serves: a rounding for each term, and two for a reciprocal."""
    return Bound(chip.steps(count + 2, magnitude), term=magnitude / np.maximum(count, 1))


def draw_sliding(draw: Draw, rank: int) -> None:
    """The attributes that convolution and pooling share."""
    draw.attr("strides", [1] * rank, [2] * rank, [draw.between(1, 3) for _ in range(rank)])
    draw.attr("paddings", [0] * rank, [1] * rank, [draw.between(0, 2) for _ in range(2 * rank)])
    draw.attr("padding_algorithm", "EXPLICIT", "EXPLICIT", "EXPLICIT", "SAME", "VALID")


@pool2d.cases
def _draw_pooling(draw: Draw) -> None:
    window = max([*draw.attrs.get("ksize", ()), 3])
    channels, extents = draw.size(17), (window + draw.between(0, 6), window + draw.size(33) - 1)
    last = draw.attr("data_format") == "NHWC"
    draw.tensor("x", (draw.batch(), *extents, channels) if last else (draw.batch(), channels, *extents))
    draw.attr("ksize", [2, 2], [3, 3], [draw.between(1, 5), draw.between(1, 5)])
    draw.attr("global_pooling", False, False, False, False, True)
    draw.attr("adaptive", False, False, False, True)
    draw_sliding(draw, 2)


@operator(
    aliases=["paddle.pool2d_grad"],
    output="x_grad",
    example={
        "x": [[[[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]]],
        "out": [[[[5, 6], [8, 9]]]],
        "out_grad": [[[[1.0, 2], [3, 4]]]],
        "pooling_type": "max",
        "ksize": [2, 2],
    },
)
def pool2d_grad(x: Float, out: Float, out_grad: Float, *, pooling: Pooling) -> Float:
    """The gradient of `pool2d`.

        avg:  x_grad[i] += out_grad[o] / (c_h * c_w)    for each element i of window o
        max:  x_grad[i] += out_grad[o]                  for the first largest element i of window o

    First means row by row, from the left, so ties are not shared; NaN counts as largest. The values of `out` are not
    read. The attributes are those of `pool2d`.
    """
    planes, incoming, bounds = channels_first(x, pooling), channels_first(out_grad, pooling), _bounds(x, pooling)
    if pooling.pooling_type == "max":
        sums = np.bincount(_first_largest(planes, bounds).reshape(-1), incoming.reshape(-1), planes.size)
        return _images(sums.reshape(planes.shape), pooling)
    return _images(_reduce_windows(np.add, incoming / _divisors(x, pooling), _covering(x, pooling)), pooling)


def _covering(x: Array, pooling: Pooling) -> Bounds:
    """The windows that cover each element. Windows advance in order, so these are again ranges."""
    return [
        (np.searchsorted(hi, np.arange(extent), "right"), np.searchsorted(lo, np.arange(extent), "right"))
        for (lo, hi), extent in zip(_bounds(x, pooling), channels_first(x, pooling).shape[2:], strict=True)
    ]


def _first_largest(planes: Array, bounds: Bounds) -> Array:
    """The flat index of each window's winner. Complex numbers compare by real part first, so they carry a tiebreak."""
    is_nan = np.isnan(planes)
    keys = np.where(is_nan, np.inf, planes).astype(np.complex128)
    keys.imag = is_nan * planes.size - np.arange(planes.size).reshape(planes.shape)
    return np.asarray(-_reduce_windows(np.maximum, keys, bounds).imag.astype(np.int64) % planes.size)


@pool2d_grad.shape
def _(x: Spec, out: Spec, out_grad: Spec, pooling: Pooling) -> Shape:
    for name, tensor in (("out", out), ("out_grad", out_grad)):
        require_shape(name, tensor, _out_shape(x, pooling), "that of the forward output")
    return x.shape


@pool2d_grad.accuracy
def _(x: Array, out_grad: Array, pooling: Pooling, chip: Chip) -> Accuracy:
    magnitude = pool2d_grad.reference.function(x, out_grad, np.abs(out_grad), pooling=pooling)
    count = np.outer(*(last - first for first, last in _covering(x, pooling)))
    return _short_sums(channels_first(magnitude, pooling), count, chip).mapped(lambda planes: _images(planes, pooling))


@pool2d_grad.cases
def _(draw: Draw) -> None:
    _draw_pooling(draw)
    draw.tensor("out_grad", draw.tensor("out", draw.result_of(pool2d, "out"), draw.computed_by(pool2d, "out")))


@pool2d.work
@pool2d_grad.work
def _(x: Spec, out: Spec, pooling: Pooling) -> Dim:
    return out.size * product(axis.size if axis.size < axis.extent else axis.extent for axis in pooling.axes(x.shape))
