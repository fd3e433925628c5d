"""msgpack in both directions, without copying a tensor's bytes."""

import struct
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from .errors import InvalidRequest, MalformedBody, TooLarge, quote
from .values import Formatted, Ref, bytes_of, document_of

MAX_NESTING = 48
_ALIGNMENT = 64
_SMALLEST_VIEW_BYTES = 16 * 1024  # below this, a copy is cheaper than another write to the socket

_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_BIN_HEADER_BYTES = {0xC4: 2, 0xC5: 3, 0xC6: 5}

_decode_map = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
_decode_array = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_decode_value = msgspec.msgpack.Decoder().decode
_encode_into = msgspec.msgpack.Encoder().encode_into


def decode(body: bytes | bytearray | memoryview, max_structure_bytes: int | None = None) -> Any:
    """The document in `body`, with each `bin` in a map as a view of it.

    Decoded structure takes many times its encoded size, so `max_structure_bytes` bounds all that is not a `bin`.
    """
    try:
        return _Reader(max_structure_bytes).read(memoryview(body), 0)
    except (msgspec.MsgspecError, UnicodeError, IndexError, OverflowError, TypeError, RecursionError) as error:
        raise MalformedBody(
            f"the body is not valid msgpack ({error}). With curl, send a file by --data-binary: -d drops bytes."
        ) from error


class _Reader:
    """Opens one container at a time, because msgspec gives views only of values that it leaves undecoded."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.spent = 0

    def read(self, raw: memoryview, depth: int) -> Any:
        marker = raw[0]
        if marker in _BIN_HEADER_BYTES and depth:
            return raw[_BIN_HEADER_BYTES[marker] :]
        if marker in _MAPS or marker in _ARRAYS:
            if depth == MAX_NESTING:
                raise MalformedBody(f"the body nests more than {MAX_NESTING} deep.")
            start = 1 if marker < 0xA0 else 3 if marker in (0xDC, 0xDE) else 5
            count = marker & 0x0F if start == 1 else int.from_bytes(raw[1:start])
            if marker in _MAPS:
                self.spend(min(8 * count, len(raw)))
                entries = _decode_map(raw)
                if len(entries) != count:
                    raise InvalidRequest("a map gives one key twice. Keep one.", code="repeated_name")
                return {key: self.read(memoryview(item), depth + 1) for key, item in entries.items()}
            if count and raw[start] in _MAPS:
                self.spend(min(8 * count, len(raw)))
                return [self.read(memoryview(item), depth + 1) for item in _decode_array(raw)]
        self.spend(len(raw))
        return _decode_value(raw)

    def spend(self, count: int) -> None:
        self.spent += count
        if self.limit is not None and self.spent > self.limit:
            raise TooLarge(f"over {self.limit} bytes of the body lie outside tensor data. Send numbers as bin.")


def encode(document: object) -> list[memoryview]:
    """The pieces of a body, to be sent in order. A large tensor is a view, aligned within the body."""
    writer = _Writer()
    writer.write(document)
    return [*writer.pieces, memoryview(writer.tail)] if writer.tail else writer.pieces


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[memoryview] = []
        self.tail = bytearray()

    def write(self, value: object) -> None:
        if type(value) is str:
            _encode_into(value, self.tail, -1)
        elif isinstance(value, np.ndarray | Formatted | Ref):
            self.write_tensor(document_of(value))
        elif isinstance(value, Mapping):
            self.write_header(0x80, 0xDF, len(value))
            self.write_entries(value)
        elif isinstance(value, list | tuple) and not set(map(type, value)) <= {bool, float, str}:
            self.write_header(0x90, 0xDD, len(value))
            for item in value:
                self.write(item)
        else:
            try:
                _encode_into(value.item() if isinstance(value, np.generic) else value, self.tail, -1)
            except (TypeError, OverflowError) as error:
                raise InvalidRequest(f"msgpack cannot carry {quote(value)}: {error}.") from error

    def write_header(self, short_marker: int, long_marker: int, count: int) -> None:
        self.tail += bytes([short_marker | count]) if count < 16 else struct.pack(">BI", long_marker, count)

    def write_entries(self, entries: Mapping[Any, Any]) -> None:
        for key, item in entries.items():
            self.write(key)
            self.write(item)

    def write_tensor(self, document: dict[str, Any]) -> None:
        if "data" not in document:
            self.write(document)
            return
        data = bytes_of(document.pop("data"))
        if len(data) >= 2**32:
            raise TooLarge(f"msgpack carries under 4 GiB in one tensor, but this has {len(data)} bytes. Split it.")
        as_view = len(data) >= _SMALLEST_VIEW_BYTES
        self.write_header(0x80, 0xDF, len(document) + 1 + as_view)
        self.write_entries(document)
        data_header = b"\xa4data" + struct.pack(">BI", 0xC6, len(data))
        if as_view:
            self.tail += b"\xa3pad\xc4"
            padding = -(sum(map(len, self.pieces)) + len(self.tail) + 1 + len(data_header)) % _ALIGNMENT
            self.pieces += [memoryview(self.tail + bytes([padding]) + bytes(padding) + data_header), data]
            self.tail = bytearray()
        else:
            self.tail += data_header
            self.tail += data
