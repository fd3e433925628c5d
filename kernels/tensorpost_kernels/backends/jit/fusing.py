"""A region cut into the groups that each run as one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorpost_kernels.codegen.formulas import FORMULAS
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.wiring import Link, Wiring, names_in
from tensorpost_kernels.runtime.repeats import Key, Repeats, Shared
from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import Spec, size

from ..regions import Lifetimes, Region
from .backend import JIT
from .groups import BUILDERS, Group, Packing


@dataclass(frozen=True, eq=False)
class Kind:
    """How a group's calls are wired, and which of the first's inputs are fixed.

    Its values are numbered from 0: those that it takes, and then those that it writes.
    """

    wirings: list[tuple[Wiring, Wiring]]
    takes: list[int]
    gives: list[int]
    constant_ports: list[str]

    def group(self, calls: Sequence[Call]) -> Group:
        links = [Link(call, *wiring) for call, wiring in zip(calls, self.wirings, strict=True)]
        return Group(links, dict(zip(self.gives, self.specs(calls), strict=True)), in_program=True)

    def specs(self, calls: Sequence[Call]) -> list[Spec]:
        """Of the values that it gives."""
        return [calls[link].tensors[place] for link, place in self._given_at]

    def packings(self, call: Call) -> dict[str, Packing]:
        """Those of its first call."""
        packs = BUILDERS[call.operator].packs
        return {port: packs[port](call.inputs[port], call) for port in self.constant_ports if port in packs}

    def scratch_bytes(self, calls: Sequence[Call]) -> int:
        """The first kernel's own, and room for each operand of the elementwise calls that may be laid out anew."""
        call = calls[0]
        if call.operator in FORMULAS:
            return sum([size(calls[link].tensors[place].nbytes) for link, place in self._taken_at])
        scratch = JIT.kernels[call.operator].scratch(call)
        scratch -= sum([packing.spared_bytes for packing in self.packings(call).values()])
        shape = call.results[0].shape
        for link, place in self._taken_at:
            # A number, and a value for each column, are read as they are.
            if link and (spec := calls[link].tensors[place]).size not in (1, *shape[1:2], *shape[-1:]):
                scratch += size(Spec(spec.dtype, shape).nbytes)
        return scratch

    def _found_at(self, values: Sequence[int]) -> list[tuple[int, int]]:
        """For each value, the first call that has it, and its place among that call's tensors."""
        found: dict[int, tuple[int, int]] = {}
        for link, (reads, writes) in enumerate(self.wirings):
            for place, value in enumerate(names_in(reads) + names_in(writes)):
                found.setdefault(value, (link, place))
        return [found[value] for value in values]

    @cached
    def _taken_at(self) -> list[tuple[int, int]]:
        return self._found_at(self.takes)

    @cached
    def _given_at(self) -> list[tuple[int, int]]:
        return self._found_at(self.gives)


class _Needs:
    """The bytes of each result of a group, and of its scratch. Its key is its kind, and then its calls."""

    results = ()

    def __init__(self, key: Key) -> None:
        kind, calls = key[0], key[1:]
        self.nbytes = [spec.nbytes for spec in kind.specs(calls)], kind.scratch_bytes(calls)


# Shared among regions, since a node on another back end may cut a model into a region for each layer.
_kinds: Shared[str, Kind] = Shared()


class _Step(NamedTuple):
    places: list[int]
    kind: Kind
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
        self._repeats: Repeats[_Needs] = Repeats(
            [step.kind for step in self.steps],
            [[at, *(len(self.steps) + place for place in step.places)] for at, step in enumerate(self.steps)],
        )
        self._lifetimes = Lifetimes([(step.takes, step.gives) for step in self.steps], self.gives)

    def peak_bytes(self, calls: Sequence[Call]) -> int:
        found: list[_Needs] = []
        self._repeats.run(tuple(calls), _Needs, found)
        return self._lifetimes.peak([each.nbytes for each in found])

    def _steps(self, places: list[int], region: Region) -> list[_Step]:
        nodes = [region.outline.nodes[place] for place in places]
        written = [name for node in nodes for name in node.writes]
        takes = list(dict.fromkeys(name for node in nodes for name in node.reads if name not in written))
        gives = [name for name in written if len(nodes) == 1 or not self._readers.get(name, set()).issubset(places)]
        numbers = {name: number for number, name in enumerate([*takes, *written])}
        kind = Kind(
            [(_numbered(node.inputs, numbers), _numbered(node.outputs, numbers)) for node in nodes],
            [numbers[name] for name in takes],
            [numbers[name] for name in gives],
            [port for port, name in nodes[0].inputs.items() if isinstance(name, str) and name in self._fixed],
        )
        kind = _kinds.get(repr(kind), lambda _: kind)
        calls = [region.calls[place] for place in places]
        if len(places) == 1 or kind.group(calls).may_be_compiled():
            return [_Step(places, kind, takes, gives)]
        return [step for place in places for step in self._steps([place], region)]  # which gives the same bits


def _numbered(wiring: Wiring, numbers: dict[str, int]) -> Wiring:
    return {
        port: [numbers[name] for name in names] if isinstance(names, list) else numbers[names]
        for port, names in wiring.items()
    }
