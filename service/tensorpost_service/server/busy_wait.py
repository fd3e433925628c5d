"""Keeping the event loop awake for a caller on this machine whose next bytes are about to come."""

import asyncio
import os
from collections.abc import Collection
from itertools import islice

from tensorpost_tensors.loopback import Patience

_SECONDS = 0.0005


class BusyWait:
    """A loop with a callback pending looks at its sockets without sleeping. `requests` are all that are under way."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, requests: Collection[asyncio.Task[None]], *, enabled: bool
    ) -> None:
        self._loop = loop
        self._requests = requests
        # Within a request the caller is only copying. Between two, it may do anything.
        self._within, self._between = (Patience(_SECONDS * enabled) for _ in range(2))
        self._patience = self._between
        self._looking = False

    def begin(self, *, within_request: bool) -> None:
        self._patience = self._within if within_request else self._between
        self._patience.begin()
        if not self._looking:
            self._look()

    def end(self) -> None:
        self._patience.end()

    def _look(self) -> None:
        self._looking = self._patience.lasts()
        if self._looking:
            self._loop.call_soon(self._look_again)

    def _look_again(self) -> None:
        unfinished = (request for request in self._requests if not request.done())
        if any(islice(unfinished, self._patience is self._within, None)):  # another has a better use for the core
            self._looking = False
        else:
            os.sched_yield()  # the caller may be waiting for this very core
            self._look()
