"""Memory formats: checking their names, and moving tensors between them and plain C order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tensorpost_tensors import buffers
from tensorpost_tensors.dims import Dim, Spec, check_shape, product, size, sizes
from tensorpost_tensors.dtypes import NAMES, PACKED, Array
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import subfield
from tensorpost_tensors.values import Formatted, Tensor, spec_of

from . import sparse
from .blocked import Blocking

Copy = Callable[[Array, Array], None]
"""Copies the second array into the first, which has its shape and dtype. Either may be strided."""

KINDS = {
    **dict.fromkeys(["ND", "NC1HWC0", "FRACTAL_NZ", "nchw", "nhwc", "nChw8c", "nChw16c", "F8_128x4"], "blocked"),
    **dict.fromkeys(["csr", "coo"], "sparse"),
}
"""The kinds of the usual formats. Every other oneDNN tag is taken too, and is blocked."""

_NO_LAYOUT = {
    "any": "it asks a kernel to choose a layout, so it cannot say how bytes lie",
    "undef": "it marks a tensor that is absent",
    "opaque": "it is private to the library that packed the data, which must reorder it first",
    "packed": "it is private to the library that packed the data, which must reorder it first",
    "blocked": "it is a kind of format, not one format",
    "sparse": "it is a kind of format, not one format",
}


def is_sparse(format: str | None) -> bool:
    return format is not None and format.lower() in ("csr", "coo")


def blocking_of(spec: Spec) -> Blocking:
    """The layout of a dense tensor whose format has been checked."""
    return Blocking.named(spec.format or "ND", spec.dtype, spec.ndim)


def check(spec: Spec, field: str) -> Spec:
    """`spec`, if its format exists and suits its rank. A fault is laid at `field`.format."""
    if spec.format is None:
        return spec
    name, field = spec.format.lower(), subfield(field, "format")
    try:
        if name in _NO_LAYOUT or not name:
            raise ValueError(_NO_LAYOUT.get(name, "it is empty"))
        if (name == "csr" and spec.ndim != 2) or (name == "coo" and not spec.ndim):
            raise ValueError("csr is for rank 2, and coo for rank 1 or more")
        padded = spec.shape if is_sparse(name) else blocking_of(spec).padded(spec.shape)
    except ValueError as reason:
        detail = f"{spec} cannot have the format {quote(spec.format)}: {reason}. Usual formats are {', '.join(KINDS)}."
        raise InvalidRequest(detail, field, code="invalid_format") from None
    check_shape(padded, field)
    return spec


def stored_elements(spec: Spec) -> Dim:
    """The length of a dense tensor's buffer, with its padding."""
    return product(blocking_of(spec).padded(spec.shape)) if spec.format else spec.size


def stored_bytes(spec: Spec) -> Dim:
    """The most bytes that a tensor can take in its format, with padding and indices."""
    if is_sparse(spec.format):
        return sparse.most_bytes(spec, str(spec.format).lower())
    return Spec(spec.dtype, (stored_elements(spec),)).nbytes


def to_plain(tensor: Formatted, field: str, copy: Copy = np.copyto, *, any_padding: bool = False) -> Array:
    """The tensor in C order. Padding that is not zero is an error, unless `any_padding`."""
    tensor = _without_spare_nibble(tensor)
    if is_sparse(tensor.format):
        return sparse.densify(tensor, field)
    check_dense_data(tensor, field, any_padding=any_padding)
    blocking = blocking_of(spec := spec_of(tensor))
    if blocking == blocking_of(spec._replace(format=None)):
        return tensor.data.reshape(tensor.shape)
    plain = buffers.empty(tensor.shape, tensor.dtype)
    for stored, logical in blocking.pairs(tensor.data, plain):
        copy(logical, stored)
    return plain


def check_dense_data(tensor: Formatted, field: str, *, any_padding: bool = False) -> None:
    """Refuse data that does not fit its format."""
    spec = spec_of(tensor := _without_spare_nibble(tensor))
    if tensor.indices is not None or tensor.pointers is not None:
        detail = f'only "csr" and "coo" have indices or pointers, but the format is {quote(tensor.format)}.'
        raise InvalidRequest(detail, f"{field}.format", code="invalid_data")
    if tensor.data.size != stored_elements(spec):
        raise InvalidRequest(
            f"{spec} in {tensor.format} needs {stored_elements(spec)} values ({stored_bytes(spec)} bytes) with its "
            f"padding, but data has {tensor.data.size}. The shape must be the logical one, whatever the layout.",
            f"{field}.data",
            code="invalid_data",
        )
    if not any_padding and (dirty := dirty_padding(tensor)).size:
        raise InvalidRequest(
            f"padding must be zero, but {dirty.size} padding values of this {tensor.format} tensor are not, the first "
            f"at offset {dirty[0]}. Clear them, or check the format and the shape.",
            f"{field}.data",
            code="invalid_data",
        )


def _without_spare_nibble(tensor: Formatted) -> Formatted:
    """An odd number of 4-bit values is read from bytes with one too many, since only the format knows their count."""
    if NAMES[tensor.dtype] not in PACKED or tensor.data.size % 2:
        return tensor
    if is_sparse(tensor.format):
        count = () if tensor.indices is None else tensor.indices.shape[-1:]
    else:
        count = (size(stored_elements(spec_of(tensor))),)
    return replace(tensor, data=tensor.data.reshape(-1)[:-1]) if count == (tensor.data.size - 1,) else tensor


def to_format(array: Array, format: str, copy: Copy = np.copyto) -> Tensor:
    """The array in the format named."""
    if is_sparse(format):
        return sparse.sparsify(array, format)
    spec = spec_of(array)._replace(format=format)
    blocking, buffer = blocking_of(spec), buffers.empty((size(stored_elements(spec)),), array.dtype)
    for padding in blocking.padding(buffer, array.shape):
        padding[...] = np.zeros((), array.dtype)  # all bits clear, even in a dtype that has no zero
    for stored, logical in blocking.pairs(buffer, array):
        copy(stored, logical)
    return Formatted(buffer, array.shape, format)


def dirty_padding(tensor: Formatted) -> Array:
    """The offsets of a dense tensor's padding values that are not zero."""
    blocking = blocking_of(spec_of(tensor))
    if not any(sparse.nonzero(padding).any() for padding in blocking.padding(tensor.data, tensor.shape)):
        return np.empty(0, np.int64)
    is_padding = np.zeros(tensor.data.size, bool)
    for padding in blocking.padding(is_padding, tensor.shape):
        padding[...] = True
    return np.flatnonzero(is_padding & sparse.nonzero(tensor.data.reshape(-1)))


def offset_of(spec: Spec, index: Sequence[int]) -> int | None:
    """Where in a dense tensor's buffer a logical index lies, counted in elements."""
    return None if is_sparse(spec.format) else blocking_of(spec).offset(sizes(spec.shape), index)
