"""uvicorn's HTTP protocol, with bounds on what a client can cost before and after the application sees it."""

import asyncio
import json
from typing import Any

import httptools
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.errors import MalformedBody, TensorpostError
from tensorpost_tensors.loopback import tune

from ..web.bodies import MAX_HEADER_BYTES, RECEIVE_INTO
from ..web.problems import HeadersTooLarge, Stalled
from .busy_wait import BusyWait

MAX_PIPELINED = 16
_LEAST_BYTES_PER_TIMEOUT = 2**20
_CHECKS_PER_TIMEOUT = 5
_READ_BYTES = 32 * 1024  # what the parser reads is copied several times, so it gets little of a large body

_NOTHING = memoryview(b"")
_scratch = memoryview(bytearray(_READ_BYTES))  # one for all connections, as each read is parsed before the next


class _PipelineFull(Exception):
    pass


class BoundedProtocol(HttpToolsProtocol):
    """Caps headers and pipelining, drops a client that stalls, and receives large bodies without a copy."""

    def __init__(self, *, client_timeout: float, **options: Any) -> None:
        super().__init__(**options)
        self._client_timeout = client_timeout

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._active: RequestResponseCycle | None = None  # `self.cycle` is the newest, which may be pipelined
        is_local = tune(transport.get_extra_info("socket"))
        self.busy_wait = BusyWait(self.loop, self.tasks, enabled=is_local and threads() > 1)
        self._reads, self._writes = _Reads(self), _Writes(transport)
        if self.scheme == "http":
            transport.set_protocol(self._reads)
        self._ignoring = False
        self._header_bytes = 0
        self._progressed()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        self._writes.cycle = None
        if self._active and not self._active.response_complete:
            self._active.disconnected = True
            self._active.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._ignoring:
            return
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        try:
            self.parser.feed_data(data)
            if self._header_bytes > MAX_HEADER_BYTES:
                self._refuse(_headers_too_large())
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            if isinstance(cause := error.__context__, _PipelineFull):
                # Those taken are answered, and then the connection closes. Reading on lets us see a disconnect.
                self._ignoring, self.cycle.keep_alive = True, False
            else:
                self._refuse(cause if isinstance(cause, TensorpostError) else _not_http())

    def on_headers_complete(self) -> None:
        if len(self.url) + sum([len(name) + len(value) + 4 for name, value in self.headers]) > MAX_HEADER_BYTES:
            raise _headers_too_large()
        if len(self.pipeline) >= MAX_PIPELINED:
            raise _PipelineFull
        self._header_bytes = 0
        self._progressed()
        if self.scheme == "http":
            self.scope["extensions"] = {RECEIVE_INTO: self._receive_into}  # type: ignore[dict-item]
        super().on_headers_complete()
        self.flow.resume_reading()  # uvicorn stops at a pipelined request, and would miss a disconnect

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if not self.cycle.response_complete:
            self.count_received(len(body))
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._progressed()
        super().on_response_complete()
        self.busy_wait.begin(within_request=False)

    def pause_writing(self) -> None:
        super().pause_writing()
        self.busy_wait.begin(within_request=True)

    def resume_writing(self) -> None:
        self.busy_wait.end()
        self._progressed()
        super().resume_writing()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._active = cycle
        self._writes.cycle, cycle.transport = cycle, self._writes  # type: ignore[assignment]
        if cycle.scope["http_version"] == "1.0":
            app = _without_chunks(app, cycle)
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        return True  # so that uvicorn leaves the request to `_decline_upgrade`

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client and `curl --http2` offer HTTP/2, and the parser then skips the body. So parse it again."""
        kept = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):  # CONNECT
            self._refuse(_not_http())
            return
        self._reset_parser()
        self.data_received(
            b"%s %s HTTP/1.1\r\n%s\r\n%s" % (self.scope["method"].encode(), self.url, b"".join(kept), rest)
        )

    def _reset_parser(self) -> None:
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _refuse(self, error: TensorpostError) -> None:
        """Answer without the application, unless it has begun to, and close."""
        if self._active is None or self._active.response_complete or not self._active.response_started:
            body = json.dumps(error.problem()).encode()
            head = b"content-type: application/problem+json\r\ncontent-length: %d\r\nconnection: close" % len(body)
            self.transport.write(b"%s%s\r\n\r\n%s" % (STATUS_LINE[error.status], head, body))
        self._ignoring = True
        self.transport.close()

    def count_received(self, nbytes: int) -> None:
        self._received_bytes += nbytes
        if self._received_bytes >= _LEAST_BYTES_PER_TIMEOUT:
            self._progressed()

    def _progressed(self) -> None:
        self._received_bytes = self._idle_checks = 0

    def _watch(self) -> None:
        """Drop a client that keeps us waiting for a whole timeout without a step of progress."""
        self._watchdog = self.loop.call_later(self._client_timeout / _CHECKS_PER_TIMEOUT, self._watch)
        cycle = self._active
        reading = self.flow.write_paused or self.transport.is_closing()
        sending = cycle is None or cycle.response_complete or (cycle.more_body and not self.flow.read_paused)
        between_requests = self.timeout_keep_alive_task is not None  # uvicorn's timer, which any byte stops
        self._idle_checks = self._idle_checks + 1 if reading or (sending and not between_requests) else 0
        if self._idle_checks > _CHECKS_PER_TIMEOUT:
            if not reading and (self._header_bytes or (cycle and not cycle.response_started)):
                detail = f"the request stalled: headers, and each MiB of a body, get {self._client_timeout:g} s."
                self._refuse(Stalled(f"{detail} Send faster, or raise --client-timeout."))
            self.transport.abort()  # closing would wait for the client to read

    async def _receive_into(self, buffer: memoryview) -> bool:
        """Fill `buffer` with the rest of the body. False means that the application must use `receive`."""
        cycle = self.cycle
        if cycle is not self._active or cycle.body or not cycle.more_body or self.transport.is_closing():
            return False
        self.flow.resume_reading()
        self.busy_wait.begin(within_request=True)
        return await self._reads.fill(buffer)

    def body_received(self) -> None:
        self._reset_parser()  # it has not seen the body go by
        self.on_message_complete()


class _Reads(asyncio.BufferedProtocol):
    """Stands between the socket and the protocol, to choose where each read goes: a body's buffer, or the parser."""

    def __init__(self, owner: BoundedProtocol) -> None:
        self.owner = owner
        self.rest = _NOTHING
        self.filled: asyncio.Future[bool] | None = None

    def fill(self, buffer: memoryview) -> asyncio.Future[bool]:
        self.rest, self.filled = buffer, self.owner.loop.create_future()
        return self.filled

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.rest or _scratch

    def buffer_updated(self, nbytes: int) -> None:
        owner = self.owner
        owner.busy_wait.end()
        if self.rest:
            owner.count_received(nbytes)
            self.rest = self.rest[nbytes:]
            if self.rest:
                owner.busy_wait.begin(within_request=True)
            else:
                owner.body_received()
                self._finish(True)
        else:
            owner.data_received(bytes(_scratch[:nbytes]))
            if nbytes == len(_scratch) and owner.cycle and owner.cycle.body and owner.cycle.more_body:
                owner.flow.pause_reading()  # until the application has a buffer for the rest

    def connection_lost(self, exc: Exception | None) -> None:
        self.owner.connection_lost(exc)
        self._finish(False)

    def pause_writing(self) -> None:
        self.owner.pause_writing()

    def resume_writing(self) -> None:
        self.owner.resume_writing()

    def _finish(self, filled: bool) -> None:
        self.rest = _NOTHING
        if self.filled and not self.filled.done():
            self.filled.set_result(filled)


