"""Running tapes in a row. A run allocates its results and one workspace, and hands the pool the whole list.

Values are numbered: first those from outside, which are a run's inputs and then the constants, and after them each
tape's results in turn.
"""

import bisect
import itertools
import math
import struct
from array import array as Words
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tensorpost_kernels.runtime.repeats import picker
from tensorpost_tensors import buffers
from tensorpost_tensors.dtypes import Array

from .pool import MAX_HELPERS
from .stand_ins import BYTE, Layout
from .tape import WORK_BETWEEN_CHECKPOINTS, WORK_WORTH_WAKING_FOR, Derivation, Tape, play

_LEAST_WORKSPACE_BYTES = 65_536  # large enough to come from the pool, and so to start on a page
_NO_WORKSPACE = buffers.empty((0,), BYTE)


class Flow(NamedTuple):
    """The values that each tape reads, and those that a run gives, which are in C order."""

    reads: Sequence[Sequence[int]]
    gives: Sequence[int]
    inputs: int
    constants: Sequence[Array] = ()
    derive: Callable[[int, Derivation], Array] | None = None
    """Makes a form of the constant at this place."""


class Splice:
    """Where each block of each tape lies. It holds for tapes of any size and the same `form`.

    A block is an input, a constant, a result, or a slot of the workspace. Blocks that are never in use together share
    a slot, which is as large as the largest of them. `places` has two words for each block of each tape: the number of
    an array, and that of a slot, with slot 0 standing for the array's start.
    """

    def __init__(self, flow: Flow, tapes: Sequence[Tape]) -> None:
        self.fixed = list(flow.constants)
        outside = flow.inputs + len(self.fixed)
        # Blocks from outside have negative numbers here, and the tapes' own count up from 0.
        homes = [~number for number in range(outside)]
        blocks_of: list[list[int]] = []
        owners: list[tuple[int, int]] = []
        for step, (tape, reads) in enumerate(zip(tapes, flow.reads, strict=True)):
            blocks = [homes[value] for value in reads]
            for source, derivation in tape.derived:
                assert flow.derive
                blocks.append(~(flow.inputs + len(self.fixed)))
                self.fixed.append(flow.derive(~blocks[source] - flow.inputs, derivation))
            blocks += range(len(owners), len(owners) + len(tape.own_bytes))
            owners += [(step, index) for index in range(len(tape.own_bytes))]
            homes += [blocks[home] for home in tape.homes]
            blocks_of.append(blocks)

        kept = list(dict.fromkeys(homes[value] for value in flow.gives if homes[value] >= 0))
        self.allocations = [owners[block] for block in kept]
        # A run's arrays are the inputs, the allocations, the workspace, and then those that are fixed.
        workspace = flow.inputs + len(kept)
        places = {~number: (number, 0) for number in range(flow.inputs)}
        places |= {block: (flow.inputs + number, 0) for number, block in enumerate(kept)}
        places |= {~(flow.inputs + number): (workspace + 1 + number, 0) for number in range(len(self.fixed))}
        slots = _share_slots(blocks_of, [size for tape in tapes for size in tape.own_bytes], set(kept))
        places |= {block: (workspace, number) for number, slot in enumerate(slots, 1) for block in slot}
        self.slots = [picker(slot) for slot in slots]
        self.places = Words("q", [word for blocks in blocks_of for block in blocks for word in places[block]])
        self.starts = [0, *itertools.accumulate(2 * len(blocks) for blocks in blocks_of)][:-1]
        self.results = [places[homes[value]][0] for value in flow.gives]
        self.fixed_objects = _objects(self.fixed)
        self.nbytes = 16 * len(self.places) + 4096


def _share_slots(blocks_of: Sequence[Sequence[int]], sizes: Sequence[int], kept: set[int]) -> list[list[int]]:
    """Each block takes the smallest free slot that holds it, or else the largest free one, or else a new one."""
    last_use = {block: step for step, blocks in enumerate(blocks_of) for block in blocks}
    slots: list[list[int]] = []
    free: list[tuple[int, int]] = []  # each slot's size and number, in order
    taken: dict[int, tuple[int, int]] = {}
    for step, blocks in enumerate(blocks_of):
        own = {block for block in blocks if block >= 0} - kept
        for block in sorted(own - taken.keys(), key=lambda block: -sizes[block]):
            if not free:
                free.append((0, len(slots)))
                slots.append([])
            size, number = free.pop(min(bisect.bisect_left(free, (sizes[block], 0)), len(free) - 1))
            slots[number].append(block)
            taken[block] = max(size, sizes[block]), number
        for block in own:
            if last_use[block] == step:
                bisect.insort(free, taken.pop(block))
    return slots


