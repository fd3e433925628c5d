"""Tensors in files, as the command line names them. No pickle is ever loaded."""

import json
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensorpost_kernels import formats
from tensorpost_kernels.verification.options import read_sizes
from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.codecs.safetensors_file import read_safetensors
from tensorpost_tensors.dims import Spec, size, sizes
from tensorpost_tensors.dtypes import NAMES, NUMPY, TABLE, Array, find_dtype
from tensorpost_tensors.errors import InvalidRequest, TensorpostError, quote
from tensorpost_tensors.values import Formatted, Tensor, array_from_bytes, bytes_of

SUFFIXES = (".npy", ".npz", ".safetensors", ".json", ".bin")
_SOURCE = re.compile(r"(.*\.(?:npy|npz|safetensors|json|bin))(?::(.*))?", re.IGNORECASE | re.DOTALL)
_PIECE = re.compile(r"(.+)\.([0-9]+)")
_NUMPY_MAGIC = (b"\x93NUMPY", b"PK")


class Named(dict[str, Any]):
    """The contents of a file that holds several tensors by name, or a whole request."""


def bad_file(path: object, reason: object) -> InvalidRequest:
    return InvalidRequest(f"cannot read {path}: {reason}", code="invalid_file")


def read_source(text: str, like: Spec | None = None) -> Any:
    """What `FILE`, `FILE:KEY`, `FILE.bin:DTYPE:SHAPE[:FORMAT]` or literal JSON holds. A dump may be `like` a spec."""
    if not (parts := _SOURCE.fullmatch(text)):
        try:
            return json_codec.decode(text.encode(errors="replace"))
        except TensorpostError:
            hint = "it is neither JSON nor a file that ends in " + ", ".join(SUFFIXES)
            raise bad_file(quote(text), f"{hint}. Pickles, such as PyTorch's .pt, are never loaded.") from None
    path, detail = Path(parts[1]), parts[2]
    if path.suffix.lower() == ".bin":
        return read_dump(path, _dump_spec(path, detail.split(":") if detail else [], like))
    contents = _read_file(path)
    if detail is None:
        return contents
    if not isinstance(contents, Named) or detail not in contents:
        held = ", ".join(contents) if isinstance(contents, Named) else "one tensor with no name"
        raise bad_file(path, f"it has no tensor {quote(detail)}, but holds {held}.")
    return contents[detail]


def _dump_spec(path: Path, words: list[str], like: Spec | None) -> Spec:
    dtype, shape, format = like or (None, None, None)
    for word in words:
        if found := find_dtype(word):
            dtype = found
        elif word[:1].isalpha():
            format = word
        else:
            shape = read_sizes(word, str(path))
    if dtype is None or shape is None:
        raise bad_file(path, f"a raw dump needs its dtype and shape, as in {path}:float16:2x3 or {path}:int8:4x4:ba.")
    return formats.check(Spec(dtype, shape, format), str(path))


def read_dump(path: Path, spec: Spec) -> Tensor:
    """A raw little-endian buffer."""
    if formats.is_sparse(spec.format):
        raise bad_file(path, "a raw dump cannot hold a sparse tensor. Use JSON.")
    expected, found = size(formats.stored_bytes(spec)), path.stat().st_size
    if found != expected:
        layout = f" in {spec.format}, with its padding," if spec.format else ""
        raise bad_file(path, f"{spec}{layout} needs {expected} bytes, but the file has {found}.")
    data = array_from_bytes(memoryview(path.read_bytes()), spec.dtype, None, str(path))
    return Formatted(data, sizes(spec.shape), spec.format) if spec.format else data.reshape(sizes(spec.shape))


def _read_file(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        return _gathered(read_safetensors(path).items())
    if path.suffix.lower() == ".json":
        document = read_json(path)
        return Named(document) if isinstance(document, dict) and "data" not in map(str.lower, document) else document
    with path.open("rb") as file:
        if not file.read(6).startswith(_NUMPY_MAGIC):
            raise bad_file(
                path, "it was not saved by NumPy. Pickles are never loaded, and a raw dump must end in .bin."
            )
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return _from_numpy(loaded)
            return _gathered((name, _from_numpy(loaded[name])) for name in loaded.files)
        except (ValueError, EOFError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error) as error:
            pickled = "it holds Python objects, and pickles are never loaded. Save an array of numbers."
            raise bad_file(path, pickled if "allow_pickle" in str(error) else f"it is damaged: {error}") from None


def read_json(path: Path) -> Any:
    try:
        return json_codec.decode(path.read_bytes())
    except TensorpostError as error:
        raise bad_file(path, error.detail.replace("the body", "it").partition(" For msgpack")[0]) from None


def _from_numpy(array: object) -> Array:
    if not isinstance(array, np.ndarray):
        raise ValueError("a member of the archive is not an array")
    # NumPy saves bfloat16 as two bytes of no type.
    return array.view(NUMPY["bfloat16"]) if array.dtype == np.dtype("V2") else array


def _gathered(entries: Iterable[tuple[str, Array]]) -> Named:
    """The tensors `x.0`, `x.1` and so on become the list `x`."""
    tensors = Named(entries)
    for name in {piece[1] for piece in map(_PIECE.fullmatch, tensors) if piece} - tensors.keys():
        pieces: list[Array] = []
        while f"{name}.{len(pieces)}" in tensors:
            pieces.append(tensors.pop(f"{name}.{len(pieces)}"))
        tensors |= {name: pieces} if pieces else {}
    return tensors


def flattened(tensors: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each tensor under a name of its own: the pieces of the list `x` are `x.0`, `x.1` and so on."""
    for name, value in tensors.items():
        yield from (
            ((f"{name}.{at}", item) for at, item in enumerate(value)) if isinstance(value, list) else [(name, value)]
        )


def buffer_of(tensor: Tensor) -> memoryview:
    return bytes_of(tensor.data if isinstance(tensor, Formatted) else tensor)


def write_tensors(path: Path, outputs: Mapping[str, Any]) -> None:
    """Write the outputs in the form that the file's ending names."""
    suffix, tensors = path.suffix.lower(), dict(flattened(outputs))
    laid_out = [tensor.format for tensor in tensors.values() if isinstance(tensor, Formatted)]
    if suffix not in SUFFIXES:
        raise InvalidRequest(f"{path} must end in one of {', '.join(SUFFIXES)}.", "--out")
    if suffix in (".npy", ".bin") and len(tensors) > 1:
        detail = f"{path} can hold one tensor, but there are {', '.join(tensors)}. Use .npz, or choose with --output."
        raise InvalidRequest(detail, "--out")
    if laid_out and suffix != ".json" and (suffix != ".bin" or formats.is_sparse(laid_out[0])):
        raise InvalidRequest(
            f"{path} cannot hold the format {laid_out[0]}. Use .json, or .bin if it is dense.", "--out"
        )
    with path.open("wb") as file:
        if suffix == ".json":
            file.writelines(json_codec.encode(outputs))
        elif suffix == ".npz":
            np.savez(file, **tensors)
        elif suffix == ".npy":
            np.save(file, *tensors.values())
        elif suffix == ".safetensors":
            file.write(_safetensors_header(tensors))
        if suffix in (".bin", ".safetensors"):
            file.writelines(map(buffer_of, tensors.values()))


def _safetensors_header(tensors: Mapping[str, Array]) -> bytes:
    entries, start = {}, 0
    for name, array in tensors.items():
        offsets = [start, start := start + array.nbytes]
        entries[name] = {"dtype": TABLE[NAMES[array.dtype]].safetensors, "shape": array.shape, "data_offsets": offsets}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header
