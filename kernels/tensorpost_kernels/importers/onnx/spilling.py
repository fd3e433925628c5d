"""Parsing a model's file without holding its weights in memory.

Protobuf would copy all of them into the message, and the arrays would be a second copy. So the large ones go from the
file into a temporary one, which is then mapped. Nobody can rewrite that while it is in use, as they could the model.
"""

import io
import mmap
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]

_LEAST_SPILLED_BYTES = 64 * 1024
_ALIGNMENT = 64
_SIZED, _FIXED_BYTES = 2, {1: 8, 5: 4}  # protobuf's wire types, beside 0 for a number

Spilled = list[tuple[onnx.TensorProto, memoryview]]
"""Initializers, each with the `raw_data` that it now lacks."""


class _Field(NamedTuple):
    """It lies from `start` to `stop`. If it has a length, its `contents` start after that, and else that is None."""

    number: int
    start: int
    contents: int | None
    stop: int


def parse_spilling(path: Path) -> tuple[onnx.ModelProto, Spilled]:
    with path.open("rb") as file, tempfile.TemporaryFile() as spill:
        model, places = _parse(file, spill)
        spill.flush()
        mapped = memoryview(mmap.mmap(spill.fileno(), 0, access=mmap.ACCESS_READ) if places else b"")
    return model, [(tensor, mapped[place]) for tensor, place in places]


def _parse(file: BinaryIO, spill: BinaryIO) -> tuple[onnx.ModelProto, list[tuple[onnx.TensorProto, slice]]]:
    model, places = onnx.ModelProto(), []

    def read(start: int, stop: int) -> bytes:
        file.seek(start)
        return file.read(stop - start)

    def parts(message: Message, start: int, stop: int, number: int, least: int = 0) -> Iterator[tuple[int, int]]:
        """Where the contents of each field with this number lie, if they are so long. All others go into `message`."""
        for field in _fields(file, start, stop):
            if field.number == number and field.contents is not None and field.stop - field.contents >= least:
                yield field.contents, field.stop
            else:
                message.MergeFromString(read(field.start, field.stop))

    for graph in parts(model, 0, file.seek(0, io.SEEK_END), model.GRAPH_FIELD_NUMBER):
        model.graph.SetInParent()
        for initializer in parts(model.graph, *graph, model.graph.INITIALIZER_FIELD_NUMBER):
            tensor = model.graph.initializer.add()
            for data in parts(tensor, *initializer, tensor.RAW_DATA_FIELD_NUMBER, _LEAST_SPILLED_BYTES):
                start = spill.seek(-spill.tell() % _ALIGNMENT, io.SEEK_CUR)
                places.append((tensor, slice(start, start + spill.write(read(*data)))))
    return model, places


def _fields(file: BinaryIO, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        file.seek(start)
        number, kind = divmod(_number(file), 8)
        length = _FIXED_BYTES.get(kind) or _number(file) * (kind == _SIZED)
        if (stop := file.tell() + length) > end:
            raise DecodeError("a field is cut short")
        yield _Field(number, start, stop - length if kind == _SIZED else None, stop)
        start = stop


def _number(file: BinaryIO) -> int:
    """Seven bits to a byte, the lowest first. The top bit says that more follow."""
    number = 0
    for shift in range(0, 70, 7):
        [byte] = file.read(1) or b"\xff"
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise DecodeError("a number does not end")
