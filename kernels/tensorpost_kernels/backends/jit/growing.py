"""Appending to a tensor where it lies, as a decoder's cache needs at each token.

A result that may grow is the start of a larger array, its *room*. When that very result comes back as the first part of
the next `concat`, only the new part is written. What the old result shows never changes.
"""

import math
import weakref
from collections import Counter
from functools import lru_cache, partial
from typing import NamedTuple

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.layout import concat
from tensorpost_tensors import buffers
from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import NUMPY, Array

from ..regions import Region
from .runtime.stand_ins import Layout

_free_rooms: dict[int, tuple[Array, weakref.ref[Array]]] = {}
"""By the identity of the result in each. Appending takes the room, so a second run from that result makes a copy."""


class Growth(NamedTuple):
    """The `concat` at this place in a region, which `gives` what it `takes` and more."""

    place: int
    takes: str
    gives: str


def growths_in(region: Region) -> list[Growth]:
    outline = region.outline
    found = [
        Growth(place, node.reads[0], node.writes[0])
        for place, (node, call) in enumerate(zip(outline.nodes, region.calls, strict=True))
        if call.operator is concat
    ]
    uses = Counter(growth.takes for growth in found)  # two would write to the same room
    return [
        each
        for each in found
        if each.gives in outline.growing and each.takes in outline.takes and uses[each.takes] == 1
    ]


class Room(NamedTuple):
    """Its `shape`, how the first part lies in it, and the indexes of that part and of the whole result."""

    shape: tuple[int, ...]
    layout: Layout
    old: tuple[slice, ...]
    new: tuple[slice, ...]

    @staticmethod
    @lru_cache(maxsize=64)  # all layers make the same call
    def of(call: Call) -> "Room":
        """Up to an eighth of it is spare, so the longer a tensor is, the more seldom it moves."""
        part, whole = call.inputs["x"][0], call.outputs["out"]
        shape, axis, dtype = list(sizes(whole.shape)), call.attrs["axis"] % whole.ndim, NUMPY[whole.dtype]
        shape[axis] += -shape[axis] % (1 << max(shape[axis].bit_length() - 4, 0))
        strides = tuple(dtype.itemsize * math.prod(shape[after:]) for after in range(1, len(shape) + 1))
        layout = Layout(dtype, sizes(part.shape), strides, 0, math.prod(shape) * dtype.itemsize, "growing")
        old, new = (tuple(map(slice, spec.shape)) for spec in (part, whole))
        return Room(tuple(shape), layout, old, new)

    def around(self, part: Array) -> Array:
        """A room that starts with the part: its own if that is free and fits, or else a new one."""
        room, _ = _free_rooms.pop(id(part), (None, None))
        if room is None or room.shape != self.shape:
            room = buffers.empty(self.shape, part.dtype)
            room[self.old] = part
        return room

    def result(self, room: Array) -> Array:
        result = room[self.new]
        _free_rooms[id(result)] = room, weakref.ref(result, partial(_free_rooms.pop, id(result)))
        return result
