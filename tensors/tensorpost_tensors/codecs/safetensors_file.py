"""Reading and writing safetensors files. The library's own NumPy loader copies every tensor, and knows no bfloat16."""

import contextlib
import json
import math
import mmap
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..dims import read_shape, sizes
from ..dtypes import NAMES, TABLE, Array, DType
from ..errors import InvalidRequest, TooLarge, quote
from ..packing import array_from_bytes, byte_count, bytes_of

_DTYPES = {row.safetensors: row.name for row in TABLE.values() if row.safetensors}
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_ALIGNMENT = 64


class Safetensors(Mapping[str, Array]):
    """A file's tensors, as views of `contents`. One that cannot be read is an error only when it is asked for."""

    def __init__(self, contents: memoryview, label: str = "the file") -> None:
        self._label = label
        with self._explained():
            self._entries, self._data = _split(contents)
        metadata = self._entries.pop("__metadata__", None)
        self.metadata: dict[str, Any] = metadata if isinstance(metadata, dict) else {}
        self._overlaps = _overlaps(self._entries)
        # Of tied weights, PyTorch's `save_model` writes one, and notes the others as its aliases.
        self._names = {name: name for name in self._entries}
        for alias, name in self.metadata.items():
            if isinstance(name, str) and name in self._entries and alias != "format":
                self._names.setdefault(alias, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Array:
        dtype, shape = self.describe(name)
        name = self._names[name]
        with self._explained():
            if (span := _span(self._entries[name])) is None:
                raise InvalidRequest("expected two data_offsets, in rising order.", quote(name))
            if span[1] > len(self._data):
                raise InvalidRequest("its data lies past the end. Was the file cut short?", quote(name))
            if name in self._overlaps:
                raise InvalidRequest(f"its data overlaps that of {quote(self._overlaps[name])}.", quote(name))
            return array_from_bytes(self._data[span[0] : span[1]], dtype, shape, quote(name))

    def describe(self, name: str) -> tuple[DType, tuple[int, ...]]:
        """A tensor's dtype and shape, which need only the header."""
        with self._explained():
            match self._entries[self._names[name]]:
                case {"dtype": str(code), "shape": shape}:
                    if code not in _DTYPES:
                        detail = f"the dtype {quote(code)} is not one of {', '.join(_DTYPES)}."
                        raise InvalidRequest(detail, quote(name))
                    return _DTYPES[code], sizes(read_shape(shape, quote(name)))
            raise InvalidRequest("expected a dtype and a shape.", quote(name))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (InvalidRequest, TooLarge) as error:
            raise InvalidRequest(f"cannot read {self._label} as safetensors: {error}", code="invalid_file") from None


def read_safetensors(path: str | os.PathLike[str]) -> Safetensors:
    """The tensors of a file, as read-only views of its mapping."""
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else file.read())
    return Safetensors(contents, str(path))


def can_hold(array: Array) -> bool:
    """The format has no 4-bit integers, and no half bytes."""
    row = TABLE[NAMES[array.dtype]]
    return row.safetensors is not None and array.size * row.bits % 8 == 0


def encode(arrays: Mapping[str, Array], metadata: Mapping[str, str] | None = None) -> list[memoryview]:
    """The pieces of a file: a writable header, which opens with the metadata, and then views of the arrays."""
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    data, offset = [], 0
    # The format allows no gaps, so the arrays whose sizes keep the next one best aligned go first.
    for name, array in sorted(arrays.items(), key=lambda item: -math.gcd(byte_count(item[1]), _ALIGNMENT)):
        span = [offset, offset := offset + byte_count(array)]
        header[name] = {"dtype": TABLE[NAMES[array.dtype]].safetensors, "shape": array.shape, "data_offsets": span}
        data.append(bytes_of(array))
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    return [memoryview(bytearray(len(text).to_bytes(8, "little") + text)), *data]


def _split(contents: memoryview) -> tuple[dict[str, Any], memoryview]:
    if bytes(contents[:23]) == b"version https://git-lfs":
        raise InvalidRequest("it is a Git LFS pointer. Fetch the file itself with `git lfs pull`.")
    length = int.from_bytes(contents[:8], "little")
    if bytes(contents[8:9]) != b"{" or length > _MAX_HEADER_BYTES:
        raise InvalidRequest("it does not start with that format's header.")
    try:
        return json.loads(bytes(contents[8 : 8 + length])), contents[8 + length :]
    except (ValueError, RecursionError):
        raise InvalidRequest("its header is not valid JSON. Was the file cut short?") from None


def _span(entry: object) -> tuple[int, int] | None:
    match entry:
        case {"data_offsets": [int(begin), int(end)]} if 0 <= begin <= end:
            return begin, end
    return None


def _overlaps(entries: Mapping[str, object]) -> dict[str, str]:
    """For each tensor that shares bytes with another, that other's name."""
    overlaps, reached, furthest = {}, 0, ""
    for (begin, end), name in sorted((span, name) for name, entry in entries.items() if (span := _span(entry))):
        if begin < min(end, reached):
            overlaps[name], overlaps[furthest] = furthest, name
        if end > reached:
            reached, furthest = end, name
    return overlaps
