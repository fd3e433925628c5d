"""Finding the files that make up an ONNX model. The server reads the model, so the client needs no ONNX package."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.onnx_files import external_file

# A tensor's `external_data` entry as protobuf writes it: the key "location", then the length of the file's name.
_LOCATION = re.compile(rb"\n\x08location\x12([\x00-\x7f]|[\x80-\xff][\x00-\x7f])")
_EXTERNAL_DATA_TAG = b"\x6a"


def read_model(path: str | os.PathLike[str]) -> tuple[Array, dict[str, Array]]:
    """The bytes of a model, and of each data file by the name that the model gives it. All are mapped, not read."""
    model = _mapped(Path(path))
    return model, {name: _mapped(external_file(Path(path), name)) for name in dict.fromkeys(_locations(model.data))}


def _locations(model: memoryview) -> Iterator[str]:
    for entry in _LOCATION.finditer(model):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(entry[1]))
        # Metadata has entries of the same form, under another tag. The entry's own length lies between the two.
        tag = entry.start() - (2 if len(entry[0]) + length < 0x80 else 3)
        if model[tag : tag + 1] == _EXTERNAL_DATA_TAG:
            yield os.fsdecode(bytes(model[entry.end() : entry.end() + length]))


def _mapped(path: Path) -> Array:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else file.read(), np.uint8)
