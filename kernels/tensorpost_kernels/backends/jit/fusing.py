"""A region cut into the groups that each run as one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.wiring import Link, Wiring
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_kernels.runtime.repeats import Repeats, Shared
from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import Spec, size, sizes

from ..regions import Lifetimes, Region
from .groups import BUILDERS, Group, Packing
from .recutting import can_be_recut, recut, rows_in
from .runtime.stand_ins import Layout
from .runtime.tape import Tape, View

_KEPT_TAPES = 8
_KEPT_MODELS = 256


@dataclass(frozen=True, eq=False)
class _Kind:
    """How a group's calls are wired, and which of the first's inputs are fixed.

    Its values are numbered from 0: those that it takes, and then those that it writes.
    """

    wirings: list[tuple[Wiring, Wiring]]
    takes: list[int]
    gives: list[int]
    constant_ports: list[str]


_Models = BoundedCache[tuple[Tape, Sequence[Call]]]
"""Tapes that can be recut. Each is kept with its calls, since its key has the identities of their attributes."""


class SizedGroup:
    """A group at certain sizes. All groups of one kind with the same calls share it, and so its tapes."""

    results = ()

    def __init__(self, key: tuple[Any, ...], models: _Models) -> None:
        self.kind: _Kind = key[0]
        self._models = models
        self._calls: Sequence[Call] = key[1:]
        self._tapes: dict[tuple[Layout, ...], Tape] = {}

    @property
    def group(self) -> Group:
        links = [Link(call, *wiring) for call, wiring in zip(self._calls, self.kind.wirings, strict=True)]
        return Group(links, dict(zip(self.kind.gives, self._gives(), strict=True)), in_program=True)

    def _gives(self) -> list[Spec]:
        written = [spec for call in self._calls for spec in call.results]
        return [written[name - len(self.kind.takes)] for name in self.kind.gives]

    def tape(self, layouts: tuple[Layout, ...]) -> Tape:
        """For inputs that lie like this."""
        call = self._calls[0]
        if (view := BUILDERS[call.operator].view) and call.results[0].size and (result := view(call, *layouts)):
            return View(result)
        if (tape := self._tapes.get(layouts)) is None:
            if len(self._tapes) == _KEPT_TAPES:
                self._tapes.clear()
            tape = self._tapes[layouts] = self._new_tape(layouts)
        return tape

    def _new_tape(self, layouts: tuple[Layout, ...]) -> Tape:
        rows = rows_in(self._calls, layouts)
        if rows and (model := self._models.find((self.kind, rows.key))):
            return recut(model[0], rows.number, [sizes(spec.shape) for spec in self._gives()])
        checkpoint()
        tape = self.group.record(dict(zip(self.kind.takes, layouts, strict=True)))
        if rows and can_be_recut(tape, rows):
            self._models.put((self.kind, rows.key), (tape, self._calls), 1)
        return tape

    @cached
    def packings(self) -> dict[str, Packing]:
        call = self._calls[0]
        packs = BUILDERS[call.operator].packs
        return {port: packs[port](call.inputs[port], call) for port in self.kind.constant_ports if port in packs}

    @cached
    def needs(self) -> tuple[list[int], int]:
        spared = sum(packing.spared_bytes for packing in self.packings.values())
        group = self.group
        return [size(spec.nbytes) for spec in group.gives.values()], group.scratch_bytes() - spared


# These are shared among regions, since a node on another back end may cut a model into a region for each layer.
_kinds: Shared[str, _Kind] = Shared()
_sized: Shared[tuple[Any, ...], SizedGroup] = Shared()


class _Step(NamedTuple):
    places: list[int]
    kind: _Kind
    takes: list[str]
    gives: list[str]


class _Check(NamedTuple):
    place: int
    port: str
    name: str


class Fused:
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
        self._kinds = [step.kind for step in self.steps]
        make = partial(SizedGroup, models=BoundedCache(_KEPT_MODELS))
        self._repeats: Repeats[SizedGroup] = Repeats(
            [[at, *(len(self.steps) + place for place in step.places)] for at, step in enumerate(self.steps)],
            lambda key: _sized.get(key, make),
        )
        self.lifetimes = Lifetimes([(step.takes, step.gives) for step in self.steps], self.gives)

    def sized(self, calls: Sequence[Call]) -> list[SizedGroup]:
        found: list[SizedGroup] = []
        self._repeats.run([*self._kinds, *calls], found)
        return found

    def _steps(self, places: list[int], region: Region) -> list[_Step]:
        nodes = [region.outline.nodes[place] for place in places]
        written = [name for node in nodes for name in node.writes]
        takes = list(dict.fromkeys(name for node in nodes for name in node.reads if name not in written))
        gives = [name for name in written if len(nodes) == 1 or not self._readers.get(name, set()).issubset(places)]
        numbers = {name: number for number, name in enumerate([*takes, *written])}
        kind = _Kind(
            [(_numbered(node.inputs, numbers), _numbered(node.outputs, numbers)) for node in nodes],
            [numbers[name] for name in takes],
            [numbers[name] for name in gives],
            [port for port, name in nodes[0].inputs.items() if isinstance(name, str) and name in self._fixed],
        )
        kind = _kinds.get(repr(kind), lambda _: kind)
        calls = [region.calls[place] for place in places]
        if len(places) == 1 or SizedGroup((kind, *calls), BoundedCache(0)).group.may_be_compiled():
            return [_Step(places, kind, takes, gives)]
        return [step for place in places for step in self._steps([place], region)]  # which gives the same bits


def _numbered(wiring: Wiring, numbers: dict[str, int]) -> Wiring:
    return {
        port: [numbers[name] for name in names] if isinstance(names, list) else numbers[names]
        for port, names in wiring.items()
    }
