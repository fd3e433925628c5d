"""What the store needs of a place that keeps files, and the rule by which they count against its limit."""

import mmap
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import IO, NamedTuple, Protocol, TypeVar

from tensorpost_tensors import buffers
from tensorpost_tensors.errors import StoreFull

from .versions import ALWAYS, Condition

T = TypeVar("T")

LEAST_CHARGE_BYTES = 4096
_SMALLEST_MAPPED_BYTES = 16 * 1024  # a mapping holds a file descriptor, which a small file is not worth

Stamp = Hashable
"""Differs after every write of a file."""
Pieces = Sequence[memoryview]


class Peek(NamedTuple):
    """A file's first bytes, and what its shelf knows of it."""

    start: bytes
    stamp: Stamp
    nbytes: int
    modified: datetime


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

    def peek(self, key: str, count: int) -> Peek:
        """A look at no more than the first `count` bytes of a file."""

    def keys(self, folder: str, prefix: str = "", after: str = "") -> Iterable[str]:
        """In any order, the files whose names start with `prefix` and come after `after`, and perhaps others."""

    def unmixed(self, keys: Sequence[str], read: Callable[[], T]) -> T:
        """Call `read`, perhaps twice, so that it finds no write of several of these files half done."""

    def write(self, files: Mapping[str, Pieces], condition: Condition = ALWAYS) -> None:
        """Replace each file as a whole, in order and durably. If they do not all fit, write none.

        A `condition` is for one file. Nothing comes between its check and the write.
        """

    def delete(self, keys: Sequence[str], condition: Condition = ALWAYS) -> None:
        """Remove those of the files that are there."""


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
