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
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_kernels.runtime.repeats import token
from tensorpost_tensors import buffers
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import NUMPY, Array, DType, convert

from .pool import MAX_HELPERS, address_of, shared_pool
from .stand_ins import BYTE, CONSTANT_ROLES, Layout, StandIn, first_of, layout_of, offset_of, stand_in

T = TypeVar("T")

WORK_BETWEEN_CHECKPOINTS = 3 * 10**8  # some tens of milliseconds
WORK_WORTH_WAKING_FOR = 10**6
_ALIGNMENT = 64
_NO_BLOCK = -1  # an offset from it is a plain number, or an address


class Launch(NamedTuple):
    """A compiled kernel and its arguments. Each of those is two words: a block, and an offset in it."""

    address: int
    tasks: int
    work: int
    workers: int
    words: "Words[int]"


class Cut(NamedTuple):
    """How a tape's one launch, which had this `size`, goes `at` another: its tasks, and its first arguments.

    `lay` gives a result's layout from its shape and dtype.
    """

    size: object
    at: Callable[[Any], tuple[Any, Sequence[int]]]
    lay: Callable[[Any, np.dtype[Any]], Layout]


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
        self.launches: list[Launch] = []
        self.in_blocks: list[list[int]] = []  # for each launch, the places of the words that name a block
        self.cut: Cut | None = None
        self.tables: dict[int, Array] = {}  # which must outlive the tape's addresses of them

    def stand_in(self, layout: Layout) -> Array:
        self.blocks.append(layout)
        return stand_in(layout, len(self.blocks) - 1)

    def add(self, address: int, tasks: int, work: int, workers: int, arguments: Sequence[int | Array]) -> None:
        words, in_blocks = [_NO_BLOCK] * (2 * len(arguments)), []
        words[1::2] = arguments  # type: ignore[assignment]
        for at in [at for at in range(1, len(words), 2) if type(words[at]) is not int]:
            argument: Any = words[at]
            if type(first := first_of(argument)) is StandIn:
                assert hasattr(first, "block"), "NumPy computed from a stand-in, and a replay would not"
                words[at - 1], words[at] = first.block, offset_of(argument, first)
                in_blocks.append(at - 1)
            else:
                words[at], self.tables[id(first)] = address_of(argument), first
        self.launches.append(Launch(address, tasks, work, workers, Words("q", words)))
        self.in_blocks.append(in_blocks)


_recorder: ContextVar[_Recorder | None] = ContextVar("recorder", default=None)


@contextmanager
def _recording_with(recorder: _Recorder | None) -> Iterator[None]:
    before = _recorder.set(recorder)
    try:
        yield
    finally:
        _recorder.reset(before)


def is_recording() -> bool:
    return _recorder.get() is not None


def empty(shape: Any, dtype: DType = "float32") -> Array:
    """A new array for kernels to fill: a stand-in while recording."""
    if recorder := _recorder.get():
        return recorder.stand_in(Layout.whole(tuple(shape), NUMPY[dtype]))
    return buffers.empty(sizes(shape), NUMPY[dtype])


def submit(address: int, tasks: int, work: int, workers: int, arguments: Sequence[int | Array]) -> None:
    """Record a launch, or run it if nothing is being recorded. An array stands for its address."""
    recorder = _recorder.get() or _Recorder()
    recorder.add(address, tasks, work, workers, arguments)
    if not is_recording():
        helpers = MAX_HELPERS * (work >= WORK_WORTH_WAKING_FOR)
        for words, _ in _pieces(recorder.launches):
            play(struct.pack("6q", 0, 0, helpers, 1, words.buffer_info()[0], 0), b"")


def suits_other_sizes(
    size: T, at: Callable[[T], tuple[Any, Sequence[int]]], lay: Callable[[Any, np.dtype[Any]], Layout] = Layout.whole
) -> None:
    """Say that the last launch does for other sizes too. The arguments are those of a `Cut`."""
    if recorder := _recorder.get():
        recorder.cut = Cut(size, at, lay)


def play(segment: bytes, arrays: bytes) -> None:
    checkpoint()
    pool = shared_pool()
    pool.play(segment, arrays, pool.mailboxes)


def is_constant(array: Array) -> bool:
    """Whether an input of the kernel that is being recorded, or a view of one, is a program's constant."""
    return type(first := first_of(array)) is StandIn and first.layout.role in CONSTANT_ROLES


def is_known_finite(array: Array) -> bool:
    """Whether such an input is a constant with no NaN or infinity. That is looked at only for `asks_finite`."""
    return type(first := first_of(array)) is StandIn and first.layout.role == "finite constant"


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


