"""Plain HTTP over our own sockets: tensors go out as views, and come in with no copy."""

import asyncio
import contextlib
import socket
import time
from collections import deque
from collections.abc import Mapping

import httpx

from .connection import Connection
from .http1 import NotHTTP, Writer
from .messages import ConnectionFailed, Reply, Request, connection_failed

CONNECT_SECONDS = 10.0
_MOST_IDLE = 64


class _Pool:
    """Idle connections, newest last. Only the deque's atomic methods touch it, so there is no lock to fork with."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str], timeout: float | None) -> None:
        self._url = url
        self._address = url.raw_host.decode(), url.port or 80
        self._timeout = timeout
        self._connect_timeout = min(timeout or CONNECT_SECONDS, CONNECT_SECONDS)
        self._writer = Writer(url, headers)
        self._idle: deque[Connection] = deque(maxlen=_MOST_IDLE)

    def _take(self) -> Connection | None:
        try:
            while not (connection := self._idle.pop()).is_fit():
                connection.socket.close()
        except IndexError:
            return None
        return connection

    def _release(self, connection: Connection, *, reusable: bool) -> None:
        if reusable:
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
        else:
            connection.socket.close()

    def _failure(self, error: Exception) -> ConnectionFailed:
        code = "timed_out" if isinstance(error, TimeoutError) else "connection_lost"
        return connection_failed(self._url, "bad_connection" if isinstance(error, NotHTTP) else code, error)


class SocketWire(_Pool):
    def exchange(self, request: Request) -> Reply:
        connection = self._take() or self._connect()
        sent = reusable = False
        try:
            try:
                for piece in self._writer.pieces(request):
                    # After a timeout the caller may change an array that the server has yet to read, and to store.
                    connection.send(piece, may_lend=not request.stores)
                sent = True
            except ConnectionError:
                pass  # a server may refuse a request before it has read it all, and its reply says why
            reading = connection.reader.reply()
            buffer = next(reading)
            connection.wait_for_reply()
            while True:
                buffer = reading.send(connection.receive(buffer))
        except StopIteration as done:
            reusable = sent and connection.reader.reusable
            reply: Reply = done.value
            return reply
        except (OSError, EOFError, NotHTTP) as error:
            raise self._failure(error) from error
        finally:
            self._release(connection, reusable=reusable)

    def close(self) -> None:
        self._idle.clear()

    def _connect(self) -> Connection:
        try:
            return Connection(socket.create_connection(self._address, self._connect_timeout), self._timeout)
        except OSError as error:
            raise connection_failed(self._url, "not_connected", error) from error


class AsyncSocketWire(_Pool):
    """Its sockets belong to no event loop, so one client outlives any number of `asyncio.run` calls."""

    async def exchange(self, request: Request) -> Reply:
        connection = self._take() or await self._connect()
        loop, sent, reusable = asyncio.get_running_loop(), False, False
        try:
            async with asyncio.timeout(self._timeout):
                with contextlib.suppress(ConnectionError):
                    for piece in self._writer.pieces(request):
                        await loop.sock_sendall(connection.socket, piece)
                    sent = True
                reading = connection.reader.reply()
                buffer = next(reading)
                while True:
                    buffer = reading.send(await loop.sock_recv_into(connection.socket, buffer))
        except StopIteration as done:
            reusable = sent and connection.reader.reusable
            reply: Reply = done.value
            return reply
        except (OSError, EOFError, NotHTTP) as error:
            raise self._failure(error) from error
        finally:
            self._release(connection, reusable=reusable)

    async def close(self) -> None:
        self._idle.clear()

    async def _connect(self) -> Connection:
        loop = asyncio.get_running_loop()
        try:
            *others, last = await loop.getaddrinfo(*self._address, type=socket.SOCK_STREAM)
            for family, *_, address in others:
                with contextlib.suppress(OSError):
                    return await self._connect_to(family, address)
            return await self._connect_to(last[0], last[-1])
        except OSError as error:
            raise connection_failed(self._url, "not_connected", error) from error

    async def _connect_to(self, family: socket.AddressFamily, address: tuple[object, ...]) -> Connection:
        with socket.socket(family) as sock:
            sock.setblocking(False)
            async with asyncio.timeout(self._connect_timeout):
                await asyncio.get_running_loop().sock_connect(sock, address)
            return Connection(socket.socket(fileno=sock.detach()), self._timeout)
