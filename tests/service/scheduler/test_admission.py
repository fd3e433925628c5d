import asyncio
import threading

import pytest

from tensorpost_kernels.runtime.jobs import Cancelled
from tensorpost_service.scheduler.admission import Admission, Claim
from tensorpost_service.scheduler.kept import Resident
from tensorpost_tensors.errors import TooLarge, Unavailable

MIB = 2**20


class Callers:
    """Requests whose work waits for `go`, against 100 MiB."""

    def __init__(self, threads, max_queue=2):
        self.admission = Admission(100 * MIB, 5 * MIB, 100 * MIB, threads, max_queue, max_work=1000)
        self.go = threading.Event()
        self.started = []
        self.left = {}

    async def arrive(self, name, body=0, work=0, lane="large", operations=0):
        claim, self.left[name] = Claim(), asyncio.get_running_loop().create_future()
        self.admission.hold(claim, body * MIB)

        def job():
            self.started.append(name)
            return lane != "large" or self.go.wait(30)

        async def request():
            chosen = getattr(self.admission, lane)
            try:
                return await self.admission.run(chosen, job, claim, work * MIB, self.left[name], operations)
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
    admission, claims = Callers(threads=1).admission, [Claim() for _ in range(6)]
    for claim in claims[:5]:
        admission.hold(claim, 10 * MIB)
    with pytest.raises(Unavailable):
        admission.hold(claims[5], 10 * MIB)
    admission.hold(claims[0], 40 * MIB)
    assert admission.received == 90 * MIB


@pytest.mark.parametrize(("uploads", "body"), [([52], 3), ([52], 45), ([30, 30], 3)])
def test_a_body_that_fits_is_let_in_beside_slow_uploads(uploads, body):
    admission = Callers(threads=1).admission
    for size in [*uploads, body]:
        admission.hold(Claim(), size * MIB)
    assert admission.received == (sum(uploads) + body) * MIB


@pytest.mark.parametrize(("operations", "calls", "served"), [(0, 1500, 1500), (10, 120, 101), (900, 70, 65)])
def test_by_default_the_queue_is_bounded_by_work(operations, calls, served):
    async def scenario():
        callers = Callers(threads=1, max_queue=None)
        tasks = [await callers.arrive(index, operations=operations) for index in range(calls)]
        assert await callers.finish(*tasks) == [True] * served + [Unavailable] * (calls - served)

    asyncio.run(scenario())


def test_waiting_calls_count_as_memory():
    async def scenario():
        callers = Callers(threads=1, max_queue=None)
        results = await callers.finish(*[await callers.arrive(index, body=100 * (index == 0)) for index in range(300)])
        assert results[:200] == [True] * 200 and results[-1] is Unavailable

    asyncio.run(scenario())


def test_a_second_job_never_waits_for_what_the_first_left():
    async def scenario():
        admission, claim, left = Callers(threads=1).admission, Claim(), asyncio.Future()
        admission.hold(Claim(), 50 * MIB)
        await admission.run(admission.large, int, claim, 30 * MIB, left)
        with pytest.raises(Unavailable):
            await asyncio.wait_for(admission.run(admission.large, int, claim, 30 * MIB, left), 10)

    asyncio.run(scenario())


class Thing(Resident):
    def __init__(self, kept, size, spare=0, grace_seconds=0):
        self.kept, self.least, self.grace_seconds, self.evicted = kept, (size - spare) * MIB, grace_seconds, False
        kept.touch(self, size * MIB)

    spare_bytes = property(lambda self: self.nbytes - self.least)

    def trim(self, nbytes):
        return max(self.least, self.nbytes - nbytes)

    def evict(self):
        self.evicted = True
        self.kept.remove(self)


def test_what_is_kept_yields_spare_bytes_first_and_then_the_oldest_unused():
    admission = Callers(threads=1).admission
    used, old, new = Thing(admission.kept, 30), Thing(admission.kept, 30), Thing(admission.kept, 30, spare=10)
    used.users, claim = 1, Claim()
    admission.hold(claim, 15 * MIB)
    assert (new.nbytes, old.evicted) == (25 * MIB, False)
    with pytest.raises(Unavailable):
        admission.hold(claim, 60 * MIB)
    assert admission.kept.nbytes == 85 * MIB, "nothing is lost for a request that cannot fit"
    admission.hold(claim, 20 * MIB)
    assert [thing.evicted for thing in (used, old, new)] == [False, True, False]


def test_what_was_just_used_yields_only_if_waiting_cannot_help():
    admission, other = Callers(threads=1).admission, Claim()
    live = Thing(admission.kept, 40, grace_seconds=60)
    admission.hold(other, 30 * MIB)
    with pytest.raises(Unavailable):
        admission.hold(Claim(), 40 * MIB)
    admission.release(other)
    admission.hold(Claim(), 70 * MIB)
    assert live.evicted
