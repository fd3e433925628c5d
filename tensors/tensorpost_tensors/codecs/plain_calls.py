"""A short way to decode the commonest body: a msgpack call with a few plain tensors."""

from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from ..dims import MAX_RANK
from ..dtypes import NUMPY, PACKED, DType

_LARGEST_COPY_BYTES = 16 * 1024
_NEVER_VIEWED = PACKED | {"bool"}
_FEW = Meta(max_length=16)  # checked before the items are read, so a hostile body costs nothing here

_Scalar = bool | int | float | Annotated[str, Meta(max_length=64)]


class _Tensor(msgspec.Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    dtype: DType
    shape: Annotated[tuple[Annotated[int, Meta(gt=0)], ...], Meta(max_length=MAX_RANK)]
    data: memoryview
    pad: Annotated[bytes, Meta(max_length=255)] | None = None


class _Call(msgspec.Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    inputs: Annotated[dict[str, _Tensor], _FEW]
    attrs: Annotated[dict[str, _Scalar | Annotated[list[_Scalar], _FEW]], _FEW] | None = None
    backend: str | None = None


_decode, _encode = msgspec.msgpack.Decoder(_Call).decode, msgspec.msgpack.Encoder().encode
_NO_DATA = memoryview(b"")


def decode_plain_call(body: bytes | memoryview) -> dict[str, Any] | None:
    """The document, with arrays for its tensors. None leaves the body, and any fault in it, to the general reader."""
    inputs, data_bytes = {}, 0
    try:
        call = _decode(body)
        for name, tensor in call.inputs.items():
            array = np.frombuffer(tensor.data, NUMPY[tensor.dtype]).reshape(tensor.shape)
            nbytes, aligned, tensor.data = array.nbytes, array.flags.aligned, _NO_DATA
            if tensor.dtype in _NEVER_VIEWED or not (aligned or nbytes < _LARGEST_COPY_BYTES):
                return None  # its bytes may need mending, unpacking or moving
            inputs[name] = array if aligned else array.copy()
            data_bytes += nbytes + (nbytes >= 2**8) + 2 * (nbytes >= 2**16)  # a longer bin has a longer header
    except (msgspec.DecodeError, ValueError, OverflowError):
        return None
    if len(_encode(call)) + data_bytes != len(body):  # a repeated key would have been dropped in silence
        return None
    document: dict[str, Any] = {"inputs": inputs}
    if call.attrs is not None:
        document["attrs"] = call.attrs
    if call.backend is not None:
        document["backend"] = call.backend
    return document
