"""From a reply's bytes to writable arrays."""

from collections.abc import Container
from typing import Any, TypeVar

import msgspec
import numpy as np

from tensorpost_tensors import buffers
from tensorpost_tensors.dtypes import NUMPY, PACKED, Array, DType
from tensorpost_tensors.errors import TensorpostError
from tensorpost_tensors.packing import array_from_bytes
from tensorpost_tensors.values import Formatted

from ._transport.messages import FOREIGN_REPLY, Reply
from ._value import Ref

T = TypeVar("T")

_SMALLEST_VIEW_BYTES = 16 * 1024  # a smaller result is copied, so that it does not keep a large reply alive


class Received(msgspec.Struct, gc=False):
    """A tensor in a reply. Declared as a `memoryview`, its data is a view of the body."""

    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    data: memoryview | None = None
    ref: str | None = None
    format: str | None = None
    indices: "Received | None" = None
    pointers: "Received | None" = None

    def value(self) -> Any:
        if self.ref is not None:
            return Ref(self.ref, self.dtype, self.shape)
        if self.format is None:
            return self._flat().reshape(self.shape)
        indices, pointers = (part.value() if part else None for part in (self.indices, self.pointers))
        return Formatted(self._flat(), self.shape or (), self.format, indices, pointers)

    def _flat(self) -> Array:
        assert self.data is not None and self.dtype is not None
        if self.dtype in PACKED:
            return array_from_bytes(self.data, self.dtype, None if self.format else self.shape, "")
        if len(self.data) < _SMALLEST_VIEW_BYTES:
            return np.frombuffer(self.data, NUMPY[self.dtype]).copy()
        array = np.frombuffer(self.data, NUMPY[self.dtype])
        if not (array.flags.writeable and array.flags.aligned):
            array = buffers.empty(array.shape, array.dtype)
            array.view(np.uint8).data[:] = self.data
        return array


Group = dict[str, Received | list[Received]]


def values(group: Group) -> dict[str, Any]:
    return {name: [*map(Received.value, got)] if isinstance(got, list) else got.value() for name, got in group.items()}


class Results(msgspec.Struct, gc=False):
    outputs: Group
    version: str | None = None
    profile: dict[str, Any] | None = None
    state: str | None = None


class Outputs(dict[str, Any]):
    """A program's outputs by name."""

    version: str | None = None
    """That of the stored program which gave them."""
    profile: dict[str, Any] | None = None
    """Where the time went, if the run asked for that."""
    _state: str | None = None

    @classmethod
    def of(cls, results: Results) -> "Outputs":
        outputs = cls(values(results.outputs))
        outputs.version, outputs.profile, outputs._state = results.version, results.profile, results.state
        return outputs


def decode(reply: Reply, kind: type[T]) -> T:
    return _decode(reply.body, kind)


def _decode(body: memoryview, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        detail = f"the reply is not tensorpost's ({error}). Check the URL. It starts: {bytes(body[:80])!r}"
        raise TensorpostError(detail, code=FOREIGN_REPLY) from error


Fields = dict[str, msgspec.Raw]


def with_tensors(fields: Fields, groups: Container[str]) -> dict[str, Any]:
    """A document in which the keys named by `groups` hold tensors by name, as a test vector or a program does."""
    return {
        key: values(_decode(memoryview(raw), Group)) if key in groups else msgspec.msgpack.decode(raw)
        for key, raw in fields.items()
    }
