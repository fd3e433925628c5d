"""The forms that a tensor takes, and the one reader that turns a request's value or a Python object into one."""

import binascii
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .dims import Spec, read_shape, sizes
from .dtypes import NAMES, NUMPY, Array, DType, read_dtype
from .errors import InvalidRequest, quote
from .foreign import from_foreign, native
from .literals import Bare, read_bare
from .names import Names, subfield
from .packing import array_from_bytes as array_from_bytes
from .packing import bytes_of as bytes_of


@dataclass(frozen=True, eq=False)
class Formatted:
    """A tensor in a memory format other than plain C order.

    `shape` is the logical shape. `data` is the buffer as it lies in memory, padding included; for "csr" and "coo" it
    holds the values, and `indices` (with `pointers` for "csr") says where they stand.
    """

    data: Array
    shape: tuple[int, ...]
    format: str
    indices: Array | None = None
    pointers: Array | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype


@dataclass(frozen=True)
class Ref:
    """A tensor in the server's store. A reply also gives its dtype and shape."""

    name: str
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None


Tensor = Array | Formatted

_KEYS = Names("tensor key", ["dtype", "shape", "data", "format", "indices", "pointers", "pad", "ref"])
_PLAIN_PYTHON = (bool, int, float, str, list, tuple, range, type(None))


def spec_of(tensor: Tensor | Bare | Spec) -> Spec:
    """The description of a tensor."""
    if isinstance(tensor, np.ndarray):
        return Spec(NAMES[tensor.dtype], tensor.shape)
    if isinstance(tensor, Formatted):
        return Spec(NAMES[tensor.dtype], tensor.shape, tensor.format)
    return tensor.spec if isinstance(tensor, Bare) else tensor


def read_tensor(value: object, field: str) -> Tensor | Bare | Ref:
    """A tensor from its document, from bare numbers, or from any array-like. Data is copied only if it must be."""
    if isinstance(value, np.ndarray):
        return native(value, field)
    if isinstance(value, Bare | Ref):
        return value
    if type(value) in _PLAIN_PYTHON:
        if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping | np.ndarray | Formatted):
            raise InvalidRequest("expected one tensor, but got a list of them. Stack them into one.", field)
        return read_bare(value, field)
    if isinstance(value, Formatted):
        parts = {key: getattr(value, key) for key in ("shape", "format", "indices", "pointers")}
        data = native(np.asarray(value.data), subfield(field, "data"))
        return _read_document(parts | {"dtype": data.dtype, "data": data}, field)
    if hasattr(value, "tocoo"):
        return _from_scipy(value, field)
    if isinstance(value, Mapping):
        return _read_document(value, field)
    return from_foreign(value, field)


def read_spec(value: object, field: str) -> Spec | Bare | Ref:
    """As `read_tensor`, but no data is needed, and a dimension may be a name."""
    if isinstance(value, Spec):
        return value
    if isinstance(value, Mapping) and "shape" in (keys := _read_keys(value, field)) and "ref" not in keys:
        shape = read_shape(keys["shape"], subfield(field, "shape"), names=True)
        return Spec(_read_dtype(keys, field), shape, _read_format(keys, field))
    tensor = read_tensor(value, field)
    return tensor if isinstance(tensor, Bare | Ref) else spec_of(tensor)


def read_typed(value: object, field: str) -> Tensor | Ref:
    """As `read_tensor`, where nothing else can lend a dtype to bare numbers."""
    tensor = read_tensor(value, field)
    return tensor.to_array(tensor.written_as, field) if isinstance(tensor, Bare) else tensor


def document_of(tensor: Tensor | Ref) -> dict[str, Any]:
    """A tensor as it travels. `data` stays an array, for a codec to write in its own way."""
    if isinstance(tensor, np.ndarray):
        return {"dtype": NAMES[tensor.dtype], "shape": tensor.shape, "data": tensor}
    if isinstance(tensor, Ref):
        return {"ref": tensor.name} | ({"dtype": tensor.dtype, "shape": tensor.shape} if tensor.dtype else {})
    positions = {key: part for key in ("indices", "pointers") if (part := getattr(tensor, key)) is not None}
    return spec_of(tensor).document() | positions | {"data": tensor.data}


def _from_scipy(matrix: Any, field: str) -> Formatted:
    canonical = matrix.tocoo(copy=True)
    canonical.sum_duplicates()
    coords = np.array(canonical.coords if hasattr(canonical, "coords") else (canonical.row, canonical.col))
    order = np.lexsort(coords[::-1])
    return Formatted(native(canonical.data[order], field), tuple(map(int, matrix.shape)), "coo", coords[:, order])


def _read_keys(document: Mapping[Any, Any], field: str) -> Mapping[str, Any]:
    _refuse_typed_array(document, field)
    return _KEYS.rekey(document, field)


