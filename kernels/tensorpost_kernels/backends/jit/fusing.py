"""A region cut into the groups that each run as one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.wiring import Link, Wiring
from tensorpost_kernels.runtime.repeats import Repeats, Shared
from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import size

from ..regions import Lifetimes, Region
from .groups import BUILDERS, Group, Packing


@dataclass(frozen=True, eq=False)
class _Kind:
    """How a group's calls are wired, with its values numbered from 0, and which of the first's inputs are fixed."""

    wirings: list[tuple[Wiring, Wiring]]
    takes: list[int]
    gives: list[int]
    constant_ports: list[str]


class SizedGroup:
    """A group at certain sizes. All groups of one kind with the same calls share it."""

    results = ()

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
        self._repeats: Repeats[SizedGroup] = Repeats(
            [[at, *(len(self.steps) + place for place in step.places)] for at, step in enumerate(self.steps)]
        )
        self.lifetimes = Lifetimes([(step.takes, step.gives) for step in self.steps], self.gives)

    def sized(self, calls: Sequence[Call]) -> list[SizedGroup]:
        found: list[SizedGroup] = []
        self._repeats.run([*self._kinds, *calls], _sized.lookup(SizedGroup), found)
        return found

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
        if len(places) == 1 or SizedGroup((kind, *(region.calls[place] for place in places))).group.may_be_compiled():
            return [_Step(places, kind, takes, gives)]
        return [step for place in places for step in self._steps([place], region)]  # which gives the same bits


def _numbered(wiring: Wiring, numbers: dict[str, int]) -> Wiring:
    return {
        port: [numbers[name] for name in names] if isinstance(names, list) else numbers[names]
        for port, names in wiring.items()
    }
