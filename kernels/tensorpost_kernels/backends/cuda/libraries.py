"""Products by cuBLASLt and convolutions by cuDNN, asking for sums in full precision and the same bits on every run."""

import ctypes
import math
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from ctypes import byref, c_double, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from .card import CardError, Correlation, Product, Unsupported, Work

WORKSPACE_BYTES = 128 * 2**20

# These numbers are those of cublasLt.h.
_BLAS_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F = 68, 70  # 77 would allow TF32
_TRANSPOSE_A, _TRANSPOSE_B, _EPILOGUE, _BIAS_POINTER, _ADD_BIAS = 3, 4, 7, 8, 4
_BATCH_COUNT, _BATCH_STRIDE = 5, 6
_MAX_WORKSPACE, _REDUCTIONS, _REDUCE_IN_COMPUTE_TYPE = 1, 3, 2

# And these are those of cudnn_graph.h, where the attributes of each kind of descriptor have a hundred of their own.
_DNN_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 9}
_HANDLE, _DATA_TYPE, _INT64, _FLOAT, _DOUBLE = 0, 1, 3, 4, 5
_POINTER, _MODE, _HEURISTIC, _NOTE, _DESCRIPTOR = 6, 7, 8, 11, 15
_C_TYPES: dict[int, Any] = {_INT64: c_int64, _FLOAT: c_float, _DOUBLE: c_double}
_C_TYPES |= dict.fromkeys([_HANDLE, _POINTER, _DESCRIPTOR], c_void_p)
_WINDOW, _ENGINE, _CONFIG, _ADVICE, _PLAN, _FORWARD, _GRAPH, _ADDRESSES, _TENSOR = 1, 2, 3, 4, 5, 10, 15, 16, 17
_CROSS_CORRELATION, _USUAL_ENGINES, _FALLBACK_ENGINES = 1, 3, 2
_TENSOR_CORES, _UNSOUND = 0, {1, 2, 3, 4, 5}  # narrowed inputs, narrow sums, FFT, not repeatable, Winograd
_MOST_ENGINES = 64


class Queue(NamedTuple):
    """A stream, and the workspace that all library calls on it share."""

    stream: c_void_p
    workspace: c_void_p


def load(name: str) -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
    except (OSError, RuntimeError) as error:
        raise Unsupported(f"{name} does not load ({error})") from None


class _Library:
    name: str
    errors: dict[int, type[Exception]]

    def __init__(self, queue: Queue) -> None:
        self._functions, self._queue = load(self.name), queue
        self._call("Create", byref(handle := c_void_p()))
        self._handle = handle

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._functions, self.name + function)(*arguments):
            kind = self.errors.get(status) or self.errors.get(status - status % 1000, CardError)
            raise kind(f"{self.name}{function} gave the status {status}")


