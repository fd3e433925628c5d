"""The two clients. They share every call (`_api`), and differ in how they wait."""

import asyncio
import time
import urllib.request
from typing import Self, TypeVar

import httpx

from tensorpost_tensors import __version__
from tensorpost_tensors.errors import InvalidRequest

from ._api import Api
from ._fan_out import FanOut
from ._generated.async_ops import AsyncOps
from ._generated.ops import Ops
from ._steps import Step, Steps
from ._transport.httpx_wire import AsyncHttpxWire, HttpxWire
from ._transport.messages import ConnectionFailed, Request
from ._transport.sockets import AsyncSocketWire, SocketWire

T = TypeVar("T")

_URL = "http://127.0.0.1:8000"
_TIMEOUT_SECONDS = 600.0
_RETRIES = 8


class Client(Api):
    """A tensorpost server. One client may be shared by threads, and by forked processes.

    `timeout` is the most seconds to wait for the server. A call is repeated up to `retries` times, with growing
    pauses, after a 503 or a lost connection, unless it may have stored something. `transport` is any of httpx's.
    """

    def __init__(
        self,
        url: str = _URL,
        api_key: str | None = None,
        *,
        timeout: float | None = _TIMEOUT_SECONDS,
        retries: int = _RETRIES,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self.retries = retries
        self.ops = Ops(self.run)
        where = _read_url(url), _headers(api_key), timeout
        self._wire = HttpxWire(*where, transport) if transport or _needs_httpx(where[0]) else SocketWire(*where)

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
                except ConnectionFailed as failure:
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
        url: str = _URL,
        api_key: str | None = None,
        *,
        timeout: float | None = _TIMEOUT_SECONDS,
        retries: int = _RETRIES,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self.retries = retries
        self.ops = AsyncOps(self.run)
        where = _read_url(url), _headers(api_key), timeout
        by_httpx = transport or _needs_httpx(where[0])
        self._wire = AsyncHttpxWire(*where, transport) if by_httpx else AsyncSocketWire(*where)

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
                except ConnectionFailed as failure:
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


def _read_url(text: str) -> httpx.URL:
    text = str(text).strip()
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and not url.query and 0 <= (url.port or 0) < 2**16:
            return url
    except httpx.InvalidURL:
        pass
    raise InvalidRequest(f"expected a URL such as {_URL}, but got {text!r}.", "url")


def _headers(api_key: str | None) -> dict[str, str]:
    headers = dict.fromkeys(["Content-Type", "Accept"], "application/msgpack")
    headers["User-Agent"] = f"tensorpost/{__version__}"
    if key := (api_key or "").strip():  # one read from a file ends in a line break
        if not (key.isascii() and key.isprintable()):
            raise InvalidRequest("a key holds only printable ASCII characters.", "api_key")
        headers["Authorization"] = f"Bearer {key}"
    return headers


def _needs_httpx(url: httpx.URL) -> bool:
    """A proxy has no way to this machine's loopback address, so none is used for it."""
    if url.scheme == "https" or url.userinfo:
        return True
    if url.host in ("127.0.0.1", "::1", "localhost"):
        return False
    return not urllib.request.getproxies().keys().isdisjoint(["http", "all"]) and not urllib.request.proxy_bypass(
        url.host
    )
