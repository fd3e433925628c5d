"""The one kind of file in a store: safetensors, with a checksum and our own notes in its metadata."""

import json
import time
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.codecs.safetensors_file import Safetensors, can_hold, encode
from tensorpost_tensors.dtypes import NAMES, PACKED, Array, DType
from tensorpost_tensors.packing import array_from_bytes, bytes_of
from tensorpost_tensors.values import Formatted, Tensor

_POSITIONS = ("indices", "pointers")

# The checksum stands at a fixed place, so that it can cover every other byte: a wrong dtype gives wrong numbers too.
_OPENING = b'{"__metadata__":{"crc32":"'
_CHECKSUM = slice(8 + len(_OPENING), 8 + len(_OPENING) + 8)


class Damaged(Exception):
    """A file is not as it was written."""


class Archive(NamedTuple):
    """Tensors, by keys that start with neither `indices:` nor `pointers:`, and a JSON document."""

    tensors: Mapping[str, Tensor]
    document: Any = None

    @property
    def is_mapped(self) -> bool:
        """Whether it takes no memory beside its file's."""
        return not any(NAMES[tensor.dtype] in PACKED for tensor in self.tensors.values())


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
    # What safetensors has no dtype for is kept as bytes, with a note of what they are.
    packed = {key: [NAMES[array.dtype], array.shape] for key, array in arrays.items() if not can_hold(array)}
    arrays |= {key: np.frombuffer(bytes_of(arrays[key]), np.uint8) for key in packed}
    # The time makes every write differ, so that a version or a stamp made from the contents never comes back.
    notes = {"ns": time.time_ns(), "tensors": list(archive.tensors), "layouts": layouts, "document": archive.document}
    notes |= {"packed": packed} if packed else {}
    start, *data = encode(arrays, {"crc32": "0" * 8, "tensorpost": _json(notes)})
    start[_CHECKSUM] = _checksum(start, data)
    return [start, *data]


def check(contents: memoryview) -> None:
    if contents[_CHECKSUM] != _checksum(contents):
        raise Damaged("its checksum does not match")


def unpack(contents: memoryview) -> Archive:
    """Views of a file that has been checked. Only tensors of 4 bits are copied."""
    file, notes = _open(contents)

    def array(key: str) -> Array:
        if key not in notes["packed"]:
            return file[key]
        dtype, shape = notes["packed"][key]
        return array_from_bytes(file[key].data, dtype, tuple(shape), key)

    def tensor(key: str) -> Tensor:
        if not (layout := notes["layouts"].get(key)):
            return array(key)
        positions = {part: array(f"{part}:{key}") for part in _POSITIONS if f"{part}:{key}" in file}
        return Formatted(array(key), tuple(layout["shape"]), layout["format"], **positions)

    return Archive({key: tensor(key) for key in notes["tensors"]}, notes["document"])


def describe(start: bytes) -> tuple[DType, tuple[int, ...]]:
    """The dtype and logical shape of a file's one tensor, from its header alone."""
    try:
        file, notes = _open(memoryview(start))
        (key,) = notes["tensors"]
        dtype, shape = notes["packed"].get(key) or file.describe(key)
        return dtype, tuple(notes["layouts"].get(key, {"shape": shape})["shape"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Damaged("its header cannot be read") from error


def _open(contents: memoryview) -> tuple[Safetensors, dict[str, Any]]:
    file = Safetensors(contents)
    return file, {"packed": {}} | json.loads(file.metadata["tensorpost"])


def _checksum(start: memoryview, rest: Iterable[memoryview] = ()) -> bytes:
    value = 0
    for piece in (start[: _CHECKSUM.start], start[_CHECKSUM.stop :], *rest):
        value = zlib.crc32(piece, value)
    return b"%08x" % value


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=lambda array: array.tolist())
