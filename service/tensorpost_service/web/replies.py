"""Replies: encoded as the caller prefers, and sent without copying a tensor."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from tensorpost_tensors.codecs import json_codec, msgpack_codec
from tensorpost_tensors.errors import InvalidRequest, TensorpostError, quote

from .bodies import MEDIA_TYPES, RECEIVE_INTO, Body
from .exchange import Exchange

JSON, MSGPACK = b"application/json", b"application/msgpack"
_BATCH_BYTES = 64 * 1024
_SLICE_BYTES = 2**20  # a reader must take one within the client timeout, and TLS copies no more than this
_DISCARD_SECONDS = 5


class Reply(NamedTuple):
    """A list of pieces is sent with its length. An iterator is encoded as it is sent."""

    pieces: list[memoryview] | list[bytes] | Iterator[bytes]
    media_type: bytes | None
    status: int = 200


NO_CONTENT = Reply([b""], None, 204)


def encode(exchange: Exchange, document: object) -> Reply:
    """A document, in the encoding that `Accept` prefers, or else in that of the request."""
    preference = _prefers_msgpack(exchange.headers.get(b"accept", b"")[:512])
    if exchange.is_msgpack if preference is None else preference:
        return Reply(msgpack_codec.encode(document), MSGPACK)
    return as_json(json_codec.encode(document, as_base64=wants_base64(exchange)))


def as_json(text: Iterator[bytes]) -> Reply:
    """A short text is encoded here. Of a long one only the start is, and the rest as it is sent."""
    batches = _batches(text)
    first = next(batches)
    return Reply([first] if len(first) < _BATCH_BYTES else itertools.chain([first], batches), JSON)


def wants_base64(exchange: Exchange) -> bool:
    form = exchange.query.get("data", "").lower() or "list"
    if form not in ("list", "base64"):
        raise InvalidRequest(f"?data= is list or base64, but got {quote(form)}.", "data")
    return form == "base64"


def problem(exchange: Exchange, error: TensorpostError, *, open_inference: bool) -> Reply:
    document = error.problem()
    media_type = b"application/problem+json"
    if open_inference:  # KServe's client shows the reason only under this very type
        document["error"], media_type = document["detail"], JSON
    if error.status == 503:
        exchange.reply_headers.append((b"retry-after", b"1"))
    elif error.status == 401:
        exchange.reply_headers.append((b"www-authenticate", b"Bearer"))
    return Reply([b"".join(json_codec.encode(document))], media_type, error.status)


@lru_cache(maxsize=64)
def _prefers_msgpack(accept: bytes) -> bool | None:
    """None if `accept` ranks the two encodings alike. A type that is named beats a wildcard of equal quality."""
    ranks: dict[bool | None, tuple[float, bool]] = {}
    for entry in accept.lower().replace(b" ", b"").split(b","):
        media_type, _, quality = entry.partition(b";q=")
        kind = MEDIA_TYPES.get(media_type := media_type.partition(b";")[0])
        if kind is not None or media_type in (b"*/*", b"application/*"):
            with contextlib.suppress(ValueError):
                weight = float(quality or 1)
                ranks[kind] = (weight, kind is not None) if weight > 0 else (-1, False)
    msgpack_rank, json_rank = (ranks.get(kind, ranks.get(None, (0, False))) for kind in (True, False))
    return None if msgpack_rank == json_rank else msgpack_rank > json_rank


async def send(exchange: Exchange, reply: Reply) -> None:
    """Returns once all but a little has reached the socket, so that a reply counts as memory until then."""
    pieces: Iterable[Body] = reply.pieces
    length = sum(map(len, pieces)) if isinstance(pieces, list) else None
    await exchange.send(
        {"type": "http.response.start", "status": reply.status, "headers": _headers(exchange, reply, length)}
    )

    unread = not exchange.body_read and _has_body(exchange)
    if length is not None and length < _BATCH_BYTES:
        exchange.sent_bytes = length
        await exchange.send({"type": "http.response.body", "body": b"".join(pieces), "more_body": unread})
        if not unread:
            return
    else:
        await _stream(exchange, pieces, encoding=length is None)
    if unread:
        await _discard_body(exchange)
    await exchange.send({"type": "http.response.body", "body": b""})


def _headers(exchange: Exchange, reply: Reply, length: int | None) -> list[tuple[bytes, bytes]]:
    laps = *exchange.laps.values(), time.perf_counter() - exchange.started
    timing = _timing_template(*exchange.laps, "total") % tuple([1000 * seconds for seconds in laps])
    headers = [*exchange.reply_headers, (b"server-timing", timing)]
    # A balancer moves only new connections. And a caller that awaits a 100 may or may not send its body now.
    if exchange.worker.draining or (b"expect" in exchange.headers and not exchange.body_read):
        headers.append((b"connection", b"close"))
    if reply.media_type:
        headers.append((b"content-type", reply.media_type))
        if length is not None:
            headers.append((b"content-length", b"%d" % length))
    return headers


@lru_cache(maxsize=64)
def _timing_template(*phases: str) -> bytes:
    return ", ".join(f"{phase};dur=%.3f" for phase in phases).encode()


def _batches(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Only the last is shorter than `_BATCH_BYTES`."""
    batch = bytearray()
    for piece in pieces:
        batch += piece
        if len(batch) >= _BATCH_BYTES:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch)


async def _stream(exchange: Exchange, pieces: Iterable[Body], *, encoding: bool) -> None:
    takes_views = exchange.scope.get("extensions", {}).get(RECEIVE_INTO) is not None  # ASGI itself asks for bytes
    for piece in pieces:
        for start in range(0, len(piece), _SLICE_BYTES):
            if exchange.sent_bytes >= _SLICE_BYTES and exchange.left.done():
                return
            part = piece[start : start + _SLICE_BYTES]
            exchange.sent_bytes += len(part)
            body = part if takes_views else bytes(part)
            await exchange.send({"type": "http.response.body", "body": body, "more_body": True})
            if encoding or start:
                await asyncio.sleep(0)  # a fast reader never makes `send` wait, and others need their turn


def _has_body(exchange: Exchange) -> bool:
    return exchange.headers.get(b"content-length", b"0") != b"0" or b"transfer-encoding" in exchange.headers


async def _discard_body(exchange: Exchange) -> None:
    """A client that is still sending would see a reset in place of the reply, if the connection closed now."""
    if "left" not in vars(exchange):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                while (await exchange.receive()).get("more_body"):
                    pass