def _refuse_typed_array(value: Mapping[Any, Any], field: str) -> None:
    if "0" in value or value.get("type") == "Buffer":
        detail = "got an object, which is how JavaScript writes a typed array. Send Array.from(array), or base64."
        raise InvalidRequest(detail, field, code="invalid_data")


def _read_dtype(keys: Mapping[str, Any], field: str) -> DType:
    if "dtype" not in keys:
        detail = 'a tensor needs a dtype, such as "float32". Or send a bare list of numbers in its place.'
        raise InvalidRequest(detail, subfield(field, "dtype"), code="invalid_dtype")
    return read_dtype(keys["dtype"], subfield(field, "dtype"))


def _read_format(keys: Mapping[str, Any], field: str) -> str | None:
    name = keys.get("format")
    if name is not None and not isinstance(name, str):
        raise InvalidRequest(f'a format is a name such as "nhwc", but got {quote(name)}.', subfield(field, "format"))
    return name


def _read_document(document: Mapping[Any, Any], field: str) -> Tensor | Ref:
    keys = _read_keys(document, field)
    shape = sizes(read_shape(keys["shape"], subfield(field, "shape"))) if "shape" in keys else None
    if "ref" in keys:
        if not isinstance(keys["ref"], str) or "data" in keys:
            raise InvalidRequest(
                'a stored tensor is written {"ref": "its-name"}, with no data.', subfield(field, "ref")
            )
        return Ref(keys["ref"], _read_dtype(keys, field) if "dtype" in keys else None, shape)
    dtype, format = _read_dtype(keys, field), _read_format(keys, field)
    if keys.get("data") is None:
        raise InvalidRequest("a tensor needs data: its bytes, or a list of numbers.", subfield(field, "data"))
    positions = {key: _read_positions(keys, key, field) for key in ("indices", "pointers") if keys.get(key) is not None}
    if format is None:
        if positions:
            raise InvalidRequest('only a sparse tensor has these. Add "format": "csr" or "coo".', field)
        return _read_data(keys["data"], dtype, shape, field)
    if shape is None:
        raise InvalidRequest("a tensor with a format needs its logical shape.", subfield(field, "shape"))
    # The format decides how many values there must be, and checks that when it reads them.
    return Formatted(_read_data(keys["data"], dtype, None, field, flat=True), shape, format, **positions)


def _read_positions(keys: Mapping[str, Any], key: str, field: str) -> Array:
    field = subfield(field, key)
    value = keys[key]
    nested = isinstance(value, Mapping) and not _read_keys(value, field).keys().isdisjoint(["format", "ref"])
    positions = None if nested else read_tensor(value, field)
    if isinstance(positions, Bare):
        return positions.to_array("int64", field)
    if not isinstance(positions, np.ndarray) or positions.dtype.kind not in "iu":
        raise InvalidRequest("expected a plain tensor of integers.", field, code="invalid_dtype")
    return positions


def _read_data(data: object, dtype: DType, shape: tuple[int, ...] | None, field: str, *, flat: bool = False) -> Array:
    if isinstance(data, str) and data not in ("NaN", "Infinity", "-Infinity"):
        data = _decode_base64(data, subfield(field, "data"))
    if isinstance(data, bytes | bytearray | memoryview):
        if shape is None and not flat:
            raise InvalidRequest("a tensor given as bytes needs a shape, such as [2, 3].", subfield(field, "shape"))
        return array_from_bytes(memoryview(data).cast("B") if len(data) else memoryview(b""), dtype, shape, field)
    if isinstance(data, np.ndarray) and data.dtype == NUMPY[dtype]:
        array = data
    else:
        if isinstance(data, Mapping):
            _refuse_typed_array(data, subfield(field, "data"))
        numbers = data.tolist() if isinstance(data, np.ndarray) else data
        array = read_bare(numbers, subfield(field, "data")).to_array(dtype, subfield(field, "data"))
    if shape is None:
        return array.reshape(-1) if flat else array
    if array.size != math.prod(shape) or (array.ndim > 1 and array.size and array.shape != shape):
        came = f"{array.size} values" if array.ndim <= 1 else f"lists nested as {list(array.shape)}"
        detail = (
            f"{dtype} {list(shape)} needs {math.prod(shape)} values, but data has {came}. Mend the shape or the data."
        )
        raise InvalidRequest(detail, field or "data", code="invalid_data")
    return array.reshape(shape)


def _decode_base64(text: str, field: str) -> bytes:
    """Line breaks, a missing `=` and the URL-safe alphabet are all usual, and none is ambiguous."""
    text = "".join(text.split()).replace("-", "+").replace("_", "/")
    try:
        return binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True)
    except ValueError as error:
        detail = f"text here must be base64, but {quote(text)} is not. Write numbers as a list, without quotes."
        raise InvalidRequest(detail, field, code="invalid_data") from error
