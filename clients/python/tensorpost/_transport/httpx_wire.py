"""HTTP by httpx, for TLS, for proxies, and for a transport of the caller's own."""

import contextlib
import os
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, Generic, TypeVar

import httpx

from .connection import IDLE_SECONDS
from .messages import Reply, Request, connection_failed
from .sockets import CONNECT_SECONDS

C = TypeVar("C", httpx.Client, httpx.AsyncClient)
_SLICE_BYTES = 1024 * 1024


class _Wire(Generic[C]):
    _kind: type[C]

    def __init__(self, url: httpx.URL, headers: Mapping[str, str], timeout: float | None, transport: Any) -> None:
        self._url = url
        self._options = {
            "base_url": url,
            "headers": headers,
            "timeout": httpx.Timeout(timeout, connect=min(timeout or CONNECT_SECONDS, CONNECT_SECONDS)),
            "limits": httpx.Limits(max_keepalive_connections=64, keepalive_expiry=IDLE_SECONDS),
            "transport": transport,
        }
        self._clients: dict[int, C] = {}

    @property
    def _client(self) -> C:
        """One for each process, because a forked child must not share its parent's connections."""
        return self._clients.get(os.getpid()) or self._clients.setdefault(os.getpid(), self._kind(**self._options))

    def _build(self, request: Request, content: Iterator[bytes] | AsyncIterator[bytes]) -> httpx.Request:
        length = {"Content-Length": str(sum(map(len, request.body)))}
        return self._client.build_request(request.method, request.path, content=content, headers=length)

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (httpx.RequestError, ssl.SSLError) as error:
            raise connection_failed(self._url, _code_of(error), error) from error


class HttpxWire(_Wire[httpx.Client]):
    _kind = httpx.Client

    def exchange(self, request: Request) -> Reply:
        with self._translated():
            return _reply(self._client.send(self._build(request, _slices(request))))

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()


class AsyncHttpxWire(_Wire[httpx.AsyncClient]):
    _kind = httpx.AsyncClient

    async def exchange(self, request: Request) -> Reply:
        async def slices() -> AsyncIterator[bytes]:
            for piece in _slices(request):
                yield piece

        with self._translated():
            return _reply(await self._client.send(self._build(request, slices())))

    async def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            await client.aclose()


def _slices(request: Request) -> Iterator[bytes]:
    for piece in request.body:
        for start in range(0, len(piece), _SLICE_BYTES):
            yield bytes(piece[start : start + _SLICE_BYTES])


def _reply(response: httpx.Response) -> Reply:
    return Reply(response.status_code, memoryview(response.content), response.headers.get("Retry-After", ""))


def _code_of(error: Exception) -> str:
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return "bad_connection" if "[SSL" in str(error) and "EOF" not in str(error) else "not_connected"
    return "timed_out" if isinstance(error, httpx.TimeoutException) else "connection_lost"
