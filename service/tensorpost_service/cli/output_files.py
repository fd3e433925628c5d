"""Writing results to the file that `--out` names."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensorpost_kernels import formats
from tensorpost_tensors.codecs import json_codec, safetensors_file
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.values import Formatted, spec_of

from .numpy_files import labelled
from .tensor_files import SUFFIXES, buffer_of, flattened


def write_tensors(path: Path, outputs: Mapping[str, Any]) -> None:
    """Write the outputs in the form that the file's ending names."""
    suffix, tensors = path.suffix.lower(), dict(flattened(outputs))
    if refusal := _refusal(suffix, tensors):
        raise InvalidRequest(f"{path} {refusal}", "--out")
    with path.open("wb") as file:
        if suffix == ".json":
            file.writelines(json_codec.encode(outputs))
        elif suffix == ".npz":
            with zipfile.ZipFile(file, "w") as archive:  # np.savez keeps names such as `file` for its own arguments
                for name, array in tensors.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, labelled(array))
        elif suffix == ".npy":
            np.save(file, labelled(*tensors.values()))
        elif suffix == ".safetensors":
            file.writelines(safetensors_file.encode(tensors))
        else:
            file.writelines(map(buffer_of, tensors.values()))


def _refusal(suffix: str, tensors: Mapping[str, Any]) -> str | None:
    if suffix not in SUFFIXES:
        return f"must end in one of {', '.join(SUFFIXES)}."
    if suffix in (".npy", ".bin") and len(tensors) != 1:
        return f"can hold one tensor, but there are {', '.join(tensors) or 'none'}. Use .npz, or choose with --output."
    for tensor in tensors.values():
        if isinstance(tensor, Formatted):
            if suffix != ".json" and (suffix != ".bin" or formats.is_sparse(tensor.format)):
                return f"cannot hold the format {tensor.format}. Use .json, or .bin if it is dense."
        elif suffix == ".safetensors" and not safetensors_file.can_hold(tensor):
            return f"cannot hold {spec_of(tensor)}: that format has no 4-bit integers, and no half bytes. Use .npz."
    return None
