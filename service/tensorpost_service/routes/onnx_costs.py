"""The memory that importing an ONNX file takes, from a pass over its bytes that keeps nothing.

The file's size says too little: two bytes can be a node, and one byte a 64-bit number.
"""

from collections.abc import Iterator
from typing import Any

from tensorpost_kernels.runtime.jobs import checkpoint

_BYTES_PER_NODE = 4096  # as parsed, and as translated
_BYTES_PER_MESSAGE = 256
_BYTES_PER_FIELD = 16
_MOST_DEPTH = 100  # Protobuf's own limit
_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5


def import_bytes(file: memoryview, most: int) -> int:
    """The count stops once it is past `most`. What cannot be read is left for the parser to refuse."""
    from onnx import ModelProto  # only here, because it is slow to import

    total = 0
    for nbytes in _costs(file, ModelProto.DESCRIPTOR, 0):
        if (total := total + nbytes) > most:
            break
    return total


def _costs(message: memoryview, kind: Any, depth: int) -> Iterator[int]:
    """Values are held twice: as parsed, and as arrays."""
    checkpoint()
    yield _BYTES_PER_NODE if kind.name == "NodeProto" else _BYTES_PER_MESSAGE
    position = 0
    while position < len(message) and depth < _MOST_DEPTH:
        tag, position = _varint(message, position)
        number, wire_type = divmod(tag, 8)
        yield _BYTES_PER_FIELD
        if wire_type in (_FIXED_64, _FIXED_32):
            position += 8 if wire_type == _FIXED_64 else 4
        elif wire_type == _VARINT:
            position = _varint(message, position)[1]
        elif wire_type == _DELIMITED:
            length, start = _varint(message, position)
            part, position = message[start : start + length], start + length
            field = kind.fields_by_number.get(number)
            if field and field.message_type:
                yield from _costs(part, field.message_type, depth + 1)
            else:
                holds_varints = field and field.type in (field.TYPE_INT32, field.TYPE_INT64, field.TYPE_UINT64)
                yield len(part) * (_BYTES_PER_FIELD if holds_varints else 2)


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    return 0, len(message)
