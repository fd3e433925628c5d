"""Plain HTTP over our own sockets: tensors go out as views, and come in with no copy."""

import asyncio
import contextlib
import socket
import time
from collections import deque

from .connection import MOST_IDLE, Connection
from .destination import Destination
from .http1 import NotHTTP, Writer
from .messages import ConnectionFailed, Reply, Request, connection_failed, slices


class _Pool:
    """Idle connections, newest last. Only the deque's atomic methods touch it, so there is no lock to fork with."""

    def __init__(self, destination: Destination) -> None:
        self._url, self._timeout = destination.url, destination.timeout
        self._address = self._url.raw_host.decode(), self._url.port or 80
        self._connect_timeout = destination.connect_timeout
        self._writer = Writer(self._url, destination.headers)
        self._idle: deque[Connection] = deque(maxlen=MOST_IDLE)

    def _take(self, loop: object = None) -> Connection | None:
        try:
            while not (connection := self._idle.pop()).is_fit(loop):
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
    async def exchange(self, request: Request) -> Reply:
        loop, sent, reusable = asyncio.get_running_loop(), False, False
        connection = self._take(loop) or await self._connect()
        try:
            with contextlib.suppress(ConnectionError):
                for piece in slices(self._writer.pieces(request)):
                    async with asyncio.timeout(self._timeout):
                        await loop.sock_sendall(connection.socket, piece)
                sent = True
            reading = connection.reader.reply()
            buffer = next(reading)
            while True:
                async with asyncio.timeout(self._timeout):
                    count = await loop.sock_recv_into(connection.socket, buffer)
                buffer = reading.send(count)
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
        loop = asyncio.get_running_loop()
        connection = socket.socket(family)
        try:
            connection.setblocking(False)
            async with asyncio.timeout(self._connect_timeout):
                await loop.sock_connect(connection, address)
        except BaseException:
            connection.close()
            raise
        return Connection(connection, self._timeout, loop)
