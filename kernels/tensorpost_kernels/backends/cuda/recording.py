"""The work of a region, written down once with tensors that have no address yet."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec, sizes
from tensorpost_tensors.dtypes import NUMPY, Array, DType, read_dtype

from .card import ALIGNMENT, Card, Work
from .device import Allocation, Buffer, Device


@dataclass(eq=False)
class Block:
    """Memory of a certain size. Only a constant's has its `allocation` while recording."""

    nbytes: int
    allocation: Allocation | None = None


@dataclass(frozen=True)
class Tensor:
    """Elements in a block. `offset` and `strides` count elements."""

    block: Block
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def empty(cls, shape: Shape, dtype: DType, allocation: Allocation | None = None) -> "Tensor":
        extents = sizes(shape)
        strides = tuple(math.prod(extents[axis + 1 :]) for axis in range(len(extents)))
        return cls(Block(math.prod(extents) * NUMPY[dtype].itemsize, allocation), dtype, extents, strides)

    @classmethod
    def like(cls, spec: "Spec | Tensor") -> "Tensor":
        return cls.empty(spec.shape, spec.dtype)

    @classmethod
    def of(cls, buffer: Buffer) -> "Tensor":
        return cls.empty(buffer.shape, buffer.dtype, buffer.allocation)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return NUMPY[self.dtype].itemsize

    @property
    def is_whole(self) -> bool:
        """Whether it fills its block, in C order."""
        return self.size * self.itemsize == self.block.nbytes and self._stand_in().flags.c_contiguous

    @property
    def bits(self) -> "Tensor":
        """As unsigned integers, so that one kernel moves all dtypes of a width."""
        return replace(self, dtype=read_dtype(f"uint{8 * self.itemsize}", "dtype"))

    def _stand_in(self) -> Array:
        """A byte for each element. Its pages are never touched, so they take no memory."""
        return np.ndarray(
            self.shape, np.uint8, np.empty(self.block.nbytes // self.itemsize, np.uint8), self.offset, self.strides
        )

    def views(self, change: Callable[[Array], Sequence[Array]]) -> list["Tensor"]:
        """The views that a NumPy function would make of it."""
        views = change(own := self._stand_in())
        assert all(np.may_share_memory(view, own) for view in views)
        start = own.ctypes.data - self.offset
        return [replace(self, shape=v.shape, strides=v.strides, offset=v.ctypes.data - start) for v in views]

    def view(self, change: Callable[[Array], Array]) -> "Tensor":
        return self.views(lambda array: [change(array)])[0]

    def reshape(self, *shape: int) -> "Tensor":
        return self.view(lambda array: array.reshape(shape))

    def broadcast(self, shape: Sequence[int]) -> "Tensor":
        return self.view(lambda array: np.broadcast_to(array, shape))


class Step(NamedTuple):
    """A kernel or a library call. A tensor among its `words` stands for its address."""

    work: Work
    words: Sequence[int | Tensor]

    @property
    def blocks(self) -> list[Block]:
        return [word.block for word in self.words if isinstance(word, Tensor)]


class Recording:
    def __init__(self, device: Device, card: Card) -> None:
        self.device, self.card = device, card
        self.steps: list[Step] = []

    def constant(self, array: Array) -> Tensor:
        """A number or a table, which is uploaded now."""
        return Tensor.of(self.device.upload(array))

    def workspace(self, outside: Collection[Block]) -> tuple[dict[Block, int], int]:
        """Where each other block lies in one workspace, and its size. Blocks whose lives do not overlap share room."""
        last_use = {block: at for at, step in enumerate(self.steps) for block in step.blocks}
        offsets: dict[Block, int] = {}
        living: list[Block] = []
        for at, step in enumerate(self.steps):
            living = [block for block in living if last_use[block] >= at]
            for block in step.blocks:
                if not (block in offsets or block in outside or block.allocation):
                    offsets[block] = _first_gap(block.nbytes, sorted((offsets[each], each.nbytes) for each in living))
                    living.append(block)
        return offsets, max((offset + block.nbytes for block, offset in offsets.items()), default=0)


def _first_gap(nbytes: int, taken: Sequence[tuple[int, int]]) -> int:
    start = 0
    for offset, size in taken:
        if start + nbytes <= offset:
            break
        start = offset + size + -size % ALIGNMENT
    return start
