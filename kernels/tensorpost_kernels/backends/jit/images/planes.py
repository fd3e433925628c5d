"""A convolution from planes to planes, with neighbouring pixels in the lanes and the filters as the left operand.

Read as one long line, a padded plane holds the operand of every tap at a fixed shift. So nothing is transposed or
packed, and no lane is lost to an odd number of filters; the lanes that fall on padding are computed and dropped. For a
stride, the planes are first split into phases, each of which is then read at stride 1.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES
from tensorpost_tensors.dtypes import Array

from ..products.epilogue import Lines, Sink
from ..products.gemm import multiply
from ..products.operands import MOST_ROWS_TO_PACK_IN_TASKS, Left, Right, offsets, outer_sums
from ..runtime.copying import contiguous, copy, element_strides, fill_with_zeros
from ..runtime.launch import ceil_div, round_up
from ..runtime.tape import empty
from .patches import CHUNK_BYTES, Sweep

_LEAST_COLUMNS = 256  # or the filters would be read again and again for little work


def _line_length(sweeps: Sequence[Sweep]) -> int:
    *_, rows, columns = sweeps
    return int((rows.positions - 1) * ceil_div(columns.padded, columns.step) + columns.positions)


def suits(filters_per_group: int, sweeps: Sequence[Sweep]) -> bool:
    """Whether this wastes no more lanes than channels in the lanes would."""
    length, used = _line_length(sweeps), sweeps[-2].positions * sweeps[-1].positions
    other_waste = round_up(filters_per_group, LANES) / filters_per_group
    return length >= _LEAST_COLUMNS and max(sweep.step for sweep in sweeps) <= 4 and length / used <= other_waste


def correlate(images: Array, weights: Array, sweeps: Sequence[Sweep], target: Array) -> None:
    """`images` and `target` are `[batch, channel, ...]`, and `weights` are `[group, filter, channel and tap]`."""
    is_pointwise = all(s.step == 1 and list(s.shifts) == [0] and s.positions == s.extent for s in sweeps)
    (_correlate_points if is_pointwise else _correlate_shifted)(images, weights, sweeps, target)


def _correlate_points(images: Array, weights: Array, sweeps: Sequence[Sweep], target: Array) -> None:
    """With one tap and no padding, each image is the right operand as it stands."""
    (groups, filters, _), area = weights.shape, math.prod(images.shape[2:])
    matrices = contiguous(images).reshape(len(images) * groups, -1, area)
    left = Left.of(weights, picks=offsets((len(images), 0), (groups, 1)))
    multiply(left, Right.of(matrices, min(filters, MOST_ROWS_TO_PACK_IN_TASKS)), Sink((target,), area, filters * area))


def _correlate_shifted(images: Array, weights: Array, sweeps: Sequence[Sweep], target: Array) -> None:
    (batch, channels), (groups, filters, _), rank = images.shape[:2], weights.shape, len(sweeps)
    shape = [sweep.step for sweep in sweeps] + [ceil_div(sweep.padded, sweep.step) for sweep in sweeps]
    # An odd number of cache lines between channels spreads them over the cache's sets.
    pitch = (ceil_div(math.prod(shape) + LANES, CACHE_LINE) | 1) * CACHE_LINE
    step = min(batch, max(1, CHUNK_BYTES // (4 * channels * pitch)))
    memory = empty((step, channels, pitch))
    fill_with_zeros(memory)
    buffer = memory[..., : math.prod(shape)].reshape(step, channels, *shape)
    strides = element_strides(buffer)[2:]
    shifts = offsets((channels // groups, pitch))
    for sweep, phase_stride, stride in zip(sweeps, strides[:rank], strides[rank:], strict=True):
        positions, phases = np.divmod(np.array(sweep.shifts) + sweep.before, sweep.step)
        shifts = outer_sums(shifts, phases * phase_stride + positions * stride)
    # Each image, group and, in a volume, each slice is a matrix of its own.
    depth = sweeps[0].positions if rank == 3 else 1
    image_stride, filter_stride, slice_stride, *_ = element_strides(target)
    weights = contiguous(weights, "float32")
    for start in range(0, batch, step):
        chunk = images[start : start + step]
        _split_into_phases(buffer[: len(chunk)], chunk, sweeps)
        picks = offsets((len(chunk), 0), (groups, 1), (depth, 0))
        sources = offsets((len(chunk), channels * pitch), (groups, channels // groups * pitch), (depth, strides[rank]))
        places = offsets((len(chunk), image_stride), (groups, filters * filter_stride), (depth, slice_stride))
        right = Right(memory, sources, shifts, _line_length(sweeps), "shifted")
        sink = Sink((target[start:],), filter_stride, 0, lines=Lines(places, shape[-1], sweeps[-1].positions))
        multiply(Left.of(weights, picks), right, sink)


def _split_into_phases(buffer: Array, images: Array, sweeps: Sequence[Sweep]) -> None:
    for phase in itertools.product(*map(_axis_phases, sweeps)):
        taken, numbers, regions = zip(*phase, strict=True)
        copy(buffer[:, :, *numbers, *regions], images[:, :, *taken])


def _axis_phases(sweep: Sweep) -> Iterator[tuple[slice, int, slice]]:
    """For each phase: the positions that it takes, its number, and where they go in it."""
    for first in range(min(sweep.step, sweep.extent)):
        start, number = divmod(first + sweep.before, sweep.step)
        yield slice(first, None, sweep.step), number, slice(start, start + ceil_div(sweep.extent - first, sweep.step))
