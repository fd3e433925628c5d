"""JSON in both directions: lenient in what it reads, strict in what it writes."""

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from ..dtypes import NAMES, Array, is_float, widen
from ..errors import InvalidRequest, MalformedBody, TooLarge, quote
from ..packing import bytes_of
from ..values import Formatted, Ref, document_of

MAX_CONTAINERS = 2**20
_BYTES_PER_MARK = {b",": 64, b'"': 32, b"[": 128, b"{": 384}
_COUNTED_BYTES = 64 * 1024
_CHUNK_VALUES = 3 * 2048  # a multiple of 6, so that pieces of base64 join without padding, even of 4-bit values
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(?P<lone>ud[89a-f]..)|.)", re.IGNORECASE)


def decoded_bytes(body: bytes | bytearray | memoryview) -> int:
    """About the most memory that decoding `body` and reading its numbers into arrays can take."""
    counts: Counter[bytes] = Counter()
    for start in range(0, len(body), _COUNTED_BYTES):
        text = bytes(body[start : start + _COUNTED_BYTES])
        counts.update({mark: text.count(mark) for mark in _BYTES_PER_MARK})
    if (containers := counts[b"["] + counts[b"{"]) > MAX_CONTAINERS:
        detail = f"the JSON has {containers} lists and objects, but may have at most {MAX_CONTAINERS}."
        raise TooLarge(f"{detail} Send a tensor's data as one flat list, or use msgpack.", code="structure_limit")
    return 4 * len(body) + sum(_BYTES_PER_MARK[mark] * count for mark, count in counts.items())


def decode(body: bytes | bytearray | memoryview) -> Any:
    """The document in `body`. The standard library takes a BOM, UTF-16 and a bare NaN, which faster readers refuse."""
    body = bytes(body)
    try:
        text = body.decode(json.detect_encoding(body))
        _refuse_lone_surrogates(text)
        # The parser holds the GIL except while it calls Python, so these two let other threads run during a long text.
        return json.loads(text, object_pairs_hook=_without_repeats, parse_int=_parse_int, parse_float=_parse_float)
    except InvalidRequest:
        raise
    except (ValueError, RecursionError) as error:
        reason = "it nests too deep" if isinstance(error, RecursionError) else error
        raise MalformedBody(
            f"the body is not valid JSON ({reason}). Names take double quotes, and no comma ends a list. "
            "For msgpack, set Content-Type: application/msgpack and use curl's --data-binary."
        ) from error


def _refuse_lone_surrogates(text: str) -> None:
    """Python would take one, but could never write it back as UTF-8."""
    for escape in _ESCAPE.finditer(text):
        if escape["lone"]:
            detail = f"the JSON has \\{escape['lone']} at character {escape.start()}, which is half of a surrogate pair"
            raise InvalidRequest(f"{detail} and no character. Was a text cut in the middle of an emoji?")


def _parse_int(text: str) -> float:
    return -0.0 if text == "-0" else int(text)  # Go and jq write a negative zero so


def _parse_float(text: str) -> float:
    return float(text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) != len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidRequest(f"an object gives the key {quote(key)} twice. Keep one.", code="repeated_name")
    return entries


def encode(value: object, *, as_base64: bool = False) -> Iterator[bytes]:
    """The pieces of a body. A tensor comes a chunk at a time, so the whole text never has to be in memory."""
    if isinstance(value, np.ndarray | Formatted | Ref):
        document = document_of(value)
        if "data" in document:
            document["data"] = encode_data(document["data"], as_base64=as_base64)
        value = document
    if isinstance(value, Iterator):
        yield from value
    elif isinstance(value, Mapping):
        yield b"{"
        for index, (key, item) in enumerate(value.items()):
            yield (b"," if index else b"") + _scalar(key) + b":"
            yield from encode(item, as_base64=as_base64)
        yield b"}"
    elif isinstance(value, list | tuple):
        yield b"["
        for index, item in enumerate(value):
            if index:
                yield b","
            yield from encode(item, as_base64=as_base64)
        yield b"]"
    else:
        yield _scalar(value.item() if isinstance(value, np.generic) else value)


def encode_data(array: Array, *, as_base64: bool = False) -> Iterator[bytes]:
    """An array's elements as one flat list, or as one base64 string."""
    flat = array.reshape(-1)
    yield b'"' if as_base64 else b"["
    for start in range(0, flat.size, _CHUNK_VALUES):
        chunk = flat[start : start + _CHUNK_VALUES]
        yield base64.b64encode(bytes_of(chunk)) if as_base64 else (b"," if start else b"") + _numbers(chunk)
    yield b'"' if as_base64 else b"]"


def _numbers(chunk: Array) -> bytes:
    """Floats are written as their exact float64 values, so any reader gets the same bits back."""
    if not is_float(NAMES[chunk.dtype]):
        return msgspec.json.encode(widen(chunk).tolist())[1:-1]
    with np.errstate(invalid="ignore"):
        wide = chunk.astype(np.float64)
    values = wide.tolist()
    return msgspec.json.encode(values if np.isfinite(wide).all() else list(map(_spell, values)))[1:-1]


def _spell(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _scalar(value: object) -> bytes:
    return json.dumps(_spell(value) if isinstance(value, float) else value).encode()
