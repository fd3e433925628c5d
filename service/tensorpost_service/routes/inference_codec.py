"""The bodies of the Open Inference Protocol: a JSON header, and after it the bytes of each binary tensor."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorpost_tensors import buffers
from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.dims import whole_number
from tensorpost_tensors.dtypes import FLOATS, NAMES, TABLE, Array, DType, read_dtype
from tensorpost_tensors.errors import InvalidRequest, MalformedBody, quote
from tensorpost_tensors.names import Names, as_map
from tensorpost_tensors.values import bytes_of

from ..web.bodies import check_size, decode_json, read_body
from ..web.exchange import Exchange
from ..web.replies import Reply, as_json
from .documents.open_inference import V2Request, V2Tensor
from .documents.schema import keys_of

HEADER_LENGTH = b"inference-header-content-length"
DATATYPES: dict[DType, str] = {dtype: row.inference for dtype, row in TABLE.items() if row.inference}

_REQUEST_KEYS = keys_of(V2Request)
_TENSOR_KEYS = Names("tensor key", V2Tensor.__annotations__)
_CLIENTS_OWN = {  # parameters that Triton's and MLServer's clients add, which are never attributes
    "binary_data_output", "content_type", "headers", "priority", "sequence_end", "sequence_id", "sequence_start",
    "timeout",
}  # fmt: skip
_MISSING_EXTENSIONS = ("classification", "shared_memory_region")
_TEXT_BYTES_PER_VALUE = 64  # its digits, in the pieces and again once they are joined


class Request(NamedTuple):
    """`inputs` are tensor documents as /v1 has them. `outputs` says of each one asked for whether it is binary."""

    id: str | None
    parameters: Mapping[str, Any]
    inputs: dict[str, Any]
    outputs: dict[str, bool]
    binary_by_default: bool


class Output(NamedTuple):
    name: str
    array: Array
    binary: bool
    parameters: dict[str, Any]


async def read_request(exchange: Exchange) -> Request:
    """Clients label their bodies at random, so only the length header says what one holds."""
    stated = exchange.headers.get(HEADER_LENGTH)
    if stated is not None:
        if not (stated.isdigit() and len(stated) < 20 and int(stated)):
            came = quote(stated.decode("latin-1"))
            raise MalformedBody(f"Inference-Header-Content-Length is the JSON's length, from 1 up, but got {came}.")
        check_size(exchange, int(stated), is_json=True)
    body = memoryview(await read_body(exchange, lambda start: stated is None))
    length = int(stated or len(body))
    if length > len(body):
        raise MalformedBody(f"Inference-Header-Content-Length is {length}, but the body has only {len(body)} bytes.")
    header = await decode_json(exchange, body[:length])
    return await exchange.check(lambda: _parse(header, body, length))


def _parse(header: object, body: memoryview, position: int) -> Request:
    request = _REQUEST_KEYS.rekey(header)
    if not isinstance(request.get("id"), str | None):
        raise InvalidRequest(f"expected text, but got {quote(request['id'])}.", "id")
    options = as_map(request.get("parameters"), "parameters")
    aligner = buffers.Aligner(body)
    inputs: dict[str, Any] = {}
    for name, (entry, parameters, field) in _entries(request, "inputs").items():
        data = entry.get("data")
        if (given := parameters.get("binary_data_size")) is not None:
            nbytes = whole_number(given)
            if nbytes is None or not 0 <= nbytes <= len(body) - position or data is not None:
                detail = f"binary_data_size is {quote(given)}, and the body has {len(body) - position} bytes left."
                raise InvalidRequest(f"{detail} Give a size within that, and no data.", field, code="invalid_data")
            data, position = aligner.view(position, nbytes), position + nbytes
        dtype = read_dtype(entry.get("datatype"), f"{field}.datatype")
        if isinstance(data, list) and dtype in FLOATS and {**options, **parameters}.get("content_type"):
            data = [math.nan if value is None else value for value in data]  # as MLServer's codecs write it
        inputs[name] = {"dtype": dtype, "shape": entry.get("shape"), "data": data}
    if position != len(body):
        detail = f"{len(body) - position} bytes of the body belong to no input. Check each binary_data_size."
        raise InvalidRequest(detail, "inputs", code="invalid_data")
    aligner.move()

    binary = bool(options.get("binary_data_output"))
    outputs = {name: bool(own.get("binary_data", binary)) for name, (_, own, _) in _entries(request, "outputs").items()}
    ours = {key: value for key, value in options.items() if key not in _CLIENTS_OWN and not key.startswith("triton_")}
    return Request(request.get("id"), ours, inputs, outputs, binary)


def _entries(request: Mapping[str, Any], key: str) -> dict[str, tuple[Mapping[str, Any], Mapping[str, Any], str]]:
    """Each input or output by name, with its parameters and its field."""
    listed = request.get(key)
    if not isinstance(listed, list | None):
        raise InvalidRequest(f'expected a list such as [{{"name": "x", ...}}], but got {quote(listed)}.', key)
    entries = {}
    for index, item in enumerate(listed or []):
        field = f"{key}[{index}]"
        entry = _TENSOR_KEYS.rekey(item, field)
        if not isinstance(name := entry.get("name"), str):
            raise InvalidRequest(f"a name is text, but got {quote(name)}.", f"{field}.name")
        if name in entries:
            raise InvalidRequest(f"{quote(name)} is given twice. Keep one.", f"{field}.name", code="repeated_name")
        parameters = as_map(entry.get("parameters"), f"{field}.parameters")
        for extension in _MISSING_EXTENSIONS:
            if extension in parameters:
                raise InvalidRequest(f"{extension} is not supported here. Leave it out.", f"{field}.parameters")
        entries[name] = entry, parameters, field
    return entries


async def write_reply(exchange: Exchange, heading: dict[str, Any], outputs: list[Output]) -> Reply:
    text = json_codec.encode(heading | {"outputs": [_describe(output) for output in outputs]})
    binary = [bytes_of(output.array) for output in outputs if output.binary]
    if not binary:
        return as_json(text)
    # The header's length goes first, so this JSON cannot be encoded as it is sent.
    if values := sum(output.array.size for output in outputs if not output.binary):
        header = await exchange.on(
            exchange.worker.admission.parsing, lambda: b"".join(text), _TEXT_BYTES_PER_VALUE * values
        )
    else:
        header = b"".join(text)
    exchange.reply_headers.append((HEADER_LENGTH, b"%d" % len(header)))
    return Reply([memoryview(header), *binary], b"application/octet-stream")


def datatype_of(name: str, dtype: DType) -> str:
    if dtype not in DATATYPES:
        raise InvalidRequest(f"{quote(name)} is {dtype}, which this protocol lacks. Cast it in a program, or use /v1.")
    return DATATYPES[dtype]


def _describe(output: Output) -> dict[str, Any]:
    name, array, binary, parameters = output
    entry = {"name": name, "datatype": datatype_of(name, NAMES[array.dtype]), "shape": array.shape}
    if binary:
        return entry | {"parameters": parameters | {"binary_data_size": array.nbytes}}
    return entry | ({"parameters": parameters} if parameters else {}) | {"data": json_codec.encode_data(array)}
