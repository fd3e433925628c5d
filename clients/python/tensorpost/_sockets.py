"""Plain HTTP over our own sockets: tensors go out as views, and come in with no copy."""

import asyncio
import contextlib
import os
import select
import socket
import time
from collections import deque
from collections.abc import Mapping

import httpx

from tensorpost_tensors.loopback import stop_pacing

from ._http1 import NotHTTP, Reader, Writer
from ._messages import ConnectionFailed, Reply, Request, connection_failed

CONNECT_SECONDS = 10.0
IDLE_SECONDS = 3.0
"""Below any usual server's idle timeout, so that a call does not set out on a connection that is about to close."""
_MOST_IDLE = 64
_SPIN_SECONDS = 0.001  # well above a small call, or one slow wake would keep all later ones from spinning


class _Connection:
    def __init__(self, sock: socket.socket) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = sock
        self.reader = Reader()
        self.process = os.getpid()
        self.idle_since = 0.0
        self._answers_quickly = False
        self._poller = select.poll() if hasattr(select, "poll") else None
        if self._poller:
            self._poller.register(sock, select.POLLIN)

    def __del__(self) -> None:
        self.socket.close()

    def is_fit(self) -> bool:
        """A forked child must not share its parent's connection. One with something to read has been closed."""
        if self.process != os.getpid() or time.monotonic() > self.idle_since + IDLE_SECONDS:
            return False
        return not (self._poller.poll(0) if self._poller else select.select([self.socket], [], [], 0)[0])

    def receive_first(self, buffer: memoryview) -> int:
        """Going to sleep and waking cost a third of a small call, so stay awake if the last reply came at once."""
        deadline = time.monotonic() + _SPIN_SECONDS
        if self._answers_quickly and self._poller:
            while not self._poller.poll(0) and time.monotonic() < deadline:
                os.sched_yield()  # the server may be waiting for this very core
        count = self.socket.recv_into(buffer)
        self._answers_quickly = time.monotonic() < deadline
        return count


class _Pool:
    """Idle connections, newest last. Only the deque's atomic methods touch it, so there is no lock to fork with."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str], timeout: float | None) -> None:
        self._url = url
        self._address = url.raw_host.decode(), url.port or 80
        self._timeout = timeout
        self._connect_timeout = min(timeout or CONNECT_SECONDS, CONNECT_SECONDS)
        self._writer = Writer(url, headers)
        self._idle: deque[_Connection] = deque(maxlen=_MOST_IDLE)

    def _take(self) -> _Connection | None:
        try:
            while not (connection := self._idle.pop()).is_fit():
                connection.socket.close()
        except IndexError:
            return None
        return connection

    def _release(self, connection: _Connection, *, reusable: bool) -> None:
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
        sock, sent, reusable = connection.socket, False, False
        try:
            try:
                for piece in self._writer.pieces(request):
                    sock.sendall(piece)
                sent = True
            except ConnectionError:
                pass  # a server may refuse a request before it has read it all, and its reply says why
            reading = connection.reader.reply()
            count = connection.receive_first(next(reading))
            while True:
                count = sock.recv_into(reading.send(count))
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

    def _connect(self) -> _Connection:
        try:
            sock = socket.create_connection(self._address, self._connect_timeout)
            sock.settimeout(self._timeout)
            stop_pacing(sock)
            return _Connection(sock)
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

    async def _connect(self) -> _Connection:
        loop = asyncio.get_running_loop()
        try:
            *others, last = await loop.getaddrinfo(*self._address, type=socket.SOCK_STREAM)
            for family, *_, address in others:
                with contextlib.suppress(OSError):
                    return await self._connect_to(family, address)
            return await self._connect_to(last[0], last[-1])
        except OSError as error:
            raise connection_failed(self._url, "not_connected", error) from error

    async def _connect_to(self, family: socket.AddressFamily, address: tuple[object, ...]) -> _Connection:
        connection = _Connection(socket.socket(family))
        connection.socket.setblocking(False)
        async with asyncio.timeout(self._connect_timeout):
            await asyncio.get_running_loop().sock_connect(connection.socket, address)
        stop_pacing(connection.socket)
        return connection
