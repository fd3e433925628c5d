"""One card as a process shares it: its opening, its memory within a limit, and what follows a fault."""

import heapq
import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_tensors.dtypes import NAMES, NUMPY, Array, DType
from tensorpost_tensors.errors import InvalidRequest, TooLarge, Unavailable
from tensorpost_tensors.values import Tensor

from ..interface import Status, replan
from .card import Card, CardError, Launch, Unsupported

_DEFAULT_SHARE = 0.9  # the driver and the libraries need the rest
_MOST_IDLE_SIZES = 1024
_KEPT_KERNELS = 2048


@dataclass(eq=False)
class Allocation:
    """Memory on the card, which goes back to the pool once nothing refers to this."""

    address: int


class Buffer(NamedTuple):
    """A tensor on the card, in C order. It never changes."""

    allocation: Allocation
    shape: tuple[int, ...]
    dtype: DType


class _Piece(NamedTuple):
    age: int
    address: int
    nbytes: int


class Device:
    """The `Memory` of the back end. The card is opened when it is first needed.

    Freed memory is pooled by size, and the oldest piece is given out first. So a run that is repeated gets the same
    addresses again, which a captured graph depends on.
    """

    def __init__(self, open_card: Callable[[], Card], max_bytes: int | None = None) -> None:
        self.max_bytes, self.held_bytes = max_bytes, 0
        self.kernels: BoundedCache[Launch] = BoundedCache(_KEPT_KERNELS)
        self._open_card, self._lock = open_card, threading.RLock()
        self._card: Card | None = None
        self._reason: str | None = None
        self._ages, self._idle = itertools.count(), dict[int, list[_Piece]]()
        self._returned: deque[_Piece] = deque()  # by the garbage collector, in any thread and at any time

    def status(self) -> Status:
        if self._card is None and self._reason is None:
            with self._lock:
                try:
                    self._card = self._card or self._open_card()
                except CardError as error:
                    self._reason = str(error)
        return Status("CUDA", self._reason)

    @contextmanager
    def using(self) -> Iterator[Card]:
        """The card, for this thread alone, with its errors turned into ours."""
        with self._lock:
            if reason := self.status().reason:
                raise Unavailable(f"the cuda back end is unavailable: {reason}.")
            assert self._card
            try:
                self._card.enter()
                yield self._card
            except MemoryError as error:
                raise TooLarge(f"memory ran out ({error}). Send less at once, or use another back end.") from None
            except Unsupported as error:
                detail = f'the cuda back end cannot run this: {error}. Use "jit".'
                raise InvalidRequest(detail, "backend", code="unsupported_backend") from None
            except CardError as error:  # a fault spoils the driver's context for the life of the process
                self._reason = f"the card had a fault ({error}), and is not used again until a restart"
                replan()
                raise Unavailable(f'{self._reason}. Try again with "auto", which now runs on the processor.') from None

    def allocate(self, nbytes: int) -> Allocation:
        with self.using() as card:
            while self._returned:
                piece = self._returned.pop()
                heapq.heappush(self._idle.setdefault(piece.nbytes, []), piece)
            piece = heapq.heappop(idle) if (idle := self._idle.get(nbytes)) else self._take(card, nbytes)
        weakref.finalize(allocation := Allocation(piece.address), self._returned.append, piece)
        return allocation

    def _take(self, card: Card, nbytes: int) -> _Piece:
        limit = self.max_bytes or int(_DEFAULT_SHARE * card.total_bytes)

        def take() -> _Piece:
            if self.held_bytes + nbytes > limit:
                raise MemoryError(
                    f"the card needs {nbytes} more bytes, but {self.held_bytes} of the {limit} that "
                    "--max-device-memory allows are in use"
                )
            address = card.allocate(nbytes)
            self.held_bytes += nbytes
            return _Piece(next(self._ages), address, nbytes)

        if len(self._idle) < _MOST_IDLE_SIZES:
            with suppress(MemoryError):
                return take()
        card.wait()
        while self._idle:
            for piece in self._idle.popitem()[1]:
                card.free(piece.address)
                self.held_bytes -= piece.nbytes
        return take()

    def upload(self, tensor: Tensor) -> Buffer:
        array = np.asarray(tensor, order="C")
        with self.using() as card:
            allocation = self.allocate(array.nbytes)
            card.upload(allocation.address, _as_bytes(array))
        return Buffer(allocation, array.shape, NAMES[array.dtype])

    def download(self, buffer: Buffer) -> Array:
        array = np.empty(buffer.shape, NUMPY[buffer.dtype])
        with self.using() as card:
            card.download(_as_bytes(array), buffer.allocation.address)
        return array


def _as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
