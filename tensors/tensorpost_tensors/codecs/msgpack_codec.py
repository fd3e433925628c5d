"""msgpack in both directions, without copying a tensor's bytes."""

import math
import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from .. import buffers
from ..dtypes import NAMES, Array
from ..errors import InvalidRequest, MalformedBody, TooLarge, quote
from ..packing import bytes_of
from ..values import Formatted, Ref, document_of

MAX_NESTING = 48

_DECODED_BYTES = {str: (48, 4), bytes: (192, 0), list: (192, 48), dict: (192, 96)}  # for the whole, and for each item
_ALIGNMENT, _SMALL_ALIGNMENT = 64, 8
_SMALLEST_VIEW_BYTES = 16 * 1024  # below this, a copy is cheaper than another write to the socket

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_NUMBERS = {0xCA + index: struct.Struct(f">{code}") for index, code in enumerate("fdBHIQbhiq")}
_COUNTED = {  # the kind of each value that starts with a count, and the count's bytes
    0xC4: (bytes, 1), 0xC5: (bytes, 2), 0xC6: (bytes, 4), 0xD9: (str, 1), 0xDA: (str, 2), 0xDB: (str, 4),
    0xDC: (list, 2), 0xDD: (list, 4), 0xDE: (dict, 2), 0xDF: (dict, 4),
}  # fmt: skip

_encode_into = msgspec.msgpack.Encoder().encode_into


def opens_container(marker: int) -> bool:
    """Whether a first byte starts a map or an array. No JSON text starts with such a byte."""
    return 0x80 <= marker < 0xA0 or 0xDC <= marker <= 0xDF


def decode(body: bytes | bytearray | memoryview, max_structure_bytes: int | None = None, *, align: bool = False) -> Any:
    """The document in `body`, with each `bin` as a view of it.

    Decoded structure takes many times its encoded size, so `max_structure_bytes` bounds the memory for all that is not
    a `bin`. With `align`, a writable body is overwritten so that no large tensor needs a copy to be aligned.
    """
    reader = _Reader(memoryview(body), max_structure_bytes, align)
    try:
        document = reader.read(0)
        if reader.position != len(body):
            raise ValueError(f"{len(body) - reader.position} bytes follow its end")
    except InvalidRequest:
        raise
    except (IndexError, struct.error, ValueError) as error:
        reason = error if isinstance(error, ValueError) else "it is cut short"
        raise MalformedBody(
            f"the body is not valid msgpack ({reason}). With curl, send a file by --data-binary: -d drops bytes."
        ) from error
    reader.aligner.move()
    return document


