"""A real card, through the driver's own library. All work queues on one stream."""

import ctypes
import importlib.metadata
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dtypes import Array

from .card import THREADS, CardError, Correlation, Launch, Product, Work
from .libraries import WORKSPACE_BYTES, Blas, Dnn, Queue
from .ptx import TARGET, to_ptx

PINNED_BYTES = 16 * 2**20
_WHEELS = ("cuda-pathfinder", "nvidia-nvvm", "nvidia-cublas", "nvidia-cudnn-cu13")
_OLDEST_DRIVER, _OLDEST_CARD = 13000, (7, 5)

# These numbers are those of cuda.h.
_OUT_OF_MEMORY = 2
_NON_BLOCKING = _CAPTURE_THIS_THREAD = 1
_CAPABILITY = 75, 76
_ERROR_LOG, _ERROR_LOG_SIZE = 5, 6
_BUFFER, _BUFFER_SIZE = 1, 2


def open_card() -> "Driver":
    try:
        wheels = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _WHEELS)
    except importlib.metadata.PackageNotFoundError:
        raise CardError("NVIDIA's libraries are not installed. Install tensorpost[cuda]") from None
    try:
        return Driver(ctypes.CDLL("libcuda.so.1"), wheels)
    except OSError:
        raise CardError("this machine has no NVIDIA driver (libcuda.so.1)") from None


