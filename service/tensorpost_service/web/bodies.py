"""Request bodies: received within the limits into one buffer, inflated, and decoded."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from tensorpost_kernels.runtime.jobs import Cancelled
from tensorpost_tensors import buffers
from tensorpost_tensors.codecs import json_codec, msgpack_codec
from tensorpost_tensors.codecs.plain_calls import decode_plain_call
from tensorpost_tensors.errors import InvalidRequest, MalformedBody, TooLarge, quote
from tensorpost_tensors.names import Names

from .exchange import Exchange
from .problems import UnsupportedEncoding

MAX_HEADER_BYTES = 64 * 1024
RECEIVE_INTO = "tensorpost.receive_into"
"""The ASGI extension of our protocol class: it fills a buffer with the rest of the body, straight off the socket."""

MEDIA_TYPES = {
    b"application/json": False,
    b"application/msgpack": True,
    b"application/x-msgpack": True,
    b"application/vnd.msgpack": True,
}
"""Whether each type means msgpack."""

# Within these, decoding and checking a body takes about a millisecond.
_LIGHT_BODY_BYTES = 4 * 2**20
_LIGHT_JSON_BYTES = 16 * 1024
_LIGHT_STRUCTURE_BYTES = 64 * 1024
_INFLATE_STEP_BYTES = 256 * 1024
_PACKED_STEP_BYTES = 16 * 1024  # zlib copies what it has not used at each call
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32

Body = bytes | memoryview
IsJson = Callable[[Body], bool]
"""Tells from its first bytes, or from none, whether a body is all JSON."""


async def read_request(exchange: Exchange, keys: Names) -> Mapping[str, Any]:
    """The body, which is a map with some of these keys."""
    document = await read_document(exchange)
    if not isinstance(document, dict):
        raise InvalidRequest(f'the body must be a map such as {{"inputs": {{...}}}}, but got {quote(document)}.')
    return keys.rekey(document)


async def read_document(exchange: Exchange) -> Any:
    """The body, decoded as its Content-Type or else its first byte says."""
    return await decode_document(exchange, await read_body(exchange, body_is_json(exchange)))


def body_is_json(exchange: Exchange) -> IsJson:
    return _is_json_under(exchange.headers.get(b"content-type", b"")[:512])


@lru_cache(maxsize=64)
def _is_json_under(content_type: bytes) -> IsJson:
    stated = MEDIA_TYPES.get(content_type.partition(b";")[0].strip().lower())

    def is_json(start: Body) -> bool:
        return bool(start) and not msgpack_codec.opens_container(start[0]) if stated is None else not stated

    return is_json


async def decode_document(exchange: Exchange, body: Body) -> Any:
    if not body:
        raise MalformedBody("the body is empty. Send JSON or msgpack; with curl, by --data-binary.")
    exchange.is_msgpack = not body_is_json(exchange)(body)
    if exchange.is_msgpack:
        return (exchange.is_light and decode_plain_call(body)) or await _decode_msgpack(exchange, body)
    return await decode_json(exchange, body)


async def read_body(exchange: Exchange, is_json: IsJson) -> Body:
    """The bytes of the body, inflated."""
    coding = exchange.headers.get(b"content-encoding", b"identity").lower()
    if coding == b"identity":
        body = await _receive(exchange, is_json)
    elif coding in (b"gzip", b"x-gzip", b"deflate"):
        body = await _inflate(exchange, await _receive(exchange, lambda start: False), is_json)
    else:
        raise UnsupportedEncoding(f"Content-Encoding is {quote(coding.decode('latin-1'))}. Use gzip, deflate or none.")
    exchange.is_light = len(body) <= _LIGHT_BODY_BYTES
    exchange.lap("receive")
    return body


async def decode_json(exchange: Exchange, text: Body) -> Any:
    check_size(exchange, len(text), is_json=True)
    exchange.is_light &= len(text) <= _LIGHT_JSON_BYTES
    exchange.hold(await exchange.check(partial(json_codec.decoded_bytes, text)))
    return await exchange.check(partial(json_codec.decode, text))


async def _decode_msgpack(exchange: Exchange, body: Body) -> Any:
    """Most bodies are tensor data in a little structure, so memory for more is held only as it proves to be needed."""
    limit, most = _LIGHT_STRUCTURE_BYTES, exchange.worker.max_structure_bytes
    while True:
        try:
            return await exchange.check(partial(msgpack_codec.decode, body, limit, align=True))
        except TooLarge:
            if limit >= most:
                raise
        more = min(15 * limit, most - limit)
        exchange.hold(more)
        limit, exchange.is_light = limit + more, False


def check_size(exchange: Exchange, nbytes: int, is_json: bool) -> None:
    settings = exchange.worker.settings
    if nbytes > settings.max_body:
        detail = f"the body has {nbytes} bytes or more, but may have at most {settings.max_body}."
        raise TooLarge(f"{detail} Split the call, or raise --max-body.", code="body_limit")
    if is_json and nbytes > settings.max_json:
        detail = f"the JSON has {nbytes} bytes or more, but may have at most {settings.max_json}."
        raise TooLarge(f"{detail} Send tensors as bytes in msgpack, or raise --max-json.", code="json_limit")


async def _next_chunk(exchange: Exchange) -> bytes:
    message = await exchange.receive()
    if message["type"] == "http.disconnect":
        raise Cancelled
    chunk: bytes = message.get("body", b"")
    exchange.received_bytes += len(chunk)
    exchange.body_read = not message.get("more_body")
    return chunk


async def _receive(exchange: Exchange, is_json: IsJson) -> Body:
    announced = exchange.headers.get(b"content-length", b"")
    if not announced.isdigit():
        return await _receive_unannounced(exchange, is_json)
    length = int(announced)
    check_size(exchange, length, is_json(b""))
    exchange.hold(length)
    chunk = await _next_chunk(exchange)
    if exchange.body_read and length <= _LIGHT_BODY_BYTES:
        return chunk
    check_size(exchange, length, is_json(chunk))
    body = buffers.empty_bytes(length)
    receive_into = exchange.scope.get("extensions", {}).get(RECEIVE_INTO)
    while (end := exchange.received_bytes) <= length:
        body[end - len(chunk) : end] = chunk
        if exchange.body_read:
            return body[:end]
        if receive_into and await receive_into(body[end:]):
            exchange.received_bytes, exchange.body_read = length, True
            return body
        chunk = await _next_chunk(exchange)
    raise MalformedBody(f"the body is longer than its Content-Length of {length}.")


async def _receive_unannounced(exchange: Exchange, is_json: IsJson) -> Body:
    body = bytearray()
    while not exchange.body_read:
        chunk = await _next_chunk(exchange)
        check_size(exchange, exchange.received_bytes, is_json(bytes(body[:1]) or chunk))
        exchange.hold(len(chunk))
        body += chunk
    return memoryview(body)


async def _inflate(exchange: Exchange, packed: Body, is_json: IsJson) -> Body:
    """Twice: first only to count, so that a body which inflates past the limit takes no memory."""

    def measure() -> int:
        total, as_json = 0, False
        for piece in _inflated(packed):
            as_json = as_json if total else is_json(piece)
            total += len(piece)
            check_size(exchange, total, as_json)
        return total

    def fill() -> memoryview:
        body, end = buffers.empty_bytes(length), 0
        for piece in _inflated(packed):
            body[end : end + len(piece)] = piece
            end += len(piece)
        return body

    length = await exchange.on(exchange.worker.admission.parsing, measure)
    exchange.hold(length)
    return await exchange.on(exchange.worker.admission.parsing, fill)


def _inflated(packed: Body) -> Iterator[bytes]:
    """A gzip body may be several members, one after another."""
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        for start in range(0, len(packed), _PACKED_STEP_BYTES):
            pending = packed[start : start + _PACKED_STEP_BYTES]
            while pending:
                if inflater.eof:
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                if piece := inflater.decompress(pending, _INFLATE_STEP_BYTES):
                    yield piece
                pending = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        if not inflater.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise MalformedBody(f"the body does not inflate as its Content-Encoding says: {error}.") from error
