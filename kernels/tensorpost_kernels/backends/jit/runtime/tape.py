"""Recording what a kernel launches, so that it can be replayed with no Python in between.

What a kernel launches depends only on how its inputs lie in memory, and working it out takes longer than many kernels
do. So its Python runs once, on stand-ins that have shapes and strides but no data. The record is a tape. Its inputs are
arguments, weights among them, so one tape serves every layer of a model that makes the same call.
"""

import bisect
import struct
from array import array as Words
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_tensors import buffers
from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import NUMPY, Array, DType, convert

from .pool import MAX_HELPERS, address_of, shared_pool
from .stand_ins import BYTE, Layout, StandIn, first_of, layout_of, stand_in

WORK_BETWEEN_CHECKPOINTS = 3 * 10**8  # some tens of milliseconds
WORK_WORTH_WAKING_FOR = 10**6
_ALIGNMENT = 64
_NO_BLOCK = -1  # an offset from it is a plain number, or an address


class Launch(NamedTuple):
    """A compiled kernel, and its arguments: numbers, and arrays that stand for their addresses."""

    address: int
    tasks: int
    work: int
    workers: int
    arguments: Sequence[int | Array]


class Derivation(NamedTuple):
    """A form of a constant that is made once, such as packed weights: `make(view, *parameters)`."""

    make: Callable[..., Array]
    view: Layout
    parameters: tuple[Hashable, ...]

    def __call__(self, constant: Array) -> Array:
        with _recording_with(None):
            dtype, shape, strides, offset, *_ = self.view
            return self.make(
                np.ndarray(shape, dtype, constant.reshape(-1).view(BYTE), offset, strides), *self.parameters
            )


class _Recorder:
    def __init__(self) -> None:
        self.blocks: list[Layout] = []
        self.derived: dict[int, tuple[int, Derivation]] = {}  # by block, each with the block that it is made from
        self.launches: list[tuple[Launch, list[int], list[int]]] = []
        """Each with its arguments as pairs of a block and an offset, and with the places of those that have a block."""
        self.tables: dict[int, Array] = {}  # which must outlive the tape's addresses of them

    def stand_in(self, layout: Layout) -> Array:
        self.blocks.append(layout)
        return stand_in(layout, len(self.blocks) - 1)

    def add(self, launch: Launch) -> None:
        words, in_blocks = [_NO_BLOCK] * (2 * len(launch.arguments)), []
        words[1::2] = launch.arguments  # type: ignore[assignment]
        for at, argument in enumerate(launch.arguments):
            if type(argument) is not int:
                words[2 * at + 1], first = address_of(argument), first_of(argument)
                if type(first) is StandIn:
                    assert hasattr(first, "block"), "NumPy computed from a stand-in, and a replay would not"
                    words[2 * at], words[2 * at + 1] = first.block, words[2 * at + 1] - first.start
                    in_blocks.append(2 * at)
                else:
                    self.tables[id(first)] = first
        self.launches.append((launch, words, in_blocks))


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
    if recorder := _recorder.get():
        return recorder.stand_in(Layout.whole(tuple(shape), NUMPY[dtype]))
    return buffers.empty(sizes(shape), NUMPY[dtype])


def submit(launch: Launch) -> None:
    """Record a launch, or run it if nothing is being recorded."""
    if recorder := _recorder.get():
        recorder.add(launch)
        return
    recorder = _Recorder()
    recorder.add(launch)
    helpers = MAX_HELPERS * (launch.work >= WORK_WORTH_WAKING_FOR)
    for words, _ in _pieces(recorder):
        play(struct.pack("6q", 0, 0, helpers, 1, words.buffer_info()[0], 0), b"")


def play(segment: bytes, arrays: bytes) -> None:
    checkpoint()
    pool = shared_pool()
    pool.play(segment, arrays, pool.mailboxes)


def is_constant(array: Array) -> bool:
    """Whether an input of the kernel that is being recorded, or a view of one, is a program's constant."""
    return getattr(first_of(array), "role", "varying") != "varying"


def is_known_finite(array: Array) -> bool:
    """Whether such an input is a constant with no NaN or infinity. That is looked at only for `asks_finite`."""
    return getattr(first_of(array), "role", None) == "finite constant"


def is_finite(array: Array) -> bool:
    return bool(np.isfinite(convert(array, "float32")).all())


