"""The geometry of windows, shared by convolution and pooling, by their shape rules and by their kernels."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, size
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import TooLarge

from ..core.attributes import Ints
from ..core.shapes import bad_attribute, bad_input, require_at_least, require_length

PaddingAlgorithm = Literal["EXPLICIT", "SAME", "VALID"]

_LARGEST_STEP = 2**56  # so that no position overflows int64


class Axis(NamedTuple):
    """A window that slides along one axis: tap `j` of output `o` reads `o * stride - before + j * dilation`."""

    extent: Dim
    size: Dim
    stride: int
    dilation: int
    before: Dim
    after: Dim
    out: Dim


class Spans(NamedTuple):
    """The pooling windows along one axis: output `o` covers `lo[o]:hi[o]`, and counts as `divisor[o]` elements."""

    lo: Array
    hi: Array
    divisor: Array


class Image(NamedTuple):
    """The shape of a batch of images, whatever the order of its axes."""

    batch: Dim
    channels: Dim
    extents: Shape


@dataclass(frozen=True, kw_only=True)
class Sliding:
    """The attributes that convolution and pooling share."""

    strides: Ints = (1, 1)
    paddings: Ints = (0, 0)
    padding_algorithm: PaddingAlgorithm = "EXPLICIT"
    data_format: Literal["NCHW", "NHWC"] = "NCHW"

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.data_format) - 2

    @property
    def channels_last(self) -> bool:
        return self.data_format.endswith("C")

    @property
    def channel_axis(self) -> int:
        return self.data_format.index("C")

    def image(self, shape: Shape) -> Image:
        return Image(shape[0], shape[-1], shape[1:-1]) if self.channels_last else Image(shape[0], shape[1], shape[2:])

    def shape(self, batch: Dim, channels: Dim, extents: Shape) -> Shape:
        return (batch, *extents, channels) if self.channels_last else (batch, channels, *extents)

    def check_lengths(self) -> None:
        require_length("strides", self.strides, self.rank)
        require_length("paddings", self.paddings, self.rank, 2 * self.rank)

    def slide(self, extents: Shape, sizes: Shape, dilations: Ints, *, ceil: bool = False) -> list[Axis]:
        """The axes that these attributes give. Where a window does not fit, `out` is below 1."""
        paddings = self.paddings if self.padding_algorithm == "EXPLICIT" else (0,) * self.rank
        require_steps("strides", self.strides, 1)
        require_steps("paddings", paddings, 0)
        pairs = paddings if len(paddings) > self.rank else [padding for padding in paddings for _ in range(2)]
        axes = []
        for index, (extent, window, stride, dilation) in enumerate(
            zip(extents, sizes, self.strides, dilations, strict=True)
        ):
            before: Dim = pairs[2 * index]
            after: Dim = pairs[2 * index + 1]
            if self.padding_algorithm == "SAME":
                missing = (extent - 1) // stride * stride + window - extent
                total = 0 if missing < 0 else missing
                before, after = total // 2, total - total // 2
            room = extent + before + after - (dilation * (window - 1) + 1)
            out = (room + (stride - 1 if ceil else 0)) // stride + 1
            axes.append(Axis(extent, window, stride, dilation, before, after, out))
        return axes


@dataclass(frozen=True, kw_only=True)
class Convolution(Sliding):
    """The attributes of a 2-D convolution."""

    dilations: Ints = (1, 1)
    groups: int = 1

    def axes(self, input: Shape, filter: Shape) -> list[Axis]:
        """The spatial axes for an input and a filter of these shapes."""
        self.check_lengths()
        require_length("dilations", self.dilations, self.rank)
        require_steps("dilations", self.dilations, 1)
        dilations = (1,) * self.rank if self.padding_algorithm == "SAME" else self.dilations
        axes = self.slide(self.image(input).extents, filter[2:], dilations)
        for axis in axes:
            if axis.out < 1:
                raise bad_input(
                    "filter",
                    f"the filter spans {axis.dilation * (axis.size - 1) + 1} along an axis where the padded input has "
                    f"only {axis.extent + axis.before + axis.after}. Check paddings, dilations and data_format.",
                )
        return axes


@dataclass(frozen=True, kw_only=True)
class Convolution3d(Convolution):
    """The attributes of a 3-D convolution."""

    strides: Ints = (1, 1, 1)
    paddings: Ints = (0, 0, 0)
    data_format: Literal["NCDHW", "NDHWC"] = "NCDHW"  # type: ignore[assignment]
    dilations: Ints = (1, 1, 1)


@dataclass(frozen=True, kw_only=True)
class Pooling(Sliding):
    """The attributes of 2-D pooling."""

    pooling_type: Literal["max", "avg"]
    ksize: Ints
    ceil_mode: bool = False
    exclusive: bool = True
    adaptive: bool = False
    global_pooling: bool = False

    @property
    def slides(self) -> bool:
        """Whether the windows have one size and stride. If not, only `spans` says where they lie."""
        return self.global_pooling or not self.adaptive

    def axes(self, x: Shape) -> list[Axis]:
        """The spatial axes for an input of this shape. For adaptive windows, `size` is a bound on the widest."""
        self.check_lengths()
        require_length("ksize", self.ksize, self.rank)
        extents = self.image(x).extents
        if 0 in extents:
            raise bad_input("x", f"x {list(x)} has an empty spatial axis in {self.data_format}, so nothing to pool.")
        if self.global_pooling:
            return [Axis(extent, extent, 1, 1, 0, 0, 1) for extent in extents]
        require_steps("ksize", self.ksize, 1)
        if self.adaptive:
            return [Axis(n, (n - 1) // out + 2, 1, 1, 0, 0, out) for n, out in zip(extents, self.ksize, strict=True)]
        axes = self.slide(extents, self.ksize, (1, 1), ceil=self.ceil_mode)
        for axis in axes:
            padded = f"{axis.extent} padded by {axis.before} and {axis.after}"
            if axis.out < 1:
                raise bad_attribute("ksize", f"a window of {axis.size} does not fit in an extent of {padded}.")
            if axis.before >= axis.size or (axis.out - 1) * axis.stride - axis.before >= axis.extent:
                raise bad_attribute(
                    "paddings" if axis.before >= axis.size or axis.after >= axis.size else "ceil_mode",
                    f"with an extent of {padded}, a window of {axis.size} would hold no real element. "
                    "Use less padding, or no ceil_mode.",
                )
        return axes

    def spans(self, x: Shape) -> list[Spans]:
        """The windows along each spatial axis, for an input whose sizes are known."""
        return [self._spans(axis) for axis in self.axes(x)]

    def _spans(self, axis: Axis) -> Spans:
        extent, window, stride, _, before, _, out = map(size, axis)
        position = np.arange(out)
        if not self.slides:
            lo, hi = position * extent // out, -(-(position + 1) * extent // out)
            return Spans(lo, hi, hi - lo)
        start = position * stride - before
        lo, hi = np.maximum(start, 0), np.minimum(start + window, extent)
        # Paddle limits the far side by the leading padding, not by the trailing one.
        return Spans(lo, hi, hi - lo if self.exclusive else np.minimum(start + window, extent + before) - start)


def channels_first(images: Array, sliding: Sliding) -> Array:
    """A view as `[batch, channel, ...]`."""
    return np.moveaxis(images, -1, 1) if sliding.channels_last else images


def require_steps(name: str, values: Ints, least: int) -> None:
    require_at_least(name, values, least)
    if max(values) > _LARGEST_STEP:
        raise TooLarge(f"each entry of {name} may be at most 2^56, but got {list(values)}.", f"attrs.{name}")
