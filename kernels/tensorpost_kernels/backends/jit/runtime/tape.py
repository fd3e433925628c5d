"""Recording the kernels of a call once, and replaying them with no Python in between.

What a call launches depends only on shapes, and working it out takes longer than many kernels do: the more so because
each kernel leaves the interpreter's caches cold. So the Python runs once, on stand-ins that have shapes and strides but
no data. A replay allocates the results and one workspace, and hands the pool the whole list.
"""

import bisect
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_tensors import buffers
from tensorpost_tensors.dims import Spec, sizes
from tensorpost_tensors.dtypes import NUMPY, Array, DType

from .pool import shared_pool

_WORK_BETWEEN_CHECKPOINTS = 3 * 10**8  # some tens of milliseconds
_WORK_WORTH_WAKING_FOR = 10**6
_ALIGNMENT = 64
_BYTE = np.dtype(np.uint8)


class Launch(NamedTuple):
    """A compiled kernel, and its arguments: numbers, and arrays that stand for their addresses."""

    address: int
    tasks: int
    work: int
    workers: int
    arguments: Sequence[int | Array]


class _Place(NamedTuple):
    """A number of bytes into a block. Block 0 starts at address 0, so it also serves for plain numbers."""

    block: int
    offset: int


class _StandIn(np.ndarray):
    """Read-only, and never read. Only the array that owns the memory has a `block`."""

    block: int


class _Recorder:
    def __init__(self) -> None:
        self.blocks: list[tuple[tuple[int, ...], np.dtype[Any]]] = [((), _BYTE)]
        self.launches: list[tuple[Launch, list[_Place]]] = []
        self.fixed: list[Array] = []  # tables and constants, which must outlive the tape's addresses of them

    def stand_in(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        array = _StandIn(shape, dtype)
        array.block, array.flags.writeable = len(self.blocks), False
        self.blocks.append((shape, dtype))
        return array

    def locate(self, argument: int | Array) -> _Place:
        if isinstance(argument, int):
            return _Place(0, argument)
        owner = argument
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if hasattr(owner, "block"):
            return _Place(owner.block, argument.ctypes.data - owner.ctypes.data)
        assert not isinstance(owner, _StandIn), "NumPy computed from a stand-in, and a replay would not"
        self.fixed.append(argument)
        return _Place(0, argument.ctypes.data)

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


def at_once(make: Callable[[], Any]) -> Any:
    """Do something now, on real arrays, even amid a recording."""
    with _recording_with(None):
        return make()


def is_recording() -> bool:
    return _recorder.get() is not None


def empty(shape: Iterable[Any], dtype: DType = "float32") -> Array:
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
    _play(_segments(recorder, {0: _Place(0, 0)}), [])


class Tape:
    """What `build` launches for inputs like `specs`. It gets and returns arrays in C order, by name."""

    def __init__(self, build: Callable[[dict[Any, Array]], Mapping[Any, Array]], specs: Mapping[Any, Spec]) -> None:
        recorder = _Recorder()
        with _recording_with(recorder):
            results = build({name: empty(spec.shape, spec.dtype) for name, spec in specs.items()})
        self._fixed = recorder.fixed
        places = {name: recorder.locate(result) for name, result in results.items()}
        # A replay's blocks are: none, the inputs, those that hold results, and last the workspace for all others.
        kept = list(dict.fromkeys([*range(len(specs) + 1), *(place.block for place in places.values())]))
        self._allocations = [recorder.blocks[block] for block in kept[len(specs) + 1 :]]
        moved = {block: _Place(index, 0) for index, block in enumerate(kept)}
        offsets, workspace_bytes = _share_workspace(recorder, set(kept))
        if offsets:  # large enough to come from the pool, and so to start on a page
            self._allocations.append(((max(workspace_bytes, 65_536),), _BYTE))
        self._segments = _segments(recorder, moved | {block: _Place(len(kept), at) for block, at in offsets.items()})
        self._results = {
            name: _viewer(results[name], recorder.blocks[block], moved[block].block - 1, offset)
            for name, (block, offset) in places.items()
        }
        self.nbytes = sum(array.nbytes for array in self._fixed) + sum(map(len, self._segments)) + 4096

    def __call__(self, inputs: list[Array]) -> dict[Any, Array]:
        """`inputs` are in the order of `specs`."""
        blocks = inputs + [buffers.empty(*allocation) for allocation in self._allocations]
        _play(self._segments, blocks)
        return {name: view(blocks) for name, view in self._results.items()}


def _viewer(result: Array, block: tuple[Any, ...], index: int, offset: int) -> Callable[[list[Array]], Array]:
    """How to find a result among a replay's blocks."""
    shape, dtype = result.shape, result.dtype
    if index < 0:  # a constant, or a view of one
        return lambda blocks: result
    if (shape, dtype) == block:
        return lambda blocks: blocks[index]
    start = offset // dtype.itemsize
    return lambda blocks: blocks[index].reshape(-1)[start : start + math.prod(shape)].reshape(shape)


def _share_workspace(recorder: _Recorder, kept: set[int]) -> tuple[dict[int, int], int]:
    """An offset for each temporary block, such that those in use at one time do not overlap, and the bytes of all."""
    last_use = {place.block: step for step, (_, places) in enumerate(recorder.launches) for place in places}
    offsets: dict[int, int] = {}
    live: list[tuple[int, int, int]] = []  # start, end and block, in order
    total = 0
    for step, (_, places) in enumerate(recorder.launches):
        live = [span for span in live if last_use[span[2]] >= step]
        for block in sorted(
            {place.block for place in places if place.block not in kept and place.block not in offsets}
        ):
            shape, dtype = recorder.blocks[block]
            length, start = -(-max(1, math.prod(shape) * dtype.itemsize) // _ALIGNMENT) * _ALIGNMENT, 0
            for taken_from, taken_to, _ in live:
                if start + length <= taken_from:
                    break
                start = taken_to
            bisect.insort(live, (start, start + length, block))
            offsets[block], total = start, max(total, start + length)
    return offsets, total


def _segments(recorder: _Recorder, moved: Mapping[int, _Place]) -> list[bytes]:
    """The launches as the pool reads them, in pieces short enough to stop between. A long launch is cut up too."""
    segments: list[list[int]] = [[]]
    work, is_alone = 0, sum(launch.work for launch, _ in recorder.launches) < _WORK_WORTH_WAKING_FOR
    for launch, places in recorder.launches:
        words = [word for block, offset in places for word in (moved[block].block, moved[block].offset + offset)]
        step = max(4 * launch.workers, launch.tasks * _WORK_BETWEEN_CHECKPOINTS // max(launch.work, 1))
        for start in range(0, launch.tasks, step):
            if work >= _WORK_BETWEEN_CHECKPOINTS:
                segments, work = [*segments, []], 0
            end = min(start + step, launch.tasks)
            helpers = 0 if is_alone else shared_pool().recruit(min(launch.workers, end - start) - 1)
            segments[-1] += [launch.address, start, end, helpers, len(places), *words]
            work += launch.work * (end - start) // launch.tasks
    return [struct.pack(f"{len(words) + 1}q", *words, 0) for words in segments]


def _play(segments: list[bytes], blocks: list[Array]) -> None:
    pool, arrays = shared_pool(), struct.pack(f"{len(blocks) + 1}P", 0, *map(id, blocks))
    for segment in segments:
        checkpoint()
        pool.play(segment, arrays, pool.mailboxes)
