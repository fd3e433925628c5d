"""The sparse formats, CSR and COO. Indices are checked in full before anything is read through them."""

import math

import numpy as np

from tensorpost_tensors.dims import Dim, Spec
from tensorpost_tensors.dtypes import NUMPY, Array
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.values import Formatted


def most_bytes(spec: Spec, kind: str) -> Dim:
    """What a tensor takes if none of its elements is zero."""
    positions = spec.size + spec.shape[0] + 1 if kind == "csr" else spec.size * spec.ndim
    return spec.nbytes + positions * _index_dtype(spec.size).itemsize


def _index_dtype(count: Dim) -> np.dtype[np.integer]:
    return NUMPY["int32" if count < 2**31 else "int64"]


def positions(tensor: Formatted, field: str) -> Array:
    """Where each value stands in the plain tensor, counted in C order."""

    def fault(key: str, detail: str) -> InvalidRequest:
        return InvalidRequest(detail, f"{field}.{key}", code="invalid_data")

    def part(key: str, shape: tuple[int, ...], meaning: str) -> Array:
        array: Array | None = getattr(tensor, key)
        if array is None or array.shape != shape:
            came = "none came" if array is None else f"got {list(array.shape)}"
            raise fault(key, f"{tensor.format} needs {key} of shape {list(shape)}, {meaning}, but {came}.")
        return array

    count, shape = tensor.data.size, tensor.shape
    if tensor.format.lower() == "csr":
        pointers = part("pointers", (shape[0] + 1,), "one more than the rows")
        if pointers[0] != 0 or int(pointers[-1]) != count or (pointers[1:] < pointers[:-1]).any():
            raise fault("pointers", f"pointers must start at 0, never fall, and end at the number of values, {count}.")
        rows = np.repeat(np.arange(shape[0]), (pointers[1:] - pointers[:-1]).astype(np.int64))
        indices = [rows, part("indices", (count,), "a column for each value")]
    elif tensor.pointers is not None:
        raise fault("pointers", 'coo has no pointers. Leave them out, or use "csr".')
    else:
        indices = list(part("indices", (len(shape), count), "a row for each axis"))
    flat = np.zeros(count, np.int64)
    for axis, (index, extent) in enumerate(zip(indices, shape, strict=True)):
        if (stray := np.flatnonzero((index < 0) | (index >= extent))).size:
            detail = f"value {stray[0]} has index {index[stray[0]]} along axis {axis}, whose size is {extent}."
            raise fault("indices", f"{detail} Indices start at 0.")
        flat = flat * extent + index.astype(np.int64)
    if (late := np.flatnonzero(flat[1:] <= flat[:-1])).size:
        where = [int(index[late[0] + 1]) for index in indices]
        wrong = "repeats the one before it" if flat[late[0] + 1] == flat[late[0]] else "is out of order"
        raise fault("indices", f"the index {where} of value {late[0] + 1} {wrong}. Sort them, and add up repeats.")
    return flat


def densify(tensor: Formatted, field: str) -> Array:
    where = positions(tensor, field)
    dense = np.zeros(math.prod(tensor.shape), tensor.dtype)
    dense[where] = tensor.data.reshape(-1)
    return dense.reshape(tensor.shape)


def nonzero(array: Array) -> Array:
    """Where the values differ from that of cleared memory, which is 0 in all dtypes but float8_e8m0fnu."""
    with np.errstate(invalid="ignore"):
        return np.asarray(array != np.zeros((), array.dtype))


def sparsify(array: Array, format: str) -> Formatted:
    kept, dtype = nonzero(array), _index_dtype(array.size)
    indices = np.array(np.nonzero(kept), dtype)
    if format.lower() == "coo":
        return Formatted(array[kept], array.shape, format, indices)
    pointers = np.searchsorted(indices[0], np.arange(len(array) + 1)).astype(dtype)
    return Formatted(array[kept], array.shape, format, indices[1].copy(), pointers)
