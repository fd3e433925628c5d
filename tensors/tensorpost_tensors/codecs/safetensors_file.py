"""Reading safetensors files. The library's own NumPy loader copies every tensor, and knows no bfloat16."""

import json
import mmap
import os
from pathlib import Path
from typing import Any

from ..dims import read_shape, sizes
from ..dtypes import ALL, Array, DType
from ..errors import InvalidRequest, TooLarge, quote
from ..values import array_from_bytes

CODES: dict[DType, str] = {
    dtype: dtype.replace("float", "f").replace("uint", "u").replace("int", "i").upper() for dtype in ALL
}
DTYPES = {code: dtype for dtype, code in CODES.items()}
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit


def read_safetensors(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The tensors of a file, as read-only views of its mapping."""
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else file.read())
    try:
        header, data = _split(contents)
        return {name: _tensor(name, entry, data) for name, entry in header.items() if name != "__metadata__"}
    except (InvalidRequest, TooLarge) as error:
        raise InvalidRequest(f"cannot read {path} as safetensors: {error}", code="invalid_file") from None


def _split(contents: memoryview) -> tuple[dict[str, Any], memoryview]:
    if bytes(contents[:23]) == b"version https://git-lfs":
        raise InvalidRequest("it is a Git LFS pointer. Fetch the file itself with `git lfs pull`.")
    length = int.from_bytes(contents[:8], "little")
    if bytes(contents[8:9]) != b"{" or length > _MAX_HEADER_BYTES:
        raise InvalidRequest("it does not start with that format's header.")
    try:
        return json.loads(bytes(contents[8 : 8 + length])), contents[8 + length :]
    except (ValueError, RecursionError):
        raise InvalidRequest("its header is not valid JSON. Was the file cut short?") from None


def _tensor(name: str, entry: object, data: memoryview) -> Array:
    match entry:
        case {"dtype": str(code), "shape": shape, "data_offsets": [int(begin), int(end)]} if 0 <= begin <= end:
            if code not in DTYPES:
                raise InvalidRequest(f"the dtype {quote(code)} is not one of {', '.join(DTYPES)}.", quote(name))
            if end > len(data):
                raise InvalidRequest("its data lies past the end. Was the file cut short?", quote(name))
            return array_from_bytes(data[begin:end], DTYPES[code], sizes(read_shape(shape, quote(name))), quote(name))
    raise InvalidRequest("expected a dtype, a shape and two data_offsets.", quote(name))