class Blas(_Library):
    name, errors = "cublasLt", {3: MemoryError, 7: Unsupported, 15: Unsupported}

    def _make(self, owner: ExitStack, kind: str, arguments: Sequence[Any], attributes: dict[int, Any]) -> c_void_p:
        self._call(f"{kind}Create", byref(made := c_void_p()), *arguments)
        owner.callback(self._call, f"{kind}Destroy", made)
        for attribute, value in attributes.items():
            self._set(kind, made, attribute, value)
        return made

    def _set(self, kind: str, made: c_void_p, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", made, attribute, byref(value), c_size_t(ctypes.sizeof(value)))

    def plan(self, product: Product) -> Work:
        """cuBLAS reads by columns, so it sees each matrix transposed, and is asked for `y' @ x'`."""
        dtype, batch, rows, inner, columns, transposed, shared, has_bias = product
        is_double, (stream, workspace) = dtype == "float64", self._queue

        def layout(height: int, width: int, is_transposed: bool = False, is_shared: bool = False) -> c_void_p:
            height, width = (width, height) if is_transposed else (height, width)
            batching = {_BATCH_COUNT: c_int(batch), _BATCH_STRIDE: c_int64(0 if is_shared else height * width)}
            sizes = c_uint64(width), c_uint64(height), c_int64(width)
            return self._make(owner, "MatrixLayout", (_BLAS_TYPES[dtype], *sizes), batching)

        def work(addresses: Sequence[int]) -> None:
            x, y, out, *bias = map(c_void_p, addresses)
            if has_bias:
                self._set("MatmulDesc", plan, _BIAS_POINTER, *bias)
            operands = one, y, a, x, b, zero, out, c, out, c
            self._call("Matmul", self._handle, plan, *operands, best, workspace, c_size_t(WORKSPACE_BYTES), stream)

        weakref.finalize(work, (owner := ExitStack()).close).atexit = False
        a, b = layout(inner, columns, transposed[1], shared[1]), layout(rows, inner, transposed[0], shared[0])
        c, (one, zero) = layout(rows, columns), (byref((c_double if is_double else c_float)(n)) for n in (1, 0))
        options = {_TRANSPOSE_A: c_int(transposed[1]), _TRANSPOSE_B: c_int(transposed[0])}
        options |= {_EPILOGUE: c_int(_ADD_BIAS)} if has_bias else {}
        plan = self._make(owner, "MatmulDesc", (_COMPUTE_64F if is_double else _COMPUTE_32F, int(is_double)), options)
        limits = {_MAX_WORKSPACE: c_uint64(WORKSPACE_BYTES), _REDUCTIONS: c_int(_REDUCE_IN_COMPUTE_TYPE)}
        wishes = self._make(owner, "MatmulPreference", (), limits)
        best, found = (c_uint64 * 12)(), c_int()  # a heuristic's result begins with its algorithm
        self._call("MatmulAlgoGetHeuristic", self._handle, plan, a, b, c, c, wishes, 1, best, byref(found))
        if not found.value:
            raise Unsupported("cuBLASLt has no algorithm for this product")
        return work


class Dnn(_Library):
    name, errors = "cudnn", {2000: Unsupported, 3000: Unsupported, 4003: MemoryError, 4004: MemoryError}

    def __init__(self, queue: Queue) -> None:
        super().__init__(queue)
        self._call("SetStream", self._handle, queue.stream)

    def _blank(self, owner: ExitStack, kind: int) -> c_void_p:
        self._call("BackendCreateDescriptor", kind, byref(made := c_void_p()))
        owner.callback(self._call, "BackendDestroyDescriptor", made)
        return made

    def _describe(self, owner: ExitStack, kind: int, attributes: dict[int, tuple[Any, ...]]) -> c_void_p:
        """A finished descriptor. An attribute is its type and its values."""
        made = self._blank(owner, kind)
        for attribute, (type, *values) in attributes.items():
            array = (_C_TYPES.get(type, c_int) * len(values))(*values)
            self._call("BackendSetAttribute", made, attribute, type, c_int64(len(values)), array)
        self._call("BackendFinalize", made)
        return made

    def _ask(self, descriptor: c_void_p, attribute: int, type: int, *room: Any) -> list[Any]:
        array, count = (_C_TYPES.get(type, c_int) * len(room))(*room), c_int64()
        self._call("BackendGetAttribute", descriptor, attribute, type, c_int64(len(room)), byref(count), array)
        return list(array[: count.value])

    def _first_sound_plan(self, owner: ExitStack, graph: c_void_p, refused: set[int]) -> c_void_p:
        """In the order of cuDNN's own advice. Timing the engines could choose other bits in each process."""
        for mode in (_USUAL_ENGINES, _FALLBACK_ENGINES):
            advice = self._describe(owner, _ADVICE, {201: (_DESCRIPTOR, graph), 200: (_HEURISTIC, mode)})
            room = [self._blank(owner, _CONFIG) for _ in range(_MOST_ENGINES)]
            for config in map(c_void_p, self._ask(advice, 202, _DESCRIPTOR, *room)):
                self._ask(config, 300, _DESCRIPTOR, engine := self._blank(owner, _ENGINE))
                if refused.isdisjoint(self._ask(engine, 1303, _NOTE, *[0] * 16)):
                    with suppress(CardError, Unsupported):  # a listed engine may still not build
                        plan = self._describe(owner, _PLAN, {400: (_HANDLE, self._handle), 401: (_DESCRIPTOR, config)})
                        if self._ask(plan, 402, _INT64, 0)[0] <= WORKSPACE_BYTES:
                            return plan
        raise Unsupported("cuDNN has no engine that computes this convolution in full precision")

    def plan(self, correlation: Correlation) -> Work:
        dtype, shapes, strides, dilations, before, after, channels_last = correlation

        def describe(number: int) -> tuple[int, c_void_p]:
            shape = shapes[number]
            order = [0, *range(2, len(shape)), 1] if channels_last else list(range(len(shape)))
            steps = [math.prod(shape[later] for later in order[order.index(axis) + 1 :]) for axis in range(len(shape))]
            layout = {901: (_DATA_TYPE, _DNN_TYPES[dtype]), 902: (_INT64, *shape), 903: (_INT64, *steps)}
            return _DESCRIPTOR, self._describe(owner, _TENSOR, layout | {900: (_INT64, 16), 906: (_INT64, number)})

        def work(addresses: Sequence[int]) -> None:
            given = {1000: (_INT64, 0, 1, 2), 1001: (_POINTER, *addresses), 1003: (_POINTER, self._queue.workspace)}
            with ExitStack() as brief:
                self._call("BackendExecute", self._handle, plan, self._describe(brief, _ADDRESSES, given))

        weakref.finalize(work, (owner := ExitStack()).close).atexit = False
        lists = dilations, strides, after, before, [len(strides)]
        geometry = {attribute: (_INT64, *values) for attribute, values in enumerate(lists, 102)}
        arithmetic = {100: (_DATA_TYPE, int(dtype == "float64")), 101: (_MODE, _CROSS_CORRELATION)}
        window, number = (
            self._describe(owner, _WINDOW, arithmetic | geometry),
            _DOUBLE if dtype == "float64" else _FLOAT,
        )
        parts = (number, 1), (number, 0), (_DESCRIPTOR, window), describe(1), describe(0), describe(2)
        operation = self._describe(owner, _FORWARD, dict(enumerate(parts, 700)))
        graph = self._describe(owner, _GRAPH, {800: (_HANDLE, self._handle), 801: (_DESCRIPTOR, operation)})
        # On float32, tensor cores would mean TF32.
        plan = self._first_sound_plan(owner, graph, _UNSOUND | {_TENSOR_CORES} if dtype == "float32" else _UNSOUND)
        return work
