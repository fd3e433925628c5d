"""Convolutions and their gradients, as products whose left operand is the windows of the images."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorpost_tensors.dims import Dim, product, size, sizes
from tensorpost_tensors.dtypes import Array, convert

from ...binding import Call
from ...machine import threads
from ...operators import conv as operators
from ...windows import Axis, Convolution
from . import depthwise, planes
from .backend import SINGLES, is_empty, too_small
from .copying import contiguous, copy, fill_with_zeros
from .epilogue import ADDING, PLAIN, Epilogue, Sink
from .gemm import SCRATCH_BYTES_PER_THREAD, multiply
from .groups import Group, Values, call_kernel, group_kernel
from .images import channels_first, new_images, new_result
from .native.tape import empty
from .native.vectors import LANES
from .operands import Left, Right
from .patches import CHUNK_BYTES, Sweep, can_skip_padding, patches, unpadded_patches

_MOST_PHASES = 64
_MOST_PADDING = 16  # times the size of an image and its result together


def _axes(call: Call) -> list[Axis]:
    conv: Convolution = call.attrs["conv"]
    return conv.axes(call.inputs["input"].shape, call.inputs["filter"].shape)


def _padded_area(call: Call) -> Dim:
    return product(axis.extent + axis.before + axis.after + axis.dilation * (axis.size - 1) for axis in _axes(call))


def _declines(call: Call) -> str | None:
    axes = _axes(call)
    areas = product(axis.extent for axis in axes) + product(axis.out for axis in axes)
    if _padded_area(call) > _MOST_PADDING * areas + 4096:
        return "the padded image would be far larger than the image and the result"
    if "input_grad" in call.outputs and math.prod(axis.stride for axis in axes) > _MOST_PHASES:
        return f"for input_grad it takes strides that multiply to at most {_MOST_PHASES}"
    return is_empty(call)


def _scratch(call: Call) -> int:
    """A padded chunk of images with its tables, copies of the filter, and images whose layout has to change."""
    filters, per_group, *taps = sizes(call.inputs["filter"].shape)
    groups: int = call.attrs["groups"]
    area = size(_padded_area(call))
    padded = 2 * CHUNK_BYTES + 4 * area * (per_group * groups + filters + 4 * LANES)
    packed = 16 * math.prod(taps) * (per_group + LANES) * (filters + groups * LANES)
    images = 4 * sum(size(spec.size) for spec in call.tensors)
    return (
        padded
        + packed
        + images
        + threads() * (12 * LANES * area if depthwise.takes(call) else SCRATCH_BYTES_PER_THREAD)
    )


_OPTIONS: dict[str, Any] = {"dtypes": SINGLES, "declines": _declines, "declines_auto": too_small, "scratch": _scratch}


def _sweeps(call: Call) -> list[Sweep]:
    return [
        Sweep(extent, out, stride, range(-before, dilation * taps - before, dilation))
        for extent, taps, stride, dilation, before, _, out in map(sizes, _axes(call))
    ]


@group_kernel(
    operators.conv2d,
    operators.depthwise_conv2d,
    operators.conv3d,
    takes_followers=lambda call: not depthwise.takes(call),
    **_OPTIONS,
)
def _build(group: Group, values: Values) -> Values:
    call, inputs = group.call, group.inputs(values)
    if depthwise.takes(call):
        return depthwise.build(group, inputs, _axes(call))
    conv: Convolution = call.attrs["conv"]
    images, filter, sweeps = channels_first(inputs["input"], conv), inputs["filter"], _sweeps(call)
    if not group.in_program:
        [(name, spec)] = group.gives.items()
        result, target = new_result(sizes(spec.shape), spec.dtype, conv)
        _correlate(images, contiguous(filter).reshape(conv.groups, len(filter) // conv.groups, -1), sweeps, target)
        return {name: result}
    # In a program the result keeps its channels last in memory, which is how the next convolution wants it.
    positions, is_constant = math.prod(sweep.positions for sweep in sweeps), group.is_constant("filter")
    skips = (
        is_constant
        and can_skip_padding(filter.shape[1], sweeps)
        and group.derive("filter", "finite", lambda: _is_finite(filter))
    )

    def ready_weights() -> Right:
        weights = contiguous(np.moveaxis(filter, 1, -1) if skips else filter)
        by_group = weights.reshape(conv.groups, len(filter) // conv.groups, -1)
        return Right.of(by_group.mT, None if is_constant else len(images) * positions)

    weights = group.derive("filter", ("convolution", conv.groups, skips), ready_weights)
    epilogue = Epilogue(group, values, column_axis=-1 if conv.channels_last else 1)
    for chunk, windows in (unpadded_patches if skips else patches)(images, conv.groups, sweeps):
        targets, first_row = tuple(epilogue.outputs.values()), chunk.start * positions
        sink = Sink(targets, len(filter), len(filter) // conv.groups, first_row, epilogue.operands)
        multiply(windows, weights, sink, epilogue.finish)
    return epilogue.outputs


def _correlate(images: Array, weights: Array, sweeps: Sequence[Sweep], target: Array) -> None:
    """`weights` are `[group, filter, channel and tap]`. `target` may have its channels first or last in memory."""
    (groups, filters, _), positions, is_planar = weights.shape, math.prod(target.shape[2:]), target.flags.c_contiguous
    if is_planar and planes.suits(filters, sweeps):
        planes.correlate(images, weights, sweeps, target)
        return
    right, plane = Right.of(weights.mT, len(images) * positions), positions if is_planar else None
    for chunk, windows in patches(images, groups, sweeps):
        multiply(windows, right, Sink((target,), groups * filters, filters, chunk.start * positions, plane=plane))


def _is_finite(filter: Array) -> bool:
    return bool(np.isfinite(convert(filter, "float32")).all())


def _has_infinite_weights(call: Call, inputs: Mapping[str, Array]) -> bool:
    """The incoming gradient is padded with zeros, and those must not turn such a weight into NaN."""
    return "input_grad" in call.outputs and not _is_finite(inputs["filter"])


@call_kernel(
    operators.conv2d_grad,
    operators.depthwise_conv2d_grad,
    operators.conv3d_grad,
    unless=_has_infinite_weights,
    **_OPTIONS,
)
def _build_gradients(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    if depthwise.takes(call):
        return depthwise.build_gradients(call, inputs, _axes(call))
    builders = {"input_grad": _input_gradient, "filter_grad": _filter_gradient}
    incoming = channels_first(inputs["output_grad"], call.attrs["conv"])
    return {name: builders[name](call, inputs["input"], inputs["filter"], incoming) for name in call.outputs}


def _phases(axis: Axis) -> list[tuple[slice, slice, Sweep]]:
    """Input positions a stride apart are reached by the same taps. For each such phase: the positions, the taps, and
    the sweep over the incoming gradient."""
    extent, taps, stride, dilation, before, _, out = sizes(axis)
    phases = []
    for first in range(min(stride, extent)):
        if reaching := [tap for tap in range(taps) if (first + before - tap * dilation) % stride == 0]:
            shifts = [(first + before - tap * dilation) // stride for tap in reaching]
            sweep = Sweep(out, len(range(first, extent, stride)), 1, shifts)
            tap_step = stride // math.gcd(stride, dilation)
            phases.append((slice(first, None, stride), slice(reaching[0], None, tap_step), sweep))
    return phases


def _input_gradient(call: Call, input: Array, filter: Array, incoming: Array) -> Array:
    """Each phase is a convolution of the incoming gradient, of stride 1, with some taps of the filter turned about."""
    conv: Convolution = call.attrs["conv"]
    batch, channels, *extents = shape = channels_first(input, conv).shape
    dtype, per_group = call.inputs["input"].dtype, filter.shape[1]

    is_strided, by_axis = max(conv.strides) > 1, list(map(_phases, _axes(call)))
    # Phases interleave in whole vectors only if the channels come last, and are enough to fill one.
    is_planar = not conv.channels_last and (not is_strided or channels < LANES)
    result = new_images(shape, dtype, channels_last=not is_planar)
    if any(len(phases) < min(stride, n) for phases, stride, n in zip(by_axis, conv.strides, extents, strict=True)):
        fill_with_zeros(result)
    for phase in itertools.product(*by_axis):
        positions, taps, sweeps = zip(*phase, strict=True)
        by_group = contiguous(filter[..., *taps]).reshape(conv.groups, len(filter) // conv.groups, per_group, -1)
        weights = contiguous(by_group.swapaxes(1, 2)).reshape(conv.groups, per_group, -1)
        if is_strided:
            part = new_images(
                (batch, channels, *(sweep.positions for sweep in sweeps)), dtype, channels_last=not is_planar
            )
            _correlate(incoming, weights, sweeps, part)
            copy(result[..., *positions], part)
        else:
            _correlate(incoming, weights, sweeps, result)
    return np.moveaxis(result, 1, -1) if conv.channels_last else result


def _filter_gradient(call: Call, input: Array, filter: Array, incoming: Array) -> Array:
    """The forward windows, transposed, times the incoming gradient. The sums run over pixels, so those lie together."""
    conv: Convolution = call.attrs["conv"]
    totals: Array | None = None
    for chunk, (data, groups, pixels, taps, *_) in patches(
        channels_first(input, conv), conv.groups, _sweeps(call), planar=True
    ):
        gradients = contiguous(np.moveaxis(incoming[chunk], 1, -1)).reshape(len(pixels), conv.groups, -1).swapaxes(0, 1)
        earlier, totals = totals, empty((len(taps), len(filter)))
        sink = Sink((totals,), len(filter), len(filter) // conv.groups, operands=() if earlier is None else (earlier,))
        multiply(
            Left(data, groups, taps, pixels),
            Right.of(gradients, len(taps)),
            sink,
            PLAIN if earlier is None else ADDING,
        )
    assert totals is not None
    return contiguous(totals.T, call.inputs["filter"].dtype).reshape(filter.shape)
