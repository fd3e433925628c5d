"""Images for kernels that give each lane a channel.

Pooling and depthwise convolution do the same to every channel. With a channel in each lane, any window, stride and
width takes whole aligned vectors. So a task copies rows of a few channels into its scratch as `[row, column, lane]`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.codegen.ir import Index, Value, loop, smaller, unravel
from tensorpost_kernels.codegen.vectors import LANES, Pointer, copy_transposed, first_lanes
from tensorpost_kernels.operators.windows import Sliding, channels_first
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dtypes import Array, DType

from ..runtime.copying import contiguous
from ..runtime.launch import Task, Tasks, ceil_div, round_up
from ..runtime.tape import empty

BAND_BYTES = 128 * 1024


def new_images(shape: tuple[int, ...], dtype: DType, *, channels_last: bool) -> Array:
    """An array `[batch, channel, ...]`, in whose memory the channels may come last."""
    return np.moveaxis(empty((shape[0], *shape[2:], shape[1]), dtype), -1, 1) if channels_last else empty(shape, dtype)


class Images(NamedTuple):
    """A batch in one of two layouts. `channels_last` is None if they are not, so that each is compiled apart."""

    data: Any
    channels: Any
    height: Any
    width: Any
    channels_last: Any

    @classmethod
    def of(cls, images: Array) -> "Images":
        """From an array `[batch, channel, row, column]`, which is copied only if it is in neither layout."""
        _, channels, height, width = images.shape
        if not images.flags.c_contiguous and images.transpose(0, 2, 3, 1).flags.c_contiguous:
            return cls(images, channels, height, width, 1)
        return cls(contiguous(images), channels, height, width, None)


class Strip(NamedTuple):
    """A task's share: a band of rows in up to `LANES` channels of one image."""

    image: Value
    first_channel: Value
    channels: Value
    band: Value

    @classmethod
    def of(cls, task: Task, images: Images, bands: Index = 1) -> "Strip":
        image, block, band = unravel(task.number, [ceil_div(images.channels, LANES), bands])
        return cls(image, block * LANES, smaller(images.channels - block * LANES, LANES), band)

    def load(self, scratch: Pointer, images: Images, first_pixel: Index, count: Index) -> None:
        if images.channels_last is None:
            copy_transposed(
                scratch, LANES, self._planes(images) + first_pixel, images.height * images.width, self.channels, count
            )
        for pixel, address, mask in self._pixels(images, first_pixel, count):
            scratch.store(pixel * LANES, address.load(0, mask))

    def store(self, images: Images, first_pixel: Index, count: Index, scratch: Pointer) -> None:
        if images.channels_last is None:
            copy_transposed(
                self._planes(images) + first_pixel, images.height * images.width, scratch, LANES, count, self.channels
            )
        for pixel, address, mask in self._pixels(images, first_pixel, count):
            address.store(0, scratch.load(pixel * LANES), mask)

    def _planes(self, images: Images) -> Pointer:
        start: Pointer = (
            images.data + (self.image * images.channels + self.first_channel) * images.height * images.width
        )
        return start

    def _pixels(self, images: Images, first_pixel: Index, count: Index) -> Iterator[tuple[Value, Pointer, Value]]:
        if images.channels_last is not None:
            first = self.image * images.height * images.width + first_pixel
            for pixel in loop(count):
                yield (
                    pixel,
                    images.data + ((first + pixel) * images.channels + self.first_channel),
                    first_lanes(self.channels),
                )


def strip_tasks(images: Array, bands: int, work: int, scratch_pixels: int) -> Tasks:
    return Tasks(len(images) * ceil_div(images.shape[1], LANES) * bands, work, scratch_pixels * LANES)


def strip_bytes(planes: int, bands: int, scratch_pixels: int) -> int:
    """The most scratch that such tasks take together, for so many planes in all."""
    each: int = 4 * round_up(scratch_pixels * LANES, 1024)
    return each * min(threads(), planes * bands)


def new_result(
    shape: tuple[int, ...], dtype: DType, sliding: Sliding, *, prefer_last: bool = False
) -> tuple[Array, Array]:
    """A result in the call's `data_format`, and a view of it as `[batch, channel, ...]`."""
    if prefer_last and not sliding.channels_last:
        result = new_images(shape, dtype, channels_last=True)
    else:
        result = empty(shape, dtype)
    return result, channels_first(result, sliding)
