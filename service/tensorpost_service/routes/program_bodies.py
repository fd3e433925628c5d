"""Programs as they arrive. What reading one takes is costed and admitted before any of it is done."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import numpy as np

from tensorpost_kernels.programs import Program
from tensorpost_tensors.dtypes import NAMES, PACKED
from tensorpost_tensors.errors import TooLarge
from tensorpost_tensors.names import as_map, fold, subfield
from tensorpost_tensors.onnx_files import looks_like_onnx, mistaken_file
from tensorpost_tensors.values import Formatted, read_tensor

from ..scheduler.ready import ReadyProgram
from ..web.bodies import Body, body_is_json, decode_document, read_body
from ..web.exchange import Exchange
from .onnx_bodies import import_body, import_files
from .refs import resolve_refs

Reading = contextlib.AbstractAsyncContextManager[ReadyProgram]

_DOCUMENT = re.compile(rb"(\xef\xbb\xbf)?\s*\{|[\x80-\x8f\xde\xdf]")  # the start of a map, in JSON or msgpack


async def read_put(exchange: Exchange) -> Reading:
    """The program in the body of a put: a document, an ONNX file, or a document that holds the files of a model."""
    is_json = body_is_json(exchange)
    body = await read_body(exchange, lambda start: len(start) > 2 and not _is_model(start) and is_json(start))
    is_labelled = exchange.headers.get(b"content-type", b"").lower().startswith(b"application/onnx")
    if _is_model(body) or (is_labelled and not _DOCUMENT.match(body)):
        return _made(exchange, *await import_body(exchange, body))
    document = await decode_document(exchange, body)
    if isinstance(document, dict) and "onnx" in map(fold, document):
        return _made(exchange, *await import_files(exchange, document))
    return await read_program(exchange, document, to_store=True)


def _is_model(start: Body) -> bool:
    """Also for what people mistake for a model, since the importer can tell them what that is."""
    return looks_like_onnx(start) or mistaken_file(start) is not None


async def read_program(exchange: Exchange, document: object, *, to_store: bool = False) -> Reading:
    """The program in a document, whose constants may be refs."""
    nbytes, nodes = 0, None
    if isinstance(document, dict):
        nodes = len(document["nodes"]) if isinstance(document.get("nodes"), list) else None
        document = dict(document)
        for key in [key for key in document if fold(key) == "constants"]:
            document[key] = await read_constants(exchange, document[key], to_store=to_store)
            nbytes += converted_bytes(document[key])
    return _made(exchange, lambda: document, nbytes, nodes)


def from_stored(exchange: Exchange, document: dict[str, Any]) -> Reading:
    """The program in a document whose constants have been read."""
    return _made(exchange, lambda: document, converted_bytes(document["constants"]))


async def read_constants(exchange: Exchange, given: object, *, to_store: bool) -> dict[str, Any]:
    """Tensors or bare numbers by name. No stored tensor is copied."""
    values = as_map(await resolve_refs(exchange, given, "constants"), "constants")
    constants = await exchange.check(
        lambda: {name: read_tensor(value, subfield("constants", name)) for name, value in values.items()}
    )
    nbytes = sum(
        getattr(each.data if isinstance(each, Formatted) else each, "nbytes", 0) for each in constants.values()
    )
    if to_store and nbytes > (most := exchange.worker.settings.max_body):  # a few refs can stand for any amount
        detail = f"the constants take {nbytes} bytes, but may take at most {most}."
        raise TooLarge(f"{detail} Feed some by ref at each run, or raise --max-body.", "constants", code="body_limit")
    return constants


def converted_bytes(constants: dict[str, Any]) -> int:
    """A program keeps a copy of each constant that comes in a dense memory format, or that the store packs in bits."""
    nbytes = 0
    for each in constants.values():
        if isinstance(each, Formatted) and each.indices is None:
            nbytes += each.data.nbytes
        elif isinstance(each, np.ndarray | Formatted) and NAMES[each.dtype] in PACKED:
            nbytes += (each.data if isinstance(each, Formatted) else each).nbytes
    return nbytes


@contextlib.asynccontextmanager
async def _made(
    exchange: Exchange, document: Callable[[], object], nbytes: int, nodes: int | None = None
) -> AsyncIterator[ReadyProgram]:
    """`nbytes` are reserved while the program is made. From then on it counts by what it holds."""
    worker = exchange.worker
    ready = await exchange.plan(partial(_ready, document), nbytes, nodes=nodes)
    del document  # and with it the bytes of a model's file
    worker.programs.weigh(ready)
    with worker.programs.using(ready, exchange.claim):
        worker.admission.release_work(exchange.claim, nbytes)
        yield ready


def _ready(document: Callable[[], object]) -> ReadyProgram:
    return ReadyProgram(Program(document()))
