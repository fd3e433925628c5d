"""The one kind of file in a store: safetensors, with a checksum and our own notes in its metadata."""

import json
import time
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.codecs.safetensors_file import CODES, DTYPES
from tensorpost_tensors.dtypes import NAMES, NUMPY, Array, DType
from tensorpost_tensors.values import Formatted, Tensor, bytes_of

_POSITIONS = ("indices", "pointers")
_ALIGNMENT = 64

# The checksum stands at a fixed place, so that it can cover every other byte: a wrong dtype gives wrong numbers too.
_OPENING = b'{"__metadata__":{"crc32":"'
_CHECKSUM = slice(8 + len(_OPENING), 8 + len(_OPENING) + 8)


class Damaged(Exception):
    """A file is not as it was written."""


class Archive(NamedTuple):
    """Tensors, by keys that start with neither `indices:` nor `pointers:`, and a JSON document."""

    tensors: Mapping[str, Tensor]
    document: Any = None


def pack(archive: Archive) -> list[memoryview]:
    """The pieces of a file. The tensors are not copied."""
    arrays: dict[str, Array] = {}
    layouts = {}
    for key, tensor in archive.tensors.items():
        if isinstance(tensor, Formatted):
            layouts[key] = {"format": tensor.format, "shape": tensor.shape}
            arrays |= {f"{part}:{key}": array for part in _POSITIONS if (array := getattr(tensor, part)) is not None}
            tensor = tensor.data
        arrays[key] = tensor
    # The time makes every write differ, so that a stamp made from the contents never comes back.
    notes = {"tensors": list(archive.tensors), "layouts": layouts, "document": archive.document, "ns": time.time_ns()}
    header: dict[str, Any] = {"__metadata__": {"crc32": "0" * 8, "tensorpost": _json(notes)}}
    data, offset = [], 0
    # The format allows no gaps, so the arrays whose sizes keep the next one best aligned go first.
    for key, array in sorted(arrays.items(), key=lambda item: -np.gcd(item[1].nbytes, _ALIGNMENT)):
        span = [offset, offset := offset + array.nbytes]
        header[key] = {"dtype": CODES[NAMES[array.dtype]], "shape": array.shape, "data_offsets": span}
        data.append(bytes_of(array))
    text = _json(header).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    start = memoryview(bytearray(len(text).to_bytes(8, "little") + text))
    start[_CHECKSUM] = _checksum(start, data)
    return [start, *data]


def unpack(contents: memoryview) -> Archive:
    """Check a whole file, and give views of it."""
    if contents[_CHECKSUM] != _checksum(contents):
        raise Damaged("its checksum does not match")
    header, notes, start = _read_header(contents)

    def array(key: str) -> Array:
        begin, end = header[key]["data_offsets"]
        dtype = NUMPY[DTYPES[header[key]["dtype"]]]
        return np.frombuffer(contents[start + begin : start + end], dtype).reshape(header[key]["shape"])

    def tensor(key: str) -> Tensor:
        if not (layout := notes["layouts"].get(key)):
            return array(key)
        positions = {part: array(f"{part}:{key}") for part in _POSITIONS if f"{part}:{key}" in header}
        return Formatted(array(key), tuple(layout["shape"]), layout["format"], **positions)

    return Archive({key: tensor(key) for key in notes["tensors"]}, notes["document"])


def describe(start: bytes) -> tuple[DType, tuple[int, ...]]:
    """The dtype and logical shape of a file's one tensor, from its header alone."""
    try:
        header, notes, _ = _read_header(start)
        (key,) = notes["tensors"]
        return DTYPES[header[key]["dtype"]], tuple(notes["layouts"].get(key, header[key])["shape"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Damaged("its header cannot be read") from error


def _read_header(contents: bytes | memoryview) -> tuple[dict[str, Any], dict[str, Any], int]:
    end = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(bytes(contents[8:end]))
    return header, json.loads(header["__metadata__"]["tensorpost"]), end


def _checksum(start: memoryview, rest: Iterable[memoryview] = ()) -> bytes:
    value = 0
    for piece in (start[: _CHECKSUM.start], start[_CHECKSUM.stop :], *rest):
        value = zlib.crc32(piece, value)
    return b"%08x" % value


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=lambda array: array.tolist())
