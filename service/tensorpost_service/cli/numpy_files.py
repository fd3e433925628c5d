"""Arrays in NumPy's `.npy` form, also of the dtypes that NumPy itself lacks. No pickle is ever loaded."""

import io
from typing import IO

import numpy as np

from tensorpost_tensors.dtypes import NAMES, NARROW, NUMPY, Array, find_dtype

NPY_MAGIC, ZIP_MAGIC = b"\x93NUMPY", b"PK"
# Of the dtypes of ml_dtypes, only float8_e5m2 leaves a trace in the header, and then NumPy cannot read it.
_E5M2, _BYTES = b"'descr': '<f1'", b"'descr': '|V1'"


def read_array(file: IO[bytes]) -> Array:
    """The array, in its own dtype if the file tells it. Otherwise an 8-bit or 4-bit one comes back as `V1`."""
    is_e5m2 = _E5M2 in file.read(32)
    file.seek(0)
    if is_e5m2:
        return np.lib.format.read_array(io.BytesIO(file.read().replace(_E5M2, _BYTES, 1))).view(NUMPY["float8_e5m2"])
    array: Array = np.lib.format.read_array(file, allow_pickle=False)
    if array.dtype == "V2":
        return array.view(NUMPY["bfloat16"])
    if array.itemsize == 1 and array.dtype.names and (dtype := find_dtype(array.dtype.names[0])) in NARROW:
        return array.view(NUMPY[dtype])
    return array


def labelled(array: Array) -> Array:
    """What to save for `array`. An 8-bit or 4-bit dtype would be lost, so it becomes the name of a one-byte field."""
    return array.view([(dtype, "u1")]) if (dtype := NAMES[array.dtype]) in NARROW else array
