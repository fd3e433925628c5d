"""What the client, too, must know of ONNX files: how to tell one, and where its external data may lie."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from .errors import InvalidRequest, quote

HEAD_BYTES = 256
"""How many of a file's first bytes are enough to tell what it is."""

_EXPORT = "not an ONNX model. Export the model first, as with `torch.onnx.export`."
_MISTAKES = {
    rb"(\xef\xbb\xbf)?version https://(git-lfs|hawser)": (
        "a Git LFS pointer, which only stands for the real file. Fetch that with `git lfs pull`."
    ),
    rb"PK\x03\x04.*(data\.pkl|/data/|\.format_version|archive_format)": f"a PyTorch checkpoint, {_EXPORT}",
    rb"\x80[\x02-\x05][\x8a\x95c}(\]]": f"a pickle, such as a PyTorch checkpoint, {_EXPORT}",
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint, not an ONNX model. Unpack or export the model first.",
    rb"\x1f\x8b\x08": "a gzip archive, not an ONNX model. Unpack it first.",
    rb'....\0\0\0\0\{"': f"a safetensors file, which holds only weights, {_EXPORT}",
    rb"GGUF": "a GGUF file, not an ONNX model.",
    rb"....TFL3": "a TensorFlow Lite file, not an ONNX model.",
    rb"\x89HDF": "an HDF5 file, such as a Keras model, not an ONNX model.",
    rb"....ORTM": "in ONNX Runtime's own format. Use the .onnx file that it was made from.",
    rb"(?i)\s*<(!doctype|html)": "a web page, not an ONNX model. Download the file itself, not the page about it.",
}


def looks_like_onnx(head: bytes | memoryview) -> bool:
    """Whether these are the first bytes of an ONNX model, as no JSON or msgpack document's are."""
    # Field 1, the format's small version number, and then the tag of another field of a model.
    return re.match(rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a\x42\x72]", head[:3]) is not None


def mistaken_file(head: bytes | memoryview) -> str | None:
    """What a file is, and what to do about it, if people often take its kind for a model. It completes "it is ..."."""
    return next((text for start, text in _MISTAKES.items() if re.match(start, head[:HEAD_BYTES], re.DOTALL)), None)


class MissingExternalData(InvalidRequest):
    """A model came without the files that hold its weights. Its problem document lists their `locations`."""

    code = "missing_external_data"
    locations: Sequence[str] = ()

    @classmethod
    def of(cls, locations: Sequence[str]) -> Self:
        error = cls(
            f"the model keeps its weights as external data in {quote(list(locations))}, which did not come with it. "
            "Send all its files with `tensorpost put NAME FILE` or `Client.put_program(name, path)`."
        )
        error.locations = locations
        return error

    def problem(self) -> dict[str, Any]:
        return super().problem() | {"locations": list(self.locations)}


def external_file(model: Path, location: str) -> Path:
    """The file that the model at this path means by `location`.

    A model is not trusted, so the file must lie in or under its folder. If the model is a symbolic link, as in Hugging
    Face's cache, the folder of its target counts too.
    """
    folders = [model.parent.resolve(), model.resolve().parent]
    subject = f"{model} keeps its weights as external data in {quote(location)}"
    for folder in folders:
        path = Path(os.path.realpath(folder / location.replace("\\", "/").replace("\0", "?")))
        if not any(path.is_relative_to(allowed) for allowed in folders):
            detail = f"{subject}, which leads outside its folder and is not read. Put the data beside the model."
            raise InvalidRequest(detail, code="invalid_model")
        if os.path.isfile(path):
            return path
    raise MissingExternalData(f"{subject}, but that file is missing. Put it beside the model, under that name.")
