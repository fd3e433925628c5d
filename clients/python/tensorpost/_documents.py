"""From a caller's objects to a request's document."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import find_dtype
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import as_map
from tensorpost_tensors.values import Formatted, Ref, read_spec, read_tensor


class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


class _Sparse(Protocol):
    def tocoo(self) -> object: ...


TensorLike = ArrayLike | Formatted | Ref | Mapping[str, Any] | _SupportsDLPack | _Sparse
DTypeLike = str | np.dtype[Any] | type[np.generic]

_NUMBERS = frozenset([bool, int, float, str, type(None)])
_SEQUENCES = frozenset([list, tuple, range])


def is_bare(value: Any) -> bool:
    """Whether `value` is a number or nested lists of them. The server gives those a dtype."""
    if type(value) in _SEQUENCES:
        return all(
            kind in _NUMBERS or kind in _SEQUENCES or issubclass(kind, np.generic) for kind in {*map(type, value)}
        )
    return type(value) in _NUMBERS


def tensor(value: Any, field: str, *, data: bool = True) -> Any:
    """One tensor, or a list of them, ready for the codec. Without `data`, only its description travels."""
    if type(value) is not np.ndarray:
        if is_bare(value):
            return list(value) if type(value) is range else value
        if isinstance(value, Ref):  # it stands for whatever is stored now, which may have another shape by then
            return type(value)(value.name)
        if type(value) in _SEQUENCES:
            return [tensor(item, f"{field}[{index}]", data=data) for index, item in enumerate(value)]
    read = read_tensor(value, field) if data else read_spec(value, field)
    return read.document() if isinstance(read, Spec) else read


def tensors(values: object, field: str, *, data: bool = True) -> dict[str, Any]:
    given = values if type(values) is dict else as_map(values, field)
    return {name: tensor(value, f"{field}.{name}", data=data) for name, value in given.items()}


def attribute(value: Any) -> Any:
    """An attribute's value, or a map of them, in plain Python."""
    if type(value) in _NUMBERS:
        return value
    if isinstance(value, list | tuple | range | set):
        return [attribute(item) for item in value]
    if isinstance(value, Mapping):
        return {name: attribute(item) for name, item in value.items()}
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy's values, and PyTorch's or JAX's
        return value.tolist()
    return find_dtype(value) or find_dtype(str(value)) or value


def program(document: object) -> dict[str, Any]:
    """A program with its constants, which may be any array-like, ready for the codec."""
    if not isinstance(document, Mapping):
        hint = " Call its build() first." if hasattr(document, "build") else " An ONNX model is put by its path."
        raise InvalidRequest(f"expected a program's document, but got {quote(document)}.{hint}", "program")
    return {
        key: tensors(part, key) if str(key).lower() == "constants" else attribute(part)
        for key, part in document.items()
    }


def call(inputs: dict[str, Any], attrs: object, backend: str, outputs: object, store: object = None) -> dict[str, Any]:
    """The body of a call, without what is the default."""
    body: dict[str, Any] = {"inputs": inputs}
    if attrs:
        body["attrs"] = attribute(attrs)
    if backend != "auto":
        body["backend"] = backend
    if outputs is not None:
        body["outputs"] = attribute(outputs)
    if store:
        body["store"] = store
    return body
