"""HTTP by httpx, for TLS, for proxies, and for a transport of the caller's own."""

import asyncio
import contextlib
import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from typing import Any

import httpx

from .connection import IDLE_SECONDS, MOST_IDLE
from .destination import Destination, without_password
from .messages import ConnectionFailed, Reply, Request, connection_failed, slices


class _Wire:
    def __init__(self, destination: Destination, transport: object) -> None:
        self._destination, self._transport = destination, transport

    def _options(self, make_transport: Callable[..., object]) -> dict[str, Any]:
        """Given a transport, httpx leaves the choice of a proxy to us."""
        url, headers, timeout, proxy = self._destination
        limits = httpx.Limits(max_keepalive_connections=MOST_IDLE, keepalive_expiry=IDLE_SECONDS)
        try:
            transport = self._transport or make_transport(limits=limits, proxy=proxy)
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            detail = (
                f"cannot reach {url} through the proxy {without_password(proxy or '')} that the environment names. "
                "Use an http, https or socks5 proxy (the last needs `pip install httpx[socks]`), or set NO_PROXY."
            )
            raise ConnectionFailed(detail, code="bad_connection") from error
        timeouts = httpx.Timeout(timeout, connect=self._destination.connect_timeout)
        return {"base_url": url, "headers": headers, "timeout": timeouts, "transport": transport}

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (httpx.RequestError, ssl.SSLError) as error:
            raise connection_failed(self._destination.url, _code_of(error), error) from error


class HttpxWire(_Wire):
    """It has a pool for each process, because a forked child must not share its parent's connections."""

    def __init__(self, destination: Destination, transport: httpx.BaseTransport | None) -> None:
        super().__init__(destination, transport)
        self._clients: dict[int, httpx.Client] = {}

    def exchange(self, request: Request) -> Reply:
        with self._translated():
            if not (client := self._clients.get(os.getpid())):
                client = self._clients.setdefault(os.getpid(), httpx.Client(**self._options(httpx.HTTPTransport)))
            content = map(bytes, slices(request.body))
            return _reply(client.request(request.method, request.path, content=content, headers=_headers(request)))

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()


class AsyncHttpxWire(_Wire):
    """It has a pool for each event loop, because connections belong to the loop that opened them."""

    def __init__(self, destination: Destination, transport: httpx.AsyncBaseTransport | None) -> None:
        super().__init__(destination, transport)
        self._clients: dict[asyncio.AbstractEventLoop, AsyncGenerator[httpx.AsyncClient, None]] = {}

    async def exchange(self, request: Request) -> Reply:
        async def content() -> AsyncIterator[bytes]:
            for piece in slices(request.body):
                yield bytes(piece)

        if (loop := asyncio.get_running_loop()) not in self._clients:
            self._clients[loop] = self._client_of(loop)
        with self._translated():
            client = await anext(self._clients[loop])
            return _reply(
                await client.request(request.method, request.path, content=content(), headers=_headers(request))
            )

    async def close(self) -> None:
        if lifetime := self._clients.get(asyncio.get_running_loop()):
            await lifetime.aclose()

    async def _client_of(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[httpx.AsyncClient, None]:
        """A generator, because a loop closes those before it ends, while it can still close their connections."""
        client = None
        try:
            client = httpx.AsyncClient(**self._options(httpx.AsyncHTTPTransport))
            while True:
                yield client
        finally:
            del self._clients[loop]
            if client:
                await client.aclose()


def _headers(request: Request) -> list[tuple[str, str]]:
    return [("Content-Length", str(sum(map(len, request.body)))), *request.headers]


def _reply(response: httpx.Response) -> Reply:
    retry_after, etag = (response.headers.get(name, "") for name in ("Retry-After", "ETag"))
    return Reply(response.status_code, memoryview(response.content), retry_after, etag)


def _code_of(error: Exception) -> str:
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return "bad_connection" if "[SSL" in str(error) and "EOF" not in str(error) else "not_connected"
    return "timed_out" if isinstance(error, httpx.TimeoutException) else "connection_lost"
