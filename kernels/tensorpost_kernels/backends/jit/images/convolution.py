"""Convolutions, as products of the filters and the windows of the images."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorpost_kernels.codegen.vectors import LANES
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators import conv as operators
from tensorpost_kernels.operators.windows import Axis, Convolution, channels_first
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dims import Dim, Spec, product, size, sizes
from tensorpost_tensors.dtypes import NUMPY, Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import Group, Packing, Values, group_kernel
from ..products.epilogue import Epilogue, Sink
from ..products.gemm import SCRATCH_BYTES_PER_THREAD, multiply
from ..products.operands import Right, pack, panel_width
from ..runtime.copying import contiguous
from ..runtime.launch import round_up
from ..runtime.tape import derived, is_constant, is_known_finite
from . import depthwise, planes
from .patches import CHUNK_BYTES, Sweep, can_skip_padding, patches, unpadded_patches
from .strips import new_result

_MOST_PHASES = 64
_MOST_PADDING = 16  # times the size of an image and its result together
_TABLE_BYTES = 16  # for each position: where its window starts, and which taps it has


@lru_cache(maxsize=64)  # planning one call asks several times
def axes_of(call: Call) -> list[Axis]:
    conv: Convolution = call.attrs["conv"]
    return conv.axes(call.inputs["input"].shape, call.inputs["filter"].shape)


def _padded_area(call: Call) -> Dim:
    return product(axis.extent + axis.before + axis.after + axis.dilation * (axis.size - 1) for axis in axes_of(call))


def _declines(call: Call) -> str | None:
    axes = axes_of(call)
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
    # A pixel has up to an eighth of spare channels. For `filter_grad`, each group's filters fill whole vectors.
    pixel = (per_group * groups + filters) * 9 // 8 + groups * LANES * ("filter_grad" in call.outputs)
    padded = 2 * CHUNK_BYTES + area * (4 * pixel + _TABLE_BYTES)
    packed = 16 * math.prod(taps) * (per_group + LANES) * (filters + groups * LANES)
    images = 4 * sum(size(spec.size) for spec in call.tensors)
    strips = depthwise.scratch_bytes(call, axes_of(call)) if depthwise.takes(call) else 0
    return padded + packed + images + max(strips, threads() * SCRATCH_BYTES_PER_THREAD)


def _packing(filter: Spec, call: Call) -> Packing:
    (filters, *terms), groups = sizes(filter.shape), call.attrs["groups"]
    per_group = filters // groups
    term_bytes = groups * round_up(per_group, panel_width(per_group)) * NUMPY[filter.dtype].itemsize
    term_bytes = 4 * round_up(filters, LANES) if depthwise.takes(call) else term_bytes
    return Packing(math.prod(terms) * term_bytes, 16 * size(filter.size))


OPTIONS: dict[str, Any] = {"dtypes": SINGLES, "declines": _declines, "declines_auto": too_small, "scratch": _scratch}


def sweeps_of(call: Call) -> list[Sweep]:
    return [
        Sweep(extent, out, stride, range(-before, dilation * taps - before, dilation))
        for extent, taps, stride, dilation, before, _, out in map(sizes, axes_of(call))
    ]


@group_kernel(
    operators.conv2d,
    operators.depthwise_conv2d,
    operators.conv3d,
    takes_followers=lambda call: not depthwise.takes(call),
    packs={"filter": _packing},
    asks_finite="filter",
    **OPTIONS,
)
def _build(group: Group, values: Values) -> Values:
    call, inputs = group.call, group.inputs(values)
    if depthwise.takes(call):
        return depthwise.build(group, inputs, axes_of(call))
    conv: Convolution = call.attrs["conv"]
    images, filter, sweeps = channels_first(inputs["input"], conv), inputs["filter"], sweeps_of(call)
    if not group.in_program:
        [(name, spec)] = group.gives.items()
        result, target = new_result(sizes(spec.shape), spec.dtype, conv)
        correlate(images, contiguous(filter).reshape(conv.groups, len(filter) // conv.groups, -1), sweeps, target)
        return {name: result}
    return _build_in_program(group, values, images, filter, sweeps)


def _build_in_program(group: Group, values: Values, images: Array, filter: Array, sweeps: list[Sweep]) -> Values:
    """The result keeps its channels last in memory, which is how the next convolution wants it."""
    conv: Convolution = group.call.attrs["conv"]
    positions = math.prod(sweep.positions for sweep in sweeps)
    skips = is_known_finite(filter) and can_skip_padding(filter.shape[1], sweeps)
    if is_constant(filter):
        weights = Right.packed(derived(_packed, filter, conv.groups, skips), len(filter) // conv.groups)
    else:
        weights = Right.of(_by_group(filter, conv.groups), len(images) * positions)
    epilogue = Epilogue(group, values, column_axis=-1 if conv.channels_last else 1)
    for chunk, windows in (unpadded_patches if skips else patches)(images, conv.groups, sweeps):
        sink = Sink(
            epilogue.targets, len(filter), len(filter) // conv.groups, chunk.start * positions, epilogue.operands
        )
        multiply(windows, weights, sink, epilogue.finish)
    return epilogue.outputs


def _by_group(filter: Array, groups: int) -> Array:
    return contiguous(filter).reshape(groups, len(filter) // groups, -1).mT


def _packed(filter: Array, groups: int, taps_first: bool) -> Array:
    return pack(_by_group(np.moveaxis(filter, 1, -1) if taps_first else filter, groups))


def correlate(images: Array, weights: Array, sweeps: Sequence[Sweep], target: Array) -> None:
    """`weights` are `[group, filter, channel and tap]`. `target` may have its channels first or last in memory."""
    (groups, filters, _), positions, is_planar = weights.shape, math.prod(target.shape[2:]), target.flags.c_contiguous
    if is_planar and planes.suits(filters, sweeps):
        planes.correlate(images, weights, sweeps, target)
        return
    right, plane = Right.of(weights.mT, len(images) * positions), positions if is_planar else None
    for chunk, windows in patches(images, groups, sweeps):
        multiply(windows, right, Sink((target,), groups * filters, filters, chunk.start * positions, plane=plane))
