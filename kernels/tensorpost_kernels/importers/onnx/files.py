"""From a model's files to its message and its arrays."""

import contextlib
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from tensorpost_tensors.dims import check_shape
from tensorpost_tensors.dtypes import TABLE, Array, DType, packed_bytes
from tensorpost_tensors.errors import InvalidRequest, MalformedBody, TooLarge, quote
from tensorpost_tensors.onnx_files import HEAD_BYTES, MissingExternalData, external_file, mistaken_file
from tensorpost_tensors.packing import array_from_bytes

from .spilling import Spilled, parse_spilling
from .values import Refusal

_DTYPES = {row.onnx: name for name, row in TABLE.items()}
_LEAST_SPILLED_FILE_BYTES = 32 * 2**20


def dtype_of(code: int) -> DType:
    """Our name for one of ONNX's element types."""
    if code not in _DTYPES:
        names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
        raise Refusal(f"tensors of the type {names.get(code, code)} are not supported")
    return _DTYPES[code]


def parse(source: bytes | memoryview | Path) -> tuple[onnx.ModelProto, Spilled]:
    subject = str(source) if isinstance(source, Path) else "the file"
    if isinstance(source, Path) and (length := source.stat().st_size) >= _LEAST_SPILLED_FILE_BYTES:
        with source.open("rb") as file:
            head = file.read(HEAD_BYTES)
    else:
        source = source.read_bytes() if isinstance(source, Path) else source
        head, length = bytes(source[:HEAD_BYTES]), len(source)
    if mistake := mistaken_file(head):
        raise MalformedBody(f"{subject} is {mistake}", code="not_a_model")
    with contextlib.suppress(DecodeError):
        model, spilled = _message(source)
        if model.HasField("graph") and model.opset_import:
            return model, spilled
    if head[:1] == b"\x08":  # the first field of every model
        detail = f"an ONNX model that is cut short (truncated) or damaged: it has {length} bytes. Copy it again."
    else:
        detail = f"not an ONNX model: it starts with {head[:16]!r}." if head else "empty, and so not an ONNX model."
    raise MalformedBody(f"{subject} is {detail}", code="not_a_model")


def _message(source: bytes | memoryview | Path) -> tuple[onnx.ModelProto, Spilled]:
    if isinstance(source, Path):
        with contextlib.suppress(OSError):  # without room for a temporary file, the weights stay in memory
            return parse_spilling(source)
        source = source.read_bytes()
    return onnx.ModelProto.FromString(source), []


class Tensors:
    """Reads a model's tensors. Those with external data are views of its files, which are all found first."""

    def __init__(
        self, model: onnx.ModelProto, spilled: Spilled, path: Path | None, external: Mapping[str, Sequence[Array]]
    ) -> None:
        self._spilled = {id(tensor): (tensor, data) for tensor, data in spilled}
        nodes = [node for function in model.functions for node in function.node]
        tensors = [*_graph_tensors(model.graph), *_node_tensors(nodes)]
        locations = dict.fromkeys(_placement(each).get("location", "") for each in tensors if _is_external(each))
        self._files = dict(external)
        if path:
            self._files |= {location: [_mapped(external_file(path, location))] for location in locations}
        if missing := [location for location in locations if location not in self._files]:
            raise MissingExternalData.of(missing)
        # Any number of tensors may name the same bytes. Those of 4 bits take twice theirs in memory.
        self._bytes_left = 2 * sum(part.size for parts in self._files.values() for part in parts) + 2**20
        self._read: dict[Hashable, tuple[onnx.TensorProto, Array]] = {}

    def array(self, tensor: onnx.TensorProto) -> Array:
        """The same array each time: a function may be called often, and tied weights share their place in a file."""
        key = (tensor.data_type, *tensor.dims, *_placement(tensor).items()) if _is_external(tensor) else id(tensor)
        if key not in self._read:
            self._read[key] = tensor, self._array(tensor)
        return self._read[key][1]

    def _array(self, tensor: onnx.TensorProto) -> Array:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        try:
            if min(shape, default=0) < 0:
                raise ValueError("a size is negative")
            check_shape(shape, f"the tensor {quote(tensor.name)}")
            if id(tensor) in self._spilled:
                return array_from_bytes(self._spilled[id(tensor)][1], dtype, shape, tensor.name)
            if not _is_external(tensor):
                return onnx.numpy_helper.to_array(tensor)
            data = self._bytes(_placement(tensor), packed_bytes(dtype, math.prod(shape)))
            array = array_from_bytes(data.data, dtype, shape, tensor.name)
            self._bytes_left -= array.nbytes
            if self._bytes_left < 0:
                raise TooLarge("the model's tensors overlap in its external data, and need over twice its size.")
            return array
        except InvalidRequest:
            raise
        except (ValueError, TypeError) as error:
            raise Refusal(f"the data of {quote(tensor.name)} does not fit {dtype} {list(shape)}: {error}") from None

    def _bytes(self, placement: Mapping[str, str], length: int) -> Array:
        location, start = placement.get("location", ""), int(placement.get("offset", 0))
        if start < 0 or int(placement.get("length", 0)) not in (0, length):
            raise ValueError(f"it is said to have {placement.get('length')} bytes from {start} on")
        parts, pieces = self._files[location], []
        if start + length > (total := sum(part.size for part in parts)):
            mistake = mistaken_file(parts[0][:HEAD_BYTES].tobytes()) if parts else None
            detail = mistake or f"cut short: it has {total} bytes, but needs {start + length} or more. Copy it again."
            raise InvalidRequest(f"the external data {quote(location)} is {detail}", code="invalid_model")
        for part in parts:
            if (piece := part[max(start, 0) : max(start + length, 0)]).size:
                pieces.append(piece)
            start -= part.size
        return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, np.uint8), *pieces])


def _mapped(path: Path) -> Array:
    return np.asarray(np.memmap(path, mode="r")) if path.stat().st_size else np.empty(0, np.uint8)


def _is_external(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def _placement(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _graph_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    yield from _node_tensors(graph.node)


def _node_tensors(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.TENSOR:
                yield attribute.t
            elif attribute.type == onnx.AttributeProto.GRAPH:
                yield from _graph_tensors(attribute.g)