def derived(make: Callable[..., Array], array: Array, *parameters: Hashable) -> Array:
    """`make(array, *parameters)`, which gives an array in C order. For a constant it is made once, and kept.

    `make` must be a module's function, and the parameters must not depend on the sizes of a run.
    """
    recorder = _recorder.get()
    if recorder is None or not is_constant(array):
        return make(array, *parameters)
    derivation = Derivation(make, layout_of(array), parameters)
    recorder.derived[len(recorder.blocks)] = first_of(array).block, derivation
    return recorder.stand_in(_layout_made_by(derivation))


@lru_cache(maxsize=1024)
def _layout_made_by(derivation: Derivation) -> Layout:
    with _recording_with(recorder := _Recorder()):
        made = derivation.make(recorder.stand_in(derivation.view), *derivation.parameters)
    return Layout.whole(made.shape, made.dtype)


class Tape:
    """What `build` launches for inputs that lie as `inputs` say.

    Its blocks are numbered: the inputs, the `derived` forms, the `allocations` that hold results, and last one block
    for all its temporaries. `homes` has the block of each of the `results`.
    """

    def __init__(self, build: Callable[[list[Array]], Sequence[Array]], inputs: Sequence[Layout]) -> None:
        recorder = _Recorder()
        token = _recorder.set(recorder)
        try:
            results = build(list(map(recorder.stand_in, inputs)))
        finally:
            _recorder.reset(token)
        results = [each if each.size else recorder.stand_in(Layout.whole(each.shape, each.dtype)) for each in results]
        homes = [first_of(result).block for result in results]
        given = [*range(len(inputs)), *recorder.derived]
        numbers = {block: number for number, block in enumerate(dict.fromkeys(given + homes))}
        own = [recorder.blocks[block] for block in list(numbers)[len(given) :]]
        offsets, temporary_bytes = _share_temporaries(recorder, numbers)
        self.results = list(map(layout_of, results))
        self.homes = tuple(map(numbers.__getitem__, homes))
        self.derived = tuple(recorder.derived.values())
        self.form = self.homes, self.derived
        self.allocations = [(layout.shape, layout.dtype) for layout in own]
        self.own_bytes = [*map(_aligned_bytes, own), temporary_bytes]
        for _, words, in_blocks in recorder.launches:
            for at in in_blocks:
                words[at + 1] += offsets.get(words[at], 0)
                words[at] = numbers.get(words[at], len(numbers))
        self._tables, self._words = recorder.tables, _pieces(recorder)
        self.pieces = [(words.buffer_info()[0], work) for words, work in self._words]
        self.work = sum([work for _, work in self._words])

    @cached
    def nbytes(self) -> int:
        words = sum([len(words) for words, _ in self._words])
        return sum([table.nbytes for table in self._tables.values()]) + 8 * words + 4096


def _aligned_bytes(layout: Layout) -> int:
    return -(-layout.block_bytes // _ALIGNMENT) * _ALIGNMENT


def _share_temporaries(recorder: _Recorder, kept: Container[int]) -> tuple[dict[int, int], int]:
    """An offset for each temporary block, such that those in use at one time do not overlap, and the bytes of all."""
    used = [{words[at] for at in in_blocks if words[at] not in kept} for _, words, in_blocks in recorder.launches]
    if not any(used):
        return {}, 0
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


def _pieces(recorder: _Recorder) -> list[tuple["Words[int]", int]]:
    """The launches as the pool reads them, in pieces short enough to stop between, each with its work."""
    pieces: list[list[int]] = []
    works: list[int] = []
    for launch, arguments, _ in recorder.launches:
        step = max(4 * launch.workers, launch.tasks * WORK_BETWEEN_CHECKPOINTS // max(launch.work, 1))
        for start in range(0, launch.tasks, step):
            if not works or works[-1] >= WORK_BETWEEN_CHECKPOINTS // 2:
                pieces.append([])
                works.append(0)
            end = min(start + step, launch.tasks)
            helpers = launch.workers - 1 and shared_pool().recruit(min(launch.workers, end - start) - 1)
            pieces[-1] += [launch.address, start, end, helpers, len(launch.arguments), *arguments]
            works[-1] += launch.work * (end - start) // launch.tasks
    return [(Words("q", [*words, 0]), work) for words, work in zip(pieces, works, strict=True)]
