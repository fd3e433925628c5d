"""What the store needs of a place that keeps files, and the rule by which they count against its limit."""

import mmap
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import IO, Protocol

from tensorpost_tensors import buffers
from tensorpost_tensors.errors import StoreFull

LEAST_CHARGE_BYTES = 4096
_SMALLEST_MAPPED_BYTES = 16 * 1024  # a mapping holds a file descriptor, which a small file is not worth

Stamp = Hashable
"""Differs after every write of a file."""
Pieces = Sequence[memoryview]


class Shelf(Protocol):
    """Files by key. Reading one that is absent raises `FileNotFoundError`, and any other failure an `OSError`."""

    is_local: bool
    cache_bytes: int
    """How many bytes of opened files are worth keeping."""

    def marker(self, initial: bytes) -> bytes:
        """The file that says what this place holds. A new place is given `initial`."""

    def stamp(self, key: str) -> Stamp: ...

    def open(self, key: str) -> tuple[Stamp, memoryview]:
        """A whole file, which later writes leave as it is."""

    def start_of(self, key: str, count: int) -> bytes:
        """At most the first `count` bytes of a file."""

    def keys(self, folder: str) -> Iterable[str]: ...

    def write(self, files: Mapping[str, Pieces]) -> None:
        """Replace each file as a whole, in order and durably. If they do not all fit, write none."""

    def delete(self, key: str) -> None: ...


def charge(nbytes: int) -> int:
    """What a file counts for. Without a floor, empty tensors could fill a disk."""
    return max(nbytes, LEAST_CHARGE_BYTES)


def charges(files: Mapping[str, Pieces]) -> dict[str, int]:
    return {key: charge(sum(map(len, pieces))) for key, pieces in files.items()}


def require_room(used: int, growth: int, max_bytes: int) -> None:
    if growth > 0 and used + growth > max_bytes:
        raise StoreFull(
            f"this needs {growth} more bytes, but the store holds {used} of its {max_bytes}, so nothing was written. "
            "Delete tensors or programs, or raise --max-store."
        )


def contents_of(file: IO[bytes]) -> memoryview:
    """A read-only view of an open file, which outlives it."""
    size = os.fstat(file.fileno()).st_size
    if size >= _SMALLEST_MAPPED_BYTES:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    data = os.pread(file.fileno(), size, 0)
    aligned = buffers.empty_bytes(len(data))
    aligned[:] = data
    return aligned.toreadonly()
