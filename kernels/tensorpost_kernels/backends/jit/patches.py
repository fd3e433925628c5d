"""The windows of a batch of images, as the left operand of a product."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import Array

from .copying import copy, element_strides, empty
from .gemm import Left, offsets
from .native.vectors import LANES

_CHUNK_BYTES = 4 * 1024 * 1024  # images are padded a few at a time, so that the copy is still cached when it is read


class Sweep(NamedTuple):
    """Along an axis of `extent`, tap `j` of position `o < count` reads `o * step + shifts[j]`, or 0 outside."""

    extent: int
    count: int
    step: int
    shifts: Sequence[int]

    @property
    def before(self) -> int:
        return max(0, -min(self.shifts))

    @property
    def padded(self) -> int:
        return self.before + max(self.extent, (self.count - 1) * self.step + max(self.shifts) + 1)


class Patches:
    """A row for each position in each image, and a term for each channel of a group and each tap, in that order.

    Images are copied with their padding, and their channels last so that a window's values lie together. With
    `planar`, or too few channels to fill a vector, channels stay first.
    """

    def __init__(
        self, batch: int, channels: int, groups: int, sweeps: Sequence[Sweep], *, planar: bool = False
    ) -> None:
        self.positions = math.prod(sweep.count for sweep in sweeps)
        padded = [sweep.padded for sweep in sweeps]
        self._channels, rank = channels, len(sweeps)
        self._interior = (slice(None), slice(None), *(slice(s.before, s.before + s.extent) for s in sweeps))
        self._borders = [
            (slice(None), slice(None), *self._interior[2 : 2 + axis], border)
            for axis, s in enumerate(sweeps)
            for border in (slice(0, s.before), slice(s.before + s.extent, s.padded))
            if border.start < border.stop
        ]
        if planar or channels < LANES // 2:
            self._stored, self._order = (channels, *padded), list(range(rank + 2))
        else:
            # Neighbouring pixels a multiple of 512 bytes apart would crowd into a few sets of the cache.
            spare = 16 if channels % 128 == 0 and self._borders else 0
            self._stored, self._order = (*padded, channels + spare), [0, rank + 1, *range(1, rank + 1)]
        self._chunk = min(batch, max(1, _CHUNK_BYTES // (4 * math.prod(self._stored))))
        self.chunk_bytes = 4 * self._chunk * math.prod(self._stored)
        stored_strides = [math.prod(self._stored[axis:]) for axis in range(rank + 2)]
        self._strides = tuple(stored_strides[axis] for axis in self._order)
        self._groups, self._sweeps = groups, sweeps
        self._tables: tuple[Array, Array, Array] | None = None

    def _make_tables(self) -> tuple[Array, Array, Array]:
        image, channel, *spatial = self._strides
        per_group = self._channels // self._groups
        terms = offsets((per_group, channel))
        for sweep, stride in zip(self._sweeps, spatial, strict=True):
            terms = np.add.outer(terms, (np.array(sweep.shifts) + sweep.before) * stride).reshape(-1)
        steps = [(s.count, s.step * stride * (s.count > 1)) for s, stride in zip(self._sweeps, spatial, strict=True)]
        return offsets((self._groups, per_group * channel)), offsets((self._chunk, image), *steps), terms

    def chunks(self, images: Array) -> Iterator[tuple[slice, Left]]:
        """Some of the images `[batch, channel, ...]` at a time, and their windows."""
        self._tables = groups, rows, terms = self._tables or self._make_tables()
        is_ready = not self._borders and images.dtype == np.float32 and element_strides(images) == self._strides
        buffer = None if is_ready else self._zero_bordered()
        for start in range(0, len(images), self._chunk):
            data = chunk = images[start : start + self._chunk]
            if buffer is not None:
                data = buffer[: len(chunk)]
                copy(data[self._interior], chunk)
            yield slice(start, start + len(chunk)), Left(data, groups, rows[: len(chunk) * self.positions], terms)

    def _zero_bordered(self) -> Array:
        buffer = empty((self._chunk, *self._stored)).transpose(self._order)[:, : self._channels]
        for border in self._borders:
            buffer[border] = 0
        return buffer
