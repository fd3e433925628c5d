"""Deciding which nodes run together as one `jit` kernel."""

from collections.abc import Sequence
from typing import NamedTuple

from tensorpost_tensors.dims import Shape

from ..backends.jit import groups
from ..backends.jit.backend import JIT
from ..backends.numpy import NUMPY_BACKEND
from ..core.binding import each
from ..dispatch.calls import Plan
from .graph import Node

MAX_GROUP_NODES = 32
_MOST_GROUP_READS = 160


class Planned(NamedTuple):
    node: Node
    plan: Plan

    @property
    def shape(self) -> Shape:
        return tuple(each(next(iter(self.plan.call.outputs.values())))[0].shape)

    @property
    def is_recorded(self) -> bool:
        return self.plan.backend is JIT and groups.can_record(self.plan.call)

    def on_jit(self) -> "Planned":
        return self if self.plan.backend is JIT else Planned(self.node, Plan(self.plan.call, JIT.name))


def group_nodes(nodes: Sequence[Planned], backend: str) -> list[list[Planned]]:
    """Groups in an order in which they can run.

    An elementwise node joins the last group that it reads from, since all else that it reads is ready by then. Failing
    that, it joins an elementwise group just before it. Either must have its shape.

    Alone, a tiny call is not worth compiling for. But in a chain it is, and so it is right after another `jit` kernel,
    whose tape it can share.
    """
    if backend not in ("auto", JIT.name):
        return [[planned] for planned in nodes]
    found: list[list[Planned]] = []
    made_in: dict[str, int] = {}
    for planned in nodes:
        last_source = max((made_in.get(name, -1) for name in planned.node.reads), default=-1)
        if last_source >= 0 and _may_join(found[last_source], planned):
            place = last_source
        elif found and groups.is_elementwise(found[-1][0].plan.call) and _may_join(found[-1], planned):
            place = len(found) - 1
        else:
            place = len(found)
            found.append([])
        members = found[place]
        if members or (place and found[place - 1][0].is_recorded and _could_move_to_jit(planned)):
            members[:] = [member.on_jit() for member in (*members, planned)]
        else:
            members.append(planned)
        made_in |= dict.fromkeys(planned.node.writes, place)
    return found


def _could_move_to_jit(planned: Planned) -> bool:
    return planned.plan.backend is NUMPY_BACKEND and groups.can_record(planned.plan.call)


def _may_join(group: list[Planned], planned: Planned) -> bool:
    first = group[0]
    return (
        len(group) < MAX_GROUP_NODES
        and sum(len(member.node.reads) for member in (*group, planned)) <= _MOST_GROUP_READS
        and groups.is_elementwise(planned.plan.call)
        and (first.is_recorded or _could_move_to_jit(first))
        and groups.takes_followers(first.plan.call)
        and first.shape == planned.shape
    )
