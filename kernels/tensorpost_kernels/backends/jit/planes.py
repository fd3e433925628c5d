"""A convolution from planes to planes, with neighbouring pixels in the lanes and the filters as the left operand.

Read as one long line, a padded plane holds the operand of every tap at a fixed shift. So nothing is transposed or
packed, and no lane is lost to an odd number of filters; the lanes that fall on padding are computed and dropped. For a
stride, the planes are first split into phases, each of which is then read at stride 1.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tensorpost_tensors.dtypes import Array

from .copying import contiguous, copy, element_strides, fill_with_zeros
from .epilogue import Lines, Sink
from .gemm import multiply
from .native.launch import ceil_div, round_up
from .native.tape import empty
from .native.vectors import CACHE_LINE, LANES
from .operands import MOST_ROWS_TO_PACK_IN_TASKS, Left, Right, offsets, outer_sums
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
    (batch, channels, *extents), (groups, filters, _) = images.shape, weights.shape
    steps, phase_extents = [sweep.step for sweep in sweeps], [ceil_div(sweep.padded, sweep.step) for sweep in sweeps]
    if extents == phase_extents and all(list(sweep.shifts) == [0] for sweep in sweeps) and max(steps) == 1:
        area = math.prod(extents)
        right = Right.of(contiguous(images).reshape(batch * groups, -1, area), min(filters, MOST_ROWS_TO_PACK_IN_TASKS))
        multiply(Left.of(weights, np.tile(np.arange(groups), batch)), right, Sink((target,), area, filters * area))
        return
    # An odd number of cache lines between channels spreads them over the cache's sets.
    area = math.prod(steps + phase_extents)
    pitch = (ceil_div(area + LANES, CACHE_LINE) | 1) * CACHE_LINE
    step = min(batch, max(1, CHUNK_BYTES // (4 * channels * pitch)))
    memory = empty((step, channels, pitch))
    buffer = memory[..., :area].reshape(step, channels, *steps, *phase_extents)
    fill_with_zeros(memory)
    strides = element_strides(buffer)[2:]
    taps = [
        (padded % sweep.step) * strides[axis] + (padded // sweep.step) * strides[len(sweeps) + axis]
        for axis, sweep in enumerate(sweeps)
        for padded in [np.array(sweep.shifts) + sweep.before]
    ]
    shifts = outer_sums(offsets((channels // groups, pitch)), *taps)
    # Each image, group and, in a volume, each slice is a matrix of its own.
    depth, (image_stride, filter_stride, *out_strides) = (
        sweeps[0].positions if len(sweeps) == 3 else 1,
        element_strides(target),
    )
    left = Left.of(weights)
    for start in range(0, batch, step):
        chunk = images[start : start + step]
        _split_into_phases(buffer[: len(chunk)], chunk, sweeps)
        sources = offsets((len(chunk), channels * pitch), (groups, channels // groups * pitch), (depth, strides[-3]))
        places = offsets((len(chunk), image_stride), (groups, filters * filter_stride), (depth, out_strides[0]))
        picks = offsets((len(chunk), 0), (groups, 1), (depth, 0))
        sink = Sink((target[start:],), filter_stride, 0, lines=Lines(places, phase_extents[-1], sweeps[-1].positions))
        right = Right(memory, sources, shifts, _line_length(sweeps), "shifted")
        multiply(left._replace(matrices=left.matrices[picks]), right, sink)


def _split_into_phases(buffer: Array, images: Array, sweeps: Sequence[Sweep]) -> None:
    for firsts in itertools.product(*(range(min(sweep.step, sweep.extent)) for sweep in sweeps)):
        part = images[:, :, *(slice(first, None, sweep.step) for first, sweep in zip(firsts, sweeps, strict=True))]
        starts, phases = zip(
            *(divmod(first + s.before, s.step) for first, s in zip(firsts, sweeps, strict=True)), strict=True
        )
        region = (slice(start, start + extent) for start, extent in zip(starts, part.shape[2:], strict=True))
        copy(buffer[:, :, *phases, *region], part)
