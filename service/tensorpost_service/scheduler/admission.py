"""Who may use memory and threads, and when. All of it runs on the event loop, so nothing here needs a lock."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from tensorpost_kernels.runtime.jobs import Cancelled
from tensorpost_tensors.errors import TooLarge, Unavailable

T = TypeVar("T")

_SMALL_CLAIM_BYTES = 2 * 2**20
_BRIEF_QUEUE = 1024


@dataclass(slots=True)
class Claim:
    """The bytes that one request holds: `received` for its body as it came and as decoded, `working` for its job."""

    received: int = 0
    working: int = 0


@dataclass(slots=True, eq=False)
class _Ticket:
    claim: Claim
    nbytes: int
    turn: asyncio.Future[None]


class Lane:
    """Threads for one kind of work, and the bounded queue for them."""

    def __init__(self, name: str, width: int, max_queue: int = _BRIEF_QUEUE) -> None:
        self.name = name
        self.width = width
        self.max_queue = max_queue
        self.running = 0
        self.queue: deque[_Ticket] = deque()
        self.executor = ThreadPoolExecutor(width, f"tensorpost-{name}")


class Admission:
    """One worker's memory and lanes. Large requests may hold `capacity` bytes, and small ones `reserve` more."""

    def __init__(self, capacity: int, reserve: int, threads: int, max_queue: int) -> None:
        self.capacity = capacity
        self.reserve = reserve
        self.received = self.working = 0
        self.small = Lane("small", 4)  # a few, because the first use of a kernel compiles it
        self.large = Lane("large", threads, max_queue)
        self.parsing = Lane("parsing", 2)
        self.store = Lane("store", 8)
        self.lanes = (self.small, self.store, self.parsing, self.large)

    def hold(self, claim: Claim, nbytes: int) -> None:
        """Add to what a request has received, at once or not at all."""
        self._check_possible(claim, nbytes)
        total = claim.received + nbytes
        # New bodies stop at half, so that those already here have room to be decoded and run.
        crowded = self.received + nbytes > self.capacity // 2 and self.received - claim.received > self.reserve
        if not self._fits(claim, nbytes) or (crowded and claim.received <= _SMALL_CLAIM_BYTES < total):
            raise _overloaded("its memory is taken")
        claim.received = total
        self.received += nbytes

    def release(self, claim: Claim) -> None:
        """Give back all that a request holds."""
        self.received -= claim.received
        claim.received = 0
        self.release_work(claim, claim.working)

    def release_work(self, claim: Claim, nbytes: int) -> None:
        claim.working -= nbytes
        self.working -= nbytes
        self._advance()

    async def run(self, lane: Lane, work: Callable[[], T], claim: Claim, nbytes: int, left: asyncio.Future[None]) -> T:
        """Run `work` once `lane` has a thread and `nbytes` more are free, unless the caller has `left` by then."""
        self._check_possible(claim, nbytes)
        loop = asyncio.get_running_loop()
        ticket = _Ticket(claim, nbytes, loop.create_future())
        lane.queue.append(ticket)
        self._advance()
        try:
            if not ticket.turn.done():
                if len(lane.queue) > lane.max_queue:
                    raise _overloaded("its queue is full")
                await asyncio.wait([ticket.turn, left], return_when=asyncio.FIRST_COMPLETED)
            if left.done():
                raise Cancelled
            ticket.turn.result()
            return await loop.run_in_executor(lane.executor, work)
        finally:
            if not ticket.turn.done():
                lane.queue.remove(ticket)
            elif ticket.turn.exception() is None:
                lane.running -= 1
            self._advance()

    def _advance(self) -> None:
        """Start whatever can start, each lane in the order of arrival."""
        for lane in self.lanes:
            while lane.queue and lane.running < lane.width:
                first = lane.queue[0]
                if self._fits(first.claim, first.nbytes):
                    lane.running += 1
                    first.claim.working += first.nbytes
                    self.working += first.nbytes
                    lane.queue.popleft().turn.set_result(None)
                elif self.working:
                    break
                else:  # no job will end and make room, so the newest gives up its body
                    newest = lane.queue.pop()
                    self.received -= newest.claim.received
                    newest.claim.received = 0
                    newest.turn.set_exception(_overloaded("its memory is taken"))

    def _fits(self, claim: Claim, nbytes: int) -> bool:
        small = claim.received + claim.working + nbytes <= _SMALL_CLAIM_BYTES
        return not nbytes or self.received + self.working + nbytes <= self.capacity + small * self.reserve

    def _check_possible(self, claim: Claim, nbytes: int) -> None:
        if (needed := claim.received + claim.working + nbytes) > self.capacity:
            raise TooLarge(
                f"this request needs {needed} bytes of memory, but one may have {self.capacity}. "
                "Split it, or raise --max-memory.",
                code="memory_limit",
            )


def _overloaded(reason: str) -> Unavailable:
    return Unavailable(f"the server is overloaded: {reason}. Nothing was changed. Try again soon.", code="overloaded")
