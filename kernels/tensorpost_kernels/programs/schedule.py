"""A stage at certain sizes: its regions, lowered, and the copies between their memories."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import size
from tensorpost_tensors.values import Tensor

from .. import formats
from ..backends.regions import HOST, Buffer, Memory, Region
from ..runtime.jobs import INSTANT_WORK, Cost
from .facts import Fact, Known, spec_in
from .placement import Arrangement
from .profile import Profile

Values = dict[str, Any]

_MOST_INSTANT_KERNELS = 16


@dataclass(eq=False)
class _Away:
    """A value in a back end's own memory. It comes to the host only if something there reads it."""

    memory: Memory
    buffer: Buffer

    @cached
    def on_host(self) -> Tensor:
        return self.memory.download(self.buffer)


def _in(memory: Memory, value: Any) -> Buffer:
    if type(value) is not _Away:
        return memory.upload(value)
    return value.buffer if value.memory is memory else memory.upload(value.on_host)


def _stored_bytes(fact: Fact) -> int:
    return size(formats.stored_bytes(spec_in(fact)))


class Schedule:
    """`facts` are those of the values that cross a region's edge.

    It keeps no calls, since the garbage collector has to walk all that a size keeps. A profile has to `bind_again`.
    """

    def __init__(
        self,
        arrangement: Arrangement,
        regions: Sequence[Region],
        *,
        bind_again: Callable[[], Sequence[Region]],
        facts: Mapping[str, Fact],
        gives: Sequence[str],
        nbytes: int,
    ) -> None:
        self._arrangement, self._bind_again, self._facts = arrangement, bind_again, facts
        self._work = size(sum([call.work for region in regions for call in region.calls]))
        self._own_bytes = nbytes
        self.executables = [part.lower(region) for part, region in zip(arrangement.parts, regions, strict=True)]
        self._known = {name: fact.data for name, fact in facts.items() if isinstance(fact, Known)}
        self.outputs = {name: spec_in(facts[name]) for name in gives if name in facts}
        self.has_run = False

    @cached
    def cost(self) -> Cost:
        written = [
            [_stored_bytes(self._facts[name]) for name in part.outline.gives] for part in self._arrangement.parts
        ]
        peak = self._arrangement.lifetimes.peak(
            (sizes, max(0, executable.peak_bytes - sum(sizes)))
            for sizes, executable in zip(written, self.executables, strict=True)
        )
        # The peak is counted beside the results, because a region may keep those apart from its workspace.
        return Cost(sum(map(_stored_bytes, self.outputs.values())), peak, self._work)

    @property
    def nbytes(self) -> int:
        return self._own_bytes + sum(executable.nbytes for executable in self.executables)

    @property
    def is_instant(self) -> bool:
        """Whether a run has nothing left to compile, and ends sooner than a hop to another thread would."""
        if not self.has_run or self._work > INSTANT_WORK:
            return False
        kernels = sum(len(executable.groups) for executable in self.executables)
        return kernels <= _MOST_INSTANT_KERNELS and all(executable.instant for executable in self.executables)

    def run(self, given: Values, profile: Profile | None = None) -> Values:
        """The values that it gives. `given` has those that its stage takes, and any constants among its outputs."""
        values = self._known | given
        parts, regions = self._arrangement.parts, iter(self._bind_again() if profile else ())
        for part, executable, frees in zip(parts, self.executables, self._arrangement.lifetimes.frees, strict=True):
            backend, memory = part.seat.backend, part.seat.backend.memory if part.seat.is_lowered else HOST
            lap = profile.watch(backend.name, next(regions), executable) if profile else None
            executable.warm()
            results = executable.run({name: _in(memory, values[name]) for name in part.outline.takes}, lap)
            values |= results if memory is HOST else {name: _Away(memory, each) for name, each in results.items()}
            del results
            for name in frees:
                del values[name]
        self.has_run = True
        return {name: _in(HOST, values[name]) for name in self.outputs}
