"""Recording what a kernel launches, so that it can be replayed with no Python in between.

What a kernel launches depends only on how its inputs lie in memory, and working it out takes longer than many kernels
do. So its Python runs once, on stand-ins that have shapes and strides but no data. The record is a tape. Its inputs are
arguments, weights among them, so one tape serves every layer of a model that makes the same call.
"""

import bisect
import math
import struct
from array import array as Words
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_kernels.runtime.repeats import Shared
from tensorpost_tensors import buffers
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import NUMPY, Array, DType, convert

from .pool import MAX_HELPERS, address_of, shared_pool

WORK_BETWEEN_CHECKPOINTS = 3 * 10**8  # some tens of milliseconds
WORK_WORTH_WAKING_FOR = 10**6
BYTE = np.dtype(np.uint8)
_ALIGNMENT = 64
_NO_BLOCK = -1  # an offset from it is a plain number, or an address

Role = Literal["varying", "constant", "finite constant"]
Allocation = tuple[tuple[int, ...], np.dtype[Any]]


class Launch(NamedTuple):
    """A compiled kernel, and its arguments: numbers, and arrays that stand for their addresses."""

    address: int
    tasks: int
    work: int
    workers: int
    arguments: Sequence[int | Array]


@dataclass(frozen=True, eq=False)
class Layout:
    """How an array lies in a block of memory. Equal layouts are one object, which makes them quick to look up."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    offset: int
    block_bytes: int
    role: Role

    @staticmethod
    def whole(shape: tuple[int, ...], dtype: np.dtype[Any], role: Role = "varying") -> "Layout":
        """Of an array in C order that fills its block."""
        return _layout(dtype, shape, None, 0, math.prod(shape) * dtype.itemsize, role)

    def within(self, block: Array, kind: type[Array] = np.ndarray) -> Array:
        """The array, in a block that is in C order."""
        return kind(self.shape, self.dtype, block.reshape(-1).view(BYTE), self.offset, self.strides)


_layouts: Shared[tuple[Any, ...], Layout] = Shared()


def _layout(*fields: Any) -> Layout:
    return _layouts.get(fields, lambda fields: Layout(*fields))


class Derivation(NamedTuple):
    """A form of a constant that is made once, such as packed weights: `make(view, *parameters)`."""

    make: Callable[..., Array]
    view: Layout
    parameters: tuple[Hashable, ...]

    def __call__(self, constant: Array) -> Array:
        with _recording_with(None):
            return self.make(self.view.within(constant), *self.parameters)


class _StandIn(np.ndarray):
    """Read-only, and never read. Only the array that owns the memory has a `block`."""

    block: int
    role: Role


def owner_of(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _layout_of(array: Array) -> Layout:
    owner = owner_of(array)
    offset = address_of(array) - address_of(owner) if array.size else 0
    strides = None if array.flags.c_contiguous else array.strides
    return _layout(array.dtype, array.shape, strides, offset, owner.nbytes, "varying")


class _Recorder:
    def __init__(self) -> None:
        self.blocks: list[Allocation] = []
        self.derived: dict[int, tuple[int, Derivation]] = {}  # by block, each with the block that it is made from
        self.launches: list[tuple[Launch, list[tuple[int, int]]]] = []
        self.tables: list[Array] = []  # which must outlive the tape's addresses of them

    def stand_in(self, shape: tuple[int, ...], dtype: np.dtype[Any], role: Role = "varying") -> Array:
        array = _StandIn(shape, dtype)
        array.block, array.role, array.flags.writeable = len(self.blocks), role, False
        self.blocks.append((shape, dtype))
        return array

    def input(self, layout: Layout) -> Array:
        if layout.strides is None and layout.block_bytes == math.prod(layout.shape) * layout.dtype.itemsize:
            return self.stand_in(layout.shape, layout.dtype, layout.role)
        return layout.within(self.stand_in((layout.block_bytes,), BYTE), _StandIn)

    def locate(self, argument: int | Array) -> tuple[int, int]:
        """A block, and a number of bytes into it."""
        if type(argument) is int:
            return _NO_BLOCK, argument
        assert isinstance(argument, np.ndarray)
        owner = owner_of(argument)
        if hasattr(owner, "block"):
            return owner.block, 0 if owner is argument else address_of(argument) - address_of(owner)
        assert not isinstance(owner, _StandIn), "NumPy computed from a stand-in, and a replay would not"
        self.tables.append(owner)
        return _NO_BLOCK, address_of(argument)

    def add(self, launch: Launch) -> None:
        self.launches.append((launch._replace(arguments=()), list(map(self.locate, launch.arguments))))


_recorder: ContextVar[_Recorder | None] = ContextVar("recorder", default=None)


@contextmanager
def _recording_with(recorder: _Recorder | None) -> Iterator[None]:
    token = _recorder.set(recorder)
    try:
        yield
    finally:
        _recorder.reset(token)


def is_recording() -> bool:
    return _recorder.get() is not None


def empty(shape: Any, dtype: DType = "float32") -> Array:
    """A new array for kernels to fill: a stand-in while recording."""
    recorder = _recorder.get()
    return (recorder.stand_in if recorder else buffers.empty)(sizes(shape), NUMPY[dtype])


def submit(launch: Launch) -> None:
    """Record a launch, or run it if nothing is being recorded."""
    if recorder := _recorder.get():
        recorder.add(launch)
        return
    recorder = _Recorder()
    recorder.add(launch)
    helpers = MAX_HELPERS * (launch.work >= WORK_WORTH_WAKING_FOR)
    for words, _ in _pieces(recorder, {}):
        play(struct.pack("6q", 0, 0, helpers, 1, words.buffer_info()[0], 0), b"")


def play(segment: bytes, arrays: bytes) -> None:
    checkpoint()
    pool = shared_pool()
    pool.play(segment, arrays, pool.mailboxes)


def is_constant(array: Array) -> bool:
    """Whether an input of the kernel that is being recorded, or a view of one, is a program's constant."""
    return getattr(owner_of(array), "role", "varying") != "varying"


