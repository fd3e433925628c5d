"""A region of a program as fused groups, whose tapes run in a row with all inner values in one workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import eq
from typing import Any, NamedTuple

from tensorpost_kernels.codegen.formulas import FORMULAS
from tensorpost_kernels.codegen.fusion import Trait, group_nodes
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.wiring import Link, Wiring, at_node
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_kernels.runtime.locks import Lock
from tensorpost_kernels.runtime.repeats import Filling, Picker, Shared, picker, propagate
from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import Spec, size, sizes
from tensorpost_tensors.dtypes import NUMPY, Array

from ..regions import Buffers, Lap, Lifetimes, Outline, Region
from .backend import JIT
from .groups import BUILDERS, Group, Packing
from .runtime.copying import contiguous
from .runtime.replay import Flow, Replay, Splice
from .runtime.tape import Derivation, Layout, Tape, is_finite

_KEPT_VARIANTS = 8


@dataclass(frozen=True, eq=False)
class _Kind:
    """How a group's calls are wired, with its values numbered from 0, and which of the first's inputs are fixed."""

    wirings: list[tuple[Wiring, Wiring]]
    takes: list[int]
    gives: list[int]
    constant_ports: list[str]


class _Kernel:
    """A group at certain sizes. All groups of one kind with the same calls share it."""

    def __init__(self, key: tuple[Any, ...]) -> None:
        self.kind: _Kind = key[0]
        links = [Link(call, *wiring) for call, wiring in zip(key[1:], self.kind.wirings, strict=True)]
        written = {name: spec for link in links for name, spec in link.named(link.call.outputs).items()}
        self.group = Group(links, {name: written[name] for name in self.kind.gives}, in_program=True)

    @cached
    def packings(self) -> dict[str, Packing]:
        call = self.group.call
        packs = BUILDERS[call.operator].packs
        return {port: packs[port](call.inputs[port], call) for port in self.kind.constant_ports if port in packs}

    @cached
    def needs(self) -> tuple[list[int], int]:
        spared = sum(packing.spared_bytes for packing in self.packings.values())
        return [size(spec.nbytes) for spec in self.group.gives.values()], self.group.scratch_bytes() - spared


# These are shared among regions, since a node on another back end may cut a model into a region for each layer.
_kinds: Shared[str, _Kind] = Shared()
_kernels: Shared[tuple[Any, ...], _Kernel] = Shared()
_tapes: Shared[tuple[Any, ...], Tape] = Shared()


class _Step(NamedTuple):
    places: list[int]
    kind: _Kind
    takes: list[str]
    gives: list[str]


class _Check(NamedTuple):
    place: int
    port: str
    name: str


class _Fused:
    """An outline cut into groups. It holds for all sizes at which the calls have the same traits."""

    def __init__(self, region: Region, groups: list[list[int]]) -> None:
        outline = region.outline  # which keeps this, so a reference back would delay freeing the weights
        self.checks = [
            _Check(place, port, node.inputs[port])
            for place, (node, call) in enumerate(zip(outline.nodes, region.calls, strict=True))
            for port in BUILDERS[call.operator].checks.keys() & node.inputs.keys()
        ]
        self.gives = list(dict.fromkeys([*outline.gives, *(check.name for check in self.checks)]))
        self._readers: dict[str, set[int]] = {name: {-1} for name in self.gives}
        for place, node in enumerate(outline.nodes):
            for name in node.reads:
                self._readers.setdefault(name, set()).add(place)
        self._fixed = set(outline.fixed)
        self.steps = [step for places in groups for step in self._steps(places, region)]
        self.groups = [step.places for step in self.steps]
        self.kinds = [step.kind for step in self.steps]
        self.keys = [picker([at, *(len(self.steps) + p for p in step.places)]) for at, step in enumerate(self.steps)]
        self.lifetimes = Lifetimes([(step.takes, step.gives) for step in self.steps], self.gives)
        self.recording: _Recording | None = None
        self.lock = Lock()

    def _steps(self, places: list[int], region: Region) -> list[_Step]:
        nodes = [region.outline.nodes[place] for place in places]
        names = list(dict.fromkeys(name for node in nodes for name in (*node.reads, *node.writes)))
        written = [name for node in nodes for name in node.writes]
        takes = [name for name in names if name not in written]
        gives = [name for name in written if len(nodes) == 1 or not self._readers.get(name, set()).issubset(places)]
        numbers = {name: number for number, name in enumerate(names)}
        kind = _Kind(
            [(_numbered(node.inputs, numbers), _numbered(node.outputs, numbers)) for node in nodes],
            [numbers[name] for name in takes],
            [numbers[name] for name in gives],
            [port for port, name in nodes[0].inputs.items() if isinstance(name, str) and name in self._fixed],
        )
        kind = _kinds.get(repr(kind), lambda _: kind)
        if len(places) == 1 or _Kernel((kind, *(region.calls[place] for place in places))).group.may_be_compiled():
            return [_Step(places, kind, takes, gives)]
        return [step for place in places for step in self._steps([place], region)]  # which gives the same bits


def _numbered(wiring: Wiring, numbers: dict[str, int]) -> Wiring:
    return {
        port: [numbers[name] for name in names] if isinstance(names, list) else numbers[names]
        for port, names in wiring.items()
    }


class _Recording:
    """What turns the kernels of a `_Fused`, at any size, into a replay. Making one needs the constants' values."""

    def __init__(self, fused: _Fused, region: Region) -> None:
        outline, calls, _ = region
        store, names = outline.constants, outline.fixed
        written = [name for step in fused.steps for name in step.gives]
        numbers = {name: number for number, name in enumerate([*outline.takes, *outline.fixed, *written])}
        # Last come steps that put each result in C order.
        reads = [[numbers[name] for name in step.takes] for step in fused.steps] + [[numbers[n]] for n in fused.gives]
        constants = [store.derive(name, "in C order", contiguous) for name in names]

        def derive(place: int, derivation: Derivation) -> Array:
            return store.derive(names[place], derivation, lambda _: derivation(constants[place]))

        gives = range(len(numbers), len(numbers) + len(fused.gives))
        self._flow = Flow(reads, gives, len(outline.takes), constants, derive)
        self._keys: list[Picker] = [picker([at, *(len(reads) + v for v in each)]) for at, each in enumerate(reads)]
        asked = {
            node.inputs.get(BUILDERS[call.operator].asks_finite or "")
            for node, call in zip(outline.nodes, calls, strict=True)
        }
        finite = {name for name in names if name in asked and store.derive(name, "finite", is_finite)}
        self._constants = [
            Layout.whole(array.shape, array.dtype, "finite constant" if name in finite else "constant")
            for name, array in zip(outline.fixed, constants, strict=True)
        ]
        self._splices: BoundedCache[Splice] = BoundedCache(_KEPT_VARIANTS)

    def replay(self, kernels: Sequence[_Kernel], takes: Sequence[Spec]) -> Replay:
        inputs = [Layout.whole(sizes(spec.shape), NUMPY[spec.dtype]) for spec in takes]
        count = len(self._flow.gives)
        known: list[Any] = [*kernels, *[None] * count, *inputs, *self._constants]
        outcomes = _tapes.lookup(_record)
        tapes = propagate(known, self._keys, outcomes)
        # Slots are shared out by size, so sizes of another order get their own splice.
        order = max(max(tape.own_bytes) for tape in outcomes.values()).bit_length() // 2
        key = order, *[tape.form for tape in tapes]
        splice = self._splices.get(key, lambda: Splice(self._flow, tapes))
        return Replay(splice, tapes, known[len(known) - count :])