class _Reader:
    """Written out, because a library's reader copies each `bin`, or else holds the GIL for a whole hostile body."""

    def __init__(self, body: memoryview, limit: int | None, align: bool) -> None:
        self.body = body
        self.position = 0
        self.limit = limit
        self.allowance = math.inf if limit is None else limit
        self.aligner = buffers.Aligner(body, enabled=align)

    def read(self, depth: int) -> Any:
        body, start = self.body, self.position + 1
        marker = body[start - 1]
        kind: type
        if 0x80 <= marker < 0xC0:
            kind, count = (str, marker & 0x1F) if marker >= 0xA0 else (list if marker >= 0x90 else dict, marker & 0x0F)
        elif marker in _COUNTED:
            kind, width = _COUNTED[marker]
            count, start = int.from_bytes(body[start : start + width]), start + width
        else:
            return self.read_scalar(marker, start)
        if start + count > len(body):  # every item takes a byte at least
            raise IndexError
        fixed, each = _DECODED_BYTES[kind]
        self.allowance -= fixed + each * count
        if self.allowance < 0:
            detail = f"what lies outside tensor data would take over {self.limit} bytes once decoded."
            raise TooLarge(f"{detail} Send numbers as bin, not as lists.", code="structure_limit")
        if kind is str or kind is bytes:
            self.position = start + count
            return str(body[start : start + count], "utf-8") if kind is str else self.aligner.view(start, count)
        if depth == MAX_NESTING:
            raise MalformedBody(f"the body nests more than {MAX_NESTING} deep.")
        self.position = start
        return [self.read(depth + 1) for _ in range(count)] if kind is list else self.read_map(count, depth + 1)

    def read_scalar(self, marker: int, start: int) -> Any:
        if (number := _NUMBERS.get(marker)) is not None:
            self.position = start + number.size
            return number.unpack_from(self.body, start)[0]
        self.position = start
        if 0x80 <= marker < 0xE0:
            if marker not in _CONSTANTS:
                raise ValueError(f"byte {start - 1} is {marker:#x}, an extension type or no type")
            return _CONSTANTS[marker]
        return marker if marker < 0x80 else marker - 256

    def read_map(self, count: int, depth: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for _ in range(count):
            if type(key := self.read(depth)) is not str:
                raise ValueError(f"a map's keys must be text, but one is {quote(key)}")
            if key in entries:
                raise InvalidRequest(f"a map gives the key {quote(key)} twice. Keep one.", code="repeated_name")
            entries[key] = self.read(depth)
        return entries


def encode(document: object) -> list[memoryview]:
    """The pieces of a body, to be sent in order. Tensors are aligned within it, and large ones are views."""
    writer = _Writer()
    writer.write(document)
    return [*writer.pieces, memoryview(writer.tail)] if writer.tail else writer.pieces


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[memoryview] = []
        self.pieces_bytes = 0
        self.tail = bytearray()

    def write(self, value: Any) -> None:
        kind = type(value)
        if kind is str:
            self.write_plain(value)
        elif kind is np.ndarray:
            self.tail += _plain_opening(value.dtype, value.shape)
            self.write_data(value)
        elif kind is dict or isinstance(value, Mapping):
            self.write_header(0x80, 0xDF, len(value))
            for key, item in value.items():
                self.write_plain(key)
                self.write(item)
        elif isinstance(value, np.ndarray | Formatted | Ref):
            self.write_tensor(document_of(value))
        elif isinstance(value, list | tuple) and not set(map(type, value)) <= {bool, int, float, str}:
            self.write_header(0x90, 0xDD, len(value))
            for item in value:
                self.write(item)
        else:
            self.write_plain(value.item() if isinstance(value, np.generic) else value)

    def write_plain(self, value: object) -> None:
        try:
            _encode_into(value, self.tail, -1)
        except (TypeError, OverflowError, UnicodeError) as error:
            raise InvalidRequest(f"msgpack cannot carry {quote(value)}: {error}.") from error

    def write_header(self, short_marker: int, long_marker: int, count: int) -> None:
        if count < 16:
            self.tail.append(short_marker | count)
        else:
            self.tail += struct.pack(">BI", long_marker, count)

    def write_tensor(self, document: dict[str, Any]) -> None:
        if "data" not in document:
            self.write(document)
            return
        data = document.pop("data")
        self.write_header(0x80, 0xDF, len(document) + 2)
        for key, item in document.items():
            self.write_plain(key)
            self.write(item)
        self.write_data(data)

    def write_data(self, array: Array) -> None:
        """A tensor's last two entries: a pad, so that a reader can use the data where it lies, and the data."""
        data = array.tobytes() if array.itemsize > 1 and array.nbytes < _SMALLEST_VIEW_BYTES else bytes_of(array)
        if (nbytes := len(data)) >= 2**32:
            raise TooLarge(f"msgpack carries under 4 GiB in one tensor, but this has {nbytes} bytes. Split it.")
        is_view = nbytes >= _SMALLEST_VIEW_BYTES
        self.tail += _data_opening((self.pieces_bytes + len(self.tail)) % _ALIGNMENT, nbytes, is_view)
        if is_view:
            self.pieces += [memoryview(self.tail), memoryview(data)]
            self.pieces_bytes += len(self.tail) + nbytes
            self.tail = bytearray()
        else:
            self.tail += data


@lru_cache(maxsize=1024)
def _data_opening(position: int, nbytes: int, is_view: bool) -> bytes:
    """The pad, and the start of the data's entry."""
    marker, width = (0xC4, 1) if nbytes < 2**8 else (0xC5, 2) if nbytes < 2**16 else (0xC6, 4)
    pad, data = b"\xa3pad\xc4", b"\xa4data" + bytes([marker]) + nbytes.to_bytes(width)
    padding = -(position + len(pad) + 1 + len(data)) % (_ALIGNMENT if is_view else _SMALL_ALIGNMENT)
    return pad + bytes([padding]) + bytes(padding) + data


@lru_cache(maxsize=256)
def _plain_opening(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """A plain tensor up to its pad."""
    described = msgspec.msgpack.encode({"dtype": NAMES[dtype], "shape": shape})
    return bytes([described[0] + 2]) + described[1:]
