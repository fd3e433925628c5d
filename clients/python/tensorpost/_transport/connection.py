"""One open socket: whether it can serve another call, and how `Client` waits on it."""

import os
import select
import socket
import time

from tensorpost_tensors.loopback import Patience, tune

from .http1 import Reader
from .lending import SMALLEST_LENT_BYTES, lend

IDLE_SECONDS = 3.0
"""Below any usual server's idle timeout, so that a call does not set out on a connection that is about to close."""
MOST_IDLE = 64
_SPIN_SECONDS = 0.001  # well above a brief call, or one slow wake would keep all later ones from spinning


class Connection:
    """Takes over a connected socket. `timeout` is the most seconds for one wait. `loop` opened it, if any did."""

    def __init__(self, sock: socket.socket, timeout: float | None, loop: object = None) -> None:
        self.socket = sock
        self.reader = Reader()
        self.idle_since = 0.0
        self._owner = os.getpid(), loop
        self._timeout = timeout
        self._is_local = tune(sock)
        # The first byte of a reply waits for a kernel, and all others only for a copy.
        self._for_reply, self._for_copy = (Patience(_SPIN_SECONDS * self._is_local) for _ in range(2))
        self._poller = select.poll() if hasattr(select, "poll") else None
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __del__(self) -> None:
        self.socket.close()

    def is_fit(self, loop: object) -> bool:
        """One with something to read has been closed.

        A forked child must not share its parent's connection, and Windows ties a socket to its first event loop.
        """
        is_fresh = self._owner == (os.getpid(), loop) and time.monotonic() <= self.idle_since + IDLE_SECONDS
        return is_fresh and not self._is_ready(0, writing=False)

    def send(self, piece: memoryview, *, may_lend: bool) -> None:
        sent = 0
        if may_lend and self._is_local and len(piece) >= SMALLEST_LENT_BYTES:
            sent = lend(piece, self.socket, self._wait_for_room)
        while sent < len(piece):
            try:
                sent += self.socket.send(piece[sent:])
            except BlockingIOError:
                self._wait_for_room()

    def wait_for_reply(self) -> None:
        self._wait(self._for_reply, writing=False)

    def receive(self, buffer: memoryview) -> int:
        while True:
            try:
                return self.socket.recv_into(buffer)
            except BlockingIOError:
                self._wait(self._for_copy, writing=False)

    def _wait_for_room(self) -> None:
        self._wait(self._for_copy, writing=True)

    def _wait(self, patience: Patience, *, writing: bool) -> None:
        patience.begin()
        while not self._is_ready(0 if (awake := patience.lasts()) else self._timeout, writing=writing):
            if not awake:
                raise TimeoutError("timed out")
            os.sched_yield()  # the server may be waiting for this very core
        patience.end()

    def _is_ready(self, seconds: float | None, *, writing: bool) -> bool:
        if self._poller is None:
            return any(select.select([self.socket] * (not writing), [self.socket] * writing, [], seconds))
        self._poller.register(self.socket, select.POLLOUT if writing else select.POLLIN)
        return bool(self._poller.poll(seconds and 1000 * seconds))
