"""A short way to decode the commonest body: a small msgpack call with plain tensors, written in the usual order."""

from typing import Annotated, Any

import msgspec
import numpy as np

from tensorpost_tensors.dims import MAX_RANK
from tensorpost_tensors.dtypes import NUMPY, DType

_LARGEST_BODY_BYTES = 16 * 1024

_Scalar = bool | int | float | str


class _Tensor(msgspec.Struct, gc=False):
    dtype: DType
    shape: Annotated[tuple[Annotated[int, msgspec.Meta(gt=0)], ...], msgspec.Meta(max_length=MAX_RANK)]
    data: bytes


class _Call(msgspec.Struct, gc=False, omit_defaults=True):
    inputs: dict[str, _Tensor]
    attrs: dict[str, _Scalar | list[_Scalar]] | None = None
    backend: str | None = None


_decode, _encode = msgspec.msgpack.Decoder(_Call).decode, msgspec.msgpack.Encoder().encode


def decode_small_call(body: bytes | memoryview) -> dict[str, Any] | None:
    """The document, with arrays for its tensors. None leaves the body, and any fault in it, to the general reader."""
    if len(body) > _LARGEST_BODY_BYTES:
        return None
    try:
        call = _decode(body)
        # Only a body that is written back unchanged can have had no unknown or repeated key.
        if _encode(call) != body or any(tensor.dtype == "bool" for tensor in call.inputs.values()):
            return None  # a bool's byte may need mending
        inputs = {
            name: np.frombuffer(each.data, NUMPY[each.dtype]).reshape(each.shape) for name, each in call.inputs.items()
        }
    except (ValueError, OverflowError, RecursionError):
        return None
    document: dict[str, Any] = {"inputs": inputs}
    if call.attrs is not None:
        document["attrs"] = call.attrs
    if call.backend is not None:
        document["backend"] = call.backend
    return document
