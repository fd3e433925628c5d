"""ONNX models that come over HTTP. A location that a model names is only a key here, and never opened as a path."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorpost_kernels.importers.onnx import import_model
from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest, TooLarge, quote
from tensorpost_tensors.names import as_map, subfield
from tensorpost_tensors.values import read_tensor

from ..web.bodies import Body
from ..web.exchange import Exchange
from .documents.programs import ModelFiles
from .documents.schema import keys_of
from .refs import resolve_refs

Import = tuple[Callable[[], dict[str, Any]], int]
"""A function that gives a model's program, and the memory that it needs."""

_KEYS = keys_of(ModelFiles)
_MOST_FILE_BYTES = 2**31 - 1  # Protobuf's limit
_LEAST_FOLDED_BYTES = 16 * 2**20
_BYTES_PER_STRUCTURE_BYTE = 32

# By their numbers in onnx.proto, the fields that lead to weights. None marks the bytes of the weights themselves.
_TENSOR: dict[int, Any] = {4: None, 9: None, 10: None}
_GRAPH: dict[int, Any] = {5: _TENSOR}
_GRAPH[1] = {5: {5: _TENSOR, 6: _GRAPH}}
_MODEL = {7: _GRAPH}
_LEAST_WEIGHT_BYTES = 1024
_MOST_DEPTH = 24


async def import_body(exchange: Exchange, body: Body, external: Mapping[str, Sequence[Array]] = {}) -> Import:
    """Weights are held as they came, as parsed, and as arrays. Nodes and numbers in a list take far more than that."""
    weight_bytes = await exchange.plan(lambda: sum(_weights(memoryview(body), _MODEL)))
    external_bytes = sum(piece.nbytes for pieces in external.values() for piece in pieces)
    nbytes = 2 * weight_bytes + _BYTES_PER_STRUCTURE_BYTE * (len(body) - weight_bytes) + external_bytes
    spare_bytes = exchange.worker.admission.most_bytes - exchange.claim.received - exchange.claim.working - nbytes
    folded_bytes = max(1, min(_LEAST_FOLDED_BYTES + weight_bytes + external_bytes, spare_bytes // 2))
    max_work = exchange.worker.settings.max_work
    work = partial(import_model, body, external=external, max_bytes=folded_bytes, max_work=max_work)
    return work, nbytes + folded_bytes


async def import_files(exchange: Exchange, document: Mapping[str, Any]) -> Import:
    """A model and its external data, each file as pieces that are usually refs."""
    request = _KEYS.rekey(document)
    [pieces] = (await _read_files(exchange, {"onnx": request["onnx"]}, "")).values()
    external = await _read_files(exchange, request.get("external"), "external")
    if (nbytes := sum(piece.nbytes for piece in pieces)) > _MOST_FILE_BYTES:
        raise TooLarge(
            f"the model has {nbytes} bytes, but ONNX allows under 2 GiB. Save it with external data.", "onnx"
        )
    if len(pieces) != 1:
        join = partial(np.concatenate, [np.empty(0, np.uint8), *pieces])
        pieces = [await exchange.on(exchange.worker.admission.parsing, join, nbytes)]
    return await import_body(exchange, pieces[0].data, external)


async def _read_files(exchange: Exchange, given: object, field: str) -> dict[str, list[Array]]:
    files = as_map(await resolve_refs(exchange, given, field), field)
    return await exchange.check(
        lambda: {
            name: [_piece(piece, subfield(field, name)) for piece in (file if isinstance(file, list) else [file])]
            for name, file in files.items()
        }
    )


def _piece(value: object, field: str) -> Array:
    piece = np.frombuffer(value, np.uint8) if isinstance(value, bytes | memoryview) else read_tensor(value, field)
    if not isinstance(piece, np.ndarray) or piece.dtype != np.uint8 or piece.ndim != 1:
        detail = f"a file is a uint8 vector, a ref to one, or a list of such pieces, but got {quote(value)}."
        raise InvalidRequest(detail, field, code="invalid_data")
    return piece


def _weights(message: memoryview, fields: Mapping[int, Any], depth: int = 0) -> Iterator[int]:
    """The length of each large run of weights in a Protobuf message. What cannot be read is left for the parser."""
    position = 0
    while position < len(message) and depth < _MOST_DEPTH:
        checkpoint()
        tag, position = _varint(message, position)
        number, wire_type = divmod(tag, 8)
        if wire_type in (1, 5):
            position += 8 if wire_type == 1 else 4
            continue
        value, position = _varint(message, position)
        if wire_type == 2:
            part, position = message[position : position + value], position + value
            if number in fields and len(part) >= _LEAST_WEIGHT_BYTES:
                yield from [len(part)] if fields[number] is None else _weights(part, fields[number], depth + 1)


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    return 0, len(message)
