"""The windows of a batch of images, as the left operand of a product."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES
from tensorpost_tensors.dtypes import Array

from ..products.operands import Left, left_dtype, offsets, outer_sums
from ..runtime.copying import contiguous, copy, element_strides, fill_with_zeros
from .strips import new_images

CHUNK_BYTES = 4 * 1024 * 1024  # images are padded a few at a time, so that the copy is still cached when it is read
_TABLE_ROWS = 8192
_SHORT_RUN = 128


class Sweep(NamedTuple):
    """Along an axis of `extent`, tap `j` of position `o < positions` reads `o * step + shifts[j]`, or 0 outside."""

    extent: int
    positions: int
    step: int
    shifts: Sequence[int]

    @property
    def before(self) -> int:
        return max(0, -min(self.shifts))

    @property
    def padded(self) -> int:
        return self.before + max(self.extent, (self.positions - 1) * self.step + max(self.shifts) + 1)


def patches(
    images: Array, groups: int, sweeps: Sequence[Sweep], *, planar: bool = False, padding: Array | None = None
) -> Iterator[tuple[slice, Left]]:
    """Some of the images `[batch, channel, ...]` at a time, and their windows.

    There is a row for each position in each image, and a term for each channel of a group and each tap, in that order.
    Images are copied with their padding, and with their channels last so that a window's values lie together. With
    `planar`, or too few channels to fill a vector, channels stay first. The `padding` is one number, or else 0.
    """
    batch, channels, *extents = images.shape
    padded = [sweep.padded for sweep in sweeps]
    planar = planar or channels < LANES // 2
    # Neighbouring pixels a multiple of 512 bytes apart would crowd into a few sets of the cache.
    spare = CACHE_LINE * (not planar and channels % 128 == 0 and padded != extents)
    step = min(batch, max(1, CHUNK_BYTES // (4 * channels * math.prod(padded))))
    buffer = new_images((step, channels + spare, *padded), left_dtype(images), channels_last=not planar)[:, :channels]
    is_ready = padded == extents and images.dtype == buffer.dtype and images.strides == buffer.strides
    matrices, rows, taps = _tables(buffer, groups, sweeps)
    terms = outer_sums(offsets((channels // groups, element_strides(buffer)[1])), taps)
    interior = [slice(sweep.before, sweep.before + sweep.extent) for sweep in sweeps]
    for axis, inside in enumerate(interior):
        for side in (slice(inside.start), slice(inside.stop, None)):
            border = buffer[:, :, *interior[:axis], side]
            if padding is None:
                fill_with_zeros(border)
            else:
                copy(border, np.broadcast_to(padding, border.shape))
    for start in range(0, batch, step):
        chunk = images[start : start + step]
        if not is_ready:
            copy(buffer[: len(chunk), :, *interior], chunk)
        windows = Left(chunk if is_ready else buffer, matrices, rows[: len(rows) // step * len(chunk)], terms)
        yield slice(start, start + len(chunk)), windows


def _tables(images: Array, groups: int, sweeps: Sequence[Sweep], *, padded: bool = True) -> tuple[Array, Array, Array]:
    """The offsets of the groups, of the positions, and of the taps."""
    image, channel, *spatial = element_strides(images)
    axes = list(zip(sweeps, spatial, strict=True))
    taps = outer_sums(*((np.array(sweep.shifts) + sweep.before * padded) * stride for sweep, stride in axes))
    steps = [(sweep.positions, sweep.step * stride * (sweep.positions > 1)) for sweep, stride in axes]
    return offsets((groups, images.shape[1] // groups * channel)), offsets((len(images), image), *steps), taps


def can_skip_padding(channels_per_group: int, sweeps: Sequence[Sweep]) -> bool:
    is_padded = any(sweep.padded > sweep.extent for sweep in sweeps)
    return is_padded and channels_per_group >= 32 and math.prod(len(sweep.shifts) for sweep in sweeps) < 63


def unpadded_patches(images: Array, groups: int, sweeps: Sequence[Sweep]) -> Iterator[tuple[slice, Left]]:
    """As `patches`, but terms go by tap and then by channel, and taps in the padding are left out.

    That saves the copy and, on a small image, up to a fifth of the products. It is only right for finite weights.
    """
    images = np.moveaxis(contiguous(np.moveaxis(images, 1, -1), "float32"), -1, 1)
    positions, per_group = math.prod(sweep.positions for sweep in sweeps), images.shape[1] // groups
    step = min(len(images), max(1, _TABLE_ROWS // positions))
    matrices, rows, taps = _tables(images[:step], groups, sweeps, padded=False)
    present, run, terms = np.full(step, 2), len(taps), outer_sums(taps, np.arange(per_group))
    for sweep in sweeps:  # a product of the axes' bits has a bit for each tap that is inside along all of them
        read, run = np.add.outer(np.arange(sweep.positions) * sweep.step, sweep.shifts), run // len(sweep.shifts)
        bits = ((read >= 0) & (read < sweep.extent)) @ (1 << run * np.arange(len(sweep.shifts)))
        present = np.outer(present, bits).ravel()
    if per_group <= _SHORT_RUN:  # a tile would spend too much of its time loading and storing sums
        present[present == (2 << len(taps)) - 2] = 1
    for start in range(0, len(images), step):
        chunk = images[start : start + step]
        windows = Left(chunk, matrices, rows[: len(chunk) * positions], terms, present, per_group)
        yield slice(start, start + len(chunk)), windows
