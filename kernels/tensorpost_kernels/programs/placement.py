"""Giving each node a back end, and cutting a program into the regions that those lower."""

import itertools
import weakref
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ..backends.interface import BACKENDS, Backend, by_priority
from ..backends.regions import Constants, Executable, Lifetimes, Outline, Region
from ..core.binding import Call
from ..core.declaration import Operator
from ..dispatch.calls import choose
from ..runtime.repeats import Picker, picker
from .nodes import Node


class Seat(NamedTuple):
    """A back end, and whether it lowers the node with its neighbours or runs a kernel for it alone."""

    backend: Backend
    is_lowered: bool


@dataclass(frozen=True, eq=False)
class Placing:
    """A node's own seat, and the back ends that would take it along with a neighbour."""

    seat: Seat
    hosts: tuple[Backend, ...] = ()


_shared = lru_cache(maxsize=256)(Placing)


def placing_of(call: Call, requested: str, settled: Backend | None = None) -> Placing:
    """Equal placings are one object, so that a key with one for each node is quick to hash."""
    backend, rejected = choose(call, requested, settled=settled)
    # Only a node that has fallen through to the reference may move, and only to a back end that was asked before.
    hosts = [BACKENDS[name] for name in rejected] if backend.fallback else []
    willing = [host for host in hosts if host.would_lower(call) and not host.refusal(call, auto=False)]
    return _shared(Seat(backend, backend.would_lower(call)), tuple(willing))


def is_asked_first(backend: Backend, operator: Operator) -> bool:
    return backend is next(each for each in by_priority() if each.kernel_for(operator) and not each.not_auto)


def _seats(placings: Sequence[Placing]) -> list[Seat]:
    """A tiny call is not worth compiling for alone. But it is behind a compiled one, or before another tiny one."""
    seats: list[Seat] = []
    for placing, following in itertools.zip_longest(placings, placings[1:]):
        behind = [seats[-1].backend] if seats and seats[-1].is_lowered else []
        hosts = [host for host in (*behind, *(following.hosts if following else ())) if host in placing.hosts]
        seats.append(Seat(hosts[0], is_lowered=True) if hosts else placing.seat)
    return seats


@dataclass(eq=False)
class Part:
    """Nodes in a row that share a seat. `pick` takes their entries from a list over the stage's nodes."""

    seat: Seat
    outline: Outline
    pick: Picker
    _latest: tuple[Sequence[Call], Callable[[], Executable | None]] = (), lambda: None

    def lower(self, region: Region) -> Executable:
        """A region that a new size leaves as it was keeps its executable, if a plan still holds that."""
        calls, held = self._latest
        if calls != region.calls or (executable := held()) is None:
            backend = self.seat.backend
            executable = (backend.lower if self.seat.is_lowered else backend.in_turn)(region)
            self._latest = region.calls, weakref.ref(executable)
        return executable


class Arrangement:
    """The parts of a stage. It holds for all sizes at which each node has the same placing."""

    def __init__(
        self,
        nodes: Sequence[Node],
        placings: Sequence[Placing | None],
        gives: Collection[str],
        fixed: Container[str],
        constants: Constants,
        growing: Collection[str] = (),
    ) -> None:
        # A node need not run if only its shape is read, or if its readers are in a branch that is not taken.
        needed, running = set(gives), []
        for place in reversed(range(len(nodes))):
            if (placing := placings[place]) and not needed.isdisjoint(nodes[place].writes):
                running.append((place, placing))
                needed.update(nodes[place].reads)
        order = [place for place, _ in reversed(running)]
        seats = _seats([placing for _, placing in reversed(running)])
        last_reader = {name: place for place in order for name in nodes[place].reads}
        last_reader |= dict.fromkeys(gives, len(nodes))
        self.parts: list[Part] = []
        for seat, row in itertools.groupby(zip(seats, order, strict=True), key=lambda pair: pair[0]):
            places = [place for _, place in row]
            members = [nodes[place] for place in places]
            written = dict.fromkeys(name for node in members for name in node.writes)
            read = dict.fromkeys(name for node in members for name in node.reads if name not in written)
            outline = Outline(
                members,
                takes=[name for name in read if name not in fixed],
                gives=[name for name in written if last_reader.get(name, -1) > places[-1]],
                fixed=[name for name in read if name in fixed],
                constants=constants,
                growing=growing,
            )
            self.parts.append(Part(seat, outline, picker(places)))
        self.lifetimes = Lifetimes([(part.outline.takes, part.outline.gives) for part in self.parts], gives)
