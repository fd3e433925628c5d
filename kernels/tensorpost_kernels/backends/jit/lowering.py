"""A region of a program as one row of tapes, with all its inner values in one workspace."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from operator import eq

from tensorpost_kernels.codegen.fusion import group_nodes, trait_of
from tensorpost_kernels.core.wiring import at_node
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_kernels.runtime.locks import Lock
from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import size, sizes
from tensorpost_tensors.dtypes import NUMPY, Array

from ..regions import Buffers, Lap, Outline, Region
from .backend import JIT
from .fusing import Fused
from .groups import BUILDERS
from .growing import Growth, Room, growths_in
from .runtime.copying import contiguous
from .runtime.replay import Flow, Replay, Splice
from .runtime.stand_ins import Layout
from .runtime.tape import Derivation, is_finite
from .taping import MustRecord, Taper

_KEPT_VARIANTS = 8


class _Recording:
    """What turns the kernels of a `Fused`, at any size, into a replay. Making one needs the constants' values."""

    def __init__(self, fused: Fused, region: Region) -> None:
        outline, calls, _ = region
        store, names = outline.constants, outline.fixed
        written = [name for step in fused.steps for name in step.gives]
        numbers = {name: number for number, name in enumerate([*outline.takes, *outline.fixed, *written])}
        self.growths = growths_in(region)
        in_rooms = {growth.gives for growth in self.growths}
        self.gives = [name for name in fused.gives if name not in in_rooms]
        # Last come steps that put each of those in C order.
        reads = [[numbers[name] for name in step.takes] for step in fused.steps] + [[numbers[n]] for n in self.gives]
        constants = [store.derive(name, "in C order", contiguous) for name in names]

        def derive(place: int, derivation: Derivation) -> Array:
            return store.derive(names[place], derivation, lambda _: derivation(constants[place]))

        gives = range(len(numbers), len(numbers) + len(self.gives))
        self._flow = Flow(reads, gives, len(outline.takes), constants, derive)
        asked = {
            node.inputs.get(BUILDERS[call.operator].asks_finite or "")
            for node, call in zip(outline.nodes, calls, strict=True)
        }
        finite = {name for name in names if name in asked and store.derive(name, "finite", is_finite)}
        layouts = [
            Layout.whole(array.shape, array.dtype, "finite constant" if name in finite else "constant")
            for name, array in zip(names, constants, strict=True)
        ]
        self.taper = Taper(fused, self._flow, layouts)
        self._splices: BoundedCache[Splice] = BoundedCache(_KEPT_VARIANTS)

    def replay(self, region: Region, rooms: Mapping[Growth, Room], *, may_record: bool) -> Replay:
        layouts = {growth.takes: room.layout for growth, room in rooms.items()}
        inputs = [
            layouts.get(name) or Layout.whole(sizes(spec.shape), NUMPY[spec.dtype])
            for name, spec in zip(region.outline.takes, region.takes, strict=True)
        ]
        tapes = self.taper.tapes(region.calls, inputs, may_record=may_record)
        # Slots are shared out by size, so sizes of another order get their own splice.
        order = max([size for tape in set(tapes) for size in tape.own_bytes]).bit_length() // 2
        key = order, *[tape.form for tape in tapes]
        splice = self._splices.get(key, lambda: Splice(self._flow, tapes))
        return Replay(splice, tapes, [tape.results[0] for tape in tapes[len(tapes) - len(self.gives) :]])


@dataclass
class _Variant:
    """What holds for all sizes at which an outline's calls have the same traits."""

    fused: Fused
    recording: _Recording | None = None
    lock: Lock = field(default_factory=Lock)


def _variants(outline: Outline) -> BoundedCache[_Variant]:
    return BoundedCache(_KEPT_VARIANTS)


class Lowered:
    """A region at certain sizes. Once it is warm it lets go of its calls, but for the few that a run needs."""

    def __init__(self, region: Region) -> None:
        self._region: Region | None = region
        self._outline, calls, self._takes = region
        traits, shapes = {}, {}
        for call in dict.fromkeys(calls):
            traits[call] = trait_of(call, takes_followers=BUILDERS[call.operator].takes_followers(call))
            shapes[call] = call.results[0].shape if traits[call].is_elementwise else None
        each_trait, each_shape = [traits[call] for call in calls], [shapes[call] for call in calls]
        same_shape = list(map(eq, each_shape, each_shape[1:]))
        self._variant = self._outline.note(_variants).get(
            (*each_trait, *same_shape),
            lambda: _Variant(Fused(region, group_nodes(region.outline.nodes, each_trait, same_shape))),
        )
        self._fused = self._variant.fused
        self._replay: Replay | None = None
        self._rooms: dict[Growth, Room] = {}
        self._checked = [calls[check.place] for check in self._fused.checks]

    @property
    def groups(self) -> list[list[int]]:
        return self._fused.groups

    @property
    def weights_bytes(self) -> int:
        if (region := self._region) is None:  # they are packed already
            return 0
        outline, calls, _ = region
        packed = {
            outline.nodes[step.places[0]].inputs[port]: packing.kept_bytes
            for step in self._fused.steps
            for port, packing in step.kind.packings(calls[step.places[0]]).items()
        }
        return sum(packed.values())

    @cached
    def peak_bytes(self) -> int:
        """If nothing has to be recorded, the replay is made now and tells it. That spares working out an estimate."""
        region, recording = self._region, self._variant.recording
        if region and recording and not recording.taper.has_just_recorded:
            with suppress(MustRecord):
                self._make_replay(recording, region, may_record=False)
        if region and not self._replay:
            return self._fused.peak_bytes(region.calls)
        assert self._replay
        rooms = sum([room.layout.block_bytes for room in self._rooms.values()])
        return self._replay.allocated_bytes + rooms + sum([size(spec.nbytes) for spec in self._takes])

    @property
    def nbytes(self) -> int:
        return 8 * len(self.groups) + (self._replay.nbytes if self._replay else 0)

    @property
    def instant(self) -> bool:
        return self._replay is not None

    def warm(self) -> None:
        if self._replay is not None:
            return
        variant = self._variant
        with variant.lock:  # so that runs which come together record once
            if region := self._region:
                variant.recording = variant.recording or _Recording(self._fused, region)
                self._make_replay(variant.recording, region, may_record=True)

    def _make_replay(self, recording: _Recording, region: Region, *, may_record: bool) -> None:
        self._rooms = {growth: Room.of(region.calls[growth.place]) for growth in recording.growths}
        self._replay, self._region = recording.replay(region, self._rooms, may_record=may_record), None

    def run(self, inputs: Buffers, lap: Lap | None = None) -> Buffers:
        outline, recording, rooms, last = self._outline, self._variant.recording, self._rooms, len(self.groups) - 1
        assert self._replay and recording
        blocks = {growth.takes: room.around(inputs[growth.takes]) for growth, room in rooms.items()}
        arrays = [blocks[name] if name in blocks else contiguous(inputs[name]) for name in outline.takes]
        # The steps that put results in C order count as part of the last group.
        results = self._replay(arrays, lap and (lambda step: lap(min(step, last))))
        values = dict(zip(recording.gives, results, strict=True))
        values |= {growth.gives: room.result(blocks[growth.takes]) for growth, room in rooms.items()}
        for call, (place, port, name) in zip(self._checked, self._fused.checks, strict=True):
            with at_node(outline.nodes[place].index, outline.nodes[place].name):
                BUILDERS[call.operator].checks[port](call, values[name])
        return {name: values[name] for name in outline.gives} if self._fused.checks else values


JIT.lowering = Lowered
