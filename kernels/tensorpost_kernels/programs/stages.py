"""Planning a stage of a run at the run's own sizes. All that does not depend on them is worked out once."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorpost_tensors.dims import Symbol, differ
from tensorpost_tensors.errors import InvalidRequest, TensorpostError, quote
from tensorpost_tensors.values import spec_of

from ..backends.interface import Backend
from ..backends.regions import Constants, Executable, Region
from ..core.binding import each
from ..core.wiring import at_node
from ..dispatch.calls import choose
from ..operators.sizes import shape
from ..runtime.cache import BoundedCache
from ..runtime.repeats import Items, Repeats
from .facts import Bound, Kind, Known, spec_in
from .graph import Graph
from .nodes import Node
from .placement import Arrangement, placing_of
from .schedule import Schedule, Values

_KEPT_ARRANGEMENTS = 8
_BYTES_PER_CALL = 3072


class Stage:
    """Nodes that can all be bound before the first of them runs.

    It `takes` values from the run, and `reads_fixed` ones from `constants`. It `gives` those that are wanted after it.
    """

    def __init__(
        self,
        graph: Graph,
        nodes: Sequence[Node],
        gives: Collection[str],
        backend: str,
        *,
        early: Collection[Node] = (),
        fixed: Collection[str] = (),
        constants: Constants | None = None,
        growing: Collection[str] = (),
    ) -> None:
        self._graph, self._originals, self._backend, self._early = graph, nodes, backend, early
        self._fixed, self._constants, self.gives = fixed, constants or Constants(), list(gives)
        self._growing = growing
        read = {*gives, *(name for node in nodes for name in node.needs)}
        self.nodes = [_without_unread_outputs(node, read) for node in nodes]
        outside = dict.fromkeys(_read_from_outside(self.nodes, gives))
        self.takes = [name for name in outside if name not in fixed]
        self.reads_fixed = [name for name in outside if name in fixed]
        self.gives_fixed = [name for name in gives if name in fixed]
        self.dimensions = list(dict.fromkeys(name for node in nodes for name in node.dimensions))
        self._deciding = {name for node in nodes for name in node.deciders}
        self._deciding |= {
            name for node in nodes if node in early and node.operator is not shape for name in node.reads
        }
        self.has_run = False

        # Planning fills one list: each node's kind, the facts of the constants, a run's own key, and each result.
        kinds: dict[Hashable, Kind] = {}
        found = (self._kind(node, original) for node, original in zip(self.nodes, nodes, strict=True))
        start: list[Hashable] = [kinds.setdefault(kind.signature, kind) for kind in found]
        start += [
            Known.of(graph.constants[name]) if name in self._deciding else graph.specs[name]
            for name in self.reads_fixed
        ]
        self._slots = {name: len(nodes) + at for at, name in enumerate([*self.reads_fixed, *self.takes])}
        count = len(nodes) + len(self._slots)
        size_slots = {name: count + at for at, name in enumerate(self.dimensions)}
        reads, count = [], count + len(size_slots)
        for at, node in enumerate(self.nodes):
            earlier = [] if node.when is None else [self._slots[name] for name in node.writes]
            sized = [size_slots[name] for name in node.dimensions]
            reads.append([at, *(self._slots[name] for name in node.needs), *sized, *earlier])
            self._slots |= {name: count + at for at, name in enumerate(node.writes)}
            count += len(node.writes)
        self._repeats: Repeats[Bound] = Repeats(start, reads)
        self._arrangements: BoundedCache[Arrangement] = BoundedCache(_KEPT_ARRANGEMENTS)

    def _kind(self, node: Node, original: Node) -> Kind:
        call, is_early = self._graph.calls.get(original), original in self._early
        varies = self._backend == "auto" and call is not None and isinstance(call.work, Symbol) and not is_early
        return Kind(node, is_early, self._backend, choose(call, "auto")[0] if call and varies else None)

    def key(self, values: Values, sizes: Mapping[str, int]) -> tuple[Any, ...]:
        """All that its plan depends on. A value is absent if no branch has written it."""
        return (
            *[
                None if value is None else Known.of(value) if name in self._deciding else spec_of(value)
                for name, value in zip(self.takes, map(values.get, self.takes), strict=True)
            ],
            *[sizes[name] for name in self.dimensions],
        )

    def plan(self, key: tuple[Any, ...], sizes: Mapping[str, int]) -> Schedule:
        """Check every node against the sizes. Nothing large is computed, and nothing is compiled."""
        bound, facts = self._bind(key)
        distinct = set(bound)
        met = [*key[: len(self.takes)], *[fact for each in distinct for fact in each.results]]
        if 0 in sizes.values() or any(0 in fact.shape for fact in met if fact):
            self._check_declared(facts, sizes)

        placings = tuple([each.placing for each in bound])
        arrangement = self._arrangements.get(
            placings, lambda: Arrangement(self.nodes, placings, self.gives, self._fixed, self._constants, self._growing)
        )
        regions = self._regions(arrangement, bound, facts)
        crossing = [name for region in regions for name in (*region.outline.takes, *region.outline.gives)]
        return Schedule(
            arrangement,
            regions,
            bind_again=lambda: self._regions(arrangement, *self._bind(key)),
            facts={name: fact for name in (*self.gives, *crossing) if (fact := facts.at(self._slots[name]))},
            gives=self.gives,
            nbytes=_BYTES_PER_CALL * len(distinct) + 32 * len(bound),
        )

    def _bind(self, key: tuple[Any, ...]) -> tuple[list[Bound], Items]:
        bound: list[Bound] = []
        try:
            return bound, self._repeats.run(key, Bound, bound)
        except TensorpostError:
            node = self.nodes[len(bound)]
            with at_node(node.index, node.name):
                raise

    def _regions(self, arrangement: Arrangement, bound: Sequence[Bound], facts: Items) -> list[Region]:
        calls, slots = [each.call for each in bound], self._slots
        return [
            Region(part.outline, part.pick(calls), [spec_in(facts.at(slots[name])) for name in part.outline.takes])
            for part in arrangement.parts
        ]

    def _check_declared(self, facts: Items, sizes: Mapping[str, int]) -> None:
        """A size of 0 can change what an attribute means, as in `reshape`. A run must keep to what the put said."""
        for name in self._slots:
            if name in self._graph.unsure or (fact := facts.at(self._slots[name])) is None:
                continue
            declared = self._graph.specs[name]
            filled = [sizes.get(dim.name or "", dim) if isinstance(dim, Symbol) else dim for dim in declared.shape]
            if differ(fact.shape, tuple(filled)):
                [node] = (node for node in self.nodes if name in node.writes)
                detail = (
                    f"here {quote(name)} would be {spec_in(fact)}, but the program declares {declared}, or {filled}. "
                    "A size of 0 changes what a 0 in a shape means. Set allowzero to say which is meant."
                )
                with at_node(node.index, node.name):
                    raise InvalidRequest(detail, "attrs", code="invalid_shape")

    def sketch(self) -> Iterator[tuple[Backend, Region, Executable]]:
        """What it would run if every named dimension were large, of the nodes that the put could check."""
        graph = self._graph
        nodes = [node for node in self._originals if node in graph.calls]
        placings = [None if node in self._early else placing_of(graph.calls[node], self._backend) for node in nodes]
        read_later = [name for node in self._originals if node not in graph.calls for name in node.reads]
        for part in Arrangement(nodes, placings, [*self.gives, *read_later], self._fixed, Constants()).parts:
            calls = [graph.calls[node] for node in part.pick(nodes)]
            region = Region(part.outline, calls, [graph.specs[name] for name in part.outline.takes])
            yield part.seat.backend, region, part.lower(region)


def _without_unread_outputs(node: Node, read: Collection[str]) -> Node:
    outputs = {port: names for port, names in node.outputs.items() if any(name in read for name in each(names))}
    return replace(node, outputs=outputs)


def _read_from_outside(nodes: Sequence[Node], gives: Collection[str]) -> Iterator[str]:
    """A node with `when` reads its own outputs too, to learn whether another branch has written them."""
    written: set[str] = set()
    for node in nodes:
        yield from (name for name in (*node.needs, *(() if node.when is None else node.writes)) if name not in written)
        written.update(node.writes)
    yield from (name for name in gives if name not in written)
