"""What the client and the server both do to a connection within one machine."""

import contextlib
import ipaddress
import socket
import sys


def stop_pacing(connection: socket.socket) -> None:
    """Where BBR is the default, it paces loopback too, and halves its speed. Other connections are left alone."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            if ipaddress.ip_address(connection.getpeername()[0]).is_loopback:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
