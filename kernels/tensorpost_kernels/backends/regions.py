"""What a program asks of a back end: to compile a region of its graph, over buffers in the back end's own memory."""

import mmap
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from tensorpost_tensors.buffers import owner_of
from tensorpost_tensors.dims import Spec
from tensorpost_tensors.values import Formatted, Tensor

from ..core.binding import Call
from ..core.wiring import Link, Wires, scatter

T = TypeVar("T")
Buffer = Any
"""A tensor in some `Memory`. In the host's it is the tensor itself."""
Buffers = dict[str, Buffer]
Lap = Callable[[int], None]
"""Is told the number of each group as that group ends."""


class Memory(Protocol):
    """Where a back end keeps tensors. A buffer is freed once nothing refers to it."""

    def upload(self, tensor: Tensor) -> Buffer: ...

    def download(self, buffer: Buffer) -> Tensor: ...


class _Host:
    def upload(self, tensor: Tensor) -> Tensor:
        return tensor

    download = upload


HOST: Memory = _Host()


class Constants:
    """A program's constants as far as they are worked out, and what back ends have made of them."""

    def __init__(self) -> None:
        self.values: dict[str, Tensor] = {}
        self._derived: dict[Hashable, Any] = {}
        self.derived_bytes = 0

    def derive(self, name: str, purpose: Hashable, make: Callable[[Any], T]) -> T:
        """What `make` makes of a constant, such as its packed or uploaded form. It is made once for each purpose."""
        if (name, purpose) not in self._derived:
            made = make(self.values[name])
            if self._derived.setdefault((name, purpose), made) is made and made is not self.values[name]:
                self.derived_bytes += made.nbytes if isinstance(made, np.ndarray) else 0
                if hasattr(mmap, "MADV_DONTNEED") and (mapping := mapping_of(self.values[name])):
                    mapping.madvise(mmap.MADV_DONTNEED)  # or the weights would be in memory twice
        found: T = self._derived[name, purpose]
        return found


def mapping_of(tensor: Tensor) -> mmap.mmap | None:
    """The file that a tensor lies in, if that is mapped for reading. The system can drop its pages at will."""
    owner = owner_of(tensor.data if isinstance(tensor, Formatted) else tensor)
    return owner if isinstance(owner, mmap.mmap) and memoryview(owner).readonly else None


@dataclass(eq=False)
class Outline:
    """A region without its sizes: nodes in a row, and the values that cross its edge.

    It stays the same from size to size, so a back end keeps in `notes` whatever it need not work out again.
    """

    nodes: Sequence[Wires]
    takes: Sequence[str]
    gives: Sequence[str]
    fixed: Sequence[str] = ()
    """The constants that it reads. Their values are there from `Executable.warm` on."""
    constants: Constants = field(default_factory=Constants)
    notes: dict[Hashable, Any] = field(default_factory=dict)
    growing: Collection[str] = ()
    """Results that the next run may append to. They need not be in C order, and nobody will write to them."""

    def note(self, make: Callable[["Outline"], T]) -> T:
        """What `make` makes of this outline, which is made once."""
        found: T = self.notes[make] if make in self.notes else self.notes.setdefault(make, make(self))
        return found


class Region(NamedTuple):
    """An outline with a call for each node and a spec for each value that it takes. Equal calls are one object."""

    outline: Outline
    calls: Sequence[Call]
    takes: Sequence[Spec]

    @classmethod
    def of(cls, link: Link) -> "Region":
        """One call is a region of one node."""
        node = Wires(0, None, dict(link.reads), dict(link.writes))
        return cls(
            Outline([node], node.reads, node.writes), [link.call], list(scatter(link.reads, link.call.inputs).values())
        )


class Executable(Protocol):
    """A lowered region. Making one compiles nothing, and only `groups` and `weights_bytes` work on named sizes."""

    @property
    def groups(self) -> Sequence[Sequence[int]]:
        """Its kernels in the order in which they run, each with the places of its nodes in the region."""

    @property
    def weights_bytes(self) -> int:
        """About how much of the host's memory the forms that it derives from constants will take."""

    @property
    def peak_bytes(self) -> int:
        """The most of the host's memory that a run needs, beside what it takes."""

    @property
    def nbytes(self) -> int:
        """What it now keeps between runs, beside constants."""

    @property
    def instant(self) -> bool:
        """Whether it is as quick as compiled code, and has nothing left to compile."""

    def warm(self) -> None:
        """Compile and pack, unless that is done."""

    def run(self, inputs: Buffers, lap: Lap | None = None) -> Buffers:
        """The values that the outline gives, from those that it takes. It must be warm."""


class Lifetimes:
    """When each value that a row of steps writes is needed no more. A step is the names that it reads and writes."""

    def __init__(self, steps: Sequence[tuple[Iterable[str], Iterable[str]]], kept: Collection[str]) -> None:
        last_use = {name: at for at, (reads, writes) in enumerate(steps) for name in (*reads, *writes)}
        self.frees: list[list[str]] = [[] for _ in steps]
        self._freed: list[list[int]] = [[] for _ in steps]
        kept = set(kept)
        for number, name in enumerate(name for _, writes in steps for name in writes):
            if name not in kept:
                self.frees[last_use[name]].append(name)
                self._freed[last_use[name]].append(number)

    def peak(self, needs: Iterable[tuple[Sequence[int], int]]) -> int:
        """The most bytes at one time, from those of each value that a step writes and those of its scratch."""
        sizes: list[int] = []
        held = peak = 0
        for (written, scratch), freed in zip(needs, self._freed, strict=True):
            sizes += written
            held += sum(written)
            if held + scratch > peak:
                peak = held + scratch
            for number in freed:
                held -= sizes[number]
        return peak
