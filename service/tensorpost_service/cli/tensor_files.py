"""Tensors in files, as the command line names them. No pickle is ever loaded."""

import contextlib
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensorpost_kernels import formats
from tensorpost_kernels.verification.options import read_sizes
from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.codecs.safetensors_file import read_safetensors
from tensorpost_tensors.dims import Spec, size, sizes
from tensorpost_tensors.dtypes import EVERY, NARROW, NUMPY, find_dtype, packed_bytes
from tensorpost_tensors.errors import InvalidRequest, TensorpostError, quote
from tensorpost_tensors.names import suggest
from tensorpost_tensors.packing import array_from_bytes, bytes_of
from tensorpost_tensors.values import Formatted, Tensor

from .numpy_files import NPY_MAGIC, ZIP_MAGIC, read_array

SUFFIXES = (".npy", ".npz", ".safetensors", ".json", ".bin")
_SOURCE = re.compile(r"(.*?\.(?:npy|npz|safetensors|json|bin))(?::(.*))?", re.IGNORECASE | re.DOTALL)
_NO_PICKLES = "Pickles, such as PyTorch's .pt, are never loaded."


class Named:
    """A file of several tensors by name, or of a whole request. Only what is asked for is read."""

    def __init__(self, keys: Iterable[str], read: Callable[[str], Any]) -> None:
        self.keys = dict.fromkeys(keys).keys()
        self._read = read

    def pieces(self, name: str) -> list[str]:
        """The keys `name.0`, `name.1` and so on, which together stand for the list `name`."""
        keys: list[str] = []
        while name not in self.keys and (key := f"{name}.{len(keys)}") in self.keys:
            keys.append(key)
        return keys

    def names(self) -> list[str]:
        """The keys, with each list's name in place of its pieces."""
        lists = [key.removesuffix(".0") for key in self.keys if key.endswith(".0")]
        owners = {key: name for name in lists for key in self.pieces(name)}
        return list(dict.fromkeys(owners.get(key, key) for key in self.keys))

    def __contains__(self, name: str) -> bool:
        return name in self.keys or f"{name}.0" in self.keys

    def __getitem__(self, name: str) -> Any:
        return self._read(name) if name in self.keys else [self._read(key) for key in self.pieces(name)]


def bad_file(path: object, reason: object) -> InvalidRequest:
    return InvalidRequest(f"cannot read {path}: {reason}", code="invalid_file")


def find_file(text: str) -> tuple[Path, str | None] | None:
    """The file that `FILE` or `FILE:DETAIL` names, if there is one. Both parts may have colons of their own."""
    for end in [len(text), *(colon.start() for colon in reversed([*re.finditer(":", text)]))]:
        if os.path.isfile(path := os.path.expanduser(text[:end])):
            return Path(path), text[end + 1 :] or None
    return None


def read_source(text: str, like: Spec | None = None) -> Any:
    """What `FILE`, `FILE:KEY`, `FILE:DTYPE:SHAPE[:FORMAT]` or literal JSON holds. A dump may be `like` a spec."""
    with contextlib.suppress(TensorpostError):
        return json_codec.decode(text.encode(errors="replace"))
    if not (found := find_file(text)):
        if parts := _SOURCE.fullmatch(text):
            raise bad_file(parts[1], "No such file.")
        raise bad_file(quote(text), f"it is neither JSON nor the name of a file. {_NO_PICKLES}")
    path, detail = found
    if path.suffix.lower() not in SUFFIXES[:-1]:
        return read_dump(path, _dump_spec(path, detail.split(":") if detail else [], like))
    contents = _read_file(path)
    key, _, last = (detail or "").rpartition(":")
    if (dtype := find_dtype(last)) not in NARROW or (isinstance(contents, Named) and detail in contents.keys):
        key, dtype = detail or "", None
    if key and not isinstance(contents, Named):
        raise bad_file(path, f"it has no tensor {quote(key)}, but holds one tensor with no name.")
    if key and key not in contents:
        raise bad_file(path, f"it has no tensor {quote(key)}. {suggest(key, contents.keys)}".strip())

    def typed(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(typed, value)]
        if not (isinstance(value, np.ndarray) and value.dtype == "V1"):
            return value
        if not (known := dtype or (like.dtype if like and like.dtype in NARROW else None)):
            raise bad_file(path, f"NumPy saved no 8-bit or 4-bit dtype with it. Add it, as in {text}:float8_e4m3fn.")
        return value.view(NUMPY[known])

    if isinstance(contents, Named):
        return typed(contents[key]) if key else Named(contents.keys, lambda key: typed(contents[key]))
    return typed(contents)