class _Writes:
    """Stands in for the transport, to send a reply's small pieces along with the next. Each write wakes the client."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.close, self.is_closing, self.writelines = transport.close, transport.is_closing, transport.writelines
        self.cycle: RequestResponseCycle | None = None
        self.held: list[bytes] = []

    def write(self, data: bytes) -> None:
        self.held.append(data)
        cycle = self.cycle
        more_follows = cycle and cycle.expected_content_length and cycle.scope["method"] != "HEAD"
        if not more_follows or len(data) > _READ_BYTES or len(self.held) > 2:
            held, self.held = self.held, []
            self.writelines(held)


def _without_chunks(app: ASGIApp, cycle: RequestResponseCycle) -> ASGIApp:
    """HTTP/1.0 has no chunks, so a reply of unknown length ends with the connection."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        is_sized = True

        async def send_plainly(message: Message) -> None:
            nonlocal is_sized
            if "headers" in message and b"content-length" not in dict(message["headers"]):
                is_sized = cycle.chunked_encoding = False
            if not is_sized:
                cycle.expected_content_length = len(message.get("body", b""))
            await send(message)

        await app(scope, receive, send_plainly)

    return call


def _headers_too_large() -> HeadersTooLarge:
    return HeadersTooLarge(f"the request line and headers may take at most {MAX_HEADER_BYTES} bytes.")


def _not_http() -> MalformedBody:
    return MalformedBody("this is not a valid HTTP/1.1 request.", code="malformed_request")
