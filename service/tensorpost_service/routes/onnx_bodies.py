"""ONNX models that come over HTTP. A location that a model names is only a key here, and never opened as a path."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorpost_kernels.importers.onnx import import_model
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest, TooLarge, quote
from tensorpost_tensors.names import as_map, subfield
from tensorpost_tensors.values import read_tensor

from ..web.bodies import Body
from ..web.exchange import Exchange
from .documents.programs import ModelFiles
from .documents.schema import keys_of
from .onnx_costs import import_bytes
from .refs import resolve_refs

Import = tuple[Callable[[], dict[str, Any]], int]
"""A function that gives a model's program, and the memory that it needs."""

_KEYS = keys_of(ModelFiles)
_MOST_FILE_BYTES = 2**31 - 1  # Protobuf's limit
_LEAST_FOLDED_BYTES = 16 * 2**20


async def import_body(exchange: Exchange, body: Body, external: Mapping[str, Sequence[Array]] = {}) -> Import:
    """External data counts in full, because a tensor that spans two pieces is copied."""
    room = exchange.worker.admission.most_bytes - exchange.claim.received - exchange.claim.working
    external_bytes = sum(piece.nbytes for pieces in external.values() for piece in pieces)
    nbytes = external_bytes + await exchange.plan(partial(import_bytes, memoryview(body), room))
    folded_bytes = max(1, min(_LEAST_FOLDED_BYTES + len(body) + external_bytes, (room - nbytes) // 2))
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
