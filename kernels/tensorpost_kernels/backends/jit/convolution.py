"""Convolutions and their gradients, as products whose left operand is the windows of the images."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorpost_tensors.dims import product, size, sizes
from tensorpost_tensors.dtypes import Array, convert

from ...binding import Call
from ...machine import threads
from ...operators import conv as operators
from ...windows import Axis, Convolution
from ..base import Runner
from . import depthwise
from .backend import JIT, SINGLES, is_empty, too_small
from .copying import contiguous, copy, empty
from .epilogue import Epilogue, Sink
from .gemm import SCRATCH_BYTES_PER_THREAD, Left, multiply, pack, pack_if_reused
from .groups import Group, group_kernel
from .images import channels_first, new_images
from .native.vectors import LANES
from .patches import Patches, Sweep

_MOST_PHASES = 64
_MOST_PADDING = 16  # times the size of an image and its result together


def _axes(call: Call) -> list[Axis]:
    conv: Convolution = call.attrs["conv"]
    return conv.axes(call.inputs["input"].shape, call.inputs["filter"].shape)


def _declines(call: Call) -> str | None:
    axes = _axes(call)
    padded = product(axis.extent + axis.before + axis.after + axis.dilation * (axis.size - 1) for axis in axes)
    if padded > _MOST_PADDING * (product(axis.extent for axis in axes) + product(axis.out for axis in axes)) + 4096:
        return "the padded image would be far larger than the image and the result"
    if "input_grad" in call.outputs and math.prod(axis.stride for axis in axes) > _MOST_PHASES:
        return f"for input_grad it takes strides that multiply to at most {_MOST_PHASES}"
    return is_empty(call)


def _scratch(call: Call) -> int:
    """A padded chunk of images on each side, with its tables, the packed filter, and gradients with channels last."""
    filters, per_group, *taps = sizes(call.inputs["filter"].shape)
    groups, axes = call.attrs["groups"], [sizes(axis) for axis in _axes(call)]
    area = math.prod(
        extent + before + after + dilation * (taps - 1) for extent, taps, _, dilation, before, after, _ in axes
    )
    padded = max(8 << 20, 4 * area * (per_group * groups + filters + 20))
    packed = 12 * math.prod(taps) * (per_group + LANES) * (filters + groups * LANES)
    gradients = 4 * sum(size(spec.size) for spec in call.tensors) if "output_grad" in call.inputs else 0
    return (
        padded + packed + gradients + threads() * (SCRATCH_BYTES_PER_THREAD + 12 * LANES * area * depthwise.takes(call))
    )


_OPTIONS: dict[str, Any] = {"dtypes": SINGLES, "declines": _declines, "declines_auto": too_small, "scratch": _scratch}


def _forward_patches(call: Call, *, planar: bool = False) -> Patches:
    conv: Convolution = call.attrs["conv"]
    batch, channels, _ = conv.image(call.inputs["input"].shape)
    sweeps = [
        Sweep(extent, out, stride, range(-before, dilation * taps - before, dilation))
        for extent, taps, stride, dilation, before, _, out in map(sizes, _axes(call))
    ]
    return Patches(size(batch), size(channels), conv.groups, sweeps, planar=planar)


@group_kernel(
    operators.conv2d,
    operators.depthwise_conv2d,
    operators.conv3d,
    takes_followers=lambda call: not depthwise.takes(call),
    **_OPTIONS,
)
def _prepare(group: Group) -> Runner:
    call = group.call
    if depthwise.takes(call):
        return depthwise.prepare(group, _axes(call))
    conv: Convolution = call.attrs["conv"]
    [spec], filters = call.outputs.values(), size(call.inputs["filter"].shape[0])
    patches, epilogue = _forward_patches(call), Epilogue(group, column_axis=-1 if conv.channels_last else 1)
    # In a program the result keeps its channels last in memory, which is how the next convolution wants it.
    plane = None if conv.channels_last or group.in_program else patches.positions

    def run(values: Mapping[Any, Any]) -> dict[Any, Array]:
        images = channels_first(values[group.name("input")], conv)

        def ready_weights() -> Any:
            weights = values[group.name("filter")].reshape(conv.groups, filters // conv.groups, -1).mT
            rows = len(images) * patches.positions
            return pack(weights) if group.is_constant("filter") else pack_if_reused(weights, rows)

        weights = group.derive("filter", ("convolution", conv.groups), ready_weights)
        outputs = {name: empty(spec.shape, spec.dtype) for name in group.gives} if plane else epilogue.outputs()
        targets, operands = tuple(outputs.values()), epilogue.operands(values)
        for chunk, windows in patches.chunks(images):
            sink = Sink(targets, filters, filters // conv.groups, chunk.start * patches.positions, operands, plane)
            multiply(windows, weights, sink, epilogue.finish)
        return outputs

    return run


@JIT.kernel(operators.conv2d_grad, operators.depthwise_conv2d_grad, operators.conv3d_grad, **_OPTIONS)
def _prepare_gradients(call: Call) -> Runner:
    if depthwise.takes(call):
        return depthwise.prepare_gradients(call, _axes(call))
    makers = {"input_grad": _prepare_input_gradient, "filter_grad": _prepare_filter_gradient}
    gradients = {name: makers[name](call) for name in call.outputs}
    return lambda inputs: {name: gradient(**inputs) for name, gradient in gradients.items()}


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


def _prepare_input_gradient(call: Call) -> Callable[..., Array]:
    """Each phase is a convolution of the incoming gradient, of stride 1, with some taps of the filter turned about."""
    conv: Convolution = call.attrs["conv"]
    spec = call.inputs["input"]
    batch, channels, *extents = shape = sizes(channels_first(np.broadcast_to(0, spec.shape), conv).shape)
    filters, per_group = sizes(call.inputs["filter"].shape[:2])
    phases = [
        (positions, taps, [sweep.count for sweep in sweeps], Patches(batch, filters, conv.groups, sweeps))
        for phase in itertools.product(*map(_phases, _axes(call)))
        for positions, taps, sweeps in [zip(*phase, strict=True)]
    ]

    def fill(target: Array, weights: Array, patches: Patches, incoming: Array, plane: int | None = None) -> None:
        by_group = weights.reshape(conv.groups, filters // conv.groups, per_group, -1)
        right = pack_if_reused(contiguous(by_group.mT).reshape(conv.groups, -1, per_group), batch * patches.positions)
        for chunk, windows in patches.chunks(incoming):
            multiply(windows, right, Sink((target,), channels, per_group, chunk.start * patches.positions, plane=plane))

    def gradient(input: Array, filter: Array, output_grad: Array) -> Array:
        if not np.isfinite(convert(filter, "float32")).all():  # infinity times our padding would be a term too many
            with np.errstate(all="ignore"):
                return operators.input_gradient(input, filter, output_grad, conv)
        incoming = channels_first(output_grad, conv)
        if max(conv.strides) == 1:
            result = empty(spec.shape, spec.dtype)
            fill(result, filter, phases[0][3], incoming, None if conv.channels_last else math.prod(extents))
            return result
        result = new_images(shape, spec.dtype, channels_last=True)
        if sum(patches.positions for *_, patches in phases) < math.prod(extents):
            result[...] = 0
        for positions, taps, counts, patches in phases:
            part = new_images((batch, channels, *counts), spec.dtype, channels_last=True)
            fill(part, filter[..., *taps], patches, incoming)
            copy(result[..., *positions], part)
        return contiguous(np.moveaxis(result, 1, -1) if conv.channels_last else result)

    return gradient


def _prepare_filter_gradient(call: Call) -> Callable[..., Array]:
    """The forward windows, transposed, times the incoming gradient. The sums run over pixels, so those lie together."""
    conv: Convolution = call.attrs["conv"]
    spec, patches = call.inputs["filter"], _forward_patches(call, planar=True)
    filters, window = size(spec.shape[0]), math.prod(sizes(spec.shape[1:]))

    def gradient(input: Array, filter: Array, output_grad: Array) -> Array:
        total: Array | None = None
        for chunk, (data, groups, pixels, taps) in patches.chunks(channels_first(input, conv)):
            incoming = contiguous(np.moveaxis(channels_first(output_grad, conv)[chunk], 1, -1))
            right = pack_if_reused(incoming.reshape(len(pixels), conv.groups, -1).swapaxes(0, 1), window)
            part = empty(spec.shape)
            multiply(
                Left(data, groups, taps, pixels), right, Sink((part,), filters, filters // conv.groups, plane=window)
            )
            with np.errstate(all="ignore"):
                total = part if total is None else np.add(total, part, out=total)
        assert total is not None
        return contiguous(total, spec.dtype)

    return gradient
