"""Finding the files that make up an ONNX model. The server reads the model, so the client needs no ONNX package."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.onnx_files import HEAD_BYTES, external_file, mistaken_file

# A tensor's `external_data` entry as protobuf writes it: the key "location", then the length of the file's name.
_LOCATION = re.compile(rb"\n\x08location\x12([\x00-\x7f]|[\x80-\xff][\x00-\x7f])")
_EXTERNAL_DATA_TAG = b"\x6a"


def data_files(model: Path) -> dict[str, Path]:
    """The files that hold a model's weights, by the names that it gives them."""
    with model.open("rb") as file:
        head = file.read(HEAD_BYTES)
        if mistake := mistaken_file(head) if head else "empty.":
            raise InvalidRequest(f"{model} is {mistake}", code="invalid_model")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            locations = dict.fromkeys(_locations(contents))
    return {location: external_file(model, location) for location in locations}


def read_pieces(path: Path, most_bytes: int) -> Iterator[Array]:
    with path.open("rb") as file:
        while piece := file.read(most_bytes):
            yield np.frombuffer(piece, np.uint8)


def _locations(model: mmap.mmap) -> Iterator[str]:
    for entry in _LOCATION.finditer(model):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(entry[1]))
        # Metadata has entries of the same form, under another tag. The entry's own length lies between the two.
        tag = entry.start() - (2 if len(entry[0]) + length < 0x80 else 3)
        if model[tag : tag + 1] == _EXTERNAL_DATA_TAG:
            yield os.fsdecode(model[entry.end() : entry.end() + length])
