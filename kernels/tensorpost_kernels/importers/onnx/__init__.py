"""ONNX models as programs. The `onnx` package is slow to import, so that waits until a model is read."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorpost_tensors.dtypes import Array

from ... import programs

__all__ = ["compile", "import_model"]


def import_model(
    source: bytes | memoryview | Path,
    *,
    external: Mapping[str, Sequence[Array]] | None = None,
    max_bytes: int | None = None,
    max_work: float | None = None,
    fuse: bool = True,
) -> dict[str, Any]:
    """The program document of an ONNX model.

    The external data of a `Path` is mapped from the files beside it. Bytes never open a file: `external` must hold,
    for each location that the model names, that file's bytes as consecutive uint8 arrays. `max_bytes` and `max_work`
    bound the constants that are worked out now. The others are left to the program's first run. Without `fuse`,
    patterns such as a spelled-out layer norm stay as the file has them.
    """
    from .builder import Builder
    from .model import translate_model

    with contextlib.closing(Builder(max_bytes, max_work, fuse=fuse)) as builder:
        return translate_model(builder, source, external or {})


def compile(program: Any) -> Callable[..., dict[str, Any]]:
    """Check a program, or read the ONNX file at a path, and return a function that runs it in this process.

    The function takes a map from placeholder names to tensors, and optionally `backend` and `outputs`, and returns
    the outputs by name. Constants are copied, so changing their arrays afterwards has no effect. A model's external
    data is mapped instead, and must not be rewritten while the function is in use.
    """
    if isinstance(program, str | os.PathLike):
        return programs.compile(import_model(Path(program)), copies=False)
    return programs.compile(program)