def is_known_finite(array: Array) -> bool:
    """Whether such an input is a constant with no NaN or infinity. That is looked at only for `asks_finite`."""
    return getattr(owner_of(array), "role", None) == "finite constant"


def is_finite(array: Array) -> bool:
    return bool(np.isfinite(convert(array, "float32")).all())


def derived(make: Callable[..., Array], array: Array, *parameters: Hashable) -> Array:
    """`make(array, *parameters)`, which gives an array in C order. For a constant it is made once, and kept.

    `make` must be a module's function, and the parameters must not depend on the sizes of a run.
    """
    recorder = _recorder.get()
    if recorder is None or not is_constant(array):
        return make(array, *parameters)
    derivation = Derivation(make, _layout_of(array), parameters)
    recorder.derived[len(recorder.blocks)] = recorder.locate(array)[0], derivation
    return recorder.stand_in(*_allocation_of(derivation))


@lru_cache(maxsize=1024)
def _allocation_of(derivation: Derivation) -> Allocation:
    with _recording_with(recorder := _Recorder()):
        made = derivation.make(recorder.input(derivation.view), *derivation.parameters)
    return made.shape, made.dtype


class Tape:
    """What `build` launches for inputs that lie as `inputs` say.

    Its blocks are numbered: the inputs, the `derived` forms, the `allocations` that hold results, and last one block
    for all its temporaries. `homes` has the block of each of the `results`.
    """

    def __init__(self, build: Callable[[list[Array]], Sequence[Array]], inputs: Sequence[Layout]) -> None:
        recorder = _Recorder()
        with _recording_with(recorder):
            results = build([recorder.input(layout) for layout in inputs])
        results = [each if each.size else recorder.stand_in(each.shape, each.dtype) for each in results]
        homes = [recorder.locate(result)[0] for result in results]
        assert _NO_BLOCK not in homes, "a kernel's result must come from `empty`, or be a view of an input"
        kept = list(dict.fromkeys([*range(len(inputs)), *recorder.derived, *homes]))
        moved = {block: (number, 0) for number, block in enumerate(kept)}
        offsets, temporary_bytes = _share_temporaries(recorder, moved)
        self.results = [_layout_of(result) for result in results]
        self.homes = tuple([moved[block][0] for block in homes])
        self.derived = tuple(recorder.derived.values())
        self.form = self.homes, self.derived
        self.allocations = [recorder.blocks[block] for block in kept[len(inputs) + len(self.derived) :]]
        self.own_bytes = [*map(_aligned_bytes, self.allocations), temporary_bytes]
        self._tables = recorder.tables
        self._words = _pieces(recorder, moved | {block: (len(kept), at) for block, at in offsets.items()})
        self.pieces = [(words.buffer_info()[0], work) for words, work in self._words]
        tables = {id(table): table.nbytes for table in self._tables}
        self.nbytes = sum(tables.values()) + sum(8 * len(words) for words, _ in self._words) + 4096


def _aligned_bytes(allocation: Allocation) -> int:
    shape, dtype = allocation
    return -(-math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT


def _share_temporaries(recorder: _Recorder, kept: dict[int, Any]) -> tuple[dict[int, int], int]:
    """An offset for each temporary block, such that those in use at one time do not overlap, and the bytes of all."""
    if len(kept) == len(recorder.blocks):
        return {}, 0
    used = [{block for block, _ in places} - kept.keys() - {_NO_BLOCK} for _, places in recorder.launches]
    last_use = {block: step for step, blocks in enumerate(used) for block in blocks}
    offsets: dict[int, int] = {}
    live: list[tuple[int, int, int]] = []  # start, end and block, in order
    total = 0
    for step, blocks in enumerate(used):
        live = [span for span in live if last_use[span[2]] >= step]
        for block in sorted(blocks - offsets.keys()):
            length, start = _aligned_bytes(recorder.blocks[block]), 0
            for taken_from, taken_to, _ in live:
                if start + length <= taken_from:
                    break
                start = taken_to
            bisect.insort(live, (start, start + length, block))
            offsets[block], total = start, max(total, start + length)
    return offsets, total


def _pieces(recorder: _Recorder, moved: dict[int, tuple[int, int]]) -> list[tuple["Words[int]", int]]:
    """The launches as the pool reads them, in pieces short enough to stop between, each with its work."""
    pieces: list[list[int]] = []
    works: list[int] = []
    for launch, places in recorder.launches:
        arguments: list[int] = []
        for block, offset in places:
            number, start = moved.get(block, (_NO_BLOCK, 0))
            arguments += number, start + offset
        step = max(4 * launch.workers, launch.tasks * WORK_BETWEEN_CHECKPOINTS // max(launch.work, 1))
        for start in range(0, launch.tasks, step):
            if not works or works[-1] >= WORK_BETWEEN_CHECKPOINTS // 2:
                pieces.append([])
                works.append(0)
            end = min(start + step, launch.tasks)
            helpers = shared_pool().recruit(min(launch.workers, end - start) - 1)
            pieces[-1] += [launch.address, start, end, helpers, len(places), *arguments]
            works[-1] += launch.work * (end - start) // launch.tasks
    return [(Words("q", [*words, 0]), work) for words, work in zip(pieces, works, strict=True)]
