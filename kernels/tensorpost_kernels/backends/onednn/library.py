"""oneDNN's C interface: finding the library, calling it, and owning what it creates."""

import ctypes
import importlib.metadata
import weakref
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Any

from tensorpost_tensors.errors import InvalidRequest

from ..interface import Status

_PACKAGE, _FILE = "onednn-cpu-gomp", "libdnnl.so.3"
_RUNTIMES = {
    0: "none",
    1: "sequential",
    2: "OpenMP",
    4: "TBB",
    8: "threadpool",
    256: "OpenCL",
    512: "SYCL",
    1024: "Level Zero",
}
_OUT_OF_MEMORY, _CPU_ENGINE, MAX_RANK = 1, 1, 12


class Argument(IntEnum):
    """The roles of a primitive's tensors."""

    SOURCE = 1
    TARGET = 17
    WEIGHTS = 33
    BIAS = 41
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = 52
    WORKSPACE = 64
    SCRATCHPAD = 80
    SOURCE_GRAD = 129
    TARGET_GRAD = 145
    WEIGHTS_GRAD = 161


class _Version(ctypes.Structure):
    _fields_ = (("numbers", ctypes.c_int * 3), ("hash", ctypes.c_char_p), ("cpu_runtime", ctypes.c_uint))


@cache
def library() -> Any:
    """By its full path, because the wheel puts it where the loader does not look."""
    [path] = [file.locate() for file in importlib.metadata.files(_PACKAGE) or () if file.name == _FILE]
    loaded = ctypes.CDLL(str(path))
    loaded.dnnl_version.restype = ctypes.POINTER(_Version)
    loaded.dnnl_primitive_desc_query_md.restype = ctypes.c_void_p
    loaded.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
    return loaded


@cache
def status() -> Status:
    try:
        return Status(_RUNTIMES.get(library().dnnl_version().contents.cpu_runtime, "unknown"))
    except importlib.metadata.PackageNotFoundError:
        return Status("none", "oneDNN is not installed; it comes with the extra tensorpost[onednn], for x86-64 Linux")
    except (OSError, ValueError) as error:
        return Status("none", f"oneDNN cannot be loaded ({error})")


def refusal(reason: str) -> InvalidRequest:
    """For what shows only when a call is prepared or run."""
    return InvalidRequest(
        f'the onednn back end cannot run this: {reason}. Use "auto".', "backend", code="unsupported_backend"
    )


def call(function: str, *arguments: Any) -> None:
    """A list or tuple of integers is passed as oneDNN's array of dimensions."""
    passed = [(ctypes.c_int64 * MAX_RANK)(*each) if isinstance(each, Sequence) else each for each in arguments]
    if code := getattr(library(), f"dnnl_{function}")(*passed):
        raise MemoryError(function) if code == _OUT_OF_MEMORY else refusal(f"dnnl_{function} gave status {code}")


class Handle:
    """Something of a `kind` that oneDNN creates. It is destroyed with this object."""

    def __init__(self, kind: str, creator: str, *arguments: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        call(creator, ctypes.byref(self._as_parameter_), *arguments)
        weakref.finalize(self, getattr(library(), f"dnnl_{kind}_destroy"), self._as_parameter_).atexit = False


@cache
def engine() -> Handle:
    return Handle("engine", "engine_create", _CPU_ENGINE, ctypes.c_size_t(0))
