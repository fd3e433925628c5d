"""One request on its way through the server: what it asked, what it holds, and how its work gets a thread."""

import asyncio
import contextlib
import random
import re
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated, Any, TypeVar, cast
from urllib.parse import parse_qsl

from fastapi import Depends
from starlette.types import Receive, Scope, Send

from tensorpost_kernels.runtime.jobs import Cancelled, Job, never, watched
from tensorpost_tensors.cached import cached
from tensorpost_tensors.errors import InvalidRequest, TooLarge, quote

from ..scheduler.admission import Claim, Lane
from ..worker import Worker

T = TypeVar("T")

_FEW_NODES = 32
_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")


class Exchange:
    """A request and its reply. The attributes set here in the class are filled in along the way."""

    op = backend = program = ""
    received_bytes = sent_bytes = work = 0
    body_read = False
    is_msgpack = False
    is_light = True
    """Whether the body is little enough to check on the event loop."""

    def __init__(self, worker: Worker, scope: Scope, receive: Receive, send: Send) -> None:
        self.worker = worker
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.headers.get(b"x-request-id")
        self.id = given.decode() if given and _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        self.reply_headers = [(b"x-request-id", self.id.encode())]
        self.claim = Claim()
        self.started = self._lap_started = time.perf_counter()
        self.laps: dict[str, float] = {}

    @cached
    def query(self) -> dict[str, str]:
        pairs = parse_qsl(self.scope["query_string"].decode("latin-1"), keep_blank_values=True)
        query: dict[str, str] = {}
        for name, value in pairs:
            if query.setdefault(name, value) != value:
                raise InvalidRequest(f"the query gives {quote(name)} twice. Keep one.", code="repeated_name")
        return query

    def lap(self, phase: str, ended_at: float = 0.0) -> None:
        """End a phase of `Server-Timing`. One that comes again adds up."""
        now = ended_at or time.perf_counter()
        self.laps[phase], self._lap_started = self.laps.get(phase, 0.0) + now - self._lap_started, now

    def hold(self, nbytes: int) -> None:
        """Count memory against the budget until the reply has been sent."""
        self.worker.admission.hold(self.claim, nbytes)

    async def on(self, lane: Lane, work: Callable[[], T], nbytes: int = 0) -> T:
        """Do blocking work on one of a lane's threads. It never starts if the caller leaves first."""
        return await self.worker.admission.run(lane, work, self.claim, nbytes, self.left)

    async def check(self, work: Callable[[], T], *, brief: bool = True) -> T:
        """Do work that takes time in proportion to the body. Unless it is `brief`, it may take long for any body."""
        if self.is_light and brief:
            return work()
        return await (self.plan(work) if self.is_light else self.on(self.worker.admission.parsing, self._watched(work)))

    async def plan(self, work: Callable[[], T], nbytes: int = 0, *, nodes: int | None = None) -> T:
        """Do work that runs no kernel but may take long, and that stops at a `checkpoint` if the caller leaves.

        If it is for a program of few `nodes`, it does not wait behind the work for large ones.
        """
        admission = self.worker.admission
        is_small = nodes is not None and nodes <= _FEW_NODES and not nbytes
        return await self.on(admission.small if is_small else admission.planning, self._watched(work), nbytes)

    def _watched(self, work: Callable[[], T]) -> Callable[[], T]:
        return partial(watched(work), self.left.done)

    @contextlib.asynccontextmanager
    async def passing(self, gate: asyncio.Lock | asyncio.Semaphore) -> AsyncIterator[None]:
        """Hold a gate that stands before the planning lane."""
        admission = self.worker.admission
        with admission.waiting(admission.planning, self.claim) if gate.locked() else contextlib.nullcontext():
            await gate.acquire()
        try:
            if self.left.done():
                raise Cancelled
            yield
        finally:
            gate.release()

    def check_limits(self, result_bytes: int, work: int = 0) -> None:
        settings = self.worker.settings
        if result_bytes > settings.max_result:
            detail = f"the result would take {result_bytes} bytes, but may take at most {settings.max_result}."
            raise TooLarge(f"{detail} Split the call, or raise --max-result.", code="result_limit")
        if work > settings.max_work:
            detail = f"the call would take {work} operations, but may take at most {settings.max_work:g}."
            raise TooLarge(f"{detail} Split it, or raise --max-work.", code="work_limit")

    def accept(self, job: Job[Any]) -> None:
        """Check the limits on a job, which may be a further stage of the last one."""
        self.backend = job.backend
        self.check_limits(job.cost.result_bytes, self.work + job.cost.work)
        self.lap("check")
        self.worker.calls_run += 1

    async def run(self, job: Job[T], settle: Callable[[], None] = lambda: None) -> T:
        """Admit a job by its cost and run it, and likewise each further stage that it gives.

        `settle` counts what a stage has left in memory for good, before others can have the room of its scratch.
        """
        admission, self.work = self.worker.admission, 0
        result: Any = job
        while isinstance(job := result, Job):
            self.accept(job)
            result_bytes, scratch_bytes, work = job.cost
            self.work += work
            if job.instant:
                self.hold(result_bytes)
                result = job.run(never)
            else:
                lane, start = admission.lane_for(job.cost), partial(self._start, job)
                result = await admission.run(lane, start, self.claim, result_bytes + scratch_bytes, self.left, work)
                settle()
                admission.release_work(self.claim, scratch_bytes)
            self.lap("run")
        return cast(T, result)

    def _start(self, job: Job[T]) -> T | Job[T]:
        self.lap("queue")
        return job.run(self.left.done)

    @cached
    def left(self) -> asyncio.Task[None]:
        """Done once the caller has left. It reads from the connection, so it is for after the body."""
        return asyncio.create_task(_disconnection(self.receive))

    def close(self) -> None:
        if "left" in vars(self):
            self.left.cancel()
        self.worker.admission.release(self.claim)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _from_gateway() -> Exchange:
    raise RuntimeError("these routes run only behind a Gateway")


Current = Annotated[Exchange, Depends(_from_gateway)]
"""The first parameter of every route. Marking it as a dependency keeps it out of the OpenAPI document."""
