"""The loop stays awake only for a quick caller, only briefly, and only while nothing else needs the core."""

import asyncio
from types import SimpleNamespace

import pytest

from tensorpost_service.server.busy_wait import BusyWait

BRIEF, LONG = 1e-5, 1.0


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr("tensorpost_tensors.loopback.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


class Loop:
    def __init__(self):
        self.pending = []
        self.call_soon = self.pending.append

    def stays_awake(self):
        for _ in range(3):
            if self.pending:
                self.pending.pop()()
        assert len(self.pending) <= 1
        return bool(self.pending)


def after_a_wait(clock, seconds, requests=(), *, within_request=False, enabled=True):
    """A loop whose waiting has begun its second wait."""
    waiting = BusyWait(loop := Loop(), requests, enabled=enabled)
    waiting.begin(within_request=within_request)
    assert not loop.stays_awake()
    clock.now += seconds
    waiting.end()
    waiting.begin(within_request=within_request)
    return loop, waiting


def test_it_is_only_for_a_caller_that_was_quick(clock):
    assert after_a_wait(clock, BRIEF)[0].stays_awake()
    assert not after_a_wait(clock, LONG)[0].stays_awake()
    assert not after_a_wait(clock, BRIEF, enabled=False)[0].stays_awake()


def test_it_ends_when_bytes_come_or_time_is_up(clock):
    loop, waiting = after_a_wait(clock, BRIEF)
    waiting.end()
    assert not loop.stays_awake()
    waiting.begin(within_request=False)
    assert loop.stays_awake()
    clock.now += LONG
    assert not loop.stays_awake()


def test_a_quick_body_says_nothing_of_the_next_request(clock):
    loop, waiting = after_a_wait(clock, BRIEF, within_request=True)
    waiting.end()
    waiting.begin(within_request=False)
    assert not loop.stays_awake()


@pytest.mark.parametrize("within_request", [False, True])
@pytest.mark.parametrize("others", [0, 1])
def test_it_gives_way_to_another_request(clock, within_request, others):
    with asyncio.Runner() as runner:
        finished, *running = (runner.get_loop().create_future() for _ in range(1 + within_request + others))
        finished.set_result(None)
        loop, _ = after_a_wait(clock, BRIEF, [finished, *running], within_request=within_request)
        assert loop.stays_awake() == (not others)
