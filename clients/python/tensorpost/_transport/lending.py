"""Sending without a copy, on Linux: a socket gets references to our pages, by way of a pipe.

The peer reads the pages as they are when it gets to them, so they must not change until it has answered.
"""

import ctypes
import os
import socket
import sys
from collections.abc import Callable

import numpy as np

SMALLEST_LENT_BYTES = 512 * 1024  # below this, the pipe costs about as much as the copy
_PIPE_BYTES = 512 * 1024  # the peer can start on one pipeful while we fill the next
_Span = ctypes.c_size_t * 2  # an address and a length

if sys.platform == "linux":
    import fcntl

    _vmsplice = ctypes.CDLL(None).vmsplice
    _vmsplice.argtypes, _vmsplice.restype = [ctypes.c_int, _Span, ctypes.c_size_t, ctypes.c_uint], ctypes.c_ssize_t


def lend(piece: memoryview, sock: socket.socket, wait_for_room: Callable[[], None]) -> int:
    """Send as much of `piece` as the system will take this way, and say how much that was."""
    address, sent, pipe = np.frombuffer(piece, np.uint8).ctypes.data, 0, []
    try:
        outlet, inlet = pipe = [*os.pipe()]
        fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        while sent < len(piece) and (count := _vmsplice(inlet, _Span(address + sent, len(piece) - sent), 1, 0)) > 0:
            filled = sent + count
            while sent < filled:
                try:
                    sent += os.splice(outlet, sock.fileno(), filled - sent)
                except BlockingIOError:
                    wait_for_room()
    except (ConnectionError, TimeoutError):
        raise
    except OSError:
        pass  # a sandbox forbids it, or pipes have run out
    finally:
        for end in pipe:
            os.close(end)
    return sent