@dataclass(eq=False)
class Tape:
    """Launches, ready to be replayed.

    Its blocks are numbered: the inputs, the `derived` forms, the `allocations` that hold results, and last one block
    for all its temporaries. `homes` has the block of each of the `results`, and `own_bytes` the sizes of the last two
    sorts. Each of its `pieces` is the address of some launches, and their work. `memory` holds what addresses point to.
    """

    results: Sequence[Layout]
    homes: tuple[int, ...]
    derived: tuple[tuple[int, Derivation], ...]
    form: object
    allocations: Sequence[Layout]
    own_bytes: tuple[int, ...]
    pieces: tuple[tuple[int, int], ...]
    work: int
    memory: tuple[Any, ...]
    nbytes: int
    cut: Cut | None = None

    def relaunched(
        self, tasks: int, work: int, workers: int, numbers: Sequence[int], results: list[Layout], temporary_bytes: int
    ) -> "Tape":
        """One with a `cut`, changed. The `numbers` replace its arguments from the second on."""
        words = self.memory[0][:]
        words[2], words[3] = tasks, _helpers(workers, tasks)
        words[8 : 8 + 2 * len(numbers) : 2] = Words("q", numbers)
        own_bytes = (*[aligned(layout.block_bytes) for layout in results], aligned(temporary_bytes))
        pieces, memory = ((words.buffer_info()[0], work),), (words, *self.memory[1:])
        return Tape(results, self.homes, self.derived, self.form, results, own_bytes, pieces, work, memory, self.nbytes)


def view(result: Layout) -> Tape:
    """A tape that launches nothing: its one result lies in the block of its one input."""
    return Tape([result], (0,), (), None, (), (0,), (), 0, (), 0)


def record(build: Callable[[list[Array]], Sequence[Array]], inputs: Sequence[Layout]) -> Tape:
    """What `build` launches for inputs that lie like this."""
    before = _recorder.set(recorder := _Recorder())
    try:
        results = build(list(map(recorder.stand_in, inputs)))
    finally:
        _recorder.reset(before)
    results = [each if each.size else recorder.stand_in(Layout.whole(each.shape, each.dtype)) for each in results]
    homes = [first_of(result).block for result in results]
    given = [*range(len(inputs)), *recorder.derived]
    numbers = {block: number for number, block in enumerate(dict.fromkeys(given + homes))}
    offsets, temporary_bytes = _share_temporaries(recorder, numbers)
    for launch, in_blocks in zip(recorder.launches, recorder.in_blocks, strict=True):
        for at in in_blocks:
            launch.words[at + 1] += offsets.get(launch.words[at], 0)
            launch.words[at] = numbers.get(launch.words[at], len(numbers))
    form = tuple(map(numbers.__getitem__, homes)), tuple(recorder.derived.values())
    allocations = [recorder.blocks[block] for block in list(numbers)[len(given) :]]
    pieces, tables = _pieces(recorder.launches), recorder.tables.values()
    total = sum([launch.work for launch in recorder.launches])
    return Tape(
        list(map(layout_of, results)),
        *form,
        token(form),
        allocations,
        own_bytes=(*[aligned(layout.block_bytes) for layout in allocations], temporary_bytes),
        pieces=tuple([(words.buffer_info()[0], work) for words, work in pieces]),
        work=total,
        memory=(*[words for words, _ in pieces], *tables),
        nbytes=2048 + sum([8 * len(words) for words, _ in pieces]) + sum([table.nbytes for table in tables]),
        cut=recorder.cut if len(recorder.launches) == 1 and total <= WORK_BETWEEN_CHECKPOINTS else None,
    )


def aligned(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT


def _share_temporaries(recorder: _Recorder, kept: Container[int]) -> tuple[dict[int, int], int]:
    """An offset for each temporary block, such that those in use at one time do not overlap, and the bytes of all."""
    used = [
        {launch.words[at] for at in in_blocks if launch.words[at] not in kept}
        for launch, in_blocks in zip(recorder.launches, recorder.in_blocks, strict=True)
    ]
    if not any(used):
        return {}, 0
    last_use = {block: step for step, blocks in enumerate(used) for block in blocks}
    offsets: dict[int, int] = {}
    live: list[tuple[int, int, int]] = []  # start, end and block, in order
    total = 0
    for step, blocks in enumerate(used):
        live = [span for span in live if last_use[span[2]] >= step]
        for block in sorted(blocks - offsets.keys()):
            length, start = aligned(recorder.blocks[block].block_bytes), 0
            for taken_from, taken_to, _ in live:
                if start + length <= taken_from:
                    break
                start = taken_to
            bisect.insort(live, (start, start + length, block))
            offsets[block], total = start, max(total, start + length)
    return offsets, total


def _pieces(launches: Sequence[Launch]) -> list[tuple["Words[int]", int]]:
    """The launches as the pool reads them, in pieces short enough to stop between, each with its work."""
    pieces: list[Words[int]] = []
    works: list[int] = []
    for address, tasks, work, workers, words in launches:
        step = max(4 * workers, tasks * WORK_BETWEEN_CHECKPOINTS // (work or 1))
        for start in range(0, tasks, step):
            if not works or works[-1] >= WORK_BETWEEN_CHECKPOINTS // 2:
                pieces.append(Words("q", [0]))
                works.append(0)
            end = min(start + step, tasks)
            helpers = _helpers(workers, end - start)
            pieces[-1][-1:-1] = Words("q", [address, start, end, helpers, len(words) // 2]) + words
            works[-1] += work * (end - start) // tasks
    return list(zip(pieces, works, strict=True))


def _helpers(workers: int, tasks: int) -> int:
    return workers - 1 and shared_pool().recruit(min(workers, tasks) - 1)
