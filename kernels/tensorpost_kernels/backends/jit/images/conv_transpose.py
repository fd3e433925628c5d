"""The transposed convolution: one product gives each element's share of every tap, and overlapping shares are added."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tensorpost_kernels.codegen.ir import Value, Variable, constant, loop, smaller, unravel
from tensorpost_kernels.codegen.vectors import LANES, Pointer, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.conv_transpose import conv_transpose
from tensorpost_kernels.operators.windows import Axis
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dims import Spec, size, sizes
from tensorpost_tensors.dtypes import Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import Packing, call_kernel
from ..products.epilogue import Sink
from ..products.gemm import SCRATCH_BYTES_PER_THREAD, multiply
from ..products.operands import Left, Right, Steps, offsets, pack, panel_width
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div, round_up
from ..runtime.tape import derived, empty

_TASK_ELEMENTS = 16_384


def _packed(filter: Array, groups: int) -> Array:
    """For each group, a matrix from its channels to its taps and output channels."""
    return pack(contiguous(np.moveaxis(filter, 1, -1)).reshape(groups, len(filter) // groups, -1))


def _packing(filter: Spec, call: Call) -> Packing:
    channels, *rest = sizes(filter.shape)
    kept = size(filter.nbytes // filter.size) * channels * round_up(math.prod(rest), panel_width(math.prod(rest)))
    return Packing(kept, kept)


def _scratch(call: Call) -> int:
    """The shares, the filter twice, copies of the images in another layout, and the tables."""
    x, filter, out = call.tensors
    pixels, columns = size(x.size // x.shape[1]), size(filter.size // filter.shape[0]) * call.attrs["groups"]
    tables = 8 * pixels + 64 * sum(
        size(n * taps + m) for n, taps, m in zip(x.shape, filter.shape, out.shape, strict=True)
    )
    images = 4 * (pixels * columns + size(x.size + out.size))
    return int(images + tables + 2 * _packing(filter, call).kept_bytes + threads() * SCRATCH_BYTES_PER_THREAD)


def _shares(axis: Axis, pixel_step: int, tap_step: int) -> tuple[Array, Array]:
    """Along one axis, output `o` adds the shares at the offsets `places[starts[o]:starts[o + 1]]`."""
    extent, taps, stride, dilation, before, _, count = sizes(axis)
    targets = offsets((count, stride), (taps, dilation)) - before
    order = np.argsort(targets, kind="stable")
    return np.searchsorted(targets[order], np.arange(extent + 1)), offsets((count, pixel_step), (taps, tap_step))[order]


@call_kernel(
    conv_transpose,
    dtypes=SINGLES,
    declines=is_empty,
    declines_auto=too_small,
    scratch=_scratch,
    packs={"filter": _packing},
)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    x, filter, groups, spec = inputs["x"], inputs["filter"], call.attrs["groups"], call.outputs["out"]
    (channels, width, *taps), pixels = filter.shape, x.size // x.shape[1]
    columns, terms = filter.size // channels, channels // groups
    images = contiguous(np.moveaxis(x, 1, -1), "float32")
    shares = empty((len(x), *x.shape[2:], groups, *taps, width))
    left = Left(images, Steps(groups, terms), Steps(pixels, channels), terms)
    multiply(left, Right.packed(derived(_packed, filter, groups), columns), Sink((shares,), groups * columns, columns))

    image_step, *steps = (stride // shares.itemsize for stride in shares.strides)
    axes = call.attrs["spreading"].axes(x.shape, filter.shape)
    tables = tuple(map(_shares, axes, steps, steps[len(axes) + 1 :]))
    out, extents = empty((len(x), *spec.shape[2:], spec.shape[1]), spec.dtype), spec.shape[2:]
    height = ceil_div(_TASK_ELEMENTS, spec.shape[1])
    tasks = Tasks(len(x) * math.prod(extents[:-1]) * ceil_div(extents[-1], height), shares.size + out.size)
    _add_shares(tasks, shares, out, tables, extents, height, image_step, groups, columns, width)
    return {"out": np.moveaxis(out, -1, 1)}


@NativeKernel
def _add_shares(
    task: Task,
    shares: Pointer,
    out: Pointer,
    tables: tuple[tuple[Pointer, Pointer], ...],
    extents: tuple[Value, ...],
    height: Value,
    image_step: Value,
    groups: Value,
    group_step: Value,
    width: Value,
) -> None:
    """A task is `height` pixels of one row. Each has `groups` runs of `width` channels."""
    row, part = unravel(task.number, [ceil_div(extents[-1], height)])
    image, *position = unravel(row, extents[:-1])
    for last in loop(part * height, smaller((part + 1) * height, extents[-1])):
        for group in loop(groups):
            source = shares + (image * image_step + group * group_step)
            target = out + ((row * extents[-1] + last) * groups + group) * width
            for column, mask in vectors(0, width):
                total = Variable(constant(0, "float32", LANES))
                for share in _each_share(source, tables, [*position, last]):
                    total.value += share.load(column, mask)
                target.store(column, total.value, mask)


def _each_share(
    base: Pointer, tables: Sequence[tuple[Pointer, Pointer]], position: Sequence[Value]
) -> Iterator[Pointer]:
    """Loops within loops, one for each axis."""
    if not tables:
        yield base
        return
    starts, places = tables[0]
    for entry in loop(starts[position[0]], starts[position[0] + 1]):
        yield from _each_share(base + places[entry], tables[1:], position[1:])
