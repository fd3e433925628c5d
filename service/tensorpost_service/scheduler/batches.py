"""Running together the calls of a program that are waiting anyway. All of it runs on the event loop."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

from tensorpost_kernels.runtime.jobs import Cancelled, Job, finish, watched
from tensorpost_tensors.errors import TensorpostError

from . import stacking
from .admission import Admission, Claim, Lane

Values = dict[str, Any]

_MOST_CALLS = 64
_MOST_WORK = 5e10  # a larger batch gains no speed, and all of its calls wait for its end


@dataclass(eq=False)
class Call:
    """A run that has been checked and costed on its own, as `job`. `prepare` plans the same run for other tensors."""

    job: Job[Values]
    tensors: Values
    axes: stacking.Axes
    rows: int
    prepare: Callable[[Values], Job[Values]]
    claim: Claim
    left: asyncio.Future[None]
    woken: asyncio.Future[None] = field(default_factory=asyncio.Future)
    started_at: float = 0.0
    is_done: bool = False
    result: Values | None = None

    def wake(self) -> None:
        if not self.woken.done():
            self.woken.set_result(None)


class Batcher:
    """Calls that are alike stand in one line, of which only the first asks for a thread.

    When it gets one, it takes along those that stand behind it by then. So no call ever waits for company.
    """

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._lines: dict[Hashable, list[Call]] = {}
        self.batches = self.batched_calls = 0

    async def run(self, likeness: Hashable, call: Call) -> Values | None:
        """The call's outputs, or None if its batch failed. It must then run alone, which shows whose fault that was."""
        line = self._lines.setdefault(likeness, [])
        line.append(call)
        try:
            if line[0] is not call:
                with self._admission.waiting(self._admission.large, call.claim, call.job.cost.work):
                    await asyncio.wait([call.woken, call.left], return_when=asyncio.FIRST_COMPLETED)
                if call.left.done():
                    raise Cancelled
            if not call.is_done:
                await self._lead(line)
            return call.result
        finally:
            call.woken.cancel()
            if call in line:
                line.remove(call)
                if line:
                    line[0].wake()
                else:
                    del self._lines[likeness]

    async def _lead(self, line: list[Call]) -> None:
        admission, first = self._admission, line[0]
        result_bytes, scratch_bytes, work = first.job.cost
        lane = admission.lane_for(first.job.cost)
        async with admission.turn(lane, first.claim, result_bytes + scratch_bytes, first.left, work):
            most_work = min(_MOST_WORK, admission.max_work)
            count = sum(total <= most_work for total in accumulate(call.job.cost.work for call in line[:_MOST_CALLS]))
            while count > 1 and not await self._try_together(lane, line, count):
                count = min(count // 2, len(line))
            if count <= 1:
                first.started_at = time.perf_counter()
                first.result = await lane.run(partial(finish, first.job, first.left.done))
        admission.release_work(first.claim, first.claim.working - (0 if first.result is None else result_bytes))

    async def _try_together(self, lane: Lane, line: list[Call], count: int) -> bool:
        """Deal with the first calls of the line as one. If there is no memory for so many, they stay in it."""
        admission, calls = self._admission, line[:count]
        first, copied_bytes = calls[0], sum(map(_copied_bytes, calls))
        if not admission.take(first.claim, copied_bytes):
            return False

        def prepare() -> Job[Values]:
            return first.prepare(stacking.stack([call.tensors for call in calls], first.axes))

        with contextlib.suppress(TensorpostError, MemoryError, Cancelled):
            job = await lane.run(partial(watched(prepare), partial(_all_left, calls)))
            if not admission.take(first.claim, max(0, sum(job.cost[:2]) - sum(first.job.cost[:2]))):
                admission.add_work(first.claim, -copied_bytes)
                return False
            await self._run_together(lane, job, calls)
        for call in calls:
            call.is_done = True
            call.wake()
        line[1:] = [call for call in line[1:] if not call.is_done]
        return True

    async def _run_together(self, lane: Lane, job: Job[Values], calls: list[Call]) -> None:
        admission, first, rows = self._admission, calls[0], [call.rows for call in calls]
        axes = stacking.output_axes(first.job.outputs, job.outputs, first.rows, sum(rows)) if job.is_whole else None
        if axes is None:
            return
        for call in calls:
            call.started_at = time.perf_counter()
        results = await lane.run(lambda: stacking.unstack(finish(job, partial(_all_left, calls)), axes, rows))
        self.batches += 1
        self.batched_calls += len(calls)
        first.result = results[0]
        for call, result in zip(calls[1:], results[1:], strict=True):
            if not call.woken.done():  # or else it has left, and has given back its memory
                call.result = result
                admission.add_work(call.claim, call.job.cost.result_bytes)


def _all_left(calls: list[Call]) -> bool:
    return all(call.left.done() for call in calls)


def _copied_bytes(call: Call) -> int:
    """Its part of the joined inputs, and its copy of the results."""
    joined: int = sum(tensor.nbytes for name, tensor in call.tensors.items() if name in call.axes)
    return joined + call.job.cost.result_bytes
