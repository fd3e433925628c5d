"""Just enough HTTP/1.1 for a client, with no input or output of its own."""

import re
from collections.abc import Generator, Mapping
from typing import TypeVar

import httpx

from tensorpost_tensors import buffers

from .messages import Headers, Reply, Request

T = TypeVar("T")
Reading = Generator[memoryview, int, T]
"""Yields a buffer to receive into, and is sent the count of bytes that came. A count of 0 means the end."""

_SCRATCH_BYTES = 16 * 1024
_MAX_LINE_BYTES = 64 * 1024
_STATUS = re.compile(rb"HTTP/1\.([01]) (\d\d\d)").match
_HEADERS = re.compile(rb"(?i)\r\n(content-length|transfer-encoding|connection|retry-after|etag):[ \t]*([^\r]*)").findall


class NotHTTP(Exception):
    """What came is no HTTP reply."""


class Writer:
    """Writes requests for one server. All that they share is encoded once."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        self._prefix = url.raw_path.decode().rstrip("/")
        self._headers = _lines([("Host", url.netloc.decode()), *headers.items()])

    def pieces(self, request: Request) -> list[memoryview]:
        """The head travels with the body's first piece, so a small call is one write."""
        method, path, body, _, more = request
        headers = self._headers + _lines(more) if more else self._headers
        head = f"{method} {self._prefix}{path} HTTP/1.1\r\n{headers}Content-Length: {sum(map(len, body))}\r\n\r\n"
        return [memoryview(b"".join([head.encode(), *body[:1]])), *body[1:]]


class Reader:
    """Reads the replies of one connection. A large body goes straight into a pooled buffer of its length."""

    def __init__(self) -> None:
        self._scratch = memoryview(bytearray(_SCRATCH_BYTES))
        self._pending = b""
        self.reusable = False

    def reply(self) -> Reading[Reply]:
        while True:
            head = yield from self._until(b"\r\n\r\n")
            if not (first_line := _STATUS(head)):
                raise NotHTTP(f"it said {head[:40]!r}")
            if (status := int(first_line[2])) >= 200:
                break
        headers: dict[bytes, bytes] = {name.lower(): text for name, text in _HEADERS(head)}
        persists = first_line[1] == b"1" and b"close" not in headers.get(b"connection", b"").lower()
        if status in (204, 304):
            body = memoryview(b"")
        elif b"transfer-encoding" in headers:
            body = yield from self._chunks()
        elif b"content-length" in headers:
            body = yield from self._exactly(_number(headers[b"content-length"], 10))
        else:
            body, persists = (yield from self._rest()), False
        self.reusable = persists and not self._pending
        retry_after, etag = headers.get(b"retry-after", b""), headers.get(b"etag", b"")
        return Reply(status, body, retry_after.decode("latin-1"), etag.decode("latin-1"))

    def _until(self, separator: bytes) -> Reading[bytes]:
        while separator not in self._pending:
            if len(self._pending) > _MAX_LINE_BYTES:
                raise NotHTTP("its header has no end")
            if not (count := (yield self._scratch)):
                raise EOFError("the server closed it")
            self._pending += self._scratch[:count]
        text, _, self._pending = self._pending.partition(separator)
        return text

    def _exactly(self, length: int) -> Reading[memoryview]:
        start, self._pending = self._pending[:length], self._pending[length:]
        if (filled := len(start)) == length:
            return memoryview(start)
        body = buffers.empty_bytes(length)
        body[:filled] = start
        while filled < length:
            if not (count := (yield body[filled:])):
                raise EOFError(f"the server closed it after {filled} of {length} bytes")
            filled += count
        return body

    def _chunks(self) -> Reading[memoryview]:
        body = bytearray()
        while length := _number((yield from self._until(b"\r\n")).partition(b";")[0], 16):
            body += yield from self._exactly(length)
            yield from self._until(b"\r\n")
        while (yield from self._until(b"\r\n")):
            pass  # trailers
        return memoryview(body)

    def _rest(self) -> Reading[memoryview]:
        body = bytearray(self._pending)
        while count := (yield self._scratch):
            body += self._scratch[:count]
        return memoryview(body)


def _lines(headers: Headers) -> str:
    return "".join(f"{key}: {text}\r\n" for key, text in headers)


def _number(text: bytes, base: int) -> int:
    try:
        if 0 <= (number := int(text, base)) < 2**48:
            return number
    except ValueError:
        pass
    raise NotHTTP(f"it gave the length {text[:40]!r}")
