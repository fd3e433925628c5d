"""Convolutions and their gradients, as matrix products over a bounded number of windows at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, product, sizes
from tensorpost_tensors.dtypes import NAMES, Array, convert

from ..core.accuracy import Bound, Chip
from ..core.declaration import Lazy
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import bad_attribute, bad_input, require_rank, require_shape
from ..runtime.jobs import checkpoint
from .pool import draw_sliding
from .types import Float
from .windows import Convolution, Convolution3d

_BLOCK_ELEMENTS = 2**19


class _Windows:
    """A convolution's windows, cut into blocks. Nothing is ever padded: taps in the padding are masked."""

    def __init__(self, input: Array, filter: Array, conv: Convolution) -> None:
        self.conv = conv
        self.axes = [sizes(axis) for axis in conv.axes(input.shape, filter.shape)]
        self.extents = [axis[-1] for axis in self.axes]
        self.input = np.ascontiguousarray(input)
        self.weights = filter.astype(np.float64).reshape(conv.groups, len(filter) // conv.groups, -1)
        self.output_shape = sizes(conv.shape(len(input), len(filter), tuple(self.extents)))
        per_position = conv.groups * self.weights.shape[2] + len(filter)
        self.positions = max(1, _BLOCK_ELEMENTS // per_position)

    def flat(self, images: Array) -> Array:
        """The images as [batch, channels, positions]: a view, if they are contiguous."""
        if self.conv.channels_last:
            return images.reshape(len(images), math.prod(images.shape[1:-1]), images.shape[-1]).swapaxes(1, 2)
        return images.reshape(*images.shape[:2], math.prod(images.shape[2:]))

    def batches(self) -> Iterator[slice]:
        step = max(1, self.positions // math.prod(self.extents))
        return (slice(start, start + step) for start in range(0, len(self.input), step))

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Runs of output positions, and for each [tap, position] the flat input position: below 0 in the padding."""
        total, area = math.prod(self.extents), math.prod(axis[0] for axis in self.axes)
        for start in range(0, total, self.positions):
            checkpoint()
            stop = min(start + self.positions, total)
            outputs, source, step = np.unravel_index(np.arange(start, stop), self.extents), np.zeros(1, np.int64), area
            for (extent, taps, stride, dilation, before, *_), output in zip(self.axes, outputs, strict=True):
                read, step = np.add.outer(np.arange(taps) * dilation - before, output * stride), step // extent
                source = source[..., None, :] + np.where((read >= 0) & (read < extent), read * step, -area)
            yield slice(start, stop), source.reshape(-1, stop - start)

    def columns(self, batch: slice, source: Array) -> Array:
        """The windows as [batch, group, channel and tap, position]."""
        images = self.flat(self.input[batch])
        if self.conv.channels_last:
            taken = np.moveaxis(images.swapaxes(1, 2).take(source, axis=1, mode="clip"), -1, 1)
        else:
            taken = images.take(source, axis=2, mode="clip")
        columns = taken.astype(np.float64, order="C", copy=False)
        if any(before or after for *_, before, after, _ in self.axes):
            np.copyto(columns, 0.0, where=source < 0)
        return self.by_group(columns)

    def by_group(self, block: Array) -> Array:
        return block.astype(np.float64, copy=False).reshape(len(block), self.conv.groups, -1, block.shape[-1])


def convolve(input: Array, filter: Array, conv: Convolution) -> Array:
    windows = _Windows(input, filter, conv)
    output = np.empty(windows.output_shape, input.dtype)
    for batch in windows.batches():
        for positions, source in windows.blocks():
            sums = windows.weights @ windows.columns(batch, source)
            block = convert(sums.reshape(len(sums), len(filter), -1), NAMES[input.dtype])
            windows.flat(output)[batch, :, positions] = block
    return output


def input_gradient(input: Array, filter: Array, output_grad: Array, conv: Convolution) -> Array:
    windows = _Windows(input, filter, conv)
    gradient = np.empty(input.shape, input.dtype)
    incoming = windows.flat(output_grad)
    for batch in windows.batches():
        target = windows.flat(gradient)[batch]
        sums = np.zeros(target.size)
        planes = np.arange(0, target.size, target.shape[2])[:, None, None]
        for positions, source in windows.blocks():
            terms = windows.weights.swapaxes(1, 2) @ windows.by_group(incoming[batch, :, positions])
            terms = np.where(source < 0, 0, terms.reshape(-1, *source.shape))
            np.add.at(sums, (planes + np.maximum(source, 0)).reshape(-1), terms.reshape(-1))
        target[...] = convert(sums.reshape(target.shape), NAMES[input.dtype])
    return gradient


def filter_gradient(input: Array, filter: Array, output_grad: Array, conv: Convolution) -> Array:
    windows = _Windows(input, filter, conv)
    sums = np.zeros_like(windows.weights)
    incoming = windows.flat(output_grad)
    for batch in windows.batches():
        for positions, source in windows.blocks():
            left, right = windows.by_group(incoming[batch, :, positions]), windows.columns(batch, source)
            sums += _positions_last(left) @ _positions_last(right).swapaxes(1, 2)
    return sums.reshape(filter.shape)


def _positions_last(block: Array) -> Array:
    """[batch, group, row, position] as [group, row, batch and position]."""
    return np.moveaxis(block, 0, 2).reshape(*block.shape[1:3], -1)


@operator(
    aliases=["paddle.conv2d"],
    output="output",
    widen=False,
    example={"input": [[[[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]]], "filter": [[[[1, 0], [0, 2]]]]},
)
def conv2d(input: Float, filter: Float, *, conv: Convolution) -> Float:
    """The cross-correlation of a batch of images with a bank of filters, over zero padding.

    `filter` is `[M, C / groups, kh, kw]` in every `data_format`. With `g = m // (M / groups)`:

        output[b, m, o] = sum over c < C / groups and taps j of
                          filter[m, c, j] * input[b, g * (C / groups) + c, o * stride - before + j * dilation]

    `paddings` has one entry for each spatial axis, or two: before and after. "VALID" pads nothing. "SAME" pads so that
    an extent `n` becomes `ceil(n / stride)`, with the odd element after, and resets every dilation to 1 as Paddle
    does. Only the batch may be empty. There is no bias.
    """
    return convolve(input, filter, conv)


depthwise_conv2d = operator(
    example={"input": [[[[1.0, 2, 3]], [[4, 5, 6]]]], "filter": [[[[1, 1]]], [[[1, -1]]]], "groups": 2},
    name="depthwise_conv2d",
    aliases=["paddle.depthwise_conv2d"],
    doc="""`conv2d` under the name that Paddle uses when each channel is its own group.

    `output[b, m, o] = sum over taps j of filter[m, 0, j] * input[b, m // (M / C), o * stride - before + j * dilation]`
    once `groups` is set to the number of channels `C`. It is not inferred, and the default is still 1.
    """,
    output="output",
    widen=False,
)(conv2d.reference.function)


@operator(
    aliases=["paddle.conv3d"],
    output="output",
    widen=False,
    example={"input": [[[[[1.0, 2]], [[3, 4]]]]], "filter": [[[[[1]], [[10]]]]]},
)
def conv3d(input: Float, filter: Float, *, conv: Convolution3d) -> Float:
    """The cross-correlation of a batch of volumes with a bank of filters, over zero padding.

        output[b, m, o] = sum over c < C / groups and taps j of
                          filter[m, c, j] * input[b, g * (C / groups) + c, o * stride - before + j * dilation]

    All is as in `conv2d`, with a third spatial axis. Attributes list the axes as depth, height, width, which is the
    reverse of `pad3d`.
    """
    return convolve(input, filter, conv)


@conv2d.shape
@depthwise_conv2d.shape
@conv3d.shape
def convolution_shape(input: Spec, filter: Spec, conv: Convolution) -> Shape:
    require_rank("input", input, conv.rank + 2)
    require_rank("filter", filter, conv.rank + 2)
    if conv.groups < 1:
        raise bad_attribute("groups", f"groups must be 1 or more, but is {conv.groups}.")
    for name, tensor, dims in (("input", input, input.shape[1:]), ("filter", filter, filter.shape)):
        if 0 in dims:
            raise bad_input(name, f"{name} has shape {list(tensor.shape)}, but only the batch may be empty.")
    image, filters, needed = conv.image(input.shape), filter.shape[0], filter.shape[1] * conv.groups
    if image.channels != needed:
        raise bad_input(
            "filter",
            f"input has {image.channels} channels, but filter {list(filter.shape)} with groups={conv.groups} needs "
            f"{needed}. Check groups and data_format.",
        )
    if filters % conv.groups != 0:
        raise bad_attribute("groups", f"the {filters} filters do not divide into {conv.groups} groups.")
    return conv.shape(image.batch, filters, tuple(axis.out for axis in conv.axes(input.shape, filter.shape)))


@conv2d.work
@depthwise_conv2d.work
@conv3d.work
def convolution_work(filter: Spec, output: Spec) -> Dim:
    return 2 * output.size * product(filter.shape[1:])


@conv2d.accuracy
@depthwise_conv2d.accuracy
@conv3d.accuracy
def _(input: Array, filter: Array, conv: Convolution, chip: Chip) -> Bound:
    def multiply(rows: Array, images: Array) -> Array:
        return convolve(images, rows.reshape(filter.shape), conv)

    return chip.bound(chip.products(multiply, filter.reshape(len(filter), -1), input, conv.channel_axis))


@conv2d.cases
@depthwise_conv2d.cases
@conv3d.cases
def draw_convolution(draw: Draw) -> None:
    layout = draw.attr("data_format")
    rank, depthwise = len(layout) - 2, draw.operator.name.startswith("depthwise")
    groups = max(draw.attrs.get("groups", draw.size(17) if depthwise else draw.pick(1, 1, 2, 3)), 1)
    groups = groups if "groups" in draw.attrs or draw.varies("groups") else 1
    channels = groups * draw.given("filter", 1, 1 if depthwise else draw.size(17))
    extents = [*(draw.between(3, 8) for _ in range(rank - 1)), draw.size(33 if rank == 2 else 9) + 2]
    extents = [extent + draw.given("filter", axis, 1) - 1 for axis, extent in enumerate(extents, 2)]
    shape = (draw.batch(), *extents, channels) if layout.endswith("C") else (draw.batch(), channels, *extents)
    channels = draw.tensor("input", shape)[layout.index("C")]
    groups = draw.attr("groups", channels // draw.given("filter", 1, 1 if depthwise else max(channels // groups, 1)))
    filters = max(groups, 1) * (draw.between(1, 2) if depthwise else draw.size(17))
    # Kernels differ on whether an infinite weight meets the padding, so the filter stays finite.
    draw.tensor(
        "filter", (filters, channels // max(groups, 1), *(draw.pick(1, 2, 3, 3, 5) for _ in range(rank))), "finite"
    )
    draw.attr("dilations", [1] * rank, [1] * rank, [draw.between(1, 2) for _ in range(rank)])
    draw_sliding(draw, rank)


class ConvGradients(NamedTuple):
    input_grad: Lazy[Float]
    filter_grad: Lazy[Float]


def _gradients(input: Array, filter: Array, output_grad: Array, conv: Convolution) -> ConvGradients:
    return ConvGradients(
        lambda: input_gradient(input, filter, output_grad, conv),
        lambda: filter_gradient(input, filter, output_grad, conv),
    )


_GRADIENT_DOC = """The gradients of `{0}` for its input and its filter.

For each term `filter[m, c, j] * input[i]` of an `output[b, m, o]`:

    input_grad[i]        += output_grad[b, m, o] * filter[m, c, j]     (dropped if i is padding)
    filter_grad[m, c, j] += output_grad[b, m, o] * input[i]

The attributes are those of `{0}`. An empty batch gives a `filter_grad` of zeros.
"""


@operator(
    aliases=["paddle.conv2d_grad"],
    doc=_GRADIENT_DOC.format("conv2d"),
    widen=False,
    example={
        "input": [[[[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]]],
        "filter": [[[[1, 0], [0, 2]]]],
        "output_grad": [[[[1, 1], [1, 1]]]],
    },
)
def conv2d_grad(input: Float, filter: Float, output_grad: Float, *, conv: Convolution) -> ConvGradients:
    return _gradients(input, filter, output_grad, conv)


@operator(
    aliases=["paddle.depthwise_conv2d_grad"],
    doc=_GRADIENT_DOC.format("depthwise_conv2d"),
    widen=False,
    example={
        "input": [[[[1.0, 2, 3]], [[4, 5, 6]]]],
        "filter": [[[[1, 1]]], [[[1, -1]]]],
        "output_grad": [[[[1, 1]], [[1, 1]]]],
        "groups": 2,
    },
)
def depthwise_conv2d_grad(input: Float, filter: Float, output_grad: Float, *, conv: Convolution) -> ConvGradients:
    return _gradients(input, filter, output_grad, conv)


@operator(
    aliases=["paddle.conv3d_grad"],
    doc=_GRADIENT_DOC.format("conv3d"),
    widen=False,
    example={"input": [[[[[1.0, 2]], [[3, 4]]]]], "filter": [[[[[1]], [[10]]]]], "output_grad": [[[[[1, 1]]]]]},
)
def conv3d_grad(input: Float, filter: Float, output_grad: Float, *, conv: Convolution3d) -> ConvGradients:
    return _gradients(input, filter, output_grad, conv)


@conv2d_grad.shape
@depthwise_conv2d_grad.shape
@conv3d_grad.shape
def _(input: Spec, filter: Spec, output_grad: Spec, conv: Convolution) -> dict[str, Shape]:
    require_shape("output_grad", output_grad, convolution_shape(input, filter, conv), "that of the forward output")
    return {"input_grad": input.shape, "filter_grad": filter.shape}


@conv2d_grad.work
@depthwise_conv2d_grad.work
@conv3d_grad.work
def _(filter: Spec, output_grad: Spec, input_grad: Spec | None, filter_grad: Spec | None) -> Dim:
    return convolution_work(filter, output_grad) * ((input_grad is not None) + (filter_grad is not None))


@conv2d_grad.accuracy
@depthwise_conv2d_grad.accuracy
@conv3d_grad.accuracy
def _(input: Array, filter: Array, output_grad: Array, conv: Convolution, chip: Chip) -> dict[str, Lazy[Bound]]:
    by_channel = filter.reshape(conv.groups, len(filter) // conv.groups, filter.shape[1], -1).swapaxes(1, 2)
    by_filter = np.moveaxis(output_grad, conv.channel_axis, 0)

    def for_input(rows: Array, incoming: Array) -> Array:
        weights = rows.reshape(by_channel.shape).swapaxes(1, 2).reshape(filter.shape)
        return input_gradient(input, weights, incoming, conv)

    def for_filter(rows: Array, images: Array) -> Array:
        return filter_gradient(images, filter, np.moveaxis(rows.reshape(by_filter.shape), 0, conv.channel_axis), conv)

    weights = by_channel.reshape(input.shape[conv.channel_axis], -1)
    incoming = by_filter.reshape(len(filter), output_grad.size // len(filter))
    return {
        "input_grad": lambda: chip.bound(chip.products(for_input, weights, output_grad, conv.channel_axis)),
        "filter_grad": lambda: chip.bound(chip.products(for_filter, incoming, input, 0)),
    }


@conv2d_grad.cases
@depthwise_conv2d_grad.cases
@conv3d_grad.cases
def _(draw: Draw) -> None:
    draw_convolution(draw)
    draw.tensor("output_grad", draw.result_of(conv3d if draw.operator is conv3d_grad else conv2d, "output"), "finite")