class Driver:
    """The first card that the process may see. Making this takes none of the card's memory, which `enter` does.

    ctypes passes a bare integer as 32 bits, so every address and size is wrapped. A name without its `_v2` is an older
    function with 32-bit sizes.
    """

    target = TARGET

    def __init__(self, library: Any, wheels: str) -> None:
        self._library, self._pinned_used = library, 0
        self._unused: deque[tuple[str, c_void_p]] = deque()  # the garbage collector may not call the driver itself
        if (version := self._ask(c_int, "cuDriverGetVersion")) < _OLDEST_DRIVER:
            raise CardError(f"the driver is for CUDA {version // 1000}, but 13 is needed. Update it")
        try:
            self._call("cuInit", 0)
            self._device = self._ask(c_int, "cuDeviceGet", 0)
        except (CardError, MemoryError) as error:
            raise CardError(f"the driver finds no card that it can use ({error})") from None
        self._call("cuDeviceGetName", name := ctypes.create_string_buffer(256), len(name), self._device)
        capability = tuple(self._ask(c_int, "cuDeviceGetAttribute", part, self._device) for part in _CAPABILITY)
        if capability < _OLDEST_CARD:
            raise CardError(f"the {name.value.decode()} is older than compute capability 7.5, which is needed")
        self.total_bytes: int = self._ask(c_size_t, "cuDeviceTotalMem_v2", self._device)
        self.identity = f"{name.value.decode()}, CUDA {version}, {wheels}"

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            self._library.cuGetErrorName(status, byref(text := c_char_p()))
            kind = MemoryError if status == _OUT_OF_MEMORY else CardError
            raise kind(f"{name}: {text.value.decode() if text.value else status}")

    def _ask(self, kind: Any, name: str, *arguments: Any) -> Any:
        self._call(name, byref(answer := kind()), *arguments)
        return answer.value

    def _make(self, name: str, *arguments: Any) -> c_void_p:
        return c_void_p(self._ask(c_void_p, name, *arguments))

    @cached
    def _context(self) -> c_void_p:
        return self._make("cuDevicePrimaryCtxRetain", self._device)  # the one that cuBLAS and cuDNN use

    @cached
    def _stream(self) -> c_void_p:
        return self._make("cuStreamCreate", _NON_BLOCKING)

    @cached
    def _pinned(self) -> Array:
        """Host memory that the card copies directly. Every copy passes through it."""
        address = self._ask(c_void_p, "cuMemHostAlloc", c_size_t(PINNED_BYTES), 0)
        return np.ctypeslib.as_array((ctypes.c_uint8 * PINNED_BYTES).from_address(address))

    @cached
    def _queue(self) -> Queue:
        return Queue(self._stream, c_void_p(self.allocate(WORKSPACE_BYTES)))

    @cached
    def _blas(self) -> Blas:
        return Blas(self._queue)

    @cached
    def _dnn(self) -> Dnn:
        return Dnn(self._queue)

    def enter(self) -> None:
        self._call("cuCtxSetCurrent", self._context)

    def wait(self) -> None:
        self._call("cuStreamSynchronize", self._stream)
        self._pinned_used = 0
        while self._unused:
            self._call(*self._unused.pop())

    def allocate(self, nbytes: int) -> int:
        return int(self._ask(c_uint64, "cuMemAlloc_v2", c_size_t(nbytes)))

    def free(self, address: int) -> None:
        self._call("cuMemFree_v2", c_uint64(address))

    def _stage(self, nbytes: int) -> Array:
        """Pinned memory that no queued copy still reads."""
        if self._pinned_used + nbytes > PINNED_BYTES:
            self.wait()
        self._pinned_used += nbytes
        return self._pinned[self._pinned_used - nbytes : self._pinned_used]

    def upload(self, address: int, data: Array) -> None:
        for start in range(0, len(data), PINNED_BYTES):
            staged = self._stage(len(piece := data[start : start + PINNED_BYTES]))
            staged[:] = piece
            ends = c_uint64(address + start), c_void_p(staged.ctypes.data)
            self._call("cuMemcpyHtoDAsync_v2", *ends, c_size_t(len(piece)), self._stream)

    def download(self, data: Array, address: int) -> None:
        for start in range(0, len(data), PINNED_BYTES):
            staged = self._stage(len(piece := data[start : start + PINNED_BYTES]))
            ends = c_void_p(staged.ctypes.data), c_uint64(address + start)
            self._call("cuMemcpyDtoHAsync_v2", *ends, c_size_t(len(piece)), self._stream)
            self.wait()
            piece[:] = staged

    def load(self, source: str) -> Launch:
        log = ctypes.create_string_buffer(4096)
        options, values = (c_int * 2)(_ERROR_LOG, _ERROR_LOG_SIZE), (c_void_p * 2)(ctypes.addressof(log), len(log))
        try:
            module = self._make("cuModuleLoadDataEx", to_ptx(source).encode(), 2, options, values)
        except CardError as error:
            raise CardError(f"{error} {log.value.decode()}") from None
        function = self._make("cuModuleGetFunction", module, b"entry")

        def launch(blocks: int, words: Sequence[int]) -> None:
            packed, size = (c_int64 * len(words))(*words), c_size_t(8 * len(words))
            extra = (c_void_p * 5)(_BUFFER, ctypes.addressof(packed), _BUFFER_SIZE, ctypes.addressof(size), None)
            self._call("cuLaunchKernel", function, blocks, 1, 1, THREADS, 1, 1, 0, self._stream, None, extra)

        weakref.finalize(launch, self._unused.append, ("cuModuleUnload", module))
        return launch

    def product(self, product: Product) -> Work:
        return self._blas.plan(product)

    def convolution(self, correlation: Correlation) -> Work:
        return self._dnn.plan(correlation)

    def capture(self, queue: Callable[[], None]) -> Callable[[], None]:
        self._call("cuStreamBeginCapture_v2", self._stream, _CAPTURE_THIS_THREAD)
        try:
            queue()
        finally:
            self._call("cuStreamEndCapture", self._stream, byref(graph := c_void_p()))
            self._unused.append(("cuGraphDestroy", graph))
        ready = self._make("cuGraphInstantiateWithFlags", graph, c_uint64(0))

        def replay() -> None:
            self._call("cuGraphLaunch", ready, self._stream)

        weakref.finalize(replay, self._unused.append, ("cuGraphExecDestroy", ready))
        return replay
