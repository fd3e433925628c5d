"""Lending a state to another worker on this machine, since a caller's next request may reach any of them.

A worker that keeps states listens on a Unix socket. The borrower sends a token and gets the tensors. It holds the
connection for as long as it runs, and then says whether it used them. If it says nothing, the lender keeps the state.
"""

import asyncio
import contextlib
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager
from typing import Any

from tensorpost_tensors import buffers
from tensorpost_tensors.codecs import msgpack_codec
from tensorpost_tensors.errors import NotFound, TensorpostError, Unavailable
from tensorpost_tensors.values import read_tensor

Values = dict[str, Any]
Lend = Callable[[str, str | None], AbstractContextManager[Values]]

_USED, _UNUSED = b"y", b"n"
_MOST_REQUEST_BYTES = 1024
_CHUNK_BYTES = 2**20
_BACKLOG = 1024


def _address(worker_id: str) -> str:
    """On Linux an abstract address, which leaves no file behind and which no cleaner of /tmp can remove."""
    folder = "\0" if sys.platform == "linux" else f"{tempfile.gettempdir()}/"
    return f"{folder}tensorpost-{worker_id}"


async def listen(worker_id: str, lend: Lend) -> asyncio.AbstractServer:
    """Serve borrowers. Only one that knows a state's token gets anything."""

    def check_length(nbytes: int) -> None:
        if nbytes > _MOST_REQUEST_BYTES:
            raise ConnectionError

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, TensorpostError):
            token, owner = await _receive(reader, check_length)
            try:
                with lend(token, owner) as tensors:
                    await _send(writer, tensors if owner is not None else {})
                    if await reader.read(1) != _USED:
                        raise EOFError
            except NotFound as error:
                await _send(writer, error.detail)

    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_address(worker_id))
    return await asyncio.start_unix_server(answer, sock=listener, backlog=_BACKLOG)


@contextlib.asynccontextmanager
async def borrow(
    worker_id: str, token: str, owner: str | None, hold: Callable[[int], None], absent: NotFound
) -> AsyncIterator[Values]:
    """Another worker's state, which is used up unless the block fails. `hold` is told its size before it comes."""
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.setblocking(False)
        try:
            connection.connect(_address(worker_id))
            reader, writer = await asyncio.open_unix_connection(sock=connection, limit=_CHUNK_BYTES)
            stack.callback(writer.close)
            await _send(writer, [token, owner])
            answer = await _receive(reader, hold)
        except BlockingIOError:
            raise Unavailable("the worker that has this state is busy. Try again soon.", code="overloaded") from None
        except (OSError, EOFError):  # that worker has ended, or is on another machine
            raise absent from None
        if isinstance(answer, str):
            raise NotFound(answer, absent.field, code=absent.code)
        outcome = _UNUSED
        try:
            yield {name: read_tensor(tensor, name) for name, tensor in answer.items()}
            outcome = _USED
        finally:
            with contextlib.suppress(OSError):
                writer.write(outcome)
                await reader.read(1)  # until the lender has acted, or the caller's next try could come too soon


async def _send(writer: asyncio.StreamWriter, document: object) -> None:
    pieces = msgpack_codec.encode(document)
    writer.write(sum(map(len, pieces)).to_bytes(8, "little"))
    for piece in pieces:
        for start in range(0, len(piece), _CHUNK_BYTES):
            writer.write(piece[start : start + _CHUNK_BYTES])
            await writer.drain()


async def _receive(reader: asyncio.StreamReader, hold: Callable[[int], None]) -> Any:
    length = int.from_bytes(await reader.readexactly(8), "little")
    hold(length)
    body = buffers.empty_bytes(length)
    for start in range(0, length, _CHUNK_BYTES):
        body[start : start + _CHUNK_BYTES] = await reader.readexactly(min(_CHUNK_BYTES, length - start))
    return msgpack_codec.decode(body, align=True)
