"""Which of a region's nodes run together as one kernel. Every target that evaluates formulas follows these rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..core.binding import Call
from ..core.wiring import Wires
from .formulas import FORMULAS

MAX_GROUP_NODES = 32
_MOST_GROUP_READS = 160


@dataclass(frozen=True, eq=False)
class Trait:
    """What fusing needs to know of a call. It has no sizes, so groups found at one size hold for most others.

    `alike` tells for each input tensor of an elementwise call whether it has the result's shape.
    """

    is_elementwise: bool
    takes_followers: bool
    alike: tuple[bool, ...] = ()


_shared = lru_cache(maxsize=4096)(Trait)


def trait_of(call: Call, *, takes_followers: bool) -> Trait:
    """Equal traits are one object, so that a key with one for each node is quick to hash."""
    if call.operator not in FORMULAS:
        return _shared(False, takes_followers)
    shape = call.results[0].shape
    return _shared(True, takes_followers, tuple([spec.shape == shape for spec in call.tensors[:-1]]))


def group_nodes(nodes: Sequence[Wires], traits: Sequence[Trait], same_shape: Sequence[bool]) -> list[list[int]]:
    """Groups of places among `nodes`, in an order in which they can run.

    An elementwise node joins the last group that it reads from, since all else that it reads is ready by then. Failing
    that, it joins an elementwise group just before it. Either must have its shape: `same_shape` tells for each node
    whether the next one's result has the shape of its own.
    """
    groups: list[list[int]] = []
    reads: list[int] = []
    made_in: dict[str, int] = {}

    def has_room(group: int, node: Wires) -> bool:
        is_open = traits[groups[group][0]].takes_followers and len(groups[group]) < MAX_GROUP_NODES
        return is_open and reads[group] + len(node.reads) <= _MOST_GROUP_READS

    for place, (node, trait) in enumerate(zip(nodes, traits, strict=True)):
        candidates = []
        if trait.is_elementwise and groups:
            sources = [made_in.get(name, -1) for name in node.reads]
            if (last := max(sources)) >= 0 and trait.alike[sources.index(last)]:
                candidates.append(last)
            if groups[-1][-1] == place - 1 and traits[groups[-1][0]].is_elementwise and same_shape[place - 1]:
                candidates.append(len(groups) - 1)
        group = next((group for group in candidates if has_room(group, node)), len(groups))
        if group == len(groups):
            groups.append([])
            reads.append(0)
        groups[group].append(place)
        reads[group] += len(node.reads)
        made_in |= dict.fromkeys(node.writes, group)
    return groups
