import asyncio
import threading

import pytest

from tensorpost_kernels.runtime.jobs import Cancelled
from tensorpost_service.scheduler.admission import Admission, Claim
from tensorpost_tensors.errors import TooLarge, Unavailable

MIB = 2**20


class Callers:
    """Requests whose work waits for `go`, against 100 MiB."""

    def __init__(self, threads):
        self.admission = Admission(100 * MIB, 5 * MIB, threads, max_queue=2)
        self.go = threading.Event()
        self.started = []
        self.left = {}

    async def arrive(self, name, body=0, work=0, lane="large"):
        claim, self.left[name] = Claim(), asyncio.get_running_loop().create_future()
        self.admission.hold(claim, body * MIB)

        def job():
            self.started.append(name)
            return lane != "large" or self.go.wait(30)

        async def request():
            try:
                return await self.admission.run(getattr(self.admission, lane), job, claim, work * MIB, self.left[name])
            finally:
                self.admission.release(claim)

        task = asyncio.create_task(request())
        await asyncio.sleep(0)
        return task

    async def finish(self, *tasks):
        self.go.set()
        results = await asyncio.gather(*tasks, return_exceptions=True)
        assert (self.admission.received, self.admission.working, self.admission.large.running) == (0, 0, 0)
        return [result if result is True else type(result) for result in results]


def test_the_queue_is_bounded_and_those_who_leave_never_start():
    async def scenario():
        callers = Callers(threads=1)
        tasks = [await callers.arrive(name) for name in "abcd"]
        assert await (await callers.arrive("small", lane="small"))
        callers.left["b"].set_result(None)
        assert await callers.finish(*tasks) == [True, Cancelled, True, Unavailable]
        assert sorted(callers.started) == ["a", "c", "small"]

    asyncio.run(scenario())


def test_work_waits_for_memory_in_order_of_arrival():
    async def scenario():
        callers = Callers(threads=3)
        tasks = [await callers.arrive(name, work=work) for name, work in (("a", 60), ("b", 60), ("c", 10))]
        assert (callers.admission.working, len(callers.admission.large.queue)) == (60 * MIB, 2)
        assert await callers.finish(*tasks, await callers.arrive("d", work=101)) == [True, True, True, TooLarge]

    asyncio.run(scenario())


def test_bodies_that_block_all_work_are_shed_newest_first():
    async def scenario():
        callers = Callers(threads=1)
        tasks = [
            await callers.arrive(name, body, work) for name, body, work in (("a", 0, 1), ("b", 20, 70), ("c", 20, 70))
        ]
        with pytest.raises(Unavailable):
            await callers.arrive("past half", body=20)
        assert await callers.finish(*tasks) == [True, True, Unavailable]

    asyncio.run(scenario())


def test_a_body_that_got_in_has_room_to_be_decoded():
    admission, claims = Admission(100 * MIB, 5 * MIB, 1, 1), [Claim() for _ in range(6)]
    for claim in claims[:5]:
        admission.hold(claim, 10 * MIB)
    with pytest.raises(Unavailable):
        admission.hold(claims[5], 10 * MIB)
    admission.hold(claims[0], 40 * MIB)
    assert admission.received == 90 * MIB
