"""Who may use memory and threads, and when. All of it runs on the event loop, so nothing here needs a lock."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from tensorpost_kernels.runtime.jobs import Cancelled, Cost
from tensorpost_tensors.errors import TooLarge, Unavailable

from .kept import Kept

T = TypeVar("T")

_SMALL_CLAIM_BYTES = 2 * 2**20
_WAITING_BYTES = 24 * 1024  # the objects of a request and its connection
_LEAST_QUEUE = 64
_SMALL_WORK = 4_000_000  # a few milliseconds
_SMALL_RESULT_BYTES = 4 * 2**20


@dataclass(slots=True, eq=False)
class Claim:
    """The bytes that one request holds: `received` for its body and what else it brings, `working` for its job."""

    received: int = 0
    working: int = 0
    kept_bytes: int = 0
    """What its program and its state hold. That is counted elsewhere, but cannot make room for this request."""
    has_waited: bool = False


@dataclass(slots=True, eq=False)
class _Ticket:
    claim: Claim
    nbytes: int
    turn: asyncio.Future[None]


class Lane:
    """Threads for one kind of work, and the queue for them."""

    def __init__(self, name: str, width: int, max_queue: int | None = None) -> None:
        self.name = name
        self.width = width
        self.max_queue = max_queue
        self.running = self.waiting = self.waiting_work = 0
        self.queue: deque[_Ticket] = deque()
        self._executor = ThreadPoolExecutor(width, f"tensorpost-{name}")

    async def run(self, work: Callable[[], T]) -> T:
        """Only for a request whose turn it is."""
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)


class Admission:
    """One worker's memory and lanes.

    Requests and what is `kept` between them share `capacity` bytes, and small requests have `reserve` more.
    One request may take `most_bytes`. The calls that wait for a lane may come to `max_work` operations.
    """

    def __init__(
        self, capacity: int, reserve: int, most_bytes: int, threads: int, max_queue: int | None, max_work: float
    ) -> None:
        self.capacity = capacity
        self.reserve = reserve
        self.most_bytes = most_bytes
        self.max_work = max_work
        self.received = self.working = 0
        self.kept = Kept()
        self._large_bodies: set[Claim] = set()
        self.small = Lane("small", 4)  # a few, because the first use of a kernel compiles it
        self.large = Lane("large", threads, max_queue)
        self.parsing = Lane("parsing", 2)
        self.planning = Lane("planning", 8)
        self.store = Lane("store", 8)
        self.lanes = (self.small, self.store, self.parsing, self.planning, self.large)

    def lane_for(self, cost: Cost) -> Lane:
        return self.small if cost.work <= _SMALL_WORK and cost.result_bytes <= _SMALL_RESULT_BYTES else self.large

    def hold(self, claim: Claim, nbytes: int) -> None:
        """Add to what a request has received, at once or not at all."""
        self._check_possible(claim, nbytes)
        total = claim.received + nbytes
        becomes_large = claim.received <= _SMALL_CLAIM_BYTES < total
        # In a crowd of large bodies, a new one must leave room in which those that are here can be decoded and run.
        room = min(8 * total, self.capacity // 2) if becomes_large and len(self._large_bodies) > 1 else 0
        others = self.received + self.working - claim.received - claim.working
        if (room and self.received + nbytes + room > self.capacity) or not self._find_room(claim, nbytes, others):
            raise _overloaded("its memory is taken")
        if becomes_large:
            self._large_bodies.add(claim)
        claim.received = total
        self.received += nbytes

    def take(self, claim: Claim, nbytes: int) -> bool:
        """Add to what a request is working with, if there is room now."""
        if found := self._find_room(claim, nbytes, self.working - claim.working):
            self.add_work(claim, nbytes)
        return found

    def add_work(self, claim: Claim, nbytes: int) -> None:
        """Count bytes that are in use already."""
        claim.working += nbytes
        self.working += nbytes

    def release_work(self, claim: Claim, nbytes: int) -> None:
        self.add_work(claim, -nbytes)
        self.advance()

    def release_received(self, claim: Claim, nbytes: int) -> None:
        claim.received -= nbytes
        self.received -= nbytes

    def release(self, claim: Claim) -> None:
        """Give back all that a request holds."""
        self._drop_body(claim)
        self.release_work(claim, claim.working)

    @contextlib.contextmanager
    def temporarily(self, claim: Claim) -> Iterator[None]:
        """Give back what a request comes to hold during the block."""
        before = claim.received + claim.working
        yield
        self.release_received(claim, claim.received - min(before, claim.received))
        self.release_work(claim, claim.received + claim.working - before)

    async def run(
        self, lane: Lane, task: Callable[[], T], claim: Claim, nbytes: int, left: asyncio.Future[None], work: int = 0
    ) -> T:
        """Run `task` in its turn."""
        async with self.turn(lane, claim, nbytes, left, work):
            return await lane.run(task)

    @contextlib.asynccontextmanager
    async def turn(
        self, lane: Lane, claim: Claim, nbytes: int, left: asyncio.Future[None], work: int = 0
    ) -> AsyncIterator[None]:
        """Wait until `lane` has a thread and `nbytes` more are free, unless the caller has `left` by then."""
        self._check_possible(claim, nbytes)
        if nbytes:  # what its earlier jobs left cannot come free while it waits, so nobody may wait for that
            claim.received += claim.working
            self.received += claim.working
            self.add_work(claim, -claim.working)
        ticket = _Ticket(claim, nbytes, asyncio.get_running_loop().create_future())
        lane.queue.append(ticket)
        self.advance()
        try:
            if not ticket.turn.done():
                with self.waiting(lane, claim, work):
                    await asyncio.wait([ticket.turn, left], return_when=asyncio.FIRST_COMPLETED)
            if left.done():
                raise Cancelled
            ticket.turn.result()
            yield
        finally:
            if not ticket.turn.done():
                lane.queue.remove(ticket)
            elif ticket.turn.exception() is None:
                lane.running -= 1
            self.advance()

    @contextlib.contextmanager
    def waiting(self, lane: Lane, claim: Claim, work: int = 0) -> Iterator[None]:
        """Count a request among those that wait for `lane`, or refuse it if they are too many."""
        if lane.max_queue is None:
            is_full = lane.waiting >= _LEAST_QUEUE and lane.waiting_work + work > self.max_work
        else:
            is_full = lane.waiting >= lane.max_queue
        if is_full or not (claim.has_waited or self._find_room(claim, _WAITING_BYTES, self.received + self.working)):
            raise _overloaded("its queue is full")
        if not claim.has_waited:
            claim.has_waited = True
            claim.received += _WAITING_BYTES
            self.received += _WAITING_BYTES
        lane.waiting += 1
        lane.waiting_work += work
        try:
            yield
        finally:
            lane.waiting -= 1
            lane.waiting_work -= work

    def advance(self) -> None:
        """Start whatever can start, each lane in the order of arrival."""
        for lane in self.lanes:
            while lane.queue and lane.running < lane.width:
                first = lane.queue[0]
                if self.take(first.claim, first.nbytes):
                    lane.running += 1
                    lane.queue.popleft().turn.set_result(None)
                elif self.working:
                    break
                else:  # no job will end and make room, so the newest gives up its body
                    newest = lane.queue.pop()
                    self._drop_body(newest.claim)
                    newest.turn.set_exception(_overloaded("its memory is taken"))

    def _drop_body(self, claim: Claim) -> None:
        self._large_bodies.discard(claim)
        self.release_received(claim, claim.received)

    def _find_room(self, claim: Claim, nbytes: int, coming_free: int) -> bool:
        """Whether `nbytes` more fit, once what is kept has given way. Patience would gain `coming_free` bytes."""
        small = claim.received + claim.working + nbytes <= _SMALL_CLAIM_BYTES
        lack = self.received + self.working + self.kept.nbytes + nbytes - self.capacity - small * self.reserve
        return not nbytes or lack <= 0 or self.kept.give_up(lack, urgently=lack > coming_free)

    def _check_possible(self, claim: Claim, nbytes: int) -> None:
        needed = claim.kept_bytes + claim.received + claim.working + nbytes
        if nbytes and needed > self.most_bytes:
            raise TooLarge(
                f"this request needs {needed} bytes of memory, but one may have {self.most_bytes}. "
                "Split it, or raise --max-memory.",
                code="memory_limit",
            )


def _overloaded(reason: str) -> Unavailable:
    return Unavailable(f"the server is overloaded: {reason}. Nothing was changed. Try again soon.", code="overloaded")