def _record(key: tuple[Any, ...]) -> Tape:
    checkpoint()
    kernel, *layouts = key
    if kernel is None:
        return Tape(lambda arrays: [contiguous(arrays[0])], layouts)
    tape: Tape = kernel.group.record(dict(zip(kernel.kind.takes, layouts, strict=True)))
    return tape


def _trait(call: Call) -> Trait:
    return Trait.of(call, takes_followers=BUILDERS[call.operator].takes_followers(call))


def _variants(outline: Outline) -> BoundedCache[_Fused]:
    return BoundedCache(_KEPT_VARIANTS)


class Lowered:
    """A region at certain sizes."""

    def __init__(self, region: Region) -> None:
        self._region = region
        outline, calls, _ = region
        traits = list(map(Filling(_trait).__getitem__, calls))
        shape_of = Filling[Call, object](lambda call: call.results[0].shape if call.operator in FORMULAS else call)
        shapes = list(map(shape_of.__getitem__, calls))
        same_shape = list(map(eq, shapes, shapes[1:]))
        self._fused = fused = outline.note(_variants).get(
            (*traits, *same_shape), lambda: _Fused(region, group_nodes(outline.nodes, traits, same_shape))
        )
        known, kernels = [*fused.kinds, *calls], _kernels.lookup(_Kernel)
        self._kernels = [kernels[key(known)] for key in fused.keys]
        self._replay: Replay | None = None

    @property
    def groups(self) -> list[list[int]]:
        return self._fused.groups

    @property
    def weights_bytes(self) -> int:
        nodes = (self._region.outline.nodes[places[0]] for places in self.groups)
        packed = {
            node.inputs[port]: packing.kept_bytes
            for node, kernel in zip(nodes, self._kernels, strict=True)
            for port, packing in kernel.packings.items()
        }
        return sum(packed.values())

    @cached
    def peak_bytes(self) -> int:
        return self._fused.lifetimes.peak([kernel.needs for kernel in self._kernels])

    @property
    def nbytes(self) -> int:
        return 8 * len(self._kernels) + (self._replay.nbytes if self._replay else 0)

    @property
    def instant(self) -> bool:
        return self._replay is not None

    def warm(self) -> None:
        if self._replay is not None:
            return
        fused = self._fused
        with fused.lock:  # so that runs which come together record once
            if self._replay is None:
                fused.recording = fused.recording or _Recording(fused, self._region)
                self._replay = fused.recording.replay(self._kernels, self._region.takes)

    def run(self, inputs: Buffers, lap: Lap | None = None) -> Buffers:
        assert self._replay
        (outline, calls, _), last = self._region, len(self._kernels) - 1
        # The steps that put results in C order count as part of the last group.
        results = self._replay(
            [contiguous(inputs[name]) for name in outline.takes], lap and (lambda step: lap(min(step, last)))
        )
        values = dict(zip(self._fused.gives, results, strict=True))
        for place, port, name in self._fused.checks:
            with at_node(outline.nodes[place].index, outline.nodes[place].name):
                BUILDERS[calls[place].operator].checks[port](calls[place], values[name])
        return {name: values[name] for name in outline.gives} if self._fused.checks else values


JIT.lowering = Lowered