def _objects(arrays: Sequence[object]) -> bytes:
    return struct.pack(f"{len(arrays)}P", *map(id, arrays))


class Replay:
    """Tapes of certain sizes, ready to run. `results` are the layouts of the values that the flow gives."""

    def __init__(self, splice: Splice, tapes: Sequence[Tape], results: Sequence[Layout]) -> None:
        # It keeps no tape, since the garbage collector has to walk all that a size keeps.
        distinct = set(tapes)
        self._splice, self._memory = splice, [tape.memory for tape in distinct]
        self.nbytes = sum([tape.nbytes for tape in distinct]) + 24 * len(tapes) + splice.nbytes
        sizes = [size for tape in tapes for size in tape.own_bytes]
        self._offsets = Words("q", itertools.accumulate([0, *[max(slot(sizes)) for slot in splice.slots]], initial=0))
        self.workspace_bytes = self._offsets[-1]
        kept = [tapes[step].allocations[index] for step, index in splice.allocations]
        self._allocations = [(layout.shape, layout.dtype) for layout in kept]
        self._fixed, self._fixed_objects = splice.fixed, splice.fixed_objects
        if self.workspace_bytes:
            self._allocations.append(((max(self.workspace_bytes, _LEAST_WORKSPACE_BYTES),), BYTE))
        else:
            self._fixed = [_NO_WORKSPACE, *splice.fixed]
            self._fixed_objects = _objects(self._fixed)
        self._results = list(zip(splice.results, results, strict=True))
        self._pieces = [tape.pieces for tape in tapes]
        self._head = splice.places.buffer_info()[0], self._offsets.buffer_info()[0]
        self._helpers = MAX_HELPERS * (sum([tape.work for tape in tapes]) >= WORK_WORTH_WAKING_FOR)
        self._segments = self._cut(zip(self._pieces, splice.starts, strict=True))

    @property
    def allocated_bytes(self) -> int:
        return sum([math.prod(shape) * dtype.itemsize for shape, dtype in self._allocations])

    def _cut(self, tapes: Iterable[tuple[Iterable[tuple[int, int]], int]]) -> list[bytes]:
        """Segments short enough to stop between.

        Each has the addresses of the places and of the slots' offsets, the most helpers to ask, and a number of pieces.
        Then comes each piece's address, and where the places of its tape start.
        """
        segments: list[list[int]] = [[]]
        segment, done = segments[0], 0
        for pieces, start in tapes:
            for address, work in pieces:
                if done >= WORK_BETWEEN_CHECKPOINTS:
                    segments.append(segment := [])
                    done = 0
                segment += address, start
                done += work
        head = *self._head, self._helpers
        return [struct.pack(f"{4 + len(words)}q", *head, len(words) // 2, *words) for words in segments]

    def __call__(self, inputs: list[Array], lap: Callable[[int], None] | None = None) -> list[Array]:
        """`inputs` are in C order. `lap` is told the number of each tape as it ends."""
        arrays = inputs + [buffers.empty(*allocation) for allocation in self._allocations]
        objects = _objects(arrays) + self._fixed_objects
        if lap is None:
            for segment in self._segments:
                play(segment, objects)
        else:
            for number, step in enumerate(zip(self._pieces, self._splice.starts, strict=True)):
                for segment in self._cut([step]):
                    play(segment, objects)
                lap(number)
        arrays += self._fixed
        return [_result(arrays[number], layout) for number, layout in self._results]


def _result(block: Array, layout: Layout) -> Array:
    if block.shape == layout.shape and block.dtype == layout.dtype:
        return block
    start = layout.offset // layout.dtype.itemsize
    return block.reshape(-1).view(layout.dtype)[start : start + math.prod(layout.shape)].reshape(layout.shape)


def alone(tape: Tape, inputs: int) -> Replay:
    """One tape by itself."""
    flow = Flow([range(inputs)], range(inputs, inputs + len(tape.results)), inputs)
    return Replay(Splice(flow, [tape]), [tape], tape.results)