def _dump_spec(path: Path, words: list[str], like: Spec | None) -> Spec:
    dtype, shape, format = like or (None, None, None)
    others = []
    for word in words:
        if found := find_dtype(word):
            dtype = found
        elif re.match(r"[0-9\[(-]", word):
            shape = read_sizes(word, str(path))
        else:
            others.append(word)
    if others and (dtype is None or len(others) > 1):
        hint = suggest(others[0], EVERY) or f"Expected one of: {', '.join(EVERY)}."
        raise bad_file(path, f"{quote(others[0])} is no dtype. {hint}")
    if dtype is None or shape is None:
        detail = f"a raw dump needs its dtype and shape, as in {path}:float16:2x3 or {path}:int8:4x4:ba."
        raise bad_file(path, detail if path.suffix.lower() == ".bin" else f"{detail} {_NO_PICKLES}")
    if others:  # capitals mark blocks, so with no block NHWC can only mean nhwc
        format = others[0].lower() if others[0].isalpha() and others[0].isupper() else others[0]
    return formats.check(Spec(dtype, shape, format), str(path))


def read_dump(path: Path, spec: Spec) -> Tensor:
    """A raw little-endian buffer."""
    if formats.is_sparse(spec.format):
        raise bad_file(path, "a raw dump cannot hold a sparse tensor. Use JSON.")
    count = size(formats.stored_elements(spec))
    expected, found = packed_bytes(spec.dtype, count), path.stat().st_size
    if found != expected:
        layout = f" in {spec.format}, with its padding," if spec.format else ""
        raise bad_file(path, f"{spec}{layout} needs {expected} bytes, but the file has {found}.")
    elements = array_from_bytes(memoryview(path.read_bytes()), spec.dtype, (count,), str(path))
    return Formatted(elements, sizes(spec.shape), spec.format) if spec.format else elements.reshape(sizes(spec.shape))


def _read_file(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        tensors = read_safetensors(path)
        return Named(tensors, tensors.__getitem__)
    if path.suffix.lower() == ".json":
        return _from_json(read_json(path))
    with path.open("rb") as file:
        if not (start := file.read(len(NPY_MAGIC))).startswith((NPY_MAGIC, ZIP_MAGIC)):
            raise bad_file(path, "it was not saved by NumPy. Pickles are never loaded, and a raw dump may end in .bin.")
        file.seek(0)
        with _reading(path):
            if start == NPY_MAGIC:
                return read_array(file)
            with zipfile.ZipFile(file) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}

    def read_member(key: str) -> Any:
        with _reading(f"{key!r} in {path}"), zipfile.ZipFile(path) as archive, archive.open(members[key]) as member:
            return read_array(member)

    return Named(members, read_member)


@contextlib.contextmanager
def _reading(what: object) -> Iterator[None]:
    """For a damaged file, NumPy and zipfile raise errors of a dozen kinds."""
    try:
        yield
    except Exception as error:
        pickled = "it holds Python objects, and pickles are never loaded. Save an array of numbers."
        raise bad_file(what, pickled if "allow_pickle" in str(error) else f"it is damaged: {error}") from None


def _from_json(document: Any) -> Any:
    """A tensor, tensors by name, or a request. A reply, or what `--json` printed, stands for its outputs."""
    if not isinstance(document, dict):
        return document
    parts = {key.lower(): part for key, part in document.items()}
    if "data" in parts and not isinstance(parts["data"], dict):
        return document
    if isinstance(outputs := parts.get("outputs"), dict) and "inputs" not in parts and "dtype" not in outputs:
        document = outputs
    return Named(document, document.__getitem__)


def read_json(path: Path) -> Any:
    try:
        return json_codec.decode(path.read_bytes())
    except TensorpostError as error:
        raise bad_file(path, error.detail.replace("the body", "it").partition(" For msgpack")[0]) from None


def flattened(tensors: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each tensor under a name of its own: the pieces of the list `x` are `x.0`, `x.1` and so on."""
    for name, value in tensors.items():
        yield from (
            ((f"{name}.{at}", item) for at, item in enumerate(value)) if isinstance(value, list) else [(name, value)]
        )


def buffer_of(tensor: Tensor) -> memoryview:
    return bytes_of(tensor.data if isinstance(tensor, Formatted) else tensor)
