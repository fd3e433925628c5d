"""The two clients. They share every call (`_api`), and differ in how they wait."""

import asyncio
import time
from collections.abc import Mapping
from typing import Self, TypeVar

import httpx

from ._api import Api
from ._fan_out import FanOut
from ._generated.async_ops import AsyncOps
from ._generated.ops import Ops
from ._sequences import AsyncProgramSequence, ProgramSequence
from ._steps import Step, Steps
from ._transport.destination import DEFAULT_URL, Destination
from ._transport.httpx_wire import AsyncHttpxWire, HttpxWire
from ._transport.messages import Request
from ._transport.sockets import AsyncSocketWire, SocketWire

T = TypeVar("T")

_TIMEOUT_SECONDS = 600.0
_RETRIES = 8


class Client(Api):
    """A tensorpost server. One client may be shared by threads, and by forked processes.

    `timeout` is the most seconds that it may stay silent. A call is repeated up to `retries` times, with growing
    pauses, after a 503 or a lost connection, unless it may have stored something. `transport` is any of httpx's.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        timeout: float | None = _TIMEOUT_SECONDS,
        retries: int = _RETRIES,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self.retries = retries
        self.ops = Ops(self.run)
        where = Destination.read(url, api_key, timeout)
        self._wire = SocketWire(where) if where.is_plain and not transport else HttpxWire(where, transport)

    def sequence(self, program: str, carry: Mapping[str, str]) -> ProgramSequence:
        """Runs of a stored program. The server keeps each output in `carry`, as that placeholder of the next run."""
        return ProgramSequence(self, program, carry)

    def close(self) -> None:
        """Close the connections. A later call opens new ones."""
        self._wire.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _perform(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                try:
                    answer = self._take(step)
                except BaseException as failure:  # after Ctrl-C too, the steps may have to clean up
                    step = steps.throw(failure)
                else:
                    step = steps.send(answer)
        except StopIteration as done:
            result: T = done.value
            return result

    def _take(self, step: Step) -> object:
        if isinstance(step, Request):
            return self._wire.exchange(step)
        if isinstance(step, FanOut):
            return step.in_threads(self._perform)
        time.sleep(step)
        return None


class AsyncClient(Api):
    """As `Client`, for asyncio: every call is awaited."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        timeout: float | None = _TIMEOUT_SECONDS,
        retries: int = _RETRIES,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self.retries = retries
        self.ops = AsyncOps(self.run)
        where = Destination.read(url, api_key, timeout)
        self._wire = AsyncSocketWire(where) if where.is_plain and not transport else AsyncHttpxWire(where, transport)

    def sequence(self, program: str, carry: Mapping[str, str]) -> AsyncProgramSequence:
        """As `Client.sequence`. This is not awaited, but the sequence's runs are."""
        return AsyncProgramSequence(self, program, carry)

    async def aclose(self) -> None:
        """Close the connections. A later call opens new ones."""
        await self._wire.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _perform(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                try:
                    answer = await self._take(step)
                except BaseException as failure:  # after Ctrl-C too, the steps may have to clean up
                    step = steps.throw(failure)
                else:
                    step = steps.send(answer)
        except StopIteration as done:
            result: T = done.value
            return result

    async def _take(self, step: Step) -> object:
        if isinstance(step, Request):
            return await self._wire.exchange(step)
        return await (step.in_tasks(self._perform) if isinstance(step, FanOut) else asyncio.sleep(step))
